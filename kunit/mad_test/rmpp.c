// SPDX-License-Identifier: GPL-2.0-only
/*
 * Long messages, of a vendor's class: each packet has 40 bytes of headers and 216 of data.
 */
#include <linux/prandom.h>

#include "fixture.h"

#define VENDOR		0x30
#define HEADERS		40
#define ROOM		216
#define MAX_DATA	(100 * ROOM)

enum { DATA = 1, ACK, STOP, ABORT };
enum { ACTIVE = 1, FIRST = 2, LAST = 4 };

/* The last long message that a callback was lent. */
static struct {
	u8 data[MAX_DATA];
	size_t length;
} got;

static u8 pattern[MAX_DATA];

static void keep(struct rfv_mad_agent *agent, const struct ib_mad *mad)
{
	got.length = rfv_mad_data_length(agent, mad);
	memcpy(got.data, (const void *)mad + HEADERS, got.length);
}

static void keep_request(struct rfv_mad_agent *agent, const struct ib_mad *mad,
			 const struct rfv_endpoint *from)
{
	keep(agent, mad);
	rfv_note_request(agent, mad, from);
}

static void keep_response(struct rfv_mad_transaction *transaction, int status,
			  const struct ib_mad *response)
{
	struct call *call = container_of(transaction, struct call, transaction);

	if (response)
		keep(call->agent, response);
	call->status = status;
	rfv_note_event(call->f, &call->ended);
}

static struct rfv_mad_agent *new_agent(struct fixture *f)
{
	struct rfv_mad_agent_attr attr = {
		VENDOR, 1, .receive = keep_request, .max_data = MAX_DATA,
	};
	struct rfv_mad_agent *agent = rfv_try_agent(f, &attr);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(f->test, agent);
	for (unsigned int i = 0; i < MAX_DATA; i++)
		pattern[i] = i % 251;
	return agent;
}

/* A request with so much data, or with 0 an ordinary one. It has one retry. */
static noinline struct call *ask(struct fixture *f, u32 length)
{
	struct call *call = rfv_new_call(f, ORIGIN);

	call->transaction.mad = rfv_get_of(VENDOR);
	call->transaction.done = keep_response;
	call->transaction.retries = 1;
	call->transaction.data = length ? pattern : NULL;
	call->transaction.data_length = length;
	rfv_start(new_agent(f), call);
	return call;
}

static void set_rmpp(struct ib_mad *mad, u8 type, u8 flags, u32 segment, u32 last_word)
{
	u8 *bytes = (u8 *)mad;

	bytes[24] = 1;
	bytes[25] = type;
	bytes[26] = ACTIVE | flags;
	bytes[27] = 0;
	put_unaligned_be32(segment, bytes + 28);
	put_unaligned_be32(last_word, bytes + 32);
}

/* The first segment need not give the whole length, and here does not. */
static void make_segment(struct ib_mad *mad, u32 number, u32 length)
{
	u32 offset = (number - 1) * ROOM, carried = min(length - offset, ROOM);
	bool last = offset + carried == length;

	set_rmpp(mad, DATA, (number == 1) * FIRST | last * LAST, number, last ? 4 + carried : 0);
	if (offset < MAX_DATA)
		memcpy((void *)mad + HEADERS, pattern + offset, carried);
}

static noinline void inject_from(struct fixture *f, unsigned int host, u32 qpn,
				 const struct ib_mad *mad)
{
	struct rfv_endpoint from = rfv_endpoint_of(f, host, qpn);

	rfv_inject(f, 1, &from, mad);
}

static void inject(struct fixture *f, unsigned int host, const struct ib_mad *mad)
{
	inject_from(f, host, 1, mad);
}

static void inject_segments(struct fixture *f, struct ib_mad *mad, u32 first, u32 last, u32 length)
{
	for (u32 number = first; number <= last; number++) {
		make_segment(mad, number, length);
		inject(f, ORIGIN, mad);
	}
}

static bool is_segment(const struct packet *packet, u32 number)
{
	const u8 *bytes = (const u8 *)&packet->mad;

	return bytes[25] == DATA && get_unaligned_be32(bytes + 28) == number;
}

/* Checks the next packet. @number is the segment's, or for a STOP or an ABORT the status. */
static const struct packet *expect(struct fixture *f, u8 type, u32 number, u32 last_word)
{
	const struct packet *packet = rfv_take(f);
	const u8 *bytes = (const u8 *)&packet->mad;

	KUNIT_ASSERT_EQ_MSG(f->test, bytes[25], type, "packet %u", f->taken);
	KUNIT_ASSERT_EQ(f->test, type < STOP ? get_unaligned_be32(bytes + 28) : bytes[27], number);
	KUNIT_EXPECT_EQ(f->test, get_unaligned_be32(bytes + 32), last_word);
	return packet;
}

static noinline void acknowledge(struct fixture *f, const struct packet *packet, u32 segment,
				 u32 limit)
{
	struct ib_mad ack = packet->mad;

	set_rmpp(&ack, ACK, 0, segment, limit);
	ack.mad_hdr.method ^= 0x80;
	rfv_reply(f, packet, &ack);
}

static void expect_data(struct kunit *test, size_t length)
{
	KUNIT_ASSERT_EQ(test, got.length, length);
	KUNIT_EXPECT_EQ(test, memcmp(got.data, pattern, length), 0);
}

static void response_is_put_together_despite_loss(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = ask(f, 0);
	struct ib_mad headers = rfv_response_to(rfv_take(f), 0);
	const u32 length = 69 * ROOM + 5;

	inject_segments(f, &headers, 1, 1, length);
	KUNIT_EXPECT_EQ(test, expect(f, ACK, 1, 65)->mad.mad_hdr.method, 0x01);
	inject_segments(f, &headers, 2, 9, length);
	inject_segments(f, &headers, 11, 12, length);
	inject_segments(f, &headers, 2, 2, length);
	expect(f, ACK, 9, 65);
	inject_segments(f, &headers, 10, 70, length);
	expect(f, ACK, 65, 129);
	expect(f, ACK, 70, 129);
	KUNIT_ASSERT_EQ(test, rfv_result(call), 0);
	expect_data(test, length);

	/* The sender has missed the last ACK. */
	inject_segments(f, &headers, 70, 70, length);
	expect(f, ACK, 70, 129);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_rmpp_stray"), 2);
}

static void response_that_starts_again_replaces_the_first(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = ask(f, 0);
	struct ib_mad headers = rfv_response_to(rfv_take(f), 0);

	pattern[0]++;
	inject_segments(f, &headers, 1, 66, MAX_DATA);
	expect(f, ACK, 1, 65);
	expect(f, ACK, 65, 129);

	pattern[0]--;
	inject_segments(f, &headers, 1, 3, 3 * ROOM);
	expect(f, ACK, 1, 65);
	expect(f, ACK, 3, 65);
	KUNIT_ASSERT_EQ(test, rfv_result(call), 0);
	expect_data(test, 3 * ROOM);
}

static void response_that_only_starts_again_times_out(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = ask(f, 0);
	struct ib_mad headers = rfv_response_to(rfv_take(f), 0);
	unsigned long end = jiffies + RFV_PATIENCE;

	WRITE_ONCE(call->transaction.timeout_ms, 20 * SOON_MS);
	while (!READ_ONCE(call->ended)) {
		KUNIT_ASSERT_TRUE(test, time_before(jiffies, end));
		inject_segments(f, &headers, 1, 1, MAX_DATA);
		rfv_take(f);
	}
	KUNIT_EXPECT_EQ(test, rfv_result(call), -ETIMEDOUT);
}

/* The timeout becomes short only with the last ACK, so that no retry can come before. */
static void request_goes_on_from_what_was_acknowledged(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = ask(f, 3 * ROOM);
	const struct packet *packet = expect(f, DATA, 1, 3 * 220);

	acknowledge(f, packet, 0, 3);
	expect(f, DATA, 2, 0);
	expect(f, DATA, 3, 220);
	WRITE_ONCE(call->transaction.timeout_ms, SOON_MS);
	acknowledge(f, packet, 1, 3);
	expect(f, DATA, 2, 0);
	expect(f, DATA, 3, 220);
	KUNIT_EXPECT_EQ(test, rfv_result(call), -ETIMEDOUT);
}

/* As Linux does with a request that it has had already. */
static void acknowledge_both_segments(struct fixture *f, const struct packet *packet)
{
	if (is_segment(packet, 1)) {
		rfv_note_event(f, &f->received);
		acknowledge(f, packet, 2, 2);
	}
}

static void unanswered_request_starts_again_while_it_has_retries(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = ask(f, 2 * ROOM);
	const struct packet *packet = expect(f, DATA, 1, 2 * 220);

	acknowledge(f, packet, 1, 2);
	expect(f, DATA, 2, 220);
	WRITE_ONCE(f->script, acknowledge_both_segments);
	WRITE_ONCE(call->transaction.timeout_ms, 10 * SOON_MS);
	acknowledge(f, packet, 2, 2);
	KUNIT_EXPECT_EQ(test, rfv_result(call), -ETIMEDOUT);
	KUNIT_EXPECT_EQ(test, f->received, 1);
}

static void request_keeps_to_its_window_and_follows_a_redirect(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = ask(f, 3 * ROOM + 1);
	struct rfv_redirect_target target = rfv_via_lid(f, TARGET, 9);
	const struct packet *packet = expect(f, DATA, 1, 3 * 220 + 5);
	struct ib_mad mad = rfv_redirect_response(packet, HEADERS, &target);

	acknowledge(f, packet, 1, 2);
	expect(f, DATA, 2, 0);
	rfv_reply(f, packet, &mad);
	packet = expect(f, DATA, 1, 3 * 220 + 5);
	KUNIT_EXPECT_EQ(test, rfv_host_of(f, packet), TARGET);
	acknowledge(f, packet, 1, 1000);
	expect(f, DATA, 2, 0);
	KUNIT_EXPECT_MEMEQ(test, (void *)&expect(f, DATA, 3, 0)->mad + HEADERS, pattern + 2 * ROOM,
			   ROOM);
	expect(f, DATA, 4, 5);
	acknowledge(f, packet, 4, 1000);
	expect(f, ACK, 0, 1);

	mad.mad_hdr = packet->mad.mad_hdr;
	mad.mad_hdr.method = IB_MGMT_METHOD_GET_RESP;
	make_segment(&mad, 1, 10);
	rfv_reply(f, packet, &mad);
	KUNIT_ASSERT_EQ(test, rfv_result(call), 0);
	expect_data(test, 10);
}

static void server_gets_a_request_whole_and_repeats_its_response(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_mad_agent *server = new_agent(f);
	struct ib_mad headers = rfv_get_of(VENDOR);
	const struct packet *packet;

	inject_segments(f, &headers, 1, 2, 2 * ROOM);
	rfv_await_count(f, &f->received, 1);
	expect_data(test, 2 * ROOM);
	expect(f, ACK, 1, 65);
	expect(f, ACK, 2, 65);

	KUNIT_EXPECT_EQ(test, rfv_mad_respond(server, &f->request.to, &headers, pattern, 1),
			-EINVAL);
	rfv_mad_make_response(&headers.mad_hdr, 0);
	KUNIT_ASSERT_EQ(test, rfv_mad_respond(server, &f->request.to, &headers, pattern, 3 * ROOM),
			0);
	KUNIT_EXPECT_EQ(test, rfv_mad_respond(server, &f->request.to, &headers, pattern, 1),
			-EALREADY);
	packet = expect(f, DATA, 1, 3 * 220);
	acknowledge(f, packet, 1, 3);
	for (unsigned int tries = 0; tries < 2;)
		tries += is_segment(rfv_take(f), 2);
	acknowledge(f, expect(f, DATA, 3, 220), 3, 3);

	/* With the same ID from another port, a request is a new one. */
	headers.mad_hdr.method = IB_MGMT_METHOD_GET;
	make_segment(&headers, 1, 1);
	inject(f, OTHER, &headers);
	rfv_await_count(f, &f->received, 2);
	KUNIT_EXPECT_EQ(test, rfv_host_of(f, &f->request), OTHER);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "rmpp_sent"), 1);
}

static void retry_reaches_the_server_but_a_repeated_end_does_not(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct ib_mad headers = rfv_get_of(VENDOR);

	new_agent(f);
	for (unsigned int tries = 1; tries <= 2; tries++) {
		inject_segments(f, &headers, 1, 2, 2 * ROOM);
		inject_segments(f, &headers, 2, 2, 2 * ROOM);
		expect(f, ACK, 1, 65);
		expect(f, ACK, 2, 65);
		expect(f, ACK, 2, 65);
		KUNIT_EXPECT_EQ(test, f->received, tries);
		expect_data(test, 2 * ROOM);
	}
}

static void bad_packet_ends_its_transaction(struct kunit *test)
{
	static const struct {
		u8 type, flags;
		u32 segment, last_word;
		u8 answer, status;
		int error;
	} rows[] = {
		{ DATA, FIRST, 1, 101 * 220, STOP, 1, -EMSGSIZE },
		{ DATA, FIRST, 2, 0, ABORT, 120, -EBADMSG },
		{ DATA, FIRST | LAST, 1, 3, ABORT, 119, -EBADMSG },
		{ DATA, FIRST | LAST, 1, 221, ABORT, 119, -EBADMSG },
		{ 5, 0, 1, 0, ABORT, 121, -EBADMSG },
		{ ACK, 0, 1, 0, ABORT, 122, -EBADMSG },
		{ ACK, 0, 2, 2, ABORT, 123, -EBADMSG },
		{ ABORT, 0, 0, 0, 0, 0, -ECONNABORTED },
	};
	struct fixture *f = test->priv;

	for (unsigned int i = 0; i < ARRAY_SIZE(rows); i++) {
		struct call *call = ask(f, 3 * ROOM);
		struct ib_mad mad = rfv_response_to(rfv_take(f), 0);

		set_rmpp(&mad, rows[i].type, rows[i].flags, rows[i].segment, rows[i].last_word);
		inject(f, ORIGIN, &mad);
		KUNIT_EXPECT_EQ_MSG(test, rfv_result(call), rows[i].error, "row %u", i);
		if (rows[i].answer)
			expect(f, rows[i].answer, rows[i].status, 0);
		rfv_close(call->agent, 0);
	}
}

static void reassembly_is_capped(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct ib_mad headers = rfv_get_of(VENDOR);

	new_agent(f);
	inject_segments(f, &headers, 1, 101, 2 * MAX_DATA);
	expect(f, ACK, 1, 65);
	expect(f, ACK, 65, 129);
	expect(f, STOP, 1, 0);

	/* One host that begins many, from as many QPs, and ends none, leaves room for another. */
	make_segment(&headers, 1, MAX_DATA);
	for (u32 qpn = 1; qpn <= 65; qpn++)
		inject_from(f, ORIGIN, qpn, &headers);
	make_segment(&headers, 1, 1);
	inject(f, OTHER, &headers);
	rfv_await_count(f, &f->received, 1);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_rmpp_limit"), 2);
}

static noinline int respond_in_full(struct fixture *f, struct rfv_mad_agent *server,
				    unsigned int host, u32 qpn, const void *data)
{
	struct rfv_endpoint to = rfv_endpoint_of(f, host, qpn);
	struct ib_mad headers = rfv_get_of(VENDOR);

	rfv_mad_make_response(&headers.mad_hdr, 0);
	return rfv_mad_respond(server, &to, &headers, data, RFV_MAD_MAX_DATA);
}

static void one_host_cannot_take_all_the_memory(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_mad_agent *server = new_agent(f);
	void *data = kvzalloc(RFV_MAD_MAX_DATA, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, data);
	KUNIT_EXPECT_EQ(test, respond_in_full(f, server, ORIGIN, 1, data), 0);
	KUNIT_EXPECT_EQ(test, respond_in_full(f, server, ORIGIN, 2, data), -ENOBUFS);
	KUNIT_EXPECT_EQ(test, respond_in_full(f, server, OTHER, 1, data), 0);
	kvfree(data);
}

static void stranger_cannot_answer_or_abort(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = ask(f, 0);
	struct ib_mad headers = rfv_response_to(rfv_take(f), 0);

	make_segment(&headers, 1, 7);
	inject(f, OTHER, &headers);
	set_rmpp(&headers, ABORT, 0, 0, 0);
	inject(f, OTHER, &headers);
	inject_segments(f, &headers, 1, 1, 9);
	KUNIT_ASSERT_EQ(test, rfv_result(call), 0);
	expect_data(test, 9);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_rmpp_stray"), 2);
}

/* The sanitizers judge. Some transfers are still open when the agent closes. */
static void mutated_segments_are_survived(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rnd_state random;

	prandom_seed_state(&random, 1);
	new_agent(f);
	for (unsigned int i = 0; i < 2000; i++) {
		u32 bits = prandom_u32_state(&random);
		struct ib_mad mad = rfv_get_of(VENDOR);

		make_segment(&mad, 1 + i % 4, 4 * ROOM - 9);
		mad.mad_hdr.tid = cpu_to_be64(i / 8);
		if (!(bits & 3))
			mad.data[(bits >> 16) % 12] = (bits >> 8) % 8;
		inject(f, ORIGIN + i / 8 % 4, &mad);
	}
	rfv_await_count(f, &f->received, 100);
	KUNIT_EXPECT_GT(test, rfv_counter(f, "drop_rmpp_malformed"), 0);
}

static void only_some_classes_have_long_messages(struct kunit *test)
{
	struct rfv_mad_agent_attr attr = { IB_MGMT_CLASS_PERF_MGMT, 1, .max_data = 1 };
	struct fixture *f = test->priv;
	struct call *call = rfv_new_call(f, ORIGIN);

	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_try_agent(f, &attr)), -EINVAL);
	call->transaction.data = pattern;
	KUNIT_EXPECT_EQ(test, rfv_mad_transact(f->agent, &call->transaction), -EINVAL);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(response_is_put_together_despite_loss, rfv_any_link),
	KUNIT_CASE(response_that_starts_again_replaces_the_first),
	KUNIT_CASE(response_that_only_starts_again_times_out),
	KUNIT_CASE(request_goes_on_from_what_was_acknowledged),
	KUNIT_CASE(unanswered_request_starts_again_while_it_has_retries),
	KUNIT_CASE_PARAM(request_keeps_to_its_window_and_follows_a_redirect, rfv_any_link),
	KUNIT_CASE(server_gets_a_request_whole_and_repeats_its_response),
	KUNIT_CASE(retry_reaches_the_server_but_a_repeated_end_does_not),
	KUNIT_CASE(bad_packet_ends_its_transaction),
	KUNIT_CASE_PARAM(reassembly_is_capped, rfv_any_link),
	KUNIT_CASE(one_host_cannot_take_all_the_memory),
	KUNIT_CASE(stranger_cannot_answer_or_abort),
	KUNIT_CASE(mutated_segments_are_survived),
	KUNIT_CASE(only_some_classes_have_long_messages),
	{}
};

static struct kunit_suite suite = {
	.name = "rfv_mad_rmpp",
	.init = rfv_fixture_init,
	.exit = rfv_fixture_exit,
	.test_cases = cases,
};

kunit_test_suite(suite);
