// SPDX-License-Identifier: GPL-2.0-only
/*
 * Completion queues.
 *
 * Completions stay in their own queues. A CQ is the line in which those queues,
 * its sources, wait for the one poller. The poller takes no references: a source
 * that stops while it has something to deliver, or is being served, holds back
 * its object's closed callback until the poller has done with it.
 *
 * A CQ has no provider's half, and goes on delivering after it has stopped. Its
 * sources are its children, so all are finished before it is closed.
 */
#include <linux/export.h>
#include <linux/seq_file.h>

#include "verbs.h"

/* Callbacks for one source before the next one's turn; for all, before others'. */
#define RFV_CQ_BATCH	32U
#define RFV_CQ_BUDGET	256U

/* See to it that whatever the stack has to deliver is delivered. */
static void rfv_cq_schedule(struct rfv_cq *cq)
{
	lockdep_assert_held(&cq->lock);
	if (cq->polling)
		return;
	if (list_empty(&cq->draining) && (list_empty(&cq->ready) || cq->poll == RFV_POLL_CALLER))
		return;

	if (cq->poll == RFV_POLL_SOFTIRQ)
		rfv_bh_schedule(&cq->bh);
	else
		queue_work_on(cpu_online(cq->cpu) ? cq->cpu : WORK_CPU_UNBOUND,
			      cq->object.client->completion_wq, &cq->work);
}

static void rfv_cq_enqueue(struct rfv_cq_source *source)
{
	struct rfv_cq *cq = source->cq;

	lockdep_assert_held(&cq->lock);
	source->ready = true;
	if (source->held)
		return;
	list_move_tail(&source->node, source->stopped ? &cq->draining : &cq->ready);
	rfv_cq_schedule(cq);
}

/* A source that has not stopped has new completions. */
void rfv_cq_source_ready(struct rfv_cq_source *source)
{
	struct rfv_cq *cq = source->cq;
	unsigned long flags;

	if (!cq) {
		source->deliver(source, UINT_MAX, false);
		return;
	}
	spin_lock_irqsave(&cq->lock, flags);
	if (!source->ready)
		rfv_cq_enqueue(source);
	spin_unlock_irqrestore(&cq->lock, flags);
}

/* Run a function among the callbacks. @object is a child, and cannot be closed until it has run. */
void rfv_cq_defer(struct rfv_cq *cq, struct rfv_object *object, struct rfv_deferred *deferred)
{
	unsigned long flags;

	deferred->object = object;
	spin_lock_irqsave(&cq->lock, flags);
	list_add_tail(&deferred->node, &cq->deferred);
	if (!cq->own_source.ready)
		rfv_cq_enqueue(&cq->own_source);
	spin_unlock_irqrestore(&cq->lock, flags);
}

static void rfv_deferred_run(struct rfv_deferred *deferred)
{
	unsigned int noio;

	if (!in_task()) {
		deferred->run(deferred);
		return;
	}
	noio = rfv_noio_begin(deferred->object);
	deferred->run(deferred);
	rfv_noio_end(noio);
}

static unsigned int rfv_cq_deliver_deferred(struct rfv_cq_source *source, unsigned int budget,
					    bool last)
{
	struct rfv_cq *cq = source->cq;
	struct rfv_deferred *deferred;
	unsigned long flags;
	unsigned int count;

	for (count = 0; count < budget; count++) {
		spin_lock_irqsave(&cq->lock, flags);
		deferred = list_first_entry_or_null(&cq->deferred, struct rfv_deferred, node);
		if (deferred)
			list_del(&deferred->node);
		spin_unlock_irqrestore(&cq->lock, flags);
		if (!deferred)
			break;
		rfv_deferred_run(deferred);
	}
	return count;
}

void rfv_qp_expect_receive(struct rfv_qp *qp)
{
	/* The CQ is a parent, so it is not freed while the QP is entered. */
	if (rfv_qp_is_direct(qp) || !rfv_object_enter(&qp->object))
		return;
	if (qp->rq.source.cq->poll == RFV_POLL_SOFTIRQ)
		rfv_bh_schedule(&qp->rq.source.cq->bh);
	rfv_object_leave(&qp->object);
}
EXPORT_SYMBOL_GPL(rfv_qp_expect_receive);

void rfv_cq_unhold(struct rfv_cq_source *source)
{
	struct rfv_cq *cq = source->cq;
	unsigned long flags;

	spin_lock_irqsave(&cq->lock, flags);
	if (source->held) {
		source->held = false;
		if (source->ready)
			rfv_cq_enqueue(source);
	}
	spin_unlock_irqrestore(&cq->lock, flags);
}

/* A source is stopping. If @empty, every one of its callbacks has at least begun. */
void rfv_cq_detach(struct rfv_cq_source *source, bool empty)
{
	struct rfv_cq *cq = source->cq;

	if (!cq) {
		source->deliver(source, UINT_MAX, true);
		return;
	}
	spin_lock_irq(&cq->lock);
	source->stopped = true;
	if (empty && cq->serving != source) {
		list_del_init(&source->node);
		source->ready = false;
	} else {
		rfv_object_block(source->object);
		rfv_cq_enqueue(source);
	}
	spin_unlock_irq(&cq->lock);
}

static unsigned int rfv_cq_deliver(struct rfv_cq_source *source, unsigned int budget, bool last)
{
	struct rfv_cq *cq = source->cq;
	unsigned int count, noio;

	if (!in_task())
		return source->deliver(source, budget, last);

	WRITE_ONCE(cq->object.runner, current);
	noio = rfv_noio_begin(source->object);
	count = source->deliver(source, budget, last);
	rfv_noio_end(noio);
	WRITE_ONCE(cq->object.runner, NULL);
	return count;
}

static struct rfv_cq_source *rfv_cq_next(struct rfv_cq *cq, bool only_draining)
{
	struct list_head *line = only_draining || !list_empty(&cq->draining) ?
				 &cq->draining : &cq->ready;

	lockdep_assert_held(&cq->lock);
	return list_first_entry_or_null(line, struct rfv_cq_source, node);
}

static unsigned int rfv_cq_run(struct rfv_cq *cq, unsigned int budget, bool only_draining)
{
	unsigned int total = 0, turns = 0;
	struct rfv_cq_source *source;
	struct list_head *end;
	unsigned long flags;

	spin_lock_irqsave(&cq->lock, flags);
	if (cq->polling)
		goto out;
	cq->polling = true;

	/*
	 * Callbacks that post can refill the line as fast as it empties. So a worker stops after
	 * the source that is last now, unless that leaves, and queues behind its CPU's other CQs.
	 */
	end = cq->poll == RFV_POLL_WORKQUEUE ? cq->ready.prev : NULL;

	/* Turns are counted too: one that only frees unsignaled slots runs no callback. */
	while (total < budget && turns++ < max(budget, RFV_CQ_BUDGET) &&
	       (source = rfv_cq_next(cq, only_draining))) {
		unsigned int batch = min(budget - total, RFV_CQ_BATCH);
		bool last = source->stopped;
		unsigned int count;

		list_del_init(&source->node);
		source->ready = false;
		cq->serving = source;
		spin_unlock_irqrestore(&cq->lock, flags);

		count = rfv_cq_deliver(source, batch, last);

		spin_lock_irqsave(&cq->lock, flags);
		cq->serving = NULL;
		total += count;
		if (count == batch)
			rfv_cq_enqueue(source);
		else if (last)
			rfv_object_unblock(source->object);
		if (&source->node == end)
			break;
	}

	cq->polling = false;
	rfv_cq_schedule(cq);
out:
	spin_unlock_irqrestore(&cq->lock, flags);
	return total;
}

static void rfv_cq_bh(struct rfv_bh *bh)
{
	rfv_cq_run(container_of(bh, struct rfv_cq, bh), RFV_CQ_BUDGET, false);
}

static void rfv_cq_work(struct work_struct *work)
{
	struct rfv_cq *cq = container_of(work, struct rfv_cq, work);

	rfv_cq_run(cq, RFV_CQ_BUDGET, cq->poll == RFV_POLL_CALLER);
}

unsigned int rfv_cq_poll(struct rfv_cq *cq, unsigned int budget)
{
	return cq->poll == RFV_POLL_CALLER ? rfv_cq_run(cq, budget, false) : 0;
}
EXPORT_SYMBOL_GPL(rfv_cq_poll);

/* No source is left, so this waits only for a poller on its way out. */
static void rfv_cq_free(struct rfv_object *object)
{
	struct rfv_cq *cq = container_of(object, struct rfv_cq, object);

	if (cq->poll == RFV_POLL_SOFTIRQ)
		rfv_bh_finish(&cq->bh);
	else
		cancel_work_sync(&cq->work);
}

static void rfv_cq_show(struct rfv_object *object, struct seq_file *seq)
{
	static const char *const names[] = {
		[RFV_POLL_SOFTIRQ] = "softirq",
		[RFV_POLL_WORKQUEUE] = "workqueue",
		[RFV_POLL_CALLER] = "caller",
	};
	struct rfv_cq *cq = container_of(object, struct rfv_cq, object);

	seq_printf(seq, " poll %s cpu %u", names[cq->poll], cq->cpu);
}

static const struct rfv_class rfv_cq_class = {
	.name = "cq",
	.stop = rfv_shared_forget,
	.free = rfv_cq_free,
	.show = rfv_cq_show,
};

/* Turn a value of rfv_cq_attr.cpu into a CPU's number. */
static unsigned int rfv_cq_choose_cpu(struct rfv_client *client, unsigned int wish)
{
	if (wish != RFV_ANY_CPU)
		return (wish - 1) % nr_cpu_ids;
	return cpumask_local_spread(atomic_inc_return(&client->next_cpu), NUMA_NO_NODE);
}

struct rfv_cq *rfv_cq_create(const struct rfv_owner *owner, struct rfv_device *device,
			     const struct rfv_cq_attr *attr)
{
	struct rfv_cq *cq;

	if (attr->poll > RFV_POLL_CALLER)
		return ERR_PTR(-EINVAL);
	cq = rfv_object_alloc(&rfv_cq_class, sizeof(*cq), owner, device);
	if (IS_ERR(cq))
		return cq;

	cq->poll = attr->poll;
	cq->cpu = rfv_cq_choose_cpu(cq->object.client, attr->cpu);
	spin_lock_init(&cq->lock);
	INIT_LIST_HEAD(&cq->ready);
	INIT_LIST_HEAD(&cq->draining);
	INIT_LIST_HEAD(&cq->deferred);
	rfv_cq_source_init(&cq->own_source, &cq->object, cq);
	cq->own_source.deliver = rfv_cq_deliver_deferred;
	rfv_bh_init(&cq->bh, rfv_cq_bh);
	INIT_WORK(&cq->work, rfv_cq_work);
	return rfv_object_open(&cq->object);
}
EXPORT_SYMBOL_GPL(rfv_cq_create);

static struct rfv_cq *rfv_cq_pin_shared(struct rfv_object *user, const struct rfv_cq_attr *wish)
{
	unsigned int cpu = rfv_cq_choose_cpu(user->client, wish->cpu);
	struct rfv_cq_attr attr = { .poll = wish->poll, .cpu = RFV_CPU(cpu) };
	struct rfv_owner owner = { .client = user->client };
	u32 key = cpu * RFV_POLL_CALLER + attr.poll;
	struct rfv_object *object;

	if (attr.poll >= RFV_POLL_CALLER)
		return ERR_PTR(-EINVAL);
	object = rfv_shared_find(user->client, user->device, key);
	if (!object)
		object = rfv_shared_adopt(rfv_as_object(rfv_cq_create(&owner, user->device, &attr)),
					  key);
	return IS_ERR(object) ? ERR_CAST(object) : container_of(object, struct rfv_cq, object);
}

/* Make a queue of a new object a source of @cq, which is to be a parent of that. */
void rfv_cq_source_init(struct rfv_cq_source *source, struct rfv_object *object, struct rfv_cq *cq)
{
	source->object = object;
	source->cq = cq;
	INIT_LIST_HEAD(&source->node);
}

/* Make a new object a child of @cq, or else of a shared CQ, and a queue of it a source. */
int rfv_cq_attach(struct rfv_cq_source *source, struct rfv_object *object,
		  struct rfv_parent_tie *tie, struct rfv_cq *cq, const struct rfv_cq_attr *shared)
{
	struct rfv_cq *parent = cq ?: rfv_cq_pin_shared(object, shared);
	int err;

	if (IS_ERR(parent))
		return PTR_ERR(parent);
	rfv_cq_source_init(source, object, parent);
	err = rfv_object_add_parent(object, tie, &parent->object);
	if (!cq)
		rfv_object_unpin(&parent->object);
	return err;
}
