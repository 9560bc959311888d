/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Direct access to a device, for a module that presents it to another RDMA stack.
 * Not for ULPs.
 *
 * Such a module has requests and completion queues in that stack's own formats. So it
 * fills the slots of a QP's send queue itself, hands over each receive when a message needs
 * one, and is told of each completion at once, with no CQ in between. The objects are the
 * core's as ever, and so are the fence and the flush.
 *
 * All this needs rfv_device_is_direct().
 */
#ifndef _REFVERBS_DIRECT_H
#define _REFVERBS_DIRECT_H

#include <refverbs/connector.h>

struct ib_mad;

/* The room before each message in the receives of a %RFV_QP_GRH_DATAGRAM. */
#define RFV_GRH_SIZE		40

/* Beside &enum rfv_access: windows may be bound to this region. */
#define RFV_ACCESS_BIND		BIT(4)
/* Likewise: peers name the first byte of this window as address 0. */
#define RFV_ACCESS_ZERO_BASED	BIT(5)

/**
 * struct rfv_layout - the memory of a registration
 * @pages: the mapped address of each page
 * @addr: by which requests name the first byte
 * @length: in bytes
 * @offset: of the first byte, in the first page
 * @page_shift: a page has two to this power of bytes
 */
struct rfv_layout {
	u64 *pages;
	u64 addr;
	u64 length;
	u32 offset;
	u8 page_shift;
};

/**
 * enum rfv_mr_kind - how an MR comes by its memory
 * @RFV_MR_FAST: by %RFV_OP_REGISTER, as those of rfv_mr_create() do
 * @RFV_MR_FIXED: when it is created. It cannot be invalidated.
 * @RFV_MR_WINDOW_1: by %RFV_OP_BIND, at any time. It serves its whole PD.
 * @RFV_MR_WINDOW_2: by %RFV_OP_BIND, if it is not valid. It serves the QP that bound it.
 *
 * A window is for peers alone. It opens nothing once its region has stopped.
 */
enum rfv_mr_kind {
	RFV_MR_FAST,
	RFV_MR_FIXED,
	RFV_MR_WINDOW_1,
	RFV_MR_WINDOW_2,
};

/**
 * struct rfv_mr_attr - what kind of MR
 * @kind: any but %RFV_MR_FAST
 * @access: %RFV_MR_FIXED: its rights
 * @layout: %RFV_MR_FIXED: its memory. The pages, and their list, are lent until the stop.
 */
struct rfv_mr_attr {
	enum rfv_mr_kind kind;
	u32 access;
	struct rfv_layout layout;
};

/**
 * struct rfv_bind_operands - in place of the buffers of an %RFV_OP_BIND
 * @length: of the window; 0 unbinds one of type 1
 * @region_key: the local key of the region that it opens
 * @new_key: the window's key from now on; only the low 8 bits count
 *
 * The slot itself has the window's present key, its address in the region, and its rights.
 */
struct rfv_bind_operands {
	u64 length;
	u32 region_key;
	u32 new_key;
};

/**
 * struct rfv_direct_provider_ops - what a provider adds, to offer direct access
 * @reserve_qpn: set a free QP number aside; return it or a negative errno. Sleeps.
 * @release_qpn: undo that. Numbers that are still reserved go with the device.
 * @qp_modify: see rfv_qp_modify()
 * @mr_create: as in &struct rfv_provider_ops, for the other kinds of MR
 * @mr_describe: see rfv_mr_describe()
 *
 * The provider's qp_create operation keeps the number that a direct QP comes with.
 */
struct rfv_direct_provider_ops {
	int (*reserve_qpn)(struct rfv_device *device);
	void (*release_qpn)(struct rfv_device *device, u32 qpn);
	void (*qp_modify)(struct rfv_qp *qp, const struct rfv_qp_peer *peer, bool start);
	int (*mr_create)(struct rfv_mr *mr, const struct rfv_mr_attr *attr);
	void (*mr_describe)(struct rfv_mr *mr, const struct rfv_layout *layout);
};

/**
 * struct rfv_direct_ops - what a direct QP asks of its owner
 * @need_receive: a message has found no receive; post one if there is one
 * @make_grh: %RFV_QP_GRH_DATAGRAM: fill in %RFV_GRH_SIZE bytes for the message of
 *	@length bytes that is about to complete
 * @first_packet: see rfv_qp_first_packet()
 * @stopped: the provider's half is gone. Call rfv_qp_flush(), once, before returning.
 *	Runs on the stack's worker.
 *
 * These, and the done callbacks, count as the stack's own code: they run in any context
 * and under the provider's locks, and call no ULP. None runs once the QP has stopped.
 */
struct rfv_direct_ops {
	void (*need_receive)(struct rfv_qp *qp);
	void (*make_grh)(struct rfv_qp *qp, const struct rfv_endpoint *sender, u32 length,
			 void *grh);
	void (*first_packet)(struct rfv_qp *qp);
	void (*stopped)(struct rfv_qp *qp);
};

/**
 * struct rfv_direct_attr - what kind of direct QP
 * @queues: its PD and sizes. It has no CQs or SRQ.
 * @type: any but %RFV_QP_DATAGRAM
 * @qpn: from rfv_qpn_reserve(), and no other QP's; or 0 or 1, only for sending MADs
 * @qkey: as in &struct rfv_qp
 * @denied: likewise
 * @ops: valid until the QP has stopped
 */
struct rfv_direct_attr {
	struct rfv_qp_attr queues;
	enum rfv_qp_type type;
	u32 qpn;
	u32 qkey;
	u8 denied;
	const struct rfv_direct_ops *ops;
};

struct rfv_direct_qp {
	struct rfv_qp qp;
	const struct rfv_direct_ops *ops;
};

static inline bool rfv_qp_is_direct(const struct rfv_qp *qp)
{
	return !qp->rq.source.cq;
}

static inline const struct rfv_direct_ops *rfv_direct_ops_of(const struct rfv_qp *qp)
{
	return container_of(qp, struct rfv_direct_qp, qp)->ops;
}

/* Whether a device, which the caller has entered, offers direct access. */
static inline bool rfv_device_is_direct(const struct rfv_device *device)
{
	return device->ops->direct;
}

/* Deny a PD, which has no QP yet, the key for mapped memory: its user is not the kernel. */
static inline void rfv_pd_confine(struct rfv_pd *pd)
{
	pd->local_key = 0;
}

/**
 * rfv_qpn_reserve() - set a QP number aside, for QPs that follow one another
 * @device: held
 *
 * Context: Process context; sleeps.
 * Return: The number, for rfv_qpn_release(); or -ENOMEM, -ENOSPC or -ENODEV.
 */
int rfv_qpn_reserve(struct rfv_device *device);

/**
 * rfv_qpn_release() - undo rfv_qpn_reserve()
 * @device: held; it may be gone
 * @qpn: the last QP that had it has stopped
 *
 * Context: Process context.
 */
void rfv_qpn_release(struct rfv_device *device, u32 qpn);

/**
 * rfv_qp_create_direct() - make a direct QP
 * @owner: its owner
 * @attr: copied. Its PD becomes a parent.
 *
 * A connected one takes packets after rfv_qp_connect(). To send, fill the slots at the
 * head of the send queue's ring, one caller at a time, and then ring the doorbell. Every
 * request needs a CQE, and one that registers must have pinned its MR. Slots may be added
 * until rfv_qp_flush(), even if the QP has closed.
 *
 * Context: Process context; sleeps.
 * Return: The QP, with the caller's %RFV_CREATOR reference, or an ERR_PTR().
 */
struct rfv_qp *rfv_qp_create_direct(const struct rfv_owner *owner,
				    const struct rfv_direct_attr *attr);

/* Tell the provider of new requests in a QP that is entered. Any context; hold no lock. */
static inline void rfv_qp_doorbell(struct rfv_qp *qp)
{
	qp->ops->send_doorbell(qp);
}

/**
 * rfv_qp_modify() - change what a direct QP was connected with
 * @qp: held
 * @peer: valid for rfv_qp_connect(). Its RNR delay applies from now on.
 * @start: so does all that concerns our own requests, of which there has been none
 *
 * Context: Process context.
 * Return: 0, -ESHUTDOWN or -ENODEV.
 */
int rfv_qp_modify(struct rfv_qp *qp, const struct rfv_qp_peer *peer, bool start);

/**
 * rfv_qp_flush() - complete what is left in a direct QP's queues
 * @qp: stopping
 *
 * Context: &rfv_direct_ops.stopped, under any lock that the done callbacks do not take.
 */
void rfv_qp_flush(struct rfv_qp *qp);

/**
 * rfv_mr_create_direct() - make a fixed region or a window
 * @owner: its owner
 * @pd: becomes a parent
 * @attr: copied
 *
 * Context: Process context; sleeps.
 * Return: The MR, with the caller's %RFV_CREATOR reference, or an ERR_PTR().
 */
struct rfv_mr *rfv_mr_create_direct(const struct rfv_owner *owner, struct rfv_pd *pd,
				    const struct rfv_mr_attr *attr);

/**
 * rfv_mr_describe() - rfv_mr_prepare(), for a caller that chooses the address and the key
 * @mr: from rfv_mr_create(), and held. If it has closed, nothing happens.
 * @layout: copied; of no more pages than @mr takes
 *
 * Context: Any context; one caller at a time for each MR.
 */
void rfv_mr_describe(struct rfv_mr *mr, const struct rfv_layout *layout);

/**
 * rfv_multicast_join_qpn() - rfv_multicast_join(), for whichever QP has a reserved number
 * @owner: its owner
 * @device: held
 * @qpn: from rfv_qpn_reserve(). The membership must stop before that is released.
 * @group: copied
 *
 * Context: Process context; sleeps.
 * Return: As rfv_multicast_join().
 */
struct rfv_membership *rfv_multicast_join_qpn(const struct rfv_owner *owner,
					      struct rfv_device *device, u32 qpn,
					      const struct in6_addr *group);

/**
 * struct rfv_mad_guest - another stack, which gets the MADs that are none of ours
 * @receive: is lent one that has passed the checks of its keys. Any context, under RCU.
 *
 * A guest keeps the upper half of its transaction IDs below %RFV_MAD_GUEST_IDS.
 */
struct rfv_mad_guest {
	void (*receive)(struct rfv_mad_guest *guest, const struct rfv_endpoint *from,
			const struct ib_mad *mad);
};

#define RFV_MAD_GUEST_IDS	BIT(24)

/**
 * rfv_mad_set_guest() - replace the guest of one of a device's management QPs
 * @device: held, with %RFV_FEATURE_MADS; it may be gone
 * @qpn: 0 or 1
 * @guest: lent until it is replaced; NULL for none
 *
 * Context: Process context; sleeps until the old guest is no longer called.
 */
void rfv_mad_set_guest(struct rfv_device *device, u32 qpn, struct rfv_mad_guest *guest);

/**
 * rfv_mad_pass_on() - give the guest a MAD that turns out not to be a server's own
 * @device: held or borrowed
 * @qpn: the QP that it was sent to
 * @from: its sender
 * @mad: only read
 *
 * Context: Any context.
 * Return: False if there is no guest.
 */
bool rfv_mad_pass_on(struct rfv_device *device, u32 qpn, const struct rfv_endpoint *from,
		     const struct ib_mad *mad);

#endif /* _REFVERBS_DIRECT_H */
