// SPDX-License-Identifier: GPL-2.0-only
/*
 * The receiving half of an unreliable connection (UC). Nothing is answered: a message with
 * a packet that is missing or not allowed is dropped, and the next message starts afresh.
 * The sending half is the reliable one, which then waits for no ack.
 */
#include "qp.h"

static bool drop(struct rfv_soft_qp *qp, enum rfv_soft_counter reason)
{
	rfv_soft_drop(qp, reason);
	return false;
}

static void complete_receive(struct rfv_soft_qp *qp, const struct rfv_packet *packet,
			     enum rfv_opcode opcode)
{
	rfv_qp_recv_complete(qp->base, opcode, qp->responder.received + packet->length,
			     rfv_packet_flags(packet), packet->value);
}

/* The receive is at fault, which its owner must hear of. */
static bool fail_receive(struct rfv_soft_qp *qp, int error)
{
	qp->failed = true;
	rfv_qp_recv_fail(qp->base, error);
	return drop(qp, RFV_SOFT_DROP_BAD_RECEIVE);
}

static bool place_send(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	u32 received = qp->responder.received;
	const struct rfv_recv_wqe *wqe;
	const struct rfv_sge *sges;

	wqe = rfv_qp_recv_begin(qp->base, &sges);
	if (!wqe)
		return drop(qp, RFV_SOFT_DROP_NO_RECEIVE);
	if (packet->length > wqe->length - received)
		return fail_receive(qp, -EMSGSIZE);
	if (rfv_memory_scatter(qp, sges, received, packet))
		return fail_receive(qp, -EFAULT);
	if (packet->traits & RFV_LAST)
		complete_receive(qp, packet, RFV_OP_RECEIVE);
	return true;
}

static bool place_write(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	struct rfv_sge *target = &qp->responder.target;
	const struct rfv_sge *unused;
	int error = 0;

	if (packet->traits & RFV_FIRST) {
		*target = rfv_packet_span(packet);
		error = rfv_soft_peer_may(qp, RFV_ACCESS_REMOTE_WRITE) ?:
			rfv_memory_visit(qp, target, RFV_ACCESS_REMOTE_WRITE, NULL, NULL);
	}
	if (packet->traits & RFV_LAST ? packet->length != target->length :
					packet->length >= target->length)
		return drop(qp, RFV_SOFT_DROP_LENGTH);
	if ((packet->traits & RFV_IMMEDIATE) && !rfv_qp_recv_begin(qp->base, &unused))
		return drop(qp, RFV_SOFT_DROP_NO_RECEIVE);
	error = error ?: rfv_memory_write(qp, target, packet);
	if (error)
		return drop(qp, rfv_memory_denial(error));

	target->addr += packet->length;
	target->length -= packet->length;
	if (packet->traits & RFV_IMMEDIATE)
		complete_receive(qp, packet, RFV_OP_RECEIVE_WRITE);
	return true;
}

static bool place(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	struct rfv_responder *resp = &qp->responder;
	u32 kind = packet->traits & (RFV_SEND | RFV_WRITE);

	if (packet->traits & RFV_FIRST)
		resp->received = 0;
	else if (kind != resp->message || packet->psn != (resp->psn & RFV_24_BITS))
		return drop(qp, RFV_SOFT_DROP_SEQUENCE);
	if (!rfv_soft_fits_mtu(qp, packet))
		return drop(qp, RFV_SOFT_DROP_LENGTH);
	return kind == RFV_SEND ? place_send(qp, packet) : place_write(qp, packet);
}

void rfv_unreliable_receive(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	struct rfv_responder *resp = &qp->responder;

	lockdep_assert_held(&qp->lock);

	if (unlikely(!resp->heard)) {
		resp->heard = true;
		rfv_qp_first_packet(qp->base);
	}
	if (place(qp, packet) && !(packet->traits & RFV_LAST)) {
		resp->message = packet->traits & (RFV_SEND | RFV_WRITE);
		resp->received += packet->length;
		resp->psn = packet->psn + 1;
	} else {
		resp->message = 0;
	}
}
