// SPDX-License-Identifier: GPL-2.0-only
/*
 * Packets that come before their turn, the repair of the gap before them, and marks.
 */
#include <net/inet_ecn.h>

#include "fixture.h"

static int kept_bytes(const struct host *host)
{
	return atomic_read(&host->adapter->early_bytes);
}

static void only_the_holes_are_sent_again(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;

	post_recv(b, 0, 64 * 256);
	post_send(a, 0, 64 * 256);
	pass(a, 2);
	lose(a, 1);
	pass(a, 37);
	lose(a, 1);
	pass(a, 23);
	deliver(b, expect_ack(b, RFV_NAK_SEQUENCE, 2));
	KUNIT_EXPECT_EQ(test, waiting(b), 0);

	/* Nothing behind the gap has been placed. */
	expect_copy(b, 0, a, 0, 2 * 256);
	check_memory(a);

	deliver(a, expect_packet(a, OP(SEND_MIDDLE), 2));
	deliver(b, expect_ack(b, RFV_NAK_SEQUENCE, 40));
	deliver(a, expect_packet(a, OP(SEND_MIDDLE), 40));
	deliver(b, expect_ack(b, RFV_ACK, 63));
	expect_wc(a, &a->sends, 0);
	KUNIT_EXPECT_EQ(test, counter(a, "resent"), 2);
	KUNIT_EXPECT_EQ(test, kept_bytes(b), 0);
	expect_copy(b, 0, a, 0, 64 * 256);
	check_memory(a);
}

static void a_packet_that_overtakes_draws_no_nak(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;

	post_recv(b, 0, 8 * 256);
	post_send(a, 0, 8 * 256);
	/* No tick comes in between. */
	local_bh_disable();
	deliver(a, skb_dequeue_tail(&a->outbox));
	carry(a);
	local_bh_enable();
	deliver(b, expect_ack(b, RFV_ACK, 7));
	expect_wc(a, &a->sends, 0);
	expect_copy(b, 0, a, 0, 8 * 256);
	check_memory(a);
}

/* As rxe and most adapters do. */
static void all_is_sent_again_to_a_peer_that_discards(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;

	b->adapter->max_early_bytes = 0;
	for (int round = 0; round < 2; round++) {
		post_recv(b, 0, 8 * 256);
		post_send(a, 0, 8 * 256);
		lose(a, 1);
		pass(a, 7);
		pass(b, 1);
		KUNIT_EXPECT_EQ(test, waiting(a), round ? 8 : 1);
		exchange(a);
		expect_wc(a, &a->sends, 0);
	}
	KUNIT_EXPECT_EQ(test, counter(a, "resent"), 16);
	KUNIT_EXPECT_EQ(test, counter(b, "drop_sequence"), 14);
	expect_copy(b, 0, a, 0, 8 * 256);
	check_memory(a);
}

static void a_lost_nak_is_repeated_once(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;

	post_recv(b, 0, 8 * 256);
	post_send(a, 0, 8 * 256);
	pass(a, 2);
	lose(a, 1);
	pass(a, 5);
	for (int i = 0; i < 2; i++) {
		kfree_skb(expect_ack(b, RFV_NAK_SEQUENCE, 2));
		expire(a);
		deliver(a, expect_packet(a, OP(SEND_FIRST), 0));
	}
	kfree_skb(expect_ack(b, RFV_ACK, 1));
}

static void a_peer_that_goes_back_gets_an_ack_for_its_first_repair(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;

	soft_qp(a)->requester.recovery.discards = 1;
	post_recv(b, 0, 8 * 256);
	post_send(a, 0, 8 * 256);
	lose(a, 1);
	pass(a, 4);
	lose(a, 1);
	pass(a, 2);
	deliver(b, expect_ack(b, RFV_NAK_SEQUENCE, 0));
	deliver(a, expect_packet(a, OP(SEND_FIRST), 0));
	deliver(b, expect_ack(b, RFV_ACK, 4));
	exchange(a);
	expect_wc(a, &a->sends, 0);
	expect_copy(b, 0, a, 0, 8 * 256);
	check_memory(a);
}

static void the_end_of_a_message_is_not_acked_before_it_is_repeated(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;

	soft_qp(a)->requester.recovery.discards = 1;
	post_recv(b, 0, 8 * 256);
	post_send(a, 0, 8 * 256);
	lose(a, 1);
	pass(a, 7);
	pass(b, 1);
	pass(a, 1);
	kfree_skb(expect_ack(b, RFV_ACK, 6));
	pass(a, 7);
	deliver(b, expect_ack(b, RFV_ACK, 7));
	expect_wc(a, &a->sends, 0);
}

/* The ticks would wait for an hour. */
static void on_a_lossy_path_a_probe_waits_for_no_tick(struct kunit *test)
{
	struct host *a = FIXTURE(test, .adaptive = true), *b = a->peer;
	struct rfv_requester *req = &soft_qp(a)->requester;

	rfv_rtt_sample(&req->rtt, 2000, false);
	rfv_recovery_note_loss(&req->recovery, a->psn);
	req->patience = 3600 * HZ;
	post_recv(b, 0, 9 * 256);
	post_recv(b, 0, 256);
	post_send(a, 0, 256);
	post_send(a, 0, 9 * 256);
	pass(a, 1);
	lose(a, 9);

	/* This round trip is no sample. */
	req->round.running = false;
	deliver(b, expect_ack(b, RFV_ACK, 0));
	await_packets(a, 1);
	kfree_skb(expect_packet(a, OP(SEND_FIRST), 1));
	KUNIT_EXPECT_EQ(test, counter(a, "probes"), 1);
}

static void an_ack_that_was_overtaken_shows_reordering(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct sk_buff *acks[2];

	for (int i = 0; i < ARRAY_SIZE(acks); i++) {
		post_recv(b, 0, 0);
		post_send(a, 0, 0);
		pass(a, 1);
		acks[i] = expect_ack(b, RFV_ACK, i);
	}
	deliver(b, skb_copy(acks[1], GFP_KERNEL));
	deliver(b, acks[1]);
	KUNIT_EXPECT_FALSE(test, (bool)soft_qp(a)->requester.recovery.reorders);
	deliver(b, acks[0]);
	KUNIT_EXPECT_TRUE(test, (bool)soft_qp(a)->requester.recovery.reorders);
}

/* The WRITE must not take effect before the READ, nor the atomic before the WRITE. */
static void kept_requests_are_carried_out_in_order(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region region = expose(b, 0, 8, ALL_RIGHTS);

	post_atomic(a, RFV_OP_FETCH_ADD, 0, region, 0, 1);
	post_rdma(a, RFV_OP_WRITE, 100, 8, region, 0);
	post_atomic(a, RFV_OP_FETCH_ADD, 200, region, 0, 2);
	post_recv(b, 0, 0);
	post_send(a, 0, 0);
	lose(a, 1);
	while (waiting(a))
		deliver(a, skb_dequeue_tail(&a->outbox));
	KUNIT_EXPECT_EQ(test, unchecked(b, &b->receives), 0);
	check_memory(a);

	exchange(a);
	KUNIT_EXPECT_EQ(test, unchecked(a, &a->sends), 4);
	KUNIT_EXPECT_EQ(test, counter(a, "resent"), 1);
	expect_copy(a, 0, b, 0, 8);
	expect_copy(a, 200, a, 100, 8);
	put_unaligned(get_unaligned((u64 *)(a->model + 100)) + 2, (u64 *)b->model);
	check_memory(a);
}

static void pass_read_request(struct host *a, struct rfv_region region, u32 nth, u32 packets)
{
	struct sk_buff *skb = expect_packet(a, OP(RDMA_READ_REQUEST), nth);

	KUNIT_EXPECT_EQ(a->test, get_unaligned_be64(skb->data + 12), region.addr + nth * 256);
	KUNIT_EXPECT_EQ(a->test, get_unaligned_be32(skb->data + 24), packets * 256);
	deliver(a, skb);
}

static void a_read_asks_again_for_just_its_holes(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region region = expose(b, 0, 16 * 256, RFV_ACCESS_REMOTE_READ);

	post_rdma(a, RFV_OP_READ, 0, 7 * 256, region, 0);
	post_rdma(a, RFV_OP_READ, 7 * 256, 9 * 256, region, 7 * 256);
	pass_read_request(a, region, 0, 7);
	pass_read_request(a, region, 7, 9);
	pass(b, 2);
	lose(b, 1);
	pass(b, 5);
	lose(b, 3);
	pass(b, 5);
	expect_copy(a, 0, b, 0, 2 * 256);
	check_memory(a);

	pass_read_request(a, region, 2, 1);
	pass_read_request(a, region, 8, 3);
	KUNIT_EXPECT_EQ(test, waiting(b), 4);
	/* No tick comes in between. */
	local_bh_disable();
	carry(b);
	local_bh_enable();
	expect_wc(a, &a->sends, 0);
	expect_wc(a, &a->sends, 0);
	KUNIT_EXPECT_EQ(test, waiting(a), 0);
	expect_copy(a, 0, b, 0, region.length);
	check_memory(a);
}

/* rxe would never answer for the first hole again, once it had been asked for the second. */
static void no_read_is_repeated_from_beyond_its_first_hole(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region region = expose(b, 0, 24 * 256, RFV_ACCESS_REMOTE_READ);

	post_rdma(a, RFV_OP_READ, 0, 8 * 256, region, 0);
	post_rdma(a, RFV_OP_READ, 8 * 256, 16 * 256, region, 8 * 256);
	pass(a, 2);
	for (int hole = 0; hole < 6; hole++) {
		pass(b, hole ? 3 : 1);
		lose(b, 1);
	}
	pass(b, 2);

	/* Responses 1 and 5 are missing, and 9, 13, 17 and 21. */
	pass_read_request(a, region, 1, 1);
	pass_read_request(a, region, 1, 7);
	pass_read_request(a, region, 9, 1);
	pass_read_request(a, region, 9, 15);
	KUNIT_EXPECT_EQ(test, waiting(a), 0);
	exchange(a);
	expect_wc(a, &a->sends, 0);
	expect_wc(a, &a->sends, 0);
	expect_copy(a, 0, b, 0, region.length);
	check_memory(a);
}

/* The link holds the reply back, and the hole is asked for meanwhile. */
static void a_repair_does_not_cut_a_reply_short(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region region = expose(b, 0, 100 * 256, RFV_ACCESS_REMOTE_READ);

	b->credit = 8;
	post_rdma(a, RFV_OP_READ, 0, region.length, region, 0);
	pass(a, 1);
	lose(b, 1);
	pass(b, 7);
	pass_read_request(a, region, 0, 1);
	unblock(b, -1);
	exchange(a);
	expect_wc(a, &a->sends, 0);
	expect_copy(a, 0, b, 0, region.length);
	check_memory(a);
}

static void a_fence_waits_for_the_repair_of_a_read(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_sge sge = sge_at(a, 0, 256);

	post_recv(b, SZ_8K, 256);
	post_rdma(a, RFV_OP_READ, 0, 1024, expose(b, 0, 1024, RFV_ACCESS_REMOTE_READ), 0);
	post(a, (struct rfv_send_wr){ .flags = RFV_WR_FENCE, .sges = &sge, .num_sges = 1 });
	pass(a, 1);
	lose(b, 1);
	pass(b, 3);
	KUNIT_EXPECT_EQ(test, waiting(a), 1);
	exchange(a);
	expect_copy(a, 0, b, 0, 1024);
	expect_copy(b, SZ_8K, b, 0, 256);
	check_memory(a);
}

static void what_is_kept_never_lands_after_the_stop(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct sk_buff *first;

	post_rdma(a, RFV_OP_WRITE, 0, 1024, expose(b, 0, 1024, ALL_RIGHTS), 0);
	first = take(a);
	pass(a, 3);
	KUNIT_EXPECT_GT(test, kept_bytes(b), 0);
	rfv_close(b->qp, -ECONNABORTED);
	expect_closed(b, -ECONNABORTED);
	KUNIT_EXPECT_EQ(test, kept_bytes(b), 0);
	deliver(a, first);
	check_memory(a);
}

static void a_kept_write_finds_its_region_invalidated(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region region = expose(b, 0, 8, ALL_RIGHTS);
	struct sk_buff *first;

	post(a, (struct rfv_send_wr){ .opcode = RFV_OP_WRITE });
	post_rdma(a, RFV_OP_WRITE, 0, 8, region, 0);
	first = take(a);
	pass(a, 1);
	post_invalidate(b, region.key, 0);
	deliver(a, first);
	expect_closed(b, -EACCES);
	check_memory(a);
}

/* Deliver copies of @skb with the next @count sequence numbers. */
static void flood(struct host *a, struct sk_buff *skb, u32 count)
{
	struct rfv_arrival arrival = { skb, 0, skb->len };

	for (u32 i = 1; i <= count; i++) {
		put_unaligned_be24(a->psn + i, skb->data + 9);
		local_bh_disable();
		rfv_adapter_receive_many(a->peer->adapter, &arrival, 1, &a->peer->path);
		local_bh_enable();
	}
}

static void what_a_peer_can_have_kept_is_capped(struct kunit *test)
{
	struct host *a = FIXTURE(test, .mtu = 4096), *b = a->peer;
	struct rfv_soft_qp *qp = soft_qp(b);
	struct sk_buff *skb;

	post_send(a, 0, 4096);
	skb = take(a);
	b->adapter->max_early_bytes = SZ_64K;
	flood(a, skb, 32);
	KUNIT_EXPECT_GT(test, kept_bytes(b), SZ_32K);
	KUNIT_EXPECT_LE(test, kept_bytes(b), SZ_64K);

	b->adapter->max_early_bytes = INT_MAX;
	flood(a, skb, RFV_EARLY_BYTES / 4096);
	kfree_skb(skb);
	KUNIT_EXPECT_LE(test, kept_bytes(b), RFV_EARLY_BYTES);
	KUNIT_EXPECT_GT(test, counter(b, "drop_sequence"), 32);

	/* Nor for how long. */
	spin_lock_bh(&qp->lock);
	if (qp->responder.early)
		qp->responder.early->since -= 60 * HZ;
	spin_unlock_bh(&qp->lock);
	expire(b);
	KUNIT_EXPECT_EQ(test, kept_bytes(b), 0);
}

static void a_stray_packet_is_not_kept(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct sk_buff *stray;

	post_recv(b, 0, 8);
	post_send(a, 0, 8);
	stray = skb_copy(skb_peek(&a->outbox), GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, stray);
	pass(a, 1);
	lose(b, 1);
	put_unaligned_be24(a->psn + 100000, stray->data + 9);
	deliver(a, stray);
	KUNIT_EXPECT_EQ(test, kept_bytes(b), 0);

	/* Its NAK serves as the ack that was lost. */
	deliver(b, expect_ack(b, RFV_NAK_SEQUENCE, 1));
	expect_wc(a, &a->sends, 0);
}

static void deliver_marked(struct host *from, struct sk_buff *skb)
{
	struct rfv_path path = from->peer->path;

	path.traffic_class = INET_ECN_CE;
	local_bh_disable();
	rfv_adapter_receive(from->peer->adapter, skb, &path);
	local_bh_enable();
}

static void a_mark_draws_a_cnp_which_narrows_the_window(struct kunit *test)
{
	struct host *a = FIXTURE(test, .adaptive = true), *b = a->peer;

	post_recv(b, 0, 20 * 256);
	post_send(a, 0, 20 * 256);
	KUNIT_ASSERT_EQ(test, waiting(a), RFV_INITIAL_WINDOW);
	deliver_marked(a, take(a));
	deliver(b, expect_packet(b, RFV_OPCODE_CNP, -a->psn & RFV_24_BITS));
	KUNIT_EXPECT_EQ(test, soft_qp(a)->requester.window.packets, RFV_INITIAL_WINDOW / 2);
}

/* Its requester asks for less; and its responder pauses, as the requester might be hardware. */
static void a_marked_response_slows_both_ends(struct kunit *test)
{
	struct host *a = FIXTURE(test, .adaptive = true), *b = a->peer;

	post_rdma(a, RFV_OP_READ, 0, 2560, expose(b, 0, 2560, RFV_ACCESS_REMOTE_READ), 0);
	pass(a, 1);
	deliver_marked(b, take(b));
	KUNIT_EXPECT_EQ(test, soft_qp(a)->requester.window.packets, RFV_INITIAL_WINDOW / 2);

	deliver(a, expect_packet(a, RFV_OPCODE_CNP, -a->psn & RFV_24_BITS));
	KUNIT_EXPECT_EQ(test, counter(b, "cnp_pauses"), 1);

	/* The pause ends by itself. */
	carry(b);
	post_rdma(a, RFV_OP_READ, 0, 0, (struct rfv_region){}, 0);
	await_packets(a, 1);
	pass(a, 1);
	await_packets(b, 1);
}

static struct kunit_case repair_cases[] = {
	KUNIT_CASE(only_the_holes_are_sent_again),
	KUNIT_CASE(a_packet_that_overtakes_draws_no_nak),
	KUNIT_CASE(all_is_sent_again_to_a_peer_that_discards),
	KUNIT_CASE(a_lost_nak_is_repeated_once),
	KUNIT_CASE(a_peer_that_goes_back_gets_an_ack_for_its_first_repair),
	KUNIT_CASE(the_end_of_a_message_is_not_acked_before_it_is_repeated),
	KUNIT_CASE(on_a_lossy_path_a_probe_waits_for_no_tick),
	KUNIT_CASE(an_ack_that_was_overtaken_shows_reordering),
	KUNIT_CASE(kept_requests_are_carried_out_in_order),
	KUNIT_CASE(a_read_asks_again_for_just_its_holes),
	KUNIT_CASE(no_read_is_repeated_from_beyond_its_first_hole),
	KUNIT_CASE(a_repair_does_not_cut_a_reply_short),
	KUNIT_CASE(a_fence_waits_for_the_repair_of_a_read),
	KUNIT_CASE(what_is_kept_never_lands_after_the_stop),
	KUNIT_CASE(a_kept_write_finds_its_region_invalidated),
	KUNIT_CASE(what_a_peer_can_have_kept_is_capped),
	KUNIT_CASE(a_stray_packet_is_not_kept),
	KUNIT_CASE(a_mark_draws_a_cnp_which_narrows_the_window),
	KUNIT_CASE(a_marked_response_slows_both_ends),
	{}
};

static struct kunit_suite repair_suite = { .name = "rfv_soft_repair", .test_cases = repair_cases };

kunit_test_suite(repair_suite);
