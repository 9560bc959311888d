// SPDX-License-Identifier: GPL-2.0-only
/*
 * The ping client: straight-line code in the caller's thread. The callbacks only
 * count events, and on any failure it simply closes the connection.
 */
#include <linux/atomic.h>
#include <linux/jiffies.h>
#include <linux/sched/signal.h>
#include <linux/wait.h>

#include "ping.h"

/* Memory that the server may read or write. */
struct exposed {
	struct ping_buffer buffer;
	struct rfv_mr *mr;
	struct rfv_region region;
};

struct pinger {
	struct ping_run *run;
	struct rfv_conn *conn;
	struct exposed source;
	struct exposed sink;
	struct ping_buffer advert;
	struct ping_buffer go_ahead;
	struct rfv_cqe cqe;
	wait_queue_head_t wait;
	atomic_t events;	/* successes that nobody has waited for yet */
	int reason;		/* why the connection closed */
};

static void pinger_event(struct pinger *pinger)
{
	atomic_inc_return_release(&pinger->events);
	wake_up(&pinger->wait);
}

static void pinger_established(struct rfv_conn *conn)
{
	pinger_event(rfv_context(conn));
}

static void pinger_done(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	if (wc->status)
		return;
	if (wc->opcode == RFV_OP_RECEIVE && wc->length != sizeof(struct ping_advert))
		rfv_close(wc->qp, -EPROTO);
	else
		pinger_event(wc->context);
}

static void pinger_closed(struct rfv_object *conn, int reason)
{
	struct pinger *pinger = rfv_context(conn);

	pinger->run->info = *rfv_conn_info_of(rfv_as_conn(conn));
	WRITE_ONCE(pinger->reason, reason);
	wake_up(&pinger->wait);
}

static void pinger_release(void *context)
{
	struct pinger *pinger = context;

	ping_buffer_free(&pinger->source.buffer);
	ping_buffer_free(&pinger->sink.buffer);
	ping_buffer_free(&pinger->advert);
	ping_buffer_free(&pinger->go_ahead);
}

static int pinger_wait(struct pinger *pinger, int events)
{
	wait_event_interruptible_timeout(pinger->wait,
					 atomic_read(&pinger->events) >= events ||
					 READ_ONCE(pinger->reason),
					 msecs_to_jiffies(pinger->run->timeout_ms));
	if (signal_pending(current))
		return -EINTR;
	if (atomic_sub_return(events, &pinger->events) < 0)
		return READ_ONCE(pinger->reason) ?: -ETIMEDOUT;
	return 0;
}

static int pinger_expose(struct pinger *pinger, struct exposed *memory,
			 enum dma_data_direction direction, enum rfv_access access)
{
	struct rfv_send_wr wr = { .opcode = RFV_OP_REGISTER, .flags = RFV_WR_UNSIGNALED };
	struct rfv_conn *conn = pinger->conn;
	u32 size = pinger->run->size;
	int err;

	memory->mr = rfv_mr_create(RFV_CHILD_OF(conn), rfv_pd_of(conn), size / PAGE_SIZE + 2);
	err = PTR_ERR_OR_ZERO(memory->mr) ?:
	      ping_buffer_init(&memory->buffer, conn, size, direction) ?:
	      rfv_mr_prepare(memory->mr, &memory->buffer.mapping, &memory->region);
	if (err)
		return err;
	wr.reg.mr = memory->mr;
	wr.reg.key = memory->region.key;
	wr.reg.access = access;
	return rfv_post_send(conn, &wr, NULL);
}

/* Hands @memory to the server, and takes it back when the server is done. */
static int pinger_lend(struct pinger *pinger, struct exposed *memory)
{
	struct ping_advert *advert = pinger->advert.data;
	struct rfv_qp *qp = rfv_as_qp(pinger->conn);
	int err;

	rfv_sync_for_cpu(&pinger->advert.mapping);
	advert->addr = cpu_to_be64(memory->region.addr);
	advert->key = cpu_to_be32(memory->region.key);
	advert->length = cpu_to_be32(memory->region.length);
	rfv_sync_for_device(&pinger->advert.mapping);

	rfv_sync_for_device(&memory->buffer.mapping);
	err = ping_post_recv(qp, &pinger->go_ahead, &pinger->cqe) ?:
	      ping_post_send(qp, &pinger->advert, &pinger->cqe) ?:
	      pinger_wait(pinger, 2);
	rfv_sync_for_cpu(&memory->buffer.mapping);
	return err;
}

/*
 * rping's server echoes a string, so the only NUL is the last byte. The text
 * moves on with each ping, so that what the last one left in the sink is wrong,
 * and its period is a prime, so that a misplaced packet is wrong too.
 */
static void fill(char *text, u32 size, u32 number)
{
	u32 i;

	for (i = scnprintf(text, size, "rdma-ping-%u: ", number); i < size - 1; i++)
		text[i] = 'A' + (number + i) % 61;
	text[size - 1] = '\0';
}

static int pinger_ping(struct pinger *pinger)
{
	struct ping_run *run = pinger->run;
	int err;

	rfv_sync_for_cpu(&pinger->source.buffer.mapping);
	fill(pinger->source.buffer.data, run->size, run->verified);
	err = pinger_lend(pinger, &pinger->source) ?: pinger_lend(pinger, &pinger->sink);
	if (err)
		return err;
	if (memcmp(pinger->source.buffer.data, pinger->sink.buffer.data, run->size))
		return -EBADMSG;
	run->verified++;
	return 0;
}

static noinline_for_stack int pinger_converse(struct pinger *pinger)
{
	u32 size = sizeof(struct ping_advert);
	struct ping_run *run = pinger->run;
	int err;

	err = pinger_wait(pinger, 1) ?:
	      ping_buffer_init(&pinger->advert, pinger->conn, size, DMA_TO_DEVICE) ?:
	      ping_buffer_init(&pinger->go_ahead, pinger->conn, size, DMA_FROM_DEVICE) ?:
	      pinger_expose(pinger, &pinger->source, DMA_TO_DEVICE, RFV_ACCESS_REMOTE_READ) ?:
	      pinger_expose(pinger, &pinger->sink, DMA_FROM_DEVICE, RFV_ACCESS_REMOTE_WRITE);
	while (!err && (!run->count || run->verified < run->count))
		err = pinger_ping(pinger);
	return err;
}

/* Returns 0 if every ping came back, or else the first thing that went wrong. */
int rfv_ping_run(struct ping_run *run, const struct rfv_destination *to)
{
	struct pinger pinger = { .run = run, .cqe.done = pinger_done };
	struct rfv_conn_attr attr = {
		.qp = { .send_depth = 3, .recv_depth = 1 },
		.established = pinger_established,
		.timeout_ms = run->timeout_ms,
	};
	struct rfv_owner owner = {
		.client = rfv_client_register("ping-client"),
		.context = &pinger,
		.closed = pinger_closed,
		.release = pinger_release,
	};
	int err;

	if (IS_ERR(owner.client))
		return PTR_ERR(owner.client);
	init_waitqueue_head(&pinger.wait);
	pinger.conn = rfv_connect(&owner, to, &attr);
	err = PTR_ERR_OR_ZERO(pinger.conn) ?: pinger_converse(&pinger);

	rfv_close(pinger.conn, err);
	rfv_put(pinger.source.mr, RFV_CREATOR);
	rfv_put(pinger.sink.mr, RFV_CREATOR);
	rfv_put(pinger.conn, RFV_CREATOR);
	/* No callback outlasts this, which is why the context can be on the stack. */
	rfv_client_unregister(owner.client);

	/* If the connection closed first, its reason is the cause and @err the effect. */
	return err ? pinger.reason ?: err : 0;
}
