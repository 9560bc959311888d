// SPDX-License-Identifier: GPL-2.0-only
/*
 * Services and their calls, over real connections on a pair of software adapters.
 */
#include <linux/module.h>
#include <refverbs/cm.h>
#include <refverbs/compat/kunit.h>
#include <refverbs/pair.h>

#include "fixtures/core.h"

#define PORT		4000
#define HEADER		8
#define BODY		512
#define DEPTH		2
#define PIECES		21
#define PIECE		100

/**
 * struct server - a listener on every device, whose first step hands each call to the test
 * @f: for the helpers of the core's suites
 * @pair: where
 * @service: held
 * @witness: of @service
 * @attr: for each accept
 * @accepted: of the last connection that was accepted
 * @conn: that connection
 * @error: what the last accept returned
 * @call: the last that a step was given
 * @stepped: completed by each step
 * @ended: completed by each call's end
 * @ended_at: when the last one ended
 * @in_softirq: where the last step ran
 */
struct server {
	struct fixture f;
	struct rfv_pair *pair;
	struct rfv_service *service;
	struct rfv_witness *witness;
	struct rfv_conn_attr attr;
	struct rfv_witness *accepted;
	struct rfv_conn *conn;
	int error;
	struct rfv_call *call;
	struct completion stepped;
	struct completion ended;
	int ended_at;
	bool in_softirq;
};

/* The other end of one connection. A reply arrives at the start of @memory. */
struct peer {
	struct rfv_conn *conn;
	struct rfv_witness *witness;
	struct rfv_witness *server_witness;
	struct completion established;
	struct rfv_mapping mapping;
	u8 *memory;
};

static struct server *server_of(struct rfv_call *call)
{
	return ((struct rfv_witness *)rfv_context(call->conn))->context;
}

static void hand_over(struct rfv_call *call)
{
	struct server *server = server_of(call);

	server->call = call;
	server->in_softirq = in_serving_softirq();
	complete(&server->stepped);
}

static void note_end(struct rfv_call *call)
{
	struct server *server = server_of(call);

	server->ended_at = rfv_test_tick();
	complete(&server->ended);
}

static void server_request(struct rfv_listener *listener, struct rfv_request *request)
{
	struct server *server = rfv_context(listener);

	server->conn = rfv_accept(&server->accepted->owner, request, &server->attr);
	server->error = PTR_ERR_OR_ZERO(server->conn);
	rfv_put(server->conn, RFV_CREATOR);
}

static struct server *server_create(struct kunit *test, u32 shared_depth)
{
	struct rfv_service_attr calls = { HEADER, BODY, HEADER, sizeof(long), shared_depth,
					  hand_over, note_end };
	struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(PORT) };
	struct rfv_listener_attr where = { .local = (void *)&any, .request = server_request };
	struct server *server = rfv_test_alloc(test, sizeof(*server));
	struct rfv_listener *listener;

	test->priv = server;
	server->pair = rfv_kunit_pair(test, 1024);
	server->f.client = rfv_test_client(test);
	server->f.owner = (struct rfv_owner){ server->f.client, .context = server };
	init_completion(&server->stepped);
	init_completion(&server->ended);
	server->witness = witness(test);
	server->service = rfv_test_keep(test, rfv_service_create(&server->witness->owner, &calls));
	server->attr = (struct rfv_conn_attr){
		.qp = { .send_depth = 1, .send_sges = 2, .recv_depth = DEPTH },
		.service = server->service,
	};
	listener = rfv_listener_create(&server->f.owner, &where);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, listener);
	KUNIT_EXPECT_EQ(test, rfv_listener_start(listener), 0);
	rfv_put(listener, RFV_CREATOR);
	return server;
}

static void peer_established(struct rfv_conn *conn)
{
	struct peer *peer = ((struct rfv_witness *)rfv_context(conn))->context;

	complete_all(&peer->established);
}

static void peer_closed(struct rfv_witness *w, struct rfv_object *conn)
{
	struct peer *peer = w->context;

	complete_all(&peer->established);
}

static void peer_unmap(void *mapping)
{
	rfv_unmap(mapping);
}

/* Returns when the attempt has succeeded or failed. Each peer is a client of its own. */
static struct peer *peer_try(struct kunit *test, unsigned int end)
{
	struct rfv_conn_attr attr = { .qp = { .send_depth = 7, .recv_depth = 7 },
				      .established = peer_established };
	struct peer *peer = rfv_test_alloc(test, sizeof(*peer));
	struct server *server = test->priv;
	struct sockaddr_storage address;
	struct rfv_destination to = {
		.remote = rfv_pair_address(server->pair, end, AF_INET, PORT, &address),
	};

	server->accepted = witness(test);
	server->accepted->context = server;
	peer->server_witness = server->accepted;
	init_completion(&peer->established);
	peer->witness = rfv_witness_create(test, rfv_test_client(test));
	peer->witness->context = peer;
	peer->witness->on_closed = peer_closed;
	peer->conn = rfv_test_keep(test, rfv_connect(&peer->witness->owner, &to, &attr));
	RFV_ASSERT_COMPLETES(test, &peer->established);
	return peer;
}

static struct peer *peer_connect(struct kunit *test, unsigned int end)
{
	struct peer *peer = peer_try(test, end);

	KUNIT_ASSERT_TRUE(test, rfv_is_open(peer->conn));
	peer->memory = rfv_test_alloc(test, SZ_4K);
	get_random_bytes(peer->memory, SZ_4K);
	KUNIT_ASSERT_EQ(test, rfv_map(&peer->mapping, rfv_pd_of(peer->conn), peer->memory, SZ_4K,
				      DMA_BIDIRECTIONAL), 0);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, peer_unmap, &peer->mapping), 0);
	return peer;
}

/* Send the start of the peer's memory. Returns the receive for the reply. */
static struct probe *peer_send(struct kunit *test, struct peer *peer, u32 length)
{
	struct rfv_sge out = rfv_sge_of(&peer->mapping, 0, length);
	struct rfv_sge in = rfv_sge_of(&peer->mapping, 0, HEADER);
	struct rfv_send_wr send = { .flags = RFV_WR_UNSIGNALED, .sges = &out, .num_sges = 1 };
	struct probe *reply = probes_create(test, 1);
	struct rfv_recv_wr recv = { .cqe = &reply->cqe, .sges = &in, .num_sges = 1 };

	KUNIT_ASSERT_EQ(test, rfv_post_recv(peer->conn, &recv, NULL), 0);
	KUNIT_ASSERT_EQ(test, rfv_post_send(peer->conn, &send, NULL), 0);
	return reply;
}

static struct rfv_region peer_expose(struct kunit *test, struct peer *peer)
{
	struct rfv_mr *mr = rfv_mr_create(RFV_CHILD_OF(peer->conn), rfv_pd_of(peer->conn), 2);
	struct rfv_send_wr wr = { .opcode = RFV_OP_REGISTER, .flags = RFV_WR_UNSIGNALED };
	struct rfv_region region;

	KUNIT_ASSERT_EQ(test, rfv_mr_prepare(rfv_test_keep(test, mr), &peer->mapping, &region), 0);
	wr.reg.mr = mr;
	wr.reg.key = region.key;
	wr.reg.access = RFV_ACCESS_REMOTE_READ | RFV_ACCESS_REMOTE_WRITE;
	KUNIT_ASSERT_EQ(test, rfv_post_send(peer->conn, &wr, NULL), 0);
	return region;
}

static struct rfv_call *next_step(struct kunit *test)
{
	struct server *server = test->priv;

	RFV_ASSERT_COMPLETES(test, &server->stepped);
	return server->call;
}

/* One whole call. Returns the SRQ that it came through, if any. */
static struct rfv_srq *expect_served(struct kunit *test, struct peer *peer)
{
	struct probe *reply = peer_send(test, peer, HEADER + BODY);
	struct rfv_call *call = next_step(test);
	struct rfv_srq *srq = rfv_as_qp(call->conn)->srq;
	struct server *server = test->priv;

	KUNIT_EXPECT_EQ(test, call->length, HEADER + BODY);
	KUNIT_EXPECT_MEMEQ(test, call->header, peer->memory, HEADER);
	KUNIT_EXPECT_MEMEQ(test, call->body, peer->memory + HEADER, BODY);
	KUNIT_EXPECT_TRUE(test, IS_ALIGNED((unsigned long)call->body, BODY));
	memcpy(call->reply, "answer", 7);
	rfv_call_reply(call, &(struct rfv_reply){ .length = 7 });
	expect_completed(test, reply, 1, 0);
	KUNIT_EXPECT_EQ(test, reply->wc.length, 7);
	KUNIT_EXPECT_STREQ(test, peer->memory, "answer");
	RFV_ASSERT_COMPLETES(test, &server->ended);
	return srq;
}

static void a_connection_has_its_own_calls_and_uses_them_again(struct kunit *test)
{
	struct server *server = server_create(test, 0);
	struct peer *peer = peer_connect(test, 0);

	for (int i = 0; i < 3 * DEPTH; i++)
		KUNIT_EXPECT_NULL(test, expect_served(test, peer));
	rfv_close(server->service, -EIO);
	rfv_test_put(test, server->service);
	RFV_ASSERT_COMPLETES(test, &server->witness->released);
	KUNIT_EXPECT_EQ(test, peer->server_witness->reason, -EIO);
	KUNIT_EXPECT_GT(test, peer->server_witness->released_at, 0);
}

static void each_device_gets_one_srq_and_a_new_device_a_new_one(struct kunit *test)
{
	struct server *server = server_create(test, DEPTH);
	struct rfv_srq *first = expect_served(test, peer_connect(test, 0));
	struct peer *peer;

	KUNIT_EXPECT_NOT_NULL(test, first);
	KUNIT_EXPECT_PTR_EQ(test, expect_served(test, peer_connect(test, 0)), first);
	peer = peer_connect(test, 1);
	KUNIT_EXPECT_PTR_NE(test, expect_served(test, peer), first);

	rfv_pair_remove(server->pair, 1);
	RFV_ASSERT_COMPLETES(test, &peer->server_witness->released);
	KUNIT_ASSERT_EQ(test, rfv_pair_add(server->pair, 1), 0);
	KUNIT_EXPECT_NOT_NULL(test, expect_served(test, peer_connect(test, 1)));
}

static void failed_receives_do_not_empty_an_srq(struct kunit *test)
{
	server_create(test, DEPTH);
	for (int i = 0; i <= DEPTH; i++) {
		struct peer *peer = peer_connect(test, 0);

		peer_send(test, peer, HEADER + BODY + 1);
		RFV_ASSERT_COMPLETES(test, &peer->server_witness->closed);
	}
	expect_served(test, peer_connect(test, 0));
}

static struct scatterlist *pieces_create(struct kunit *test, u8 **memory)
{
	struct scatterlist *sg = rfv_test_alloc(test, PIECES * sizeof(*sg));

	*memory = rfv_test_alloc(test, PIECES * PIECE);
	sg_init_table(sg, PIECES);
	for (int i = 0; i < PIECES; i++)
		sg_set_buf(&sg[i], *memory + i * PIECE, PIECE);
	return sg;
}

/* The send queue holds one request of two buffers, so each transfer is fed to it in parts. */
static void a_call_fetches_data_and_its_reply_carries_data(struct kunit *test)
{
	struct server *server = server_create(test, 0);
	struct peer *peer = peer_connect(test, 0);
	struct rfv_reply answer = { .to = peer_expose(test, peer), .invalidate = true };
	struct probe *reply = peer_send(test, peer, HEADER);
	struct rfv_call *call = next_step(test);
	u8 *data;

	answer.sg = pieces_create(test, &data);
	rfv_fail_allocation_for(1, NULL, rfv_device_attr_of(rfv_device_of(call->conn))->name);
	rfv_call_fetch(call, answer.sg, &answer.to, hand_over);
	KUNIT_EXPECT_PTR_EQ(test, next_step(test), call);
	KUNIT_EXPECT_MEMEQ(test, data, peer->memory, PIECES * PIECE);

	get_random_bytes(data, PIECES * PIECE);
	rfv_call_reply(call, &answer);
	expect_completed(test, reply, 1, 0);
	KUNIT_EXPECT_FALSE(test, rfv_fail_allocation(0));
	KUNIT_EXPECT_MEMEQ(test, peer->memory, data, PIECES * PIECE);
	KUNIT_EXPECT_EQ(test, reply->wc.invalidated_key, answer.to.key);
	RFV_ASSERT_COMPLETES(test, &server->ended);
}

static void a_call_that_fails_ends_once_and_closes_its_connection(struct kunit *test)
{
	static const int reasons[] = { -EACCES, -EACCES, -EMSGSIZE, -EMSGSIZE, -EPROTO };
	struct server *server = server_create(test, 1);
	struct rfv_reply answer = {};
	u8 *data;

	answer.sg = pieces_create(test, &data);
	for (int way = 0; way < ARRAY_SIZE(reasons); way++) {
		struct peer *peer = peer_connect(test, 0);
		struct probe *reply = peer_send(test, peer, HEADER);
		struct rfv_call *call = next_step(test);

		answer.to = (struct rfv_region){ .length = way == 2 ? 1 : SZ_4K, .key = 0x1234 };
		answer.length = way == 3 ? HEADER + 1 : HEADER;
		if (way == 0)
			rfv_call_fetch(call, answer.sg, &answer.to, hand_over);
		else if (way == 4)
			rfv_call_abort(call, -EPROTO);
		else
			rfv_call_reply(call, &answer);
		RFV_ASSERT_COMPLETES(test, &peer->server_witness->closed);
		KUNIT_EXPECT_EQ_MSG(test, peer->server_witness->reason, reasons[way], "%d", way);
		KUNIT_EXPECT_TRUE(test, try_wait_for_completion(&server->ended));
		KUNIT_EXPECT_FALSE(test, completion_done(&server->ended));
		KUNIT_EXPECT_FALSE(test, completion_done(&server->stepped));
		expect_completed(test, reply, 1, -ECANCELED);
	}
}

static void a_call_in_a_backend_holds_back_closed_but_not_removal(struct kunit *test)
{
	struct server *server = server_create(test, DEPTH);
	struct peer *peer = peer_connect(test, 0);
	struct rfv_call *call;
	unsigned long flags;

	peer_send(test, peer, HEADER);
	call = next_step(test);
	rfv_pair_remove(server->pair, 0);
	settle(test);
	KUNIT_EXPECT_FALSE(test, completion_done(&peer->server_witness->closed));

	rfv_test_irq_save(flags);
	rfv_call_resume(call, hand_over);
	rfv_test_irq_restore(flags);
	KUNIT_EXPECT_PTR_EQ(test, next_step(test), call);
	KUNIT_EXPECT_TRUE(test, server->in_softirq);
	rfv_call_reply(call, &(struct rfv_reply){});
	RFV_ASSERT_COMPLETES(test, &peer->server_witness->closed);
	KUNIT_EXPECT_LT(test, server->ended_at, peer->server_witness->closed_at);
}

struct backend {
	struct server *server;
	struct thread *unregister;
	int returned_at;
};

static void give_up(struct rfv_call *call)
{
	rfv_call_abort(call, 0);
}

/* A callback that is slow to return from its last act. It may be preempted, but never sleeps. */
static long backend_callback(void *data)
{
	struct backend *backend = data;
	unsigned long until = jiffies + HZ;

	rfv_call_resume(backend->server->call, give_up);
	while (time_is_after_jiffies(until) && !READ_ONCE(backend->unregister->returned_at))
		cpu_relax();
	backend->returned_at = rfv_test_tick();
	return 0;
}

static void unregister_server(void *test)
{
	struct server *server = ((struct kunit *)test)->priv;

	rfv_test_client_unregister(test, server->f.client);
}

static void unregister_waits_for_a_backends_callback_to_return(struct kunit *test)
{
	struct backend backend = { server_create(test, 0) };
	struct peer *peer;

	if (num_online_cpus() < 2)
		kunit_skip(test, "the callback needs a CPU to itself");
	backend.server->attr.qp.shared_cq = (struct rfv_cq_attr){ RFV_POLL_WORKQUEUE, RFV_CPU(0) };
	peer = peer_connect(test, 0);
	peer_send(test, peer, HEADER);
	next_step(test);

	rfv_test_put(test, backend.server->service);
	backend.unregister = thread_create(test, unregister_server, test);
	queue_work_on(0, system_highpri_wq, &backend.unregister->work);
	RFV_ASSERT_COMPLETES(test, &peer->witness->closed);
	work_on_cpu(1, backend_callback, &backend);
	RFV_ASSERT_COMPLETES(test, &backend.unregister->returned);
	KUNIT_EXPECT_LT(test, backend.returned_at, backend.unregister->returned_at);
}

static void an_accept_survives_the_failure_of_each_allocation(struct kunit *test)
{
	struct server *server = server_create(test, 0);
	struct rfv_device *device = rfv_kunit_pair_device(test, server->pair, 0);
	unsigned int nth = 0, refused = 0;
	struct rfv_service *shared;

	shared = rfv_service_create(&server->f.owner, &(struct rfv_service_attr){
		HEADER, PAGE_SIZE, HEADER, 0, DEPTH, hand_over });
	rfv_test_keep(test, shared);
	expect_served(test, peer_connect(test, 0));
	for (int round = 0; round < 2; round++, server->attr.service = shared) {
		/* The first is the request's own, whose loss only has the peer ask again. */
		for (nth = 2; ; nth++) {
			struct peer *peer;

			rfv_fail_allocation_for(nth, NULL, rfv_device_attr_of(device)->name);
			peer = peer_try(test, 0);
			if (!rfv_fail_allocation(0))
				break;
			KUNIT_EXPECT_FALSE(test, rfv_is_open(peer->conn));
			refused += server->error == -ENOMEM;
		}
	}
	KUNIT_EXPECT_GT(test, refused, 2 * 4 * DEPTH);
}

static void queues_that_cannot_serve_are_refused(struct kunit *test)
{
	struct server *server = server_create(test, 0);
	struct rfv_qp_attr *qp = &server->attr.qp;

	server->f.device = rfv_kunit_pair_device(test, server->pair, 0);
	for (int way = 0; way < 3; way++) {
		*qp = (struct rfv_qp_attr){ .recv_depth = way ? DEPTH : U32_MAX };
		if (way)
			qp->send_cq = cq_create(test, way > 1 ? RFV_POLL_CALLER : RFV_POLL_SOFTIRQ);
		if (way == 2)
			qp->recv_cq = qp->send_cq;
		KUNIT_EXPECT_FALSE(test, rfv_is_open(peer_try(test, 0)->conn));
		KUNIT_EXPECT_EQ_MSG(test, server->error, -EINVAL, "%d", way);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(a_connection_has_its_own_calls_and_uses_them_again),
	KUNIT_CASE(each_device_gets_one_srq_and_a_new_device_a_new_one),
	KUNIT_CASE(failed_receives_do_not_empty_an_srq),
	KUNIT_CASE(a_call_fetches_data_and_its_reply_carries_data),
	KUNIT_CASE(a_call_that_fails_ends_once_and_closes_its_connection),
	KUNIT_CASE(a_call_in_a_backend_holds_back_closed_but_not_removal),
	KUNIT_CASE(unregister_waits_for_a_backends_callback_to_return),
	KUNIT_CASE(an_accept_survives_the_failure_of_each_allocation),
	KUNIT_CASE(queues_that_cannot_serve_are_refused),
	{}
};

static struct kunit_suite suite = {
	.name = "rfv_service",
	.test_cases = cases,
};

kunit_test_suite(suite);

MODULE_DESCRIPTION("Refverbs: tests of services");
MODULE_LICENSE("GPL");
