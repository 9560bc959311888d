// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where a record's next REQ goes: the path that was found, or the one that a redirect names.
 */
#include "protocol.h"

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
		if (!memcmp(&record->end->visited[i], &here, sizeof(here)))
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

/* Have the port ask for the record's path. The answer to an earlier query may be out of date. */
void rfv_cm_query_start(struct rfv_cm_record *record)
{
	rfv_cm_query_cancel(record);
	list_add_tail(&record->query_node, &record->port->unresolved);
	rfv_timer_arm(&record->port->deadlines.timer, 0);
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
	record->end->visited[record->redirects++] = place_of(record);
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
