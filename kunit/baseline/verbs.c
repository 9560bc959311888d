// SPDX-License-Identifier: GPL-2.0-only
/*
 * The benchmark on ib_verbs and rdma_cm, as cheaply as they allow: one PD and CQ
 * for a site, the local DMA key, inline data, and no drain of an empty QP.
 *
 * It is a fixture: a site serves one device, which is not of iWARP, and must go before
 * that device does.
 */
#include <linux/module.h>
#include <rdma/rdma_cm.h>
#include <refverbs/compat.h>

#include "../../drivers/ulp/perf/perf.h"

#define CQ_SIZE		8191
#define RESOLVE_MS	5000
#define RETRIES		7

static unsigned int max_inline;
module_param(max_inline, uint, 0644);
MODULE_PARM_DESC(max_inline, "Send messages up to this size inline");

static u8 ack_timeout = 17;
module_param(ack_timeout, byte, 0644);
MODULE_PARM_DESC(ack_timeout, "Resend after 4.096 us times two to this power");

struct perf_site {
	struct rdma_cm_id *listener;
	struct workqueue_struct *reaper;
	struct mutex lock;	/* guards what follows */
	struct list_head sessions;
	struct ib_pd *pd;
	struct ib_cq *cqs[2];	/* by &perf_job.workqueue */
};

struct request {
	struct ib_rdma_wr wr;
	struct ib_sge sge;
};

struct mapping {
	u64 dma;
	u32 length;
	enum dma_data_direction direction;
};

struct session {
	struct perf_end end;
	struct perf_site *site;
	struct list_head node;
	struct rdma_cm_id *id;
	struct ib_mr *mr;
	u32 mapped;			/* how many of @mappings */
	u32 max_inline;
	struct ib_cqe sent;
	struct ib_cqe received;
	struct completion emptied;	/* a connection test's only request is done */
	int reason;			/* not 0 once @reap is queued */
	struct work_struct reap;
	struct request *chain;
	struct mapping mappings[];	/* one for each buffer; @chain lies behind them */
};

static void close_on_error(struct session *session, int err)
{
	if (err && !cmpxchg(&session->reason, 0, err))
		queue_work(session->site->reaper, &session->reap);
}

/* Returns the buffer's address for the adapter. */
static u64 give(struct session *session, u32 buffer)
{
	const struct mapping *mapping = &session->mappings[buffer];

	ib_dma_sync_single_for_device(session->id->device, mapping->dma, mapping->length,
				      mapping->direction);
	return mapping->dma;
}

static void stack_take(struct perf_end *end, u32 buffer)
{
	struct session *session = container_of(end, struct session, end);
	const struct mapping *mapping = &session->mappings[buffer];

	ib_dma_sync_single_for_cpu(session->id->device, mapping->dma, mapping->length,
				   mapping->direction);
}

static int stack_post(struct perf_end *end, const struct perf_chain *chain)
{
	static const enum ib_wr_opcode opcodes[] = {
		[PERF_WRITE] = IB_WR_RDMA_WRITE, [PERF_READ] = IB_WR_RDMA_READ,
		[PERF_SEND] = IB_WR_SEND,
	};
	struct session *session = container_of(end, struct session, end);
	bool is_inline = chain->operation != PERF_READ && chain->length <= session->max_inline;
	u32 offset = chain->offset, key = session->site->pd->local_dma_lkey, i;
	struct request *request = session->chain;

	/* Nothing may follow the drain's own request. */
	if (READ_ONCE(session->reason))
		return -ESHUTDOWN;
	for (i = 0; i < chain->count; i++, request++, offset += chain->length) {
		struct ib_send_wr *wr = &request->wr.wr;
		bool last = i + 1 == chain->count;

		request->sge = (struct ib_sge){
			give(session, chain->buffer + i), chain->length, key
		};
		wr->next = last ? NULL : &request[1].wr.wr;
		wr->wr_cqe = &session->sent;
		wr->opcode = opcodes[chain->operation];
		wr->send_flags = (last && chain->signal_last ? IB_SEND_SIGNALED : 0) |
				 (is_inline ? IB_SEND_INLINE : 0);
		wr->sg_list = &request->sge;
		wr->num_sge = !!chain->length;
		request->wr.remote_addr = end->remote_addr + offset;
		request->wr.rkey = end->remote_key;
	}
	return ib_post_send(session->id->qp, &session->chain[0].wr.wr, NULL);
}

static int stack_post_receive(struct perf_end *end, u32 buffer)
{
	struct session *session = container_of(end, struct session, end);
	struct ib_sge sge = {
		give(session, buffer), end->receive_size, session->site->pd->local_dma_lkey
	};
	struct ib_recv_wr wr = { .wr_cqe = &session->received, .sg_list = &sge, .num_sge = 1 };

	if (READ_ONCE(session->reason))
		return -ESHUTDOWN;
	return ib_post_recv(session->id->qp, &wr, NULL);
}

static const struct perf_stack stack = {
	.post = stack_post,
	.post_receive = stack_post_receive,
	.take = stack_take,
};

static void finish_completion(struct session *session, int err)
{
	close_on_error(session, err);
	if (session->end.job.test >= PERF_CONNECT)
		complete(&session->emptied);
}

static void session_sent(struct ib_cq *cq, struct ib_wc *wc)
{
	struct session *session = container_of(wc->wr_cqe, struct session, sent);

	finish_completion(session, wc->status ? -EIO : rfv_perf_sent(&session->end));
}

static void session_received(struct ib_cq *cq, struct ib_wc *wc)
{
	struct session *session = container_of(wc->wr_cqe, struct session, received);

	finish_completion(session,
			  wc->status ? -EIO : rfv_perf_received(&session->end, wc->byte_len));
}

static void session_reap(struct work_struct *work)
{
	struct session *session = container_of(work, struct session, reap);
	struct rdma_cm_id *id = session->id;

	/* A handler that starts after this sees the reason, and does nothing. */
	rdma_lock_handler(id);
	rdma_unlock_handler(id);
	if (id->qp) {
		rdma_disconnect(id);
		if (!completion_done(&session->emptied))
			ib_drain_qp(id->qp);
		rdma_destroy_qp(id);
	}
	if (!IS_ERR_OR_NULL(session->mr))
		ib_dereg_mr(session->mr);
	while (session->mapped--) {
		const struct mapping *mapping = &session->mappings[session->mapped];

		ib_dma_unmap_single(id->device, mapping->dma, mapping->length, mapping->direction);
	}
	rdma_destroy_id(id);
	scoped_guard(mutex, &session->site->lock)
		list_del(&session->node);
	rfv_perf_end_exit(&session->end, session->reason);
	kvfree(session);
}

static struct ib_cq *site_cq(struct perf_site *site, struct ib_device *device, bool workqueue)
{
	guard(mutex)(&site->lock);
	if (IS_ERR_OR_NULL(site->pd))
		site->pd = ib_alloc_pd(device, 0);
	if (IS_ERR(site->pd))
		return ERR_CAST(site->pd);
	if (site->pd->device != device)
		return ERR_PTR(-EXDEV);
	if (IS_ERR_OR_NULL(site->cqs[workqueue]))
		site->cqs[workqueue] = ib_alloc_cq_any(device, NULL, CQ_SIZE, workqueue ?
						       IB_POLL_WORKQUEUE : IB_POLL_SOFTIRQ);
	return site->cqs[workqueue];
}

static int session_map(struct session *session)
{
	struct ib_device *device = session->id->device;

	for (; session->mapped < session->end.buffers; session->mapped++) {
		struct perf_buffer buffer = rfv_perf_buffer(&session->end, session->mapped);
		u64 dma = ib_dma_map_single(device, buffer.bytes, buffer.length, buffer.direction);

		if (ib_dma_mapping_error(device, dma))
			return -ENOMEM;
		session->mappings[session->mapped] = (struct mapping){
			dma, buffer.length, buffer.direction
		};
	}
	return 0;
}

static int session_prepare(struct session *session)
{
	struct ib_device *device = session->id->device;
	struct perf_end *end = &session->end;
	struct ib_cq *cq = site_cq(session->site, device, end->job.workqueue);
	struct ib_qp_init_attr attr = {
		.qp_type = IB_QPT_RC,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.send_cq = cq,
		.recv_cq = cq,
		/* One more in each queue, for the drain. */
		.cap.max_send_wr = perf_send_depth(end) + 1,
		.cap.max_recv_wr = perf_recv_depth(end) + 1,
		.cap.max_send_sge = 1,
		.cap.max_recv_sge = 1,
		.cap.max_inline_data = session->max_inline,
	};

	if (IS_ERR(cq))
		return PTR_ERR(cq);
	if (session_map(session))
		return -ENOMEM;
	/* By default a sender that finds no receive waits for 655 ms. */
	return rdma_set_min_rnr_timer(session->id, IB_RNR_TIMER_000_01) ?:
	       rdma_set_ack_timeout(session->id, READ_ONCE(ack_timeout)) ?:
	       rdma_create_qp(session->id, session->site->pd, &attr) ?: rfv_perf_prepare(end);
}

static int session_expose(struct session *session)
{
	struct perf_end *end = &session->end;
	struct ib_reg_wr wr = {
		.wr = { .opcode = IB_WR_REG_MR, .wr_cqe = &session->sent },
		.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE,
	};
	struct scatterlist sg;

	session->mr = ib_alloc_mr(session->site->pd, IB_MR_TYPE_MEM_REG, PFN_UP(end->exposed) + 1);
	if (IS_ERR(session->mr))
		return PTR_ERR(session->mr);
	sg_init_one(&sg, end->memory, end->exposed);
	sg_dma_address(&sg) = session->mappings[end->buffers - 1].dma;
	sg_dma_len(&sg) = end->exposed;
	if (ib_map_mr_sg(session->mr, &sg, 1, NULL, PAGE_SIZE) != 1)
		return -EINVAL;
	end->remote_addr = session->mr->iova;
	end->remote_key = session->mr->rkey;
	wr.mr = session->mr;
	wr.key = session->mr->rkey;
	return ib_post_send(session->id->qp, &wr.wr, NULL);
}

static int session_negotiate(struct session *session)
{
	struct perf_hello hello = rfv_perf_hello(&session->end.job);
	struct rdma_conn_param param = {
		.private_data = &hello,
		.private_data_len = sizeof(hello),
		.responder_resources = perf_reads(&session->end.job),
		.initiator_depth = perf_reads(&session->end.job),
		.retry_count = RETRIES,
		.rnr_retry_count = RETRIES,
	};

	return session_prepare(session) ?:
	       (session->end.run ? rdma_connect_locked : rdma_accept)(session->id, &param);
}

static int session_step(struct session *session, enum rdma_cm_event_type event)
{
	switch (event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return rdma_resolve_route(session->id, RESOLVE_MS);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return session_negotiate(session);
	case RDMA_CM_EVENT_ESTABLISHED:
		if (session->end.run)
			return 0;
		return (session->end.exposed ? session_expose(session) : 0) ?:
		       rfv_perf_established(&session->end);
	case RDMA_CM_EVENT_REJECTED:
		return -ECONNREFUSED;
	case RDMA_CM_EVENT_DISCONNECTED:
		return -ECONNRESET;
	default:
		return -EHOSTUNREACH;
	}
}

static int session_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct session *session = id->context;

	if (!READ_ONCE(session->reason))
		close_on_error(session, session_step(session, event->event));
	return 0;
}

/* On success the session owns @id. */
static struct session *session_create(struct perf_site *site, struct rdma_cm_id *id,
				      const struct perf_job *job, struct perf_run *run)
{
	struct session *session;
	struct perf_end end;

	if (rfv_perf_end_init(&end, &stack, job, run))
		return NULL;
	session = kvzalloc(size_add(struct_size(session, mappings, end.buffers),
				    end.batch * sizeof(*session->chain)), GFP_KERNEL);
	if (!session) {
		rfv_perf_end_exit(&end, -ENOMEM);
		return NULL;
	}
	session->end = end;
	session->chain = (struct request *)&session->mappings[end.buffers];
	session->site = site;
	session->id = id;
	session->max_inline = READ_ONCE(max_inline);
	session->sent.done = session_sent;
	session->received.done = session_received;
	init_completion(&session->emptied);
	INIT_WORK(&session->reap, session_reap);
	id->context = session;
	id->event_handler = session_event;
	scoped_guard(mutex, &site->lock)
		list_add(&session->node, &site->sessions);
	return session;
}

static int listener_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	const struct rdma_conn_param *param = &event->param.conn;
	struct session *session;
	struct perf_job job;

	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return 0;
	if (rfv_perf_parse_hello(&job, param->private_data, param->private_data_len))
		return -EPROTO;
	session = session_create(id->context, id, &job, NULL);
	if (!session)
		return -ENOMEM;
	close_on_error(session, session_negotiate(session));
	return 0;
}

int rfv_perf_listen(struct perf_site *site, const struct rfv_place *place)
{
	site->listener = rdma_create_id(place->net, listener_event, site, RDMA_PS_TCP, IB_QPT_RC);
	return PTR_ERR_OR_ZERO(site->listener) ?:
	       rdma_bind_addr(site->listener, (struct sockaddr *)&place->address) ?:
	       rdma_listen(site->listener, 128);
}

int rfv_perf_connect(struct perf_site *site, const struct perf_job *job, struct perf_run *run)
{
	const struct rfv_place *place = &run->place;
	struct rdma_cm_id *id = rdma_create_id(place->net, NULL, NULL, RDMA_PS_TCP, IB_QPT_RC);
	struct sockaddr *local = run->local.ss_family ? (struct sockaddr *)&run->local : NULL;
	struct session *session;

	if (IS_ERR(id))
		return PTR_ERR(id);
	session = session_create(site, id, job, run);
	if (!session) {
		rdma_destroy_id(id);
		return -ENOMEM;
	}
	close_on_error(session, rdma_resolve_addr(id, local, (struct sockaddr *)&place->address,
						  RESOLVE_MS));
	return 0;
}

struct perf_site *rfv_perf_site_create(void)
{
	struct perf_site *site = kzalloc(sizeof(*site), GFP_KERNEL);

	if (site)
		site->reaper = alloc_workqueue(KBUILD_MODNAME, WQ_PERCPU, 0);
	if (!site || !site->reaper) {
		kfree(site);
		return ERR_PTR(-ENOMEM);
	}
	mutex_init(&site->lock);
	INIT_LIST_HEAD(&site->sessions);
	return site;
}

void rfv_perf_site_destroy(struct perf_site *site)
{
	struct session *session;
	size_t i;

	if (!IS_ERR_OR_NULL(site->listener))
		rdma_destroy_id(site->listener);
	scoped_guard(mutex, &site->lock)
		list_for_each_entry(session, &site->sessions, node)
			close_on_error(session, -ESHUTDOWN);
	/* Whoever has set a session's reason may not have queued its work yet. */
	while (!list_empty_careful(&site->sessions))
		flush_workqueue(site->reaper);
	destroy_workqueue(site->reaper);
	for (i = 0; i < ARRAY_SIZE(site->cqs); i++)
		if (!IS_ERR_OR_NULL(site->cqs[i]))
			ib_free_cq(site->cqs[i]);
	if (!IS_ERR_OR_NULL(site->pd))
		ib_dealloc_pd(site->pd);
	kfree(site);
}
