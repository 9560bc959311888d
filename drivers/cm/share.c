// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reserving listeners' ports in another stack that serves the same device.
 *
 * A reservation holds for a whole namespace, so a listener needs only one, however many
 * shared devices it covers.
 */
#include <linux/export.h>
#include <linux/sched/mm.h>
#include <refverbs/share.h>

#include "objects.h"

/* The two lists, and each listener's reservation. Stops take it, so allocate without I/O. */
static DEFINE_MUTEX(share_lock);
static LIST_HEAD(shares);
static LIST_HEAD(listeners);

static int reserve(struct rfv_listener *listener)
{
	struct rfv_port_share *share;

	lockdep_assert_held(&share_lock);
	list_for_each_entry(share, &shares, node) {
		unsigned int noio;
		void *reservation;

		if (!rfv_cm_listener_covers(listener, share->device) ||
		    !rfv_device_enter(share->device))
			continue;
		noio = memalloc_noio_save();
		reservation = share->reserve(share, listener->local.port);
		memalloc_noio_restore(noio);
		rfv_device_leave(share->device);
		if (IS_ERR(reservation))
			return PTR_ERR(reservation);
		listener->share = share;
		listener->reservation = reservation;
		break;
	}
	return 0;
}

/* For a new listener that has its port. */
int rfv_cm_share_add(struct rfv_listener *listener)
{
	int err;

	guard(mutex)(&share_lock);
	err = reserve(listener);
	if (!err)
		list_add(&listener->share_node, &listeners);
	return err;
}

void rfv_cm_share_remove(struct rfv_listener *listener)
{
	guard(mutex)(&share_lock);
	list_del(&listener->share_node);
	if (listener->share)
		listener->share->release(listener->reservation);
}

static void unshare(struct rfv_port_share *share)
{
	struct rfv_listener *listener;

	lockdep_assert_held(&share_lock);
	list_del(&share->node);
	list_for_each_entry(listener, &listeners, share_node) {
		void *old = listener->reservation;

		if (listener->share != share)
			continue;
		/* A wildcard may cover another shared device. Its port is not free meanwhile. */
		listener->share = NULL;
		reserve(listener);
		share->release(old);
	}
}

int rfv_ports_share(struct rfv_port_share *share)
{
	struct rfv_listener *listener;

	guard(mutex)(&share_lock);
	list_add(&share->node, &shares);
	list_for_each_entry(listener, &listeners, share_node) {
		int err = listener->share ? 0 : reserve(listener);

		if (err && err != -EADDRINUSE) {
			unshare(share);
			return err;
		}
	}
	return 0;
}
EXPORT_SYMBOL_GPL(rfv_ports_share);

void rfv_ports_unshare(struct rfv_port_share *share)
{
	guard(mutex)(&share_lock);
	unshare(share);
}
EXPORT_SYMBOL_GPL(rfv_ports_unshare);
