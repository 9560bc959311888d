// SPDX-License-Identifier: GPL-2.0-only
/*
 * Link-level flow control: receive buffers, their credits, and credit loops.
 *
 * Links take no time, so a sender's credits are just the room in the buffer at
 * the far end. A buffer whose first packet lacks credits waits for that buffer,
 * and for no other. Whatever could let it move wakes it. So if the waiting leads
 * round in a circle, nothing on the circle can ever move: that is a credit loop,
 * and it is found, with no timeout, at the moment when it closes.
 */
#include "fabric.h"

static struct rfv_fabric *fabric_of(const struct rfv_buffer *buffer)
{
	return buffer->port->node->fabric;
}

static struct rfv_buffer *buffer_of(struct rfv_port *port, unsigned int lane)
{
	return &port->buffers[min(lane, port->node->fabric->lanes)];
}

static unsigned int buffer_size(const struct rfv_buffer *buffer)
{
	return buffer->lane == RFV_VL15 ? RFV_FABRIC_SMP_CREDITS : fabric_of(buffer)->credits;
}

/* Give a buffer with packets its next turn. VL15 goes before all data. */
static void make_ready(struct rfv_buffer *buffer)
{
	if (buffer->lane == RFV_VL15)
		list_move(&buffer->entry, &fabric_of(buffer)->ready);
	else
		list_move_tail(&buffer->entry, &fabric_of(buffer)->ready);
}

/*
 * Waiters go first, and in their order, so that a stream of small packets cannot
 * keep taking the credits that a large one is waiting to add up.
 */
static void wake_waiters(struct rfv_buffer *buffer)
{
	struct rfv_buffer *other;

	for (other = buffer; !list_empty(&other->deadlocked); other = other->awaited)
		list_del_init(&other->deadlocked);
	list_for_each_entry(other, &buffer->waiters, entry)
		other->awaited = NULL;
	list_splice_init(&buffer->waiters, &fabric_of(buffer)->ready);
}

/*
 * One QP is resumed for each packet that leaves. It may have nothing left to
 * send, so when the last packet leaves, all are.
 */
static void resume_flows(struct rfv_buffer *buffer)
{
	while (!list_empty(&buffer->flows) && buffer->used < buffer_size(buffer)) {
		struct list_head *entry = buffer->flows.next;

		list_del_init(entry);
		rfv_flow_ready((void *)entry - offsetof(struct rfv_flow, priv));
		if (buffer->used)
			break;
	}
}

static void enqueue(struct rfv_buffer *buffer, struct rfv_ib_packet *packet)
{
	if (list_empty(&buffer->packets))
		make_ready(buffer);
	list_add_tail(&packet->node, &buffer->packets);
	buffer->used += rfv_ib_packet_credits(packet);
}

/* Take the first packet of a buffer that awaits none, and free its credits. */
struct rfv_ib_packet *rfv_buffer_dequeue(struct rfv_buffer *buffer)
{
	struct rfv_ib_packet *packet = rfv_buffer_peek(buffer);

	list_del(&packet->node);
	buffer->used -= rfv_ib_packet_credits(packet);
	if (list_empty(&buffer->packets))
		list_del_init(&buffer->entry);
	else
		make_ready(buffer);
	wake_waiters(buffer);
	resume_flows(buffer);
	return packet;
}

/*
 * Take what is to leave through @out: the first packet of a buffer that awaits none, or a
 * copy if that is multicast. The original stays first until every port has had its copy, so
 * it too waits for one buffer at a time. Without memory, this counts a discard and is NULL.
 */
struct rfv_ib_packet *rfv_buffer_take(struct rfv_buffer *buffer, struct rfv_port *out)
{
	struct rfv_ib_packet *packet = rfv_buffer_peek(buffer);

	if (!rfv_ib_packet_is_multicast(packet))
		return rfv_buffer_dequeue(buffer);

	packet->next_port = out - out->node->ports + 1;
	packet = rfv_ib_packet_copy(packet);
	if (!packet)
		out->counters[RFV_PORT_XMIT_DISCARDS]++;
	return packet;
}

/* Returns how many packets there were. */
static unsigned int discard_all(struct rfv_buffer *buffer)
{
	unsigned int count;

	if (buffer->awaited)
		wake_waiters(buffer->awaited);
	for (count = 0; !list_empty(&buffer->packets); count++)
		kfree(rfv_buffer_dequeue(buffer));
	return count;
}

/* Discard what has entered through a port. */
void rfv_credits_flush_port(struct rfv_port *port)
{
	struct rfv_fabric *fabric = port->node->fabric;

	for (unsigned int i = 0; i <= fabric->lanes; i++)
		port->counters[RFV_PORT_RCV_ERRORS] += discard_all(&port->buffers[i]);
	rfv_fabric_run_soon(fabric);
}

/* After a change to a node's tables or ports: let its waiting packets choose again. */
void rfv_credits_wake_node(struct rfv_node *node)
{
	for (struct rfv_port *port = node->ports; port < rfv_ports_end(node); port++) {
		for (unsigned int i = 0; port->buffers && i < node->fabric->lanes; i++) {
			if (port->buffers[i].awaited)
				wake_waiters(port->buffers[i].awaited);
		}
	}
	rfv_fabric_run_soon(node->fabric);
}

/*
 * A switch discards a packet that it has held for its whole lifetime. As links
 * take no time, only those in a credit loop grow old, however busy the CPU is.
 */
static void expire(struct work_struct *work)
{
	struct rfv_fabric *fabric = container_of(work, struct rfv_fabric, expiry.work);
	long delay = LONG_MAX;
	struct rfv_buffer *buffer;

	spin_lock_bh(&fabric->lock);
	list_for_each_entry(buffer, &fabric->deadlocked, deadlocked) {
		unsigned int lifetime = buffer->port->node->lifetime;
		struct rfv_port *out = buffer->awaited->port->peer;
		unsigned int count;

		if (lifetime > RFV_LIFETIME_MAX)
			continue;
		delay = min_t(long, delay, buffer->deadlocked_at - jiffies +
					   nsecs_to_jiffies(4096ULL << lifetime));
		if (delay > 0)
			continue;

		/* This changes the list; any other loop waits for the next run. */
		count = discard_all(buffer);
		out->counters[RFV_PORT_XMIT_DISCARDS] += count;
		fabric->expired += count;
		rfv_fabric_run_soon(fabric);
		break;
	}
	if (delay != LONG_MAX && fabric->running)
		queue_delayed_work(system_dfl_wq, &fabric->expiry, max(delay, 0L));
	spin_unlock_bh(&fabric->lock);
}

/* Every older loop is marked, so this walk ends. */
static void find_loop(struct rfv_buffer *start)
{
	struct rfv_fabric *fabric = fabric_of(start);
	struct rfv_buffer *buffer = start->awaited;

	while (buffer && buffer != start && list_empty(&buffer->deadlocked))
		buffer = buffer->awaited;
	if (buffer != start)
		return;

	fabric->loops++;
	do {
		buffer->loop = fabric->loops;
		buffer->deadlocked_at = jiffies;
		list_add_tail(&buffer->deadlocked, &fabric->deadlocked);
		buffer = buffer->awaited;
	} while (buffer != start);

	if (fabric->loops == 1)
		pr_info("rfv_fabric: %s: a credit loop has closed in lane %u\n", fabric->name,
			start->lane);
	mod_delayed_work(system_dfl_wq, &fabric->expiry, 0);
}

static void cross_link(struct rfv_ib_packet *packet, struct rfv_port *out, struct rfv_buffer *to)
{
	unsigned int words = be16_to_cpu(rfv_ib_packet_lrh(packet)->words);

	u8p_replace_bits(&rfv_ib_packet_lrh(packet)->vl_version, to->lane, RFV_LRH_VL);
	packet->hops++;
	out->counters[RFV_PORT_XMIT_PACKETS]++;
	out->counters[RFV_PORT_XMIT_WORDS] += words;
	out->peer->counters[RFV_PORT_RCV_PACKETS]++;
	out->peer->counters[RFV_PORT_RCV_WORDS] += words;
	if (out->node->fabric->capture)
		rfv_capture_packet(out, packet);
	enqueue(to, packet);
}

/*
 * Send the first packet of a ready buffer over the link at @out. If the far end lacks
 * credits in @lane, the buffer waits for them; VL15 has no flow control, and drops.
 */
void rfv_credits_transmit(struct rfv_buffer *from, struct rfv_port *out, unsigned int lane)
{
	struct rfv_buffer *to = buffer_of(out->peer, lane);

	lockdep_assert_held(&fabric_of(from)->lock);
	if (list_empty(&to->waiters) &&
	    to->used + rfv_ib_packet_credits(rfv_buffer_peek(from)) <= buffer_size(to)) {
		struct rfv_ib_packet *packet = rfv_buffer_take(from, out);

		if (packet)
			cross_link(packet, out, to);
	} else if (lane == RFV_VL15) {
		rfv_port_drop(rfv_buffer_dequeue(from), out->peer, RFV_PORT_VL15_DROPPED);
	} else {
		out->counters[RFV_PORT_XMIT_WAITS]++;
		from->awaited = to;
		list_move_tail(&from->entry, &to->waiters);
		find_loop(from);
	}
}

/* SLs that may be in different lanes wait apart, so that one cannot hold up another. */
static struct rfv_buffer *send_buffer(struct rfv_node *node, unsigned int sl)
{
	return buffer_of(node->ports, sl % node->fabric->lanes);
}

/*
 * Whether a host's QP may send a packet. If not, its flow joins a queue, and
 * rfv_flow_ready() is called when there is room.
 */
bool rfv_credits_admit(struct rfv_node *node, struct rfv_flow *flow)
{
	struct rfv_buffer *buffer = send_buffer(node, flow->path.sl);

	lockdep_assert_held(&node->fabric->lock);
	if (buffer->used < buffer_size(buffer))
		return true;
	if (list_empty(rfv_flow_entry(flow)))
		list_add_tail(rfv_flow_entry(flow), &buffer->flows);
	return false;
}

/*
 * Whether a host may send a datagram. Its QP cannot be told when there is room, but asks
 * again much later; so datagrams may use half of the reserve that is described below.
 */
bool rfv_credits_has_room(struct rfv_node *node, unsigned int sl)
{
	struct rfv_buffer *buffer = send_buffer(node, sl);

	lockdep_assert_held(&node->fabric->lock);
	return buffer->used < buffer_size(buffer) + RFV_FABRIC_MAD_CREDITS / 2;
}

/*
 * Take over a packet that a node sends. A MAD's sender cannot wait for room, so
 * there is a reserve beyond what rfv_credits_admit() offers, and past it a drop.
 */
void rfv_credits_send(struct rfv_node *node, struct rfv_ib_packet *packet)
{
	struct rfv_buffer *buffer = send_buffer(node, rfv_ib_packet_sl(packet));

	lockdep_assert_held(&node->fabric->lock);
	if (rfv_ib_packet_is_smp(packet))
		buffer = buffer_of(node->ports, RFV_VL15);
	if (!node->fabric->running ||
	    buffer->used >= buffer_size(buffer) + RFV_FABRIC_MAD_CREDITS) {
		rfv_port_drop(packet, rfv_node_port(node, 0), RFV_PORT_XMIT_DISCARDS);
		return;
	}
	enqueue(buffer, packet);
	rfv_fabric_run_soon(node->fabric);
}

void rfv_credits_init(struct rfv_fabric *fabric)
{
	INIT_LIST_HEAD(&fabric->ready);
	INIT_LIST_HEAD(&fabric->deadlocked);
	INIT_DELAYED_WORK(&fabric->expiry, expire);
}
