// SPDX-License-Identifier: GPL-2.0-only
/*
 * The responder of a reliable QP: it carries out the peer's requests, each once and
 * in order, and keeps what it owes in return until the engine asks for it.
 */
#include <linux/atomic.h>

#include "rc.h"

/* In packets: the longest gap behind which a request is kept. */
#define EARLY_REACH	1024

/* The @nth oldest reply. */
static struct rfv_reply *reply_at(struct rfv_responder *resp, unsigned int nth)
{
	return &resp->replies[(resp->oldest_reply + nth) & (resp->reply_slots - 1)];
}

static void set_owed(struct rfv_responder *resp, struct rfv_reply *reply, bool owed)
{
	resp->replies_owed += owed - reply->owed;
	reply->owed = owed;
}

static void owe_nak(struct rfv_responder *resp, u8 syndrome, u32 psn)
{
	resp->syndrome = syndrome;
	resp->nak_psn = psn;
	resp->ack_owed = true;
	resp->nak_sent = true;
}

/* Refuse the packet @psn, and close the QP. The NAK is the last thing that it sends. */
static void refuse(struct rfv_soft_qp *qp, u32 psn, u8 syndrome, int error)
{
	struct rfv_responder *resp = &qp->responder;

	for (unsigned int nth = 0; nth < resp->reply_slots; nth++)
		set_owed(resp, reply_at(resp, nth), false);
	owe_nak(resp, syndrome, psn);
	qp->failed = true;
	rfv_qp_fail(qp->base, error);
}

/* These refusals of the expected packet return false, for their callers to pass on. */
static bool refuse_invalid(struct rfv_soft_qp *qp, enum rfv_soft_counter reason)
{
	rfv_soft_drop(qp, reason);
	refuse(qp, qp->responder.psn, RFV_NAK_INVALID, -EPROTO);
	return false;
}

static bool refuse_access(struct rfv_soft_qp *qp, int error)
{
	rfv_soft_drop(qp, rfv_memory_denial(error));
	refuse(qp, qp->responder.psn, RFV_NAK_ACCESS, -EACCES);
	return false;
}

/* The receive is at fault: it is too short, or its buffers are not to be had. */
static bool refuse_receive(struct rfv_soft_qp *qp, int error)
{
	bool too_long = error == -EMSGSIZE;

	rfv_soft_drop(qp, too_long ? RFV_SOFT_DROP_LENGTH : RFV_SOFT_DROP_BAD_RECEIVE);
	rfv_qp_recv_fail(qp->base, error);
	refuse(qp, qp->responder.psn, too_long ? RFV_NAK_INVALID : RFV_NAK_OPERATION, error);
	return false;
}

/* The peer repeats the request after a delay, and does not count it as lost. */
static bool not_ready(struct rfv_soft_qp *qp, enum rfv_soft_counter reason)
{
	struct rfv_responder *resp = &qp->responder;

	rfv_soft_drop(qp, reason);
	owe_nak(resp, RFV_KIND_RNR | resp->rnr_delay, resp->psn);
	resp->gap_psn = resp->psn;
	resp->refusing = true;
	return false;
}

static void complete_receive(struct rfv_soft_qp *qp, const struct rfv_packet *packet,
			     enum rfv_opcode opcode)
{
	rfv_qp_recv_complete(qp->base, opcode, qp->responder.received + packet->length,
			     rfv_packet_flags(packet), packet->value);
}

static bool place_send(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	u32 received = qp->responder.received;
	const struct rfv_recv_wqe *wqe;
	const struct rfv_sge *sges;
	int error;

	wqe = rfv_qp_recv_begin(qp->base, &sges);
	if (!wqe)
		return not_ready(qp, RFV_SOFT_DROP_NO_RECEIVE);
	if (packet->length > wqe->length - received)
		return refuse_receive(qp, -EMSGSIZE);

	/* The key is checked first, but ends last: the receive may lie in its region. */
	if (packet->traits & RFV_IETH) {
		error = rfv_region_peer_invalidate(qp, packet->value, false);
		if (error)
			return refuse_access(qp, error);
	}
	if (rfv_memory_scatter(qp, sges, received, packet))
		return refuse_receive(qp, -EFAULT);
	if (packet->traits & RFV_IETH) {
		error = rfv_region_peer_invalidate(qp, packet->value, true);
		if (error)
			return refuse_access(qp, error);
	}

	if (packet->traits & RFV_LAST)
		complete_receive(qp, packet, RFV_OP_RECEIVE);
	return true;
}

static bool place_write(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	struct rfv_sge *target = &qp->responder.target;
	bool last = packet->traits & RFV_LAST;
	const struct rfv_sge *unused;
	int error = 0;

	if (packet->traits & RFV_FIRST) {
		*target = rfv_packet_span(packet);
		error = rfv_soft_peer_may(qp, RFV_ACCESS_REMOTE_WRITE);
	}
	if (last ? packet->length != target->length : packet->length >= target->length)
		return refuse_invalid(qp, RFV_SOFT_DROP_LENGTH);
	if ((packet->traits & RFV_IMMEDIATE) && !rfv_qp_recv_begin(qp->base, &unused))
		return not_ready(qp, RFV_SOFT_DROP_NO_RECEIVE);

	/* A message that would run out of its region does not get to start. */
	if (!error && (packet->traits & RFV_FIRST) && !last)
		error = rfv_memory_visit(qp, target, RFV_ACCESS_REMOTE_WRITE, NULL, NULL);
	if (!error)
		error = rfv_memory_write(qp, target, packet);
	if (error)
		return refuse_access(qp, error);

	target->addr += packet->length;
	target->length -= packet->length;
	if (packet->traits & RFV_IMMEDIATE)
		complete_receive(qp, packet, RFV_OP_RECEIVE_WRITE);
	return true;
}

/* The expected packet is good, and used @count sequence numbers. Any NAK is out of date. */
static void accept(struct rfv_responder *resp, const struct rfv_packet *packet, u32 count)
{
	resp->psn += count;
	resp->msn += !!(packet->traits & RFV_LAST);
	resp->syndrome = RFV_ACK;
	resp->nak_sent = false;
	resp->refusing = false;
}

static void receive_data(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	struct rfv_responder *resp = &qp->responder;
	bool last = packet->traits & RFV_LAST;

	if (!rfv_soft_fits_mtu(qp, packet)) {
		refuse_invalid(qp, RFV_SOFT_DROP_LENGTH);
		return;
	}
	if (!(packet->traits & RFV_SEND ? place_send(qp, packet) : place_write(qp, packet)))
		return;

	resp->message = last ? 0 : packet->traits & (RFV_SEND | RFV_WRITE);
	resp->received = last ? 0 : resp->received + packet->length;
	resp->placed_psn = resp->psn;
	resp->withholding = false;
	resp->ack_owed |= packet->wants_ack;
	accept(resp, packet, 1);
}

struct atomic_visit {
	const struct rfv_packet *packet;
	u64 old_value;
};

static int visit_atomic(void *data, void *bytes, u32 length)
{
	struct atomic_visit *visit = data;
	const struct rfv_packet *packet = visit->packet;

	/* A region's addresses need not be aligned as its memory is. */
	if (!IS_ALIGNED((unsigned long)bytes, sizeof(u64)))
		return -ERANGE;
	if (packet->opcode == RFV_OPCODE_ATOMIC_WRITE)
		atomic64_set_release(bytes, (__force s64)cpu_to_be64(packet->operand));
	else if (packet->opcode == IB_OPCODE_RC_FETCH_ADD)
		visit->old_value = atomic64_fetch_add(packet->operand, bytes);
	else
		visit->old_value = atomic64_cmpxchg(bytes, packet->compare, packet->operand);
	return 0;
}

static bool run_atomic(struct rfv_soft_qp *qp, const struct rfv_packet *packet,
		       struct rfv_reply *reply)
{
	struct rfv_sge word = { packet->addr, sizeof(u64), packet->key };
	bool write = packet->opcode == RFV_OPCODE_ATOMIC_WRITE;
	u32 right = write ? RFV_ACCESS_REMOTE_WRITE : RFV_ACCESS_REMOTE_ATOMIC;
	struct atomic_visit visit = { .packet = packet };
	int error;

	if (!IS_ALIGNED(word.addr, sizeof(u64)) || (write && packet->total != sizeof(u64)))
		return refuse_invalid(qp, RFV_SOFT_DROP_BOUNDS);
	error = rfv_soft_peer_may(qp, right) ?:
		rfv_memory_visit(qp, &word, right, visit_atomic, &visit);
	if (error)
		return refuse_access(qp, error);

	reply->atomic = !write;
	reply->old_value = visit.old_value;
	reply->end_psn = reply->first_psn + 1;
	return true;
}

static bool check_read(struct rfv_soft_qp *qp, const struct rfv_packet *packet,
		       struct rfv_reply *reply)
{
	int error;

	if (packet->total > RFV_SOFT_MAX_MESSAGE)
		return refuse_invalid(qp, RFV_SOFT_DROP_LENGTH);
	reply->source = rfv_packet_span(packet);
	error = rfv_soft_peer_may(qp, RFV_ACCESS_REMOTE_READ) ?:
		rfv_memory_visit(qp, &reply->source, RFV_ACCESS_REMOTE_READ, NULL, NULL);
	if (error)
		return refuse_access(qp, error);

	reply->end_psn = reply->first_psn + rfv_soft_packets(qp, packet->total);
	return true;
}

static bool make_replies(struct rfv_soft_qp *qp)
{
	struct rfv_responder *resp = &qp->responder;
	unsigned int slots = roundup_pow_of_two(resp->max_replies);

	/* A whole cache line at least, so that no two QPs share one. */
	resp->replies = rfv_zalloc(max_t(size_t, slots * sizeof(*resp->replies), SMP_CACHE_BYTES),
				   rfv_soft_gfp(qp));
	resp->reply_slots = resp->replies ? slots : 0;
	return resp->replies;
}

/* A READ or an atomic. */
static void receive_fetch(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	struct rfv_responder *resp = &qp->responder;
	struct rfv_reply reply = { .first_psn = resp->psn, .psn = resp->psn };
	struct rfv_reply *slot;

	if (unlikely(!resp->replies) && resp->max_replies && !make_replies(qp)) {
		not_ready(qp, RFV_SOFT_NO_MEMORY);
		return;
	}
	slot = resp->replies ? reply_at(resp, 0) : NULL;

	/* If the oldest has never been answered, the peer has too many in flight. */
	if (!slot || (slot->owed && !slot->repeated)) {
		refuse_invalid(qp, RFV_SOFT_DROP_READS);
		return;
	}
	if (!(packet->traits & RFV_READ ? check_read : run_atomic)(qp, packet, &reply))
		return;

	set_owed(resp, slot, false);
	*slot = reply;
	set_owed(resp, slot, true);
	resp->oldest_reply++;
	/* The reply acknowledges all that came before it. */
	resp->ack_owed = false;
	accept(resp, packet, reply.end_psn - reply.first_psn);
}

/* Have a READ's reply go on from @psn, for @span. What it still owes is not cut short. */
static void repeat_read(const struct rfv_soft_qp *qp, struct rfv_reply *reply, u32 psn,
			struct rfv_sge span)
{
	s64 ahead = (s64)(s32)(reply->psn - psn) * rfv_soft_mtu(qp);

	if (reply->owed && ahead < 0) {
		reply->source.length = max_t(u32, reply->source.length, span.length - ahead);
		return;
	}
	if (reply->owed)
		span.length = max_t(u32, span.length, reply->source.length + ahead);
	reply->source = span;
	reply->psn = psn;
	reply->started = false;
}

/*
 * A repeated READ is carried out again, for the range that it now names. A repeated atomic
 * gets the result that it had. Neither disturbs a message in progress.
 */
static void repeat_fetch(struct rfv_soft_qp *qp, const struct rfv_packet *packet, u32 psn)
{
	struct rfv_responder *resp = &qp->responder;
	bool atomic = packet->traits & RFV_ATOMIC_ETH;

	for (unsigned int nth = resp->reply_slots; nth--;) {
		struct rfv_reply *reply = reply_at(resp, nth);

		if (psn - reply->first_psn >= reply->end_psn - reply->first_psn)
			continue;
		if (atomic != reply->atomic)
			return;
		if (packet->traits & RFV_READ) {
			if (rfv_soft_packets(qp, packet->total) > reply->end_psn - psn ||
			    rfv_soft_peer_may(qp, RFV_ACCESS_REMOTE_READ))
				return;
			repeat_read(qp, reply, psn, rfv_packet_span(packet));
		}
		reply->repeated = true;
		set_owed(resp, reply, true);
		return;
	}
}

/*
 * A peer that goes back also repeats what we had kept. If that ended with a READ, an ack for
 * an older packet could arrive amid its responses, which is fatal to rxe.
 */
static bool ack_would_confuse(const struct rfv_responder *resp)
{
	return resp->placed_psn + 1 != resp->psn && (u16)(jiffies - resp->fetched_at) <= 2;
}

static void report_gap(struct rfv_responder *resp)
{
	owe_nak(resp, RFV_NAK_SEQUENCE, resp->psn);
	if (resp->early)
		resp->early->reported = true;
}

/* A repair has asked for an answer. An ack would tell the peer that nothing is kept. */
static void answer_repair(struct rfv_responder *resp)
{
	if (resp->early && resp->early->reported && !resp->nak_sent)
		report_gap(resp);
}

/* A duplicate suggests that our NAK was lost. Each costs the peer a retry, so one more must do. */
static void remind_of_gap(struct rfv_responder *resp)
{
	if (resp->early && resp->early->reported && !resp->early->reminded) {
		resp->early->reminded = resp->nak_sent;
		report_gap(resp);
	}
}

static noinline void receive_duplicate(struct rfv_soft_qp *qp, const struct rfv_packet *packet,
				       u32 psn)
{
	/* An empty WRITE is the peer's keep-alive. */
	if (packet->length || !(packet->traits & RFV_WRITE))
		rfv_soft_drop(qp, RFV_SOFT_DROP_DUPLICATE);
	rfv_ack_hurry(&qp->responder);
	if (psn == qp->responder.placed_psn)
		qp->responder.withholding = false;
	if (!(packet->traits & RFV_PAYLOAD))
		repeat_fetch(qp, packet, psn);
	else if (packet->wants_ack || (packet->traits & RFV_LAST))
		qp->responder.ack_owed |= !ack_would_confuse(&qp->responder);
	if (packet->wants_ack)
		remind_of_gap(&qp->responder);
}

/* A packet that is far beyond all the others is a stray, and must not take a later one's place. */
static bool is_within_reach(const struct rfv_responder *resp, u32 psn)
{
	return psn - resp->psn <= EARLY_REACH ||
	       (resp->early && rfv_psn_before(psn, resp->early->last_psn + EARLY_REACH));
}

/*
 * One NAK serves for all the packets that were on their way. If they start over and the
 * expected one is missing again, another spares the peer its timeout.
 */
static noinline void receive_early(struct rfv_soft_qp *qp, const struct rfv_packet *packet, u32 psn)
{
	struct rfv_responder *resp = &qp->responder;
	bool keep = !resp->refusing && is_within_reach(resp, psn);
	bool lost = !keep || rfv_early_note(qp, &resp->early, psn);

	rfv_early_keep(qp, keep ? resp->early : NULL, packet, psn);
	if (lost && (!resp->nak_sent || rfv_psn_before(psn, resp->gap_psn)))
		report_gap(resp);
	resp->gap_psn = psn;
}

/* The packet is the expected one. */
static void carry_out(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	struct rfv_responder *resp = &qp->responder;
	u32 continues = packet->traits & RFV_FIRST ? 0 : packet->traits & (RFV_SEND | RFV_WRITE);

	if (unlikely(continues != resp->message)) {
		refuse_invalid(qp, RFV_SOFT_DROP_OPCODE);
		return;
	}
	if (unlikely(!resp->heard)) {
		resp->heard = true;
		rfv_qp_first_packet(qp->base);
	}

	if (packet->traits & RFV_PAYLOAD)
		receive_data(qp, packet);
	else
		receive_fetch(qp, packet);
}

/*
 * A peer that repeats only what is missing asks for an answer to its first repair. One that does
 * not ask is repeating the next hole too, and a NAK for that would make it start over for
 * nothing. It gets an ack instead, without which rxe would not heed the next NAK that matters.
 */
static void note_repair(struct rfv_responder *resp, const struct rfv_packet *packet)
{
	struct rfv_early *early = resp->early;

	if (!early->reported || early->selective)
		return;
	early->selective = packet->wants_ack;
	early->going_back = !packet->wants_ack;
	early->reported = packet->wants_ack;
	if (packet->traits & RFV_PAYLOAD)
		resp->ack_owed = true;
}

/*
 * If rxe has an ack for the end of a message that it is still repeating, it neither completes
 * that nor ever retries it. So the last packet is acked only when it has come again.
 */
static void carry_out_kept(struct rfv_soft_qp *qp, const struct rfv_packet *kept)
{
	struct rfv_responder *resp = &qp->responder;

	carry_out(qp, kept);
	if (!(kept->traits & RFV_PAYLOAD))
		resp->fetched_at = jiffies;
	else if ((kept->traits & (RFV_FIRST | RFV_LAST)) == RFV_LAST)
		resp->withholding = resp->early->going_back;
}

/* The expected packet has come while there was a gap: carry out what has been waiting too. */
static noinline void fill_gap(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	struct rfv_responder *resp = &qp->responder;
	struct rfv_packet kept;
	struct sk_buff *skb;

	note_repair(resp, packet);
	carry_out(qp, packet);
	while (!qp->failed && !resp->refusing &&
	       (skb = rfv_early_take(qp, resp->early, resp->psn, &kept))) {
		carry_out_kept(qp, &kept);
		consume_skb(skb);
	}
	if (qp->failed || resp->refusing) {
		rfv_early_drop(qp, &resp->early);
		return;
	}
	rfv_early_filled(qp, &resp->early);
	if (packet->wants_ack)
		answer_repair(resp);
}

void rfv_responder_receive(struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	struct rfv_responder *resp = &qp->responder;
	u32 psn = rfv_psn_expand(packet->psn, resp->psn);

	lockdep_assert_held(&qp->lock);

	if (likely(psn == resp->psn && !resp->early))
		carry_out(qp, packet);
	else if (psn == resp->psn)
		fill_gap(qp, packet);
	else if (rfv_psn_before(psn, resp->psn))
		receive_duplicate(qp, packet, psn);
	else
		receive_early(qp, packet, psn);
}

/* The QP's timer has expired, for this reason or another. */
void rfv_responder_tick(struct rfv_soft_qp *qp)
{
	struct rfv_responder *resp = &qp->responder;

	if (rfv_early_tick(qp, &resp->early) && !resp->nak_sent)
		report_gap(resp);
}

static struct rfv_packet response(const struct rfv_soft_qp *qp, u8 opcode, u32 psn)
{
	return (struct rfv_packet){
		.opcode = opcode,
		.syndrome = RFV_ACK,
		.pkey = qp->flow.path.pkey,
		.qpn = qp->flow.peer_qpn,
		.psn = psn,
		.msn = qp->responder.msn,
	};
}

static int stage_without_payload(struct rfv_soft_qp *qp, struct rfv_packet *packet,
				 struct sk_buff_head *chunk)
{
	struct rfv_builder builder;

	if (rfv_soft_packet_begin(qp, &builder, packet, 0))
		return -ENOMEM;
	__skb_queue_tail(chunk, rfv_packet_finish(&builder));
	return 0;
}

/* One packet says all that there is to say, however many asked. Returns 0 or -ENOMEM. */
int rfv_responder_stage_ack(struct rfv_soft_qp *qp, struct sk_buff_head *chunk)
{
	struct rfv_responder *resp = &qp->responder;
	u32 psn = resp->syndrome == RFV_ACK ? resp->placed_psn - resp->withholding : resp->nak_psn;
	struct rfv_packet packet = response(qp, IB_OPCODE_RC_ACKNOWLEDGE, psn);

	lockdep_assert_held(&qp->lock);

	packet.syndrome = resp->syndrome;
	if (stage_without_payload(qp, &packet, chunk))
		return -ENOMEM;
	resp->syndrome = RFV_ACK;
	resp->ack_owed = false;
	rfv_ack_sent(resp);
	return 0;
}

static int stage_atomic_reply(struct rfv_soft_qp *qp, struct rfv_reply *reply,
			      struct sk_buff_head *chunk)
{
	struct rfv_packet packet = response(qp, IB_OPCODE_RC_ATOMIC_ACKNOWLEDGE, reply->psn);

	packet.operand = reply->old_value;
	if (stage_without_payload(qp, &packet, chunk))
		return -ENOMEM;
	set_owed(&qp->responder, reply, false);
	return 0;
}

static u8 read_reply_opcode(const struct rfv_reply *reply, bool last)
{
	if (reply->started)
		return last ? IB_OPCODE_RC_RDMA_READ_RESPONSE_LAST :
			      IB_OPCODE_RC_RDMA_READ_RESPONSE_MIDDLE;
	return last ? IB_OPCODE_RC_RDMA_READ_RESPONSE_ONLY : IB_OPCODE_RC_RDMA_READ_RESPONSE_FIRST;
}

/* Stage as much as the chunk takes. Returns 0, -ENOMEM, or an error of rfv_memory_visit(). */
static int stage_read_reply(struct rfv_soft_qp *qp, struct rfv_reply *reply,
			    struct sk_buff_head *chunk, u32 flags)
{
	struct rfv_packet packet = response(qp, 0, 0);
	u32 mtu = rfv_soft_mtu(qp);

	while (skb_queue_len(chunk) < rfv_chunk_limit(qp)) {
		struct rfv_sge piece = reply->source;
		bool last = piece.length <= mtu;
		struct rfv_builder builder __uninitialized;
		int error;

		piece.length = min(piece.length, mtu);
		packet.opcode = read_reply_opcode(reply, last);
		packet.psn = reply->psn;
		packet.length = piece.length;

		error = rfv_soft_packet_begin(qp, &builder, &packet, flags);
		if (error)
			return error;
		error = rfv_memory_read(qp, &piece, &builder);
		if (error) {
			rfv_packet_abandon(&builder);
			return error;
		}
		__skb_queue_tail(chunk, rfv_packet_finish(&builder));

		if (last) {
			set_owed(&qp->responder, reply, false);
			break;
		}
		reply->source.addr += mtu;
		reply->source.length -= mtu;
		reply->psn++;
		reply->started = true;
	}
	return 0;
}

/*
 * The key whose pages a reply will borrow, or 0. A lent page that changes spoils the ICRC,
 * so the second attempt is a copy.
 */
static u32 key_to_borrow(const struct rfv_soft_qp *qp, const struct rfv_reply *reply)
{
	if (reply->atomic || reply->repeated ||
	    min(reply->source.length, rfv_soft_mtu(qp)) < RFV_MIN_LENT)
		return 0;
	return reply->source.key;
}

/*
 * Fill a chunk with the oldest replies that are owed. They all borrow from the same
 * region, or none of them does. Returns 0 or -ENOMEM.
 */
int rfv_responder_stage_replies(struct rfv_soft_qp *qp, struct rfv_chunk *chunk)
{
	struct rfv_responder *resp = &qp->responder;
	struct sk_buff_head *packets = &chunk->packets;
	unsigned int nth = resp->reply_slots;

	lockdep_assert_held(&qp->lock);

	/* Those that are owed are usually the newest. */
	for (unsigned int left = resp->replies_owed; left;)
		left -= reply_at(resp, --nth)->owed;

	while (resp->replies_owed && skb_queue_len(packets) < rfv_chunk_limit(qp)) {
		struct rfv_reply *reply = reply_at(resp, nth);
		int error;
		u32 key;

		if (!reply->owed) {
			nth++;
			continue;
		}
		key = key_to_borrow(qp, reply);
		if (skb_queue_empty(packets))
			rfv_memory_note_loan(qp, chunk, key);
		else if (key != chunk->loan_key)
			break;

		error = reply->atomic ? stage_atomic_reply(qp, reply, packets) :
			stage_read_reply(qp, reply, packets, chunk->loan_key ? RFV_BUILD_LEND : 0);
		if (!error)
			continue;
		if (error == -ENOMEM)
			return error;

		/* A stray copy of an old READ may well find its region gone: that is no fault. */
		rfv_soft_drop(qp, rfv_memory_denial(error));
		if (reply->repeated)
			set_owed(resp, reply, false);
		else
			refuse(qp, reply->psn, RFV_NAK_ACCESS, -EACCES);
	}
	return 0;
}

/* The region that a chunk has borrowed from was invalidated before the link took it all. */
void rfv_responder_loan_ended(struct rfv_soft_qp *qp, struct rfv_chunk *chunk)
{
	u32 psn = rfv_packet_psn(__skb_peek(&chunk->packets));

	lockdep_assert_held(&qp->lock);

	__skb_queue_purge(&chunk->packets);
	rfv_soft_drop(qp, RFV_SOFT_DROP_KEY);
	if (!qp->failed)
		refuse(qp, psn, RFV_NAK_ACCESS, -EACCES);
}
