// SPDX-License-Identifier: GPL-2.0-only
/*
 * The hook by which a filter, such as the fault injector, sees what an adapter sends.
 */
#include <linux/export.h>

#include "adapter.h"

DEFINE_STATIC_KEY_FALSE(rfv_soft_filtering);

/* Sleeps. Detaches the old one, if there is one. */
void rfv_soft_replace_filter(struct rfv_adapter *adapter, struct rfv_filter *filter)
{
	struct rfv_filter *old;

	if (filter)
		static_branch_inc(&rfv_soft_filtering);
	old = unrcu_pointer(xchg(&adapter->filter, RCU_INITIALIZER(filter)));
	if (!old)
		return;

	synchronize_rcu();
	old->detach(old);
	static_branch_dec(&rfv_soft_filtering);
}

void rfv_soft_apply_filter(struct rfv_adapter *adapter, const struct rfv_path *path, u32 qpn,
			   struct sk_buff_head *packets)
{
	struct rfv_filter *filter = rcu_dereference_bh(adapter->filter);

	if (filter && !skb_queue_empty(packets))
		filter->apply(filter, adapter, path, qpn, packets);
}

int rfv_adapter_send(struct rfv_adapter *adapter, const struct rfv_path *path, u32 qpn,
		     struct sk_buff *skb)
{
	return adapter->ops->send(adapter->link, path, qpn, skb);
}
EXPORT_SYMBOL_GPL(rfv_adapter_send);
