// SPDX-License-Identifier: GPL-2.0-only
/*
 * From the core's rings to the adapter's queues.
 *
 * Each ring has a cursor, and whoever has news moves it as far as it will go. The
 * adapter reads a request's buffers straight from its slot.
 */
#include "bridge.h"

static_assert(sizeof(struct rfv_sge) == sizeof(struct ib_sge) &&
	      offsetof(struct rfv_sge, length) == offsetof(struct ib_sge, length) &&
	      offsetof(struct rfv_sge, key) == offsetof(struct ib_sge, lkey));

/* Some adapters take a length of 0 for 2 GiB. Returns how many buffers are left. */
static int drop_empty_sges(struct rfv_sge *sges, u8 *count)
{
	unsigned int i, kept = 0;

	if (likely(*count == 1 && sges->length))
		return 1;
	for (i = 0; i < *count; i++)
		if (sges[i].length)
			sges[kept++] = sges[i];
	*count = kept;
	return kept;
}

static int ib_access(u32 access)
{
	return (access & RFV_ACCESS_LOCAL_WRITE ? IB_ACCESS_LOCAL_WRITE : 0) |
	       (access & RFV_ACCESS_REMOTE_READ ? IB_ACCESS_REMOTE_READ : 0) |
	       (access & RFV_ACCESS_REMOTE_WRITE ? IB_ACCESS_REMOTE_WRITE : 0) |
	       (access & RFV_ACCESS_REMOTE_ATOMIC ? IB_ACCESS_REMOTE_ATOMIC : 0);
}

static void describe_message(union bridge_wr *wr, const struct rfv_send_wqe *wqe)
{
	bool send = wqe->opcode == RFV_OP_SEND;

	wr->rdma.remote_addr = wqe->remote_addr;
	wr->rdma.rkey = wqe->key;
	if (wqe->flags & RFV_WR_SOLICITED)
		wr->send.send_flags |= IB_SEND_SOLICITED;

	if (wqe->flags & RFV_WR_IMMEDIATE) {
		wr->send.opcode = send ? IB_WR_SEND_WITH_IMM : IB_WR_RDMA_WRITE_WITH_IMM;
		wr->send.ex.imm_data = cpu_to_be32(wqe->immediate);
	} else if (wqe->flags & RFV_WR_INVALIDATE) {
		wr->send.opcode = IB_WR_SEND_WITH_INV;
		wr->send.ex.invalidate_rkey = wqe->key;
	} else if (wqe->opcode == RFV_OP_READ) {
		wr->send.opcode = IB_WR_RDMA_READ;
	} else {
		wr->send.opcode = send ? IB_WR_SEND : IB_WR_RDMA_WRITE;
	}
}

static void describe_atomic(struct ib_atomic_wr *wr, const struct rfv_send_wqe *wqe,
			    const struct rfv_atomic_operands *operands)
{
	bool add = wqe->opcode == RFV_OP_FETCH_ADD;

	*wr = (struct ib_atomic_wr){
		.wr = wr->wr,
		.remote_addr = wqe->remote_addr,
		.rkey = wqe->key,
		.compare_add = add ? operands->operand : operands->compare,
		.swap = add ? 0 : operands->operand,
	};
	wr->wr.opcode = add ? IB_WR_ATOMIC_FETCH_AND_ADD : IB_WR_ATOMIC_CMP_AND_SWP;
}

static bool names_region(const struct bridge_qp *qp, u32 slot)
{
	const struct rfv_wq *sq = &qp->owner->sq;
	const struct rfv_sge *sges = rfv_wq_sges(sq, slot);
	unsigned int i;

	for (i = 0; i < sq->send[slot].num_sges; i++)
		if (unlikely(sges[i].key != qp->local_key) && sges[i].length)
			return true;
	return false;
}

/* Returns whether the request at the send cursor has a buffer in a region. */
static bool note_region_user(struct bridge_qp *qp)
{
	if (!names_region(qp, qp->send_cursor))
		return false;
	qp->region_user = qp->send_cursor;
	if (!READ_ONCE(qp->pd->regions_named))
		WRITE_ONCE(qp->pd->regions_named, true);
	return true;
}

/* The slot may have been used again since it was noted, so what it holds decides. */
static bool region_in_use(const struct bridge_qp *qp)
{
	const struct rfv_wq *sq = &qp->owner->sq;

	return rfv_ring_distance(&sq->ring, sq->done, qp->region_user) <
	       rfv_ring_distance(&sq->ring, sq->done, qp->send_cursor) &&
	       names_region(qp, qp->region_user);
}

/*
 * Whether @wqe, at the send cursor, must stay in the ring until more has completed.
 * IB_SEND_FENCE would not do. On an INVALIDATE, mlx5 takes it to cover READs alone, and
 * bnxt_re ignores it. cxgb4 ignores it on a WRITE or a READ, and siw refuses it on a READ.
 */
static bool must_wait(const struct bridge_qp *qp, const struct rfv_send_wqe *wqe)
{
	if (wqe->flags & RFV_WR_FENCE && qp->sinks.busy && !qp->sinks.offset)
		return true;
	return wqe->opcode == RFV_OP_INVALIDATE && region_in_use(qp);
}

static bool must_signal(const struct bridge_qp *qp, const struct rfv_send_wqe *wqe)
{
	/* A full window, like a full ring, always holds a request that reports. */
	if (wqe->flags & RFV_WQE_REPORT || !(qp->send_cursor & (qp->window >> 1)))
		return true;
	/*
	 * siw lends TCP the pages of a long, silent message, and TCP may still read them
	 * after a later request has completed. For INVALIDATE, see unsettle().
	 */
	return qp->bridge->siw && (wqe->length >= PAGE_SIZE || wqe->opcode == RFV_OP_INVALIDATE);
}

/* Describe the request at the send cursor in @wr. Returns 1, or a negative errno. */
static int describe_send(struct bridge_qp *qp, union bridge_wr *wr)
{
	struct rfv_wq *sq = &qp->owner->sq;
	u32 slot = qp->send_cursor;
	struct rfv_send_wqe *wqe = &sq->send[slot];
	struct rfv_sge *sges = rfv_wq_sges(sq, slot);

	wr->send = (struct ib_send_wr){
		.wr_id = bridge_wr_id(BRIDGE_WR_SEND, slot),
		.sg_list = (struct ib_sge *)sges,
		.num_sge = drop_empty_sges(sges, &wqe->num_sges),
	};
	/* An INVALIDATE, or an MR's stop, may come to wait for a region's user. */
	if (note_region_user(qp) || must_signal(qp, wqe))
		wr->send.send_flags |= IB_SEND_SIGNALED;
	/* mlx5 and bnxt_re drop the fence of a local request, so the next one has it too. */
	if (unlikely(wqe->flags & RFV_WR_FENCE || qp->fence_due)) {
		wr->send.send_flags |= IB_SEND_FENCE;
		qp->fence_due = wqe->opcode == RFV_OP_REGISTER || wqe->opcode == RFV_OP_INVALIDATE;
	}

	switch (wqe->opcode) {
	case RFV_OP_COMPARE_SWAP:
	case RFV_OP_FETCH_ADD:
		describe_atomic(&wr->atomic, wqe, rfv_wq_operands(sq, slot));
		return 1;
	case RFV_OP_REGISTER:
		/* The MR's stop needs to know when the adapter has done with its address. */
		wr->send.send_flags |= IB_SEND_SIGNALED;
		wr->send.opcode = IB_WR_REG_MR;
		wr->reg.key = wqe->key;
		wr->reg.access = ib_access(wqe->access);
		wr->reg.mr = rfv_bridge_mr_register(qp, wqe);
		return wr->reg.mr ? 1 : -EINVAL;
	case RFV_OP_INVALIDATE:
		/* A probe behind it could be the connection's first message. */
		if (qp->probe.muted)
			wr->send.send_flags |= IB_SEND_SIGNALED;
		wr->send.opcode = IB_WR_LOCAL_INV;
		wr->send.ex.invalidate_rkey = wqe->key;
		rfv_bridge_key_invalidated(qp->pd, wqe->key);
		return 1;
	default:
		describe_message(wr, wqe);
		return 1;
	}
}

static void send_refused(struct bridge_qp *qp, u32 slot, int error)
{
	qp->sending = false;
	/* If the connection is ending, the request is not at fault, and is just flushed. */
	if (error == -ENOTCONN)
		rfv_bridge_qp_broken(qp);
	else if (rfv_is_open(qp->owner))
		rfv_qp_send_fail(qp->owner, slot, error);
}

/* Describe requests from the send cursor on, and move it. Returns how many of @wrs. */
static unsigned int fill_send_batch(struct bridge_qp *qp, union bridge_wr *wrs)
{
	struct rfv_wq *sq = &qp->owner->sq;
	u32 head = rfv_ring_head(&sq->ring);
	unsigned int count = 0;
	int used;

	while (qp->send_cursor != head && count < BRIDGE_BATCH &&
	       rfv_ring_distance(&sq->ring, sq->done, qp->send_cursor) < qp->window) {
		const struct rfv_send_wqe *wqe = &sq->send[qp->send_cursor];

		if (must_wait(qp, wqe))
			break;
		if (qp->sinks.count && wqe->opcode == RFV_OP_READ) {
			note_region_user(qp);
			used = rfv_bridge_read_piece(qp, &wrs[count]);
		} else {
			used = describe_send(qp, &wrs[count]);
		}
		if (used < 0)
			send_refused(qp, qp->send_cursor, used);
		if (used <= 0)
			break;

		count += used;
		if (!qp->sinks.offset)
			qp->send_cursor = rfv_ring_next(&sq->ring, qp->send_cursor);
	}
	return count;
}

void rfv_bridge_post_sends(struct bridge_qp *qp)
{
	union bridge_wr *wrs = qp->batch;
	const struct ib_send_wr *bad;
	unsigned int i, count;
	int err;

	lockdep_assert_held(&qp->send_lock);
	/* iWARP has no RNR retry: a deferred receive must be there before its answer. */
	if (qp->sinks.count)
		rfv_bridge_post_receives(qp);

	while (qp->sending) {
		count = fill_send_batch(qp, wrs);
		if (!count)
			break;
		for (i = 1; i < count; i++)
			wrs[i - 1].send.next = &wrs[i].send;

		qp->probe.silent_tail = !(wrs[count - 1].send.send_flags & IB_SEND_SIGNALED);
		if (qp->probe.silent_tail && !qp->probe.awaiting_idle)
			rfv_bridge_await_idle(qp);

		bad = &wrs->send;
		err = ib_post_send(qp->ib, &wrs->send, &bad);
		if (err)
			send_refused(qp, bridge_wr_slot(bad->wr_id), err);
		if (count < BRIDGE_BATCH)
			break;
	}
}

static void describe_receive(struct ib_recv_wr *wr, u64 id, struct rfv_recv_wqe *wqe,
			     struct rfv_sge *sges)
{
	*wr = (struct ib_recv_wr){
		.wr_id = id,
		.sg_list = (struct ib_sge *)sges,
		.num_sge = drop_empty_sges(sges, &wqe->num_sges),
	};
}

static int post_receive_batch(struct bridge_qp *qp, u32 head)
{
	struct rfv_wq *rq = &qp->owner->rq;
	struct ib_recv_wr wrs[BRIDGE_BATCH];
	const struct ib_recv_wr *bad = wrs;
	u32 i, slot = qp->recv_cursor;
	int err;

	for (i = 0; i < BRIDGE_BATCH && slot != head; i++) {
		describe_receive(&wrs[i], bridge_wr_id(BRIDGE_WR_RECV, slot), &rq->recv[slot],
				 rfv_wq_sges(rq, slot));
		if (i)
			wrs[i - 1].next = &wrs[i];
		slot = rfv_ring_next(&rq->ring, slot);
	}
	err = ib_post_recv(qp->ib, wrs, &bad);
	qp->recv_cursor = err ? bridge_wr_slot(bad->wr_id) : slot;
	return err;
}

/* With softirqs off. */
void rfv_bridge_post_receives(struct bridge_qp *qp)
{
	int err = 0;
	u32 head;

	spin_lock(&qp->recv_lock);
	head = rfv_ring_head(&qp->owner->rq.ring);
	while (qp->receiving && !err && qp->recv_cursor != head)
		err = post_receive_batch(qp, head);
	spin_unlock(&qp->recv_lock);

	/* siw refuses for as long as the QP is changing state, also on its way up. */
	if (err == -ENOTCONN)
		rfv_timer_arm(&qp->service, 1);
	else if (err)
		rfv_qp_fail(qp->owner, err);
}

/* Linux's software adapters turn softirqs off and on, which interrupts being off forbids. */
static bool deferred(struct bridge_qp *qp)
{
	if (likely(!irqs_disabled() && !in_hardirq()))
		return false;
	rfv_timer_arm(&qp->service, 0);
	return true;
}

void rfv_bridge_send_doorbell(struct rfv_qp *owner)
{
	struct bridge_qp *qp = owner->priv;

	if (deferred(qp))
		return;
	spin_lock_bh(&qp->send_lock);
	rfv_bridge_post_sends(qp);
	spin_unlock_bh(&qp->send_lock);
}

void rfv_bridge_recv_doorbell(struct rfv_qp *owner)
{
	struct bridge_qp *qp = owner->priv;

	if (deferred(qp))
		return;
	local_bh_disable();
	rfv_bridge_post_receives(qp);
	local_bh_enable();
}

int rfv_bridge_srq_post(struct rfv_srq *owner, struct rfv_srq_entry *entry)
{
	struct bridge_srq *srq = owner->priv;
	struct ib_recv_wr wr;

	static_assert(!BRIDGE_WR_SRQ && __alignof__(*entry) >= BIT(BRIDGE_WR_KIND_BITS));
	describe_receive(&wr, (uintptr_t)entry, &entry->wqe, entry->sges);
	return ib_post_srq_recv(srq->ib, &wr, NULL);
}
