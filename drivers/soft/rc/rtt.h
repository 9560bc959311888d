/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A connection's round-trip time, smoothed as in RFC 6298. All times are in microseconds.
 */
#ifndef _RFV_SOFT_RC_RTT_H
#define _RFV_SOFT_RC_RTT_H

#include <linux/math.h>
#include <linux/minmax.h>
#include <linux/time64.h>

/**
 * struct rfv_rtt - what has been measured. All is 0 before the first sample.
 * @latest: sample
 * @least: the path's own delay, without queues
 * @smoothed: the average
 * @variation: the average deviation from that
 * @provisional: there has been only one sample
 */
struct rfv_rtt {
	u32 latest;
	u32 least;
	u32 smoothed;
	u32 variation : 31;
	u32 provisional : 1;
};

/* Where a path @reorders, two short samples in a row are not rare, and only the average counts. */
static inline void rfv_rtt_sample(struct rfv_rtt *rtt, u32 sample, bool reorders)
{
	sample = clamp_t(u32, sample, 1, 60 * USEC_PER_SEC);
	if (!rtt->latest) {
		*rtt = (struct rfv_rtt){ sample, sample, sample, sample / 2, true };
		return;
	}
	/* It takes two samples, since one packet may have overtaken the others. */
	if (rtt->provisional)
		rtt->least = max(sample, rtt->latest);
	rtt->provisional = false;
	rtt->least = min(rtt->least, max3(sample, rtt->latest, reorders ? rtt->smoothed : 0));
	rtt->latest = sample;
	rtt->variation = (3 * rtt->variation + abs((s32)(sample - rtt->smoothed))) / 4;
	rtt->smoothed = (7 * rtt->smoothed + sample) / 8;
}

/* After this much silence, a packet or its answer is probably lost. */
static inline u32 rfv_rtt_patience(const struct rfv_rtt *rtt)
{
	return rtt->smoothed + max_t(u32, rtt->smoothed / 2, 4 * rtt->variation);
}

/* A longer round trip shows a queue. Up to here, it may be our own burst or a busy host. */
static inline u32 rfv_rtt_without_queue(const struct rfv_rtt *rtt)
{
	return rtt->least + rtt->least / 4 + 250;
}

/* On a long path, a window that left at once would be far more than a switch can queue. */
static inline bool rfv_rtt_is_long(const struct rfv_rtt *rtt)
{
	return rtt->least >= USEC_PER_MSEC;
}

#endif /* _RFV_SOFT_RC_RTT_H */
