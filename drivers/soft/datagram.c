// SPDX-License-Identifier: GPL-2.0-only
/*
 * Datagrams: those of datagram QPs, and MADs. Nothing is ever sent again, so they need
 * no engine: each is copied and handed to the link, and then it is complete.
 */
#include "qp.h"

/* Requests in one run. */
#define DATAGRAM_BUDGET	64

static struct rfv_packet datagram(u32 qpn, const struct rfv_endpoint *to, u32 length)
{
	return (struct rfv_packet){
		.opcode = IB_OPCODE_UD_SEND_ONLY,
		.pkey = to->path.pkey,
		.qpn = to->qpn,
		.length = length,
		.key = to->qkey,
		.source_qpn = qpn,
	};
}

/* Finish a packet that waits in no chunk, and send it or drop it. */
int rfv_datagram_send(struct rfv_adapter *adapter, u32 qpn, const struct rfv_path *path,
		      struct rfv_builder *builder)
{
	struct sk_buff_head packets;
	struct sk_buff *skb;
	int error = 0;

	__skb_queue_head_init(&packets);
	__skb_queue_tail(&packets, rfv_packet_finish(builder));
	rfv_soft_outgoing(adapter, path, qpn, &packets);
	while ((skb = __skb_dequeue(&packets)))
		error = rfv_adapter_send(adapter, path, qpn, skb);
	return error;
}

int rfv_soft_send_mad(struct rfv_device *device, u32 qpn, const struct rfv_endpoint *to,
		      const void *mad)
{
	struct rfv_packet packet = datagram(qpn, to, RFV_MAD_SIZE);
	struct rfv_adapter *adapter = device->priv;
	struct rfv_builder builder;
	int error;

	local_bh_disable();
	/* A disk may need this to reconnect, and it is freed as soon as it has left. */
	error = rfv_packet_begin(&builder, &packet, adapter->headroom, RFV_BUILD_RESERVES);
	if (!error) {
		/* So short a payload is linear. */
		memcpy(builder.room, mad, RFV_MAD_SIZE);
		error = rfv_datagram_send(adapter, qpn, &to->path, &builder);
	}
	local_bh_enable();
	return error;
}

/* MADs never wait: those in a lane that has stopped would hold up the ones that can free it. */
static bool must_wait(const struct rfv_soft_qp *qp, const struct rfv_path *path)
{
	const struct rfv_adapter *adapter = qp->adapter;

	return adapter->ops->has_room && qp->base->qpn >= RFV_MAD_QPS &&
	       !adapter->ops->has_room(adapter->link, path);
}

static int send_request(struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe, u32 slot)
{
	struct rfv_adapter *adapter = qp->adapter;
	const struct rfv_endpoint *to;
	struct rfv_builder builder;
	struct rfv_packet packet;
	int error;

	if (wqe->opcode != RFV_OP_SEND)
		return -EINVAL;
	if (wqe->length > READ_ONCE(adapter->mtu))
		return -EMSGSIZE;

	to = qp->base->type == RFV_QP_DATAGRAM ? &wqe->ah->to : wqe->to;
	if (must_wait(qp, &to->path))
		return -EAGAIN;

	packet = datagram(qp->base->qpn, to, wqe->length);
	packet.psn = qp->requester.next.psn;
	packet.solicited = wqe->flags & RFV_WR_SOLICITED;
	if (wqe->flags & RFV_WR_IMMEDIATE) {
		packet.opcode = IB_OPCODE_UD_SEND_ONLY_WITH_IMMEDIATE;
		packet.value = wqe->immediate;
	}
	error = rfv_soft_packet_begin(qp, &builder, &packet, 0);
	if (error)
		return error;
	error = rfv_memory_gather(qp, slot, 0, &builder);
	if (error) {
		rfv_packet_abandon(&builder);
		return error == -ENOMEM ? error : -EFAULT;
	}

	/* A datagram that the link drops has been sent, as far as its sender can know. */
	rfv_datagram_send(adapter, qp->base->qpn, &to->path, &builder);
	qp->requester.next.psn++;
	return 0;
}

/* Work through a datagram QP's send queue, within a budget. */
void rfv_datagram_run(struct rfv_soft_qp *qp)
{
	struct rfv_position *next = &qp->requester.next;
	const struct rfv_wq *sq = &qp->base->sq;
	unsigned int budget = DATAGRAM_BUDGET;

	lockdep_assert_held(&qp->lock);

	while (!qp->failed && !qp->engine.paused && next->slot != rfv_ring_head(&sq->ring)) {
		int error;

		if (!budget--) {
			rfv_timer_arm(&qp->timer, 0);
			return;
		}

		error = send_request(qp, &sq->send[next->slot], next->slot);
		if (error == -ENOMEM) {
			rfv_soft_pause(qp, RFV_SOFT_NO_MEMORY);
		} else if (error == -EAGAIN) {
			rfv_soft_pause(qp, RFV_SOFT_LINK_BUSY);
		} else if (error) {
			rfv_soft_fail_send(qp, next->slot, error);
		} else {
			next->slot = rfv_ring_next(&sq->ring, next->slot);
			rfv_qp_send_complete(qp->base, 1);
		}
	}
}

/* The structure reaches ULPs as bytes, so its padding is cleared too. */
static void describe_sender(struct rfv_endpoint *sender, struct rfv_adapter *adapter,
			    const struct rfv_packet *packet, const struct rfv_path *from)
{
	memset(sender, 0, sizeof(*sender));
	memcpy(&sender->path, from, offsetofend(struct rfv_path, grh));
	sender->path.pkey = packet->pkey;
	sender->path.mtu = READ_ONCE(adapter->mtu);
	sender->qpn = packet->source_qpn;
	sender->qkey = packet->key;
}

void rfv_datagram_receive_mad(struct rfv_adapter *adapter, const struct rfv_packet *packet,
			      const struct rfv_path *from)
{
	struct rfv_endpoint sender;
	u8 copy[RFV_MAD_SIZE] __uninitialized;
	const void *mad = NULL;

	if (packet->opcode != IB_OPCODE_UD_SEND_ONLY) {
		rfv_count_drop(&adapter->counters, RFV_SOFT_DROP_OPCODE, packet->qpn);
		return;
	}
	if (packet->length == RFV_MAD_SIZE)
		mad = skb_header_pointer(packet->skb, packet->offset, RFV_MAD_SIZE, copy);
	if (!mad) {
		rfv_count_drop(&adapter->counters, RFV_SOFT_DROP_LENGTH, packet->qpn);
		return;
	}

	describe_sender(&sender, adapter, packet, from);
	rfv_mad_received(adapter->device, packet->qpn, &sender, mad, RFV_MAD_SIZE);
}

static bool in_our_partitions(const struct rfv_adapter *adapter, u16 pkey)
{
	for (unsigned int i = 0; i < RFV_MAX_PKEYS; i++)
		if (rfv_pkeys_match(READ_ONCE(adapter->pkeys[i]), pkey))
			return true;
	return false;
}

/* Anybody may send a datagram, so none can close the QP: one that is too long is dropped. */
void rfv_datagram_receive(struct rfv_soft_qp *qp, const struct rfv_packet *packet,
			  const struct rfv_path *from)
{
	bool with_grh = qp->base->type == RFV_QP_GRH_DATAGRAM;
	u32 prefix = with_grh ? RFV_GRH_SIZE : sizeof(struct rfv_endpoint);
	u32 length = prefix + packet->length;
	const struct rfv_recv_wqe *wqe;
	struct rfv_endpoint sender;
	const struct rfv_sge *sges;
	u8 grh[RFV_GRH_SIZE];

	lockdep_assert_held(&qp->lock);

	if (!in_our_partitions(qp->adapter, packet->pkey)) {
		rfv_soft_drop(qp, RFV_SOFT_DROP_PKEY);
		return;
	}
	if (packet->key != READ_ONCE(qp->base->qkey)) {
		rfv_soft_drop(qp, RFV_SOFT_DROP_QKEY);
		return;
	}
	wqe = rfv_qp_recv_begin(qp->base, &sges);
	if (!wqe || length > wqe->length) {
		rfv_soft_drop(qp, wqe ? RFV_SOFT_DROP_LENGTH : RFV_SOFT_DROP_NO_RECEIVE);
		return;
	}

	describe_sender(&sender, qp->adapter, packet, from);
	if (with_grh)
		rfv_direct_ops_of(qp->base)->make_grh(qp->base, &sender, packet->length, grh);
	if (rfv_memory_store(qp, sges, with_grh ? grh : (void *)&sender, prefix) ||
	    rfv_memory_scatter(qp, sges, prefix, packet)) {
		rfv_soft_drop(qp, RFV_SOFT_DROP_BAD_RECEIVE);
		qp->failed = true;
		rfv_qp_recv_fail(qp->base, -EFAULT);
		return;
	}
	rfv_qp_recv_complete(qp->base, RFV_OP_RECEIVE, length, rfv_packet_flags(packet),
			     packet->value);
}
