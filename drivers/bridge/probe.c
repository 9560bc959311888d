// SPDX-License-Identifier: GPL-2.0-only
/*
 * Requests of the bridge's own, for what an adapter does not say unless it is asked:
 * that the last, unsignaled requests have finished, and that an idle peer is still there.
 *
 * A probe is an empty WRITE, which no ULP sees. It takes no slot of the ring, and the
 * adapter's queue has one place more for it. The QP's send lock guards all this.
 *
 * On iWARP a WRITE completes once TCP has it, so it is TCP that notices a dead peer. An empty
 * READ would tell sooner, but a siw that is busy answers one wrongly, which ends the connection.
 */
#include "bridge.h"

/* Ticks after an unsignaled request in which a signaled one may well follow. */
#define IDLE_DELAY	2

/* The keep-alive time is cut into intervals. A probe has some of them to be answered. */
#define INTERVALS		12
#define ANSWER_INTERVALS	8

/* The key of an empty request is not checked, but some iWARP adapters take 0 for their own. */
#define ANY_KEY		1

static void post_probe(struct bridge_qp *qp)
{
	struct ib_rdma_wr wr = {
		.wr.wr_id = BRIDGE_PROBE_ID,
		.wr.opcode = IB_WR_RDMA_WRITE,
		.wr.send_flags = IB_SEND_SIGNALED,
		.rkey = ANY_KEY,
	};
	int err;

	lockdep_assert_held(&qp->send_lock);
	qp->probe.pending = true;
	qp->probe.end = qp->send_cursor;
	qp->probe.vouches = qp->owner->sq.done != qp->send_cursor;
	if (qp->probe.vouches)
		qp->probe.silent_tail = false;

	err = ib_post_send(qp->ib, &wr.wr, NULL);
	if (!err)
		return;
	qp->sending = false;
	if (err == -ENOTCONN)
		rfv_bridge_qp_broken(qp);
	else
		rfv_qp_fail(qp->owner, err);
}

/* With the send lock held. */
void rfv_bridge_await_idle(struct bridge_qp *qp)
{
	qp->probe.awaiting_idle = true;
	qp->probe.cursor_seen = qp->send_cursor;
	rfv_timer_arm(&qp->probe.idle, IDLE_DELAY);
}

static void idle_expired(struct rfv_timer *timer)
{
	struct bridge_qp *qp = container_of(timer, struct bridge_qp, probe.idle);

	spin_lock(&qp->send_lock);
	qp->probe.awaiting_idle = false;
	if (qp->sending && qp->probe.silent_tail && !qp->probe.pending) {
		if (qp->probe.cursor_seen == qp->send_cursor)
			post_probe(qp);
		else
			rfv_bridge_await_idle(qp);
	}
	spin_unlock(&qp->send_lock);
}

/* The probe has succeeded. With the send lock held. */
void rfv_bridge_probe_done(struct bridge_qp *qp)
{
	qp->probe.pending = false;
	if (qp->probe.silent_tail)
		rfv_bridge_await_idle(qp);
}

/* Whether the peer has shown life since the last call. On iWARP, a send's end shows none. */
static bool heard_from_peer(struct bridge_qp *qp)
{
	struct bridge_probe *probe = &qp->probe;
	bool sent = probe->done_seen != qp->owner->sq.done;

	probe->done_seen = qp->owner->sq.done;
	if (!READ_ONCE(probe->received))
		return sent && !qp->bridge->iwarp;
	WRITE_ONCE(probe->received, false);
	probe->muted = false;
	return true;
}

/*
 * TCP carries a probe through an outage. Elsewhere the adapter's retries run out in
 * seconds, and that breaks the QP. So there a probe goes as late as it can, and later
 * still if it is sure to be lost.
 */
static unsigned int silence_before_probe(const struct bridge *bridge)
{
	struct rfv_port_attr port;

	if (bridge->iwarp)
		return INTERVALS - ANSWER_INTERVALS;
	if (!rfv_device_query_port(bridge->device, &port) && !port.active)
		return INTERVALS - 1 + ANSWER_INTERVALS;
	return INTERVALS - 1;
}

static void end_interval(struct bridge_qp *qp)
{
	struct bridge_probe *probe = &qp->probe;

	/* A probe may be held up by the requests before it. Those are the adapter's to time. */
	if (heard_from_peer(qp) || probe->muted ||
	    (probe->pending && qp->owner->sq.done != qp->send_cursor)) {
		probe->silence = 0;
		return;
	}
	probe->silence++;
	if (probe->pending) {
		if (probe->silence >= ANSWER_INTERVALS)
			rfv_qp_fail(qp->owner, -ETIMEDOUT);
	} else if (probe->silence >= silence_before_probe(qp->bridge)) {
		probe->silence = 0;
		post_probe(qp);
	}
}

static void keep_alive_expired(struct rfv_timer *timer)
{
	struct bridge_qp *qp = container_of(timer, struct bridge_qp, probe.keep_alive);

	spin_lock(&qp->send_lock);
	if (qp->sending)
		end_interval(qp);
	spin_unlock(&qp->send_lock);
	rfv_timer_arm(timer, qp->probe.interval);
}

/* The connection is established, and the owner entered. */
void rfv_bridge_keep_alive(struct bridge_qp *qp)
{
	struct bridge_probe *probe = &qp->probe;

	if (!qp->keep_alive_ms)
		return;
	probe->interval = msecs_to_jiffies(qp->keep_alive_ms / INTERVALS) + 1;
	rfv_timer_arm(&probe->keep_alive, probe->interval);
}

/* Before @owner is published. */
void rfv_bridge_probe_init(struct bridge_probe *probe, struct rfv_qp *owner)
{
	rfv_timer_init(&probe->idle, &owner->object, idle_expired, false);
	rfv_timer_init(&probe->keep_alive, &owner->object, keep_alive_expired, false);
}
