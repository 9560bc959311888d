// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where a packet goes next: by its directed route, or by LID and SL, or to a group.
 */
#include "fabric.h"

static struct rfv_port *external_port(struct rfv_node *node, unsigned int number)
{
	return number ? rfv_node_port(node, number) : NULL;
}

static struct rfv_port *follow_lid(struct rfv_port *in, struct rfv_ib_packet *packet)
{
	unsigned int dlid = be16_to_cpu(rfv_ib_packet_lrh(packet)->dlid);
	struct rfv_node *node = in->node;
	struct rfv_port *out;

	if (dlid == be16_to_cpu(IB_LID_PERMISSIVE))
		return rfv_ib_packet_is_smp(packet) ? node->ports : NULL;
	if (!dlid || dlid > RFV_MAX_UNICAST_LID)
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

/*
 * The hop pointer counts the links that an SMP has set out on, and one more at its
 * target; a response counts it down again. These two advance it, which is safe since
 * an SMP never waits. A sender may have counted the first link itself, as Linux does.
 */
static struct rfv_port *follow_route_out(struct rfv_port *in, struct rfv_ib_packet *packet,
					 struct ib_smp *smp)
{
	struct rfv_lrh *lrh = rfv_ib_packet_lrh(packet);
	bool sent_here = rfv_port_is_internal(in);
	struct rfv_node *node = in->node;
	unsigned int hop = smp->hop_ptr;

	if (!hop && smp->dr_slid != IB_LID_PERMISSIVE) {
		/* It goes by LID to the node at which its route starts. */
		struct rfv_port *out = follow_lid(in, packet);

		if (out != node->ports)
			return out;
		lrh->slid = IB_LID_PERMISSIVE;
		lrh->dlid = IB_LID_PERMISSIVE;
	} else if (hop > smp->hop_cnt || (sent_here ? hop > 1 : !hop)) {
		return NULL;
	} else if (sent_here) {
		hop = 0;
	} else {
		smp->return_path[hop] = in->number;
	}

	smp->hop_ptr = ++hop;
	if (hop > smp->hop_cnt)
		return node->ports;
	return sent_here || node->spec.is_switch ? external_port(node, smp->initial_path[hop]) :
						   NULL;
}

static struct rfv_port *follow_route_back(struct rfv_port *in, struct rfv_ib_packet *packet,
					  struct ib_smp *smp)
{
	struct rfv_lrh *lrh = rfv_ib_packet_lrh(packet);
	bool by_lid = smp->dr_slid != IB_LID_PERMISSIVE;
	bool sent_here = rfv_port_is_internal(in);
	struct rfv_node *node = in->node;
	unsigned int hop = smp->hop_ptr;

	if (!hop)
		return by_lid && !sent_here ? follow_lid(in, packet) : NULL;
	if (sent_here && hop == smp->hop_cnt)
		hop++;
	if (sent_here ? hop != smp->hop_cnt + 1 : hop > smp->hop_cnt)
		return NULL;

	smp->hop_ptr = --hop;
	if (hop)
		return sent_here || node->spec.is_switch ?
		       external_port(node, smp->return_path[hop]) : NULL;
	if (!by_lid)
		return node->ports;
	lrh->slid = cpu_to_be16(node->lid);
	lrh->dlid = smp->dr_slid;
	packet->hops = 0;
	return follow_lid(node->ports, packet);
}

/* A host keeps a copy of what it sends to a group, for its own members. */
static struct rfv_port *follow_group(struct rfv_port *in, struct rfv_ib_packet *packet)
{
	unsigned int index = be16_to_cpu(rfv_ib_packet_lrh(packet)->dlid) - RFV_FIRST_MLID;
	struct rfv_node *node = in->node;

	if (!node->spec.is_switch)
		return packet->next_port <= rfv_port_is_internal(in) ?
		       &node->ports[packet->next_port] : NULL;
	if (index >= RFV_FABRIC_MLIDS || packet->hops > node->fabric->nr_nodes)
		return NULL;

	for (unsigned int i = max(packet->next_port, 1U); i <= node->last_port; i++) {
		if (i != in->number && rfv_mft_has_port(rfv_node_mft(node, index), i))
			return &node->ports[i];
	}
	return NULL;
}

/*
 * The port through which a packet leaves a node: port 0 if it has arrived, NULL if none.
 * For a multicast packet, this is the next that has not had its copy.
 */
struct rfv_port *rfv_forward_port(struct rfv_port *in, struct rfv_ib_packet *packet)
{
	struct ib_smp *smp;

	lockdep_assert_held(&in->node->fabric->lock);
	if (rfv_ib_packet_is_multicast(packet))
		return follow_group(in, packet);
	if (!rfv_ib_packet_is_smp(packet))
		return follow_lid(in, packet);

	smp = rfv_ib_packet_mad(packet, 0);
	if (!smp)
		return NULL;
	if (smp->mgmt_class != IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		return follow_lid(in, packet);

	/* A route may begin by LID, but not end so. */
	if (smp->hop_cnt > RFV_SMP_MAX_HOPS || smp->dr_dlid != IB_LID_PERMISSIVE)
		return NULL;
	return ib_get_smp_direction(smp) ? follow_route_back(in, packet, smp) :
					   follow_route_out(in, packet, smp);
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
