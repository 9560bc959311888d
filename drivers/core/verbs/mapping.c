// SPDX-License-Identifier: GPL-2.0-only
/*
 * DMA mappings that a device's removal can undo.
 *
 * A mapping may outlive its device's memory, so the lists that track mappings
 * belong to no device. There is one for each CPU, to keep queues from sharing a
 * lock. A list's lock also stands in for entering the device: removal marks the
 * device gone and then passes through every list, so whoever holds a lock and
 * finds the device present, or the mapping listed, may call the provider.
 *
 * If the provider has no map operation there is nothing to undo, or to track.
 */
#include <linux/dma-mapping.h>
#include <linux/export.h>
#include <linux/highmem.h>
#include <linux/sched/task_stack.h>

#include "../core.h"

struct rfv_mapping_list {
	spinlock_t lock;		/* @mappings, and their device fields */
	struct list_head mappings;
};

static DEFINE_PER_CPU(struct rfv_mapping_list, rfv_mapping_lists);

void rfv_mappings_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		struct rfv_mapping_list *list = per_cpu_ptr(&rfv_mapping_lists, cpu);

		spin_lock_init(&list->lock);
		INIT_LIST_HEAD(&list->mappings);
	}
}

static int rfv_map_direct(struct rfv_mapping *mapping)
{
	struct scatterlist *sg;
	unsigned int i;

	for_each_sg(mapping->sg, sg, mapping->entries, i) {
		if (PageHighMem(sg_page(sg)))
			return -EINVAL;
		sg_dma_address(sg) = (uintptr_t)sg_virt(sg);
		sg_dma_len(sg) = sg->length;
	}
	return mapping->entries;
}

static int rfv_map_tracked(struct rfv_mapping *mapping, struct rfv_pd *pd)
{
	struct rfv_mapping_list *list = raw_cpu_ptr(&rfv_mapping_lists);
	struct rfv_device *device = pd->object.device;
	unsigned long flags;
	int count = -ENODEV;

	spin_lock_irqsave(&list->lock, flags);
	if (READ_ONCE(device->present))
		count = device->ops->map(device, mapping->sg, mapping->entries,
					 mapping->direction, &mapping->needs_sync);
	if (count > 0) {
		mapping->list = list;
		mapping->device = device;
		mapping->client = pd->object.client;
		list_add(&mapping->node, &list->mappings);
	}
	spin_unlock_irqrestore(&list->lock, flags);
	return count;
}

int rfv_map_sg(struct rfv_mapping *mapping, struct rfv_pd *pd, struct scatterlist *sg,
	       unsigned int entries, enum dma_data_direction direction)
{
	struct scatterlist *entry;
	u64 length = 0;
	unsigned int i;
	int count;

	mapping->count = 0;
	mapping->list = NULL;
	mapping->needs_sync = false;
	if (!rfv_is_open(pd))
		return rfv_object_error(&pd->object);
	for_each_sg(sg, entry, entries, i)
		length += entry->length;
	if (!length || length > U32_MAX || !valid_dma_direction(direction))
		return -EINVAL;

	mapping->sg = sg;
	mapping->entries = entries;
	mapping->direction = direction;
	mapping->length = length;
	mapping->key = pd->local_key;
	count = pd->object.device->maps ? rfv_map_tracked(mapping, pd) : rfv_map_direct(mapping);
	if (count <= 0)
		return count ?: -ENOMEM;
	mapping->count = count;
	return 0;
}
EXPORT_SYMBOL_GPL(rfv_map_sg);

int rfv_map(struct rfv_mapping *mapping, struct rfv_pd *pd, void *buffer, u32 length,
	    enum dma_data_direction direction)
{
	if (!virt_addr_valid(buffer) || object_is_on_stack(buffer)) {
		memset(mapping, 0, sizeof(*mapping));
		return -EINVAL;
	}
	sg_init_one(&mapping->single, buffer, length);
	return rfv_map_sg(mapping, pd, &mapping->single, 1, direction);
}
EXPORT_SYMBOL_GPL(rfv_map);

static void rfv_mapping_undo(struct rfv_mapping *mapping)
{
	struct rfv_device *device = mapping->device;

	lockdep_assert_held(&mapping->list->lock);
	device->ops->unmap(device, mapping->sg, mapping->entries, mapping->direction);
	list_del(&mapping->node);
	mapping->device = NULL;
}

void rfv_unmap(struct rfv_mapping *mapping)
{
	struct rfv_mapping_list *list = mapping->list;
	unsigned long flags;

	mapping->count = 0;
	if (!list)
		return;
	spin_lock_irqsave(&list->lock, flags);
	if (mapping->device)
		rfv_mapping_undo(mapping);
	spin_unlock_irqrestore(&list->lock, flags);
	mapping->list = NULL;
}
EXPORT_SYMBOL_GPL(rfv_unmap);

/* Undo the mappings of a device, or else of a client, and return how many. */
unsigned int rfv_mappings_revoke(struct rfv_device *device, struct rfv_client *client)
{
	struct rfv_mapping *mapping, *next;
	unsigned int count = 0;
	int cpu;

	for_each_possible_cpu(cpu) {
		struct rfv_mapping_list *list = per_cpu_ptr(&rfv_mapping_lists, cpu);

		spin_lock_irq(&list->lock);
		list_for_each_entry_safe(mapping, next, &list->mappings, node) {
			if (mapping->device == device || mapping->client == client) {
				rfv_mapping_undo(mapping);
				count++;
			}
		}
		spin_unlock_irq(&list->lock);
	}
	return count;
}

/* The slow half of rfv_sync_for_cpu() and rfv_sync_for_device(). */
void rfv_sync(struct rfv_mapping *mapping, bool for_cpu)
{
	unsigned long flags;

	if (!mapping->list)
		return;
	spin_lock_irqsave(&mapping->list->lock, flags);
	if (mapping->device)
		mapping->device->ops->sync(mapping->device, mapping->sg, mapping->entries,
					   mapping->direction, for_cpu);
	spin_unlock_irqrestore(&mapping->list->lock, flags);
}
EXPORT_SYMBOL_GPL(rfv_sync);
