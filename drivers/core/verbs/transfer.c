// SPDX-License-Identifier: GPL-2.0-only
/*
 * Moving a scatterlist to or from a peer's region, as a server does.
 */
#include <linux/export.h>

#include "../core.h"

/* The requests are followed by their SGEs. */
struct rfv_transfer_state {
	struct rfv_cqe *owner;
	struct rfv_cqe step;		/* of every request but the last */
	struct rfv_cqe last;
	int status;
	struct rfv_mapping mapping;
	struct rfv_send_ticket ticket;
	struct rfv_send_wr wrs[];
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
	result.length = state->status ? 0 : state->mapping.length;
	rfv_unmap(&state->mapping);
	kfree(state);
	owner->done(owner, &result);
}

static void rfv_transfer_build(struct rfv_transfer_state *state, struct rfv_sge *sges,
			       const struct rfv_transfer *transfer, u32 max_sges)
{
	u64 remote_addr = transfer->remote.addr;
	struct rfv_send_wr *wr = NULL;
	struct scatterlist *sg;
	unsigned int i;

	for_each_sg(state->mapping.sg, sg, state->mapping.count, i) {
		if (i % max_sges == 0) {
			wr = &state->wrs[i / max_sges];
			wr->next = wr + 1;
			wr->cqe = &state->step;
			wr->opcode = transfer->opcode;
			wr->flags = RFV_WR_UNSIGNALED;
			wr->sges = &sges[i];
			wr->remote_addr = remote_addr;
			wr->remote_key = transfer->remote.key;
		}
		sges[i] = (struct rfv_sge){ sg_dma_address(sg), sg_dma_len(sg),
					    state->mapping.key };
		wr->num_sges++;
		remote_addr += sg_dma_len(sg);
	}
	wr->next = NULL;
	wr->cqe = &state->last;
	wr->flags = 0;
}

int rfv_queue_transfer(union rfv_qp_handle handle, const struct rfv_transfer *transfer, gfp_t gfp)
{
	struct rfv_qp *qp = handle.qp;
	unsigned int max_wrs = DIV_ROUND_UP(transfer->entries, qp->sq.max_sges);
	bool read = transfer->opcode == RFV_OP_READ;
	struct rfv_transfer_state *state;
	int err;

	if (!transfer->cqe || (!read && transfer->opcode != RFV_OP_WRITE))
		return -EINVAL;
	state = rfv_zalloc(size_add(struct_size(state, wrs, max_wrs),
				    array_size(transfer->entries, sizeof(struct rfv_sge))), gfp);
	if (!state)
		return -ENOMEM;
	state->owner = transfer->cqe;
	state->step.done = rfv_transfer_step_done;
	state->last.done = rfv_transfer_done;

	err = rfv_map_sg(&state->mapping, qp->pd, transfer->sg, transfer->entries,
			 read ? DMA_FROM_DEVICE : DMA_TO_DEVICE);
	if (!err && state->mapping.length > transfer->remote.length)
		err = -EMSGSIZE;
	if (!err) {
		rfv_transfer_build(state, (struct rfv_sge *)&state->wrs[max_wrs], transfer,
				   qp->sq.max_sges);
		err = rfv_queue_send(qp, state->wrs, &state->ticket);
	}
	if (err) {
		rfv_unmap(&state->mapping);
		kfree(state);
	}
	return err;
}
EXPORT_SYMBOL_GPL(rfv_queue_transfer);
