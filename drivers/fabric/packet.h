/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * InfiniBand packets, as they cross a simulated link.
 */
#ifndef RFV_FABRIC_PACKET_H
#define RFV_FABRIC_PACKET_H

#include <refverbs/link.h>
#include <refverbs/smp.h>

#define RFV_VCRC_SIZE		2
#define RFV_CREDIT_SIZE		64

/* The local route header. */
struct rfv_lrh {
	u8 vl_version;
	u8 sl_next;
	__be16 dlid;
	__be16 words;
	__be16 slid;
};

#define RFV_LRH_VL		GENMASK(7, 4)
#define RFV_LRH_SL		GENMASK(7, 4)
#define RFV_LRH_NEXT		GENMASK(1, 0)

/**
 * struct rfv_ib_packet - a packet, which belongs to the list that it is on
 * @node: in that list
 * @length: from the LRH to the end of the padding. Links here corrupt nothing, so
 *	the two CRCs are computed only for a capture.
 * @hops: the links that it has crossed
 * @next_port: multicast: it has left this node by all its ports below this index
 * @bytes: placed so that a MAD inside is aligned to 8 bytes
 */
struct rfv_ib_packet {
	struct list_head node;
	u32 length;
	u32 hops;
	u32 next_port;
	u8 bytes[];
};

static_assert(offsetof(struct rfv_ib_packet, bytes) % 8 == 4);

static inline struct rfv_lrh *rfv_ib_packet_lrh(struct rfv_ib_packet *packet)
{
	return (struct rfv_lrh *)packet->bytes;
}

static inline unsigned int rfv_ib_packet_sl(struct rfv_ib_packet *packet)
{
	return FIELD_GET(RFV_LRH_SL, rfv_ib_packet_lrh(packet)->sl_next);
}

static inline bool rfv_ib_packet_is_smp(struct rfv_ib_packet *packet)
{
	return FIELD_GET(RFV_LRH_VL, rfv_ib_packet_lrh(packet)->vl_version) == RFV_VL15;
}

static inline bool rfv_ib_packet_is_multicast(struct rfv_ib_packet *packet)
{
	return rfv_lid_is_multicast(be16_to_cpu(rfv_ib_packet_lrh(packet)->dlid)) &&
	       !rfv_ib_packet_is_smp(packet);
}

static inline unsigned int rfv_ib_packet_wire_size(const struct rfv_ib_packet *packet)
{
	return packet->length + RFV_ICRC_SIZE + RFV_VCRC_SIZE;
}

static inline unsigned int rfv_ib_packet_credits(const struct rfv_ib_packet *packet)
{
	return DIV_ROUND_UP(rfv_ib_packet_wire_size(packet), RFV_CREDIT_SIZE);
}

struct rfv_ib_packet *rfv_ib_packet_alloc(const struct rfv_path *path, size_t length, bool smp);
struct rfv_ib_packet *rfv_ib_packet_copy(const struct rfv_ib_packet *packet);
struct rfv_ib_packet *rfv_ib_packet_of_mad(const struct rfv_endpoint *to, u32 qpn, void *mad);
void *rfv_ib_packet_transport(struct rfv_ib_packet *packet, unsigned int *length);
void rfv_ib_packet_source(struct rfv_ib_packet *packet, struct rfv_path *path);
u32 rfv_ib_packet_qpn(struct rfv_ib_packet *packet);
void *rfv_ib_packet_mad(struct rfv_ib_packet *packet, u32 qpn);
void rfv_ib_packet_make_reply(struct rfv_ib_packet *packet);
void rfv_ib_packet_to_wire(struct rfv_ib_packet *packet, u8 *wire);
void rfv_ib_packet_free_list(struct list_head *packets);

#endif /* RFV_FABRIC_PACKET_H */
