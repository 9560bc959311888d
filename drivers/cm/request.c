// SPDX-License-Identifier: GPL-2.0-only
/*
 * Requests, and the ways of refusing one.
 *
 * However a request closes, its stop operation sends the refusal. That is why
 * rejecting needs no memory and works in any context, and why a request that
 * nobody keeps is rejected.
 */
#include <linux/export.h>
#include <rdma/ib_cm.h>

#include "objects.h"

static struct rfv_request *request_of(struct rfv_object *object)
{
	return container_of(object, struct rfv_request, object);
}

static void request_stop(struct rfv_object *object)
{
	struct rfv_request *request = request_of(object);

	/* First, so that a peer which hears the refusal and tries again finds room. */
	if (request->slot) {
		rfv_cm_backlog_remove(request);
		rfv_cm_slot_free(request->slot);
	}
	if (request->offload)
		object->device->ops->offload->reject(request->offload, request->reject_data,
						     request->reject_length);
	rfv_cm_end_stop(&request->end);
}

static void request_show(struct rfv_object *object, struct seq_file *seq)
{
	rfv_cm_end_show(&request_of(object)->end, seq);
}

static const struct rfv_class request_class = {
	.name = "request",
	.stop = request_stop,
	.show = request_show,
};

/*
 * Start a request for a listener that is entered, if the backlog has room. Fill in
 * its end, then call rfv_cm_request_publish(). Failures are counted as drops.
 */
struct rfv_request *rfv_cm_request_alloc(struct rfv_listener *listener, struct rfv_device *device)
{
	const struct rfv_owner owner = { .client = listener->object.client };
	struct rfv_request *request;

	if (!rfv_cm_slot_take(listener))
		return ERR_PTR(-EBUSY);
	request = rfv_object_alloc(&request_class, sizeof(*request), &owner, device);
	if (IS_ERR(request)) {
		rfv_cm_drop(RFV_CM_DROP_NO_MEMORY, listener->local.port);
		rfv_cm_slot_free(listener->backlog);
		return request;
	}
	request->end.object = &request->object;
	request->slot = listener->backlog;
	request->reject_reason = RFV_REJECT_BY_ULP;
	INIT_LIST_HEAD(&request->queue_node);
	return request;
}

/* On failure the request is gone. */
int rfv_cm_request_publish(struct rfv_request *request)
{
	int err = rfv_object_publish(&request->object);

	if (err) {
		rfv_cm_drop(RFV_CM_DROP_NO_LISTENER, 0);
		rfv_cm_slot_free(request->slot);
		rfv_object_discard(&request->object);
	}
	return err;
}

/*
 * Queue a linked request for the ULP. The listener is entered. So is the request:
 * this leaves it, and takes over its creator's reference.
 */
void rfv_cm_request_offer(struct rfv_request *request, struct rfv_listener *listener)
{
	rfv_cm_end_check_address(&request->end, &request->end.gid);
	rfv_cm_count(RFV_CM_REQUESTS);
	rfv_cm_backlog_add(listener->backlog, request);
	rfv_object_leave(&request->object);
	rfv_object_notify(&listener->object);
}

/* Win the right to answer a request. With 0, the caller has entered it. */
int rfv_cm_request_claim(struct rfv_request *request)
{
	if (!rfv_object_enter(&request->object))
		return rfv_object_error(&request->object);
	if (!atomic_xchg(&request->answered, true))
		return 0;
	rfv_object_leave(&request->object);
	return -ESHUTDOWN;
}

int rfv_cm_request_refuse(struct rfv_request *request, u16 reason, const void *data,
			  size_t length, const struct in6_addr *redirect)
{
	int err = rfv_cm_request_claim(request);

	if (err)
		return err;
	request->reject_reason = reason;
	request->reject_length = length;
	if (length)
		memcpy(request->reject_data, data, length);
	if (redirect)
		request->redirect = *redirect;
	rfv_close(request, -ECONNREFUSED);
	rfv_object_leave(&request->object);
	return 0;
}

int rfv_reject(struct rfv_request *request, const void *private_data, size_t length)
{
	if (length > RFV_REJECT_DATA_MAX)
		return -EMSGSIZE;
	return rfv_cm_request_refuse(request, RFV_REJECT_BY_ULP, private_data,
				     private_data ? length : 0, NULL);
}
EXPORT_SYMBOL_GPL(rfv_reject);

static int redirect(struct rfv_request *request, u16 reason, const struct sockaddr *to)
{
	struct rfv_cm_address address;

	if (rfv_cm_address_parse(&address, to) || !rfv_cm_address_is_unicast(&address.gid))
		return -EINVAL;
	if (rfv_cm_offloaded(request->object.device))
		return -EOPNOTSUPP;
	return rfv_cm_request_refuse(request, reason, NULL, 0, &address.gid);
}

int rfv_redirect(struct rfv_request *request, const struct sockaddr *to)
{
	return redirect(request, IB_CM_REJ_PORT_CM_REDIRECT, to);
}
EXPORT_SYMBOL_GPL(rfv_redirect);

int rfv_redirect_port(struct rfv_request *request, const struct sockaddr *to)
{
	return redirect(request, IB_CM_REJ_PORT_REDIRECT, to);
}
EXPORT_SYMBOL_GPL(rfv_redirect_port);

const struct rfv_conn_info *rfv_request_info_of(const struct rfv_request *request)
{
	return &request->end.info;
}
EXPORT_SYMBOL_GPL(rfv_request_info_of);
