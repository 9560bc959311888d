// SPDX-License-Identifier: GPL-2.0-only
/*
 * The commands of an I/O queue, as bios. Each is answered only when its last bio has ended.
 */
#include "nvmet.h"

#define BROKEN_RANGE	(NVME_SC_LBA_RANGE | RT_FINAL)
#define PROTECTED	(NVME_SC_NS_WRITE_PROTECTED | RT_FINAL)
/* Protection information, and directives. */
#define RW_UNSUPPORTED	(GENMASK(13, 10) | GENMASK(7, 4))
#define RW_DEALLOCATE	BIT(9)
#define DSM_RANGES	GENMASK(7, 0)
/* In one bio, for a disk that must be given its zeroes. */
#define ZEROES_STEP	SZ_256K

static void finish(struct rfv_call *call)
{
	const struct nvme_command *sqe = call->header;
	struct rt_command *command = call->context;
	bool read = sqe->common.opcode == nvme_cmd_read;

	if (likely(!command->error && read))
		rfv_nvmet_answer_with_data(call);
	else if (likely(!command->error))
		rfv_nvmet_answer(call, 0, 0);
	else if (command->error == BLK_STS_NOSPC)
		rfv_nvmet_answer(call, NVME_SC_CAP_EXCEEDED | RT_FINAL, 0);
	else if (command->error == BLK_STS_MEDIUM)
		rfv_nvmet_answer(call, (read ? NVME_SC_READ_ERROR : NVME_SC_WRITE_FAULT) | RT_FINAL,
				 0);
	else
		rfv_nvmet_answer(call, NVME_SC_INTERNAL | RT_FINAL, 0);
}

static void bio_ended(struct bio *bio)
{
	struct rt_command *command = bio->bi_private;

	command->error = bio->bi_status;
	if (bio == &command->bio)
		bio_uninit(bio);
	else
		bio_put(bio);
	rfv_call_resume(command->call, command->next);
}

static void submit(struct rt_command *command, struct bio *bio, rfv_step_fn next)
{
	command->next = next;
	bio->bi_private = command;
	bio->bi_end_io = bio_ended;
	submit_bio(bio);
}

static u32 blocks_of(const struct nvme_rw_command *rw)
{
	return le16_to_cpu(rw->length) + 1;
}

static sector_t sectors_of(const struct rt_namespace *ns, u64 blocks)
{
	return blocks << (ns->shift - SECTOR_SHIFT);
}

static bool is_on_disk(const struct rt_namespace *ns, __le64 first, u64 blocks)
{
	u64 size = bdev_nr_sectors(ns->bdev) >> (ns->shift - SECTOR_SHIFT);

	return blocks <= size && le64_to_cpu(first) <= size - blocks;
}

static void flush(struct rfv_call *call)
{
	struct rt_command *command = call->context;

	bio_init(&command->bio, command->ns->bdev, NULL, 0, REQ_OP_WRITE | REQ_PREFLUSH | REQ_SYNC);
	submit(command, &command->bio, finish);
}

static void read_or_write(struct rfv_call *call)
{
	const struct nvme_rw_command *rw = call->header;
	struct rt_command *command = call->context;
	struct bio *bio = &command->bio;
	blk_opf_t op = REQ_OP_READ;

	if (rw->opcode == nvme_cmd_write) {
		if (!rfv_nvmet_may_write(call, read_or_write))
			return;
		op = REQ_OP_WRITE | REQ_SYNC | REQ_IDLE;
		if (le16_to_cpu(rw->control) & NVME_RW_FUA)
			op |= REQ_FUA;
	}
	bio_init(bio, command->ns->bdev, command->vecs, command->entries, op);
	bio->bi_iter.bi_sector = sectors_of(command->ns, le64_to_cpu(rw->slba));
	for (struct bio_vec *vec = command->vecs; vec < command->vecs + command->entries; vec++)
		__bio_add_page(bio, vec->bv_page, vec->bv_len, vec->bv_offset);
	submit(command, bio, finish);
}

static void write_zeroes(struct rfv_call *call);

/* A disk may find only on trying that it cannot write zeroes. The block layer then does it. */
static void zeroes_written(struct rfv_call *call)
{
	const struct nvme_rw_command *rw = call->header;
	struct rt_command *command = call->context;

	if (command->error) {
		if (command->offloaded && !bdev_write_zeroes_sectors(command->ns->bdev))
			write_zeroes(call);
		else
			finish(call);
		return;
	}
	command->progress += command->step;
	if (command->progress < blocks_of(rw))
		write_zeroes(call);
	else if (le16_to_cpu(rw->control) & NVME_RW_FUA)
		flush(call);
	else
		finish(call);
}

static void zeroes_refused(struct rfv_call *call)
{
	rfv_nvmet_answer(call, NVME_SC_INTERNAL, 0);
}

/* One bio at a time, which bounds the memory. */
static void write_zeroes(struct rfv_call *call)
{
	const struct nvme_rw_command *rw = call->header;
	struct rt_command *command = call->context;
	bool may_unmap = le16_to_cpu(rw->control) & RW_DEALLOCATE;
	struct rt_namespace *ns = command->ns;
	unsigned int most = bdev_write_zeroes_sectors(ns->bdev) >> (ns->shift - SECTOR_SHIFT);
	u64 first = le64_to_cpu(rw->slba) + command->progress;
	struct bio *last = NULL;
	int err;

	if (!rfv_nvmet_may_write(call, write_zeroes))
		return;
	command->offloaded = most;
	command->step = min_t(u32, blocks_of(rw) - command->progress,
			      most ?: ZEROES_STEP >> ns->shift);
	err = __blkdev_issue_zeroout(ns->bdev, sectors_of(ns, first),
				     sectors_of(ns, command->step), GFP_NOIO, &last,
				     may_unmap ? 0 : BLKDEV_ZERO_NOUNMAP);
	if (last)
		submit(command, last, err ? zeroes_refused : zeroes_written);
	else
		zeroes_refused(call);
}

static unsigned int ranges_in(const struct nvme_dsm_cmd *dsm)
{
	return (le32_to_cpu(dsm->nr) & DSM_RANGES) + 1;
}

/* Linux's host sends room for the most ranges, however few it uses. */
static u32 length_of_ranges(const struct nvme_command *sqe)
{
	return clamp_t(u32, rfv_nvmet_described_length(sqe),
		       ranges_in(&sqe->dsm) * sizeof(struct nvme_dsm_range),
		       NVME_DSM_MAX_RANGES * sizeof(struct nvme_dsm_range));
}

/* One range at a time, which bounds the bios. A discard is advice, so a disk may ignore it. */
static void discard_next(struct rfv_call *call)
{
	struct rt_command *command = call->context;
	struct rt_namespace *ns = command->ns;
	struct bio *last = NULL;

	if (!rfv_nvmet_may_write(call, discard_next))
		return;
	if (command->error == BLK_STS_NOTSUPP)
		command->error = BLK_STS_OK;
	while (!last && !command->error && command->progress < ranges_in(call->header) &&
	       bdev_max_discard_sectors(ns->bdev)) {
		const struct nvme_dsm_range *range = call->body;

		range += command->progress++;
		__blkdev_issue_discard(ns->bdev, sectors_of(ns, le64_to_cpu(range->slba)),
				       sectors_of(ns, le32_to_cpu(range->nlb)), GFP_NOIO, &last);
	}
	if (last)
		submit(command, last, discard_next);
	else
		finish(call);
}

static void manage_dataset(struct rfv_call *call)
{
	const struct nvme_dsm_range *ranges = call->body;
	const struct nvme_dsm_cmd *dsm = call->header;
	struct rt_command *command = call->context;

	for (unsigned int i = 0; i < ranges_in(dsm); i++) {
		if (!is_on_disk(command->ns, ranges[i].slba, le32_to_cpu(ranges[i].nlb))) {
			rfv_nvmet_refuse(call, BROKEN_RANGE);
			return;
		}
	}
	command->error = BLK_STS_OK;
	if (le32_to_cpu(dsm->attributes) & NVME_DSMGMT_AD)
		discard_next(call);
	else
		finish(call);
}

static u16 check(const struct nvme_command *sqe, const struct rt_namespace *ns)
{
	u8 opcode = sqe->common.opcode;
	bool has_blocks = opcode == nvme_cmd_read || opcode == nvme_cmd_write ||
			  opcode == nvme_cmd_write_zeroes;

	if (!has_blocks && opcode != nvme_cmd_flush && opcode != nvme_cmd_dsm)
		return RT_INVALID_OPCODE;
	if (!ns)
		return RT_INVALID_NS;
	if (has_blocks && le16_to_cpu(sqe->rw.control) & RW_UNSUPPORTED)
		return RT_INVALID_FIELD;
	if (opcode == nvme_cmd_write_zeroes && blocks_of(&sqe->rw) > RT_MAX_ZEROES >> ns->shift)
		return RT_INVALID_FIELD;
	if (has_blocks && !is_on_disk(ns, sqe->rw.slba, blocks_of(&sqe->rw)))
		return BROKEN_RANGE;
	if (opcode != nvme_cmd_read && opcode != nvme_cmd_flush && bdev_read_only(ns->bdev))
		return PROTECTED;
	return 0;
}

void rfv_nvmet_io(struct rfv_call *call)
{
	struct rt_subsystem *subsystem = rt_controller_of(call)->subsystem;
	const struct nvme_command *sqe = call->header;
	struct rt_command *command = call->context;
	u16 status;

	command->ns = rfv_nvmet_namespace_find(subsystem, sqe->common.nsid);
	status = check(sqe, command->ns);
	if (unlikely(status)) {
		rfv_nvmet_refuse(call, status);
		return;
	}
	switch (sqe->common.opcode) {
	case nvme_cmd_flush:
		flush(call);
		break;
	case nvme_cmd_write_zeroes:
		write_zeroes(call);
		break;
	case nvme_cmd_dsm:
		rfv_nvmet_with_data(call, length_of_ranges(sqe), manage_dataset);
		break;
	default:
		rfv_nvmet_with_data(call, (u64)blocks_of(&sqe->rw) << command->ns->shift,
				    read_or_write);
	}
}
