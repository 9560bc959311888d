// SPDX-License-Identifier: GPL-2.0-only
/*
 * Transactions: sending, matching, retrying and ending them.
 *
 * A transaction brings all the memory that it needs, and changes only under its
 * agent's lock. Once that lock is dropped it may end and be freed at any moment,
 * so what is sent is a copy, and whoever comes back looks it up again by its ID.
 */
#include <net/ipv6.h>
#include <rdma/ib_smi.h>

#include "internal.h"

/* A try, copied out from under the lock. */
struct packet {
	struct rfv_endpoint to;
	struct ib_mad mad;
};

/*
 * Ends a transaction. A lookup has no callback: its end lets its waiter go on, or
 * ends that too.
 */
void rfv_transaction_finish(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t, int status)
{
	/* Only a cancel ends a waiter early. Start from the innermost lookup. */
	while (t->lookup)
		t = &t->lookup->transaction;

	rfv_transaction_delist(agent, t);
	while (t->waiter) {
		struct rfv_mad_transaction *waiter = t->waiter;

		if (!status)
			status = rfv_redirect_resolved(agent, waiter, &waiter->lookup->path);
		kfree(waiter->lookup);
		waiter->lookup = NULL;
		if (!status)
			return;
		t = waiter;
		rfv_transaction_delist(agent, t);
	}

	t->status = status;
	list_add_tail(&t->finished_node, &agent->finished);
	rfv_object_notify(&agent->object);
}

/* Even an agent on QP 0 asks the SA from QP 1. */
static u32 source_qpn(const struct rfv_mad_agent *agent, const struct ib_mad *mad)
{
	return agent->qpn ?: rfv_mad_class_qpn(mad->mad_hdr.mgmt_class);
}

static void stage_segment(struct rfv_mad_transaction *t, struct packet *packet)
{
	packet->to = t->target;
	rfv_rmpp_build(&packet->mad, &t->mad, t->data, t->data_length, ++t->window.sent);
}

static void stage(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t,
		  struct packet *packet)
{
	rfv_transaction_set_state(agent, t, RFV_TRANSACTION_SENT);
	t->progress = 0;
	if (!t->data) {
		packet->to = t->target;
		packet->mad = t->mad;
		return;
	}

	/* If all has arrived, it is the response that is missing: ask again from the start. */
	if (t->window.acked == rfv_rmpp_segments(&t->mad, t->data_length))
		t->window = (struct rfv_rmpp_window){ .limit = 1 };
	rfv_rmpp_rewind(&t->window);
	stage_segment(t, packet);
}

static void transmit(struct rfv_mad_agent *agent, const struct packet *packet)
{
	rfv_mad_port_send(agent->port, source_qpn(agent, &packet->mad), &packet->to, &packet->mad);
}

/*
 * Sends a long request's segments up to @limit. Whoever moves the window on from there takes
 * over, so that they stay in order. Call with the agent entered; sleeps.
 */
void rfv_transaction_send_window(struct rfv_mad_agent *agent, __be64 id, u32 limit)
{
	struct packet packet;

	for (;;) {
		scoped_guard(spinlock_irq, &agent->lock) {
			struct rfv_mad_transaction *t = rfv_transaction_find(agent, id);

			if (!t || t->window.limit != limit || t->window.sent == limit)
				return;
			stage_segment(t, &packet);
		}
		transmit(agent, &packet);
		cond_resched();
	}
}

static int check_request(const struct rfv_mad_agent *agent, const struct rfv_mad_transaction *t)
{
	const struct ib_mad_hdr *hdr = &t->mad.mad_hdr;
	bool ours = agent->qpn == RFV_SMI_QPN ? rfv_mad_class_is_smp(hdr->mgmt_class) :
						hdr->mgmt_class == agent->attr.mgmt_class;

	if (t->data && (!agent->attr.max_data || t->data_length > RFV_MAD_MAX_DATA))
		return -EINVAL;
	return ours && t->done && t->timeout_ms && !rfv_mad_is_response(hdr) ? 0 : -EINVAL;
}

/* Starts a transaction for its owner, and spares the first try a worker's delay. */
static int submit(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t, bool is_query)
{
	struct packet packet;
	bool staged = false;
	int err;

	if (!rfv_object_enter(&agent->object))
		return rfv_object_error(&agent->object);

	spin_lock_irq(&agent->lock);
	if (t->state != RFV_TRANSACTION_IDLE)
		err = -EALREADY;
	else if (is_query)
		err = rfv_path_query_prepare(agent->port, rfv_query_of(t), NULL);
	else
		err = check_request(agent, t);

	if (!err && rfv_transaction_asks_provider(agent, t)) {
		rfv_transaction_begin(agent, t);
	} else if (!err) {
		rfv_transaction_enlist(agent, t);
		stage(agent, t, &packet);
		staged = true;
	}
	spin_unlock_irq(&agent->lock);

	if (staged)
		transmit(agent, &packet);
	rfv_object_leave(&agent->object);
	return err;
}

int rfv_mad_transact(struct rfv_mad_agent *agent, struct rfv_mad_transaction *transaction)
{
	return submit(agent, transaction, false);
}
EXPORT_SYMBOL_GPL(rfv_mad_transact);

/* A directed route has no LIDs: its response has come back along the same ports. */
static bool retraces_route(const struct ib_mad *request, const struct ib_mad *response)
{
	const struct ib_smp *out = (const void *)request, *back = (const void *)response;

	return back->status & IB_SMP_DIRECTION && back->hop_cnt == out->hop_cnt &&
	       out->hop_cnt < IB_SMP_MAX_PATH_HOPS &&
	       !memcmp(back->initial_path + 1, out->initial_path + 1, out->hop_cnt);
}

static bool comes_from_target(struct rfv_mad_agent *agent, const struct rfv_mad_transaction *t,
			      const struct rfv_endpoint *from, const struct ib_mad *mad)
{
	struct rfv_mad_place target = rfv_mad_port_place(agent->port, &t->target);
	struct rfv_mad_place source = rfv_mad_port_place(agent->port, from);

	if (mad->mad_hdr.mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		return retraces_route(&t->mad, mad);
	if (mad->mad_hdr.mgmt_class == IB_MGMT_CLASS_SUBN_LID_ROUTED)
		return source.lid == target.lid;

	/* A responder may add a GRH that the request did not have. */
	if (ipv6_addr_any(&target.gid))
		source.gid = target.gid;
	return !memcmp(&source, &target, sizeof(source));
}

static void take_response(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t,
			  const struct ib_mad *mad)
{
	const struct ib_mad_hdr *hdr = &mad->mad_hdr;
	int status = 0;

	if (rfv_mad_is_redirect(hdr)) {
		status = rfv_redirect_follow(agent, t, mad);
		if (status)
			rfv_transaction_finish(agent, t, status);
		return;
	}

	/* Asking again at once would only keep the responder busy: let the try run out. */
	if (be16_to_cpu(hdr->status) & IB_MGMT_MAD_STATUS_BUSY) {
		rfv_count(&agent->port->counters, RFV_MAD_BUSY);
		if (!t->retries_left)
			rfv_transaction_finish(agent, t, -EBUSY);
		return;
	}

	if (!rfv_mad_is_refusal(hdr))
		rfv_redirect_remember(agent, t);
	else if (rfv_redirect_fall_back(agent, t))
		return;

	t->response = *mad;
	if (t->is_query)
		status = rfv_path_query_parse(agent->port, rfv_query_of(t));
	rfv_transaction_finish(agent, t, status);
}

static struct rfv_mad_transaction *find_request(struct rfv_mad_agent *agent, u32 qpn,
						const struct ib_mad_hdr *hdr)
{
	struct rfv_mad_transaction *t = rfv_transaction_find(agent, hdr->tid);

	return t && t->state == RFV_TRANSACTION_SENT && qpn == source_qpn(agent, &t->mad) &&
	       hdr->mgmt_class == t->mad.mad_hdr.mgmt_class &&
	       hdr->class_version == t->mad.mad_hdr.class_version ? t : NULL;
}

/* Call with the agent entered. False if the response matches no request. */
bool rfv_transaction_respond(struct rfv_mad_agent *agent, u32 qpn,
			     const struct rfv_endpoint *from, const struct ib_mad *mad)
{
	struct rfv_mad_transaction *t;
	unsigned long flags;

	spin_lock_irqsave(&agent->lock, flags);
	t = find_request(agent, qpn, &mad->mad_hdr);
	if (t && comes_from_target(agent, t, from, mad))
		take_response(agent, t, mad);
	else if (t)
		rfv_count_drop(&agent->port->counters, RFV_MAD_DROP_SOURCE, from->qpn);
	spin_unlock_irqrestore(&agent->lock, flags);
	return t;
}

/* The transaction that a segment for the agent's own QP belongs to, or NULL. */
struct rfv_mad_transaction *rfv_transaction_awaiting(struct rfv_mad_agent *agent,
						     const struct rfv_endpoint *from,
						     const struct ib_mad *mad)
{
	struct rfv_mad_transaction *t;

	if (!rfv_mad_is_response(&mad->mad_hdr))
		return NULL;
	t = find_request(agent, agent->qpn, &mad->mad_hdr);
	return t && comes_from_target(agent, t, from, mad) ? t : NULL;
}

/* Takes over a long response that is whole. Call with the agent entered; sleeps. */
void rfv_transaction_respond_long(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
				  struct ib_mad *message)
{
	struct rfv_mad_transaction *t;

	spin_lock_irq(&agent->lock);
	t = rfv_transaction_awaiting(agent, from, message);
	if (t) {
		/* A query needs only the start, and may be freed as it ends. */
		bool wanted = !t->is_query;

		take_response(agent, t, message);
		if (wanted && t->state == RFV_TRANSACTION_FINISHED && !t->status)
			swap(t->long_response, message);
	}
	spin_unlock_irq(&agent->lock);
	kvfree(message);
}

/* Drops the lock while it asks the provider, which may sleep. */
static void route(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t)
	__must_hold(&agent->lock)
{
	struct rfv_path wanted = rfv_query_of(t)->path, path;
	__be64 id = t->mad.mad_hdr.tid;
	int err;

	spin_unlock_irq(&agent->lock);
	err = rfv_device_route(agent->object.device, &wanted.sgid, &wanted.dgid, &path);
	spin_lock_irq(&agent->lock);

	t = rfv_transaction_find(agent, id);
	if (!t)
		return;
	if (!err)
		rfv_query_of(t)->path = path;
	rfv_transaction_finish(agent, t, err);
}

/* A try's time is up. Returns whether to send another to the same target. */
static bool time_out(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t)
{
	if (t->retries_left) {
		t->retries_left--;
		rfv_count(&agent->port->counters, RFV_MAD_RETRIES);
		return true;
	}

	if (!rfv_redirect_fall_back(agent, t)) {
		rfv_count(&agent->port->counters, RFV_MAD_TIMEOUTS);
		rfv_transaction_finish(agent, t, -ETIMEDOUT);
	}
	return false;
}

/* The agent's timer: on the stack's worker, with the agent entered. */
void rfv_transaction_expire(struct rfv_timer *timer)
{
	struct rfv_mad_agent *agent = container_of(timer, struct rfv_mad_agent, deadlines.timer);
	struct timerqueue_node *due;
	struct packet packet;

	spin_lock_irq(&agent->lock);
	while (rfv_is_open(&agent->object) && (due = rfv_deadlines_take_due(&agent->deadlines))) {
		struct rfv_mad_transaction *t = container_of(due, typeof(*t), deadline);
		bool staged = false;
		u32 limit = 0;

		if (t->state == RFV_TRANSACTION_ROUTING) {
			route(agent, t);
		} else if (t->state == RFV_TRANSACTION_UNSENT || time_out(agent, t)) {
			stage(agent, t, &packet);
			staged = true;
			limit = t->window.limit;
		}

		spin_unlock_irq(&agent->lock);
		if (staged)
			transmit(agent, &packet);
		if (limit > 1)
			rfv_transaction_send_window(agent, packet.mad.mad_hdr.tid, limit);
		cond_resched();
		spin_lock_irq(&agent->lock);
	}
	spin_unlock_irq(&agent->lock);
}

/* Makes one done callback. False if none is due. */
bool rfv_transaction_deliver(struct rfv_mad_agent *agent)
{
	struct ib_mad response, *long_response = NULL;
	struct rfv_mad_transaction *t;
	int status;

	spin_lock_irq(&agent->lock);
	t = list_first_entry_or_null(&agent->finished, struct rfv_mad_transaction, finished_node);
	if (!t) {
		spin_unlock_irq(&agent->lock);
		return false;
	}
	list_del(&t->finished_node);
	rfv_transaction_set_state(agent, t, RFV_TRANSACTION_IDLE);
	status = t->status;
	/* The callback may free the transaction, and then still read the response. */
	response = t->response;
	swap(t->long_response, long_response);
	spin_unlock_irq(&agent->lock);

	if (t->is_query)
		rfv_query_of(t)->done(rfv_query_of(t), status);
	else
		t->done(t, status, status ? NULL : long_response ?: &response);
	kvfree(long_response);
	return true;
}

/* Enters nothing: whatever this can still find, the stop has yet to notify for. */
void rfv_mad_cancel(struct rfv_mad_agent *agent, struct rfv_mad_transaction *transaction)
{
	unsigned long flags;

	spin_lock_irqsave(&agent->lock, flags);
	if (transaction->state != RFV_TRANSACTION_IDLE &&
	    transaction->state != RFV_TRANSACTION_FINISHED)
		rfv_transaction_finish(agent, transaction, -ECANCELED);
	spin_unlock_irqrestore(&agent->lock, flags);
}
EXPORT_SYMBOL_GPL(rfv_mad_cancel);

void rfv_transaction_cancel_all(struct rfv_mad_agent *agent)
{
	struct rb_node *node;

	do {
		spin_lock_irq(&agent->lock);
		node = rb_first(&agent->transactions);
		if (node)
			rfv_transaction_finish(agent, rb_entry(node, struct rfv_mad_transaction,
							       id_node), -ECANCELED);
		spin_unlock_irq(&agent->lock);
		cond_resched();
	} while (node);
}

int rfv_path_query_start(struct rfv_mad_agent *agent, struct rfv_path_query *query)
{
	return query->done ? submit(agent, &query->transaction, true) : -EINVAL;
}
EXPORT_SYMBOL_GPL(rfv_path_query_start);

void rfv_path_query_cancel(struct rfv_mad_agent *agent, struct rfv_path_query *query)
{
	rfv_mad_cancel(agent, &query->transaction);
}
EXPORT_SYMBOL_GPL(rfv_path_query_cancel);
