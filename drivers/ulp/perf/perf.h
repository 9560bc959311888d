/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The benchmark. Its workload and its control files know no RDMA stack: they are
 * linked with stack.c for Refverbs, and with kunit/baseline for Linux's verbs.
 */
#ifndef _RFV_PERF_H
#define _RFV_PERF_H

#include <linux/completion.h>
#include <linux/dma-direction.h>
#include <linux/sizes.h>
#include <refverbs/control.h>

struct perf_site;

#define PERF_MIN_SIZE	16
#define PERF_MAX_DEPTH	1024
#define PERF_MAX_SIZE	SZ_1M
/* For size times depth. A server of SENDs needs three times this. */
#define PERF_MAX_WINDOW	SZ_64M
/* A window up to this size lies in one piece, and so does a server's region. */
#define PERF_MAX_PIECE	SZ_1M
#define PERF_MAX_IDLE	20000
#define PERF_MAX_LIMIT_MS	(3600 * MSEC_PER_SEC)

/* The first three also name the operations. The numbers are on the wire. */
enum perf_test {
	PERF_WRITE,
	PERF_READ,
	PERF_SEND,
	PERF_ROUND_TRIP,
	PERF_CONNECT,
	PERF_IDLE,
	PERF_TESTS
};

/* What a client asks for, in its private data. */
struct perf_hello {
	__be32 magic;
	__be32 size;
	__be32 count;
	__be16 depth;
	u8 test;
	u8 workqueue;
};

/*
 * The same, checked. Completions run in a softirq unless @workqueue is set. The stack
 * sets @iwarp: on the server before the end is initialised, on the client before it is
 * prepared.
 */
struct perf_job {
	enum perf_test test;
	u32 size;
	u32 count;
	u32 depth;
	bool workqueue;
	bool iwarp;
};

/**
 * struct perf_run - a client's measurement
 * @place: where to connect
 * @local: from which address, or AF_UNSPEC
 * @job: what to do
 * @idle: how many idle connections to open first
 * @limit_ms: for WRITEs, READs and SENDs: when to stop, if the job has not ended; or 0
 * @completed: how many of those are done
 * @started_ns: when the job began
 * @elapsed_ns: what the job took
 * @busy_ns: the time in which a CPU was not idle, summed over all CPUs
 * @idle_bytes: the machine's memory that the idle connections took
 * @step: completed when a connection has become idle, or is gone
 * @err: the first failure
 */
struct perf_run {
	struct rfv_place place;
	struct sockaddr_storage local;
	struct perf_job job;
	u32 idle;
	u32 limit_ms;
	u32 completed;
	u64 started_ns;
	u64 elapsed_ns;
	u64 busy_ns;
	s64 idle_bytes;
	struct completion step;
	int err;
};

/*
 * Memory is mapped in buffers, which pass between the CPU and the adapter one by one:
 * the control message that the server sends, each receive, and then each slot. Slots that
 * are exposed are one buffer. Posting a buffer gives it to the adapter.
 */
#define PERF_CONTROL		0
#define PERF_FIRST_RECEIVE	1

struct perf_buffer {
	void *bytes;
	u32 length;
	enum dma_data_direction direction;
};

/**
 * struct perf_end - the workload's half of one end of a connection
 * @job: constant
 * @stack: likewise
 * @run: NULL on the server
 * @memory: @slots of data, one control message, and @receives
 * @pieces: in a large window: the slots, or else the receives, each in memory of its own
 * @num_pieces: how many
 * @buffers: how many there are; the stack maps each
 * @slots: places for &perf_job.size bytes; message n uses slot n modulo this
 * @slot_stride: from one to the next
 * @receives: how many are kept posted
 * @receive_size: the room in each
 * @receive_stride: from one to the next
 * @recv_area: the first
 * @region_slots: how many places the server's region has; message n uses n modulo this
 * @batch: requests to a signaled one, and the longest chain
 * @exposed: the length of the last buffer, if the stack is to register it for the peer
 * @remote_addr: of that region: the stack sets it on the server, the greeting on
 *	the client
 * @remote_key: likewise
 * @allowed: client: how many messages it may have posted
 * @posted: messages so far
 * @completed: of those, the ones known to be done
 * @received: messages that arrived, without control messages
 * @next_receive: which receive completes next
 * @greeted: the server has spoken
 * @finished: the job is done and verified
 *
 * Sends and receives complete on one CQ, so nothing here needs a lock.
 */
struct perf_end {
	struct perf_job job;
	const struct perf_stack *stack;
	struct perf_run *run;
	void *memory;
	void **pieces;
	u32 slot_stride;
	u32 receive_size;
	u32 receive_stride;
	void *recv_area;
	u32 exposed;
	u64 remote_addr;
	u32 remote_key;
	u32 allowed;
	u32 posted;
	u32 completed;
	u32 received;
	u16 num_pieces;
	u16 buffers;
	u16 slots;
	u16 receives;
	u16 region_slots;
	u16 batch;
	u16 next_receive;
	bool greeted;
	bool finished;
};

/* @count requests, for the buffers from @buffer on, and the peer's region from @offset on. */
struct perf_chain {
	enum perf_test operation;
	u32 buffer;
	u32 offset;
	u32 length;
	u32 count;
	bool signal_last;
};

/**
 * struct perf_stack - what the workload asks of the stack
 * @post: a chain of requests
 * @post_receive: one buffer
 * @take: give a buffer back to the CPU
 */
struct perf_stack {
	int (*post)(struct perf_end *end, const struct perf_chain *chain);
	int (*post_receive)(struct perf_end *end, u32 buffer);
	void (*take)(struct perf_end *end, u32 buffer);
};

/* READs in flight: the usual 16, or as many as the job has and the field holds. */
static inline u8 perf_reads(const struct perf_job *job)
{
	return job->test == PERF_READ ? clamp(job->depth, 16U, 128U) : 16;
}

/* There is room for a registration and the control messages too. */
static inline u32 perf_send_depth(const struct perf_end *end)
{
	return end->job.depth + 3;
}

static inline u32 perf_recv_depth(const struct perf_end *end)
{
	return max_t(u32, end->job.depth, end->receives);
}

/* workload.c. An error from an event means: disconnect. */
bool rfv_perf_job_is_valid(const struct perf_job *job);
void rfv_perf_start_clock(struct perf_run *run);
u64 rfv_perf_busy_ns(void);
struct perf_hello rfv_perf_hello(const struct perf_job *job);
int rfv_perf_parse_hello(struct perf_job *job, const void *data, size_t length);
int rfv_perf_end_init(struct perf_end *end, const struct perf_stack *stack,
		      const struct perf_job *job, struct perf_run *run);
void rfv_perf_end_exit(struct perf_end *end, int reason);
struct perf_buffer rfv_perf_buffer(const struct perf_end *end, u32 index);
int rfv_perf_prepare(struct perf_end *end);
int rfv_perf_established(struct perf_end *end);
int rfv_perf_sent(struct perf_end *end);
int rfv_perf_received(struct perf_end *end, u32 length);

/*
 * The stack. A site owns a listener or a run's connections; destroying it ends
 * them all, and waits. An end that was initialised is exited exactly once.
 */
struct perf_site *rfv_perf_site_create(void);
void rfv_perf_site_destroy(struct perf_site *site);
int rfv_perf_listen(struct perf_site *site, const struct rfv_place *place);
int rfv_perf_connect(struct perf_site *site, const struct perf_job *job, struct perf_run *run);

/* run.c */
int rfv_perf_run(struct perf_run *run);

#endif /* _RFV_PERF_H */
