// SPDX-License-Identifier: GPL-2.0-only
/*
 * Devices: registration, revocation, and the port's state.
 *
 * A device's kref keeps its memory; its gate keeps its provider. Removal shuts
 * the gate and waits for it to empty, which no ULP can delay.
 */
#include <linux/ctype.h>
#include <linux/export.h>

#include "core.h"
#include "mad/port.h"
#include "trace.h"

/*
 * Guards changes to rfv_devices and to the list of monitors. A reconnecting disk
 * may need it, so what is allocated under it must not start I/O.
 */
DEFINE_MUTEX(rfv_registry_lock);

/* The registered devices, oldest first. Its own lock suffices for reading. */
DEFINE_XARRAY_ALLOC(rfv_devices);

static bool rfv_device_name_valid(const char *name)
{
	size_t length = strnlen(name, RFV_NAME_MAX);
	size_t i;

	for (i = 0; i < length; i++)
		if (!isascii(name[i]) || (!isalnum(name[i]) && !strchr("-_.", name[i])))
			return false;
	return length && length < RFV_NAME_MAX;
}

static void rfv_device_free_work(struct work_struct *work)
{
	struct rfv_device *device = container_of(work, struct rfv_device, free_work);

	if (device->mad)
		rfv_mad_port_destroy(device);
	kfree(device);
}

struct rfv_device *rfv_device_alloc(const struct rfv_device_attr *attr,
				    const struct rfv_provider_ops *ops, void *priv)
{
	struct rfv_device *device;
	int err;

	if (!rfv_device_name_valid(attr->name) || attr->max_sges > U8_MAX)
		return ERR_PTR(-EINVAL);
	device = rfv_zalloc(sizeof(*device), GFP_KERNEL);
	if (!device)
		return ERR_PTR(-ENOMEM);

	device->attr = *attr;
	device->ops = ops;
	device->priv = priv;
	device->maps = ops->map;
	device->port.pkeys[0] = RFV_DEFAULT_PKEY;
	kref_init(&device->kref);
	init_completion(&device->idle);
	rfv_scope_init(&device->objects);
	spin_lock_init(&device->port_lock);
	INIT_LIST_HEAD(&device->watches);
	INIT_WORK(&device->free_work, rfv_device_free_work);

	err = attr->features & RFV_FEATURE_MADS ? rfv_mad_port_create(device) : 0;
	if (err) {
		kfree(device);
		return ERR_PTR(err);
	}
	return device;
}
EXPORT_SYMBOL_GPL(rfv_device_alloc);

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
	/* Pairs with rfv_device_list(): the gate and the MAD layer are ready. */
	return smp_load_acquire(&device->present) && refcount_inc_not_zero(&device->gate);
}
EXPORT_SYMBOL_GPL(rfv_device_enter);

void rfv_device_leave(struct rfv_device *device)
{
	if (refcount_dec_and_test(&device->gate))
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

static int rfv_device_list(struct rfv_device *device)
{
	static u32 next_index;
	struct rfv_device *other;
	unsigned long index;
	int err;

	lockdep_assert_held(&rfv_registry_lock);
	xa_for_each(&rfv_devices, index, other)
		if (!strcmp(other->attr.name, device->attr.name))
			return -EEXIST;

	/* Reserve the slot: nothing may fail once the device can be entered. */
	err = xa_alloc_cyclic(&rfv_devices, &device->index, NULL, xa_limit_32b, &next_index,
			      GFP_NOIO);
	if (err < 0)
		return err;
	err = rfv_monitors_add_device(device);
	if (err) {
		xa_release(&rfv_devices, device->index);
		return err;
	}

	refcount_set(&device->gate, 1);
	/* Pairs with rfv_device_enter(). */
	smp_store_release(&device->present, true);
	xa_store(&rfv_devices, device->index, device, GFP_NOIO);
	trace_rfv_device_step(device, "added");
	rfv_monitors_tell(device, RFV_DEVICE_ADDED);
	return 0;
}

int rfv_device_register(struct rfv_device *device)
{
	int err = device->mad ? rfv_mad_port_register(device) : 0;

	if (err)
		return err;
	mutex_lock(&rfv_registry_lock);
	err = rfv_device_list(device);
	mutex_unlock(&rfv_registry_lock);
	if (err && device->mad)
		rfv_mad_port_unregister(device);
	return err;
}
EXPORT_SYMBOL_GPL(rfv_device_register);

void rfv_device_unregister(struct rfv_device *device)
{
	trace_rfv_device_step(device, "removing");
	mutex_lock(&rfv_registry_lock);
	xa_erase(&rfv_devices, device->index);
	WRITE_ONCE(device->present, false);
	mutex_unlock(&rfv_registry_lock);

	rfv_scope_close(&device->objects, -ENODEV);
	rfv_device_leave(device);
	wait_for_completion(&device->idle);

	if (device->maps)
		rfv_mappings_revoke(device, NULL);
	if (device->mad)
		rfv_mad_port_unregister(device);
	trace_rfv_device_step(device, "removed");
	rfv_monitors_remove_device(device);
}
EXPORT_SYMBOL_GPL(rfv_device_unregister);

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

static bool rfv_ports_equal(const struct rfv_port_attr *a, const struct rfv_port_attr *b)
{
	return a->active == b->active && a->mtu == b->mtu && a->lid == b->lid &&
	       a->sm_lid == b->sm_lid && a->sm_sl == b->sm_sl &&
	       !memcmp(&a->gid, &b->gid, sizeof(a->gid)) &&
	       !memcmp(a->pkeys, b->pkeys, sizeof(a->pkeys));
}

void rfv_device_set_port(struct rfv_device *device, const struct rfv_port_attr *port)
{
	unsigned long flags;
	bool changed;

	spin_lock_irqsave(&device->port_lock, flags);
	changed = !rfv_ports_equal(&device->port, port);
	device->port = *port;
	spin_unlock_irqrestore(&device->port_lock, flags);
	if (changed)
		rfv_device_raise(device, RFV_DEVICE_PORT_CHANGED);
}
EXPORT_SYMBOL_GPL(rfv_device_set_port);

void rfv_device_raise(struct rfv_device *device, enum rfv_device_event event)
{
	if (device->mad)
		rfv_mad_port_paths_changed(device);
	if (READ_ONCE(device->present))
		rfv_monitors_tell(device, event);
}
EXPORT_SYMBOL_GPL(rfv_device_raise);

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
