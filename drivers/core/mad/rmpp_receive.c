// SPDX-License-Identifier: GPL-2.0-only
/*
 * Receiving the packets of long messages, and putting their segments together.
 *
 * Segments are taken only in order. One that has come before is answered with an ACK of all
 * that has, since its sender may have missed the last.
 *
 * A first segment always begins its message afresh. A request is then being retried, and must
 * reach its server again; a response is being made anew, and may not have the same data.
 */
#include "internal.h"

#define WINDOW		64	/* segments for each ACK */
#define PATIENCE_MS	10000	/* for the next segment, and for a repeat of the last */

/* Whether a segment is wanted. If it is of a response, its transaction waits longer. */
static bool note_progress(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
			  const struct ib_mad *segment, u32 number)
{
	struct rfv_mad_transaction *t;

	if (!rfv_mad_is_response(&segment->mad_hdr))
		return true;
	spin_lock_irq(&agent->lock);
	t = rfv_transaction_awaiting(agent, from, segment);
	if (t)
		rfv_transaction_extend(agent, t,
				       rfv_rmpp_segments(segment, t->data_length) + number);
	spin_unlock_irq(&agent->lock);
	return t;
}

/* Ends all that a packet belongs to, in both directions. False if that is nothing. */
static bool abandon(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
		    const struct ib_mad *mad, int error)
{
	bool response = rfv_mad_is_response(&mad->mad_hdr);
	struct rfv_rmpp_transfer *in, *out;
	struct rfv_mad_transaction *t;

	in = rfv_rmpp_find(agent, &agent->rmpp.incoming, from, mad->mad_hdr.tid, response);
	if (in)
		rfv_rmpp_close(in);
	out = rfv_rmpp_find(agent, &agent->rmpp.outgoing, from, mad->mad_hdr.tid, !response);
	if (out)
		rfv_rmpp_close(out);

	spin_lock_irq(&agent->lock);
	t = rfv_transaction_awaiting(agent, from, mad);
	if (t)
		rfv_transaction_finish(agent, t, error);
	spin_unlock_irq(&agent->lock);
	rfv_count_add(&agent->port->counters, RFV_MAD_RMPP_ABANDONED, in || out || t);
	return in || out || t;
}

/* Whether the first of several segments promises more than the agent takes. It need not say. */
static bool promises_too_much(const struct rfv_mad_agent *agent, const struct ib_mad *segment)
{
	u32 payload = be32_to_cpu(rfv_rmpp_hdr(segment)->paylen_newwin);

	return payload > rfv_rmpp_segments(segment, agent->attr.max_data) * IB_MGMT_RMPP_DATA;
}

/* Returns the message if this segment makes it whole; otherwise NULL or an ERR_PTR(). */
static struct ib_mad *add_segment(struct rfv_mad_agent *agent, struct rfv_rmpp_transfer *transfer,
				  const struct ib_mad *segment)
{
	bool last = ib_get_rmpp_flags(rfv_rmpp_hdr(segment)) & IB_MGMT_RMPP_FLAG_LAST;
	unsigned int offset = rfv_mad_data_offset(agent->attr.mgmt_class);
	struct rfv_rmpp_window *window = &transfer->window;
	u32 carried = rfv_rmpp_carried(segment);
	int err;

	if (carried > agent->attr.max_data - transfer->length ||
	    (!window->acked && promises_too_much(agent, segment)))
		return ERR_PTR(-EMSGSIZE);
	err = rfv_rmpp_append(agent, transfer, (const void *)segment + offset, carried);
	if (err)
		return ERR_PTR(err);

	rfv_rmpp_set_deadline(agent, transfer, PATIENCE_MS);
	if (++window->acked < window->limit && !last)
		return NULL;
	window->limit += last ? 0 : WINDOW;
	rfv_rmpp_ack(agent, &transfer->peer, segment, window->acked, window->limit);
	if (!last)
		return NULL;

	rfv_count(&agent->port->counters, RFV_MAD_RMPP_RECEIVED);
	rfv_rmpp_hdr(transfer->message)->paylen_newwin = cpu_to_be32(transfer->length);
	return rfv_rmpp_detach(transfer);
}

/* Returns as add_segment() does; -ENOENT means that the segment is not expected. */
static struct ib_mad *take_segment(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
				   const struct ib_mad *segment)
{
	u32 number = be32_to_cpu(rfv_rmpp_hdr(segment)->seg_num);
	bool response = rfv_mad_is_response(&segment->mad_hdr);
	struct rfv_rmpp_transfer *transfer;

	transfer = rfv_rmpp_find(agent, &agent->rmpp.incoming, from, segment->mad_hdr.tid,
				 response);
	if (number == 1 && note_progress(agent, from, segment, number)) {
		if (transfer)
			rfv_rmpp_close(transfer);
		transfer = rfv_rmpp_open(agent, &agent->rmpp.incoming, from, segment);
		if (IS_ERR(transfer))
			return ERR_CAST(transfer);
	} else if (transfer && number <= transfer->window.acked) {
		rfv_rmpp_ack(agent, from, segment, transfer->window.acked, transfer->window.limit);
		return NULL;
	} else if (!transfer || !transfer->message || number != transfer->window.acked + 1 ||
		   !note_progress(agent, from, segment, number)) {
		return ERR_PTR(-ENOENT);
	}
	return add_segment(agent, transfer, segment);
}

/* Returns the message that the packet makes whole, for kvfree(); or NULL. */
static struct ib_mad *take_packet(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
				  const struct ib_mad *mad)
{
	u8 status = rfv_rmpp_check(mad), type = rfv_rmpp_hdr(mad)->rmpp_type;
	struct ib_mad *message;
	int err;

	guard(mutex)(&agent->rmpp.lock);
	if (status) {
		err = -EBADMSG;
	} else if (type == IB_MGMT_RMPP_TYPE_DATA) {
		message = take_segment(agent, from, mad);
		if (!IS_ERR(message))
			return message;
		err = PTR_ERR(message);
	} else if (type == IB_MGMT_RMPP_TYPE_ACK) {
		err = rfv_rmpp_acked(agent, from, mad) ? 0 : -ENOENT;
	} else {
		err = abandon(agent, from, mad, -ECONNABORTED) ? 0 : -ENOENT;
	}

	if (err == -ENOENT) {
		rfv_count_drop(&agent->port->counters, RFV_MAD_DROP_RMPP_STRAY, type);
	} else if (err) {
		rfv_rmpp_refuse(agent, from, mad, status ?: IB_MGMT_RMPP_STATUS_RESX);
		abandon(agent, from, mad, err);
	}
	return NULL;
}

/* A port that has no server refuses a long request by sending its first segment back. */
static bool is_bounced(const struct ib_mad *mad)
{
	return rfv_mad_is_response(&mad->mad_hdr) && rfv_mad_is_refusal(&mad->mad_hdr) &&
	       mad->mad_hdr.method == IB_MGMT_METHOD_GET_RESP;
}

/* Deal with a packet for which rfv_rmpp_is_active(). This may make the receive callback. */
void rfv_rmpp_receive(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
		      struct ib_mad *mad)
{
	struct ib_mad *message = NULL;

	if (!rfv_object_enter(&agent->object))
		return;
	if (is_bounced(mad)) {
		*rfv_rmpp_hdr(mad) = (struct ib_rmpp_hdr){};
		if (!rfv_transaction_respond(agent, agent->qpn, from, mad))
			rfv_count_drop(&agent->port->counters, RFV_MAD_DROP_UNMATCHED, from->qpn);
	} else {
		message = take_packet(agent, from, mad);
	}
	if (message && rfv_mad_is_response(&message->mad_hdr)) {
		rfv_transaction_respond_long(agent, from, message);
		message = NULL;
	}
	rfv_object_leave(&agent->object);

	if (message)
		rfv_mad_server_deliver(agent, from, message);
	kvfree(message);
}

/* For the agent's notify operation, once the timer has expired. */
void rfv_rmpp_expire(struct rfv_mad_agent *agent)
{
	struct rfv_rmpp_transfer *transfer, *next;

	if (!rfv_object_enter(&agent->object))
		return;
	mutex_lock(&agent->rmpp.lock);
	WRITE_ONCE(agent->rmpp.due, false);
	list_for_each_entry_safe(transfer, next, &agent->rmpp.incoming, node) {
		if (!rfv_rmpp_is_due(agent, transfer))
			continue;
		rfv_count_add(&agent->port->counters, RFV_MAD_RMPP_ABANDONED, !!transfer->message);
		rfv_rmpp_close(transfer);
	}
	rfv_rmpp_resend(agent);
	mutex_unlock(&agent->rmpp.lock);
	rfv_object_leave(&agent->object);
}
