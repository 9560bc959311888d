// SPDX-License-Identifier: GPL-2.0-only
/* The memory and the processor time that a run takes. */
#include <linux/overflow.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include "router.h"

/* About a millisecond of work. */
#define POLL_STEPS 50000

struct rfv_pool_block {
	struct rfv_pool_block *next;
	u64 data[];
};

void *rfv_pool_alloc(struct rfv_pool *pool, size_t count, size_t size)
{
	struct rfv_pool_block *block;

	block = kvzalloc(size_add(sizeof(*block), size_mul(count, size)), GFP_KERNEL);
	if (!block) {
		pool->failed = true;
		return NULL;
	}
	block->next = pool->blocks;
	pool->blocks = block;
	return block->data;
}

/* @pool may itself lie in one of its blocks. */
void rfv_pool_free(struct rfv_pool *pool)
{
	struct rfv_pool_block *block, *next;

	for (block = pool->blocks; block; block = next) {
		next = block->next;
		kvfree(block);
	}
}

/*
 * Count work, and yield now and then. Returns false once the run is abandoned:
 * the caller may leave its job half done, since router->error discards it.
 */
bool rfv_router_spend(struct rfv_router *router, unsigned int steps)
{
	const struct rfv_route_request *request = router->request;

	router->work += steps;
	if (router->work >= router->next_poll) {
		router->next_poll = router->work + POLL_STEPS;
		cond_resched();
		if (request->abandoned && request->abandoned(request->context))
			router->error = -ECANCELED;
	}
	return !router->error;
}
