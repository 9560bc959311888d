// SPDX-License-Identifier: GPL-2.0-only
/*
 * The software adapter as a whole: a provider to the core, and a client of one link.
 */
#include <linux/module.h>
#include <linux/random.h>
#include <linux/seq_file.h>

#include "rc/rc.h"

#define MAX_HEADROOM	1024

/* Early packets take at most so much, and at most this part of all memory. */
#define MAX_EARLY_BYTES	SZ_64M
#define EARLY_SHARE	32

static bool scramble;
module_param(scramble, bool, 0644);
MODULE_PARM_DESC(scramble, "Give new devices opaque mapped addresses, to check ULPs");

/* A file's xarrays share one lock class, but only this one is used with interrupts off. */
static struct lock_class_key segments_class;

static const char *const counter_names[RFV_SOFT_COUNTERS] = {
	[RFV_SOFT_SENT]			= "sent",
	[RFV_SOFT_RECEIVED]		= "received",
	[RFV_SOFT_RESENT]		= "resent",
	[RFV_SOFT_TIMEOUTS]		= "timeouts",
	[RFV_SOFT_PROBES]		= "probes",
	[RFV_SOFT_KEEP_ALIVES]		= "keep_alives",
	[RFV_SOFT_GAPS]			= "gaps",
	[RFV_SOFT_KEPT]			= "kept",
	[RFV_SOFT_CNPS_SENT]		= "cnps_sent",
	[RFV_SOFT_CNPS_RECEIVED]	= "cnps_received",
	[RFV_SOFT_CNP_PAUSES]		= "cnp_pauses",
	[RFV_SOFT_RNR_WAITS]		= "rnr_waits",
	[RFV_SOFT_LINK_BUSY]		= "link_busy",
	[RFV_SOFT_NO_MEMORY]		= "no_memory",
	[RFV_SOFT_DROP_LENGTH]		= "drop_length",
	[RFV_SOFT_DROP_OPCODE]		= "drop_opcode",
	[RFV_SOFT_DROP_NO_QP]		= "drop_no_qp",
	[RFV_SOFT_DROP_SOURCE]		= "drop_source",
	[RFV_SOFT_DROP_PKEY]		= "drop_pkey",
	[RFV_SOFT_DROP_QKEY]		= "drop_qkey",
	[RFV_SOFT_DROP_DUPLICATE]	= "drop_duplicate",
	[RFV_SOFT_DROP_SEQUENCE]	= "drop_sequence",
	[RFV_SOFT_DROP_NO_RECEIVE]	= "drop_no_receive",
	[RFV_SOFT_DROP_BAD_RECEIVE]	= "drop_bad_receive",
	[RFV_SOFT_DROP_KEY]		= "drop_key",
	[RFV_SOFT_DROP_PD]		= "drop_pd",
	[RFV_SOFT_DROP_RIGHTS]		= "drop_rights",
	[RFV_SOFT_DROP_BOUNDS]		= "drop_bounds",
	[RFV_SOFT_DROP_READS]		= "drop_reads",
	[RFV_SOFT_DROP_RESPONSE]	= "drop_response",
};

static bool adapter_has_address(struct rfv_device *device, const struct in6_addr *gid)
{
	struct rfv_adapter *adapter = device->priv;

	return adapter->ops->has_address(adapter->link, gid);
}

static int adapter_route(struct rfv_device *device, const struct in6_addr *sgid,
			 const struct in6_addr *dgid, struct rfv_path *path)
{
	struct rfv_adapter *adapter = device->priv;

	return adapter->ops->route(adapter->link, sgid, dgid, path);
}

static void adapter_show(struct rfv_device *device, struct seq_file *seq)
{
	struct rfv_adapter *adapter = device->priv;

	if (adapter->ops->show)
		adapter->ops->show(adapter->link, seq);
	if (adapter->scrambled)
		seq_puts(seq, " scramble on");
}

static int adapter_ask_node(struct rfv_device *device, void *mad)
{
	struct rfv_adapter *adapter = device->priv;

	return adapter->ops->ask_node ? adapter->ops->ask_node(adapter->link, mad) : -EOPNOTSUPP;
}

static int adapter_set_capabilities(struct rfv_device *device, u32 mask, bool on)
{
	struct rfv_adapter *adapter = device->priv;

	if (!adapter->ops->set_capabilities)
		return -EOPNOTSUPP;
	return adapter->ops->set_capabilities(adapter->link, mask, on);
}

#define ADAPTER_OPS					\
	.has_address	= adapter_has_address,		\
	.route		= adapter_route,		\
	.show		= adapter_show,			\
	.pd_create	= rfv_soft_pd_create,		\
	.mr_create	= rfv_soft_mr_create,		\
	.mr_prepare	= rfv_soft_mr_prepare,		\
	.mr_destroy	= rfv_soft_mr_destroy,		\
	.qp_create	= rfv_soft_qp_create,		\
	.qp_connect	= rfv_soft_qp_connect,		\
	.qp_show	= rfv_soft_qp_show,		\
	.qp_destroy	= rfv_soft_qp_destroy,		\
	.send_doorbell	= rfv_soft_send_doorbell,	\
	.send_mad	= rfv_soft_send_mad,		\
	.ask_node	= adapter_ask_node,		\
	.set_capabilities = adapter_set_capabilities,	\
	.join		= rfv_soft_join,		\
	.leave		= rfv_soft_leave

static const struct rfv_direct_provider_ops direct_ops = {
	.reserve_qpn	= rfv_soft_reserve_qpn,
	.release_qpn	= rfv_soft_release_qpn,
	.qp_modify	= rfv_soft_qp_modify,
	.mr_create	= rfv_soft_mr_create_as,
	.mr_describe	= rfv_soft_mr_describe,
};

static const struct rfv_provider_ops plain_ops = {
	ADAPTER_OPS,
	.direct		= &direct_ops,
};

static const struct rfv_provider_ops scrambled_ops = {
	ADAPTER_OPS,
	.map		= rfv_scramble_map,
	.unmap		= rfv_scramble_unmap,
};

static struct rfv_device *alloc_device(struct rfv_adapter *adapter,
				       const struct rfv_adapter_attr *attr)
{
	struct rfv_device_attr limits = {
		.transport = attr->transport,
		.features = RFV_FEATURE_ATOMICS | RFV_FEATURE_IMMEDIATE | RFV_FEATURE_DATAGRAMS |
			    RFV_FEATURE_MADS | RFV_FEATURE_SRQ | RFV_FEATURE_INLINE |
			    (attr->ops->join ? RFV_FEATURE_MULTICAST : 0),
		.guid = attr->guid,
		.max_depth = RFV_SOFT_MAX_DEPTH,
		.max_sges = RFV_SOFT_MAX_SGES,
		.max_message = RFV_SOFT_MAX_MESSAGE,
		.max_mr_pages = RFV_SOFT_MAX_MR_PAGES,
		.max_reads = RFV_SOFT_MAX_READS,
	};

	if (strscpy(limits.name, attr->name, sizeof(limits.name)) < 0 ||
	    attr->headroom > MAX_HEADROOM)
		return ERR_PTR(-EINVAL);
	return rfv_device_alloc(&limits, adapter->scrambled ? &scrambled_ops : &plain_ops, adapter);
}

struct rfv_adapter *rfv_adapter_create(const struct rfv_adapter_attr *attr)
{
	struct rfv_adapter *adapter;
	int error;

	adapter = rfv_zalloc(sizeof(*adapter), GFP_KERNEL);
	if (!adapter)
		return ERR_PTR(-ENOMEM);
	adapter->ops = attr->ops;
	adapter->link = attr->link;
	adapter->headroom = attr->headroom;
	adapter->by_lid = attr->transport == RFV_TRANSPORT_IB;
	adapter->scrambled = attr->scramble || READ_ONCE(scramble);
	adapter->max_early_bytes = PAGE_SIZE * min_t(unsigned long, MAX_EARLY_BYTES / PAGE_SIZE,
						     totalram_pages() / EARLY_SHARE);
	xa_init(&adapter->qps);
	xa_init(&adapter->reserved_qpns);
	xa_init_flags(&adapter->regions, XA_FLAGS_ALLOC);
	xa_init_flags(&adapter->segments, XA_FLAGS_ALLOC);
	lockdep_set_class(&adapter->segments.xa_lock, &segments_class);
	rfv_keep_alive_init(adapter);
	/* A peer may remember the numbers that this port used before. */
	adapter->next_qpn = get_random_u32() & RFV_24_BITS;
	adapter->next_region = get_random_u32() & RFV_24_BITS;

	adapter->device = alloc_device(adapter, attr);
	if (IS_ERR(adapter->device)) {
		error = PTR_ERR(adapter->device);
		goto free_adapter;
	}
	adapter->device->net = attr->net;
	adapter->device->ifindex = attr->ifindex;
	rfv_adapter_set_port(adapter, &attr->port);

	error = rfv_counters_init(&adapter->counters, attr->name, "soft", counter_names,
				  RFV_SOFT_COUNTERS);
	if (error)
		goto put_device;
	error = rfv_device_register(adapter->device);
	if (error)
		goto destroy_counters;
	return adapter;

destroy_counters:
	rfv_counters_destroy(&adapter->counters);
put_device:
	rfv_device_put(adapter->device);
free_adapter:
	kfree(adapter);
	return ERR_PTR(error);
}
EXPORT_SYMBOL_GPL(rfv_adapter_create);

void rfv_adapter_destroy(struct rfv_adapter *adapter)
{
	rfv_device_unregister(adapter->device);
	cancel_delayed_work_sync(&adapter->keep_alive_work);
	rfv_soft_replace_filter(adapter, NULL);
	rfv_soft_qp_table_destroy(adapter);
	WARN_ON(!xa_empty(&adapter->regions) || !xa_empty(&adapter->segments) ||
		atomic_read(&adapter->early_bytes));
	rfv_counters_destroy(&adapter->counters);
	rfv_device_put(adapter->device);
	kfree(adapter);
}
EXPORT_SYMBOL_GPL(rfv_adapter_destroy);

struct rfv_device *rfv_adapter_device(const struct rfv_adapter *adapter)
{
	return adapter->device;
}
EXPORT_SYMBOL_GPL(rfv_adapter_device);

void rfv_adapter_set_port(struct rfv_adapter *adapter, const struct rfv_port_attr *port)
{
	struct rfv_port_attr state = *port;

	if (!memchr_inv(state.pkeys, 0, sizeof(state.pkeys)))
		state.pkeys[0] = RFV_DEFAULT_PKEY;
	for (unsigned int i = 0; i < RFV_MAX_PKEYS; i++)
		WRITE_ONCE(adapter->pkeys[i], state.pkeys[i]);
	WRITE_ONCE(adapter->mtu, state.mtu);
	rfv_device_set_port(adapter->device, &state);
}
EXPORT_SYMBOL_GPL(rfv_adapter_set_port);

void rfv_adapter_raise(struct rfv_adapter *adapter, enum rfv_device_event event)
{
	rfv_device_raise(adapter->device, event);
}
EXPORT_SYMBOL_GPL(rfv_adapter_raise);

int rfv_adapter_set_filter(struct rfv_device *device, struct rfv_filter *filter)
{
	int error = -ENODEV;

	if (!rfv_device_enter(device))
		return error;
	if (device->ops == &plain_ops || device->ops == &scrambled_ops) {
		rfv_soft_replace_filter(device->priv, filter);
		error = 0;
	}
	rfv_device_leave(device);
	return error;
}
EXPORT_SYMBOL_GPL(rfv_adapter_set_filter);
