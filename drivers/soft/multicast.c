// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which QPs are members of which multicast groups.
 */
#include <linux/jhash.h>
#include <net/ipv6.h>

#include "adapter.h"

struct member {
	struct hlist_node node;
	struct in6_addr group;
	u32 qpn;
	void *handle;		/* the link's */
	struct rcu_head rcu;
};

/* Changes to every adapter's table, which is read under RCU. */
static DEFINE_SPINLOCK(members_lock);

static struct hlist_head *members_of(struct rfv_adapter *adapter, const struct in6_addr *group)
{
	u32 hash = jhash(group, sizeof(*group), 0);

	return &adapter->members[hash % ARRAY_SIZE(adapter->members)];
}

static bool add_member(struct hlist_head *members, struct member *new)
{
	struct member *old;

	spin_lock(&members_lock);
	hlist_for_each_entry(old, members, node)
		if (old->qpn == new->qpn && ipv6_addr_equal(&old->group, &new->group))
			break;
	if (!old)
		hlist_add_head_rcu(&new->node, members);
	spin_unlock(&members_lock);
	return !old;
}

int rfv_soft_join(struct rfv_membership *membership)
{
	struct rfv_adapter *adapter = membership->object.device->priv;
	struct member *member = rfv_zalloc(sizeof(*member), GFP_KERNEL);
	int error;

	if (!member)
		return -ENOMEM;
	member->group = membership->group;
	member->qpn = membership->qpn;
	member->handle = adapter->ops->join(adapter->link, &member->group);
	error = PTR_ERR_OR_ZERO(member->handle);
	if (error)
		goto free_member;
	if (!add_member(members_of(adapter, &member->group), member)) {
		error = -EEXIST;
		goto leave;
	}
	membership->priv = member;
	return 0;

leave:
	adapter->ops->leave(member->handle);
free_member:
	kfree(member);
	return error;
}

void rfv_soft_leave(struct rfv_membership *membership)
{
	struct rfv_adapter *adapter = membership->object.device->priv;
	struct member *member = membership->priv;

	scoped_guard(spinlock, &members_lock)
		hlist_del_rcu(&member->node);
	adapter->ops->leave(member->handle);
	kfree_rcu(member, rcu);
}

/* Deliver a packet to each member of the group that it was sent to. False if none took it. */
bool rfv_soft_multicast(struct rfv_adapter *adapter, const struct rfv_packet *packet,
			const struct rfv_path *from, rfv_deliver_fn *deliver)
{
	struct member *member;
	bool any = false;

	guard(rcu)();
	hlist_for_each_entry_rcu(member, members_of(adapter, &from->sgid), node)
		if (ipv6_addr_equal(&member->group, &from->sgid))
			any |= deliver(adapter, member->qpn, packet, from);
	return any;
}
