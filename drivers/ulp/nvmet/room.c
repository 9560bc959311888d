// SPDX-License-Identifier: GPL-2.0-only
/*
 * How many queues there may be.
 *
 * A queue is a stranger until Connect has given it a controller, and then a member. Anybody can
 * make strangers, so they have room of their own, in which a new one displaces the oldest.
 */
#include <linux/module.h>
#include <net/ipv6.h>

#include "nvmet.h"

/* The most that a queue takes. The rest of a call, with a bio of zeroes, is under 4 KiB. */
#define QUEUE_BYTES		(RT_CALLS_PER_COMMAND * RT_MAX_DEPTH * (RT_BODY_SIZE + SZ_4K) + \
				 RT_QUEUE_DATA)
#define SHARE_OF_MEMORY		4
#define MEMBERS_PER_STRANGER	8

static unsigned int max_connections;
module_param(max_connections, uint, 0644);
MODULE_PARM_DESC(max_connections, "The most queues of controllers; one address may have half");

/* The oldest is first. */
static LIST_HEAD(queues);

/* Some of the queues, and those among them that are from one address. */
struct tally {
	unsigned int all, its;
	struct rt_queue *oldest, *its_oldest;
};

/* Any address can have two whole controllers. Linux's host opens all their queues at once. */
static unsigned int least_room(void)
{
	return 4 * (1 + rt_max_queues());
}

void __init rfv_nvmet_room_init(void)
{
	if (!max_connections)
		max_connections = max_t(unsigned long, least_room(),
					totalram_pages() / SHARE_OF_MEMORY / PFN_UP(QUEUE_BYTES));
}

static bool is_member(const struct rt_queue *queue)
{
	return queue->controller;
}

static bool is_stranger(const struct rt_queue *queue)
{
	return !queue->controller;
}

static bool is_open_stranger(const struct rt_queue *queue)
{
	/* Pairs with queue_prepare(). */
	struct rfv_conn *conn = smp_load_acquire(&queue->conn);

	return is_stranger(queue) && conn && rfv_is_open(conn);
}

static struct tally count(bool (*counts)(const struct rt_queue *), const struct in6_addr *peer)
{
	struct tally tally = {};
	struct rt_queue *queue;

	lockdep_assert_held(&rfv_nvmet_lock);
	list_for_each_entry(queue, &queues, node) {
		if (!counts(queue))
			continue;
		if (!tally.all++)
			tally.oldest = queue;
		if (ipv6_addr_equal(&queue->peer, peer) && !tally.its++)
			tally.its_oldest = queue;
	}
	return tally;
}

static bool has_room(struct tally tally, unsigned int limit)
{
	return tally.all < limit && tally.its < limit / 2;
}

bool rfv_nvmet_room_for_member(const struct rt_queue *queue)
{
	return has_room(count(is_member, &queue->peer), READ_ONCE(max_connections));
}

/* An address that has its half displaces its own, so that it alone cannot displace another's. */
static bool make_room_for_stranger(const struct rt_queue *queue)
{
	unsigned int limit = max(READ_ONCE(max_connections) / MEMBERS_PER_STRANGER, least_room());
	struct tally open = count(is_open_stranger, &queue->peer);

	/* One that has been displaced keeps its memory for a moment. */
	if (!has_room(count(is_stranger, &queue->peer), 2 * limit))
		return false;
	if (!has_room(open, limit)) {
		rfv_count_drop(&rfv_nvmet_counters, RT_DROP_FULL, 0);
		rfv_close((open.its < limit / 2 ? open.oldest : open.its_oldest)->conn, -ENOSPC);
	}
	return true;
}

/* Count a new queue, until rfv_nvmet_room_leave(). Returns false if there is no room. */
bool rfv_nvmet_room_enter(struct rt_queue *queue)
{
	bool entered;

	mutex_lock(&rfv_nvmet_lock);
	entered = rfv_nvmet_room_for_member(queue) && make_room_for_stranger(queue);
	if (entered)
		list_add_tail(&queue->node, &queues);
	mutex_unlock(&rfv_nvmet_lock);
	return entered;
}

void rfv_nvmet_room_leave(struct rt_queue *queue)
{
	mutex_lock(&rfv_nvmet_lock);
	list_del(&queue->node);
	mutex_unlock(&rfv_nvmet_lock);
}
