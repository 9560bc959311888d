// SPDX-License-Identifier: GPL-2.0-only
/*
 * Timers and deferred work that cannot outlive their object.
 *
 * Arming needs an active reference, and the stop comes only once those are gone
 * for good, so one cancellation is final. It waits at most for a
 * function that is about to find the object closed.
 */
#include <linux/export.h>
#include <refverbs/compat.h>

#include "object.h"

/* Softirq timers that are due at once. Each has an active reference to its object. */
struct rfv_due_timers {
	struct llist_head timers;
	struct rfv_bh bh;
};

static DEFINE_PER_CPU(struct rfv_due_timers, rfv_due_timers);

static void rfv_timers_run_due(struct rfv_bh *bh)
{
	struct rfv_due_timers *due = container_of(bh, struct rfv_due_timers, bh);
	struct rfv_timer *timer, *next;

	llist_for_each_entry_safe(timer, next, llist_reverse_order(llist_del_all(&due->timers)),
				  node) {
		/* Fully ordered: whoever found it queued has been seen to. */
		atomic_xchg(&timer->queued, 0);
		if (rfv_is_open(timer->object))
			timer->expired(timer);
		rfv_object_leave(timer->object);
	}
}

/* Return true if the caller's active reference has been handed on. */
static bool rfv_timer_make_due(struct rfv_timer *timer)
{
	struct rfv_due_timers *due = raw_cpu_ptr(&rfv_due_timers);

	if (atomic_xchg(&timer->queued, 1))
		return false;
	if (llist_add(&timer->node, &due->timers))
		rfv_bh_schedule(&due->bh);
	return true;
}

void rfv_timers_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		rfv_bh_init(&per_cpu(rfv_due_timers, cpu).bh, rfv_timers_run_due);
}

void rfv_timers_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		rfv_bh_finish(&per_cpu(rfv_due_timers, cpu).bh);
}

static void rfv_timer_fire(struct timer_list *list)
{
	struct rfv_timer *timer = timer_container_of(timer, list, timer);

	if (!rfv_object_enter(timer->object))
		return;
	if (timer->sleeps)
		queue_work(rfv_timer_wq, &timer->work);
	else
		timer->expired(timer);
	rfv_object_leave(timer->object);
}

static void rfv_timer_work(struct work_struct *work)
{
	struct rfv_timer *timer = container_of(work, struct rfv_timer, work);
	unsigned int noio;

	if (!rfv_object_enter(timer->object))
		return;
	noio = rfv_noio_begin(timer->object);
	timer->expired(timer);
	rfv_noio_end(noio);
	rfv_object_leave(timer->object);
}

void rfv_timer_init(struct rfv_timer *timer, struct rfv_object *object,
		    void (*expired)(struct rfv_timer *timer), bool sleeps)
{
	timer->object = object;
	timer->expired = expired;
	timer->sleeps = sleeps;
	timer->used = false;
	timer_setup(&timer->timer, rfv_timer_fire, 0);
	if (sleeps)
		INIT_WORK(&timer->work, rfv_timer_work);
	else
		atomic_set(&timer->queued, 0);
	timer->next = object->timers;
	object->timers = timer;
}
EXPORT_SYMBOL_GPL(rfv_timer_init);

bool rfv_timer_arm(struct rfv_timer *timer, unsigned long delay)
{
	struct rfv_object *object = timer->object;

	if (!rfv_object_enter(object))
		return false;
	if (delay || timer->sleeps)
		WRITE_ONCE(timer->used, true);
	if (delay)
		timer_reduce(&timer->timer, jiffies + delay);
	else if (timer->sleeps)
		queue_work(rfv_timer_wq, &timer->work);
	else if (rfv_timer_make_due(timer))
		return true;
	rfv_object_leave(object);
	return true;
}
EXPORT_SYMBOL_GPL(rfv_timer_arm);

void rfv_timers_cancel(struct rfv_object *object)
{
	struct rfv_timer *timer;

	for (timer = object->timers; timer; timer = timer->next) {
		if (!timer->used)
			continue;
		timer_delete_sync(&timer->timer);
		if (timer->sleeps)
			cancel_work_sync(&timer->work);
	}
}

void rfv_deadlines_init(struct rfv_deadlines *deadlines, struct rfv_object *object,
			void (*expired)(struct rfv_timer *timer))
{
	timerqueue_init_head(&deadlines->queue);
	rfv_timer_init(&deadlines->timer, object, expired, true);
}
EXPORT_SYMBOL_GPL(rfv_deadlines_init);

void rfv_deadline_set(struct rfv_deadlines *deadlines, struct timerqueue_node *deadline,
		      unsigned long delay)
{
	rfv_deadline_clear(deadlines, deadline);
	deadline->expires = get_jiffies_64() + delay;
	if (timerqueue_add(&deadlines->queue, deadline))
		rfv_timer_arm(&deadlines->timer, delay);
}
EXPORT_SYMBOL_GPL(rfv_deadline_set);

struct timerqueue_node *rfv_deadlines_take_due(struct rfv_deadlines *deadlines)
{
	struct timerqueue_node *first = timerqueue_getnext(&deadlines->queue);
	s64 delay;

	if (!first)
		return NULL;
	delay = first->expires - get_jiffies_64();
	if (delay > 0) {
		rfv_timer_arm(&deadlines->timer, delay);
		return NULL;
	}
	timerqueue_del(&deadlines->queue, first);
	return first;
}
EXPORT_SYMBOL_GPL(rfv_deadlines_take_due);
