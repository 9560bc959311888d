// SPDX-License-Identifier: GPL-2.0-only
/*
 * Protection domains, regions and windows.
 *
 * The device is registered without a DMA device, so a mapped address is the CPU's own. The
 * key for such addresses opens all of the kernel's memory, and a program's PD lacks it.
 */
#include "export.h"

#define REGION_ACCESS	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ | \
			 IB_ACCESS_REMOTE_ATOMIC | IB_ACCESS_MW_BIND | IB_ZERO_BASED)
/* These only permit, or hint at, something that is faster. */
#define HINTS		(IB_ACCESS_HUGETLB | IB_ACCESS_OPTIONAL)

u32 rfv_export_access(u32 ib_access)
{
	return (ib_access & IB_ACCESS_LOCAL_WRITE ? RFV_ACCESS_LOCAL_WRITE : 0) |
	       (ib_access & IB_ACCESS_REMOTE_READ ? RFV_ACCESS_REMOTE_READ : 0) |
	       (ib_access & IB_ACCESS_REMOTE_WRITE ? RFV_ACCESS_REMOTE_WRITE : 0) |
	       (ib_access & IB_ACCESS_REMOTE_ATOMIC ? RFV_ACCESS_REMOTE_ATOMIC : 0) |
	       (ib_access & IB_ACCESS_MW_BIND ? RFV_ACCESS_BIND : 0) |
	       (ib_access & IB_ZERO_BASED ? RFV_ACCESS_ZERO_BASED : 0);
}

static int alloc_pd(struct ib_pd *ib, struct ib_udata *udata)
{
	struct export_device *export = to_export(ib->device);
	struct export_pd *pd = to_pd(ib);

	pd->core = rfv_pd_create(&(struct rfv_owner){ .client = export->clients[!!udata] },
				 export->device);
	if (IS_ERR(pd->core))
		return PTR_ERR(pd->core);
	if (udata)
		rfv_pd_confine(pd->core);
	xa_init_flags(&pd->ahs, XA_FLAGS_ALLOC1 | XA_FLAGS_LOCK_IRQ | XA_FLAGS_ACCOUNT);
	return 0;
}

static int dealloc_pd(struct ib_pd *ib, struct ib_udata *udata)
{
	xa_destroy(&to_pd(ib)->ahs);
	rfv_put(to_pd(ib)->core, RFV_CREATOR);
	return 0;
}

static struct rfv_owner owner_in(struct ib_pd *pd)
{
	return (struct rfv_owner){ .client = to_pd(pd)->core->object.client };
}

/* Also for one that is half made. Its pages are let go only after the fence. */
static int dereg_mr(struct ib_mr *ib, struct ib_udata *udata)
{
	struct export_mr *mr = to_mr(ib);

	if (!IS_ERR_OR_NULL(mr->core))
		export_fence_and_put(mr->core);
	if (!IS_ERR_OR_NULL(mr->umem))
		ib_umem_release(mr->umem);
	kvfree(mr->layout.pages);
	kfree(mr);
	return 0;
}

static struct ib_mr *give_up(struct export_mr *mr, int err)
{
	dereg_mr(&mr->ib, NULL);
	return ERR_PTR(err);
}

static struct ib_mr *finish_mr(struct export_mr *mr)
{
	if (IS_ERR(mr->core))
		return give_up(mr, PTR_ERR(mr->core));
	mr->ib.lkey = mr->core->local_key;
	mr->ib.rkey = mr->core->remote_key;
	return &mr->ib;
}

/* No peer gets a key to all of memory. */
static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access)
{
	struct export_mr *mr;

	if (access & ~IB_ACCESS_LOCAL_WRITE)
		return ERR_PTR(-EOPNOTSUPP);
	mr = rfv_zalloc(sizeof(*mr), GFP_KERNEL);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->ib.lkey = to_pd(pd)->core->local_key;
	return &mr->ib;
}

static struct ib_mr *alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 max_pages)
{
	struct rfv_owner owner = owner_in(pd);
	struct export_mr *mr;

	if (type != IB_MR_TYPE_MEM_REG)
		return ERR_PTR(-EOPNOTSUPP);
	mr = rfv_zalloc(sizeof(*mr), GFP_KERNEL);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->core = rfv_mr_create(&owner, to_pd(pd)->core, max_pages);
	if (!IS_ERR(mr->core)) {
		mr->layout.pages = rfv_alloc_array(max_pages, sizeof(*mr->layout.pages));
		if (!mr->layout.pages)
			return give_up(mr, -ENOMEM);
	}
	return finish_mr(mr);
}

static int add_page(struct ib_mr *ib, u64 addr)
{
	struct export_mr *mr = to_mr(ib);

	if (mr->count == mr->core->max_pages)
		return -ENOMEM;
	mr->layout.pages[mr->count++] = addr;
	return 0;
}

static int map_mr_sg(struct ib_mr *ib, struct scatterlist *sg, int entries, unsigned int *offset)
{
	struct export_mr *mr = to_mr(ib);
	int mapped;

	if (!is_power_of_2(ib->page_size) || ib->page_size < SZ_4K)
		return -EINVAL;
	mr->count = 0;
	mapped = ib_sg_to_pages(ib, sg, entries, offset, add_page);
	mr->layout.page_shift = ilog2(ib->page_size);
	mr->layout.offset = ib->iova & (ib->page_size - 1);
	mr->layout.length = mapped < 0 ? 0 : ib->length;
	return mapped;
}

/* For a request to register. A ULP may have changed the address since it mapped the pages. */
void rfv_export_mr_describe(struct ib_mr *ib)
{
	struct export_mr *mr = to_mr(ib);

	mr->layout.addr = ib->iova;
	rfv_mr_describe(mr->core, &mr->layout);
}

static int pin_pages(struct export_mr *mr, struct ib_device *device, u64 start, u64 length,
		     int access)
{
	struct sg_page_iter page;

	mr->umem = ib_umem_get_va(device, start, length, access);
	if (IS_ERR(mr->umem))
		return PTR_ERR(mr->umem);
	mr->layout.pages = kvmalloc_array(ib_umem_num_pages(mr->umem), sizeof(*mr->layout.pages),
					  GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!mr->layout.pages)
		return -ENOMEM;
	for_each_sgtable_page(&mr->umem->sgt_append.sgt, &page, 0)
		mr->layout.pages[mr->count++] = (uintptr_t)page_address(sg_page_iter_page(&page));
	mr->layout.page_shift = PAGE_SHIFT;
	mr->layout.offset = offset_in_page(start);
	mr->layout.length = length;
	return 0;
}

static struct ib_mr *register_pages(struct ib_pd *pd, u64 start, u64 length, u64 addr, int access)
{
	struct rfv_mr_attr attr = { .kind = RFV_MR_FIXED, .access = rfv_export_access(access) };
	struct rfv_owner owner = owner_in(pd);
	struct export_mr *mr;
	int err;

	if (access & ~(REGION_ACCESS | HINTS))
		return ERR_PTR(-EOPNOTSUPP);
	mr = rfv_zalloc(sizeof(*mr), GFP_KERNEL_ACCOUNT);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	err = pin_pages(mr, pd->device, start, length, access);
	if (err)
		return give_up(mr, err);

	mr->layout.addr = access & IB_ZERO_BASED ? 0 : addr;
	mr->ib_access = access;
	mr->ib.iova = addr;
	mr->ib.length = length;
	attr.layout = mr->layout;
	mr->core = rfv_mr_create_direct(&owner, to_pd(pd)->core, &attr);
	return finish_mr(mr);
}

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 addr, int access,
				 RFV_REG_MR_DMAH struct ib_udata *udata)
{
	return register_pages(pd, start, length, addr, access);
}

/* Linux puts the new region in the old one's place, and then destroys that. */
static struct ib_mr *rereg_user_mr(struct ib_mr *ib, int changes, u64 start, u64 length, u64 addr,
				   int access, struct ib_pd *pd, struct ib_udata *udata)
{
	struct export_mr *old = to_mr(ib);

	if (!(changes & IB_MR_REREG_TRANS)) {
		/* The same address is other memory in another process. */
		if (old->umem->owning_mm != current->mm)
			return ERR_PTR(-EPERM);
		start = old->umem->address;
		length = ib->length;
		addr = ib->iova;
	}
	return register_pages(changes & IB_MR_REREG_PD ? pd : ib->pd, start, length, addr,
			      changes & IB_MR_REREG_ACCESS ? access : old->ib_access);
}

static int alloc_mw(struct ib_mw *ib, struct ib_udata *udata)
{
	struct rfv_mr_attr attr = {
		.kind = ib->type == IB_MW_TYPE_1 ? RFV_MR_WINDOW_1 : RFV_MR_WINDOW_2,
	};
	struct rfv_owner owner = owner_in(ib->pd);
	struct export_mw *mw = to_mw(ib);

	mw->core = rfv_mr_create_direct(&owner, to_pd(ib->pd)->core, &attr);
	if (IS_ERR(mw->core))
		return PTR_ERR(mw->core);
	ib->rkey = mw->core->remote_key;
	return 0;
}

static int dealloc_mw(struct ib_mw *ib)
{
	export_fence_and_put(to_mw(ib)->core);
	return 0;
}

const struct ib_device_ops rfv_export_memory_ops = {
	.alloc_pd = alloc_pd,
	.dealloc_pd = dealloc_pd,
	.get_dma_mr = get_dma_mr,
	.alloc_mr = alloc_mr,
	.map_mr_sg = map_mr_sg,
	.reg_user_mr = reg_user_mr,
	.rereg_user_mr = rereg_user_mr,
	.dereg_mr = dereg_mr,
	.alloc_mw = alloc_mw,
	.dealloc_mw = dealloc_mw,
	INIT_RDMA_OBJ_SIZE(ib_pd, export_pd, ib),
	INIT_RDMA_OBJ_SIZE(ib_mw, export_mw, ib),
};
