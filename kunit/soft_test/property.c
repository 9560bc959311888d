// SPDX-License-Identifier: GPL-2.0-only
/*
 * Random requests in both directions, over a link that loses, repeats, reorders and
 * pushes back. Each must take effect once, complete in order, and leave memory as a
 * plain model says.
 */
#include <linux/module.h>
#include <linux/prandom.h>
#include <refverbs/compat/kunit.h>

#include "fixture.h"

static unsigned int seed = 1;
module_param(seed, uint, 0444);
MODULE_PARM_DESC(seed, "The first round's seed");

static unsigned int rounds = 4;
module_param(rounds, uint, 0444);
MODULE_PARM_DESC(rounds, "How many seeds to try");

#define REQUESTS	80
#define MAX_STEPS	100000
/* Memory starts with a counter for atomics, then constant data; the rest is written once. */
#define SOURCE		8
#define MAX_LENGTH	SZ_32K
#define TARGET		SZ_64K

struct expected {
	enum rfv_opcode opcode;
	u32 offset;
	u32 length;
};

struct end {
	struct host *host;
	struct end *peer;
	struct rfv_region region;	/* all of its memory */
	u32 free;			/* the first byte that nothing will write */
	struct expected sends[REQUESTS];
	unsigned int num_sends;
	struct expected receives[REQUESTS];
	unsigned int num_receives;
	unsigned int receives_posted;
};

struct round {
	struct rnd_state random;
	unsigned int fault_rate;	/* in percent, for each kind */
	struct end ends[2];
};

static u32 below(struct round *round, u32 limit)
{
	return prandom_u32_state(&round->random) % limit;
}

static bool faulty(struct round *round)
{
	return below(round, 100) < round->fault_rate;
}

/* Find room for up to @length bytes, leaving some for the requests to come. */
static u32 reserve(struct end *end, u32 *length)
{
	u32 offset = end->free;

	if (*length > 8)
		*length = min(*length, (MEMORY - offset) / 2);
	if (offset + *length > MEMORY - 2 * 8 * REQUESTS && *length > 8)
		*length = 0;
	end->free += *length;
	return offset;
}

static void post_random(struct round *round, struct end *end)
{
	static const enum rfv_opcode opcodes[] = {
		RFV_OP_SEND, RFV_OP_WRITE, RFV_OP_READ, RFV_OP_FETCH_ADD, RFV_OP_REGISTER,
	};
	u32 length = below(round, below(round, 12) ? 1200 : MAX_LENGTH), at;
	struct rfv_send_wr wr = { .opcode = opcodes[below(round, ARRAY_SIZE(opcodes))] };
	struct host *host = end->host, *other = host->peer;
	u32 from = SOURCE + below(round, SZ_16K);
	struct end *peer = end->peer;
	struct rfv_sge sges[2];
	u32 split;

	if (wr.opcode == RFV_OP_REGISTER) {
		wr.reg.mr = mr_create(host);
		wr.reg.key = prepare(host, wr.reg.mr, from, 1).key;
		end->sends[end->num_sends++] = (struct expected){ wr.opcode };
		post(host, wr);
		return;
	}
	if (wr.opcode == RFV_OP_FETCH_ADD) {
		length = 8;
		at = reserve(end, &length);
		expect_copy(host, at, other, 0, length);
		*(u64 *)other->model += from;
		end->sends[end->num_sends++] = (struct expected){ wr.opcode, at, length };
		post_atomic(host, wr.opcode, at, peer->region, 0, from);
		return;
	}

	wr.remote_key = peer->region.key;
	wr.flags = below(round, 8) ? 0 : RFV_WR_FENCE;
	if (wr.opcode == RFV_OP_READ) {
		at = reserve(end, &length);
		expect_copy(host, at, other, from, length);
		wr.remote_addr = peer->region.addr + from;
		from = at;
	} else {
		at = reserve(peer, &length);
		expect_copy(other, at, host, from, length);
		wr.remote_addr = peer->region.addr + at;
		wr.flags |= below(round, 2) ? RFV_WR_IMMEDIATE : 0;
		if (wr.opcode == RFV_OP_SEND || (wr.flags & RFV_WR_IMMEDIATE))
			peer->receives[peer->num_receives++] = (struct expected){
				wr.opcode == RFV_OP_SEND ? RFV_OP_RECEIVE : RFV_OP_RECEIVE_WRITE,
				at, length,
			};
	}
	split = below(round, length + 1);
	sges[0] = sge_at(host, from, split);
	sges[1] = sge_at(host, from + split, length - split);
	wr.sges = sges;
	wr.num_sges = ARRAY_SIZE(sges);
	end->sends[end->num_sends++] = (struct expected){ wr.opcode, at, length };
	post(host, wr);
}

static void post_next_receive(struct end *end)
{
	const struct expected *receive = &end->receives[end->receives_posted++];

	post_recv(end->host, receive->offset, receive->length);
}

/* Deliver a host's oldest packet, or do it some harm. */
static void move_packet(struct round *round, struct host *host)
{
	struct sk_buff *skb = skb_dequeue(&host->outbox);

	if (!skb)
		return;
	if (faulty(round)) {
		kfree_skb(skb);
	} else if (faulty(round)) {
		skb_queue_tail(&host->outbox, skb);
	} else if (faulty(round)) {
		struct sk_buff *twin = skb_clone(skb, GFP_KERNEL);

		KUNIT_ASSERT_NOT_NULL(host->test, twin);
		skb_queue_tail(&host->outbox, twin);
		deliver(host, skb);
	} else {
		deliver(host, skb);
	}
}

static bool finished(struct end *end)
{
	return unchecked(end->host, &end->host->sends) == REQUESTS;
}

/* Nothing is in flight, so let time pass; but not while a receive is all that is missing. */
static void break_silence(struct end *end)
{
	struct host *host = end->host;

	unblock(host, -1);
	unblock(host->peer, -1);
	while (end->peer->receives_posted < end->peer->num_receives)
		post_next_receive(end->peer);
	if (!waiting(host) && !waiting(host->peer))
		expire(host);
}

static void step(struct round *round)
{
	struct end *end = &round->ends[below(round, 2)];
	struct host *host = end->host;
	u32 choice = below(round, 32);

	if (choice < 6 && end->num_sends < REQUESTS)
		post_random(round, end);
	else if (choice < 9 && end->receives_posted < end->num_receives)
		post_next_receive(end);
	else if (choice == 9)
		unblock(host, below(round, 2) ? -1 : below(round, 20));
	else if (waiting(host) + waiting(host->peer))
		move_packet(round, host);
	else
		break_silence(end);
}

static void check_log(struct host *host, struct log *log, const struct expected *expected,
		      unsigned int count)
{
	KUNIT_ASSERT_EQ(host->test, unchecked(host, log), count);
	for (unsigned int i = 0; i < count; i++) {
		const struct rfv_wc *wc = expect_wc(host, log, 0);

		KUNIT_EXPECT_EQ(host->test, wc->opcode, expected[i].opcode);
		KUNIT_EXPECT_EQ(host->test, wc->length, expected[i].length);
	}
}

static void requests_take_effect_once_and_in_order(struct kunit *test)
{
	unsigned int this_seed = (uintptr_t)test->param_value - 1 + seed;
	struct round *round = rfv_test_alloc(test, sizeof(*round));
	unsigned int steps = 0;
	struct host *a;

	prandom_seed_state(&round->random, this_seed);
	round->fault_rate = 1 + below(round, 6);
	a = FIXTURE(test, .mtu = 256 << below(round, 3), .psn = RFV_24_BITS - below(round, 200),
		    .reads = 1 + below(round, 8), .srq = this_seed & 1, .scramble = this_seed & 2,
		    .adaptive = this_seed % 3);
	for (int i = 0; i < 2; i++) {
		struct end *end = &round->ends[i];

		end->host = i ? a->peer : a;
		end->peer = &round->ends[!i];
		end->free = TARGET;
		end->region = expose(end->host, 0, MEMORY, ALL_RIGHTS);
	}

	while (!finished(&round->ends[0]) || !finished(&round->ends[1])) {
		KUNIT_ASSERT_LT(test, steps++, MAX_STEPS);
		KUNIT_ASSERT_TRUE(test, rfv_is_open(a->qp) && rfv_is_open(a->peer->qp));
		step(round);
	}
	exchange(a);

	for (int i = 0; i < 2; i++) {
		struct end *end = &round->ends[i];

		check_log(end->host, &end->host->sends, end->sends, REQUESTS);
		check_log(end->host, &end->host->receives, end->receives, end->num_receives);
	}
	KUNIT_EXPECT_GT(test, counter(a, "resent") + counter(a->peer, "resent"), 0);
	KUNIT_EXPECT_GT(test, counter(a, "kept") + counter(a->peer, "kept"), 0);
	check_memory(a);
}

/* The parameter counts rounds from 1. */
static RFV_GENERATOR(next_round, previous, description)
{
	uintptr_t done = (uintptr_t)previous;

	snprintf(description, KUNIT_PARAM_DESC_SIZE, "seed %lu", seed + done);
	return done < rounds ? (void *)(done + 1) : NULL;
}

static struct kunit_case property_cases[] = {
	KUNIT_CASE_PARAM(requests_take_effect_once_and_in_order, next_round),
	{}
};

static struct kunit_suite property_suite = {
	.name = "rfv_soft_property",
	.test_cases = property_cases,
};

kunit_test_suite(property_suite);
