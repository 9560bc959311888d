// SPDX-License-Identifier: GPL-2.0-only
/*
 * Congestion control: what a QP measures and hears, put to the policies of window.c and
 * pacer.h. A READ's responses obey no window of their own, so they count as their requester's.
 *
 * One packet at a time is timed. A *round* lasts from its sending to its answer.
 */
#include <linux/hrtimer.h>
#include <linux/seq_file.h>
#include <linux/timekeeping.h>

#include "pacer.h"
#include "rc.h"

/* In microseconds: the least time between two CNPs, as in DCQCN. */
#define CNP_INTERVAL	50
/* The longest round trip that is assumed without a sample. */
#define MAX_GUESS	USEC_PER_SEC
/* CNPs that are further apart than this are not a series. */
#define CNP_SERIES	1000
/* What a host may add to a round trip without that having shown in the samples. */
#define HOST_JITTER	1000

/**
 * struct rfv_alarm - wakes a QP between ticks. Most never need one.
 * @timer: armed only with the QP entered
 * @qp: its owner
 * @pacer: when requests may go
 * @paused_until: when the pause that a CNP has asked for ends
 * @probe_due: when a silence has lasted too long, or 0 if that is left to the ticks
 */
struct rfv_alarm {
	struct hrtimer timer;
	struct rfv_soft_qp *qp;
	struct rfv_pacer pacer;
	u64 paused_until;
	u64 probe_due;
};

static enum hrtimer_restart alarm_rang(struct hrtimer *timer)
{
	rfv_timer_arm(&container_of(timer, struct rfv_alarm, timer)->qp->timer, 0);
	return HRTIMER_NORESTART;
}

/* Without memory for it, the QP goes on unpaced. */
static struct rfv_alarm *alarm_of(struct rfv_soft_qp *qp)
{
	if (qp->alarm)
		return qp->alarm;
	qp->alarm = rfv_zalloc(sizeof(*qp->alarm), GFP_ATOMIC | __GFP_NOWARN);
	if (qp->alarm) {
		hrtimer_setup(&qp->alarm->timer, alarm_rang, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
		qp->alarm->qp = qp;
	}
	return qp->alarm;
}

/* An alarm that is set already is rarely later, and sets itself again. */
static void await_probe(struct rfv_alarm *alarm)
{
	if (alarm->probe_due && !hrtimer_is_queued(&alarm->timer))
		hrtimer_start(&alarm->timer, alarm->probe_due, HRTIMER_MODE_ABS);
}

static void hold_until_due(struct rfv_soft_qp *qp, u64 now)
{
	struct rfv_alarm *alarm = qp->alarm;

	qp->engine.throttled = alarm->paused_until > now;
	qp->engine.paced = alarm->pacer.due > now;
	if (qp->engine.throttled || qp->engine.paced)
		hrtimer_start(&alarm->timer,
			      qp->engine.throttled ? alarm->paused_until : alarm->pacer.due,
			      HRTIMER_MODE_ABS);
	else
		await_probe(alarm);
}

/* The QP has an alarm, and its timer has expired. Returns true if a probe has become due. */
bool rfv_congestion_wake(struct rfv_soft_qp *qp)
{
	struct rfv_alarm *alarm = qp->alarm;
	u64 now = ktime_get_ns();
	bool probe = alarm->probe_due && now >= alarm->probe_due;

	if (probe)
		alarm->probe_due = 0;
	if (qp->engine.paced && !qp->engine.throttled && now >= alarm->pacer.due)
		rfv_pacer_woken(&alarm->pacer, &qp->requester.rtt, now);
	hold_until_due(qp, now);
	return probe;
}

/*
 * A wait for an answer begins. If a NAK or a repair is lost, the whole window stands still
 * until the probe, and ticks would make that many round trips late.
 */
void rfv_congestion_time_silence(struct rfv_soft_qp *qp)
{
	const struct rfv_requester *req = &qp->requester;
	u64 patience = rfv_rtt_patience(&req->rtt) + HOST_JITTER;
	/* After a probe the round trip is in doubt, and only the ticks back off. */
	bool urgent = req->recovery.lossy && !req->recovery.guess && req->rtt.smoothed &&
		      req->window.packets >= RFV_INITIAL_WINDOW;

	qp->alarm->probe_due = urgent ? ktime_get_ns() + patience * NSEC_PER_USEC : 0;
	await_probe(qp->alarm);
}

/* So many @packets have been sent, or asked for, and pacing applies. */
void rfv_congestion_pace(struct rfv_soft_qp *qp, u32 packets)
{
	struct rfv_requester *req = &qp->requester;
	struct rfv_alarm *alarm = alarm_of(qp);
	u64 now = ktime_get_ns();

	if (!alarm)
		return;
	rfv_pacer_sent(&alarm->pacer, &req->window, &req->rtt, now, packets,
		       req->recovery.state == RFV_REPAIRING);
	hold_until_due(qp, now);
}

/* A repair does not wait for its turn, and it ends a silence. */
void rfv_congestion_hurry(struct rfv_soft_qp *qp)
{
	if (qp->alarm) {
		qp->alarm->pacer = (struct rfv_pacer){};
		qp->alarm->probe_due = 0;
	}
	qp->engine.paced = false;
}

/* The packet @psn is leaving, and will be answered. If not @fresh, that may be for a copy. */
void rfv_congestion_begin_round(struct rfv_requester *req, u32 psn, bool fresh)
{
	req->round = (struct rfv_round){
		.psn = psn,
		.first_psn = req->oldest.psn,
		.began = rfv_soft_microseconds(),
		.tick = jiffies,
		.running = true,
		.valid = fresh && req->recovery.state == RFV_FLOWING,
	};
}

/* Where links push back, a long round trip says nothing about loss. One tick could end at once. */
void rfv_congestion_reset_patience(struct rfv_requester *req)
{
	if (req->rtt.smoothed && !req->window.fixed)
		req->patience = usecs_to_jiffies(rfv_rtt_patience(&req->rtt)) + 1;
	else
		req->patience = max(req->timeout / 128, 2U);
}

/* The answer has come. */
void rfv_congestion_end_round(struct rfv_requester *req)
{
	u32 elapsed = rfv_soft_microseconds() - req->round.began;
	u32 oldest = req->oldest.psn;

	req->round.running = false;
	if (req->round.valid) {
		rfv_rtt_sample(&req->rtt, elapsed, req->recovery.reorders);
		req->recovery.reorders = false;
		rfv_congestion_reset_patience(req);
		if (req->ack_timeout)
			req->timeout = max(rfv_ack_timeout(req), 2 * req->patience);
		rfv_window_sampled(&req->window);
	} else if (!req->rtt.smoothed && req->ack_timeout && !req->window.fixed) {
		/* Perhaps it is our own haste that spoils every sample. */
		req->patience = usecs_to_jiffies(min_t(u32, elapsed, MAX_GUESS)) + 2;
		req->timeout = max(rfv_ack_timeout(req), req->patience + 1);
	}
	rfv_recovery_round_ended(&req->recovery, oldest);
	rfv_window_grow(&req->window, &req->rtt, oldest, oldest - req->round.first_psn);
	rfv_window_yield(&req->window, &req->rtt, ktime_get_real_seconds(), req->recovery.lossy);
}

static void slow_down(struct rfv_requester *req)
{
	rfv_window_marked(&req->window, &req->rtt, req->oldest.psn, req->next.psn);
}

/* A switch has marked a packet from the peer. A CNP that finds no memory is as good as lost. */
void rfv_congestion_marked(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	struct rfv_packet cnp = {
		.opcode = RFV_OPCODE_CNP,
		.pkey = qp->flow.path.pkey,
		.qpn = qp->flow.peer_qpn,
	};
	u32 now = rfv_soft_microseconds();
	struct rfv_builder builder;

	/* Sending fewer acks is not in the peer's power. */
	if ((packet->traits & RFV_RESPONSE) && !packet->length)
		return;
	if (packet->traits & RFV_RESPONSE)
		slow_down(&qp->requester);
	if (now - qp->cnp_sent_at < CNP_INTERVAL)
		return;
	qp->cnp_sent_at = now;
	rfv_soft_count(qp, RFV_SOFT_CNPS_SENT);
	if (!rfv_soft_packet_begin(qp, &builder, &cnp, 0))
		rfv_datagram_send(qp->adapter, qp->flow.qpn, &qp->flow.path, &builder);
}

/* A CNP has come. Responses have no window to cut, so they pause until the next one is due. */
void rfv_congestion_notified(struct rfv_soft_qp *qp)
{
	u32 now = rfv_soft_microseconds();
	u32 pause = now - qp->cnp_received_at;

	rfv_soft_count(qp, RFV_SOFT_CNPS_RECEIVED);
	qp->cnp_received_at = now;
	slow_down(&qp->requester);
	if (!qp->engine.work_turn || !alarm_of(qp))
		return;
	rfv_soft_count(qp, RFV_SOFT_CNP_PAUSES);
	pause = pause > CNP_SERIES ? CNP_INTERVAL : pause;
	qp->alarm->paused_until = ktime_get_ns() + pause * NSEC_PER_USEC;
	hold_until_due(qp, ktime_get_ns());
}

void rfv_congestion_show(struct rfv_soft_qp *qp, struct seq_file *seq)
{
	const struct rfv_requester *req = &qp->requester;

	seq_printf(seq, " rtt_us %u min_rtt_us %u window %u unacked %u resends %u",
		   req->rtt.smoothed, req->rtt.least, req->window.packets,
		   req->fresh_psn - req->oldest.psn, req->resends);
}

/* All have left the QP. Sleeps. */
void rfv_congestion_stop(struct rfv_soft_qp *qp)
{
	if (!qp->alarm)
		return;
	hrtimer_cancel(&qp->alarm->timer);
	kfree(qp->alarm);
}
