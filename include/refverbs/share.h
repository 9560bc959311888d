/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Sharing the CM's ports with another RDMA stack on the same device. Not for ULPs.
 */
#ifndef _REFVERBS_SHARE_H
#define _REFVERBS_SHARE_H

#include <linux/list.h>
#include <refverbs/device.h>

/**
 * struct rfv_port_share - another stack's port space
 * @device: where both stacks take requests; held by the share's owner
 * @reserve: keep that stack from using @port, on any address. Return a handle, or an
 *	ERR_PTR(), with -EADDRINUSE if it uses the port already. Reservations of one
 *	port do not exclude each other. @device is entered. Sleeps.
 * @release: undo that. May sleep, but not for a ULP, a peer or memory.
 */
struct rfv_port_share {
	struct rfv_device *device;
	void *(*reserve)(struct rfv_port_share *share, u16 port);
	void (*release)(void *reservation);
	/* private: */
	struct list_head node;
};

/**
 * rfv_ports_share() - reserve the port of each listener on a device, present and future
 * @share: lent until rfv_ports_unshare()
 *
 * A new listener then fails if the other stack has its port. One that is there already
 * keeps its port on this device in any case.
 *
 * Context: Process context; sleeps.
 * Return: 0, or an error of &rfv_port_share.reserve other than -EADDRINUSE.
 */
int rfv_ports_share(struct rfv_port_share *share);

/**
 * rfv_ports_unshare() - undo rfv_ports_share()
 * @share: the caller's again, with all its reservations released
 *
 * Context: Process context; sleeps.
 */
void rfv_ports_unshare(struct rfv_port_share *share);

#endif /* _REFVERBS_SHARE_H */
