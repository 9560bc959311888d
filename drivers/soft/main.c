// SPDX-License-Identifier: GPL-2.0-only
/*
 * The software adapter's module.
 */
#include <linux/module.h>

#include "fault.h"
#include "rc/rc.h"

static int __init rfv_soft_init(void)
{
	int error;

	rfv_engine_build_table();
	rfv_packet_build_table();
	error = rfv_soft_qps_init();
	if (error)
		return error;
	error = rfv_fault_control_init();
	if (error)
		rfv_soft_qps_exit();
	return error;
}

/* Every adapter has gone with its link's module. */
static void __exit rfv_soft_exit(void)
{
	rfv_fault_control_exit();
	rfv_soft_qps_exit();
}

module_init(rfv_soft_init);
module_exit(rfv_soft_exit);

MODULE_DESCRIPTION("Refverbs software adapter");
MODULE_LICENSE("GPL");
