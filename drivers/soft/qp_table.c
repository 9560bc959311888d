// SPDX-License-Identifier: GPL-2.0-only
/*
 * An adapter's QPs, by number. A QP starts in the shortcut for its number's low byte, and
 * moves to the xarray when a newer one needs that. So most packets are spared the walk of
 * the xarray, and a QP with a short life never makes it build or free a node.
 *
 * The xarray's lock guards both. rfv_soft_qp_find() reads them under RCU.
 */
#include "adapter.h"

/* The first numbers are for MADs, and the last is for multicast. */
static bool is_ordinary(u32 qpn)
{
	return qpn >= RFV_MAD_QPS && qpn < RFV_24_BITS;
}

/* Returns 0, -EBUSY if the next number is taken, or the error in @xas. */
static int try_next_number(struct rfv_adapter *adapter, struct rfv_qp *base, struct xa_state *xas)
{
	u32 qpn = is_ordinary(adapter->next_qpn) ? adapter->next_qpn : RFV_MAD_QPS;
	struct rfv_qp **shortcut = &adapter->qp_shortcuts[qpn % RFV_SHORTCUTS];
	bool taken = rfv_soft_qp_find(adapter, qpn);

	lockdep_assert_held(&adapter->qps.xa_lock);

	/* The number stays the next until this is done: a second try must finish the branch. */
	if (!taken && *shortcut) {
		xas_set(xas, (*shortcut)->qpn);
		xas_store(xas, *shortcut);
		if (xas_error(xas))
			return xas_error(xas);
	}
	adapter->next_qpn = qpn + 1;
	if (taken)
		return -EBUSY;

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

/* Called under RCU, which this leaves. */
static void visit_qp(struct rfv_qp *base, void (*visit)(struct rfv_soft_qp *qp))
	__releases(RCU)
{
	bool entered = base && rfv_object_enter(&base->object);

	rcu_read_unlock();
	if (entered) {
		visit(base->priv);
		rfv_object_leave(&base->object);
		cond_resched();
	}
}

/* Enter and visit each open QP, at least once. Sleeps. Returns false if there is none. */
bool rfv_soft_qp_table_visit(struct rfv_adapter *adapter, void (*visit)(struct rfv_soft_qp *qp))
{
	struct rfv_qp *base;
	unsigned long qpn;
	bool any = false;

	/* In the order in which a QP moves. */
	for (unsigned int i = 0; i < RFV_SHORTCUTS; i++) {
		rcu_read_lock();
		/* Pairs with try_next_number(). */
		base = smp_load_acquire(&adapter->qp_shortcuts[i]);
		any |= !!base;
		visit_qp(base, visit);
	}
	for (qpn = 0; ; qpn++) {
		rcu_read_lock();
		base = xa_find(&adapter->qps, &qpn, RFV_24_BITS, XA_PRESENT);
		visit_qp(base, visit);
		if (!base)
			return any;
		any = true;
	}
}

/* For an adapter that has no QP left. A store that failed may have left empty nodes. */
void rfv_soft_qp_table_destroy(struct rfv_adapter *adapter)
{
	unsigned long qpn = 0;

	WARN_ON(memchr_inv(adapter->qp_shortcuts, 0, sizeof(adapter->qp_shortcuts)) ||
		xa_find(&adapter->qps, &qpn, RFV_24_BITS, XA_PRESENT));
	xa_destroy(&adapter->qps);
}
