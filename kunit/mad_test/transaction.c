// SPDX-License-Identifier: GPL-2.0-only
/*
 * Transactions and path queries that nobody redirects.
 */
#include <rdma/ib_smi.h>

#include "fixture.h"

static void responses_find_their_requests_in_any_order(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_mad_agent *second = rfv_new_requester(f, IB_MGMT_CLASS_PERF_MGMT);
	struct call *calls[8];

	for (unsigned int i = 0; i < ARRAY_SIZE(calls); i++) {
		calls[i] = rfv_new_call(f, ORIGIN);
		rfv_start(i % 2 ? second : f->agent, calls[i]);
	}
	for (unsigned int i = 0; i < ARRAY_SIZE(calls); i++) {
		unsigned int which = i * 3 % ARRAY_SIZE(calls);

		rfv_answer(f, &f->log[which], which << 8);
		KUNIT_EXPECT_EQ(test, rfv_result(calls[which]), 0);
		KUNIT_EXPECT_EQ(test, be16_to_cpu(calls[which]->response.mad_hdr.status),
				which << 8);
	}

	rfv_answer(f, &f->log[0], 0);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_unmatched_response"), 1);
	KUNIT_EXPECT_EQ(test, f->sent, ARRAY_SIZE(calls));
}

static void response_counts_only_from_where_the_request_went(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = rfv_ask(f, ORIGIN);
	const struct packet *request = rfv_take(f);
	struct ib_mad mad = rfv_response_to(request, 0x0100);
	struct rfv_endpoint from = rfv_endpoint_of(f, OTHER, 1);
	unsigned int wrong = 2;

	rfv_inject(f, 1, &from, &mad);
	from = rfv_endpoint_of(f, ORIGIN, 2);
	rfv_inject(f, 1, &from, &mad);
	if (!f->link->roce) {
		from = request->to;
		from.path.pkey = OTHER_PKEY;
		rfv_inject(f, 1, &from, &mad);
		wrong++;
	}
	if (f->link->grh) {
		from = request->to;
		from.path.dgid = rfv_gid_of(f, OTHER);
		rfv_inject(f, 1, &from, &mad);
		wrong++;
	}
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_wrong_source"), wrong);

	rfv_inject(f, 2, &request->to, &mad);
	mad.mad_hdr.class_version++;
	rfv_reply(f, request, &mad);
	mad.mad_hdr.class_version--;
	mad.mad_hdr.mgmt_class++;
	rfv_reply(f, request, &mad);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_unmatched_response"), 3);

	rfv_answer(f, request, 0);
	KUNIT_EXPECT_EQ(test, rfv_result(call), 0);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(call->response.mad_hdr.status), 0);
}

static void lid_routed_smp_response_must_come_from_its_lid(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_endpoint other = rfv_endpoint_of(f, OTHER, 0);
	struct call *call = rfv_new_call(f, ORIGIN);
	struct ib_mad mad;

	call->transaction.to = rfv_endpoint_of(f, ORIGIN, 0);
	call->transaction.mad = rfv_get_of(IB_MGMT_CLASS_SUBN_LID_ROUTED);
	rfv_start(rfv_new_requester(f, IB_MGMT_CLASS_SUBN_LID_ROUTED), call);
	mad = rfv_response_to(rfv_take_for(f, ORIGIN, 0), 0);

	rfv_inject(f, 0, &other, &mad);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_wrong_source"), 1);
	rfv_inject(f, 0, &call->transaction.to, &mad);
	KUNIT_EXPECT_EQ(test, rfv_result(call), 0);
}

static void directed_route_response_must_retrace_the_route(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_endpoint permissive = { .path.dlid = 0xffff };
	struct call *call = rfv_new_call(f, ORIGIN);
	struct ib_smp *smp = (void *)&call->transaction.mad;
	struct ib_mad mad;

	call->transaction.to = permissive;
	smp->mgmt_class = IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE;
	smp->hop_cnt = 2;
	smp->initial_path[1] = 1;
	smp->initial_path[2] = 7;
	rfv_start(rfv_new_requester(f, IB_MGMT_CLASS_SUBN_LID_ROUTED), call);
	mad = rfv_response_to(rfv_take_for(f, 0xffff, 0), 0);
	KUNIT_EXPECT_EQ(test, f->log[0].qpn, 0);

	smp = (void *)&mad;
	rfv_inject(f, 0, &permissive, &mad);
	smp->status = IB_SMP_DIRECTION;
	smp->initial_path[2] = 8;
	rfv_inject(f, 0, &permissive, &mad);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_wrong_source"), 2);

	/* Nor is subnet management ever redirected. */
	smp->initial_path[2] = 7;
	smp->status |= cpu_to_be16(IB_MGMT_MAD_STATUS_REDIRECT_REQD);
	rfv_inject(f, 0, &permissive, &mad);
	KUNIT_EXPECT_EQ(test, rfv_result(call), 0);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(call->response.mad_hdr.status), 0x8002);
}

static struct call *ask_briefly(struct fixture *f, unsigned int retries)
{
	struct call *call = rfv_new_call(f, ORIGIN);

	call->transaction.timeout_ms = SOON_MS;
	call->transaction.retries = retries;
	rfv_start(f->agent, call);
	return call;
}

static void silence_is_retried_and_then_times_out(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *patient = rfv_ask(f, OTHER);
	unsigned long began = jiffies;

	KUNIT_EXPECT_EQ(test, rfv_result(ask_briefly(f, 3)), -ETIMEDOUT);
	KUNIT_EXPECT_GE(test, jiffies - began, 4 * msecs_to_jiffies(SOON_MS));
	KUNIT_ASSERT_EQ(test, f->sent, 1 + 4);
	KUNIT_EXPECT_MEMEQ(test, &f->log[4].mad, &f->log[1].mad, sizeof(struct ib_mad));
	KUNIT_EXPECT_EQ(test, patient->ended, 0);

	rfv_answer(f, &f->log[4], 0);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_unmatched_response"), 1);
}

static void try_that_cannot_be_sent_counts_as_lost(struct kunit *test)
{
	struct fixture *f = test->priv;

	f->mock->errors[RFV_MOCK_SEND_MAD] = -ENOBUFS;
	KUNIT_EXPECT_EQ(test, rfv_result(ask_briefly(f, 1)), -ETIMEDOUT);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "send_errors"), 2);
}

static void be_busy_twice(struct fixture *f, const struct packet *packet)
{
	rfv_answer(f, packet, f->sent <= 2 ? IB_MGMT_MAD_STATUS_BUSY : 0);
}

static void busy_response_is_retried(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call;

	f->script = be_busy_twice;
	call = ask_briefly(f, 1000);
	KUNIT_EXPECT_EQ(test, rfv_result(call), 0);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(call->response.mad_hdr.status), 0);
	KUNIT_EXPECT_EQ(test, f->sent, 3);
}

static void busy_response_waits_out_its_try_or_ends_the_last(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = rfv_new_call(f, ORIGIN), *last;

	call->transaction.retries = 1;
	rfv_start(f->agent, call);
	rfv_answer(f, rfv_take(f), IB_MGMT_MAD_STATUS_BUSY);

	last = rfv_ask(f, ORIGIN);
	rfv_answer(f, rfv_take(f), IB_MGMT_MAD_STATUS_BUSY);
	KUNIT_EXPECT_EQ(test, rfv_result(last), -EBUSY);
	KUNIT_EXPECT_EQ(test, call->ended, 0);
	KUNIT_EXPECT_EQ(test, f->sent, 2);
}

static void cancel_ends_once_and_the_transaction_can_be_reused(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = rfv_new_call(f, ORIGIN);

	rfv_mad_cancel(f->agent, &call->transaction);
	rfv_start(f->agent, call);
	KUNIT_EXPECT_EQ(test, rfv_mad_transact(f->agent, &call->transaction), -EALREADY);
	rfv_mad_cancel(f->agent, &call->transaction);
	rfv_mad_cancel(f->agent, &call->transaction);
	KUNIT_EXPECT_EQ(test, rfv_result(call), -ECANCELED);

	rfv_start(f->agent, call);
	rfv_answer(f, rfv_take(f), 0);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_unmatched_response"), 1);
	rfv_answer(f, rfv_take(f), 0);
	rfv_mad_cancel(f->agent, &call->transaction);
	KUNIT_EXPECT_EQ(test, rfv_result(call), 0);
}

static void invalid_transaction_is_refused_with_no_callback(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_mad_transaction *t = &rfv_new_call(f, ORIGIN)->transaction;

	t->timeout_ms = 0;
	KUNIT_EXPECT_EQ(test, rfv_mad_transact(f->agent, t), -EINVAL);
	t->timeout_ms = NEVER_MS;
	t->mad = rfv_get_of(IB_MGMT_CLASS_BM);
	KUNIT_EXPECT_EQ(test, rfv_mad_transact(f->agent, t), -EINVAL);
	t->mad = rfv_get_of(IB_MGMT_CLASS_PERF_MGMT);
	t->mad.mad_hdr.method = IB_MGMT_METHOD_GET_RESP;
	KUNIT_EXPECT_EQ(test, rfv_mad_transact(f->agent, t), -EINVAL);

	t->mad.mad_hdr.method = IB_MGMT_METHOD_GET;
	rfv_close(f->agent, 0);
	KUNIT_EXPECT_EQ(test, rfv_mad_transact(f->agent, t), -ESHUTDOWN);
	KUNIT_EXPECT_EQ(test, f->sent, 0);
}

static void answer_at_once(struct fixture *f, const struct packet *packet)
{
	rfv_answer(f, packet, 0x0700);
}

static void free_then_read(struct rfv_mad_transaction *transaction, int status,
			   const struct ib_mad *response)
{
	struct call *call = container_of(transaction, struct call, transaction);
	struct fixture *f = call->f;

	kfree_sensitive(call);
	KUNIT_EXPECT_TRUE(f->test, !status && response->mad_hdr.status == cpu_to_be16(0x0700));
	rfv_note_event(f, &f->received);
}

static void done_may_free_the_transaction_even_before_it_is_sent_off(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *model = rfv_new_call(f, ORIGIN);

	f->script = answer_at_once;
	model->transaction.done = free_then_read;
	for (unsigned int i = 0; i < 200; i++) {
		struct call *call = kmemdup(model, sizeof(*model), GFP_KERNEL);

		KUNIT_ASSERT_NOT_NULL(test, call);
		KUNIT_ASSERT_EQ(test, rfv_mad_transact(f->agent, &call->transaction), 0);
	}
	rfv_await_count(f, &f->received, 200);
}

static void path_comes_from_the_sa(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct in6_addr self = rfv_gid_of(f, SELF), target = rfv_gid_of(f, TARGET);
	struct call *call = rfv_ask_path(f, TARGET);
	const struct packet *query = rfv_take_for(f, SA, 1);
	const struct rfv_path *path = &call->query.path;
	const u8 *bytes = (const u8 *)&query->mad;

	KUNIT_EXPECT_EQ(test, query->to.path.sl, SA_SL);
	KUNIT_EXPECT_EQ(test, get_unaligned_be32(bytes), 0x01030201);
	KUNIT_EXPECT_EQ(test, get_unaligned_be16(bytes + 16), 0x35);
	KUNIT_EXPECT_EQ(test, get_unaligned_be64(bytes + 48), 0x180c);
	KUNIT_EXPECT_MEMEQ(test, bytes + 64, &target, 16);
	KUNIT_EXPECT_MEMEQ(test, bytes + 80, &self, 16);

	rfv_answer_path(f, query);
	KUNIT_ASSERT_EQ(test, rfv_result(call), 0);
	KUNIT_EXPECT_EQ(test, path->dlid, TARGET);
	KUNIT_EXPECT_EQ(test, path->slid, SELF);
	KUNIT_EXPECT_EQ(test, path->sl, PATH_SL);
	KUNIT_EXPECT_EQ(test, path->mtu, 2048);
	KUNIT_EXPECT_EQ(test, path->pkey, 0xffff);
	KUNIT_EXPECT_EQ(test, path->grh, f->link->grh);
}

/* As in Linux: an SA gives a hop limit of 1 where a port needs a GRH within its subnet. */
static void path_with_any_hop_limit_has_a_grh(struct kunit *test)
{
	struct fixture *f = test->priv;

	for (u8 limit = 0; limit <= 2; limit++) {
		struct call *call = rfv_ask_path(f, TARGET);
		const struct packet *query = rfv_take(f);
		struct ib_mad mad = rfv_path_response(f, query);

		((u8 *)&mad)[56 + 47] = limit;
		rfv_reply(f, query, &mad);
		KUNIT_ASSERT_EQ(test, rfv_result(call), 0);
		KUNIT_EXPECT_EQ(test, call->query.path.hop_limit, limit);
		KUNIT_EXPECT_EQ(test, call->query.path.grh, limit != 0);
	}
}

static void unusable_answer_from_the_sa_has_its_own_error(struct kunit *test)
{
	static const struct {
		unsigned int offset;
		u16 value;
		int status;
	} rows[] = {
		{ 4, 0x0300, -EHOSTUNREACH },
		{ 4, 0x0200, -EREMOTEIO },
		{ 16, 0x0011, -EBADMSG },	/* another attribute */
		{ 78, OTHER, -EBADMSG },	/* another GID */
		{ 96, 0, -EBADMSG },		/* LIDs */
		{ 96, 0xc000, -EBADMSG },
		{ 106, 0x8999, -ENOKEY },
		{ 110, 0x8600, -EBADMSG },	/* no such MTU */
	};
	struct fixture *f = test->priv;

	for (unsigned int i = 0; i < ARRAY_SIZE(rows); i++) {
		struct call *call = rfv_ask_path(f, TARGET);
		const struct packet *query = rfv_take(f);
		struct ib_mad mad = rfv_path_response(f, query);

		put_unaligned_be16(rows[i].value, (u8 *)&mad + rows[i].offset);
		rfv_reply(f, query, &mad);
		KUNIT_EXPECT_EQ_MSG(test, rfv_result(call), rows[i].status, "row %u", i);
	}
}

static void path_query_needs_an_sa_and_leaves_from_qp1(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_port_attr port;
	struct call *call;

	f->agent = rfv_new_requester(f, IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE);
	call = rfv_ask_path(f, TARGET);
	rfv_answer_path(f, rfv_take(f));
	KUNIT_EXPECT_EQ(test, f->log[0].qpn, 1);
	KUNIT_EXPECT_EQ(test, rfv_result(call), 0);

	rfv_device_query_port(f->device, &port);
	port.sm_lid = 0;
	rfv_device_set_port(f->device, &port);
	KUNIT_EXPECT_EQ(test, rfv_path_query_start(f->agent, &call->query), -ENETDOWN);
}

static void path_query_asks_the_provider_only_on_roce(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = rfv_ask_path(f, TARGET);
	struct in6_addr self = rfv_gid_of(f, SELF);

	if (!f->link->roce)
		rfv_answer_path(f, rfv_take(f));
	KUNIT_EXPECT_EQ(test, rfv_result(call), 0);
	KUNIT_EXPECT_MEMEQ(test, &call->query.path.sgid, &self, sizeof(self));
	KUNIT_EXPECT_EQ(test, f->routes, f->link->roce);
	KUNIT_EXPECT_EQ(test, f->sent, !f->link->roce);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(responses_find_their_requests_in_any_order, rfv_any_link),
	KUNIT_CASE_PARAM(response_counts_only_from_where_the_request_went, rfv_any_link),
	KUNIT_CASE(lid_routed_smp_response_must_come_from_its_lid),
	KUNIT_CASE(directed_route_response_must_retrace_the_route),
	KUNIT_CASE(silence_is_retried_and_then_times_out),
	KUNIT_CASE(try_that_cannot_be_sent_counts_as_lost),
	KUNIT_CASE(busy_response_is_retried),
	KUNIT_CASE(busy_response_waits_out_its_try_or_ends_the_last),
	KUNIT_CASE(cancel_ends_once_and_the_transaction_can_be_reused),
	KUNIT_CASE(invalid_transaction_is_refused_with_no_callback),
	KUNIT_CASE(done_may_free_the_transaction_even_before_it_is_sent_off),
	KUNIT_CASE_PARAM(path_comes_from_the_sa, rfv_ib_link),
	KUNIT_CASE(path_with_any_hop_limit_has_a_grh),
	KUNIT_CASE(unusable_answer_from_the_sa_has_its_own_error),
	KUNIT_CASE(path_query_needs_an_sa_and_leaves_from_qp1),
	KUNIT_CASE_PARAM(path_query_asks_the_provider_only_on_roce, rfv_any_link),
	{}
};

static struct kunit_suite suite = {
	.name = "rfv_mad_transaction",
	.init = rfv_fixture_init,
	.exit = rfv_fixture_exit,
	.test_cases = cases,
};

kunit_test_suite(suite);
