// SPDX-License-Identifier: GPL-2.0-only
/*
 * A close set carries a close from a client, a device or a parent to its objects.
 *
 * An object joins its sets before it is published, so a close either refuses it or finds
 * it. It leaves them before it is freed, so a member that is found under the lock is
 * still there to be closed.
 */
#include "object.h"

void rfv_close_set_init(struct rfv_close_set *set)
{
	spin_lock_init(&set->lock);
	INIT_LIST_HEAD(&set->members);
	set->sealed = false;
}

bool rfv_close_set_join(struct rfv_close_set *set, struct rfv_close_member *member,
			struct rfv_object *object)
{
	bool open;

	spin_lock(&set->lock);
	open = !set->sealed;
	if (open) {
		member->object = object;
		list_add_tail(&member->node, &set->members);
	}
	spin_unlock(&set->lock);
	return open;
}

void rfv_close_set_leave(struct rfv_close_set *set, struct rfv_close_member *member)
{
	if (!member->object)
		return;
	spin_lock(&set->lock);
	list_del_init(&member->node);
	spin_unlock(&set->lock);
}

void rfv_close_set_close(struct rfv_close_set *set, int reason)
{
	struct rfv_close_member *member;

	spin_lock(&set->lock);
	set->sealed = true;
	while ((member = list_first_entry_or_null(&set->members, struct rfv_close_member, node))) {
		list_del_init(&member->node);
		rfv_close(member->object, reason);
		cond_resched_lock(&set->lock);
	}
	spin_unlock(&set->lock);
}
