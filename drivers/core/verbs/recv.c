// SPDX-License-Identifier: GPL-2.0-only
/*
 * Receive queues: posting and completion.
 */
#include <linux/export.h>

#include "verbs.h"

/* Add the chain at *@next to the ring, and leave there what was not accepted. */
static int rfv_rq_append(struct rfv_wq *rq, const struct rfv_recv_wr **next)
{
	const struct rfv_recv_wr *wr;
	u32 cursor = rq->ring.head;
	int err = 0;

	lockdep_assert_held(&rq->post_lock);
	for (wr = *next; wr; wr = wr->next) {
		err = rfv_recv_check(wr, rq->max_sges);
		if (err)
			break;
		if (rfv_ring_full(&rq->ring, cursor))
			return -EAGAIN;
		rfv_recv_fill(&rq->recv[cursor], rfv_wq_sges(rq, cursor), wr);
		cursor = rfv_ring_next(&rq->ring, cursor);
	}
	*next = wr;
	rfv_ring_produce(&rq->ring, cursor);
	return err;
}

int rfv_post_recv(union rfv_qp_handle handle, const struct rfv_recv_wr *wr,
		  const struct rfv_recv_wr **bad)
{
	struct rfv_qp *qp = handle.qp;
	const struct rfv_recv_wr *rest = wr;
	unsigned long flags;
	int err;

	if (qp->srq) {
		err = -EINVAL;
	} else if (!rfv_object_enter(&qp->object)) {
		err = rfv_object_error(&qp->object);
	} else {
		spin_lock_irqsave(&qp->rq.post_lock, flags);
		err = rfv_rq_append(&qp->rq, &rest);
		spin_unlock_irqrestore(&qp->rq.post_lock, flags);
		if (rest != wr && qp->ops->recv_doorbell)
			qp->ops->recv_doorbell(qp);
		rfv_object_leave(&qp->object);
	}
	if (err && bad)
		*bad = rest;
	return err;
}
EXPORT_SYMBOL_GPL(rfv_post_recv);

/* The receive that the provider is working on, or would take next from a ring. */
static struct rfv_recv_wqe *rfv_recv_current(struct rfv_qp *qp, struct rfv_sge **sges)
{
	struct rfv_wq *rq = &qp->rq;

	if (qp->srq_claimed) {
		*sges = qp->srq_claimed->sges;
		return &qp->srq_claimed->wqe;
	}
	if (rq->done == rfv_ring_head(&rq->ring))
		return NULL;
	*sges = rfv_wq_sges(rq, rq->done);
	return &rq->recv[rq->done];
}

const struct rfv_recv_wqe *rfv_qp_recv_begin(struct rfv_qp *qp, const struct rfv_sge **sges)
{
	struct rfv_sge *found = NULL;
	struct rfv_recv_wqe *wqe;

	if (qp->srq && !qp->srq_claimed)
		qp->srq_claimed = rfv_srq_claim_next(qp);
	else if (rfv_qp_is_direct(qp) && rfv_ring_empty(&qp->rq.ring))
		rfv_direct_ops_of(qp)->need_receive(qp);
	wqe = rfv_recv_current(qp, &found);
	*sges = found;
	return wqe;
}
EXPORT_SYMBOL_GPL(rfv_qp_recv_begin);

void rfv_qp_recv_complete(struct rfv_qp *qp, enum rfv_opcode opcode, u32 length, u32 flags,
			  u32 value)
{
	struct rfv_wq *rq = &qp->rq;
	struct rfv_recv_wqe *wqe;
	struct rfv_sge *sges;

	/* Nothing passes a receive that has failed: it waits for the flush. */
	wqe = rfv_recv_current(qp, &sges);
	if (WARN_ON_ONCE(!wqe) || wqe->error)
		return;
	wqe->opcode = opcode;
	wqe->length = length;
	wqe->flags = flags;
	sges->key = value;

	if (qp->srq)
		rfv_srq_retire_claimed(qp);
	else	/* Pairs with rfv_rq_deliver(): the result, and the data, are in place. */
		smp_store_release(&rq->done, rfv_ring_next(&rq->ring, rq->done));
	rfv_cq_source_ready(&rq->source);
}
EXPORT_SYMBOL_GPL(rfv_qp_recv_complete);

void rfv_qp_recv_fail(struct rfv_qp *qp, int error)
{
	struct rfv_recv_wqe *wqe;
	struct rfv_sge *sges;

	wqe = rfv_recv_current(qp, &sges);
	if (wqe && !wqe->error)
		wqe->error = rfv_pack_error(error);
	rfv_qp_fail(qp, error);
}
EXPORT_SYMBOL_GPL(rfv_qp_recv_fail);

void rfv_rq_flush(struct rfv_qp *qp)
{
	struct rfv_wq *rq = &qp->rq;
	u32 index;

	for (index = rq->done; index != rq->ring.head; index = rfv_ring_next(&rq->ring, index))
		if (!rq->recv[index].error)
			rq->recv[index].error = ECANCELED;
	/* Pairs with rfv_rq_deliver(). */
	smp_store_release(&rq->done, index);
	rfv_cq_detach(&rq->source, rfv_ring_empty(&rq->ring));
}

unsigned int rfv_rq_deliver(struct rfv_cq_source *source, unsigned int budget, bool last)
{
	struct rfv_qp *qp = container_of(source, struct rfv_qp, rq.source);
	struct rfv_wc wc = { .qp = qp, .context = qp->object.context };
	struct rfv_wq *rq = &qp->rq;
	/* Pairs with rfv_qp_recv_complete() and rfv_rq_flush(). */
	u32 done = smp_load_acquire(&rq->done);
	u32 index = rq->ring.tail;
	unsigned int count;

	for (count = 0; count < budget && index != done; count++) {
		struct rfv_cqe *cqe;

		cqe = rfv_recv_result(&wc, &rq->recv[index], rfv_wq_sges(rq, index));
		index = rfv_ring_next(&rq->ring, index);
		rfv_ring_consume(&rq->ring, index);
		cqe->done(cqe, &wc);
	}
	return count;
}
