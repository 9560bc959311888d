// SPDX-License-Identifier: GPL-2.0-only
/*
 * An agent that serves a class: the queue of its requests, and redirecting them.
 */
#include <linux/hash.h>
#include <net/ipv6.h>

#include "internal.h"

#define MAX_URGENT	16

/* One sender's part of the queue, once that is half full. */
#define SENDER_SHARE 16

/* Senders are told apart by a hash; those that collide share a share. */
static unsigned int *sender_count(struct rfv_mad_agent *agent, const struct rfv_endpoint *from)
{
	u32 address = rfv_mad_port_is_ib(agent->port) ? from->path.dlid :
							ipv6_addr_hash(&from->path.dgid);

	lockdep_assert_held(&agent->lock);

	return &agent->nr_by_sender[hash_32(address, RFV_MAD_SENDER_BITS)];
}

/* One sender may fill half of the queue. The rest is kept for those with little in it. */
static bool has_room(struct rfv_mad_agent *agent, const struct rfv_endpoint *from)
{
	unsigned int limit = agent->attr.queue_limit;

	if (agent->nr_requests >= limit)
		return false;
	return agent->nr_requests < limit / 2 ||
	       *sender_count(agent, from) < DIV_ROUND_UP(limit, SENDER_SHARE);
}

/* A disk may be waiting for the CM's messages. A flood gets little of the reserves. */
static bool is_urgent(const struct rfv_mad_agent *agent)
{
	return rfv_object_serves_reclaim(&agent->object) && agent->nr_requests < MAX_URGENT;
}

/* Call with the agent entered. */
void rfv_mad_server_enqueue(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
			    const struct ib_mad *mad)
{
	struct rfv_mad_request *request = NULL;
	unsigned long flags;
	bool first = false;

	spin_lock_irqsave(&agent->lock, flags);
	if (has_room(agent, from))
		request = rfv_mad_request_alloc(agent->port, from, mad, is_urgent(agent));
	else
		rfv_count_drop(&agent->port->counters, RFV_MAD_DROP_QUEUE_FULL, agent->qpn);
	if (request) {
		list_add_tail(&request->node, &agent->requests);
		first = !agent->nr_requests++;
		++*sender_count(agent, from);
	}
	spin_unlock_irqrestore(&agent->lock, flags);

	/* The notify operation goes on until it has seen the queue empty. */
	if (first)
		rfv_object_notify(&agent->object);
}

static bool class_redirect_covers(const struct rfv_redirect_target *target,
				  const struct ib_mad *mad)
{
	return target->qpn && (target->lid || !rfv_path_query_is_for(mad, &target->gid));
}

/* Returns the oldest request, for kfree(), or NULL. */
struct rfv_mad_request *rfv_mad_server_dequeue(struct rfv_mad_agent *agent)
{
	struct rfv_mad_request *request;

	spin_lock_irq(&agent->lock);
	request = list_first_entry_or_null(&agent->requests, struct rfv_mad_request, node);
	if (request) {
		list_del(&request->node);
		agent->nr_requests--;
		--*sender_count(agent, &request->from);
	}
	spin_unlock_irq(&agent->lock);
	return request;
}

/* Hands a whole request on, unless the agent has closed. */
void rfv_mad_server_deliver(struct rfv_mad_agent *agent, const struct rfv_endpoint *from,
			    const struct ib_mad *mad)
{
	struct rfv_redirect_target target;

	spin_lock_irq(&agent->lock);
	target = agent->redirect;
	spin_unlock_irq(&agent->lock);

	if (class_redirect_covers(&target, mad))
		rfv_mad_redirect(agent, mad, from, &target);
	else if (rfv_is_open(&agent->object))
		agent->attr.receive(agent, mad, from);
}

static bool can_redirect(const struct rfv_mad_agent *agent,
			 const struct rfv_redirect_target *target)
{
	if (agent->qpn == RFV_SMI_QPN || target->qpn == RFV_SMI_QPN || !rfv_redirect_fits(target))
		return false;

	return !target->lid || (rfv_mad_port_is_ib(agent->port) &&
				rfv_lid_is_unicast(target->lid) && !ipv6_addr_any(&target->gid));
}

/* Fills in what the responder left out. Its own port is reached as the request came. */
static int complete_target(struct rfv_mad_port *port, const struct rfv_path *back,
			   struct rfv_redirect_target *target)
{
	struct rfv_port_attr attr;
	int err;

	target->pkey = target->pkey ?: back->pkey;
	target->qkey = target->qkey ?: IB_QP1_QKEY;
	if (!ipv6_addr_any(&target->gid))
		return 0;

	if (!rfv_mad_port_is_ib(port)) {
		target->gid = back->sgid;
		return 0;
	}

	err = rfv_device_query_port(port->device, &attr);
	if (err)
		return err;

	target->gid = attr.gid;
	/* Our LID would mean nothing to a requester behind a router. */
	if (!back->grh || ipv6_prefix_equal(&back->dgid, &attr.gid, RFV_SUBNET_PREFIX_BITS))
		target->lid = attr.lid;
	target->sl = back->sl;
	target->traffic_class = back->traffic_class;
	target->flow_label = back->flow_label;
	return 0;
}

static void build_redirect(struct ib_mad *response, const struct ib_mad *request,
			   const struct rfv_redirect_target *target)
{
	struct ib_mad_hdr *hdr = &response->mad_hdr;
	unsigned int offset = rfv_mad_data_offset(request->mad_hdr.mgmt_class);
	struct ib_class_port_info *info = (void *)response + offset;

	*response = (struct ib_mad){ .mad_hdr = request->mad_hdr };
	hdr->method = IB_MGMT_METHOD_GET_RESP;
	hdr->status = cpu_to_be16(IB_MGMT_MAD_STATUS_REDIRECT_REQD);
	hdr->attr_id = IB_MGMT_CLASSPORTINFO_ATTR_ID;
	hdr->attr_mod = 0;

	/* In the second vendor range, the OUI is part of the class's name. */
	if (offset == IB_MGMT_VENDOR_HDR)
		memcpy(((struct ib_vendor_mad *)response)->oui,
		       ((const struct ib_vendor_mad *)request)->oui,
		       sizeof_field(struct ib_vendor_mad, oui));

	info->base_version = IB_MGMT_BASE_VERSION;
	info->class_version = hdr->class_version;
	rfv_redirect_pack(info, target);
}

int rfv_mad_redirect(struct rfv_mad_agent *agent, const struct ib_mad *request,
		     const struct rfv_endpoint *from, const struct rfv_redirect_target *target)
{
	struct rfv_redirect_target complete = *target;
	struct ib_mad response;
	int err;

	if (!can_redirect(agent, target))
		return -EINVAL;
	if (!rfv_object_enter(&agent->object))
		return rfv_object_error(&agent->object);

	err = complete_target(agent->port, &from->path, &complete);
	if (!err) {
		build_redirect(&response, request, &complete);
		rfv_count(&agent->port->counters, RFV_MAD_REDIRECTS_SENT);
		err = rfv_mad_port_send(agent->port, agent->qpn, from, &response);
	}
	rfv_object_leave(&agent->object);
	return err;
}
EXPORT_SYMBOL_GPL(rfv_mad_redirect);

int rfv_mad_redirect_class(struct rfv_mad_agent *agent, const struct rfv_redirect_target *target)
{
	unsigned long flags;

	if (!agent->attr.receive || (target && !can_redirect(agent, target)))
		return -EINVAL;
	if (!rfv_is_open(&agent->object))
		return rfv_object_error(&agent->object);

	spin_lock_irqsave(&agent->lock, flags);
	agent->redirect = target ? *target : (struct rfv_redirect_target){};
	spin_unlock_irqrestore(&agent->lock, flags);
	return 0;
}
EXPORT_SYMBOL_GPL(rfv_mad_redirect_class);
