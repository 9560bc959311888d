// SPDX-License-Identifier: GPL-2.0-only
/*
 * A bound on what a connection has waiting in its interface's queue.
 *
 * A packet may outlive this module, so it cannot call us when it leaves. Instead it is
 * charged to a socket, and we listen for room in that socket's send buffer. A link has a few
 * such sockets, which its flows share by their hash.
 */
#include <net/sock.h>

#include "roce.h"

/* Including overhead. This keeps a fast link busy while a flow is woken. */
#define QUEUE_BYTES	SZ_256K

/* Under the lock of the socket's wait queue. */
static int room_came(struct wait_queue_entry *entry, unsigned int mode, int flags, void *key)
{
	struct roce_queue *queue = container_of(entry, struct roce_queue, entry);
	struct hlist_node *next;
	struct roce_flow *flow;

	list_del_init(&entry->entry);
	hlist_for_each_entry_safe(flow, next, &queue->flows, waiting) {
		hlist_del_init(&flow->waiting);
		rfv_flow_ready(roce_qp_flow_of(flow));
	}
	return 0;
}

/* Under the lock of the socket's wait queue. Returns false if there is room after all. */
static bool enlist(struct roce_queue *queue, struct roce_flow *flow)
{
	if (list_empty(&queue->entry.entry))
		__add_wait_queue(&queue->socket->wq.wait, &queue->entry);
	/* Pairs with skwq_has_sleeper(): either we see the room, or its maker sees us. */
	smp_mb();
	hlist_del_init(&flow->waiting);
	if (sock_writeable(queue->socket->sk))
		return false;
	hlist_add_head(&flow->waiting, &queue->flows);
	return true;
}

/*
 * Whether a flow may add a chunk. If not, rfv_flow_ready() will be called, and then it may
 * add one in any case: otherwise the first flow to be woken could starve the others.
 */
bool rfv_roce_queue_admits(struct roce_queue *queue, struct roce_flow *flow)
{
	struct wait_queue_head *head = &queue->socket->wq.wait;
	unsigned long flags;
	bool woken;

	if (likely(!flow->waited && sk_wmem_alloc_get(queue->socket->sk) < QUEUE_BYTES))
		return true;

	spin_lock_irqsave(&head->lock, flags);
	woken = flow->waited && hlist_unhashed(&flow->waiting);
	flow->waited = !woken && enlist(queue, flow);
	spin_unlock_irqrestore(&head->lock, flags);
	return !flow->waited;
}

/* The flow will not be woken after this. Interrupts are on. */
void rfv_roce_queue_forget(struct roce_queue *queue, struct roce_flow *flow)
{
	struct wait_queue_head *head = &queue->socket->wq.wait;

	if (!flow->waited)
		return;
	spin_lock_irq(&head->lock);
	hlist_del_init(&flow->waiting);
	spin_unlock_irq(&head->lock);
}

/* Packets that are still queued keep their socket, which knows nothing of us. */
void rfv_roce_queues_close(struct roce_link *link)
{
	for (int i = 0; i < ROCE_QUEUES && link->queues[i].socket; i++) {
		struct roce_queue *queue = &link->queues[i];

		remove_wait_queue(&queue->socket->wq.wait, &queue->entry);
		sock_release(queue->socket);
	}
}

int rfv_roce_queues_open(struct roce_link *link)
{
	for (int i = 0; i < ROCE_QUEUES; i++) {
		struct roce_queue *queue = &link->queues[i];
		int err = sock_create_kern(dev_net(link->netdev), AF_INET, SOCK_DGRAM, IPPROTO_UDP,
					   &queue->socket);

		if (err) {
			rfv_roce_queues_close(link);
			return err;
		}
		WRITE_ONCE(queue->socket->sk->sk_sndbuf, QUEUE_BYTES);
		init_waitqueue_func_entry(&queue->entry, room_came);
		INIT_LIST_HEAD(&queue->entry.entry);
	}
	return 0;
}
