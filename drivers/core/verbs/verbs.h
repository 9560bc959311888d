/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the files that implement the verbs share.
 */
#ifndef _RFV_VERBS_H
#define _RFV_VERBS_H

#include <refverbs/compat.h>
#include <refverbs/direct.h>

#include "../core.h"

/**
 * struct rfv_cq - a line of queues that have completions to deliver
 * @object: its object
 * @poll: who delivers
 * @cpu: where its worker runs
 * @lock: guards the next five, and its sources' nodes and flags
 * @ready: sources that may have completions
 * @draining: likewise, for those that have stopped; they are served first
 * @polling: somebody is delivering. That excludes all others.
 * @serving: the source whose callbacks are running
 * @deferred: functions that are to run among the callbacks
 * @own_source: runs those
 * @bh: delivers for %RFV_POLL_SOFTIRQ
 * @work: delivers for the other kinds
 */
struct rfv_cq {
	struct rfv_object object;
	enum rfv_poll poll;
	unsigned int cpu;
	spinlock_t lock;		/* see above */
	struct list_head ready;
	struct list_head draining;
	bool polling;
	struct rfv_cq_source *serving;
	struct list_head deferred;
	struct rfv_cq_source own_source;
	struct rfv_bh bh;
	struct work_struct work;
};

/* A function that waits in a CQ, to run on behalf of @object. */
struct rfv_deferred {
	struct list_head node;
	struct rfv_object *object;
	void (*run)(struct rfv_deferred *deferred);
};

/**
 * struct rfv_mover - a scatterlist on its way to or from a peer
 * @ticket: its place in the line for the send queue
 * @mapping: of the whole list
 * @sg: the first segment that is in no request yet, or NULL
 * @left: how many such there are
 * @max_sges: the most in a request
 * @max_message: the most bytes in one
 * @remote_addr: where @sg belongs in the peer's region
 * @last: for the last request, or NULL if that is unsignaled too
 * @failed: for the others, or NULL
 * @wr: the request that is next to go
 * @sges: its buffers
 */
struct rfv_mover {
	struct rfv_send_ticket ticket;
	struct rfv_mapping mapping;
	struct scatterlist *sg;
	u32 left;
	u32 max_sges;
	u32 max_message;
	u64 remote_addr;
	struct rfv_cqe *last;
	struct rfv_cqe *failed;
	struct rfv_send_wr wr;
	struct rfv_sge sges[8];
};

/* A request's error is kept in a byte, as a positive errno. */
static inline u8 rfv_pack_error(int error)
{
	return error < 0 && error >= -U8_MAX ? -error : EIO;
}

/* shared.c */
#define RFV_SHARED_PD ULONG_MAX
struct rfv_object *rfv_shared_find(struct rfv_client *client, struct rfv_device *device,
				   unsigned long key);
struct rfv_object *rfv_shared_adopt(struct rfv_object *object, unsigned long key);
void rfv_shared_forget(struct rfv_object *object);

/* pd.c */
struct rfv_pd *rfv_pd_pin_default(struct rfv_client *client, struct rfv_device *device);

/* mr.c */
struct rfv_mr *rfv_mr_create_pooled(struct rfv_mr_pool *pool, struct rfv_pd *pd,
				    unsigned int max_pages);

/* cq.c */
void rfv_cq_source_init(struct rfv_cq_source *source, struct rfv_object *object, struct rfv_cq *cq);
int rfv_cq_attach(struct rfv_cq_source *source, struct rfv_object *object,
		  struct rfv_parent_tie *tie, struct rfv_cq *cq, const struct rfv_cq_attr *shared);
void rfv_cq_source_ready(struct rfv_cq_source *source);
void rfv_cq_defer(struct rfv_cq *cq, struct rfv_object *object, struct rfv_deferred *deferred);
void rfv_cq_unhold(struct rfv_cq_source *source);
void rfv_cq_detach(struct rfv_cq_source *source, bool empty);

/* send.c */
unsigned int rfv_sq_deliver(struct rfv_cq_source *source, unsigned int budget, bool last);
int rfv_sq_queue(struct rfv_qp *qp, struct rfv_send_ticket *ticket);
void rfv_sq_flush(struct rfv_qp *qp);

/* wq.c */
int rfv_recv_check(const struct rfv_recv_wr *wr, u32 max_sges);
void rfv_recv_fill(struct rfv_recv_wqe *wqe, struct rfv_sge *sges, const struct rfv_recv_wr *wr);
struct rfv_cqe *rfv_recv_result(struct rfv_wc *wc, const struct rfv_recv_wqe *wqe,
				const struct rfv_sge *sges);

/* recv.c */
unsigned int rfv_rq_deliver(struct rfv_cq_source *source, unsigned int budget, bool last);
void rfv_rq_flush(struct rfv_qp *qp);

/* srq.c */
struct rfv_srq_entry *rfv_srq_claim_next(struct rfv_qp *qp);
void rfv_srq_retire_claimed(struct rfv_qp *qp);
unsigned int rfv_srq_deliver_to_qp(struct rfv_cq_source *source, unsigned int budget, bool last);
void rfv_srq_flush_qp(struct rfv_qp *qp);

/* qp.c */
struct rfv_qp *rfv_qp_open(struct rfv_qp *qp, const struct rfv_qp_attr *attr, bool direct);
void rfv_bare_qp_free(struct rfv_object *object);
void rfv_bare_qp_show(struct rfv_object *object, struct seq_file *seq);

/* transfer.c */
int rfv_mover_start(struct rfv_mover *mover, struct rfv_qp *qp, const struct rfv_transfer *transfer,
		    const struct rfv_send_wr *then);

#endif /* _RFV_VERBS_H */
