// SPDX-License-Identifier: GPL-2.0-only
/*
 * Requests and connections on a provider that makes them itself.
 */
#include <linux/sched/mm.h>

#include "objects.h"

static void copy_private_data(struct rfv_conn_info *to, const struct rfv_conn_info *from)
{
	to->private_data_len = min_t(size_t, from->private_data_len, sizeof(to->private_data));
	memcpy(to->private_data, from->private_data, to->private_data_len);
}

/* The provider's request event, with @listener entered. */
int rfv_cm_offload_request(struct rfv_listener *listener, struct rfv_device *device,
			   struct rfv_offload_request *handle, const struct rfv_conn_info *info)
{
	struct rfv_cm_address local;
	struct rfv_request *request;
	struct rfv_cm_port *port;
	int err;

	err = rfv_cm_address_parse(&local, (const struct sockaddr *)&info->local);
	if (err)
		return err;
	port = rfv_cm_port_get(device);
	if (IS_ERR(port))
		return PTR_ERR(port);
	request = rfv_cm_request_alloc(listener, device);
	if (IS_ERR(request)) {
		err = PTR_ERR(request);
		goto put_port;
	}

	request->end.gid = local.gid;
	request->end.info.local = info->local;
	request->end.info.remote = info->remote;
	request->end.info.max_reads_out = info->max_reads_out;
	request->end.info.max_reads_in = info->max_reads_in;
	copy_private_data(&request->end.info, info);
	request->peer.retries = RFV_CM_MAX_RETRIES;
	request->offload = handle;
	handle->object = &request->object;
	err = rfv_cm_request_publish(request);
	if (err)
		goto put_port;

	/* From here on the request's stop answers the provider. */
	if (!rfv_object_enter(&request->object)) {
		rfv_put(request, RFV_CREATOR);
		goto put_port;
	}
	mutex_lock(&port->lock);
	rfv_cm_end_link(&request->end, port);
	mutex_unlock(&port->lock);
	rfv_cm_request_offer(request, listener);
put_port:
	rfv_cm_port_put(port);
	return err;
}

static struct rfv_conn *conn_of(struct rfv_qp *qp)
{
	return container_of(qp, struct rfv_conn, qp);
}

static void offload_established(struct rfv_qp *qp, const struct rfv_conn_info *info)
{
	struct rfv_conn *conn = conn_of(qp);
	struct rfv_conn_info *ours = &conn->end.info;

	/* Only these events, which come one at a time, let the ULP read it before the stop. */
	if (!conn->accepted && atomic_read(&conn->phase) == RFV_CONN_CONNECTING) {
		ours->local = info->local;
		ours->remote = info->remote;
		ours->max_reads_out = min(ours->max_reads_out, info->max_reads_out);
		ours->max_reads_in = min(ours->max_reads_in, info->max_reads_in);
		copy_private_data(ours, info);
	}
	if (rfv_cm_conn_establish(conn))
		rfv_object_notify(&qp->object);
}

static void offload_ended(struct rfv_qp *qp, int reason, const struct rfv_conn_info *info)
{
	struct rfv_conn *conn = conn_of(qp);

	if (reason == -ECONNREFUSED && info)
		rfv_cm_conn_refused(conn, info->reject_reason, info->private_data,
				    info->private_data_len);
	rfv_cm_end_fail(&conn->end, reason);
}

static const struct rfv_offload_events events = {
	.established = offload_established,
	.ended = offload_ended,
};

/* @conn is entered. */
int rfv_cm_offload_connect(struct rfv_conn *conn, struct rfv_offload_params *params)
{
	/* Copies, since an event may change the originals during the call. */
	struct sockaddr_storage local = conn->end.info.local, remote = conn->end.info.remote;
	unsigned int noio;
	int err;

	params->events = &events;
	params->local = (const struct sockaddr *)&local;
	params->remote = (const struct sockaddr *)&remote;
	noio = memalloc_noio_save();
	err = conn->qp.object.device->ops->offload->connect(&conn->qp, params);
	memalloc_noio_restore(noio);
	return err;
}

/* Both are entered. */
int rfv_cm_offload_accept(struct rfv_conn *conn, struct rfv_request *request,
			  struct rfv_offload_params *params)
{
	struct rfv_offload_request *handle = request->offload;
	unsigned int noio;
	int err;

	request->offload = NULL;
	params->events = &events;
	params->local = (const struct sockaddr *)&request->end.info.local;
	params->remote = (const struct sockaddr *)&request->end.info.remote;
	noio = memalloc_noio_save();
	err = conn->qp.object.device->ops->offload->accept(&conn->qp, handle, params);
	memalloc_noio_restore(noio);
	return err;
}
