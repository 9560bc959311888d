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

/* Of the ECN field, only a mark is passed on. */
static u8 traffic_class_of(u8 field)
{
	return INET_ECN_is_ce(field) ? field : field & ~INET_ECN_MASK;
}

/* Note the way back. False if the IP header is not one that RoCEv2 allows. */
static bool read_ip_header(const struct sk_buff *skb, struct rfv_path *from)
{
	const struct ipv6hdr *ip6 = ipv6_hdr(skb);
	const struct iphdr *ip = ip_hdr(skb);

	if (ip->version == 4) {
		ipv6_addr_set_v4mapped(ip->daddr, &from->sgid);
		ipv6_addr_set_v4mapped(ip->saddr, &from->dgid);
		from->traffic_class = traffic_class_of(ip->tos);
		return skb_network_header_len(skb) == sizeof(*ip) &&
		       (likely(skb_rtable(skb)->rt_type == RTN_LOCAL) ||
			(ipv4_is_multicast(ip->daddr) && is_for_a_group(skb)));
	}

	from->sgid = ip6->daddr;
	from->dgid = ip6->saddr;
	from->flow_label = ntohl(ip6_flowlabel(ip6));
	from->traffic_class = traffic_class_of(ipv6_get_dsfield(ip6));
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

/* What differs among the packets of a flow whose sender counts IDs and sums its bytes. */
static const union roce_headers counted_v4 = {
	.v4.ip = { .id = cpu_to_be16(U16_MAX), .check = CSUM_MANGLED_0 },
	.v4.udp.check = CSUM_MANGLED_0,
};

static const union roce_headers counted_v6 = { .v6.udp.check = CSUM_MANGLED_0 };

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
	const u32 *ignored = (const u32 *)(ipv4 ? &counted_v4 : &counted_v6);
	u32 difference = 0;

	/* memcmp() would cost as much as the CRC. */
#pragma GCC unroll 12
	for (size_t i = 0; i < size / sizeof(u32); i++)
		difference |= (old[i] ^ get_unaligned(&new[i])) & ~ignored[i];
	if (unlikely(difference))
		learn_seed(known, headers, size);
	return known->seed;
}

/* As if their IPv4 ID were 0. */
static u32 seed_of(const union roce_headers *headers)
{
	u32 seed;

	local_lock_nested_bh(&known_lock);
	seed = headers->v4.ip.version == 4 ? recall_seed(headers, true) :
					     recall_seed(headers, false);
	local_unlock_nested_bh(&known_lock);
	return seed;
}

static u16 id_of(const union roce_headers *headers)
{
	return headers->v4.ip.version == 4 ? ntohs(headers->v4.ip.id) : 0;
}

/* Whether the packet that ends at @end has that ICRC. */
static __always_inline bool ends_in(const struct sk_buff *skb, u32 end, u32 icrc)
{
	const struct skb_shared_info *info = skb_shinfo(skb);
	const void *found;
	u8 buffer[RFV_ICRC_SIZE] __uninitialized;

	if (!IS_ENABLED(CONFIG_HIGHMEM) && end == skb->len && info->nr_frags && !info->frag_list &&
	    skb_frag_size(&info->frags[info->nr_frags - 1]) >= RFV_ICRC_SIZE)
		found = rfv_packet_icrc(skb);
	else
		found = rfv_packet_pointer(skb, end - RFV_ICRC_SIZE, RFV_ICRC_SIZE, buffer);
	return found && get_unaligned_le32(found) == icrc;
}

static bool icrc_is_good(const struct sk_buff *skb)
{
	const union roce_headers *headers = (union roce_headers *)skb_network_header(skb);
	u32 seed = seed_of(headers);

	if (id_of(headers))
		seed = rfv_icrc_seed_with_id(seed, id_of(headers));
	return ends_in(skb, skb->len, rfv_icrc(seed, skb));
}

static int drop(struct roce_link *link, struct sk_buff *skb, enum roce_counter reason)
{
	rfv_count_drop(&link->counters, reason, skb->len);
	kfree_skb(skb);
	return 0;
}

/**
 * struct train - the packets of a train, as they were or would have been on the wire
 * @link: where it has arrived
 * @from: the way back
 * @headers: of a packet of @size
 * @seed: of those
 * @size: of the latest packet, from its BTH on
 * @id: its IPv4 ID
 * @count: how many are in @good
 * @good: those that have passed, and that the adapter has not seen
 * @step: from one ID to the next: 1, or 0 for IPv6 and for a sender that does not count
 */
struct train {
	struct roce_link *link;
	const struct rfv_path *from;
	union roce_headers headers;
	u32 seed;
	u32 size;
	u16 id;
	u16 step;
	unsigned int count;
	struct rfv_arrival good[16];
};

static void set_size(struct train *train, u32 size)
{
	union roce_headers *headers = &train->headers;
	__be16 udp_length = htons(sizeof(struct udphdr) + size);

	if (headers->v4.ip.version == 4) {
		headers->v4.ip.tot_len = htons(ROCE_HEADERS_V4 + size);
		headers->v4.udp.len = udp_length;
	} else {
		headers->v6.ip.payload_len = udp_length;
		headers->v6.udp.len = udp_length;
	}
	train->seed = seed_of(headers);
	train->size = size;
}

static __always_inline bool is_intact(const struct train *train, const struct sk_buff *skb,
				      u32 start, u16 id)
{
	u32 seed = rfv_icrc_seed_with_id(train->seed, id);
	bool alone = train->size == skb->len && skb_headlen(skb) >= RFV_BTH_SIZE;

	return ends_in(skb, start + train->size,
		       alone ? rfv_icrc(seed, skb) : rfv_icrc_at(seed, skb, start, train->size));
}

/* GRO also joins packets that all have one ID, and does not say so. */
static noinline bool keeps_its_id(struct train *train, const struct sk_buff *skb, u32 start)
{
	if (!train->step || !is_intact(train, skb, start, id_of(&train->headers)))
		return false;
	train->id = id_of(&train->headers);
	train->step = 0;
	return true;
}

static void deliver(struct train *train)
{
	rfv_adapter_receive_many(train->link->adapter, train->good, train->count, train->from);
	train->count = 0;
}

/* The packets that lie in the first @length bytes of one of a train's buffers. */
static __always_inline void receive_packets(struct train *train, const struct sk_buff *skb,
					    u32 length, u32 full)
{
	struct roce_link *link = train->link;

	for (u32 start = 0; start < length; start += full, train->id += train->step) {
		u32 size = min(full, length - start);

		if (size != train->size)
			set_size(train, size);
		if (unlikely(size < RFV_BTH_SIZE + RFV_ICRC_SIZE))
			rfv_count_drop(&link->counters, ROCE_DROP_SHORT, size);
		else if (is_intact(train, skb, start, train->id) || keeps_its_id(train, skb, start))
			train->good[train->count++] = (struct rfv_arrival){ skb, start, size };
		else
			rfv_count_drop(&link->counters, ROCE_DROP_ICRC, size);
		if (train->count == ARRAY_SIZE(train->good))
			deliver(train);
	}
}

/* What lies in the head and its fragments; or -1 if a packet straddles two buffers. */
static int own_length(const struct sk_buff *skb, u32 full)
{
	const struct sk_buff *next;
	u32 length = skb->len;

	skb_walk_frags(skb, next) {
		if (skb_has_frag_list(next) || (next->next && next->len % full))
			return -1;
		length -= next->len;
	}
	return skb_has_frag_list(skb) && length % full ? -1 : length;
}

/* One by one, its sk_buffs go to this CPU's cache, from which the next train is built. */
static void consume_train(struct sk_buff *skb)
{
	struct sk_buff *next = NULL;

	if (!skb_cloned(skb) && !skb_shared(skb))
		swap(next, skb_shinfo(skb)->frag_list);
	napi_consume_skb(skb, 1);
	/* A copy of the train may share them, so their links stay as they are. */
	skb_list_walk_safe(next, skb, next)
		napi_consume_skb(skb, 1);
}

static noinline int receive_train(struct roce_link *link, struct sk_buff *skb,
				  const struct rfv_path *from)
{
	bool ipv4 = ip_hdr(skb)->version == 4;
	struct train train __uninitialized;
	u32 full = skb_shinfo(skb)->gso_size;
	int length = own_length(skb, full);
	const struct sk_buff *next;

	if (ipv4)
		memcpy(&train.headers, skb_network_header(skb), ROCE_HEADERS_V4);
	else
		memcpy(&train.headers, skb_network_header(skb), ROCE_HEADERS_V6);
	train.link = link;
	train.from = from;
	train.size = 0;
	train.id = id_of(&train.headers);
	train.step = ipv4;
	train.count = 0;
	if (unlikely(length < 0) && skb_linearize(skb))
		return drop(link, skb, ROCE_DROP_NO_MEMORY);

	rfv_count(&link->counters, ROCE_TRAINS_RECEIVED);
	receive_packets(&train, skb, length < 0 ? skb->len : length, full);
	skb_walk_frags(skb, next)
		receive_packets(&train, next, next->len, full);
	deliver(&train);
	consume_train(skb);
	return 0;
}

/* Consume a packet or a train, from its UDP header on, whose length has been checked. */
int rfv_roce_receive(struct sock *sk, struct sk_buff *skb)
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
	if (skb_is_gso(skb))
		return receive_train(link, skb, &from);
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
		.encap_rcv = rfv_roce_receive,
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
