// SPDX-License-Identifier: GPL-2.0-only
/*
 * What Linux is told about a device: its limits, its port, its interface and its counters.
 *
 * The device has rxe's driver ID, by which libibverbs chooses a provider. rdma_rxe takes any
 * such device for its own if Linux's table of interfaces leads to it. So that table is never
 * told of ours: Linux asks for the interface when it needs it.
 *
 * The port is described here as RoCE. For the other kind, infiniband.c overrides that.
 */
#include <linux/if_vlan.h>
#include <rdma/ib_mad.h>

#include "export.h"

#define GID_TABLE_SIZE	256
#define MAX_OBJECTS	SZ_256K		/* of a kind; in truth all kinds share a client's limit */
#define ACK_DELAY	15		/* 4.096 us times two to this power */
#define USER_ABI	2
#define CAP_ATOMIC_WRITE BIT_ULL(40)	/* older kernels have no name for it */

/* The adapter's own, which "rfv counters" shows too. Both stacks' traffic is counted. */
static const struct rdma_stat_desc statistics[] = {
	{ "sent" }, { "received" }, { "resent" }, { "timeouts" }, { "gaps" }, { "rnr_waits" },
	{ "drop_duplicate" }, { "drop_sequence" }, { "drop_no_qp" }, { "drop_no_receive" },
	{ "drop_qkey" }, { "drop_key" }, { "drop_pd" }, { "drop_rights" }, { "drop_bounds" },
};

static const char *const counter_names[EXPORT_COUNTERS] = {
	[EXPORT_DROP_MAD] = "drop_mad",
	[EXPORT_DROP_COMPLETION] = "drop_completion",
};

static struct net_device *get_netdev(struct ib_device *ib, u32 port)
{
	struct rfv_device *device = to_export(ib)->device;
	struct net_device *netdev;

	/* Its namespace outlasts it. */
	if (export_is_infiniband(ib) || !rfv_device_enter(device))
		return NULL;
	netdev = dev_get_by_index((struct net *)device->net, device->ifindex);
	rfv_device_leave(device);
	return netdev;
}

static int query_device(struct ib_device *ib, struct ib_device_attr *attr, struct ib_udata *udata)
{
	const struct rfv_device_attr *limits = export_limits(ib);

	if (udata && udata->inlen)
		return -EINVAL;
	*attr = (struct ib_device_attr){
		.sys_image_guid = ib->node_guid,
		.vendor_id = GENMASK(23, 0),	/* none */
		.device_cap_flags = IB_DEVICE_CURR_QP_STATE_MOD | IB_DEVICE_PORT_ACTIVE_EVENT |
				    IB_DEVICE_SYS_IMAGE_GUID | IB_DEVICE_RC_RNR_NAK_GEN |
				    IB_DEVICE_SRQ_RESIZE | IB_DEVICE_MEM_MGT_EXTENSIONS |
				    IB_DEVICE_MEM_WINDOW | IB_DEVICE_MEM_WINDOW_TYPE_2B |
				    CAP_ATOMIC_WRITE,
		.kernel_cap_flags = IBK_ALLOW_USER_UNREG,
		.atomic_cap = IB_ATOMIC_GLOB,
		.max_mr_size = U64_MAX,
		.page_size_cap = GENMASK(30, 12),
		.max_fast_reg_page_list_len = min_t(u32, limits->max_mr_pages, SZ_1K),
		.max_qp_wr = limits->max_depth,
		.max_srq_wr = limits->max_depth,
		.max_cqe = EXPORT_MAX_CQES,
		.max_send_sge = EXPORT_MAX_SGES,
		.max_recv_sge = EXPORT_MAX_SGES,
		.max_sge_rd = EXPORT_MAX_SGES,
		.max_srq_sge = EXPORT_MAX_SGES,
		.max_qp_rd_atom = limits->max_reads,
		.max_qp_init_rd_atom = EXPORT_MAX_READS_OUT,
		.max_res_rd_atom = MAX_OBJECTS * limits->max_reads,
		.max_pd = MAX_OBJECTS,
		.max_qp = MAX_OBJECTS,
		.max_cq = MAX_OBJECTS,
		.max_srq = MAX_OBJECTS,
		.max_mr = MAX_OBJECTS,
		.max_mw = MAX_OBJECTS,
		.max_ah = EXPORT_MAX_AHS,
		.max_mcast_grp = EXPORT_MAX_MEMBERSHIPS,
		.max_mcast_qp_attach = EXPORT_MAX_MEMBERSHIPS,
		.max_total_mcast_qp_attach = EXPORT_MAX_MEMBERSHIPS,
		.max_pkeys = 1,
		.local_ca_ack_delay = ACK_DELAY,
	};
	return 0;
}

/* A device that has gone is down, until Linux has been told the rest. */
static int query_port(struct ib_device *ib, u32 number, struct ib_port_attr *attr)
{
	struct rfv_port_attr port;

	if (rfv_device_query_port(to_export(ib)->device, &port))
		port = (struct rfv_port_attr){};
	attr->state = port.active ? IB_PORT_ACTIVE : IB_PORT_DOWN;
	attr->phys_state = port.active ? IB_PORT_PHYS_STATE_LINK_UP : IB_PORT_PHYS_STATE_DISABLED;
	attr->max_mtu = IB_MTU_4096;
	attr->active_mtu = ib_mtu_int_to_enum(port.mtu);
	attr->max_msg_sz = export_limits(ib)->max_message;
	attr->gid_tbl_len = GID_TABLE_SIZE;
	attr->pkey_tbl_len = 1;
	attr->max_vl_num = 1;
	attr->port_cap_flags = IB_PORT_CM_SUP;
	attr->ip_gids = true;
	if (ib_get_eth_speed(ib, number, &attr->active_speed, &attr->active_width)) {
		attr->active_speed = IB_SPEED_SDR;
		attr->active_width = IB_WIDTH_1X;
	}
	return 0;
}

static int get_port_immutable(struct ib_device *ib, u32 port, struct ib_port_immutable *immutable)
{
	*immutable = (struct ib_port_immutable){
		.pkey_tbl_len = 1,
		.gid_tbl_len = GID_TABLE_SIZE,
		.core_cap_flags = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP,
		.max_mad_size = IB_MGMT_MAD_SIZE,
	};
	return 0;
}

static enum rdma_link_layer get_link_layer(struct ib_device *ib, u32 port)
{
	return IB_LINK_LAYER_ETHERNET;
}

static int query_pkey(struct ib_device *ib, u32 port, u16 index, u16 *pkey)
{
	*pkey = RFV_DEFAULT_PKEY;
	return index ? -EINVAL : 0;
}

static struct rdma_hw_stats *alloc_hw_port_stats(struct ib_device *ib, u32 port)
{
	return rdma_alloc_hw_stats_struct(statistics, ARRAY_SIZE(statistics),
					  RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

static int get_hw_stats(struct ib_device *ib, struct rdma_hw_stats *stats, u32 port, int index)
{
	for (size_t i = 0; i < ARRAY_SIZE(statistics); i++)
		stats->value[i] = max(rfv_counter_read(export_limits(ib)->name, "soft",
						       statistics[i].name), 0L);
	return ARRAY_SIZE(statistics);
}

static int alloc_ucontext(struct ib_ucontext *context, struct ib_udata *udata)
{
	return 0;
}

/* A context has nothing of its own. That it can be taken away spares removal a wait for it. */
static void forget_ucontext(struct ib_ucontext *context)
{
}

static const struct ib_device_ops device_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_RXE,
	.uverbs_abi_ver = USER_ABI,

	.get_netdev = get_netdev,
	.query_device = query_device,
	.query_port = query_port,
	.get_port_immutable = get_port_immutable,
	.get_link_layer = get_link_layer,
	.query_pkey = query_pkey,
	.alloc_hw_port_stats = alloc_hw_port_stats,
	.get_hw_stats = get_hw_stats,
	.alloc_ucontext = alloc_ucontext,
	.dealloc_ucontext = forget_ucontext,
	.disassociate_ucontext = forget_ucontext,
	.mmap = rfv_export_mmap,
	.mmap_free = rfv_export_mmap_free,
	INIT_RDMA_OBJ_SIZE(ib_ucontext, export_context, ib),
};

static int make_parent(struct export_device *export)
{
	char name[sizeof(KBUILD_MODNAME) + RFV_NAME_MAX];
	struct device *parent;

	snprintf(name, sizeof(name), KBUILD_MODNAME ".%s", export_limits(&export->ib)->name);
	parent = root_device_register(name);
	if (IS_ERR(parent))
		return PTR_ERR(parent);
	export->ib.dev.parent = parent;
	return 0;
}

static void remove_parent(struct export_device *export)
{
	kobject_put(export->net_dir);
	root_device_unregister(export->ib.dev.parent);
	export->ib.dev.parent = NULL;
}

/* Programs look for a RoCE adapter's interface in device/net, as a PCI device has it. */
static int roce_init(struct export_device *export)
{
	struct net_device *netdev = get_netdev(&export->ib, EXPORT_PORT);
	int err;

	if (!netdev)
		return -ENODEV;
	strscpy(export->ib.node_desc, "Refverbs", sizeof(export->ib.node_desc));
	export->vlan_id = is_vlan_dev(netdev) ? vlan_dev_vlan_id(netdev) : VLAN_N_VID;
	export->net_dir = kobject_create_and_add("net", &export->ib.dev.parent->kobj);
	err = export->net_dir ?
	      sysfs_create_link(export->net_dir, &netdev->dev.kobj, netdev->name) : -ENOMEM;
	dev_put(netdev);
	return err;
}

/* An operation that is set already stays. */
static void describe(struct ib_device *ib)
{
	ib->node_type = RDMA_NODE_IB_CA;
	ib->node_guid = cpu_to_be64(export_limits(ib)->guid);
	ib->phys_port_cnt = 1;
	ib->num_comp_vectors = num_possible_cpus();
	/* A program's doorbell is a command that posts nothing. */
	ib->uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_POST_SEND) |
			       BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);

	ib_set_device_ops(ib, &device_ops);
	ib_set_device_ops(ib, &rfv_export_memory_ops);
	ib_set_device_ops(ib, &rfv_export_address_ops);
	ib_set_device_ops(ib, &rfv_export_cq_ops);
	ib_set_device_ops(ib, &rfv_export_receive_ops);
	ib_set_device_ops(ib, &rfv_export_qp_ops);
}

static void read_port(struct export_device *export)
{
	if (rfv_device_query_port(export->device, &export->port))
		export->port.active = false;
}

/* Make an export that has its device ready to be registered. */
int rfv_export_device_init(struct export_device *export)
{
	int err = make_parent(export);

	if (err)
		return err;
	err = export_is_infiniband(&export->ib) ? rfv_export_infiniband_init(export) :
						  roce_init(export);
	if (err)
		goto remove_parent;
	describe(&export->ib);
	read_port(export);

	err = rfv_counters_init(&export->counters, export_limits(&export->ib)->name, "export",
				counter_names, EXPORT_COUNTERS);
	if (err)
		goto remove_parent;
	err = rfv_export_share_ports(export);
	if (err)
		goto destroy_counters;
	return 0;

destroy_counters:
	rfv_counters_destroy(&export->counters);
remove_parent:
	remove_parent(export);
	return err;
}

void rfv_export_device_exit(struct export_device *export)
{
	if (export_is_infiniband(&export->ib))
		rfv_export_infiniband_exit(export);
	rfv_ports_unshare(&export->share);
	rfv_counters_destroy(&export->counters);
	remove_parent(export);
}

static void dispatch(struct export_device *export, enum ib_event_type type)
{
	struct ib_event event = {
		.device = &export->ib,
		.element.port_num = EXPORT_PORT,
		.event = type,
	};

	ib_dispatch_event(&event);
}

/* For one that is registered; one call at a time. The addresses come before the port is up. */
void rfv_export_port_changed(struct export_device *export)
{
	const struct rfv_port_attr old = export->port, *new = &export->port;

	read_port(export);
	if (export_is_infiniband(&export->ib) && memcmp(&old.gid, &new->gid, sizeof(old.gid)))
		dispatch(export, IB_EVENT_GID_CHANGE);
	if (old.lid != new->lid)
		dispatch(export, IB_EVENT_LID_CHANGE);
	if (old.sm_lid != new->sm_lid || old.sm_sl != new->sm_sl)
		dispatch(export, IB_EVENT_SM_CHANGE);
	if (old.active != new->active)
		dispatch(export, new->active ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR);
}

/* Likewise. Linux's ULPs then ask the SA for their paths again, and join their groups again. */
void rfv_export_paths_changed(struct export_device *export)
{
	if (export_is_infiniband(&export->ib))
		dispatch(export, IB_EVENT_CLIENT_REREGISTER);
}
