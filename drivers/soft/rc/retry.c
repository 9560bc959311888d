// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a requester does about a sign of loss, a silence, or a receiver that is not ready.
 * recovery.c chooses what is sent again, and requester.c sends it.
 */
#include <linux/jiffies.h>

#include "rc.h"

static struct rfv_flight flight_of(const struct rfv_soft_qp *qp)
{
	const struct rfv_requester *req = &qp->requester;
	u32 oldest = req->oldest.psn;
	bool fetches = oldest != req->fresh_psn &&
		       rfv_wqe_fetches(&qp->base->sq.send[req->oldest.slot]);

	return (struct rfv_flight){
		.oldest = oldest,
		.next = req->rewind_due ? oldest : req->next.psn,
		.part = fetches ? rfv_reads_end(&req->reads, oldest) - oldest : 0,
		.window = req->window.packets,
		.least_rtt = req->rtt.least,
		.now = rfv_soft_microseconds(),
	};
}

/* Carry out what the policy has chosen. */
static void act(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;

	req->round.valid = false;
	rfv_congestion_hurry(qp);
	if (req->recovery.state == RFV_REPAIRING) {
		req->repair = req->oldest;
		rfv_window_save(&req->window);
	} else {
		req->rewind_due = true;
	}
}

/* The peer has answered, so an earlier silence was a loss too, and no reason for patience. */
static void act_on_loss(struct rfv_soft_qp *qp)
{
	act(qp);
	rfv_congestion_reset_patience(&qp->requester);
	rfv_retry_restart_timer(qp);
}

static void narrow_window(struct rfv_requester *req, enum rfv_loss loss)
{
	rfv_window_lost(&req->window, &req->rtt, req->oldest.psn, req->fresh_psn, loss);
}

/* Returns false if that was once too often. */
static bool use_retry(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;

	if (req->retries++ != req->max_retries)
		return true;
	rfv_soft_fail_send(qp, req->oldest.slot, -ETIMEDOUT);
	return false;
}

static void act_on_gap(struct rfv_soft_qp *qp)
{
	rfv_soft_count(qp, RFV_SOFT_GAPS);
	if (!use_retry(qp))
		return;
	act_on_loss(qp);
}

/* The peer lacks the oldest request packet. */
void rfv_retry_nak(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;
	struct rfv_flight flight = flight_of(qp);

	if (!rfv_recovery_nak(&req->recovery, &flight))
		return;
	if (req->recovery.state == RFV_PROBING) {
		act(qp);
		return;
	}
	if (req->recovery.state == RFV_REWOUND)
		narrow_window(req, RFV_LOSS_COSTLY);
	/* What is in flight will have arrived by the time that the repair is answered. */
	else if (req->recovery.run == 1 && !req->recovery.close)
		rfv_requester_note_arrived(req, flight.next - req->recovery.end);
	act_on_gap(qp);
}

/* The peer has answered all before @psn, but the oldest response has not come. */
void rfv_retry_responses_missing(struct rfv_soft_qp *qp, u32 psn)
{
	struct rfv_flight flight = flight_of(qp);

	if (rfv_recovery_responses_missing(&qp->requester.recovery, &flight, psn))
		act_on_gap(qp);
}

/* A repair has sent, or asked for, so many @packets. */
void rfv_retry_resent(struct rfv_soft_qp *qp, u32 packets)
{
	struct rfv_requester *req = &qp->requester;
	struct rfv_recovery *recovery = &req->recovery;
	/* Only the holes among responses are known one by one. */
	bool known = !recovery->run && req->early && !recovery->guess;
	enum rfv_loss loss;

	/* A silence says little about a window that is hardly used. */
	if (recovery->guess && 2 * (req->next.psn - req->oldest.psn) < req->window.packets)
		return;
	loss = rfv_recovery_resent(recovery, known || recovery->run ? packets : 1,
				   req->window.packets);
	rfv_window_lost(&req->window, &req->rtt, known ? req->repair.psn - 1 : req->oldest.psn,
			req->fresh_psn, loss);
}

/* The oldest packet has moved on, while something was being tried. */
void rfv_retry_progress(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;
	struct rfv_flight flight = {
		.oldest = req->oldest.psn,
		.least_rtt = req->rtt.least,
		.now = rfv_soft_microseconds(),
	};

	if (rfv_recovery_progress(&req->recovery, &flight))
		rfv_window_restore(&req->window, &req->rtt);
	req->arrived = 0;
}

/* An ack has come during a repair. */
void rfv_retry_repair_acked(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;

	if (rfv_recovery_rest_is_lost(&req->recovery, req->oldest.psn)) {
		narrow_window(req, RFV_LOSS_COSTLY);
		act_on_loss(qp);
	}
}

/* The codes count 10 us times 1, 2, 3, 4, 6, 8, 12 and so on; 0 stands for 32. */
static unsigned long rnr_jiffies(u8 code)
{
	u32 step = code ?: 32;
	u32 units = step == 1 ? 1 : (2 + (step & 1)) << (step / 2 - 1);

	return usecs_to_jiffies(10 * units) + 1;
}

void rfv_retry_not_ready(struct rfv_soft_qp *qp, u8 delay)
{
	struct rfv_requester *req = &qp->requester;

	if (req->recovery.state == RFV_RNR_WAIT) {
		rfv_soft_drop(qp, RFV_SOFT_DROP_DUPLICATE);
		return;
	}
	if (req->max_rnr_retries != RFV_RNR_FOR_EVER &&
	    req->rnr_retries++ == req->max_rnr_retries) {
		rfv_soft_fail_send(qp, req->oldest.slot, -ENOBUFS);
		return;
	}

	rfv_soft_count(qp, RFV_SOFT_RNR_WAITS);
	/* All that is in flight is wasted, which matters only if it is much. */
	if (req->window.packets > RFV_FIXED_WINDOW)
		narrow_window(req, RFV_LOSS_HEAVY);
	req->recovery.state = RFV_RNR_WAIT;
	act(qp);
	req->retries = 0;
	req->deadline = jiffies + rnr_jiffies(delay);
	rfv_retry_arm_timer(qp);
}

static void send_oldest_alone(struct rfv_soft_qp *qp)
{
	qp->requester.recovery.state = RFV_PROBING;
	act(qp);
	rfv_retry_restart_timer(qp);
}

static void time_out(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;

	rfv_soft_count(qp, RFV_SOFT_TIMEOUTS);
	if (!use_retry(qp))
		return;
	rfv_recovery_note_loss(&req->recovery, req->oldest.psn);
	narrow_window(req, RFV_LOSS_HEAVY);
	send_oldest_alone(qp);
}

/* A probe uses up no retry. The patience stays doubled until there is a new sample. */
static void probe(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;
	struct rfv_flight flight = flight_of(qp);

	rfv_soft_count(qp, RFV_SOFT_PROBES);
	/* Responses are coming, but not the oldest. Those that are on their way will do. */
	if (req->early && rfv_psn_before(flight.oldest, req->early->last_psn) &&
	    rfv_psn_before(req->early->last_psn, flight.next))
		flight.next = req->early->last_psn;
	rfv_recovery_silence(&req->recovery, &flight);
	act(qp);
	req->patience = min(2 * rfv_retry_probe_delay(req), req->timeout);
	req->probe_at = jiffies + req->patience;
}

/* The QP's alarm has found a silence too long, before the ticks have. */
void rfv_retry_probe_early(struct rfv_soft_qp *qp)
{
	if (qp->failed)
		return;
	qp->requester.probe_at = jiffies;
	rfv_retry_tick(qp);
}

/* The QP's timer has expired, for this reason or another. */
void rfv_retry_tick(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;
	u32 now = jiffies;

	lockdep_assert_held(&qp->lock);

	if (req->recovery.state == RFV_RNR_WAIT) {
		if (!time_before32(now, req->deadline))
			send_oldest_alone(qp);
	} else if (!req->timeout || req->oldest.psn == req->fresh_psn) {
		return;
	} else if (!time_before32(now, req->deadline)) {
		time_out(qp);
	} else if (!time_before32(now, req->probe_at)) {
		probe(qp);
	}
	rfv_retry_arm_timer(qp);
}
