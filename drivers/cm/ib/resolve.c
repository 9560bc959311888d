// SPDX-License-Identifier: GPL-2.0-only
/*
 * Asking the SA for the paths that records wait for, and again when the subnet changes.
 */
#include "protocol.h"

/* Before asking again when a query could not be made, or got no answer. */
#define QUERY_PAUSE_MS	100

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
	rfv_timer_arm(&port->deadlines.timer, msecs_to_jiffies(QUERY_PAUSE_MS));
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
