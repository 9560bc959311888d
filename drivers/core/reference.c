// SPDX-License-Identifier: GPL-2.0-only
/*
 * Get, put and close: the three calls that are legal anywhere.
 *
 * References are counted by name, in a few slots of the object itself, so that
 * no call allocates. The names tell a stuck unregister who is to blame, and stop
 * a put too many from taking a reference that is somebody else's. Once the slots
 * are full, further names are counted but not kept.
 */
#include <linux/export.h>
#include <linux/string.h>

#include "core.h"
#include "trace.h"

static struct rfv_hold *rfv_hold_find(struct rfv_object *object, const char *why)
{
	struct rfv_hold *hold;

	lockdep_assert_held(&object->lock);
	/* The name in an empty slot may have gone with its module. */
	for (hold = object->holds; hold < object->holds + RFV_HOLD_NAMES; hold++)
		if (hold->count && (hold->why == why || !strcmp(hold->why, why)))
			return hold;
	return NULL;
}

static unsigned int rfv_holds_unnamed(struct rfv_object *object)
{
	unsigned int unnamed = object->holders;
	struct rfv_hold *hold;

	for (hold = object->holds; hold < object->holds + RFV_HOLD_NAMES; hold++)
		unnamed -= hold->count;
	return unnamed;
}

static void rfv_hold_add(struct rfv_object *object, const char *why)
{
	struct rfv_hold *hold = rfv_hold_find(object, why);

	WRITE_ONCE(object->holders, object->holders + 1);
	if (hold) {
		hold->count++;
		return;
	}
	for (hold = object->holds; hold < object->holds + RFV_HOLD_NAMES; hold++) {
		if (!hold->count) {
			*hold = (struct rfv_hold){ why, 1 };
			return;
		}
	}
}

static bool rfv_hold_remove(struct rfv_object *object, const char *why)
{
	struct rfv_hold *hold = rfv_hold_find(object, why);

	if (hold)
		hold->count--;
	else if (!rfv_holds_unnamed(object))
		return false;
	WRITE_ONCE(object->holders, object->holders - 1);
	return true;
}

/* Write "name:count,name:count", or nothing if there is no holder. */
void rfv_object_describe_holds(struct rfv_object *object, char *text, size_t size)
{
	struct rfv_hold *hold;
	unsigned int unnamed;
	size_t used = 0;

	*text = '\0';
	spin_lock_irq(&object->lock);
	for (hold = object->holds; hold < object->holds + RFV_HOLD_NAMES; hold++)
		if (hold->count)
			used += scnprintf(text + used, size - used, "%s%s:%u",
					  used ? "," : "", hold->why, hold->count);
	unnamed = rfv_holds_unnamed(object);
	if (unnamed)
		scnprintf(text + used, size - used, "%sothers:%u", used ? "," : "", unnamed);
	spin_unlock_irq(&object->lock);
}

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

static void rfv_object_close_locked(struct rfv_object *object, int reason)
{
	lockdep_assert_held(&object->lock);
	if (object->state == RFV_NEW) {
		object->doomed = true;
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
