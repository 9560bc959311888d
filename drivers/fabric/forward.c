// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where a packet goes next: by its directed route, or by LID and SL.
 */
#include "fabric.h"

static struct rfv_port *external_port(struct rfv_node *node, unsigned int number)
{
	return number ? rfv_node_port(node, number) : NULL;
}

/*
 * The hop pointer counts the links that an SMP has set out on, and one more at
 * its target; a response counts it down again. This advances it, which is safe
 * since an SMP never waits. Routes that are partly by LID are not offered.
 */
static struct rfv_port *follow_route(struct rfv_port *in, struct ib_smp *smp)
{
	bool sent_here = rfv_port_is_internal(in);
	struct rfv_node *node = in->node;
	bool may_relay = sent_here || node->spec.is_switch;
	unsigned int hop = smp->hop_ptr;

	if (smp->hop_cnt > RFV_SMP_MAX_HOPS || smp->dr_slid != IB_LID_PERMISSIVE ||
	    smp->dr_dlid != IB_LID_PERMISSIVE)
		return NULL;

	if (ib_get_smp_direction(smp)) {
		if (sent_here ? hop != smp->hop_cnt + 1 : !hop || hop > smp->hop_cnt)
			return NULL;
		smp->hop_ptr = --hop;
		if (!hop)
			return node->ports;
		return may_relay ? external_port(node, smp->return_path[hop]) : NULL;
	}

	if (hop > smp->hop_cnt || sent_here != !hop)
		return NULL;
	if (hop)
		smp->return_path[hop] = in->number;
	smp->hop_ptr = ++hop;
	if (hop > smp->hop_cnt)
		return node->ports;
	return may_relay ? external_port(node, smp->initial_path[hop]) : NULL;
}

static struct rfv_port *follow_lid(struct rfv_port *in, struct rfv_ib_packet *packet)
{
	unsigned int dlid = be16_to_cpu(rfv_ib_packet_lrh(packet)->dlid);
	struct rfv_node *node = in->node;
	struct rfv_port *out;

	if (dlid == be16_to_cpu(IB_LID_PERMISSIVE))
		return rfv_ib_packet_is_smp(packet) ? node->ports : NULL;
	if (!dlid)
		return NULL;
	if (dlid == node->lid)
		return node->ports;
	if (!node->spec.is_switch)
		return rfv_port_is_internal(in) ? &node->ports[1] : NULL;

	/* Tables that are half old and half new can send a packet in circles. */
	if (dlid > node->lft_top || packet->hops > node->fabric->nr_nodes)
		return NULL;
	out = external_port(node, node->lft[dlid]);
	return out == in ? NULL : out;
}

/* The port through which a packet leaves a node: port 0 if it has arrived, NULL if none. */
struct rfv_port *rfv_forward_port(struct rfv_port *in, struct rfv_ib_packet *packet)
{
	struct ib_smp *smp;

	lockdep_assert_held(&in->node->fabric->lock);
	if (!rfv_ib_packet_is_smp(packet))
		return follow_lid(in, packet);

	smp = rfv_ib_packet_mad(packet, 0);
	if (!smp)
		return NULL;
	if (smp->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		return follow_route(in, smp);
	return follow_lid(in, packet);
}

/* The lane that a packet takes on the link at @out, or a negative errno if it cannot go. */
int rfv_forward_lane(struct rfv_port *in, struct rfv_port *out, struct rfv_ib_packet *packet)
{
	unsigned int lane;

	lockdep_assert_held(&in->node->fabric->lock);
	if (out->state == IB_PORT_DOWN)
		return -ENETDOWN;
	if (rfv_ib_packet_is_smp(packet))
		return RFV_VL15;
	if (out->state != IB_PORT_ACTIVE || out->peer->state < IB_PORT_ARMED)
		return -ENETDOWN;

	lane = rfv_sl2vl_lane(rfv_port_sl2vl(in, out), rfv_ib_packet_sl(packet));
	return lane < rfv_lanes_of_code(out->operational_vls) ? lane : -ENETUNREACH;
}
