// SPDX-License-Identifier: GPL-2.0-only
/*
 * Incoming messages: whose they are, whether to believe them, and which event.
 *
 * An agent's receive callbacks run one at a time. So only one thread adds records
 * for REQs, and what it has not found is still absent after it drops the lock.
 */
#include <linux/random.h>
#include <refverbs/direct.h>

#include "protocol.h"

static bool same_port(struct rfv_cm_port *port, const struct rfv_path *known,
		      const struct rfv_path *from)
{
	if (!rfv_cm_on_ib(port))
		return ipv6_addr_equal(&known->dgid, &from->dgid);
	/* Behind a router, the LID is that of the router. */
	return known->dlid == from->dlid &&
	       (!known->grh || !from->grh || ipv6_addr_equal(&known->dgid, &from->dgid));
}

/* The two paths differ only after a redirect that moved the port and left the CM. */
static bool from_peer(const struct rfv_cm_input *in)
{
	return same_port(in->port, &in->record->cm.path, &in->from->path) ||
	       same_port(in->port, &in->record->qp.path, &in->from->path);
}

static struct rfv_cm_record *find_record(const struct rfv_cm_input *in)
{
	const struct rfv_cm_message *message = in->message;
	struct rfv_cm_record *record;

	/* Whoever withdraws a REQ may not have learnt our ID. */
	if (message->event == RFV_CM_ON_REQ ||
	    (message->event == RFV_CM_ON_REJ && !message->receiver_id))
		return rfv_cm_find_request(in->port, &in->from->path, message->sender_id);

	record = rfv_cm_find(in->port, message->receiver_id);
	if (record && record->knows_remote && record->remote_id != message->sender_id)
		return NULL;
	return record;
}

/* Whether the peer in this connection could have sent the message at any time. */
static bool fits_record(const struct rfv_cm_record *record, const struct rfv_cm_message *message)
{
	switch (message->event) {
	case RFV_CM_ON_REP:
		return !record->accepts;
	case RFV_CM_ON_RTU:
		return record->accepts;
	case RFV_CM_ON_DREQ:
		/* A record that never had a QP has nothing to check this against. */
		return !record->local_qpn || message->qpn == record->local_qpn;
	default:
		return true;
	}
}

/* If the QP that a message offers is in another connection, the peer has forgotten that. */
static bool end_stale_connection(struct rfv_cm_input *in, const struct rfv_path *path)
{
	struct rfv_cm_record *old = rfv_cm_find_qp(in->port, path, in->message);

	if (!old)
		return false;
	rfv_cm_count(RFV_CM_STALE_CONNECTIONS);
	rfv_cm_raise(old, RFV_CM_ON_STALE, -ESTALE);
	return true;
}

static enum rfv_cm_event classify_rej(struct rfv_cm_input *in)
{
	struct rfv_cm_record *record = in->record;
	bool may_try_again = record->attempts < RFV_CM_MAX_ATTEMPTS;
	u16 mtu;

	in->error = in->message->reason == IB_CM_REJ_STALE_CONN ? -ESTALE : -ECONNREFUSED;
	if (record->state != RFV_CM_REQ_SENT)
		return RFV_CM_ON_REJ;

	switch (in->message->reason) {
	case IB_CM_REJ_STALE_CONN:
		return may_try_again ? RFV_CM_ON_REJ_AGAIN : RFV_CM_ON_REJ;
	case IB_CM_REJ_INVALID_MTU:
		mtu = rfv_cm_acceptable_mtu(in->message);
		may_try_again &= mtu && mtu < record->qp.path.mtu;
		return may_try_again ? RFV_CM_ON_REJ_AGAIN : RFV_CM_ON_REJ;
	case IB_CM_REJ_PORT_CM_REDIRECT:
	case IB_CM_REJ_PORT_REDIRECT:
		if (!record->follows)
			return RFV_CM_ON_REJ;
		in->error = rfv_cm_redirect_read(in);
		return in->error ? RFV_CM_ON_REJ : RFV_CM_ON_REDIRECT;
	default:
		return RFV_CM_ON_REJ;
	}
}

static void receive_for_record(struct rfv_cm_input *in)
{
	enum rfv_cm_event event = in->message->event;
	struct rfv_cm_record *record = in->record;

	if (!from_peer(in)) {
		rfv_cm_drop(RFV_CM_DROP_WRONG_PEER, in->message->sender_id);
		return;
	}
	if (!fits_record(record, in->message)) {
		rfv_cm_drop(RFV_CM_DROP_UNEXPECTED, in->message->sender_id);
		return;
	}

	if (event == RFV_CM_ON_REJ)
		event = classify_rej(in);
	else if (event == RFV_CM_ON_REP && record->state == RFV_CM_REQ_SENT &&
		 end_stale_connection(in, &record->qp.path))
		event = RFV_CM_ON_REP_STALE;
	rfv_cm_dispatch(in, event);
}

/* A REQ that never gets a record: refusing it costs no memory. */
static void refuse_req(struct rfv_cm_input *in, enum rfv_cm_counter counter, u16 reason, u16 mtu)
{
	struct rfv_cm_refusal refusal = { .subject = RFV_CM_ABOUT_REQ, .reason = reason };
	u8 info;

	if (reason == IB_CM_REJ_INVALID_MTU) {
		info = rfv_cm_mtu_info(mtu);
		refusal.info = &info;
		refusal.info_len = sizeof(info);
	}
	rfv_cm_drop(counter, in->message->sender_id);
	mutex_lock(&in->port->lock);
	rfv_cm_refuse(in, &refusal);
	mutex_unlock(&in->port->lock);
}

/*
 * Turn the path that a REQ names into ours. It must lead back to the sender, or a
 * REQ could aim our data at a third party. Returns 0 or the reason to reject.
 */
static u16 take_path(const struct rfv_cm_input *in, struct rfv_path *path)
{
	const struct rfv_cm_message *req = in->message;
	const struct rfv_path *asked = &req->path, *from = &in->from->path;
	bool on_ib = rfv_cm_on_ib(in->port);

	if (!rfv_cm_address_is_unicast(&asked->dgid))
		return IB_CM_REJ_INVALID_GID;
	if ((!on_ib || from->grh) && !ipv6_addr_equal(&asked->dgid, &from->dgid))
		return IB_CM_REJ_INVALID_GID;
	if (!on_ib && (!ipv6_addr_equal(&req->ip_source, &asked->dgid) ||
		       !ipv6_addr_equal(&req->ip_destination, &asked->sgid) ||
		       !rfv_cm_address_is_unicast(&asked->sgid)))
		return IB_CM_REJ_INVALID_GID;
	if (on_ib && asked->dlid != from->dlid && asked->dlid != be16_to_cpu(IB_LID_PERMISSIVE))
		return IB_CM_REJ_INVALID_LID;

	/* On InfiniBand our GID is zero in a REQ that was redirected by LID alone. */
	if (rfv_device_route(rfv_cm_device(in->port), &asked->sgid, &asked->dgid, path))
		return IB_CM_REJ_INVALID_GID;
	if (!asked->mtu || asked->mtu > path->mtu)
		return IB_CM_REJ_INVALID_MTU;

	path->mtu = asked->mtu;
	path->pkey = from->pkey;
	path->traffic_class = asked->traffic_class;
	if (on_ib) {
		path->dlid = from->dlid;
		path->sl = asked->sl;
		path->grh = asked->grh;
		path->flow_label = asked->flow_label;
		path->hop_limit = asked->hop_limit;
	}
	return 0;
}

static void describe_request(struct rfv_request *request, const struct rfv_cm_message *req,
			     const struct rfv_path *path)
{
	struct rfv_device *device = request->object.device;
	struct rfv_conn_info *info = &request->end.info;

	request->end.gid = path->sgid;
	rfv_cm_address_store(&info->local, &path->sgid, req->port, device);
	rfv_cm_address_store(&info->remote, &path->dgid, req->source_port, device);
	info->max_reads_out = req->reads_in;
	info->max_reads_in = req->reads_out;
	info->private_data_len = req->private_data_len;
	memcpy(info->private_data, req->private_data, req->private_data_len);

	request->peer = (struct rfv_qp_peer){
		.path = *path,
		.qpn = req->qpn,
		.send_psn = req->psn,
		.recv_psn = get_random_u32() & RFV_24_BITS,
		.ack_timeout = req->ack_timeout,
		.retries = req->retries,
		.rnr_retries = req->rnr_retries,
		.rnr_delay = RFV_CM_RNR_DELAY,
		.keep_alive_ms = READ_ONCE(rfv_cm_limits.keep_alive_ms),
	};
}

/* On any failure the REQ is dropped, not rejected: the peer repeats it. */
static void create_request(struct rfv_cm_input *in, struct rfv_listener *listener,
			   const struct rfv_path *path)
{
	struct rfv_cm_port *port = in->port;
	struct rfv_cm_record *record;
	struct rfv_request *request;

	request = rfv_cm_request_alloc(listener, rfv_cm_device(port));
	if (IS_ERR(request))
		return;
	describe_request(request, in->message, path);
	if (rfv_cm_request_publish(request))
		return;

	record = rfv_cm_record_alloc(port);
	if (!record) {
		rfv_cm_drop(RFV_CM_DROP_NO_MEMORY, in->message->sender_id);
		goto put;
	}
	if (!rfv_object_enter(&request->object)) {
		rfv_cm_record_free(record);
		goto put;
	}
	record->accepts = true;
	record->tid = in->message->tid;
	record->cm = *in->from;
	record->qp = request->peer;
	in->record = record;

	mutex_lock(&port->lock);
	rfv_cm_end_link(&request->end, port);
	rfv_cm_record_add(record, &request->end);
	rfv_cm_dispatch(in, RFV_CM_ON_REQ);
	mutex_unlock(&port->lock);
	rfv_cm_request_offer(request, listener);
	return;

put:
	rfv_put(request, RFV_CREATOR);
}

/* In one hold of the lock, so that the REJ leaves ahead of the old connection's DREQ. */
static bool refuse_if_stale(struct rfv_cm_input *in, const struct rfv_path *path)
{
	bool stale;

	mutex_lock(&in->port->lock);
	stale = end_stale_connection(in, path);
	if (stale) {
		rfv_cm_drop(RFV_CM_DROP_STALE, in->message->sender_id);
		rfv_cm_refuse(in, &(struct rfv_cm_refusal){
			.subject = RFV_CM_ABOUT_REQ,
			.reason = IB_CM_REJ_STALE_CONN,
		});
	}
	mutex_unlock(&in->port->lock);
	return stale;
}

static void offer_req(struct rfv_cm_input *in, struct rfv_listener *listener,
		      const struct rfv_path *path)
{
	if (listener)
		create_request(in, listener, path);
	else
		refuse_req(in, RFV_CM_DROP_NO_LISTENER, IB_CM_REJ_INVALID_SERVICE_ID, 0);
}

/* What is none of ours may be for another stack on the same device, which then answers it. */
static bool pass_on(const struct rfv_cm_input *in, const struct ib_mad *mad)
{
	return rfv_mad_pass_on(rfv_cm_device(in->port), RFV_GSI_QPN, in->from, mad);
}

static void receive_new_req(struct rfv_cm_input *in, const struct ib_mad *mad)
{
	const struct rfv_cm_message *req = in->message;
	struct rfv_listener *listener = NULL;
	struct rfv_path path = {};
	u16 reason;

	reason = req->reason ?: take_path(in, &path);
	if (!req->reason)
		listener = rfv_cm_listener_enter(rfv_cm_device(in->port),
						 reason ? &req->path.sgid : &path.sgid, req->port);
	if (!listener && pass_on(in, mad))
		return;

	if (reason)
		refuse_req(in, req->reason ? RFV_CM_DROP_UNSUPPORTED : RFV_CM_DROP_BAD_PATH, reason,
			   path.mtu);
	else if (!refuse_if_stale(in, &path))
		offer_req(in, listener, &path);
	if (listener)
		rfv_object_leave(&listener->object);
}

/* QPs 0 and 1 are for management, and the last number is for multicast. */
static bool offers_bad_qp(const struct rfv_cm_message *message)
{
	if (message->event != RFV_CM_ON_REQ && message->event != RFV_CM_ON_REP)
		return false;
	return message->qpn <= RFV_GSI_QPN || message->qpn == IB_MULTICAST_QPN;
}

void rfv_cm_receive(struct rfv_mad_agent *agent, const struct ib_mad *mad,
		    const struct rfv_endpoint *from)
{
	struct rfv_cm_message message;
	struct rfv_cm_input in = { .port = rfv_context(agent), .message = &message, .from = from };
	bool is_new;

	rfv_cm_count(RFV_CM_RECEIVED);
	if (!rfv_cm_parse(&message, mad)) {
		if (!pass_on(&in, mad))
			rfv_cm_drop(RFV_CM_DROP_UNSUPPORTED, be16_to_cpu(mad->mad_hdr.attr_id));
		return;
	}
	if (offers_bad_qp(&message)) {
		rfv_cm_drop(RFV_CM_DROP_MALFORMED, message.sender_id);
		return;
	}

	mutex_lock(&in.port->lock);
	in.record = find_record(&in);
	is_new = !in.record && message.event == RFV_CM_ON_REQ;
	if (in.record)
		receive_for_record(&in);
	else if (!is_new && !pass_on(&in, mad))
		rfv_cm_dispatch(&in, message.event);
	mutex_unlock(&in.port->lock);

	if (is_new)
		receive_new_req(&in, mad);
}
