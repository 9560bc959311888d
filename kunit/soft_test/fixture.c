// SPDX-License-Identifier: GPL-2.0-only
/*
 * Two software adapters, on a link that moves nothing unless the test does.
 * Packets are read here by their offsets, and not with the adapter's parser.
 */
#include <linux/module.h>
#include <linux/prandom.h>

#include "fixture.h"

static bool link_has_address(void *link, const struct in6_addr *gid)
{
	return !memcmp(gid, &((struct host *)link)->path.sgid, sizeof(*gid));
}

static int link_route(void *link, const struct in6_addr *sgid, const struct in6_addr *dgid,
		      struct rfv_path *path)
{
	*path = ((struct host *)link)->path;
	return 0;
}

static int link_flow_create(void *link, struct rfv_flow *flow)
{
	struct host *host = link;

	host->flow = host->flow ?: flow;
	return 0;
}

static void link_flow_destroy(void *link, struct rfv_flow *flow)
{
	struct host *host = link;

	if (host->flow == flow)
		host->flow = NULL;
}

static int link_send(void *link, const struct rfv_path *path, u32 qpn, struct sk_buff *skb)
{
	struct host *host = link;

	KUNIT_EXPECT_TRUE(host->test, in_softirq() && !irqs_disabled());
	KUNIT_EXPECT_EQ(host->test, get_unaligned_le32(rfv_packet_icrc(skb)), 0);
	skb_queue_tail(&host->outbox, skb);
	wake_up(&host->sent);
	return 0;
}

static int link_transmit(void *link, struct rfv_flow *flow, struct sk_buff_head *chunk)
{
	struct host *host = link;
	void (*hook)(struct host *host);

	hook = xchg(&host->on_transmit, NULL);
	while (host->credit && !skb_queue_empty(chunk)) {
		host->credit -= host->credit > 0;
		link_send(link, &flow->path, flow->qpn, __skb_dequeue(chunk));
	}
	if (hook)
		hook(host);
	return skb_queue_empty(chunk) ? 0 : host->refusal;
}

static void *link_join(void *link, const struct in6_addr *group)
{
	((struct host *)link)->groups++;
	return link;
}

static void link_leave(void *link)
{
	((struct host *)link)->groups--;
}

static const struct rfv_link_ops link_ops = {
	.has_address = link_has_address,
	.route = link_route,
	.flow_create = link_flow_create,
	.flow_destroy = link_flow_destroy,
	.transmit = link_transmit,
	.send = link_send,
	.join = link_join,
	.leave = link_leave,
};

static void record(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct log *log = container_of(cqe, struct log, cqe);

	log->wcs[log->count++ % ARRAY_SIZE(log->wcs)] = *wc;
}

static void host_destroy(void *data)
{
	struct host *host = data;

	rfv_adapter_destroy(host->adapter);
	skb_queue_purge(&host->outbox);
}

KUNIT_DEFINE_ACTION_WRAPPER(unmap_action, rfv_unmap, struct rfv_mapping *);

static void map_into(struct host *host, struct rfv_mapping *mapping, void *bytes, u32 length,
		     enum dma_data_direction direction)
{
	struct kunit *test = host->test;

	KUNIT_ASSERT_EQ(test, rfv_map(mapping, host->pd, bytes, length, direction), 0);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(host->test, unmap_action, mapping), 0);
}

struct rfv_mapping *map_bytes(struct host *host, void *bytes, u32 length,
			      enum dma_data_direction direction)
{
	struct rfv_mapping *mapping = rfv_test_alloc(host->test, sizeof(*mapping));

	map_into(host, mapping, bytes, length, direction);
	return mapping;
}

static struct host *host_create(struct kunit *test, const struct fixture_config *config, u8 number)
{
	static const char *const addresses[] = { "2001:db8::1", "2001:db8::2" };
	struct host *host = rfv_test_alloc(test, sizeof(*host));
	struct rfv_adapter_attr attr = {
		.name = number ? "fixture1" : "fixture0",
		.transport = config->infiniband ? RFV_TRANSPORT_IB : RFV_TRANSPORT_ROCE,
		.guid = number + 1,
		.port = { .active = true, .mtu = config->mtu ?: 256, .lid = number + 1 },
		.scramble = config->scramble,
		.ops = &link_ops,
		.link = host,
	};
	struct rnd_state random;

	host->test = test;
	host->psn = config->psn ?: FIRST_PSN;
	host->credit = -1;
	host->refusal = -EBUSY;
	host->sends.cqe.done = record;
	host->receives.cqe.done = record;
	host->path = (struct rfv_path){
		.sgid = rfv_mock_gid(addresses[number]),
		.dgid = rfv_mock_gid(addresses[!number]),
		.slid = number + 1,
		.dlid = !number + 1,
		.pkey = RFV_DEFAULT_PKEY,
		.mtu = attr.port.mtu,
	};
	skb_queue_head_init(&host->outbox);
	init_waitqueue_head(&host->sent);

	host->memory = rfv_test_alloc(test, MEMORY);
	host->model = rfv_test_alloc(test, MEMORY);
	prandom_seed_state(&random, number);
	prandom_bytes_state(&random, host->memory, MEMORY);
	memcpy(host->model, host->memory, MEMORY);

	host->adapter = rfv_adapter_create(&attr);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, host->adapter);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, host_destroy, host), 0);
	host->device = rfv_adapter_device(host->adapter);
	return host;
}

static void host_populate(struct host *host, const struct fixture_config *config,
			  struct rfv_client *client)
{
	struct rfv_cq_attr cq_attr = { .poll = RFV_POLL_CALLER };
	struct rfv_owner owner = { .client = client };
	struct kunit *test = host->test;
	struct rfv_qp_attr attr;
	struct rfv_qp *qp;

	host->pd = rfv_test_keep(test, rfv_pd_create(&owner, host->device));
	host->cq = rfv_test_keep(test, rfv_cq_create(&owner, host->device, &cq_attr));
	map_into(host, &host->mapping, host->memory, MEMORY, DMA_BIDIRECTIONAL);
	if (config->srq) {
		struct rfv_srq_attr srq_attr = { .cq = host->cq, .depth = DEPTH, .sges = 4 };

		host->srq = rfv_test_keep(test, rfv_srq_create(&owner, host->pd, &srq_attr));
	}

	attr = (struct rfv_qp_attr){
		.pd = host->pd,
		.send_cq = host->cq,
		.recv_cq = host->cq,
		.srq = host->srq,
		.send_depth = DEPTH,
		.recv_depth = DEPTH,
		.send_sges = RFV_SOFT_MAX_SGES,
		.recv_sges = 4,
		.atomics = !config->datagram,
	};
	host->witness = rfv_witness_create(test, client);
	if (config->datagram)
		qp = rfv_qp_create_datagram(&host->witness->owner, host->device, &attr, QKEY);
	else
		qp = rfv_qp_create_reliable(&host->witness->owner, host->device, &attr);
	host->qp = rfv_test_keep(test, qp);
}

static void host_connect(struct host *host, const struct fixture_config *config)
{
	struct rfv_requester *req = &soft_qp(host)->requester;
	struct rfv_qp_peer peer = {
		.path = host->path,
		.qpn = host->peer->qp->qpn,
		.send_psn = host->psn,
		.recv_psn = host->psn,
		.max_reads_out = config->reads ?: 4,
		.max_reads_in = config->reads ?: 4,
		.ack_timeout = config->ack_timeout ?: 31,
		.retries = config->retries ?: 7,
		.rnr_retries = config->rnr_retries ?: 7,
		.rnr_delay = config->rnr_delay,
		.keep_alive_ms = config->keep_alive_ms,
	};

	KUNIT_ASSERT_EQ(host->test, rfv_qp_connect(host->qp, &peer), 0);
	if (!config->adaptive)
		req->window = (struct rfv_window){
			.packets = RFV_FIXED_WINDOW, .burst = RFV_MAX_BURST, .fixed = true,
		};
	if (config->go_back) {
		host->adapter->max_early_bytes = 0;
		req->recovery.discards = U8_MAX;
	}
}

struct host *fixture_create(struct kunit *test, struct fixture_config config)
{
	struct host *a = host_create(test, &config, 0);
	struct host *b = host_create(test, &config, 1);
	struct rfv_client *client = rfv_test_client(test);

	a->peer = b;
	b->peer = a;
	host_populate(a, &config, client);
	host_populate(b, &config, client);
	if (!config.datagram) {
		host_connect(a, &config);
		host_connect(b, &config);
	}
	return a;
}

void post(struct host *host, struct rfv_send_wr wr)
{
	wr.cqe = &host->sends.cqe;
	KUNIT_ASSERT_EQ(host->test, rfv_post_send(host->qp, &wr, NULL), 0);
}

void post_send(struct host *host, u32 offset, u32 length)
{
	post_rdma(host, RFV_OP_SEND, offset, length, (struct rfv_region){}, 0);
}

void post_rdma(struct host *host, enum rfv_opcode opcode, u32 offset, u32 length,
	       struct rfv_region remote, u32 remote_offset)
{
	struct rfv_sge sge = sge_at(host, offset, length);

	post(host, (struct rfv_send_wr){
		.opcode = opcode, .sges = &sge, .num_sges = !!length,
		.remote_addr = remote.addr + remote_offset, .remote_key = remote.key,
	});
}

void post_atomic(struct host *host, enum rfv_opcode opcode, u32 offset, struct rfv_region remote,
		 u64 compare, u64 operand)
{
	struct rfv_sge sge = sge_at(host, offset, sizeof(u64));

	post(host, (struct rfv_send_wr){
		.opcode = opcode, .sges = &sge, .num_sges = 1, .atomic = { compare, operand },
		.remote_addr = remote.addr, .remote_key = remote.key,
	});
}

void post_recv_sges(struct host *host, const struct rfv_sge *sges, u32 count)
{
	struct rfv_recv_wr wr = { .cqe = &host->receives.cqe, .sges = sges, .num_sges = count };

	KUNIT_ASSERT_EQ(host->test, host->srq ? rfv_srq_post_recv(host->srq, &wr, NULL) :
						rfv_post_recv(host->qp, &wr, NULL), 0);
}

void post_recv(struct host *host, u32 offset, u32 length)
{
	struct rfv_sge sge = sge_at(host, offset, length);

	post_recv_sges(host, &sge, !!length);
}

struct rfv_mr *mr_create(struct host *host)
{
	return rfv_test_keep(host->test, rfv_mr_create(RFV_CHILD_OF(host->pd), host->pd,
						       MEMORY / PAGE_SIZE + 1));
}

struct rfv_region prepare(struct host *host, struct rfv_mr *mr, u32 offset, u32 length)
{
	struct rfv_mapping *mapping;
	struct rfv_region region;

	mapping = map_bytes(host, host->memory + offset, length, DMA_BIDIRECTIONAL);
	KUNIT_ASSERT_EQ(host->test, rfv_mr_prepare(mr, mapping, &region), 0);
	return region;
}

void post_register(struct host *host, struct rfv_mr *mr, u32 key, u32 access, u32 flags)
{
	post(host, (struct rfv_send_wr){
		.opcode = RFV_OP_REGISTER, .flags = flags, .reg = { mr, key, access },
	});
}

void post_invalidate(struct host *host, u32 key, u32 flags)
{
	post(host, (struct rfv_send_wr){
		.opcode = RFV_OP_INVALIDATE, .flags = flags, .invalidate_key = key,
	});
}

struct rfv_region expose(struct host *host, u32 offset, u32 length, u32 access)
{
	struct rfv_mr *mr = mr_create(host);
	struct rfv_region region = prepare(host, mr, offset, length);

	post_register(host, mr, region.key, access, RFV_WR_UNSIGNALED);
	return region;
}

/* An engine that has used up its budget goes on elsewhere: run it until it is done. */
unsigned int waiting(struct host *host)
{
	unsigned int before;
	bool sending;

	if (!rfv_object_enter(&host->qp->object))
		return skb_queue_len_lockless(&host->outbox);
	do {
		before = skb_queue_len_lockless(&host->outbox);
		host->device->ops->send_doorbell(host->qp);
		spin_lock_bh(&soft_qp(host)->lock);
		sending = soft_qp(host)->engine.sending;
		spin_unlock_bh(&soft_qp(host)->lock);
	} while (sending || before != skb_queue_len_lockless(&host->outbox));
	rfv_object_leave(&host->qp->object);
	return before;
}

struct sk_buff *take(struct host *host)
{
	KUNIT_ASSERT_GT_MSG(host->test, waiting(host), 0, "nothing was sent");
	return skb_dequeue(&host->outbox);
}

struct sk_buff *expect_packet(struct host *host, u8 opcode, u32 nth_psn)
{
	struct sk_buff *skb = take(host);

	KUNIT_EXPECT_EQ(host->test, skb->data[0], opcode);
	KUNIT_EXPECT_EQ(host->test, (get_unaligned_be24(skb->data + 9) - host->psn) & 0xffffff,
			nth_psn);
	return skb;
}

struct sk_buff *expect_ack(struct host *host, u8 syndrome, u32 nth_psn)
{
	struct sk_buff *skb = expect_packet(host, OP(ACKNOWLEDGE), nth_psn);

	KUNIT_EXPECT_EQ(host->test, skb->data[12], syndrome);
	return skb;
}

void deliver(struct host *from, struct sk_buff *skb)
{
	local_bh_disable();
	rfv_adapter_receive(from->peer->adapter, skb, &from->peer->path);
	local_bh_enable();
}

unsigned int carry(struct host *from)
{
	unsigned int count = 0;
	struct sk_buff *skb;

	for (; (skb = skb_dequeue(&from->outbox)); count++)
		deliver(from, skb);
	return count;
}

void pass(struct host *from, unsigned int count)
{
	while (count--)
		deliver(from, take(from));
}

void lose(struct host *from, unsigned int count)
{
	while (count--)
		kfree_skb(take(from));
}

void exchange(struct host *host)
{
	while (waiting(host) + waiting(host->peer)) {
		carry(host);
		carry(host->peer);
	}
}

void unblock(struct host *host, int credit)
{
	host->credit = credit;
	rfv_flow_ready(host->flow);
}

void await_packets(struct host *host, unsigned int count)
{
	long left = wait_event_timeout(host->sent, skb_queue_len_lockless(&host->outbox) >= count,
				       RFV_PATIENCE);

	KUNIT_ASSERT_GT(host->test, left, 0);
}

void expire(struct host *host)
{
	struct rfv_soft_qp *qp;

	KUNIT_ASSERT_TRUE(host->test, rfv_object_enter(&host->qp->object));
	qp = soft_qp(host);
	spin_lock_bh(&qp->lock);
	qp->requester.deadline = jiffies;
	timer_delete(&qp->timer.timer);
	spin_unlock_bh(&qp->lock);
	qp->timer.expired(&qp->timer);
	rfv_object_leave(&host->qp->object);
}

unsigned int unchecked(struct host *host, struct log *log)
{
	rfv_cq_poll(host->cq, 4 * DEPTH);
	return log->count - log->checked;
}

const struct rfv_wc *expect_wc(struct host *host, struct log *log, int status)
{
	const struct rfv_wc *wc;

	KUNIT_ASSERT_GT_MSG(host->test, unchecked(host, log), 0, "nothing has completed");
	wc = &log->wcs[log->checked++ % ARRAY_SIZE(log->wcs)];
	KUNIT_EXPECT_EQ(host->test, wc->status, status);
	return wc;
}

void expect_closed(struct host *host, int reason)
{
	KUNIT_ASSERT_FALSE(host->test, rfv_is_open(host->qp));
	RFV_ASSERT_COMPLETES(host->test, &host->witness->closed);
	KUNIT_EXPECT_EQ(host->test, host->witness->reason, reason);
}

void expect_copy(struct host *to, u32 offset, const struct host *from, u32 from_offset, u32 length)
{
	memcpy(to->model + offset, from->model + from_offset, length);
}

static void check_one_memory(const struct host *host)
{
	u32 offset = 0;

	if (!memcmp(host->memory, host->model, MEMORY))
		return;
	while (host->memory[offset] == host->model[offset])
		offset++;
	KUNIT_FAIL(host->test, "the memory of %s is wrong from offset %u", host->device->attr.name,
		   offset);
}

void check_memory(struct host *host)
{
	check_one_memory(host);
	check_one_memory(host->peer);
}

long counter(struct host *host, const char *name)
{
	return rfv_counter_read(host->device->attr.name, "soft", name);
}

MODULE_DESCRIPTION("Refverbs: tests of the software adapter");
MODULE_LICENSE("GPL");
