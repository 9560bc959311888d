/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Diagnosis, for the stack's modules and for tests: counters, reports of
 * misuse, and allocations that can be made to fail.
 */
#ifndef _REFVERBS_DIAG_H
#define _REFVERBS_DIAG_H

#include <linux/jump_label.h>
#include <linux/percpu.h>
#include <linux/slab.h>
#include <refverbs/device.h>

struct dentry;

/**
 * struct rfv_counters - a named set of counters, shown by "rfv stat show"
 */
struct rfv_counters {
	/* private: */
	unsigned long __percpu *values;
	const char *const *names;
	unsigned int count;
	const char *group;
	char device[RFV_NAME_MAX];
	struct list_head node;
};

/**
 * rfv_counters_init() - start a set of counters at zero, and list it
 * @counters: the caller's, until rfv_counters_destroy()
 * @device: the name of the device that they describe, or NULL; copied
 * @group: one word for who counts, such as "cm"; lent
 * @names: one word for each counter; lent. Those of drops start with "drop_".
 * @count: how many
 *
 * Context: Process context; sleeps.
 * Return: 0 or -ENOMEM.
 */
int rfv_counters_init(struct rfv_counters *counters, const char *device, const char *group,
		      const char *const *names, unsigned int count);

/**
 * rfv_counters_destroy() - undo rfv_counters_init()
 * @counters: nobody counts in them any more
 *
 * Context: Process context; sleeps.
 */
void rfv_counters_destroy(struct rfv_counters *counters);

/* Add to a counter, in any context. */
static inline void rfv_count_add(struct rfv_counters *counters, unsigned int index,
				 unsigned long amount)
{
	this_cpu_add(counters->values[index], amount);
}

static inline void rfv_count(struct rfv_counters *counters, unsigned int index)
{
	rfv_count_add(counters, index, 1);
}

/**
 * rfv_count_drop() - count a dropped or refused packet, and trace the reason
 * @counters: the set
 * @index: the counter, whose name is the reason
 * @detail: for the trace: a QP number, say, or 0
 *
 * Context: Any context.
 */
void rfv_count_drop(struct rfv_counters *counters, unsigned int index, u32 detail);

/**
 * rfv_counter_read() - read one counter by its names
 * @device: as given to rfv_counters_init()
 * @group: likewise
 * @name: the counter's
 *
 * Context: Process context; sleeps.
 * Return: Its value, or -ENOENT.
 */
long rfv_counter_read(const char *device, const char *group, const char *name);

/**
 * rfv_debugfs_root() - the directory for the stack's debugfs files
 *
 * Context: Any context.
 * Return: The directory, which is the core's. Each module removes what it adds.
 */
struct dentry *rfv_debugfs_root(void);

/**
 * rfv_may_sleep() - check the context of a call that sleeps
 * @function: its name, for the report
 *
 * Unlike might_sleep(), this also works on a kernel built without debugging.
 *
 * Context: Any context.
 * Return: False, after reporting the misuse, in atomic context. The call should
 * then fail with -EDEADLK.
 */
bool rfv_may_sleep(const char *function);

/**
 * rfv_misuse_mute() - count misuse without the warning, for a test of misuse
 * @mute: whether to be silent from now on
 *
 * The next misuse after that ends is reported, even if it is not the first.
 *
 * Context: Any context.
 */
void rfv_misuse_mute(bool mute);

/**
 * rfv_fail_allocation() - make one of the stack's coming allocations fail
 * @nth: which, counting from 1; 0 cancels
 *
 * Context: Process context; sleeps.
 * Return: True if the failure that was asked for before has happened.
 */
bool rfv_fail_allocation(unsigned int nth);

/**
 * rfv_fail_allocation_for() - rfv_fail_allocation(), for one client, one device or both
 * @nth: which, counting only those that make their objects or start their transfers
 * @client: its name, or NULL for any; copied. It need not have registered yet.
 * @device: likewise
 *
 * Context: Process context; sleeps.
 * Return: As rfv_fail_allocation(). The two share one fault.
 */
bool rfv_fail_allocation_for(unsigned int nth, const char *client, const char *device);

DECLARE_STATIC_KEY_FALSE(rfv_allocation_faults);
bool rfv_allocation_countdown(void);

/* Ask, before any allocation in the stack, whether to pretend that it failed. */
static inline bool rfv_allocation_fails(void)
{
	return static_branch_unlikely(&rfv_allocation_faults) && rfv_allocation_countdown();
}

static inline void *rfv_zalloc(size_t size, gfp_t gfp)
{
	return rfv_allocation_fails() ? NULL : kzalloc(size, gfp);
}

static inline void *rfv_cache_zalloc(struct kmem_cache *cache, gfp_t gfp)
{
	return rfv_allocation_fails() ? NULL : kmem_cache_zalloc(cache, gfp);
}

/* Not zeroed; sleeps. Free with kvfree(). */
static inline void *rfv_alloc_array(size_t count, size_t size)
{
	return rfv_allocation_fails() ? NULL : kvmalloc_array(count, size, GFP_KERNEL);
}

#endif /* _REFVERBS_DIAG_H */
