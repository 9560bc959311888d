// SPDX-License-Identifier: GPL-2.0-only
/*
 * Registering devices with Linux, and the four ways in which that ends: we are asked to end
 * it, the device goes, "rdma link delete" is run, or rdma_rxe is unloaded. The last takes every
 * device that has rxe's driver ID with it, so we then register again.
 *
 * Unregistering waits for Linux's ULPs. It is never done under a lock, nor by a worker that
 * anything else depends on.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <refverbs/roce.h>

#include "export.h"

#define RXE_MODULE	"rdma_rxe"

/* The list. It is held while a device is being registered, so each in it has been. */
static DEFINE_MUTEX(exports_lock);
static LIST_HEAD(exports);
static bool closing;

static struct workqueue_struct *reap_wq;
static struct rfv_client *clients[2];
static struct rfv_monitor *monitor;

static const char *name_of(struct export_device *export)
{
	return export_limits(&export->ib)->name;
}

static bool rxe_is_unloading(void)
{
	struct kobject *found = kset_find_obj(THIS_MODULE->mkobj.kobj.kset, RXE_MODULE);
	struct module *rxe = found ? container_of(found, struct module_kobject, kobj)->mod : NULL;
	bool going = rxe && READ_ONCE(rxe->state) == MODULE_STATE_GOING;

	kobject_put(found);
	return going;
}

static void delete_own_link(struct export_device *export)
{
	struct rfv_device *device = rfv_device_find(name_of(export));

	if (READ_ONCE(export->owns_link) && device == export->device)
		rfv_roce_link_del(name_of(export));
	rfv_device_put(device);
}

/* The last step of any unregistration. The link goes here, so that its name is free at once. */
static void dealloc_driver(struct ib_device *ib)
{
	struct export_device *export = to_export(ib);

	rfv_export_device_exit(export);
	WRITE_ONCE(export->gone, true);
	if (!READ_ONCE(export->leaving) && rxe_is_unloading()) {
		WRITE_ONCE(export->evicted, true);
		return;
	}
	delete_own_link(export);
	queue_work(reap_wq, &export->reap_work);
}

/* Also waits for an unregistration that somebody else has begun. */
static void unregister(struct export_device *export)
{
	WRITE_ONCE(export->leaving, true);
	ib_unregister_device(&export->ib);
}

static void reap(struct work_struct *work);

static int register_device(struct rfv_device *device, bool owns_link)
{
	struct export_device *export = ib_alloc_device(export_device, ib);
	int err;

	lockdep_assert_held(&exports_lock);
	if (!export)
		return -ENOMEM;
	export->device = device;
	export->clients = clients;
	export->owns_link = owns_link;
	INIT_WORK(&export->reap_work, reap);
	err = rfv_export_device_init(export);
	if (err)
		goto dealloc;

	/* Once it is registered, anybody may unregister it. The reaper waits for our lock. */
	get_device(&export->ib.dev);
	export->ib.ops.dealloc_driver = dealloc_driver;
	err = ib_register_device(&export->ib, name_of(export), NULL);
	if (!err) {
		rfv_device_get(device);
		list_add_tail(&export->node, &exports);
		return 0;
	}
	export->ib.ops.dealloc_driver = NULL;
	put_device(&export->ib.dev);
	rfv_export_device_exit(export);
dealloc:
	ib_dealloc_device(&export->ib);
	return err == -ENFILE ? -EEXIST : err;
}

static void reap(struct work_struct *work)
{
	struct export_device *export = container_of(work, struct export_device, reap_work);
	bool wanted;
	int err = 0;

	/* Wait for the end of the registration. */
	scoped_guard(mutex, &exports_lock)
		wanted = !READ_ONCE(export->leaving);
	ib_unregister_device(&export->ib);
	/* Whoever unregistered it may have queued this work again. */
	scoped_guard(mutex, &exports_lock) {
		if (work_pending(work))
			return;
		list_del(&export->node);
		wanted = wanted && export->evicted && !closing;
		if (wanted)
			err = register_device(export->device, export->owns_link);
	}
	if (err)
		pr_err("cannot present %s again after rxe was unloaded: %pe\n", name_of(export),
		       ERR_PTR(err));
	if (export->evicted && (err || !wanted))
		delete_own_link(export);
	rfv_device_put(export->device);
	put_device(&export->ib.dev);
}

/* The registered export that has a name, with a reference to its struct device; or NULL. */
static struct export_device *find(const char *name)
{
	struct export_device *export;

	lockdep_assert_held(&exports_lock);
	list_for_each_entry(export, &exports, node) {
		if (!READ_ONCE(export->gone) && !strcmp(name_of(export), name)) {
			get_device(&export->ib.dev);
			return export;
		}
	}
	return NULL;
}

static int check_device(struct rfv_device *device)
{
	bool direct;

	if (!rfv_device_enter(device))
		return -ENODEV;
	direct = rfv_device_is_direct(device);
	rfv_device_leave(device);
	return direct ? 0 : -EOPNOTSUPP;
}

static int add_device(struct rfv_device *device, bool owns_link)
{
	for (;;) {
		struct export_device *old;
		bool stale;

		scoped_guard(mutex, &exports_lock) {
			old = find(device->attr.name);
			if (!old)
				return check_device(device) ?: register_device(device, owns_link);
			stale = old->device != device;
		}
		/* A link of the same name has just gone, and Linux may not have heard yet. */
		if (stale)
			unregister(old);
		put_device(&old->ib.dev);
		if (!stale)
			return -EALREADY;
	}
}

/* Present the device that has a name. With @owns_link, its link goes when that ends. */
int rfv_export_add(const char *name, bool owns_link)
{
	struct rfv_device *device = rfv_device_find(name);
	int err = PTR_ERR_OR_ZERO(device) ?: add_device(device, owns_link);

	rfv_device_put(device);
	return err;
}

/* Withdraw a device from Linux, and leave its link. Waits for Linux's ULPs. */
int rfv_export_del(const char *name)
{
	struct export_device *export;

	scoped_guard(mutex, &exports_lock)
		export = find(name);
	if (!export)
		return -ENOENT;
	WRITE_ONCE(export->owns_link, false);
	unregister(export);
	put_device(&export->ib.dev);
	return 0;
}

static void send_away(struct export_device *export)
{
	lockdep_assert_held(&exports_lock);
	WRITE_ONCE(export->leaving, true);
	queue_work(reap_wq, &export->reap_work);
}

static void device_event(struct rfv_monitor *unused, struct rfv_device *device,
			 enum rfv_device_event event)
{
	struct export_device *export;

	guard(mutex)(&exports_lock);
	list_for_each_entry(export, &exports, node) {
		if (export->device != device || closing)
			continue;
		if (event == RFV_DEVICE_REMOVED) {
			send_away(export);
		} else if (ib_device_try_get(&export->ib)) {
			rfv_export_port_changed(export);
			if (event == RFV_DEVICE_PATHS_CHANGED)
				rfv_export_paths_changed(export);
			ib_device_put(&export->ib);
		}
	}
}

/* This comes after the module's exit function has returned. */
static int module_event(struct notifier_block *block, unsigned long state, void *module)
{
	struct export_device *export;

	if (state != MODULE_STATE_GOING || strcmp(((struct module *)module)->name, RXE_MODULE))
		return NOTIFY_DONE;
	guard(mutex)(&exports_lock);
	list_for_each_entry(export, &exports, node)
		if (READ_ONCE(export->evicted))
			queue_work(reap_wq, &export->reap_work);
	return NOTIFY_OK;
}

static struct notifier_block module_notifier = { .notifier_call = module_event };

static void unregister_clients(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		if (!IS_ERR(clients[i]))
			rfv_client_unregister(clients[i]);
}

int rfv_export_registry_init(void)
{
	int err;

	reap_wq = alloc_workqueue("rfv_export", WQ_UNBOUND, 0);
	if (!reap_wq)
		return -ENOMEM;
	clients[false] = rfv_client_register("linux");
	clients[true] = rfv_client_register("programs");
	err = PTR_ERR_OR_ZERO(clients[false]) ?: PTR_ERR_OR_ZERO(clients[true]);
	if (err)
		goto unregister_clients;
	monitor = rfv_monitor_create(&(struct rfv_owner){ .client = clients[false] }, device_event);
	err = PTR_ERR_OR_ZERO(monitor) ?: register_module_notifier(&module_notifier);
	if (!err)
		return 0;

	rfv_put(monitor, RFV_CREATOR);
unregister_clients:
	unregister_clients();
	destroy_workqueue(reap_wq);
	return err;
}

/* Nothing is being added any more. */
void rfv_export_registry_exit(void)
{
	struct export_device *export;

	unregister_module_notifier(&module_notifier);
	scoped_guard(mutex, &exports_lock) {
		closing = true;
		list_for_each_entry(export, &exports, node)
			send_away(export);
	}
	/* A work that was queued again meanwhile has left its export in the list. */
	do {
		flush_workqueue(reap_wq);
	} while (!list_empty_careful(&exports));
	rfv_put(monitor, RFV_CREATOR);
	unregister_clients();
	destroy_workqueue(reap_wq);
}
