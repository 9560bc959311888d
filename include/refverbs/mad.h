/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Management datagrams: agents, transactions, long messages, path queries and redirection.
 * Documentation/mad.rst has the rules and the limits.
 */
#ifndef _REFVERBS_MAD_H
#define _REFVERBS_MAD_H

#include <linux/list.h>
#include <linux/rbtree.h>
#include <linux/sizes.h>
#include <linux/timerqueue.h>
#include <rdma/ib_mad.h>
#include <refverbs/device.h>

#define RFV_MAD_QUEUE_LIMIT	16384	/* requests that wait for a server, by default */
#define RFV_MAD_MAX_REDIRECTS	4	/* that one transaction follows */
#define RFV_MAD_CACHED_REDIRECTS 64	/* that one device remembers */
#define RFV_MAD_MAX_DATA	SZ_8M	/* in one long message */
#define RFV_PATH_TIMEOUT_MS	2000	/* for each try of a path query, by default */
#define RFV_PATH_RETRIES	4

/**
 * struct rfv_mad_agent_attr - what an agent speaks
 * @mgmt_class: the management class. The two subnet management classes use QP 0.
 * @class_version: its version
 * @own_qp: use a QP of the agent's own, instead of QP 1: a target for redirects.
 *	It has the well-known Q_Key.
 * @queue_limit: how many requests may wait for @receive; 0 for %RFV_MAD_QUEUE_LIMIT
 * @receive: optional: serve the class. It is lent each incoming MAD that is not a
 *	response, in process context, in the order of arrival; @from can be answered
 *	as it stands. A class and version have one server on each QP.
 * @max_data: not 0 to send and receive long messages, if rfv_mad_class_has_rmpp(): the most
 *	data that the agent takes in one, up to %RFV_MAD_MAX_DATA. A MAD that is lent to a
 *	callback may then run on past its structure; see rfv_mad_data_length().
 * @capabilities: bits to set in the port's CapabilityMask until the agent stops, such as
 *	%IB_PORT_SM
 */
struct rfv_mad_agent_attr {
	u8 mgmt_class;
	u8 class_version;
	bool own_qp;
	unsigned int queue_limit;
	void (*receive)(struct rfv_mad_agent *agent, const struct ib_mad *mad,
			const struct rfv_endpoint *from);
	u32 max_data;
	u32 capabilities;
};

/* How far the sender of a long message has come, in segments, which count from 1. */
struct rfv_rmpp_window {
	u32 acked;
	u32 sent;
	u32 limit;
};

/* What tells one destination from another. It has no padding, so memcmp() works. */
struct rfv_mad_place {
	struct in6_addr gid;
	u32 qpn;
	u16 lid;
	u16 partition;
};

struct rfv_path_query;

/**
 * struct rfv_mad_transaction - a request that expects a response
 * @to: where to send it. Redirects are followed, and leave this as it is.
 * @mad: the request. The core fills in its transaction ID.
 * @timeout_ms: for each try; not 0
 * @retries: tries after the first, at each address
 * @done: comes exactly once, in process context, before the agent's closed
 *	callback, and may free or reuse the transaction. With status 0 it is lent
 *	the response, whose own status field is the caller's to check. Otherwise
 *	the response is NULL, and the status is -ETIMEDOUT, -EBUSY if the last try
 *	was answered "busy", -ECANCELED after a cancel or the agent's close, or a
 *	redirect's error: one of rfv_redirect_unpack() or of a path query, -ELOOP
 *	for a loop, -EMLINK past %RFV_MAD_MAX_REDIRECTS, or -ENOMEM. With long messages it
 *	may also be -EMSGSIZE if the response is too long, -ENOBUFS if there is no room for
 *	it, -EBADMSG if the peer breaks the protocol, or -ECONNABORTED if it gives up.
 * @data: optional: makes this a long request, of which @mad has only the headers. It is
 *	lent as the transaction is. Like any request, it may arrive once for each try.
 * @data_length: of @data, up to %RFV_MAD_MAX_DATA
 *
 * Zero the structure before its first use.
 */
struct rfv_mad_transaction {
	struct rfv_endpoint to;
	struct ib_mad mad;
	unsigned int timeout_ms;
	unsigned int retries;
	void (*done)(struct rfv_mad_transaction *transaction, int status,
		     const struct ib_mad *response);
	const void *data;
	u32 data_length;
	/* private: all under the agent's lock */
	u8 state;
	bool is_query;			/* it lies in a struct rfv_path_query */
	bool remembered;		/* @target came from the cache */
	u8 hops;			/* redirects so far, and entries in @visited */
	int status;
	unsigned int retries_left;
	unsigned int epoch;		/* of the port's paths, when it set out from @to */
	struct rb_node id_node;
	struct timerqueue_node deadline;
	struct list_head finished_node;
	struct rfv_endpoint target;	/* where it is sent now */
	struct rfv_mad_place visited[RFV_MAD_MAX_REDIRECTS];
	u32 next_qpn;			/* of the target that @lookup is about */
	struct rfv_path_query *lookup;	/* the query that it waits for, and owns */
	struct rfv_mad_transaction *waiter; /* whose @lookup this is */
	struct rfv_rmpp_window window;	/* of @data, at @target */
	u32 progress;			/* segments that this try has got through */
	u32 furthest;			/* the most that any try at @target did */
	struct ib_mad *long_response;	/* owned; it stands for @response */
	struct ib_mad response;
};

/**
 * struct rfv_path_query - a request for the path to a GID
 * @path: the caller sets the destination GID, and the source GID and the P_Key or
 *	zeroes for them; on success all is filled in
 * @timeout_ms: for each try; 0 for %RFV_PATH_TIMEOUT_MS
 * @done: as for a transaction. The status may also be -EHOSTUNREACH if the SA knows
 *	no path, -EREMOTEIO if it refuses, -EBADMSG if its record is unusable,
 *	-EDEADLK if it redirects by GID and will not tell the way there, -ENOKEY if
 *	the port is not in the partition, or an error of rfv_device_route().
 *
 * Zero the structure before its first use.
 */
struct rfv_path_query {
	struct rfv_path path;
	unsigned int timeout_ms;
	void (*done)(struct rfv_path_query *query, int status);
	/* private: */
	struct rfv_mad_transaction transaction;
};

/**
 * struct rfv_redirect_target - where a requester is to go instead
 * @gid: the port. A responder may leave this and @lid zero to name its own port.
 * @qpn: the QP there; never 0
 * @pkey: the partition. A responder may leave it 0 for that of the request.
 * @lid: the port's LID, or 0 to redirect by GID: the requester then finds the path
 *	by itself, and the fields below do not count. Always 0 on RoCE.
 * @qkey: the QP's Q_Key. A responder may leave it 0 for the well-known one.
 * @flow_label: for the GRH
 * @sl: the service level
 * @traffic_class: for the GRH
 */
struct rfv_redirect_target {
	struct in6_addr gid;
	u32 qpn;
	u16 pkey;
	u16 lid;
	u32 qkey;
	u32 flow_label;
	u8 sl;
	u8 traffic_class;
};

/**
 * rfv_mad_agent_create() - start sending, and perhaps serving, a management class
 * @owner: its owner
 * @device: held or borrowed
 * @attr: copied
 *
 * Once an agent is closed, another can serve its class.
 *
 * Context: Process context; sleeps.
 * Return: The agent, with the caller's %RFV_CREATOR reference, or an ERR_PTR():
 * -EOPNOTSUPP without %RFV_FEATURE_MADS, or for subnet management off InfiniBand;
 * -EADDRINUSE if the class has a server; -EBUSY if no QP is left, or if somebody else has
 * set one of the capabilities; -EINVAL for subnet management on a QP of its own, or for a
 * &rfv_mad_agent_attr.max_data that cannot be; or an error common to all create calls.
 */
struct rfv_mad_agent *rfv_mad_agent_create(const struct rfv_owner *owner,
					   struct rfv_device *device,
					   const struct rfv_mad_agent_attr *attr);

/**
 * rfv_mad_agent_qpn() - the QP that an agent sends from and serves
 * @agent: held or borrowed
 *
 * Context: Any context.
 * Return: Its number.
 */
u32 rfv_mad_agent_qpn(const struct rfv_mad_agent *agent);

/**
 * rfv_mad_send() - send a MAD once, as it stands: a response or a CM message
 * @agent: held or borrowed
 * @to: copied
 * @mad: copied
 *
 * Context: Process or softirq context, with interrupts on. Never sleeps.
 * Return: 0, -ESHUTDOWN, -ENODEV, or the provider's error.
 */
int rfv_mad_send(struct rfv_mad_agent *agent, const struct rfv_endpoint *to,
		 const struct ib_mad *mad);

/**
 * rfv_mad_respond() - send a response as a long message, however short it is
 * @agent: held or borrowed; the request's server, with &rfv_mad_agent_attr.max_data
 * @to: the request's sender; copied
 * @headers: the response, as far as rfv_mad_data_offset(); copied
 * @data: copied
 * @length: of @data; may be 0
 *
 * The core sends it until it is acknowledged, its receiver falls silent or the agent closes.
 *
 * Context: Process context; sleeps.
 * Return: 0; -EINVAL; -EMSGSIZE past %RFV_MAD_MAX_DATA; -EALREADY if that request is being
 * answered; -ENOBUFS if too much is; -ENOMEM, -ESHUTDOWN or -ENODEV.
 */
int rfv_mad_respond(struct rfv_mad_agent *agent, const struct rfv_endpoint *to,
		    const struct ib_mad *headers, const void *data, size_t length);

/**
 * rfv_mad_data_length() - how many bytes a MAD has from rfv_mad_data_offset() on
 * @agent: held or borrowed
 * @mad: as lent to one of its callbacks
 *
 * Context: Any context.
 * Return: The length of a long message's data, or else the rest of the 256 bytes.
 */
size_t rfv_mad_data_length(const struct rfv_mad_agent *agent, const struct ib_mad *mad);

/**
 * rfv_mad_class_has_rmpp() - whether a class has room for the header of long messages
 * @mgmt_class: the class
 *
 * Context: Any context.
 * Return: True for the SA, the second vendor range, and device and boot services.
 */
bool rfv_mad_class_has_rmpp(u8 mgmt_class);

/**
 * rfv_mad_make_response() - turn a request's header into that of its response
 * @hdr: a copy of the request's
 * @status: the response's; a directed-route SMP also gets its direction bit
 *
 * Context: Any context.
 */
void rfv_mad_make_response(struct ib_mad_hdr *hdr, u16 status);

/**
 * rfv_mad_data_offset() - where a class's attribute starts
 * @mgmt_class: the class
 *
 * Context: Any context.
 * Return: The offset in bytes, from the start of the MAD.
 */
unsigned int rfv_mad_data_offset(u8 mgmt_class);

/**
 * rfv_mad_transact() - send a request, and see it through to its response
 * @agent: held or borrowed. A transaction is no reference: a last put cancels it.
 * @transaction: lent until its done callback, which may start before this returns.
 *	Its MAD is of the agent's class; either subnet management class will do
 *	for the other.
 *
 * A try that the provider cannot send counts as lost.
 *
 * Context: Process or softirq context, with interrupts on. Never sleeps or allocates.
 * Return: 0; or, with no callback to come, -EINVAL, -EALREADY if @transaction is in
 * use, -ESHUTDOWN or -ENODEV.
 */
int rfv_mad_transact(struct rfv_mad_agent *agent, struct rfv_mad_transaction *transaction);

/**
 * rfv_mad_cancel() - end a transaction early
 * @agent: held or borrowed; the one that @transaction was last given to
 * @transaction: valid memory. Nothing happens if it has ended or never began.
 *
 * The done callback still comes, with -ECANCELED unless the end came first.
 *
 * Context: Any context. Never blocks, fails, allocates or makes a callback.
 */
void rfv_mad_cancel(struct rfv_mad_agent *agent, struct rfv_mad_transaction *transaction);

/**
 * rfv_path_query_start() - ask for a path: the SA on InfiniBand, the provider on RoCE
 * @agent: held or borrowed; of any class
 * @query: lent until its done callback, which may start before this returns
 *
 * Context: Process or softirq context, with interrupts on. Never sleeps or allocates.
 * Return: 0; or, with no callback to come, -ENETDOWN if the port knows of no SA, or
 * an error of rfv_mad_transact().
 */
int rfv_path_query_start(struct rfv_mad_agent *agent, struct rfv_path_query *query);

/**
 * rfv_path_query_cancel() - end a path query early, as rfv_mad_cancel() does
 * @agent: held or borrowed; the one that @query was last given to
 * @query: valid memory
 *
 * Context: Any context. Never blocks, fails, allocates or makes a callback.
 */
void rfv_path_query_cancel(struct rfv_mad_agent *agent, struct rfv_path_query *query);

/**
 * rfv_mad_redirect() - answer one request with a redirect
 * @agent: held or borrowed
 * @request: as lent to the receive callback, or a copy
 * @from: likewise
 * @target: copied. The response always carries a GID, so for another port give one.
 *
 * Context: Process or softirq context, with interrupts on. Never sleeps.
 * Return: 0; -EINVAL for subnet management, QP 0, a LID without a GID or on RoCE,
 * or a field out of range; or an error of rfv_mad_send().
 */
int rfv_mad_redirect(struct rfv_mad_agent *agent, const struct ib_mad *request,
		     const struct rfv_endpoint *from, const struct rfv_redirect_target *target);

/**
 * rfv_mad_redirect_class() - answer all of a server's requests with a redirect
 * @agent: held or borrowed; it has a receive callback
 * @target: as for rfv_mad_redirect(); NULL to serve the class again
 *
 * An SA that is redirected by GID still receives the queries for the path to that
 * GID, since nobody could follow otherwise.
 *
 * Context: Any context.
 * Return: 0, -EINVAL, -ESHUTDOWN or -ENODEV.
 */
int rfv_mad_redirect_class(struct rfv_mad_agent *agent, const struct rfv_redirect_target *target);

/**
 * rfv_redirect_pack() - write the Redirect fields of a ClassPortInfo
 * @info: its other fields are left alone
 * @target: written as it stands
 *
 * For protocols that carry a redirect in messages of their own, as the CM does.
 *
 * Context: Any context.
 */
void rfv_redirect_pack(struct ib_class_port_info *info, const struct rfv_redirect_target *target);

/**
 * rfv_redirect_unpack() - read and check the Redirect fields of a ClassPortInfo
 * @device: held or borrowed; the one that received them
 * @info: from the wire
 * @target: filled in. By GID, its Q_Key is the well-known one and the other fields
 *	that do not count are 0. Its P_Key is one that the port has.
 *
 * Context: Any context.
 * Return: 0; -EPROTO for QP 0; -ENOKEY if the port is not in the partition;
 * -EDESTADDRREQ if no unicast address is named; -EOPNOTSUPP; or -ENODEV.
 */
int rfv_redirect_unpack(struct rfv_device *device, const struct ib_class_port_info *info,
			struct rfv_redirect_target *target);

#endif /* _REFVERBS_MAD_H */
