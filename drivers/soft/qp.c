// SPDX-License-Identifier: GPL-2.0-only
/*
 * The life of the adapter's half of a QP, and the ways into its engine: the doorbell,
 * the link's wake-up, and two timers. Packets are the other way; see receive.c.
 */
#include <linux/export.h>
#include <linux/jiffies.h>

#include "rc/rc.h"

static struct kmem_cache *qp_cache __ro_after_init;

static void run(struct rfv_soft_qp *qp)
{
	if (qp->connected)
		rfv_engine_run(qp);
	else if (qp->service == IB_OPCODE_UD)
		rfv_datagram_run(qp);
}

/*
 * Completions come in batches, and each may post. While the link has enough to do, those posts
 * wait for the end of this round of softirqs, and so share their trains.
 */
static bool more_posts_may_follow(const struct rfv_requester *req)
{
	return req->next.psn - req->oldest.psn >= RFV_SMALL_CHUNK && in_serving_softirq() &&
	       !req->window.fixed;
}

void rfv_soft_send_doorbell(struct rfv_qp *base)
{
	struct rfv_soft_qp *qp = base->priv;

	/* The network stack cannot be entered with interrupts off. */
	if (irqs_disabled() || in_hardirq()) {
		rfv_timer_arm(&qp->timer, 0);
		return;
	}
	spin_lock_bh(&qp->lock);
	if (more_posts_may_follow(&qp->requester))
		rfv_timer_arm(&qp->timer, 0);
	else
		run(qp);
	spin_unlock_bh(&qp->lock);
}

void rfv_flow_ready(struct rfv_flow *flow)
{
	struct rfv_soft_qp *qp = container_of(flow, struct rfv_soft_qp, flow);
	struct rfv_object *object = &qp->base->object;

	if (!rfv_object_enter(object))
		return;
	WRITE_ONCE(qp->engine.link_ready, true);
	rfv_timer_arm(&qp->timer, 0);
	rfv_object_leave(object);
}
EXPORT_SYMBOL_GPL(rfv_flow_ready);

static void delayed_ack_expired(struct rfv_timer *timer)
{
	struct rfv_soft_qp *qp = container_of(timer, struct rfv_soft_qp, delayed_ack);

	spin_lock_bh(&qp->lock);
	qp->engine.delayed_ack = RFV_DELAYED_ACK_IDLE;
	run(qp);
	spin_unlock_bh(&qp->lock);
}

static noinline void deadline_came(struct rfv_soft_qp *qp)
{
	qp->timer_armed = false;
	qp->engine.paused = false;
	if (qp->engine.delayed_ack == RFV_DELAYED_ACK_DUE)
		qp->engine.delayed_ack = RFV_DELAYED_ACK_LATE;
	if (qp->connected && !qp->failed) {
		rfv_responder_tick(qp);
		rfv_completer_tick(qp);
	}
}

static void timer_expired(struct rfv_timer *timer)
{
	struct rfv_soft_qp *qp = container_of(timer, struct rfv_soft_qp, timer);

	spin_lock_bh(&qp->lock);
	qp->engine.ack_deferred = false;
	if (qp->timer_armed && !rfv_timer_has_delay(timer))
		deadline_came(qp);
	if (unlikely(qp->alarm) && rfv_congestion_wake(qp))
		rfv_retry_probe_early(qp);
	run(qp);
	spin_unlock_bh(&qp->lock);
}

int rfv_soft_qp_create(struct rfv_qp *base)
{
	static const u8 services[] = {
		[RFV_QP_RELIABLE] = IB_OPCODE_RC,
		[RFV_QP_DATAGRAM] = IB_OPCODE_UD,
		[RFV_QP_UNRELIABLE] = IB_OPCODE_UC,
		[RFV_QP_GRH_DATAGRAM] = IB_OPCODE_UD,
	};
	struct rfv_adapter *adapter = base->object.device->priv;
	struct rfv_soft_qp *qp;
	int error;

	qp = rfv_cache_zalloc(qp_cache, GFP_KERNEL);
	if (!qp)
		return -ENOMEM;

	/* Packets can find the QP from now on, but cannot enter it before it is published. */
	error = rfv_soft_qp_table_add(adapter, base);
	if (error) {
		kmem_cache_free(qp_cache, qp);
		return error;
	}

	spin_lock_init(&qp->lock);
	qp->base = base;
	qp->adapter = adapter;
	qp->build_flags = rfv_object_serves_reclaim(&base->object) ? RFV_BUILD_RESERVES : 0;
	qp->service = services[base->type];
	qp->may_map = base->pd->local_key == RFV_MAPPED_KEY;
	qp->flow.qpn = base->qpn;
	rfv_engine_init(&qp->engine);
	rfv_timer_init(&qp->timer, &base->object, timer_expired, false);
	rfv_timer_init(&qp->delayed_ack, &base->object, delayed_ack_expired, true);
	base->priv = qp;
	return 0;
}

static bool peer_is_valid(const struct rfv_qp_peer *peer)
{
	return is_power_of_2(peer->path.mtu) && peer->path.mtu >= 256 && peer->path.mtu <= SZ_4K &&
	       peer->qpn <= RFV_24_BITS && peer->max_reads_in <= RFV_SOFT_MAX_READS &&
	       peer->ack_timeout < 32 && peer->rnr_delay < 32 &&
	       peer->retries < 8 && peer->rnr_retries < 8;
}

static void start_requester(struct rfv_soft_qp *qp, const struct rfv_qp_peer *peer)
{
	struct rfv_requester *req = &qp->requester;

	req->oldest.first_psn = peer->send_psn;
	req->oldest.psn = peer->send_psn;
	req->next = req->oldest;
	req->fresh_psn = peer->send_psn;
	req->asked_psn = peer->send_psn;
	req->round.tick = jiffies - 1;
	rfv_window_init(&req->window, peer->send_psn,
			qp->adapter->by_lid || qp->service != IB_OPCODE_RC);
	req->reads.limit = min_t(u8, peer->max_reads_out, RFV_SOFT_MAX_READS);
	req->max_retries = peer->retries;
	req->max_rnr_retries = peer->rnr_retries;
	req->ack_timeout = peer->ack_timeout;
	req->timeout = rfv_ack_timeout(req);
	rfv_congestion_reset_patience(req);
}

static void start_responder(struct rfv_responder *resp, const struct rfv_qp_peer *peer)
{
	resp->psn = peer->recv_psn;
	resp->placed_psn = peer->recv_psn - 1;
	resp->acked_psn = peer->recv_psn;
	resp->gap_psn = peer->recv_psn - RFV_LOSSY_PACKETS;
	resp->fetched_at = jiffies - HZ;
	resp->syndrome = RFV_ACK;
	resp->rnr_delay = peer->rnr_delay;
	resp->max_replies = peer->max_reads_in;
	rfv_ack_hurry(resp);
}

int rfv_soft_qp_connect(struct rfv_qp *base, const struct rfv_qp_peer *peer)
{
	struct rfv_soft_qp *qp = base->priv;
	struct rfv_adapter *adapter = qp->adapter;
	int error;

	if (!peer_is_valid(peer))
		return -EINVAL;

	/* Nobody looks at the flow until the QP is connected. */
	qp->flow.path = peer->path;
	qp->flow.peer_qpn = peer->qpn;
	qp->flow.heeds_marks = qp->service == IB_OPCODE_RC;
	error = adapter->ops->flow_create ? adapter->ops->flow_create(adapter->link, &qp->flow) : 0;
	if (error)
		return error;

	spin_lock_bh(&qp->lock);
	qp->mtu_shift = ilog2(peer->path.mtu);
	start_requester(qp, peer);
	start_responder(&qp->responder, peer);
	rfv_keep_alive_start(qp, peer->keep_alive_ms);
	qp->connected = true;
	spin_unlock_bh(&qp->lock);
	return 0;
}

void rfv_soft_qp_modify(struct rfv_qp *base, const struct rfv_qp_peer *peer, bool start)
{
	struct rfv_soft_qp *qp = base->priv;

	spin_lock_bh(&qp->lock);
	qp->responder.rnr_delay = peer->rnr_delay;
	if (start)
		start_requester(qp, peer);
	spin_unlock_bh(&qp->lock);
}

void rfv_soft_qp_show(struct rfv_qp *base, struct seq_file *seq)
{
	struct rfv_soft_qp *qp = base->priv;

	spin_lock_bh(&qp->lock);
	if (qp->connected && qp->service == IB_OPCODE_RC)
		rfv_congestion_show(qp, seq);
	spin_unlock_bh(&qp->lock);
}

/* All have left the QP and the timers are cancelled, so this is alone with it. */
void rfv_soft_qp_destroy(struct rfv_qp *base)
{
	struct rfv_soft_qp *qp = base->priv;
	struct rfv_adapter *adapter = qp->adapter;

	rfv_soft_qp_table_remove(adapter, base);
	if (qp->connected) {
		spin_lock_bh(&qp->lock);
		rfv_engine_stop(qp);
		rfv_early_drop(qp, &qp->requester.early);
		rfv_early_drop(qp, &qp->responder.early);
		spin_unlock_bh(&qp->lock);
		rfv_congestion_stop(qp);
		if (adapter->ops->flow_destroy)
			adapter->ops->flow_destroy(adapter->link, &qp->flow);
	}
	kfree(qp->requester.reads.ends);
	kfree(qp->responder.replies);
	kmem_cache_free(qp_cache, qp);
}

int __init rfv_soft_qps_init(void)
{
	/* Aligned, so that no two QPs share a cache line. */
	qp_cache = KMEM_CACHE(rfv_soft_qp, SLAB_HWCACHE_ALIGN);
	return qp_cache ? 0 : -ENOMEM;
}

void rfv_soft_qps_exit(void)
{
	kmem_cache_destroy(qp_cache);
}
