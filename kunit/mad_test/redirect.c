// SPDX-License-Identifier: GPL-2.0-only
/*
 * A requester follows redirects, remembers them, and refuses the bad ones.
 */
#include "fixture.h"

#define TARGET_QPN 0xabcdef

static void expect_traffic(struct fixture *f, unsigned int packets, unsigned int sa_queries)
{
	KUNIT_EXPECT_EQ(f->test, f->sent, packets);
	KUNIT_EXPECT_EQ(f->test, f->sa_queries, sa_queries);
}

/* Answers the next packet, which must be the last of @call. */
static const struct packet *conclude(struct call *call, unsigned int host, u32 qpn)
{
	const struct packet *packet = rfv_take_for(call->f, host, qpn);

	rfv_answer(call->f, packet, 0);
	KUNIT_EXPECT_EQ(call->f->test, rfv_result(call), 0);
	return packet;
}

/* Has the cache learn that @origin's class is at TARGET. */
static void learn(struct fixture *f, unsigned int origin)
{
	struct call *call = rfv_ask(f, origin);

	rfv_redirect(f, rfv_take_for(f, origin, 1), rfv_via_lid(f, TARGET, TARGET_QPN));
	conclude(call, TARGET, TARGET_QPN);
}

static struct rfv_redirect_target with_every_field(struct rfv_redirect_target target)
{
	target.qkey = 0x11223344;
	target.sl = 9;
	target.traffic_class = 0xa5;
	target.flow_label = 0xfedcb;
	return target;
}

static void lid_beside_a_gid_is_used_as_given_with_no_query(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_redirect_target target = with_every_field(rfv_via_lid(f, TARGET, TARGET_QPN));
	struct call *call = rfv_ask(f, ORIGIN);
	const struct packet *second;

	target.pkey = OTHER_PKEY;
	rfv_redirect(f, rfv_take_for(f, ORIGIN, 1), target);
	second = conclude(call, TARGET, TARGET_QPN);

	KUNIT_EXPECT_EQ(test, second->to.qkey, target.qkey);
	KUNIT_EXPECT_EQ(test, second->to.path.pkey, OTHER_PKEY);
	KUNIT_EXPECT_EQ(test, second->to.path.sl, target.sl);
	KUNIT_EXPECT_EQ(test, second->to.path.traffic_class, target.traffic_class);
	KUNIT_EXPECT_EQ(test, second->to.path.flow_label, target.flow_label);
	KUNIT_EXPECT_EQ(test, second->to.path.grh, f->link->grh);
	KUNIT_EXPECT_MEMEQ(test, &second->to.path.dgid, &target.gid, sizeof(target.gid));
	KUNIT_EXPECT_MEMEQ(test, second->mad.data, f->log[0].mad.data, IB_MGMT_MAD_DATA);
	KUNIT_EXPECT_EQ(test, call->transaction.to.path.dlid, ORIGIN);
	expect_traffic(f, 2, 0);
}

static void lid_with_a_gid_of_another_subnet_gets_a_grh(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_redirect_target target = rfv_via_lid(f, TARGET, 1);
	struct call *call = rfv_ask(f, ORIGIN);
	const struct packet *second;

	target.gid.s6_addr[7] = 1;
	rfv_redirect(f, rfv_take(f), target);
	second = rfv_take_for(f, TARGET, 1);
	KUNIT_EXPECT_TRUE(test, second->to.path.grh);
	KUNIT_EXPECT_EQ(test, second->to.path.hop_limit, 255);

	/* From there, a LID alone is one of that subnet. */
	target = rfv_via_lid(f, OTHER, 1);
	target.gid = in6addr_any;
	rfv_redirect(f, second, target);
	KUNIT_EXPECT_EQ(test, rfv_result(call), -EDESTADDRREQ);
	expect_traffic(f, 2, 0);
}

static void lid_with_no_gid_is_followed_without_a_grh(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_redirect_target target = rfv_via_lid(f, TARGET, 1);
	struct call *call = rfv_ask(f, ORIGIN);

	target.gid = in6addr_any;
	rfv_redirect(f, rfv_take(f), target);
	KUNIT_EXPECT_FALSE(test, conclude(call, TARGET, 1)->to.path.grh);
	expect_traffic(f, 2, 0);
}

static void gid_is_resolved_and_junk_beside_it_ignored(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_redirect_target target = with_every_field(rfv_via_gid(f, TARGET, TARGET_QPN));
	struct call *call = rfv_ask(f, ORIGIN);
	const struct packet *packet;
	bool roce = f->link->roce;

	/* On RoCE a LID is junk too. The byte above the QP number is reserved. */
	target.lid = roce ? OTHER : 0;
	target.pkey = roce ? 0xffff : OTHER_PKEY;
	target.qpn |= 0xff000000;
	rfv_redirect(f, rfv_take(f), target);
	if (!roce) {
		packet = rfv_take_for(f, SA, 1);
		KUNIT_EXPECT_EQ(test, get_unaligned_be16((u8 *)&packet->mad + 106), OTHER_PKEY);
		rfv_answer_path(f, packet);
	}

	packet = conclude(call, TARGET, TARGET_QPN);
	KUNIT_EXPECT_EQ(test, packet->to.qkey, 0x80010000);
	KUNIT_EXPECT_EQ(test, packet->to.path.pkey, target.pkey);
	KUNIT_EXPECT_EQ(test, packet->to.path.sl, roce ? 0 : PATH_SL);
	KUNIT_EXPECT_EQ(test, packet->to.path.traffic_class, 0);
	KUNIT_EXPECT_EQ(test, packet->to.path.flow_label, 0);
	KUNIT_EXPECT_EQ(test, packet->to.path.grh, f->link->grh);
	KUNIT_EXPECT_EQ(test, f->routes, roce);
	expect_traffic(f, roce ? 2 : 3, !roce);
}

static void each_class_is_read_at_its_data_offset(struct kunit *test)
{
	static const u8 rows[][2] = {
		{ 0x03, 56 }, { 0x04, 64 }, { 0x05, 64 }, { 0x06, 64 }, { 0x07, 24 }, { 0x08, 64 },
		{ 0x09, 24 }, { 0x0f, 24 }, { 0x10, 64 }, { 0x11, 64 }, { 0x12, 64 }, { 0x21, 64 },
		{ 0x30, 40 }, { 0x4f, 40 },
	};
	struct fixture *f = test->priv;

	for (unsigned int i = 0; i < ARRAY_SIZE(rows); i++) {
		struct rfv_redirect_target target = rfv_via_lid(f, TARGET, 100 + i);
		struct call *call = rfv_new_call(f, ORIGIN);
		const struct packet *request;
		struct ib_mad mad;

		/* That each starts at ORIGIN also shows the cache to be by class. */
		call->transaction.mad = rfv_get_of(rows[i][0]);
		rfv_start(rfv_new_requester(f, rows[i][0]), call);
		request = rfv_take_for(f, ORIGIN, 1);
		mad = rfv_redirect_response(request, rows[i][1], &target);
		rfv_reply(f, request, &mad);
		conclude(call, TARGET, 100 + i);
	}
}

static void expect_refused(struct fixture *f, struct rfv_redirect_target target, int status)
{
	struct call *call = rfv_ask(f, ORIGIN);

	rfv_redirect(f, rfv_take_for(f, ORIGIN, 1), target);
	KUNIT_EXPECT_EQ(f->test, rfv_result(call), status);
	expect_traffic(f, f->taken, 0);
}

static void bad_target_has_its_own_error_and_is_sent_nothing(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_redirect_target target;

	for (unsigned int by_lid = 0; by_lid <= 1; by_lid++) {
		target = (by_lid ? rfv_via_lid : rfv_via_gid)(f, TARGET, 0);
		expect_refused(f, target, -EPROTO);
		target.qpn = 1;
		target.pkey = 0x8999;
		expect_refused(f, target, -ENOKEY);
		target.pkey = 0;
		expect_refused(f, target, -ENOKEY);
	}

	target = rfv_via_gid(f, TARGET, 1);
	target.gid = in6addr_any;
	expect_refused(f, target, -EDESTADDRREQ);
	target.lid = 0xc000;
	expect_refused(f, target, -EDESTADDRREQ);
	target.lid = 0;
	target.gid = in6addr_linklocal_allnodes;
	expect_refused(f, target, -EDESTADDRREQ);
	ipv6_addr_set_v4mapped(htonl(INADDR_BROADCAST), &target.gid);
	expect_refused(f, target, -EDESTADDRREQ);
	KUNIT_EXPECT_EQ(test, f->routes, 0);
}

static void gid_with_no_path_is_unreachable(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = rfv_ask(f, ORIGIN);

	f->mock->errors[RFV_MOCK_ROUTE] = -ENETUNREACH;
	rfv_redirect(f, rfv_take(f), rfv_via_gid(f, TARGET, 1));
	if (!f->link->roce)
		rfv_answer(f, rfv_take_for(f, SA, 1), 0x0300);
	KUNIT_EXPECT_EQ(test, rfv_result(call), f->link->roce ? -ENETUNREACH : -EHOSTUNREACH);
	expect_traffic(f, f->taken, !f->link->roce);
}

static void loop_ends_before_any_place_is_asked_twice(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call;

	expect_refused(f, rfv_via_lid(f, ORIGIN, 1), -ELOOP);

	/* Out by LID and back by GID. */
	call = rfv_ask(f, ORIGIN);
	rfv_redirect(f, rfv_take(f), rfv_via_lid(f, TARGET, 1));
	rfv_redirect(f, rfv_take_for(f, TARGET, 1), rfv_via_gid(f, ORIGIN, 1));
	if (!f->link->roce)
		rfv_answer_path(f, rfv_take_for(f, SA, 1));
	KUNIT_EXPECT_EQ(test, rfv_result(call), -ELOOP);
	expect_traffic(f, f->taken, !f->link->roce);
}

/* Redirects a new call from QP to QP of one port, @length times. */
static struct call *chain(struct fixture *f, unsigned int host, unsigned int length)
{
	struct call *call = rfv_ask(f, host);

	for (u32 qpn = 1; qpn <= length; qpn++)
		rfv_redirect(f, rfv_take_for(f, host, qpn), rfv_via_lid(f, host, qpn + 1));
	return call;
}

static void chain_is_followed_to_its_limit_and_its_end_remembered(struct kunit *test)
{
	const unsigned int limit = RFV_MAD_MAX_REDIRECTS;
	struct fixture *f = test->priv;

	conclude(chain(f, ORIGIN, limit), ORIGIN, limit + 1);
	conclude(rfv_ask(f, ORIGIN), ORIGIN, limit + 1);
	KUNIT_EXPECT_EQ(test, rfv_result(chain(f, OTHER, limit + 1)), -EMLINK);
	expect_traffic(f, 2 * (limit + 1) + 1, 0);
}

static void redirect_that_matches_no_request_is_dropped(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = rfv_ask(f, ORIGIN);
	struct packet forged = *rfv_take(f);

	forged.mad.mad_hdr.tid ^= cpu_to_be64(1);
	rfv_redirect(f, &forged, rfv_via_gid(f, OTHER, 1));
	forged.mad.mad_hdr.tid = 0;
	rfv_redirect(f, &forged, rfv_via_gid(f, OTHER, 1));
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_unmatched_redirect"), 2);

	forged = f->log[0];
	forged.to = rfv_endpoint_of(f, OTHER, 1);
	rfv_redirect(f, &forged, rfv_via_gid(f, OTHER, 1));
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_wrong_source"), 1);

	/* The real one, and a duplicate of it. */
	rfv_redirect(f, &f->log[0], rfv_via_lid(f, TARGET, 1));
	rfv_redirect(f, &f->log[0], rfv_via_lid(f, TARGET, 1));
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "drop_unmatched_redirect"), 3);
	conclude(call, TARGET, 1);
	expect_traffic(f, 2, 0);
}

static void redirect_is_remembered_for_its_destination_by_all_agents(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = rfv_ask(f, ORIGIN);

	rfv_redirect(f, rfv_take(f), rfv_via_gid(f, TARGET, TARGET_QPN));
	if (!f->link->roce)
		rfv_answer_path(f, rfv_take(f));
	conclude(call, TARGET, TARGET_QPN);

	rfv_start(rfv_new_requester(f, IB_MGMT_CLASS_PERF_MGMT), call);
	conclude(call, TARGET, TARGET_QPN);
	conclude(rfv_ask(f, OTHER), OTHER, 1);
	KUNIT_EXPECT_EQ(test, f->sa_queries + f->routes, 1);
}

static struct call *call_from(struct fixture *f, unsigned int source)
{
	struct call *call = rfv_new_call(f, ORIGIN);

	call->transaction.to.path.sgid = rfv_gid_of(f, source);
	rfv_start(f->agent, call);
	return call;
}

static void remembered_redirect_keeps_each_source(struct kunit *test)
{
	struct fixture *f = test->priv;

	f->mock->addresses[1] = rfv_gid_of(f, 200);
	f->mock->addresses[2] = rfv_gid_of(f, 201);

	/* The first round teaches the cache, and the second uses it. */
	for (unsigned int round = 0; round < 2; round++) {
		for (unsigned int source = 200; source < 202; source++) {
			struct in6_addr sgid = rfv_gid_of(f, source);
			struct call *call = call_from(f, source);
			const struct packet *packet = rfv_take(f);

			if (!round && rfv_host_of(f, packet) == ORIGIN) {
				rfv_redirect(f, packet, rfv_via_lid(f, TARGET, TARGET_QPN));
				packet = rfv_take(f);
			}
			KUNIT_EXPECT_EQ(test, rfv_host_of(f, packet), TARGET);
			KUNIT_EXPECT_MEMEQ(test, &packet->to.path.sgid, &sgid, sizeof(sgid));
			rfv_answer(f, packet, 0);
			KUNIT_EXPECT_EQ(test, rfv_result(call), 0);
		}
	}
}

#define IN_REQUEST(field) offsetof(struct rfv_mad_transaction, field)

static void redirect_is_not_recalled_for_a_request_that_differs(struct kunit *test)
{
	static const unsigned int bytes[] = {
		IN_REQUEST(to.path.slid), IN_REQUEST(to.path.sl), IN_REQUEST(to.path.traffic_class),
		IN_REQUEST(to.path.flow_label), IN_REQUEST(to.path.hop_limit),
		IN_REQUEST(mad.mad_hdr.class_version), IN_REQUEST(mad) + 39 /* the OUI */,
	};
	struct fixture *f = test->priv;
	struct rfv_redirect_target target = rfv_via_lid(f, TARGET, TARGET_QPN);
	struct rfv_mad_agent *agent = rfv_new_requester(f, 0x30);
	struct call *call = rfv_new_call(f, ORIGIN);
	const struct packet *packet;
	struct ib_mad mad;

	call->transaction.mad = rfv_get_of(0x30);
	rfv_start(agent, call);
	packet = rfv_take(f);
	mad = rfv_redirect_response(packet, 40, &target);
	rfv_reply(f, packet, &mad);
	conclude(call, TARGET, TARGET_QPN);

	for (unsigned int i = 0; i < ARRAY_SIZE(bytes); i++) {
		u8 *byte = (u8 *)&call->transaction + bytes[i];

		*byte ^= 2;
		rfv_start(agent, call);
		packet = rfv_take(f);
		KUNIT_EXPECT_EQ_MSG(test, rfv_host_of(f, packet), ORIGIN, "row %u", i);
		rfv_answer(f, packet, 0);
		KUNIT_ASSERT_EQ(test, rfv_result(call), 0);
		*byte ^= 2;
	}
	rfv_start(agent, call);
	conclude(call, TARGET, TARGET_QPN);
}

static void cache_gives_up_what_was_used_longest_ago(struct kunit *test)
{
	struct fixture *f = test->priv;

	for (unsigned int i = 0; i < RFV_MAD_CACHED_REDIRECTS; i++)
		learn(f, 100 + i);
	conclude(rfv_ask(f, 100), TARGET, TARGET_QPN);
	learn(f, ORIGIN);

	conclude(rfv_ask(f, 100), TARGET, TARGET_QPN);
	conclude(rfv_ask(f, 101), 101, 1);
	conclude(rfv_ask(f, 102), TARGET, TARGET_QPN);
}

static void change_of_subnet_forgets_redirects_even_those_under_way(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct rfv_port_attr port;
	struct call *call;

	learn(f, ORIGIN);
	rfv_device_raise(f->device, RFV_DEVICE_PATHS_CHANGED);
	learn(f, ORIGIN);
	rfv_device_raise(f->device, RFV_DEVICE_ADDRESSES_CHANGED);
	learn(f, ORIGIN);
	conclude(rfv_ask(f, ORIGIN), TARGET, TARGET_QPN);

	rfv_device_query_port(f->device, &port);
	port.mtu /= 2;
	rfv_device_set_port(f->device, &port);
	call = rfv_ask(f, ORIGIN);
	rfv_redirect(f, rfv_take_for(f, ORIGIN, 1), rfv_via_lid(f, TARGET, 1));
	rfv_device_raise(f->device, RFV_DEVICE_PATHS_CHANGED);
	conclude(call, TARGET, 1);
	conclude(rfv_ask(f, ORIGIN), ORIGIN, 1);
}

static void only_origin_answers(struct fixture *f, const struct packet *packet)
{
	if (rfv_host_of(f, packet) == ORIGIN)
		rfv_answer(f, packet, 0);
}

static void origin_redirects_into_silence(struct fixture *f, const struct packet *packet)
{
	if (rfv_host_of(f, packet) == ORIGIN)
		rfv_redirect(f, packet, rfv_via_lid(f, TARGET, TARGET_QPN));
}

/* Lets a remembered target have both of its tries in vain. */
static int ask_silent_target(struct fixture *f)
{
	struct call *call = rfv_new_call(f, ORIGIN);

	call->transaction.timeout_ms = SOON_MS;
	call->transaction.retries = 1;
	rfv_start(f->agent, call);
	rfv_take_for(f, TARGET, TARGET_QPN);
	rfv_take_for(f, TARGET, TARGET_QPN);
	rfv_take_for(f, ORIGIN, 1);
	return rfv_result(call);
}

static void silent_target_is_given_up_for_the_origin(struct kunit *test)
{
	struct fixture *f = test->priv;

	learn(f, ORIGIN);
	f->script = only_origin_answers;
	KUNIT_EXPECT_EQ(test, ask_silent_target(f), 0);
	KUNIT_EXPECT_EQ(test, rfv_result(rfv_ask(f, ORIGIN)), 0);
	expect_traffic(f, 2 + 3 + 1, 0);
}

static void origin_that_insists_on_a_silent_target_times_out(struct kunit *test)
{
	struct fixture *f = test->priv;

	learn(f, ORIGIN);
	f->script = origin_redirects_into_silence;
	KUNIT_EXPECT_EQ(test, ask_silent_target(f), -ETIMEDOUT);
	expect_traffic(f, 2 + 3 + 2, 0);

	f->taken = f->sent;
	f->script = NULL;
	conclude(rfv_ask(f, ORIGIN), ORIGIN, 1);
}

static void target_that_no_longer_serves_is_given_up_at_once(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call;

	learn(f, ORIGIN);
	call = rfv_ask(f, ORIGIN);
	rfv_answer(f, rfv_take_for(f, TARGET, TARGET_QPN), 0x0004);
	conclude(call, ORIGIN, 1);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(call->response.mad_hdr.status), 0);
}

static void service_may_move_back_to_its_origin(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call;

	learn(f, ORIGIN);
	call = rfv_ask(f, ORIGIN);
	rfv_redirect(f, rfv_take_for(f, TARGET, TARGET_QPN), rfv_via_lid(f, ORIGIN, 1));
	conclude(call, ORIGIN, 1);
	conclude(rfv_ask(f, ORIGIN), ORIGIN, 1);
	KUNIT_EXPECT_EQ(test, rfv_counter(f, "redirects_recalled"), 1);
}

/* Takes a query that @sa is sent for the path to @host. */
static const struct packet *take_query(struct fixture *f, unsigned int sa, unsigned int host)
{
	const struct packet *query = rfv_take_for(f, sa, 1);
	struct in6_addr gid = rfv_gid_of(f, host);

	KUNIT_EXPECT_MEMEQ(f->test, (const u8 *)&query->mad + 64, &gid, sizeof(gid));
	return query;
}

static void sa_redirects_by_lid(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = rfv_ask_path(f, TARGET);

	rfv_redirect(f, take_query(f, SA, TARGET), rfv_via_lid(f, OTHER, 1));
	rfv_answer_path(f, take_query(f, OTHER, TARGET));
	KUNIT_EXPECT_EQ(test, rfv_result(call), 0);
	KUNIT_EXPECT_EQ(test, call->query.path.dlid, TARGET);
	expect_traffic(f, 2, 2);
}

static void sa_redirects_by_gid_in_the_middle_of_a_redirect_by_gid(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = rfv_ask(f, ORIGIN);

	rfv_redirect(f, rfv_take(f), rfv_via_gid(f, TARGET, TARGET_QPN));
	rfv_redirect(f, take_query(f, SA, TARGET), rfv_via_gid(f, OTHER, 1));
	rfv_answer_path(f, take_query(f, SA, OTHER));

	/* The way to a third SA is asked of the second, which knows of it. */
	rfv_redirect(f, take_query(f, OTHER, TARGET), rfv_via_gid(f, OTHER + 1, 1));
	rfv_answer_path(f, take_query(f, OTHER, OTHER + 1));
	rfv_answer_path(f, take_query(f, OTHER + 1, TARGET));
	conclude(call, TARGET, TARGET_QPN);
	expect_traffic(f, 7, 5);

	call = rfv_ask_path(f, ORIGIN);
	rfv_answer_path(f, take_query(f, OTHER + 1, ORIGIN));
	KUNIT_EXPECT_EQ(test, rfv_result(call), 0);
}

static void sa_that_redirects_everything_by_gid_is_asked_twice(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call = rfv_ask(f, ORIGIN);

	rfv_redirect(f, rfv_take(f), rfv_via_gid(f, TARGET, 1));
	rfv_redirect(f, take_query(f, SA, TARGET), rfv_via_gid(f, OTHER, 1));
	rfv_redirect(f, take_query(f, SA, OTHER), rfv_via_gid(f, OTHER, 1));
	KUNIT_EXPECT_EQ(test, rfv_result(call), -EDEADLK);
	expect_traffic(f, 3, 2);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(lid_beside_a_gid_is_used_as_given_with_no_query, rfv_ib_link),
	KUNIT_CASE_PARAM(lid_with_a_gid_of_another_subnet_gets_a_grh, rfv_ib_link),
	KUNIT_CASE_PARAM(lid_with_no_gid_is_followed_without_a_grh, rfv_ib_link),
	KUNIT_CASE_PARAM(gid_is_resolved_and_junk_beside_it_ignored, rfv_any_link),
	KUNIT_CASE_PARAM(each_class_is_read_at_its_data_offset, rfv_any_link),
	KUNIT_CASE_PARAM(bad_target_has_its_own_error_and_is_sent_nothing, rfv_any_link),
	KUNIT_CASE_PARAM(gid_with_no_path_is_unreachable, rfv_any_link),
	KUNIT_CASE_PARAM(loop_ends_before_any_place_is_asked_twice, rfv_any_link),
	KUNIT_CASE_PARAM(chain_is_followed_to_its_limit_and_its_end_remembered, rfv_any_link),
	KUNIT_CASE_PARAM(redirect_that_matches_no_request_is_dropped, rfv_any_link),
	KUNIT_CASE_PARAM(redirect_is_remembered_for_its_destination_by_all_agents, rfv_any_link),
	KUNIT_CASE_PARAM(remembered_redirect_keeps_each_source, rfv_any_link),
	KUNIT_CASE(redirect_is_not_recalled_for_a_request_that_differs),
	KUNIT_CASE_PARAM(cache_gives_up_what_was_used_longest_ago, rfv_any_link),
	KUNIT_CASE_PARAM(change_of_subnet_forgets_redirects_even_those_under_way, rfv_any_link),
	KUNIT_CASE_PARAM(silent_target_is_given_up_for_the_origin, rfv_any_link),
	KUNIT_CASE_PARAM(origin_that_insists_on_a_silent_target_times_out, rfv_any_link),
	KUNIT_CASE_PARAM(target_that_no_longer_serves_is_given_up_at_once, rfv_any_link),
	KUNIT_CASE_PARAM(service_may_move_back_to_its_origin, rfv_any_link),
	KUNIT_CASE_PARAM(sa_redirects_by_lid, rfv_ib_link),
	KUNIT_CASE_PARAM(sa_redirects_by_gid_in_the_middle_of_a_redirect_by_gid, rfv_ib_link),
	KUNIT_CASE_PARAM(sa_that_redirects_everything_by_gid_is_asked_twice, rfv_ib_link),
	{}
};

static struct kunit_suite suite = {
	.name = "rfv_mad_redirect",
	.init = rfv_fixture_init,
	.exit = rfv_fixture_exit,
	.test_cases = cases,
};

kunit_test_suite(suite);
