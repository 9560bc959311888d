/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Window policy: how many packets a requester may have in flight. See window.c.
 */
#ifndef _RFV_SOFT_RC_WINDOW_H
#define _RFV_SOFT_RC_WINDOW_H

#include <linux/sizes.h>

#include "rtt.h"

/* In packets. A link that has flow control of its own gets the fixed window. */
#define RFV_INITIAL_WINDOW	10
#define RFV_FIXED_WINDOW	128
#define RFV_MAX_WINDOW		SZ_64K
#define RFV_MAX_BURST		128

/* One packet, in the units of &rfv_window.size. */
#define RFV_WINDOW_UNIT		1024U

/**
 * enum rfv_loss - how much a loss says about the path
 * @RFV_LOSS_LIGHT: a packet or a few, which may be noise
 * @RFV_LOSS_COSTLY: the same, but all that followed must be sent again
 * @RFV_LOSS_HEAVY: too many for noise
 */
enum rfv_loss {
	RFV_LOSS_LIGHT,
	RFV_LOSS_COSTLY,
	RFV_LOSS_HEAVY,
};

/**
 * struct rfv_window - a requester's window. Others may set @used, and only read the rest.
 * @size: in %RFV_WINDOW_UNIT. Less than one packet is kept to by pacing.
 * @packets: how many may be in flight now
 * @peak: @size, when the path was last found full
 * @saved: @size before the present repair
 * @cut_psn: the first packet that was sent after the latest cut
 * @burst: how many packets may leave, or be asked for, at once
 * @calm_rounds: how many round trips in a row have shown no limit, beyond @peak
 * @epoch: the period in which the window last made way
 * @yielding: until so many more round trips have been measured, only half of it is used
 * @has_yielded: that has been done at least once
 * @fixed: it never changes
 * @starting: it is in slow start
 * @saved_starting: @starting before the present repair
 * @used: at least half of it has been in flight, in this round trip
 */
struct rfv_window {
	u32 size;
	u32 packets;
	u32 peak;
	u32 saved;
	u32 cut_psn;
	u8 burst;
	u8 calm_rounds;
	u8 epoch;
	u8 yielding : 3;
	bool has_yielded : 1;
	bool fixed : 1;
	bool starting : 1;
	bool saved_starting : 1;
	bool used : 1;
};

/* Call this before rfv_window_grow(), if the round trip has been measured. */
static inline void rfv_window_sampled(struct rfv_window *window)
{
	if (window->yielding && !--window->yielding)
		window->has_yielded = true;
}

void rfv_window_init(struct rfv_window *window, u32 psn, bool fixed);
void rfv_window_grow(struct rfv_window *window, const struct rfv_rtt *rtt, u32 oldest, u32 acked);
void rfv_window_yield(struct rfv_window *window, struct rfv_rtt *rtt, u32 seconds, bool lossy);
void rfv_window_lost(struct rfv_window *window, const struct rfv_rtt *rtt, u32 psn, u32 next,
		     enum rfv_loss loss);
void rfv_window_marked(struct rfv_window *window, const struct rfv_rtt *rtt, u32 oldest, u32 next);
void rfv_window_save(struct rfv_window *window);
void rfv_window_restore(struct rfv_window *window, const struct rfv_rtt *rtt);

#endif /* _RFV_SOFT_RC_WINDOW_H */
