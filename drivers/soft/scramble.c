// SPDX-License-Identifier: GPL-2.0-only
/*
 * Opaque mapped addresses, as behind an IOMMU, for finding ULPs that would work on the
 * software adapter alone. An address is a segment's number, an offset, and nothing of
 * the CPU's but the place in a page. Numbers are not soon used again.
 */
#include "adapter.h"

#define SEGMENT_SHIFT	36

/**
 * struct segment - one mapped entry of a scatterlist
 * @bytes: the CPU's address
 * @length: in bytes
 * @direction: what the adapter may do with it
 * @rcu: addresses are resolved with softirqs off, and no lock
 */
struct segment {
	void *bytes;
	u32 length;
	enum dma_data_direction direction;
	struct rcu_head rcu;
};

static int map_segment(struct rfv_adapter *adapter, struct scatterlist *sg,
		       enum dma_data_direction direction)
{
	struct segment *segment;
	u32 number;

	if (PageHighMem(sg_page(sg)))
		return -EINVAL;
	segment = rfv_zalloc(sizeof(*segment), GFP_ATOMIC | __GFP_NOWARN);
	if (!segment)
		return -ENOMEM;
	segment->bytes = sg_virt(sg);
	segment->length = sg->length;
	segment->direction = direction;

	if (xa_alloc_cyclic(&adapter->segments, &number, segment, XA_LIMIT(1, RFV_24_BITS),
			    &adapter->next_segment, GFP_ATOMIC | __GFP_NOWARN) < 0) {
		kfree(segment);
		return -ENOMEM;
	}
	sg_dma_address(sg) = (u64)number << SEGMENT_SHIFT | offset_in_page(segment->bytes);
	sg_dma_len(sg) = sg->length;
	return 0;
}

int rfv_scramble_map(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
		     enum dma_data_direction direction, bool *needs_sync)
{
	struct scatterlist *entry;
	unsigned int i;

	lockdep_assert(IS_ENABLED(CONFIG_PREEMPT_RT) || irqs_disabled());

	for_each_sg(sg, entry, entries, i) {
		int error = map_segment(device->priv, entry, direction);

		if (error) {
			rfv_scramble_unmap(device, sg, i, direction);
			return error;
		}
	}
	return entries;
}

void rfv_scramble_unmap(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
			enum dma_data_direction direction)
{
	struct rfv_adapter *adapter = device->priv;
	struct scatterlist *entry;
	unsigned int i;

	lockdep_assert(IS_ENABLED(CONFIG_PREEMPT_RT) || irqs_disabled());

	for_each_sg(sg, entry, entries, i) {
		u32 number = (u64)sg_dma_address(entry) >> SEGMENT_SHIFT;
		struct segment *segment = xa_erase(&adapter->segments, number);

		if (!WARN_ON_ONCE(!segment))
			kfree_rcu(segment, rcu);
	}
}

/* The CPU's address of a range, or NULL unless it lies in one segment that allows the access. */
void *rfv_scramble_resolve(struct rfv_adapter *adapter, u64 addr, u32 length, bool write)
{
	const struct segment *segment = xa_load(&adapter->segments, addr >> SEGMENT_SHIFT);
	s64 offset;

	if (!segment || segment->direction == (write ? DMA_TO_DEVICE : DMA_FROM_DEVICE))
		return NULL;

	offset = (addr & GENMASK_ULL(SEGMENT_SHIFT - 1, 0)) - offset_in_page(segment->bytes);
	if (offset < 0 || offset + length > segment->length)
		return NULL;
	return segment->bytes + offset;
}
