// SPDX-License-Identifier: GPL-2.0-only
/*
 * Requests, and the backlog that bounds them.
 *
 * However a request closes, its stop operation sends the refusal. That is why
 * rejecting needs no memory and works in any context, and why a request that
 * nobody keeps is rejected.
 */
#include <linux/export.h>
#include <rdma/ib_cm.h>

#include "objects.h"

static atomic_t half_open = ATOMIC_INIT(0);

struct rfv_cm_backlog *rfv_cm_backlog_create(unsigned int slots)
{
	struct rfv_cm_backlog *backlog = rfv_zalloc(sizeof(*backlog), GFP_KERNEL);

	if (!backlog)
		return NULL;
	kref_init(&backlog->kref);
	atomic_set(&backlog->free_slots, min_t(unsigned int, slots, INT_MAX));
	spin_lock_init(&backlog->lock);
	INIT_LIST_HEAD(&backlog->queue);
	return backlog;
}

static void backlog_free(struct kref *kref)
{
	kfree(container_of(kref, struct rfv_cm_backlog, kref));
}

void rfv_cm_backlog_put(struct rfv_cm_backlog *backlog)
{
	kref_put(&backlog->kref, backlog_free);
}

/* The oldest request that the ULP has not seen, with its creator's reference; or NULL. */
struct rfv_request *rfv_cm_backlog_take(struct rfv_cm_backlog *backlog)
{
	struct rfv_request *request;

	spin_lock(&backlog->lock);
	request = list_first_entry_or_null(&backlog->queue, struct rfv_request, queue_node);
	if (request)
		list_del_init(&request->queue_node);
	spin_unlock(&backlog->lock);
	return request;
}

static bool slot_take(struct rfv_listener *listener)
{
	struct rfv_cm_backlog *backlog = listener->backlog;

	if (atomic_dec_if_positive(&backlog->free_slots) < 0) {
		rfv_cm_drop(RFV_CM_DROP_BACKLOG, listener->local.port);
		return false;
	}
	kref_get(&backlog->kref);
	if (atomic_inc_return(&half_open) > READ_ONCE(rfv_cm_limits.max_half_open)) {
		rfv_cm_slot_free(backlog);
		rfv_cm_drop(RFV_CM_DROP_HALF_OPEN, listener->local.port);
		return false;
	}
	return true;
}

/* Any context. NULL is ignored. */
void rfv_cm_slot_free(struct rfv_cm_backlog *slot)
{
	if (!slot)
		return;
	atomic_dec(&half_open);
	atomic_inc(&slot->free_slots);
	rfv_cm_backlog_put(slot);
}

static struct rfv_request *request_of(struct rfv_object *object)
{
	return container_of(object, struct rfv_request, object);
}

/* Or withdrawn requests would pile up behind a request callback that is stuck. */
static void leave_queue(struct rfv_request *request)
{
	bool queued;

	spin_lock(&request->slot->lock);
	queued = !list_empty(&request->queue_node);
	list_del_init(&request->queue_node);
	spin_unlock(&request->slot->lock);
	if (queued)
		rfv_put(request, RFV_CREATOR);
}

static void request_stop(struct rfv_object *object)
{
	struct rfv_request *request = request_of(object);

	/* First, so that a peer which hears the refusal and tries again finds room. */
	if (request->slot) {
		leave_queue(request);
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

	if (!slot_take(listener))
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
 * this leaves its gate, and takes over its creator's reference.
 */
void rfv_cm_request_offer(struct rfv_request *request, struct rfv_listener *listener)
{
	struct rfv_cm_backlog *backlog = listener->backlog;

	rfv_cm_end_check_address(&request->end, &request->end.gid);
	rfv_cm_count(RFV_CM_REQUESTS);
	spin_lock(&backlog->lock);
	list_add_tail(&request->queue_node, &backlog->queue);
	spin_unlock(&backlog->lock);
	rfv_object_leave(&request->object);
	rfv_object_notify(&listener->object);
}

/* Win the right to answer a request. With 0, the caller is inside its gate. */
int rfv_cm_request_claim(struct rfv_request *request)
{
	if (!rfv_object_enter(&request->object))
		return rfv_object_error(&request->object);
	if (!atomic_xchg(&request->answered, true))
		return 0;
	rfv_object_leave(&request->object);
	return -ESHUTDOWN;
}

/* The reason for a connection whose request closed while it was being accepted. */
int rfv_cm_request_error(const struct rfv_request *request)
{
	return request->object.reason ?: -ECONNABORTED;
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
