// SPDX-License-Identifier: GPL-2.0-only
/*
 * An association: the connections to one controller, which end together.
 */
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "nvme.h"

/* A connection request's private data. Older kernels' headers lack the controller. */
struct queue_request {
	__le16 format;
	__le16 qid;
	__le16 hrqsize;
	__le16 hsqsize;
	__le16 cntlid;
	u8 reserved[22];
};

void rfv_nvme_signal(struct rn_association *association)
{
	atomic_set_release(&association->event, true);
	wake_up(&association->wait);
}

/* The association's work waits for one connection, or one command, at a time. */
int rfv_nvme_wait(struct rn_association *association)
{
	wait_event_idle_timeout(association->wait,
				atomic_read(&association->event) ||
				!rfv_is_open(association->group),
				association->disk->options.keep_alive * HZ);
	return atomic_xchg(&association->event, false) ? 0 : -ETIMEDOUT;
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

	rfv_nvme_signal(queue->association);
}

static void queue_closed(struct rfv_object *conn, int reason)
{
	struct rn_queue *queue = rfv_context(conn);

	rfv_close(queue->association->group, reason);
	wake_up(&queue->association->wait);
}

int rfv_nvme_queue_connect(struct rn_association *association, u16 qid)
{
	struct rn_disk *disk = association->disk;
	struct rn_queue *queue = &association->queues[qid];
	u32 depth = qid ? association->shape.depth : 1;
	u32 size = qid ? depth + 1 : NVME_AQ_DEPTH;
	u32 bytes = qid ? association->shape.max_transfer : NVME_IDENTIFY_DATA_SIZE;
	struct queue_request request = {
		.qid = cpu_to_le16(qid),
		.hrqsize = cpu_to_le16(size),
		.hsqsize = cpu_to_le16(size - 1),
		.cntlid = cpu_to_le16(association->cntlid),
	};
	struct rfv_conn_attr attr = {
		.qp.shared_cq.cpu = qid ? RFV_CPU(cpumask_local_spread(qid - 1, NUMA_NO_NODE)) :
					  RFV_ANY_CPU,
		.qp.send_depth = 2 * depth,
		.qp.recv_depth = depth,
		.qp.send_sges = 1 + RN_INLINE_SEGMENTS,
		.prepare = queue_prepare,
		.established = queue_established,
		.private_data = &request,
		.private_data_len = sizeof(request),
	};
	struct rfv_destination to = {
		.net = disk->net,
		.device = qid ? rfv_device_of(association->queues[0].conn) : NULL,
		.remote = (struct sockaddr *)&disk->options.address,
	};
	struct rfv_owner owner = {
		.parent = rfv_as_object(association->group),
		.context = queue,
		.closed = queue_closed,
	};

	queue->association = association;
	queue->depth = depth;
	queue->conn = rfv_connect(&owner, &to, &attr);
	if (IS_ERR(queue->conn))
		return PTR_ERR(queue->conn);
	queue->pool = rfv_mr_pool_create(RFV_CHILD_OF(association->group), rfv_pd_of(queue->conn),
					 depth, DIV_ROUND_UP(bytes, PAGE_SIZE) + 1);
	return PTR_ERR_OR_ZERO(queue->pool) ?: rfv_nvme_wait(association);
}

static void association_run(struct rfv_work *work)
{
	struct rn_association *association = rfv_context(work);
	struct rn_disk *disk = association->disk;
	unsigned int scope = memalloc_noio_save();
	int err;

	if (association->queues[0].conn)
		err = rfv_nvme_keep_alive(association);
	else
		err = rfv_nvme_bring_up(association) ?:
		      rfv_nvme_disk_resume(disk, &association->shape);
	if (err)
		rfv_close(association->group, err);
	rfv_work_schedule(work, disk->options.keep_alive * MSEC_PER_SEC / 3);
	memalloc_noio_restore(scope);
}

/* The work has returned, and no completion or packet can touch a slot any more. */
static void association_closed(struct rfv_object *group, int reason)
{
	struct rn_association *association = rfv_context(group);
	unsigned int qid;

	rfv_nvme_disk_suspend(association->disk, reason);
	for (qid = 0; qid <= association->shape.nr_queues; qid++) {
		rfv_nvme_slots_destroy(&association->queues[qid]);
		rfv_put(association->queues[qid].pool, RFV_CREATOR);
		rfv_put(association->queues[qid].conn, RFV_CREATOR);
	}
	rfv_put(association->work, RFV_CREATOR);
	rfv_put(group, RFV_CREATOR);
}

static void association_release(void *context)
{
	struct rn_association *association = context;

	kfree(association->buffer);
	kvfree(association);
}

/*
 * Starts an association. After success, rfv_nvme_disk_suspend() is sure to be
 * called; the disk's lock holds that back until the association is whole.
 */
int rfv_nvme_associate(struct rn_disk *disk)
{
	struct rn_association *association;
	struct rfv_owner owner = {
		.parent = rfv_as_object(disk->reconnect),
		.closed = association_closed,
		.release = association_release,
	};
	struct rfv_owner child = {};
	int err;

	lockdep_assert_held(&disk->lock);
	association = kvzalloc(struct_size(association, queues, 1 + nr_cpu_ids), GFP_KERNEL);
	if (!association)
		return -ENOMEM;
	association->disk = disk;
	init_waitqueue_head(&association->wait);
	owner.context = association;
	child.context = association;
	association->group = rfv_group_create(&owner);
	err = PTR_ERR_OR_ZERO(association->group);
	if (err) {
		kvfree(association);
		return err;
	}

	disk->association = association;
	child.parent = rfv_as_object(association->group);
	association->work = rfv_work_create(&child, association_run);
	if (IS_ERR(association->work))
		rfv_close(association->group, PTR_ERR(association->work));
	else
		rfv_work_schedule(association->work, 0);
	return 0;
}
