// SPDX-License-Identifier: GPL-2.0-only
/*
 * Pools of memory regions.
 *
 * Each MR has one reference, its creator's, which moves with it: the pool's while
 * it is in stock, and the taker's while it is out.
 */
#include <linux/export.h>

#include "verbs.h"

struct rfv_mr_pool {
	struct rfv_object object;
	struct rfv_parent_tie pd_tie;
	spinlock_t lock;		/* @stock */
	struct list_head stock;
};

static void rfv_mr_pool_stop(struct rfv_object *object)
{
	struct rfv_mr_pool *pool = container_of(object, struct rfv_mr_pool, object);
	struct rfv_mr *mr, *next;
	LIST_HEAD(stock);

	spin_lock_irq(&pool->lock);
	list_splice_init(&pool->stock, &stock);
	spin_unlock_irq(&pool->lock);

	list_for_each_entry_safe(mr, next, &stock, pool_node)
		rfv_put(mr, RFV_CREATOR);
}

static const struct rfv_class rfv_mr_pool_class = {
	.name = "mr_pool",
	.stop = rfv_mr_pool_stop,
};

static int rfv_mr_pool_fill(struct rfv_mr_pool *pool, struct rfv_pd *pd, unsigned int count,
			    unsigned int max_pages)
{
	while (count--) {
		struct rfv_mr *mr = rfv_mr_create_pooled(pool, pd, max_pages);

		if (IS_ERR(mr))
			return PTR_ERR(mr);
		mr->pool = pool;
		rfv_mr_pool_return(mr);
		cond_resched();
	}
	return 0;
}

struct rfv_mr_pool *rfv_mr_pool_create(const struct rfv_owner *owner, struct rfv_pd *pd,
				       unsigned int count, unsigned int max_pages)
{
	struct rfv_mr_pool *pool;
	int err;

	pool = rfv_object_alloc(&rfv_mr_pool_class, sizeof(*pool), owner, pd->object.device);
	if (IS_ERR(pool))
		return pool;
	spin_lock_init(&pool->lock);
	INIT_LIST_HEAD(&pool->stock);

	/* Only an open pool can have children, but a failed create makes no callback. */
	rfv_object_block(&pool->object);
	err = rfv_object_add_parent(&pool->object, &pool->pd_tie, &pd->object);
	if (!err)
		err = rfv_object_publish(&pool->object);
	if (err) {
		rfv_object_discard(&pool->object);
		return ERR_PTR(err);
	}

	err = rfv_mr_pool_fill(pool, pd, count, max_pages);
	if (err) {
		pool->object.closed = NULL;
		pool->object.release = NULL;
		rfv_put(pool, RFV_CREATOR);
	}
	rfv_object_unblock(&pool->object);
	return err ? ERR_PTR(err) : pool;
}
EXPORT_SYMBOL_GPL(rfv_mr_pool_create);

struct rfv_mr *rfv_mr_pool_take(struct rfv_mr_pool *pool)
{
	unsigned long flags;
	struct rfv_mr *mr;

	spin_lock_irqsave(&pool->lock, flags);
	if (!rfv_is_open(pool)) {
		mr = ERR_PTR(rfv_object_error(&pool->object));
	} else if (list_empty(&pool->stock)) {
		mr = ERR_PTR(-EAGAIN);
	} else {
		mr = list_first_entry(&pool->stock, struct rfv_mr, pool_node);
		list_del(&mr->pool_node);
	}
	spin_unlock_irqrestore(&pool->lock, flags);
	return mr;
}
EXPORT_SYMBOL_GPL(rfv_mr_pool_take);

void rfv_mr_pool_return(struct rfv_mr *mr)
{
	struct rfv_mr_pool *pool;
	unsigned long flags;
	bool open;

	if (IS_ERR_OR_NULL(mr))
		return;

	/* To the back, so that each MR's 256 keys last as long as they can. */
	pool = mr->pool;
	spin_lock_irqsave(&pool->lock, flags);
	open = rfv_is_open(pool);
	if (open)
		list_add_tail(&mr->pool_node, &pool->stock);
	spin_unlock_irqrestore(&pool->lock, flags);
	if (!open)
		rfv_put(mr, RFV_CREATOR);
}
EXPORT_SYMBOL_GPL(rfv_mr_pool_return);
