// SPDX-License-Identifier: GPL-2.0-only
/*
 * The core's files in debugfs. Each listing has a line for each item, made of
 * "name value" pairs; a space or a backslash within a value is escaped in octal.
 */
#include <linux/debugfs.h>
#include <linux/export.h>
#include <linux/seq_file.h>
#include <linux/uaccess.h>

#include "core.h"

static struct dentry *rfv_debugfs;

struct dentry *rfv_debugfs_root(void)
{
	return rfv_debugfs;
}
EXPORT_SYMBOL_GPL(rfv_debugfs_root);

void rfv_object_show(struct rfv_object *object, struct seq_file *seq)
{
	const struct rfv_object *parent = READ_ONCE(object->named_parent.parent);
	const char *label = rfv_object_label(object);
	enum rfv_state state = READ_ONCE(object->state);
	char holds[RFV_HOLDS_TEXT_MAX];

	seq_printf(seq, "id %u kind %s", object->id, object->class->name);
	rfv_show_text(seq, "client", object->client->name);
	seq_printf(seq, " state %s count %u", rfv_state_name(state), READ_ONCE(object->holders));
	if (!rfv_is_open(object))
		seq_printf(seq, " reason %d", object->reason);
	if (object->device)
		seq_printf(seq, " device %s", object->device->attr.name);
	if (parent)
		seq_printf(seq, " parent %u", parent->id);
	if (label)
		rfv_show_text(seq, "label", label);
	rfv_object_describe_holds(object, holds, sizeof(holds));
	rfv_show_text(seq, "held", holds);
	if (object->class->show)
		object->class->show(object, seq);
	seq_putc(seq, '\n');
}
EXPORT_SYMBOL_GPL(rfv_object_show);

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
			rfv_object_show(object, seq);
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

static int rfv_allocation_fault_list_show(struct seq_file *seq, void *unused)
{
	rfv_allocation_fault_show(seq);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rfv_allocation_fault_list);

static int rfv_countdown_show(struct seq_file *seq, void *unused)
{
	seq_printf(seq, "%u\n", rfv_allocations_until_failure());
	return 0;
}

static int rfv_countdown_open(struct inode *inode, struct file *file)
{
	return single_open(file, rfv_countdown_show, NULL);
}

static const char *rfv_next_name(char **words)
{
	const char *word = strsep(words, " ");

	return word && strcmp(word, "-") ? word : NULL;
}

/* N [CLIENT [DEVICE]], where "-" is any */
static ssize_t rfv_countdown_write(struct file *file, const char __user *from, size_t length,
				   loff_t *position)
{
	char line[3 * RFV_NAME_MAX] = {}, *words;
	const char *number, *client, *device;
	unsigned int nth;

	if (length >= sizeof(line))
		return -EINVAL;
	if (copy_from_user(line, from, length))
		return -EFAULT;
	words = strim(line);
	number = strsep(&words, " ");
	client = rfv_next_name(&words);
	device = rfv_next_name(&words);
	if (words || kstrtouint(number, 0, &nth))
		return -EINVAL;
	rfv_fail_allocation_for(nth, client, device);
	return length;
}

static const struct file_operations rfv_countdown_fops = {
	.owner = THIS_MODULE,
	.open = rfv_countdown_open,
	.read = seq_read,
	.write = rfv_countdown_write,
	.llseek = seq_lseek,
	.release = single_release,
};

void rfv_debugfs_init(void)
{
	rfv_debugfs = debugfs_create_dir("refverbs", NULL);
	debugfs_create_file("objects", 0400, rfv_debugfs, NULL, &rfv_objects_fops);
	debugfs_create_file("devices", 0400, rfv_debugfs, NULL, &rfv_device_list_fops);
	debugfs_create_file("counters", 0400, rfv_debugfs, NULL, &rfv_counter_list_fops);
	debugfs_create_file("fail_allocation", 0600, rfv_debugfs, NULL, &rfv_countdown_fops);
	debugfs_create_file("allocation_fault", 0400, rfv_debugfs, NULL,
			    &rfv_allocation_fault_list_fops);
}

void rfv_debugfs_exit(void)
{
	debugfs_remove(rfv_debugfs);
}
