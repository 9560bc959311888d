// SPDX-License-Identifier: GPL-2.0-only
/*
 * Devices as their users see them: references, lookups and queries.
 *
 * A device's kref keeps its memory, and its active count keeps its provider. Removal
 * refuses new active references and waits for the others, which no ULP can delay.
 */
#include <linux/export.h>

#include "core.h"

/*
 * Guards changes to rfv_devices and to the list of monitors. A reconnecting disk
 * may need it, so what is allocated under it must not start I/O.
 */
DEFINE_MUTEX(rfv_registry_lock);

/* The registered devices, oldest first. Its own lock suffices for reading. */
DEFINE_XARRAY_ALLOC(rfv_devices);

struct rfv_device *rfv_device_get(struct rfv_device *device)
{
	kref_get(&device->kref);
	return device;
}
EXPORT_SYMBOL_GPL(rfv_device_get);

static void rfv_device_unreferenced(struct kref *kref)
{
	queue_work(rfv_stop_wq, &container_of(kref, struct rfv_device, kref)->free_work);
}

void rfv_device_put(struct rfv_device *device)
{
	if (!IS_ERR_OR_NULL(device))
		kref_put(&device->kref, rfv_device_unreferenced);
}
EXPORT_SYMBOL_GPL(rfv_device_put);

bool rfv_device_enter(struct rfv_device *device)
{
	/* Pairs with rfv_device_list(): the active count and the MAD layer are ready. */
	return smp_load_acquire(&device->present) && refcount_inc_not_zero(&device->active);
}
EXPORT_SYMBOL_GPL(rfv_device_enter);

void rfv_device_leave(struct rfv_device *device)
{
	if (refcount_dec_and_test(&device->active))
		complete(&device->idle);
}
EXPORT_SYMBOL_GPL(rfv_device_leave);

struct rfv_device *rfv_device_select(bool (*suits)(struct rfv_device *device, void *data),
				     void *data)
{
	struct rfv_device *device;
	unsigned long index;

	for (index = 0; ; index++) {
		xa_lock(&rfv_devices);
		device = xa_find(&rfv_devices, &index, ULONG_MAX, XA_PRESENT);
		if (device)
			rfv_device_get(device);
		xa_unlock(&rfv_devices);

		if (!device || suits(device, data))
			return device;
		rfv_device_put(device);
	}
}
EXPORT_SYMBOL_GPL(rfv_device_select);

static bool rfv_device_is_named(struct rfv_device *device, void *name)
{
	return !strcmp(device->attr.name, name);
}

struct rfv_device *rfv_device_find(const char *name)
{
	if (!rfv_may_sleep(__func__))
		return ERR_PTR(-EDEADLK);
	return rfv_device_select(rfv_device_is_named, (void *)name) ?: ERR_PTR(-ENODEV);
}
EXPORT_SYMBOL_GPL(rfv_device_find);

const struct rfv_device_attr *rfv_device_attr_of(const struct rfv_device *device)
{
	return &device->attr;
}
EXPORT_SYMBOL_GPL(rfv_device_attr_of);

int rfv_device_query_port(struct rfv_device *device, struct rfv_port_attr *port)
{
	unsigned long flags;

	spin_lock_irqsave(&device->port_lock, flags);
	*port = device->port;
	spin_unlock_irqrestore(&device->port_lock, flags);
	return READ_ONCE(device->present) ? 0 : -ENODEV;
}
EXPORT_SYMBOL_GPL(rfv_device_query_port);

bool rfv_device_has_address(struct rfv_device *device, const struct in6_addr *gid)
{
	bool found;

	if (!rfv_may_sleep(__func__) || !rfv_device_enter(device))
		return false;
	found = device->ops->has_address(device, gid);
	rfv_device_leave(device);
	return found;
}
EXPORT_SYMBOL_GPL(rfv_device_has_address);

int rfv_device_try_route(struct rfv_device *device, const struct in6_addr *sgid,
			 const struct in6_addr *dgid, struct rfv_path *path)
{
	/* Either address may lie in @path. */
	struct in6_addr source = sgid ? *sgid : (struct in6_addr){};
	struct in6_addr destination = *dgid;
	struct rfv_port_attr port;
	int err;

	if (!rfv_may_sleep(__func__))
		return -EDEADLK;
	if (!rfv_device_enter(device))
		return -ENODEV;
	rfv_device_query_port(device, &port);
	*path = (struct rfv_path){ .mtu = port.mtu, .pkey = RFV_DEFAULT_PKEY };
	err = device->ops->route(device, &source, &destination, path);
	rfv_device_leave(device);
	return err;
}
EXPORT_SYMBOL_GPL(rfv_device_try_route);

int rfv_device_route(struct rfv_device *device, const struct in6_addr *sgid,
		     const struct in6_addr *dgid, struct rfv_path *path)
{
	int err = rfv_device_try_route(device, sgid, dgid, path);

	return err == RFV_ROUTE_BY_NAME ? 0 : err;
}
EXPORT_SYMBOL_GPL(rfv_device_route);
