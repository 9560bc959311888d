// SPDX-License-Identifier: GPL-2.0-only
/*
 * GSO trains: packets that cross the network stack as one UDP datagram. All have one length,
 * except that the last may be shorter.
 *
 * A train is taken apart before any wire sees it. Each packet then gets the first one's
 * headers, with its own lengths and the next IPv4 ID. The ICRC covers those, so it is
 * computed over the headers that the packet is going to have.
 */
#include <linux/module.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/udp.h>

#include "roce.h"

static bool gso __read_mostly = true;
module_param(gso, bool, 0644);
MODULE_PARM_DESC(gso, "Send packets in GSO trains, where that gains");

/* Where the checksums or the pages would have to be handled in software, a train only costs. */
bool rfv_roce_trains_gain(const struct net_device *netdev, const struct roce_flow *flow)
{
	netdev_features_t features = netdev->features;
	netdev_features_t checksum = roce_flow_is_ipv4(flow) ? NETIF_F_IP_CSUM : NETIF_F_IPV6_CSUM;

	return READ_ONCE(gso) && flow->neighbour && READ_ONCE(netdev->gso_max_segs) > 1 &&
	       (features & NETIF_F_SG) && (features & (NETIF_F_HW_CSUM | checksum)) &&
	       (features & (NETIF_F_GSO | NETIF_F_GSO_UDP_L4));
}

/*
 * Give a wrapped packet, or a train of @count, the IPv4 ID that is due and a UDP checksum.
 * Segmentation demands both. So does GRO, which would let a packet without a checksum
 * overtake those that it is collecting.
 */
void rfv_roce_number(struct roce_flow *flow, struct sk_buff *skb, unsigned int count)
{
	unsigned int length = skb->len - skb_transport_offset(skb);
	struct udphdr *udp = udp_hdr(skb);

	udp->len = htons(length);
	if (roce_flow_is_ipv4(flow)) {
		struct iphdr *ip = ip_hdr(skb);

		ip->tot_len = htons(skb->len);
		ip->id = htons(flow->id);
		ip_send_check(ip);
		udp->check = ~udp_v4_check(length, ip->saddr, ip->daddr, 0);
		flow->id += count;
	} else {
		struct ipv6hdr *ip = ipv6_hdr(skb);

		ip->payload_len = udp->len;
		udp->check = ~udp_v6_check(length, &ip->saddr, &ip->daddr, 0);
	}
	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb_transport_header(skb) - skb->head;
	skb->csum_offset = offsetof(struct udphdr, check);
}

/*
 * Take the packets from the front of @chunk that can follow @head, which is the last
 * that @flow has put its headers on. Returns how many packets @head now stands for.
 */
unsigned int rfv_roce_train_couple(const struct net_device *netdev, struct roce_flow *flow,
				   struct sk_buff *head, struct sk_buff_head *chunk)
{
	/* From the IP header on. A device takes less than its limit, with its own header. */
	u32 most = min(READ_ONCE(netdev->gso_max_size), GSO_LEGACY_MAX_SIZE);
	struct skb_shared_info *info = skb_shinfo(head);
	struct sk_buff **end = &info->frag_list;
	unsigned int size = flow->length;
	unsigned int count = 1;
	struct sk_buff *skb;

	while (flow->length == size && (skb = skb_peek(chunk)) && skb->len <= size &&
	       head->len + skb->len + MAX_HEADER < most) {
		__skb_unlink(skb, chunk);
		roce_seal(flow, skb, count++);
		/* Segmentation may then put headers in its headroom, and need not copy it. */
		__skb_header_release(skb);
		*end = skb;
		end = &skb->next;
		head->len += skb->len;
		head->data_len += skb->len;
		head->truesize += skb->truesize;
	}
	if (count > 1) {
		info->gso_type = SKB_GSO_UDP_L4;
		info->gso_size = size;
		info->gso_segs = count;
		flow->numbered = true;
	}
	return count;
}
