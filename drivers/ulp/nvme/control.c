// SPDX-License-Identifier: GPL-2.0-only
/*
 * The control files in /sys/kernel/config/rfv_nvme, and each disk's files in
 * sysfs. Documentation/nvme.rst has the formats.
 */
#include <linux/configfs.h>
#include <linux/inet.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <linux/siphash.h>
#include <linux/slab.h>
#include <linux/xarray.h>
#include <net/net_namespace.h>
#include <refverbs/compat.h>

#include "nvme.h"

#define MAX_SECONDS	86400
#define UUID_NQN	"nqn.2014-08.org.nvmexpress:uuid:"

/* By index. An index is reserved while its disk is being made or destroyed. */
static DEFINE_XARRAY(disks);

static ssize_t state_show(struct device *dev, struct device_attribute *attr, char *page)
{
	static const char *const names[] = {
		[RN_CONNECTING] = "connecting",
		[RN_LIVE] = "live",
		[RN_WAITING] = "waiting",
		[RN_MISSING] = "missing",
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
			  disk->ns.nsid);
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

/* A target expects one host NQN always to come with one ID, so the default follows from it. */
static void derive_hostid(struct rn_options *options)
{
	size_t prefix = str_has_prefix(options->hostnqn, UUID_NQN);
	u8 *id = options->hostid.b;

	if (prefix && !uuid_parse(options->hostnqn + prefix, &options->hostid))
		return;
	for (u64 half = 0; half < 2; half++)
		put_unaligned_le64(siphash(options->hostnqn, strlen(options->hostnqn),
					   &(siphash_key_t){ { half } }), id + half * sizeof(u64));
	/* Version 8, whose bits are its maker's own. */
	id[6] = (id[6] & 0x0f) | 0x80;
	id[8] = (id[8] & 0x3f) | 0x80;
}

/* HOSTID TOS DEVICE SOURCE, each of which may be "-", or nothing at all. */
static int parse_extras(const char *line, struct rn_options *options)
{
	char hostid[UUID_STRING_LEN + 2], tos[8], source[64];

	derive_hostid(options);
	if (!*skip_spaces(line))
		return 0;
	if (sscanf(line, "%37s %7s %31s %63s", hostid, tos, options->device, source) != 4)
		return -EINVAL;
	if (strcmp(hostid, "-") && uuid_parse(hostid, &options->hostid))
		return -EINVAL;
	if (strcmp(tos, "-") && kstrtou8(tos, 10, &options->traffic_class))
		return -EINVAL;
	if (!strcmp(options->device, "-"))
		*options->device = '\0';
	if (!strcmp(source, "-"))
		return 0;
	return inet_pton_with_scope(current->nsproxy->net_ns, AF_UNSPEC, source, NULL,
				    &options->source);
}

static int parse_options(const char *line, unsigned int *index, struct rn_options *options)
{
	char address[64], port[8];
	int used;

	static_assert(sizeof(options->nqn) == 224 && sizeof(options->hostnqn) == 224);
	if (sscanf(line, "%u %63s %7s %223s %223s %u %u %u %u%n", index, address, port,
		   options->nqn, options->hostnqn, &options->nsid, &options->io_timeout,
		   &options->keep_alive, &options->reconnect_limit, &used) != 9)
		return -EINVAL;
	if (!options->io_timeout || !options->keep_alive || !options->reconnect_limit ||
	    max3(options->io_timeout, options->keep_alive, options->reconnect_limit) > MAX_SECONDS)
		return -EINVAL;
	return inet_pton_with_scope(current->nsproxy->net_ns, AF_UNSPEC, address, port,
				    &options->address) ?: parse_extras(line + used, options);
}

static int connect(unsigned int index, const struct rn_options *options)
{
	int err = xa_insert(&disks, index, NULL, GFP_KERNEL);
	struct rn_disk *disk;

	if (err)
		return err;
	disk = rfv_nvme_disk_create(index, options, disk_groups);
	if (IS_ERR(disk))
		xa_erase(&disks, index);
	else
		xa_store(&disks, index, disk, GFP_KERNEL);
	return PTR_ERR_OR_ZERO(disk);
}

static ssize_t nvme_connect_store(struct config_item *item, const char *line, size_t length)
{
	struct rn_options *options = kzalloc(sizeof(*options), GFP_KERNEL);
	unsigned int index;
	int err;

	if (!options)
		return -ENOMEM;
	err = parse_options(line, &index, options) ?: connect(index, options);
	kfree(options);
	return err ?: length;
}

static ssize_t nvme_disconnect_store(struct config_item *item, const char *line, size_t length)
{
	struct net *net = NULL;
	struct rn_disk *disk;
	unsigned int index;
	int err;

	if (kstrtouint(line, 10, &index))
		return -EINVAL;

	/* If its namespace is ending, the disk is left to disconnect_all(). */
	xa_lock(&disks);
	disk = xa_load(&disks, index);
	if (disk)
		net = maybe_get_net(disk->net);
	if (net)
		__xa_store(&disks, index, XA_ZERO_ENTRY, 0);
	xa_unlock(&disks);
	if (!net)
		return -ENODEV;

	err = rfv_nvme_disk_destroy(disk);
	xa_erase(&disks, index);
	put_net(net);
	return err ?: length;
}

/* A namespace is ending, but still has its interfaces. Unloading calls this for each. */
static void disconnect_all(struct net *net)
{
	struct rn_disk *disk;
	unsigned long index;

	xa_lock(&disks);
	xa_for_each(&disks, index, disk) {
		if (!net_eq(disk->net, net))
			continue;
		__xa_store(&disks, index, XA_ZERO_ENTRY, 0);
		xa_unlock(&disks);
		rfv_nvme_disk_destroy(disk);
		xa_lock(&disks);
		__xa_erase(&disks, index);
	}
	xa_unlock(&disks);
}

static struct pernet_operations namespace_ops = {
	.pre_exit = disconnect_all,
};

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
	int err = register_pernet_subsys(&namespace_ops);

	if (err)
		return err;
	config_group_init(&subsystem.su_group);
	err = configfs_register_subsystem(&subsystem);
	if (err)
		unregister_pernet_subsys(&namespace_ops);
	return err;
}

static void __exit rfv_nvme_exit(void)
{
	configfs_unregister_subsystem(&subsystem);
	unregister_pernet_subsys(&namespace_ops);
	xa_destroy(&disks);
}

module_init(rfv_nvme_init);
module_exit(rfv_nvme_exit);
MODULE_DESCRIPTION("Refverbs NVMe over RDMA initiator");
MODULE_LICENSE("GPL");
