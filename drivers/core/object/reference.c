// SPDX-License-Identifier: GPL-2.0-only
/*
 * Get, put and close: the three calls that are legal anywhere.
 *
 * References are counted by name. The names tell a stuck unregister who is to blame,
 * and stop a put too many from taking a reference that is somebody else's. The object
 * has room for a few, and a get adds more room. A get cannot fail, so if there is no
 * memory for that, the reference is counted without its name.
 */
#include <linux/export.h>
#include <linux/string.h>

#include "core.h"
#include "trace.h"

/* For ",others:" and a count. */
#define RFV_OTHERS_TEXT_MAX	20

/* A break leaves only the inner loop. */
#define rfv_for_each_hold(hold, object) \
	for (struct rfv_holds *holds = &(object)->holds; holds; holds = holds->more) \
		for (struct rfv_hold *hold = holds->names; \
		     hold < holds->names + RFV_HOLD_NAMES; hold++)

static struct rfv_hold *rfv_hold_find(struct rfv_object *object, const char *why)
{
	lockdep_assert_held(&object->lock);
	/* The name in an empty slot may have gone with its module. */
	rfv_for_each_hold(hold, object)
		if (hold->count && (hold->why == why || !strcmp(hold->why, why)))
			return hold;
	return NULL;
}

static struct rfv_hold *rfv_hold_find_empty(struct rfv_object *object)
{
	struct rfv_holds *more;

	rfv_for_each_hold(hold, object)
		if (!hold->count)
			return hold;

	more = rfv_zalloc(sizeof(*more), GFP_ATOMIC | __GFP_NOWARN);
	if (!more)
		return NULL;
	more->more = object->holds.more;
	object->holds.more = more;
	return more->names;
}

static unsigned int rfv_holds_unnamed(struct rfv_object *object)
{
	unsigned int unnamed = object->holders;

	rfv_for_each_hold(hold, object)
		unnamed -= hold->count;
	return unnamed;
}

static void rfv_hold_add(struct rfv_object *object, const char *why)
{
	struct rfv_hold *hold = rfv_hold_find(object, why) ?: rfv_hold_find_empty(object);

	WRITE_ONCE(object->holders, object->holders + 1);
	if (hold && !hold->count++)
		hold->why = why;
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

/* Write "name:count,name:count", with those that do not fit as "others". */
void rfv_object_describe_holds(struct rfv_object *object, char *text, size_t size)
{
	size_t used = 0, room = size - RFV_OTHERS_TEXT_MAX;
	unsigned int others;

	spin_lock_irq(&object->lock);
	others = object->holders;
	rfv_for_each_hold(hold, object) {
		size_t length;

		if (!hold->count)
			continue;
		length = snprintf(text + used, room - used, "%s%s:%u", used ? "," : "", hold->why,
				  hold->count);
		if (used + length < room) {
			used += length;
			others -= hold->count;
		}
	}
	spin_unlock_irq(&object->lock);

	text[used] = '\0';
	if (others)
		snprintf(text + used, size - used, "%sothers:%u", used ? "," : "", others);
}

void rfv_object_free_holds(struct rfv_object *object)
{
	struct rfv_holds *holds, *next;

	for (holds = object->holds.more; holds; holds = next) {
		next = holds->more;
		kfree(holds);
	}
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
