// SPDX-License-Identifier: GPL-2.0-only
/*
 * The link and network layers' headers and CRCs, and the datagram around a MAD.
 */
#include <linux/crc32.h>
#include <rdma/ib_pack.h>
#include <refverbs/compat.h>
#include <refverbs/diag.h>
#include <refverbs/wire.h>

#include "packet.h"

#define NEXT_IS_BTH		2
#define NEXT_IS_GRH		3

#define GRH_VERSION		GENMASK(31, 28)
#define GRH_CLASS		GENMASK(27, 20)
#define GRH_FLOW		GENMASK(19, 0)
#define GRH_NEXT_IS_BTH		0x1b

/* x^16 + x^12 + x^3 + x + 1, with the bits reversed. */
#define VCRC_POLYNOMIAL		0xd008

struct grh {
	__be32 version_class_flow;
	__be16 length;
	u8 next;
	u8 hop_limit;
	struct in6_addr sgid;
	struct in6_addr dgid;
};

struct datagram {
	struct rfv_bth bth;
	struct rfv_deth deth;
	u8 mad[IB_MGMT_MAD_SIZE];
};

static struct grh *grh_of(struct rfv_ib_packet *packet)
{
	struct rfv_lrh *lrh = rfv_ib_packet_lrh(packet);

	return FIELD_GET(RFV_LRH_NEXT, lrh->sl_next) == NEXT_IS_GRH ? (void *)(lrh + 1) : NULL;
}

static struct rfv_ib_packet *packet_alloc(size_t length)
{
	struct rfv_ib_packet *packet;

	if (rfv_allocation_fails())
		return NULL;
	packet = kmalloc(struct_size(packet, bytes, length), GFP_ATOMIC | __GFP_NOWARN);
	if (packet) {
		packet->length = length;
		packet->hops = 0;
		packet->next_port = 0;
	}
	return packet;
}

/*
 * Make a packet for a path, with @length bytes from the BTH on for the caller to
 * fill: a multiple of 4, and at least a BTH. Any context.
 */
struct rfv_ib_packet *rfv_ib_packet_alloc(const struct rfv_path *path, size_t length, bool smp)
{
	bool global = path->grh && !smp;
	size_t size = sizeof(struct rfv_lrh) + (global ? sizeof(struct grh) : 0) + length;
	struct rfv_ib_packet *packet = packet_alloc(size);

	if (!packet)
		return NULL;

	*rfv_ib_packet_lrh(packet) = (struct rfv_lrh) {
		.vl_version = FIELD_PREP(RFV_LRH_VL, smp ? RFV_VL15 : 0),
		.sl_next = FIELD_PREP(RFV_LRH_SL, path->sl) | (global ? NEXT_IS_GRH : NEXT_IS_BTH),
		.dlid = cpu_to_be16(path->dlid),
		.words = cpu_to_be16((size + RFV_ICRC_SIZE) / 4),
		.slid = cpu_to_be16(path->slid),
	};
	if (global)
		*grh_of(packet) = (struct grh) {
			.version_class_flow =
				cpu_to_be32(FIELD_PREP(GRH_VERSION, 6) |
					    FIELD_PREP(GRH_CLASS, path->traffic_class) |
					    FIELD_PREP(GRH_FLOW, path->flow_label)),
			.length = cpu_to_be16(length + RFV_ICRC_SIZE),
			.next = GRH_NEXT_IS_BTH,
			.hop_limit = path->hop_limit ?: U8_MAX,
			.sgid = path->sgid,
			.dgid = path->dgid,
		};
	return packet;
}

/* One of the copies that a node makes of a multicast packet, or NULL. Any context. */
struct rfv_ib_packet *rfv_ib_packet_copy(const struct rfv_ib_packet *packet)
{
	struct rfv_ib_packet *copy = packet_alloc(packet->length);

	if (copy) {
		copy->hops = packet->hops;
		memcpy(copy->bytes, packet->bytes, packet->length);
	}
	return copy;
}

/* The packet from its BTH on; @length is optional. */
void *rfv_ib_packet_transport(struct rfv_ib_packet *packet, unsigned int *length)
{
	size_t offset = sizeof(struct rfv_lrh) + (grh_of(packet) ? sizeof(struct grh) : 0);

	if (length)
		*length = packet->length - offset;
	return packet->bytes + offset;
}

/* Wrap a copy of a MAD that QP @qpn sends. Any context. */
struct rfv_ib_packet *rfv_ib_packet_of_mad(const struct rfv_endpoint *to, u32 qpn, void *mad)
{
	struct rfv_ib_packet *packet;
	struct datagram *datagram;

	packet = rfv_ib_packet_alloc(&to->path, sizeof(*datagram), qpn == RFV_SMI_QPN);
	if (!packet)
		return NULL;

	datagram = rfv_ib_packet_transport(packet, NULL);
	datagram->bth = rfv_bth_make(IB_OPCODE_UD_SEND_ONLY, 0, to->path.pkey, to->qpn, 0, false);
	datagram->deth = rfv_deth_make(to->qkey, qpn);
	memcpy(datagram->mad, mad, sizeof(datagram->mad));
	return packet;
}

/* The way back to a packet's sender, as far as the LRH and GRH tell it. */
void rfv_ib_packet_source(struct rfv_ib_packet *packet, struct rfv_path *path)
{
	const struct rfv_lrh *lrh = rfv_ib_packet_lrh(packet);
	const struct grh *grh = grh_of(packet);

	*path = (struct rfv_path) {
		.slid = be16_to_cpu(lrh->dlid),
		.dlid = be16_to_cpu(lrh->slid),
		.sl = rfv_ib_packet_sl(packet),
		.grh = grh,
	};
	if (!grh)
		return;

	path->sgid = grh->dgid;
	path->dgid = grh->sgid;
	path->flow_label = be32_get_bits(grh->version_class_flow, GRH_FLOW);
	path->traffic_class = be32_get_bits(grh->version_class_flow, GRH_CLASS);
	path->hop_limit = grh->hop_limit;
}

/* The QP that a packet is for. */
u32 rfv_ib_packet_qpn(struct rfv_ib_packet *packet)
{
	return rfv_bth_qpn(rfv_ib_packet_transport(packet, NULL));
}

/* The MAD inside, or NULL unless this is a whole one for QP 0 or 1, as @qpn says. */
void *rfv_ib_packet_mad(struct rfv_ib_packet *packet, u32 qpn)
{
	unsigned int length;
	struct datagram *datagram = rfv_ib_packet_transport(packet, &length);

	if (length != sizeof(*datagram) || rfv_bth_qpn(&datagram->bth) != qpn ||
	    rfv_bth_opcode(&datagram->bth) != IB_OPCODE_UD_SEND_ONLY ||
	    (qpn != RFV_SMI_QPN && datagram->deth.qkey != cpu_to_be32(IB_QP1_QKEY)))
		return NULL;
	return datagram->mad;
}

/* Address a packet that holds a MAD to its sender, so that an answer needs no memory. */
void rfv_ib_packet_make_reply(struct rfv_ib_packet *packet)
{
	struct datagram *datagram = rfv_ib_packet_transport(packet, NULL);
	struct rfv_lrh *lrh = rfv_ib_packet_lrh(packet);
	struct grh *grh = grh_of(packet);

	packet->hops = 0;
	swap(lrh->slid, lrh->dlid);
	if (grh)
		swap(grh->sgid, grh->dgid);
	swap(datagram->bth.qpn, datagram->deth.source_qpn);
}

/* The ICRC reads as ones each field that a switch or a router may change. */
static u32 invariant_crc(struct rfv_ib_packet *packet)
{
	struct rfv_lrh lrh = *rfv_ib_packet_lrh(packet);
	unsigned int length;
	const struct rfv_bth *transport = rfv_ib_packet_transport(packet, &length);
	struct rfv_bth bth = *transport;
	u32 crc;

	if (grh_of(packet)) {
		struct grh grh = *grh_of(packet);

		memset(&lrh, 0xff, sizeof(lrh));
		grh.version_class_flow |= cpu_to_be32(GRH_CLASS | GRH_FLOW);
		grh.hop_limit = 0xff;
		crc = crc32_le(~0, (u8 *)&lrh, sizeof(lrh));
		crc = crc32_le(crc, (u8 *)&grh, sizeof(grh));
	} else {
		lrh.vl_version |= RFV_LRH_VL;
		crc = crc32_le(~0, (u8 *)&lrh, sizeof(lrh));
	}
	bth.qpn |= ~cpu_to_be32(RFV_24_BITS);
	crc = crc32_le(crc, (u8 *)&bth, sizeof(bth));
	return ~crc32_le(crc, (const u8 *)(transport + 1), length - sizeof(bth));
}

static u16 variant_crc(const u8 *bytes, size_t length)
{
	u16 crc = U16_MAX;

	while (length--) {
		crc ^= *bytes++;
		for (int bit = 0; bit < BITS_PER_BYTE; bit++)
			crc = (crc >> 1) ^ (crc & 1 ? VCRC_POLYNOMIAL : 0);
	}
	return ~crc;
}

/* Copy a packet, with its CRCs, to rfv_ib_packet_wire_size() bytes. */
void rfv_ib_packet_to_wire(struct rfv_ib_packet *packet, u8 *wire)
{
	size_t covered = packet->length + RFV_ICRC_SIZE;

	memcpy(wire, packet->bytes, packet->length);
	put_unaligned_le32(invariant_crc(packet), wire + packet->length);
	put_unaligned_le16(variant_crc(wire, covered), wire + covered);
}

void rfv_ib_packet_free_list(struct list_head *packets)
{
	struct rfv_ib_packet *packet, *next;

	list_for_each_entry_safe(packet, next, packets, node)
		kfree(packet);
	INIT_LIST_HEAD(packets);
}
