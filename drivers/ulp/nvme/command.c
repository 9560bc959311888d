// SPDX-License-Identifier: GPL-2.0-only
/*
 * A command's way to the target and back. It ends only when its send has
 * completed, its response has come and its key is invalid. If any of that fails,
 * the connection closes, and the command stays in its slot until the
 * association's closed callback takes it out.
 */
#include <linux/slab.h>
#include <refverbs/compat.h>

#include "nvme.h"

#define ID_INDEX	0xff
#define ID_GENERATION	0x100

/* A link copies what is in a slab, and with it the data that follows. So capsules get pages. */
#define CAPSULES_PER_PAGE	(PAGE_SIZE / sizeof(struct rn_capsule))

static int command_invalidate(struct rn_slot *slot, struct rfv_qp *qp)
{
	struct rfv_send_wr wr = {
		.opcode = RFV_OP_INVALIDATE,
		.invalidate_key = slot->key,
		.cqe = &slot->sent,
	};

	return rfv_post_send(qp, &wr, NULL);
}

/*
 * Called for the send and for the response, in either order. Invalidating only
 * after both keeps a response that came too early from getting the invalidation
 * ahead of the registration.
 */
static void command_advance(struct rn_slot *slot, struct rfv_qp *qp)
{
	int err;

	if (!atomic_dec_and_test(&slot->pending))
		return;
	if (!slot->mr || slot->fenced) {
		slot->done(slot);
		return;
	}
	err = command_invalidate(slot, qp);
	if (err)
		rfv_close(qp, err);
}

static void command_sent(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct rn_slot *slot = container_of(cqe, struct rn_slot, sent);

	if (wc->status)
		return;
	if (wc->opcode == RFV_OP_INVALIDATE)
		slot->done(slot);
	else
		command_advance(slot, wc->qp);
}

static int response_post(struct rn_response *response, struct rfv_qp *qp)
{
	struct rfv_sge sge = rfv_sge_of(&response->mapping, 0, sizeof(*response->completion));
	struct rfv_recv_wr wr = { .cqe = &response->received, .sges = &sge, .num_sges = 1 };

	return rfv_post_recv(qp, &wr, NULL);
}

/* Returns the slot that a response is due to, once, or NULL if the target is wrong. */
static struct rn_slot *slot_answered(const struct nvme_completion *response,
				     const struct rfv_wc *wc)
{
	struct rn_queue *queue = wc->context;
	u16 id = response->command_id;
	struct rn_slot *slot;

	if (wc->opcode != RFV_OP_RECEIVE || wc->length != sizeof(*response) ||
	    (id & ID_INDEX) >= queue->depth)
		return NULL;
	slot = &queue->slots[id & ID_INDEX];
	if (atomic_cmpxchg(&slot->awaited, id, -1) != id)
		return NULL;
	slot->fenced = wc->flags & RFV_WR_INVALIDATE;
	if (slot->fenced && (!slot->mr || wc->invalidated_key != slot->key))
		return NULL;
	slot->status = le16_to_cpu(response->status) >> 1;
	slot->result = le64_to_cpu(response->result.u64);
	return slot;
}

static void response_received(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct rn_response *response = container_of(cqe, struct rn_response, received);
	struct rn_slot *slot;
	int err;

	if (wc->status)
		return;
	rfv_sync_for_cpu(&response->mapping);
	slot = slot_answered(response->completion, wc);
	rfv_sync_for_device(&response->mapping);

	/* The buffer goes back first: the slot's next command may need it. */
	err = slot ? response_post(response, wc->qp) : -EPROTO;
	if (err)
		rfv_close(wc->qp, err);
	if (slot)
		command_advance(slot, wc->qp);
}

/* Returns the slot's command, empty but for a new ID. */
struct nvme_command *rfv_nvme_command_begin(struct rn_slot *slot)
{
	struct nvme_command *command = &slot->capsule->command;

	rfv_sync_for_cpu(&slot->capsule_mapping);
	slot->id += ID_GENERATION;
	memset(command, 0, sizeof(*command));
	command->common.command_id = slot->id;
	command->common.flags = NVME_CMD_SGL_METABUF;
	command->common.dptr.ksgl.type = NVME_KEY_SGL_FMT_DATA_DESC << 4;
	return command;
}

/* Maps a command's data, and describes it. After an error, the caller still unmaps. */
int rfv_nvme_command_map(struct rn_slot *slot, struct scatterlist *sg, unsigned int entries)
{
	struct nvme_command *command = &slot->capsule->command;
	union nvme_data_ptr *pointer = &command->common.dptr;
	bool write = nvme_is_write(command);
	struct rn_queue *queue = slot->queue;
	struct rfv_region region;
	int err;

	err = rfv_map_sg(&slot->data, rfv_pd_of(queue->conn), sg, entries,
			 write ? DMA_TO_DEVICE : DMA_FROM_DEVICE);
	if (err)
		return err;
	if (write && slot->data.length <= queue->max_inline &&
	    slot->data.count <= RN_INLINE_SEGMENTS) {
		pointer->sgl.length = cpu_to_le32(slot->data.length);
		pointer->sgl.type = NVME_SGL_FMT_DATA_DESC << 4 | NVME_SGL_FMT_OFFSET;
		return 0;
	}

	/* Pairs with rfv_nvme_queue_stock(). */
	slot->mr = rfv_mr_pool_take(smp_load_acquire(&queue->pool) ?: queue->spares);
	err = PTR_ERR_OR_ZERO(slot->mr) ?: rfv_mr_prepare(slot->mr, &slot->data, &region);
	if (err)
		return err;
	slot->key = region.key;
	pointer->ksgl.addr = cpu_to_le64(region.addr);
	put_unaligned_le24(region.length, pointer->ksgl.length);
	put_unaligned_le32(region.key, pointer->ksgl.key);
	pointer->ksgl.type |= NVME_SGL_FMT_INVALIDATE;
	return 0;
}

/* Has the command wait for rfv_nvme_commands_post(). The slot is no longer the caller's. */
void rfv_nvme_command_stage(struct rn_slot *slot, void (*done)(struct rn_slot *slot))
{
	struct nvme_command *command = &slot->capsule->command;
	struct rfv_sge *sges = slot->sges;
	struct scatterlist *sg;
	int i, count = 0;

	sges[count++] = rfv_sge_of(&slot->capsule_mapping, 0, sizeof(*command));
	if (slot->mr) {
		slot->reg.reg.mr = slot->mr;
		slot->reg.reg.key = slot->key;
		slot->reg.reg.access = nvme_is_write(command) ? RFV_ACCESS_REMOTE_READ :
								RFV_ACCESS_REMOTE_WRITE;
	} else if (command->common.dptr.sgl.type & NVME_SGL_FMT_OFFSET) {
		for_each_sg(slot->data.sg, sg, slot->data.count, i)
			sges[count++] = (struct rfv_sge){ sg_dma_address(sg), sg_dma_len(sg),
							  slot->data.key };
	}
	slot->send.num_sges = count;
	rfv_sync_for_device(&slot->capsule_mapping);

	slot->done = done;
	atomic_set(&slot->pending, 2);
	llist_add(&slot->node, &slot->queue->staged);
}

/*
 * Posts the staged commands as one chain, so that they share a doorbell, an ack and a wake-up at
 * the target. From here on their slots are the callbacks', even if the post fails.
 */
void rfv_nvme_commands_post(struct rn_queue *queue)
{
	struct llist_node *newest = llist_del_all(&queue->staged);
	const struct rfv_send_wr *wr = NULL;
	struct rn_slot *slot;
	int err;

	if (!newest)
		return;
	llist_for_each_entry(slot, newest, node) {
		slot->send.next = wr;
		wr = slot->mr ? &slot->reg : &slot->send;
		atomic_set_release(&slot->awaited, slot->id);
	}
	err = rfv_post_send(queue->conn, wr, &wr);
	if (likely(!err))
		return;
	for (; wr; wr = wr->next)
		if (wr->opcode == RFV_OP_SEND)
			atomic_set(&container_of(wr, struct rn_slot, send)->awaited, -1);
	rfv_close(queue->conn, err);
}

/* The command was never posted, or has ended, or its association has closed. */
void rfv_nvme_command_unmap(struct rn_slot *slot)
{
	rfv_mr_pool_return(slot->mr);
	slot->mr = NULL;
	rfv_unmap(&slot->data);
}

static int slot_init(struct rn_slot *slot, struct rn_queue *queue, struct rfv_conn *conn)
{
	slot->queue = queue;
	slot->id = slot - queue->slots;
	slot->reg.next = &slot->send;
	slot->reg.opcode = RFV_OP_REGISTER;
	slot->reg.flags = RFV_WR_UNSIGNALED;
	slot->send.opcode = RFV_OP_SEND;
	slot->send.cqe = &slot->sent;
	slot->send.sges = slot->sges;
	slot->sent.done = command_sent;
	atomic_set(&slot->awaited, -1);
	slot->capsule = slot->id % CAPSULES_PER_PAGE ? slot[-1].capsule + 1 :
						       (void *)get_zeroed_page(GFP_KERNEL);
	if (!slot->capsule)
		return -ENOMEM;
	return rfv_map(&slot->capsule_mapping, rfv_pd_of(conn), &slot->capsule->command,
		       sizeof(struct nvme_command), DMA_TO_DEVICE);
}

static int response_init(struct rn_response *response, struct rfv_conn *conn)
{
	response->received.done = response_received;
	response->completion = kzalloc(sizeof(*response->completion), GFP_KERNEL);
	if (!response->completion)
		return -ENOMEM;
	return rfv_map(&response->mapping, rfv_pd_of(conn), response->completion,
		       sizeof(*response->completion), DMA_FROM_DEVICE) ?:
	       response_post(response, rfv_as_qp(conn));
}

/* Gives a queue its slots and responses. After an error, the caller still destroys them. */
int rfv_nvme_slots_create(struct rn_queue *queue, struct rfv_conn *conn)
{
	int err = 0;
	u32 i;

	queue->slots = kvcalloc(queue->depth, sizeof(*queue->slots), GFP_KERNEL);
	queue->responses = kvcalloc(queue->depth, sizeof(*queue->responses), GFP_KERNEL);
	if (!queue->slots || !queue->responses)
		return -ENOMEM;
	for (i = 0; !err && i < queue->depth; i++)
		err = slot_init(&queue->slots[i], queue, conn) ?:
		      response_init(&queue->responses[i], conn);
	return err;
}

/* The association has closed, and its block requests have been taken out. */
void rfv_nvme_slots_destroy(struct rn_queue *queue)
{
	u32 i;

	for (i = 0; queue->slots && queue->responses && i < queue->depth; i++) {
		struct rn_response *response = &queue->responses[i];
		struct rn_slot *slot = &queue->slots[i];

		rfv_nvme_command_unmap(slot);
		rfv_unmap(&slot->capsule_mapping);
		rfv_unmap(&response->mapping);
		kfree(response->completion);
	}
	for (i = 0; queue->slots && i < queue->depth; i += CAPSULES_PER_PAGE)
		free_page((unsigned long)queue->slots[i].capsule);
	kvfree(queue->slots);
	kvfree(queue->responses);
}
