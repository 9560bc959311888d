/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The headers before the BTH of a RoCEv2 packet, and the CRC that covers them.
 */
#ifndef _RFV_ROCE_ICRC_H
#define _RFV_ROCE_ICRC_H

#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>
#include <refverbs/link.h>

/* RoCEv2 allows no IP options and no extension headers. */
union roce_headers {
	struct {
		struct iphdr ip;
		struct udphdr udp;
	} v4;
	struct {
		struct ipv6hdr ip;
		struct udphdr udp;
	} v6;
};

#define ROCE_HEADERS_V4	sizeof_field(union roce_headers, v4)
#define ROCE_HEADERS_V6	sizeof_field(union roce_headers, v6)

int rfv_icrc_init(void);
void rfv_icrc_exit(void);
u32 rfv_icrc_seed(const union roce_headers *headers);
u32 rfv_icrc(u32 seed, const struct sk_buff *skb);
u32 rfv_icrc_at(u32 seed, const struct sk_buff *skb, u32 start, u32 size);
u32 rfv_icrc_set_length(union roce_headers *headers, unsigned int length);

/* For the low byte of an IPv4 ID, and for the high one. */
extern u32 rfv_icrc_id_masks[2][U8_MAX + 1];

/* Turn the seed of IPv4 headers that have the ID 0 into that for @id. */
static inline u32 rfv_icrc_seed_with_id(u32 seed, u16 id)
{
	return seed ^ rfv_icrc_id_masks[0][id & U8_MAX] ^ rfv_icrc_id_masks[1][id >> 8];
}

#endif /* _RFV_ROCE_ICRC_H */
