// SPDX-License-Identifier: GPL-2.0-only
/*
 * Addresses, routes and next hops. All are asked of the IP stack, and a route that
 * is kept is checked at each use: a link has no table that could fall out of date.
 */
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <net/ip6_route.h>
#include <net/lwtunnel.h>
#include <net/route.h>
#include <refverbs/compat/net.h>

#include "roce.h"

#define SHORT_LIST	16

static __be32 gid_ipv4(const struct in6_addr *gid)
{
	return gid->s6_addr32[3];
}

static bool has_ipv4_address(const struct net_device *netdev, __be32 address)
{
	const struct net_device *owner;
	const struct in_device *in_dev;
	const struct in_ifaddr *ifa;
	unsigned int seen = 0;

	guard(rcu)();
	in_dev = __in_dev_get_rcu(netdev);
	if (!in_dev)
		return false;
	in_dev_for_each_ifa_rcu(ifa, in_dev) {
		if (ifa->ifa_local == address)
			return true;
		/* In a long list, the hash table settles it, unless others have the address too. */
		if (++seen == SHORT_LIST) {
			owner = __ip_dev_find(dev_net(netdev), address, false);
			if (!owner || owner == netdev)
				return owner;
		}
	}
	return false;
}

bool rfv_roce_has_address(void *priv, const struct in6_addr *gid)
{
	struct roce_link *link = priv;

	if (ipv6_addr_v4mapped(gid))
		return has_ipv4_address(link->netdev, gid_ipv4(gid));
	return roce_has_ipv6(link) && ipv6_chk_addr(dev_net(link->netdev), gid, link->netdev, true);
}

static struct dst_entry *lookup_ipv4(struct net *net, int oif, struct rfv_path *path, __be16 port)
{
	struct flowi4 fl = {
		.flowi4_oif = oif,
		.flowi4_proto = IPPROTO_UDP,
		.saddr = gid_ipv4(&path->sgid),
		.daddr = gid_ipv4(&path->dgid),
		.fl4_sport = port,
		.fl4_dport = htons(ROCE_UDP_PORT),
	};
	struct rtable *rt;

	rfv_flowi4_set_dscp(&fl, path->traffic_class);
	rt = ip_route_output_key(net, &fl);
	if (IS_ERR(rt))
		return NULL;
	if (rt->rt_type != RTN_UNICAST && rt->rt_type != RTN_LOCAL &&
	    rt->rt_type != RTN_MULTICAST) {
		ip_rt_put(rt);
		return NULL;
	}
	ipv6_addr_set_v4mapped(fl.saddr, &path->sgid);
	return &rt->dst;
}

/* With a source, IPv6 keeps to an interface only for a socket that is bound to it. */
static struct dst_entry *lookup_ipv6(struct roce_link *link, int oif, struct rfv_path *path,
				     __be16 port)
{
	const struct sock *sk = oif ? link->socket6->sk : NULL;
	struct flowi6 fl = {
		.flowi6_oif = oif,
		.flowi6_proto = IPPROTO_UDP,
		.flowlabel = ip6_make_flowinfo(path->traffic_class, 0),
		.saddr = path->sgid,
		.daddr = path->dgid,
		.fl6_sport = port,
		.fl6_dport = htons(ROCE_UDP_PORT),
	};
	struct dst_entry *dst;

	dst = ip6_dst_lookup_flow(dev_net(link->netdev), sk, &fl, NULL);
	if (IS_ERR(dst))
		return NULL;
	path->sgid = fl.saddr;
	return dst;
}

/* A VRF's device is its loopback. */
static bool is_local(const struct dst_entry *dst)
{
	return (dst->dev->flags & IFF_LOOPBACK) || netif_is_l3_master(dst->dev);
}

/*
 * Return a counted route that leaves by the link's interface or stays in the
 * host, or NULL. An empty source in @path is filled in.
 *
 * If @bound, the route is sought on this interface, as for a socket that is bound
 * to it. Otherwise the routing table chooses freely.
 */
static struct dst_entry *lookup(struct roce_link *link, struct rfv_path *path, __be16 port,
				bool bound)
{
	struct net_device *netdev = link->netdev;
	int oif = bound ? netdev->ifindex : 0;
	struct in6_addr source = path->sgid;
	struct dst_entry *dst = NULL;

	if (rfv_gid_is_any(&path->dgid))
		return NULL;
	if (ipv6_addr_v4mapped(&path->dgid))
		dst = lookup_ipv4(dev_net(netdev), oif, path, port);
	else if (roce_has_ipv6(link))
		dst = lookup_ipv6(link, oif, path, port);

	if (dst && dst->dev != netdev && !(is_local(dst) && netif_running(dst->dev))) {
		dst_release(dst);
		path->sgid = source;
		return NULL;
	}
	return dst;
}

/* The route of this CPU's latest datagram, counted, if it is that of @path too; or NULL. */
static struct dst_entry *recall(struct roce_link *link, const struct rfv_path *path)
{
	struct dst_entry *dst = NULL;
	struct rfv_flow *latest;

	/* With PREEMPT_RT, we could have preempted a sender that is changing the flow. */
	if (IS_ENABLED(CONFIG_PREEMPT_RT) || rfv_gid_is_any(&path->sgid))
		return NULL;
	rcu_read_lock();
	/* Turning softirqs back on instead would make the caller run those of a busy QP. */
	local_irq_disable();
	latest = this_cpu_ptr(link->datagrams);
	if (roce_same_route(&latest->path, path) && roce_flow_is_routed(roce_flow_of(latest)))
		dst = dst_clone(roce_flow_of(latest)->dst);
	local_irq_enable();
	rcu_read_unlock();
	return dst;
}

int rfv_roce_route(void *priv, const struct in6_addr *sgid, const struct in6_addr *dgid,
		   struct rfv_path *path)
{
	bool ipv4 = ipv6_addr_v4mapped(dgid);
	struct roce_link *link = priv;
	bool bound = !rfv_gid_is_any(sgid) || (ipv6_addr_type(dgid) & IPV6_ADDR_LINKLOCAL);
	struct dst_entry *dst;
	bool local, by_name;

	if (!rfv_gid_is_any(sgid)) {
		if (ipv6_addr_v4mapped(sgid) != ipv4 || !rfv_roce_has_address(link, sgid))
			return -EADDRNOTAVAIL;
		path->sgid = *sgid;
	}
	if (rfv_gid_is_multicast(dgid))
		return -ENETUNREACH;
	path->dgid = *dgid;

	/* Of several links, only the one that the routing table picks claims a destination. */
	dst = recall(link, path) ?: lookup(link, path, 0, bound);
	by_name = !dst && !bound;
	if (by_name)
		dst = lookup(link, path, 0, true);
	if (!dst)
		return -ENETUNREACH;
	local = is_local(dst);
	path->mtu = min(path->mtu, roce_path_mtu(dst_mtu(dst)));
	path->hop_limit = !ipv4 && roce_has_ipv6(link) ? ip6_dst_hoplimit(dst) :
							 ip4_dst_hoplimit(dst);
	dst_release(dst);

	if (!path->mtu)
		return -ENETUNREACH;
	if (!rfv_roce_has_address(link, &path->sgid))
		return local || by_name ? -ENETUNREACH : -EADDRNOTAVAIL;
	return by_name ? RFV_ROUTE_BY_NAME : 0;
}

/* Whether the route does more to a packet than put it on our interface. */
static bool needs_ip_layer(const struct dst_entry *dst)
{
	return is_local(dst) || dst_xfrm(dst) || dst->lwtstate || netif_is_l3_slave(dst->dev);
}

/* Replace a flow's route and next hop. On failure it has neither. */
int rfv_roce_flow_route(struct roce_link *link, struct roce_flow *flow,
			const struct rfv_path *path)
{
	bool ipv4 = ipv6_addr_v4mapped(&path->dgid);
	struct rfv_path wanted = *path;
	struct dst_entry *dst;

	rfv_roce_flow_unroute(flow);
	dst = lookup(link, &wanted, ipv4 ? flow->headers.v4.udp.source :
					   flow->headers.v6.udp.source, true);
	if (!dst)
		return -ENETUNREACH;

	if (!needs_ip_layer(dst) && !rfv_gid_is_multicast(&path->dgid)) {
		flow->neighbour = dst_neigh_lookup(dst, &path->dgid.s6_addr32[ipv4 ? 3 : 0]);
		if (!flow->neighbour) {
			dst_release(dst);
			return -EHOSTUNREACH;
		}
	}
	flow->cookie = ipv4 ? 0 : rt6_get_cookie(container_of(dst, struct rt6_info, dst));
	flow->dst = dst;
	return 0;
}

void rfv_roce_flow_unroute(struct roce_flow *flow)
{
	if (flow->neighbour)
		neigh_release(flow->neighbour);
	dst_release(flow->dst);
	flow->neighbour = NULL;
	flow->dst = NULL;
}

/* For a link that sends no more. */
void rfv_roce_datagrams_unroute(struct roce_link *link)
{
	int cpu;

	for_each_possible_cpu(cpu)
		rfv_roce_flow_unroute(roce_flow_of(per_cpu_ptr(link->datagrams, cpu)));
}
