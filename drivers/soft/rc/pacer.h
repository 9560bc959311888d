/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Pacing policy: when a window is spread over its round trip, and how. It knows no QP and
 * no clock. Times are in nanoseconds.
 */
#ifndef _RFV_SOFT_RC_PACER_H
#define _RFV_SOFT_RC_PACER_H

#include <linux/math64.h>

#include "window.h"

/* So much of a late start is made up for. */
#define RFV_PACING_SLACK	(100 * NSEC_PER_USEC)

/*
 * On a short path the acks space the packets well enough, and a timer would only cost. But
 * none come while a loss is @repairing, and they cannot clock a fraction of a packet.
 */
static inline bool rfv_pacing_applies(const struct rfv_window *window, const struct rfv_rtt *rtt,
				      u32 in_flight, bool repairing)
{
	if (likely(!rfv_rtt_is_long(rtt) && !repairing && window->size >= RFV_WINDOW_UNIT))
		return false;
	if (window->fixed || !rtt->smoothed)
		return false;
	return repairing || window->size < RFV_WINDOW_UNIT || in_flight >= RFV_INITIAL_WINDOW;
}

/*
 * When the next burst may follow one of so many @packets, which was @due and has left @now.
 * While acks come, the pace is a little above the window's, which so remains the limit.
 */
static inline u64 rfv_pacing_next(const struct rfv_window *window, const struct rfv_rtt *rtt,
				  u64 due, u64 now, u32 packets, bool repairing)
{
	u64 round_trip = repairing ? max(rtt->smoothed, rtt->latest) : rtt->smoothed;
	u64 spacing = div_u64(round_trip * NSEC_PER_USEC * RFV_WINDOW_UNIT, window->size);

	if (window->size >= RFV_WINDOW_UNIT && !repairing)
		spacing -= spacing / 6;
	return max(due + RFV_PACING_SLACK, now) - RFV_PACING_SLACK + packets * spacing;
}

#endif /* _RFV_SOFT_RC_PACER_H */
