// SPDX-License-Identifier: GPL-2.0-only
/*
 * The reliable transport when packets are lost, repeated or refused.
 */
#include "fixture.h"

static const u32 first_psns[] = { 1, 0x7ffffd, 0xffff80, 0xfffffd, 0xffffff };

static void describe_psn(const u32 *psn, char *text)
{
	snprintf(text, KUNIT_PARAM_DESC_SIZE, "from %#x", *psn);
}

KUNIT_ARRAY_PARAM(psn, first_psns, describe_psn);

static void the_window_is_the_same_across_the_wrap(struct kunit *test)
{
	const u32 *psn = test->param_value;
	struct host *a = FIXTURE(test, .psn = *psn), *b = a->peer;

	post_recv(b, 0, 300 * 256);
	post_send(a, 0, 300 * 256);
	KUNIT_EXPECT_EQ(test, waiting(a), 128);
	pass(a, 128);
	KUNIT_EXPECT_EQ(test, waiting(a), 0);
	exchange(a);
	expect_wc(a, &a->sends, 0);
	KUNIT_EXPECT_EQ(test, counter(a, "sent"), 300);
	expect_copy(b, 0, a, 0, 300 * 256);
	check_memory(a);
}

static void a_gap_gets_one_nak_in_a_round(struct kunit *test)
{
	struct host *a = FIXTURE(test, .go_back = true), *b = a->peer;

	post_recv(b, 0, 6 * 256);
	post_send(a, 0, 6 * 256);
	pass(a, 2);
	lose(a, 1);
	pass(a, 3);
	deliver(b, expect_ack(b, RFV_NAK_SEQUENCE, 2));
	KUNIT_EXPECT_EQ(test, waiting(b), 0);

	/* The same packet is lost again. This time it is sent alone. */
	kfree_skb(expect_packet(a, OP(SEND_MIDDLE), 2));
	pass(a, 3);
	deliver(b, expect_ack(b, RFV_NAK_SEQUENCE, 2));
	KUNIT_EXPECT_EQ(test, waiting(a), 1);
	exchange(a);
	expect_wc(a, &a->sends, 0);
	KUNIT_EXPECT_EQ(test, counter(a, "timeouts"), 0);
	expect_copy(b, 0, a, 0, 6 * 256);
	check_memory(a);
}

/* Only the tail was lost, as the answer to the oldest packet shows. */
static void a_retry_skips_what_has_arrived(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;

	post_recv(b, 0, 6 * 256);
	post_send(a, 0, 6 * 256);
	pass(a, 4);
	lose(a, 2);
	expire(a);
	deliver(a, expect_packet(a, OP(SEND_FIRST), 0));
	deliver(b, expect_ack(b, RFV_ACK, 3));
	deliver(a, expect_packet(a, OP(SEND_MIDDLE), 4));
	exchange(a);
	expect_wc(a, &a->sends, 0);
	expect_copy(b, 0, a, 0, 6 * 256);
	check_memory(a);
}

/* With the real clock: a timeout of 4 ms. */
static void silence_uses_up_the_retries(struct kunit *test)
{
	struct host *a = FIXTURE(test, .ack_timeout = 10, .retries = 2);
	struct rfv_send_wr second = { .cqe = &a->sends.cqe };

	post(a, (struct rfv_send_wr){ .next = &second });
	RFV_ASSERT_COMPLETES(test, &a->witness->closed);
	expect_closed(a, -ETIMEDOUT);
	expect_wc(a, &a->sends, -ETIMEDOUT);
	expect_wc(a, &a->sends, -ECANCELED);
	KUNIT_EXPECT_EQ(test, counter(a, "timeouts"), 3);
	KUNIT_EXPECT_EQ(test, counter(a, "resent"), 2 + counter(a, "probes"));
}

/* With the real clock: the timeout is 34 s, and the first probe is due after 0.27 s. */
static void after_a_loss_silence_is_probed_early(struct kunit *test)
{
	struct host *a = FIXTURE(test, .ack_timeout = 23), *b = a->peer;

	post_recv(b, 0, 512);
	post_send(a, 0, 512);
	lose(a, 1);
	pass(a, 1);
	/* Ticks make up for the early packets that do not come. */
	await_packets(b, 1);
	pass(b, 1);
	lose(a, 1);
	await_packets(a, 1);
	exchange(a);
	expect_wc(a, &a->sends, 0);
	KUNIT_EXPECT_GT(test, counter(a, "probes"), 0);
	KUNIT_EXPECT_EQ(test, counter(a, "timeouts"), 0);
}

static void note_the_time(struct host *host)
{
	*(unsigned long *)host->context = jiffies;
}

/* With the real clock: the RNR delay is 655 ms, and the ack timeout 67 ms. */
static void the_ack_timeout_does_not_cut_an_rnr_wait_short(struct kunit *test)
{
	struct host *a = FIXTURE(test, .ack_timeout = 14, .rnr_retries = 1), *b = a->peer;
	struct rfv_send_wr wr = { .cqe = &a->sends.cqe };
	unsigned long *resent = rfv_test_alloc(test, sizeof(*resent));
	unsigned long refused = jiffies;

	/* No timer may run between the send and its NAK. */
	local_bh_disable();
	KUNIT_EXPECT_EQ(test, rfv_post_send(a->qp, &wr, NULL), 0);
	carry(a);
	a->context = resent;
	a->on_transmit = note_the_time;
	waiting(b);
	carry(b);
	local_bh_enable();

	post_recv(b, 0, 0);
	await_packets(a, 1);
	exchange(a);
	expect_wc(a, &a->sends, 0);
	KUNIT_EXPECT_GE(test, jiffies_to_msecs(*resent - refused), 655);
}

static void rnr_retries_run_out(struct kunit *test)
{
	struct host *a = FIXTURE(test, .rnr_retries = 2, .rnr_delay = 1), *b = a->peer;

	post_send(a, 0, 0);
	for (int i = 0; i < 3; i++) {
		await_packets(a, 1);
		deliver(a, expect_packet(a, OP(SEND_ONLY), 0));
		deliver(b, expect_ack(b, 0x21, 0));
	}
	expect_closed(a, -ENOBUFS);
	expect_wc(a, &a->sends, -ENOBUFS);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(b->qp));
}

static void seven_rnr_retries_are_for_ever(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;

	post_send(a, 0, 600);
	for (int i = 0; i < 20; i++) {
		exchange(a);
		expire(a);
	}
	post_recv(b, 0, 600);
	exchange(a);
	expect_wc(a, &a->sends, 0);
	expect_copy(b, 0, a, 0, 600);
	check_memory(a);
}

static void a_later_ack_does_not_complete_a_read(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region region = expose(b, 0, 300, ALL_RIGHTS);

	post_rdma(a, RFV_OP_WRITE, 0, 100, region, 0);
	post_rdma(a, RFV_OP_READ, 100, 100, region, 100);
	post_rdma(a, RFV_OP_WRITE, 200, 100, region, 200);
	for (int i = 0; i < 2; i++) {
		pass(a, 1);
		lose(b, 1);
	}
	pass(a, 1);
	deliver(b, expect_ack(b, RFV_ACK, 2));
	KUNIT_EXPECT_EQ(test, unchecked(a, &a->sends), 1);

	await_packets(a, 1);
	deliver(a, expect_packet(a, OP(RDMA_READ_REQUEST), 1));
	exchange(a);
	KUNIT_EXPECT_EQ(test, counter(a, "resent"), 1);
	KUNIT_EXPECT_EQ(test, unchecked(a, &a->sends), 3);
	expect_copy(b, 0, a, 0, 100);
	expect_copy(a, 100, b, 100, 100);
	expect_copy(b, 200, a, 200, 100);
	check_memory(a);
}

/* Deliver the next packet, and return a copy of it. */
static struct sk_buff *pass_and_keep(struct host *from)
{
	struct sk_buff *skb = take(from);
	struct sk_buff *copy = skb_copy(skb, GFP_KERNEL);

	deliver(from, skb);
	KUNIT_ASSERT_NOT_NULL(from->test, copy);
	return copy;
}

static void a_repeated_read_leaves_a_write_in_progress_alone(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region region = expose(b, 0, 2000, ALL_RIGHTS);
	struct sk_buff *read;

	post_rdma(a, RFV_OP_READ, 0, 10, region, 0);
	post_rdma(a, RFV_OP_WRITE, 1000, 700, region, 1000);
	read = pass_and_keep(a);
	pass(a, 1);
	pass(b, 1);
	deliver(a, read);
	deliver(b, expect_packet(b, OP(RDMA_READ_RESPONSE_ONLY), 0));
	pass(a, 2);
	deliver(b, expect_ack(b, RFV_ACK, 3));
	KUNIT_EXPECT_EQ(test, unchecked(a, &a->sends), 2);
	expect_copy(a, 0, b, 0, 10);
	expect_copy(b, 1000, a, 1000, 700);
	check_memory(a);
}

static void the_ack_of_a_repeated_write_does_not_name_a_read(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region region = expose(b, 0, 20, ALL_RIGHTS);
	struct sk_buff *write;

	post_rdma(a, RFV_OP_WRITE, 0, 10, region, 0);
	post_rdma(a, RFV_OP_READ, 10, 10, region, 10);
	write = pass_and_keep(a);
	lose(b, 1);
	pass(a, 1);
	lose(b, 1);

	/* Nor is the write done again. */
	memcpy(b->memory, b->model, 10);
	deliver(a, write);
	kfree_skb(expect_ack(b, RFV_ACK, 0));
	check_memory(a);
}

static void a_repeated_atomic_is_answered_but_not_done_again(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region word = expose(b, 0, 8, RFV_ACCESS_REMOTE_ATOMIC);

	post_atomic(a, RFV_OP_FETCH_ADD, 0, word, 0, 5);
	pass(a, 1);
	lose(b, 1);
	expire(a);
	exchange(a);
	expect_wc(a, &a->sends, 0);
	expect_copy(a, 0, b, 0, 8);
	*(u64 *)b->model += 5;
	check_memory(a);
}

static void a_stray_read_of_an_invalidated_region_closes_nothing(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region region = expose(b, 0, 8, RFV_ACCESS_REMOTE_READ);
	struct sk_buff *read;

	post_rdma(a, RFV_OP_READ, 0, 8, region, 0);
	read = pass_and_keep(a);
	exchange(a);
	post_invalidate(b, region.key, 0);
	deliver(a, read);
	KUNIT_EXPECT_EQ(test, waiting(b), 0);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(b->qp));
	KUNIT_EXPECT_EQ(test, counter(b, "drop_key"), 1);
}

static void empty_requests_need_no_key_even_when_repeated(struct kunit *test)
{
	static const struct rfv_send_wr requests[] = {
		{ .opcode = RFV_OP_READ, .remote_key = 0xbad00, .remote_addr = U64_MAX },
		{ .opcode = RFV_OP_WRITE, .remote_key = 0xbad00 },
		{ .opcode = RFV_OP_WRITE, .remote_key = 0xbad00, .flags = RFV_WR_IMMEDIATE },
	};
	struct host *a = FIXTURE(test), *b = a->peer;

	post_recv(b, 0, 0);
	post_recv(b, 0, 0);
	for (unsigned int i = 0; i < ARRAY_SIZE(requests); i++) {
		post(a, requests[i]);
		pass(a, 1);
		lose(b, 1);
		expire(a);
		exchange(a);
		expect_wc(a, &a->sends, 0);
	}
	KUNIT_EXPECT_EQ(test, unchecked(b, &b->receives), 1);
	KUNIT_EXPECT_EQ(test, counter(b, "drop_key"), 0);
}

#define SCATTERED 5000

/* Five packets from three buffers, one of which has to be copied. */
static void post_scattered(struct host *a, const struct rfv_mapping *slab, u32 round)
{
	struct rfv_sge sges[] = {
		sge_at(a, 1, 1500), rfv_sge_of(slab, 0, 900), sge_at(a, 7000, 2600),
	};
	struct host *b = a->peer;
	u32 at = round * SCATTERED;

	expect_copy(b, at, a, 1, 1500);
	memset(b->model + at + 1500, 0, 900);
	expect_copy(b, at + 2400, a, 7000, 2600);
	post_recv(b, at, SCATTERED);
	post(a, (struct rfv_send_wr){ .sges = sges, .num_sges = ARRAY_SIZE(sges) });
}

static void finish_scattered(struct host *a)
{
	await_packets(a, 5);
	KUNIT_EXPECT_EQ(a->test, waiting(a), 5);
	pass(a, 5);
	await_packets(a->peer, 1);
	exchange(a);
	KUNIT_EXPECT_EQ(a->test, unchecked(a, &a->sends), 1);
	KUNIT_EXPECT_EQ(a->test, unchecked(a->peer, &a->peer->receives), 1);
	expect_wc(a, &a->sends, 0);
	expect_wc(a->peer, &a->peer->receives, 0);
}

static void mend_the_link(struct host *host)
{
	host->credit = -1;
}

static void a_failed_transmit_of_any_packet_loses_nothing(struct kunit *test)
{
	struct host *a = FIXTURE(test, .mtu = 1024);
	struct rfv_mapping *slab = map_bytes(a, rfv_test_alloc(test, 900), 900, DMA_TO_DEVICE);

	a->refusal = -EAGAIN;
	for (int nth = 0; nth < 5; nth++) {
		a->credit = nth;
		a->on_transmit = mend_the_link;
		post_scattered(a, slab, nth);
		finish_scattered(a);
	}
	KUNIT_EXPECT_EQ(test, counter(a, "link_busy"), 5);
	check_memory(a);
}

static void a_failed_allocation_for_any_packet_loses_nothing(struct kunit *test)
{
	struct host *a = FIXTURE(test, .mtu = 1024);
	struct rfv_mapping *slab = map_bytes(a, rfv_test_alloc(test, 900), 900, DMA_TO_DEVICE);
	unsigned int nth = 0;

	do {
		rfv_fail_allocation(++nth);
		post_scattered(a, slab, nth);
		finish_scattered(a);
	} while (rfv_fail_allocation(0));
	/* Five packets, two copies, the ack, and one round with no failure. */
	KUNIT_EXPECT_EQ(test, nth, 9);
	check_memory(a);
}

static void a_failed_allocation_for_a_reply_loses_nothing(struct kunit *test)
{
	struct host *a = FIXTURE(test, .rnr_delay = 1), *b = a->peer;
	struct rfv_region region = expose(b, 0, 3000, RFV_ACCESS_REMOTE_READ);

	/* The first READ makes the table of replies. A shortage may outlast all 7 retries. */
	post_rdma(a, RFV_OP_READ, 2100, 700, region, 2100);
	for (int i = 0; i < 10; i++) {
		await_packets(a, 1);
		rfv_fail_allocation(1);
		pass(a, 1);
		KUNIT_EXPECT_TRUE(test, rfv_fail_allocation(0));
		deliver(b, expect_ack(b, RFV_KIND_RNR | 1, 0));
	}
	await_packets(a, 1);
	exchange(a);
	expect_wc(a, &a->sends, 0);

	for (u32 nth = 0; nth < 3; nth++) {
		post_rdma(a, RFV_OP_READ, nth * 700, 700, region, nth * 700);
		rfv_fail_allocation(nth + 1);
		pass(a, 1);
		await_packets(b, 3);
		KUNIT_EXPECT_TRUE(test, rfv_fail_allocation(0));
		exchange(a);
		expect_wc(a, &a->sends, 0);
	}
	expect_copy(a, 0, b, 0, 2800);
	check_memory(a);
}

/* A page that keeps changing spoils every ICRC that is computed over it. */
static void a_packet_that_is_sent_again_is_a_copy(struct kunit *test)
{
	struct host *a = FIXTURE(test, .mtu = 1024), *b = a->peer;

	post_recv(b, 0, 1024);
	post_send(a, 0, 1024);
	KUNIT_EXPECT_TRUE(test, skb_has_shared_frag(skb_peek(&a->outbox)));
	lose(a, 1);
	expire(a);
	expect_copy(b, 0, a, 0, 1024);
	a->model[0] = ++a->memory[0];
	exchange(a);
	check_memory(a);
}

/* End the present wait of the keep-alive. */
static void keep_alive_expires(struct host *host)
{
	WRITE_ONCE(soft_qp(host)->keep_alive.due, jiffies);
	flush_delayed_work(&host->adapter->keep_alive_work);
}

static void an_idle_peer_is_probed_and_a_dead_one_noticed(struct kunit *test)
{
	struct host *a = FIXTURE(test, .keep_alive_ms = 36000000), *b = a->peer;

	keep_alive_expires(a);
	await_packets(a, 1);
	deliver(a, expect_packet(a, OP(RDMA_WRITE_ONLY), RFV_24_BITS));
	deliver(b, expect_ack(b, RFV_ACK, RFV_24_BITS));
	keep_alive_expires(a);
	KUNIT_EXPECT_EQ(test, counter(a, "drop_duplicate") + counter(b, "drop_duplicate"), 0);

	for (int probes = 0; probes < 8; probes++) {
		keep_alive_expires(a);
		await_packets(a, 1);
		lose(a, 1);
	}
	KUNIT_EXPECT_EQ(test, counter(a, "keep_alives"), 1 + 8);
	keep_alive_expires(a);
	expect_closed(a, -ETIMEDOUT);
	KUNIT_EXPECT_EQ(test, unchecked(b, &b->receives), 0);
	check_memory(a);
}

static struct kunit_case loss_cases[] = {
	KUNIT_CASE_PARAM(the_window_is_the_same_across_the_wrap, psn_gen_params),
	KUNIT_CASE(a_gap_gets_one_nak_in_a_round),
	KUNIT_CASE(a_retry_skips_what_has_arrived),
	KUNIT_CASE(silence_uses_up_the_retries),
	KUNIT_CASE(after_a_loss_silence_is_probed_early),
	KUNIT_CASE(the_ack_timeout_does_not_cut_an_rnr_wait_short),
	KUNIT_CASE(rnr_retries_run_out),
	KUNIT_CASE(seven_rnr_retries_are_for_ever),
	KUNIT_CASE(a_later_ack_does_not_complete_a_read),
	KUNIT_CASE(a_repeated_read_leaves_a_write_in_progress_alone),
	KUNIT_CASE(the_ack_of_a_repeated_write_does_not_name_a_read),
	KUNIT_CASE(a_repeated_atomic_is_answered_but_not_done_again),
	KUNIT_CASE(a_stray_read_of_an_invalidated_region_closes_nothing),
	KUNIT_CASE(empty_requests_need_no_key_even_when_repeated),
	KUNIT_CASE(a_failed_transmit_of_any_packet_loses_nothing),
	KUNIT_CASE(a_failed_allocation_for_any_packet_loses_nothing),
	KUNIT_CASE(a_failed_allocation_for_a_reply_loses_nothing),
	KUNIT_CASE(a_packet_that_is_sent_again_is_a_copy),
	KUNIT_CASE(an_idle_peer_is_probed_and_a_dead_one_noticed),
	{}
};

static struct kunit_suite loss_suite = { .name = "rfv_soft_loss", .test_cases = loss_cases };

kunit_test_suite(loss_suite);
