/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The send engine's states and events.
 */
#ifndef _RFV_SOFT_ENGINE_H
#define _RFV_SOFT_ENGINE_H

#include <linux/bits.h>
#include <linux/types.h>

/**
 * enum rfv_fact - the bits of an engine's state
 * @RFV_CHUNK_FREE: a chunk can be filled
 * @RFV_CHUNK_STAGED: a chunk has packets for the link
 * @RFV_SENDING: some CPU is handing the older chunk to the link
 * @RFV_LINK_READY: the link has not pushed back
 * @RFV_ACK_OWED: the peer is owed an ACK or a NAK
 * @RFV_REPLY_OWED: the peer is owed the answer to a READ or an atomic
 * @RFV_WORK_PENDING: a request has packets that are not staged
 * @RFV_WINDOW_OPEN: nothing in the protocol holds the next of them back
 * @RFV_WORK_TURN: replies were staged more recently than requests
 * @RFV_RETRY_DUE: the requester must go back to its oldest unanswered packet
 * @RFV_PAUSED: memory or the link has failed, or a CNP has come; a timer ends that
 */
enum rfv_fact {
	RFV_CHUNK_FREE		= BIT(0),
	RFV_CHUNK_STAGED	= BIT(1),
	RFV_SENDING		= BIT(2),
	RFV_LINK_READY		= BIT(3),
	RFV_ACK_OWED		= BIT(4),
	RFV_REPLY_OWED		= BIT(5),
	RFV_WORK_PENDING	= BIT(6),
	RFV_WINDOW_OPEN		= BIT(7),
	RFV_WORK_TURN		= BIT(8),
	RFV_RETRY_DUE		= BIT(9),
	RFV_PAUSED		= BIT(10),
};

#define RFV_ENGINE_STATES	(RFV_PAUSED << 1)

/**
 * enum rfv_event - the one thing that an engine does next
 * @RFV_EVENT_IDLE: nothing
 * @RFV_EVENT_REWIND: discard staged requests, and go back
 * @RFV_EVENT_SEND: hand the older chunk to the link
 * @RFV_EVENT_ACK: stage the ACK or NAK
 * @RFV_EVENT_REPLY: stage a chunk of replies
 * @RFV_EVENT_REQUEST: stage a chunk of requests
 */
enum rfv_event {
	RFV_EVENT_IDLE,
	RFV_EVENT_REWIND,
	RFV_EVENT_SEND,
	RFV_EVENT_ACK,
	RFV_EVENT_REPLY,
	RFV_EVENT_REQUEST,
};

/* An &enum rfv_event for each state. */
extern u8 rfv_engine_table[RFV_ENGINE_STATES];

#endif /* _RFV_SOFT_ENGINE_H */
