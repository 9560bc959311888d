// SPDX-License-Identifier: GPL-2.0-only
/*
 * From paths between switches to a cable for each LID. The hosts of one switch
 * need not be reached in the same way: each LID's tree may differ from the
 * plan's, as long as every path keeps its length and leads forward in the lane
 * that its pair of switches was given.
 */
#include <linux/math.h>

#include "router.h"

/* The work after which no more paths are moved. */
#define SPREAD_STEPS	60000000
/* Sweeps for which they go on being moved without lightening the busiest cable. */
#define SPREAD_PATIENCE	8
#define NOBODY		RFV_ROUTE_NO_SWITCH

/**
 * struct branch - a switch, in the tree of paths to one LID
 * @arc: the cable that it sends on
 * @child: the first of the switches that send to it, or NOBODY
 * @sibling: the next one that sends to the same switch as it does, or NOBODY
 * @depth: the length of its path
 * @flow: the hosts whose paths start at it or pass it
 * @needs: the lanes of all the paths that do
 * @allows: the lanes in which its own path leads forward
 * @peak: the greatest load on that path
 * @funnel: see take_lightest_funnel()
 */
struct branch {
	u32 arc;
	u16 child;
	u16 sibling;
	u16 depth;
	u32 flow;
	u32 needs;
	u32 allows;
	u32 peak;
	u64 funnel;
};

/**
 * struct spreader - the state of the stage
 * @router: the run
 * @graph: its graph
 * @routes: the result, which has its lanes and gets its cables
 * @loads: for each arc, the pairs of hosts that cross it
 * @channels: for each arc, its channel
 * @tree: for each switch
 * @dest: the switch at the root of @tree
 * @size: the switches in @tree, which router->queue lists from the root
 * @busiest: the greatest of @loads before this sweep
 * @scale: the same, for rfv_price()
 */
struct spreader {
	struct rfv_router *router;
	const struct rfv_graph *graph;
	struct rfv_routes *routes;
	u32 *loads;
	u32 *channels;
	struct branch *tree;
	unsigned int dest;
	unsigned int size;
	u32 busiest;
	u64 scale;
};

static bool is_host(const struct rfv_route_port *last)
{
	return last->sw != RFV_ROUTE_NO_SWITCH && last->port;
}

/* Take a LID's tree from the plan. Parallel cables take the LIDs in turn. */
static void copy_tree(struct spreader *spreader, unsigned int lid)
{
	const struct rfv_graph *graph = spreader->graph;
	unsigned int sw, dest = spreader->routes->lids[lid].sw;
	u8 *exits = rfv_exits(spreader->routes, lid);

	for (sw = 0; sw < graph->nr_switches; sw++) {
		unsigned int hop = spreader->router->plan.hops[rfv_pair(graph, sw, dest)];
		const struct rfv_channel *channel;

		exits[sw] = RFV_NO_HOP;
		if (hop == RFV_NO_HOP)
			continue;
		channel = rfv_channel(graph, sw, hop);
		exits[sw] = channel->arcs - graph->first_arc[sw] + lid % channel->width;
	}
}

/* Fill in the tree for a LID, except for what depends on the loads. */
static void read_tree(struct spreader *spreader, unsigned int lid)
{
	const u8 *exits = rfv_exits(spreader->routes, lid);
	const struct rfv_graph *graph = spreader->graph;
	unsigned int i, sw, dest = spreader->routes->lids[lid].sw;
	struct branch *tree = spreader->tree;
	u16 *queue = spreader->router->queue;

	for (sw = 0; sw < graph->nr_switches; sw++)
		tree[sw] = (struct branch){
			.arc = graph->first_arc[sw] + exits[sw],
			.child = NOBODY,
			.flow = spreader->router->hosts[sw],
			.needs = BIT(spreader->routes->lanes[rfv_pair(graph, sw, dest)]),
		};
	for (sw = 0; sw < graph->nr_switches; sw++) {
		if (exits[sw] != RFV_NO_HOP) {
			tree[sw].sibling = tree[graph->arcs[tree[sw].arc].to].child;
			tree[graph->arcs[tree[sw].arc].to].child = sw;
		}
	}

	spreader->dest = dest;
	spreader->size = 1;
	queue[0] = dest;
	for (i = 0; i < spreader->size; i++) {
		for (sw = tree[queue[i]].child; sw != NOBODY; sw = tree[sw].sibling) {
			tree[sw].depth = tree[queue[i]].depth + 1;
			queue[spreader->size++] = sw;
		}
	}
	while (--i) {
		const struct branch *branch = &tree[queue[i]];

		tree[graph->arcs[branch->arc].to].flow += branch->flow;
		tree[graph->arcs[branch->arc].to].needs |= branch->needs;
	}
}

/* The lanes that allow the turn from one arc into another. */
static u32 turn_lanes(const struct spreader *spreader, unsigned int in, unsigned int out)
{
	const struct rfv_graph *graph = spreader->graph;
	const struct rfv_channel *channel = &graph->channels[spreader->channels[in]];

	return spreader->router->turn_lanes[channel->turns + spreader->channels[out] -
					    graph->first[channel->to]];
}

/* The lanes that allow the path that starts with @arc. */
static u32 arc_lanes(const struct spreader *spreader, unsigned int arc)
{
	const struct branch *next = &spreader->tree[spreader->graph->arcs[arc].to];

	return next->depth ? next->allows & turn_lanes(spreader, arc, next->arc) : U32_MAX;
}

/* Whether all the paths through a switch would keep their lanes if it sent on @arc. */
static bool may_take(const struct spreader *spreader, const struct branch *branch,
		     unsigned int arc)
{
	const struct branch *tree = spreader->tree;
	unsigned int sw;

	if (branch->needs & ~arc_lanes(spreader, arc))
		return false;
	for (sw = branch->child; sw != NOBODY; sw = tree[sw].sibling)
		if (tree[sw].needs & ~turn_lanes(spreader, tree[sw].arc, arc))
			return false;
	return true;
}

/* Put a switch's flow on the cables of its path, or take it off them. */
static void carry(struct spreader *spreader, const struct branch *branch, int sign)
{
	u32 flow = sign * branch->flow;

	for (; branch->depth; branch = &spreader->tree[spreader->graph->arcs[branch->arc].to])
		spreader->loads[branch->arc] += flow;
}

/* Put the flows of the whole tree on its cables. */
static void carry_all(struct spreader *spreader)
{
	const u16 *queue = spreader->router->queue;
	struct branch *tree = spreader->tree;
	unsigned int i;

	for (i = 0; i < spreader->size; i++)
		tree[queue[i]].flow = spreader->router->hosts[queue[i]];
	while (--i) {
		const struct branch *branch = &tree[queue[i]];

		spreader->loads[branch->arc] += branch->flow;
		tree[spreader->graph->arcs[branch->arc].to].flow += branch->flow;
	}
}

/* The greatest load on the path that starts with @arc. */
static u32 peak(const struct spreader *spreader, unsigned int arc)
{
	return max(spreader->loads[arc], spreader->tree[spreader->graph->arcs[arc].to].peak);
}

static bool keeps_length(const struct spreader *spreader, const struct branch *branch,
			 unsigned int arc)
{
	return spreader->tree[spreader->graph->arcs[arc].to].depth + 1 == branch->depth;
}

/* The way to the lightest funnel, and of those the least loaded cable. */
static unsigned int lightest_arc(const struct spreader *spreader, unsigned int sw, bool checked)
{
	const struct rfv_graph *graph = spreader->graph;
	const struct branch *branch = &spreader->tree[sw];
	unsigned int arc, best = branch->arc;
	u64 least = U64_MAX;

	for (arc = graph->first_arc[sw]; arc < graph->first_arc[sw + 1]; arc++) {
		u64 funnel = spreader->tree[graph->arcs[arc].to].funnel;

		if (funnel > least || !keeps_length(spreader, branch, arc))
			continue;
		if (funnel == least && spreader->loads[arc] >= spreader->loads[best])
			continue;
		if (!checked || may_take(spreader, branch, arc)) {
			least = funnel;
			best = arc;
		}
	}
	return best;
}

static bool has_one_way(const struct spreader *spreader, unsigned int sw)
{
	const struct rfv_graph *graph = spreader->graph;
	const struct branch *branch = &spreader->tree[sw];
	unsigned int arc;

	for (arc = graph->first_arc[sw]; arc < graph->first_arc[sw + 1]; arc++)
		if (graph->arcs[arc].to != graph->arcs[branch->arc].to &&
		    keeps_length(spreader, branch, arc))
			return false;
	return true;
}

/* How many of the cables into the same switch are lighter than @arc, or as light and earlier. */
static u8 rank_of(const struct spreader *spreader, unsigned int arc)
{
	const struct rfv_graph *graph = spreader->graph;
	unsigned int c, other, sw = graph->arcs[arc].to, rank = 0;

	for (c = graph->first[sw]; c < graph->first[sw + 1]; c++) {
		const struct rfv_channel *in = rfv_reverse(graph, &graph->channels[c]);

		for (other = in->arcs; other < in->arcs + in->width; other++)
			rank += spreader->loads[other] < spreader->loads[arc] + (other < arc);
	}
	return rank;
}

/*
 * A funnel is the end of a path, where there is no more choice: in a fat tree, the
 * way down. It has a byte for the rank of each cable, and the last cable's counts
 * most. So all switches agree on one funnel for a LID, and on another for the next.
 */
static void take_lightest_funnel(struct spreader *spreader, unsigned int sw)
{
	struct branch *branch = &spreader->tree[sw];
	unsigned int arc = lightest_arc(spreader, sw, false);

	/* Lanes are slow to check, and seldom in the way. */
	if (arc != branch->arc && !may_take(spreader, branch, arc))
		arc = lightest_arc(spreader, sw, true);
	branch->arc = arc;
	branch->funnel = spreader->tree[spreader->graph->arcs[arc].to].funnel;
	if (branch->depth <= sizeof(branch->funnel) && has_one_way(spreader, sw))
		branch->funnel |= (u64)rank_of(spreader, arc) << (64 - 8 * branch->depth);
}

/* What it would cost to send a switch's flow on @arc. The loads leave that flow out. */
static u64 toll(struct spreader *spreader, const struct branch *branch, unsigned int arc)
{
	unsigned int depth;
	u64 sum = 0;

	for (depth = branch->depth; depth; depth--) {
		u32 load = spreader->loads[arc] + branch->flow;

		if (load > spreader->busiest)
			return U64_MAX;
		sum += rfv_price(load - branch->flow / 2, spreader->scale);
		arc = spreader->tree[spreader->graph->arcs[arc].to].arc;
	}
	spreader->router->work += branch->depth;
	return sum;
}

/* Move a switch's flow to the cheapest way. An equal one will do: that passes an excess on. */
static void move_flow(struct spreader *spreader, unsigned int sw)
{
	const u32 *first = &spreader->graph->first_arc[sw];
	struct branch *branch = &spreader->tree[sw];
	unsigned int left, arc = branch->arc;
	u64 cost, least;

	spreader->router->work += (first[1] - first[0]) / 4;
	carry(spreader, branch, -1);
	least = toll(spreader, branch, arc) + 1;
	for (left = first[1] - first[0]; --left;) {
		arc = arc + 1 < first[1] ? arc + 1 : first[0];
		if (!keeps_length(spreader, branch, arc))
			continue;
		cost = toll(spreader, branch, arc);
		if (cost < least && may_take(spreader, branch, arc)) {
			least = cost;
			branch->arc = arc;
		}
	}
	carry(spreader, branch, 1);
}

/*
 * Let each switch choose its cable for a LID, nearest first. So the paths that it
 * can join are settled, and the ones that join it are still as read_tree() saw them.
 * @carried says whether the loads include this LID's flows.
 */
static void choose_arcs(struct spreader *spreader, unsigned int lid, bool carried)
{
	u32 hot = spreader->busiest - spreader->busiest / 8;
	u8 *exits = rfv_exits(spreader->routes, lid);
	unsigned int i;

	for (i = 1; i < spreader->size; i++) {
		unsigned int sw = spreader->router->queue[i];
		struct branch *branch = &spreader->tree[sw];

		if (!carried)
			take_lightest_funnel(spreader, sw);
		else if (!branch->flow || peak(spreader, branch->arc) >= hot)
			move_flow(spreader, sw);
		branch->allows = arc_lanes(spreader, branch->arc);
		branch->peak = peak(spreader, branch->arc);
		exits[sw] = branch->arc - spreader->graph->first_arc[sw];
	}
}

static void find_busiest(struct spreader *spreader)
{
	unsigned int arc;

	spreader->busiest = 0;
	for (arc = 0; arc < spreader->graph->nr_arcs; arc++)
		spreader->busiest = max(spreader->busiest, spreader->loads[arc]);
	spreader->scale = rfv_price_scale(spreader->busiest);
}

/* Start again from the plan. If @afresh, each LID then avoids the cables of those before it. */
static void deal(struct spreader *spreader, const u16 *hosts, bool afresh)
{
	memset(spreader->loads, 0, spreader->graph->nr_arcs * sizeof(*spreader->loads));
	for (; *hosts && rfv_router_spend(spreader->router, spreader->graph->nr_arcs); hosts++) {
		copy_tree(spreader, *hosts);
		read_tree(spreader, *hosts);
		if (afresh)
			choose_arcs(spreader, *hosts, false);
		carry_all(spreader);
	}
	find_busiest(spreader);
}

/* Move paths off the busy cables, until @floor is reached or nothing more is gained. */
static void relieve_cables(struct spreader *spreader, const u16 *hosts, u32 floor)
{
	struct rfv_router *router = spreader->router;
	u64 deadline = router->work + SPREAD_STEPS;
	unsigned int i, idle = 0;

	if (router->request->method == RFV_ROUTE_QUICK)
		return;
	while (spreader->busiest > floor && idle++ < SPREAD_PATIENCE && router->work < deadline) {
		u32 before = spreader->busiest;

		for (i = 0; hosts[i] && rfv_router_spend(router, 2 * spreader->size); i++) {
			read_tree(spreader, hosts[i]);
			choose_arcs(spreader, hosts[i], true);
		}
		find_busiest(spreader);
		if (spreader->busiest < before)
			idle = 0;
	}
}

/* No routing does better than to share each switch's own traffic among its cables. Allow 2%. */
static u32 good_enough(const struct rfv_router *router)
{
	const struct rfv_graph *graph = &router->graph;
	unsigned int sw, other;
	u32 floor = 0;

	for (sw = 0; sw < graph->nr_switches; sw++) {
		u32 pairs = 0, cables = graph->first_arc[sw + 1] - graph->first_arc[sw];

		for (other = 0; other < graph->nr_switches; other++)
			if (router->plan.hops[rfv_pair(graph, other, sw)] != RFV_NO_HOP)
				pairs += router->hosts[sw] * router->hosts[other];
		if (pairs)
			floor = max(floor, DIV_ROUND_UP(pairs, cables));
	}
	return floor + floor / 48;
}

/* List the hosts' LIDs switch by switch, with a 0 at the end, and give the others their trees. */
static void list_hosts(struct spreader *spreader, u16 *hosts)
{
	const struct rfv_routes *routes = spreader->routes;
	struct rfv_router *router = spreader->router;
	unsigned int sw, lid, count = 0;

	for (sw = 0; sw < spreader->graph->nr_switches; sw++) {
		router->flows[sw] = count;
		count += router->hosts[sw];
	}
	for (lid = 1; lid < routes->nr_lids; lid++) {
		if (is_host(&routes->lids[lid]))
			hosts[router->flows[routes->lids[lid].sw]++] = lid;
		else if (routes->lids[lid].sw != RFV_ROUTE_NO_SWITCH)
			copy_tree(spreader, lid);
	}
}

/*
 * Fill in routes->exits, and report the load. Needs routes->lanes, and the cover
 * of router->plan. Returns 0, or an error that ends the run.
 */
int rfv_spread(struct rfv_router *router, struct rfv_routes *routes)
{
	const struct rfv_graph *graph = &router->graph;
	struct spreader spreader = { .router = router, .graph = graph, .routes = routes };
	u32 planned = rfv_balance_measure(router, router->plan.hops);
	u32 floor = good_enough(router);
	unsigned int c, i;
	u16 *hosts;

	rfv_pool_array(&router->pool, spreader.loads, graph->nr_arcs);
	rfv_pool_array(&router->pool, spreader.channels, graph->nr_arcs);
	rfv_pool_array(&router->pool, spreader.tree, graph->nr_switches);
	rfv_pool_array(&router->pool, hosts, routes->nr_lids + 1);
	if (router->pool.failed)
		return -ENOMEM;
	for (c = 0; c < graph->nr_channels; c++)
		for (i = 0; i < graph->channels[c].width; i++)
			spreader.channels[graph->channels[c].arcs + i] = c;
	list_hosts(&spreader, hosts);

	deal(&spreader, hosts, true);
	relieve_cables(&spreader, hosts, floor);
	if (spreader.busiest > max(planned, floor)) {
		deal(&spreader, hosts, false);
		relieve_cables(&spreader, hosts, floor);
	}
	router->report->load = spreader.busiest;
	return router->error;
}
