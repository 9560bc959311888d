/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The software adapter's own structures. Documentation/soft.rst has the design.
 *
 * The data path runs with softirqs off. Locks nest in this order: a QP's, then one
 * region's, then the core's or the link's.
 */
#ifndef _RFV_SOFT_H
#define _RFV_SOFT_H

#include <linux/sizes.h>
#include <linux/xarray.h>
#include <refverbs/provider.h>

#include "wire.h"

#define RFV_SOFT_MAX_DEPTH	(SZ_32K - 1)
#define RFV_SOFT_MAX_SGES	32
/* At the smallest MTU this is 2^22 packets: well within half of all PSNs. */
#define RFV_SOFT_MAX_MESSAGE	SZ_1G
#define RFV_SOFT_MAX_MR_PAGES	SZ_64K
#define RFV_SOFT_MAX_READS	32

/* In packets: a chunk; the widest window; the most that one READ asks for. */
#define RFV_CHUNK_PACKETS	16
#define RFV_SEND_WINDOW		128
#define RFV_READ_PACKETS	128

/* For this many packets after a loss, both ends take care to avoid a silence. */
#define RFV_LOSSY_PACKETS	4096

/* In jiffies. With a shorter ack timeout, no ack is put off: a retry could come first. */
#define RFV_MIN_PATIENCE	16

/* Slots in each of the adapter's tables of shortcuts. */
#define RFV_SHORTCUTS		256

/* A key is a region's number above this many bits, which change with each use. */
#define RFV_KEY_SHIFT		8
/* The key for mapped memory. No region has the number 0. */
#define RFV_MAPPED_KEY		1

enum rfv_soft_counter {
	RFV_SOFT_SENT,
	RFV_SOFT_RECEIVED,
	RFV_SOFT_RESENT,
	RFV_SOFT_TIMEOUTS,
	RFV_SOFT_PROBES,
	RFV_SOFT_KEEP_ALIVES,
	RFV_SOFT_GAPS,
	RFV_SOFT_RNR_WAITS,
	RFV_SOFT_LINK_BUSY,
	RFV_SOFT_NO_MEMORY,
	RFV_SOFT_DROP_LENGTH,
	RFV_SOFT_DROP_OPCODE,
	RFV_SOFT_DROP_NO_QP,
	RFV_SOFT_DROP_SOURCE,
	RFV_SOFT_DROP_PKEY,
	RFV_SOFT_DROP_QKEY,
	RFV_SOFT_DROP_DUPLICATE,
	RFV_SOFT_DROP_SEQUENCE,
	RFV_SOFT_DROP_NO_RECEIVE,
	RFV_SOFT_DROP_BAD_RECEIVE,
	RFV_SOFT_DROP_KEY,
	RFV_SOFT_DROP_PD,
	RFV_SOFT_DROP_RIGHTS,
	RFV_SOFT_DROP_BOUNDS,
	RFV_SOFT_DROP_READS,
	RFV_SOFT_DROP_RESPONSE,
	RFV_SOFT_COUNTERS,
};

/**
 * struct rfv_adapter - a software adapter. The data path only reads it.
 * @device: its face to the core
 * @ops: its link's operations
 * @link: for @ops
 * @filter: optional
 * @headroom: what the link needs before the BTH
 * @by_lid: LIDs, not GIDs, say who sent a packet
 * @scrambled: mapped addresses are opaque
 * @mtu: the port's
 * @pkeys: the port's
 * @counters: indexed by &enum rfv_soft_counter
 * @qps: the core's QPs that are not in @qp_shortcuts, by number
 * @regions: the private halves of MRs, by the number in their keys
 * @segments: if @scrambled: what is mapped, by the number in its addresses
 * @next_qpn: where the search for a free number starts; under the lock of @qps
 * @next_region: likewise
 * @next_segment: likewise
 * @keep_alive_period: in jiffies
 * @keep_alive_work: goes round the QPs that often, while there are any
 * @qp_shortcuts: the newest QP for each low byte of a number, or NULL; see qp_table.c
 * @region_shortcuts: the newest of @regions for each, or NULL; under RCU
 */
struct rfv_adapter {
	struct rfv_device *device;
	const struct rfv_link_ops *ops;
	void *link;
	struct rfv_filter __rcu *filter;
	unsigned int headroom;
	bool by_lid;
	bool scrambled;
	u16 mtu;
	u16 pkeys[RFV_MAX_PKEYS];
	struct rfv_counters counters;
	struct xarray qps;
	struct xarray regions;
	struct xarray segments;
	u32 next_qpn;
	u32 next_region;
	u32 next_segment;
	u32 keep_alive_period;
	struct delayed_work keep_alive_work;
	struct rfv_qp *qp_shortcuts[RFV_SHORTCUTS];
	struct region *region_shortcuts[RFV_SHORTCUTS];
};

/**
 * struct rfv_chunk - a batch of packets on its way to the link
 * @packets: in order
 * @loan_key: if they are READ responses that refer to a region's pages, its key; else 0
 * @loan_generation: tells that registration from others that have had the key
 * @requests: they are the requester's, and so are discarded when it goes back
 */
struct rfv_chunk {
	struct sk_buff_head packets;
	u32 loan_key;
	u16 loan_generation;
	bool requests;
};

/**
 * enum rfv_lull - where the worker stands that acks when the sender pauses
 * @RFV_LULL_IDLE: it is not wanted
 * @RFV_LULL_DUE: it is queued
 * @RFV_LULL_LATE: it was still queued at a tick, and no ack waits for it any more
 */
enum rfv_lull {
	RFV_LULL_IDLE,
	RFV_LULL_DUE,
	RFV_LULL_LATE,
};

/**
 * struct rfv_engine - what feeds one QP's packets to the link
 * @chunks: used in turn
 * @older: which of them is sent first
 * @staged: how many of them have packets
 * @sending: the link has the older chunk, and the QP's lock is dropped
 * @link_ready: set by rfv_flow_ready(), which takes no lock
 * @work_turn: see %RFV_WORK_TURN
 * @paused: see %RFV_PAUSED
 * @ack_deferred: the QP's kick has been armed for an ack
 * @lull: an &enum rfv_lull
 */
struct rfv_engine {
	struct rfv_chunk chunks[2];
	u8 older;
	u8 staged;
	bool sending;
	bool link_ready;
	bool work_turn;
	bool paused;
	bool ack_deferred;
	u8 lull;
};

/**
 * struct rfv_position - a packet in the send queue
 * @slot: its request
 * @first_psn: of that request's first packet
 * @psn: its own
 */
struct rfv_position {
	u32 slot;
	u32 first_psn;
	u32 psn;
};

/**
 * enum rfv_recovery - what has been tried since the last progress
 * @RFV_FLOWING: nothing
 * @RFV_REWOUND: the whole window was sent again
 * @RFV_PROBING: only the oldest packet is sent, until it is answered
 * @RFV_RNR_WAIT: nothing is sent until the deadline
 */
enum rfv_recovery {
	RFV_FLOWING,
	RFV_REWOUND,
	RFV_PROBING,
	RFV_RNR_WAIT,
};

/**
 * struct rfv_requester - the sending half of a reliable QP
 * @oldest: the first packet that has not been answered
 * @next: the next packet to stage; it goes back to @oldest after a loss
 * @fresh_slot: the first request that was never started
 * @fresh_psn: the first packet that was never staged
 * @asked_psn: just past the latest packet that asked for an answer
 * @gap_psn: the latest response that came too early
 * @loss_psn: where the latest loss was, if @lossy
 * @staged_at: when the latest chunk was staged, in the low bits of jiffies
 * @deadline: when the ack timeout or the RNR wait ends
 * @probe_at: when to probe, if @lossy or no answer has been asked for
 * @probe_interval: in jiffies; doubles with each probe
 * @timeout: the ack timeout in jiffies, or 0
 * @recovery: where it stands with a loss: an &enum rfv_recovery
 * @reads: READs and atomics between @oldest and @next
 * @max_reads: the limit for @reads
 * @window: how many packets may be unanswered
 * @retries: used since the last progress
 * @max_retries: the limit for @retries
 * @rnr_retries: used since the last progress
 * @max_rnr_retries: the limit for @rnr_retries
 * @burst: how many chunks have followed each other closely, up to a limit
 * @rewind_due: @next must go back, and until then may be invalid
 * @draining: the next request has failed, and waits for the older ones to end
 * @uses_region: a request that may be sent again names a region's local key
 * @ran_local: it has had a local request; such a one waits for the older ones' acks
 * @lossy: a packet was lost not long ago
 *
 * No state is kept for each request: a packet follows from its request and its
 * distance from that request's first PSN.
 */
struct rfv_requester {
	struct rfv_position oldest;
	struct rfv_position next;
	u32 fresh_slot;
	u32 fresh_psn;
	u32 asked_psn;
	u32 gap_psn;
	u32 loss_psn;
	u32 staged_at;
	unsigned long deadline;
	unsigned long probe_at;
	u32 probe_interval;
	u32 timeout;
	u8 recovery;
	u8 reads;
	u8 max_reads;
	u8 window;
	u8 retries;
	u8 max_retries;
	u8 rnr_retries;
	u8 max_rnr_retries;
	u8 burst;
	bool rewind_due;
	bool draining;
	bool uses_region;
	bool ran_local;
	bool lossy;
};

/**
 * struct rfv_reply - a READ or an atomic that was accepted, kept in case it is repeated
 * @source: READ: what is still to be sent
 * @old_value: atomic: its result
 * @first_psn: of the original request
 * @end_psn: just past its last response
 * @psn: of the next response
 * @atomic: which kind it is
 * @owed: responses are still to be staged
 * @started: the first of them has been
 * @repeated: they answer a repeated request
 */
struct rfv_reply {
	union {
		struct rfv_sge source;
		u64 old_value;
	};
	u32 first_psn;
	u32 end_psn;
	u32 psn;
	bool atomic;
	bool owed;
	bool started;
	bool repeated;
};

/**
 * struct rfv_responder - the receiving half of a reliable QP
 * @replies: the latest ones; a new one takes the place of the oldest. Many QPs never
 *	owe one, so this is NULL until the first.
 * @target: what is left of the WRITE in progress
 * @psn: the request packet that is expected next
 * @msn: how many messages have been finished
 * @placed_psn: of the latest SEND or WRITE packet. ACKs carry this: one with the PSN
 *	of a READ would make some requesters complete it without its data.
 * @nak_psn: what the NAK in @syndrome refers to
 * @gap_psn: the latest request that came too early, or found us not ready
 * @received: bytes of the message in progress
 * @acked_psn: @psn, as it was at the latest acknowledgment
 * @acked_at: when that was, in the low bits of jiffies
 * @message: %RFV_SEND or %RFV_WRITE while one is in progress, otherwise 0
 * @max_replies: how many the peer may ask for at once
 * @reply_slots: the size of @replies: a power of two, or 0
 * @oldest_reply: an index into @replies
 * @replies_owed: how many of them are owed
 * @syndrome: of the next acknowledgment
 * @rnr_delay: what RNR NAKs ask for
 * @ack_owed: see %RFV_ACK_OWED
 * @nak_sent: the peer has been told that @psn is missing
 * @heard: a request has arrived
 */
struct rfv_responder {
	struct rfv_reply *replies;
	struct rfv_sge target;
	u32 psn;
	u32 msn;
	u32 placed_psn;
	u32 nak_psn;
	u32 gap_psn;
	u32 received;
	u32 acked_psn;
	u16 acked_at;
	u8 message;
	u8 max_replies;
	u8 reply_slots;
	u8 oldest_reply;
	u8 replies_owed;
	u8 syndrome;
	u8 rnr_delay;
	bool ack_owed;
	bool nak_sent;
	bool heard;
};

/**
 * struct rfv_keep_alive - how a reliable QP notices that an idle peer has gone
 * @due: when to probe next, in the low bits of jiffies
 * @interval: between probes, in jiffies; 0 if there are none
 * @probes: how many have had no answer
 * @heard: a packet has come since the last round
 */
struct rfv_keep_alive {
	u32 due;
	u32 interval;
	u8 probes;
	bool heard;
};

/**
 * struct rfv_soft_qp - the adapter's half of a QP, used only inside the QP's gate
 * @lock: guards all that changes, down to @flow's path
 * @mtu_shift: the path's MTU is two to this power
 * @build_flags: %RFV_BUILD_RESERVES, if freeing memory may depend on its packets
 * @connected: it is reliable, and has a peer
 * @failed: it has closed itself; only a last NAK may still leave
 * @base: the core's half
 * @adapter: where it is
 * @clock_due: in jiffies
 * @engine: see there
 * @requester: likewise; a datagram QP uses only its next position
 * @responder: likewise
 * @keep_alive: likewise
 * @clock_set: @clock will expire, at @clock_due
 * @clock: for every deadline
 * @kick: runs the engine at the end of the present round of softirqs
 * @lull: runs it on this CPU's worker
 * @flow: the link's part; last, since that sets its size
 */
struct rfv_soft_qp {
	spinlock_t lock;	/* see above */
	u8 mtu_shift;
	u8 build_flags;
	bool connected;
	bool failed;
	struct rfv_qp *base;
	struct rfv_adapter *adapter;
	unsigned long clock_due;
	struct rfv_engine engine;
	struct rfv_requester requester;
	struct rfv_responder responder;
	struct rfv_keep_alive keep_alive;
	bool clock_set;
	struct rfv_timer clock;
	struct rfv_timer kick;
	struct rfv_timer lull;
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

static inline void rfv_soft_count(struct rfv_soft_qp *qp, enum rfv_soft_counter counter)
{
	rfv_count(&qp->adapter->counters, counter);
}

static inline void rfv_soft_drop(struct rfv_soft_qp *qp, enum rfv_soft_counter reason)
{
	rfv_count_drop(&qp->adapter->counters, reason, qp->base->qpn);
}

/* Have the clock expire no later than @due. Most calls only put a deadline off, for free. */
static inline void rfv_soft_set_clock(struct rfv_soft_qp *qp, unsigned long due)
{
	lockdep_assert_held(&qp->lock);

	if (qp->clock_set && !time_before(due, qp->clock_due))
		return;
	qp->clock_set = true;
	qp->clock_due = due;
	rfv_timer_arm(&qp->clock, max_t(long, due - jiffies, 1));
}

/* Start a packet of a QP's. @flags is 0 or %RFV_BUILD_LEND. */
static inline int rfv_soft_packet_begin(const struct rfv_soft_qp *qp, struct rfv_builder *builder,
					const struct rfv_packet *packet, u32 flags)
{
	return rfv_packet_begin(builder, packet, qp->adapter->headroom, flags | qp->build_flags);
}

/* A request that sends nothing. */
static inline bool rfv_wqe_is_local(const struct rfv_send_wqe *wqe)
{
	return wqe->opcode == RFV_OP_REGISTER || wqe->opcode == RFV_OP_INVALIDATE;
}

/* A request that only its own responses can finish: a READ or an atomic. */
static inline bool rfv_wqe_fetches(const struct rfv_send_wqe *wqe)
{
	return wqe->opcode == RFV_OP_READ || wqe->opcode == RFV_OP_COMPARE_SWAP ||
	       wqe->opcode == RFV_OP_FETCH_ADD;
}

/* How many sequence numbers a request takes. */
static inline u32 rfv_wqe_packets(const struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe)
{
	return rfv_wqe_is_local(wqe) ? 0 : rfv_soft_packets(qp, wqe->length);
}

/* Whether the send queue has packets that are not staged. */
static inline bool rfv_requester_has_work(const struct rfv_soft_qp *qp)
{
	return qp->requester.next.slot != rfv_ring_head(&qp->base->sq.ring);
}

/* How many more packets the window takes. A READ may overfill it. */
static inline s32 rfv_requester_room(const struct rfv_requester *req)
{
	return (req->recovery == RFV_PROBING ? 1 : req->window) - (req->next.psn - req->oldest.psn);
}

/* Whether an answer is to be expected, given that some packet lacks one. */
static inline bool rfv_requester_has_asked(const struct rfv_requester *req)
{
	return rfv_psn_before(req->oldest.psn, req->asked_psn);
}

/* Have the next ack wait for no lull, by making the last one seem old. */
static inline void rfv_responder_hurry(struct rfv_responder *resp)
{
	resp->acked_at = jiffies - HZ;
}

/* The flags of the receive completion for a message's last packet. */
static inline u32 rfv_packet_flags(const struct rfv_packet *packet)
{
	return (packet->solicited ? RFV_WR_SOLICITED : 0) |
	       (packet->traits & RFV_IMMEDIATE ? RFV_WR_IMMEDIATE : 0) |
	       (packet->traits & RFV_IETH ? RFV_WR_INVALIDATE : 0);
}

/* adapter.c */
DECLARE_STATIC_KEY_FALSE(rfv_soft_filtering);
void rfv_soft_apply_filter(struct rfv_adapter *adapter, const struct rfv_path *path, u32 qpn,
			   struct sk_buff_head *packets);

/* Every packet passes here once, on its way out. */
static inline void rfv_soft_outgoing(struct rfv_adapter *adapter, const struct rfv_path *path,
				     u32 qpn, struct sk_buff_head *packets)
{
	rfv_count_add(&adapter->counters, RFV_SOFT_SENT, skb_queue_len(packets));
	if (static_branch_unlikely(&rfv_soft_filtering))
		rfv_soft_apply_filter(adapter, path, qpn, packets);
}

/* completer.c */
void rfv_completer_receive(struct rfv_soft_qp *qp, const struct rfv_packet *packet);
bool rfv_completer_advance(struct rfv_soft_qp *qp, u32 psn);
void rfv_completer_start_clock(struct rfv_soft_qp *qp);
void rfv_completer_tick(struct rfv_soft_qp *qp);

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

/* engine.c */
void rfv_engine_build_table(void);
void rfv_engine_init(struct rfv_engine *engine);
void rfv_engine_run(struct rfv_soft_qp *qp);
void rfv_engine_answer(struct rfv_soft_qp *qp);
void rfv_engine_stop(struct rfv_soft_qp *qp);

/* keep_alive.c */
void rfv_keep_alive_init(struct rfv_adapter *adapter);
void rfv_keep_alive_start(struct rfv_soft_qp *qp, u32 timeout_ms);

/* memory.c */
typedef int rfv_visit_fn(void *data, void *bytes, u32 length);
int rfv_memory_visit(struct rfv_soft_qp *qp, const struct rfv_sge *span, u32 rights,
		     rfv_visit_fn *visit, void *data);
int rfv_memory_gather(struct rfv_soft_qp *qp, const struct rfv_sge *sges, u32 offset,
		      struct rfv_builder *builder);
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
int rfv_memory_execute(struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe);
int rfv_memory_peer_invalidate(struct rfv_soft_qp *qp, u32 key, bool commit);
int rfv_soft_pd_create(struct rfv_pd *pd);
int rfv_soft_mr_create(struct rfv_mr *mr);
int rfv_soft_mr_prepare(struct rfv_mr *mr, struct scatterlist *sg, unsigned int count, u64 *addr);
void rfv_soft_mr_destroy(struct rfv_mr *mr);

/* qp.c */
int rfv_soft_qps_init(void);
void rfv_soft_qps_exit(void);
int rfv_soft_qp_create(struct rfv_qp *base);
int rfv_soft_qp_connect(struct rfv_qp *base, const struct rfv_qp_peer *peer);
void rfv_soft_qp_destroy(struct rfv_qp *base);
void rfv_soft_send_doorbell(struct rfv_qp *base);
void rfv_soft_pause(struct rfv_soft_qp *qp, enum rfv_soft_counter reason);
void rfv_soft_fail_send(struct rfv_soft_qp *qp, u32 slot, int error);

/* qp_table.c */
int rfv_soft_qp_table_add(struct rfv_adapter *adapter, struct rfv_qp *base);
void rfv_soft_qp_table_remove(struct rfv_adapter *adapter, struct rfv_qp *base);
bool rfv_soft_qp_table_visit(struct rfv_adapter *adapter, void (*visit)(struct rfv_soft_qp *qp));
void rfv_soft_qp_table_destroy(struct rfv_adapter *adapter);

/* Under RCU or the table's lock. Enter the QP before using its private half. */
static inline struct rfv_qp *rfv_soft_qp_find(struct rfv_adapter *adapter, u32 qpn)
{
	/* Pairs with try_next_number(). */
	struct rfv_qp *base = smp_load_acquire(&adapter->qp_shortcuts[qpn % RFV_SHORTCUTS]);

	return likely(base && base->qpn == qpn) ? base : xa_load(&adapter->qps, qpn);
}

/* requester.c */
u32 rfv_requester_facts(const struct rfv_soft_qp *qp);
int rfv_requester_stage(struct rfv_soft_qp *qp, struct sk_buff_head *chunk);
void rfv_requester_rewind(struct rfv_soft_qp *qp);

/* responder.c */
void rfv_responder_receive(struct rfv_soft_qp *qp, const struct rfv_packet *packet);
int rfv_responder_stage_ack(struct rfv_soft_qp *qp, struct sk_buff_head *chunk);
int rfv_responder_stage_replies(struct rfv_soft_qp *qp, struct rfv_chunk *chunk);
void rfv_responder_loan_ended(struct rfv_soft_qp *qp, struct rfv_chunk *chunk);

/* scramble.c */
int rfv_scramble_map(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
		     enum dma_data_direction direction, bool *needs_sync);
void rfv_scramble_unmap(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
			enum dma_data_direction direction);
void *rfv_scramble_resolve(struct rfv_adapter *adapter, u64 addr, u32 length, bool write);

#endif /* _RFV_SOFT_H */
