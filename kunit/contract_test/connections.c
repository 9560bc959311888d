// SPDX-License-Identifier: GPL-2.0-only
/*
 * Making and ending connections, and what a device may decline to offer.
 */
#include <linux/in.h>
#include <linux/in6.h>
#include <refverbs/mad.h>

#include "fixture.h"

static void expect_data(struct kunit *test, const struct rfv_conn_info *info, const u8 *data,
			size_t length, size_t padded)
{
	KUNIT_ASSERT_EQ(test, info->private_data_len, padded);
	KUNIT_EXPECT_MEMEQ(test, info->private_data, data, length);
	KUNIT_EXPECT_NULL(test, memchr_inv(info->private_data + length, 0, padded - length));
}

static void private_data_and_addresses_cross(struct kunit *test)
{
	struct world *world = test->priv;
	struct end *active = end_create(world), *passive = end_create(world);
	const struct rfv_conn_info *ours, *theirs;

	active->attr.private_data = active->memory;
	active->attr.private_data_len = 9;
	passive->attr.private_data = passive->memory;
	passive->attr.private_data_len = RFV_ACCEPT_DATA_MAX;
	ends_join(active, passive);

	ours = rfv_conn_info_of(active->conn);
	theirs = rfv_conn_info_of(passive->conn);
	expect_data(test, theirs, active->memory, 9, RFV_CONNECT_DATA_MAX);
	expect_data(test, ours, passive->memory, RFV_ACCEPT_DATA_MAX, RFV_ACCEPT_DATA_MAX);
	KUNIT_EXPECT_MEMEQ(test, &ours->remote, &world->address, sizeof(struct sockaddr_in));
	KUNIT_EXPECT_MEMEQ(test, &theirs->local, &world->address, sizeof(struct sockaddr_in));
	KUNIT_EXPECT_MEMEQ(test, &theirs->remote, &ours->local, sizeof(struct sockaddr_in));
}

static const struct rfv_conn_info *expect_rejected(struct end *end, u16 reason)
{
	struct kunit *test = end->world->test;

	KUNIT_ASSERT_EQ(test, end_wait_closed(end), -ECONNREFUSED);
	KUNIT_EXPECT_FALSE(test, completion_done(&end->established));
	KUNIT_EXPECT_EQ(test, rfv_conn_info_of(end->conn)->reject_reason, reason);
	return rfv_conn_info_of(end->conn);
}

static void a_rejection_carries_its_data(struct kunit *test)
{
	struct end *end = end_create(test->priv);

	end->first_receives = 3;
	end_connect(end);
	KUNIT_ASSERT_EQ(test, rfv_reject(world_next_request(test->priv), end->memory, 20), 0);
	expect_data(test, expect_rejected(end, RFV_REJECT_BY_ULP), end->memory, 20,
		    RFV_REJECT_DATA_MAX);
}

static void a_request_that_nobody_keeps_is_rejected(struct kunit *test)
{
	struct end *end = end_create(test->priv);

	end_connect(end);
	rfv_test_put(test, world_next_request(test->priv));
	expect_rejected(end, RFV_REJECT_BY_ULP);
}

static void a_closed_port_rejects(struct kunit *test)
{
	struct world *world = test->priv;
	struct rfv_witness *witness = rfv_context(world->listener);
	struct end *end = end_create(world);

	rfv_close(world->listener, 0);
	RFV_ASSERT_COMPLETES(test, &witness->closed);
	end_connect(end);
	expect_rejected(end, RFV_REJECT_NO_LISTENER);
}

/* The successor is IPv6's wildcard, which takes either family. */
static void the_port_is_free_once_close_returns(struct kunit *test)
{
	struct world *world = test->priv;
	struct sockaddr_in6 any = {
		.sin6_family = AF_INET6,
		.sin6_port = htons(rfv_listener_port(world->listener)),
	};

	rfv_close(world->listener, 0);
	world_listen(world, &rfv_witness_create(test, world->client)->owner,
		     (struct sockaddr *)&any);
	ends_join(end_create(world), end_create(world));
}

static void a_request_outlives_its_listener(struct kunit *test)
{
	struct world *world = test->priv;
	struct end *active = end_create(world), *passive = end_create(world);
	struct rfv_witness *witness = rfv_context(world->listener);
	struct rfv_request *request;

	end_connect(active);
	request = world_next_request(world);
	rfv_close(world->listener, 0);
	RFV_ASSERT_COMPLETES(test, &witness->closed);
	end_accept(passive, request);
	RFV_ASSERT_COMPLETES(test, &active->established);
}

static void a_connect_closes_without_its_answer(struct kunit *test)
{
	struct end *end = end_create(test->priv);
	struct rfv_request *request;

	end->first_receives = 3;
	end_connect(end);
	request = world_next_request(test->priv);
	rfv_close(end->conn, -EINTR);
	KUNIT_EXPECT_EQ(test, end_wait_closed(end), -EINTR);
	KUNIT_EXPECT_EQ(test, end->receives.ops[0].wc.status, -ECANCELED);
	rfv_test_put(test, request);
}

static void close_at_once(struct end *end)
{
	rfv_close(end->conn, -EINTR);
}

static void established_may_close(struct kunit *test)
{
	struct end *active = end_create(test->priv), *passive = end_create(test->priv);

	active->on_established = close_at_once;
	active->first_receives = 1;
	end_connect(active);
	end_accept(passive, world_next_request(test->priv));
	KUNIT_EXPECT_EQ(test, end_wait_closed(active), -EINTR);
	KUNIT_EXPECT_EQ(test, end_wait_closed(passive), -ECONNRESET);
}

static void accept_and_forget(struct rfv_listener *listener, struct rfv_request *request)
{
	rfv_put(rfv_accept(rfv_context(listener), request, &(struct rfv_conn_attr){}), RFV_CREATOR);
}

/* Another client accepts, and keeps neither the listener nor the connection. */
static void unregister_ends_what_was_forgotten(struct kunit *test)
{
	struct world *world = test->priv;
	struct rfv_client *client = rfv_test_client(test);
	struct rfv_witness *accepted = rfv_witness_create(test, client);
	const struct rfv_owner owner = { .client = client, .context = &accepted->owner };
	const struct rfv_listener_attr attr = {
		.local = world_address(world, 0),
		.request = accept_and_forget,
	};
	struct rfv_listener *listener = rfv_test_keep(test, rfv_listener_create(&owner, &attr));
	struct end *end = end_create(world), *late = end_create(world);

	KUNIT_ASSERT_EQ(test, rfv_listener_start(listener), 0);
	world_address(world, rfv_listener_port(listener));
	rfv_test_put(test, listener);
	end_connect(end);
	RFV_ASSERT_COMPLETES(test, &end->established);

	rfv_test_client_unregister(test, client);
	KUNIT_EXPECT_EQ(test, accepted->reason, -ESHUTDOWN);
	KUNIT_EXPECT_TRUE(test, completion_done(&accepted->released));
	KUNIT_EXPECT_EQ(test, end_wait_closed(end), -ECONNRESET);
	end_connect(late);
	expect_rejected(late, RFV_REJECT_NO_LISTENER);
}

static void expect_offer(struct world *world, enum rfv_feature feature, int result)
{
	bool offered = rfv_device_attr_of(world->device)->features & feature;

	KUNIT_EXPECT_EQ_MSG(world->test, result, offered ? 0 : -EOPNOTSUPP, "feature %#x", feature);
}

static void expect_object(struct world *world, enum rfv_feature feature, struct rfv_object *object)
{
	expect_offer(world, feature, PTR_ERR_OR_ZERO(object));
	rfv_put(object, RFV_CREATOR);
}

static void what_is_not_offered_says_so(struct kunit *test)
{
	const struct rfv_mad_agent_attr agent = { .mgmt_class = 0x09, .class_version = 1 };
	const struct rfv_send_wr immediate = { .flags = RFV_WR_IMMEDIATE | RFV_WR_UNSIGNALED };
	struct world *world = test->priv;
	struct end *active = end_create(world), *passive = end_create(world);
	const struct rfv_owner owner = { .client = world->client };
	struct rfv_conn_attr atomics = { .qp.atomics = true };
	struct rfv_device *device = world->device;

	expect_object(world, RFV_FEATURE_MADS,
		      rfv_as_object(rfv_mad_agent_create(&owner, device, &agent)));
	expect_object(world, RFV_FEATURE_DATAGRAMS,
		      rfv_as_object(rfv_qp_create_datagram(&owner, device, &active->attr.qp, 1)));
	ends_join(active, passive);
	expect_offer(world, RFV_FEATURE_IMMEDIATE, rfv_post_send(active->conn, &immediate, NULL));

	end_connect(end_create(world));
	expect_object(world, RFV_FEATURE_ATOMICS,
		      rfv_as_object(rfv_accept(&owner, world_next_request(world), &atomics)));
	end_connect(end_create(world));
	expect_offer(world, RFV_FEATURE_MADS,
		     rfv_redirect(world_next_request(world), (struct sockaddr *)&world->address));
}

static struct kunit_case cases[] = {
	KUNIT_CASE(private_data_and_addresses_cross),
	KUNIT_CASE(a_rejection_carries_its_data),
	KUNIT_CASE(a_request_that_nobody_keeps_is_rejected),
	KUNIT_CASE(a_closed_port_rejects),
	KUNIT_CASE(the_port_is_free_once_close_returns),
	KUNIT_CASE(a_request_outlives_its_listener),
	KUNIT_CASE(a_connect_closes_without_its_answer),
	KUNIT_CASE(established_may_close),
	KUNIT_CASE(unregister_ends_what_was_forgotten),
	KUNIT_CASE(what_is_not_offered_says_so),
	{}
};

static struct kunit_suite suite = {
	.name = "contract_connections",
	.init = world_init,
	.test_cases = cases,
};

kunit_test_suite(suite);
