// SPDX-License-Identifier: GPL-2.0-only
/*
 * What every part does to a QP: put it, enter it, and report that it has broken.
 */
#include "bridge.h"

/* How long a broken QP waits for a completion or for rdma_cm to give the reason. */
#define VERDICT_DELAY	(2 * HZ)

static void qp_free(struct kref *kref)
{
	kfree(container_of(kref, struct bridge_qp, kref));
}

/* Any context. NULL is ignored. */
void rfv_bridge_qp_put(struct bridge_qp *qp)
{
	if (qp)
		kref_put(&qp->kref, qp_free);
}

/* For Linux's threads, which may outlast the owner: enter it, or return NULL. */
struct rfv_qp *rfv_bridge_qp_enter(struct bridge_qp *qp)
{
	struct rfv_qp *owner;

	guard(rcu)();
	owner = READ_ONCE(qp->owner);
	return owner && rfv_object_enter(&owner->object) ? owner : NULL;
}

/* The adapter has stopped the QP. A flush is often the first sign of a disconnect. */
void rfv_bridge_qp_broken(struct bridge_qp *qp)
{
	rfv_timer_arm(&qp->verdict, VERDICT_DELAY);
}
