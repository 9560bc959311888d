// SPDX-License-Identifier: GPL-2.0-only
/*
 * Ports: the CM's presence on each device.
 *
 * A port is an object of the CM's own client, so it closes with its device or
 * with the module. Ends pin it only until they stop, which needs no ULP.
 */
#include <linux/hashtable.h>
#include <linux/sched/mm.h>
#include <linux/seq_file.h>

#include "ib/protocol.h"

/* Room for the MADs of a burst of connects, and a bound on what a flood can queue. */
#define MAD_QUEUE_LIMIT	8192

static DEFINE_HASHTABLE(ports, 6);
static DEFINE_SPINLOCK(ports_lock);	/* @ports */
static DEFINE_MUTEX(attach_lock);	/* makes one port for a device, not two */

static struct rfv_cm_port *port_of(struct rfv_object *object)
{
	return container_of(object, struct rfv_cm_port, object);
}

static void port_stop(struct rfv_object *object)
{
	struct rfv_cm_port *port = port_of(object);

	spin_lock(&ports_lock);
	hash_del(&port->node);
	spin_unlock(&ports_lock);

	mutex_lock(&port->lock);
	rfv_cm_dreqs_flush(port);
	mutex_unlock(&port->lock);
}

static void port_closed(struct rfv_object *object)
{
	struct rfv_cm_port *port = port_of(object);

	mutex_lock(&port->lock);
	rfv_put(port->agent, RFV_CREATOR);
	port->agent = NULL;
	mutex_unlock(&port->lock);
	if (port->held)
		rfv_put(object, RFV_CM_HOLD);
}

static void port_free(struct rfv_object *object)
{
	rfv_cm_records_free(port_of(object));
	mutex_destroy(&port_of(object)->lock);
}

static void port_show(struct rfv_object *object, struct seq_file *seq)
{
	struct rfv_cm_port *port = port_of(object);

	/* Without the lock: a listing may be a little out of date. */
	seq_printf(seq, " timewait %u", data_race(port->nr_lingering));
	/* Likewise. */
	seq_printf(seq, " disconnecting %u", data_race(port->nr_disconnecting));
}

static const struct rfv_class port_class = {
	.name = "cm_port",
	.stop = port_stop,
	.closed = port_closed,
	.free = port_free,
	.show = port_show,
};

static void port_timer_expired(struct rfv_timer *timer)
{
	struct rfv_cm_port *port = container_of(timer, struct rfv_cm_port, deadlines.timer);

	mutex_lock(&port->lock);
	rfv_cm_timers_run(port);
	rfv_cm_queries_run(port);
	mutex_unlock(&port->lock);
}

static int port_serve(struct rfv_cm_port *port)
{
	static const struct rfv_mad_agent_attr attr = {
		.mgmt_class = IB_MGMT_CLASS_CM,
		.class_version = RFV_CM_CLASS_VERSION,
		.queue_limit = MAD_QUEUE_LIMIT,
		.receive = rfv_cm_receive,
	};
	const struct rfv_owner owner = { .parent = &port->object, .context = port };
	struct rfv_device *device = rfv_cm_device(port);
	struct rfv_mad_agent *agent;

	if (rfv_cm_offloaded(device))
		return device->ops->offload ? 0 : -EOPNOTSUPP;

	agent = rfv_mad_agent_create(&owner, device, &attr);
	if (IS_ERR(agent))
		return PTR_ERR(agent);
	mutex_lock(&port->lock);
	port->agent = agent;
	mutex_unlock(&port->lock);
	return 0;
}

static struct rfv_cm_port *port_create(struct rfv_device *device)
{
	const struct rfv_owner owner = { .client = rfv_cm_client };
	struct rfv_cm_port *port;
	int err;

	port = rfv_object_alloc(&port_class, sizeof(*port), &owner, device);
	if (IS_ERR(port))
		return port;
	mutex_init(&port->lock);
	INIT_LIST_HEAD(&port->ends);
	INIT_LIST_HEAD(&port->lingering);
	INIT_LIST_HEAD(&port->disconnecting);
	INIT_LIST_HEAD(&port->unresolved);
	rfv_deadlines_init(&port->deadlines, &port->object, port_timer_expired);

	err = rfv_object_publish(&port->object);
	if (err) {
		rfv_object_discard(&port->object);
		return ERR_PTR(err);
	}
	if (!rfv_object_enter(&port->object)) {
		rfv_put(&port->object, RFV_CREATOR);
		return ERR_PTR(-ENODEV);
	}
	rfv_get(&port->object, RFV_CM_HOLD);
	port->held = true;

	err = port_serve(port);
	if (err) {
		rfv_close(&port->object, err);
	} else {
		rfv_object_pin(&port->object);
		spin_lock(&ports_lock);
		hash_add(ports, &port->node, (unsigned long)device);
		spin_unlock(&ports_lock);
	}
	rfv_object_leave(&port->object);
	rfv_put(&port->object, RFV_CREATOR);
	return err ? ERR_PTR(err) : port;
}

static struct rfv_cm_port *port_find(struct rfv_device *device)
{
	struct rfv_cm_port *port;

	spin_lock(&ports_lock);
	hash_for_each_possible(ports, port, node, (unsigned long)device) {
		if (rfv_cm_device(port) == device) {
			rfv_object_pin(&port->object);
			break;
		}
	}
	spin_unlock(&ports_lock);
	return port;
}

/*
 * A device's port, for rfv_cm_port_put(). The monitor may not have heard of the
 * device yet, so whoever comes first makes it. Sleeps.
 */
struct rfv_cm_port *rfv_cm_port_get(struct rfv_device *device)
{
	struct rfv_cm_port *port = port_find(device);
	unsigned int noio;

	if (port)
		return port;

	/* The port works for every ULP, and some of those are needed for reclaim. */
	noio = memalloc_noio_save();
	mutex_lock(&attach_lock);
	port = port_find(device) ?: port_create(device);
	mutex_unlock(&attach_lock);
	memalloc_noio_restore(noio);
	return port;
}
