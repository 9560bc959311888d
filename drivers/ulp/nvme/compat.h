/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The block layer's differences between the supported kernels.
 */
#ifndef _RFV_NVME_COMPAT_H
#define _RFV_NVME_COMPAT_H

#include <linux/blk-mq.h>
#include <linux/version.h>

/* Before 6.11, only the limits that are copied below take effect. */
static inline struct gendisk *rn_alloc_disk(struct blk_mq_tag_set *set,
					    struct queue_limits *limits, bool write_cache,
					    void *queuedata)
{
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 11, 0)
	struct gendisk *disk = blk_mq_alloc_disk(set, queuedata);

	if (IS_ERR(disk))
		return disk;
	blk_queue_logical_block_size(disk->queue, limits->logical_block_size);
	blk_queue_max_hw_sectors(disk->queue, limits->max_hw_sectors);
	blk_queue_max_segments(disk->queue, limits->max_segments);
	blk_queue_virt_boundary(disk->queue, limits->virt_boundary_mask);
	blk_queue_max_discard_sectors(disk->queue, limits->max_hw_discard_sectors);
	if (limits->max_hw_discard_sectors)
		disk->queue->limits.discard_granularity = limits->logical_block_size;
	blk_queue_write_cache(disk->queue, write_cache, write_cache);
	blk_queue_flag_set(QUEUE_FLAG_NONROT, disk->queue);
	return disk;
#else
	if (write_cache)
		limits->features |= BLK_FEAT_WRITE_CACHE | BLK_FEAT_FUA;
	return blk_mq_alloc_disk(set, limits, queuedata);
#endif
}

#endif /* _RFV_NVME_COMPAT_H */
