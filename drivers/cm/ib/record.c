// SPDX-License-Identifier: GPL-2.0-only
/*
 * Records: making them, finding them and freeing them.
 *
 * The indexes are balanced trees. Entering one needs no memory, so it cannot fail,
 * and no choice of IDs by a peer makes a lookup slow.
 */
#include <linux/random.h>

#include "protocol.h"

static struct kmem_cache *record_cache __ro_after_init;

struct rfv_cm_peer rfv_cm_peer_of(const struct rfv_cm_port *port, const struct rfv_path *path)
{
	struct rfv_cm_peer peer = {};

	if (rfv_cm_on_ib(port))
		peer.address.s6_addr16[0] = htons(path->dlid);
	else
		peer.address = path->dgid;
	return peer;
}

static struct rfv_cm_record *record_of(const struct rb_node *id_node)
{
	return rb_entry(id_node, struct rfv_cm_record, id_node);
}

static int compare_id(const void *key, const struct rb_node *node)
{
	u32 a = *(const u32 *)key, b = record_of(node)->local_id;

	return a < b ? -1 : a > b;
}

static int compare_ids(struct rb_node *new, const struct rb_node *node)
{
	return compare_id(&record_of(new)->local_id, node);
}

static int compare_key(const void *key, const struct rb_node *node)
{
	const struct rfv_cm_key *a = key, *b = &rb_entry(node, struct rfv_cm_entry, node)->key;

	if (a->number != b->number)
		return a->number < b->number ? -1 : 1;
	if (a->guid != b->guid)
		return a->guid < b->guid ? -1 : 1;
	return memcmp(&a->peer, &b->peer, sizeof(a->peer));
}

static bool key_less(struct rb_node *new, const struct rb_node *node)
{
	return compare_key(&rb_entry(new, struct rfv_cm_entry, node)->key, node) < 0;
}

static void index_remove(struct rfv_cm_entry *entry, struct rb_root *index)
{
	if (RB_EMPTY_NODE(&entry->node))
		return;
	rb_erase(&entry->node, index);
	RB_CLEAR_NODE(&entry->node);
}

/* Both keys include the peer's address, so that nobody can speak for another's IDs. */
static struct rfv_cm_key key_of_req(struct rfv_cm_port *port, const struct rfv_path *from, u32 id)
{
	return (struct rfv_cm_key){ .number = id, .peer = rfv_cm_peer_of(port, from) };
}

static struct rfv_cm_key qp_key(struct rfv_cm_port *port, const struct rfv_path *path,
				const struct rfv_cm_message *message)
{
	return (struct rfv_cm_key){
		.number = message->qpn,
		.guid = message->guid,
		.peer = rfv_cm_peer_of(port, path),
	};
}

struct rfv_cm_record *rfv_cm_find(struct rfv_cm_port *port, u32 local_id)
{
	struct rb_node *node;

	lockdep_assert_held(&port->lock);
	node = rb_find(&local_id, &port->by_id, compare_id);
	return node ? record_of(node) : NULL;
}

/* The record of a REQ that we have had before. */
struct rfv_cm_record *rfv_cm_find_request(struct rfv_cm_port *port, const struct rfv_path *from,
					  u32 remote_id)
{
	struct rfv_cm_key key = key_of_req(port, from, remote_id);

	lockdep_assert_held(&port->lock);
	return rb_entry_safe(rb_find(&key, &port->by_request, compare_key), struct rfv_cm_record,
			     request_entry.node);
}

/* The live record that is connected to the QP which a REQ or a REP offers. */
struct rfv_cm_record *rfv_cm_find_qp(struct rfv_cm_port *port, const struct rfv_path *path,
				     const struct rfv_cm_message *message)
{
	struct rfv_cm_key key = qp_key(port, path, message);

	lockdep_assert_held(&port->lock);
	return rb_entry_safe(rb_find(&key, &port->by_qp, compare_key), struct rfv_cm_record,
			     qp_entry.node);
}

/* Sleeps. Until rfv_cm_record_add(), the record is the caller's to free. */
struct rfv_cm_record *rfv_cm_record_alloc(struct rfv_cm_port *port)
{
	struct rfv_cm_record *record = rfv_cache_zalloc(record_cache, GFP_KERNEL);

	if (!record)
		return NULL;
	record->port = port;
	RB_CLEAR_NODE(&record->request_entry.node);
	RB_CLEAR_NODE(&record->qp_entry.node);
	timerqueue_init(&record->timer);
	INIT_LIST_HEAD(&record->linger_node);
	INIT_LIST_HEAD(&record->query_node);
	return record;
}

/* For a record that is in no index. NULL is ignored. */
void rfv_cm_record_free(struct rfv_cm_record *record)
{
	if (record)
		kmem_cache_free(record_cache, record);
}

/* IDs are random, so that they can be neither guessed nor soon repeated. 0 means none. */
static void pick_id(struct rfv_cm_record *record)
{
	do {
		record->local_id = get_random_u32();
	} while (!record->local_id ||
		 rb_find_add(&record->id_node, &record->port->by_id, compare_ids));
}

/* Give a record to its port. Raise its first event before dropping the lock. */
void rfv_cm_record_add(struct rfv_cm_record *record, struct rfv_cm_end *end)
{
	lockdep_assert_held(&record->port->lock);
	record->end = end;
	end->record = record;
	pick_id(record);
}

/* Start a new attempt, to which no answer to an earlier one can apply. */
void rfv_cm_record_renumber(struct rfv_cm_record *record)
{
	lockdep_assert_held(&record->port->lock);
	rb_erase(&record->id_node, &record->port->by_id);
	pick_id(record);
}

/* Learn who the peer is, from its REQ or REP. */
void rfv_cm_record_set_peer(struct rfv_cm_record *record, const struct rfv_cm_message *message)
{
	struct rfv_cm_port *port = record->port;

	lockdep_assert_held(&port->lock);
	record->remote_id = message->sender_id;
	record->knows_remote = true;
	record->qp.qpn = message->qpn;
	record->qp.send_psn = message->psn;
	record->qp.rnr_retries = message->rnr_retries;

	record->qp_entry.key = qp_key(port, &record->qp.path, message);
	rb_add(&record->qp_entry.node, &port->by_qp, key_less);
	if (record->accepts) {
		record->request_entry.key = key_of_req(port, &record->cm.path, record->remote_id);
		rb_add(&record->request_entry.node, &port->by_request, key_less);
	}
}

/* The record is no longer live, and its end's object is closed. */
void rfv_cm_record_drop_end(struct rfv_cm_record *record)
{
	record->end->record = NULL;
	record->end = NULL;
	index_remove(&record->qp_entry, &record->port->by_qp);
}

/* Take a record that has no end from its port, and free it. */
void rfv_cm_record_remove(struct rfv_cm_record *record)
{
	struct rfv_cm_port *port = record->port;

	if (!list_empty(&record->linger_node)) {
		list_del(&record->linger_node);
		port->nr_lingering--;
	}
	rfv_cm_timer_clear(record);
	index_remove(&record->request_entry, &port->by_request);
	rb_erase(&record->id_node, &port->by_id);
	rfv_cm_record_free(record);
}

/* When the port is released. Every end has stopped, so all that is left lingers. */
void rfv_cm_records_free(struct rfv_cm_port *port)
{
	struct rfv_cm_record *record, *next;

	rbtree_postorder_for_each_entry_safe(record, next, &port->by_id, id_node) {
		WARN_ON_ONCE(record->end);
		rfv_cm_record_free(record);
	}
}

int __init rfv_cm_record_cache_init(void)
{
	record_cache = KMEM_CACHE(rfv_cm_record, 0);
	return record_cache ? 0 : -ENOMEM;
}

void rfv_cm_record_cache_exit(void)
{
	kmem_cache_destroy(record_cache);
}
