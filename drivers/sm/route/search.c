// SPDX-License-Identifier: GPL-2.0-only
/*
 * The search for fewer lanes. Dropping a lane strands the pairs that no other
 * lane allows. Two moves then win them back: a channel takes the best place in
 * a lane's order, and a switch takes the best of its next hops to a destination.
 * "Best" serves the greatest weight of pairs, and a pair gains weight for each
 * round that it stays stranded, until it is worth stranding others for.
 *
 * Once the lanes are settled, the first move also serves to lighten the load.
 *
 * Effort is counted in steps and chance comes from a fixed seed, so the result
 * depends on the request alone.
 */
#include "router.h"

/* All the work that the search for fewer lanes may do. */
#define LANE_STEPS	200000000
/* Rounds for which the search for a lighter load goes on without finding one. */
#define LOAD_PATIENCE	96
/* Rounds for which an attempt goes on without stranding fewer pairs than ever. */
#define PATIENCE	256
/* Rounds between halvings of the weights. */
#define MEMORY		64
/* Rounds for which a stranded pair is drawn towards one lane. */
#define COURTSHIP	16
/* A stranded pair's weight is divided by this when only one of its turns is mended. */
#define PARTIAL_CREDIT	4

/* The channels that can come before and after one, and the ends of the order. */
#define MAX_MARKS	(2 * RFV_NO_HOP + 2)

/**
 * struct search - the state of a search
 * @router: the run, whose plan is changed in place
 * @graph: its graph
 * @deadline: the value of router->work at which to stop
 * @random: the state of the generator
 * @round: the rounds played in this attempt
 * @weights: at rfv_pair(), what a pair is worth beyond 1; symmetric
 * @trails: the paths through the channel that is being moved
 * @nr_trails: the length of @trails
 * @entries: by a trail's @in, the lanes that allow its turn into that channel
 * @exits: by a trail's @out, the lanes that allow its turn out of it
 * @marks: the places, in one lane, of the channels of @entries and then of @exits
 * @ranks: where each of @marks comes in @sorted
 * @sorted: @marks, in order
 * @gains: the change in the weight served on passing each of @sorted
 */
struct search {
	struct rfv_router *router;
	const struct rfv_graph *graph;
	u64 deadline;
	u64 random;
	unsigned int round;
	u16 *weights;
	struct rfv_trail *trails;
	unsigned int nr_trails;
	u32 entries[RFV_NO_HOP + 1];
	u32 exits[RFV_NO_HOP + 1];
	u32 marks[MAX_MARKS];
	u16 ranks[MAX_MARKS];
	u32 sorted[MAX_MARKS];
	s64 gains[MAX_MARKS];
};

/* Our own generator, so that the kernel and user space find the same routes. */
static u32 random_below(struct search *search, u32 limit)
{
	search->random = search->random * 6364136223846793005ULL + 1;
	return (search->random >> 32) * limit >> 32;
}

static bool may_go_on(struct search *search, unsigned int steps)
{
	return rfv_router_spend(search->router, steps) && search->router->work < search->deadline;
}

static u32 weight_of(const struct search *search, const struct rfv_trail *trail)
{
	return search->weights[rfv_pair(search->graph, trail->source, trail->dest)] + 1;
}

/*
 * No single move helps a pair that has two backward turns in every lane. So in
 * one lane, which changes now and then, each turn that is mended earns credit.
 */
static unsigned int courted_lane(const struct search *search, const struct rfv_trail *trail)
{
	return (trail->source + trail->dest + search->round / COURTSHIP) %
	       search->router->plan.nr_lanes;
}

static u32 return_lanes(const struct search *search, const struct rfv_trail *trail)
{
	return search->router->path_lanes[rfv_pair(search->graph, trail->dest, trail->source)];
}

/* List the paths through a channel, each with the lanes that allow the rest of its pair. */
static void gather_channel(struct search *search, const struct rfv_channel *channel)
{
	const struct rfv_graph *graph = search->graph;
	unsigned int dest, hop = rfv_reverse(graph, channel)->back;
	struct rfv_router *router = search->router;

	search->nr_trails = 0;
	router->work += graph->nr_switches / 8;
	for (dest = 0; dest < graph->nr_switches; dest++) {
		struct rfv_trail *trail = &search->trails[search->nr_trails];
		unsigned int count, rest = rfv_pair(graph, channel->to, dest);

		if (router->plan.hops[rfv_pair(graph, channel->from, dest)] != hop)
			continue;
		count = rfv_cover_gather(router, channel->from, dest, trail);
		for (search->nr_trails += count; count--; trail++) {
			trail->out = dest == channel->to ? rfv_degree(graph, dest) :
							   router->plan.hops[rest];
			trail->before &= router->path_lanes[rest];
			trail->others = trail->before & return_lanes(search, trail);
		}
	}
}

/* Sort the places that decide which of a channel's turns lead forward. */
static unsigned int mark_places(struct search *search, const struct rfv_channel *channel,
				const u32 *places)
{
	const struct rfv_graph *graph = search->graph;
	unsigned int i, j, count = 0;

	for (i = graph->first[channel->from]; i < graph->first[channel->from + 1]; i++)
		search->marks[count++] =
			places[rfv_reverse(graph, &graph->channels[i]) - graph->channels];
	search->marks[count++] = 0;
	for (i = graph->first[channel->to]; i < graph->first[channel->to + 1]; i++)
		search->marks[count++] = places[i];
	search->marks[count++] = U32_MAX;

	for (i = 0; i < count; i++) {
		unsigned int rank = 0;

		for (j = 0; j < i; j++)
			rank += search->marks[j] <= search->marks[i];
		for (; j < count; j++)
			rank += search->marks[j] < search->marks[i];
		search->ranks[i] = rank;
		search->sorted[rank] = search->marks[i];
		search->gains[i] = 0;
	}
	return count;
}

/*
 * Choose at random among the places that serve the most weight. No place ever
 * equals a mark, so the present one is a candidate, and no weight is lost.
 */
static u32 best_place(struct search *search, unsigned int nr_marks, u32 place)
{
	unsigned int i, ties = 0;
	s64 served = 0, most = S64_MIN;

	for (i = 0; i + 1 < nr_marks; i++) {
		u32 room = search->sorted[i + 1] - search->sorted[i];

		served += search->gains[i];
		if (room < 2 || served < most)
			continue;
		if (served > most)
			ties = 0;
		most = served;
		if (!random_below(search, ++ties))
			place = search->sorted[i] + 1 + random_below(search, room - 1);
	}
	return place;
}

/* Bring @entries and @exits up to date for one lane, in which the channel is at @place. */
static void note_place(struct search *search, const struct rfv_channel *channel,
		       unsigned int lane, u32 place)
{
	unsigned int i, nr_in = rfv_degree(search->graph, channel->from);

	for (i = 0; i < nr_in; i++)
		search->entries[i] = (search->entries[i] & ~BIT(lane)) |
				     (u32)(search->marks[i] < place) << lane;
	for (i = 0; i < rfv_degree(search->graph, channel->to); i++)
		search->exits[i] = (search->exits[i] & ~BIT(lane)) |
				   (u32)(place < search->marks[nr_in + 1 + i]) << lane;
}

static void move_in_lane(struct search *search, const struct rfv_channel *channel,
			 unsigned int lane)
{
	const struct rfv_graph *graph = search->graph;
	u32 *places = &search->router->plan.places[lane * graph->nr_channels];
	const u16 *exit_ranks = &search->ranks[rfv_degree(graph, channel->from) + 1];
	unsigned int i, nr_marks = mark_places(search, channel, places);
	u32 *place = &places[channel - graph->channels];

	/* A path's turns lead forward from the place of its entry up to that of its exit. */
	for (i = 0; i < search->nr_trails; i++) {
		const struct rfv_trail *trail = &search->trails[i];
		u32 lanes = trail->others & search->entries[trail->in] & search->exits[trail->out];
		unsigned int low = search->ranks[trail->in], high = exit_ranks[trail->out];
		u32 weight;

		if (lanes & ~BIT(lane))
			continue;
		if (trail->others & BIT(lane) && low < high)
			weight = weight_of(search, trail);
		else if (lane == courted_lane(search, trail))
			weight = weight_of(search, trail) / PARTIAL_CREDIT;
		else
			continue;
		search->gains[low] += weight;
		search->gains[high] -= weight;
	}
	*place = best_place(search, nr_marks, *place);
	note_place(search, channel, lane, *place);
	search->router->work += (search->nr_trails + nr_marks * nr_marks / 2) / 8;
}

/* Move a channel in every lane. The paths through it are found once for them all. */
static void move_channel(struct search *search, const struct rfv_channel *channel)
{
	const struct rfv_graph *graph = search->graph;
	unsigned int nr_in = rfv_degree(graph, channel->from);
	unsigned int nr_out = rfv_degree(graph, channel->to);
	unsigned int i, hop = rfv_reverse(graph, channel)->back;
	struct rfv_router *router = search->router;

	for (i = 0; i < nr_in; i++)
		search->entries[i] = router->turn_lanes[rfv_turn(graph, channel->from, i, hop)];
	memcpy(search->exits, &router->turn_lanes[channel->turns], nr_out * sizeof(u32));
	search->entries[nr_in] = U32_MAX;
	search->exits[nr_out] = U32_MAX;

	gather_channel(search, channel);
	for (i = 0; i < router->plan.nr_lanes; i++)
		move_in_lane(search, channel, i);

	for (i = 0; i < nr_in; i++)
		router->turn_lanes[rfv_turn(graph, channel->from, i, hop)] = search->entries[i];
	memcpy(&router->turn_lanes[channel->turns], search->exits, nr_out * sizeof(u32));
	for (i = 0; i < search->nr_trails; i++) {
		const struct rfv_trail *trail = &search->trails[i];

		router->path_lanes[rfv_pair(graph, trail->source, trail->dest)] =
			trail->before & search->entries[trail->in] & search->exits[trail->out];
	}
}

/* The weight that the paths in router->trails would serve if they left by @hop. */
static u64 served_by(struct search *search, unsigned int nr_trails, unsigned int hop)
{
	struct rfv_router *router = search->router;
	const struct rfv_trail *trail = router->trails;
	unsigned int sw = trail->source;
	u32 onward = rfv_cover_onward(router, rfv_channel(search->graph, sw, hop), trail->dest);
	u64 served = 0;

	for (; nr_trails--; trail++)
		if (trail->before & rfv_cover_turn(router, trail, sw, hop) & onward &
		    return_lanes(search, trail))
			served += weight_of(search, trail);
	return served;
}

static void move_hop(struct search *search, unsigned int sw, unsigned int dest)
{
	const struct rfv_graph *graph = search->graph;
	struct rfv_router *router = search->router;
	unsigned int taken = router->plan.hops[rfv_pair(graph, sw, dest)];
	unsigned int hop, best = taken, nr_trails = 0, ties = 1;
	u64 served, most = 0;

	for (hop = 0; hop < rfv_degree(graph, sw); hop++) {
		if (hop == taken || !rfv_leads_to(router, rfv_channel(graph, sw, hop), dest))
			continue;
		if (!nr_trails) {
			nr_trails = rfv_cover_gather(router, sw, dest, router->trails);
			most = served_by(search, nr_trails, taken);
		}
		served = served_by(search, nr_trails, hop);
		if (served > most)
			ties = 0;
		if (served >= most && !random_below(search, ++ties)) {
			most = served;
			best = hop;
		}
	}
	if (best != taken)
		rfv_cover_reroute(router, nr_trails, best);
}

static void move_path(struct search *search, unsigned int sw, unsigned int dest)
{
	const struct rfv_graph *graph = search->graph;
	const u8 *hops = &search->router->plan.hops[rfv_pair(graph, 0, dest)];

	for (; sw != dest && may_go_on(search, 1); sw = rfv_channel(graph, sw, hops[sw])->to)
		move_hop(search, sw, dest);
}

/* Count the stranded pairs, add to their weights, and let them try other paths. */
static unsigned int weigh(struct search *search)
{
	const struct rfv_graph *graph = search->graph;
	bool forget = search->round % MEMORY == 0;
	unsigned int a, b, count = 0;

	for (a = 0; a < graph->nr_switches; a++) {
		for (b = 0; b < a; b++) {
			u16 *weight = &search->weights[rfv_pair(graph, b, a)];
			bool stranded = !rfv_pair_lanes(search->router, a, b);

			*weight = (*weight >> forget) + stranded;
			search->weights[rfv_pair(graph, a, b)] = *weight;
			if (stranded) {
				move_path(search, a, b);
				move_path(search, b, a);
				count++;
			}
		}
		rfv_router_spend(search->router, a / 8);
	}
	return count;
}

static void move_channels(struct search *search)
{
	unsigned int i;

	for (i = 0; i < search->graph->nr_channels && may_go_on(search, 1); i++)
		move_channel(search, &search->graph->channels[i]);
}

static void move_hops(struct search *search)
{
	const struct rfv_graph *graph = search->graph;
	unsigned int i, sw;

	for (i = 0; i < graph->nr_switches && may_go_on(search, graph->nr_channels / 8); i++)
		for (sw = 0; sw < graph->nr_switches; sw++)
			move_hop(search, sw, i);
}

/* Try to find every pair a lane. */
static bool attempt(struct search *search)
{
	unsigned int record_round = 0, record = UINT_MAX;

	memset(search->weights, 0, rfv_nr_pairs(search->graph) * sizeof(*search->weights));
	rfv_cover_compute(search->router);
	for (search->round = 0; search->round <= record_round + PATIENCE; search->round++) {
		unsigned int stranded;

		if (!may_go_on(search, 1))
			break;
		stranded = weigh(search);
		if (!stranded)
			return true;
		if (stranded < record) {
			record = stranded;
			record_round = search->round;
		}
		move_channels(search);
		move_hops(search);
	}
	return false;
}

static void copy_plan(const struct rfv_graph *graph, struct rfv_plan *to,
		      const struct rfv_plan *from)
{
	to->nr_lanes = from->nr_lanes;
	memcpy(to->hops, from->hops, rfv_nr_pairs(graph));
	memcpy(to->places, from->places, from->nr_lanes * graph->nr_channels * sizeof(u32));
}

/* Returns NULL for lack of memory. Either way, the caller frees @pool. */
static struct search *start_search(struct rfv_router *router, struct rfv_pool *pool,
				   unsigned int steps)
{
	const struct rfv_graph *graph = &router->graph;
	struct search *search;

	if (!rfv_pool_array(pool, search, 1))
		return NULL;
	search->router = router;
	search->graph = graph;
	search->deadline = router->work + steps;
	rfv_pool_array(pool, search->weights, rfv_nr_pairs(graph));
	/* No switch is both a source and a destination of the shortest paths through a channel. */
	rfv_pool_array(pool, search->trails,
		       rfv_nr_pairs(graph) / 4 + router->report->lengths.longer_between_switches);
	return pool->failed ? NULL : search;
}

/*
 * Lighten the busiest link in the lanes that router->plan has, until it carries
 * only @goal. With no pair stranded, moving the channels strands none, and opens
 * other ways to the balancer. Needs the cover of the plan, and keeps it true.
 */
int rfv_search_load(struct rfv_router *router, unsigned int steps, u32 goal)
{
	struct rfv_pool pool = {};
	struct search *search = start_search(router, &pool, steps);
	u32 record = U32_MAX, longer = U32_MAX;
	unsigned int idle;

	for (idle = 0; search && idle < LOAD_PATIENCE && may_go_on(search, 1); idle++) {
		u32 busiest = rfv_balance_links(router);

		if (busiest <= goal)
			break;
		if (longer)
			rfv_paths_report(router);
		if (busiest < record || router->report->lengths.longer < longer)
			idle = 0;
		record = busiest;
		longer = router->report->lengths.longer;
		move_channels(search);
	}
	rfv_pool_free(&pool);
	return search ? router->error : -ENOMEM;
}

/*
 * Take lanes from router->plan, one at a time, until it has @goal or an attempt
 * fails. Returns 0 either way, or an error that ends the run.
 */
int rfv_search_lanes(struct rfv_router *router, unsigned int goal)
{
	const struct rfv_graph *graph = &router->graph;
	struct rfv_pool pool = {};
	struct search *search = start_search(router, &pool, LANE_STEPS);

	while (search && router->plan.nr_lanes > goal) {
		router->report->lanes = router->plan.nr_lanes;
		copy_plan(graph, &router->spare, &router->plan);
		router->plan.nr_lanes--;
		if (!attempt(search)) {
			copy_plan(graph, &router->plan, &router->spare);
			break;
		}
	}
	rfv_pool_free(&pool);
	return search ? router->error : -ENOMEM;
}
