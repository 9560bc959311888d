// SPDX-License-Identifier: GPL-2.0-only
/*
 * Allocations that can be made to fail, on a kernel built without any debugging.
 *
 * Few allocations know whom they are for. So while a fault is aimed, the objects that are
 * being built for its target are listed here, and what their builders allocate is counted.
 */
#include <linux/export.h>
#include <linux/seq_file.h>

#include "core.h"

struct rfv_allocation_fault {
	unsigned int nth;		/* 0 if there is no fault */
	unsigned int seen;		/* it has struck when this is @nth */
	char client[RFV_NAME_MAX];	/* empty for any */
	char device[RFV_NAME_MAX];	/* likewise */
};

/* Guards the next two. It ranks below every other lock. */
static DEFINE_RAW_SPINLOCK(rfv_fault_lock);
static struct rfv_allocation_fault rfv_fault;
static LIST_HEAD(rfv_being_built);

DEFINE_STATIC_KEY_FALSE(rfv_allocation_faults);
EXPORT_SYMBOL_GPL(rfv_allocation_faults);

static bool rfv_fault_is_due(void)
{
	return READ_ONCE(rfv_fault.seen) < READ_ONCE(rfv_fault.nth);
}

static bool rfv_fault_covers(const struct rfv_client *client, const struct rfv_device *device)
{
	lockdep_assert_held(&rfv_fault_lock);
	return (!*rfv_fault.client || (client && !strcmp(client->name, rfv_fault.client))) &&
	       (!*rfv_fault.device || (device && !strcmp(device->attr.name, rfv_fault.device)));
}

static bool rfv_fault_covers_current(void)
{
	struct rfv_object *object;

	list_for_each_entry(object, &rfv_being_built, client_node)
		if (in_task() && object->runner == current &&
		    rfv_fault_covers(object->client, object->device))
			return true;
	return false;
}

/* Count an allocation for a client and a device, either of which may be NULL. */
bool rfv_allocation_countdown_for(const struct rfv_client *client, const struct rfv_device *device)
{
	bool strikes = false;
	unsigned long flags;

	if (!rfv_fault_is_due())
		return false;
	raw_spin_lock_irqsave(&rfv_fault_lock, flags);
	if (rfv_fault_is_due() &&
	    (rfv_fault_covers(client, device) || rfv_fault_covers_current())) {
		WRITE_ONCE(rfv_fault.seen, rfv_fault.seen + 1);
		strikes = !rfv_fault_is_due();
	}
	raw_spin_unlock_irqrestore(&rfv_fault_lock, flags);

	if (strikes)
		rfv_count(&rfv_core_counters, RFV_ALLOCATIONS_FAILED);
	return strikes;
}

/* The slow half of rfv_allocation_fails(). */
bool rfv_allocation_countdown(void)
{
	return rfv_allocation_countdown_for(NULL, NULL);
}
EXPORT_SYMBOL_GPL(rfv_allocation_countdown);

/* The caller is building @object, whose list node and runner have no other use meanwhile. */
void rfv_allocation_watch(struct rfv_object *object)
{
	if (!rfv_fault_is_due())
		return;
	raw_spin_lock_irq(&rfv_fault_lock);
	object->runner = current;
	list_add(&object->client_node, &rfv_being_built);
	raw_spin_unlock_irq(&rfv_fault_lock);
}

void rfv_allocation_unwatch(struct rfv_object *object)
{
	raw_spin_lock_irq(&rfv_fault_lock);
	object->runner = NULL;
	list_del(&object->client_node);
	raw_spin_unlock_irq(&rfv_fault_lock);
}

bool rfv_fail_allocation_for(unsigned int nth, const char *client, const char *device)
{
	bool struck;

	/* The key stays on: a sweep would otherwise patch the text at every step. */
	if (nth)
		static_branch_enable(&rfv_allocation_faults);
	raw_spin_lock_irq(&rfv_fault_lock);
	struck = rfv_fault.nth && !rfv_fault_is_due();
	WRITE_ONCE(rfv_fault.nth, nth);
	WRITE_ONCE(rfv_fault.seen, 0);
	strscpy(rfv_fault.client, client ?: "", sizeof(rfv_fault.client));
	strscpy(rfv_fault.device, device ?: "", sizeof(rfv_fault.device));
	raw_spin_unlock_irq(&rfv_fault_lock);
	return struck;
}
EXPORT_SYMBOL_GPL(rfv_fail_allocation_for);

bool rfv_fail_allocation(unsigned int nth)
{
	return rfv_fail_allocation_for(nth, NULL, NULL);
}
EXPORT_SYMBOL_GPL(rfv_fail_allocation);

static struct rfv_allocation_fault rfv_fault_now(void)
{
	struct rfv_allocation_fault fault;

	raw_spin_lock_irq(&rfv_fault_lock);
	fault = rfv_fault;
	raw_spin_unlock_irq(&rfv_fault_lock);
	return fault;
}

unsigned int rfv_allocations_until_failure(void)
{
	struct rfv_allocation_fault fault = rfv_fault_now();

	return fault.nth - fault.seen;
}

void rfv_allocation_fault_show(struct seq_file *seq)
{
	struct rfv_allocation_fault fault = rfv_fault_now();

	if (!fault.nth)
		return;
	seq_printf(seq, "alloc nth %u", fault.nth);
	if (*fault.client)
		rfv_show_text(seq, "client", fault.client);
	if (*fault.device)
		rfv_show_text(seq, "device", fault.device);
	seq_printf(seq, " seen %u hits %u\n", fault.seen, fault.seen == fault.nth);
}
