// SPDX-License-Identifier: GPL-2.0-only
/*
 * What send queues, receive queues and SRQs have in common.
 *
 * A finished receive no longer needs its buffers' keys, so its immediate data or
 * invalidated key is kept in place of the first. That keeps a slot at 16 bytes.
 */
#include <linux/export.h>

#include "verbs.h"

void rfv_qp_fail(struct rfv_qp *qp, int error)
{
	if (rfv_is_open(qp))
		WRITE_ONCE(qp->failed, true);
	rfv_close(qp, error);
}
EXPORT_SYMBOL_GPL(rfv_qp_fail);

int rfv_recv_check(const struct rfv_recv_wr *wr, u32 max_sges)
{
	u64 length = 0;
	u32 i;

	if (!wr->cqe || wr->num_sges > max_sges)
		return -EINVAL;
	for (i = 0; i < wr->num_sges; i++)
		length += wr->sges[i].length;
	return length > U32_MAX ? -EMSGSIZE : 0;
}

void rfv_recv_fill(struct rfv_recv_wqe *wqe, struct rfv_sge *sges, const struct rfv_recv_wr *wr)
{
	u32 i, length = 0;

	for (i = 0; i < wr->num_sges; i++) {
		sges[i] = wr->sges[i];
		length += sges[i].length;
	}
	*wqe = (struct rfv_recv_wqe){
		.cqe = wr->cqe,
		.length = length,
		.num_sges = wr->num_sges,
		.opcode = RFV_OP_RECEIVE,
	};
}

/* Describe a finished receive in @wc, and return whom to tell. */
struct rfv_cqe *rfv_recv_result(struct rfv_wc *wc, const struct rfv_recv_wqe *wqe,
				const struct rfv_sge *sges)
{
	wc->status = -wqe->error;
	wc->opcode = wqe->opcode;
	wc->flags = wqe->flags;
	wc->length = wqe->error ? 0 : wqe->length;
	wc->immediate = wqe->error ? 0 : sges->key;
	return wqe->cqe;
}
