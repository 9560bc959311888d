// SPDX-License-Identifier: GPL-2.0-only
/*
 * Messages that Linux's rdma_cm really sent, to another Linux over rxe. We must
 * understand them, and say the same in its place. Trailing zeroes are left out.
 */
#include "bench.h"

static const char ipv4_req[] =
	"010702030000000000000002ba97f026001000000000000026f097ba000000000000000001061c06"
	"000000fffe00000200000000000000000000110100000001000000a0428024a7ffff37f0ffffffff"
	"00000000000000000000ffffc000020200000000000000000000ffffc00002017b04e00000400088"
	"00000000000000000000000000000000000000000000000000000000000000000000000000000000"
	"000000000040c2b8000000000000000000000000c0000202000000000000000000000000c0000201";
static const char ipv4_rep[] =
	"010702030000000000000002ba97f02600130000000000001967324c26f097ba0000000000001100"
	"00000000cbb3d000010178e0000000fffe000001";
static const char ipv4_rtu[] =
	"010702030000000000000002ba97f026001400000000000026f097ba1967324c";
static const char ipv4_dreq[] =
	"010702030000000000000002ba97f026001500000000000026f097ba1967324c000011";
static const char ipv4_drep[] =
	"010702030000000000000002ba97f02600160000000000001967324c26f097ba";
static const char ipv6_req[] =
	"010702030000000000000002ba97f027001000000000000027f097ba000000000000000001061c06"
	"000000fffe00000200000000000000000000120100000001000000a07a54eea7ffff37f0ffffffff"
	"20010db800000000000000000000000220010db800000000000000000000000129b0800000400088"
	"00000000000000000000000000000000000000000000000000000000000000000000000000000000"
	"00000000006098be20010db800000000000000000000000220010db8000000000000000000000001";
static const char unheard_req[] =
	"010702030000000000000002ba97f024001000000000000024f097ba000000000000000001061c06"
	"000000fffe00000200000000000000000000130100000001000000a057023da7ffff37f0ffffffff"
	"00000000000000000000ffffc000020200000000000000000000ffffc0000201941f900000400088"
	"00000000000000000000000000000000000000000000000000000000000000000000000000000000"
	"000000000040cfad000000000000000000000000c0000202000000000000000000000000c0000201";
static const char unheard_rej[] =
	"010702030000000000000002ba97f02400120000000000000000000024f097ba00000008";
static const char nvme_req[] =
	"010702030000000000000002ba97f023001000000000000023f097ba000000000000000001061144"
	"000000fffe00000200000000000000000000168000000000000000a19aa610a7ffff37f0ffffffff"
	"00000000000000000000ffffc000020200000000000000000000ffffc0000201775b700000400088"
	"00000000000000000000000000000000000000000000000000000000000000000000000000000000"
	"000000000040c12d000000000000000000000000c0000202000000000000000000000000c0000201"
	"0000000020001f";
static const char nvme_rep[] =
	"010702030000000000000002ba97f02300130000000000001267324c23f097ba0000000000001500"
	"000000005b0c5600008079e0000000fffe000001000020";

static u8 *load(struct bench *bench, const char *hex)
{
	memset(bench->out, 0, sizeof(bench->out));
	KUNIT_ASSERT_EQ(bench->test, hex2bin(bench->out, hex, strlen(hex) / 2), 0);
	return bench->out;
}

/* Send it as it is, but for the ID that Linux's peer had chosen. */
static void replay(struct bench *bench, const char *hex)
{
	put_unaligned_be32(bench->our_id, load(bench, hex) + AT_RECEIVER);
	peer_flush(bench);
}

struct span {
	unsigned int offset;
	unsigned int length;
};

/* Our last message equals Linux's, outside the fields that each sender chooses. */
static void expect_like(struct bench *bench, const char *hex, const struct span *chosen)
{
	u8 *theirs = load(bench, hex);

	for (; chosen->length; chosen++)
		memcpy(theirs + chosen->offset, bench->in.data + chosen->offset, chosen->length);
	KUNIT_EXPECT_MEMEQ(bench->test, bench->in.data, theirs, RFV_MAD_SIZE);
}

static void linux_client_is_served(struct kunit *test)
{
	static const struct span in_rep[] = {
		{ AT_SENDER, 4 }, { REP_QPN, 3 }, { REP_PSN, 3 }, { REP_GUID, 8 }, {}
	};
	static const struct span in_drep[] = { { AT_SENDER, 4 }, {} };
	struct bench *bench = bench_roce(test);
	const struct rfv_qp_peer *peer = &bench->mock->peer;
	struct side *side = side_create(bench);
	struct rfv_request *request;
	const u8 *rep;

	bench_listen(bench);
	replay(bench, ipv4_req);
	request = bench_request(bench);
	bench_expect_address(bench, &rfv_request_info(request)->local, "192.0.2.1:7174");
	bench_expect_address(bench, &rfv_request_info(request)->remote, "192.0.2.2:49848");

	side_accept(side, request);
	rep = peer_expect(bench, REP);
	KUNIT_EXPECT_EQ(test, peer->qpn, 0x11);
	KUNIT_EXPECT_EQ(test, peer->send_psn, 0x428024);
	KUNIT_EXPECT_EQ(test, peer->recv_psn, get_unaligned_be24(rep + REP_PSN));
	KUNIT_EXPECT_EQ(test, peer->path.mtu, 1024);
	KUNIT_EXPECT_EQ(test, peer->ack_timeout, 17);
	KUNIT_EXPECT_EQ(test, peer->retries, 7);
	KUNIT_EXPECT_EQ(test, peer->rnr_retries, 7);
	KUNIT_EXPECT_EQ(test, peer->max_reads_in, 1);
	KUNIT_EXPECT_EQ(test, peer->max_reads_out, 1);
	expect_like(bench, ipv4_rep, in_rep);

	replay(bench, ipv4_rtu);
	side_await_established(side);
	load(bench, ipv4_dreq);
	put_unaligned_be32(bench->our_id, bench->out + AT_RECEIVER);
	put_unaligned_be24(bench->our_qpn, bench->out + DREQ_QPN);
	peer_flush(bench);
	peer_expect(bench, DREP);
	expect_like(bench, ipv4_drep, in_drep);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ECONNRESET);
}

static const struct span chosen_in_req[] = {
	{ AT_TID, 8 }, { AT_SENDER, 4 }, { REQ_GUID, 8 }, { REQ_QPN, 3 }, { REQ_PSN, 3 },
	{ REQ_FLOW, 4 }, {}
};

/* Connect as rping did in the capture. */
static struct side *connect_like_linux(struct bench *bench, const char *from, u16 port,
				       const char *to)
{
	struct side *side = side_create(bench);

	bench->limits->retry_ms = 4000;
	peer_move(bench, to);
	side->to.local = bench_address(bench, from, port);
	side->to.remote = bench_address(bench, to, PORT);
	side->attr.max_reads_in = 1;
	side->attr.max_reads_out = 1;
	side_connect(side);
	peer_expect(bench, REQ);
	return side;
}

static void linux_server_is_reached(struct kunit *test)
{
	static const struct span in_others[] = { { AT_TID, 8 }, { AT_SENDER, 4 }, {} };
	struct bench *bench = bench_create(test, &(struct rfv_mock_config){ .address = PEER_IP });
	struct side *side = connect_like_linux(bench, PEER_IP, 49848, OUR_IP);

	expect_like(bench, ipv4_req, chosen_in_req);
	replay(bench, ipv4_rep);
	peer_expect(bench, RTU);
	expect_like(bench, ipv4_rtu, in_others);
	side_await_established(side);
	KUNIT_EXPECT_EQ(test, bench->mock->peer.qpn, 0x11);
	KUNIT_EXPECT_EQ(test, bench->mock->peer.send_psn, 0xcbb3d0);

	bench->limits->retry_ms = HOUR_MS;
	rfv_close(side->conn, 0);
	peer_expect(bench, DREQ);
	expect_like(bench, ipv4_dreq, in_others);
	replay(bench, ipv4_drep);
	peer_sync(bench);
	KUNIT_EXPECT_EQ(test, bench_record(bench, 0).state, RFV_CM_TIMEWAIT);
}

static void ipv6_request_is_written_as_linux_does(struct kunit *test)
{
	struct rfv_mock_config config = { .address = "2001:db8::2" };
	struct bench *bench = bench_create(test, &config);

	connect_like_linux(bench, "2001:db8::2", 39102, "2001:db8::1");
	expect_like(bench, ipv6_req, chosen_in_req);
}

static void ipv6_request_of_linux_is_read(struct kunit *test)
{
	struct rfv_mock_config config = { .address = "2001:db8::1" };
	struct bench *bench = bench_create(test, &config);
	const struct rfv_conn_info *info;

	peer_move(bench, "2001:db8::2");
	bench_listen_at(bench, "::", PORT, 0);
	replay(bench, ipv6_req);
	info = rfv_request_info(bench_request(bench));
	bench_expect_address(bench, &info->local, "[2001:db8::1]:7174");
	bench_expect_address(bench, &info->remote, "[2001:db8::2]:39102");
}

static void port_without_listener_is_refused_as_linux_does(struct kunit *test)
{
	struct bench *bench = bench_roce(test);

	replay(bench, unheard_req);
	peer_expect(bench, REJ);
	expect_like(bench, unheard_rej, &(struct span){});
	KUNIT_EXPECT_EQ(test, bench_records(bench), 0);
}

static void refusal_of_linux_is_read(struct kunit *test)
{
	struct bench *bench = bench_roce(test);
	struct side *side = scene_req_sent(bench);

	replay(bench, unheard_rej);
	KUNIT_EXPECT_EQ(test, side_await_closed(side), -ECONNREFUSED);
	KUNIT_EXPECT_EQ(test, rfv_conn_info(side->conn)->reject_reason, RFV_REJECT_NO_LISTENER);
}

static void private_data_of_nvme_host_is_read(struct kunit *test)
{
	struct bench *bench = bench_roce(test);
	const struct rfv_conn_info *info;

	bench_listen_at(bench, OUR_IP, 4420, 0);
	replay(bench, nvme_req);
	info = rfv_request_info(bench_request(bench));
	KUNIT_EXPECT_EQ(test, info->private_data_len, RFV_CONNECT_DATA_MAX);
	KUNIT_EXPECT_MEMEQ(test, info->private_data, "\0\0\0\0\x20\0\x1f\0", 8);
	KUNIT_EXPECT_EQ(test, info->max_reads_out, 128);
	KUNIT_EXPECT_EQ(test, info->max_reads_in, 0);
}

static void private_data_of_nvme_target_is_read(struct kunit *test)
{
	struct bench *bench = bench_roce(test);
	struct side *side = scene_req_sent(bench);
	const struct rfv_conn_info *info = rfv_conn_info(side->conn);

	replay(bench, nvme_rep);
	side_await_established(side);
	KUNIT_EXPECT_MEMEQ(test, info->private_data, "\0\0\x20\0", 4);
	KUNIT_EXPECT_EQ(test, info->max_reads_out, 0);
	KUNIT_EXPECT_EQ(test, info->max_reads_in, 16);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(linux_client_is_served),
	KUNIT_CASE(linux_server_is_reached),
	KUNIT_CASE(ipv6_request_is_written_as_linux_does),
	KUNIT_CASE(ipv6_request_of_linux_is_read),
	KUNIT_CASE(port_without_listener_is_refused_as_linux_does),
	KUNIT_CASE(refusal_of_linux_is_read),
	KUNIT_CASE(private_data_of_nvme_host_is_read),
	KUNIT_CASE(private_data_of_nvme_target_is_read),
	{}
};

static struct kunit_suite suite = { .name = "rfv_cm_vectors", .test_cases = cases };

kunit_test_suite(suite);
