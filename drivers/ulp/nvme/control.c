// SPDX-License-Identifier: GPL-2.0-only
/*
 * The control files in /sys/kernel/config/rfv_nvme, and each disk's files in
 * sysfs. Documentation/nvme.rst has the formats.
 */
#include <linux/configfs.h>
#include <linux/inet.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <linux/slab.h>
#include <linux/xarray.h>

#include "nvme.h"

#define MAX_SECONDS	86400

/* By index. An index is reserved while its disk is being made or destroyed. */
static DEFINE_XARRAY(disks);

static ssize_t state_show(struct device *dev, struct device_attribute *attr, char *page)
{
	static const char *const names[] = {
		[RN_CONNECTING] = "connecting",
		[RN_LIVE] = "live",
		[RN_RECONNECTING] = "reconnecting",
		[RN_FAILED] = "failed",
	};
	struct rn_disk *disk = dev_to_disk(dev)->private_data;

	return sysfs_emit(page, "%s\n", names[READ_ONCE(disk->state)]);
}

static ssize_t reconnects_show(struct device *dev, struct device_attribute *attr, char *page)
{
	struct rn_disk *disk = dev_to_disk(dev)->private_data;

	return sysfs_emit(page, "%u\n", READ_ONCE(disk->reconnects));
}

static ssize_t target_show(struct device *dev, struct device_attribute *attr, char *page)
{
	struct rn_disk *disk = dev_to_disk(dev)->private_data;

	return sysfs_emit(page, "%pISpc %s %u\n", &disk->options.address, disk->options.nqn,
			  disk->shape.nsid);
}

static DEVICE_ATTR_RO(state);
static DEVICE_ATTR_RO(reconnects);
static DEVICE_ATTR_RO(target);

static struct attribute *disk_attrs[] = {
	&dev_attr_state.attr,
	&dev_attr_reconnects.attr,
	&dev_attr_target.attr,
	NULL,
};

static const struct attribute_group disk_group = { .name = "connection", .attrs = disk_attrs };
static const struct attribute_group *disk_groups[] = { &disk_group, NULL };

static int parse_options(const char *line, unsigned int *index, struct rn_options *options)
{
	char address[64], port[8];

	static_assert(sizeof(options->nqn) == 224 && sizeof(options->hostnqn) == 224);
	if (sscanf(line, "%u %63s %7s %223s %223s %u %u %u %u", index, address, port, options->nqn,
		   options->hostnqn, &options->nsid, &options->io_timeout, &options->keep_alive,
		   &options->reconnect_limit) != 9)
		return -EINVAL;
	if (!options->io_timeout || !options->keep_alive || !options->reconnect_limit ||
	    max3(options->io_timeout, options->keep_alive, options->reconnect_limit) > MAX_SECONDS)
		return -EINVAL;
	return inet_pton_with_scope(current->nsproxy->net_ns, AF_UNSPEC, address, port,
				    &options->address);
}

static ssize_t nvme_connect_store(struct config_item *item, const char *line, size_t length)
{
	struct rn_options options = {};
	struct rn_disk *disk;
	unsigned int index;
	int err;

	err = parse_options(line, &index, &options) ?: xa_insert(&disks, index, NULL, GFP_KERNEL);
	if (err)
		return err;
	disk = rfv_nvme_disk_create(index, &options, disk_groups);
	if (IS_ERR(disk)) {
		xa_erase(&disks, index);
		return PTR_ERR(disk);
	}
	xa_store(&disks, index, disk, GFP_KERNEL);
	return length;
}

static ssize_t nvme_disconnect_store(struct config_item *item, const char *line, size_t length)
{
	struct rn_disk *disk;
	unsigned int index;

	if (kstrtouint(line, 10, &index))
		return -EINVAL;
	disk = xa_load(&disks, index);
	if (!disk || xa_cmpxchg(&disks, index, disk, XA_ZERO_ENTRY, GFP_KERNEL) != disk)
		return -ENODEV;
	rfv_nvme_disk_destroy(disk);
	xa_erase(&disks, index);
	return length;
}

CONFIGFS_ATTR_WO(nvme_, connect);
CONFIGFS_ATTR_WO(nvme_, disconnect);

static struct configfs_attribute *root_attrs[] = {
	&nvme_attr_connect,
	&nvme_attr_disconnect,
	NULL,
};

static const struct config_item_type root_type = {
	.ct_owner = THIS_MODULE,
	.ct_attrs = root_attrs,
};

static struct configfs_subsystem subsystem = {
	.su_group.cg_item = { .ci_namebuf = KBUILD_MODNAME, .ci_type = &root_type },
	.su_mutex = __MUTEX_INITIALIZER(subsystem.su_mutex),
};

static int __init rfv_nvme_init(void)
{
	config_group_init(&subsystem.su_group);
	return configfs_register_subsystem(&subsystem);
}

static void __exit rfv_nvme_exit(void)
{
	struct rn_disk *disk;
	unsigned long index;

	configfs_unregister_subsystem(&subsystem);
	xa_for_each(&disks, index, disk)
		rfv_nvme_disk_destroy(disk);
	xa_destroy(&disks);
}

module_init(rfv_nvme_init);
module_exit(rfv_nvme_exit);
MODULE_DESCRIPTION("Refverbs NVMe over RDMA initiator");
MODULE_LICENSE("GPL");
