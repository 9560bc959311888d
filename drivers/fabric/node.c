// SPDX-License-Identifier: GPL-2.0-only
/*
 * A node's ports, and the events that a host's adapter has yet to get.
 */
#include <refverbs/compat.h>

#include "fabric.h"

/* The port that management knows by a number, or NULL. */
struct rfv_port *rfv_node_port(struct rfv_node *node, unsigned int number)
{
	if (node->spec.is_switch)
		return number <= node->last_port ? &node->ports[number] : NULL;
	return !number || number == node->spec.host_port ? &node->ports[1] : NULL;
}

/* A node's port as its adapter is to publish it. */
void rfv_node_port_attr(const struct rfv_node *node, struct rfv_port_attr *attr)
{
	lockdep_assert_held(&node->fabric->lock);

	*attr = (struct rfv_port_attr) {
		.active = node->ports[1].state == IB_PORT_ACTIVE,
		.mtu = ib_mtu_enum_to_int(RFV_FABRIC_MTU),
		.lid = node->lid,
		.sm_lid = node->sm_lid,
		.sm_sl = node->sm_sl,
		.pkeys = { RFV_DEFAULT_PKEY },
	};
	put_unaligned_be64(node->prefix, &attr->gid.s6_addr[0]);
	put_unaligned_be64(node->spec.port_guid, &attr->gid.s6_addr[8]);
}

/* The CapabilityMask of the port that has a node's LID. */
u32 rfv_node_capabilities(const struct rfv_node *node)
{
	u32 common = IB_PORT_TRAP_SUP | IB_PORT_SL_MAP_SUP | IB_PORT_SYS_IMAGE_GUID_SUP;

	lockdep_assert_held(&node->fabric->lock);
	if (node->spec.is_switch)
		return common;
	return common | IB_PORT_CLIENT_REG_SUP | IB_PORT_CAP_MASK_NOTICE_SUP | node->capabilities;
}

/* Have the scheduler serve a host. */
void rfv_node_set_pending(struct rfv_node *node)
{
	lockdep_assert_held(&node->fabric->lock);
	if (list_empty(&node->pending))
		list_add_tail(&node->pending, &node->fabric->pending_hosts);
}

/* Have the scheduler pass a mask of &enum rfv_host_event to a host's adapter. */
void rfv_node_raise(struct rfv_node *node, unsigned int events)
{
	if (node->spec.is_switch)
		return;
	node->events |= events;
	rfv_node_set_pending(node);
	rfv_fabric_run_soon(node->fabric);
}
