// SPDX-License-Identifier: GPL-2.0-only
/*
 * Registrations and fences, as the adapter is given them.
 */
#include "disguise.h"

/* @owner has all of its memory in @region, and @peer all of its own in @remote. */
struct scene {
	struct end *owner;
	struct end *peer;
	struct rfv_witness *witness;	/* of @mr */
	struct rfv_mr *mr;
	struct rfv_region region;
	struct rfv_region remote;
};

static struct scene set_scene(struct kunit *test, const struct disguise *disguise)
{
	struct world *world = disguised_world(test, disguise);
	struct scene scene = {
		.owner = end_create(world),
		.peer = end_create(world),
		.witness = rfv_witness_create(test, world->client),
	};

	ends_join(scene.owner, scene.peer);
	scene.mr = end_mr(scene.owner, &scene.witness->owner);
	scene.region = end_expose(scene.owner, scene.mr);
	scene.remote = end_expose(scene.peer, end_mr(scene.peer, NULL));
	return scene;
}

static struct op *transfer(struct end *end, enum rfv_opcode opcode, struct rfv_sge local,
			   const struct rfv_region *remote, u32 flags)
{
	return end_post(end, &(struct rfv_send_wr){
		.opcode = opcode, .flags = flags, .sges = &local, .num_sges = 1,
		.remote_addr = remote->addr, .remote_key = remote->key });
}

static struct rfv_sge in_region(const struct scene *scene)
{
	return (struct rfv_sge){ scene->region.addr, SLOT, rfv_mr_local_key(scene->mr) };
}

static struct rfv_sge mapped(const struct scene *scene)
{
	return rfv_sge_of(&scene->owner->mapping, 0, SLOT);
}

static struct op *invalidate(const struct scene *scene, u32 flags)
{
	return end_post(scene->owner, &(struct rfv_send_wr){
		.opcode = RFV_OP_INVALIDATE, .flags = flags, .invalidate_key = scene->region.key });
}

/* To this kernel, such an adapter is what irdma is to one with larger pages. */
static void pages_are_of_a_size_that_the_adapter_has(struct kunit *test)
{
	struct scene scene = set_scene(test, &(struct disguise){
		.page_sizes = PAGE_SIZE / 2 | SZ_2M, .max_pages = 2 * MEMORY_PAGES + 1 });
	struct end *owner = scene.owner;
	u32 length = MEMORY_SIZE - 1500;

	KUNIT_EXPECT_EQ(test, rfv_device_attr_of(owner->world->device)->max_mr_pages, MEMORY_PAGES);
	KUNIT_ASSERT_EQ(test, op_wait(transfer(owner, RFV_OP_READ,
					       rfv_sge_of(&owner->mapping, 1500, length),
					       &scene.remote, 0)), 0);
	KUNIT_EXPECT_EQ(test, memcmp(owner->memory + 1500, scene.peer->memory, length), 0);
}

static void an_adapter_with_only_larger_pages_is_refused(struct kunit *test)
{
	struct ib_device *ib = disguise_adapter(test, &(struct disguise){ .page_sizes = SZ_2M });

	KUNIT_EXPECT_EQ(test, bridge_port(test, "strict", ib, 1), -EOPNOTSUPP);
}

/*
 * In this case and others, softirqs are off while requests are posted, so that one is
 * not seen to complete by chance before the next is there.
 */
static void expect_invalidate_to_wait(struct kunit *test, enum rfv_opcode opcode)
{
	struct scene scene = set_scene(test, &(struct disguise){});
	const struct post *user;
	struct op *op;

	local_bh_disable();
	transfer(scene.owner, opcode, in_region(&scene), &scene.remote, RFV_WR_UNSIGNALED);
	op = invalidate(&scene, 0);
	local_bh_enable();
	KUNIT_ASSERT_EQ(test, op_wait(op), 0);

	user = last_post(test, opcode == RFV_OP_READ ? IB_WR_RDMA_READ : IB_WR_RDMA_WRITE);
	KUNIT_EXPECT_GT(test, last_post(test, IB_WR_LOCAL_INV)->completions, user->completions);
}

static void invalidate_waits_for_a_write_from_its_region(struct kunit *test)
{
	expect_invalidate_to_wait(test, RFV_OP_WRITE);
}

static void invalidate_waits_for_a_read_into_its_region(struct kunit *test)
{
	expect_invalidate_to_wait(test, RFV_OP_READ);
}

static void invalidate_does_not_wait_for_mapped_memory(struct kunit *test)
{
	struct scene scene = set_scene(test, &(struct disguise){});

	KUNIT_ASSERT_EQ(test, op_wait(transfer(scene.owner, RFV_OP_WRITE, in_region(&scene),
					       &scene.remote, 0)), 0);
	transfer(scene.owner, RFV_OP_WRITE, mapped(&scene), &scene.remote, RFV_WR_UNSIGNALED);
	KUNIT_ASSERT_EQ(test, op_wait(invalidate(&scene, 0)), 0);
	KUNIT_EXPECT_EQ(test, last_post(test, IB_WR_RDMA_WRITE)->flags, 0);
}

static void a_fenced_write_waits_where_the_flag_is_ignored(struct kunit *test)
{
	struct scene scene;
	struct op *op;

	needs_driver(test, RDMA_DRIVER_SIW);
	scene = set_scene(test, &(struct disguise){ .driver = RDMA_DRIVER_CXGB4 });
	local_bh_disable();
	transfer(scene.owner, RFV_OP_READ, mapped(&scene), &scene.remote, RFV_WR_UNSIGNALED);
	op = transfer(scene.owner, RFV_OP_WRITE, mapped(&scene), &scene.remote, RFV_WR_FENCE);
	local_bh_enable();
	KUNIT_ASSERT_EQ(test, op_wait(op), 0);
	KUNIT_EXPECT_GT(test, last_post(test, IB_WR_RDMA_WRITE)->completions,
			last_post(test, IB_WR_RDMA_READ_WITH_INV)->completions);
}

static void the_fence_of_a_local_request_passes_to_the_next(struct kunit *test)
{
	struct scene scene;

	needs_driver(test, RDMA_DRIVER_RXE);
	scene = set_scene(test, &(struct disguise){ .driver = RDMA_DRIVER_BNXT_RE });
	transfer(scene.owner, RFV_OP_READ, mapped(&scene), &scene.remote, RFV_WR_UNSIGNALED);
	invalidate(&scene, RFV_WR_FENCE);
	KUNIT_ASSERT_EQ(test, op_wait(end_write(scene.owner, &scene.remote, SLOT, 0)), 0);
	KUNIT_EXPECT_TRUE(test, last_post(test, IB_WR_RDMA_WRITE)->flags & IB_SEND_FENCE);
	KUNIT_ASSERT_EQ(test, op_wait(end_write(scene.owner, &scene.remote, SLOT, 0)), 0);
	KUNIT_EXPECT_FALSE(test, last_post(test, IB_WR_RDMA_WRITE)->flags & IB_SEND_FENCE);
}

static void iwarp_reads_only_into_a_region_that_the_peer_may_write(struct kunit *test)
{
	struct rfv_send_wr wr = { .opcode = RFV_OP_REGISTER, .reg.access = RFV_ACCESS_LOCAL_WRITE };
	struct scene scene;

	needs_driver(test, RDMA_DRIVER_SIW);
	scene = set_scene(test, &(struct disguise){});
	invalidate(&scene, 0);
	KUNIT_ASSERT_EQ(test, rfv_mr_prepare(scene.mr, &scene.owner->mapping, &scene.region), 0);
	wr.reg.mr = scene.mr;
	wr.reg.key = scene.region.key;
	KUNIT_ASSERT_EQ(test, op_wait(end_post(scene.owner, &wr)), 0);
	KUNIT_EXPECT_EQ(test, op_wait(transfer(scene.owner, RFV_OP_READ, in_region(&scene),
					       &scene.remote, 0)), -EFAULT);
}

/* siw copies only what is signaled. The READ is there to wait for. */
static void siw_is_not_left_holding_a_silent_writes_pages(struct kunit *test)
{
	struct scene scene;

	needs_driver(test, RDMA_DRIVER_SIW);
	scene = set_scene(test, &(struct disguise){});
	end_write(scene.owner, &scene.remote, PAGE_SIZE, RFV_WR_UNSIGNALED);
	KUNIT_ASSERT_EQ(test, op_wait(transfer(scene.owner, RFV_OP_READ, mapped(&scene),
					       &scene.remote, 0)), 0);
	KUNIT_EXPECT_TRUE(test, last_post(test, IB_WR_RDMA_WRITE)->flags & IB_SEND_SIGNALED);
}

/* siw copies a segment without preemption, so a grace period outlasts that. */
static bool copies_outlasted;

static void check_since_deregistration(struct rfv_witness *witness, struct rfv_object *mr)
{
	copies_outlasted = poll_state_synchronize_rcu_full(&record.deregistered);
}

static void check_since_invalidation(struct op *op)
{
	copies_outlasted = poll_state_synchronize_rcu_full(&record.invalidated);
}

static void an_mrs_stop_outlasts_siws_copies(struct kunit *test)
{
	struct scene scene;

	needs_driver(test, RDMA_DRIVER_SIW);
	scene = set_scene(test, &(struct disguise){});
	scene.witness->on_closed = check_since_deregistration;
	rfv_close(scene.mr, 0);
	RFV_ASSERT_COMPLETES(test, &scene.witness->closed);
	KUNIT_EXPECT_TRUE(test, copies_outlasted);
}

static void an_invalidate_outlasts_siws_copies(struct kunit *test)
{
	struct scene scene;

	needs_driver(test, RDMA_DRIVER_SIW);
	scene = set_scene(test, &(struct disguise){});
	scene.owner->on_done = check_since_invalidation;
	KUNIT_ASSERT_EQ(test, op_wait(invalidate(&scene, 0)), 0);
	KUNIT_EXPECT_TRUE(test, copies_outlasted);
}

/* To the bridge, this READ is one whose peer holds back the rest of the response. */
static void an_mrs_stop_ends_a_read_that_siw_has_begun(struct kunit *test)
{
	struct scene scene;
	struct end *reader;
	struct op *op;

	needs_driver(test, RDMA_DRIVER_SIW);
	scene = set_scene(test, &(struct disguise){});
	reader = end_create(test->priv);
	ends_join(reader, end_create(test->priv));
	WRITE_ONCE(record.stalled, true);
	op = transfer(reader, RFV_OP_READ, in_region(&scene), &scene.remote, 0);
	RFV_ASSERT_COMPLETES(test, &record.withheld);

	rfv_close(scene.mr, 0);
	RFV_ASSERT_COMPLETES(test, &scene.witness->closed);
	KUNIT_ASSERT_FALSE(test, rfv_is_open(reader->conn));
	KUNIT_EXPECT_NE(test, op_wait(op), 0);
	KUNIT_EXPECT_EQ(test, end_wait_closed(reader), -EFAULT);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(scene.owner->conn));
}

static struct kunit_case cases[] = {
	KUNIT_CASE(pages_are_of_a_size_that_the_adapter_has),
	KUNIT_CASE(an_adapter_with_only_larger_pages_is_refused),
	KUNIT_CASE(invalidate_waits_for_a_write_from_its_region),
	KUNIT_CASE(invalidate_waits_for_a_read_into_its_region),
	KUNIT_CASE(invalidate_does_not_wait_for_mapped_memory),
	KUNIT_CASE(a_fenced_write_waits_where_the_flag_is_ignored),
	KUNIT_CASE(the_fence_of_a_local_request_passes_to_the_next),
	KUNIT_CASE(iwarp_reads_only_into_a_region_that_the_peer_may_write),
	KUNIT_CASE(siw_is_not_left_holding_a_silent_writes_pages),
	KUNIT_CASE(an_mrs_stop_outlasts_siws_copies),
	KUNIT_CASE(an_invalidate_outlasts_siws_copies),
	KUNIT_CASE_SLOW(an_mrs_stop_ends_a_read_that_siw_has_begun),
	{}
};

static struct kunit_suite suite = {
	.name = "strict_requests",
	.test_cases = cases,
};

kunit_test_suite(suite);
