// SPDX-License-Identifier: GPL-2.0-only
/*
 * Allocations that can be made to fail, on a kernel built without any debugging.
 */
#include <linux/export.h>

#include "core.h"

/* Allocations until the one that fails; 0 when none will; -1 once it has. */
static atomic_t rfv_countdown;

DEFINE_STATIC_KEY_FALSE(rfv_allocation_faults);
EXPORT_SYMBOL_GPL(rfv_allocation_faults);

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
