/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The software adapter as a whole. Documentation/soft.rst has the design.
 *
 * The data path runs with softirqs off. Locks nest in this order: a QP's, then one
 * region's, then the core's or the link's.
 */
#ifndef _RFV_SOFT_ADAPTER_H
#define _RFV_SOFT_ADAPTER_H

#include <linux/sizes.h>
#include <linux/xarray.h>
#include <refverbs/direct.h>

#include "wire.h"

struct rfv_soft_qp;

#define RFV_SOFT_MAX_DEPTH	(SZ_32K - 1)
#define RFV_SOFT_MAX_SGES	32
/* At the smallest MTU this is 2^22 packets: well within half of all PSNs. */
#define RFV_SOFT_MAX_MESSAGE	SZ_1G
#define RFV_SOFT_MAX_MR_PAGES	SZ_64K
#define RFV_SOFT_MAX_READS	128

/* Slots in each of the adapter's tables of shortcuts. */
#define RFV_SHORTCUTS		256

/* A key is a region's number above this many bits, which change with each use. */
#define RFV_KEY_SHIFT		8
/* The key for mapped memory. No region has the number 0. */
#define RFV_MAPPED_KEY		1

enum rfv_soft_counter {
	RFV_SOFT_SENT,
	RFV_SOFT_RECEIVED,
	RFV_SOFT_RESENT,
	RFV_SOFT_TIMEOUTS,
	RFV_SOFT_PROBES,
	RFV_SOFT_KEEP_ALIVES,
	RFV_SOFT_GAPS,
	RFV_SOFT_KEPT,
	RFV_SOFT_CNPS_SENT,
	RFV_SOFT_CNPS_RECEIVED,
	RFV_SOFT_CNP_PAUSES,
	RFV_SOFT_RNR_WAITS,
	RFV_SOFT_LINK_BUSY,
	RFV_SOFT_NO_MEMORY,
	RFV_SOFT_DROP_LENGTH,
	RFV_SOFT_DROP_OPCODE,
	RFV_SOFT_DROP_NO_QP,
	RFV_SOFT_DROP_SOURCE,
	RFV_SOFT_DROP_PKEY,
	RFV_SOFT_DROP_QKEY,
	RFV_SOFT_DROP_DUPLICATE,
	RFV_SOFT_DROP_SEQUENCE,
	RFV_SOFT_DROP_NO_RECEIVE,
	RFV_SOFT_DROP_BAD_RECEIVE,
	RFV_SOFT_DROP_KEY,
	RFV_SOFT_DROP_PD,
	RFV_SOFT_DROP_RIGHTS,
	RFV_SOFT_DROP_BOUNDS,
	RFV_SOFT_DROP_READS,
	RFV_SOFT_DROP_RESPONSE,
	RFV_SOFT_COUNTERS,
};

/**
 * struct rfv_adapter - a software adapter. Until a packet is lost, the data path only reads it.
 * @device: its face to the core
 * @ops: its link's operations
 * @link: for @ops
 * @filter: optional
 * @headroom: what the link needs before the BTH
 * @by_lid: LIDs, not GIDs, say who sent a packet
 * @scrambled: mapped addresses are opaque
 * @mtu: the port's
 * @pkeys: the port's
 * @counters: indexed by &enum rfv_soft_counter
 * @qps: the core's QPs that are not in @qp_shortcuts, by number
 * @reserved_qpns: the numbers that only a direct QP may have
 * @regions: the private halves of MRs, by the number in their keys
 * @segments: if @scrambled: what is mapped, by the number in its addresses
 * @next_qpn: where the search for a free number starts; under the lock of @qps
 * @next_region: likewise
 * @next_segment: likewise
 * @early_bytes: the memory that its QPs' early packets take
 * @max_early_bytes: the limit for that
 * @keep_alive_period: in jiffies
 * @keep_alive_work: goes round the QPs that often, while there are any
 * @members: of multicast groups, by a hash of the group; under RCU
 * @qp_shortcuts: the newest QP for each low byte of a number, or NULL; see qp_table.c
 * @region_shortcuts: the newest of @regions for each, or NULL; under RCU
 */
struct rfv_adapter {
	struct rfv_device *device;
	const struct rfv_link_ops *ops;
	void *link;
	struct rfv_filter __rcu *filter;
	unsigned int headroom;
	bool by_lid;
	bool scrambled;
	u16 mtu;
	u16 pkeys[RFV_MAX_PKEYS];
	struct rfv_counters counters;
	struct xarray qps;
	struct xarray reserved_qpns;
	struct xarray regions;
	struct xarray segments;
	u32 next_qpn;
	u32 next_region;
	u32 next_segment;
	atomic_t early_bytes;
	int max_early_bytes;
	u32 keep_alive_period;
	struct delayed_work keep_alive_work;
	struct hlist_head members[64];
	struct rfv_qp *qp_shortcuts[RFV_SHORTCUTS];
	struct region *region_shortcuts[RFV_SHORTCUTS];
};

/* filter.c */
DECLARE_STATIC_KEY_FALSE(rfv_soft_filtering);
void rfv_soft_apply_filter(struct rfv_adapter *adapter, const struct rfv_path *path, u32 qpn,
			   struct sk_buff_head *packets);
void rfv_soft_replace_filter(struct rfv_adapter *adapter, struct rfv_filter *filter);

/* Every packet passes here once, on its way out. */
static inline void rfv_soft_outgoing(struct rfv_adapter *adapter, const struct rfv_path *path,
				     u32 qpn, struct sk_buff_head *packets)
{
	rfv_count_add(&adapter->counters, RFV_SOFT_SENT, skb_queue_len(packets));
	if (static_branch_unlikely(&rfv_soft_filtering))
		rfv_soft_apply_filter(adapter, path, qpn, packets);
}

/* qp_table.c */
int rfv_soft_reserve_qpn(struct rfv_device *device);
void rfv_soft_release_qpn(struct rfv_device *device, u32 qpn);
int rfv_soft_qp_table_add(struct rfv_adapter *adapter, struct rfv_qp *base);
void rfv_soft_qp_table_remove(struct rfv_adapter *adapter, struct rfv_qp *base);
bool rfv_soft_qp_table_visit(struct rfv_adapter *adapter, void (*visit)(struct rfv_soft_qp *qp));
void rfv_soft_qp_table_destroy(struct rfv_adapter *adapter);

/* Under RCU or the table's lock. Enter the QP before using its private half. */
static inline struct rfv_qp *rfv_soft_qp_find(struct rfv_adapter *adapter, u32 qpn)
{
	/* Pairs with take_shortcut(). */
	struct rfv_qp *base = smp_load_acquire(&adapter->qp_shortcuts[qpn % RFV_SHORTCUTS]);

	return likely(base && base->qpn == qpn) ? base : xa_load(&adapter->qps, qpn);
}

/* multicast.c */
typedef bool rfv_deliver_fn(struct rfv_adapter *adapter, u32 qpn, const struct rfv_packet *packet,
			    const struct rfv_path *from);
int rfv_soft_join(struct rfv_membership *membership);
void rfv_soft_leave(struct rfv_membership *membership);
bool rfv_soft_multicast(struct rfv_adapter *adapter, const struct rfv_packet *packet,
			const struct rfv_path *from, rfv_deliver_fn *deliver);

/* scramble.c */
int rfv_scramble_map(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
		     enum dma_data_direction direction, bool *needs_sync);
void rfv_scramble_unmap(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
			enum dma_data_direction direction);
void *rfv_scramble_resolve(struct rfv_adapter *adapter, u64 addr, u32 length, bool write);

#endif /* _RFV_SOFT_ADAPTER_H */
