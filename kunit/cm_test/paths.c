// SPDX-License-Identifier: GPL-2.0-only
/*
 * Paths and addresses, and what happens when they change.
 */
#include "bench.h"

static void infiniband_connect_takes_the_path_of_the_sa(struct kunit *test)
{
	struct bench *bench = bench_ib(test);
	const u8 *req = bench->in.data;

	bench->sa_sl = 5;
	scene_req_sent(bench);
	KUNIT_EXPECT_EQ(test, bench->nr_queries, 1);
	KUNIT_EXPECT_EQ(test, bench->in.to.path.dlid, PEER_LID);
	KUNIT_EXPECT_EQ(test, bench->in.to.path.sl, 5);
	KUNIT_EXPECT_EQ(test, get_unaligned_be16(req + REQ_SLID), OUR_LID);
	KUNIT_EXPECT_EQ(test, get_unaligned_be16(req + REQ_DLID), PEER_LID);
	KUNIT_EXPECT_EQ(test, req[REQ_SL], 5 << 4 | 8);
	KUNIT_EXPECT_EQ(test, req[REQ_IP_VERSION], 0x60);
	EXPECT_GID(test, req + REQ_IP_SOURCE, OUR_GID);
	EXPECT_GID(test, req + REQ_IP_DESTINATION, PEER_GID);

	peer_send(bench, REP);
	peer_expect(bench, RTU);
	KUNIT_EXPECT_EQ(test, bench->mock->peer.path.sl, 5);
	KUNIT_EXPECT_EQ(test, bench->mock->peer.path.dlid, PEER_LID);
}

static void infiniband_accept_takes_the_path_of_the_req(struct kunit *test)
{
	struct bench *bench = bench_ib(test);
	const struct rfv_path *path = &bench->mock->peer.path;
	struct side *side = scene_accepted(bench);

	KUNIT_EXPECT_EQ(test, bench->nr_queries, 0);
	KUNIT_EXPECT_EQ(test, path->sl, PATH_SL);
	KUNIT_EXPECT_EQ(test, path->slid, OUR_LID);
	KUNIT_EXPECT_EQ(test, path->dlid, PEER_LID);
	KUNIT_EXPECT_FALSE(test, path->grh);
	bench_expect_address(bench, &rfv_conn_info_of(side->conn)->remote, "[fe80::12]:50000");
}

static void changed_lane_closes_both_kinds_of_end(struct kunit *test)
{
	struct bench *bench = bench_ib(test);
	struct side *caller = scene_connected(bench), *callee;

	peer_next_connection(bench);
	callee = scene_accepted(bench);
	bench->sa_sl = PATH_SL + 1;
	rfv_device_raise(bench->mock->device, RFV_DEVICE_PATHS_CHANGED);
	KUNIT_EXPECT_EQ(test, side_await_closed(caller), -ENETRESET);
	KUNIT_EXPECT_EQ(test, side_await_closed(callee), -ENETRESET);
	peer_expect(bench, DREQ);
	KUNIT_EXPECT_EQ(test, bench->in.to.path.sl, PATH_SL + 1);
}

static void changed_lid_closes_a_connection(struct kunit *test)
{
	struct bench *bench = bench_ib(test);
	struct side *side = scene_connected(bench);

	bench->sa_lid_offset = 0x20;
	rfv_device_raise(bench->mock->device, RFV_DEVICE_PATHS_CHANGED);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ENETRESET);
	peer_expect(bench, DREQ);
	KUNIT_EXPECT_EQ(test, bench->in.to.path.dlid, PEER_LID + 0x20);
}

static void connect_waits_for_an_sa_to_appear(struct kunit *test)
{
	struct bench *bench = bench_ib(test);
	struct rfv_port_attr without_sa = bench->mock->port;

	without_sa.sm_lid = 0;
	rfv_device_set_port(bench->mock->device, &without_sa);
	side_connect(side_create(bench));
	peer_expect_silence(bench);
	rfv_device_set_port(bench->mock->device, &bench->mock->port);
	peer_expect(bench, REQ);
}

static void queries_are_paced(struct kunit *test)
{
	const unsigned int connects = RFV_CM_MAX_QUERIES + 8;
	struct bench *bench = bench_ib(test);
	unsigned int i;

	bench->sa_holds = true;
	for (i = 0; i < connects; i++)
		side_connect(side_create(bench));
	sa_await(bench, RFV_CM_MAX_QUERIES);
	peer_expect_silence(bench);
	KUNIT_EXPECT_EQ(test, bench->nr_queries, RFV_CM_MAX_QUERIES);
	for (i = 0; i < connects; i++) {
		sa_answer(bench);
		peer_expect(bench, REQ);
	}
}

static void connection_closes_when_its_mtu_no_longer_fits(struct kunit *test)
{
	struct bench *bench = bench_roce(test);
	struct side *large = scene_connected(bench), *small = side_create(bench);

	bench_listen(bench);
	peer_next_connection(bench);
	peer_make(bench, REQ)[REQ_MTU_RNR] = IB_MTU_512 << 4;
	peer_flush(bench);
	side_accept(small, bench_request(bench));

	bench->mock->port.mtu = 512;
	rfv_device_set_port(bench->mock->device, &bench->mock->port);
	KUNIT_EXPECT_EQ(test, side_await_closed(large), -ENETRESET);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(small->conn));
}

static void connect_comes_down_to_the_mtu_of_the_peer(struct kunit *test)
{
	struct bench *bench = bench_roce(test);
	struct side *side = scene_req_sent(bench);
	int i;

	for (i = 0; i < 2; i++) {
		u8 *rej = peer_make_rej(bench, REJ_BAD_MTU);

		rej[REJ_INFO_LENGTH] = 1 << 1;
		rej[REJ_INFO] = IB_MTU_256 << 4;
		peer_flush(bench);
		if (!i)
			KUNIT_EXPECT_EQ(test, peer_expect(bench, REQ)[REQ_MTU_RNR] >> 4,
					IB_MTU_256);
	}
	/* To ask for the same again is a refusal. */
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ECONNREFUSED);
}

static void lost_address_closes_what_uses_it_and_no_more(struct kunit *test)
{
	struct bench *bench = bench_roce(test);
	struct side *lost, *kept = side_create(bench);
	struct rfv_witness *bound;
	struct rfv_request *request;

	lost = scene_accepted(bench);
	peer_next_connection(bench);
	request = scene_req_received(bench);
	bound = bench->listening;
	bench_listen_at(bench, "0.0.0.0", PORT + 1, 0);
	bench->mock->addresses[1] = rfv_mock_gid(OTHER_IP);
	kept->to.local = bench_address(bench, OTHER_IP, 0);
	side_connect(kept);

	memset(&bench->mock->addresses[0], 0, sizeof(struct in6_addr));
	rfv_device_raise(bench->mock->device, RFV_DEVICE_ADDRESSES_CHANGED);
	KUNIT_EXPECT_EQ(test, side_await_closed(lost), -EADDRNOTAVAIL);
	RFV_ASSERT_COMPLETES(test, &bound->closed);
	KUNIT_EXPECT_EQ(test, bound->reason, -EADDRNOTAVAIL);
	KUNIT_EXPECT_FALSE(test, rfv_is_open(request));
	KUNIT_EXPECT_TRUE(test, rfv_is_open(kept->conn));
	KUNIT_EXPECT_TRUE(test, rfv_is_open(bench->listener));
}

static struct kunit_case cases[] = {
	KUNIT_CASE(infiniband_connect_takes_the_path_of_the_sa),
	KUNIT_CASE(infiniband_accept_takes_the_path_of_the_req),
	KUNIT_CASE(changed_lane_closes_both_kinds_of_end),
	KUNIT_CASE(changed_lid_closes_a_connection),
	KUNIT_CASE(connect_waits_for_an_sa_to_appear),
	KUNIT_CASE(queries_are_paced),
	KUNIT_CASE(connection_closes_when_its_mtu_no_longer_fits),
	KUNIT_CASE(connect_comes_down_to_the_mtu_of_the_peer),
	KUNIT_CASE(lost_address_closes_what_uses_it_and_no_more),
	{}
};

static struct kunit_suite suite = { .name = "rfv_cm_paths", .test_cases = cases };

kunit_test_suite(suite);
