// SPDX-License-Identifier: GPL-2.0-only
/*
 * Building an object, and tying it to its client, its device and its parents.
 *
 * A child adds to all three counts of each parent, and takes them back in the
 * order in which it ends: the gate when it stops, busy when it has closed, and
 * the reference when it is freed. That alone puts children before parents.
 */
#include <linux/export.h>

#include "core.h"
#include "trace.h"

#define RFV_CHILD "child"

static atomic_t rfv_last_id;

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
	if (!rfv_scope_join(&parent->children, &tie->tie, object)) {
		rfv_object_leave(parent);
		return rfv_object_error(parent);
	}

	rfv_object_block(parent);
	if (rfv_tie_is_holder(object, tie))
		rfv_get(parent, RFV_CHILD);
	else
		rfv_object_pin(parent);
	tie->parent = parent;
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

static int rfv_object_tie(struct rfv_object *object, struct rfv_device *device,
			  struct rfv_object *parent)
{
	if (device) {
		if (!rfv_device_enter(device))
			return -ENODEV;
		object->device = rfv_device_get(device);
		if (!rfv_scope_join(&device->objects, &object->device_tie, object))
			return -ENODEV;
	}
	if (!rfv_scope_join(&object->client->scope, &object->client_tie, object))
		return -ESHUTDOWN;
	return parent ? rfv_object_tie_parent(object, &object->named_parent, parent) : 0;
}

/* The object has stopped: let its parents stop, and its device go. */
void rfv_object_untie(struct rfv_object *object)
{
	struct rfv_parent_tie *tie;

	rfv_scope_leave(&object->client->scope, &object->client_tie);
	for (tie = object->parents; tie; tie = tie->next) {
		rfv_scope_leave(&tie->parent->children, &tie->tie);
		rfv_object_leave(tie->parent);
	}
	if (object->device) {
		rfv_scope_leave(&object->device->objects, &object->device_tie);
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

static void rfv_object_init(struct rfv_object *object, const struct rfv_class *class,
			    const struct rfv_owner *owner)
{
	object->class = class;
	object->context = owner->context;
	object->closed = owner->closed;
	object->release = owner->release;
	object->id = atomic_inc_return(&rfv_last_id);
	object->noio = rfv_in_noio_scope() || (owner->parent && READ_ONCE(owner->parent->noio));
	refcount_set(&object->gate, 1);
	refcount_set(&object->busy, 1);
	kref_init(&object->kref);
	spin_lock_init(&object->lock);
	rfv_scope_init(&object->children);
	rfv_object_init_teardown(object);
}

void *rfv_object_alloc(const struct rfv_class *class, size_t size,
		       const struct rfv_owner *owner, struct rfv_device *device)
{
	struct rfv_client *client = owner->client;
	struct rfv_object *object;
	int err;

	if (!rfv_may_sleep("a create call"))
		return ERR_PTR(-EDEADLK);
	if (!client && owner->parent)
		client = owner->parent->client;
	if (!client)
		return ERR_PTR(-EINVAL);

	err = rfv_client_charge(client);
	if (err)
		return ERR_PTR(err);
	object = rfv_zalloc(size, GFP_NOIO);
	if (!object) {
		rfv_client_uncharge(client);
		return ERR_PTR(-ENOMEM);
	}
	object->client = client;
	rfv_object_init(object, class, owner);

	/* Stops wait for the builder from here on, and a disk's I/O may wait for those. */
	object->builder_scope = memalloc_noio_save();
	err = rfv_object_tie(object, device, owner->parent);
	if (err) {
		rfv_object_discard(object);
		return ERR_PTR(err);
	}
	return object;
}
EXPORT_SYMBOL_GPL(rfv_object_alloc);

int rfv_object_publish(struct rfv_object *object)
{
	struct rfv_client *client = object->client;
	bool doomed;

	mutex_lock(&client->objects_lock);
	spin_lock_irq(&object->lock);
	doomed = object->doomed;
	if (!doomed) {
		kref_get(&object->kref);
		object->holders = 1;
		object->holds.names[0] = (struct rfv_hold){ RFV_CREATOR, 1 };
		list_add_tail(&object->client_node, &client->objects);
		rfv_object_set_state(object, RFV_OPEN);
	}
	spin_unlock_irq(&object->lock);
	mutex_unlock(&client->objects_lock);
	if (doomed)
		return rfv_object_error(object);

	memalloc_noio_restore(object->builder_scope);
	return 0;
}
EXPORT_SYMBOL_GPL(rfv_object_publish);

void rfv_object_discard(struct rfv_object *object)
{
	memalloc_noio_restore(object->builder_scope);
	rfv_object_untie(object);
	rfv_object_unblock_parents(object);
	rfv_object_free(object);
}
EXPORT_SYMBOL_GPL(rfv_object_discard);

/* Publish an object that has nothing to undo; return it, or discard it and say why. */
void *rfv_object_open(struct rfv_object *object)
{
	int err = rfv_object_publish(object);

	if (err) {
		rfv_object_discard(object);
		return ERR_PTR(err);
	}
	return object;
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
