// SPDX-License-Identifier: GPL-2.0-only
/*
 * Listeners, connections and their traffic.
 *
 * Each end registers a window and describes it in every message that it sends.
 * From then on the other end also reads and writes that window.
 */
#include <linux/poison.h>

#include "torture.h"

#define DEPTH		4
#define WINDOW		1100	/* enough packets for the loss of the first to draw a NAK */

struct request {
	struct rfv_cqe cqe;
	struct queue *queue;
	u32 number;
};

/* Whoever finds @posting taken posts nothing, so numbers are in the queue's order. */
struct queue {
	atomic_t posting;
	u32 posted;
	u32 completed;
	bool failed;
	struct request requests[DEPTH];
};

/* All the memory that the device is given. */
struct memory {
	struct rfv_region hello;
	struct rfv_region received[DEPTH];
	u8 window[WINDOW];
	u8 scratch[WINDOW];
};

struct link {
	struct actor actor;
	struct queue sends;
	struct queue recvs;
	atomic_t in_done;
	bool prepared;
	bool established;
	bool knows_peer;
	struct rfv_region peer;
	struct rfv_mr *mr;
	struct rfv_mapping mapping;
	struct memory memory;
};

/* The buffer that is a member of @link's memory. */
#define sge_of(link, buffer) link_sge(link, &(buffer), sizeof(buffer))

static struct rfv_sge link_sge(struct link *link, void *start, size_t length)
{
	return rfv_sge_of(&link->mapping, start - (void *)&link->memory, length);
}

static void request_done(struct rfv_cqe *cqe, const struct rfv_wc *wc);

static struct request *request_begin(struct queue *queue)
{
	struct request *request;

	if (atomic_xchg(&queue->posting, 1))
		return NULL;
	/* Pairs with request_done(): the slot's last user has finished with it. */
	if (queue->posted - smp_load_acquire(&queue->completed) == DEPTH) {
		atomic_set_release(&queue->posting, 0);
		return NULL;
	}
	request = &queue->requests[queue->posted % DEPTH];
	*request = (struct request){ { request_done }, queue, queue->posted };
	return request;
}

static void request_end(struct queue *queue, int err)
{
	CONTRACT(!err || err == -ESHUTDOWN || err == -ENODEV);
	if (!err)
		queue->posted++;
	atomic_set_release(&queue->posting, 0);
}

static void link_post_recv(struct rfv_qp *qp, struct link *link)
{
	struct request *request = request_begin(&link->recvs);
	struct rfv_sge sge;
	struct rfv_recv_wr wr = { .sges = &sge, .num_sges = 1 };

	if (!request)
		return;
	wr.cqe = &request->cqe;
	sge = sge_of(link, link->memory.received[request->number % DEPTH]);
	request_end(&link->recvs, rfv_post_recv(qp, &wr, NULL));
}

static void link_post_send(struct rfv_qp *qp, struct link *link)
{
	struct request *request = request_begin(&link->sends);
	struct rfv_sge sge = sge_of(link, link->memory.hello);
	struct rfv_send_wr wr = { .opcode = RFV_OP_SEND, .sges = &sge, .num_sges = 1 };
	bool was_open = rfv_is_open(qp);
	int err;

	if (!request)
		return;
	wr.cqe = &request->cqe;
	/* Pairs with link_received(). */
	if (smp_load_acquire(&link->knows_peer) && roll(2)) {
		wr.opcode = roll(2) ? RFV_OP_READ : RFV_OP_WRITE;
		wr.remote_addr = link->peer.addr;
		wr.remote_key = link->peer.key;
		sge = sge_of(link, link->memory.scratch);
	}
	err = rfv_post_send(qp, &wr, NULL);
	CONTRACT(was_open || err);
	request_end(&link->sends, err);
}

void conn_post(struct rfv_conn *conn)
{
	struct link *link = rfv_context(conn);

	/* Pairs with link_established(). */
	if (!smp_load_acquire(&link->established))
		return;
	link_post_recv(rfv_as_qp(conn), link);
	link_post_send(rfv_as_qp(conn), link);
}

static void link_received(struct link *link, struct request *request, const struct rfv_wc *wc)
{
	struct rfv_region *hello = &link->memory.received[request->number % DEPTH];

	CONTRACT(READ_ONCE(link->established) || !rfv_is_open(wc->qp));
	rfv_sync_for_cpu(&link->mapping);
	CONTRACT(wc->length == sizeof(*hello) && hello->length == WINDOW);
	if (!link->knows_peer) {
		link->peer = *hello;
		/* Pairs with link_post_send(). */
		smp_store_release(&link->knows_peer, true);
	}
}

static void request_done(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct request *request = container_of(cqe, struct request, cqe);
	struct queue *queue = request->queue;
	struct link *link = wc->context;
	struct tenant *tenant = link->actor.tenant;
	bool received = queue == &link->recvs && !wc->status;

	atomic_inc(&tenant->callbacks);
	atomic_inc(&tallies[COMPLETIONS]);
	CONTRACT(atomic_inc_return(&link->in_done) == 1);
	CONTRACT(request->number == queue->completed);
	CONTRACT(wc->status ? !rfv_is_open(wc->qp) : !queue->failed);
	queue->failed = wc->status;
	if (received)
		link_received(link, request, wc);
	/* Pairs with request_begin(). */
	smp_store_release(&queue->completed, queue->completed + 1);

	if (received && roll(2))
		conn_post(rfv_as_conn(rfv_as_object(wc->qp)));
	else if (received)
		rfv_close(wc->qp, 0);
	meddle_with_self(&link->actor, rfv_as_object(wc->qp), CONN);
	CONTRACT(!READ_ONCE(link->actor.closed));
	atomic_dec(&link->in_done);
	atomic_dec(&tenant->callbacks);
}

static int link_create_mr(struct rfv_conn *conn, struct link *link)
{
	struct rfv_owner owner = { .parent = rfv_as_object(conn) };
	struct actor *actor = actor_create(link->actor.tenant, sizeof(*actor), &owner);
	struct rfv_mr *mr = rfv_mr_create(&owner, rfv_pd_of(conn), 2);
	int err;

	if (!actor_born(actor, &owner, rfv_as_object(mr)))
		return PTR_ERR(mr);
	link->mr = mr;
	if (!roll(8))
		slot_store(link->actor.tenant, rfv_as_object(mr), MR);

	err = rfv_mr_prepare(mr, &link->mapping, &link->memory.hello);
	link->memory.hello.addr += offsetof(struct memory, window);
	link->memory.hello.length = WINDOW;
	rfv_sync_for_device(&link->mapping);
	return err;
}

static void link_prepare(struct rfv_conn *conn)
{
	struct link *link = rfv_context(conn);
	int err;

	CONTRACT(!link->prepared && !link->actor.closed);
	link->prepared = true;
	err = rfv_map(&link->mapping, rfv_pd_of(conn), &link->memory, sizeof(link->memory),
		      DMA_BIDIRECTIONAL);
	if (!err)
		err = link_create_mr(conn, link);
	if (err) {
		rfv_close(conn, err);
		return;
	}
	link_post_recv(rfv_as_qp(conn), link);
	link_post_recv(rfv_as_qp(conn), link);
}

static void link_established(struct rfv_conn *conn)
{
	struct link *link = rfv_context(conn);
	struct rfv_send_wr wr = {
		.opcode = RFV_OP_REGISTER,
		.flags = RFV_WR_UNSIGNALED,
		.reg = { link->mr, link->memory.hello.key,
			 RFV_ACCESS_REMOTE_READ | RFV_ACCESS_REMOTE_WRITE },
	};

	callback_begin(&link->actor);
	atomic_inc(&tallies[ESTABLISHED]);
	CONTRACT(link->prepared && !link->established);
	rfv_post_send(conn, &wr, NULL);
	/* Pairs with conn_post(). */
	smp_store_release(&link->established, true);
	link_post_send(rfv_as_qp(conn), link);
	meddle_with_self(&link->actor, rfv_as_object(conn), CONN);
	CONTRACT(!READ_ONCE(link->recvs.completed));
	callback_end(&link->actor);
}

static void link_closed(struct actor *actor)
{
	struct link *link = container_of(actor, struct link, actor);

	CONTRACT(!atomic_read(&link->in_done));
	rfv_put(link->mr, RFV_CREATOR);
	memset(&link->memory, POISON_FREE, sizeof(link->memory));
	atomic_dec(&tallies[LIVE_CONNS]);
}

static void link_release(struct actor *actor)
{
	struct link *link = container_of(actor, struct link, actor);

	CONTRACT(link->sends.completed == link->sends.posted);
	CONTRACT(link->recvs.completed == link->recvs.posted);
	CONTRACT(!memchr_inv(&link->memory, POISON_FREE, sizeof(link->memory)));
	rfv_unmap(&link->mapping);
	lifetime_ended();
}

/* Connect to a port, or else accept @request. */
static void link_open(struct tenant *tenant, struct rfv_request *request, struct rfv_cq *cq)
{
	struct rfv_conn_attr attr = {
		.qp = { .send_depth = DEPTH + 1, .recv_depth = DEPTH, .send_cq = cq, .recv_cq = cq,
			.shared_cq.poll = roll(2) ? RFV_POLL_SOFTIRQ : RFV_POLL_WORKQUEUE },
		.prepare = link_prepare,
		.established = link_established,
		.timeout_ms = roll(16) ? 3000 : 1 + roll(20),
	};
	struct sockaddr_storage address;
	struct rfv_destination to = {
		.remote = server_address(FIRST_PORT + roll(PORTS), false, &address),
		.traffic_class = any_traffic_class(),
	};
	struct rfv_owner owner = {};
	struct link *link = actor_create(tenant, sizeof(*link), &owner);
	struct rfv_conn *conn;

	link->actor.on_closed = link_closed;
	link->actor.on_release = link_release;
	conn = request ? rfv_accept(&owner, request, &attr) : rfv_connect(&owner, &to, &attr);
	if (!actor_born(&link->actor, &owner, rfv_as_object(conn)))
		return;
	atomic_inc(&tallies[LIVE_CONNS]);
	if (roll(2))
		slot_store(tenant, rfv_as_object(conn), CONN);
	rfv_put(conn, RFV_CREATOR);
}

void conn_connect(struct tenant *tenant)
{
	link_open(tenant, NULL, NULL);
}

static struct rfv_cq *polled_cq_create(struct tenant *tenant, struct rfv_device *device)
{
	struct rfv_cq_attr attr = { .poll = RFV_POLL_CALLER };
	struct rfv_owner owner = {};
	struct actor *actor = actor_create(tenant, sizeof(*actor), &owner);
	struct rfv_cq *cq = rfv_cq_create(&owner, device, &attr);

	if (!actor_born(actor, &owner, rfv_as_object(cq)))
		return NULL;
	slot_store(tenant, rfv_as_object(cq), CQ);
	return cq;
}

void conn_answer(struct tenant *tenant, struct rfv_request *request)
{
	struct rfv_cq *cq = roll(8) ? NULL : polled_cq_create(tenant, rfv_device_of(request));

	link_open(tenant, request, cq);
	rfv_put(cq, RFV_CREATOR);
}

static void listener_request(struct rfv_listener *listener, struct rfv_request *request)
{
	struct actor *actor = rfv_context(listener);

	callback_begin(actor);
	switch (roll(16)) {
	case 0:
		break;
	case 1:
		rfv_reject(request, NULL, 0);
		break;
	case 2:
	case 3:
		slot_store(actor->tenant, rfv_as_object(request), REQUEST);
		break;
	default:
		conn_answer(actor->tenant, request);
	}
	meddle_with_self(actor, rfv_as_object(listener), LISTENER);
	callback_end(actor);
}

void conn_listen(struct tenant *tenant)
{
	struct sockaddr_storage address;
	struct rfv_listener_attr attr = {
		.local = server_address(FIRST_PORT + roll(PORTS), true, &address),
		.request = listener_request,
	};
	struct rfv_owner owner = {};
	struct actor *actor = actor_create(tenant, sizeof(*actor), &owner);
	struct rfv_listener *listener = rfv_listener_create(&owner, &attr);

	if (!actor_born(actor, &owner, rfv_as_object(listener)))
		return;
	rfv_listener_start(listener);
	if (roll(2))
		slot_store(tenant, rfv_as_object(listener), LISTENER);
	rfv_put(listener, RFV_CREATOR);
}
