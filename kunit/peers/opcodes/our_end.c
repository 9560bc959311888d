// SPDX-License-Identifier: GPL-2.0-only
/*
 * Our end of script.h. Loading the module connects and plays the script, and
 * fails if a step does.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/inet.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <linux/slab.h>
#include <refverbs/cm.h>

#include "script.h"

#define PATIENCE (120 * HZ)

static char *address = "";
module_param(address, charp, 0);
MODULE_PARM_DESC(address, "where Linux's end listens");
static char *device = "";
module_param(device, charp, 0);
MODULE_PARM_DESC(device, "our device");
static uint actions = ~0;
module_param(actions, uint, 0);
MODULE_PARM_DESC(actions, "a mask of the actions to play");
static bool shared;
module_param(shared, bool, 0);
MODULE_PARM_DESC(shared, "receive through an SRQ");

/* At most two receives are posted at a time, and one signaled send. */
static struct waiter {
	struct rfv_cqe cqe;
	struct completion done;
	struct rfv_wc wc;
} sent, received[2];

static unsigned int receives_posted, receives_taken;
static DECLARE_COMPLETION(settled);
static DECLARE_COMPLETION(srq_ran_low);
static struct rfv_mapping mapping;
static struct rfv_conn *conn;
static struct rfv_srq *srq;
static struct rfv_mr *mr;
static bool registered;

static void waiter_done(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct waiter *waiter = container_of(cqe, struct waiter, cqe);

	waiter->wc = *wc;
	complete(&waiter->done);
}

static void waiter_init(struct waiter *waiter)
{
	waiter->cqe.done = waiter_done;
	init_completion(&waiter->done);
}

static int waiter_wait(struct waiter *waiter)
{
	int err = wait_for_completion_timeout(&waiter->done, PATIENCE) ? waiter->wc.status :
									 -ETIMEDOUT;

	if (err)
		pr_info("a request ended with %pe\n", ERR_PTR(err));
	return err;
}

/* Posts a chain whose only signaled request is @last. */
static int run_chain(const struct rfv_send_wr *first, struct rfv_send_wr *last)
{
	last->cqe = &sent.cqe;
	return rfv_post_send(conn, first, NULL) ?: waiter_wait(&sent) ?:
	       sent.wc.opcode == last->opcode ? 0 : -EPROTO;
}

/* Describes a part of the arena as no, one or two buffers, and returns how many. */
static u32 split(struct rfv_sge *sges, u32 offset, u32 length, bool whole)
{
	u32 head = whole ? length : length - length / 3;

	sges[0] = rfv_sge_of(&mapping, offset, head);
	sges[1] = rfv_sge_of(&mapping, offset + head, length - head);
	return !!head + (head < length);
}

static void end_sync_for_cpu(void)
{
	rfv_sync_for_cpu(&mapping);
}

static void end_sync_for_device(void)
{
	rfv_sync_for_device(&mapping);
}

/* Registering a valid MR is an error, so this also checks each kind of invalidation. */
static int end_expose(void)
{
	struct rfv_send_wr invalidate = {
		.opcode = RFV_OP_INVALIDATE,
		.invalidate_key = ours.key,
	};
	struct rfv_send_wr reg = {
		.opcode = RFV_OP_REGISTER,
		.reg.mr = mr,
		.reg.access = RFV_ACCESS_REMOTE_READ | RFV_ACCESS_REMOTE_WRITE |
			      (actions & BIT(FETCH_ADD) ? RFV_ACCESS_REMOTE_ATOMIC : 0),
	};
	struct rfv_region region;
	int err;

	err = (registered ? run_chain(&invalidate, &invalidate) : 0) ?:
	      rfv_mr_prepare(mr, &mapping, &region);
	if (err)
		return err;
	registered = true;
	ours.addr = region.addr;
	ours.key = region.key;
	reg.reg.key = region.key;
	return run_chain(&reg, &reg);
}

static int end_post_receive(u32 offset, u32 length)
{
	struct rfv_sge sges[2];
	struct rfv_recv_wr wr = {
		.cqe = &received[receives_posted++ % 2].cqe,
		.sges = sges,
		.num_sges = split(sges, offset, length, false),
	};

	if (!srq)
		return rfv_post_recv(conn, &wr, NULL);
	return rfv_srq_post_recv(srq, &wr, NULL) ?: receives_posted == 1 ? rfv_srq_arm(srq, 1) : 0;
}

static int end_wait_receive(struct arrival *arrival)
{
	struct waiter *waiter = &received[receives_taken++ % 2];
	const struct rfv_wc *wc = &waiter->wc;
	int err = waiter_wait(waiter);

	if (err)
		return err;
	*arrival = (struct arrival){
		.length = wc->length,
		.immediate = wc->flags & RFV_WR_IMMEDIATE ? wc->immediate : 0,
		.invalidated_key = wc->flags & RFV_WR_INVALIDATE ? wc->invalidated_key : 0,
		.was_write = wc->opcode == RFV_OP_RECEIVE_WRITE,
	};
	if (arrival->invalidated_key)
		registered = false;
	return wc->qp == rfv_as_qp(conn) ? 0 : -EPROTO;
}

static int end_request(const struct step *step)
{
	static const struct rfv_send_wr templates[ACTIONS] = {
		[SEND] = { .opcode = RFV_OP_SEND },
		[SEND_IMMEDIATE] = { .opcode = RFV_OP_SEND, .flags = RFV_WR_IMMEDIATE },
		[SEND_INVALIDATE] = { .opcode = RFV_OP_SEND, .flags = RFV_WR_INVALIDATE },
		[WRITE_PLAIN] = { .opcode = RFV_OP_WRITE },
		[WRITE_IMMEDIATE] = { .opcode = RFV_OP_WRITE, .flags = RFV_WR_IMMEDIATE },
		[READ_PLAIN] = { .opcode = RFV_OP_READ },
		[FENCED_COPY] = { .opcode = RFV_OP_READ, .flags = RFV_WR_UNSIGNALED },
		[FETCH_ADD] = { .opcode = RFV_OP_FETCH_ADD },
		[SWAP_EQUAL] = { .opcode = RFV_OP_COMPARE_SWAP },
		[SWAP_UNEQUAL] = { .opcode = RFV_OP_COMPARE_SWAP },
	};
	struct rfv_send_wr wr = templates[step->action], copy;
	struct rfv_sge sges[2];

	wr.sges = sges;
	wr.num_sges = split(sges, step->offset, step->length, step->action >= READ_PLAIN);
	wr.remote_addr = step->remote.addr + step->offset;
	wr.remote_key = step->remote.key;
	wr.atomic.compare = step->compare;
	wr.atomic.operand = OPERAND;
	if (step->action == SEND_INVALIDATE)
		wr.invalidate_key = step->remote.key;
	else
		wr.immediate = IMMEDIATE;
	if (step->action != FENCED_COPY)
		return run_chain(&wr, &wr);

	copy = wr;
	copy.opcode = RFV_OP_WRITE;
	copy.flags = RFV_WR_FENCE;
	copy.remote_addr = step->remote.addr + COPY;
	wr.next = &copy;
	return run_chain(&wr, &copy);
}

static void end_report(const char *role, const char *action, u32 length, const char *failure)
{
	if (failure)
		pr_err("%s %s %u: %s\n", role, action, length, failure);
}

static void on_established(struct rfv_conn *established)
{
	complete(&settled);
}

static void on_closed(struct rfv_object *object, int reason)
{
	pr_info("closed with %d\n", reason);
	rfv_close(srq, reason);
	complete(&settled);
}

static void on_low(struct rfv_srq *low)
{
	complete(&srq_ran_low);
}

static void on_release(void *context)
{
	rfv_unmap(&mapping);
}

static int converse(struct rfv_client *client, struct rfv_pd *pd)
{
	struct rfv_owner owner = { .client = client };
	struct rfv_srq_attr srq_attr = { .depth = 2, .sges = 2, .low = on_low };
	struct sockaddr_storage remote = {};
	struct rfv_destination to = {
		.net = current->nsproxy->net_ns,
		.remote = (struct sockaddr *)&remote,
	};
	struct rfv_conn_attr attr = {
		.qp = { .send_depth = 2, .recv_depth = 2, .send_sges = 2, .recv_sges = 2 },
		.qp.pd = pd,
		.qp.atomics = actions & BIT(FETCH_ADD),
		.established = on_established,
	};
	int err;

	mr = rfv_mr_create(&owner, pd, ARENA_SIZE / PAGE_SIZE + 2);
	srq = shared ? rfv_srq_create(&owner, pd, &srq_attr) : NULL;
	err = PTR_ERR_OR_ZERO(mr) ?: PTR_ERR_OR_ZERO(srq) ?:
	      inet_pton_with_scope(to.net, AF_UNSPEC, address, __stringify(PORT), &remote) ?:
	      rfv_map(&mapping, pd, arena, ARENA_SIZE, DMA_BIDIRECTIONAL);
	if (err)
		return err;
	attr.qp.srq = srq;
	owner.closed = on_closed;
	conn = rfv_connect(&owner, &to, &attr);
	if (IS_ERR(conn))
		return PTR_ERR(conn);
	wait_for_completion(&settled);
	end_sync_for_cpu();
	if (play(actions, true))
		return -EPROTO;

	/* The SRQ was armed once, and has been empty after every turn. */
	if (srq && (!wait_for_completion_timeout(&srq_ran_low, PATIENCE) ||
		    try_wait_for_completion(&srq_ran_low))) {
		pr_err("the limit event did not come exactly once\n");
		return -EPROTO;
	}
	return 0;
}

static int run(struct rfv_device *adapter)
{
	struct rfv_owner owner = {
		.client = rfv_client_register("opcodes"),
		.release = on_release,
	};
	struct rfv_pd *pd;
	int err;

	if (IS_ERR(owner.client))
		return PTR_ERR(owner.client);
	pd = rfv_pd_create(&owner, adapter);
	err = PTR_ERR_OR_ZERO(pd) ?: converse(owner.client, pd);
	rfv_put(conn, RFV_CREATOR);
	rfv_put(srq, RFV_CREATOR);
	rfv_put(mr, RFV_CREATOR);
	rfv_put(pd, RFV_CREATOR);
	rfv_client_unregister(owner.client);
	return err;
}

static int __init our_end_init(void)
{
	struct rfv_device *adapter = rfv_device_find(device);
	int err;

	waiter_init(&sent);
	waiter_init(&received[0]);
	waiter_init(&received[1]);
	arena = kzalloc(ARENA_SIZE, GFP_KERNEL);
	err = PTR_ERR_OR_ZERO(adapter) ?: arena ? run(adapter) : -ENOMEM;
	kfree(arena);
	rfv_device_put(adapter);
	return err;
}

static void __exit our_end_exit(void)
{
}

module_init(our_end_init);
module_exit(our_end_exit);
MODULE_DESCRIPTION("Refverbs test fixture: plays every opcode against a libibverbs peer");
MODULE_LICENSE("GPL");
