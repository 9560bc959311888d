// SPDX-License-Identifier: GPL-2.0-only
/*
 * How the bridge watches over an idle connection.
 */
#include <refverbs/provider.h>

#include "disguise.h"

#define KEEP_ALIVE	"/sys/module/rfv_cm/parameters/keep_alive_ms"
#define KEEP_ALIVE_MS	600

struct idlers {
	struct end *active;
	struct end *passive;
};

static struct idlers make_idlers(struct kunit *test, const struct disguise *disguise)
{
	struct world *world = disguised_world(test, disguise);
	struct idlers ends = { end_create(world), end_create(world) };

	override_file(test, KEEP_ALIVE, __stringify(KEEP_ALIVE_MS));
	ends.passive->first_receives = 1;
	return ends;
}

static enum ib_wr_opcode next_probe(struct kunit *test)
{
	RFV_ASSERT_COMPLETES(test, &record.probed);
	return READ_ONCE(record.probe_opcode);
}

static bool has_probed(struct end *end)
{
	return test_bit(rfv_as_qp(end->conn)->qpn % BITS_PER_LONG, &record.probers);
}

static void no_ulp_sees_a_probe(struct kunit *test)
{
	struct idlers ends = make_idlers(test, &(struct disguise){});
	unsigned int i, room;

	ends_join(ends.active, ends.passive);
	room = rfv_send_space(ends.active->conn);
	for (i = 0; i < 4; i++) {
		next_probe(test);
		KUNIT_EXPECT_EQ(test, rfv_send_space(ends.active->conn), room);
	}
	KUNIT_EXPECT_EQ(test, op_wait(end_send(ends.active, 0, SLOT)), 0);
	expect_message(ends.active, ends.passive, 0, SLOT);
}

/* The adapter's own retries run out, at a QP that is no longer there. */
static void a_peer_that_left_without_a_word_is_noticed(struct kunit *test)
{
	struct idlers ends;

	needs_driver(test, RDMA_DRIVER_RXE);
	ends = make_idlers(test, &(struct disguise){});
	override_file(test, KEEP_ALIVE, "1500");
	ends.active->attr.retries = RFV_NONE;
	ends_join(ends.active, ends.passive);
	atomic_set(&record.dreqs_to_lose, INT_MAX);
	rfv_close(ends.passive->conn, 0);
	KUNIT_EXPECT_EQ(test, end_wait_closed(ends.active), -ETIMEDOUT);
}

/* The adapter's retries cover seconds, so the fewer probes, the fewer that meet an outage. */
static void expect_no_probe_before(struct kunit *test, bool port_up, unsigned int percent)
{
	struct rfv_port_attr port;
	unsigned long start;
	struct idlers ends;

	needs_driver(test, RDMA_DRIVER_RXE);
	ends = make_idlers(test, &(struct disguise){});
	start = jiffies;
	ends_join(ends.active, ends.passive);
	rfv_device_query_port(ends.active->world->device, &port);
	port.active = port_up;
	rfv_device_set_port(ends.active->world->device, &port);
	next_probe(test);
	KUNIT_EXPECT_GE(test, jiffies_to_msecs(jiffies - start), KEEP_ALIVE_MS * percent / 100);
}

static void roce_probes_late(struct kunit *test)
{
	expect_no_probe_before(test, true, 90);
}

static void roce_probes_later_while_its_port_is_down(struct kunit *test)
{
	expect_no_probe_before(test, false, 150);
}

static void iwarps_accepting_side_probes_only_after_a_message(struct kunit *test)
{
	struct idlers ends;
	unsigned int i;

	needs_driver(test, RDMA_DRIVER_SIW);
	ends = make_idlers(test, &(struct disguise){});
	ends_join(ends.active, ends.passive);
	for (i = 0; i < 4; i++)
		KUNIT_EXPECT_EQ(test, next_probe(test), IB_WR_RDMA_WRITE);
	KUNIT_EXPECT_FALSE(test, has_probed(ends.passive));

	end_send(ends.active, 0, SLOT);
	for (i = 0; i < 8 && !has_probed(ends.passive); i++)
		next_probe(test);
	KUNIT_EXPECT_TRUE(test, has_probed(ends.passive));
}

static void iwarps_accepting_side_needs_no_probe_for_a_local_request(struct kunit *test)
{
	struct rfv_send_wr wr = { .opcode = RFV_OP_INVALIDATE, .flags = RFV_WR_UNSIGNALED };
	struct idlers ends;

	needs_driver(test, RDMA_DRIVER_SIW);
	ends = make_idlers(test, &(struct disguise){ .driver = RDMA_DRIVER_CXGB4 });
	ends_join(ends.active, ends.passive);
	wr.invalidate_key = end_expose(ends.passive, end_mr(ends.passive, NULL)).key;
	end_post(ends.passive, &wr);
	next_probe(test);
	KUNIT_EXPECT_FALSE(test, has_probed(ends.passive));
	KUNIT_EXPECT_TRUE(test, last_post(test, IB_WR_LOCAL_INV)->flags & IB_SEND_SIGNALED);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_SLOW(no_ulp_sees_a_probe),
	KUNIT_CASE_SLOW(a_peer_that_left_without_a_word_is_noticed),
	KUNIT_CASE(roce_probes_late),
	KUNIT_CASE_SLOW(roce_probes_later_while_its_port_is_down),
	KUNIT_CASE_SLOW(iwarps_accepting_side_probes_only_after_a_message),
	KUNIT_CASE(iwarps_accepting_side_needs_no_probe_for_a_local_request),
	{}
};

static struct kunit_suite suite = {
	.name = "strict_probes",
	.test_cases = cases,
};

kunit_test_suite(suite);
