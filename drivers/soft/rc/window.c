// SPDX-License-Identifier: GPL-2.0-only
/*
 * Window policy. It knows no QP and no clock.
 *
 * A loss is congestion if the round trip shows a queue, or if it is heavy. The window then
 * shrinks as TCP's does, and so shares a link with TCP. Any other loss is taken for noise,
 * and costs about one packet of the window.
 *
 * Behind a queue the window gains up to a packet in each round trip, and a small one only one
 * for 64 that were delivered. So however many senders share the queue, they lose few packets.
 */
#include <linux/bitops.h>
#include <linux/math64.h>

#include "../wire.h"
#include "window.h"

#define UNIT		RFV_WINDOW_UNIT
#define MIN_SIZE	(UNIT / 8)
#define MAX_SIZE	(RFV_MAX_WINDOW * UNIT)

/*
 * Slow start sees a queue two steps late, so a step gains only what has been delivered, which
 * is about 60%. Where steps take long, in microseconds, a small window doubles.
 */
#define DOUBLING_RTT		10000
#define DOUBLING_PACKETS	256
/* In microseconds: it takes at least so much more delay to end slow start. */
#define START_DELAY	4000
/* A busy host at either end adds as much. So in a smaller window, delay only slows the start. */
#define START_PACKETS	128
/* After so many calm round trips a small window is out of date, and starts again. */
#define CALM_ROUNDS	16

static u32 burst_of(const struct rfv_window *window, const struct rfv_rtt *rtt)
{
	u32 per_millisecond;

	if (!rfv_rtt_is_long(rtt))
		return window->packets / (window->starting ? 2 : 4);
	per_millisecond = window->packets * (u32)USEC_PER_MSEC / rtt->least;
	return min(window->packets / 8, max(per_millisecond, 2U));
}

static void resize(struct rfv_window *window, const struct rfv_rtt *rtt, u32 size)
{
	window->size = clamp_t(u32, size, MIN_SIZE, MAX_SIZE);
	window->packets = max(window->size / (window->yielding ? 2 * UNIT : UNIT), 1U);
	window->burst = clamp_t(u32, burst_of(window, rtt), 1, RFV_MAX_BURST);
}

static bool has_queue(const struct rfv_rtt *rtt)
{
	return rtt->latest > rfv_rtt_without_queue(rtt);
}

/* Even with the others making way, no round trip was much shorter than the latest. */
static bool is_empty(const struct rfv_window *window, const struct rfv_rtt *rtt)
{
	return window->has_yielded && rtt->latest <= rtt->least + rtt->least / 8;
}

/* @psn is that of the first packet. */
void rfv_window_init(struct rfv_window *window, u32 psn, bool fixed)
{
	u32 packets = fixed ? RFV_FIXED_WINDOW : RFV_INITIAL_WINDOW;

	*window = (struct rfv_window){
		.size = packets * UNIT,
		.packets = packets,
		.cut_psn = psn,
		.burst = packets,
		.fixed = fixed,
		.starting = !fixed,
	};
}

/*
 * What a whole window that was delivered gains, behind a queue. From 16 packets on it is at
 * least TCP's half a packet, or else a window that had fallen behind TCP's would stay there.
 */
static u32 careful_gain(u32 size)
{
	u32 like_tcp = (clamp(size, 4 * UNIT, 16 * UNIT) - 4 * UNIT) / 24;

	return max(clamp(size, UNIT, 64 * UNIT) / 64, like_tcp);
}

/* Without a queue it gains more, and most when it is far from the peak. */
static u32 gain_of(const struct rfv_window *window, const struct rfv_rtt *rtt)
{
	u32 distance = abs((s32)(window->size - window->peak));

	if (is_empty(window, rtt) && window->packets < 64)
		return min(window->size / 8, 2 * UNIT);
	if (has_queue(rtt) || window->packets < 16)
		return careful_gain(window->size);
	return min(max(distance / 8, 2 * UNIT), window->size / 32);
}

static u32 grown_size(struct rfv_window *window, const struct rfv_rtt *rtt, u32 acked)
{
	if (!window->starting) {
		bool calm = !has_queue(rtt) && window->size > window->peak && window->packets < 32;

		window->calm_rounds = calm ? window->calm_rounds + 1 : 0;
		window->starting = window->calm_rounds == CALM_ROUNDS;
		return window->size + mul_u64_u32_div(gain_of(window, rtt), acked, window->packets);
	}
	window->calm_rounds = 0;
	if (rtt->latest <= rtt->least + max_t(u32, rtt->least / 16, START_DELAY)) {
		bool hurry = rtt->least >= DOUBLING_RTT && window->packets < DOUBLING_PACKETS;

		return window->size + (hurry ? window->size : min(acked * UNIT, window->size));
	}
	if (window->packets < START_PACKETS)
		return window->size + min(acked * UNIT, window->size) / 2;

	/* The packets that met this queue were sent before the latest step. */
	window->starting = false;
	window->peak = clamp(max_t(u32, acked, START_PACKETS) * UNIT, window->size / 2,
			     window->size);
	return window->peak;
}

/* A round trip has ended, in which @acked packets were answered: those before @oldest. */
void rfv_window_grow(struct rfv_window *window, const struct rfv_rtt *rtt, u32 oldest, u32 acked)
{
	bool may_grow = window->used && !window->yielding;

	if (window->fixed)
		return;
	if (rfv_psn_before(oldest, window->cut_psn))
		may_grow &= !window->starting;
	else
		window->cut_psn = oldest;
	window->used = false;
	acked = min(acked, 2 * window->packets);
	resize(window, rtt, may_grow ? grown_size(window, rtt, acked) : window->size);
}

/*
 * A sender that joins a full queue takes that for the path's own delay, and its losses for
 * noise. So senders that have losses make way, once a second and all at the same time of
 * day, and the newcomer sees the queue shrink. Call this after each round trip.
 */
void rfv_window_yield(struct rfv_window *window, struct rfv_rtt *rtt, u32 seconds, bool lossy)
{
	/* On a long path it is rarer, so that at least 32 round trips lie between. */
	u8 epoch = seconds >> fls(rtt->smoothed / (USEC_PER_SEC / 32));
	bool in_step = lossy && epoch == (u8)(window->epoch + 1);

	if (window->fixed || epoch == window->epoch)
		return;
	window->epoch = epoch;
	/*
	 * Packets that acks clock find a place in a full queue, and those that a timer sends often
	 * do not. So a fraction of a packet would stay one for ever, without this new chance.
	 */
	if (lossy && window->size < UNIT)
		resize(window, rtt, UNIT + UNIT / 8);
	/* Making way at any other time would show nothing. */
	if (!in_step)
		return;
	window->yielding = 4;
	/* If the path has become longer, no sample takes this back. */
	rtt->least += rtt->least / 32;
	resize(window, rtt, window->size);
}

/* It takes a second cut, hard on the first, to go under one packet. */
static u32 least_after_cut(const struct rfv_window *window)
{
	u32 size = window->starting ? window->size / 2 : window->size / 10 * 7;

	return window->size > UNIT + UNIT / 16 ? max(size, UNIT) : size;
}

static void back_off(struct rfv_window *window, const struct rfv_rtt *rtt, u32 next)
{
	u32 size = least_after_cut(window);

	window->peak = window->size;
	window->starting = false;
	window->cut_psn = next;
	resize(window, rtt, size);
}

/* The packet @psn is lost, and @next is the first that has not been sent. */
void rfv_window_lost(struct rfv_window *window, const struct rfv_rtt *rtt, u32 psn, u32 next,
		     enum rfv_loss loss)
{
	u32 least = least_after_cut(window);
	u32 size = window->size;

	if (window->fixed)
		return;
	window->calm_rounds = 0;
	if (rfv_psn_before(psn, window->cut_psn)) {
		window->starting &= loss == RFV_LOSS_LIGHT;
		return;
	}

	size -= min(is_empty(window, rtt) ? size / 16 : size - least, UNIT + size / 64);
	if (has_queue(rtt))
		size = min_t(u32, size, mul_u64_u32_div(window->size, rfv_rtt_without_queue(rtt),
							rtt->latest));
	if (loss == RFV_LOSS_HEAVY || size <= least) {
		back_off(window, rtt, next);
		return;
	}
	/* Slow start may have overshot. If this is only noise, it goes on from further down. */
	if (window->starting)
		size = least;
	if (window->starting || has_queue(rtt) || loss == RFV_LOSS_COSTLY)
		window->cut_psn = next;
	window->starting &= !has_queue(rtt) && loss == RFV_LOSS_LIGHT;
	resize(window, rtt, size);
}

/* A switch has marked one of the packets from @oldest to @next. */
void rfv_window_marked(struct rfv_window *window, const struct rfv_rtt *rtt, u32 oldest, u32 next)
{
	window->calm_rounds = 0;
	if (!window->fixed && oldest != next && !rfv_psn_before(oldest, window->cut_psn))
		back_off(window, rtt, next);
}

/* Before a repair, which may turn out to be needless. */
void rfv_window_save(struct rfv_window *window)
{
	window->saved = window->size;
	window->saved_starting = window->starting;
}

void rfv_window_restore(struct rfv_window *window, const struct rfv_rtt *rtt)
{
	if (window->fixed)
		return;
	window->starting = window->saved_starting;
	resize(window, rtt, max(window->size, window->saved));
}
