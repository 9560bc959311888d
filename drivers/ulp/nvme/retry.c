// SPDX-License-Identifier: GPL-2.0-only
/*
 * Requests that must wait: for an association, for the namespace, or for a time. One work
 * goes through them, and gives each back to the block layer, fails it or leaves it.
 */
#include "nvme.h"

/* For an error of the command itself. One of the path is retried for a time instead. */
#define MAX_ERRORS	10

#define MIN_DELAY	(HZ / 10)
#define MAX_DELAY	HZ

enum verdict { SEND, WAIT, FAIL };

static bool in_service(const struct rn_disk *disk)
{
	return READ_ONCE(disk->added) && !READ_ONCE(disk->leaving);
}

/* In jiffies. Nobody should wait long to add or delete a disk that is in trouble. */
static unsigned long hold_limit(const struct rn_disk *disk)
{
	if (in_service(disk))
		return disk->options.reconnect_limit * HZ;
	return READ_ONCE(disk->impatient) ? 0 : disk->options.io_timeout * HZ;
}

static enum verdict judge(const struct rn_disk *disk, struct request *request)
{
	const struct rn_request *pdu = blk_mq_rq_to_pdu(request);
	enum rn_state state = READ_ONCE(disk->state);

	if (time_is_after_jiffies(pdu->not_before))
		return WAIT;
	if (state == RN_FAILED || state == RN_MISSING ||
	    time_is_before_jiffies(pdu->since + hold_limit(disk)))
		return FAIL;
	if (state != RN_LIVE)
		return blk_noretry_request(request) ? FAIL : WAIT;
	return atomic_read(&disk->doubts) ? WAIT : SEND;
}

void rfv_nvme_request_fail(struct request *request, blk_status_t status)
{
	struct rn_disk *disk = request->q->queuedata;

	if (!in_service(disk) && !blk_noretry_request(request))
		WRITE_ONCE(disk->impatient, true);
	if (req_op(request) == REQ_OP_FLUSH)
		WRITE_ONCE(disk->unflushed, true);
	if (READ_ONCE(disk->leaving) && req_op(request) != REQ_OP_READ)
		WRITE_ONCE(disk->write_lost, true);
	blk_mq_end_request(request, status);
}

/* Keep a started request for at least @delay jiffies. Any context but a hard interrupt. */
void rfv_nvme_request_wait(struct request *request, unsigned long delay)
{
	struct rn_request *pdu = blk_mq_rq_to_pdu(request);
	struct rn_disk *disk = request->q->queuedata;

	pdu->not_before = jiffies + delay;
	if (!pdu->waited)
		pdu->since = pdu->not_before;
	pdu->waited = true;

	atomic_inc(&disk->nr_waiting);
	spin_lock_bh(&disk->waiting_lock);
	list_add_tail(&pdu->node, &disk->waiting);
	spin_unlock_bh(&disk->waiting_lock);
	rfv_work_schedule(disk->retry, jiffies_to_msecs(delay));
}

static blk_status_t block_status(u16 status)
{
	switch (status & RN_STATUS_CODE) {
	case NVME_SC_CAP_EXCEEDED:
		return BLK_STS_NOSPC;
	case NVME_SC_INVALID_OPCODE:
		return BLK_STS_NOTSUPP;
	case NVME_SC_READ_ERROR:
	case NVME_SC_WRITE_FAULT:
		return BLK_STS_MEDIUM;
	default:
		return rn_status_is_away(status) ? BLK_STS_TRANSPORT : BLK_STS_IOERR;
	}
}

/* The target has answered a request with an error. */
void rfv_nvme_request_error(struct request *request, u16 status)
{
	struct rn_request *pdu = blk_mq_rq_to_pdu(request);
	long waited = pdu->waited ? jiffies - pdu->since : 0;

	if (status & RN_STATUS_DO_NOT_RETRY || blk_noretry_request(request))
		rfv_nvme_request_fail(request, block_status(status));
	else if (rn_status_is_away(status))
		rfv_nvme_request_wait(request, clamp_t(long, waited / 4, MIN_DELAY, MAX_DELAY));
	else if (++pdu->errors < MAX_ERRORS)
		rfv_nvme_request_wait(request, MIN_DELAY);
	else
		rfv_nvme_request_fail(request, block_status(status));
}

/* Scheduled for each request that is added, and whenever the disk's state changes. */
void rfv_nvme_retry_run(struct rfv_work *work)
{
	struct rn_disk *disk = rfv_context(work);
	unsigned long again = jiffies + MAX_DELAY;
	struct rn_request *pdu, *next;
	bool requeued = false;
	LIST_HEAD(waiting);

	spin_lock_bh(&disk->waiting_lock);
	list_splice_init(&disk->waiting, &waiting);
	spin_unlock_bh(&disk->waiting_lock);

	list_for_each_entry_safe(pdu, next, &waiting, node) {
		struct request *request = blk_mq_rq_from_pdu(pdu);

		switch (judge(disk, request)) {
		case SEND:
			list_del(&pdu->node);
			atomic_dec(&disk->nr_waiting);
			blk_mq_requeue_request(request, false);
			requeued = true;
			break;
		case FAIL:
			list_del(&pdu->node);
			atomic_dec(&disk->nr_waiting);
			rfv_nvme_request_fail(request, BLK_STS_IOERR);
			break;
		case WAIT:
			if (time_is_after_jiffies(pdu->not_before) &&
			    time_before(pdu->not_before, again))
				again = pdu->not_before;
			break;
		}
	}
	if (requeued)
		blk_mq_kick_requeue_list(disk->gendisk->queue);
	if (list_empty(&waiting))
		return;

	spin_lock_bh(&disk->waiting_lock);
	list_splice(&waiting, &disk->waiting);
	spin_unlock_bh(&disk->waiting_lock);
	rfv_work_schedule(work, jiffies_to_msecs(max_t(long, again - jiffies, 1)));
}
