// SPDX-License-Identifier: GPL-2.0-only
/*
 * The stack's own workqueues. Neither runs ULP code.
 */
#include <refverbs/compat.h>

#include "core.h"

struct workqueue_struct *rfv_stop_wq;
/* Apart from the stops, so that those do not queue behind timers that allocate. */
struct workqueue_struct *rfv_timer_wq;

int rfv_workers_init(void)
{
	/* Unbound like the callbacks, so that one worker can take an object through both. */
	rfv_stop_wq = alloc_workqueue("rfv_stop", WQ_MEM_RECLAIM | WQ_UNBOUND, 0);
	if (!rfv_stop_wq)
		return -ENOMEM;
	rfv_timer_wq = alloc_workqueue("rfv_timer", WQ_MEM_RECLAIM | WQ_PERCPU, 0);
	if (rfv_timer_wq)
		return 0;
	destroy_workqueue(rfv_stop_wq);
	return -ENOMEM;
}

void rfv_workers_exit(void)
{
	destroy_workqueue(rfv_timer_wq);
	destroy_workqueue(rfv_stop_wq);
}
