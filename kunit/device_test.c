// SPDX-License-Identifier: GPL-2.0-only
/*
 * Devices: removal, which revokes and never waits for a ULP; mappings; monitors.
 */
#include <linux/module.h>

#include "fixtures/core.h"

static void remove_mock(void *mock)
{
	rfv_mock_remove(mock);
}

static struct rfv_mock *another_mock(struct kunit *test)
{
	return rfv_mock_create(test, &(struct rfv_mock_config){});
}

static void pause_in_done(struct probe *probe)
{
	pause_at(probe->context);
}

static void removal_does_not_wait_for_a_stuck_ulp(struct kunit *test)
{
	struct rfv_witness *w = witness(test);
	struct rfv_qp *qp = qp_on(test, &w->owner, cq_create(test, RFV_POLL_WORKQUEUE));
	struct probe *probes = probes_create(test, 3);
	struct pause *pause = pause_create(test);
	struct fixture *f = test->priv;
	int i;

	probes[0].on_done = pause_in_done;
	probes[0].context = pause;
	for (i = 0; i < 3; i++)
		KUNIT_ASSERT_EQ(test, send_probe(qp, &probes[i], 0), 0);
	rfv_qp_send_complete(qp, 1);
	RFV_ASSERT_COMPLETES(test, &pause->reached);

	rfv_mock_remove(f->mock);
	KUNIT_EXPECT_EQ(test, READ_ONCE(pause->left_at), 0);
	resume(pause);
	RFV_ASSERT_COMPLETES(test, &w->closed);
	KUNIT_EXPECT_EQ(test, w->reason, -ENODEV);
	expect_completed(test, probes, 1, 0);
	expect_completed(test, probes + 1, 2, -ECANCELED);
}

static void handles_outlive_the_device_and_say_so(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_pd *pd = pd_create(test);
	struct rfv_qp *qp = qp_on(test, &f->owner, NULL);
	struct rfv_mr *mr = rfv_test_keep(test, rfv_mr_create(&f->owner, pd, 1));
	struct rfv_mr_pool *pool = rfv_test_keep(test, rfv_mr_pool_create(&f->owner, pd, 1, 1));
	struct rfv_srq_attr attr = { .depth = 1 };
	struct rfv_srq *srq = rfv_test_keep(test, rfv_srq_create(&f->owner, pd, &attr));
	struct probe *probe = probes_create(test, 1);
	struct rfv_recv_wr wr = { .cqe = &probe->cqe };
	struct in6_addr gid = f->mock->addresses[0];
	struct rfv_mapping *mapping = rfv_test_alloc(test, sizeof(*mapping));
	struct rfv_port_attr port;
	struct rfv_region region;
	struct rfv_path path;

	rfv_mock_remove(f->mock);
	KUNIT_EXPECT_EQ(test, send_probe(qp, probe, 0), -ENODEV);
	KUNIT_EXPECT_EQ(test, recv_probe(qp, probe), -ENODEV);
	KUNIT_EXPECT_EQ(test, rfv_srq_post_recv(srq, &wr, NULL), -ENODEV);
	KUNIT_EXPECT_EQ(test, rfv_srq_arm(srq, 1), -ENODEV);
	KUNIT_EXPECT_EQ(test, rfv_map(mapping, pd, probe, 8, DMA_TO_DEVICE), -ENODEV);
	KUNIT_EXPECT_EQ(test, rfv_mr_prepare(mr, mapping, &region), -ENODEV);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_mr_pool_take(pool)), -ENODEV);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_mr_create(&f->owner, pd, 1)), -ENODEV);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_pd_get_default(f->client, f->device, "x")), -ENODEV);
	KUNIT_EXPECT_EQ(test, rfv_device_query_port(f->device, &port), -ENODEV);
	KUNIT_EXPECT_EQ(test, rfv_device_route(f->device, NULL, &gid, &path), -ENODEV);
	KUNIT_EXPECT_FALSE(test, rfv_device_has_address(f->device, &gid));
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_device_find(rfv_device_attr_of(f->device)->name)),
			-ENODEV);
}

static void pause_in_pd_create(struct rfv_mock *mock, enum rfv_mock_op op)
{
	if (op == RFV_MOCK_PD_CREATE)
		pause_at(mock->context);
}

static void create_doomed_pd(void *data)
{
	struct kunit *test = data;
	struct fixture *f = test->priv;

	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_pd_create(&f->owner, f->device)), -ENODEV);
}

static void removal_waits_for_a_call_inside_the_provider(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct thread *creator = thread_create(test, create_doomed_pd, test);
	struct thread *remover = thread_create(test, remove_mock, f->mock);
	struct pause *pause = pause_create(test);
	struct rfv_witness *w = witness(test);

	f->mock->context = pause;
	f->mock->hook = pause_in_pd_create;
	thread_start(creator);
	RFV_ASSERT_COMPLETES(test, &pause->reached);

	/* Removal closes the oldest first, so this one's end shows that it has the PD. */
	rfv_test_keep(test, rfv_cq_create(&w->owner, f->device, &(struct rfv_cq_attr){}));
	thread_start(remover);
	RFV_ASSERT_COMPLETES(test, &w->closed);
	settle(test);
	resume(pause);
	RFV_ASSERT_COMPLETES(test, &remover->returned);
	KUNIT_EXPECT_LT(test, pause->left_at, remover->returned_at);
}

static void removal_spares_the_group_and_other_devices(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_group *group = rfv_test_keep(test, rfv_group_create(&f->owner));
	struct rfv_pd *here = rfv_test_keep(test, rfv_pd_create(RFV_CHILD_OF(group), f->device));
	struct rfv_pd *there = rfv_test_keep(test, rfv_pd_create(RFV_CHILD_OF(group),
								 another_mock(test)->device));

	rfv_mock_remove(f->mock);
	KUNIT_EXPECT_FALSE(test, rfv_is_open(here));
	KUNIT_EXPECT_TRUE(test, rfv_is_open(there));
	KUNIT_EXPECT_TRUE(test, rfv_is_open(group));
}

static void a_busy_buffer_is_unmapped_by_removal_and_can_be_mapped_afresh(struct kunit *test)
{
	struct rfv_mapping *mapping = rfv_test_alloc(test, sizeof(*mapping));
	void *buffer = rfv_test_alloc(test, 64);
	struct rfv_mock *next = another_mock(test);
	struct fixture *f = test->priv;
	struct rfv_pd *pd;

	KUNIT_ASSERT_EQ(test, rfv_map(mapping, pd_create(test), buffer, 64, DMA_FROM_DEVICE), 0);
	rfv_sync_for_cpu(mapping);
	KUNIT_EXPECT_EQ(test, atomic_read(&f->mock->mappings), 1);
	rfv_mock_remove(f->mock);

	rfv_sync_for_device(mapping);
	rfv_unmap(mapping);
	KUNIT_EXPECT_EQ(test, atomic_read(&f->mock->syncs), 1);
	KUNIT_EXPECT_EQ(test, atomic_read(&f->mock->mappings), 0);

	pd = rfv_test_keep(test, rfv_pd_create(&f->owner, next->device));
	KUNIT_ASSERT_EQ(test, rfv_map(mapping, pd, buffer, 64, DMA_FROM_DEVICE), 0);
	KUNIT_EXPECT_EQ(test, atomic_read(&next->mappings), 1);
	rfv_unmap(mapping);
	rfv_unmap(mapping);
	KUNIT_EXPECT_EQ(test, atomic_read(&next->mappings), 0);
}

static void unregister_undoes_and_reports_a_forgotten_mapping(struct kunit *test)
{
	struct rfv_mapping *mapping = rfv_test_alloc(test, sizeof(*mapping));
	long before = rfv_counter_read(NULL, "core", "misuse_mapping");
	struct rfv_pd *pd = pd_create(test);
	struct fixture *f = test->priv;

	KUNIT_ASSERT_EQ(test, rfv_map(mapping, pd, mapping, 8, DMA_TO_DEVICE), 0);
	rfv_test_put(test, pd);
	rfv_misuse_mute(true);
	rfv_test_client_unregister(test, f->client);
	rfv_misuse_mute(false);
	KUNIT_EXPECT_EQ(test, atomic_read(&f->mock->mappings), 0);
	KUNIT_EXPECT_EQ(test, rfv_counter_read(NULL, "core", "misuse_mapping"), before + 1);
}

static void a_name_is_checked_and_unique(struct kunit *test)
{
	struct rfv_mock_config config = { .name = "twin" };
	struct rfv_mock *first = rfv_mock_create(test, &config), *second;
	struct rfv_device_attr attr = { .name = "a b" };
	struct rfv_device *found;

	config.unregistered = true;
	second = rfv_mock_create(test, &config);
	KUNIT_EXPECT_EQ(test, rfv_mock_add(second), -EEXIST);
	rfv_mock_remove(first);
	KUNIT_EXPECT_EQ(test, rfv_mock_add(second), 0);
	found = rfv_device_find("twin");
	KUNIT_EXPECT_PTR_EQ(test, found, second->device);
	rfv_device_put(found);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_device_alloc(&attr, &first->ops, NULL)), -EINVAL);
}

/* What a monitor has heard of one device. */
struct journal {
	struct rfv_device *device;
	struct pause *pause;
	int at[RFV_DEVICE_REMOVED + 1];
	int count[RFV_DEVICE_REMOVED + 1];
	struct completion heard[RFV_DEVICE_REMOVED + 1];
};

static void note_event(struct rfv_monitor *monitor, struct rfv_device *device,
		       enum rfv_device_event event)
{
	struct journal *journal = rfv_context(monitor);

	if (device != journal->device)
		return;
	if (journal->pause)
		pause_at(journal->pause);
	journal->at[event] = rfv_test_tick();
	journal->count[event]++;
	complete(&journal->heard[event]);
}

static struct journal *journal_create(struct kunit *test, struct rfv_device *device)
{
	struct journal *journal = rfv_test_alloc(test, sizeof(*journal));
	int i;

	journal->device = device;
	for (i = 0; i < ARRAY_SIZE(journal->heard); i++)
		init_completion(&journal->heard[i]);
	return journal;
}

static struct rfv_monitor *monitor_create(struct kunit *test, struct journal *journal)
{
	struct fixture *f = test->priv;

	return rfv_monitor_create(&(struct rfv_owner){ f->client, .context = journal }, note_event);
}

static void a_monitor_hears_of_old_and_new_devices_and_their_ports(struct kunit *test)
{
	struct rfv_mock *later = rfv_mock_create(test,
						 &(struct rfv_mock_config){ .unregistered = true });
	struct fixture *f = test->priv;
	struct journal *old = journal_create(test, f->device);
	struct journal *new = journal_create(test, later->device);
	struct rfv_port_attr port;

	rfv_test_keep(test, monitor_create(test, old));
	rfv_test_keep(test, monitor_create(test, new));
	RFV_ASSERT_COMPLETES(test, &old->heard[RFV_DEVICE_ADDED]);
	KUNIT_ASSERT_EQ(test, rfv_mock_add(later), 0);
	RFV_ASSERT_COMPLETES(test, &new->heard[RFV_DEVICE_ADDED]);

	later->port.active = false;
	rfv_device_set_port(later->device, &later->port);
	RFV_ASSERT_COMPLETES(test, &new->heard[RFV_DEVICE_PORT_CHANGED]);
	KUNIT_EXPECT_EQ(test, rfv_device_query_port(later->device, &port), 0);
	KUNIT_EXPECT_FALSE(test, port.active);

	rfv_device_set_port(later->device, &later->port);
	rfv_mock_remove(later);
	RFV_ASSERT_COMPLETES(test, &new->heard[RFV_DEVICE_REMOVED]);
	KUNIT_EXPECT_EQ(test, new->count[RFV_DEVICE_PORT_CHANGED], 1);
	KUNIT_EXPECT_EQ(test, old->count[RFV_DEVICE_REMOVED], 0);
}

static void raise_and_close(struct rfv_monitor *monitor, struct rfv_device *device,
			    enum rfv_device_event event)
{
	struct rfv_witness *w = rfv_context(monitor);

	atomic_inc(w->context);
	rfv_device_raise(device, RFV_DEVICE_ADDRESSES_CHANGED);
	rfv_close(monitor, -EIO);
}

static void a_monitor_that_closes_itself_hears_no_more(struct kunit *test)
{
	struct rfv_witness *w = witness(test);
	atomic_t *events = rfv_test_alloc(test, sizeof(*events));

	w->context = events;
	rfv_test_keep(test, rfv_monitor_create(&w->owner, raise_and_close));
	RFV_ASSERT_COMPLETES(test, &w->closed);
	KUNIT_EXPECT_EQ(test, w->reason, -EIO);
	KUNIT_EXPECT_EQ(test, atomic_read(events), 1);
}

static void a_stuck_monitor_delays_no_removal_and_misses_nothing(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct journal *journal = journal_create(test, f->device);

	journal->pause = pause_create(test);
	rfv_test_keep(test, monitor_create(test, journal));
	RFV_ASSERT_COMPLETES(test, &journal->pause->reached);
	rfv_device_raise(f->device, RFV_DEVICE_ADDRESSES_CHANGED);
	rfv_device_raise(f->device, RFV_DEVICE_ADDRESSES_CHANGED);
	rfv_mock_remove(f->mock);
	KUNIT_EXPECT_EQ(test, READ_ONCE(journal->pause->left_at), 0);

	resume(journal->pause);
	RFV_ASSERT_COMPLETES(test, &journal->heard[RFV_DEVICE_REMOVED]);
	KUNIT_EXPECT_EQ(test, journal->count[RFV_DEVICE_ADDRESSES_CHANGED], 1);
	KUNIT_EXPECT_LT(test, journal->at[RFV_DEVICE_ADDED],
			journal->at[RFV_DEVICE_ADDRESSES_CHANGED]);
}

static void raise_until_removed(void *device)
{
	struct rfv_port_attr port;

	while (!rfv_device_query_port(device, &port)) {
		rfv_device_raise(device, RFV_DEVICE_PATHS_CHANGED);
		cond_resched();
	}
}

static void no_event_reaches_a_half_built_or_freed_monitor(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct thread *storm = thread_create(test, raise_until_removed, f->device);
	struct rfv_monitor *monitor;
	unsigned int nth = 0;
	struct journal *journal;

	KUNIT_ASSERT_EQ(test, kunit_add_action(test, remove_mock, f->mock), 0);
	another_mock(test);
	thread_start(storm);
	do {
		journal = journal_create(test, f->device);
		rfv_fail_allocation(++nth);
		monitor = monitor_create(test, journal);
		if (rfv_fail_allocation(0)) {
			KUNIT_ASSERT_EQ(test, PTR_ERR(monitor), -ENOMEM);
			settle(test);
			KUNIT_EXPECT_NULL(test, memchr_inv(journal->count, 0,
							   sizeof(journal->count)));
		}
	} while (IS_ERR(monitor));

	rfv_test_keep(test, monitor);
	KUNIT_EXPECT_GE(test, nth, 4);
	RFV_ASSERT_COMPLETES(test, &journal->heard[RFV_DEVICE_PATHS_CHANGED]);
	KUNIT_EXPECT_NE(test, journal->at[RFV_DEVICE_ADDED], 0);
}

static void a_registration_that_fails_is_never_announced(struct kunit *test)
{
	struct rfv_mock *mock = rfv_mock_create(test,
						&(struct rfv_mock_config){ .unregistered = true });
	struct journal *first = journal_create(test, mock->device);
	unsigned int nth = 0;
	int err;

	rfv_test_keep(test, monitor_create(test, first));
	rfv_test_keep(test, monitor_create(test, journal_create(test, mock->device)));
	do {
		rfv_fail_allocation(++nth);
		err = rfv_mock_add(mock);
		KUNIT_ASSERT_EQ(test, err, rfv_fail_allocation(0) ? -ENOMEM : 0);
	} while (err);

	rfv_mock_remove(mock);
	RFV_ASSERT_COMPLETES(test, &first->heard[RFV_DEVICE_REMOVED]);
	KUNIT_EXPECT_GE(test, nth, 3);
	KUNIT_EXPECT_EQ(test, first->count[RFV_DEVICE_ADDED], 1);
}

static struct kunit_case device_cases[] = {
	KUNIT_CASE(removal_does_not_wait_for_a_stuck_ulp),
	KUNIT_CASE(handles_outlive_the_device_and_say_so),
	KUNIT_CASE(removal_waits_for_a_call_inside_the_provider),
	KUNIT_CASE(removal_spares_the_group_and_other_devices),
	KUNIT_CASE(a_busy_buffer_is_unmapped_by_removal_and_can_be_mapped_afresh),
	KUNIT_CASE(unregister_undoes_and_reports_a_forgotten_mapping),
	KUNIT_CASE(a_name_is_checked_and_unique),
	KUNIT_CASE(a_monitor_hears_of_old_and_new_devices_and_their_ports),
	KUNIT_CASE(a_monitor_that_closes_itself_hears_no_more),
	KUNIT_CASE(a_stuck_monitor_delays_no_removal_and_misses_nothing),
	KUNIT_CASE(no_event_reaches_a_half_built_or_freed_monitor),
	KUNIT_CASE(a_registration_that_fails_is_never_announced),
	{}
};

static struct kunit_suite device_suite = {
	.name = "rfv_device",
	.init = fixture_init,
	.test_cases = device_cases,
};

kunit_test_suite(device_suite);

MODULE_DESCRIPTION("Refverbs: tests of devices");
MODULE_LICENSE("GPL");
