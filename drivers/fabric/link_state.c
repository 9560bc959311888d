// SPDX-License-Identifier: GPL-2.0-only
/*
 * The state of links and ports, and the traps with which a node reports a change of it.
 */
#include "fabric.h"

static void send_trap(struct rfv_node *node, const struct rfv_notice *notice)
{
	const struct rfv_endpoint manager = {
		.path = { .slid = node->lid, .dlid = node->sm_lid, .pkey = RFV_DEFAULT_PKEY },
	};
	struct rfv_ib_packet *packet;
	struct ib_smp smp;

	if (!node->sm_lid)
		return;
	rfv_smp_make_trap(&smp, notice, jiffies);
	packet = rfv_ib_packet_of_mad(&manager, 0, &smp);
	if (packet)
		rfv_credits_send(node, packet);
}

/* Set bits of a host's CapabilityMask, or clear them. Returns -EBUSY if one is set already. */
int rfv_node_set_capabilities(struct rfv_node *node, u32 mask, bool on)
{
	struct rfv_notice notice;

	lockdep_assert_held(&node->fabric->lock);
	if (on && node->capabilities & mask)
		return -EBUSY;

	node->capabilities = on ? node->capabilities | mask : node->capabilities & ~mask;
	notice = rfv_capabilities_notice(node->lid, rfv_node_capabilities(node));
	send_trap(node, &notice);
	return 0;
}

/* One of a node's links has come or gone. If the trap is lost, SwitchInfo still tells. */
static void report_change(struct rfv_node *node)
{
	const struct rfv_notice notice = {
		.type = IB_NOTICE_TYPE_URGENT,
		.producer = IB_NOTICE_PROD_SWITCH,
		.trap = cpu_to_be16(RFV_TRAP_LINK_CHANGED),
		.issuer_lid = cpu_to_be16(node->lid),
		.lid = cpu_to_be16(node->lid),
	};

	lockdep_assert_held(&node->fabric->lock);
	node->port_changed = true;
	rfv_node_raise(node, RFV_HOST_PORT_CHANGED);
	if (node->spec.is_switch)
		send_trap(node, &notice);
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
