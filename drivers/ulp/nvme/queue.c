// SPDX-License-Identifier: GPL-2.0-only
/*
 * A queue's connection and its MRs, and how the association's work waits on one.
 *
 * Writeback may depend on a new association when no memory is left, so that is made from
 * the kernel's reserves. MRs are nine tenths of its size. A queue therefore starts with a
 * few, and gets the rest when ordinary memory can be had.
 */
#include <linux/mm.h>
#include <linux/sched/mm.h>

#include "nvme.h"

#define SPARE_MRS	2

/* What an MR takes, at most: its objects, and two addresses for each page, rounded up. */
#define MR_BYTES(pages)	(SZ_1K + 4 * (pages) * sizeof(u64))

/* A connection request's private data. Older kernels' headers lack the controller. */
struct queue_request {
	__le16 format;
	__le16 qid;
	__le16 hrqsize;
	__le16 hsqsize;
	__le16 cntlid;
	u8 reserved[22];
};

/*
 * Whether so much memory can be had without the reserves, and without waiting for writeback.
 * An ordinary allocation cannot ask that: a small one does not fail, but waits.
 */
bool rfv_nvme_memory_allows(size_t bytes)
{
	const gfp_t gfp = GFP_NOIO | __GFP_NORETRY | __GFP_NOMEMALLOC | __GFP_NOWARN;
	size_t missing = PFN_UP(bytes);
	struct page *page, *next;
	LIST_HEAD(pages);

	for (; missing && (page = alloc_page(gfp)); missing--)
		list_add(&page->lru, &pages);
	list_for_each_entry_safe(page, next, &pages, lru)
		__free_page(page);
	return !missing;
}

/* Returns a value for memalloc_noreclaim_restore(). */
static unsigned int use_reserves(const struct rn_association *association)
{
	unsigned int saved = memalloc_noreclaim_save();

	if (!association->for_reclaim)
		memalloc_noreclaim_restore(saved);
	return saved;
}

static void signal(struct rn_association *association, atomic_t *flag)
{
	atomic_set_release(flag, true);
	wake_up(&association->wait);
}

static int wait_for(struct rn_association *association, atomic_t *flag, unsigned long timeout)
{
	wait_event_idle_timeout(association->wait,
				atomic_read(flag) || !rfv_is_open(association->group), timeout);
	if (atomic_read_acquire(flag))
		return 0;
	return rfv_is_open(association->group) ? -ETIMEDOUT : -ESHUTDOWN;
}

static void queue_prepare(struct rfv_conn *conn)
{
	int err = rfv_nvme_slots_create(rfv_context(conn), conn);

	if (err)
		rfv_close(conn, err);
}

static void queue_established(struct rfv_conn *conn)
{
	struct rn_queue *queue = rfv_context(conn);

	signal(queue->association, &queue->established);
}

static void queue_closed(struct rfv_object *conn, int reason)
{
	struct rn_queue *queue = rfv_context(conn);

	rfv_close(queue->association->group, reason);
	wake_up(&queue->association->wait);
}

static u32 pages_in_mr(const struct rn_queue *queue)
{
	const struct rn_association *association = queue->association;
	u32 bytes = queue == association->queues ? NVME_IDENTIFY_DATA_SIZE :
						   association->max_transfer;

	return DIV_ROUND_UP(bytes, PAGE_SIZE) + 1;
}

static struct rfv_mr_pool *pool_create(struct rn_queue *queue, unsigned int count)
{
	return rfv_mr_pool_create(RFV_CHILD_OF(queue->association->group), rfv_pd_of(queue->conn),
				  count, pages_in_mr(queue));
}

/* The admin queue's device, for rfv_device_put(); NULL if the route is to choose. */
static struct rfv_device *device_for(struct rn_association *association, u16 qid)
{
	const char *name = association->disk->options.device;

	if (qid)
		return rfv_device_get(rfv_device_of(association->queues[0].conn));
	return *name ? rfv_device_find(name) : NULL;
}

static int queue_create(struct rn_queue *queue, u16 qid, struct rfv_device *device)
{
	struct rn_association *association = queue->association;
	const struct rn_options *options = &association->disk->options;
	u32 size = qid ? queue->depth + 1 : NVME_AQ_DEPTH;
	struct queue_request request = {
		.qid = cpu_to_le16(qid),
		.hrqsize = cpu_to_le16(size),
		.hsqsize = cpu_to_le16(size - 1),
		.cntlid = cpu_to_le16(association->controller.id),
	};
	struct rfv_conn_attr attr = {
		.qp.shared_cq.cpu = qid ? RFV_CPU(cpumask_local_spread(qid - 1, NUMA_NO_NODE)) :
					  RFV_ANY_CPU,
		.qp.send_depth = 2 * queue->depth,
		.qp.recv_depth = queue->depth,
		.qp.send_sges = 1 + RN_INLINE_SEGMENTS,
		.prepare = queue_prepare,
		.established = queue_established,
		.private_data = &request,
		.private_data_len = sizeof(request),
	};
	struct rfv_destination to = {
		.net = association->disk->net,
		.device = device,
		.local = options->source.ss_family ? (struct sockaddr *)&options->source : NULL,
		.remote = (struct sockaddr *)&options->address,
		.traffic_class = options->traffic_class,
	};
	struct rfv_owner owner = {
		.parent = rfv_as_object(association->group),
		.context = queue,
		.closed = queue_closed,
	};

	queue->conn = rfv_connect(&owner, &to, &attr);
	if (IS_ERR(queue->conn))
		return PTR_ERR(queue->conn);
	queue->spares = pool_create(queue, SPARE_MRS);
	return PTR_ERR_OR_ZERO(queue->spares);
}

/* Makes a queue's connection, and waits for it. After an error, the caller still destroys. */
int rfv_nvme_queue_connect(struct rn_association *association, u16 qid)
{
	struct rfv_device *device = device_for(association, qid);
	struct rn_queue *queue = &association->queues[qid];
	unsigned int scope;
	int err;

	if (IS_ERR(device))
		return PTR_ERR(device);
	queue->association = association;
	queue->depth = qid ? association->depth : RN_ADMIN_DEPTH;
	scope = use_reserves(association);
	err = queue_create(queue, qid, device);
	memalloc_noreclaim_restore(scope);
	rfv_device_put(device);
	return err ?: wait_for(association, &queue->established,
			       association->disk->options.keep_alive * HZ);
}

/* Gives a queue an MR for each slot, unless it has them or memory is too short for now. */
int rfv_nvme_queue_stock(struct rn_queue *queue)
{
	struct rn_association *association = queue->association;
	struct rfv_mr_pool *pool;
	unsigned int scope;

	if (queue->pool || (association->for_reclaim &&
			    !rfv_nvme_memory_allows(queue->depth * MR_BYTES(pages_in_mr(queue)))))
		return 0;

	scope = use_reserves(association);
	pool = pool_create(queue, queue->depth);
	memalloc_noreclaim_restore(scope);
	if (IS_ERR(pool))
		return association->for_reclaim && PTR_ERR(pool) == -ENOMEM ? 0 : PTR_ERR(pool);
	/* Pairs with rfv_nvme_command_map(). */
	smp_store_release(&queue->pool, pool);
	return 0;
}

/* The association has closed. */
void rfv_nvme_queue_destroy(struct rn_queue *queue)
{
	rfv_nvme_slots_destroy(queue);
	rfv_put(queue->pool, RFV_CREATOR);
	rfv_put(queue->spares, RFV_CREATOR);
	rfv_put(queue->conn, RFV_CREATOR);
}

static void command_done(struct rn_slot *slot)
{
	rfv_nvme_command_unmap(slot);
	signal(slot->queue->association, &slot->finished);
}

/* Posts the slot's command, with the first @length bytes of the buffer as its data. */
int rfv_nvme_start(struct rn_slot *slot, u32 length)
{
	int err;

	if (length) {
		sg_init_one(slot->first, slot->queue->association->buffer, length);
		err = rfv_nvme_command_map(slot, slot->first, 1);
		if (err)
			return err;
	}
	atomic_set(&slot->finished, false);
	rfv_nvme_command_stage(slot, command_done);
	rfv_nvme_commands_post(slot->queue);
	return 0;
}

/* Returns 0, -ETIMEDOUT, -ESHUTDOWN, or -EREMOTEIO if the slot's status is an error. */
int rfv_nvme_await(struct rn_slot *slot, unsigned long timeout)
{
	return wait_for(slot->queue->association, &slot->finished, timeout) ?:
	       slot->status & RN_STATUS_CODE ? -EREMOTEIO : 0;
}

int rfv_nvme_execute(struct rn_slot *slot, u32 length)
{
	return rfv_nvme_start(slot, length) ?:
	       rfv_nvme_await(slot, slot->queue->association->disk->options.keep_alive * HZ);
}
