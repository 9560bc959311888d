// SPDX-License-Identifier: GPL-2.0-only
/*
 * The protocol: one table of what each event does in each state.
 *
 * Only rfv_cm_dispatch() changes a state, and only to the one that the cell names.
 * A change of state cancels the timer, and so the message that it would repeat.
 * An action that finds out more returns a further event.
 *
 * Local errors only close the ULP's object. The peer is told on the CLOSE event
 * that its stop raises, so a DREQ always follows the QP's last ack.
 */
#include "../inspect.h"
#include "protocol.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

/* Timers that are handled before others get the port's lock and the worker. */
#define TIMER_BATCH	64

static const char *const state_names[RFV_CM_NR_STATES] = {
	[RFV_CM_IDLE]		= "IDLE",
	[RFV_CM_RESOLVING]	= "RESOLVING",
	[RFV_CM_REQ_SENT]	= "REQ_SENT",
	[RFV_CM_REP_RCVD]	= "REP_RCVD",
	[RFV_CM_REQ_RCVD]	= "REQ_RCVD",
	[RFV_CM_REP_SENT]	= "REP_SENT",
	[RFV_CM_ESTABLISHED]	= "ESTABLISHED",
	[RFV_CM_DREQ_SENT]	= "DREQ_SENT",
	[RFV_CM_REJ_SENT]	= "REJ_SENT",
	[RFV_CM_TIMEWAIT]	= "TIMEWAIT",
};

static const char *const event_names[RFV_CM_NR_EVENTS] = {
	[RFV_CM_ON_CONNECT]	= "CONNECT",
	[RFV_CM_ON_READY]	= "READY",
	[RFV_CM_ON_DATA]	= "DATA",
	[RFV_CM_ON_CLOSE]	= "CLOSE",
	[RFV_CM_ON_PATH]	= "PATH",
	[RFV_CM_ON_NO_PATH]	= "NO_PATH",
	[RFV_CM_ON_REROUTE]	= "REROUTE",
	[RFV_CM_ON_STALE]	= "STALE",
	[RFV_CM_ON_TIMER]	= "TIMER",
	[RFV_CM_ON_GIVE_UP]	= "GIVE_UP",
	[RFV_CM_ON_REQ]		= "REQ",
	[RFV_CM_ON_MRA]		= "MRA",
	[RFV_CM_ON_REJ]		= "REJ",
	[RFV_CM_ON_REJ_AGAIN]	= "REJ_AGAIN",
	[RFV_CM_ON_REDIRECT]	= "REDIRECT",
	[RFV_CM_ON_REP]		= "REP",
	[RFV_CM_ON_REP_STALE]	= "REP_STALE",
	[RFV_CM_ON_RTU]		= "RTU",
	[RFV_CM_ON_DREQ]	= "DREQ",
	[RFV_CM_ON_DREP]	= "DREP",
};

static struct rfv_cm_ids ids_of(const struct rfv_cm_record *record)
{
	return (struct rfv_cm_ids){ record->tid, record->local_id, record->remote_id };
}

/* The IDs for an answer to the message in hand. */
static struct rfv_cm_ids answer_ids(const struct rfv_cm_input *in)
{
	const struct rfv_cm_message *message = in->message;
	u32 local = in->record ? in->record->local_id : message->receiver_id;

	return (struct rfv_cm_ids){ message->tid, local, message->sender_id };
}

/* A message that cannot be sent is as good as lost, and is repaired in the same way. */
static void transmit(struct rfv_cm_input *in, const struct rfv_endpoint *to,
		     const struct ib_mad *mad)
{
	struct rfv_device *device = rfv_cm_device(in->port);
	int err = in->port->agent ? rfv_mad_send(in->port->agent, to, mad) : -ENODEV;

	/*
	 * Removal closes the agent along with the connections, yet their peers should
	 * hear. The provider stays for as long as an end has not stopped.
	 */
	if (err == -ENODEV && in->record && in->record->end)
		err = device->ops->send_mad(device, RFV_GSI_QPN, to, mad);
	rfv_cm_count(err ? RFV_CM_SEND_ERRORS : RFV_CM_SENT);
}

static void send_last(struct rfv_cm_input *in)
{
	transmit(in, &in->record->cm, &in->record->last);
}

static void send_and_await(struct rfv_cm_input *in)
{
	send_last(in);
	rfv_cm_timer_set(in->record, READ_ONCE(rfv_cm_limits.retry_ms));
}

static enum rfv_cm_event nothing(struct rfv_cm_input *in)
{
	return RFV_CM_NO_EVENT;
}

static enum rfv_cm_event never(struct rfv_cm_input *in)
{
	WARN_ON_ONCE(1);
	return RFV_CM_NO_EVENT;
}

static enum rfv_cm_event drop(struct rfv_cm_input *in)
{
	rfv_cm_drop(in->record ? RFV_CM_DROP_UNEXPECTED : RFV_CM_DROP_UNKNOWN,
		    in->message->sender_id);
	return RFV_CM_NO_EVENT;
}

static enum rfv_cm_event drop_repeat(struct rfv_cm_input *in)
{
	rfv_cm_drop(RFV_CM_DROP_DUPLICATE, in->message->sender_id);
	return RFV_CM_NO_EVENT;
}

static enum rfv_cm_event linger(struct rfv_cm_input *in)
{
	rfv_cm_timer_set(in->record, READ_ONCE(rfv_cm_limits.timewait_ms));
	return RFV_CM_NO_EVENT;
}

static enum rfv_cm_event fail(struct rfv_cm_input *in)
{
	rfv_cm_end_fail(in->record->end, in->error);
	return RFV_CM_NO_EVENT;
}

/* The connection's deadline is the only limit on these. */
static enum rfv_cm_event retry(struct rfv_cm_input *in)
{
	rfv_cm_count(RFV_CM_RETRIES);
	send_and_await(in);
	return RFV_CM_NO_EVENT;
}

/* The peer repeats itself, so our answer was lost. */
static enum rfv_cm_event answer_again(struct rfv_cm_input *in)
{
	send_last(in);
	return drop_repeat(in);
}

static enum rfv_cm_event wait_longer(struct rfv_cm_input *in)
{
	rfv_cm_timer_set(in->record, in->message->wait_ms + READ_ONCE(rfv_cm_limits.retry_ms));
	return RFV_CM_NO_EVENT;
}

static enum rfv_cm_event send_mra(struct rfv_cm_input *in)
{
	struct rfv_cm_ids ids = answer_ids(in);
	struct ib_mad mad;

	rfv_cm_make_mra(&mad, &ids, in->record->accepts ? RFV_CM_ABOUT_REQ : RFV_CM_ABOUT_REP);
	transmit(in, in->from, &mad);
	return drop_repeat(in);
}

static enum rfv_cm_event query(struct rfv_cm_input *in)
{
	rfv_cm_query_start(in->record);
	return RFV_CM_NO_EVENT;
}

static enum rfv_cm_event resolve(struct rfv_cm_input *in)
{
	return in->record->path_known ? rfv_cm_path_arrive(in) : query(in);
}

static enum rfv_cm_event resolve_anew(struct rfv_cm_input *in)
{
	in->record->path_known = false;
	return query(in);
}

static enum rfv_cm_event send_req(struct rfv_cm_input *in)
{
	in->record->tid = cpu_to_be64(in->record->local_id);
	rfv_cm_address_req(in->record);
	send_and_await(in);
	return RFV_CM_NO_EVENT;
}

/*
 * A peer that calls us stale holds an old connection to our QP's number. It now
 * disconnects that, and takes the number once its DREQ is answered. Our QP is not
 * connected yet, so nothing of the old connection can reach it meanwhile.
 */
static enum rfv_cm_event back_off(struct rfv_cm_input *in)
{
	struct rfv_cm_record *record = in->record;

	if (in->message->reason == IB_CM_REJ_INVALID_MTU)
		record->mtu_limit = rfv_cm_acceptable_mtu(in->message);
	rfv_cm_record_renumber(record);
	rfv_cm_timer_set(record, RFV_CM_BACKOFF_MS << record->attempts++);
	return RFV_CM_NO_EVENT;
}

static enum rfv_cm_event follow(struct rfv_cm_input *in)
{
	rfv_cm_count(RFV_CM_REDIRECTS);
	rfv_cm_record_renumber(in->record);
	rfv_cm_redirect_follow(in);
	return resolve(in);
}

/* Connecting the QP may wait for memory, so the connection's own worker does it. */
static enum rfv_cm_event take_rep(struct rfv_cm_input *in)
{
	const struct rfv_cm_message *rep = in->message;
	struct rfv_cm_record *record = in->record;
	struct rfv_conn_info *info = &record->end->info;

	rfv_cm_record_set_peer(record, rep);
	record->qp.max_reads_out = min(record->qp.max_reads_out, rep->reads_in);
	record->qp.max_reads_in = min(record->qp.max_reads_in, rep->reads_out);
	info->max_reads_out = record->qp.max_reads_out;
	info->max_reads_in = record->qp.max_reads_in;
	info->private_data_len = rep->private_data_len;
	memcpy(info->private_data, rep->private_data, rep->private_data_len);
	rfv_cm_conn_replied(rfv_cm_end_conn(record->end));
	return RFV_CM_NO_EVENT;
}

/* Raised by the connection's notify operation, which goes on to tell the ULP. */
static enum rfv_cm_event send_rtu(struct rfv_cm_input *in)
{
	struct rfv_cm_ids ids = ids_of(in->record);

	rfv_cm_make_rtu(&in->record->last, &ids);
	send_last(in);
	rfv_cm_conn_establish(rfv_cm_end_conn(in->record->end));
	return RFV_CM_NO_EVENT;
}

static enum rfv_cm_event take_req(struct rfv_cm_input *in)
{
	rfv_cm_record_set_peer(in->record, in->message);
	rfv_cm_timer_set(in->record, RFV_CM_ANSWER_MS);
	return RFV_CM_NO_EVENT;
}

static enum rfv_cm_event time_out(struct rfv_cm_input *in)
{
	in->error = -ETIMEDOUT;
	return fail(in);
}

static enum rfv_cm_event send_rep(struct rfv_cm_input *in)
{
	send_and_await(in);
	return RFV_CM_NO_EVENT;
}

static enum rfv_cm_event take_rtu(struct rfv_cm_input *in)
{
	struct rfv_cm_end *end = in->record->end;

	if (rfv_cm_conn_establish(rfv_cm_end_conn(end)))
		rfv_object_notify(end->object);
	return RFV_CM_NO_EVENT;
}

static enum rfv_cm_event send_rej(struct rfv_cm_input *in, const struct rfv_cm_refusal *refusal)
{
	struct rfv_cm_ids ids = ids_of(in->record);

	rfv_cm_make_rej(&in->record->last, &ids, refusal);
	send_last(in);
	return linger(in);
}

/* We do not know the peer's ID, so it has to find the request by our GUID and ours. */
static enum rfv_cm_event withdraw_req(struct rfv_cm_input *in)
{
	__be64 guid = cpu_to_be64(rfv_cm_device(in->port)->attr.guid);

	return send_rej(in, &(struct rfv_cm_refusal){
		.subject = RFV_CM_ABOUT_OTHER,
		.reason = IB_CM_REJ_TIMEOUT,
		.info = &guid,
		.info_len = sizeof(guid),
	});
}

static enum rfv_cm_event reject_req(struct rfv_cm_input *in)
{
	struct rfv_request *request = container_of(in->record->end, struct rfv_request, end);
	struct rfv_cm_refusal refusal = {
		.subject = RFV_CM_ABOUT_REQ,
		.reason = request->reject_reason,
		.private_data = request->reject_data,
		.private_data_len = request->reject_length,
	};
	struct ib_class_port_info info = {
		.base_version = IB_MGMT_BASE_VERSION,
		.class_version = RFV_CM_CLASS_VERSION,
	};

	/* By GID: only the requester can find out which lane its own path takes. */
	if (refusal.reason == IB_CM_REJ_PORT_CM_REDIRECT) {
		rfv_redirect_pack(&info, &(struct rfv_redirect_target){
			.gid = request->redirect,
			.qpn = RFV_GSI_QPN,
			.pkey = in->record->qp.path.pkey,
			.qkey = IB_QP1_QKEY,
		});
		refusal.info = &info;
		refusal.info_len = sizeof(info);
	} else if (refusal.reason == IB_CM_REJ_PORT_REDIRECT) {
		refusal.info = &request->redirect;
		refusal.info_len = sizeof(request->redirect);
	}
	return send_rej(in, &refusal);
}

static enum rfv_cm_event reject_rep(struct rfv_cm_input *in)
{
	return send_rej(in, &(struct rfv_cm_refusal){
		.subject = RFV_CM_ABOUT_REP,
		.reason = IB_CM_REJ_CONSUMER_DEFINED,
	});
}

static enum rfv_cm_event reject_stale_rep(struct rfv_cm_input *in)
{
	in->record->remote_id = in->message->sender_id;
	rfv_cm_drop(RFV_CM_DROP_STALE, in->message->sender_id);
	rfv_cm_end_fail(in->record->end, -ESTALE);
	return send_rej(in, &(struct rfv_cm_refusal){
		.subject = RFV_CM_ABOUT_REP,
		.reason = IB_CM_REJ_STALE_CONN,
	});
}

/* Answer the message in hand with a REJ, and remember nothing of it. */
void rfv_cm_refuse(struct rfv_cm_input *in, const struct rfv_cm_refusal *refusal)
{
	struct rfv_cm_ids ids = answer_ids(in);
	struct ib_mad mad;

	lockdep_assert_held(&in->port->lock);
	rfv_cm_make_rej(&mad, &ids, refusal);
	transmit(in, in->from, &mad);
}

static enum rfv_cm_event refuse_late_req(struct rfv_cm_input *in)
{
	rfv_cm_refuse(in, &(struct rfv_cm_refusal){
		.subject = RFV_CM_ABOUT_REQ,
		.reason = IB_CM_REJ_STALE_CONN,
	});
	return drop_repeat(in);
}

static enum rfv_cm_event refuse_rep(struct rfv_cm_input *in)
{
	rfv_cm_refuse(in, &(struct rfv_cm_refusal){
		.subject = RFV_CM_ABOUT_REP,
		.reason = IB_CM_REJ_INVALID_COMM_ID,
	});
	return drop(in);
}

static enum rfv_cm_event refused(struct rfv_cm_input *in)
{
	const struct rfv_cm_message *rej = in->message;

	rfv_cm_conn_refused(rfv_cm_end_conn(in->record->end), rej->reason, rej->private_data,
			    rej->private_data_len);
	fail(in);
	return linger(in);
}

static enum rfv_cm_event reset(struct rfv_cm_input *in)
{
	rfv_cm_end_fail(in->record->end, -ECONNRESET);
	return linger(in);
}

static enum rfv_cm_event send_dreq(struct rfv_cm_input *in)
{
	struct rfv_cm_record *record = in->record;
	struct rfv_cm_ids ids = ids_of(record);

	/* A transaction of its own. */
	ids.tid = cpu_to_be64(BIT_ULL(32) | record->local_id);
	rfv_cm_make_dreq(&record->last, &ids, record->qp.qpn);
	if (rfv_cm_dreq_enqueue(record)) {
		record->dreqs_sent++;
		send_and_await(in);
	}
	return RFV_CM_NO_EVENT;
}

static enum rfv_cm_event retry_dreq(struct rfv_cm_input *in)
{
	struct rfv_cm_record *record = in->record;
	u8 sent = record->dreqs_sent++;

	if (sent || record->dreq == RFV_CM_DREQ_QUEUED)
		rfv_cm_dreq_return_credit(record);
	if (sent)
		return sent <= RFV_CM_DREQ_RETRIES ? retry(in) : RFV_CM_ON_GIVE_UP;
	send_and_await(in);
	return RFV_CM_NO_EVENT;
}

/* Also for a connection that we do not know: its peer waits for this all the same. */
static enum rfv_cm_event send_drep(struct rfv_cm_input *in)
{
	struct rfv_cm_ids ids = answer_ids(in);
	struct ib_mad mad;

	rfv_cm_make_drep(&mad, &ids);
	transmit(in, in->from, &mad);
	return RFV_CM_NO_EVENT;
}

static enum rfv_cm_event take_dreq(struct rfv_cm_input *in)
{
	send_drep(in);
	return reset(in);
}

static enum rfv_cm_event cross_dreq(struct rfv_cm_input *in)
{
	send_drep(in);
	return linger(in);
}

struct cell {
	enum rfv_cm_event (*action)(struct rfv_cm_input *in);
	enum rfv_cm_state next;
};

/* scripts/cm-diagram reads this, for the manual. */
static const struct cell table[RFV_CM_NR_STATES][RFV_CM_NR_EVENTS] = {
	[RFV_CM_IDLE] = {
		[RFV_CM_ON_CONNECT]	= { resolve, RFV_CM_RESOLVING },
		[RFV_CM_ON_READY]	= { never, RFV_CM_IDLE },
		[RFV_CM_ON_DATA]	= { never, RFV_CM_IDLE },
		[RFV_CM_ON_CLOSE]	= { never, RFV_CM_IDLE },
		[RFV_CM_ON_PATH]	= { never, RFV_CM_IDLE },
		[RFV_CM_ON_NO_PATH]	= { never, RFV_CM_IDLE },
		[RFV_CM_ON_REROUTE]	= { never, RFV_CM_IDLE },
		[RFV_CM_ON_STALE]	= { never, RFV_CM_IDLE },
		[RFV_CM_ON_TIMER]	= { never, RFV_CM_IDLE },
		[RFV_CM_ON_GIVE_UP]	= { never, RFV_CM_IDLE },
		[RFV_CM_ON_REQ]		= { take_req, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_MRA]		= { drop, RFV_CM_IDLE },
		[RFV_CM_ON_REJ]		= { drop, RFV_CM_IDLE },
		[RFV_CM_ON_REJ_AGAIN]	= { never, RFV_CM_IDLE },
		[RFV_CM_ON_REDIRECT]	= { never, RFV_CM_IDLE },
		[RFV_CM_ON_REP]		= { refuse_rep, RFV_CM_IDLE },
		[RFV_CM_ON_REP_STALE]	= { never, RFV_CM_IDLE },
		[RFV_CM_ON_RTU]		= { drop, RFV_CM_IDLE },
		[RFV_CM_ON_DREQ]	= { send_drep, RFV_CM_IDLE },
		[RFV_CM_ON_DREP]	= { drop, RFV_CM_IDLE },
	},
	[RFV_CM_RESOLVING] = {
		[RFV_CM_ON_CONNECT]	= { never, RFV_CM_RESOLVING },
		[RFV_CM_ON_READY]	= { never, RFV_CM_RESOLVING },
		[RFV_CM_ON_DATA]	= { never, RFV_CM_RESOLVING },
		[RFV_CM_ON_CLOSE]	= { nothing, RFV_CM_IDLE },
		[RFV_CM_ON_PATH]	= { send_req, RFV_CM_REQ_SENT },
		[RFV_CM_ON_NO_PATH]	= { fail, RFV_CM_RESOLVING },
		[RFV_CM_ON_REROUTE]	= { resolve_anew, RFV_CM_RESOLVING },
		[RFV_CM_ON_STALE]	= { never, RFV_CM_RESOLVING },
		[RFV_CM_ON_TIMER]	= { resolve, RFV_CM_RESOLVING },
		[RFV_CM_ON_GIVE_UP]	= { never, RFV_CM_RESOLVING },
		[RFV_CM_ON_REQ]		= { never, RFV_CM_RESOLVING },
		[RFV_CM_ON_MRA]		= { drop, RFV_CM_RESOLVING },
		[RFV_CM_ON_REJ]		= { drop, RFV_CM_RESOLVING },
		[RFV_CM_ON_REJ_AGAIN]	= { never, RFV_CM_RESOLVING },
		[RFV_CM_ON_REDIRECT]	= { never, RFV_CM_RESOLVING },
		[RFV_CM_ON_REP]		= { drop, RFV_CM_RESOLVING },
		[RFV_CM_ON_REP_STALE]	= { never, RFV_CM_RESOLVING },
		[RFV_CM_ON_RTU]		= { never, RFV_CM_RESOLVING },
		[RFV_CM_ON_DREQ]	= { drop, RFV_CM_RESOLVING },
		[RFV_CM_ON_DREP]	= { drop, RFV_CM_RESOLVING },
	},
	[RFV_CM_REQ_SENT] = {
		[RFV_CM_ON_CONNECT]	= { never, RFV_CM_REQ_SENT },
		[RFV_CM_ON_READY]	= { never, RFV_CM_REQ_SENT },
		[RFV_CM_ON_DATA]	= { never, RFV_CM_REQ_SENT },
		[RFV_CM_ON_CLOSE]	= { withdraw_req, RFV_CM_REJ_SENT },
		[RFV_CM_ON_PATH]	= { nothing, RFV_CM_REQ_SENT },
		[RFV_CM_ON_NO_PATH]	= { fail, RFV_CM_REQ_SENT },
		[RFV_CM_ON_REROUTE]	= { query, RFV_CM_REQ_SENT },
		[RFV_CM_ON_STALE]	= { never, RFV_CM_REQ_SENT },
		[RFV_CM_ON_TIMER]	= { retry, RFV_CM_REQ_SENT },
		[RFV_CM_ON_GIVE_UP]	= { never, RFV_CM_REQ_SENT },
		[RFV_CM_ON_REQ]		= { never, RFV_CM_REQ_SENT },
		[RFV_CM_ON_MRA]		= { wait_longer, RFV_CM_REQ_SENT },
		[RFV_CM_ON_REJ]		= { refused, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_REJ_AGAIN]	= { back_off, RFV_CM_RESOLVING },
		[RFV_CM_ON_REDIRECT]	= { follow, RFV_CM_RESOLVING },
		[RFV_CM_ON_REP]		= { take_rep, RFV_CM_REP_RCVD },
		[RFV_CM_ON_REP_STALE]	= { reject_stale_rep, RFV_CM_REJ_SENT },
		[RFV_CM_ON_RTU]		= { never, RFV_CM_REQ_SENT },
		[RFV_CM_ON_DREQ]	= { take_dreq, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_DREP]	= { drop, RFV_CM_REQ_SENT },
	},
	[RFV_CM_REP_RCVD] = {
		[RFV_CM_ON_CONNECT]	= { never, RFV_CM_REP_RCVD },
		[RFV_CM_ON_READY]	= { send_rtu, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_DATA]	= { never, RFV_CM_REP_RCVD },
		[RFV_CM_ON_CLOSE]	= { reject_rep, RFV_CM_REJ_SENT },
		[RFV_CM_ON_PATH]	= { nothing, RFV_CM_REP_RCVD },
		[RFV_CM_ON_NO_PATH]	= { fail, RFV_CM_REP_RCVD },
		[RFV_CM_ON_REROUTE]	= { query, RFV_CM_REP_RCVD },
		[RFV_CM_ON_STALE]	= { fail, RFV_CM_REP_RCVD },
		[RFV_CM_ON_TIMER]	= { never, RFV_CM_REP_RCVD },
		[RFV_CM_ON_GIVE_UP]	= { never, RFV_CM_REP_RCVD },
		[RFV_CM_ON_REQ]		= { never, RFV_CM_REP_RCVD },
		[RFV_CM_ON_MRA]		= { drop, RFV_CM_REP_RCVD },
		[RFV_CM_ON_REJ]		= { refused, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_REJ_AGAIN]	= { never, RFV_CM_REP_RCVD },
		[RFV_CM_ON_REDIRECT]	= { never, RFV_CM_REP_RCVD },
		[RFV_CM_ON_REP]		= { send_mra, RFV_CM_REP_RCVD },
		[RFV_CM_ON_REP_STALE]	= { never, RFV_CM_REP_RCVD },
		[RFV_CM_ON_RTU]		= { never, RFV_CM_REP_RCVD },
		[RFV_CM_ON_DREQ]	= { take_dreq, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_DREP]	= { drop, RFV_CM_REP_RCVD },
	},
	[RFV_CM_REQ_RCVD] = {
		[RFV_CM_ON_CONNECT]	= { never, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_READY]	= { send_rep, RFV_CM_REP_SENT },
		[RFV_CM_ON_DATA]	= { never, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_CLOSE]	= { reject_req, RFV_CM_REJ_SENT },
		[RFV_CM_ON_PATH]	= { nothing, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_NO_PATH]	= { fail, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_REROUTE]	= { query, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_STALE]	= { fail, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_TIMER]	= { time_out, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_GIVE_UP]	= { never, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_REQ]		= { send_mra, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_MRA]		= { drop, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_REJ]		= { reset, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_REJ_AGAIN]	= { never, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_REDIRECT]	= { never, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_REP]		= { never, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_REP_STALE]	= { never, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_RTU]		= { drop, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_DREQ]	= { drop, RFV_CM_REQ_RCVD },
		[RFV_CM_ON_DREP]	= { drop, RFV_CM_REQ_RCVD },
	},
	[RFV_CM_REP_SENT] = {
		[RFV_CM_ON_CONNECT]	= { never, RFV_CM_REP_SENT },
		[RFV_CM_ON_READY]	= { never, RFV_CM_REP_SENT },
		[RFV_CM_ON_DATA]	= { nothing, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_CLOSE]	= { send_dreq, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_PATH]	= { nothing, RFV_CM_REP_SENT },
		[RFV_CM_ON_NO_PATH]	= { fail, RFV_CM_REP_SENT },
		[RFV_CM_ON_REROUTE]	= { query, RFV_CM_REP_SENT },
		[RFV_CM_ON_STALE]	= { fail, RFV_CM_REP_SENT },
		[RFV_CM_ON_TIMER]	= { retry, RFV_CM_REP_SENT },
		[RFV_CM_ON_GIVE_UP]	= { never, RFV_CM_REP_SENT },
		[RFV_CM_ON_REQ]		= { answer_again, RFV_CM_REP_SENT },
		[RFV_CM_ON_MRA]		= { wait_longer, RFV_CM_REP_SENT },
		[RFV_CM_ON_REJ]		= { refused, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_REJ_AGAIN]	= { never, RFV_CM_REP_SENT },
		[RFV_CM_ON_REDIRECT]	= { never, RFV_CM_REP_SENT },
		[RFV_CM_ON_REP]		= { never, RFV_CM_REP_SENT },
		[RFV_CM_ON_REP_STALE]	= { never, RFV_CM_REP_SENT },
		[RFV_CM_ON_RTU]		= { take_rtu, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_DREQ]	= { take_dreq, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_DREP]	= { drop, RFV_CM_REP_SENT },
	},
	[RFV_CM_ESTABLISHED] = {
		[RFV_CM_ON_CONNECT]	= { never, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_READY]	= { never, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_DATA]	= { nothing, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_CLOSE]	= { send_dreq, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_PATH]	= { nothing, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_NO_PATH]	= { fail, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_REROUTE]	= { query, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_STALE]	= { fail, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_TIMER]	= { never, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_GIVE_UP]	= { never, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_REQ]		= { drop_repeat, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_MRA]		= { drop, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_REJ]		= { reset, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_REJ_AGAIN]	= { never, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_REDIRECT]	= { never, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_REP]		= { answer_again, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_REP_STALE]	= { never, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_RTU]		= { drop_repeat, RFV_CM_ESTABLISHED },
		[RFV_CM_ON_DREQ]	= { take_dreq, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_DREP]	= { drop, RFV_CM_ESTABLISHED },
	},
	[RFV_CM_DREQ_SENT] = {
		[RFV_CM_ON_CONNECT]	= { never, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_READY]	= { never, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_DATA]	= { never, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_CLOSE]	= { never, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_PATH]	= { never, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_NO_PATH]	= { never, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_REROUTE]	= { never, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_STALE]	= { never, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_TIMER]	= { retry_dreq, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_GIVE_UP]	= { nothing, RFV_CM_IDLE },
		[RFV_CM_ON_REQ]		= { refuse_late_req, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_MRA]		= { drop, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_REJ]		= { linger, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_REJ_AGAIN]	= { never, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_REDIRECT]	= { never, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_REP]		= { drop_repeat, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_REP_STALE]	= { never, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_RTU]		= { drop, RFV_CM_DREQ_SENT },
		[RFV_CM_ON_DREQ]	= { cross_dreq, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_DREP]	= { linger, RFV_CM_TIMEWAIT },
	},
	[RFV_CM_REJ_SENT] = {
		[RFV_CM_ON_CONNECT]	= { never, RFV_CM_REJ_SENT },
		[RFV_CM_ON_READY]	= { never, RFV_CM_REJ_SENT },
		[RFV_CM_ON_DATA]	= { never, RFV_CM_REJ_SENT },
		[RFV_CM_ON_CLOSE]	= { never, RFV_CM_REJ_SENT },
		[RFV_CM_ON_PATH]	= { never, RFV_CM_REJ_SENT },
		[RFV_CM_ON_NO_PATH]	= { never, RFV_CM_REJ_SENT },
		[RFV_CM_ON_REROUTE]	= { never, RFV_CM_REJ_SENT },
		[RFV_CM_ON_STALE]	= { never, RFV_CM_REJ_SENT },
		[RFV_CM_ON_TIMER]	= { nothing, RFV_CM_IDLE },
		[RFV_CM_ON_GIVE_UP]	= { nothing, RFV_CM_IDLE },
		[RFV_CM_ON_REQ]		= { answer_again, RFV_CM_REJ_SENT },
		[RFV_CM_ON_MRA]		= { drop, RFV_CM_REJ_SENT },
		[RFV_CM_ON_REJ]		= { drop, RFV_CM_REJ_SENT },
		[RFV_CM_ON_REJ_AGAIN]	= { never, RFV_CM_REJ_SENT },
		[RFV_CM_ON_REDIRECT]	= { never, RFV_CM_REJ_SENT },
		[RFV_CM_ON_REP]		= { answer_again, RFV_CM_REJ_SENT },
		[RFV_CM_ON_REP_STALE]	= { never, RFV_CM_REJ_SENT },
		[RFV_CM_ON_RTU]		= { drop, RFV_CM_REJ_SENT },
		[RFV_CM_ON_DREQ]	= { send_drep, RFV_CM_REJ_SENT },
		[RFV_CM_ON_DREP]	= { drop, RFV_CM_REJ_SENT },
	},
	[RFV_CM_TIMEWAIT] = {
		[RFV_CM_ON_CONNECT]	= { never, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_READY]	= { never, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_DATA]	= { never, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_CLOSE]	= { never, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_PATH]	= { never, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_NO_PATH]	= { never, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_REROUTE]	= { never, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_STALE]	= { never, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_TIMER]	= { nothing, RFV_CM_IDLE },
		[RFV_CM_ON_GIVE_UP]	= { nothing, RFV_CM_IDLE },
		[RFV_CM_ON_REQ]		= { refuse_late_req, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_MRA]		= { drop, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_REJ]		= { drop_repeat, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_REJ_AGAIN]	= { never, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_REDIRECT]	= { never, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_REP]		= { refuse_rep, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_REP_STALE]	= { never, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_RTU]		= { drop, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_DREQ]	= { send_drep, RFV_CM_TIMEWAIT },
		[RFV_CM_ON_DREP]	= { drop_repeat, RFV_CM_TIMEWAIT },
	},
};

bool rfv_cm_table_is_complete(void)
{
	unsigned int state, event;

	for (state = 0; state < RFV_CM_NR_STATES; state++)
		for (event = 0; event < RFV_CM_NR_EVENTS; event++)
			if (!table[state][event].action)
				return false;
	return true;
}

bool rfv_cm_cell_can_happen(enum rfv_cm_state state, enum rfv_cm_event event)
{
	return table[state][event].action != never;
}

static void evict(struct rfv_cm_record *record)
{
	rfv_cm_count(RFV_CM_EVICTED);
	rfv_cm_raise(record, RFV_CM_ON_GIVE_UP, 0);
}

static void record_linger(struct rfv_cm_record *record)
{
	struct rfv_cm_port *port = record->port;

	list_add_tail(&record->linger_node, &port->lingering);
	port->nr_lingering++;
	while (port->nr_lingering > READ_ONCE(rfv_cm_limits.max_timewait))
		evict(list_first_entry(&port->lingering, struct rfv_cm_record, linger_node));
}

/*
 * After an event: a record that is no longer live lets go of the ULP's object,
 * which is closed by then, and lingers or is freed. It may be gone afterwards.
 */
static void settle(struct rfv_cm_record *record)
{
	struct rfv_cm_port *port = record->port;

	lockdep_assert_held(&port->lock);
	if (rfv_cm_is_live(record))
		return;

	if (record->end) {
		rfv_cm_query_cancel(record);
		rfv_cm_record_drop_end(record);
	}
	if (record->state == RFV_CM_DREQ_SENT) {
		record = rfv_cm_dreq_excess(port);
		if (record)
			evict(record);
		return;
	}
	if (record->dreq != RFV_CM_DREQ_NONE)
		rfv_cm_dreq_dequeue(record);
	if (record->state == RFV_CM_IDLE)
		rfv_cm_record_remove(record);
	else if (list_empty(&record->linger_node))
		record_linger(record);
}

/* Run an event, and those that follow from it. The record may be gone afterwards. */
void rfv_cm_dispatch(struct rfv_cm_input *in, enum rfv_cm_event event)
{
	struct rfv_cm_record *record = in->record;

	lockdep_assert_held(&in->port->lock);
	do {
		enum rfv_cm_state state = record ? record->state : RFV_CM_IDLE;
		const struct cell *cell = &table[state][event];

		trace_rfv_cm_transition(record && record->end ? record->end->object->id : 0,
					record ? record->local_id : 0, state_names[state],
					event_names[event], state_names[cell->next]);
		if (IS_ENABLED(CONFIG_KUNIT))
			rfv_cm_note_visit(state, event);
		if (record && cell->next != state) {
			rfv_cm_timer_clear(record);
			record->state = cell->next;
		}
		event = cell->action(in);
	} while (event != RFV_CM_NO_EVENT);

	if (record)
		settle(record);
}

/* An event that is no message. */
void rfv_cm_raise(struct rfv_cm_record *record, enum rfv_cm_event event, int error)
{
	struct rfv_cm_input in = { .port = record->port, .record = record, .error = error };

	rfv_cm_dispatch(&in, event);
}

void rfv_cm_timers_run(struct rfv_cm_port *port)
{
	lockdep_assert_held(&port->lock);
	for (unsigned int count = 0; count < TIMER_BATCH; count++) {
		struct timerqueue_node *due = rfv_deadlines_take_due(&port->deadlines);

		if (!due)
			return;
		rfv_cm_raise(container_of(due, struct rfv_cm_record, timer), RFV_CM_ON_TIMER, 0);
	}
	rfv_timer_arm(&port->deadlines.timer, 0);
}
