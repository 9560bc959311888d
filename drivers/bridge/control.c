// SPDX-License-Identifier: GPL-2.0-only
/*
 * The module, as a client of ib_core, and its files in /sys/kernel/config/rfv_bridge:
 *
 *	add	"NAME DEVICE PORT"
 *	del	"NAME"
 *
 * This module needs rdma_cm, so it registers later, and ib_core tells it first
 * that a device is going: rdma_cm still works while the connections are ended.
 */
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <net/net_namespace.h>
#include <refverbs/control.h>

#include "bridge.h"

/* One of Linux's devices, whether or not it is bridged. */
struct adapter {
	struct ib_device *ib;
	struct list_head bridges;
	struct list_head node;
};

static LIST_HEAD(adapters);
static DEFINE_MUTEX(adapters_lock);	/* @adapters, and each one's bridges */
static struct ib_client bridge_client;

static int adapter_add(struct ib_device *ib)
{
	struct adapter *adapter = kzalloc(sizeof(*adapter), GFP_KERNEL);

	if (!adapter)
		return -ENOMEM;
	adapter->ib = ib;
	INIT_LIST_HEAD(&adapter->bridges);
	ib_set_client_data(ib, &bridge_client, adapter);

	guard(mutex)(&adapters_lock);
	list_add_tail(&adapter->node, &adapters);
	return 0;
}

static void adapter_remove(struct ib_device *ib, void *data)
{
	struct adapter *adapter = data;
	struct bridge *bridge, *next;

	/* The lock also waits for a deletion that is under way. */
	mutex_lock(&adapters_lock);
	list_del(&adapter->node);
	mutex_unlock(&adapters_lock);

	list_for_each_entry_safe(bridge, next, &adapter->bridges, node)
		rfv_bridge_destroy(bridge);
	kfree(adapter);
}

static struct ib_client bridge_client = {
	.name = KBUILD_MODNAME,
	.add = adapter_add,
	.remove = adapter_remove,
};

static int adapter_bridge(struct adapter *adapter, const char *name, u32 port)
{
	struct bridge *bridge;

	lockdep_assert_held(&adapters_lock);
	if (!rdma_is_port_valid(adapter->ib, port))
		return -ENXIO;
	list_for_each_entry(bridge, &adapter->bridges, node)
		if (bridge->port == port)
			return -EBUSY;

	bridge = rfv_bridge_create(name, adapter->ib, port);
	if (IS_ERR(bridge))
		return PTR_ERR(bridge);
	list_add_tail(&bridge->node, &adapter->bridges);
	return 0;
}

/* One of our own devices, as rfv_export presents it. */
static bool is_exported(const struct ib_device *ib)
{
	return ib->ops.owner && !strcmp(ib->ops.owner->name, "rfv_export");
}

static int link_add(const char *name, const char *ib_name, u32 port)
{
	struct adapter *adapter;

	/* An ID of rdma_cm's keeps its namespace alive, which a listener must not. */
	if (!net_eq(current->nsproxy->net_ns, &init_net))
		return -EXDEV;

	guard(mutex)(&adapters_lock);
	list_for_each_entry(adapter, &adapters, node)
		if (!strcmp(adapter->ib->name, ib_name) &&
		    rdma_dev_access_netns(adapter->ib, &init_net))
			return is_exported(adapter->ib) ? -ELOOP :
			       adapter_bridge(adapter, name, port);
	return -ENODEV;
}

static int link_del(const char *name)
{
	struct adapter *adapter;
	struct bridge *bridge;

	guard(mutex)(&adapters_lock);
	list_for_each_entry(adapter, &adapters, node) {
		list_for_each_entry(bridge, &adapter->bridges, node) {
			if (strcmp(bridge->device->attr.name, name))
				continue;
			list_del(&bridge->node);
			rfv_bridge_destroy(bridge);
			return 0;
		}
	}
	return -ENODEV;
}

static int add(struct rfv_words *words)
{
	const char *name = rfv_word(words);
	const char *ib_name = rfv_word(words);
	u32 port = rfv_word_number(words, 0, U32_MAX);

	return rfv_words_end(words) ?: link_add(name, ib_name, port);
}

static int del(struct rfv_words *words)
{
	const char *name = rfv_word(words);

	return rfv_words_end(words) ?: link_del(name);
}

static struct rfv_control control = {
	.owner = THIS_MODULE,
	.files = {
		{ "add", add },
		{ "del", del },
	},
};

static int __init bridge_init(void)
{
	int err = ib_register_client(&bridge_client);

	if (err)
		return err;
	err = rfv_control_register(&control, KBUILD_MODNAME);
	if (err)
		ib_unregister_client(&bridge_client);
	return err;
}
module_init(bridge_init);

static void __exit bridge_exit(void)
{
	rfv_control_unregister(&control);
	ib_unregister_client(&bridge_client);
}
module_exit(bridge_exit);

MODULE_DESCRIPTION("Refverbs: Linux's RDMA devices as providers");
MODULE_LICENSE("GPL");
