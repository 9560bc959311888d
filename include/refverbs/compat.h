/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The differences between kernels stand here and in compat/, and nowhere else. The code is
 * written for the newest kernel, and older ones are given its names. Where a function has
 * kept its name and changed its arguments, a wrapper with our prefix stands for it.
 *
 * A macro is tested with #ifndef. For anything else, compat/probe.sh reads the kernel's
 * headers and defines RFV_HAVE_*.
 */
#ifndef _REFVERBS_COMPAT_H
#define _REFVERBS_COMPAT_H

#include <generated/rfv_probed.h>
#include <linux/compiler.h>
#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/local_lock.h>
#include <linux/timer.h>
#include <linux/workqueue.h>

#ifdef RFV_HAVE_UNALIGNED_H
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

#ifdef RFV_HAVE_HEX_H
#include <linux/hex.h>
#endif

#ifdef RFV_HAVE_ASSIGN_STR_SOURCE
#define rfv_assign_str(field, source) __assign_str(field, source)
#else
#define rfv_assign_str(field, source) __assign_str(field)
#endif

#ifndef __uninitialized
#define __uninitialized
#endif

#ifndef timer_container_of
#define timer_container_of	from_timer
#endif

#ifndef RFV_HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *timer),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifndef RFV_HAVE_WQ_PERCPU
#define WQ_PERCPU		0
#endif

#ifndef RFV_HAVE_SYSTEM_DFL_WQ
#define system_dfl_wq		system_unbound_wq
#endif

/* Without these, turning softirqs off excludes all others on the CPU, even with PREEMPT_RT. */
#ifndef local_lock_nested_bh
#define local_lock_nested_bh(lock)	((void)(lock))
#define local_unlock_nested_bh(lock)	((void)(lock))
#endif

/* A bottom half: a function that is run in a softirq, and never on two CPUs at once. */
#define rfv_bh			tasklet_struct
#define rfv_bh_init		tasklet_setup
#define rfv_bh_schedule		tasklet_schedule
#define rfv_bh_finish		tasklet_kill

#endif /* _REFVERBS_COMPAT_H */
