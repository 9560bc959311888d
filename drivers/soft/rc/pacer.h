/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Pacing policy: when a window is spread over its round trip, and how. It knows no QP and
 * no clock. Times are in nanoseconds.
 */
#ifndef _RFV_SOFT_RC_PACER_H
#define _RFV_SOFT_RC_PACER_H

#include <linux/math64.h>

#include "window.h"

/* So much of a late start is always made up for. */
#define RFV_PACING_SLACK	(100 * NSEC_PER_USEC)

/*
 * On a short path, and behind a queue, the acks space the packets well enough. But none come
 * while a loss is @repairing, and they cannot clock a fraction of a packet.
 */
static inline bool rfv_pacing_applies(const struct rfv_window *window, const struct rfv_rtt *rtt,
				      u32 in_flight, bool repairing)
{
	if (likely(!rfv_rtt_is_long(rtt) && !repairing && window->size >= RFV_WINDOW_UNIT))
		return false;
	if (window->fixed || !rtt->smoothed)
		return false;
	if (repairing || window->size < RFV_WINDOW_UNIT)
		return true;
	return in_flight >= RFV_INITIAL_WINDOW && rtt->latest <= rfv_rtt_without_queue(rtt);
}

/**
 * struct rfv_pacer - a requester's place in its schedule
 * @due: when the next burst may leave
 * @late: by how much its latest wait was too long
 */
struct rfv_pacer {
	u64 due;
	u64 late;
};

/* A wait has ended. On a busy host, the timer can be late by many bursts. */
static inline void rfv_pacer_woken(struct rfv_pacer *pacer, const struct rfv_rtt *rtt, u64 now)
{
	pacer->late = min(now - pacer->due, (u64)rtt->smoothed * NSEC_PER_USEC / 2);
}

/*
 * A burst of so many @packets has left @now. Time that was lost to the timer is made up for.
 * While acks come, the pace is a little above the window's, which so remains the limit.
 */
static inline void rfv_pacer_sent(struct rfv_pacer *pacer, const struct rfv_window *window,
				  const struct rfv_rtt *rtt, u64 now, u32 packets, bool repairing)
{
	u64 round_trip = repairing ? max(rtt->smoothed, rtt->latest) : rtt->smoothed;
	u64 spacing = div_u64(round_trip * NSEC_PER_USEC * RFV_WINDOW_UNIT, window->size);
	u64 slack = max_t(u64, pacer->late, RFV_PACING_SLACK);

	if (window->size >= RFV_WINDOW_UNIT && !repairing)
		spacing -= div_u64(spacing, 6);
	pacer->due = max(pacer->due + slack, now) - slack + packets * spacing;
}

#endif /* _RFV_SOFT_RC_PACER_H */
