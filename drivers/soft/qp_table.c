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

/* Take the next number, if it is free. Returns it, or 0. */
static u32 next_number(struct rfv_adapter *adapter)
{
	u32 qpn = is_ordinary(adapter->next_qpn) ? adapter->next_qpn : RFV_MAD_QPS;

	lockdep_assert_held(&adapter->qps.xa_lock);
	adapter->next_qpn = qpn + 1;
	if (rfv_soft_qp_find(adapter, qpn) ||
	    (!xa_empty(&adapter->reserved_qpns) && xa_load(&adapter->reserved_qpns, qpn)))
		return 0;
	return qpn;
}

/*
 * Returns a number that is not in use, or -ENOSPC. Nobody else gets the same one before
 * the search has been round all the others.
 */
static int find_number(struct rfv_adapter *adapter)
{
	for (u32 tries = 0; tries <= RFV_24_BITS; tries++) {
		u32 qpn;

		xa_lock(&adapter->qps);
		qpn = next_number(adapter);
		xa_unlock(&adapter->qps);
		if (qpn)
			return qpn;
		cond_resched();
	}
	return -ENOSPC;
}

int rfv_soft_reserve_qpn(struct rfv_device *device)
{
	struct rfv_adapter *adapter = device->priv;
	int qpn = rfv_allocation_fails() ? -ENOMEM : find_number(adapter);

	if (qpn < 0)
		return qpn;
	return xa_insert(&adapter->reserved_qpns, qpn, xa_mk_value(0), GFP_KERNEL) ?: qpn;
}

void rfv_soft_release_qpn(struct rfv_device *device, u32 qpn)
{
	struct rfv_adapter *adapter = device->priv;

	xa_erase(&adapter->reserved_qpns, qpn);
}

static void take_shortcut(struct rfv_adapter *adapter, struct rfv_qp *base, struct xa_state *xas)
{
	struct rfv_qp **shortcut = &adapter->qp_shortcuts[base->qpn % RFV_SHORTCUTS];

	lockdep_assert_held(&adapter->qps.xa_lock);
	if (*shortcut) {
		xas_set(xas, (*shortcut)->qpn);
		xas_store(xas, *shortcut);
		if (xas_error(xas))
			return;
	}
	/* Pairs with rfv_soft_qp_find(): the number is set, and the older QP has moved. */
	smp_store_release(shortcut, base);
}

/* Enter a QP, with a free number unless it is direct. Sleeps. Returns 0, -ENOMEM or -ENOSPC. */
int rfv_soft_qp_table_add(struct rfv_adapter *adapter, struct rfv_qp *base)
{
	int qpn = rfv_allocation_fails() ? -ENOMEM :
		  rfv_qp_is_direct(base) ? base->qpn : find_number(adapter);
	XA_STATE(xas, &adapter->qps, 0);

	if (qpn < 0)
		return qpn;
	base->qpn = qpn;
	/* What comes for such a number is a MAD, and goes to the core. */
	if (!is_ordinary(qpn))
		return 0;
	do {
		xas_lock(&xas);
		take_shortcut(adapter, base, &xas);
		xas_unlock(&xas);
	} while (xas_nomem(&xas, GFP_KERNEL));
	return xas_error(&xas);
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
		/* Pairs with take_shortcut(). */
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
	xa_destroy(&adapter->reserved_qpns);
}
