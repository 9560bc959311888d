// SPDX-License-Identifier: GPL-2.0-only
/*
 * A host's performance management agent, as a user of the core's MAD layer.
 *
 * It can send its requesters to a stand-in: an agent with a QP of its own, on the
 * same host or another, which answers with this host's counters.
 */
#include <refverbs/diag.h>
#include <refverbs/mad.h>
#include <refverbs/sa.h>

#include "fabric.h"

#define MAX_PATH_QUERIES	64

/**
 * struct rfv_service - the agents that speak for one host; constant but for @nr_pending
 * @node: the host
 * @group: the agents' parent, which frees this
 * @server: on the host's QP 1
 * @stand_in: optional: where @server sends everybody
 * @sa_client: with @stand_in: asks the SA
 * @target: the GID and QP of @stand_in
 * @by_gid: redirects leave its LID out
 * @nr_pending: requests that wait for the SA
 */
struct rfv_service {
	struct rfv_node *node;
	struct rfv_group *group;
	struct rfv_mad_agent *server;
	struct rfv_mad_agent *stand_in;
	struct rfv_mad_agent *sa_client;
	struct rfv_redirect_target target;
	bool by_gid;
	atomic_t nr_pending;
};

/**
 * struct pending_redirect - a request that is about to be redirected
 * @service: outlives it
 * @server: the agent that it came to; likewise
 * @request: a copy
 * @from: its sender
 * @transaction: asks for the path from there to the stand-in
 */
struct pending_redirect {
	struct rfv_service *service;
	struct rfv_mad_agent *server;
	struct ib_mad request;
	struct rfv_endpoint from;
	struct rfv_mad_transaction transaction;
};

static void answer(struct rfv_mad_agent *agent, const struct ib_mad *request,
		   const struct rfv_endpoint *from)
{
	struct rfv_service *service = rfv_context(agent);
	struct rfv_fabric *fabric = service->node->fabric;
	struct ib_mad response = *request;
	bool answered;

	spin_lock_bh(&fabric->lock);
	answered = rfv_pma_answer(service->node, (struct ib_pma_mad *)&response);
	spin_unlock_bh(&fabric->lock);
	if (answered)
		rfv_mad_send(agent, from, &response);
}

static void pending_free(struct pending_redirect *pending)
{
	atomic_dec(&pending->service->nr_pending);
	kfree(pending);
}

static void path_query_done(struct rfv_mad_transaction *transaction, int status,
			    const struct ib_mad *response)
{
	struct pending_redirect *pending =
		container_of(transaction, struct pending_redirect, transaction);
	const union rfv_path_mad *path = (const void *)response;
	struct rfv_redirect_target target = pending->service->target;

	if (!status && !path->hdr.status) {
		if (!pending->service->by_gid) {
			target.lid = be16_to_cpu(path->record.dlid);
			target.sl = be16_get_bits(path->record.qos_sl, RFV_PATH_RECORD_SL);
		}
		rfv_mad_redirect(pending->server, &pending->request, &pending->from, &target);
	} else {
		answer(pending->server, &pending->request, &pending->from);
	}
	pending_free(pending);
}

/*
 * Only the SA knows whether the requester can reach the stand-in, by which LID and
 * in which lane. If it cannot, or that cannot be learnt, the request is answered here.
 */
static void redirect(struct rfv_mad_agent *agent, const struct ib_mad *request,
		     const struct rfv_endpoint *from)
{
	struct rfv_service *service = rfv_context(agent);
	struct pending_redirect *pending = NULL;
	struct rfv_port_attr port;
	union rfv_path_mad *query;

	if (atomic_read(&service->nr_pending) < MAX_PATH_QUERIES &&
	    !rfv_device_query_port(rfv_device_of(agent), &port))
		pending = rfv_zalloc(sizeof(*pending), GFP_KERNEL);
	if (!pending) {
		answer(agent, request, from);
		return;
	}

	atomic_inc(&service->nr_pending);
	pending->service = service;
	pending->server = agent;
	pending->request = *request;
	pending->from = *from;
	pending->transaction.to = (struct rfv_endpoint) {
		.path = {
			.slid = port.lid,
			.dlid = port.sm_lid,
			.sl = port.sm_sl,
			.pkey = RFV_DEFAULT_PKEY,
		},
		.qpn = RFV_GSI_QPN,
		.qkey = IB_QP1_QKEY,
	};
	pending->transaction.timeout_ms = RFV_PATH_TIMEOUT_MS;
	pending->transaction.done = path_query_done;

	query = (void *)&pending->transaction.mad;
	query->hdr.base_version = IB_MGMT_BASE_VERSION;
	query->hdr.mgmt_class = IB_MGMT_CLASS_SUBN_ADM;
	query->hdr.class_version = IB_SA_CLASS_VERSION;
	query->hdr.method = IB_MGMT_METHOD_GET;
	query->hdr.attr_id = cpu_to_be16(IB_SA_ATTR_PATH_REC);
	query->sa.comp_mask = IB_SA_PATH_REC_SLID | IB_SA_PATH_REC_DGID;
	query->record.slid = cpu_to_be16(from->path.dlid);
	query->record.dgid = service->target.gid;
	if (rfv_mad_transact(service->sa_client, &pending->transaction))
		pending_free(pending);
}

static int add_agent(struct rfv_service *service, struct rfv_mad_agent **agent,
		     struct rfv_node *node, const struct rfv_mad_agent_attr *attr)
{
	const struct rfv_owner owner = {
		.parent = rfv_as_object(service->group),
		.context = service,
	};

	*agent = rfv_mad_agent_create(&owner, rfv_adapter_device(node->adapter), attr);
	return PTR_ERR_OR_ZERO(*agent);
}

static int add_agents(struct rfv_service *service, struct rfv_node *stand_in, bool by_gid)
{
	static const struct rfv_mad_agent_attr sa = {
		.mgmt_class = IB_MGMT_CLASS_SUBN_ADM,
		.class_version = IB_SA_CLASS_VERSION,
	};
	struct rfv_mad_agent_attr pma = {
		.mgmt_class = IB_MGMT_CLASS_PERF_MGMT,
		.class_version = RFV_PMA_CLASS_VERSION,
		.own_qp = stand_in,
		.queue_limit = 256,
		.receive = answer,
	};
	struct rfv_port_attr port;
	int err;

	if (!stand_in)
		return add_agent(service, &service->server, service->node, &pma);

	err = rfv_device_query_port(rfv_adapter_device(stand_in->adapter), &port);
	if (err || !port.active)
		return err ?: -ENETDOWN;
	err = add_agent(service, &service->stand_in, stand_in, &pma);
	if (err)
		return err;

	service->target.gid = port.gid;
	service->target.qpn = rfv_mad_agent_qpn(service->stand_in);
	service->by_gid = by_gid;
	pma.own_qp = false;
	pma.receive = redirect;
	return add_agent(service, &service->sa_client, service->node, &sa) ?:
	       add_agent(service, &service->server, service->node, &pma);
}

static void service_closed(struct rfv_object *group, int reason)
{
	struct rfv_service *service = rfv_context(group);

	rfv_put(service->server, RFV_CREATOR);
	rfv_put(service->stand_in, RFV_CREATOR);
	rfv_put(service->sa_client, RFV_CREATOR);
}

static void service_release(void *service)
{
	kfree(service);
}

/* Close a node's agents, if it has any. Its class is free for another server at once. */
void rfv_service_stop(struct rfv_node *node)
{
	struct rfv_service *service = node->service;

	if (!service)
		return;
	node->service = NULL;
	rfv_close(service->server, 0);
	rfv_close(service->group, 0);
	rfv_put(service->group, RFV_CREATOR);
}

/* Start the agents of a host that has none; with @stand_in, redirected to that host. */
int rfv_service_start(struct rfv_node *node, struct rfv_node *stand_in, bool by_gid)
{
	struct rfv_service *service = rfv_zalloc(sizeof(*service), GFP_KERNEL);
	const struct rfv_owner owner = {
		.client = node->fabric->client,
		.context = service,
		.closed = service_closed,
		.release = service_release,
	};
	int err;

	if (!service)
		return -ENOMEM;
	service->node = node;
	service->group = rfv_group_create(&owner);
	if (IS_ERR(service->group)) {
		err = PTR_ERR(service->group);
		kfree(service);
		return err;
	}

	node->service = service;
	err = add_agents(service, stand_in, by_gid);
	if (err)
		rfv_service_stop(node);
	return err;
}
