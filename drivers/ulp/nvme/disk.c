// SPDX-License-Identifier: GPL-2.0-only
/*
 * A disk's life: its state, reconnection, and its end.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/nsproxy.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <net/net_namespace.h>

#include "nvme.h"

#define RECONNECT_DELAY_MS	1000

/* The one writer of the state. The block queue is quiesced exactly while reconnecting. */
static void disk_enter(struct rn_disk *disk, enum rn_state state)
{
	enum rn_state old = disk->state;

	lockdep_assert_held(&disk->lock);
	if (state == RN_RECONNECTING) {
		blk_mq_quiesce_queue(disk->gendisk->queue);
		disk->lost_at = jiffies;
	}
	WRITE_ONCE(disk->state, state);
	if (old == RN_RECONNECTING)
		blk_mq_unquiesce_queue(disk->gendisk->queue);
	complete_all(&disk->settled);
}

static bool shape_keeps(const struct rn_shape *now, const struct rn_shape *promised)
{
	return !memcmp(now->nguid, promised->nguid, sizeof(now->nguid)) &&
	       !memcmp(now->eui64, promised->eui64, sizeof(now->eui64)) &&
	       uuid_equal(&now->uuid, &promised->uuid) &&
	       now->block_size == promised->block_size && now->sectors >= promised->sectors &&
	       now->max_transfer >= promised->max_transfer && now->depth >= promised->depth &&
	       now->nr_queues >= promised->nr_queues && now->write_cache <= promised->write_cache;
}

/* The disk's association is ready for I/O. */
int rfv_nvme_disk_resume(struct rn_disk *disk, const struct rn_shape *shape)
{
	int err;

	if (disk->gendisk) {
		err = shape_keeps(shape, &disk->shape) ? 0 : -EMEDIUMTYPE;
	} else {
		disk->shape = *shape;
		err = rfv_nvme_block_create(disk);
	}
	if (err)
		return err;
	mutex_lock(&disk->lock);
	if (disk->state == RN_RECONNECTING)
		pr_info("%s: reconnected\n", disk->name);
	disk->reconnects += disk->state == RN_RECONNECTING;
	disk_enter(disk, RN_LIVE);
	mutex_unlock(&disk->lock);
	return 0;
}

static void disk_retry(struct rn_disk *disk, int reason)
{
	bool was_live = disk->state == RN_LIVE;

	lockdep_assert_held(&disk->lock);
	if (disk->state == RN_CONNECTING)
		disk_enter(disk, RN_FAILED);
	else if (!disk->leaving && (was_live || reason != disk->reason))
		pr_info("%s: %s: %pe\n", disk->name,
			was_live ? "connection lost" : "cannot reconnect", ERR_PTR(reason));
	if (was_live)
		disk_enter(disk, RN_RECONNECTING);
	disk->reason = reason;
	rfv_work_schedule(disk->reconnect, was_live || disk->leaving ? 0 : RECONNECT_DELAY_MS);
}

/* The disk's association has closed. On return, nothing dispatches to it any more. */
void rfv_nvme_disk_suspend(struct rn_disk *disk, int reason)
{
	mutex_lock(&disk->lock);
	disk_retry(disk, reason);
	disk->association = NULL;
	mutex_unlock(&disk->lock);
}

static bool disk_gives_up(const struct rn_disk *disk)
{
	return disk->leaving || !disk->added ||
	       time_is_before_jiffies(disk->lost_at + disk->options.reconnect_limit * HZ);
}

static void disk_reconnect(struct rfv_work *work)
{
	struct rn_disk *disk = rfv_context(work);
	unsigned int scope = memalloc_noio_save();
	int err;

	mutex_lock(&disk->lock);
	if (!disk->association && disk->state == RN_RECONNECTING && disk_gives_up(disk)) {
		if (!disk->leaving)
			pr_err("%s: giving up; all I/O fails from now on\n", disk->name);
		disk_enter(disk, RN_FAILED);
	}
	if (!disk->association && disk->state != RN_FAILED) {
		err = rfv_nvme_associate(disk);
		if (err)
			disk_retry(disk, err);
	}
	mutex_unlock(&disk->lock);
	memalloc_noio_restore(scope);
}

static void disk_free(struct rn_disk *disk)
{
	rfv_put(disk->reconnect, RFV_CREATOR);
	if (!IS_ERR(disk->client))
		rfv_client_unregister(disk->client);
	if (disk->gendisk) {
		put_disk(disk->gendisk);
		blk_mq_free_tag_set(&disk->tag_set);
	}
	put_net(disk->net);
	kfree(disk);
}

/* This reads the partition table, which fails rather than wait for a new association. */
static int disk_add(struct rn_disk *disk, const struct attribute_group **groups)
{
	int err = device_add_disk(NULL, disk->gendisk, groups);

	if (err)
		return err;
	mutex_lock(&disk->lock);
	disk->added = true;
	err = disk->state == RN_FAILED ? disk->reason : 0;
	mutex_unlock(&disk->lock);
	if (err)
		del_gendisk(disk->gendisk);
	return err;
}

/* Connects, from the caller's network namespace, and adds the block device. */
struct rn_disk *rfv_nvme_disk_create(unsigned int index, const struct rn_options *options,
				     const struct attribute_group **groups)
{
	struct rn_disk *disk = kzalloc(sizeof(*disk), GFP_KERNEL);
	struct rfv_owner owner = { .context = disk };
	int err;

	if (!disk)
		return ERR_PTR(-ENOMEM);
	snprintf(disk->name, sizeof(disk->name), "rfvnvme%u", index);
	disk->options = *options;
	disk->net = get_net(current->nsproxy->net_ns);
	uuid_gen(&disk->hostid);
	mutex_init(&disk->lock);
	init_completion(&disk->settled);

	disk->client = rfv_client_register(disk->name);
	owner.client = disk->client;
	disk->reconnect = IS_ERR(disk->client) ? ERR_CAST(disk->client) :
						 rfv_work_create(&owner, disk_reconnect);
	err = PTR_ERR_OR_ZERO(disk->reconnect);
	if (!err) {
		rfv_work_schedule(disk->reconnect, 0);
		err = wait_for_completion_interruptible(&disk->settled) ? -EINTR : 0;
	}
	if (!err) {
		/* The state's writer completes before it lets go of the lock. */
		mutex_lock(&disk->lock);
		err = disk->gendisk ? 0 : disk->reason;
		mutex_unlock(&disk->lock);
	}
	err = err ?: disk_add(disk, groups);
	if (err) {
		disk_free(disk);
		return ERR_PTR(err);
	}
	return disk;
}

/* Writes back what it can over a live association, and waits for no new one. */
void rfv_nvme_disk_destroy(struct rn_disk *disk)
{
	mutex_lock(&disk->lock);
	disk->leaving = true;
	if (disk->association && disk->state != RN_LIVE)
		rfv_close(disk->association->group, -ESHUTDOWN);
	rfv_work_schedule(disk->reconnect, 0);
	mutex_unlock(&disk->lock);

	del_gendisk(disk->gendisk);
	disk_free(disk);
}
