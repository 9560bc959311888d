// SPDX-License-Identifier: GPL-2.0-only
/*
 * A queue's connection: who gets one, where its commands go, and when it has waited too long.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/types.h>
#include <linux/nvme-rdma.h>
#include <net/ipv6.h>

#include "nvmet.h"

#define CONNECT_WITHIN_MS	10000
#define SEND_SGES		4
#define COMMAND_FLAGS		(NVME_CMD_SGL_ALL | NVME_CMD_FUSE_FIRST | NVME_CMD_FUSE_SECOND)

static void received(struct rfv_call *call)
{
	const struct nvme_command *sqe = call->header;
	struct rt_queue *queue = rt_queue_of(call);

	/* Without a whole command there is nothing to answer. */
	if (unlikely(call->length < sizeof(*sqe))) {
		rfv_count_drop(&rfv_nvmet_counters, RT_DROP_COMMAND, 0);
		rfv_call_abort(call, -EPROTO);
		return;
	}
	rfv_nvmet_command_begin(call);
	if (unlikely(!queue->id && queue->live))
		rfv_nvmet_set_deadline(queue, queue->controller->keep_alive_ms);

	if (unlikely((sqe->common.flags & COMMAND_FLAGS) != NVME_CMD_SGL_METABUF))
		rfv_nvmet_refuse(call, RT_INVALID_FIELD);
	else if (unlikely(sqe->common.opcode == nvme_fabrics_command))
		rfv_nvmet_fabrics(call);
	else if (unlikely(!queue->live || !rt_is_ready(queue->controller)))
		rfv_nvmet_refuse(call, RT_OUT_OF_SEQUENCE);
	else if (likely(queue->id))
		rfv_nvmet_io(call);
	else
		rfv_nvmet_admin(call);
}

const struct rfv_service_attr rfv_nvmet_service = {
	.header_size = sizeof(struct nvme_command),
	.body_size = RT_BODY_SIZE,
	.reply_size = sizeof(struct nvme_completion),
	.context_size = sizeof(struct rt_command),
	.received = received,
	.ended = rfv_nvmet_command_ended,
};

static void timer_run(struct rfv_work *timer)
{
	struct rt_queue *queue = rfv_context(timer);
	unsigned long deadline = READ_ONCE(queue->deadline);
	long left = deadline - jiffies;

	if (!deadline)
		return;
	if (left > 0) {
		rfv_work_schedule(timer, jiffies_to_msecs(left));
		return;
	}
	rfv_count(&rfv_nvmet_counters, RT_TIMEOUTS);
	pr_notice_ratelimited("the host at %pI6c has been silent for too long\n", &queue->peer);
	rfv_close(queue->conn, -ETIMEDOUT);
}

/*
 * The connection's own closed callback waits for its commands; this one comes at once. Hosts
 * disconnect their I/O queues before they shut a controller down, so those end nothing else.
 */
static void timer_closed(struct rfv_object *timer, int reason)
{
	struct rt_queue *queue = rfv_context(timer);

	rfv_close(queue->conn, reason);
	mutex_lock(&rfv_nvmet_lock);
	if (queue->held)
		rfv_call_abort(queue->held, reason);
	queue->held = NULL;
	if (queue->controller && !queue->id)
		rfv_close(queue->controller->group, reason);
	if (queue->controller)
		rfv_nvmet_fence_update(queue->controller);
	mutex_unlock(&rfv_nvmet_lock);
}

static void queue_prepare(struct rfv_conn *conn)
{
	struct rt_queue *queue = rfv_context(conn);
	struct rfv_owner owner = {
		.parent = rfv_as_object(conn),
		.context = queue,
		.closed = timer_closed,
	};

	/* Pairs with is_open_stranger(). */
	smp_store_release(&queue->conn, conn);
	rfv_label(conn, "queue:%u", queue->id);
	queue->timer = rfv_work_create(&owner, timer_run);
	if (IS_ERR(queue->timer))
		rfv_close(conn, PTR_ERR(queue->timer));
	else
		rfv_nvmet_set_deadline(queue, CONNECT_WITHIN_MS);
}

static void queue_closed(struct rfv_object *conn, int reason)
{
	struct rt_queue *queue = rfv_context(conn);

	/* A controller's queues use each other's timers, under the lock. */
	mutex_lock(&rfv_nvmet_lock);
	if (queue->controller && queue->id)
		rfv_nvmet_io_queue_drained(queue);
	rfv_put(queue->timer, RFV_CREATOR);
	mutex_unlock(&rfv_nvmet_lock);
}

static void queue_release(void *queue)
{
	rfv_nvmet_room_leave(queue);
	kfree(queue);
}

/* Returns NULL if there is no room. */
static struct rt_queue *queue_create(const struct sockaddr_storage *from)
{
	struct rt_queue *queue = kzalloc(sizeof(*queue), GFP_KERNEL);

	if (!queue)
		return NULL;
	if (from->ss_family == AF_INET)
		ipv6_addr_set_v4mapped(((const struct sockaddr_in *)from)->sin_addr.s_addr,
				       &queue->peer);
	else
		queue->peer = ((const struct sockaddr_in6 *)from)->sin6_addr;
	INIT_LIST_HEAD(&queue->fenced_writes);
	INIT_LIST_HEAD(&queue->waiting);
	if (rfv_nvmet_room_enter(queue))
		return queue;
	kfree(queue);
	return NULL;
}

static int queue_accept(struct rt_queue *queue, struct rfv_request *request)
{
	struct rfv_device *device = rfv_device_of(request);
	const struct rfv_device_attr *limits = rfv_device_attr_of(device);
	struct nvme_rdma_cm_rep answer = { .crqsize = cpu_to_le16(queue->depth) };
	struct rfv_owner owner = { .client = rfv_nvmet_client };
	struct rfv_cq *cq = rfv_cq_create(&owner, device,
					  &(struct rfv_cq_attr){ .poll = RFV_POLL_WORKQUEUE });
	struct rfv_conn_attr attr = {
		.qp.send_cq = cq,
		.qp.recv_cq = cq,
		/* Depths are one less than a power of two. */
		.qp.send_depth = min(RT_CALLS_PER_COMMAND * queue->depth - 1U, limits->max_depth),
		.qp.recv_depth = min(RT_CALLS_PER_COMMAND * queue->depth - 1U, limits->max_depth),
		.qp.send_sges = min_t(u32, SEND_SGES, limits->max_sges),
		.prepare = queue_prepare,
		.private_data = &answer,
		.private_data_len = sizeof(answer),
		.service = queue->port->service,
	};
	struct rfv_conn *conn;

	if (IS_ERR(cq))
		return PTR_ERR(cq);
	owner.context = queue;
	owner.closed = queue_closed;
	owner.release = queue_release;
	conn = rfv_accept(&owner, request, &attr);
	rfv_put(conn, RFV_CREATOR);
	rfv_put(cq, RFV_CREATOR);
	return PTR_ERR_OR_ZERO(conn);
}

static u16 check_request(const struct rfv_conn_info *info, const struct nvme_rdma_cm_req *asked)
{
	u32 most = asked->qid ? RT_MAX_DEPTH : NVME_AQ_DEPTH;

	if (info->private_data_len < sizeof(*asked))
		return NVME_RDMA_CM_INVALID_LEN;
	if (le16_to_cpu(asked->recfmt) != NVME_RDMA_CM_FMT_1_0)
		return NVME_RDMA_CM_INVALID_RECFMT;
	if (le16_to_cpu(asked->qid) > rt_max_queues())
		return NVME_RDMA_CM_INVALID_QID;
	if (!asked->hsqsize || le16_to_cpu(asked->hsqsize) >= most)
		return NVME_RDMA_CM_INVALID_HSQSIZE;
	if (!asked->hrqsize)
		return NVME_RDMA_CM_INVALID_HRQSIZE;
	return info->max_reads_out ? 0 : NVME_RDMA_CM_INVALID_IRD;
}

static void reject(struct rfv_request *request, u16 status)
{
	struct nvme_rdma_cm_rej answer = { .sts = cpu_to_le16(status) };

	rfv_count_drop(&rfv_nvmet_counters,
		       status == NVME_RDMA_CM_NO_RSC ? RT_DROP_FULL : RT_DROP_REQUEST, status);
	rfv_reject(request, &answer, sizeof(answer));
}

void rfv_nvmet_queue_request(struct rfv_listener *listener, struct rfv_request *request)
{
	const struct rfv_conn_info *info = rfv_request_info_of(request);
	const struct nvme_rdma_cm_req *asked = (const void *)info->private_data;
	u16 status = check_request(info, asked);
	struct rt_queue *queue;

	queue = status ? NULL : queue_create(&info->remote);
	if (!queue) {
		reject(request, status ?: NVME_RDMA_CM_NO_RSC);
		return;
	}
	queue->port = rfv_context(listener);
	queue->id = le16_to_cpu(asked->qid);
	queue->depth = le16_to_cpu(asked->hsqsize) + 1;
	if (queue_accept(queue, request)) {
		queue_release(queue);
		reject(request, NVME_RDMA_CM_NO_RSC);
	}
}
