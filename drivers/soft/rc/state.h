/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a reliable connection (RC) remembers. All of it is under the QP's lock.
 */
#ifndef _RFV_SOFT_RC_STATE_H
#define _RFV_SOFT_RC_STATE_H

#include <linux/skbuff.h>
#include <refverbs/verbs.h>

#include "reads.h"
#include "recovery.h"

/* The most packets that a link is given at once: enough for a train; less if it pushes back. */
#define RFV_CHUNK_PACKETS	64
#define RFV_SMALL_CHUNK		16

/* The most memory that a QP's early packets may take, for each of its halves. */
#define RFV_EARLY_BYTES		SZ_16M

/**
 * struct rfv_chunk - a batch of packets on its way to the link
 * @packets: in order
 * @loan_key: if they are READ responses that refer to a region's pages, its key; else 0
 * @loan_generation: tells that registration from others that have had the key
 * @requests: they are a reliable requester's, and so are discarded when it goes back
 */
struct rfv_chunk {
	struct sk_buff_head packets;
	u32 loan_key;
	u16 loan_generation;
	bool requests;
};

/**
 * enum rfv_delayed_ack - where the worker stands that acks when the sender pauses
 * @RFV_DELAYED_ACK_IDLE: it is not wanted
 * @RFV_DELAYED_ACK_DUE: it is queued
 * @RFV_DELAYED_ACK_LATE: it was still queued at a tick, and no ack waits for it any more
 */
enum rfv_delayed_ack {
	RFV_DELAYED_ACK_IDLE,
	RFV_DELAYED_ACK_DUE,
	RFV_DELAYED_ACK_LATE,
};

/**
 * struct rfv_engine - what feeds one QP's packets to the link
 * @chunks: used in turn
 * @older: which of them is sent first
 * @staged: how many of them have packets
 * @sending: the link has the older chunk, and the QP's lock is dropped
 * @link_ready: set by rfv_flow_ready(), which takes no lock
 * @work_turn: see %RFV_WORK_TURN
 * @paused: memory or the link has failed, and nothing is sent until the next tick
 * @throttled: a CNP has come, and nothing is sent until the QP's alarm
 * @paced: no request is staged until then
 * @ack_deferred: the QP's timer has been made due for an ack
 * @delayed_ack: an &enum rfv_delayed_ack
 */
struct rfv_engine {
	struct rfv_chunk chunks[2];
	u8 older;
	u8 staged;
	bool sending;
	bool link_ready;
	bool work_turn;
	bool paused : 1;
	bool throttled : 1;
	bool paced : 1;
	bool ack_deferred;
	u8 delayed_ack;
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
 * struct rfv_early - a gap in what a QP receives, and the packets that have come after it
 * @packets: by PSN
 * @since: when the gap opened, or one of @packets was last taken, in jiffies
 * @bytes: the memory that @packets take
 * @count: how many they are
 * @last_psn: the furthest that has come. Among responses, the peer has answered all before it.
 * @ack_psn: among responses: of the latest acknowledgment, if there is a @syndrome
 * @syndrome: of that, or 0
 * @reported: among requests: a NAK has been sent, for this gap or one that it has moved from
 * @selective: the peer has answered that by repeating just the missing packet
 * @going_back: it has answered by repeating all from there on
 * @reminded: the NAK has been repeated, since the gap last moved
 * @signs: how many early packets and ticks there have been, since the gap last moved
 */
struct rfv_early {
	struct rb_root packets;
	unsigned long since;
	u32 bytes;
	u32 count;
	u32 last_psn;
	u32 ack_psn;
	u8 syndrome;
	bool reported;
	bool selective;
	bool going_back;
	bool reminded;
	u8 signs;
};

/**
 * struct rfv_round - one round trip
 * @psn: the packet whose answer ends it
 * @first_psn: the oldest packet when it began
 * @began: in microseconds
 * @tick: likewise, in the low bits of jiffies
 * @running: it has not ended
 * @valid: no loss has delayed it, so its length is a sample
 */
struct rfv_round {
	u32 psn;
	u32 first_psn;
	u32 began;
	u16 tick;
	bool running;
	bool valid;
};

/**
 * struct rfv_requester - the sending half of a reliable QP
 * @oldest: the first packet that has not been answered
 * @next: the next packet to stage; it goes back to @oldest if all must be sent again
 * @repair: the next packet that a repair looks at, unless @oldest has passed it
 * @fresh_slot: the first request that was never started
 * @fresh_psn: the first packet that was never staged
 * @asked_psn: just past the latest packet that asked for an answer
 * @arrived: how many unanswered packets are taken to have left the network
 * @resends: how many packets have been sent again
 * @window: how many may be in flight
 * @rtt: as measured
 * @round: the latest
 * @recovery: where it stands with a loss
 * @deadline: when the ack timeout or the RNR wait ends, in the low bits of jiffies
 * @probe_at: when to probe; likewise
 * @patience: in jiffies: how long a silence may last before a probe
 * @timeout: in jiffies: the ack timeout, or more on a slow path; 0 for none
 * @early: responses that have come before their turn, or NULL
 * @reads: READs and atomics in flight
 * @staged_at: when the latest chunk was staged, in the low bits of jiffies
 * @ack_timeout: as in &struct rfv_qp_peer
 * @retries: used since the last progress
 * @max_retries: the limit for @retries
 * @rnr_retries: used since the last progress
 * @max_rnr_retries: the limit for @rnr_retries
 * @streak: how many chunks have followed each other closely, up to a limit
 * @rewind_due: @next must go back, and until then may be invalid
 * @draining: the next request has failed, and waits for the older ones to end
 * @uses_region: a request that may be sent again names a region's local key
 * @ran_local: it has had a local request; such a one waits for the older ones' acks
 *
 * No packet is kept for a resend: it follows from its request and its distance from
 * that request's first PSN.
 */
struct rfv_requester {
	struct rfv_position oldest;
	struct rfv_position next;
	struct rfv_position repair;
	u32 fresh_slot;
	u32 fresh_psn;
	u32 asked_psn;
	u32 arrived;
	u32 resends;
	struct rfv_window window;
	struct rfv_rtt rtt;
	struct rfv_round round;
	struct rfv_recovery recovery;
	u32 deadline;
	u32 probe_at;
	u32 patience;
	u32 timeout;
	u16 staged_at;
	u8 ack_timeout;
	u8 retries;
	struct rfv_early *early;
	struct rfv_reads reads;
	u8 max_retries;
	u8 rnr_retries;
	u8 max_rnr_retries;
	u8 streak;
	bool rewind_due;
	bool draining;
	bool uses_region;
	bool ran_local;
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
 * @early: requests that have come before their turn, or NULL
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
 * @fetched_at: when a READ or an atomic that was kept was last carried out; likewise
 * @message: %RFV_SEND or %RFV_WRITE while one is in progress, otherwise 0
 * @max_replies: how many the peer may ask for at once
 * @reply_slots: the size of @replies: a power of two, or 0
 * @oldest_reply: an index into @replies
 * @replies_owed: how many of them are owed
 * @syndrome: of the next acknowledgment
 * @rnr_delay: what RNR NAKs ask for
 * @ack_owed: see %RFV_ACK_OWED
 * @nak_sent: the peer has been told that @psn is missing
 * @refusing: it has been told to repeat @psn later, and all that follows
 * @withholding: ACKs stop one packet short of @placed_psn
 * @heard: a request has arrived
 */
struct rfv_responder {
	struct rfv_reply *replies;
	struct rfv_early *early;
	struct rfv_sge target;
	u32 psn;
	u32 msn;
	u32 placed_psn;
	u32 nak_psn;
	u32 gap_psn;
	u32 received;
	u32 acked_psn;
	u16 acked_at;
	u16 fetched_at;
	u8 message;
	u8 max_replies;
	u8 reply_slots;
	u8 oldest_reply;
	u8 replies_owed;
	u8 syndrome;
	u8 rnr_delay;
	bool ack_owed;
	bool nak_sent;
	bool refusing;
	bool withholding;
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

#endif /* _RFV_SOFT_RC_STATE_H */
