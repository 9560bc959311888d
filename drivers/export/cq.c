// SPDX-License-Identifier: GPL-2.0-only
/*
 * Completion queues. Unlike the core's they have a size, and can overflow.
 */
#include "export.h"

/* The one flag of a completion that libibverbs numbers differently. */
#define USER_WC_WITH_INVALIDATE	BIT(3)

static void write_for_user(struct ib_uverbs_wc *entry, const struct ib_wc *wc)
{
	*entry = (struct ib_uverbs_wc){
		.wr_id = wc->wr_id,
		.status = wc->status,
		.opcode = wc->opcode,
		.byte_len = wc->byte_len,
		.ex.imm_data = wc->ex.imm_data,
		.qp_num = wc->qp->qp_num,
		.src_qp = wc->src_qp,
		.wc_flags = (wc->wc_flags & (IB_WC_GRH | IB_WC_WITH_IMM)) |
			    (wc->wc_flags & IB_WC_WITH_INVALIDATE ? USER_WC_WITH_INVALIDATE : 0),
		.slid = wc->slid,
		.sl = wc->sl,
		.port_num = wc->port_num,
	};
}

static void call_handler(struct ib_cq *ib)
{
	if (ib->comp_handler)
		ib->comp_handler(ib, ib->cq_context);
}

static void cq_bh(struct rfv_bh *bh)
{
	call_handler(&container_of(bh, struct export_cq, bh)->ib);
}

/*
 * A ULP's own handler may post, so it is deferred. Linux's handlers, for a program's CQ and
 * for one from ib_alloc_cq(), only wake somebody. The latter must not come late, either:
 * ib_free_cq() stops its worker before it destroys the CQ.
 */
static void notify(struct export_cq *cq)
{
	lockdep_assert_held(&cq->lock);
	cq->armed = 0;
	if (cq->ring.mapping || cq->ib.wc)
		call_handler(&cq->ib);
	else
		rfv_bh_schedule(&cq->bh);
}

static bool add(struct export_cq *cq, const struct ib_wc *wc, bool solicited)
{
	unsigned long flags;
	void *entry;

	spin_lock_irqsave(&cq->lock, flags);
	entry = cq->overflowed ? NULL : export_ring_next_free(&cq->ring);
	if (likely(entry)) {
		if (cq->ring.mapping)
			write_for_user(entry, wc);
		else
			*(struct ib_wc *)entry = *wc;
		export_ring_produce(&cq->ring);
		if (cq->armed & IB_CQ_NEXT_COMP || (cq->armed && (solicited || wc->status)))
			notify(cq);
	} else if (!cq->overflowed) {
		cq->overflowed = true;
		rfv_export_raise(&cq->events, IB_EVENT_CQ_ERR);
	}
	spin_unlock_irqrestore(&cq->lock, flags);
	return entry;
}

/* Report the end of a request, in any context. Returns false if the CQ has overflowed. */
bool rfv_export_complete(struct export_qp *qp, struct ib_cq *cq, struct ib_wc *wc, bool solicited)
{
	if (unlikely(READ_ONCE(qp->discarding)))
		return true;
	if (unlikely(wc->status && wc->status != IB_WC_WR_FLUSH_ERR))
		qp->error_reported = true;
	wc->port_num = EXPORT_PORT;
	if (likely(add(to_cq(cq), wc, solicited)))
		return true;
	rfv_count_drop(&to_export(cq->device)->counters, EXPORT_DROP_COMPLETION, qp->ib.qp_num);
	return false;
}

/* The status for the error with which the core has ended a request. */
enum ib_wc_status rfv_export_status(int error)
{
	switch (error) {
	case -ECANCELED:
		return IB_WC_WR_FLUSH_ERR;
	case -EMSGSIZE:
		return IB_WC_LOC_LEN_ERR;
	case -EFAULT:
		return IB_WC_LOC_PROT_ERR;
	case -EINVAL:
		return IB_WC_LOC_QP_OP_ERR;
	case -EACCES:
		return IB_WC_REM_ACCESS_ERR;
	case -EPROTO:
		return IB_WC_REM_INV_REQ_ERR;
	case -EREMOTEIO:
		return IB_WC_REM_OP_ERR;
	case -ETIMEDOUT:
		return IB_WC_RETRY_EXC_ERR;
	case -ENOBUFS:
		return IB_WC_RNR_RETRY_EXC_ERR;
	default:
		return IB_WC_GENERAL_ERR;
	}
}

/* Strike out a kernel QP's completions, which point to it. */
void rfv_export_cq_forget(struct ib_cq *ib, const struct ib_qp *qp)
{
	struct export_cq *cq = to_cq(ib);
	struct rfv_ring *ring = &cq->ring.ring;

	spin_lock_irq(&cq->lock);
	for (u32 index = ring->tail; index != ring->head; index = rfv_ring_next(ring, index)) {
		struct ib_wc *wc = export_ring_entry(&cq->ring, index);

		if (wc->qp == qp)
			wc->qp = NULL;
	}
	spin_unlock_irq(&cq->lock);
}

static int poll_cq(struct ib_cq *ib, int room, struct ib_wc *wcs)
{
	struct export_cq *cq = to_cq(ib);
	struct rfv_ring *ring = &cq->ring.ring;
	unsigned long flags;
	int count = 0;
	u32 index;

	spin_lock_irqsave(&cq->lock, flags);
	for (index = ring->tail; index != ring->head && count < room;
	     index = rfv_ring_next(ring, index)) {
		const struct ib_wc *wc = export_ring_entry(&cq->ring, index);

		if (likely(wc->qp))
			wcs[count++] = *wc;
	}
	export_ring_consume(&cq->ring, index);
	spin_unlock_irqrestore(&cq->lock, flags);
	return count;
}

static int req_notify_cq(struct ib_cq *ib, enum ib_cq_notify_flags wish)
{
	struct export_cq *cq = to_cq(ib);
	unsigned long flags;
	bool missed;

	spin_lock_irqsave(&cq->lock, flags);
	cq->armed |= wish & IB_CQ_SOLICITED_MASK;
	missed = wish & IB_CQ_REPORT_MISSED_EVENTS && !rfv_ring_empty(&cq->ring.ring);
	spin_unlock_irqrestore(&cq->lock, flags);
	return missed;
}

/* A program is told where the ring is at once, since nothing may fail once it is in use. */
static int make_ring(struct export_ring *ring, u32 entries, struct ib_udata *udata)
{
	struct mminfo place;
	int err;

	if (!entries || entries > EXPORT_MAX_CQES)
		return -EINVAL;
	err = rfv_export_ring_create(ring, entries,
				     udata ? sizeof(struct ib_uverbs_wc) : sizeof(struct ib_wc),
				     udata);
	if (err)
		return err;
	place = rfv_export_ring_place(ring);
	err = rfv_export_respond(udata, &place, sizeof(place));
	if (err)
		rfv_export_ring_destroy(ring);
	return err;
}

static int create_cq(struct ib_cq *ib, const struct ib_cq_init_attr *attr,
		     struct rfv_cq_command *command)
{
	struct ib_event event = { .device = ib->device, .element.cq = ib };
	struct export_cq *cq = to_cq(ib);
	int err;

	if (attr->flags)
		return -EOPNOTSUPP;
	err = make_ring(&cq->ring, attr->cqe, rfv_cq_udata(command));
	if (err)
		return err;
	spin_lock_init(&cq->lock);
	rfv_bh_init(&cq->bh, cq_bh);
	rfv_export_events_init(&cq->events, &event, ib->event_handler, ib->cq_context);
	ib->cqe = cq->ring.ring.mask;
	return 0;
}

static int resize_cq(struct ib_cq *ib, rfv_cq_size entries, struct ib_udata *udata)
{
	struct export_cq *cq = to_cq(ib);
	struct export_ring other;
	int err = make_ring(&other, entries, udata);

	if (err)
		return err;
	spin_lock_irq(&cq->lock);
	err = rfv_export_ring_replace(&cq->ring, &other, true);
	ib->cqe = cq->ring.ring.mask;
	spin_unlock_irq(&cq->lock);
	rfv_export_ring_destroy(&other);
	return err;
}

static int destroy_cq(struct ib_cq *ib, struct ib_udata *udata)
{
	struct export_cq *cq = to_cq(ib);

	rfv_bh_finish(&cq->bh);
	rfv_export_events_cancel(&cq->events);
	rfv_export_ring_destroy(&cq->ring);
	return 0;
}

const struct ib_device_ops rfv_export_cq_ops = {
	.create_cq = create_cq,
	.resize_user_cq = resize_cq,
	.destroy_cq = destroy_cq,
	.poll_cq = poll_cq,
	.req_notify_cq = req_notify_cq,
	INIT_RDMA_OBJ_SIZE(ib_cq, export_cq, ib),
};
