// SPDX-License-Identifier: GPL-2.0-only
/*
 * Packets that are malformed or unauthorised: each is counted, is dropped or refused,
 * and touches no memory.
 */
#include "fixture.h"

/* Offsets in a packet. */
#define AT_OPCODE	0
#define AT_PAD		1	/* and the version */
#define AT_PKEY		3
#define AT_QPN		7
#define AT_PSN		10
#define AT_ADDR		19
#define AT_KEY_NUMBER	22
#define AT_KEY_TAG	23
#define AT_TOTAL	27

/* One change to the first packet of a good request. */
struct damage {
	const char *name;
	const char *counter;
	enum rfv_opcode opcode;
	u32 length;
	u32 without;	/* rights that the region lacks */
	u8 at;
	u8 flip;
	u8 cut;		/* bytes taken off the end */
	int closes;	/* both QPs, with this; 0 if the packet is dropped */
};

static const struct damage damages[] = {
	{ "no room for a BTH", "drop_length", RFV_OP_SEND, 0, .cut = 8 },
	{ "no room for a RETH", "drop_length", RFV_OP_WRITE, 0, .cut = 4 },
	{ "no room for the pad", "drop_length", RFV_OP_WRITE, 0, .at = AT_PAD, .flip = 0x10 },
	{ "not whole words", "drop_length", RFV_OP_WRITE, 16, .cut = 1 },
	{ "a read with a payload", "drop_length", RFV_OP_WRITE, 16, .flip = 0x0a ^ 0x0c },
	{ "a reserved opcode", "drop_opcode", RFV_OP_WRITE, 16, .flip = 0x0a ^ 0x15 },
	{ "another transport", "drop_opcode", RFV_OP_WRITE, 16, .flip = 0x20 },
	{ "a datagram", "drop_opcode", RFV_OP_SEND, 16, .flip = 0x60 },
	{ "a later version", "drop_opcode", RFV_OP_WRITE, 16, .at = AT_PAD, .flip = 1 },
	{ "no such QP", "drop_no_qp", RFV_OP_WRITE, 16, .at = AT_QPN, .flip = 1 },
	{ "another partition", "drop_pkey", RFV_OP_WRITE, 16, .at = AT_PKEY, .flip = 1 },
	{ "a middle with no first", "drop_opcode", RFV_OP_SEND, 300, .flip = 1,
	  .closes = -EPROTO },
	{ "a short first", "drop_length", RFV_OP_SEND, 300, .cut = 4, .closes = -EPROTO },
	{ "less than it says", "drop_length", RFV_OP_WRITE, 16, .cut = 4, .closes = -EPROTO },
	{ "more than it says", "drop_length", RFV_OP_WRITE, 24, .at = AT_TOTAL, .flip = 8,
	  .closes = -EPROTO },
	{ "more than the MTU", "drop_length", RFV_OP_WRITE, 256, .flip = 0x0a ^ 0x04,
	  .closes = -EPROTO },
	{ "a read past the largest message", "drop_length", RFV_OP_READ, 16, .at = AT_TOTAL - 3,
	  .flip = 0x80, .closes = -EPROTO },
	{ "a misaligned atomic", "drop_bounds", RFV_OP_FETCH_ADD, 8, .at = AT_ADDR, .flip = 4,
	  .closes = -EPROTO },
	{ "an old key", "drop_key", RFV_OP_WRITE, 16, .at = AT_KEY_TAG, .flip = 1,
	  .closes = -EACCES },
	{ "no such region", "drop_key", RFV_OP_READ, 16, .at = AT_KEY_NUMBER, .flip = 1,
	  .closes = -EACCES },
	{ "a write whose end is out of bounds", "drop_bounds", RFV_OP_WRITE, 1025,
	  .closes = -EACCES },
	{ "a write of nearly 4 GiB", "drop_bounds", RFV_OP_WRITE, 300, .at = AT_TOTAL - 3,
	  .flip = 0xff, .closes = -EACCES },
	{ "a read whose end is out of bounds", "drop_bounds", RFV_OP_READ, 1025,
	  .closes = -EACCES },
	{ "an atomic out of bounds", "drop_bounds", RFV_OP_FETCH_ADD, 8, .at = AT_ADDR - 1,
	  .flip = 4, .closes = -EACCES },
	{ "no right to write", "drop_rights", RFV_OP_WRITE, 16, RFV_ACCESS_REMOTE_WRITE,
	  .closes = -EACCES },
	{ "no right to read", "drop_rights", RFV_OP_READ, 16, RFV_ACCESS_REMOTE_READ,
	  .closes = -EACCES },
	{ "no right to atomics", "drop_rights", RFV_OP_FETCH_ADD, 8, RFV_ACCESS_REMOTE_ATOMIC,
	  .closes = -EACCES },
};

KUNIT_ARRAY_PARAM_DESC(damage, damages, name);

/* The responder has closed, and its only packet fails the request. */
static void expect_refusal(struct host *a, const char *reason, int theirs, int ours)
{
	expect_closed(a->peer, theirs);
	KUNIT_EXPECT_EQ(a->test, counter(a->peer, reason), 1);
	KUNIT_EXPECT_EQ(a->test, waiting(a->peer), 1);
	pass(a->peer, 1);
	expect_closed(a, ours);
	expect_wc(a, &a->sends, ours);
	check_memory(a);
}

static void a_bad_request_touches_no_memory(struct kunit *test)
{
	const struct damage *damage = test->param_value;
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region region = expose(b, SZ_4K, 1024, ALL_RIGHTS & ~damage->without);
	struct sk_buff *skb;

	post_recv(b, 0, 1024);
	if (damage->opcode == RFV_OP_FETCH_ADD)
		post_atomic(a, damage->opcode, 0, region, 0, 1);
	else
		post_rdma(a, damage->opcode, 0, damage->length, region, 0);
	skb = take(a);
	skb->data[damage->at] ^= damage->flip;
	skb_trim(skb, skb->len - damage->cut);
	deliver(a, skb);

	if (damage->closes) {
		expect_refusal(a, damage->counter, damage->closes, damage->closes);
		expect_wc(b, &b->receives, -ECANCELED);
		return;
	}
	KUNIT_EXPECT_EQ(test, counter(b, damage->counter), 1);
	KUNIT_EXPECT_EQ(test, waiting(b), 0);
	check_memory(a);

	/* The connection is none the worse. */
	expire(a);
	exchange(a);
	expect_wc(a, &a->sends, 0);
}

static void deliver_from(struct host *a, const struct rfv_path *from)
{
	struct sk_buff *skb = skb_copy(skb_peek(&a->outbox), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(a->test, skb);
	local_bh_disable();
	rfv_adapter_receive(a->peer->adapter, skb, from);
	local_bh_enable();
}

static void only_the_peers_address_is_heard(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_path wrong_sender = b->path, wrong_receiver = b->path;

	wrong_sender.dgid.s6_addr[15] = 3;
	wrong_receiver.sgid.s6_addr[15] = 3;
	post_recv(b, 0, 8);
	post_send(a, 0, 8);
	deliver_from(a, &wrong_sender);
	deliver_from(a, &wrong_receiver);
	KUNIT_EXPECT_EQ(test, counter(b, "drop_source"), 2);
	check_memory(a);
}

/* Without a GRH there are no GIDs to compare. */
static void only_the_peers_lid_is_heard(struct kunit *test)
{
	struct host *a = FIXTURE(test, .infiniband = true), *b = a->peer;

	post_recv(b, 0, 8);
	post_send(a, 0, 8);
	deliver_from(a, &(struct rfv_path){ .dlid = 3 });
	KUNIT_EXPECT_EQ(test, counter(b, "drop_source"), 1);
	check_memory(a);
	deliver_from(a, &(struct rfv_path){ .dlid = b->path.dlid });
	expect_wc(b, &b->receives, 0);
}

static void another_pds_region_is_refused(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_owner owner = { .client = b->witness->owner.client };
	struct rfv_qp_attr attr = { .send_depth = 1, .recv_depth = 1 };
	struct rfv_qp_peer nobody = { .path = b->path };
	struct rfv_qp *own_qp = b->qp;
	struct rfv_region region;

	b->pd = rfv_test_keep(test, rfv_pd_create(&owner, b->device));
	attr.pd = b->pd;
	b->qp = rfv_test_keep(test, rfv_qp_create_reliable(&owner, b->device, &attr));
	KUNIT_ASSERT_EQ(test, rfv_qp_connect(b->qp, &nobody), 0);
	region = expose(b, 0, 8, ALL_RIGHTS);
	b->qp = own_qp;

	post_rdma(a, RFV_OP_WRITE, 0, 8, region, 0);
	pass(a, 1);
	expect_refusal(a, "drop_pd", -EACCES, -EACCES);
}

static void the_key_for_mapped_memory_is_no_remote_key(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_sge sge = sge_at(b, 0, 8);

	post_rdma(a, RFV_OP_WRITE, 0, 8, (struct rfv_region){ sge.addr, 8, sge.key }, 0);
	pass(a, 1);
	expect_refusal(a, "drop_key", -EACCES, -EACCES);
}

static void a_peer_cannot_invalidate_a_local_region(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_sge sge = sge_at(a, 0, 8);

	post_recv(b, 0, 8);
	post(a, (struct rfv_send_wr){
		.flags = RFV_WR_INVALIDATE, .sges = &sge, .num_sges = 1,
		.invalidate_key = expose(b, 0, 8, RFV_ACCESS_LOCAL_WRITE).key,
	});
	pass(a, 1);
	expect_refusal(a, "drop_rights", -EACCES, -EACCES);
}

static void a_message_longer_than_its_receive_is_refused(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;

	post_recv(b, 0, 299);
	post_send(a, 0, 300);
	pass(a, 2);
	expect_copy(b, 0, a, 0, 256);
	expect_refusal(a, "drop_length", -EMSGSIZE, -EPROTO);
	expect_wc(b, &b->receives, -EMSGSIZE);
}

static void a_receive_that_cannot_be_written_fails(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region region = expose(b, 0, 8, RFV_ACCESS_REMOTE_READ);

	post_recv_sges(b, &(struct rfv_sge){ region.addr, 8, region.key }, 1);
	post_send(a, 0, 8);
	pass(a, 1);
	expect_refusal(a, "drop_bad_receive", -EFAULT, -EREMOTEIO);
	expect_wc(b, &b->receives, -EFAULT);
}

static void too_many_reads_are_refused(struct kunit *test)
{
	struct host *a = FIXTURE(test, .reads = 1), *b = a->peer;

	soft_qp(a)->requester.reads.limit = 4;
	for (int i = 0; i < 4; i++)
		post_rdma(a, RFV_OP_READ, 0, 0, (struct rfv_region){}, 0);

	/* Two replies fill the chunks, and a third waits. */
	b->credit = 0;
	pass(a, 4);
	expect_closed(b, -EPROTO);
	KUNIT_EXPECT_EQ(test, counter(b, "drop_reads"), 1);
	carry(b);
	expect_closed(a, -EPROTO);
	expect_wc(a, &a->sends, 0);
	expect_wc(a, &a->sends, 0);
	expect_wc(a, &a->sends, -ECANCELED);
	expect_wc(a, &a->sends, -EPROTO);
}

static void an_ack_for_what_was_never_sent_is_dropped(struct kunit *test)
{
	struct host *a = FIXTURE(test, .psn = 1), *b = a->peer;
	struct sk_buff *skb;

	post_recv(b, 0, 0);
	post_send(a, 0, 0);
	pass(a, 1);
	skb = take(b);
	skb->data[AT_PSN + 1]++;
	deliver(b, skb);
	KUNIT_EXPECT_EQ(test, counter(a, "drop_response"), 1);
	KUNIT_EXPECT_EQ(test, unchecked(a, &a->sends), 0);
}

static void expect_bad_response(struct host *a)
{
	expect_closed(a, -EPROTO);
	expect_wc(a, &a->sends, -EPROTO);
	KUNIT_EXPECT_EQ(a->test, counter(a, "drop_response"), 1);
	check_memory(a);
}

static void a_response_longer_than_its_read_is_refused(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct sk_buff *skb;

	post_rdma(a, RFV_OP_READ, 0, 8, expose(b, 0, 256, ALL_RIGHTS), 0);
	skb = take(a);
	skb->data[AT_TOTAL] = 9;
	deliver(a, skb);
	pass(b, 1);
	expect_bad_response(a);
}

static void a_read_response_cannot_overwrite_the_source_of_a_write(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct sk_buff *skb;

	post_rdma(a, RFV_OP_WRITE, 0, 8, expose(b, 0, 8, ALL_RIGHTS), 0);
	skb = take(a);
	skb->data[AT_OPCODE] = OP(RDMA_READ_REQUEST);
	skb_trim(skb, skb->len - 8);
	deliver(a, skb);
	pass(b, 1);
	expect_bad_response(a);
}

/* Nothing obliges a link to keep the headers in one piece. */
static void headers_may_lie_in_fragments(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct sk_buff *good, *split;
	int error;

	post_rdma(a, RFV_OP_WRITE, 0, 99, expose(b, 0, 99, ALL_RIGHTS), 0);
	good = take(a);
	split = alloc_skb_with_frags(5, good->len - 5, 0, &error, GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, split);
	skb_put(split, 5);
	split->data_len = good->len - 5;
	split->len = good->len;
	KUNIT_EXPECT_EQ(test, skb_store_bits(split, 0, good->data, good->len), 0);
	kfree_skb(good);
	deliver(a, split);
	expect_copy(b, 0, a, 0, 99);
	check_memory(a);
}

static struct kunit_case guard_cases[] = {
	KUNIT_CASE_PARAM(a_bad_request_touches_no_memory, damage_gen_params),
	KUNIT_CASE(only_the_peers_address_is_heard),
	KUNIT_CASE(only_the_peers_lid_is_heard),
	KUNIT_CASE(another_pds_region_is_refused),
	KUNIT_CASE(the_key_for_mapped_memory_is_no_remote_key),
	KUNIT_CASE(a_peer_cannot_invalidate_a_local_region),
	KUNIT_CASE(a_message_longer_than_its_receive_is_refused),
	KUNIT_CASE(a_receive_that_cannot_be_written_fails),
	KUNIT_CASE(too_many_reads_are_refused),
	KUNIT_CASE(an_ack_for_what_was_never_sent_is_dropped),
	KUNIT_CASE(a_response_longer_than_its_read_is_refused),
	KUNIT_CASE(a_read_response_cannot_overwrite_the_source_of_a_write),
	KUNIT_CASE(headers_may_lie_in_fragments),
	{}
};

static struct kunit_suite guard_suite = { .name = "rfv_soft_guards", .test_cases = guard_cases };

kunit_test_suite(guard_suite);
