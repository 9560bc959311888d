// SPDX-License-Identifier: GPL-2.0-only
/*
 * The bench itself, and the ULP on it.
 */
#include <linux/in.h>
#include <linux/module.h>

#include "bench.h"

#define NO_PAUSE	(-1)
#define KEPT		"test"

static void restore_limits(void *saved)
{
	*rfv_cm_inspect_limits() = *(struct rfv_cm_limits *)saved;
}

/* Runs before the client is unregistered, which would wait for all this. */
static void let_go(void *data)
{
	struct bench *bench = data;

	complete_all(&bench->resumed);
	mutex_lock(&bench->lock);
	bench->over = true;
	while (bench->nr_kept)
		rfv_put(bench->kept[--bench->nr_kept], KEPT);
	mutex_unlock(&bench->lock);
}

void bench_unregister(struct bench *bench)
{
	let_go(bench);
	rfv_test_client_unregister(bench->test, bench->client);
}

void bench_pause(struct bench *bench)
{
	complete(&bench->paused);
	wait_for_completion(&bench->resumed);
}

/* Fit to be @on_request. */
void bench_pause_in_request(struct bench *bench, struct rfv_request *request)
{
	bench_pause(bench);
}

static void pause_hook(struct rfv_mock *mock, enum rfv_mock_op op)
{
	struct bench *bench = mock->context;

	if (cmpxchg(&bench->pause_op, op, NO_PAUSE) == op)
		bench_pause(bench);
}

/* Hold the next thread that calls one of the mock's operations that may sleep. */
void bench_pause_in(struct bench *bench, enum rfv_mock_op op)
{
	WRITE_ONCE(bench->pause_op, op);
}

void bench_await_pause(struct bench *bench)
{
	RFV_ASSERT_COMPLETES(bench->test, &bench->paused);
}

void bench_resume(struct bench *bench)
{
	complete_all(&bench->resumed);
}

struct bench *bench_create(struct kunit *test, const struct rfv_mock_config *config)
{
	struct rfv_cm_limits *saved = rfv_test_alloc(test, sizeof(*saved));
	struct bench *bench = rfv_test_alloc(test, sizeof(*bench));

	bench->test = test;
	bench->limits = rfv_cm_inspect_limits();
	*saved = *bench->limits;
	KUNIT_ASSERT_EQ(test, kunit_add_action(test, restore_limits, saved), 0);
	bench->limits->retry_ms = HOUR_MS;
	bench->limits->timewait_ms = HOUR_MS;

	init_completion(&bench->synced);
	init_completion(&bench->requested);
	init_completion(&bench->paused);
	init_completion(&bench->resumed);
	init_waitqueue_head(&bench->queried);
	spin_lock_init(&bench->sa_lock);
	mutex_init(&bench->lock);
	bench->pause_op = NO_PAUSE;
	bench->sa_sl = PATH_SL;
	bench->ib = config->transport == RFV_TRANSPORT_IB;
	bench->peer_id = 0x70000001;
	bench->peer_qpn = 0x4001;
	bench->from = (struct rfv_endpoint){
		.path.sgid = rfv_mock_gid(config->address),
		.path.slid = config->lid,
		.path.sl = bench->ib ? PATH_SL : 0,
		.path.pkey = RFV_DEFAULT_PKEY,
		.qpn = 1,
		.qkey = IB_QP1_QKEY,
	};
	peer_move(bench, bench->ib ? PEER_GID : PEER_IP);

	bench->mock = rfv_mock_create(test, config);
	bench->mock->context = bench;
	WRITE_ONCE(bench->mock->forward, peer_intercept);
	WRITE_ONCE(bench->mock->hook, pause_hook);
	bench->client = rfv_test_client(test);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, let_go, bench), 0);
	/* This also makes the CM attach, so that it hears the peer's first message. */
	KUNIT_ASSERT_EQ(test, bench_records(bench), 0);
	return bench;
}

struct bench *bench_roce(struct kunit *test)
{
	return bench_create(test, &(struct rfv_mock_config){ .address = OUR_IP });
}

struct bench *bench_ib(struct kunit *test)
{
	return bench_create(test, &(struct rfv_mock_config){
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

struct sockaddr *bench_address(struct bench *bench, const char *text, u16 port)
{
	struct sockaddr_storage *address = rfv_test_alloc(bench->test, sizeof(*address));

	make_address(address, text, port);
	return (struct sockaddr *)address;
}

void bench_expect_address(struct bench *bench, const struct sockaddr_storage *address,
			  const char *expected)
{
	char text[64];

	snprintf(text, sizeof(text), "%pISpc", address);
	KUNIT_EXPECT_STREQ(bench->test, (const char *)text, expected);
}

void bench_keep(struct bench *bench, struct rfv_request *request)
{
	mutex_lock(&bench->lock);
	if (!bench->over && bench->nr_kept < MAX_KEPT) {
		rfv_get(request, KEPT);
		bench->kept[bench->nr_kept++] = request;
		complete(&bench->requested);
	}
	mutex_unlock(&bench->lock);
}

static void listener_request(struct rfv_listener *listener, struct rfv_request *request)
{
	struct rfv_witness *witness = rfv_context(listener);
	struct bench *bench = witness->context;

	KUNIT_EXPECT_EQ(bench->test, READ_ONCE(witness->closed_at), 0);
	atomic_inc(&bench->nr_requests);
	(bench->on_request ?: bench_keep)(bench, request);
}

/* The next request that was kept. It stays the bench's. */
struct rfv_request *bench_request(struct bench *bench)
{
	RFV_ASSERT_COMPLETES(bench->test, &bench->requested);
	return bench->kept[bench->nr_taken++];
}

/* What rfv_listener_create() returns. @owner is a witness's, or NULL for a new one. */
struct rfv_listener *bench_listener(struct bench *bench, const struct rfv_owner *owner,
				    const char *address, u16 port, unsigned int backlog)
{
	struct rfv_listener_attr attr = {
		.device = bench->ib ? bench->mock->device : NULL,
		.local = bench_address(bench, address, port),
		.backlog = backlog,
		.request = listener_request,
	};

	if (!owner)
		owner = &rfv_witness_create(bench->test, bench->client)->owner;
	((struct rfv_witness *)owner->context)->context = bench;
	return rfv_listener_create(owner, &attr);
}

void bench_listen_at(struct bench *bench, const char *address, u16 port, unsigned int backlog)
{
	struct rfv_listener *listener;

	bench->listening = rfv_witness_create(bench->test, bench->client);
	listener = bench_listener(bench, &bench->listening->owner, address, port, backlog);
	bench->listener = rfv_test_keep(bench->test, listener);
	KUNIT_ASSERT_EQ(bench->test, rfv_listener_start(listener), 0);
}

void bench_listen(struct bench *bench)
{
	bench_listen_at(bench, bench->ib ? OUR_GID : OUR_IP, PORT, 0);
}

unsigned int bench_records(struct bench *bench)
{
	return rfv_cm_inspect(bench->mock->device, NULL, 0);
}

/* The record with that ID, or with 0 the only one. If there is none, it is idle. */
struct rfv_cm_view bench_record(struct bench *bench, u32 id)
{
	struct rfv_cm_view views[8];
	unsigned int count = rfv_cm_inspect(bench->mock->device, views, ARRAY_SIZE(views));

	KUNIT_ASSERT_LE(bench->test, count, id ? ARRAY_SIZE(views) : 1);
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
	struct kunit *test = side->bench->test;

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

	KUNIT_EXPECT_EQ(side->bench->test, rfv_post_recv(conn, &first, NULL), 0);
}

/* Play the adapter: an empty message arrives. */
void side_receive(struct side *side)
{
	struct rfv_qp *qp = rfv_as_qp(side->conn);
	const struct rfv_sge *sges;

	KUNIT_ASSERT_TRUE(side->bench->test, rfv_object_enter(&qp->object));
	rfv_qp_first_packet(qp);
	if (rfv_qp_recv_begin(qp, &sges))
		rfv_qp_recv_complete(qp, RFV_OP_RECEIVE, 0, 0, 0);
	rfv_object_leave(&qp->object);
}

struct side *side_create(struct bench *bench)
{
	struct side *side = rfv_test_alloc(bench->test, sizeof(*side));

	side->bench = bench;
	side->witness = rfv_witness_create(bench->test, bench->client);
	side->witness->context = side;
	side->cqe.done = side_received;
	init_completion(&side->established);
	side->attr = (struct rfv_conn_attr){
		.qp = { .send_depth = 3, .recv_depth = 3 },
		.prepare = side_prepare,
		.established = side_established,
		.timeout_ms = HOUR_MS,
	};
	make_address(&side->remote, bench->ib ? PEER_GID : PEER_IP, PORT);
	side->to.remote = (struct sockaddr *)&side->remote;
	side->to.device = bench->ib ? bench->mock->device : NULL;
	side->to.follow_redirects = true;
	return side;
}

struct side *side_connect(struct side *side)
{
	struct rfv_conn *conn = rfv_connect(&side->witness->owner, &side->to, &side->attr);

	side->conn = rfv_test_keep(side->bench->test, conn);
	return side;
}

struct side *side_accept(struct side *side, struct rfv_request *request)
{
	struct rfv_conn *conn = rfv_accept(&side->witness->owner, request, &side->attr);

	side->conn = rfv_test_keep(side->bench->test, conn);
	return side;
}

void side_await_established(struct side *side)
{
	RFV_ASSERT_COMPLETES(side->bench->test, &side->established);
}

/* Returns the reason. */
int side_await_closed(struct side *side)
{
	RFV_ASSERT_COMPLETES(side->bench->test, &side->witness->closed);
	return side->witness->reason;
}

struct side *scene_req_sent(struct bench *bench)
{
	struct side *side = side_connect(side_create(bench));

	peer_expect(bench, REQ);
	return side;
}

struct side *scene_connected(struct bench *bench)
{
	struct side *side = scene_req_sent(bench);

	peer_send(bench, REP);
	peer_expect(bench, RTU);
	side_await_established(side);
	return side;
}

struct rfv_request *scene_req_received(struct bench *bench)
{
	if (!bench->listener)
		bench_listen(bench);
	peer_send(bench, REQ);
	return bench_request(bench);
}

struct side *scene_rep_sent(struct bench *bench)
{
	struct rfv_request *request = scene_req_received(bench);
	struct side *side = side_create(bench);

	side->on_prepare = side_post;
	side_accept(side, request);
	peer_expect(bench, REP);
	return side;
}

struct side *scene_accepted(struct bench *bench)
{
	struct side *side = scene_rep_sent(bench);

	peer_send(bench, RTU);
	side_await_established(side);
	return side;
}

MODULE_DESCRIPTION("Refverbs: KUnit suites for the connection manager");
MODULE_LICENSE("GPL");
