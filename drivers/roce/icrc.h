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

#endif /* _RFV_ROCE_ICRC_H */
