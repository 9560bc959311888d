// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keys, regions and mappings.
 */
#include "fixture.h"

/* Make one signaled request on a connection of its own, and return how it ended. */
static int try_request(struct host *a, struct rfv_send_wr wr)
{
	struct rfv_qp_attr attr = { .send_depth = 1, .recv_depth = 1 };
	struct host *ends[] = { a, a->peer };
	struct rfv_qp *kept[] = { a->qp, a->peer->qp };
	struct rfv_witness *witness;
	struct kunit *test = a->test;

	for (int i = 1; i >= 0; i--) {
		witness = rfv_witness_create(test, a->witness->owner.client);
		attr.pd = ends[i]->pd;
		attr.send_cq = ends[i]->cq;
		attr.recv_cq = ends[i]->cq;
		ends[i]->qp = rfv_test_keep(test, rfv_qp_create_reliable(&witness->owner,
									 ends[i]->device, &attr));
	}
	for (int i = 0; i < 2; i++) {
		struct rfv_qp_peer peer = {
			.path = ends[i]->path, .qpn = ends[!i]->qp->qpn,
			.max_reads_out = 1, .max_reads_in = 1,
		};

		KUNIT_ASSERT_EQ(test, rfv_qp_connect(ends[i]->qp, &peer), 0);
	}

	post(a, wr);
	exchange(a);
	for (int i = 0; i < 2; i++) {
		rfv_test_put(test, ends[i]->qp);
		ends[i]->qp = kept[i];
	}
	RFV_ASSERT_COMPLETES(test, &witness->closed);
	KUNIT_ASSERT_EQ(test, unchecked(a, &a->sends), 1);
	return a->sends.wcs[a->sends.checked++ % ARRAY_SIZE(a->sends.wcs)].status;
}

static int try_rdma(struct host *a, enum rfv_opcode opcode, struct rfv_sge sge, u64 addr, u32 key)
{
	return try_request(a, (struct rfv_send_wr){
		.opcode = opcode, .sges = &sge, .num_sges = 1,
		.remote_addr = addr, .remote_key = key,
	});
}

/* Whether the peer may read a region's first byte with @key. */
static bool key_works(struct host *owner, struct rfv_region region)
{
	struct host *reader = owner->peer;

	return !try_rdma(reader, RFV_OP_READ, sge_at(reader, 0, 1), region.addr, region.key);
}

#define EDGE_AT		(SZ_8K - 100)
#define EDGE_LENGTH	200

static void try_range(struct host *a, struct rfv_region local, struct rfv_region remote, u64 addr,
		      u32 length)
{
	struct host *b = a->peer;
	bool inside = addr >= remote.addr && (u128)addr + length <= remote.addr + EDGE_LENGTH;
	u32 at = EDGE_AT + addr - remote.addr;
	struct rfv_sge good = sge_at(a, SZ_64K, length), edge = { addr, length, local.key };
	struct rfv_region target = expose(b, SZ_32K, 256, ALL_RIGHTS);

	/* The two regions lie alike in their pages, and so have the same addresses. */
	KUNIT_EXPECT_EQ_MSG(a->test, try_rdma(a, RFV_OP_WRITE, edge, target.addr, target.key),
			    inside ? 0 : -EFAULT, "gathering %u at %#llx", length, addr);
	KUNIT_EXPECT_EQ_MSG(a->test, try_rdma(a, RFV_OP_READ, edge, target.addr, target.key),
			    inside ? 0 : length > 256 ? -EACCES : -EFAULT,
			    "scattering %u at %#llx", length, addr);
	KUNIT_EXPECT_EQ_MSG(a->test, try_rdma(a, RFV_OP_WRITE, good, addr, remote.key),
			    inside ? 0 : -EACCES, "writing %u at %#llx", length, addr);
	KUNIT_EXPECT_EQ_MSG(a->test, try_rdma(a, RFV_OP_READ, good, addr, remote.key),
			    inside ? 0 : -EACCES, "reading %u at %#llx", length, addr);
	if (inside) {
		expect_copy(b, SZ_32K, a, at, length);
		expect_copy(b, at, a, SZ_64K, length);
	}
}

static void only_ranges_wholly_inside_a_region_pass(struct kunit *test)
{
	struct host *a = FIXTURE(test);
	struct rfv_region local = expose(a, EDGE_AT, EDGE_LENGTH, RFV_ACCESS_LOCAL_WRITE);
	struct rfv_region remote = expose(a->peer, EDGE_AT, EDGE_LENGTH, ALL_RIGHTS);
	u64 start = remote.addr, end = start + EDGE_LENGTH;
	const struct rfv_region ranges[] = {
		{ start, EDGE_LENGTH }, { end - 1, 1 }, { start, EDGE_LENGTH + 1 },
		{ start - 1, 1 }, { start - 1, 2 }, { end - 1, 2 }, { end, 1 },
		{ start + SZ_4G, 1 }, { start - SZ_4G, 1 }, { start + SZ_4G - 1, 2 },
		{ start + BIT_ULL(63), 1 }, { U64_MAX, 2 }, { start + 1, SZ_1G },
	};

	KUNIT_ASSERT_EQ(test, local.addr, remote.addr);
	for (unsigned int i = 0; i < ARRAY_SIZE(ranges); i++)
		try_range(a, local, remote, ranges[i].addr, ranges[i].length);
	check_memory(a);
}

static void a_regions_address_tells_only_its_place_in_a_page(struct kunit *test)
{
	struct host *a = FIXTURE(test);

	KUNIT_EXPECT_EQ(test, expose(a, 7, 1, 0).addr, expose(a, SZ_64K + 7, 1, 0).addr);
	KUNIT_EXPECT_EQ(test, expose(a, 7, 1, 0).addr, expose(a->peer, 0, 1, 0).addr + 7);
}

/* Each REGISTER needs the key before it to have ended, and each INVALIDATE its own to work. */
static void keys_work_after_many_registrations(struct kunit *test)
{
	struct host *a = FIXTURE(test);
	struct rfv_send_wr end = { .opcode = RFV_OP_INVALIDATE, .flags = RFV_WR_UNSIGNALED };
	struct rfv_mr *mr = mr_create(a);
	struct rfv_mapping *mapping = map_bytes(a, a->memory, 1, DMA_TO_DEVICE);
	struct rfv_region region, last;

	for (u32 i = 0; i <= SZ_64K; i++) {
		KUNIT_ASSERT_EQ(test, rfv_mr_prepare(mr, mapping, &last), 0);
		end.invalidate_key = last.key;
		post(a, (struct rfv_send_wr){
			.next = &end, .opcode = RFV_OP_REGISTER, .flags = RFV_WR_UNSIGNALED,
			.reg = { mr, last.key, RFV_ACCESS_REMOTE_READ },
		});
		if (i % 64 == 0)
			KUNIT_ASSERT_EQ(test, unchecked(a, &a->sends), 0);
	}
	region = prepare(a, mr, 0, 1);
	post_register(a, mr, region.key, RFV_ACCESS_REMOTE_READ, 0);
	KUNIT_EXPECT_TRUE(test, key_works(a, region));
	KUNIT_EXPECT_FALSE(test, key_works(a, last));
}

static void keys_work_where_their_numbers_wrap(struct kunit *test)
{
	static const u32 limits[] = { U8_MAX, U16_MAX, RFV_24_BITS };
	struct host *a = FIXTURE(test);

	for (unsigned int i = 0; i < 3 * ARRAY_SIZE(limits); i++) {
		struct rfv_witness *witness = rfv_witness_create(test, a->witness->owner.client);
		struct rfv_region region;
		struct rfv_mr *mr;

		if (i % 3 == 0)
			a->adapter->next_region = limits[i / 3] - 1;
		mr = rfv_test_keep(test, rfv_mr_create(&witness->owner, a->pd, 1));
		region = prepare(a, mr, 0, 1);
		KUNIT_EXPECT_NE(test, region.key >> 8, a->mapping.key >> 8);
		post_register(a, mr, region.key, RFV_ACCESS_REMOTE_READ, 0);
		expect_wc(a, &a->sends, 0);
		KUNIT_EXPECT_TRUE(test, key_works(a, region));

		rfv_test_put(test, mr);
		RFV_ASSERT_COMPLETES(test, &witness->closed);
		KUNIT_EXPECT_FALSE(test, key_works(a, region));
	}
}

static void qp_numbers_wrap_past_multicast_and_mads(struct kunit *test)
{
	struct rfv_qp_attr attr = { .send_depth = 1, .recv_depth = 1 };
	struct host *a = FIXTURE(test);
	struct rfv_qp *qp;

	a->adapter->next_qpn = RFV_24_BITS;
	for (int i = 0; i < 2; i++) {
		qp = rfv_test_keep(test, rfv_qp_create_reliable(RFV_CHILD_OF(a->pd), a->device,
								&attr));
		KUNIT_EXPECT_TRUE(test, qp->qpn >= RFV_MAD_QPS && qp->qpn < RFV_24_BITS);
	}
	KUNIT_EXPECT_LE(test, qp->qpn, RFV_MAD_QPS + 2);
}

/* A full window holds the engine up. */
static void keys_change_only_as_their_requests_run(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_mr *mr = mr_create(a);
	struct rfv_region old = prepare(a, mr, 0, 1), new;
	struct sk_buff_head held;

	post_register(a, mr, old.key, RFV_ACCESS_REMOTE_READ, RFV_WR_UNSIGNALED);
	post_recv(b, SZ_64K, SZ_64K);
	post_send(a, 0, (RFV_FIXED_WINDOW + 1) * 256);
	post_invalidate(a, old.key, 0);
	new = prepare(a, mr, SZ_8K, 1);
	post_register(a, mr, new.key, RFV_ACCESS_REMOTE_READ, 0);

	__skb_queue_head_init(&held);
	KUNIT_ASSERT_EQ(test, waiting(a), RFV_FIXED_WINDOW);
	skb_queue_splice_init(&a->outbox, &held);
	KUNIT_EXPECT_FALSE(test, key_works(a, new));
	KUNIT_EXPECT_TRUE(test, key_works(a, old));
	KUNIT_EXPECT_EQ(test, b->memory[0], a->memory[0]);

	skb_queue_splice_init(&held, &a->outbox);
	exchange(a);
	KUNIT_EXPECT_FALSE(test, key_works(a, old));
	KUNIT_EXPECT_TRUE(test, key_works(a, new));
	KUNIT_EXPECT_EQ(test, b->memory[0], a->memory[SZ_8K]);
}

static void bad_registrations_and_invalidations_fail(struct kunit *test)
{
	struct host *a = FIXTURE(test);
	struct rfv_mr *mr = mr_create(a);
	struct rfv_send_wr start = { .opcode = RFV_OP_REGISTER, .reg = { mr, mr->remote_key } };
	struct rfv_send_wr end = { .opcode = RFV_OP_INVALIDATE };

	KUNIT_EXPECT_EQ_MSG(test, try_request(a, start), -EINVAL, "never prepared");
	start.reg.key = prepare(a, mr, 0, 1).key ^ 0x100;
	KUNIT_EXPECT_EQ_MSG(test, try_request(a, start), -EINVAL, "another region's key");
	start.reg.key ^= 0x100;
	KUNIT_EXPECT_EQ(test, try_request(a, start), 0);
	KUNIT_EXPECT_EQ_MSG(test, try_request(a, start), -EINVAL, "still valid");

	end.invalidate_key = start.reg.key ^ 1;
	KUNIT_EXPECT_EQ_MSG(test, try_request(a, end), -EINVAL, "an old key");
	end.invalidate_key = a->mapping.key;
	KUNIT_EXPECT_EQ_MSG(test, try_request(a, end), -EINVAL, "not a region");
	end.invalidate_key = start.reg.key;
	KUNIT_EXPECT_EQ(test, try_request(a, end), 0);
	KUNIT_EXPECT_EQ(test, try_request(a, end), 0);

	rfv_close(mr, 0);
	KUNIT_EXPECT_EQ_MSG(test, try_request(a, start), -EINVAL, "closed");
}

static void a_retry_neither_registers_twice_nor_finds_its_region_gone(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region region;
	struct rfv_sge sge;

	post_recv(b, 0, 0);
	post_recv(b, 0, 8);
	post_send(a, 0, 0);
	region = expose(a, 0, 8, 0);
	sge = (struct rfv_sge){ region.addr, 8, region.key };
	post(a, (struct rfv_send_wr){ .sges = &sge, .num_sges = 1 });
	post_invalidate(a, region.key, 0);
	lose(a, 2);
	expire(a);
	exchange(a);
	for (int i = 0; i < 3; i++)
		expect_wc(a, &a->sends, 0);
	expect_copy(b, 0, a, 0, 8);
	check_memory(a);
}

static void invalidation_stops_a_write_in_progress_on_another_qp(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region region = expose(b, 0, 512, ALL_RIGHTS);
	struct rfv_send_wr end = { .opcode = RFV_OP_INVALIDATE, .invalidate_key = region.key };
	struct sk_buff *last;

	post_rdma(a, RFV_OP_WRITE, 0, 512, region, 0);
	pass(a, 1);
	last = take(a);
	KUNIT_EXPECT_EQ(test, try_request(b, end), 0);
	deliver(a, last);
	expect_closed(b, -EACCES);
	expect_copy(b, 0, a, 0, 256);
	check_memory(a);
}

static void a_send_with_invalidate_may_land_in_its_own_region(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_region region = expose(b, 0, 8, ALL_RIGHTS);
	struct rfv_sge sge = sge_at(a, 0, 8);

	post_recv_sges(b, &(struct rfv_sge){ region.addr, 8, region.key }, 1);
	post(a, (struct rfv_send_wr){
		.flags = RFV_WR_INVALIDATE, .sges = &sge, .num_sges = 1,
		.invalidate_key = region.key,
	});
	exchange(a);
	expect_wc(a, &a->sends, 0);
	KUNIT_EXPECT_FALSE(test, key_works(b, region));
	expect_copy(b, 0, a, 0, 8);
	check_memory(a);
}

static void requests_before_a_bad_buffer_succeed(struct kunit *test)
{
	struct host *a = FIXTURE(test), *b = a->peer;
	struct rfv_sge bad = { .length = 1 };

	post_recv(b, 0, 8);
	post_send(a, 0, 8);
	post(a, (struct rfv_send_wr){ .sges = &bad, .num_sges = 1 });
	post_send(a, 0, 8);
	KUNIT_EXPECT_EQ(test, waiting(a), 1);
	exchange(a);
	expect_closed(a, -EFAULT);
	expect_wc(a, &a->sends, 0);
	expect_wc(a, &a->sends, -EFAULT);
	expect_wc(a, &a->sends, -ECANCELED);
}

static void scrambled_addresses_work_only_as_mapped(struct kunit *test)
{
	struct host *a = FIXTURE(test, .scramble = true), *b = a->peer;
	struct rfv_region remote = expose(b, 3, SZ_8K, ALL_RIGHTS);
	struct rfv_mapping *out = map_bytes(a, a->memory + 9, 5000, DMA_TO_DEVICE);
	struct rfv_mapping *in = map_bytes(a, a->memory + SZ_64K, 5000, DMA_FROM_DEVICE);
	struct rfv_sge good = rfv_sge_of(out, 0, 5000);
	const struct rfv_sge bad[] = {
		{ (uintptr_t)a->memory, 1, out->key }, { virt_to_phys(a->memory), 1, out->key },
		{ good.addr - 1, 1, out->key }, rfv_sge_of(out, 4999, 2), rfv_sge_of(in, 0, 1),
	};

	KUNIT_EXPECT_EQ(test, try_rdma(a, RFV_OP_WRITE, good, remote.addr, remote.key), 0);
	KUNIT_EXPECT_EQ(test, try_rdma(a, RFV_OP_READ, rfv_sge_of(in, 0, 5000), remote.addr,
				       remote.key), 0);
	expect_copy(b, 3, a, 9, 5000);
	expect_copy(a, SZ_64K, a, 9, 5000);

	for (unsigned int i = 0; i < ARRAY_SIZE(bad); i++)
		KUNIT_EXPECT_EQ_MSG(test, try_rdma(a, RFV_OP_WRITE, bad[i], remote.addr,
						   remote.key), -EFAULT, "buffer %u", i);
	KUNIT_EXPECT_EQ(test, try_rdma(a, RFV_OP_READ, good, remote.addr + 1, remote.key), -EFAULT);
	rfv_unmap(out);
	KUNIT_EXPECT_EQ(test, try_rdma(a, RFV_OP_WRITE, good, remote.addr, remote.key), -EFAULT);
	check_memory(a);
}

static void a_scrambled_region_dies_with_its_mapping(struct kunit *test)
{
	struct host *a = FIXTURE(test, .scramble = true);
	struct rfv_mr *mr = mr_create(a);
	struct rfv_mapping *mapping = map_bytes(a, a->memory, 8, DMA_TO_DEVICE);
	struct rfv_region region;

	KUNIT_ASSERT_EQ(test, rfv_mr_prepare(mr, mapping, &region), 0);
	post_register(a, mr, region.key, RFV_ACCESS_REMOTE_READ, 0);
	KUNIT_EXPECT_TRUE(test, key_works(a, region));
	rfv_unmap(mapping);
	KUNIT_EXPECT_FALSE(test, key_works(a, region));
}

/* The link refuses a READ's responses, and meanwhile their pages pass to another owner. */
static void read_while_its_region_ends(struct kunit *test, bool registered_again)
{
	struct host *a = FIXTURE(test, .mtu = 1024), *b = a->peer;
	struct rfv_mr *mr = mr_create(b);
	struct rfv_region region = prepare(b, mr, 0, SZ_4K);

	post_register(b, mr, region.key, RFV_ACCESS_REMOTE_READ, RFV_WR_UNSIGNALED);
	b->credit = 0;
	post_rdma(a, RFV_OP_READ, 0, SZ_4K, region, 0);
	pass(a, 1);
	KUNIT_ASSERT_EQ(test, waiting(b), 0);

	post_invalidate(b, region.key, 0);
	expect_wc(b, &b->sends, 0);
	memset(b->memory, 0x55, SZ_4K);
	memset(b->model, 0x55, SZ_4K);
	if (registered_again)
		post_register(b, mr, region.key, RFV_ACCESS_LOCAL_WRITE, RFV_WR_UNSIGNALED);

	unblock(b, -1);
	deliver(b, expect_ack(b, RFV_NAK_ACCESS, 0));
	expect_closed(a, -EACCES);
	check_memory(a);
}

static void a_read_gets_nothing_after_the_invalidation(struct kunit *test)
{
	read_while_its_region_ends(test, false);
}

static void a_read_gets_nothing_from_the_next_use_of_its_key(struct kunit *test)
{
	read_while_its_region_ends(test, true);
}

static struct kunit_case key_cases[] = {
	KUNIT_CASE(only_ranges_wholly_inside_a_region_pass),
	KUNIT_CASE(a_regions_address_tells_only_its_place_in_a_page),
	KUNIT_CASE_SLOW(keys_work_after_many_registrations),
	KUNIT_CASE(keys_work_where_their_numbers_wrap),
	KUNIT_CASE(qp_numbers_wrap_past_multicast_and_mads),
	KUNIT_CASE(keys_change_only_as_their_requests_run),
	KUNIT_CASE(bad_registrations_and_invalidations_fail),
	KUNIT_CASE(a_retry_neither_registers_twice_nor_finds_its_region_gone),
	KUNIT_CASE(invalidation_stops_a_write_in_progress_on_another_qp),
	KUNIT_CASE(a_send_with_invalidate_may_land_in_its_own_region),
	KUNIT_CASE(requests_before_a_bad_buffer_succeed),
	KUNIT_CASE(scrambled_addresses_work_only_as_mapped),
	KUNIT_CASE(a_scrambled_region_dies_with_its_mapping),
	KUNIT_CASE(a_read_gets_nothing_after_the_invalidation),
	KUNIT_CASE(a_read_gets_nothing_from_the_next_use_of_its_key),
	{}
};

static struct kunit_suite key_suite = { .name = "rfv_soft_keys", .test_cases = key_cases };

kunit_test_suite(key_suite);
