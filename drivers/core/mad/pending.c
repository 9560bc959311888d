// SPDX-License-Identifier: GPL-2.0-only
/*
 * An agent's pending transactions: their IDs, their states and their deadlines.
 *
 * A transaction gets a new ID for each target, which makes answers from earlier ones stale.
 */
#include "internal.h"

static struct rfv_mad_transaction *transaction_of(const struct rb_node *node)
{
	return rb_entry(node, struct rfv_mad_transaction, id_node);
}

static int compare_id(const void *id, const struct rb_node *node)
{
	return memcmp(id, &transaction_of(node)->mad.mad_hdr.tid, sizeof(__be64));
}

static int compare_nodes(struct rb_node *a, const struct rb_node *b)
{
	return compare_id(&transaction_of(a)->mad.mad_hdr.tid, b);
}

struct rfv_mad_transaction *rfv_transaction_find(struct rfv_mad_agent *agent, __be64 id)
{
	struct rb_node *node;

	lockdep_assert_held(&agent->lock);

	node = rb_find(&id, &agent->transactions, compare_id);
	return node ? transaction_of(node) : NULL;
}

static void assign_id(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t)
{
	do {
		t->mad.mad_hdr.tid = cpu_to_be64((u64)agent->number << 32 | agent->next_id++);
	} while (rb_find_add(&t->id_node, &agent->transactions, compare_nodes));
}

/* The one writer of a transaction's state, which decides its deadline. */
void rfv_transaction_set_state(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t,
			       enum rfv_transaction_state state)
{
	lockdep_assert_held(&agent->lock);

	t->state = state;
	if (state == RFV_TRANSACTION_SENT)
		rfv_deadline_set(&agent->deadlines, &t->deadline,
				 msecs_to_jiffies(t->timeout_ms) + 1);
	else if (state == RFV_TRANSACTION_UNSENT || state == RFV_TRANSACTION_ROUTING)
		rfv_deadline_set(&agent->deadlines, &t->deadline, 0);
	else
		rfv_deadline_clear(&agent->deadlines, &t->deadline);
}

static void set_target(struct rfv_mad_transaction *t, const struct rfv_endpoint *target)
{
	t->target = *target;
	t->retries_left = t->retries;
	t->window = (struct rfv_rmpp_window){ .limit = 1 };
	t->furthest = 0;
}

/*
 * So many @segments have got through, the request's and then the response's. A peer can start
 * again as often as it likes, so only ground that is new to this try restarts the timeout, and
 * only ground that is new to all of them gives the retries back.
 */
void rfv_transaction_extend(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t,
			    u32 segments)
{
	if (segments <= t->progress)
		return;
	t->progress = segments;
	if (segments > t->furthest) {
		t->furthest = segments;
		t->retries_left = t->retries;
	}
	rfv_transaction_set_state(agent, t, RFV_TRANSACTION_SENT);
}

/* Has the timer send a transaction to a new target, with all its retries. */
void rfv_transaction_aim(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t,
			 const struct rfv_endpoint *target)
{
	rb_erase(&t->id_node, &agent->transactions);
	assign_id(agent, t);
	set_target(t, target);
	rfv_transaction_set_state(agent, t, RFV_TRANSACTION_UNSENT);
}

void rfv_transaction_enlist(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t)
{
	lockdep_assert_held(&agent->lock);

	timerqueue_init(&t->deadline);
	assign_id(agent, t);
	set_target(t, &t->to);
	rfv_redirect_recall(agent, t);
}

/* Starts an idle transaction, leaving its first step to the timer. */
void rfv_transaction_begin(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t)
{
	rfv_transaction_enlist(agent, t);
	rfv_transaction_set_state(agent, t, rfv_transaction_asks_provider(agent, t) ?
				  RFV_TRANSACTION_ROUTING : RFV_TRANSACTION_UNSENT);
}

void rfv_transaction_delist(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t)
{
	rb_erase(&t->id_node, &agent->transactions);
	rfv_transaction_set_state(agent, t, RFV_TRANSACTION_FINISHED);
}
