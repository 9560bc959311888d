// SPDX-License-Identifier: GPL-2.0-only
/*
 * mock_target ADDRESS QUIRK: a mock of an NVMe target, on port 4421, that is wrong or odd
 * in one way. It prints what it is asked. SIGUSR1 starts or ends an event. Kill it to end it.
 */
#include <endian.h>
#include <err.h>
#include <linux/types.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <rdma/rdma_verbs.h>

#define DEPTH	128
#define SIZE	(4 << 20)

enum { FLUSH = 0, WRITE = 1, READ = 2, DSM = 9, FABRICS = 0x7f };
enum { GET_LOG = 2, IDENTIFY = 6, EVENT = 0x0c };
enum { SET_PROPERTY = 0, CONNECT = 1, GET_PROPERTY = 4 };
enum { READY = 1, SHUT_DOWN = 8, PAUSED = 0x20 };
enum { PERSISTENT_ERROR = 0x010300, FIRMWARE_NOTICE = 0x030102 };

struct command {
	__u8 opcode, flags;
	__u16 id;
	__u8 fabrics_type, reserved[19];
	__u64 addr;
	__u8 length[3], key[4], sgl_type;
	__u32 dwords[6];
};

struct response {
	__u64 result;
	__u16 head, queue, id, status;
};

struct queue {
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	int number;
	struct command commands[DEPTH];
	struct response response;
	__u8 data[(1 << 20) + 1];
};

/* Held for each command, and guards all below. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *quirk;
static __u8 store[SIZE];
static int associations;
static __u32 status;
static time_t enabled_at;
static struct queue *event_queue;
static __u16 event_id;

static int is(const char *name)
{
	return !strcmp(quirk, name);
}

/* It comes back with short queues and transfers, and with a write cache. */
static int has_changed(void)
{
	return is("changing") && associations > 1;
}

static void post(struct queue *queue, enum ibv_wr_opcode opcode, void *buffer, __u32 length,
		 const struct command *command)
{
	struct ibv_sge sge = { (uintptr_t)buffer, length, queue->mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
	};
	struct ibv_wc wc;
	__u32 key;

	if (command) {
		memcpy(&key, command->key, sizeof(key));
		wr.wr.rdma.remote_addr = le64toh(command->addr);
		wr.wr.rdma.rkey = le32toh(key);
	}
	if (!ibv_post_send(queue->id->qp, &wr, &bad))
		rdma_get_send_comp(queue->id, &wc);
}

static void respond(struct queue *queue, __u16 id, __u64 result)
{
	queue->response = (struct response){ .result = htole64(result), .id = id };
	queue->response.id ^= is("stale-id") ? 0x100 : is("wild-id") ? 0xff : 0;
	for (int i = 0; i <= is("twice"); i++)
		post(queue, IBV_WR_SEND, &queue->response,
		     is("short") ? 8 : sizeof(queue->response), NULL);
}

static void identify(__u8 *data, __u8 what)
{
	memset(data, 0, 4097);
	switch (what) {
	case 0:		/* the namespace: its size, and its first format */
		data[1] = SIZE >> 17;
		if (is("endless"))
			memset(data, 0xff, 8);
		data[128] = is("metadata") ? 8 : 0;
		data[130] = is("tiny-blocks") ? 3 : is("huge-blocks") ? 200 : 9;
		break;
	case 1:		/* the controller */
		data[77] = has_changed() ? 2 : 0xff;	/* the transfer limit */
		data[81] = 4;				/* version 1.4 */
		data[82] = 1;
		data[93] = 3;				/* notices */
		data[321] = is("never-quiet") ? 0xff : 0;	/* the keep-alive's step */
		data[520] = 4;				/* discard */
		data[525] = has_changed();		/* a write cache */
		data[536] = is("no-keys") ? 1 : 5;
		break;
	case 2:		/* the list of namespaces */
		data[0] = !is("no-namespace");
		break;
	case 3:		/* its descriptors: the command set */
		data[0] = 4;
		data[1] = 1;
		data[4] = is("zoned") ? 2 : 0;
		break;
	case 6:		/* the blocks in a discard */
		data[4] = 64;
		break;
	}
}

static __u64 get_property(__u32 offset)
{
	/* CAP: the largest queue, and 60 s to get ready. */
	if (!offset)
		return 120 << 24 | (is("no-depth") ? 0 : has_changed() ? 3 : 0xffff);
	return is("slow") && time(NULL) < enabled_at + 6 ? 0 : status;
}

static __u64 serve_fabrics(struct queue *queue, const struct command *command)
{
	switch (command->fabrics_type) {
	case CONNECT:
		queue->number = le32toh(command->dwords[0]) >> 16;
		associations += !queue->number;
		post(queue, is("write-to-source") ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
		     queue->data, 16, command);
		printf("connect %d ", queue->number);
		for (int i = 0; i < 16; i++)
			printf("%02x%s", queue->data[i], i == 15 ? "\n" : "");
		return is("authentication") ? 1 << 17 : 0;
	case GET_PROPERTY:
		return get_property(le32toh(command->dwords[1]));
	default:
		enabled_at = time(NULL);
		status = READY | (le32toh(command->dwords[2]) & 0xc000 ? SHUT_DOWN : 0);
		puts(status & SHUT_DOWN ? "shut down" : "enable");
		return 0;
	}
}

static void serve_admin(struct queue *queue, const struct command *command, __u32 length)
{
	__u8 what = le32toh(command->dwords[0]);

	if (command->opcode == IDENTIFY) {
		identify(queue->data, what);
		post(queue, IBV_WR_RDMA_WRITE, queue->data, length + is("overrun"), command);
	} else if (command->opcode == GET_LOG) {
		printf("log %d\n", what);
	}
}

static void serve_io(struct queue *queue, const struct command *command, __u32 length)
{
	__u8 *place = store + 512 * le32toh(command->dwords[0]);

	if (status & PAUSED)
		puts("I/O while paused");
	if (command->opcode == READ) {
		memcpy(queue->data, place, length);
		post(queue, IBV_WR_RDMA_WRITE, queue->data, length, command);
	} else if (command->opcode == WRITE) {
		post(queue, IBV_WR_RDMA_READ, queue->data, length, command);
		memcpy(place, queue->data, length);
		printf("write %u%s\n", length, le32toh(command->dwords[2]) >> 30 & 1 ? " FUA" : "");
	} else if (command->opcode == DSM) {
		post(queue, IBV_WR_RDMA_READ, queue->data, length, command);
		printf("discard %u\n", queue->data[4] | queue->data[5] << 8);
	} else if (command->opcode == FLUSH) {
		puts("flush");
	}
}

static void answer(struct queue *queue, const struct command *command)
{
	__u32 length = command->length[0] | command->length[1] << 8 | command->length[2] << 16;
	__u64 result = 0;

	if (command->opcode == FABRICS) {
		result = serve_fabrics(queue, command);
	} else if (queue->number) {
		serve_io(queue, command, length);
	} else if (command->opcode != EVENT) {
		serve_admin(queue, command, length);
	} else {
		event_queue = queue;
		event_id = command->id;
		return;
	}
	respond(queue, command->id, result);
}

static int post_receive(struct queue *queue, struct command *command)
{
	return rdma_post_recv(queue->id, command, command, sizeof(*command), queue->mr);
}

static void *serve(void *data)
{
	struct queue *queue = data;
	struct ibv_wc wc;

	while (rdma_get_recv_comp(queue->id, &wc) == 1 && !wc.status && !is("silence")) {
		struct command command = *(struct command *)wc.wr_id;

		post_receive(queue, (struct command *)wc.wr_id);
		pthread_mutex_lock(&lock);
		answer(queue, &command);
		pthread_mutex_unlock(&lock);
	}
	return NULL;
}

static void *raise_events(void *signals)
{
	int number;

	while (!sigwait(signals, &number)) {
		pthread_mutex_lock(&lock);
		if (!is("firmware")) {
			respond(event_queue, event_id, PERSISTENT_ERROR);
		} else {
			status ^= PAUSED;
			if (status & PAUSED)
				respond(event_queue, event_id, FIRMWARE_NOTICE);
		}
		pthread_mutex_unlock(&lock);
	}
	return NULL;
}

static void accept_queue(struct rdma_cm_id *listener)
{
	struct queue *queue = calloc(1, sizeof(*queue));
	pthread_t thread;

	if (!queue || rdma_get_request(listener, &queue->id))
		err(1, "no request came");
	queue->mr = rdma_reg_msgs(queue->id, queue, sizeof(*queue));
	for (int i = 0; i < DEPTH; i++)
		if (!queue->mr || post_receive(queue, &queue->commands[i]))
			err(1, "cannot post");
	if (rdma_accept(queue->id, NULL) || pthread_create(&thread, NULL, serve, queue))
		err(1, "cannot accept");
}

int main(int argc, char **argv)
{
	struct rdma_addrinfo hints = { .ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr qp = { .cap = { 4, DEPTH, 1, 1, 0 } };
	struct rdma_addrinfo *address;
	struct rdma_cm_id *listener;
	pthread_t thread;
	sigset_t signals;

	if (argc != 3 || rdma_getaddrinfo(argv[1], "4421", &hints, &address) ||
	    rdma_create_ep(&listener, address, NULL, &qp) || rdma_listen(listener, 8))
		err(1, "cannot listen");
	quirk = argv[2];
	setlinebuf(stdout);
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	pthread_create(&thread, NULL, raise_events, &signals);
	warnx("listening");
	for (;;)
		accept_queue(listener);
}
