/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The CM's objects: the ULP's listeners, requests and connections, and its own
 * port for each device. They behave the same whether the protocol (ib/)
 * or a provider (offload.c) makes the connection.
 *
 * Lock order: binding.c's bind_lock; port.c's attach_lock; a port's lock; the
 * spinlocks, none of which nests in another. Stop operations take a port's lock,
 * so nobody waits for memory or a ULP under it.
 */
#ifndef _RFV_CM_OBJECTS_H
#define _RFV_CM_OBJECTS_H

#include <linux/mutex.h>
#include <linux/rbtree.h>
#include <net/ipv6.h>
#include <refverbs/connector.h>
#include <refverbs/wire.h>
#include <refverbs/offload.h>

#include "limits.h"

/* The name of the CM's reference to a listener or a connection. */
#define RFV_CM_HOLD "cm"

enum rfv_cm_counter {
	RFV_CM_SENT,
	RFV_CM_RECEIVED,
	RFV_CM_RETRIES,
	RFV_CM_SEND_ERRORS,
	RFV_CM_REQUESTS,
	RFV_CM_CONNECTIONS,
	RFV_CM_REDIRECTS,
	RFV_CM_STALE_CONNECTIONS,
	RFV_CM_EVICTED,
	RFV_CM_DROP_MALFORMED,
	RFV_CM_DROP_UNSUPPORTED,
	RFV_CM_DROP_UNKNOWN,
	RFV_CM_DROP_WRONG_PEER,
	RFV_CM_DROP_UNEXPECTED,
	RFV_CM_DROP_DUPLICATE,
	RFV_CM_DROP_BAD_PATH,
	RFV_CM_DROP_NO_LISTENER,
	RFV_CM_DROP_STALE,
	RFV_CM_DROP_BACKLOG,
	RFV_CM_DROP_HALF_OPEN,
	RFV_CM_DROP_NO_MEMORY,
	RFV_CM_NR_COUNTERS
};

extern struct rfv_counters rfv_cm_counters;
extern struct rfv_client *rfv_cm_client;
/* Starts listeners on the devices that they cover and are not started on. */
extern struct rfv_work *rfv_cm_attach_work;

static inline void rfv_cm_count(enum rfv_cm_counter counter)
{
	rfv_count(&rfv_cm_counters, counter);
}

static inline void rfv_cm_drop(enum rfv_cm_counter counter, u32 detail)
{
	rfv_count_drop(&rfv_cm_counters, counter, detail);
}

/* A socket address of either family. IPv4 is mapped, its wildcard too. */
struct rfv_cm_address {
	struct in6_addr gid;
	u16 port;
	int scope;		/* the interface of a link-local address, or 0 */
};

/* The CM's presence on one device. */
struct rfv_cm_port {
	struct rfv_object object;
	struct hlist_node node;
	bool held;			/* by the CM */
	struct mutex lock;		/* all below; the records; each end's @record and @node */
	struct list_head ends;
	unsigned int nr_ends;
	unsigned int peak_ends;		/* since @disconnecting was last empty */
	unsigned int sweep;		/* counts the checks of the ends' addresses */
	struct rfv_mad_agent *agent;	/* NULL with offload, and once closed */
	struct rb_root by_id;		/* every record */
	struct rb_root by_request;	/* the accepting ones, by their REQ's sender and ID */
	struct rb_root by_qp;		/* the live ones, by the peer's QP */
	struct rfv_deadlines deadlines;	/* of all records, so that they take one worker */
	struct list_head lingering;	/* those with no end and no DREQ, oldest first */
	unsigned int nr_lingering;
	struct list_head disconnecting;	/* those with a DREQ; last, those that wait to send it */
	unsigned int nr_disconnecting;
	unsigned int nr_dreqs;		/* how many of them have a credit */
	struct list_head unresolved;	/* those that wait to ask for their path */
	unsigned int nr_queries;
};

static inline struct rfv_device *rfv_cm_device(const struct rfv_cm_port *port)
{
	return port->object.device;
}

/* A port as packets name it: by GID on RoCE, and by LID on InfiniBand. */
struct rfv_cm_peer {
	struct in6_addr address;
};

/* A place that has redirected us. */
struct rfv_cm_place {
	struct rfv_cm_peer port;
	struct rfv_cm_peer cm;
	u32 cm_qpn;
};

/* What a request and a connection have in common: being our end of something. */
struct rfv_cm_end {
	struct rfv_object *object;
	struct rfv_cm_port *port;	/* pinned; usable in the entered object, and its stop */
	struct rfv_cm_record *record;	/* NULL with offload, and once the protocol lets go */
	struct list_head node;
	struct in6_addr gid;		/* the local address */
	unsigned int sweep;
	bool closed_by_cm;		/* it was the CM that closed the object */
	struct rfv_conn_info info;
	struct rfv_cm_place visited[RFV_CM_MAX_REDIRECTS];	/* only when connecting */
};

/*
 * A listener's requests. It is apart from the listener because they outlive that
 * and must not delay its release. Each slot holds a reference.
 */
struct rfv_cm_backlog {
	struct kref kref;
	atomic_t free_slots;
	spinlock_t lock;		/* @queue */
	struct list_head queue;		/* not yet lent to the ULP; holds them */
};

struct rfv_listener {
	struct rfv_object object;
	const struct net *net;		/* only for comparing; NULL on InfiniBand */
	struct rfv_cm_address local;
	unsigned int max_backlog;
	struct rfv_cm_backlog *backlog;
	void (*request)(struct rfv_listener *listener, struct rfv_request *request);
	struct rb_node node;
	bool published;			/* under the table's lock, like @node */
	bool deaf;			/* on some device, and has said so; under bind_lock */
	bool started;			/* and held by the CM; set under bind_lock */
	struct list_head bindings;	/* under bind_lock */
	struct list_head share_node;	/* under share_lock, like the next two */
	struct rfv_port_share *share;	/* whose @reservation it has, if any */
	void *reservation;
};

struct rfv_request {
	struct rfv_object object;
	struct rfv_cm_end end;
	struct rfv_cm_backlog *slot;	/* passes to the connection */
	struct list_head queue_node;
	struct rfv_offload_request *offload;	/* until it is answered */
	struct rfv_qp_peer peer;	/* what the REQ asks for; constant */
	atomic_t answered;
	/* The refusal: written by whoever enters it to answer, and sent by the stop. */
	u16 reject_reason;
	u8 reject_length;
	u8 reject_data[RFV_REJECT_DATA_MAX];
	struct in6_addr redirect;
};

/* Whoever takes a connection out of RFV_CONN_CONNECTING may write its information. */
enum rfv_conn_phase {
	RFV_CONN_CONNECTING,
	RFV_CONN_DUE,			/* established; the ULP is yet to hear */
	RFV_CONN_UP,
	RFV_CONN_FAILED,		/* never to be established */
};

struct rfv_conn {
	struct rfv_qp qp;
	struct rfv_cm_end end;
	void (*established)(struct rfv_conn *conn);
	struct rfv_cm_backlog *slot;
	struct rfv_timer deadline;
	atomic_t phase;
	bool accepted;			/* rather than connected */
	bool held;			/* by the CM */
	atomic_t protocol_due;		/* the notify operation has an event to raise */
};

static inline struct rfv_conn *rfv_cm_end_conn(struct rfv_cm_end *end)
{
	return container_of(end, struct rfv_conn, end);
}

static inline bool rfv_cm_offloaded(const struct rfv_device *device)
{
	return !(device->attr.features & RFV_FEATURE_MADS);
}

/* Why an address is not a device's: a device that is going has none. */
static inline int rfv_cm_address_error(struct rfv_device *device)
{
	struct rfv_port_attr attr;

	return rfv_device_query_port(device, &attr) ?: -EADDRNOTAVAIL;
}

/* The reason for a connection whose request closed while it was being accepted. */
static inline int rfv_cm_request_error(const struct rfv_request *request)
{
	return request->object.reason ?: -ECONNABORTED;
}

static inline void rfv_cm_port_put(struct rfv_cm_port *port)
{
	rfv_object_unpin(&port->object);
}

/* address.c */
int rfv_cm_address_parse(struct rfv_cm_address *address, const struct sockaddr *sockaddr);
void rfv_cm_address_store(struct sockaddr_storage *sockaddr, const struct in6_addr *gid, u16 port,
			  const struct rfv_device *device);
u16 rfv_cm_address_port(const struct sockaddr_storage *sockaddr);
bool rfv_cm_address_is_unicast(const struct in6_addr *gid);
bool rfv_cm_address_covers(const struct in6_addr *bound, const struct in6_addr *gid);
bool rfv_cm_address_in_scope(const struct rfv_cm_address *address,
			     const struct rfv_device *device);
u16 rfv_cm_random_port(void);

/* backlog.c */
struct rfv_cm_backlog *rfv_cm_backlog_create(unsigned int slots);
void rfv_cm_backlog_put(struct rfv_cm_backlog *backlog);
void rfv_cm_backlog_add(struct rfv_cm_backlog *backlog, struct rfv_request *request);
struct rfv_request *rfv_cm_backlog_take(struct rfv_cm_backlog *backlog);
void rfv_cm_backlog_remove(struct rfv_request *request);
bool rfv_cm_slot_take(struct rfv_listener *listener);
void rfv_cm_slot_free(struct rfv_cm_backlog *slot);

/* listen_table.c */
int rfv_cm_listen_table_add(struct rfv_listener *listener);
void rfv_cm_listen_table_publish(struct rfv_listener *listener);
void rfv_cm_listen_table_remove(struct rfv_listener *listener);
struct rfv_listener *rfv_cm_listener_enter(const struct rfv_device *device,
					   const struct in6_addr *gid, u16 port);
bool rfv_cm_listener_covers(const struct rfv_listener *listener, const struct rfv_device *device);
void rfv_cm_listener_wait_for_port(const struct rfv_listener *listener);
bool rfv_cm_listeners_visit(struct rfv_device *device,
			    bool (*visit)(struct rfv_listener *, struct rfv_device *));
void rfv_cm_listeners_close_net(const struct net *net);

/* share.c */
int rfv_cm_share_add(struct rfv_listener *listener);
void rfv_cm_share_remove(struct rfv_listener *listener);

/* end.c */
void rfv_cm_end_link(struct rfv_cm_end *end, struct rfv_cm_port *port);
void rfv_cm_end_fail(struct rfv_cm_end *end, int error);
void rfv_cm_end_check_address(struct rfv_cm_end *end, const struct in6_addr *gid);
void rfv_cm_port_check_addresses(struct rfv_cm_port *port);
void rfv_cm_end_show(const struct rfv_cm_end *end, struct seq_file *seq);
bool rfv_cm_conn_decide(struct rfv_conn *conn, enum rfv_conn_phase phase);
bool rfv_cm_conn_establish(struct rfv_conn *conn);
void rfv_cm_conn_refused(struct rfv_conn *conn, u16 reason, const void *data, size_t length);
void rfv_cm_conn_replied(struct rfv_conn *conn);

/* ib/handshake.c */
void rfv_cm_end_stop(struct rfv_cm_end *end);

/* request.c */
struct rfv_request *rfv_cm_request_alloc(struct rfv_listener *listener,
					 struct rfv_device *device);
int rfv_cm_request_publish(struct rfv_request *request);
void rfv_cm_request_offer(struct rfv_request *request, struct rfv_listener *listener);
int rfv_cm_request_claim(struct rfv_request *request);
int rfv_cm_request_refuse(struct rfv_request *request, u16 reason, const void *data,
			  size_t length, const struct in6_addr *redirect);

/* port.c */
struct rfv_cm_port *rfv_cm_port_get(struct rfv_device *device);

/* offload.c */
int rfv_cm_offload_request(struct rfv_listener *listener, struct rfv_device *device,
			   struct rfv_offload_request *handle, const struct rfv_conn_info *info);
int rfv_cm_offload_connect(struct rfv_conn *conn, struct rfv_offload_params *params);
int rfv_cm_offload_accept(struct rfv_conn *conn, struct rfv_request *request,
			  struct rfv_offload_params *params);

/* binding.c */
bool rfv_cm_listener_add_device(struct rfv_listener *listener, struct rfv_device *device);

/* listener.c */
bool rfv_cm_listeners_add_device(struct rfv_device *device);
void rfv_cm_listeners_check_addresses(struct rfv_device *device);

#endif /* _RFV_CM_OBJECTS_H */
