// SPDX-License-Identifier: GPL-2.0-only
/*
 * Direct access: QPs that have no CQ, and the calls that only reach the provider.
 */
#include <linux/export.h>

#include "verbs.h"

int rfv_qpn_reserve(struct rfv_device *device)
{
	unsigned int noio;
	int qpn;

	if (!rfv_device_enter(device))
		return -ENODEV;
	noio = memalloc_noio_save();
	qpn = device->ops->direct->reserve_qpn(device);
	memalloc_noio_restore(noio);
	rfv_device_leave(device);
	return qpn;
}
EXPORT_SYMBOL_GPL(rfv_qpn_reserve);

void rfv_qpn_release(struct rfv_device *device, u32 qpn)
{
	if (!rfv_device_enter(device))
		return;
	device->ops->direct->release_qpn(device, qpn);
	rfv_device_leave(device);
}
EXPORT_SYMBOL_GPL(rfv_qpn_release);

static void rfv_direct_qp_stop(struct rfv_object *object)
{
	struct rfv_qp *qp = container_of(object, struct rfv_qp, object);

	qp->ops->qp_destroy(qp);
	rfv_direct_ops_of(qp)->stopped(qp);
}

static const struct rfv_class rfv_direct_qp_class = {
	.name = "qp",
	.stop = rfv_direct_qp_stop,
	.free = rfv_bare_qp_free,
	.show = rfv_bare_qp_show,
};

struct rfv_qp *rfv_qp_create_direct(const struct rfv_owner *owner,
				    const struct rfv_direct_attr *attr)
{
	struct rfv_direct_qp *direct = rfv_object_alloc(&rfv_direct_qp_class, sizeof(*direct),
							owner, attr->queues.pd->object.device);

	if (IS_ERR(direct))
		return ERR_CAST(direct);
	direct->ops = attr->ops;
	direct->qp.type = attr->type;
	direct->qp.qpn = attr->qpn;
	direct->qp.qkey = attr->qkey;
	direct->qp.denied = attr->denied;
	direct->qp.first_packet = attr->ops->first_packet;
	return rfv_qp_open(&direct->qp, &attr->queues, true);
}
EXPORT_SYMBOL_GPL(rfv_qp_create_direct);

int rfv_qp_modify(struct rfv_qp *qp, const struct rfv_qp_peer *peer, bool start)
{
	if (!rfv_object_enter(&qp->object))
		return rfv_object_error(&qp->object);
	qp->ops->direct->qp_modify(qp, peer, start);
	rfv_object_leave(&qp->object);
	return 0;
}
EXPORT_SYMBOL_GPL(rfv_qp_modify);

void rfv_mr_describe(struct rfv_mr *mr, const struct rfv_layout *layout)
{
	if (!rfv_object_enter(&mr->object))
		return;
	mr->object.device->ops->direct->mr_describe(mr, layout);
	rfv_object_leave(&mr->object);
}
EXPORT_SYMBOL_GPL(rfv_mr_describe);
