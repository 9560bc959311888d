// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QP's states.
 *
 * One of the core's QPs goes one way, and Linux's can be reset and used again. So the core's
 * is made on the way to RTR, and closed on the way to ERR or RESET; the number is reserved
 * for the next. Any failure closes it too, which makes the state ERR.
 */
#include <linux/sched/mm.h>
#include <refverbs/smp.h>

#include "export.h"

#define UNSUPPORTED	(IB_QP_ALT_PATH | IB_QP_CAP | IB_QP_EN_SQD_ASYNC_NOTIFY | IB_QP_RATE_LIMIT)
#define QP_ACCESS	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ | \
			 IB_ACCESS_REMOTE_ATOMIC | IB_ACCESS_MW_BIND)

static void lock_queues(struct export_qp *qp)
	__acquires(&qp->sq.lock) __acquires(&qp->rq.lock)
{
	spin_lock_irq(&qp->sq.lock);
	spin_lock(&qp->rq.lock);
}

static void unlock_queues(struct export_qp *qp)
	__releases(&qp->rq.lock) __releases(&qp->sq.lock)
{
	spin_unlock(&qp->rq.lock);
	spin_unlock_irq(&qp->sq.lock);
}

static void report_error(struct export_qp *qp, int reason)
{
	/* Linux's MAD layer would only log it. */
	if (reason && !qp->error_reported && !export_qp_is_management(qp))
		rfv_export_raise(&qp->events, reason == -EACCES ? IB_EVENT_QP_ACCESS_ERR :
					      reason == -EPROTO ? IB_EVENT_QP_REQ_ERR :
								  IB_EVENT_QP_FATAL);
	if (qp->ib.srq)
		rfv_export_raise(&qp->events, IB_EVENT_QP_LAST_WQE_REACHED);
}

/* @core is stopping, or is NULL. What it has was posted first, and so is flushed first. */
static void enter_error(struct export_qp *qp, struct rfv_qp *core)
{
	bool report;

	lock_queues(qp);
	report = qp->state != IB_QPS_ERR && !READ_ONCE(qp->discarding);
	if (core)
		rfv_qp_flush(core);
	WRITE_ONCE(qp->state, IB_QPS_ERR);
	rfv_export_flush_sends(qp);
	rfv_export_flush_receives(qp);
	if (report)
		report_error(qp, core ? core->object.reason : 0);
	unlock_queues(qp);
}

static void core_stopped(struct rfv_qp *core)
{
	enter_error(core->object.context, core);
}

static void first_packet(struct rfv_qp *core)
{
	struct export_qp *qp = core->object.context;

	if (READ_ONCE(qp->state) != IB_QPS_RTS)
		rfv_export_raise(&qp->events, IB_EVENT_COMM_EST);
}

static void make_grh(struct rfv_qp *core, const struct rfv_endpoint *sender, u32 length, void *grh)
{
	struct export_qp *qp = core->object.context;

	qp->sender = *sender;
	rfv_export_write_grh(qp->ib.device, sender, length, grh);
}

static const struct rfv_direct_ops direct_ops = {
	.need_receive = rfv_export_need_receive,
	.make_grh = make_grh,
	.first_packet = first_packet,
	.stopped = core_stopped,
};

/* On return nothing more is written to memory, and all that was posted has completed. */
static void stop_and_flush(struct export_qp *qp)
{
	lockdep_assert_held(&qp->mutex);
	if (qp->core) {
		rfv_close(qp->core, 0);
		rfv_object_wait_stopped(&qp->core->object);
	}
	enter_error(qp, NULL);
}

/* Discard all that the QP has, and its attributes. */
void rfv_export_qp_reset(struct export_qp *qp)
{
	struct rfv_qp *core = qp->core;

	WRITE_ONCE(qp->discarding, true);
	stop_and_flush(qp);

	lock_queues(qp);
	WRITE_ONCE(qp->state, IB_QPS_RESET);
	WRITE_ONCE(qp->discarding, false);
	qp->core = NULL;
	qp->error_reported = false;
	qp->sq.done = 0;
	unlock_queues(qp);

	rfv_put(core, RFV_CREATOR);
	qp->attr = (struct ib_qp_attr){};
	if (qp->is_user)
		return;
	rfv_export_cq_forget(qp->ib.send_cq, &qp->ib);
	rfv_export_cq_forget(qp->ib.recv_cq, &qp->ib);
}

static u8 denied_rights(const struct ib_qp_attr *attr)
{
	return ~rfv_export_access(attr->qp_access_flags);
}

static u32 qkey_of(const struct export_qp *qp, const struct ib_qp_attr *attr)
{
	return qp->ib.qp_type == IB_QPT_GSI ? IB_QP1_QKEY : attr->qkey;
}

static struct rfv_qp_peer peer_of(const struct ib_qp_attr *attr, const struct rfv_path *path)
{
	struct rfv_qp_peer peer = {
		.path = *path,
		.qpn = attr->dest_qp_num,
		.send_psn = attr->sq_psn,
		.recv_psn = attr->rq_psn,
		.max_reads_out = attr->max_rd_atomic,
		.max_reads_in = attr->max_dest_rd_atomic,
		.ack_timeout = attr->timeout,
		.retries = attr->retry_cnt,
		.rnr_retries = attr->rnr_retry,
		.rnr_delay = attr->min_rnr_timer,
	};

	peer.path.mtu = ib_mtu_enum_to_int(attr->path_mtu);
	return peer;
}

static struct rfv_qp *make_core(struct export_qp *qp, const struct ib_qp_attr *attr)
{
	struct rfv_pd *pd = to_pd(qp->ib.pd)->core;
	struct rfv_owner owner = { .client = pd->object.client, .context = qp };
	struct rfv_direct_attr direct = {
		.queues = {
			.pd = pd,
			.send_depth = qp->cap.max_send_wr,
			.send_sges = qp->cap.max_send_sge,
			.recv_depth = 1,
			.recv_sges = (qp->ib.srq ? &to_srq(qp->ib.srq)->rq : &qp->rq)->max_sges,
			.inline_length = qp->cap.max_inline_data,
			.atomics = qp->ib.qp_type == IB_QPT_RC,
		},
		.type = export_qp_is_datagram(qp) ? RFV_QP_GRH_DATAGRAM :
			qp->ib.qp_type == IB_QPT_RC ? RFV_QP_RELIABLE : RFV_QP_UNRELIABLE,
		.qpn = qp->ib.qp_num,
		.qkey = qkey_of(qp, attr),
		.denied = denied_rights(attr),
		.ops = &direct_ops,
	};
	struct rfv_qp *core;
	unsigned int noio;

	if (qp->is_user)
		return rfv_qp_create_direct(&owner, &direct);
	/* A kernel ULP may be a disk, whose packets must leave when memory is short. */
	noio = memalloc_noio_save();
	core = rfv_qp_create_direct(&owner, &direct);
	memalloc_noio_restore(noio);
	return core;
}

/* If the connecting fails, the QP ends in the error state. */
static int start_receiving(struct export_qp *qp, const struct ib_qp_attr *attr)
{
	struct rfv_qp *core;
	struct rfv_qp_peer peer;
	int err;

	if (!export_qp_is_datagram(qp)) {
		err = rfv_export_path(qp->ib.device, &attr->ah_attr, &qp->path);
		if (err || rfv_gid_is_multicast(&qp->path.dgid) ||
		    qp->path.dlid > RFV_MAX_UNICAST_LID)
			return -EINVAL;
	}
	core = make_core(qp, attr);
	if (IS_ERR(core))
		return PTR_ERR(core);
	qp->core = core;
	if (export_qp_is_datagram(qp))
		return 0;

	peer = peer_of(attr, &qp->path);
	err = rfv_qp_connect(core, &peer);
	if (err)
		stop_and_flush(qp);
	return err;
}

static int update_core(struct export_qp *qp, const struct ib_qp_attr *attr, bool start_sending)
{
	struct rfv_qp_peer peer = peer_of(attr, &qp->path);

	WRITE_ONCE(qp->core->qkey, qkey_of(qp, attr));
	WRITE_ONCE(qp->core->denied, denied_rights(attr));
	return rfv_qp_modify(qp->core, &peer, start_sending);
}

static void merge(struct ib_qp_attr *to, const struct ib_qp_attr *from, int mask)
{
	if (mask & IB_QP_ACCESS_FLAGS)
		to->qp_access_flags = from->qp_access_flags;
	if (mask & IB_QP_PKEY_INDEX)
		to->pkey_index = from->pkey_index;
	if (mask & IB_QP_PORT)
		to->port_num = from->port_num;
	if (mask & IB_QP_QKEY)
		to->qkey = from->qkey;
	if (mask & IB_QP_AV)
		to->ah_attr = from->ah_attr;
	if (mask & IB_QP_PATH_MTU)
		to->path_mtu = from->path_mtu;
	if (mask & IB_QP_TIMEOUT)
		to->timeout = from->timeout;
	if (mask & IB_QP_RETRY_CNT)
		to->retry_cnt = from->retry_cnt;
	if (mask & IB_QP_RNR_RETRY)
		to->rnr_retry = from->rnr_retry;
	if (mask & IB_QP_RQ_PSN)
		to->rq_psn = from->rq_psn;
	if (mask & IB_QP_MAX_QP_RD_ATOMIC)
		to->max_rd_atomic = from->max_rd_atomic;
	if (mask & IB_QP_MIN_RNR_TIMER)
		to->min_rnr_timer = from->min_rnr_timer;
	if (mask & IB_QP_SQ_PSN)
		to->sq_psn = from->sq_psn;
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC)
		to->max_dest_rd_atomic = from->max_dest_rd_atomic;
	if (mask & IB_QP_PATH_MIG_STATE)
		to->path_mig_state = from->path_mig_state;
	if (mask & IB_QP_DEST_QPN)
		to->dest_qp_num = from->dest_qp_num;
}

static bool mtu_fits(struct rfv_device *device, enum ib_mtu mtu)
{
	int bytes = ib_mtu_enum_to_int(mtu);
	struct rfv_port_attr port;

	return bytes > 0 && !rfv_device_query_port(device, &port) && bytes <= port.mtu;
}

/* @attr has all the attributes, and @mask says which of them are new. */
static int check_attributes(struct export_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	struct export_device *export = to_export(qp->ib.device);
	u32 max_reads = export_limits(qp->ib.device)->max_reads;

	if (attr->path_mig_state != IB_MIG_MIGRATED || attr->qp_access_flags & ~QP_ACCESS)
		return -EOPNOTSUPP;
	if ((mask & IB_QP_PORT && attr->port_num != EXPORT_PORT) || attr->pkey_index ||
	    (mask & IB_QP_PATH_MTU && !mtu_fits(export->device, attr->path_mtu)) ||
	    attr->dest_qp_num >= RFV_MULTICAST_QPN ||
	    attr->max_rd_atomic > EXPORT_MAX_READS_OUT || attr->max_dest_rd_atomic > max_reads ||
	    max(attr->timeout, attr->min_rnr_timer) > 31 ||
	    max(attr->retry_cnt, attr->rnr_retry) > 7)
		return -EINVAL;
	return 0;
}

/* From RESET, INIT, RTR or RTS, to one of the last three. */
static int advance(struct export_qp *qp, enum ib_qp_state from, enum ib_qp_state to,
		   const struct ib_qp_attr *changes, int mask)
{
	struct ib_qp_attr attr = qp->attr;
	int err;

	merge(&attr, changes, mask);
	err = check_attributes(qp, &attr, mask);
	if (!err && to == IB_QPS_RTR)
		err = start_receiving(qp, &attr);
	if (!err && to == IB_QPS_RTS)
		err = update_core(qp, &attr, from == IB_QPS_RTR);
	if (err)
		return err;

	qp->attr = attr;
	qp->attr.ah_attr.grh.sgid_attr = NULL;
	lock_queues(qp);
	if (qp->state != IB_QPS_ERR)
		WRITE_ONCE(qp->state, to);
	unlock_queues(qp);
	return 0;
}

int rfv_export_modify_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask,
			 struct ib_udata *udata)
{
	struct export_qp *qp = to_qp(ib);
	enum ib_qp_state from, to;

	guard(mutex)(&qp->mutex);
	from = READ_ONCE(qp->state);
	to = mask & IB_QP_STATE ? attr->qp_state : from;
	if (mask & (UNSUPPORTED | ~IB_QP_ATTR_STANDARD_BITS) || to == IB_QPS_SQD)
		return -EOPNOTSUPP;
	if ((unsigned int)to > IB_QPS_ERR || !ib_modify_qp_is_ok(from, to, ib->qp_type, mask) ||
	    (mask & IB_QP_CUR_STATE && attr->cur_qp_state != from))
		return -EINVAL;

	if (to == IB_QPS_RESET)
		rfv_export_qp_reset(qp);
	else if (to == IB_QPS_ERR)
		stop_and_flush(qp);
	else
		return advance(qp, from, to, attr, mask);
	return 0;
}
