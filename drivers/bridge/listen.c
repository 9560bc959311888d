// SPDX-License-Identifier: GPL-2.0-only
/*
 * Listening with rdma_cm, and the requests that have not been answered.
 *
 * The CM listens device by device, but a wildcard of rdma_cm's takes in every
 * device, and its port only once. So each listening ID is a tap, which all the
 * listeners on that address share; a request goes to the one for its device.
 */
#include <linux/sched/mm.h>
#include <net/ipv6.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cm.h>

#include "bridge.h"

/* Linux's iWARP drivers allocate for each place in the backlog. */
#define MAX_BACKLOG	1024U

struct bridge_tap {
	struct sockaddr_storage address;
	struct rdma_cm_id *id;
	struct mutex lock;		/* @outlets; held across each report */
	struct list_head outlets;
	struct list_head node;
};

/* One listener's use of one tap. */
struct outlet {
	struct rfv_offload_listener *listener;
	struct bridge_tap *tap;
	struct list_head node;
};

/* An IPv6 wildcard uses a tap for each family: on iWARP, one would not take both. */
struct outlets {
	struct outlet given;
	struct outlet ipv4;
};

static LIST_HEAD(taps);
static DEFINE_MUTEX(taps_lock);		/* @taps, and changes to each one's outlets */

/* Before the answer, any event means that the request is over. */
static int request_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct bridge_request *request = id->context;

	request->withdrawn = true;
	rfv_close(request->offload.object, -ECONNRESET);
	return 0;
}

static int report_request(struct rfv_offload_listener *listener, struct rdma_cm_id *id,
			  const struct rdma_cm_event *event)
{
	struct bridge_request *request = rfv_zalloc(sizeof(*request), GFP_KERNEL);
	struct rfv_conn_info info;
	int err;

	if (!request)
		return -ENOMEM;
	request->id = id;
	id->event_handler = request_event;
	id->context = request;
	rfv_bridge_read_event(&info, id, event, RFV_CONNECT_DATA_MAX);
	err = listener->request(listener, &request->offload, &info);
	if (err)
		kfree(request);
	return err;
}

/* After an error, rdma_cm destroys the request's ID. */
static int tap_request(struct bridge_tap *tap, struct rdma_cm_id *id,
		       const struct rdma_cm_event *event)
{
	int err = -ECONNREFUSED;
	struct outlet *outlet;

	lockdep_assert_held(&tap->lock);
	list_for_each_entry(outlet, &tap->outlets, node) {
		const struct bridge *bridge = outlet->listener->device->priv;

		if (bridge->ib == id->device && bridge->port == id->port_num) {
			err = report_request(outlet->listener, id, event);
			break;
		}
	}
	if (err == -ECONNREFUSED && rdma_cap_ib_cm(id->device, id->port_num))
		rdma_reject(id, NULL, 0, IB_CM_REJ_INVALID_SERVICE_ID);
	/* For this one error InfiniBand's CM stays silent, so that the peer tries again. */
	return err == -EBUSY ? -ENOMEM : err;
}

static int tap_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct bridge_tap *tap = id->context;
	struct outlet *outlet;

	guard(mutex)(&tap->lock);
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		return tap_request(tap, id, event);
	list_for_each_entry(outlet, &tap->outlets, node)
		outlet->listener->failed(outlet->listener,
					 event->event == RDMA_CM_EVENT_DEVICE_REMOVAL ?
					 -ENODEV : -ENETRESET);
	return 0;
}

static void tap_destroy(struct bridge_tap *tap)
{
	lockdep_assert_held(&taps_lock);
	if (!IS_ERR(tap->id))
		rdma_destroy_id(tap->id);
	list_del(&tap->node);
	kfree(tap);
}

static int tap_listen(struct bridge_tap *tap, unsigned int backlog)
{
	struct sockaddr *address = (struct sockaddr *)&tap->address;
	int err;

	tap->id = rdma_create_id(&init_net, tap_event, tap, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(tap->id))
		return PTR_ERR(tap->id);
	err = rdma_set_afonly(tap->id, true);
	if (!err)
		err = rdma_bind_addr(tap->id, address);
	/* The CM has checked the address: rdma_cm says this of a clash with a wildcard. */
	if (err == -EADDRNOTAVAIL)
		return -EADDRINUSE;
	return err ?: rdma_listen(tap->id, min(backlog, MAX_BACKLOG));
}

static struct bridge_tap *tap_find_or_create(const struct sockaddr *address, unsigned int backlog)
{
	struct bridge_tap *tap;
	int err;

	lockdep_assert_held(&taps_lock);
	list_for_each_entry(tap, &taps, node)
		if (!memcmp(&tap->address, address, rdma_addr_size(address)))
			return tap;

	tap = rfv_zalloc(sizeof(*tap), GFP_KERNEL);
	if (!tap)
		return ERR_PTR(-ENOMEM);
	memcpy(&tap->address, address, rdma_addr_size(address));
	mutex_init(&tap->lock);
	INIT_LIST_HEAD(&tap->outlets);
	list_add(&tap->node, &taps);
	err = tap_listen(tap, backlog);
	if (err) {
		tap_destroy(tap);
		return ERR_PTR(err);
	}
	return tap;
}

static int outlet_open(struct outlet *outlet, struct rfv_offload_listener *listener,
		       const void *address)
{
	struct bridge_tap *tap = tap_find_or_create(address, listener->backlog);

	if (IS_ERR(tap))
		return PTR_ERR(tap);
	outlet->listener = listener;
	outlet->tap = tap;

	guard(mutex)(&tap->lock);
	list_add(&outlet->node, &tap->outlets);
	return 0;
}

static void outlet_close(struct outlet *outlet)
{
	struct bridge_tap *tap = outlet->tap;

	lockdep_assert_held(&taps_lock);
	if (!tap)
		return;
	mutex_lock(&tap->lock);
	list_del(&outlet->node);
	mutex_unlock(&tap->lock);
	if (list_empty(&tap->outlets))
		tap_destroy(tap);
}

void rfv_bridge_unlisten(struct rfv_offload_listener *listener)
{
	struct outlets *outlets = listener->priv;

	guard(mutex)(&taps_lock);
	outlet_close(&outlets->ipv4);
	outlet_close(&outlets->given);
	kfree(outlets);
}

int rfv_bridge_listen(struct rfv_offload_listener *listener)
{
	const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)&listener->local;
	struct sockaddr_in any_ipv4 = { .sin_family = AF_INET, .sin_port = ipv6->sin6_port };
	struct outlets *outlets = rfv_zalloc(sizeof(*outlets), GFP_KERNEL);
	unsigned int noio;
	int err;

	if (!outlets)
		return -ENOMEM;
	listener->priv = outlets;

	/* Stop operations take the lock, and reclaim may be waiting for those. */
	noio = memalloc_noio_save();
	mutex_lock(&taps_lock);
	err = outlet_open(&outlets->given, listener, &listener->local);
	if (!err && ipv6->sin6_family == AF_INET6 && ipv6_addr_any(&ipv6->sin6_addr))
		err = outlet_open(&outlets->ipv4, listener, &any_ipv4);
	mutex_unlock(&taps_lock);
	memalloc_noio_restore(noio);

	if (err)
		rfv_bridge_unlisten(listener);
	return err;
}

void rfv_bridge_reject(struct rfv_offload_request *offload, const void *private_data,
		       size_t length)
{
	struct bridge_request *request = container_of(offload, struct bridge_request, offload);

	/* The lock waits for the report of this request to return. */
	rdma_lock_handler(request->id);
	rdma_reject(request->id, private_data, length, IB_CM_REJ_CONSUMER_DEFINED);
	rdma_unlock_handler(request->id);
	rdma_destroy_id(request->id);
	kfree(request);
}
