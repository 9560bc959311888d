// SPDX-License-Identifier: GPL-2.0-only
/*
 * The core's files in debugfs. Each listing has a line for each item, made of
 * "name value" pairs; a space or a backslash within a value is escaped in octal.
 */
#include <linux/debugfs.h>
#include <linux/export.h>
#include <linux/seq_file.h>

#include "core.h"

static struct dentry *rfv_debugfs;

struct dentry *rfv_debugfs_root(void)
{
	return rfv_debugfs;
}
EXPORT_SYMBOL_GPL(rfv_debugfs_root);

static void rfv_show_text(struct seq_file *seq, const char *name, const char *text)
{
	seq_printf(seq, " %s ", name);
	seq_escape(seq, *text ? text : "-", " \t\n\\");
}

static void rfv_show_object(struct seq_file *seq, struct rfv_object *object)
{
	enum rfv_state state = READ_ONCE(object->state);
	char holds[RFV_HOLDS_TEXT_MAX];

	seq_printf(seq, "id %u kind %s", object->id, object->class->name);
	rfv_show_text(seq, "client", object->client->name);
	seq_printf(seq, " state %s count %u", rfv_state_name(state), READ_ONCE(object->holders));
	if (!rfv_is_open(object))
		seq_printf(seq, " reason %d", object->reason);
	if (object->device)
		seq_printf(seq, " device %s", object->device->attr.name);
	if (object->named_parent.parent)
		seq_printf(seq, " parent %u", object->named_parent.parent->id);
	rfv_object_describe_holds(object, holds, sizeof(holds));
	rfv_show_text(seq, "held", holds);
	if (object->class->show)
		object->class->show(object, seq);
	seq_putc(seq, '\n');
}

static int rfv_objects_show(struct seq_file *seq, void *unused)
{
	struct rfv_object *object;
	struct rfv_client *client;

	mutex_lock(&rfv_clients_lock);
	list_for_each_entry(client, &rfv_clients, node) {
		mutex_lock(&client->objects_lock);
		list_for_each_entry(object, &client->objects, client_node) {
			if (seq_has_overflowed(seq))
				break;
			rfv_show_object(seq, object);
		}
		mutex_unlock(&client->objects_lock);
	}
	mutex_unlock(&rfv_clients_lock);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rfv_objects);

static bool rfv_show_device(struct rfv_device *device, void *seq)
{
	static const char *const transports[] = {
		[RFV_TRANSPORT_ROCE] = "roce",
		[RFV_TRANSPORT_IB] = "infiniband",
		[RFV_TRANSPORT_IWARP] = "iwarp",
	};
	struct rfv_port_attr port;

	if (!rfv_device_enter(device))
		return false;
	rfv_device_query_port(device, &port);
	seq_printf(seq, "device %s transport %s state %s mtu %u guid %016llx", device->attr.name,
		   transports[device->attr.transport], port.active ? "active" : "down", port.mtu,
		   device->attr.guid);
	if (device->attr.transport == RFV_TRANSPORT_IB)
		seq_printf(seq, " lid %u gid %pI6c", port.lid, &port.gid);
	if (device->ops->show)
		device->ops->show(device, seq);
	seq_putc(seq, '\n');
	rfv_device_leave(device);
	return false;
}

static int rfv_device_list_show(struct seq_file *seq, void *unused)
{
	rfv_device_select(rfv_show_device, seq);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rfv_device_list);

static int rfv_counter_list_show(struct seq_file *seq, void *unused)
{
	rfv_counters_show(seq);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rfv_counter_list);

static int rfv_countdown_get(void *unused, u64 *nth)
{
	*nth = rfv_allocations_until_failure();
	return 0;
}

static int rfv_countdown_set(void *unused, u64 nth)
{
	if (nth > INT_MAX)
		return -ERANGE;
	rfv_fail_allocation(nth);
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(rfv_countdown_fops, rfv_countdown_get, rfv_countdown_set, "%llu\n");

void rfv_debugfs_init(void)
{
	rfv_debugfs = debugfs_create_dir("refverbs", NULL);
	debugfs_create_file("objects", 0400, rfv_debugfs, NULL, &rfv_objects_fops);
	debugfs_create_file("devices", 0400, rfv_debugfs, NULL, &rfv_device_list_fops);
	debugfs_create_file("counters", 0400, rfv_debugfs, NULL, &rfv_counter_list_fops);
	debugfs_create_file_unsafe("fail_allocation", 0600, rfv_debugfs, NULL, &rfv_countdown_fops);
}

void rfv_debugfs_exit(void)
{
	debugfs_remove(rfv_debugfs);
}
