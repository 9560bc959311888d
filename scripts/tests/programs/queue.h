/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A connection to one of our servers from Linux's stack, with one buffer that the server may
 * read and write. Everything waits for its outcome.
 */
#include <endian.h>
#include <err.h>
#include <linux/types.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <rdma/rdma_verbs.h>

#define QUEUE_DEPTH	32
#define MESSAGE_MAX	8192
#define REPLY_MAX	16
#define DATA_MAX	(1024 * 1024)

struct memory {
	__u8 message[MESSAGE_MAX];
	__u8 replies[QUEUE_DEPTH][REPLY_MAX];
	__u8 data[DATA_MAX];
};

struct queue {
	struct rdma_cm_id *id;
	__u8 answer[4];		/* the start of the server's private data */
};

static struct memory memory;
static struct ibv_mr *memory_mr;

static inline void queue_post_receive(struct queue *queue, __u8 *reply)
{
	rdma_post_recv(queue->id, reply, reply, REPLY_MAX, memory_mr);
}

static inline void queue_close(struct queue *queue)
{
	rdma_destroy_ep(queue->id);
	queue->id = NULL;
}

/* Returns 0, or -1 if the server has rejected it. */
static inline int queue_open(struct queue *queue, const char *host, const char *port,
			     const void *data, __u8 length)
{
	struct ibv_qp_init_attr attr = { .cap = { QUEUE_DEPTH, QUEUE_DEPTH, 1, 1, 0 } };
	struct rdma_conn_param param = { data, length, 4, 1, 1, 7, 7, 0, 0 };
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *address;
	static struct rdma_cm_id *keeper;	/* of the PD that all share */
	const struct rdma_cm_event *event;
	int failed;

	if (rdma_getaddrinfo(host, port, &hints, &address) ||
	    (!keeper && rdma_create_ep(&keeper, address, NULL, NULL)) ||
	    rdma_create_ep(&queue->id, address, NULL, &attr))
		err(1, "cannot reach %s", host);
	rdma_freeaddrinfo(address);
	if (!memory_mr)
		memory_mr = ibv_reg_mr(queue->id->pd, &memory, sizeof(memory),
				       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
				       IBV_ACCESS_REMOTE_WRITE);
	if (!memory_mr)
		err(1, "cannot register memory");
	for (int i = 0; i < QUEUE_DEPTH; i++)
		queue_post_receive(queue, memory.replies[i]);

	failed = rdma_connect(queue->id, &param);
	event = queue->id->event;
	if (!event || (failed && event->event != RDMA_CM_EVENT_REJECTED))
		err(1, "cannot connect");
	memset(queue->answer, 0, sizeof(queue->answer));
	if (event->param.conn.private_data_len >= sizeof(queue->answer))
		memcpy(queue->answer, event->param.conn.private_data, sizeof(queue->answer));
	if (failed)
		queue_close(queue);
	return failed;
}

/* Send the start of memory.message. Returns 0, or -1 if the connection has failed. */
static inline int queue_send(struct queue *queue, size_t length)
{
	struct ibv_wc wc;

	return rdma_post_send(queue->id, NULL, memory.message, length, memory_mr,
			      IBV_SEND_SIGNALED) ||
	       rdma_get_send_comp(queue->id, &wc) != 1 || wc.status ? -1 : 0;
}

/* Likewise. */
static inline int queue_receive(struct queue *queue, void *reply, size_t length)
{
	struct ibv_wc wc;

	if (rdma_get_recv_comp(queue->id, &wc) != 1 || wc.status)
		return -1;
	if (wc.byte_len != length)
		errx(1, "a reply has %u bytes", wc.byte_len);
	memcpy(reply, (void *)wc.wr_id, length);
	queue_post_receive(queue, (__u8 *)wc.wr_id);
	return 0;
}

/* Wait for the server to disconnect, and close. */
static inline void queue_await_end(struct queue *queue)
{
	struct rdma_cm_event *event;

	if (rdma_get_cm_event(queue->id->channel, &event) ||
	    event->event != RDMA_CM_EVENT_DISCONNECTED)
		errx(1, "the server did not disconnect");
	rdma_ack_cm_event(event);
	queue_close(queue);
}
