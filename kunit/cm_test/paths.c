// SPDX-License-Identifier: GPL-2.0-only
/*
 * Paths and addresses, and what happens when they change.
 */
#include "fixture.h"

static void infiniband_connect_takes_the_path_of_the_sa(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);
	const u8 *req = fixture->in.data;

	fixture->sa_sl = 5;
	scene_req_sent(fixture);
	KUNIT_EXPECT_EQ(test, fixture->nr_queries, 1);
	KUNIT_EXPECT_EQ(test, fixture->in.to.path.dlid, PEER_LID);
	KUNIT_EXPECT_EQ(test, fixture->in.to.path.sl, 5);
	KUNIT_EXPECT_EQ(test, get_unaligned_be16(req + REQ_SLID), OUR_LID);
	KUNIT_EXPECT_EQ(test, get_unaligned_be16(req + REQ_DLID), PEER_LID);
	KUNIT_EXPECT_EQ(test, req[REQ_SL], 5 << 4 | 8);
	KUNIT_EXPECT_EQ(test, req[REQ_IP_VERSION], 0x60);
	EXPECT_GID(test, req + REQ_IP_SOURCE, OUR_GID);
	EXPECT_GID(test, req + REQ_IP_DESTINATION, PEER_GID);

	peer_send(fixture, REP);
	peer_expect(fixture, RTU);
	KUNIT_EXPECT_EQ(test, fixture->mock->peer.path.sl, 5);
	KUNIT_EXPECT_EQ(test, fixture->mock->peer.path.dlid, PEER_LID);
}

static void infiniband_accept_takes_the_path_of_the_req(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);
	const struct rfv_path *path = &fixture->mock->peer.path;
	struct side *side = scene_accepted(fixture);

	KUNIT_EXPECT_EQ(test, fixture->nr_queries, 0);
	KUNIT_EXPECT_EQ(test, path->sl, PATH_SL);
	KUNIT_EXPECT_EQ(test, path->slid, OUR_LID);
	KUNIT_EXPECT_EQ(test, path->dlid, PEER_LID);
	KUNIT_EXPECT_FALSE(test, path->grh);
	fixture_expect_address(fixture, &rfv_conn_info_of(side->conn)->remote, "[fe80::12]:50000");
}

static void changed_lane_closes_both_kinds_of_end(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);
	struct side *caller = scene_connected(fixture), *callee;

	peer_next_connection(fixture);
	callee = scene_accepted(fixture);
	fixture->sa_sl = PATH_SL + 1;
	rfv_device_raise(fixture->mock->device, RFV_DEVICE_PATHS_CHANGED);
	KUNIT_EXPECT_EQ(test, side_await_closed(caller), -ENETRESET);
	KUNIT_EXPECT_EQ(test, side_await_closed(callee), -ENETRESET);
	peer_expect(fixture, DREQ);
	KUNIT_EXPECT_EQ(test, fixture->in.to.path.sl, PATH_SL + 1);
}

static void changed_lid_closes_a_connection(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);
	struct side *side = scene_connected(fixture);

	fixture->sa_lid_offset = 0x20;
	rfv_device_raise(fixture->mock->device, RFV_DEVICE_PATHS_CHANGED);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ENETRESET);
	peer_expect(fixture, DREQ);
	KUNIT_EXPECT_EQ(test, fixture->in.to.path.dlid, PEER_LID + 0x20);
}

static void connect_waits_for_an_sa_to_appear(struct kunit *test)
{
	struct fixture *fixture = fixture_ib(test);
	struct rfv_port_attr without_sa = fixture->mock->port;

	without_sa.sm_lid = 0;
	rfv_device_set_port(fixture->mock->device, &without_sa);
	side_connect(side_create(fixture));
	peer_expect_silence(fixture);
	rfv_device_set_port(fixture->mock->device, &fixture->mock->port);
	peer_expect(fixture, REQ);
}

static void queries_are_paced(struct kunit *test)
{
	const unsigned int connects = RFV_CM_MAX_QUERIES + 8;
	struct fixture *fixture = fixture_ib(test);
	unsigned int i;

	fixture->sa_holds = true;
	for (i = 0; i < connects; i++)
		side_connect(side_create(fixture));
	sa_await(fixture, RFV_CM_MAX_QUERIES);
	peer_expect_silence(fixture);
	KUNIT_EXPECT_EQ(test, fixture->nr_queries, RFV_CM_MAX_QUERIES);
	for (i = 0; i < connects; i++) {
		sa_answer(fixture);
		peer_expect(fixture, REQ);
	}
}

static void connection_closes_when_its_mtu_no_longer_fits(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *large = scene_connected(fixture), *small = side_create(fixture);

	fixture_listen(fixture);
	peer_next_connection(fixture);
	peer_make(fixture, REQ)[REQ_MTU_RNR] = IB_MTU_512 << 4;
	peer_flush(fixture);
	side_accept(small, fixture_request(fixture));

	fixture->mock->port.mtu = 512;
	rfv_device_set_port(fixture->mock->device, &fixture->mock->port);
	KUNIT_EXPECT_EQ(test, side_await_closed(large), -ENETRESET);
	KUNIT_EXPECT_TRUE(test, rfv_is_open(small->conn));
}

static void connect_comes_down_to_the_mtu_of_the_peer(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *side = scene_req_sent(fixture);
	int i;

	for (i = 0; i < 2; i++) {
		u8 *rej = peer_make_rej(fixture, REJ_BAD_MTU);

		rej[REJ_INFO_LENGTH] = 1 << 1;
		rej[REJ_INFO] = IB_MTU_256 << 4;
		peer_flush(fixture);
		if (!i)
			KUNIT_EXPECT_EQ(test, peer_expect(fixture, REQ)[REQ_MTU_RNR] >> 4,
					IB_MTU_256);
	}
	/* To ask for the same again is a refusal. */
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ECONNREFUSED);
}

static void lost_address_closes_what_uses_it_and_no_more(struct kunit *test)
{
	struct fixture *fixture = fixture_roce(test);
	struct side *lost, *kept = side_create(fixture);
	struct rfv_witness *bound;
	struct rfv_request *request;

	lost = scene_accepted(fixture);
	peer_next_connection(fixture);
	request = scene_req_received(fixture);
	bound = fixture->listening;
	fixture_listen_at(fixture, "0.0.0.0", PORT + 1, 0);
	fixture->mock->addresses[1] = rfv_mock_gid(OTHER_IP);
	kept->to.local = fixture_address(fixture, OTHER_IP, 0);
	side_connect(kept);

	memset(&fixture->mock->addresses[0], 0, sizeof(struct in6_addr));
	rfv_device_raise(fixture->mock->device, RFV_DEVICE_ADDRESSES_CHANGED);
	KUNIT_EXPECT_EQ(test, side_await_closed(lost), -EADDRNOTAVAIL);
	RFV_ASSERT_COMPLETES(test, &bound->closed);
	KUNIT_EXPECT_EQ(test, bound->reason, -EADDRNOTAVAIL);
	KUNIT_EXPECT_FALSE(test, rfv_is_open(request));
	KUNIT_EXPECT_TRUE(test, rfv_is_open(kept->conn));
	KUNIT_EXPECT_TRUE(test, rfv_is_open(fixture->listener));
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
