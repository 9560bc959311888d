// SPDX-License-Identifier: GPL-2.0-only
/*
 * The MAD agent as an object: its place in the port's tables, and its end.
 */
#include <linux/random.h>
#include <linux/rculist.h>
#include <linux/seq_file.h>

#include "internal.h"

/* Callbacks of each kind, before the client's other objects get a turn. */
#define NOTIFY_BUDGET 64

static struct rfv_mad_agent *agent_of(struct rfv_object *object)
{
	return container_of(object, struct rfv_mad_agent, object);
}

/* In rotation, so that a redirect to an agent that has gone rarely finds another. */
static int claim_own_qp(struct rfv_mad_port *port, struct rfv_mad_agent *agent)
{
	unsigned int qpn;

	lockdep_assert_held(&port->lock);

	qpn = find_next_zero_bit(port->qps, RFV_MAD_QPS, port->next_qpn);
	if (qpn == RFV_MAD_QPS)
		qpn = find_first_zero_bit(port->qps, RFV_MAD_QPS);
	if (qpn == RFV_MAD_QPS)
		return -EBUSY;

	__set_bit(qpn, port->qps);
	port->next_qpn = qpn + 1;
	agent->qpn = qpn;
	return 0;
}

/* A closed server stays listed until it stops, but is no obstacle. */
static int claim_class(struct rfv_mad_port *port, struct rfv_mad_agent *agent)
{
	const struct rfv_mad_agent_attr *attr = &agent->attr;
	struct rfv_mad_agent *other;

	lockdep_assert_held(&port->lock);

	list_for_each_entry(other, &port->servers, server_node)
		if (rfv_mad_agent_serves(other, agent->qpn, attr->mgmt_class,
					 attr->class_version) &&
		    READ_ONCE(other->object.state) <= RFV_OPEN)
			return -EADDRINUSE;

	list_add_rcu(&agent->server_node, &port->servers);
	return 0;
}

static int set_capabilities(struct rfv_mad_agent *agent, bool on)
{
	struct rfv_device *device = agent->port->device;
	int err;

	if (!agent->attr.capabilities || agent->has_capabilities == on)
		return 0;
	if (!device->ops->set_capabilities)
		return -EOPNOTSUPP;
	err = device->ops->set_capabilities(device, agent->attr.capabilities, on);
	agent->has_capabilities = on && !err;
	return err;
}

/* If this fails, detach() undoes the part that succeeded. */
static int attach(struct rfv_mad_agent *agent)
{
	struct rfv_mad_port *port = agent->port;
	int err;

	if (rfv_allocation_fails() ||
	    xa_alloc_cyclic(&port->agents, &agent->number, agent,
			    XA_LIMIT(RFV_MAD_GUEST_IDS, U32_MAX), &port->next_number,
			    GFP_KERNEL) < 0)
		return -ENOMEM;

	spin_lock_irq(&port->lock);
	err = agent->attr.own_qp ? claim_own_qp(port, agent) : 0;
	if (!err && agent->attr.receive)
		err = claim_class(port, agent);
	spin_unlock_irq(&port->lock);
	return err ?: set_capabilities(agent, true);
}

static void detach(struct rfv_mad_agent *agent)
{
	struct rfv_mad_port *port = agent->port;

	set_capabilities(agent, false);
	spin_lock_irq(&port->lock);
	if (!list_empty(&agent->server_node))
		list_del_rcu(&agent->server_node);
	if (agent->qpn > RFV_GSI_QPN)
		__clear_bit(agent->qpn, port->qps);
	spin_unlock_irq(&port->lock);

	xa_cmpxchg(&port->agents, agent->number, agent, NULL, 0);
}

/* Requests and transactions are added to an entered agent, so these are the last. */
static void agent_stop(struct rfv_object *object)
{
	struct rfv_mad_agent *agent = agent_of(object);

	detach(agent);
	rfv_transaction_cancel_all(agent);
	rfv_object_notify(object);
}

/* Deals with the oldest request or segment. False if there is none. */
static bool serve(struct rfv_mad_agent *agent)
{
	struct rfv_mad_request *request = rfv_mad_server_dequeue(agent);

	if (!request)
		return false;
	if (rfv_rmpp_is_active(agent, &request->mad))
		rfv_rmpp_receive(agent, &request->from, &request->mad);
	else
		rfv_mad_server_deliver(agent, &request->from, &request->mad);
	kfree(request);
	return true;
}

static void agent_notify(struct rfv_object *object)
{
	struct rfv_mad_agent *agent = agent_of(object);

	if (READ_ONCE(agent->rmpp.due))
		rfv_rmpp_expire(agent);
	for (unsigned int round = 1;; round++) {
		/* A look without the lock will do: whoever ends the emptiness notifies again. */
		bool completed = !list_empty(&agent->finished) && rfv_transaction_deliver(agent);
		bool served = !list_empty(&agent->requests) && serve(agent);

		if (!completed && !served)
			return;
		/* After the stop there is no next call, so this one has to finish. */
		if (round == NOTIFY_BUDGET && rfv_object_notify(object))
			return;
		cond_resched();
	}
}

static void agent_free(struct rfv_object *object)
{
	rfv_rmpp_destroy(agent_of(object));
}

static void agent_show(struct rfv_object *object, struct seq_file *seq)
{
	struct rfv_mad_agent *agent = agent_of(object);

	seq_printf(seq, " class 0x%02x version %u qpn %u role %s", agent->attr.mgmt_class,
		   agent->attr.class_version, agent->qpn,
		   agent->attr.receive ? "server" : "requester");
}

static const struct rfv_class agent_class = {
	.name = "mad_agent",
	.stop = agent_stop,
	.notify = agent_notify,
	.free = agent_free,
	.show = agent_show,
};

struct rfv_mad_agent *rfv_mad_agent_create(const struct rfv_owner *owner,
					   struct rfv_device *device,
					   const struct rfv_mad_agent_attr *attr)
{
	bool smp = rfv_mad_class_is_smp(attr->mgmt_class);
	struct rfv_mad_agent *agent;
	int err;

	if (!device->mad || (smp && !rfv_mad_port_is_ib(device->mad)))
		return ERR_PTR(-EOPNOTSUPP);
	if ((smp && attr->own_qp) ||
	    attr->max_data > (rfv_mad_class_has_rmpp(attr->mgmt_class) ? RFV_MAD_MAX_DATA : 0))
		return ERR_PTR(-EINVAL);

	agent = rfv_object_alloc(&agent_class, sizeof(*agent), owner, device);
	if (IS_ERR(agent))
		return agent;

	agent->port = device->mad;
	agent->attr = *attr;
	agent->attr.queue_limit = attr->queue_limit ?: RFV_MAD_QUEUE_LIMIT;
	agent->qpn = rfv_mad_class_qpn(attr->mgmt_class);
	agent->next_id = get_random_u32();
	INIT_LIST_HEAD(&agent->server_node);
	spin_lock_init(&agent->lock);
	INIT_LIST_HEAD(&agent->requests);
	agent->transactions = RB_ROOT;
	INIT_LIST_HEAD(&agent->finished);
	rfv_deadlines_init(&agent->deadlines, &agent->object, rfv_transaction_expire);
	rfv_rmpp_init(agent);

	err = attach(agent) ?: rfv_object_publish(&agent->object);
	if (err) {
		detach(agent);
		rfv_object_discard(&agent->object);
		return ERR_PTR(err);
	}
	return agent;
}
EXPORT_SYMBOL_GPL(rfv_mad_agent_create);

u32 rfv_mad_agent_qpn(const struct rfv_mad_agent *agent)
{
	return agent->qpn;
}
EXPORT_SYMBOL_GPL(rfv_mad_agent_qpn);

int rfv_mad_send(struct rfv_mad_agent *agent, const struct rfv_endpoint *to,
		 const struct ib_mad *mad)
{
	int err;

	if (!rfv_object_enter(&agent->object))
		return rfv_object_error(&agent->object);

	err = rfv_mad_port_send(agent->port, agent->qpn, to, mad);
	rfv_object_leave(&agent->object);
	return err;
}
EXPORT_SYMBOL_GPL(rfv_mad_send);
