// SPDX-License-Identifier: GPL-2.0-only
/*
 * Address handles.
 */
#include <linux/export.h>

#include "../core.h"

static const struct rfv_class rfv_ah_class = {
	.name = "ah",
};

struct rfv_ah *rfv_ah_create(const struct rfv_owner *owner, struct rfv_pd *pd,
			     const struct rfv_endpoint *to)
{
	struct rfv_device *device = pd->object.device;
	struct rfv_ah *ah;
	int err;

	if (!(device->attr.features & RFV_FEATURE_DATAGRAMS))
		return ERR_PTR(-EOPNOTSUPP);
	ah = rfv_object_alloc(&rfv_ah_class, sizeof(*ah), owner, device);
	if (IS_ERR(ah))
		return ah;
	ah->pd = pd;
	ah->to = *to;
	err = rfv_object_add_parent(&ah->object, &ah->pd_tie, &pd->object);
	if (err) {
		rfv_object_discard(&ah->object);
		return ERR_PTR(err);
	}
	return rfv_object_open(&ah->object);
}
EXPORT_SYMBOL_GPL(rfv_ah_create);
