// SPDX-License-Identifier: GPL-2.0-only
/*
 * Turning keys into memory. All memory that the adapter touches for a request or a packet is
 * found by visit_span(). Each kind of visit has its own inlined copy of that, so that no
 * packet pays for an indirect call.
 */
#include <linux/overflow.h>

#include "region.h"

static __always_inline int visit_mapped(struct rfv_adapter *adapter, u64 addr, u32 length,
					u32 rights, rfv_visit_fn *visit, void *data)
{
	void *bytes = (void *)(uintptr_t)addr;

	if (unlikely(adapter->scrambled))
		bytes = rfv_scramble_resolve(adapter, addr, length, rights & RFV_WRITE_RIGHTS);
	if (!bytes)
		return -ENOKEY;
	return visit ? visit(data, bytes, length) : 0;
}

static __always_inline int visit_region(struct rfv_soft_qp *qp, const struct region *region,
					const struct rfv_sge *span, u32 rights,
					rfv_visit_fn *visit, void *data)
{
	const struct rfv_layout *layout = &region->in_force;
	u32 left = span->length;
	int error;
	u64 at;

	error = rfv_region_admits(qp, region, span->key, rights, span->addr, left, &at);
	if (error)
		return error;

	for (at += layout->offset; visit && left && !error;) {
		u32 size = 1U << layout->page_shift;
		u32 offset = at & (size - 1);
		u32 piece = min3(left, size - offset, (u32)PAGE_SIZE);

		error = visit_mapped(qp->adapter, layout->pages[at >> layout->page_shift] + offset,
				     piece, rights, visit, data);
		at += piece;
		left -= piece;
	}
	return error;
}

static noinline int visit_window(struct rfv_soft_qp *qp, const struct region *window,
				 const struct rfv_sge *span, u32 rights, rfv_visit_fn *visit,
				 void *data)
{
	const struct binding *binding = &window->binding;
	struct region *region;
	int error;
	u64 at;

	error = rfv_region_admits(qp, window, span->key, rights, span->addr, span->length, &at);
	if (error)
		return error;
	if (window->kind == RFV_MR_WINDOW_2 && binding->qpn != qp->base->qpn)
		return -EXDEV;

	region = rfv_region_find(qp, binding->key);
	if (!region || rfv_region_is_window(region))
		return -ENOKEY;
	read_lock(&region->lock);
	error = visit_region(qp, region,
			     &(struct rfv_sge){ binding->addr + at, span->length, binding->key },
			     rfv_rights_behind_window(rights), visit, data);
	read_unlock(&region->lock);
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
	if (span->key == RFV_MAPPED_KEY && !(rights & RFV_REMOTE_RIGHTS) && qp->may_map)
		return visit_mapped(qp->adapter, span->addr, span->length, rights, visit, data);

	region = rfv_region_find(qp, span->key);
	if (!region)
		return -ENOKEY;
	read_lock(&region->lock);
	if (likely(!rfv_region_is_window(region)))
		error = visit_region(qp, region, span, rights, visit, data);
	else if (rights & RFV_REMOTE_RIGHTS)
		error = visit_window(qp, region, span, rights, visit, data);
	else
		error = -ENOKEY;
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

/*
 * Whether that part lies within the first buffer, which is mapped; @span is then set to it. This
 * is the usual case, and its copy of visit_span() needs neither a loop nor a lock.
 */
static __always_inline bool is_plain(const struct rfv_soft_qp *qp, const struct rfv_sge *sge,
				     u32 offset, u32 length, struct rfv_sge *span)
{
	*span = (struct rfv_sge){ .length = length, .key = RFV_MAPPED_KEY };
	return length && sge->key == RFV_MAPPED_KEY && qp->may_map &&
	       (u64)offset + length <= sge->length &&
	       !check_add_overflow(sge->addr, (u64)offset, &span->addr);
}

static noinline int gather_buffers(struct rfv_soft_qp *qp, const struct rfv_sge *sges, u32 offset,
				   struct rfv_builder *builder)
{
	return visit_buffers(qp, sges, offset, builder->left, 0, rfv_packet_append, builder);
}

/* Fill a new packet's payload from the send request in @slot, starting at @offset. */
int rfv_memory_gather(struct rfv_soft_qp *qp, u32 slot, u32 offset, struct rfv_builder *builder)
{
	const struct rfv_wq *sq = &qp->base->sq;
	struct rfv_sge *sges = rfv_wq_sges(sq, slot);
	struct rfv_sge span;

	if (sq->send[slot].flags & RFV_WR_INLINE) {
		builder->flags &= ~RFV_BUILD_LEND;
		return rfv_packet_append(builder, (void *)sges + offset, builder->left);
	}
	if (is_plain(qp, sges, offset, builder->left, &span))
		return visit_span(qp, &span, 0, rfv_packet_append, builder);
	return gather_buffers(qp, sges, offset, builder);
}

/* Fill a new packet's payload with @source, for a peer's READ. */
int rfv_memory_read(struct rfv_soft_qp *qp, const struct rfv_sge *source,
		    struct rfv_builder *builder)
{
	return visit_span(qp, source, RFV_ACCESS_REMOTE_READ, rfv_packet_append, builder);
}

/*
 * Note in an empty chunk which registration has @key, before it borrows that one's pages.
 * Nothing is borrowed through a window, since its region's fence would not cover that.
 */
void rfv_memory_note_loan(struct rfv_soft_qp *qp, struct rfv_chunk *chunk, u32 key)
{
	struct region *region = key ? rfv_region_find(qp, key) : NULL;

	chunk->loan_key = region && rfv_region_is_window(region) ? 0 : key;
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
	struct region *region = rfv_region_find(qp, chunk->loan_key);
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

static noinline int scatter_buffers(struct rfv_soft_qp *qp, const struct rfv_sge *sges, u32 offset,
				    const struct rfv_packet *packet)
{
	struct payload payload = { packet->skb, packet->offset };

	return visit_buffers(qp, sges, offset, packet->length, RFV_ACCESS_LOCAL_WRITE,
			     copy_payload, &payload);
}

/* Copy a packet's payload into a request's buffers, starting at @offset in them. */
int rfv_memory_scatter(struct rfv_soft_qp *qp, const struct rfv_sge *sges, u32 offset,
		       const struct rfv_packet *packet)
{
	struct payload payload = { packet->skb, packet->offset };
	struct rfv_sge span;

	if (is_plain(qp, sges, offset, packet->length, &span))
		return visit_span(qp, &span, RFV_ACCESS_LOCAL_WRITE, copy_payload, &payload);
	return scatter_buffers(qp, sges, offset, packet);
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

/* The counter for an error of visit_span(). */
enum rfv_soft_counter rfv_memory_denial(int error)
{
	switch (error) {
	case -EXDEV:
		return RFV_SOFT_DROP_PD;
	case -EPERM:
		return RFV_SOFT_DROP_RIGHTS;
	case -ERANGE:
		return RFV_SOFT_DROP_BOUNDS;
	default:
		return RFV_SOFT_DROP_KEY;
	}
}
