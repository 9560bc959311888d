// SPDX-License-Identifier: GPL-2.0-only
/*
 * What the core says and does when a ULP breaks the contract.
 */
#include <linux/module.h>
#include <trace/events/printk.h>

#include "fixtures/core.h"

static long core_counter(const char *name)
{
	return rfv_counter_read(NULL, "core", name);
}

static void unregister_in_closed(struct rfv_witness *w, struct rfv_object *object)
{
	rfv_client_unregister(w->owner.client);
}

static void misuse_is_counted_and_does_no_harm(struct kunit *test)
{
	long puts = core_counter("misuse_put"), atomic = core_counter("misuse_atomic");
	long unregisters = core_counter("misuse_unregister");
	struct rfv_witness *w = witness(test);
	struct rfv_group *group = group_create(test, w);

	rfv_misuse_mute(true);
	rfv_put(group, "never taken");
	KUNIT_EXPECT_TRUE(test, rfv_is_open(group));

	local_bh_disable();
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_group_create(&w->owner)), -EDEADLK);
	local_bh_enable();

	w->on_closed = unregister_in_closed;
	rfv_close(group, 0);
	wait_for_completion_timeout(&w->closed, RFV_PATIENCE);
	rfv_misuse_mute(false);

	KUNIT_EXPECT_EQ(test, core_counter("misuse_put"), puts + 1);
	KUNIT_EXPECT_EQ(test, core_counter("misuse_atomic"), atomic + 1);
	KUNIT_EXPECT_EQ(test, core_counter("misuse_unregister"), unregisters + 1);
}

static void count_reports(void *count, const char *text, size_t length)
{
	if (strnstr(text, "misuse: put \"twice\" on group", length))
		atomic_inc(count);
}

static void the_first_misuse_is_a_warning(struct kunit *test)
{
	struct rfv_group *group = group_create(test, witness(test));
	atomic_t reports = ATOMIC_INIT(0);

	pr_info("expect report: rfv_misuse\n");
	KUNIT_ASSERT_EQ(test, register_trace_console(count_reports, &reports), 0);
	rfv_misuse_mute(false);
	rfv_get(group, "twice");
	rfv_put(group, "twice");
	KUNIT_EXPECT_EQ(test, atomic_read(&reports), 0);
	rfv_put(group, "twice");
	KUNIT_EXPECT_EQ(test, atomic_read(&reports), 1);
	rfv_put(group, "twice");
	KUNIT_EXPECT_EQ(test, atomic_read(&reports), 1);
	unregister_trace_console(count_reports, &reports);
	tracepoint_synchronize_unregister();
}

static void watch_log(void *named, const char *text, size_t length)
{
	if (strnstr(text, "unregistering leaky waits for group", length) &&
	    strnstr(text, "held by my cache:1", length))
		complete(named);
}

static void a_stuck_unregister_names_what_is_held(struct kunit *test)
{
	struct rfv_client *client = rfv_client_register("leaky");
	struct thread *thread = thread_create(test, unregister_client, client);
	struct rfv_group *group = rfv_group_create(&(struct rfv_owner){ client });
	DECLARE_COMPLETION_ONSTACK(named);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, group);
	rfv_get(group, "my cache");
	rfv_put(group, RFV_CREATOR);
	KUNIT_EXPECT_EQ(test, register_trace_console(watch_log, &named), 0);
	thread_start(thread);
	KUNIT_EXPECT_NE(test, wait_for_completion_timeout(&named, RFV_PATIENCE), 0);
	unregister_trace_console(watch_log, &named);
	tracepoint_synchronize_unregister();

	KUNIT_EXPECT_EQ(test, READ_ONCE(thread->returned_at), 0);
	rfv_put(group, "my cache");
	RFV_ASSERT_COMPLETES(test, &thread->returned);
}

static void an_object_cannot_have_another_clients_parent(struct kunit *test)
{
	struct rfv_owner owner = { .client = rfv_test_client(test) };

	owner.parent = rfv_as_object(group_create(test, witness(test)));
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_group_create(&owner)), -EINVAL);
	owner.parent = NULL;
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_mr_create(&owner, pd_create(test), 1)), -EINVAL);
}

static void a_wrong_put_is_noticed_among_many_names(struct kunit *test)
{
	static const char *const names[] = { "a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k",
					     "l", "m", "n" };
	struct rfv_group *group = group_create(test, witness(test));
	long puts = core_counter("misuse_put");

	rfv_misuse_mute(true);
	for (int i = 0; i < ARRAY_SIZE(names); i++)
		rfv_get(group, names[i]);
	rfv_put(group, "never taken");
	KUNIT_EXPECT_EQ(test, core_counter("misuse_put"), puts + 1);
	for (int i = 0; i < ARRAY_SIZE(names); i++)
		rfv_put(group, names[i]);
	rfv_misuse_mute(false);

	KUNIT_EXPECT_EQ(test, core_counter("misuse_put"), puts + 1);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(group));
}

static struct kunit_case misuse_cases[] = {
	KUNIT_CASE(misuse_is_counted_and_does_no_harm),
	KUNIT_CASE(the_first_misuse_is_a_warning),
	KUNIT_CASE_SLOW(a_stuck_unregister_names_what_is_held),
	KUNIT_CASE(an_object_cannot_have_another_clients_parent),
	KUNIT_CASE(a_wrong_put_is_noticed_among_many_names),
	{}
};

static struct kunit_suite misuse_suite = {
	.name = "rfv_misuse",
	.init = fixture_init,
	.test_cases = misuse_cases,
};

kunit_test_suite(misuse_suite);

MODULE_DESCRIPTION("Refverbs: tests of the reports of misuse");
MODULE_LICENSE("GPL");
