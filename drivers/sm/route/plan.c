// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which plans are tried, and which is kept. In order of importance, a plan fits
 * the lanes that there are, takes shortest paths between hosts, loads the links
 * evenly, and needs few lanes. No lane is spent on shortening the paths of
 * switches without hosts, which carry only management packets.
 */
#include "router.h"

/* The work that one search for a lighter load may do: at leisure, and for a subnet that waits. */
#define THOROUGH_STEPS	60000000
#define PROMPT_STEPS	15000000
/* What such a subnet can spare even when its load is low enough. */
#define BRIEF_STEPS	1000000
/* Sweeps of the balancer that find the load of paths which no lane hinders. */
#define FREE_SWEEPS	6
/* Lanes that a plan may gain, one at a time, in the hope of a lighter load. */
#define MAX_ADDED_LANES	2

struct recipe {
	enum rfv_hop_rule rule;
	enum rfv_pack_order order;
};

/* In a mesh these four take dimension order, which loads the links evenly. */
static const struct recipe by_lower = { RFV_HOP_FIRST_CHANNEL, RFV_PACK_BY_LOWER };
static const struct recipe by_higher = { RFV_HOP_FIRST_CHANNEL, RFV_PACK_BY_HIGHER };
static const struct recipe by_datelines = { RFV_HOP_FIRST_CHANNEL, RFV_PACK_BY_DATELINES };
static const struct recipe farthest_first = { RFV_HOP_FIRST_CHANNEL, RFV_PACK_FARTHEST };
/* This fits a large torus into three lanes, but crowds the links near switch 0. */
static const struct recipe rootward = { RFV_HOP_ROOTWARD, RFV_PACK_BY_ANTIPODES };
/* This fits any whole torus into one lane, by longer paths. */
static const struct recipe unwrapped = { RFV_HOP_UNWRAPPED, RFV_PACK_BY_HIGHER };

/* Pack a recipe's paths into router->spare, and adopt them if @limit lanes are enough. */
static int try_spare(struct rfv_router *router, const struct recipe *recipe, unsigned int limit)
{
	int err = limit ? rfv_pack(router, &router->spare, recipe->order, limit) : router->error;

	if (limit && !err && router->spare.nr_lanes <= limit)
		swap(router->plan, router->spare);
	return err;
}

static bool spare_is_lighter(struct rfv_router *router)
{
	return rfv_balance_measure(router, router->spare.hops) <
	       rfv_balance_measure(router, router->plan.hops);
}

/* Adopt a recipe's plan if it needs fewer lanes than the one so far, and at most @limit. */
static int try_recipe(struct rfv_router *router, const struct recipe *recipe, unsigned int limit)
{
	if (!rfv_paths_choose(router, router->spare.hops, recipe->rule))
		return router->error;
	return try_spare(router, recipe, min(limit, router->plan.nr_lanes - 1));
}

static bool has_rings(const struct rfv_route_report *mesh)
{
	return memchr(mesh->wraps, true, sizeof(mesh->wraps));
}

/* Plan shortest paths. If @limit lanes are not enough, router->plan is void and has more. */
static int quick_pass(struct rfv_router *router, unsigned int limit)
{
	const struct recipe *first = has_rings(router->report) ? &by_datelines : &by_higher;

	router->plan.nr_lanes = RFV_COUNTED_LANES + 1;
	if (!router->report->nr_dims)
		return try_recipe(router, &farthest_first, limit);
	return try_recipe(router, first, limit) ?: try_recipe(router, &by_lower, limit) ?:
	       try_recipe(router, &farthest_first, limit);
}

/* A new lane starts as a copy of another, so that the search is free to change either. */
static void add_lane(struct rfv_router *router)
{
	unsigned int count = router->graph.nr_channels;
	struct rfv_plan *plan = &router->plan;

	memcpy(&plan->places[plan->nr_lanes * count], &plan->places[plan->nr_lanes / 2 * count],
	       count * sizeof(*plan->places));
	plan->nr_lanes++;
}

/* Balance router->plan as far as the method asks, which may be only until @enough. */
static int lighten(struct rfv_router *router, u32 enough)
{
	enum rfv_route_method method = router->request->method;

	router->report->stage = RFV_ROUTE_BALANCING;
	router->report->lanes = router->plan.nr_lanes;
	rfv_paths_report(router);
	rfv_cover_compute(router);
	if (router->error)
		return router->error;
	if (method == RFV_ROUTE_FEWEST)
		return rfv_search_load(router, THOROUGH_STEPS, 0);
	if (method == RFV_ROUTE_FIT)
		return rfv_search_load(router, BRIEF_STEPS, 0) ?:
		       rfv_search_load(router, PROMPT_STEPS, enough);
	rfv_balance_links(router);
	return router->error;
}

/* Balanced shortest paths in one lane, without regard to credit loops. */
int rfv_plan_min_hop(struct rfv_router *router)
{
	u64 deadline = router->work + PROMPT_STEPS;
	unsigned int sweep;

	router->plan.nr_lanes = 1;
	if (!rfv_paths_choose(router, router->plan.hops, RFV_HOP_SPREAD))
		return router->error;
	rfv_cover_everything(router);
	for (sweep = 0; sweep < FREE_SWEEPS && router->work < deadline; sweep++)
		rfv_balance_links(router);
	return router->error;
}

/*
 * The most that the busiest link may carry for the sake of fewer lanes: a little
 * more than under min-hop or, in a mesh, than in dimension order. Leaves min-hop's
 * paths in router->balanced, and spoils both plans.
 */
static u32 even_load(struct rfv_router *router)
{
	u32 free, ordered = U32_MAX / 2;

	if (router->request->method == RFV_ROUTE_QUICK || rfv_plan_min_hop(router))
		return U32_MAX;
	swap(router->balanced, router->plan.hops);
	free = rfv_balance_measure(router, router->balanced);
	if (router->report->nr_dims &&
	    rfv_paths_choose(router, router->spare.hops, RFV_HOP_FIRST_CHANNEL))
		ordered = rfv_balance_measure(router, router->spare.hops);
	return min(free + free / (router->report->nr_dims ? 4 : 8), ordered + ordered / 12);
}

static bool is_even(struct rfv_router *router, u32 even)
{
	return rfv_balance_measure(router, router->plan.hops) <= even;
}

/* Balance router->plan. While its load is above @even, spend a few more lanes, up to @limit. */
static int even_out(struct rfv_router *router, u32 even, unsigned int limit)
{
	int err = lighten(router, even);

	limit = min(limit, router->plan.nr_lanes + MAX_ADDED_LANES);
	while (!err && !is_even(router, even) && router->plan.nr_lanes < limit) {
		add_lane(router);
		err = lighten(router, even);
	}
	return err;
}

/* The last resort against a high load: min-hop's own paths, in however many lanes they take. */
static int try_balanced(struct rfv_router *router, u32 even)
{
	int err;

	swap(router->balanced, router->spare.hops);
	err = try_spare(router, &farthest_first, router->request->max_lanes);
	return err ?: lighten(router, even);
}

/* Shortest paths do not fit. Start from longer ones in one lane, and shorten what can be. */
static int plan_detours(struct rfv_router *router)
{
	unsigned int max_lanes = router->request->max_lanes;
	bool lossless;
	int err;

	err = rfv_hierarchy_plan(router, &router->plan, &lossless);
	if (!err && has_rings(router->report) &&
	    rfv_paths_choose(router, router->spare.hops, unwrapped.rule) &&
	    spare_is_lighter(router))
		err = try_spare(router, &unwrapped, max_lanes);
	if (err)
		return err;
	while (router->plan.nr_lanes < max_lanes && router->request->method != RFV_ROUTE_QUICK)
		add_lane(router);
	return lighten(router, 0);
}

/* LASH proper. */
static int plan_shortest(struct rfv_router *router, u32 even)
{
	const struct rfv_route_request *request = router->request;
	unsigned int goal = request->method == RFV_ROUTE_FEWEST ? 1 : request->max_lanes;
	bool may_search = request->method != RFV_ROUTE_QUICK;
	struct rfv_plan *plan = &router->plan;
	unsigned int quick_lanes, limit = request->max_lanes;
	int err;

	/* The search saves little more than half of the lanes. */
	if (may_search)
		limit = min_t(unsigned int, limit * 5 / 2, RFV_COUNTED_LANES);
	err = quick_pass(router, limit);
	quick_lanes = plan->nr_lanes;
	if (!err && may_search && quick_lanes > goal && quick_lanes <= RFV_COUNTED_LANES) {
		router->report->stage = RFV_ROUTE_SAVING_LANES;
		err = rfv_search_lanes(router, goal);
	}
	if (!err && plan->nr_lanes > request->max_lanes && router->report->nr_dims)
		err = try_recipe(router, &rootward, request->max_lanes);
	if (err || plan->nr_lanes > request->max_lanes)
		return err ?: plan_detours(router);

	/* Give back the lanes that cost load, and at worst all that the search has saved. */
	if (plan->nr_lanes < quick_lanes && quick_lanes <= request->max_lanes) {
		err = even_out(router, even, quick_lanes - 1);
		if (err || is_even(router, even))
			return err;
		err = quick_pass(router, limit);
	}
	err = err ?: even_out(router, even, request->max_lanes);
	return err || is_even(router, even) ? err : try_balanced(router, even);
}

/* Whether some switches have no hosts, as the spines of a fat tree have none. */
static bool has_spines(const struct rfv_router *router)
{
	unsigned int sw;

	for (sw = 0; sw < router->graph.nr_switches; sw++)
		if (!router->hosts[sw])
			return !router->report->nr_dims;
	return false;
}

/* Whether every cable joins two levels, counted from switch 0. */
static bool has_levels(const struct rfv_router *router)
{
	const struct rfv_channel *channel = router->graph.channels;
	unsigned int left;

	for (left = router->graph.nr_channels; left; left--, channel++)
		if (router->distance[channel->from] == router->distance[channel->to] &&
		    router->distance[channel->from] != RFV_UNREACHABLE)
			return false;
	return true;
}

/*
 * Plan one lane for a fat tree, or set router->plan.nr_lanes to 0 if this is none.
 * In one that has lost many cables, the shortest way between a few hosts goes down
 * and up again. Those may get a longer one.
 */
static int plan_fat_tree(struct rfv_router *router)
{
	const struct rfv_route_lengths *lengths = &router->report->lengths;
	bool lossless;
	int err;

	err = rfv_hierarchy_plan(router, &router->plan, &lossless);
	if (err)
		return err;
	rfv_paths_report(router);
	if (lossless && !lengths->longer)
		rfv_cover_compute(router);
	else if (has_levels(router) && lengths->longer <= lengths->pairs / 32)
		err = lighten(router, 0);
	else
		router->plan.nr_lanes = 0;
	return err ?: router->error;
}

/*
 * Make router->plan, in at most the request's lanes, and its cover. Returns 0, or
 * an error that ends the run.
 */
int rfv_plan_lash(struct rfv_router *router)
{
	int err = has_spines(router) ? plan_fat_tree(router) : 0;

	if (err || router->plan.nr_lanes)
		return err;
	return plan_shortest(router, even_load(router));
}
