// SPDX-License-Identifier: GPL-2.0-only
/*
 * The router as the kernel builds it, and what "rfv route" cannot reach. The
 * quality of routes is judged from dumps, in scripts/tests/test_route.py.
 */
#include <kunit/test.h>
#include <linux/module.h>

#include "../drivers/sm/route/balance.c"
#include "../drivers/sm/route/budget.c"
#include "../drivers/sm/route/cover.c"
#include "../drivers/sm/route/graph.c"
#include "../drivers/sm/route/hierarchy.c"
#include "../drivers/sm/route/mesh.c"
#include "../drivers/sm/route/pack.c"
#include "../drivers/sm/route/paths.c"
#include "../drivers/sm/route/plan.c"
#include "../drivers/sm/route/route.c"
#include "../drivers/sm/route/search.c"
#include "../drivers/sm/route/spread.c"
#include "../drivers/sm/route/tables.c"

#define SIDE		5
#define NR_SWITCHES	(SIDE * SIDE)
#define HOST_PORT	5

/* A torus, with an adapter on each switch whose LID is the switch's number plus 1. */
struct torus {
	struct rfv_route_request request;
	struct rfv_route_report report;
	struct rfv_route_cable cables[2 * NR_SWITCHES];
	struct rfv_route_port lids[NR_SWITCHES + 1];
	unsigned int polls_left;
};

static int make_torus(struct kunit *test)
{
	struct torus *torus = kunit_kzalloc(test, sizeof(*torus), GFP_KERNEL);
	unsigned int sw;

	if (!torus)
		return -ENOMEM;
	torus->lids[0].sw = RFV_ROUTE_NO_SWITCH;
	for (sw = 0; sw < NR_SWITCHES; sw++) {
		u16 right = sw - sw % SIDE + (sw + 1) % SIDE, above = (sw + SIDE) % NR_SWITCHES;

		torus->cables[2 * sw] = (struct rfv_route_cable){ { { sw, 1 }, { right, 2 } } };
		torus->cables[2 * sw + 1] = (struct rfv_route_cable){ { { sw, 3 }, { above, 4 } } };
		torus->lids[sw + 1] = (struct rfv_route_port){ sw, HOST_PORT };
	}
	torus->request = (struct rfv_route_request){
		.nr_switches = NR_SWITCHES,
		.cables = torus->cables,
		.nr_cables = ARRAY_SIZE(torus->cables),
		.lids = torus->lids,
		.nr_lids = ARRAY_SIZE(torus->lids),
		.max_lanes = 2,
		.context = torus,
	};
	test->priv = torus;
	return 0;
}

static int outcome(struct torus *torus)
{
	struct rfv_routes *routes = rfv_route(&torus->request, &torus->report);

	if (IS_ERR(routes))
		return PTR_ERR(routes);
	rfv_routes_free(routes);
	return 0;
}

/* A 3-cycle is not its own inverse, so it shows a permutation applied backwards. */
static void route_test_renumbering_keeps_cables(struct kunit *test)
{
	static const struct rfv_route_cable cables[] = {
		{ { { 0, 10 }, { 1, 21 } } }, { { { 1, 22 }, { 2, 31 } } },
	};
	const struct rfv_route_request request = {
		.nr_switches = 3, .cables = cables, .nr_cables = ARRAY_SIZE(cables),
	};
	static const u16 order[] = { 1, 2, 0 };
	struct rfv_graph graph = {};
	struct rfv_pool pool = {};
	unsigned int i, found = 0;

	KUNIT_ASSERT_EQ(test, rfv_graph_build(&graph, &pool, &request), 0);
	rfv_graph_renumber(&graph, order);
	for (i = 0; i < 4 * graph.nr_arcs; i++) {
		const struct rfv_route_port *ends = cables[i / 2 % 2].end;
		const struct rfv_arc *arc = &graph.arcs[i / 4];

		found += order[arc->from] == ends[i % 2].sw && arc->port == ends[i % 2].port &&
			 order[arc->to] == ends[!(i % 2)].sw;
	}
	KUNIT_EXPECT_EQ(test, found, 4);
	rfv_pool_free(&pool);
}

static void route_test_search_fits_where_quick_detours(struct kunit *test)
{
	struct torus *torus = test->priv;

	torus->request.method = RFV_ROUTE_QUICK;
	KUNIT_EXPECT_EQ(test, outcome(torus), 0);
	KUNIT_EXPECT_LE(test, torus->report.lanes, 2);
	KUNIT_EXPECT_GT(test, torus->report.lengths.longer, 0);
	torus->request.method = RFV_ROUTE_FIT;
	KUNIT_EXPECT_EQ(test, outcome(torus), 0);
	KUNIT_EXPECT_EQ(test, torus->report.lanes, 2);
	KUNIT_EXPECT_EQ(test, torus->report.lengths.longer, 0);
	KUNIT_EXPECT_EQ(test, torus->report.nr_dims, 2);
}

static void route_test_unknown_lids_lead_nowhere(struct kunit *test)
{
	struct torus *torus = test->priv;
	struct rfv_routes *routes = rfv_route(&torus->request, &torus->report);
	u8 table[NR_SWITCHES + 1];

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, routes);
	rfv_routes_table(routes, 0, table);
	KUNIT_EXPECT_EQ(test, table[0], RFV_ROUTE_NO_PORT);
	KUNIT_EXPECT_EQ(test, table[1], HOST_PORT);
	KUNIT_EXPECT_EQ(test, table[2], 1);
	KUNIT_EXPECT_LT(test, rfv_routes_lane(routes, 1, NR_SWITCHES), 2);
	KUNIT_EXPECT_EQ(test, rfv_routes_lane(routes, 1, 0), RFV_ROUTE_NO_LANE);
	KUNIT_EXPECT_EQ(test, rfv_routes_lane(routes, NR_SWITCHES + 1, 1), RFV_ROUTE_NO_LANE);
	rfv_routes_free(routes);
}

static bool countdown(void *context)
{
	struct torus *torus = context;

	return !torus->polls_left--;
}

static void route_test_abandoning_ends_the_run(struct kunit *test)
{
	struct torus *torus = test->priv;
	unsigned int polls;

	torus->request.method = RFV_ROUTE_FEWEST;
	torus->request.abandoned = countdown;
	for (polls = 0; polls < 6; polls++) {
		torus->request.max_lanes = 1 + polls % 2;
		torus->polls_left = polls / 2;
		KUNIT_EXPECT_EQ(test, outcome(torus), -ECANCELED);
	}
}

static void route_test_impossible_requests_are_refused(struct kunit *test)
{
	static const struct rfv_route_port ends[] = {
		{ NR_SWITCHES, 9 }, { 0, 0 }, { 0, RFV_ROUTE_NO_PORT }, { 0, 3 },
	};
	struct torus *torus = test->priv;
	struct rfv_route_port good = torus->cables[0].end[0];
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(ends); i++) {
		torus->cables[0].end[0] = ends[i];
		KUNIT_EXPECT_EQ_MSG(test, outcome(torus), -EINVAL, "end %u", i);
	}
	torus->cables[0].end[0] = good;
	torus->lids[0].sw = 0;
	KUNIT_EXPECT_EQ(test, outcome(torus), -EINVAL);
	torus->lids[0].sw = RFV_ROUTE_NO_SWITCH;
	torus->lids[1].sw = NR_SWITCHES;
	KUNIT_EXPECT_EQ(test, outcome(torus), -EINVAL);
	torus->request.nr_switches = RFV_ROUTE_MAX_SWITCHES + 1;
	KUNIT_EXPECT_EQ(test, outcome(torus), -EINVAL);
}

static struct kunit_case route_test_cases[] = {
	KUNIT_CASE(route_test_renumbering_keeps_cables),
	KUNIT_CASE(route_test_search_fits_where_quick_detours),
	KUNIT_CASE(route_test_unknown_lids_lead_nowhere),
	KUNIT_CASE(route_test_abandoning_ends_the_run),
	KUNIT_CASE(route_test_impossible_requests_are_refused),
	{}
};

static struct kunit_suite route_test_suite = {
	.name = "rfv_route",
	.init = make_torus,
	.test_cases = route_test_cases,
};

kunit_test_suite(route_test_suite);

MODULE_DESCRIPTION("Tests of the Refverbs router");
MODULE_LICENSE("GPL");
