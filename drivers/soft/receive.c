// SPDX-License-Identifier: GPL-2.0-only
/*
 * The way in: from a link's packet to the QP that it is for.
 */
#include <linux/export.h>
#include <net/ipv6.h>

#include "soft.h"
#include "trace.h"

/* Find a QP and enter it. The core frees its half only after a grace period. */
static struct rfv_soft_qp *enter_qp(struct rfv_adapter *adapter, u32 qpn)
{
	struct rfv_soft_qp *qp = NULL;
	struct rfv_qp *base;

	rcu_read_lock();
	base = xa_load(&adapter->qps, qpn);
	if (base && rfv_object_enter(&base->object))
		qp = base->priv;
	rcu_read_unlock();
	return qp;
}

static bool is_from_peer(const struct rfv_soft_qp *qp, const struct rfv_path *from)
{
	const struct rfv_path *path = &qp->flow.path;

	if (qp->adapter->by_lid)
		return from->dlid == path->dlid;
	return ipv6_addr_equal(&from->dgid, &path->dgid) &&
	       ipv6_addr_equal(&from->sgid, &path->sgid);
}

static void deliver(struct rfv_soft_qp *qp, const struct rfv_packet *packet,
		    const struct rfv_path *from)
{
	bool datagram = qp->base->type == RFV_QP_DATAGRAM;

	if (qp->failed || !(datagram || qp->connected))
		rfv_soft_drop(qp, RFV_SOFT_DROP_NO_QP);
	else if (datagram != !!(packet->traits & RFV_DETH))
		rfv_soft_drop(qp, RFV_SOFT_DROP_OPCODE);
	else if (datagram)
		rfv_datagram_receive(qp, packet, from);
	else if (!is_from_peer(qp, from))
		rfv_soft_drop(qp, RFV_SOFT_DROP_SOURCE);
	else if (!rfv_pkeys_match(qp->flow.path.pkey, packet->pkey))
		rfv_soft_drop(qp, RFV_SOFT_DROP_PKEY);
	else if (packet->traits & RFV_RESPONSE)
		rfv_completer_receive(qp, packet);
	else
		rfv_responder_receive(qp, packet);
}

/* Take packets off @packets until one is well formed. It is left in @packet. */
static struct sk_buff *next_packet(struct rfv_adapter *adapter, struct sk_buff_head *packets,
				   struct rfv_packet *packet)
{
	struct sk_buff *skb;

	while ((skb = __skb_dequeue(packets))) {
		int error = rfv_packet_parse(packet, skb);

		if (likely(!error)) {
			trace_rfv_packet_received(packet);
			break;
		}
		rfv_count_drop(&adapter->counters,
			       error == -EMSGSIZE ? RFV_SOFT_DROP_LENGTH : RFV_SOFT_DROP_OPCODE, 0);
		kfree_skb(skb);
	}
	return skb;
}

static void consume(struct sk_buff *skb)
{
	/* Any budget but 0 says that softirqs are off, and lets the sk_buff be reused. */
	napi_consume_skb(skb, 1);
}

void rfv_adapter_receive_batch(struct rfv_adapter *adapter, struct sk_buff_head *packets,
			       const struct rfv_path *from)
{
	struct rfv_packet packet;
	struct sk_buff *skb;

	rfv_count_add(&adapter->counters, RFV_SOFT_RECEIVED, skb_queue_len(packets));
	skb = next_packet(adapter, packets, &packet);
	while (skb) {
		u32 qpn = packet.qpn;
		struct rfv_soft_qp *qp = enter_qp(adapter, qpn);

		if (!qp) {
			if (qpn < RFV_MAD_QPS)
				rfv_datagram_receive_mad(adapter, &packet, from);
			else
				rfv_count_drop(&adapter->counters, RFV_SOFT_DROP_NO_QP, qpn);
			consume(skb);
			skb = next_packet(adapter, packets, &packet);
			continue;
		}

		spin_lock(&qp->lock);
		do {
			deliver(qp, &packet, from);
			consume(skb);
			skb = next_packet(adapter, packets, &packet);
		} while (skb && packet.qpn == qpn);
		if (qp->connected)
			rfv_engine_answer(qp);
		spin_unlock(&qp->lock);
		rfv_object_leave(&qp->base->object);
	}
}
EXPORT_SYMBOL_GPL(rfv_adapter_receive_batch);

void rfv_adapter_receive(struct rfv_adapter *adapter, struct sk_buff *skb,
			 const struct rfv_path *from)
{
	struct sk_buff_head packets;

	__skb_queue_head_init(&packets);
	__skb_queue_tail(&packets, skb);
	rfv_adapter_receive_batch(adapter, &packets, from);
}
EXPORT_SYMBOL_GPL(rfv_adapter_receive);
