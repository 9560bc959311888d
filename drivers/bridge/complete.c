// SPDX-License-Identifier: GPL-2.0-only
/*
 * From the adapter's completions and events to the core.
 *
 * Only successes and real errors are passed on. The core flushes the rest when
 * the QP stops, so nothing depends on the adapter flushing anything.
 */
#include "bridge.h"

#define POLL_BATCH	8
#define POLL_ROUNDS	16

static int error_of(enum ib_wc_status status)
{
	switch (status) {
	case IB_WC_LOC_LEN_ERR:
		return -EMSGSIZE;
	case IB_WC_LOC_PROT_ERR:
		return -EFAULT;
	case IB_WC_LOC_QP_OP_ERR:
	case IB_WC_MW_BIND_ERR:
		return -EINVAL;
	case IB_WC_LOC_ACCESS_ERR:
	case IB_WC_REM_ACCESS_ERR:
		return -EACCES;
	case IB_WC_REM_INV_REQ_ERR:
	case IB_WC_BAD_RESP_ERR:
		return -EPROTO;
	case IB_WC_REM_OP_ERR:
		return -EREMOTEIO;
	case IB_WC_RETRY_EXC_ERR:
	case IB_WC_RESP_TIMEOUT_ERR:
		return -ETIMEDOUT;
	case IB_WC_RNR_RETRY_EXC_ERR:
		return -ENOBUFS;
	default:
		return -EIO;
	}
}

void rfv_bridge_verdict(struct rfv_timer *timer)
{
	struct bridge_qp *qp = container_of(timer, struct bridge_qp, verdict);

	rfv_qp_fail(qp->owner, READ_ONCE(qp->fault) ?: -ECONNABORTED);
}

/* On iWARP a request may finish ahead of an earlier READ; the core hears in order. */
static void report_sends(struct bridge_qp *qp)
{
	const struct bridge_sinks *sinks = &qp->sinks;
	const struct rfv_wq *sq = &qp->owner->sq;
	u32 count = rfv_ring_distance(&sq->ring, sq->done, qp->send_reached);

	if (sinks->busy)
		count = min(count, rfv_ring_distance(&sq->ring, sq->done,
						     sinks->stock[sinks->oldest].slot));
	if (unlikely(qp->unsettled))
		count = min(count, rfv_ring_distance(&sq->ring, sq->done, qp->unsettled_slot));
	rfv_qp_send_complete(qp->owner, count);
}

/*
 * siw completes an INVALIDATE while another CPU may be copying a segment into the region.
 * It copies without preemption, so the fence is the end of a grace period.
 */
static void unsettle(struct bridge_qp *qp, u32 slot)
{
	if (!qp->unsettled)
		qp->unsettled_slot = slot;
	qp->unsettled = true;
	qp->grace = start_poll_synchronize_rcu();
	rfv_timer_arm(&qp->service, 1);
}

static void try_to_settle(struct bridge_qp *qp)
{
	lockdep_assert_held(&qp->send_lock);
	qp->unsettled = !poll_state_synchronize_rcu(qp->grace);
	if (qp->unsettled)
		rfv_timer_arm(&qp->service, 1);
	else
		report_sends(qp);
}

/* Report the last successes of a QP whose CQ will take no more. Sleeps. */
void rfv_bridge_settle(struct bridge_qp *qp)
{
	spin_lock_bh(&qp->send_lock);
	while (qp->unsettled) {
		spin_unlock_bh(&qp->send_lock);
		synchronize_rcu();
		spin_lock_bh(&qp->send_lock);
		if (qp->unsettled)
			try_to_settle(qp);
	}
	spin_unlock_bh(&qp->send_lock);
}

static void send_succeeded(struct bridge_qp *qp, u64 id)
{
	const struct rfv_wq *sq = &qp->owner->sq;
	u32 slot = bridge_wr_slot(id);
	u32 count = rfv_ring_distance(&sq->ring, sq->done, slot);

	if (qp->bridge->siw && sq->send[slot].opcode == RFV_OP_INVALIDATE)
		unsettle(qp, slot);
	if (bridge_wr_kind(id) == BRIDGE_WR_SEND || rfv_bridge_piece_done(qp))
		count++;
	count = max(count, rfv_ring_distance(&sq->ring, sq->done, qp->send_reached));
	qp->send_reached = rfv_ring_add(&sq->ring, sq->done, count);
	report_sends(qp);
}

/* siw blames the request that it was sending when the socket closed, from either end. */
static bool is_flush(const struct bridge_qp *qp, const struct ib_wc *wc)
{
	u8 opcode = wc->wr_id == BRIDGE_PROBE_ID ? RFV_OP_WRITE :
		    qp->owner->sq.send[bridge_wr_slot(wc->wr_id)].opcode;

	if (qp->bridge->siw && wc->status == IB_WC_LOC_QP_OP_ERR)
		return opcode != RFV_OP_REGISTER && opcode != RFV_OP_INVALIDATE;
	return wc->status == IB_WC_WR_FLUSH_ERR;
}

static void send_failed(struct bridge_qp *qp, const struct ib_wc *wc)
{
	const struct rfv_wq *sq = &qp->owner->sq;
	bool probe = wc->wr_id == BRIDGE_PROBE_ID;
	u32 slot = probe ? qp->probe.end : bridge_wr_slot(wc->wr_id);

	/* Where completions are in order, the silent requests before the first error succeeded. */
	if (!qp->send_failed && !qp->bridge->iwarp)
		rfv_qp_send_complete(qp->owner, rfv_ring_distance(&sq->ring, sq->done, slot));
	qp->send_failed = true;
	qp->sending = false;

	if (is_flush(qp, wc))
		rfv_bridge_qp_broken(qp);
	else if (probe)
		rfv_qp_fail(qp->owner, error_of(wc->status));
	else
		rfv_qp_send_fail(qp->owner, slot, error_of(wc->status));
}

static void probe_succeeded(struct bridge_qp *qp)
{
	if (qp->probe.vouches) {
		qp->send_reached = qp->probe.end;
		report_sends(qp);
	}
	rfv_bridge_probe_done(qp);
}

static void send_done(struct bridge_qp *qp, const struct ib_wc *wc)
{
	spin_lock(&qp->send_lock);
	if (unlikely(wc->status != IB_WC_SUCCESS)) {
		send_failed(qp, wc);
	} else if (likely(!qp->send_failed)) {
		if (unlikely(wc->wr_id == BRIDGE_PROBE_ID))
			probe_succeeded(qp);
		else
			send_succeeded(qp, wc->wr_id);
	}
	spin_unlock(&qp->send_lock);
}

static void recv_succeeded(struct bridge_qp *qp, const struct ib_wc *wc)
{
	bool write = wc->opcode == IB_WC_RECV_RDMA_WITH_IMM;
	u32 flags = 0, value = 0;

	/*
	 * A message shows that the peer has our acceptance, whatever became of its RTU.
	 * rdma_cm is not told: an ID that is destroyed just after rdma_notify() waits
	 * for every retry of its REP.
	 */
	if (unlikely(READ_ONCE(qp->unheard))) {
		WRITE_ONCE(qp->unheard, false);
		rfv_qp_first_packet(qp->owner);
	}
	WRITE_ONCE(qp->probe.received, true);

	if (wc->wc_flags & IB_WC_WITH_IMM) {
		flags = RFV_WR_IMMEDIATE;
		value = be32_to_cpu(wc->ex.imm_data);
	} else if (wc->wc_flags & IB_WC_WITH_INVALIDATE) {
		flags = RFV_WR_INVALIDATE;
		value = wc->ex.invalidate_rkey;
		rfv_bridge_key_invalidated(qp->pd, value);
	}
	rfv_qp_recv_complete(qp->owner, write ? RFV_OP_RECEIVE_WRITE : RFV_OP_RECEIVE,
			     wc->byte_len, flags, value);
}

static int recv_error(const struct bridge_qp *qp, enum ib_wc_status status)
{
	/* rxe has no status of its own for the likeliest fault, and versions differ. */
	if (qp->bridge->ib->ops.driver_id == RDMA_DRIVER_RXE &&
	    (status == IB_WC_LOC_QP_OP_ERR || status == IB_WC_REM_INV_REQ_ERR))
		return -EMSGSIZE;
	return error_of(status);
}

static void recv_done(struct bridge_qp *qp, const struct ib_wc *wc)
{
	if (bridge_wr_kind(wc->wr_id) == BRIDGE_WR_SRQ)
		rfv_qp_recv_claim(qp->owner, (struct rfv_srq_entry *)(uintptr_t)wc->wr_id);
	if (unlikely(qp->recv_failed))
		return;
	if (likely(wc->status == IB_WC_SUCCESS)) {
		recv_succeeded(qp, wc);
		return;
	}

	qp->recv_failed = true;
	if (wc->status == IB_WC_WR_FLUSH_ERR)
		rfv_bridge_qp_broken(qp);
	else
		rfv_qp_recv_fail(qp->owner, recv_error(qp, wc->status));
}

/* Pass on a bounded number of completions, with softirqs off. Returns true if more may wait. */
bool rfv_bridge_poll(struct bridge_qp *qp)
{
	struct ib_wc wcs[POLL_BATCH];
	int round, i, count = POLL_BATCH;

	spin_lock(&qp->poll_lock);
	for (round = 0; round < POLL_ROUNDS && count == POLL_BATCH; round++) {
		count = ib_poll_cq(qp->cq, POLL_BATCH, wcs);
		for (i = 0; i < count; i++) {
			if (bridge_wr_kind(wcs[i].wr_id) >= BRIDGE_WR_SEND)
				send_done(qp, &wcs[i]);
			else
				recv_done(qp, &wcs[i]);
		}
	}
	spin_unlock(&qp->poll_lock);
	return count == POLL_BATCH;
}

/* In process context, for a QP whose traffic has ended. */
void rfv_bridge_poll_all(struct bridge_qp *qp)
{
	bool more;

	do {
		local_bh_disable();
		more = rfv_bridge_poll(qp);
		local_bh_enable();
	} while (more);
}

void rfv_bridge_service(struct rfv_timer *timer)
{
	struct bridge_qp *qp = container_of(timer, struct bridge_qp, service);
	const struct rfv_qp *owner = qp->owner;

	if (rfv_bridge_poll(qp) ||
	    ib_req_notify_cq(qp->cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS) > 0)
		rfv_timer_arm(&qp->service, 0);

	/* A cursor only moves towards its head, so a stale one costs no more than a look. */
	if (data_race(qp->recv_cursor) != rfv_ring_head(&owner->rq.ring))
		rfv_bridge_post_receives(qp);
	spin_lock(&qp->send_lock);
	if (unlikely(qp->unsettled))
		try_to_settle(qp);
	if (qp->send_cursor != rfv_ring_head(&owner->sq.ring))
		rfv_bridge_post_sends(qp);
	spin_unlock(&qp->send_lock);
}

/* In any context, maybe under the adapter's CQ lock. The core frees the owner after RCU. */
void rfv_bridge_cq_event(struct ib_cq *cq, void *context)
{
	struct bridge_qp *qp = context;
	struct rfv_qp *owner;

	guard(rcu)();
	owner = READ_ONCE(qp->owner);
	if (owner && rfv_timer_arm(&qp->service, 0))
		rfv_qp_expect_receive(owner);
}

static int fault_of(enum ib_event_type event)
{
	switch (event) {
	case IB_EVENT_QP_ACCESS_ERR:
		return -EACCES;
	case IB_EVENT_QP_REQ_ERR:
		return -EPROTO;
	case IB_EVENT_QP_FATAL:
	case IB_EVENT_CQ_ERR:
		return -EIO;
	default:
		return 0;
	}
}

/* An asynchronous event of the QP or its CQ, in any context. A completion may say more. */
void rfv_bridge_qp_event(struct ib_event *event, void *context)
{
	int fault = fault_of(event->event);
	struct bridge_qp *qp = context;

	if (event->event == IB_EVENT_QP_LAST_WQE_REACHED)
		complete(&qp->last_receive);
	if (!fault)
		return;

	/* siw calls the loss of its socket fatal too; see is_flush(). */
	if (!qp->bridge->siw || event->event != IB_EVENT_QP_FATAL)
		cmpxchg(&qp->fault, 0, fault);
	guard(rcu)();
	if (READ_ONCE(qp->owner))
		rfv_bridge_qp_broken(qp);
}
