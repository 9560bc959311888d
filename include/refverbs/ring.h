/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The indices of a power-of-two ring: 2^n slots hold 2^n - 1 entries.
 *
 * One producer and one consumer may work at once, with no lock between them.
 * Each moves a private cursor over a batch, and then publishes it. The slots
 * themselves are the user's.
 */
#ifndef _REFVERBS_RING_H
#define _REFVERBS_RING_H

#include <linux/circ_buf.h>
#include <linux/log2.h>
#include <linux/types.h>
#include <asm/barrier.h>

/**
 * struct rfv_ring - a ring's indices
 * @head: the next slot to fill; the producer's
 * @tail: the oldest full slot; the consumer's
 * @mask: the number of slots, less one; also the capacity
 */
struct rfv_ring {
	u32 head;
	u32 tail;
	u32 mask;
};

/* Make an empty ring with room for at least @entries. */
static inline void rfv_ring_init(struct rfv_ring *ring, u32 entries)
{
	*ring = (struct rfv_ring){ .mask = roundup_pow_of_two(entries + 1) - 1 };
}

static inline u32 rfv_ring_slots(const struct rfv_ring *ring)
{
	return ring->mask + 1;
}

static inline u32 rfv_ring_add(const struct rfv_ring *ring, u32 index, u32 count)
{
	return (index + count) & ring->mask;
}

static inline u32 rfv_ring_next(const struct rfv_ring *ring, u32 index)
{
	return rfv_ring_add(ring, index, 1);
}

/* How many slots lie from @from up to, but not including, @to. */
static inline u32 rfv_ring_distance(const struct rfv_ring *ring, u32 from, u32 to)
{
	return CIRC_CNT(to, from, rfv_ring_slots(ring));
}

/* Consumer: the end of what has been produced. */
static inline u32 rfv_ring_head(const struct rfv_ring *ring)
{
	/* Pairs with rfv_ring_produce(): the slots before it are filled. */
	return smp_load_acquire(&ring->head);
}

/* Producer: the end of what has been consumed. */
static inline u32 rfv_ring_tail(const struct rfv_ring *ring)
{
	/* Pairs with rfv_ring_consume(): the slots before it are free. */
	return smp_load_acquire(&ring->tail);
}

/* Producer: free slots, counting as used the batch that has reached @cursor. */
static inline u32 rfv_ring_space(const struct rfv_ring *ring, u32 cursor)
{
	return CIRC_SPACE(cursor, rfv_ring_tail(ring), rfv_ring_slots(ring));
}

static inline bool rfv_ring_full(const struct rfv_ring *ring, u32 cursor)
{
	return !rfv_ring_space(ring, cursor);
}

static inline bool rfv_ring_empty(const struct rfv_ring *ring)
{
	return rfv_ring_head(ring) == rfv_ring_tail(ring);
}

/* Producer: publish the slots before @cursor. */
static inline void rfv_ring_produce(struct rfv_ring *ring, u32 cursor)
{
	/* Pairs with rfv_ring_head(). */
	smp_store_release(&ring->head, cursor);
}

/* Consumer: free the slots before @cursor. */
static inline void rfv_ring_consume(struct rfv_ring *ring, u32 cursor)
{
	/* Pairs with rfv_ring_tail(). */
	smp_store_release(&ring->tail, cursor);
}

#endif /* _REFVERBS_RING_H */
