// SPDX-License-Identifier: GPL-2.0-only
/*
 * Scopes carry a close from a client, a device or a parent to its objects.
 *
 * An object joins its scopes before it is published, so a close either refuses
 * it or finds it. It leaves them before it is freed, so a member that is found
 * under the lock is still there to be closed.
 */
#include "core.h"

void rfv_scope_init(struct rfv_scope *scope)
{
	spin_lock_init(&scope->lock);
	INIT_LIST_HEAD(&scope->members);
	scope->sealed = false;
}

bool rfv_scope_join(struct rfv_scope *scope, struct rfv_tie *tie, struct rfv_object *member)
{
	bool open;

	spin_lock(&scope->lock);
	open = !scope->sealed;
	if (open) {
		tie->member = member;
		list_add_tail(&tie->node, &scope->members);
	}
	spin_unlock(&scope->lock);
	return open;
}

void rfv_scope_leave(struct rfv_scope *scope, struct rfv_tie *tie)
{
	if (!tie->member)
		return;
	spin_lock(&scope->lock);
	list_del_init(&tie->node);
	spin_unlock(&scope->lock);
}

void rfv_scope_close(struct rfv_scope *scope, int reason)
{
	struct rfv_tie *tie;

	spin_lock(&scope->lock);
	scope->sealed = true;
	while ((tie = list_first_entry_or_null(&scope->members, struct rfv_tie, node))) {
		list_del_init(&tie->node);
		rfv_close(tie->member, reason);
		cond_resched_lock(&scope->lock);
	}
	spin_unlock(&scope->lock);
}
