/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * For a provider that offers no MADs and makes whole connections itself.
 *
 * The CM finds the operations through the device, and the provider reports
 * through pointers that the CM hands it, so neither module links against the
 * other. The CM keeps the port table, the backlog, the deadline and the order of
 * the ULP's callbacks. It frees each of the provider's handles from a stop
 * operation, so a device's removal waits for no ULP.
 */
#ifndef _REFVERBS_OFFLOAD_H
#define _REFVERBS_OFFLOAD_H

#include <refverbs/cm.h>
#include <refverbs/provider.h>

/**
 * struct rfv_offload_request - a peer's request; embed it in the provider's own
 * @object: set by the CM before the request can be answered. If the peer gives
 *	up, close it with -ECONNRESET. Valid until the accept or reject operation
 *	for this request returns.
 */
struct rfv_offload_request {
	struct rfv_object *object;
};

/**
 * struct rfv_offload_listener - a listener, as far as it concerns one device
 * @device: the device
 * @local: the address and a port other than 0. A wildcard means this device's
 *	addresses alone, and other devices may be given the same port; that of
 *	IPv6 also takes IPv4.
 * @backlog: a hint; the CM enforces it
 * @priv: the provider's
 * @request: report a request, in process context, from the start of the listen
 *	operation until the unlisten one returns. It copies the addresses, the
 *	reads (from our point of view) and the private data from @info, and runs
 *	no ULP code. With 0, exactly one accept or reject operation follows, on
 *	another thread and maybe before this returns. After an error none does,
 *	and the provider refuses the request itself.
 * @failed: report that the listener has ended, with a negative errno; in any
 *	context, during the same time
 */
struct rfv_offload_listener {
	struct rfv_device *device;
	struct sockaddr_storage local;
	unsigned int backlog;
	void *priv;
	int (*request)(struct rfv_offload_listener *listener, struct rfv_offload_request *request,
		       const struct rfv_conn_info *info);
	void (*failed)(struct rfv_offload_listener *listener, int error);
};

/**
 * struct rfv_offload_events - what a provider reports about a connection
 * @established: the QP is connected; the CM lets it take sends. The connecting
 *	side gives the addresses, the reads and the peer's private data in @info,
 *	which is copied. The accepting side gives NULL, and calls
 *	rfv_qp_first_packet() if a message comes first.
 * @ended: the connection is over or was never made. @reason is one of those in
 *	Documentation/cm.rst, such as -ECONNRESET. With -ECONNREFUSED, @info gives
 *	the reject reason and the private data; otherwise it may be NULL.
 *
 * Call them in any context, one at a time for each QP, from the start of the
 * connect or accept operation until the QP's qp_destroy operation returns. They
 * call neither the provider nor a ULP, and ignore repeats.
 */
struct rfv_offload_events {
	void (*established)(struct rfv_qp *qp, const struct rfv_conn_info *info);
	void (*ended)(struct rfv_qp *qp, int reason, const struct rfv_conn_info *info);
};

/**
 * struct rfv_offload_params - how to connect or accept; lent for the call
 * @events: valid until the QP's qp_destroy operation returns
 * @local: our address, as the route operation chose it; port 0 asks for any
 * @remote: the peer's address and port
 * @private_data: for the peer
 * @private_data_len: its length, which the CM has checked
 * @timeout_ms: a hint; the CM enforces the deadline, by closing the QP
 * @keep_alive_ms: end an idle connection with -ETIMEDOUT if its peer is silent for
 *	about this long; 0 for never
 * @max_reads_out: within what the device and, when accepting, the peer allow
 * @max_reads_in: likewise
 * @retries: 0 to 7
 * @rnr_retries: asked of the peer: 0 to 7, where 7 means for ever
 * @traffic_class: when connecting
 */
struct rfv_offload_params {
	const struct rfv_offload_events *events;
	const struct sockaddr *local;
	const struct sockaddr *remote;
	const void *private_data;
	size_t private_data_len;
	unsigned int timeout_ms;
	unsigned int keep_alive_ms;
	u8 max_reads_out;
	u8 max_reads_in;
	u8 retries;
	u8 rnr_retries;
	u8 traffic_class;
};

/**
 * struct rfv_offload_ops - a provider's connection operations
 * @listen: start listening. @listener is valid until @unlisten returns, which is
 *	not called if this fails.
 * @unlisten: stop, and free the port. No report is running on return. Requests
 *	that were reported live on until they are answered.
 * @connect: start connecting @qp, without waiting for the network. An error
 *	closes the connection with that reason.
 * @accept: answer @request with @qp; likewise. Whether it succeeds or not, the
 *	request is the provider's to free from here on.
 * @reject: refuse @request, with up to %RFV_REJECT_DATA_MAX bytes, and free it
 *
 * All may sleep. @qp has been through the qp_create operation, and may have
 * receives posted. Its qp_destroy operation disconnects, and frees whatever
 * @connect or @accept made. @unlisten and @reject are called from stop
 * operations, so they may not wait for a ULP, a peer or memory.
 */
struct rfv_offload_ops {
	int (*listen)(struct rfv_offload_listener *listener);
	void (*unlisten)(struct rfv_offload_listener *listener);
	int (*connect)(struct rfv_qp *qp, const struct rfv_offload_params *params);
	int (*accept)(struct rfv_qp *qp, struct rfv_offload_request *request,
		      const struct rfv_offload_params *params);
	void (*reject)(struct rfv_offload_request *request, const void *private_data,
		       size_t length);
};

#endif /* _REFVERBS_OFFLOAD_H */
