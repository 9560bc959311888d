/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the core's suites share: a client on a mock, pauses, threads and requests.
 */
#ifndef _RFV_CORE_FIXTURE_H
#define _RFV_CORE_FIXTURE_H

#include "mock.h"

struct fixture {
	struct rfv_mock *mock;
	struct rfv_device *device;
	struct rfv_client *client;
	struct rfv_owner owner;
};

static inline int fixture_init(struct kunit *test)
{
	struct fixture *f = rfv_test_alloc(test, sizeof(*f));

	f->mock = rfv_mock_create(test, &(struct rfv_mock_config){ .address = "192.0.2.1" });
	f->device = f->mock->device;
	f->client = rfv_test_client(test);
	f->owner.client = f->client;
	test->priv = f;
	return 0;
}

static inline struct rfv_witness *witness_under(struct kunit *test, struct rfv_object *parent)
{
	struct fixture *f = test->priv;
	struct rfv_witness *witness = rfv_witness_create(test, f->client);

	witness->owner.parent = parent;
	return witness;
}

static inline struct rfv_witness *witness(struct kunit *test)
{
	return witness_under(test, NULL);
}

/* Take a fresh object through its whole life: what was ready to run has had its chance. */
static inline void settle(struct kunit *test)
{
	struct rfv_witness *w = witness(test);

	rfv_put(rfv_group_create(&w->owner), RFV_CREATOR);
	RFV_ASSERT_COMPLETES(test, &w->released);
}

/* Holds whoever reaches it until the test resumes it, or ends. */
struct pause {
	struct completion reached;
	struct completion resumed;
	int left_at;
};

static inline void resume(void *pause)
{
	complete_all(&((struct pause *)pause)->resumed);
}

static inline struct pause *pause_create(struct kunit *test)
{
	struct pause *pause = rfv_test_alloc(test, sizeof(*pause));

	init_completion(&pause->reached);
	init_completion(&pause->resumed);
	KUNIT_ASSERT_EQ(test, kunit_add_action(test, resume, pause), 0);
	return pause;
}

static inline void pause_at(struct pause *pause)
{
	complete_all(&pause->reached);
	wait_for_completion_timeout(&pause->resumed, 2 * RFV_PATIENCE);
	WRITE_ONCE(pause->left_at, rfv_test_tick());
}

/* A call that is made beside the test. Start it before the pauses that can hold it. */
struct thread {
	struct work_struct work;
	void (*run)(void *data);
	void *data;
	int returned_at;
	struct completion returned;
};

static inline void thread_main(struct work_struct *work)
{
	struct thread *thread = container_of(work, struct thread, work);

	thread->run(thread->data);
	WRITE_ONCE(thread->returned_at, rfv_test_tick());
	complete_all(&thread->returned);
}

static inline void thread_join(void *thread)
{
	flush_work(&((struct thread *)thread)->work);
}

static inline struct thread *thread_create(struct kunit *test, void (*run)(void *data), void *data)
{
	struct thread *thread = rfv_test_alloc(test, sizeof(*thread));

	INIT_WORK(&thread->work, thread_main);
	init_completion(&thread->returned);
	thread->run = run;
	thread->data = data;
	KUNIT_ASSERT_EQ(test, kunit_add_action(test, thread_join, thread), 0);
	return thread;
}

static inline void thread_start(struct thread *thread)
{
	queue_work(system_unbound_wq, &thread->work);
}

/* A request that remembers how it ended. */
struct probe {
	struct rfv_cqe cqe;
	struct rfv_wc wc;
	int count;
	int at;
	bool in_softirq;
	struct task_struct *task;
	void (*on_done)(struct probe *probe);
	void *context;
	struct completion done;
};

static inline void probe_done(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct probe *probe = container_of(cqe, struct probe, cqe);

	probe->wc = *wc;
	probe->in_softirq = in_serving_softirq();
	probe->task = current;
	if (probe->on_done)
		probe->on_done(probe);
	WRITE_ONCE(probe->count, probe->count + 1);
	probe->at = rfv_test_tick();
	complete_all(&probe->done);
}

static inline struct probe *probes_create(struct kunit *test, unsigned int count)
{
	struct probe *probes = rfv_test_alloc(test, count * sizeof(*probes));

	while (count--) {
		probes[count].cqe.done = probe_done;
		init_completion(&probes[count].done);
	}
	return probes;
}

/* Each of @probes has completed once with @status, after the one before it. */
static inline void expect_completed(struct kunit *test, struct probe *probes, unsigned int count,
				    int status)
{
	unsigned int i;

	for (i = 0; i < count; i++) {
		RFV_ASSERT_COMPLETES(test, &probes[i].done);
		KUNIT_EXPECT_EQ(test, probes[i].count, 1);
		KUNIT_EXPECT_EQ(test, probes[i].wc.status, status);
		if (i)
			KUNIT_EXPECT_GT(test, probes[i].at, probes[i - 1].at);
	}
}

static inline int send_probe(struct rfv_qp *qp, struct probe *probe, u32 flags)
{
	struct rfv_send_wr wr = { .cqe = &probe->cqe, .opcode = RFV_OP_SEND, .flags = flags };

	return rfv_post_send(qp, &wr, NULL);
}

static inline int recv_probe(struct rfv_qp *qp, struct probe *probe)
{
	return rfv_post_recv(qp, &(struct rfv_recv_wr){ .cqe = &probe->cqe }, NULL);
}

/* A connected QP that the test keeps. Its queues hold 7 unless @attr says otherwise. */
static inline struct rfv_qp *qp_create(struct kunit *test, const struct rfv_owner *owner,
				       struct rfv_qp_attr attr)
{
	struct fixture *f = test->priv;
	struct rfv_qp *qp;

	attr.send_depth = attr.send_depth ?: 7;
	attr.recv_depth = attr.recv_depth ?: 7;
	qp = rfv_test_keep(test, rfv_qp_create_reliable(owner, f->device, &attr));
	KUNIT_ASSERT_EQ(test, rfv_qp_connect(qp, &(struct rfv_qp_peer){}), 0);
	return qp;
}

static inline struct rfv_cq *cq_create(struct kunit *test, enum rfv_poll poll)
{
	struct fixture *f = test->priv;

	return rfv_test_keep(test, rfv_cq_create(&f->owner, f->device,
						 &(struct rfv_cq_attr){ .poll = poll }));
}

static inline struct rfv_qp *qp_on(struct kunit *test, const struct rfv_owner *owner,
				   struct rfv_cq *cq)
{
	return qp_create(test, owner, (struct rfv_qp_attr){ .send_cq = cq, .recv_cq = cq });
}

static inline struct rfv_group *group_create(struct kunit *test, struct rfv_witness *w)
{
	return rfv_test_keep(test, rfv_group_create(&w->owner));
}

static inline void unregister_client(void *client)
{
	rfv_client_unregister(client);
}

static inline struct rfv_pd *pd_create(struct kunit *test)
{
	struct fixture *f = test->priv;

	return rfv_test_keep(test, rfv_pd_create(&f->owner, f->device));
}

#endif /* _RFV_CORE_FIXTURE_H */
