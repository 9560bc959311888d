// SPDX-License-Identifier: GPL-2.0-only
/*
 * The queue in which a port's DREQs wait.
 *
 * Thousands of DREQs at once would overflow the peer's queue, and keep a new REQ waiting
 * behind them. So each takes a credit, and returns it with its answer or its first retry.
 * The newest goes next, so that those for a dead peer hold up no later one for long.
 */
#include "protocol.h"

/* Returns true if the record's DREQ may leave now. If not, its timer will say when. */
bool rfv_cm_dreq_enqueue(struct rfv_cm_record *record)
{
	struct rfv_cm_port *port = record->port;

	lockdep_assert_held(&port->lock);
	if (!port->nr_disconnecting++)
		port->peak_ends = port->nr_ends;

	/* A port that is closing will hear no answer, and run no timer. */
	if (port->nr_dreqs >= RFV_CM_MAX_DREQS && rfv_is_open(&port->object)) {
		record->dreq = RFV_CM_DREQ_QUEUED;
		list_add_tail(&record->linger_node, &port->disconnecting);
		/* It waits no longer than this, with a credit or without. */
		rfv_cm_timer_set(record, READ_ONCE(rfv_cm_limits.timewait_ms));
		return false;
	}
	record->dreq = RFV_CM_DREQ_CREDITED;
	list_add(&record->linger_node, &port->disconnecting);
	port->nr_dreqs++;
	return true;
}

static void pass_credit_on(struct rfv_cm_port *port)
{
	struct rfv_cm_record *next = list_last_entry(&port->disconnecting, struct rfv_cm_record,
						     linger_node);

	if (next->dreq != RFV_CM_DREQ_QUEUED) {
		port->nr_dreqs--;
		return;
	}
	next->dreq = RFV_CM_DREQ_CREDITED;
	list_move(&next->linger_node, &port->disconnecting);
	rfv_cm_timer_set(next, 0);
}

/* A queued record has no more use for a credit, whether it has had one or not. */
void rfv_cm_dreq_return_credit(struct rfv_cm_record *record)
{
	bool taken = record->dreq == RFV_CM_DREQ_CREDITED;

	lockdep_assert_held(&record->port->lock);
	record->dreq = RFV_CM_DREQ_RETRYING;
	list_move(&record->linger_node, &record->port->disconnecting);
	if (taken)
		pass_credit_on(record->port);
}

void rfv_cm_dreq_dequeue(struct rfv_cm_record *record)
{
	rfv_cm_dreq_return_credit(record);
	record->dreq = RFV_CM_DREQ_NONE;
	list_del_init(&record->linger_node);
	record->port->nr_disconnecting--;
}

/*
 * A record that must give up its DREQ, or NULL. Each keeps the room that its connection had,
 * so only a peer that goes on connecting, and answers no DREQ, can fill the queue.
 */
struct rfv_cm_record *rfv_cm_dreq_excess(struct rfv_cm_port *port)
{
	struct rfv_cm_record *record;

	lockdep_assert_held(&port->lock);
	if (port->nr_disconnecting <= (u64)port->peak_ends + READ_ONCE(rfv_cm_limits.max_timewait))
		return NULL;
	/* No more than those with a credit can come before it. */
	list_for_each_entry(record, &port->disconnecting, linger_node)
		if (record->dreqs_sent || record->dreq == RFV_CM_DREQ_QUEUED)
			return record;
	return NULL;
}

/* From the port's stop operation: each DREQ that has never left gets one try. */
void rfv_cm_dreqs_flush(struct rfv_cm_port *port)
{
	struct rfv_device *device = rfv_cm_device(port);
	struct rfv_cm_record *record;

	lockdep_assert_held(&port->lock);
	list_for_each_entry(record, &port->disconnecting, linger_node) {
		int err;

		if (record->dreqs_sent)
			continue;
		record->dreqs_sent++;
		err = device->ops->send_mad(device, RFV_GSI_QPN, &record->cm, &record->last);
		rfv_cm_count(err ? RFV_CM_SEND_ERRORS : RFV_CM_SENT);
		cond_resched();
	}
}
