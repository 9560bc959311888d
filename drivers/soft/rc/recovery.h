/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Recovery policy: what a requester sends again after a loss. See recovery.c.
 */
#ifndef _RFV_SOFT_RC_RECOVERY_H
#define _RFV_SOFT_RC_RECOVERY_H

#include "window.h"

/* For this many packets after a loss, both ends take care to avoid a silence. */
#define RFV_LOSSY_PACKETS	4096

/**
 * enum rfv_recovery_state - what is being tried
 * @RFV_FLOWING: nothing
 * @RFV_REPAIRING: chosen packets are sent again, while new ones go on
 * @RFV_REWOUND: all is sent again, from the oldest packet on
 * @RFV_PROBING: only the oldest packet is sent, until it is answered
 * @RFV_RNR_WAIT: nothing is sent until the deadline
 */
enum rfv_recovery_state {
	RFV_FLOWING,
	RFV_REPAIRING,
	RFV_REWOUND,
	RFV_PROBING,
	RFV_RNR_WAIT,
};

/**
 * struct rfv_flight - a requester's packets, as the policy sees them
 * @oldest: the first that is unanswered
 * @next: the first that is not sent
 * @part: if the oldest answers a READ or an atomic, how many that one request lacks; else 0
 * @window: in packets
 * @least_rtt: in microseconds, or 0 if unknown
 * @now: in microseconds
 */
struct rfv_flight {
	u32 oldest;
	u32 next;
	u32 part;
	u32 window;
	u32 least_rtt;
	u32 now;
};

/**
 * struct rfv_recovery - where a requester stands with its losses
 * @end: just past the packets of the latest repair
 * @began: when that was begun, in microseconds
 * @loss_psn: where the latest loss was, if @lossy
 * @run: how many packets of SENDs and WRITEs it has; 0 if it repeats only READs and atomics
 * @lost: how many packets have been repaired in this round trip
 * @state: an &enum rfv_recovery_state
 * @discards: for so many more losses, the peer is taken to discard early packets
 * @close: how many holes in a row have been close to the one before, up to 2
 * @lossy: a packet was lost not long ago
 * @reorders: an ack has overtaken another, since the latest sample of the round trip
 * @guess: the repair answers a silence, not a sign of loss
 * @followed: later packets had been sent before it
 * @unanswered: nothing has been answered since it began
 */
struct rfv_recovery {
	u32 end;
	u32 began;
	u32 loss_psn;
	u16 run;
	u16 lost;
	u8 state;
	u8 discards;
	u8 close : 2;
	bool lossy : 1;
	bool reorders : 1;
	bool guess : 1;
	bool followed : 1;
	bool unanswered : 1;
};

/* These three return whether they have begun something, which @recovery->state then names. */
bool rfv_recovery_nak(struct rfv_recovery *recovery, const struct rfv_flight *flight);
bool rfv_recovery_responses_missing(struct rfv_recovery *recovery, const struct rfv_flight *flight,
				    u32 psn);
bool rfv_recovery_silence(struct rfv_recovery *recovery, const struct rfv_flight *flight);

bool rfv_recovery_progress(struct rfv_recovery *recovery, const struct rfv_flight *flight);
bool rfv_recovery_rest_is_lost(struct rfv_recovery *recovery, u32 oldest);
enum rfv_loss rfv_recovery_resent(struct rfv_recovery *recovery, u32 packets, u32 window);

static inline void rfv_recovery_note_loss(struct rfv_recovery *recovery, u32 psn)
{
	recovery->loss_psn = psn;
	recovery->lossy = true;
}

static inline void rfv_recovery_round_ended(struct rfv_recovery *recovery, u32 oldest)
{
	recovery->lossy &= oldest - recovery->loss_psn <= RFV_LOSSY_PACKETS;
	recovery->lost = 0;
}

#endif /* _RFV_SOFT_RC_RECOVERY_H */
