// SPDX-License-Identifier: GPL-2.0-only
/*
 * The fixture of two devices and the packet faults, used as a ULP's suite would.
 * Numbered datagrams show exactly what a fault did, since nothing repairs them.
 */
#include <kunit/test.h>
#include <linux/in.h>
#include <linux/module.h>
#include <net/ipv6.h>
#include <refverbs/cm.h>
#include <refverbs/diag.h>
#include <refverbs/pair.h>

#define PATIENCE	(60 * HZ)
#define QKEY		0x1234
#define PORT		7174
#define SLOTS		255
#define LAST		0xff	/* the number of the datagram that ends a run */

struct datagram {
	struct rfv_endpoint from;
	u8 bytes[512];
};

struct bench {
	struct kunit *test;
	struct rfv_pair *pair;
	struct rfv_device *devices[2];
	struct rfv_client *client;

	struct rfv_qp *qps[2];
	struct rfv_ah *ah;
	struct datagram *outbox, *inbox;
	struct rfv_mapping outbox_mapping, inbox_mapping;
	struct rfv_cqe send_cqe, recv_cqe;
	struct completion sent, received;
	unsigned int arrivals;

	struct completion established, closed;
	int reason;
};

static void await(struct bench *b, struct completion *event)
{
	KUNIT_ASSERT_NE(b->test, wait_for_completion_timeout(event, PATIENCE), 0);
}

static void add_fault(struct bench *b, unsigned int end, struct rfv_fault fault)
{
	KUNIT_ASSERT_EQ(b->test, rfv_fault_add(b->devices[end], &fault), 0);
}

static void datagram_sent(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	complete(&container_of(cqe, struct bench, send_cqe)->sent);
}

static void datagram_received(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	if (!wc->status)
		complete(&container_of(cqe, struct bench, recv_cqe)->received);
}

static void post_receives(struct bench *b)
{
	for (int i = 0; i < SLOTS; i++) {
		struct rfv_sge sge = rfv_sge_of(&b->inbox_mapping, i * sizeof(*b->inbox),
						sizeof(*b->inbox));
		struct rfv_recv_wr wr = { .cqe = &b->recv_cqe, .sges = &sge, .num_sges = 1 };

		KUNIT_ASSERT_EQ(b->test, rfv_post_recv(b->qps[1], &wr, NULL), 0);
	}
}

/* A datagram QP on each end; end 0 sends. */
static void open_datagrams(struct bench *b)
{
	struct rfv_qp_attr attr = { .send_depth = 1, .recv_depth = SLOTS };
	struct rfv_owner owner = { .client = b->client };
	struct rfv_endpoint to = { .qkey = QKEY };
	struct sockaddr_storage address;
	struct kunit *test = b->test;

	for (int i = 0; i < 2; i++) {
		b->qps[i] = rfv_qp_create_datagram(&owner, b->devices[i], &attr, QKEY);
		KUNIT_ASSERT_NOT_ERR_OR_NULL(test, b->qps[i]);
	}
	rfv_pair_address(b->pair, 1, AF_INET6, 0, &address);
	KUNIT_ASSERT_EQ(test, rfv_device_route(b->devices[0], NULL,
					       &((struct sockaddr_in6 *)&address)->sin6_addr,
					       &to.path), 0);
	to.qpn = rfv_qp_number(b->qps[1]);
	b->ah = rfv_ah_create(&owner, rfv_pd_of(b->qps[0]), &to);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, b->ah);

	KUNIT_ASSERT_EQ(test, rfv_map(&b->outbox_mapping, rfv_pd_of(b->qps[0]), b->outbox->bytes,
				      sizeof(b->outbox->bytes), DMA_TO_DEVICE), 0);
	KUNIT_ASSERT_EQ(test, rfv_map(&b->inbox_mapping, rfv_pd_of(b->qps[1]), b->inbox,
				      SLOTS * sizeof(*b->inbox), DMA_FROM_DEVICE), 0);
	post_receives(b);
}

/* Every byte of a datagram is its number. */
static void send_number(struct bench *b, u8 number)
{
	struct rfv_sge sge = rfv_sge_of(&b->outbox_mapping, 0, sizeof(b->outbox->bytes));
	struct rfv_send_wr wr = { .cqe = &b->send_cqe, .sges = &sge, .num_sges = 1, .ah = b->ah };

	wr.opcode = RFV_OP_SEND;
	memset(b->outbox->bytes, number, sizeof(b->outbox->bytes));
	KUNIT_ASSERT_EQ(b->test, rfv_post_send(b->qps[0], &wr, NULL), 0);
	await(b, &b->sent);
	KUNIT_EXPECT_NULL(b->test, memchr_inv(b->outbox->bytes, number, sizeof(b->outbox->bytes)));
}

static void send_numbers(struct bench *b, u8 count)
{
	for (int i = 1; i <= count; i++)
		send_number(b, i);
}

static const u8 *next_arrival(struct bench *b)
{
	await(b, &b->received);
	return b->inbox[b->arrivals++].bytes;
}

/* End the faults, and return the numbers of all that has arrived, as a string. */
static const char *arrivals(struct bench *b)
{
	char *numbers = kunit_kzalloc(b->test, SLOTS, GFP_KERNEL), *end = numbers;
	u8 number;

	KUNIT_ASSERT_NOT_NULL(b->test, numbers);
	rfv_fault_clear(b->devices[0]);
	send_number(b, LAST);
	while ((number = *next_arrival(b)) != LAST)
		*end++ = number;
	return numbers;
}

struct effect {
	const char *name;
	struct rfv_fault fault;
	const char *arrivals;
	unsigned int hits;
};

static const struct effect effects[] = {
	{ "drop the third", { RFV_FAULT_DROP, .nth = 3 }, "\1\2\4", 1 },
	{ "drop all", { RFV_FAULT_DROP }, "", 4 },
	{ "drop by family", { RFV_FAULT_DROP, "ud", .nth = 1 }, "\2\3\4", 1 },
	{ "drop by opcode", { RFV_FAULT_DROP, "0x64", .nth = 4 }, "\1\2\3", 1 },
	{ "drop another kind", { RFV_FAULT_DROP, "RC" }, "\1\2\3\4", 0 },
	{ "a datagram is no CM message", { RFV_FAULT_DROP, "CM" }, "\1\2\3\4", 0 },
	{ "duplicate", { RFV_FAULT_DUPLICATE, .nth = 2 }, "\1\2\2\3\4", 1 },
	{ "duplicate late", { RFV_FAULT_DUPLICATE, .nth = 2, .delay_ms = 60000 }, "\1\2\3\4\2", 1 },
	{ "delay", { RFV_FAULT_DELAY, .nth = 2, .delay_ms = 60000 }, "\1\3\4\2", 1 },
	{ "corrupt", { RFV_FAULT_CORRUPT, .nth = 2 }, "\1\3\4", 1 },
};

KUNIT_ARRAY_PARAM_DESC(effect, effects, name);

static void fault_test_effect(struct kunit *test)
{
	const struct effect *effect = test->param_value;
	struct bench *b = test->priv;

	open_datagrams(b);
	add_fault(b, 0, effect->fault);
	send_numbers(b, 4);
	KUNIT_EXPECT_EQ(test, rfv_fault_hits(b->devices[0]), effect->hits);
	KUNIT_EXPECT_STREQ(test, arrivals(b), effect->arrivals);
	KUNIT_EXPECT_EQ(test, rfv_counter_read(rfv_device_attr_of(b->devices[1])->name, "pair",
					       "drop_icrc"),
			effect->fault.action == RFV_FAULT_CORRUPT);
}

static void fault_test_delay_ends_by_itself(struct kunit *test)
{
	struct bench *b = test->priv;
	ktime_t start;

	open_datagrams(b);
	add_fault(b, 0, (struct rfv_fault){ RFV_FAULT_DELAY, .nth = 1, .delay_ms = 60000 });
	add_fault(b, 0, (struct rfv_fault){ RFV_FAULT_DELAY, .delay_ms = 40 });
	start = ktime_get();
	send_numbers(b, 3);
	KUNIT_EXPECT_EQ(test, *next_arrival(b), 2);
	KUNIT_EXPECT_GE(test, ktime_ms_delta(ktime_get(), start), 40);
	KUNIT_EXPECT_EQ(test, *next_arrival(b), 3);
	KUNIT_EXPECT_STREQ(test, arrivals(b), "\1");
}

static const char *survivors(struct bench *b, u64 seed)
{
	struct rfv_fault fault = { RFV_FAULT_DROP, .rate = 25 * RFV_FAULT_PERCENT, .seed = seed };

	add_fault(b, 0, fault);
	send_numbers(b, 80);
	return arrivals(b);
}

static void fault_test_seed_repeats_the_losses(struct kunit *test)
{
	struct bench *b = test->priv;
	const char *first;

	open_datagrams(b);
	first = survivors(b, 1);
	KUNIT_EXPECT_STREQ(test, survivors(b, 1), first);
	KUNIT_EXPECT_STRNEQ(test, survivors(b, 2), first);
	/* 60 are expected, with a standard deviation of 4. */
	KUNIT_EXPECT_GE(test, strlen(first), 48);
	KUNIT_EXPECT_LE(test, strlen(first), 72);
}

/* With this seed the bit is in the payload, as it is 96 times in 100. */
static void fault_test_mangle_flips_one_bit(struct kunit *test)
{
	struct bench *b = test->priv;
	unsigned int flipped = 0;
	const u8 *bytes;

	open_datagrams(b);
	add_fault(b, 0, (struct rfv_fault){ RFV_FAULT_MANGLE, .seed = 1 });
	send_number(b, 0);
	bytes = next_arrival(b);
	for (int i = 0; i < sizeof(b->inbox->bytes); i++)
		flipped += hweight8(bytes[i]);
	KUNIT_EXPECT_EQ(test, flipped, 1);
}

static void fault_test_bad_rules_are_refused(struct kunit *test)
{
	static const struct rfv_fault invalid[] = {
		{ RFV_FAULT_MANGLE + 1 },
		{ RFV_FAULT_DROP, .nth = 1, .rate = 1 },
		{ RFV_FAULT_DROP, .rate = 100 * RFV_FAULT_PERCENT + 1 },
		{ RFV_FAULT_DROP, .delay_ms = 1 },
		{ RFV_FAULT_DELAY },
		{ RFV_FAULT_DELAY, .delay_ms = RFV_FAULT_MAX_DELAY_MS + 1 },
	};
	struct rfv_fault fault = { RFV_FAULT_DROP, "REPLY" };
	struct bench *b = test->priv;

	for (int i = 0; i < ARRAY_SIZE(invalid); i++)
		KUNIT_EXPECT_EQ_MSG(test, rfv_fault_add(b->devices[0], &invalid[i]), -EINVAL,
				    "rule %d", i);
	KUNIT_EXPECT_EQ(test, rfv_fault_add(b->devices[0], &fault), -ENOENT);
	fault.packet = "REP";
	for (int i = 0; i < RFV_MAX_FAULTS; i++)
		add_fault(b, 0, fault);
	KUNIT_EXPECT_EQ(test, rfv_fault_add(b->devices[0], &fault), -ENOSPC);
}

static void fault_test_rules_end_with_the_device(struct kunit *test)
{
	struct rfv_fault fault = { RFV_FAULT_DELAY, .delay_ms = 60000 };
	struct bench *b = test->priv;

	open_datagrams(b);
	add_fault(b, 0, fault);
	send_numbers(b, 3);
	rfv_pair_remove(b->pair, 0);
	KUNIT_EXPECT_EQ(test, rfv_fault_hits(b->devices[0]), 0);
	KUNIT_EXPECT_EQ(test, rfv_fault_add(b->devices[0], &fault), -ENODEV);
}

static const struct rfv_conn_attr passive = { .qp = { .send_depth = 1, .recv_depth = 1 } };

static void accept_request(struct rfv_listener *listener, struct rfv_request *request)
{
	struct bench *b = rfv_context(listener);

	rfv_put(rfv_accept(&(struct rfv_owner){ .client = b->client }, request, &passive),
		RFV_CREATOR);
}

static void listen_at(struct bench *b, unsigned int end, int family)
{
	struct rfv_owner owner = { .client = b->client, .context = b };
	struct sockaddr_storage address;
	struct rfv_listener_attr attr = {
		.local = rfv_pair_address(b->pair, end, family, PORT, &address),
		.request = accept_request,
	};
	struct rfv_listener *listener = rfv_listener_create(&owner, &attr);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(b->test, listener);
	KUNIT_EXPECT_EQ(b->test, rfv_listener_start(listener), 0);
	rfv_put(listener, RFV_CREATOR);
}

static void conn_established(struct rfv_conn *conn)
{
	complete(&((struct bench *)rfv_context(conn))->established);
}

static void conn_closed(struct rfv_object *conn, int reason)
{
	struct bench *b = rfv_context(conn);

	b->reason = reason;
	complete(&b->closed);
}

static void connect_to(struct bench *b, unsigned int end, int family, unsigned int timeout_ms)
{
	struct rfv_owner owner = { .client = b->client, .context = b, .closed = conn_closed };
	struct rfv_conn_attr attr = passive;
	struct sockaddr_storage address;
	struct rfv_destination to = {
		.remote = rfv_pair_address(b->pair, end, family, PORT, &address),
	};
	struct rfv_conn *conn;

	attr.established = conn_established;
	attr.timeout_ms = timeout_ms;
	conn = rfv_connect(&owner, &to, &attr);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(b->test, conn);
	rfv_put(conn, RFV_CREATOR);
}

static void pair_test_connects_both_ways(struct kunit *test)
{
	struct bench *b = test->priv;

	listen_at(b, 0, AF_INET);
	listen_at(b, 1, AF_INET6);
	connect_to(b, 0, AF_INET, 0);
	connect_to(b, 1, AF_INET6, 0);
	await(b, &b->established);
	await(b, &b->established);
}

static void pair_test_silent_address_times_out(struct kunit *test)
{
	struct bench *b = test->priv;

	connect_to(b, RFV_PAIR_SILENT, AF_INET, 50);
	await(b, &b->closed);
	KUNIT_EXPECT_EQ(test, b->reason, -ETIMEDOUT);
}

static void pair_test_pulled_cable_carries_nothing(struct kunit *test)
{
	struct bench *b = test->priv;
	struct rfv_port_attr port;

	open_datagrams(b);
	rfv_pair_set_cable(b->pair, false);
	KUNIT_ASSERT_EQ(test, rfv_device_query_port(b->devices[1], &port), 0);
	KUNIT_EXPECT_FALSE(test, port.active);
	send_number(b, 1);
	rfv_pair_set_cable(b->pair, true);
	send_number(b, 2);
	KUNIT_EXPECT_STREQ(test, arrivals(b), "\2");
}

static void pair_test_device_comes_back(struct kunit *test)
{
	struct bench *b = test->priv;

	listen_at(b, 1, AF_INET);
	connect_to(b, 1, AF_INET, 0);
	await(b, &b->established);
	KUNIT_EXPECT_EQ(test, rfv_pair_add(b->pair, 0), -EEXIST);

	rfv_pair_remove(b->pair, 0);
	await(b, &b->closed);
	KUNIT_EXPECT_EQ(test, b->reason, -ENODEV);
	KUNIT_EXPECT_PTR_EQ(test, rfv_pair_device(b->pair, 0), ERR_PTR(-ENODEV));

	KUNIT_ASSERT_EQ(test, rfv_pair_add(b->pair, 0), 0);
	connect_to(b, 1, AF_INET, 0);
	await(b, &b->established);
}

/* The second connection is the one hit, and it lives because the REP is repeated. */
static void fault_test_drops_the_second_rep(struct kunit *test)
{
	struct bench *b = test->priv;

	listen_at(b, 1, AF_INET);
	add_fault(b, 1, (struct rfv_fault){ RFV_FAULT_DROP, "REP", .nth = 2 });
	add_fault(b, 0, (struct rfv_fault){ RFV_FAULT_DROP, "REP" });
	for (int i = 0; i < 2; i++) {
		connect_to(b, 1, AF_INET, 0);
		await(b, &b->established);
		KUNIT_EXPECT_EQ(test, rfv_fault_hits(b->devices[1]), i);
	}
	KUNIT_EXPECT_EQ(test, rfv_fault_hits(b->devices[0]), 0);
}

static int bench_init(struct kunit *test)
{
	struct bench *b = kunit_kzalloc(test, sizeof(*b), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, b);
	b->test = test;
	b->pair = rfv_kunit_pair(test, 1024);
	for (int i = 0; i < 2; i++)
		b->devices[i] = rfv_kunit_pair_device(test, b->pair, i);
	b->outbox = kunit_kzalloc(test, sizeof(*b->outbox), GFP_KERNEL);
	b->inbox = kunit_kcalloc(test, SLOTS, sizeof(*b->inbox), GFP_KERNEL);
	KUNIT_ASSERT_TRUE(test, b->outbox && b->inbox);
	b->send_cqe.done = datagram_sent;
	b->recv_cqe.done = datagram_received;
	init_completion(&b->sent);
	init_completion(&b->received);
	init_completion(&b->established);
	init_completion(&b->closed);

	b->client = rfv_client_register(test->name);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, b->client);
	test->priv = b;
	return 0;
}

static void bench_exit(struct kunit *test)
{
	struct bench *b = test->priv;

	if (!b)
		return;
	rfv_put(b->ah, RFV_CREATOR);
	rfv_put(b->qps[0], RFV_CREATOR);
	rfv_put(b->qps[1], RFV_CREATOR);
	rfv_unmap(&b->outbox_mapping);
	rfv_unmap(&b->inbox_mapping);
	rfv_client_unregister(b->client);
}

static struct kunit_case fault_cases[] = {
	KUNIT_CASE(pair_test_connects_both_ways),
	KUNIT_CASE(pair_test_silent_address_times_out),
	KUNIT_CASE(pair_test_pulled_cable_carries_nothing),
	KUNIT_CASE(pair_test_device_comes_back),
	KUNIT_CASE_PARAM(fault_test_effect, effect_gen_params),
	KUNIT_CASE(fault_test_delay_ends_by_itself),
	KUNIT_CASE(fault_test_seed_repeats_the_losses),
	KUNIT_CASE(fault_test_mangle_flips_one_bit),
	KUNIT_CASE(fault_test_bad_rules_are_refused),
	KUNIT_CASE(fault_test_rules_end_with_the_device),
	KUNIT_CASE(fault_test_drops_the_second_rep),
	{}
};

static struct kunit_suite fault_suite = {
	.name = "rfv_fault",
	.init = bench_init,
	.exit = bench_exit,
	.test_cases = fault_cases,
};

kunit_test_suite(fault_suite);

MODULE_DESCRIPTION("Refverbs: tests of packet faults and of the fixture of two devices");
MODULE_LICENSE("GPL");
