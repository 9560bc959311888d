// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeping a host's writes behind those of its lost queues.
 *
 * A bio cannot be called back, so a queue that has been closed may still change the disk until
 * its closed callback. It is then said to drain. The host may meanwhile repeat those writes, and
 * go on to newer ones, through any queue that it still has. So all its controllers on that
 * subsystem are fenced: they start no write until the queue has drained.
 */
#include "nvmet.h"

/* Guards each controller's fenced, and each queue's fenced_writes. Inside rfv_nvmet_lock. */
static DEFINE_SPINLOCK(fence_lock);

/* Whether they are one host's, on one subsystem. */
bool rfv_nvmet_are_siblings(const struct rt_controller *a, const struct rt_controller *b)
{
	return a->subsystem && a->subsystem == b->subsystem && !strcmp(a->hostnqn, b->hostnqn);
}

bool rfv_nvmet_is_draining(const struct rt_controller *controller)
{
	struct rt_queue *queue;

	lockdep_assert_held(&rfv_nvmet_lock);
	list_for_each_entry(queue, &controller->io_queues, io_node)
		if (!rfv_is_open(queue->conn) || !rfv_is_open(controller->admin->conn))
			return true;
	return false;
}

/* The writes of a closed queue go on too, to be aborted, or it would wait for itself. */
static void set_fence(struct rt_controller *controller, bool fenced)
{
	struct rt_command *command, *next;
	struct rt_queue *queue;

	spin_lock(&fence_lock);
	WRITE_ONCE(controller->fenced, fenced);
	list_for_each_entry(queue, &controller->io_queues, io_node) {
		if (fenced && rfv_is_open(queue->conn))
			continue;
		list_for_each_entry_safe(command, next, &queue->fenced_writes, node) {
			list_del(&command->node);
			rfv_call_resume(command->call, command->next);
		}
	}
	spin_unlock(&fence_lock);
}

/* One of the controller's queues has joined it, has been closed or has drained. */
void rfv_nvmet_fence_update(const struct rt_controller *controller)
{
	struct rfv_group *group;
	bool fenced = false;
	unsigned long id;

	lockdep_assert_held(&rfv_nvmet_lock);
	xa_for_each(&rfv_nvmet_controllers, id, group)
		if (rfv_nvmet_are_siblings(controller, rfv_context(group)))
			fenced |= rfv_nvmet_is_draining(rfv_context(group));
	xa_for_each(&rfv_nvmet_controllers, id, group)
		if (rfv_nvmet_are_siblings(controller, rfv_context(group)))
			set_fence(rfv_context(group), fenced);
}

static bool wait_at_fence(struct rfv_call *call, rfv_step_fn again)
{
	struct rt_command *command = call->context;
	struct rt_queue *queue = rt_queue_of(call);
	bool waits;

	spin_lock(&fence_lock);
	waits = queue->controller->fenced && rfv_is_open(call->conn);
	if (waits) {
		command->next = again;
		list_add_tail(&command->node, &queue->fenced_writes);
	}
	spin_unlock(&fence_lock);
	return waits;
}

/*
 * A step asks this before each bio that changes the disk. With false the call is no longer the
 * step's: either its connection has closed and it is aborted, or @again will run later.
 */
bool rfv_nvmet_may_write(struct rfv_call *call, rfv_step_fn again)
{
	if (unlikely(READ_ONCE(rt_controller_of(call)->fenced)) && wait_at_fence(call, again))
		return false;
	if (likely(rfv_is_open(call->conn)))
		return true;
	rfv_call_abort(call, -ESHUTDOWN);
	return false;
}
