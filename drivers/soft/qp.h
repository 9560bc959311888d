/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The adapter's half of a QP.
 */
#ifndef _RFV_SOFT_QP_H
#define _RFV_SOFT_QP_H

#include "adapter.h"
#include "rc/state.h"

/**
 * struct rfv_soft_qp - the adapter's half of a QP, used only while the QP is entered
 * @lock: guards all that changes, down to @flow's path
 * @mtu_shift: the path's MTU is two to this power
 * @build_flags: %RFV_BUILD_RESERVES, if freeing memory may depend on its packets
 * @service: the high bits of its packets' opcodes
 * @may_map: its PD has the key for mapped memory
 * @connected: it has a peer
 * @failed: it has closed itself; only a last NAK may still leave
 * @timer_armed: @timer will expire, at @timer_due
 * @base: the core's half
 * @adapter: where it is
 * @engine: see there
 * @requester: likewise; a datagram QP uses only its next position
 * @responder: likewise
 * @keep_alive: likewise
 * @timer_due: in the low bits of jiffies
 * @cnp_sent_at: when the latest CNP was sent, in microseconds
 * @cnp_received_at: likewise
 * @alarm: for what cannot wait for a tick; NULL until it is needed
 * @timer: runs the engine: at a deadline, or at the end of the present round of softirqs
 * @delayed_ack: runs it on this CPU's worker
 * @flow: the link's part; last, since that sets its size
 */
struct rfv_soft_qp {
	spinlock_t lock;	/* see above */
	u8 mtu_shift;
	u8 build_flags;
	u8 service;
	bool may_map : 1;
	bool connected : 1;
	bool failed : 1;
	bool timer_armed : 1;
	struct rfv_qp *base;
	struct rfv_adapter *adapter;
	struct rfv_engine engine;
	struct rfv_requester requester;
	struct rfv_responder responder;
	struct rfv_keep_alive keep_alive;
	u32 timer_due;
	u32 cnp_sent_at;
	u32 cnp_received_at;
	struct rfv_alarm *alarm;
	struct rfv_timer timer;
	struct rfv_timer delayed_ack;
	struct rfv_flow flow;
};

static inline u32 rfv_soft_mtu(const struct rfv_soft_qp *qp)
{
	return 1U << qp->mtu_shift;
}

/* How many packets carry @length bytes, which is no more than the largest message. */
static inline u32 rfv_soft_packets(const struct rfv_soft_qp *qp, u32 length)
{
	return length ? ((length - 1) >> qp->mtu_shift) + 1 : 1;
}

/* All but the last packet of a message are full. */
static inline bool rfv_soft_fits_mtu(const struct rfv_soft_qp *qp, const struct rfv_packet *packet)
{
	return packet->traits & RFV_LAST ? packet->length <= rfv_soft_mtu(qp) :
					   packet->length == rfv_soft_mtu(qp);
}

/* Returns 0, or -EPERM if the QP denies its peer @right. */
static inline int rfv_soft_peer_may(const struct rfv_soft_qp *qp, enum rfv_access right)
{
	return READ_ONCE(qp->base->denied) & right ? -EPERM : 0;
}

static inline void rfv_soft_count(struct rfv_soft_qp *qp, enum rfv_soft_counter counter)
{
	rfv_count(&qp->adapter->counters, counter);
}

static inline void rfv_soft_drop(struct rfv_soft_qp *qp, enum rfv_soft_counter reason)
{
	rfv_count_drop(&qp->adapter->counters, reason, qp->base->qpn);
}

/* For a QP's own tables, which are made on the data path. */
static inline gfp_t rfv_soft_gfp(const struct rfv_soft_qp *qp)
{
	return GFP_ATOMIC | __GFP_NOWARN |
	       (qp->build_flags & RFV_BUILD_RESERVES ? __GFP_MEMALLOC : 0);
}

/*
 * Have the timer expire no later than @due, in the low bits of jiffies. Most calls only put
 * a deadline off, for free.
 */
static inline void rfv_soft_arm_timer(struct rfv_soft_qp *qp, u32 due)
{
	lockdep_assert_held(&qp->lock);

	if (qp->timer_armed && !time_before32(due, qp->timer_due))
		return;
	qp->timer_armed = true;
	qp->timer_due = due;
	rfv_timer_arm(&qp->timer, max_t(s32, due - jiffies, 1));
}

/* Send nothing until the next tick. */
static inline void rfv_soft_pause(struct rfv_soft_qp *qp, enum rfv_soft_counter reason)
{
	rfv_soft_count(qp, reason);
	qp->engine.paused = true;
	rfv_soft_arm_timer(qp, jiffies + 1);
}

/* Fail a request and close the QP. The rewind discards what is staged. */
static inline void rfv_soft_fail_send(struct rfv_soft_qp *qp, u32 slot, int error)
{
	lockdep_assert_held(&qp->lock);

	qp->failed = true;
	qp->requester.rewind_due = true;
	rfv_qp_send_fail(qp->base, slot, error);
}

/* Start a packet of a QP's. @flags is 0 or %RFV_BUILD_LEND. */
static inline int rfv_soft_packet_begin(const struct rfv_soft_qp *qp, struct rfv_builder *builder,
					const struct rfv_packet *packet, u32 flags)
{
	return rfv_packet_begin(builder, packet, qp->adapter->headroom, flags | qp->build_flags);
}

/* The flags of the receive completion for a message's last packet. */
static inline u32 rfv_packet_flags(const struct rfv_packet *packet)
{
	return (packet->solicited ? RFV_WR_SOLICITED : 0) |
	       (packet->traits & RFV_IMMEDIATE ? RFV_WR_IMMEDIATE : 0) |
	       (packet->traits & RFV_IETH ? RFV_WR_INVALIDATE : 0);
}

/* The memory that a packet's RETH names. */
static inline struct rfv_sge rfv_packet_span(const struct rfv_packet *packet)
{
	return (struct rfv_sge){ packet->addr, packet->total, packet->key };
}

/* region.c */
int rfv_region_execute(struct rfv_soft_qp *qp, u32 slot);
int rfv_region_peer_invalidate(struct rfv_soft_qp *qp, u32 key, bool commit);
int rfv_soft_pd_create(struct rfv_pd *pd);
int rfv_soft_mr_create(struct rfv_mr *mr);
int rfv_soft_mr_create_as(struct rfv_mr *mr, const struct rfv_mr_attr *attr);
int rfv_soft_mr_prepare(struct rfv_mr *mr, struct scatterlist *sg, unsigned int count, u64 *addr);
void rfv_soft_mr_describe(struct rfv_mr *mr, const struct rfv_layout *layout);
void rfv_soft_mr_destroy(struct rfv_mr *mr);

/* memory.c */
typedef int rfv_visit_fn(void *data, void *bytes, u32 length);
int rfv_memory_visit(struct rfv_soft_qp *qp, const struct rfv_sge *span, u32 rights,
		     rfv_visit_fn *visit, void *data);
int rfv_memory_gather(struct rfv_soft_qp *qp, u32 slot, u32 offset, struct rfv_builder *builder);
int rfv_memory_scatter(struct rfv_soft_qp *qp, const struct rfv_sge *sges, u32 offset,
		       const struct rfv_packet *packet);
int rfv_memory_store(struct rfv_soft_qp *qp, const struct rfv_sge *sges, const void *bytes,
		     u32 length);
int rfv_memory_read(struct rfv_soft_qp *qp, const struct rfv_sge *source,
		    struct rfv_builder *builder);
void rfv_memory_note_loan(struct rfv_soft_qp *qp, struct rfv_chunk *chunk, u32 key);
int rfv_memory_transmit_lent(struct rfv_soft_qp *qp, struct rfv_chunk *chunk);
int rfv_memory_write(struct rfv_soft_qp *qp, const struct rfv_sge *target,
		     const struct rfv_packet *packet);
enum rfv_soft_counter rfv_memory_denial(int error);

/* datagram.c */
int rfv_datagram_send(struct rfv_adapter *adapter, u32 qpn, const struct rfv_path *path,
		      struct rfv_builder *builder);
void rfv_datagram_run(struct rfv_soft_qp *qp);
void rfv_datagram_receive(struct rfv_soft_qp *qp, const struct rfv_packet *packet,
			  const struct rfv_path *from);
void rfv_datagram_receive_mad(struct rfv_adapter *adapter, const struct rfv_packet *packet,
			      const struct rfv_path *from);
int rfv_soft_send_mad(struct rfv_device *device, u32 qpn, const struct rfv_endpoint *to,
		      const void *mad);

/* unreliable.c */
void rfv_unreliable_receive(struct rfv_soft_qp *qp, const struct rfv_packet *packet);

/* qp.c */
int rfv_soft_qps_init(void);
void rfv_soft_qps_exit(void);
int rfv_soft_qp_create(struct rfv_qp *base);
int rfv_soft_qp_connect(struct rfv_qp *base, const struct rfv_qp_peer *peer);
void rfv_soft_qp_modify(struct rfv_qp *base, const struct rfv_qp_peer *peer, bool start);
void rfv_soft_qp_show(struct rfv_qp *base, struct seq_file *seq);
void rfv_soft_qp_destroy(struct rfv_qp *base);
void rfv_soft_send_doorbell(struct rfv_qp *base);

#endif /* _RFV_SOFT_QP_H */
