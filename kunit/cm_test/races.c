// SPDX-License-Identifier: GPL-2.0-only
/*
 * Who owns what while callbacks, closes, messages and removal cross.
 */
#include <linux/async.h>
#include <linux/kthread.h>

#include "fixture.h"

static void lend_and_pause(struct fixture *fixture, struct rfv_request *request)
{
	rfv_get(request, "thread");
	fixture->context = request;
	fixture_pause(fixture);
	/* The other thread has closed and put it, and it is still ours to read. */
	KUNIT_EXPECT_FALSE(fixture->test, rfv_is_open(request));
	KUNIT_EXPECT_MEMEQ(fixture->test, rfv_request_info_of(request)->private_data, "hello", 5);
	KUNIT_EXPECT_LT(fixture->test, READ_ONCE(rfv_as_object(request)->state), RFV_RELEASED);
}

static void request_lives_until_its_callback_returns(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct rfv_request *request;

	fixture->on_request = lend_and_pause;
	fixture_listen(fixture);
	peer_send(fixture, REQ);
	fixture_await_pause(fixture);
	request = fixture->context;
	rfv_close(request, 0);
	rfv_put(request, "thread");
	peer_expect_rej(fixture, REJ_BY_ULP);
}

static void reroute_and_close(struct side *side, struct rfv_conn *conn)
{
	struct fixture *fixture = side->fixture;

	rfv_device_raise(fixture->mock->device, RFV_DEVICE_PATHS_CHANGED);
	fixture_pause(fixture);
	rfv_close(conn, -EIO);
}

static void close_in_a_callback_cancels_what_is_under_way(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);
	struct side *side = scene_req_sent(fixture);

	side->on_established = reroute_and_close;
	WRITE_ONCE(fixture->sa_holds, true);
	peer_send(fixture, REP);
	peer_expect(fixture, RTU);
	sa_await(fixture, 2);
	fixture_resume(fixture);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -EIO);
	peer_expect(fixture, DREQ);

	fixture->sa_status = RFV_SA_STATUS_NO_RECORDS;
	sa_answer(fixture);
	peer_send(fixture, REP);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_EQ(test, fixture_record(fixture, 0).state, RFV_CM_DREQ_SENT);
}

static void failure_leaves_the_reference_with_the_ulp(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);
	struct side *side = side_create(fixture);

	fixture->sa_status = RFV_SA_STATUS_NO_RECORDS;
	KUNIT_EXPECT_EQ(test, side_await_closed(side_connect(side)), -EHOSTUNREACH);
	KUNIT_EXPECT_EQ(test, READ_ONCE(side->witness->released_at), 0);
	rfv_close(side->conn, -EIO);
	KUNIT_EXPECT_EQ(test, rfv_post_recv(side->conn, &(struct rfv_recv_wr){ .cqe = &side->cqe },
					    NULL), -ESHUTDOWN);
	rfv_test_put(test, side->conn);
	RFV_ASSERT_COMPLETES(test, &side->witness->released);
}

static void connection_cq_and_pd_can_be_dropped_in_any_order(struct kunit *test)
{
	static const u8 orders[][3] = {
		{ 0, 1, 2 }, { 0, 2, 1 }, { 1, 0, 2 }, { 1, 2, 0 }, { 2, 0, 1 }, { 2, 1, 0 },
	};
	struct fixture *fixture = fixture_roce(test);
	struct rfv_owner owner = { .client = fixture->client };
	struct rfv_device *device = fixture->mock->device;
	struct rfv_object *objects[3];
	unsigned int i, j;

	for (i = 0; i < ARRAY_SIZE(orders); i++) {
		struct side *side = side_create(fixture);
		struct rfv_qp_attr *qp = &side->attr.qp;

		qp->pd = rfv_test_keep(test, rfv_pd_create(&owner, device));
		qp->recv_cq = rfv_test_keep(test, rfv_cq_create(&owner, device,
								&(struct rfv_cq_attr){}));
		side->on_prepare = side_post;
		objects[0] = rfv_as_object(side_connect(side)->conn);
		objects[1] = rfv_as_object(qp->recv_cq);
		objects[2] = rfv_as_object(qp->pd);
		peer_expect(fixture, REQ);
		for (j = 0; j < 3; j++) {
			rfv_close(objects[orders[i][j]], -EIO);
			rfv_test_put(test, objects[orders[i][j]]);
		}
		RFV_ASSERT_COMPLETES(test, &side->witness->released);
		KUNIT_EXPECT_EQ(test, side->flushed, 2);
		peer_expect_rej(fixture, REJ_TIMEOUT);
		peer_send(fixture, REP);
		peer_expect_rej(fixture, REJ_TIMEOUT);
	}
}

static void take_the_lock(struct side *side, struct rfv_conn *conn)
{
	complete(&side->fixture->paused);
	mutex_lock(&side->fixture->lock);
	mutex_unlock(&side->fixture->lock);
}

static void close_does_not_wait_for_a_callback_that_wants_its_lock(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = scene_rep_sent(fixture);
	bool entered;

	side->on_established = take_the_lock;
	mutex_lock(&fixture->lock);
	peer_send(fixture, RTU);
	entered = wait_for_completion_timeout(&fixture->paused, RFV_PATIENCE);
	rfv_close(side->conn, -EIO);
	rfv_object_wait_stopped(rfv_as_object(side->conn));
	KUNIT_EXPECT_EQ(test, READ_ONCE(side->witness->closed_at), 0);
	mutex_unlock(&fixture->lock);
	KUNIT_EXPECT_TRUE(test, entered);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -EIO);
}

static void repeated_reroutes_leave_one_query_that_counts(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);
	struct side *side = side_create(fixture);

	fixture->sa_holds = true;
	side_connect(side);
	sa_await(fixture, 1);
	rfv_device_raise(fixture->mock->device, RFV_DEVICE_PATHS_CHANGED);
	sa_await(fixture, 2);
	rfv_device_raise(fixture->mock->device, RFV_DEVICE_PATHS_CHANGED);
	sa_await(fixture, 3);

	fixture->sa_status = RFV_SA_STATUS_NO_RECORDS;
	sa_answer(fixture);
	sa_answer(fixture);
	fixture->sa_status = 0;
	sa_answer(fixture);
	peer_expect(fixture, REQ);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(side->conn));
}

static void close_cancels_two_resolutions(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);
	struct side *side = side_create(fixture);

	fixture->sa_holds = true;
	side_connect(side);
	rfv_device_raise(fixture->mock->device, RFV_DEVICE_PATHS_CHANGED);
	sa_await(fixture, 2);
	rfv_close(side->conn, -EIO);
	rfv_test_put(test, side->conn);
	RFV_ASSERT_COMPLETES(test, &side->witness->released);
	sa_answer(fixture);
	sa_answer(fixture);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_EQ(test, fixture_records(fixture), 0);
}

/* Sending has no completion, so the nearest thing is an older message's late echo. */
static void answer_to_an_older_message_changes_nothing(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = scene_req_sent(fixture);
	u32 old_id = fixture->our_id, new_id;

	peer_redirect(fixture, REJ_MOVE_PORT, OTHER_IP);
	peer_expect(fixture, REQ);
	new_id = fixture->our_id;
	fixture->our_id = old_id;
	peer_reject(fixture, REJ_BY_ULP);
	peer_send(fixture, REP);
	peer_expect_rej(fixture, REJ_BAD_ID);
	KUNIT_EXPECT_EQ(test, fixture_record(fixture, new_id).state, RFV_CM_REQ_SENT);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(side->conn));
}

static void removal_ends_every_state_and_tells_the_peers(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);
	struct side *sides[5], *late = side_create(fixture);
	unsigned int i, told = 0;
	struct rfv_request *request;

	sides[0] = scene_connected(fixture);
	peer_next_connection(fixture);
	sides[1] = scene_accepted(fixture);
	peer_next_connection(fixture);
	sides[2] = scene_rep_sent(fixture);
	peer_next_connection(fixture);
	request = scene_req_received(fixture);
	sides[3] = scene_req_sent(fixture);
	WRITE_ONCE(fixture->sa_holds, true);
	sides[4] = side_connect(side_create(fixture));

	rfv_mock_remove(fixture->mock);
	while (rfv_mock_next_mad(fixture->mock, &fixture->in, 0))
		told++;
	KUNIT_EXPECT_EQ(test, told, 5);
	for (i = 0; i < ARRAY_SIZE(sides); i++) {
		KUNIT_EXPECT_EQ(test, side_await_closed(sides[i]), -ENODEV);
		KUNIT_EXPECT_EQ(test, rfv_post_send(sides[i]->conn,
						    &(struct rfv_send_wr){ .cqe = &late->cqe },
						    NULL), -ENODEV);
	}
	KUNIT_EXPECT_EQ(test, rfv_reject(request, NULL, 0), -ENODEV);
	KUNIT_EXPECT_EQ(test, rfv_redirect(request, fixture_address(fixture, OTHER_GID, 0)),
			-ENODEV);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_accept(&late->witness->owner, request, &late->attr)),
			-ENODEV);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_connect(&late->witness->owner, &late->to, &late->attr)),
			-ENODEV);
	KUNIT_EXPECT_EQ(test, rfv_listener_start(fixture->listener), -ENODEV);
	KUNIT_EXPECT_EQ(test, PTR_ERR(fixture_listener(fixture, NULL, OUR_GID, PORT, 0)), -ENODEV);
}

static void device_can_be_used_as_soon_as_it_is_registered(struct kunit *test)
{
	struct rfv_mock_config config = { .address = OUR_IP };
	struct fixture *fixture = fixture_roce(test);
	int i;

	for (i = 0; i < 8; i++) {
		rfv_mock_remove(fixture->mock);
		fixture->mock = rfv_mock_create(test, &config);
		fixture->listener = NULL;
		if (i % 2)
			scene_connected(fixture);
		else
			scene_accepted(fixture);
	}
}

static void reject_with_data(struct fixture *fixture, struct rfv_request *request)
{
	rfv_reject(request, "mine", 4);
}

static int open_and_close_listeners(void *data)
{
	struct fixture *fixture = data;
	struct rfv_listener *listener;

	do {
		listener = fixture_listener(fixture, NULL, OUR_IP, PORT, 0);
		KUNIT_EXPECT_FALSE(fixture->test, IS_ERR(listener) || rfv_listener_start(listener));
		schedule_timeout_uninterruptible(1);
		rfv_close(listener, 0);
		rfv_put(listener, RFV_CREATOR);
	} while (!kthread_should_stop());
	return 0;
}

static void stop_thread(void *thread)
{
	kthread_stop(thread);
}

static void each_req_is_answered_while_listeners_come_and_go(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct task_struct *thread;
	int i, mine = 0;
	const u8 *rej;

	fixture->on_request = reject_with_data;
	thread = kthread_run(open_and_close_listeners, fixture, "rfv_cm_test");
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, thread);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, stop_thread, thread), 0);
	for (i = 0; i < 200; i++) {
		peer_next_connection(fixture);
		peer_send(fixture, REQ);
		rej = peer_expect(fixture, REJ);
		KUNIT_EXPECT_EQ(test, get_unaligned_be32(rej + AT_RECEIVER), fixture->peer_id);
		if (get_unaligned_be16(rej + REJ_REASON) == REJ_NO_SERVICE)
			continue;
		KUNIT_EXPECT_MEMEQ(test, rej + REJ_DATA, "mine", 4);
		mine++;
	}
	KUNIT_EXPECT_EQ(test, atomic_read(&fixture->nr_requests), mine);
}

static void withdraw(struct side *side, struct rfv_conn *conn)
{
	struct fixture *fixture = side->fixture;

	side_post(side, conn);
	peer_reject(fixture, REJ_TIMEOUT);
	peer_sync(fixture);
}

static void rej_during_prepare_ends_the_new_connection(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = side_create(fixture);

	side->on_prepare = withdraw;
	side_accept(side, scene_req_received(fixture));
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ECONNRESET);
	KUNIT_EXPECT_EQ(test, side->flushed, 2);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_EQ(test, fixture_record(fixture, 0).state, RFV_CM_TIMEWAIT);
}

static void accept_in_callback(struct fixture *fixture, struct rfv_request *request)
{
	struct side *side = fixture->context;
	struct rfv_conn *conn;

	fixture_pause_in(fixture, RFV_MOCK_QP_CONNECT);
	conn = rfv_accept(&side->witness->owner, request, &side->attr);
	KUNIT_EXPECT_FALSE(fixture->test, IS_ERR(conn));
	rfv_put(conn, RFV_CREATOR);
}

static void rej_while_the_qp_is_being_connected_wins(struct kunit *test)
{
	static const int errors[] = { 0, -ENOBUFS };
	struct fixture *fixture = fixture_roce(test);
	unsigned int i;

	fixture->on_request = accept_in_callback;
	fixture_listen(fixture);
	for (i = 0; i < ARRAY_SIZE(errors); i++) {
		struct side *side = side_create(fixture);

		fixture->context = side;
		fixture->mock->errors[RFV_MOCK_QP_CONNECT] = errors[i];
		reinit_completion(&fixture->resumed);
		peer_next_connection(fixture);
		peer_send(fixture, REQ);
		fixture_await_pause(fixture);
		peer_reject(fixture, REJ_TIMEOUT);
		peer_sync(fixture);
		fixture_resume(fixture);
		KUNIT_EXPECT_EQ(test, side_await_closed(side), errors[i] ?: -ECONNRESET);
		peer_expect_silence(fixture);
		KUNIT_EXPECT_EQ(test, fixture_records(fixture), i + 1);
	}
}

static void pause_in_established(struct side *side, struct rfv_conn *conn)
{
	fixture_pause(side->fixture);
}

static void data_ahead_of_our_rtu_is_preceded_by_established(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = side_create(fixture);

	side->on_prepare = side_post;
	side_connect(side);
	peer_expect(fixture, REQ);
	fixture_pause_in(fixture, RFV_MOCK_QP_CONNECT);
	peer_send(fixture, REP);
	fixture_await_pause(fixture);
	side_receive(side);
	peer_send(fixture, DREQ);
	peer_expect(fixture, DREP);
	fixture_resume(fixture);

	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ECONNRESET);
	KUNIT_EXPECT_EQ(test, side->received, 1);
	KUNIT_EXPECT_GT(test, side->established_at, 0);
	KUNIT_EXPECT_LT(test, side->established_at, side->received_at);
}

static void data_waits_for_established_even_after_a_dreq(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = scene_rep_sent(fixture);

	side->on_established = pause_in_established;
	side_receive(side);
	fixture_await_pause(fixture);
	peer_send(fixture, DREQ);
	peer_expect(fixture, DREP);
	rfv_object_wait_stopped(rfv_as_object(side->conn));
	fixture_resume(fixture);

	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ECONNRESET);
	KUNIT_EXPECT_EQ(test, side->received, 1);
	KUNIT_EXPECT_EQ(test, side->flushed, 1);
	KUNIT_EXPECT_LT(test, side->established_at, side->received_at);
	KUNIT_EXPECT_LT(test, side->received_at, side->witness->closed_at);
}

enum closer { BY_PEER, BY_TRANSPORT, BY_REMOVAL, BY_ULP };

struct overtaking {
	const char *name;
	enum closer closer;
	int reason;
};

static const struct overtaking overtakings[] = {
	{ "the peer", BY_PEER, -ECONNRESET },
	{ "a transport error", BY_TRANSPORT, -EMSGSIZE },
	{ "removal", BY_REMOVAL, -ENODEV },
	{ "the ULP", BY_ULP, -EIO },
};

KUNIT_ARRAY_PARAM_DESC(overtaking, overtakings, name);

static void remove_device(void *mock, async_cookie_t cookie)
{
	rfv_mock_remove(mock);
}

/* Objects are closed oldest first, so on return all that existed are. */
static void start_removal(struct fixture *fixture)
{
	struct rfv_witness *witness = rfv_witness_create(fixture->test, fixture->client);
	struct rfv_pd *newest = rfv_pd_create(&witness->owner, fixture->mock->device);

	async_schedule(remove_device, fixture->mock);
	wait_for_completion_timeout(&witness->closed, RFV_PATIENCE);
	rfv_put(newest, RFV_CREATOR);
}

/* Between the first packet and its callback, without leaving the object. */
static void only_the_close_of_the_ulp_cancels_established(struct kunit *test)
{
	const struct overtaking *by = test->param_value;
	struct fixture *fixture = fixture_roce(test);
	struct side *side = scene_rep_sent(fixture);
	struct rfv_qp *qp = rfv_as_qp(side->conn);
	const struct rfv_sge *sges;

	KUNIT_ASSERT_TRUE(test, rfv_object_enter(&qp->object));
	KUNIT_EXPECT_NOT_NULL(test, rfv_qp_recv_begin(qp, &sges));
	if (by->closer == BY_PEER) {
		peer_send(fixture, DREQ);
		peer_sync_begin(fixture);
		wait_for_completion_timeout(&fixture->synced, RFV_PATIENCE);
	} else if (by->closer == BY_TRANSPORT) {
		rfv_qp_recv_fail(qp, by->reason);
	} else if (by->closer == BY_REMOVAL) {
		start_removal(fixture);
	} else {
		rfv_close(side->conn, by->reason);
	}
	rfv_qp_first_packet(qp);
	if (by->closer != BY_TRANSPORT)
		rfv_qp_recv_complete(qp, RFV_OP_RECEIVE, 0, 0, 0);
	rfv_object_leave(&qp->object);
	async_synchronize_full();

	KUNIT_EXPECT_EQ(test, side_await_closed(side), by->reason);
	KUNIT_EXPECT_EQ(test, side->established_at != 0, by->closer != BY_ULP);
	KUNIT_EXPECT_EQ(test, side->received + side->flushed, 2);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(request_lives_until_its_callback_returns),
	KUNIT_CASE(close_in_a_callback_cancels_what_is_under_way),
	KUNIT_CASE(failure_leaves_the_reference_with_the_ulp),
	KUNIT_CASE(connection_cq_and_pd_can_be_dropped_in_any_order),
	KUNIT_CASE(close_does_not_wait_for_a_callback_that_wants_its_lock),
	KUNIT_CASE(repeated_reroutes_leave_one_query_that_counts),
	KUNIT_CASE(close_cancels_two_resolutions),
	KUNIT_CASE(answer_to_an_older_message_changes_nothing),
	KUNIT_CASE(removal_ends_every_state_and_tells_the_peers),
	KUNIT_CASE(device_can_be_used_as_soon_as_it_is_registered),
	KUNIT_CASE(each_req_is_answered_while_listeners_come_and_go),
	KUNIT_CASE(rej_during_prepare_ends_the_new_connection),
	KUNIT_CASE(rej_while_the_qp_is_being_connected_wins),
	KUNIT_CASE(data_ahead_of_our_rtu_is_preceded_by_established),
	KUNIT_CASE(data_waits_for_established_even_after_a_dreq),
	KUNIT_CASE_PARAM(only_the_close_of_the_ulp_cancels_established, overtaking_gen_params),
	{}
};

static struct kunit_suite suite = { .name = "rfv_cm_races", .test_cases = cases };

kunit_test_suite(suite);
