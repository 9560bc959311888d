// SPDX-License-Identifier: GPL-2.0-only
/*
 * Removal revokes, and waits for no ULP. A device that the parameters name is gone
 * afterwards, so this is one case, and the last.
 */
#include "fixture.h"

static DECLARE_COMPLETION(stuck);
static DECLARE_COMPLETION(may_return);

static void get_stuck(struct op *op)
{
	complete(&stuck);
	wait_for_completion(&may_return);
}

static void let_go(void *unused)
{
	complete_all(&may_return);
}

/* There is a stuck callback, a CQ that nobody polls, a region, and an unanswered request. */
static void removal_waits_for_no_ulp(struct kunit *test)
{
	struct world *world = test->priv;
	struct end *from = end_create(world), *to = end_create(world), *early = end_create(world);
	struct rfv_witness *listener = rfv_context(world->listener);
	const struct rfv_owner owner = { .client = world->client };
	struct rfv_mapping mapping;
	struct rfv_request *request;
	struct rfv_region region;
	struct rfv_mr *mr;
	unsigned int i;

	end_use_cq(from, RFV_POLL_CALLER);
	end_use_cq(to, RFV_POLL_WORKQUEUE);
	from->first_receives = 4;
	to->first_receives = 8;
	ends_join(from, to);
	mr = end_mr(to, &owner);
	end_expose(to, mr);
	end_connect(early);
	request = world_next_request(world);

	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, let_go, NULL), 0);
	to->on_done = get_stuck;
	for (i = 0; i < 4; i++)
		end_send(from, i, SLOT);
	RFV_ASSERT_COMPLETES(test, &stuck);
	world_remove_device(world);

	KUNIT_EXPECT_FALSE(test, completion_done(&to->witness->closed));
	KUNIT_EXPECT_EQ(test, rfv_post_send(to->conn, &(struct rfv_send_wr){}, NULL), -ENODEV);
	KUNIT_EXPECT_EQ(test, rfv_mr_prepare(mr, &to->mapping, &region), -ENODEV);
	KUNIT_EXPECT_EQ(test, rfv_map(&mapping, world->pd, to->memory, 1, DMA_TO_DEVICE), -ENODEV);
	KUNIT_EXPECT_EQ(test, rfv_reject(request, NULL, 0), -ENODEV);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_pd_create(&owner, world->device)), -ENODEV);

	complete_all(&may_return);
	KUNIT_EXPECT_EQ(test, end_wait_closed(from), -ENODEV);
	KUNIT_EXPECT_EQ(test, end_wait_closed(to), -ENODEV);
	KUNIT_EXPECT_EQ(test, end_wait_closed(early), -ENODEV);
	RFV_ASSERT_COMPLETES(test, &listener->closed);
	KUNIT_EXPECT_EQ(test, listener->reason, -ENODEV);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(removal_waits_for_no_ulp),
	{}
};

static struct kunit_suite suite = {
	.name = "contract_removal",
	.init = world_init,
	.test_cases = cases,
};

kunit_test_suite(suite);
