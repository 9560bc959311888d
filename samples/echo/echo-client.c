// SPDX-License-Identifier: GPL-2.0-only
/*
 * A client for the echo service, in user space, on Linux's own RDMA stack. It
 * sends each of its arguments, and prints what comes back.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <rdma/rdma_verbs.h>

#define ECHO_PORT	"7"
#define ECHO_SIZE	4096

static struct {
	char out[ECHO_SIZE];
	char in[ECHO_SIZE];
} buffers;

static void echo(struct rdma_cm_id *id, struct ibv_mr *mr, const char *message)
{
	size_t length = strlen(message);
	struct ibv_wc wc;

	if (length > ECHO_SIZE)
		errx(1, "a message is at most %d bytes", ECHO_SIZE);
	memcpy(buffers.out, message, length);
	if (rdma_post_recv(id, NULL, buffers.in, ECHO_SIZE, mr) ||
	    rdma_post_send(id, NULL, buffers.out, length, mr, IBV_SEND_SIGNALED))
		err(1, "cannot post");
	if (rdma_get_send_comp(id, &wc) != 1 || wc.status ||
	    rdma_get_recv_comp(id, &wc) != 1 || wc.status)
		errx(1, "the connection failed");
	printf("%.*s\n", (int)wc.byte_len, buffers.in);
}

int main(int argc, char **argv)
{
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *address;
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};
	struct rdma_cm_id *id;
	struct ibv_mr *mr;

	if (argc < 3)
		errx(2, "usage: echo-client ADDRESS MESSAGE...");
	if (rdma_getaddrinfo(argv[1], ECHO_PORT, &hints, &address))
		errx(1, "cannot resolve %s", argv[1]);
	if (rdma_create_ep(&id, address, NULL, &attr) || rdma_connect(id, NULL))
		err(1, "cannot connect to %s", argv[1]);
	mr = rdma_reg_msgs(id, &buffers, sizeof(buffers));
	if (!mr)
		err(1, "cannot register memory");
	for (int i = 2; i < argc; i++)
		echo(id, mr, argv[i]);
	rdma_disconnect(id);
	return 0;
}
