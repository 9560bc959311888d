// SPDX-License-Identifier: GPL-2.0-only
/*
 * The benchmark on Refverbs. A site is a client, and keeps no list or reference.
 */
#include <linux/slab.h>
#include <refverbs/cm.h>

#include "perf.h"

struct request {
	struct rfv_send_wr wr;
	struct rfv_sge sge;
};

/* The context of a connection, which holds @mr but not @conn. */
struct session {
	struct perf_end end;
	struct rfv_conn *conn;
	struct rfv_mr *mr;
	struct rfv_cqe sent;
	struct rfv_cqe received;
	int reason;
	struct request *chain;
	struct rfv_mapping mappings[];	/* one for each buffer; @chain lies behind them */
};

static struct rfv_client *client_of(struct perf_site *site)
{
	return (struct rfv_client *)site;
}

struct perf_site *rfv_perf_site_create(void)
{
	return (struct perf_site *)rfv_client_register("perf");
}

void rfv_perf_site_destroy(struct perf_site *site)
{
	rfv_client_unregister(client_of(site));
}

static int stack_post(struct perf_end *end, const struct perf_chain *chain)
{
	static const enum rfv_opcode opcodes[] = {
		[PERF_WRITE] = RFV_OP_WRITE, [PERF_READ] = RFV_OP_READ, [PERF_SEND] = RFV_OP_SEND,
	};
	struct session *session = container_of(end, struct session, end);
	struct rfv_mapping *mapping = &session->mappings[chain->buffer];
	struct request *request = session->chain;
	u32 offset = chain->offset, i;

	for (i = 0; i < chain->count; i++, request++, mapping++, offset += chain->length) {
		bool last = i + 1 == chain->count;

		rfv_sync_for_device(mapping);
		request->sge = rfv_sge_of(mapping, 0, chain->length);
		request->wr.next = last ? NULL : &request[1].wr;
		request->wr.cqe = &session->sent;
		request->wr.opcode = opcodes[chain->operation];
		request->wr.flags = last && chain->signal_last ? 0 : RFV_WR_UNSIGNALED;
		request->wr.sges = &request->sge;
		request->wr.num_sges = !!chain->length;
		request->wr.remote_addr = end->remote_addr + offset;
		request->wr.remote_key = end->remote_key;
	}
	return rfv_post_send(session->conn, &session->chain[0].wr, NULL);
}

static int stack_post_receive(struct perf_end *end, u32 buffer)
{
	struct session *session = container_of(end, struct session, end);
	struct rfv_mapping *mapping = &session->mappings[buffer];
	struct rfv_sge sge = rfv_sge_of(mapping, 0, end->receive_size);
	struct rfv_recv_wr wr = { .cqe = &session->received, .sges = &sge, .num_sges = 1 };

	rfv_sync_for_device(mapping);
	return rfv_post_recv(session->conn, &wr, NULL);
}

static void stack_take(struct perf_end *end, u32 buffer)
{
	rfv_sync_for_cpu(&container_of(end, struct session, end)->mappings[buffer]);
}

static const struct perf_stack stack = {
	.post = stack_post,
	.post_receive = stack_post_receive,
	.take = stack_take,
};

static void close_on_error(struct session *session, int err)
{
	if (err)
		rfv_close(session->conn, err);
}

static void session_sent(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct session *session = wc->context;

	close_on_error(session, wc->status ?: rfv_perf_sent(&session->end));
}

static void session_received(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct session *session = wc->context;

	close_on_error(session, wc->status ?: rfv_perf_received(&session->end, wc->length));
}

static bool is_iwarp(struct rfv_device *device)
{
	return rfv_device_attr_of(device)->transport == RFV_TRANSPORT_IWARP;
}

static void session_prepare(struct rfv_conn *conn)
{
	struct session *session = rfv_context(conn);
	struct perf_end *end = &session->end;
	struct rfv_pd *pd = rfv_pd_of(conn);
	int err = 0;
	u32 i;

	session->conn = conn;
	end->job.iwarp = is_iwarp(rfv_device_of(conn));
	for (i = 0; i < end->buffers && !err; i++) {
		struct perf_buffer buffer = rfv_perf_buffer(end, i);

		err = rfv_map(&session->mappings[i], pd, buffer.bytes, buffer.length,
			      buffer.direction);
	}
	close_on_error(session, err ?: rfv_perf_prepare(end));
}

static int session_expose(struct session *session)
{
	struct rfv_pd *pd = rfv_pd_of(session->conn);
	struct perf_end *end = &session->end;
	struct rfv_send_wr wr = {
		.opcode = RFV_OP_REGISTER,
		.flags = RFV_WR_UNSIGNALED,
		.reg.access = RFV_ACCESS_REMOTE_READ | RFV_ACCESS_REMOTE_WRITE,
	};
	struct rfv_region region;
	int err;

	session->mr = rfv_mr_create(RFV_CHILD_OF(session->conn), pd, PFN_UP(end->exposed) + 1);
	err = PTR_ERR_OR_ZERO(session->mr) ?:
	      rfv_mr_prepare(session->mr, &session->mappings[end->buffers - 1], &region);
	if (err)
		return err;
	end->remote_addr = region.addr;
	end->remote_key = region.key;
	wr.reg.mr = session->mr;
	wr.reg.key = region.key;
	return rfv_post_send(session->conn, &wr, NULL);
}

static void session_established(struct rfv_conn *conn)
{
	struct session *session = rfv_context(conn);
	int err = session->end.exposed ? session_expose(session) : 0;

	close_on_error(session, err ?: rfv_perf_established(&session->end));
}

static void session_closed(struct rfv_object *conn, int reason)
{
	struct session *session = rfv_context(conn);

	session->reason = reason;
	rfv_put(session->mr, RFV_CREATOR);
}

static void session_release(void *context)
{
	struct session *session = context;
	u32 i;

	for (i = 0; i < session->end.buffers; i++)
		rfv_unmap(&session->mappings[i]);
	rfv_perf_end_exit(&session->end, session->reason);
	kvfree(session);
}

/* Makes the context, and fills in what a client and a server have in common. */
static int session_create(struct rfv_owner *owner, struct rfv_conn_attr *attr,
			  const struct perf_job *job, struct perf_run *run)
{
	struct session *session;
	struct perf_end end;

	if (rfv_perf_end_init(&end, &stack, job, run))
		return -ENOMEM;
	session = kvzalloc(size_add(struct_size(session, mappings, end.buffers),
				    end.batch * sizeof(*session->chain)), GFP_KERNEL);
	if (!session) {
		rfv_perf_end_exit(&end, -ENOMEM);
		return -ENOMEM;
	}
	session->end = end;
	session->chain = (struct request *)&session->mappings[end.buffers];
	session->sent.done = session_sent;
	session->received.done = session_received;
	owner->context = session;
	owner->closed = session_closed;
	owner->release = session_release;
	attr->qp.shared_cq.poll = job->workqueue ? RFV_POLL_WORKQUEUE : RFV_POLL_SOFTIRQ;
	attr->qp.send_depth = perf_send_depth(&session->end);
	attr->qp.recv_depth = perf_recv_depth(&session->end);
	attr->max_reads_out = perf_reads(job);
	attr->max_reads_in = perf_reads(job);
	attr->prepare = session_prepare;
	attr->established = session_established;
	return 0;
}

/* The CM keeps a connection that was made. */
static int session_hand_over(struct session *session, struct rfv_conn *conn)
{
	if (IS_ERR(conn))
		session_release(session);
	rfv_put(conn, RFV_CREATOR);
	return PTR_ERR_OR_ZERO(conn);
}

static void serve(struct rfv_listener *listener, struct rfv_request *request)
{
	const struct rfv_conn_info *info = rfv_request_info_of(request);
	struct rfv_conn_attr attr = {};
	struct rfv_owner owner = { .client = rfv_context(listener) };
	struct perf_job job;

	if (rfv_perf_parse_hello(&job, info->private_data, info->private_data_len))
		return;
	job.iwarp = is_iwarp(rfv_device_of(request));
	if (!session_create(&owner, &attr, &job, NULL))
		session_hand_over(owner.context, rfv_accept(&owner, request, &attr));
}

static struct rfv_device *find_device(const struct rfv_place *place)
{
	return place->device[0] ? rfv_device_find(place->device) : NULL;
}

int rfv_perf_listen(struct perf_site *site, const struct rfv_place *place)
{
	struct rfv_owner owner = { .client = client_of(site), .context = client_of(site) };
	struct rfv_listener_attr attr = {
		.net = place->net,
		.device = find_device(place),
		.local = (const struct sockaddr *)&place->address,
		.request = serve,
	};
	struct rfv_listener *listener;
	int err;

	if (IS_ERR(attr.device))
		return PTR_ERR(attr.device);
	listener = rfv_listener_create(&owner, &attr);
	err = PTR_ERR_OR_ZERO(listener) ?: rfv_listener_start(listener);
	rfv_put(listener, RFV_CREATOR);
	rfv_device_put(attr.device);
	return err;
}

int rfv_perf_connect(struct perf_site *site, const struct perf_job *job, struct perf_run *run)
{
	const struct rfv_place *place = &run->place;
	struct perf_hello hello = rfv_perf_hello(job);
	struct rfv_conn_attr attr = { .private_data = &hello, .private_data_len = sizeof(hello) };
	struct rfv_owner owner = { .client = client_of(site) };
	struct rfv_destination to = {
		.net = place->net,
		.device = find_device(place),
		.local = run->local.ss_family ? (const struct sockaddr *)&run->local : NULL,
		.remote = (const struct sockaddr *)&place->address,
	};
	int err;

	err = PTR_ERR_OR_ZERO(to.device) ?: session_create(&owner, &attr, job, run);
	if (!err)
		err = session_hand_over(owner.context, rfv_connect(&owner, &to, &attr));
	rfv_device_put(to.device);
	return err;
}
