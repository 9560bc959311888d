// SPDX-License-Identifier: GPL-2.0-only
/*
 * Building an object, and opening it or giving it up.
 */
#include <linux/module.h>

#include "object.h"

static unsigned int max_objects = 1 << 20;
module_param(max_objects, uint, 0644);
MODULE_PARM_DESC(max_objects, "The most objects that one client may have");

static atomic_t rfv_last_id;

/* Count one more object, which unregister will wait for. */
static int rfv_client_charge(struct rfv_client *client)
{
	if (!refcount_inc_not_zero(&client->live))
		return -ESHUTDOWN;
	if (refcount_read(&client->live) - 1 > READ_ONCE(max_objects)) {
		rfv_count(&rfv_core_counters, RFV_OBJECTS_REFUSED);
		rfv_client_uncharge(client);
		return -ENOSPC;
	}
	return 0;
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
	refcount_set(&object->active, 1);
	refcount_set(&object->close_blockers, 1);
	kref_init(&object->kref);
	spin_lock_init(&object->lock);
	rfv_close_set_init(&object->children);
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
	object = rfv_zalloc_for(client, device, size, GFP_NOIO);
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
	if (static_branch_unlikely(&rfv_allocation_faults))
		rfv_allocation_watch(object);
	return object;
}
EXPORT_SYMBOL_GPL(rfv_object_alloc);

static void rfv_object_built(struct rfv_object *object)
{
	if (static_branch_unlikely(&rfv_allocation_faults) && object->runner)
		rfv_allocation_unwatch(object);
}

int rfv_object_publish(struct rfv_object *object)
{
	struct rfv_client *client = object->client;
	bool closed_early;

	rfv_object_built(object);
	mutex_lock(&client->objects_lock);
	spin_lock_irq(&object->lock);
	closed_early = object->closed_early;
	if (!closed_early) {
		kref_get(&object->kref);
		object->holders = 1;
		object->holds.names[0] = (struct rfv_hold){ RFV_CREATOR, 1 };
		list_add_tail(&object->client_node, &client->objects);
		rfv_object_set_state(object, RFV_OPEN);
	}
	spin_unlock_irq(&object->lock);
	mutex_unlock(&client->objects_lock);
	if (closed_early)
		return rfv_object_error(object);

	memalloc_noio_restore(object->builder_scope);
	return 0;
}
EXPORT_SYMBOL_GPL(rfv_object_publish);

void rfv_object_discard(struct rfv_object *object)
{
	rfv_object_built(object);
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
