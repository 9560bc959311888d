// SPDX-License-Identifier: GPL-2.0-only
/*
 * The module: its managers, each named by its device, and their files.
 * Documentation/fabric.rst has the formats.
 */
#include <linux/configfs.h>
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/seq_file.h>
#include <refverbs/diag.h>

#include "sm.h"

static struct rfv_client *client;
static struct dentry *debugfs_dir;

/* Guards the list, which has each manager's creator reference until it is closed. */
static DEFINE_MUTEX(managers_lock);
static LIST_HEAD(managers);

static const char *const method_names[] = {
	[RFV_ROUTE_FIT] = "lash",
	[RFV_ROUTE_QUICK] = "quick",
	[RFV_ROUTE_FEWEST] = "fewest",
	[RFV_ROUTE_MIN_HOP] = "min-hop",
};

static int status_show(struct seq_file *seq, void *unused)
{
	struct rfv_sm *sm = seq->private;
	const struct rfv_sm_status *status = &sm->status;

	mutex_lock(&sm->lock);
	seq_printf(seq, "method %s\nerror %d\nsweeping %d\nswitches %u\nhosts %u\n",
		   method_names[sm->options.method], -status->error,
		   sm->sweeps_begun != sm->sweeps_ended, status->nr_switches, status->nr_hosts);
	seq_printf(seq, "out_of_reach %u\nlanes %u\nlanes_available %u\n", status->out_of_reach,
		   status->lanes, status->lanes_available);
	seq_printf(seq, "sweeps %lu\nroutings %lu\nunfinished %d\ntraps %lu\n", sm->sweeps_ended,
		   status->routings, status->unfinished, sm->nr_traps);
	mutex_unlock(&sm->lock);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(status);

static void *row_at(struct rfv_sm *sm, loff_t lid)
{
	return sm->paths && lid < sm->paths->nr_lids ? &sm->paths->guids[lid] : NULL;
}

static void *lanes_start(struct seq_file *seq, loff_t *pos)
{
	struct rfv_sm *sm = seq->private;

	mutex_lock(&sm->lock);
	return row_at(sm, *pos);
}

static void *lanes_next(struct seq_file *seq, void *row, loff_t *pos)
{
	return row_at(seq->private, ++*pos);
}

static void lanes_stop(struct seq_file *seq, void *row)
{
	struct rfv_sm *sm = seq->private;

	mutex_unlock(&sm->lock);
}

static int lanes_show(struct seq_file *seq, void *row)
{
	const struct rfv_sm *sm = seq->private;
	unsigned int slid = (u64 *)row - sm->paths->guids;

	for (unsigned int dlid = 0; dlid < sm->paths->nr_lids; dlid++)
		seq_putc(seq, hex_asc_lo(rfv_sm_lane(sm->paths, slid, dlid)));
	seq_putc(seq, '\n');
	return 0;
}

static const struct seq_operations lanes_sops = {
	.start	= lanes_start,
	.next	= lanes_next,
	.stop	= lanes_stop,
	.show	= lanes_show,
};

DEFINE_SEQ_ATTRIBUTE(lanes);

static struct rfv_sm *find_manager(const char *name)
{
	struct rfv_sm *sm;

	lockdep_assert_held(&managers_lock);
	list_for_each_entry(sm, &managers, entry) {
		if (!strcmp(rfv_device_attr_of(sm->device)->name, name))
			return sm;
	}
	return NULL;
}

static void manager_closed(struct rfv_object *group, int reason)
{
	struct rfv_sm *sm = rfv_context(group);

	mutex_lock(&managers_lock);
	debugfs_remove_recursive(sm->debugfs);
	list_del_init(&sm->entry);
	mutex_unlock(&managers_lock);
	rfv_sm_put_children(sm);
	rfv_put(group, RFV_CREATOR);
}

static void manager_free(void *context)
{
	struct rfv_sm *sm = context;

	rfv_sm_free_state(sm);
	rfv_device_put(sm->device);
	mutex_destroy(&sm->install_lock);
	mutex_destroy(&sm->lock);
	kvfree(sm);
}

static int manager_create(struct rfv_device *device, const struct rfv_sm_options *options)
{
	struct rfv_owner owner = {
		.client = client,
		.closed = manager_closed,
		.release = manager_free,
	};
	struct rfv_sm *sm = rfv_alloc_array(1, sizeof(*sm));
	int err;

	lockdep_assert_held(&managers_lock);
	if (!sm)
		return -ENOMEM;

	memset(sm, 0, sizeof(*sm));
	sm->device = rfv_device_get(device);
	sm->options = *options;
	sm->status.error = -EINPROGRESS;
	mutex_init(&sm->install_lock);
	mutex_init(&sm->lock);
	init_waitqueue_head(&sm->swept);
	INIT_LIST_HEAD(&sm->entry);
	rfv_sm_window_init(&sm->window);

	owner.context = sm;
	sm->group = rfv_group_create(&owner);
	if (IS_ERR(sm->group)) {
		err = PTR_ERR(sm->group);
		manager_free(sm);
		return err;
	}
	err = rfv_sm_start(sm);
	if (err) {
		rfv_close(sm->group, err);
		return err;
	}

	list_add_tail(&sm->entry, &managers);
	sm->debugfs = debugfs_create_dir(rfv_device_attr_of(device)->name, debugfs_dir);
	debugfs_create_file("status", 0444, sm->debugfs, sm, &status_fops);
	debugfs_create_file("lanes", 0444, sm->debugfs, sm, &lanes_fops);
	return 0;
}

/* DEVICE METHOD MAX_LANES GRH */
static int do_add(char **args)
{
	int method = match_string(method_names, ARRAY_SIZE(method_names), args[1]);
	struct rfv_sm_options options = { .method = method };
	struct rfv_device *device;
	int err;

	if (method < 0 || kstrtouint(args[2], 10, &options.max_lanes) || !options.max_lanes ||
	    options.max_lanes > RFV_ROUTE_MAX_LANES || kstrtobool(args[3], &options.grh))
		return -EINVAL;
	device = rfv_device_find(args[0]);
	if (IS_ERR(device))
		return PTR_ERR(device);

	mutex_lock(&managers_lock);
	err = find_manager(args[0]) ? -EEXIST : manager_create(device, &options);
	mutex_unlock(&managers_lock);
	rfv_device_put(device);
	return err;
}

/* DEVICE [STAND_IN lid|gid] */
static int do_redirect(char **args)
{
	struct rfv_device *device = NULL;
	struct rfv_sm *sm;
	int err;

	if (args[1]) {
		if (strcmp(args[2], "lid") && strcmp(args[2], "gid"))
			return -EINVAL;
		device = rfv_device_find(args[1]);
		if (IS_ERR(device))
			return PTR_ERR(device);
	}

	mutex_lock(&managers_lock);
	sm = find_manager(args[0]);
	err = sm ? rfv_sa_redirect(sm, device, device && !strcmp(args[2], "gid")) : -ENODEV;
	mutex_unlock(&managers_lock);
	rfv_device_put(device);
	return err;
}

/* Returns once the name is free again. */
static int delete_manager(struct rfv_sm *sm)
{
	rfv_sm_stop(sm);
	return wait_event_interruptible(sm->swept, list_empty_careful(&sm->entry)) ? -EINTR : 0;
}

/* Run something that waits, and so must not hold the list's lock, on a manager. */
static int with_manager(const char *name, int (*run)(struct rfv_sm *sm))
{
	struct rfv_sm *sm;
	int err;

	mutex_lock(&managers_lock);
	sm = find_manager(name);
	if (sm)
		rfv_get(sm->group, "control");
	mutex_unlock(&managers_lock);
	if (!sm)
		return -ENODEV;

	err = run(sm);
	rfv_put(sm->group, "control");
	return err;
}

static int run_command(int argc, char **argv)
{
	if (argc == 5 && !strcmp(argv[0], "add"))
		return do_add(argv + 1);
	if (argc == 2 && !strcmp(argv[0], "del"))
		return with_manager(argv[1], delete_manager);
	if (argc == 2 && !strcmp(argv[0], "sweep"))
		return with_manager(argv[1], rfv_sm_sweep_now);
	if ((argc == 4 && !strcmp(argv[0], "redirect")) || (argc == 2 && !strcmp(argv[0], "serve")))
		return do_redirect(argv + 1);
	return -EINVAL;
}

static ssize_t rfv_sm_control_store(struct config_item *item, const char *page, size_t count)
{
	int argc, err;
	char **argv = argv_split(GFP_KERNEL, page, &argc);

	if (!argv)
		return -ENOMEM;
	err = run_command(argc, argv);
	argv_free(argv);
	return err ?: count;
}

CONFIGFS_ATTR_WO(rfv_sm_, control);

static struct configfs_attribute *subsystem_attrs[] = {
	&rfv_sm_attr_control,
	NULL
};

static const struct config_item_type subsystem_type = {
	.ct_owner = THIS_MODULE,
	.ct_attrs = subsystem_attrs,
};

static struct configfs_subsystem subsystem = {
	.su_mutex = __MUTEX_INITIALIZER(subsystem.su_mutex),
};

static int __init rfv_sm_init(void)
{
	int err;

	client = rfv_client_register("sm");
	if (IS_ERR(client))
		return PTR_ERR(client);

	debugfs_dir = debugfs_create_dir("sm", rfv_debugfs_root());
	config_group_init_type_name(&subsystem.su_group, KBUILD_MODNAME, &subsystem_type);
	err = configfs_register_subsystem(&subsystem);
	if (err) {
		debugfs_remove(debugfs_dir);
		rfv_client_unregister(client);
	}
	return err;
}

static void __exit rfv_sm_exit(void)
{
	struct rfv_sm *sm;

	configfs_unregister_subsystem(&subsystem);
	mutex_lock(&managers_lock);
	list_for_each_entry(sm, &managers, entry)
		rfv_sm_stop(sm);
	mutex_unlock(&managers_lock);
	rfv_client_unregister(client);
	debugfs_remove(debugfs_dir);
}

module_init(rfv_sm_init);
module_exit(rfv_sm_exit);
MODULE_DESCRIPTION("Refverbs InfiniBand subnet manager");
MODULE_LICENSE("GPL");
