/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a provider implements, and what the core offers it.
 */
#ifndef _REFVERBS_PROVIDER_H
#define _REFVERBS_PROVIDER_H

#include <linux/completion.h>
#include <refverbs/diag.h>
#include <refverbs/queue.h>

struct rfv_direct_provider_ops;
struct rfv_mad_port;
struct rfv_offload_ops;

/* Datagrams for QP numbers below this are MADs. A provider gives its QPs higher ones. */
#define RFV_MAD_QPS	256
#define RFV_MAD_SIZE	256

/**
 * struct rfv_pd - a protection domain
 * @object: its object
 * @priv: the provider's half
 * @local_key: the key for mapped memory; set by the provider
 */
struct rfv_pd {
	struct rfv_object object;
	void *priv;
	u32 local_key;
};

/**
 * struct rfv_mr - a memory region
 * @object: its object
 * @pd: a parent
 * @priv: the provider's half
 * @max_pages: the most pages in a registration
 * @local_key: set by the provider; rfv_mr_prepare() then advances the low 8 bits
 * @remote_key: likewise. Both are the ULP's copies: the key in force is the one
 *	that the last %RFV_OP_REGISTER brought.
 */
struct rfv_mr {
	struct rfv_object object;
	struct rfv_pd *pd;
	void *priv;
	u32 max_pages;
	u32 local_key;
	u32 remote_key;
	/* private: */
	struct rfv_parent_tie pd_tie;
	struct rfv_mr_pool *pool;
	struct list_head pool_node;
};

/**
 * struct rfv_ah - an address handle. It has no provider's half.
 * @object: its object
 * @pd: a parent
 * @to: the destination; constant
 */
struct rfv_ah {
	struct rfv_object object;
	struct rfv_pd *pd;
	struct rfv_endpoint to;
	/* private: */
	struct rfv_parent_tie pd_tie;
};

/**
 * struct rfv_membership - a datagram QP's membership of a multicast group
 * @object: its object
 * @priv: the provider's half
 * @group: constant
 * @qpn: constant
 */
struct rfv_membership {
	struct rfv_object object;
	void *priv;
	struct in6_addr group;
	u32 qpn;
	/* private: */
	struct rfv_parent_tie qp_tie;
};

/**
 * struct rfv_qp_peer - what a reliable QP is connected to
 * @path: the way there
 * @qpn: the peer's QP
 * @send_psn: of our first request packet
 * @recv_psn: of the peer's
 * @max_reads_out: READs and atomics that we may have in flight
 * @max_reads_in: those that the peer may
 * @ack_timeout: 4.096 us times two to this power; 0 for none
 * @retries: resends after a timeout or sequence error, 0 to 7
 * @rnr_retries: resends after "receiver not ready", 0 to 7; 7 means for ever
 * @rnr_delay: the delay that our RNR NAKs ask for, as InfiniBand encodes it
 * @keep_alive_ms: fail the QP with -ETIMEDOUT if the peer is silent for this long,
 *	although it is probed; 0 for never
 */
struct rfv_qp_peer {
	struct rfv_path path;
	u32 qpn;
	u32 send_psn;
	u32 recv_psn;
	u8 max_reads_out;
	u8 max_reads_in;
	u8 ack_timeout;
	u8 retries;
	u8 rnr_retries;
	u8 rnr_delay;
	u32 keep_alive_ms;
};

/**
 * struct rfv_provider_ops - a provider's operations
 * @has_address: see rfv_device_has_address(). May sleep.
 * @route: see rfv_device_route(); @sgid is never NULL, and @path comes zeroed
 *	but for the port's MTU and the default P_Key. Return %RFV_ROUTE_BY_NAME in place
 *	of 0 if no source is given and the host would choose another device. May sleep.
 * @show: optional: add " name value" pairs to the device's line in listings
 * @map: optional: as dma_map_sg(); return the number of segments, or a negative
 *	errno. Offsets within a page must be kept. Set *@needs_sync if @sync must be
 *	called. Without @map, a mapped address is the CPU's own.
 *	Called with interrupts off, as are the next two.
 * @unmap: with @map: undo it
 * @sync: with @map, if that ever asks for it
 * @pd_create: optional: set @pd->local_key. Sleeps.
 * @pd_destroy: optional
 * @mr_create: set the keys. Sleeps.
 * @mr_prepare: note mapped segments for the next %RFV_OP_REGISTER, leaving the
 *	registration in force as it is, and set *@addr to the region's address.
 *	The core has checked for gaps and size. Any context.
 * @mr_destroy: the MR's fence
 * @srq_create: optional. Sleeps.
 * @srq_post: optional: pass a receive to hardware. Called with interrupts off.
 * @srq_destroy: optional
 * @qp_create: set @qp->qpn. Sleeps.
 * @qp_connect: start a reliable QP; called at most once. Sleeps. Not needed
 *	with @offload.
 * @qp_show: optional: add " name value" pairs to the QP's line in listings
 * @qp_destroy: the QP's fence. Send an ack that is owed, and complete what has
 *	succeeded; the core flushes the rest. Also undoes @qp_create for a QP that
 *	was never published.
 * @send_doorbell: the send queue's head has moved. Any context, and on several
 *	CPUs at once, with no lock of the core's held.
 * @recv_doorbell: optional: likewise
 * @send_mad: with %RFV_FEATURE_MADS: copy %RFV_MAD_SIZE bytes into a datagram from
 *	QP @qpn. Never sleeps; not called with interrupts off. A MAD to the local
 *	port comes back through rfv_mad_received().
 * @ask_node: optional, on InfiniBand: put a request of %RFV_MAD_SIZE bytes to the node's own
 *	subnet or performance management agent, and the response in its place. Return 0,
 *	or -EOPNOTSUPP if it is not for those to answer. Process context.
 * @set_capabilities: optional, on InfiniBand: set bits of the port's CapabilityMask, or
 *	clear them. Return 0, or -EBUSY if one to be set is set already. Process context.
 * @join: with %RFV_FEATURE_MULTICAST: start a membership. Sleeps.
 * @leave: end it; this counts as a destroy operation
 * @offload: optional: the provider makes whole connections itself
 * @direct: optional: it offers direct access
 *
 * Operations on an object are called with it entered. The destroy operations are
 * called once all have left it, after those of the object's children, and may
 * sleep, but not for a ULP, a peer or memory. None is called after
 * rfv_device_unregister() returns.
 */
struct rfv_provider_ops {
	bool (*has_address)(struct rfv_device *device, const struct in6_addr *gid);
	int (*route)(struct rfv_device *device, const struct in6_addr *sgid,
		     const struct in6_addr *dgid, struct rfv_path *path);
	void (*show)(struct rfv_device *device, struct seq_file *seq);

	int (*map)(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
		   enum dma_data_direction direction, bool *needs_sync);
	void (*unmap)(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
		      enum dma_data_direction direction);
	void (*sync)(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
		     enum dma_data_direction direction, bool for_cpu);

	int (*pd_create)(struct rfv_pd *pd);
	void (*pd_destroy)(struct rfv_pd *pd);

	int (*mr_create)(struct rfv_mr *mr);
	int (*mr_prepare)(struct rfv_mr *mr, struct scatterlist *sg, unsigned int count,
			  u64 *addr);
	void (*mr_destroy)(struct rfv_mr *mr);

	int (*srq_create)(struct rfv_srq *srq);
	int (*srq_post)(struct rfv_srq *srq, struct rfv_srq_entry *entry);
	void (*srq_destroy)(struct rfv_srq *srq);

	int (*qp_create)(struct rfv_qp *qp);
	int (*qp_connect)(struct rfv_qp *qp, const struct rfv_qp_peer *peer);
	void (*qp_show)(struct rfv_qp *qp, struct seq_file *seq);
	void (*qp_destroy)(struct rfv_qp *qp);
	void (*send_doorbell)(struct rfv_qp *qp);
	void (*recv_doorbell)(struct rfv_qp *qp);

	int (*send_mad)(struct rfv_device *device, u32 qpn, const struct rfv_endpoint *to,
			const void *mad);
	int (*ask_node)(struct rfv_device *device, void *mad);
	int (*set_capabilities)(struct rfv_device *device, u32 mask, bool on);

	int (*join)(struct rfv_membership *membership);
	void (*leave)(struct rfv_membership *membership);

	const struct rfv_offload_ops *offload;
	const struct rfv_direct_provider_ops *direct;
};

/* Add the provider's part to a QP's line in listings. */
static inline void rfv_qp_show_transport(struct rfv_qp *qp, struct seq_file *seq)
{
	if (!rfv_object_enter(&qp->object))
		return;
	if (qp->ops->qp_show)
		qp->ops->qp_show(qp, seq);
	rfv_object_leave(&qp->object);
}

/**
 * struct rfv_device - a device
 * @attr: its name and limits
 * @ops: usable while it, or one of its objects, is entered
 * @priv: the provider's
 * @net: on IP networks, its namespace, only for comparing; the provider removes
 *	the device before that goes. NULL on InfiniBand.
 * @ifindex: on IP networks, its interface, which scopes link-local addresses
 *
 * The provider sets @net and @ifindex before it registers the device.
 */
struct rfv_device {
	struct rfv_device_attr attr;
	const struct rfv_provider_ops *ops;
	void *priv;
	const struct net *net;
	int ifindex;
	/* private: */
	bool present;
	bool maps;			/* the provider has a map operation */
	struct kref kref;
	refcount_t active;		/* present + calls inside + objects not stopped */
	struct completion idle;
	struct rfv_close_set objects;
	spinlock_t port_lock;		/* @port */
	struct rfv_port_attr port;
	u32 index;
	struct list_head watches;
	struct rfv_mad_port *mad;
	struct work_struct free_work;
};

/**
 * rfv_device_alloc() - make a device that nobody can see yet
 * @attr: copied
 * @ops: valid until the device is unregistered
 * @priv: the provider's
 *
 * Context: Process context; sleeps.
 * Return: The device, for rfv_device_put(), or ERR_PTR() of -EINVAL or -ENOMEM.
 */
struct rfv_device *rfv_device_alloc(const struct rfv_device_attr *attr,
				    const struct rfv_provider_ops *ops, void *priv);

/**
 * rfv_device_register() - make a device visible, once
 * @device: ready for its operations. The caller keeps its reference.
 *
 * Context: Process context; sleeps, but waits for no ULP.
 * Return: 0, -EEXIST if the name is taken, or -ENOMEM.
 */
int rfv_device_register(struct rfv_device *device);

/**
 * rfv_device_unregister() - revoke a device
 * @device: registered. The caller keeps its reference.
 *
 * Closes its objects with -ENODEV, waits for them to stop and undoes the mappings
 * that remain. No operation is running on return, and none will be called.
 *
 * Context: Process context; sleeps, but waits for no ULP. Hold no lock that an
 * operation takes.
 */
void rfv_device_unregister(struct rfv_device *device);

/**
 * rfv_device_enter() - keep a device's provider from going, for a short while
 * @device: held or borrowed
 *
 * Removal waits for those inside, so never run or wait for ULP code there.
 *
 * Context: Any context.
 * Return: False if the device is not registered.
 */
bool __must_check rfv_device_enter(struct rfv_device *device);

/**
 * rfv_device_leave() - undo rfv_device_enter()
 * @device: held or borrowed
 *
 * Context: Any context.
 */
void rfv_device_leave(struct rfv_device *device);

/**
 * rfv_device_set_port() - publish the port's state, and tell monitors if it changed
 * @device: held; it need not be registered
 * @port: copied
 *
 * Context: Any context.
 */
void rfv_device_set_port(struct rfv_device *device, const struct rfv_port_attr *port);

/**
 * rfv_device_raise() - tell monitors that addresses or paths have changed
 * @device: held; it need not be registered
 * @event: %RFV_DEVICE_ADDRESSES_CHANGED or %RFV_DEVICE_PATHS_CHANGED
 *
 * Context: Any context.
 */
void rfv_device_raise(struct rfv_device *device, enum rfv_device_event event);

/**
 * rfv_mad_received() - hand the core a datagram for a QP below %RFV_MAD_QPS
 * @device: held; it need not be registered
 * @qpn: the QP that it was sent to
 * @from: its sender, with the Q_Key and P_Key that it carried; the core checks them
 * @mad: copied; of any alignment
 * @length: in bytes
 *
 * Context: Any context. Never calls the provider.
 */
void rfv_mad_received(struct rfv_device *device, u32 qpn, const struct rfv_endpoint *from,
		      const void *mad, size_t length);

#endif /* _REFVERBS_PROVIDER_H */
