// SPDX-License-Identifier: GPL-2.0-only
/*
 * A hostile program beside an honest one: verbs_fuzz DEVICE SEED ROUNDS.
 *
 * In each round a child makes QPs of every type, and posts requests that are nearly right,
 * with the honest program's keys among them. It overwrites its shared queues, forks, and is
 * killed in the middle of all that. The parent's memory and connection must stay as they are.
 */
#include <signal.h>
#include <sys/wait.h>

#include "verbs.h"

#define ENDS		6
#define MAX_QUEUES	32
#define STEPS		400

/* In rxe's layout. */
#define PRODUCER	128
#define CONSUMER	256
#define ENTRIES		384

struct queue {
	char *start;
	size_t size;
};

static struct end honest[2], ends[ENDS];
static struct queue queues[MAX_QUEUES];
static size_t num_queues;
static struct ibv_mw *windows[2];
static struct ibv_ah *ah;
static unsigned long *outcomes;		/* shared with the children: good and bad completions */

static __u32 below(__u32 limit)
{
	return random() % limit;
}

static __u32 any_word(void)
{
	const __u32 words[] = {
		0, 1, below(64), below(64), 0x20, 0x7fffffff, 0x80000000, ~0U, random(),
		honest[0].mr->lkey, honest[1].mr->rkey, ends[below(ENDS)].mr->lkey,
		windows[below(2)]->rkey,
	};

	return words[below(ARRAY_SIZE(words))];
}

/* The device's file is mapped once for each queue. The honest program's came with the fork. */
static void find_queues(bool unmap)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];
	void *start, *end;

	for (num_queues = 0; fgets(line, sizeof(line), maps) && num_queues < MAX_QUEUES;)
		if (strstr(line, "uverbs") && sscanf(line, "%p-%p", &start, &end) == 2)
			queues[num_queues++] = (struct queue){ start, end - start };
	fclose(maps);
	for (size_t i = 0; unmap && i < num_queues; i++)
		munmap(queues[i].start, queues[i].size);
}

static void overwrite(void)
{
	const struct queue *queue = &queues[below(num_queues)];
	const size_t places[] = { 0, 4, PRODUCER, CONSUMER, ENTRIES + 4 * below(64),
				  4 * below(queue->size / 4), 4 * below(queue->size / 4) };
	size_t place = places[below(ARRAY_SIZE(places))];
	__u32 *word = (__u32 *)(queue->start + place), old = *word;
	/* The library refuses this, and rings the doorbell all the same. */
	struct ibv_send_wr wr = { .opcode = IBV_WR_BIND_MW, .imm_data = 1 }, *bad;

	*word = any_word();
	if (place >= ENTRIES)
		return;
	for (int i = 0; i < ENDS; i++)
		ibv_post_send(ends[i].qp, &wr, &bad);
	/* The library trusts the sizes and indices, and would crash. */
	*word = old;
}

static void overwrite_for_ever(void)
{
	for (;; usleep(1000)) {
		__u32 *entries = (__u32 *)(queues[below(num_queues)].start + ENTRIES);

		entries[below(512)] = any_word();
	}
}

static void post_something(struct end *end, const struct end *peer)
{
	struct ibv_sge sge = part(end, below(64), below(8) ? 8U << below(8) : below(BUFFER_SIZE));
	struct ibv_send_wr wr = request(below(IBV_WR_SEND_WITH_INV + 1), &sge, peer), *bad;

	if (end->qp->qp_type == IBV_QPT_UD) {
		wr.opcode = below(8) ? IBV_WR_SEND : wr.opcode;
		wr.wr.ud.ah = ah;
		wr.wr.ud.remote_qpn = below(8) ? peer->qp->qp_num : honest[0].qp->qp_num;
		wr.wr.ud.remote_qkey = QKEY;
	} else if (wr.opcode == IBV_WR_BIND_MW) {
		wr.num_sge = 0;
		wr.bind_mw.mw = windows[below(2)];
		wr.bind_mw.rkey = random();
		wr.bind_mw.bind_info = (struct ibv_mw_bind_info){
			below(4) ? end->mr : honest[0].mr, sge.addr, sge.length, below(64) };
	} else if (!below(8)) {
		wr.wr.rdma.remote_addr = (uintptr_t)honest[0].buffer;
		wr.wr.rdma.rkey = honest[0].mr->rkey;
	} else if (!below(8)) {
		sge = part(&honest[0], 0, 64);
	} else if (wr.opcode >= IBV_WR_ATOMIC_CMP_AND_SWP) {
		wr.wr.atomic.rkey = peer->mr->rkey;
		wr.invalidate_rkey = any_word();
	}
	if (wr.opcode == IBV_WR_BIND_MW && end->qp->qp_type == IBV_QPT_UD)
		return;
	if (sge.lkey == end->mr->lkey && sge.length < 400 && !below(4))
		wr.send_flags |= IBV_SEND_INLINE;
	ibv_post_send(end->qp, &wr, &bad);
}

static void rejoin(struct end *a, struct end *b)
{
	require(!move(a, IBV_QPS_RESET, 0, 0) && !move(b, IBV_QPS_RESET, 0, 0));
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		move(a, state, below(8) ? b->qp->qp_num : honest[0].qp->qp_num ^ 0x800000,
		     REMOTE_ALL);
		move(b, state, a->qp->qp_num, REMOTE_ALL);
	}
}

static void step(void)
{
	unsigned int which = below(ENDS);
	struct end *end = &ends[which], *peer = &ends[which ^ 1];
	__u32 choice = below(100);
	struct ibv_wc wc;

	if (choice < 40)
		post_something(end, peer);
	else if (choice < 60)
		post_receive(end, 0, below(4) ? BUFFER_SIZE : below(64));
	else if (choice < 85)
		overwrite();
	else if (choice < 97)
		rejoin(end, peer);
	else
		move(end, IBV_QPS_ERR, 0, 0);
	for (int i = 0; i < 16 && ibv_poll_cq(end->cq, 1, &wc) == 1; i++)
		outcomes[!!wc.status]++;
}

static void misbehave(const char *name, int done)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 7, .max_sge = 1 } };
	struct device *device;

	find_queues(true);
	device = open_device(name);
	for (int i = 0; i < ENDS; i++)
		ends[i] = make_end(device, types[i / 2], 255,
				   below(3) ? NULL : ibv_create_srq(device->pd, &srq));
	for (int i = 0; i < ENDS; i += 2)
		join(&ends[i], &ends[i + 1]);
	windows[0] = ibv_alloc_mw(device->pd, IBV_MW_TYPE_1);
	windows[1] = ibv_alloc_mw(device->pd, IBV_MW_TYPE_2);
	ah = ibv_create_ah(device->pd, &device->self);
	require(windows[0] && windows[1] && ah);
	find_queues(false);
	require(num_queues == 3 * ENDS);

	for (int i = 0; ; i++) {
		/* The second process has the same queues, and writes there at the same time. */
		if (i == STEPS / 2 && !fork())
			overwrite_for_ever();
		if (i == STEPS)
			require(write(done, "", 1) == 1);
		step();
	}
}

static void check_honest(unsigned int round)
{
	struct ibv_sge sge = part(&honest[1], 0, BUFFER_SIZE);
	char expected[BUFFER_SIZE];

	fill(expected, BUFFER_SIZE, round);
	require(!memcmp(honest[0].buffer, expected, BUFFER_SIZE));
	fill(honest[1].buffer, BUFFER_SIZE, round + 1);
	require(!run(&honest[1], request(IBV_WR_RDMA_WRITE, &sge, &honest[0])));
}

int main(int argc, char **argv)
{
	struct device *device;

	require(argc == 4);
	device = open_device(argv[1]);
	outcomes = mmap(NULL, 2 * sizeof(*outcomes), PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (int i = 0; i < 2; i++)
		honest[i] = make_end(device, IBV_QPT_RC, 15, NULL);
	join(&honest[0], &honest[1]);
	fill(honest[0].buffer, BUFFER_SIZE, 0);

	for (int round = 0; round < atoi(argv[3]); round++) {
		int pipes[2];
		pid_t child;
		char byte;

		require(!pipe(pipes));
		child = fork();
		if (!child) {
			setpgid(0, 0);
			srandom(atoi(argv[2]) * 65537 + round);
			misbehave(argv[1], pipes[1]);
		}
		close(pipes[1]);
		require(read(pipes[0], &byte, 1) == 1);
		require(!kill(-child, SIGKILL) && waitpid(child, NULL, 0) == child);
		close(pipes[0]);
		check_honest(round);
	}
	printf("%lu succeeded, %lu failed\n", outcomes[0], outcomes[1]);
	return 0;
}
