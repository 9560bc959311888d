// SPDX-License-Identifier: GPL-2.0-only
/*
 * LASH's packing: each pair of switches goes into the first lane in which its
 * two paths close no cycle. Lanes are filled one after another, so only one
 * lane's turns are ever in memory.
 *
 * Most pairs need no search. A turn that the lane has is free; one that closed
 * a cycle always will, since the lane only grows; and one that leads forward in
 * the lane's order is safe. For the rest, only channels placed between the
 * turn's two are searched and reordered, by the method of Pearce and Kelly.
 */
#include <linux/math.h>
#include <linux/sort.h>

#include "router.h"

#define NR_KEYS RFV_ROUTE_MAX_SWITCHES

static_assert(BIT(RFV_ROUTE_MAX_DIMS) <= NR_KEYS);

enum turn_state {
	TURN_UNTRIED,
	TURN_TAKEN,
	TURN_REFUSED,
};

struct pair {
	u16 a;
	u16 b;
};

/* A turn: from a channel into channel @hop of the switch that it reaches. */
struct turn {
	u32 channel;
	u32 hop;
};

struct spot {
	u32 place;
	u32 channel;
};

/**
 * struct packer - the lane that is being filled
 * @router: the run
 * @graph: its graph
 * @hops: the paths
 * @pairs: the pairs that have no lane yet
 * @nr_pairs: the length of @pairs
 * @states: each turn's enum turn_state
 * @places: each channel's place in an order that all taken turns follow
 * @wanted: the turns that the pair on offer would add
 * @nr_wanted: the length of @wanted
 * @spots: the channels that a search found
 * @nr_spots: the length of @spots
 * @seen: for each channel, whether it is in @spots
 * @vacated: scratch, the places that the channels in @spots had
 */
struct packer {
	struct rfv_router *router;
	const struct rfv_graph *graph;
	const u8 *hops;
	struct pair *pairs;
	unsigned int nr_pairs;
	u8 *states;
	u32 *places;
	struct turn *wanted;
	unsigned int nr_wanted;
	struct spot *spots;
	unsigned int nr_spots;
	bool *seen;
	u32 *vacated;
};

static u8 *state_of(const struct packer *packer, struct turn turn)
{
	return &packer->states[packer->graph->channels[turn.channel].turns + turn.hop];
}

static void add_spot(struct packer *packer, unsigned int c)
{
	if (!packer->seen[c]) {
		packer->seen[c] = true;
		packer->spots[packer->nr_spots++] = (struct spot){ packer->places[c], c };
	}
}

/* Find what follows channel @start but is placed before @end. False if @end follows. */
static bool find_successors(struct packer *packer, unsigned int start, unsigned int end)
{
	const struct rfv_graph *graph = packer->graph;
	unsigned int head = packer->nr_spots, hop;

	for (add_spot(packer, start); head < packer->nr_spots; head++) {
		const struct rfv_channel *channel = &graph->channels[packer->spots[head].channel];

		for (hop = 0; hop < rfv_degree(graph, channel->to); hop++) {
			unsigned int next = graph->first[channel->to] + hop;

			if (packer->states[channel->turns + hop] != TURN_TAKEN)
				continue;
			if (next == end)
				return false;
			if (packer->places[next] < packer->places[end])
				add_spot(packer, next);
		}
	}
	return true;
}

/* Find what leads to channel @end but is placed after @start. */
static void find_predecessors(struct packer *packer, unsigned int start, unsigned int end)
{
	const struct rfv_graph *graph = packer->graph;
	unsigned int head = packer->nr_spots, i;

	for (add_spot(packer, end); head < packer->nr_spots; head++) {
		unsigned int c = packer->spots[head].channel, sw = graph->channels[c].from;

		for (i = graph->first[sw]; i < graph->first[sw + 1]; i++) {
			const struct rfv_channel *in = rfv_reverse(graph, &graph->channels[i]);

			if (packer->states[in->turns + c - graph->first[sw]] == TURN_TAKEN &&
			    packer->places[in - graph->channels] > packer->places[start])
				add_spot(packer, in - graph->channels);
		}
	}
}

static int compare_spots(const void *left, const void *right)
{
	const struct spot *a = left, *b = right;

	return (a->place > b->place) - (a->place < b->place);
}

/* Deal out the spots' places again, so that the first @nr_late spots come last. */
static void reorder(struct packer *packer, unsigned int nr_late)
{
	unsigned int i, late = 0, early = nr_late, count = packer->nr_spots;
	struct spot *spots = packer->spots;

	sort(spots, nr_late, sizeof(*spots), compare_spots, NULL);
	sort(spots + nr_late, count - nr_late, sizeof(*spots), compare_spots, NULL);
	for (i = 0; i < count; i++) {
		if (early == count || (late < nr_late && spots[late].place < spots[early].place))
			packer->vacated[i] = spots[late++].place;
		else
			packer->vacated[i] = spots[early++].place;
	}
	for (i = 0; i < count; i++)
		packer->places[spots[(nr_late + i) % count].channel] = packer->vacated[i];
}

/* Make a turn lead forward, unless it would close a cycle. */
static bool make_room(struct packer *packer, struct turn turn)
{
	const struct rfv_graph *graph = packer->graph;
	unsigned int next = graph->first[graph->channels[turn.channel].to] + turn.hop;
	bool acyclic;

	if (packer->places[turn.channel] < packer->places[next])
		return true;

	acyclic = find_successors(packer, next, turn.channel);
	if (acyclic) {
		unsigned int nr_late = packer->nr_spots;

		find_predecessors(packer, next, turn.channel);
		reorder(packer, nr_late);
	}
	packer->router->work += packer->nr_spots;
	while (packer->nr_spots)
		packer->seen[packer->spots[--packer->nr_spots].channel] = false;
	return acyclic;
}

/* Note the turns of a path that the lane lacks. False if one is known to be refused. */
static bool want_path(struct packer *packer, unsigned int source, unsigned int dest)
{
	const struct rfv_graph *graph = packer->graph;
	const u8 *hops = &packer->hops[rfv_pair(graph, 0, dest)];
	unsigned int sw, c = graph->first[source] + hops[source];

	while ((sw = graph->channels[c].to) != dest) {
		struct turn turn = { c, hops[sw] };
		u8 state = *state_of(packer, turn);

		if (state == TURN_REFUSED)
			return false;
		if (state == TURN_UNTRIED)
			packer->wanted[packer->nr_wanted++] = turn;
		c = graph->first[sw] + turn.hop;
	}
	return true;
}

static bool admit(struct packer *packer, struct pair pair)
{
	struct turn *wanted = packer->wanted;
	unsigned int i, taken;

	packer->nr_wanted = 0;
	if (!want_path(packer, pair.a, pair.b) || !want_path(packer, pair.b, pair.a))
		return false;

	for (taken = 0; taken < packer->nr_wanted && make_room(packer, wanted[taken]); taken++)
		*state_of(packer, wanted[taken]) = TURN_TAKEN;
	if (taken == packer->nr_wanted)
		return true;

	for (i = 0; i < taken; i++)
		*state_of(packer, wanted[i]) = TURN_UNTRIED;
	/* The cycle may have needed a turn that has just been given back. */
	if (!taken || !make_room(packer, wanted[taken]))
		*state_of(packer, wanted[taken]) = TURN_REFUSED;
	return false;
}

/* Start from the order that suits paths which go to lower switches, then to higher. */
static void empty_lane(struct packer *packer)
{
	const struct rfv_graph *graph = packer->graph;
	unsigned int c, count = graph->nr_channels;
	u32 gap = U32_MAX / (2 * count + 2);

	memset(packer->states, TURN_UNTRIED, graph->nr_turns);
	for (c = 0; c < count; c++) {
		bool down = graph->channels[c].to < graph->channels[c].from;

		packer->places[c] = gap * (down ? count - c : count + c + 1);
	}
}

static void fill_lane(struct packer *packer)
{
	struct rfv_router *router = packer->router;
	unsigned int i, left = 0;

	empty_lane(packer);
	for (i = 0; i < packer->nr_pairs; i++) {
		struct pair pair = packer->pairs[i];

		if (!admit(packer, pair))
			packer->pairs[left++] = pair;
		if (!rfv_router_spend(router,
				      router->distance[rfv_pair(packer->graph, pair.b, pair.a)]))
			return;
	}
	packer->nr_pairs = left;
}

/* The rings in which the way between two switches leads from the last switch to the first. */
static unsigned int datelines(const struct rfv_router *router, unsigned int a, unsigned int b)
{
	const struct rfv_route_report *mesh = router->report;
	unsigned int dim, crossed = 0;

	for (dim = 0; dim < mesh->nr_dims; dim++) {
		int apart = abs(router->points[a].at[dim] - router->points[b].at[dim]);

		if (mesh->wraps[dim] && 2 * apart > mesh->side[dim])
			crossed |= BIT(dim);
	}
	return crossed;
}

/* The rings in which the way between two switches passes the point farthest from 0. */
static unsigned int antipodes(const struct rfv_router *router, unsigned int a, unsigned int b)
{
	const struct rfv_route_report *mesh = router->report;
	unsigned int dim, passed = 0;

	for (dim = 0; dim < mesh->nr_dims; dim++) {
		int side = mesh->side[dim];
		int from = (router->points[a].at[dim] + side / 2) % side;
		int to = (router->points[b].at[dim] + side / 2) % side;

		if (mesh->wraps[dim] && (side % 2 || (from && to)) && 2 * abs(from - to) > side)
			passed |= BIT(dim);
	}
	return passed;
}

static unsigned int key_of(const struct rfv_router *router, unsigned int a, unsigned int b,
			   enum rfv_pack_order order)
{
	switch (order) {
	case RFV_PACK_BY_HIGHER:
		return b;
	case RFV_PACK_FARTHEST:
		return NR_KEYS - 1 - router->distance[rfv_pair(&router->graph, b, a)];
	case RFV_PACK_BY_DATELINES:
		return NR_KEYS - 1 - datelines(router, a, b);
	case RFV_PACK_BY_ANTIPODES:
		/* Starting with the second ring's crossers saves a lane, by measurement. */
		return antipodes(router, a, b) ^ BIT(1);
	default:
		return a;
	}
}

/* A counting sort of the connected pairs: one pass counts, the next one stores. */
static void list_pairs(struct packer *packer, enum rfv_pack_order order, u32 *cursors, bool store)
{
	unsigned int a, b, count = packer->graph->nr_switches;

	for (a = 0; a < count && rfv_router_spend(packer->router, count); a++) {
		for (b = a + 1; b < count; b++) {
			u32 slot;

			if (packer->hops[rfv_pair(packer->graph, b, a)] == RFV_NO_HOP)
				continue;
			slot = cursors[key_of(packer->router, a, b, order)]++;
			if (store)
				packer->pairs[slot] = (struct pair){ a, b };
		}
	}
}

static void sort_pairs(struct packer *packer, enum rfv_pack_order order, u32 *cursors)
{
	unsigned int key;

	list_pairs(packer, order, cursors, false);
	for (key = 0; key < NR_KEYS; key++) {
		u32 count = cursors[key];

		cursors[key] = packer->nr_pairs;
		packer->nr_pairs += count;
	}
	list_pairs(packer, order, cursors, true);
}

/*
 * Find lanes for a plan's paths. If @limit lanes are not enough, give up with
 * plan->nr_lanes one above it. Returns 0, or an error that ends the run.
 */
int rfv_pack(struct rfv_router *router, struct rfv_plan *plan, enum rfv_pack_order order,
	     unsigned int limit)
{
	const struct rfv_graph *graph = &router->graph;
	struct packer packer = { .router = router, .graph = graph, .hops = plan->hops };
	struct rfv_pool pool = {};
	u32 *cursors;

	rfv_pool_array(&pool, cursors, NR_KEYS);
	rfv_pool_array(&pool, packer.pairs, rfv_nr_pairs(graph) / 2);
	rfv_pool_array(&pool, packer.states, graph->nr_turns);
	rfv_pool_array(&pool, packer.wanted, 2 * graph->nr_switches);
	rfv_pool_array(&pool, packer.spots, graph->nr_channels);
	rfv_pool_array(&pool, packer.seen, graph->nr_channels);
	rfv_pool_array(&pool, packer.vacated, graph->nr_channels);
	if (pool.failed) {
		rfv_pool_free(&pool);
		return -ENOMEM;
	}

	sort_pairs(&packer, order, cursors);
	for (plan->nr_lanes = 1; plan->nr_lanes <= limit && !router->error; plan->nr_lanes++) {
		unsigned int offered = packer.nr_pairs;

		packer.places = &plan->places[(plan->nr_lanes - 1) * graph->nr_channels];
		fill_lane(&packer);
		if (!packer.nr_pairs)
			break;
		/* Later lanes get the harder pairs, and seldom take more than this one did. */
		if (packer.nr_pairs > 2 * (offered - packer.nr_pairs) * (limit - plan->nr_lanes))
			plan->nr_lanes = limit;
	}
	rfv_pool_free(&pool);
	return router->error;
}
