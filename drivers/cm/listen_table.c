// SPDX-License-Identifier: GPL-2.0-only
/*
 * The table of listeners, by port and address.
 *
 * The table holds nothing: a listener is in it from its creation until its stop.
 * One that is closed takes no requests and reserves no port, so the port is free
 * as soon as close returns.
 */
#include "objects.h"

#define PORT_TRIES	1024

/* The table's order. No listener has the ID 0, so a key with that comes before its like. */
struct listener_key {
	u16 port;
	struct in6_addr gid;
	u32 id;
};

typedef bool suits_fn(struct rfv_listener *listener, const void *data);

static struct rb_root listeners = RB_ROOT;
static DEFINE_SPINLOCK(listeners_lock);		/* @listeners */

static const struct in6_addr any_ipv6;
static const struct in6_addr any_ipv4 = { .s6_addr16[5] = cpu_to_be16(0xffff) };

static struct rfv_listener *listener_at(const struct rb_node *node)
{
	return rb_entry_safe(node, struct rfv_listener, node);
}

static struct listener_key key_of(const struct rfv_listener *listener)
{
	return (struct listener_key){ listener->local.port, listener->local.gid,
				      listener->object.id };
}

static bool key_precedes(const struct listener_key *key, const struct rfv_listener *listener)
{
	int order = key->port - listener->local.port ?:
		    ipv6_addr_cmp(&key->gid, &listener->local.gid);

	return order ? order < 0 : key->id < listener->object.id;
}

static bool listener_less(struct rb_node *new, const struct rb_node *node)
{
	struct listener_key key = key_of(listener_at(new));

	return key_precedes(&key, listener_at(node));
}

/* The first listener after @key, or NULL. */
static struct rfv_listener *first_after(const struct listener_key *key)
{
	struct rb_node *node = listeners.rb_node, *found = NULL;

	lockdep_assert_held(&listeners_lock);
	while (node) {
		if (key_precedes(key, listener_at(node))) {
			found = node;
			node = node->rb_left;
		} else {
			node = node->rb_right;
		}
	}
	return listener_at(found);
}

/* The first listener on @port that @suits, with the address @gid or, if that is NULL, any. */
static struct rfv_listener *find(u16 port, const struct in6_addr *gid, suits_fn *suits,
				 const void *data)
{
	struct rfv_listener *listener;

	for (listener = first_after(&(struct listener_key){ port, gid ? *gid : any_ipv6 });
	     listener && listener->local.port == port &&
	     (!gid || ipv6_addr_equal(gid, &listener->local.gid));
	     listener = listener_at(rb_next(&listener->node)))
		if (suits(listener, data))
			return listener;
	return NULL;
}

/* Likewise, among those whose address covers @gid or is covered by it. */
static struct rfv_listener *find_near(u16 port, const struct in6_addr *gid, suits_fn *suits,
				      const void *data)
{
	if (rfv_gid_is_any(gid))
		return find(port, NULL, suits, data);
	return find(port, gid, suits, data) ?:
	       (ipv6_addr_v4mapped(gid) ? find(port, &any_ipv4, suits, data) : NULL) ?:
	       find(port, &any_ipv6, suits, data);
}

bool rfv_cm_listener_covers(const struct rfv_listener *listener, const struct rfv_device *device)
{
	if (listener->object.device)
		return listener->object.device == device;
	return listener->net == device->net;
}

static bool listeners_overlap(const struct rfv_listener *a, const struct rfv_listener *b)
{
	if (a->object.device && b->object.device ? a->object.device != b->object.device :
						   a->net != b->net)
		return false;
	return rfv_cm_address_covers(&a->local.gid, &b->local.gid) ||
	       rfv_cm_address_covers(&b->local.gid, &a->local.gid);
}

static bool is_in_the_way(struct rfv_listener *other, const void *listener)
{
	return listeners_overlap(listener, other) && (!other->published || rfv_is_open(other));
}

/* Enter a new listener, with a free port if it asks for any. Returns 0 or -EADDRINUSE. */
int rfv_cm_listen_table_add(struct rfv_listener *listener)
{
	unsigned int tries = listener->local.port ? 1 : PORT_TRIES;
	int err = -EADDRINUSE;
	u16 port;

	spin_lock(&listeners_lock);
	while (err && tries--) {
		port = listener->local.port ?: rfv_cm_random_port();
		if (!find_near(port, &listener->local.gid, is_in_the_way, listener)) {
			listener->local.port = port;
			rb_add(&listener->node, &listeners, listener_less);
			err = 0;
		}
	}
	spin_unlock(&listeners_lock);
	return err;
}

/* The listener has been published, so whoever finds it may now pin it. */
void rfv_cm_listen_table_publish(struct rfv_listener *listener)
{
	spin_lock(&listeners_lock);
	listener->published = true;
	spin_unlock(&listeners_lock);
}

void rfv_cm_listen_table_remove(struct rfv_listener *listener)
{
	spin_lock(&listeners_lock);
	rb_erase(&listener->node, &listeners);
	spin_unlock(&listeners_lock);
}

static bool enters(struct rfv_listener *listener, const void *device)
{
	return READ_ONCE(listener->started) && rfv_cm_listener_covers(listener, device) &&
	       rfv_object_enter(&listener->object);
}

/* The listener for a request to a unicast address, entered; or NULL. */
struct rfv_listener *rfv_cm_listener_enter(const struct rfv_device *device,
					   const struct in6_addr *gid, u16 port)
{
	struct rfv_listener *listener;

	spin_lock(&listeners_lock);
	listener = find_near(port, gid, enters, device);
	spin_unlock(&listeners_lock);
	return listener;
}

static bool is_closing(struct rfv_listener *other, const void *listener)
{
	return other != listener && other->published && !rfv_is_open(other);
}

static struct rfv_listener *pin_predecessor(const struct rfv_listener *listener)
{
	struct rfv_listener *other;

	spin_lock(&listeners_lock);
	other = find(listener->local.port, NULL, is_closing, listener);
	if (other)
		rfv_object_pin(&other->object);
	spin_unlock(&listeners_lock);
	return other;
}

/* A provider frees a port only when the listener that had it stops. */
void rfv_cm_listener_wait_for_port(const struct rfv_listener *listener)
{
	struct rfv_listener *old;

	while ((old = pin_predecessor(listener))) {
		rfv_object_wait_stopped(&old->object);
		rfv_object_unpin(&old->object);
	}
}

/* The first of a device's listeners after @key, pinned; or NULL. */
static struct rfv_listener *pin_next(const struct rfv_device *device,
				     const struct listener_key *key)
{
	struct rfv_listener *listener;

	spin_lock(&listeners_lock);
	listener = first_after(key);
	while (listener && !(listener->published && rfv_cm_listener_covers(listener, device)))
		listener = listener_at(rb_next(&listener->node));
	if (listener)
		rfv_object_pin(&listener->object);
	spin_unlock(&listeners_lock);
	return listener;
}

/* Visit each listener that covers a device, pinned. Sleeps. Returns false if any visit does. */
bool rfv_cm_listeners_visit(struct rfv_device *device,
			    bool (*visit)(struct rfv_listener *, struct rfv_device *))
{
	struct listener_key key = {};
	struct rfv_listener *listener;
	bool all = true;

	while ((listener = pin_next(device, &key))) {
		key = key_of(listener);
		all &= visit(listener, device);
		rfv_object_unpin(&listener->object);
		cond_resched();
	}
	return all;
}

/* Listeners on one device have closed with it. A wildcard has none to close with. */
void rfv_cm_listeners_close_net(const struct net *net)
{
	struct rfv_listener *listener, *next;

	spin_lock(&listeners_lock);
	rbtree_postorder_for_each_entry_safe(listener, next, &listeners, node)
		if (listener->net == net)
			rfv_close(listener, -ENODEV);
	spin_unlock(&listeners_lock);
}
