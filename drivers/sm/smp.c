// SPDX-License-Identifier: GPL-2.0-only
/*
 * Directed-route SMPs, many at a time. The sender issues as many as it likes,
 * sleeping only while the window is full, and then waits for them all. After one
 * has failed the rest are not sent, so there is a single error to check.
 */
#include "sm.h"

#define TIMEOUT_MS	500
#define RETRIES		7

static_assert(sizeof(u32) * BITS_PER_BYTE == RFV_SM_WINDOW);

static void release_slot(struct rfv_sm_slot *slot, int error)
{
	struct rfv_sm_window *window = slot->window;

	spin_lock(&window->lock);
	window->error = window->error ?: error;
	window->busy &= ~BIT(slot - window->slots);
	wake_up(&window->wait);
	spin_unlock(&window->lock);
}

static void smp_done(struct rfv_mad_transaction *transaction, int status,
		     const struct ib_mad *response)
{
	struct rfv_sm_slot *slot = container_of(transaction, struct rfv_sm_slot, transaction);
	const struct ib_smp *smp = (const void *)response;

	if (!status && smp->status & ~IB_SMP_DIRECTION)
		status = -EREMOTEIO;
	if (!status && slot->reply)
		memcpy(slot->reply, smp->data, slot->reply_size);
	release_slot(slot, status);
}

/* Wait until a slot is free, or all are. Returns with the lock held. */
static void wait_for_slots(struct rfv_sm_window *window, bool all)
	__acquires(&window->lock)
{
	spin_lock(&window->lock);
	wait_event_cmd(window->wait, all ? !window->busy : window->busy != U32_MAX,
		       spin_unlock(&window->lock), spin_lock(&window->lock));
}

/* Returns the SMP of a slot, as a Get along a node's route; or NULL after a failure. */
static struct ib_smp *prepare(struct rfv_sm_window *window, const struct rfv_sm_node *node,
			      __be16 attribute, u32 modifier, void *reply, size_t size)
{
	struct rfv_sm_slot *slot = NULL;
	struct ib_smp *smp;

	wait_for_slots(window, false);
	if (!window->error) {
		slot = &window->slots[ffz(window->busy)];
		window->busy |= BIT(slot - window->slots);
	}
	spin_unlock(&window->lock);
	if (!slot)
		return NULL;

	slot->reply = reply;
	slot->reply_size = size;
	smp = (void *)&slot->transaction.mad;
	*smp = (struct ib_smp) {
		.base_version = IB_MGMT_BASE_VERSION,
		.mgmt_class = IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE,
		.class_version = RFV_SMP_CLASS_VERSION,
		.method = IB_MGMT_METHOD_GET,
		.attr_id = attribute,
		.attr_mod = cpu_to_be32(modifier),
		.dr_slid = IB_LID_PERMISSIVE,
		.dr_dlid = IB_LID_PERMISSIVE,
	};
	if (node) {
		smp->hop_cnt = node->hops;
		memcpy(smp->initial_path, node->route, sizeof(node->route));
	}
	return smp;
}

static void issue(struct ib_smp *smp)
{
	struct rfv_sm_slot *slot = container_of((void *)smp, struct rfv_sm_slot, transaction.mad);
	int err = rfv_mad_transact(slot->window->agent, &slot->transaction);

	if (err)
		release_slot(slot, err);
}

/* Read @size bytes of an attribute into @reply, which is lent until rfv_sm_wait(). */
void rfv_sm_get(struct rfv_sm_window *window, const struct rfv_sm_node *node, __be16 attribute,
		u32 modifier, void *reply, size_t size)
{
	struct ib_smp *smp = prepare(window, node, attribute, modifier, reply, size);

	if (smp)
		issue(smp);
}

/* Write a copy of @data. @reply, which is optional, is as for rfv_sm_get(). */
void rfv_sm_set(struct rfv_sm_window *window, const struct rfv_sm_node *node, __be16 attribute,
		u32 modifier, const void *data, void *reply, size_t size)
{
	struct ib_smp *smp = prepare(window, node, attribute, modifier, reply, size);

	if (!smp)
		return;
	smp->method = IB_MGMT_METHOD_SET;
	memcpy(smp->data, data, size);
	issue(smp);
}

/*
 * Ask who is behind a port of a node that is fewer than %RFV_SMP_MAX_HOPS away;
 * with no node, who we are.
 */
void rfv_sm_probe(struct rfv_sm_window *window, const struct rfv_sm_node *node, u8 port,
		  struct ib_node_info *reply)
{
	struct ib_smp *smp = prepare(window, node, IB_SMP_ATTR_NODE_INFO, 0, reply, sizeof(*reply));

	if (!smp)
		return;
	if (node)
		smp->initial_path[++smp->hop_cnt] = port;
	issue(smp);
}

/* Wait for all that has been issued. Returns the first failure, and forgets it. */
int rfv_sm_wait(struct rfv_sm_window *window)
{
	int err;

	wait_for_slots(window, true);
	err = window->error;
	window->error = 0;
	spin_unlock(&window->lock);
	return err;
}

/* For a zeroed window. The caller supplies the agent. */
void rfv_sm_window_init(struct rfv_sm_window *window)
{
	spin_lock_init(&window->lock);
	init_waitqueue_head(&window->wait);
	for (unsigned int i = 0; i < RFV_SM_WINDOW; i++) {
		struct rfv_mad_transaction *transaction = &window->slots[i].transaction;

		window->slots[i].window = window;
		transaction->to.path.slid = be16_to_cpu(IB_LID_PERMISSIVE);
		transaction->to.path.dlid = be16_to_cpu(IB_LID_PERMISSIVE);
		transaction->to.path.pkey = RFV_DEFAULT_PKEY;
		transaction->timeout_ms = TIMEOUT_MS;
		transaction->retries = RETRIES;
		transaction->done = smp_done;
	}
}
