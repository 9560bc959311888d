// SPDX-License-Identifier: GPL-2.0-only
/*
 * The lives of regions and windows: making them, registering or binding them, and ending that.
 */
#include <linux/random.h>

#include "region.h"

/* A ULP's region starts in the page at this address, which says nothing about the kernel's. */
#define REGION_BASE	SZ_4G

#define KEY_TAG		GENMASK(RFV_KEY_SHIFT - 1, 0)

static void copy_layout(struct rfv_layout *to, const struct rfv_layout *from)
{
	u32 count = ((from->offset + from->length - 1) >> from->page_shift) + 1;
	u64 *pages = to->pages;

	*to = *from;
	to->pages = pages;
	if (from->length)
		memcpy(pages, from->pages, count * sizeof(*pages));
}

static int register_region(struct region *region, u32 key, u32 access)
{
	int error = -EINVAL;

	write_lock(&region->lock);
	if (!region->valid && region->prepared.length && !((key ^ region->key) & ~KEY_TAG)) {
		copy_layout(&region->in_force, &region->prepared);
		region->key = key;
		region->access = access;
		WRITE_ONCE(region->generation, region->generation + 1);
		region->valid = true;
		error = 0;
	}
	write_unlock(&region->lock);
	return error;
}

static bool may_invalidate(const struct rfv_soft_qp *qp, const struct region *region, bool by_peer)
{
	if (region->kind == RFV_MR_FAST)
		return !by_peer || region->access & RFV_REMOTE_RIGHTS;
	return region->kind == RFV_MR_WINDOW_2 &&
	       (!by_peer || region->binding.qpn == qp->base->qpn);
}

/* Ending a registration that has ended is no error: both ends may do it. */
static int invalidate(struct rfv_soft_qp *qp, u32 key, bool by_peer, bool commit)
{
	struct region *region = rfv_region_find(qp, key);
	int error;

	if (!region)
		return -ENOKEY;

	write_lock(&region->lock);
	error = rfv_region_check_key(qp, region, key);
	if (!error && !may_invalidate(qp, region, by_peer))
		error = -EPERM;
	if (!error && commit)
		region->valid = false;
	write_unlock(&region->lock);
	return error;
}

/* Check a key that the peer wants invalidated, and with @commit do it. */
int rfv_region_peer_invalidate(struct rfv_soft_qp *qp, u32 key, bool commit)
{
	return invalidate(qp, key, true, commit);
}

static int check_bindable(struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe,
			  const struct rfv_bind_operands *bind)
{
	struct region *region = rfv_region_find(qp, bind->region_key);
	int error;
	u64 at;

	if (!region || rfv_region_is_window(region))
		return -ENOKEY;
	read_lock(&region->lock);
	error = rfv_region_admits(qp, region, bind->region_key,
				  rfv_rights_behind_window(wqe->access), wqe->remote_addr,
				  bind->length, &at);
	read_unlock(&region->lock);
	return error;
}

static bool suits_window(const struct region *window, u32 access, u64 length)
{
	if (window->kind == RFV_MR_WINDOW_1)
		return !(access & RFV_ACCESS_ZERO_BASED);
	return !window->valid && length;
}

static int bind_window(struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe,
		       const struct rfv_bind_operands *bind)
{
	struct region *window = rfv_region_find(qp, wqe->key);
	int error = bind->length ? check_bindable(qp, wqe, bind) : 0;

	if (error || !window || !rfv_region_is_window(window))
		return error ?: -ENOKEY;

	write_lock(&window->lock);
	error = rfv_region_check_key(qp, window, wqe->key);
	if (!error && !suits_window(window, wqe->access, bind->length))
		error = -EINVAL;
	if (!error) {
		window->key = (window->key & ~KEY_TAG) | (bind->new_key & KEY_TAG);
		window->access = wqe->access & RFV_REMOTE_RIGHTS;
		window->in_force.addr = wqe->access & RFV_ACCESS_ZERO_BASED ? 0 : wqe->remote_addr;
		window->in_force.length = bind->length;
		window->binding = (struct binding){
			.addr = wqe->remote_addr,
			.key = bind->region_key,
			.qpn = qp->base->qpn,
		};
		window->valid = bind->length;
	}
	write_unlock(&window->lock);
	return error;
}

/* Carry out the local request in @slot. Returns 0 or a negative errno. */
int rfv_region_execute(struct rfv_soft_qp *qp, u32 slot)
{
	const struct rfv_send_wqe *wqe = &qp->base->sq.send[slot];
	int error;

	if (wqe->opcode == RFV_OP_INVALIDATE)
		return invalidate(qp, wqe->key, false, true);
	if (wqe->opcode == RFV_OP_BIND)
		return bind_window(qp, wqe, (const void *)rfv_wq_sges(&qp->base->sq, slot));

	if (!rfv_object_enter(&wqe->mr->object))
		return -ESHUTDOWN;
	error = register_region(wqe->mr->priv, wqe->key, wqe->access);
	rfv_object_leave(&wqe->mr->object);
	return error;
}

int rfv_soft_pd_create(struct rfv_pd *pd)
{
	pd->local_key = RFV_MAPPED_KEY;
	return 0;
}

/* Give @region the next free number. Sleeps. */
static int number_region(struct rfv_adapter *adapter, struct region *region, u32 *number)
{
	int error;

	if (rfv_allocation_fails())
		return -ENOMEM;
	error = xa_alloc_cyclic(&adapter->regions, number, region, XA_LIMIT(1, RFV_24_BITS),
				&adapter->next_region, GFP_KERNEL);
	return error == -EBUSY ? -ENOSPC : min(error, 0);
}

static void init_region(struct region *region, const struct rfv_mr *mr,
			const struct rfv_mr_attr *attr)
{
	*region = (struct region){ .pd = mr->pd, .kind = attr->kind };

	/* Each of these calls makes a lock class. */
	if (rfv_region_is_window(region)) {
		rwlock_init(&region->lock);
		return;
	}
	rwlock_init(&region->lock);
	if (attr->kind == RFV_MR_FIXED) {
		region->in_force = attr->layout;
		region->access = attr->access;
	} else {
		region->in_force.pages = region->pages;
		region->prepared.pages = region->pages + mr->max_pages;
	}
}

int rfv_soft_mr_create_as(struct rfv_mr *mr, const struct rfv_mr_attr *attr)
{
	struct rfv_adapter *adapter = mr->object.device->priv;
	struct region *region;
	u32 number;
	int error;

	region = rfv_alloc_array(1, struct_size(region, pages, 2 * mr->max_pages));
	if (!region)
		return -ENOMEM;
	init_region(region, mr, attr);
	error = number_region(adapter, region, &number);
	if (error) {
		kvfree(region);
		return error;
	}

	region->number = number;
	/* Pairs with rfv_region_find(): the number is set. */
	smp_store_release(&adapter->region_shortcuts[number % RFV_SHORTCUTS], region);

	mr->priv = region;
	mr->local_key = number << RFV_KEY_SHIFT | get_random_u8();
	mr->remote_key = mr->local_key;
	write_lock_bh(&region->lock);
	region->key = mr->local_key;
	region->valid = attr->kind == RFV_MR_FIXED;
	write_unlock_bh(&region->lock);
	return 0;
}

int rfv_soft_mr_create(struct rfv_mr *mr)
{
	return rfv_soft_mr_create_as(mr, &(struct rfv_mr_attr){ .kind = RFV_MR_FAST });
}

int rfv_soft_mr_prepare(struct rfv_mr *mr, struct scatterlist *sg, unsigned int count, u64 *addr)
{
	struct region *region = mr->priv;
	struct rfv_layout *layout = &region->prepared;
	u32 pages = 0, length = 0;

	layout->offset = offset_in_page(sg_dma_address(sg));
	for (; count--; sg = sg_next(sg)) {
		u64 end = sg_dma_address(sg) + sg_dma_len(sg);

		for (u64 page = round_down((u64)sg_dma_address(sg), PAGE_SIZE); page < end;
		     page += PAGE_SIZE)
			layout->pages[pages++] = page;
		length += sg_dma_len(sg);
	}
	layout->length = length;
	layout->page_shift = PAGE_SHIFT;
	layout->addr = REGION_BASE + layout->offset;
	*addr = layout->addr;
	return 0;
}

void rfv_soft_mr_describe(struct rfv_mr *mr, const struct rfv_layout *layout)
{
	struct region *region = mr->priv;

	copy_layout(&region->prepared, layout);
}

void rfv_soft_mr_destroy(struct rfv_mr *mr)
{
	struct rfv_adapter *adapter = mr->object.device->priv;
	struct region *region = mr->priv;

	cmpxchg(&adapter->region_shortcuts[region->number % RFV_SHORTCUTS], region, NULL);
	xa_erase(&adapter->regions, region->number);
	write_lock_bh(&region->lock);
	region->valid = false;
	write_unlock_bh(&region->lock);
	kvfree_rcu(region, rcu);
}
