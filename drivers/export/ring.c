// SPDX-License-Identifier: GPL-2.0-only
/*
 * The memory of queues, and how a program maps it.
 *
 * A mapping holds counted pages and has no operation of ours, so it may outlive its queue,
 * the device and this module. As with hardware, a queue counts as the program's locked memory.
 */
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/vmalloc.h>

#include "export.h"

struct export_mapping {
	struct rdma_user_mmap_entry entry;
	void *memory;
	size_t size;
	struct mm_struct *mm;		/* whom it is charged to; grabbed */
};

static int charge(size_t size)
{
	u64 pinned = atomic64_add_return(PFN_DOWN(size), &current->mm->pinned_vm);

	if (pinned <= PFN_DOWN(rlimit(RLIMIT_MEMLOCK)) || capable(CAP_IPC_LOCK))
		return 0;
	atomic64_sub(PFN_DOWN(size), &current->mm->pinned_vm);
	return -ENOMEM;
}

static int create_mapping(struct export_ring *ring, size_t size, struct ib_udata *udata)
{
	struct export_context *context =
		rdma_udata_to_drv_context(udata, struct export_context, ib);
	struct export_mapping *mapping;
	int err = charge(size);

	if (err)
		return err;
	err = -ENOMEM;
	mapping = rfv_zalloc(sizeof(*mapping), GFP_KERNEL_ACCOUNT);
	if (!mapping)
		goto uncharge;
	mapping->size = size;
	mapping->memory = __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
	if (mapping->memory)
		err = rdma_user_mmap_entry_insert(&context->ib, &mapping->entry, size);
	if (err)
		goto free_mapping;

	mapping->mm = current->mm;
	mmgrab(mapping->mm);
	ring->mapping = mapping;
	ring->shared = mapping->memory;
	return 0;

free_mapping:
	rfv_export_mmap_free(&mapping->entry);
uncharge:
	atomic64_sub(PFN_DOWN(size), &current->mm->pinned_vm);
	return err;
}

/* Make an empty ring: a program's if there is @udata. The caller has bounded the sizes. */
int rfv_export_ring_create(struct export_ring *ring, u32 entries, size_t entry_size,
			   struct ib_udata *udata)
{
	size_t size;
	int err;

	*ring = (struct export_ring){ .shift = order_base_2(entry_size) };
	rfv_ring_init(&ring->ring, max(entries, 1U));
	size = sizeof(*ring->shared) + ((size_t)rfv_ring_slots(&ring->ring) << ring->shift);
	if (udata) {
		err = create_mapping(ring, PAGE_ALIGN(size), udata);
	} else {
		ring->shared = rfv_allocation_fails() ? NULL : kvzalloc(size, GFP_KERNEL);
		err = ring->shared ? 0 : -ENOMEM;
	}
	if (err)
		return err;
	ring->shared->log2_elem_size = ring->shift;
	ring->shared->index_mask = ring->ring.mask;
	return 0;
}

/* Also for one that is all zeroes. Sleeps. */
void rfv_export_ring_destroy(struct export_ring *ring)
{
	struct export_mapping *mapping = ring->mapping;

	if (!mapping) {
		kvfree(ring->shared);
		return;
	}
	atomic64_sub(PFN_DOWN(mapping->size), &mapping->mm->pinned_vm);
	mmdrop(mapping->mm);
	rdma_user_mmap_entry_remove(&mapping->entry);
}

/* What a program must ask mmap() for; nothing, if the ring is not its. */
struct mminfo rfv_export_ring_place(const struct export_ring *ring)
{
	struct export_mapping *mapping = ring->mapping;

	if (!mapping)
		return (struct mminfo){};
	return (struct mminfo){ rdma_user_mmap_get_offset(&mapping->entry), mapping->size };
}

/*
 * Move a ring's entries to @other, which is new, and swap the two. @producing says which
 * end is ours. Call under the ring's lock. Returns -EINVAL if they do not fit.
 */
int rfv_export_ring_replace(struct export_ring *ring, struct export_ring *other, bool producing)
{
	u32 head = producing ? ring->ring.head : export_ring_head(ring);
	u32 index;

	if (producing)
		export_ring_next_free(ring);
	if (rfv_ring_distance(&ring->ring, ring->ring.tail, head) > other->ring.mask)
		return -EINVAL;
	for (index = ring->ring.tail; index != head; index = rfv_ring_next(&ring->ring, index)) {
		memcpy(export_ring_entry(other, other->ring.head), export_ring_entry(ring, index),
		       BIT(ring->shift));
		export_ring_produce(other);
	}
	swap(*ring, *other);
	return 0;
}

/* Give a program the driver's part of the answer to its command. Does nothing for the kernel. */
int rfv_export_respond(struct ib_udata *udata, const void *response, size_t size)
{
	if (!udata)
		return 0;
	return udata->outlen < size ? -EINVAL : ib_copy_to_udata(udata, (void *)response, size);
}

int rfv_export_mmap(struct ib_ucontext *context, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get(context, vma);
	struct export_mapping *mapping;
	size_t offset;
	int err = 0;

	if (!entry)
		return -EINVAL;
	mapping = container_of(entry, struct export_mapping, entry);
	for (offset = 0; !err && offset < mapping->size; offset += PAGE_SIZE)
		err = vm_insert_page(vma, vma->vm_start + offset,
				     vmalloc_to_page(mapping->memory + offset));
	rdma_user_mmap_entry_put(entry);
	return err;
}

void rfv_export_mmap_free(struct rdma_user_mmap_entry *entry)
{
	struct export_mapping *mapping = container_of(entry, struct export_mapping, entry);

	vfree(mapping->memory);
	kfree(mapping);
}
