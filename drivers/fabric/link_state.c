// SPDX-License-Identifier: GPL-2.0-only
/*
 * The state of links, and the trap with which a switch reports a change of it.
 */
#include "fabric.h"

static void send_trap(struct rfv_node *node)
{
	const struct rfv_notice notice = {
		.type = IB_NOTICE_TYPE_URGENT,
		.producer = IB_NOTICE_PROD_SWITCH,
		.trap = cpu_to_be16(RFV_TRAP_LINK_CHANGED),
		.issuer_lid = cpu_to_be16(node->lid),
		.lid = cpu_to_be16(node->lid),
	};
	const struct rfv_endpoint manager = {
		.path = { .slid = node->lid, .dlid = node->sm_lid, .pkey = RFV_DEFAULT_PKEY },
	};
	struct ib_smp smp = {
		.base_version = IB_MGMT_BASE_VERSION,
		.mgmt_class = IB_MGMT_CLASS_SUBN_LID_ROUTED,
		.class_version = RFV_SMP_CLASS_VERSION,
		.method = IB_MGMT_METHOD_TRAP,
		.tid = cpu_to_be64(get_jiffies_64()),
		.attr_id = IB_SMP_ATTR_NOTICE,
	};
	struct rfv_ib_packet *packet;

	memcpy(smp.data, &notice, sizeof(notice));
	packet = rfv_ib_packet_of_mad(&manager, 0, &smp);
	if (packet)
		rfv_credits_send(node, packet);
}

/* One of a node's links has come or gone. If the trap is lost, SwitchInfo still tells. */
static void report_change(struct rfv_node *node)
{
	lockdep_assert_held(&node->fabric->lock);
	node->port_changed = true;
	rfv_node_raise(node, RFV_HOST_PORT_CHANGED);
	if (node->spec.is_switch && node->sm_lid)
		send_trap(node);
}

static void link_set(struct rfv_port *port, bool up)
{
	struct rfv_port *ends[] = { port, port->peer };
	bool was_up = port->state != IB_PORT_DOWN;

	lockdep_assert_held(&port->node->fabric->lock);
	if (up == was_up)
		return;

	for (unsigned int i = 0; i < ARRAY_SIZE(ends); i++) {
		ends[i]->state = up ? IB_PORT_INIT : IB_PORT_DOWN;
		ends[i]->counters[RFV_PORT_LINK_DOWNED] += !up;
		rfv_credits_flush_port(ends[i]);
		report_change(ends[i]->node);
	}
}

/* A link is up when its cable and both its nodes work. */
void rfv_port_update_link(struct rfv_port *port)
{
	if (port->peer)
		link_set(port, !port->cut && !port->node->failed && !port->peer->node->failed);
}

/* Take a link down and let it come up again, as a subnet manager may ask. */
void rfv_port_retrain(struct rfv_port *port)
{
	if (port->peer)
		link_set(port, false);
	rfv_port_update_link(port);
}
