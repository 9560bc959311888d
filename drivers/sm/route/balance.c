// SPDX-License-Identifier: GPL-2.0-only
/*
 * Balancing, for traffic from every adapter port to every other. It uses the
 * freedom that the plan's lanes leave, never needs another lane, and never
 * makes a path longer. A path that is not a shortest one is shortened if it can be.
 */
#include <linux/bitops.h>
#include <linux/math.h>

#include "router.h"

/* The work after which no more paths are moved. */
#define BALANCE_STEPS	30000000

/* Fill in router->loads for these paths. Returns the load of the busiest cable. */
u32 rfv_balance_measure(struct rfv_router *router, const u8 *hops)
{
	const struct rfv_graph *graph = &router->graph;
	unsigned int i, dest;
	u32 busiest = 0;

	memset(router->loads, 0, graph->nr_channels * sizeof(*router->loads));
	for (dest = 0; dest < graph->nr_switches; dest++) {
		if (!rfv_router_spend(router, graph->nr_switches))
			break;
		memcpy(router->flows, router->hosts, graph->nr_switches * sizeof(*router->flows));
		for (i = rfv_paths_tree(graph, hops, dest, router->queue); --i;) {
			unsigned int sw = router->queue[i];
			unsigned int c = graph->first[sw] + hops[rfv_pair(graph, sw, dest)];

			router->loads[c] += router->flows[sw] * router->hosts[dest];
			router->flows[graph->channels[c].to] += router->flows[sw];
		}
	}
	for (i = 0; i < graph->nr_channels; i++)
		busiest = max(busiest, DIV_ROUND_UP(router->loads[i], graph->channels[i].width));
	return busiest;
}

/**
 * struct shift - traffic that may take another way
 * @sw: the switch at which it would turn off
 * @dest: where it goes
 * @flow: its amount, which router->loads leave out while it is being placed
 * @busiest: the load that no cable may pass
 * @scale: the same, for rfv_price()
 */
struct shift {
	unsigned int sw;
	unsigned int dest;
	u32 flow;
	u32 busiest;
	u64 scale;
};

static void add_flow(struct rfv_router *router, const struct shift *shift, int sign)
{
	const struct rfv_graph *graph = &router->graph;
	unsigned int sw, c;

	for (sw = shift->sw; sw != shift->dest; sw = graph->channels[c].to) {
		c = graph->first[sw] + router->plan.hops[rfv_pair(graph, sw, shift->dest)];
		router->loads[c] += sign * shift->flow;
	}
}

/* The cost of leaving by @hop. */
static u64 strain(struct rfv_router *router, const struct shift *shift, unsigned int hop)
{
	const struct rfv_graph *graph = &router->graph;
	unsigned int sw = shift->sw;
	u64 sum = 0;

	while (sw != shift->dest) {
		unsigned int c = graph->first[sw] + hop;
		unsigned int width = graph->channels[c].width;

		if (router->loads[c] + shift->flow > (u64)shift->busiest * width)
			return U64_MAX;
		sum += rfv_price((router->loads[c] + shift->flow / 2) / width, shift->scale);
		sw = graph->channels[c].to;
		hop = router->plan.hops[rfv_pair(graph, sw, shift->dest)];
		router->work++;
	}
	return sum;
}

/* Whether every path in router->trails would still have a lane if it left by @hop. */
static bool keeps_lanes(const struct rfv_router *router, unsigned int nr_trails, unsigned int hop)
{
	const struct rfv_graph *graph = &router->graph;
	const struct rfv_trail *trail = router->trails;
	unsigned int sw = trail->source, dest = trail->dest;
	u32 onward = rfv_cover_onward(router, rfv_channel(graph, sw, hop), dest);

	for (; nr_trails--; trail++)
		if (!(trail->before & rfv_cover_turn(router, trail, sw, hop) & onward &
		      router->path_lanes[rfv_pair(graph, dest, trail->source)]))
			return false;
	return true;
}

/* Move one switch's traffic for one destination to a shorter way, or else to a quieter one. */
static void relieve(struct rfv_router *router, struct shift shift)
{
	const struct rfv_graph *graph = &router->graph;
	unsigned int taken = router->plan.hops[rfv_pair(graph, shift.sw, shift.dest)];
	unsigned int i, hop, best = taken, nr_trails = 0, saved = 0;
	u16 *lengths = router->lengths;
	bool lifted = false;
	u64 cost, least = 0;

	for (hop = 0; hop < rfv_degree(graph, shift.sw); hop++) {
		int saving = lengths[shift.sw] - lengths[rfv_channel(graph, shift.sw, hop)->to] - 1;

		if (hop == taken || saving < (int)saved)
			continue;
		if (!nr_trails)
			nr_trails = rfv_cover_gather(router, shift.sw, shift.dest, router->trails);
		if (!keeps_lanes(router, nr_trails, hop))
			continue;
		if (!lifted) {
			for (i = 0; i < nr_trails; i++)
				shift.flow += router->hosts[router->trails[i].source];
			shift.flow *= router->hosts[shift.dest];
			add_flow(router, &shift, -1);
			least = strain(router, &shift, taken);
			lifted = true;
		}
		cost = strain(router, &shift, hop);
		if (cost < (saving > saved ? U64_MAX : least)) {
			least = cost;
			saved = saving;
			best = hop;
		}
	}
	if (best != taken) {
		rfv_cover_reroute(router, nr_trails, best);
		for (i = 0; i < nr_trails; i++)
			lengths[router->trails[i].source] -= saved;
	}
	if (lifted)
		add_flow(router, &shift, 1);
}

/*
 * Offer each path a better way, once. Needs the cover of router->plan, and keeps
 * it true. Returns the load that the busiest cable had, which has not risen.
 */
u32 rfv_balance_links(struct rfv_router *router)
{
	struct shift shift = { .busiest = rfv_balance_measure(router, router->plan.hops) };
	const struct rfv_graph *graph = &router->graph;
	u64 deadline = router->work + BALANCE_STEPS;
	const u16 *distance;

	shift.scale = rfv_price_scale(shift.busiest);
	for (shift.dest = 0; shift.dest < graph->nr_switches; shift.dest++) {
		if (!rfv_router_spend(router, graph->nr_channels / 8) || router->work > deadline)
			break;
		rfv_paths_lengths(router, router->plan.hops, shift.dest);
		distance = &router->distance[rfv_pair(graph, 0, shift.dest)];
		for (shift.sw = 0; shift.sw < graph->nr_switches; shift.sw++)
			if (router->hosts[shift.dest] ||
			    router->lengths[shift.sw] > distance[shift.sw])
				relieve(router, shift);
	}
	return shift.busiest;
}

static unsigned int emptiest(const u64 *loads, u32 lanes)
{
	unsigned int best = __ffs(lanes);

	for (; lanes; lanes &= lanes - 1)
		if (loads[__ffs(lanes)] < loads[best])
			best = __ffs(lanes);
	return best;
}

/* Give each pair the emptiest lane that allows it. Those with no choice go first. */
void rfv_balance_lanes(struct rfv_router *router, u8 *lanes)
{
	const struct rfv_graph *graph = &router->graph;
	u64 loads[RFV_ROUTE_MAX_LANES] = {};
	unsigned int pass, a, b;

	for (pass = 0; pass < 2; pass++) {
		for (a = 0; a < graph->nr_switches && rfv_router_spend(router, a); a++) {
			for (b = 0; b < a; b++) {
				u32 allowed = rfv_pair_lanes(router, a, b);
				unsigned int lane;

				if (pass != !!(allowed & (allowed - 1)))
					continue;
				lane = emptiest(loads, allowed);
				loads[lane] += router->hosts[a] * router->hosts[b];
				lanes[rfv_pair(graph, a, b)] = lane;
				lanes[rfv_pair(graph, b, a)] = lane;
			}
		}
	}
}
