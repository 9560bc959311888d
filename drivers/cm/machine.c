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
#include "inspect.h"
#include "protocol.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

#define NAME(name) #name,
const char *const rfv_cm_state_names[RFV_CM_NR_STATES] = { RFV_CM_STATES(NAME) };
const char *const rfv_cm_event_names[RFV_CM_NR_EVENTS] = { RFV_CM_EVENTS(NAME) };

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
		err = device->ops->send_mad(device, RFV_CM_QPN, to, mad);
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

	rfv_cm_record_meet(record, rep);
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
	rfv_cm_record_meet(in->record, in->message);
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
		rfv_redirect_pack(&info, &(struct rfv_redirect){
			.gid = request->redirect,
			.qpn = RFV_CM_QPN,
			.pkey = in->record->qp.path.pkey,
			.qkey = IB_QP1_QKEY,
		});
		refusal.info = &info;
		refusal.info_len = sizeof(info);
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
	send_and_await(in);
	return RFV_CM_NO_EVENT;
}

static enum rfv_cm_event retry_dreq(struct rfv_cm_input *in)
{
	return in->record->dreq_retries++ < RFV_CM_DREQ_RETRIES ? retry(in) : RFV_CM_ON_GIVE_UP;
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

/* The manual's diagram is drawn from these lines: keep one cell on each. */
#define ON(event, act, state)	[RFV_CM_ON_##event] = { .action = (act), .next = RFV_CM_##state }

static const struct cell table[RFV_CM_NR_STATES][RFV_CM_NR_EVENTS] = {
	[RFV_CM_IDLE] = {
		ON(CONNECT,	resolve,		RESOLVING),
		ON(READY,	never,			IDLE),
		ON(DATA,	never,			IDLE),
		ON(CLOSE,	never,			IDLE),
		ON(PATH,	never,			IDLE),
		ON(NO_PATH,	never,			IDLE),
		ON(REROUTE,	never,			IDLE),
		ON(STALE,	never,			IDLE),
		ON(TIMER,	never,			IDLE),
		ON(GIVE_UP,	never,			IDLE),
		ON(REQ,		take_req,		REQ_RCVD),
		ON(MRA,		drop,			IDLE),
		ON(REJ,		drop,			IDLE),
		ON(REJ_AGAIN,	never,			IDLE),
		ON(REDIRECT,	never,			IDLE),
		ON(REP,		refuse_rep,		IDLE),
		ON(REP_STALE,	never,			IDLE),
		ON(RTU,		drop,			IDLE),
		ON(DREQ,	send_drep,		IDLE),
		ON(DREP,	drop,			IDLE),
	},
	[RFV_CM_RESOLVING] = {
		ON(CONNECT,	never,			RESOLVING),
		ON(READY,	never,			RESOLVING),
		ON(DATA,	never,			RESOLVING),
		ON(CLOSE,	nothing,		IDLE),
		ON(PATH,	send_req,		REQ_SENT),
		ON(NO_PATH,	fail,			RESOLVING),
		ON(REROUTE,	resolve_anew,		RESOLVING),
		ON(STALE,	never,			RESOLVING),
		ON(TIMER,	resolve,		RESOLVING),
		ON(GIVE_UP,	never,			RESOLVING),
		ON(REQ,		never,			RESOLVING),
		ON(MRA,		drop,			RESOLVING),
		ON(REJ,		drop,			RESOLVING),
		ON(REJ_AGAIN,	never,			RESOLVING),
		ON(REDIRECT,	never,			RESOLVING),
		ON(REP,		drop,			RESOLVING),
		ON(REP_STALE,	never,			RESOLVING),
		ON(RTU,		never,			RESOLVING),
		ON(DREQ,	drop,			RESOLVING),
		ON(DREP,	drop,			RESOLVING),
	},
	[RFV_CM_REQ_SENT] = {
		ON(CONNECT,	never,			REQ_SENT),
		ON(READY,	never,			REQ_SENT),
		ON(DATA,	never,			REQ_SENT),
		ON(CLOSE,	withdraw_req,		REJ_SENT),
		ON(PATH,	nothing,		REQ_SENT),
		ON(NO_PATH,	fail,			REQ_SENT),
		ON(REROUTE,	query,			REQ_SENT),
		ON(STALE,	never,			REQ_SENT),
		ON(TIMER,	retry,			REQ_SENT),
		ON(GIVE_UP,	never,			REQ_SENT),
		ON(REQ,		never,			REQ_SENT),
		ON(MRA,		wait_longer,		REQ_SENT),
		ON(REJ,		refused,		TIMEWAIT),
		ON(REJ_AGAIN,	back_off,		RESOLVING),
		ON(REDIRECT,	follow,			RESOLVING),
		ON(REP,		take_rep,		REP_RCVD),
		ON(REP_STALE,	reject_stale_rep,	REJ_SENT),
		ON(RTU,		never,			REQ_SENT),
		ON(DREQ,	take_dreq,		TIMEWAIT),
		ON(DREP,	drop,			REQ_SENT),
	},
	[RFV_CM_REP_RCVD] = {
		ON(CONNECT,	never,			REP_RCVD),
		ON(READY,	send_rtu,		ESTABLISHED),
		ON(DATA,	never,			REP_RCVD),
		ON(CLOSE,	reject_rep,		REJ_SENT),
		ON(PATH,	nothing,		REP_RCVD),
		ON(NO_PATH,	fail,			REP_RCVD),
		ON(REROUTE,	query,			REP_RCVD),
		ON(STALE,	fail,			REP_RCVD),
		ON(TIMER,	never,			REP_RCVD),
		ON(GIVE_UP,	never,			REP_RCVD),
		ON(REQ,		never,			REP_RCVD),
		ON(MRA,		drop,			REP_RCVD),
		ON(REJ,		refused,		TIMEWAIT),
		ON(REJ_AGAIN,	never,			REP_RCVD),
		ON(REDIRECT,	never,			REP_RCVD),
		ON(REP,		send_mra,		REP_RCVD),
		ON(REP_STALE,	never,			REP_RCVD),
		ON(RTU,		never,			REP_RCVD),
		ON(DREQ,	take_dreq,		TIMEWAIT),
		ON(DREP,	drop,			REP_RCVD),
	},
	[RFV_CM_REQ_RCVD] = {
		ON(CONNECT,	never,			REQ_RCVD),
		ON(READY,	send_rep,		REP_SENT),
		ON(DATA,	never,			REQ_RCVD),
		ON(CLOSE,	reject_req,		REJ_SENT),
		ON(PATH,	nothing,		REQ_RCVD),
		ON(NO_PATH,	fail,			REQ_RCVD),
		ON(REROUTE,	query,			REQ_RCVD),
		ON(STALE,	fail,			REQ_RCVD),
		ON(TIMER,	time_out,		REQ_RCVD),
		ON(GIVE_UP,	never,			REQ_RCVD),
		ON(REQ,		send_mra,		REQ_RCVD),
		ON(MRA,		drop,			REQ_RCVD),
		ON(REJ,		reset,			TIMEWAIT),
		ON(REJ_AGAIN,	never,			REQ_RCVD),
		ON(REDIRECT,	never,			REQ_RCVD),
		ON(REP,		never,			REQ_RCVD),
		ON(REP_STALE,	never,			REQ_RCVD),
		ON(RTU,		drop,			REQ_RCVD),
		ON(DREQ,	drop,			REQ_RCVD),
		ON(DREP,	drop,			REQ_RCVD),
	},
	[RFV_CM_REP_SENT] = {
		ON(CONNECT,	never,			REP_SENT),
		ON(READY,	never,			REP_SENT),
		ON(DATA,	nothing,		ESTABLISHED),
		ON(CLOSE,	send_dreq,		DREQ_SENT),
		ON(PATH,	nothing,		REP_SENT),
		ON(NO_PATH,	fail,			REP_SENT),
		ON(REROUTE,	query,			REP_SENT),
		ON(STALE,	fail,			REP_SENT),
		ON(TIMER,	retry,			REP_SENT),
		ON(GIVE_UP,	never,			REP_SENT),
		ON(REQ,		answer_again,		REP_SENT),
		ON(MRA,		wait_longer,		REP_SENT),
		ON(REJ,		refused,		TIMEWAIT),
		ON(REJ_AGAIN,	never,			REP_SENT),
		ON(REDIRECT,	never,			REP_SENT),
		ON(REP,		never,			REP_SENT),
		ON(REP_STALE,	never,			REP_SENT),
		ON(RTU,		take_rtu,		ESTABLISHED),
		ON(DREQ,	take_dreq,		TIMEWAIT),
		ON(DREP,	drop,			REP_SENT),
	},
	[RFV_CM_ESTABLISHED] = {
		ON(CONNECT,	never,			ESTABLISHED),
		ON(READY,	never,			ESTABLISHED),
		ON(DATA,	nothing,		ESTABLISHED),
		ON(CLOSE,	send_dreq,		DREQ_SENT),
		ON(PATH,	nothing,		ESTABLISHED),
		ON(NO_PATH,	fail,			ESTABLISHED),
		ON(REROUTE,	query,			ESTABLISHED),
		ON(STALE,	fail,			ESTABLISHED),
		ON(TIMER,	never,			ESTABLISHED),
		ON(GIVE_UP,	never,			ESTABLISHED),
		ON(REQ,		drop_repeat,		ESTABLISHED),
		ON(MRA,		drop,			ESTABLISHED),
		ON(REJ,		reset,			TIMEWAIT),
		ON(REJ_AGAIN,	never,			ESTABLISHED),
		ON(REDIRECT,	never,			ESTABLISHED),
		ON(REP,		answer_again,		ESTABLISHED),
		ON(REP_STALE,	never,			ESTABLISHED),
		ON(RTU,		drop_repeat,		ESTABLISHED),
		ON(DREQ,	take_dreq,		TIMEWAIT),
		ON(DREP,	drop,			ESTABLISHED),
	},
	[RFV_CM_DREQ_SENT] = {
		ON(CONNECT,	never,			DREQ_SENT),
		ON(READY,	never,			DREQ_SENT),
		ON(DATA,	never,			DREQ_SENT),
		ON(CLOSE,	never,			DREQ_SENT),
		ON(PATH,	never,			DREQ_SENT),
		ON(NO_PATH,	never,			DREQ_SENT),
		ON(REROUTE,	never,			DREQ_SENT),
		ON(STALE,	never,			DREQ_SENT),
		ON(TIMER,	retry_dreq,		DREQ_SENT),
		ON(GIVE_UP,	nothing,		IDLE),
		ON(REQ,		refuse_late_req,	DREQ_SENT),
		ON(MRA,		drop,			DREQ_SENT),
		ON(REJ,		linger,			TIMEWAIT),
		ON(REJ_AGAIN,	never,			DREQ_SENT),
		ON(REDIRECT,	never,			DREQ_SENT),
		ON(REP,		drop_repeat,		DREQ_SENT),
		ON(REP_STALE,	never,			DREQ_SENT),
		ON(RTU,		drop,			DREQ_SENT),
		ON(DREQ,	cross_dreq,		TIMEWAIT),
		ON(DREP,	linger,			TIMEWAIT),
	},
	[RFV_CM_REJ_SENT] = {
		ON(CONNECT,	never,			REJ_SENT),
		ON(READY,	never,			REJ_SENT),
		ON(DATA,	never,			REJ_SENT),
		ON(CLOSE,	never,			REJ_SENT),
		ON(PATH,	never,			REJ_SENT),
		ON(NO_PATH,	never,			REJ_SENT),
		ON(REROUTE,	never,			REJ_SENT),
		ON(STALE,	never,			REJ_SENT),
		ON(TIMER,	nothing,		IDLE),
		ON(GIVE_UP,	nothing,		IDLE),
		ON(REQ,		answer_again,		REJ_SENT),
		ON(MRA,		drop,			REJ_SENT),
		ON(REJ,		drop,			REJ_SENT),
		ON(REJ_AGAIN,	never,			REJ_SENT),
		ON(REDIRECT,	never,			REJ_SENT),
		ON(REP,		answer_again,		REJ_SENT),
		ON(REP_STALE,	never,			REJ_SENT),
		ON(RTU,		drop,			REJ_SENT),
		ON(DREQ,	send_drep,		REJ_SENT),
		ON(DREP,	drop,			REJ_SENT),
	},
	[RFV_CM_TIMEWAIT] = {
		ON(CONNECT,	never,			TIMEWAIT),
		ON(READY,	never,			TIMEWAIT),
		ON(DATA,	never,			TIMEWAIT),
		ON(CLOSE,	never,			TIMEWAIT),
		ON(PATH,	never,			TIMEWAIT),
		ON(NO_PATH,	never,			TIMEWAIT),
		ON(REROUTE,	never,			TIMEWAIT),
		ON(STALE,	never,			TIMEWAIT),
		ON(TIMER,	nothing,		IDLE),
		ON(GIVE_UP,	nothing,		IDLE),
		ON(REQ,		refuse_late_req,	TIMEWAIT),
		ON(MRA,		drop,			TIMEWAIT),
		ON(REJ,		drop_repeat,		TIMEWAIT),
		ON(REJ_AGAIN,	never,			TIMEWAIT),
		ON(REDIRECT,	never,			TIMEWAIT),
		ON(REP,		refuse_rep,		TIMEWAIT),
		ON(REP_STALE,	never,			TIMEWAIT),
		ON(RTU,		drop,			TIMEWAIT),
		ON(DREQ,	send_drep,		TIMEWAIT),
		ON(DREP,	drop_repeat,		TIMEWAIT),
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

/* Run an event, and those that follow from it. The record may be gone afterwards. */
void rfv_cm_dispatch(struct rfv_cm_input *in, enum rfv_cm_event event)
{
	struct rfv_cm_record *record = in->record;

	lockdep_assert_held(&in->port->lock);
	do {
		enum rfv_cm_state state = record ? record->state : RFV_CM_IDLE;
		const struct cell *cell = &table[state][event];

		trace_rfv_cm_transition(record && record->end ? record->end->object->id : 0,
					record ? record->local_id : 0, rfv_cm_state_names[state],
					rfv_cm_event_names[event], rfv_cm_state_names[cell->next]);
		rfv_cm_note_visit(state, event);
		if (record && cell->next != state) {
			rfv_cm_timer_clear(record);
			record->state = cell->next;
		}
		event = cell->action(in);
	} while (event != RFV_CM_NO_EVENT);

	if (record)
		rfv_cm_record_settle(record);
}

/* An event that is no message. */
void rfv_cm_raise(struct rfv_cm_record *record, enum rfv_cm_event event, int error)
{
	struct rfv_cm_input in = { .port = record->port, .record = record, .error = error };

	rfv_cm_dispatch(&in, event);
}
