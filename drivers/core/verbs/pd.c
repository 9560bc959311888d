// SPDX-License-Identifier: GPL-2.0-only
/*
 * Protection domains.
 */
#include <linux/export.h>

#include "verbs.h"

static void rfv_pd_destroy(struct rfv_pd *pd)
{
	const struct rfv_provider_ops *ops = pd->object.device->ops;

	if (ops->pd_destroy)
		ops->pd_destroy(pd);
}

static void rfv_pd_stop(struct rfv_object *object)
{
	rfv_shared_forget(object);
	rfv_pd_destroy(container_of(object, struct rfv_pd, object));
}

static const struct rfv_class rfv_pd_class = {
	.name = "pd",
	.stop = rfv_pd_stop,
};

struct rfv_pd *rfv_pd_create(const struct rfv_owner *owner, struct rfv_device *device)
{
	struct rfv_pd *pd = rfv_object_alloc(&rfv_pd_class, sizeof(*pd), owner, device);
	int err;

	if (IS_ERR(pd))
		return pd;
	err = device->ops->pd_create ? device->ops->pd_create(pd) : 0;
	if (err)
		goto err_discard;
	err = rfv_object_publish(&pd->object);
	if (err)
		goto err_destroy;
	return pd;

err_destroy:
	rfv_pd_destroy(pd);
err_discard:
	rfv_object_discard(&pd->object);
	return ERR_PTR(err);
}
EXPORT_SYMBOL_GPL(rfv_pd_create);

/* A client's default PD, for rfv_object_unpin(); or an ERR_PTR(). Sleeps. */
struct rfv_pd *rfv_pd_pin_default(struct rfv_client *client, struct rfv_device *device)
{
	struct rfv_object *object = rfv_shared_find(client, device, RFV_SHARED_PD);

	if (!object) {
		struct rfv_pd *pd = rfv_pd_create(&(struct rfv_owner){ .client = client }, device);

		object = rfv_shared_adopt(rfv_as_object(pd), RFV_SHARED_PD);
	}
	return IS_ERR(object) ? ERR_CAST(object) : container_of(object, struct rfv_pd, object);
}

struct rfv_pd *rfv_pd_get_default(struct rfv_client *client, struct rfv_device *device,
				  const char *why)
{
	struct rfv_pd *pd;

	if (!rfv_may_sleep(__func__))
		return ERR_PTR(-EDEADLK);
	pd = rfv_pd_pin_default(client, device);
	if (!IS_ERR(pd)) {
		rfv_get(pd, why);
		rfv_object_unpin(&pd->object);
	}
	return pd;
}
EXPORT_SYMBOL_GPL(rfv_pd_get_default);
