// SPDX-License-Identifier: GPL-2.0-only
/*
 * READs on iWARP.
 *
 * There the response is a tagged write into one buffer, which must be registered.
 * So a READ is cut into pieces, each within one of its buffers. A piece takes a
 * sink from the QP's stock, registers it, and is read with an invalidation. Pieces
 * are always signaled, and finish in order. The QP's send lock guards the stock.
 */
#include "bridge.h"

#define SINK_PAGES	32U

static u32 sink_pages(const struct ib_device *ib)
{
	return min(SINK_PAGES, ib->attrs.max_fast_reg_page_list_len);
}

/* On failure too, rfv_bridge_sinks_destroy() is due. */
int rfv_bridge_sinks_create(struct bridge_sinks *sinks, struct ib_pd *pd, u32 count)
{
	sinks->stock = rfv_zalloc(array_size(count, sizeof(*sinks->stock)), GFP_KERNEL);
	if (!sinks->stock)
		return -ENOMEM;
	while (sinks->count < count) {
		struct ib_mr *mr = ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, sink_pages(pd->device));

		if (IS_ERR(mr))
			return PTR_ERR(mr);
		sinks->stock[sinks->count++].mr = mr;
	}
	return 0;
}

void rfv_bridge_sinks_destroy(struct bridge_sinks *sinks)
{
	while (sinks->count)
		ib_dereg_mr(sinks->stock[--sinks->count].mr);
	kfree(sinks->stock);
}

/* What is left, from @offset in the request at @slot, of the buffer that lies there. */
static struct ib_sge rest_of_buffer(const struct bridge_qp *qp, u32 slot, u32 offset)
{
	const struct rfv_wq *sq = &qp->owner->sq;
	const struct rfv_sge *sge = rfv_wq_sges(sq, slot);

	/* An empty READ still needs its one buffer. */
	if (!sq->send[slot].length)
		return (struct ib_sge){ .lkey = qp->local_key };
	for (; offset >= sge->length; sge++)
		offset -= sge->length;
	return (struct ib_sge){ sge->addr + offset, sge->length - offset, sge->key };
}

/* Cut a piece of mapped memory to what its sink holds, and name it by the sink's key. */
static int sink_register(struct bridge_sink *sink, u32 page_size, struct ib_reg_wr *wr)
{
	u32 room = sink_pages(sink->mr->device) * page_size - (sink->sge.addr & (page_size - 1));
	struct scatterlist sg;

	sg_init_table(&sg, 1);
	sg_dma_address(&sg) = sink->sge.addr;
	sg_dma_len(&sg) = min(sink->sge.length, room);
	if (ib_map_mr_sg(sink->mr, &sg, 1, NULL, page_size) != 1)
		return -EFAULT;
	ib_update_fast_reg_key(sink->mr, ib_inc_rkey(sink->mr->rkey));

	sink->sge = (struct ib_sge){ sink->mr->iova, sg_dma_len(&sg), sink->mr->lkey };
	*wr = (struct ib_reg_wr){
		.wr.wr_id = bridge_wr_id(BRIDGE_WR_SEND, sink->slot),
		.wr.opcode = IB_WR_REG_MR,
		.mr = sink->mr,
		.key = sink->mr->rkey,
		.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE,
	};
	return 0;
}

/*
 * Describe the next piece of the READ at the send cursor in @wrs, which has room for
 * BRIDGE_PIECE_WRS. After the last piece, the stock's offset is 0 again. Returns how
 * many it used; 0 if an earlier piece must finish first; or a negative errno.
 */
int rfv_bridge_read_piece(struct bridge_qp *qp, union bridge_wr *wrs)
{
	const struct rfv_send_wqe *wqe = &qp->owner->sq.send[qp->send_cursor];
	struct bridge_sinks *sinks = &qp->sinks;
	struct bridge_sink *sink;
	bool mapped;

	lockdep_assert_held(&qp->send_lock);
	if (sinks->busy == sinks->count)
		return 0;

	sink = &sinks->stock[(sinks->oldest + sinks->busy) % sinks->count];
	sink->slot = qp->send_cursor;
	sink->sge = rest_of_buffer(qp, sink->slot, sinks->offset);
	mapped = sink->sge.length && sink->sge.lkey == qp->local_key;
	if (mapped && sink_register(sink, qp->bridge->page_size, &wrs++->reg))
		return -EFAULT;
	/* Hardware checks the response as it would a WRITE. siw does not. */
	if (!mapped && sink->sge.length &&
	    !rfv_bridge_key_allows(qp->pd, sink->sge.lkey, RFV_ACCESS_REMOTE_WRITE))
		return -EFAULT;

	wrs->rdma = (struct ib_rdma_wr){
		.wr.wr_id = bridge_wr_id(BRIDGE_WR_PIECE, sink->slot),
		.wr.sg_list = &sink->sge,
		.wr.num_sge = 1,
		.wr.opcode = mapped ? IB_WR_RDMA_READ_WITH_INV : IB_WR_RDMA_READ,
		.wr.send_flags = IB_SEND_SIGNALED,
		.wr.ex.invalidate_rkey = sink->sge.lkey,
		.remote_addr = wqe->remote_addr + sinks->offset,
		.rkey = wqe->key,
	};
	sinks->busy++;
	sinks->offset += sink->sge.length;
	sink->last = sinks->offset == wqe->length;
	if (sink->last)
		sinks->offset = 0;
	return mapped ? BRIDGE_PIECE_WRS : 1;
}

/* The oldest piece has arrived. Returns whether it was the last of its READ. */
bool rfv_bridge_piece_done(struct bridge_qp *qp)
{
	struct bridge_sinks *sinks = &qp->sinks;
	bool last = sinks->stock[sinks->oldest].last;

	lockdep_assert_held(&qp->send_lock);
	sinks->oldest = (sinks->oldest + 1) % sinks->count;
	sinks->busy--;
	return last;
}
