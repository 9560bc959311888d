// SPDX-License-Identifier: GPL-2.0-only
/*
 * The names that ULPs give their objects. Few objects have one, so their client keeps them.
 */
#include <linux/export.h>

#include "object.h"

void rfv_label(union rfv_handle handle, const char *format, ...)
{
	struct rfv_object *object = handle.object;
	va_list args;
	char *label;

	if (!rfv_may_sleep(__func__))
		return;
	va_start(args, format);
	label = kvasprintf(GFP_NOIO, format, args);
	va_end(args);
	if (label && !xa_insert(&object->client->labels, object->id, label, GFP_NOIO))
		WRITE_ONCE(object->labelled, true);
	else
		kfree(label);
}
EXPORT_SYMBOL_GPL(rfv_label);

/* Returns NULL if there is none. It is valid for as long as the object is listed. */
const char *rfv_object_label(const struct rfv_object *object)
{
	return READ_ONCE(object->labelled) ? xa_load(&object->client->labels, object->id) : NULL;
}
