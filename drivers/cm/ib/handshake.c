// SPDX-License-Identifier: GPL-2.0-only
/*
 * The steps of making and ending a connection that are taken in the ULP's threads and in its
 * stop. The QP is connected here, outside the port's lock, because that may wait for memory.
 */
#include <linux/random.h>

#include "protocol.h"

/* Start on @record, which has its path and is the port's from now on. @conn is entered. */
void rfv_cm_connect(struct rfv_conn *conn, struct rfv_cm_record *record,
		    const struct rfv_offload_params *params)
{
	struct rfv_cm_port *port = conn->end.port;

	record->local_qpn = conn->qp.qpn;
	record->path_known = !rfv_cm_on_ib(port);
	record->cm.qpn = RFV_GSI_QPN;
	record->cm.qkey = IB_QP1_QKEY;
	record->qp.path.traffic_class = params->traffic_class;
	record->qp.recv_psn = get_random_u32() & RFV_24_BITS;
	record->qp.max_reads_out = params->max_reads_out;
	record->qp.max_reads_in = params->max_reads_in;
	record->qp.retries = params->retries;
	record->qp.ack_timeout = READ_ONCE(rfv_cm_limits.ack_timeout);
	record->qp.rnr_delay = RFV_CM_RNR_DELAY;
	record->qp.keep_alive_ms = READ_ONCE(rfv_cm_limits.keep_alive_ms);

	mutex_lock(&port->lock);
	rfv_cm_record_add(record, &conn->end);
	rfv_cm_make_req(record, params);
	rfv_cm_raise(record, RFV_CM_ON_CONNECT, 0);
	mutex_unlock(&port->lock);
}

/* Pass the record from @request to @conn, both entered, and send the REP. */
int rfv_cm_accept(struct rfv_conn *conn, struct rfv_request *request,
		  const struct rfv_offload_params *params)
{
	struct rfv_cm_port *port = conn->end.port;
	struct rfv_qp_peer peer = request->peer;
	struct rfv_cm_record *record;
	int err;

	peer.max_reads_out = params->max_reads_out;
	peer.max_reads_in = params->max_reads_in;
	peer.retries = params->retries;
	err = rfv_qp_connect(&conn->qp, &peer);
	if (err)
		return err;

	mutex_lock(&port->lock);
	/* The protocol closes a request under this lock, before it lets go. */
	if (rfv_is_open(request)) {
		record = request->end.record;
		request->end.record = NULL;
		conn->end.record = record;
		record->end = &conn->end;
		record->local_qpn = conn->qp.qpn;
		rfv_cm_make_rep(record, params);
		rfv_cm_raise(record, RFV_CM_ON_READY, 0);
	} else {
		err = rfv_cm_request_error(request);
	}
	mutex_unlock(&port->lock);
	return err;
}

static void raise_if_attached(struct rfv_conn *conn, enum rfv_cm_event event)
{
	mutex_lock(&conn->end.port->lock);
	if (conn->end.record)
		rfv_cm_raise(conn->end.record, event, 0);
	mutex_unlock(&conn->end.port->lock);
}

static void confirm(struct rfv_conn *conn)
{
	struct rfv_cm_port *port = conn->end.port;
	struct rfv_cm_record *record;
	struct rfv_qp_peer peer;
	int err;

	mutex_lock(&port->lock);
	record = conn->end.record;
	if (record)
		peer = record->qp;
	mutex_unlock(&port->lock);
	if (!record)
		return;

	err = rfv_qp_connect(&conn->qp, &peer);
	if (err)
		rfv_cm_end_fail(&conn->end, err);
	else if (rfv_is_open(conn))
		raise_if_attached(conn, RFV_CM_ON_READY);
}

/* From the notify operation, with it entered: a REP has come, or data ahead of the RTU. */
void rfv_cm_continue(struct rfv_conn *conn)
{
	if (conn->accepted)
		raise_if_attached(conn, RFV_CM_ON_DATA);
	else
		confirm(conn);
}

/* From the stop operation of the end's object: tell the peer, and let go of the port. */
void rfv_cm_end_stop(struct rfv_cm_end *end)
{
	struct rfv_cm_port *port = end->port;

	if (!port)
		return;
	mutex_lock(&port->lock);
	if (end->record)
		rfv_cm_raise(end->record, RFV_CM_ON_CLOSE, 0);
	list_del(&end->node);
	port->nr_ends--;
	mutex_unlock(&port->lock);
	rfv_cm_port_put(port);
}
