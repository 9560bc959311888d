/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The differences between kernels that only the KUnit suites meet.
 */
#ifndef _REFVERBS_COMPAT_KUNIT_H
#define _REFVERBS_COMPAT_KUNIT_H

#include <kunit/test.h>
#include <linux/hrtimer.h>
#include <linux/rcupdate.h>
#include <refverbs/compat.h>

/* The head of a function that generates a case's parameters */
#ifdef KUNIT_CASE_PARAM_WITH_INIT
#define RFV_GENERATOR(name, previous, description) \
	const void *name(struct kunit *test, const void *previous, char *description)
#else
#define RFV_GENERATOR(name, previous, description) \
	const void *name(const void *previous, char *description)
#endif

#ifdef RFV_HAVE_RCU_GP_OLDSTATE
#define rcu_gp_seq	rcu_gp_oldstate
#endif

/*
 * The strictest contexts that may take a spinlock. With PREEMPT_RT, where that sleeps,
 * interrupts and preemption stay on.
 */
#ifdef CONFIG_PREEMPT_RT
#define rfv_test_irq_save(flags)	({ (flags) = 0; rcu_read_lock(); })
#define rfv_test_irq_restore(flags)	({ (void)(flags); rcu_read_unlock(); })
#define rfv_test_preempt_disable	migrate_disable
#define rfv_test_preempt_enable		migrate_enable
#else
#define rfv_test_irq_save		local_irq_save
#define rfv_test_irq_restore		local_irq_restore
#define rfv_test_preempt_disable	preempt_disable
#define rfv_test_preempt_enable		preempt_enable
#endif

#endif /* _REFVERBS_COMPAT_KUNIT_H */
