// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fault injection: a filter that applies rules to the packets that an adapter
 * sends. It sits above the link, and so works on all of them.
 *
 * Lock order: attach_mutex, the adapter's locks, faults_lock.
 */
#include <linux/ktime.h>
#include <linux/prandom.h>
#include <linux/seq_file.h>
#include <linux/timer.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_pack.h>
#include <refverbs/link.h>
#include <refverbs/provider.h>

#include "fault.h"

#define MILLION		(100 * RFV_FAULT_PERCENT)
/* A device that holds this many packets back drops further ones. */
#define MAX_HELD	4096
#define DETH_SIZE	8

/* A packet's kind is its opcode or, for a CM message, this plus its attribute. */
#define CM_KIND		0x100

enum { KIND_REQ = CM_KIND + 0x10, KIND_MRA, KIND_REJ, KIND_REP, KIND_RTU, KIND_DREQ, KIND_DREP };

struct kinds {
	char name[28];
	u16 first;
	u16 last;
};

#define FAMILY(name, first, last)	{ name, IB_OPCODE_##first, IB_OPCODE_##last }
#define OPCODE(name)			{ #name, IB_OPCODE_##name, IB_OPCODE_##name }
#define RDMA_OPCODE(name)		{ #name, IB_OPCODE_RDMA_##name, IB_OPCODE_RDMA_##name }
#define CM_MESSAGE(name)		{ #name, KIND_##name, KIND_##name }

static const struct kinds named_kinds[] = {
	{ "any", 0, U16_MAX },
	{ "CM", CM_KIND, U16_MAX },
	CM_MESSAGE(REQ),
	CM_MESSAGE(MRA),
	CM_MESSAGE(REJ),
	CM_MESSAGE(REP),
	CM_MESSAGE(RTU),
	CM_MESSAGE(DREQ),
	CM_MESSAGE(DREP),
	FAMILY("UD", UD_SEND_ONLY, UD_SEND_ONLY_WITH_IMMEDIATE),
	FAMILY("RC", SEND_FIRST, SEND_ONLY_WITH_INVALIDATE),
	FAMILY("SEND", SEND_FIRST, SEND_ONLY_WITH_IMMEDIATE),
	FAMILY("SEND_WITH_INVALIDATE", SEND_LAST_WITH_INVALIDATE, SEND_ONLY_WITH_INVALIDATE),
	FAMILY("WRITE", RDMA_WRITE_FIRST, RDMA_WRITE_ONLY_WITH_IMMEDIATE),
	FAMILY("READ_RESPONSE", RDMA_READ_RESPONSE_FIRST, RDMA_READ_RESPONSE_ONLY),
	FAMILY("ATOMIC", COMPARE_SWAP, FETCH_ADD),
	FAMILY("ACK", ACKNOWLEDGE, ACKNOWLEDGE),
	FAMILY("ATOMIC_ACK", ATOMIC_ACKNOWLEDGE, ATOMIC_ACKNOWLEDGE),
	OPCODE(SEND_FIRST),
	OPCODE(SEND_MIDDLE),
	OPCODE(SEND_LAST),
	OPCODE(SEND_ONLY),
	RDMA_OPCODE(WRITE_FIRST),
	RDMA_OPCODE(WRITE_MIDDLE),
	RDMA_OPCODE(WRITE_LAST),
	RDMA_OPCODE(WRITE_ONLY),
	RDMA_OPCODE(READ_REQUEST),
	RDMA_OPCODE(READ_RESPONSE_FIRST),
	RDMA_OPCODE(READ_RESPONSE_MIDDLE),
	RDMA_OPCODE(READ_RESPONSE_LAST),
	RDMA_OPCODE(READ_RESPONSE_ONLY),
};

const char *const rfv_fault_action_names[] = {
	[RFV_FAULT_DROP]	= "drop",
	[RFV_FAULT_DELAY]	= "delay",
	[RFV_FAULT_DUPLICATE]	= "duplicate",
	[RFV_FAULT_CORRUPT]	= "corrupt",
	[RFV_FAULT_MANGLE]	= "mangle",
};

struct rule {
	struct rfv_fault fault;		/* without its packet, which @kinds replaces */
	struct kinds kinds;
	struct rnd_state random;
	unsigned long seen;
	unsigned long hits;
};

struct held_packet {
	struct list_head node;
	struct sk_buff *skb;
	struct rfv_path path;
	u32 qpn;
	ktime_t due;		/* jiffies can lag, and would then cut a delay short */
};

/* The filter of one device. It is listed from its first rule until it is detached. */
struct injector {
	struct rfv_filter filter;
	struct list_head node;
	const struct rfv_device *device;
	struct rfv_adapter *adapter;	/* known once a packet has been held */
	struct list_head held;		/* soonest first */
	unsigned int held_count;
	struct timer_list timer;
	unsigned int rule_count;
	struct rule rules[RFV_MAX_FAULTS];
};

/* Makes finding no injector and attaching one a single step. */
static DEFINE_MUTEX(attach_mutex);
/* The list, and everything in the injectors on it. */
static DEFINE_SPINLOCK(faults_lock);
static LIST_HEAD(injectors);

static int parse_kinds(const char *name, struct kinds *kinds)
{
	u8 opcode;

	for (int i = 0; i < ARRAY_SIZE(named_kinds); i++) {
		if (!strcasecmp(name, named_kinds[i].name)) {
			*kinds = named_kinds[i];
			return 0;
		}
	}
	if (kstrtou8(name, 0, &opcode))
		return -ENOENT;
	snprintf(kinds->name, sizeof(kinds->name), "0x%02x", opcode);
	kinds->first = opcode;
	kinds->last = opcode;
	return 0;
}

static unsigned int kind_of(const struct sk_buff *skb)
{
	u32 qpn = get_unaligned_be32(skb->data + 4) & IB_QPN_MASK;
	u8 opcode = skb->data[0];
	struct ib_mad_hdr mad;

	if (opcode == IB_OPCODE_UD_SEND_ONLY && qpn < RFV_MAD_QPS &&
	    !skb_copy_bits(skb, RFV_BTH_SIZE + DETH_SIZE, &mad, sizeof(mad)) &&
	    mad.mgmt_class == IB_MGMT_CLASS_CM)
		return CM_KIND + (u8)be16_to_cpu(mad.attr_id);
	return opcode;
}

static bool rule_picks(struct rule *rule, unsigned int kind)
{
	if (kind < rule->kinds.first || kind > rule->kinds.last)
		return false;
	rule->seen++;
	if (rule->fault.nth)
		return rule->seen == rule->fault.nth;
	return !rule->fault.rate ||
	       reciprocal_scale(prandom_u32_state(&rule->random), MILLION) < rule->fault.rate;
}

static struct rule *choose_rule(struct injector *injector, const struct sk_buff *skb)
{
	unsigned int kind = kind_of(skb);
	struct rule *chosen = NULL;

	lockdep_assert_held(&faults_lock);
	for (int i = 0; i < injector->rule_count; i++) {
		if (rule_picks(&injector->rules[i], kind) && !chosen)
			chosen = &injector->rules[i];
	}
	return chosen;
}

/* Takes the packet. Like one on a wire, it no longer depends on its sender's pages. */
static void hold(struct injector *injector, const struct rfv_path *path, u32 qpn,
		 struct sk_buff *skb, unsigned int delay_ms)
{
	struct held_packet *packet = NULL, *before;

	lockdep_assert_held(&faults_lock);
	if (injector->held_count < MAX_HELD && !skb_linearize(skb))
		packet = kmalloc(sizeof(*packet), GFP_ATOMIC | __GFP_NOWARN);
	if (!packet) {
		kfree_skb(skb);
		return;
	}
	packet->skb = skb;
	packet->path = *path;
	packet->qpn = qpn;
	packet->due = ktime_add_ms(ktime_get(), delay_ms);

	list_for_each_entry_reverse(before, &injector->held, node) {
		if (!ktime_after(before->due, packet->due))
			break;
	}
	list_add(&packet->node, &before->node);
	injector->held_count++;
	timer_reduce(&injector->timer, jiffies + msecs_to_jiffies(delay_ms));
}

static struct held_packet *take_due(struct injector *injector, bool all)
{
	struct held_packet *packet;
	ktime_t now = ktime_get();

	spin_lock(&faults_lock);
	packet = list_first_entry_or_null(&injector->held, struct held_packet, node);
	if (packet && !all && ktime_after(packet->due, now)) {
		timer_reduce(&injector->timer, jiffies + nsecs_to_jiffies(packet->due - now) + 1);
		packet = NULL;
	} else if (packet) {
		list_del(&packet->node);
		injector->held_count--;
	}
	spin_unlock(&faults_lock);
	return packet;
}

/* Softirqs are off. */
static void send_held(struct injector *injector, bool all)
{
	struct held_packet *packet;

	while ((packet = take_due(injector, all))) {
		rfv_adapter_send(injector->adapter, &packet->path, packet->qpn, packet->skb);
		kfree(packet);
	}
}

static void injector_timeout(struct timer_list *timer)
{
	send_held(container_of(timer, struct injector, timer), false);
}

static void flip_bit(struct rule *rule, struct sk_buff *skb)
{
	u32 bits = (skb->len - RFV_ICRC_SIZE) * BITS_PER_BYTE;
	u32 bit = reciprocal_scale(prandom_u32_state(&rule->random), bits);

	/* The payload's pages may be a ULP's. */
	if (!skb_linearize(skb))
		skb->data[bit / BITS_PER_BYTE] ^= BIT(bit % BITS_PER_BYTE);
}

/* Takes the packet; what should be sent now goes to @out. */
static void act(struct injector *injector, struct rule *rule, const struct rfv_path *path,
		u32 qpn, struct sk_buff *skb, struct sk_buff_head *out)
{
	unsigned int delay_ms = rule->fault.delay_ms;
	struct sk_buff *copy;

	rule->hits++;
	switch (rule->fault.action) {
	case RFV_FAULT_DROP:
		kfree_skb(skb);
		return;
	case RFV_FAULT_DELAY:
		hold(injector, path, qpn, skb, delay_ms);
		return;
	case RFV_FAULT_DUPLICATE:
		copy = skb_copy(skb, GFP_ATOMIC | __GFP_NOWARN);
		if (copy && delay_ms)
			hold(injector, path, qpn, copy, delay_ms);
		else if (copy)
			__skb_queue_tail(out, copy);
		break;
	case RFV_FAULT_CORRUPT:
		flip_bit(rule, skb);
		rfv_packet_seal(skb, U32_MAX);
		break;
	case RFV_FAULT_MANGLE:
		flip_bit(rule, skb);
		break;
	}
	__skb_queue_tail(out, skb);
}

static void injector_apply(struct rfv_filter *filter, struct rfv_adapter *adapter,
			   const struct rfv_path *path, u32 qpn, struct sk_buff_head *packets)
{
	struct injector *injector = container_of(filter, struct injector, filter);
	struct sk_buff_head out;
	struct sk_buff *skb;

	__skb_queue_head_init(&out);
	spin_lock(&faults_lock);
	if (!injector->adapter)
		injector->adapter = adapter;
	while ((skb = __skb_dequeue(packets))) {
		struct rule *rule = choose_rule(injector, skb);

		if (rule)
			act(injector, rule, path, qpn, skb, &out);
		else
			__skb_queue_tail(&out, skb);
	}
	spin_unlock(&faults_lock);
	skb_queue_splice(&out, packets);
}

static void injector_free(struct injector *injector)
{
	spin_lock_bh(&faults_lock);
	list_del(&injector->node);
	spin_unlock_bh(&faults_lock);
	kfree(injector);
}

static void injector_detach(struct rfv_filter *filter)
{
	struct injector *injector = container_of(filter, struct injector, filter);

	local_bh_disable();
	send_held(injector, true);
	local_bh_enable();
	/* With nothing held, the timer does not start itself again. */
	timer_delete_sync(&injector->timer);
	injector_free(injector);
}

static struct injector *injector_of(const struct rfv_device *device)
{
	struct injector *injector;

	lockdep_assert_held(&faults_lock);
	list_for_each_entry(injector, &injectors, node) {
		if (injector->device == device)
			return injector;
	}
	return NULL;
}

static int injector_attach(struct rfv_device *device, const struct rule *first)
{
	struct injector *injector = kzalloc(sizeof(*injector), GFP_KERNEL);
	int err;

	lockdep_assert_held(&attach_mutex);
	if (!injector)
		return -ENOMEM;
	injector->filter.apply = injector_apply;
	injector->filter.detach = injector_detach;
	injector->device = device;
	injector->rules[injector->rule_count++] = *first;
	INIT_LIST_HEAD(&injector->held);
	timer_setup(&injector->timer, injector_timeout, 0);

	/* Listed first, as it may be detached before the next call returns. */
	spin_lock_bh(&faults_lock);
	list_add_tail(&injector->node, &injectors);
	spin_unlock_bh(&faults_lock);

	err = rfv_adapter_set_filter(device, &injector->filter);
	if (err)
		injector_free(injector);
	return err;
}

static bool fault_is_valid(const struct rfv_fault *fault)
{
	if (fault->action > RFV_FAULT_MANGLE || fault->rate > MILLION ||
	    (fault->nth && fault->rate) || fault->delay_ms > RFV_FAULT_MAX_DELAY_MS)
		return false;
	if (fault->action == RFV_FAULT_DELAY)
		return fault->delay_ms;
	return fault->action == RFV_FAULT_DUPLICATE || !fault->delay_ms;
}

int rfv_fault_add(struct rfv_device *device, const struct rfv_fault *fault)
{
	struct rule rule = { .fault = *fault };
	struct injector *injector;
	int err;

	if (!fault_is_valid(fault))
		return -EINVAL;
	err = parse_kinds(fault->packet ?: "any", &rule.kinds);
	if (err)
		return err;
	rule.fault.packet = NULL;
	/* Spread a small seed's bits: the generator's first outputs follow them closely. */
	prandom_seed_state(&rule.random, (fault->seed + 1) * GOLDEN_RATIO_64);

	guard(mutex)(&attach_mutex);
	spin_lock_bh(&faults_lock);
	injector = injector_of(device);
	if (injector && injector->rule_count == RFV_MAX_FAULTS)
		err = -ENOSPC;
	else if (injector)
		injector->rules[injector->rule_count++] = rule;
	spin_unlock_bh(&faults_lock);
	return injector ? err : injector_attach(device, &rule);
}
EXPORT_SYMBOL_GPL(rfv_fault_add);

unsigned long rfv_fault_hits(const struct rfv_device *device)
{
	const struct injector *injector;
	unsigned long hits = 0;

	spin_lock_bh(&faults_lock);
	injector = injector_of(device);
	for (int i = 0; injector && i < injector->rule_count; i++)
		hits += injector->rules[i].hits;
	spin_unlock_bh(&faults_lock);
	return hits;
}
EXPORT_SYMBOL_GPL(rfv_fault_hits);

void rfv_fault_clear(struct rfv_device *device)
{
	bool attached;

	guard(mutex)(&attach_mutex);
	spin_lock_bh(&faults_lock);
	attached = injector_of(device);
	spin_unlock_bh(&faults_lock);
	if (attached)
		rfv_adapter_set_filter(device, NULL);
}
EXPORT_SYMBOL_GPL(rfv_fault_clear);

static void rule_show(struct seq_file *seq, const struct rule *rule)
{
	const struct rfv_fault *fault = &rule->fault;

	seq_printf(seq, " %s packet %s", rfv_fault_action_names[fault->action], rule->kinds.name);
	if (fault->nth)
		seq_printf(seq, " nth %u", fault->nth);
	if (fault->rate)
		seq_printf(seq, " rate %u.%04u%%", fault->rate / RFV_FAULT_PERCENT,
			   fault->rate % RFV_FAULT_PERCENT);
	if (fault->delay_ms)
		seq_printf(seq, " ms %u", fault->delay_ms);
	seq_printf(seq, " seed %llu seen %lu hits %lu\n", fault->seed, rule->seen, rule->hits);
}

/* A device outlives its adapter, and so its injector. */
int rfv_faults_show(struct seq_file *seq, void *unused)
{
	const struct injector *injector;

	spin_lock_bh(&faults_lock);
	list_for_each_entry(injector, &injectors, node) {
		for (int i = 0; i < injector->rule_count; i++) {
			seq_puts(seq, rfv_device_attr_of(injector->device)->name);
			rule_show(seq, &injector->rules[i]);
		}
	}
	spin_unlock_bh(&faults_lock);
	return 0;
}
