// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where a port's requests ended up, by their original address and class.
 *
 * An entry holds for the epoch in which its redirects began, so a change of paths
 * ends all entries at once, and also those that are still on their way here. Most
 * ports are never redirected, and have no entries; the rest search a short list.
 */
#include "internal.h"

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

bool rfv_redirect_cache_find(struct rfv_redirect_cache *cache, const struct rfv_redirect_key *key,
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
void rfv_redirect_cache_store(struct rfv_redirect_cache *cache, const struct rfv_redirect_key *key,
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

void rfv_redirect_cache_forget(struct rfv_redirect_cache *cache,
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
