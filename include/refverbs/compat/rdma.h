/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The differences between kernels in what Linux's RDMA stack asks of a driver.
 */
#ifndef _REFVERBS_COMPAT_RDMA_H
#define _REFVERBS_COMPAT_RDMA_H

#include <rdma/ib_umem.h>
#include <rdma/uverbs_ioctl.h>
#include <refverbs/compat.h>

#ifndef RFV_HAVE_UMEM_GET_VA
#define ib_umem_get_va		ib_umem_get
#endif

/* A parameter of reg_user_mr, which is NULL for a device that offers no DMA handles. */
#ifdef RFV_HAVE_REG_MR_DMAH
#define RFV_REG_MR_DMAH		struct ib_dmah *dmah,
#else
#define RFV_REG_MR_DMAH
#endif

/* The last parameter of create_cq, which is NULL for the kernel's own CQs. */
#ifdef RFV_HAVE_CREATE_CQ_UDATA
#define rfv_cq_command		ib_udata
#else
#define rfv_cq_command		uverbs_attr_bundle
#endif

static inline struct ib_udata *rfv_cq_udata(struct rfv_cq_command *command)
{
#ifdef RFV_HAVE_CREATE_CQ_UDATA
	return command;
#else
	return command ? &command->driver_udata : NULL;
#endif
}

#ifndef RFV_HAVE_RESIZE_USER_CQ
#define resize_user_cq		resize_cq
#endif

#ifdef RFV_HAVE_RESIZE_UNSIGNED
#define rfv_cq_size		unsigned int
#else
#define rfv_cq_size		int
#endif

#endif /* _REFVERBS_COMPAT_RDMA_H */
