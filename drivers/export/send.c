// SPDX-License-Identifier: GPL-2.0-only
/*
 * Send queues: from a kernel ULP's chain, or a program's ring, into the core's slots.
 *
 * The kernel is told of an invalid request at once. A program's is in its ring already, so
 * it takes a slot like any other, and fails in its turn.
 */
#include <linux/nospec.h>

#include "export.h"

/* A program's requests that are taken with interrupts off, before the provider gets them. */
#define BATCH		32

#define SEND_FLAGS	(IB_SEND_FENCE | IB_SEND_SIGNALED | IB_SEND_SOLICITED | IB_SEND_INLINE)
#define WINDOW_ACCESS	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ | \
			 IB_ACCESS_REMOTE_ATOMIC | IB_ZERO_BASED)

/* In a request's Q_Key: use the QP's own. */
#define CONTROLLED_QKEY	BIT(31)

/* As libibverbs numbers them. Older kernels have no names for these. */
#define WR_ATOMIC_WRITE	15
#define WC_ATOMIC_WRITE	9

#define ON_RC		BIT(IB_QPT_RC)
#define ON_CONNECTIONS	(ON_RC | BIT(IB_QPT_UC))
#define ON_ANY		(ON_CONNECTIONS | BIT(IB_QPT_UD) | BIT(IB_QPT_GSI) | BIT(IB_QPT_SMI))

static const struct operation {
	u8 qp_types;
	u8 opcode;
	u8 flags;
	u8 wc_opcode;
} operations[] = {
	[IB_WR_SEND]		= { ON_ANY, RFV_OP_SEND, 0, IB_WC_SEND },
	[IB_WR_SEND_WITH_IMM]	= { ON_ANY, RFV_OP_SEND, RFV_WR_IMMEDIATE, IB_WC_SEND },
	[IB_WR_SEND_WITH_INV]	= { ON_RC, RFV_OP_SEND, RFV_WR_INVALIDATE, IB_WC_SEND },
	[IB_WR_RDMA_WRITE]	= { ON_CONNECTIONS, RFV_OP_WRITE, 0, IB_WC_RDMA_WRITE },
	[IB_WR_RDMA_WRITE_WITH_IMM] = { ON_CONNECTIONS, RFV_OP_WRITE, RFV_WR_IMMEDIATE,
					IB_WC_RDMA_WRITE },
	[IB_WR_RDMA_READ]	= { ON_RC, RFV_OP_READ, 0, IB_WC_RDMA_READ },
	[IB_WR_ATOMIC_CMP_AND_SWP] = { ON_RC, RFV_OP_COMPARE_SWAP, 0, IB_WC_COMP_SWAP },
	[IB_WR_ATOMIC_FETCH_AND_ADD] = { ON_RC, RFV_OP_FETCH_ADD, 0, IB_WC_FETCH_ADD },
	[WR_ATOMIC_WRITE]	= { ON_RC, RFV_OP_ATOMIC_WRITE, 0, WC_ATOMIC_WRITE },
	[IB_WR_LOCAL_INV]	= { ON_CONNECTIONS, RFV_OP_INVALIDATE, 0, IB_WC_LOCAL_INV },
	[IB_WR_BIND_MW]		= { ON_CONNECTIONS, RFV_OP_BIND, 0, IB_WC_BIND_MW },
	[IB_WR_REG_MR]		= { ON_CONNECTIONS, RFV_OP_REGISTER, 0, IB_WC_REG_MR },
};

/* The slot at the head of the core's queue, while it is being filled. */
struct slot {
	struct rfv_send_wqe *wqe;
	struct rfv_sge *sges;
	struct export_send *send;
	struct rfv_endpoint *to;	/* on a datagram QP */
};

static bool has_room(const struct export_qp *qp)
{
	const struct rfv_ring *ring = &qp->core->sq.ring;

	return !rfv_ring_full(ring, ring->head);
}

/* @value is the immediate data, or the key to invalidate. Returns 0 or -EINVAL. */
static __always_inline int begin_slot(struct export_qp *qp, struct slot *slot, u64 id, u32 opcode,
				      u32 flags, __be32 value)
{
	const struct rfv_wq *sq = &qp->core->sq;
	u32 index = sq->ring.head;
	const struct operation *op;

	lockdep_assert_held(&qp->sq.lock);
	*slot = (struct slot){ &sq->send[index], rfv_wq_sges(sq, index), &qp->sq.sends[index] };
	if (qp->sq.destinations)
		slot->to = &qp->sq.destinations[index];
	*slot->send = (struct export_send){
		.id = id,
		.signaled = qp->signal_all || flags & IB_SEND_SIGNALED,
	};
	if (opcode >= ARRAY_SIZE(operations) || flags & ~SEND_FLAGS)
		return -EINVAL;
	op = &operations[array_index_nospec(opcode, ARRAY_SIZE(operations))];
	if (!(op->qp_types & BIT(qp->ib.qp_type)))
		return -EINVAL;

	slot->send->wc_opcode = op->wc_opcode;
	*slot->wqe = (struct rfv_send_wqe){
		.cqe = &qp->sq.cqe,
		.key = (__force u32)value,
		.immediate = be32_to_cpu(value),
		.opcode = op->opcode,
		.flags = op->flags | (flags & IB_SEND_FENCE ? RFV_WR_FENCE : 0) |
			 (flags & IB_SEND_SOLICITED ? RFV_WR_SOLICITED : 0),
	};
	/* Two slots of the ring always report, so a full ring always has one. */
	if (slot->send->signaled || !(index & (sq->ring.mask >> 1)))
		slot->wqe->flags |= RFV_WQE_REPORT;
	return 0;
}

static void end_slot(struct export_qp *qp)
{
	struct rfv_ring *ring = &qp->core->sq.ring;

	rfv_ring_produce(ring, rfv_ring_next(ring, ring->head));
}

static __always_inline int take_buffers(const struct export_qp *qp, struct slot *slot,
					const struct rfv_sge *sges, u32 count)
{
	u64 length = 0;

	if (count > qp->cap.max_send_sge)
		return -EINVAL;
	for (u32 i = 0; i < count; i++) {
		slot->sges[i] = (struct rfv_sge){ READ_ONCE(sges[i].addr),
						  READ_ONCE(sges[i].length),
						  READ_ONCE(sges[i].key) };
		length += slot->sges[i].length;
	}
	slot->wqe->num_sges = count;
	slot->wqe->length = length;
	return length > qp->core->object.device->attr.max_message ? -EMSGSIZE : 0;
}

static int add_inline_data(const struct export_qp *qp, struct slot *slot, const void *data,
			   u32 length)
{
	struct rfv_send_wqe *wqe = slot->wqe;

	if (wqe->opcode != RFV_OP_SEND && wqe->opcode != RFV_OP_WRITE)
		return -EINVAL;
	if (length > qp->cap.max_inline_data - wqe->length)
		return -EMSGSIZE;
	memcpy((void *)slot->sges + wqe->length, data, length);
	wqe->length += length;
	wqe->flags |= RFV_WR_INLINE;
	return 0;
}

static void set_remote(struct slot *slot, u64 addr, u32 key)
{
	slot->wqe->remote_addr = addr;
	slot->wqe->key = key;
}

static struct rfv_atomic_operands *operands_of(struct slot *slot)
{
	return (struct rfv_atomic_operands *)(slot->sges + 1);
}

/* The result takes the start of the buffer. */
static int set_operands(struct slot *slot, u64 compare_add, u64 swap)
{
	bool add = slot->wqe->opcode == RFV_OP_FETCH_ADD;

	if (slot->wqe->num_sges != 1 || slot->wqe->length < sizeof(u64))
		return -EMSGSIZE;
	slot->wqe->length = sizeof(u64);
	*operands_of(slot) = (struct rfv_atomic_operands){
		.compare = add ? 0 : compare_add,
		.operand = add ? compare_add : swap,
	};
	return 0;
}

/* The path is in place. */
static void set_destination(const struct export_qp *qp, struct slot *slot, u32 qpn, u32 qkey)
{
	slot->to->qpn = qpn;
	slot->to->qkey = qkey & CONTROLLED_QKEY ? READ_ONCE(qp->core->qkey) : qkey;
	slot->wqe->to = slot->to;
}

static int set_registration(const struct export_qp *qp, struct slot *slot,
			    const struct ib_reg_wr *wr)
{
	struct rfv_mr *mr = to_mr(wr->mr)->core;

	if (wr->mr->pd != qp->ib.pd || wr->mr->type != IB_MR_TYPE_MEM_REG)
		return -EINVAL;
	rfv_export_mr_describe(wr->mr);
	rfv_object_pin(&mr->object);
	slot->wqe->mr = mr;
	slot->wqe->key = wr->key;
	slot->wqe->access = rfv_export_access(wr->access);
	return 0;
}

static int take_kernel_message(const struct export_qp *qp, struct slot *slot,
			       const struct ib_send_wr *wr)
{
	int err = 0;

	if (!(wr->send_flags & IB_SEND_INLINE))
		return take_buffers(qp, slot, (const struct rfv_sge *)wr->sg_list, wr->num_sge);
	for (int i = 0; !err && i < wr->num_sge; i++)
		err = add_inline_data(qp, slot, (void *)(uintptr_t)wr->sg_list[i].addr,
				      wr->sg_list[i].length);
	return err;
}

static int take_from_kernel(struct export_qp *qp, const struct ib_send_wr *wr)
{
	struct slot slot;
	int err = begin_slot(qp, &slot, wr->wr_id, wr->opcode, wr->send_flags, wr->ex.imm_data);

	if (err)
		return err;
	switch (slot.wqe->opcode) {
	case RFV_OP_SEND:
		if (slot.to) {
			slot.to->path = to_ah(ud_wr(wr)->ah)->path;
			set_destination(qp, &slot, ud_wr(wr)->remote_qpn, ud_wr(wr)->remote_qkey);
		}
		return take_kernel_message(qp, &slot, wr);
	case RFV_OP_WRITE:
	case RFV_OP_READ:
		set_remote(&slot, rdma_wr(wr)->remote_addr, rdma_wr(wr)->rkey);
		return take_kernel_message(qp, &slot, wr);
	case RFV_OP_COMPARE_SWAP:
	case RFV_OP_FETCH_ADD:
		set_remote(&slot, atomic_wr(wr)->remote_addr, atomic_wr(wr)->rkey);
		return take_kernel_message(qp, &slot, wr) ?:
		       set_operands(&slot, atomic_wr(wr)->compare_add, atomic_wr(wr)->swap);
	case RFV_OP_REGISTER:
		return set_registration(qp, &slot, reg_wr(wr));
	case RFV_OP_INVALIDATE:
		return 0;
	default:
		return -EINVAL;
	}
}

static int set_binding(struct slot *slot, const struct rxe_send_wr *wr)
{
	u32 access = READ_ONCE(wr->wr.mw.access);

	set_remote(slot, READ_ONCE(wr->wr.mw.addr), READ_ONCE(wr->wr.mw.mw_rkey));
	slot->wqe->access = rfv_export_access(access) & ~RFV_ACCESS_LOCAL_WRITE;
	*(struct rfv_bind_operands *)slot->sges = (struct rfv_bind_operands){
		.length = READ_ONCE(wr->wr.mw.length),
		.region_key = READ_ONCE(wr->wr.mw.mr_lkey),
		.new_key = READ_ONCE(wr->wr.mw.rkey),
	};
	return access & ~WINDOW_ACCESS ? -EINVAL : 0;
}

/* With the extended calls, inline data shows only as a length that has no buffers. */
static __always_inline int take_user_message(const struct export_qp *qp, struct slot *slot,
					     const struct rxe_dma_info *dma, u32 flags)
{
	u32 count = READ_ONCE(dma->num_sge);
	u32 length = READ_ONCE(dma->length);

	if (length && (flags & IB_SEND_INLINE || !count))
		return add_inline_data(qp, slot, dma->inline_data, length);
	return take_buffers(qp, slot, (const struct rfv_sge *)dma->sge,
			    flags & IB_SEND_INLINE ? 0 : count);
}

static int take_from_user(struct export_qp *qp, struct slot *slot, const struct rxe_send_wqe *entry)
{
	const struct rxe_send_wr *wr = &entry->wr;
	u32 flags = READ_ONCE(wr->send_flags);
	int err = begin_slot(qp, slot, READ_ONCE(wr->wr_id), READ_ONCE(wr->opcode), flags,
			     READ_ONCE(wr->ex.imm_data));

	if (err)
		return err;
	switch (slot->wqe->opcode) {
	case RFV_OP_SEND:
		if (!slot->to)
			break;
		if (!rfv_export_ah_path(qp->ib.pd, READ_ONCE(wr->wr.ud.ah_num), &slot->to->path))
			return -EINVAL;
		set_destination(qp, slot, READ_ONCE(wr->wr.ud.remote_qpn),
				READ_ONCE(wr->wr.ud.remote_qkey));
		break;
	case RFV_OP_WRITE:
	case RFV_OP_READ:
		set_remote(slot, READ_ONCE(wr->wr.rdma.remote_addr), READ_ONCE(wr->wr.rdma.rkey));
		break;
	case RFV_OP_COMPARE_SWAP:
	case RFV_OP_FETCH_ADD:
		set_remote(slot, READ_ONCE(wr->wr.atomic.remote_addr),
			   READ_ONCE(wr->wr.atomic.rkey));
		return take_user_message(qp, slot, &entry->dma, flags) ?:
		       set_operands(slot, READ_ONCE(wr->wr.atomic.compare_add),
				    READ_ONCE(wr->wr.atomic.swap));
	case RFV_OP_ATOMIC_WRITE:
		set_remote(slot, READ_ONCE(wr->wr.rdma.remote_addr), READ_ONCE(wr->wr.rdma.rkey));
		slot->wqe->length = sizeof(u64);
		operands_of(slot)->operand = get_unaligned_be64(entry->dma.inline_data);
		return 0;
	case RFV_OP_BIND:
		return set_binding(slot, wr);
	case RFV_OP_INVALIDATE:
		return 0;
	default:
		/* To register, a request carries a pointer. */
		return -EINVAL;
	}
	return take_user_message(qp, slot, &entry->dma, flags);
}

/* Make a request that is sure to fail: no region has the key 0. */
static void spoil(struct export_qp *qp, struct slot *slot, int err)
{
	slot->send->status = err == -EMSGSIZE ? IB_WC_LOC_LEN_ERR : IB_WC_LOC_QP_OP_ERR;
	*slot->wqe = (struct rfv_send_wqe){ .cqe = &qp->sq.cqe, .opcode = RFV_OP_INVALIDATE };
}

/* Returns how many requests it took. */
static u32 take_batch(struct export_qp *qp)
{
	struct export_sq *sq = &qp->sq;
	u32 head = export_ring_head(&sq->ring);
	u32 count;

	for (count = 0; count < BATCH && sq->cursor != head && has_room(qp); count++) {
		struct slot slot;
		int err = take_from_user(qp, &slot, export_ring_entry(&sq->ring, sq->cursor));

		if (unlikely(err))
			spoil(qp, &slot, err);
		end_slot(qp);
		sq->cursor = rfv_ring_next(&sq->ring.ring, sq->cursor);
	}
	return count;
}

static void flush_one(struct export_qp *qp, u64 id)
{
	struct ib_wc wc = { .wr_id = id, .status = IB_WC_WR_FLUSH_ERR, .qp = &qp->ib };

	rfv_export_complete(qp, qp->ib.send_cq, &wc, false);
}

/*
 * Empty a program's ring, when the core has none of its requests. Only in the error state
 * do they complete; before RTS they were never accepted.
 */
void rfv_export_flush_sends(struct export_qp *qp)
{
	struct export_sq *sq = &qp->sq;
	u32 head;

	lockdep_assert_held(&sq->lock);
	if (!qp->is_user)
		return;
	for (head = export_ring_head(&sq->ring); sq->cursor != head;) {
		const struct rxe_send_wqe *entry = export_ring_entry(&sq->ring, sq->cursor);
		u64 id = READ_ONCE(entry->wr.wr_id);

		sq->cursor = rfv_ring_next(&sq->ring.ring, sq->cursor);
		export_ring_consume(&sq->ring, sq->cursor);
		if (qp->state == IB_QPS_ERR)
			flush_one(qp, id);
	}
}

/* Let the provider at the new requests. If the QP has closed, its flush will find them. */
static void unlock_and_ring(struct export_qp *qp, unsigned long flags)
	__releases(&qp->sq.lock)
{
	struct rfv_qp *core = qp->core;
	bool open = rfv_object_enter(&core->object);

	spin_unlock_irqrestore(&qp->sq.lock, flags);
	if (open) {
		rfv_qp_doorbell(core);
		rfv_object_leave(&core->object);
	}
}

static int doorbell_before_rts_or_in_error(struct export_qp *qp)
{
	rfv_export_flush_sends(qp);
	if (qp->state != IB_QPS_ERR)
		return -EINVAL;
	/* A program's receives have no doorbell of their own. */
	spin_lock(&qp->rq.lock);
	rfv_export_flush_receives(qp);
	spin_unlock(&qp->rq.lock);
	return 0;
}

/* A program has posted. One call takes no more than its ring holds. */
static int doorbell(struct export_qp *qp)
{
	u32 batches = qp->cap.max_send_wr / BATCH + 1;
	unsigned long flags;
	u32 count;
	int err;

	for (;; cond_resched()) {
		spin_lock_irqsave(&qp->sq.lock, flags);
		if (unlikely(qp->state != IB_QPS_RTS))
			break;
		count = take_batch(qp);
		unlock_and_ring(qp, flags);
		if (count < BATCH || !--batches)
			return 0;
	}
	err = doorbell_before_rts_or_in_error(qp);
	spin_unlock_irqrestore(&qp->sq.lock, flags);
	return err;
}

static int post_chain(struct export_qp *qp, const struct ib_send_wr **wr)
{
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&qp->sq.lock, flags);
	if (unlikely(qp->state != IB_QPS_RTS)) {
		/* Linux drains a queue by posting to it in the error state, whatever the opcode. */
		for (; *wr && qp->state == IB_QPS_ERR; *wr = (*wr)->next)
			flush_one(qp, (*wr)->wr_id);
		spin_unlock_irqrestore(&qp->sq.lock, flags);
		return *wr ? -EINVAL : 0;
	}
	while (*wr) {
		/* The request is the ULP's again as soon as it can complete. */
		const struct ib_send_wr *next = (*wr)->next;

		err = has_room(qp) ? take_from_kernel(qp, *wr) : -ENOMEM;
		if (err)
			break;
		end_slot(qp);
		*wr = next;
	}
	unlock_and_ring(qp, flags);
	return err == -EMSGSIZE ? -EINVAL : err;
}

int rfv_export_post_send(struct ib_qp *ib, const struct ib_send_wr *wr,
			 const struct ib_send_wr **bad)
{
	struct export_qp *qp = to_qp(ib);

	*bad = wr;
	if (!qp->is_user)
		return post_chain(qp, bad);
	/* A request in the command itself would have addresses that nobody has checked. */
	return wr ? -EINVAL : doorbell(qp);
}

static enum ib_wc_status status_of(const struct export_send *send, int error)
{
	if (error == -ECANCELED)
		return IB_WC_WR_FLUSH_ERR;
	if (send->status)
		return send->status;
	if (send->wc_opcode == IB_WC_BIND_MW || send->wc_opcode == IB_WC_REG_MR)
		return IB_WC_MW_BIND_ERR;
	return rfv_export_status(error);
}

/* The slot is free already, but it is the one that a full ring leaves empty. */
void rfv_export_send_done(struct rfv_cqe *cqe, const struct rfv_wc *result)
{
	struct export_qp *qp = container_of(cqe, struct export_qp, sq.cqe);
	struct export_sq *sq = &qp->sq;
	const struct export_send *send = &sq->sends[sq->done];
	struct ib_wc wc;

	sq->done = rfv_ring_next(&result->qp->sq.ring, sq->done);
	if (qp->is_user)
		export_ring_consume(&sq->ring, rfv_ring_next(&sq->ring.ring, sq->ring.ring.tail));
	if (!send->signaled && !result->status)
		return;

	wc = (struct ib_wc){
		.wr_id = send->id,
		.status = result->status ? status_of(send, result->status) : IB_WC_SUCCESS,
		.opcode = send->wc_opcode,
		.byte_len = result->length,
		.qp = &qp->ib,
	};
	if (!rfv_export_complete(qp, qp->ib.send_cq, &wc, false))
		rfv_qp_fail(result->qp, -EOVERFLOW);
}
