// SPDX-License-Identifier: GPL-2.0-only
/*
 * Sending. A flow keeps its headers, route and next hop ready. Where the IP layer
 * would do nothing to a packet, the flow hands it straight to the neighbour. Such a
 * packet has no route attached, and a socket only if it may wait in a queue, so
 * sending it writes to nothing that flows share, and it refers to nothing of ours.
 */
#include <linux/hash.h>
#include <linux/netfilter.h>
#include <net/inet_ecn.h>
#include <net/ip.h>
#include <net/sch_generic.h>
#include <rdma/ib_pack.h>

#include "roce.h"

/* Source ports come from the dynamic range, 0xc000 to 0xffff. */
#define SOURCE_PORT_BASE	0xc000
#define SOURCE_PORT_BITS	14

/* A queue that takes nothing for this many ticks is broken, not busy. */
#define MAX_REFUSALS		(HZ / 10)

/*
 * Fill in all but the lengths. Until the flow sends a train, the IPv4 ID stays 0, as
 * RFC 6864 allows for a packet that is never fragmented; and the UDP checksum stays 0,
 * as the ICRC covers more.
 */
static void prepare_headers(struct rfv_flow *qp_flow)
{
	struct roce_flow *flow = roce_flow_of(qp_flow);
	const struct rfv_path *path = &qp_flow->path;
	u8 traffic_class = (path->traffic_class & ~INET_ECN_MASK) |
			   (qp_flow->heeds_marks ? INET_ECN_ECT_0 : INET_ECN_NOT_ECT);
	u8 hop_limit = path->hop_limit ?: IPDEFTTL;
	struct udphdr *udp;

	if (ipv6_addr_v4mapped(&path->dgid)) {
		flow->headers.v4.ip = (struct iphdr){
			.version = 4,
			.ihl = sizeof(struct iphdr) / 4,
			.tos = traffic_class,
			.frag_off = htons(IP_DF),
			.ttl = hop_limit,
			.protocol = IPPROTO_UDP,
			.saddr = path->sgid.s6_addr32[3],
			.daddr = path->dgid.s6_addr32[3],
		};
		udp = &flow->headers.v4.udp;
	} else {
		struct ipv6hdr *ip = &flow->headers.v6.ip;

		ip6_flow_hdr(ip, traffic_class, htonl(path->flow_label) & IPV6_FLOWLABEL_MASK);
		ip->nexthdr = IPPROTO_UDP;
		ip->hop_limit = hop_limit;
		ip->saddr = path->sgid;
		ip->daddr = path->dgid;
		udp = &flow->headers.v6.udp;
	}
	udp->source = htons(SOURCE_PORT_BASE | hash_32(qp_flow->qpn, SOURCE_PORT_BITS));
	udp->dest = htons(ROCE_UDP_PORT);
}

/* Seal a packet and put its headers on. Returns the ICRC. */
static __always_inline u32 wrap(struct roce_flow *flow, struct sk_buff *skb)
{
	const union roce_headers *headers = &flow->headers;
	u32 icrc = roce_seal(flow, skb, 0);

	skb_set_transport_header(skb, -(int)sizeof(struct udphdr));
	if (roce_flow_is_ipv4(flow)) {
		memcpy(__skb_push(skb, ROCE_HEADERS_V4), headers, ROCE_HEADERS_V4);
		skb->protocol = htons(ETH_P_IP);
		skb->priority = rt_tos2priority(headers->v4.ip.tos);
	} else {
		memcpy(__skb_push(skb, ROCE_HEADERS_V6), headers, ROCE_HEADERS_V6);
		skb->protocol = htons(ETH_P_IPV6);
		skb->priority = rt_tos2priority(ipv6_get_dsfield(&headers->v6.ip));
	}
	skb_reset_network_header(skb);
	return icrc;
}

static void unwrap(struct roce_flow *flow, struct sk_buff *skb, u32 icrc)
{
	__skb_pull(skb, roce_flow_is_ipv4(flow) ? ROCE_HEADERS_V4 : ROCE_HEADERS_V6);
	rfv_packet_seal(skb, icrc);
}

static int output_through_ip(struct roce_link *link, struct roce_flow *flow, struct sk_buff *skb)
{
	struct net *net = dev_net(link->netdev);

	memset(skb->cb, 0, sizeof(skb->cb));
	skb_dst_set(skb, dst_clone(flow->dst));
	if (!roce_flow_is_ipv4(flow) && roce_has_ipv6(link))
		return ip6_local_out(net, NULL, skb);
	return ip_local_out(net, NULL, skb);
}

/*
 * Whether the neighbour's cached header will do. RoCE confirms no neighbour, so one is
 * often being verified; its address is good meanwhile. An IPv6 gateway's header has
 * the wrong type for an IPv4 packet.
 */
static bool has_header(const struct neighbour *neighbour, const struct sk_buff *skb)
{
	return READ_ONCE(neighbour->nud_state) & (NUD_CONNECTED | NUD_DELAY | NUD_PROBE) &&
	       READ_ONCE(neighbour->hh.hh_len) && neighbour->tbl->protocol == skb->protocol;
}

/* Whether the namespace has a netfilter hook that the flow's packets must pass. */
static bool is_filtered(const struct roce_link *link, const struct roce_flow *flow)
{
#ifdef CONFIG_NETFILTER
	const struct netns_nf *nf = &dev_net(link->netdev)->nf;
	struct nf_hook_entries __rcu *const *hooks = roce_flow_is_ipv4(flow) ? nf->hooks_ipv4 :
									       nf->hooks_ipv6;

	return rcu_access_pointer(hooks[NF_INET_LOCAL_OUT]) ||
	       rcu_access_pointer(hooks[NF_INET_POST_ROUTING]);
#else
	return false;
#endif
}

/* The first transmit queue stands for all. */
static bool has_qdisc(const struct net_device *netdev)
{
	return rcu_dereference_bh(netdev_get_tx_queue(netdev, 0)->qdisc)->enqueue;
}

static bool has_shaper(const struct net_device *netdev)
{
	u32 flags = rcu_dereference_bh(netdev_get_tx_queue(netdev, 0)->qdisc)->flags;

	return has_qdisc(netdev) && !(flags & TCQ_F_CAN_BYPASS);
}

/* Before each batch of packets, since rules and queues come and go with no event for us. */
static __always_inline void choose_way_out(const struct roce_link *link, struct roce_flow *flow)
{
	flow->direct = flow->neighbour && !is_filtered(link, flow);
	/* A VLAN, a bond or a bridge hides the queue below it. */
	flow->queued = has_qdisc(link->netdev) || !list_empty(&link->netdev->adj_list.lower);
}

static u32 hash_of(struct roce_flow *flow)
{
	return hash_32(roce_qp_flow_of(flow)->qpn, 32);
}

static struct roce_queue *queue_of(struct roce_link *link, struct roce_flow *flow)
{
	return &link->queues[reciprocal_scale(hash_of(flow), ROCE_QUEUES)];
}

/* An interface picks a transmit queue by the CPU and the hash. A flow's must always be one. */
static void keep_in_order(struct roce_flow *flow, struct sk_buff *skb)
{
	skb_set_hash(skb, hash_of(flow), PKT_HASH_TYPE_L4);
#ifdef CONFIG_XPS
	skb->sender_cpu = reciprocal_scale(hash_of(flow), num_online_cpus()) + 1;
#endif
}

/* Packets that wait for a neighbour's answer must not hold up the socket's other flows. */
static void charge(struct roce_link *link, struct roce_flow *flow, struct sk_buff *skb)
{
	if (flow->queued && flow->neighbour && (READ_ONCE(flow->neighbour->nud_state) & NUD_VALID))
		skb_set_owner_w(skb, queue_of(link, flow)->socket->sk);
}

/* Consume a wrapped packet. Returns 0, -EPERM if a rule dropped it, or -ENOBUFS. */
static __always_inline int output(struct roce_link *link, struct roce_flow *flow,
				  struct sk_buff *skb)
{
	struct neighbour *neighbour = flow->neighbour;
	int status;

	if (flow->queued)
		keep_in_order(flow, skb);
	if (likely(flow->direct)) {
		skb->dev = link->netdev;
		status = has_header(neighbour, skb) ? neigh_hh_output(&neighbour->hh, skb) :
						      neigh_output(neighbour, skb, true);
	} else {
		status = output_through_ip(link, flow, skb);
	}
	if (likely(!net_xmit_eval(status)))
		return 0;
	return status == -EPERM ? status : -ENOBUFS;
}

static void count_loss(struct roce_link *link, int err, u32 qpn)
{
	rfv_count_drop(&link->counters, err == -EPERM ? ROCE_DROP_FIREWALL : ROCE_DROP_QUEUE_FULL,
		       qpn);
}

static void drop(struct roce_link *link, struct sk_buff *skb, enum roce_counter reason, u32 qpn)
{
	rfv_count_drop(&link->counters, reason, qpn);
	kfree_skb(skb);
}

/* A path keeps its MTU when the interface's is lowered; drivers trust us to notice. */
static bool fits(const struct roce_link *link, const struct roce_flow *flow,
		 const struct sk_buff *skb)
{
	unsigned int headers = roce_flow_is_ipv4(flow) ? ROCE_HEADERS_V4 : ROCE_HEADERS_V6;

	return headers + skb->len <= READ_ONCE(link->netdev->mtu);
}

/*
 * A full queue frees the packet that it refuses. The bound of queue.c keeps us from filling
 * one that sends as fast as it can, but that of a shaper may be short. So there the queue
 * gets a clone, and the packet itself waits for another try.
 */
static bool may_refuse(const struct roce_link *link, const struct roce_flow *flow)
{
	return flow->congested || (flow->queued && has_shaper(link->netdev));
}

/* Consume a packet, and any that can make a train with it. Returns as output() does. */
static __always_inline int hand_over(struct roce_link *link, struct roce_flow *flow,
				     struct sk_buff *skb, struct sk_buff_head *chunk, u32 qpn)
{
	unsigned int count = 1;
	int err;

	wrap(flow, skb);
	if (!skb_queue_empty(chunk) && rfv_roce_trains_gain(link->netdev, flow)) {
		count = rfv_roce_train_couple(link->netdev, flow, skb, chunk);
		rfv_count_add(&link->counters, ROCE_TRAINS, count > 1);
	}
	if (flow->numbered)
		rfv_roce_number(flow, skb, count);
	charge(link, flow, skb);
	err = output(link, flow, skb);
	while (unlikely(err) && count--)
		count_loss(link, err, qpn);
	return err;
}

static bool refuse(struct roce_link *link, struct roce_flow *flow)
{
	if (flow->refusals == MAX_REFUSALS)
		return false;
	flow->refusals++;
	rfv_count(&link->counters, ROCE_QUEUE_WAITS);
	return true;
}

/* Returns false, leaving the packet as it was, if it should be offered again. */
static bool offer(struct roce_link *link, struct roce_flow *flow, struct sk_buff *skb, u32 qpn)
{
	u32 icrc = wrap(flow, skb);
	struct sk_buff *clone;
	int err;

	if (flow->numbered)
		rfv_roce_number(flow, skb, 1);
	/* Writeback may be waiting for this packet, so it does not wait for a clone. */
	clone = skb_clone(skb, GFP_ATOMIC | __GFP_NOWARN);
	charge(link, flow, clone ?: skb);
	err = output(link, flow, clone ?: skb);
	if (err == -ENOBUFS && clone && refuse(link, flow)) {
		unwrap(flow, skb, icrc);
		return false;
	}
	if (err)
		count_loss(link, err, qpn);
	else
		flow->refusals = 0;
	if (clone)
		consume_skb(skb);
	return true;
}

/*
 * A veth leaves packets in the backlog of the CPU that sent them, so a flow that
 * moves to another CPU could overtake itself. With rxe that costs a window, and an ack
 * that arrives amid a READ's responses is fatal. So, as in RFS, a flow
 * moves only when the old backlog has passed its last packet.
 */
#ifdef CONFIG_RPS
static void mark_backlog(struct roce_backlog_mark *mark)
{
	mark->cpu = smp_processor_id();
	mark->tail = READ_ONCE(this_cpu_ptr(&softnet_data)->input_queue_tail);
}

static bool would_overtake(const struct roce_backlog_mark *mark)
{
	const struct softnet_data *old = &per_cpu(softnet_data, mark->cpu);
	u32 head;

	if (likely(mark->cpu == smp_processor_id()))
		return false;
	head = READ_ONCE(old->input_queue_head);
	/* However old the mark is, it counts only while it lies within the backlog. */
	return mark->tail - head - 1 < READ_ONCE(old->input_queue_tail) - head;
}
#else
static void mark_backlog(struct roce_backlog_mark *mark)
{
}

static bool would_overtake(const struct roce_backlog_mark *mark)
{
	return false;
}
#endif

/*
 * Requests and responses are numbered apart, and may pass each other. They often leave
 * from different CPUs: the one that posts, and the one that receives. A chunk has one kind.
 */
static struct roce_backlog_mark *backlog_mark_of(struct roce_flow *flow,
						 const struct sk_buff_head *chunk)
{
	u8 opcode = __skb_peek(chunk)->data[0];

	if (opcode >= IB_OPCODE_RC_RDMA_READ_RESPONSE_FIRST &&
	    opcode <= IB_OPCODE_RC_ATOMIC_ACKNOWLEDGE)
		return &flow->responses;
	return &flow->requests;
}

static int transmit_chunk(struct roce_link *link, struct rfv_flow *qp_flow,
			  struct sk_buff_head *chunk)
{
	struct roce_flow *flow = roce_flow_of(qp_flow);
	u32 qpn = qp_flow->qpn;
	struct sk_buff *skb;
	bool careful;

	guard(rcu)();
	if (unlikely(!roce_flow_is_routed(flow)) &&
	    rfv_roce_flow_route(link, flow, &qp_flow->path)) {
		while ((skb = __skb_dequeue(chunk)))
			drop(link, skb, ROCE_DROP_NO_ROUTE, qpn);
		return 0;
	}

	choose_way_out(link, flow);
	if (flow->queued && !rfv_roce_queue_admits(queue_of(link, flow), flow)) {
		rfv_count(&link->counters, ROCE_QUEUE_WAITS);
		return -EBUSY;
	}
	careful = may_refuse(link, flow);
	while ((skb = __skb_dequeue(chunk))) {
		if (unlikely(!fits(link, flow, skb))) {
			drop(link, skb, ROCE_DROP_TOO_BIG, qpn);
		} else if (!careful) {
			if (likely(hand_over(link, flow, skb, chunk, qpn) != -ENOBUFS))
				continue;
			flow->congested = true;
			careful = true;
		} else if (!offer(link, flow, skb, qpn)) {
			__skb_queue_head(chunk, skb);
			return -EAGAIN;
		}
	}
	return 0;
}

int rfv_roce_transmit(void *priv, struct rfv_flow *qp_flow, struct sk_buff_head *chunk)
{
	struct roce_backlog_mark *mark = backlog_mark_of(roce_flow_of(qp_flow), chunk);
	int err;

	if (would_overtake(mark)) {
		/* The wait is a softirq's at most, so have the engine try again at once. */
		rfv_flow_ready(qp_flow);
		return -EBUSY;
	}
	err = transmit_chunk(priv, qp_flow, chunk);
	mark_backlog(mark);
	return err;
}

/* Guards this CPU's @datagrams of every link. With PREEMPT_RT, softirqs being off does not. */
static DEFINE_PER_CPU(local_lock_t, datagram_lock) = INIT_LOCAL_LOCK(datagram_lock);

/* Datagrams come in exchanges, so the next one is likely to go where the last one went. */
static struct roce_flow *datagram_flow(struct roce_link *link, const struct rfv_path *path, u32 qpn)
{
	struct rfv_flow *latest = this_cpu_ptr(link->datagrams);
	struct roce_flow *flow = roce_flow_of(latest);

	if (latest->qpn != qpn || !roce_same_route(&latest->path, path) ||
	    latest->path.hop_limit != path->hop_limit ||
	    latest->path.flow_label != path->flow_label) {
		rfv_roce_flow_unroute(flow);
		*latest = (struct rfv_flow){ .path = *path, .qpn = qpn };
		prepare_headers(latest);
	}
	return flow;
}

static int send_datagram(struct roce_link *link, const struct rfv_path *path, u32 qpn,
			 struct sk_buff *skb)
{
	struct roce_flow *flow;
	int err;

	guard(rcu)();
	flow = datagram_flow(link, path, qpn);
	if (!fits(link, flow, skb)) {
		drop(link, skb, ROCE_DROP_TOO_BIG, qpn);
		return -EMSGSIZE;
	}
	err = roce_flow_is_routed(flow) ? 0 : rfv_roce_flow_route(link, flow, path);
	if (err) {
		drop(link, skb, ROCE_DROP_NO_ROUTE, qpn);
		return err;
	}
	choose_way_out(link, flow);
	wrap(flow, skb);
	err = output(link, flow, skb);
	if (err)
		count_loss(link, err, qpn);
	/* A group's route says whether this host is a member, and is not told of a change. */
	if (unlikely(!flow->neighbour) && rfv_gid_is_multicast(&path->dgid))
		rfv_roce_flow_unroute(flow);
	return err;
}

int rfv_roce_send(void *priv, const struct rfv_path *path, u32 qpn, struct sk_buff *skb)
{
	int err;

	local_lock_nested_bh(&datagram_lock);
	err = send_datagram(priv, path, qpn, skb);
	local_unlock_nested_bh(&datagram_lock);
	return err;
}

int rfv_roce_flow_create(void *priv, struct rfv_flow *qp_flow)
{
	prepare_headers(qp_flow);
	return 0;
}

void rfv_roce_flow_destroy(void *priv, struct rfv_flow *qp_flow)
{
	struct roce_flow *flow = roce_flow_of(qp_flow);

	rfv_roce_queue_forget(queue_of(priv, flow), flow);
	rfv_roce_flow_unroute(flow);
}
