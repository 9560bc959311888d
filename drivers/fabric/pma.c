// SPDX-License-Identifier: GPL-2.0-only
/*
 * Performance management: ClassPortInfo, PortCounters and PortCountersExtended. A switch
 * answers by itself, and refuses other classes; a host answers through a MAD agent, in agent.c.
 */
#include "fabric.h"

#define ALL_PORTS		0xff
#define RESPONSE_TIME		18	/* 4.096 us times two to this power */

/* The bit of CounterSelect that resets each counter. That of the waits is in CounterSelect2. */
static const u8 select_bits[RFV_PORT_COUNTERS] = {
	[RFV_PORT_LINK_DOWNED] = 2,
	[RFV_PORT_RCV_ERRORS] = 3,
	[RFV_PORT_RELAY_ERRORS] = 5,
	[RFV_PORT_XMIT_DISCARDS] = 6,
	[RFV_PORT_VL15_DROPPED] = 11,
	[RFV_PORT_XMIT_WORDS] = 12,
	[RFV_PORT_RCV_WORDS] = 13,
	[RFV_PORT_XMIT_PACKETS] = 14,
	[RFV_PORT_RCV_PACKETS] = 15,
	[RFV_PORT_XMIT_WAITS] = 16,
};

/* Counters stop at their highest value; they do not wrap. */
static __be16 clamp16(u64 value)
{
	return cpu_to_be16(min_t(u64, value, U16_MAX));
}

static __be32 clamp32(u64 value)
{
	return cpu_to_be32(min_t(u64, value, U32_MAX));
}

/* Add up the counters of the ports that @select names, after resetting some. */
static bool collect(struct rfv_node *node, u8 select, u32 reset, u64 *sum)
{
	struct rfv_port *chosen = rfv_node_port(node, select);

	if (!chosen && select != ALL_PORTS)
		return false;

	for (struct rfv_port *port = node->ports; port < rfv_ports_end(node); port++) {
		if (chosen && port != chosen)
			continue;
		for (unsigned int i = 0; i < RFV_PORT_COUNTERS; i++) {
			if (reset & BIT(select_bits[i]))
				port->counters[i] = 0;
			sum[i] += port->counters[i];
		}
	}
	return true;
}

static u16 port_counters(struct rfv_node *node, struct ib_pma_portcounters *wire, bool set)
{
	u32 reset = set ? be16_to_cpu(wire->counter_select) | wire->reserved1 << 16 : 0;
	u64 sum[RFV_PORT_COUNTERS] = {};

	if (!collect(node, wire->port_select, reset, sum))
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;

	*wire = (struct ib_pma_portcounters) {
		.port_select = wire->port_select,
		.counter_select = wire->counter_select,
		.link_downed_counter = min_t(u64, sum[RFV_PORT_LINK_DOWNED], U8_MAX),
		.port_rcv_errors = clamp16(sum[RFV_PORT_RCV_ERRORS]),
		.port_rcv_switch_relay_errors = clamp16(sum[RFV_PORT_RELAY_ERRORS]),
		.port_xmit_discards = clamp16(sum[RFV_PORT_XMIT_DISCARDS]),
		.vl15_dropped = clamp16(sum[RFV_PORT_VL15_DROPPED]),
		.port_xmit_data = clamp32(sum[RFV_PORT_XMIT_WORDS]),
		.port_rcv_data = clamp32(sum[RFV_PORT_RCV_WORDS]),
		.port_xmit_packets = clamp32(sum[RFV_PORT_XMIT_PACKETS]),
		.port_rcv_packets = clamp32(sum[RFV_PORT_RCV_PACKETS]),
		.port_xmit_wait = clamp32(sum[RFV_PORT_XMIT_WAITS]),
	};
	return 0;
}

/* The four counters of data, in 64 bits. Their bits of CounterSelect are in the same order. */
static u16 extended_counters(struct rfv_node *node, struct ib_pma_portcounters_ext *wire, bool set)
{
	u32 reset = set ? be16_to_cpu(wire->counter_select) & GENMASK(3, 0) : 0;
	u64 sum[RFV_PORT_COUNTERS] = {};

	if (!collect(node, wire->port_select, reset << select_bits[RFV_PORT_XMIT_WORDS], sum))
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;

	*wire = (struct ib_pma_portcounters_ext) {
		.port_select = wire->port_select,
		.counter_select = wire->counter_select,
		.port_xmit_data = cpu_to_be64(sum[RFV_PORT_XMIT_WORDS]),
		.port_rcv_data = cpu_to_be64(sum[RFV_PORT_RCV_WORDS]),
		.port_xmit_packets = cpu_to_be64(sum[RFV_PORT_XMIT_PACKETS]),
		.port_rcv_packets = cpu_to_be64(sum[RFV_PORT_RCV_PACKETS]),
	};
	return 0;
}

static u16 process_mad(struct rfv_node *node, struct ib_pma_mad *mad)
{
	bool set = mad->mad_hdr.method == IB_MGMT_METHOD_SET;

	/* As from a host, this one status stands for an unknown class as well. */
	if (mad->mad_hdr.base_version != IB_MGMT_BASE_VERSION ||
	    mad->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT ||
	    mad->mad_hdr.class_version != RFV_PMA_CLASS_VERSION)
		return IB_MGMT_MAD_STATUS_BAD_VERSION;
	if (mad->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS)
		return port_counters(node, (void *)mad->data, set);
	if (mad->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS_EXT)
		return extended_counters(node, (void *)mad->data, set);
	if (mad->mad_hdr.attr_id != IB_PMA_CLASS_PORT_INFO || set)
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;

	*(struct ib_class_port_info *)mad->data = (struct ib_class_port_info) {
		.base_version = IB_MGMT_BASE_VERSION,
		.class_version = RFV_PMA_CLASS_VERSION,
		.capability_mask = IB_PMA_CLASS_CAP_ALLPORTSELECT | IB_PMA_CLASS_CAP_XMIT_WAIT |
				   IB_PMA_CLASS_CAP_EXT_WIDTH_NOIETF,
		.cap_mask2_resp_time = cpu_to_be32(RESPONSE_TIME),
	};
	return 0;
}

/* Turn a request about a node into its response. False if it is no Get or Set for QP 1. */
bool rfv_pma_answer(struct rfv_node *node, struct ib_pma_mad *mad)
{
	lockdep_assert_held(&node->fabric->lock);
	if (mad->mad_hdr.mgmt_class == IB_MGMT_CLASS_SUBN_LID_ROUTED ||
	    mad->mad_hdr.mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE ||
	    (mad->mad_hdr.method != IB_MGMT_METHOD_GET &&
	     mad->mad_hdr.method != IB_MGMT_METHOD_SET))
		return false;

	mad->mad_hdr.status = cpu_to_be16(process_mad(node, mad));
	mad->mad_hdr.method = IB_MGMT_METHOD_GET_RESP;
	return true;
}

/* Offer a switch's agent a packet that has arrived. True if it took the packet. */
bool rfv_pma_receive(struct rfv_node *node, struct rfv_ib_packet *packet)
{
	struct ib_pma_mad *mad = rfv_ib_packet_mad(packet, 1);

	if (!mad || !rfv_pma_answer(node, mad))
		return false;
	rfv_ib_packet_make_reply(packet);
	rfv_credits_send(node, packet);
	return true;
}
