// SPDX-License-Identifier: GPL-2.0-only
/*
 * Receiving: a link's sockets, and the checks that a packet passes before the
 * adapter sees it. The packet is only read, and keeps its fragments.
 */
#include <linux/hash.h>
#include <net/inet_ecn.h>
#include <net/udp_tunnel.h>
#include <refverbs/compat/net.h>

#include "roce.h"

static noinline bool is_for_a_group(const struct sk_buff *skb)
{
	const struct rfv_bth *bth;
	struct rfv_bth copy;

	bth = skb_header_pointer(skb, sizeof(struct udphdr), sizeof(copy), &copy);
	return bth && rfv_bth_qpn(bth) == RFV_MULTICAST_QPN;
}

/* Note the way back. False if the IP header is not one that RoCEv2 allows. */
static bool read_ip_header(const struct sk_buff *skb, struct rfv_path *from)
{
	const struct ipv6hdr *ip6 = ipv6_hdr(skb);
	const struct iphdr *ip = ip_hdr(skb);

	if (ip->version == 4) {
		ipv6_addr_set_v4mapped(ip->daddr, &from->sgid);
		ipv6_addr_set_v4mapped(ip->saddr, &from->dgid);
		from->traffic_class = ip->tos & ~INET_ECN_MASK;
		return skb_network_header_len(skb) == sizeof(*ip) &&
		       (likely(skb_rtable(skb)->rt_type == RTN_LOCAL) ||
			(ipv4_is_multicast(ip->daddr) && is_for_a_group(skb)));
	}

	from->sgid = ip6->daddr;
	from->dgid = ip6->saddr;
	from->flow_label = ntohl(ip6_flowlabel(ip6));
	from->traffic_class = ipv6_get_dsfield(ip6) & ~INET_ECN_MASK;
	/* A mapped source would pass for an IPv4 peer. */
	return skb_network_header_len(skb) == sizeof(*ip6) && !ipv6_addr_v4mapped(&ip6->saddr) &&
	       (!ipv6_addr_is_multicast(&ip6->daddr) || is_for_a_group(skb));
}

/* The headers of recent packets, and the seed for each with the IPv4 ID 0. Under known_lock. */
struct known_headers {
	union roce_headers headers;
	u32 seed;
};

#define KNOWN_BITS	4
static DEFINE_PER_CPU(struct known_headers[1 << KNOWN_BITS], known_headers);
static DEFINE_PER_CPU(local_lock_t, known_lock) = INIT_LOCAL_LOCK(known_lock);

/* What differs among the packets of a flow whose sender counts IDs. */
static const union roce_headers counted = {
	.v4.ip = { .id = cpu_to_be16(U16_MAX), .check = CSUM_MANGLED_0 },
};

static noinline void learn_seed(struct known_headers *known, const union roce_headers *headers,
				size_t size)
{
	memcpy(&known->headers, headers, size);
	if (size == ROCE_HEADERS_V4)
		known->headers.v4.ip.id = 0;
	known->seed = rfv_icrc_seed(&known->headers);
}

static __always_inline u32 recall_seed(const union roce_headers *headers, bool ipv4)
{
	size_t size = ipv4 ? ROCE_HEADERS_V4 : ROCE_HEADERS_V6;
	const struct udphdr *udp = ipv4 ? &headers->v4.udp : &headers->v6.udp;
	/* Every peer's CM has the same port, and its messages the same length. */
	__be32 peer = ipv4 ? headers->v4.ip.saddr : headers->v6.ip.saddr.s6_addr32[3];
	u32 key = ((__force u32)udp->source << 16 | (__force u32)udp->len) ^ (__force u32)peer;
	struct known_headers *known = this_cpu_ptr(&known_headers[hash_32(key, KNOWN_BITS)]);
	const u32 *old = (const u32 *)&known->headers, *new = (const u32 *)headers;
	const u32 *ignored = (const u32 *)&counted;
	u32 difference = 0;

	/* memcmp() would cost as much as the CRC. */
#pragma GCC unroll 12
	for (size_t i = 0; i < size / sizeof(u32); i++)
		difference |= (old[i] ^ get_unaligned(&new[i])) & ~(ipv4 ? ignored[i] : 0);
	if (unlikely(difference))
		learn_seed(known, headers, size);
	return known->seed;
}

static u32 seed_of(const union roce_headers *headers)
{
	bool ipv4 = headers->v4.ip.version == 4;
	u32 seed;

	local_lock_nested_bh(&known_lock);
	seed = ipv4 ? recall_seed(headers, true) : recall_seed(headers, false);
	local_unlock_nested_bh(&known_lock);
	if (ipv4 && headers->v4.ip.id)
		return rfv_icrc_seed_with_id(seed, ntohs(headers->v4.ip.id));
	return seed;
}

static bool icrc_is_good(const struct sk_buff *skb)
{
	u32 offset = skb->len - RFV_ICRC_SIZE;
	const void *icrc;
	__le32 buffer;

	icrc = rfv_packet_bytes(skb, offset, RFV_ICRC_SIZE) ?:
	       skb_header_pointer(skb, offset, RFV_ICRC_SIZE, &buffer);
	return icrc && get_unaligned_le32(icrc) ==
		       rfv_icrc(seed_of((union roce_headers *)skb_network_header(skb)), skb);
}

static int drop(struct roce_link *link, struct sk_buff *skb, enum roce_counter reason)
{
	rfv_count_drop(&link->counters, reason, skb->len);
	kfree_skb(skb);
	return 0;
}

/* UDP has checked its own length, and trimmed the packet to that. */
static int roce_receive(struct sock *sk, struct sk_buff *skb)
{
	struct roce_link *link = rcu_dereference_sk_user_data(sk);
	struct rfv_path from = {};

	if (unlikely(!link)) {
		kfree_skb(skb);
		return 0;
	}
	if (unlikely(!read_ip_header(skb, &from)))
		return drop(link, skb, ROCE_DROP_HEADERS);

	__skb_pull(skb, sizeof(struct udphdr));
	if (unlikely(skb->len < RFV_BTH_SIZE + RFV_ICRC_SIZE))
		return drop(link, skb, ROCE_DROP_SHORT);
	if (unlikely(!pskb_may_pull(skb, skb_has_frag_list(skb) ? skb->len : RFV_BTH_SIZE)))
		return drop(link, skb, ROCE_DROP_NO_MEMORY);
	if (unlikely(!icrc_is_good(skb)))
		return drop(link, skb, ROCE_DROP_ICRC);

	rfv_adapter_receive(link->adapter, skb, &from);
	return 0;
}

/* The default configuration accepts the UDP checksum 0 that RoCEv2 sends over IPv6. */
static int socket_open(struct net_device *netdev, u8 family, struct socket **socket)
{
	struct udp_port_cfg config = {
		.family = family,
		.local_udp_port = htons(ROCE_UDP_PORT),
		.bind_ifindex = netdev->ifindex,
		.ipv6_v6only = true,
	};

	return udp_sock_create(dev_net(netdev), &config, socket);
}

/* Claim the port on the link's interface: -EADDRINUSE if another has it. */
int rfv_roce_sockets_open(struct roce_link *link)
{
	int err = socket_open(link->netdev, AF_INET, &link->socket4);

	if (err || !ipv6_mod_enabled())
		return err;
	err = socket_open(link->netdev, AF_INET6, &link->socket6);
	if (err)
		udp_tunnel_sock_release(rfv_tunnel_sock(link->socket4));
	link->ipv6 = !err;
	return err;
}

static void socket_start(struct roce_link *link, struct socket *socket)
{
	struct udp_tunnel_sock_cfg config = {
		.sk_user_data = link,
		.encap_type = 1,
		.encap_rcv = roce_receive,
	};

	setup_udp_tunnel_sock(dev_net(link->netdev), rfv_tunnel_sock(socket), &config);
	/* There is no inner checksum, for whose sake a train's packets would be summed. */
	inet_dec_convert_csum(socket->sk);
	/* Writeback may wait for an answer, so drivers may use the reserves to receive it. */
	sk_set_memalloc(socket->sk);
}

static void socket_close(struct socket *socket)
{
	if (sock_flag(socket->sk, SOCK_MEMALLOC))
		sk_clear_memalloc(socket->sk);
	udp_tunnel_sock_release(rfv_tunnel_sock(socket));
}

/* Pass packets to the link's adapter, which must now exist. */
void rfv_roce_sockets_start(struct roce_link *link)
{
	socket_start(link, link->socket4);
	if (link->ipv6)
		socket_start(link, link->socket6);
}

/* Packets may still be on their way to the adapter until a grace period has passed. */
void rfv_roce_sockets_stop(struct roce_link *link)
{
	rcu_assign_sk_user_data(link->socket4->sk, NULL);
	if (link->ipv6)
		rcu_assign_sk_user_data(link->socket6->sk, NULL);
}

void rfv_roce_sockets_close(struct roce_link *link)
{
	socket_close(link->socket4);
	if (link->ipv6)
		socket_close(link->socket6);
}
