// SPDX-License-Identifier: GPL-2.0-only
/*
 * The transport's policies for window, pacing and recovery, on a simulated clock.
 *
 * A path is simulated one round trip at a time. What the senders' windows hold beyond the
 * path's own length waits in its queue, and what does not fit there is lost.
 */
#include <kunit/test.h>
#include <linux/module.h>
#include <linux/prandom.h>

#include "../drivers/soft/rc/pacer.h"
#include "../drivers/soft/rc/recovery.c"
#include "../drivers/soft/rc/window.c"

#define MAX_SENDERS	32
/* Just below the wrap. */
#define FIRST_PSN	(U32_MAX - 5)

struct sender {
	struct rfv_window window;
	struct rfv_rtt rtt;
	u32 psn;
	u32 in_flight;
	u32 delivered;
};

struct sim {
	u32 delay;		/* the empty path's round trip, in microseconds */
	u32 length;		/* the packets that it holds in that time */
	u32 queue;		/* in packets */
	u32 noise;		/* random loss, in thousandths */
	u32 jitter;		/* random delay, at most, in microseconds */
	u64 now;		/* in microseconds */
	u32 sent;
	u32 lost;
	unsigned int count;
	struct sender senders[MAX_SENDERS];
	struct rnd_state random;
};

static void join(struct sim *sim)
{
	struct sender *sender = &sim->senders[sim->count++];

	sender->psn = FIRST_PSN;
	rfv_window_init(&sender->window, FIRST_PSN, false);
}

static struct sim *sim_create(struct kunit *test, u32 delay, u32 length, u32 queue)
{
	struct sim *sim = kunit_kzalloc(test, sizeof(*sim), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, sim);
	sim->delay = delay;
	sim->length = length;
	sim->queue = queue;
	prandom_seed_state(&sim->random, 1);
	join(sim);
	return sim;
}

/* Of @total packets, @excess do not fit. */
static void send_window(struct sim *sim, struct sender *sender, u32 rtt, u32 excess, u32 total)
{
	struct rfv_window *window = &sender->window;
	u32 packets = window->packets, end = sender->psn + packets;
	struct rfv_recovery recovery = {};

	rfv_rtt_sample(&sender->rtt, rtt, false);
	for (; sender->psn != end; sender->psn++)
		if (prandom_u32_state(&sim->random) % total < excess ||
		    prandom_u32_state(&sim->random) % 1000 < sim->noise)
			rfv_window_lost(window, &sender->rtt, sender->psn, end,
					rfv_recovery_resent(&recovery, 1, packets));
	sim->sent += packets;
	sim->lost += recovery.lost;
	sender->delivered += packets - recovery.lost;

	/* A round's answers are for the packets that were in flight when it began. */
	window->used = true;
	rfv_window_sampled(window);
	rfv_window_grow(window, &sender->rtt, end, sender->in_flight);
	sender->in_flight = packets - recovery.lost;
	rfv_window_yield(window, &sender->rtt, div_u64(sim->now, USEC_PER_SEC), sim->lost);
}

static void run(struct sim *sim, u32 milliseconds)
{
	u64 end = sim->now + (u64)milliseconds * USEC_PER_MSEC;

	sim->sent = 0;
	sim->lost = 0;
	for (unsigned int i = 0; i < sim->count; i++)
		sim->senders[i].delivered = 0;
	while (sim->now < end) {
		u32 total = 0, held, rtt;

		for (unsigned int i = 0; i < sim->count; i++)
			total += sim->senders[i].window.packets;
		held = min(total, sim->length + sim->queue);
		rtt = mul_u64_u32_div(sim->delay, max(held, sim->length), sim->length);
		if (sim->jitter)
			rtt += prandom_u32_state(&sim->random) % sim->jitter;
		for (unsigned int i = 0; i < sim->count; i++)
			send_window(sim, &sim->senders[i], rtt, total - held, total);
		sim->now += rtt;
	}
}

/* In percent of what the path could have delivered. */
static u32 share(const struct sim *sim, unsigned int nth, u32 milliseconds)
{
	return div_u64(100ULL * sim->senders[nth].delivered * sim->delay,
		       sim->length * milliseconds) / USEC_PER_MSEC;
}

static void a_long_path_is_filled_but_not_its_deep_queue(struct kunit *test)
{
	struct sim *sim = sim_create(test, 100000, 2000, 20000);

	run(sim, 1500);
	run(sim, 5000);
	KUNIT_EXPECT_GE(test, share(sim, 0, 5000), 98);
	KUNIT_EXPECT_LT(test, sim->senders[0].window.packets, 2 * sim->length);
	KUNIT_EXPECT_EQ(test, sim->lost, 0);
}

static void noise_does_not_empty_the_path(struct kunit *test)
{
	struct sim *sim = sim_create(test, 2000, 45, 200);

	sim->noise = 10;
	run(sim, 3000);
	KUNIT_EXPECT_GE(test, share(sim, 0, 3000), 90);
}

static void a_busy_host_does_not_keep_the_window_small(struct kunit *test)
{
	struct sim *sim = sim_create(test, 500, 500, 1000);

	run(sim, 1);
	sim->jitter = 30000;
	run(sim, 500);
	KUNIT_EXPECT_GE(test, sim->senders[0].window.packets, RFV_FIXED_WINDOW);
}

static void a_short_queue_is_not_taken_for_noise(struct kunit *test)
{
	struct sim *sim = sim_create(test, 20000, 500, 25);

	run(sim, 1000);
	run(sim, 10000);
	KUNIT_EXPECT_GE(test, share(sim, 0, 10000), 80);
	KUNIT_EXPECT_LT(test, sim->lost, sim->sent / 50);
}

/* Each joins a queue that is full already. */
static void many_senders_share_a_queue_and_lose_little(struct kunit *test)
{
	struct sim *sim = sim_create(test, 400, 5, 64);

	while (sim->count < MAX_SENDERS) {
		run(sim, 20);
		join(sim);
	}
	run(sim, 2000);
	run(sim, 10000);
	KUNIT_EXPECT_LT(test, sim->lost, sim->sent / 20);
	for (unsigned int i = 0; i < MAX_SENDERS; i++)
		KUNIT_EXPECT_GT(test, sim->senders[i].delivered, sim->sent / MAX_SENDERS / 2);
}

static void a_newcomer_learns_that_it_stands_in_a_queue(struct kunit *test)
{
	struct sim *sim = sim_create(test, 400, 5, 64);

	while (sim->count < 8)
		join(sim);
	run(sim, 1200);
	join(sim);
	run(sim, 20);
	KUNIT_EXPECT_FALSE(test, has_queue(&sim->senders[8].rtt));
	run(sim, 1300);
	KUNIT_EXPECT_TRUE(test, has_queue(&sim->senders[8].rtt));
}

static const struct rfv_rtt queued = { .latest = 9000, .least = 500, .smoothed = 9000 };

static struct rfv_window window_of(u32 packets)
{
	struct rfv_window window = { .cut_psn = FIRST_PSN };

	resize(&window, &queued, packets * UNIT);
	return window;
}

static void the_window_is_cut_once_in_a_round_trip(struct kunit *test)
{
	struct rfv_window window = window_of(1000);

	rfv_window_lost(&window, &queued, FIRST_PSN, FIRST_PSN + 1000, RFV_LOSS_LIGHT);
	rfv_window_lost(&window, &queued, FIRST_PSN + 999, FIRST_PSN + 1500, RFV_LOSS_HEAVY);
	rfv_window_marked(&window, &queued, FIRST_PSN + 999, FIRST_PSN + 1500);
	KUNIT_EXPECT_EQ(test, window.packets, 700);
	rfv_window_marked(&window, &queued, FIRST_PSN + 1000, FIRST_PSN + 1700);
	KUNIT_EXPECT_EQ(test, window.packets, 490);
}

static void an_idle_window_neither_grows_nor_shrinks(struct kunit *test)
{
	struct rfv_window window = window_of(100);

	for (u32 i = 0; i < 1000; i++) {
		rfv_window_grow(&window, &queued, FIRST_PSN + i, 1);
		rfv_window_marked(&window, &queued, FIRST_PSN + i, FIRST_PSN + i);
	}
	KUNIT_EXPECT_EQ(test, window.packets, 100);
}

static void a_fraction_of_a_packet_gets_a_new_chance_each_second(struct kunit *test)
{
	struct rfv_window window = window_of(1);
	struct rfv_rtt rtt = queued;

	resize(&window, &rtt, UNIT / 4);
	rfv_window_yield(&window, &rtt, 0, true);
	KUNIT_EXPECT_LT(test, window.size, UNIT);
	rfv_window_yield(&window, &rtt, 1, true);
	rfv_window_lost(&window, &rtt, FIRST_PSN, FIRST_PSN + 1, RFV_LOSS_HEAVY);
	KUNIT_EXPECT_EQ(test, window.size, UNIT);
}

static void behind_a_queue_a_window_keeps_up_with_tcp(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, careful_gain(2 * UNIT), UNIT / 32);
	for (u32 packets = 16; packets <= 1024; packets *= 2) {
		KUNIT_EXPECT_GE(test, careful_gain(packets * UNIT), UNIT / 2);
		KUNIT_EXPECT_LE(test, careful_gain(packets * UNIT), UNIT);
	}
}

static void a_needless_cut_is_undone(struct kunit *test)
{
	struct rfv_window window = window_of(100);

	rfv_window_save(&window);
	rfv_window_lost(&window, &queued, FIRST_PSN, FIRST_PSN + 100, RFV_LOSS_HEAVY);
	rfv_window_restore(&window, &queued);
	KUNIT_EXPECT_EQ(test, window.packets, 100);
}

static void patience_follows_the_round_trip(struct kunit *test)
{
	struct rfv_rtt rtt = {};

	for (int i = 0; i < 50; i++)
		rfv_rtt_sample(&rtt, 20000, false);
	KUNIT_EXPECT_EQ(test, rfv_rtt_patience(&rtt), 30000);

	/* One packet overtakes the others. */
	rfv_rtt_sample(&rtt, 100, false);
	for (int i = 0; i < 50; i++)
		rfv_rtt_sample(&rtt, i & 1 ? 20000 : 60000, false);
	KUNIT_EXPECT_EQ(test, rtt.least, 20000);
	KUNIT_EXPECT_GT(test, rfv_rtt_patience(&rtt), 60000);
}

static void acks_that_overtake_do_not_make_a_path_seem_queued(struct kunit *test)
{
	struct rfv_rtt rtt = {};

	rfv_rtt_sample(&rtt, 1000, false);
	for (int i = 1; i <= 200; i++)
		rfv_rtt_sample(&rtt, i % 50 < 48 ? 2000 : 1000, true);
	KUNIT_EXPECT_GT(test, rfv_rtt_without_queue(&rtt), 2000);

	/* The path has really become shorter. */
	for (int i = 0; i < 50; i++)
		rfv_rtt_sample(&rtt, 1000, true);
	KUNIT_EXPECT_LT(test, rtt.least, 1050);
}

static void pacing_spreads_a_window_over_its_round_trip(struct kunit *test)
{
	struct rfv_rtt far = { .latest = 60000, .least = 60000, .smoothed = 60000 };
	struct rfv_window window = window_of(100);
	u64 start = NSEC_PER_SEC;
	struct rfv_pacer pacer = { start };

	KUNIT_EXPECT_FALSE(test, rfv_pacing_applies(&window, &queued, 100, false));
	KUNIT_EXPECT_TRUE(test, rfv_pacing_applies(&window, &queued, 100, true));
	KUNIT_EXPECT_FALSE(test, rfv_pacing_applies(&window, &far, 2, false));
	KUNIT_EXPECT_TRUE(test, rfv_pacing_applies(&window, &far, 100, false));
	far.latest *= 2;
	KUNIT_EXPECT_FALSE(test, rfv_pacing_applies(&window, &far, 100, false));

	/* Each burst leaves a little late, which costs nothing. */
	for (int i = 0; i < 25; i++)
		rfv_pacer_sent(&pacer, &window, &far, pacer.due + RFV_PACING_SLACK, 4, false);
	KUNIT_EXPECT_EQ(test, pacer.due - start, 50 * NSEC_PER_MSEC);

	/* An idle time earns no burst. */
	rfv_pacer_sent(&pacer, &window, &far, 2 * start, 4, false);
	KUNIT_EXPECT_GT(test, pacer.due, 2 * start + NSEC_PER_MSEC);

	resize(&window, &queued, UNIT / 4);
	KUNIT_EXPECT_TRUE(test, rfv_pacing_applies(&window, &queued, 1, false));
	pacer.due = start;
	rfv_pacer_sent(&pacer, &window, &queued, start, 1, false);
	KUNIT_EXPECT_EQ(test, pacer.due - start, 4 * queued.smoothed * NSEC_PER_USEC);
}

/* How many packets leave at once, after a timer that was so many @milliseconds late. */
static u32 packets_after_late_timer(u32 milliseconds)
{
	struct rfv_rtt far = { .latest = 60000, .least = 60000, .smoothed = 60000 };
	struct rfv_window window = window_of(100);
	struct rfv_pacer pacer = { NSEC_PER_SEC };
	u64 now = pacer.due + (u64)milliseconds * NSEC_PER_MSEC;
	u32 packets;

	rfv_pacer_woken(&pacer, &far, now);
	for (packets = 0; pacer.due <= now; packets++)
		rfv_pacer_sent(&pacer, &window, &far, now, 1, false);
	return packets;
}

static void a_late_timer_is_made_up_for_within_bounds(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, packets_after_late_timer(0), 1);
	KUNIT_EXPECT_EQ(test, packets_after_late_timer(10), 21);
	KUNIT_EXPECT_EQ(test, packets_after_late_timer(1000), 61);
}

/* A window of 1000 packets from the @nth on, after so many round trips of 1 ms. */
static struct rfv_flight flight_at(u32 nth, u32 rounds)
{
	return (struct rfv_flight){
		.oldest = FIRST_PSN + nth,
		.next = FIRST_PSN + nth + 1000,
		.window = 1000,
		.least_rtt = 1000,
		.now = U32_MAX - 1500 + rounds * 1000,
	};
}

/* A NAK for the @nth packet comes. Returns how many are sent again, or -1 for all. */
static int nak(struct rfv_recovery *recovery, u32 nth, u32 rounds)
{
	struct rfv_flight flight = flight_at(nth, rounds);

	rfv_recovery_progress(recovery, &flight);
	if (!rfv_recovery_nak(recovery, &flight))
		return 0;
	return recovery->state == RFV_REPAIRING ? recovery->end - flight.oldest : -1;
}

static void repairs_grow_where_holes_are_close(struct kunit *test)
{
	struct rfv_recovery recovery = { .end = FIRST_PSN - 5000 };

	KUNIT_EXPECT_EQ(test, nak(&recovery, 0, 0), 1);
	KUNIT_EXPECT_EQ(test, nak(&recovery, 500, 1), 1);
	KUNIT_EXPECT_EQ(test, nak(&recovery, 501, 2), 4);
	KUNIT_EXPECT_EQ_MSG(test, nak(&recovery, 503, 3), 0, "its repair is on the way");
	KUNIT_EXPECT_EQ(test, nak(&recovery, 520, 4), 1000);
	KUNIT_EXPECT_EQ(test, nak(&recovery, 3000, 5), 1);
}

static void a_peer_that_discards_is_remembered_for_a_while(struct kunit *test)
{
	struct rfv_recovery recovery = { .end = FIRST_PSN - 5000 };
	struct rfv_flight flight = flight_at(1, 1);
	u32 i;

	KUNIT_EXPECT_EQ(test, nak(&recovery, 0, 0), 1);
	rfv_recovery_progress(&recovery, &flight);
	KUNIT_EXPECT_TRUE(test, rfv_recovery_rest_is_lost(&recovery, flight.oldest));
	/* What followed the repair draws one more NAK. */
	KUNIT_EXPECT_FALSE(test, rfv_recovery_nak(&recovery, &flight));
	for (i = 1; i <= DISCARD_LOSSES; i++)
		KUNIT_EXPECT_EQ(test, nak(&recovery, 500 * i, 2 * i), -1);
	KUNIT_EXPECT_EQ(test, nak(&recovery, 500 * i, 2 * i), 1);
}

static void an_answer_that_comes_too_soon_shows_reordering(struct kunit *test)
{
	struct rfv_recovery recovery = { .end = FIRST_PSN - 5000 };
	struct rfv_flight flight = flight_at(1, 0);

	KUNIT_EXPECT_EQ(test, nak(&recovery, 0, 0), 1);
	flight.now += 300;
	KUNIT_EXPECT_TRUE(test, rfv_recovery_progress(&recovery, &flight));
	KUNIT_EXPECT_FALSE(test, rfv_recovery_rest_is_lost(&recovery, flight.oldest));
	KUNIT_EXPECT_EQ(test, recovery.state, RFV_FLOWING);
}

static struct kunit_case congestion_cases[] = {
	KUNIT_CASE(a_long_path_is_filled_but_not_its_deep_queue),
	KUNIT_CASE(noise_does_not_empty_the_path),
	KUNIT_CASE(a_busy_host_does_not_keep_the_window_small),
	KUNIT_CASE(a_short_queue_is_not_taken_for_noise),
	KUNIT_CASE(many_senders_share_a_queue_and_lose_little),
	KUNIT_CASE(a_newcomer_learns_that_it_stands_in_a_queue),
	KUNIT_CASE(the_window_is_cut_once_in_a_round_trip),
	KUNIT_CASE(an_idle_window_neither_grows_nor_shrinks),
	KUNIT_CASE(a_fraction_of_a_packet_gets_a_new_chance_each_second),
	KUNIT_CASE(behind_a_queue_a_window_keeps_up_with_tcp),
	KUNIT_CASE(a_needless_cut_is_undone),
	KUNIT_CASE(patience_follows_the_round_trip),
	KUNIT_CASE(acks_that_overtake_do_not_make_a_path_seem_queued),
	KUNIT_CASE(pacing_spreads_a_window_over_its_round_trip),
	KUNIT_CASE(a_late_timer_is_made_up_for_within_bounds),
	KUNIT_CASE(repairs_grow_where_holes_are_close),
	KUNIT_CASE(a_peer_that_discards_is_remembered_for_a_while),
	KUNIT_CASE(an_answer_that_comes_too_soon_shows_reordering),
	{}
};

static struct kunit_suite congestion_suite = {
	.name = "rfv_congestion",
	.test_cases = congestion_cases,
};

kunit_test_suite(congestion_suite);

MODULE_DESCRIPTION("Refverbs: tests of the transport's window, pacing and recovery");
MODULE_LICENSE("GPL");
