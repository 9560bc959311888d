// SPDX-License-Identifier: GPL-2.0-only
/* A result, told in the caller's terms: LIDs, ports and its own switch numbers. */
#include "router.h"

/**
 * rfv_routes_port() - find the port through which a switch forwards a LID
 * @routes: a result of rfv_route()
 * @sw: the switch, as numbered in the request
 * @lid: below the request's nr_lids
 *
 * Context: Any.
 * Return: The port, or RFV_ROUTE_NO_PORT if the switch cannot reach the LID.
 */
u8 rfv_routes_port(const struct rfv_routes *routes, unsigned int sw, unsigned int lid)
{
	const struct rfv_route_port *last = &routes->lids[lid];
	const struct rfv_graph *graph = &routes->graph;
	u8 arc;

	sw = graph->rank[sw];
	arc = rfv_exits(routes, lid)[sw];
	if (last->sw == sw)
		return last->port;
	if (last->sw == RFV_ROUTE_NO_SWITCH || arc == RFV_NO_HOP)
		return RFV_ROUTE_NO_PORT;
	return graph->arcs[graph->first_arc[sw] + arc].port;
}

/**
 * rfv_routes_table() - compute a switch's linear forwarding table
 * @routes: a result of rfv_route()
 * @sw: the switch, as numbered in the request
 * @table: the request's nr_lids bytes; gets rfv_routes_port() of each LID
 *
 * Context: Any.
 */
void rfv_routes_table(const struct rfv_routes *routes, unsigned int sw, u8 *table)
{
	unsigned int lid;

	for (lid = 0; lid < routes->nr_lids; lid++)
		table[lid] = rfv_routes_port(routes, sw, lid);
}

/**
 * rfv_routes_lane() - find the lane between two LIDs
 * @routes: a result of rfv_route()
 * @slid: any number
 * @dlid: any number
 *
 * Context: Any.
 * Return: The lane, which is the same in both directions, or RFV_ROUTE_NO_LANE
 * if a LID is unknown or no path joins the two.
 */
u8 rfv_routes_lane(const struct rfv_routes *routes, unsigned int slid, unsigned int dlid)
{
	unsigned int source, dest;

	if (slid >= routes->nr_lids || dlid >= routes->nr_lids)
		return RFV_ROUTE_NO_LANE;
	source = routes->lids[slid].sw;
	dest = routes->lids[dlid].sw;
	if (source == RFV_ROUTE_NO_SWITCH || dest == RFV_ROUTE_NO_SWITCH)
		return RFV_ROUTE_NO_LANE;
	if (source != dest && rfv_exits(routes, dlid)[source] == RFV_NO_HOP)
		return RFV_ROUTE_NO_LANE;
	return routes->lanes[rfv_pair(&routes->graph, source, dest)];
}

/**
 * rfv_routes_free() - free a result
 * @routes: a result of rfv_route(), or NULL
 *
 * Context: Process.
 */
void rfv_routes_free(struct rfv_routes *routes)
{
	if (routes)
		rfv_pool_free(&routes->pool);
}
