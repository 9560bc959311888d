/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Giving memory to a device: protection domains, mappings and memory regions.
 */
#ifndef _REFVERBS_MEMORY_H
#define _REFVERBS_MEMORY_H

#include <linux/dma-direction.h>
#include <linux/list.h>
#include <linux/scatterlist.h>
#include <refverbs/device.h>

/**
 * struct rfv_sge - one local buffer of a request
 * @addr: an address from a mapping or a region; never a CPU address
 * @length: in bytes
 * @key: the key of that mapping, or the local key of that region
 */
struct rfv_sge {
	u64 addr;
	u32 length;
	u32 key;
};

/**
 * struct rfv_region - registered memory, as its owner describes it to a peer
 * @addr: the address of its first byte
 * @length: in bytes
 * @key: the remote key
 */
struct rfv_region {
	u64 addr;
	u32 length;
	u32 key;
};

/**
 * enum rfv_access - what a registration allows, beside local reading
 * @RFV_ACCESS_LOCAL_WRITE: receiving into it by its local key; implied by the
 *	two remote rights that write
 * @RFV_ACCESS_REMOTE_READ: a peer's READ
 * @RFV_ACCESS_REMOTE_WRITE: a peer's WRITE
 * @RFV_ACCESS_REMOTE_ATOMIC: a peer's atomics
 */
enum rfv_access {
	RFV_ACCESS_LOCAL_WRITE		= BIT(0),
	RFV_ACCESS_REMOTE_READ		= BIT(1),
	RFV_ACCESS_REMOTE_WRITE		= BIT(2),
	RFV_ACCESS_REMOTE_ATOMIC	= BIT(3),
};

/**
 * struct rfv_mapping - memory that a device can reach
 * @sg: the segments; read them with sg_dma_address() and sg_dma_len()
 * @count: how many segments
 * @length: their total, in bytes
 * @key: the key for a &struct rfv_sge that points into them
 *
 * The ULP provides this structure, and neither moves nor frees it until
 * rfv_unmap(). All zeroes is a valid state: not mapped.
 */
struct rfv_mapping {
	struct scatterlist *sg;
	u32 count;
	u32 length;
	u32 key;
	/* private: */
	u32 entries;
	enum dma_data_direction direction;
	bool needs_sync;
	struct rfv_mapping_list *list;
	struct list_head node;
	struct rfv_device *device;
	struct rfv_client *client;
	struct scatterlist single;
};

/**
 * rfv_pd_create() - make a protection domain
 * @owner: its owner
 * @device: held or borrowed
 *
 * A peer can use a region only through a QP in the region's PD. Most ULPs need
 * none but the default one.
 *
 * Context: Process context; sleeps.
 * Return: The PD, with the caller's %RFV_CREATOR reference, or an ERR_PTR().
 */
struct rfv_pd *rfv_pd_create(const struct rfv_owner *owner, struct rfv_device *device);

/**
 * rfv_pd_get_default() - the PD that a client's QPs use unless told otherwise
 * @client: whose
 * @device: held or borrowed
 * @why: names the reference
 *
 * Context: Process context; sleeps.
 * Return: The PD, for rfv_put(), or an ERR_PTR().
 */
struct rfv_pd *rfv_pd_get_default(struct rfv_client *client, struct rfv_device *device,
				  const char *why);

/**
 * rfv_map() - map a buffer
 * @mapping: not mapped; filled in
 * @pd: held or borrowed. The mapping does not hold it, and may outlive it.
 * @buffer: from kmalloc() or the page allocator; not the stack or vmalloc()
 * @length: in bytes, not 0
 * @direction: as in the DMA API
 *
 * Context: Any context.
 * Return: 0, or -EINVAL, -ENOMEM, -ESHUTDOWN or -ENODEV, with @mapping not mapped.
 */
int rfv_map(struct rfv_mapping *mapping, struct rfv_pd *pd, void *buffer, u32 length,
	    enum dma_data_direction direction);

/**
 * rfv_map_sg() - map a scatterlist
 * @mapping: not mapped; filled in
 * @pd: as for rfv_map()
 * @sg: lent until rfv_unmap()
 * @entries: how many, not 0
 * @direction: as in the DMA API
 *
 * Context: Any context.
 * Return: As rfv_map().
 */
int rfv_map_sg(struct rfv_mapping *mapping, struct rfv_pd *pd, struct scatterlist *sg,
	       unsigned int entries, enum dma_data_direction direction);

/**
 * rfv_unmap() - take memory back
 * @mapping: no request or region may still use it
 *
 * Does nothing if @mapping is not mapped, or if its device's removal has undone
 * it. Needs no object, so it is at home in a release callback.
 *
 * Context: Any context.
 */
void rfv_unmap(struct rfv_mapping *mapping);

void rfv_sync(struct rfv_mapping *mapping, bool for_cpu);

/**
 * rfv_sync_for_cpu() - make what the device wrote visible, and stay mapped
 * @mapping: the caller's
 *
 * Context: Any context.
 */
static inline void rfv_sync_for_cpu(struct rfv_mapping *mapping)
{
	if (mapping->needs_sync)
		rfv_sync(mapping, true);
}

/**
 * rfv_sync_for_device() - hand mapped memory back after the CPU has used it
 * @mapping: the caller's
 *
 * Context: Any context.
 */
static inline void rfv_sync_for_device(struct rfv_mapping *mapping)
{
	if (mapping->needs_sync)
		rfv_sync(mapping, false);
}

/**
 * rfv_sge_of() - describe a part of a buffer that rfv_map() has mapped
 * @mapping: the buffer's
 * @offset: where the part starts
 * @length: in bytes
 *
 * Context: Any context.
 * Return: The description.
 */
static inline struct rfv_sge rfv_sge_of(const struct rfv_mapping *mapping, u32 offset, u32 length)
{
	return (struct rfv_sge){ sg_dma_address(mapping->sg) + offset, length, mapping->key };
}

/**
 * rfv_mr_create() - make a memory region, with nothing registered yet
 * @owner: its owner
 * @pd: becomes a parent
 * @max_pages: the most pages that one registration will touch
 *
 * Context: Process context; sleeps.
 * Return: The MR, with the caller's %RFV_CREATOR reference, or an ERR_PTR().
 */
struct rfv_mr *rfv_mr_create(const struct rfv_owner *owner, struct rfv_pd *pd,
			     unsigned int max_pages);

/**
 * rfv_mr_prepare() - choose the memory and the key for an MR's next registration
 * @mr: held or borrowed. Its last %RFV_OP_REGISTER must have been carried out.
 * @mapping: the memory. Only its first segment may start, and only its last may
 *	end, within a page. It stays mapped until the registration is invalidated,
 *	or @mr is closed.
 * @region: filled in, for the peer and for the %RFV_OP_REGISTER request
 *
 * The device's view changes only when that request is carried out.
 *
 * Context: Any context; one caller at a time for each MR.
 * Return: 0, -E2BIG for too many pages, -EINVAL for a gap, -ESHUTDOWN or -ENODEV.
 */
int rfv_mr_prepare(struct rfv_mr *mr, const struct rfv_mapping *mapping,
		   struct rfv_region *region);

/**
 * rfv_mr_local_key() - the key by which a &struct rfv_sge names the prepared region
 * @mr: held or borrowed
 *
 * Context: Any context.
 * Return: The key.
 */
u32 rfv_mr_local_key(const struct rfv_mr *mr);

/**
 * rfv_mr_pool_create() - make a stock of MRs
 * @owner: its owner. Name the connection as the parent, and the closed callback
 *	of that connection finds every region fenced, invalidated or not.
 * @pd: becomes a parent
 * @count: how many MRs
 * @max_pages: as for rfv_mr_create()
 *
 * Context: Process context; sleeps.
 * Return: The pool, with the caller's %RFV_CREATOR reference, or an ERR_PTR().
 */
struct rfv_mr_pool *rfv_mr_pool_create(const struct rfv_owner *owner, struct rfv_pd *pd,
				       unsigned int count, unsigned int max_pages);

/**
 * rfv_mr_pool_take() - take an MR from a pool
 * @pool: held or borrowed
 *
 * Context: Any context.
 * Return: An MR, the caller's until rfv_mr_pool_return() even if the pool closes;
 * or ERR_PTR() of -EAGAIN if all are taken, -ESHUTDOWN or -ENODEV.
 */
struct rfv_mr *rfv_mr_pool_take(struct rfv_mr_pool *pool);

/**
 * rfv_mr_pool_return() - give an MR back to its pool
 * @mr: invalidated, unless the pool is closed. NULL and ERR_PTR() are ignored.
 *
 * Context: Any context.
 */
void rfv_mr_pool_return(struct rfv_mr *mr);

#endif /* _REFVERBS_MEMORY_H */
