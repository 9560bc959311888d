// SPDX-License-Identifier: GPL-2.0-only
/*
 * The mock provider, and the other fixtures that mock.h describes.
 */
#include <linux/inet.h>
#include <linux/module.h>
#include <net/ipv6.h>

#include "mock.h"

/* Mapped addresses differ from the CPU's, but not within a page. */
#define RFV_MOCK_BUS_OFFSET	BIT_ULL(40)
#define RFV_MOCK_LOCAL_KEY	0x1d
#define RFV_MOCK_SM_LID		1

static atomic_t rfv_mock_count;
static atomic_t rfv_test_clock;

static int rfv_mock_begin(struct rfv_device *device, enum rfv_mock_op op)
{
	struct rfv_mock *mock = device->priv;
	void (*hook)(struct rfv_mock *mock, enum rfv_mock_op op) = READ_ONCE(mock->hook);

	WARN(READ_ONCE(mock->removed), "operation %d on a device that was removed\n", op);
	atomic_inc(&mock->calls[op]);
	if (hook)
		hook(mock, op);
	return READ_ONCE(mock->errors[op]);
}

/* Return a number for the new half, or an error. */
static int rfv_mock_create_half(struct rfv_object *object, enum rfv_mock_op op)
{
	struct rfv_mock *mock = object->device->priv;
	int err = rfv_mock_begin(object->device, op);

	might_sleep();
	if (err)
		return err;
	atomic_inc(&mock->halves);
	return atomic_inc_return(&mock->last_number);
}

static void rfv_mock_destroy_half(struct rfv_object *object)
{
	struct rfv_mock *mock = object->device->priv;

	might_sleep();
	WARN_ON(atomic_dec_return(&mock->halves) < 0 || READ_ONCE(mock->removed));
}

static bool rfv_mock_has_address(struct rfv_device *device, const struct in6_addr *gid)
{
	struct rfv_mock *mock = device->priv;
	int i;

	for (i = 0; i < RFV_MOCK_ADDRESSES; i++)
		if (ipv6_addr_equal(&mock->addresses[i], gid))
			return !ipv6_addr_any(gid);
	return false;
}

static int rfv_mock_route(struct rfv_device *device, const struct in6_addr *sgid,
			  const struct in6_addr *dgid, struct rfv_path *path)
{
	struct rfv_mock *mock = device->priv;
	int i, err = rfv_mock_begin(device, RFV_MOCK_ROUTE);

	if (err)
		return err;
	for (i = 0; i < RFV_MOCK_ADDRESSES; i++) {
		const struct in6_addr *own = &mock->addresses[i];

		if (ipv6_addr_any(own) || ipv6_addr_v4mapped(own) != ipv6_addr_v4mapped(dgid) ||
		    (!ipv6_addr_any(sgid) && !ipv6_addr_equal(own, sgid)))
			continue;
		path->sgid = *own;
		path->dgid = *dgid;
		path->slid = mock->port.lid;
		return 0;
	}
	return ipv6_addr_any(sgid) ? -ENETUNREACH : -EADDRNOTAVAIL;
}

static int rfv_mock_map(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
			enum dma_data_direction direction, bool *needs_sync)
{
	int err = rfv_mock_begin(device, RFV_MOCK_MAP);
	struct rfv_mock *mock = device->priv;
	struct scatterlist *entry;
	unsigned int i;

	if (err)
		return err;
	for_each_sg(sg, entry, entries, i) {
		sg_dma_address(entry) = sg_phys(entry) + RFV_MOCK_BUS_OFFSET;
		sg_dma_len(entry) = entry->length;
	}
	*needs_sync = true;
	atomic_inc(&mock->mappings);
	return entries;
}

static void rfv_mock_unmap(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
			   enum dma_data_direction direction)
{
	struct rfv_mock *mock = device->priv;

	WARN_ON(atomic_dec_return(&mock->mappings) < 0 || READ_ONCE(mock->removed));
}

static void rfv_mock_sync(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
			  enum dma_data_direction direction, bool for_cpu)
{
	struct rfv_mock *mock = device->priv;

	WARN_ON(READ_ONCE(mock->removed));
	atomic_inc(&mock->syncs);
}

static int rfv_mock_pd_create(struct rfv_pd *pd)
{
	pd->local_key = RFV_MOCK_LOCAL_KEY;
	return min(rfv_mock_create_half(&pd->object, RFV_MOCK_PD_CREATE), 0);
}

static void rfv_mock_pd_destroy(struct rfv_pd *pd)
{
	rfv_mock_destroy_half(&pd->object);
}

static int rfv_mock_mr_create(struct rfv_mr *mr)
{
	int number = rfv_mock_create_half(&mr->object, RFV_MOCK_MR_CREATE);

	if (number < 0)
		return number;
	mr->local_key = (u32)number << 8;
	mr->remote_key = mr->local_key;
	return 0;
}

static int rfv_mock_mr_prepare(struct rfv_mr *mr, struct scatterlist *sg, unsigned int count,
			       u64 *addr)
{
	*addr = sg_dma_address(sg);
	return 0;
}

static void rfv_mock_mr_destroy(struct rfv_mr *mr)
{
	rfv_mock_destroy_half(&mr->object);
}

static int rfv_mock_srq_create(struct rfv_srq *srq)
{
	return min(rfv_mock_create_half(&srq->object, RFV_MOCK_SRQ_CREATE), 0);
}

static void rfv_mock_srq_destroy(struct rfv_srq *srq)
{
	rfv_mock_destroy_half(&srq->object);
}

static int rfv_mock_qp_create(struct rfv_qp *qp)
{
	int number = rfv_mock_create_half(&qp->object, RFV_MOCK_QP_CREATE);

	if (number < 0)
		return number;
	qp->qpn = RFV_MAD_QPS + number;
	return 0;
}

static int rfv_mock_qp_connect(struct rfv_qp *qp, const struct rfv_qp_peer *peer)
{
	struct rfv_mock *mock = qp->object.device->priv;

	spin_lock_irq(&mock->lock);
	mock->peer = *peer;
	spin_unlock_irq(&mock->lock);
	return rfv_mock_begin(qp->object.device, RFV_MOCK_QP_CONNECT);
}

static void rfv_mock_qp_destroy(struct rfv_qp *qp)
{
	rfv_mock_begin(qp->object.device, RFV_MOCK_QP_DESTROY);
	rfv_mock_destroy_half(&qp->object);
}

static void rfv_mock_doorbell(struct rfv_qp *qp)
{
	rfv_mock_begin(qp->object.device, RFV_MOCK_DOORBELL);
}

static int rfv_mock_send_mad(struct rfv_device *device, u32 qpn, const struct rfv_endpoint *to,
			     const void *data)
{
	bool (*forward)(struct rfv_mock *mock, const struct rfv_mock_mad *mad);
	int err = rfv_mock_begin(device, RFV_MOCK_SEND_MAD);
	struct rfv_mock *mock = device->priv;
	struct rfv_mock_mad *mad;
	unsigned long flags;

	if (err)
		return err;
	mad = kmalloc(sizeof(*mad), GFP_ATOMIC);
	if (!mad)
		return -ENOMEM;
	mad->qpn = qpn;
	mad->to = *to;
	memcpy(mad->data, data, sizeof(mad->data));

	forward = READ_ONCE(mock->forward);
	if (forward && forward(mock, mad)) {
		kfree(mad);
		return 0;
	}
	spin_lock_irqsave(&mock->lock, flags);
	list_add_tail(&mad->node, &mock->mads);
	spin_unlock_irqrestore(&mock->lock, flags);
	wake_up(&mock->mad_sent);
	return 0;
}

static const struct rfv_provider_ops rfv_mock_ops = {
	.has_address = rfv_mock_has_address,
	.route = rfv_mock_route,
	.map = rfv_mock_map,
	.unmap = rfv_mock_unmap,
	.sync = rfv_mock_sync,
	.pd_create = rfv_mock_pd_create,
	.pd_destroy = rfv_mock_pd_destroy,
	.mr_create = rfv_mock_mr_create,
	.mr_prepare = rfv_mock_mr_prepare,
	.mr_destroy = rfv_mock_mr_destroy,
	.srq_create = rfv_mock_srq_create,
	.srq_destroy = rfv_mock_srq_destroy,
	.qp_create = rfv_mock_qp_create,
	.qp_connect = rfv_mock_qp_connect,
	.qp_destroy = rfv_mock_qp_destroy,
	.send_doorbell = rfv_mock_doorbell,
	.send_mad = rfv_mock_send_mad,
};

static bool rfv_mock_pop_mad(struct rfv_mock *mock, struct rfv_mock_mad *copy)
{
	struct rfv_mock_mad *mad;

	spin_lock_irq(&mock->lock);
	mad = list_first_entry_or_null(&mock->mads, struct rfv_mock_mad, node);
	if (mad)
		list_del(&mad->node);
	spin_unlock_irq(&mock->lock);
	if (!mad)
		return false;
	if (copy)
		*copy = *mad;
	kfree(mad);
	return true;
}

bool rfv_mock_next_mad(struct rfv_mock *mock, struct rfv_mock_mad *mad, unsigned long timeout)
{
	return wait_event_timeout(mock->mad_sent, rfv_mock_pop_mad(mock, mad), timeout);
}
EXPORT_SYMBOL_GPL(rfv_mock_next_mad);

struct in6_addr rfv_mock_gid(const char *text)
{
	struct in6_addr gid = {};
	__be32 ipv4;

	if (in4_pton(text, -1, (u8 *)&ipv4, -1, NULL))
		ipv6_addr_set_v4mapped(ipv4, &gid);
	else
		WARN_ON(!in6_pton(text, -1, gid.s6_addr, -1, NULL));
	return gid;
}
EXPORT_SYMBOL_GPL(rfv_mock_gid);

int rfv_mock_add(struct rfv_mock *mock)
{
	int err = rfv_device_register(mock->device);

	mock->registered = !err;
	return err;
}
EXPORT_SYMBOL_GPL(rfv_mock_add);

void rfv_mock_remove(struct rfv_mock *mock)
{
	if (!mock->registered)
		return;
	mock->registered = false;
	rfv_device_unregister(mock->device);
	WRITE_ONCE(mock->removed, true);
	KUNIT_EXPECT_EQ(mock->test, atomic_read(&mock->halves), 0);
	KUNIT_EXPECT_EQ(mock->test, atomic_read(&mock->mappings), 0);
}
EXPORT_SYMBOL_GPL(rfv_mock_remove);

static void rfv_mock_destroy(void *data)
{
	struct rfv_mock *mock = data;

	rfv_mock_remove(mock);
	while (rfv_mock_pop_mad(mock, NULL))
		;
	rfv_device_put(mock->device);
}

struct rfv_mock *rfv_mock_create(struct kunit *test, const struct rfv_mock_config *config)
{
	struct rfv_mock *mock = rfv_test_alloc(test, sizeof(*mock));
	int number = atomic_inc_return(&rfv_mock_count);
	struct rfv_device_attr attr = {
		.transport = config->transport,
		.features = (RFV_FEATURE_ATOMICS | RFV_FEATURE_IMMEDIATE | RFV_FEATURE_DATAGRAMS |
			     RFV_FEATURE_MADS | RFV_FEATURE_SRQ) & ~config->without,
		.guid = 0x0200000000000000ULL + number,
		.max_depth = 4095,
		.max_sges = 8,
		.max_message = 1 << 30,
		.max_mr_pages = 256,
		.max_reads = 16,
	};

	if (config->name)
		strscpy(attr.name, config->name);
	else
		snprintf(attr.name, sizeof(attr.name), "mock%d", number);
	mock->test = test;
	mock->ops = rfv_mock_ops;
	mock->ops.offload = config->offload;
	spin_lock_init(&mock->lock);
	INIT_LIST_HEAD(&mock->mads);
	init_waitqueue_head(&mock->mad_sent);
	if (config->address)
		mock->addresses[0] = rfv_mock_gid(config->address);

	mock->device = rfv_device_alloc(&attr, &mock->ops, mock);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, mock->device);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, rfv_mock_destroy, mock), 0);

	mock->port = (struct rfv_port_attr){ .active = true, .mtu = 1024 };
	mock->port.pkeys[0] = RFV_DEFAULT_PKEY;
	if (config->transport == RFV_TRANSPORT_IB) {
		mock->port.gid = mock->addresses[0];
		mock->port.lid = config->lid;
		mock->port.sm_lid = RFV_MOCK_SM_LID;
	} else {
		mock->device->net = &init_net;
		mock->device->ifindex = 1000 + number;
	}
	rfv_device_set_port(mock->device, &mock->port);
	if (!config->unregistered)
		KUNIT_ASSERT_EQ(test, rfv_mock_add(mock), 0);
	return mock;
}
EXPORT_SYMBOL_GPL(rfv_mock_create);

/*
 * KUnit undoes things in reverse order, so what a test allocates after making its
 * client would be freed while that client can still call back. Instead, all is
 * freed by the test's first action from this file.
 */
struct rfv_test_block {
	struct rfv_test_block *next;
	void *memory;
};

static const char rfv_test_heap_name[] = "rfv_test_heap";

static void rfv_test_heap_free(void *data)
{
	struct rfv_test_block *head = data, *block;

	while ((block = head->next)) {
		head->next = block->next;
		kfree(block->memory);
		kfree(block);
	}
}

static struct rfv_test_block *rfv_test_heap(struct kunit *test)
{
	struct kunit_resource *resource = kunit_find_named_resource(test, rfv_test_heap_name);
	struct rfv_test_block *head;

	if (resource) {
		head = resource->data;
		kunit_put_resource(resource);
		return head;
	}
	resource = kunit_kzalloc(test, sizeof(*resource), GFP_KERNEL);
	head = kunit_kzalloc(test, sizeof(*head), GFP_KERNEL);
	KUNIT_ASSERT_TRUE(test, resource && head);
	KUNIT_ASSERT_EQ(test, kunit_add_named_resource(test, NULL, NULL, resource,
						       rfv_test_heap_name, head), 0);
	KUNIT_ASSERT_EQ(test, kunit_add_action(test, rfv_test_heap_free, head), 0);
	return head;
}

void *rfv_test_alloc(struct kunit *test, size_t size)
{
	struct rfv_test_block *head = rfv_test_heap(test);
	struct rfv_test_block *block = kzalloc(sizeof(*block), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, block);
	block->next = xchg(&head->next, block);
	block->memory = kzalloc(size, GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, block->memory);
	return block->memory;
}
EXPORT_SYMBOL_GPL(rfv_test_alloc);

KUNIT_DEFINE_ACTION_WRAPPER(rfv_test_unregister_action, rfv_client_unregister,
			    struct rfv_client *);

struct rfv_client *rfv_test_client(struct kunit *test)
{
	struct rfv_client *client;

	rfv_test_heap(test);
	client = rfv_client_register("test");
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, client);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, rfv_test_unregister_action, client),
			0);
	return client;
}
EXPORT_SYMBOL_GPL(rfv_test_client);

void rfv_test_client_unregister(struct kunit *test, struct rfv_client *client)
{
	kunit_release_action(test, rfv_test_unregister_action, client);
}
EXPORT_SYMBOL_GPL(rfv_test_client_unregister);

static void rfv_test_put_action(void *object)
{
	rfv_put(object, RFV_CREATOR);
}

void *rfv_test_keep_object(struct kunit *test, struct rfv_object *object)
{
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, object);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, rfv_test_put_action, object), 0);
	return object;
}
EXPORT_SYMBOL_GPL(rfv_test_keep_object);

void rfv_test_put_object(struct kunit *test, struct rfv_object *object)
{
	kunit_release_action(test, rfv_test_put_action, object);
}
EXPORT_SYMBOL_GPL(rfv_test_put_object);

int rfv_test_tick(void)
{
	return atomic_inc_return(&rfv_test_clock);
}
EXPORT_SYMBOL_GPL(rfv_test_tick);

static void rfv_witness_closed(struct rfv_object *object, int reason)
{
	struct rfv_witness *witness = rfv_context(object);

	might_sleep();
	KUNIT_EXPECT_EQ(witness->test, witness->closed_at, 0);
	KUNIT_EXPECT_EQ(witness->test, witness->released_at, 0);
	witness->reason = reason;
	if (witness->on_closed)
		witness->on_closed(witness, object);
	WRITE_ONCE(witness->closed_at, rfv_test_tick());
	complete_all(&witness->closed);
}

static void rfv_witness_release(void *context)
{
	struct rfv_witness *witness = context;

	might_sleep();
	KUNIT_EXPECT_NE(witness->test, witness->closed_at, 0);
	KUNIT_EXPECT_EQ(witness->test, witness->released_at, 0);
	if (witness->on_release)
		witness->on_release(witness);
	WRITE_ONCE(witness->released_at, rfv_test_tick());
	complete_all(&witness->released);
}

struct rfv_witness *rfv_witness_create(struct kunit *test, struct rfv_client *client)
{
	struct rfv_witness *witness = rfv_test_alloc(test, sizeof(*witness));

	witness->test = test;
	witness->owner = (struct rfv_owner){
		.client = client,
		.context = witness,
		.closed = rfv_witness_closed,
		.release = rfv_witness_release,
	};
	init_completion(&witness->closed);
	init_completion(&witness->released);
	return witness;
}
EXPORT_SYMBOL_GPL(rfv_witness_create);

MODULE_DESCRIPTION("Refverbs: a mock provider and other fixtures for KUnit");
MODULE_LICENSE("GPL");
