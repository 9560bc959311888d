// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which lanes allow which paths. A set of lanes is a word, and a path's set is
 * the intersection of its turns' sets, so all lanes are judged at once. The
 * search and the balancer change the plan a little at a time, and keep
 * router->turn_lanes and router->path_lanes true as they go.
 */
#include "router.h"

/* Compute the lanes that allow the turn from @channel into its far end's @hop. */
static void judge_turn(struct rfv_router *router, const struct rfv_channel *channel,
		       unsigned int hop)
{
	const struct rfv_graph *graph = &router->graph;
	unsigned int in = channel - graph->channels, out = graph->first[channel->to] + hop;
	const u32 *places = router->plan.places;
	unsigned int lane;
	u32 lanes = 0;

	for (lane = 0; lane < router->plan.nr_lanes; lane++, places += graph->nr_channels)
		lanes |= (u32)(places[in] < places[out]) << lane;
	router->turn_lanes[channel->turns + hop] = lanes;
}

/* The lanes that allow the path that starts with @channel and goes on to @dest. */
u32 rfv_cover_onward(const struct rfv_router *router, const struct rfv_channel *channel,
		     unsigned int dest)
{
	unsigned int rest = rfv_pair(&router->graph, channel->to, dest);

	if (channel->to == dest)
		return rfv_all_lanes(router);
	return router->path_lanes[rest] &
	       router->turn_lanes[channel->turns + router->plan.hops[rest]];
}

/* Compute both tables from router->plan. Where there is no path, all lanes allow it. */
void rfv_cover_compute(struct rfv_router *router)
{
	const struct rfv_graph *graph = &router->graph;
	const u8 *hops = router->plan.hops;
	unsigned int i, hop, dest, count;

	for (i = 0; i < graph->nr_channels; i++) {
		for (hop = 0; hop < rfv_degree(graph, graph->channels[i].to); hop++)
			judge_turn(router, &graph->channels[i], hop);
		if (!rfv_router_spend(router, hop))
			return;
	}
	for (dest = 0; dest < graph->nr_switches; dest++) {
		for (i = 0; i < graph->nr_switches; i++)
			router->path_lanes[rfv_pair(graph, i, dest)] = rfv_all_lanes(router);
		count = rfv_paths_tree(graph, hops, dest, router->queue);
		for (i = 1; i < count; i++) {
			unsigned int sw = router->queue[i], path = rfv_pair(graph, sw, dest);

			router->path_lanes[path] =
				rfv_cover_onward(router, rfv_channel(graph, sw, hops[path]), dest);
		}
		if (!rfv_router_spend(router, count))
			return;
	}
}

/* Let every lane allow every turn, as if there were no credit loops to fear. */
void rfv_cover_everything(struct rfv_router *router)
{
	memset(router->turn_lanes, 0xff, router->graph.nr_turns * sizeof(u32));
	memset(router->path_lanes, 0xff, rfv_nr_pairs(&router->graph) * sizeof(u32));
}

/* List and count the paths to @dest that pass through @sw. Its own comes first. */
unsigned int rfv_cover_gather(struct rfv_router *router, unsigned int sw, unsigned int dest,
			      struct rfv_trail *trails)
{
	const struct rfv_graph *graph = &router->graph;
	const u8 *hops = &router->plan.hops[rfv_pair(graph, 0, dest)];
	const u32 *turn_lanes = router->turn_lanes;
	unsigned int head, count = 1;

	trails[0] = (struct rfv_trail){
		.source = sw, .dest = dest, .in = rfv_degree(graph, sw), .before = U32_MAX
	};
	for (head = 0; head < count; head++) {
		unsigned int i, at = trails[head].source, degree = rfv_degree(graph, at);
		const struct rfv_channel *channel = rfv_channel(graph, at, 0);

		for (i = 0; i < degree; i++, channel++) {
			struct rfv_trail *trail = &trails[count];

			if (hops[channel->to] != channel->back)
				continue;
			*trail = trails[head];
			trail->source = channel->to;
			if (head)
				trail->before &= turn_lanes[rfv_turn(graph, at, i, hops[at])];
			else
				trail->in = i;
			count++;
		}
	}
	router->work += count;
	return count;
}

/* Send the paths that were gathered in router->trails out by their switch's @hop. */
void rfv_cover_reroute(struct rfv_router *router, unsigned int nr_trails, unsigned int hop)
{
	const struct rfv_graph *graph = &router->graph;
	const struct rfv_trail *trail = router->trails;
	unsigned int sw = trail->source, dest = trail->dest;
	u32 onward = rfv_cover_onward(router, rfv_channel(graph, sw, hop), dest);

	router->plan.hops[rfv_pair(graph, sw, dest)] = hop;
	for (; nr_trails--; trail++)
		router->path_lanes[rfv_pair(graph, trail->source, dest)] =
			trail->before & rfv_cover_turn(router, trail, sw, hop) & onward;
}
