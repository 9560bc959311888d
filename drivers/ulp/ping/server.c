// SPDX-License-Identifier: GPL-2.0-only
/*
 * The ping server: driven by callbacks, it keeps no reference and no list.
 *
 * A session has either its receive or its transfer outstanding, never both, so
 * it needs no lock, whatever the peer sends.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "ping.h"

struct session {
	struct ping_buffer advert;
	struct ping_buffer go_ahead;
	struct rfv_cqe received;
	struct rfv_cqe transferred;
	void *payload;		/* read and not yet written back, or NULL */
	struct scatterlist sg;	/* describes @payload */
};

static int session_transfer(struct session *session, struct rfv_qp *qp)
{
	const struct ping_advert *advert = session->advert.data;
	struct rfv_transfer transfer = {
		.opcode = session->payload ? RFV_OP_WRITE : RFV_OP_READ,
		.sg = &session->sg,
		.entries = 1,
		.remote.addr = be64_to_cpu(advert->addr),
		.remote.length = be32_to_cpu(advert->length),
		.remote.key = be32_to_cpu(advert->key),
		.cqe = &session->transferred,
	};

	if (!transfer.remote.length || transfer.remote.length > PING_MAX_SIZE)
		return -EMSGSIZE;
	if (!session->payload) {
		session->payload = kzalloc(transfer.remote.length, GFP_KERNEL | __GFP_NOWARN);
		if (!session->payload)
			return -ENOMEM;
		sg_init_one(&session->sg, session->payload, transfer.remote.length);
	}
	return rfv_queue_transfer(qp, &transfer, GFP_KERNEL);
}

/* A completion that failed needs no care: its connection is closed already. */
static void session_received(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct session *session = wc->context;
	int err = -EPROTO;

	if (wc->status)
		return;
	rfv_sync_for_cpu(&session->advert.mapping);
	if (wc->opcode == RFV_OP_RECEIVE && wc->length == sizeof(struct ping_advert))
		err = session_transfer(session, wc->qp);
	if (err)
		rfv_close(wc->qp, err);
}

static void session_transferred(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct session *session = wc->context;
	int err;

	if (wc->status)
		return;
	if (wc->opcode == RFV_OP_WRITE) {
		kfree(session->payload);
		session->payload = NULL;
	}
	err = ping_post_recv(wc->qp, &session->advert, &session->received) ?:
	      ping_post_send(wc->qp, &session->go_ahead, NULL);
	if (err)
		rfv_close(wc->qp, err);
}

static void session_prepare(struct rfv_conn *conn)
{
	struct session *session = rfv_context(conn);
	u32 size = sizeof(struct ping_advert);
	int err;

	session->received.done = session_received;
	session->transferred.done = session_transferred;
	err = ping_buffer_init(&session->advert, conn, size, DMA_FROM_DEVICE) ?:
	      ping_buffer_init(&session->go_ahead, conn, size, DMA_TO_DEVICE) ?:
	      ping_post_recv(rfv_as_qp(conn), &session->advert, &session->received);
	if (err)
		rfv_close(conn, err);
}

static void session_release(void *context)
{
	struct session *session = context;

	ping_buffer_free(&session->advert);
	ping_buffer_free(&session->go_ahead);
	kfree(session->payload);
	kfree(session);
}

/* A request that is neither answered nor kept is rejected. */
static void server_request(struct rfv_listener *listener, struct rfv_request *request)
{
	static const struct rfv_conn_attr attr = {
		.qp = { .shared_cq.poll = RFV_POLL_WORKQUEUE, .send_depth = 7, .recv_depth = 1 },
		.prepare = session_prepare,
	};
	struct ping_server *server = rfv_context(listener);
	struct rfv_owner owner = { .client = server->client, .release = session_release };
	struct session *session;
	struct rfv_conn *conn;

	if (server->redirect.ss_family != AF_UNSPEC) {
		rfv_redirect(request, (struct sockaddr *)&server->redirect);
		return;
	}
	session = kzalloc(sizeof(*session), GFP_KERNEL);
	if (!session)
		return;
	owner.context = session;
	conn = rfv_accept(&owner, request, &attr);
	if (IS_ERR(conn))
		kfree(session);
	rfv_put(conn, RFV_CREATOR);
}

static void server_closed(struct rfv_object *listener, int reason)
{
	if (reason && reason != -ESHUTDOWN)
		pr_info("a server has ended: %pe\n", ERR_PTR(reason));
}

static void server_release(void *context)
{
	struct ping_server *server = context;

	WRITE_ONCE(server->ended, true);
}

/* Starts a listener and forgets it. @server is lent until its client is unregistered. */
int rfv_ping_listen(struct ping_server *server, struct net *net, struct rfv_device *device,
		    const struct sockaddr *local)
{
	struct rfv_owner owner = {
		.client = server->client,
		.context = server,
		.closed = server_closed,
		.release = server_release,
	};
	struct rfv_listener_attr attr = {
		.net = net,
		.device = device,
		.local = local,
		.request = server_request,
	};
	struct rfv_listener *listener = rfv_listener_create(&owner, &attr);
	int err;

	if (IS_ERR(listener))
		return PTR_ERR(listener);
	err = rfv_listener_start(listener);
	rfv_put(listener, RFV_CREATOR);
	return err;
}
