// SPDX-License-Identifier: GPL-2.0-only
/*
 * The other end of the wire: a scripted CM, and an SA.
 */
#include "fixture.h"

#define SYNC_TID	0x53594e4353594e43ULL
#define PEER_TID	0x1122334455667788ULL
#define SA_LID		1

static void sa_reply(struct fixture *fixture, const union rfv_path_mad *query)
{
	struct rfv_endpoint from = {
		.path = { .slid = OUR_LID, .dlid = SA_LID, .pkey = RFV_DEFAULT_PKEY },
		.qpn = 1,
		.qkey = IB_QP1_QKEY,
	};
	union rfv_path_mad reply = *query;

	reply.hdr.method = IB_MGMT_METHOD_GET_RESP;
	reply.hdr.status = cpu_to_be16(fixture->sa_status);
	reply.record.slid = cpu_to_be16(OUR_LID);
	reply.record.dlid = cpu_to_be16(query->record.dgid.s6_addr[15] + fixture->sa_lid_offset);
	reply.record.qos_sl = cpu_to_be16(fixture->sa_sl);
	reply.record.flow_hops = cpu_to_be32(fixture->sa_grh ? 8 : 0);
	reply.record.mtu = IB_MTU_1024;
	rfv_mad_received(fixture->mock->device, 1, &from, &reply, sizeof(reply));
}

/* A slow machine may repeat a query; that is the same query. */
static void sa_receive(struct fixture *fixture, const union rfv_path_mad *query)
{
	bool holds = READ_ONCE(fixture->sa_holds), repeated = false;
	unsigned int i;

	spin_lock_bh(&fixture->sa_lock);
	for (i = 0; i < min(fixture->nr_queries, MAX_KEPT); i++)
		repeated |= fixture->queries[i].hdr.tid == query->hdr.tid;
	if (!repeated)
		fixture->queries[fixture->nr_queries++ % MAX_KEPT] = *query;
	if (!holds)
		fixture->nr_answered = fixture->nr_queries;
	spin_unlock_bh(&fixture->sa_lock);
	if (!holds)
		sa_reply(fixture, query);
	wake_up(&fixture->queried);
}

/* Wait until the SA has had this many queries in all. */
void sa_await(struct fixture *fixture, unsigned int queries)
{
	wait_event_timeout(fixture->queried, READ_ONCE(fixture->nr_queries) >= queries,
			   RFV_PATIENCE);
	KUNIT_ASSERT_GE(fixture->test, READ_ONCE(fixture->nr_queries), queries);
}

/* Answer the oldest query that is held. */
void sa_answer(struct fixture *fixture)
{
	union rfv_path_mad query;

	sa_await(fixture, fixture->nr_answered + 1);
	spin_lock_bh(&fixture->sa_lock);
	query = fixture->queries[fixture->nr_answered++ % MAX_KEPT];
	spin_unlock_bh(&fixture->sa_lock);
	sa_reply(fixture, &query);
}

bool peer_intercept(struct rfv_mock *mock, const struct rfv_mock_mad *mad)
{
	struct fixture *fixture = mock->context;

	if (mad->data[AT_CLASS] == IB_MGMT_CLASS_SUBN_ADM)
		sa_receive(fixture, (const void *)mad->data);
	else if (get_unaligned_be64(mad->data + AT_TID) == SYNC_TID)
		complete(&fixture->synced);
	else
		return READ_ONCE(fixture->deaf);
	return true;
}

/* Speak from another address from now on. */
void peer_move(struct fixture *fixture, const char *address)
{
	fixture->from.path.dgid = rfv_mock_gid(address);
	if (fixture->ib)
		fixture->from.path.dlid = fixture->from.path.dgid.s6_addr[15];
}

void peer_next_connection(struct fixture *fixture)
{
	fixture->peer_id++;
	fixture->peer_qpn++;
	fixture->our_id = 0;
}

static void put_ip_address(u8 *at, const struct in6_addr *gid)
{
	if (ipv6_addr_v4mapped(gid))
		memcpy(at + 12, &gid->s6_addr[12], 4);
	else
		memcpy(at, gid, 16);
}

static void fill_req(struct fixture *fixture, u8 *mad)
{
	const struct rfv_path *path = &fixture->from.path;

	put_unaligned_be32(0, mad + AT_RECEIVER);
	put_unaligned_be64(0x01060000 + PORT, mad + REQ_SERVICE);
	put_unaligned_be64(PEER_GUID, mad + REQ_GUID);
	put_unaligned_be24(fixture->peer_qpn, mad + REQ_QPN);
	mad[REQ_READS_IN] = 4;
	mad[REQ_READS_OUT] = 3;
	put_unaligned_be24(PEER_PSN, mad + REQ_PSN);
	mad[REQ_RETRIES] = 20 << 3 | 5;
	put_unaligned_be16(RFV_DEFAULT_PKEY, mad + REQ_PKEY);
	mad[REQ_MTU_RNR] = IB_MTU_1024 << 4 | 6;
	put_unaligned_be16(fixture->ib ? path->dlid : 0xffff, mad + REQ_SLID);
	put_unaligned_be16(fixture->ib ? path->slid : 0xffff, mad + REQ_DLID);
	memcpy(mad + REQ_SGID, &path->dgid, 16);
	memcpy(mad + REQ_DGID, &path->sgid, 16);
	mad[REQ_SL] = fixture->ib ? PATH_SL << 4 | 8 : 0;
	mad[REQ_ACK_TIMEOUT] = 14 << 3;
	mad[REQ_IP_VERSION] = ipv6_addr_v4mapped(&path->dgid) ? 0x40 : 0x60;
	put_unaligned_be16(PEER_PORT, mad + REQ_IP_PORT);
	put_ip_address(mad + REQ_IP_SOURCE, &path->dgid);
	put_ip_address(mad + REQ_IP_DESTINATION, &path->sgid);
	memcpy(mad + REQ_DATA, "hello", 5);
}

static void fill_rep(struct fixture *fixture, u8 *mad)
{
	put_unaligned_be24(fixture->peer_qpn, mad + REP_QPN);
	put_unaligned_be24(PEER_PSN, mad + REP_PSN);
	mad[REP_READS_IN] = 4;
	mad[REP_READS_OUT] = 3;
	mad[REP_RNR] = 6 << 5;
	put_unaligned_be64(PEER_GUID, mad + REP_GUID);
	memcpy(mad + REP_DATA, "welcome", 7);
}

/* Write a well-formed message for the present connection, to alter and to flush. */
u8 *peer_make(struct fixture *fixture, enum kind kind)
{
	u8 *mad = memset(fixture->out, 0, sizeof(fixture->out));

	memcpy(mad, "\x01\x07\x02\x03", 4);
	put_unaligned_be64(PEER_TID, mad + AT_TID);
	put_unaligned_be16(kind, mad + AT_ATTRIBUTE);
	put_unaligned_be32(fixture->peer_id, mad + AT_SENDER);
	put_unaligned_be32(fixture->our_id, mad + AT_RECEIVER);
	if (kind == REQ)
		fill_req(fixture, mad);
	else if (kind == REP)
		fill_rep(fixture, mad);
	else if (kind == MRA)
		mad[MRA_TIMEOUT] = 24 << 3;	/* 69 s, as Linux asks */
	else if (kind == DREQ)
		put_unaligned_be24(fixture->our_qpn, mad + DREQ_QPN);
	return mad;
}

u8 *peer_make_rej(struct fixture *fixture, enum reason reason)
{
	u8 *mad = peer_make(fixture, REJ);

	put_unaligned_be16(reason, mad + REJ_REASON);
	memcpy(mad + REJ_DATA, "sorry", 5);
	return mad;
}

u8 *peer_make_redirect(struct fixture *fixture, enum reason reason, const char *gid)
{
	struct in6_addr to = rfv_mock_gid(gid);
	u8 *mad = peer_make_rej(fixture, reason);

	if (reason == REJ_MOVE_PORT) {
		mad[REJ_INFO_LENGTH] = 16 << 1;
		memcpy(mad + REJ_INFO, &to, 16);
		return mad;
	}
	mad[REJ_INFO_LENGTH] = 72 << 1;
	memcpy(mad + CPI_GID, &to, 16);
	put_unaligned_be16(RFV_DEFAULT_PKEY, mad + CPI_PKEY);
	put_unaligned_be32(1, mad + CPI_QP);
	put_unaligned_be32(IB_QP1_QKEY, mad + CPI_QKEY);
	return mad;
}

void peer_flush(struct fixture *fixture)
{
	struct rfv_endpoint from = fixture->from;

	/* With no GRH, a packet on InfiniBand shows no GID. */
	if (fixture->ib && !from.path.grh) {
		memset(&from.path.sgid, 0, 16);
		memset(&from.path.dgid, 0, 16);
	}
	rfv_mad_received(fixture->mock->device, 1, &from, fixture->out, sizeof(fixture->out));
}

void peer_send(struct fixture *fixture, enum kind kind)
{
	peer_make(fixture, kind);
	peer_flush(fixture);
}

void peer_reject(struct fixture *fixture, enum reason reason)
{
	peer_make_rej(fixture, reason);
	peer_flush(fixture);
}

void peer_redirect(struct fixture *fixture, enum reason reason, const char *gid)
{
	peer_make_redirect(fixture, reason, gid);
	peer_flush(fixture);
}

/* The CM answers any DREQ, in order. The answer to this one completes @synced. */
void peer_sync_begin(struct fixture *fixture)
{
	u8 *mad = peer_make(fixture, DREQ);

	put_unaligned_be64(SYNC_TID, mad + AT_TID);
	put_unaligned_be32(0, mad + AT_RECEIVER);
	peer_flush(fixture);
}

/* Wait until the CM has dealt with all that was sent. */
void peer_sync(struct fixture *fixture)
{
	peer_sync_begin(fixture);
	RFV_ASSERT_COMPLETES(fixture->test, &fixture->synced);
}

/* Take the CM's next message, and learn its ID and QP from a REQ or a REP. */
const u8 *peer_expect(struct fixture *fixture, enum kind kind)
{
	struct kunit *test = fixture->test;
	const u8 *mad = fixture->in.data;

	KUNIT_ASSERT_TRUE_MSG(test, rfv_mock_next_mad(fixture->mock, &fixture->in, RFV_PATIENCE),
			      "no message %#x", kind);
	KUNIT_ASSERT_EQ(test, get_unaligned_be16(mad + AT_ATTRIBUTE), kind);
	KUNIT_EXPECT_MEMEQ(test, mad, "\x01\x07\x02\x03\0\0\0\0", 8);
	KUNIT_EXPECT_EQ(test, fixture->in.qpn, 1);
	if (kind == REQ || kind == REP) {
		fixture->our_id = get_unaligned_be32(mad + AT_SENDER);
		fixture->our_qpn = get_unaligned_be24(mad + (kind == REQ ? REQ_QPN : REP_QPN));
	}
	return mad;
}

const u8 *peer_expect_rej(struct fixture *fixture, enum reason reason)
{
	const u8 *mad = peer_expect(fixture, REJ);

	KUNIT_EXPECT_EQ(fixture->test, get_unaligned_be16(mad + REJ_REASON), reason);
	return mad;
}

void peer_expect_silence(struct fixture *fixture)
{
	peer_sync(fixture);
	KUNIT_EXPECT_FALSE_MSG(fixture->test, rfv_mock_next_mad(fixture->mock, &fixture->in, 0),
			       "message %#x", get_unaligned_be16(fixture->in.data + AT_ATTRIBUTE));
}
