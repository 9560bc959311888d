// SPDX-License-Identifier: GPL-2.0-only
/*
 * Monitors: device events, delivered as an object's callbacks.
 *
 * Each pair of a monitor and a device has a watch, made when the later of the
 * two appears. An event is a bit in it, so raising one neither allocates nor
 * waits, and a monitor that is stuck costs nobody anything.
 */
#include <linux/export.h>

#include "core.h"

struct rfv_monitor {
	struct rfv_object object;
	void (*event)(struct rfv_monitor *monitor, struct rfv_device *device,
		      enum rfv_device_event event);
	struct list_head node;		/* in rfv_monitors */
	struct list_head idle;		/* watches with nothing to tell */
	struct list_head due;		/* the others, oldest first */
};

struct rfv_watch {
	struct rfv_monitor *monitor;
	struct rfv_device *device;
	struct list_head monitor_node;
	struct list_head device_node;
	unsigned long events;
	bool announced;			/* RFV_DEVICE_ADDED has been raised */
};

/* Guarded by rfv_registry_lock. */
static LIST_HEAD(rfv_monitors);

/* Guards every watch, and the lists that they are on. */
static DEFINE_SPINLOCK(rfv_watch_lock);

static void rfv_watch_raise(struct rfv_watch *watch, enum rfv_device_event event)
{
	lockdep_assert_held(&rfv_watch_lock);
	watch->announced |= event == RFV_DEVICE_ADDED;
	if (!watch->announced)
		return;
	if (!watch->events)
		list_move_tail(&watch->monitor_node, &watch->monitor->due);
	watch->events |= BIT(event);
	rfv_object_notify(&watch->monitor->object);
}

static struct rfv_watch *rfv_watch_create(struct rfv_monitor *monitor, struct rfv_device *device)
{
	struct rfv_watch *watch = rfv_zalloc(sizeof(*watch), GFP_NOIO);

	if (!watch)
		return NULL;
	watch->monitor = monitor;
	watch->device = rfv_device_get(device);
	spin_lock_irq(&rfv_watch_lock);
	list_add_tail(&watch->monitor_node, &monitor->idle);
	list_add_tail(&watch->device_node, &device->watches);
	spin_unlock_irq(&rfv_watch_lock);
	return watch;
}

static void rfv_watch_destroy(struct rfv_watch *watch)
{
	lockdep_assert_held(&rfv_watch_lock);
	list_del(&watch->monitor_node);
	list_del(&watch->device_node);
	rfv_device_put(watch->device);
	kfree(watch);
}

/* Give every monitor a watch on a device, silent until the device is announced. */
int rfv_monitors_add_device(struct rfv_device *device)
{
	struct rfv_watch *watch, *next;
	struct rfv_monitor *monitor;

	lockdep_assert_held(&rfv_registry_lock);
	list_for_each_entry(monitor, &rfv_monitors, node)
		if (!rfv_watch_create(monitor, device))
			goto err_watches;
	return 0;

err_watches:
	spin_lock_irq(&rfv_watch_lock);
	list_for_each_entry_safe(watch, next, &device->watches, device_node)
		rfv_watch_destroy(watch);
	spin_unlock_irq(&rfv_watch_lock);
	return -ENOMEM;
}

void rfv_monitors_remove_device(struct rfv_device *device)
{
	struct rfv_watch *watch, *next;

	spin_lock_irq(&rfv_watch_lock);
	list_for_each_entry_safe(watch, next, &device->watches, device_node) {
		list_del_init(&watch->device_node);
		rfv_watch_raise(watch, RFV_DEVICE_REMOVED);
	}
	spin_unlock_irq(&rfv_watch_lock);
}

void rfv_monitors_tell(struct rfv_device *device, enum rfv_device_event event)
{
	struct rfv_watch *watch;
	unsigned long flags;

	spin_lock_irqsave(&rfv_watch_lock, flags);
	list_for_each_entry(watch, &device->watches, device_node)
		rfv_watch_raise(watch, event);
	spin_unlock_irqrestore(&rfv_watch_lock, flags);
}

static void rfv_monitor_notify(struct rfv_object *object)
{
	struct rfv_monitor *monitor = container_of(object, struct rfv_monitor, object);

	spin_lock_irq(&rfv_watch_lock);
	while (!list_empty(&monitor->due) && rfv_is_open(monitor)) {
		struct rfv_watch *watch = list_first_entry(&monitor->due, struct rfv_watch,
							   monitor_node);
		enum rfv_device_event event = __ffs(watch->events);

		/* To the back, so that one restless device hides no other. */
		watch->events &= ~BIT(event);
		list_move_tail(&watch->monitor_node,
			       watch->events ? &monitor->due : &monitor->idle);
		spin_unlock_irq(&rfv_watch_lock);

		monitor->event(monitor, watch->device, event);
		cond_resched();

		spin_lock_irq(&rfv_watch_lock);
		if (event == RFV_DEVICE_REMOVED)
			rfv_watch_destroy(watch);
	}
	spin_unlock_irq(&rfv_watch_lock);
}

static void rfv_monitor_free(struct rfv_object *object)
{
	struct rfv_monitor *monitor = container_of(object, struct rfv_monitor, object);
	struct rfv_watch *watch, *next;

	mutex_lock(&rfv_registry_lock);
	list_del(&monitor->node);
	spin_lock_irq(&rfv_watch_lock);
	list_splice_init(&monitor->due, &monitor->idle);
	list_for_each_entry_safe(watch, next, &monitor->idle, monitor_node)
		rfv_watch_destroy(watch);
	spin_unlock_irq(&rfv_watch_lock);
	mutex_unlock(&rfv_registry_lock);
}

static const struct rfv_class rfv_monitor_class = {
	.name = "monitor",
	.notify = rfv_monitor_notify,
	.free = rfv_monitor_free,
};

static int rfv_monitor_watch_all(struct rfv_monitor *monitor)
{
	struct rfv_device *device;
	unsigned long index;

	lockdep_assert_held(&rfv_registry_lock);
	xa_for_each(&rfv_devices, index, device) {
		struct rfv_watch *watch = rfv_watch_create(monitor, device);

		if (!watch)
			return -ENOMEM;
		spin_lock_irq(&rfv_watch_lock);
		rfv_watch_raise(watch, RFV_DEVICE_ADDED);
		spin_unlock_irq(&rfv_watch_lock);
	}
	return 0;
}

struct rfv_monitor *rfv_monitor_create(const struct rfv_owner *owner,
				       void (*event)(struct rfv_monitor *monitor,
						     struct rfv_device *device,
						     enum rfv_device_event event))
{
	struct rfv_monitor *monitor;
	int err;

	monitor = rfv_object_alloc(&rfv_monitor_class, sizeof(*monitor), owner, NULL);
	if (IS_ERR(monitor))
		return monitor;
	monitor->event = event;
	INIT_LIST_HEAD(&monitor->idle);
	INIT_LIST_HEAD(&monitor->due);

	mutex_lock(&rfv_registry_lock);
	list_add_tail(&monitor->node, &rfv_monitors);
	err = rfv_monitor_watch_all(monitor);
	mutex_unlock(&rfv_registry_lock);

	if (!err)
		err = rfv_object_publish(&monitor->object);
	if (err) {
		rfv_monitor_free(&monitor->object);
		rfv_object_discard(&monitor->object);
		return ERR_PTR(err);
	}
	/* What was raised so far was raised on a new object, which makes no callback. */
	rfv_object_notify(&monitor->object);
	return monitor;
}
EXPORT_SYMBOL_GPL(rfv_monitor_create);
