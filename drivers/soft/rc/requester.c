// SPDX-License-Identifier: GPL-2.0-only
/*
 * The requester of a reliable QP: it turns the send queue into packets.
 * completer.c takes the answers.
 *
 * An unreliable connection sends in the same way, but a packet counts as answered once it
 * is staged.
 */
#include "engine.h"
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

	if (req->recovery == RFV_RNR_WAIT || rfv_requester_room(req) <= 0)
		return false;
	if (req->draining)
		return is_oldest;
	if ((wqe->flags & RFV_WR_FENCE) && req->reads && req->next.psn == req->next.first_psn)
		return false;
	/* An older request may have to read or write the region again. */
	if (wqe->opcode == RFV_OP_INVALIDATE)
		return is_oldest || !req->uses_region || req->next.slot != req->fresh_slot;
	if (rfv_wqe_fetches(wqe))
		return !req->reads || req->reads < req->max_reads;
	return true;
}

/* The requester's bits of the engine's state. */
u32 rfv_requester_facts(const struct rfv_soft_qp *qp)
{
	if (qp->requester.rewind_due)
		return RFV_RETRY_DUE;
	if (qp->failed || !rfv_requester_has_work(qp))
		return 0;
	return RFV_WORK_PENDING | (window_open(qp) ? RFV_WINDOW_OPEN : 0);
}

void rfv_requester_rewind(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;

	req->next = req->oldest;
	req->reads = 0;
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

	next->psn += count;
	if (rfv_psn_before(req->fresh_psn, next->psn))
		req->fresh_psn = next->psn;

	if (next->psn - next->first_psn == rfv_wqe_packets(qp, wqe)) {
		next->slot = rfv_ring_next(&sq->ring, next->slot);
		next->first_psn = next->psn;
	}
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

static u8 data_opcode(const struct rfv_send_wqe *wqe, bool first, bool last)
{
	/* The opcodes of WRITE are those of SEND, moved up. */
	u8 base = wqe->opcode == RFV_OP_WRITE ? IB_OPCODE_RC_RDMA_WRITE_FIRST : 0;

	if (!last)
		return base + (first ? IB_OPCODE_SEND_FIRST : IB_OPCODE_SEND_MIDDLE);
	if (wqe->flags & RFV_WR_IMMEDIATE)
		return base + (first ? IB_OPCODE_SEND_ONLY_WITH_IMMEDIATE :
				       IB_OPCODE_SEND_LAST_WITH_IMMEDIATE);
	if (wqe->flags & RFV_WR_INVALIDATE)
		return first ? IB_OPCODE_RC_SEND_ONLY_WITH_INVALIDATE :
			       IB_OPCODE_RC_SEND_LAST_WITH_INVALIDATE;
	return base + (first ? IB_OPCODE_SEND_ONLY : IB_OPCODE_SEND_LAST);
}

/* Complete the description of the packet at @offset of a SEND or a WRITE. */
static void describe_data(const struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe,
			  u32 offset, struct rfv_packet *packet)
{
	bool last = wqe->length - offset <= rfv_soft_mtu(qp);

	packet->opcode = qp->service | data_opcode(wqe, !offset, last);
	packet->length = last ? wqe->length - offset : rfv_soft_mtu(qp);
	if (!last)
		return;
	packet->value = wqe->flags & RFV_WR_IMMEDIATE ? wqe->immediate : wqe->key;
	packet->solicited = (wqe->flags & RFV_WR_SOLICITED) &&
			    (wqe->opcode == RFV_OP_SEND || (wqe->flags & RFV_WR_IMMEDIATE));
	packet->wants_ack = (wqe->flags & RFV_WQE_REPORT) && qp->service == IB_OPCODE_RC;
}

/*
 * Responses obey no window, so a long READ is asked for in parts. The parts are fixed:
 * a repeated request must lie within one that the responder remembers.
 */
static void describe_read(const struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe,
			  u32 offset, struct rfv_packet *packet)
{
	u32 part = RFV_READ_PACKETS << qp->mtu_shift;

	packet->opcode = IB_OPCODE_RC_RDMA_READ_REQUEST;
	packet->addr += offset;
	packet->total = min(wqe->length, round_down(offset, part) + part) - offset;
}

static void describe_atomic(const struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe,
			    struct rfv_packet *packet)
{
	const struct rfv_atomic_operands *operands;

	operands = rfv_wq_operands(&qp->base->sq, qp->requester.next.slot);
	packet->operand = operands->operand;
	if (wqe->opcode == RFV_OP_COMPARE_SWAP) {
		packet->opcode = IB_OPCODE_RC_COMPARE_SWAP;
		packet->compare = operands->compare;
	} else if (wqe->opcode == RFV_OP_FETCH_ADD) {
		packet->opcode = IB_OPCODE_RC_FETCH_ADD;
	} else {
		packet->opcode = RFV_OPCODE_ATOMIC_WRITE;
	}
}

/* Build a packet of the next request, with its payload from @offset. */
static __always_inline int stage_packet(struct rfv_soft_qp *qp, const struct rfv_packet *packet,
					u32 offset, struct sk_buff_head *chunk)
{
	bool again = rfv_psn_before(packet->psn, qp->requester.fresh_psn);
	struct rfv_builder builder;
	int error;

	/* A lent page that changes spoils the ICRC, so the second or only attempt is a copy. */
	error = rfv_soft_packet_begin(qp, &builder, packet,
				      again || qp->service != IB_OPCODE_RC ? 0 : RFV_BUILD_LEND);
	if (error)
		return error;
	error = rfv_memory_gather(qp, qp->requester.next.slot, offset, &builder);
	if (error) {
		rfv_packet_abandon(&builder);
		return error == -ENOMEM ? error : -EFAULT;
	}
	__skb_queue_tail(chunk, rfv_packet_finish(&builder));
	if (again)
		rfv_soft_count(qp, RFV_SOFT_RESENT);
	return 0;
}

static int stage_fetch(struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe,
		       struct rfv_packet *packet, u32 offset, struct sk_buff_head *chunk)
{
	bool read = wqe->opcode == RFV_OP_READ;
	int error;

	if (!qp->requester.max_reads)
		return -EPROTO;
	if (read)
		describe_read(qp, wqe, offset, packet);
	else
		describe_atomic(qp, wqe, packet);
	error = stage_packet(qp, packet, offset, chunk);
	if (error)
		return error;
	qp->requester.reads++;
	move_on(qp, wqe, read ? rfv_soft_packets(qp, packet->total) : 1);
	return 0;
}

/* As many packets of a SEND or a WRITE as the chunk and the window take. */
static int stage_data(struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe,
		      struct rfv_packet *packet, u32 offset, struct sk_buff_head *chunk)
{
	const struct rfv_requester *req = &qp->requester;
	u32 count = min3(rfv_soft_packets(qp, wqe->length - offset),
			 RFV_CHUNK_PACKETS - skb_queue_len(chunk), (u32)rfv_requester_room(req));
	int error;

	do {
		describe_data(qp, wqe, offset, packet);
		error = stage_packet(qp, packet, offset, chunk);
		if (error)
			break;
		offset += packet->length;
		packet->psn++;
	} while (--count);

	if (packet->psn != req->next.psn)
		move_on(qp, wqe, packet->psn - req->next.psn);
	return error;
}

/* The packet that fails changes nothing, so it can simply be tried again. */
static int stage_request(struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe,
			 struct sk_buff_head *chunk)
{
	const struct rfv_position *next = &qp->requester.next;
	u32 offset = (next->psn - next->first_psn) << qp->mtu_shift;
	struct rfv_packet packet = {
		.pkey = qp->flow.path.pkey,
		.qpn = qp->flow.peer_qpn,
		.psn = next->psn,
		.addr = wqe->remote_addr,
		.key = wqe->key,
		.total = wqe->length,
	};

	if (rfv_wqe_fetches(wqe))
		return stage_fetch(qp, wqe, &packet, offset, chunk);
	return stage_data(qp, wqe, &packet, offset, chunk);
}

/* Whatever makes the requester wait, an answer is then on its way. */
static void end_chunk(struct rfv_soft_qp *qp, const struct rfv_send_wqe *last,
		      struct sk_buff_head *chunk)
{
	struct rfv_requester *req = &qp->requester;
	bool was_waiting = rfv_requester_has_asked(req);

	if (rfv_ack_should_ask(qp, last, skb_queue_len(chunk))) {
		rfv_packet_ask_for_ack(skb_peek_tail(chunk));
		req->asked_psn = req->next.psn;
	}
	if (!was_waiting)
		rfv_completer_restart_timer(qp);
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

/* Fill a chunk; the engine has found work pending and the window open. Returns 0 or -ENOMEM. */
int rfv_requester_stage(struct rfv_soft_qp *qp, struct sk_buff_head *chunk)
{
	unsigned int steps = RFV_CHUNK_PACKETS;
	const struct rfv_send_wqe *wqe;
	int error;

	lockdep_assert_held(&qp->lock);

	qp->requester.draining = false;
	do {
		wqe = next_request(qp);
		error = rfv_wqe_is_local(wqe) ? run_local(qp, wqe) : stage_request(qp, wqe, chunk);
	} while (!error && --steps && skb_queue_len(chunk) < RFV_CHUNK_PACKETS &&
		 (rfv_requester_facts(qp) & RFV_WINDOW_OPEN));

	/* With a packet in the chunk, no request from there on can have completed. */
	if (unlikely(qp->service != IB_OPCODE_RC))
		rfv_completer_advance(qp, qp->requester.next.psn);
	else if (!skb_queue_empty(chunk))
		end_chunk(qp, wqe, chunk);

	if (error == -ENOMEM)
		return error;
	if (error)
		fail_next(qp, error);
	return 0;
}
