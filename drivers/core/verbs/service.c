// SPDX-License-Identifier: GPL-2.0-only
/*
 * Services, their stocks of calls, and the building of a QP that takes its receives from one.
 */
#include <linux/export.h>
#include <linux/seq_file.h>

#include "call.h"

static const struct rfv_class rfv_service_class = {
	.name = "service",
};

struct rfv_service *rfv_service_create(const struct rfv_owner *owner,
				       const struct rfv_service_attr *attr)
{
	struct rfv_service *service;

	if (!attr->header_size || !attr->reply_size || !attr->received)
		return ERR_PTR(-EINVAL);
	service = rfv_object_alloc(&rfv_service_class, sizeof(*service), owner, NULL);
	if (IS_ERR(service))
		return service;
	service->attr = *attr;
	WRITE_ONCE(service->object.client->serves, true);
	return rfv_object_open(&service->object);
}
EXPORT_SYMBOL_GPL(rfv_service_create);

/* Whole pages come from the page allocator, since a link can send those without a copy. */
static int rfv_buffer_create(void **buffer, struct rfv_mapping *mapping, struct rfv_pd *pd,
			     u32 size, enum dma_data_direction direction)
{
	const gfp_t gfp = GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN;

	if (!size)
		return 0;
	if (!PAGE_ALIGNED(size))
		*buffer = rfv_zalloc(size, gfp);
	else if (!rfv_allocation_fails())
		*buffer = (void *)__get_free_pages(gfp | __GFP_COMP, get_order(size));
	return *buffer ? rfv_map(mapping, pd, *buffer, size, direction) : -ENOMEM;
}

static void rfv_buffer_destroy(void *buffer, struct rfv_mapping *mapping, u32 size)
{
	rfv_unmap(mapping);
	if (!PAGE_ALIGNED(size))
		kfree(buffer);
	else if (buffer)
		free_pages((unsigned long)buffer, get_order(size));
}

/* After an error, the caller still frees the stock. */
static int rfv_stock_add_call(struct rfv_stock *stock, struct rfv_pd *pd)
{
	const struct rfv_service_attr *attr = stock->attr;
	struct rfv_call_state *state;
	struct rfv_call *call;

	state = rfv_zalloc(struct_size(state, context, attr->context_size),
			   GFP_KERNEL | __GFP_NOWARN);
	if (!state)
		return -ENOMEM;
	stock->calls[stock->count++] = state;
	state->stock = stock;
	call = &state->call;
	call->context = state->context;
	return rfv_buffer_create(&call->header, &state->header, pd, attr->header_size,
				 DMA_FROM_DEVICE) ?:
	       rfv_buffer_create(&call->body, &state->body, pd, attr->body_size, DMA_FROM_DEVICE) ?:
	       rfv_buffer_create(&call->reply, &state->reply, pd, attr->reply_size, DMA_TO_DEVICE);
}

static void rfv_stock_free(struct rfv_object *object)
{
	struct rfv_stock *stock = container_of(object, struct rfv_stock, object);
	const struct rfv_service_attr *attr = stock->attr;

	for (u32 i = 0; i < stock->count; i++) {
		struct rfv_call_state *state = stock->calls[i];

		rfv_buffer_destroy(state->call.header, &state->header, attr->header_size);
		rfv_buffer_destroy(state->call.body, &state->body, attr->body_size);
		rfv_buffer_destroy(state->call.reply, &state->reply, attr->reply_size);
		kfree(state);
	}
}

static void rfv_stock_show(struct rfv_object *object, struct seq_file *seq)
{
	seq_printf(seq, " calls %u", container_of(object, struct rfv_stock, object)->count);
}

static const struct rfv_class rfv_stock_class = {
	.name = "stock",
	.free = rfv_stock_free,
	.show = rfv_stock_show,
};

/* As rfv_as_object(), which does not know stocks. An ERR_PTR() passes through. */
static struct rfv_object *rfv_stock_as_object(struct rfv_stock *stock)
{
	return IS_ERR(stock) ? ERR_CAST(stock) : &stock->object;
}

static struct rfv_stock *rfv_stock_create(struct rfv_service *service, struct rfv_pd *pd, u32 depth)
{
	struct rfv_device *device = pd->object.device;
	struct rfv_stock *stock;
	int err;

	if (!depth || !rfv_within_limit(service->object.client, device, "a service's depth", depth,
					device->attr.max_depth))
		return ERR_PTR(-EINVAL);
	stock = rfv_object_alloc(&rfv_stock_class, struct_size(stock, calls, depth),
				 RFV_CHILD_OF(service), device);
	if (IS_ERR(stock))
		return stock;
	stock->attr = &service->attr;

	err = rfv_object_add_parent(&stock->object, &stock->pd_tie, &pd->object);
	while (!err && stock->count < depth)
		err = rfv_stock_add_call(stock, pd);
	if (!err)
		err = rfv_object_publish(&stock->object);
	if (err) {
		rfv_stock_free(&stock->object);
		rfv_object_discard(&stock->object);
		return ERR_PTR(err);
	}
	return stock;
}

static int rfv_stock_post(struct rfv_stock *stock, struct rfv_qp *qp)
{
	int err = 0;

	for (u32 i = 0; !err && i < stock->count; i++)
		err = rfv_call_post(stock->calls[i], qp);
	return err;
}

/* Returns an SRQ that is full, and that holds its stock; or an ERR_PTR(). */
static struct rfv_srq *rfv_service_create_srq(struct rfv_service *service, struct rfv_pd *pd,
					      u32 sges)
{
	struct rfv_srq_attr attr = { .depth = service->attr.shared_depth, .sges = sges };
	struct rfv_stock *stock = rfv_stock_create(service, pd, attr.depth);
	struct rfv_srq *srq;
	int err;

	if (IS_ERR(stock))
		return ERR_CAST(stock);
	srq = rfv_srq_create(RFV_CHILD_OF(&stock->object), pd, &attr);
	if (!IS_ERR(srq)) {
		stock->srq = srq;
		err = rfv_stock_post(stock, NULL);
		if (err) {
			rfv_put(srq, RFV_CREATOR);
			srq = ERR_PTR(err);
		}
	}
	rfv_put(&stock->object, RFV_CREATOR);
	return srq;
}

/* Returns what a new QP's receives are to come from, held; or an ERR_PTR(). */
static struct rfv_object *rfv_service_supply(struct rfv_service *service, struct rfv_qp_attr *attr)
{
	struct rfv_device *device = attr->pd->object.device;
	unsigned long key = (unsigned long)service;
	struct rfv_object *srq;

	attr->recv_sges = service->attr.body_size ? 2 : 1;
	if (!service->attr.shared_depth || !(device->attr.features & RFV_FEATURE_SRQ))
		return rfv_stock_as_object(rfv_stock_create(service, attr->pd, attr->recv_depth));

	srq = rfv_shared_find(service->object.client, device, key) ?:
	      rfv_shared_adopt(rfv_as_object(rfv_service_create_srq(service, attr->pd,
								    attr->recv_sges)), key);
	if (!IS_ERR(srq)) {
		attr->srq = container_of(srq, struct rfv_srq, object);
		rfv_get(srq, RFV_CREATOR);
		rfv_object_unpin(srq);
	}
	return srq;
}

void *rfv_qp_alloc_served(const struct rfv_class *class, size_t size, const struct rfv_owner *owner,
			  struct rfv_device *device, const struct rfv_qp_attr *attr,
			  void (*first_packet)(struct rfv_qp *qp), struct rfv_service *service)
{
	struct rfv_qp_attr served = *attr;
	struct rfv_object *supply;
	struct rfv_qp *qp;
	int err;

	/* Steps exclude each other only on one CQ, and resumed ones cannot wait for a caller. */
	if (attr->pd || attr->srq || attr->send_cq != attr->recv_cq ||
	    (attr->send_cq && attr->send_cq->poll == RFV_POLL_CALLER))
		return ERR_PTR(-EINVAL);
	served.pd = rfv_pd_pin_default(service->object.client, device);
	if (IS_ERR(served.pd))
		return served.pd;
	supply = rfv_service_supply(service, &served);
	rfv_object_unpin(&served.pd->object);
	if (IS_ERR(supply))
		return supply;

	qp = rfv_qp_alloc(class, size, owner, device, &served, first_packet);
	if (!IS_ERR(qp) && !qp->srq) {
		err = rfv_object_add_parent(&qp->object, &qp->srq_tie, supply);
		if (err) {
			rfv_qp_discard(qp);
			qp = ERR_PTR(err);
		}
	}
	rfv_put(supply, RFV_CREATOR);
	return qp;
}
EXPORT_SYMBOL_GPL(rfv_qp_alloc_served);

int rfv_qp_start_serving(struct rfv_qp *qp)
{
	if (qp->srq)
		return 0;
	return rfv_stock_post(container_of(qp->srq_tie.parent, struct rfv_stock, object), qp);
}
EXPORT_SYMBOL_GPL(rfv_qp_start_serving);
