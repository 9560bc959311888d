// SPDX-License-Identifier: GPL-2.0-only
/*
 * The router as a filter, for rfv_topology/router.py.
 *
 * In, as decimal numbers: the method, and the counts of lanes, switches, cables
 * and LIDs; a switch and a port for each end of each cable; the same for each LID.
 *
 * Out: a line with the error number, the lanes, the processor seconds and each
 * dimension's side, negated if it wraps. Then, on success, two rows of bytes for
 * each LID that is a switch's own: its forwarding table, and its lane to each LID.
 */
#include <stdio.h>
#include <time.h>

#include "route.h"

static struct rfv_route_cable cables[RFV_ROUTE_MAX_CABLES];
static struct rfv_route_port lids[RFV_ROUTE_MAX_LID + 1];

static bool read_port(struct rfv_route_port *port)
{
	return scanf("%hu %hhu", &port->sw, &port->port) == 2;
}

static bool read_request(struct rfv_route_request *request)
{
	unsigned int i, method;

	if (scanf("%u %u %u %u %u", &method, &request->max_lanes, &request->nr_switches,
		  &request->nr_cables, &request->nr_lids) != 5 ||
	    request->nr_cables > ARRAY_SIZE(cables) || request->nr_lids > ARRAY_SIZE(lids))
		return false;
	request->method = method;
	for (i = 0; i < 2 * request->nr_cables; i++)
		if (!read_port(&cables[i / 2].end[i % 2]))
			return false;
	for (i = 0; i < request->nr_lids; i++)
		if (!read_port(&lids[i]))
			return false;
	return true;
}

static void write_tables(const struct rfv_routes *routes, unsigned int nr_lids)
{
	static u8 row[ARRAY_SIZE(lids)];
	unsigned int slid, dlid;

	for (slid = 0; slid < nr_lids; slid++) {
		if (lids[slid].sw == RFV_ROUTE_NO_SWITCH || lids[slid].port)
			continue;
		rfv_routes_table(routes, lids[slid].sw, row);
		fwrite(row, 1, nr_lids, stdout);
		for (dlid = 0; dlid < nr_lids; dlid++)
			row[dlid] = rfv_routes_lane(routes, slid, dlid);
		fwrite(row, 1, nr_lids, stdout);
	}
}

int main(void)
{
	struct rfv_route_request request = { .cables = cables, .lids = lids };
	struct rfv_route_report report;
	struct rfv_routes *routes;
	unsigned int dim;
	clock_t start;

	if (!read_request(&request)) {
		fputs("malformed request\n", stderr);
		return EXIT_FAILURE;
	}

	start = clock();
	routes = rfv_route(&request, &report);
	printf("%ld %u %f", IS_ERR(routes) ? -PTR_ERR(routes) : 0, report.lanes,
	       (double)(clock() - start) / CLOCKS_PER_SEC);
	for (dim = 0; dim < report.nr_dims; dim++)
		printf(" %d", report.wraps[dim] ? -report.side[dim] : report.side[dim]);
	putchar('\n');

	if (!IS_ERR(routes)) {
		write_tables(routes, request.nr_lids);
		rfv_routes_free(routes);
	}
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
