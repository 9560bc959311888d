// SPDX-License-Identifier: GPL-2.0-only
/*
 * An object's way from close to release, and the callbacks that it makes.
 *
 * Stopping runs on the stack's workers and needs no ULP; callbacks run on the client's.
 * Nothing here waits: each stage is queued by whoever removes the last obstacle to it.
 */
#include <linux/export.h>
#include <linux/wait_bit.h>

#include "../trace.h"
#include "object.h"

static void rfv_object_advance(struct rfv_object *object, enum rfv_state state)
{
	spin_lock_irq(&object->lock);
	rfv_object_set_state(object, state);
	spin_unlock_irq(&object->lock);
}

static void rfv_object_stop(struct rfv_object *object)
{
	unsigned int noio = memalloc_noio_save();

	rfv_timers_cancel(object);
	if (object->class->stop)
		object->class->stop(object);
	memalloc_noio_restore(noio);

	rfv_object_advance(object, RFV_STOPPED);
	/* Order the new state before the check for sleepers, as wake_up_var() asks. */
	smp_mb();
	wake_up_var(&object->state);
	rfv_object_untie(object);
	rfv_object_unblock(object);
}

/* Queued by the close, and again by the last active reference, if that is elsewhere. */
static void rfv_object_stop_work(struct work_struct *work)
{
	struct rfv_object *object = container_of(work, struct rfv_object, stop_work);

	if (!object->children.sealed) {
		rfv_close_set_close(&object->children, object->reason);
		if (!refcount_dec_and_test(&object->active))
			return;
	}
	rfv_object_stop(object);
}

static unsigned int rfv_callback_enter(struct rfv_object *object)
{
	WRITE_ONCE(object->runner, current);
	return rfv_noio_begin(object);
}

static void rfv_callback_leave(struct rfv_object *object, unsigned int noio)
{
	rfv_noio_end(noio);
	WRITE_ONCE(object->runner, NULL);
}

bool rfv_object_callback_begin(struct rfv_object *object)
{
	if (!rfv_object_enter(object))
		return false;
	rfv_object_block(object);
	rfv_object_leave(object);
	WRITE_ONCE(object->runner, current);
	return true;
}
EXPORT_SYMBOL_GPL(rfv_object_callback_begin);

void rfv_object_callback_end(struct rfv_object *object)
{
	WRITE_ONCE(object->runner, NULL);
	rfv_object_unblock(object);
}
EXPORT_SYMBOL_GPL(rfv_object_callback_end);

static void rfv_object_notify_work(struct work_struct *work)
{
	struct rfv_object *object = container_of(work, struct rfv_object, notify_work);
	unsigned int noio;

	spin_lock_irq(&object->lock);
	object->notify_due = false;
	spin_unlock_irq(&object->lock);

	noio = rfv_callback_enter(object);
	object->class->notify(object);
	rfv_callback_leave(object, noio);
	rfv_object_unblock(object);
}

static void rfv_object_report_closed(struct rfv_object *object)
{
	unsigned int noio = rfv_callback_enter(object);

	if (object->closed) {
		trace_rfv_object_callback(object, "closed");
		object->closed(object, object->reason);
	}
	rfv_object_advance(object, RFV_CLOSED);
	if (object->class->closed)
		object->class->closed(object);
	rfv_callback_leave(object, noio);

	rfv_object_unblock_parents(object);
}

static void rfv_object_release(struct kref *kref)
{
	struct rfv_object *object = container_of(kref, struct rfv_object, kref);
	unsigned int noio = rfv_callback_enter(object);
	struct rfv_client *client = object->client;

	rfv_object_advance(object, RFV_RELEASED);
	if (object->release) {
		trace_rfv_object_callback(object, "release");
		object->release(object->context);
	}

	mutex_lock(&client->objects_lock);
	list_del(&object->client_node);
	mutex_unlock(&client->objects_lock);
	if (object->labelled)
		kfree(xa_erase(&client->labels, object->id));
	if (object->class->free)
		object->class->free(object);
	rfv_callback_leave(object, noio);
	rfv_object_free(object);
}

/* Queued by the last close blocker, and again by its last kref, if that is elsewhere. */
static void rfv_object_finish_work(struct work_struct *work)
{
	struct rfv_object *object = container_of(work, struct rfv_object, finish_work);

	if (object->state == RFV_STOPPED) {
		rfv_object_report_closed(object);
		kref_put(&object->kref, rfv_object_release);
	} else {
		rfv_object_release(&object->kref);
	}
}

void rfv_object_init_teardown(struct rfv_object *object)
{
	INIT_WORK(&object->stop_work, rfv_object_stop_work);
	INIT_WORK(&object->notify_work, rfv_object_notify_work);
	INIT_WORK(&object->finish_work, rfv_object_finish_work);
}
