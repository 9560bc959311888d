// SPDX-License-Identifier: GPL-2.0-only
/*
 * A server redirects one request, or its whole class.
 */
#include "fixture.h"

#define PERF IB_MGMT_CLASS_PERF_MGMT

/* The next packet must be this redirect of @request, to the byte. */
static void expect_redirect(struct fixture *f, const struct packet *request, unsigned int offset,
			    struct rfv_redirect_target target)
{
	struct ib_mad expected = rfv_redirect_response(request, offset, &target);

	KUNIT_EXPECT_MEMEQ(f->test, &rfv_take_for(f, ORIGIN, 1)->mad, &expected, sizeof(expected));
}

static void request_is_redirected_at_its_data_offset(struct kunit *test)
{
	static const u8 rows[][2] = { { 0x03, 56 }, { 0x04, 64 }, { 0x07, 24 }, { 0x30, 40 } };
	struct fixture *f = test->priv;
	struct packet request = { .to = rfv_endpoint_of(f, ORIGIN, 1) };
	struct rfv_redirect_target target = rfv_via_lid(f, TARGET, 0x123456);

	target.qkey = 0x11223344;
	target.sl = 9;
	target.traffic_class = 0xa5;
	target.flow_label = 0xfedcb;
	for (unsigned int i = 0; i < ARRAY_SIZE(rows); i++) {
		request.mad = rfv_get_of(rows[i][0]);
		KUNIT_EXPECT_EQ(test, rfv_mad_redirect(rfv_new_server(f, rows[i][0], false),
						       &request.mad, &request.to, &target), 0);
		expect_redirect(f, &request, rows[i][1], target);
	}
}

static void class_is_redirected_with_the_gid_filled_in_until_lifted(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct packet request = { .to = rfv_endpoint_of(f, ORIGIN, 1), .mad = rfv_get_of(PERF) };
	struct rfv_mad_agent *server = rfv_new_server(f, PERF, false);
	struct rfv_redirect_target target = { .qpn = 9 };

	KUNIT_EXPECT_EQ(test, rfv_mad_redirect_class(server, &target), 0);
	rfv_inject(f, 1, &request.to, &request.mad);
	expect_redirect(f, &request, 64, rfv_via_lid(f, SELF, 9));
	KUNIT_EXPECT_EQ(test, f->received, 0);

	KUNIT_EXPECT_EQ(test, rfv_mad_redirect_class(server, NULL), 0);
	rfv_inject(f, 1, &request.to, &request.mad);
	rfv_await_count(f, &f->received, 1);
	KUNIT_EXPECT_EQ(test, f->sent, 1);
}

static void requester_behind_a_router_is_redirected_by_gid(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct packet request = { .to = rfv_endpoint_of(f, ORIGIN, 1), .mad = rfv_get_of(PERF) };

	request.to.path.grh = true;
	request.to.path.dgid.s6_addr[7] = 1;
	rfv_mad_redirect(f->agent, &request.mad, &request.to,
			 &(struct rfv_redirect_target){ .qpn = 9 });
	expect_redirect(f, &request, 64, rfv_via_gid(f, SELF, 9));
}

static void invalid_target_is_refused(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct packet request = { .to = rfv_endpoint_of(f, ORIGIN, 1), .mad = rfv_get_of(PERF) };
	struct rfv_mad_agent *server = rfv_new_server(f, PERF, false);
	struct in6_addr gid = rfv_gid_of(f, TARGET);
	const struct rfv_redirect_target rows[] = {
		{ .gid = gid, .qpn = 0 },
		{ .gid = gid, .qpn = 1 << 24 },
		{ .gid = gid, .qpn = 1, .sl = 16 },
		{ .gid = gid, .qpn = 1, .flow_label = 1 << 20 },
		{ .gid = gid, .qpn = 1, .lid = f->link->roce ? TARGET : 0xc000 },
		{ .lid = TARGET, .qpn = 1 },
	};

	for (unsigned int i = 0; i < ARRAY_SIZE(rows); i++) {
		KUNIT_EXPECT_EQ(test, rfv_mad_redirect(server, &request.mad, &request.to, &rows[i]),
				-EINVAL);
		KUNIT_EXPECT_EQ(test, rfv_mad_redirect_class(server, &rows[i]), -EINVAL);
	}
	KUNIT_EXPECT_EQ(test, f->sent, 0);
}

/* Hands a packet back to the port, as if from the address that it was sent to. */
static void loop_back(struct fixture *f, const struct packet *packet)
{
	struct rfv_endpoint from = packet->to;

	from.qpn = packet->qpn;
	rfv_inject(f, packet->to.qpn, &from, &packet->mad);
}

static void our_requester_follows_our_responder_to_another_qp(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_mad_agent *moved = rfv_new_server(f, PERF, true);
	struct rfv_redirect_target target = { .qpn = rfv_mad_agent_qpn(moved) };
	struct call *call;

	rfv_mad_redirect_class(rfv_new_server(f, PERF, false), &target);
	f->script = loop_back;
	call = rfv_ask(f, SELF);
	rfv_await_count(f, &f->received, 1);
	rfv_mad_make_response(&f->request.mad.mad_hdr, 0);
	rfv_mad_send(moved, &f->request.to, &f->request.mad);
	KUNIT_EXPECT_EQ(test, rfv_result(call), 0);
	KUNIT_EXPECT_EQ(test, f->sent, 4);
	KUNIT_EXPECT_EQ(test, f->sa_queries, 0);
}

static void sa_redirected_by_gid_still_tells_the_way_there(struct kunit *test)
{
	struct rfv_mad_agent_attr attr = { IB_MGMT_CLASS_SUBN_ADM, 2, .receive = rfv_note_request };
	struct fixture *f = test->priv;
	struct rfv_redirect_target target = rfv_via_gid(f, OTHER, 1);
	struct rfv_mad_agent *sa = rfv_try_agent(f, &attr);
	struct call *call;

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, sa);
	rfv_mad_redirect_class(sa, &target);
	call = rfv_ask_path(f, TARGET);
	loop_back(f, rfv_take_for(f, SA, 1));	/* the query */
	loop_back(f, rfv_take_for(f, SA, 1));	/* its redirect */
	loop_back(f, rfv_take_for(f, SA, 1));	/* the query for the way */
	rfv_await_count(f, &f->received, 1);

	rfv_answer_path(f, &f->log[2]);
	rfv_answer_path(f, rfv_take_for(f, OTHER, 1));
	KUNIT_EXPECT_EQ(test, rfv_result(call), 0);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "redirects_sent"), 1);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(request_is_redirected_at_its_data_offset, rfv_any_link),
	KUNIT_CASE_PARAM(class_is_redirected_with_the_gid_filled_in_until_lifted, rfv_any_link),
	KUNIT_CASE(requester_behind_a_router_is_redirected_by_gid),
	KUNIT_CASE_PARAM(invalid_target_is_refused, rfv_any_link),
	KUNIT_CASE_PARAM(our_requester_follows_our_responder_to_another_qp, rfv_any_link),
	KUNIT_CASE_PARAM(sa_redirected_by_gid_still_tells_the_way_there, rfv_ib_link),
	{}
};

static struct kunit_suite suite = {
	.name = "rfv_mad_responder",
	.init = rfv_fixture_init,
	.exit = rfv_fixture_exit,
	.test_cases = cases,
};

kunit_test_suite(suite);
