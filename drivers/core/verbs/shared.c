// SPDX-License-Identifier: GPL-2.0-only
/*
 * The objects that the core keeps for each client: default PDs, shared CQs and the SRQs of
 * services. The key of such an SRQ is its service's address.
 *
 * Each is made on first use and held until it stops, with its device or its
 * client. It is made with no lock held, so two callers may both make one; the
 * loser's is put again.
 */
#include "verbs.h"

#define RFV_SHARED "shared"

struct rfv_shared {
	struct hlist_node node;
	struct rfv_object *object;
	unsigned long key;
};

static struct rfv_object *rfv_shared_pin(struct rfv_client *client, struct rfv_device *device,
					 unsigned long key)
{
	struct rfv_shared *shared;

	lockdep_assert_held(&client->shared_lock);
	hash_for_each_possible(client->shared, shared, node, (unsigned long)device) {
		struct rfv_object *object = shared->object;

		if (object->device == device && shared->key == key && rfv_is_open(object)) {
			rfv_object_pin(object);
			return object;
		}
	}
	return NULL;
}

/* Return the open object for @key, pinned, or NULL. */
struct rfv_object *rfv_shared_find(struct rfv_client *client, struct rfv_device *device,
				   unsigned long key)
{
	struct rfv_object *object;

	spin_lock(&client->shared_lock);
	object = rfv_shared_pin(client, device, key);
	spin_unlock(&client->shared_lock);
	return object;
}

/*
 * Offer a create call's result for @key. Its creator's reference is used up.
 * Return the object that serves @key, pinned, or an ERR_PTR().
 */
struct rfv_object *rfv_shared_adopt(struct rfv_object *object, unsigned long key)
{
	struct rfv_shared *shared;
	struct rfv_client *client;
	struct rfv_object *winner;

	if (IS_ERR(object))
		return object;
	client = object->client;
	shared = rfv_zalloc_for(client, object->device, sizeof(*shared), GFP_KERNEL);

	spin_lock(&client->shared_lock);
	winner = rfv_shared_pin(client, object->device, key);
	/* While it is open, its stop has yet to call rfv_shared_forget(). */
	if (!winner && shared && rfv_is_open(object)) {
		shared->object = object;
		shared->key = key;
		hash_add(client->shared, &shared->node, (unsigned long)object->device);
		rfv_get(object, RFV_SHARED);
		rfv_object_pin(object);
		winner = object;
	}
	spin_unlock(&client->shared_lock);

	if (!winner)
		winner = ERR_PTR(shared ? rfv_object_error(object) : -ENOMEM);
	if (winner != object)
		kfree(shared);
	rfv_put(object, RFV_CREATOR);
	return winner;
}

/* For the stop of any PD, CQ or SRQ, shared or not. */
void rfv_shared_forget(struct rfv_object *object)
{
	struct rfv_client *client = object->client;
	struct rfv_shared *shared;

	spin_lock(&client->shared_lock);
	hash_for_each_possible(client->shared, shared, node, (unsigned long)object->device) {
		if (shared->object == object) {
			hash_del(&shared->node);
			kfree(shared);
			rfv_put(object, RFV_SHARED);
			break;
		}
	}
	spin_unlock(&client->shared_lock);
}
