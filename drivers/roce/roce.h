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
#include <net/dst.h>
#include <net/ipv6.h>
#include <refverbs/diag.h>
#include <refverbs/roce.h>

#include "icrc.h"

#define ROCE_UDP_PORT	4791
#define ROCE_MTU_MIN	256
#define ROCE_MTU_MAX	4096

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
	ROCE_COUNTERS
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
 *
 * The data path writes nothing here.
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
};

/**
 * struct roce_backlog_mark - where the latest of a series of packets went
 * @tail: how far the backlog of @cpu reached after it
 * @cpu: where it was sent
 */
struct roce_backlog_mark {
	u32 tail;
	u32 cpu;
};

/**
 * struct roce_flow - what a sender keeps from one packet to the next
 * @dst: the route, counted; NULL until it is needed
 * @neighbour: the next hop, counted; NULL if the route needs the IP layer
 * @cookie: for checking @dst
 * @seed: rfv_icrc_seed() of @headers
 * @requests: of the QP's requests
 * @responses: of its acks and replies
 * @length: of the packet that @headers were last completed for, from its BTH on
 * @refusals: by the interface's queue, since it last took a packet
 * @congested: the interface has refused a packet, though it may have no queue
 * @direct: the present batch goes straight to @neighbour
 * @headers: ready for a packet of @length
 *
 * It has one user at a time, and so no lock.
 */
struct roce_flow {
	struct dst_entry *dst;
	struct neighbour *neighbour;
	u32 cookie;
	u32 seed;
	struct roce_backlog_mark requests;
	struct roce_backlog_mark responses;
	u16 length;
	u8 refusals;
	bool congested : 1;
	bool direct : 1;
	union roce_headers headers;
};

static inline struct roce_flow *roce_flow_of(struct rfv_flow *qp_flow)
{
	BUILD_BUG_ON(sizeof(struct roce_flow) > sizeof(qp_flow->priv));
	return (struct roce_flow *)qp_flow->priv;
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
extern bool rfv_roce_gso;
unsigned int rfv_roce_train_couple(const struct roce_flow *flow, struct sk_buff *head,
				   struct sk_buff_head *chunk);

/* transmit.c */
int rfv_roce_flow_create(void *priv, struct rfv_flow *qp_flow);
void rfv_roce_flow_destroy(void *priv, struct rfv_flow *qp_flow);
int rfv_roce_transmit(void *priv, struct rfv_flow *qp_flow, struct sk_buff_head *chunk);
int rfv_roce_send(void *priv, const struct rfv_path *path, u32 qpn, struct sk_buff *skb);

#endif /* _RFV_ROCE_H */
