/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Two software adapters, on a link that moves nothing unless the test does.
 */
#ifndef _RFV_SOFT_TEST_FIXTURE_H
#define _RFV_SOFT_TEST_FIXTURE_H

#include "../fixtures/mock.h"
#include "../../drivers/soft/rc/rc.h"

#define MEMORY		SZ_128K
#define DEPTH		255
#define QKEY		0x1234
/* Just below the wrap, so that most cases cross it. */
#define FIRST_PSN	0xfffffe
#define ALL_RIGHTS	(RFV_ACCESS_REMOTE_READ | RFV_ACCESS_REMOTE_WRITE | \
			 RFV_ACCESS_REMOTE_ATOMIC)

#define OP(name)	IB_OPCODE_RC_##name

/* Zero asks for the default. The ack timeout is hours: see expire(). */
struct fixture_config {
	u16 mtu;		/* 256 */
	u32 psn;		/* FIRST_PSN */
	u8 reads;		/* 4 */
	u8 retries;		/* 7 */
	u8 rnr_retries;		/* for ever */
	u8 rnr_delay;		/* 655 ms */
	u8 ack_timeout;
	u32 keep_alive_ms;	/* none */
	bool adaptive;		/* a fixed window, and no pacing */
	bool go_back;		/* early packets are kept, and holes repaired */
	bool scramble;
	bool srq;
	bool infiniband;
	bool datagram;
};

/* The completions of one queue, in order. */
struct log {
	struct rfv_cqe cqe;
	unsigned int count;
	unsigned int checked;
	struct rfv_wc wcs[DEPTH + 1];
};

/**
 * struct host - one end
 * @test: the case
 * @peer: the other end
 * @adapter: under test
 * @device: its device
 * @path: to @peer
 * @pd: of all that follows
 * @cq: polled by the test
 * @srq: if asked for
 * @qp: connected to that of @peer, unless it is for datagrams
 * @witness: that of @qp
 * @psn: of its first request, and the peer's
 * @flow: that of @qp, while it has one
 * @outbox: what it has sent
 * @sent: woken for each packet
 * @credit: how many more packets the link will take; negative for any number
 * @refusal: what the link says when there is none
 * @groups: how many the link has joined
 * @on_transmit: optional: called once, when the link has next been given a chunk
 * @context: for that
 * @memory: random bytes, in pages that can be lent
 * @model: what @memory should hold
 * @mapping: of all of @memory
 * @sends: completions
 * @receives: likewise
 */
struct host {
	struct kunit *test;
	struct host *peer;
	struct rfv_adapter *adapter;
	struct rfv_device *device;
	struct rfv_path path;
	struct rfv_pd *pd;
	struct rfv_cq *cq;
	struct rfv_srq *srq;
	struct rfv_qp *qp;
	struct rfv_witness *witness;
	u32 psn;
	struct rfv_flow *flow;
	struct sk_buff_head outbox;
	wait_queue_head_t sent;
	int credit;
	int refusal;
	int groups;
	void (*on_transmit)(struct host *host);
	void *context;
	u8 *memory;
	u8 *model;
	struct rfv_mapping mapping;
	struct log sends;
	struct log receives;
};

/* Returns one end; all is undone when the case ends. */
struct host *fixture_create(struct kunit *test, struct fixture_config config);
#define FIXTURE(test, ...) fixture_create(test, (struct fixture_config){ __VA_ARGS__ })

/* Requests. Offsets are into the host's memory, or into the peer's region. */
void post(struct host *host, struct rfv_send_wr wr);
void post_send(struct host *host, u32 offset, u32 length);
void post_rdma(struct host *host, enum rfv_opcode opcode, u32 offset, u32 length,
	       struct rfv_region remote, u32 remote_offset);
void post_atomic(struct host *host, enum rfv_opcode opcode, u32 offset, struct rfv_region remote,
		 u64 compare, u64 operand);
void post_recv_sges(struct host *host, const struct rfv_sge *sges, u32 count);
void post_recv(struct host *host, u32 offset, u32 length);

static inline struct rfv_sge sge_at(const struct host *host, u32 offset, u32 length)
{
	return rfv_sge_of(&host->mapping, offset, length);
}

/* Regions. expose() makes an MR and registers it, silently. */
struct rfv_mapping *map_bytes(struct host *host, void *bytes, u32 length,
			      enum dma_data_direction direction);
struct rfv_mr *mr_create(struct host *host);
struct rfv_region prepare(struct host *host, struct rfv_mr *mr, u32 offset, u32 length);
void post_register(struct host *host, struct rfv_mr *mr, u32 key, u32 access, u32 flags);
void post_invalidate(struct host *host, u32 key, u32 flags);
struct rfv_region expose(struct host *host, u32 offset, u32 length, u32 access);

/* The link. All but deliver() and carry() first let the engine finish what it can do. */
unsigned int waiting(struct host *host);
struct sk_buff *take(struct host *host);
struct sk_buff *expect_packet(struct host *host, u8 opcode, u32 nth_psn);
struct sk_buff *expect_ack(struct host *host, u8 syndrome, u32 nth_psn);
void deliver(struct host *from, struct sk_buff *skb);
unsigned int carry(struct host *from);
void pass(struct host *from, unsigned int count);
void lose(struct host *from, unsigned int count);
void exchange(struct host *host);
void unblock(struct host *host, int credit);
/* Wait for a packet without helping the engine along. */
void await_packets(struct host *host, unsigned int count);
/* End the ack timeout or the RNR wait now. */
void expire(struct host *host);

/* Results. */
const struct rfv_wc *expect_wc(struct host *host, struct log *log, int status);
unsigned int unchecked(struct host *host, struct log *log);
void expect_closed(struct host *host, int reason);
void expect_copy(struct host *to, u32 offset, const struct host *from, u32 from_offset, u32 length);
/* Both ends' memory is as their models say, to the last byte. */
void check_memory(struct host *host);
long counter(struct host *host, const char *name);

static inline struct rfv_soft_qp *soft_qp(const struct host *host)
{
	return host->qp->priv;
}

#endif /* _RFV_SOFT_TEST_FIXTURE_H */
