// SPDX-License-Identifier: GPL-2.0-only
/*
 * A redirect is cut short, at each of its steps and in each way. The fixture
 * checks that every call ends exactly once, and before its agent's closed.
 */
#include "../../drivers/core/mad/internal.h"
#include "fixture.h"

enum ending { CANCEL, CLOSE, REMOVE, UNREGISTER, NR_ENDINGS };

/* The agent stays held until its closed callback, so it is unregister that closes it. */
static void abandon_and_unregister(struct fixture *f)
{
	f->put_when_closed = true;
	rfv_get(f->agent, "until closed");
	rfv_unregister_client(f);
}

static void end(struct call *call, enum ending how)
{
	struct fixture *f = call->f;

	if (how == CANCEL)
		rfv_mad_cancel(f->agent, &call->transaction);
	else if (how == CLOSE)
		rfv_close(f->agent, 0);
	else if (how == REMOVE)
		rfv_mock_remove(f->mock);
	else
		abandon_and_unregister(f);
}

/*
 * The longest way: ORIGIN redirects by GID to TARGET, the SA by GID to OTHER, and
 * TARGET by LID to its QP 2. Each packet has one answer.
 */
static void play(struct fixture *f, const struct packet *packet)
{
	unsigned int host = rfv_host_of(f, packet);

	if (host == ORIGIN)
		rfv_redirect(f, packet, rfv_via_gid(f, TARGET, 1));
	else if (host == SA && ((const u8 *)&packet->mad)[79] != OTHER)
		rfv_redirect(f, packet, rfv_via_gid(f, OTHER, 1));
	else if (host == SA || host == OTHER)
		rfv_answer_path(f, packet);
	else if (packet->to.qpn == 1)
		rfv_redirect(f, packet, rfv_via_lid(f, TARGET, 2));
	else
		rfv_answer(f, packet, 0);
}

static unsigned int packets_to_the_end(struct fixture *f)
{
	return f->link->roce ? 3 : 6;
}

/* With @answered, the end races with the worker that sends the next packet. */
static void cut_short(struct fixture *f, enum ending how, unsigned int step, bool answered)
{
	struct call *call = rfv_ask(f, ORIGIN);
	bool complete = answered && step == packets_to_the_end(f);
	const struct packet *packet;

	for (unsigned int i = 1; i < step; i++)
		play(f, rfv_take(f));
	packet = rfv_take(f);
	if (answered)
		play(f, packet);
	end(call, how);
	KUNIT_EXPECT_EQ_MSG(f->test, rfv_result(call), complete ? 0 : -ECANCELED,
			    "ending %d at step %u", how, step);

	/* The answer that it was waiting for now changes nothing. */
	play(f, packet);
	rfv_unregister_client(f);
	KUNIT_EXPECT_LE(f->test, f->sent, step + answered);
	rfv_fixture_restart(f);
}

static void each_ending_at_each_step_completes_once(struct kunit *test)
{
	struct fixture *f = test->priv;

	for (enum ending how = CANCEL; how < NR_ENDINGS; how++) {
		for (unsigned int step = 1; step <= packets_to_the_end(f); step++) {
			cut_short(f, how, step, false);
			cut_short(f, how, step, true);
		}
	}
}

struct releaser {
	struct work_struct work;
	struct fixture *f;
	struct rfv_mad_agent *agent;
};

static void release_once_closed(struct work_struct *work)
{
	struct releaser *releaser = container_of(work, struct releaser, work);

	/* Nothing announces a close before the stop, and that waits for the provider. */
	while (rfv_is_open(releaser->agent))
		schedule_timeout_uninterruptible(1);
	rfv_put(releaser->agent, "releaser");
	rfv_release_hold(releaser->f);
}

static void each_ending_while_the_provider_resolves_completes_once(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct releaser releaser = { .f = f };

	INIT_WORK_ONSTACK(&releaser.work, release_once_closed);
	for (enum ending how = CANCEL; how < NR_ENDINGS; how++) {
		struct call *call = rfv_ask(f, ORIGIN);

		f->hold = true;
		play(f, rfv_take(f));
		rfv_await_count(f, &f->routes, 1);

		releaser.agent = f->agent;
		rfv_get(f->agent, "releaser");
		queue_work(system_long_wq, &releaser.work);
		end(call, how);
		KUNIT_EXPECT_EQ(test, rfv_result(call), -ECANCELED);

		rfv_unregister_client(f);
		flush_work(&releaser.work);
		KUNIT_EXPECT_EQ(test, f->sent, 1);
		rfv_fixture_restart(f);
	}
	destroy_work_on_stack(&releaser.work);
}

struct receiver {
	struct work_struct work;
	struct fixture *f;
	struct ib_mad mad;
	bool ready;
	bool go;
};

static void receive_on_cue(struct work_struct *work)
{
	struct receiver *receiver = container_of(work, struct receiver, work);

	rfv_test_preempt_disable();
	WRITE_ONCE(receiver->ready, true);
	while (!READ_ONCE(receiver->go))
		cpu_relax();
	rfv_reply(receiver->f, &receiver->f->log[0], &receiver->mad);
	rfv_test_preempt_enable();
}

/* The agent's lock holds another CPU's receive in the entered agent, while the agent closes. */
static void close_during_receive(struct fixture *f, struct receiver *receiver)
{
	INIT_WORK(&receiver->work, receive_on_cue);
	migrate_disable();
	queue_work_on(cpumask_any_but(cpu_online_mask, smp_processor_id()), system_highpri_wq,
		      &receiver->work);
	while (!READ_ONCE(receiver->ready))
		cond_resched();

	spin_lock_irq(&f->agent->lock);
	WRITE_ONCE(receiver->go, true);
	while (refcount_read(&f->agent->object.active) < 2)
		cpu_relax();
	rfv_close(f->agent, 0);
	spin_unlock_irq(&f->agent->lock);
	migrate_enable();
	flush_work(&receiver->work);
}

static void response_that_would_wait_again_arms_no_timer_after_close(struct kunit *test)
{
	struct fixture *f = test->priv;
	const struct rfv_redirect_target targets[] = {
		rfv_via_lid(f, TARGET, 1),
		rfv_via_gid(f, TARGET, 1),
	};

	if (num_online_cpus() < 2)
		kunit_skip(test, "needs two CPUs");

	/* Both kinds of redirect, and then "busy". */
	for (unsigned int i = 0; i <= ARRAY_SIZE(targets); i++) {
		struct receiver *receiver = kunit_kzalloc(test, sizeof(*receiver), GFP_KERNEL);
		struct call *call = rfv_new_call(f, ORIGIN);
		bool busy = i == ARRAY_SIZE(targets);

		KUNIT_ASSERT_NOT_NULL(test, receiver);
		call->transaction.retries = 1;
		rfv_start(f->agent, call);
		receiver->f = f;
		receiver->mad = busy ? rfv_response_to(rfv_take(f), IB_MGMT_MAD_STATUS_BUSY) :
				       rfv_redirect_response(rfv_take(f), 64, &targets[i]);
		close_during_receive(f, receiver);

		KUNIT_EXPECT_EQ(test, rfv_result(call), -ECANCELED);
		rfv_await_count(f, &f->closed, 1);
		KUNIT_EXPECT_EQ(test, rfv_counter(f, busy ? "busy" : "redirects_received"), 1);
		KUNIT_EXPECT_FALSE(test, timer_pending(&f->agent->deadlines.timer.timer));
		KUNIT_EXPECT_FALSE(test, work_pending(&f->agent->deadlines.timer.work));
		KUNIT_EXPECT_EQ(test, f->sent + f->routes, 1);
		rfv_fixture_restart(f);
	}
}

static void last_put_cancels_many_calls_without_allocating(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call;

	for (unsigned int i = 0; i < 300; i++)
		rfv_ask(f, ORIGIN);

	rfv_fail_allocation(1);
	rfv_put(f->agent, RFV_CREATOR);
	f->agents[0] = NULL;
	rfv_await_count(f, &f->closed, 1);
	KUNIT_EXPECT_FALSE(test, rfv_fail_allocation(0));
	list_for_each_entry(call, &f->calls, node)
		KUNIT_EXPECT_EQ(test, rfv_result(call), -ECANCELED);
}

static void each_failed_allocation_ends_a_redirect_or_costs_its_caching(struct kunit *test)
{
	struct fixture *f = test->priv;
	unsigned int failures = 0, nth = 0;
	bool injected;
	int status;

	do {
		rfv_fixture_restart(f);
		f->script = play;
		rfv_fail_allocation(++nth);
		status = rfv_result(rfv_ask(f, ORIGIN));
		injected = rfv_fail_allocation(0);
		KUNIT_EXPECT_TRUE(test, !status || (injected && status == -ENOMEM));
		failures += !!status;
		KUNIT_EXPECT_EQ(test, rfv_result(rfv_ask(f, ORIGIN)), 0);
	} while (injected);

	/* One for each lookup. */
	KUNIT_EXPECT_EQ(test, failures, 2);
}

static void each_failed_allocation_of_a_server_leaves_nothing(struct kunit *test)
{
	struct rfv_mad_agent_attr attr = {
		.mgmt_class = IB_MGMT_CLASS_PERF_MGMT,
		.class_version = 1,
		.receive = rfv_note_request,
	};
	struct fixture *f = test->priv;
	struct rfv_endpoint from = rfv_endpoint_of(f, ORIGIN, 1);
	struct ib_mad mad = rfv_get_of(attr.mgmt_class);
	struct rfv_mad_agent *server;
	unsigned int nth = 0;

	/* Neither the refusal nor, below, the request can be queued. */
	rfv_fail_allocation(1);
	rfv_inject(f, 1, &from, &mad);
	for (;;) {
		rfv_fail_allocation(++nth);
		server = rfv_try_agent(f, &attr);
		if (!rfv_fail_allocation(0))
			break;
		KUNIT_EXPECT_EQ(test, PTR_ERR(server), -ENOMEM);
	}
	KUNIT_EXPECT_GT(test, nth, 2);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, server);

	rfv_fail_allocation(1);
	rfv_inject(f, 1, &from, &mad);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_no_memory"), 2);
	rfv_inject(f, 1, &from, &mad);
	rfv_await_count(f, &f->received, 1);
	KUNIT_EXPECT_EQ(test, f->sent, 0);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(each_ending_at_each_step_completes_once, rfv_any_link),
	KUNIT_CASE_PARAM(each_ending_while_the_provider_resolves_completes_once, rfv_roce_link),
	KUNIT_CASE_PARAM(response_that_would_wait_again_arms_no_timer_after_close, rfv_any_link),
	KUNIT_CASE(last_put_cancels_many_calls_without_allocating),
	KUNIT_CASE_PARAM(each_failed_allocation_ends_a_redirect_or_costs_its_caching,
			 rfv_any_link),
	KUNIT_CASE(each_failed_allocation_of_a_server_leaves_nothing),
	{}
};

static struct kunit_suite suite = {
	.name = "rfv_mad_teardown",
	.init = rfv_fixture_init,
	.exit = rfv_fixture_exit,
	.test_cases = cases,
};

kunit_test_suite(suite);
