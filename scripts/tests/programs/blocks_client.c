// SPDX-License-Identifier: GPL-2.0-only
/*
 * blocks_client ADDRESS: check the sample block server, print "reading", and then read until
 * the server goes.
 */
#include "queue.h"

#define BLOCK		4096
#define SRQ_DEPTH	8

static const char *address;

static int join(struct queue *queue, __u32 session)
{
	session = htole32(session);
	if (queue_open(queue, address, "7200", &session, sizeof(session)))
		return 0;
	return queue->answer[0];
}

static int start(struct queue *queue, __u32 write, __u32 block)
{
	__u64 buffer = (uintptr_t)memory.data;
	__u32 words[] = { htole32(write), htole32(block), htole32(buffer), htole32(buffer >> 32),
			  htole32(memory_mr->rkey) };

	memcpy(memory.message, words, sizeof(words));
	return queue_send(queue, sizeof(words));
}

static __u32 ask(struct queue *queue, __u32 write, __u32 block)
{
	__u32 error;

	if (start(queue, write, block) || queue_receive(queue, &error, sizeof(error)))
		errx(1, "the connection failed");
	return le32toh(error);
}

static void expect(int good, const char *what)
{
	if (!good)
		errx(1, "not so: %s", what);
}

int main(int argc, char **argv)
{
	struct queue first, second, other;
	int session;

	address = argv[argc - 1];
	session = join(&first, 0);
	expect(session && join(&second, session) == session, "a session can be joined");
	expect(!join(&other, 50), "one that is not there cannot");
	for (int i = 0; i <= SRQ_DEPTH; i++) {
		expect(join(&other, session) && queue_send(&other, 100), "a long message fails");
		queue_close(&other);
	}

	memset(memory.data, 'x', BLOCK);
	expect(!ask(&first, 1, 3) && ask(&first, 1, 16), "only blocks that exist are written");
	expect(join(&other, 0) != session && !ask(&other, 0, 3) && !memory.data[BLOCK - 1],
	       "another session has another disk");
	expect(!ask(&second, 0, 3) && memory.data[BLOCK - 1] == 'x', "a session has one disk");

	puts("reading");
	fflush(stdout);
	for (__u32 error; !start(&second, 0, 3) && !queue_receive(&second, &error, sizeof(error));)
		;
	return 0;
}
