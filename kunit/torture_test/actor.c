// SPDX-License-Identifier: GPL-2.0-only
/*
 * What is checked of every object, and what may be done to any of them.
 */
#include <linux/slab.h>

#include "torture.h"

/* Take a reference to whatever is in a random slot. */
static struct slot slot_pick(struct tenant *tenant)
{
	unsigned long flags;
	struct slot slot;

	spin_lock_irqsave(&tenant->lock, flags);
	slot = tenant->slots[roll(TENANT_SLOTS)];
	if (slot.object)
		rfv_get(slot.object, "picked");
	spin_unlock_irqrestore(&tenant->lock, flags);
	return slot;
}

/* Replace a random slot, with a new reference to @object or with nothing. */
void slot_store(struct tenant *tenant, struct rfv_object *object, enum kind kind)
{
	struct slot *slot = &tenant->slots[roll(TENANT_SLOTS)];
	unsigned long flags;

	spin_lock_irqsave(&tenant->lock, flags);
	if (!tenant->leaving) {
		if (object)
			rfv_get(object, "slot");
		rfv_put(slot->object, "slot");
		*slot = (struct slot){ object, kind };
	}
	spin_unlock_irqrestore(&tenant->lock, flags);
}

void slots_empty(struct tenant *tenant)
{
	int i;

	spin_lock_irq(&tenant->lock);
	tenant->leaving = true;
	for (i = 0; i < TENANT_SLOTS; i++) {
		rfv_put(tenant->slots[i].object, "slot");
		tenant->slots[i].object = NULL;
	}
	spin_unlock_irq(&tenant->lock);
}

/* Do something to somebody else's object. */
void meddle(struct tenant *tenant, bool may_sleep)
{
	struct slot slot = slot_pick(tenant);

	if (!slot.object)
		return;
	if (!roll(16))
		slot_store(tenant, NULL, GROUP);

	if (!roll(slot.kind == LISTENER ? 16 : 4))
		rfv_close(slot.object, -ECANCELED);
	else if (slot.kind == CONN)
		conn_post(rfv_as_conn(slot.object));
	else if (slot.kind == WORK)
		rfv_work_schedule((struct rfv_work *)slot.object, roll(2) * 8);
	else if (slot.kind == REQUEST && may_sleep)
		conn_answer(tenant, (struct rfv_request *)slot.object);
	else if (slot.kind == REQUEST && !roll(4))
		rfv_reject((struct rfv_request *)slot.object, "no", 2);
	else if (slot.kind == CQ && may_sleep)
		rfv_cq_poll((struct rfv_cq *)slot.object, 1 + roll(8));
	rfv_put(slot.object, "picked");
}

/* What a callback may do with the object that it is lent. */
void meddle_with_self(struct actor *actor, struct rfv_object *object, enum kind kind)
{
	switch (roll(kind == LISTENER ? 64 : 12)) {
	case 0:
		rfv_close(object, -EINTR);
		break;
	case 1:
		slot_store(actor->tenant, object, kind);
		break;
	case 2:
		meddle(actor->tenant, false);
		break;
	}
}

void callback_begin(struct actor *actor)
{
	atomic_inc(&actor->tenant->callbacks);
	CONTRACT(atomic_inc_return(&actor->in_callback) == 1);
	CONTRACT(!READ_ONCE(actor->closed));
	CONTRACT(in_task() && !is_driver_thread());
	might_sleep();
}

void callback_end(struct actor *actor)
{
	atomic_dec(&actor->in_callback);
	atomic_dec(&actor->tenant->callbacks);
}

static void actor_closed(struct rfv_object *object, int reason)
{
	struct actor *actor = rfv_context(object);

	callback_begin(actor);
	CONTRACT(!rfv_is_open(object));
	WRITE_ONCE(actor->closed, true);
	if (actor->on_closed)
		actor->on_closed(actor);
	/* As a group: all that can be done with it now is to close and put it. */
	meddle_with_self(actor, object, GROUP);
	CONTRACT(!actor->parent || !READ_ONCE(actor->parent->closed));
	callback_end(actor);
}

static void actor_release(void *context)
{
	struct actor *actor = context;
	struct tenant *tenant = actor->tenant;

	atomic_inc(&tenant->callbacks);
	CONTRACT(actor->closed && !atomic_read(&actor->in_callback));
	CONTRACT(!actor->parent || READ_ONCE(actor->parent->tenant) == tenant);
	if (actor->on_release)
		actor->on_release(actor);
	WRITE_ONCE(actor->tenant, NULL);
	kfree(actor);
	if (!roll(8))
		meddle(tenant, false);
	atomic_dec(&tenant->actors);
	atomic_dec(&tenant->callbacks);
}

/*
 * Make a context that starts with an actor, and an owner for it. A parent in
 * @owner stands; otherwise one may be picked. Follow with actor_born().
 */
void *actor_create(struct tenant *tenant, size_t size, struct rfv_owner *owner)
{
	struct actor *actor = kzalloc(size, GFP_KERNEL | __GFP_NOFAIL);

	if (owner->parent) {
		rfv_get(owner->parent, "picked");
	} else {
		struct slot slot = slot_pick(tenant);

		if (slot.object && slot.kind != REQUEST && rfv_is_open(slot.object))
			owner->parent = slot.object;
		else
			rfv_put(slot.object, "picked");
	}
	atomic_inc(&tenant->actors);
	actor->tenant = tenant;
	actor->parent = owner->parent ? rfv_context(owner->parent) : NULL;
	owner->client = tenant->client;
	owner->context = actor;
	owner->closed = actor_closed;
	owner->release = actor_release;
	return actor;
}

/* Take a create call's result. If it failed, no callback may have come. */
bool actor_born(struct actor *actor, struct rfv_owner *owner, struct rfv_object *object)
{
	if (IS_ERR(object)) {
		CONTRACT(!actor->closed);
		atomic_dec(&actor->tenant->actors);
		kfree(actor);
	}
	rfv_put(owner->parent, "picked");
	return !IS_ERR(object);
}

static void work_run(struct rfv_work *work)
{
	struct actor *actor = rfv_context(work);

	callback_begin(actor);
	meddle(actor->tenant, true);
	meddle_with_self(actor, rfv_as_object(work), WORK);
	if (roll(2))
		rfv_work_schedule(work, roll(2) * 8);
	callback_end(actor);
}

void create_something(struct tenant *tenant)
{
	enum kind kind = roll(2) ? GROUP : WORK;
	struct rfv_owner owner = {};
	struct actor *actor = actor_create(tenant, sizeof(*actor), &owner);
	struct rfv_object *object = kind == GROUP ? rfv_as_object(rfv_group_create(&owner)) :
				    rfv_as_object(rfv_work_create(&owner, work_run));

	if (actor_born(actor, &owner, object)) {
		slot_store(tenant, object, kind);
		rfv_put(object, RFV_CREATOR);
	}
}
