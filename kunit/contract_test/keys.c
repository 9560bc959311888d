// SPDX-License-Identifier: GPL-2.0-only
/*
 * Regions, and the memory fence.
 */
#include "fixture.h"

#define POISON	0x5a

static void poison(struct end *end)
{
	memset(end->memory, POISON, MEMORY_SIZE);
}

static void expect_poison(struct end *end)
{
	KUNIT_EXPECT_NULL(end->world->test, memchr_inv(end->memory, POISON, MEMORY_SIZE));
}

static void write_again(struct op *op)
{
	const struct rfv_region *region = (const void *)op->end->memory;
	struct rfv_sge sge = rfv_sge_of(&op->end->mapping, 0, MEMORY_SIZE);
	struct rfv_send_wr wr = {
		.opcode = RFV_OP_WRITE, .sges = &sge, .num_sges = 1,
		.remote_addr = region->addr, .remote_key = region->key,
	};
	struct queue *sends = &op->end->sends;

	if (op->wc.status || sends->count == MAX_OPS)
		return;
	wr.cqe = &end_op(op->end, sends)->cqe;
	if (rfv_post_send(op->end->conn, &wr, NULL))
		sends->count--;
}

/* The region stays valid, so only the connection's stop holds the peer back. */
static void nothing_is_written_after_closed(struct kunit *test)
{
	struct world *world = test->priv;
	struct end *writer = end_create(world), *owner = end_create(world);
	struct rfv_region region;

	writer->on_done = write_again;
	owner->on_closed = poison;
	ends_join(writer, owner);
	region = end_expose(owner, end_mr(owner, &(struct rfv_owner){ .client = world->client }));
	memcpy(writer->memory, &region, sizeof(region));
	KUNIT_ASSERT_EQ(test, op_wait(end_write(writer, &region, MEMORY_SIZE, 0)), 0);

	rfv_close(owner->conn, 0);
	KUNIT_EXPECT_EQ(test, end_wait_closed(owner), 0);
	KUNIT_EXPECT_EQ(test, end_wait_closed(writer), -ECONNRESET);
	expect_poison(owner);
}

/* On iWARP a WRITE has completed before the peer can object. */
static void expect_refused(struct end *writer, struct end *owner, const struct rfv_region *region)
{
	struct kunit *test = writer->world->test;
	struct op *op;

	poison(owner);
	op = end_write(writer, region, SLOT, 0);
	KUNIT_EXPECT_NE(test, end_wait_closed(writer), 0);
	KUNIT_EXPECT_NE(test, end_wait_closed(owner), 0);
	if (!world_is_iwarp(writer->world))
		KUNIT_EXPECT_EQ(test, op->wc.status, -EACCES);
	expect_poison(owner);
}

static void a_closed_mr_is_fenced(struct kunit *test)
{
	struct world *world = test->priv;
	struct rfv_witness *witness = rfv_witness_create(test, world->client);
	struct end *writer = end_create(world), *owner = end_create(world);
	struct rfv_region region;
	struct rfv_mr *mr;

	ends_join(writer, owner);
	mr = end_mr(owner, &witness->owner);
	region = end_expose(owner, mr);
	rfv_close(mr, 0);
	RFV_ASSERT_COMPLETES(test, &witness->closed);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(owner->conn));
	expect_refused(writer, owner, &region);
}

static void a_key_that_the_peer_invalidates_is_fenced(struct kunit *test)
{
	struct end *writer = end_create(test->priv), *owner = end_create(test->priv);
	const struct rfv_wc *wc = &owner->receives.ops[0].wc;
	struct rfv_send_wr wr = { .flags = RFV_WR_INVALIDATE };
	struct rfv_region region;
	struct rfv_mr *mr;

	owner->first_receives = 1;
	ends_join(writer, owner);
	mr = end_mr(owner, NULL);
	region = end_expose(owner, mr);
	wr.invalidate_key = region.key;
	end_post(writer, &wr);
	KUNIT_ASSERT_EQ(test, op_wait(&owner->receives.ops[0]), 0);
	KUNIT_EXPECT_EQ(test, wc->flags, RFV_WR_INVALIDATE);
	KUNIT_EXPECT_EQ(test, wc->invalidated_key, region.key);
	/* The MR is free for another registration. */
	end_expose(owner, mr);
	expect_refused(writer, owner, &region);
}

/* A WRITE has landed once the SEND behind it has. That one is empty. */
static void write_and_wait(struct end *writer, struct end *owner, const struct rfv_region *region)
{
	struct op *receive = end_receive(owner);

	end_write(writer, region, SLOT, 0);
	end_send(writer, 0, 0);
	KUNIT_ASSERT_EQ(writer->world->test, op_wait(receive), 0);
}

static void preparing_leaves_the_registration_in_force(struct kunit *test)
{
	struct end *writer = end_create(test->priv), *owner = end_create(test->priv);
	struct rfv_send_wr invalidate = { .opcode = RFV_OP_INVALIDATE };
	struct end *spare = end_create(test->priv);
	struct rfv_region first, second;
	struct rfv_mr *mr;

	ends_join(writer, owner);
	mr = end_mr(owner, NULL);
	first = end_expose(owner, mr);
	poison(spare);
	KUNIT_ASSERT_EQ(test, rfv_mr_prepare(mr, &spare->mapping, &second), 0);
	KUNIT_ASSERT_EQ(test, rfv_mr_prepare(mr, &spare->mapping, &second), 0);
	write_and_wait(writer, owner, &first);
	KUNIT_EXPECT_MEMEQ(test, owner->memory, writer->memory, SLOT);
	expect_poison(spare);

	invalidate.invalidate_key = first.key;
	end_post(owner, &invalidate);
	KUNIT_ASSERT_EQ(test, op_wait(end_register(owner, mr, &second)), 0);
	write_and_wait(writer, owner, &second);
	KUNIT_EXPECT_MEMEQ(test, spare->memory, writer->memory, SLOT);
	expect_refused(writer, owner, &first);
}

/* Were it allowed, nobody would invalidate the first key. */
static void a_valid_mr_is_not_registered_again(struct kunit *test)
{
	struct end *owner = end_create(test->priv);
	struct rfv_region second;
	struct rfv_mr *mr;

	ends_join(owner, end_create(test->priv));
	mr = end_mr(owner, NULL);
	end_expose(owner, mr);
	KUNIT_ASSERT_EQ(test, rfv_mr_prepare(mr, &owner->mapping, &second), 0);
	KUNIT_ASSERT_EQ(test, op_wait(end_register(owner, mr, &second)), -EINVAL);
	KUNIT_EXPECT_EQ(test, end_wait_closed(owner), -EINVAL);
}

/* A SEND with no receive holds the queue up. An adapter must not then use the freed MR. */
static void an_mr_may_close_while_its_register_waits(struct kunit *test)
{
	struct world *world = test->priv;
	struct rfv_witness *witness = rfv_witness_create(test, world->client);
	struct end *owner = end_create(world), *peer = end_create(world);
	struct rfv_send_wr invalidate = { .opcode = RFV_OP_INVALIDATE };
	struct rfv_recv_wr receive = { .cqe = &end_op(peer, &peer->receives)->cqe };
	struct rfv_region region;
	struct rfv_mr *mr;
	struct op *op;

	if (world_is_iwarp(world))
		kunit_skip(test, "iWARP waits for no receive");
	/* The receive is counted only if the connection lasts to take it. */
	peer->receives.count = 0;
	ends_join(owner, peer);
	mr = end_mr(owner, &witness->owner);
	invalidate.invalidate_key = end_expose(owner, mr).key;
	KUNIT_ASSERT_EQ(test, rfv_mr_prepare(mr, &owner->mapping, &region), 0);
	end_send(owner, 0, 0);
	end_post(owner, &invalidate);
	op = end_register(owner, mr, &region);

	rfv_close(mr, 0);
	RFV_ASSERT_COMPLETES(test, &witness->closed);
	rcu_barrier();
	if (!rfv_post_recv(peer->conn, &receive, NULL))
		peer->receives.count = 1;
	if (op_wait(op))
		KUNIT_EXPECT_EQ(test, end_wait_closed(owner), -EINVAL);
	else
		expect_refused(peer, owner, &region);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(nothing_is_written_after_closed),
	KUNIT_CASE(a_closed_mr_is_fenced),
	KUNIT_CASE(a_key_that_the_peer_invalidates_is_fenced),
	KUNIT_CASE(preparing_leaves_the_registration_in_force),
	KUNIT_CASE(a_valid_mr_is_not_registered_again),
	KUNIT_CASE(an_mr_may_close_while_its_register_waits),
	{}
};

static struct kunit_suite suite = {
	.name = "contract_keys",
	.init = world_init,
	.test_cases = cases,
};

kunit_test_suite(suite);
