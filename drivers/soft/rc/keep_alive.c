// SPDX-License-Identifier: GPL-2.0-only
/*
 * Noticing a peer that has gone without a word, while there is nothing to send to it.
 *
 * The probe is an empty WRITE with a sequence number that the peer has already seen. Any
 * responder acks a duplicate without carrying it out, so the peer's ULP sees nothing.
 *
 * One worker goes round all of an adapter's QPs. A short-lived QP then costs no timer, and
 * thousands of probes leave one after another.
 */
#include <linux/jiffies.h>

#include "rc.h"

/* The timeout is this many intervals of silence, and then one for each probe. */
#define IDLE_INTERVALS	4
#define PROBES		8

/* A probe that finds no memory is as good as lost. */
static void send_probe(struct rfv_soft_qp *qp)
{
	struct rfv_packet probe = {
		.opcode = IB_OPCODE_RC_RDMA_WRITE_ONLY,
		.wants_ack = true,
		.pkey = qp->flow.path.pkey,
		.qpn = qp->flow.peer_qpn,
		.psn = qp->requester.oldest.psn - 1,
	};
	struct rfv_builder builder;

	rfv_soft_count(qp, RFV_SOFT_KEEP_ALIVES);
	if (!rfv_soft_packet_begin(qp, &builder, &probe, 0))
		rfv_datagram_send(qp->adapter, qp->flow.qpn, &qp->flow.path, &builder);
}

static void check_silence(struct rfv_soft_qp *qp)
{
	struct rfv_keep_alive *keep_alive = &qp->keep_alive;
	u32 now = jiffies;

	if (!keep_alive->interval || qp->failed)
		return;
	if (keep_alive->heard) {
		keep_alive->heard = false;
		keep_alive->probes = 0;
		keep_alive->due = now + IDLE_INTERVALS * keep_alive->interval;
	} else if ((s32)(keep_alive->due - now) > 0) {
		return;
	} else if (keep_alive->probes == PROBES) {
		qp->failed = true;
		rfv_qp_fail(qp->base, -ETIMEDOUT);
	} else {
		keep_alive->probes++;
		keep_alive->due = now + keep_alive->interval;
		send_probe(qp);
	}
}

static void check_qp(struct rfv_soft_qp *qp)
{
	spin_lock_bh(&qp->lock);
	check_silence(qp);
	spin_unlock_bh(&qp->lock);
}

static void make_round(struct work_struct *work)
{
	struct rfv_adapter *adapter = container_of(work, struct rfv_adapter, keep_alive_work.work);

	if (rfv_soft_qp_table_visit(adapter, check_qp))
		queue_delayed_work(system_dfl_wq, &adapter->keep_alive_work,
				   READ_ONCE(adapter->keep_alive_period));
}

void rfv_keep_alive_init(struct rfv_adapter *adapter)
{
	INIT_DELAYED_WORK(&adapter->keep_alive_work, make_round);
}

/* For a QP that is being connected. The rounds suit the newest timeout. */
void rfv_keep_alive_start(struct rfv_soft_qp *qp, u32 timeout_ms)
{
	struct rfv_adapter *adapter = qp->adapter;
	u32 interval = msecs_to_jiffies(timeout_ms / (IDLE_INTERVALS + PROBES)) + 1;

	lockdep_assert_held(&qp->lock);

	if (!timeout_ms)
		return;
	qp->keep_alive.interval = interval;
	qp->keep_alive.due = jiffies + IDLE_INTERVALS * interval;
	if (READ_ONCE(adapter->keep_alive_period) != interval) {
		WRITE_ONCE(adapter->keep_alive_period, interval);
		mod_delayed_work(system_dfl_wq, &adapter->keep_alive_work, interval);
	} else {
		queue_delayed_work(system_dfl_wq, &adapter->keep_alive_work, interval);
	}
}
