// SPDX-License-Identifier: GPL-2.0-only
/*
 * MADs through Linux's stack, from the port that has the file DEVICE in /dev/infiniband.
 *
 *	umad DEVICE ask LID LENGTH...	send long messages, and check that each comes back
 *	umad DEVICE serve		send one back
 *	umad DEVICE fuzz SEED ROUNDS LIDS get|set
 *					send damaged ones to the LIDs from 1 to LIDS
 */
#include <endian.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <rdma/ib_user_mad.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define MAD_SIZE	256
#define VENDOR_HEADERS	40
#define MAX_LENGTH	1000000

enum { BY_LID = 0x01, SA = 0x03, PERF = 0x04, CM = 0x07, VENDOR = 0x30, DIRECTED = 0x81 };
enum { GET = 0x01, SET = 0x02, RESPONSE = 0x80 };

/* Offsets in a MAD */
enum { CLASS = 1, VERSION, METHOD, HOPS = 7, TID = 12, ATTRIBUTE = 16, MODIFIER = 20, RMPP = 24,
	DR_LIDS = 32, OUI = 37, SA_MASK = 48, SA_DATA = 56, SMP_DATA = 64, ROUTE = 128 };

static struct {
	struct ib_user_mad_hdr hdr;
	__u8 mad[VENDOR_HEADERS + MAX_LENGTH];
} packet;

static int port;

/* The ACKs of a response look like Gets. */
static unsigned int add_agent(__u8 class, int rmpp, int serve)
{
	struct ib_user_mad_reg_req request = {
		.method_mask = { serve ? 1 << GET | 1 << SET : 0 },
		.qpn = class != BY_LID && class != DIRECTED,
		.mgmt_class = class,
		.mgmt_class_version = class == SA || class == CM ? 2 : 1,
		.oui = { 0, 0, 1 },
		.rmpp_version = rmpp,
	};

	if (ioctl(port, IB_USER_MAD_REGISTER_AGENT, &request))
		err(1, "cannot register class %#x", class);
	return request.id;
}

static void put32(unsigned int offset, __u32 value)
{
	value = htobe32(value);
	memcpy(packet.mad + offset, &value, sizeof(value));
}

static void begin(unsigned int agent, unsigned int lid, __u8 class, __u8 method)
{
	int smp = class == BY_LID || class == DIRECTED;

	packet.hdr = (struct ib_user_mad_hdr) {
		.id = agent,
		.qpn = htobe32(!smp),
		.qkey = htobe32(smp ? 0 : 0x80010000),
		.lid = htobe16(lid),
	};
	memset(packet.mad, 0, MAD_SIZE);
	packet.mad[0] = 1;
	packet.mad[CLASS] = class;
	packet.mad[VERSION] = class == SA || class == CM ? 2 : 1;
	packet.mad[METHOD] = method;
	packet.mad[OUI + 2] = class == VENDOR;
}

static int send_packet(size_t length)
{
	return write(port, &packet, sizeof(packet.hdr) + length) > 0;
}

static size_t receive_packet(void)
{
	ssize_t length = read(port, &packet, sizeof(packet));

	if (length < 0)
		err(1, "cannot receive");
	return length - sizeof(packet.hdr);
}

static void send_long(size_t length)
{
	memset(packet.mad + RMPP, 0, 12);
	packet.mad[RMPP + 2] = 1;
	packet.hdr.retries = 5;
	if (!send_packet(length))
		err(1, "cannot send");
}

static void ask(unsigned int agent, unsigned int lid, size_t length)
{
	static __u8 sent[MAX_LENGTH];

	for (size_t i = 0; i < length; i++)
		sent[i] = random();
	begin(agent, lid, VENDOR, SET);
	put32(TID, random());
	memcpy(packet.mad + VENDOR_HEADERS, sent, length);
	packet.hdr.timeout_ms = 5000;
	send_long(VENDOR_HEADERS + length);

	if (receive_packet() != VENDOR_HEADERS + length || packet.hdr.status ||
	    packet.mad[METHOD] != (GET | RESPONSE) ||
	    memcmp(packet.mad + VENDOR_HEADERS, sent, length))
		errx(1, "%zu bytes did not come back", length);
	printf("%zu\n", length);
}

/* The agent must outlive its response, so this ends only when it is killed. */
static void serve(void)
{
	add_agent(VENDOR, 1, 1);
	puts("serving");
	fflush(stdout);
	for (;;) {
		size_t length = receive_packet();

		packet.mad[METHOD] = GET | RESPONSE;
		packet.hdr.qkey = htobe32(0x80010000);
		send_long(length);
	}
}

static void make_smp(__u8 class)
{
	static const __u8 attributes[] = { 2, 0x10, 0x11, 0x12, 0x14, 0x15, 0x16, 0x17, 0x19,
					   0x1b, 0x20 };

	packet.mad[ATTRIBUTE + 1] = attributes[random() % sizeof(attributes)];
	for (int i = random() % 8; i; i--)
		packet.mad[SMP_DATA + random() % 64] = random();
	if (class == BY_LID)
		return;
	packet.hdr.lid = 0xffff;
	put32(DR_LIDS, -1);
	packet.mad[HOPS] = random() % 5;
	for (int hop = 1; hop < 5; hop++)
		packet.mad[ROUTE + hop] = hop == 1 ? 1 : random() % 5;
}

static void make_query(void)
{
	static const __u8 attributes[] = { 1, 0x11, 0x12, 0x20, 0x35, 0x38, 0x38 };
	static const __u8 methods[] = { GET, SET, 0x12, 0x12, 0x15 };

	packet.mad[METHOD] = methods[random() % sizeof(methods)];
	packet.mad[ATTRIBUTE + 1] = attributes[random() % sizeof(attributes)];
	put32(SA_MASK + 4, random() & random() & random() & 0x3ffff);
}

/* The few transaction IDs make these meet transfers that are under way. */
static void make_segment(void)
{
	unsigned int number = random() % 4;

	put32(TID, random() % 4);
	packet.mad[RMPP] = 1;
	packet.mad[RMPP + 1] = random() % 8 ? 1 + random() % 2 : random() % 6;
	packet.mad[RMPP + 2] = 1 | (number == 1) << 1 | !(random() % 4) << 2;
	put32(RMPP + 4, number);
	put32(RMPP + 8, random() % 4 ? random() % 300 : random());
}

static void fuzz(unsigned int rounds, unsigned int lids, int may_set)
{
	static const __u8 classes[] = { BY_LID, DIRECTED, SA, PERF, CM, VENDOR };
	struct pollfd ready = { port, POLLIN, 0 };
	unsigned int agents[sizeof(classes)], sent = 0, refused = 0, answered = 0;

	for (size_t i = 0; i < sizeof(classes); i++)
		agents[i] = add_agent(classes[i], 0, 0);
	while (rounds--) {
		unsigned int i = random() % sizeof(classes);
		__u8 class = classes[i];
		int smp = class == BY_LID || class == DIRECTED;

		begin(agents[i], 1 + random() % lids, class, 1 + random() % 5);
		put32(TID, rounds);
		put32(MODIFIER, random() % 4);
		packet.mad[ATTRIBUTE + 1] = 0x10 + random() % 14;
		if (smp)
			make_smp(class);
		if (class == SA)
			make_query();
		if (class == VENDOR || (class == SA && random() % 2))
			make_segment();
		/* Linux refuses a foreign class, and logs each directed route that it dislikes. */
		for (int damage = random() % 4; damage; damage--)
			packet.mad[(smp ? ATTRIBUTE : VERSION) + random() % 110] = random();
		if (smp && !may_set && packet.mad[METHOD] == SET)
			packet.mad[METHOD] = GET;
		if (class == DIRECTED)
			put32(DR_LIDS, random() % 8 ? -1 : (random() % lids) << 16 | 0xffff);

		packet.hdr.timeout_ms = random() % 2 * 200;
		sent += send_packet(MAD_SIZE);
		while (poll(&ready, 1, !rounds ? 300 : rounds % 16 ? 0 : 2) > 0) {
			receive_packet();
			answered += !packet.hdr.status;
			refused += !packet.hdr.status && (packet.mad[4] & 0x7f || packet.mad[5]);
		}
	}
	printf("sent %u\nanswered %u\nrefused %u\n", sent, answered, refused);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "see the source for the arguments");
	port = open(argv[1], O_RDWR);
	if (port < 0 || ioctl(port, IB_USER_MAD_ENABLE_PKEY))
		err(1, "%s", argv[1]);

	if (!strcmp(argv[2], "ask")) {
		unsigned int agent = add_agent(VENDOR, 1, 0);

		srandom(getpid());
		for (int i = 4; i < argc; i++)
			ask(agent, atoi(argv[3]), atoi(argv[i]));
	} else if (!strcmp(argv[2], "serve")) {
		serve();
	} else if (argc == 7) {
		srandom(atoi(argv[3]));
		fuzz(atoi(argv[4]), atoi(argv[5]), !strcmp(argv[6], "set"));
	} else {
		errx(2, "see the source for the arguments");
	}
	return 0;
}
