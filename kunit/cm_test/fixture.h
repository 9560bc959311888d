/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The CM on a mock device, with the test as its peer, its SA and its ULP.
 *
 * The peer reads and writes messages by byte offset, and so shares no layout with
 * the CM. The CM's own timers are set to an hour: a test fires those that it wants.
 */
#ifndef _RFV_CM_FIXTURE_H
#define _RFV_CM_FIXTURE_H

#include <linux/mutex.h>
#include <net/ipv6.h>
#include <refverbs/cm.h>
#include <refverbs/compat.h>
#include <refverbs/sa.h>

#include "../../drivers/cm/inspect.h"
#include "../fixtures/mock.h"

#define OUR_IP		"192.0.2.1"
#define PEER_IP		"192.0.2.2"
#define OTHER_IP	"192.0.2.3"
/* The SA gives each GID its last byte as its LID. */
#define OUR_GID		"fe80::11"
#define PEER_GID	"fe80::12"
#define OTHER_GID	"fe80::13"
#define OUR_LID		0x11
#define PEER_LID	0x12
#define OTHER_LID	0x13
#define PATH_SL		2

#define PORT		7174
#define PEER_PORT	50000
#define PEER_GUID	0x0123456789abcdefULL
#define PEER_PSN	0x654321
#define HOUR_MS		3600000
#define MAX_KEPT	64

enum kind { NO_MESSAGE, REQ = 0x10, MRA, REJ, REP, RTU, DREQ, DREP };

/* Offsets in a MAD. */
enum {
	AT_CLASS = 1, AT_METHOD = 3, AT_TID = 8, AT_ATTRIBUTE = 16,
	AT_SENDER = 24, AT_RECEIVER = 28,

	REQ_SERVICE = 32, REQ_PORT = 38, REQ_GUID = 40, REQ_QPN = 56, REQ_READS_IN = 59,
	REQ_READS_OUT = 63, REQ_TRANSPORT = 67, REQ_PSN = 68, REQ_RETRIES = 71, REQ_PKEY = 72,
	REQ_MTU_RNR = 74, REQ_SLID = 76, REQ_DLID = 78, REQ_SGID = 80, REQ_DGID = 96,
	REQ_FLOW = 112, REQ_TCLASS = 116, REQ_HOPS = 117, REQ_SL = 118, REQ_ACK_TIMEOUT = 119,
	REQ_IP = 164, REQ_IP_VERSION = 165, REQ_IP_PORT = 166, REQ_IP_SOURCE = 168,
	REQ_IP_DESTINATION = 184, REQ_DATA = 200,

	MRA_SUBJECT = 32, MRA_TIMEOUT = 33,
	REJ_SUBJECT = 32, REJ_INFO_LENGTH = 33, REJ_REASON = 34, REJ_INFO = 36, REJ_DATA = 108,
	REP_QPN = 36, REP_PSN = 44, REP_READS_IN = 48, REP_READS_OUT = 49, REP_RNR = 51,
	REP_GUID = 52, REP_DATA = 60,
	DREQ_QPN = 32,

	/* ClassPortInfo, within a REJ */
	CPI_GID = REJ_INFO + 8, CPI_TC_SL_FL = REJ_INFO + 24, CPI_LID = REJ_INFO + 28,
	CPI_PKEY = REJ_INFO + 30, CPI_QP = REJ_INFO + 32, CPI_QKEY = REJ_INFO + 36,
};

enum reason {
	REJ_TIMEOUT = 4, REJ_UNSUPPORTED = 5, REJ_BAD_ID = 6, REJ_NO_SERVICE = 8,
	REJ_BAD_TRANSPORT = 9, REJ_STALE = 10, REJ_BAD_GID = 12, REJ_BAD_LID = 13,
	REJ_MOVE_CM = 24, REJ_MOVE_PORT = 25, REJ_BAD_MTU = 26, REJ_BY_ULP = 28,
};

/**
 * struct side - the ULP's view of one connection
 * @fixture: where it is
 * @witness: its owner
 * @conn: held until the test ends
 * @attr: what it is made with; change it before side_connect() or side_accept()
 * @to: likewise
 * @remote: what @to points at
 * @on_prepare: optional
 * @on_established: optional
 * @established_at: by rfv_test_tick(), when that callback returned; or 0
 * @established: completed by it
 * @cqe: of the receives that side_post() posts
 * @received_at: when the last receive completed with success
 * @received: how many did
 * @flushed: how many did not
 */
struct side {
	struct fixture *fixture;
	struct rfv_witness *witness;
	struct rfv_conn *conn;
	struct rfv_conn_attr attr;
	struct rfv_destination to;
	struct sockaddr_storage remote;
	void (*on_prepare)(struct side *side, struct rfv_conn *conn);
	void (*on_established)(struct side *side, struct rfv_conn *conn);
	int established_at;
	struct completion established;
	struct rfv_cqe cqe;
	int received_at;
	int received;
	int flushed;
};

struct fixture {
	struct kunit *test;
	struct rfv_mock *mock;
	struct rfv_client *client;
	struct rfv_cm_limits *limits;
	bool ib;

	/* The peer, and the connection that it is talking about. */
	struct rfv_endpoint from;
	u32 peer_id;
	u32 peer_qpn;
	u32 our_id;
	u32 our_qpn;
	u8 out[RFV_MAD_SIZE];		/* the next message to the CM */
	struct rfv_mock_mad in;		/* the last one from it */
	bool deaf;			/* keep nothing that the CM sends */
	struct completion synced;

	/* The SA. */
	bool sa_holds;			/* leave the answers to sa_answer() */
	bool sa_grh;
	u16 sa_status;
	u8 sa_sl;
	u8 sa_lid_offset;
	spinlock_t sa_lock;		/* the next three */
	unsigned int nr_queries;
	unsigned int nr_answered;
	union rfv_path_mad queries[MAX_KEPT];
	wait_queue_head_t queried;

	/* The listener. Without @on_request, requests are kept for fixture_request(). */
	struct rfv_witness *listening;
	struct rfv_listener *listener;
	void (*on_request)(struct fixture *fixture, struct rfv_request *request);
	struct mutex lock;		/* @over, and those that are kept */
	bool over;
	atomic_t nr_requests;
	unsigned int nr_kept;
	unsigned int nr_taken;
	struct rfv_request *kept[MAX_KEPT];
	struct completion requested;

	/* One thread can be held, in a callback or in an operation of the mock. */
	int pause_op;
	struct completion paused;
	struct completion resumed;
	void *context;
};

/* fixture.c */
struct fixture *fixture_create(struct kunit *test, const struct rfv_mock_config *config);
struct fixture *fixture_roce(struct kunit *test);
struct fixture *fixture_ib(struct kunit *test);
struct sockaddr *fixture_address(struct fixture *fixture, const char *text, u16 port);
void fixture_expect_address(struct fixture *fixture, const struct sockaddr_storage *address,
			    const char *expected);
struct rfv_listener *fixture_listener(struct fixture *fixture, const struct rfv_owner *owner,
				      const char *address, u16 port, unsigned int backlog);
void fixture_listen_at(struct fixture *fixture, const char *address, u16 port,
		       unsigned int backlog);
void fixture_listen(struct fixture *fixture);
void fixture_pause_in_request(struct fixture *fixture, struct rfv_request *request);
void fixture_keep(struct fixture *fixture, struct rfv_request *request);
struct rfv_request *fixture_request(struct fixture *fixture);
void fixture_unregister(struct fixture *fixture);
void fixture_pause(struct fixture *fixture);
void fixture_pause_in(struct fixture *fixture, enum rfv_mock_op op);
void fixture_await_pause(struct fixture *fixture);
void fixture_resume(struct fixture *fixture);
unsigned int fixture_records(struct fixture *fixture);
struct rfv_cm_view fixture_record(struct fixture *fixture, u32 id);
long cm_counter(const char *name);

struct side *side_create(struct fixture *fixture);
struct side *side_connect(struct side *side);
struct side *side_accept(struct side *side, struct rfv_request *request);
void side_post(struct side *side, struct rfv_conn *conn);
void side_receive(struct side *side);
void side_await_established(struct side *side);
int side_await_closed(struct side *side);

/* Each brings a connection that far, and returns with nothing left to read. */
struct side *scene_req_sent(struct fixture *fixture);
struct side *scene_connected(struct fixture *fixture);
struct rfv_request *scene_req_received(struct fixture *fixture);
struct side *scene_rep_sent(struct fixture *fixture);
struct side *scene_accepted(struct fixture *fixture);

/* peer.c */
bool peer_intercept(struct rfv_mock *mock, const struct rfv_mock_mad *mad);
void peer_move(struct fixture *fixture, const char *address);
void peer_next_connection(struct fixture *fixture);
u8 *peer_make(struct fixture *fixture, enum kind kind);
u8 *peer_make_rej(struct fixture *fixture, enum reason reason);
u8 *peer_make_redirect(struct fixture *fixture, enum reason reason, const char *gid);
void peer_flush(struct fixture *fixture);
void peer_send(struct fixture *fixture, enum kind kind);
void peer_reject(struct fixture *fixture, enum reason reason);
void peer_redirect(struct fixture *fixture, enum reason reason, const char *gid);
void peer_sync_begin(struct fixture *fixture);
void peer_sync(struct fixture *fixture);
const u8 *peer_expect(struct fixture *fixture, enum kind kind);
const u8 *peer_expect_rej(struct fixture *fixture, enum reason reason);
void peer_expect_silence(struct fixture *fixture);
void sa_await(struct fixture *fixture, unsigned int queries);
void sa_answer(struct fixture *fixture);

#define EXPECT_GID(test, bytes, text) do {				\
	struct in6_addr expected_gid = rfv_mock_gid(text);		\
	KUNIT_EXPECT_MEMEQ(test, bytes, &expected_gid, 16);		\
} while (0)

#endif /* _RFV_CM_FIXTURE_H */
