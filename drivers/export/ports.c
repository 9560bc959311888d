// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeping Linux's listeners off the ports of native ones.
 *
 * A reservation is an rdma_cm ID that is bound to the wildcard address, and does no more. It
 * belongs to no device, and so never has an event. An InfiniBand port is in no namespace, so
 * its reservations are in the initial one, where Linux's ULPs listen.
 */
#include <rdma/rdma_cm.h>

#include "export.h"

static int ignore_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	return 0;
}

static void *reserve(struct rfv_port_share *share, u16 port)
{
	struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(port) };
	struct net *net = maybe_get_net((struct net *)share->device->net ?: &init_net);
	struct rdma_cm_id *id;
	int err;

	if (!net)
		return ERR_PTR(-ENODEV);
	id = rdma_create_id(net, ignore_event, NULL, RDMA_PS_TCP, IB_QPT_RC);
	put_net(net);
	if (IS_ERR(id))
		return id;

	/* Others that allow reuse may then bind the port too, but they cannot listen on it. */
	err = rdma_set_reuseaddr(id, true) ?: rdma_set_afonly(id, false) ?:
	      rdma_bind_addr(id, (struct sockaddr *)&any);
	if (!err)
		return id;
	rdma_destroy_id(id);
	/* That is what rdma_cm calls a clash with a wildcard. */
	return ERR_PTR(err == -EADDRNOTAVAIL ? -EADDRINUSE : err);
}

static void release(void *reservation)
{
	rdma_destroy_id(reservation);
}

/* Undo with rfv_ports_unshare(). */
int rfv_export_share_ports(struct export_device *export)
{
	export->share = (struct rfv_port_share){
		.device = export->device,
		.reserve = reserve,
		.release = release,
	};
	return rfv_ports_share(&export->share);
}
