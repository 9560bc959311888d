// SPDX-License-Identifier: GPL-2.0-only
/*
 * A plan in one lane for any subnet. The switches are ranked, and a path goes
 * first up and then down: it may not pass through a switch between two higher
 * ones. Each switch but the top one has a higher neighbour, so all are reached.
 *
 * The ranks are given from the bottom. Next is always the switch that bars the
 * least traffic, of those whose removal leaves the rest connected. In a fat
 * tree that bars no shortest path between hosts, without knowing its levels.
 */
#include <linux/math.h>

#include "router.h"

/* What one host sends to another, so that it can be split among many ways. */
#define UNIT	BIT(20)

/**
 * struct hierarchy - the switches, while they are ranked
 * @router: the run
 * @graph: its graph
 * @traffic: for each turn, what would take it if all shortest paths were used evenly
 * @barred: for each switch, the traffic that passes it between unranked neighbours
 * @flows: scratch, for each switch
 * @essential: for each switch, whether the unranked ones are known to fall apart without it
 * @ranks: each switch's, from 1 at the top; 0 while it has none
 * @order: the switches, from the top
 * @down: for each switch, its hops to a destination by going only down
 * @hops: for each switch, the length of its path to that destination
 * @marked: scratch, for each switch
 */
struct hierarchy {
	struct rfv_router *router;
	const struct rfv_graph *graph;
	u64 *traffic;
	u64 *barred;
	u64 *flows;
	bool *essential;
	u16 *ranks;
	u16 *order;
	u16 *down;
	u16 *hops;
	bool *marked;
};

/* List the channels of @sw that near @dest. Returns their number. */
static unsigned int list_ways(const struct rfv_router *router, unsigned int sw, unsigned int dest,
			      u8 *ways)
{
	unsigned int hop, count = 0;

	for (hop = 0; hop < rfv_degree(&router->graph, sw); hop++)
		if (rfv_leads_to(router, rfv_channel(&router->graph, sw, hop), dest))
			ways[count++] = hop;
	return count;
}

/* Add the traffic for one switch. Each of @flows ends as what its switch sends by each way. */
static void add_traffic(struct hierarchy *tree, unsigned int dest)
{
	const struct rfv_graph *graph = tree->graph;
	struct rfv_router *router = tree->router;
	unsigned int i, in, way, nr_ways;
	u8 ways[RFV_NO_HOP];

	memset(tree->hops, 0xff, graph->nr_switches * sizeof(*tree->hops));
	for (i = rfv_graph_explore(graph, dest, tree->hops, router->queue); --i;) {
		unsigned int sw = router->queue[i];

		nr_ways = list_ways(router, sw, dest, ways);
		tree->flows[sw] = DIV_ROUND_UP_ULL((u64)router->hosts[sw] * router->hosts[dest] *
						   UNIT, nr_ways);
		for (in = 0; in < rfv_degree(graph, sw); in++) {
			unsigned int from = rfv_channel(graph, sw, in)->to;
			u64 share;

			if (tree->hops[from] <= tree->hops[sw] || !tree->flows[from])
				continue;
			share = DIV_ROUND_UP_ULL(tree->flows[from], nr_ways);
			for (way = 0; way < nr_ways; way++)
				tree->traffic[rfv_turn(graph, sw, in, ways[way])] += share;
			tree->flows[sw] += share;
			tree->barred[sw] += share * nr_ways;
			router->work += nr_ways / 8;
		}
	}
}

/* Whether the unranked neighbours of @sw need it to reach each other. */
static bool is_essential(struct hierarchy *tree, unsigned int sw)
{
	const struct rfv_graph *graph = tree->graph;
	unsigned int i, explored = 0;

	for (i = 0; i < graph->nr_switches; i++)
		tree->hops[i] = tree->ranks[i] || i == sw ? 0 : RFV_UNREACHABLE;
	for (i = graph->first[sw]; i < graph->first[sw + 1] && explored < 2; i++) {
		if (tree->hops[graph->channels[i].to] != RFV_UNREACHABLE)
			continue;
		rfv_graph_explore(graph, graph->channels[i].to, tree->hops, tree->router->queue);
		explored++;
	}
	rfv_router_spend(tree->router, graph->nr_channels / 4);
	return explored > 1;
}

/* Of equals, the one that is farthest from the centre goes first. */
static unsigned int lowest_unranked(struct hierarchy *tree)
{
	unsigned int sw, best;

	do {
		best = RFV_ROUTE_NO_SWITCH;
		for (sw = 0; sw < tree->graph->nr_switches; sw++)
			if (!tree->ranks[sw] && !tree->essential[sw] &&
			    (best == RFV_ROUTE_NO_SWITCH || tree->barred[sw] <= tree->barred[best]))
				best = sw;
		tree->essential[best] = is_essential(tree, best);
	} while (tree->essential[best]);
	return best;
}

/* Once a switch is ranked, its neighbours may turn to and from it whatever their ranks. */
static void release_neighbours(struct hierarchy *tree, unsigned int sw)
{
	const struct rfv_graph *graph = tree->graph;
	unsigned int c, hop;

	for (c = graph->first[sw]; c < graph->first[sw + 1]; c++) {
		unsigned int at = graph->channels[c].to, back = graph->channels[c].back;

		tree->essential[at] = false;
		for (hop = 0; hop < rfv_degree(graph, at); hop++)
			if (!tree->ranks[rfv_channel(graph, at, hop)->to])
				tree->barred[at] -= tree->traffic[rfv_turn(graph, at, back, hop)] +
						    tree->traffic[rfv_turn(graph, at, hop, back)];
	}
}

/* Returns whether every shortest path between hosts goes up and then down. */
static bool rank_switches(struct hierarchy *tree)
{
	struct rfv_router *router = tree->router;
	unsigned int sw, rank;
	bool lossless = true;

	for (sw = 0; sw < tree->graph->nr_switches; sw++)
		if (router->hosts[sw] && rfv_router_spend(router, tree->graph->nr_channels / 2))
			add_traffic(tree, sw);
	for (rank = tree->graph->nr_switches; rank && !router->error; rank--) {
		sw = lowest_unranked(tree);
		lossless &= !tree->barred[sw];
		tree->ranks[sw] = rank;
		tree->order[rank - 1] = sw;
		release_neighbours(tree, sw);
	}
	return lossless;
}

static bool goes_up(const struct hierarchy *tree, unsigned int c)
{
	const struct rfv_channel *channel = &tree->graph->channels[c];

	return tree->ranks[channel->to] < tree->ranks[channel->from];
}

/* Upward channels come first, from the bottom; then their reverses, from the top. */
static void place_channels(const struct hierarchy *tree, u32 *places)
{
	const struct rfv_graph *graph = tree->graph;
	u32 gap = U32_MAX / (graph->nr_channels + 2), place = 0;
	unsigned int i, c;

	for (i = graph->nr_switches; i--;) {
		for (c = graph->first[tree->order[i]]; c < graph->first[tree->order[i] + 1]; c++) {
			if (!goes_up(tree, c))
				continue;
			place += gap;
			places[c] = place;
			places[rfv_reverse(graph, &graph->channels[c]) - graph->channels] = -place;
		}
	}
}

/* One of the shortest ways on. A switch into which a path comes down must go on down. */
static u8 step_towards(struct hierarchy *tree, unsigned int sw, unsigned int dest)
{
	const struct rfv_graph *graph = tree->graph;
	unsigned int hop, count = 0;
	u8 ways[RFV_NO_HOP];

	tree->hops[sw] = sw == dest ? 0 : RFV_UNREACHABLE;
	for (hop = 0; hop < rfv_degree(graph, sw); hop++) {
		unsigned int to = rfv_channel(graph, sw, hop)->to;
		bool up = goes_up(tree, graph->first[sw] + hop);
		unsigned int length = 1 + (up ? tree->hops[to] : tree->down[to]);

		if ((up && tree->marked[sw]) || length > tree->hops[sw])
			continue;
		if (length < tree->hops[sw])
			count = 0;
		tree->hops[sw] = length;
		ways[count++] = hop;
	}
	if (!count)
		return RFV_NO_HOP;
	hop = ways[(sw + dest) % count];
	if (!goes_up(tree, graph->first[sw] + hop))
		tree->marked[rfv_channel(graph, sw, hop)->to] = true;
	return hop;
}

static void choose_hops(struct hierarchy *tree, unsigned int dest, u8 *hops)
{
	const struct rfv_graph *graph = tree->graph;
	unsigned int i, c;

	memset(tree->marked, 0, graph->nr_switches * sizeof(*tree->marked));
	memset(tree->down, 0xff, graph->nr_switches * sizeof(*tree->down));
	tree->down[dest] = 0;
	for (i = tree->ranks[dest]; i--;) {
		unsigned int sw = tree->order[i];

		for (c = graph->first[sw]; c < graph->first[sw + 1]; c++) {
			u16 *above = &tree->down[graph->channels[c].to];

			if (goes_up(tree, c) && tree->down[sw] < *above)
				*above = tree->down[sw] + 1;
		}
	}
	for (i = 0; i < graph->nr_switches; i++)
		hops[tree->order[i]] = step_towards(tree, tree->order[i], dest);
}

/*
 * Make a plan in one lane, and tell in @lossless whether that lane allows every
 * shortest path between hosts. Returns 0, or an error that ends the run.
 */
int rfv_hierarchy_plan(struct rfv_router *router, struct rfv_plan *plan, bool *lossless)
{
	const struct rfv_graph *graph = &router->graph;
	struct hierarchy tree = { .router = router, .graph = graph };
	struct rfv_pool pool = {};
	unsigned int dest;

	rfv_pool_array(&pool, tree.traffic, graph->nr_turns);
	rfv_pool_array(&pool, tree.barred, graph->nr_switches);
	rfv_pool_array(&pool, tree.flows, graph->nr_switches);
	rfv_pool_array(&pool, tree.essential, graph->nr_switches);
	rfv_pool_array(&pool, tree.ranks, graph->nr_switches);
	rfv_pool_array(&pool, tree.order, graph->nr_switches);
	rfv_pool_array(&pool, tree.down, graph->nr_switches);
	rfv_pool_array(&pool, tree.hops, graph->nr_switches);
	rfv_pool_array(&pool, tree.marked, graph->nr_switches);
	if (pool.failed) {
		rfv_pool_free(&pool);
		return -ENOMEM;
	}

	*lossless = rank_switches(&tree);
	plan->nr_lanes = 1;
	place_channels(&tree, plan->places);
	for (dest = 0; dest < graph->nr_switches; dest++) {
		if (!rfv_router_spend(router, graph->nr_channels / 2))
			break;
		choose_hops(&tree, dest, &plan->hops[rfv_pair(graph, 0, dest)]);
	}
	rfv_pool_free(&pool);
	return router->error;
}
