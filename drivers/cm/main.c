// SPDX-License-Identifier: GPL-2.0-only
/*
 * The connection manager as a module, and as a client of the core.
 */
#include <linux/module.h>
#include <net/net_namespace.h>

#include "ib/protocol.h"

static const char *const counter_names[RFV_CM_NR_COUNTERS] = {
	[RFV_CM_SENT]			= "sent",
	[RFV_CM_RECEIVED]		= "received",
	[RFV_CM_RETRIES]		= "retries",
	[RFV_CM_SEND_ERRORS]		= "send_errors",
	[RFV_CM_REQUESTS]		= "requests",
	[RFV_CM_CONNECTIONS]		= "established",
	[RFV_CM_REDIRECTS]		= "redirects",
	[RFV_CM_STALE_CONNECTIONS]	= "stale",
	[RFV_CM_EVICTED]		= "timewait_evicted",
	[RFV_CM_DROP_MALFORMED]		= "drop_malformed",
	[RFV_CM_DROP_UNSUPPORTED]	= "drop_unsupported",
	[RFV_CM_DROP_UNKNOWN]		= "drop_unknown",
	[RFV_CM_DROP_WRONG_PEER]	= "drop_wrong_peer",
	[RFV_CM_DROP_UNEXPECTED]	= "drop_unexpected",
	[RFV_CM_DROP_DUPLICATE]		= "drop_duplicate",
	[RFV_CM_DROP_BAD_PATH]		= "drop_bad_path",
	[RFV_CM_DROP_NO_LISTENER]	= "drop_no_listener",
	[RFV_CM_DROP_STALE]		= "drop_stale",
	[RFV_CM_DROP_BACKLOG]		= "drop_backlog",
	[RFV_CM_DROP_HALF_OPEN]		= "drop_half_open",
	[RFV_CM_DROP_NO_MEMORY]		= "drop_no_memory",
};

static struct rfv_monitor *device_monitor;

/* Have a device take requests for the listeners that cover it, now or later. */
static bool attach(struct rfv_device *device, void *unused)
{
	struct rfv_cm_port *port = rfv_cm_port_get(device);
	int err = PTR_ERR_OR_ZERO(port);

	if (!err)
		rfv_cm_port_put(port);
	if (err ? err != -ENODEV && err != -EOPNOTSUPP : !rfv_cm_listeners_add_device(device))
		rfv_work_schedule(rfv_cm_attach_work, RFV_CM_ATTACH_MS);
	return false;
}

static void attach_all(struct rfv_work *work)
{
	rfv_device_select(attach, NULL);
}

static void device_event(struct rfv_monitor *monitor, struct rfv_device *device,
			 enum rfv_device_event event)
{
	struct rfv_cm_port *port;

	if (event == RFV_DEVICE_REMOVED)
		return;
	if (event == RFV_DEVICE_ADDED) {
		attach(device, NULL);
		return;
	}
	if (event == RFV_DEVICE_ADDRESSES_CHANGED)
		rfv_cm_listeners_check_addresses(device);

	/* If this fails there is no connection to look after. */
	port = rfv_cm_port_get(device);
	if (IS_ERR(port))
		return;
	if (event == RFV_DEVICE_ADDRESSES_CHANGED)
		rfv_cm_port_check_addresses(port);
	else if (event == RFV_DEVICE_PORT_CHANGED)
		rfv_cm_port_changed(port);
	else if (event == RFV_DEVICE_PATHS_CHANGED)
		rfv_cm_paths_changed(port);
	rfv_cm_port_put(port);
}

static void __net_exit namespace_exit(struct net *net)
{
	rfv_cm_listeners_close_net(net);
}

static struct pernet_operations namespace_ops = {
	.exit = namespace_exit,
};

static int __init rfv_cm_init(void)
{
	int err;

	if (WARN_ON(!rfv_cm_table_is_complete()))
		return -EINVAL;

	err = rfv_cm_record_cache_init();
	if (err)
		return err;
	err = rfv_counters_init(&rfv_cm_counters, NULL, "cm", counter_names, RFV_CM_NR_COUNTERS);
	if (err)
		goto destroy_cache;
	err = register_pernet_subsys(&namespace_ops);
	if (err)
		goto destroy_counters;
	rfv_cm_client = rfv_client_register("cm");
	if (IS_ERR(rfv_cm_client)) {
		err = PTR_ERR(rfv_cm_client);
		goto unregister_pernet;
	}
	rfv_cm_attach_work = rfv_work_create(&(struct rfv_owner){ .client = rfv_cm_client },
					     attach_all);
	device_monitor = IS_ERR(rfv_cm_attach_work) ? ERR_CAST(rfv_cm_attach_work) :
			 rfv_monitor_create(RFV_CHILD_OF(rfv_cm_attach_work), device_event);
	/* The monitor holds the work. */
	rfv_put(rfv_cm_attach_work, RFV_CREATOR);
	if (IS_ERR(device_monitor)) {
		err = PTR_ERR(device_monitor);
		goto unregister_client;
	}
	return 0;

unregister_client:
	rfv_client_unregister(rfv_cm_client);
unregister_pernet:
	unregister_pernet_subsys(&namespace_ops);
destroy_counters:
	rfv_counters_destroy(&rfv_cm_counters);
destroy_cache:
	rfv_cm_record_cache_exit();
	return err;
}

/* The ULPs link against this module, so they have gone. What lingers goes with the ports. */
static void __exit rfv_cm_exit(void)
{
	rfv_put(device_monitor, RFV_CREATOR);
	rfv_client_unregister(rfv_cm_client);
	unregister_pernet_subsys(&namespace_ops);
	rfv_counters_destroy(&rfv_cm_counters);
	rfv_cm_record_cache_exit();
}

module_init(rfv_cm_init);
module_exit(rfv_cm_exit);
MODULE_DESCRIPTION("Refverbs connection manager");
MODULE_LICENSE("GPL");
