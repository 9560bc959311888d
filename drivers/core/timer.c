// SPDX-License-Identifier: GPL-2.0-only
/*
 * Timers and deferred work that cannot outlive their object.
 *
 * Arming happens only inside the object's gate, and the stop only once the gate
 * is empty for good, so one cancellation is final. It waits at most for a
 * function that is about to find the gate shut.
 */
#include <linux/export.h>

#include "core.h"

static void rfv_timer_fire(struct timer_list *list)
{
	struct rfv_timer *timer = from_timer(timer, list, timer);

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
	timer_setup(&timer->timer, rfv_timer_fire, 0);
	INIT_WORK(&timer->work, rfv_timer_work);
	timer->next = object->timers;
	object->timers = timer;
}
EXPORT_SYMBOL_GPL(rfv_timer_init);

bool rfv_timer_arm(struct rfv_timer *timer, unsigned long delay)
{
	struct rfv_object *object = timer->object;

	if (!rfv_object_enter(object))
		return false;
	if (timer->sleeps && !delay)
		queue_work(rfv_timer_wq, &timer->work);
	else
		timer_reduce(&timer->timer, jiffies + delay);
	rfv_object_leave(object);
	return true;
}
EXPORT_SYMBOL_GPL(rfv_timer_arm);

void rfv_timers_cancel(struct rfv_object *object)
{
	struct rfv_timer *timer;

	for (timer = object->timers; timer; timer = timer->next) {
		timer_delete_sync(&timer->timer);
		if (timer->sleeps)
			cancel_work_sync(&timer->work);
	}
}
