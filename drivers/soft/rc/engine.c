// SPDX-License-Identifier: GPL-2.0-only
/*
 * The send engine of a reliable QP: a table picks one event for each state, and a
 * handler takes one bounded step.
 *
 * No bit of the state is stored. Each is read off the facts before each dispatch,
 * under the QP's lock, so no handler can undo what an ack has done. A packet leaves
 * its chunk when the link takes it, so none can be sent twice.
 */
#include <linux/cache.h>
#include <linux/export.h>

#include "../trace.h"
#include "rc.h"

/* For one run. Each event costs one, and sending also one for every so many packets. */
#define ENGINE_BUDGET	28
#define PACKETS_A_STEP	8

u8 rfv_engine_table[RFV_ENGINE_STATES] __ro_after_init;
#if IS_ENABLED(CONFIG_KUNIT)
EXPORT_SYMBOL_GPL(rfv_engine_table);
#endif

static bool __init holds(u32 state, u32 set, u32 clear)
{
	return (state & (set | clear)) == set;
}

/* Finishing comes before starting, and acks come before data. */
static enum rfv_event __init engine_priority(u32 state)
{
	bool may_request = holds(state, RFV_WORK_PENDING | RFV_WINDOW_OPEN, RFV_RETRY_DUE);

	/* What is staged may be stale, so this precedes sending it. */
	if (holds(state, RFV_RETRY_DUE, RFV_SENDING))
		return RFV_EVENT_REWIND;
	if (state & RFV_PAUSED)
		return RFV_EVENT_IDLE;
	if (holds(state, RFV_CHUNK_STAGED | RFV_LINK_READY, RFV_SENDING))
		return RFV_EVENT_SEND;
	if (!(state & RFV_CHUNK_FREE))
		return RFV_EVENT_IDLE;
	/* An ack that overtook a reply would tell the peer that the reply was lost. */
	if (holds(state, RFV_ACK_OWED, RFV_REPLY_OWED))
		return RFV_EVENT_ACK;
	/* Replies and requests take turns, so that neither end can starve the other. */
	if ((state & RFV_REPLY_OWED) && !(may_request && (state & RFV_WORK_TURN)))
		return RFV_EVENT_REPLY;
	return may_request ? RFV_EVENT_REQUEST : RFV_EVENT_IDLE;
}

void __init rfv_engine_build_table(void)
{
	for (u32 state = 0; state < RFV_ENGINE_STATES; state++)
		rfv_engine_table[state] = engine_priority(state);
}

void rfv_engine_init(struct rfv_engine *engine)
{
	__skb_queue_head_init(&engine->chunks[0].packets);
	__skb_queue_head_init(&engine->chunks[1].packets);
	engine->link_ready = true;
}

/* The staged chunks in the order of sending, and after them the free one. */
static struct rfv_chunk *engine_chunk(struct rfv_engine *engine, unsigned int nth)
{
	return &engine->chunks[(engine->older + nth) & 1];
}

/*
 * Whether an answer has overtaken a staged packet: it was to be sent again, but its
 * first copy has arrived after all. Its buffers may be the ULP's again by now.
 */
static bool engine_has_stale_packet(struct rfv_soft_qp *qp)
{
	u32 oldest = qp->requester.oldest.psn;

	for (unsigned int nth = 0; nth < qp->engine.staged; nth++) {
		struct rfv_chunk *chunk = engine_chunk(&qp->engine, nth);
		u32 psn;

		if (!chunk->requests)
			continue;
		psn = rfv_psn_expand(rfv_packet_psn(__skb_peek(&chunk->packets)), oldest);
		return rfv_psn_before(psn, oldest);
	}
	return false;
}

static u32 engine_state(struct rfv_soft_qp *qp)
{
	const struct rfv_engine *engine = &qp->engine;
	u32 state = rfv_requester_facts(qp);

	if (engine->staged < ARRAY_SIZE(engine->chunks))
		state |= RFV_CHUNK_FREE;
	if (engine->staged)
		state |= RFV_CHUNK_STAGED;
	if (engine->sending)
		state |= RFV_SENDING;
	else if (engine_has_stale_packet(qp))
		state |= RFV_RETRY_DUE;
	if (READ_ONCE(engine->link_ready))
		state |= RFV_LINK_READY;
	if (qp->responder.ack_owed)
		state |= RFV_ACK_OWED;
	if (qp->responder.replies_owed)
		state |= RFV_REPLY_OWED;
	if (engine->work_turn)
		state |= RFV_WORK_TURN;
	if (engine->paused || engine->throttled)
		state |= RFV_PAUSED;
	return state;
}

static void engine_free_older_chunk(struct rfv_engine *engine)
{
	engine->older = (engine->older + 1) & 1;
	engine->staged--;
}

static void engine_discard_requests(struct rfv_engine *engine)
{
	if (engine->staged == 2 && engine_chunk(engine, 1)->requests) {
		__skb_queue_purge(&engine_chunk(engine, 1)->packets);
		engine->staged--;
	}
	if (engine->staged && engine_chunk(engine, 0)->requests) {
		__skb_queue_purge(&engine_chunk(engine, 0)->packets);
		engine_free_older_chunk(engine);
	}
}

/* The lock is dropped meanwhile, so that other CPUs can receive, and fill the other chunk. */
static void engine_send(struct rfv_soft_qp *qp)
	__must_hold(&qp->lock)
{
	struct rfv_engine *engine = &qp->engine;
	struct rfv_chunk *chunk = engine_chunk(engine, 0);
	struct rfv_adapter *adapter = qp->adapter;
	int error;

	/* Cleared first: rfv_flow_ready() may come before the link has returned. */
	WRITE_ONCE(engine->link_ready, false);
	engine->sending = true;
	if (chunk->loan_key) {
		error = rfv_memory_transmit_lent(qp, chunk);
		if (unlikely(error == -ENOKEY))
			rfv_responder_loan_ended(qp, chunk);
	} else {
		spin_unlock(&qp->lock);
		error = adapter->ops->transmit(adapter->link, &qp->flow, &chunk->packets);
		spin_lock(&qp->lock);
	}
	engine->sending = false;

	if (skb_queue_empty(&chunk->packets)) {
		engine_free_older_chunk(engine);
		WRITE_ONCE(engine->link_ready, true);
	} else if (error == -EBUSY) {
		rfv_soft_count(qp, RFV_SOFT_LINK_BUSY);
	} else {
		/* No wake-up is coming, so the retry timer stands in for it. */
		rfv_soft_pause(qp, RFV_SOFT_LINK_BUSY);
		WRITE_ONCE(engine->link_ready, true);
	}
}

static void engine_stage(struct rfv_soft_qp *qp, enum rfv_event event)
{
	struct rfv_engine *engine = &qp->engine;
	struct rfv_chunk *chunk = engine_chunk(engine, engine->staged);
	int error;

	chunk->requests = event == RFV_EVENT_REQUEST && qp->service == IB_OPCODE_RC;
	chunk->loan_key = 0;
	if (event == RFV_EVENT_ACK) {
		error = rfv_responder_stage_ack(qp, &chunk->packets);
	} else if (event == RFV_EVENT_REPLY) {
		error = rfv_responder_stage_replies(qp, chunk);
		engine->work_turn = true;
	} else {
		error = rfv_requester_stage(qp, &chunk->packets);
		engine->work_turn = false;
	}

	/* Out of memory. What was built goes out first: that may free some. */
	if (error && skb_queue_empty(&chunk->packets))
		rfv_soft_pause(qp, RFV_SOFT_NO_MEMORY);

	rfv_soft_outgoing(qp->adapter, &qp->flow.path, qp->flow.qpn, &chunk->packets);
	if (!skb_queue_empty(&chunk->packets))
		engine->staged++;
}

/* Do what there is to do, within a budget. Drops and retakes the lock. */
void rfv_engine_run(struct rfv_soft_qp *qp)
{
	lockdep_assert_held(&qp->lock);

	for (unsigned int step = 0; step < ENGINE_BUDGET; step++) {
		u32 state = engine_state(qp);
		enum rfv_event event = rfv_engine_table[state];

		trace_rfv_engine_event(qp->flow.qpn, state, event);
		switch (event) {
		case RFV_EVENT_IDLE:
			return;
		case RFV_EVENT_REWIND:
			engine_discard_requests(&qp->engine);
			rfv_requester_rewind(qp);
			break;
		case RFV_EVENT_SEND:
			step += engine_chunk(&qp->engine, 0)->packets.qlen / PACKETS_A_STEP;
			engine_send(qp);
			break;
		case RFV_EVENT_ACK:
		case RFV_EVENT_REPLY:
		case RFV_EVENT_REQUEST:
			engine_stage(qp, event);
			break;
		}
	}
	rfv_timer_arm(&qp->timer, 0);
}

static bool engine_has_packets_to_send(const struct rfv_soft_qp *qp)
{
	return qp->engine.staged || qp->responder.replies_owed || qp->requester.rewind_due ||
	       rfv_requester_must_repair(&qp->requester) ||
	       (rfv_requester_has_work(qp) && rfv_requester_room(&qp->requester) > 0);
}

static void delay_ack(struct rfv_soft_qp *qp)
{
	if (qp->engine.delayed_ack == RFV_DELAYED_ACK_DUE)
		return;
	qp->engine.delayed_ack = RFV_DELAYED_ACK_DUE;
	rfv_timer_arm(&qp->delayed_ack, 0);
	rfv_soft_arm_timer(qp, jiffies + 1);
}

/* Packets have arrived: send what they have made possible, and an ack when its time comes. */
void rfv_engine_answer(struct rfv_soft_qp *qp)
{
	bool has_packets = engine_has_packets_to_send(qp);

	lockdep_assert_held(&qp->lock);

	if (!qp->responder.ack_owed) {
		if (has_packets)
			rfv_engine_run(qp);
		return;
	}
	switch (rfv_ack_timing(qp, has_packets)) {
	case RFV_ACK_AT_ONCE:
		rfv_engine_run(qp);
		break;
	case RFV_ACK_AFTER_BATCH:
		if (!qp->engine.ack_deferred)
			rfv_timer_arm(&qp->timer, 0);
		qp->engine.ack_deferred = true;
		break;
	case RFV_ACK_DELAYED:
		delay_ack(qp);
		break;
	}
}

/*
 * Empty the engine of a QP that is stopping. Requests are discarded, and so are replies
 * that have borrowed pages. What else was staged for the peer, and an ack that is owed,
 * leave now, back-pressure or not.
 */
void rfv_engine_stop(struct rfv_soft_qp *qp)
{
	struct rfv_adapter *adapter = qp->adapter;
	struct rfv_engine *engine = &qp->engine;
	struct sk_buff_head last;
	struct sk_buff *skb;

	lockdep_assert_held(&qp->lock);

	__skb_queue_head_init(&last);
	if (qp->responder.ack_owed && !rfv_responder_stage_ack(qp, &last))
		rfv_soft_outgoing(adapter, &qp->flow.path, qp->flow.qpn, &last);

	engine_discard_requests(engine);
	while (engine->staged) {
		struct rfv_chunk *chunk = engine_chunk(engine, --engine->staged);

		if (chunk->loan_key)
			__skb_queue_purge(&chunk->packets);
		skb_queue_splice_init(&chunk->packets, &last);
	}

	if (!skb_queue_empty(&last))
		adapter->ops->transmit(adapter->link, &qp->flow, &last);
	while ((skb = __skb_dequeue(&last)))
		rfv_adapter_send(adapter, &qp->flow.path, qp->flow.qpn, skb);
}
