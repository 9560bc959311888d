// SPDX-License-Identifier: GPL-2.0-only
/*
 * One conversation after another, each with one thing going wrong: every
 * allocation in turn, and every message of the handshake in every way.
 */
#include <linux/iopoll.h>
#include <linux/module.h>
#include <refverbs/diag.h>

#include "../drivers/cm/inspect.h"
#include "fixtures/mock.h"
#include "fixtures/session.h"

#define QUICK_RETRY_MS	100
#define PATIENCE_US	(60 * USEC_PER_SEC)

static unsigned int usual_retry_ms;

static bool await_closed(struct session *session, unsigned int end)
{
	return wait_event_timeout(session->wait, atomic_read_acquire(&session->closed[end]),
				  SESSION_PATIENCE);
}

static void every_allocation_of_a_conversation_can_fail(struct kunit *test)
{
	unsigned int nth = 0, survived = 0;
	bool failed;

	do {
		struct session session;
		bool explained;
		int err;

		/* All is new each time, so that what is made on first use is swept too. */
		session_init(&session, test, rfv_pair_create(256), rfv_test_client(test),
			     SESSION_ACCEPT);
		KUNIT_ASSERT_NOT_ERR_OR_NULL(test, session.pair);
		rfv_fail_allocation(++nth);
		err = rfv_session_start(&session);
		if (!err) {
			KUNIT_EXPECT_TRUE(test, await_closed(&session, 0));
			err = session.reason[0];
		}
		rfv_session_end(&session);
		failed = rfv_fail_allocation(0);
		rfv_test_client_unregister(test, session.client);
		rfv_pair_destroy(session.pair);

		/* The callee's lack of memory reaches the caller as a rejection. */
		explained = failed && (err == -ENOMEM || err == -ECONNREFUSED);
		KUNIT_EXPECT_TRUE_MSG(test, err ? explained : session.verified,
				      "allocation %u: %d", nth, err);
		survived += failed && !err;
	} while (failed);

	kunit_info(test, "%u allocations failed; the conversation survived %u\n", nth - 1,
		   survived);
	KUNIT_EXPECT_GT(test, survived, 0);
	KUNIT_EXPECT_GT(test, nth - 1, survived);
}

static const struct message {
	const char *name;
	unsigned int sender;
	enum session_answer answer;
} messages[] = {
	{ "REQ", 0 },
	{ "MRA", 1, SESSION_KEEP },
	{ "REJ", 1, SESSION_REJECT },
	{ "REP", 1 },
	{ "RTU", 0 },
	{ "DREQ", 0 },
	{ "DREP", 1 },
};

KUNIT_ARRAY_PARAM_DESC(message, messages, name);

static const struct rfv_fault mishaps[] = {
	{ RFV_FAULT_DROP, .nth = 1 },
	{ RFV_FAULT_CORRUPT, .nth = 1 },
	{ RFV_FAULT_DUPLICATE, .nth = 1 },
	/* These two arrive when the fault is cleared, after the connection has ended. */
	{ RFV_FAULT_DUPLICATE, .nth = 1, .delay_ms = RFV_FAULT_MAX_DELAY_MS },
	{ RFV_FAULT_DELAY, .nth = 1, .delay_ms = RFV_FAULT_MAX_DELAY_MS },
};

/* Whether a CM has nothing left to do but forget. */
static bool is_quiet(struct rfv_device *device)
{
	struct rfv_cm_view views[4];
	unsigned int count = rfv_cm_inspect(device, views, ARRAY_SIZE(views));

	if (count > ARRAY_SIZE(views))
		return false;
	while (count--)
		if (views[count].state != RFV_CM_TIMEWAIT && views[count].state != RFV_CM_REJ_SENT)
			return false;
	return true;
}

/* Nothing announces these conditions, so they are polled. */
#define EXPECT_SOON(test, condition) ({						\
	bool __met;								\
										\
	read_poll_timeout(!!, __met, __met, 1000, PATIENCE_US, false, condition);	\
	KUNIT_EXPECT_TRUE(test, __met);						\
})

static long cm_received(void)
{
	return rfv_counter_read(NULL, "cm", "received");
}

static void converse_despite(struct session *session, const struct message *message,
			     struct rfv_fault fault)
{
	struct kunit *test = session->test;
	struct rfv_device *caller = rfv_kunit_pair_device(test, session->pair, 0);
	struct rfv_device *callee = rfv_kunit_pair_device(test, session->pair, 1);
	struct rfv_device *sender = message->sender ? callee : caller;
	long received;

	fault.packet = message->name;
	KUNIT_ASSERT_EQ(test, rfv_fault_add(sender, &fault), 0);
	KUNIT_EXPECT_EQ(test, rfv_session_start(session), 0);
	EXPECT_SOON(test, rfv_fault_hits(sender));
	if (message->answer == SESSION_KEEP) {
		wait_event_timeout(session->wait, atomic_read(&session->requests),
				   SESSION_PATIENCE);
		rfv_session_accept_kept(session);
	}

	KUNIT_EXPECT_TRUE(test, await_closed(session, 0));
	if (message->answer != SESSION_REJECT)
		KUNIT_EXPECT_TRUE(test, await_closed(session, 1));
	EXPECT_SOON(test, is_quiet(caller));

	received = cm_received();
	rfv_fault_clear(sender);
	if (fault.delay_ms)
		EXPECT_SOON(test, cm_received() > received);
	EXPECT_SOON(test, is_quiet(callee));
	rfv_session_end(session);
}

static void a_lost_or_repeated_message_changes_nothing(struct kunit *test)
{
	const struct message *message = test->param_value;
	struct rfv_client *client = rfv_test_client(test);
	bool accepted = message->answer != SESSION_REJECT;
	int i;

	for (i = 0; i < ARRAY_SIZE(mishaps); i++) {
		struct session session;

		session_init(&session, test, rfv_kunit_pair(test, 256), client, message->answer);
		converse_despite(&session, message, mishaps[i]);
		KUNIT_EXPECT_EQ_MSG(test, atomic_read(&session.requests), 1, "mishap %d", i);
		KUNIT_EXPECT_EQ_MSG(test, session.verified, accepted, "mishap %d", i);
		KUNIT_EXPECT_EQ(test, atomic_read(&session.established[0]), accepted);
		KUNIT_EXPECT_EQ(test, atomic_read(&session.established[1]), accepted);
		KUNIT_EXPECT_EQ(test, session.reason[0], accepted ? 0 : -ECONNREFUSED);
		KUNIT_EXPECT_EQ(test, session.reason[1], accepted ? -ECONNRESET : 0);
	}
}

static int sweep_suite_init(struct kunit_suite *suite)
{
	usual_retry_ms = xchg(&rfv_cm_inspect_limits()->retry_ms, QUICK_RETRY_MS);
	return 0;
}

static void sweep_suite_exit(struct kunit_suite *suite)
{
	WRITE_ONCE(rfv_cm_inspect_limits()->retry_ms, usual_retry_ms);
}

static struct kunit_case sweep_cases[] = {
	KUNIT_CASE_SLOW(every_allocation_of_a_conversation_can_fail),
	KUNIT_CASE_PARAM(a_lost_or_repeated_message_changes_nothing, message_gen_params),
	{}
};

static struct kunit_suite sweep_suite = {
	.name = "rfv_sweep",
	.suite_init = sweep_suite_init,
	.suite_exit = sweep_suite_exit,
	.test_cases = sweep_cases,
};

kunit_test_suite(sweep_suite);

MODULE_DESCRIPTION("Refverbs: sweeps of failed allocations and damaged handshakes");
MODULE_LICENSE("GPL");
