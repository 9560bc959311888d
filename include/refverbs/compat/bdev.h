/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Opening a block device for reading and writing, to the exclusion of other holders. What the
 * kernel returns for that has changed three times, so here it is only a handle.
 */
#ifndef _REFVERBS_COMPAT_BDEV_H
#define _REFVERBS_COMPAT_BDEV_H

#include <linux/blkdev.h>
#include <linux/file.h>
#include <refverbs/compat.h>

#if defined(RFV_HAVE_BDEV_FILE)
static inline void *rfv_bdev_open(dev_t dev, void *holder)
{
	return bdev_file_open_by_dev(dev, BLK_OPEN_READ | BLK_OPEN_WRITE, holder, NULL);
}

static inline struct block_device *rfv_bdev_of(void *handle)
{
	return file_bdev(handle);
}

/* The device is free on return, which after fput() it would not be. */
static inline void rfv_bdev_close(void *handle, void *holder)
{
	__fput_sync(handle);
}
#elif defined(RFV_HAVE_BDEV_HANDLE)
static inline void *rfv_bdev_open(dev_t dev, void *holder)
{
	return bdev_open_by_dev(dev, BLK_OPEN_READ | BLK_OPEN_WRITE, holder, NULL);
}

static inline struct block_device *rfv_bdev_of(void *handle)
{
	return ((struct bdev_handle *)handle)->bdev;
}

static inline void rfv_bdev_close(void *handle, void *holder)
{
	bdev_release(handle);
}
#else
static inline void *rfv_bdev_open(dev_t dev, void *holder)
{
#ifdef BLK_OPEN_READ
	return blkdev_get_by_dev(dev, BLK_OPEN_READ | BLK_OPEN_WRITE, holder, NULL);
#else
	return blkdev_get_by_dev(dev, FMODE_READ | FMODE_WRITE | FMODE_EXCL, holder);
#endif
}

static inline struct block_device *rfv_bdev_of(void *handle)
{
	return handle;
}

static inline void rfv_bdev_close(void *handle, void *holder)
{
#ifdef BLK_OPEN_READ
	blkdev_put(handle, holder);
#else
	blkdev_put(handle, FMODE_READ | FMODE_WRITE | FMODE_EXCL);
#endif
}
#endif

/*
 * Whether anybody has opened the disk itself; sleeps. Its count of openers includes one for each
 * opener of a partition or, before Linux 6.5 brought BLK_OPEN_READ, for each open partition.
 */
static inline bool rfv_disk_is_open_whole(struct gendisk *disk)
{
	struct block_device *part;
	unsigned long number;
	int openers;

	mutex_lock(&disk->open_mutex);
	openers = disk_openers(disk);
	xa_for_each_start(&disk->part_tbl, number, part, 1) {
#ifdef BLK_OPEN_READ
		openers -= atomic_read(&part->bd_openers);
#else
		openers -= !!atomic_read(&part->bd_openers);
#endif
	}
	mutex_unlock(&disk->open_mutex);
	return openers > 0;
}

#endif /* _REFVERBS_COMPAT_BDEV_H */
