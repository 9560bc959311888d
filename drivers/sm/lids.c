// SPDX-License-Identifier: GPL-2.0-only
/*
 * LIDs. One that has been given to a GUID stays with it, even while the node is
 * away, so a connection never finds another host behind its destination.
 */
#include "sm.h"

static unsigned int highest_usable_lid(const struct rfv_sm_subnet *subnet)
{
	unsigned int limit = RFV_MAX_UNICAST_LID + 1;
	const struct rfv_sm_node *node;

	list_for_each_entry(node, &subnet->nodes, entry) {
		if (node->is_switch)
			limit = min_t(unsigned int, limit,
				      be16_to_cpu(node->switch_info.linear_cap));
	}
	return limit ? limit - 1 : 0;
}

static void set_lid(struct rfv_sm_subnet *subnet, u64 *owners, struct rfv_sm_node *node,
		    unsigned int lid)
{
	owners[lid] = node->guid;
	node->lid = lid;
	subnet->top_lid = max(subnet->top_lid, lid);
}

/*
 * Give each node its LID of before; failing that, the one that an earlier manager
 * left it; failing that, the lowest free one. @owners is indexed by LID. Returns
 * 0, or -ERANGE if a switch's table is too small.
 */
int rfv_sm_assign_lids(struct rfv_sm_subnet *subnet, u64 *owners)
{
	unsigned int highest = highest_usable_lid(subnet), lid;
	struct rfv_sm_node *node;

	for (lid = 1; lid <= highest; lid++) {
		node = owners[lid] ? rfv_sm_find(subnet, owners[lid]) : NULL;
		if (node && !node->lid)
			set_lid(subnet, owners, node, lid);
	}

	list_for_each_entry(node, &subnet->nodes, entry) {
		lid = be16_to_cpu(node->ports[0].info.lid);
		if (!node->lid && lid && lid <= highest && !owners[lid])
			set_lid(subnet, owners, node, lid);
	}

	lid = 1;
	list_for_each_entry(node, &subnet->nodes, entry) {
		if (node->lid)
			continue;
		while (lid <= highest && owners[lid])
			lid++;
		if (lid > highest)
			return -ERANGE;
		set_lid(subnet, owners, node, lid);
	}
	return 0;
}
