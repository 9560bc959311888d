/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * For programs that try an RDMA device through libibverbs. All their QPs are on that one
 * device, and any step that fails ends the program.
 */
#ifndef _VERBS_H
#define _VERBS_H

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <sys/mman.h>
#include <infiniband/verbs.h>

#define ARRAY_SIZE(array)	(sizeof(array) / sizeof(*(array)))
#define BUFFER_SIZE		32768
#define QKEY			0x11111111
#define REMOTE_ALL		(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | \
				 IBV_ACCESS_REMOTE_ATOMIC)
#define ACCESS_ALL		(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_ALL)

#define require(condition) check(!!(condition), __LINE__, #condition)

struct device {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_ah_attr self;
};

struct end {
	struct device *device;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	char *buffer;
};

static inline void check(bool good, int line, const char *condition)
{
	if (!good)
		err(1, "line %d: %s", line, condition);
}

/* It talks to itself by its first IPv4 address. */
static inline struct device *open_device(const char *name)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct device *device = calloc(1, sizeof(*device));
	struct ibv_global_route *route = &device->self.grh;

	for (require(list); *list && strcmp(ibv_get_device_name(*list), name);)
		list++;
	require(*list);
	device->context = ibv_open_device(*list);
	require(device->context);
	device->pd = ibv_alloc_pd(device->context);
	require(device->pd);
	device->self = (struct ibv_ah_attr){ .is_global = 1, .port_num = 1, .grh.hop_limit = 64 };
	while (ibv_query_gid(device->context, 1, route->sgid_index, &route->dgid) ||
	       route->dgid.raw[0] || route->dgid.raw[10] != 0xff)
		require(++route->sgid_index < 32);
	return device;
}

static inline struct end make_end(struct device *device, enum ibv_qp_type type, int cq_size,
				  struct ibv_srq *srq)
{
	struct end end = {
		.device = device,
		.cq = ibv_create_cq(device->context, cq_size, NULL, NULL, 0),
	};
	struct ibv_qp_init_attr attr = {
		.send_cq = end.cq,
		.recv_cq = end.cq,
		.srq = srq,
		.cap = { 15, 15, 2, 2, 400 },
		.qp_type = type,
	};

	require(end.cq);
	end.qp = ibv_create_qp(device->pd, &attr);
	end.buffer = mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
			  0);
	end.mr = ibv_reg_mr(device->pd, end.buffer, BUFFER_SIZE, ACCESS_ALL);
	require(end.qp && end.mr);
	return end;
}

static inline void destroy_end(struct end *end)
{
	require(!ibv_destroy_qp(end->qp) && !ibv_destroy_cq(end->cq) && !ibv_dereg_mr(end->mr));
	munmap(end->buffer, BUFFER_SIZE);
}

/* To INIT, RTR or RTS from the state before, or to ERR or RESET. Returns an errno. */
static inline int move(struct end *end, enum ibv_qp_state state, __u32 peer, int access)
{
	enum ibv_qp_type type = end->qp->qp_type;
	struct ibv_qp_attr attr = {
		.qp_state = state,
		.port_num = 1,
		.qkey = QKEY,
		.qp_access_flags = access,
		.ah_attr = end->device->self,
		.path_mtu = IBV_MTU_256,
		.dest_qp_num = peer,
		.rq_psn = 0xfffffe,
		.sq_psn = 0xfffffe,
		.max_dest_rd_atomic = 4,
		.max_rd_atomic = 4,
		.min_rnr_timer = 1,
		.timeout = 16,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	int mask = IBV_QP_STATE;

	if (state == IBV_QPS_INIT)
		mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			(type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	if (state == IBV_QPS_RTR && type != IBV_QPT_UD)
		mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	if (state == IBV_QPS_RTR && type == IBV_QPT_RC)
		mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	if (state == IBV_QPS_RTS)
		mask |= IBV_QP_SQ_PSN;
	if (state == IBV_QPS_RTS && type == IBV_QPT_RC)
		mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC;
	return ibv_modify_qp(end->qp, &attr, mask);
}

static inline void bring_up(struct end *end, enum ibv_qp_state goal, __u32 peer, int access)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= goal; state++)
		require(!move(end, state, peer, access));
}

static inline void join(struct end *a, struct end *b)
{
	bring_up(a, IBV_QPS_RTS, b->qp->qp_num, REMOTE_ALL);
	bring_up(b, IBV_QPS_RTS, a->qp->qp_num, REMOTE_ALL);
}

static inline struct ibv_sge part(const struct end *end, size_t offset, __u32 length)
{
	return (struct ibv_sge){ (uintptr_t)end->buffer + offset, length, end->mr->lkey };
}

static inline int post_receive(struct end *end, __u64 id, __u32 length)
{
	struct ibv_sge sge = part(end, 0, length);
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 }, *bad;

	return end->qp->srq ? ibv_post_srq_recv(end->qp->srq, &wr, &bad) :
			      ibv_post_recv(end->qp, &wr, &bad);
}

/* A request between @sge and the start of @peer's buffer. */
static inline struct ibv_send_wr request(enum ibv_wr_opcode opcode, struct ibv_sge *sge,
					 const struct end *peer)
{
	return (struct ibv_send_wr){
		.opcode = opcode,
		.sg_list = sge,
		.num_sge = 1,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)peer->buffer, peer->mr->rkey },
	};
}

static inline void post(struct end *end, struct ibv_send_wr wr)
{
	struct ibv_send_wr *bad;

	require(!ibv_post_send(end->qp, &wr, &bad));
}

static inline struct ibv_wc next_completion(struct end *end)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(end->cq, 1, &wc))
		sched_yield();
	return wc;
}

static inline enum ibv_wc_status run(struct end *end, struct ibv_send_wr wr)
{
	post(end, wr);
	return next_completion(end).status;
}

static inline void fill(char *buffer, size_t length, unsigned int seed)
{
	for (size_t i = 0; i < length; i++)
		buffer[i] = (seed + i) * 2654435761U >> 24 | 1;
}

static inline bool is_zero(const char *buffer, size_t length)
{
	return !buffer[0] && !memcmp(buffer, buffer + 1, length - 1);
}

#endif /* _VERBS_H */
