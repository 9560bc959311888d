// SPDX-License-Identifier: GPL-2.0-only
/*
 * Agents, and which of the MADs that arrive reach them.
 */
#include "fixture.h"

#define PERF IB_MGMT_CLASS_PERF_MGMT

static void inject_get(struct fixture *f, unsigned int host, u32 qpn, u8 mgmt_class)
{
	struct rfv_endpoint from = rfv_endpoint_of(f, host, qpn ? 1 : 0);
	struct ib_mad mad = rfv_get_of(mgmt_class);

	rfv_inject(f, qpn, &from, &mad);
}

static void server_gets_request_and_can_answer_its_sender(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_mad_agent *server = rfv_new_server(f, PERF, false);
	struct ib_mad sent = rfv_get_of(PERF);
	const struct packet *response;

	inject_get(f, ORIGIN, 1, PERF);
	rfv_await_count(f, &f->received, 1);
	KUNIT_EXPECT_MEMEQ(test, &f->request.mad, &sent, sizeof(sent));

	rfv_mad_make_response(&f->request.mad.mad_hdr, 0);
	KUNIT_EXPECT_EQ(test, rfv_mad_send(server, &f->request.to, &f->request.mad), 0);
	response = rfv_take_for(f, ORIGIN, 1);
	KUNIT_EXPECT_EQ(test, response->qpn, 1);
	KUNIT_EXPECT_EQ(test, response->mad.mad_hdr.method, 0x81);
}

static void requests_are_dispatched_by_qp_class_and_version(struct kunit *test)
{
	struct fixture *f = test->priv;
	u32 qpn = rfv_mad_agent_qpn(rfv_new_server(f, PERF, true));
	struct rfv_endpoint from = rfv_endpoint_of(f, ORIGIN, 1);
	struct ib_mad mad = rfv_get_of(PERF);

	mad.mad_hdr.class_version++;
	rfv_inject(f, qpn, &from, &mad);
	inject_get(f, ORIGIN, qpn, IB_MGMT_CLASS_BM);
	inject_get(f, ORIGIN, qpn + 1, PERF);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_unserved"), 3);

	inject_get(f, ORIGIN, qpn, PERF);
	rfv_await_count(f, &f->received, 1);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_unserved"), 3);
}

static void class_has_one_server_until_it_closes(struct kunit *test)
{
	struct rfv_mad_agent_attr attr = { PERF, 1, .receive = rfv_note_request };
	struct fixture *f = test->priv;
	struct rfv_mad_agent *first = rfv_new_server(f, PERF, false);

	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_try_agent(f, &attr)), -EADDRINUSE);

	/* Entering it keeps the first from stopping, and so in the table. */
	KUNIT_ASSERT_TRUE(test, rfv_object_enter(rfv_as_object(first)));
	rfv_close(first, 0);
	KUNIT_EXPECT_FALSE(test, IS_ERR(rfv_try_agent(f, &attr)));
	inject_get(f, ORIGIN, 1, PERF);
	rfv_object_leave(rfv_as_object(first));
	rfv_await_count(f, &f->received, 1);
}

static void own_qps_are_distinct_and_run_out(struct kunit *test)
{
	struct rfv_mad_agent_attr attr = { PERF, 1, .own_qp = true };
	DECLARE_BITMAP(seen, RFV_MAD_QPS) = { BIT(0) | BIT(1) };
	struct fixture *f = test->priv;
	struct rfv_mad_agent *agent;
	u32 qpn;

	for (unsigned int i = 2; i < RFV_MAD_QPS; i++) {
		agent = rfv_new_server(f, PERF, true);
		qpn = rfv_mad_agent_qpn(agent);
		KUNIT_ASSERT_LT(test, qpn, RFV_MAD_QPS);
		KUNIT_EXPECT_FALSE(test, __test_and_set_bit(qpn, seen));
	}
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_try_agent(f, &attr)), -EBUSY);

	rfv_close(agent, 0);
	rfv_object_wait_stopped(rfv_as_object(agent));
	KUNIT_EXPECT_EQ(test, rfv_mad_agent_qpn(rfv_new_server(f, PERF, true)), qpn);
}

static void subnet_management_is_only_for_qp0_of_infiniband(struct kunit *test)
{
	struct rfv_mad_agent_attr attr = { IB_MGMT_CLASS_SUBN_LID_ROUTED, 1, .own_qp = true };
	struct fixture *f = test->priv;

	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_try_agent(f, &attr)),
			f->link->roce ? -EOPNOTSUPP : -EINVAL);
	inject_get(f, ORIGIN, 1, attr.mgmt_class);
	inject_get(f, ORIGIN, 0, PERF);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_wrong_qp"), 2);

	if (!f->link->roce)
		rfv_new_server(f, attr.mgmt_class, false);
	inject_get(f, ORIGIN, 0, attr.mgmt_class);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_wrong_qp"), 2 + f->link->roce);
	rfv_await_count(f, &f->received, !f->link->roce);
}

static void bad_mads_are_dropped_and_counted(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_endpoint good = rfv_endpoint_of(f, ORIGIN, 1), from = good;
	struct ib_mad mad = rfv_get_of(PERF);

	rfv_new_server(f, PERF, false);
	rfv_mad_received(f->device, 1, &from, &mad, 0);
	rfv_mad_received(f->device, 1, &from, &mad, sizeof(mad) - 1);
	rfv_mad_received(f->device, 1, &from, &mad, sizeof(mad) + 1);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_length"), 3);

	from.qkey++;
	rfv_inject(f, 1, &from, &mad);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_qkey"), 1);

	from = good;
	from.path.pkey = 0x8999;
	rfv_inject(f, 1, &from, &mad);
	from.path.pkey = 0x8000;
	rfv_inject(f, 1, &from, &mad);
	from.path.pkey = LIMITED_PKEY;
	rfv_inject(f, 1, &from, &mad);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_pkey"), 3);

	mad.mad_hdr.base_version = 2;
	rfv_inject(f, 1, &good, &mad);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_base_version"), 1);

	rfv_unregister_client(f);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "received"), 0);
	KUNIT_EXPECT_EQ(test, f->received + f->sent, 0);
}

/* With its own key in the answer, a limited member would drop that. */
static void limited_member_is_answered_with_the_full_key(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_endpoint from = rfv_endpoint_of(f, ORIGIN, 1);
	struct ib_mad mad = rfv_get_of(PERF);

	rfv_new_server(f, PERF, false);
	from.path.pkey = OTHER_PKEY & 0x7fff;
	rfv_inject(f, 1, &from, &mad);
	rfv_await_count(f, &f->received, 1);
	KUNIT_EXPECT_EQ(test, f->request.to.path.pkey, OTHER_PKEY);
}

static void unserved_get_or_set_is_refused(struct kunit *test)
{
	static const u8 methods[] = { IB_MGMT_METHOD_SEND, IB_MGMT_METHOD_TRAP,
				      IB_MGMT_METHOD_GET, IB_MGMT_METHOD_SET };
	struct fixture *f = test->priv;
	struct rfv_endpoint from = rfv_endpoint_of(f, ORIGIN, 7);
	struct ib_mad mad = rfv_get_of(PERF);

	/* No QP has this number, so nothing is there to answer. */
	rfv_inject(f, 9, &from, &mad);
	for (unsigned int i = 0; i < ARRAY_SIZE(methods); i++) {
		mad.mad_hdr.method = methods[i];
		mad.mad_hdr.tid = cpu_to_be64(methods[i]);
		rfv_inject(f, 1, &from, &mad);
	}

	for (u8 method = IB_MGMT_METHOD_GET; method <= IB_MGMT_METHOD_SET; method++) {
		const struct ib_mad_hdr *hdr = &rfv_take_for(f, ORIGIN, 7)->mad.mad_hdr;

		KUNIT_EXPECT_EQ(test, hdr->method, 0x81);
		KUNIT_EXPECT_EQ(test, be16_to_cpu(hdr->status), 0x0004);
		KUNIT_EXPECT_EQ(test, be64_to_cpu(hdr->tid), method);
	}
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_unserved"), 5);
	rfv_mock_remove(f->mock);
	KUNIT_EXPECT_EQ(test, f->sent, 2);
}

static void unserved_directed_route_is_refused_on_its_way_back(struct kunit *test)
{
	struct fixture *f = test->priv;
	const struct packet *refusal;

	inject_get(f, ORIGIN, 0, IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE);
	refusal = rfv_take_for(f, ORIGIN, 0);
	KUNIT_EXPECT_EQ(test, refusal->qpn, 0);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(refusal->mad.mad_hdr.status), 0x8004);
}

/* Returns with the server stuck in its first callback, and its queue empty. */
static struct rfv_mad_agent *stuck_server(struct fixture *f, unsigned int queue_limit)
{
	struct rfv_mad_agent_attr attr = { PERF, 1, false, queue_limit, rfv_note_request };
	struct rfv_mad_agent *server = rfv_try_agent(f, &attr);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(f->test, server);
	f->hold = true;
	inject_get(f, OTHER, 1, PERF);
	rfv_await_count(f, &f->received, 1);
	return server;
}

static void flood_from_one_sender_leaves_room_for_others(struct kunit *test)
{
	struct fixture *f = test->priv;

	stuck_server(f, 64);
	for (unsigned int i = 0; i < 100; i++)
		inject_get(f, ORIGIN, 1, PERF);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_queue_full"), 100 - 32);
	inject_get(f, TARGET, 1, PERF);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_queue_full"), 100 - 32);

	/* Many senders fill it to its limit, and no further. */
	for (unsigned int i = 0; i < 100; i++)
		inject_get(f, 100 + i, 1, PERF);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_queue_full"), 201 - 64);

	rfv_release_hold(f);
	rfv_await_count(f, &f->received, 1 + 64);
	inject_get(f, ORIGIN, 1, PERF);
	rfv_await_count(f, &f->received, 2 + 64);
}

static void default_queue_takes_thousands_from_one_sender(struct kunit *test)
{
	struct fixture *f = test->priv;

	stuck_server(f, 0);
	for (unsigned int i = 0; i < 4096; i++)
		inject_get(f, ORIGIN, 1, PERF);
	KUNIT_ASSERT_EQ(test, rfv_counter(f, "drop_queue_full"), 0);
	rfv_release_hold(f);
	rfv_await_count(f, &f->received, 1 + 4096);
}

static void stuck_server_delays_no_removal_and_gets_nothing_after_it(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_mad_agent *server = stuck_server(f, 0);

	for (unsigned int i = 0; i < 200; i++)
		inject_get(f, ORIGIN, 1, PERF);
	rfv_mock_remove(f->mock);
	inject_get(f, ORIGIN, 1, PERF);
	KUNIT_EXPECT_EQ(test, rfv_mad_send(server, &f->request.to, &f->request.mad), -ENODEV);

	rfv_release_hold(f);
	rfv_unregister_client(f);
	KUNIT_EXPECT_EQ(test, f->received, 1);
	KUNIT_EXPECT_EQ(test, f->sent, 0);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(server_gets_request_and_can_answer_its_sender, rfv_any_link),
	KUNIT_CASE(requests_are_dispatched_by_qp_class_and_version),
	KUNIT_CASE(class_has_one_server_until_it_closes),
	KUNIT_CASE(own_qps_are_distinct_and_run_out),
	KUNIT_CASE_PARAM(subnet_management_is_only_for_qp0_of_infiniband, rfv_any_link),
	KUNIT_CASE_PARAM(bad_mads_are_dropped_and_counted, rfv_any_link),
	KUNIT_CASE(limited_member_is_answered_with_the_full_key),
	KUNIT_CASE_PARAM(unserved_get_or_set_is_refused, rfv_any_link),
	KUNIT_CASE(unserved_directed_route_is_refused_on_its_way_back),
	KUNIT_CASE_PARAM(flood_from_one_sender_leaves_room_for_others, rfv_any_link),
	KUNIT_CASE(default_queue_takes_thousands_from_one_sender),
	KUNIT_CASE(stuck_server_delays_no_removal_and_gets_nothing_after_it),
	{}
};

static struct kunit_suite suite = {
	.name = "rfv_mad_agent",
	.init = rfv_fixture_init,
	.exit = rfv_fixture_exit,
	.test_cases = cases,
};

kunit_test_suite(suite);
