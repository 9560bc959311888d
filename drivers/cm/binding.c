// SPDX-License-Identifier: GPL-2.0-only
/*
 * Starting a listener on its devices.
 *
 * A device with MADs needs only its port. A provider that makes connections itself
 * must be told to listen: a binding stands for that. It is a part of the listener
 * and lies on the device, so it stops when either goes.
 */
#include "objects.h"

struct binding {
	struct rfv_object object;
	struct rfv_listener *listener;
	struct list_head node;
	struct rfv_offload_listener offload;
};

/* Each listener's @bindings and @started. No stop operation takes it. */
static DEFINE_MUTEX(bind_lock);

static struct binding *binding_of(struct rfv_object *object)
{
	return container_of(object, struct binding, object);
}

static void binding_stop(struct rfv_object *object)
{
	object->device->ops->offload->unlisten(&binding_of(object)->offload);
}

static void binding_closed(struct rfv_object *object)
{
	mutex_lock(&bind_lock);
	list_del(&binding_of(object)->node);
	mutex_unlock(&bind_lock);
	rfv_put(object, RFV_CREATOR);
}

static const struct rfv_class binding_class = {
	.name = "binding",
	.is_part = true,
	.stop = binding_stop,
	.closed = binding_closed,
};

static int binding_request(struct rfv_offload_listener *offload,
			   struct rfv_offload_request *request, const struct rfv_conn_info *info)
{
	struct rfv_listener *listener = container_of(offload, struct binding, offload)->listener;
	int err;

	if (!READ_ONCE(listener->started) || !rfv_object_enter(&listener->object)) {
		rfv_cm_drop(RFV_CM_DROP_NO_LISTENER, listener->local.port);
		return -ECONNREFUSED;
	}
	err = rfv_cm_offload_request(listener, offload->device, request, info);
	rfv_object_leave(&listener->object);
	return err;
}

/* A wildcard outlives the failure of one device, and tries it again. */
static void binding_failed(struct rfv_offload_listener *offload, int error)
{
	struct binding *binding = container_of(offload, struct binding, offload);
	struct rfv_object *listener = &binding->listener->object;

	rfv_close(listener->device ? listener : &binding->object, error);
	rfv_work_schedule(rfv_cm_attach_work, RFV_CM_ATTACH_MS);
}

static bool is_bound(const struct rfv_listener *listener, const struct rfv_device *device)
{
	struct binding *binding;

	list_for_each_entry(binding, &listener->bindings, node)
		if (binding->object.device == device && rfv_is_open(&binding->object))
			return true;
	return false;
}

static int bind(struct rfv_listener *listener, struct rfv_device *device)
{
	struct binding *binding;
	int err;

	lockdep_assert_held(&bind_lock);
	if (is_bound(listener, device))
		return 0;
	rfv_cm_listener_wait_for_port(listener);

	binding = rfv_object_alloc(&binding_class, sizeof(*binding), RFV_CHILD_OF(listener),
				   device);
	if (IS_ERR(binding))
		return PTR_ERR(binding);
	binding->listener = listener;
	binding->offload.device = device;
	binding->offload.backlog = listener->max_backlog;
	binding->offload.request = binding_request;
	binding->offload.failed = binding_failed;
	rfv_cm_address_store(&binding->offload.local, &listener->local.gid, listener->local.port,
			     device);

	err = device->ops->offload->listen(&binding->offload);
	if (err)
		goto discard;
	err = rfv_object_publish(&binding->object);
	if (err)
		goto unlisten;
	list_add_tail(&binding->node, &listener->bindings);
	return 0;

unlisten:
	device->ops->offload->unlisten(&binding->offload);
discard:
	rfv_object_discard(&binding->object);
	return err;
}

static int start_on(struct rfv_listener *listener, struct rfv_device *device)
{
	struct rfv_cm_port *port = rfv_cm_port_get(device);

	if (IS_ERR(port))
		return PTR_ERR(port);
	rfv_cm_port_put(port);
	return rfv_cm_offloaded(device) ? bind(listener, device) : 0;
}

struct wildcard_start {
	struct rfv_listener *listener;
	int err;
};

/* A wildcard passes over a device that is going, or that makes no connections. */
static bool fails_to_start(struct rfv_device *device, void *data)
{
	struct wildcard_start *start = data;
	int err;

	if (!rfv_cm_listener_covers(start->listener, device))
		return false;
	err = start_on(start->listener, device);
	if (err != -ENODEV && err != -EOPNOTSUPP)
		start->err = err;
	return start->err;
}

static int start_on_devices(struct rfv_listener *listener)
{
	struct wildcard_start start = { .listener = listener };

	if (listener->object.device)
		return start_on(listener, listener->object.device);
	rfv_device_put(rfv_device_select(fails_to_start, &start));
	return start.err;
}

static void unbind_all(struct rfv_listener *listener, int reason)
{
	struct binding *binding;

	lockdep_assert_held(&bind_lock);
	list_for_each_entry(binding, &listener->bindings, node) {
		rfv_close(&binding->object, reason);
		rfv_object_wait_stopped(&binding->object);
	}
}

static int start(struct rfv_listener *listener)
{
	int err;

	lockdep_assert_held(&bind_lock);
	if (!rfv_is_open(listener))
		return rfv_object_error(&listener->object);
	if (listener->started)
		return -EALREADY;

	err = start_on_devices(listener);
	if (!err && !rfv_object_enter(&listener->object))
		err = rfv_object_error(&listener->object);
	if (err) {
		unbind_all(listener, err);
		return err;
	}
	/* While it is entered, so that the closed operation sees both or neither. */
	rfv_get(listener, RFV_CM_HOLD);
	WRITE_ONCE(listener->started, true);
	rfv_object_leave(&listener->object);
	return 0;
}

int rfv_listener_start(struct rfv_listener *listener)
{
	int err;

	if (!rfv_may_sleep(__func__))
		return -EDEADLK;
	mutex_lock(&bind_lock);
	err = start(listener);
	mutex_unlock(&bind_lock);
	return err;
}
EXPORT_SYMBOL_GPL(rfv_listener_start);

/* Start @listener, which is pinned, on a new device. Returns false if that is yet to be done. */
bool rfv_cm_listener_add_device(struct rfv_listener *listener, struct rfv_device *device)
{
	bool done;
	int err = 0;

	mutex_lock(&bind_lock);
	if (listener->started && rfv_is_open(listener))
		err = start_on(listener, device);
	done = !err || err == -ENODEV || err == -ESHUTDOWN || err == -EOPNOTSUPP;
	if (!done && !listener->deaf)
		pr_warn("rfv_cm: cannot listen on port %u of %s yet: %pe\n", listener->local.port,
			device->attr.name, ERR_PTR(err));
	listener->deaf |= !done;
	mutex_unlock(&bind_lock);
	return done;
}
