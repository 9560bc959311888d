// SPDX-License-Identifier: GPL-2.0-only
/*
 * The end of an MR, after which the adapter must have no request that names it.
 */
#include <linux/delay.h>

#include "bridge.h"

/* How often, and for how long each time, a closing MR waits for the requests that name it. */
#define MR_WAITS		100
#define MR_WAIT_MS		20

/* The error that the request at @slot would have without @mr; 0 if it does not need it. */
static int error_without(const struct rfv_wq *sq, u32 slot, const struct rfv_mr *mr)
{
	const struct rfv_send_wqe *wqe = &sq->send[slot];
	const struct rfv_sge *sges = rfv_wq_sges(sq, slot);
	unsigned int i;

	for (i = 0; i < wqe->num_sges; i++)
		if (sges[i].length && rfv_bridge_mr_has_key(mr, sges[i].key))
			return -EFAULT;
	return wqe->opcode == RFV_OP_REGISTER && wqe->mr == mr ? -EINVAL : 0;
}

/* The same, for the first such request that the adapter has, in whole or in part. */
static int first_error_without(struct bridge_qp *qp, const struct rfv_mr *mr)
{
	const struct rfv_wq *sq = &qp->owner->sq;
	u32 slot, end;
	int err = 0;

	spin_lock_bh(&qp->send_lock);
	end = rfv_ring_add(&sq->ring, qp->send_cursor, !!qp->sinks.offset);
	for (slot = sq->done; !err && slot != end; slot = rfv_ring_next(&sq->ring, slot))
		err = error_without(sq, slot, mr);
	spin_unlock_bh(&qp->send_lock);
	return err;
}

/*
 * See to it that the adapter has no request that names @mr, which is stopping: rxe and
 * siw would follow a REGISTER's pointer, and siw would go on using a buffer. The QP's own
 * stop cannot be waited for, because the MR may be its child. So a QP that is closing, or
 * stuck, is halted from here.
 */
static void forget_mr(struct bridge_qp *qp, const struct rfv_mr *mr)
{
	unsigned int waits = 0;

	guard(mutex)(&qp->halt_lock);
	while (!qp->halted) {
		int err = first_error_without(qp, mr);

		if (!err)
			break;
		if (rfv_is_open(qp->owner) && waits++ < MR_WAITS) {
			msleep(MR_WAIT_MS);
		} else {
			rfv_qp_fail(qp->owner, err);
			rfv_bridge_qp_halt(qp);
		}
	}
}

/*
 * siw's deregistration waits for nothing. It checks a peer's key for each segment, and
 * copies that without preemption; but it checks a send request's only at the start.
 */
static void outlast_siw(const struct rfv_mr *owner, struct bridge_pd *pd)
{
	struct bridge_qp *qp;

	synchronize_rcu_expedited();
	if (!READ_ONCE(pd->regions_named))
		return;
	guard(mutex)(&pd->lock);
	list_for_each_entry(qp, &pd->qps, pd_node)
		forget_mr(qp, owner);
}

void rfv_bridge_mr_destroy(struct rfv_mr *owner)
{
	const struct bridge *bridge = owner->object.device->priv;
	struct bridge_pd *pd = owner->pd->priv;
	struct bridge_mr *mr = owner->priv;

	if (mr->registrar)
		forget_mr(mr->registrar, owner);
	rfv_bridge_mr_remove_halves(mr, pd);
	if (mr->registrar && bridge->siw)
		outlast_siw(owner, pd);
	rfv_bridge_qp_put(mr->registrar);
	kfree_rcu(mr, rcu);
}
