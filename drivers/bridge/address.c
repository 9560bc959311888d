// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which IP addresses and destinations belong to a bridged port.
 *
 * rdma_cm could say, if an ID were bound for the purpose. But the question is
 * also asked from inside its event handler, where no ID may be destroyed.
 */
#include <linux/if_arp.h>
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <net/route.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <refverbs/compat/net.h>

#include "bridge.h"

/* An IPoIB hardware address is a QP number and then the port's GID. */
#define IPOIB_GID_OFFSET	4

static bool has_gid(const struct bridge *bridge, const void *raw, enum ib_gid_type type,
		    struct net_device *netdev)
{
	const struct ib_gid_attr *entry;
	union ib_gid gid;

	memcpy(&gid, raw, sizeof(gid));
	entry = rdma_find_gid_by_port(bridge->ib, &gid, type, bridge->port, netdev);
	if (IS_ERR(entry))
		return false;
	rdma_put_gid_attr(entry);
	return true;
}

/* An iWARP port's GID starts as its interface's hardware address. Linux 6.1 notes no more. */
static bool is_on_port(const struct bridge *bridge, const struct net_device *netdev)
{
	const struct ib_gid_attr *entry = rdma_get_gid_attr(bridge->ib, bridge->port, 0);
	const struct net_device *noted;
	bool found;

	if (IS_ERR(entry))
		return false;
	noted = rcu_access_pointer(entry->ndev);
	found = noted ? noted == netdev : !memcmp(entry->gid.raw, netdev->dev_addr, ETH_ALEN);
	rdma_put_gid_attr(entry);
	return found;
}

static bool carries_iwarp(const struct bridge *bridge, struct net_device *netdev)
{
	struct net_device *real = rdma_vlan_dev_real_dev(netdev) ?: netdev;
	struct ib_device *ib = ib_device_get_by_netdev(real, bridge->ib->ops.driver_id);

	if (ib)
		ib_device_put(ib);
	return ib == bridge->ib && (bridge->ib->phys_port_cnt == 1 || is_on_port(bridge, real));
}

/* Whether the port serves @address, which is one of @netdev's. */
static bool serves(const struct bridge *bridge, struct net_device *netdev, const void *address)
{
	if (bridge->iwarp)
		return carries_iwarp(bridge, netdev);
	if (rdma_protocol_ib(bridge->ib, bridge->port))
		return netdev->type == ARPHRD_INFINIBAND &&
		       has_gid(bridge, netdev->dev_addr + IPOIB_GID_OFFSET, IB_GID_TYPE_IB, NULL);
	return has_gid(bridge, address, IB_GID_TYPE_ROCE_UDP_ENCAP, netdev) ||
	       has_gid(bridge, address, IB_GID_TYPE_ROCE, netdev);
}

/* A search for one of the port's addresses: @wanted itself, or else any in its subnet. */
struct search {
	const struct bridge *bridge;
	const struct in6_addr *wanted;
	bool exact;
	struct in6_addr found;
};

static bool search_ipv4(struct search *search, struct net_device *netdev)
{
	const struct in_device *in_dev = __in_dev_get_rcu(netdev);
	__be32 wanted = search->wanted->s6_addr32[3];
	const struct in_ifaddr *ifa;

	if (!in_dev)
		return false;
	in_dev_for_each_ifa_rcu(ifa, in_dev) {
		if (search->exact ? ifa->ifa_local != wanted : !inet_ifa_match(wanted, ifa))
			continue;
		ipv6_addr_set_v4mapped(ifa->ifa_local, &search->found);
		if (serves(search->bridge, netdev, &search->found))
			return true;
	}
	return false;
}

static bool search_ipv6(struct search *search, struct net_device *netdev)
{
#if IS_ENABLED(CONFIG_IPV6)
	const struct inet6_dev *in6_dev = __in6_dev_get(netdev);
	const struct inet6_ifaddr *ifa;

	if (!in6_dev)
		return false;
	list_for_each_entry_rcu(ifa, &in6_dev->addr_list, if_list) {
		if (READ_ONCE(ifa->flags) & IFA_F_TENTATIVE ||
		    !ipv6_prefix_equal(search->wanted, &ifa->addr,
				       search->exact ? 128 : ifa->prefix_len))
			continue;
		search->found = ifa->addr;
		if (serves(search->bridge, netdev, &search->found))
			return true;
	}
#endif
	return false;
}

static bool search_all(struct search *search)
{
	bool ipv4 = ipv6_addr_v4mapped(search->wanted);
	struct net_device *netdev;

	guard(rcu)();
	for_each_netdev_rcu(&init_net, netdev)
		if (ipv4 ? search_ipv4(search, netdev) : search_ipv6(search, netdev))
			return true;
	return false;
}

bool rfv_bridge_has_address(struct rfv_device *device, const struct in6_addr *gid)
{
	return search_all(&(struct search){ .bridge = device->priv, .wanted = gid, .exact = true });
}

/* The interface that scopes the port's link-local addresses, or 0. */
int rfv_bridge_ifindex(const struct bridge *bridge)
{
	struct net_device *netdev;
	union ib_gid first = {};

	/* On RoCE the first GID is the interface's own, and needs no address. */
	rdma_query_gid(bridge->ib, bridge->port, 0, &first);
	guard(rcu)();
	for_each_netdev_rcu(&init_net, netdev)
		if (!is_vlan_dev(netdev) && serves(bridge, netdev, &first))
			return netdev->ifindex;
	return 0;
}

/* Set @source as the routing table would, on @oif unless that is 0. False if it has no route. */
static bool lookup_source(const struct in6_addr *dgid, int oif, struct in6_addr *source)
{
	struct flowi4 fl4 = { .flowi4_oif = oif, .daddr = dgid->s6_addr32[3] };
	struct flowi6 fl6 = { .flowi6_oif = oif, .daddr = *dgid };
	struct dst_entry *dst;
	struct rtable *rt;

	if (ipv6_addr_v4mapped(dgid)) {
		rt = ip_route_output_key(&init_net, &fl4);
		if (IS_ERR(rt))
			return false;
		ip_rt_put(rt);
		ipv6_addr_set_v4mapped(fl4.saddr, source);
		return true;
	}
	dst = ip6_dst_lookup_flow(&init_net, NULL, &fl6, NULL);
	if (IS_ERR(dst))
		return false;
	dst_release(dst);
	*source = fl6.saddr;
	return true;
}

/*
 * The routing table chooses the source, so that of several devices only the right
 * one claims a destination. It is no guide to a link-local destination, nor to
 * another port of this host: there, an address in the same subnet serves. So it does
 * for whoever names the device, and failing that, a route by the port's interface.
 */
static int choose_source(struct rfv_device *device, struct rfv_path *path)
{
	struct search search = { .bridge = device->priv, .wanted = &path->dgid };
	bool by_name = false;

	if (!(ipv6_addr_type(&path->dgid) & IPV6_ADDR_LINKLOCAL)) {
		if (!lookup_source(&path->dgid, 0, &path->sgid))
			return -ENETUNREACH;
		if (rfv_bridge_has_address(device, &path->sgid))
			return 0;
		by_name = !ipv6_addr_equal(&path->sgid, &path->dgid);
	}
	if (search_all(&search))
		path->sgid = search.found;
	else if (!by_name || !lookup_source(&path->dgid, device->ifindex, &path->sgid) ||
		 !rfv_bridge_has_address(device, &path->sgid))
		return -ENETUNREACH;
	return by_name ? RFV_ROUTE_BY_NAME : 0;
}

int rfv_bridge_route(struct rfv_device *device, const struct in6_addr *sgid,
		     const struct in6_addr *dgid, struct rfv_path *path)
{
	path->dgid = *dgid;
	if (ipv6_addr_any(sgid))
		return choose_source(device, path);

	/* rdma_cm looks for the route from a given source, once the connection starts. */
	path->sgid = *sgid;
	return rfv_bridge_has_address(device, sgid) ? 0 : -EADDRNOTAVAIL;
}
