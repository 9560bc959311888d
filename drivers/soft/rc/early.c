// SPDX-License-Identifier: GPL-2.0-only
/*
 * Packets that have come before their turn. They are kept as they were on the wire, and
 * touch no ULP's memory until the gap before them is filled.
 *
 * Each is a copy: its sender's pages may change once the ICRC has been checked, and a
 * driver's buffer may be far larger than the packet. Nothing that is kept has been
 * acknowledged, so any of it may be dropped.
 */
#include <linux/jiffies.h>
#include <linux/rbtree.h>

#include "rc.h"

/* Reordering gives fewer signs than this before the missing packet comes; as in TCP. */
#define SIGNS_OF_LOSS	3
/* A gap that stays for this long is given up, so that a silent peer holds no memory. */
#define MAX_AGE		(4 * HZ)

static u32 *psn_of(struct sk_buff *skb)
{
	return (u32 *)skb->cb;
}

static bool charge(struct rfv_soft_qp *qp, struct rfv_early *early, const struct sk_buff *skb)
{
	struct rfv_adapter *adapter = qp->adapter;

	if (early->bytes + skb->truesize > RFV_EARLY_BYTES)
		return false;
	if (atomic_add_return(skb->truesize, &adapter->early_bytes) > adapter->max_early_bytes) {
		atomic_sub(skb->truesize, &adapter->early_bytes);
		return false;
	}
	early->bytes += skb->truesize;
	early->count++;
	return true;
}

static void take_out(struct rfv_soft_qp *qp, struct rfv_early *early, struct sk_buff *skb)
{
	rb_erase(&skb->rbnode, &early->packets);
	atomic_sub(skb->truesize, &qp->adapter->early_bytes);
	early->bytes -= skb->truesize;
	early->count--;
}

/* The link to the packet @psn, or where that would be. */
static struct rb_node **find_link(struct rfv_early *early, u32 psn, struct rb_node **parent)
{
	struct rb_node **link = &early->packets.rb_node;

	for (*parent = NULL; *link && *psn_of(rb_to_skb(*link)) != psn;) {
		*parent = *link;
		link = rfv_psn_before(psn, *psn_of(rb_to_skb(*link))) ? &(*link)->rb_left :
									&(*link)->rb_right;
	}
	return link;
}

/*
 * The packet @psn has come early. Returns true if the missing one now counts as lost. *@gap is
 * made if it is NULL, and stays so if there is no memory.
 */
bool rfv_early_note(struct rfv_soft_qp *qp, struct rfv_early **gap, u32 psn)
{
	struct rfv_early *early = *gap;

	lockdep_assert_held(&qp->lock);

	if (!early) {
		early = rfv_zalloc(sizeof(*early), GFP_ATOMIC | __GFP_NOWARN);
		if (!early)
			return true;
		early->since = jiffies;
		early->last_psn = psn;
		*gap = early;
		rfv_soft_arm_timer(qp, jiffies + 1);
	}
	if (rfv_psn_before(early->last_psn, psn))
		early->last_psn = psn;
	early->signs = min(early->signs + 1, SIGNS_OF_LOSS);
	return early->signs == SIGNS_OF_LOSS;
}

/* Keep a packet that has been noted, or count it as dropped. */
void rfv_early_keep(struct rfv_soft_qp *qp, struct rfv_early *early,
		    const struct rfv_packet *packet, u32 psn)
{
	struct rb_node **link, *parent;
	struct sk_buff *skb;

	if (!early || packet->length > rfv_soft_mtu(qp)) {
		rfv_soft_drop(qp, RFV_SOFT_DROP_SEQUENCE);
		return;
	}
	link = find_link(early, psn, &parent);
	if (*link) {
		rfv_soft_drop(qp, RFV_SOFT_DROP_DUPLICATE);
		return;
	}
	skb = rfv_packet_copy(packet);
	if (!skb || !charge(qp, early, skb)) {
		rfv_soft_drop(qp, RFV_SOFT_DROP_SEQUENCE);
		kfree_skb(skb);
		return;
	}
	*psn_of(skb) = psn;
	rb_link_node(&skb->rbnode, parent, link);
	rb_insert_color(&skb->rbnode, &early->packets);
	rfv_soft_count(qp, RFV_SOFT_KEPT);
}

/* The first packet that is kept, from @psn on and before @end; or else @end. */
u32 rfv_early_next(const struct rfv_early *early, u32 psn, u32 end)
{
	struct rb_node *node = early ? early->packets.rb_node : NULL;

	while (node) {
		u32 kept = *psn_of(rb_to_skb(node));

		if (rfv_psn_before(kept, psn)) {
			node = node->rb_right;
			continue;
		}
		if (rfv_psn_before(kept, end))
			end = kept;
		node = node->rb_left;
	}
	return end;
}

/*
 * Take the packet @psn, if it is kept, and drop any before it. The caller gets its headers in
 * @packet, and frees it.
 */
struct sk_buff *rfv_early_take(struct rfv_soft_qp *qp, struct rfv_early *early, u32 psn,
			       struct rfv_packet *packet)
{
	struct sk_buff *skb;

	while ((skb = skb_rb_first(&early->packets)) && !rfv_psn_before(psn, *psn_of(skb))) {
		take_out(qp, early, skb);
		early->since = jiffies;
		if (*psn_of(skb) == psn && !rfv_packet_parse(packet, skb, 0, skb->len))
			return skb;
		rfv_soft_drop(qp, RFV_SOFT_DROP_DUPLICATE);
		kfree_skb(skb);
	}
	return NULL;
}

/* Drop what is kept, and close the gap. */
void rfv_early_drop(struct rfv_soft_qp *qp, struct rfv_early **gap)
{
	struct rfv_early *early = *gap;
	struct sk_buff *skb;

	if (!early)
		return;
	while ((skb = skb_rb_first(&early->packets))) {
		take_out(qp, early, skb);
		rfv_soft_drop(qp, RFV_SOFT_DROP_SEQUENCE);
		kfree_skb(skb);
	}
	kfree(early);
	*gap = NULL;
}

/* The missing packet has come, and what could follow it has been taken. */
void rfv_early_filled(struct rfv_soft_qp *qp, struct rfv_early **gap)
{
	struct rfv_early *early = *gap;

	if (!early->count && !early->syndrome) {
		rfv_early_drop(qp, gap);
		return;
	}
	early->reminded = false;
	early->signs = 0;
	rfv_soft_arm_timer(qp, jiffies + 1);
}

/* Each tick is a sign too. Returns true if this one makes the missing packet count as lost. */
bool rfv_early_tick(struct rfv_soft_qp *qp, struct rfv_early **gap)
{
	struct rfv_early *early = *gap;
	bool lost;

	if (!early)
		return false;
	if (time_after_eq(jiffies, early->since + MAX_AGE)) {
		rfv_early_drop(qp, gap);
		return false;
	}
	lost = early->signs < SIGNS_OF_LOSS && ++early->signs == SIGNS_OF_LOSS;
	rfv_soft_arm_timer(qp, early->signs < SIGNS_OF_LOSS ? jiffies + 1 : early->since + MAX_AGE);
	return lost;
}
