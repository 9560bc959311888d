// SPDX-License-Identifier: GPL-2.0-only
/*
 * The lifetime contract, but for device removal, which has a suite of its own.
 */
#include <linux/irq_work.h>
#include <linux/module.h>
#include <linux/sched/mm.h>

#include "fixtures/core.h"

static void pause_in_closed(struct rfv_witness *w, struct rfv_object *object)
{
	pause_at(w->context);
}

static void pause_in_release(struct rfv_witness *w)
{
	pause_at(w->context);
}

static void pause_in_work(struct rfv_work *work)
{
	pause_at(((struct rfv_witness *)rfv_context(work))->context);
}

/* Rule 1: whoever keeps a pointer holds a reference. */

static void only_the_last_put_closes(struct kunit *test)
{
	struct rfv_witness *w = witness(test);
	struct rfv_group *group = group_create(test, w);

	rfv_get(group, "second");
	rfv_test_put(test, group);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(group));
	rfv_put(group, "second");
	RFV_ASSERT_COMPLETES(test, &w->released);
	KUNIT_EXPECT_EQ(test, w->reason, 0);
}

static void more_names_than_slots_are_still_counted(struct kunit *test)
{
	static const char *const names[] = { "a", "b", "c", "d", "e", "f", "g", "h", "a" };
	struct rfv_witness *w = witness(test);
	struct rfv_group *group = group_create(test, w);
	int i;

	for (i = 0; i < ARRAY_SIZE(names); i++)
		rfv_get(group, names[i]);
	rfv_test_put(test, group);
	for (i = 0; i < ARRAY_SIZE(names); i++) {
		KUNIT_ASSERT_TRUE(test, rfv_is_open(group));
		rfv_put(group, names[i]);
	}
	RFV_ASSERT_COMPLETES(test, &w->released);
}

/* Put a group, a PD, a CQ and their QP in the order that @rank encodes. */
static void put_in_order(struct kunit *test, int rank)
{
	struct rfv_witness *w[4] = { witness(test), witness(test), witness(test), witness(test) };
	struct fixture *f = test->priv;
	struct rfv_qp_attr attr = {};
	struct rfv_object *left[4];
	struct rfv_qp *qp;
	int n;

	w[3]->owner.parent = rfv_as_object(group_create(test, w[0]));
	attr.pd = rfv_test_keep(test, rfv_pd_create(&w[1]->owner, f->device));
	attr.send_cq = rfv_test_keep(test, rfv_cq_create(&w[2]->owner, f->device,
							 &(struct rfv_cq_attr){}));
	attr.recv_cq = attr.send_cq;
	qp = qp_create(test, &w[3]->owner, attr);
	left[0] = w[3]->owner.parent;
	left[1] = rfv_as_object(attr.pd);
	left[2] = rfv_as_object(attr.send_cq);
	left[3] = rfv_as_object(qp);

	for (n = 4; n; rank /= n--) {
		if (left[rank % n] == rfv_as_object(qp))
			KUNIT_EXPECT_TRUE(test, rfv_is_open(attr.pd) && rfv_is_open(attr.send_cq));
		rfv_test_put(test, left[rank % n]);
		left[rank % n] = left[n - 1];
	}
	for (n = 0; n < 3; n++) {
		RFV_ASSERT_COMPLETES(test, &w[n]->released);
		KUNIT_EXPECT_LT(test, w[3]->closed_at, w[n]->closed_at);
		KUNIT_EXPECT_LT(test, w[3]->released_at, w[n]->released_at);
	}
}

static void objects_may_be_put_in_any_order(struct kunit *test)
{
	int rank;

	for (rank = 0; rank < 4 * 3 * 2; rank++)
		put_in_order(test, rank);
}

static void a_pin_keeps_the_memory_but_not_the_object_running(struct kunit *test)
{
	struct rfv_witness *w = witness(test);
	struct rfv_group *group = group_create(test, w);

	rfv_object_pin(rfv_as_object(group));
	rfv_test_put(test, group);
	RFV_ASSERT_COMPLETES(test, &w->closed);
	settle(test);
	KUNIT_EXPECT_EQ(test, READ_ONCE(w->released_at), 0);
	rfv_object_unpin(rfv_as_object(group));
	RFV_ASSERT_COMPLETES(test, &w->released);
}

/* Rule 2: whoever makes a callback keeps the object alive across it. */

static void keep_in_closed(struct rfv_witness *w, struct rfv_object *object)
{
	rfv_get(object, "kept");
	w->context = object;
}

static void a_get_in_closed_delays_release_and_does_not_reopen(struct kunit *test)
{
	struct rfv_witness *w = witness(test);
	struct rfv_object *kept;

	w->on_closed = keep_in_closed;
	rfv_test_put(test, group_create(test, w));
	RFV_ASSERT_COMPLETES(test, &w->closed);
	kept = w->context;
	settle(test);
	KUNIT_EXPECT_EQ(test, READ_ONCE(w->released_at), 0);
	KUNIT_EXPECT_FALSE(test, rfv_is_open(kept));
	rfv_put(kept, "kept");
	RFV_ASSERT_COMPLETES(test, &w->released);
}

static void the_last_put_under_a_callback_with_another_queued_is_safe(struct kunit *test)
{
	struct rfv_witness *w = witness(test);
	struct rfv_work *work = rfv_test_keep(test, rfv_work_create(&w->owner, pause_in_work));
	struct pause *pause = pause_create(test);

	w->context = pause;
	rfv_work_schedule(work, 0);
	RFV_ASSERT_COMPLETES(test, &pause->reached);
	rfv_work_schedule(work, 0);
	rfv_test_put(test, work);
	settle(test);
	resume(pause);
	RFV_ASSERT_COMPLETES(test, &w->released);
	KUNIT_EXPECT_LT(test, pause->left_at, w->closed_at);
}

static void a_stuck_callback_stalls_no_other(struct kunit *test)
{
	struct rfv_witness *other = rfv_witness_create(test, rfv_test_client(test));
	struct rfv_witness *w = witness(test);
	struct pause *pause = pause_create(test);

	w->on_closed = pause_in_closed;
	w->context = pause;
	rfv_put(rfv_group_create(&w->owner), RFV_CREATOR);
	RFV_ASSERT_COMPLETES(test, &pause->reached);

	rfv_put(rfv_group_create(&other->owner), RFV_CREATOR);
	RFV_ASSERT_COMPLETES(test, &other->released);
	KUNIT_EXPECT_EQ(test, READ_ONCE(pause->left_at), 0);
}

static void note_noio(struct rfv_witness *w, struct rfv_object *object)
{
	w->context = (void *)(unsigned long)(current->flags & PF_MEMALLOC_NOIO);
}

static void callbacks_inherit_the_noio_scope(struct kunit *test)
{
	struct rfv_witness *plain = witness(test), *scoped = witness(test), *child;
	struct rfv_group *group;
	unsigned int saved;

	plain->on_closed = note_noio;
	rfv_test_put(test, group_create(test, plain));

	scoped->on_closed = note_noio;
	saved = memalloc_noio_save();
	group = rfv_group_create(&scoped->owner);
	memalloc_noio_restore(saved);
	child = witness_under(test, rfv_as_object(rfv_test_keep(test, group)));
	child->on_closed = note_noio;
	group_create(test, child);
	rfv_close(group, 0);

	RFV_ASSERT_COMPLETES(test, &plain->closed);
	RFV_ASSERT_COMPLETES(test, &scoped->closed);
	KUNIT_EXPECT_NULL(test, plain->context);
	KUNIT_EXPECT_NOT_NULL(test, scoped->context);
	KUNIT_EXPECT_NOT_NULL(test, child->context);
}

/* Rule 3: close and put never block, fail or allocate. */

struct dropper {
	struct irq_work irq;
	struct work_struct work;
	struct rfv_qp *qp;
};

static void drop(struct rfv_qp *qp)
{
	rfv_close(qp, -EIO);
	rfv_put(qp, "dropper");
}

static void drop_in_irq(struct irq_work *irq)
{
	drop(container_of(irq, struct dropper, irq)->qp);
}

static void drop_in_work(struct work_struct *work)
{
	drop(container_of(work, struct dropper, work)->qp);
}

static void drop_in_closed(struct rfv_witness *w, struct rfv_object *object)
{
	drop(w->context);
}

static struct rfv_qp *qp_for_dropper(struct kunit *test, struct rfv_witness *w)
{
	struct rfv_qp *qp = qp_on(test, &w->owner, NULL);

	rfv_get(qp, "dropper");
	rfv_test_put(test, qp);
	return qp;
}

static void a_poller_keeps_its_own_noio_scope(struct kunit *test)
{
	struct rfv_cq *cq = cq_create(test, RFV_POLL_CALLER);
	struct probe *probe = probes_create(test, 1);
	struct fixture *f = test->priv;
	struct rfv_qp *qp = qp_on(test, &f->owner, cq);
	unsigned int saved;

	KUNIT_ASSERT_EQ(test, send_probe(qp, probe, 0), 0);
	rfv_qp_send_complete(qp, 1);
	saved = memalloc_noio_save();
	KUNIT_EXPECT_EQ(test, rfv_cq_poll(cq, 1), 1);
	KUNIT_EXPECT_TRUE(test, current->flags & PF_MEMALLOC_NOIO);
	memalloc_noio_restore(saved);
}

static void close_and_put_work_in_a_hard_interrupt_with_no_memory(struct kunit *test)
{
	struct dropper *dropper = rfv_test_alloc(test, sizeof(*dropper));
	struct probe *probe = probes_create(test, 1);
	struct rfv_witness *w = witness(test);

	dropper->qp = qp_for_dropper(test, w);
	KUNIT_EXPECT_EQ(test, recv_probe(dropper->qp, probe), 0);
	dropper->irq = IRQ_WORK_INIT(drop_in_irq);
	rfv_fail_allocation(1);
	irq_work_queue(&dropper->irq);
	wait_for_completion_timeout(&w->released, RFV_PATIENCE);
	irq_work_sync(&dropper->irq);
	KUNIT_EXPECT_FALSE(test, rfv_fail_allocation(0));
	KUNIT_EXPECT_NE(test, w->released_at, 0);
	expect_completed(test, probe, 1, -ECANCELED);
}

/* Flushing anything from there would make the workqueue code or lockdep warn. */
static void close_and_put_work_from_a_reclaim_worker_and_a_callback(struct kunit *test)
{
	struct rfv_witness *first = witness(test), *second = witness(test);
	struct dropper *dropper = rfv_test_alloc(test, sizeof(*dropper));
	struct workqueue_struct *wq;

	first->on_closed = drop_in_closed;
	first->context = qp_for_dropper(test, second);
	dropper->qp = qp_for_dropper(test, first);
	INIT_WORK(&dropper->work, drop_in_work);
	wq = alloc_ordered_workqueue("rfv_test", WQ_MEM_RECLAIM);
	KUNIT_ASSERT_NOT_NULL(test, wq);
	queue_work(wq, &dropper->work);
	destroy_workqueue(wq);
	RFV_ASSERT_COMPLETES(test, &second->released);
	KUNIT_EXPECT_EQ(test, second->reason, -EIO);
}

static void the_first_reason_wins_and_reaches_the_children(struct kunit *test)
{
	struct rfv_witness *top = witness(test), *middle, *bottom;
	struct rfv_group *group = group_create(test, top);

	middle = witness_under(test, rfv_as_object(group));
	bottom = witness_under(test, rfv_as_object(group_create(test, middle)));
	qp_on(test, &bottom->owner, NULL);

	rfv_close(group, -EPROTO);
	rfv_close(group, -EIO);
	RFV_ASSERT_COMPLETES(test, &top->closed);
	rfv_close(group, -EIO);
	settle(test);
	KUNIT_EXPECT_EQ(test, top->reason, -EPROTO);
	KUNIT_EXPECT_EQ(test, bottom->reason, -EPROTO);
	KUNIT_EXPECT_NE(test, bottom->closed_at, 0);
	KUNIT_EXPECT_LT(test, bottom->closed_at, middle->closed_at);
	KUNIT_EXPECT_LT(test, middle->closed_at, top->closed_at);
}

static void a_closed_object_refuses_posts_and_children(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_qp *qp = qp_on(test, &f->owner, NULL);
	struct probe *probe = probes_create(test, 1);

	/* While it is entered, the QP is closed but cannot stop. */
	KUNIT_ASSERT_TRUE(test, rfv_object_enter(rfv_as_object(qp)));
	rfv_close(qp, 0);
	KUNIT_EXPECT_EQ(test, send_probe(qp, probe, 0), -ESHUTDOWN);
	KUNIT_EXPECT_EQ(test, recv_probe(qp, probe), -ESHUTDOWN);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_group_create(RFV_CHILD_OF(qp))), -ESHUTDOWN);
	rfv_object_leave(rfv_as_object(qp));
}

static void pause_in_destroy(struct rfv_mock *mock, enum rfv_mock_op op)
{
	if (op == RFV_MOCK_QP_DESTROY)
		pause_at(mock->context);
}

static void the_fence_waits_for_the_gate_and_the_flush_for_the_fence(struct kunit *test)
{
	struct rfv_witness *w = witness(test);
	struct rfv_qp *qp = qp_on(test, &w->owner, NULL);
	struct probe *probes = probes_create(test, 2);
	struct pause *pause = pause_create(test);
	struct fixture *f = test->priv;

	KUNIT_EXPECT_EQ(test, send_probe(qp, &probes[0], 0), 0);
	KUNIT_EXPECT_EQ(test, recv_probe(qp, &probes[1]), 0);

	KUNIT_ASSERT_TRUE(test, rfv_object_enter(rfv_as_object(qp)));
	rfv_close(qp, 0);
	flush_work(&rfv_as_object(qp)->stop_work);
	KUNIT_EXPECT_EQ(test, atomic_read(&f->mock->calls[RFV_MOCK_QP_DESTROY]), 0);
	f->mock->context = pause;
	WRITE_ONCE(f->mock->hook, pause_in_destroy);
	rfv_object_leave(rfv_as_object(qp));

	RFV_ASSERT_COMPLETES(test, &pause->reached);
	settle(test);
	resume(pause);
	RFV_ASSERT_COMPLETES(test, &w->closed);
	KUNIT_EXPECT_GT(test, probes[0].at, pause->left_at);
	KUNIT_EXPECT_GT(test, probes[1].at, pause->left_at);
}

/* Rule 4: closed comes exactly once, after all else. */

static const enum rfv_poll polls[] = { RFV_POLL_SOFTIRQ, RFV_POLL_WORKQUEUE, RFV_POLL_CALLER };

static void describe_poll(const enum rfv_poll *poll, char *text)
{
	static const char *const names[] = { "softirq", "workqueue", "caller" };

	strscpy(text, names[*poll], KUNIT_PARAM_DESC_SIZE);
}

KUNIT_ARRAY_PARAM(poll, polls, describe_poll);

static void closed_follows_every_completion(struct kunit *test)
{
	struct probe *sends = probes_create(test, 100), *recvs = probes_create(test, 100);
	struct rfv_cq *cq = cq_create(test, *(enum rfv_poll *)test->param_value);
	struct rfv_witness *w = witness(test);
	struct rfv_qp *qp = qp_create(test, &w->owner, (struct rfv_qp_attr){
		.send_cq = cq, .recv_cq = cq, .send_depth = 100, .recv_depth = 100,
	});
	int i;

	for (i = 0; i < 100; i++) {
		KUNIT_ASSERT_EQ(test, send_probe(qp, &sends[i], i % 2 ? 0 : RFV_WR_UNSIGNALED), 0);
		KUNIT_ASSERT_EQ(test, recv_probe(qp, &recvs[i]), 0);
	}
	rfv_qp_send_complete(qp, 2);
	rfv_qp_recv_complete(qp, RFV_OP_RECEIVE, 0, 0, 0);
	rfv_close(qp, 0);

	RFV_ASSERT_COMPLETES(test, &w->closed);
	KUNIT_EXPECT_EQ(test, sends[0].count, 0);
	expect_completed(test, sends + 1, 1, 0);
	expect_completed(test, sends + 2, 98, -ECANCELED);
	expect_completed(test, recvs, 1, 0);
	expect_completed(test, recvs + 1, 99, -ECANCELED);
	KUNIT_EXPECT_LT(test, max(sends[99].at, recvs[99].at), w->closed_at);
}

static void pause_in_done(struct probe *probe)
{
	pause_at(probe->context);
}

static void closed_waits_for_the_last_done_to_return_but_the_stop_does_not(struct kunit *test)
{
	struct rfv_witness *w = witness(test);
	struct rfv_qp *qp = qp_on(test, &w->owner, cq_create(test, RFV_POLL_WORKQUEUE));
	struct probe *probe = probes_create(test, 1);
	struct pause *pause = pause_create(test);

	probe->on_done = pause_in_done;
	probe->context = pause;
	KUNIT_ASSERT_EQ(test, send_probe(qp, probe, 0), 0);
	rfv_qp_send_complete(qp, 1);
	RFV_ASSERT_COMPLETES(test, &pause->reached);

	rfv_close(qp, 0);
	rfv_object_wait_stopped(rfv_as_object(qp));
	KUNIT_EXPECT_EQ(test, READ_ONCE(pause->left_at), 0);
	settle(test);
	resume(pause);
	RFV_ASSERT_COMPLETES(test, &w->closed);
	KUNIT_EXPECT_LT(test, pause->left_at, w->closed_at);
}

static void a_parents_closed_waits_for_its_childs_to_return(struct kunit *test)
{
	struct rfv_witness *parent = witness(test), *child;
	struct rfv_group *group = group_create(test, parent);
	struct pause *pause = pause_create(test);

	child = witness_under(test, rfv_as_object(group));
	child->on_closed = pause_in_closed;
	child->context = pause;
	group_create(test, child);
	rfv_close(group, 0);
	RFV_ASSERT_COMPLETES(test, &pause->reached);
	settle(test);
	resume(pause);
	RFV_ASSERT_COMPLETES(test, &parent->closed);
	KUNIT_EXPECT_LT(test, pause->left_at, parent->closed_at);
}

struct refill {
	struct rfv_qp *qp;
	struct probe *spare;
	int result;
};

static void refill_job(void *data)
{
	struct refill *refill = data;

	refill->result = recv_probe(refill->qp, refill->spare);
	rfv_put(refill->qp, "job");
}

static void keep_for_job(struct probe *probe)
{
	rfv_get(probe->wc.qp, "job");
}

static void a_refill_started_by_the_drain_fails_cleanly(struct kunit *test)
{
	struct probe *probes = probes_create(test, 6);
	struct refill refill = { .spare = &probes[5] };
	struct rfv_witness *w = witness(test);
	int i;

	refill.qp = qp_on(test, &w->owner, NULL);
	for (i = 0; i < 5; i++) {
		probes[i].on_done = keep_for_job;
		KUNIT_ASSERT_EQ(test, recv_probe(refill.qp, &probes[i]), 0);
	}
	rfv_test_put(test, refill.qp);
	RFV_ASSERT_COMPLETES(test, &w->closed);
	for (i = 0; i < 5; i++) {
		KUNIT_EXPECT_EQ(test, READ_ONCE(w->released_at), 0);
		refill_job(&refill);
		KUNIT_EXPECT_EQ(test, refill.result, -ESHUTDOWN);
	}
	RFV_ASSERT_COMPLETES(test, &w->released);
	KUNIT_EXPECT_EQ(test, refill.spare->count, 0);
}

/* Rule 5: release comes exactly once, last; a create that fails makes no callback. */

static void a_parents_release_waits_for_its_childs_to_return(struct kunit *test)
{
	struct rfv_witness *parent = witness(test), *child;
	struct rfv_group *group = group_create(test, parent);
	struct pause *pause = pause_create(test);

	child = witness_under(test, rfv_as_object(group));
	child->on_release = pause_in_release;
	child->context = pause;
	rfv_test_put(test, group_create(test, child));
	rfv_close(group, 0);
	rfv_test_put(test, group);
	RFV_ASSERT_COMPLETES(test, &pause->reached);
	RFV_ASSERT_COMPLETES(test, &parent->closed);
	settle(test);
	resume(pause);
	RFV_ASSERT_COMPLETES(test, &parent->released);
	KUNIT_EXPECT_LT(test, pause->left_at, parent->released_at);
}

static void ignore_event(struct rfv_monitor *monitor, struct rfv_device *device,
			 enum rfv_device_event event)
{
}

static struct rfv_object *create_kind(int kind, const struct rfv_owner *owner, struct rfv_pd *pd)
{
	struct rfv_device *device = rfv_device_of(pd);

	switch (kind) {
	case 0:
		return rfv_as_object(rfv_group_create(owner));
	case 1:
		return rfv_as_object(rfv_work_create(owner, pause_in_work));
	case 2:
		return rfv_as_object(rfv_monitor_create(owner, ignore_event));
	case 3:
		return rfv_as_object(rfv_pd_create(owner, device));
	case 4:
		return rfv_as_object(rfv_cq_create(owner, device, &(struct rfv_cq_attr){}));
	case 5:
		return rfv_as_object(rfv_mr_create(owner, pd, 1));
	case 6:
		return rfv_as_object(rfv_mr_pool_create(owner, pd, 3, 1));
	case 7:
		return rfv_as_object(rfv_ah_create(owner, pd, &(struct rfv_endpoint){}));
	case 8:
		return rfv_as_object(rfv_qp_create_reliable(owner, device,
							    &(struct rfv_qp_attr){}));
	case 9:
		return rfv_as_object(rfv_srq_create(owner, pd,
						    &(struct rfv_srq_attr){ .depth = 4 }));
	case 10:
		return rfv_as_object(rfv_qp_create_datagram(owner, device,
							    &(struct rfv_qp_attr){}, 1));
	default:
		return NULL;
	}
}

static void must_not_be_called(void *context)
{
	struct kunit *test = context;

	KUNIT_FAIL(test, "a create that failed made a callback");
}

static void every_allocation_of_every_create_can_fail(struct kunit *test)
{
	struct rfv_pd *pd = pd_create(test);
	unsigned int nth = 1, failures = 0;
	int kind = 0;

	for (;;) {
		struct rfv_witness *w = witness(test);
		struct rfv_object *object;
		bool failed;

		rfv_fail_allocation(nth++);
		object = create_kind(kind, &w->owner, pd);
		failed = rfv_fail_allocation(0);
		if (!object)
			break;
		KUNIT_EXPECT_EQ(test, PTR_ERR_OR_ZERO(object), failed ? -ENOMEM : 0);
		if (IS_ERR(object)) {
			failures++;
			settle(test);
			KUNIT_EXPECT_EQ(test, READ_ONCE(w->closed_at), 0);
			continue;
		}
		rfv_put(object, RFV_CREATOR);
		RFV_ASSERT_COMPLETES(test, &w->released);
		KUNIT_EXPECT_GT(test, nth, 2);
		nth = 1;
		kind++;
	}
	kunit_info(test, "%u allocations failed in %d kinds of create\n", failures, kind);
}

static void a_provider_that_refuses_leaves_nothing(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_owner owner = { f->client, .context = test, .release = must_not_be_called };
	static const int kinds[] = { 3, 5, 6, 8, 9, 10 };
	struct rfv_pd *pd = pd_create(test);
	int i;

	for (i = 0; i < RFV_MOCK_OPS; i++)
		f->mock->errors[i] = -EIO;
	for (i = 0; i < ARRAY_SIZE(kinds); i++)
		KUNIT_EXPECT_EQ(test, PTR_ERR(create_kind(kinds[i], &owner, pd)), -EIO);
	KUNIT_EXPECT_EQ(test, atomic_read(&f->mock->halves), 1);
}

static void expect_noio_in_create(struct rfv_mock *mock, enum rfv_mock_op op)
{
	struct kunit *test = mock->context;

	KUNIT_EXPECT_TRUE_MSG(test, current->flags & PF_MEMALLOC_NOIO, "operation %d", op);
}

static void nothing_that_a_stop_waits_for_can_wait_for_io(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_pd *pd = pd_create(test);

	f->mock->context = test;
	f->mock->hook = expect_noio_in_create;
	qp_on(test, &f->owner, NULL);
	f->mock->errors[RFV_MOCK_MR_CREATE] = -ENOSPC;
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_mr_create(&f->owner, pd, 1)), -ENOSPC);
	KUNIT_EXPECT_EQ(test, atomic_read(&f->mock->calls[RFV_MOCK_QP_CONNECT]), 1);
	KUNIT_EXPECT_FALSE(test, current->flags & PF_MEMALLOC_NOIO);
}

static void close_parent_in_create(struct rfv_mock *mock, enum rfv_mock_op op)
{
	struct rfv_witness *sibling = mock->context;

	if (op != RFV_MOCK_QP_CREATE)
		return;
	/* Children are closed oldest first, and the new QP is older than this one. */
	sibling->context = rfv_group_create(&sibling->owner);
	rfv_close(sibling->owner.parent, -EIO);
	wait_for_completion_timeout(&sibling->closed, RFV_PATIENCE);
	rfv_put(sibling->context, RFV_CREATOR);
}

static void a_create_fails_if_its_parent_closes_meanwhile(struct kunit *test)
{
	struct rfv_witness *parent = witness(test);
	struct rfv_owner owner = { .context = test, .release = must_not_be_called };
	struct fixture *f = test->priv;

	owner.parent = rfv_as_object(group_create(test, parent));
	f->mock->context = witness_under(test, owner.parent);
	f->mock->hook = close_parent_in_create;
	KUNIT_EXPECT_EQ(test, PTR_ERR(create_kind(8, &owner, pd_create(test))), -ESHUTDOWN);
	KUNIT_EXPECT_EQ(test, atomic_read(&f->mock->calls[RFV_MOCK_QP_DESTROY]), 1);
	RFV_ASSERT_COMPLETES(test, &parent->closed);
}

/* Rule 7: unregister closes all, and waits. */

static void put_in_closed(struct rfv_witness *w, struct rfv_object *object)
{
	rfv_put(object, RFV_CREATOR);
}

static void retry_later(struct rfv_work *work)
{
	rfv_work_schedule(work, 1);
}

static void unregister_ends_forgotten_objects_with_no_device(struct kunit *test)
{
	struct rfv_witness *w = witness(test);
	struct fixture *f = test->priv;
	struct rfv_work *work;

	w->on_closed = put_in_closed;
	work = rfv_work_create(&w->owner, retry_later);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, work);
	rfv_work_schedule(work, 1);
	rfv_test_client_unregister(test, f->client);
	KUNIT_EXPECT_EQ(test, w->reason, -ESHUTDOWN);
	KUNIT_EXPECT_NE(test, w->released_at, 0);
}

static void unregister_waits_for_release_to_return(struct kunit *test)
{
	struct rfv_client *client = rfv_client_register("paused");
	struct thread *thread = thread_create(test, unregister_client, client);
	struct rfv_witness *w = rfv_witness_create(test, client);
	struct pause *pause = pause_create(test);

	w->on_closed = put_in_closed;
	w->on_release = pause_in_release;
	w->context = pause;
	KUNIT_EXPECT_NOT_ERR_OR_NULL(test, rfv_group_create(&w->owner));
	thread_start(thread);
	RFV_ASSERT_COMPLETES(test, &pause->reached);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_group_create(&w->owner)), -ESHUTDOWN);
	settle(test);
	resume(pause);
	RFV_ASSERT_COMPLETES(test, &thread->returned);
	KUNIT_EXPECT_LT(test, pause->left_at, thread->returned_at);
}

/* Work objects. */

static void count_run(struct rfv_work *work)
{
	complete(((struct rfv_witness *)rfv_context(work))->context);
}

static void work_runs_at_the_sooner_time_and_close_cancels_it(struct kunit *test)
{
	struct completion *ran = rfv_test_alloc(test, sizeof(*ran));
	struct rfv_witness *w = witness(test);
	struct rfv_work *work = rfv_test_keep(test, rfv_work_create(&w->owner, count_run));
	unsigned long start = jiffies;

	init_completion(ran);
	w->context = ran;
	KUNIT_EXPECT_TRUE(test, rfv_work_schedule(work, 3600 * MSEC_PER_SEC));
	KUNIT_EXPECT_TRUE(test, rfv_work_schedule(work, 20));
	RFV_ASSERT_COMPLETES(test, ran);
	KUNIT_EXPECT_GE(test, jiffies - start, msecs_to_jiffies(20));

	rfv_work_schedule(work, 3600 * MSEC_PER_SEC);
	rfv_close(work, 0);
	KUNIT_EXPECT_FALSE(test, rfv_work_schedule(work, 0));
	rfv_test_put(test, work);
	RFV_ASSERT_COMPLETES(test, &w->released);
	KUNIT_EXPECT_FALSE(test, completion_done(ran));
}

static void repeat_and_close(struct rfv_work *work)
{
	struct rfv_witness *w = rfv_context(work);

	atomic_inc(w->context);
	rfv_work_schedule(work, 0);
	rfv_close(work, 0);
}

static void a_work_that_closes_itself_runs_no_more(struct kunit *test)
{
	struct rfv_witness *w = witness(test);
	atomic_t *runs = rfv_test_alloc(test, sizeof(*runs));
	struct rfv_work *work = rfv_test_keep(test, rfv_work_create(&w->owner, repeat_and_close));

	w->context = runs;
	rfv_work_schedule(work, 0);
	RFV_ASSERT_COMPLETES(test, &w->closed);
	KUNIT_EXPECT_EQ(test, atomic_read(runs), 1);
}

static struct kunit_case lifetime_cases[] = {
	KUNIT_CASE(only_the_last_put_closes),
	KUNIT_CASE(more_names_than_slots_are_still_counted),
	KUNIT_CASE(objects_may_be_put_in_any_order),
	KUNIT_CASE(a_pin_keeps_the_memory_but_not_the_object_running),
	KUNIT_CASE(a_get_in_closed_delays_release_and_does_not_reopen),
	KUNIT_CASE(the_last_put_under_a_callback_with_another_queued_is_safe),
	KUNIT_CASE(a_stuck_callback_stalls_no_other),
	KUNIT_CASE(callbacks_inherit_the_noio_scope),
	KUNIT_CASE(a_poller_keeps_its_own_noio_scope),
	KUNIT_CASE(close_and_put_work_in_a_hard_interrupt_with_no_memory),
	KUNIT_CASE(close_and_put_work_from_a_reclaim_worker_and_a_callback),
	KUNIT_CASE(the_first_reason_wins_and_reaches_the_children),
	KUNIT_CASE(a_closed_object_refuses_posts_and_children),
	KUNIT_CASE(the_fence_waits_for_the_gate_and_the_flush_for_the_fence),
	KUNIT_CASE_PARAM(closed_follows_every_completion, poll_gen_params),
	KUNIT_CASE(closed_waits_for_the_last_done_to_return_but_the_stop_does_not),
	KUNIT_CASE(a_parents_closed_waits_for_its_childs_to_return),
	KUNIT_CASE(a_refill_started_by_the_drain_fails_cleanly),
	KUNIT_CASE(a_parents_release_waits_for_its_childs_to_return),
	KUNIT_CASE(every_allocation_of_every_create_can_fail),
	KUNIT_CASE(a_provider_that_refuses_leaves_nothing),
	KUNIT_CASE(nothing_that_a_stop_waits_for_can_wait_for_io),
	KUNIT_CASE(a_create_fails_if_its_parent_closes_meanwhile),
	KUNIT_CASE(unregister_ends_forgotten_objects_with_no_device),
	KUNIT_CASE(unregister_waits_for_release_to_return),
	KUNIT_CASE(work_runs_at_the_sooner_time_and_close_cancels_it),
	KUNIT_CASE(a_work_that_closes_itself_runs_no_more),
	{}
};

static struct kunit_suite lifetime_suite = {
	.name = "rfv_lifetime",
	.init = fixture_init,
	.test_cases = lifetime_cases,
};

kunit_test_suite(lifetime_suite);

MODULE_DESCRIPTION("Refverbs: tests of the lifetime contract");
MODULE_LICENSE("GPL");
