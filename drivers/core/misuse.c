// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reports of misuse, and injected allocation failures. Both work on kernels
 * that were built without any debugging.
 */
#include <linux/export.h>

#include "core.h"

static const char *const rfv_core_counter_names[RFV_CORE_COUNTERS] = {
	[RFV_MISUSE_PUT] = "misuse_put",
	[RFV_MISUSE_GET] = "misuse_get",
	[RFV_MISUSE_ATOMIC] = "misuse_atomic",
	[RFV_MISUSE_UNREGISTER] = "misuse_unregister",
	[RFV_MISUSE_MAPPING] = "misuse_mapping",
	[RFV_OBJECTS_REFUSED] = "objects_refused",
	[RFV_ALLOCATIONS_FAILED] = "allocations_failed",
};

struct rfv_counters rfv_core_counters;

static unsigned long rfv_misuse_reported;
static bool rfv_misuse_muted;

DEFINE_STATIC_KEY_FALSE(rfv_allocation_faults);
EXPORT_SYMBOL_GPL(rfv_allocation_faults);

/* Allocations until the one that fails; 0 when none will; -1 once it has. */
static atomic_t rfv_countdown;

/* Count every misuse, and warn at the first of each kind. */
void rfv_misuse(enum rfv_core_counter kind, const char *format, ...)
{
	struct va_format message = { .fmt = format };
	va_list args;

	rfv_count(&rfv_core_counters, kind);
	if (READ_ONCE(rfv_misuse_muted) || test_and_set_bit(kind, &rfv_misuse_reported))
		return;
	va_start(args, format);
	message.va = &args;
	WARN(1, KBUILD_MODNAME ": misuse: %pV\n", &message);
	va_end(args);
}

void rfv_misuse_mute(bool mute)
{
	WRITE_ONCE(rfv_misuse_reported, 0);
	WRITE_ONCE(rfv_misuse_muted, mute);
}
EXPORT_SYMBOL_GPL(rfv_misuse_mute);

bool rfv_may_sleep(const char *function)
{
	if (preempt_count() || irqs_disabled() || rcu_preempt_depth()) {
		rfv_misuse(RFV_MISUSE_ATOMIC, "%s sleeps, but the context is atomic", function);
		return false;
	}
	return true;
}
EXPORT_SYMBOL_GPL(rfv_may_sleep);

/* The slow half of rfv_allocation_fails(). */
bool rfv_allocation_countdown(void)
{
	int left = atomic_read(&rfv_countdown);

	do {
		if (left <= 0)
			return false;
	} while (!atomic_try_cmpxchg(&rfv_countdown, &left, left > 1 ? left - 1 : -1));

	if (left == 1)
		rfv_count(&rfv_core_counters, RFV_ALLOCATIONS_FAILED);
	return left == 1;
}
EXPORT_SYMBOL_GPL(rfv_allocation_countdown);

bool rfv_fail_allocation(unsigned int nth)
{
	/* The key stays on: a sweep would otherwise patch the text at every step. */
	if (nth)
		static_branch_enable(&rfv_allocation_faults);
	return atomic_xchg(&rfv_countdown, min_t(unsigned int, nth, INT_MAX)) < 0;
}
EXPORT_SYMBOL_GPL(rfv_fail_allocation);

unsigned int rfv_allocations_until_failure(void)
{
	return max(atomic_read(&rfv_countdown), 0);
}

int rfv_diag_init(void)
{
	return rfv_counters_init(&rfv_core_counters, NULL, "core", rfv_core_counter_names,
				 RFV_CORE_COUNTERS);
}

void rfv_diag_exit(void)
{
	rfv_counters_destroy(&rfv_core_counters);
}
