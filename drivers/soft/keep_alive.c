// SPDX-License-Identifier: GPL-2.0-only
/*
 * Noticing a peer that has gone without a word, while there is nothing to send to it.
 *
 * The probe is an empty WRITE with a sequence number that the peer has already seen. Any
 * responder acks a duplicate without carrying it out, so the peer's ULP sees nothing.
 */
#include <linux/jiffies.h>

#include "soft.h"

/* The timeout is this many intervals of silence, and then one for each probe. */
#define IDLE_INTERVALS	4
#define PROBES		8

static void look_again(struct rfv_soft_qp *qp, u32 intervals)
{
	unsigned long due = jiffies + intervals * qp->keep_alive.interval;

	qp->keep_alive.due = due;
	rfv_soft_set_clock(qp, due);
}

void rfv_keep_alive_start(struct rfv_soft_qp *qp, u32 timeout_ms)
{
	if (!timeout_ms)
		return;
	qp->keep_alive.interval = msecs_to_jiffies(timeout_ms / (IDLE_INTERVALS + PROBES)) + 1;
	look_again(qp, IDLE_INTERVALS);
}

/* The QP's clock has expired, for this reason or another. */
void rfv_keep_alive_tick(struct rfv_soft_qp *qp)
{
	struct rfv_keep_alive *keep_alive = &qp->keep_alive;
	s32 left = keep_alive->due - (u32)jiffies;

	lockdep_assert_held(&qp->lock);

	if (!keep_alive->interval)
		return;
	if (left > 0) {
		rfv_soft_set_clock(qp, jiffies + left);
	} else if (keep_alive->heard) {
		keep_alive->heard = false;
		keep_alive->probes = 0;
		look_again(qp, IDLE_INTERVALS);
	} else if (keep_alive->probes == PROBES) {
		qp->failed = true;
		rfv_qp_fail(qp->base, -ETIMEDOUT);
	} else {
		/* Thousands of clocks may expire in one softirq. A worker takes them in turn. */
		keep_alive->probes++;
		keep_alive->probe_owed = true;
		rfv_timer_arm(&qp->lull, 0);
		look_again(qp, 1);
	}
}

/* A probe that finds no memory is as good as lost. */
void rfv_keep_alive_send(struct rfv_soft_qp *qp)
{
	struct rfv_packet probe = {
		.opcode = IB_OPCODE_RC_RDMA_WRITE_ONLY,
		.wants_ack = true,
		.pkey = qp->flow.path.pkey,
		.qpn = qp->flow.peer_qpn,
		.psn = qp->requester.oldest.psn - 1,
	};
	struct rfv_builder builder;

	lockdep_assert_held(&qp->lock);

	qp->keep_alive.probe_owed = false;
	rfv_soft_count(qp, RFV_SOFT_KEEP_ALIVES);
	if (!rfv_soft_packet_begin(qp, &builder, &probe, 0))
		rfv_datagram_send(qp->adapter, qp->flow.qpn, &qp->flow.path, &builder);
}
