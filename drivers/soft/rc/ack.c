// SPDX-License-Identifier: GPL-2.0-only
/*
 * Ack policy: which packets ask for an ack, and how soon one that is owed is sent. An ack
 * costs both ends about as much as a small message, so as few as possible are sent.
 */
#include <linux/jiffies.h>
#include <linux/sched.h>

#include "rc.h"

/* No ack is put off for more packets than this. */
#define ACK_INTERVAL	16

/* So many chunks, each within a tick of the last, make a streak. */
#define STREAK_CHUNKS	32

/* In jiffies. With a shorter ack timeout, no ack is put off: a retry could come first. */
#define MIN_TIMEOUT	16

/*
 * Whether nothing waits for the ack of a chunk that ends with @last, and a later one is
 * likely to ask for it. If none does, a probe will.
 */
static bool later_chunk_will_ask(const struct rfv_soft_qp *qp, const struct rfv_send_wqe *last)
{
	const struct rfv_requester *req = &qp->requester;

	return req->streak == STREAK_CHUNKS && !(last->flags & RFV_WQE_REPORT) &&
	       !rfv_wqe_fetches(last) && !rfv_requester_has_work(qp) && !req->ran_local &&
	       !req->recovery.lossy && req->recovery.state == RFV_FLOWING &&
	       req->timeout >= MIN_TIMEOUT && rfv_requester_room(req) > 0 &&
	       req->next.psn - req->asked_psn < ACK_INTERVAL;
}

/* For each chunk of requests, which has so many @packets and ends with one of @last. */
bool rfv_ack_should_ask(struct rfv_soft_qp *qp, const struct rfv_send_wqe *last, u32 packets)
{
	struct rfv_requester *req = &qp->requester;
	u16 now = jiffies;

	req->streak = (u16)(now - req->staged_at) > 1 ? 0 : min(req->streak + 1, STREAK_CHUNKS);
	req->staged_at = now;
	return packets > 1 || !later_chunk_will_ask(qp, last);
}

/* The latest early packet may be as much as a window ahead. */
static bool saw_loss_lately(const struct rfv_responder *resp)
{
	return resp->psn - resp->gap_psn + RFV_MAX_WINDOW < RFV_LOSSY_PACKETS + RFV_MAX_WINDOW;
}

/*
 * Over a veth, each packet gets a round of softirqs of its own, on top of the thread that
 * sends it. When that is a worker with a run of small messages, as rxe's are, an ack for
 * each would hold it up. So the ack waits until the worker pauses, unless the peer is
 * repeating itself, or would be by the next tick.
 */
static bool sender_is_busy_worker(const struct rfv_soft_qp *qp)
{
	const struct rfv_responder *resp = &qp->responder;

	return resp->psn - resp->acked_psn < ACK_INTERVAL && (current->flags & PF_WQ_WORKER) &&
	       (u16)(jiffies - resp->acked_at) <= 1 && qp->requester.timeout >= MIN_TIMEOUT &&
	       qp->engine.delayed_ack != RFV_DELAYED_ACK_LATE;
}

/*
 * More packets may be right behind the one that asked, and one ack can answer them all. Not
 * so after a loss: a single ack for a whole window might be lost too. @has_packets says that
 * the QP has something else to send.
 */
enum rfv_ack_timing rfv_ack_timing(const struct rfv_soft_qp *qp, bool has_packets)
{
	const struct rfv_responder *resp = &qp->responder;

	if (resp->syndrome != RFV_ACK || resp->replies_owed || saw_loss_lately(resp))
		return RFV_ACK_AT_ONCE;
	return !has_packets && sender_is_busy_worker(qp) ? RFV_ACK_DELAYED : RFV_ACK_AFTER_BATCH;
}

/* Keep the next ack from being delayed, by making the last one seem old. */
void rfv_ack_hurry(struct rfv_responder *resp)
{
	resp->acked_at = jiffies - HZ;
}

void rfv_ack_sent(struct rfv_responder *resp)
{
	resp->acked_psn = resp->psn;
	resp->acked_at = jiffies;
	/* The rest of a long message must not pass for a small one. */
	if (resp->message)
		rfv_ack_hurry(resp);
}
