// SPDX-License-Identifier: GPL-2.0-only
/*
 * The lives of QPs and SRQs.
 *
 * A QP is not drained, since a dead adapter would never answer. Its fence is the
 * destruction of Linux's QP, with a poll on each side: some drivers discard a
 * QP's completions along with it, and rxe adds some until then.
 *
 * During an iWARP handshake that destruction would wait for the peer. The fence
 * is then the error state, and the QP is abandoned to the bridge's workqueue.
 */
#include "bridge.h"

#define LAST_RECEIVE_TIMEOUT	HZ

int rfv_bridge_srq_create(struct rfv_srq *owner)
{
	struct ib_srq_init_attr attr = {
		.attr = { .max_wr = owner->depth, .max_sge = owner->max_sges },
		.srq_type = IB_SRQT_BASIC,
	};
	struct bridge_srq *srq = rfv_zalloc(sizeof(*srq), GFP_KERNEL);
	struct bridge_pd *pd = owner->pd->priv;
	struct ib_srq *ib;

	if (!srq)
		return -ENOMEM;
	ib = ib_create_srq(pd->ib, &attr);
	if (IS_ERR(ib)) {
		kfree(srq);
		return PTR_ERR(ib);
	}
	kref_init(&srq->kref);
	srq->ib = ib;
	srq->pd = rfv_bridge_pd_get(owner->pd);
	owner->priv = srq;
	return 0;
}

static void srq_free(struct kref *kref)
{
	struct bridge_srq *srq = container_of(kref, struct bridge_srq, kref);

	ib_destroy_srq(srq->ib);
	rfv_bridge_pd_put(srq->pd);
	kfree(srq);
}

void rfv_bridge_srq_destroy(struct rfv_srq *owner)
{
	struct bridge_srq *srq = owner->priv;

	kref_put(&srq->kref, srq_free);
}

static void release_connection(struct bridge_qp *qp)
{
	if (!qp->id)
		return;
	cancel_work_sync(&qp->resolve_work);
	cancel_work_sync(&qp->connect_work);
	if (!qp->bridge->iwarp && READ_ONCE(qp->established)) {
		rdma_destroy_qp(qp->id);
		if (!rfv_bridge_linger(qp))
			rdma_destroy_id(qp->id);
	} else {
		/* The ID goes first: on iWARP it holds the QP. */
		rdma_destroy_id(qp->id);
		if (qp->ib)
			ib_destroy_qp(qp->ib);
	}
	qp->id = NULL;
}

static void release(struct bridge_qp *qp)
{
	release_connection(qp);
	rfv_bridge_sinks_destroy(&qp->sinks);
	ib_destroy_cq(qp->cq);
	if (qp->srq)
		kref_put(&qp->srq->kref, srq_free);
	rfv_bridge_pd_put(qp->pd);
	rfv_bridge_qp_put(qp);
}

static void release_work(struct work_struct *work)
{
	release(container_of(work, struct bridge_qp, release_work));
}

/* The window, a probe, and the pieces of READs. */
static u32 send_queue_size(const struct bridge_qp *qp)
{
	return qp->window + 1 + (qp->bridge->iwarp ? BRIDGE_MAX_SINKS * BRIDGE_PIECE_WRS : 0);
}

int rfv_bridge_qp_create(struct rfv_qp *owner)
{
	struct rfv_device *device = owner->object.device;
	struct bridge_qp *qp = rfv_zalloc(sizeof(*qp), GFP_KERNEL);
	struct bridge *bridge = device->priv;
	struct ib_cq_init_attr attr = {};
	struct ib_cq *cq;

	if (!qp)
		return -ENOMEM;
	qp->bridge = bridge;
	qp->window = min3(owner->sq.ring.mask, device->attr.max_depth >> 1, BRIDGE_MAX_WINDOW);
	attr.cqe = send_queue_size(qp) + (owner->srq ? owner->srq->depth : owner->rq.ring.mask);
	attr.comp_vector = owner->cpu % max(bridge->ib->num_comp_vectors, 1);
	cq = ib_create_cq(bridge->ib, rfv_bridge_cq_event, rfv_bridge_qp_event, qp, &attr);
	if (IS_ERR(cq)) {
		kfree(qp);
		return PTR_ERR(cq);
	}

	kref_init(&qp->kref);
	spin_lock_init(&qp->send_lock);
	spin_lock_init(&qp->recv_lock);
	spin_lock_init(&qp->poll_lock);
	mutex_init(&qp->halt_lock);
	init_completion(&qp->last_receive);
	INIT_WORK(&qp->release_work, release_work);
	rfv_timer_init(&qp->service, &owner->object, rfv_bridge_service, false);
	rfv_timer_init(&qp->verdict, &owner->object, rfv_bridge_verdict, false);
	rfv_bridge_probe_init(&qp->probe, owner);
	qp->cq = cq;
	qp->pd = rfv_bridge_pd_get(owner->pd);
	qp->local_key = owner->pd->local_key;
	if (owner->srq) {
		qp->srq = owner->srq->priv;
		kref_get(&qp->srq->kref);
	}
	qp->owner = owner;
	owner->priv = qp;

	guard(mutex)(&qp->pd->lock);
	list_add(&qp->pd_node, &qp->pd->qps);
	return 0;
}

static void set_posting(struct bridge_qp *qp, bool on)
{
	spin_lock_bh(&qp->send_lock);
	spin_lock(&qp->recv_lock);
	qp->sending = on;
	qp->receiving = on;
	spin_unlock(&qp->recv_lock);
	spin_unlock_bh(&qp->send_lock);
}

/*
 * Make Linux's QP for an ID that has found its device, and post the receives that
 * have waited. The owner is entered; its stop undoes this, also after a failure.
 */
int rfv_bridge_qp_open(struct bridge_qp *qp, u8 max_reads_out)
{
	struct rfv_qp *owner = qp->owner;
	struct ib_qp_init_attr attr = {
		.event_handler = rfv_bridge_qp_event,
		.qp_context = qp,
		.send_cq = qp->cq,
		.recv_cq = qp->cq,
		.srq = qp->srq ? qp->srq->ib : NULL,
		.cap.max_send_wr = send_queue_size(qp),
		.cap.max_recv_wr = owner->rq.ring.mask,
		.cap.max_send_sge = owner->sq.max_sges,
		.cap.max_recv_sge = owner->rq.max_sges,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	int err = 0;

	if (qp->bridge->iwarp)
		err = rfv_bridge_sinks_create(&qp->sinks, qp->pd->ib,
					      clamp_t(u32, max_reads_out, 1, BRIDGE_MAX_SINKS));
	if (!err)
		err = rdma_create_qp(qp->id, qp->pd->ib, &attr);
	if (err)
		return err;
	qp->ib = qp->id->qp;
	WRITE_ONCE(owner->qpn, qp->ib->qp_num);

	ib_req_notify_cq(qp->cq, IB_CQ_NEXT_COMP);
	set_posting(qp, true);
	rfv_bridge_recv_doorbell(owner);
	return 0;
}

/* Make the fence, and complete all that succeeded before it. */
void rfv_bridge_qp_halt(struct bridge_qp *qp)
{
	struct ib_qp_attr error_state = { .qp_state = IB_QPS_ERR };
	/* Pairs with handshake_over(): the established flag is then final. */
	bool handshake = smp_load_acquire(&qp->handshake);

	lockdep_assert_held(&qp->halt_lock);
	if (qp->halted || !qp->ib)
		return;
	qp->halted = true;
	set_posting(qp, false);
	WRITE_ONCE(qp->unheard, false);

	/* An orderly close, so that TCP delivers what has been sent. */
	if (qp->bridge->iwarp && !handshake && qp->established)
		rdma_disconnect(qp->id);
	/* A receive that was taken from the SRQ comes back only by its completion. */
	if (!ib_modify_qp(qp->ib, &error_state, IB_QP_STATE) && qp->srq && !qp->bridge->iwarp)
		wait_for_completion_timeout(&qp->last_receive, LAST_RECEIVE_TIMEOUT);
	rfv_bridge_poll_all(qp);
	if (handshake)
		return;
	release_connection(qp);
	rfv_bridge_poll_all(qp);
	rfv_bridge_settle(qp);
}

void rfv_bridge_qp_destroy(struct rfv_qp *owner)
{
	struct bridge_qp *qp = owner->priv;

	mutex_lock(&qp->halt_lock);
	rfv_bridge_qp_halt(qp);
	mutex_unlock(&qp->halt_lock);
	scoped_guard(mutex, &qp->pd->lock)
		list_del(&qp->pd_node);

	WRITE_ONCE(qp->owner, NULL);
	if (qp->ib && qp->id)
		queue_work(qp->bridge->wq, &qp->release_work);
	else
		release(qp);
}
