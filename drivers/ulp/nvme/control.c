// SPDX-License-Identifier: GPL-2.0-only
/*
 * The control files in /sys/kernel/config/rfv_nvme, and each disk's files in
 * sysfs. Documentation/nvme.rst has the formats.
 */
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <linux/siphash.h>
#include <linux/slab.h>
#include <linux/xarray.h>
#include <net/net_namespace.h>
#include <refverbs/compat.h>
#include <refverbs/control.h>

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

/* HOSTID TOS DEVICE SOURCE, each of which may be "-". */
static void parse_extras(struct rfv_words *words, struct rn_options *options)
{
	if (!rfv_word_is_default(words)) {
		const char *id = rfv_word(words);

		rfv_words_require(words, strlen(id) == UUID_STRING_LEN &&
				  !uuid_parse(id, &options->hostid));
	}
	if (!rfv_word_is_default(words))
		options->traffic_class = rfv_word_number(words, 0, U8_MAX);
	if (!rfv_word_is_default(words))
		rfv_word_copy(words, options->device, sizeof(options->device));
	if (!rfv_word_is_default(words))
		rfv_word_address(words, &options->source);
}

static int parse_options(struct rfv_words *words, struct rn_options *options)
{
	rfv_word_address_port(words, &options->address);
	rfv_word_copy(words, options->nqn, sizeof(options->nqn));
	rfv_word_copy(words, options->hostnqn, sizeof(options->hostnqn));
	options->nsid = rfv_word_number(words, 0, U32_MAX);
	options->io_timeout = rfv_word_number(words, 1, MAX_SECONDS);
	options->keep_alive = rfv_word_number(words, 1, MAX_SECONDS);
	options->reconnect_limit = rfv_word_number(words, 1, MAX_SECONDS);
	derive_hostid(options);
	if (rfv_words_left(words))
		parse_extras(words, options);
	return rfv_words_end(words);
}

static int disk_add(unsigned int index, const struct rn_options *options)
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

static int connect(struct rfv_words *words)
{
	struct rn_options *options = kzalloc(sizeof(*options), GFP_KERNEL);
	unsigned int index = rfv_word_number(words, 0, UINT_MAX);
	int err;

	if (!options)
		return -ENOMEM;
	err = parse_options(words, options) ?: disk_add(index, options);
	kfree(options);
	return err;
}

static int disconnect(struct rfv_words *words)
{
	unsigned int index = rfv_word_number(words, 0, UINT_MAX);
	struct net *net = NULL;
	struct rn_disk *disk;
	int err;

	if (rfv_words_end(words))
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
	return err;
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

static struct rfv_control control = {
	.owner = THIS_MODULE,
	.files = {
		{ "connect", connect },
		{ "disconnect", disconnect },
	},
};

static int __init rfv_nvme_init(void)
{
	int err = register_pernet_subsys(&namespace_ops);

	if (err)
		return err;
	err = rfv_control_register(&control, KBUILD_MODNAME);
	if (err)
		unregister_pernet_subsys(&namespace_ops);
	return err;
}

static void __exit rfv_nvme_exit(void)
{
	rfv_control_unregister(&control);
	unregister_pernet_subsys(&namespace_ops);
	xa_destroy(&disks);
}

module_init(rfv_nvme_init);
module_exit(rfv_nvme_exit);
MODULE_DESCRIPTION("Refverbs NVMe over RDMA initiator");
MODULE_LICENSE("GPL");
