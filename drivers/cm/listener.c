// SPDX-License-Identifier: GPL-2.0-only
/*
 * Listeners, as the ULP sees them: making them, lending requests, and their end.
 */
#include <linux/export.h>
#include <linux/seq_file.h>
#include <net/net_namespace.h>

#include "objects.h"

#define SHARED_PORT_TRIES	16

static struct rfv_listener *listener_of(struct rfv_object *object)
{
	return container_of(object, struct rfv_listener, object);
}

/* Returns false if some listener has yet to start on the device. */
bool rfv_cm_listeners_add_device(struct rfv_device *device)
{
	return !rfv_cm_offloaded(device) ||
	       rfv_cm_listeners_visit(device, rfv_cm_listener_add_device);
}

static bool check_address(struct rfv_listener *listener, struct rfv_device *device)
{
	if (rfv_gid_is_any(&listener->local.gid) ||
	    rfv_device_has_address(device, &listener->local.gid))
		return true;
	rfv_close(listener, rfv_cm_address_error(device));
	return false;
}

void rfv_cm_listeners_check_addresses(struct rfv_device *device)
{
	rfv_cm_listeners_visit(device, check_address);
}

/* A port that was chosen for the listener may turn out to be another stack's. */
static int take_port(struct rfv_listener *listener)
{
	u16 wanted = listener->local.port;
	unsigned int tries = wanted ? 1 : SHARED_PORT_TRIES;
	int err;

	do {
		listener->local.port = wanted;
		err = rfv_cm_listen_table_add(listener);
		if (err)
			break;
		err = rfv_cm_share_add(listener);
		if (err)
			rfv_cm_listen_table_remove(listener);
	} while (err == -EADDRINUSE && --tries);
	return err;
}

static void give_up_port(struct rfv_listener *listener)
{
	rfv_cm_share_remove(listener);
	rfv_cm_listen_table_remove(listener);
}

static void turn_away(struct rfv_request *request)
{
	rfv_cm_request_refuse(request, RFV_REJECT_NO_LISTENER, NULL, 0, NULL);
}

static void listener_notify(struct rfv_object *object)
{
	struct rfv_listener *listener = listener_of(object);
	struct rfv_request *request;

	while ((request = rfv_cm_backlog_take(listener->backlog))) {
		if (rfv_is_open(listener) && rfv_is_open(request))
			listener->request(listener, request);
		else
			turn_away(request);
		rfv_put(request, RFV_CREATOR);
		cond_resched();
	}
}

/* The request callback may be stuck; those who queue behind it are not kept waiting. */
static void listener_stop(struct rfv_object *object)
{
	struct rfv_listener *listener = listener_of(object);
	struct rfv_request *request;

	give_up_port(listener);
	while ((request = rfv_cm_backlog_take(listener->backlog))) {
		turn_away(request);
		rfv_put(request, RFV_CREATOR);
	}
}

static void listener_closed(struct rfv_object *object)
{
	if (listener_of(object)->started)
		rfv_put(object, RFV_CM_HOLD);
}

static void listener_free(struct rfv_object *object)
{
	rfv_cm_backlog_put(listener_of(object)->backlog);
}

static void listener_show(struct rfv_object *object, struct seq_file *seq)
{
	struct rfv_listener *listener = listener_of(object);
	const char *state = READ_ONCE(listener->started) ? "listening" : "bound";
	struct sockaddr_storage local;

	rfv_cm_address_store(&local, &listener->local.gid, listener->local.port, NULL);
	seq_printf(seq, " local %pISpc cm %s backlog %u", &local,
		   rfv_is_open(listener) ? state : "closed", listener->max_backlog);
}

static const struct rfv_class listener_class = {
	.name = "listener",
	.stop = listener_stop,
	.notify = listener_notify,
	.closed = listener_closed,
	.free = listener_free,
	.show = listener_show,
};

struct place {
	const struct net *net;
	struct rfv_cm_address local;
};

static bool has_place(struct rfv_device *device, void *data)
{
	const struct place *place = data;

	return device->net == place->net && rfv_cm_address_in_scope(&place->local, device) &&
	       rfv_device_has_address(device, &place->local.gid);
}

static struct rfv_listener *listener_build(const struct rfv_owner *owner,
					   const struct rfv_listener_attr *attr,
					   struct rfv_device *device, const struct place *place)
{
	struct rfv_listener *listener;
	int err = -ENOMEM;

	listener = rfv_object_alloc(&listener_class, sizeof(*listener), owner, device);
	if (IS_ERR(listener))
		return listener;
	listener->net = device ? device->net : place->net;
	listener->local = place->local;
	listener->request = attr->request;
	listener->max_backlog = attr->backlog ?: RFV_CM_DEFAULT_BACKLOG;
	INIT_LIST_HEAD(&listener->bindings);
	listener->backlog = rfv_cm_backlog_create(listener->max_backlog);
	if (!listener->backlog)
		goto discard;
	err = take_port(listener);
	if (err)
		goto put_backlog;
	err = rfv_object_publish(&listener->object);
	if (err)
		goto release_port;

	rfv_cm_listen_table_publish(listener);
	/* An address that went before that has escaped rfv_cm_listeners_check_addresses(). */
	if (device)
		check_address(listener, device);
	return listener;

release_port:
	give_up_port(listener);
put_backlog:
	rfv_cm_backlog_put(listener->backlog);
discard:
	rfv_object_discard(&listener->object);
	return ERR_PTR(err);
}

struct rfv_listener *rfv_listener_create(const struct rfv_owner *owner,
					 const struct rfv_listener_attr *attr)
{
	struct place place = { .net = attr->net ?: &init_net };
	struct rfv_device *device = attr->device;
	struct rfv_listener *listener;
	int err;

	if (!rfv_may_sleep(__func__))
		return ERR_PTR(-EDEADLK);
	err = attr->request ? rfv_cm_address_parse(&place.local, attr->local) : -EINVAL;
	if (err)
		return ERR_PTR(err);
	if (rfv_gid_is_any(&place.local.gid))
		return listener_build(owner, attr, device, &place);

	if (device) {
		if (!rfv_device_has_address(device, &place.local.gid))
			return ERR_PTR(rfv_cm_address_error(device));
		return listener_build(owner, attr, device, &place);
	}
	device = rfv_device_select(has_place, &place);
	if (!device)
		return ERR_PTR(-EADDRNOTAVAIL);
	listener = listener_build(owner, attr, device, &place);
	rfv_device_put(device);
	return listener;
}
EXPORT_SYMBOL_GPL(rfv_listener_create);

u16 rfv_listener_port(const struct rfv_listener *listener)
{
	return listener->local.port;
}
EXPORT_SYMBOL_GPL(rfv_listener_port);
