// SPDX-License-Identifier: GPL-2.0-only
/*
 * The blk-mq driver: requests into commands, and statuses into results.
 */
#include <linux/blk-mq.h>
#include <linux/module.h>

#include "compat.h"
#include "nvme.h"

/* A request that keeps bringing the association down must not do so for ever. */
#define MAX_ATTEMPTS	10
#define RETRY_DELAY_MS	100

/* A request's private data. */
struct attempts {
	unsigned int count;
};

static int map_pages(struct rn_slot *slot, struct request *request)
{
	slot->table.sgl = slot->first;
	if (sg_alloc_table_chained(&slot->table, blk_rq_nr_phys_segments(request), slot->first,
				   ARRAY_SIZE(slot->first)))
		return -ENOMEM;
	return rfv_nvme_command_map(slot, slot->table.sgl,
				    blk_rq_map_sg(request->q, request, slot->table.sgl));
}

static int build_command(struct rn_slot *slot, struct request *request,
			 const struct rn_shape *shape)
{
	struct nvme_command *command = rfv_nvme_command_begin(slot);
	unsigned int shift = __ffs(shape->block_size);
	u64 block = blk_rq_pos(request) >> (shift - SECTOR_SHIFT);
	u32 blocks = blk_rq_bytes(request) >> shift;
	struct nvme_dsm_range *range = &slot->capsule->range;

	command->common.nsid = cpu_to_le32(shape->nsid);
	switch (req_op(request)) {
	case REQ_OP_READ:
	case REQ_OP_WRITE:
		command->rw.opcode = rq_data_dir(request) == WRITE ? nvme_cmd_write : nvme_cmd_read;
		command->rw.slba = cpu_to_le64(block);
		command->rw.length = cpu_to_le16(blocks - 1);
		if (request->cmd_flags & REQ_FUA)
			command->rw.control = cpu_to_le16(NVME_RW_FUA);
		return map_pages(slot, request);
	case REQ_OP_FLUSH:
		command->common.opcode = nvme_cmd_flush;
		return 0;
	case REQ_OP_DISCARD:
		command->dsm.opcode = nvme_cmd_dsm;
		command->dsm.attributes = cpu_to_le32(NVME_DSMGMT_AD);
		range->slba = cpu_to_le64(block);
		range->nlb = cpu_to_le32(blocks);
		sg_init_one(slot->first, range, sizeof(*range));
		return rfv_nvme_command_map(slot, slot->first, 1);
	default:
		return -EINVAL;
	}
}

static void slot_clear(struct rn_slot *slot)
{
	rfv_nvme_command_unmap(slot);
	sg_free_table_chained(&slot->table, ARRAY_SIZE(slot->first));
	slot->table = (struct sg_table){};
	slot->request = NULL;
}

static blk_status_t block_queue_rq(struct blk_mq_hw_ctx *hctx,
				   const struct blk_mq_queue_data *data)
{
	struct rn_disk *disk = hctx->queue->queuedata;
	struct request *request = data->rq;
	struct attempts *attempts = blk_mq_rq_to_pdu(request);
	struct rn_slot *slot;
	int err;

	if (disk->state != RN_LIVE)
		return BLK_STS_IOERR;
	if (!(request->rq_flags & RQF_DONTPREP)) {
		request->rq_flags |= RQF_DONTPREP;
		attempts->count = 0;
	}
	slot = &disk->association->queues[1 + hctx->queue_num].slots[request->tag];
	err = build_command(slot, request, &disk->shape);
	if (err) {
		/* Memory comes back, and so does an association that is closing. */
		slot_clear(slot);
		return err == -EINVAL || err == -E2BIG ? BLK_STS_IOERR : BLK_STS_RESOURCE;
	}
	slot->request = request;
	blk_mq_start_request(request);
	rfv_nvme_command_post(slot);
	return BLK_STS_OK;
}

static blk_status_t block_status(u16 status)
{
	switch (status & RN_STATUS_CODE) {
	case NVME_SC_CAP_EXCEEDED:
		return BLK_STS_NOSPC;
	case NVME_SC_INVALID_OPCODE:
		return BLK_STS_NOTSUPP;
	case NVME_SC_READ_ERROR:
	case NVME_SC_WRITE_FAULT:
		return BLK_STS_MEDIUM;
	default:
		return BLK_STS_IOERR;
	}
}

/* Empties a slot whose memory is fenced, and ends or requeues its request. */
void rfv_nvme_request_end(struct rn_slot *slot, u16 status)
{
	struct request *request = slot->request;
	struct attempts *attempts = blk_mq_rq_to_pdu(request);
	struct request_queue *queue = request->q;

	slot_clear(slot);
	if (!(status & RN_STATUS_CODE)) {
		blk_mq_end_request(request, BLK_STS_OK);
	} else if (status & RN_STATUS_DO_NOT_RETRY || ++attempts->count >= MAX_ATTEMPTS) {
		blk_mq_end_request(request, block_status(status));
	} else {
		/* The request may end at once, and the disk's removal must wait for the kick. */
		percpu_ref_get(&queue->q_usage_counter);
		blk_mq_requeue_request(request, false);
		blk_mq_delay_kick_requeue_list(queue, RETRY_DELAY_MS);
		percpu_ref_put(&queue->q_usage_counter);
	}
}

/* The target may still write the request's pages, so only the fence can end it. */
static enum blk_eh_timer_return block_timeout(struct request *request)
{
	struct rn_disk *disk = request->q->queuedata;

	mutex_lock(&disk->lock);
	if (disk->state == RN_LIVE)
		rfv_close(disk->association->group, -ETIMEDOUT);
	mutex_unlock(&disk->lock);
	return BLK_EH_RESET_TIMER;
}

static const struct blk_mq_ops queue_ops = {
	.queue_rq = block_queue_rq,
	.timeout = block_timeout,
};

static const struct block_device_operations disk_ops = {
	.owner = THIS_MODULE,
};

/* Makes the gendisk, of the disk's shape, and does not add it yet. */
int rfv_nvme_block_create(struct rn_disk *disk)
{
	const struct rn_shape *shape = &disk->shape;
	struct queue_limits limits = {
		.logical_block_size = shape->block_size,
		.max_hw_sectors = shape->max_transfer >> SECTOR_SHIFT,
		.max_segments = shape->max_transfer / PAGE_SIZE + 1,
		.max_hw_discard_sectors = shape->discard ? SZ_1G >> SECTOR_SHIFT : 0,
		.virt_boundary_mask = PAGE_SIZE - 1,	/* an MR has no gaps */
	};
	struct gendisk *gendisk;
	int err;

	disk->tag_set = (struct blk_mq_tag_set){
		.ops = &queue_ops,
		.nr_hw_queues = shape->nr_queues,
		.queue_depth = shape->depth,
		.cmd_size = sizeof(struct attempts),
		.numa_node = NUMA_NO_NODE,
		.timeout = disk->options.io_timeout * HZ,
		.flags = BLK_MQ_F_SHOULD_MERGE | BLK_MQ_F_NO_SCHED_BY_DEFAULT,
	};
	err = blk_mq_alloc_tag_set(&disk->tag_set);
	if (err)
		return err;
	gendisk = rn_alloc_disk(&disk->tag_set, &limits, shape->write_cache, disk);
	if (IS_ERR(gendisk)) {
		blk_mq_free_tag_set(&disk->tag_set);
		return PTR_ERR(gendisk);
	}
	strscpy(gendisk->disk_name, disk->name, sizeof(gendisk->disk_name));
	gendisk->fops = &disk_ops;
	gendisk->private_data = disk;
	set_capacity(gendisk, shape->sectors);
	set_disk_ro(gendisk, shape->read_only);
	disk->gendisk = gendisk;
	return 0;
}
