/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Window policy: how many packets a requester may leave unanswered.
 *
 * All that follows a lost packet is sent in vain, so a loss narrows the window to two
 * chunks. It gains a chunk each time that %RFV_WIDEN_PACKETS have got through.
 */
#ifndef _RFV_SOFT_RC_WINDOW_H
#define _RFV_SOFT_RC_WINDOW_H

#include <linux/minmax.h>
#include <linux/types.h>

/* A chunk is the packets that the link is given at once. */
#define RFV_CHUNK_PACKETS	16

#define RFV_SEND_WINDOW		128
#define RFV_NARROW_WINDOW	(2 * RFV_CHUNK_PACKETS)
#define RFV_WIDEN_PACKETS	512

/* For this many packets after a loss, both ends take care to avoid a silence. */
#define RFV_LOSSY_PACKETS	4096

/**
 * struct rfv_window - a requester's window
 * @loss_psn: where the latest loss was, if @lossy
 * @packets: its size
 * @lossy: a packet was lost not long ago
 */
struct rfv_window {
	u32 loss_psn;
	u16 packets;
	bool lossy;
};

static inline void rfv_window_init(struct rfv_window *window)
{
	*window = (struct rfv_window){ .packets = RFV_SEND_WINDOW };
}

static inline void rfv_window_lost(struct rfv_window *window, u32 psn)
{
	*window = (struct rfv_window){ psn, RFV_NARROW_WINDOW, true };
}

/* All packets before @psn have been answered. */
static inline void rfv_window_acked(struct rfv_window *window, u32 psn)
{
	u32 clean = psn - window->loss_psn;

	if (likely(!window->lossy))
		return;
	window->lossy = clean <= RFV_LOSSY_PACKETS;
	window->packets = min_t(u32, RFV_SEND_WINDOW,
				RFV_NARROW_WINDOW + clean / RFV_WIDEN_PACKETS * RFV_CHUNK_PACKETS);
}

#endif /* _RFV_SOFT_RC_WINDOW_H */
