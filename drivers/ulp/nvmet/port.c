// SPDX-License-Identifier: GPL-2.0-only
/*
 * Ports: a listener for each address, which comes back when its address or its device does.
 */
#include "nvmet.h"

#define RETRY_MS	1000

static void listener_closed(struct rfv_object *listener, int reason)
{
	struct rt_port *port = rfv_context(listener);

	rfv_work_schedule(port->work, RETRY_MS);
}

static int port_listen(struct rt_port *port)
{
	struct rfv_listener_attr attr = {
		.net = port->place.net,
		.device = *port->place.device ? rfv_device_find(port->place.device) : NULL,
		.local = (struct sockaddr *)&port->place.address,
		.request = rfv_nvmet_queue_request,
	};
	struct rfv_owner owner = {
		.parent = rfv_as_object(port->work),
		.context = port,
		.closed = listener_closed,
	};
	int err;

	lockdep_assert_held(&rfv_nvmet_lock);
	rfv_put(port->listener, RFV_CREATOR);
	port->listener = IS_ERR(attr.device) ? ERR_CAST(attr.device) :
					       rfv_listener_create(&owner, &attr);
	rfv_device_put(attr.device);
	err = PTR_ERR_OR_ZERO(port->listener) ?: rfv_listener_start(port->listener);
	if (err)
		rfv_close(port->listener, err);
	return err;
}

bool rfv_nvmet_port_is_listening(struct rt_port *port)
{
	return !IS_ERR(port->listener) && rfv_is_open(port->listener);
}

static void port_listen_again(struct rfv_work *work)
{
	struct rt_port *port = rfv_context(work);

	mutex_lock(&rfv_nvmet_lock);
	if (port->users && !rfv_nvmet_port_is_listening(port) && port_listen(port))
		rfv_work_schedule(work, RETRY_MS);
	mutex_unlock(&rfv_nvmet_lock);
}

static void port_release(void *port)
{
	kfree(port);
}

/* The last to leave closes the port's connections, and frees its address at once. */
void rfv_nvmet_port_leave(struct rt_port *port)
{
	lockdep_assert_held(&rfv_nvmet_lock);
	if (--port->users)
		return;
	rfv_close(port->listener, -ESHUTDOWN);
	rfv_close(port->service, -ESHUTDOWN);
	rfv_put(port->listener, RFV_CREATOR);
	rfv_put(port->work, RFV_CREATOR);
	rfv_put(port->service, RFV_CREATOR);
}

static struct rt_port *port_create(const struct rfv_place *place)
{
	struct rt_port *port = kzalloc(sizeof(*port), GFP_KERNEL);
	struct rfv_owner owner = { rfv_nvmet_client, .context = port, .release = port_release };
	static u16 last_id;
	int err;

	if (!port)
		return ERR_PTR(-ENOMEM);
	port->place = *place;
	port->id = ++last_id;
	port->users = 1;
	port->service = rfv_service_create(&owner, &rfv_nvmet_service);
	err = PTR_ERR_OR_ZERO(port->service);
	if (err) {
		kfree(port);
		return ERR_PTR(err);
	}
	owner = (struct rfv_owner){ .parent = rfv_as_object(port->service), .context = port };
	port->work = rfv_work_create(&owner, port_listen_again);
	err = PTR_ERR_OR_ZERO(port->work) ?: port_listen(port);
	if (err) {
		rfv_nvmet_port_leave(port);
		return ERR_PTR(err);
	}
	return port;
}

static bool is_same_place(const struct rfv_place *a, const struct rfv_place *b)
{
	return a->net == b->net && !memcmp(&a->address, &b->address, sizeof(a->address)) &&
	       !strcmp(a->device, b->device);
}

/* Returns the port, for rfv_nvmet_port_leave(), or an ERR_PTR(). */
struct rt_port *rfv_nvmet_port_join(const struct rfv_place *place)
{
	struct rt_subsystem *subsystem;

	lockdep_assert_held(&rfv_nvmet_lock);
	list_for_each_entry(subsystem, &rfv_nvmet_subsystems, node) {
		if (subsystem->port && is_same_place(&subsystem->port->place, place)) {
			subsystem->port->users++;
			return subsystem->port;
		}
	}
	return port_create(place);
}
