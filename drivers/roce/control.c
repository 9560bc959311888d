// SPDX-License-Identifier: GPL-2.0-only
/*
 * The module, and its files in /sys/kernel/config/rfv_roce:
 *
 *	add	"NAME INTERFACE", for an interface in the writer's namespace
 *	del	"NAME"
 */
#include <linux/configfs.h>
#include <linux/module.h>
#include <linux/nsproxy.h>

#include "compat.h"
#include "roce.h"

static ssize_t roce_add_store(struct config_item *item, const char *line, size_t length)
{
	int count, err = -EINVAL;
	char **words = argv_split(GFP_KERNEL, line, &count);

	if (!words)
		return -ENOMEM;
	if (count == 2)
		err = rfv_roce_link_add(words[0], current->nsproxy->net_ns, words[1]);
	argv_free(words);
	return err ?: length;
}
CONFIGFS_ATTR_WO(roce_, add);

static ssize_t roce_del_store(struct config_item *item, const char *line, size_t length)
{
	char name[RFV_NAME_MAX + 1];

	if (strscpy(name, line, sizeof(name)) < 0)
		return -ENODEV;
	return rfv_roce_link_del(strim(name)) ?: length;
}
CONFIGFS_ATTR_WO(roce_, del);

static struct configfs_attribute *roce_attrs[] = {
	&roce_attr_add,
	&roce_attr_del,
	NULL
};

static const struct config_item_type roce_type = {
	.ct_owner = THIS_MODULE,
	.ct_attrs = roce_attrs,
};

static struct configfs_subsystem roce_subsystem = {
	.su_mutex = __MUTEX_INITIALIZER(roce_subsystem.su_mutex),
};

static int __init roce_init(void)
{
	int err = rfv_crc32_init();

	if (err)
		return err;
	rfv_icrc_init();
	err = rfv_roce_links_init();
	if (err)
		goto exit_crc32;
	config_group_init_type_name(&roce_subsystem.su_group, KBUILD_MODNAME, &roce_type);
	err = configfs_register_subsystem(&roce_subsystem);
	if (err)
		goto exit_links;
	return 0;

exit_links:
	rfv_roce_links_exit();
exit_crc32:
	rfv_crc32_exit();
	return err;
}
module_init(roce_init);

static void __exit roce_exit(void)
{
	configfs_unregister_subsystem(&roce_subsystem);
	rfv_roce_links_exit();
	rfv_crc32_exit();
}
module_exit(roce_exit);

MODULE_DESCRIPTION("Refverbs: RoCEv2 link for the software adapter");
MODULE_LICENSE("GPL");
MODULE_SOFTDEP("pre: crc32");
