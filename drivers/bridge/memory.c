// SPDX-License-Identifier: GPL-2.0-only
/*
 * Mappings and protection domains.
 */
#include <linux/dma-mapping.h>

#include "bridge.h"

static struct ib_device *ib_device_of(const struct rfv_device *device)
{
	return ((struct bridge *)device->priv)->ib;
}

int rfv_bridge_map(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
		   enum dma_data_direction direction, bool *needs_sync)
{
	struct ib_device *ib = ib_device_of(device);
	int i, count = ib_dma_map_sg(ib, sg, entries, direction);
	struct scatterlist *segment;

	if (!ib_uses_virt_dma(ib))
		for_each_sg(sg, segment, count, i)
			if (dma_need_sync(ib->dma_device, sg_dma_address(segment)))
				*needs_sync = true;
	return count ?: -ENOMEM;
}

void rfv_bridge_unmap(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
		      enum dma_data_direction direction)
{
	ib_dma_unmap_sg(ib_device_of(device), sg, entries, direction);
}

void rfv_bridge_sync(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
		     enum dma_data_direction direction, bool for_cpu)
{
	struct device *dma_device = ib_device_of(device)->dma_device;

	if (for_cpu)
		dma_sync_sg_for_cpu(dma_device, sg, entries, direction);
	else
		dma_sync_sg_for_device(dma_device, sg, entries, direction);
}

int rfv_bridge_pd_create(struct rfv_pd *owner)
{
	struct bridge_pd *pd = rfv_zalloc(sizeof(*pd), GFP_KERNEL);
	struct ib_pd *ib;

	if (!pd)
		return -ENOMEM;
	ib = ib_alloc_pd(ib_device_of(owner->object.device), 0);
	if (IS_ERR(ib)) {
		kfree(pd);
		return PTR_ERR(ib);
	}
	kref_init(&pd->kref);
	pd->ib = ib;
	xa_init(&pd->mrs);
	mutex_init(&pd->lock);
	INIT_LIST_HEAD(&pd->qps);
	owner->priv = pd;
	owner->local_key = ib->local_dma_lkey;
	return 0;
}

struct bridge_pd *rfv_bridge_pd_get(struct rfv_pd *owner)
{
	struct bridge_pd *pd = owner->priv;

	kref_get(&pd->kref);
	return pd;
}

static void pd_free(struct kref *kref)
{
	struct bridge_pd *pd = container_of(kref, struct bridge_pd, kref);

	ib_dealloc_pd(pd->ib);
	kfree(pd);
}

/* Sleeps. */
void rfv_bridge_pd_put(struct bridge_pd *pd)
{
	kref_put(&pd->kref, pd_free);
}

void rfv_bridge_pd_destroy(struct rfv_pd *owner)
{
	rfv_bridge_pd_put(owner->priv);
}
