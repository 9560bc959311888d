// SPDX-License-Identifier: GPL-2.0-only
/*
 * A link's multicast groups. The IP stack counts them for each interface, tells the
 * routers, and gives their packets to the link's sockets.
 *
 * That needs RTNL, whose holder may be waiting for the link's operations to return. So a
 * join only tries for it, and a leave is left to a worker.
 */
#include <linux/delay.h>
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>

#include "roce.h"

struct roce_group {
	struct in6_addr gid;
	struct net_device *netdev;	/* held */
	struct net *net;		/* only for comparing */
	struct work_struct leave_work;
};

static struct workqueue_struct *leave_wq;

static int change_group(const struct roce_group *group, bool join)
{
	struct in_device *in_dev = __in_dev_get_rtnl(group->netdev);
	__be32 ipv4 = group->gid.s6_addr32[3];

	if (IS_ENABLED(CONFIG_IPV6) && !ipv6_addr_v4mapped(&group->gid))
		return join ? ipv6_dev_mc_inc(group->netdev, &group->gid) :
			      ipv6_dev_mc_dec(group->netdev, &group->gid);
	if (!in_dev)
		return -EADDRNOTAVAIL;
	if (join)
		ip_mc_inc_group(in_dev, ipv4);
	else
		ip_mc_dec_group(in_dev, ipv4);
	return 0;
}

static void leave_now(struct work_struct *work)
{
	struct roce_group *group = container_of(work, struct roce_group, leave_work);

	/* An interface that has gone from its namespace has lost its groups. */
	rtnl_lock();
	if (group->netdev->reg_state == NETREG_REGISTERED && dev_net(group->netdev) == group->net)
		change_group(group, false);
	rtnl_unlock();
	dev_put(group->netdev);
	kfree(group);
}

void rfv_roce_leave(void *handle)
{
	queue_work(leave_wq, &((struct roce_group *)handle)->leave_work);
}

static int join_now(struct roce_link *link, const struct roce_group *group)
{
	int err;

	while (!rtnl_trylock()) {
		if (READ_ONCE(link->dying))
			return -ENODEV;
		fsleep(USEC_PER_MSEC);
	}
	err = change_group(group, true);
	rtnl_unlock();
	return err;
}

void *rfv_roce_join(void *priv, const struct in6_addr *gid)
{
	struct roce_link *link = priv;
	struct roce_group *group;
	int err;

	if (!ipv6_addr_v4mapped(gid) && !roce_has_ipv6(link))
		return ERR_PTR(-EAFNOSUPPORT);
	group = rfv_zalloc(sizeof(*group), GFP_KERNEL);
	if (!group)
		return ERR_PTR(-ENOMEM);
	group->gid = *gid;
	group->netdev = link->netdev;
	group->net = dev_net(link->netdev);
	INIT_WORK(&group->leave_work, leave_now);

	err = join_now(link, group);
	if (err) {
		kfree(group);
		return ERR_PTR(err);
	}
	dev_hold(group->netdev);
	return group;
}

int rfv_roce_multicast_init(void)
{
	leave_wq = alloc_ordered_workqueue("rfv_roce", 0);
	return leave_wq ? 0 : -ENOMEM;
}

void rfv_roce_multicast_exit(void)
{
	destroy_workqueue(leave_wq);
}
