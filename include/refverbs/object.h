/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Clients, and what every object has in common: references, close, and the
 * closed and release callbacks. Documentation/lifetime.rst has the contract.
 */
#ifndef _REFVERBS_OBJECT_H
#define _REFVERBS_OBJECT_H

#include <linux/err.h>
#include <linux/types.h>
#include <linux/xarray.h>

struct rfv_client;
struct rfv_device;
struct rfv_object;

struct rfv_ah;
struct rfv_conn;
struct rfv_cq;
struct rfv_group;
struct rfv_listener;
struct rfv_mad_agent;
struct rfv_membership;
struct rfv_monitor;
struct rfv_mr;
struct rfv_mr_pool;
struct rfv_pd;
struct rfv_qp;
struct rfv_request;
struct rfv_service;
struct rfv_srq;
struct rfv_work;

/* Every handle points at a structure that starts with its object. */
union rfv_handle {
	struct rfv_ah *ah;
	struct rfv_conn *conn;
	struct rfv_cq *cq;
	struct rfv_group *group;
	struct rfv_listener *listener;
	struct rfv_mad_agent *mad_agent;
	struct rfv_membership *membership;
	struct rfv_monitor *monitor;
	struct rfv_mr *mr;
	struct rfv_mr_pool *mr_pool;
	struct rfv_object *object;
	struct rfv_pd *pd;
	struct rfv_qp *qp;
	struct rfv_request *request;
	struct rfv_service *service;
	struct rfv_srq *srq;
	struct rfv_work *work;
} __attribute__((__transparent_union__));

/**
 * rfv_as_object() - view any handle as an object
 * @handle: a pointer to any kind of object.
 *
 * Context: Any context.
 * Return: The same pointer.
 */
static inline struct rfv_object *rfv_as_object(union rfv_handle handle)
{
	return handle.object;
}

/**
 * struct rfv_owner - whom a new object belongs to, and whom it tells of its end
 * @client: the owning client. May be NULL when @parent is given.
 * @parent: optional: any object of the same client, usually a group. The new
 *	object holds it, closes with it, and is closed and released before it.
 * @context: the ULP's own; see rfv_context()
 * @closed: optional: the error callback. It comes exactly once, whatever the
 *	cause, when the object has stopped, its children are closed, all its
 *	requests have completed and its other callbacks have returned. Put the
 *	object's children here at the latest.
 * @release: optional: comes exactly once, last. Free @context here.
 *
 * Every create call takes one of these, and copies it. Both callbacks run in
 * process context and may sleep, but must not wait for another callback.
 *
 * If a create fails, no callback is made. Any create can fail with -ENOMEM; with
 * -ENOSPC at the client's limit on objects; with -ESHUTDOWN if the client or a
 * parent is closing; with -ENODEV if the device has gone; and with -EINVAL if a
 * parent is another client's.
 */
struct rfv_owner {
	struct rfv_client *client;
	struct rfv_object *parent;
	void *context;
	void (*closed)(struct rfv_object *object, int reason);
	void (*release)(void *context);
};

/**
 * RFV_CHILD_OF() - the owner of an object that needs no callbacks of its own
 * @handle: its parent
 */
#define RFV_CHILD_OF(handle) (&(struct rfv_owner){ .parent = rfv_as_object(handle) })

/* The name of the reference that a create call returns. */
#define RFV_CREATOR "creator"

/**
 * rfv_client_register() - become a user of the stack
 * @name: shown in listings and traces; copied, and cut to 31 bytes
 *
 * A client has its own callback workers, default PDs and shared CQs, so one
 * client's stuck callback stalls no other.
 *
 * Context: Process context; sleeps.
 * Return: The client, the caller's until rfv_client_unregister(), or an ERR_PTR().
 */
struct rfv_client *rfv_client_register(const char *name);

/**
 * rfv_client_unregister() - close all that a client owns, and wait for it to go
 * @client: freed by this call
 *
 * Closes every object with -ESHUTDOWN, forgotten ones too. Returns when each is
 * released and every callback has returned; the module may then unload. Put
 * first: this waits for every reference, however long, and logs those that are
 * still held after a few seconds.
 *
 * Context: Process context; sleeps. Never from a callback of @client.
 */
void rfv_client_unregister(struct rfv_client *client);

/**
 * rfv_get() - take a reference
 * @handle: an object that the caller holds, or has been lent by a callback
 * @why: the reference's name: a string constant, which rfv_put() repeats
 *
 * Delays release; never reopens a closed object.
 *
 * Context: Any context.
 */
void rfv_get(union rfv_handle handle, const char *why);

/**
 * rfv_try_get() - take a reference to an object that was found in a table
 * @handle: an object in a table that holds no reference. Its closed or release callback
 *	takes it out, and the caller has the table's lock or is in an RCU read-side section.
 * @why: as for rfv_get()
 *
 * Context: Any context.
 * Return: False, and nothing is taken, if the object is not open.
 */
bool __must_check rfv_try_get(union rfv_handle handle, const char *why);

/**
 * rfv_lookup() - find an open object by its number, and take a reference
 * @table: its entries are objects, as for rfv_try_get()
 * @index: the number
 * @why: as for rfv_get()
 *
 * Context: Any context.
 * Return: The object, for rfv_put(), or NULL.
 */
static inline struct rfv_object *rfv_lookup(struct xarray *table, unsigned long index,
					    const char *why)
{
	struct rfv_object *object;

	rcu_read_lock();
	object = xa_load(table, index);
	if (object && !rfv_try_get(object, why))
		object = NULL;
	rcu_read_unlock();
	return object;
}

/**
 * rfv_put() - drop a reference
 * @handle: an object. NULL and ERR_PTR() values are ignored.
 * @why: the name given to rfv_get(), or %RFV_CREATOR
 *
 * The last holder's put closes the object, with reason 0. A put that names no
 * reference is reported and ignored.
 *
 * Context: Any context. Never blocks, fails, allocates or makes a callback.
 */
void rfv_put(union rfv_handle handle, const char *why);

/**
 * rfv_close() - start an object's end
 * @handle: an object, held or borrowed. NULL and ERR_PTR() values are ignored.
 * @reason: 0 or a negative errno, for the closed callback. The first one wins.
 *
 * From now on the object refuses posts and children, with -ENODEV if its device
 * is gone and -ESHUTDOWN otherwise. Its children follow shortly, with the same
 * reason. The caller's reference stays the caller's.
 *
 * Context: Any context. Never blocks, fails, allocates or makes a callback.
 */
void rfv_close(union rfv_handle handle, int reason);

/**
 * rfv_is_open() - whether nobody has closed an object yet
 * @handle: an object, held or borrowed
 *
 * Context: Any context.
 * Return: True until the first close.
 */
bool rfv_is_open(union rfv_handle handle);

/**
 * rfv_context() - the context that an object was created with
 * @handle: an object, held or borrowed
 *
 * Context: Any context.
 * Return: &rfv_owner.context.
 */
void *rfv_context(union rfv_handle handle);

/**
 * rfv_device_of() - an object's device
 * @handle: an object, held or borrowed. The device is valid for as long.
 *
 * Context: Any context.
 * Return: The device, or NULL if it has none.
 */
struct rfv_device *rfv_device_of(union rfv_handle handle);

/**
 * rfv_adopt() - give an object the parent that was not known when it was created
 * @parent: held or borrowed; of the same client
 * @child: held or borrowed. From now on it is as if &rfv_owner.parent had been @parent.
 *
 * A connection can so join the session that its first message names.
 *
 * Context: Process context; sleeps.
 * Return: 0; -EBUSY if @child has such a parent; -EINVAL if @parent is another client's, or
 * descends from @child; or -ESHUTDOWN or -ENODEV if either is closed.
 */
int __must_check rfv_adopt(union rfv_handle parent, union rfv_handle child);

/**
 * rfv_label() - name an object, for listings and for the report of a stuck unregister
 * @handle: an object, held or borrowed. Its first name stays.
 * @format: as for printf(). With no memory for the name, the object goes without.
 * @...: the arguments of @format
 *
 * Context: Process context; sleeps.
 */
__printf(2, 3) void rfv_label(union rfv_handle handle, const char *format, ...);

/**
 * rfv_group_create() - make an object that only has children
 * @owner: its owner
 *
 * Closing a group closes all that is in it, and its closed callback means that
 * all of that is fenced and has completed.
 *
 * Context: Process context; sleeps.
 * Return: The group, with the caller's %RFV_CREATOR reference, or an ERR_PTR().
 */
struct rfv_group *rfv_group_create(const struct rfv_owner *owner);

/**
 * rfv_work_create() - make delayed work that close cancels
 * @owner: its owner
 * @run: the work. It runs in process context, never beside itself, and is the
 *	one callback that may wait for other objects' callbacks.
 *
 * Context: Process context; sleeps.
 * Return: The work, idle, with the caller's %RFV_CREATOR reference, or an ERR_PTR().
 */
struct rfv_work *rfv_work_create(const struct rfv_owner *owner,
				 void (*run)(struct rfv_work *work));

/**
 * rfv_work_schedule() - have a work run once more
 * @work: held or borrowed. Being scheduled is no reference: a last put cancels.
 * @delay_ms: from now. If the work is already due sooner, that time stands.
 *
 * Context: Any context.
 * Return: False if @work is closed.
 */
bool rfv_work_schedule(struct rfv_work *work, unsigned int delay_ms);

#endif /* _REFVERBS_OBJECT_H */
