// SPDX-License-Identifier: GPL-2.0-only
/*
 * A controller's life: its admission, its notices and its end.
 *
 * A host that has lost an association repeats its writes on the next one. If the old
 * controller carried one out later, it would land on newer data. But a host may also have
 * several controllers at once. So Connect is answered only when each earlier controller of
 * that host has either closed, which follows the end of its last bio, or has shown that the
 * host still has it: the host's adapter has answered a probe that was sent after this Connect.
 * A probe of a lost association fails, and so closes it. The probe speaks only for the admin
 * queue, so any I/O queue of that controller which has been closed must have drained too.
 */
#include "nvmet.h"

#define ADMIN_HOLD	"controller"
#define MAX_ID		0xffef
#define CHANGE_NOTICE	(NVME_AER_NOTICE | NVME_AER_NOTICE_NS_CHANGED << 8 | \
			 NVME_LOG_CHANGED_NS << 16)

/* Close the queue in so many milliseconds from now; with 0, never. */
void rfv_nvmet_set_deadline(struct rt_queue *queue, u32 ms)
{
	WRITE_ONCE(queue->deadline, ms ? (jiffies + msecs_to_jiffies(ms)) | 1 : 0);
	if (ms)
		rfv_work_schedule(queue->timer, ms);
}

/* Keep a command until wake(). If its connection closes first, it is aborted. */
static void hold(struct rfv_call *call)
{
	lockdep_assert_held(&rfv_nvmet_lock);
	if (rfv_is_open(call->conn))
		rt_queue_of(call)->held = call;
	else
		rfv_call_abort(call, -ESHUTDOWN);
}

static void wake(struct rt_queue *queue, rfv_step_fn next)
{
	lockdep_assert_held(&rfv_nvmet_lock);
	rfv_call_resume(queue->held, next);
	queue->held = NULL;
}

static void answer_connect(struct rfv_call *call)
{
	struct rt_queue *queue = rt_queue_of(call);

	queue->live = true;
	rfv_nvmet_set_deadline(queue, queue->controller->keep_alive_ms);
	rfv_nvmet_answer(call, 0, queue->controller->id);
}

/* If this fails, the connection has closed. On iWARP only a READ waits for the peer. */
static void probe(struct rt_controller *controller, u64 serial)
{
	struct rfv_conn *conn = controller->admin->conn;
	bool iwarp = rfv_device_attr_of(rfv_device_of(conn))->transport == RFV_TRANSPORT_IWARP;

	controller->probing_after = serial;
	controller->probe.cqe = &controller->probed;
	controller->probe.opcode = iwarp ? RFV_OP_READ : RFV_OP_WRITE;
	rfv_queue_send(conn, &controller->probe, &controller->probe_ticket);
}

static bool precedes(const struct rt_controller *old, const struct rt_controller *new)
{
	return rfv_nvmet_are_siblings(old, new) && old->serial < new->serial && old->admitted;
}

/* Whether no write from an association that the host has lost can land any more. */
static bool may_admit(const struct rt_controller *new)
{
	struct rfv_group *group;
	unsigned long id;
	bool clear = true;

	xa_for_each(&rfv_nvmet_controllers, id, group) {
		struct rt_controller *old = rfv_context(group);

		if (!precedes(old, new))
			continue;
		if (rfv_nvmet_is_draining(old))
			clear = false;
		if (old->alive_after >= new->serial && rfv_is_open(old->admin->conn))
			continue;
		clear = false;
		if (!old->probing_after)
			probe(old, new->serial);
	}
	return clear;
}

static void admit_those_due(void)
{
	struct rfv_group *group;
	unsigned long id;

	lockdep_assert_held(&rfv_nvmet_lock);
	xa_for_each(&rfv_nvmet_controllers, id, group) {
		struct rt_controller *controller = rfv_context(group);

		if (controller->admitted || !controller->admin->held || !may_admit(controller))
			continue;
		controller->admitted = true;
		wake(controller->admin, answer_connect);
	}
}

static void probe_done(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct rt_controller *controller = container_of(cqe, struct rt_controller, probed);

	if (wc->status)
		return;
	mutex_lock(&rfv_nvmet_lock);
	controller->alive_after = controller->probing_after;
	controller->probing_after = 0;
	admit_those_due();
	mutex_unlock(&rfv_nvmet_lock);
}

/* The queue's connection has closed, and so its last bio has ended. */
void rfv_nvmet_io_queue_drained(struct rt_queue *queue)
{
	lockdep_assert_held(&rfv_nvmet_lock);
	list_del(&queue->io_node);
	rfv_nvmet_fence_update(queue->controller);
	admit_those_due();
}

/* Its connections have closed, and so every one of its commands has ended. */
static void controller_closed(struct rfv_object *group, int reason)
{
	struct rt_controller *controller = rfv_context(group);

	mutex_lock(&rfv_nvmet_lock);
	if (controller->id)
		xa_erase(&rfv_nvmet_controllers, controller->id);
	admit_those_due();
	mutex_unlock(&rfv_nvmet_lock);
	if (controller->admin)
		rfv_put(controller->admin->conn, ADMIN_HOLD);
}

static void controller_release(void *controller)
{
	kfree(controller);
}

/* A host may still have the numbers that it got before a restart, so they start anywhere. */
static int controller_list(struct rt_controller *controller)
{
	static u64 last_serial;
	static u32 next_id;
	int err;

	if (!last_serial)
		next_id = get_random_u32() % MAX_ID;
	controller->serial = ++last_serial;
	err = xa_alloc_cyclic(&rfv_nvmet_controllers, &controller->id, controller->group,
			      XA_LIMIT(1, MAX_ID), &next_id, GFP_KERNEL);
	return min(err, 0);
}

/*
 * Make the controller that an admin queue's Connect asks for, whose data has been checked. After
 * success the command is answered when its time has come.
 */
int rfv_nvmet_controller_create(struct rfv_call *call, struct rt_subsystem *subsystem,
				u32 keep_alive_ms)
{
	struct rt_controller *controller = kzalloc(sizeof(*controller), GFP_KERNEL);
	const struct nvmf_connect_data *data = call->body;
	struct rt_queue *queue = rt_queue_of(call);
	struct rfv_owner owner = {
		.client = rfv_nvmet_client,
		.parent = subsystem ? rfv_as_object(subsystem->group) : NULL,
		.context = controller,
		.closed = controller_closed,
		.release = controller_release,
	};
	struct rfv_group *group;
	int err;

	lockdep_assert_held(&rfv_nvmet_lock);
	group = controller ? rfv_group_create(&owner) : ERR_PTR(-ENOMEM);
	if (IS_ERR(group)) {
		kfree(controller);
		return PTR_ERR(group);
	}
	controller->subsystem = subsystem;
	controller->group = group;
	controller->hostid = data->hostid;
	controller->keep_alive_ms = keep_alive_ms;
	INIT_LIST_HEAD(&controller->io_queues);
	controller->probed.done = probe_done;
	strscpy(controller->hostnqn, data->hostnqn, sizeof(controller->hostnqn));

	err = controller_list(controller) ?: rfv_adopt(group, call->conn);
	if (err) {
		xa_erase(&rfv_nvmet_controllers, controller->id);
		controller->id = 0;
	} else {
		rfv_get(call->conn, ADMIN_HOLD);
		controller->admin = queue;
		queue->controller = controller;
		rfv_label(group, "controller:%u:%s", controller->id, controller->hostnqn);
		/* The host has its own limit on the wait. */
		rfv_nvmet_set_deadline(queue, 0);
		hold(call);
		admit_those_due();
	}
	rfv_put(group, RFV_CREATOR);
	return err;
}

static void answer_event(struct rfv_call *call)
{
	rfv_nvmet_answer(call, 0, CHANGE_NOTICE);
}

/* Send the notice of a change, if there is one and the host is ready for it. */
void rfv_nvmet_notify(struct rt_controller *controller)
{
	lockdep_assert_held(&rfv_nvmet_lock);
	if (!controller->changed || controller->told || !controller->admin->held ||
	    !(controller->notices & NVME_AEN_CFG_NS_ATTR))
		return;
	controller->told = true;
	wake(controller->admin, answer_event);
}

void rfv_nvmet_request_event(struct rfv_call *call)
{
	struct rt_queue *queue = rt_queue_of(call);

	mutex_lock(&rfv_nvmet_lock);
	if (queue->held) {
		rfv_nvmet_refuse(call, NVME_SC_ASYNC_LIMIT | RT_FINAL);
	} else {
		hold(call);
		rfv_nvmet_notify(queue->controller);
	}
	mutex_unlock(&rfv_nvmet_lock);
}

/* @changed has a bit for each of the subsystem's namespaces. */
void rfv_nvmet_tell_change(struct rt_subsystem *subsystem, u64 changed)
{
	struct rfv_group *group;
	unsigned long id;

	mutex_lock(&rfv_nvmet_lock);
	xa_for_each(&rfv_nvmet_controllers, id, group) {
		struct rt_controller *controller = rfv_context(group);

		if (controller->subsystem != subsystem)
			continue;
		controller->changed |= changed;
		rfv_nvmet_notify(controller);
	}
	mutex_unlock(&rfv_nvmet_lock);
}
