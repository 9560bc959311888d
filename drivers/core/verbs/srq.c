// SPDX-License-Identifier: GPL-2.0-only
/*
 * Shared receive queues.
 *
 * Receives leave an SRQ in order but finish in any order, so its entries move
 * between lists instead of round a ring: free, posted, claimed by one QP, on that
 * QP's list of completions, and free again.
 */
#include <linux/export.h>
#include <linux/seq_file.h>

#include "verbs.h"

static void rfv_srq_check_limit(struct rfv_srq *srq)
{
	lockdep_assert_held(&srq->lock);
	if (srq->num_posted < srq->limit) {
		srq->limit = 0;
		rfv_object_notify(&srq->object);
	}
}

static void rfv_srq_take(struct rfv_srq *srq, struct rfv_srq_entry *entry)
{
	lockdep_assert_held(&srq->lock);
	list_del_init(&entry->node);
	srq->num_posted--;
	rfv_srq_check_limit(srq);
}

struct rfv_srq_entry *rfv_srq_claim_next(struct rfv_qp *qp)
{
	struct rfv_srq *srq = qp->srq;
	struct rfv_srq_entry *entry;
	unsigned long flags;

	spin_lock_irqsave(&srq->lock, flags);
	entry = list_first_entry_or_null(&srq->posted, struct rfv_srq_entry, node);
	if (entry)
		rfv_srq_take(srq, entry);
	spin_unlock_irqrestore(&srq->lock, flags);
	return entry;
}

void rfv_qp_recv_claim(struct rfv_qp *qp, struct rfv_srq_entry *entry)
{
	struct rfv_srq *srq = qp->srq;
	unsigned long flags;

	spin_lock_irqsave(&srq->lock, flags);
	rfv_srq_take(srq, entry);
	/* One that has failed is still claimed, and those after it are only flushed. */
	if (qp->srq_claimed) {
		entry->wqe.error = ECANCELED;
		list_add_tail(&entry->node, &qp->srq_claimed->node);
	} else {
		qp->srq_claimed = entry;
	}
	spin_unlock_irqrestore(&srq->lock, flags);
}
EXPORT_SYMBOL_GPL(rfv_qp_recv_claim);

void rfv_srq_retire_claimed(struct rfv_qp *qp)
{
	struct rfv_srq_entry *entry = qp->srq_claimed;
	struct rfv_srq *srq = qp->srq;
	unsigned long flags;
	LIST_HEAD(followers);

	spin_lock_irqsave(&srq->lock, flags);
	list_splice_init(&entry->node, &followers);
	list_add_tail(&entry->node, &qp->srq_completed);
	list_splice_tail(&followers, &qp->srq_completed);
	spin_unlock_irqrestore(&srq->lock, flags);
	qp->srq_claimed = NULL;
}

void rfv_srq_flush_qp(struct rfv_qp *qp)
{
	struct rfv_srq *srq = qp->srq;
	bool empty;

	if (qp->srq_claimed) {
		if (!qp->srq_claimed->wqe.error)
			qp->srq_claimed->wqe.error = ECANCELED;
		rfv_srq_retire_claimed(qp);
	}
	spin_lock_irq(&srq->lock);
	empty = list_empty(&qp->srq_completed);
	spin_unlock_irq(&srq->lock);
	rfv_cq_detach(&qp->rq.source, empty);
}

static unsigned int rfv_srq_deliver(struct rfv_srq *srq, struct list_head *finished,
				    struct rfv_wc *wc, unsigned int budget)
{
	unsigned int count;

	for (count = 0; count < budget; count++) {
		struct rfv_srq_entry *entry;
		struct rfv_cqe *cqe = NULL;
		unsigned long flags;

		spin_lock_irqsave(&srq->lock, flags);
		entry = list_first_entry_or_null(finished, struct rfv_srq_entry, node);
		if (entry) {
			cqe = rfv_recv_result(wc, &entry->wqe, entry->sges);
			list_move(&entry->node, &srq->free);
			srq->num_free++;
		}
		spin_unlock_irqrestore(&srq->lock, flags);
		if (!cqe)
			break;
		cqe->done(cqe, wc);
	}
	return count;
}

unsigned int rfv_srq_deliver_to_qp(struct rfv_cq_source *source, unsigned int budget, bool last)
{
	struct rfv_qp *qp = container_of(source, struct rfv_qp, rq.source);
	struct rfv_wc wc = { .qp = qp, .context = qp->object.context };

	return rfv_srq_deliver(qp->srq, &qp->srq_completed, &wc, budget);
}

/* The SRQ is a source only once it has stopped, for the receives that are left. */
static unsigned int rfv_srq_deliver_rest(struct rfv_cq_source *source, unsigned int budget,
					 bool last)
{
	struct rfv_srq *srq = container_of(source, struct rfv_srq, source);
	struct rfv_wc wc = { .context = srq->object.context };

	return rfv_srq_deliver(srq, &srq->posted, &wc, budget);
}

/* Add the chain at *@next to the queue, and leave there what was not accepted. */
static int rfv_srq_append(struct rfv_srq *srq, const struct rfv_recv_wr **next)
{
	const struct rfv_provider_ops *ops = srq->object.device->ops;
	const struct rfv_recv_wr *end;
	u32 count = 0;
	int err = 0;

	lockdep_assert_held(&srq->lock);
	for (end = *next; end; end = end->next) {
		err = rfv_recv_check(end, srq->max_sges);
		if (err)
			break;
		if (++count > srq->num_free)
			return -EAGAIN;
	}

	for (; *next != end; *next = (*next)->next) {
		struct rfv_srq_entry *entry = list_first_entry(&srq->free, struct rfv_srq_entry,
							       node);
		int refused;

		rfv_recv_fill(&entry->wqe, entry->sges, *next);
		refused = ops->srq_post ? ops->srq_post(srq, entry) : 0;
		if (refused)
			return refused;
		list_move_tail(&entry->node, &srq->posted);
		srq->num_free--;
		srq->num_posted++;
	}
	return err;
}

int rfv_srq_post_recv(struct rfv_srq *srq, const struct rfv_recv_wr *wr,
		      const struct rfv_recv_wr **bad)
{
	unsigned long flags;
	int err;

	if (rfv_object_enter(&srq->object)) {
		spin_lock_irqsave(&srq->lock, flags);
		err = rfv_srq_append(srq, &wr);
		spin_unlock_irqrestore(&srq->lock, flags);
		rfv_object_leave(&srq->object);
	} else {
		err = rfv_object_error(&srq->object);
	}
	if (err && bad)
		*bad = wr;
	return err;
}
EXPORT_SYMBOL_GPL(rfv_srq_post_recv);

int rfv_srq_arm(struct rfv_srq *srq, u32 limit)
{
	unsigned long flags;

	if (!rfv_is_open(srq))
		return rfv_object_error(&srq->object);
	if (!srq->low || limit > srq->depth)
		return -EINVAL;
	spin_lock_irqsave(&srq->lock, flags);
	srq->limit = limit;
	rfv_srq_check_limit(srq);
	spin_unlock_irqrestore(&srq->lock, flags);
	return 0;
}
EXPORT_SYMBOL_GPL(rfv_srq_arm);

static void rfv_srq_notify(struct rfv_object *object)
{
	struct rfv_srq *srq = container_of(object, struct rfv_srq, object);

	if (rfv_is_open(srq))
		srq->low(srq);
}

static void rfv_srq_destroy(struct rfv_srq *srq)
{
	const struct rfv_provider_ops *ops = srq->object.device->ops;

	if (ops->srq_destroy)
		ops->srq_destroy(srq);
}

/* Its QPs have stopped, so what is still posted stays so. */
static void rfv_srq_stop(struct rfv_object *object)
{
	struct rfv_srq *srq = container_of(object, struct rfv_srq, object);
	struct rfv_srq_entry *entry;

	rfv_shared_forget(object);
	rfv_srq_destroy(srq);
	list_for_each_entry(entry, &srq->posted, node)
		entry->wqe.error = ECANCELED;
	rfv_cq_detach(&srq->source, list_empty(&srq->posted));
}

static void rfv_srq_free(struct rfv_object *object)
{
	kvfree(container_of(object, struct rfv_srq, object)->entries);
}

static void rfv_srq_show(struct rfv_object *object, struct seq_file *seq)
{
	struct rfv_srq *srq = container_of(object, struct rfv_srq, object);

	spin_lock_irq(&srq->lock);
	seq_printf(seq, " depth %u posted %u", srq->depth, rfv_is_open(srq) ? srq->num_posted : 0);
	spin_unlock_irq(&srq->lock);
}

static const struct rfv_class rfv_srq_class = {
	.name = "srq",
	.stop = rfv_srq_stop,
	.notify = rfv_srq_notify,
	.free = rfv_srq_free,
	.show = rfv_srq_show,
};

static int rfv_srq_build(struct rfv_srq *srq, struct rfv_cq *cq)
{
	const struct rfv_provider_ops *ops = srq->object.device->ops;
	struct rfv_srq_entry *entry;
	size_t size = struct_size(entry, sges, srq->max_sges);
	int err;

	spin_lock_init(&srq->lock);
	INIT_LIST_HEAD(&srq->free);
	INIT_LIST_HEAD(&srq->posted);
	srq->source.deliver = rfv_srq_deliver_rest;

	err = rfv_object_add_parent(&srq->object, &srq->pd_tie, &srq->pd->object);
	if (!err)
		err = rfv_cq_attach(&srq->source, &srq->object, &srq->cq_tie, cq,
				    &(struct rfv_cq_attr){ .poll = RFV_POLL_SOFTIRQ });
	if (err)
		return err;

	srq->entries = rfv_alloc_array(srq->depth, size);
	if (!srq->entries)
		return -ENOMEM;
	for (; srq->num_free < srq->depth; srq->num_free++) {
		entry = srq->entries + srq->num_free * size;
		list_add_tail(&entry->node, &srq->free);
	}
	return ops->srq_create ? ops->srq_create(srq) : 0;
}

struct rfv_srq *rfv_srq_create(const struct rfv_owner *owner, struct rfv_pd *pd,
			       const struct rfv_srq_attr *attr)
{
	struct rfv_device *device = pd->object.device;
	struct rfv_client *client = pd->object.client;
	struct rfv_srq *srq;
	int err;

	if (!(device->attr.features & RFV_FEATURE_SRQ))
		return ERR_PTR(-EOPNOTSUPP);
	if (!attr->depth ||
	    !rfv_within_limit(client, device, "an SRQ's depth", attr->depth,
			      device->attr.max_depth) ||
	    !rfv_within_limit(client, device, "an SRQ's sges", attr->sges, device->attr.max_sges))
		return ERR_PTR(-EINVAL);
	srq = rfv_object_alloc(&rfv_srq_class, sizeof(*srq), owner, device);
	if (IS_ERR(srq))
		return srq;
	srq->pd = pd;
	srq->depth = attr->depth;
	srq->max_sges = max(attr->sges, 1U);
	srq->low = attr->low;

	err = rfv_srq_build(srq, attr->cq);
	if (err)
		goto err_discard;
	err = rfv_object_publish(&srq->object);
	if (err)
		goto err_destroy;
	return srq;

err_destroy:
	rfv_srq_destroy(srq);
err_discard:
	rfv_srq_free(&srq->object);
	rfv_object_discard(&srq->object);
	return ERR_PTR(err);
}
EXPORT_SYMBOL_GPL(rfv_srq_create);
