// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where a port's requests ended up, by their original address and class.
 *
 * An entry holds for the epoch in which its redirects began, so a change of paths
 * ends all entries at once, and also those that are still on their way here. Most
 * ports are never redirected, and have no entries; the rest search a short list.
 */
#include "internal.h"

/*
 * All of a request that its final address can depend on: the service that it is
 * for, and what the new path inherits or a responder echoes. It has no padding.
 */
struct rfv_redirect_key {
	struct rfv_mad_place origin;
	struct in6_addr sgid;
	u32 flow_label;
	u16 slid;
	u16 sl;
	u16 traffic_class;
	u8 hop_limit;
	u8 mgmt_class;
	u8 class_version;
	u8 oui[3];
};

struct entry {
	struct list_head node;
	struct rfv_redirect_key key;
	struct rfv_endpoint target;
	unsigned int epoch;
};

static struct entry *lookup(struct rfv_redirect_cache *cache, const struct rfv_redirect_key *key)
{
	struct entry *entry;

	lockdep_assert_held(&cache->lock);

	list_for_each_entry(entry, &cache->entries, node)
		if (!memcmp(&entry->key, key, sizeof(*key)))
			return entry;
	return NULL;
}

/* A new entry, or at the bound the one that was used longest ago. */
static struct entry *obtain(struct rfv_redirect_cache *cache)
{
	struct entry *entry;

	lockdep_assert_held(&cache->lock);

	if (cache->count == RFV_MAD_CACHED_REDIRECTS)
		return list_last_entry(&cache->entries, struct entry, node);

	entry = rfv_zalloc(sizeof(*entry), GFP_ATOMIC | __GFP_NOWARN);
	if (entry) {
		list_add(&entry->node, &cache->entries);
		cache->count++;
	}
	return entry;
}

static bool cache_find(struct rfv_redirect_cache *cache, const struct rfv_redirect_key *key,
		       struct rfv_endpoint *target)
{
	struct entry *entry;
	unsigned long flags;
	bool valid;

	spin_lock_irqsave(&cache->lock, flags);
	entry = lookup(cache, key);
	valid = entry && entry->epoch == atomic_read(&cache->epoch);
	if (valid) {
		*target = entry->target;
		list_move(&entry->node, &cache->entries);
	}
	spin_unlock_irqrestore(&cache->lock, flags);
	return valid;
}

/* Without memory nothing is stored, and the next request is just redirected again. */
static void cache_store(struct rfv_redirect_cache *cache, const struct rfv_redirect_key *key,
			const struct rfv_endpoint *target, unsigned int epoch)
{
	struct entry *entry;
	unsigned long flags;

	spin_lock_irqsave(&cache->lock, flags);
	entry = lookup(cache, key) ?: obtain(cache);
	if (entry) {
		entry->key = *key;
		entry->target = *target;
		entry->epoch = epoch;
		list_move(&entry->node, &cache->entries);
	}
	spin_unlock_irqrestore(&cache->lock, flags);
}

static void cache_forget(struct rfv_redirect_cache *cache,
			 const struct rfv_redirect_key *key)
{
	struct entry *entry;
	unsigned long flags;

	spin_lock_irqsave(&cache->lock, flags);
	entry = lookup(cache, key);
	if (entry) {
		list_del(&entry->node);
		cache->count--;
	}
	spin_unlock_irqrestore(&cache->lock, flags);
	kfree(entry);
}

void rfv_redirect_cache_init(struct rfv_redirect_cache *cache)
{
	spin_lock_init(&cache->lock);
	INIT_LIST_HEAD(&cache->entries);
}

void rfv_redirect_cache_destroy(struct rfv_redirect_cache *cache)
{
	struct entry *entry, *next;

	list_for_each_entry_safe(entry, next, &cache->entries, node)
		kfree(entry);
}

static struct rfv_redirect_key key_of(struct rfv_mad_agent *agent,
				      const struct rfv_mad_transaction *t)
{
	const struct ib_vendor_mad *mad = (const void *)&t->mad;
	const struct rfv_path *path = &t->to.path;
	struct rfv_redirect_key key = {
		.origin = rfv_mad_port_place(agent->port, &t->to),
		.sgid = path->sgid,
		.flow_label = path->flow_label,
		.slid = path->slid,
		.sl = path->sl,
		.traffic_class = path->traffic_class,
		.hop_limit = path->hop_limit,
		.mgmt_class = mad->mad_hdr.mgmt_class,
		.class_version = mad->mad_hdr.class_version,
	};

	lockdep_assert_held(&agent->lock);

	if (rfv_mad_data_offset(key.mgmt_class) == IB_MGMT_VENDOR_HDR)
		memcpy(key.oui, mad->oui, sizeof(key.oui));
	return key;
}

/* For a transaction that sets out: skips the redirects that are known to come. */
void rfv_redirect_recall(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t)
{
	struct rfv_redirect_key key = key_of(agent, t);
	struct rfv_mad_port *port = agent->port;

	t->hops = 0;
	t->epoch = atomic_read(&port->cache.epoch);
	t->remembered = !rfv_transaction_looks_for_sa(t) &&
			cache_find(&port->cache, &key, &t->target);
	if (t->remembered)
		rfv_count(&port->counters, RFV_MAD_REDIRECTS_RECALLED);
}

/* For a transaction that has its answer: only a target that answers is worth keeping. */
void rfv_redirect_remember(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t)
{
	struct rfv_redirect_key key;
	struct rfv_mad_place end;

	if (!t->hops || rfv_transaction_looks_for_sa(t))
		return;

	key = key_of(agent, t);
	end = rfv_mad_port_place(agent->port, &t->target);
	if (memcmp(&end, &key.origin, sizeof(end)))
		cache_store(&agent->port->cache, &key, &t->target, t->epoch);
}

/* The target has failed or moved on. Returns whether it came from the cache. */
bool rfv_redirect_forget(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t)
{
	struct rfv_redirect_key key = key_of(agent, t);

	if (!t->remembered)
		return false;

	t->remembered = false;
	cache_forget(&agent->port->cache, &key);
	return true;
}
