// SPDX-License-Identifier: GPL-2.0-only
/*
 * Bounce buffers, as under swiotlb, for finding a ULP that misses a sync. While this is
 * loaded, a device that works on CPU addresses is given a copy of whatever is mapped.
 * Load it while nothing is.
 */
#include <linux/module.h>
#include <refverbs/provider.h>

static char *name = "";
module_param_named(device, name, charp, 0);
MODULE_PARM_DESC(device, "The device whose mappings bounce");

static unsigned long syncs;
module_param(syncs, ulong, 0444);
MODULE_PARM_DESC(syncs, "Roughly how many syncs there have been");

static struct rfv_device *bounced;
static const struct rfv_provider_ops *real_ops;
static struct rfv_provider_ops bounce_ops;
static bool really_maps;

static void *copy_of(struct scatterlist *sg)
{
	return (void *)(uintptr_t)sg_dma_address(sg);
}

static size_t size_of_copy(struct scatterlist *sg)
{
	return offset_in_page(sg->offset) + sg->length;
}

static void copy(struct scatterlist *sg, unsigned int entries, enum dma_data_direction direction,
		 bool for_cpu)
{
	for (; entries--; sg = sg_next(sg)) {
		if (for_cpu && direction != DMA_TO_DEVICE)
			memcpy(sg_virt(sg), copy_of(sg), sg->length);
		else if (!for_cpu && direction != DMA_FROM_DEVICE)
			memcpy(copy_of(sg), sg_virt(sg), sg->length);
	}
}

static void bounce_sync(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
			enum dma_data_direction direction, bool for_cpu)
{
	WRITE_ONCE(syncs, READ_ONCE(syncs) + 1);
	copy(sg, entries, direction, for_cpu);
}

static void bounce_unmap(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
			 enum dma_data_direction direction)
{
	copy(sg, entries, direction, true);
	for (; entries--; sg = sg_next(sg))
		free_pages_exact(PTR_ALIGN_DOWN(copy_of(sg), PAGE_SIZE), size_of_copy(sg));
	module_put(THIS_MODULE);
}

static int bounce_map(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
		      enum dma_data_direction direction, bool *needs_sync)
{
	struct scatterlist *entry;
	unsigned int i;

	__module_get(THIS_MODULE);
	for_each_sg(sg, entry, entries, i) {
		void *pages = alloc_pages_exact(size_of_copy(entry), GFP_ATOMIC | __GFP_NOWARN);

		if (!pages) {
			bounce_unmap(device, sg, i, DMA_TO_DEVICE);
			return -ENOMEM;
		}
		sg_dma_address(entry) = (uintptr_t)pages + offset_in_page(entry->offset);
		sg_dma_len(entry) = entry->length;
	}
	copy(sg, entries, DMA_TO_DEVICE, false);
	*needs_sync = true;
	return entries;
}

static int __init bounce_init(void)
{
	bounced = rfv_device_find(name);
	if (IS_ERR(bounced))
		return PTR_ERR(bounced);
	real_ops = bounced->ops;
	really_maps = bounced->maps;
	bounce_ops = *real_ops;
	bounce_ops.map = bounce_map;
	bounce_ops.unmap = bounce_unmap;
	bounce_ops.sync = bounce_sync;
	bounced->ops = &bounce_ops;
	bounced->maps = true;
	return 0;
}
module_init(bounce_init);

static void __exit bounce_exit(void)
{
	bounced->maps = really_maps;
	bounced->ops = real_ops;
	rfv_device_put(bounced);
}
module_exit(bounce_exit);

MODULE_DESCRIPTION("Refverbs: bounce buffers for a device, to check a ULP's syncs");
MODULE_LICENSE("GPL");
