// SPDX-License-Identifier: GPL-2.0-only
/*
 * Two ways in that only datagram QPs have: MADs, and multicast groups.
 */
#include <net/ipv6.h>
#include <refverbs/wire.h>

#include "export.h"

struct export_group {
	struct list_head node;
	struct rfv_membership *membership;
};

/* A management QP is the kernel's own, so its buffers are at the CPU's addresses. */
static void *mad_buffer(const struct rxe_recv_wqe *entry)
{
	if (!entry || !entry->dma.num_sge || entry->dma.sge[0].length < RFV_GRH_SIZE + RFV_MAD_SIZE)
		return NULL;
	return (void *)(uintptr_t)entry->dma.sge[0].addr;
}

void rfv_export_receive_mad(struct rfv_mad_guest *guest, const struct rfv_endpoint *from,
			    const struct ib_mad *mad)
{
	struct export_qp *qp = container_of(guest, struct export_qp, guest);
	struct ib_wc wc = {
		.opcode = IB_WC_RECV,
		.byte_len = RFV_GRH_SIZE + RFV_MAD_SIZE,
		.qp = &qp->ib,
	};
	const struct rxe_recv_wqe *entry = NULL;
	unsigned long flags;
	void *buffer;

	spin_lock_irqsave(&qp->rq.lock, flags);
	if (qp->state == IB_QPS_RTR || qp->state == IB_QPS_RTS)
		entry = rfv_export_rq_peek(&qp->rq);
	buffer = mad_buffer(entry);
	if (buffer) {
		wc.wr_id = entry->wr_id;
		rfv_export_rq_pop(&qp->rq);
		rfv_export_write_grh(qp->ib.device, from, RFV_MAD_SIZE, buffer);
		memcpy(buffer + RFV_GRH_SIZE, mad, RFV_MAD_SIZE);
		rfv_export_describe_sender(&wc, from);
		rfv_export_complete(qp, qp->ib.recv_cq, &wc, false);
	} else {
		rfv_count_drop(&to_export(qp->ib.device)->counters, EXPORT_DROP_MAD, from->qpn);
	}
	spin_unlock_irqrestore(&qp->rq.lock, flags);
}

static struct export_group *find_group(struct export_qp *qp, const union ib_gid *gid)
{
	struct export_group *group;

	lockdep_assert_held(&qp->mutex);
	list_for_each_entry(group, &qp->groups, node)
		if (!memcmp(&group->membership->group, gid, sizeof(*gid)))
			return group;
	return NULL;
}

int rfv_export_attach_mcast(struct ib_qp *ib, union ib_gid *gid, u16 lid)
{
	struct export_device *export = to_export(ib->device);
	struct export_qp *qp = to_qp(ib);
	struct rfv_owner owner = { .client = export->clients[qp->is_user] };
	struct rfv_membership *membership;
	struct export_group *group;
	struct in6_addr address;

	guard(mutex)(&qp->mutex);
	if (find_group(qp, gid))
		return 0;
	if (qp->num_groups == EXPORT_MAX_GROUPS)
		return -ENOMEM;
	group = rfv_zalloc(sizeof(*group), GFP_KERNEL_ACCOUNT);
	if (!group)
		return -ENOMEM;

	memcpy(&address, gid, sizeof(address));
	membership = ERR_PTR(-ENOMEM);
	if (atomic_inc_return(&export->num_memberships) <= EXPORT_MAX_MEMBERSHIPS)
		membership = rfv_multicast_join_qpn(&owner, export->device, ib->qp_num, &address);
	if (IS_ERR(membership)) {
		atomic_dec(&export->num_memberships);
		kfree(group);
		return PTR_ERR(membership);
	}
	group->membership = membership;
	list_add(&group->node, &qp->groups);
	qp->num_groups++;
	return 0;
}

int rfv_export_detach_mcast(struct ib_qp *ib, union ib_gid *gid, u16 lid)
{
	struct export_qp *qp = to_qp(ib);
	struct export_group *group;

	guard(mutex)(&qp->mutex);
	group = find_group(qp, gid);
	if (!group)
		return -EINVAL;
	list_del(&group->node);
	qp->num_groups--;
	atomic_dec(&to_export(ib->device)->num_memberships);
	export_fence_and_put(group->membership);
	kfree(group);
	return 0;
}
