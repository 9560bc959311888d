// SPDX-License-Identifier: GPL-2.0-only
/*
 * Building, connecting and stopping queue pairs.
 */
#include <linux/export.h>
#include <linux/seq_file.h>

#include "verbs.h"

#define RFV_RELIABLE_OPS (BIT(RFV_OP_SEND) | BIT(RFV_OP_WRITE) | BIT(RFV_OP_READ) | \
			  BIT(RFV_OP_REGISTER) | BIT(RFV_OP_INVALIDATE))
#define RFV_ATOMIC_OPS	 (BIT(RFV_OP_COMPARE_SWAP) | BIT(RFV_OP_FETCH_ADD))

static void rfv_wq_init(struct rfv_wq *wq, u32 depth, u32 max_sges, u32 min_stride)
{
	rfv_ring_init(&wq->ring, max(depth, 1U));
	wq->max_sges = max(max_sges, 1U);
	wq->sge_stride = max(wq->max_sges, min_stride);
}

static size_t rfv_wq_size(const struct rfv_wq *wq, size_t slot_size)
{
	return array_size(rfv_ring_slots(&wq->ring),
			  slot_size + wq->sge_stride * sizeof(*wq->sges));
}

/* An entry of @size for each slot: from *@block, which then moves on, unless that is NULL. */
static void *rfv_wq_array(const struct rfv_wq *wq, size_t size, void **block)
{
	void *array = *block;

	if (!array)
		return rfv_alloc_array(rfv_ring_slots(&wq->ring), size);
	*block += rfv_ring_slots(&wq->ring) * size;
	return array;
}

/* Returns the slots, or NULL. */
static void *rfv_wq_alloc(struct rfv_wq *wq, size_t slot_size, void **block)
{
	wq->sges = rfv_wq_array(wq, wq->sge_stride * sizeof(*wq->sges), block);
	return wq->sges ? rfv_wq_array(wq, slot_size, block) : NULL;
}

/*
 * A queue's slots and their buffers are two arrays. Each is a power of two in size when a
 * request has one buffer, so the allocator wastes nothing. Small ones share one block, which
 * may waste some memory but is quicker to make.
 */
static int rfv_qp_alloc_queues(struct rfv_qp *qp, const struct rfv_qp_attr *attr)
{
	u32 inline_sges = DIV_ROUND_UP(attr->inline_length, sizeof(struct rfv_sge));
	void *block;
	size_t size;

	BUILD_BUG_ON(sizeof(struct rfv_atomic_operands) > sizeof(struct rfv_sge));

	spin_lock_init(&qp->sq.post_lock);
	spin_lock_init(&qp->rq.post_lock);
	INIT_LIST_HEAD(&qp->tickets);
	INIT_LIST_HEAD(&qp->srq_completed);
	qp->sq.source.deliver = rfv_sq_deliver;
	qp->rq.source.deliver = qp->srq ? rfv_srq_deliver_to_qp : rfv_rq_deliver;

	rfv_wq_init(&qp->sq, attr->send_depth, attr->send_sges,
		    max(inline_sges, attr->atomics ? 2U : 1U));
	size = rfv_wq_size(&qp->sq, sizeof(*qp->sq.send));
	if (!qp->srq) {
		rfv_wq_init(&qp->rq, attr->recv_depth, attr->recv_sges, 1);
		size = size_add(size, rfv_wq_size(&qp->rq, sizeof(*qp->rq.recv)));
	}
	if (size <= PAGE_SIZE) {
		qp->block = rfv_alloc_array(1, size);
		if (!qp->block)
			return -ENOMEM;
	}

	block = qp->block;
	qp->sq.send = rfv_wq_alloc(&qp->sq, sizeof(*qp->sq.send), &block);
	if (!qp->sq.send)
		return -ENOMEM;
	if (qp->srq)
		return 0;
	qp->rq.recv = rfv_wq_alloc(&qp->rq, sizeof(*qp->rq.recv), &block);
	return qp->rq.recv ? 0 : -ENOMEM;
}

void rfv_qp_free(struct rfv_qp *qp)
{
	if (qp->block) {
		kvfree(qp->block);
		return;
	}
	kvfree(qp->sq.send);
	kvfree(qp->sq.sges);
	kvfree(qp->rq.recv);
	kvfree(qp->rq.sges);
}
EXPORT_SYMBOL_GPL(rfv_qp_free);

static int rfv_qp_attach_pd(struct rfv_qp *qp, struct rfv_pd *pd)
{
	int err;

	qp->pd = pd ?: rfv_pd_pin_default(qp->object.client, qp->object.device);
	if (IS_ERR(qp->pd))
		return PTR_ERR(qp->pd);
	err = rfv_object_add_parent(&qp->object, &qp->pd_tie, &qp->pd->object);
	if (!pd)
		rfv_object_unpin(&qp->pd->object);
	return err;
}

static int rfv_qp_attach(struct rfv_qp *qp, const struct rfv_qp_attr *attr)
{
	struct rfv_object *object = &qp->object;
	int err;

	qp->srq = attr->srq;
	if (qp->srq) {
		if (attr->pd && attr->pd != qp->srq->pd)
			return -EINVAL;
		err = rfv_object_add_parent(object, &qp->srq_tie, &qp->srq->object);
		if (err)
			return err;
	}
	err = rfv_qp_attach_pd(qp, qp->srq ? qp->srq->pd : attr->pd);
	if (err)
		return err;

	err = rfv_cq_attach(&qp->sq.source, object, &qp->send_cq_tie, attr->send_cq,
			    &attr->shared_cq);
	if (err)
		return err;
	/* One shared CQ for both queues, so that the QP's completions never run side by side. */
	if (attr->recv_cq == attr->send_cq)
		rfv_cq_source_init(&qp->rq.source, object, qp->sq.source.cq);
	else
		err = rfv_cq_attach(&qp->rq.source, object, &qp->recv_cq_tie, attr->recv_cq,
				    &attr->shared_cq);
	if (!err)
		qp->cpu = qp->rq.source.cq->cpu;
	return err;
}

static int rfv_qp_check_attr(const struct rfv_qp *qp, const struct rfv_qp_attr *attr)
{
	const struct rfv_client *client = qp->object.client;
	const struct rfv_device *device = qp->object.device;
	const struct rfv_device_attr *limits = &device->attr;

	if ((attr->atomics && !(limits->features & RFV_FEATURE_ATOMICS)) ||
	    (attr->inline_length && !(limits->features & RFV_FEATURE_INLINE)))
		return -EOPNOTSUPP;
	if (!rfv_within_limit(client, device, "send_depth", attr->send_depth, limits->max_depth) ||
	    !rfv_within_limit(client, device, "recv_depth", attr->recv_depth, limits->max_depth) ||
	    !rfv_within_limit(client, device, "send_sges", attr->send_sges, limits->max_sges) ||
	    !rfv_within_limit(client, device, "recv_sges", attr->recv_sges, limits->max_sges) ||
	    !rfv_within_limit(client, device, "inline_length", attr->inline_length,
			      limits->max_sges * sizeof(struct rfv_sge)))
		return -EINVAL;
	return 0;
}

/* Give a new object its parents, its queues and the provider's half; or discard it. */
static void *rfv_qp_build(struct rfv_qp *qp, const struct rfv_qp_attr *attr, bool direct)
{
	struct rfv_device *device = qp->object.device;
	int err;

	qp->ops = device->ops;
	if (qp->type == RFV_QP_DATAGRAM)
		qp->opcodes = BIT(RFV_OP_SEND);
	else
		qp->opcodes = RFV_RELIABLE_OPS | (attr->atomics ? RFV_ATOMIC_OPS : 0);

	err = rfv_qp_check_attr(qp, attr);
	if (!err)
		err = direct ? rfv_qp_attach_pd(qp, attr->pd) : rfv_qp_attach(qp, attr);
	if (!err)
		err = rfv_qp_alloc_queues(qp, attr);
	if (!err)
		err = qp->ops->qp_create(qp);
	if (err) {
		rfv_qp_free(qp);
		rfv_object_discard(&qp->object);
		return ERR_PTR(err);
	}
	return qp;
}

void *rfv_qp_alloc(const struct rfv_class *class, size_t size, const struct rfv_owner *owner,
		   struct rfv_device *device, const struct rfv_qp_attr *attr,
		   void (*first_packet)(struct rfv_qp *qp))
{
	struct rfv_qp *qp = rfv_object_alloc(class, size, owner, device);

	if (IS_ERR(qp))
		return qp;
	qp->type = RFV_QP_RELIABLE;
	qp->first_packet = first_packet;
	qp->rq.source.held = true;
	return rfv_qp_build(qp, attr, false);
}
EXPORT_SYMBOL_GPL(rfv_qp_alloc);

void rfv_qp_discard(struct rfv_qp *qp)
{
	qp->ops->qp_destroy(qp);
	rfv_qp_free(qp);
	rfv_object_discard(&qp->object);
}
EXPORT_SYMBOL_GPL(rfv_qp_discard);

void rfv_qp_flush(struct rfv_qp *qp)
{
	rfv_sq_flush(qp);
	if (qp->srq)
		rfv_srq_flush_qp(qp);
	else
		rfv_rq_flush(qp);
}
EXPORT_SYMBOL_GPL(rfv_qp_flush);

void rfv_qp_stop(struct rfv_qp *qp)
{
	qp->ops->qp_destroy(qp);
	rfv_qp_flush(qp);
}
EXPORT_SYMBOL_GPL(rfv_qp_stop);

static void rfv_bare_qp_stop(struct rfv_object *object)
{
	rfv_qp_stop(container_of(object, struct rfv_qp, object));
}

void rfv_bare_qp_free(struct rfv_object *object)
{
	rfv_qp_free(container_of(object, struct rfv_qp, object));
}

/* What the provider has, and what it has finished but the CQ has yet to deliver. */
static void rfv_wq_show(const struct rfv_wq *wq, const char *name, struct seq_file *seq)
{
	u32 tail = rfv_ring_tail(&wq->ring), done = READ_ONCE(wq->done);

	seq_printf(seq, " %s_depth %u %s_posted %u %s_done %u", name, wq->ring.mask,
		   name, rfv_ring_distance(&wq->ring, done, rfv_ring_head(&wq->ring)),
		   name, rfv_ring_distance(&wq->ring, tail, done));
}

void rfv_qp_show_queues(struct rfv_qp *qp, struct seq_file *seq)
{
	unsigned int waiting = 0;
	struct list_head *ticket;

	/* After the stop, the line of tickets is the poller's alone. */
	if (!rfv_object_enter(&qp->object))
		return;
	spin_lock_irq(&qp->sq.post_lock);
	list_for_each(ticket, &qp->tickets)
		waiting++;
	spin_unlock_irq(&qp->sq.post_lock);

	rfv_wq_show(&qp->sq, "send", seq);
	seq_printf(seq, " send_waiting %u", waiting);
	if (qp->srq)
		seq_printf(seq, " srq %u", qp->srq->object.id);
	else
		rfv_wq_show(&qp->rq, "recv", seq);
	rfv_object_leave(&qp->object);
}
EXPORT_SYMBOL_GPL(rfv_qp_show_queues);

void rfv_bare_qp_show(struct rfv_object *object, struct seq_file *seq)
{
	static const char *const types[] = {
		[RFV_QP_RELIABLE] = "reliable",
		[RFV_QP_DATAGRAM] = "datagram",
		[RFV_QP_UNRELIABLE] = "unreliable",
		[RFV_QP_GRH_DATAGRAM] = "datagram",
	};
	struct rfv_qp *qp = container_of(object, struct rfv_qp, object);

	seq_printf(seq, " type %s qpn %u", types[qp->type], qp->qpn);
	if (!rfv_qp_is_direct(qp))
		rfv_qp_show_queues(qp, seq);
	rfv_qp_show_transport(qp, seq);
}

static const struct rfv_class rfv_qp_class = {
	.name = "qp",
	.stop = rfv_bare_qp_stop,
	.free = rfv_bare_qp_free,
	.show = rfv_bare_qp_show,
};

/* Build and publish a new object that needs no connection manager; or discard it. */
struct rfv_qp *rfv_qp_open(struct rfv_qp *qp, const struct rfv_qp_attr *attr, bool direct)
{
	int err;

	qp = rfv_qp_build(qp, attr, direct);
	if (IS_ERR(qp))
		return qp;
	err = rfv_object_publish(&qp->object);
	if (err) {
		rfv_qp_discard(qp);
		return ERR_PTR(err);
	}
	return qp;
}

static struct rfv_qp *rfv_qp_create(const struct rfv_owner *owner, struct rfv_device *device,
				    const struct rfv_qp_attr *attr, enum rfv_qp_type type, u32 qkey)
{
	struct rfv_qp *qp = rfv_object_alloc(&rfv_qp_class, sizeof(*qp), owner, device);

	if (IS_ERR(qp))
		return qp;
	qp->type = type;
	qp->qkey = qkey;
	qp->can_send = type == RFV_QP_DATAGRAM;
	return rfv_qp_open(qp, attr, false);
}

struct rfv_qp *rfv_qp_create_reliable(const struct rfv_owner *owner, struct rfv_device *device,
				      const struct rfv_qp_attr *attr)
{
	return rfv_qp_create(owner, device, attr, RFV_QP_RELIABLE, 0);
}
EXPORT_SYMBOL_GPL(rfv_qp_create_reliable);

struct rfv_qp *rfv_qp_create_datagram(const struct rfv_owner *owner, struct rfv_device *device,
				      const struct rfv_qp_attr *attr, u32 qkey)
{
	if (!(device->attr.features & RFV_FEATURE_DATAGRAMS))
		return ERR_PTR(-EOPNOTSUPP);
	return rfv_qp_create(owner, device, attr, RFV_QP_DATAGRAM, qkey);
}
EXPORT_SYMBOL_GPL(rfv_qp_create_datagram);

void rfv_qp_allow_sends(struct rfv_qp *qp)
{
	/* Pairs with rfv_sq_enter(): a doorbell finds the provider connected. */
	smp_store_release(&qp->can_send, true);
}
EXPORT_SYMBOL_GPL(rfv_qp_allow_sends);

int rfv_qp_connect(struct rfv_qp *qp, const struct rfv_qp_peer *peer)
{
	unsigned int noio;
	int err;

	if (!rfv_may_sleep(__func__))
		return -EDEADLK;
	if (!rfv_object_enter(&qp->object))
		return rfv_object_error(&qp->object);

	noio = memalloc_noio_save();
	if (qp->connected || rfv_qp_is_datagram(qp))
		err = -EISCONN;
	else if (!qp->ops->qp_connect)
		err = -EOPNOTSUPP;
	else
		err = qp->ops->qp_connect(qp, peer);
	memalloc_noio_restore(noio);
	if (!err) {
		qp->connected = true;
		/* Only a connection manager knows when its peer is ready too. */
		if (qp->object.class == &rfv_qp_class)
			rfv_qp_allow_sends(qp);
	}
	rfv_object_leave(&qp->object);
	return err;
}
EXPORT_SYMBOL_GPL(rfv_qp_connect);

void rfv_qp_release_receives(struct rfv_qp *qp)
{
	rfv_cq_unhold(&qp->rq.source);
}
EXPORT_SYMBOL_GPL(rfv_qp_release_receives);

u32 rfv_qp_number(union rfv_qp_handle handle)
{
	return READ_ONCE(handle.qp->qpn);
}
EXPORT_SYMBOL_GPL(rfv_qp_number);

struct rfv_pd *rfv_pd_of(union rfv_qp_handle handle)
{
	return handle.qp->pd;
}
EXPORT_SYMBOL_GPL(rfv_pd_of);
