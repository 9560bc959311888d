// SPDX-License-Identifier: GPL-2.0-only
/*
 * Memberships of multicast groups.
 */
#include <linux/export.h>
#include <linux/seq_file.h>

#include "verbs.h"

static struct rfv_membership *rfv_membership_of(struct rfv_object *object)
{
	return container_of(object, struct rfv_membership, object);
}

static void rfv_membership_stop(struct rfv_object *object)
{
	object->device->ops->leave(rfv_membership_of(object));
}

static void rfv_membership_show(struct rfv_object *object, struct seq_file *seq)
{
	struct rfv_membership *membership = rfv_membership_of(object);

	seq_printf(seq, " qpn %u group %pI6c", membership->qpn, &membership->group);
}

static const struct rfv_class rfv_membership_class = {
	.name = "membership",
	.stop = rfv_membership_stop,
	.show = rfv_membership_show,
};

/* @qp, if there is one, becomes a parent. */
static struct rfv_membership *rfv_join(const struct rfv_owner *owner, struct rfv_device *device,
				       struct rfv_qp *qp, u32 qpn, const struct in6_addr *group)
{
	struct rfv_membership *membership;
	int err = 0;

	if (!(device->attr.features & RFV_FEATURE_MULTICAST))
		return ERR_PTR(-EOPNOTSUPP);
	if (!rfv_gid_is_multicast(group) || (qp && qp->type != RFV_QP_DATAGRAM))
		return ERR_PTR(-EINVAL);
	membership = rfv_object_alloc(&rfv_membership_class, sizeof(*membership), owner, device);
	if (IS_ERR(membership))
		return membership;
	membership->qpn = qpn;
	membership->group = *group;

	if (qp)
		err = rfv_object_add_parent(&membership->object, &membership->qp_tie, &qp->object);
	if (!err)
		err = device->ops->join(membership);
	if (err)
		goto err_discard;
	err = rfv_object_publish(&membership->object);
	if (err)
		goto err_leave;
	return membership;

err_leave:
	device->ops->leave(membership);
err_discard:
	rfv_object_discard(&membership->object);
	return ERR_PTR(err);
}

struct rfv_membership *rfv_multicast_join(const struct rfv_owner *owner, struct rfv_qp *qp,
					  const struct in6_addr *group)
{
	return rfv_join(owner, qp->object.device, qp, qp->qpn, group);
}
EXPORT_SYMBOL_GPL(rfv_multicast_join);

struct rfv_membership *rfv_multicast_join_qpn(const struct rfv_owner *owner,
					      struct rfv_device *device, u32 qpn,
					      const struct in6_addr *group)
{
	return rfv_join(owner, device, NULL, qpn, group);
}
EXPORT_SYMBOL_GPL(rfv_multicast_join_qpn);
