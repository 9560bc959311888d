// SPDX-License-Identifier: GPL-2.0-only
/*
 * Redirects, judged by the packets and SA queries that are really sent.
 */
#include "fixture.h"

struct medium {
	const char *name;
	bool ib;
	bool grh;
	const char *first;
	const char *second;
	const char *ended_at;
};

static const struct medium media[] = {
	{ "RoCE", false, false, PEER_IP, OTHER_IP, "192.0.2.3:7174" },
	{ "InfiniBand", true, false, PEER_GID, OTHER_GID, "[fe80::13]:7174" },
	{ "InfiniBand with a GRH", true, true, PEER_GID, OTHER_GID, "[fe80::13]:7174" },
};

KUNIT_ARRAY_PARAM_DESC(medium, media, name);

static struct fixture *fixture_on(struct kunit *test, const struct medium *medium)
{
	struct fixture *fixture = medium->ib ? fixture_ib(test) : fixture_roce(test);

	fixture->sa_grh = medium->grh;
	fixture->from.path.grh = medium->grh;
	return fixture;
}

/* The next REQ goes to the CM at @cm, and asks for a connection with @port. */
static void expect_req(struct fixture *fixture, const char *cm, const char *port)
{
	struct in6_addr cm_gid = rfv_mock_gid(cm), port_gid = rfv_mock_gid(port);
	unsigned int skip = ipv6_addr_v4mapped(&port_gid) ? 12 : 0;
	struct kunit *test = fixture->test;
	u32 old_id = fixture->our_id;
	const u8 *req = peer_expect(fixture, REQ);

	KUNIT_EXPECT_NE(test, fixture->our_id, old_id);
	EXPECT_GID(test, &fixture->in.to.path.dgid, cm);
	EXPECT_GID(test, req + REQ_DGID, port);
	KUNIT_EXPECT_MEMEQ(test, req + REQ_IP_DESTINATION + skip, port_gid.s6_addr + skip,
			   16 - skip);
	KUNIT_EXPECT_EQ(test, get_unaligned_be16(req + REQ_PORT), PORT);
	if (fixture->ib) {
		KUNIT_EXPECT_EQ(test, fixture->in.to.path.dlid, cm_gid.s6_addr[15]);
		KUNIT_EXPECT_EQ(test, get_unaligned_be16(req + REQ_DLID), port_gid.s6_addr[15]);
		KUNIT_EXPECT_EQ(test, fixture->in.to.path.grh, fixture->sa_grh);
	}
}

static void expect_ends_at(struct side *side, const struct medium *medium)
{
	struct fixture *fixture = side->fixture;

	peer_send(fixture, REP);
	peer_expect(fixture, RTU);
	side_await_established(side);
	peer_expect_silence(fixture);
	EXPECT_GID(fixture->test, &fixture->mock->peer.path.dgid, medium->second);
	fixture_expect_address(fixture, &rfv_conn_info_of(side->conn)->remote, medium->ended_at);
	KUNIT_EXPECT_EQ(fixture->test, rfv_conn_info_of(side->conn)->redirects, 1);
	KUNIT_EXPECT_EQ(fixture->test, rfv_conn_info_of(side->conn)->reject_reason, 0);
}

static void redirect_by_gid_ignores_the_other_fields(struct kunit *test)
{
	const struct medium *medium = test->param_value;
	struct fixture *fixture = fixture_on(test, medium);
	struct side *side = side_create(fixture);
	u8 *rej;

	side->attr.private_data = "knock";
	side->attr.private_data_len = 5;
	side_connect(side);
	peer_expect(fixture, REQ);
	rej = peer_make_redirect(fixture, REJ_MOVE_CM, medium->second);
	put_unaligned_be32(0xdeadbeef, rej + CPI_TC_SL_FL);
	put_unaligned_be32(0xdeadbeef, rej + CPI_QKEY);
	put_unaligned_be32(0xff000007, rej + CPI_QP);
	if (!medium->ib)
		put_unaligned_be16(0x55, rej + CPI_LID);
	peer_flush(fixture);

	expect_req(fixture, medium->second, medium->second);
	KUNIT_EXPECT_EQ(test, fixture->in.to.qpn, 7);
	KUNIT_EXPECT_EQ(test, fixture->in.to.qkey, IB_QP1_QKEY);
	KUNIT_EXPECT_EQ(test, fixture->in.to.path.sl, medium->ib ? PATH_SL : 0);
	KUNIT_EXPECT_EQ(test, fixture->in.to.path.traffic_class, 0);
	KUNIT_EXPECT_MEMEQ(test, fixture->in.data + REQ_DATA, "knock", 6);

	/* The redirector has no say any more. */
	peer_reject(fixture, REJ_BY_ULP);
	peer_move(fixture, medium->second);
	expect_ends_at(side, medium);
	KUNIT_EXPECT_EQ(test, fixture->nr_queries, medium->ib ? 2 : 0);
}

static void redirect_of_the_port_keeps_the_cm(struct kunit *test)
{
	const struct medium *medium = test->param_value;
	struct fixture *fixture = fixture_on(test, medium);
	struct side *side = scene_req_sent(fixture);

	peer_redirect(fixture, REJ_MOVE_PORT, medium->second);
	expect_req(fixture, medium->first, medium->second);
	expect_ends_at(side, medium);
	KUNIT_EXPECT_EQ(test, fixture->nr_queries, medium->ib ? 2 : 0);
}

static void redirect_by_lid_asks_no_sa(struct kunit *test)
{
	const struct medium *medium;

	for (medium = &media[1]; medium < media + ARRAY_SIZE(media); medium++) {
		struct fixture *fixture = fixture_on(test, medium);
		struct side *side = scene_req_sent(fixture);
		const struct rfv_endpoint *to = &fixture->in.to;
		u8 *rej = peer_make_redirect(fixture, REJ_MOVE_CM, OTHER_GID);

		put_unaligned_be16(OTHER_LID, rej + CPI_LID);
		put_unaligned_be32(0x21 << 24 | 6 << 20 | 0x12345, rej + CPI_TC_SL_FL);
		put_unaligned_be32(9, rej + CPI_QP);
		put_unaligned_be32(0x11223344, rej + CPI_QKEY);
		peer_flush(fixture);

		expect_req(fixture, OTHER_GID, OTHER_GID);
		KUNIT_EXPECT_EQ(test, to->qpn, 9);
		KUNIT_EXPECT_EQ(test, to->qkey, 0x11223344);
		KUNIT_EXPECT_EQ(test, to->path.sl, 6);
		KUNIT_EXPECT_EQ(test, to->path.traffic_class, 0x21);
		KUNIT_EXPECT_EQ(test, to->path.flow_label, 0x12345);
		peer_move(fixture, OTHER_GID);
		expect_ends_at(side, medium);
		KUNIT_EXPECT_EQ(test, fixture->nr_queries, 1);
	}
}

static void lid_without_a_gid_will_do_at_both_ends(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);

	scene_req_sent(fixture);
	put_unaligned_be16(OTHER_LID, peer_make_redirect(fixture, REJ_MOVE_CM, "::") + CPI_LID);
	peer_flush(fixture);
	peer_expect(fixture, REQ);
	KUNIT_EXPECT_EQ(test, fixture->in.to.path.dlid, OTHER_LID);
	KUNIT_EXPECT_FALSE(test, fixture->in.to.path.grh);
	KUNIT_EXPECT_EQ(test, fixture->nr_queries, 1);

	fixture_listen(fixture);
	memset(peer_make(fixture, REQ) + REQ_DGID, 0, 16);
	peer_flush(fixture);
	fixture_expect_address(fixture, &rfv_request_info_of(fixture_request(fixture))->local,
			       "[fe80::11]:7174");
}

static void redirect_to_the_other_family_picks_a_new_source(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);

	fixture->mock->addresses[1] = rfv_mock_gid("2001:db8::1");
	scene_req_sent(fixture);
	peer_redirect(fixture, REJ_MOVE_CM, "2001:db8::3");
	expect_req(fixture, "2001:db8::3", "2001:db8::3");
	KUNIT_EXPECT_EQ(test, fixture->in.data[REQ_IP_VERSION], 0x60);
	EXPECT_GID(test, fixture->in.data + REQ_IP_SOURCE, "2001:db8::1");
}

static void redirect_is_a_rejection_unless_followed(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);
	struct side *side = side_create(fixture);

	side->to.follow_redirects = false;
	side_connect(side);
	peer_expect(fixture, REQ);
	peer_redirect(fixture, REJ_MOVE_CM, OTHER_GID);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ECONNREFUSED);
	KUNIT_EXPECT_EQ(test, rfv_conn_info_of(side->conn)->reject_reason, REJ_MOVE_CM);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_EQ(test, fixture->nr_queries, 1);
}

static void loop_is_noticed_before_it_is_run_again(struct kunit *test)
{
	const struct medium *medium = test->param_value;
	struct fixture *fixture = fixture_on(test, medium);
	struct side *side = scene_req_sent(fixture);

	peer_redirect(fixture, REJ_MOVE_CM, medium->second);
	peer_expect(fixture, REQ);
	peer_move(fixture, medium->second);
	peer_redirect(fixture, REJ_MOVE_CM, medium->first);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ELOOP);
	peer_expect_silence(fixture);
}

static void chain_ends_at_the_limit(struct kunit *test)
{
	static const char *const hops[RFV_CM_MAX_REDIRECTS] = {
		"fe80::21", "fe80::22", "fe80::23", "fe80::24",
	};
	struct fixture *fixture = fixture_ib(test);
	struct side *side = scene_req_sent(fixture);
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(hops); i++) {
		peer_redirect(fixture, REJ_MOVE_CM, hops[i]);
		expect_req(fixture, hops[i], hops[i]);
		peer_move(fixture, hops[i]);
	}
	peer_redirect(fixture, REJ_MOVE_CM, "fe80::25");
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -EMLINK);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_EQ(test, fixture->nr_queries, 1 + ARRAY_SIZE(hops));
}

struct bad_redirect {
	const char *name;
	enum reason reason;
	const char *gid;
	unsigned int offset;		/* of a byte to overwrite */
	u8 value;
	int err;
};

static const struct bad_redirect bad_redirects[] = {
	{ "QP 0", REJ_MOVE_CM, OTHER_GID, CPI_QP + 3, 0, -EPROTO },
	{ "foreign partition", REJ_MOVE_CM, OTHER_GID, CPI_PKEY + 1, 0x12, -ENOKEY },
	{ "neither GID nor LID", REJ_MOVE_CM, "::", REJ_DATA, 0, -EDESTADDRREQ },
	{ "short ClassPortInfo", REJ_MOVE_CM, OTHER_GID, REJ_INFO_LENGTH, 39 << 1, -EPROTO },
	{ "short GID", REJ_MOVE_PORT, OTHER_GID, REJ_INFO_LENGTH, 15 << 1, -EPROTO },
	{ "multicast port", REJ_MOVE_PORT, "ff02::1", REJ_DATA, 0, -EDESTADDRREQ },
};

KUNIT_ARRAY_PARAM_DESC(bad_redirect, bad_redirects, name);

static void bad_redirect_ends_the_connect(struct kunit *test)
{
	const struct bad_redirect *bad = test->param_value;
	struct fixture *fixture = fixture_ib(test);
	struct side *side = scene_req_sent(fixture);

	peer_make_redirect(fixture, bad->reason, bad->gid)[bad->offset] = bad->value;
	peer_flush(fixture);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), bad->err);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_EQ(test, fixture->nr_queries, 1);
}

static void redirect_that_answers_no_req_is_dropped(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);
	long count = cm_counter("drop_unknown");

	scene_req_sent(fixture);
	fixture->our_id++;
	peer_redirect(fixture, REJ_MOVE_CM, OTHER_GID);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_EQ(test, cm_counter("drop_unknown"), count + 1);
	KUNIT_EXPECT_EQ(test, fixture->nr_queries, 1);
}

static void deadline_runs_on_through_a_redirect(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);
	struct side *side = side_create(fixture);

	side->attr.timeout_ms = 2000;
	side_connect(side);
	peer_expect(fixture, REQ);
	WRITE_ONCE(fixture->sa_holds, true);
	peer_redirect(fixture, REJ_MOVE_CM, OTHER_GID);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ETIMEDOUT);
	KUNIT_EXPECT_EQ(test, rfv_conn_info_of(side->conn)->redirects, 1);
}

static void listener_redirects_by_gid(struct kunit *test)
{
	const struct medium *medium = test->param_value;
	struct fixture *fixture = fixture_on(test, medium);
	struct rfv_request *request = scene_req_received(fixture);
	const u8 *rej;

	KUNIT_EXPECT_EQ(test, rfv_redirect(request, fixture_address(fixture, "0.0.0.0", 0)),
			-EINVAL);
	KUNIT_EXPECT_EQ(test, rfv_redirect(request, fixture_address(fixture, medium->second, 1)),
			0);
	rej = peer_expect_rej(fixture, REJ_MOVE_CM);
	KUNIT_EXPECT_EQ(test, rej[REJ_SUBJECT], 0);
	KUNIT_EXPECT_EQ(test, rej[REJ_INFO_LENGTH] >> 1, 72);
	EXPECT_GID(test, rej + CPI_GID, medium->second);
	KUNIT_EXPECT_EQ(test, get_unaligned_be16(rej + CPI_LID), 0);
	KUNIT_EXPECT_EQ(test, get_unaligned_be16(rej + CPI_PKEY), RFV_DEFAULT_PKEY);
	KUNIT_EXPECT_EQ(test, get_unaligned_be32(rej + CPI_QP), 1);
	KUNIT_EXPECT_FALSE(test, rfv_is_open(request));

	peer_send(fixture, REQ);
	EXPECT_GID(test, peer_expect_rej(fixture, REJ_MOVE_CM) + CPI_GID, medium->second);
}

static void listener_redirects_the_port_alone(struct kunit *test)
{
	const struct medium *medium = test->param_value;
	struct fixture *fixture = fixture_on(test, medium);
	struct rfv_request *request = scene_req_received(fixture);
	const u8 *rej;

	KUNIT_EXPECT_EQ(test,
			rfv_redirect_port(request, fixture_address(fixture, medium->second, 1)),
			0);
	rej = peer_expect_rej(fixture, REJ_MOVE_PORT);
	KUNIT_EXPECT_EQ(test, rej[REJ_INFO_LENGTH] >> 1, 16);
	EXPECT_GID(test, rej + REJ_INFO, medium->second);
	KUNIT_EXPECT_FALSE(test, rfv_is_open(request));
}

enum step { FIRST_QUERY, FIRST_REQ, SECOND_QUERY, SECOND_REQ, SECOND_REP };
enum ending { BY_CLOSE, BY_PARENT, BY_REMOVAL, BY_UNREGISTER };

struct interruption {
	const char *name;
	enum step step;
	enum ending ending;
};

#define AT(step, ending)	{ #ending " at " #step, step, ending }

static const struct interruption interruptions[] = {
	AT(FIRST_QUERY, BY_CLOSE), AT(FIRST_QUERY, BY_PARENT),
	AT(FIRST_QUERY, BY_REMOVAL), AT(FIRST_QUERY, BY_UNREGISTER),
	AT(FIRST_REQ, BY_CLOSE), AT(FIRST_REQ, BY_PARENT),
	AT(FIRST_REQ, BY_REMOVAL), AT(FIRST_REQ, BY_UNREGISTER),
	AT(SECOND_QUERY, BY_CLOSE), AT(SECOND_QUERY, BY_PARENT),
	AT(SECOND_QUERY, BY_REMOVAL), AT(SECOND_QUERY, BY_UNREGISTER),
	AT(SECOND_REQ, BY_CLOSE), AT(SECOND_REQ, BY_PARENT),
	AT(SECOND_REQ, BY_REMOVAL), AT(SECOND_REQ, BY_UNREGISTER),
	AT(SECOND_REP, BY_CLOSE), AT(SECOND_REP, BY_PARENT),
	AT(SECOND_REP, BY_REMOVAL), AT(SECOND_REP, BY_UNREGISTER),
};

KUNIT_ARRAY_PARAM_DESC(interruption, interruptions, name);

static void advance_to(struct fixture *fixture, enum step step)
{
	sa_await(fixture, 1);
	if (step >= FIRST_REQ) {
		sa_answer(fixture);
		peer_expect(fixture, REQ);
	}
	if (step >= SECOND_QUERY) {
		peer_redirect(fixture, REJ_MOVE_CM, OTHER_GID);
		sa_await(fixture, 2);
		peer_move(fixture, OTHER_GID);
	}
	if (step >= SECOND_REQ) {
		sa_answer(fixture);
		peer_expect(fixture, REQ);
	}
	if (step >= SECOND_REP) {
		peer_send(fixture, REP);
		peer_expect(fixture, RTU);
	}
}

/* The witness checks that closed and release come once each. */
static void redirect_can_be_ended_at_each_step(struct kunit *test)
{
	static const int reasons[] = { -EIO, -EIO, -ENODEV, -ESHUTDOWN };
	const struct interruption *at = test->param_value;
	bool querying = at->step == FIRST_QUERY || at->step == SECOND_QUERY;
	struct fixture *fixture = fixture_ib(test);
	struct side *side = side_create(fixture);
	struct rfv_group *group;

	group = rfv_test_keep(test, rfv_group_create(&(struct rfv_owner){ fixture->client }));
	side->witness->owner.parent = rfv_as_object(group);
	fixture->sa_holds = true;
	side_connect(side);
	advance_to(fixture, at->step);

	if (at->ending == BY_CLOSE)
		rfv_close(side->conn, -EIO);
	if (at->ending == BY_PARENT)
		rfv_close(group, -EIO);
	rfv_test_put(test, side->conn);
	rfv_test_put(test, group);
	if (at->ending == BY_REMOVAL)
		rfv_mock_remove(fixture->mock);
	if (at->ending == BY_UNREGISTER)
		fixture_unregister(fixture);
	RFV_ASSERT_COMPLETES(test, &side->witness->released);
	KUNIT_EXPECT_EQ(test, side->witness->reason, reasons[at->ending]);

	/* Whoever is waiting for us hears; an answer that comes too late starts nothing. */
	if (querying) {
		sa_answer(fixture);
	} else {
		peer_expect(fixture, at->step == SECOND_REP ? DREQ : REJ);
		KUNIT_EXPECT_EQ(test, fixture->in.to.path.dlid, fixture->from.path.dlid);
	}
	if (at->ending != BY_REMOVAL) {
		peer_redirect(fixture, REJ_MOVE_CM, "fe80::21");
		peer_expect_silence(fixture);
	}
	KUNIT_EXPECT_EQ(test, fixture->nr_queries, at->step >= SECOND_QUERY ? 2 : 1);
}

static void redirect_to_another_subnet_can_pass_routers(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);

	scene_req_sent(fixture);
	put_unaligned_be16(OTHER_LID,
			   peer_make_redirect(fixture, REJ_MOVE_CM, "fec0::13") + CPI_LID);
	peer_flush(fixture);
	KUNIT_EXPECT_EQ(test, peer_expect(fixture, REQ)[REQ_HOPS], U8_MAX);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(redirect_by_gid_ignores_the_other_fields, medium_gen_params),
	KUNIT_CASE_PARAM(redirect_of_the_port_keeps_the_cm, medium_gen_params),
	KUNIT_CASE(redirect_by_lid_asks_no_sa),
	KUNIT_CASE(lid_without_a_gid_will_do_at_both_ends),
	KUNIT_CASE(redirect_to_the_other_family_picks_a_new_source),
	KUNIT_CASE(redirect_is_a_rejection_unless_followed),
	KUNIT_CASE_PARAM(loop_is_noticed_before_it_is_run_again, medium_gen_params),
	KUNIT_CASE(chain_ends_at_the_limit),
	KUNIT_CASE_PARAM(bad_redirect_ends_the_connect, bad_redirect_gen_params),
	KUNIT_CASE(redirect_that_answers_no_req_is_dropped),
	KUNIT_CASE(deadline_runs_on_through_a_redirect),
	KUNIT_CASE_PARAM(listener_redirects_by_gid, medium_gen_params),
	KUNIT_CASE_PARAM(listener_redirects_the_port_alone, medium_gen_params),
	KUNIT_CASE_PARAM(redirect_can_be_ended_at_each_step, interruption_gen_params),
	KUNIT_CASE(redirect_to_another_subnet_can_pass_routers),
	{}
};

static struct kunit_suite suite = { .name = "rfv_cm_redirect", .test_cases = cases };

kunit_test_suite(suite);
