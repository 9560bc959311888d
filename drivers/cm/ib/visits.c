// SPDX-License-Identifier: GPL-2.0-only
/*
 * For the KUnit suites: how often each cell of the table has been used.
 */
#include <linux/export.h>
#include <linux/sched.h>
#include <linux/wait.h>

#include "../inspect.h"

static atomic_t visits[RFV_CM_NR_STATES][RFV_CM_NR_EVENTS];
static DECLARE_WAIT_QUEUE_HEAD(visited);

void rfv_cm_note_visit(enum rfv_cm_state state, enum rfv_cm_event event)
{
	atomic_inc(&visits[state][event]);
	if (wq_has_sleeper(&visited))
		wake_up(&visited);
}

int rfv_cm_visits(enum rfv_cm_state state, enum rfv_cm_event event)
{
	return atomic_read(&visits[state][event]);
}

/**
 * rfv_cm_inspect_await() - wait for a cell to be used again
 * @state: its row
 * @event: its column
 * @seen: an earlier result of rfv_cm_inspect_visits()
 * @timeout: in jiffies
 *
 * Context: Process context; sleeps.
 * Return: False if the time ran out.
 */
bool rfv_cm_inspect_await(enum rfv_cm_state state, enum rfv_cm_event event, int seen,
			  unsigned long timeout)
{
	return wait_event_timeout(visited, atomic_read(&visits[state][event]) != seen, timeout);
}
EXPORT_SYMBOL_GPL(rfv_cm_inspect_await);
