// SPDX-License-Identifier: GPL-2.0-only
/*
 * What the two ends do. The server greets; the client does its job, driven by
 * completions, and then sends an empty message; the server checks its memory, and
 * repeats the greeting if all is well. A connection test ends at the greeting.
 *
 * On iWARP the connecting side must send first, so there the client asks for the greeting
 * with an empty message. Nor is there an RNR retry, so SENDs go in rounds of the job's
 * depth. When the first of a round arrives, the server's empty message allows the next.
 *
 * A message is a fixed pattern with its number at both ends. The numbers are
 * checked as messages arrive, and every byte of every buffer once the clock stops.
 */
#include <linux/dma-mapping.h>
#include <linux/kernel_stat.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/tick.h>
#include <refverbs/compat.h>

#include "perf.h"

#define PERF_MAGIC	0x72667031
#define STAMP_SIZE	sizeof(__le32)
/* What an event returns to disconnect after a job well done. */
#define FINISHED	(-ESHUTDOWN)

struct greeting {
	__be64 addr;
	__be32 key;
	__be32 magic;
} __packed;

static_assert(sizeof(struct greeting) <= PERF_MIN_SIZE);

/* The bytes of all large windows. Any peer can ask for one, so they get half of memory at most. */
static atomic_long_t large_bytes;

bool rfv_perf_job_is_valid(const struct perf_job *job)
{
	u32 window = job->test == PERF_ROUND_TRIP ? PERF_MAX_PIECE : PERF_MAX_WINDOW;

	return job->test < PERF_TESTS && job->count && job->size >= PERF_MIN_SIZE &&
	       is_power_of_2(job->depth) && job->depth <= PERF_MAX_DEPTH &&
	       job->size <= PERF_MAX_SIZE && job->size <= window / job->depth &&
	       (job->test != PERF_ROUND_TRIP || job->depth >= 16);
}

struct perf_hello rfv_perf_hello(const struct perf_job *job)
{
	return (struct perf_hello){
		.magic = cpu_to_be32(PERF_MAGIC),
		.size = cpu_to_be32(job->size),
		.count = cpu_to_be32(job->count),
		.depth = cpu_to_be16(job->depth),
		.test = job->test,
		.workqueue = job->workqueue,
	};
}

int rfv_perf_parse_hello(struct perf_job *job, const void *data, size_t length)
{
	struct perf_hello hello;

	if (length < sizeof(hello))
		return -EPROTO;
	memcpy(&hello, data, sizeof(hello));
	*job = (struct perf_job){
		.test = hello.test,
		.size = be32_to_cpu(hello.size),
		.count = be32_to_cpu(hello.count),
		.depth = be16_to_cpu(hello.depth),
		.workqueue = hello.workqueue,
	};
	return be32_to_cpu(hello.magic) == PERF_MAGIC && rfv_perf_job_is_valid(job) ? 0 : -EPROTO;
}

/* Buffers that change hands at different times must not share a cache line. */
static u32 stride_for(u32 size)
{
	return ALIGN(size, dma_get_cache_alignment());
}

static u32 slot_of(const struct perf_end *end, u32 number)
{
	return number & (end->slots - 1);
}

static u32 region_slot_of(const struct perf_end *end, u32 number)
{
	return number & (end->region_slots - 1);
}

static void *slot_bytes(const struct perf_end *end, u32 slot)
{
	return end->pieces ? end->pieces[slot] : end->memory + slot * end->slot_stride;
}

static u32 slot_buffer(const struct perf_end *end, u32 slot)
{
	return PERF_FIRST_RECEIVE + end->receives + slot;
}

static void *control_bytes(const struct perf_end *end)
{
	return end->recv_area - stride_for(sizeof(struct greeting));
}

static void *receive_bytes(const struct perf_end *end, u32 index)
{
	if (end->pieces && !end->slots)
		return end->pieces[index];
	return end->recv_area + index * end->receive_stride;
}

static void *take_slot(struct perf_end *end, u32 slot)
{
	end->stack->take(end, slot_buffer(end, slot));
	return slot_bytes(end, slot);
}

static void *take_receive(struct perf_end *end, u32 index)
{
	end->stack->take(end, PERF_FIRST_RECEIVE + index);
	return receive_bytes(end, index);
}

/* Never 0, and with a period that divides no packet or page. */
static u8 pattern(u32 offset)
{
	return offset % 251 + 1;
}

static bool has_pattern(const u8 *message, u32 size)
{
	u32 i;

	for (i = STAMP_SIZE; i < size - STAMP_SIZE; i++)
		if (message[i] != pattern(i))
			return false;
	return true;
}

/* Stamps are inverted, so that untouched memory is not message 0. */
static void stamp(void *message, u32 size, u32 number)
{
	put_unaligned_le32(~number, message);
	put_unaligned_le32(~number, message + size - STAMP_SIZE);
}

static bool has_stamp(const void *message, u32 size, u32 number)
{
	return get_unaligned_le32(message) == ~number &&
	       get_unaligned_le32(message + size - STAMP_SIZE) == ~number;
}

static bool slots_are_source(const struct perf_end *end)
{
	return end->job.test == PERF_ROUND_TRIP || (end->job.test == PERF_READ) == !end->run;
}

static bool receives_carry_data(const struct perf_end *end)
{
	return end->job.test == PERF_ROUND_TRIP || (end->job.test == PERF_SEND && !end->run);
}

static bool goes_in_rounds(const struct perf_end *end)
{
	return end->job.iwarp && end->job.test == PERF_SEND;
}

static void fill_slots(struct perf_end *end)
{
	u32 size = end->job.size, i;
	u8 *first = slot_bytes(end, 0);

	for (i = 0; i < size; i++)
		first[i] = pattern(i);
	for (i = 1; i < end->slots; i++)
		memcpy(slot_bytes(end, i), first, size);
	for (i = 0; i < end->slots; i++)
		stamp(slot_bytes(end, i), size, i);
}

/* Every byte of the last message in each buffer that the peer has filled. */
static bool memory_is_right(struct perf_end *end)
{
	u32 size = end->job.size, count = end->job.count, i;

	if (receives_carry_data(end)) {
		/* A greeting, or the request for one, came first. The next may be in use again. */
		for (i = count - min(count, end->receives - 1U); i < count; i++) {
			u32 index = (i + (end->run || end->job.iwarp)) % end->receives;

			if (!has_pattern(take_receive(end, index), size))
				return false;
		}
		return end->received == count;
	}
	if (slots_are_source(end))
		return true;
	/* A client took each slot as its READ completed. */
	if (end->exposed)
		end->stack->take(end, end->buffers - 1);
	for (i = count - min_t(u32, count, end->slots); i < count; i++) {
		const void *message = slot_bytes(end, slot_of(end, i));

		if (!has_pattern(message, size) ||
		    (end->job.test == PERF_WRITE && !has_stamp(message, size, i)))
			return false;
	}
	return true;
}

static long large_size(const struct perf_end *end)
{
	return end->num_pieces * kmalloc_size_roundup(end->job.size);
}

static void free_memory(struct perf_end *end)
{
	kfree(end->memory);
	if (!end->num_pieces)
		return;
	for (u32 i = 0; end->pieces && i < end->num_pieces; i++)
		kfree(end->pieces[i]);
	kfree(end->pieces);
	atomic_long_sub(large_size(end), &large_bytes);
}

static bool alloc_pieces(struct perf_end *end)
{
	if (PFN_DOWN(atomic_long_add_return(large_size(end), &large_bytes)) > totalram_pages() / 2)
		return false;
	end->pieces = kcalloc(end->num_pieces, sizeof(*end->pieces), GFP_KERNEL);
	for (u32 i = 0; end->pieces && i < end->num_pieces; i++) {
		end->pieces[i] = kzalloc(end->job.size,
					 GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
		if (!end->pieces[i])
			return false;
	}
	return end->pieces;
}

static int alloc_memory(struct perf_end *end)
{
	bool large = end->job.size * end->job.depth > PERF_MAX_PIECE && !end->exposed &&
		     end->job.test < PERF_ROUND_TRIP;
	u32 slots = large ? 0 : end->slots;
	u32 receives = large && !end->slots ? 0 : end->receives;
	u32 recv_area = stride_for(slots * end->slot_stride) + stride_for(sizeof(struct greeting));

	end->memory = kzalloc(recv_area + receives * end->receive_stride,
			      GFP_KERNEL | __GFP_NOWARN);
	end->recv_area = end->memory + recv_area;
	end->num_pieces = large ? end->slots ?: end->receives : 0;
	if ((!large || alloc_pieces(end)) && end->memory)
		return 0;
	free_memory(end);
	return -ENOMEM;
}

int rfv_perf_end_init(struct perf_end *end, const struct perf_stack *stack,
		      const struct perf_job *job, struct perf_run *run)
{
	u32 most_slots = rounddown_pow_of_two(PERF_MAX_PIECE / job->size);
	u32 region_slots = min(job->depth, most_slots);

	*end = (struct perf_end){
		.job = *job,
		.stack = stack,
		.run = run,
		.slots = job->depth,
		.receives = 1,
		.receive_size = sizeof(struct greeting),
		.region_slots = region_slots,
		.batch = job->test < PERF_CONNECT ? clamp(region_slots / 4, 1U, 16U) : 1,
	};
	if (receives_carry_data(end)) {
		/* An ack frees the sender before the receiver has posted again. */
		end->receives = job->test == PERF_SEND ? 3 * job->depth : 4;
		end->receive_size = job->size;
	}
	if (job->test >= PERF_CONNECT)
		end->receives = run || job->iwarp;
	if (job->test >= PERF_CONNECT || (job->test == PERF_SEND && !run))
		end->slots = 0;
	if (job->test <= PERF_READ && !run) {
		end->slots = region_slots;
		end->exposed = region_slots * job->size;
	}
	end->slot_stride = end->exposed ? job->size : stride_for(job->size);
	end->receive_stride = stride_for(end->receive_size);
	end->buffers = slot_buffer(end, end->exposed ? 1 : end->slots);

	if (alloc_memory(end))
		return -ENOMEM;
	if (end->slots && slots_are_source(end))
		fill_slots(end);
	return 0;
}

void rfv_perf_end_exit(struct perf_end *end, int reason)
{
	free_memory(end);
	if (!end->run)
		return;
	if (!end->finished)
		cmpxchg(&end->run->err, 0, reason ?: -ECONNRESET);
	complete(&end->run->step);
}

struct perf_buffer rfv_perf_buffer(const struct perf_end *end, u32 index)
{
	if (index == PERF_CONTROL)
		return (struct perf_buffer){
			control_bytes(end), sizeof(struct greeting), DMA_TO_DEVICE
		};
	if (index < slot_buffer(end, 0))
		return (struct perf_buffer){
			receive_bytes(end, index - PERF_FIRST_RECEIVE), end->receive_size,
			DMA_FROM_DEVICE
		};
	/* A peer may do anything to a region, and a READ's slot is stamped first. */
	return (struct perf_buffer){
		slot_bytes(end, index - slot_buffer(end, 0)), end->exposed ?: end->job.size,
		end->exposed || end->job.test == PERF_READ ? DMA_BIDIRECTIONAL : DMA_TO_DEVICE
	};
}

int rfv_perf_prepare(struct perf_end *end)
{
	int err = 0;
	u32 i;

	for (i = 0; i < end->receives && !err; i++)
		err = end->stack->post_receive(end, PERF_FIRST_RECEIVE + i);
	return err;
}

static int send_one(struct perf_end *end, u32 buffer, u32 length, bool signal)
{
	struct perf_chain chain = { PERF_SEND, buffer, 0, length, 1, signal };

	return end->stack->post(end, &chain);
}

static int greet(struct perf_end *end)
{
	struct greeting *greeting = control_bytes(end);

	end->greeted = true;
	end->stack->take(end, PERF_CONTROL);
	greeting->addr = cpu_to_be64(end->remote_addr);
	greeting->key = cpu_to_be32(end->remote_key);
	greeting->magic = cpu_to_be32(PERF_MAGIC);
	return send_one(end, PERF_CONTROL, sizeof(*greeting), true);
}

int rfv_perf_established(struct perf_end *end)
{
	if (end->job.iwarp)
		return end->run ? send_one(end, PERF_CONTROL, 0, false) : 0;
	return end->run ? 0 : greet(end);
}

u64 rfv_perf_busy_ns(void)
{
	u64 total = 0;
	int cpu;

	for_each_online_cpu(cpu)
		total += ktime_get_ns() - NSEC_PER_USEC * (get_cpu_idle_time_us(cpu, NULL) +
							   get_cpu_iowait_time_us(cpu, NULL));
	return total;
}

void rfv_perf_start_clock(struct perf_run *run)
{
	run->busy_ns = rfv_perf_busy_ns();
	WRITE_ONCE(run->started_ns, ktime_get_ns());
}

static int stop_clock_and_ask(struct perf_end *end)
{
	end->run->elapsed_ns = ktime_get_ns() - end->run->started_ns;
	end->run->busy_ns = rfv_perf_busy_ns() - end->run->busy_ns;
	return memory_is_right(end) ? send_one(end, PERF_CONTROL, 0, false) : -EBADMSG;
}

static int fill_window(struct perf_end *end)
{
	struct perf_chain chain = { end->job.test, .length = end->job.size, .signal_last = true };
	int err = 0;
	u32 slot, i;

	while (!err && end->posted < end->allowed && end->posted - end->completed < end->slots) {
		slot = slot_of(end, end->posted);
		chain.buffer = slot_buffer(end, slot);
		chain.offset = region_slot_of(end, slot) * chain.length;
		chain.count = min_t(u32, end->batch, end->job.count - end->posted);
		/* A READ brings its slot's number, which this one is not. */
		for (i = 0; i < chain.count; i++)
			stamp(take_slot(end, slot + i), chain.length,
			      chain.operation == PERF_READ ? U32_MAX : end->posted + i);
		end->posted += chain.count;
		err = end->stack->post(end, &chain);
	}
	return err;
}

static int send_reply(struct perf_end *end)
{
	u32 slot = slot_of(end, end->posted);

	stamp(take_slot(end, slot), end->job.size, end->posted++);
	return send_one(end, slot_buffer(end, slot), end->job.size,
			!(end->posted & (end->batch - 1)));
}

/* A signaled request has succeeded. */
int rfv_perf_sent(struct perf_end *end)
{
	u32 i = end->completed;

	if (!end->run || end->job.test == PERF_ROUND_TRIP)
		return 0;
	end->completed += min_t(u32, end->batch, end->job.count - i);
	for (; end->job.test == PERF_READ && i < end->completed; i++)
		if (!has_stamp(take_slot(end, slot_of(end, i)), end->job.size,
			       region_slot_of(end, i)))
			return -EBADMSG;
	WRITE_ONCE(end->run->completed, end->completed);
	return end->completed == end->job.count ? stop_clock_and_ask(end) : fill_window(end);
}

static int repost(struct perf_end *end)
{
	u32 index = end->next_receive;

	end->next_receive = index + 1 == end->receives ? 0 : index + 1;
	return end->stack->post_receive(end, PERF_FIRST_RECEIVE + index);
}

static int allow_round(struct perf_end *end)
{
	u32 first = end->received - 1;

	if (first & (end->job.depth - 1) || end->job.count - first <= end->job.depth)
		return 0;
	return send_one(end, PERF_CONTROL, 0, true);
}

static void add_round(struct perf_end *end)
{
	u32 left = end->job.count - end->allowed;

	end->allowed += goes_in_rounds(end) ? min(left, end->job.depth) : left;
}

static int data_received(struct perf_end *end, const void *message, u32 length)
{
	int err;

	if (length != end->job.size || !has_stamp(message, length, end->received++))
		return -EBADMSG;
	err = repost(end);
	if (err)
		return err;
	if (end->job.test == PERF_SEND)
		return goes_in_rounds(end) ? allow_round(end) : 0;
	if (end->run && end->received == end->job.count)
		return stop_clock_and_ask(end);
	return send_reply(end);
}

static int greeting_received(struct perf_end *end, const struct greeting *greeting, u32 length)
{
	if (length != sizeof(*greeting) || be32_to_cpu(greeting->magic) != PERF_MAGIC)
		return -EPROTO;
	if (end->job.test == PERF_IDLE) {
		complete(&end->run->step);
		return 0;
	}
	if (end->greeted || end->job.test == PERF_CONNECT) {
		end->finished = true;
		return FINISHED;
	}
	end->greeted = true;
	end->remote_addr = be64_to_cpu(greeting->addr);
	end->remote_key = be32_to_cpu(greeting->key);
	add_round(end);
	rfv_perf_start_clock(end->run);
	return repost(end) ?:
	       end->job.test == PERF_ROUND_TRIP ? send_reply(end) : fill_window(end);
}

int rfv_perf_received(struct perf_end *end, u32 length)
{
	const void *message = take_receive(end, end->next_receive);

	if (receives_carry_data(end) && end->received < end->job.count && end->greeted)
		return data_received(end, message, length);
	if (!end->run && !end->greeted)
		return length ? -EPROTO : repost(end) ?: greet(end);
	if (!end->run) {
		if (length || end->finished || !memory_is_right(end))
			return -EBADMSG;
		end->finished = true;
		return greet(end);
	}
	if (end->greeted && end->allowed < end->job.count && !length) {
		add_round(end);
		return repost(end) ?: fill_window(end);
	}
	if (end->greeted && max(end->completed, end->received) < end->job.count)
		return -EPROTO;
	return greeting_received(end, message, length);
}
