/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The READ and atomic requests that are in flight.
 *
 * A long READ is asked for in parts, whose size follows the window. A repeated request must
 * lie within one that the responder remembers, so the requester remembers where each ends.
 */
#ifndef _RFV_SOFT_RC_READS_H
#define _RFV_SOFT_RC_READS_H

#include "../adapter.h"

/**
 * struct rfv_reads - a ring of requests
 * @ends: just past each one's last response; NULL until the first
 * @first: an index into @ends
 * @count: how many there are
 * @limit: how many the peer takes; at most %RFV_SOFT_MAX_READS
 */
struct rfv_reads {
	u32 *ends;
	u8 first;
	u8 count;
	u8 limit;
};

static inline u32 *rfv_reads_at(const struct rfv_reads *reads, unsigned int nth)
{
	return &reads->ends[(reads->first + nth) & (RFV_SOFT_MAX_READS - 1)];
}

/* Which request the response @psn belongs to. There must be one. */
static inline unsigned int rfv_reads_find(const struct rfv_reads *reads, u32 psn)
{
	unsigned int nth = 0;

	while (nth + 1 < reads->count && !rfv_psn_before(psn, *rfv_reads_at(reads, nth)))
		nth++;
	return nth;
}

/* The end of that request. */
static inline u32 rfv_reads_end(const struct rfv_reads *reads, u32 psn)
{
	return *rfv_reads_at(reads, rfv_reads_find(reads, psn));
}

/* The end of the one before it, or else @oldest. */
static inline u32 rfv_reads_previous_end(const struct rfv_reads *reads, u32 psn, u32 oldest)
{
	unsigned int nth = rfv_reads_find(reads, psn);

	return nth ? *rfv_reads_at(reads, nth - 1) : oldest;
}

static inline void rfv_reads_add(struct rfv_reads *reads, u32 end)
{
	*rfv_reads_at(reads, reads->count++) = end;
}

/* The oldest response, @psn, has come. Returns true if that ends its request. */
static inline bool rfv_reads_answer(struct rfv_reads *reads, u32 psn)
{
	if (psn + 1 != *rfv_reads_at(reads, 0))
		return false;
	reads->first++;
	reads->count--;
	return true;
}

#endif /* _RFV_SOFT_RC_READS_H */
