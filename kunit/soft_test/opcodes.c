// SPDX-License-Identifier: GPL-2.0-only
/*
 * Every kind of request, on a link that loses nothing.
 */
#include "fixture.h"

struct form {
	const char *name;
	enum rfv_opcode opcode;
	u32 flags;
	/* As the specification numbers them: only, first, middle, last. */
	u8 wire[4];
};

static const struct form forms[] = {
	{ "send", RFV_OP_SEND, 0, { 0x04, 0x00, 0x01, 0x02 } },
	{ "send with immediate", RFV_OP_SEND, RFV_WR_IMMEDIATE | RFV_WR_SOLICITED,
	  { 0x05, 0x00, 0x01, 0x03 } },
	{ "send with invalidate", RFV_OP_SEND, RFV_WR_INVALIDATE, { 0x17, 0x00, 0x01, 0x16 } },
	{ "write", RFV_OP_WRITE, 0, { 0x0a, 0x06, 0x07, 0x08 } },
	{ "write with immediate", RFV_OP_WRITE, RFV_WR_IMMEDIATE, { 0x0b, 0x06, 0x07, 0x09 } },
	{ "read", RFV_OP_READ, 0, { 0x10, 0x0d, 0x0e, 0x0f } },
};

KUNIT_ARRAY_PARAM_DESC(form, forms, name);

static void check_receive(struct host *b, const struct rfv_send_wr *wr, u32 length)
{
	const struct rfv_wc *wc = expect_wc(b, &b->receives, 0);

	KUNIT_EXPECT_EQ(b->test, wc->opcode,
			wr->opcode == RFV_OP_SEND ? RFV_OP_RECEIVE : RFV_OP_RECEIVE_WRITE);
	KUNIT_EXPECT_EQ(b->test, wc->length, length);
	KUNIT_EXPECT_EQ(b->test, wc->flags, wr->flags);
	if (wr->flags)
		KUNIT_EXPECT_EQ(b->test, wc->immediate, wr->immediate);
}

/* Lengths around the pad, the MTU, a page, and the sizes at which packets are built otherwise. */
static void a_message_of_any_length_arrives(struct kunit *test)
{
	static const u32 lengths[] = { 0, 1, 2, 3, 4, 511, 513, 2049, 4095, 4096, 4097, 12289 };
	const struct form *form = test->param_value;
	struct host *a = FIXTURE(test, .mtu = 4096), *b = a->peer;
	struct rfv_region region = expose(b, 5, MEMORY - 5, ALL_RIGHTS);
	bool receives = form->opcode == RFV_OP_SEND || form->flags;
	struct host *source = form->opcode == RFV_OP_READ ? b : a;
	u32 psn = 0, at = 5;

	for (unsigned int i = 0; i < ARRAY_SIZE(lengths); at += lengths[i++] + 3) {
		u32 length = lengths[i], packets = max(DIV_ROUND_UP(length, 4096), 1);
		struct rfv_sge sge = sge_at(a, at, length);
		struct rfv_send_wr wr = {
			.opcode = form->opcode, .flags = form->flags, .sges = &sge, .num_sges = 1,
			.remote_addr = region.addr + at - 5, .remote_key = region.key,
			.immediate = 0x01020304 + i,
		};

		if (form->flags & RFV_WR_INVALIDATE)
			wr.invalidate_key = expose(b, 0, 1, ALL_RIGHTS).key;
		if (receives)
			post_recv(b, at, form->opcode == RFV_OP_SEND ? length + 2 : 0);
		post(a, wr);
		if (source == b)
			deliver(a, expect_packet(a, 0x0c, psn));
		for (u32 n = 0; n < packets; n++) {
			u8 opcode = form->wire[packets == 1 ? 0 : !n ? 1 : n + 1 < packets ? 2 : 3];

			deliver(source, expect_packet(source, opcode, psn++));
		}
		exchange(a);

		KUNIT_EXPECT_EQ(test, expect_wc(a, &a->sends, 0)->length, length);
		if (receives)
			check_receive(b, &wr, length);
		expect_copy(source->peer, at, source, at, length);
	}
	KUNIT_EXPECT_EQ(test, unchecked(b, &b->receives), 0);
	check_memory(a);
}

static void headers_are_laid_out_as_specified(struct kunit *test)
{
	u8 expected[] = {
		0x0b, 0xf0, 0xff, 0xff, 0, 0, 0, 0, 0x80, 0xff, 0xff, 0xfe,
		1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 0, 0, 0, 1,
		13, 14, 15, 16,
		0x5a, 0, 0, 0,
		0, 0, 0, 0,
	};
	struct host *a = FIXTURE(test);
	struct rfv_sge sge = sge_at(a, 0, 1);
	struct sk_buff *skb;

	put_unaligned_be24(a->peer->qp->qpn, expected + 5);
	a->memory[0] = 0x5a;
	post(a, (struct rfv_send_wr){
		.opcode = RFV_OP_WRITE, .flags = RFV_WR_IMMEDIATE | RFV_WR_SOLICITED,
		.sges = &sge, .num_sges = 1, .immediate = 0x0d0e0f10,
		.remote_addr = 0x0102030405060708, .remote_key = 0x090a0b0c,
	});
	skb = take(a);
	KUNIT_EXPECT_EQ(test, skb->len, sizeof(expected));
	KUNIT_EXPECT_MEMEQ(test, skb->data, expected, sizeof(expected));
	kfree_skb(skb);
}

/* More pieces than a packet has fragments, among them an empty one and slab memory. */
static void many_buffers_are_gathered_and_scattered(struct kunit *test)
{
	struct rfv_sge *out = kunit_kcalloc(test, RFV_SOFT_MAX_SGES, sizeof(*out), GFP_KERNEL);
	struct host *a = FIXTURE(test, .mtu = 4096), *b = a->peer;
	u8 *slab = rfv_test_alloc(test, 200);
	u32 at = 0;
	struct rfv_sge in[] = {
		sge_at(b, SZ_64K, 1), sge_at(b, 9, 0), sge_at(b, SZ_64K + 1, 5000),
		sge_at(b, SZ_64K + 5001, 5000),
	};

	KUNIT_ASSERT_NOT_NULL(test, out);
	for (u32 i = 0; i < RFV_SOFT_MAX_SGES; i++) {
		u32 offset = (31 - i) * 1021, length = i == 3 ? 0 : 200;

		out[i] = sge_at(a, offset, length);
		if (i == 26) {
			memcpy(slab, a->memory + offset, length);
			out[i] = rfv_sge_of(map_bytes(a, slab, length, DMA_TO_DEVICE), 0, length);
		}
		expect_copy(b, SZ_64K + at, a, offset, length);
		at += length;
	}
	post_recv_sges(b, in, ARRAY_SIZE(in));
	post(a, (struct rfv_send_wr){ .sges = out, .num_sges = RFV_SOFT_MAX_SGES });
	KUNIT_EXPECT_EQ(test, skb_shinfo(skb_peek(&a->outbox))->nr_frags, MAX_SKB_FRAGS);
	exchange(a);
	KUNIT_EXPECT_EQ(test, expect_wc(b, &b->receives, 0)->length, at);
	check_memory(a);
}

static void atomics_return_the_old_value(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region word = expose(b, 8, 8, RFV_ACCESS_REMOTE_ATOMIC);
	u64 *results = (u64 *)a->model;

	put_unaligned(U32_MAX, (u64 *)(b->memory + 8));
	post_atomic(a, RFV_OP_FETCH_ADD, 0, word, 0, 2);
	post_atomic(a, RFV_OP_COMPARE_SWAP, 8, word, 1, 7);
	post_atomic(a, RFV_OP_COMPARE_SWAP, 16, word, U32_MAX + 2ULL, 9);
	deliver(a, expect_packet(a, 0x14, 0));
	deliver(a, expect_packet(a, 0x13, 1));
	deliver(b, expect_packet(b, 0x12, 0));
	exchange(a);

	for (int i = 0; i < 3; i++)
		expect_wc(a, &a->sends, 0);
	results[0] = U32_MAX;
	results[1] = U32_MAX + 2ULL;
	results[2] = U32_MAX + 2ULL;
	put_unaligned(9, (u64 *)(b->model + 8));
	check_memory(a);
}

static void reads_in_flight_are_limited(struct kunit *test)
{
	struct host *a = FIXTURE(test, .reads = 3), *b = a->peer;
	struct rfv_region region = expose(b, 0, 5, RFV_ACCESS_REMOTE_READ);

	for (int i = 0; i < 5; i++)
		post_rdma(a, RFV_OP_READ, i, 1, region, i);
	KUNIT_EXPECT_EQ(test, waiting(a), 3);
	pass(a, 3);
	pass(b, 1);
	KUNIT_EXPECT_EQ(test, waiting(a), 1);
	exchange(a);
	expect_copy(a, 0, b, 0, 5);
	check_memory(a);
}

static void a_long_read_is_asked_for_in_parts(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	u32 length = 2 * RFV_MAX_BURST * 256 + 1;

	post_rdma(a, RFV_OP_READ, 0, length, expose(b, 0, length, RFV_ACCESS_REMOTE_READ), 0);
	pass(a, 1);
	KUNIT_EXPECT_EQ(test, waiting(b), RFV_MAX_BURST);
	exchange(a);
	KUNIT_EXPECT_EQ(test, counter(a, "sent"), 3);
	KUNIT_EXPECT_EQ(test, expect_wc(a, &a->sends, 0)->length, length);
	expect_copy(a, 0, b, 0, length);
	check_memory(a);
}

/* The fenced request sends what the READ brings. */
static void a_fence_waits_for_reads(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_sge sge = sge_at(a, 0, 100);

	post_recv(b, 1000, 100);
	post_rdma(a, RFV_OP_READ, 0, 100, expose(b, 0, 100, RFV_ACCESS_REMOTE_READ), 0);
	post(a, (struct rfv_send_wr){ .flags = RFV_WR_FENCE, .sges = &sge, .num_sges = 1 });
	KUNIT_EXPECT_EQ(test, waiting(a), 1);
	exchange(a);
	expect_copy(a, 0, b, 0, 100);
	expect_copy(b, 1000, b, 0, 100);
	check_memory(a);
}

static void unsignaled_requests_stay_silent_and_free_their_slots(struct kunit *test)
{
	struct host *a = FIXTURE(test);

	for (int i = 0; i < 2 * DEPTH; i++) {
		post(a, (struct rfv_send_wr){ .opcode = RFV_OP_WRITE, .flags = RFV_WR_UNSIGNALED });
		exchange(a);
		KUNIT_ASSERT_EQ(test, unchecked(a, &a->sends), 0);
	}
}

static void receives_come_from_the_srq(struct kunit *test)
{
	struct host *a = FIXTURE(test, .srq = true), *b = a->peer;

	post_recv(b, 0, 1000);
	post_recv(b, 1000, 1000);
	for (int i = 0; i < 3; i++)
		post_send(a, i * 1000, 1000);
	exchange(a);
	KUNIT_EXPECT_EQ(test, counter(a, "rnr_waits"), 1);
	post_recv(b, 2000, 1000);
	expire(a);
	exchange(a);
	for (int i = 0; i < 3; i++)
		KUNIT_EXPECT_PTR_EQ(test, expect_wc(b, &b->receives, 0)->qp, b->qp);
	expect_copy(b, 0, a, 0, 3000);
	check_memory(a);
}

static void inline_data_is_copied_when_it_is_posted(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_send_wr wr = {
		.flags = RFV_WR_INLINE | RFV_WR_UNSIGNALED,
		.inline_data = a->memory,
		.inline_length = RFV_SOFT_MAX_SGES * sizeof(struct rfv_sge) + 1,
	};

	KUNIT_EXPECT_EQ(test, rfv_post_send(a->qp, &wr, NULL), -EMSGSIZE);
	wr.inline_length--;
	wr.flags = RFV_WR_INLINE;
	post_recv(b, 0, wr.inline_length);
	post(a, wr);

	/* What is sent again comes from the queue too. */
	expect_copy(b, 0, a, 0, wr.inline_length);
	memset(a->memory, 0, wr.inline_length);
	memset(a->model, 0, wr.inline_length);
	lose(a, 2);
	expire(a);
	exchange(a);
	KUNIT_EXPECT_EQ(test, expect_wc(b, &b->receives, 0)->length, wr.inline_length);
	expect_wc(a, &a->sends, 0);
	check_memory(a);
}

static struct kunit_case opcode_cases[] = {
	KUNIT_CASE(inline_data_is_copied_when_it_is_posted),
	KUNIT_CASE_PARAM(a_message_of_any_length_arrives, form_gen_params),
	KUNIT_CASE(headers_are_laid_out_as_specified),
	KUNIT_CASE(many_buffers_are_gathered_and_scattered),
	KUNIT_CASE(atomics_return_the_old_value),
	KUNIT_CASE(reads_in_flight_are_limited),
	KUNIT_CASE(a_long_read_is_asked_for_in_parts),
	KUNIT_CASE(a_fence_waits_for_reads),
	KUNIT_CASE(unsignaled_requests_stay_silent_and_free_their_slots),
	KUNIT_CASE(receives_come_from_the_srq),
	{}
};

static struct kunit_suite opcode_suite = { .name = "rfv_soft_opcodes", .test_cases = opcode_cases };

kunit_test_suite(opcode_suite);
