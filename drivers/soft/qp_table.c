// SPDX-License-Identifier: GPL-2.0-only
/*
 * An adapter's QPs, by number. A QP starts in the shortcut for its number's low byte, and
 * moves to the xarray when a newer one needs that. So most packets are spared the walk of
 * the xarray, and a QP with a short life never makes it build or free a node.
 *
 * The xarray's lock guards both. rfv_soft_qp_find() reads them under RCU.
 */
#include "soft.h"

static u32 next_number(struct rfv_adapter *adapter)
{
	u32 qpn = max_t(u32, adapter->next_qpn, RFV_MAD_QPS);

	adapter->next_qpn = (qpn + 1) & RFV_24_BITS;
	return qpn;
}

/* Returns 0, -EBUSY if the next number is taken, or the error in @xas. */
static int try_next_number(struct rfv_adapter *adapter, struct rfv_qp *base, struct xa_state *xas)
{
	u32 qpn = next_number(adapter);
	struct rfv_qp **shortcut = &adapter->qp_shortcuts[qpn % RFV_SHORTCUTS];

	lockdep_assert_held(&adapter->qps.xa_lock);

	if (rfv_soft_qp_find(adapter, qpn))
		return -EBUSY;
	if (*shortcut) {
		xas_set(xas, (*shortcut)->qpn);
		xas_store(xas, *shortcut);
		if (xas_error(xas))
			return xas_error(xas);
	}
	base->qpn = qpn;
	/* Pairs with rfv_soft_qp_find(): the number is set, and the older QP has moved. */
	smp_store_release(shortcut, base);
	return 0;
}

/* Give a QP the next free number. Sleeps. Returns 0, -ENOMEM or -ENOSPC. */
int rfv_soft_qp_table_add(struct rfv_adapter *adapter, struct rfv_qp *base)
{
	XA_STATE(xas, &adapter->qps, 0);
	int error = -EBUSY;

	if (rfv_allocation_fails())
		return -ENOMEM;
	for (u32 tries = 0; error == -EBUSY && tries <= RFV_24_BITS; tries++) {
		do {
			xas_lock(&xas);
			error = try_next_number(adapter, base, &xas);
			xas_unlock(&xas);
		} while (xas_nomem(&xas, GFP_KERNEL));
		if (error)
			cond_resched();
	}
	return error == -EBUSY ? -ENOSPC : error;
}

void rfv_soft_qp_table_remove(struct rfv_adapter *adapter, struct rfv_qp *base)
{
	struct rfv_qp **shortcut = &adapter->qp_shortcuts[base->qpn % RFV_SHORTCUTS];

	xa_lock(&adapter->qps);
	if (*shortcut == base)
		WRITE_ONCE(*shortcut, NULL);
	else
		__xa_erase(&adapter->qps, base->qpn);
	xa_unlock(&adapter->qps);
}
