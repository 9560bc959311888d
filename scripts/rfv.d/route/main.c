// SPDX-License-Identifier: GPL-2.0-only
/*
 * The router as a filter, for rfv_topology/router.py.
 *
 * In, as decimal numbers: the method, and the counts of lanes, switches, cables
 * and LIDs; a switch and a port for each end of each cable; the same for each LID.
 *
 * Out: "busy", the stage and the lanes, whenever those change. Then "done", the
 * error number, the processor seconds, the lanes, the load, the five lengths and
 * each dimension's side, negated if it wraps. Then, on success, two rows of bytes
 * for each LID that is a switch's own: its forwarding table, and its lane to each LID.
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

static bool show_progress(void *context)
{
	const struct rfv_route_report *report = context;
	static struct rfv_route_report shown;

	if (report->stage != shown.stage || report->lanes != shown.lanes) {
		printf("busy %u %u\n", report->stage, report->lanes);
		fflush(stdout);
		shown = *report;
	}
	return false;
}

static void write_report(const struct rfv_route_report *report, long error, clock_t spent)
{
	const struct rfv_route_lengths *lengths = &report->lengths;
	unsigned int dim;

	printf("done %ld %f %u %u %u %llu %u %u %u", error, (double)spent / CLOCKS_PER_SEC,
	       report->lanes, report->load, lengths->pairs, lengths->hops, lengths->longest,
	       lengths->longer, lengths->longer_between_switches);
	for (dim = 0; dim < report->nr_dims; dim++)
		printf(" %d", report->wraps[dim] ? -report->side[dim] : report->side[dim]);
	putchar('\n');
}

int main(void)
{
	struct rfv_route_report report;
	struct rfv_route_request request = {
		.cables = cables, .lids = lids, .abandoned = show_progress, .context = &report,
	};
	struct rfv_routes *routes;
	clock_t start;

	if (!read_request(&request)) {
		fputs("malformed request\n", stderr);
		return EXIT_FAILURE;
	}

	start = clock();
	routes = rfv_route(&request, &report);
	write_report(&report, IS_ERR(routes) ? -PTR_ERR(routes) : 0, clock() - start);
	if (!IS_ERR(routes)) {
		write_tables(routes, request.nr_lids);
		rfv_routes_free(routes);
	}
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
