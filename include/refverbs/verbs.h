/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Moving data: requests, completions and the queues that carry them.
 */
#ifndef _REFVERBS_VERBS_H
#define _REFVERBS_VERBS_H

#include <refverbs/memory.h>

/**
 * enum rfv_opcode - what a request does, and what a completion reports
 * @RFV_OP_SEND: into the peer's next receive
 * @RFV_OP_WRITE: into the peer's region
 * @RFV_OP_READ: from the peer's region
 * @RFV_OP_COMPARE_SWAP: on 8 aligned bytes of the peer's region
 * @RFV_OP_FETCH_ADD: likewise. Both store the old value in their one buffer.
 * @RFV_OP_ATOMIC_WRITE: not for ULPs: write 8 aligned bytes in one piece. They are the
 *	operand, most significant first.
 * @RFV_OP_REGISTER: make a prepared MR valid. It must not be valid already.
 * @RFV_OP_INVALIDATE: end a local registration, and fence its memory
 * @RFV_OP_RECEIVE: completions only: a SEND arrived
 * @RFV_OP_RECEIVE_WRITE: completions only: a WRITE with immediate data arrived;
 *	it used up a receive, but not that receive's buffers
 * @RFV_OP_BIND: not for ULPs: open a window on a region
 */
enum rfv_opcode {
	RFV_OP_SEND,
	RFV_OP_WRITE,
	RFV_OP_READ,
	RFV_OP_COMPARE_SWAP,
	RFV_OP_FETCH_ADD,
	RFV_OP_ATOMIC_WRITE,
	RFV_OP_REGISTER,
	RFV_OP_INVALIDATE,
	RFV_OP_RECEIVE,
	RFV_OP_RECEIVE_WRITE,
	RFV_OP_BIND,
};

/**
 * enum rfv_wr_flags - options of a send request
 * @RFV_WR_UNSIGNALED: complete silently on success. The buffers are free once a
 *	later request of the same queue has completed. Its place in the queue is freed
 *	by the CQ all the same, so a %RFV_POLL_CALLER CQ must still be polled.
 * @RFV_WR_FENCE: start only when earlier READs and atomics have finished
 * @RFV_WR_SOLICITED: set the solicited-event bit
 * @RFV_WR_IMMEDIATE: SEND or WRITE: carry immediate data
 * @RFV_WR_INVALIDATE: SEND: invalidate one of the receiver's keys
 * @RFV_WR_INLINE: SEND or WRITE: copy a short message into the queue; it needs no mapping
 *
 * Receive completions echo %RFV_WR_SOLICITED, %RFV_WR_IMMEDIATE and %RFV_WR_INVALIDATE.
 */
enum rfv_wr_flags {
	RFV_WR_UNSIGNALED	= BIT(0),
	RFV_WR_FENCE		= BIT(1),
	RFV_WR_SOLICITED	= BIT(2),
	RFV_WR_IMMEDIATE	= BIT(3),
	RFV_WR_INVALIDATE	= BIT(4),
	RFV_WR_INLINE		= BIT(5),
};

/**
 * struct rfv_wc - how a request ended
 * @qp: where it was carried out, lent to the callback; NULL for a receive that
 *	was still in its SRQ. For a connection this is the connection itself.
 * @context: the context of @qp, or else of the SRQ
 * @status: 0; -ECANCELED if it was flushed; or the error that closed the queue
 *	(Documentation/soft.rst lists them). Anything but 0 comes only after the
 *	queue has stopped, and so after the memory fence.
 * @opcode: what it was
 * @length: bytes moved, on success
 * @flags: receives: a mask of &enum rfv_wr_flags
 * @immediate: with %RFV_WR_IMMEDIATE, in the CPU's byte order
 * @invalidated_key: with %RFV_WR_INVALIDATE
 */
struct rfv_wc {
	struct rfv_qp *qp;
	void *context;
	int status;
	enum rfv_opcode opcode;
	u32 length;
	u32 flags;
	union {
		u32 immediate;
		u32 invalidated_key;
	};
};

/**
 * struct rfv_cqe - a request's completion handler; embed it in your own request
 * @done: called once for each request that names this, in posting order, in the
 *	CQ's context. The request's place in its queue is already free.
 */
struct rfv_cqe {
	void (*done)(struct rfv_cqe *cqe, const struct rfv_wc *wc);
};

/**
 * struct rfv_send_wr - a request for the send queue
 * @next: the next of a chain, or NULL
 * @cqe: lent until completion. An unsignaled request may leave it NULL.
 * @opcode: what to do
 * @flags: a mask of &enum rfv_wr_flags
 * @sges: the local buffers
 * @num_sges: how many; 0 makes an empty message
 * @inline_data: with %RFV_WR_INLINE, in place of @sges; copied as they would be
 * @inline_length: with %RFV_WR_INLINE, in place of @num_sges
 * @immediate: with %RFV_WR_IMMEDIATE, in the CPU's byte order
 * @invalidate_key: with %RFV_WR_INVALIDATE or %RFV_OP_INVALIDATE: a region's key
 * @remote_addr: WRITE, READ and atomics: where in the peer's region
 * @remote_key: that region's key
 * @atomic: the operands of an atomic
 * @atomic.compare: the value expected
 * @atomic.operand: the value to swap in, or to add
 * @reg: for %RFV_OP_REGISTER
 * @reg.mr: in the QP's PD
 * @reg.key: the key that rfv_mr_prepare() gave
 * @reg.access: a mask of &enum rfv_access
 * @ah: on a datagram QP: the destination
 */
struct rfv_send_wr {
	const struct rfv_send_wr *next;
	struct rfv_cqe *cqe;
	enum rfv_opcode opcode;
	u32 flags;
	union {
		const struct rfv_sge *sges;
		const void *inline_data;
	};
	union {
		u32 num_sges;
		u32 inline_length;
	};
	union {
		u32 immediate;
		u32 invalidate_key;
	};
	u64 remote_addr;
	u32 remote_key;
	union {
		struct {
			u64 compare;
			u64 operand;
		} atomic;
		struct {
			struct rfv_mr *mr;
			u32 key;
			u32 access;
		} reg;
		struct rfv_ah *ah;
	};
};

/**
 * struct rfv_recv_wr - room for one incoming message
 * @next: the next of a chain, or NULL
 * @cqe: lent until completion
 * @sges: the buffers. On a datagram QP the message is preceded in them by its
 *	sender's &struct rfv_endpoint, which the completion's length includes.
 * @num_sges: how many
 */
struct rfv_recv_wr {
	const struct rfv_recv_wr *next;
	struct rfv_cqe *cqe;
	const struct rfv_sge *sges;
	u32 num_sges;
};

/**
 * enum rfv_poll - where a CQ's done callbacks run, always one at a time
 * @RFV_POLL_SOFTIRQ: in a softirq
 * @RFV_POLL_WORKQUEUE: in one of the client's workers; they may sleep
 * @RFV_POLL_CALLER: inside rfv_cq_poll(); those of a queue that has stopped, in
 *	one of the client's workers if the caller does not get there first
 */
enum rfv_poll {
	RFV_POLL_SOFTIRQ,
	RFV_POLL_WORKQUEUE,
	RFV_POLL_CALLER,
};

/* Values for &rfv_cq_attr.cpu. */
#define RFV_ANY_CPU	0
#define RFV_CPU(n)	((n) + 1)

/**
 * struct rfv_cq_attr - what kind of CQ
 * @poll: where its callbacks run
 * @cpu: RFV_CPU(n) to prefer a CPU for its worker and its interrupts, or
 *	%RFV_ANY_CPU to have the client's CQs spread over all
 *
 * A CQ has no size. A completion waits in the slot that its request took, so
 * space is reserved when a queue is created, and a CQ cannot overflow.
 */
struct rfv_cq_attr {
	enum rfv_poll poll;
	unsigned int cpu;
};

/**
 * struct rfv_qp_attr - the queues of a QP or a connection
 * @pd: NULL for the client's default PD
 * @send_cq: NULL for one of the client's shared CQs
 * @recv_cq: likewise
 * @shared_cq: which kind of shared CQ; not %RFV_POLL_CALLER
 * @srq: optional: where receives come from; then @recv_depth is not used
 * @send_depth: the send queue holds at least this many requests
 * @recv_depth: likewise. Depths are rounded up to one less than a power of two.
 * @send_sges: the most buffers in a send request; 0 means 1
 * @recv_sges: likewise
 * @inline_length: the most bytes of inline data in a request. The device's limit is the
 *	size of as many &struct rfv_sge as a request may have.
 * @atomics: whether atomics will be posted; they need larger slots
 *
 * The PD, the CQs and the SRQ become parents, and must be the same client's.
 */
struct rfv_qp_attr {
	struct rfv_pd *pd;
	struct rfv_cq *send_cq;
	struct rfv_cq *recv_cq;
	struct rfv_cq_attr shared_cq;
	struct rfv_srq *srq;
	u32 send_depth;
	u32 recv_depth;
	u32 send_sges;
	u32 recv_sges;
	u32 inline_length;
	bool atomics;
};

/**
 * struct rfv_srq_attr - what kind of shared receive queue
 * @cq: where the receives that no QP took are flushed when the SRQ closes; NULL
 *	for a shared softirq CQ. The others complete on their QP's CQ.
 * @depth: how many receives it holds
 * @sges: the most buffers in one; 0 means 1
 * @low: optional: the limit event; see rfv_srq_arm(). Process context.
 */
struct rfv_srq_attr {
	struct rfv_cq *cq;
	u32 depth;
	u32 sges;
	void (*low)(struct rfv_srq *srq);
};

/* A connection is a QP. */
union rfv_qp_handle {
	struct rfv_conn *conn;
	struct rfv_qp *qp;
} __attribute__((__transparent_union__));

/**
 * rfv_as_qp() - view a connection as the QP that it is
 * @handle: a connection or a QP. The functions below take either.
 *
 * Context: Any context.
 * Return: The same pointer.
 */
static inline struct rfv_qp *rfv_as_qp(union rfv_qp_handle handle)
{
	return handle.qp;
}

/**
 * rfv_cq_create() - make a completion queue
 * @owner: its owner
 * @device: held or borrowed
 * @attr: copied
 *
 * Context: Process context; sleeps.
 * Return: The CQ, with the caller's %RFV_CREATOR reference, or an ERR_PTR().
 */
struct rfv_cq *rfv_cq_create(const struct rfv_owner *owner, struct rfv_device *device,
			     const struct rfv_cq_attr *attr);

/**
 * rfv_cq_poll() - run done callbacks of a %RFV_POLL_CALLER CQ
 * @cq: held or borrowed
 * @budget: the most to run
 *
 * Context: Any context that suits the callbacks.
 * Return: How many ran; 0 also while somebody else is polling.
 */
unsigned int rfv_cq_poll(struct rfv_cq *cq, unsigned int budget);

/**
 * rfv_qp_create_datagram() - make an unreliable-datagram QP, ready for use
 * @owner: its owner
 * @device: held or borrowed
 * @attr: copied
 * @qkey: the Q_Key that incoming datagrams must carry
 *
 * Reliable QPs are connections: see rfv_connect() and rfv_accept().
 *
 * Context: Process context; sleeps.
 * Return: The QP, with the caller's %RFV_CREATOR reference, or an ERR_PTR().
 */
struct rfv_qp *rfv_qp_create_datagram(const struct rfv_owner *owner, struct rfv_device *device,
				      const struct rfv_qp_attr *attr, u32 qkey);

/**
 * rfv_qp_number() - the number by which peers address a QP
 * @handle: a connection or QP, held or borrowed
 *
 * Context: Any context.
 * Return: The number. A bridged connection's may be 0 until it is established.
 */
u32 rfv_qp_number(union rfv_qp_handle handle);

/**
 * rfv_pd_of() - the PD of a connection or QP
 * @handle: held or borrowed. The PD is valid for as long.
 *
 * Context: Any context.
 * Return: The PD.
 */
struct rfv_pd *rfv_pd_of(union rfv_qp_handle handle);

/**
 * rfv_ah_create() - make an address handle: a destination for datagrams
 * @owner: its owner
 * @pd: becomes a parent
 * @to: copied
 *
 * Context: Process context; sleeps.
 * Return: The AH, with the caller's %RFV_CREATOR reference, or an ERR_PTR(). It
 * may be put as soon as the requests that name it are posted.
 */
struct rfv_ah *rfv_ah_create(const struct rfv_owner *owner, struct rfv_pd *pd,
			     const struct rfv_endpoint *to);

/**
 * rfv_multicast_join() - have a datagram QP receive what is sent to a group
 * @owner: its owner
 * @qp: becomes a parent
 * @group: copied; on RoCE, an IPv6 or IPv4-mapped multicast address
 *
 * Close the membership to leave. Anyone can send to a group, member or not: the endpoint
 * has @group as its remote GID, and %RFV_MULTICAST_QPN. Members on the sender's own device
 * get a copy too.
 *
 * Context: Process context; sleeps.
 * Return: The membership, with the caller's %RFV_CREATOR reference, or an ERR_PTR(), with
 * -EEXIST if @qp has one already.
 */
struct rfv_membership *rfv_multicast_join(const struct rfv_owner *owner, struct rfv_qp *qp,
					  const struct in6_addr *group);

/**
 * rfv_post_send() - post a chain of send requests
 * @handle: a connection or QP, held or borrowed
 * @wr: the chain. It and its SGEs are copied; the buffers and the CQEs are lent
 *	until completion.
 * @bad: optional: on failure, set to the first request that was not accepted
 *
 * Each accepted request completes exactly once. Those ahead of an invalid one
 * are accepted; of a chain that does not fit, none is.
 *
 * Context: Any context. Makes no callback.
 * Return: 0; -EAGAIN if there is no room; -EINVAL, -EMSGSIZE or -EOPNOTSUPP for
 * an invalid request; -ENOTCONN before the connection is established; -ESHUTDOWN
 * or -ENODEV.
 */
int rfv_post_send(union rfv_qp_handle handle, const struct rfv_send_wr *wr,
		  const struct rfv_send_wr **bad);

/**
 * rfv_post_recv() - post a chain of receives
 * @handle: a connection or QP that has no SRQ, held or borrowed
 * @wr: as for rfv_post_send()
 * @bad: likewise
 *
 * Context: Any context. Makes no callback.
 * Return: As rfv_post_send(), but never -ENOTCONN.
 */
int rfv_post_recv(union rfv_qp_handle handle, const struct rfv_recv_wr *wr,
		  const struct rfv_recv_wr **bad);

/**
 * rfv_send_space() - how many more requests the send queue would take now
 * @handle: a connection or QP, held or borrowed
 *
 * Context: Any context.
 * Return: That number; 0 while chains wait in line, and once the queue is closed.
 */
unsigned int rfv_send_space(union rfv_qp_handle handle);

/**
 * struct rfv_send_ticket - a chain's place in the line for a send queue
 */
struct rfv_send_ticket {
	/* private: */
	struct list_head node;
	const struct rfv_send_wr *wr;
	const struct rfv_send_wr *(*next)(struct rfv_send_ticket *ticket);
};

/**
 * rfv_queue_send() - post a chain as soon as there is room
 * @handle: a connection or QP, held or borrowed
 * @wr: a chain of any length, whose last request is signaled
 * @ticket: need not be initialised
 *
 * This is the send-queue accounting that a server would otherwise do. Chains go
 * in the order of the calls, and rfv_post_send() does not overtake them. @ticket,
 * @wr and its SGEs are lent until the last request completes.
 *
 * Context: Any context. Makes no callback.
 * Return: 0 if the whole chain is accepted. Otherwise none of it is, and the
 * error is one of rfv_post_send()'s, but never -EAGAIN.
 */
int rfv_queue_send(union rfv_qp_handle handle, const struct rfv_send_wr *wr,
		   struct rfv_send_ticket *ticket);

/**
 * struct rfv_transfer - a READ or WRITE between a scatterlist and a peer's region
 * @opcode: %RFV_OP_READ or %RFV_OP_WRITE
 * @sg: the local memory, not mapped; lent until @cqe completes
 * @entries: how many entries, not 0
 * @remote: the peer's memory, no shorter than the local
 * @cqe: completes once, with the first error if there was one. By then the
 *	memory is unmapped.
 */
struct rfv_transfer {
	enum rfv_opcode opcode;
	struct scatterlist *sg;
	unsigned int entries;
	struct rfv_region remote;
	struct rfv_cqe *cqe;
};

/**
 * rfv_queue_transfer() - map a scatterlist, move it, and unmap it
 * @handle: a connection, held or borrowed
 * @transfer: copied
 * @gfp: for the requests
 *
 * Takes as many requests as the scatterlist needs, and waits in line for them as
 * rfv_queue_send() does, so a response that is queued next follows the data.
 *
 * Context: Any context that suits @gfp. Makes no callback.
 * Return: 0; -EMSGSIZE if the region is too short; or an error of rfv_map_sg() or
 * rfv_queue_send(). After an error there is no completion.
 */
int rfv_queue_transfer(union rfv_qp_handle handle, const struct rfv_transfer *transfer, gfp_t gfp);

/**
 * rfv_srq_create() - make a receive queue for several QPs
 * @owner: its owner
 * @pd: becomes a parent; the QPs must be in it too
 * @attr: copied
 *
 * Context: Process context; sleeps.
 * Return: The SRQ, with the caller's %RFV_CREATOR reference, or an ERR_PTR().
 */
struct rfv_srq *rfv_srq_create(const struct rfv_owner *owner, struct rfv_pd *pd,
			       const struct rfv_srq_attr *attr);

/**
 * rfv_srq_post_recv() - post a chain of receives to an SRQ
 * @srq: held or borrowed
 * @wr: as for rfv_post_send()
 * @bad: likewise
 *
 * A receive that fails has left the SRQ, which is still open. Post it again, or the SRQ
 * runs dry. A service does that by itself.
 *
 * Context: Any context. Makes no callback.
 * Return: As rfv_post_recv().
 */
int rfv_srq_post_recv(struct rfv_srq *srq, const struct rfv_recv_wr *wr,
		      const struct rfv_recv_wr **bad);

/**
 * rfv_srq_arm() - ask for one call of an SRQ's low callback
 * @srq: held or borrowed
 * @limit: the call comes when fewer receives than this are left, which may be
 *	at once; 0 disarms
 *
 * Context: Any context.
 * Return: 0, -EINVAL, -ESHUTDOWN or -ENODEV.
 */
int rfv_srq_arm(struct rfv_srq *srq, u32 limit);

#endif /* _REFVERBS_VERBS_H */
