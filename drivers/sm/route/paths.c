// SPDX-License-Identifier: GPL-2.0-only
/*
 * Paths. A switch forwards by destination alone, so the paths to one
 * destination form a tree; a rule picks among the equally short next hops.
 */
#include <linux/math.h>

#include "router.h"

static void forget_distances(const struct rfv_graph *graph, u16 *distance)
{
	unsigned int sw;

	for (sw = 0; sw < graph->nr_switches; sw++)
		distance[sw] = RFV_UNREACHABLE;
}

/* Fill in router->distance. */
void rfv_paths_measure(struct rfv_router *router)
{
	const struct rfv_graph *graph = &router->graph;
	unsigned int dest;

	for (dest = 0; dest < graph->nr_switches; dest++) {
		u16 *distance = &router->distance[rfv_pair(graph, 0, dest)];

		forget_distances(graph, distance);
		rfv_graph_explore(graph, dest, distance, router->queue);
		if (!rfv_router_spend(router, graph->nr_channels))
			return;
	}
}

/*
 * Sort the switches of an irregular subnet by distance from the most central
 * one. Preferring the lowest neighbour then sends most paths first towards the
 * centre and then away from it, and all such paths can share a lane.
 */
void rfv_paths_order_from_centre(struct rfv_router *router, u16 *order)
{
	const struct rfv_graph *graph = &router->graph;
	unsigned int sw, i, count, centre = 0, least = UINT_MAX;
	u16 *distance = router->distance;

	for (sw = 0; sw < graph->nr_switches; sw++) {
		unsigned int sum = 0;

		forget_distances(graph, distance);
		rfv_graph_explore(graph, sw, distance, order);
		for (i = 0; i < graph->nr_switches; i++)
			sum += distance[i];
		if (sum < least) {
			least = sum;
			centre = sw;
		}
		if (!rfv_router_spend(router, graph->nr_channels))
			break;
	}

	forget_distances(graph, distance);
	for (count = 0, sw = centre; count < graph->nr_switches;
	     sw = (sw + 1) % graph->nr_switches)
		if (distance[sw] == RFV_UNREACHABLE)
			count += rfv_graph_explore(graph, sw, distance, order + count);
}

/* Whether a channel sets out over a ring's dateline when the other way is as short. */
static bool wraps_needlessly(const struct rfv_router *router, const struct rfv_channel *channel,
			     unsigned int dest)
{
	unsigned int heading = router->graph.arcs[channel->arcs].heading, dim = heading / 2;
	int delta;

	if (!router->report->wraps[dim])
		return false;
	delta = router->points[dest].at[dim] - router->points[channel->from].at[dim];
	return 2 * abs(delta) == router->report->side[dim] && (delta > 0) == heading % 2;
}

/* Whether a channel of a mesh nears @dest in coordinates, and so crosses no dateline. */
static bool nears_unwrapped(const struct rfv_router *router, const struct rfv_channel *channel,
			    unsigned int dest)
{
	unsigned int dim = router->graph.arcs[channel->arcs].heading / 2;
	int from = router->points[channel->from].at[dim];
	int step = router->points[channel->to].at[dim] - from;

	return abs(step) == 1 && step * (router->points[dest].at[dim] - from) > 0;
}

static u8 choose_hop(struct rfv_router *router, unsigned int sw, unsigned int dest,
		     enum rfv_hop_rule rule)
{
	const struct rfv_graph *graph = &router->graph;
	unsigned int hop, count = 0;
	u8 ways[RFV_NO_HOP];

	for (hop = 0; hop < rfv_degree(graph, sw); hop++) {
		const struct rfv_channel *channel = rfv_channel(graph, sw, hop);

		if (rule == RFV_HOP_UNWRAPPED && nears_unwrapped(router, channel, dest))
			return hop;
		if (rule == RFV_HOP_UNWRAPPED || !rfv_leads_to(router, channel, dest))
			continue;
		if (rule == RFV_HOP_FIRST_CHANNEL && !wraps_needlessly(router, channel, dest))
			return hop;
		if (rule == RFV_HOP_ROOTWARD && rfv_leads_to(router, channel, 0))
			return hop;
		ways[count++] = hop;
	}
	if (!count)
		return RFV_NO_HOP;

	/*
	 * Only management packets go to a switch that has no hosts. They stay
	 * together, since in a fat tree theirs are the turns that close cycles.
	 */
	if (rule == RFV_HOP_SPREAD && router->hosts[dest])
		return ways[(sw + dest) % count];
	return ways[0];
}

/* Fill in the next hops of a plan. False if the rule leaves out a path that there is. */
bool rfv_paths_choose(struct rfv_router *router, u8 *hops, enum rfv_hop_rule rule)
{
	const struct rfv_graph *graph = &router->graph;
	unsigned int sw, dest;

	for (dest = 0; dest < graph->nr_switches; dest++) {
		for (sw = 0; sw < graph->nr_switches; sw++) {
			unsigned int path = rfv_pair(graph, sw, dest);

			hops[path] = choose_hop(router, sw, dest, rule);
			if (hops[path] == RFV_NO_HOP && sw != dest &&
			    router->distance[path] != RFV_UNREACHABLE)
				return false;
		}
		if (!rfv_router_spend(router, graph->nr_channels))
			return false;
	}
	return true;
}

/* List @dest and the switches that reach it, each after its next hop, and count them. */
unsigned int rfv_paths_tree(const struct rfv_graph *graph, const u8 *hops, unsigned int dest,
			    u16 *queue)
{
	unsigned int head, c, count = 1;

	hops += rfv_pair(graph, 0, dest);
	queue[0] = dest;
	for (head = 0; head < count; head++)
		for (c = graph->first[queue[head]]; c < graph->first[queue[head] + 1]; c++)
			if (hops[graph->channels[c].to] == graph->channels[c].back)
				queue[count++] = graph->channels[c].to;
	return count;
}

/* Fill in router->lengths for the paths to @dest. */
void rfv_paths_lengths(struct rfv_router *router, const u8 *hops, unsigned int dest)
{
	const struct rfv_graph *graph = &router->graph;
	unsigned int i, count = rfv_paths_tree(graph, hops, dest, router->queue);

	forget_distances(graph, router->lengths);
	router->lengths[dest] = 0;
	for (i = 1; i < count; i++) {
		unsigned int sw = router->queue[i], hop = hops[rfv_pair(graph, sw, dest)];

		router->lengths[sw] = router->lengths[rfv_channel(graph, sw, hop)->to] + 1;
	}
}

/* Report how long the paths of router->plan are. */
void rfv_paths_report(struct rfv_router *router)
{
	const struct rfv_graph *graph = &router->graph;
	struct rfv_route_lengths sum = {};
	unsigned int sw, dest;

	for (dest = 0; dest < graph->nr_switches; dest++) {
		if (!rfv_router_spend(router, graph->nr_channels / 4))
			break;
		rfv_paths_lengths(router, router->plan.hops, dest);
		for (sw = 0; sw < graph->nr_switches; sw++) {
			u32 pairs = router->hosts[dest] * (router->hosts[sw] - (sw == dest));
			unsigned int length = router->lengths[sw];

			if (length == RFV_UNREACHABLE)
				continue;
			sum.pairs += pairs;
			sum.hops += (u64)pairs * length;
			if (pairs)
				sum.longest = max(sum.longest, length);
			if (length > router->distance[rfv_pair(graph, sw, dest)]) {
				sum.longer += pairs;
				sum.longer_between_switches++;
			}
		}
	}
	router->report->lengths = sum;
}
