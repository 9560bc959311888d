// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a server needs beside its calls: finding and joining sessions, and diagnosis.
 */
#include <linux/kmsg_dump.h>
#include <linux/module.h>
#include <linux/seq_file.h>

#include "fixtures/core.h"

#define FINDER "finder"

static DEFINE_XARRAY(table);

static void unlist(struct rfv_witness *w)
{
	xa_erase(&table, 1);
}

static struct rfv_group *listed_group(struct kunit *test, struct rfv_witness *w)
{
	struct rfv_group *group;

	w->on_release = unlist;
	group = group_create(test, w);
	KUNIT_ASSERT_EQ(test, xa_insert(&table, 1, group, GFP_KERNEL), 0);
	return group;
}

static void a_lookup_holds_an_open_object_and_misses_a_closed_one(struct kunit *test)
{
	struct rfv_witness *w = witness(test);
	struct rfv_group *group = listed_group(test, w);
	struct rfv_object *found = rfv_lookup(&table, 1, FINDER);

	KUNIT_ASSERT_PTR_EQ(test, found, rfv_as_object(group));
	KUNIT_EXPECT_NULL(test, rfv_lookup(&table, 2, FINDER));
	rfv_test_put(test, group);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(found));
	rfv_close(found, 0);
	KUNIT_EXPECT_NULL(test, rfv_lookup(&table, 1, FINDER));
	rfv_put(found, FINDER);
	RFV_ASSERT_COMPLETES(test, &w->released);
}

static void look_until_gone(void *unused)
{
	while (xa_load(&table, 1)) {
		struct rfv_object *found = rfv_lookup(&table, 1, FINDER);

		rfv_put(found, FINDER);
		cond_resched();
	}
}

static void lookups_race_with_the_last_put(struct kunit *test)
{
	for (int round = 0; round < 100; round++) {
		struct thread *finder = thread_create(test, look_until_gone, NULL);
		struct rfv_witness *w = witness(test);
		struct rfv_group *group = listed_group(test, w);

		thread_start(finder);
		settle(test);
		rfv_test_put(test, group);
		RFV_ASSERT_COMPLETES(test, &w->released);
		RFV_ASSERT_COMPLETES(test, &finder->returned);
	}
}

static void an_adopted_object_is_a_child_like_any_other(struct kunit *test)
{
	struct rfv_witness *parent = witness(test), *child = witness(test);
	struct rfv_group *session = group_create(test, parent);
	struct rfv_qp *qp = qp_on(test, &child->owner, NULL);

	KUNIT_ASSERT_EQ(test, rfv_adopt(session, qp), 0);
	rfv_test_put(test, session);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(session));
	rfv_close(session, -EIO);
	RFV_ASSERT_COMPLETES(test, &parent->closed);
	KUNIT_EXPECT_EQ(test, child->reason, -EIO);
	KUNIT_EXPECT_LT(test, child->closed_at, parent->closed_at);
	rfv_test_put(test, qp);
	RFV_ASSERT_COMPLETES(test, &parent->released);
	KUNIT_EXPECT_LT(test, child->released_at, parent->released_at);
}

static void a_wrong_adoption_is_refused(struct kunit *test)
{
	struct rfv_group *top = group_create(test, witness(test));
	struct rfv_group *below = group_create(test, witness_under(test, rfv_as_object(top)));
	struct rfv_group *other = group_create(test, witness(test));
	struct rfv_group *foreign = group_create(test,
						 rfv_witness_create(test, rfv_test_client(test)));

	KUNIT_EXPECT_EQ(test, rfv_adopt(other, below), -EBUSY);
	KUNIT_EXPECT_EQ(test, rfv_adopt(below, top), -EINVAL);
	KUNIT_EXPECT_EQ(test, rfv_adopt(top, top), -EINVAL);
	KUNIT_EXPECT_EQ(test, rfv_adopt(foreign, top), -EINVAL);
	rfv_close(other, 0);
	KUNIT_EXPECT_EQ(test, rfv_adopt(other, top), -ESHUTDOWN);
	KUNIT_EXPECT_EQ(test, rfv_adopt(top, other), -ESHUTDOWN);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(top));
}

static void expect_listed(struct kunit *test, union rfv_handle handle, const char *text)
{
	struct seq_file seq = { .buf = rfv_test_alloc(test, SZ_1K), .size = SZ_1K - 1 };

	rfv_object_show(handle.object, &seq);
	KUNIT_EXPECT_NOT_NULL_MSG(test, strstr(seq.buf, text), "no '%s' in: %s", text, seq.buf);
}

static void a_listing_has_the_label_and_what_is_outstanding(struct kunit *test)
{
	struct rfv_send_ticket *ticket = rfv_test_alloc(test, sizeof(*ticket));
	struct rfv_send_wr *wr = rfv_test_alloc(test, sizeof(*wr));
	struct probe *probe = probes_create(test, 1);
	struct fixture *f = test->priv;
	struct rfv_qp *qp = qp_on(test, &f->owner, cq_create(test, RFV_POLL_CALLER));
	struct rfv_srq *srq = rfv_srq_create(&f->owner, rfv_pd_of(qp),
					     &(struct rfv_srq_attr){ .depth = 4 });

	rfv_test_keep(test, srq);
	rfv_label(qp, "queue %d", 3);
	rfv_label(qp, "too late");
	expect_listed(test, qp, " label queue\\0403 ");

	wr->cqe = &probe->cqe;
	for (int i = 0; i < 7; i++)
		KUNIT_ASSERT_EQ(test, send_probe(qp, probe, 0), 0);
	KUNIT_ASSERT_EQ(test, rfv_queue_send(qp, wr, ticket), 0);
	KUNIT_ASSERT_EQ(test, recv_probe(qp, probe), 0);
	rfv_qp_send_complete(qp, 2);
	expect_listed(test, qp, " send_depth 7 send_posted 5 send_done 2 send_waiting 1 ");
	expect_listed(test, qp, " recv_depth 7 recv_posted 1 recv_done 0");

	KUNIT_ASSERT_EQ(test, rfv_srq_post_recv(srq, &(struct rfv_recv_wr){ .cqe = &probe->cqe },
						NULL), 0);
	expect_listed(test, srq, " depth 4 posted 1");
}

static bool is_logged(const char *text)
{
	struct kmsg_dump_iter log;
	char line[256];
	size_t length;

	kmsg_dump_rewind(&log);
	while (kmsg_dump_get_line(&log, false, line, sizeof(line), &length))
		if (strnstr(line, text, length))
			return true;
	return false;
}

static void the_log_names_the_limit_that_was_passed(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_qp *qp = rfv_qp_create_reliable(&f->owner, f->device,
						   &(struct rfv_qp_attr){ .send_sges = 64 });
	char text[80];

	KUNIT_EXPECT_EQ(test, PTR_ERR(qp), -EINVAL);
	snprintf(text, sizeof(text), " asks for send_sges of 64, but %s allows 8",
		 f->device->attr.name);
	KUNIT_EXPECT_TRUE(test, is_logged(text));
}

static int try_qp(struct rfv_client *client, struct rfv_device *device)
{
	struct rfv_qp *qp = rfv_qp_create_reliable(&(struct rfv_owner){ client }, device,
						   &(struct rfv_qp_attr){});

	rfv_put(qp, RFV_CREATOR);
	return PTR_ERR_OR_ZERO(qp);
}

static void an_aimed_fault_spares_other_clients_and_devices(struct kunit *test)
{
	struct rfv_mock_config config = { .name = "other" };
	struct rfv_mock *other = rfv_mock_create(test, &config);
	struct rfv_client *victim = rfv_client_register("victim");
	struct fixture *f = test->priv;
	unsigned int nth = 0;
	int err;

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, victim);
	do {
		rfv_fail_allocation_for(++nth, "victim", "other");
		KUNIT_EXPECT_EQ(test, try_qp(f->client, other->device), 0);
		KUNIT_EXPECT_EQ(test, try_qp(victim, f->device), 0);
		err = try_qp(victim, other->device);
		KUNIT_EXPECT_EQ(test, err, rfv_fail_allocation(0) ? -ENOMEM : 0);
	} while (err);

	/* The second is its queues, whose allocation does not know whom it is for. */
	rfv_fail_allocation_for(2, "victim", NULL);
	KUNIT_EXPECT_EQ(test, try_qp(victim, other->device), -ENOMEM);
	KUNIT_EXPECT_TRUE(test, rfv_fail_allocation(0));
	rfv_client_unregister(victim);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(a_lookup_holds_an_open_object_and_misses_a_closed_one),
	KUNIT_CASE(lookups_race_with_the_last_put),
	KUNIT_CASE(an_adopted_object_is_a_child_like_any_other),
	KUNIT_CASE(a_wrong_adoption_is_refused),
	KUNIT_CASE(a_listing_has_the_label_and_what_is_outstanding),
	KUNIT_CASE(the_log_names_the_limit_that_was_passed),
	KUNIT_CASE(an_aimed_fault_spares_other_clients_and_devices),
	{}
};

static struct kunit_suite suite = {
	.name = "rfv_sessions",
	.init = fixture_init,
	.test_cases = cases,
};

kunit_test_suite(suite);

MODULE_DESCRIPTION("Refverbs: tests of lookups, adoption and diagnosis");
MODULE_LICENSE("GPL");
