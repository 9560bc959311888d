/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The block layer's differences between the supported kernels.
 */
#ifndef _RFV_NVME_COMPAT_H
#define _RFV_NVME_COMPAT_H

#include <linux/blk-mq.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 11, 0)
static inline struct gendisk *rn_alloc_disk(struct blk_mq_tag_set *set, void *queuedata)
{
	return blk_mq_alloc_disk(set, queuedata);
}

static inline int rn_queue_set_limits(struct request_queue *queue,
				      const struct queue_limits *limits, bool write_cache)
{
	blk_mq_freeze_queue(queue);
	blk_queue_logical_block_size(queue, limits->logical_block_size);
	blk_queue_physical_block_size(queue, limits->physical_block_size);
	blk_queue_io_min(queue, limits->io_min);
	blk_queue_io_opt(queue, limits->io_opt);
	blk_queue_chunk_sectors(queue, limits->chunk_sectors);
	blk_queue_max_hw_sectors(queue, limits->max_hw_sectors);
	blk_queue_max_segments(queue, limits->max_segments);
	blk_queue_virt_boundary(queue, limits->virt_boundary_mask);
	blk_queue_max_discard_sectors(queue, limits->max_hw_discard_sectors);
	blk_queue_max_write_zeroes_sectors(queue, limits->max_write_zeroes_sectors);
	queue->limits.discard_granularity = limits->logical_block_size;
	blk_queue_write_cache(queue, write_cache, write_cache);
	blk_queue_flag_set(QUEUE_FLAG_NONROT, queue);
	blk_mq_unfreeze_queue(queue);
	return 0;
}
#else
static inline struct gendisk *rn_alloc_disk(struct blk_mq_tag_set *set, void *queuedata)
{
	return blk_mq_alloc_disk(set, NULL, queuedata);
}

/* What the user has set in sysfs stays. */
static inline int rn_queue_set_limits(struct request_queue *queue,
				      const struct queue_limits *limits, bool write_cache)
{
	struct queue_limits now = queue_limits_start_update(queue);

	now.logical_block_size = limits->logical_block_size;
	now.physical_block_size = limits->physical_block_size;
	now.io_min = limits->io_min;
	now.io_opt = limits->io_opt;
	now.chunk_sectors = limits->chunk_sectors;
	now.max_hw_sectors = limits->max_hw_sectors;
	now.max_segments = limits->max_segments;
	now.virt_boundary_mask = limits->virt_boundary_mask;
	now.max_hw_discard_sectors = limits->max_hw_discard_sectors;
	now.max_write_zeroes_sectors = limits->max_write_zeroes_sectors;
	now.discard_granularity = limits->logical_block_size;
	now.features &= ~(BLK_FEAT_WRITE_CACHE | BLK_FEAT_FUA);
	if (write_cache)
		now.features |= BLK_FEAT_WRITE_CACHE | BLK_FEAT_FUA;
	return queue_limits_commit_update_frozen(queue, &now);
}
#endif

#endif /* _RFV_NVME_COMPAT_H */
