// SPDX-License-Identifier: GPL-2.0-only
/*
 * The way in: from a link's packet to the QP that it is for.
 */
#include <linux/export.h>
#include <net/inet_ecn.h>
#include <net/ipv6.h>

#include "rc/rc.h"
#include "trace.h"

/* Find a QP and enter it. The core frees its half only after a grace period. */
static inline struct rfv_soft_qp *enter_qp(struct rfv_adapter *adapter, u32 qpn)
{
	struct rfv_soft_qp *qp = NULL;
	struct rfv_qp *base;

	rcu_read_lock();
	base = rfv_soft_qp_find(adapter, qpn);
	if (base && rfv_object_enter(&base->object))
		qp = base->priv;
	rcu_read_unlock();
	return qp;
}

static inline bool is_from_peer(const struct rfv_soft_qp *qp, const struct rfv_path *from)
{
	const struct rfv_path *path = &qp->flow.path;

	if (!qp->connected)
		return false;
	if (qp->adapter->by_lid)
		return from->dlid == path->dlid;
	return ipv6_addr_equal(&from->dgid, &path->dgid) &&
	       ipv6_addr_equal(&from->sgid, &path->sgid);
}

static inline void deliver_from_peer(struct rfv_soft_qp *qp, const struct rfv_packet *packet,
				     const struct rfv_path *from)
{
	qp->keep_alive.heard = true;
	if (unlikely(qp->service != IB_OPCODE_RC)) {
		rfv_unreliable_receive(qp, packet);
		return;
	}
	if (unlikely(INET_ECN_is_ce(from->traffic_class)) && !qp->adapter->by_lid)
		rfv_congestion_marked(qp, packet);
	if (!(packet->traits & RFV_RESPONSE))
		rfv_responder_receive(qp, packet);
	else if (likely(packet->opcode != RFV_OPCODE_CNP))
		rfv_completer_receive(qp, packet);
	else
		rfv_congestion_notified(qp);
}

static inline bool suits_service(const struct rfv_soft_qp *qp, u8 opcode)
{
	return likely((opcode & RFV_SERVICE) == qp->service) ||
	       (opcode == RFV_OPCODE_CNP && qp->service == IB_OPCODE_RC);
}

static __always_inline void deliver(struct rfv_soft_qp *qp, const struct rfv_packet *packet,
				    const struct rfv_path *from, bool from_peer)
{
	bool datagram = qp->service == IB_OPCODE_UD;

	if (qp->failed || !(datagram || qp->connected))
		rfv_soft_drop(qp, RFV_SOFT_DROP_NO_QP);
	else if (!suits_service(qp, packet->opcode))
		rfv_soft_drop(qp, RFV_SOFT_DROP_OPCODE);
	else if (datagram)
		rfv_datagram_receive(qp, packet, from);
	else if (!from_peer)
		rfv_soft_drop(qp, RFV_SOFT_DROP_SOURCE);
	else if (!rfv_pkeys_match(qp->flow.path.pkey, packet->pkey))
		rfv_soft_drop(qp, RFV_SOFT_DROP_PKEY);
	else
		deliver_from_peer(qp, packet, from);
}

/* Returns false if there is no such QP. */
static __always_inline bool deliver_to(struct rfv_adapter *adapter, u32 qpn,
				       const struct rfv_packet *packet, const struct rfv_path *from)
{
	struct rfv_soft_qp *qp = enter_qp(adapter, qpn);

	if (unlikely(!qp))
		return false;
	spin_lock(&qp->lock);
	deliver(qp, packet, from, is_from_peer(qp, from));
	if (qp->connected)
		rfv_engine_answer(qp);
	spin_unlock(&qp->lock);
	rfv_object_leave(&qp->base->object);
	return true;
}

static __always_inline void dispatch(struct rfv_adapter *adapter, const struct rfv_packet *packet,
				     const struct rfv_path *from)
{
	if (packet->qpn < RFV_MAD_QPS)
		rfv_datagram_receive_mad(adapter, packet, from);
	else if (unlikely(!deliver_to(adapter, packet->qpn, packet, from)) &&
		 (packet->qpn != RFV_MULTICAST_QPN ||
		  !rfv_soft_multicast(adapter, packet, from, deliver_to)))
		rfv_count_drop(&adapter->counters, RFV_SOFT_DROP_NO_QP, packet->qpn);
}

static __always_inline bool parse(struct rfv_adapter *adapter, struct rfv_packet *packet,
				  const struct sk_buff *skb, u32 start, u32 size)
{
	int error = rfv_packet_parse(packet, skb, start, size);

	if (unlikely(error))
		rfv_count_drop(&adapter->counters,
			       error == -EMSGSIZE ? RFV_SOFT_DROP_LENGTH : RFV_SOFT_DROP_OPCODE, 0);
	else
		trace_rfv_packet_received(packet);
	return !error;
}

void rfv_adapter_receive(struct rfv_adapter *adapter, struct sk_buff *skb,
			 const struct rfv_path *from)
{
	struct rfv_packet packet;

	rfv_count(&adapter->counters, RFV_SOFT_RECEIVED);
	if (parse(adapter, &packet, skb, 0, skb->len))
		dispatch(adapter, &packet, from);
	/* Any budget but 0 says that softirqs are off, and lets the sk_buff be reused. */
	napi_consume_skb(skb, 1);
}
EXPORT_SYMBOL_GPL(rfv_adapter_receive);

/* Parse the next good packet before @end. Returns the arrival after it, or NULL if none is left. */
static __always_inline const struct rfv_arrival *
parse_next(struct rfv_adapter *adapter, struct rfv_packet *packet, const struct rfv_arrival *next,
	   const struct rfv_arrival *end)
{
	for (; next != end; next++)
		if (likely(parse(adapter, packet, next->skb, next->start, next->size)))
			return next + 1;
	return NULL;
}

/* Packets in a row for one QP share its lock, and get one answer. */
void rfv_adapter_receive_many(struct rfv_adapter *adapter, const struct rfv_arrival *arrivals,
			      unsigned int count, const struct rfv_path *from)
{
	const struct rfv_arrival *end = arrivals + count, *next;
	struct rfv_packet packet;

	rfv_count_add(&adapter->counters, RFV_SOFT_RECEIVED, count);
	for (next = parse_next(adapter, &packet, arrivals, end); next;) {
		u32 qpn = packet.qpn;
		struct rfv_soft_qp *qp = enter_qp(adapter, qpn);
		bool from_peer;

		if (unlikely(!qp)) {
			dispatch(adapter, &packet, from);
			next = parse_next(adapter, &packet, next, end);
			continue;
		}
		spin_lock(&qp->lock);
		from_peer = is_from_peer(qp, from);
		do {
			deliver(qp, &packet, from, from_peer);
			next = parse_next(adapter, &packet, next, end);
		} while (next && packet.qpn == qpn);
		if (qp->connected)
			rfv_engine_answer(qp);
		spin_unlock(&qp->lock);
		rfv_object_leave(&qp->base->object);
	}
}
EXPORT_SYMBOL_GPL(rfv_adapter_receive_many);
