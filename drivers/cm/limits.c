// SPDX-License-Identifier: GPL-2.0-only
/*
 * The module's parameters, and the little else that all its files share.
 */
#include <linux/module.h>

#include "objects.h"

struct rfv_counters rfv_cm_counters;
struct rfv_client *rfv_cm_client;
struct rfv_work *rfv_cm_attach_work;

struct rfv_cm_limits rfv_cm_limits = {
	.max_half_open = 4096,
	.max_timewait = 4096,
	.retry_ms = 1000,
	.timewait_ms = 20000,
	.ack_timeout = 17,
	.keep_alive_ms = 60000,
};

static int set_milliseconds(const char *text, const struct kernel_param *param)
{
	return param_set_uint_minmax(text, param, 1, 3600 * MSEC_PER_SEC);
}

static const struct kernel_param_ops millisecond_ops = {
	.set = set_milliseconds,
	.get = param_get_uint,
};

static int set_exponent(const char *text, const struct kernel_param *param)
{
	return param_set_uint_minmax(text, param, 1, 31);
}

static const struct kernel_param_ops exponent_ops = {
	.set = set_exponent,
	.get = param_get_uint,
};

module_param_named(max_half_open, rfv_cm_limits.max_half_open, uint, 0644);
MODULE_PARM_DESC(max_half_open, "Requests that are neither established nor refused, in all");
module_param_named(max_timewait, rfv_cm_limits.max_timewait, uint, 0644);
MODULE_PARM_DESC(max_timewait, "Records of ended connections, on each device");
module_param_cb(retry_ms, &millisecond_ops, &rfv_cm_limits.retry_ms, 0644);
MODULE_PARM_DESC(retry_ms, "Time before an unanswered message is repeated");
module_param_cb(timewait_ms, &millisecond_ops, &rfv_cm_limits.timewait_ms, 0644);
MODULE_PARM_DESC(timewait_ms, "Time for which an ended connection is remembered");
module_param_cb(ack_timeout, &exponent_ops, &rfv_cm_limits.ack_timeout, 0644);
MODULE_PARM_DESC(ack_timeout, "The transport's timeout: 4.096 us times two to this power");
module_param_named(keep_alive_ms, rfv_cm_limits.keep_alive_ms, uint, 0644);
MODULE_PARM_DESC(keep_alive_ms, "Time for which a peer may ignore probes; 0 sends none");
