// SPDX-License-Identifier: GPL-2.0-only
/*
 * What all commands have in common: their data, and their answer.
 *
 * Data that fits in the call's body stays there. Any other gets pages, of which a queue may
 * have only so many; its further commands wait in line.
 */
#include <refverbs/compat.h>

#include "nvmet.h"

#define SGL_IN_CAPSULE	(NVME_SGL_FMT_DATA_DESC << 4 | NVME_SGL_FMT_OFFSET)
#define SGL_KEYED	(NVME_KEY_SGL_FMT_DATA_DESC << 4)
#define SGL_INVALIDATE	(SGL_KEYED | NVME_SGL_FMT_INVALIDATE)
#define NO_FLOW_CONTROL	0xffff

static_assert(RT_MAX_TRANSFER <= RT_QUEUE_DATA && RT_MAX_TRANSFER <= BIO_MAX_VECS * PAGE_SIZE);

void rfv_nvmet_command_begin(struct rfv_call *call)
{
	struct rt_command *command = call->context;

	command->call = call;
	command->invalidate = false;
	command->progress = 0;
	atomic_inc(&rt_queue_of(call)->unanswered);
	/* Pairs with stop(): it finds this command, or this finds the controller not ready. */
	smp_mb__after_atomic();
}

static void answer(struct rfv_call *call, u16 status, u64 result, struct scatterlist *data)
{
	const struct nvme_command *sqe = call->header;
	struct rt_command *command = call->context;
	struct rt_queue *queue = rt_queue_of(call);
	struct nvme_completion *cqe = call->reply;
	struct rfv_reply reply = { sizeof(*cqe), data, command->remote, command->invalidate };

	if (++queue->head >= queue->size)
		queue->head = 0;
	cqe->result.u64 = cpu_to_le64(result);
	cqe->sq_head = cpu_to_le16(queue->live && !queue->size ? NO_FLOW_CONTROL : queue->head);
	cqe->sq_id = cpu_to_le16(queue->id);
	cqe->command_id = sqe->common.command_id;
	cqe->status = cpu_to_le16(status << 1);
	atomic_dec(&queue->unanswered);
	rfv_call_reply(call, &reply);
}

void rfv_nvmet_answer(struct rfv_call *call, u16 status, u64 result)
{
	answer(call, status, result, NULL);
}

/* Success, for a command whose buffer is filled for the host. */
void rfv_nvmet_answer_with_data(struct rfv_call *call)
{
	answer(call, 0, 0, ((struct rt_command *)call->context)->sg);
}

/* An answer for a command that the host should not have sent. */
void rfv_nvmet_refuse(struct rfv_call *call, u16 status)
{
	rfv_count_drop(&rfv_nvmet_counters, RT_DROP_COMMAND, status);
	answer(call, status, 0, NULL);
}

/* How long a command's descriptor says that its data is. */
u32 rfv_nvmet_described_length(const struct nvme_command *sqe)
{
	const union nvme_data_ptr *pointer = &sqe->common.dptr;

	return pointer->sgl.type == SGL_IN_CAPSULE ? le32_to_cpu(pointer->sgl.length) :
						     get_unaligned_le24(pointer->ksgl.length);
}

static u16 read_capsule(struct rfv_call *call, const struct nvme_sgl_desc *sgl)
{
	u32 room = call->length - sizeof(struct nvme_command);
	struct rt_command *command = call->context;
	u64 offset = le64_to_cpu(sgl->addr);

	if (!nvme_is_write(call->header))
		return NVME_SC_SGL_INVALID_TYPE | RT_FINAL;
	if (offset > room)
		return NVME_SC_SGL_INVALID_OFFSET | RT_FINAL;
	if (le32_to_cpu(sgl->length) != command->length || command->length > room - offset)
		return NVME_SC_SGL_INVALID_DATA | RT_FINAL;
	if (unlikely(offset))
		memmove(call->body, call->body + offset, command->length);
	return 0;
}

/* The descriptor must say what the command does of how long the data is. */
static u16 read_descriptor(struct rfv_call *call)
{
	const union nvme_data_ptr *pointer = &((struct nvme_command *)call->header)->common.dptr;
	struct rt_command *command = call->context;
	u8 type = pointer->sgl.type;

	command->in_capsule = type == SGL_IN_CAPSULE;
	if (command->in_capsule)
		return read_capsule(call, &pointer->sgl);
	if (type != SGL_KEYED && type != SGL_INVALIDATE)
		return NVME_SC_SGL_INVALID_TYPE | RT_FINAL;
	command->remote.addr = le64_to_cpu(pointer->ksgl.addr);
	command->remote.length = get_unaligned_le24(pointer->ksgl.length);
	command->remote.key = get_unaligned_le32(pointer->ksgl.key);
	if (command->remote.length != command->length)
		return NVME_SC_SGL_INVALID_DATA | RT_FINAL;
	command->invalidate = type == SGL_INVALIDATE;
	return 0;
}

static void add_piece(struct rt_command *command, struct page *page, u32 length, u32 offset)
{
	struct scatterlist *sg = &command->sg[command->entries];

	*sg = (struct scatterlist){};
	sg_set_page(sg, page, length, offset);
	command->vecs[command->entries++] = (struct bio_vec){ page, length, offset };
}

/* In pieces as large as can be had at once. After a failure, the command still ends. */
static bool allocate_pages(struct rt_command *command)
{
	unsigned int most = DIV_ROUND_UP(command->length, PAGE_SIZE);
	unsigned int order = get_order(command->length);
	gfp_t zero = nvme_is_write(command->call->header) ? 0 : __GFP_ZERO;
	u32 left = command->length;

	command->sg = kmalloc_array(most, sizeof(*command->sg) + sizeof(*command->vecs), GFP_NOIO);
	if (!command->sg)
		return false;
	command->vecs = (struct bio_vec *)(command->sg + most);
	while (left) {
		struct page *page;
		u32 length;
		gfp_t gfp;

		order = min_t(unsigned int, order, ilog2(DIV_ROUND_UP(left, PAGE_SIZE)));
		gfp = order ? GFP_NOWAIT | __GFP_COMP | __GFP_NOWARN : GFP_NOIO;
		page = alloc_pages(gfp | zero, order);
		if (!page && !order--)
			return false;
		if (!page)
			continue;
		length = min_t(u32, left, PAGE_SIZE << order);
		add_piece(command, page, length, 0);
		left -= length;
	}
	return true;
}

static void fetch(struct rfv_call *call)
{
	struct rt_command *command = call->context;

	sg_mark_end(&command->sg[command->entries - 1]);
	if (nvme_is_write(call->header) && !command->in_capsule)
		rfv_call_fetch(call, command->sg, &command->remote, command->next);
	else
		command->next(call);
}

static void take_pages(struct rfv_call *call)
{
	if (allocate_pages(call->context))
		fetch(call);
	else
		rfv_nvmet_answer(call, NVME_SC_INTERNAL, 0);
}

static bool charge(struct rt_queue *queue, struct rt_command *command)
{
	u32 bytes = PAGE_ALIGN(command->length);

	if (queue->data + bytes > RT_QUEUE_DATA)
		return false;
	queue->data += bytes;
	command->charge = bytes;
	return true;
}

/*
 * Give a command a buffer of @length bytes, which is not 0, with the host's data in it if the
 * command carries any, and otherwise zeroes: a disk may complete a read without filling it.
 * Then @next runs, unless the command has been refused or has failed.
 */
void rfv_nvmet_with_data(struct rfv_call *call, u64 length, rfv_step_fn next)
{
	struct rt_command *command = call->context;
	struct rt_queue *queue;
	u16 status;

	command->length = length;
	command->entries = 0;
	command->next = next;
	status = length > RT_MAX_TRANSFER ? RT_INVALID_FIELD : read_descriptor(call);
	if (unlikely(status)) {
		rfv_nvmet_refuse(call, status);
		return;
	}
	if (length <= RT_BODY_SIZE) {
		if (!nvme_is_write(call->header))
			memset(call->body, 0, length);
		command->sg = &command->one_sg;
		command->vecs = &command->one_vec;
		add_piece(command, virt_to_page(call->body), length, offset_in_page(call->body));
		fetch(call);
		return;
	}

	queue = rt_queue_of(call);
	if (list_empty(&queue->waiting) && charge(queue, command))
		take_pages(call);
	else
		list_add_tail(&command->node, &queue->waiting);
}

/* Whenever a command waits, another has pages. So the line empties even after a close. */
void rfv_nvmet_command_ended(struct rfv_call *call)
{
	struct rt_command *command = call->context, *next;
	struct rt_queue *queue;

	if (!command->charge)
		return;
	for (unsigned int i = 0; i < command->entries; i++)
		put_page(sg_page(&command->sg[i]));
	kfree(command->sg);
	queue = rt_queue_of(call);
	queue->data -= command->charge;
	command->charge = 0;

	list_for_each_entry_safe(command, next, &queue->waiting, node) {
		if (!charge(queue, command))
			break;
		list_del(&command->node);
		rfv_call_resume(command->call, take_pages);
	}
}
