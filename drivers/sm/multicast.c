// SPDX-License-Identifier: GPL-2.0-only
/*
 * The switches' multicast forwarding tables.
 *
 * A group uses a link of the subnet's tree, in one direction, if it has a member behind
 * and a receiver ahead. Only the blocks that have changed are written.
 */
#include <refverbs/diag.h>

#include "sm.h"

#define RECEIVES	(RFV_JOIN_FULL | RFV_JOIN_NON_MEMBER)

static unsigned int positions(const struct rfv_sm_node *sw)
{
	return DIV_ROUND_UP(sw->nr_ports, RFV_MFT_PORTS);
}

static bool has_block(const struct rfv_sm_node *node, unsigned int block)
{
	return block <= FIELD_MAX(RFV_MFT_NUMBER) &&
	       block * RFV_MFT_BLOCK < be16_to_cpu(node->switch_info.multicast_cap);
}

static void add_port(struct rfv_sm_node *sw, unsigned int number)
{
	sw->branch.ports[number / RFV_MFT_PORTS] |= BIT(number % RFV_MFT_PORTS);
}

static void place_members(struct rfv_sm *sm, struct rfv_sm_group *group)
{
	struct rfv_sm_node *node;
	unsigned long lid;
	void *state;

	list_for_each_entry(node, &sm->subnet->tree, branch.entry) {
		node->branch.members = 0;
		node->branch.receivers = 0;
		memset(node->branch.ports, 0, sizeof(node->branch.ports));
	}
	xa_for_each(&group->members, lid, state) {
		const struct rfv_sm_port *link;

		node = rfv_sm_find(sm->subnet, sm->paths->guids[lid]);
		link = node ? node->ports : NULL;
		if (!link || !link->peer)
			continue;
		link->peer->branch.members++;
		if (xa_to_value(state) & RECEIVES) {
			link->peer->branch.receivers++;
			add_port(link->peer, link->peer_port);
		}
	}
}

static void join_members(struct rfv_sm_subnet *subnet)
{
	const struct rfv_sm_branch *all = list_first_entry(&subnet->tree, struct rfv_sm_branch,
							   entry);
	struct rfv_sm_node *sw;

	list_for_each_entry_reverse(sw, &subnet->tree, branch.entry) {
		if (sw->branch.up) {
			sw->branch.up->peer->branch.members += sw->branch.members;
			sw->branch.up->peer->branch.receivers += sw->branch.receivers;
		}
	}
	list_for_each_entry(sw, &subnet->tree, branch.entry) {
		const struct rfv_sm_branch *here = &sw->branch;

		if (here->receivers && here->members < all->members)
			add_port(here->up->peer, here->up->peer_port);
		if (here->members && here->receivers < all->receivers)
			add_port(sw, rfv_sm_port_number(sw, here->up));
	}
}

/* Bring our copy of each switch's table up to date with one group. */
static void shape_group(struct rfv_sm *sm, unsigned int index)
{
	unsigned int block = index / RFV_MFT_BLOCK;
	struct rfv_sm_node *sw;

	lockdep_assert_held(&sm->lock);
	place_members(sm, &sm->groups[index]);
	join_members(sm->subnet);
	list_for_each_entry(sw, &sm->subnet->tree, branch.entry) {
		for (unsigned int i = 0; i < positions(sw); i++) {
			__be16 *masks = sw->branch.table[block * positions(sw) + i];
			__be16 mask = cpu_to_be16(sw->branch.ports[i]);

			if (masks[index % RFV_MFT_BLOCK] != mask)
				__set_bit(i, &sw->branch.unwritten);
			masks[index % RFV_MFT_BLOCK] = mask;
		}
	}
}

static void set_masks(struct rfv_sm *sm, const struct rfv_sm_node *sw, unsigned int block,
		      unsigned int position, const __be16 *masks)
{
	rfv_sm_set(&sm->window, sw, IB_SMP_ATTR_MCAST_FORWARD_TABLE,
		   FIELD_PREP(RFV_MFT_POSITION, position) | block, masks, NULL,
		   RFV_MFT_BLOCK * sizeof(*masks));
}

static int write_block(struct rfv_sm *sm, unsigned int block)
{
	struct rfv_sm_node *node;
	unsigned int i;

	list_for_each_entry(node, &sm->subnet->nodes, entry) {
		for_each_set_bit(i, &node->branch.unwritten, positions(node))
			set_masks(sm, node, block, i,
				  node->branch.table[block * positions(node) + i]);
		node->branch.unwritten = 0;
	}
	return rfv_sm_wait(&sm->window);
}

/* Half of an old tree and half of a new one could send packets in circles. */
static int empty_block(struct rfv_sm *sm, unsigned int block)
{
	struct rfv_sm_node *node;

	list_for_each_entry(node, &sm->subnet->nodes, entry) {
		struct rfv_sm_branch *branch = &node->branch;

		if (!has_block(node, block))
			continue;
		if (!branch->table)
			branch->table = rfv_zalloc(positions(node) * RFV_SM_GROUPS * sizeof(__be16),
						   GFP_KERNEL);
		if (!branch->table)
			return -ENOMEM;
		branch->unwritten = GENMASK(positions(node) - 1, 0);
	}
	__set_bit(block, &sm->subnet->known_blocks);
	__set_bit(block, &sm->used_blocks);
	return write_block(sm, block);
}

static bool block_has_changed(struct rfv_sm *sm, unsigned int block)
{
	unsigned int end = (block + 1) * RFV_MFT_BLOCK;

	guard(mutex)(&sm->lock);
	return find_next_bit(sm->changed_groups, end, block * RFV_MFT_BLOCK) < end;
}

static int graft_block(struct rfv_sm *sm, unsigned int block)
{
	unsigned int index = block * RFV_MFT_BLOCK;
	int err;

	if (!test_bit(block, &sm->subnet->known_blocks)) {
		err = empty_block(sm, block);
		if (err)
			return err;
	}

	mutex_lock(&sm->lock);
	for_each_set_bit_from(index, sm->changed_groups, (block + 1) * RFV_MFT_BLOCK) {
		__clear_bit(index, sm->changed_groups);
		if (index < sm->paths->nr_groups && sm->subnet->nr_switches)
			shape_group(sm, index);
	}
	mutex_unlock(&sm->lock);
	return write_block(sm, block);
}

/*
 * Write the tables of the groups that have changed, and empty what is left of an earlier
 * routing's. After a failure, the manager's subnet is good for nothing.
 */
int rfv_sm_graft(struct rfv_sm *sm)
{
	unsigned long stale = sm->used_blocks & ~sm->subnet->known_blocks;
	int err = 0;

	lockdep_assert_held(&sm->sweep_lock);
	for (unsigned int block = 0; !err && block < RFV_SM_GROUPS / RFV_MFT_BLOCK; block++) {
		if (stale & BIT(block) || block_has_changed(sm, block))
			err = graft_block(sm, block);
	}
	return err;
}

/* A blank switch has no top LID. Any other is ours only if it names us, and we have routed. */
static bool was_anothers(struct rfv_sm *sm, const struct rfv_sm_node *node, u16 own_lid)
{
	return node->switch_info.linear_top &&
	       (!sm->paths || be16_to_cpu(node->ports[0].info.sm_lid) != own_lid);
}

/*
 * Empty the whole table of each switch that another master has had, before it is given our
 * routing. That master's groups may be at any LID, and their trees know nothing of our lanes.
 */
int rfv_sm_uproot(struct rfv_sm *sm, struct rfv_sm_subnet *subnet)
{
	static const __be16 empty[RFV_MFT_BLOCK];
	struct rfv_sm_node *node;

	lockdep_assert_held(&sm->sweep_lock);
	list_for_each_entry(node, &subnet->nodes, entry) {
		if (!was_anothers(sm, node, rfv_sm_local(subnet)->lid))
			continue;
		for (unsigned int block = 0; has_block(node, block); block++) {
			for (unsigned int i = 0; i < positions(node); i++)
				set_masks(sm, node, block, i, empty);
		}
		cond_resched();
	}
	return rfv_sm_wait(&sm->window);
}
