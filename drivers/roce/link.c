// SPDX-License-Identifier: GPL-2.0-only
/*
 * The life of a link, which follows that of its interface.
 *
 * An interface is unregistered when it is deleted, when it moves to another
 * namespace and when its namespace ends; unloading replays the event for every
 * interface. So NETDEV_UNREGISTER is the one case of removal to handle. It is
 * handled on the spot, under RTNL, which is safe because removing a device
 * waits for no ULP.
 */
#include <linux/if_arp.h>
#include <linux/inetdevice.h>
#include <linux/rtnetlink.h>
#include <linux/seq_file.h>
#include <net/addrconf.h>

#include "roce.h"

/* Changed under RTNL; read under that or RCU. */
static LIST_HEAD(links);

static const char *const counter_names[ROCE_COUNTERS] = {
	[ROCE_QUEUE_WAITS]	= "queue_waits",
	[ROCE_DROP_QUEUE_FULL]	= "drop_queue_full",
	[ROCE_DROP_FIREWALL]	= "drop_firewall",
	[ROCE_DROP_NO_ROUTE]	= "drop_no_route",
	[ROCE_DROP_TOO_BIG]	= "drop_too_big",
	[ROCE_DROP_NO_MEMORY]	= "drop_no_memory",
	[ROCE_DROP_HEADERS]	= "drop_headers",
	[ROCE_DROP_SHORT]	= "drop_short",
	[ROCE_DROP_ICRC]	= "drop_icrc",
	[ROCE_TRAINS]		= "trains",
	[ROCE_TRAINS_RECEIVED]	= "trains_received",
};

static void link_show(void *priv, struct seq_file *seq)
{
	struct roce_link *link = priv;

	seq_printf(seq, " netdev %s netns %u", link->netdev->name, dev_net(link->netdev)->ns.inum);
}

static const struct rfv_link_ops link_ops = {
	.has_address = rfv_roce_has_address,
	.route = rfv_roce_route,
	.show = link_show,
	.flow_create = rfv_roce_flow_create,
	.flow_destroy = rfv_roce_flow_destroy,
	.transmit = rfv_roce_transmit,
	.send = rfv_roce_send,
	.join = rfv_roce_join,
	.leave = rfv_roce_leave,
};

static struct roce_link *link_on(const struct net_device *netdev)
{
	struct roce_link *link;

	list_for_each_entry_rcu(link, &links, node, lockdep_rtnl_is_held()) {
		if (link->netdev == netdev)
			return link;
	}
	return NULL;
}

static struct rfv_port_attr port_state(const struct net_device *netdev)
{
	u16 mtu = roce_path_mtu(netdev->mtu);

	return (struct rfv_port_attr){
		.active = mtu && netif_running(netdev) && netif_carrier_ok(netdev),
		.mtu = mtu ?: ROCE_MTU_MIN,
	};
}

static u64 node_guid(const struct net_device *netdev)
{
	u8 eui64[8];

	addrconf_addr_eui48(eui64, netdev->dev_addr);
	return get_unaligned_be64(eui64);
}

static int link_create(const char *name, struct net_device *netdev)
{
	struct rfv_adapter_attr attr = {
		.name = name,
		.transport = RFV_TRANSPORT_ROCE,
		.guid = node_guid(netdev),
		.net = dev_net(netdev),
		.ifindex = netdev->ifindex,
		.port = port_state(netdev),
		.headroom = LL_RESERVED_SPACE(netdev) + ROCE_HEADERS_V6,
		.ops = &link_ops,
	};
	struct roce_link *link;
	int err;

	ASSERT_RTNL();
	link = rfv_zalloc(sizeof(*link), GFP_KERNEL);
	if (!link)
		return -ENOMEM;
	link->netdev = netdev;
	attr.link = link;

	link->datagrams = rfv_allocation_fails() ? NULL : alloc_percpu(struct rfv_flow);
	err = link->datagrams ? 0 : -ENOMEM;
	if (!err)
		err = rfv_counters_init(&link->counters, name, "roce", counter_names,
					ROCE_COUNTERS);
	if (err)
		goto free_link;
	err = rfv_roce_queues_open(link);
	if (err)
		goto destroy_counters;
	err = rfv_roce_sockets_open(link);
	if (err)
		goto close_queues;
	err = rfv_roce_input_start(link);
	if (err)
		goto close_sockets;
	link->adapter = rfv_adapter_create(&attr);
	err = PTR_ERR_OR_ZERO(link->adapter);
	if (err)
		goto stop_input;

	list_add_tail_rcu(&link->node, &links);
	rfv_roce_sockets_start(link);
	return 0;

stop_input:
	rfv_roce_input_stop(link);
close_sockets:
	/* A hook may have been running. */
	synchronize_net();
	rfv_roce_sockets_close(link);
close_queues:
	rfv_roce_queues_close(link);
destroy_counters:
	rfv_counters_destroy(&link->counters);
free_link:
	free_percpu(link->datagrams);
	kfree(link);
	return err;
}

static void link_destroy(struct roce_link *link)
{
	ASSERT_RTNL();
	WRITE_ONCE(link->dying, true);
	list_del_rcu(&link->node);
	rfv_roce_sockets_stop(link);
	rfv_roce_input_stop(link);
	synchronize_net();

	/* Its QPs stop here, and their flows let go of the interface's routes. */
	rfv_adapter_destroy(link->adapter);
	rfv_roce_datagrams_unroute(link);
	rfv_roce_sockets_close(link);
	rfv_roce_queues_close(link);
	rfv_counters_destroy(&link->counters);
	free_percpu(link->datagrams);
	kfree(link);
}

int rfv_roce_link_add(const char *name, struct net *net, const char *interface)
{
	struct net_device *netdev;
	int err;

	rtnl_lock();
	netdev = __dev_get_by_name(net, interface);
	if (!netdev)
		err = -ENODEV;
	else if (netdev->type != ARPHRD_ETHER)
		err = -EMEDIUMTYPE;
	else if (link_on(netdev))
		err = -EBUSY;
	else
		err = link_create(name, netdev);
	rtnl_unlock();
	return err;
}
EXPORT_SYMBOL_GPL(rfv_roce_link_add);

int rfv_roce_link_del(const char *name)
{
	struct roce_link *link;
	int err = -ENODEV;

	rtnl_lock();
	list_for_each_entry(link, &links, node) {
		if (!strcmp(rfv_device_attr_of(rfv_adapter_device(link->adapter))->name, name)) {
			link_destroy(link);
			err = 0;
			break;
		}
	}
	rtnl_unlock();
	return err;
}
EXPORT_SYMBOL_GPL(rfv_roce_link_del);

static int netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct roce_link *link = link_on(netdev_notifier_info_to_dev(info));
	struct rfv_port_attr port;

	if (!link)
		return NOTIFY_DONE;

	switch (event) {
	case NETDEV_UP:
	case NETDEV_DOWN:
	case NETDEV_CHANGE:
	case NETDEV_CHANGEMTU:
		port = port_state(link->netdev);
		rfv_adapter_set_port(link->adapter, &port);
		break;
	case NETDEV_UNREGISTER:
		link_destroy(link);
		break;
	}
	return NOTIFY_DONE;
}

/* IPv6 announces addresses in atomic context, and without RTNL. */
static int addresses_changed(const struct net_device *netdev)
{
	struct roce_link *link;

	guard(rcu)();
	link = link_on(netdev);
	if (link)
		rfv_adapter_raise(link->adapter, RFV_DEVICE_ADDRESSES_CHANGED);
	return NOTIFY_DONE;
}

static int ipv4_address_event(struct notifier_block *block, unsigned long event, void *address)
{
	return addresses_changed(((struct in_ifaddr *)address)->ifa_dev->dev);
}

static int ipv6_address_event(struct notifier_block *block, unsigned long event, void *address)
{
	return addresses_changed(((struct inet6_ifaddr *)address)->idev->dev);
}

static struct notifier_block netdev_notifier = { .notifier_call = netdev_event };
static struct notifier_block ipv4_notifier = { .notifier_call = ipv4_address_event };
static struct notifier_block ipv6_notifier = { .notifier_call = ipv6_address_event };

int rfv_roce_links_init(void)
{
	int err = rfv_roce_multicast_init();

	if (err)
		return err;
	err = register_netdevice_notifier(&netdev_notifier);
	if (err) {
		rfv_roce_multicast_exit();
		return err;
	}
	/* These fail only for a block that is already registered. */
	register_inetaddr_notifier(&ipv4_notifier);
	register_inet6addr_notifier(&ipv6_notifier);
	return 0;
}

void rfv_roce_links_exit(void)
{
	unregister_inet6addr_notifier(&ipv6_notifier);
	unregister_inetaddr_notifier(&ipv4_notifier);
	unregister_netdevice_notifier(&netdev_notifier);
	WARN_ON(!list_empty(&links));
	rfv_roce_multicast_exit();
}
