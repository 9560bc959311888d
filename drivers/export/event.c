// SPDX-License-Identifier: GPL-2.0-only
/*
 * Asynchronous events. They arise under locks that a ULP's handler may need, so a worker
 * delivers them. Those of one kind are merged while they wait.
 */
#include "export.h"

static struct workqueue_struct *event_wq;

/* By their numbers, a QP's error comes before the news of its last receive. */
static void deliver(struct work_struct *work)
{
	struct export_events *events = container_of(work, struct export_events, work);
	unsigned long due = xchg(&events->due, 0);
	unsigned int type;

	for_each_set_bit(type, &due, BITS_PER_LONG) {
		struct ib_event event = events->event;

		event.event = type;
		events->handler(&event, events->context);
	}
}

/* @event names the object. @handler may be NULL. */
void rfv_export_events_init(struct export_events *events, const struct ib_event *event,
			    void (*handler)(struct ib_event *event, void *context), void *context)
{
	INIT_WORK(&events->work, deliver);
	events->event = *event;
	events->handler = handler;
	events->context = context;
}

/* Any context. */
void rfv_export_raise(struct export_events *events, enum ib_event_type type)
{
	if (events->handler && !test_and_set_bit(type, &events->due))
		queue_work(event_wq, &events->work);
}

/* For an object that raises no more. Sleeps. */
void rfv_export_events_cancel(struct export_events *events)
{
	cancel_work_sync(&events->work);
}

int rfv_export_event_worker_init(void)
{
	/* A disk's recovery waits for these events. */
	event_wq = alloc_workqueue("rfv_export_events", WQ_MEM_RECLAIM | WQ_UNBOUND, 0);
	return event_wq ? 0 : -ENOMEM;
}

void rfv_export_event_worker_exit(void)
{
	destroy_workqueue(event_wq);
}
