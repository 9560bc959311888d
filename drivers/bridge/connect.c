// SPDX-License-Identifier: GPL-2.0-only
/*
 * Making connections with rdma_cm, and telling the CM what became of them.
 *
 * rdma_cm's handler lock puts a connection's events in order. Each is handled
 * with the owner entered, so the stop needs no lock against them.
 * Each step allocates without I/O, which may be waiting for this very connection.
 */
#include <linux/sched/mm.h>
#include <rdma/ib_cm.h>

#include "bridge.h"

/* 0.64 ms, as InfiniBand encodes it. rdma_cm's own choice is 655 ms. */
#define RNR_DELAY	12

/*
 * Linux can miss a neighbour's quick answer, and then looks again only when the time is
 * up. So each try at the address is short, and the CM's deadline ends the tries.
 */
#define RESOLVE_MS	200

static bool hides_peers_reads(const struct ib_device *ib, bool request)
{
	return ib->ops.driver_id == RDMA_DRIVER_ERDMA ||
	       (ib->ops.driver_id == RDMA_DRIVER_IRDMA && request);
}

/*
 * rdma_cm gives the read depths from our side. But it passes on those of iWARP unchanged,
 * and each driver has its own idea of them. Where the peer's are not told, ours apply.
 */
static void correct_iwarp_reads(struct rfv_conn_info *info, const struct ib_device *ib,
				bool request)
{
	if (hides_peers_reads(ib, request)) {
		info->max_reads_out = min(ib->attrs.max_qp_init_rd_atom, U8_MAX);
		info->max_reads_in = min(ib->attrs.max_qp_rd_atom, U8_MAX);
	} else if (!request && ib->ops.driver_id != RDMA_DRIVER_CXGB4) {
		swap(info->max_reads_out, info->max_reads_in);
	}
}

/* Fill in @info, with the private data cut or padded to @data_length as on InfiniBand. */
void rfv_bridge_read_event(struct rfv_conn_info *info, const struct rdma_cm_id *id,
			   const struct rdma_cm_event *event, size_t data_length)
{
	const struct rdma_conn_param *peer = &event->param.conn;

	*info = (struct rfv_conn_info){
		.local = id->route.addr.src_addr,
		.remote = id->route.addr.dst_addr,
		.max_reads_out = peer->initiator_depth,
		.max_reads_in = peer->responder_resources,
		.private_data_len = data_length,
	};
	if (rdma_protocol_iwarp(id->device, id->port_num))
		correct_iwarp_reads(info, id->device,
				    event->event == RDMA_CM_EVENT_CONNECT_REQUEST);
	if (peer->private_data)
		memcpy(info->private_data, peer->private_data,
		       min_t(size_t, peer->private_data_len, data_length));
}

static void handshake_over(struct bridge_qp *qp)
{
	/* Pairs with rfv_bridge_qp_halt(). */
	smp_store_release(&qp->handshake, false);
}

static void established(struct bridge_qp *qp, const struct rdma_cm_event *event)
{
	struct rfv_conn_info info;

	WRITE_ONCE(qp->established, true);
	WRITE_ONCE(qp->unheard, false);
	handshake_over(qp);
	if (qp->accepted) {
		qp->events->established(qp->owner, NULL);
	} else {
		rfv_bridge_read_event(&info, qp->id, event, RFV_ACCEPT_DATA_MAX);
		qp->events->established(qp->owner, &info);
	}
	rfv_bridge_keep_alive(qp);
}

/* What the CQ holds came first: it may be a last message, or the real reason. */
static void ended(struct bridge_qp *qp, int reason, const struct rfv_conn_info *info)
{
	handshake_over(qp);
	local_bh_disable();
	rfv_bridge_poll(qp);
	local_bh_enable();
	qp->events->ended(qp->owner, READ_ONCE(qp->fault) ?: reason, info);
}

static void rejected(struct bridge_qp *qp, const struct rdma_cm_event *event)
{
	struct rfv_conn_info info;

	if (qp->accepted || qp->established) {
		ended(qp, -ECONNRESET, NULL);
		return;
	}
	rfv_bridge_read_event(&info, qp->id, event, RFV_REJECT_DATA_MAX);
	info.reject_reason = qp->bridge->iwarp ? RFV_REJECT_BY_ULP : event->status;
	ended(qp, -ECONNREFUSED, &info);
}

/* Not from the event handler: a new try first waits for the old one's to return. */
static void resolve_again(struct work_struct *work)
{
	struct bridge_qp *qp = container_of(work, struct bridge_qp, resolve_work);
	struct sockaddr_storage remote = qp->id->route.addr.dst_addr;
	struct rfv_qp *owner = rfv_bridge_qp_enter(qp);
	unsigned int noio;
	int err;

	if (!owner)
		return;
	noio = memalloc_noio_save();
	err = rdma_resolve_addr(qp->id, NULL, (struct sockaddr *)&remote, RESOLVE_MS);
	memalloc_noio_restore(noio);
	if (err) {
		rdma_lock_handler(qp->id);
		ended(qp, err, NULL);
		rdma_unlock_handler(qp->id);
	}
	rfv_object_leave(&owner->object);
}

/* siw waits for TCP's handshake in the call, which would hold up all of rdma_cm. */
static void connect_iwarp(struct work_struct *work)
{
	static const struct rfv_conn_info nobody = {
		.reject_reason = RFV_REJECT_NO_LISTENER,
		.private_data_len = RFV_REJECT_DATA_MAX,
	};
	struct bridge_qp *qp = container_of(work, struct bridge_qp, connect_work);
	struct rfv_qp *owner = rfv_bridge_qp_enter(qp);
	unsigned int noio;
	int err;

	if (!owner)
		return;
	rfv_object_leave(&owner->object);

	rdma_lock_handler(qp->id);
	noio = memalloc_noio_save();
	err = rdma_connect_locked(qp->id, &qp->param);
	memalloc_noio_restore(noio);
	owner = err ? rfv_bridge_qp_enter(qp) : NULL;
	if (owner) {
		ended(qp, err, err == -ECONNREFUSED ? &nobody : NULL);
		rfv_object_leave(&owner->object);
	}
	rdma_unlock_handler(qp->id);
}

/* Returns the reason if the event ends the connection and has no more to say, or 0. */
static int handle(struct bridge_qp *qp, const struct rdma_cm_event *event)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return rdma_resolve_route(qp->id, qp->timeout_ms);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		if (!qp->bridge->iwarp)
			return rdma_connect_locked(qp->id, &qp->param);
		queue_work(qp->bridge->wq, &qp->connect_work);
		return 0;
	case RDMA_CM_EVENT_ESTABLISHED:
		established(qp, event);
		return 0;
	case RDMA_CM_EVENT_REJECTED:
		rejected(qp, event);
		return 0;
	case RDMA_CM_EVENT_ADDR_ERROR:
		if (event->status != -ETIMEDOUT)
			return -ENETUNREACH;
		queue_work(qp->bridge->wq, &qp->resolve_work);
		return 0;
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return event->status == -ETIMEDOUT ? -ETIMEDOUT : -ENETUNREACH;
	case RDMA_CM_EVENT_UNREACHABLE:
		return -ETIMEDOUT;
	case RDMA_CM_EVENT_CONNECT_ERROR:
		return -ECONNABORTED;
	case RDMA_CM_EVENT_DISCONNECTED:
		return -ECONNRESET;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		return -ENETRESET;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return -ENODEV;
	default:
		return 0;
	}
}

static int conn_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct bridge_qp *qp = id->context;
	struct rfv_qp *owner = rfv_bridge_qp_enter(qp);
	unsigned int noio;
	int reason;

	if (event->event == RDMA_CM_EVENT_DISCONNECTED || event->event == RDMA_CM_EVENT_REJECTED)
		qp->hung_up = true;
	if (!owner)
		return 0;
	noio = memalloc_noio_save();
	reason = handle(qp, event);
	memalloc_noio_restore(noio);
	/* A change of address is the one end that can come in the middle of a handshake. */
	if (event->event == RDMA_CM_EVENT_ADDR_CHANGE)
		qp->events->ended(owner, reason, NULL);
	else if (reason)
		ended(qp, reason, NULL);
	rfv_object_leave(&owner->object);
	return 0;
}

static int conn_open(struct bridge_qp *qp, const struct rfv_offload_params *params)
{
	qp->events = params->events;
	qp->keep_alive_ms = params->keep_alive_ms;
	qp->param = (struct rdma_conn_param){
		.private_data = params->private_data,
		.private_data_len = params->private_data_len,
		.initiator_depth = params->max_reads_out,
		.responder_resources = params->max_reads_in,
		.flow_control = true,
		.retry_count = params->retries,
		.rnr_retry_count = params->rnr_retries,
	};
	if (!qp->bridge->iwarp)
		rdma_set_min_rnr_timer(qp->id, RNR_DELAY);
	return rfv_bridge_qp_open(qp, params->max_reads_out);
}

static int start_connect(struct bridge_qp *qp, const struct rfv_offload_params *params)
{
	struct rdma_cm_id *id = qp->id;
	int err;

	if (params->traffic_class)
		rdma_set_service_type(id, params->traffic_class);
	/* The last connection from this port may have left its ID lingering. */
	if (!qp->bridge->iwarp && ((const struct sockaddr_in *)params->local)->sin_port)
		rdma_set_reuseaddr(id, true);
	/* This binds the ID at once. rdma_cm goes by the address, so check its choice. */
	err = rdma_resolve_addr(id, (struct sockaddr *)params->local, params->remote, RESOLVE_MS);
	if (err)
		return err == -ENODEV ? -EADDRNOTAVAIL : err;
	if (id->device != qp->bridge->ib || id->port_num != qp->bridge->port)
		return -EADDRNOTAVAIL;

	err = conn_open(qp, params);
	if (err)
		return err;
	if (params->private_data_len)
		qp->param.private_data = memcpy(qp->private_data, params->private_data,
						params->private_data_len);
	qp->timeout_ms = params->timeout_ms;
	qp->handshake = qp->bridge->iwarp;
	return 0;
}

static void take_id(struct bridge_qp *qp, struct rdma_cm_id *id)
{
	INIT_WORK(&qp->resolve_work, resolve_again);
	INIT_WORK(&qp->connect_work, connect_iwarp);
	qp->id = id;
}

int rfv_bridge_connect(struct rfv_qp *owner, const struct rfv_offload_params *params)
{
	struct bridge_qp *qp = owner->priv;
	struct rdma_cm_id *id;
	int err;

	id = rdma_create_id(&init_net, conn_event, qp, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return PTR_ERR(id);
	take_id(qp, id);

	rdma_lock_handler(id);
	err = start_connect(qp, params);
	/* Close it before an event can find the QP half made. */
	if (err)
		params->events->ended(owner, err, NULL);
	rdma_unlock_handler(id);
	return err;
}

static int start_accept(struct bridge_qp *qp, const struct rfv_offload_params *params)
{
	int err = conn_open(qp, params);

	if (err)
		return err;
	WRITE_ONCE(qp->unheard, true);
	err = rdma_accept(qp->id, &qp->param);
	qp->handshake = !err && qp->bridge->iwarp;
	/* That is how rdma_cm says that the request is no longer there. */
	return err == -EINVAL ? -ECONNRESET : err;
}

int rfv_bridge_accept(struct rfv_qp *owner, struct rfv_offload_request *offload,
		      const struct rfv_offload_params *params)
{
	struct bridge_request *request = container_of(offload, struct bridge_request, offload);
	struct rdma_cm_id *id = request->id;
	struct bridge_qp *qp = owner->priv;
	int err;

	rdma_lock_handler(id);
	id->event_handler = conn_event;
	id->context = qp;
	take_id(qp, id);
	qp->accepted = true;
	qp->probe.muted = qp->bridge->iwarp;
	err = request->withdrawn ? -ECONNRESET : start_accept(qp, params);
	if (err)
		params->events->ended(owner, err, NULL);
	rdma_unlock_handler(id);
	kfree(request);
	return err;
}
