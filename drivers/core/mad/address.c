// SPDX-License-Identifier: GPL-2.0-only
/*
 * Partitions and addresses, as the MAD layer compares them.
 */
#include "internal.h"

/*
 * Returns the port's own key for the partition of @pkey, a full member's if it
 * has both kinds; or -ENOKEY or -ENODEV.
 */
int rfv_mad_port_pkey(struct rfv_mad_port *port, u16 pkey)
{
	u16 partition = pkey & ~RFV_PKEY_FULL;
	struct rfv_port_attr attr;
	int own;

	if (!rfv_mad_port_is_ib(port) && (pkey | RFV_PKEY_FULL) == RFV_DEFAULT_PKEY)
		return READ_ONCE(port->device->present) ? RFV_DEFAULT_PKEY : -ENODEV;
	own = rfv_device_query_port(port->device, &attr);
	if (own)
		return own;
	if (!rfv_mad_port_is_ib(port))
		attr.pkeys[0] = RFV_DEFAULT_PKEY;

	own = -ENOKEY;
	for (unsigned int i = 0; partition && i < RFV_MAX_PKEYS; i++)
		if ((attr.pkeys[i] & ~RFV_PKEY_FULL) == partition)
			own = max_t(int, own, attr.pkeys[i]);
	return own;
}

/* Only what is in the packets counts: without a GRH, a path's GID is hearsay. */
struct rfv_mad_place rfv_mad_port_place(const struct rfv_mad_port *port,
					const struct rfv_endpoint *endpoint)
{
	struct rfv_mad_place place = {
		.qpn = endpoint->qpn,
		.partition = endpoint->path.pkey & ~RFV_PKEY_FULL,
	};

	if (rfv_mad_port_is_ib(port))
		place.lid = endpoint->path.dlid;
	if (!rfv_mad_port_is_ib(port) || endpoint->path.grh)
		place.gid = endpoint->path.dgid;
	return place;
}
