// SPDX-License-Identifier: GPL-2.0-only
/*
 * Building request packets. Any packet follows from its request and its place in that.
 */
#include "rc.h"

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
			  u32 offset, bool last, struct rfv_packet *packet)
{
	packet->opcode = qp->service | data_opcode(wqe, !offset, last);
	packet->length = last ? wqe->length - offset : rfv_soft_mtu(qp);
	if (!last)
		return;
	packet->value = wqe->flags & RFV_WR_IMMEDIATE ? wqe->immediate : wqe->key;
	packet->solicited = (wqe->flags & RFV_WR_SOLICITED) &&
			    (wqe->opcode == RFV_OP_SEND || (wqe->flags & RFV_WR_IMMEDIATE));
	packet->wants_ack = (wqe->flags & RFV_WQE_REPORT) && qp->service == IB_OPCODE_RC;
}

static void describe_atomic(const struct rfv_wq *sq, u32 slot, struct rfv_packet *packet)
{
	const struct rfv_atomic_operands *operands = rfv_wq_operands(sq, slot);

	packet->operand = operands->operand;
	if (sq->send[slot].opcode == RFV_OP_COMPARE_SWAP) {
		packet->opcode = IB_OPCODE_RC_COMPARE_SWAP;
		packet->compare = operands->compare;
	} else if (sq->send[slot].opcode == RFV_OP_FETCH_ADD) {
		packet->opcode = IB_OPCODE_RC_FETCH_ADD;
	} else {
		packet->opcode = RFV_OPCODE_ATOMIC_WRITE;
	}
}

static __always_inline struct rfv_packet request_at(const struct rfv_soft_qp *qp,
						    const struct rfv_position *at)
{
	const struct rfv_send_wqe *wqe = &qp->base->sq.send[at->slot];

	return (struct rfv_packet){
		.pkey = qp->flow.path.pkey,
		.qpn = qp->flow.peer_qpn,
		.psn = at->psn,
		.addr = wqe->remote_addr,
		.key = wqe->key,
		.total = wqe->length,
	};
}

/* Build a packet of the request in @slot, with its payload from @offset. */
static __always_inline int build(struct rfv_soft_qp *qp, u32 slot, const struct rfv_packet *packet,
				 u32 offset, struct sk_buff_head *chunk)
{
	bool again = rfv_psn_before(packet->psn, qp->requester.fresh_psn);
	struct rfv_builder builder __uninitialized;
	int error;

	/* A lent page that changes spoils the ICRC, so the second or only attempt is a copy. */
	error = rfv_soft_packet_begin(qp, &builder, packet,
				      again || qp->service != IB_OPCODE_RC ? 0 : RFV_BUILD_LEND);
	if (error)
		return error;
	error = rfv_memory_gather(qp, slot, offset, &builder);
	if (error) {
		rfv_packet_abandon(&builder);
		return error == -ENOMEM ? error : -EFAULT;
	}
	__skb_queue_tail(chunk, rfv_packet_finish(&builder));
	if (unlikely(again)) {
		qp->requester.resends++;
		rfv_soft_count(qp, RFV_SOFT_RESENT);
	}
	return 0;
}

/*
 * Add packets of the SEND or WRITE at @at to a chunk: at least one, and at @most so many.
 * Returns 0, or -ENOMEM or -EFAULT for the first that was not added.
 */
int rfv_request_build_data(struct rfv_soft_qp *qp, const struct rfv_position *at, u32 most,
			   struct sk_buff_head *chunk)
{
	const struct rfv_send_wqe *wqe = &qp->base->sq.send[at->slot];
	u32 offset = (at->psn - at->first_psn) << qp->mtu_shift;
	struct rfv_packet packet = request_at(qp, at);
	u32 mtu = rfv_soft_mtu(qp);
	bool last, middle = false;
	int error;

	do {
		last = wqe->length - offset <= mtu;
		/* One middle packet is like the next. */
		if (last || !middle) {
			describe_data(qp, wqe, offset, last, &packet);
			middle = offset;
		}
		error = build(qp, at->slot, &packet, offset, chunk);
		offset += packet.length;
		packet.psn++;
	} while (!error && !last && --most);
	return error;
}

/* Add the atomic at @at, or a READ of so many @responses from there. Returns 0 or -ENOMEM. */
int rfv_request_build_fetch(struct rfv_soft_qp *qp, const struct rfv_position *at, u32 responses,
			    struct sk_buff_head *chunk)
{
	const struct rfv_wq *sq = &qp->base->sq;
	u32 offset = (at->psn - at->first_psn) << qp->mtu_shift;
	struct rfv_packet packet = request_at(qp, at);

	if (sq->send[at->slot].opcode == RFV_OP_READ) {
		packet.opcode = IB_OPCODE_RC_RDMA_READ_REQUEST;
		packet.addr += offset;
		packet.total = min(packet.total - offset, responses << qp->mtu_shift);
	} else {
		describe_atomic(sq, at->slot, &packet);
	}
	return build(qp, at->slot, &packet, 0, chunk);
}
