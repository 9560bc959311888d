// SPDX-License-Identifier: GPL-2.0-only
/*
 * From a discovered subnet, through the router, to the paths that the SA serves.
 */
#include <linux/bsearch.h>
#include <linux/sort.h>
#include <refverbs/diag.h>

#include "sm.h"

static int compare_guids(const void *a, const void *b)
{
	const struct rfv_sm_endport *left = a, *right = b;

	return (left->guid > right->guid) - (left->guid < right->guid);
}

/* A port's LID, or 0 if it is not in the subnet. */
unsigned int rfv_sm_lid_of(const struct rfv_sm_paths *paths, u64 guid)
{
	const struct rfv_sm_endport key = { .guid = guid }, *end;

	end = bsearch(&key, paths->endports, paths->nr_endports, sizeof(key), compare_guids);
	return end ? end->lid : 0;
}

/* The lane between any two numbers, in both directions, or %RFV_ROUTE_NO_LANE. */
u8 rfv_sm_lane(const struct rfv_sm_paths *paths, unsigned int slid, unsigned int dlid)
{
	if (max(slid, dlid) >= paths->nr_lids || !paths->guids[slid] || !paths->guids[dlid])
		return RFV_ROUTE_NO_LANE;
	return paths->routes ? rfv_routes_lane(paths->routes, slid, dlid) : 0;
}

void rfv_sm_paths_free(struct rfv_sm_paths *paths)
{
	if (paths && paths->routes)
		rfv_routes_free(paths->routes);
	kvfree(paths);
}

/* What every link can do. */
static void find_limits(struct rfv_sm_paths *paths, struct rfv_sm_subnet *subnet)
{
	struct rfv_sm_node *node;

	list_for_each_entry(node, &subnet->nodes, entry) {
		for (struct rfv_sm_port *port = node->ports; port < rfv_ports_end(node); port++) {
			unsigned int vls = FIELD_GET(RFV_PI_VL_CAP, port->info.vlcap_inittype);
			unsigned int mtu = port->info.inittypereply_mtucap & RFV_PI_MTU_CAP;

			if (!port->peer)
				continue;
			paths->vl_code = min(paths->vl_code, vls ?: 1);
			paths->mtu = min_t(unsigned int, paths->mtu, mtu ?: IB_MTU_256);
		}
	}
}

static struct rfv_sm_paths *paths_alloc(struct rfv_sm_subnet *subnet,
					const struct rfv_sm_options *options)
{
	unsigned int nr_endports = subnet->nr_switches + subnet->nr_hosts;
	struct rfv_sm_paths *paths;
	struct rfv_sm_node *node;
	size_t size;

	size = struct_size(paths, endports, nr_endports) + (subnet->top_lid + 1) * sizeof(u64);
	paths = rfv_alloc_array(1, size);
	if (!paths)
		return NULL;

	memset(paths, 0, size);
	paths->vl_code = rfv_code_of_lanes(RFV_ROUTE_MAX_LANES);
	paths->mtu = IB_MTU_4096;
	paths->grh = options->grh;
	paths->may_deadlock = options->method == RFV_ROUTE_MIN_HOP;
	paths->nr_lids = subnet->top_lid + 1;
	paths->guids = (u64 *)&paths->endports[nr_endports];
	list_for_each_entry(node, &subnet->nodes, entry) {
		paths->guids[node->lid] = node->guid;
		paths->endports[paths->nr_endports++] =
			(struct rfv_sm_endport){ node->guid, node->lid };
	}
	sort(paths->endports, nr_endports, sizeof(*paths->endports), compare_guids, NULL);
	find_limits(paths, subnet);
	paths->lanes = min(options->max_lanes, rfv_lanes_of_code(paths->vl_code));
	return paths;
}

/* List each link between switches once, if @cables is given; return their number. */
static unsigned int list_cables(struct rfv_sm_subnet *subnet, struct rfv_route_cable *cables)
{
	struct rfv_sm_node *node;
	unsigned int count = 0;

	list_for_each_entry(node, &subnet->nodes, entry) {
		for (struct rfv_sm_port *port = node->ports; port < rfv_ports_end(node); port++) {
			if (!port->peer || !port->peer->is_switch ||
			    port->peer->index <= node->index)
				continue;
			if (cables)
				cables[count] = (struct rfv_route_cable) { {
					{ node->index, rfv_sm_port_number(node, port) },
					{ port->peer->index, port->peer_port },
				} };
			count++;
		}
	}
	return count;
}

static void list_lids(struct rfv_sm_subnet *subnet, struct rfv_route_port *lids)
{
	struct rfv_sm_node *node;

	for (unsigned int lid = 0; lid <= subnet->top_lid; lid++)
		lids[lid] = (struct rfv_route_port){ RFV_ROUTE_NO_SWITCH };
	list_for_each_entry(node, &subnet->nodes, entry) {
		const struct rfv_sm_port *port = node->ports;

		if (node->is_switch)
			lids[node->lid].sw = node->index;
		else
			lids[node->lid] = (struct rfv_route_port){ port->peer->index,
								   port->peer_port };
	}
}

static bool manager_closed(void *sm)
{
	return !rfv_is_open(((struct rfv_sm *)sm)->group);
}

static struct rfv_routes *run_router(struct rfv_sm *sm, unsigned int lanes,
				     struct rfv_route_report *report)
{
	struct rfv_route_request request = {
		.nr_switches = sm->subnet->nr_switches,
		.nr_cables = list_cables(sm->subnet, NULL),
		.nr_lids = sm->subnet->top_lid + 1,
		.method = sm->options.method,
		.max_lanes = lanes,
		.abandoned = manager_closed,
		.context = sm,
	};
	struct rfv_routes *routes = ERR_PTR(-ENOMEM);
	struct rfv_route_cable *cables;
	struct rfv_route_port *lids;

	if (request.nr_cables > RFV_ROUTE_MAX_CABLES)
		return ERR_PTR(-E2BIG);

	cables = rfv_alloc_array(request.nr_cables, sizeof(*cables));
	lids = rfv_alloc_array(request.nr_lids, sizeof(*lids));
	if (cables && lids) {
		list_cables(sm->subnet, cables);
		list_lids(sm->subnet, lids);
		request.cables = cables;
		request.lids = lids;
		routes = rfv_route(&request, report);
	}
	kvfree(lids);
	kvfree(cables);
	return routes;
}

/*
 * Route the manager's subnet, whose nodes have LIDs, and note the outcome in @status.
 * Returns the paths, for rfv_sm_paths_free(), or an ERR_PTR().
 */
struct rfv_sm_paths *rfv_sm_route(struct rfv_sm *sm, struct rfv_sm_status *status)
{
	struct rfv_sm_paths *paths = paths_alloc(sm->subnet, &sm->options);
	struct rfv_route_report report = { .lanes = 1 };
	struct rfv_routes *routes = NULL;
	int err;

	if (!paths)
		return ERR_PTR(-ENOMEM);
	if (sm->subnet->nr_switches)
		routes = run_router(sm, paths->lanes, &report);
	paths->routes = IS_ERR(routes) ? NULL : routes;
	err = PTR_ERR_OR_ZERO(routes) ?: rfv_sm_plan_tree(sm, paths, report.lanes);
	if (err) {
		rfv_sm_paths_free(paths);
		return ERR_PTR(err);
	}
	status->lanes = report.lanes;
	status->lanes_available = paths->lanes;
	status->load = report.load;
	status->longer = report.lengths.longer;
	return paths;
}
