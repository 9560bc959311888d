// SPDX-License-Identifier: GPL-2.0-only
/*
 * Posting and completing, shared queues and memory, with the test as the adapter.
 */
#include <linux/module.h>

#include "fixtures/core.h"

static struct rfv_send_wr *chain_create(struct kunit *test, struct probe *probes, int count)
{
	struct rfv_send_wr *wrs = rfv_test_alloc(test, count * sizeof(*wrs));
	int i;

	for (i = 0; i < count; i++) {
		wrs[i].cqe = &probes[i].cqe;
		wrs[i].next = i + 1 < count ? &wrs[i + 1] : NULL;
	}
	return wrs;
}

static u32 with_provider(struct rfv_wq *wq)
{
	return rfv_ring_distance(&wq->ring, wq->done, rfv_ring_head(&wq->ring));
}

static void done_runs_in_the_context_of_its_cq(struct kunit *test)
{
	struct rfv_cq *polled = cq_create(test, RFV_POLL_CALLER);
	struct rfv_cq *cqs[] = { NULL, cq_create(test, RFV_POLL_WORKQUEUE), polled };
	struct probe *probes = probes_create(test, 3);
	struct fixture *f = test->priv;
	int i;

	for (i = 0; i < 3; i++) {
		struct rfv_qp *qp = qp_on(test, &(struct rfv_owner){ f->client, NULL, f }, cqs[i]);

		KUNIT_ASSERT_EQ(test, send_probe(qp, &probes[i], 0), 0);
		rfv_qp_send_complete(qp, 1);
	}
	expect_completed(test, &probes[0], 1, 0);
	expect_completed(test, &probes[1], 1, 0);
	KUNIT_EXPECT_TRUE(test, probes[0].in_softirq);
	KUNIT_EXPECT_FALSE(test, probes[1].in_softirq || probes[1].task == current);
	KUNIT_EXPECT_EQ(test, probes[2].count, 0);
	KUNIT_EXPECT_EQ(test, rfv_cq_poll(polled, 8), 1);
	KUNIT_EXPECT_PTR_EQ(test, probes[2].task, current);
	KUNIT_EXPECT_PTR_EQ(test, probes[2].wc.context, (void *)f);
}

static void a_hint_does_not_take_a_cq_out_of_its_context(struct kunit *test)
{
	struct rfv_cq *cq = cq_create(test, RFV_POLL_CALLER);
	struct rfv_qp_attr attr = { .send_cq = cq, .recv_cq = cq, .send_depth = 1 };
	struct probe *probe = probes_create(test, 1);
	struct fixture *f = test->priv;
	struct rfv_qp *qp = qp_create(test, &f->owner, attr);

	KUNIT_ASSERT_EQ(test, send_probe(qp, probe, 0), 0);
	rfv_qp_send_complete(qp, 1);
	/* A softirq that the hint raised would run here, as they are turned on. */
	local_bh_disable();
	rfv_qp_expect_receive(qp);
	local_bh_enable();
	KUNIT_EXPECT_EQ(test, probe->count, 0);
	KUNIT_EXPECT_EQ(test, rfv_cq_poll(cq, 8), 1);
}

static void polling_keeps_to_its_budget_and_takes_turns(struct kunit *test)
{
	struct rfv_cq *cq = cq_create(test, RFV_POLL_CALLER);
	struct rfv_qp_attr attr = { .send_cq = cq, .send_depth = 100 };
	struct probe *probes = probes_create(test, 101);
	struct fixture *f = test->priv;
	struct rfv_qp *busy = qp_create(test, &f->owner, attr);
	struct rfv_qp *quiet = qp_create(test, &f->owner, attr);

	KUNIT_ASSERT_EQ(test, rfv_post_send(busy, chain_create(test, probes, 100), NULL), 0);
	KUNIT_ASSERT_EQ(test, send_probe(quiet, &probes[100], 0), 0);
	rfv_qp_send_complete(busy, 100);
	rfv_qp_send_complete(quiet, 1);
	KUNIT_EXPECT_EQ(test, rfv_cq_poll(cq, 50), 50);
	KUNIT_EXPECT_EQ(test, probes[100].count, 1);
	KUNIT_EXPECT_EQ(test, rfv_cq_poll(cq, 1000), 51);
	expect_completed(test, probes, 100, 0);
}

static void good_requests_ahead_of_a_bad_one_run(struct kunit *test)
{
	struct probe *probes = probes_create(test, 3);
	struct rfv_send_wr *wrs = chain_create(test, probes, 3);
	struct fixture *f = test->priv;
	struct rfv_qp *qp = qp_on(test, &f->owner, NULL);
	const struct rfv_send_wr *bad;

	wrs[2].opcode = RFV_OP_RECEIVE;
	KUNIT_EXPECT_EQ(test, rfv_post_send(qp, wrs, &bad), -EINVAL);
	KUNIT_EXPECT_PTR_EQ(test, bad, &wrs[2]);
	KUNIT_EXPECT_EQ(test, atomic_read(&f->mock->calls[RFV_MOCK_DOORBELL]), 1);
	KUNIT_ASSERT_EQ(test, with_provider(&qp->sq), 2);
	rfv_qp_send_complete(qp, 2);
	expect_completed(test, probes, 2, 0);
}

static void invalid_requests_are_refused(struct kunit *test)
{
	static const struct rfv_sge sges[3] = { { .length = SZ_1G }, { .length = 1 } };
	static const struct rfv_send_wr invalid[] = {
		{ .opcode = 200 },
		{ .flags = BIT(7) },
		{ .flags = RFV_WR_IMMEDIATE | RFV_WR_INVALIDATE },
		{ .opcode = RFV_OP_READ, .flags = RFV_WR_IMMEDIATE },
		{ .sges = sges, .num_sges = 3 },
		{ .opcode = RFV_OP_FETCH_ADD },
		{ .opcode = RFV_OP_REGISTER },
	};
	struct rfv_cqe *cqe = &probes_create(test, 1)->cqe;
	struct fixture *f = test->priv;
	struct rfv_qp *qp = qp_create(test, &f->owner, (struct rfv_qp_attr){ .send_sges = 2 });
	struct rfv_send_wr wr = {};
	int i;

	KUNIT_EXPECT_EQ(test, rfv_post_send(qp, &wr, NULL), -EINVAL);
	for (i = 0; i < ARRAY_SIZE(invalid); i++) {
		wr = invalid[i];
		wr.cqe = cqe;
		KUNIT_EXPECT_EQ_MSG(test, rfv_post_send(qp, &wr, NULL), -EINVAL, "request %d", i);
	}
	wr.reg.mr = rfv_test_keep(test, rfv_mr_create(&f->owner, pd_create(test), 1));
	KUNIT_EXPECT_EQ_MSG(test, rfv_post_send(qp, &wr, NULL), -EINVAL, "an MR of another PD");

	wr = (struct rfv_send_wr){ .cqe = cqe, .sges = sges, .num_sges = 2 };
	KUNIT_EXPECT_EQ(test, rfv_post_send(qp, &wr, NULL), -EMSGSIZE);
	KUNIT_EXPECT_EQ(test, with_provider(&qp->sq), 0);

	qp = rfv_test_keep(test, rfv_qp_create_reliable(&f->owner, f->device,
							&(struct rfv_qp_attr){}));
	KUNIT_EXPECT_EQ(test, rfv_post_send(qp, &wr, NULL), -ENOTCONN);
}

static void sizes_past_the_devices_limits_are_refused(struct kunit *test)
{
	static const struct rfv_qp_attr attrs[] = {
		{ .send_depth = 4096 }, { .recv_depth = U32_MAX }, { .send_sges = 9 },
		{ .shared_cq.poll = RFV_POLL_CALLER },
	};
	struct fixture *f = test->priv;
	int i;

	for (i = 0; i < ARRAY_SIZE(attrs); i++)
		KUNIT_EXPECT_EQ(test,
				PTR_ERR(rfv_qp_create_reliable(&f->owner, f->device, &attrs[i])),
				-EINVAL);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_mr_create(&f->owner, pd_create(test), 257)), -EINVAL);
}

static void a_chain_that_does_not_fit_posts_nothing(struct kunit *test)
{
	struct probe *probes = probes_create(test, 8);
	struct rfv_send_wr *wrs = chain_create(test, probes, 8);
	struct rfv_witness *mr = witness(test);
	struct fixture *f = test->priv;
	struct rfv_qp *qp = qp_on(test, &f->owner, NULL);
	const struct rfv_send_wr *bad;

	wrs[0].opcode = RFV_OP_REGISTER;
	wrs[0].reg.mr = rfv_test_keep(test, rfv_mr_create(&mr->owner, rfv_pd_of(qp), 1));
	KUNIT_EXPECT_EQ(test, rfv_post_send(qp, wrs, &bad), -EAGAIN);
	KUNIT_EXPECT_PTR_EQ(test, bad, wrs);
	KUNIT_EXPECT_EQ(test, rfv_send_space(qp), 7);
	rfv_test_put(test, wrs[0].reg.mr);
	RFV_ASSERT_COMPLETES(test, &mr->released);

	KUNIT_EXPECT_EQ(test, rfv_post_send(qp, wrs + 1, NULL), 0);
	KUNIT_EXPECT_EQ(test, rfv_send_space(qp), 0);
}

static void a_request_keeps_its_mr_until_it_ends(struct kunit *test)
{
	struct probe *probe = probes_create(test, 1);
	struct rfv_send_wr wr = { .cqe = &probe->cqe, .opcode = RFV_OP_REGISTER };
	struct rfv_witness *mr = witness(test);
	struct fixture *f = test->priv;
	struct rfv_qp *qp = qp_on(test, &f->owner, NULL);

	wr.reg.mr = rfv_test_keep(test, rfv_mr_create(&mr->owner, rfv_pd_of(qp), 1));
	KUNIT_ASSERT_EQ(test, rfv_post_send(qp, &wr, NULL), 0);
	rfv_test_put(test, wr.reg.mr);
	RFV_ASSERT_COMPLETES(test, &mr->closed);
	settle(test);
	KUNIT_EXPECT_EQ(test, READ_ONCE(mr->released_at), 0);
	rfv_close(qp, 0);
	RFV_ASSERT_COMPLETES(test, &mr->released);
}

static void unsignaled_requests_alone_do_not_clog_the_queue(struct kunit *test)
{
	struct rfv_cq *cq = cq_create(test, RFV_POLL_CALLER);
	struct probe *probe = probes_create(test, 1);
	struct fixture *f = test->priv;
	struct rfv_qp *qp = qp_on(test, &f->owner, cq);
	int i;

	for (i = 0; i < 50; i++) {
		KUNIT_ASSERT_EQ(test, send_probe(qp, probe, RFV_WR_UNSIGNALED), 0);
		rfv_qp_send_complete(qp, 1);
		KUNIT_ASSERT_EQ(test, rfv_cq_poll(cq, 1), 0);
	}
}

static void a_failure_completes_in_order_after_the_stop(struct kunit *test)
{
	struct probe *probes = probes_create(test, 4);
	struct rfv_witness *w = witness(test);
	struct rfv_qp *qp = qp_on(test, &w->owner, NULL);

	KUNIT_ASSERT_EQ(test, rfv_post_send(qp, chain_create(test, probes, 4), NULL), 0);
	KUNIT_ASSERT_TRUE(test, rfv_object_enter(rfv_as_object(qp)));
	rfv_qp_send_fail(qp, 1, -EACCES);
	rfv_qp_send_complete(qp, 3);
	wait_for_completion_timeout(&probes[0].done, RFV_PATIENCE);
	KUNIT_EXPECT_EQ(test, READ_ONCE(probes[1].count), 0);
	rfv_object_leave(rfv_as_object(qp));

	RFV_ASSERT_COMPLETES(test, &w->closed);
	KUNIT_EXPECT_EQ(test, w->reason, -EACCES);
	expect_completed(test, probes, 1, 0);
	expect_completed(test, probes + 1, 1, -EACCES);
	expect_completed(test, probes + 2, 2, -ECANCELED);
}

static void a_receive_reports_what_arrived(struct kunit *test)
{
	struct rfv_sge sge = { .addr = 0x1000, .length = 64, .key = 9 };
	struct probe *probe = probes_create(test, 1);
	struct fixture *f = test->priv;
	struct rfv_qp *qp = qp_on(test, &f->owner, NULL);
	struct rfv_recv_wr wr = { .cqe = &probe->cqe, .sges = &sge, .num_sges = 1 };
	const struct rfv_recv_wqe *wqe;
	const struct rfv_sge *sges;

	KUNIT_EXPECT_NULL(test, rfv_qp_recv_begin(qp, &sges));
	KUNIT_ASSERT_EQ(test, rfv_post_recv(qp, &wr, NULL), 0);
	wqe = rfv_qp_recv_begin(qp, &sges);
	KUNIT_ASSERT_NOT_NULL(test, wqe);
	KUNIT_EXPECT_EQ(test, wqe->length, 64);
	KUNIT_EXPECT_MEMEQ(test, sges, &sge, sizeof(sge));
	rfv_qp_recv_complete(qp, RFV_OP_RECEIVE_WRITE, 5000, RFV_WR_IMMEDIATE, 0xabcd);
	expect_completed(test, probe, 1, 0);
	KUNIT_EXPECT_EQ(test, probe->wc.opcode, RFV_OP_RECEIVE_WRITE);
	KUNIT_EXPECT_EQ(test, probe->wc.length, 5000);
	KUNIT_EXPECT_EQ(test, probe->wc.flags, RFV_WR_IMMEDIATE);
	KUNIT_EXPECT_EQ(test, probe->wc.immediate, 0xabcd);
}

static void queued_chains_wait_in_line_and_are_flushed_in_order(struct kunit *test)
{
	struct rfv_send_ticket *tickets = rfv_test_alloc(test, 2 * sizeof(*tickets));
	struct rfv_cq *cq = cq_create(test, RFV_POLL_CALLER);
	struct probe *probes = probes_create(test, 61);
	struct rfv_witness *w = witness(test);
	struct rfv_qp *qp = qp_on(test, &w->owner, cq);
	int i;

	KUNIT_ASSERT_EQ(test, rfv_queue_send(qp, chain_create(test, probes, 10), &tickets[0]), 0);
	KUNIT_ASSERT_EQ(test, rfv_queue_send(qp, chain_create(test, probes + 10, 50), &tickets[1]),
			0);
	KUNIT_EXPECT_EQ(test, send_probe(qp, &probes[60], 0), -EAGAIN);
	for (i = 0; i < 3; i++) {
		KUNIT_ASSERT_EQ(test, with_provider(&qp->sq), 7);
		rfv_qp_send_complete(qp, 4);
		KUNIT_EXPECT_EQ(test, rfv_cq_poll(cq, 100), 4);
	}
	rfv_close(qp, 0);
	RFV_ASSERT_COMPLETES(test, &w->closed);
	expect_completed(test, probes, 12, 0);
	expect_completed(test, probes + 12, 48, -ECANCELED);
	KUNIT_EXPECT_LT(test, probes[59].at, w->closed_at);
}

static void a_transfer_splits_maps_and_completes_once(struct kunit *test)
{
	struct scatterlist *sg = rfv_test_alloc(test, 5 * sizeof(*sg));
	struct probe *probes = probes_create(test, 2);
	struct rfv_transfer transfer = { RFV_OP_READ, sg, 5, { 0x9000, 499, 7 }, &probes[0].cqe };
	struct fixture *f = test->priv;
	struct rfv_qp *qp = qp_create(test, &f->owner, (struct rfv_qp_attr){ .send_sges = 2 });
	int i;

	sg_init_table(sg, 5);
	for (i = 0; i < 5; i++)
		sg_set_buf(&sg[i], rfv_test_alloc(test, 100), 100);
	KUNIT_EXPECT_EQ(test, rfv_queue_transfer(qp, &transfer, GFP_KERNEL), -EMSGSIZE);
	transfer.remote.length = 500;
	KUNIT_ASSERT_EQ(test, rfv_queue_transfer(qp, &transfer, GFP_KERNEL), 0);
	KUNIT_ASSERT_EQ(test, with_provider(&qp->sq), 3);
	for (i = 0; i < 3; i++) {
		KUNIT_EXPECT_EQ(test, qp->sq.send[i].remote_addr, 0x9000 + 200 * i);
		KUNIT_EXPECT_EQ(test, qp->sq.send[i].length, i < 2 ? 200 : 100);
		KUNIT_EXPECT_EQ(test, rfv_wq_sges(&qp->sq, i)->addr, sg_dma_address(&sg[2 * i]));
	}
	rfv_qp_send_complete(qp, 3);
	expect_completed(test, &probes[0], 1, 0);
	KUNIT_EXPECT_EQ(test, probes[0].wc.length, 500);

	transfer.cqe = &probes[1].cqe;
	KUNIT_ASSERT_EQ(test, rfv_queue_transfer(qp, &transfer, GFP_KERNEL), 0);
	rfv_qp_send_fail(qp, 4, -EACCES);
	expect_completed(test, &probes[1], 1, -EACCES);
	KUNIT_EXPECT_EQ(test, atomic_read(&f->mock->mappings), 0);
}

static void note_low(struct rfv_srq *srq)
{
	complete(((struct rfv_witness *)rfv_context(srq))->context);
}

static struct rfv_srq *srq_filled(struct kunit *test, struct rfv_witness *w, struct probe *probes,
				  u32 depth)
{
	struct rfv_srq_attr attr = { .depth = depth, .low = note_low };
	struct rfv_pd *pd = pd_create(test);
	struct rfv_srq *srq = rfv_test_keep(test, rfv_srq_create(&w->owner, pd, &attr));
	u32 i;

	for (i = 0; i <= depth; i++) {
		struct rfv_recv_wr wr = { .cqe = &probes[i % depth].cqe };

		KUNIT_ASSERT_EQ(test, rfv_srq_post_recv(srq, &wr, NULL), i < depth ? 0 : -EAGAIN);
	}
	return srq;
}

static void a_qp_flushes_only_the_srq_receive_that_it_began(struct kunit *test)
{
	struct rfv_witness *w = witness(test), *first = witness(test);
	struct probe *probes = probes_create(test, 4);
	struct rfv_qp_attr attr = { .srq = srq_filled(test, w, probes, 4) };
	struct fixture *f = test->priv;
	struct rfv_qp *a = qp_create(test, &first->owner, attr);
	struct rfv_qp *b = qp_create(test, &f->owner, attr);
	const struct rfv_sge *sges;

	KUNIT_ASSERT_NOT_NULL(test, rfv_qp_recv_begin(a, &sges));
	KUNIT_ASSERT_NOT_NULL(test, rfv_qp_recv_begin(b, &sges));
	rfv_qp_recv_complete(b, RFV_OP_RECEIVE, 0, 0, 0);
	expect_completed(test, &probes[1], 1, 0);
	KUNIT_EXPECT_PTR_EQ(test, probes[1].wc.qp, b);

	rfv_close(a, 0);
	RFV_ASSERT_COMPLETES(test, &first->closed);
	KUNIT_EXPECT_EQ(test, probes[0].wc.status, -ECANCELED);
	KUNIT_EXPECT_EQ(test, probes[2].count, 0);

	rfv_close(attr.srq, 0);
	RFV_ASSERT_COMPLETES(test, &w->closed);
	expect_completed(test, probes + 2, 2, -ECANCELED);
	KUNIT_EXPECT_NULL(test, probes[3].wc.qp);
	KUNIT_EXPECT_LT(test, probes[3].at, w->closed_at);
}

static void an_srq_reports_its_limit_once_per_arming(struct kunit *test)
{
	struct completion *low = rfv_test_alloc(test, sizeof(*low));
	struct rfv_witness *w = witness(test);
	struct rfv_srq *srq = srq_filled(test, w, probes_create(test, 4), 4);
	struct fixture *f = test->priv;
	struct rfv_qp *qp = qp_create(test, &f->owner, (struct rfv_qp_attr){ .srq = srq });
	const struct rfv_sge *sges;
	int left;

	init_completion(low);
	w->context = low;
	KUNIT_ASSERT_EQ(test, rfv_srq_arm(srq, 3), 0);
	for (left = 3; left >= 1; left--) {
		KUNIT_ASSERT_NOT_NULL(test, rfv_qp_recv_begin(qp, &sges));
		rfv_qp_recv_complete(qp, RFV_OP_RECEIVE, 0, 0, 0);
		if (left == 2)
			RFV_ASSERT_COMPLETES(test, low);
		settle(test);
		KUNIT_EXPECT_FALSE(test, completion_done(low));
	}
	KUNIT_ASSERT_EQ(test, rfv_srq_arm(srq, 2), 0);
	RFV_ASSERT_COMPLETES(test, low);
}

static void defaults_are_shared_within_a_client_and_spread_over_cpus(struct kunit *test)
{
	struct rfv_owner stranger = { .client = rfv_test_client(test) };
	struct fixture *f = test->priv;
	struct rfv_qp *a = qp_on(test, &f->owner, NULL), *b = qp_on(test, &f->owner, NULL);
	struct rfv_qp *c = qp_create(test, &f->owner,
				     (struct rfv_qp_attr){ .shared_cq.cpu = RFV_CPU(a->cpu) });
	struct rfv_qp *other = qp_on(test, &stranger, NULL);

	KUNIT_EXPECT_PTR_EQ(test, rfv_pd_of(a), rfv_pd_of(b));
	KUNIT_EXPECT_PTR_NE(test, rfv_pd_of(a), rfv_pd_of(other));
	KUNIT_EXPECT_PTR_EQ(test, a->sq.source.cq, c->rq.source.cq);
	KUNIT_EXPECT_EQ(test, a->sq.source.cq == b->sq.source.cq, num_online_cpus() == 1);

	rfv_close(rfv_pd_of(a), 0);
	KUNIT_EXPECT_PTR_NE(test, rfv_pd_of(qp_on(test, &f->owner, NULL)), rfv_pd_of(a));
}

static int prepare(struct kunit *test, struct rfv_mr *mr, const u32 (*parts)[2], int count,
		   struct rfv_region *region)
{
	char *pages = PTR_ALIGN(rfv_test_alloc(test, 8 * PAGE_SIZE), PAGE_SIZE);
	struct rfv_mapping mapping;
	struct scatterlist sg[2];
	int i, err;

	sg_init_table(sg, count);
	for (i = 0; i < count; i++)
		sg_set_buf(&sg[i], pages + parts[i][0], parts[i][1]);
	KUNIT_ASSERT_EQ(test, rfv_map_sg(&mapping, mr->pd, sg, count, DMA_TO_DEVICE), 0);
	err = rfv_mr_prepare(mr, &mapping, region);
	rfv_unmap(&mapping);
	return err;
}

static void a_registration_needs_whole_pages_and_gets_a_new_key(struct kunit *test)
{
	static const u32 fits[][2] = { { 100, PAGE_SIZE - 100 }, { 3 * PAGE_SIZE, 7 } };
	static const u32 ends_early[][2] = { { 0, 100 }, { PAGE_SIZE, 7 } };
	static const u32 starts_late[][2] = { { 0, PAGE_SIZE }, { PAGE_SIZE + 1, 7 } };
	static const u32 three_pages[][2] = { { 1, 2 * PAGE_SIZE } };
	struct fixture *f = test->priv;
	struct rfv_mr *mr = rfv_test_keep(test, rfv_mr_create(&f->owner, pd_create(test), 2));
	struct rfv_region region;

	KUNIT_EXPECT_EQ(test, prepare(test, mr, ends_early, 2, &region), -EINVAL);
	KUNIT_EXPECT_EQ(test, prepare(test, mr, starts_late, 2, &region), -EINVAL);
	KUNIT_EXPECT_EQ(test, prepare(test, mr, three_pages, 1, &region), -E2BIG);
	mr->remote_key = 0x1ff;
	KUNIT_ASSERT_EQ(test, prepare(test, mr, fits, 2, &region), 0);
	KUNIT_EXPECT_EQ(test, region.length, PAGE_SIZE - 93);
	KUNIT_EXPECT_EQ(test, region.key, 0x100);
}

static void the_stack_and_empty_buffers_cannot_be_mapped(struct kunit *test)
{
	struct rfv_pd *pd = pd_create(test);
	struct rfv_mapping mapping;
	char local[8];

	KUNIT_EXPECT_EQ(test, rfv_map(&mapping, pd, local, 8, DMA_TO_DEVICE), -EINVAL);
	KUNIT_EXPECT_EQ(test, rfv_map(&mapping, pd, test->priv, 0, DMA_TO_DEVICE), -EINVAL);
	rfv_unmap(&mapping);
}

static void a_pool_lends_mrs_that_outlive_its_close(struct kunit *test)
{
	struct rfv_witness *w = witness(test);
	struct rfv_pd *pd = pd_create(test);
	struct rfv_mr_pool *pool = rfv_test_keep(test, rfv_mr_pool_create(&w->owner, pd, 2, 1));
	struct rfv_mr *first = rfv_mr_pool_take(pool), *second = rfv_mr_pool_take(pool);
	struct fixture *f = test->priv;

	KUNIT_EXPECT_PTR_NE(test, first, second);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_mr_pool_take(pool)), -EAGAIN);
	rfv_mr_pool_return(first);
	KUNIT_EXPECT_PTR_EQ(test, rfv_mr_pool_take(pool), first);
	rfv_mr_pool_return(first);

	rfv_test_put(test, pool);
	wait_for_completion_timeout(&w->closed, RFV_PATIENCE);
	KUNIT_EXPECT_EQ(test, atomic_read(&f->mock->halves), 1);
	KUNIT_EXPECT_FALSE(test, rfv_is_open(second));
	rfv_mr_pool_return(second);
	RFV_ASSERT_COMPLETES(test, &w->released);
}

static void an_idle_queue_has_all_its_room_back(struct kunit *test)
{
	struct rfv_cq *cq = cq_create(test, RFV_POLL_CALLER);
	struct probe *probes = probes_create(test, 5);
	struct fixture *f = test->priv;
	struct rfv_qp *qp = qp_create(test, &f->owner, (struct rfv_qp_attr){ .send_cq = cq });

	for (int i = 0; i < 4; i++) {
		KUNIT_ASSERT_EQ(test, send_probe(qp, probes, RFV_WR_UNSIGNALED), 0);
		rfv_qp_send_complete(qp, 1);
		KUNIT_ASSERT_EQ(test, rfv_cq_poll(cq, 1), 0);
	}
	KUNIT_EXPECT_EQ(test, rfv_send_space(qp), 7);
	KUNIT_EXPECT_EQ(test, rfv_post_send(qp, chain_create(test, probes, 5), NULL), 0);
}

static struct kunit_case verbs_cases[] = {
	KUNIT_CASE(done_runs_in_the_context_of_its_cq),
	KUNIT_CASE(a_hint_does_not_take_a_cq_out_of_its_context),
	KUNIT_CASE(polling_keeps_to_its_budget_and_takes_turns),
	KUNIT_CASE(good_requests_ahead_of_a_bad_one_run),
	KUNIT_CASE(invalid_requests_are_refused),
	KUNIT_CASE(sizes_past_the_devices_limits_are_refused),
	KUNIT_CASE(a_chain_that_does_not_fit_posts_nothing),
	KUNIT_CASE(a_request_keeps_its_mr_until_it_ends),
	KUNIT_CASE(unsignaled_requests_alone_do_not_clog_the_queue),
	KUNIT_CASE(a_failure_completes_in_order_after_the_stop),
	KUNIT_CASE(a_receive_reports_what_arrived),
	KUNIT_CASE(queued_chains_wait_in_line_and_are_flushed_in_order),
	KUNIT_CASE(a_transfer_splits_maps_and_completes_once),
	KUNIT_CASE(a_qp_flushes_only_the_srq_receive_that_it_began),
	KUNIT_CASE(an_srq_reports_its_limit_once_per_arming),
	KUNIT_CASE(defaults_are_shared_within_a_client_and_spread_over_cpus),
	KUNIT_CASE(a_registration_needs_whole_pages_and_gets_a_new_key),
	KUNIT_CASE(the_stack_and_empty_buffers_cannot_be_mapped),
	KUNIT_CASE(a_pool_lends_mrs_that_outlive_its_close),
	KUNIT_CASE(an_idle_queue_has_all_its_room_back),
	{}
};

static struct kunit_suite verbs_suite = {
	.name = "rfv_verbs",
	.init = fixture_init,
	.test_cases = verbs_cases,
};

kunit_test_suite(verbs_suite);

MODULE_DESCRIPTION("Refverbs: tests of the verbs");
MODULE_LICENSE("GPL");
