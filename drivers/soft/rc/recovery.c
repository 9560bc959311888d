// SPDX-License-Identifier: GPL-2.0-only
/*
 * Recovery policy. It knows no QP and no clock.
 *
 * A NAK names only the first missing packet. That one is sent again, in the hope that the
 * peer has kept the later ones, as ours does. The answer tells: an ack far ahead, a NAK for
 * the next hole, or an ack for the repair alone. In the last case all the rest follows, and
 * the next few losses go back at once.
 *
 * So one hole is mended in each round trip. Where they come faster, longer runs are sent.
 * The holes in READ responses are all known to the requester, and are asked for together.
 */
#include <linux/limits.h>

#include "../wire.h"
#include "recovery.h"

/* How many losses go back at once, before a repair is tried again. */
#define DISCARD_LOSSES	64

static void begin_repair(struct rfv_recovery *recovery, const struct rfv_flight *flight, u32 end,
			 u32 run, bool guess)
{
	recovery->state = RFV_REPAIRING;
	recovery->end = rfv_psn_before(end, flight->next) ? end : flight->next;
	recovery->began = flight->now;
	recovery->run = run;
	recovery->guess = guess;
	recovery->followed = recovery->end != flight->next;
	recovery->unanswered = true;
}

static u32 run_for(struct rfv_recovery *recovery, const struct rfv_flight *flight)
{
	u32 most = min_t(u32, flight->window, U16_MAX);
	u32 distance = flight->oldest - recovery->end;

	recovery->close = distance <= flight->window / 8 ? min(recovery->close + 1, 2) : 0;
	if (recovery->close == 2)
		return most;
	return distance ? 1 : clamp(4U * recovery->run, 1U, most);
}

/* The peer lacks the oldest request packet. */
bool rfv_recovery_nak(struct rfv_recovery *recovery, const struct rfv_flight *flight)
{
	u32 run;

	if (recovery->state == RFV_REWOUND && recovery->followed) {
		/* The packets that followed a repair have drawn this one. */
		recovery->followed = false;
		return false;
	}
	if (recovery->state == RFV_REWOUND) {
		/* No burst of NAKs may multiply the traffic. */
		recovery->state = RFV_PROBING;
		return true;
	}
	if (recovery->state != RFV_FLOWING || flight->oldest == flight->next)
		return false;

	/* No ack answers a repeated READ, so this is how the peer shows that it kept nothing. */
	if (!recovery->run && recovery->followed && flight->oldest == recovery->end)
		recovery->discards = DISCARD_LOSSES;
	rfv_recovery_note_loss(recovery, flight->oldest);
	if (recovery->discards) {
		recovery->discards--;
		recovery->guess = false;
		recovery->followed = false;
		recovery->state = RFV_REWOUND;
	} else {
		run = flight->part ? 0 : run_for(recovery, flight);
		begin_repair(recovery, flight, flight->oldest + (run ?: flight->part), run, false);
	}
	return true;
}

/* The peer has answered all requests before @psn, and some of its responses are lost. */
bool rfv_recovery_responses_missing(struct rfv_recovery *recovery, const struct rfv_flight *flight,
				    u32 psn)
{
	if (recovery->state > RFV_REWOUND || flight->oldest == flight->next ||
	    !rfv_psn_before(flight->oldest, psn))
		return false;
	rfv_recovery_note_loss(recovery, flight->oldest);
	if (recovery->state != RFV_REPAIRING) {
		begin_repair(recovery, flight, psn, 0, false);
		recovery->followed = false;
		return true;
	}
	if (rfv_psn_before(recovery->end, psn) && !rfv_psn_before(flight->next, psn))
		recovery->end = psn;
	return false;
}

/* No answer has come for too long. The last packets may be lost, or a NAK, or a repair. */
bool rfv_recovery_silence(struct rfv_recovery *recovery, const struct rfv_flight *flight)
{
	if (recovery->state > RFV_REPAIRING || flight->oldest == flight->next)
		recovery->state = RFV_PROBING;
	else if (flight->part)
		begin_repair(recovery, flight, flight->next, 0, true);
	else
		begin_repair(recovery, flight, flight->oldest + 1, 1, true);
	return true;
}

/* Packets have been answered. Returns true if that shows a repair to have been needless. */
bool rfv_recovery_progress(struct rfv_recovery *recovery, const struct rfv_flight *flight)
{
	bool too_soon;

	if (recovery->state != RFV_REPAIRING) {
		recovery->state = RFV_FLOWING;
		return false;
	}
	too_soon = recovery->unanswered &&
		   flight->now - recovery->began < flight->least_rtt - flight->least_rtt / 4;
	if (too_soon) {
		recovery->followed = false;
		recovery->close = 0;
	} else if (recovery->guess && recovery->unanswered && flight->oldest == recovery->end) {
		rfv_recovery_note_loss(recovery, flight->oldest);
	}
	recovery->unanswered = false;
	if (too_soon || !rfv_psn_before(flight->oldest, recovery->end))
		recovery->state = RFV_FLOWING;
	return too_soon;
}

/* An ack has ended a repair. Returns true if all that followed it must be sent again. */
bool rfv_recovery_rest_is_lost(struct rfv_recovery *recovery, u32 oldest)
{
	if (oldest != recovery->end || !recovery->followed)
		return false;
	/* The packet that drew the NAK had arrived, and so was discarded. */
	if (!recovery->guess && recovery->run == 1)
		recovery->discards = DISCARD_LOSSES;
	recovery->state = RFV_REWOUND;
	return true;
}

/* A repair has sent, or asked for, so many @packets. Returns what that says about the path. */
enum rfv_loss rfv_recovery_resent(struct rfv_recovery *recovery, u32 packets, u32 window)
{
	/* Holes among requests are mended one by one, so fewer of them can be borne. */
	u32 noise = recovery->run ? 3 + window / 64 : 4 + window / 16;

	recovery->lost = min_t(u32, recovery->lost + packets, U16_MAX);
	return recovery->lost > noise ? RFV_LOSS_HEAVY : RFV_LOSS_LIGHT;
}
