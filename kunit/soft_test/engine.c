// SPDX-License-Identifier: GPL-2.0-only
/*
 * The send engine: its table, its chunks, and the ways into it.
 */
#include <refverbs/compat/kunit.h>

#include "../../drivers/soft/rc/engine.h"
#include "fixture.h"

#define CHUNK RFV_SMALL_CHUNK

/*
 * The states in which each event is right, bit by bit from the lowest; '-' is either.
 * No row relies on the order of the rows, and a state that none covers is idle.
 *
 * free, staged, sending, link ready; ack, reply; work, window, turn; retry, paused
 */
static const struct {
	const char *state;
	enum rfv_event event;
} expectations[] = {
	{ "--0- -- --- 1-", RFV_EVENT_REWIND },
	{ "-101 -- --- 00", RFV_EVENT_SEND },
	/* Nothing is staged; or the link is full; or another CPU is sending. */
	{ "100- 10 --- 00", RFV_EVENT_ACK },
	{ "1100 10 --- 00", RFV_EVENT_ACK },
	{ "1-1- 10 --- -0", RFV_EVENT_ACK },
	{ "100- 00 11- 00", RFV_EVENT_REQUEST },
	{ "1100 00 11- 00", RFV_EVENT_REQUEST },
	{ "1-1- 00 11- 00", RFV_EVENT_REQUEST },
	{ "100- -1 111 00", RFV_EVENT_REQUEST },
	{ "1100 -1 111 00", RFV_EVENT_REQUEST },
	{ "1-1- -1 111 00", RFV_EVENT_REQUEST },
	{ "100- -1 0-- 00", RFV_EVENT_REPLY },
	{ "1100 -1 0-- 00", RFV_EVENT_REPLY },
	{ "1-1- -1 0-- 00", RFV_EVENT_REPLY },
	{ "100- -1 10- 00", RFV_EVENT_REPLY },
	{ "1100 -1 10- 00", RFV_EVENT_REPLY },
	{ "1-1- -1 10- 00", RFV_EVENT_REPLY },
	{ "100- -1 110 00", RFV_EVENT_REPLY },
	{ "1100 -1 110 00", RFV_EVENT_REPLY },
	{ "1-1- -1 110 00", RFV_EVENT_REPLY },
	{ "1-1- -1 --- 10", RFV_EVENT_REPLY },
};

static bool covers(const char *pattern, u32 state)
{
	for (; *pattern; pattern++) {
		if (*pattern == ' ')
			continue;
		if (*pattern != '-' && *pattern - '0' != (state & 1))
			return false;
		state >>= 1;
	}
	return !state;
}

static void every_state_has_the_expected_event(struct kunit *test)
{
	for (u32 state = 0; state < RFV_ENGINE_STATES; state++) {
		enum rfv_event expected = RFV_EVENT_IDLE;

		for (unsigned int i = 0; i < ARRAY_SIZE(expectations); i++) {
			if (!covers(expectations[i].state, state))
				continue;
			KUNIT_ASSERT_EQ_MSG(test, expected, RFV_EVENT_IDLE, "row %u overlaps", i);
			expected = expectations[i].event;
		}
		KUNIT_ASSERT_EQ_MSG(test, rfv_engine_table[state], expected, "state %#x", state);
	}
}

/* Whatever part of a chunk the link takes, and however often it is woken in vain. */
static void no_packet_of_a_held_chunk_is_sent_twice(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	u32 psn = 0;

	a->credit = 0;
	post_recv(b, 0, 55 * 256);
	post_send(a, 0, 55 * 256);
	for (int credit = 0; credit <= 10; credit++) {
		unblock(a, credit);
		await_packets(a, credit);
		KUNIT_ASSERT_EQ(test, waiting(a), credit);
		for (int i = 0; i < credit; i++, psn++)
			deliver(a, expect_packet(a, !psn ? OP(SEND_FIRST) : psn < 54 ?
						    OP(SEND_MIDDLE) : OP(SEND_LAST), psn));
	}
	unblock(a, -1);
	KUNIT_EXPECT_EQ(test, waiting(a), 0);
	exchange(a);
	expect_wc(a, &a->sends, 0);
	expect_copy(b, 0, a, 0, 55 * 256);
	check_memory(a);
}

/* Both chunks hold a retry when the late ack comes. The buffer is the ULP's again. */
static void a_staged_retry_dies_with_the_ack(struct kunit *test)
{
	struct host *a = FIXTURE(test, .mtu = 1024, .go_back = true), *b = a->peer;
	struct sk_buff *first, *nak;

	post_recv(b, 0, 3 * CHUNK * 1024);
	post_send(a, 0, 3 * CHUNK * 1024);
	first = take(a);
	deliver(a, skb_clone(skb_peek(&a->outbox), GFP_KERNEL));
	await_packets(b, 1);
	nak = expect_ack(b, RFV_NAK_SEQUENCE, 0);
	deliver(a, first);
	carry(a);

	a->credit = 0;
	deliver(b, nak);
	KUNIT_ASSERT_EQ(test, soft_qp(a)->engine.staged, 2);
	carry(b);
	expect_wc(a, &a->sends, 0);

	unblock(a, -1);
	KUNIT_EXPECT_EQ(test, waiting(a), 0);
	post_send(a, 0, 1);
	kfree_skb(expect_packet(a, OP(SEND_ONLY), 3 * CHUNK));
	KUNIT_EXPECT_EQ(test, waiting(a), 0);
}

/* The ack covers only a part of what is staged, and not the requester's place. */
static void an_overtaken_chunk_is_staged_afresh(struct kunit *test)
{
	struct host *a = FIXTURE(test, .go_back = true), *b = a->peer;
	struct sk_buff *first, *nak;

	for (int i = 0; i < 3; i++) {
		post_recv(b, i, 1);
		post_send(a, i, 1);
	}
	first = take(a);
	pass(a, 1);
	lose(a, 1);
	await_packets(b, 1);
	nak = take(b);
	deliver(a, first);

	a->credit = 0;
	deliver(b, nak);
	deliver(b, expect_ack(b, RFV_ACK, 0));
	unblock(a, -1);
	deliver(a, expect_packet(a, OP(SEND_ONLY), 1));
	deliver(a, expect_packet(a, OP(SEND_ONLY), 2));
	KUNIT_EXPECT_EQ(test, waiting(a), 0);
	expect_copy(b, 0, a, 0, 3);
	check_memory(a);
}

/* The retry is due but not yet staged, since acks fill both chunks, when the ack ends it. */
static void no_send_starts_after_an_ack_has_ended_the_work(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct sk_buff *ack;

	post_recv(b, 0, 8);
	post_send(a, 0, 8);
	pass(a, 1);
	ack = take(b);

	a->credit = 0;
	for (int i = 0; i < 2; i++) {
		post_recv(a, 0, 0);
		post_send(b, 0, 0);
		pass(b, 1);
	}
	expire(a);
	deliver(b, ack);
	expect_wc(a, &a->sends, 0);

	unblock(a, -1);
	kfree_skb(expect_ack(a, RFV_ACK, 0));
	kfree_skb(expect_ack(a, RFV_ACK, 1));
	KUNIT_EXPECT_EQ(test, waiting(a), 0);
	KUNIT_EXPECT_EQ(test, counter(a, "resent"), 0);
}

static void an_ack_arrives_between_two_held_chunks(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;

	post_recv(a, SZ_64K, 4);
	post_recv(b, 0, CHUNK * 256);
	post_recv(b, SZ_32K, 3 * CHUNK * 256);
	a->credit = 0;
	post_send(a, 0, CHUNK * 256);
	post_send(a, SZ_32K, 3 * CHUNK * 256);
	KUNIT_ASSERT_EQ(test, soft_qp(a)->engine.staged, 2);

	/* The first chunk goes; its ack, and a request, find both chunks full again. */
	unblock(a, CHUNK);
	await_packets(a, CHUNK);
	pass(a, CHUNK);
	post_send(b, SZ_64K, 4);
	pass(b, 2);
	expect_wc(a, &a->sends, 0);
	KUNIT_EXPECT_EQ(test, soft_qp(a)->engine.staged, 2);

	/* What was staged stays, and the ack that is owed precedes what was not. */
	unblock(a, -1);
	for (int i = 0; i < 2 * CHUNK; i++)
		deliver(a, expect_packet(a, i ? OP(SEND_MIDDLE) : OP(SEND_FIRST), CHUNK + i));
	deliver(a, expect_ack(a, RFV_ACK, 0));
	KUNIT_EXPECT_EQ(test, waiting(a), CHUNK);
	exchange(a);
	expect_wc(a, &a->sends, 0);
	expect_wc(b, &b->sends, 0);
	KUNIT_EXPECT_EQ(test, counter(a, "resent"), 0);
	expect_copy(b, 0, a, 0, CHUNK * 256);
	expect_copy(b, SZ_32K, a, SZ_32K, 3 * CHUNK * 256);
	expect_copy(a, SZ_64K, b, SZ_64K, 4);
	check_memory(a);
}

static void wake_at_once(struct host *host)
{
	unblock(host, -1);
}

static void a_wake_up_during_the_refusal_is_not_lost(struct kunit *test)
{
	struct host *a = FIXTURE(test);

	a->credit = 0;
	a->on_transmit = wake_at_once;
	post_send(a, 0, 1);
	await_packets(a, 1);
	KUNIT_EXPECT_EQ(test, counter(a, "link_busy"), 1);
}

static void a_post_with_interrupts_off_is_sent_later(struct kunit *test)
{
	struct rfv_send_wr wr = { .opcode = RFV_OP_SEND, .flags = RFV_WR_UNSIGNALED };
	struct host *a = FIXTURE(test);
	unsigned long flags;
	int error;

	rfv_test_irq_save(flags);
	error = rfv_post_send(a->qp, &wr, NULL);
	rfv_test_irq_restore(flags);
	KUNIT_ASSERT_EQ(test, error, 0);
	await_packets(a, 1);
	kfree_skb(expect_packet(a, OP(SEND_ONLY), 0));
}

static void acks_are_coalesced(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;

	for (int i = 0; i < 20; i++) {
		post_recv(b, 0, 0);
		post_send(a, 0, 0);
	}
	KUNIT_ASSERT_EQ(test, waiting(a), 20);

	/* They arrive in one round of softirqs. */
	local_bh_disable();
	for (int i = 0; i < 20; i++)
		deliver(a, skb_dequeue(&a->outbox));
	local_bh_enable();
	await_packets(b, 1);
	deliver(b, expect_ack(b, RFV_ACK, 19));
	KUNIT_EXPECT_EQ(test, waiting(b), 0);
	KUNIT_EXPECT_EQ(test, unchecked(a, &a->sends), 20);
}

static void after_a_gap_each_chunk_gets_its_own_ack(struct kunit *test)
{
	struct host *a = FIXTURE(test, .go_back = true), *b = a->peer;

	post_recv(b, 0, 2 * CHUNK * 256);
	post_send(a, 0, 2 * CHUNK * 256);
	lose(a, 1);
	pass(a, 2 * CHUNK - 1);
	pass(b, 1);
	KUNIT_ASSERT_EQ(test, waiting(a), 2 * CHUNK);
	local_bh_disable();
	carry(a);
	local_bh_enable();
	/* The first is for the packet that was missing. */
	kfree_skb(expect_ack(b, RFV_ACK, 0));
	kfree_skb(expect_ack(b, RFV_ACK, CHUNK - 1));
	kfree_skb(expect_ack(b, RFV_ACK, 2 * CHUNK - 1));
}

static bool owes_an_ack(struct host *host)
{
	bool owed;

	spin_lock_bh(&soft_qp(host)->lock);
	owed = soft_qp(host)->responder.ack_owed;
	spin_unlock_bh(&soft_qp(host)->lock);
	return owed;
}

/* Three messages from @a, and a packet that is to follow them, with or without a tick between. */
struct burst {
	struct host *a;
	struct sk_buff *next;
	bool tick;
	bool waited;
	bool acked;
};

/* On a worker that never pauses. */
static long deliver_burst(void *data)
{
	struct burst *burst = data;
	struct host *a = burst->a, *b = a->peer;
	unsigned long deadline = jiffies + 5 * HZ;

	rfv_test_preempt_disable();
	for (int i = 0; i < 3; i++)
		deliver(a, skb_dequeue(&a->outbox));
	burst->waited = owes_an_ack(b);
	while (burst->tick && owes_an_ack(b) && time_before(jiffies, deadline))
		cpu_relax();
	deliver(a, burst->next);
	burst->acked = !owes_an_ack(b);
	rfv_test_preempt_enable();
	return 0;
}

static void post_empty_writes(struct host *host, unsigned int count)
{
	while (count--)
		post(host, (struct rfv_send_wr){ .opcode = RFV_OP_WRITE });
}

static struct sk_buff *a_fourth_message(struct host *a)
{
	post_empty_writes(a, 4);
	return skb_dequeue_tail(&a->outbox);
}

static struct sk_buff *a_duplicate(struct host *a)
{
	post_empty_writes(a, 3);
	return skb_copy(skb_peek(&a->outbox), GFP_KERNEL);
}

static struct sk_buff *an_ack_that_opens_the_window(struct host *a)
{
	struct host *b = a->peer;
	struct sk_buff *ack;

	post_recv(a, 0, 129 * 256);
	post_send(b, 0, 129 * 256);
	pass(b, 128);
	lose(a, waiting(a) - 1);
	ack = take(a);
	post_empty_writes(a, 3);
	return ack;
}

static const struct delay_end {
	const char *name;
	struct sk_buff *(*prepare)(struct host *a);
	bool tick;
} delay_ends[] = {
	{ "a tick, after which no ack waits", a_fourth_message, true },
	{ "a duplicate", a_duplicate },
	{ "a request that can go", an_ack_that_opens_the_window },
};

static void describe_delay_end(const struct delay_end *end, char *text)
{
	strscpy(text, end->name, KUNIT_PARAM_DESC_SIZE);
}

KUNIT_ARRAY_PARAM(delay_end, delay_ends, describe_delay_end);

/* A tick that falls among the three messages ends the wait, so this may take several tries. */
static void an_ack_waits_for_a_sending_worker_until(struct kunit *test)
{
	const struct delay_end *end = test->param_value;
	struct host *a = FIXTURE(test), *b = a->peer;
	struct burst burst = { .a = a, .tick = end->tick };

	for (int tries = 0; !burst.waited && tries < 50; tries++) {
		burst.next = end->prepare(a);
		KUNIT_ASSERT_NOT_NULL(test, burst.next);
		KUNIT_ASSERT_EQ(test, waiting(a), 3);
		work_on_cpu(cpumask_first(cpu_online_mask), deliver_burst, &burst);
		flush_work(&soft_qp(b)->delayed_ack.work);
		KUNIT_EXPECT_EQ(test, soft_qp(b)->engine.delayed_ack, RFV_DELAYED_ACK_IDLE);
		exchange(a);
	}
	KUNIT_EXPECT_TRUE(test, burst.waited);
	KUNIT_EXPECT_TRUE(test, burst.acked);
}

struct softirq_posts {
	struct timer_list timer;
	struct completion done;
	struct host *host;
	unsigned int sent;
};

static void post_from_softirq(struct timer_list *timer)
{
	struct softirq_posts *posts = container_of(timer, struct softirq_posts, timer);

	post_send(posts->host, 0, RFV_SMALL_CHUNK * 256);
	post_send(posts->host, 0, 1);
	posts->sent = skb_queue_len(&posts->host->outbox);
	complete(&posts->done);
}

static void only_a_busy_qp_puts_off_the_posts_of_a_softirq(struct kunit *test)
{
	struct softirq_posts *posts = kunit_kzalloc(test, sizeof(*posts), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, posts);
	posts->host = FIXTURE(test);
	soft_qp(posts->host)->requester.window.fixed = false;
	init_completion(&posts->done);
	timer_setup(&posts->timer, post_from_softirq, 0);
	mod_timer(&posts->timer, jiffies);
	wait_for_completion(&posts->done);
	timer_shutdown_sync(&posts->timer);
	KUNIT_EXPECT_EQ(test, posts->sent, RFV_SMALL_CHUNK);
	await_packets(posts->host, RFV_SMALL_CHUNK + 1);
}

static void replies_and_requests_take_turns(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region at_a = expose(a, 0, SZ_32K, ALL_RIGHTS);
	struct rfv_region at_b = expose(b, 0, SZ_32K, ALL_RIGHTS);

	post_rdma(a, RFV_OP_READ, SZ_64K, 6 * CHUNK * 256, at_b, 0);
	b->credit = 0;
	pass(a, 1);
	post_rdma(b, RFV_OP_WRITE, SZ_64K, 4 * CHUNK * 256, at_a, 0);
	unblock(b, -1);

	/* Two chunks of replies were staged before there was a request. */
	lose(b, 2 * CHUNK);
	for (int i = 0; i < 8; i++) {
		struct sk_buff *skb = take(b);

		KUNIT_EXPECT_EQ(test, skb->data[0] >= OP(RDMA_READ_RESPONSE_FIRST), i & 1);
		kfree_skb(skb);
		lose(b, CHUNK - 1);
	}
}

static struct kunit_case engine_cases[] = {
	KUNIT_CASE(every_state_has_the_expected_event),
	KUNIT_CASE(no_packet_of_a_held_chunk_is_sent_twice),
	KUNIT_CASE(a_staged_retry_dies_with_the_ack),
	KUNIT_CASE(an_overtaken_chunk_is_staged_afresh),
	KUNIT_CASE(no_send_starts_after_an_ack_has_ended_the_work),
	KUNIT_CASE(an_ack_arrives_between_two_held_chunks),
	KUNIT_CASE(a_wake_up_during_the_refusal_is_not_lost),
	KUNIT_CASE(a_post_with_interrupts_off_is_sent_later),
	KUNIT_CASE(acks_are_coalesced),
	KUNIT_CASE(after_a_gap_each_chunk_gets_its_own_ack),
	KUNIT_CASE_PARAM(an_ack_waits_for_a_sending_worker_until, delay_end_gen_params),
	KUNIT_CASE(only_a_busy_qp_puts_off_the_posts_of_a_softirq),
	KUNIT_CASE(replies_and_requests_take_turns),
	{}
};

static struct kunit_suite engine_suite = { .name = "rfv_soft_engine", .test_cases = engine_cases };

kunit_test_suite(engine_suite);
