// SPDX-License-Identifier: GPL-2.0-only
/*
 * Listening with rdma_cm, and the requests that have not been answered.
 *
 * The CM listens device by device, but a wildcard of rdma_cm's takes in every
 * device, and its port only once. So all the listeners on an address share one
 * listening ID; a request goes to the one for its device.
 */
#include <linux/sched/mm.h>
#include <net/ipv6.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cm.h>

#include "bridge.h"

/* Linux's iWARP drivers allocate for each place in the backlog. */
#define MAX_BACKLOG	1024U

struct shared_id {
	struct sockaddr_storage address;
	struct rdma_cm_id *id;
	struct mutex lock;		/* @users; held across each report */
	struct list_head users;
	struct list_head node;
};

/* One listener's use of a shared ID. */
struct id_user {
	struct rfv_offload_listener *listener;
	struct shared_id *shared;
	struct list_head node;
};

/* An IPv6 wildcard uses an ID for each family: on iWARP, one would not take both. */
struct id_users {
	struct id_user given;
	struct id_user ipv4;
};

static LIST_HEAD(shared_ids);
static DEFINE_MUTEX(shared_ids_lock);	/* @shared_ids, and changes to each one's users */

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
static int shared_id_request(struct shared_id *shared, struct rdma_cm_id *id,
			     const struct rdma_cm_event *event)
{
	int err = -ECONNREFUSED;
	struct id_user *user;

	lockdep_assert_held(&shared->lock);
	list_for_each_entry(user, &shared->users, node) {
		const struct bridge *bridge = user->listener->device->priv;

		if (bridge->ib == id->device && bridge->port == id->port_num) {
			err = report_request(user->listener, id, event);
			break;
		}
	}
	if (err == -ECONNREFUSED && rdma_cap_ib_cm(id->device, id->port_num))
		rdma_reject(id, NULL, 0, IB_CM_REJ_INVALID_SERVICE_ID);
	/* For this one error InfiniBand's CM stays silent, so that the peer tries again. */
	return err == -EBUSY ? -ENOMEM : err;
}

static int shared_id_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct shared_id *shared = id->context;
	struct id_user *user;

	guard(mutex)(&shared->lock);
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		return shared_id_request(shared, id, event);
	list_for_each_entry(user, &shared->users, node)
		user->listener->failed(user->listener,
					 event->event == RDMA_CM_EVENT_DEVICE_REMOVAL ?
					 -ENODEV : -ENETRESET);
	return 0;
}

static void shared_id_destroy(struct shared_id *shared)
{
	lockdep_assert_held(&shared_ids_lock);
	if (!IS_ERR(shared->id))
		rdma_destroy_id(shared->id);
	list_del(&shared->node);
	kfree(shared);
}

static int shared_id_listen(struct shared_id *shared, unsigned int backlog)
{
	struct sockaddr *address = (struct sockaddr *)&shared->address;
	int err;

	shared->id = rdma_create_id(&init_net, shared_id_event, shared, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(shared->id))
		return PTR_ERR(shared->id);
	err = rdma_set_afonly(shared->id, true);
	if (!err)
		err = rdma_bind_addr(shared->id, address);
	/* The CM has checked the address: rdma_cm says this of a clash with a wildcard. */
	if (err == -EADDRNOTAVAIL)
		return -EADDRINUSE;
	return err ?: rdma_listen(shared->id, min(backlog, MAX_BACKLOG));
}

static struct shared_id *shared_id_get(const struct sockaddr *address, unsigned int backlog)
{
	struct shared_id *shared;
	int err;

	lockdep_assert_held(&shared_ids_lock);
	list_for_each_entry(shared, &shared_ids, node)
		if (!memcmp(&shared->address, address, rdma_addr_size(address)))
			return shared;

	shared = rfv_zalloc(sizeof(*shared), GFP_KERNEL);
	if (!shared)
		return ERR_PTR(-ENOMEM);
	memcpy(&shared->address, address, rdma_addr_size(address));
	mutex_init(&shared->lock);
	INIT_LIST_HEAD(&shared->users);
	list_add(&shared->node, &shared_ids);
	err = shared_id_listen(shared, backlog);
	if (err) {
		shared_id_destroy(shared);
		return ERR_PTR(err);
	}
	return shared;
}

static int user_open(struct id_user *user, struct rfv_offload_listener *listener,
		     const void *address)
{
	struct shared_id *shared = shared_id_get(address, listener->backlog);

	if (IS_ERR(shared))
		return PTR_ERR(shared);
	user->listener = listener;
	user->shared = shared;

	guard(mutex)(&shared->lock);
	list_add(&user->node, &shared->users);
	return 0;
}

static void user_close(struct id_user *user)
{
	struct shared_id *shared = user->shared;

	lockdep_assert_held(&shared_ids_lock);
	if (!shared)
		return;
	mutex_lock(&shared->lock);
	list_del(&user->node);
	mutex_unlock(&shared->lock);
	if (list_empty(&shared->users))
		shared_id_destroy(shared);
}

void rfv_bridge_unlisten(struct rfv_offload_listener *listener)
{
	struct id_users *users = listener->priv;

	guard(mutex)(&shared_ids_lock);
	user_close(&users->ipv4);
	user_close(&users->given);
	kfree(users);
}

int rfv_bridge_listen(struct rfv_offload_listener *listener)
{
	const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)&listener->local;
	struct sockaddr_in any_ipv4 = { .sin_family = AF_INET, .sin_port = ipv6->sin6_port };
	struct id_users *users = rfv_zalloc(sizeof(*users), GFP_KERNEL);
	unsigned int noio;
	int err;

	if (!users)
		return -ENOMEM;
	listener->priv = users;

	/* Stop operations take the lock, and reclaim may be waiting for those. */
	noio = memalloc_noio_save();
	mutex_lock(&shared_ids_lock);
	err = user_open(&users->given, listener, &listener->local);
	if (!err && ipv6->sin6_family == AF_INET6 && ipv6_addr_any(&ipv6->sin6_addr))
		err = user_open(&users->ipv4, listener, &any_ipv4);
	mutex_unlock(&shared_ids_lock);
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
