// SPDX-License-Identifier: GPL-2.0-only
/*
 * Buffers and credits, and the work that moves packets between buffers.
 *
 * Links take no time, so a sender's credits are just the room in the buffer at
 * the far end. A buffer whose first packet lacks credits waits for that buffer,
 * and for no other. Whatever could let it move wakes it. So if the waiting leads
 * round in a circle, nothing on the circle can ever move: that is a credit loop,
 * and it is found, with no timeout, at the moment when it closes.
 */
#include "fabric.h"

/* Steps that the mover takes before it lets other work run. */
#define STEPS_PER_TURN	256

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

static struct rfv_ib_packet *first_packet(struct rfv_buffer *buffer)
{
	return list_first_entry(&buffer->packets, struct rfv_ib_packet, node);
}

static void kick(struct rfv_fabric *fabric)
{
	lockdep_assert_held(&fabric->lock);
	if (fabric->running)
		queue_work(system_unbound_wq, &fabric->mover);
}

static void need_attention(struct rfv_node *node)
{
	if (list_empty(&node->attention))
		list_add_tail(&node->attention, &node->fabric->attention);
}

/* Have the mover pass a mask of &enum rfv_news to a host's adapter. */
void rfv_mover_tell(struct rfv_node *node, unsigned int news)
{
	if (node->spec.is_switch)
		return;
	node->news |= news;
	need_attention(node);
	kick(node->fabric);
}

/* Give a buffer with packets its next turn. VL15 goes before all data. */
static void make_ready(struct rfv_buffer *buffer)
{
	if (buffer->lane == RFV_VL15)
		list_move(&buffer->turn, &fabric_of(buffer)->ready);
	else
		list_move_tail(&buffer->turn, &fabric_of(buffer)->ready);
}

/*
 * Waiters go first, and in their order, so that a stream of small packets cannot
 * keep taking the credits that a large one is waiting to add up.
 */
static void wake_waiters(struct rfv_buffer *buffer)
{
	struct rfv_buffer *other;

	for (other = buffer; !list_empty(&other->stuck); other = other->awaited)
		list_del_init(&other->stuck);
	list_for_each_entry(other, &buffer->waiters, turn)
		other->awaited = NULL;
	list_splice_init(&buffer->waiters, &fabric_of(buffer)->ready);
}

/*
 * One QP is resumed for each packet that leaves. It may have nothing left to
 * send, so when the last packet leaves, all are.
 */
static void resume_senders(struct rfv_buffer *buffer)
{
	while (!list_empty(&buffer->senders) && buffer->used < buffer_size(buffer)) {
		struct list_head *sender = buffer->senders.next;

		list_del_init(sender);
		rfv_host_resume(sender);
		if (buffer->used)
			break;
	}
}

static void push(struct rfv_buffer *buffer, struct rfv_ib_packet *packet)
{
	if (list_empty(&buffer->packets))
		make_ready(buffer);
	list_add_tail(&packet->node, &buffer->packets);
	buffer->used += rfv_ib_packet_credits(packet);
}

/* Take the first packet of a buffer that awaits none, and return its credits. */
static struct rfv_ib_packet *pop(struct rfv_buffer *buffer)
{
	struct rfv_ib_packet *packet = first_packet(buffer);

	list_del(&packet->node);
	buffer->used -= rfv_ib_packet_credits(packet);
	if (list_empty(&buffer->packets))
		list_del_init(&buffer->turn);
	else
		make_ready(buffer);
	wake_waiters(buffer);
	resume_senders(buffer);
	return packet;
}

/* Returns how many packets there were. */
static unsigned int discard_all(struct rfv_buffer *buffer)
{
	unsigned int count;

	if (buffer->awaited)
		wake_waiters(buffer->awaited);
	for (count = 0; !list_empty(&buffer->packets); count++)
		kfree(pop(buffer));
	return count;
}

/* Discard what has entered through a port. */
void rfv_mover_flush(struct rfv_port *port)
{
	struct rfv_fabric *fabric = port->node->fabric;

	for (unsigned int i = 0; i <= fabric->lanes; i++)
		port->counters[RFV_PORT_RCV_ERRORS] += discard_all(&port->buffers[i]);
	kick(fabric);
}

/* After a change to a node's tables or ports: let its waiting packets choose again. */
void rfv_mover_reconsider(struct rfv_node *node)
{
	for (struct rfv_port *port = node->ports; port < rfv_ports_end(node); port++) {
		for (unsigned int i = 0; port->buffers && i < node->fabric->lanes; i++) {
			if (port->buffers[i].awaited)
				wake_waiters(port->buffers[i].awaited);
		}
	}
	kick(node->fabric);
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
	list_for_each_entry(buffer, &fabric->stuck, stuck) {
		unsigned int lifetime = buffer->port->node->lifetime;
		struct rfv_port *out = buffer->awaited->port->peer;
		unsigned int count;

		if (lifetime > RFV_LIFETIME_MAX)
			continue;
		delay = min_t(long, delay, buffer->stuck_since - jiffies +
					   nsecs_to_jiffies(4096ULL << lifetime));
		if (delay > 0)
			continue;

		/* This changes the list; any other loop waits for the next run. */
		count = discard_all(buffer);
		out->counters[RFV_PORT_XMIT_DISCARDS] += count;
		fabric->expired += count;
		kick(fabric);
		break;
	}
	if (delay != LONG_MAX && fabric->running)
		queue_delayed_work(system_unbound_wq, &fabric->expiry, max(delay, 0L));
	spin_unlock_bh(&fabric->lock);
}

/* Every older loop is marked, so this walk ends. */
static void find_loop(struct rfv_buffer *start)
{
	struct rfv_fabric *fabric = fabric_of(start);
	struct rfv_buffer *buffer = start->awaited;

	while (buffer && buffer != start && list_empty(&buffer->stuck))
		buffer = buffer->awaited;
	if (buffer != start)
		return;

	fabric->loops++;
	do {
		buffer->loop = fabric->loops;
		buffer->stuck_since = jiffies;
		list_add_tail(&buffer->stuck, &fabric->stuck);
		buffer = buffer->awaited;
	} while (buffer != start);

	if (fabric->loops == 1)
		pr_info("rfv_fabric: %s: a credit loop has closed in lane %u\n", fabric->name,
			start->lane);
	mod_delayed_work(system_unbound_wq, &fabric->expiry, 0);
}

static void cross(struct rfv_ib_packet *packet, struct rfv_port *out, struct rfv_buffer *to)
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
	push(to, packet);
}

static void drop(struct rfv_ib_packet *packet, struct rfv_port *port, enum rfv_port_counter counter)
{
	port->counters[counter]++;
	kfree(packet);
}

static void arrive(struct rfv_port *in, struct rfv_ib_packet *packet)
{
	struct rfv_node *node = in->node;

	if (rfv_ib_packet_is_smp(packet) && rfv_sma_receive(in, packet))
		return;
	if (!node->spec.is_switch) {
		list_add_tail(&packet->node, &node->arrived);
		need_attention(node);
	} else if (!rfv_pma_receive(node, packet)) {
		drop(packet, in, RFV_PORT_RCV_ERRORS);
	}
}

/* Move, discard or hold back the first packet of a ready buffer. */
static void advance(struct rfv_buffer *from)
{
	struct rfv_ib_packet *packet = first_packet(from);
	struct rfv_port *in = from->port, *out = rfv_forward_port(in, packet);
	struct rfv_buffer *to;
	int lane;

	if (!out) {
		drop(pop(from), in, RFV_PORT_RELAY_ERRORS);
		return;
	}
	if (rfv_port_is_internal(out)) {
		arrive(in, pop(from));
		return;
	}
	lane = rfv_forward_lane(in, out, packet);
	if (lane < 0) {
		drop(pop(from), out, RFV_PORT_XMIT_DISCARDS);
		return;
	}

	to = buffer_of(out->peer, lane);
	if (list_empty(&to->waiters) &&
	    to->used + rfv_ib_packet_credits(packet) <= buffer_size(to)) {
		cross(pop(from), out, to);
	} else if (lane == RFV_VL15) {
		drop(pop(from), out->peer, RFV_PORT_VL15_DROPPED);
	} else {
		out->counters[RFV_PORT_XMIT_WAITS]++;
		from->awaited = to;
		list_move_tail(&from->turn, &to->waiters);
		find_loop(from);
	}
}

/* Drops the lock, since the adapter answers by sending. Only the mover calls this. */
static void attend(struct rfv_node *node)
	__must_hold(&node->fabric->lock)
{
	unsigned int news = node->news, refused = 0;
	struct rfv_ib_packet *packet;
	struct rfv_port_attr attr;
	LIST_HEAD(arrived);

	node->news = 0;
	list_del_init(&node->attention);
	list_splice_init(&node->arrived, &arrived);
	rfv_node_port_attr(node, &attr);

	spin_unlock(&node->fabric->lock);
	if (news)
		rfv_host_tell(node, news, &attr);
	list_for_each_entry(packet, &arrived, node)
		refused += !rfv_host_deliver(node, packet, &attr);
	rfv_ib_packet_free_list(&arrived);
	spin_lock(&node->fabric->lock);
	node->ports[1].counters[RFV_PORT_RCV_ERRORS] += refused;
}

static bool step(struct rfv_fabric *fabric)
{
	bool busy;

	spin_lock_bh(&fabric->lock);
	busy = fabric->running && !(list_empty(&fabric->attention) && list_empty(&fabric->ready));
	if (busy && list_empty(&fabric->attention))
		advance(list_first_entry(&fabric->ready, struct rfv_buffer, turn));
	else if (busy)
		attend(list_first_entry(&fabric->attention, struct rfv_node, attention));
	spin_unlock_bh(&fabric->lock);
	return busy;
}

static void move(struct work_struct *work)
{
	struct rfv_fabric *fabric = container_of(work, struct rfv_fabric, mover);

	for (unsigned int i = 0; i < STEPS_PER_TURN; i++) {
		if (!step(fabric))
			return;
		cond_resched();
	}
	spin_lock_bh(&fabric->lock);
	kick(fabric);
	spin_unlock_bh(&fabric->lock);
}

/* SLs that may be in different lanes wait apart, so that one cannot hold up another. */
static struct rfv_buffer *send_buffer(struct rfv_node *node, unsigned int sl)
{
	return buffer_of(node->ports, sl % node->fabric->lanes);
}

/*
 * Whether a host's QP may send a packet in an SL. If not, @sender, an initialised
 * list node, waits in line for rfv_host_resume().
 */
bool rfv_mover_admit(struct rfv_node *node, unsigned int sl, struct list_head *sender)
{
	struct rfv_buffer *buffer = send_buffer(node, sl);

	lockdep_assert_held(&node->fabric->lock);
	if (buffer->used < buffer_size(buffer))
		return true;
	if (list_empty(sender))
		list_add_tail(sender, &buffer->senders);
	return false;
}

/*
 * Take over a packet that a node sends. A MAD's sender cannot wait for room, so
 * there is a reserve beyond what rfv_mover_admit() offers, and past it a drop.
 */
void rfv_mover_send(struct rfv_node *node, struct rfv_ib_packet *packet)
{
	struct rfv_buffer *buffer = send_buffer(node, rfv_ib_packet_sl(packet));

	lockdep_assert_held(&node->fabric->lock);
	if (rfv_ib_packet_is_smp(packet))
		buffer = buffer_of(node->ports, RFV_VL15);
	if (!node->fabric->running ||
	    buffer->used >= buffer_size(buffer) + RFV_FABRIC_MAD_CREDITS) {
		drop(packet, rfv_node_port(node, 0), RFV_PORT_XMIT_DISCARDS);
		return;
	}
	push(buffer, packet);
	kick(node->fabric);
}

void rfv_mover_init(struct rfv_fabric *fabric)
{
	INIT_LIST_HEAD(&fabric->ready);
	INIT_LIST_HEAD(&fabric->attention);
	INIT_LIST_HEAD(&fabric->stuck);
	INIT_WORK(&fabric->mover, move);
	INIT_DELAYED_WORK(&fabric->expiry, expire);
}
