// SPDX-License-Identifier: GPL-2.0-only
/*
 * Sending long messages. The first segment goes alone; each ACK then says how many may follow.
 *
 * A request stays in its owner's memory, and has its transaction's timeouts and redirects.
 * A response is a copy, which nobody waits for.
 */
#include "internal.h"

#define ACK_TIMEOUT_MS	1000
#define RETRIES		5

static void send_window(struct rfv_mad_agent *agent, struct rfv_rmpp_transfer *transfer)
{
	const void *data = (void *)transfer->message + rfv_mad_data_offset(agent->attr.mgmt_class);
	struct ib_mad segment;

	while (transfer->window.sent < transfer->window.limit) {
		rfv_rmpp_build(&segment, &transfer->headers, data, transfer->length,
			       ++transfer->window.sent);
		rfv_mad_port_send(agent->port, agent->qpn, &transfer->peer, &segment);
		cond_resched();
	}
}

static void try_response(struct rfv_mad_agent *agent, struct rfv_rmpp_transfer *transfer)
{
	rfv_rmpp_set_deadline(agent, transfer, ACK_TIMEOUT_MS);
	rfv_rmpp_rewind(&transfer->window);
	send_window(agent, transfer);
}

static int start_response(struct rfv_mad_agent *agent, const struct rfv_endpoint *to,
			  const struct ib_mad *headers, const void *data, u32 length)
{
	struct rfv_rmpp_transfer *transfer;
	int err;

	guard(mutex)(&agent->rmpp.lock);
	if (rfv_rmpp_find(agent, &agent->rmpp.outgoing, to, headers->mad_hdr.tid, true))
		return -EALREADY;
	transfer = rfv_rmpp_open(agent, &agent->rmpp.outgoing, to, headers);
	if (IS_ERR(transfer))
		return PTR_ERR(transfer);

	err = rfv_rmpp_append(agent, transfer, data, length);
	if (err)
		rfv_rmpp_close(transfer);
	else
		try_response(agent, transfer);
	return err;
}

int rfv_mad_respond(struct rfv_mad_agent *agent, const struct rfv_endpoint *to,
		    const struct ib_mad *headers, const void *data, size_t length)
{
	int err;

	/* The ACKs are requests to look at, and so go to the class's server. */
	if (!agent->attr.max_data || !agent->attr.receive ||
	    !rfv_mad_agent_serves(agent, agent->qpn, headers->mad_hdr.mgmt_class,
				  headers->mad_hdr.class_version) ||
	    !(headers->mad_hdr.method & IB_MGMT_METHOD_RESP))
		return -EINVAL;
	if (length > RFV_MAD_MAX_DATA)
		return -EMSGSIZE;
	if (!rfv_object_enter(&agent->object))
		return rfv_object_error(&agent->object);

	err = start_response(agent, to, headers, data, length);
	rfv_object_leave(&agent->object);
	return err;
}
EXPORT_SYMBOL_GPL(rfv_mad_respond);

static bool response_acked(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
			   const struct ib_mad *ack)
{
	struct rfv_rmpp_transfer *transfer =
		rfv_rmpp_find(agent, &agent->rmpp.outgoing, from, ack->mad_hdr.tid, true);
	struct rfv_rmpp_window *window;
	u32 segments, before;
	u8 status;

	if (!transfer)
		return false;
	window = &transfer->window;
	before = window->acked;
	segments = rfv_rmpp_segments(ack, transfer->length);
	status = rfv_rmpp_take_ack(window, segments, ack);
	if (status)
		rfv_rmpp_refuse(agent, from, ack, status);
	if (status || window->acked == segments) {
		rfv_count(&agent->port->counters,
			  status ? RFV_MAD_RMPP_ABANDONED : RFV_MAD_RMPP_SENT);
		rfv_rmpp_close(transfer);
		return true;
	}

	if (window->acked > before) {
		transfer->tries = 0;
		rfv_rmpp_set_deadline(agent, transfer, ACK_TIMEOUT_MS);
	}
	send_window(agent, transfer);
	return true;
}

static bool request_acked(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
			  const struct ib_mad *ack)
{
	struct rfv_rmpp_window before = {}, after = {};
	u32 segments = 0;
	u8 status = 0;

	scoped_guard(spinlock_irq, &agent->lock) {
		struct rfv_mad_transaction *t = rfv_transaction_awaiting(agent, from, ack);

		if (!t || !t->data)
			return false;
		segments = rfv_rmpp_segments(ack, t->data_length);
		before = t->window;
		status = rfv_rmpp_take_ack(&t->window, segments, ack);
		after = t->window;
		if (status) {
			rfv_transaction_finish(agent, t, -EBADMSG);
		} else if (after.acked > before.acked) {
			rfv_transaction_extend(agent, t, after.acked);
			rfv_count_add(&agent->port->counters, RFV_MAD_RMPP_SENT,
				      after.acked == segments);
		}
	}

	if (status)
		rfv_rmpp_refuse(agent, from, ack, status);
	else if (after.acked == segments)
		/* An ACK of no segment turns the transfer round, for the response. */
		rfv_rmpp_ack(agent, from, ack, 0, 1);
	else if (after.limit > before.limit)
		rfv_transaction_send_window(agent, ack->mad_hdr.tid, after.limit);
	return true;
}

/* Act on an ACK that is well formed, with the agent entered. False if it matches nothing. */
bool rfv_rmpp_acked(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
		    const struct ib_mad *ack)
{
	lockdep_assert_held(&agent->rmpp.lock);
	if (rfv_mad_is_response(&ack->mad_hdr))
		return request_acked(agent, from, ack);
	/* Our responses do not wait for the ACK that turns a transfer round. */
	return response_acked(agent, from, ack) || !rfv_rmpp_hdr(ack)->seg_num;
}

/* Try again, or give up, with each response whose ACK is overdue. The agent is entered. */
void rfv_rmpp_resend(struct rfv_mad_agent *agent)
{
	struct rfv_rmpp_transfer *transfer, *next;

	lockdep_assert_held(&agent->rmpp.lock);
	list_for_each_entry_safe(transfer, next, &agent->rmpp.outgoing, node) {
		if (!rfv_rmpp_is_due(agent, transfer))
			continue;
		if (transfer->tries++ < RETRIES) {
			rfv_count(&agent->port->counters, RFV_MAD_RETRIES);
			try_response(agent, transfer);
		} else {
			rfv_count(&agent->port->counters, RFV_MAD_RMPP_ABANDONED);
			rfv_rmpp_close(transfer);
		}
	}
}
