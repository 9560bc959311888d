// SPDX-License-Identifier: GPL-2.0-only
/*
 * The blk-mq driver: requests into commands, and back.
 *
 * The block layer hears of new limits only once the requests that it made under the old
 * ones have ended. So dispatch assumes none of them: it shares queues, looks for a free
 * slot, and sends a request that is too long in parts.
 *
 * The writes that are in slots when an association is lost are held for many seconds. Other
 * writeback must go on meanwhile, so they may have only part of the tags, and of memory.
 */
#include <linux/blk-mq.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <refverbs/compat/block.h>

#include "nvme.h"

#define TAGS_PER_SLOT		2
#define SHARE_OF_MEMORY		8

/* Cut a scatterlist down to @bytes, and return how many entries that leaves. */
static unsigned int shorten(struct scatterlist *sg, u32 bytes)
{
	unsigned int entries = 1;

	for (; bytes > sg->length; sg = sg_next(sg), entries++)
		bytes -= sg->length;
	sg->length = bytes;
	return entries;
}

static int map_pages(struct rn_slot *slot, struct request *request)
{
	unsigned int entries;

	slot->table.sgl = slot->first;
	if (sg_alloc_table_chained(&slot->table, blk_rq_nr_phys_segments(request), slot->first,
				   ARRAY_SIZE(slot->first)))
		return -ENOMEM;
	entries = rfv_blk_rq_map_sg(request, slot->table.sgl);
	if (unlikely(slot->bytes < blk_rq_bytes(request)))
		entries = shorten(slot->table.sgl, slot->bytes);
	return rfv_nvme_command_map(slot, slot->table.sgl, entries);
}

/* The most bytes of a request that one command can carry out; 0 if none can. */
static u32 limit_for(const struct request *request, const struct rn_limits *limits)
{
	switch (req_op(request)) {
	case REQ_OP_READ:
	case REQ_OP_WRITE:
	case REQ_OP_FLUSH:
		return limits->max_transfer;
	case REQ_OP_DISCARD:
		return limits->max_discard;
	case REQ_OP_WRITE_ZEROES:
		return limits->max_zeroes;
	default:
		return 0;
	}
}

/* A write cache that the block layer has yet to hear of would never be flushed. */
static __le16 write_control(const struct request *request, const struct rn_disk *disk)
{
	bool through = request->cmd_flags & REQ_FUA ||
		       disk->ns.limits.write_cache > READ_ONCE(disk->told.write_cache);

	return through ? cpu_to_le16(NVME_RW_FUA) : 0;
}

static int build_command(struct rn_slot *slot, struct request *request, const struct rn_disk *disk)
{
	struct nvme_command *command = rfv_nvme_command_begin(slot);
	const struct rn_limits *limits = &disk->ns.limits;
	struct nvme_dsm_range *range = &slot->capsule->range;
	unsigned int shift = __ffs(limits->block_size);
	u64 start = (u64)blk_rq_pos(request) << SECTOR_SHIFT;
	u32 limit = limit_for(request, limits);

	if (!limit)
		return -EOPNOTSUPP;
	slot->bytes = min(blk_rq_bytes(request), limit);
	command->common.nsid = cpu_to_le32(disk->ns.nsid);
	if (req_op(request) == REQ_OP_FLUSH) {
		command->common.opcode = nvme_cmd_flush;
		return 0;
	}
	if (!IS_ALIGNED(start | slot->bytes, limits->block_size))
		return -EINVAL;

	if (req_op(request) == REQ_OP_DISCARD) {
		command->dsm.opcode = nvme_cmd_dsm;
		command->dsm.attributes = cpu_to_le32(NVME_DSMGMT_AD);
		range->slba = cpu_to_le64(start >> shift);
		range->nlb = cpu_to_le32(slot->bytes >> shift);
		sg_init_one(slot->first, range, sizeof(*range));
		return rfv_nvme_command_map(slot, slot->first, 1);
	}

	/* The three that are left have these fields in the same places. */
	command->rw.slba = cpu_to_le64(start >> shift);
	command->rw.length = cpu_to_le16((slot->bytes >> shift) - 1);
	if (req_op(request) == REQ_OP_READ) {
		command->rw.opcode = nvme_cmd_read;
		return map_pages(slot, request);
	}
	command->rw.control = write_control(request, disk);
	if (req_op(request) == REQ_OP_WRITE) {
		command->rw.opcode = nvme_cmd_write;
		return map_pages(slot, request);
	}
	command->rw.opcode = nvme_cmd_write_zeroes;
	return 0;
}

static long pages_written_by(const struct request *request)
{
	return req_op(request) == REQ_OP_WRITE ? blk_rq_bytes(request) >> PAGE_SHIFT : 0;
}

static struct rn_queue *queue_for(struct rn_association *association, struct blk_mq_hw_ctx *hctx)
{
	return &association->queues[1 + hctx->queue_num % association->nr_queues];
}

static struct rn_slot *slot_claim(struct rn_queue *queue, struct request *request)
{
	long pages = pages_written_by(request);

	if (pages && atomic_long_read(&queue->pages_writing) * queue->association->nr_queues >
		     totalram_pages() / SHARE_OF_MEMORY)
		return NULL;

	for (u32 tried = 0; tried < queue->depth; tried++) {
		struct rn_slot *slot = &queue->slots[(request->tag + tried) % queue->depth];

		if (READ_ONCE(slot->request) || cmpxchg(&slot->request, NULL, request))
			continue;
		if (pages)
			atomic_long_add(pages, &queue->pages_writing);
		return slot;
	}
	return NULL;
}

/* Free a slot whose memory is fenced, and return the request that had it. */
static struct request *slot_free(struct rn_slot *slot)
{
	struct request *request = slot->request;
	struct rn_request *pdu = blk_mq_rq_to_pdu(request);
	long pages = pages_written_by(request);

	if (pages)
		atomic_long_sub(pages, &slot->queue->pages_writing);
	WRITE_ONCE(pdu->in_slot, false);
	rfv_nvme_command_unmap(slot);
	sg_free_table_chained(&slot->table, ARRAY_SIZE(slot->first));
	slot->table = (struct sg_table){};
	/* Pairs with slot_claim(). */
	smp_store_release(&slot->request, NULL);
	return request;
}

static void request_done(struct rn_slot *slot)
{
	struct rn_disk *disk = slot->queue->association->disk;
	u16 status = slot->status;
	u32 bytes = slot->bytes;
	struct request *request;

	if (unlikely(rn_status_is_away(status) || (status & RN_STATUS_CODE) == NVME_SC_INVALID_NS))
		rfv_nvme_doubt(slot->queue->association);
	request = slot_free(slot);
	if (op_is_write(req_op(request)) && !(request->cmd_flags & REQ_FUA) &&
	    !READ_ONCE(disk->unflushed) && READ_ONCE(disk->ns.limits.write_cache))
		WRITE_ONCE(disk->unflushed, true);

	if (unlikely(status & RN_STATUS_CODE))
		rfv_nvme_request_error(request, status);
	else if (unlikely(blk_update_request(request, BLK_STS_OK, bytes)))
		rfv_nvme_request_wait(request, 0);
	else
		__blk_mq_end_request(request, BLK_STS_OK);
}

static blk_status_t dispatch_error(int err)
{
	if (err == -EOPNOTSUPP)
		return BLK_STS_NOTSUPP;
	/* Memory and MRs come back, and so does an association that is closing. */
	return err == -EINVAL || err == -E2BIG ? BLK_STS_IOERR : BLK_STS_RESOURCE;
}

static void block_commit_rqs(struct blk_mq_hw_ctx *hctx)
{
	struct rn_disk *disk = hctx->queue->queuedata;

	/* Pairs with disk_enter(). */
	if (smp_load_acquire(&disk->state) == RN_LIVE)
		rfv_nvme_commands_post(queue_for(disk->association, hctx));
}

static blk_status_t block_queue_rq(struct blk_mq_hw_ctx *hctx,
				   const struct blk_mq_queue_data *data)
{
	struct rn_disk *disk = hctx->queue->queuedata;
	struct request *request = data->rq;
	struct rn_request *pdu = blk_mq_rq_to_pdu(request);
	struct rn_queue *queue;
	struct rn_slot *slot;
	int err;

	if (!(request->rq_flags & RQF_DONTPREP)) {
		request->rq_flags |= RQF_DONTPREP;
		pdu->errors = 0;
		pdu->waited = false;
	}
	/* These pair with tend() and disk_enter(), and must come in this order. */
	if (unlikely(atomic_read_acquire(&disk->doubts) ||
		     smp_load_acquire(&disk->state) != RN_LIVE)) { /* see above */
		blk_mq_start_request(request);
		rfv_nvme_request_wait(request, 0);
		block_commit_rqs(hctx);
		return BLK_STS_OK;
	}

	queue = queue_for(disk->association, hctx);
	slot = slot_claim(queue, request);
	if (unlikely(!slot))
		return BLK_STS_RESOURCE;
	err = build_command(slot, request, disk);
	if (unlikely(err)) {
		slot_free(slot);
		return dispatch_error(err);
	}
	if (unlikely(req_op(request) == REQ_OP_FLUSH))
		WRITE_ONCE(disk->unflushed, false);
	WRITE_ONCE(pdu->in_slot, true);
	blk_mq_start_request(request);
	rfv_nvme_command_stage(slot, request_done);
	if (data->last)
		rfv_nvme_commands_post(queue);
	return BLK_STS_OK;
}

/* The disk is no longer live. Wait for dispatch to see that, and post what it has left staged. */
void rfv_nvme_block_end_dispatch(struct rn_disk *disk)
{
	struct rn_association *association = disk->association;

	blk_mq_quiesce_queue(disk->gendisk->queue);
	for (u32 qid = 1; qid <= association->nr_queues; qid++)
		rfv_nvme_commands_post(&association->queues[qid]);
	blk_mq_unquiesce_queue(disk->gendisk->queue);
}

/*
 * Take the requests out of an association that has closed. The controller may yet carry out
 * one that it has not answered. If that changes the disk and we ended it now, by a resend or
 * with an error, it could land on top of a later write. So it waits until that cannot be.
 */
void rfv_nvme_block_take_back(struct rn_association *association)
{
	unsigned long quiet = msecs_to_jiffies(association->controller.quiet_ms);

	for (u32 qid = 1; association->up && qid <= association->nr_queues; qid++) {
		struct rn_queue *queue = &association->queues[qid];

		for (struct rn_slot *slot = queue->slots; slot < queue->slots + queue->depth;
		     slot++) {
			bool may_land;

			if (!slot->request)
				continue;
			may_land = op_is_write(req_op(slot->request)) &&
				   atomic_read(&slot->awaited) >= 0;
			rfv_nvme_request_wait(slot_free(slot), may_land ? quiet : 0);
		}
	}
}

/* The target may still write the request's pages, so only the fence can end it. */
static enum blk_eh_timer_return block_timeout(struct request *request)
{
	struct rn_request *pdu = blk_mq_rq_to_pdu(request);
	struct rn_disk *disk = request->q->queuedata;

	mutex_lock(&disk->lock);
	if (READ_ONCE(pdu->in_slot) && disk->association)
		rfv_close(disk->association->group, -ETIMEDOUT);
	mutex_unlock(&disk->lock);
	return BLK_EH_RESET_TIMER;
}

static const struct blk_mq_ops queue_ops = {
	.queue_rq = block_queue_rq,
	.commit_rqs = block_commit_rqs,
	.timeout = block_timeout,
};

static const struct block_device_operations disk_ops = {
	.owner = THIS_MODULE,
};

/* Waits for the requests that are under way. */
int rfv_nvme_block_set_limits(struct rn_disk *disk, const struct rn_limits *limits)
{
	struct queue_limits wanted = {
		.logical_block_size = limits->block_size,
		.physical_block_size = limits->physical_block_size,
		.io_min = limits->io_min,
		.io_opt = limits->io_opt,
		.chunk_sectors = limits->boundary >> SECTOR_SHIFT,
		.max_hw_sectors = limits->max_transfer >> SECTOR_SHIFT,
		.max_segments = limits->max_transfer / PAGE_SIZE + 1,
		.max_hw_discard_sectors = limits->max_discard >> SECTOR_SHIFT,
		.max_write_zeroes_sectors = limits->max_zeroes >> SECTOR_SHIFT,
		.virt_boundary_mask = PAGE_SIZE - 1,	/* an MR has no gaps */
	};
	int err = rfv_blk_set_limits(disk->gendisk->queue, &wanted, limits->write_cache);
	unsigned int reserves;

	if (err)
		return err;
	/* It allocates with the queue frozen, when no writeback can free memory. */
	reserves = memalloc_noreclaim_save();
	blk_mq_update_nr_hw_queues(&disk->tag_set, limits->nr_queues);
	memalloc_noreclaim_restore(reserves);
	WRITE_ONCE(disk->told.write_cache, limits->write_cache);
	memcpy(&disk->told, limits, offsetof(struct rn_limits, write_cache));
	return 0;
}

/* Makes the gendisk for the disk's first association, and does not add it yet. */
int rfv_nvme_block_create(struct rn_disk *disk)
{
	struct gendisk *gendisk;
	int err;

	disk->tag_set = (struct blk_mq_tag_set){
		.ops = &queue_ops,
		.nr_hw_queues = disk->association->nr_queues,
		.queue_depth = TAGS_PER_SLOT * disk->association->depth,
		.cmd_size = sizeof(struct rn_request),
		.numa_node = NUMA_NO_NODE,
		.timeout = disk->options.io_timeout * HZ,
		.flags = RFV_BLK_MQ_F_MERGE | BLK_MQ_F_NO_SCHED_BY_DEFAULT,
	};
	err = blk_mq_alloc_tag_set(&disk->tag_set);
	if (err)
		return err;
	gendisk = rfv_blk_mq_alloc_disk(&disk->tag_set, disk);
	if (IS_ERR(gendisk)) {
		blk_mq_free_tag_set(&disk->tag_set);
		return PTR_ERR(gendisk);
	}
	strscpy(gendisk->disk_name, disk->name, sizeof(gendisk->disk_name));
	gendisk->fops = &disk_ops;
	gendisk->private_data = disk;
	disk->gendisk = gendisk;
	return 0;
}
