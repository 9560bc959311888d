/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The inside of the MAD layer.
 *
 * MADs arrive in any context, where the provider may not be called. So arrival
 * only changes state: a request joins its server's queue, and a response moves
 * its transaction on. Whatever must then be sent is sent by a worker.
 *
 * Lock order: an agent's lock, then one of the port's locks or the device's port
 * lock. All are taken with interrupts off, and none is held across a call to the
 * provider, which may hand a MAD straight back.
 *
 * The segments of long messages wait in the same queue as requests. They are dealt with
 * between the agent's callbacks, under a mutex that comes before those locks.
 */
#ifndef _RFV_MAD_INTERNAL_H
#define _RFV_MAD_INTERNAL_H

#include <linux/mutex.h>
#include <linux/xarray.h>
#include <refverbs/direct.h>
#include <refverbs/mad.h>
#include <refverbs/wire.h>

#define RFV_PKEY_FULL		0x8000	/* the rest of a P_Key names the partition */
#define RFV_SUBNET_PREFIX_BITS	64
#define RFV_MAD_SENDER_BITS	6

enum rfv_mad_counter {
	RFV_MAD_SENT,
	RFV_MAD_SEND_ERRORS,
	RFV_MAD_RECEIVED,
	RFV_MAD_RETRIES,
	RFV_MAD_TIMEOUTS,
	RFV_MAD_BUSY,
	RFV_MAD_PATH_QUERIES,
	RFV_MAD_REDIRECTS_SENT,
	RFV_MAD_REDIRECTS_RECEIVED,
	RFV_MAD_REDIRECTS_RECALLED,
	RFV_MAD_FALLBACKS,
	RFV_MAD_RMPP_SENT,
	RFV_MAD_RMPP_RECEIVED,
	RFV_MAD_RMPP_ABANDONED,
	RFV_MAD_DROP_LENGTH,
	RFV_MAD_DROP_VERSION,
	RFV_MAD_DROP_QP,
	RFV_MAD_DROP_QKEY,
	RFV_MAD_DROP_PKEY,
	RFV_MAD_DROP_UNSERVED,
	RFV_MAD_DROP_QUEUE_FULL,
	RFV_MAD_DROP_NO_MEMORY,
	RFV_MAD_DROP_UNMATCHED,
	RFV_MAD_DROP_STRAY_REDIRECT,
	RFV_MAD_DROP_SOURCE,
	RFV_MAD_DROP_RMPP_MALFORMED,
	RFV_MAD_DROP_RMPP_LIMIT,
	RFV_MAD_DROP_RMPP_STRAY,
	RFV_MAD_NR_COUNTERS
};

/* A request that waits, for its server or to be refused. */
struct rfv_mad_request {
	struct list_head node;
	struct rfv_endpoint from;
	struct ib_mad mad;
};

struct rfv_redirect_cache {
	spinlock_t lock;		/* @entries, @count */
	struct list_head entries;	/* most recently used first */
	unsigned int count;
	atomic_t epoch;			/* advances when paths change */
};

/* The MAD layer's half of a device. */
struct rfv_mad_port {
	struct rfv_device *device;
	struct rfv_counters counters;	/* usable with the device or an agent entered */
	struct xarray agents;		/* by number; read under RCU */
	u32 next_number;
	spinlock_t lock;		/* @servers, @qps, @next_qpn, @refusals, @nr_refusals */
	struct list_head servers;	/* also read under RCU */
	DECLARE_BITMAP(qps, RFV_MAD_QPS);
	unsigned int next_qpn;
	struct list_head refusals;
	unsigned int nr_refusals;
	struct work_struct refuse_work;
	struct rfv_redirect_cache cache;
	struct rfv_mad_guest __rcu *guests[RFV_GSI_QPN + 1];
};

/**
 * struct rfv_rmpp_transfer - a long message on its way in, or a long response on its way out
 * @node: in its list, oldest first
 * @peer: the other end
 * @headers: of its first segment
 * @message: the headers again, and then the data; NULL once it is whole and handed on
 * @size: of @message
 * @length: of the data; on the way in, so far
 * @window: on the way in, @window.acked counts the segments that have come
 * @tries: on the way out: timeouts since the last progress
 * @deadline: in jiffies
 */
struct rfv_rmpp_transfer {
	struct list_head node;
	struct rfv_endpoint peer;
	struct ib_mad headers;
	struct ib_mad *message;
	size_t size;
	u32 length;
	struct rfv_rmpp_window window;
	unsigned int tries;
	unsigned long deadline;
};

/* An agent's long messages. */
struct rfv_rmpp {
	struct mutex lock;		/* the lists, and their transfers */
	struct list_head incoming;
	struct list_head outgoing;
	struct rfv_timer timer;
	bool due;			/* the timer has expired */
};

struct rfv_mad_agent {
	struct rfv_object object;
	struct rfv_mad_port *port;
	struct rfv_mad_agent_attr attr;
	u32 qpn;
	u32 number;			/* the high half of its transaction IDs */
	struct list_head server_node;
	bool has_capabilities;		/* it has set those of @attr */
	struct rfv_rmpp rmpp;

	spinlock_t lock;		/* all below, and the agent's transactions */
	struct list_head requests;
	unsigned int nr_requests;
	unsigned int nr_by_sender[1 << RFV_MAD_SENDER_BITS];
	struct rfv_redirect_target redirect;	/* of the whole class, unless its QP is 0 */
	u32 next_id;
	struct rb_root transactions;	/* by ID: all that are neither idle nor finished */
	struct rfv_deadlines deadlines;
	struct list_head finished;
};

/**
 * enum rfv_transaction_state - what a transaction is waiting for
 * @RFV_TRANSACTION_IDLE: nothing: it is its owner's
 * @RFV_TRANSACTION_UNSENT: the timer, to send it to a new target
 * @RFV_TRANSACTION_SENT: a response, or its deadline. No other state takes a response.
 * @RFV_TRANSACTION_LOOKUP: the end of its query for the path to a new target
 * @RFV_TRANSACTION_ROUTING: the timer, to ask the provider for a path
 * @RFV_TRANSACTION_FINISHED: its done callback
 */
enum rfv_transaction_state {
	RFV_TRANSACTION_IDLE,
	RFV_TRANSACTION_UNSENT,
	RFV_TRANSACTION_SENT,
	RFV_TRANSACTION_LOOKUP,
	RFV_TRANSACTION_ROUTING,
	RFV_TRANSACTION_FINISHED,
};

static inline bool rfv_mad_class_is_smp(u8 mgmt_class)
{
	return mgmt_class == IB_MGMT_CLASS_SUBN_LID_ROUTED ||
	       mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE;
}

/* The well-known QP of a class. */
static inline u32 rfv_mad_class_qpn(u8 mgmt_class)
{
	return rfv_mad_class_is_smp(mgmt_class) ? RFV_SMI_QPN : RFV_GSI_QPN;
}

static inline bool rfv_mad_port_is_ib(const struct rfv_mad_port *port)
{
	return port->device->attr.transport == RFV_TRANSPORT_IB;
}

static inline bool rfv_mad_agent_serves(const struct rfv_mad_agent *agent, u32 qpn, u8 mgmt_class,
					u8 class_version)
{
	return agent->qpn == qpn && agent->attr.mgmt_class == mgmt_class &&
	       agent->attr.class_version == class_version;
}

static inline bool rfv_lid_is_unicast(u16 lid)
{
	return lid && lid < be16_to_cpu(IB_MULTICAST_LID_BASE);
}

static inline struct rfv_path_query *rfv_query_of(struct rfv_mad_transaction *transaction)
{
	return container_of(transaction, struct rfv_path_query, transaction);
}

static inline bool rfv_transaction_is_for_sa(const struct rfv_mad_transaction *t)
{
	return t->mad.mad_hdr.mgmt_class == IB_MGMT_CLASS_SUBN_ADM;
}

/* Such a lookup is answered where others are redirected, so the cache is not for it. */
static inline bool rfv_transaction_looks_for_sa(const struct rfv_mad_transaction *t)
{
	return t->waiter && rfv_transaction_is_for_sa(t->waiter);
}

static inline bool rfv_transaction_asks_provider(const struct rfv_mad_agent *agent,
						 const struct rfv_mad_transaction *t)
{
	return t->is_query && !rfv_mad_port_is_ib(agent->port);
}

static inline struct ib_rmpp_hdr *rfv_rmpp_hdr(const struct ib_mad *mad)
{
	return &((struct ib_rmpp_mad *)mad)->rmpp_hdr;
}

/* Whether a MAD is part of a long message, to an agent that knows of those. */
static inline bool rfv_rmpp_is_active(const struct rfv_mad_agent *agent, const struct ib_mad *mad)
{
	return agent->attr.max_data && mad->mad_hdr.mgmt_class == agent->attr.mgmt_class &&
	       ib_get_rmpp_flags(rfv_rmpp_hdr(mad)) & IB_MGMT_RMPP_FLAG_ACTIVE;
}

/* wire.c */
bool rfv_mad_is_response(const struct ib_mad_hdr *hdr);
bool rfv_mad_is_redirect(const struct ib_mad_hdr *hdr);
bool rfv_mad_is_refusal(const struct ib_mad_hdr *hdr);
bool rfv_redirect_fits(const struct rfv_redirect_target *target);

/* address.c */
int rfv_mad_port_pkey(struct rfv_mad_port *port, u16 pkey);
struct rfv_mad_place rfv_mad_port_place(const struct rfv_mad_port *port,
					const struct rfv_endpoint *endpoint);

/* port.c */
int rfv_mad_port_send(struct rfv_mad_port *port, u32 qpn, const struct rfv_endpoint *to,
		      const struct ib_mad *mad);
void rfv_mad_port_refuse(struct rfv_mad_port *port, const struct rfv_endpoint *from,
			 const struct ib_mad *mad);
struct rfv_mad_request *rfv_mad_request_alloc(struct rfv_mad_port *port,
					      const struct rfv_endpoint *from,
					      const struct ib_mad *mad, bool urgent);

/* rmpp_wire.c */
u32 rfv_rmpp_segments(const struct ib_mad *headers, u32 length);
void rfv_rmpp_build(struct ib_mad *segment, const struct ib_mad *headers, const void *data,
		    u32 length, u32 number);
u8 rfv_rmpp_check(const struct ib_mad *mad);
u32 rfv_rmpp_carried(const struct ib_mad *segment);
void rfv_rmpp_rewind(struct rfv_rmpp_window *window);
u8 rfv_rmpp_take_ack(struct rfv_rmpp_window *window, u32 segments, const struct ib_mad *ack);
void rfv_rmpp_ack(struct rfv_mad_agent *agent, const struct rfv_endpoint *to,
		  const struct ib_mad *mad, u32 segment, u32 limit);
void rfv_rmpp_refuse(struct rfv_mad_agent *agent, const struct rfv_endpoint *to,
		     const struct ib_mad *mad, u8 status);

/* rmpp_transfer.c */
void rfv_rmpp_init(struct rfv_mad_agent *agent);
void rfv_rmpp_destroy(struct rfv_mad_agent *agent);
struct rfv_rmpp_transfer *rfv_rmpp_find(struct rfv_mad_agent *agent, struct list_head *list,
					const struct rfv_endpoint *peer, __be64 id, bool response);
struct rfv_rmpp_transfer *rfv_rmpp_open(struct rfv_mad_agent *agent, struct list_head *list,
					const struct rfv_endpoint *peer,
					const struct ib_mad *headers);
int rfv_rmpp_append(struct rfv_mad_agent *agent, struct rfv_rmpp_transfer *transfer,
		    const void *data, u32 length);
struct ib_mad *rfv_rmpp_detach(struct rfv_rmpp_transfer *transfer);
void rfv_rmpp_set_deadline(struct rfv_mad_agent *agent, struct rfv_rmpp_transfer *transfer,
			   unsigned int delay_ms);
bool rfv_rmpp_is_due(struct rfv_mad_agent *agent, const struct rfv_rmpp_transfer *transfer);
void rfv_rmpp_close(struct rfv_rmpp_transfer *transfer);

/* rmpp_send.c */
bool rfv_rmpp_acked(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
		    const struct ib_mad *ack);
void rfv_rmpp_resend(struct rfv_mad_agent *agent);

/* rmpp_receive.c */
void rfv_rmpp_receive(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
		      struct ib_mad *mad);
void rfv_rmpp_expire(struct rfv_mad_agent *agent);

/* server.c */
void rfv_mad_server_enqueue(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
			    const struct ib_mad *mad);
struct rfv_mad_request *rfv_mad_server_dequeue(struct rfv_mad_agent *agent);
void rfv_mad_server_deliver(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
			    const struct ib_mad *mad);

/* pending.c */
struct rfv_mad_transaction *rfv_transaction_find(struct rfv_mad_agent *agent, __be64 id);
void rfv_transaction_enlist(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t);
void rfv_transaction_delist(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t);
void rfv_transaction_begin(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t);
void rfv_transaction_aim(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t,
			 const struct rfv_endpoint *target);
void rfv_transaction_extend(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t,
			    u32 segments);
void rfv_transaction_set_state(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t,
			       enum rfv_transaction_state state);

/* transaction.c */
void rfv_transaction_finish(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t, int status);
void rfv_transaction_send_window(struct rfv_mad_agent *agent, __be64 id, u32 limit);
struct rfv_mad_transaction *rfv_transaction_awaiting(struct rfv_mad_agent *agent,
						     const struct rfv_endpoint *from,
						     const struct ib_mad *mad);
void rfv_transaction_respond_long(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
				  struct ib_mad *message);
bool rfv_transaction_respond(struct rfv_mad_agent *agent, u32 qpn,
			     const struct rfv_endpoint *from, const struct ib_mad *mad);
void rfv_transaction_expire(struct rfv_timer *timer);
bool rfv_transaction_deliver(struct rfv_mad_agent *agent);
void rfv_transaction_cancel_all(struct rfv_mad_agent *agent);

/* path.c */
int rfv_path_query_prepare(struct rfv_mad_port *port, struct rfv_path_query *query,
			   const struct rfv_endpoint *sa);
int rfv_path_query_parse(struct rfv_mad_port *port, struct rfv_path_query *query);
bool rfv_path_query_is_for(const struct ib_mad *mad, const struct in6_addr *gid);

/* redirect.c */
bool rfv_redirect_fall_back(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t);
int rfv_redirect_follow(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t,
			const struct ib_mad *response);
int rfv_redirect_resolved(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t,
			  const struct rfv_path *path);

/* redirect_cache.c */

void rfv_redirect_cache_init(struct rfv_redirect_cache *cache);
void rfv_redirect_cache_destroy(struct rfv_redirect_cache *cache);
void rfv_redirect_recall(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t);
void rfv_redirect_remember(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t);
bool rfv_redirect_forget(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t);

#endif /* _RFV_MAD_INTERNAL_H */
