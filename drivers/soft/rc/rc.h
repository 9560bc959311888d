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

/* How many more packets the window takes. A READ may overfill it. */
static inline s32 rfv_requester_room(const struct rfv_requester *req)
{
	u32 window = req->recovery == RFV_PROBING ? 1 : req->window.packets;

	return window - (req->next.psn - req->oldest.psn);
}

/* Whether an answer is to be expected, given that some packet lacks one. */
static inline bool rfv_requester_has_asked(const struct rfv_requester *req)
{
	return rfv_psn_before(req->oldest.psn, req->asked_psn);
}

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

/* completer.c */
void rfv_completer_receive(struct rfv_soft_qp *qp, const struct rfv_packet *packet);
bool rfv_completer_advance(struct rfv_soft_qp *qp, u32 psn);
void rfv_completer_restart_timer(struct rfv_soft_qp *qp);
void rfv_completer_tick(struct rfv_soft_qp *qp);

/* requester.c */
u32 rfv_requester_facts(const struct rfv_soft_qp *qp);
int rfv_requester_stage(struct rfv_soft_qp *qp, struct sk_buff_head *chunk);
void rfv_requester_rewind(struct rfv_soft_qp *qp);

/* responder.c */
void rfv_responder_receive(struct rfv_soft_qp *qp, const struct rfv_packet *packet);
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
