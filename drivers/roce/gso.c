// SPDX-License-Identifier: GPL-2.0-only
/*
 * GSO trains: packets of one length that cross the network stack as one UDP datagram.
 *
 * The kernel takes a train apart before any wire or tunnel socket sees it. Each packet
 * then gets the first one's headers, with its own lengths and the next IPv4 ID. The ICRC
 * covers those, so it is computed over the headers that the packet is going to have.
 */
#include <linux/module.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/udp.h>

#include "roce.h"

/* From the IP header on. A device takes less than 64 KiB, with its own header. */
#define MAX_TRAIN_SIZE	(GSO_LEGACY_MAX_SIZE - MAX_HEADER - 1)

bool rfv_roce_gso __read_mostly;
module_param_named(gso, rfv_roce_gso, bool, 0644);
MODULE_PARM_DESC(gso, "Send packets in GSO trains, on interfaces that have no queue");

/* rfv_icrc_seed() for the packet that has @ahead others before it. */
static u32 seed_behind(const struct roce_flow *flow, unsigned int ahead)
{
	return roce_flow_is_ipv4(flow) ? rfv_icrc_seed_with_id(flow->seed, ahead) : flow->seed;
}

/* Make the headers of @head those of its whole train. Segmentation demands a UDP checksum. */
static void describe_train(const struct roce_flow *flow, struct sk_buff *head, unsigned int count)
{
	unsigned int length = head->len - skb_transport_offset(head);
	struct skb_shared_info *info = skb_shinfo(head);
	struct udphdr *udp = udp_hdr(head);

	udp->len = htons(length);
	if (roce_flow_is_ipv4(flow)) {
		struct iphdr *ip = ip_hdr(head);

		ip->tot_len = htons(head->len);
		ip_send_check(ip);
		udp->check = ~udp_v4_check(length, ip->saddr, ip->daddr, 0);
	} else {
		struct ipv6hdr *ip = ipv6_hdr(head);

		ip->payload_len = udp->len;
		udp->check = ~udp_v6_check(length, &ip->saddr, &ip->daddr, 0);
	}
	head->ip_summed = CHECKSUM_PARTIAL;
	head->csum_start = skb_transport_header(head) - head->head;
	head->csum_offset = offsetof(struct udphdr, check);
	info->gso_type = SKB_GSO_UDP_L4;
	info->gso_size = flow->length;
	info->gso_segs = count;
}

/*
 * Take the packets from the front of @chunk that can follow @head, which is the last
 * that @flow has put its headers on. Returns how many packets @head now stands for.
 */
unsigned int rfv_roce_train_couple(const struct roce_flow *flow, struct sk_buff *head,
				   struct sk_buff_head *chunk)
{
	struct sk_buff **end = &skb_shinfo(head)->frag_list;
	unsigned int count = 1;
	struct sk_buff *skb;

	while ((skb = skb_peek(chunk)) && skb->len == flow->length &&
	       head->len + skb->len <= MAX_TRAIN_SIZE) {
		__skb_unlink(skb, chunk);
		rfv_packet_seal(skb, rfv_icrc(seed_behind(flow, count++), skb));
		/* Segmentation may then put headers in its headroom, and need not copy it. */
		__skb_header_release(skb);
		*end = skb;
		end = &skb->next;
		head->len += skb->len;
		head->data_len += skb->len;
		head->truesize += skb->truesize;
	}
	if (count > 1)
		describe_train(flow, head, count);
	return count;
}
