// SPDX-License-Identifier: GPL-2.0-only
/* A run of the router, stage by stage. */
#include <linux/err.h>
#include <linux/kernel.h>

#include "router.h"

static bool is_valid(const struct rfv_route_request *request)
{
	unsigned int lid;

	if (request->nr_switches > RFV_ROUTE_MAX_SWITCHES ||
	    request->nr_cables > RFV_ROUTE_MAX_CABLES || request->nr_lids > RFV_ROUTE_MAX_LID + 1 ||
	    !request->max_lanes || request->max_lanes > RFV_ROUTE_MAX_LANES)
		return false;
	if (request->nr_lids && request->lids[0].sw != RFV_ROUTE_NO_SWITCH)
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
	unsigned int nr_places = RFV_COUNTED_LANES * graph->nr_channels;
	struct rfv_pool *pool = &router->pool;

	rfv_pool_array(pool, router->points, graph->nr_switches);
	rfv_pool_array(pool, router->hosts, graph->nr_switches);
	rfv_pool_array(pool, router->distance, rfv_nr_pairs(graph));
	rfv_pool_array(pool, router->plan.hops, rfv_nr_pairs(graph));
	rfv_pool_array(pool, router->plan.places, nr_places);
	rfv_pool_array(pool, router->spare.hops, rfv_nr_pairs(graph));
	rfv_pool_array(pool, router->spare.places, nr_places);
	rfv_pool_array(pool, router->balanced, rfv_nr_pairs(graph));
	rfv_pool_array(pool, router->loads, graph->nr_channels);
	rfv_pool_array(pool, router->turn_lanes, graph->nr_turns);
	rfv_pool_array(pool, router->path_lanes, rfv_nr_pairs(graph));
	rfv_pool_array(pool, router->queue, graph->nr_switches);
	rfv_pool_array(pool, router->flows, graph->nr_switches);
	rfv_pool_array(pool, router->lengths, graph->nr_switches);
	rfv_pool_array(pool, router->trails, graph->nr_switches);

	rfv_pool_array(&routes->pool, routes->lids, router->request->nr_lids);
	rfv_pool_array(&routes->pool, routes->exits, router->request->nr_lids * graph->nr_switches);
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
	err = router->error ?: min_hop ? rfv_plan_min_hop(router) : rfv_plan_lash(router);
	if (err)
		return err;

	router->report->stage = RFV_ROUTE_MAKING_TABLES;
	router->report->lanes = router->plan.nr_lanes;
	rfv_paths_report(router);
	if (!min_hop)
		rfv_balance_lanes(router, routes->lanes);
	return router->error ?: rfv_spread(router, routes);
}

/**
 * rfv_route() - route a subnet
 * @request: the subnet and the method; not used after the call
 * @report: filled in
 *
 * Any subnet is routed in the lanes that it has, by longer paths if need be.
 * Except with RFV_ROUTE_MIN_HOP, no lane has a credit loop, even counting packets
 * to and from the switches themselves. Equal requests give equal results.
 *
 * Context: Process. It may compute for seconds, and yields meanwhile.
 * Return: A result, which the caller frees with rfv_routes_free(), or an error
 * pointer: -ECANCELED if the run was abandoned, -EINVAL if the request is past a
 * limit, names a switch, port or LID that cannot exist or cables a port twice, or
 * -ENOMEM.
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
