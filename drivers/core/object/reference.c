// SPDX-License-Identifier: GPL-2.0-only
/*
 * Get, put and close: the three calls that are legal anywhere.
 */
#include <linux/export.h>

#include "../trace.h"
#include "object.h"

void rfv_get(union rfv_handle handle, const char *why)
{
	struct rfv_object *object = handle.object;
	unsigned long flags;

	if (!kref_get_unless_zero(&object->kref)) {
		rfv_misuse(RFV_MISUSE_GET, "get \"%s\" on %s %u, which is being released",
			   why, object->class->name, object->id);
		return;
	}
	spin_lock_irqsave(&object->lock, flags);
	rfv_hold_add(object, why);
	trace_rfv_object_get(object, why);
	spin_unlock_irqrestore(&object->lock, flags);
}
EXPORT_SYMBOL_GPL(rfv_get);

/* An object's memory outlasts its release by a grace period. While it is open, it has a holder. */
bool rfv_try_get(union rfv_handle handle, const char *why)
{
	struct rfv_object *object = handle.object;
	unsigned long flags;
	bool open;

	spin_lock_irqsave(&object->lock, flags);
	open = object->state == RFV_OPEN;
	if (open) {
		rfv_object_pin(object);
		rfv_hold_add(object, why);
		trace_rfv_object_get(object, why);
	}
	spin_unlock_irqrestore(&object->lock, flags);
	return open;
}
EXPORT_SYMBOL_GPL(rfv_try_get);

static void rfv_object_close_locked(struct rfv_object *object, int reason)
{
	lockdep_assert_held(&object->lock);
	if (object->state == RFV_NEW) {
		object->closed_early = true;
	} else if (object->state == RFV_OPEN) {
		object->reason = reason;
		rfv_object_set_state(object, RFV_CLOSING);
		queue_work(rfv_stop_wq, &object->stop_work);
	}
}

void rfv_put(union rfv_handle handle, const char *why)
{
	struct rfv_object *object = handle.object;
	unsigned long flags;
	bool held;

	if (IS_ERR_OR_NULL(object))
		return;

	spin_lock_irqsave(&object->lock, flags);
	held = rfv_hold_remove(object, why);
	if (held) {
		trace_rfv_object_put(object, why);
		if (!object->holders)
			rfv_object_close_locked(object, 0);
	}
	spin_unlock_irqrestore(&object->lock, flags);

	if (held)
		rfv_object_unpin(object);
	else
		rfv_misuse(RFV_MISUSE_PUT, "put \"%s\" on %s %u, which has no such reference",
			   why, object->class->name, object->id);
}
EXPORT_SYMBOL_GPL(rfv_put);

void rfv_close(union rfv_handle handle, int reason)
{
	struct rfv_object *object = handle.object;
	unsigned long flags;

	if (IS_ERR_OR_NULL(object))
		return;

	spin_lock_irqsave(&object->lock, flags);
	rfv_object_close_locked(object, reason);
	spin_unlock_irqrestore(&object->lock, flags);
}
EXPORT_SYMBOL_GPL(rfv_close);
