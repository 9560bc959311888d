// SPDX-License-Identifier: GPL-2.0-only
/*
 * Moving a scatterlist to or from a peer's region, as a server does.
 *
 * A mover has one request, and rewrites it each time that the send queue has copied it. So a
 * list of any length needs no memory.
 */
#include <linux/export.h>

#include "verbs.h"

/* Make the request that starts at @mover->sg, which is not the end. */
static void rfv_mover_fill(struct rfv_mover *mover)
{
	struct rfv_send_wr *wr = &mover->wr;
	u32 count = 0, length = 0;

	do {
		struct scatterlist *sg = mover->sg;

		mover->sges[count++] = (struct rfv_sge){ sg_dma_address(sg), sg_dma_len(sg),
							 mover->mapping.key };
		length += sg_dma_len(sg);
		mover->sg = --mover->left ? sg_next(sg) : NULL;
	} while (mover->sg && count < mover->max_sges &&
		 length + sg_dma_len(mover->sg) <= mover->max_message);

	wr->num_sges = count;
	wr->remote_addr = mover->remote_addr;
	mover->remote_addr += length;
	if (!mover->sg && mover->last) {
		wr->cqe = mover->last;
		wr->flags = 0;
	}
}

static const struct rfv_send_wr *rfv_mover_next(struct rfv_send_ticket *ticket)
{
	struct rfv_mover *mover = container_of(ticket, struct rfv_mover, ticket);

	if (!mover->sg)
		return ticket->wr->next;
	rfv_mover_fill(mover);
	return &mover->wr;
}

static bool rfv_mover_fits(const struct rfv_mover *mover, const struct rfv_region *remote)
{
	const struct rfv_mapping *mapping = &mover->mapping;
	struct scatterlist *sg;
	unsigned int i;

	if (unlikely(mapping->length > mover->max_message))
		for_each_sg(mapping->sg, sg, mapping->count, i)
			if (sg_dma_len(sg) > mover->max_message)
				return false;
	return mapping->length <= remote->length;
}

/*
 * Map a transfer's memory, and queue it with @then, if any, behind it. One of the two has a
 * CQE, in whose callback the caller unmaps. The requests before that one are unsignaled, and
 * report a failure to @mover->failed, if there is one.
 */
int rfv_mover_start(struct rfv_mover *mover, struct rfv_qp *qp, const struct rfv_transfer *transfer,
		    const struct rfv_send_wr *then)
{
	int err = rfv_map_sg(&mover->mapping, qp->pd, transfer->sg, transfer->entries,
			     transfer->opcode == RFV_OP_READ ? DMA_FROM_DEVICE : DMA_TO_DEVICE);

	if (err)
		return err;
	mover->sg = mover->mapping.sg;
	mover->left = mover->mapping.count;
	mover->max_sges = min_t(u32, qp->sq.max_sges, ARRAY_SIZE(mover->sges));
	mover->max_message = qp->object.device->attr.max_message;
	mover->remote_addr = transfer->remote.addr;
	mover->last = transfer->cqe;
	mover->wr.next = then;
	mover->wr.cqe = mover->failed;
	mover->wr.opcode = transfer->opcode;
	mover->wr.flags = RFV_WR_UNSIGNALED;
	mover->wr.sges = mover->sges;
	mover->wr.remote_key = transfer->remote.key;
	rfv_mover_fill(mover);

	mover->ticket.wr = &mover->wr;
	mover->ticket.next = rfv_mover_next;
	err = rfv_mover_fits(mover, &transfer->remote) ? rfv_sq_queue(qp, &mover->ticket) :
							 -EMSGSIZE;
	if (err)
		rfv_unmap(&mover->mapping);
	return err;
}

struct rfv_transfer_state {
	struct rfv_cqe *owner;
	struct rfv_cqe step;		/* of every request but the last */
	struct rfv_cqe last;
	int status;
	struct rfv_mover mover;
};

/* These are unsignaled, so this is called only for an error or a flush. */
static void rfv_transfer_step_done(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct rfv_transfer_state *state = container_of(cqe, struct rfv_transfer_state, step);

	if (!state->status || state->status == -ECANCELED)
		state->status = wc->status;
}

static void rfv_transfer_done(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct rfv_transfer_state *state = container_of(cqe, struct rfv_transfer_state, last);
	struct rfv_cqe *owner = state->owner;
	struct rfv_wc result = *wc;

	rfv_transfer_step_done(&state->step, wc);
	result.status = state->status;
	result.length = state->status ? 0 : state->mover.mapping.length;
	rfv_unmap(&state->mover.mapping);
	kfree(state);
	owner->done(owner, &result);
}

int rfv_queue_transfer(union rfv_qp_handle handle, const struct rfv_transfer *transfer, gfp_t gfp)
{
	struct rfv_object *object = &handle.qp->object;
	struct rfv_transfer ours = *transfer;
	struct rfv_transfer_state *state;
	int err;

	if (!transfer->cqe || (transfer->opcode != RFV_OP_READ && transfer->opcode != RFV_OP_WRITE))
		return -EINVAL;
	state = rfv_zalloc_for(object->client, object->device, sizeof(*state), gfp);
	if (!state)
		return -ENOMEM;
	state->owner = transfer->cqe;
	state->step.done = rfv_transfer_step_done;
	state->last.done = rfv_transfer_done;
	state->mover.failed = &state->step;
	ours.cqe = &state->last;

	err = rfv_mover_start(&state->mover, handle.qp, &ours, NULL);
	if (err)
		kfree(state);
	return err;
}
EXPORT_SYMBOL_GPL(rfv_queue_transfer);
