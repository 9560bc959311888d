// SPDX-License-Identifier: GPL-2.0-only
/*
 * A call's way from its message to its end.
 *
 * From the one to the other it is a close blocker of its connection. That keeps the
 * connection, its CQ and the stock from being closed or freed, but not from stopping.
 */
#include <linux/export.h>

#include "call.h"

static struct rfv_call_state *rfv_call_state(struct rfv_call *call)
{
	return container_of(call, struct rfv_call_state, call);
}

static struct rfv_qp *rfv_call_qp(const struct rfv_call *call)
{
	return rfv_as_qp(call->conn);
}

/* A receive that was lost would starve the others' connections too, and nobody would hear. */
static void rfv_call_repost(struct rfv_call_state *state, struct rfv_qp *qp)
{
	struct rfv_srq *srq = state->stock->srq;
	int err = rfv_call_post(state, qp);

	if (unlikely(err && err != -ESHUTDOWN))
		rfv_close(srq ? &srq->object : &qp->object, err);
}

static void rfv_call_received(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct rfv_call_state *state = container_of(cqe, struct rfv_call_state, cqe);

	if (unlikely(wc->status || wc->opcode != RFV_OP_RECEIVE)) {
		if (!wc->status)
			rfv_close(wc->qp, -EPROTO);
		rfv_call_repost(state, wc->qp);
		return;
	}
	rfv_object_block(&wc->qp->object);
	rfv_sync_for_cpu(&state->header);
	rfv_sync_for_cpu(&state->body);
	rfv_sync_for_cpu(&state->reply);
	state->call.conn = (struct rfv_conn *)wc->qp;
	state->call.length = wc->length;
	state->stock->attr->received(&state->call);
}

/* Have a call wait for a message: in its stock's SRQ, or else in @qp. */
int rfv_call_post(struct rfv_call_state *state, struct rfv_qp *qp)
{
	const struct rfv_stock *stock = state->stock;
	struct rfv_sge sges[2];
	struct rfv_recv_wr wr = { .cqe = &state->cqe, .sges = sges };

	sges[wr.num_sges++] = rfv_sge_of(&state->header, 0, state->header.length);
	if (state->call.body)
		sges[wr.num_sges++] = rfv_sge_of(&state->body, 0, state->body.length);
	rfv_sync_for_device(&state->header);
	rfv_sync_for_device(&state->body);
	state->cqe.done = rfv_call_received;
	return stock->srq ? rfv_srq_post_recv(stock->srq, &wr, NULL) : rfv_post_recv(qp, &wr, NULL);
}

static void rfv_call_end(struct rfv_call *call)
{
	struct rfv_call_state *state = rfv_call_state(call);
	struct rfv_qp *qp = rfv_call_qp(call);

	if (state->stock->attr->ended)
		state->stock->attr->ended(call);
	rfv_call_repost(state, qp);
	rfv_object_unblock(&qp->object);
}

static void rfv_call_resumed(struct rfv_deferred *deferred)
{
	struct rfv_call_state *state = container_of(deferred, struct rfv_call_state, deferred);

	state->next(&state->call);
}

void rfv_call_resume(struct rfv_call *call, rfv_step_fn next)
{
	struct rfv_call_state *state = rfv_call_state(call);
	struct rfv_qp *qp = rfv_call_qp(call);

	state->next = next;
	state->deferred.run = rfv_call_resumed;
	rfv_cq_defer(qp->rq.source.cq, &qp->object, &state->deferred);
}
EXPORT_SYMBOL_GPL(rfv_call_resume);

void rfv_call_abort(struct rfv_call *call, int reason)
{
	rfv_close(call->conn, reason);
	rfv_call_resume(call, rfv_call_end);
}
EXPORT_SYMBOL_GPL(rfv_call_abort);

static void rfv_call_moved(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct rfv_call_state *state = container_of(cqe, struct rfv_call_state, cqe);

	rfv_unmap(&state->mover.mapping);
	if (wc->status)
		rfv_call_end(&state->call);
	else
		state->next(&state->call);
}

void rfv_call_fetch(struct rfv_call *call, struct scatterlist *sg, const struct rfv_region *from,
		    rfv_step_fn next)
{
	struct rfv_call_state *state = rfv_call_state(call);
	struct rfv_transfer transfer = { RFV_OP_READ, sg, sg_nents(sg), *from, &state->cqe };
	int err;

	state->next = next;
	state->cqe.done = rfv_call_moved;
	err = rfv_mover_start(&state->mover, rfv_call_qp(call), &transfer, NULL);
	if (unlikely(err))
		rfv_call_abort(call, err);
}
EXPORT_SYMBOL_GPL(rfv_call_fetch);

static int rfv_call_send(struct rfv_call_state *state, const struct rfv_reply *reply)
{
	struct rfv_qp *qp = rfv_call_qp(&state->call);
	struct rfv_transfer transfer;

	if (reply->length > state->reply.length)
		return -EMSGSIZE;
	rfv_sync_for_device(&state->reply);
	state->send_sge = rfv_sge_of(&state->reply, 0, reply->length);
	state->send.cqe = &state->cqe;
	state->send.opcode = RFV_OP_SEND;
	state->send.flags = reply->invalidate ? RFV_WR_INVALIDATE : 0;
	state->send.invalidate_key = reply->to.key;
	state->send.sges = &state->send_sge;
	state->send.num_sges = 1;
	if (!reply->sg)
		return rfv_queue_send(qp, &state->send, &state->mover.ticket);

	transfer = (struct rfv_transfer){ RFV_OP_WRITE, reply->sg, sg_nents(reply->sg), reply->to };
	return rfv_mover_start(&state->mover, qp, &transfer, &state->send);
}

void rfv_call_reply(struct rfv_call *call, const struct rfv_reply *reply)
{
	struct rfv_call_state *state = rfv_call_state(call);
	int err;

	state->next = rfv_call_end;
	state->cqe.done = rfv_call_moved;
	err = rfv_call_send(state, reply);
	if (unlikely(err))
		rfv_call_abort(call, err);
}
EXPORT_SYMBOL_GPL(rfv_call_reply);
