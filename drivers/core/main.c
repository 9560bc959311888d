// SPDX-License-Identifier: GPL-2.0-only
/*
 * Loading and unloading the core. Clients and providers depend on this module,
 * so none is left when it unloads.
 */
#include <linux/module.h>

#include "core.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

struct workqueue_struct *rfv_stop_wq;
struct workqueue_struct *rfv_timer_wq;

static int __init rfv_core_init(void)
{
	int err = -ENOMEM;

	/* Unbound like the callbacks, so that one worker can take an object through both. */
	rfv_stop_wq = alloc_workqueue("rfv_stop", WQ_MEM_RECLAIM | WQ_UNBOUND, 0);
	if (!rfv_stop_wq)
		return err;
	rfv_timer_wq = alloc_workqueue("rfv_timer", WQ_MEM_RECLAIM, 0);
	if (!rfv_timer_wq)
		goto err_stop_wq;
	err = rfv_diag_init();
	if (err)
		goto err_timer_wq;
	rfv_timers_init();
	rfv_mappings_init();
	rfv_debugfs_init();
	return 0;

err_timer_wq:
	destroy_workqueue(rfv_timer_wq);
err_stop_wq:
	destroy_workqueue(rfv_stop_wq);
	return err;
}
module_init(rfv_core_init);

static void __exit rfv_core_exit(void)
{
	rfv_debugfs_exit();
	rfv_timers_exit();
	destroy_workqueue(rfv_timer_wq);
	destroy_workqueue(rfv_stop_wq);
	rfv_diag_exit();
	xa_destroy(&rfv_devices);
}
module_exit(rfv_core_exit);

MODULE_DESCRIPTION("Refverbs: the verbs core");
MODULE_LICENSE("GPL");
