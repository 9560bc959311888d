// SPDX-License-Identifier: GPL-2.0-only
/*
 * Telling the peer of a close, on InfiniBand and RoCE.
 *
 * An ID that is destroyed sends its DREQ once, and a peer that misses that keeps its
 * end open. Linux repeats a DREQ only while the ID lives. So the ID stays behind, with
 * no QP, until the peer answers, the retries run out, or the device goes.
 */
#include "bridge.h"

/* Longer than Linux's retries. If it could not send a DREQ at all, no event comes. */
#define LINGER_LIMIT	(120 * HZ)

static void linger_work(struct work_struct *work)
{
	struct bridge_qp *qp = container_of(to_delayed_work(work), struct bridge_qp, linger.work);

	spin_lock(&qp->bridge->linger_lock);
	list_del_init(&qp->linger.node);
	spin_unlock(&qp->bridge->linger_lock);
	/* If the time ran out, cut_short() may have come just after. */
	cancel_delayed_work(&qp->linger.work);
	rdma_destroy_id(qp->linger.id);
	rfv_bridge_qp_put(qp);
}

static void cut_short(struct bridge_qp *qp)
{
	lockdep_assert_held(&qp->bridge->linger_lock);
	list_del_init(&qp->linger.node);
	mod_delayed_work(qp->bridge->wq, &qp->linger.work, 0);
}

/* Whatever the event, there is no more to wait for. */
static int linger_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct bridge_qp *qp = id->context;

	spin_lock(&qp->bridge->linger_lock);
	if (!list_empty(&qp->linger.node))
		cut_short(qp);
	spin_unlock(&qp->bridge->linger_lock);
	return 0;
}

/*
 * Disconnect the ID of an established connection, whose QP has been destroyed, and take
 * it over. Returns false, and leaves the ID to the caller, if the peer has gone first.
 */
bool rfv_bridge_linger(struct bridge_qp *qp)
{
	struct bridge *bridge = qp->bridge;
	struct rdma_cm_id *id = qp->id;
	bool lingers;

	rdma_lock_handler(id);
	lingers = !qp->hung_up && !rdma_disconnect(id);
	if (lingers) {
		kref_get(&qp->kref);
		id->event_handler = linger_event;
		qp->linger.id = id;
		INIT_DELAYED_WORK(&qp->linger.work, linger_work);

		spin_lock(&bridge->linger_lock);
		list_add(&qp->linger.node, &bridge->lingering);
		queue_delayed_work(bridge->wq, &qp->linger.work, LINGER_LIMIT);
		spin_unlock(&bridge->linger_lock);
	}
	rdma_unlock_handler(id);
	return lingers;
}

/* No QP is left. The IDs are gone once the bridge's workqueue has drained. */
void rfv_bridge_stop_lingering(struct bridge *bridge)
{
	struct bridge_qp *qp, *next;

	spin_lock(&bridge->linger_lock);
	list_for_each_entry_safe(qp, next, &bridge->lingering, linger.node)
		cut_short(qp);
	spin_unlock(&bridge->linger_lock);
}
