// SPDX-License-Identifier: GPL-2.0-only
/*
 * A mock of an NVMe host, for our target. Its namespace 1 has 512-byte blocks.
 *
 *   nvme_host ADDRESS NQN errors		the status of each kind of wrong command
 *   nvme_host ADDRESS NQN fuzz SEED COUNT	mutated commands, each of which must be answered
 *   nvme_host ADDRESS NQN flood SEED		long reads, of a disk whose first MiB stalls
 *   nvme_host ADDRESS NQN hog			connect until refused, and stay
 *   nvme_host ADDRESS NQN crowd COUNT		associate after so many connections without Connect
 *   nvme_host ADDRESS NQN stall close|reset|shutdown	end a queue whose write to block 0 stalls
 *   nvme_host ADDRESS NQN silent		wait to be disconnected for want of keep-alives
 *   nvme_host ADDRESS NQN write BYTE wait|stay	fill block 0; await the answer, or do not
 */
#include <unistd.h>

#include "queue.h"

#define HOST		"nqn.2020-01.org.example:mock"
#define FINAL		0x4000
#define KEEP_ALIVE_TIMER 15
#define LOST		(-1)

enum { FLUSH, WRITE, READ, ZEROES = 8, DSM, FABRICS = 0x7f };
enum { GET_LOG = 2, IDENTIFY = 6, ABORT = 8, SET_FEATURE, GET_FEATURE, EVENT = 12, ALIVE = 24 };
enum { SET_PROPERTY, CONNECT, GET_PROPERTY = 4 };
enum { IN_CAPSULE = 1, KEYED = 0x40 };

/* The mock is little-endian. */
struct command {
	__u8 opcode, flags;
	__u16 id;
	__u32 nsid;		/* or the type of a fabrics command */
	__u8 reserved[16];
	__u64 addr;
	__u32 length_and_key;
	__u8 key[3], sgl_type;
	__u32 dwords[6];
};

struct response {
	__u64 result;
	__u16 head, queue, id, status;
};

static const char *address, *nqn;
static struct command *const command = (struct command *)memory.message;
static struct queue admin, io;
static struct response response;
static __u16 controller;

/* Start a command whose data, if any, is the start of memory.data. */
static void begin(__u8 opcode, __u32 nsid, __u32 length, __u32 a, __u32 b, __u32 c)
{
	__u32 key = memory_mr->rkey;
	static __u16 id;

	*command = (struct command){
		.opcode = opcode, .flags = 0x40, .id = ++id, .nsid = nsid,
		.addr = (uintptr_t)memory.data, .length_and_key = length | key << 24,
		.key = { key >> 8, key >> 16, key >> 24 }, .sgl_type = KEYED, .dwords = { a, b, c },
	};
}

static void put_in_capsule(__u64 offset, __u32 length)
{
	command->addr = offset;
	command->length_and_key = length;
	command->sgl_type = IN_CAPSULE;
}

/* Returns the status, or LOST. */
static int run_with(struct queue *queue, size_t capsule_data)
{
	if (queue_send(queue, sizeof(*command) + capsule_data) ||
	    queue_receive(queue, &response, sizeof(response)))
		return LOST;
	if (response.id != command->id)
		errx(1, "command %u got the answer of %u", command->id, response.id);
	return response.status >> 1;
}

static int run(struct queue *queue)
{
	return run_with(queue, 0);
}

static void expect(const char *what, int got, int wanted)
{
	if (got != wanted)
		errx(1, "%s: got %#x, and not %#x", what, got, wanted);
}

static void check(const char *what, struct queue *queue, int status)
{
	expect(what, run(queue), status);
}

/* Returns 0, or the status in the rejection. */
static int open_queue(struct queue *queue, __u16 format, __u16 qid, __u16 size)
{
	__u16 data[16] = { format, qid, size, size - 1 };

	return queue_open(queue, address, "4420", data, sizeof(data)) ? queue->answer[2] : 0;
}

static void begin_connect(__u16 qid, __u32 keep_alive_ms)
{
	__u16 id = qid ? controller : 0xffff;

	begin(FABRICS, CONNECT, 1024, qid << 16, QUEUE_DEPTH - 1, keep_alive_ms);
	memset(memory.data, 0, 1024);
	memcpy(memory.data + 16, &id, sizeof(id));
	memcpy(memory.data + 256, nqn, strlen(nqn));
	memcpy(memory.data + 512, HOST, sizeof(HOST));
}

static void enable(void)
{
	begin(FABRICS, SET_PROPERTY, 0, 0, 0x14, 0x460001);
	check("enable", &admin, 0);
}

static void associate(__u32 keep_alive_ms)
{
	expect("the admin queue", open_queue(&admin, 0, 0, QUEUE_DEPTH), 0);
	begin_connect(0, keep_alive_ms);
	check("connect", &admin, 0);
	controller = response.result;
	enable();
	expect("the I/O queue", open_queue(&io, 0, 1, QUEUE_DEPTH), 0);
	begin_connect(1, 0);
	check("connect I/O", &io, 0);
}

static void check_connect(const char *what, struct queue *queue, size_t at, int byte, int status)
{
	begin_connect(queue != &admin, 0);
	memset(memory.data + at, byte, at == 512 && byte == 'x' ? 256 : 1);
	check(what, queue, status);
}

static void errors_of_connecting(void)
{
	struct queue other;

	expect("a format", open_queue(&other, 1, 0, 32), 2);
	expect("a queue's number", open_queue(&other, 0, 999, 32), 3);
	expect("a queue's size", open_queue(&other, 0, 1, 129), 4);
	expect("the admin queue", open_queue(&admin, 0, 0, QUEUE_DEPTH), 0);
	begin(IDENTIFY, 0, 4096, 1, 0, 0);
	check("before Connect", &admin, FINAL | 0xc);
	check_connect("another subsystem", &admin, 256, 'm', 0x182);
	check_connect("another host", &admin, 512, 'm', FINAL | 0x184);
	check_connect("an endless name", &admin, 512, 'x', FINAL | 0x182);
	expect("where that is", response.result, 0x10200);
	check_connect("a static controller", &admin, 16, 1, FINAL | 0x182);
	check_connect("connect", &admin, 0, 0, 0);
	controller = response.result;
	check_connect("twice", &admin, 0, 0, FINAL | 0xc);
	begin(IDENTIFY, 0, 4096, 1, 0, 0);
	check("before it is enabled", &admin, FINAL | 0xc);

	expect("the I/O queue", open_queue(&io, 0, 1, QUEUE_DEPTH), 0);
	check_connect("I/O before it is enabled", &io, 0, 0, FINAL | 0xc);
	enable();
	check_connect("another's controller", &io, 0, 1, FINAL | 0x184);
	check_connect("no such controller", &io, 17, (controller >> 8) ^ 1, 0x182);
	check_connect("connect I/O", &io, 0, 0, 0);
	expect("a second", open_queue(&other, 0, 1, QUEUE_DEPTH), 0);
	check_connect("the same queue again", &other, 0, 0, FINAL | 0xc);
}

static void errors(void)
{
	static const struct {
		const char *what;
		struct queue *queue;
		__u8 opcode;
		__u32 nsid, length, dwords[3];
		int status;
	} cases[] = {
		{ "an admin opcode", &admin, 0xc0, 0, 0, { 0 }, 1 },
		{ "a kind of Identify", &admin, IDENTIFY, 0, 4096, { 0x7f }, 2 },
		{ "no namespace", &admin, IDENTIFY, 0, 4096, { 0 }, 0xb },
		{ "a short buffer", &admin, IDENTIFY, 0, 512, { 1 }, 0xf },
		{ "a log page", &admin, GET_LOG, 0, 4, { 0x7e }, 0x109 },
		{ "an endless log", &admin, GET_LOG, 0, 4, { 0xffff0002, 0xffff }, 2 },
		{ "a feature", &admin, SET_FEATURE, 0, 0, { 0x7e }, 2 },
		{ "queues, too late", &admin, SET_FEATURE, 0, 0, { 7 }, 0xc },
		{ "a register", &admin, FABRICS, GET_PROPERTY, 0, { 0, 0x1000 }, 2 },
		{ "a register, by I/O", &io, FABRICS, GET_PROPERTY, 0, { 0, 8 }, 1 },
		{ "an I/O opcode", &io, 0x55, 1, 0, { 0 }, 1 },
		{ "a namespace", &io, READ, 77, 512, { 0 }, 0xb },
		{ "past the end", &io, READ, 1, 512, { 1 << 30 }, 0x80 },
		{ "round the end", &io, WRITE, 1, 1024, { ~0U, ~0U, 1 }, 0x80 },
		{ "zeroes past it", &io, ZEROES, 1, 0, { 0, 1 }, 0x80 },
		{ "a discard past it", &io, DSM, 1, 16, { 0, 4 }, 0x80 },
		{ "too few ranges", &io, DSM, 1, 16, { 1, 4 }, 0xf },
		{ "too many ranges", &io, DSM, 1, 4112, { 0, 4 }, 0xf },
		{ "too long", &io, READ, 1, (1 << 20) + 512, { 0, 0, 2048 }, 2 },
		{ "two lengths", &io, WRITE, 1, 512, { 0, 0, 1 }, 0xf },
	};

	errors_of_connecting();
	memset(memory.data, 0xff, 16);
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		begin(cases[i].opcode, cases[i].nsid, cases[i].length, cases[i].dwords[0],
		      cases[i].dwords[1], cases[i].dwords[2]);
		check(cases[i].what, cases[i].queue, FINAL | cases[i].status);
	}

	begin(WRITE, 1, 512, 0, 0, 0);
	command->sgl_type = 0x20;
	check("a list of descriptors", &io, FINAL | 0x11);
	put_in_capsule(0, 512);
	expect("data that was not sent", run_with(&io, 511), FINAL | 0xf);
	put_in_capsule(~0ULL, 512);
	expect("an offset", run_with(&io, 512), FINAL | 0x16);
	put_in_capsule(16, 512);
	memset(memory.message + sizeof(*command) + 16, 'o', 512);
	expect("a good offset", run_with(&io, 528), 0);
	begin(READ, 1, 512, 0, 0, 0);
	check("reading that", &io, 0);
	expect("its data", memory.data[0] + memory.data[511], 2 * 'o');
	command->flags |= 1;
	check("a fused command", &io, FINAL | 2);

	begin(EVENT, 0, 0, 0, 0, 0);
	queue_send(&admin, sizeof(*command));
	begin(EVENT, 0, 0, 0, 0, 0);
	check("a second event", &admin, FINAL | 0x105);
	queue_send(&admin, sizeof(*command) - 1);
	queue_await_end(&admin);
	queue_await_end(&io);
}

/* Returns the queue for a valid command, which is begun. */
static struct queue *begin_any(size_t *capsule_data)
{
	static const __u8 logs[] = { 1, 2, 3, 4, 5, 0x70 };
	__u32 blocks = 1 + random() % (random() % 8 ? 8 : 64), first = random() % 4096;
	__u32 ranges = 1 + random() % 4;

	*capsule_data = 0;
	switch (random() % 12) {
	case 0:
		begin(IDENTIFY, random() % 3, 4096, random() % 8, 0, 0);
		return &admin;
	case 1:
		begin(GET_LOG, 0, blocks * 512, (blocks * 128 - 1) << 16 | logs[random() % 6],
		      0, 0);
		return &admin;
	case 2:
		begin(SET_FEATURE + random() % 2, 0, 0, random() % 15, random(), 0);
		return &admin;
	case 3:
		begin(FABRICS, GET_PROPERTY, 0, random() % 2, random() % 8 * 4, 0);
		return &admin;
	case 4:
		begin_connect(random() % 2, 0);
		return random() % 2 ? &admin : &io;
	case 5:
		begin(random() % 2 ? FLUSH : ZEROES, 1, 0, first, 0, blocks - 1);
		return &io;
	case 6:
		begin(DSM, 1, 16 * ranges, ranges - 1, 4, 0);
		for (__u32 i = 0; i < 4 * ranges; i++)
			((__u32 *)memory.data)[i] = i % 4 == 3 ? 0 : random() % 8192;
		return &io;
	case 7:
		begin(WRITE, 1, 0, first, 0, blocks % 8);
		*capsule_data = (blocks % 8 + 1) * 512;
		put_in_capsule(0, *capsule_data);
		return &io;
	default:
		begin(random() % 2 ? READ : WRITE, 1, blocks * 512, first, 0, blocks - 1);
		return &io;
	}
}

static void mutate(size_t *capsule_data)
{
	static const __u32 edges[] = { 0, 1, 0xff, 0x1000, 0xffff, 0x7fffffff, 0xffffffff };

	for (int count = random() % 4; count; count--) {
		switch (random() % 8) {
		case 0:
			*capsule_data = random() % 4097;
			break;
		case 1:
		case 2:
			((__u32 *)command)[1 + random() % 15] = edges[random() % 7];
			break;
		case 3:
			memory.message[random() % sizeof(*command)] = random();
			break;
		default:
			memory.message[random() % sizeof(*command)] ^= 1 << random() % 8;
		}
	}
}

/* These would rightly get no answer, end the association or change what later ones get. */
static int is_disruptive(const struct queue *queue)
{
	if (command->opcode == FABRICS)
		return (__u8)command->nsid == SET_PROPERTY;
	if (queue != &admin)
		return 0;
	return command->opcode == EVENT ||
	       (command->opcode == SET_FEATURE && (__u8)command->dwords[0] == KEEP_ALIVE_TIMER);
}

/* A wrong key or address fails in the transport. That is tried seldom, since it is slow. */
static int names_bad_memory(void)
{
	__u32 key;

	memcpy(&key, (__u8 *)&command->length_and_key + 3, sizeof(key));
	return command->sgl_type >> 4 == KEYED >> 4 &&
	       (command->sgl_type != KEYED || key != memory_mr->rkey ||
		command->addr != (uintptr_t)memory.data);
}

static void fuzz(long count)
{
	static long seen[0x800];
	long lost = 0;

	associate(0);
	while (count) {
		size_t capsule_data;
		struct queue *queue = begin_any(&capsule_data);
		int status;

		mutate(&capsule_data);
		if (is_disruptive(queue) || (names_bad_memory() && count % 200))
			continue;
		count--;
		status = run_with(queue, capsule_data);
		if (status != LOST) {
			seen[status & 0x7ff]++;
			continue;
		}
		if (!names_bad_memory())
			errx(1, "opcode %#x ended the connection", command->opcode);
		lost++;
		queue_close(&io);
		queue_close(&admin);
		associate(0);
	}
	begin(READ, 1, 512, 0, 0, 0);
	check("afterwards", &io, 0);
	for (int status = 0; status < 0x800; status++)
		if (seen[status])
			printf("%#x %ld\n", status, seen[status]);
	printf("lost %ld\n", lost);
}

static void hog(void)
{
	int count = 0, status;
	struct queue queue;

	while (!(status = open_queue(&queue, 0, 0, QUEUE_DEPTH))) {
		begin_connect(0, 0);
		check("connect", &queue, 0);
		count++;
	}
	printf("%d connections, then status %d\n", count, status);
	pause();
}

/* The first is displaced, and the rest are left to time out. */
static void crowd(int count)
{
	struct queue first, other;

	expect("the first", open_queue(&first, 0, 0, QUEUE_DEPTH), 0);
	while (--count)
		expect("another", open_queue(&other, 0, 0, QUEUE_DEPTH), 0);
	associate(0);
	queue_await_end(&first);
	puts("associated");
	pause();
}

static void send_write(struct queue *queue, __u32 block)
{
	begin(WRITE, 1, 0, block, 0, 0);
	put_in_capsule(0, 512);
	queue_send(queue, sizeof(*command) + 512);
}

static void await_success(const char *what, struct queue *queue)
{
	expect(what, queue_receive(queue, &response, sizeof(response)) ?: response.status, 0);
}

/* Whether a write is overtaken by a read of block 32 that follows it. */
static int write_waits(struct queue *queue, __u32 block)
{
	send_write(queue, block);
	begin(READ, 1, 512, 32, 0, 0);
	queue_send(queue, sizeof(*command));
	await_success("the first answer", queue);
	if (response.id == command->id)
		return 1;
	await_success("the read", queue);
	return 0;
}

/* Prints how many fit in a queue's 2 MiB, once a small read that follows them all has ended. */
static void flood(void)
{
	int count = 16, fit = 0;
	long total = 0;

	associate(0);
	for (int i = 0; i < count; i++) {
		__u32 length = (32 + random() % 225) * 4096;

		begin(READ, 1, length, 0, 0, length / 512 - 1);
		queue_send(&io, sizeof(*command));
		total += length;
		fit += total <= 2 << 20;
	}
	begin(READ, 1, 512, 2048, 0, 0);
	check("the small read", &io, 0);
	printf("%d fit\n", fit);
	while (count--)
		await_success("a long read", &io);
}

static int status_of(struct queue *queue)
{
	begin(FABRICS, GET_PROPERTY, 0, 0, 0x1c, 0);
	check("the status", queue, 0);
	return response.result;
}

/* Block 0 is stalled until "waiting" has been printed, and block 32 is not. */
static void stall(const char *how)
{
	int reset = !strcmp(how, "reset"), shutdown = !strcmp(how, "shutdown");
	struct queue old_admin, old_io, new_admin;

	associate(0);
	old_admin = admin;
	old_io = io;
	associate(0);
	expect("a stalled write waits", write_waits(&old_io, 0), 1);
	expect("another waits too soon", write_waits(&io, 32), 0);
	if (reset || shutdown) {
		begin(FABRICS, SET_PROPERTY, 0, 0, 0x14, reset ? 0x460000 : 0x464001);
		check(how, &old_admin, 0);
		queue_await_end(&old_io);
	} else {
		queue_close(&old_io);
	}
	for (int tries = 0; !write_waits(&io, 32); tries++)
		if (tries == 1000)
			errx(1, "the other controller's writes do not wait");

	expect("a third admin queue", open_queue(&new_admin, 0, 0, QUEUE_DEPTH), 0);
	begin_connect(0, 0);
	put_in_capsule(0, 1024);
	memcpy(memory.message + sizeof(*command), memory.data, 1024);
	queue_send(&new_admin, sizeof(*command) + 1024);
	/* These also give the probes their time. */
	for (int i = 0; i < 20; i++)
		expect("the status while stalled", status_of(&old_admin), shutdown ? 5 : 1);
	begin(ALIVE, 0, 0, 0, 0, 0);
	check("before Connect is answered", &new_admin, FINAL | 0xc);

	puts("waiting");
	await_success("the write that waited", &io);
	await_success("the Connect that waited", &new_admin);
	expect("the last status", status_of(&old_admin), reset ? 0 : shutdown ? 9 : 1);
}

static void write_block(int byte, int wait)
{
	associate(0);
	begin(WRITE, 1, 0, 0, 0, 0);
	put_in_capsule(0, 512);
	memset(memory.message + sizeof(*command), byte, 512);
	if (wait) {
		expect("the write", run_with(&io, 512), 0);
		return;
	}
	queue_send(&io, sizeof(*command) + 512);
	puts("sent");
	pause();
}

int main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "usage: nvme_host ADDRESS NQN MODE...");
	address = argv[1];
	nqn = argv[2];
	setlinebuf(stdout);
	if (!strcmp(argv[3], "errors")) {
		errors();
	} else if (!strcmp(argv[3], "hog")) {
		hog();
	} else if (!strcmp(argv[3], "silent")) {
		associate(3000);
		queue_await_end(&admin);
		queue_await_end(&io);
	} else if (argc == 5 && !strcmp(argv[3], "crowd")) {
		crowd(atoi(argv[4]));
	} else if (argc == 5 && !strcmp(argv[3], "stall")) {
		stall(argv[4]);
	} else if (argc == 5 && !strcmp(argv[3], "flood")) {
		srandom(atoi(argv[4]));
		flood();
	} else if (argc == 6 && !strcmp(argv[3], "fuzz")) {
		srandom(atoi(argv[4]));
		fuzz(atol(argv[5]));
	} else if (argc == 6 && !strcmp(argv[3], "write")) {
		write_block(*argv[4], !strcmp(argv[5], "wait"));
	} else {
		errx(2, "unknown mode");
	}
	return 0;
}
