/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Listeners and connections. A connection is also its QP: post to it.
 * Documentation/cm.rst has the order of the callbacks, and the reasons for a close.
 */
#ifndef _REFVERBS_CM_H
#define _REFVERBS_CM_H

#include <linux/socket.h>
#include <refverbs/service.h>
#include <refverbs/verbs.h>

/* The most private data, in bytes. It arrives padded with zeroes to this length. */
#define RFV_CONNECT_DATA_MAX	56
#define RFV_ACCEPT_DATA_MAX	196
#define RFV_REJECT_DATA_MAX	148

/* For the counts in &struct rfv_conn_attr, where 0 asks for the default. */
#define RFV_NONE		(-1)

/* Reject reasons that a ULP will want to tell apart; <rdma/ib_cm.h> has the rest. */
#define RFV_REJECT_NO_LISTENER	8
#define RFV_REJECT_BY_ULP	28

/**
 * struct rfv_conn_info - what is known of a connection, or of a request for one
 * @local: our address and port
 * @remote: the peer's; after a redirect, where the connection ended up
 * @max_reads_out: READs and atomics that we may have in flight
 * @max_reads_in: those that the peer may
 * @redirects: how many were followed
 * @reject_reason: if the peer rejected: why, as InfiniBand numbers it
 * @private_data_len: the length of @private_data
 * @private_data: from the peer's request, acceptance or rejection
 */
struct rfv_conn_info {
	struct sockaddr_storage local;
	struct sockaddr_storage remote;
	u8 max_reads_out;
	u8 max_reads_in;
	u8 redirects;
	u16 reject_reason;
	u16 private_data_len;
	u8 private_data[RFV_ACCEPT_DATA_MAX] __aligned(8);
};

/**
 * struct rfv_conn_attr - what both ends say when they make a connection
 * @qp: its queues
 * @prepare: optional: post the first receives here, and map memory and make the
 *	MRs. It runs inside rfv_connect() or rfv_accept(), before the peer
 *	hears anything, and may sleep. To give up, close the connection. It is
 *	skipped if the connection has been closed already.
 * @established: optional: comes at most once, in process context, and returns
 *	before any receive completes. Sends may be posted from here on.
 * @private_data: for the peer; copied
 * @private_data_len: at most %RFV_CONNECT_DATA_MAX, or when accepting
 *	%RFV_ACCEPT_DATA_MAX
 * @max_reads_out: READs and atomics that we want in flight. By default 16, or what
 *	the device and the peer allow.
 * @max_reads_in: likewise, for the peer's
 * @retries: resends of a lost packet, up to 7. By default 7, or when accepting, as
 *	many as the peer asks for.
 * @rnr_retries: the peer's resends when we have no receive posted, or no memory
 *	for its first READ or atomic, up to 6; by default without end
 * @timeout_ms: the deadline for being established, whatever the peer asks for,
 *	and with all redirects; by default 30 seconds
 * @service: optional: turns the peer's messages into calls; the ULP posts no receive. Then
 *	@qp names no PD or SRQ, and at most one CQ, which the caller does not poll.
 *
 * In the four counts, 0 asks for the default and %RFV_NONE for none.
 */
struct rfv_conn_attr {
	struct rfv_qp_attr qp;
	void (*prepare)(struct rfv_conn *conn);
	void (*established)(struct rfv_conn *conn);
	const void *private_data;
	size_t private_data_len;
	int max_reads_out;
	int max_reads_in;
	int retries;
	int rnr_retries;
	unsigned int timeout_ms;
	struct rfv_service *service;
};

/**
 * struct rfv_destination - where to connect to
 * @net: the network namespace; NULL for the initial one. Needed only for the call.
 * @device: optional: the device to use. A PD, CQ or SRQ among the connection's
 *	attributes implies it; otherwise the route to @remote chooses.
 * @local: optional: our address
 * @remote: an IPv4 or IPv6 address and port. On InfiniBand the address is a GID,
 *	written as an IPv6 address, and the device must be given or implied.
 * @traffic_class: for the GRH or the IP header
 * @follow_redirects: whether the peer may send us elsewhere. If not, a redirect
 *	is a rejection.
 */
struct rfv_destination {
	struct net *net;
	struct rfv_device *device;
	const struct sockaddr *local;
	const struct sockaddr *remote;
	u8 traffic_class;
	bool follow_redirects;
};

/**
 * struct rfv_listener_attr - where to listen
 * @net: the network namespace; NULL for the initial one. The listener does not
 *	keep it alive, and closes with -ENODEV if it goes.
 * @device: optional: listen on this device alone; needed on InfiniBand
 * @local: an address and port; port 0 picks a free one. With one address, the
 *	listener closes when that address or its device goes. A wildcard takes in
 *	the namespace's present and future devices, and stays; that of IPv6 also
 *	takes IPv4 requests.
 * @backlog: the most requests that are neither established nor refused; further
 *	ones are dropped, for the peer to repeat. By default 128.
 * @request: is lent each request, in process context. Answer it here, or take a
 *	reference and answer later; if nobody keeps it, it is rejected.
 */
struct rfv_listener_attr {
	struct net *net;
	struct rfv_device *device;
	const struct sockaddr *local;
	unsigned int backlog;
	void (*request)(struct rfv_listener *listener, struct rfv_request *request);
};

/**
 * rfv_listener_create() - reserve an address and port
 * @owner: its owner
 * @attr: copied
 *
 * Once the listener is closed, the port is free for another.
 *
 * Context: Process context; sleeps.
 * Return: The listener, with the caller's %RFV_CREATOR reference; or an ERR_PTR(),
 * such as -EADDRINUSE, or -EADDRNOTAVAIL if no device has the address.
 */
struct rfv_listener *rfv_listener_create(const struct rfv_owner *owner,
					 const struct rfv_listener_attr *attr);

/**
 * rfv_listener_start() - take requests
 * @listener: held or borrowed
 *
 * The CM holds the listener from now until its closed callback has returned, so
 * the caller may put it and forget it.
 *
 * Context: Process context; sleeps.
 * Return: 0, -EALREADY, -ESHUTDOWN, -ENODEV or a provider's error.
 */
int rfv_listener_start(struct rfv_listener *listener);

/**
 * rfv_listener_port() - the port that a listener has
 * @listener: held or borrowed
 *
 * Context: Any context.
 * Return: The port, in the CPU's byte order.
 */
u16 rfv_listener_port(const struct rfv_listener *listener);

/**
 * rfv_request_info_of() - who asks, and with what private data
 * @request: held or borrowed. rfv_device_of() gives the device that it came in on.
 *
 * Context: Any context.
 * Return: The information, constant, and valid for as long as @request is.
 */
const struct rfv_conn_info *rfv_request_info_of(const struct rfv_request *request);

/**
 * rfv_accept() - answer a request with a connection
 * @owner: the connection's owner
 * @request: held or borrowed, and still the caller's afterwards. Success closes it.
 * @attr: copied
 *
 * The CM holds the connection until its closed callback has returned.
 *
 * Context: Process context; sleeps.
 * Return: The connection, with the caller's %RFV_CREATOR reference, or an ERR_PTR():
 * -EMSGSIZE for too much private data; -EINVAL for a bad attribute; -ESHUTDOWN if
 * the request was answered or withdrawn, or a parent is closed. After any other
 * error but -ENODEV, the request is still open.
 */
struct rfv_conn *rfv_accept(const struct rfv_owner *owner, struct rfv_request *request,
			    const struct rfv_conn_attr *attr);

/**
 * rfv_reject() - refuse a request, and close it
 * @request: held or borrowed, and still the caller's afterwards
 * @private_data: optional; copied
 * @length: at most %RFV_REJECT_DATA_MAX
 *
 * Context: Any context.
 * Return: 0, -EMSGSIZE, -ESHUTDOWN or -ENODEV.
 */
int rfv_reject(struct rfv_request *request, const void *private_data, size_t length);

/**
 * rfv_redirect() - send the requester to another address, and close the request
 * @request: held or borrowed, and still the caller's afterwards
 * @to: the address. The port stays that of the request.
 *
 * Context: Any context.
 * Return: 0, -EINVAL, -EOPNOTSUPP, -ESHUTDOWN or -ENODEV.
 */
int rfv_redirect(struct rfv_request *request, const struct sockaddr *to);

/**
 * rfv_redirect_port() - have the requester ask us again, for another address
 * @request: held or borrowed, and still the caller's afterwards. This closes it.
 * @to: another address of the request's device
 *
 * This is InfiniBand's redirect of the port alone: the CM stays where it is.
 *
 * Context: Any context.
 * Return: As rfv_redirect().
 */
int rfv_redirect_port(struct rfv_request *request, const struct sockaddr *to);

/**
 * rfv_connect() - make a connection
 * @owner: its owner
 * @to: copied
 * @attr: copied
 *
 * Returns without waiting for the network. The outcome is the established
 * callback, or the closed one with the reason. The CM holds the connection until
 * that has returned, so a put alone ends nothing: rfv_close() disconnects.
 *
 * Context: Process context; sleeps.
 * Return: The connection, with the caller's %RFV_CREATOR reference; or an ERR_PTR(),
 * such as -ENETUNREACH if no device has a route, -EMSGSIZE for too much private
 * data, or -EINVAL for a bad attribute.
 */
struct rfv_conn *rfv_connect(const struct rfv_owner *owner, const struct rfv_destination *to,
			     const struct rfv_conn_attr *attr);

/**
 * rfv_conn_info_of() - addresses, limits, and what the peer said
 * @conn: held or borrowed
 *
 * Context: Any context, once the established or the closed callback has started.
 * Return: The information, constant by then, and valid for as long as @conn is.
 */
const struct rfv_conn_info *rfv_conn_info_of(const struct rfv_conn *conn);

/**
 * rfv_as_conn() - the connection that a closed callback is lent
 * @object: a connection's object
 *
 * Context: Any context.
 * Return: The same object, as a connection.
 */
static inline struct rfv_conn *rfv_as_conn(struct rfv_object *object)
{
	return (struct rfv_conn *)object;
}

#endif /* _REFVERBS_CM_H */
