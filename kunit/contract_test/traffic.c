// SPDX-License-Identifier: GPL-2.0-only
/*
 * Requests and their completions. The fixture holds every case to the rule: each
 * completes once, in order, and before its connection's closed callback.
 */
#include <linux/iopoll.h>
#include <refverbs/compat/kunit.h>

#include "fixture.h"

#define MESSAGES	40

struct cq_kind {
	const char *name;
	enum rfv_poll poll;
};

static const struct cq_kind cq_kinds[] = {
	{ "softirq", RFV_POLL_SOFTIRQ },
	{ "workqueue", RFV_POLL_WORKQUEUE },
	{ "caller", RFV_POLL_CALLER },
};

KUNIT_ARRAY_PARAM_DESC(cq, cq_kinds, name);

/* Message N has N bytes. The spare receives are flushed although nobody polls. */
static void a_chain_arrives_and_the_rest_is_flushed(struct kunit *test)
{
	struct end *from = end_create(test->priv), *to = end_create(test->priv);
	struct rfv_send_wr *wrs = rfv_test_alloc(test, MESSAGES * sizeof(*wrs));
	struct rfv_sge *sges = rfv_test_alloc(test, MESSAGES * sizeof(*sges));
	const struct cq_kind *kind = test->param_value;
	struct op *op;
	unsigned int i;

	end_use_cq(from, kind->poll);
	end_use_cq(to, kind->poll);
	to->first_receives = 2 * MESSAGES;
	ends_join(from, to);

	for (i = 0; i < MESSAGES; i++) {
		op = end_op(from, &from->sends);
		op->silent = i % 3;
		sges[i] = rfv_sge_of(&from->mapping, i * SLOT, i);
		wrs[i] = (struct rfv_send_wr){
			.next = i + 1 < MESSAGES ? &wrs[i + 1] : NULL, .cqe = &op->cqe,
			.flags = op->silent ? RFV_WR_UNSIGNALED : 0,
			.sges = &sges[i], .num_sges = 1,
		};
	}
	KUNIT_ASSERT_EQ(test, rfv_post_send(from->conn, wrs, NULL), 0);
	KUNIT_EXPECT_EQ(test, op_wait(op), 0);
	for (i = 0; i < MESSAGES; i++)
		expect_message(from, to, i, i);

	rfv_close(from->conn, -EINTR);
	KUNIT_EXPECT_EQ(test, end_wait_closed(from), -EINTR);
	KUNIT_EXPECT_EQ(test, end_wait_closed(to), -ECONNRESET);
	for (i = 0; i < MESSAGES; i++) {
		KUNIT_EXPECT_EQ(test, from->sends.ops[i].wc.status, 0);
		KUNIT_EXPECT_EQ(test, to->receives.ops[MESSAGES + i].wc.status, -ECANCELED);
	}
	KUNIT_EXPECT_EQ(test, rfv_post_send(from->conn, wrs, NULL), -ESHUTDOWN);
}

static void a_close_in_mid_flight_completes_everything(struct kunit *test)
{
	struct end *from = end_create(test->priv), *to = end_create(test->priv);
	const struct cq_kind *kind = test->param_value;
	struct rfv_region region;
	bool flushed = false;
	unsigned int i;

	end_use_cq(from, kind->poll);
	ends_join(from, to);
	region = end_expose(to, end_mr(to, NULL));
	for (i = 0; i < MESSAGES; i++)
		end_write(from, &region, SZ_16K, 0);
	rfv_close(from->conn, 0);
	KUNIT_EXPECT_EQ(test, end_wait_closed(from), 0);

	for (i = 0; i < MESSAGES; i++) {
		flushed |= from->sends.ops[i].wc.status;
		KUNIT_EXPECT_EQ(test, from->sends.ops[i].wc.status, flushed ? -ECANCELED : 0);
	}
}

static void posts_work_with_interrupts_off(struct kunit *test)
{
	struct end *from = end_create(test->priv), *to = end_create(test->priv);
	unsigned long flags;

	from->first_receives = 1;
	to->first_receives = 1;
	ends_join(from, to);
	end_send(from, 0, SLOT);
	expect_message(from, to, 0, SLOT);

	rfv_test_irq_save(flags);
	end_receive(to);
	end_send(to, 0, SLOT);
	rfv_test_irq_restore(flags);
	expect_message(to, from, 0, SLOT);
	end_send(from, 1, SLOT);
	expect_message(from, to, 1, SLOT);
}

/* More than a provider may care to give its adapter at once, and none of it signaled. */
static void a_deep_silent_queue_drains(struct kunit *test)
{
	struct end *from = end_create(test->priv), *to = end_create(test->priv);
	const unsigned int count = 1200;
	struct rfv_region region;
	struct rfv_send_wr wr;
	struct rfv_sge sge;
	unsigned int i;

	from->attr.qp.send_depth = 4 * count;
	ends_join(from, to);
	region = end_expose(to, end_mr(to, NULL));
	local_bh_disable();
	for (i = 0; i < count; i++) {
		sge = rfv_sge_of(&from->mapping, i, 1);
		wr = (struct rfv_send_wr){
			.opcode = RFV_OP_WRITE, .flags = RFV_WR_UNSIGNALED, .sges = &sge,
			.num_sges = 1, .remote_addr = region.addr + i, .remote_key = region.key,
		};
		if (rfv_post_send(from->conn, &wr, NULL))
			break;
	}
	local_bh_enable();
	KUNIT_ASSERT_EQ(test, i, count);

	/* A READ's completion shows that the WRITEs before it have landed. */
	sge = rfv_sge_of(&from->mapping, count, 1);
	wr.opcode = RFV_OP_READ;
	wr.flags = 0;
	KUNIT_ASSERT_EQ(test, op_wait(end_post(from, &wr)), 0);
	KUNIT_EXPECT_MEMEQ(test, to->memory, from->memory, count);
}

/* No event tells of room, so this has to look. Each round ends at another slot of the ring. */
static void an_idle_queue_gets_all_its_room_back(struct kunit *test)
{
	struct end *from = end_create(test->priv), *to = end_create(test->priv);
	unsigned int round, i, room, depth = 7;
	struct rfv_region region;

	from->attr.qp.send_depth = depth;
	ends_join(from, to);
	region = end_expose(to, end_mr(to, NULL));
	for (round = 1; round <= depth; round++) {
		for (i = 0; i < round; i++)
			end_write(from, &region, SLOT, RFV_WR_UNSIGNALED);
		read_poll_timeout(rfv_send_space, room, room == depth, USEC_PER_MSEC,
				  jiffies_to_usecs(RFV_PATIENCE), false, from->conn);
		KUNIT_ASSERT_EQ_MSG(test, room, depth, "round %u", round);
	}
}

static struct op *read(struct end *end, const struct rfv_region *region, u32 offset,
		       const struct rfv_sge *sges, u32 count, u32 flags)
{
	return end_post(end, &(struct rfv_send_wr){
		.opcode = RFV_OP_READ, .flags = flags, .sges = sges, .num_sges = count,
		.remote_addr = region->addr + offset, .remote_key = region->key });
}

/* The SEND may be on the wire first, but its completion vouches for the silent READ. */
static void a_read_scatters_into_mapped_memory(struct kunit *test)
{
	static const u32 offsets[] = { 1, 5000, 9001, 250000 }, lengths[] = { 4099, 0, 200000, 7 };
	struct end *reader = end_create(test->priv), *owner = end_create(test->priv);
	u32 i, position = 3;
	struct rfv_sge sges[ARRAY_SIZE(offsets)];
	struct rfv_region region;

	owner->first_receives = 1;
	ends_join(reader, owner);
	region = end_expose(owner, end_mr(owner, NULL));
	for (i = 0; i < ARRAY_SIZE(sges); i++)
		sges[i] = rfv_sge_of(&reader->mapping, offsets[i], lengths[i]);

	read(reader, &region, position, sges, ARRAY_SIZE(sges), RFV_WR_UNSIGNALED);
	KUNIT_ASSERT_EQ(test, op_wait(end_send(reader, 0, 0)), 0);
	for (i = 0; i < ARRAY_SIZE(sges); position += lengths[i++])
		KUNIT_EXPECT_EQ_MSG(test, memcmp(reader->memory + offsets[i],
						 owner->memory + position, lengths[i]), 0,
				    "buffer %u", i);
}

/* Some are fenced, and one is empty. */
static void reads_beyond_the_limit_wait_their_turn(struct kunit *test)
{
	struct end *reader = end_create(test->priv), *owner = end_create(test->priv);
	struct rfv_region region;
	struct rfv_sge sge;
	unsigned int i;

	reader->attr.max_reads_out = 3;
	ends_join(reader, owner);
	KUNIT_EXPECT_EQ(test, rfv_conn_info_of(reader->conn)->max_reads_out, 3);
	KUNIT_EXPECT_EQ(test, rfv_conn_info_of(owner->conn)->max_reads_in, 3);
	region = end_expose(owner, end_mr(owner, NULL));

	read(reader, &region, 0, NULL, 0, 0);
	for (i = 0; i < MESSAGES; i++) {
		sge = rfv_sge_of(&reader->mapping, i * SLOT, SLOT);
		read(reader, &region, i * SLOT, &sge, 1, i % 7 ? 0 : RFV_WR_FENCE);
	}
	for (i = 0; i <= MESSAGES; i++)
		KUNIT_ASSERT_EQ(test, op_wait(&reader->sends.ops[i]), 0);
	KUNIT_EXPECT_MEMEQ(test, reader->memory, owner->memory, MESSAGES * SLOT);
}

static void close_own_connection(struct op *op)
{
	rfv_close(op->end->conn, -EINTR);
}

static void a_last_message_outruns_the_disconnect(struct kunit *test)
{
	struct end *from, *to;
	unsigned int round;

	for (round = 0; round < 3; round++) {
		from = end_create(test->priv);
		to = end_create(test->priv);
		from->on_done = close_own_connection;
		to->first_receives = 2;
		ends_join(from, to);
		end_send(from, 0, SLOT);
		KUNIT_EXPECT_EQ(test, end_wait_closed(from), -EINTR);
		KUNIT_EXPECT_EQ(test, end_wait_closed(to), -ECONNRESET);
		expect_message(from, to, 0, SLOT);
	}
}

static void a_long_message_fails_its_receive(struct kunit *test)
{
	struct end *from = end_create(test->priv), *to = end_create(test->priv);

	to->first_receives = 2;
	ends_join(from, to);
	end_send(from, 0, SLOT + 1);
	KUNIT_EXPECT_EQ(test, end_wait_closed(to), -EMSGSIZE);
	KUNIT_EXPECT_EQ(test, to->receives.ops[0].wc.status, -EMSGSIZE);
	KUNIT_EXPECT_EQ(test, to->receives.ops[1].wc.status, -ECANCELED);
	KUNIT_EXPECT_NE(test, end_wait_closed(from), 0);
}

static void connections_share_an_srq(struct kunit *test)
{
	struct world *world = test->priv;

	if (!(rfv_device_attr_of(world->device)->features & RFV_FEATURE_SRQ))
		kunit_skip(test, "the device has no SRQs");
	world_share_srq(world);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(a_chain_arrives_and_the_rest_is_flushed, cq_gen_params),
	KUNIT_CASE_PARAM(a_close_in_mid_flight_completes_everything, cq_gen_params),
	KUNIT_CASE(posts_work_with_interrupts_off),
	KUNIT_CASE(a_deep_silent_queue_drains),
	KUNIT_CASE(an_idle_queue_gets_all_its_room_back),
	KUNIT_CASE(a_read_scatters_into_mapped_memory),
	KUNIT_CASE(reads_beyond_the_limit_wait_their_turn),
	KUNIT_CASE(a_last_message_outruns_the_disconnect),
	KUNIT_CASE(a_long_message_fails_its_receive),
	KUNIT_CASE(connections_share_an_srq),
	{}
};

static struct kunit_suite suite = {
	.name = "contract_traffic",
	.init = world_init,
	.test_cases = cases,
};

kunit_test_suite(suite);
