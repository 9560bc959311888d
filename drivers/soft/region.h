/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The adapter's half of an MR. region.c changes it, and memory.c uses it.
 */
#ifndef _RFV_SOFT_REGION_H
#define _RFV_SOFT_REGION_H

#include "qp.h"

#define RFV_REMOTE_RIGHTS	(RFV_ACCESS_REMOTE_READ | RFV_ACCESS_REMOTE_WRITE | \
				 RFV_ACCESS_REMOTE_ATOMIC)
#define RFV_WRITE_RIGHTS	(RFV_ACCESS_LOCAL_WRITE | RFV_ACCESS_REMOTE_WRITE | \
				 RFV_ACCESS_REMOTE_ATOMIC)

/**
 * struct binding - what a window opens
 * @addr: of the window's first byte, in the region
 * @key: the region's. A window holds nothing, and looks its region up at each use.
 * @qpn: the QP that bound it
 */
struct binding {
	u64 addr;
	u32 key;
	u32 qpn;
};

/**
 * struct region - a region or a window
 * @lock: guards @key to @in_force, and @binding. It is held for reading while the memory
 *	is touched, so whoever takes it for writing has a fence. A window's comes first.
 * @pd: only for comparing
 * @number: in all its keys
 * @key: of the latest registration
 * @access: its rights
 * @generation: counts the registrations
 * @valid: it is in force
 * @kind: an &enum rfv_mr_kind; constant
 * @in_force: its memory. A window has only an address and a length here.
 * @prepared: the memory of the next registration. The send queue orders the ULP's writes
 *	to this before the request that reads it.
 * @binding: in place of that, for a window
 * @rcu: keys are looked up with softirqs off, and no lock
 * @pages: for both layouts of a fast region
 */
struct region {
	rwlock_t lock;
	const struct rfv_pd *pd;
	u32 number;
	u32 key;
	u32 access;
	u16 generation;
	bool valid;
	u8 kind;
	struct rfv_layout in_force;
	union {
		struct rfv_layout prepared;
		struct binding binding;
	};
	struct rcu_head rcu;
	u64 pages[];
};

static inline bool rfv_region_is_window(const struct region *region)
{
	return region->kind >= RFV_MR_WINDOW_1;
}

static __always_inline struct region *rfv_region_find(struct rfv_soft_qp *qp, u32 key)
{
	u32 number = key >> RFV_KEY_SHIFT;
	struct region *region = READ_ONCE(qp->adapter->region_shortcuts[number % RFV_SHORTCUTS]);

	lockdep_assert_held(&qp->lock);

	if (likely(region && region->number == number))
		return region;
	return xa_load(&qp->adapter->regions, number);
}

static inline int rfv_region_check_key(const struct rfv_soft_qp *qp, const struct region *region,
				       u32 key)
{
	lockdep_assert_held(&region->lock);

	if (region->key != key)
		return -ENOKEY;
	return region->pd == qp->base->pd ? 0 : -EXDEV;
}

/*
 * Whether a QP has @rights to @length bytes at @addr, by @key. If so, *@at is how far they
 * are from the region's first byte. Errors are those of visit_span().
 */
static __always_inline int rfv_region_admits(const struct rfv_soft_qp *qp,
					     const struct region *region, u32 key, u32 rights,
					     u64 addr, u64 length, u64 *at)
{
	int error = region->valid ? rfv_region_check_key(qp, region, key) : -ENOKEY;
	u64 end;

	if (error)
		return error;
	if (rights & ~region->access)
		return -EPERM;
	if (check_sub_overflow(addr, region->in_force.addr, at) ||
	    check_add_overflow(*at, length, &end) || end > region->in_force.length)
		return -ERANGE;
	return 0;
}

/* The rights that a region must have, for a window on it to give @rights. */
static inline u32 rfv_rights_behind_window(u32 rights)
{
	return RFV_ACCESS_BIND | (rights & RFV_WRITE_RIGHTS ? RFV_ACCESS_LOCAL_WRITE : 0);
}

#endif /* _RFV_SOFT_REGION_H */
