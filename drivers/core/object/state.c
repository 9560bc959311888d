// SPDX-License-Identifier: GPL-2.0-only
/*
 * An object's state, and the three counts that move it on.
 *
 * Whoever takes a count to zero only queues the next stage, which teardown.c carries out.
 * That may free the object at once, so after dropping a count, touch the object no more.
 */
#include <linux/export.h>
#include <linux/wait_bit.h>

#include "../trace.h"
#include "object.h"

const char *rfv_state_name(enum rfv_state state)
{
	static const char *const names[] = {
		[RFV_NEW] = "new",
		[RFV_OPEN] = "open",
		[RFV_CLOSING] = "closing",
		[RFV_STOPPED] = "stopped",
		[RFV_CLOSED] = "closed",
		[RFV_RELEASED] = "released",
	};

	return names[state];
}

void rfv_object_set_state(struct rfv_object *object, enum rfv_state state)
{
	lockdep_assert_held(&object->lock);
	/* Pairs with rfv_object_enter() and rfv_is_open(). */
	smp_store_release(&object->state, state);
	trace_rfv_object_state(object, rfv_state_name(state));
}

bool rfv_is_open(union rfv_handle handle)
{
	/* Pairs with rfv_object_set_state(): if it is closed, its reason is set. */
	return smp_load_acquire(&handle.object->state) == RFV_OPEN;
}
EXPORT_SYMBOL_GPL(rfv_is_open);

int rfv_object_error(const struct rfv_object *object)
{
	return object->device && !READ_ONCE(object->device->present) ? -ENODEV : -ESHUTDOWN;
}
EXPORT_SYMBOL_GPL(rfv_object_error);

void *rfv_context(union rfv_handle handle)
{
	return handle.object->context;
}
EXPORT_SYMBOL_GPL(rfv_context);

struct rfv_device *rfv_device_of(union rfv_handle handle)
{
	return handle.object->device;
}
EXPORT_SYMBOL_GPL(rfv_device_of);

/* The slow half of rfv_object_leave(). */
void rfv_object_quiesced(struct rfv_object *object)
{
	queue_work(rfv_stop_wq, &object->stop_work);
}
EXPORT_SYMBOL_GPL(rfv_object_quiesced);

void rfv_object_wait_stopped(struct rfv_object *object)
{
	/* Pairs with rfv_object_set_state(): what the stop did is visible. */
	wait_var_event(&object->state, smp_load_acquire(&object->state) >= RFV_STOPPED);
}
EXPORT_SYMBOL_GPL(rfv_object_wait_stopped);

void rfv_object_unblock(struct rfv_object *object)
{
	if (refcount_dec_and_test(&object->close_blockers))
		queue_work(object->client->callback_wq, &object->finish_work);
}

static void rfv_object_unreferenced(struct kref *kref)
{
	struct rfv_object *object = container_of(kref, struct rfv_object, kref);

	queue_work(object->client->callback_wq, &object->finish_work);
}

void rfv_object_unpin(struct rfv_object *object)
{
	kref_put(&object->kref, rfv_object_unreferenced);
}
EXPORT_SYMBOL_GPL(rfv_object_unpin);

bool rfv_object_notify(struct rfv_object *object)
{
	struct rfv_client *client = object->client;
	unsigned long flags;
	bool running;

	spin_lock_irqsave(&object->lock, flags);
	running = object->state == RFV_OPEN || object->state == RFV_CLOSING;
	if (running && !object->notify_due) {
		object->notify_due = true;
		rfv_object_block(object);
		queue_work(object->class->may_wait ? client->work_wq : client->callback_wq,
			   &object->notify_work);
	}
	spin_unlock_irqrestore(&object->lock, flags);
	return running;
}
EXPORT_SYMBOL_GPL(rfv_object_notify);
