// SPDX-License-Identifier: GPL-2.0-only
/*
 * Groups: objects with nothing to them but their children.
 */
#include <linux/export.h>

#include "../core.h"

struct rfv_group {
	struct rfv_object object;
};

static const struct rfv_class rfv_group_class = {
	.name = "group",
};

struct rfv_group *rfv_group_create(const struct rfv_owner *owner)
{
	struct rfv_group *group = rfv_object_alloc(&rfv_group_class, sizeof(*group), owner, NULL);

	return IS_ERR(group) ? group : rfv_object_open(&group->object);
}
EXPORT_SYMBOL_GPL(rfv_group_create);
