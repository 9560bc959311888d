// SPDX-License-Identifier: GPL-2.0-only
/*
 * Connections, as the ULP sees them: making them, the established callback, and
 * their end.
 *
 * Receive completions are held back until the ULP has heard that the connection is
 * established, or never will. The phase says who lets them go: the notify operation
 * if the connection got as far as RFV_CONN_DUE, and the stop operation if not.
 */
#include <linux/export.h>
#include <linux/seq_file.h>
#include <net/net_namespace.h>

#include "ib/protocol.h"

/*
 * Data shows that the peer has our REP, whatever became of its RTU. A peer that has
 * accepted may also send, and even disconnect, before our own RTU has left.
 */
static void conn_first_packet(struct rfv_qp *qp)
{
	struct rfv_conn *conn = rfv_as_conn(&qp->object);

	/* A provider's own event brings the information that a connecting ULP will read. */
	if (!conn->accepted && rfv_cm_offloaded(qp->object.device))
		return;
	if (!rfv_cm_conn_establish(conn))
		return;
	if (conn->accepted)
		rfv_cm_conn_replied(conn);
	else
		rfv_object_notify(&qp->object);
}

static void conn_deadline(struct rfv_timer *timer)
{
	struct rfv_conn *conn = container_of(timer, struct rfv_conn, deadline);

	if (atomic_read(&conn->phase) == RFV_CONN_CONNECTING)
		rfv_cm_end_fail(&conn->end, -ETIMEDOUT);
}

/*
 * A ULP that has closed wants to hear no more. But if the peer or an error has, the
 * ULP still learns that there was a connection before it gets that one's messages.
 */
static bool wants_established(struct rfv_conn *conn)
{
	struct rfv_object *object = &conn->qp.object;

	if (rfv_is_open(conn) || READ_ONCE(conn->end.closed_by_cm) || READ_ONCE(conn->qp.failed))
		return true;
	return object->reason == -ENODEV && rfv_object_error(object) == -ENODEV;
}

static void conn_notify(struct rfv_object *object)
{
	struct rfv_conn *conn = rfv_as_conn(object);

	if (atomic_xchg(&conn->protocol_due, false) && rfv_object_enter(object)) {
		rfv_cm_continue(conn);
		rfv_object_leave(object);
	}
	if (atomic_cmpxchg(&conn->phase, RFV_CONN_DUE, RFV_CONN_UP) != RFV_CONN_DUE)
		return;

	rfv_qp_allow_sends(&conn->qp);
	if (conn->established && wants_established(conn))
		conn->established(conn);
	rfv_qp_release_receives(&conn->qp);
}

static void conn_stop(struct rfv_object *object)
{
	struct rfv_conn *conn = rfv_as_conn(object);

	rfv_qp_stop(&conn->qp);
	/* Before the peer is told, so that it finds room in the backlog if it tries again. */
	rfv_cm_conn_decide(conn, RFV_CONN_FAILED);
	if (atomic_read(&conn->phase) == RFV_CONN_FAILED)
		rfv_qp_release_receives(&conn->qp);
	rfv_cm_end_stop(&conn->end);
}

static void conn_closed(struct rfv_object *object)
{
	if (rfv_as_conn(object)->held)
		rfv_put(object, RFV_CM_HOLD);
}

static void conn_free(struct rfv_object *object)
{
	rfv_qp_free(&rfv_as_conn(object)->qp);
}

static void conn_show(struct rfv_object *object, struct seq_file *seq)
{
	static const char *const phases[] = {
		[RFV_CONN_CONNECTING] = "connecting",
		[RFV_CONN_DUE] = "established",
		[RFV_CONN_UP] = "established",
		[RFV_CONN_FAILED] = "failed",
	};
	struct rfv_conn *conn = rfv_as_conn(object);
	enum rfv_conn_phase phase = atomic_read(&conn->phase);
	const char *state = phases[phase];

	if (!rfv_is_open(conn))
		state = phase == RFV_CONN_DUE || phase == RFV_CONN_UP ? "disconnected" : "failed";
	rfv_cm_end_show(&conn->end, seq);
	seq_printf(seq, " qpn %u cm %s", conn->qp.qpn, state);
	rfv_qp_show_queues(&conn->qp, seq);
	rfv_qp_show_transport(&conn->qp, seq);
}

static const struct rfv_class conn_class = {
	.name = "conn",
	.stop = conn_stop,
	.notify = conn_notify,
	.closed = conn_closed,
	.free = conn_free,
	.show = conn_show,
};

static u8 count_of(int asked, unsigned int by_default, unsigned int limit)
{
	return asked == RFV_NONE ? 0 : min((unsigned int)asked ?: by_default, limit);
}

/* Check the ULP's attributes, and put numbers in place of the defaults. */
static int read_attr(struct rfv_offload_params *params, const struct rfv_conn_attr *attr,
		     const struct rfv_device *device, size_t max_data, u8 default_retries)
{
	unsigned int max_reads = min_t(u32, device->attr.max_reads, U8_MAX);

	if (attr->private_data_len > max_data)
		return -EMSGSIZE;
	if ((attr->private_data_len && !attr->private_data) ||
	    attr->max_reads_out < RFV_NONE || attr->max_reads_in < RFV_NONE ||
	    attr->retries < RFV_NONE || attr->retries > RFV_CM_MAX_RETRIES ||
	    attr->rnr_retries < RFV_NONE || attr->rnr_retries >= RFV_RNR_FOR_EVER)
		return -EINVAL;

	*params = (struct rfv_offload_params){
		.private_data = attr->private_data,
		.private_data_len = attr->private_data_len,
		.timeout_ms = attr->timeout_ms ?: RFV_CM_DEADLINE_MS,
		.keep_alive_ms = READ_ONCE(rfv_cm_limits.keep_alive_ms),
		.max_reads_out = count_of(attr->max_reads_out, RFV_CM_DEFAULT_READS, max_reads),
		.max_reads_in = count_of(attr->max_reads_in, RFV_CM_DEFAULT_READS, max_reads),
		.retries = count_of(attr->retries, default_retries, RFV_CM_MAX_RETRIES),
		.rnr_retries = count_of(attr->rnr_retries, RFV_RNR_FOR_EVER, RFV_RNR_FOR_EVER),
	};
	return 0;
}

static struct rfv_conn *conn_alloc(const struct rfv_owner *owner, struct rfv_device *device,
				   const struct rfv_conn_attr *attr)
{
	struct rfv_conn *conn;

	if (attr->service)
		conn = rfv_qp_alloc_served(&conn_class, sizeof(*conn), owner, device, &attr->qp,
					   conn_first_packet, attr->service);
	else
		conn = rfv_qp_alloc(&conn_class, sizeof(*conn), owner, device, &attr->qp,
				    conn_first_packet);
	if (IS_ERR(conn))
		return conn;
	conn->end.object = &conn->qp.object;
	conn->established = attr->established;
	rfv_timer_init(&conn->deadline, &conn->qp.object, conn_deadline, false);
	return conn;
}

/*
 * What follows publication. The create call has succeeded by then, so a failure only
 * closes the connection. Returns true, having entered it, if it is still open.
 */
static bool conn_prepare(struct rfv_conn *conn, struct rfv_cm_port *port,
			 const struct rfv_conn_attr *attr, unsigned int timeout_ms)
{
	struct rfv_object *object = &conn->qp.object;
	int err;

	if (!rfv_object_enter(object))
		return false;
	/* While it is entered, so that the closed operation sees both or neither. */
	rfv_get(conn, RFV_CM_HOLD);
	conn->held = true;
	mutex_lock(&port->lock);
	rfv_cm_end_link(&conn->end, port);
	mutex_unlock(&port->lock);
	rfv_timer_arm(&conn->deadline, msecs_to_jiffies(timeout_ms));
	err = attr->service ? rfv_qp_start_serving(&conn->qp) : 0;
	if (err) {
		rfv_cm_end_fail(&conn->end, err);
		rfv_object_leave(object);
		return false;
	}
	if (!attr->prepare)
		return true;

	rfv_object_leave(object);
	if (rfv_object_callback_begin(object)) {
		attr->prepare(conn);
		rfv_object_callback_end(object);
	}
	return rfv_object_enter(object);
}

/* Where a connect is going, and by which way. */
struct route {
	const struct net *net;
	struct rfv_cm_address local;
	struct rfv_cm_address remote;
	struct rfv_path path;
	int err;
};

static bool has_route(struct rfv_device *device, void *data)
{
	struct route *route = data;
	int err;

	if (device->net != route->net || !rfv_cm_address_in_scope(&route->remote, device) ||
	    !rfv_cm_address_in_scope(&route->local, device))
		return false;
	err = rfv_device_try_route(device, &route->local.gid, &route->remote.gid, &route->path);
	/* Most devices lack the local address; the one that has it knows the real cause. */
	if (err == -ENETUNREACH)
		route->err = err;
	return !err;
}

static struct rfv_device *implied_device(const struct rfv_qp_attr *attr)
{
	struct rfv_object *parent = rfv_as_object(attr->pd) ?: rfv_as_object(attr->send_cq) ?:
				    rfv_as_object(attr->recv_cq) ?: rfv_as_object(attr->srq);

	return parent ? parent->device : NULL;
}

static int read_destination(struct route *route, const struct rfv_destination *to)
{
	struct in6_addr *source = &route->local.gid;
	int err;

	*route = (struct route){ .net = to->net ?: &init_net };
	err = rfv_cm_address_parse(&route->remote, to->remote);
	if (!err && to->local)
		err = rfv_cm_address_parse(&route->local, to->local);
	if (err)
		return err;
	if (!rfv_cm_address_is_unicast(&route->remote.gid))
		return -EINVAL;

	if (rfv_gid_is_any(source))
		memset(source, 0, sizeof(*source));
	else if (ipv6_addr_v4mapped(source) != ipv6_addr_v4mapped(&route->remote.gid))
		return -EINVAL;
	return 0;
}

/* Returns the device, for rfv_device_put(), or an ERR_PTR(). */
static struct rfv_device *find_route(struct route *route, struct rfv_device *device)
{
	int err;

	if (device) {
		err = rfv_device_route(device, &route->local.gid, &route->remote.gid, &route->path);
		return err ? ERR_PTR(err) : rfv_device_get(device);
	}
	route->err = ipv6_addr_any(&route->local.gid) ? -ENETUNREACH : -EADDRNOTAVAIL;
	return rfv_device_select(has_route, route) ?: ERR_PTR(route->err);
}

static void describe_connect(struct rfv_conn *conn, const struct route *route,
			     const struct rfv_offload_params *params)
{
	struct rfv_device *device = conn->qp.object.device;
	struct rfv_conn_info *info = &conn->end.info;
	u16 port = route->local.port;

	/* The protocol only shows our port to the peer, so it need not be unique. */
	if (!port && !rfv_cm_offloaded(device))
		port = rfv_cm_random_port();
	conn->end.gid = route->path.sgid;
	rfv_cm_address_store(&info->local, &route->path.sgid, port, device);
	rfv_cm_address_store(&info->remote, &route->remote.gid, route->remote.port, device);
	info->max_reads_out = params->max_reads_out;
	info->max_reads_in = params->max_reads_in;
}

static struct rfv_conn *connect_on(struct rfv_cm_port *port, const struct rfv_owner *owner,
				   const struct rfv_destination *to,
				   const struct rfv_conn_attr *attr, const struct route *route)
{
	struct rfv_device *device = rfv_cm_device(port);
	struct rfv_cm_record *record = NULL;
	struct rfv_offload_params params;
	struct rfv_conn *conn;
	int err;

	err = read_attr(&params, attr, device, RFV_CONNECT_DATA_MAX, RFV_CM_MAX_RETRIES);
	if (err)
		return ERR_PTR(err);
	params.traffic_class = to->traffic_class;
	if (!rfv_cm_offloaded(device)) {
		record = rfv_cm_record_alloc(port);
		if (!record)
			return ERR_PTR(-ENOMEM);
		record->qp.path = route->path;
		record->follows = to->follow_redirects;
		record->source_fixed = !ipv6_addr_any(&route->local.gid);
	}

	conn = conn_alloc(owner, device, attr);
	if (IS_ERR(conn))
		goto free_record;
	describe_connect(conn, route, &params);
	err = rfv_object_publish(&conn->qp.object);
	if (err) {
		rfv_qp_discard(&conn->qp);
		conn = ERR_PTR(err);
		goto free_record;
	}
	if (!conn_prepare(conn, port, attr, params.timeout_ms))
		goto free_record;

	rfv_cm_end_check_address(&conn->end, &route->path.sgid);
	if (record)
		rfv_cm_connect(conn, record, &params);
	else
		err = rfv_cm_offload_connect(conn, &params);
	if (err)
		rfv_cm_end_fail(&conn->end, err);
	rfv_object_leave(&conn->qp.object);
	return conn;

free_record:
	rfv_cm_record_free(record);
	return conn;
}

struct rfv_conn *rfv_connect(const struct rfv_owner *owner, const struct rfv_destination *to,
			     const struct rfv_conn_attr *attr)
{
	struct rfv_device *device;
	struct rfv_cm_port *port;
	struct rfv_conn *conn;
	struct route route;
	int err;

	if (!rfv_may_sleep(__func__))
		return ERR_PTR(-EDEADLK);
	err = read_destination(&route, to);
	if (err)
		return ERR_PTR(err);
	device = find_route(&route, to->device ?: implied_device(&attr->qp));
	if (IS_ERR(device))
		return ERR_CAST(device);
	port = rfv_cm_port_get(device);
	rfv_device_put(device);
	if (IS_ERR(port))
		return ERR_CAST(port);

	conn = connect_on(port, owner, to, attr, &route);
	rfv_cm_port_put(port);
	return conn;
}
EXPORT_SYMBOL_GPL(rfv_connect);

/* The request stays entered throughout, and its claim is given up on failure. */
static struct rfv_conn *accept_create(const struct rfv_owner *owner, struct rfv_request *request,
				      const struct rfv_conn_attr *attr,
				      const struct rfv_offload_params *params)
{
	struct rfv_conn *conn = conn_alloc(owner, request->object.device, attr);
	int err;

	if (IS_ERR(conn))
		return conn;
	conn->accepted = true;
	conn->end.gid = request->end.gid;
	conn->end.info = request->end.info;
	conn->end.info.max_reads_out = params->max_reads_out;
	conn->end.info.max_reads_in = params->max_reads_in;
	err = rfv_object_publish(&conn->qp.object);
	if (err) {
		rfv_qp_discard(&conn->qp);
		return ERR_PTR(err);
	}
	return conn;
}

/* @conn is entered. The request may have been withdrawn while the ULP prepared. */
static int accept_finish(struct rfv_conn *conn, struct rfv_request *request,
			 struct rfv_offload_params *params)
{
	int err;

	if (!rfv_object_enter(&request->object))
		return rfv_cm_request_error(request);
	conn->slot = request->slot;
	request->slot = NULL;
	if (request->offload)
		err = rfv_cm_offload_accept(conn, request, params);
	else
		err = rfv_cm_accept(conn, request, params);
	rfv_object_leave(&request->object);
	return err;
}

struct rfv_conn *rfv_accept(const struct rfv_owner *owner, struct rfv_request *request,
			    const struct rfv_conn_attr *attr)
{
	const struct rfv_conn_info *asked = &request->end.info;
	struct rfv_offload_params params;
	struct rfv_cm_port *port;
	struct rfv_conn *conn;
	int err;

	if (!rfv_may_sleep(__func__))
		return ERR_PTR(-EDEADLK);
	err = read_attr(&params, attr, request->object.device, RFV_ACCEPT_DATA_MAX,
			request->peer.retries);
	if (!err)
		err = rfv_cm_request_claim(request);
	if (err)
		return ERR_PTR(err);
	params.max_reads_out = min(params.max_reads_out, asked->max_reads_out);
	params.max_reads_in = min(params.max_reads_in, asked->max_reads_in);

	conn = accept_create(owner, request, attr, &params);
	if (IS_ERR(conn)) {
		atomic_set(&request->answered, false);
		rfv_object_leave(&request->object);
		return conn;
	}
	port = request->end.port;
	rfv_object_pin(&port->object);
	rfv_object_leave(&request->object);

	if (conn_prepare(conn, port, attr, params.timeout_ms)) {
		err = accept_finish(conn, request, &params);
		if (err)
			rfv_cm_end_fail(&conn->end, err);
		rfv_object_leave(&conn->qp.object);
	}
	rfv_cm_port_put(port);
	/* If the connection has not taken it over, this rejects it. */
	rfv_close(request, 0);
	return conn;
}
EXPORT_SYMBOL_GPL(rfv_accept);

const struct rfv_conn_info *rfv_conn_info_of(const struct rfv_conn *conn)
{
	return &conn->end.info;
}
EXPORT_SYMBOL_GPL(rfv_conn_info_of);
