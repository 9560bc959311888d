/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The block layer's differences between kernels.
 */
#ifndef _REFVERBS_COMPAT_BLOCK_H
#define _REFVERBS_COMPAT_BLOCK_H

#include <linux/blk-mq.h>
#include <refverbs/compat.h>

/* Where there is no such flag, requests are always merged. */
#ifdef RFV_HAVE_SHOULD_MERGE
#define RFV_BLK_MQ_F_MERGE	BLK_MQ_F_SHOULD_MERGE
#else
#define RFV_BLK_MQ_F_MERGE	0
#endif

static inline int rfv_blk_rq_map_sg(struct request *request, struct scatterlist *sg)
{
#ifdef RFV_HAVE_MAP_SG_QUEUE
	return blk_rq_map_sg(request->q, request, sg);
#else
	return blk_rq_map_sg(request, sg);
#endif
}

static inline struct gendisk *rfv_blk_mq_alloc_disk(struct blk_mq_tag_set *set, void *queuedata)
{
#ifdef RFV_HAVE_DISK_LIMITS
	return blk_mq_alloc_disk(set, NULL, queuedata);
#else
	return blk_mq_alloc_disk(set, queuedata);
#endif
}

#ifdef RFV_HAVE_LIMITS_UPDATE
#ifndef RFV_HAVE_LIMITS_FROZEN
static inline int queue_limits_commit_update_frozen(struct request_queue *queue,
						    struct queue_limits *limits)
{
	int err;

	blk_mq_freeze_queue(queue);
	err = queue_limits_commit_update(queue, limits);
	blk_mq_unfreeze_queue(queue);
	return err;
}
#endif

/* What the user has set in sysfs stays. */
static inline int rfv_blk_set_limits(struct request_queue *queue,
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
#ifdef RFV_HAVE_LIMITS_FEATURES
	now.features &= ~(BLK_FEAT_WRITE_CACHE | BLK_FEAT_FUA);
	if (write_cache)
		now.features |= BLK_FEAT_WRITE_CACHE | BLK_FEAT_FUA;
#else
	blk_queue_write_cache(queue, write_cache, write_cache);
	blk_queue_flag_set(QUEUE_FLAG_NONROT, queue);
#endif
	return queue_limits_commit_update_frozen(queue, &now);
}
#else
static inline int rfv_blk_set_limits(struct request_queue *queue,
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
#endif

#endif /* _REFVERBS_COMPAT_BLOCK_H */
