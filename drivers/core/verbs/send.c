// SPDX-License-Identifier: GPL-2.0-only
/*
 * Send queues: posting, the line of chains that wait for room, and completion.
 *
 * A request may complete, and its owner free it, as soon as the ring's head
 * passes it. So nothing is read from a request after rfv_ring_produce().
 */
#include <linux/export.h>

#include "verbs.h"

#define RFV_WR_COMMON (RFV_WR_UNSIGNALED | RFV_WR_FENCE)

static const u8 rfv_allowed_flags[] = {
	[RFV_OP_SEND]		= RFV_WR_COMMON | RFV_WR_SOLICITED | RFV_WR_IMMEDIATE |
				  RFV_WR_INVALIDATE | RFV_WR_INLINE,
	[RFV_OP_WRITE]		= RFV_WR_COMMON | RFV_WR_SOLICITED | RFV_WR_IMMEDIATE |
				  RFV_WR_INLINE,
	[RFV_OP_READ]		= RFV_WR_COMMON,
	[RFV_OP_COMPARE_SWAP]	= RFV_WR_COMMON,
	[RFV_OP_FETCH_ADD]	= RFV_WR_COMMON,
	[RFV_OP_REGISTER]	= RFV_WR_COMMON,
	[RFV_OP_INVALIDATE]	= RFV_WR_COMMON,
};

#define RFV_ACCESS_ALL (RFV_ACCESS_LOCAL_WRITE | RFV_ACCESS_REMOTE_READ | \
			RFV_ACCESS_REMOTE_WRITE | RFV_ACCESS_REMOTE_ATOMIC)

static bool rfv_op_is_atomic(enum rfv_opcode opcode)
{
	return opcode == RFV_OP_COMPARE_SWAP || opcode == RFV_OP_FETCH_ADD;
}

static int rfv_send_check_form(const struct rfv_qp *qp, const struct rfv_send_wr *wr)
{
	u32 features = qp->object.device->attr.features;

	if (wr->opcode >= ARRAY_SIZE(rfv_allowed_flags))
		return -EINVAL;
	if (!(qp->opcodes & BIT(wr->opcode)))
		return rfv_op_is_atomic(wr->opcode) && !(features & RFV_FEATURE_ATOMICS) ?
		       -EOPNOTSUPP : -EINVAL;
	if (wr->flags & ~rfv_allowed_flags[wr->opcode])
		return -EINVAL;
	if (!wr->cqe && !(wr->flags & RFV_WR_UNSIGNALED))
		return -EINVAL;
	if (wr->flags & RFV_WR_IMMEDIATE) {
		if (wr->flags & RFV_WR_INVALIDATE)
			return -EINVAL;
		if (!(features & RFV_FEATURE_IMMEDIATE))
			return -EOPNOTSUPP;
	}
	return 0;
}

/* The length of a request's message, or a negative errno. */
static s64 rfv_send_length(const struct rfv_qp *qp, const struct rfv_send_wr *wr)
{
	s64 length = 0;
	u32 i;

	if (wr->flags & RFV_WR_INLINE) {
		if (!(qp->object.device->attr.features & RFV_FEATURE_INLINE))
			return -EOPNOTSUPP;
		if (wr->inline_length > qp->sq.sge_stride * sizeof(struct rfv_sge))
			return -EMSGSIZE;
		return wr->inline_length;
	}
	if (wr->num_sges > qp->sq.max_sges)
		return -EINVAL;
	for (i = 0; i < wr->num_sges; i++)
		length += wr->sges[i].length;
	return length;
}

static int rfv_send_check(const struct rfv_qp *qp, const struct rfv_send_wr *wr)
{
	s64 length = rfv_send_check_form(qp, wr) ?: rfv_send_length(qp, wr);

	if (length < 0)
		return length;

	if (qp->type == RFV_QP_DATAGRAM) {
		if (!wr->ah || wr->ah->pd != qp->pd || !rfv_is_open(wr->ah) ||
		    wr->flags & RFV_WR_INVALIDATE)
			return -EINVAL;
		return length > wr->ah->to.path.mtu ? -EMSGSIZE : 0;
	}

	switch (wr->opcode) {
	case RFV_OP_COMPARE_SWAP:
	case RFV_OP_FETCH_ADD:
		return wr->num_sges == 1 && length == sizeof(u64) ? 0 : -EINVAL;
	case RFV_OP_REGISTER:
		if (!wr->reg.mr || wr->reg.mr->pd != qp->pd || wr->reg.access & ~RFV_ACCESS_ALL)
			return -EINVAL;
		fallthrough;
	case RFV_OP_INVALIDATE:
		return wr->num_sges ? -EINVAL : 0;
	default:
		return length > qp->object.device->attr.max_message ? -EMSGSIZE : 0;
	}
}

/* The object that a request names, pinned from its acceptance to its end; or NULL. */
static struct rfv_object *rfv_wr_object(const struct rfv_qp *qp, const struct rfv_send_wr *wr)
{
	if (qp->type == RFV_QP_DATAGRAM)
		return &wr->ah->object;
	return wr->opcode == RFV_OP_REGISTER ? &wr->reg.mr->object : NULL;
}

static void rfv_wr_pin(const struct rfv_qp *qp, const struct rfv_send_wr *wr)
{
	struct rfv_object *object = rfv_wr_object(qp, wr);

	if (object)
		rfv_object_pin(object);
}

static void rfv_wqe_unpin(const struct rfv_qp *qp, const struct rfv_send_wqe *wqe)
{
	if (qp->type == RFV_QP_DATAGRAM)
		rfv_object_unpin(&wqe->ah->object);
	else if (wqe->opcode == RFV_OP_REGISTER)
		rfv_object_unpin(&wqe->mr->object);
}

/* Copy a checked request into the free slot @index. */
static void rfv_sq_fill(struct rfv_qp *qp, u32 index, const struct rfv_send_wr *wr)
{
	struct rfv_sge *sges = rfv_wq_sges(&qp->sq, index);
	struct rfv_send_wqe *wqe = &qp->sq.send[index];
	u32 count = 0, length = 0;

	if (unlikely(wr->flags & RFV_WR_INLINE)) {
		length = wr->inline_length;
		memcpy(sges, wr->inline_data, length);
	} else {
		for (; count < wr->num_sges; count++) {
			sges[count] = wr->sges[count];
			length += sges[count].length;
		}
	}
	*wqe = (struct rfv_send_wqe){
		.cqe = wr->cqe,
		.remote_addr = wr->remote_addr,
		.key = wr->remote_key,
		.length = length,
		.immediate = wr->immediate,
		.opcode = wr->opcode,
		.flags = wr->flags,
		.num_sges = count,
	};

	/* Two slots of the ring always report, so a full ring always has one. */
	if (!(wr->flags & RFV_WR_UNSIGNALED) || !(index & (qp->sq.ring.mask >> 1)))
		wqe->flags |= RFV_WQE_REPORT;

	if (qp->type == RFV_QP_DATAGRAM) {
		wqe->ah = wr->ah;
	} else if (wr->opcode == RFV_OP_REGISTER) {
		wqe->mr = wr->reg.mr;
		wqe->key = wr->reg.key;
		wqe->access = wr->reg.access;
		if (wqe->access & (RFV_ACCESS_REMOTE_WRITE | RFV_ACCESS_REMOTE_ATOMIC))
			wqe->access |= RFV_ACCESS_LOCAL_WRITE;
	} else if (wr->opcode == RFV_OP_INVALIDATE || wr->flags & RFV_WR_INVALIDATE) {
		wqe->key = wr->invalidate_key;
	} else if (rfv_op_is_atomic(wr->opcode)) {
		*rfv_wq_operands(&qp->sq, index) = (struct rfv_atomic_operands){
			.compare = wr->atomic.compare,
			.operand = wr->atomic.operand,
		};
	}
}

static int rfv_sq_enter(struct rfv_qp *qp)
{
	if (!rfv_object_enter(&qp->object))
		return rfv_object_error(&qp->object);
	/* Pairs with rfv_qp_allow_sends(). */
	if (smp_load_acquire(&qp->can_send))
		return 0;
	rfv_object_leave(&qp->object);
	return -ENOTCONN;
}

/* Add the chain at *@next to the ring, and leave there what was not accepted. */
static int rfv_sq_append(struct rfv_qp *qp, const struct rfv_send_wr **next)
{
	struct rfv_ring *ring = &qp->sq.ring;
	const struct rfv_send_wr *wr;
	u32 index, cursor = ring->head;
	int err = 0;

	lockdep_assert_held(&qp->sq.post_lock);
	for (wr = *next; wr; wr = wr->next) {
		err = rfv_send_check(qp, wr);
		if (err)
			break;
		if (rfv_ring_full(ring, cursor) || !list_empty(&qp->tickets))
			goto err_full;
		rfv_wr_pin(qp, wr);
		rfv_sq_fill(qp, cursor, wr);
		cursor = rfv_ring_next(ring, cursor);
	}
	*next = wr;
	rfv_ring_produce(ring, cursor);
	return err;

err_full:
	for (index = ring->head; index != cursor; index = rfv_ring_next(ring, index))
		rfv_wqe_unpin(qp, &qp->sq.send[index]);
	return -EAGAIN;
}

int rfv_post_send(union rfv_qp_handle handle, const struct rfv_send_wr *wr,
		  const struct rfv_send_wr **bad)
{
	struct rfv_qp *qp = handle.qp;
	const struct rfv_send_wr *rest = wr;
	int err = rfv_sq_enter(qp);
	unsigned long flags;

	if (!err) {
		spin_lock_irqsave(&qp->sq.post_lock, flags);
		err = rfv_sq_append(qp, &rest);
		spin_unlock_irqrestore(&qp->sq.post_lock, flags);
		if (rest != wr)
			qp->ops->send_doorbell(qp);
		rfv_object_leave(&qp->object);
	}
	if (err && bad)
		*bad = rest;
	return err;
}
EXPORT_SYMBOL_GPL(rfv_post_send);

unsigned int rfv_send_space(union rfv_qp_handle handle)
{
	struct rfv_qp *qp = handle.qp;

	if (!rfv_is_open(qp) || !list_empty(&qp->tickets))
		return 0;
	return rfv_ring_space(&qp->sq.ring, rfv_ring_head(&qp->sq.ring));
}
EXPORT_SYMBOL_GPL(rfv_send_space);

/* The next request from the line of tickets, which is not empty. */
static const struct rfv_send_wr *rfv_tickets_first(struct rfv_qp *qp)
{
	return list_first_entry(&qp->tickets, struct rfv_send_ticket, node)->wr;
}

/* Move on from that request, which a ticket that makes its own may now rewrite. */
static void rfv_tickets_advance(struct rfv_qp *qp)
{
	struct rfv_send_ticket *ticket = list_first_entry(&qp->tickets, struct rfv_send_ticket,
							  node);

	ticket->wr = ticket->next ? ticket->next(ticket) : ticket->wr->next;
	if (!ticket->wr)
		list_del(&ticket->node);
}

/* With the QP entered: queue @ticket, if any, and move what fits into the ring. */
static void rfv_sq_feed(struct rfv_qp *qp, struct rfv_send_ticket *ticket)
{
	struct rfv_ring *ring = &qp->sq.ring;
	unsigned long flags;
	u32 cursor;
	bool moved;

	spin_lock_irqsave(&qp->sq.post_lock, flags);
	if (ticket) {
		list_add_tail(&ticket->node, &qp->tickets);
		/* Pairs with rfv_sq_deliver(): it sees the ticket, or we see its space. */
		smp_mb();
	}
	for (cursor = ring->head; !list_empty(&qp->tickets) && !rfv_ring_full(ring, cursor);
	     cursor = rfv_ring_next(ring, cursor)) {
		rfv_sq_fill(qp, cursor, rfv_tickets_first(qp));
		rfv_tickets_advance(qp);
	}
	moved = cursor != ring->head;
	rfv_ring_produce(ring, cursor);
	spin_unlock_irqrestore(&qp->sq.post_lock, flags);

	if (moved)
		qp->ops->send_doorbell(qp);
}

static int rfv_send_check_chain(const struct rfv_qp *qp, const struct rfv_send_wr *wr)
{
	for (; wr; wr = wr->next) {
		int err = rfv_send_check(qp, wr);

		if (err)
			return err;
		if (!wr->next && !(wr->flags & RFV_WR_UNSIGNALED))
			return 0;
	}
	return -EINVAL;
}

int rfv_queue_send(union rfv_qp_handle handle, const struct rfv_send_wr *wr,
		   struct rfv_send_ticket *ticket)
{
	struct rfv_qp *qp = handle.qp;
	int err = rfv_sq_enter(qp);

	if (err)
		return err;
	err = rfv_send_check_chain(qp, wr);
	if (!err) {
		ticket->wr = wr;
		ticket->next = NULL;
		for (; wr; wr = wr->next)
			rfv_wr_pin(qp, wr);
		rfv_sq_feed(qp, ticket);
	}
	rfv_object_leave(&qp->object);
	return err;
}
EXPORT_SYMBOL_GPL(rfv_queue_send);

/* Queue a ticket that makes its own requests. They are valid on a reliable QP, and pin nothing. */
int rfv_sq_queue(struct rfv_qp *qp, struct rfv_send_ticket *ticket)
{
	int err = qp->type == RFV_QP_RELIABLE ? rfv_sq_enter(qp) : -EINVAL;

	if (err)
		return err;
	rfv_sq_feed(qp, ticket);
	rfv_object_leave(&qp->object);
	return 0;
}

void rfv_qp_send_complete(struct rfv_qp *qp, u32 count)
{
	struct rfv_wq *sq = &qp->sq;
	u32 index = sq->done;
	u8 flags = 0;

	/* Nothing passes a request that has failed: it waits for the flush. */
	for (; count && !sq->send[index].error; count--) {
		flags |= sq->send[index].flags;
		rfv_wqe_unpin(qp, &sq->send[index]);
		index = rfv_ring_next(&sq->ring, index);
	}
	/* Pairs with rfv_sq_deliver(): the results, and the data, are in place. */
	smp_store_release(&sq->done, index);
	/* When the queue falls idle, no later report will come to free the silent slots. */
	if (flags & RFV_WQE_REPORT || index == READ_ONCE(sq->ring.head))
		rfv_cq_source_ready(&sq->source);
}
EXPORT_SYMBOL_GPL(rfv_qp_send_complete);

void rfv_qp_send_fail(struct rfv_qp *qp, u32 index, int error)
{
	struct rfv_send_wqe *wqe = &qp->sq.send[index];

	if (!wqe->error)
		wqe->error = rfv_pack_error(error);
	rfv_qp_fail(qp, error);
}
EXPORT_SYMBOL_GPL(rfv_qp_send_fail);

void rfv_sq_flush(struct rfv_qp *qp)
{
	struct rfv_wq *sq = &qp->sq;
	u32 index;

	for (index = sq->done; index != sq->ring.head; index = rfv_ring_next(&sq->ring, index)) {
		if (!sq->send[index].error)
			sq->send[index].error = ECANCELED;
		rfv_wqe_unpin(qp, &sq->send[index]);
	}
	/* Pairs with rfv_sq_deliver(). */
	smp_store_release(&sq->done, index);
	rfv_cq_detach(&sq->source, rfv_ring_empty(&sq->ring) && list_empty(&qp->tickets));
}

/* The QP has stopped, so the line of tickets is the poller's alone. */
static unsigned int rfv_tickets_flush(struct rfv_qp *qp, unsigned int budget)
{
	struct rfv_wc wc = { .qp = qp, .context = qp->object.context, .status = -ECANCELED };
	unsigned int count = 0;

	while (count < budget && !list_empty(&qp->tickets)) {
		const struct rfv_send_wr *wr = rfv_tickets_first(qp);
		struct rfv_object *pinned = rfv_wr_object(qp, wr);
		struct rfv_cqe *cqe = wr->cqe;

		wc.opcode = wr->opcode;
		rfv_tickets_advance(qp);
		if (pinned)
			rfv_object_unpin(pinned);
		if (cqe) {
			cqe->done(cqe, &wc);
			count++;
		}
	}
	return count;
}

unsigned int rfv_sq_deliver(struct rfv_cq_source *source, unsigned int budget, bool last)
{
	struct rfv_qp *qp = container_of(source, struct rfv_qp, sq.source);
	struct rfv_wc wc = { .qp = qp, .context = qp->object.context };
	struct rfv_ring *ring = &qp->sq.ring;
	/* Pairs with rfv_qp_send_complete() and rfv_sq_flush(). */
	u32 done = smp_load_acquire(&qp->sq.done);
	unsigned int count = 0;
	u32 index = ring->tail;

	while (index != done && count < budget) {
		const struct rfv_send_wqe *wqe = &qp->sq.send[index];
		bool silent = wqe->flags & RFV_WR_UNSIGNALED && !wqe->error;
		struct rfv_cqe *cqe = silent ? NULL : wqe->cqe;

		wc.status = -wqe->error;
		wc.opcode = wqe->opcode;
		wc.length = wqe->error ? 0 : wqe->length;
		index = rfv_ring_next(ring, index);
		rfv_ring_consume(ring, index);
		if (cqe) {
			cqe->done(cqe, &wc);
			count++;
		}
	}
	if (last)
		return count + rfv_tickets_flush(qp, budget - count);

	/* Pairs with rfv_sq_feed(). */
	smp_mb();
	if (!list_empty(&qp->tickets) && rfv_object_enter(&qp->object)) {
		rfv_sq_feed(qp, NULL);
		rfv_object_leave(&qp->object);
	}
	return count;
}
