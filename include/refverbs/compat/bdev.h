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

#endif /* _REFVERBS_COMPAT_BDEV_H */
