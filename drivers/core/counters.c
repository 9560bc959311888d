// SPDX-License-Identifier: GPL-2.0-only
/*
 * Named sets of per-CPU counters, for every module of the stack.
 */
#include <linux/export.h>
#include <linux/seq_file.h>

#include "core.h"
#include "trace.h"

/* Guards rfv_counter_sets; nothing is allocated under it. */
static DEFINE_MUTEX(rfv_counter_sets_lock);
static LIST_HEAD(rfv_counter_sets);

/* Stands for the device of a set that has none; no device can have this name. */
#define RFV_NO_DEVICE "*"

int rfv_counters_init(struct rfv_counters *counters, const char *device, const char *group,
		      const char *const *names, unsigned int count)
{
	if (rfv_allocation_fails())
		return -ENOMEM;
	counters->values = __alloc_percpu(count * sizeof(unsigned long), sizeof(unsigned long));
	if (!counters->values)
		return -ENOMEM;
	counters->names = names;
	counters->count = count;
	counters->group = group;
	strscpy(counters->device, device ?: RFV_NO_DEVICE, sizeof(counters->device));

	mutex_lock(&rfv_counter_sets_lock);
	list_add_tail(&counters->node, &rfv_counter_sets);
	mutex_unlock(&rfv_counter_sets_lock);
	return 0;
}
EXPORT_SYMBOL_GPL(rfv_counters_init);

void rfv_counters_destroy(struct rfv_counters *counters)
{
	mutex_lock(&rfv_counter_sets_lock);
	list_del(&counters->node);
	mutex_unlock(&rfv_counter_sets_lock);
	free_percpu(counters->values);
}
EXPORT_SYMBOL_GPL(rfv_counters_destroy);

void rfv_count_drop(struct rfv_counters *counters, unsigned int index, u32 detail)
{
	rfv_count(counters, index);
	trace_rfv_drop(counters->device, counters->group, counters->names[index], detail);
}
EXPORT_SYMBOL_GPL(rfv_count_drop);

static unsigned long rfv_counter_sum(const struct rfv_counters *counters, unsigned int index)
{
	unsigned long sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		/* Each CPU adds to its own word with no lock; any recent value will do. */
		sum += data_race(per_cpu_ptr(counters->values, cpu)[index]);
	return sum;
}

long rfv_counter_read(const char *device, const char *group, const char *name)
{
	struct rfv_counters *counters;
	long value = -ENOENT;

	mutex_lock(&rfv_counter_sets_lock);
	list_for_each_entry(counters, &rfv_counter_sets, node) {
		int index;

		if (strcmp(counters->device, device ?: RFV_NO_DEVICE) ||
		    strcmp(counters->group, group))
			continue;
		index = match_string(counters->names, counters->count, name);
		if (index >= 0)
			value = rfv_counter_sum(counters, index);
	}
	mutex_unlock(&rfv_counter_sets_lock);
	return value;
}
EXPORT_SYMBOL_GPL(rfv_counter_read);

/* A line for each set: "device NAME group NAME", then each counter and its value. */
void rfv_counters_show(struct seq_file *seq)
{
	struct rfv_counters *counters;
	unsigned int i;

	mutex_lock(&rfv_counter_sets_lock);
	list_for_each_entry(counters, &rfv_counter_sets, node) {
		seq_printf(seq, "device %s group %s", counters->device, counters->group);
		for (i = 0; i < counters->count; i++)
			seq_printf(seq, " %s %lu", counters->names[i],
				   rfv_counter_sum(counters, i));
		seq_putc(seq, '\n');
	}
	mutex_unlock(&rfv_counter_sets_lock);
}
