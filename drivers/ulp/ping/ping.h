/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The protocol of rdma-core's rping. One ping is two exchanges:
 *
 *   client                               server
 *   SEND an advert for the source  --->  READ the source
 *                                  <---  SEND a go-ahead
 *   SEND an advert for the sink    --->  WRITE the same bytes to the sink
 *                                  <---  SEND a go-ahead
 */
#ifndef _RFV_PING_H
#define _RFV_PING_H

#include <linux/slab.h>
#include <refverbs/cm.h>

#define PING_MIN_SIZE	23
#define PING_MAX_SIZE	65535

/* A go-ahead is as long as an advert, and its contents mean nothing. */
struct ping_advert {
	__be64 addr;
	__be32 key;
	__be32 length;
};

/* Allocated apart, so that the device shares no cache line with the CPU. */
struct ping_buffer {
	void *data;
	struct rfv_mapping mapping;
};

static inline int ping_buffer_init(struct ping_buffer *buffer, struct rfv_conn *conn, u32 size,
				   enum dma_data_direction direction)
{
	buffer->data = kzalloc(size, GFP_KERNEL);
	if (!buffer->data)
		return -ENOMEM;
	return rfv_map(&buffer->mapping, rfv_pd_of(conn), buffer->data, size, direction);
}

/* Also right for a buffer that is all zeroes, or whose set-up failed. */
static inline void ping_buffer_free(struct ping_buffer *buffer)
{
	rfv_unmap(&buffer->mapping);
	kfree(buffer->data);
}

static inline int ping_post_recv(struct rfv_qp *qp, struct ping_buffer *buffer,
				 struct rfv_cqe *cqe)
{
	struct rfv_sge sge = rfv_sge_of(&buffer->mapping, 0, sizeof(struct ping_advert));
	struct rfv_recv_wr wr = { .cqe = cqe, .sges = &sge, .num_sges = 1 };

	rfv_sync_for_device(&buffer->mapping);
	return rfv_post_recv(qp, &wr, NULL);
}

/* With no @cqe, the send is unsignaled. */
static inline int ping_post_send(struct rfv_qp *qp, struct ping_buffer *buffer,
				 struct rfv_cqe *cqe)
{
	struct rfv_sge sge = rfv_sge_of(&buffer->mapping, 0, sizeof(struct ping_advert));
	struct rfv_send_wr wr = {
		.opcode = RFV_OP_SEND,
		.flags = cqe ? 0 : RFV_WR_UNSIGNALED,
		.cqe = cqe,
		.sges = &sge,
		.num_sges = 1,
	};

	return rfv_post_send(qp, &wr, NULL);
}

/**
 * struct ping_server - a service on one address and port
 * @client: owns the listener and its connections; unregister it to stop them
 * @redirect: where to send every requester, unless its family is AF_UNSPEC
 * @ended: the listener is gone
 */
struct ping_server {
	struct rfv_client *client;
	struct sockaddr_storage redirect;
	bool ended;
};

/**
 * struct ping_run - what a client is to do, and how far it came
 * @count: how many pings; 0 for no end
 * @size: the bytes in each
 * @timeout_ms: the longest wait for the connection, and for each answer
 * @verified: out: the pings that came back whole
 * @info: out: where the connection ended up, or why it was rejected
 */
struct ping_run {
	u32 count;
	u32 size;
	u32 timeout_ms;
	u64 verified;
	struct rfv_conn_info info;
};

int rfv_ping_listen(struct ping_server *server, struct net *net, struct rfv_device *device,
		    const struct sockaddr *local);
int rfv_ping_run(struct ping_run *run, const struct rfv_destination *to);

#endif /* _RFV_PING_H */
