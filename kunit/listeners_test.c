// SPDX-License-Identifier: GPL-2.0-only
/*
 * An address that goes closes its listeners, and no others, however many there are.
 * The benchmark reads the time that this takes.
 */
#include <linux/in.h>
#include <linux/module.h>
#include <refverbs/cm.h>

#include "fixtures/core.h"

static unsigned int listeners = 100;
module_param(listeners, uint, 0444);
MODULE_PARM_DESC(listeners, "How many there are on each of two addresses");

struct crowd {
	atomic_t left;
	struct completion gone;
};

static void ignore_request(struct rfv_listener *listener, struct rfv_request *request)
{
}

static void crowd_closed(struct rfv_object *object, int reason)
{
	struct crowd *crowd = rfv_context(object);

	if (reason == -EADDRNOTAVAIL && atomic_dec_and_test(&crowd->left))
		complete(&crowd->gone);
}

static struct crowd *crowd_create(struct kunit *test, const struct in6_addr *gid)
{
	struct sockaddr_in local = { .sin_family = AF_INET, .sin_addr = { gid->s6_addr32[3] } };
	struct rfv_listener_attr attr = { .local = (void *)&local, .request = ignore_request };
	struct crowd *crowd = rfv_test_alloc(test, sizeof(*crowd));
	struct fixture *f = test->priv;
	struct rfv_owner owner = { f->client, .context = crowd, .closed = crowd_closed };

	atomic_set(&crowd->left, listeners);
	init_completion(&crowd->gone);
	for (unsigned int port = 1; port <= listeners; port++) {
		struct rfv_listener *listener;

		local.sin_port = htons(port);
		listener = rfv_listener_create(&owner, &attr);
		KUNIT_ASSERT_NOT_ERR_OR_NULL(test, listener);
		KUNIT_EXPECT_EQ(test, rfv_listener_start(listener), 0);
		rfv_put(listener, RFV_CREATOR);
	}
	return crowd;
}

static void an_address_takes_its_own_listeners_along(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct crowd *staying, *going;
	u64 start;

	f->mock->addresses[1] = rfv_mock_gid("192.0.2.2");
	staying = crowd_create(test, &f->mock->addresses[0]);
	going = crowd_create(test, &f->mock->addresses[1]);

	start = ktime_get_ns();
	f->mock->addresses[1] = (struct in6_addr){};
	rfv_device_raise(f->device, RFV_DEVICE_ADDRESSES_CHANGED);
	RFV_ASSERT_COMPLETES(test, &going->gone);
	kunit_info(test, "%llu ns\n", ktime_get_ns() - start);
	KUNIT_EXPECT_EQ(test, atomic_read(&staying->left), listeners);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(an_address_takes_its_own_listeners_along),
	{}
};

static struct kunit_suite suite = {
	.name = "rfv_listeners",
	.init = fixture_init,
	.test_cases = cases,
};

kunit_test_suite(suite);

MODULE_DESCRIPTION("Refverbs: a test of many listeners");
MODULE_LICENSE("GPL");
