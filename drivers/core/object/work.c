// SPDX-License-Identifier: GPL-2.0-only
/*
 * Work objects: a ULP's delayed work, which close cancels.
 */
#include <linux/export.h>

#include "../core.h"

struct rfv_work {
	struct rfv_object object;
	void (*run)(struct rfv_work *work);
	struct rfv_timer timer;
	spinlock_t lock;		/* @scheduled, @deadline */
	bool scheduled;
	unsigned long deadline;
};

/* Return true if the work is due; if it is only scheduled, wait for that. */
static bool rfv_work_due(struct rfv_work *work)
{
	long left = work->deadline - jiffies;

	lockdep_assert_held(&work->lock);
	if (work->scheduled && left > 0)
		rfv_timer_arm(&work->timer, left);
	return work->scheduled && left <= 0;
}

static void rfv_work_expired(struct rfv_timer *timer)
{
	rfv_object_notify(timer->object);
}

static void rfv_work_notify(struct rfv_object *object)
{
	struct rfv_work *work = container_of(object, struct rfv_work, object);
	bool due;

	spin_lock_irq(&work->lock);
	due = rfv_work_due(work);
	if (due)
		work->scheduled = false;
	spin_unlock_irq(&work->lock);

	if (due && rfv_is_open(work))
		work->run(work);
}

static const struct rfv_class rfv_work_class = {
	.name = "work",
	.may_wait = true,
	.notify = rfv_work_notify,
};

struct rfv_work *rfv_work_create(const struct rfv_owner *owner, void (*run)(struct rfv_work *work))
{
	struct rfv_work *work = rfv_object_alloc(&rfv_work_class, sizeof(*work), owner, NULL);

	if (IS_ERR(work))
		return work;
	work->run = run;
	spin_lock_init(&work->lock);
	rfv_timer_init(&work->timer, &work->object, rfv_work_expired, false);
	return rfv_object_open(&work->object);
}
EXPORT_SYMBOL_GPL(rfv_work_create);

bool rfv_work_schedule(struct rfv_work *work, unsigned int delay_ms)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(delay_ms);
	unsigned long flags;

	if (!rfv_is_open(work))
		return false;
	if (rfv_in_noio_scope())
		WRITE_ONCE(work->object.noio, true);

	spin_lock_irqsave(&work->lock, flags);
	if (!work->scheduled || time_before(deadline, work->deadline))
		work->deadline = deadline;
	work->scheduled = true;
	if (rfv_work_due(work))
		rfv_object_notify(&work->object);
	spin_unlock_irqrestore(&work->lock, flags);
	return true;
}
EXPORT_SYMBOL_GPL(rfv_work_schedule);
