// SPDX-License-Identifier: GPL-2.0-only
/*
 * A namespace's disk: taking it, giving it back, and noticing that it has changed.
 */
#include <refverbs/compat/bdev.h>

#include "nvmet.h"

/* False once the device has another medium, or another format, than hosts were told of. */
bool rfv_nvmet_namespace_is_present(const struct rt_namespace *ns)
{
	return READ_ONCE(ns->bdev->bd_disk->diskseq) == ns->diskseq &&
	       bdev_logical_block_size(ns->bdev) == 1U << ns->shift;
}

/* Returns whether hosts should look at it again. */
bool rfv_nvmet_namespace_refresh(struct rt_namespace *ns)
{
	sector_t sectors = rfv_nvmet_namespace_is_present(ns) ? bdev_nr_sectors(ns->bdev) : 0;
	bool read_only = bdev_read_only(ns->bdev);
	bool changed = sectors != ns->sectors || read_only != ns->read_only;

	ns->sectors = sectors;
	ns->read_only = read_only;
	return changed;
}

/* After an error, the caller still closes it. */
int rfv_nvmet_namespace_open(struct rt_namespace *ns)
{
	void *handle = rfv_bdev_open(ns->dev, ns);

	if (IS_ERR(handle))
		return PTR_ERR(handle);
	ns->handle = handle;
	ns->bdev = rfv_bdev_of(handle);
	ns->shift = ilog2(bdev_logical_block_size(ns->bdev));

	/* Those who use a disk without claiming it, as a virtual machine does, count too. */
	if (atomic_read(&ns->bdev->bd_openers) > 1 ||
	    (bdev_is_partition(ns->bdev) && rfv_disk_is_open_whole(ns->bdev->bd_disk)))
		return -EBUSY;
	rfv_nvmet_namespace_refresh(ns);
	if (!ns->sectors)
		return -ENXIO;
	if (bdev_is_zoned(ns->bdev) || ns->shift > ilog2(RT_BODY_SIZE))
		return -EMEDIUMTYPE;
	return 0;
}

void rfv_nvmet_namespace_close(struct rt_namespace *ns)
{
	if (!ns->handle)
		return;
	/* A local reader may have cached what a host has since written. */
	invalidate_bdev(ns->bdev);
	rfv_bdev_close(ns->handle, ns);
}

/* Returns NULL if there is none, or it is not present. */
struct rt_namespace *rfv_nvmet_namespace_find(struct rt_subsystem *subsystem, __le32 nsid)
{
	struct rt_namespace *ns, *end = subsystem->namespaces + subsystem->nr_namespaces;

	for (ns = subsystem->namespaces; ns < end; ns++)
		if (ns->nsid == le32_to_cpu(nsid))
			return rfv_nvmet_namespace_is_present(ns) ? ns : NULL;
	return NULL;
}
