// SPDX-License-Identifier: GPL-2.0-only
/*
 * A listener's backlog: the slots that bound its requests, and those that wait for the ULP.
 */
#include "objects.h"

static atomic_t half_open = ATOMIC_INIT(0);

struct rfv_cm_backlog *rfv_cm_backlog_create(unsigned int slots)
{
	struct rfv_cm_backlog *backlog = rfv_zalloc(sizeof(*backlog), GFP_KERNEL);

	if (!backlog)
		return NULL;
	kref_init(&backlog->kref);
	atomic_set(&backlog->free_slots, min_t(unsigned int, slots, INT_MAX));
	spin_lock_init(&backlog->lock);
	INIT_LIST_HEAD(&backlog->queue);
	return backlog;
}

static void backlog_free(struct kref *kref)
{
	kfree(container_of(kref, struct rfv_cm_backlog, kref));
}

void rfv_cm_backlog_put(struct rfv_cm_backlog *backlog)
{
	kref_put(&backlog->kref, backlog_free);
}

/* Takes over the creator's reference. */
void rfv_cm_backlog_add(struct rfv_cm_backlog *backlog, struct rfv_request *request)
{
	spin_lock(&backlog->lock);
	list_add_tail(&request->queue_node, &backlog->queue);
	spin_unlock(&backlog->lock);
}

/* The oldest request that the ULP has not seen, with its creator's reference; or NULL. */
struct rfv_request *rfv_cm_backlog_take(struct rfv_cm_backlog *backlog)
{
	struct rfv_request *request;

	spin_lock(&backlog->lock);
	request = list_first_entry_or_null(&backlog->queue, struct rfv_request, queue_node);
	if (request)
		list_del_init(&request->queue_node);
	spin_unlock(&backlog->lock);
	return request;
}

/* Returns false, and counts a drop, if there is no room for another request. */
bool rfv_cm_slot_take(struct rfv_listener *listener)
{
	struct rfv_cm_backlog *backlog = listener->backlog;

	if (atomic_dec_if_positive(&backlog->free_slots) < 0) {
		rfv_cm_drop(RFV_CM_DROP_BACKLOG, listener->local.port);
		return false;
	}
	kref_get(&backlog->kref);
	if (atomic_inc_return(&half_open) > READ_ONCE(rfv_cm_limits.max_half_open)) {
		rfv_cm_slot_free(backlog);
		rfv_cm_drop(RFV_CM_DROP_HALF_OPEN, listener->local.port);
		return false;
	}
	return true;
}

/* Any context. NULL is ignored. */
void rfv_cm_slot_free(struct rfv_cm_backlog *slot)
{
	if (!slot)
		return;
	atomic_dec(&half_open);
	atomic_inc(&slot->free_slots);
	rfv_cm_backlog_put(slot);
}

/* Withdrawn requests must not pile up behind a request callback that is stuck. */
void rfv_cm_backlog_remove(struct rfv_request *request)
{
	bool queued;

	spin_lock(&request->slot->lock);
	queued = !list_empty(&request->queue_node);
	list_del_init(&request->queue_node);
	spin_unlock(&request->slot->lock);
	if (queued)
		rfv_put(request, RFV_CREATOR);
}
