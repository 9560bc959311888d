// SPDX-License-Identifier: GPL-2.0-only
/*
 * Listeners and requests, as a ULP sees them.
 */
#include <refverbs/compat/kunit.h>

#include "fixture.h"

static unsigned int holders(struct rfv_listener *listener)
{
	return READ_ONCE(rfv_as_object(listener)->holders);
}

static void ignore_request(struct fixture *fixture, struct rfv_request *request)
{
}

static void forgotten_listener_serves_until_its_device_goes(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct rfv_witness *witness = rfv_witness_create(test, fixture->client);
	struct rfv_listener *listener;
	int i;

	fixture->on_request = ignore_request;
	listener = rfv_test_keep(test, fixture_listener(fixture, &witness->owner, OUR_IP, PORT, 0));
	KUNIT_EXPECT_EQ(test, holders(listener), 1);
	KUNIT_ASSERT_EQ(test, rfv_listener_start(listener), 0);
	KUNIT_EXPECT_EQ(test, rfv_listener_start(listener), -EALREADY);
	KUNIT_EXPECT_EQ(test, holders(listener), 2);
	rfv_test_put(test, listener);
	KUNIT_EXPECT_EQ(test, holders(listener), 1);

	for (i = 0; i < 50; i++) {
		peer_next_connection(fixture);
		peer_send(fixture, REQ);
		peer_expect_rej(fixture, REJ_BY_ULP);
	}
	KUNIT_EXPECT_EQ(test, atomic_read(&fixture->nr_requests), 50);
	KUNIT_EXPECT_EQ(test, holders(listener), 1);

	rfv_mock_remove(fixture->mock);
	RFV_ASSERT_COMPLETES(test, &witness->released);
	KUNIT_EXPECT_EQ(test, witness->reason, -ENODEV);
}

static void listener_that_is_not_started_takes_nothing(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct rfv_witness *witness = rfv_witness_create(test, fixture->client);
	struct rfv_listener *listener;

	listener = rfv_test_keep(test, fixture_listener(fixture, &witness->owner, OUR_IP, PORT, 0));
	peer_send(fixture, REQ);
	peer_expect_rej(fixture, REJ_NO_SERVICE);
	rfv_test_put(test, listener);
	RFV_ASSERT_COMPLETES(test, &witness->released);
	KUNIT_EXPECT_EQ(test, witness->reason, 0);
}

static int try_listener(struct fixture *fixture, const char *address, u16 port)
{
	struct rfv_listener *listener = fixture_listener(fixture, NULL, address, port, 0);

	rfv_close(listener, 0);
	rfv_put(listener, RFV_CREATOR);
	return PTR_ERR_OR_ZERO(listener);
}

static void overlapping_addresses_cannot_share_a_port(struct kunit *test)
{
	static const struct {
		const char *first, *second;
		int err;
	} pairs[] = {
		{ OUR_IP, OUR_IP, -EADDRINUSE },
		{ OUR_IP, "0.0.0.0", -EADDRINUSE },
		{ "0.0.0.0", OUR_IP, -EADDRINUSE },
		{ "0.0.0.0", "::", -EADDRINUSE },
		{ "::", OUR_IP, -EADDRINUSE },
		{ OUR_IP, OTHER_IP, 0 },
		{ "0.0.0.0", "2001:db8::1", 0 },
		{ OUR_IP, "192.0.2.99", -EADDRNOTAVAIL },
	};
	struct fixture *fixture = fixture_roce(test);
	unsigned int i;

	fixture->mock->addresses[1] = rfv_mock_gid(OTHER_IP);
	fixture->mock->addresses[2] = rfv_mock_gid("2001:db8::1");
	for (i = 0; i < ARRAY_SIZE(pairs); i++) {
		fixture_listen_at(fixture, pairs[i].first, PORT, 0);
		KUNIT_EXPECT_EQ_MSG(test, try_listener(fixture, pairs[i].second, PORT),
				    pairs[i].err,
				    "%s, then %s", pairs[i].first, pairs[i].second);
		/* The next round shows that the port is free as soon as this returns. */
		rfv_close(fixture->listener, 0);
		KUNIT_EXPECT_EQ(test, rfv_listener_start(fixture->listener), -ESHUTDOWN);
	}
}

static void port_zero_picks_a_free_one(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	u16 port;

	fixture_listen_at(fixture, OUR_IP, 0, 0);
	port = rfv_listener_port(fixture->listener);
	KUNIT_EXPECT_NE(test, port, 0);
	KUNIT_EXPECT_EQ(test, try_listener(fixture, OUR_IP, port), -EADDRINUSE);
	put_unaligned_be16(port, peer_make(fixture, REQ) + REQ_PORT);
	peer_flush(fixture);
	fixture_request(fixture);
}

static void ipv6_wildcard_takes_ipv4_but_not_the_reverse(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);

	fixture->mock->addresses[1] = rfv_mock_gid("2001:db8::1");
	fixture_listen_at(fixture, "::", PORT, 0);
	peer_send(fixture, REQ);
	fixture_expect_address(fixture, &rfv_request_info_of(fixture_request(fixture))->local,
			       "192.0.2.1:7174");
	rfv_close(fixture->listener, 0);

	fixture_listen_at(fixture, "0.0.0.0", PORT, 0);
	fixture->from.path.sgid = fixture->mock->addresses[1];
	peer_move(fixture, "2001:db8::2");
	peer_send(fixture, REQ);
	peer_expect_rej(fixture, REJ_NO_SERVICE);
}

static void wildcard_outlives_a_device_and_takes_in_the_next(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);

	fixture_listen_at(fixture, "0.0.0.0", PORT, 0);
	rfv_mock_remove(fixture->mock);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(fixture->listener));

	fixture->mock = rfv_mock_create(test, &(struct rfv_mock_config){ .address = OUR_IP });
	KUNIT_ASSERT_EQ(test, fixture_records(fixture), 0);
	peer_send(fixture, REQ);
	KUNIT_EXPECT_PTR_EQ(test, rfv_device_of(fixture_request(fixture)), fixture->mock->device);
}

static void unregister_ends_a_forgotten_listener_with_no_device(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct rfv_witness *witness = rfv_witness_create(test, fixture->client);
	struct rfv_listener *listener = fixture_listener(fixture, &witness->owner, "::", PORT, 0);

	rfv_test_keep(test, listener);
	KUNIT_ASSERT_EQ(test, rfv_listener_start(listener), 0);
	KUNIT_EXPECT_NULL(test, rfv_device_of(listener));
	rfv_test_put(test, listener);
	fixture_unregister(fixture);
	KUNIT_EXPECT_EQ(test, witness->reason, -ESHUTDOWN);
	KUNIT_EXPECT_NE(test, witness->released_at, 0);
	peer_send(fixture, REQ);
	peer_expect_rej(fixture, REJ_NO_SERVICE);
}

static void rejection_carries_private_data_and_is_final(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct rfv_request *request = scene_req_received(fixture);
	struct side *side = side_create(fixture);
	u8 data[RFV_REJECT_DATA_MAX + 1];
	unsigned long flags;
	int err;

	memset(data, 0x5a, sizeof(data));
	KUNIT_EXPECT_EQ(test, rfv_reject(request, data, sizeof(data)), -EMSGSIZE);
	rfv_test_irq_save(flags);
	err = rfv_reject(request, data, RFV_REJECT_DATA_MAX);
	rfv_test_irq_restore(flags);
	KUNIT_EXPECT_EQ(test, err, 0);
	KUNIT_EXPECT_MEMEQ(test, peer_expect_rej(fixture, REJ_BY_ULP) + REJ_DATA, data,
			   RFV_REJECT_DATA_MAX);

	KUNIT_EXPECT_EQ(test, rfv_reject(request, NULL, 0), -ESHUTDOWN);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_accept(&side->witness->owner, request, &side->attr)),
			-ESHUTDOWN);
	/* If the REJ is lost, the peer gets the same one, and the ULP no second request. */
	peer_send(fixture, REQ);
	KUNIT_EXPECT_MEMEQ(test, peer_expect_rej(fixture, REJ_BY_ULP) + REJ_DATA, data,
			   RFV_REJECT_DATA_MAX);
	KUNIT_EXPECT_EQ(test, atomic_read(&fixture->nr_requests), 1);
}

static void request_outlives_its_listener(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct rfv_request *request = scene_req_received(fixture);
	struct side *side;

	rfv_close(fixture->listener, 0);
	rfv_test_put(test, fixture->listener);
	RFV_ASSERT_COMPLETES(test, &fixture->listening->released);

	side = side_accept(side_create(fixture), request);
	KUNIT_EXPECT_FALSE(test, rfv_is_open(request));
	peer_expect(fixture, REP);
	peer_send(fixture, RTU);
	side_await_established(side);
}

static void failed_accept_leaves_the_request_open(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct rfv_request *request = scene_req_received(fixture);
	struct side *side = side_create(fixture);

	fixture->mock->errors[RFV_MOCK_QP_CREATE] = -ENOSPC;
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_accept(&side->witness->owner, request, &side->attr)),
			-ENOSPC);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_EQ(test, side->witness->closed_at, 0);

	fixture->mock->errors[RFV_MOCK_QP_CREATE] = 0;
	side_accept(side, request);
	peer_expect(fixture, REP);
}

static void withdrawn_request_cannot_be_accepted(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct rfv_request *request = scene_req_received(fixture);
	struct side *side = side_create(fixture);

	/* The peer has never learnt our ID. */
	peer_reject(fixture, REJ_TIMEOUT);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_accept(&side->witness->owner, request, &side->attr)),
			-ESHUTDOWN);
}

static void closed_listener_starts_no_further_request(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	const u8 *rej;

	fixture->on_request = fixture_pause_in_request;
	fixture_listen(fixture);
	peer_send(fixture, REQ);
	fixture_await_pause(fixture);
	peer_next_connection(fixture);
	peer_send(fixture, REQ);
	peer_sync(fixture);

	/* The one that queues behind the stuck callback hears at once. */
	rfv_close(fixture->listener, 0);
	rej = peer_expect_rej(fixture, REJ_NO_SERVICE);
	KUNIT_EXPECT_EQ(test, get_unaligned_be32(rej + AT_RECEIVER), fixture->peer_id);
	KUNIT_EXPECT_EQ(test, READ_ONCE(fixture->listening->closed_at), 0);
	fixture_resume(fixture);
	RFV_ASSERT_COMPLETES(test, &fixture->listening->closed);
	KUNIT_EXPECT_EQ(test, atomic_read(&fixture->nr_requests), 1);
}

struct bad_req {
	const char *name;
	bool ib;
	unsigned int offset;
	u8 value;
	enum reason reason;		/* or 0 for no answer */
	const char *counter;
};

static const struct bad_req bad_reqs[] = {
	{ "datagram service", false, REQ_SERVICE + 5, 0x11, REJ_NO_SERVICE, "drop_unsupported" },
	{ "unreliable transport", false, REQ_TRANSPORT, 2, REJ_BAD_TRANSPORT, "drop_unsupported" },
	{ "IP header's version", false, REQ_IP, 1, REJ_UNSUPPORTED, "drop_unsupported" },
	{ "IP version 5", false, REQ_IP_VERSION, 0x50, REJ_UNSUPPORTED, "drop_unsupported" },
	{ "another's GID", false, REQ_SGID + 15, 9, REJ_BAD_GID, "drop_bad_path" },
	{ "another's IP address", false, REQ_IP_SOURCE + 15, 9, REJ_BAD_GID, "drop_bad_path" },
	{ "for another IP address", false, REQ_IP_DESTINATION + 15, 9, REJ_BAD_GID,
	  "drop_bad_path" },
	{ "for another GID", true, REQ_DGID + 15, 9, REJ_BAD_GID, "drop_bad_path" },
	{ "another's LID", true, REQ_SLID + 1, OTHER_LID, REJ_BAD_LID, "drop_bad_path" },
	{ "MTU above the port's", false, REQ_MTU_RNR, 5 << 4, REJ_BAD_MTU, "drop_bad_path" },
	{ "MTU out of range", false, REQ_MTU_RNR, 15 << 4, REJ_BAD_MTU, "drop_bad_path" },
	{ "QP 1", false, REQ_QPN + 1, 0, 0, "drop_malformed" },
	{ "method Trap", false, AT_METHOD, 5, 0, "drop_unsupported" },
	{ "alternate path", false, AT_ATTRIBUTE + 1, 0x19, 0, "drop_unsupported" },
};

KUNIT_ARRAY_PARAM_DESC(bad_req, bad_reqs, name);

static void bad_request_is_counted_and_leaves_nothing(struct kunit *test)
{
	const struct bad_req *bad = test->param_value;
	struct fixture *fixture = bad->ib ? fixture_ib(test) : fixture_roce(test);
	long count = cm_counter(bad->counter);

	fixture_listen(fixture);
	peer_make(fixture, REQ)[bad->offset] = bad->value;
	peer_flush(fixture);
	if (bad->reason)
		peer_expect_rej(fixture, bad->reason);
	if (bad->reason == REJ_BAD_MTU)
		KUNIT_EXPECT_EQ(test, fixture->in.data[REJ_INFO] >> 4, IB_MTU_1024);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_EQ(test, cm_counter(bad->counter), count + 1);
	KUNIT_EXPECT_EQ(test, fixture_records(fixture), 0);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(forgotten_listener_serves_until_its_device_goes),
	KUNIT_CASE(listener_that_is_not_started_takes_nothing),
	KUNIT_CASE(overlapping_addresses_cannot_share_a_port),
	KUNIT_CASE(port_zero_picks_a_free_one),
	KUNIT_CASE(ipv6_wildcard_takes_ipv4_but_not_the_reverse),
	KUNIT_CASE(wildcard_outlives_a_device_and_takes_in_the_next),
	KUNIT_CASE(unregister_ends_a_forgotten_listener_with_no_device),
	KUNIT_CASE(rejection_carries_private_data_and_is_final),
	KUNIT_CASE(request_outlives_its_listener),
	KUNIT_CASE(failed_accept_leaves_the_request_open),
	KUNIT_CASE(withdrawn_request_cannot_be_accepted),
	KUNIT_CASE(closed_listener_starts_no_further_request),
	KUNIT_CASE_PARAM(bad_request_is_counted_and_leaves_nothing, bad_req_gen_params),
	{}
};

static struct kunit_suite suite = { .name = "rfv_cm_listener", .test_cases = cases };

kunit_test_suite(suite);
