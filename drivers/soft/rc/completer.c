// SPDX-License-Identifier: GPL-2.0-only
/*
 * The answers to a reliable QP's requests, and what it does when none comes.
 *
 * Recovery is go-back-N. The first sign of a gap resends the window. Any further
 * sign, a timeout or the end of an RNR wait resends the oldest packet alone, until
 * that is answered, so no burst of NAKs can multiply the traffic.
 */
#include <linux/jiffies.h>

#include "rc.h"

/*
 * A responder sends one NAK for a gap, and none if the last packets are lost. So for
 * some time after a loss, silence is probed long before the ack timeout: first
 * after this fraction of it. So is the silence after packets that asked for no ack.
 * Probes use up no retries.
 */
#define PROBE_FRACTION	128
#define MIN_PROBE	2U	/* jiffies; one could end at once */

static const struct rfv_send_wqe *oldest_request(const struct rfv_soft_qp *qp)
{
	return &qp->base->sq.send[qp->requester.oldest.slot];
}

static bool may_probe(const struct rfv_requester *req)
{
	return req->window.lossy || !rfv_requester_has_asked(req);
}

static __always_inline void arm_timer(struct rfv_soft_qp *qp)
{
	const struct rfv_requester *req = &qp->requester;

	if (req->recovery == RFV_RNR_WAIT)
		rfv_soft_arm_timer(qp, req->deadline);
	else if (!req->timeout || req->oldest.psn == req->fresh_psn)
		return;
	else if (may_probe(req) && time_before(req->probe_at, req->deadline))
		rfv_soft_arm_timer(qp, req->probe_at);
	else
		rfv_soft_arm_timer(qp, req->deadline);
}

/* Start to wait for the oldest packet's answer. */
void rfv_completer_restart_timer(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;
	unsigned long now = jiffies;

	req->deadline = now + req->timeout;
	req->probe_interval = max(req->timeout / PROBE_FRACTION, MIN_PROBE);
	req->probe_at = now + req->probe_interval;
	arm_timer(qp);
}

static void move_oldest(struct rfv_requester *req, u32 psn)
{
	req->oldest.psn = psn;
	if (rfv_psn_before(req->next.psn, psn))
		req->rewind_due = true;
}

/* Everything before @psn has been answered, and that is news. */
static __always_inline void progress(struct rfv_soft_qp *qp, u32 psn)
{
	struct rfv_requester *req = &qp->requester;

	move_oldest(req, psn);
	req->recovery = RFV_FLOWING;
	req->retries = 0;
	req->rnr_retries = 0;
	rfv_window_acked(&req->window, psn);
	rfv_completer_restart_timer(qp);
}

/*
 * The peer has had all packets before @psn: complete what that finishes. Returns false
 * if a READ or an atomic is in the way, whose responses must then have been lost.
 */
bool rfv_completer_advance(struct rfv_soft_qp *qp, u32 psn)
{
	struct rfv_requester *req = &qp->requester;
	struct rfv_position *oldest = &req->oldest;
	u32 reached = oldest->psn;
	u32 finished = 0;

	lockdep_assert_held(&qp->lock);

	while (oldest->slot != req->fresh_slot) {
		const struct rfv_send_wqe *wqe = oldest_request(qp);
		u32 end = oldest->first_psn + rfv_wqe_packets(qp, wqe);

		if (!rfv_wqe_fetches(wqe))
			reached = rfv_psn_before(psn, end) ? psn : end;
		if (reached != end)
			break;

		/* The slot is about to be the ULP's again. */
		if (oldest->slot == req->next.slot)
			req->rewind_due = true;
		oldest->slot = rfv_ring_next(&qp->base->sq.ring, oldest->slot);
		oldest->first_psn = end;
		finished++;
	}

	if (reached != oldest->psn)
		progress(qp, reached);
	if (finished)
		rfv_qp_send_complete(qp->base, finished);
	return reached == psn;
}

static void go_back(struct rfv_soft_qp *qp, enum rfv_recovery recovery)
{
	qp->requester.recovery = recovery;
	qp->requester.rewind_due = true;
}

/* A packet was lost. Returns false if that was once too often. */
static bool use_retry(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;

	if (req->retries == req->max_retries) {
		rfv_soft_fail_send(qp, req->oldest.slot, -ETIMEDOUT);
		return false;
	}
	req->retries++;
	rfv_window_lost(&req->window, req->oldest.psn);
	return true;
}

/* The oldest packet, or its response, is missing. */
static void gap(struct rfv_soft_qp *qp)
{
	if (qp->requester.recovery == RFV_REWOUND) {
		go_back(qp, RFV_PROBING);
	} else if (qp->requester.recovery == RFV_FLOWING && use_retry(qp)) {
		rfv_soft_count(qp, RFV_SOFT_GAPS);
		go_back(qp, RFV_REWOUND);
		rfv_completer_restart_timer(qp);
	}
}

/*
 * A response has come before an older one. All that were on their way will do the same,
 * in rising order: only one that starts over shows that the retry has failed too.
 */
static void early_response(struct rfv_soft_qp *qp, u32 psn)
{
	struct rfv_requester *req = &qp->requester;

	rfv_soft_drop(qp, RFV_SOFT_DROP_SEQUENCE);
	if (req->recovery == RFV_FLOWING || !rfv_psn_before(req->gap_psn, psn))
		gap(qp);
	req->gap_psn = psn;
}

/* The codes count 10 us times 1, 2, 3, 4, 6, 8, 12 and so on; 0 stands for 32. */
static unsigned long rnr_jiffies(u8 code)
{
	u32 step = code ?: 32;
	u32 units = step == 1 ? 1 : (2 + (step & 1)) << (step / 2 - 1);

	return usecs_to_jiffies(10 * units) + 1;
}

static void receiver_not_ready(struct rfv_soft_qp *qp, u8 delay)
{
	struct rfv_requester *req = &qp->requester;

	if (req->recovery == RFV_RNR_WAIT) {
		rfv_soft_drop(qp, RFV_SOFT_DROP_DUPLICATE);
		return;
	}
	if (req->max_rnr_retries != RFV_RNR_FOR_EVER &&
	    req->rnr_retries++ == req->max_rnr_retries) {
		rfv_soft_fail_send(qp, req->oldest.slot, -ENOBUFS);
		return;
	}

	rfv_soft_count(qp, RFV_SOFT_RNR_WAITS);
	go_back(qp, RFV_RNR_WAIT);
	req->retries = 0;
	req->deadline = jiffies + rnr_jiffies(delay);
	arm_timer(qp);
}

/* Fail the request that owns @psn, which has been sent and not answered. */
static void refused(struct rfv_soft_qp *qp, u32 psn, int error)
{
	const struct rfv_wq *sq = &qp->base->sq;
	u32 slot = qp->requester.oldest.slot;
	u32 end = qp->requester.oldest.first_psn;

	for (;;) {
		end += rfv_wqe_packets(qp, &sq->send[slot]);
		if (rfv_psn_before(psn, end))
			break;
		slot = rfv_ring_next(&sq->ring, slot);
	}
	rfv_soft_fail_send(qp, slot, error);
}

static void receive_nak(struct rfv_soft_qp *qp, u32 psn, u8 syndrome)
{
	bool in_order = rfv_completer_advance(qp, psn);

	if ((syndrome & RFV_SYNDROME_KIND) == RFV_KIND_RNR) {
		if (in_order)
			receiver_not_ready(qp, syndrome & RFV_SYNDROME_VALUE);
		else
			early_response(qp, psn);
		return;
	}

	switch (syndrome) {
	case RFV_NAK_SEQUENCE:
		gap(qp);
		break;
	case RFV_NAK_ACCESS:
		refused(qp, psn, -EACCES);
		break;
	case RFV_NAK_OPERATION:
		refused(qp, psn, -EREMOTEIO);
		break;
	default:
		refused(qp, psn, -EPROTO);
		break;
	}
}

/* Whether a response is the one that the oldest request needs next. */
static bool response_fits(const struct rfv_soft_qp *qp, const struct rfv_packet *packet, u32 nth)
{
	const struct rfv_send_wqe *wqe = oldest_request(qp);
	u32 left = wqe->length - (nth << qp->mtu_shift);
	bool last = left <= rfv_soft_mtu(qp) || IS_ALIGNED(nth + 1, RFV_READ_PACKETS);

	if (unlikely(wqe->opcode == RFV_OP_ATOMIC_WRITE))
		return packet->opcode == IB_OPCODE_RC_RDMA_READ_RESPONSE_ONLY && !packet->length;
	if (wqe->opcode != RFV_OP_READ)
		return rfv_wqe_fetches(wqe) && (packet->traits & RFV_ATOMIC_ACK_ETH);

	/* Any packet may be a first one, since a repeated READ is answered anew. */
	return (packet->traits & RFV_READ) && last == !!(packet->traits & RFV_LAST) &&
	       packet->length == min(left, rfv_soft_mtu(qp));
}

/* The response to a READ or an atomic, with the oldest packet's PSN. */
static void receive_result(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	struct rfv_requester *req = &qp->requester;
	const struct rfv_sge *sges = rfv_wq_sges(&qp->base->sq, req->oldest.slot);
	u32 nth = req->oldest.psn - req->oldest.first_psn;
	int error;

	if (!response_fits(qp, packet, nth)) {
		rfv_soft_drop(qp, RFV_SOFT_DROP_RESPONSE);
		rfv_soft_fail_send(qp, req->oldest.slot, -EPROTO);
		return;
	}

	if (packet->traits & RFV_READ)
		error = rfv_memory_scatter(qp, sges, nth << qp->mtu_shift, packet);
	else
		error = rfv_memory_store(qp, sges, &packet->operand, sizeof(packet->operand));
	if (error) {
		rfv_soft_fail_send(qp, req->oldest.slot, -EFAULT);
		return;
	}

	/* Amid a READ that is going well, the retry timer need start over only once a tick. */
	if (!(packet->traits & RFV_LAST) && req->recovery == RFV_FLOWING &&
	    time_after_eq(req->deadline, jiffies + req->timeout)) {
		move_oldest(req, req->oldest.psn + 1);
		return;
	}

	progress(qp, req->oldest.psn + 1);
	if (packet->traits & RFV_LAST) {
		/* If it was not counted, a rewind is due, which starts the count afresh. */
		req->reads--;
		rfv_completer_advance(qp, req->oldest.psn);
	}
}

void rfv_completer_receive(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	struct rfv_requester *req = &qp->requester;
	u32 psn = rfv_psn_expand(packet->psn, req->oldest.psn);

	lockdep_assert_held(&qp->lock);

	if (rfv_psn_before(psn, req->oldest.psn)) {
		/* That is how a keep-alive is answered. */
		if (!qp->keep_alive.probes)
			rfv_soft_drop(qp, RFV_SOFT_DROP_DUPLICATE);
	} else if (!rfv_psn_before(psn, req->fresh_psn)) {
		rfv_soft_drop(qp, RFV_SOFT_DROP_RESPONSE);
	} else if (packet->opcode != IB_OPCODE_RC_ACKNOWLEDGE) {
		if (psn == req->oldest.psn || rfv_completer_advance(qp, psn))
			receive_result(qp, packet);
		else
			early_response(qp, psn);
	} else if ((packet->syndrome & RFV_SYNDROME_KIND) != RFV_KIND_ACK) {
		receive_nak(qp, psn, packet->syndrome);
	} else if (!rfv_completer_advance(qp, psn + 1)) {
		early_response(qp, psn);
	}
}

/* The QP's retry timer has expired, for this reason or another. */
void rfv_completer_tick(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;
	unsigned long now = jiffies;

	lockdep_assert_held(&qp->lock);

	if (req->recovery == RFV_RNR_WAIT) {
		if (time_after_eq(now, req->deadline)) {
			go_back(qp, RFV_PROBING);
			rfv_completer_restart_timer(qp);
		}
	} else if (!req->timeout || req->oldest.psn == req->fresh_psn) {
		return;
	} else if (time_after_eq(now, req->deadline)) {
		rfv_soft_count(qp, RFV_SOFT_TIMEOUTS);
		if (!use_retry(qp))
			return;
		go_back(qp, RFV_PROBING);
		rfv_completer_restart_timer(qp);
	} else if (may_probe(req) && time_after_eq(now, req->probe_at)) {
		rfv_soft_count(qp, RFV_SOFT_PROBES);
		go_back(qp, RFV_PROBING);
		req->probe_interval *= 2;
		req->probe_at = now + req->probe_interval;
	}
	arm_timer(qp);
}
