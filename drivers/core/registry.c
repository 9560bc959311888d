// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a provider does to its device: making it, registering it, changing it and
 * revoking it. Each step reaches the monitors, the mappings and the MAD layer from here.
 */
#include <linux/ctype.h>
#include <linux/export.h>

#include "core.h"
#include "mad/port.h"
#include "trace.h"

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
	rfv_close_set_init(&device->objects);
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

	refcount_set(&device->active, 1);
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

	rfv_close_set_close(&device->objects, -ENODEV);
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
