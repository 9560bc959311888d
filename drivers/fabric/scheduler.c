// SPDX-License-Identifier: GPL-2.0-only
/*
 * The work that runs a fabric. Each step either serves a host that has packets or
 * events for its adapter, or forwards one packet. Hosts go first.
 */
#include "fabric.h"

/* Steps that the work takes before it lets other work run. */
#define BUDGET	256

static void receive(struct rfv_port *in, struct rfv_ib_packet *packet)
{
	struct rfv_node *node = in->node;

	if (rfv_ib_packet_is_smp(packet) && rfv_sma_receive(in, packet))
		return;
	if (!node->spec.is_switch) {
		list_add_tail(&packet->node, &node->rx_queue);
		rfv_node_set_pending(node);
	} else if (!rfv_pma_receive(node, packet)) {
		rfv_port_drop(packet, in, RFV_PORT_RCV_ERRORS);
	}
}

/* Move, discard or hold back the first packet of a ready buffer. */
static void forward_one(struct rfv_buffer *from)
{
	struct rfv_ib_packet *packet = rfv_buffer_peek(from);
	struct rfv_port *in = from->port, *out = rfv_forward_port(in, packet);
	int lane;

	if (!out) {
		/* A multicast packet ends so, too, once it has been copied. */
		in->counters[RFV_PORT_RELAY_ERRORS] += !packet->next_port;
		kfree(rfv_buffer_dequeue(from));
		return;
	}
	lane = rfv_port_is_internal(out) ? -1 : rfv_forward_lane(in, out, packet);
	if (lane >= 0) {
		rfv_credits_transmit(from, out, lane);
		return;
	}

	packet = rfv_buffer_take(from, out);
	if (packet && rfv_port_is_internal(out))
		receive(in, packet);
	else if (packet)
		rfv_port_drop(packet, out, RFV_PORT_XMIT_DISCARDS);
}

/* Drops the lock, since the adapter answers by sending. */
static void serve_host(struct rfv_node *node)
	__must_hold(&node->fabric->lock)
{
	unsigned int events = node->events, refused = 0;
	struct rfv_ib_packet *packet;
	struct rfv_port_attr attr;
	LIST_HEAD(rx_queue);

	node->events = 0;
	list_del_init(&node->pending);
	list_splice_init(&node->rx_queue, &rx_queue);
	rfv_node_port_attr(node, &attr);

	spin_unlock(&node->fabric->lock);
	if (events)
		rfv_host_raise(node, events, &attr);
	list_for_each_entry(packet, &rx_queue, node)
		refused += !rfv_host_deliver(node, packet, &attr);
	rfv_ib_packet_free_list(&rx_queue);
	spin_lock(&node->fabric->lock);
	node->ports[1].counters[RFV_PORT_RCV_ERRORS] += refused;
}

static bool step(struct rfv_fabric *fabric)
{
	bool busy;

	spin_lock_bh(&fabric->lock);
	busy = fabric->running &&
	       !(list_empty(&fabric->pending_hosts) && list_empty(&fabric->ready));
	if (busy && list_empty(&fabric->pending_hosts))
		forward_one(list_first_entry(&fabric->ready, struct rfv_buffer, entry));
	else if (busy)
		serve_host(list_first_entry(&fabric->pending_hosts, struct rfv_node, pending));
	spin_unlock_bh(&fabric->lock);
	return busy;
}

static void run(struct work_struct *work)
{
	struct rfv_fabric *fabric = container_of(work, struct rfv_fabric, work);

	for (unsigned int i = 0; i < BUDGET; i++) {
		if (!step(fabric))
			return;
		cond_resched();
	}
	spin_lock_bh(&fabric->lock);
	rfv_fabric_run_soon(fabric);
	spin_unlock_bh(&fabric->lock);
}

void rfv_scheduler_init(struct rfv_fabric *fabric)
{
	INIT_LIST_HEAD(&fabric->pending_hosts);
	INIT_WORK(&fabric->work, run);
}
