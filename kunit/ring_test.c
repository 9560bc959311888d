// SPDX-License-Identifier: GPL-2.0-only
/*
 * The ring, beside a model that only counts.
 */
#include <kunit/test.h>
#include <linux/module.h>
#include <refverbs/ring.h>

#define MAX_SLOTS 32

struct modelled {
	struct rfv_ring ring;
	u32 slots[MAX_SLOTS];
	u32 capacity;
	u32 produced;
	u32 consumed;
};

/* Build a batch of up to @wanted, as a post does, and check the ring at each step. */
static bool produce(struct modelled *m, u32 wanted)
{
	u32 cursor = m->ring.head;

	for (; wanted; wanted--) {
		u32 room = m->capacity - (m->produced - m->consumed);

		if (rfv_ring_space(&m->ring, cursor) != room ||
		    rfv_ring_full(&m->ring, cursor) != !room || cursor > m->capacity)
			return false;
		if (!room)
			break;
		m->slots[cursor] = m->produced++;
		cursor = rfv_ring_next(&m->ring, cursor);
	}
	rfv_ring_produce(&m->ring, cursor);
	return true;
}

static bool consume(struct modelled *m, u32 wanted)
{
	u32 cursor = m->ring.tail;

	for (; wanted && m->consumed < m->produced; wanted--) {
		if (rfv_ring_distance(&m->ring, cursor, rfv_ring_head(&m->ring)) !=
		    m->produced - m->consumed || m->slots[cursor] != m->consumed++)
			return false;
		cursor = rfv_ring_next(&m->ring, cursor);
	}
	rfv_ring_consume(&m->ring, cursor);
	return rfv_ring_empty(&m->ring) == (m->consumed == m->produced);
}

/* Two laps, producing and consuming in batches of the given sizes. */
static bool agrees(u32 slots, u32 start, u32 in, u32 out)
{
	struct modelled m = { .capacity = slots - 1 };

	rfv_ring_init(&m.ring, slots - 1);
	m.ring.head = start;
	m.ring.tail = start;
	while (m.consumed < 2 * slots)
		if (!produce(&m, in) || !consume(&m, out))
			return false;
	return consume(&m, slots) && rfv_ring_empty(&m.ring);
}

static void agrees_with_the_model_for_every_size_start_and_batch(struct kunit *test)
{
	u32 slots, start, in, out;

	for (slots = 2; slots <= MAX_SLOTS; slots *= 2)
		for (start = 0; start < slots; start++)
			for (in = 1; in <= slots; in++)
				for (out = 1; out <= slots; out = out < 4 ? out + 1 : 2 * out)
					KUNIT_ASSERT_TRUE_MSG(test, agrees(slots, start, in, out),
							      "%u slots from %u, batches %u and %u",
							      slots, start, in, out);
}

static void is_the_smallest_that_holds_what_was_asked(struct kunit *test)
{
	struct rfv_ring ring;
	u32 entries;

	for (entries = 1; entries <= 300; entries++) {
		rfv_ring_init(&ring, entries);
		KUNIT_ASSERT_TRUE(test, is_power_of_2(rfv_ring_slots(&ring)));
		KUNIT_ASSERT_GE(test, rfv_ring_space(&ring, 0), entries);
		KUNIT_ASSERT_LE(test, rfv_ring_slots(&ring) / 2, entries);
	}
}

static void uses_its_last_slot_and_wraps_after_it(struct kunit *test)
{
	struct rfv_ring ring;

	rfv_ring_init(&ring, 7);
	KUNIT_EXPECT_EQ(test, rfv_ring_next(&ring, 6), 7);
	KUNIT_EXPECT_EQ(test, rfv_ring_next(&ring, 7), 0);
	KUNIT_EXPECT_EQ(test, rfv_ring_add(&ring, 5, 6), 3);
}

static struct kunit_case ring_cases[] = {
	KUNIT_CASE(agrees_with_the_model_for_every_size_start_and_batch),
	KUNIT_CASE(is_the_smallest_that_holds_what_was_asked),
	KUNIT_CASE(uses_its_last_slot_and_wraps_after_it),
	{}
};

static struct kunit_suite ring_suite = {
	.name = "rfv_ring",
	.test_cases = ring_cases,
};

kunit_test_suite(ring_suite);

MODULE_DESCRIPTION("Refverbs: tests of the ring");
MODULE_LICENSE("GPL");
