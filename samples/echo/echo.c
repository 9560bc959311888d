// SPDX-License-Identifier: GPL-2.0-only
/*
 * An echo service: each message of up to 4096 bytes is sent straight back. It
 * listens on every address of the network namespace that loads it.
 */
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <linux/slab.h>
#include <refverbs/cm.h>

#define ECHO_PORT	7
#define ECHO_SIZE	4096
#define ECHO_DEPTH	7

/* A connection's context is an array of these. Each is receiving or sending. */
struct slot {
	struct rfv_cqe cqe;
	struct rfv_mapping mapping;
	void *data;
};

static struct rfv_client *client;

static int slot_receive(struct slot *slot, struct rfv_qp *qp)
{
	struct rfv_sge sge = rfv_sge_of(&slot->mapping, 0, ECHO_SIZE);
	struct rfv_recv_wr wr = { .cqe = &slot->cqe, .sges = &sge, .num_sges = 1 };

	return rfv_post_recv(qp, &wr, NULL);
}

static int slot_send(struct slot *slot, struct rfv_qp *qp, u32 length)
{
	struct rfv_sge sge = rfv_sge_of(&slot->mapping, 0, length);
	struct rfv_send_wr wr = { .opcode = RFV_OP_SEND, .cqe = &slot->cqe, .sges = &sge };

	wr.num_sges = length ? 1 : 0;
	rfv_sync_for_cpu(&slot->mapping);
	/* A real service would read the request and write its answer here. */
	rfv_sync_for_device(&slot->mapping);
	return rfv_post_send(qp, &wr, NULL);
}

static void slot_done(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct slot *slot = container_of(cqe, struct slot, cqe);
	int err;

	if (wc->status)
		return;
	if (wc->opcode == RFV_OP_RECEIVE)
		err = slot_send(slot, wc->qp, wc->length);
	else
		err = slot_receive(slot, wc->qp);
	if (err)
		rfv_close(wc->qp, err);
}

static void echo_prepare(struct rfv_conn *conn)
{
	struct slot *slot, *slots = rfv_context(conn);
	int err = 0;

	for (slot = slots; !err && slot < slots + ECHO_DEPTH; slot++) {
		slot->cqe.done = slot_done;
		slot->data = kzalloc(ECHO_SIZE, GFP_KERNEL);
		err = !slot->data ? -ENOMEM :
		      rfv_map(&slot->mapping, rfv_pd_of(conn), slot->data, ECHO_SIZE,
			      DMA_BIDIRECTIONAL) ?: slot_receive(slot, rfv_as_qp(conn));
	}
	if (err)
		rfv_close(conn, err);
}

static void echo_release(void *context)
{
	struct slot *slot, *slots = context;

	for (slot = slots; slot < slots + ECHO_DEPTH; slot++) {
		rfv_unmap(&slot->mapping);
		kfree(slot->data);
	}
	kfree(slots);
}

static void echo_request(struct rfv_listener *listener, struct rfv_request *request)
{
	struct rfv_owner owner = { .client = client, .release = echo_release };
	struct rfv_conn_attr attr = {
		.qp = { .send_depth = ECHO_DEPTH, .recv_depth = ECHO_DEPTH },
		.prepare = echo_prepare,
	};
	struct rfv_conn *conn;

	owner.context = kcalloc(ECHO_DEPTH, sizeof(struct slot), GFP_KERNEL);
	if (!owner.context)
		return;
	conn = rfv_accept(&owner, request, &attr);
	if (IS_ERR(conn))
		kfree(owner.context);
	rfv_put(conn, RFV_CREATOR);
}

static int __init echo_init(void)
{
	struct sockaddr_in6 any = { .sin6_family = AF_INET6, .sin6_port = htons(ECHO_PORT) };
	struct rfv_listener_attr attr = {
		.net = current->nsproxy->net_ns,
		.local = (struct sockaddr *)&any,
		.request = echo_request,
	};
	struct rfv_listener *listener;
	int err;

	client = rfv_client_register("echo");
	if (IS_ERR(client))
		return PTR_ERR(client);
	listener = rfv_listener_create(&(struct rfv_owner){ .client = client }, &attr);
	err = PTR_ERR_OR_ZERO(listener) ?: rfv_listener_start(listener);
	rfv_put(listener, RFV_CREATOR);
	if (err)
		rfv_client_unregister(client);
	return err;
}

static void __exit echo_exit(void)
{
	rfv_client_unregister(client);
}

module_init(echo_init);
module_exit(echo_exit);
MODULE_DESCRIPTION("Refverbs sample: an echo service");
MODULE_LICENSE("GPL");
