// SPDX-License-Identifier: GPL-2.0-only
/*
 * The module, the link type "refverbs" of rdma(8), and the files in
 * /sys/kernel/config/rfv_export:
 *
 *	add	"NAME", of a device that is there
 *	del	"NAME"
 */
#include <linux/module.h>
#include <rdma/rdma_netlink.h>
#include <refverbs/control.h>
#include <refverbs/roce.h>

#include "export.h"

static int add(struct rfv_words *words)
{
	const char *name = rfv_word(words);

	return rfv_words_end(words) ?: rfv_export_add(name, false);
}

static int del(struct rfv_words *words)
{
	const char *name = rfv_word(words);

	return rfv_words_end(words) ?: rfv_export_del(name);
}

static struct rfv_control control = {
	.owner = THIS_MODULE,
	.files = {
		{ "add", add },
		{ "del", del },
	},
};

static int newlink(const char *name, struct net_device *netdev)
{
	int err = rfv_roce_link_add(name, dev_net(netdev), netdev->name);

	if (err)
		return err;
	err = rfv_export_add(name, true);
	if (err)
		rfv_roce_link_del(name);
	return err;
}

static struct rdma_link_ops link_ops = {
	.type = "refverbs",
	.newlink = newlink,
};

static int __init export_init(void)
{
	int err = rfv_export_event_worker_init();

	if (err)
		return err;
	err = rfv_export_registry_init();
	if (err)
		goto exit_events;
	err = rfv_control_register(&control, KBUILD_MODNAME);
	if (err)
		goto exit_registry;
	rdma_link_register(&link_ops);
	return 0;

exit_registry:
	rfv_export_registry_exit();
exit_events:
	rfv_export_event_worker_exit();
	return err;
}
module_init(export_init);

static void __exit export_exit(void)
{
	rdma_link_unregister(&link_ops);
	rfv_control_unregister(&control);
	rfv_export_registry_exit();
	rfv_export_event_worker_exit();
}
module_exit(export_exit);

MODULE_DESCRIPTION("Refverbs: presents devices to Linux's RDMA stack");
MODULE_LICENSE("GPL");
MODULE_ALIAS_RDMA_LINK("refverbs");
MODULE_SOFTDEP("pre: ib_uverbs rdma_ucm");
