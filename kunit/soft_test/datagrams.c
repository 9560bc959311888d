// SPDX-License-Identifier: GPL-2.0-only
/*
 * Datagram QPs, and MADs.
 */
#include <refverbs/mad.h>

#include "fixture.h"

#define SENDER sizeof(struct rfv_endpoint)

static void post_datagram(struct host *a, struct rfv_endpoint to, u32 length, u32 flags)
{
	struct rfv_ah *ah = rfv_test_keep(a->test, rfv_ah_create(RFV_CHILD_OF(a->pd), a->pd, &to));
	struct rfv_sge sge = sge_at(a, SZ_64K, length);

	post(a, (struct rfv_send_wr){
		.flags = flags, .sges = &sge, .num_sges = 1, .immediate = 77, .ah = ah,
	});
}

static struct rfv_endpoint peer_of(const struct host *a)
{
	return (struct rfv_endpoint){ a->path, a->peer->qp->qpn, QKEY };
}

static void a_datagram_arrives_behind_a_sender_that_can_be_answered(struct kunit *test)
{
	struct host *a = FIXTURE(test, .datagram = true, .mtu = 4096), *b = a->peer;
	const struct rfv_wc *wc;

	post_recv(a, 0, SENDER);
	post_recv(b, 0, SENDER + 4096);
	post_datagram(a, peer_of(a), 4096, RFV_WR_IMMEDIATE);

	/* It is complete at once, so it must own its bytes. */
	expect_wc(a, &a->sends, 0);
	expect_copy(b, SENDER, a, SZ_64K, 4096);
	a->memory[SZ_64K]++;
	exchange(a);
	wc = expect_wc(b, &b->receives, 0);
	KUNIT_EXPECT_EQ(test, wc->length, SENDER + 4096);
	KUNIT_EXPECT_EQ(test, wc->flags, RFV_WR_IMMEDIATE);
	KUNIT_EXPECT_EQ(test, wc->immediate, 77);
	KUNIT_EXPECT_EQ(test, memcmp(b->memory + SENDER, b->model + SENDER, MEMORY - SENDER), 0);

	post_datagram(b, *(struct rfv_endpoint *)b->memory, 0, 0);
	exchange(a);
	KUNIT_EXPECT_EQ(test, expect_wc(a, &a->receives, 0)->length, SENDER);
}

static void send_to_group(struct host *a, const struct in6_addr *group)
{
	struct rfv_endpoint to = { a->path, RFV_MULTICAST_QPN, QKEY };
	struct rfv_path from = a->peer->path;
	struct sk_buff *skb;

	to.path.dgid = *group;
	from.sgid = *group;
	post_datagram(a, to, 8, 0);
	skb = take(a);
	local_bh_disable();
	rfv_adapter_receive(a->peer->adapter, skb, &from);
	local_bh_enable();
}

static void a_member_gets_its_groups_datagrams_until_its_qp_closes(struct kunit *test)
{
	struct host *a = FIXTURE(test, .datagram = true), *b = a->peer;
	struct in6_addr group = { .s6_addr = { 0xff, 0x0e, [15] = 1 } }, other = group;
	const struct rfv_owner *owner = RFV_CHILD_OF(b->pd);
	struct rfv_membership *membership;

	other.s6_addr[15]++;
	membership = rfv_test_keep(test, rfv_multicast_join(owner, b->qp, &group));
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_multicast_join(owner, b->qp, &group)), -EEXIST);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_multicast_join(owner, b->qp, &a->path.sgid)), -EINVAL);
	KUNIT_EXPECT_EQ(test, b->groups, 1);

	post_recv(b, 0, SENDER + 8);
	send_to_group(a, &other);
	KUNIT_EXPECT_EQ(test, counter(b, "drop_no_qp"), 1);
	send_to_group(a, &group);
	KUNIT_EXPECT_EQ(test, expect_wc(b, &b->receives, 0)->length, SENDER + 8);

	rfv_close(b->qp, 0);
	rfv_object_wait_stopped(&b->qp->object);
	KUNIT_EXPECT_FALSE(test, rfv_is_open(membership));
	KUNIT_EXPECT_EQ(test, b->groups, 0);
}

static void no_datagram_closes_its_receiver(struct kunit *test)
{
	struct host *a = FIXTURE(test, .datagram = true), *b = a->peer;
	struct rfv_endpoint wrong_qkey = peer_of(a), wrong_pkey = peer_of(a);

	post_datagram(a, peer_of(a), 8, 0);
	exchange(a);
	post_recv(b, 0, SENDER + 8);
	wrong_qkey.qkey++;
	wrong_pkey.path.pkey--;
	post_datagram(a, wrong_qkey, 8, 0);
	post_datagram(a, wrong_pkey, 8, 0);
	post_datagram(a, peer_of(a), 9, 0);
	post_datagram(a, peer_of(a), 8, 0);
	skb_peek_tail(&a->outbox)->data[0] = OP(SEND_ONLY);
	exchange(a);

	KUNIT_EXPECT_EQ(test, counter(b, "drop_no_receive"), 1);
	KUNIT_EXPECT_EQ(test, counter(b, "drop_qkey"), 1);
	KUNIT_EXPECT_EQ(test, counter(b, "drop_pkey"), 1);
	KUNIT_EXPECT_EQ(test, counter(b, "drop_length"), 1);
	KUNIT_EXPECT_EQ(test, counter(b, "drop_opcode"), 1);
	check_memory(a);

	post_datagram(a, peer_of(a), 8, 0);
	exchange(a);
	expect_wc(b, &b->receives, 0);
}

static void a_datagram_above_the_ports_mtu_fails(struct kunit *test)
{
	struct host *a = FIXTURE(test, .datagram = true);
	struct rfv_endpoint to = peer_of(a);

	to.path.mtu = 512;
	post_datagram(a, to, 257, 0);
	expect_closed(a, -EMSGSIZE);
	expect_wc(a, &a->sends, -EMSGSIZE);
}

static void a_datagram_waits_for_memory(struct kunit *test)
{
	struct host *a = FIXTURE(test, .datagram = true);
	struct rfv_endpoint to = peer_of(a);
	struct rfv_ah *ah = rfv_test_keep(test, rfv_ah_create(RFV_CHILD_OF(a->pd), a->pd, &to));

	rfv_fail_allocation(1);
	post(a, (struct rfv_send_wr){ .ah = ah });
	KUNIT_EXPECT_TRUE(test, rfv_fail_allocation(0));
	await_packets(a, 1);
	KUNIT_EXPECT_EQ(test, waiting(a), 1);
	expect_wc(a, &a->sends, 0);
}

struct inbox {
	struct completion full;
	struct ib_mad mad;
	struct rfv_endpoint from;
};

static void keep_mad(struct rfv_mad_agent *agent, const struct ib_mad *mad,
		     const struct rfv_endpoint *from)
{
	struct inbox *inbox = rfv_context(agent);

	inbox->mad = *mad;
	inbox->from = *from;
	complete(&inbox->full);
}

static void only_whole_mads_reach_the_core(struct kunit *test)
{
	struct rfv_mad_agent_attr attr = {
		.mgmt_class = IB_MGMT_CLASS_CM, .class_version = 2, .receive = keep_mad,
	};
	struct host *a = FIXTURE(test, .datagram = true), *b = a->peer;
	struct inbox *inbox = rfv_test_alloc(test, sizeof(*inbox));
	struct rfv_owner owner = { .client = a->witness->owner.client, .context = inbox };
	struct rfv_endpoint to = { a->path, 1, IB_QP1_QKEY };
	struct ib_mad *mad = (struct ib_mad *)a->memory;
	struct rfv_mad_agent *sender;

	init_completion(&inbox->full);
	sender = rfv_test_keep(test, rfv_mad_agent_create(&owner, a->device, &attr));
	rfv_test_keep(test, rfv_mad_agent_create(&owner, b->device, &attr));
	post_datagram(a, to, RFV_MAD_SIZE - 4, 0);
	mad->mad_hdr = (struct ib_mad_hdr){
		IB_MGMT_BASE_VERSION, attr.mgmt_class, attr.class_version, IB_MGMT_METHOD_SEND,
	};
	KUNIT_ASSERT_EQ(test, rfv_mad_send(sender, &to, mad), 0);
	await_packets(a, 2);
	exchange(a);

	RFV_ASSERT_COMPLETES(test, &inbox->full);
	KUNIT_EXPECT_MEMEQ(test, &inbox->mad, mad, sizeof(*mad));
	KUNIT_EXPECT_MEMEQ(test, &inbox->from.path.dgid, &a->path.sgid, sizeof(a->path.sgid));
	KUNIT_EXPECT_EQ(test, inbox->from.qpn, 1);
	KUNIT_EXPECT_EQ(test, counter(b, "drop_length"), 1);
}

static struct kunit_case datagram_cases[] = {
	KUNIT_CASE(a_datagram_arrives_behind_a_sender_that_can_be_answered),
	KUNIT_CASE(a_member_gets_its_groups_datagrams_until_its_qp_closes),
	KUNIT_CASE(no_datagram_closes_its_receiver),
	KUNIT_CASE(a_datagram_above_the_ports_mtu_fails),
	KUNIT_CASE(a_datagram_waits_for_memory),
	KUNIT_CASE(only_whole_mads_reach_the_core),
	{}
};

static struct kunit_suite datagram_suite = {
	.name = "rfv_soft_datagrams",
	.test_cases = datagram_cases,
};

kunit_test_suite(datagram_suite);
