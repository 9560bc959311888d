/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Work queues, as a provider sees them.
 *
 * The core owns the queues: it checks and copies each request into a slot, and
 * the provider reads it there. The result goes into the same slot, so a ring is
 * both the work queue and its share of the completion queue:
 *
 *	tail ... completed ... done ... with the provider ... head
 *
 * What lies between done and head when the queue stops, the core flushes.
 */
#ifndef _REFVERBS_QUEUE_H
#define _REFVERBS_QUEUE_H

#include <refverbs/class.h>
#include <refverbs/ring.h>
#include <refverbs/verbs.h>

/*
 * In &rfv_send_wqe.flags, beside &enum rfv_wr_flags: report this request's end
 * promptly. Set on all that are signaled, and on enough others to keep the ring
 * from filling with finished requests.
 */
#define RFV_WQE_REPORT	BIT(7)

/**
 * struct rfv_send_wqe - a send request in its slot, checked against the QP's limits
 * @cqe: the core's
 * @remote_addr: WRITE, READ and atomics
 * @mr: %RFV_OP_REGISTER: in the QP's PD, and pinned; it may have stopped
 * @ah: on a %RFV_QP_DATAGRAM; pinned
 * @to: on a %RFV_QP_GRH_DATAGRAM
 * @key: the remote key; or the key to register; or the key to invalidate, here
 *	or, with %RFV_WR_INVALIDATE, at the peer
 * @length: the sum of the buffers
 * @immediate: with %RFV_WR_IMMEDIATE, in the CPU's byte order
 * @access: %RFV_OP_REGISTER: a mask of &enum rfv_access
 * @opcode: an &enum rfv_opcode
 * @flags: a mask of &enum rfv_wr_flags and %RFV_WQE_REPORT
 * @num_sges: how many buffers; see rfv_wq_sges(). With %RFV_WR_INLINE there is none, and
 *	the message is in their place.
 * @error: the core's
 */
struct rfv_send_wqe {
	struct rfv_cqe *cqe;
	union {
		u64 remote_addr;
		struct rfv_mr *mr;
		struct rfv_ah *ah;
		const struct rfv_endpoint *to;
	};
	u32 key;
	u32 length;
	union {
		u32 immediate;
		u32 access;
	};
	u8 opcode;
	u8 flags;
	u8 num_sges;
	u8 error;
};

/**
 * struct rfv_recv_wqe - a receive in its slot
 * @cqe: the core's
 * @length: the sum of the buffers, until it completes
 * @num_sges: how many buffers
 * @opcode: the core's
 * @flags: the core's
 * @error: the core's
 */
struct rfv_recv_wqe {
	struct rfv_cqe *cqe;
	u32 length;
	u8 num_sges;
	u8 opcode;
	u8 flags;
	u8 error;
};

/**
 * struct rfv_atomic_operands - they follow an atomic's one buffer
 * @compare: the value expected
 * @operand: the value to swap in, or to add
 */
struct rfv_atomic_operands {
	u64 compare;
	u64 operand;
};

/* A queue, as its CQ sees it. The CQ's lock guards @node and the flags. A direct QP has no CQ. */
struct rfv_cq_source {
	struct rfv_cq *cq;
	struct rfv_object *object;
	/* Run up to @budget callbacks, and return how many. If @last, it has stopped. */
	unsigned int (*deliver)(struct rfv_cq_source *source, unsigned int budget, bool last);
	struct list_head node;
	bool ready;		/* may have completions */
	bool held;		/* deliver nothing yet */
	bool stopped;		/* its last completions have been added */
};

/**
 * struct rfv_wq - a send or receive queue
 * @ring: its indices; rfv_ring_head() is the end of what has been posted
 * @done: the oldest request that the provider has not completed
 * @max_sges: the most buffers in a request
 * @send: the slots of a send queue
 * @recv: the slots of a receive queue
 */
struct rfv_wq {
	struct rfv_ring ring;
	u32 done;
	u32 max_sges;
	union {
		struct rfv_send_wqe *send;
		struct rfv_recv_wqe *recv;
	};
	/* private: */
	struct rfv_sge *sges;
	u32 sge_stride;
	spinlock_t post_lock;		/* the ring's head; the QP's line of tickets */
	struct rfv_cq_source source;
};

/**
 * struct rfv_srq_entry - a receive that was posted to an SRQ
 * @node: the core's
 * @wqe: the receive
 * @sges: its buffers
 */
struct rfv_srq_entry {
	struct list_head node;
	struct rfv_recv_wqe wqe;
	struct rfv_sge sges[];
};

/**
 * struct rfv_srq - a shared receive queue
 * @object: its object
 * @pd: a parent
 * @priv: the provider's half
 * @depth: how many receives it holds
 * @max_sges: the most buffers in one
 */
struct rfv_srq {
	struct rfv_object object;
	struct rfv_pd *pd;
	void *priv;
	u32 depth;
	u32 max_sges;
	/* private: */
	spinlock_t lock;		/* the lists and counts, and each QP's list */
	struct list_head free;
	struct list_head posted;
	u32 num_free;
	u32 num_posted;
	u32 limit;
	void (*low)(struct rfv_srq *srq);
	void *entries;
	struct rfv_cq_source source;
	struct rfv_parent_tie pd_tie;
	struct rfv_parent_tie cq_tie;
};

/**
 * enum rfv_qp_type - a QP's service
 * @RFV_QP_RELIABLE: reliable connected
 * @RFV_QP_DATAGRAM: unreliable datagram
 * @RFV_QP_UNRELIABLE: only with direct access: unreliable connected
 * @RFV_QP_GRH_DATAGRAM: likewise: unreliable datagram, with a global route header (GRH)
 *	before each message that is received, as InfiniBand's verbs have it
 */
enum rfv_qp_type {
	RFV_QP_RELIABLE,
	RFV_QP_DATAGRAM,
	RFV_QP_UNRELIABLE,
	RFV_QP_GRH_DATAGRAM,
};

/**
 * struct rfv_qp - a queue pair
 * @object: its object
 * @pd: a parent
 * @srq: a parent, or NULL
 * @priv: the provider's half
 * @type: its service
 * @qpn: its number; set by the provider
 * @qkey: datagram QPs: what incoming packets must carry
 * @cpu: where its receive CQ would like its interrupts
 * @failed: it was closed by the failure of a request, not by its owner
 * @denied: the remote rights that the peer lacks, whatever a region allows
 * @sq: the send queue
 * @rq: the receive queue; it has no slots if there is an @srq
 */
struct rfv_qp {
	struct rfv_object object;
	struct rfv_pd *pd;
	struct rfv_srq *srq;
	void *priv;
	enum rfv_qp_type type;
	u32 qpn;
	u32 qkey;
	unsigned int cpu;
	bool failed;
	u8 denied;
	struct rfv_wq sq;
	struct rfv_wq rq;
	/* private: */
	const struct rfv_provider_ops *ops;	/* valid until the stop */
	void (*first_packet)(struct rfv_qp *qp);
	u32 opcodes;			/* a bit for each that may be posted */
	bool connected;			/* by rfv_qp_connect() */
	bool can_send;
	void *block;			/* all the queues' arrays, if they are small */
	struct list_head tickets;
	struct rfv_srq_entry *srq_claimed;
	struct list_head srq_completed;
	struct rfv_parent_tie pd_tie;
	struct rfv_parent_tie send_cq_tie;
	struct rfv_parent_tie recv_cq_tie;
	struct rfv_parent_tie srq_tie;
};

static inline bool rfv_qp_is_datagram(const struct rfv_qp *qp)
{
	return qp->type == RFV_QP_DATAGRAM || qp->type == RFV_QP_GRH_DATAGRAM;
}

/* The buffers of the request in slot @index. */
static inline struct rfv_sge *rfv_wq_sges(const struct rfv_wq *wq, u32 index)
{
	return &wq->sges[index * wq->sge_stride];
}

/* The operands of the atomic in slot @index. */
static inline struct rfv_atomic_operands *rfv_wq_operands(const struct rfv_wq *sq, u32 index)
{
	return (struct rfv_atomic_operands *)(rfv_wq_sges(sq, index) + 1);
}

/**
 * DOC: completing requests
 *
 * A provider makes these calls in any context, from the QP's publication until
 * its qp_destroy operation returns, and one at a time for each queue. They may be
 * made under the provider's locks: none calls the provider or a ULP.
 */

/**
 * rfv_qp_send_complete() - the oldest send requests have succeeded
 * @qp: the QP
 * @count: how many. Their slots and buffers are no longer the provider's.
 *
 * Context: Any context.
 */
void rfv_qp_send_complete(struct rfv_qp *qp, u32 count);

/**
 * rfv_qp_send_fail() - a send request has failed; close the QP
 * @qp: the QP
 * @index: the request's slot. Any older ones that are not yet complete are flushed.
 * @error: a negative errno: the request's status, and the reason for the close
 *
 * Context: Any context.
 */
void rfv_qp_send_fail(struct rfv_qp *qp, u32 index, int error);

/**
 * rfv_qp_recv_begin() - find the receive for the incoming message
 * @qp: the QP
 * @sges: set to its buffers
 *
 * Takes one from the SRQ if need be. Gives the same one until that is completed.
 *
 * Context: Any context.
 * Return: The receive, the provider's to read until then; NULL if none is posted.
 */
const struct rfv_recv_wqe *rfv_qp_recv_begin(struct rfv_qp *qp, const struct rfv_sge **sges);

/**
 * rfv_qp_recv_claim() - instead of rfv_qp_recv_begin(), if hardware has chosen
 * @qp: a QP with an SRQ
 * @entry: one that was given to the srq_post operation
 *
 * Context: Any context.
 */
void rfv_qp_recv_claim(struct rfv_qp *qp, struct rfv_srq_entry *entry);

/**
 * rfv_qp_recv_complete() - the oldest receive has succeeded
 * @qp: the QP
 * @opcode: %RFV_OP_RECEIVE or %RFV_OP_RECEIVE_WRITE
 * @length: of the message
 * @flags: a mask of %RFV_WR_SOLICITED, %RFV_WR_IMMEDIATE and %RFV_WR_INVALIDATE
 * @value: the immediate data, or the key that was invalidated
 *
 * Context: Any context.
 */
void rfv_qp_recv_complete(struct rfv_qp *qp, enum rfv_opcode opcode, u32 length, u32 flags,
			  u32 value);

/**
 * rfv_qp_recv_fail() - the oldest receive has failed; close the QP
 * @qp: the QP
 * @error: a negative errno: the receive's status, and the reason for the close
 *
 * Context: Any context.
 */
void rfv_qp_recv_fail(struct rfv_qp *qp, int error);

/**
 * rfv_qp_expect_receive() - say that a softirq timer, just made due, may complete a receive
 * @qp: the QP, which need not be open
 *
 * This is only a hint. It lets a softirq CQ deliver in the same round of softirqs as the
 * timer. The next round would be left to ksoftirqd whenever a task is waiting to run.
 *
 * Context: Any context. The caller keeps @qp's memory valid.
 */
void rfv_qp_expect_receive(struct rfv_qp *qp);

/**
 * rfv_qp_fail() - close a QP for a fault that is not one of its requests'
 * @qp: the QP
 * @error: a negative errno: the reason for the close
 *
 * Context: Any context.
 */
void rfv_qp_fail(struct rfv_qp *qp, int error);

/**
 * rfv_qp_first_packet() - a reliable QP has had its first valid request packet
 * @qp: entered. Call this before completing anything for that packet.
 *
 * It establishes a connection whose RTU was lost.
 *
 * Context: Any context.
 */
static inline void rfv_qp_first_packet(struct rfv_qp *qp)
{
	if (qp->first_packet)
		qp->first_packet(qp);
}

#endif /* _REFVERBS_QUEUE_H */
