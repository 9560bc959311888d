// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keys and regions. All memory that the adapter touches for a request or a packet is
 * found by visit_span(). Each kind of visit has its own inlined copy of that, so that no
 * packet pays for an indirect call.
 */
#include <linux/overflow.h>
#include <linux/random.h>

#include "qp.h"

#define REMOTE_RIGHTS	(RFV_ACCESS_REMOTE_READ | RFV_ACCESS_REMOTE_WRITE | \
			 RFV_ACCESS_REMOTE_ATOMIC)
#define WRITE_RIGHTS	(RFV_ACCESS_LOCAL_WRITE | RFV_ACCESS_REMOTE_WRITE | \
			 RFV_ACCESS_REMOTE_ATOMIC)

/* Every region starts in the page at this address, which says nothing about the kernel's. */
#define REGION_BASE	SZ_4G

/**
 * struct layout - the memory of a registration
 * @pages: the mapped address of each page
 * @count: how many
 * @offset: of the first byte, in the first page
 * @length: in bytes
 */
struct layout {
	u64 *pages;
	u32 count;
	u32 offset;
	u32 length;
};

/**
 * struct region - the adapter's half of an MR
 * @lock: guards @key, @generation, @access, @valid and @in_force. It is held for reading
 *	while the memory is touched, so whoever takes it for writing has a fence.
 * @pd: only for comparing
 * @number: in all its keys
 * @key: of the latest registration
 * @access: its rights
 * @generation: counts the registrations
 * @valid: it is in force
 * @in_force: its memory
 * @prepared: the memory of the next one. The send queue orders the ULP's writes to
 *	this before the request that reads it.
 * @rcu: keys are looked up with softirqs off, and no lock
 * @pages: for both layouts
 */
struct region {
	rwlock_t lock;
	const struct rfv_pd *pd;
	u32 number;
	u32 key;
	u32 access;
	u16 generation;
	bool valid;
	struct layout in_force;
	struct layout prepared;
	struct rcu_head rcu;
	u64 pages[];
};

static __always_inline struct region *find_region(struct rfv_soft_qp *qp, u32 key)
{
	u32 number = key >> RFV_KEY_SHIFT;
	struct region *region = READ_ONCE(qp->adapter->region_shortcuts[number % RFV_SHORTCUTS]);

	lockdep_assert_held(&qp->lock);

	if (likely(region && region->number == number))
		return region;
	return xa_load(&qp->adapter->regions, number);
}

static int check_key(const struct rfv_soft_qp *qp, const struct region *region, u32 key)
{
	lockdep_assert_held(&region->lock);

	if (region->key != key)
		return -ENOKEY;
	return region->pd == qp->base->pd ? 0 : -EXDEV;
}

static __always_inline int visit_mapped(struct rfv_adapter *adapter, u64 addr, u32 length,
					u32 rights, rfv_visit_fn *visit, void *data)
{
	void *bytes = (void *)(uintptr_t)addr;

	if (unlikely(adapter->scrambled))
		bytes = rfv_scramble_resolve(adapter, addr, length, rights & WRITE_RIGHTS);
	if (!bytes)
		return -ENOKEY;
	return visit ? visit(data, bytes, length) : 0;
}

static __always_inline int visit_region(struct rfv_soft_qp *qp, const struct region *region,
					const struct rfv_sge *span, u32 rights,
					rfv_visit_fn *visit, void *data)
{
	const struct layout *layout = &region->in_force;
	u32 left = span->length;
	u64 at, end;
	int error;

	error = region->valid ? check_key(qp, region, span->key) : -ENOKEY;
	if (error)
		return error;
	if (rights & ~region->access)
		return -EPERM;
	if (check_sub_overflow(span->addr, (u64)REGION_BASE + layout->offset, &at) ||
	    check_add_overflow(at, (u64)left, &end) || end > layout->length)
		return -ERANGE;

	for (at += layout->offset; visit && left && !error;) {
		u32 piece = min_t(u32, left, PAGE_SIZE - offset_in_page(at));
		u64 addr = layout->pages[at >> PAGE_SHIFT] + offset_in_page(at);

		error = visit_mapped(qp->adapter, addr, piece, rights, visit, data);
		at += piece;
		left -= piece;
	}
	return error;
}

/**
 * visit_span() - turn a key, an address, a length and rights into memory
 * @qp: on whose behalf; locked
 * @span: the key, the address and the length. If it is empty, the rest is ignored.
 * @rights: those that are needed: a mask of &enum rfv_access, and 0 for local reading
 * @visit: called for each contiguous piece in turn, once all of @span has passed; NULL
 *	only to check. No invalidation returns while it runs.
 * @data: for @visit
 *
 * Return: 0 or the first error of @visit; -ENOKEY for a key that is not in force, or
 * memory that is not mapped; -EXDEV for another PD's key; -EPERM; or -ERANGE.
 */
static __always_inline int visit_span(struct rfv_soft_qp *qp, const struct rfv_sge *span,
				      u32 rights, rfv_visit_fn *visit, void *data)
{
	struct region *region;
	int error;

	if (!span->length)
		return 0;
	if (span->key == RFV_MAPPED_KEY && !(rights & REMOTE_RIGHTS))
		return visit_mapped(qp->adapter, span->addr, span->length, rights, visit, data);

	region = find_region(qp, span->key);
	if (!region)
		return -ENOKEY;
	read_lock(&region->lock);
	error = visit_region(qp, region, span, rights, visit, data);
	read_unlock(&region->lock);
	return error;
}

int rfv_memory_visit(struct rfv_soft_qp *qp, const struct rfv_sge *span, u32 rights,
		     rfv_visit_fn *visit, void *data)
{
	return visit_span(qp, span, rights, visit, data);
}

/* Visit a part of a request's buffers. The caller has checked that they are long enough. */
static __always_inline int visit_buffers(struct rfv_soft_qp *qp, const struct rfv_sge *sge,
					 u32 offset, u32 length, u32 rights, rfv_visit_fn *visit,
					 void *data)
{
	for (; length; sge++) {
		struct rfv_sge span = { .key = sge->key };
		int error;

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		if (check_add_overflow(sge->addr, (u64)offset, &span.addr))
			return -ERANGE;
		span.length = min(length, sge->length - offset);
		error = visit_span(qp, &span, rights, visit, data);
		if (error)
			return error;
		length -= span.length;
		offset = 0;
	}
	return 0;
}

/* Fill a new packet's payload from a request's buffers, starting at @offset in them. */
int rfv_memory_gather(struct rfv_soft_qp *qp, const struct rfv_sge *sges, u32 offset,
		      struct rfv_builder *builder)
{
	return visit_buffers(qp, sges, offset, builder->left, 0, rfv_packet_append, builder);
}

/* Fill a new packet's payload with @source, for a peer's READ. */
int rfv_memory_read(struct rfv_soft_qp *qp, const struct rfv_sge *source,
		    struct rfv_builder *builder)
{
	return visit_span(qp, source, RFV_ACCESS_REMOTE_READ, rfv_packet_append, builder);
}

/* Note in an empty chunk which registration has @key, before it borrows that one's pages. */
void rfv_memory_note_loan(struct rfv_soft_qp *qp, struct rfv_chunk *chunk, u32 key)
{
	struct region *region = key ? find_region(qp, key) : NULL;

	chunk->loan_key = key;
	chunk->loan_generation = region ? READ_ONCE(region->generation) : 0;
}

/*
 * Hand the link a chunk that refers to a region's pages. The link reads them now, to copy
 * them or to compute the ICRC, so this is a visit like any other. Drops and retakes the
 * QP's lock. Returns what the link does, or -ENOKEY if the registration has ended.
 */
int rfv_memory_transmit_lent(struct rfv_soft_qp *qp, struct rfv_chunk *chunk)
	__must_hold(&qp->lock)
{
	struct region *region = find_region(qp, chunk->loan_key);
	struct rfv_adapter *adapter = qp->adapter;
	int error = -ENOKEY;

	if (!region)
		return error;
	read_lock(&region->lock);
	spin_unlock(&qp->lock);
	if (region->valid && region->generation == chunk->loan_generation)
		error = adapter->ops->transmit(adapter->link, &qp->flow, &chunk->packets);
	read_unlock(&region->lock);
	spin_lock(&qp->lock);
	return error;
}

struct payload {
	const struct sk_buff *skb;
	u32 offset;
};

static __always_inline int copy_payload(void *data, void *bytes, u32 length)
{
	struct payload *payload = data;
	const void *source = rfv_packet_bytes(payload->skb, payload->offset, length);

	payload->offset += length;
	if (unlikely(!source))
		return skb_copy_bits(payload->skb, payload->offset - length, bytes, length);
	memcpy(bytes, source, length);
	return 0;
}

/* Copy a packet's payload into a request's buffers, starting at @offset in them. */
int rfv_memory_scatter(struct rfv_soft_qp *qp, const struct rfv_sge *sges, u32 offset,
		       const struct rfv_packet *packet)
{
	struct payload payload = { packet->skb, packet->offset };

	return visit_buffers(qp, sges, offset, packet->length, RFV_ACCESS_LOCAL_WRITE,
			     copy_payload, &payload);
}

/* Copy the payload of a peer's WRITE to the start of @target. */
int rfv_memory_write(struct rfv_soft_qp *qp, const struct rfv_sge *target,
		     const struct rfv_packet *packet)
{
	struct rfv_sge span = { target->addr, packet->length, target->key };
	struct payload payload = { packet->skb, packet->offset };

	return visit_span(qp, &span, RFV_ACCESS_REMOTE_WRITE, copy_payload, &payload);
}

static int copy_bytes(void *data, void *bytes, u32 length)
{
	const void **source = data;

	memcpy(bytes, *source, length);
	*source += length;
	return 0;
}

/* Copy @bytes to the start of a request's buffers. */
int rfv_memory_store(struct rfv_soft_qp *qp, const struct rfv_sge *sges, const void *bytes,
		     u32 length)
{
	return visit_buffers(qp, sges, 0, length, RFV_ACCESS_LOCAL_WRITE, copy_bytes, &bytes);
}

static int register_region(struct region *region, u32 key, u32 access)
{
	struct layout *layout = &region->in_force;
	int error = -EINVAL;

	write_lock(&region->lock);
	if (!region->valid && region->prepared.count && !((key ^ region->key) >> RFV_KEY_SHIFT)) {
		layout->count = region->prepared.count;
		layout->offset = region->prepared.offset;
		layout->length = region->prepared.length;
		memcpy(layout->pages, region->prepared.pages, layout->count * sizeof(u64));
		region->key = key;
		region->access = access;
		WRITE_ONCE(region->generation, region->generation + 1);
		region->valid = true;
		error = 0;
	}
	write_unlock(&region->lock);
	return error;
}

/* Ending a registration that has ended is no error: both ends may do it. */
static int invalidate(struct rfv_soft_qp *qp, u32 key, bool by_peer, bool commit)
{
	struct region *region = find_region(qp, key);
	int error;

	if (!region)
		return -ENOKEY;

	write_lock(&region->lock);
	error = check_key(qp, region, key);
	if (!error && by_peer && !(region->access & REMOTE_RIGHTS))
		error = -EPERM;
	if (!error && commit)
		region->valid = false;
	write_unlock(&region->lock);
	return error;
}

/* Check a key that the peer wants invalidated, and with @commit do it. Errors are as above. */
int rfv_memory_peer_invalidate(struct rfv_soft_qp *qp, u32 key, bool commit)
{
	return invalidate(qp, key, true, commit);
}

/* Carry out a REGISTER or an INVALIDATE. Returns 0 or a negative errno. */
int rfv_memory_execute(struct rfv_soft_qp *qp, const struct rfv_send_wqe *wqe)
{
	int error;

	if (wqe->opcode == RFV_OP_INVALIDATE)
		return invalidate(qp, wqe->key, false, true);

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

int rfv_soft_mr_create(struct rfv_mr *mr)
{
	struct rfv_adapter *adapter = mr->object.device->priv;
	struct region *region;
	u32 number;
	int error;

	region = rfv_alloc_array(1, struct_size(region, pages, 2 * mr->max_pages));
	if (!region)
		return -ENOMEM;
	memset(region, 0, sizeof(*region));
	rwlock_init(&region->lock);
	region->pd = mr->pd;
	region->in_force.pages = region->pages;
	region->prepared.pages = region->pages + mr->max_pages;

	error = number_region(adapter, region, &number);
	if (error) {
		kvfree(region);
		return error;
	}

	region->number = number;
	/* Pairs with find_region(): the number is set. */
	smp_store_release(&adapter->region_shortcuts[number % RFV_SHORTCUTS], region);

	mr->priv = region;
	mr->local_key = number << RFV_KEY_SHIFT | get_random_u8();
	mr->remote_key = mr->local_key;
	write_lock_bh(&region->lock);
	region->key = mr->local_key;
	write_unlock_bh(&region->lock);
	return 0;
}

int rfv_soft_mr_prepare(struct rfv_mr *mr, struct scatterlist *sg, unsigned int count, u64 *addr)
{
	struct region *region = mr->priv;
	struct layout *layout = &region->prepared;
	u32 pages = 0, length = 0;

	layout->offset = offset_in_page(sg_dma_address(sg));
	for (; count--; sg = sg_next(sg)) {
		u64 end = sg_dma_address(sg) + sg_dma_len(sg);

		for (u64 page = round_down((u64)sg_dma_address(sg), PAGE_SIZE); page < end;
		     page += PAGE_SIZE)
			layout->pages[pages++] = page;
		length += sg_dma_len(sg);
	}
	layout->count = pages;
	layout->length = length;
	*addr = REGION_BASE + layout->offset;
	return 0;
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
