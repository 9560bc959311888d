// SPDX-License-Identifier: GPL-2.0-only
/*
 * Linux's end of script.h, on libibverbs: linux_end ADDRESS ACTIONS SHARED. It
 * serves one connection, and prints a line for each turn.
 */
#include <endian.h>
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <rdma/rdma_verbs.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))

/* rxe hands the kernel's flag to user space, where that bit has another name. */
#define WITH_INVALIDATE (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK)

#include "script.h"

static struct rdma_cm_id *id;
static struct ibv_mr *mr;
static struct ibv_mw *window;	/* only a window's key can be invalidated from afar */
static int bound;

static int run_chain(struct ibv_send_wr *first, struct ibv_send_wr *last)
{
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	last->send_flags |= IBV_SEND_SIGNALED;
	if (ibv_post_send(id->qp, first, &bad) || rdma_get_send_comp(id, &wc) != 1)
		return -1;
	if (wc.status)
		warnx("a request ended with: %s", ibv_wc_status_str(wc.status));
	return wc.status;
}

static struct ibv_sge part(__u32 offset, __u32 length)
{
	return (struct ibv_sge){ (uintptr_t)arena + offset, length, mr->lkey };
}

static void end_sync_for_cpu(void)
{
}

static void end_sync_for_device(void)
{
}

static int end_expose(void)
{
	struct ibv_send_wr invalidate = { .opcode = IBV_WR_LOCAL_INV, .invalidate_rkey = ours.key };
	struct ibv_send_wr bind = {
		.opcode = IBV_WR_BIND_MW,
		.bind_mw.mw = window,
		.bind_mw.bind_info = { mr, (uintptr_t)arena, ARENA_SIZE,
				       IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
				       IBV_ACCESS_REMOTE_ATOMIC },
	};

	ours.addr = (uintptr_t)arena;
	if (!window) {
		ours.key = mr->rkey;
		return 0;
	}
	if (bound && run_chain(&invalidate, &invalidate))
		return -1;
	bound = 1;
	ours.key = ibv_inc_rkey(window->rkey);
	bind.bind_mw.rkey = ours.key;
	if (run_chain(&bind, &bind))
		return -1;
	window->rkey = ours.key;
	return 0;
}

static int end_post_receive(__u32 offset, __u32 length)
{
	struct ibv_sge sge = part(offset, length);

	return rdma_post_recvv(id, NULL, &sge, 1);
}

static int end_wait_receive(struct arrival *arrival)
{
	struct ibv_wc wc;

	if (rdma_get_recv_comp(id, &wc) != 1 || wc.status)
		return -1;
	*arrival = (struct arrival){
		.length = wc.byte_len,
		.immediate = wc.wc_flags & IBV_WC_WITH_IMM ? be32toh(wc.imm_data) : 0,
		.invalidated_key = wc.wc_flags & WITH_INVALIDATE ? wc.invalidated_rkey : 0,
		.was_write = wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM,
	};
	if (arrival->invalidated_key)
		bound = 0;
	return 0;
}

static int end_request(const struct step *step)
{
	static const enum ibv_wr_opcode opcodes[ACTIONS] = {
		[SEND] = IBV_WR_SEND,
		[SEND_IMMEDIATE] = IBV_WR_SEND_WITH_IMM,
		[SEND_INVALIDATE] = IBV_WR_SEND_WITH_INV,
		[WRITE_PLAIN] = IBV_WR_RDMA_WRITE,
		[WRITE_IMMEDIATE] = IBV_WR_RDMA_WRITE_WITH_IMM,
		[READ_PLAIN] = IBV_WR_RDMA_READ,
		[FENCED_COPY] = IBV_WR_RDMA_READ,
		[FETCH_ADD] = IBV_WR_ATOMIC_FETCH_AND_ADD,
		[SWAP_EQUAL] = IBV_WR_ATOMIC_CMP_AND_SWP,
		[SWAP_UNEQUAL] = IBV_WR_ATOMIC_CMP_AND_SWP,
	};
	struct ibv_sge sge = part(step->offset, step->length);
	struct ibv_send_wr copy, wr = {
		.opcode = opcodes[step->action],
		.sg_list = &sge,
		/* siw reads one buffer, a stale one if it is given none. */
		.num_sge = step->length || id->verbs->device->transport_type == IBV_TRANSPORT_IWARP,
		.imm_data = htobe32(IMMEDIATE),
		.wr.rdma = { step->remote.addr + step->offset, step->remote.key },
	};

	if (step->action == SEND_INVALIDATE)
		wr.invalidate_rkey = step->remote.key;
	if (is_atomic(step)) {
		wr.wr.atomic.compare_add = step->action == FETCH_ADD ? OPERAND : step->compare;
		wr.wr.atomic.swap = OPERAND;
		wr.wr.atomic.rkey = step->remote.key;
	}
	if (step->action != FENCED_COPY)
		return run_chain(&wr, &wr);

	copy = wr;
	copy.opcode = IBV_WR_RDMA_WRITE;
	copy.send_flags = IBV_SEND_FENCE;
	copy.wr.rdma.remote_addr = step->remote.addr + COPY;
	wr.next = &copy;
	return run_chain(&wr, &copy);
}

static void end_report(const char *role, const char *action, __u32 length, const char *failure)
{
	printf("%s %s %u: %s\n", role, action, length, failure ?: "ok");
}

static void await_request(const char *host)
{
	struct rdma_addrinfo hints = { .ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP };
	struct rdma_addrinfo *address;
	struct rdma_cm_id *listener;
	char port[8];

	snprintf(port, sizeof(port), "%d", PORT);
	if (rdma_getaddrinfo(host, port, &hints, &address) ||
	    rdma_create_ep(&listener, address, NULL, NULL) || rdma_listen(listener, 1))
		err(1, "cannot listen");
	warnx("listening");
	if (rdma_get_request(listener, &id))
		err(1, "no request came");
}

static void accept_request(__u32 actions, int shared)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct ibv_qp_init_attr qp = { .cap = { 4, 4, 1, 1, 0 }, .qp_type = IBV_QPT_RC };
	int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
	int windows = actions >> SEND_INVALIDATE & 1;

	if ((shared && rdma_create_srq(id, NULL, &srq)) || rdma_create_qp(id, NULL, &qp))
		err(1, "cannot make the queues");
	access |= windows ? IBV_ACCESS_MW_BIND : 0;
	access |= actions >> FETCH_ADD & 1 ? IBV_ACCESS_REMOTE_ATOMIC : 0;
	arena = calloc(1, ARENA_SIZE);
	mr = ibv_reg_mr(id->pd, arena, ARENA_SIZE, access);
	window = windows ? ibv_alloc_mw(id->pd, IBV_MW_TYPE_2) : NULL;
	if (!mr || (windows && !window))
		err(1, "cannot register memory");
	if (end_post_receive(TOKEN_IN, sizeof(theirs)) || rdma_accept(id, NULL))
		err(1, "cannot accept");
}

int main(int argc, char **argv)
{
	struct rdma_cm_event *event;
	__u32 actions;

	if (argc != 4)
		errx(2, "usage: linux_end ADDRESS ACTIONS SHARED");
	actions = strtoul(argv[2], NULL, 0);
	await_request(argv[1]);
	accept_request(actions, atoi(argv[3]));
	if (play(actions, 0))
		return 1;
	/* The other end still needs our ack for its last token. */
	return rdma_get_cm_event(id->channel, &event) ||
	       event->event != RDMA_CM_EVENT_DISCONNECTED;
}
