// SPDX-License-Identifier: GPL-2.0-only
/*
 * Checking a MAD that has arrived, and finding the agent that it is for.
 */
#include <linux/rculist.h>
#include <refverbs/compat.h>

#include "internal.h"

static struct rfv_mad_agent *enter_server(struct rfv_mad_port *port, u32 qpn,
					  const struct ib_mad_hdr *hdr)
{
	struct rfv_mad_agent *agent, *found = NULL;

	rcu_read_lock();
	list_for_each_entry_rcu(agent, &port->servers, server_node) {
		if (rfv_mad_agent_serves(agent, qpn, hdr->mgmt_class, hdr->class_version) &&
		    rfv_object_enter(&agent->object)) {
			found = agent;
			break;
		}
	}
	rcu_read_unlock();
	return found;
}

static struct rfv_mad_agent *enter_requester(struct rfv_mad_port *port,
					     const struct ib_mad_hdr *hdr)
{
	struct rfv_mad_agent *agent;

	rcu_read_lock();
	agent = xa_load(&port->agents, upper_32_bits(be64_to_cpu(hdr->tid)));
	if (agent && !rfv_object_enter(&agent->object))
		agent = NULL;
	rcu_read_unlock();
	return agent;
}

void rfv_mad_set_guest(struct rfv_device *device, u32 qpn, struct rfv_mad_guest *guest)
{
	if (unrcu_pointer(xchg(&device->mad->guests[qpn], RCU_INITIALIZER(guest))))
		synchronize_rcu();
}
EXPORT_SYMBOL_GPL(rfv_mad_set_guest);

bool rfv_mad_pass_on(struct rfv_device *device, u32 qpn, const struct rfv_endpoint *from,
		     const struct ib_mad *mad)
{
	struct rfv_mad_guest *guest;

	if (qpn > RFV_GSI_QPN)
		return false;
	rcu_read_lock();
	guest = rcu_dereference(device->mad->guests[qpn]);
	if (guest)
		guest->receive(guest, from, mad);
	rcu_read_unlock();
	return guest;
}
EXPORT_SYMBOL_GPL(rfv_mad_pass_on);

static void receive_request(struct rfv_mad_port *port, u32 qpn, const struct rfv_endpoint *from,
			    const struct ib_mad *mad)
{
	const struct ib_mad_hdr *hdr = &mad->mad_hdr;
	struct rfv_mad_agent *agent = enter_server(port, qpn, hdr);

	if (agent) {
		rfv_mad_server_enqueue(agent, from, mad);
		rfv_object_leave(&agent->object);
		return;
	}
	if (rfv_mad_pass_on(port->device, qpn, from, mad))
		return;

	rfv_count_drop(&port->counters, RFV_MAD_DROP_UNSERVED, hdr->mgmt_class);

	/* Only the well-known QPs exist without an agent, and so can answer. */
	if (qpn <= RFV_GSI_QPN &&
	    (hdr->method == IB_MGMT_METHOD_GET || hdr->method == IB_MGMT_METHOD_SET))
		rfv_mad_port_refuse(port, from, mad);
}

static void receive_response(struct rfv_mad_port *port, u32 qpn, const struct rfv_endpoint *from,
			     const struct ib_mad *mad)
{
	struct rfv_mad_agent *agent = enter_requester(port, &mad->mad_hdr);
	bool matched = false;

	if (agent) {
		matched = qpn == agent->qpn && rfv_rmpp_is_active(agent, mad);
		if (matched)
			rfv_mad_server_enqueue(agent, from, mad);
		else
			matched = rfv_transaction_respond(agent, qpn, from, mad);
		rfv_object_leave(&agent->object);
	} else if (upper_32_bits(be64_to_cpu(mad->mad_hdr.tid)) < RFV_MAD_GUEST_IDS) {
		matched = rfv_mad_pass_on(port->device, qpn, from, mad);
	}
	if (!matched)
		rfv_count_drop(&port->counters, rfv_mad_is_redirect(&mad->mad_hdr) ?
			       RFV_MAD_DROP_STRAY_REDIRECT : RFV_MAD_DROP_UNMATCHED, from->qpn);
}

/* Returns RFV_MAD_RECEIVED, having made @from fit for an answer, or why to drop. */
static enum rfv_mad_counter admit(struct rfv_mad_port *port, u32 qpn, struct rfv_endpoint *from,
				  const struct ib_mad_hdr *hdr)
{
	bool smp = rfv_mad_class_is_smp(hdr->mgmt_class);
	int pkey;

	if (hdr->base_version != IB_MGMT_BASE_VERSION)
		return RFV_MAD_DROP_VERSION;

	/* QP 0 talks only to QP 0, and only of subnet management. It has no keys. */
	if (smp && qpn == RFV_SMI_QPN && from->qpn == RFV_SMI_QPN && rfv_mad_port_is_ib(port))
		return RFV_MAD_RECEIVED;
	if (smp || qpn == RFV_SMI_QPN || from->qpn == RFV_SMI_QPN)
		return RFV_MAD_DROP_QP;

	if (from->qkey != IB_QP1_QKEY)
		return RFV_MAD_DROP_QKEY;

	/* Two limited members may not talk. */
	pkey = rfv_mad_port_pkey(port, from->path.pkey);
	if (pkey < 0 || !((pkey | from->path.pkey) & RFV_PKEY_FULL))
		return RFV_MAD_DROP_PKEY;
	from->path.pkey = pkey;
	return RFV_MAD_RECEIVED;
}

void rfv_mad_received(struct rfv_device *device, u32 qpn, const struct rfv_endpoint *from,
		      const void *mad, size_t length)
{
	enum rfv_mad_counter verdict = RFV_MAD_DROP_LENGTH;
	struct rfv_mad_port *port = device->mad;
	struct rfv_endpoint sender = *from;
	struct ib_mad copy __uninitialized;

	if (!port || !rfv_device_enter(device))
		return;

	if (length == sizeof(copy)) {
		memcpy(&copy, mad, sizeof(copy));
		verdict = admit(port, qpn, &sender, &copy.mad_hdr);
	}

	if (verdict == RFV_MAD_RECEIVED) {
		rfv_count(&port->counters, RFV_MAD_RECEIVED);
		if (rfv_mad_is_response(&copy.mad_hdr))
			receive_response(port, qpn, &sender, &copy);
		else
			receive_request(port, qpn, &sender, &copy);
	} else {
		rfv_count_drop(&port->counters, verdict, qpn);
	}
	rfv_device_leave(device);
}
EXPORT_SYMBOL_GPL(rfv_mad_received);
