// SPDX-License-Identifier: GPL-2.0-only
/*
 * The caps, floods, and allocations that fail.
 */
#include "fixture.h"

#define FLOOD		2000
#define SILENT_CONNECTS	2000

static void full_backlog_drops_and_the_retry_gets_in(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	long dropped = cm_counter("drop_backlog");
	struct side *first;
	u32 first_id;

	fixture_listen_at(fixture, OUR_IP, PORT, 1);
	first = scene_rep_sent(fixture);
	first_id = fixture->our_id;

	/* Accepted is not yet established. */
	peer_next_connection(fixture);
	peer_send(fixture, REQ);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_EQ(test, cm_counter("drop_backlog"), dropped + 1);

	side_receive(first);
	side_await_established(first);
	peer_send(fixture, REQ);
	fixture_request(fixture);
	KUNIT_EXPECT_NE(test, fixture_record(fixture, first_id).state, RFV_CM_IDLE);

	/* While the ULP decides, a copy gets an MRA, although the backlog is full. */
	peer_send(fixture, REQ);
	KUNIT_EXPECT_EQ(test, peer_expect(fixture, MRA)[MRA_SUBJECT], 0);
	KUNIT_EXPECT_EQ(test, atomic_read(&fixture->nr_requests), 2);
}

static void flood(struct fixture *fixture, bool withdraw)
{
	int i;

	for (i = 0; i < FLOOD; i++) {
		peer_next_connection(fixture);
		peer_send(fixture, REQ);
		if (withdraw)
			peer_reject(fixture, REJ_TIMEOUT);
	}
	peer_sync(fixture);
}

static void flood_stays_within_the_half_open_cap(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	long dropped = cm_counter("drop_half_open");
	struct side *side = scene_connected(fixture);
	u32 our_id = fixture->our_id, peer_id = fixture->peer_id;

	fixture->limits->max_half_open = 20;
	fixture_listen_at(fixture, OUR_IP, PORT, INT_MAX);
	flood(fixture, false);
	KUNIT_EXPECT_EQ(test, fixture_records(fixture), 1 + 20);
	KUNIT_EXPECT_EQ(test, cm_counter("drop_half_open"), dropped + FLOOD - 20);

	KUNIT_EXPECT_TRUE(test, rfv_is_open(side->conn));
	fixture->our_id = our_id;
	fixture->peer_id = peer_id;
	peer_send(fixture, DREQ);
	peer_expect(fixture, DREP);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ECONNRESET);
}

static void flood_of_withdrawals_stays_within_both_caps(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	long requests = cm_counter("requests"), evicted = cm_counter("timewait_evicted");

	fixture->limits->max_timewait = 4;
	fixture->on_request = fixture_pause_in_request;
	fixture_listen_at(fixture, OUR_IP, PORT, 16);
	peer_send(fixture, REQ);
	fixture_await_pause(fixture);

	flood(fixture, true);
	requests = cm_counter("requests") - requests;
	KUNIT_EXPECT_GE(test, requests, 16);
	KUNIT_EXPECT_EQ(test, fixture_records(fixture), 1 + 4);
	KUNIT_EXPECT_EQ(test, cm_counter("timewait_evicted"), evicted + requests - 1 - 4);
}

static void time_wait_ends_by_itself(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	int visits = rfv_cm_inspect_visits(RFV_CM_TIMEWAIT, RFV_CM_ON_TIMER);

	fixture->limits->timewait_ms = 10;
	scene_connected(fixture);
	peer_send(fixture, DREQ);
	KUNIT_ASSERT_TRUE(test, rfv_cm_inspect_await(RFV_CM_TIMEWAIT, RFV_CM_ON_TIMER, visits,
						     RFV_PATIENCE));
	KUNIT_EXPECT_EQ(test, fixture_records(fixture), 0);
}

struct crowd {
	atomic_t left;
	atomic_t timed_out;
	atomic_t closed;
	struct completion expiring;
	struct completion gone;
	struct rfv_conn *kept[SILENT_CONNECTS / 10];
};

static void crowd_closed(struct rfv_object *object, int reason)
{
	struct crowd *crowd = rfv_context(object);

	if (reason == -ETIMEDOUT)
		atomic_inc(&crowd->timed_out);
	else if (reason == -EIO)
		atomic_inc(&crowd->closed);
	complete_all(&crowd->expiring);
	if (atomic_dec_and_test(&crowd->left))
		complete(&crowd->gone);
}

static void many_timeouts_at_once_each_come_once(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *bystander = scene_connected(fixture), *side = side_create(fixture);
	struct crowd *crowd = rfv_test_alloc(test, sizeof(*crowd));
	struct rfv_owner owner = { fixture->client, .context = crowd, .closed = crowd_closed };
	struct rfv_conn_attr attr = { .qp = side->attr.qp };
	s64 deadline_ms = ktime_to_ms(ktime_get()) + 1000;
	struct rfv_conn *conn;
	int i;

	atomic_set(&crowd->left, SILENT_CONNECTS);
	init_completion(&crowd->expiring);
	init_completion(&crowd->gone);
	fixture->limits->retry_ms = 400;
	WRITE_ONCE(fixture->deaf, true);
	for (i = 0; i < SILENT_CONNECTS; i++) {
		attr.timeout_ms = max_t(s64, deadline_ms - ktime_to_ms(ktime_get()), 1);
		conn = rfv_connect(&owner, &side->to, &attr);
		KUNIT_ASSERT_NOT_ERR_OR_NULL(test, conn);
		if (i % 10 == 0)
			crowd->kept[i / 10] = rfv_test_keep(test, conn);
		else
			rfv_put(conn, RFV_CREATOR);
	}
	RFV_ASSERT_COMPLETES(test, &crowd->expiring);
	for (i = 0; i < ARRAY_SIZE(crowd->kept); i++)
		rfv_close(crowd->kept[i], -EIO);
	peer_send(fixture, DREQ);
	KUNIT_EXPECT_EQ(test, side_await_closed(bystander), -ECONNRESET);

	RFV_ASSERT_COMPLETES(test, &crowd->gone);
	KUNIT_EXPECT_EQ(test, atomic_read(&crowd->timed_out) + atomic_read(&crowd->closed),
			SILENT_CONNECTS);
	KUNIT_EXPECT_GE(test, atomic_read(&crowd->timed_out), SILENT_CONNECTS / 10 * 9);
}

static void stop_failing(void *unused)
{
	rfv_fail_allocation(0);
}

static void connect_survives_each_failed_allocation(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);
	unsigned int nth = 0;
	struct rfv_conn *conn;
	struct side *side;
	bool failed;

	KUNIT_ASSERT_EQ(test, kunit_add_action(test, stop_failing, NULL), 0);
	/* What the client shares among its connections is made once, here. */
	scene_req_sent(fixture);
	do {
		side = side_create(fixture);
		rfv_fail_allocation(++nth);
		conn = rfv_connect(&side->witness->owner, &side->to, &side->attr);
		failed = rfv_fail_allocation(0);
		if (IS_ERR(conn)) {
			KUNIT_EXPECT_EQ(test, PTR_ERR(conn), -ENOMEM);
			continue;
		}
		/* If it was the path query's memory, the query is made later. */
		rfv_test_keep(test, conn);
		peer_expect(fixture, REQ);
	} while (failed);
	KUNIT_EXPECT_GT(test, nth, 3);
}

static void req_that_finds_no_memory_is_dropped_not_rejected(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	long dropped = cm_counter("drop_no_memory");
	unsigned int nth = 0;

	KUNIT_ASSERT_EQ(test, kunit_add_action(test, stop_failing, NULL), 0);
	fixture_listen(fixture);
	do {
		/* Get both messages queued, which allocates, before the CM starts on the REQ. */
		reinit_completion(&fixture->resumed);
		fixture_pause_in(fixture, RFV_MOCK_ROUTE);
		peer_send(fixture, REQ);
		fixture_await_pause(fixture);
		peer_sync_begin(fixture);
		rfv_fail_allocation(++nth);
		fixture_resume(fixture);
		RFV_ASSERT_COMPLETES(test, &fixture->synced);
	} while (rfv_fail_allocation(0));

	fixture_request(fixture);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_GT(test, nth, 1);
	KUNIT_EXPECT_EQ(test, cm_counter("drop_no_memory"), dropped + nth - 1);
	KUNIT_EXPECT_EQ(test, fixture_records(fixture), 1);
}

static void close_needs_no_memory(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = scene_accepted(fixture);
	struct rfv_request *request;

	peer_next_connection(fixture);
	request = scene_req_received(fixture);
	KUNIT_ASSERT_EQ(test, kunit_add_action(test, stop_failing, NULL), 0);
	rfv_fail_allocation(1);
	rfv_close(side->conn, 0);
	peer_expect(fixture, DREQ);
	rfv_reject(request, NULL, 0);
	peer_expect(fixture, REJ);
	rfv_close(fixture->listener, 0);
	side_await_closed(side);
	RFV_ASSERT_COMPLETES(test, &fixture->listening->closed);
	KUNIT_EXPECT_FALSE(test, rfv_fail_allocation(0));
}

#define CROWD		100
#define DREQS_AT_ONCE	64

/* Close many connections together. The peer is left to read the DREQs. */
static void close_a_crowd(struct fixture *fixture)
{
	struct side **sides = rfv_test_alloc(fixture->test, CROWD * sizeof(*sides));

	for (int i = 0; i < CROWD; i++) {
		peer_next_connection(fixture);
		sides[i] = scene_connected(fixture);
	}
	for (int i = 0; i < CROWD; i++)
		rfv_close(sides[i]->conn, 0);
	for (int i = 0; i < CROWD; i++)
		side_await_closed(sides[i]);
}

static void dreqs_take_turns_and_none_is_evicted(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	u32 (*ids)[2] = rfv_test_alloc(test, CROWD * sizeof(*ids));

	fixture->limits->max_timewait = 4;
	close_a_crowd(fixture);
	KUNIT_EXPECT_EQ(test, fixture_records(fixture), CROWD);

	/* From the first that had to wait, each DREQ is let out by the answer to an earlier one. */
	for (int i = 0; i < CROWD; i++) {
		const u8 *dreq;

		if (i >= DREQS_AT_ONCE) {
			peer_expect_silence(fixture);
			fixture->our_id = ids[i - DREQS_AT_ONCE][0];
			fixture->peer_id = ids[i - DREQS_AT_ONCE][1];
			peer_send(fixture, DREP);
		}
		KUNIT_ASSERT_TRUE(test,
				  rfv_mock_next_mad(fixture->mock, &fixture->in, RFV_PATIENCE));
		dreq = fixture->in.data;
		KUNIT_ASSERT_EQ(test, get_unaligned_be16(dreq + AT_ATTRIBUTE), DREQ);
		ids[i][0] = get_unaligned_be32(dreq + AT_SENDER);
		ids[i][1] = get_unaligned_be32(dreq + AT_RECEIVER);
	}
}

static void dreqs_that_wait_leave_before_their_device(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	int count = 0;

	close_a_crowd(fixture);
	rfv_mock_remove(fixture->mock);
	while (rfv_mock_next_mad(fixture->mock, &fixture->in, 0))
		count += get_unaligned_be16(fixture->in.data + AT_ATTRIBUTE) == DREQ;
	KUNIT_EXPECT_EQ(test, count, CROWD);
}

static void a_peer_that_answers_no_dreq_fills_no_memory(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);

	fixture->limits->max_timewait = 4;
	for (int i = 0; i < 20; i++) {
		struct side *side;

		peer_next_connection(fixture);
		side = scene_connected(fixture);
		rfv_close(side->conn, 0);
		peer_expect(fixture, DREQ);
		side_await_closed(side);
	}
	KUNIT_EXPECT_EQ(test, fixture_records(fixture), 4 + 1);
}

static void wildcard_hears_a_new_device_whichever_allocation_fails(struct kunit *test)
{
	struct rfv_mock_config config = { .address = OUR_IP, .unregistered = true };
	struct fixture *fixture = fixture_roce(test);
	unsigned int nth = 0;

	KUNIT_ASSERT_EQ(test, kunit_add_action(test, stop_failing, NULL), 0);
	fixture_listen_at(fixture, "0.0.0.0", PORT, 0);
	do {
		unsigned long deadline = jiffies + RFV_PATIENCE;

		rfv_mock_remove(fixture->mock);
		fixture->mock = rfv_mock_create(test, &config);
		rfv_fail_allocation(++nth);
		if (rfv_mock_add(fixture->mock))
			continue;
		/* As any peer does, this one repeats its REQ. */
		do {
			KUNIT_ASSERT_TRUE(test, time_is_after_jiffies(deadline));
			peer_send(fixture, REQ);
		} while (!wait_for_completion_timeout(&fixture->requested, HZ / 4));
	} while (rfv_fail_allocation(0));
	KUNIT_EXPECT_GT(test, nth, 3);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(full_backlog_drops_and_the_retry_gets_in),
	KUNIT_CASE(flood_stays_within_the_half_open_cap),
	KUNIT_CASE(flood_of_withdrawals_stays_within_both_caps),
	KUNIT_CASE(time_wait_ends_by_itself),
	KUNIT_CASE(many_timeouts_at_once_each_come_once),
	KUNIT_CASE(connect_survives_each_failed_allocation),
	KUNIT_CASE(req_that_finds_no_memory_is_dropped_not_rejected),
	KUNIT_CASE(close_needs_no_memory),
	KUNIT_CASE(dreqs_take_turns_and_none_is_evicted),
	KUNIT_CASE(dreqs_that_wait_leave_before_their_device),
	KUNIT_CASE(a_peer_that_answers_no_dreq_fills_no_memory),
	KUNIT_CASE(wildcard_hears_a_new_device_whichever_allocation_fails),
	{}
};

static struct kunit_suite suite = { .name = "rfv_cm_limits", .test_cases = cases };

kunit_test_suite(suite);
