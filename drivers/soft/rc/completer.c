// SPDX-License-Identifier: GPL-2.0-only
/*
 * The answers to a reliable QP's requests. They take effect in order: one that overtakes the
 * response to a READ or an atomic waits for it.
 */
#include <linux/jiffies.h>

#include "rc.h"

static const struct rfv_send_wqe *oldest_request(const struct rfv_soft_qp *qp)
{
	return &qp->base->sq.send[qp->requester.oldest.slot];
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
	req->retries = 0;
	req->rnr_retries = 0;
	if (unlikely(req->recovery.state != RFV_FLOWING))
		rfv_retry_progress(qp);
	if (req->round.running && rfv_psn_before(req->round.psn, psn))
		rfv_congestion_end_round(req);
	rfv_retry_restart_timer(qp);
}

/*
 * The peer has had all packets before @psn: complete what that finishes. Returns false
 * if a READ or an atomic is in the way, whose responses are then late or lost.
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

/* The peer has answered all before @psn, but an older response is missing. */
static struct rfv_early *note_early(struct rfv_soft_qp *qp, u32 psn)
{
	struct rfv_requester *req = &qp->requester;

	if (rfv_early_note(qp, &req->early, psn))
		rfv_retry_responses_missing(qp, psn);
	return req->early;
}

/* Acknowledgments add up, so only the latest is kept. */
static noinline void keep_ack(struct rfv_soft_qp *qp, u32 psn, u8 syndrome)
{
	struct rfv_early *early = note_early(qp, psn + (syndrome == RFV_ACK));

	if (!early) {
		rfv_soft_drop(qp, RFV_SOFT_DROP_SEQUENCE);
		return;
	}
	early->ack_psn = psn;
	early->syndrome = syndrome;
}

static noinline void receive_nak(struct rfv_soft_qp *qp, u32 psn, u8 syndrome)
{
	bool not_ready = (syndrome & RFV_SYNDROME_KIND) == RFV_KIND_RNR;
	bool in_order = rfv_completer_advance(qp, psn);

	if (!not_ready && syndrome != RFV_NAK_SEQUENCE)
		refused(qp, psn, syndrome == RFV_NAK_ACCESS ? -EACCES :
				 syndrome == RFV_NAK_OPERATION ? -EREMOTEIO : -EPROTO);
	else if (!in_order)
		keep_ack(qp, psn, syndrome);
	else if (not_ready)
		rfv_retry_not_ready(qp, syndrome & RFV_SYNDROME_VALUE);
	else
		rfv_retry_nak(qp);
}

static void receive_ack(struct rfv_soft_qp *qp, u32 psn, u8 syndrome)
{
	bool repairing = qp->requester.recovery.state == RFV_REPAIRING;

	if (unlikely((syndrome & RFV_SYNDROME_KIND) != RFV_KIND_ACK))
		receive_nak(qp, psn, syndrome);
	else if (unlikely(!rfv_completer_advance(qp, psn + 1)))
		keep_ack(qp, psn, RFV_ACK);
	else if (unlikely(repairing))
		rfv_retry_repair_acked(qp);
}

/* Whether a response is the one that the oldest request needs next. */
static bool response_fits(const struct rfv_soft_qp *qp, const struct rfv_packet *packet, u32 nth)
{
	const struct rfv_send_wqe *wqe = oldest_request(qp);
	u32 left = wqe->length - (nth << qp->mtu_shift);

	if (unlikely(wqe->opcode == RFV_OP_ATOMIC_WRITE))
		return packet->opcode == IB_OPCODE_RC_RDMA_READ_RESPONSE_ONLY && !packet->length;
	if (wqe->opcode != RFV_OP_READ)
		return rfv_wqe_fetches(wqe) && (packet->traits & RFV_ATOMIC_ACK_ETH);

	/* Any packet may be a first or a last one, since a repair asks for any range. */
	return (packet->traits & RFV_READ) && packet->length == min(left, rfv_soft_mtu(qp));
}

/* The response to a READ or an atomic, with the oldest packet's PSN. */
static void receive_result(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	struct rfv_requester *req = &qp->requester;
	const struct rfv_sge *sges = rfv_wq_sges(&qp->base->sq, req->oldest.slot);
	u32 psn = req->oldest.psn;
	u32 nth = psn - req->oldest.first_psn;
	bool last;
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
	last = rfv_reads_answer(&req->reads, psn);
	if (!last && req->recovery.state == RFV_FLOWING && !req->recovery.lossy &&
	    psn != req->round.psn && req->deadline == (u32)jiffies + req->timeout) {
		move_oldest(req, psn + 1);
		return;
	}

	progress(qp, psn + 1);
	if (last)
		rfv_completer_advance(qp, psn + 1);
}

static noinline void keep_result(struct rfv_soft_qp *qp, const struct rfv_packet *packet, u32 psn)
{
	struct rfv_early *early = note_early(qp, psn);

	rfv_early_keep(qp, early, packet, psn);
	if (early && !qp->requester.rewind_due)
		rfv_requester_note_arrived(&qp->requester, early->count);
}

static struct sk_buff *take_kept_result(struct rfv_soft_qp *qp, struct rfv_packet *packet)
{
	struct rfv_requester *req = &qp->requester;
	u32 psn = rfv_early_next(req->early, req->oldest.psn, req->fresh_psn);

	/* A response also answers the SENDs and WRITEs before it. */
	if (psn != req->fresh_psn)
		rfv_completer_advance(qp, psn);
	return rfv_early_take(qp, req->early, req->oldest.psn, packet);
}

/* The oldest packet has moved on while there was a gap: take what has been waiting for it. */
static noinline void fill_gap(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;
	struct rfv_early *early = req->early;
	struct rfv_packet packet;
	struct sk_buff *skb;
	u8 syndrome;

	while (!qp->failed && (skb = take_kept_result(qp, &packet))) {
		receive_result(qp, &packet);
		consume_skb(skb);
	}
	syndrome = early->syndrome;
	early->syndrome = 0;
	early->signs = 0;
	if (syndrome && !qp->failed && !rfv_psn_before(early->ack_psn, req->oldest.psn))
		receive_ack(qp, early->ack_psn, syndrome);
	if (early->count && !req->rewind_due)
		rfv_requester_note_arrived(req, early->count);
	rfv_early_filled(qp, &req->early);
}

static bool is_sequence_nak(const struct rfv_packet *packet)
{
	return packet->opcode == IB_OPCODE_RC_ACKNOWLEDGE && packet->syndrome == RFV_NAK_SEQUENCE;
}

static noinline void receive_stale(struct rfv_soft_qp *qp, const struct rfv_packet *packet, u32 psn)
{
	struct rfv_requester *req = &qp->requester;

	/* That is how a keep-alive is answered. */
	if (qp->keep_alive.probes)
		return;
	rfv_soft_drop(qp, RFV_SOFT_DROP_DUPLICATE);
	if (packet->opcode == IB_OPCODE_RC_ACKNOWLEDGE && psn + 1 != req->oldest.psn)
		req->recovery.reorders = true;
}

void rfv_completer_receive(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	struct rfv_requester *req = &qp->requester;
	u32 oldest = req->oldest.psn;
	u32 psn = rfv_psn_expand(packet->psn, oldest);

	lockdep_assert_held(&qp->lock);

	if (rfv_psn_before(psn, oldest)) {
		receive_stale(qp, packet, psn);
	} else if (unlikely(psn == req->fresh_psn) && psn != oldest && is_sequence_nak(packet)) {
		/* The peer has had a stray packet, and all of ours. */
		receive_ack(qp, psn - 1, RFV_ACK);
	} else if (!rfv_psn_before(psn, req->fresh_psn)) {
		rfv_soft_drop(qp, RFV_SOFT_DROP_RESPONSE);
	} else if (packet->opcode == IB_OPCODE_RC_ACKNOWLEDGE) {
		receive_ack(qp, psn, packet->syndrome);
	} else if (psn == oldest || rfv_completer_advance(qp, psn)) {
		receive_result(qp, packet);
	} else {
		keep_result(qp, packet, psn);
	}
	if (unlikely(req->early) && req->oldest.psn != oldest)
		fill_gap(qp);
}

/* The QP's timer has expired, for this reason or another. */
void rfv_completer_tick(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;

	if (rfv_early_tick(qp, &req->early))
		rfv_retry_responses_missing(qp, req->early->last_psn);
	if (!qp->failed)
		rfv_retry_tick(qp);
}
