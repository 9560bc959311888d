// SPDX-License-Identifier: GPL-2.0-only
/*
 * Memory regions.
 */
#include <linux/export.h>
#include <linux/mm.h>

#include "verbs.h"

/* The part of a key that its user may change, on every adapter. */
#define RFV_KEY_TAG 0xffU

static void rfv_mr_stop(struct rfv_object *object)
{
	object->device->ops->mr_destroy(container_of(object, struct rfv_mr, object));
}

static const struct rfv_class rfv_mr_class = {
	.name = "mr",
	.stop = rfv_mr_stop,
};

static const struct rfv_class rfv_pooled_mr_class = {
	.name = "mr",
	.is_part = true,
	.stop = rfv_mr_stop,
};

/* @attr is for direct access; without it, the MR takes @max_pages. */
static struct rfv_mr *rfv_mr_build(const struct rfv_class *class, const struct rfv_owner *owner,
				   struct rfv_pd *pd, unsigned int max_pages,
				   const struct rfv_mr_attr *attr)
{
	struct rfv_device *device = pd->object.device;
	struct rfv_mr *mr;
	int err;

	if (!attr && (!max_pages || !rfv_within_limit(pd->object.client, device, "max_pages",
						      max_pages, device->attr.max_mr_pages)))
		return ERR_PTR(-EINVAL);
	mr = rfv_object_alloc(class, sizeof(*mr), owner, device);
	if (IS_ERR(mr))
		return mr;
	mr->pd = pd;
	mr->max_pages = max_pages;

	err = rfv_object_add_parent(&mr->object, &mr->pd_tie, &pd->object);
	if (!err)
		err = attr ? device->ops->direct->mr_create(mr, attr) : device->ops->mr_create(mr);
	if (err)
		goto err_discard;
	err = rfv_object_publish(&mr->object);
	if (err)
		goto err_destroy;
	return mr;

err_destroy:
	device->ops->mr_destroy(mr);
err_discard:
	rfv_object_discard(&mr->object);
	return ERR_PTR(err);
}

struct rfv_mr *rfv_mr_create(const struct rfv_owner *owner, struct rfv_pd *pd,
			     unsigned int max_pages)
{
	return rfv_mr_build(&rfv_mr_class, owner, pd, max_pages, NULL);
}
EXPORT_SYMBOL_GPL(rfv_mr_create);

struct rfv_mr *rfv_mr_create_direct(const struct rfv_owner *owner, struct rfv_pd *pd,
				    const struct rfv_mr_attr *attr)
{
	return rfv_mr_build(&rfv_mr_class, owner, pd, 0, attr);
}
EXPORT_SYMBOL_GPL(rfv_mr_create_direct);

struct rfv_mr *rfv_mr_create_pooled(struct rfv_mr_pool *pool, struct rfv_pd *pd,
				    unsigned int max_pages)
{
	return rfv_mr_build(&rfv_pooled_mr_class, RFV_CHILD_OF(pool), pd, max_pages, NULL);
}

/* An adapter describes a region by a list of whole pages. */
static int rfv_mr_check_layout(const struct rfv_mr *mr, const struct rfv_mapping *mapping)
{
	unsigned long pages = 0;
	struct scatterlist *sg;
	unsigned int i;

	for_each_sg(mapping->sg, sg, mapping->count, i) {
		u64 start = offset_in_page(sg_dma_address(sg));
		u64 end = start + sg_dma_len(sg);

		if (start == end || (i && start) || (i + 1 < mapping->count && !PAGE_ALIGNED(end)))
			return -EINVAL;
		pages += PFN_UP(end);
	}
	if (!pages)
		return -EINVAL;
	return pages > mr->max_pages ? -E2BIG : 0;
}

static u32 rfv_key_advance(u32 key)
{
	return (key & ~RFV_KEY_TAG) | ((key + 1) & RFV_KEY_TAG);
}

int rfv_mr_prepare(struct rfv_mr *mr, const struct rfv_mapping *mapping, struct rfv_region *region)
{
	int err;

	if (!rfv_object_enter(&mr->object))
		return rfv_object_error(&mr->object);
	err = rfv_mr_check_layout(mr, mapping);
	if (!err)
		err = mr->object.device->ops->mr_prepare(mr, mapping->sg, mapping->count,
							 &region->addr);
	if (!err) {
		mr->local_key = rfv_key_advance(mr->local_key);
		mr->remote_key = rfv_key_advance(mr->remote_key);
		region->length = mapping->length;
		region->key = mr->remote_key;
	}
	rfv_object_leave(&mr->object);
	return err;
}
EXPORT_SYMBOL_GPL(rfv_mr_prepare);

u32 rfv_mr_local_key(const struct rfv_mr *mr)
{
	return mr->local_key;
}
EXPORT_SYMBOL_GPL(rfv_mr_local_key);
