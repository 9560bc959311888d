// SPDX-License-Identifier: GPL-2.0-only
/*
 * Making and ending connections on adapters that differ from rxe and siw.
 */
#include "disguise.h"

#define SOME_PORT	7999

struct driver {
	const char *name;
	enum rdma_driver_id id;
	bool tells_of_request;
	bool tells_of_reply;
};

static const struct driver iwarp_drivers[] = {
	{ "siw", RDMA_DRIVER_SIW, true, true },
	{ "cxgb4", RDMA_DRIVER_CXGB4, true, true },
	{ "irdma", RDMA_DRIVER_IRDMA, false, true },
	{ "erdma", RDMA_DRIVER_ERDMA, false, false },
};

KUNIT_ARRAY_PARAM_DESC(iwarp, iwarp_drivers, name);

/* Each end asks for more in one direction than the other allows. */
static void read_depths_are_the_right_way_round(struct kunit *test)
{
	const struct driver *driver = test->param_value;
	const struct rfv_conn_info *ours, *theirs;
	struct end *active, *passive;
	struct world *world;

	needs_driver(test, RDMA_DRIVER_SIW);
	world = disguised_world(test, &(struct disguise){ .driver = driver->id });
	active = end_create(world);
	passive = end_create(world);
	active->attr.max_reads_out = 3;
	active->attr.max_reads_in = 9;
	passive->attr.max_reads_out = 7;
	passive->attr.max_reads_in = 5;
	ends_join(active, passive);

	ours = rfv_conn_info_of(active->conn);
	theirs = rfv_conn_info_of(passive->conn);
	KUNIT_EXPECT_EQ(test, ours->max_reads_out, 3);
	KUNIT_EXPECT_EQ(test, ours->max_reads_in, driver->tells_of_reply ? 7 : 9);
	KUNIT_EXPECT_EQ(test, theirs->max_reads_out, 7);
	KUNIT_EXPECT_EQ(test, theirs->max_reads_in, driver->tells_of_request ? 3 : 5);
}

/* Meanwhile the port can be used again. */
static void a_lost_dreq_is_repeated(struct kunit *test)
{
	struct end *active, *passive, *next;
	struct world *world;

	needs_driver(test, RDMA_DRIVER_RXE);
	world = disguised_world(test, &(struct disguise){});
	active = end_create(world);
	passive = end_create(world);
	next = end_create(world);
	active->local_port = SOME_PORT;
	next->local_port = SOME_PORT;
	ends_join(active, passive);

	atomic_set(&record.dreqs_to_lose, 1);
	rfv_close(active->conn, 0);
	end_wait_closed(active);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(passive->conn));
	ends_join(next, end_create(world));
	KUNIT_EXPECT_EQ(test, end_wait_closed(passive), -ECONNRESET);
	KUNIT_EXPECT_EQ(test, atomic_read(&record.dreqs_to_lose), 0);
}

static void rxe_offers_no_srq(struct kunit *test)
{
	struct world *world;
	struct rfv_srq *srq;

	needs_driver(test, RDMA_DRIVER_RXE);
	world = disguised_world(test, &(struct disguise){});
	srq = rfv_srq_create(&(struct rfv_owner){ .client = world->client }, world->pd,
			     &(struct rfv_srq_attr){ .depth = 8 });
	KUNIT_EXPECT_EQ(test, PTR_ERR_OR_ZERO(srq), -EOPNOTSUPP);
	rfv_put(srq, RFV_CREATOR);
}

static void other_roce_adapters_share_an_srq(struct kunit *test)
{
	needs_driver(test, RDMA_DRIVER_RXE);
	world_share_srq(disguised_world(test, &(struct disguise){ .driver = RDMA_DRIVER_MLX5 }));
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(read_depths_are_the_right_way_round, iwarp_gen_params),
	KUNIT_CASE_SLOW(a_lost_dreq_is_repeated),
	KUNIT_CASE(rxe_offers_no_srq),
	KUNIT_CASE(other_roce_adapters_share_an_srq),
	{}
};

static struct kunit_suite suite = {
	.name = "strict_connections",
	.test_cases = cases,
};

kunit_test_suite(suite);
