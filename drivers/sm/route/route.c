// SPDX-License-Identifier: GPL-2.0-only
/* A run of the router, stage by stage. */
#include <linux/err.h>
#include <linux/kernel.h>

#include "router.h"

struct recipe {
	enum rfv_hop_rule rule;
	enum rfv_pack_order order;
};

/* In a mesh these four take dimension order, which loads the links evenly. */
static const struct recipe by_lower = { RFV_HOP_FIRST_CHANNEL, RFV_PACK_BY_LOWER };
static const struct recipe by_higher = { RFV_HOP_FIRST_CHANNEL, RFV_PACK_BY_HIGHER };
static const struct recipe by_datelines = { RFV_HOP_FIRST_CHANNEL, RFV_PACK_BY_DATELINES };
static const struct recipe farthest_first = { RFV_HOP_FIRST_CHANNEL, RFV_PACK_FARTHEST };
/* This costs lanes, except in trees. */
static const struct recipe spread = { RFV_HOP_SPREAD, RFV_PACK_FARTHEST };
/*
 * This fits a large torus into three lanes where dimension order takes four,
 * but crowds the links near switch 0. So it is tried after the search.
 */
static const struct recipe rootward = { RFV_HOP_ROOTWARD, RFV_PACK_BY_ANTIPODES };

static bool is_valid(const struct rfv_route_request *request)
{
	unsigned int lid;

	if (request->nr_switches > RFV_ROUTE_MAX_SWITCHES ||
	    request->nr_cables > RFV_ROUTE_MAX_CABLES || request->nr_lids > RFV_ROUTE_MAX_LID + 1 ||
	    !request->max_lanes || request->max_lanes > RFV_ROUTE_MAX_LANES)
		return false;
	for (lid = 0; lid < request->nr_lids; lid++)
		if (request->lids[lid].sw >= request->nr_switches &&
		    request->lids[lid].sw != RFV_ROUTE_NO_SWITCH)
			return false;
	return true;
}

static int allocate(struct rfv_router *router, struct rfv_routes *routes)
{
	const struct rfv_graph *graph = &router->graph;
	unsigned int nr_places = RFV_ROUTE_COUNTED_LANES * graph->nr_channels;
	struct rfv_pool *pool = &router->pool;

	rfv_pool_array(pool, router->points, graph->nr_switches);
	rfv_pool_array(pool, router->hosts, graph->nr_switches);
	rfv_pool_array(pool, router->distance, rfv_nr_pairs(graph));
	rfv_pool_array(pool, router->plan.hops, rfv_nr_pairs(graph));
	rfv_pool_array(pool, router->plan.places, nr_places);
	rfv_pool_array(pool, router->spare.hops, rfv_nr_pairs(graph));
	rfv_pool_array(pool, router->spare.places, nr_places);
	rfv_pool_array(pool, router->loads, graph->nr_channels);
	rfv_pool_array(pool, router->turn_lanes, graph->nr_turns);
	rfv_pool_array(pool, router->path_lanes, rfv_nr_pairs(graph));
	rfv_pool_array(pool, router->queue, graph->nr_switches);
	rfv_pool_array(pool, router->flows, graph->nr_switches);
	rfv_pool_array(pool, router->trails, graph->nr_switches);

	rfv_pool_array(&routes->pool, routes->lids, router->request->nr_lids);
	rfv_pool_array(&routes->pool, routes->hops, rfv_nr_pairs(graph));
	rfv_pool_array(&routes->pool, routes->lanes, rfv_nr_pairs(graph));
	return pool->failed || routes->pool.failed ? -ENOMEM : 0;
}

/* Number the switches by their place in the subnet, not by the order of discovery. */
static int renumber(struct rfv_router *router, struct rfv_routes *routes)
{
	const struct rfv_route_request *request = router->request;
	unsigned int lid;
	u16 *order;
	int err;

	if (!rfv_pool_array(&router->pool, order, request->nr_switches))
		return -ENOMEM;
	err = rfv_mesh_analyse(router, order);
	if (err)
		return err;
	if (!router->report->nr_dims)
		rfv_paths_order_from_centre(router, order);
	rfv_graph_renumber(&router->graph, order);

	routes->graph = router->graph;
	routes->nr_lids = request->nr_lids;
	for (lid = 0; lid < request->nr_lids; lid++) {
		struct rfv_route_port last = request->lids[lid];

		if (last.sw != RFV_ROUTE_NO_SWITCH) {
			last.sw = router->graph.rank[last.sw];
			router->hosts[last.sw] += last.port != 0;
		}
		routes->lids[lid] = last;
	}
	return router->error;
}

/* Adopt a recipe's plan if it needs fewer lanes, or as many and has a lighter load. */
static int try_recipe(struct rfv_router *router, const struct recipe *recipe)
{
	unsigned int limit = router->plan.nr_lanes - 1;
	int err;

	rfv_paths_choose(router, router->spare.hops, recipe->rule);
	if (router->plan.nr_lanes <= RFV_ROUTE_COUNTED_LANES &&
	    rfv_balance_measure(router, router->spare.hops) <
	    rfv_balance_measure(router, router->plan.hops))
		limit++;
	if (!limit)
		return router->error;
	err = rfv_pack(router, &router->spare, recipe->order, limit);
	if (!err && router->spare.nr_lanes <= limit)
		swap(router->plan, router->spare);
	return err;
}

static bool has_rings(const struct rfv_route_report *mesh)
{
	return memchr(mesh->wraps, true, sizeof(mesh->wraps));
}

static int quick_pass(struct rfv_router *router)
{
	int err;

	router->plan.nr_lanes = RFV_ROUTE_COUNTED_LANES + 1;
	if (router->report->nr_dims)
		return try_recipe(router, has_rings(router->report) ? &by_datelines : &by_higher) ?:
		       try_recipe(router, &by_lower) ?: try_recipe(router, &farthest_first);
	err = try_recipe(router, &farthest_first);
	if (!err && router->plan.nr_lanes == 1)
		err = try_recipe(router, &spread);
	return err;
}

static int plan_lash(struct rfv_router *router)
{
	const struct rfv_route_request *request = router->request;
	unsigned int goal = request->method == RFV_ROUTE_FEWEST ? 1 : request->max_lanes;
	struct rfv_plan *plan = &router->plan;
	int err;

	err = quick_pass(router);
	if (err || request->method == RFV_ROUTE_QUICK || plan->nr_lanes <= goal)
		return err;
	if (plan->nr_lanes <= RFV_ROUTE_COUNTED_LANES)
		err = rfv_search_lanes(router, goal);
	if (!err && plan->nr_lanes > goal && router->report->nr_dims)
		err = try_recipe(router, &rootward);
	return err;
}

static int plan_min_hop(struct rfv_router *router)
{
	rfv_paths_choose(router, router->plan.hops, RFV_HOP_SPREAD);
	router->plan.nr_lanes = 1;
	return router->error;
}

static int run(struct rfv_router *router, struct rfv_routes *routes)
{
	const struct rfv_route_request *request = router->request;
	bool min_hop = request->method == RFV_ROUTE_MIN_HOP;
	int err;

	err = rfv_graph_build(&router->graph, &routes->pool, request) ?:
	      allocate(router, routes) ?: renumber(router, routes);
	if (err)
		return err;
	rfv_paths_measure(router);
	err = min_hop ? plan_min_hop(router) : plan_lash(router);
	if (err)
		return err;
	router->report->lanes = router->plan.nr_lanes;
	if (router->plan.nr_lanes > request->max_lanes)
		return -ENOSPC;

	rfv_cover_compute(router);
	rfv_balance_links(router);
	err = request->method == RFV_ROUTE_FEWEST ? rfv_search_load(router) : router->error;
	if (err)
		return err;
	if (!min_hop)
		rfv_balance_lanes(router, routes->lanes);
	memcpy(routes->hops, router->plan.hops, rfv_nr_pairs(&router->graph));
	return router->error;
}

/**
 * rfv_route() - route a subnet
 * @request: the subnet and the method; not used after the call
 * @report: filled in, on success and with -ENOSPC
 *
 * Every path is a shortest one. Except with RFV_ROUTE_MIN_HOP, no lane has a
 * credit loop, even counting packets to and from the switches themselves.
 * Equal requests give equal results.
 *
 * Context: Process. It may compute for seconds, and yields meanwhile.
 * Return: A result, which the caller frees with rfv_routes_free(), or an error
 * pointer: -ENOSPC if the lanes do not suffice, -ECANCELED if the run was
 * abandoned, -EINVAL if the request is past a limit, names a switch or port that
 * cannot exist or cables a port twice, or -ENOMEM.
 */
struct rfv_routes *rfv_route(const struct rfv_route_request *request,
			     struct rfv_route_report *report)
{
	struct rfv_router router = { .request = request, .report = report };
	struct rfv_pool pool = {};
	struct rfv_routes *routes;
	int err;

	*report = (struct rfv_route_report){};
	if (!is_valid(request))
		return ERR_PTR(-EINVAL);
	if (!rfv_pool_array(&pool, routes, 1))
		return ERR_PTR(-ENOMEM);
	routes->pool = pool;

	err = run(&router, routes);
	rfv_pool_free(&router.pool);
	if (err) {
		rfv_routes_free(routes);
		return ERR_PTR(err);
	}
	return routes;
}
