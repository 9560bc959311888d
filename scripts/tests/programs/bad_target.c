// SPDX-License-Identifier: GPL-2.0-only
/*
 * bad_target ADDRESS FAULT: a mock of an NVMe target's admin queue, on port
 * 4421. It serves one connection, and gets one thing wrong. Kill it to end it.
 */
#include <endian.h>
#include <err.h>
#include <linux/types.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>
#include <rdma/rdma_verbs.h>

enum { IDENTIFY = 0x06, FABRICS = 0x7f, CONNECT = 1, GET_PROPERTY = 4, READY = 1 };

static struct {
	struct {
		__u8 opcode, flags;
		__u16 id;
		__u8 fabrics_type, reserved[19];
		__u64 addr;
		__u8 length[3], key[4], sgl_type;
		__u32 dwords[6];
	} command;
	struct {
		__u64 result;
		__u16 head, queue, id, status;
	} response;
	__u8 data[4097];
} memory;

static struct rdma_cm_id *id;
static struct ibv_mr *mr;
static const char *fault;

static int is(const char *name)
{
	return !strcmp(fault, name);
}

static void post(enum ibv_wr_opcode opcode, void *buffer, __u32 length, __u32 key)
{
	struct ibv_sge sge = { (uintptr_t)buffer, length, mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.invalidate_rkey = key,
		.wr.rdma = { le64toh(memory.command.addr), key },
	};
	struct ibv_wc wc;

	if (!ibv_post_send(id->qp, &wr, &bad))
		rdma_get_send_comp(id, &wc);
}

static void identify(void)
{
	__u8 *data = memory.data;

	memset(data, 0, sizeof(memory.data));
	switch (le32toh(memory.command.dwords[0]) & 0xff) {
	case 0:		/* the namespace: its size, and its first format */
		memset(data, 0xff, is("endless") ? 8 : 1);
		data[128] = is("metadata") ? 8 : 0;
		data[130] = is("tiny-blocks") ? 3 : is("huge-blocks") ? 200 : 9;
		break;
	case 1:		/* the controller: its transfer limit, and its descriptors */
		data[77] = 0xff;
		data[536] = is("no-keys") ? 1 : 5;
		break;
	default:	/* the list of namespaces */
		data[0] = !is("no-namespace");
	}
}

static void answer(void)
{
	__u8 type = memory.command.opcode == FABRICS ? memory.command.fabrics_type : 0;
	__u32 key;

	memcpy(&key, memory.command.key, sizeof(key));
	key = le32toh(key);
	memset(&memory.response, 0, sizeof(memory.response));
	memory.response.id = memory.command.id;
	memory.response.id ^= is("stale-id") ? 0x100 : is("wild-id") ? 0xff : 0;
	if (type == CONNECT && is("authentication"))
		memory.response.result = htole64(1 << 17);
	if (type == GET_PROPERTY)	/* for CAP, the largest queue; for CSTS, ready */
		memory.response.result = htole64(memory.command.dwords[1] ? READY :
						 is("no-depth") ? 0 : 0xffff);
	if (memory.command.opcode == IDENTIFY) {
		identify();
		post(IBV_WR_RDMA_WRITE, memory.data, is("overrun") ? 4097 : 4096, key);
	}
	if (type == CONNECT && is("write-to-source"))
		post(IBV_WR_RDMA_WRITE, memory.data, 16, key);
	rdma_post_recv(id, NULL, &memory.command, sizeof(memory.command), mr);
	post(IBV_WR_SEND, &memory.response, is("short") ? 8 : sizeof(memory.response), 0);
	if (is("twice"))
		post(IBV_WR_SEND, &memory.response, sizeof(memory.response), 0);
}

static void serve(struct rdma_cm_id *listener)
{
	struct ibv_wc wc;

	if (rdma_get_request(listener, &id))
		err(1, "no request came");
	mr = rdma_reg_msgs(id, &memory, sizeof(memory));
	if (!mr || rdma_post_recv(id, NULL, &memory.command, sizeof(memory.command), mr) ||
	    rdma_accept(id, NULL))
		err(1, "cannot accept");
	while (rdma_get_recv_comp(id, &wc) == 1 && !wc.status && !is("silence"))
		answer();
}

int main(int argc, char **argv)
{
	struct rdma_addrinfo hints = { .ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr qp = { .cap = { 4, 4, 1, 1, 0 } };
	struct rdma_addrinfo *address;
	struct rdma_cm_id *listener;

	if (argc != 3 || rdma_getaddrinfo(argv[1], "4421", &hints, &address) ||
	    rdma_create_ep(&listener, address, NULL, &qp) || rdma_listen(listener, 1))
		err(1, "cannot listen");
	warnx("listening");
	fault = argv[2];
	serve(listener);
	pause();
	return 0;
}
