// SPDX-License-Identifier: GPL-2.0-only
/*
 * The CM over a provider that makes connections itself. The test is that provider.
 */
#include <refverbs/offload.h>

#include "fixture.h"

/* What the provider of one mock has been asked to do. */
struct provider {
	struct fixture *fixture;
	struct rfv_offload_listener *listener;
	int listen_error;
	int connect_error;
	bool pause_unlisten;
	struct completion listening;
	struct rfv_qp *qp;
	const struct rfv_offload_events *events;
	struct rfv_offload_params params;
	struct sockaddr_storage remote;
};

struct handle {
	struct rfv_offload_request request;
	int accepts;
	int rejects;
	char data[8];
	struct completion answered;
};

/* Found by device, since a mock's own context is the fixture. */
#define MAX_PROVIDERS 4
static struct {
	struct rfv_device *device;
	struct provider *provider;
} providers[MAX_PROVIDERS];

static struct provider *provider_of(struct rfv_device *device)
{
	unsigned int i = 0;

	while (providers[i].device != device)
		i++;
	return providers[i].provider;
}

static int provider_listen(struct rfv_offload_listener *listener)
{
	struct provider *provider = provider_of(listener->device);

	if (provider->listen_error)
		return provider->listen_error;
	if (cmpxchg(&provider->listener, NULL, listener))
		return -EADDRINUSE;
	complete(&provider->listening);
	return 0;
}

static void provider_unlisten(struct rfv_offload_listener *listener)
{
	struct provider *provider = provider_of(listener->device);

	if (provider->pause_unlisten)
		fixture_pause(provider->fixture);
	WARN_ON(xchg(&provider->listener, NULL) != listener);
}

static int provider_connect(struct rfv_qp *qp, const struct rfv_offload_params *params)
{
	struct provider *provider = provider_of(qp->object.device);

	provider->qp = qp;
	provider->events = params->events;
	provider->params = *params;
	memcpy(&provider->remote, params->remote, sizeof(struct sockaddr_in));
	return provider->connect_error;
}

static int provider_accept(struct rfv_qp *qp, struct rfv_offload_request *request,
			   const struct rfv_offload_params *params)
{
	container_of(request, struct handle, request)->accepts++;
	return provider_connect(qp, params);
}

static void provider_reject(struct rfv_offload_request *request, const void *data, size_t length)
{
	struct handle *handle = container_of(request, struct handle, request);

	memcpy(handle->data, data, min(length, sizeof(handle->data)));
	handle->rejects++;
	complete(&handle->answered);
}

static const struct rfv_offload_ops provider_ops = {
	.listen = provider_listen,
	.unlisten = provider_unlisten,
	.connect = provider_connect,
	.accept = provider_accept,
	.reject = provider_reject,
};

static const struct rfv_mock_config config = {
	.transport = RFV_TRANSPORT_IWARP,
	.address = OUR_IP,
	.without = RFV_FEATURE_MADS,
	.offload = &provider_ops,
};

static struct provider *provider_attach(struct fixture *fixture, struct rfv_mock *mock,
					unsigned int index)
{
	struct provider *provider = rfv_test_alloc(fixture->test, sizeof(*provider));

	provider->fixture = fixture;
	init_completion(&provider->listening);
	providers[index].provider = provider;
	providers[index].device = mock->device;
	return provider;
}

static struct provider *provider_create(struct kunit *test)
{
	struct fixture *fixture = fixture_create(test, &config);

	memset(providers, 0, sizeof(providers));
	return provider_attach(fixture, fixture->mock, 0);
}

static struct provider *provider_add(struct fixture *fixture, unsigned int index)
{
	struct rfv_mock_config later = config;
	struct provider *provider;
	struct rfv_mock *mock;

	later.unregistered = true;
	mock = rfv_mock_create(fixture->test, &later);
	provider = provider_attach(fixture, mock, index);
	KUNIT_ASSERT_EQ(fixture->test, rfv_mock_add(mock), 0);
	return provider;
}

static struct rfv_conn_info *make_info(struct fixture *fixture, u16 local_port, u16 remote_port)
{
	struct rfv_conn_info *info = rfv_test_alloc(fixture->test, sizeof(*info));

	memcpy(&info->local, fixture_address(fixture, OUR_IP, local_port), sizeof(info->local));
	memcpy(&info->remote, fixture_address(fixture, PEER_IP, remote_port), sizeof(info->remote));
	info->max_reads_out = 4;
	info->max_reads_in = 3;
	info->private_data_len = 5;
	memcpy(info->private_data, "hello", 5);
	return info;
}

static struct handle *report_request(struct provider *provider, int expected)
{
	struct fixture *fixture = provider->fixture;
	struct handle *handle = rfv_test_alloc(fixture->test, sizeof(*handle));
	struct rfv_offload_listener *listener = provider->listener;
	struct rfv_conn_info *info = make_info(fixture, PORT, PEER_PORT);

	init_completion(&handle->answered);
	KUNIT_ASSERT_NOT_NULL(fixture->test, listener);
	KUNIT_ASSERT_EQ(fixture->test, listener->request(listener, &handle->request, info),
			expected);
	return handle;
}

static void connect_is_established_and_reset(struct kunit *test)
{
	struct provider *provider = provider_create(test);
	struct fixture *fixture = provider->fixture;
	struct side *side = side_create(fixture);
	struct rfv_send_wr send = { .flags = RFV_WR_UNSIGNALED };
	const struct rfv_conn_info *info;

	side->on_prepare = side_post;
	info = rfv_conn_info_of(side_connect(side)->conn);
	KUNIT_ASSERT_PTR_EQ(test, provider->qp, rfv_as_qp(side->conn));
	fixture_expect_address(fixture, &provider->remote, "192.0.2.2:7174");
	KUNIT_EXPECT_EQ(test, provider->params.max_reads_out, 16);
	KUNIT_EXPECT_EQ(test, provider->params.retries, 7);
	KUNIT_EXPECT_EQ(test, provider->params.rnr_retries, 7);
	KUNIT_EXPECT_EQ(test, rfv_post_send(side->conn, &send, NULL), -ENOTCONN);

	/* A message may be complete before the event is reported. */
	side_receive(side);
	provider->events->established(provider->qp, make_info(fixture, 40000, PORT));
	side_await_established(side);
	KUNIT_EXPECT_EQ(test, rfv_post_send(side->conn, &send, NULL), 0);
	fixture_expect_address(fixture, &info->local, "192.0.2.1:40000");
	KUNIT_EXPECT_MEMEQ(test, info->private_data, "hello", 6);
	KUNIT_EXPECT_EQ(test, info->max_reads_out, 4);

	provider->events->ended(provider->qp, -ECONNRESET, NULL);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ECONNRESET);
	KUNIT_EXPECT_EQ(test, side->received, 1);
	KUNIT_EXPECT_EQ(test, atomic_read(&fixture->mock->calls[RFV_MOCK_QP_CONNECT]), 0);
}

static void connect_is_refused_or_fails_or_times_out(struct kunit *test)
{
	struct provider *provider = provider_create(test);
	struct fixture *fixture = provider->fixture;
	struct rfv_conn_info *refusal = make_info(fixture, 0, 0);
	struct side *side = side_connect(side_create(fixture));

	refusal->reject_reason = RFV_REJECT_BY_ULP;
	provider->events->ended(provider->qp, -ECONNREFUSED, refusal);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ECONNREFUSED);
	KUNIT_EXPECT_EQ(test, rfv_conn_info_of(side->conn)->reject_reason, RFV_REJECT_BY_ULP);
	KUNIT_EXPECT_MEMEQ(test, rfv_conn_info_of(side->conn)->private_data, "hello", 6);

	side = side_create(fixture);
	side->attr.timeout_ms = 10;
	KUNIT_EXPECT_EQ(test, side_await_closed(side_connect(side)), -ETIMEDOUT);

	provider->connect_error = -EHOSTUNREACH;
	KUNIT_EXPECT_EQ(test, side_await_closed(side_connect(side_create(fixture))), -EHOSTUNREACH);
}

static void request_is_accepted_once(struct kunit *test)
{
	struct provider *provider = provider_create(test);
	struct fixture *fixture = provider->fixture;
	struct side *side = side_create(fixture);
	struct rfv_request *request;
	struct handle *handle;

	fixture_listen(fixture);
	KUNIT_EXPECT_EQ(test, rfv_as_object(fixture->listener)->holders, 2);
	fixture_expect_address(fixture, &provider->listener->local, "192.0.2.1:7174");
	handle = report_request(provider, 0);
	request = fixture_request(fixture);
	fixture_expect_address(fixture, &rfv_request_info_of(request)->remote, "192.0.2.2:50000");
	KUNIT_EXPECT_EQ(test, rfv_redirect(request, fixture_address(fixture, OTHER_IP, 0)),
			-EOPNOTSUPP);

	side_accept(side, request);
	KUNIT_EXPECT_EQ(test, provider->params.max_reads_out, 4);
	KUNIT_EXPECT_EQ(test, provider->params.max_reads_in, 3);
	provider->events->established(provider->qp, NULL);
	side_await_established(side);
	rfv_object_wait_stopped(rfv_as_object(request));
	KUNIT_EXPECT_EQ(test, handle->accepts, 1);
	KUNIT_EXPECT_EQ(test, handle->rejects, 0);
}

static void request_is_rejected_or_withdrawn_and_the_backlog_holds(struct kunit *test)
{
	struct provider *provider = provider_create(test);
	struct fixture *fixture = provider->fixture;
	struct rfv_request *request;
	struct handle *handle;

	fixture_listen_at(fixture, OUR_IP, PORT, 1);
	handle = report_request(provider, 0);
	report_request(provider, -EBUSY);
	KUNIT_EXPECT_EQ(test, rfv_reject(fixture_request(fixture), "no", 3), 0);
	RFV_ASSERT_COMPLETES(test, &handle->answered);
	KUNIT_EXPECT_STREQ(test, (const char *)handle->data, "no");

	handle = report_request(provider, 0);
	request = fixture_request(fixture);
	rfv_close(handle->request.object, -ECONNRESET);
	KUNIT_EXPECT_EQ(test, rfv_reject(request, NULL, 0), -ESHUTDOWN);
	RFV_ASSERT_COMPLETES(test, &handle->answered);
	KUNIT_EXPECT_EQ(test, handle->rejects, 1);
}

static void removal_frees_every_handle_while_the_ulp_is_stuck(struct kunit *test)
{
	struct provider *provider = provider_create(test);
	struct fixture *fixture = provider->fixture;
	struct handle *lent, *queued;

	fixture->on_request = fixture_pause_in_request;
	fixture_listen_at(fixture, "::", PORT, 0);
	lent = report_request(provider, 0);
	fixture_await_pause(fixture);
	queued = report_request(provider, 0);
	side_connect(side_create(fixture));

	rfv_mock_remove(fixture->mock);
	KUNIT_EXPECT_NULL(test, provider->listener);
	KUNIT_EXPECT_EQ(test, lent->rejects, 1);
	KUNIT_EXPECT_EQ(test, queued->rejects, 1);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(fixture->listener));
}

static void wildcard_takes_in_a_later_device(struct kunit *test)
{
	struct provider *first = provider_create(test), *second;
	struct fixture *fixture = first->fixture;

	fixture_listen_at(fixture, "0.0.0.0", PORT, 0);
	second = provider_add(fixture, 1);
	RFV_ASSERT_COMPLETES(test, &second->listening);
	report_request(second, 0);
	KUNIT_EXPECT_PTR_EQ(test, rfv_device_of(fixture_request(fixture)), providers[1].device);

	first->listener->failed(first->listener, -EIO);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(fixture->listener));
	rfv_close(fixture->listener, 0);
	RFV_ASSERT_COMPLETES(test, &fixture->listening->closed);
	KUNIT_EXPECT_NULL(test, first->listener);
	KUNIT_EXPECT_NULL(test, second->listener);
}

static void partly_failed_wildcard_leaves_nothing(struct kunit *test)
{
	struct provider *all[MAX_PROVIDERS] = { provider_create(test) };
	struct fixture *fixture = all[0]->fixture;
	struct rfv_listener *listener;
	unsigned int i;

	all[1] = provider_add(fixture, 1);
	all[2] = provider_add(fixture, 2);
	all[1]->listen_error = -EACCES;
	listener = rfv_test_keep(test, fixture_listener(fixture, NULL, "::", PORT, 0));
	KUNIT_EXPECT_EQ(test, rfv_listener_start(listener), -EACCES);
	for (i = 0; i < 3; i++)
		KUNIT_EXPECT_NULL(test, all[i]->listener);
	rfv_test_put(test, listener);

	all[1]->listen_error = 0;
	all[3] = provider_add(fixture, 3);
	fixture_listen_at(fixture, "::", PORT, 0);
	for (i = 0; i < MAX_PROVIDERS; i++)
		KUNIT_EXPECT_NOT_NULL(test, all[i]->listener);
}

struct resumer {
	struct delayed_work work;
	struct fixture *fixture;
};

static void resume_fixture(struct work_struct *work)
{
	fixture_resume(container_of(work, struct resumer, work.work)->fixture);
}

/* Were the listen not to wait, it would find the port taken long before the delay is over. */
static void new_listen_waits_for_the_old_one_to_stop(struct kunit *test)
{
	struct provider *provider = provider_create(test);
	struct resumer resumer = { .fixture = provider->fixture };
	struct fixture *fixture = provider->fixture;
	struct rfv_listener *listener;

	fixture_listen(fixture);
	provider->pause_unlisten = true;
	rfv_close(fixture->listener, 0);
	fixture_await_pause(fixture);
	listener = rfv_test_keep(test, fixture_listener(fixture, NULL, OUR_IP, PORT, 0));

	INIT_DELAYED_WORK_ONSTACK(&resumer.work, resume_fixture);
	schedule_delayed_work(&resumer.work, HZ / 5);
	KUNIT_EXPECT_EQ(test, rfv_listener_start(listener), 0);
	flush_delayed_work(&resumer.work);
	destroy_delayed_work_on_stack(&resumer.work);
}

static void failure_of_the_provider_closes_a_listener(struct kunit *test)
{
	struct provider *provider = provider_create(test);
	struct fixture *fixture = provider->fixture;

	fixture_listen(fixture);
	provider->listener->failed(provider->listener, -EADDRNOTAVAIL);
	RFV_ASSERT_COMPLETES(test, &fixture->listening->closed);
	KUNIT_EXPECT_EQ(test, fixture->listening->reason, -EADDRNOTAVAIL);
	KUNIT_EXPECT_NULL(test, provider->listener);
}

static void wildcard_tries_a_device_again(struct kunit *test)
{
	struct provider *provider = provider_create(test);

	fixture_listen_at(provider->fixture, "0.0.0.0", PORT, 0);
	RFV_ASSERT_COMPLETES(test, &provider->listening);
	provider->listener->failed(provider->listener, -EIO);
	RFV_ASSERT_COMPLETES(test, &provider->listening);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(connect_is_established_and_reset),
	KUNIT_CASE(connect_is_refused_or_fails_or_times_out),
	KUNIT_CASE(request_is_accepted_once),
	KUNIT_CASE(request_is_rejected_or_withdrawn_and_the_backlog_holds),
	KUNIT_CASE(removal_frees_every_handle_while_the_ulp_is_stuck),
	KUNIT_CASE(wildcard_takes_in_a_later_device),
	KUNIT_CASE(partly_failed_wildcard_leaves_nothing),
	KUNIT_CASE(new_listen_waits_for_the_old_one_to_stop),
	KUNIT_CASE(failure_of_the_provider_closes_a_listener),
	KUNIT_CASE(wildcard_tries_a_device_again),
	{}
};

static struct kunit_suite suite = { .name = "rfv_cm_offload", .test_cases = cases };

kunit_test_suite(suite);
