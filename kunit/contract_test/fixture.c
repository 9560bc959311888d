// SPDX-License-Identifier: GPL-2.0-only
/*
 * Both ends of each connection are on one device: by default that of a software
 * pair, or else one that the parameters name.
 */
#include <linux/inet.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/umh.h>
#include <net/net_namespace.h>
#include <refverbs/pair.h>

#include "fixture.h"

#define MTU	1024

static char *device = "";
module_param(device, charp, 0);
MODULE_PARM_DESC(device, "Use this device, of the initial namespace, and not a software pair");

static char *address = "";
module_param(address, charp, 0);
MODULE_PARM_DESC(address, "An address of that device");

static char *remover = "";
module_param(remover, charp, 0);
MODULE_PARM_DESC(remover, "A shell script that removes that device, for the last case");

KUNIT_DEFINE_ACTION_WRAPPER(put_device_action, rfv_device_put, struct rfv_device *);
KUNIT_DEFINE_ACTION_WRAPPER(unmap_action, rfv_unmap, struct rfv_mapping *);

static void keep_request(struct rfv_listener *listener, struct rfv_request *request)
{
	struct rfv_witness *witness = rfv_context(listener);
	struct world *world = witness->context;

	rfv_get(request, RFV_CREATOR);
	rfv_put(xchg(&world->request, request), RFV_CREATOR);
	complete(&world->requested);
}

struct sockaddr *world_address(struct world *world, u16 port)
{
	/* The port lies in the same place for both families. */
	((struct sockaddr_in *)&world->address)->sin_port = htons(port);
	return (struct sockaddr *)&world->address;
}

/* @owner is a witness's. Connections go to this listener from now on. */
struct rfv_listener *world_listen(struct world *world, const struct rfv_owner *owner,
				  const struct sockaddr *local)
{
	const struct rfv_listener_attr attr = { .local = local, .request = keep_request };
	struct rfv_witness *witness = owner->context;

	witness->context = world;
	world->listener = rfv_test_keep(world->test, rfv_listener_create(owner, &attr));
	KUNIT_ASSERT_EQ(world->test, rfv_listener_start(world->listener), 0);
	world_address(world, rfv_listener_port(world->listener));
	return world->listener;
}

static void find_device(struct world *world)
{
	struct kunit *test = world->test;

	if (*device) {
		KUNIT_ASSERT_EQ(test, inet_pton_with_scope(&init_net, AF_UNSPEC, address, NULL,
							   &world->address), 0);
		world->device = rfv_device_find(device);
	} else {
		world->pair = rfv_kunit_pair(test, MTU);
		rfv_pair_address(world->pair, 0, AF_INET, 0, &world->address);
		world->device = rfv_pair_device(world->pair, 0);
	}
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, world->device);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, put_device_action, world->device), 0);
}

int world_init(struct kunit *test)
{
	struct world *world = rfv_test_alloc(test, sizeof(*world));

	test->priv = world;
	world->test = test;
	init_completion(&world->requested);
	init_waitqueue_head(&world->progress);
	find_device(world);
	world->client = rfv_test_client(test);
	world->pd = rfv_test_keep(test, rfv_pd_get_default(world->client, world->device,
							   RFV_CREATOR));
	world_listen(world, &rfv_witness_create(test, world->client)->owner,
		     world_address(world, 0));
	return 0;
}

struct rfv_request *world_next_request(struct world *world)
{
	RFV_ASSERT_COMPLETES(world->test, &world->requested);
	return rfv_test_keep(world->test, xchg(&world->request, NULL));
}

void world_remove_device(struct world *world)
{
	char shell[] = "/bin/sh", *argv[] = { shell, remover, NULL }, *environment[] = { NULL };

	if (world->pair)
		rfv_pair_remove(world->pair, 0);
	else
		KUNIT_EXPECT_EQ(world->test,
				call_usermodehelper(*argv, argv, environment, UMH_WAIT_PROC), 0);
}

bool world_is_iwarp(const struct world *world)
{
	return rfv_device_attr_of(world->device)->transport == RFV_TRANSPORT_IWARP;
}

static struct end *end_of(struct rfv_conn *conn)
{
	struct rfv_witness *witness = rfv_context(conn);

	return witness->context;
}

static void end_prepare(struct rfv_conn *conn)
{
	struct end *end = end_of(conn);

	end->conn = conn;
	while (end->receives.count < end->first_receives)
		end_receive(end);
}

static void end_established(struct rfv_conn *conn)
{
	struct end *end = end_of(conn);

	KUNIT_EXPECT_NULL(end->world->test, end->receives.latest);
	if (end->on_established)
		end->on_established(end);
	complete_all(&end->established);
}

static void expect_completed(struct kunit *test, const struct queue *queue)
{
	const struct op *op;

	for (op = queue->ops; op < queue->ops + READ_ONCE(queue->count); op++)
		KUNIT_EXPECT_EQ_MSG(test, atomic_read(&op->calls), !op->silent || op->wc.status,
				    "request %td", op - queue->ops);
}

static void end_closed(struct rfv_witness *witness, struct rfv_object *object)
{
	struct end *end = witness->context;

	if (end->on_closed)
		end->on_closed(end);
	/* An SRQ's receives complete by the time that it is closed itself. */
	if (!end->attr.qp.srq)
		expect_completed(end->world->test, &end->receives);
	expect_completed(end->world->test, &end->sends);
}

struct end *end_create(struct world *world)
{
	struct kunit *test = world->test;
	struct end *end = rfv_test_alloc(test, sizeof(*end));

	end->world = world;
	end->witness = rfv_witness_create(test, world->client);
	end->witness->context = end;
	end->witness->on_closed = end_closed;
	end->attr = (struct rfv_conn_attr){
		.qp = { .send_depth = MAX_OPS, .recv_depth = MAX_OPS, .send_sges = 4 },
		.prepare = end_prepare,
		.established = end_established,
	};
	init_completion(&end->established);

	end->memory = rfv_test_alloc(test, MEMORY_SIZE);
	get_random_bytes(end->memory, MEMORY_SIZE);
	KUNIT_ASSERT_EQ(test, rfv_map(&end->mapping, world->pd, end->memory, MEMORY_SIZE,
				      DMA_BIDIRECTIONAL), 0);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, unmap_action, &end->mapping), 0);
	return end;
}

void end_use_cq(struct end *end, enum rfv_poll poll)
{
	const struct rfv_owner owner = { .client = end->world->client };
	struct rfv_cq *cq = rfv_cq_create(&owner, end->world->device,
					  &(struct rfv_cq_attr){ .poll = poll });

	end->attr.qp.send_cq = rfv_test_keep(end->world->test, cq);
	end->attr.qp.recv_cq = cq;
	end->polled = poll == RFV_POLL_CALLER ? cq : NULL;
}

static void close_action(void *witness)
{
	struct end *end = ((struct rfv_witness *)witness)->context;

	rfv_close(end->conn, 0);
	wait_for_completion_timeout(&end->witness->closed, RFV_PATIENCE);
}

/* The connection must be closed before the end's memory is unmapped. */
static void end_adopt(struct end *end, struct rfv_conn *conn)
{
	struct kunit *test = end->world->test;

	end->conn = rfv_test_keep(test, conn);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, close_action, end->witness), 0);
}

void end_connect(struct end *end)
{
	struct sockaddr_storage local = end->world->address;
	const struct rfv_destination to = {
		.device = end->world->device,
		.local = (struct sockaddr *)&local,
		.remote = (struct sockaddr *)&end->world->address,
	};

	((struct sockaddr_in *)&local)->sin_port = htons(end->local_port);
	end_adopt(end, rfv_connect(&end->witness->owner, &to, &end->attr));
}

void end_accept(struct end *end, struct rfv_request *request)
{
	end_adopt(end, rfv_accept(&end->witness->owner, request, &end->attr));
}

void ends_join(struct end *active, struct end *passive)
{
	end_connect(active);
	end_accept(passive, world_next_request(passive->world));
	RFV_ASSERT_COMPLETES(active->world->test, &active->established);
	RFV_ASSERT_COMPLETES(passive->world->test, &passive->established);
}

int end_wait_closed(struct end *end)
{
	RFV_ASSERT_COMPLETES(end->world->test, &end->witness->closed);
	return end->witness->reason;
}

static void op_done(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct op *op = container_of(cqe, struct op, cqe);
	struct end *end = op->end;
	struct kunit *test = end->world->test;

	/* A failed expectation allocates, which a softirq must not. */
	if (WARN(op->queue->latest >= op, "%s: a completion out of order\n", test->name) ||
	    WARN(wc->qp && end->witness->closed_at, "%s: a completion after closed\n", test->name))
		kunit_set_failure(test);
	op->queue->latest = op;
	op->wc = *wc;
	if (end->on_done)
		end->on_done(op);
	/* Fully ordered: op_wait() finds the result. */
	atomic_inc_return(&op->calls);
	wake_up(&end->world->progress);
}

struct op *end_op(struct end *end, struct queue *queue)
{
	struct op *op = &queue->ops[queue->count++];

	*op = (struct op){ .cqe.done = op_done, .end = end, .queue = queue };
	return op;
}

struct op *end_post(struct end *end, struct rfv_send_wr *wr)
{
	struct op *op = end_op(end, &end->sends);

	op->silent = wr->flags & RFV_WR_UNSIGNALED;
	wr->cqe = &op->cqe;
	KUNIT_EXPECT_EQ(end->world->test, rfv_post_send(end->conn, wr, NULL), 0);
	return op;
}

struct op *end_send(struct end *end, unsigned int slot, u32 length)
{
	struct rfv_sge sge = rfv_sge_of(&end->mapping, slot * SLOT, length);

	return end_post(end, &(struct rfv_send_wr){ .sges = &sge, .num_sges = 1 });
}

struct op *end_receive(struct end *end)
{
	struct rfv_sge sge = rfv_sge_of(&end->mapping, end->receives.count * SLOT, SLOT);
	struct op *op = end_op(end, &end->receives);
	struct rfv_recv_wr wr = { .cqe = &op->cqe, .sges = &sge, .num_sges = 1 };
	struct rfv_srq *srq = end->attr.qp.srq;

	KUNIT_EXPECT_EQ(end->world->test, srq ? rfv_srq_post_recv(srq, &wr, NULL) :
						rfv_post_recv(end->conn, &wr, NULL), 0);
	return op;
}

struct op *end_write(struct end *end, const struct rfv_region *region, u32 length, u32 flags)
{
	struct rfv_sge sge = rfv_sge_of(&end->mapping, 0, length);

	return end_post(end, &(struct rfv_send_wr){
		.opcode = RFV_OP_WRITE, .flags = flags, .sges = &sge, .num_sges = 1,
		.remote_addr = region->addr, .remote_key = region->key });
}

/* By default the connection is the MR's parent. */
struct rfv_mr *end_mr(struct end *end, const struct rfv_owner *owner)
{
	return rfv_test_keep(end->world->test, rfv_mr_create(owner ?: RFV_CHILD_OF(end->conn),
							     end->world->pd, MEMORY_PAGES));
}

struct op *end_register(struct end *end, struct rfv_mr *mr, const struct rfv_region *region)
{
	return end_post(end, &(struct rfv_send_wr){
		.opcode = RFV_OP_REGISTER, .reg = { mr, region->key, REMOTE_ACCESS } });
}

struct rfv_region end_expose(struct end *end, struct rfv_mr *mr)
{
	struct rfv_region region;

	KUNIT_ASSERT_EQ(end->world->test, rfv_mr_prepare(mr, &end->mapping, &region), 0);
	KUNIT_ASSERT_EQ(end->world->test, op_wait(end_register(end, mr, &region)), 0);
	return region;
}

int op_wait(struct op *op)
{
	unsigned long deadline = jiffies + RFV_PATIENCE;
	struct end *end = op->end;

	do {
		KUNIT_ASSERT_TRUE(end->world->test, time_before(jiffies, deadline));
		if (end->polled)
			rfv_cq_poll(end->polled, MAX_OPS);
	} while (!wait_event_timeout(end->world->progress, atomic_read_acquire(&op->calls),
				     end->polled ? 1 : HZ));
	return op->wc.status;
}

void expect_message(struct end *from, struct end *to, unsigned int slot, u32 length)
{
	struct op *op = &to->receives.ops[slot];
	struct kunit *test = to->world->test;

	KUNIT_ASSERT_EQ(test, op_wait(op), 0);
	KUNIT_EXPECT_EQ(test, op->wc.length, length);
	KUNIT_EXPECT_MEMEQ(test, to->memory + slot * SLOT, from->memory + slot * SLOT, length);
}

/* The receives belong to @stock, which has no connection. One that closes takes none with it. */
void world_share_srq(struct world *world)
{
	struct kunit *test = world->test;
	struct rfv_witness *witness = rfv_witness_create(test, world->client);
	struct end *stock = end_create(world), *from[2], *to[2];
	struct rfv_srq *srq;
	unsigned int i;

	srq = rfv_test_keep(test, rfv_srq_create(&witness->owner, world->pd,
						 &(struct rfv_srq_attr){ .depth = 8 }));
	stock->attr.qp.srq = srq;
	for (i = 0; i < 8; i++)
		end_receive(stock);
	for (i = 0; i < 2; i++) {
		from[i] = end_create(world);
		to[i] = end_create(world);
		to[i]->attr.qp.srq = srq;
		ends_join(from[i], to[i]);
	}

	for (i = 0; i < 4; i++) {
		if (i == 3) {
			rfv_close(to[0]->conn, 0);
			end_wait_closed(to[0]);
		}
		end_send(from[i % 2], i, SLOT);
		expect_message(from[i % 2], stock, i, SLOT);
		KUNIT_EXPECT_PTR_EQ(test, stock->receives.ops[i].wc.qp, rfv_as_qp(to[i % 2]->conn));
	}

	rfv_close(srq, -EINTR);
	RFV_ASSERT_COMPLETES(test, &witness->closed);
	KUNIT_EXPECT_EQ(test, to[1]->witness->reason, -EINTR);
	for (; i < 8; i++)
		KUNIT_EXPECT_EQ(test, stock->receives.ops[i].wc.status, -ECANCELED);
}

MODULE_DESCRIPTION("Refverbs: the contract through real connections, on any provider");
MODULE_LICENSE("GPL");
