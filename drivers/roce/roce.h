/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * RoCEv2: the software adapter's link over UDP.
 *
 * The only lock that CPUs share is RTNL, which guards the list of links and is held
 * while one is added or removed. No operation of the link waits for it.
 */
#ifndef _RFV_ROCE_H
#define _RFV_ROCE_H

#include <linux/netdevice.h>
#include <linux/netfilter.h>
#include <net/dst.h>
#include <net/ipv6.h>
#include <refverbs/diag.h>
#include <refverbs/roce.h>

#include "icrc.h"

#define ROCE_UDP_PORT	4791
#define ROCE_MTU_MIN	256
#define ROCE_MTU_MAX	4096
#define ROCE_QUEUES	16

enum roce_counter {
	ROCE_QUEUE_WAITS,
	ROCE_DROP_QUEUE_FULL,
	ROCE_DROP_FIREWALL,
	ROCE_DROP_NO_ROUTE,
	ROCE_DROP_TOO_BIG,
	ROCE_DROP_NO_MEMORY,
	ROCE_DROP_HEADERS,
	ROCE_DROP_SHORT,
	ROCE_DROP_ICRC,
	ROCE_TRAINS,
	ROCE_TRAINS_RECEIVED,
	ROCE_COUNTERS
};

/**
 * struct roce_queue - what some flows have waiting in the interface's queue
 * @socket: their packets are charged to it; it neither sends nor receives
 * @entry: on its wait queue, while there are @flows
 * @flows: those that wait for room; under that wait queue's lock
 */
struct roce_queue {
	struct socket *socket;
	struct wait_queue_entry entry;
	struct hlist_head flows;
};

/**
 * struct roce_link - a software adapter on one network interface
 * @netdev: not counted: the link is gone before the interface is unregistered
 * @adapter: its adapter
 * @counters: by &enum roce_counter
 * @datagrams: for each CPU, the flow of its latest datagram; used where no softirq can run
 * @ipv6: false if the kernel runs without IPv6
 * @dying: the holder of RTNL is waiting for the link's operations to return
 * @socket4: receives for IPv4; bound to @netdev, so that each link has its own
 * @socket6: likewise, with @ipv6
 * @node: in the list of links, which may also be read under RCU
 * @hooks: see input.c
 * @queues: see queue.c
 *
 * The data path writes nothing here, until a queue is full.
 */
struct roce_link {
	struct net_device *netdev;
	struct rfv_adapter *adapter;
	struct rfv_counters counters;
	struct rfv_flow __percpu *datagrams;
	bool ipv6;
	bool dying;
	struct socket *socket4;
	struct socket *socket6;
	struct list_head node;
	struct nf_hook_ops hooks[2];
	struct roce_queue queues[ROCE_QUEUES];
};

/**
 * struct roce_backlog_mark - where the latest of a series of packets went
 * @tail: how far the backlog of @cpu reached after it
 * @cpu: where it was sent
 */
struct roce_backlog_mark {
	u32 tail;
	u16 cpu;
} __packed __aligned(2);

/**
 * struct roce_flow - what a sender keeps from one packet to the next
 * @dst: the route, counted; NULL until it is needed
 * @neighbour: the next hop, counted; NULL if the route needs the IP layer
 * @waiting: among the flows of its &struct roce_queue
 * @cookie: for checking @dst
 * @seed: rfv_icrc_seed() of @headers
 * @requests: of the QP's requests
 * @responses: of its acks and replies
 * @length: of the packet that @headers were last completed for, from its BTH on
 * @id: the IPv4 ID of its next packet
 * @refusals: by the interface's queue, since it last took a packet
 * @congested: the interface has refused a packet, though it may have no queue
 * @direct: the present batch goes straight to @neighbour
 * @queued: the present batch may wait in a queue
 * @waited: it has been told to wait for room there, and has sent nothing since
 * @numbered: it has sent a train; see rfv_roce_number()
 * @headers: ready for a packet of @length, with the ID 0
 *
 * It has one user at a time, and so no lock.
 */
struct roce_flow {
	struct dst_entry *dst;
	struct neighbour *neighbour;
	struct hlist_node waiting;
	u32 cookie;
	u32 seed;
	struct roce_backlog_mark requests;
	struct roce_backlog_mark responses;
	u16 length;
	u16 id;
	u8 refusals;
	bool congested : 1;
	bool direct : 1;
	bool queued : 1;
	bool waited : 1;
	bool numbered : 1;
	union roce_headers headers;
};

static inline struct roce_flow *roce_flow_of(struct rfv_flow *qp_flow)
{
	BUILD_BUG_ON(sizeof(struct roce_flow) > sizeof(qp_flow->priv));
	return (struct roce_flow *)qp_flow->priv;
}

static inline struct rfv_flow *roce_qp_flow_of(struct roce_flow *flow)
{
	return container_of((void *)flow, struct rfv_flow, priv);
}

static inline bool roce_flow_is_routed(const struct roce_flow *flow)
{
	return flow->dst && dst_check(flow->dst, flow->cookie) &&
	       !(flow->neighbour && READ_ONCE(flow->neighbour->dead));
}

/* Whether two paths ask the same of the routing table. */
static inline bool roce_same_route(const struct rfv_path *a, const struct rfv_path *b)
{
	return ipv6_addr_equal(&a->dgid, &b->dgid) && ipv6_addr_equal(&a->sgid, &b->sgid) &&
	       a->traffic_class == b->traffic_class;
}

static inline bool roce_flow_is_ipv4(const struct roce_flow *flow)
{
	return flow->headers.v4.ip.version == 4;
}

/* Give a packet its ICRC, as the @nth from the flow's next. Returns that. */
static __always_inline u32 roce_seal(struct roce_flow *flow, struct sk_buff *skb, unsigned int nth)
{
	u16 id = flow->id + nth;
	u32 icrc;

	if (skb->len != flow->length) {
		flow->seed = rfv_icrc_set_length(&flow->headers, skb->len);
		flow->length = skb->len;
	}
	icrc = rfv_icrc(id && roce_flow_is_ipv4(flow) ? rfv_icrc_seed_with_id(flow->seed, id) :
							flow->seed, skb);
	rfv_packet_seal(skb, icrc);
	return icrc;
}

static inline bool roce_has_ipv6(const struct roce_link *link)
{
	return IS_ENABLED(CONFIG_IPV6) && link->ipv6;
}

/* The largest path MTU whose packets fit an IP MTU, or 0 if none does. */
static inline u16 roce_path_mtu(unsigned int ip_mtu)
{
	unsigned int overhead = ROCE_HEADERS_V6 + RFV_PACKET_OVERHEAD;

	if (ip_mtu < overhead + ROCE_MTU_MIN)
		return 0;
	return rounddown_pow_of_two(min_t(unsigned int, ip_mtu - overhead, ROCE_MTU_MAX));
}

/* link.c */
int rfv_roce_links_init(void);
void rfv_roce_links_exit(void);

/* multicast.c */
void *rfv_roce_join(void *priv, const struct in6_addr *group);
void rfv_roce_leave(void *handle);
int rfv_roce_multicast_init(void);
void rfv_roce_multicast_exit(void);

/* receive.c */
int rfv_roce_receive(struct sock *sk, struct sk_buff *skb);
int rfv_roce_sockets_open(struct roce_link *link);
void rfv_roce_sockets_start(struct roce_link *link);
void rfv_roce_sockets_stop(struct roce_link *link);
void rfv_roce_sockets_close(struct roce_link *link);

/* route.c */
bool rfv_roce_has_address(void *priv, const struct in6_addr *gid);
int rfv_roce_route(void *priv, const struct in6_addr *sgid, const struct in6_addr *dgid,
		   struct rfv_path *path);
int rfv_roce_flow_route(struct roce_link *link, struct roce_flow *flow,
			const struct rfv_path *path);
void rfv_roce_flow_unroute(struct roce_flow *flow);
void rfv_roce_datagrams_unroute(struct roce_link *link);

/* gso.c */
bool rfv_roce_trains_gain(const struct net_device *netdev, const struct roce_flow *flow);
void rfv_roce_number(struct roce_flow *flow, struct sk_buff *skb, unsigned int count);
unsigned int rfv_roce_train_couple(const struct net_device *netdev, struct roce_flow *flow,
				   struct sk_buff *head, struct sk_buff_head *chunk);

/* input.c */
int rfv_roce_input_start(struct roce_link *link);
void rfv_roce_input_stop(struct roce_link *link);

/* queue.c */
int rfv_roce_queues_open(struct roce_link *link);
void rfv_roce_queues_close(struct roce_link *link);
bool rfv_roce_queue_admits(struct roce_queue *queue, struct roce_flow *flow);
void rfv_roce_queue_forget(struct roce_queue *queue, struct roce_flow *flow);

/* transmit.c */
int rfv_roce_flow_create(void *priv, struct rfv_flow *qp_flow);
void rfv_roce_flow_destroy(void *priv, struct rfv_flow *qp_flow);
int rfv_roce_transmit(void *priv, struct rfv_flow *qp_flow, struct sk_buff_head *chunk);
int rfv_roce_send(void *priv, const struct rfv_path *path, u32 qpn, struct sk_buff *skb);

#endif /* _RFV_ROCE_H */
