// SPDX-License-Identifier: GPL-2.0-only
/*
 * Mappings, protection domains and memory regions.
 */
#include <linux/dma-mapping.h>

#include "bridge.h"

/* The part of a key that its user may change. */
#define KEY_TAG		0xffU

/**
 * struct bridge_mr - the provider's half of an MR
 * @halves: two of Linux's. rxe and siw change a live registration as soon as new
 *	pages are set, so the next one is prepared in the half that is not in force.
 * @in_force: the half that the last REGISTER named
 * @registrar: the QP that was given that REGISTER, counted; or NULL
 */
struct bridge_mr {
	struct ib_mr *halves[2];
	bool in_force;
	struct bridge_qp *registrar;
};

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

static void mr_free(struct bridge_mr *mr)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(mr->halves); i++)
		if (!IS_ERR_OR_NULL(mr->halves[i]))
			ib_dereg_mr(mr->halves[i]);
	kfree(mr);
}

int rfv_bridge_mr_create(struct rfv_mr *owner)
{
	struct bridge_mr *mr = rfv_zalloc(sizeof(*mr), GFP_KERNEL);
	struct bridge_pd *pd = owner->pd->priv;
	unsigned int i;
	int err;

	if (!mr)
		return -ENOMEM;
	for (i = 0; i < ARRAY_SIZE(mr->halves); i++) {
		mr->halves[i] = ib_alloc_mr(pd->ib, IB_MR_TYPE_MEM_REG, owner->max_pages);
		err = PTR_ERR_OR_ZERO(mr->halves[i]);
		if (err) {
			mr_free(mr);
			return err;
		}
	}
	owner->priv = mr;
	owner->local_key = mr->halves[0]->lkey;
	owner->remote_key = mr->halves[0]->rkey;
	return 0;
}

static u32 with_tag_of(u32 key, u32 tagged)
{
	return (key & ~KEY_TAG) | (tagged & KEY_TAG);
}

int rfv_bridge_mr_prepare(struct rfv_mr *owner, struct scatterlist *sg, unsigned int count,
			  u64 *addr)
{
	struct bridge_mr *mr = owner->priv;
	struct ib_mr *half = mr->halves[!READ_ONCE(mr->in_force)];
	int mapped = ib_map_mr_sg(half, sg, count, NULL, PAGE_SIZE);

	if (mapped != count)
		return mapped < 0 ? -EINVAL : -E2BIG;
	*addr = half->iova;
	/* The core goes on to advance the tags. */
	owner->local_key = with_tag_of(half->lkey, owner->local_key);
	owner->remote_key = with_tag_of(half->rkey, owner->remote_key);
	return 0;
}

/*
 * The half for a REGISTER of @key, which the caller gives to the adapter before it
 * drops the send lock. NULL if the MR has closed.
 */
struct ib_mr *rfv_bridge_mr_register(struct rfv_mr *owner, struct bridge_qp *qp, u32 key)
{
	struct bridge_mr *mr;
	struct ib_mr *half;
	bool second;

	lockdep_assert_held(&qp->send_lock);
	if (!rfv_object_enter(&owner->object))
		return NULL;
	mr = owner->priv;
	second = with_tag_of(mr->halves[1]->rkey, key) == key;
	half = mr->halves[second];
	ib_update_fast_reg_key(half, key & KEY_TAG);
	WRITE_ONCE(mr->in_force, second);
	if (READ_ONCE(mr->registrar) != qp) {
		kref_get(&qp->kref);
		rfv_bridge_qp_put(xchg(&mr->registrar, qp));
	}
	rfv_object_leave(&owner->object);
	return half;
}

void rfv_bridge_mr_destroy(struct rfv_mr *owner)
{
	struct bridge_mr *mr = owner->priv;

	if (mr->registrar)
		rfv_bridge_qp_forget_mr(mr->registrar, owner);
	rfv_bridge_qp_put(mr->registrar);
	mr_free(mr);
}
