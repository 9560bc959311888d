// SPDX-License-Identifier: GPL-2.0-only
/*
 * The subnet management agent of a node. It runs under the fabric's lock, and
 * answers an SMP in the packet that brought it. A Set that is refused changes
 * nothing.
 */
#include "fabric.h"

#define BAD_ATTRIBUTE	IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB
#define BAD_VALUE	IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE

/**
 * struct attribute_ops - how an attribute is read and written
 * @id: its number
 * @switches_only: hosts lack it
 * @get: fill in @data, which is zeroed; return a MAD status
 * @set: optional: apply @data; return a MAD status
 */
struct attribute_ops {
	__be16 id;
	bool switches_only;
	u16 (*get)(struct rfv_port *in, u32 modifier, void *data);
	u16 (*set)(struct rfv_port *in, u32 modifier, const void *data);
};

static u16 get_description(struct rfv_port *in, u32 modifier, void *data)
{
	memcpy(data, in->node->spec.description, IB_SMP_DATA_SIZE);
	return 0;
}

static u8 local_port_number(struct rfv_port *in)
{
	return rfv_node_port(in->node, in->number)->number;
}

static u16 get_node_info(struct rfv_port *in, u32 modifier, void *data)
{
	const struct rfv_node_spec *spec = &in->node->spec;

	*(struct ib_node_info *)data = (struct ib_node_info) {
		.base_version = IB_MGMT_BASE_VERSION,
		.class_version = RFV_SMP_CLASS_VERSION,
		.node_type = spec->is_switch ? RDMA_NODE_IB_SWITCH : RDMA_NODE_IB_CA,
		.num_ports = spec->nr_ports,
		.sys_guid = cpu_to_be64(spec->guid),
		.node_guid = cpu_to_be64(spec->guid),
		.port_guid = cpu_to_be64(spec->port_guid),
		.partition_cap = cpu_to_be16(1),
		.local_port_num = local_port_number(in),
	};
	return 0;
}

static u16 get_switch_info(struct rfv_port *in, u32 modifier, void *data)
{
	const struct rfv_node *node = in->node;

	*(struct rfv_switch_info *)data = (struct rfv_switch_info) {
		.linear_cap = cpu_to_be16(RFV_FABRIC_LIDS),
		.multicast_cap = cpu_to_be16(RFV_FABRIC_MLIDS),
		.linear_top = cpu_to_be16(node->lft_top),
		.life_state = FIELD_PREP(RFV_SI_LIFETIME, node->lifetime) |
			      FIELD_PREP(RFV_SI_PORT_CHANGED, node->port_changed) |
			      RFV_SI_WILDCARD_MAPS,
	};
	return 0;
}

static u16 set_switch_info(struct rfv_port *in, u32 modifier, const void *data)
{
	const struct rfv_switch_info *info = data;
	struct rfv_node *node = in->node;

	if (be16_to_cpu(info->linear_top) >= RFV_FABRIC_LIDS)
		return BAD_VALUE;

	node->lft_top = be16_to_cpu(info->linear_top);
	node->lifetime = FIELD_GET(RFV_SI_LIFETIME, info->life_state);
	if (info->life_state & RFV_SI_PORT_CHANGED)
		node->port_changed = false;
	return 0;
}

/* Whether a port is the one that has its node's LID and GID. */
static bool is_end_port(struct rfv_port *port)
{
	return port == rfv_node_port(port->node, 0);
}

static u16 get_port_info(struct rfv_port *in, u32 modifier, void *data)
{
	struct rfv_node *node = in->node;
	struct rfv_port *port = rfv_node_port(node, modifier);
	struct ib_port_info *info = data;

	if (!port)
		return BAD_VALUE;

	info->local_port_num = local_port_number(in);
	info->link_width_enabled = IB_WIDTH_4X;
	info->link_width_supported = IB_WIDTH_4X;
	info->link_width_active = IB_WIDTH_4X;
	info->linkspeed_portstate = FIELD_PREP(RFV_PI_SPEED_SUPPORTED, IB_SPEED_SDR) | port->state;
	info->portphysstate_linkdown =
		FIELD_PREP(RFV_PI_PHYS_STATE, port->state == IB_PORT_DOWN ?
			   IB_PORT_PHYS_STATE_POLLING : IB_PORT_PHYS_STATE_LINK_UP);
	info->linkspeedactive_enabled =
		FIELD_PREP(RFV_PI_SPEED_ACTIVE, IB_SPEED_SDR) | IB_SPEED_SDR;
	info->neighbormtu_mastersmsl = FIELD_PREP(RFV_PI_NEIGHBOR_MTU, RFV_FABRIC_MTU);
	info->vlcap_inittype = FIELD_PREP(RFV_PI_VL_CAP, rfv_code_of_lanes(node->fabric->lanes));
	info->inittypereply_mtucap = RFV_FABRIC_MTU;
	info->vlstallcnt_hoqlife = RFV_LIFETIME_FOREVER;
	info->operationalvl_pei_peo_fpi_fpo =
		FIELD_PREP(RFV_PI_OPERATIONAL_VLS, port->operational_vls);
	if (!is_end_port(port))
		return 0;

	info->gid_prefix = cpu_to_be64(node->prefix);
	info->lid = cpu_to_be16(node->lid);
	info->sm_lid = cpu_to_be16(node->sm_lid);
	info->neighbormtu_mastersmsl |= node->sm_sl;
	info->cap_mask = cpu_to_be32(rfv_node_capabilities(node));
	info->guid_cap = 1;
	return 0;
}

static bool state_may_follow(const struct rfv_port *port, unsigned int state)
{
	switch (state) {
	case IB_PORT_NOP:
		return true;
	case IB_PORT_DOWN:
		return !rfv_port_is_internal(port);
	case IB_PORT_ARMED:
	case IB_PORT_ACTIVE:
		return port->state == state - 1;
	default:
		return false;
	}
}

static u16 set_port_info(struct rfv_port *in, u32 modifier, const void *data)
{
	const struct ib_port_info *info = data;
	unsigned int vls = FIELD_GET(RFV_PI_OPERATIONAL_VLS, info->operationalvl_pei_peo_fpi_fpo);
	unsigned int state = FIELD_GET(RFV_PI_STATE, info->linkspeed_portstate);
	struct rfv_node *node = in->node;
	struct rfv_port *port = rfv_node_port(node, modifier);

	if (!port || !state_may_follow(port, state) || vls > rfv_code_of_lanes(node->fabric->lanes))
		return BAD_VALUE;

	if (is_end_port(port)) {
		if (!info->lid || be16_to_cpu(info->lid) > RFV_MAX_UNICAST_LID ||
		    be16_to_cpu(info->sm_lid) > RFV_MAX_UNICAST_LID ||
		    info->mkeyprot_resv_lmc & RFV_PI_LMC)
			return BAD_VALUE;
		node->prefix = be64_to_cpu(info->gid_prefix);
		node->lid = be16_to_cpu(info->lid);
		node->sm_lid = be16_to_cpu(info->sm_lid);
		node->sm_sl = FIELD_GET(RFV_PI_SM_SL, info->neighbormtu_mastersmsl);
	}
	if (vls)
		port->operational_vls = vls;
	if (state == IB_PORT_DOWN)
		rfv_port_retrain(port);
	else if (state != IB_PORT_NOP)
		port->state = state;

	rfv_node_raise(node, RFV_HOST_PORT_CHANGED);
	if (info->clientrereg_resv_subnetto & RFV_PI_REREGISTER)
		rfv_node_raise(node, RFV_HOST_PATHS_CHANGED);
	return 0;
}

static u16 get_guids(struct rfv_port *in, u32 modifier, void *data)
{
	put_unaligned_be64(in->node->spec.port_guid, data);
	return modifier ? BAD_VALUE : 0;
}

/* Only the port with the LID has a table, and that has room for one partition. */
static u16 get_pkeys(struct rfv_port *in, u32 modifier, void *data)
{
	put_unaligned_be16(RFV_DEFAULT_PKEY, data);
	return (in->node->spec.is_switch ? modifier : lower_16_bits(modifier)) ? BAD_VALUE : 0;
}

static u16 set_pkeys(struct rfv_port *in, u32 modifier, const void *data)
{
	return get_unaligned_be16(data) == RFV_DEFAULT_PKEY ? 0 : BAD_VALUE;
}

/* A host has one map, and ignores the modifier. */
static u8 *chosen_sl2vl(struct rfv_node *node, u32 modifier)
{
	struct rfv_port *in, *out;

	if (!node->spec.is_switch)
		return rfv_port_sl2vl(&node->ports[0], &node->ports[1]);

	in = rfv_node_port(node, FIELD_GET(RFV_SL2VL_IN, modifier));
	out = rfv_node_port(node, FIELD_GET(RFV_SL2VL_OUT, modifier));
	return in && out ? rfv_port_sl2vl(in, out) : NULL;
}

static u16 get_sl2vl(struct rfv_port *in, u32 modifier, void *data)
{
	const u8 *map = chosen_sl2vl(in->node, modifier);

	if (!map)
		return BAD_VALUE;
	memcpy(data, map, RFV_SL2VL_SIZE);
	return 0;
}

static u16 set_sl2vl(struct rfv_port *in, u32 modifier, const void *data)
{
	struct rfv_node *node = in->node;

	if (!chosen_sl2vl(node, modifier))
		return BAD_VALUE;
	for (unsigned int sl = 0; sl < RFV_NR_SLS; sl++) {
		unsigned int lane = rfv_sl2vl_lane(data, sl);

		if (lane >= node->fabric->lanes && lane != RFV_VL15)
			return BAD_VALUE;
	}

	if (!node->spec.is_switch)
		modifier = RFV_SL2VL_ALL_IN | RFV_SL2VL_ALL_OUT;
	for (struct rfv_port *from = node->ports; from < rfv_ports_end(node); from++) {
		if (!(modifier & RFV_SL2VL_ALL_IN) &&
		    from->number != FIELD_GET(RFV_SL2VL_IN, modifier))
			continue;
		for (struct rfv_port *to = node->ports; to < rfv_ports_end(node); to++) {
			if (modifier & RFV_SL2VL_ALL_OUT ||
			    to->number == FIELD_GET(RFV_SL2VL_OUT, modifier))
				memcpy(rfv_port_sl2vl(from, to), data, RFV_SL2VL_SIZE);
		}
	}
	return 0;
}

static u8 *lft_block(struct rfv_node *node, u32 block)
{
	if (block >= RFV_FABRIC_LIDS / RFV_LFT_BLOCK)
		return NULL;
	return node->lft + block * RFV_LFT_BLOCK;
}

static u16 get_lft(struct rfv_port *in, u32 modifier, void *data)
{
	const u8 *block = lft_block(in->node, modifier);

	if (!block)
		return BAD_VALUE;
	memcpy(data, block, RFV_LFT_BLOCK);
	return 0;
}

static u16 set_lft(struct rfv_port *in, u32 modifier, const void *data)
{
	u8 *block = lft_block(in->node, modifier);

	if (!block)
		return BAD_VALUE;
	memcpy(block, data, RFV_LFT_BLOCK);
	return 0;
}

/* The first mask of a block. Those of the next LIDs lie rfv_mft_positions() apart. */
static u16 *mft_block(struct rfv_node *node, u32 modifier)
{
	unsigned int first = FIELD_GET(RFV_MFT_NUMBER, modifier) * RFV_MFT_BLOCK;
	unsigned int position = FIELD_GET(RFV_MFT_POSITION, modifier);

	if (first >= RFV_FABRIC_MLIDS || position >= rfv_mft_positions(node->last_port))
		return NULL;
	return rfv_node_mft(node, first) + position;
}

static u16 get_mft(struct rfv_port *in, u32 modifier, void *data)
{
	const u16 *block = mft_block(in->node, modifier);
	__be16 *masks = data;

	if (!block)
		return BAD_VALUE;
	for (unsigned int i = 0; i < RFV_MFT_BLOCK; i++)
		masks[i] = cpu_to_be16(block[i * rfv_mft_positions(in->node->last_port)]);
	return 0;
}

static u16 set_mft(struct rfv_port *in, u32 modifier, const void *data)
{
	u16 *block = mft_block(in->node, modifier);
	const __be16 *masks = data;

	if (!block)
		return BAD_VALUE;
	for (unsigned int i = 0; i < RFV_MFT_BLOCK; i++)
		block[i * rfv_mft_positions(in->node->last_port)] = be16_to_cpu(masks[i]);
	return 0;
}

static const struct attribute_ops attributes[] = {
	{ IB_SMP_ATTR_NODE_DESC, false, get_description },
	{ IB_SMP_ATTR_NODE_INFO, false, get_node_info },
	{ IB_SMP_ATTR_SWITCH_INFO, true, get_switch_info, set_switch_info },
	{ IB_SMP_ATTR_GUID_INFO, false, get_guids },
	{ IB_SMP_ATTR_PORT_INFO, false, get_port_info, set_port_info },
	{ IB_SMP_ATTR_PKEY_TABLE, false, get_pkeys, set_pkeys },
	{ IB_SMP_ATTR_SL_TO_VL_TABLE, false, get_sl2vl, set_sl2vl },
	{ IB_SMP_ATTR_LINEAR_FORWARD_TABLE, true, get_lft, set_lft },
	{ IB_SMP_ATTR_MCAST_FORWARD_TABLE, true, get_mft, set_mft },
};

/* Carry out a Get or a Set, leave the attribute as it now is, and return a MAD status. */
static u16 process_smp(struct rfv_port *in, struct ib_smp *smp)
{
	u32 modifier = be32_to_cpu(smp->attr_mod);
	const struct attribute_ops *ops = NULL;
	u16 status = 0;

	if (smp->base_version != IB_MGMT_BASE_VERSION ||
	    smp->class_version != RFV_SMP_CLASS_VERSION)
		return IB_MGMT_MAD_STATUS_BAD_VERSION;

	for (unsigned int i = 0; i < ARRAY_SIZE(attributes); i++) {
		if (attributes[i].id == smp->attr_id)
			ops = &attributes[i];
	}
	if (!ops || (ops->switches_only && !in->node->spec.is_switch))
		return BAD_ATTRIBUTE;

	if (smp->method == IB_MGMT_METHOD_SET) {
		if (!ops->set)
			return BAD_ATTRIBUTE;
		status = ops->set(in, modifier, smp->data);
		rfv_credits_wake_node(in->node);
	}
	memset(smp->data, 0, sizeof(smp->data));
	return ops->get(in, modifier, smp->data) ?: status;
}

/* Turn an SMP that has come through @in into its response. False if it is not the agent's. */
bool rfv_sma_answer(struct rfv_port *in, struct ib_smp *smp)
{
	bool directed = smp->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE;

	lockdep_assert_held(&in->node->fabric->lock);
	if (directed ? ib_get_smp_direction(smp) : smp->mgmt_class != IB_MGMT_CLASS_SUBN_LID_ROUTED)
		return false;
	if (smp->method != IB_MGMT_METHOD_GET && smp->method != IB_MGMT_METHOD_SET)
		return false;
	if (smp->attr_id == IB_SMP_ATTR_SM_INFO && in->node->capabilities & IB_PORT_SM)
		return false;

	smp->status = cpu_to_be16(process_smp(in, smp)) | (directed ? IB_SMP_DIRECTION : 0);
	smp->method = IB_MGMT_METHOD_GET_RESP;
	return true;
}

/* Offer the agent a whole SMP that has arrived through @in. True if it took the packet. */
bool rfv_sma_receive(struct rfv_port *in, struct rfv_ib_packet *packet)
{
	struct ib_smp *smp = rfv_ib_packet_mad(packet, 0);

	/* A node sends a trap only once, so there is nothing to repress. */
	if (smp->method == IB_MGMT_METHOD_TRAP_REPRESS && !upper_32_bits(be64_to_cpu(smp->tid))) {
		kfree(packet);
		return true;
	}
	if (!rfv_sma_answer(in, smp))
		return false;

	rfv_ib_packet_make_reply(packet);
	rfv_credits_send(in->node, packet);
	return true;
}
