// SPDX-License-Identifier: GPL-2.0-only
/*
 * An InfiniBand port. Its state belongs to the subnet manager, and is kept by the node's own
 * agents. So, as on hardware, what Linux wants to know is asked of those with MADs.
 */
#include <refverbs/smp.h>

#include "export.h"

/* Process context. */
static int ask_node(struct ib_device *ib, void *mad)
{
	struct rfv_device *device = to_export(ib)->device;
	int err;

	if (!rfv_device_enter(device))
		return -ENODEV;
	err = device->ops->ask_node(device, mad);
	rfv_device_leave(device);
	return err;
}

static int get_attribute(struct ib_device *ib, __be16 attribute, void *data, size_t size)
{
	struct ib_smp smp = {
		.base_version = IB_MGMT_BASE_VERSION,
		.mgmt_class = IB_MGMT_CLASS_SUBN_LID_ROUTED,
		.class_version = RFV_SMP_CLASS_VERSION,
		.method = IB_MGMT_METHOD_GET,
		.attr_id = attribute,
	};
	int err = ask_node(ib, &smp);

	if (err || smp.status)
		return err ?: -EIO;
	memcpy(data, smp.data, size);
	return 0;
}

/* A device that has gone is down, until Linux has been told the rest. */
static int query_port(struct ib_device *ib, u32 port, struct ib_port_attr *attr)
{
	struct ib_port_info info = {
		.link_width_active = IB_WIDTH_1X,
		.linkspeed_portstate = IB_PORT_DOWN,
		.portphysstate_linkdown = FIELD_PREP(RFV_PI_PHYS_STATE,
						     IB_PORT_PHYS_STATE_DISABLED),
		.linkspeedactive_enabled = FIELD_PREP(RFV_PI_SPEED_ACTIVE, IB_SPEED_SDR),
	};

	get_attribute(ib, IB_SMP_ATTR_PORT_INFO, &info, sizeof(info));
	attr->state = FIELD_GET(RFV_PI_STATE, info.linkspeed_portstate);
	attr->phys_state = FIELD_GET(RFV_PI_PHYS_STATE, info.portphysstate_linkdown);
	attr->lid = be16_to_cpu(info.lid);
	attr->sm_lid = be16_to_cpu(info.sm_lid);
	attr->sm_sl = FIELD_GET(RFV_PI_SM_SL, info.neighbormtu_mastersmsl);
	attr->port_cap_flags = be32_to_cpu(info.cap_mask);
	attr->max_mtu = FIELD_GET(RFV_PI_MTU_CAP, info.inittypereply_mtucap);
	attr->active_mtu = FIELD_GET(RFV_PI_NEIGHBOR_MTU, info.neighbormtu_mastersmsl);
	attr->max_vl_num = FIELD_GET(RFV_PI_VL_CAP, info.vlcap_inittype);
	attr->active_width = info.link_width_active;
	attr->active_speed = FIELD_GET(RFV_PI_SPEED_ACTIVE, info.linkspeedactive_enabled);
	attr->max_msg_sz = export_limits(ib)->max_message;
	attr->gid_tbl_len = 1;
	attr->pkey_tbl_len = 1;
	return 0;
}

/* The port's attributes outlast its device. */
static int query_gid(struct ib_device *ib, u32 number, int index, union ib_gid *gid)
{
	struct rfv_port_attr port;

	rfv_device_query_port(to_export(ib)->device, &port);
	memcpy(gid, &port.gid, sizeof(*gid));
	return index ? -EINVAL : 0;
}

/* Linux may clear only what it has set, and not take what is the native stack's. */
static int set_capabilities(struct export_device *export, unsigned long mask, bool on)
{
	struct rfv_device *device = export->device;
	unsigned int bit;
	int err = 0;

	if (!rfv_device_enter(device))
		return on ? -ENODEV : 0;
	for_each_set_bit(bit, &mask, BITS_PER_TYPE(u32)) {
		if (test_bit(bit, &export->capabilities) == on)
			continue;
		err = device->ops->set_capabilities(device, BIT(bit), on);
		if (err)
			break;
		assign_bit(bit, &export->capabilities, on);
	}
	rfv_device_leave(device);
	return err;
}

static int modify_port(struct ib_device *ib, u32 port, int mask, struct ib_port_modify *change)
{
	if (mask)
		return -EOPNOTSUPP;
	return set_capabilities(to_export(ib), change->set_port_cap_mask, true) ?:
	       set_capabilities(to_export(ib), change->clr_port_cap_mask, false);
}

/* This gets the SMPs that cross no link, and the queries behind the counters in sysfs. */
static int process_mad(struct ib_device *ib, int flags, u32 port, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *request,
		       struct ib_mad *response, size_t *size, u16 *pkey_index)
{
	*response = *request;
	return IB_MAD_RESULT_SUCCESS | (ask_node(ib, response) ? 0 : IB_MAD_RESULT_REPLY);
}

static int get_port_immutable(struct ib_device *ib, u32 port, struct ib_port_immutable *immutable)
{
	*immutable = (struct ib_port_immutable){
		.pkey_tbl_len = 1,
		.gid_tbl_len = 1,
		.core_cap_flags = RDMA_CORE_PORT_IBA_IB,
		.max_mad_size = IB_MGMT_MAD_SIZE,
	};
	return 0;
}

static enum rdma_link_layer get_link_layer(struct ib_device *ib, u32 port)
{
	return IB_LINK_LAYER_INFINIBAND;
}

static const struct ib_device_ops infiniband_ops = {
	.query_port = query_port,
	.query_gid = query_gid,
	.modify_port = modify_port,
	.process_mad = process_mad,
	.get_port_immutable = get_port_immutable,
	.get_link_layer = get_link_layer,
};

/*
 * Linux would call any port its first, and then drop the directed routes that name it by
 * its true number. So this returns -ENXIO unless it is.
 */
int rfv_export_infiniband_init(struct export_device *export)
{
	struct ib_device *ib = &export->ib;
	struct ib_node_info node;
	int err;

	err = get_attribute(ib, IB_SMP_ATTR_NODE_INFO, &node, sizeof(node)) ?:
	      get_attribute(ib, IB_SMP_ATTR_NODE_DESC, ib->node_desc, sizeof(ib->node_desc));
	if (err)
		return err;
	ib_set_device_ops(ib, &infiniband_ops);
	return node.local_port_num == EXPORT_PORT ? 0 : -ENXIO;
}

/* A subnet manager that still runs can no longer take its bit back by itself. */
void rfv_export_infiniband_exit(struct export_device *export)
{
	set_capabilities(export, export->capabilities, false);
}
