// SPDX-License-Identifier: GPL-2.0-only
/*
 * Two software adapters on a cable in memory; see <refverbs/pair.h>.
 *
 * As on a real link, a packet arrives later and in softirq context. It waits in
 * the queue of the end that it is going to, with the way back in its control
 * buffer. The queues outlive the devices, so that a new device may get packets
 * that were meant for the old one.
 */
#include <kunit/resource.h>
#include <kunit/test.h>
#include <linux/idr.h>
#include <linux/in.h>
#include <linux/module.h>
#include <linux/workqueue.h>
#include <net/ipv6.h>
#include <net/net_namespace.h>
#include <refverbs/diag.h>
#include <refverbs/link.h>
#include <refverbs/pair.h>

#define MAX_PAIRS	256
#define QUEUE_LIMIT	1024

enum pair_counter { PAIR_DROP_ICRC, PAIR_DROP_UNREACHABLE, PAIR_DROP_QUEUE_FULL };

static const char *const counter_names[] = {
	[PAIR_DROP_ICRC]	= "drop_icrc",
	[PAIR_DROP_UNREACHABLE]	= "drop_unreachable",
	[PAIR_DROP_QUEUE_FULL]	= "drop_queue_full",
};

struct pair_end {
	struct rfv_pair *pair;
	unsigned int index;
	char name[RFV_NAME_MAX];
	struct rfv_adapter *adapter;	/* NULL while the device is removed */
	struct rfv_counters counters;
	struct sk_buff_head arrivals;
	struct work_struct deliver;
};

struct rfv_pair {
	struct mutex lock;		/* changes to @plugged and the ends' adapters */
	bool plugged;
	unsigned int number;
	unsigned int mtu;
	struct pair_end ends[2];
};

static DEFINE_IDA(pair_numbers);

static struct in6_addr host_gid(const struct rfv_pair *pair, bool ipv4, u8 host)
{
	struct in6_addr gid;

	if (ipv4)
		ipv6_addr_set_v4mapped(htonl(0xc6120000 | pair->number << 8 | host), &gid);
	else
		ipv6_addr_set(&gid, htonl(0x20010db8), htonl(0xffff0000 | pair->number), 0,
			      htonl(host));
	return gid;
}

/* The host number of an address, or 0 if it is on neither of the pair's subnets. */
static u8 gid_host(const struct rfv_pair *pair, const struct in6_addr *gid)
{
	u8 host = gid->s6_addr[15];
	struct in6_addr expected = host_gid(pair, ipv6_addr_v4mapped(gid), host);

	return ipv6_addr_equal(gid, &expected) ? host : 0;
}

static bool end_has_address(void *link, const struct in6_addr *gid)
{
	struct pair_end *end = link;

	return gid_host(end->pair, gid) == end->index + 1;
}

static int end_route(void *link, const struct in6_addr *sgid, const struct in6_addr *dgid,
		     struct rfv_path *path)
{
	bool any_source = ipv6_addr_v4mapped(sgid) ? !sgid->s6_addr32[3] : ipv6_addr_any(sgid);
	struct pair_end *end = link;

	if (!gid_host(end->pair, dgid) || (any_source && end_has_address(end, dgid)))
		return -ENETUNREACH;
	path->sgid = host_gid(end->pair, ipv6_addr_v4mapped(dgid), end->index + 1);
	path->dgid = *dgid;
	return any_source || ipv6_addr_equal(sgid, &path->sgid) ? 0 : -EADDRNOTAVAIL;
}

static struct rfv_path *way_back(struct sk_buff *skb)
{
	static_assert(sizeof(struct rfv_path) <= sizeof(skb->cb));
	return (struct rfv_path *)skb->cb;
}

static void drop(struct pair_end *end, struct sk_buff *skb, enum pair_counter reason)
{
	rfv_count_drop(&end->counters, reason, 0);
	kfree_skb(skb);
}

static void end_deliver(struct work_struct *work)
{
	struct pair_end *end = container_of(work, struct pair_end, deliver);
	/* Pairs with the release in rfv_pair_add(). */
	struct rfv_adapter *adapter = smp_load_acquire(&end->adapter);
	struct sk_buff_head packets;
	struct sk_buff *skb;

	__skb_queue_head_init(&packets);
	scoped_guard(spinlock_irq, &end->arrivals.lock)
		skb_queue_splice_init(&end->arrivals, &packets);

	while ((skb = __skb_dequeue(&packets))) {
		struct rfv_path from = *way_back(skb);

		if (!adapter)
			drop(end, skb, PAIR_DROP_UNREACHABLE);
		else if (get_unaligned_le32(rfv_packet_icrc(skb)))
			drop(end, skb, PAIR_DROP_ICRC);
		else
			rfv_adapter_receive(adapter, skb, &from);
	}
}

/* Take a packet, unless the queue that it needs is full. */
static bool carry(struct pair_end *from, const struct rfv_path *path, struct sk_buff *skb)
{
	struct rfv_pair *pair = from->pair;
	unsigned int index = gid_host(pair, &path->dgid) - 1;
	struct pair_end *to;

	if (index >= ARRAY_SIZE(pair->ends) || !READ_ONCE(pair->plugged)) {
		drop(from, skb, PAIR_DROP_UNREACHABLE);
		return true;
	}
	to = &pair->ends[index];
	if (skb_queue_len_lockless(&to->arrivals) >= QUEUE_LIMIT)
		return false;
	/* There is no ICRC to show that a page has changed on the way. */
	if (skb_has_shared_frag(skb) && skb_linearize(skb))
		return false;

	*way_back(skb) = (struct rfv_path){
		.sgid = path->dgid,
		.dgid = path->sgid,
		.flow_label = path->flow_label,
		.traffic_class = path->traffic_class,
	};
	skb_queue_tail(&to->arrivals, skb);
	queue_work(system_bh_wq, &to->deliver);
	return true;
}

static int end_transmit(void *link, struct rfv_flow *flow, struct sk_buff_head *chunk)
{
	struct sk_buff *skb;

	while ((skb = __skb_dequeue(chunk))) {
		if (!carry(link, &flow->path, skb)) {
			__skb_queue_head(chunk, skb);
			return -EAGAIN;
		}
	}
	return 0;
}

static int end_send(void *link, const struct rfv_path *path, u32 qpn, struct sk_buff *skb)
{
	if (carry(link, path, skb))
		return 0;
	drop(link, skb, PAIR_DROP_QUEUE_FULL);
	return -ENOBUFS;
}

static const struct rfv_link_ops end_ops = {
	.has_address = end_has_address,
	.route = end_route,
	.transmit = end_transmit,
	.send = end_send,
};

static struct rfv_port_attr port_state(struct rfv_pair *pair)
{
	lockdep_assert_held(&pair->lock);
	return (struct rfv_port_attr){ .active = pair->plugged, .mtu = pair->mtu };
}

int rfv_pair_add(struct rfv_pair *pair, unsigned int index)
{
	struct pair_end *end = &pair->ends[index];
	struct rfv_adapter_attr attr = {
		.name = end->name,
		.transport = RFV_TRANSPORT_ROCE,
		/* A locally administered EUI-64. */
		.guid = 0x0200000000000000ULL | pair->number << 8 | (index + 1),
		.net = &init_net,
		.ops = &end_ops,
		.link = end,
	};
	struct rfv_adapter *adapter;

	guard(mutex)(&pair->lock);
	if (end->adapter)
		return -EEXIST;
	attr.port = port_state(pair);
	adapter = rfv_adapter_create(&attr);
	if (IS_ERR(adapter))
		return PTR_ERR(adapter);
	/* Pairs with the acquire in end_deliver(). */
	smp_store_release(&end->adapter, adapter);
	return 0;
}
EXPORT_SYMBOL_GPL(rfv_pair_add);

void rfv_pair_remove(struct rfv_pair *pair, unsigned int index)
{
	struct pair_end *end = &pair->ends[index];
	struct rfv_adapter *adapter;

	guard(mutex)(&pair->lock);
	adapter = end->adapter;
	if (!adapter)
		return;
	WRITE_ONCE(end->adapter, NULL);
	flush_work(&end->deliver);
	rfv_adapter_destroy(adapter);
}
EXPORT_SYMBOL_GPL(rfv_pair_remove);

void rfv_pair_set_cable(struct rfv_pair *pair, bool plugged)
{
	struct rfv_port_attr port;

	guard(mutex)(&pair->lock);
	WRITE_ONCE(pair->plugged, plugged);
	port = port_state(pair);
	for (int i = 0; i < ARRAY_SIZE(pair->ends); i++) {
		if (pair->ends[i].adapter)
			rfv_adapter_set_port(pair->ends[i].adapter, &port);
	}
}
EXPORT_SYMBOL_GPL(rfv_pair_set_cable);

struct rfv_device *rfv_pair_device(struct rfv_pair *pair, unsigned int index)
{
	struct pair_end *end = &pair->ends[index];

	guard(mutex)(&pair->lock);
	return end->adapter ? rfv_device_get(rfv_adapter_device(end->adapter)) : ERR_PTR(-ENODEV);
}
EXPORT_SYMBOL_GPL(rfv_pair_device);

struct sockaddr *rfv_pair_address(const struct rfv_pair *pair, unsigned int index, int family,
				  u16 port, struct sockaddr_storage *address)
{
	struct in6_addr gid = host_gid(pair, family == AF_INET, index + 1);
	struct sockaddr_in6 *ipv6 = (struct sockaddr_in6 *)address;
	struct sockaddr_in *ipv4 = (struct sockaddr_in *)address;

	*address = (struct sockaddr_storage){ .ss_family = family };
	if (family == AF_INET) {
		ipv4->sin_addr.s_addr = gid.s6_addr32[3];
		ipv4->sin_port = htons(port);
	} else {
		ipv6->sin6_addr = gid;
		ipv6->sin6_port = htons(port);
	}
	return (struct sockaddr *)address;
}
EXPORT_SYMBOL_GPL(rfv_pair_address);

static int end_init(struct rfv_pair *pair, unsigned int index)
{
	struct pair_end *end = &pair->ends[index];

	end->pair = pair;
	end->index = index;
	snprintf(end->name, sizeof(end->name), "pair%u%c", pair->number, 'a' + index);
	skb_queue_head_init(&end->arrivals);
	INIT_WORK(&end->deliver, end_deliver);
	return rfv_counters_init(&end->counters, end->name, "pair", counter_names,
				 ARRAY_SIZE(counter_names));
}

/* Both devices are gone, so nothing more arrives. */
static void end_exit(struct pair_end *end)
{
	flush_work(&end->deliver);
	rfv_counters_destroy(&end->counters);
}

struct rfv_pair *rfv_pair_create(unsigned int mtu)
{
	struct rfv_pair *pair;
	int err;

	if (mtu < 256 || mtu > 4096 || !is_power_of_2(mtu))
		return ERR_PTR(-EINVAL);
	pair = kzalloc(sizeof(*pair), GFP_KERNEL);
	if (!pair)
		return ERR_PTR(-ENOMEM);
	mutex_init(&pair->lock);
	pair->plugged = true;
	pair->mtu = mtu;

	err = ida_alloc_max(&pair_numbers, MAX_PAIRS - 1, GFP_KERNEL);
	if (err < 0)
		goto free_pair;
	pair->number = err;
	err = end_init(pair, 0);
	if (err)
		goto free_number;
	err = end_init(pair, 1);
	if (err)
		goto exit_end;

	err = rfv_pair_add(pair, 0) ?: rfv_pair_add(pair, 1);
	if (!err)
		return pair;
	rfv_pair_destroy(pair);
	return ERR_PTR(err);

exit_end:
	end_exit(&pair->ends[0]);
free_number:
	ida_free(&pair_numbers, pair->number);
free_pair:
	kfree(pair);
	return ERR_PTR(err);
}
EXPORT_SYMBOL_GPL(rfv_pair_create);

void rfv_pair_destroy(struct rfv_pair *pair)
{
	rfv_pair_remove(pair, 0);
	rfv_pair_remove(pair, 1);
	end_exit(&pair->ends[0]);
	end_exit(&pair->ends[1]);
	ida_free(&pair_numbers, pair->number);
	mutex_destroy(&pair->lock);
	kfree(pair);
}
EXPORT_SYMBOL_GPL(rfv_pair_destroy);

KUNIT_DEFINE_ACTION_WRAPPER(destroy_pair, rfv_pair_destroy, struct rfv_pair *);
KUNIT_DEFINE_ACTION_WRAPPER(put_device_handle, rfv_device_put, struct rfv_device *);

struct rfv_pair *rfv_kunit_pair(struct kunit *test, unsigned int mtu)
{
	struct rfv_pair *pair = rfv_pair_create(mtu);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, pair);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, destroy_pair, pair), 0);
	return pair;
}
EXPORT_SYMBOL_GPL(rfv_kunit_pair);

struct rfv_device *rfv_kunit_pair_device(struct kunit *test, struct rfv_pair *pair,
					 unsigned int index)
{
	struct rfv_device *device = rfv_pair_device(pair, index);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, device);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, put_device_handle, device), 0);
	return device;
}
EXPORT_SYMBOL_GPL(rfv_kunit_pair_device);

MODULE_DESCRIPTION("Refverbs: two connected devices for tests");
MODULE_LICENSE("GPL");
