/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Serving calls. The stack keeps the buffers, posts the receives and moves the data, and a
 * server says only what each message means. Documentation/server.rst is the guide.
 */
#ifndef _REFVERBS_SERVICE_H
#define _REFVERBS_SERVICE_H

#include <refverbs/memory.h>

/**
 * struct rfv_call - a message from a peer, and the work of answering it
 * @conn: where it came from. Its closed callback waits until the call has ended.
 * @header: the start of the message
 * @body: the rest. Once the ULP has read it, the buffer may hold other data of the call's.
 * @length: of the whole message
 * @reply: where the ULP writes its answer
 * @context: the ULP's own. It is zeroed at first, and keeps what the last call left in it.
 *
 * The ULP has a call from the start of a step until it passes the call to one of the four
 * functions below, which it may do later and from anywhere. None of them fails or makes a
 * callback: after an error the connection closes, and the call ends.
 */
struct rfv_call {
	struct rfv_conn *conn;
	void *header;
	void *body;
	u32 length;
	void *reply;
	void *context;
};

/**
 * typedef rfv_step_fn - a part of the work on a call
 * @call: the ULP's from now on
 *
 * The steps of all of a connection's calls run in its CQ's context, one at a time.
 */
typedef void (*rfv_step_fn)(struct rfv_call *call);

/**
 * struct rfv_service_attr - what a server's calls are like. Sizes are in bytes.
 * @header_size: of a call's header; not 0
 * @body_size: of its body, or 0. A longer message closes its connection. A body whose size
 *	is a power of two is aligned to that, so that a disk can use it.
 * @reply_size: of its longest reply; not 0
 * @context_size: of its context
 * @shared_depth: if not 0, all connections on a device share this many calls, through an
 *	SRQ. Otherwise, or if the device has no SRQs, each has &rfv_qp_attr.recv_depth calls.
 * @received: the first step of each call
 * @ended: optional: comes once for each call, last, in the context of its steps. Free
 *	here what the call has used. The call is only lent.
 */
struct rfv_service_attr {
	u32 header_size;
	u32 body_size;
	u32 reply_size;
	u32 context_size;
	u32 shared_depth;
	rfv_step_fn received;
	void (*ended)(struct rfv_call *call);
};

/* Where tasks are preempted, only Tasks RCU can tell that a backend's callback has returned. */
#if defined(CONFIG_PREEMPTION) && !defined(CONFIG_TASKS_RCU)
#define __rfv_serves __compiletime_error("on a preemptible kernel, a server needs CONFIG_TASKS_RCU")
#else
#define __rfv_serves
#endif

/**
 * rfv_service_create() - make what turns messages into calls, on any device
 * @owner: its owner
 * @attr: copied
 *
 * Name it in &rfv_conn_attr.service. It then closes that connection when it closes itself,
 * and is released after it. An SRQ holds it too, so a put alone may not end it.
 *
 * A call of this does not compile for a preemptible kernel without %CONFIG_TASKS_RCU.
 *
 * Context: Process context; sleeps.
 * Return: The service, with the caller's %RFV_CREATOR reference, or an ERR_PTR().
 */
struct rfv_service *rfv_service_create(const struct rfv_owner *owner,
				       const struct rfv_service_attr *attr) __rfv_serves;

/**
 * rfv_call_fetch() - READ a call's data from the peer
 * @call: the ULP's until now
 * @sg: where to; terminated, not mapped, and lent until @next or the call's end
 * @from: the peer's memory, no shorter than @sg; copied
 * @next: runs when the data is there. If it does not come, the call ends instead.
 *
 * Context: Any context. Allocates nothing.
 */
void rfv_call_fetch(struct rfv_call *call, struct scatterlist *sg, const struct rfv_region *from,
		    rfv_step_fn next);

/**
 * rfv_call_resume() - go on with a call, in its connection's context
 * @call: the ULP's until now
 * @next: runs even if the connection has closed
 *
 * This is how another subsystem's callback, such as a bio's, hands a call back. Make it that
 * callback's last act, and rfv_client_unregister() waits for the callback to return.
 *
 * Context: Any context. Allocates nothing.
 */
void rfv_call_resume(struct rfv_call *call, rfv_step_fn next);

/**
 * struct rfv_reply - what answers a call
 * @length: of the message in &rfv_call.reply
 * @sg: optional: data to WRITE ahead of it; terminated, not mapped, and lent until the
 *	call has ended
 * @to: the peer's memory, no shorter than @sg
 * @invalidate: whether the message invalidates the key of @to
 */
struct rfv_reply {
	u32 length;
	struct scatterlist *sg;
	struct rfv_region to;
	bool invalidate;
};

/**
 * rfv_call_reply() - answer a call, which ends when the answer has been sent
 * @call: the ULP's until now
 * @reply: copied
 *
 * Waits in line for the send queue as rfv_queue_send() does.
 *
 * Context: Any context. Allocates nothing.
 */
void rfv_call_reply(struct rfv_call *call, const struct rfv_reply *reply);

/**
 * rfv_call_abort() - close a call's connection, and end the call with no answer
 * @call: the ULP's until now
 * @reason: as for rfv_close()
 *
 * Context: Any context. Allocates nothing.
 */
void rfv_call_abort(struct rfv_call *call, int reason);

#endif /* _REFVERBS_SERVICE_H */
