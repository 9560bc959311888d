// SPDX-License-Identifier: GPL-2.0-only
/*
 * A bridged port: its limits, its events, and its end.
 */
#include <linux/inetdevice.h>
#include <linux/seq_file.h>
#include <net/addrconf.h>
#include <rdma/ib_cache.h>

#include "bridge.h"

static void bridge_show(struct rfv_device *device, struct seq_file *seq)
{
	struct bridge *bridge = device->priv;

	seq_printf(seq, " ibdev %s ibport %u", bridge->ib->name, bridge->port);
}

static const struct rfv_offload_ops offload_ops = {
	.listen		= rfv_bridge_listen,
	.unlisten	= rfv_bridge_unlisten,
	.connect	= rfv_bridge_connect,
	.accept		= rfv_bridge_accept,
	.reject		= rfv_bridge_reject,
};

static const struct rfv_provider_ops provider_ops = {
	.has_address	= rfv_bridge_has_address,
	.route		= rfv_bridge_route,
	.show		= bridge_show,
	.map		= rfv_bridge_map,
	.unmap		= rfv_bridge_unmap,
	.sync		= rfv_bridge_sync,
	.pd_create	= rfv_bridge_pd_create,
	.pd_destroy	= rfv_bridge_pd_destroy,
	.mr_create	= rfv_bridge_mr_create,
	.mr_prepare	= rfv_bridge_mr_prepare,
	.mr_destroy	= rfv_bridge_mr_destroy,
	.srq_create	= rfv_bridge_srq_create,
	.srq_post	= rfv_bridge_srq_post,
	.srq_destroy	= rfv_bridge_srq_destroy,
	.qp_create	= rfv_bridge_qp_create,
	.qp_destroy	= rfv_bridge_qp_destroy,
	.send_doorbell	= rfv_bridge_send_doorbell,
	.recv_doorbell	= rfv_bridge_recv_doorbell,
	.offload	= &offload_ops,
};

static void publish_port(struct bridge *bridge, const struct ib_port_attr *state)
{
	struct rfv_port_attr port = {
		.active = state->state == IB_PORT_ACTIVE,
		.mtu = ib_mtu_enum_to_int(state->active_mtu),
		.pkeys = { RFV_DEFAULT_PKEY },
	};
	union ib_gid gid;

	if (rdma_protocol_ib(bridge->ib, bridge->port)) {
		port.lid = state->lid;
		port.sm_lid = state->sm_lid;
		port.sm_sl = state->sm_sl;
		if (!rdma_query_gid(bridge->ib, bridge->port, 0, &gid))
			memcpy(&port.gid, &gid, sizeof(gid));
	}
	rfv_device_set_port(bridge->device, &port);
}

/* A query may take RTNL, and an event may come under it. */
static void port_work(struct work_struct *work)
{
	struct bridge *bridge = container_of(work, struct bridge, port_work);
	struct ib_port_attr state;

	if (!ib_query_port(bridge->ib, bridge->port, &state))
		publish_port(bridge, &state);
}

static void port_event(struct ib_event_handler *handler, struct ib_event *event)
{
	struct bridge *bridge = container_of(handler, struct bridge, events);

	if (event->event == IB_EVENT_GID_CHANGE)
		rfv_device_raise(bridge->device, RFV_DEVICE_ADDRESSES_CHANGED);
	queue_work(bridge->wq, &bridge->port_work);
}

static int address_event(struct bridge *bridge)
{
	rfv_device_raise(bridge->device, RFV_DEVICE_ADDRESSES_CHANGED);
	return NOTIFY_DONE;
}

static int ipv4_event(struct notifier_block *block, unsigned long event, void *address)
{
	return address_event(container_of(block, struct bridge, ipv4_events));
}

static int ipv6_event(struct notifier_block *block, unsigned long event, void *address)
{
	return address_event(container_of(block, struct bridge, ipv6_events));
}

static void watch(struct bridge *bridge)
{
	INIT_WORK(&bridge->port_work, port_work);
	INIT_IB_EVENT_HANDLER(&bridge->events, bridge->ib, port_event);
	ib_register_event_handler(&bridge->events);
	/* The state may have changed since it was first read. */
	queue_work(bridge->wq, &bridge->port_work);

	/* These fail only for a block that is already registered. */
	bridge->ipv4_events.notifier_call = ipv4_event;
	register_inetaddr_notifier(&bridge->ipv4_events);
	bridge->ipv6_events.notifier_call = ipv6_event;
	register_inet6addr_notifier(&bridge->ipv6_events);
}

static void unwatch(struct bridge *bridge)
{
	unregister_inet6addr_notifier(&bridge->ipv6_events);
	unregister_inetaddr_notifier(&bridge->ipv4_events);
	ib_unregister_event_handler(&bridge->events);
}

static void read_limits(struct rfv_device_attr *attr, const struct bridge *bridge)
{
	const struct ib_device_attr *limits = &bridge->ib->attrs;
	int sges = min(limits->max_send_sge, limits->max_recv_sge);
	/* A QP's one CQ serves both queues. */
	int depth = min(limits->max_qp_wr, limits->max_cqe / 2);

	if (bridge->iwarp) {
		attr->transport = RFV_TRANSPORT_IWARP;
	} else {
		attr->transport = rdma_protocol_ib(bridge->ib, bridge->port) ? RFV_TRANSPORT_IB :
									       RFV_TRANSPORT_ROCE;
		attr->features |= RFV_FEATURE_IMMEDIATE;
		sges = min_not_zero(sges, (int)limits->max_sge_rd);
	}
	if (limits->atomic_cap != IB_ATOMIC_NONE)
		attr->features |= RFV_FEATURE_ATOMICS;
	/* rxe loses the receive that a QP has half filled when it closes, so an SRQ runs dry. */
	if (limits->max_srq && bridge->ib->ops.create_srq &&
	    bridge->ib->ops.driver_id != RDMA_DRIVER_RXE) {
		attr->features |= RFV_FEATURE_SRQ;
		depth = min_t(int, depth, limits->max_srq_wr);
		sges = min_t(int, sges, limits->max_srq_sge);
	}

	attr->guid = be64_to_cpu(bridge->ib->node_guid);
	/* The core rounds a depth up to 2^n - 1, and a receive queue must hold all of that. */
	attr->max_depth = rounddown_pow_of_two(depth + 1) - 1;
	attr->max_sges = min_t(int, sges, U8_MAX);
	attr->max_mr_pages = limits->max_fast_reg_page_list_len / (PAGE_SIZE / bridge->page_size);
	attr->max_reads = min(limits->max_qp_rd_atom, limits->max_qp_init_rd_atom);
}

static int bridge_register(struct bridge *bridge, const char *name)
{
	struct rfv_device_attr attr = {};
	struct ib_port_attr state;
	int err;

	if (strscpy(attr.name, name, sizeof(attr.name)) < 0)
		return -EINVAL;
	err = ib_query_port(bridge->ib, bridge->port, &state);
	if (err)
		return err;
	read_limits(&attr, bridge);
	attr.max_message = min_t(u32, state.max_msg_sz, INT_MAX);

	bridge->device = rfv_device_alloc(&attr, &provider_ops, bridge);
	if (IS_ERR(bridge->device))
		return PTR_ERR(bridge->device);
	/* rdma_cm goes by IP addresses on InfiniBand too, those of IPoIB. */
	bridge->device->net = &init_net;
	bridge->device->ifindex = rfv_bridge_ifindex(bridge);
	publish_port(bridge, &state);

	watch(bridge);
	err = rfv_device_register(bridge->device);
	if (err)
		unwatch(bridge);
	return err;
}

static void bridge_free(struct bridge *bridge)
{
	destroy_workqueue(bridge->wq);
	rfv_device_put(bridge->device);
	kfree(bridge);
}

struct bridge *rfv_bridge_create(const char *name, struct ib_device *ib, u32 port)
{
	/* A region is made of the CPU's pages, which larger ones cannot describe. */
	u32 page_sizes = ib->attrs.page_size_cap & GENMASK(PAGE_SHIFT, 0);
	struct bridge *bridge;
	int err;

	if (!(ib->attrs.device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS) || !page_sizes ||
	    !(rdma_cap_ib_cm(ib, port) || rdma_cap_iw_cm(ib, port)))
		return ERR_PTR(-EOPNOTSUPP);

	bridge = rfv_zalloc(sizeof(*bridge), GFP_KERNEL);
	if (!bridge)
		return ERR_PTR(-ENOMEM);
	bridge->ib = ib;
	bridge->port = port;
	bridge->iwarp = rdma_protocol_iwarp(ib, port);
	bridge->siw = ib->ops.driver_id == RDMA_DRIVER_SIW;
	bridge->page_size = rounddown_pow_of_two(page_sizes);
	spin_lock_init(&bridge->linger_lock);
	INIT_LIST_HEAD(&bridge->lingering);
	bridge->wq = alloc_workqueue(KBUILD_MODNAME, WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!bridge->wq) {
		kfree(bridge);
		return ERR_PTR(-ENOMEM);
	}

	err = bridge_register(bridge, name);
	if (err) {
		bridge_free(bridge);
		return ERR_PTR(err);
	}
	return bridge;
}

/* None of Linux's objects is left on return: the workqueue's end waits for the last. */
void rfv_bridge_destroy(struct bridge *bridge)
{
	unwatch(bridge);
	rfv_device_unregister(bridge->device);
	rfv_bridge_stop_lingering(bridge);
	bridge_free(bridge);
}
