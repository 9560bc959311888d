/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The differences between the supported kernels. The code is written for 6.12.
 */
#ifndef _REFVERBS_COMPAT_H
#define _REFVERBS_COMPAT_H

#include <linux/compiler.h>
#include <linux/interrupt.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 12, 0)
#include <asm/unaligned.h>
#else
#include <linux/unaligned.h>
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 10, 0)
#define rfv_assign_str(field, source) __assign_str(field, source)
#else
#define rfv_assign_str(field, source) __assign_str(field)
#endif

#ifndef __uninitialized
#define __uninitialized
#endif

/* A bottom half: a function that is run in a softirq, and never on two CPUs at once. */
#define rfv_bh			tasklet_struct
#define rfv_bh_init		tasklet_setup
#define rfv_bh_schedule		tasklet_schedule
#define rfv_bh_finish		tasklet_kill

#endif /* _REFVERBS_COMPAT_H */
