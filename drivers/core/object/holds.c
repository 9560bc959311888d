// SPDX-License-Identifier: GPL-2.0-only
/*
 * The names of an object's references.
 *
 * The names tell a stuck unregister who is to blame, and stop a put too many from taking
 * a reference that is somebody else's. The object has room for a few, and a get adds more
 * room. A get cannot fail, so if there is no memory for that, the reference is counted
 * without its name.
 */
#include <linux/string.h>

#include "object.h"

/* For ",others:" and a count. */
#define RFV_OTHERS_TEXT_MAX	20

/* The one after @hold, or NULL. @holds follows from one block to the next. */
static struct rfv_hold *rfv_hold_next(struct rfv_holds **holds, struct rfv_hold *hold)
{
	if (++hold < (*holds)->names + RFV_HOLD_NAMES)
		return hold;
	*holds = (*holds)->more;
	return *holds ? (*holds)->names : NULL;
}

static struct rfv_hold *rfv_hold_find(struct rfv_object *object, const char *why)
{
	struct rfv_holds *holds = &object->holds;
	struct rfv_hold *hold;

	lockdep_assert_held(&object->lock);
	/* The name in an empty slot may have gone with its module. */
	for (hold = holds->names; hold; hold = rfv_hold_next(&holds, hold))
		if (hold->count && (hold->why == why || !strcmp(hold->why, why)))
			return hold;
	return NULL;
}

static struct rfv_hold *rfv_hold_find_empty(struct rfv_object *object)
{
	struct rfv_holds *holds = &object->holds, *more;
	struct rfv_hold *hold;

	for (hold = holds->names; hold; hold = rfv_hold_next(&holds, hold))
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
	struct rfv_holds *holds = &object->holds;
	unsigned int unnamed = object->holders;
	struct rfv_hold *hold;

	for (hold = holds->names; hold; hold = rfv_hold_next(&holds, hold))
		unnamed -= hold->count;
	return unnamed;
}

void rfv_hold_add(struct rfv_object *object, const char *why)
{
	struct rfv_hold *hold = rfv_hold_find(object, why) ?: rfv_hold_find_empty(object);

	WRITE_ONCE(object->holders, object->holders + 1);
	if (hold && !hold->count++)
		hold->why = why;
}

/* Returns false if there is no such reference. */
bool rfv_hold_remove(struct rfv_object *object, const char *why)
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
	struct rfv_holds *holds = &object->holds;
	struct rfv_hold *hold;
	unsigned int others;

	spin_lock_irq(&object->lock);
	others = object->holders;
	for (hold = holds->names; hold; hold = rfv_hold_next(&holds, hold)) {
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
