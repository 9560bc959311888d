/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The reliable transport. Its files are listed here from the lowest up.
 */
#ifndef _RFV_SOFT_RC_H
#define _RFV_SOFT_RC_H

#include "../qp.h"

/* A request that sends nothing. */
static inline bool rfv_wqe_is_local(const struct rfv_send_wqe *wqe)
{
	return wqe->opcode >= RFV_OP_REGISTER;
}

/* A request that only its own responses can finish: a READ or an atomic. */
static inline bool rfv_wqe_fetches(const struct rfv_send_wqe *wqe)
{
	return wqe->opcode >= RFV_OP_READ && wqe->opcode <= RFV_OP_ATOMIC_WRITE;
}

/* How many sequence numbers a request takes. */
static inline u32 rfv_wqe_packets(const struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe)
{
	return rfv_wqe_is_local(wqe) ? 0 : rfv_soft_packets(qp, wqe->length);
}

/* Whether the send queue has packets that are not staged. */
static inline bool rfv_requester_has_work(const struct rfv_soft_qp *qp)
{
	return qp->requester.next.slot != rfv_ring_head(&qp->base->sq.ring);
}

static inline u32 rfv_soft_microseconds(void)
{
	return ktime_to_us(ktime_get());
}

static inline u32 rfv_chunk_limit(const struct rfv_soft_qp *qp)
{
	return qp->requester.window.fixed ? RFV_SMALL_CHUNK : RFV_CHUNK_PACKETS;
}

/* How many more packets the window takes. The last burst may overfill it. */
static inline s32 rfv_requester_room(const struct rfv_requester *req)
{
	u32 window = req->recovery.state == RFV_PROBING ? 1 : req->window.packets + req->arrived;

	return window - (req->next.psn - req->oldest.psn);
}

/* So many packets wait behind a gap. They make room in the window, but not without end. */
static inline void rfv_requester_note_arrived(struct rfv_requester *req, u32 packets)
{
	req->arrived = min3(packets, req->next.psn - req->oldest.psn, 3 * req->window.packets);
}

/* Whether a repair has packets that it has not looked at. */
static inline bool rfv_requester_must_repair(const struct rfv_requester *req)
{
	return unlikely(req->recovery.state == RFV_REPAIRING) &&
	       rfv_psn_before(req->repair.psn, req->recovery.end);
}

/* Whether an answer is to be expected, given that some packet lacks one. */
static inline bool rfv_requester_has_asked(const struct rfv_requester *req)
{
	return rfv_psn_before(req->oldest.psn, req->asked_psn);
}

/* In jiffies: rounded up, and one more for the part of the present tick that has passed. */
static inline u32 rfv_ack_timeout(const struct rfv_requester *req)
{
	return req->ack_timeout ? nsecs_to_jiffies(4096ULL << req->ack_timeout) + 2 : 0;
}

/* early.c */
bool rfv_early_note(struct rfv_soft_qp *qp, struct rfv_early **gap, u32 psn);
void rfv_early_keep(struct rfv_soft_qp *qp, struct rfv_early *early,
		    const struct rfv_packet *packet, u32 psn);
u32 rfv_early_next(const struct rfv_early *early, u32 psn, u32 end);
struct sk_buff *rfv_early_take(struct rfv_soft_qp *qp, struct rfv_early *early, u32 psn,
			       struct rfv_packet *packet);
void rfv_early_filled(struct rfv_soft_qp *qp, struct rfv_early **gap);
void rfv_early_drop(struct rfv_soft_qp *qp, struct rfv_early **gap);
bool rfv_early_tick(struct rfv_soft_qp *qp, struct rfv_early **gap);

/* congestion.c */
void rfv_congestion_begin_round(struct rfv_requester *req, u32 psn, bool fresh);
void rfv_congestion_end_round(struct rfv_requester *req);
void rfv_congestion_reset_patience(struct rfv_requester *req);
void rfv_congestion_pace(struct rfv_soft_qp *qp, u32 packets);
void rfv_congestion_hurry(struct rfv_soft_qp *qp);
bool rfv_congestion_wake(struct rfv_soft_qp *qp);
void rfv_congestion_time_silence(struct rfv_soft_qp *qp);
void rfv_congestion_marked(struct rfv_soft_qp *qp, const struct rfv_packet *packet);
void rfv_congestion_notified(struct rfv_soft_qp *qp);
void rfv_congestion_show(struct rfv_soft_qp *qp, struct seq_file *seq);
void rfv_congestion_stop(struct rfv_soft_qp *qp);

/* ack.c */

/**
 * enum rfv_ack_timing - when an ack that is owed is sent
 * @RFV_ACK_AT_ONCE: now
 * @RFV_ACK_AFTER_BATCH: at the end of this round of softirqs
 * @RFV_ACK_DELAYED: when this CPU's worker pauses, or else at the next tick
 */
enum rfv_ack_timing {
	RFV_ACK_AT_ONCE,
	RFV_ACK_AFTER_BATCH,
	RFV_ACK_DELAYED,
};

bool rfv_ack_should_ask(struct rfv_soft_qp *qp, const struct rfv_send_wqe *last, u32 packets);
enum rfv_ack_timing rfv_ack_timing(const struct rfv_soft_qp *qp, bool has_packets);
void rfv_ack_hurry(struct rfv_responder *resp);
void rfv_ack_sent(struct rfv_responder *resp);

/* retry.c */
void rfv_retry_nak(struct rfv_soft_qp *qp);
void rfv_retry_responses_missing(struct rfv_soft_qp *qp, u32 psn);
void rfv_retry_not_ready(struct rfv_soft_qp *qp, u8 delay);
void rfv_retry_resent(struct rfv_soft_qp *qp, u32 packets);
void rfv_retry_progress(struct rfv_soft_qp *qp);
void rfv_retry_repair_acked(struct rfv_soft_qp *qp);
void rfv_retry_probe_early(struct rfv_soft_qp *qp);
void rfv_retry_tick(struct rfv_soft_qp *qp);

/*
 * No NAK comes for the last packets, so a silence is probed. On a path that has lost
 * nothing lately, a busy peer is the likelier cause, and gets a part of the ack timeout.
 */
static inline u32 rfv_retry_probe_delay(const struct rfv_requester *req)
{
	if (req->recovery.lossy || !rfv_requester_has_asked(req))
		return req->patience;
	return max(req->patience, req->timeout / 4);
}

static __always_inline void rfv_retry_arm_timer(struct rfv_soft_qp *qp)
{
	const struct rfv_requester *req = &qp->requester;

	if (req->recovery.state == RFV_RNR_WAIT)
		rfv_soft_arm_timer(qp, req->deadline);
	else if (req->timeout && req->oldest.psn != req->fresh_psn)
		rfv_soft_arm_timer(qp, time_before32(req->probe_at, req->deadline) ?
				       req->probe_at : req->deadline);
}

/* Start to wait for the oldest packet's answer. */
static __always_inline void rfv_retry_restart_timer(struct rfv_soft_qp *qp)
{
	struct rfv_requester *req = &qp->requester;
	u32 now = jiffies;

	req->deadline = now + req->timeout;
	req->probe_at = now + rfv_retry_probe_delay(req);
	rfv_retry_arm_timer(qp);
	if (unlikely(qp->alarm))
		rfv_congestion_time_silence(qp);
}

/* completer.c */
void rfv_completer_receive(struct rfv_soft_qp *qp, const struct rfv_packet *packet);
bool rfv_completer_advance(struct rfv_soft_qp *qp, u32 psn);
void rfv_completer_tick(struct rfv_soft_qp *qp);

/* request.c */
int rfv_request_build_data(struct rfv_soft_qp *qp, const struct rfv_position *at, u32 most,
			   struct sk_buff_head *chunk);
int rfv_request_build_fetch(struct rfv_soft_qp *qp, const struct rfv_position *at, u32 responses,
			    struct sk_buff_head *chunk);

/* requester.c */
u32 rfv_requester_facts(const struct rfv_soft_qp *qp);
int rfv_requester_stage(struct rfv_soft_qp *qp, struct sk_buff_head *chunk);
void rfv_requester_rewind(struct rfv_soft_qp *qp);

/* responder.c */
void rfv_responder_receive(struct rfv_soft_qp *qp, const struct rfv_packet *packet);
void rfv_responder_tick(struct rfv_soft_qp *qp);
int rfv_responder_stage_ack(struct rfv_soft_qp *qp, struct sk_buff_head *chunk);
int rfv_responder_stage_replies(struct rfv_soft_qp *qp, struct rfv_chunk *chunk);
void rfv_responder_loan_ended(struct rfv_soft_qp *qp, struct rfv_chunk *chunk);

/* engine.c */
void rfv_engine_build_table(void);
void rfv_engine_init(struct rfv_engine *engine);
void rfv_engine_run(struct rfv_soft_qp *qp);
void rfv_engine_answer(struct rfv_soft_qp *qp);
void rfv_engine_stop(struct rfv_soft_qp *qp);

/* keep_alive.c */
void rfv_keep_alive_init(struct rfv_adapter *adapter);
void rfv_keep_alive_start(struct rfv_soft_qp *qp, u32 timeout_ms);

#endif /* _RFV_SOFT_RC_H */
