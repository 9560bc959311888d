// SPDX-License-Identifier: GPL-2.0-only
/*
 * Receive queues and SRQs.
 *
 * A program posts a receive without telling the kernel. So receives stay in their ring, the
 * kernel's too, and the core is given one only when a message has arrived for it.
 */
#include "export.h"

static size_t entry_size(u32 sges)
{
	return sizeof(struct rxe_recv_wqe) + sges * sizeof(struct rxe_sge);
}

int rfv_export_rq_create(struct export_rq *rq, u32 depth, u32 sges, struct ib_udata *udata)
{
	rq->max_sges = max(sges, 1U);
	return rfv_export_ring_create(&rq->ring, depth, entry_size(rq->max_sges), udata);
}

static int append(struct export_rq *rq, const struct ib_recv_wr *wr)
{
	struct rxe_recv_wqe *entry;

	lockdep_assert_held(&rq->lock);
	if ((u32)wr->num_sge > rq->max_sges)
		return -EINVAL;
	entry = export_ring_next_free(&rq->ring);
	if (!entry)
		return -ENOMEM;
	entry->wr_id = wr->wr_id;
	entry->dma.num_sge = wr->num_sge;
	for (int i = 0; i < wr->num_sge; i++)
		memcpy(&entry->dma.sge[i], &wr->sg_list[i], sizeof(*wr->sg_list));
	export_ring_produce(&rq->ring);
	return 0;
}

/* The oldest receive, or NULL. A program may be changing it. */
const struct rxe_recv_wqe *rfv_export_rq_peek(struct export_rq *rq)
{
	struct export_ring *ring = &rq->ring;

	lockdep_assert_held(&rq->lock);
	if (export_ring_head(ring) == ring->ring.tail)
		return NULL;
	return export_ring_entry(ring, ring->ring.tail);
}

void rfv_export_rq_pop(struct export_rq *rq)
{
	export_ring_consume(&rq->ring, rfv_ring_next(&rq->ring.ring, rq->ring.ring.tail));
}

static u32 count_posted(const struct export_rq *rq)
{
	return rfv_ring_distance(&rq->ring.ring, rq->ring.ring.tail, export_ring_head(&rq->ring));
}

static void check_limit(struct export_srq *srq)
{
	lockdep_assert_held(&srq->rq.lock);
	if (srq->limit && count_posted(&srq->rq) < srq->limit) {
		srq->limit = 0;
		rfv_export_raise(&srq->events, IB_EVENT_SRQ_LIMIT_REACHED);
	}
}

/* An invalid receive becomes one that no message can be stored in. */
static int hand_over(struct export_qp *qp, struct rfv_qp *core, const struct rxe_recv_wqe *entry)
{
	struct rfv_sge sges[EXPORT_MAX_SGES] __uninitialized;
	struct rfv_recv_wr wr = {
		.cqe = &qp->recv_cqe,
		.sges = sges,
		.num_sges = READ_ONCE(entry->dma.num_sge),
	};
	int err = -EINVAL;

	qp->recv_id = READ_ONCE(entry->wr_id);
	if (wr.num_sges <= core->rq.max_sges) {
		memcpy(sges, entry->dma.sge, wr.num_sges * sizeof(*sges));
		err = rfv_post_recv(core, &wr, NULL);
	}
	if (likely(err != -EINVAL && err != -EMSGSIZE))
		return err;
	sges[0] = (struct rfv_sge){ .length = U32_MAX };
	wr.num_sges = 1;
	return rfv_post_recv(core, &wr, NULL);
}

void rfv_export_need_receive(struct rfv_qp *core)
{
	struct export_qp *qp = core->object.context;
	struct export_srq *srq = qp->ib.srq ? to_srq(qp->ib.srq) : NULL;
	struct export_rq *rq = srq ? &srq->rq : &qp->rq;
	const struct rxe_recv_wqe *entry;
	unsigned long flags;

	spin_lock_irqsave(&rq->lock, flags);
	entry = rfv_export_rq_peek(rq);
	if (entry && !hand_over(qp, core, entry)) {
		rfv_export_rq_pop(rq);
		if (srq)
			check_limit(srq);
	}
	spin_unlock_irqrestore(&rq->lock, flags);
}

void rfv_export_receive_done(struct rfv_cqe *cqe, const struct rfv_wc *result)
{
	struct export_qp *qp = container_of(cqe, struct export_qp, recv_cqe);
	struct ib_wc wc = {
		.wr_id = qp->recv_id,
		.opcode = result->opcode == RFV_OP_RECEIVE ? IB_WC_RECV : IB_WC_RECV_RDMA_WITH_IMM,
		.byte_len = result->length,
		.qp = &qp->ib,
	};

	if (unlikely(result->status)) {
		wc.status = rfv_export_status(result->status);
	} else if (result->flags & RFV_WR_IMMEDIATE) {
		wc.wc_flags = IB_WC_WITH_IMM;
		wc.ex.imm_data = cpu_to_be32(result->immediate);
	} else if (result->flags & RFV_WR_INVALIDATE) {
		wc.wc_flags = IB_WC_WITH_INVALIDATE;
		wc.ex.invalidate_rkey = result->invalidated_key;
	}
	if (export_qp_is_datagram(qp) && !result->status)
		rfv_export_describe_sender(&wc, &qp->sender);
	if (!rfv_export_complete(qp, qp->ib.recv_cq, &wc, result->flags & RFV_WR_SOLICITED))
		rfv_qp_fail(result->qp, -EOVERFLOW);
}

/* For a QP in the error state. A program cannot keep this going by posting more. */
void rfv_export_flush_receives(struct export_qp *qp)
{
	struct ib_wc wc = { .status = IB_WC_WR_FLUSH_ERR, .opcode = IB_WC_RECV, .qp = &qp->ib };
	const struct rxe_recv_wqe *entry;
	u32 budget = qp->cap.max_recv_wr;

	while (budget-- && (entry = rfv_export_rq_peek(&qp->rq))) {
		wc.wr_id = READ_ONCE(entry->wr_id);
		rfv_export_rq_pop(&qp->rq);
		rfv_export_complete(qp, qp->ib.recv_cq, &wc, false);
	}
}

static int append_chain(struct export_rq *rq, const struct ib_recv_wr **wr)
{
	int err = 0;

	while (*wr && !(err = append(rq, *wr)))
		*wr = (*wr)->next;
	return err;
}

static int post_recv(struct ib_qp *ib, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	struct export_qp *qp = to_qp(ib);
	unsigned long flags;
	int err = -EINVAL;

	*bad = wr;
	spin_lock_irqsave(&qp->rq.lock, flags);
	if (!ib->srq && qp->state != IB_QPS_RESET)
		err = append_chain(&qp->rq, bad);
	if (unlikely(qp->state == IB_QPS_ERR))
		rfv_export_flush_receives(qp);
	spin_unlock_irqrestore(&qp->rq.lock, flags);
	return err;
}

static int post_srq_recv(struct ib_srq *ib, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad)
{
	struct export_rq *rq = &to_srq(ib)->rq;
	unsigned long flags;
	int err;

	*bad = wr;
	spin_lock_irqsave(&rq->lock, flags);
	err = append_chain(rq, bad);
	spin_unlock_irqrestore(&rq->lock, flags);
	return err;
}

static int create_srq(struct ib_srq *ib, struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	struct ib_event event = { .device = ib->device, .element.srq = ib };
	struct rxe_create_srq_resp response = {};
	struct ib_srq_attr *attr = &init->attr;
	struct export_srq *srq = to_srq(ib);
	int err;

	if (init->srq_type != IB_SRQT_BASIC)
		return -EOPNOTSUPP;
	if (!attr->max_wr || attr->max_wr > export_limits(ib->device)->max_depth ||
	    attr->max_sge > EXPORT_MAX_SGES)
		return -EINVAL;
	err = rfv_export_rq_create(&srq->rq, attr->max_wr, attr->max_sge, udata);
	if (err)
		return err;
	response.mi = rfv_export_ring_place(&srq->rq.ring);
	err = rfv_export_respond(udata, &response, sizeof(response));
	if (err) {
		rfv_export_ring_destroy(&srq->rq.ring);
		return err;
	}
	spin_lock_init(&srq->rq.lock);
	rfv_export_events_init(&srq->events, &event, ib->event_handler, ib->srq_context);
	attr->max_wr = srq->rq.ring.ring.mask;
	attr->max_sge = srq->rq.max_sges;
	return 0;
}

/* This command has no room for an answer, so it says where to put one. */
static int tell_new_place(struct ib_udata *udata, const struct export_ring *ring)
{
	struct mminfo place = rfv_export_ring_place(ring);
	struct rxe_modify_srq_cmd command;

	if (udata->inlen < sizeof(command))
		return -EINVAL;
	if (ib_copy_from_udata(&command, udata, sizeof(command)) ||
	    copy_to_user(u64_to_user_ptr(command.mmap_info_addr), &place, sizeof(place)))
		return -EFAULT;
	return 0;
}

static int modify_srq(struct ib_srq *ib, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		      struct ib_udata *udata)
{
	struct export_srq *srq = to_srq(ib);
	bool resize = mask & IB_SRQ_MAX_WR;
	struct export_ring other = {};
	int err = 0;
	u32 limit;

	if (mask & ~(IB_SRQ_MAX_WR | IB_SRQ_LIMIT))
		return -EOPNOTSUPP;
	if (resize) {
		if (!attr->max_wr || attr->max_wr > export_limits(ib->device)->max_depth)
			return -EINVAL;
		err = rfv_export_ring_create(&other, attr->max_wr, entry_size(srq->rq.max_sges),
					     udata);
		if (!err && udata)
			err = tell_new_place(udata, &other);
	}

	spin_lock_irq(&srq->rq.lock);
	limit = mask & IB_SRQ_LIMIT ? attr->srq_limit : srq->limit;
	if (!err && limit > (resize ? &other : &srq->rq.ring)->ring.mask)
		err = -EINVAL;
	if (!err && resize)
		err = rfv_export_ring_replace(&srq->rq.ring, &other, false);
	if (!err)
		srq->limit = limit;
	spin_unlock_irq(&srq->rq.lock);

	rfv_export_ring_destroy(&other);
	return err;
}

static int query_srq(struct ib_srq *ib, struct ib_srq_attr *attr)
{
	struct export_srq *srq = to_srq(ib);

	spin_lock_irq(&srq->rq.lock);
	*attr = (struct ib_srq_attr){
		.max_wr = srq->rq.ring.ring.mask,
		.max_sge = srq->rq.max_sges,
		.srq_limit = srq->limit,
	};
	spin_unlock_irq(&srq->rq.lock);
	return 0;
}

static int destroy_srq(struct ib_srq *ib, struct ib_udata *udata)
{
	rfv_export_events_cancel(&to_srq(ib)->events);
	rfv_export_ring_destroy(&to_srq(ib)->rq.ring);
	return 0;
}

const struct ib_device_ops rfv_export_receive_ops = {
	.post_recv = post_recv,
	.post_srq_recv = post_srq_recv,
	.create_srq = create_srq,
	.modify_srq = modify_srq,
	.query_srq = query_srq,
	.destroy_srq = destroy_srq,
	INIT_RDMA_OBJ_SIZE(ib_srq, export_srq, ib),
};
