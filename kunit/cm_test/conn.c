// SPDX-License-Identifier: GPL-2.0-only
/*
 * Connections, as a ULP sees them.
 */
#include <linux/in.h>

#include <linux/seq_file.h>

#include "fixture.h"

static void attributes_reach_the_wire_and_the_qp(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	const struct rfv_qp_peer *peer = &fixture->mock->peer;
	struct side *side = side_create(fixture);
	const struct rfv_conn_info *info;
	const u8 *req;
	u32 psn;

	side->attr.private_data = "knock";
	side->attr.private_data_len = 5;
	side->attr.max_reads_out = 100;
	side->attr.max_reads_in = 2;
	side->attr.retries = 3;
	side->attr.rnr_retries = RFV_NONE;
	side->to.traffic_class = 0x68;
	side_connect(side);
	req = peer_expect(fixture, REQ);
	KUNIT_EXPECT_MEMEQ(test, req + REQ_DATA, "knock\0\0", 8);
	KUNIT_EXPECT_EQ(test, req[REQ_READS_OUT], 16);
	KUNIT_EXPECT_EQ(test, req[REQ_READS_IN], 2);
	KUNIT_EXPECT_EQ(test, req[REQ_RETRIES] & 7, 3);
	KUNIT_EXPECT_EQ(test, req[REQ_MTU_RNR], IB_MTU_1024 << 4);
	KUNIT_EXPECT_EQ(test, req[REQ_TCLASS], 0x68);
	psn = get_unaligned_be24(req + REQ_PSN);

	peer_send(fixture, REP);
	side_await_established(side);
	KUNIT_EXPECT_EQ(test, peer->qpn, fixture->peer_qpn);
	KUNIT_EXPECT_EQ(test, peer->send_psn, PEER_PSN);
	KUNIT_EXPECT_EQ(test, peer->recv_psn, psn);
	KUNIT_EXPECT_EQ(test, peer->retries, 3);
	KUNIT_EXPECT_EQ(test, peer->rnr_retries, 6);
	KUNIT_EXPECT_EQ(test, peer->max_reads_out, 4);
	KUNIT_EXPECT_EQ(test, peer->max_reads_in, 2);
	KUNIT_EXPECT_EQ(test, peer->path.traffic_class, 0x68);
	info = rfv_conn_info_of(side->conn);
	KUNIT_EXPECT_MEMEQ(test, info->private_data, "welcome", 8);
	KUNIT_EXPECT_EQ(test, info->max_reads_out, 4);
	fixture_expect_address(fixture, &info->remote, "192.0.2.2:7174");
}

static void acceptance_stays_within_what_the_peer_allows(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct rfv_request *request = scene_req_received(fixture);
	struct side *side = side_create(fixture);
	u8 data[RFV_ACCEPT_DATA_MAX];
	const u8 *rep;

	KUNIT_EXPECT_MEMEQ(test, rfv_request_info_of(request)->private_data, "hello", 6);
	side->attr.private_data = memset(data, 0xa5, sizeof(data));
	side->attr.private_data_len = sizeof(data);
	side->attr.rnr_retries = 2;
	side_accept(side, request);
	rep = peer_expect(fixture, REP);
	KUNIT_EXPECT_MEMEQ(test, rep + REP_DATA, data, sizeof(data));
	KUNIT_EXPECT_EQ(test, rep[REP_READS_OUT], 4);
	KUNIT_EXPECT_EQ(test, rep[REP_READS_IN], 3);
	KUNIT_EXPECT_EQ(test, rep[REP_RNR] >> 5, 2);
	KUNIT_EXPECT_EQ(test, fixture->mock->peer.retries, 5);
	KUNIT_EXPECT_EQ(test, fixture->mock->peer.rnr_retries, 6);
	KUNIT_EXPECT_EQ(test, fixture->mock->peer.ack_timeout, 14);
}

static void expect_connect_fails(struct side *side, int err)
{
	struct rfv_conn *conn = rfv_connect(&side->witness->owner, &side->to, &side->attr);

	KUNIT_EXPECT_EQ(side->fixture->test, PTR_ERR_OR_ZERO(conn), err);
	rfv_put(conn, RFV_CREATOR);
}

static void bad_connect_fails_with_no_callback(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = side_create(fixture), good = *side;

	side->attr.private_data = fixture->out;
	side->attr.private_data_len = RFV_CONNECT_DATA_MAX + 1;
	expect_connect_fails(side, -EMSGSIZE);
	side->attr = good.attr;
	side->attr.retries = 8;
	expect_connect_fails(side, -EINVAL);
	side->attr = good.attr;
	side->to.local = fixture_address(fixture, OTHER_IP, 0);
	expect_connect_fails(side, -EADDRNOTAVAIL);
	side->to.local = fixture_address(fixture, "2001:db8::1", 0);
	expect_connect_fails(side, -EINVAL);
	side->to.local = NULL;
	side->to.remote = fixture_address(fixture, "2001:db8::2", PORT);
	expect_connect_fails(side, -ENETUNREACH);
	side->to.remote = fixture_address(fixture, "224.0.0.1", PORT);
	expect_connect_fails(side, -EINVAL);
	side->to.remote = &(struct sockaddr){ .sa_family = AF_UNIX };
	expect_connect_fails(side, -EAFNOSUPPORT);

	peer_expect_silence(fixture);
	KUNIT_EXPECT_EQ(test, fixture_records(fixture), 0);
	fixture_unregister(fixture);
	KUNIT_EXPECT_EQ(test, side->witness->closed_at, 0);
}

static void pd_implies_the_device(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct rfv_mock *second = rfv_mock_create(test, &(struct rfv_mock_config){
		.address = OTHER_IP,
	});
	struct rfv_owner owner = { .client = fixture->client };
	struct side *side = side_create(fixture);

	side->attr.qp.pd = rfv_test_keep(test, rfv_pd_create(&owner, second->device));
	side_connect(side);
	KUNIT_EXPECT_PTR_EQ(test, rfv_device_of(side->conn), second->device);
	KUNIT_EXPECT_TRUE(test, rfv_mock_next_mad(second, &fixture->in, RFV_PATIENCE));
	peer_expect_silence(fixture);
}

static void accepted_connection_sends_nothing_until_established(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = scene_rep_sent(fixture);
	struct rfv_send_wr send = { .cqe = &side->cqe };

	KUNIT_EXPECT_EQ(test, rfv_post_send(side->conn, &send, NULL), -ENOTCONN);
	peer_send(fixture, RTU);
	side_await_established(side);
	KUNIT_EXPECT_EQ(test, rfv_post_send(side->conn, &send, NULL), 0);
}

static void put_alone_ends_no_connection(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = scene_req_sent(fixture);

	KUNIT_EXPECT_EQ(test, rfv_as_object(side->conn)->holders, 2);
	rfv_test_put(test, side->conn);
	peer_send(fixture, REP);
	peer_expect(fixture, RTU);
	side_await_established(side);
	peer_send(fixture, DREQ);
	RFV_ASSERT_COMPLETES(test, &side->witness->released);
	KUNIT_EXPECT_EQ(test, side->witness->reason, -ECONNRESET);
}

static void rejection_is_told_in_the_information(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = side_create(fixture);

	side->on_prepare = side_post;
	side_connect(side);
	peer_expect(fixture, REQ);
	peer_reject(fixture, REJ_BY_ULP);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ECONNREFUSED);
	KUNIT_EXPECT_EQ(test, rfv_conn_info_of(side->conn)->reject_reason, RFV_REJECT_BY_ULP);
	KUNIT_EXPECT_MEMEQ(test, rfv_conn_info_of(side->conn)->private_data, "sorry", 6);
	KUNIT_EXPECT_EQ(test, side->flushed, 2);
	KUNIT_EXPECT_EQ(test, side->established_at, 0);
}

static void close_in_callback(struct side *side, struct rfv_conn *conn)
{
	rfv_close(conn, -EIO);
}

static void prepare_can_give_up(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *caller = side_create(fixture), *callee = side_create(fixture);

	caller->on_prepare = close_in_callback;
	KUNIT_EXPECT_EQ(test, side_await_closed(side_connect(caller)), -EIO);
	peer_expect_silence(fixture);

	callee->on_prepare = close_in_callback;
	side_accept(callee, scene_req_received(fixture));
	KUNIT_EXPECT_EQ(test, side_await_closed(callee), -EIO);
	peer_expect_rej(fixture, REJ_BY_ULP);
}

static void qp_that_cannot_connect_is_refused_at_either_end(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = scene_req_sent(fixture);

	fixture->mock->errors[RFV_MOCK_QP_CONNECT] = -ENOBUFS;
	peer_send(fixture, REP);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ENOBUFS);
	peer_expect_rej(fixture, REJ_BY_ULP);

	peer_next_connection(fixture);
	side = side_accept(side_create(fixture), scene_req_received(fixture));
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ENOBUFS);
	peer_expect_rej(fixture, REJ_BY_ULP);
}

static void silent_peer_is_asked_again_until_the_deadline(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = side_create(fixture);
	u8 first[RFV_MAD_SIZE];
	int i;

	fixture->limits->retry_ms = 5;
	side_connect(side);
	memcpy(first, peer_expect(fixture, REQ), sizeof(first));
	for (i = 0; i < 20; i++)
		KUNIT_EXPECT_MEMEQ(test, peer_expect(fixture, REQ), first, sizeof(first));
	rfv_close(side->conn, 0);

	side = side_create(fixture);
	side->attr.timeout_ms = 30;
	KUNIT_EXPECT_EQ(test, side_await_closed(side_connect(side)), -ETIMEDOUT);
}

static void mra_delays_the_retry_but_not_the_deadline(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = scene_req_sent(fixture);

	fixture->limits->retry_ms = 1;
	peer_send(fixture, MRA);
	peer_sync(fixture);
	KUNIT_EXPECT_GT(test, fixture_record(fixture, 0).timer_ms, 30000);
	KUNIT_EXPECT_LT(test, fixture_record(fixture, 0).timer_ms, 70000);

	/* The MRA asks for more than this test would wait. */
	fixture->limits->retry_ms = HOUR_MS;
	side = side_create(fixture);
	side->attr.timeout_ms = 1000;
	side_connect(side);
	peer_expect(fixture, REQ);
	peer_send(fixture, MRA);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ETIMEDOUT);
}

static void accepted_connection_has_a_deadline_too(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = side_create(fixture);

	side->attr.timeout_ms = 30;
	side_accept(side, scene_req_received(fixture));
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ETIMEDOUT);
}

static void stale_rejection_is_retried_a_few_times(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = scene_req_sent(fixture);
	u32 old_id;
	int i;

	for (i = 0; i < RFV_CM_MAX_ATTEMPTS; i++) {
		old_id = fixture->our_id;
		peer_reject(fixture, REJ_STALE);
		/* A copy of it must not count against the next attempt. */
		peer_flush(fixture);
		peer_expect(fixture, REQ);
		KUNIT_EXPECT_NE(test, fixture->our_id, old_id);
	}
	peer_reject(fixture, REJ_STALE);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ESTALE);
}

static void stale_connection_ends_and_its_qp_connects_again(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *old = scene_accepted(fixture);

	fixture->peer_id++;
	peer_send(fixture, REQ);
	peer_expect_rej(fixture, REJ_STALE);
	peer_expect(fixture, DREQ);
	/* The peer has forgotten the connection, and need not answer. */
	KUNIT_EXPECT_EQ(test, side_await_closed(old), -ESTALE);
	fixture->peer_id++;
	scene_accepted(fixture);
}

static void messages_of_a_stranger_do_not_count(struct kunit *test)
{
	static const enum kind messages[] = { REP, MRA, REJ, DREQ };
	struct fixture *fixture = fixture_roce(test);
	struct side *side = scene_req_sent(fixture);
	long count = cm_counter("drop_wrong_peer");
	unsigned int i;

	peer_move(fixture, OTHER_IP);
	for (i = 0; i < ARRAY_SIZE(messages); i++)
		peer_send(fixture, messages[i]);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_EQ(test, cm_counter("drop_wrong_peer"), count + ARRAY_SIZE(messages));

	peer_move(fixture, PEER_IP);
	peer_send(fixture, REP);
	peer_expect(fixture, RTU);

	/* Nor can a stranger have it ended as stale, by naming the peer's GUID and QP. */
	peer_move(fixture, OTHER_IP);
	scene_req_received(fixture);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(side->conn));
}

static void dreq_must_name_the_right_ids_and_qp(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);
	struct side *side = scene_accepted(fixture);

	peer_make(fixture, DREQ)[DREQ_QPN + 2] ^= 1;
	peer_flush(fixture);
	peer_move(fixture, OTHER_GID);
	peer_send(fixture, DREQ);
	peer_move(fixture, PEER_GID);
	peer_send(fixture, REP);
	peer_expect_silence(fixture);

	/* With another ID it is about a connection that we do not know. */
	peer_make(fixture, DREQ)[AT_SENDER] ^= 1;
	peer_flush(fixture);
	peer_expect(fixture, DREP);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(side->conn));
}

static void dreq_waits_for_the_fence(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = scene_connected(fixture);

	/* An ack that is owed leaves in this operation. */
	fixture_pause_in(fixture, RFV_MOCK_QP_DESTROY);
	rfv_close(side->conn, 0);
	fixture_await_pause(fixture);
	peer_expect_silence(fixture);
	fixture_resume(fixture);
	KUNIT_EXPECT_EQ(test, get_unaligned_be24(peer_expect(fixture, DREQ) + DREQ_QPN),
			fixture->peer_qpn);
}

static void unanswered_dreq_delays_no_unregister(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = scene_connected(fixture);

	rfv_test_put(test, side->conn);
	fixture_unregister(fixture);
	KUNIT_EXPECT_EQ(test, side->witness->reason, -ESHUTDOWN);
	KUNIT_EXPECT_NE(test, side->witness->released_at, 0);

	peer_expect(fixture, DREQ);
	KUNIT_ASSERT_TRUE(test, rfv_cm_inspect_fire(fixture->mock->device, fixture->our_id));
	peer_expect(fixture, DREQ);
}

static void message_that_cannot_be_sent_is_repeated(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	long errors = cm_counter("send_errors");

	fixture->mock->errors[RFV_MOCK_SEND_MAD] = -ENOBUFS;
	side_connect(side_create(fixture));
	KUNIT_EXPECT_EQ(test, cm_counter("send_errors"), errors + 1);
	fixture->mock->errors[RFV_MOCK_SEND_MAD] = 0;
	rfv_cm_inspect_fire(fixture->mock->device, fixture_record(fixture, 0).local_id);
	peer_expect(fixture, REQ);
}

static void expect_listed(struct kunit *test, struct rfv_object *object, const char *text)
{
	struct seq_file seq = { .buf = rfv_test_alloc(test, PAGE_SIZE), .size = PAGE_SIZE - 1 };

	object->class->show(object, &seq);
	KUNIT_EXPECT_NOT_NULL_MSG(test, strstr(seq.buf, text), "%s", seq.buf);
}

static void what_has_closed_is_not_listed_as_running(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = scene_accepted(fixture);

	expect_listed(test, rfv_as_object(side->conn), "cm established");
	expect_listed(test, rfv_as_object(fixture->listener), "cm listening");
	rfv_close(side->conn, 0);
	rfv_close(fixture->listener, 0);
	expect_listed(test, rfv_as_object(side->conn), "cm disconnected");
	expect_listed(test, rfv_as_object(fixture->listener), "cm closed");
}

static struct kunit_case cases[] = {
	KUNIT_CASE(attributes_reach_the_wire_and_the_qp),
	KUNIT_CASE(acceptance_stays_within_what_the_peer_allows),
	KUNIT_CASE(bad_connect_fails_with_no_callback),
	KUNIT_CASE(pd_implies_the_device),
	KUNIT_CASE(accepted_connection_sends_nothing_until_established),
	KUNIT_CASE(put_alone_ends_no_connection),
	KUNIT_CASE(rejection_is_told_in_the_information),
	KUNIT_CASE(prepare_can_give_up),
	KUNIT_CASE(qp_that_cannot_connect_is_refused_at_either_end),
	KUNIT_CASE(silent_peer_is_asked_again_until_the_deadline),
	KUNIT_CASE(mra_delays_the_retry_but_not_the_deadline),
	KUNIT_CASE(accepted_connection_has_a_deadline_too),
	KUNIT_CASE(stale_rejection_is_retried_a_few_times),
	KUNIT_CASE(stale_connection_ends_and_its_qp_connects_again),
	KUNIT_CASE(messages_of_a_stranger_do_not_count),
	KUNIT_CASE(dreq_must_name_the_right_ids_and_qp),
	KUNIT_CASE(dreq_waits_for_the_fence),
	KUNIT_CASE(unanswered_dreq_delays_no_unregister),
	KUNIT_CASE(message_that_cannot_be_sent_is_repeated),
	KUNIT_CASE(what_has_closed_is_not_listed_as_running),
	{}
};

static struct kunit_suite suite = { .name = "rfv_cm_conn", .test_cases = cases };

kunit_test_suite(suite);
