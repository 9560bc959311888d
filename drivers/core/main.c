// SPDX-License-Identifier: GPL-2.0-only
/*
 * Loading and unloading the core. Clients and providers depend on this module,
 * so none is left when it unloads.
 */
#include <linux/module.h>

#include "core.h"

static const char *const counter_names[RFV_CORE_COUNTERS] = {
	[RFV_MISUSE_PUT] = "misuse_put",
	[RFV_MISUSE_GET] = "misuse_get",
	[RFV_MISUSE_ATOMIC] = "misuse_atomic",
	[RFV_MISUSE_UNREGISTER] = "misuse_unregister",
	[RFV_MISUSE_MAPPING] = "misuse_mapping",
	[RFV_OBJECTS_REFUSED] = "objects_refused",
	[RFV_ALLOCATIONS_FAILED] = "allocations_failed",
};

static int __init rfv_core_init(void)
{
	int err = rfv_workers_init();

	if (err)
		return err;
	err = rfv_counters_init(&rfv_core_counters, NULL, "core", counter_names, RFV_CORE_COUNTERS);
	if (err) {
		rfv_workers_exit();
		return err;
	}
	rfv_timers_init();
	rfv_mappings_init();
	rfv_debugfs_init();
	return 0;
}
module_init(rfv_core_init);

static void __exit rfv_core_exit(void)
{
	rfv_debugfs_exit();
	rfv_timers_exit();
	rfv_workers_exit();
	rfv_counters_destroy(&rfv_core_counters);
	xa_destroy(&rfv_devices);
}
module_exit(rfv_core_exit);

MODULE_DESCRIPTION("Refverbs: the verbs core");
MODULE_LICENSE("GPL");
