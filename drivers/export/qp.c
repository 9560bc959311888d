// SPDX-License-Identifier: GPL-2.0-only
/*
 * Making, describing and destroying QPs.
 */
#include <refverbs/wire.h>

#include "export.h"

static int check_wishes(struct ib_qp *ib, const struct ib_qp_init_attr *init)
{
	const struct ib_qp_cap *cap = &init->cap;
	u32 max_depth = export_limits(ib->device)->max_depth;

	if (init->qp_type != IB_QPT_RC && init->qp_type != IB_QPT_UC &&
	    init->qp_type != IB_QPT_UD && !export_qp_is_management(to_qp(ib)))
		return -EOPNOTSUPP;
	/* The keys of a receive are checked in its QP's PD. */
	if (init->create_flags || init->rwq_ind_tbl || (init->srq && init->srq->pd != ib->pd))
		return -EOPNOTSUPP;
	if (!init->send_cq || !init->recv_cq || cap->max_send_wr > max_depth ||
	    cap->max_send_sge > EXPORT_MAX_SGES ||
	    cap->max_inline_data > EXPORT_MAX_SGES * sizeof(struct rfv_sge))
		return -EINVAL;
	if (!init->srq && (cap->max_recv_wr > max_depth || cap->max_recv_sge > EXPORT_MAX_SGES))
		return -EINVAL;
	return 0;
}

/* A request's buffers and its inline data take the same room. */
static int create_sq(struct export_qp *qp, const struct ib_qp_cap *wish, struct ib_udata *udata)
{
	u32 sges = max_t(u32, DIV_ROUND_UP(wish->max_inline_data, sizeof(struct rfv_sge)),
			 max(wish->max_send_sge, 1U));
	struct export_sq *sq = &qp->sq;
	struct rfv_ring ring;

	rfv_ring_init(&ring, max(wish->max_send_wr, 1U));
	qp->cap.max_send_wr = ring.mask;
	qp->cap.max_send_sge = sges;
	qp->cap.max_inline_data = sges * sizeof(struct rfv_sge);
	sq->cqe.done = rfv_export_send_done;

	if (udata) {
		int err = rfv_export_ring_create(&sq->ring, ring.mask, sizeof(struct rxe_send_wqe) +
						 qp->cap.max_inline_data, udata);

		if (err)
			return err;
	}
	sq->sends = rfv_alloc_array(rfv_ring_slots(&ring), sizeof(*sq->sends));
	if (!sq->sends)
		return -ENOMEM;
	if (!export_qp_is_datagram(qp))
		return 0;
	sq->destinations = rfv_alloc_array(rfv_ring_slots(&ring), sizeof(*sq->destinations));
	return sq->destinations ? 0 : -ENOMEM;
}

static int create_queues(struct export_qp *qp, const struct ib_qp_init_attr *init,
			 struct ib_udata *udata)
{
	struct rxe_create_qp_resp response;
	int err = create_sq(qp, &init->cap, udata);

	if (!err && !init->srq)
		err = rfv_export_rq_create(&qp->rq, init->cap.max_recv_wr, init->cap.max_recv_sge,
					   udata);
	if (err)
		return err;
	qp->cap.max_recv_wr = qp->rq.ring.ring.mask;
	qp->cap.max_recv_sge = qp->rq.max_sges;
	qp->recv_cqe.done = rfv_export_receive_done;

	response.sq_mi = rfv_export_ring_place(&qp->sq.ring);
	response.rq_mi = rfv_export_ring_place(&qp->rq.ring);
	return rfv_export_respond(udata, &response, sizeof(response));
}

static void destroy_queues(struct export_qp *qp)
{
	rfv_export_ring_destroy(&qp->rq.ring);
	rfv_export_ring_destroy(&qp->sq.ring);
	kvfree(qp->sq.destinations);
	kvfree(qp->sq.sends);
}

static int reserve_number(struct export_qp *qp)
{
	if (export_qp_is_management(qp))
		return qp->ib.qp_type == IB_QPT_SMI ? RFV_SMI_QPN : RFV_GSI_QPN;
	return rfv_qpn_reserve(to_export(qp->ib.device)->device);
}

static int create_qp(struct ib_qp *ib, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct ib_event event = { .device = ib->device, .element.qp = ib };
	struct rfv_device *device = to_export(ib->device)->device;
	struct export_qp *qp = to_qp(ib);
	int qpn, err = check_wishes(ib, init);

	if (err)
		return err;
	mutex_init(&qp->mutex);
	spin_lock_init(&qp->sq.lock);
	spin_lock_init(&qp->rq.lock);
	INIT_LIST_HEAD(&qp->groups);
	rfv_export_events_init(&qp->events, &event, ib->event_handler, init->qp_context);
	qp->is_user = udata;
	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;

	qpn = create_queues(qp, init, udata) ?: reserve_number(qp);
	if (qpn < 0) {
		destroy_queues(qp);
		return qpn;
	}
	ib->qp_num = qpn;
	qp->cap.max_rdma_ctxs = init->cap.max_rdma_ctxs;
	init->cap = qp->cap;
	if (export_qp_is_management(qp)) {
		qp->guest.receive = rfv_export_receive_mad;
		rfv_mad_set_guest(device, qpn, &qp->guest);
	}
	return 0;
}

static int query_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init)
{
	struct export_qp *qp = to_qp(ib);

	mutex_lock(&qp->mutex);
	*attr = qp->attr;
	mutex_unlock(&qp->mutex);
	attr->qp_state = READ_ONCE(qp->state);
	attr->cur_qp_state = attr->qp_state;
	attr->cap = qp->cap;
	*init = (struct ib_qp_init_attr){
		.qp_context = ib->qp_context,
		.send_cq = ib->send_cq,
		.recv_cq = ib->recv_cq,
		.srq = ib->srq,
		.cap = qp->cap,
		.sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = ib->qp_type,
		.port_num = EXPORT_PORT,
	};
	return 0;
}

/* Linux has seen to it that the QP is in no multicast group. */
static int destroy_qp(struct ib_qp *ib, struct ib_udata *udata)
{
	struct rfv_device *device = to_export(ib->device)->device;
	struct export_qp *qp = to_qp(ib);

	if (export_qp_is_management(qp))
		rfv_mad_set_guest(device, ib->qp_num, NULL);
	mutex_lock(&qp->mutex);
	rfv_export_qp_reset(qp);
	mutex_unlock(&qp->mutex);
	if (!export_qp_is_management(qp))
		rfv_qpn_release(device, ib->qp_num);
	rfv_export_events_cancel(&qp->events);
	destroy_queues(qp);
	return 0;
}

const struct ib_device_ops rfv_export_qp_ops = {
	.create_qp = create_qp,
	.modify_qp = rfv_export_modify_qp,
	.query_qp = query_qp,
	.destroy_qp = destroy_qp,
	.post_send = rfv_export_post_send,
	.attach_mcast = rfv_export_attach_mcast,
	.detach_mcast = rfv_export_detach_mcast,
	INIT_RDMA_OBJ_SIZE(ib_qp, export_qp, ib),
};
