// SPDX-License-Identifier: GPL-2.0-only
/*
 * An association: the connections to one controller, which end together, and the work
 * that brings them up, keeps them alive and follows the controller's events.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/bitfield.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "nvme.h"

/* The result of an asynchronous event request. */
#define EVENT_TYPE	GENMASK(2, 0)
#define EVENT_INFO	GENMASK(15, 8)
#define NO_EVENT	(-1)

/* Something suggests that the namespace has changed: send nothing until we have looked. */
void rfv_nvme_doubt(struct rn_association *association)
{
	atomic_inc(&association->disk->doubts);
	rfv_work_schedule(association->work, 0);
}

/* A controller that fails the request has no events to report. */
static void event_arrived(struct rn_slot *slot)
{
	struct rn_association *association = slot->queue->association;

	if (slot->status & RN_STATUS_CODE)
		return;
	atomic64_set_release(&association->event, lower_32_bits(slot->result));
	if (FIELD_GET(EVENT_TYPE, slot->result) == NVME_AER_NOTICE)
		rfv_nvme_doubt(association);
	else
		rfv_work_schedule(association->work, 0);
}

static void request_event(struct rn_association *association)
{
	struct rn_slot *slot = &association->queues[0].slots[RN_SLOT_EVENT];

	rfv_nvme_command_begin(slot)->common.opcode = nvme_admin_async_event;
	rfv_nvme_command_stage(slot, event_arrived);
	rfv_nvme_commands_post(slot->queue);
}

static int take_event(struct rn_association *association)
{
	s64 event = atomic64_xchg(&association->event, NO_EVENT);
	u8 type = FIELD_GET(EVENT_TYPE, event), info = FIELD_GET(EVENT_INFO, event);

	if (event == NO_EVENT)
		return 0;
	if (type == NVME_AER_NOTICE && info == NVME_AER_NOTICE_NS_CHANGED)
		association->unread_notices |= NVME_AEN_CFG_NS_ATTR;
	else if (type == NVME_AER_NOTICE && info == NVME_AER_NOTICE_FW_ACT_STARTING)
		association->unread_notices |= NVME_AEN_CFG_FW_ACT;
	else if (type != NVME_AER_NOTICE || info != NVME_AER_NOTICE_ANA)
		pr_warn_ratelimited("%s: the controller reports the event %#010llx\n",
				    association->disk->name, event);

	/* Only a new controller cures this one. */
	if (type == NVME_AER_ERROR && info == NVME_AER_ERROR_PERSIST_INT_ERR)
		return -EREMOTEIO;
	request_event(association);
	return 0;
}

/* A notice comes again only once its log has been read. What the log says is of no use. */
static int unmask_notices(struct rn_association *association)
{
	u32 unread = association->unread_notices;
	int err = 0;

	association->unread_notices = 0;
	if (unread & NVME_AEN_CFG_NS_ATTR)
		err = rfv_nvme_read_log(association, NVME_LOG_CHANGED_NS, 0,
					NVME_MAX_CHANGED_NAMESPACES * sizeof(u32));
	if (!err && unread & NVME_AEN_CFG_FW_ACT)
		err = rfv_nvme_read_log(association, NVME_LOG_FW_SLOT, 0,
					sizeof(struct nvme_fw_slot_info_log));
	return err;
}

/* Notices are unmasked first, so that no change falls between a reading and the next notice. */
static int rescan(struct rn_association *association)
{
	int err = rfv_nvme_read_status(association);

	if (!err && association->paused)
		association->ns.presence = RN_AWAY;
	else if (!err)
		err = unmask_notices(association) ?: rfv_nvme_identify_controller(association) ?:
		      rfv_nvme_identify_namespace(association);
	return err ?: association->ops->found(association->disk, &association->ns);
}

static int stock_queues(struct rn_association *association)
{
	int err = 0;

	for (u32 qid = 1; !err && qid <= association->nr_queues; qid++)
		err = rfv_nvme_queue_stock(&association->queues[qid]);
	return err;
}

static int tend(struct rn_association *association)
{
	struct rn_disk *disk = association->disk;
	int doubts = atomic_read_acquire(&disk->doubts);
	int err = take_event(association);

	if (!err && (doubts || READ_ONCE(disk->state) != RN_LIVE))
		err = rescan(association);
	if (err)
		return err;
	if (doubts) {
		/* Fully ordered: whoever finds no doubt also finds the new state. */
		atomic_sub_return(doubts, &disk->doubts);
		rfv_work_schedule(disk->retry, 0);
	}
	if (association->paused)
		return 0;
	return rfv_nvme_keep_alive(association) ?: stock_queues(association);
}

static int start_events(struct rn_association *association)
{
	u32 notices = association->controller.notices;
	int err = notices ? rfv_nvme_set_feature(association, NVME_FEAT_ASYNC_EVENT, notices) : 0;

	if (!err)
		request_event(association);
	return err;
}

static int size_queues(struct rn_association *association)
{
	u32 wanted = num_online_cpus();
	u32 granted;
	int err;

	/* Each half is a count less one: submission queues, and completion queues. */
	err = rfv_nvme_set_feature(association, NVME_FEAT_NUM_QUEUES,
				   (wanted - 1) << 16 | (wanted - 1));
	if (err)
		return err;
	granted = rn_admin_slot(association)->result;
	association->nr_queues = min3(wanted, lower_16_bits(granted) + 1U,
				      upper_16_bits(granted) + 1U);
	association->depth = min_t(u32, association->controller.depth, RN_MAX_DEPTH);
	association->max_transfer = association->controller.max_transfer;
	return 0;
}

static int bring_up(struct rn_association *association)
{
	int err;

	err = rfv_nvme_connect(association, 0) ?: rfv_nvme_enable(association) ?:
	      rfv_nvme_identify_controller(association) ?: size_queues(association) ?:
	      start_events(association) ?: rfv_nvme_identify_namespace(association);
	if (err)
		return err;
	if (association->ns.presence != RN_PRESENT)
		return association->ns.presence == RN_UNUSABLE ? -EMEDIUMTYPE : -ENXIO;

	/* With many queues, the controller's patience could run out on the way. */
	for (u32 qid = 1; !err && qid <= association->nr_queues; qid++)
		err = rfv_nvme_connect(association, qid) ?:
		      rfv_nvme_queue_stock(&association->queues[qid]) ?:
		      rfv_nvme_keep_alive(association);
	association->up = !err;
	return err ?: association->ops->found(association->disk, &association->ns);
}

static void association_run(struct rfv_work *work)
{
	struct rn_association *association = rfv_context(work);
	int err;

	if (!rfv_is_open(association->group))
		return;
	if (READ_ONCE(association->shutting_down)) {
		rfv_close(association->group, rfv_nvme_shut_down(association));
		return;
	}
	err = association->up ? tend(association) : bring_up(association);
	if (err)
		rfv_close(association->group, err);
	else
		rfv_work_schedule(work, jiffies_to_msecs(rn_keep_alive_interval(association)));
}

/* End an association that is up and has no requests. It closes with 0 if all went well. */
void rfv_nvme_dissociate(struct rn_association *association)
{
	WRITE_ONCE(association->shutting_down, true);
	rfv_work_schedule(association->work, 0);
}

/* The work has returned, and no completion or packet can touch a slot any more. */
static void association_closed(struct rfv_object *group, int reason)
{
	struct rn_association *association = rfv_context(group);

	association->ops->closed(association->disk, reason);
	for (u32 qid = 0; qid <= association->nr_queues; qid++)
		rfv_nvme_queue_destroy(&association->queues[qid]);
	rfv_put(association->work, RFV_CREATOR);
	rfv_put(group, RFV_CREATOR);
}

static void association_release(void *context)
{
	struct rn_association *association = context;

	kfree(association->buffer);
	kvfree(association);
}

static int association_create(struct rn_disk *disk, const struct rn_association_ops *ops)
{
	struct rn_association *association;
	struct rfv_owner owner = {
		.parent = rfv_as_object(disk->reconnect),
		.closed = association_closed,
		.release = association_release,
	};
	struct rfv_owner child = {};
	int err;

	association = kvzalloc(struct_size(association, queues, 1 + nr_cpu_ids), GFP_KERNEL);
	if (!association)
		return -ENOMEM;
	association->disk = disk;
	association->ops = ops;
	association->for_reclaim = disk->state != RN_CONNECTING;
	association->ns.nsid = disk->ns.nsid ?: disk->options.nsid;
	atomic64_set(&association->event, NO_EVENT);
	init_waitqueue_head(&association->wait);
	association->buffer = kmalloc(NVME_IDENTIFY_DATA_SIZE, GFP_KERNEL);

	owner.context = association;
	association->group = association->buffer ? rfv_group_create(&owner) : ERR_PTR(-ENOMEM);
	err = PTR_ERR_OR_ZERO(association->group);
	if (err) {
		association_release(association);
		return err;
	}

	disk->association = association;
	child.context = association;
	child.parent = rfv_as_object(association->group);
	association->work = rfv_work_create(&child, association_run);
	if (IS_ERR(association->work))
		rfv_close(association->group, PTR_ERR(association->work));
	else
		rfv_work_schedule(association->work, 0);
	return 0;
}

/*
 * Starts an association. After success, the closed operation is sure to be called; the
 * disk's lock holds that back until the association is whole. All its objects, and so all
 * their callbacks, inherit the NOIO scope from here.
 */
int rfv_nvme_associate(struct rn_disk *disk, const struct rn_association_ops *ops)
{
	unsigned int noio = memalloc_noio_save();
	unsigned int reserves = memalloc_noreclaim_save();
	int err;

	lockdep_assert_held(&disk->lock);
	atomic_set(&disk->doubts, 0);
	err = association_create(disk, ops);
	memalloc_noreclaim_restore(reserves);
	memalloc_noio_restore(noio);
	return err;
}
