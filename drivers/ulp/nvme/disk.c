// SPDX-License-Identifier: GPL-2.0-only
/*
 * A disk's life: its state, what it makes of a change at the target, and its end.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/nsproxy.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "nvme.h"

#define RETRY_MS	1000

/* The one writer of the state. Once that has left RN_LIVE, no dispatch is under way. */
static void disk_enter(struct rn_disk *disk, enum rn_state state)
{
	enum rn_state old = disk->state;

	lockdep_assert_held(&disk->lock);
	if (state == old)
		return;
	/* Pairs with block_queue_rq(). */
	smp_store_release(&disk->state, state);
	if (old == RN_LIVE)
		rfv_nvme_block_end_dispatch(disk);
	if (state == RN_RECONNECTING)
		disk->lost_at = jiffies;
	rfv_work_schedule(disk->retry, 0);
	wake_up_all(&disk->changed);
}

static bool disk_is_connected(const struct rn_disk *disk)
{
	return disk->state == RN_LIVE || disk->state == RN_WAITING || disk->state == RN_MISSING;
}

/* Whether what the disk's users have written, or are about to, belongs on @ns. */
static bool disk_recognises(const struct rn_disk *disk, const struct rn_namespace *ns)
{
	if (memcmp(&ns->identity, &disk->ns.identity, sizeof(ns->identity)))
		return false;
	if (disk->was_absent && !memchr_inv(&ns->identity, 0, sizeof(ns->identity)))
		return false;
	/* It has been formatted anew. Only those who open it from now on can know that. */
	return ns->limits.block_size == disk->ns.limits.block_size || !disk_openers(disk->gendisk);
}

static void disk_adopt(struct rn_disk *disk, const struct rn_namespace *ns)
{
	lockdep_assert_held(&disk->lock);
	if (memcmp(&ns->limits, &disk->ns.limits, sizeof(ns->limits))) {
		if (disk->state == RN_LIVE)
			disk_enter(disk, RN_WAITING);
		disk->ns.limits = ns->limits;
	}
	if (!disk->leaving) {
		set_capacity_and_notify(disk->gendisk, ns->sectors);
		set_disk_ro(disk->gendisk, ns->read_only);
	}
	disk_enter(disk, ns->standby ? RN_WAITING : RN_LIVE);
	rfv_work_schedule(disk->follow, 0);
}

static void disk_lose_namespace(struct rn_disk *disk, enum rn_presence presence)
{
	static const char *const causes[] = {
		[RN_PRESENT] = "has been replaced or formatted; I/O fails",
		[RN_AWAY] = "is out of reach; I/O waits",
		[RN_ABSENT] = "has been deleted; I/O fails",
		[RN_UNUSABLE] = "has a format that is not supported; I/O fails",
	};
	enum rn_state state = presence == RN_AWAY ? RN_WAITING : RN_MISSING;

	if (state != disk->state)
		pr_warn_ratelimited("%s: the namespace %s\n", disk->name, causes[presence]);
	disk->was_absent |= presence == RN_ABSENT;
	disk_enter(disk, state);
}

static int disk_found(struct rn_disk *disk, const struct rn_namespace *ns)
{
	int err = 0;

	if (!disk->gendisk) {
		disk->ns = *ns;
		err = rfv_nvme_block_create(disk) ?: rfv_nvme_block_set_limits(disk, &ns->limits);
		if (err)
			return err;
	}

	mutex_lock(&disk->lock);
	if (ns->presence == RN_PRESENT && disk_recognises(disk, ns)) {
		if (disk->state == RN_RECONNECTING) {
			pr_info("%s: reconnected\n", disk->name);
			WRITE_ONCE(disk->reconnects, disk->reconnects + 1);
		}
		disk_adopt(disk, ns);
	} else if (disk_is_connected(disk)) {
		disk_lose_namespace(disk, ns->presence);
	} else {
		/* A target that is starting up may show anything for a while. */
		err = -EMEDIUMTYPE;
	}
	mutex_unlock(&disk->lock);
	return err;
}

static void disk_retry(struct rn_disk *disk, int reason)
{
	bool was_connected = disk_is_connected(disk);

	lockdep_assert_held(&disk->lock);
	if (disk->state != RN_CONNECTING && !disk->leaving &&
	    (was_connected || reason != disk->reason))
		pr_info("%s: %s: %pe\n", disk->name,
			was_connected ? "connection lost" : "cannot reconnect", ERR_PTR(reason));
	disk->reason = reason;
	disk_enter(disk, disk->state == RN_CONNECTING ? RN_FAILED : RN_RECONNECTING);
	rfv_work_schedule(disk->reconnect, was_connected || disk->leaving ? 0 : RETRY_MS);
}

static void disk_association_closed(struct rn_disk *disk, int reason)
{
	mutex_lock(&disk->lock);
	disk->was_absent |= reason == -ENXIO && disk->association->ns.presence == RN_ABSENT;
	disk_retry(disk, reason);
	rfv_nvme_block_take_back(disk->association);
	disk->association = NULL;
	mutex_unlock(&disk->lock);
}

static const struct rn_association_ops association_ops = {
	.found = disk_found,
	.closed = disk_association_closed,
};

static bool disk_gives_up(const struct rn_disk *disk)
{
	return disk->leaving || !disk->added ||
	       time_is_before_jiffies(disk->lost_at + disk->options.reconnect_limit * HZ);
}

static void disk_reconnect(struct rfv_work *work)
{
	struct rn_disk *disk = rfv_context(work);
	int err;

	mutex_lock(&disk->lock);
	if (!disk->association && disk->state == RN_RECONNECTING && disk_gives_up(disk)) {
		if (!disk->leaving)
			pr_err("%s: giving up; all I/O fails from now on\n", disk->name);
		disk_enter(disk, RN_FAILED);
	}
	if (!disk->association && disk->state != RN_FAILED) {
		err = rfv_nvme_associate(disk, &association_ops);
		if (err)
			disk_retry(disk, err);
	}
	mutex_unlock(&disk->lock);
}

/* This stops the block queue and allocates meanwhile, so it lets waiting requests go first. */
static void disk_follow_limits(struct rn_disk *disk, const struct rn_limits *limits)
{
	if (atomic_read(&disk->nr_waiting) || atomic_read(&disk->doubts) ||
	    !rfv_nvme_memory_allows(limits->nr_queues * SZ_128K))
		rfv_work_schedule(disk->follow, RETRY_MS);
	else if (rfv_nvme_block_set_limits(disk, limits))
		pr_warn("%s: the block layer refuses the new limits\n", disk->name);
}

static void disk_read_partitions(struct gendisk *gendisk)
{
	mutex_lock(&gendisk->open_mutex);
	bdev_disk_changed(gendisk, false);
	mutex_unlock(&gendisk->open_mutex);
}

static void disk_follow(struct rfv_work *work)
{
	struct rn_disk *disk = rfv_context(work);
	struct rn_limits limits;
	bool live;

	mutex_lock(&disk->gendisk_lock);
	mutex_lock(&disk->lock);
	limits = disk->ns.limits;
	live = disk->added && !disk->leaving && disk->state == RN_LIVE;
	mutex_unlock(&disk->lock);

	if (live && memcmp(&limits, &disk->told, sizeof(limits)))
		disk_follow_limits(disk, &limits);
	if (live && test_and_clear_bit(GD_SUPPRESS_PART_SCAN, &disk->gendisk->state))
		disk_read_partitions(disk->gendisk);
	mutex_unlock(&disk->gendisk_lock);
}

static void disk_free(struct rn_disk *disk)
{
	/* Each is the parent of the next, and so stays for as long as that may schedule it. */
	rfv_put(disk->reconnect, RFV_CREATOR);
	rfv_put(disk->follow, RFV_CREATOR);
	rfv_put(disk->retry, RFV_CREATOR);
	if (!IS_ERR(disk->client))
		rfv_client_unregister(disk->client);
	if (disk->gendisk) {
		put_disk(disk->gendisk);
		blk_mq_free_tag_set(&disk->tag_set);
	}
	kfree(disk);
}

static struct rfv_work *work_create(struct rn_disk *disk, struct rfv_work *parent,
				    void (*run)(struct rfv_work *work))
{
	struct rfv_owner owner = { disk->client, rfv_as_object(parent), .context = disk };

	return IS_ERR(parent) ? parent : rfv_work_create(&owner, run);
}

/* Makes the works, in a NOIO scope for them to inherit, and waits for the first association. */
static int disk_connect(struct rn_disk *disk)
{
	unsigned int noio;
	int err;

	disk->client = rfv_client_register(disk->name);
	if (IS_ERR(disk->client))
		return PTR_ERR(disk->client);
	noio = memalloc_noio_save();
	disk->retry = work_create(disk, NULL, rfv_nvme_retry_run);
	disk->follow = work_create(disk, disk->retry, disk_follow);
	disk->reconnect = work_create(disk, disk->follow, disk_reconnect);
	memalloc_noio_restore(noio);
	if (IS_ERR(disk->reconnect))
		return PTR_ERR(disk->reconnect);

	rfv_work_schedule(disk->reconnect, 0);
	if (wait_event_interruptible(disk->changed, READ_ONCE(disk->state) != RN_CONNECTING))
		return -EINTR;
	mutex_lock(&disk->lock);
	err = disk_is_connected(disk) ? 0 : disk->reason;
	mutex_unlock(&disk->lock);
	return err;
}

/* This reads the partition table. If that would or does time out, disk_follow() does it. */
static int disk_add(struct rn_disk *disk, const struct attribute_group **groups)
{
	int err;

	assign_bit(GD_SUPPRESS_PART_SCAN, &disk->gendisk->state, READ_ONCE(disk->state) != RN_LIVE);
	err = device_add_disk(NULL, disk->gendisk, groups);
	if (err)
		return err;
	if (READ_ONCE(disk->impatient))
		set_bit(GD_SUPPRESS_PART_SCAN, &disk->gendisk->state);

	mutex_lock(&disk->lock);
	err = disk->state == RN_FAILED ? disk->reason : 0;
	WRITE_ONCE(disk->added, !err);
	mutex_unlock(&disk->lock);
	if (err)
		del_gendisk(disk->gendisk);
	rfv_work_schedule(disk->follow, 0);
	return err;
}

/* Connects, from the caller's network namespace, and adds the block device. */
struct rn_disk *rfv_nvme_disk_create(unsigned int index, const struct rn_options *options,
				     const struct attribute_group **groups)
{
	struct rn_disk *disk = kzalloc(sizeof(*disk), GFP_KERNEL);
	int err;

	if (!disk)
		return ERR_PTR(-ENOMEM);
	snprintf(disk->name, sizeof(disk->name), "rfvnvme%u", index);
	disk->options = *options;
	disk->net = current->nsproxy->net_ns;
	init_waitqueue_head(&disk->changed);
	mutex_init(&disk->gendisk_lock);
	spin_lock_init(&disk->waiting_lock);
	INIT_LIST_HEAD(&disk->waiting);
	mutex_init(&disk->lock);

	err = disk_connect(disk) ?: disk_add(disk, groups);
	if (err) {
		disk_free(disk);
		return ERR_PTR(err);
	}
	return disk;
}

/* Returns true, and leaves the association alone, if it is up. */
static bool disk_hang_up_unless_connected(struct rn_disk *disk)
{
	lockdep_assert_held(&disk->lock);
	if (disk_is_connected(disk))
		return true;
	if (disk->association)
		rfv_close(disk->association->group, -ESHUTDOWN);
	rfv_work_schedule(disk->reconnect, 0);
	return false;
}

/*
 * Writes back what it can over the present association, and waits for no new one. The disk is
 * gone in any case. Returns -EIO if not all that it took is known to be durable.
 */
int rfv_nvme_disk_destroy(struct rn_disk *disk)
{
	bool lost;

	mutex_lock(&disk->lock);
	WRITE_ONCE(disk->impatient, false);
	WRITE_ONCE(disk->leaving, true);
	disk_hang_up_unless_connected(disk);
	mutex_unlock(&disk->lock);

	mutex_lock(&disk->gendisk_lock);
	del_gendisk(disk->gendisk);
	mutex_unlock(&disk->gendisk_lock);

	mutex_lock(&disk->lock);
	if (disk_hang_up_unless_connected(disk))
		rfv_nvme_dissociate(disk->association);
	mutex_unlock(&disk->lock);
	/* Pairs with disk_enter(): the reason is set. */
	wait_event_idle(disk->changed, smp_load_acquire(&disk->state) == RN_FAILED);

	lost = READ_ONCE(disk->write_lost) || (disk->reason && READ_ONCE(disk->unflushed));
	if (lost)
		pr_err("%s: disconnected, but cached writes may be lost\n", disk->name);
	disk_free(disk);
	return lost ? -EIO : 0;
}
