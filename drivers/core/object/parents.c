// SPDX-License-Identifier: GPL-2.0-only
/*
 * An object's ties to its client, its device and its parents.
 *
 * A child adds to all three counts of each parent, and takes them back in the order in
 * which it ends: the active count when it stops, the close blocker when it has closed, and
 * the reference when it is freed. That alone puts children before parents.
 */
#include <linux/export.h>

#include "object.h"

#define RFV_CHILD "child"

static bool rfv_tie_is_holder(const struct rfv_object *object, const struct rfv_parent_tie *tie)
{
	return !object->class->is_part || tie != &object->named_parent;
}

static int rfv_object_tie_parent(struct rfv_object *object, struct rfv_parent_tie *tie,
				 struct rfv_object *parent)
{
	if (parent->client != object->client)
		return -EINVAL;
	if (!rfv_object_enter(parent))
		return rfv_object_error(parent);
	if (!rfv_close_set_join(&parent->children, &tie->in_parent, object)) {
		rfv_object_leave(parent);
		return rfv_object_error(parent);
	}

	rfv_object_block(parent);
	if (rfv_tie_is_holder(object, tie))
		rfv_get(parent, RFV_CHILD);
	else
		rfv_object_pin(parent);
	WRITE_ONCE(tie->parent, parent);
	tie->next = object->parents;
	object->parents = tie;
	return 0;
}

int rfv_object_add_parent(struct rfv_object *object, struct rfv_parent_tie *tie,
			  struct rfv_object *parent)
{
	if (parent->device != object->device)
		return -EINVAL;
	return rfv_object_tie_parent(object, tie, parent);
}
EXPORT_SYMBOL_GPL(rfv_object_add_parent);

static bool rfv_object_descends_from(const struct rfv_object *object,
				     const struct rfv_object *ancestor)
{
	const struct rfv_parent_tie *tie;

	for (tie = object->parents; tie; tie = tie->next)
		if (rfv_object_descends_from(tie->parent, ancestor))
			return true;
	return object == ancestor;
}

/*
 * The ties of a published object change only here, under its client's lock. Teardown reads
 * them without that, but only after the stop, which cannot come while the child is entered.
 */
int rfv_adopt(union rfv_handle parent, union rfv_handle child)
{
	struct rfv_object *object = child.object;
	int err;

	if (!rfv_may_sleep(__func__))
		return -EDEADLK;
	if (parent.object->client != object->client)
		return -EINVAL;
	if (!rfv_object_enter(object))
		return rfv_object_error(object);

	mutex_lock(&object->client->adoption_lock);
	if (object->named_parent.parent)
		err = -EBUSY;
	else if (rfv_object_descends_from(parent.object, object))
		err = -EINVAL;
	else
		err = rfv_object_tie_parent(object, &object->named_parent, parent.object);
	mutex_unlock(&object->client->adoption_lock);
	if (!err && rfv_object_serves_reclaim(parent.object))
		WRITE_ONCE(object->noio, true);
	rfv_object_leave(object);
	return err;
}
EXPORT_SYMBOL_GPL(rfv_adopt);

int rfv_object_tie(struct rfv_object *object, struct rfv_device *device, struct rfv_object *parent)
{
	if (device) {
		if (!rfv_device_enter(device))
			return -ENODEV;
		object->device = rfv_device_get(device);
		if (!rfv_close_set_join(&device->objects, &object->in_device, object))
			return -ENODEV;
	}
	if (!rfv_close_set_join(&object->client->members, &object->in_client, object))
		return -ESHUTDOWN;
	return parent ? rfv_object_tie_parent(object, &object->named_parent, parent) : 0;
}

/* The object has stopped: let its parents stop, and its device go. */
void rfv_object_untie(struct rfv_object *object)
{
	struct rfv_parent_tie *tie;

	rfv_close_set_leave(&object->client->members, &object->in_client);
	for (tie = object->parents; tie; tie = tie->next) {
		rfv_close_set_leave(&tie->parent->children, &tie->in_parent);
		rfv_object_leave(tie->parent);
	}
	if (object->device) {
		rfv_close_set_leave(&object->device->objects, &object->in_device);
		rfv_device_leave(object->device);
	}
}

void rfv_object_unblock_parents(struct rfv_object *object)
{
	struct rfv_parent_tie *tie;

	for (tie = object->parents; tie; tie = tie->next)
		rfv_object_unblock(tie->parent);
}

void rfv_object_free(struct rfv_object *object)
{
	struct rfv_client *client = object->client;
	struct rfv_parent_tie *tie;

	for (tie = object->parents; tie; tie = tie->next) {
		if (rfv_tie_is_holder(object, tie))
			rfv_put(tie->parent, RFV_CHILD);
		else
			rfv_object_unpin(tie->parent);
	}
	rfv_object_free_holds(object);
	rfv_device_put(object->device);
	kfree_rcu(object, rcu);
	rfv_client_uncharge(client);
}
