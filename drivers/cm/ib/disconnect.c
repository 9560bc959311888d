// SPDX-License-Identifier: GPL-2.0-only
/*
 * The line in which a port's DREQs wait.
 *
 * Thousands of DREQs at once would overflow the peer's queue, and keep a new REQ waiting
 * behind them. So each takes a turn, which ends with its answer or its first retry. The
 * newest goes next, so that those for a dead peer hold up no later one for long.
 */
#include "protocol.h"

/* Returns true if the record's DREQ may leave now. If not, its timer will say when. */
bool rfv_cm_dreq_join_line(struct rfv_cm_record *record)
{
	struct rfv_cm_port *port = record->port;

	lockdep_assert_held(&port->lock);
	if (!port->nr_disconnecting++)
		port->peak_ends = port->nr_ends;

	/* A port that is closing will hear no answer, and run no timer. */
	if (port->nr_dreqs >= RFV_CM_MAX_DREQS && rfv_is_open(&port->object)) {
		record->turn = RFV_CM_TURN_AWAITED;
		list_add_tail(&record->linger_node, &port->disconnecting);
		/* It waits no longer than this, turn or no turn. */
		rfv_cm_timer_set(record, READ_ONCE(rfv_cm_limits.timewait_ms));
		return false;
	}
	record->turn = RFV_CM_TURN_TAKEN;
	list_add(&record->linger_node, &port->disconnecting);
	port->nr_dreqs++;
	return true;
}

static void pass_turn_on(struct rfv_cm_port *port)
{
	struct rfv_cm_record *next = list_last_entry(&port->disconnecting, struct rfv_cm_record,
						     linger_node);

	if (next->turn != RFV_CM_TURN_AWAITED) {
		port->nr_dreqs--;
		return;
	}
	next->turn = RFV_CM_TURN_TAKEN;
	list_move(&next->linger_node, &port->disconnecting);
	rfv_cm_timer_set(next, 0);
}

/* A record in the line has no more use for its turn, whether it has had it or not. */
void rfv_cm_dreq_end_turn(struct rfv_cm_record *record)
{
	bool taken = record->turn == RFV_CM_TURN_TAKEN;

	lockdep_assert_held(&record->port->lock);
	record->turn = RFV_CM_TURN_OVER;
	list_move(&record->linger_node, &record->port->disconnecting);
	if (taken)
		pass_turn_on(record->port);
}

void rfv_cm_dreq_leave_line(struct rfv_cm_record *record)
{
	rfv_cm_dreq_end_turn(record);
	record->turn = RFV_CM_NOT_IN_LINE;
	list_del_init(&record->linger_node);
	record->port->nr_disconnecting--;
}

/*
 * A record that must give up its DREQ, or NULL. Each keeps the room that its connection had,
 * so only a peer that goes on connecting, and answers no DREQ, can fill the line.
 */
struct rfv_cm_record *rfv_cm_dreq_excess(struct rfv_cm_port *port)
{
	struct rfv_cm_record *record;

	lockdep_assert_held(&port->lock);
	if (port->nr_disconnecting <= (u64)port->peak_ends + READ_ONCE(rfv_cm_limits.max_timewait))
		return NULL;
	/* No more than the turns can come before it. */
	list_for_each_entry(record, &port->disconnecting, linger_node)
		if (record->dreqs_sent || record->turn == RFV_CM_TURN_AWAITED)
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
