// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where a connection leads: path queries, redirects, and changes to the subnet.
 */
#include "protocol.h"

/* Before asking again when a query could not be made, or got no answer. */
#define QUERY_PAUSE_MS	100

/* Apart from its record, so that the record need not wait for a cancelled query. */
struct rfv_cm_query {
	struct rfv_path_query query;
	struct rfv_cm_port *port;
	struct rfv_cm_record *record;	/* NULL once cancelled */
};

static struct rfv_cm_place place_of(const struct rfv_cm_record *record)
{
	return (struct rfv_cm_place){
		.port = rfv_cm_peer_of(record->port, &record->qp.path),
		.cm = rfv_cm_peer_of(record->port, &record->cm.path),
		.cm_qpn = record->cm.qpn,
	};
}

static bool been_here(const struct rfv_cm_record *record)
{
	struct rfv_cm_place here = place_of(record);
	unsigned int i;

	for (i = 0; i < record->redirects; i++)
		if (!memcmp(&record->end->trail[i], &here, sizeof(here)))
			return true;
	return false;
}

/* The path for the next REQ is known: return the event that this is. */
enum rfv_cm_event rfv_cm_path_arrive(struct rfv_cm_input *in)
{
	struct rfv_device *device = rfv_cm_device(in->port);
	struct rfv_cm_record *record = in->record;
	struct rfv_conn_info *info = &record->end->info;
	struct rfv_path *path = &record->qp.path;
	struct rfv_port_attr attr;

	/* Under the lock, so that rfv_cm_port_changed() sees whatever this misses. */
	if (!rfv_device_query_port(device, &attr))
		path->mtu = min(path->mtu, attr.mtu);
	path->mtu = min_not_zero(path->mtu, record->mtu_limit);
	if (!record->cm_fixed)
		record->cm.path = *path;
	if (been_here(record)) {
		in->error = -ELOOP;
		return RFV_CM_ON_NO_PATH;
	}

	record->end->gid = path->sgid;
	rfv_cm_address_store(&info->local, &path->sgid, rfv_cm_address_port(&info->local), device);
	rfv_cm_address_store(&info->remote, &path->dgid, rfv_cm_address_port(&info->remote),
			     device);
	return RFV_CM_ON_PATH;
}

static enum rfv_cm_event path_resolved(struct rfv_cm_input *in, const struct rfv_path *found)
{
	struct rfv_path *path = &in->record->qp.path;
	u8 traffic_class = path->traffic_class;

	if (!found) {
		in->error = -EHOSTUNREACH;
		return RFV_CM_ON_NO_PATH;
	}
	*path = *found;
	path->traffic_class = traffic_class ?: found->traffic_class;
	in->record->path_known = true;
	return rfv_cm_path_arrive(in);
}

/* A connection that kept its old lane could bring back the loops that routing avoids. */
static enum rfv_cm_event path_checked(struct rfv_cm_input *in, const struct rfv_path *found)
{
	struct rfv_cm_record *record = in->record;
	const struct rfv_path *path = &record->qp.path;

	if (found && found->sl == path->sl && found->dlid == path->dlid &&
	    found->slid == path->slid && found->mtu >= path->mtu)
		return RFV_CM_ON_PATH;

	/* Even the DREQ takes the new way. */
	if (found && !record->cm_fixed)
		record->cm.path = *found;
	in->error = -ENETRESET;
	return RFV_CM_ON_NO_PATH;
}

static void ask_again_later(struct rfv_cm_port *port)
{
	rfv_timer_arm(&port->timer, msecs_to_jiffies(QUERY_PAUSE_MS));
}

/* An SA that is silent or busy has not said that the path is gone. */
static bool is_no_answer(int status)
{
	return status == -ETIMEDOUT || status == -EBUSY || status == -ENOMEM ||
	       status == -ECANCELED || status == -ENODEV;
}

static void query_done(struct rfv_path_query *done, int status)
{
	struct rfv_cm_query *query = container_of(done, struct rfv_cm_query, query);
	const struct rfv_path *found = status ? NULL : &done->path;
	struct rfv_cm_port *port = query->port;
	struct rfv_cm_input in = { .port = port };

	mutex_lock(&port->lock);
	port->nr_queries--;
	in.record = query->record;
	if (in.record)
		in.record->query = NULL;

	if (in.record && is_no_answer(status)) {
		list_add_tail(&in.record->query_node, &port->unresolved);
		ask_again_later(port);
	} else {
		if (in.record && in.record->state == RFV_CM_RESOLVING)
			rfv_cm_dispatch(&in, path_resolved(&in, found));
		else if (in.record)
			rfv_cm_dispatch(&in, path_checked(&in, found));
		rfv_cm_queries_run(port);
	}
	mutex_unlock(&port->lock);
	kfree(query);
}

static bool query_submit(struct rfv_cm_record *record)
{
	struct rfv_cm_port *port = record->port;
	struct rfv_cm_query *query;

	query = rfv_zalloc(sizeof(*query), GFP_NOWAIT | __GFP_NOWARN);
	if (!query)
		return false;
	query->port = port;
	query->record = record;
	query->query.done = query_done;
	query->query.path.sgid = record->qp.path.sgid;
	query->query.path.dgid = record->qp.path.dgid;
	query->query.path.pkey = record->qp.path.pkey;
	if (rfv_path_query_start(port->agent, &query->query)) {
		kfree(query);
		return false;
	}
	record->query = query;
	port->nr_queries++;
	return true;
}

/* Only a few at a time: a reroute makes every connection of every node ask at once. */
void rfv_cm_queries_run(struct rfv_cm_port *port)
{
	struct rfv_cm_record *record;

	lockdep_assert_held(&port->lock);
	while (port->agent && port->nr_queries < RFV_CM_MAX_QUERIES &&
	       !list_empty(&port->unresolved)) {
		record = list_first_entry(&port->unresolved, struct rfv_cm_record, query_node);
		if (!query_submit(record)) {
			ask_again_later(port);
			return;
		}
		list_del_init(&record->query_node);
	}
}

void rfv_cm_query_cancel(struct rfv_cm_record *record)
{
	struct rfv_cm_port *port = record->port;

	lockdep_assert_held(&port->lock);
	list_del_init(&record->query_node);
	if (!record->query)
		return;
	/* A query ends before its agent's closed callback, so the port has the agent. */
	rfv_path_query_cancel(port->agent, &record->query->query);
	record->query->record = NULL;
	record->query = NULL;
}

/* Ask for the record's path. The answer to an earlier query may be out of date. */
void rfv_cm_query_start(struct rfv_cm_record *record)
{
	rfv_cm_query_cancel(record);
	list_add_tail(&record->query_node, &record->port->unresolved);
	rfv_cm_queries_run(record->port);
}

/* Check a REJ with reason 24 or 25, and fill in @in->redirect. Returns the close reason. */
int rfv_cm_redirect_read(struct rfv_cm_input *in)
{
	const struct rfv_cm_message *rej = in->message;
	struct rfv_redirect_target *to = &in->redirect;

	if (in->record->redirects == RFV_CM_MAX_REDIRECTS)
		return -EMLINK;

	if (rej->reason == IB_CM_REJ_PORT_CM_REDIRECT) {
		if (rej->info_len < offsetofend(struct ib_class_port_info, redirect_qkey))
			return -EPROTO;
		return rfv_redirect_unpack(rfv_cm_device(in->port), rej->info, to);
	}

	if (rej->info_len < sizeof(to->gid))
		return -EPROTO;
	memcpy(&to->gid, rej->info, sizeof(to->gid));
	to->pkey = in->record->qp.path.pkey;
	return rfv_cm_address_is_unicast(&to->gid) ? 0 : -EDESTADDRREQ;
}

/* A LID makes every field valid, so the path is known without asking. */
static void redirect_by_lid(struct rfv_cm_record *record, const struct rfv_redirect_target *to)
{
	struct rfv_path *path = &record->qp.path;

	path->dlid = to->lid;
	path->sl = to->sl;
	path->traffic_class = to->traffic_class;
	path->flow_label = to->flow_label;
	path->grh = !ipv6_addr_any(&to->gid) &&
		    (path->grh || !ipv6_prefix_equal(&to->gid, &path->sgid, 64));
	/* A redirect has no hop limit, and with 0 no router would pass the packets on. */
	if (path->grh && !ipv6_prefix_equal(&to->gid, &path->sgid, 64))
		path->hop_limit = U8_MAX;
}

void rfv_cm_redirect_follow(struct rfv_cm_input *in)
{
	const struct rfv_redirect_target *to = &in->redirect;
	struct rfv_cm_record *record = in->record;
	struct rfv_path *path = &record->qp.path;

	rfv_cm_query_cancel(record);
	record->end->trail[record->redirects++] = place_of(record);
	record->end->info.redirects = record->redirects;
	record->mtu_limit = 0;

	record->cm_fixed = in->message->reason == IB_CM_REJ_PORT_REDIRECT;
	if (!record->cm_fixed) {
		record->cm.qpn = to->qpn;
		record->cm.qkey = to->qkey;
	}
	path->dgid = to->gid;
	path->pkey = to->pkey;
	record->path_known = to->lid;
	if (to->lid)
		redirect_by_lid(record, to);
	else if (!record->source_fixed && !record->cm_fixed)
		memset(&path->sgid, 0, sizeof(path->sgid));
}

void rfv_cm_paths_changed(struct rfv_cm_port *port)
{
	struct rfv_cm_end *end;

	mutex_lock(&port->lock);
	list_for_each_entry(end, &port->ends, node)
		if (end->record)
			rfv_cm_raise(end->record, RFV_CM_ON_REROUTE, 0);
	mutex_unlock(&port->lock);
}

static bool path_fits(const struct rfv_path *path, const struct rfv_port_attr *attr)
{
	return path->mtu <= attr->mtu && (!attr->lid || path->slid == attr->lid);
}

/* Large packets that the link drops would stall a connection that looks well. */
void rfv_cm_port_changed(struct rfv_cm_port *port)
{
	struct rfv_cm_record *record;
	struct rfv_port_attr attr;
	struct rfv_cm_end *end;

	if (rfv_device_query_port(rfv_cm_device(port), &attr))
		return;

	mutex_lock(&port->lock);
	list_for_each_entry(end, &port->ends, node) {
		record = end->record;
		if (record && record->state != RFV_CM_RESOLVING &&
		    !path_fits(&record->qp.path, &attr))
			rfv_cm_raise(record, RFV_CM_ON_NO_PATH, -ENETRESET);
	}
	mutex_unlock(&port->lock);
}
