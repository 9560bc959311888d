// SPDX-License-Identifier: GPL-2.0-only
/*
 * The module, and its files in /sys/kernel/config/rfv_roce:
 *
 *	add	"NAME INTERFACE", for an interface in the writer's namespace
 *	del	"NAME"
 */
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <refverbs/control.h>

#include "roce.h"

static int add(struct rfv_words *words)
{
	const char *name = rfv_word(words);
	const char *interface = rfv_word(words);

	return rfv_words_end(words) ?: rfv_roce_link_add(name, current->nsproxy->net_ns, interface);
}

static int del(struct rfv_words *words)
{
	const char *name = rfv_word(words);

	return rfv_words_end(words) ?: rfv_roce_link_del(name);
}

static struct rfv_control control = {
	.owner = THIS_MODULE,
	.files = {
		{ "add", add },
		{ "del", del },
	},
};

static int __init roce_init(void)
{
	int err = rfv_icrc_init();

	if (err)
		return err;
	err = rfv_roce_links_init();
	if (err)
		goto exit_icrc;
	err = rfv_control_register(&control, KBUILD_MODNAME);
	if (err)
		goto exit_links;
	return 0;

exit_links:
	rfv_roce_links_exit();
exit_icrc:
	rfv_icrc_exit();
	return err;
}
module_init(roce_init);

static void __exit roce_exit(void)
{
	rfv_control_unregister(&control);
	rfv_roce_links_exit();
	rfv_icrc_exit();
}
module_exit(roce_exit);

MODULE_DESCRIPTION("Refverbs: RoCEv2 link for the software adapter");
MODULE_LICENSE("GPL");
