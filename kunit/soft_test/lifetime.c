// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QP that ends while its timers, its engine or its poster are at work. The link's hook
 * runs in the midst of each, and does what another CPU might do just then.
 */
#include <linux/delay.h>

#include "fixture.h"

/* Give the stop every chance to overtake the caller, which has not left the QP. */
static void put_last_reference(struct host *host)
{
	rfv_put(host->qp, "test");
	mdelay(20);
	KUNIT_EXPECT_EQ(host->test, READ_ONCE(host->qp->object.state), RFV_CLOSING);
}

/* From now on only the hook holds the QP. */
static void put_in_next_transmit(struct host *host)
{
	rfv_get(host->qp, "test");
	rfv_test_put(host->test, host->qp);
	WRITE_ONCE(host->on_transmit, put_last_reference);
}

static void expect_released(struct host *host, int reason)
{
	RFV_ASSERT_COMPLETES(host->test, &host->witness->released);
	KUNIT_EXPECT_EQ(host->test, host->witness->reason, reason);
	KUNIT_EXPECT_NULL(host->test, host->flow);
}

static void the_last_put_comes_during_a_retry(struct kunit *test)
{
	struct host *a = FIXTURE(test);

	post_send(a, 0, 8);
	put_in_next_transmit(a);
	spin_lock_bh(&soft_qp(a)->lock);
	soft_qp(a)->requester.deadline = jiffies;
	rfv_timer_arm(&soft_qp(a)->timer, 1);
	spin_unlock_bh(&soft_qp(a)->lock);
	expect_released(a, 0);
	expect_wc(a, &a->sends, -ECANCELED);
	KUNIT_EXPECT_EQ(test, counter(a, "sent"), 2);
}

static void the_last_put_comes_as_an_rnr_wait_ends(struct kunit *test)
{
	struct host *a = FIXTURE(test, .rnr_delay = 1), *b = a->peer;

	post_send(a, 0, 8);
	pass(a, 1);
	put_in_next_transmit(a);
	pass(b, 1);
	expect_released(a, 0);
	expect_wc(a, &a->sends, -ECANCELED);
	KUNIT_EXPECT_EQ(test, counter(a, "sent"), 2);
}

/* One READ that asks for far more than a run's budget, as another kind of adapter may. */
static void ask_for_everything(struct host *a)
{
	struct rfv_region region = expose(a->peer, 0, MEMORY, RFV_ACCESS_REMOTE_READ);

	post_rdma(a, RFV_OP_READ, 0, 1, region, 0);
	put_unaligned_be32(MEMORY, skb_peek(&a->outbox)->data + 24);
}

static void an_engine_out_of_budget_goes_on_by_itself(struct kunit *test)
{
	struct host *a = FIXTURE(test);

	ask_for_everything(a);
	pass(a, 1);
	await_packets(a->peer, MEMORY / 256);
}

static void an_engine_out_of_budget_does_not_outrun_the_stop(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;

	ask_for_everything(a);
	put_in_next_transmit(b);
	pass(a, 1);
	expect_released(b, 0);
	KUNIT_EXPECT_LT(test, counter(b, "sent"), MEMORY / 256 / 2);
}

static void the_last_put_comes_while_a_fault_is_being_reported(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;

	post_rdma(a, RFV_OP_WRITE, 0, 8, (struct rfv_region){}, 0);
	put_in_next_transmit(b);
	pass(a, 1);
	expect_released(b, -EACCES);
	carry(b);
	expect_closed(a, -EACCES);
}

static void a_wake_up_may_be_pending_at_the_last_put(struct kunit *test)
{
	struct host *a = FIXTURE(test);

	a->credit = 0;
	post_send(a, 0, 8);
	rfv_get(a->qp, "test");
	rfv_test_put(test, a->qp);
	local_bh_disable();
	rfv_flow_ready(a->flow);
	rfv_put(a->qp, "test");
	local_bh_enable();
	expect_released(a, 0);
	expect_wc(a, &a->sends, -ECANCELED);
	KUNIT_EXPECT_EQ(test, skb_queue_len(&a->outbox), 0);
}

struct request {
	struct rfv_cqe cqe;
	struct rfv_send_wr wr;
	struct rfv_sge sge;
	bool *freed;
};

static void free_request(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct request *request = container_of(cqe, struct request, cqe);

	*request->freed = !wc->status;
	kfree(request);
}

static void finish_at_once(struct host *host)
{
	carry(host);
	waiting(host->peer);
	carry(host->peer);
	rfv_cq_poll(host->cq, 1);
}

/* The packet is gone too. KASAN sees any later look at either. */
static void a_request_may_be_freed_before_its_post_returns(struct kunit *test)
{
	struct host *a = FIXTURE(test);
	struct request *request = kzalloc(sizeof(*request), GFP_KERNEL);
	bool *freed = rfv_test_alloc(test, sizeof(*freed));

	KUNIT_ASSERT_NOT_NULL(test, request);
	*request = (struct request){
		.cqe.done = free_request,
		.wr = { .cqe = &request->cqe, .sges = &request->sge, .num_sges = 1 },
		.sge = sge_at(a, 0, 8),
		.freed = freed,
	};
	post_recv(a->peer, 0, 8);
	a->on_transmit = finish_at_once;
	KUNIT_EXPECT_EQ(test, rfv_post_send(a->qp, &request->wr, NULL), 0);
	KUNIT_EXPECT_TRUE(test, *freed);
	KUNIT_EXPECT_EQ(test, waiting(a), 0);
}

static void one_message_completes_one_receive_as_the_qp_closes(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;

	for (int i = 0; i < 8; i++)
		post_recv(b, i * 8, 8);
	post_send(b, 0, 8);
	post_rdma(b, RFV_OP_WRITE, 0, 0, (struct rfv_region){}, 0);
	post_send(a, 0, 8);
	post_send(a, 8, 8);
	put_in_next_transmit(b);
	pass(a, 1);
	expect_released(b, 0);
	pass(a, 1);

	expect_wc(b, &b->receives, 0);
	for (int i = 1; i < 8; i++)
		expect_wc(b, &b->receives, -ECANCELED);
	KUNIT_EXPECT_EQ(test, expect_wc(b, &b->sends, -ECANCELED)->opcode, RFV_OP_SEND);
	KUNIT_EXPECT_EQ(test, expect_wc(b, &b->sends, -ECANCELED)->opcode, RFV_OP_WRITE);
	KUNIT_EXPECT_EQ(test, unchecked(b, &b->receives) + unchecked(b, &b->sends), 0);
	KUNIT_EXPECT_EQ(test, counter(b, "drop_no_qp"), 1);
	expect_copy(b, 0, a, 0, 8);
	check_memory(a);
}

/* Both chunks hold requests, which must not leave, and the link is still full. */
static void an_owed_ack_leaves_when_the_qp_stops(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;

	b->credit = 0;
	post_send(b, 0, 8);
	post_send(b, 0, 8);
	post_recv(b, 0, 8);
	post_send(a, 0, 8);
	pass(a, 1);
	rfv_close(b->qp, 0);
	expect_closed(b, 0);
	deliver(b, expect_ack(b, RFV_ACK, 0));
	KUNIT_EXPECT_EQ(test, waiting(b), 0);
	expect_wc(a, &a->sends, 0);
}

/* A packet must not find the QP once its grace period can have begun. */
static void a_stopped_qp_is_in_no_index(struct kunit *test)
{
	struct host *a = FIXTURE(test);
	u32 qpn = a->qp->qpn;
	struct rfv_qp **shortcut = &a->adapter->qp_shortcuts[qpn % RFV_SHORTCUTS];

	KUNIT_ASSERT_PTR_EQ(test, READ_ONCE(*shortcut), a->qp);
	rfv_close(a->qp, 0);
	expect_closed(a, 0);
	KUNIT_EXPECT_NULL(test, READ_ONCE(*shortcut));
	KUNIT_EXPECT_NULL(test, xa_load(&a->adapter->qps, qpn));
}

/* The number of a QP that is made when the search starts at @from. The QP is kept. */
static u32 number_from(struct host *a, u32 from)
{
	struct rfv_qp_attr attr = { .send_cq = a->cq, .recv_cq = a->cq };
	struct rfv_owner owner = { .parent = rfv_as_object(a->pd) };
	struct rfv_qp *qp;

	a->adapter->next_qpn = from;
	qp = rfv_test_keep(a->test, rfv_qp_create_reliable(&owner, a->device, &attr));
	return qp->qpn;
}

static void numbers_wrap_and_pass_over_those_in_use(struct kunit *test)
{
	struct host *a = FIXTURE(test);
	u32 first = a->qp->qpn < SZ_8M ? RFV_24_BITS - 1 : SZ_1M;

	KUNIT_EXPECT_NE(test, number_from(a, a->qp->qpn), a->qp->qpn);
	KUNIT_EXPECT_EQ(test, number_from(a, first), first);
	KUNIT_EXPECT_NE(test, number_from(a, first), first);
	KUNIT_EXPECT_GE(test, number_from(a, 0), RFV_MAD_QPS);
	KUNIT_EXPECT_GE(test, number_from(a, RFV_24_BITS), RFV_MAD_QPS);
	KUNIT_EXPECT_LE(test, number_from(a, a->adapter->next_qpn), RFV_24_BITS);
}

static void a_qp_that_loses_its_shortcut_goes_on(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	u32 qpn = a->qp->qpn, rival = qpn ^ (qpn & SZ_8M ? SZ_4M : SZ_8M);

	KUNIT_ASSERT_EQ(test, number_from(a, rival), rival);
	KUNIT_EXPECT_NE(test, number_from(a, qpn), qpn);
	post_recv(a, 0, 100);
	post_send(b, 0, 100);
	exchange(b);
	expect_wc(a, &a->receives, 0);

	rfv_close(a->qp, 0);
	expect_closed(a, 0);
	KUNIT_EXPECT_NULL(test, rfv_soft_qp_find(a->adapter, qpn));
	KUNIT_EXPECT_NOT_NULL(test, rfv_soft_qp_find(a->adapter, rival));
}

static int create_everything(struct host *a)
{
	struct rfv_qp_attr attr = {
		.pd = a->pd, .send_cq = a->cq, .recv_cq = a->cq, .send_depth = 1, .recv_depth = 1,
	};
	struct rfv_qp_peer peer = { .path = a->path, .max_reads_in = 1 };
	struct rfv_mapping mapping = {};
	struct scatterlist sg[2];
	struct rfv_mr *mr;
	struct rfv_qp *qp;
	int error;

	sg_init_table(sg, ARRAY_SIZE(sg));
	sg_set_buf(&sg[0], a->memory, 8);
	sg_set_buf(&sg[1], a->memory + 8, 8);
	mr = rfv_mr_create(RFV_CHILD_OF(a->pd), a->pd, 1);
	qp = rfv_qp_create_reliable(RFV_CHILD_OF(a->pd), a->device, &attr);
	error = PTR_ERR_OR_ZERO(mr) ?: PTR_ERR_OR_ZERO(qp) ?: rfv_qp_connect(qp, &peer) ?:
		rfv_map_sg(&mapping, a->pd, sg, ARRAY_SIZE(sg), DMA_TO_DEVICE);
	rfv_unmap(&mapping);
	rfv_put(qp, RFV_CREATOR);
	rfv_put(mr, RFV_CREATOR);
	return error;
}

/* The adapter warns, when it is destroyed, of any number that is still in use. */
static void any_allocation_in_a_create_may_fail(struct kunit *test)
{
	struct host *a = FIXTURE(test, .scramble = true);
	unsigned int nth = 0;
	bool failed;

	do {
		int error;

		rfv_fail_allocation(++nth);
		error = create_everything(a);
		failed = rfv_fail_allocation(0);
		KUNIT_EXPECT_EQ(test, error, failed ? -ENOMEM : 0);
	} while (failed);
	KUNIT_EXPECT_GT(test, nth, 9);
}

static void an_idle_qps_half_is_small(struct kunit *test)
{
	/* Lock debugging makes timers and locks several times their size. */
	size_t plumbing = 2 * sizeof(struct rfv_timer) + 3 * sizeof(spinlock_t);

	/* With the rest, and less the padding after larger locks, that is twelve cache lines. */
	KUNIT_EXPECT_LE(test, sizeof(struct rfv_soft_qp) - plumbing, 560);
	KUNIT_EXPECT_LE(test, sizeof(struct rfv_reply), 32);
}

static struct kunit_case lifetime_cases[] = {
	KUNIT_CASE(the_last_put_comes_during_a_retry),
	KUNIT_CASE(the_last_put_comes_as_an_rnr_wait_ends),
	KUNIT_CASE(an_engine_out_of_budget_goes_on_by_itself),
	KUNIT_CASE(an_engine_out_of_budget_does_not_outrun_the_stop),
	KUNIT_CASE(the_last_put_comes_while_a_fault_is_being_reported),
	KUNIT_CASE(a_wake_up_may_be_pending_at_the_last_put),
	KUNIT_CASE(a_request_may_be_freed_before_its_post_returns),
	KUNIT_CASE(one_message_completes_one_receive_as_the_qp_closes),
	KUNIT_CASE(an_owed_ack_leaves_when_the_qp_stops),
	KUNIT_CASE(a_stopped_qp_is_in_no_index),
	KUNIT_CASE(numbers_wrap_and_pass_over_those_in_use),
	KUNIT_CASE(a_qp_that_loses_its_shortcut_goes_on),
	KUNIT_CASE(any_allocation_in_a_create_may_fail),
	KUNIT_CASE(an_idle_qps_half_is_small),
	{}
};

static struct kunit_suite lifetime_suite = {
	.name = "rfv_soft_lifetime",
	.test_cases = lifetime_cases,
};

kunit_test_suite(lifetime_suite);
