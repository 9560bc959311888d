// SPDX-License-Identifier: GPL-2.0-only
/*
 * The requester of a reliable QP: it decides which packets of the send queue go next.
 * request.c builds them, and completer.c takes the answers.
 *
 * An unreliable connection sends in the same way, but a packet counts as answered once it
 * is staged.
 */
#include "engine.h"
#include "pacer.h"
#include "rc.h"

static const struct rfv_send_wqe *next_request(const struct rfv_soft_qp *qp)
{
	return &qp->base->sq.send[qp->requester.next.slot];
}

/* Whether the protocol lets the next packet go, or the next local request run. */
static bool window_open(const struct rfv_soft_qp *qp)
{
	const struct rfv_requester *req = &qp->requester;
	const struct rfv_send_wqe *wqe = next_request(qp);
	bool is_oldest = req->next.slot == req->oldest.slot;

	if (req->recovery.state == RFV_RNR_WAIT || rfv_requester_room(req) <= 0)
		return false;
	if (req->draining)
		return is_oldest;
	if ((wqe->flags & RFV_WR_FENCE) && req->reads.count && req->next.slot == req->fresh_slot)
		return false;
	/* An older request may have to read or write the region again. */
	if (wqe->opcode == RFV_OP_INVALIDATE)
		return is_oldest || !req->uses_region || req->next.slot != req->fresh_slot;
	if (rfv_wqe_fetches(wqe))
		return !req->reads.count || req->reads.count < req->reads.limit ||
		       req->next.psn != req->fresh_psn;
	return true;
}

/* The requester's bits of the engine's state. */
u32 rfv_requester_facts(const struct rfv_soft_qp *qp)
{
	if (qp->requester.rewind_due)
		return RFV_RETRY_DUE;
	if (qp->failed)
		return 0;
	if (rfv_requester_must_repair(&qp->requester))
		return RFV_WORK_PENDING | (qp->engine.paced ? 0 : RFV_WINDOW_OPEN);
	if (!rfv_requester_has_work(qp))
		return 0;
	return RFV_WORK_PENDING | (!qp->engine.paced && window_open(qp) ? RFV_WINDOW_OPEN : 0);
}

void rfv_requester_rewind(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;

	req->next = req->oldest;
	req->arrived = 0;
	req->round.valid = false;
	if (req->recovery.state == RFV_REPAIRING)
		req->recovery.state = RFV_FLOWING;
	req->draining = false;
	req->rewind_due = false;
}

static bool names_a_region(const struct rfv_wq *sq, u32 slot)
{
	const struct rfv_sge *sges = rfv_wq_sges(sq, slot);

	for (unsigned int i = 0; i < sq->send[slot].num_sges; i++)
		if (sges[i].key != RFV_MAPPED_KEY)
			return true;
	return false;
}

/* Pass over @count sequence numbers of @wqe, the request at @at. */
static __always_inline void step(const struct rfv_soft_qp *qp, struct rfv_position *at,
				 const struct rfv_send_wqe *wqe, u32 count)
{
	at->psn += count;
	if (at->psn - at->first_psn == rfv_wqe_packets(qp, wqe)) {
		at->slot = rfv_ring_next(&qp->base->sq.ring, at->slot);
		at->first_psn = at->psn;
	}
}

/* The next request has used @count more sequence numbers. */
static void move_on(struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe, u32 count)
{
	struct rfv_requester *req = &qp->requester;
	struct rfv_position *next = &req->next;
	const struct rfv_wq *sq = &qp->base->sq;

	if (next->slot == req->fresh_slot) {
		if (next->slot == req->oldest.slot)
			req->uses_region = false;
		req->uses_region |= names_a_region(sq, next->slot);
		req->fresh_slot = rfv_ring_next(&sq->ring, next->slot);
	}
	step(qp, next, wqe, count);
	if (rfv_psn_before(req->fresh_psn, next->psn))
		req->fresh_psn = next->psn;
}

/* Local requests take effect once: going back passes over them. */
static int run_local(struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe)
{
	struct rfv_requester *req = &qp->requester;

	if (req->next.slot == req->fresh_slot && rfv_region_execute(qp, req->next.slot))
		return -EINVAL;

	req->ran_local = true;
	move_on(qp, wqe, 0);
	rfv_completer_advance(qp, req->oldest.psn);
	return 0;
}

/* How many responses a new READ request may ask for. With few requests, each takes more. */
static u32 part_size(const struct rfv_requester *req)
{
	u32 share = 3 * req->window.packets / req->reads.limit;
	u32 room = max_t(u32, rfv_requester_room(req), req->window.packets / 4);

	if (req->window.fixed)
		return RFV_MAX_BURST;
	return max_t(u32, req->window.burst, min(share, room));
}

static noinline int make_reads(struct rfv_soft_qp *qp)
{
	struct rfv_reads *reads = &qp->requester.reads;

	if (!reads->limit)
		return -EPROTO;
	reads->ends = rfv_zalloc(RFV_SOFT_MAX_READS * sizeof(*reads->ends), rfv_soft_gfp(qp));
	return reads->ends ? 0 : -ENOMEM;
}

static int stage_fetch(struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe,
		       struct sk_buff_head *chunk)
{
	struct rfv_requester *req = &qp->requester;
	struct rfv_position *next = &req->next;
	bool fresh = next->psn == req->fresh_psn;
	u32 count = next->first_psn + rfv_wqe_packets(qp, wqe) - next->psn;
	int error = likely(req->reads.ends) ? 0 : make_reads(qp);

	if (error)
		return error;
	count = fresh ? min(count, part_size(req)) :
			rfv_reads_end(&req->reads, next->psn) - next->psn;
	error = rfv_request_build_fetch(qp, next, count, chunk);
	if (error)
		return error;
	if (fresh)
		rfv_reads_add(&req->reads, next->psn + count);
	move_on(qp, wqe, count);
	return 0;
}

/* Up to @most packets of a SEND or a WRITE. One that fails can simply be tried again. */
static int stage_data(struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe, u32 most,
		      struct sk_buff_head *chunk)
{
	u32 before = skb_queue_len(chunk);
	int error = rfv_request_build_data(qp, &qp->requester.next, most, chunk);

	if (skb_queue_len(chunk) != before)
		move_on(qp, wqe, skb_queue_len(chunk) - before);
	return error;
}

static void pace(struct rfv_soft_qp *qp, u32 packets)
{
	const struct rfv_requester *req = &qp->requester;

	if (rfv_pacing_applies(&req->window, &req->rtt, req->next.psn - req->oldest.psn,
			       req->recovery.state == RFV_REPAIRING))
		rfv_congestion_pace(qp, packets);
}

/*
 * The chunk stands for the packets from @first_psn on, which may all be @fresh. Whatever makes
 * the requester wait, an answer is then on its way. While the window is hardly used, one round
 * in a tick is enough.
 */
static void end_chunk(struct rfv_soft_qp *qp, const struct rfv_send_wqe *last, u32 first_psn,
		      bool fresh, struct sk_buff_head *chunk)
{
	struct rfv_requester *req = &qp->requester;
	bool was_waiting = rfv_requester_has_asked(req);
	bool ask = rfv_ack_should_ask(qp, last, skb_queue_len(chunk));

	if (2 * (req->next.psn - req->oldest.psn) >= req->window.packets)
		req->window.used = !req->window.fixed;
	if (!req->round.running && (req->window.used || req->round.tick != (u16)jiffies)) {
		rfv_congestion_begin_round(req, rfv_wqe_fetches(last) ? first_psn :
									req->next.psn - 1, fresh);
		ask = true;
	}
	if (ask) {
		rfv_packet_ask_for_ack(skb_peek_tail(chunk));
		req->asked_psn = req->next.psn;
	}
	if (!was_waiting)
		rfv_retry_restart_timer(qp);
	pace(qp, req->next.psn - first_psn);
}

/* The next request is at fault. Those before it are not, so they get to finish first. */
static void fail_next(struct rfv_soft_qp *qp, int error)
{
	struct rfv_requester *req = &qp->requester;

	if (req->next.slot == req->oldest.slot)
		rfv_soft_fail_send(qp, req->next.slot, error);
	else
		req->draining = true;
}

/**
 * struct repair_count - what a chunk of a repair stands for, in packets
 * @sent: all that it sends or asks for
 * @lost: those of them that are taken for lost
 */
struct repair_count {
	u32 sent;
	u32 lost;
};

/* The first response that is missing, of the request in which the repair has found a hole. */
static u32 first_hole(const struct rfv_requester *req)
{
	u32 psn = rfv_reads_previous_end(&req->reads, req->repair.psn, req->oldest.psn);

	if (rfv_psn_before(psn, req->repair.first_psn))
		psn = req->repair.first_psn;
	while (rfv_early_next(req->early, psn, psn + 1) == psn)
		psn++;
	return psn;
}

/*
 * rxe forgets all of a request that precedes the place from which it is repeated, so an earlier
 * hole could never be asked for again. A second hole therefore repeats all from the first on.
 */
static int repair_fetch(struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe,
			struct repair_count *count, struct sk_buff_head *chunk)
{
	struct rfv_requester *req = &qp->requester;
	struct rfv_position *at = &req->repair, from = *at;
	u32 end = rfv_reads_end(&req->reads, at->psn);
	u32 hole = rfv_early_next(req->early, at->psn, end) - at->psn;
	int error;

	if (!hole) {
		step(qp, at, wqe, 1);
		return 0;
	}
	from.psn = first_hole(req);
	if (from.psn == at->psn)
		end = at->psn + hole;
	error = rfv_request_build_fetch(qp, &from, end - from.psn, chunk);
	if (error)
		return error;
	count->sent += end - from.psn;
	count->lost += hole;
	step(qp, at, wqe, end - at->psn);
	return 0;
}

/* Send or ask for the next of what a repair covers, or pass over it. */
static int repair_step(struct rfv_soft_qp *qp, struct repair_count *count,
		       struct sk_buff_head *chunk)
{
	struct rfv_requester *req = &qp->requester;
	struct rfv_position *at = &req->repair;
	const struct rfv_send_wqe *wqe = &qp->base->sq.send[at->slot];
	u32 before = skb_queue_len(chunk), added;
	int error;

	if (rfv_wqe_fetches(wqe))
		return repair_fetch(qp, wqe, count, chunk);
	if (!req->recovery.run || rfv_wqe_is_local(wqe)) {
		step(qp, at, wqe, at->first_psn + rfv_wqe_packets(qp, wqe) - at->psn);
		return 0;
	}
	error = rfv_request_build_data(qp, at, min3(req->recovery.end - at->psn,
						    req->window.burst - count->sent,
						    RFV_CHUNK_PACKETS - before), chunk);
	added = skb_queue_len(chunk) - before;
	step(qp, at, wqe, added);
	count->sent += added;
	count->lost += added;
	return error;
}

static noinline int stage_repair(struct rfv_soft_qp *qp, struct sk_buff_head *chunk)
{
	struct rfv_requester *req = &qp->requester;
	unsigned int steps = RFV_MAX_BURST;
	struct repair_count count = {};
	int error = 0;

	if (!rfv_psn_before(req->oldest.psn, req->repair.psn))
		req->repair = req->oldest;
	while (!error && steps-- && rfv_requester_must_repair(req) &&
	       count.sent < req->window.burst && skb_queue_len(chunk) < RFV_CHUNK_PACKETS)
		error = repair_step(qp, &count, chunk);

	if (count.sent) {
		rfv_packet_ask_for_ack(skb_peek_tail(chunk));
		rfv_retry_resent(qp, count.lost);
		pace(qp, count.sent);
	}
	if (error && error != -ENOMEM)
		rfv_soft_fail_send(qp, req->repair.slot, error);
	return error == -ENOMEM ? error : 0;
}

/* Fill a chunk; the engine has found work pending and the window open. Returns 0 or -ENOMEM. */
int rfv_requester_stage(struct rfv_soft_qp *qp, struct sk_buff_head *chunk)
{
	struct rfv_requester *req = &qp->requester;
	u32 burst = req->recovery.state == RFV_PROBING ? 1 : req->window.burst;
	u32 most = min(burst, rfv_chunk_limit(qp));
	unsigned int steps = RFV_CHUNK_PACKETS;
	u32 first_psn = req->next.psn;
	bool fresh = first_psn == req->fresh_psn;
	const struct rfv_send_wqe *wqe;
	int error;

	lockdep_assert_held(&qp->lock);

	if (rfv_requester_must_repair(req))
		return stage_repair(qp, chunk);

	req->draining = false;
	do {
		wqe = next_request(qp);
		if (rfv_wqe_is_local(wqe))
			error = run_local(qp, wqe);
		else if (rfv_wqe_fetches(wqe))
			error = stage_fetch(qp, wqe, chunk);
		else
			error = stage_data(qp, wqe, most - skb_queue_len(chunk), chunk);
	} while (!error && --steps && skb_queue_len(chunk) < most &&
		 req->next.psn - first_psn < burst && (rfv_requester_facts(qp) & RFV_WINDOW_OPEN));

	/* With a packet in the chunk, no request from there on can have completed. */
	if (unlikely(qp->service != IB_OPCODE_RC))
		rfv_completer_advance(qp, req->next.psn);
	else if (!skb_queue_empty(chunk))
		end_chunk(qp, wqe, first_psn, fresh, chunk);

	if (error == -ENOMEM)
		return error;
	if (error)
		fail_next(qp, error);
	return 0;
}
