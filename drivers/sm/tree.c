// SPDX-License-Identifier: GPL-2.0-only
/*
 * The spanning tree from which every multicast group's tree is cut.
 *
 * A packet in a tree never turns back, so a lane that carries only that tree has no credit
 * loop. If the routing has left no lane free, the tree must share one with unicast paths.
 * It then grows a link at a time, and only by links whose turns close no loop with theirs.
 */
#include "sm.h"

#define MAX_ROOTS	8	/* that are tried in each lane */

/**
 * struct planner - a search for a tree
 * @group: the manager's; closing it ends the search
 * @subnet: gets the tree
 * @paths: its routing
 * @shared: the lane carries paths, whose turns are in the ports
 * @walks: how many have begun; each marks the ports that it visits with its number
 */
struct planner {
	struct rfv_group *group;
	struct rfv_sm_subnet *subnet;
	const struct rfv_sm_paths *paths;
	bool shared;
	u32 walks;
};

/* Call between steps. A search for a large subnet is long. */
static bool may_go_on(const struct planner *planner)
{
	cond_resched();
	return rfv_is_open(planner->group);
}

static bool leads_to_switch(const struct rfv_sm_port *port)
{
	return port->peer && port->peer->is_switch;
}

/* The port by which a switch sends a LID on to another switch, or NULL. */
static struct rfv_sm_port *next_hop(const struct planner *planner, struct rfv_sm_node *sw, u16 lid)
{
	u8 number = rfv_routes_port(planner->paths->routes, sw->index, lid);

	return number < sw->nr_ports && leads_to_switch(&sw->ports[number]) ? &sw->ports[number] :
									      NULL;
}

/* Paths to one LID that meet go on together, so each link is followed only once. */
static void add_turns(struct planner *planner, u16 lid, u8 lane)
{
	u32 walk = ++planner->walks;
	struct rfv_sm_port *port, *next;
	struct rfv_sm_node *source;

	list_for_each_entry(source, &planner->subnet->nodes, entry) {
		if (!source->is_switch ||
		    rfv_routes_lane(planner->paths->routes, source->lid, lid) != lane)
			continue;
		for (port = next_hop(planner, source, lid); port && port->visit != walk;
		     port = next) {
			port->visit = walk;
			next = next_hop(planner, port->peer, lid);
			if (next)
				__set_bit(rfv_sm_port_number(port->peer, next), port->turns);
		}
	}
}

static void find_turns(struct planner *planner, u8 lane)
{
	struct rfv_sm_node *node;

	list_for_each_entry(node, &planner->subnet->nodes, entry) {
		for (struct rfv_sm_port *port = node->ports; port < rfv_ports_end(node); port++)
			bitmap_zero(port->turns, RFV_SM_MAX_PORTS + 1);
	}
	list_for_each_entry(node, &planner->subnet->nodes, entry) {
		if (may_go_on(planner))
			add_turns(planner, node->lid, lane);
	}
}

/* Whether a packet that has left through @port may wait to leave the next switch through @next. */
static bool may_wait_for(const struct rfv_sm_port *port, const struct rfv_sm_port *next)
{
	return test_bit(rfv_sm_port_number(port->peer, next), port->turns) ||
	       (port->in_tree && next->in_tree && next != rfv_sm_far_end(port));
}

static bool is_on_loop(struct planner *planner, struct rfv_sm_port *start)
{
	struct rfv_sm_port *stack = start;
	u32 walk = ++planner->walks;

	start->next_visit = NULL;
	while (stack) {
		struct rfv_sm_port *port = stack;

		stack = port->next_visit;
		for (struct rfv_sm_port *next = port->peer->ports; next < rfv_ports_end(port->peer);
		     next++) {
			if (next->visit == walk || !may_wait_for(port, next))
				continue;
			if (next == start)
				return true;
			next->visit = walk;
			next->next_visit = stack;
			stack = next;
		}
	}
	return false;
}

/* Any loop that a new link closes goes along it, one way or the other. */
static bool try_link(struct planner *planner, struct rfv_sm_port *port)
{
	struct rfv_sm_port *far = rfv_sm_far_end(port);

	port->in_tree = true;
	far->in_tree = true;
	if (planner->shared && (is_on_loop(planner, port) || is_on_loop(planner, far))) {
		port->in_tree = false;
		far->in_tree = false;
	}
	return port->in_tree;
}

static void clear_tree(struct rfv_sm_subnet *subnet)
{
	struct rfv_sm_node *node;

	INIT_LIST_HEAD(&subnet->tree);
	list_for_each_entry(node, &subnet->nodes, entry) {
		node->branch.up = NULL;
		for (struct rfv_sm_port *port = node->ports; port < rfv_ports_end(node); port++)
			port->in_tree = false;
	}
}

/* Breadth first. Returns whether the tree reaches every switch; if not, it is cleared. */
static bool grow(struct planner *planner, struct rfv_sm_node *root)
{
	struct rfv_sm_subnet *subnet = planner->subnet;
	unsigned int reached = 0;
	struct rfv_sm_node *sw;

	list_add_tail(&root->branch.entry, &subnet->tree);
	list_for_each_entry(sw, &subnet->tree, branch.entry) {
		reached++;
		for (struct rfv_sm_port *port = sw->ports; port < rfv_ports_end(sw); port++) {
			if (!leads_to_switch(port) || port->peer == root || port->peer->branch.up ||
			    !may_go_on(planner) || !try_link(planner, port))
				continue;
			port->peer->branch.up = rfv_sm_far_end(port);
			list_add_tail(&port->peer->branch.entry, &subnet->tree);
		}
	}
	if (reached < subnet->nr_switches)
		clear_tree(subnet);
	return reached == subnet->nr_switches;
}

static bool grow_from_some_root(struct planner *planner)
{
	unsigned int stride = DIV_ROUND_UP(planner->subnet->nr_switches, MAX_ROOTS);
	struct rfv_sm_node *node;

	list_for_each_entry(node, &planner->subnet->nodes, entry) {
		if (node->is_switch && !(node->index % stride) && grow(planner, node))
			return true;
	}
	return !planner->subnet->nr_switches;
}

static unsigned int room_for_groups(struct rfv_sm_subnet *subnet)
{
	unsigned int room = RFV_SM_GROUPS;
	struct rfv_sm_node *sw;

	list_for_each_entry(sw, &subnet->tree, branch.entry)
		room = min_t(unsigned int, room, be16_to_cpu(sw->switch_info.multicast_cap));
	return room;
}

/*
 * Give the manager's subnet, which has just been routed, its tree, and say in @paths what groups
 * there can be. The highest lane is tried first, so that theirs seldom changes with the routing.
 * Returns 0, even if there is no tree, or -ECANCELED if the manager has closed.
 */
int rfv_sm_plan_tree(struct rfv_sm *sm, struct rfv_sm_paths *paths, unsigned int lanes_used)
{
	struct planner planner = {
		.group = sm->group,
		.subnet = sm->subnet,
		.paths = paths,
		.shared = paths->routes && !paths->may_deadlock && lanes_used >= paths->lanes,
	};

	for (int lane = paths->lanes - 1; lane >= 0 && may_go_on(&planner); lane--) {
		if (planner.shared)
			find_turns(&planner, lane);
		if (grow_from_some_root(&planner)) {
			paths->multicast_lane = lane;
			paths->nr_groups = room_for_groups(sm->subnet);
			break;
		}
	}
	return may_go_on(&planner) ? 0 : -ECANCELED;
}
