// SPDX-License-Identifier: GPL-2.0-only
/*
 * The module: its managers, each named by its device, and their files.
 * Documentation/fabric.rst has the formats.
 */
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/seq_file.h>
#include <refverbs/compat.h>
#include <refverbs/control.h>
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

static const char *const state_names[] = {
	[RFV_SM_DISCOVERING] = "discovering",
	[RFV_SM_STANDBY] = "standby",
	[RFV_SM_MASTER] = "master",
};

static void show_groups(struct seq_file *seq, const struct rfv_sm *sm)
{
	unsigned int count = 0;

	if (!sm->paths || !sm->paths->nr_groups)
		return;
	for (unsigned int i = 0; i < RFV_SM_GROUPS; i++)
		count += !!sm->groups[i].record.mlid;
	seq_printf(seq, "multicast_lane %u\ngroups %u\n", sm->paths->multicast_lane, count);
}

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
	seq_printf(seq, "load %u\nlonger %u\n", status->load, status->longer);
	seq_printf(seq, "sweeps %lu\nroutings %lu\nunfinished %d\ntraps %lu\n", sm->sweeps_ended,
		   status->routings, status->unfinished, sm->nr_traps);
	seq_printf(seq, "role %s\npriority %u\nleader 0x%016llx\n", state_names[sm->state],
		   sm->options.priority, status->leader);
	show_groups(seq, sm);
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
	mutex_destroy(&sm->sweep_lock);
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
	rfv_sm_init_state(sm);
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

/* DEVICE METHOD MAX_LANES GRH [PRIORITY] */
static int do_add(struct rfv_words *words)
{
	const char *name = rfv_word(words);
	struct rfv_sm_options options = {};
	struct rfv_device *device;
	int err;

	options.method = rfv_word_choice(words, method_names, ARRAY_SIZE(method_names));
	options.max_lanes = rfv_word_number(words, 1, RFV_ROUTE_MAX_LANES);
	options.grh = rfv_word_bool(words);
	if (rfv_words_left(words))
		options.priority = rfv_word_number(words, 0, FIELD_MAX(RFV_SMI_PRIORITY));
	if (rfv_words_end(words))
		return -EINVAL;
	device = rfv_device_find(name);
	if (IS_ERR(device))
		return PTR_ERR(device);

	mutex_lock(&managers_lock);
	err = find_manager(name) ? -EEXIST : manager_create(device, &options);
	mutex_unlock(&managers_lock);
	rfv_device_put(device);
	return err;
}

static int redirect(const char *name, struct rfv_device *stand_in, bool by_gid)
{
	struct rfv_sm *sm;

	guard(mutex)(&managers_lock);
	sm = find_manager(name);
	return sm ? rfv_sa_redirect(sm, stand_in, by_gid) : -ENODEV;
}

/* DEVICE STAND_IN lid|gid */
static int do_redirect(struct rfv_words *words)
{
	static const char *const ways[] = { "lid", "gid" };
	const char *name = rfv_word(words);
	const char *stand_in = rfv_word(words);
	bool by_gid = rfv_word_choice(words, ways, ARRAY_SIZE(ways));
	struct rfv_device *device;
	int err;

	if (rfv_words_end(words))
		return -EINVAL;
	device = rfv_device_find(stand_in);
	err = PTR_ERR_OR_ZERO(device) ?: redirect(name, device, by_gid);
	rfv_device_put(device);
	return err;
}

static int do_serve(struct rfv_words *words)
{
	const char *name = rfv_word(words);

	return rfv_words_end(words) ?: redirect(name, NULL, false);
}

/* Returns once the name is free again. */
static int delete_manager(struct rfv_sm *sm)
{
	rfv_sm_stop(sm);
	return wait_event_interruptible(sm->swept, list_empty_careful(&sm->entry)) ? -EINTR : 0;
}

/* Run something that waits, and so must not hold the list's lock, on a manager. */
static int with_manager(struct rfv_words *words, int (*run)(struct rfv_sm *sm))
{
	const char *name = rfv_word(words);
	struct rfv_sm *sm;
	int err;

	if (rfv_words_end(words))
		return -EINVAL;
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

static int do_del(struct rfv_words *words)
{
	return with_manager(words, delete_manager);
}

static int do_sweep(struct rfv_words *words)
{
	return with_manager(words, rfv_sm_sweep_now);
}

static int run_command(struct rfv_words *words)
{
	static const struct rfv_command commands[] = {
		{ "add", do_add },
		{ "del", do_del },
		{ "sweep", do_sweep },
		{ "redirect", do_redirect },
		{ "serve", do_serve },
		{}
	};

	return rfv_words_dispatch(words, commands);
}

static struct rfv_control control = {
	.owner = THIS_MODULE,
	.files = {
		{ "control", run_command },
	},
};

static int __init rfv_sm_init(void)
{
	int err;

	client = rfv_client_register("sm");
	if (IS_ERR(client))
		return PTR_ERR(client);

	debugfs_dir = debugfs_create_dir("sm", rfv_debugfs_root());
	err = rfv_control_register(&control, KBUILD_MODNAME);
	if (err) {
		debugfs_remove(debugfs_dir);
		rfv_client_unregister(client);
	}
	return err;
}

static void __exit rfv_sm_exit(void)
{
	struct rfv_sm *sm;

	rfv_control_unregister(&control);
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
