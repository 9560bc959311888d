// SPDX-License-Identifier: GPL-2.0-only
/*
 * The fixture itself, and the ULP on it.
 */
#include <linux/in.h>
#include <linux/module.h>

#include "fixture.h"

#define NO_PAUSE	(-1)
#define KEPT		"test"

static void restore_limits(void *saved)
{
	*rfv_cm_inspect_limits() = *(struct rfv_cm_limits *)saved;
}

/* Runs before the client is unregistered, which would wait for all this. */
static void let_go(void *data)
{
	struct fixture *fixture = data;

	complete_all(&fixture->resumed);
	mutex_lock(&fixture->lock);
	fixture->over = true;
	while (fixture->nr_kept)
		rfv_put(fixture->kept[--fixture->nr_kept], KEPT);
	mutex_unlock(&fixture->lock);
}

void fixture_unregister(struct fixture *fixture)
{
	let_go(fixture);
	rfv_test_client_unregister(fixture->test, fixture->client);
}

void fixture_pause(struct fixture *fixture)
{
	complete(&fixture->paused);
	wait_for_completion(&fixture->resumed);
}

/* Fit to be @on_request. */
void fixture_pause_in_request(struct fixture *fixture, struct rfv_request *request)
{
	fixture_pause(fixture);
}

static void pause_hook(struct rfv_mock *mock, enum rfv_mock_op op)
{
	struct fixture *fixture = mock->context;

	if (cmpxchg(&fixture->pause_op, op, NO_PAUSE) == op)
		fixture_pause(fixture);
}

/* Hold the next thread that calls one of the mock's operations that may sleep. */
void fixture_pause_in(struct fixture *fixture, enum rfv_mock_op op)
{
	WRITE_ONCE(fixture->pause_op, op);
}

void fixture_await_pause(struct fixture *fixture)
{
	RFV_ASSERT_COMPLETES(fixture->test, &fixture->paused);
}

void fixture_resume(struct fixture *fixture)
{
	complete_all(&fixture->resumed);
}

struct fixture *fixture_create(struct kunit *test, const struct rfv_mock_config *config)
{
	struct rfv_cm_limits *saved = rfv_test_alloc(test, sizeof(*saved));
	struct fixture *fixture = rfv_test_alloc(test, sizeof(*fixture));

	fixture->test = test;
	fixture->limits = rfv_cm_inspect_limits();
	*saved = *fixture->limits;
	KUNIT_ASSERT_EQ(test, kunit_add_action(test, restore_limits, saved), 0);
	fixture->limits->retry_ms = HOUR_MS;
	fixture->limits->timewait_ms = HOUR_MS;

	init_completion(&fixture->synced);
	init_completion(&fixture->requested);
	init_completion(&fixture->paused);
	init_completion(&fixture->resumed);
	init_waitqueue_head(&fixture->queried);
	spin_lock_init(&fixture->sa_lock);
	mutex_init(&fixture->lock);
	fixture->pause_op = NO_PAUSE;
	fixture->sa_sl = PATH_SL;
	fixture->ib = config->transport == RFV_TRANSPORT_IB;
	fixture->peer_id = 0x70000001;
	fixture->peer_qpn = 0x4001;
	fixture->from = (struct rfv_endpoint){
		.path.sgid = rfv_mock_gid(config->address),
		.path.slid = config->lid,
		.path.sl = fixture->ib ? PATH_SL : 0,
		.path.pkey = RFV_DEFAULT_PKEY,
		.qpn = 1,
		.qkey = IB_QP1_QKEY,
	};
	peer_move(fixture, fixture->ib ? PEER_GID : PEER_IP);

	fixture->mock = rfv_mock_create(test, config);
	fixture->mock->context = fixture;
	WRITE_ONCE(fixture->mock->forward, peer_intercept);
	WRITE_ONCE(fixture->mock->hook, pause_hook);
	fixture->client = rfv_test_client(test);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, let_go, fixture), 0);
	/* This also makes the CM attach, so that it hears the peer's first message. */
	KUNIT_ASSERT_EQ(test, fixture_records(fixture), 0);
	return fixture;
}

struct fixture *fixture_roce(struct kunit *test)
{
	return fixture_create(test, &(struct rfv_mock_config){ .address = OUR_IP });
}

struct fixture *fixture_ib(struct kunit *test)
{
	return fixture_create(test, &(struct rfv_mock_config){
		.transport = RFV_TRANSPORT_IB,
		.address = OUR_GID,
		.lid = OUR_LID,
	});
}

static void make_address(struct sockaddr_storage *address, const char *text, u16 port)
{
	struct in6_addr gid = rfv_mock_gid(text);

	if (ipv6_addr_v4mapped(&gid))
		*(struct sockaddr_in *)address = (struct sockaddr_in){
			.sin_family = AF_INET,
			.sin_port = htons(port),
			.sin_addr.s_addr = gid.s6_addr32[3],
		};
	else
		*(struct sockaddr_in6 *)address = (struct sockaddr_in6){
			.sin6_family = AF_INET6,
			.sin6_port = htons(port),
			.sin6_addr = gid,
		};
}

struct sockaddr *fixture_address(struct fixture *fixture, const char *text, u16 port)
{
	struct sockaddr_storage *address = rfv_test_alloc(fixture->test, sizeof(*address));

	make_address(address, text, port);
	return (struct sockaddr *)address;
}

void fixture_expect_address(struct fixture *fixture, const struct sockaddr_storage *address,
			    const char *expected)
{
	char text[64];

	snprintf(text, sizeof(text), "%pISpc", address);
	KUNIT_EXPECT_STREQ(fixture->test, (const char *)text, expected);
}

void fixture_keep(struct fixture *fixture, struct rfv_request *request)
{
	mutex_lock(&fixture->lock);
	if (!fixture->over && fixture->nr_kept < MAX_KEPT) {
		rfv_get(request, KEPT);
		fixture->kept[fixture->nr_kept++] = request;
		complete(&fixture->requested);
	}
	mutex_unlock(&fixture->lock);
}

static void listener_request(struct rfv_listener *listener, struct rfv_request *request)
{
	struct rfv_witness *witness = rfv_context(listener);
	struct fixture *fixture = witness->context;

	KUNIT_EXPECT_EQ(fixture->test, READ_ONCE(witness->closed_at), 0);
	atomic_inc(&fixture->nr_requests);
	(fixture->on_request ?: fixture_keep)(fixture, request);
}

/* The next request that was kept. It stays the fixture's. */
struct rfv_request *fixture_request(struct fixture *fixture)
{
	RFV_ASSERT_COMPLETES(fixture->test, &fixture->requested);
	return fixture->kept[fixture->nr_taken++];
}

/* What rfv_listener_create() returns. @owner is a witness's, or NULL for a new one. */
struct rfv_listener *fixture_listener(struct fixture *fixture, const struct rfv_owner *owner,
				      const char *address, u16 port, unsigned int backlog)
{
	struct rfv_listener_attr attr = {
		.device = fixture->ib ? fixture->mock->device : NULL,
		.local = fixture_address(fixture, address, port),
		.backlog = backlog,
		.request = listener_request,
	};

	if (!owner)
		owner = &rfv_witness_create(fixture->test, fixture->client)->owner;
	((struct rfv_witness *)owner->context)->context = fixture;
	return rfv_listener_create(owner, &attr);
}

void fixture_listen_at(struct fixture *fixture, const char *address, u16 port, unsigned int backlog)
{
	struct rfv_listener *listener;

	fixture->listening = rfv_witness_create(fixture->test, fixture->client);
	listener = fixture_listener(fixture, &fixture->listening->owner, address, port, backlog);
	fixture->listener = rfv_test_keep(fixture->test, listener);
	KUNIT_ASSERT_EQ(fixture->test, rfv_listener_start(listener), 0);
}

void fixture_listen(struct fixture *fixture)
{
	fixture_listen_at(fixture, fixture->ib ? OUR_GID : OUR_IP, PORT, 0);
}

unsigned int fixture_records(struct fixture *fixture)
{
	return rfv_cm_inspect(fixture->mock->device, NULL, 0);
}

/* The record with that ID, or with 0 the only one. If there is none, it is idle. */
struct rfv_cm_view fixture_record(struct fixture *fixture, u32 id)
{
	struct rfv_cm_view views[8];
	unsigned int count = rfv_cm_inspect(fixture->mock->device, views, ARRAY_SIZE(views));

	KUNIT_ASSERT_LE(fixture->test, count, id ? ARRAY_SIZE(views) : 1);
	while (count--)
		if (!id || views[count].local_id == id)
			return views[count];
	return (struct rfv_cm_view){ .state = RFV_CM_IDLE };
}

long cm_counter(const char *name)
{
	long value = rfv_counter_read(NULL, "cm", name);

	WARN(value < 0, "no counter %s\n", name);
	return value;
}

static struct side *side_of(struct rfv_conn *conn)
{
	return ((struct rfv_witness *)rfv_context(conn))->context;
}

static void side_prepare(struct rfv_conn *conn)
{
	struct side *side = side_of(conn);

	if (side->on_prepare)
		side->on_prepare(side, conn);
}

static void side_established(struct rfv_conn *conn)
{
	struct side *side = side_of(conn);
	struct kunit *test = side->fixture->test;

	might_sleep();
	KUNIT_EXPECT_EQ(test, side->established_at, 0);
	if (side->on_established)
		side->on_established(side, conn);
	KUNIT_EXPECT_EQ(test, READ_ONCE(side->witness->closed_at), 0);
	KUNIT_EXPECT_EQ(test, READ_ONCE(side->received) + READ_ONCE(side->flushed), 0);
	side->established_at = rfv_test_tick();
	complete_all(&side->established);
}

static void side_received(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct side *side = container_of(cqe, struct side, cqe);

	if (wc->status) {
		WRITE_ONCE(side->flushed, side->flushed + 1);
		return;
	}
	side->received_at = rfv_test_tick();
	WRITE_ONCE(side->received, side->received + 1);
}

/* Fit to be @on_prepare: post two receives. */
void side_post(struct side *side, struct rfv_conn *conn)
{
	struct rfv_recv_wr second = { .cqe = &side->cqe };
	struct rfv_recv_wr first = { .next = &second, .cqe = &side->cqe };

	KUNIT_EXPECT_EQ(side->fixture->test, rfv_post_recv(conn, &first, NULL), 0);
}

/* Play the adapter: an empty message arrives. */
void side_receive(struct side *side)
{
	struct rfv_qp *qp = rfv_as_qp(side->conn);
	const struct rfv_sge *sges;

	KUNIT_ASSERT_TRUE(side->fixture->test, rfv_object_enter(&qp->object));
	rfv_qp_first_packet(qp);
	if (rfv_qp_recv_begin(qp, &sges))
		rfv_qp_recv_complete(qp, RFV_OP_RECEIVE, 0, 0, 0);
	rfv_object_leave(&qp->object);
}

struct side *side_create(struct fixture *fixture)
{
	struct side *side = rfv_test_alloc(fixture->test, sizeof(*side));

	side->fixture = fixture;
	side->witness = rfv_witness_create(fixture->test, fixture->client);
	side->witness->context = side;
	side->cqe.done = side_received;
	init_completion(&side->established);
	side->attr = (struct rfv_conn_attr){
		.qp = { .send_depth = 3, .recv_depth = 3 },
		.prepare = side_prepare,
		.established = side_established,
		.timeout_ms = HOUR_MS,
	};
	make_address(&side->remote, fixture->ib ? PEER_GID : PEER_IP, PORT);
	side->to.remote = (struct sockaddr *)&side->remote;
	side->to.device = fixture->ib ? fixture->mock->device : NULL;
	side->to.follow_redirects = true;
	return side;
}

struct side *side_connect(struct side *side)
{
	struct rfv_conn *conn = rfv_connect(&side->witness->owner, &side->to, &side->attr);

	side->conn = rfv_test_keep(side->fixture->test, conn);
	return side;
}

struct side *side_accept(struct side *side, struct rfv_request *request)
{
	struct rfv_conn *conn = rfv_accept(&side->witness->owner, request, &side->attr);

	side->conn = rfv_test_keep(side->fixture->test, conn);
	return side;
}

void side_await_established(struct side *side)
{
	RFV_ASSERT_COMPLETES(side->fixture->test, &side->established);
}

/* Returns the reason. */
int side_await_closed(struct side *side)
{
	RFV_ASSERT_COMPLETES(side->fixture->test, &side->witness->closed);
	return side->witness->reason;
}

struct side *scene_req_sent(struct fixture *fixture)
{
	struct side *side = side_connect(side_create(fixture));

	peer_expect(fixture, REQ);
	return side;
}

struct side *scene_connected(struct fixture *fixture)
{
	struct side *side = scene_req_sent(fixture);

	peer_send(fixture, REP);
	peer_expect(fixture, RTU);
	side_await_established(side);
	return side;
}

struct rfv_request *scene_req_received(struct fixture *fixture)
{
	if (!fixture->listener)
		fixture_listen(fixture);
	peer_send(fixture, REQ);
	return fixture_request(fixture);
}

struct side *scene_rep_sent(struct fixture *fixture)
{
	struct rfv_request *request = scene_req_received(fixture);
	struct side *side = side_create(fixture);

	side->on_prepare = side_post;
	side_accept(side, request);
	peer_expect(fixture, REP);
	return side;
}

struct side *scene_accepted(struct fixture *fixture)
{
	struct side *side = scene_rep_sent(fixture);

	peer_send(fixture, RTU);
	side_await_established(side);
	return side;
}

MODULE_DESCRIPTION("Refverbs: KUnit suites for the connection manager");
MODULE_LICENSE("GPL");
