// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which of a subnet's managers is its master.
 *
 * The highest priority wins, and then the lowest GUID. A newcomer never takes the subnet
 * from a master: it stands by, and the master hands the subnet over if it is outranked.
 */
#include "sm.h"

static enum rfv_sm_state state_of(const struct rfv_sm_info *info)
{
	return FIELD_GET(RFV_SMI_STATE, info->priority_state);
}

static bool outranks(const struct rfv_sm_info *a, const struct rfv_sm_info *b)
{
	int lead = (a->priority_state & RFV_SMI_PRIORITY) - (b->priority_state & RFV_SMI_PRIORITY);

	return lead ? lead > 0 : be64_to_cpu(a->guid) < be64_to_cpu(b->guid);
}

static struct rfv_sm_info own_info(struct rfv_sm *sm)
{
	lockdep_assert_held(&sm->lock);
	return (struct rfv_sm_info) {
		.guid = cpu_to_be64(sm->guid),
		.key = cpu_to_be64(RFV_SM_KEY),
		.activity = cpu_to_be32(sm->sweeps_begun),
		.priority_state = FIELD_PREP(RFV_SMI_PRIORITY, sm->options.priority) | sm->state,
	};
}

static void set_state(struct rfv_sm *sm, enum rfv_sm_state state)
{
	guard(mutex)(&sm->lock);
	sm->state = state;
}

/* One that does not answer, or not in its own name, counts as not active. */
static struct rfv_sm_info ask(struct rfv_sm *sm, const struct rfv_sm_node *node)
{
	struct rfv_sm_info info;

	rfv_sm_get(&sm->window, node, IB_SMP_ATTR_SM_INFO, 0, &info, sizeof(info));
	if (rfv_sm_wait(&sm->window) || be64_to_cpu(info.guid) != node->guid ||
	    state_of(&info) > RFV_SM_MASTER)
		return (struct rfv_sm_info){};
	return info;
}

/*
 * The winner looks round at once, and must not find a master still here. If it refuses, or
 * does not answer, the subnet stays ours unless the winner is a master all the same.
 */
static void hand_over(struct rfv_sm *sm, struct rfv_sm_node *winner, const struct rfv_sm_info *own)
{
	set_state(sm, RFV_SM_STANDBY);
	rfv_sm_set(&sm->window, winner, IB_SMP_ATTR_SM_INFO, RFV_SMI_HANDOVER, own, NULL,
		   sizeof(*own));
	if (rfv_sm_wait(&sm->window)) {
		struct rfv_sm_info info = ask(sm, winner);

		if (state_of(&info) != RFV_SM_MASTER) {
			set_state(sm, RFV_SM_MASTER);
			return;
		}
	}
	sm->leader = winner;
}

/*
 * Ask the subnet's other managers, and become master or set @sm->leader. Returns 0, or
 * -EBUSY if another master has yet to hand over, so that nothing may be written.
 */
int rfv_sm_elect(struct rfv_sm *sm, struct rfv_sm_subnet *subnet)
{
	struct rfv_sm_node *node, *master = NULL, *winner = NULL;
	struct rfv_sm_info own, best;

	lockdep_assert_held(&sm->sweep_lock);
	scoped_guard(mutex, &sm->lock)
		best = own_info(sm);
	list_for_each_entry(node, &subnet->nodes, entry) {
		struct rfv_sm_info info;

		if (node->guid == sm->guid || !rfv_sm_has_capability(node, IB_PORT_SM))
			continue;
		info = ask(sm, node);
		if (state_of(&info) == RFV_SM_MASTER)
			master = node;
		if (state_of(&info) != RFV_SM_NOT_ACTIVE && outranks(&info, &best)) {
			winner = node;
			best = info;
		}
	}

	/* The subnet may have been handed to us meanwhile. */
	scoped_guard(mutex, &sm->lock) {
		own = own_info(sm);
		if (sm->state != RFV_SM_MASTER) {
			sm->leader = master ?: winner;
			sm->state = sm->leader ? RFV_SM_STANDBY : RFV_SM_MASTER;
			return 0;
		}
	}
	if (winner && state_of(&best) != RFV_SM_DISCOVERING)
		hand_over(sm, winner, &own);
	return master && !sm->leader ? -EBUSY : 0;
}

/* The master may not know of us, or may have looked before we were ready. */
static void ask_for_handover(struct rfv_sm *sm)
{
	const struct rfv_sm_port *own = rfv_sm_local(sm->watched)->ports;
	struct rfv_endpoint to = { .path.pkey = RFV_DEFAULT_PKEY };
	struct rfv_port_attr port;
	struct rfv_notice notice;
	struct ib_smp trap;

	if (rfv_device_query_port(sm->device, &port) || !port.sm_lid)
		return;
	to.path.slid = port.lid;
	to.path.dlid = port.sm_lid;
	notice = rfv_capabilities_notice(port.lid, be32_to_cpu(own->info.cap_mask));
	rfv_smp_make_trap(&trap, &notice, jiffies);
	rfv_mad_send(sm->traps, &to, (struct ib_mad *)&trap);
}

/* Poll the leader. Returns whether it is master, or is still bound to become that. */
bool rfv_sm_leader_lives(struct rfv_sm *sm)
{
	struct rfv_sm_info own, info = ask(sm, sm->leader);

	scoped_guard(mutex, &sm->lock)
		own = own_info(sm);
	if (state_of(&info) != RFV_SM_MASTER)
		return state_of(&info) != RFV_SM_NOT_ACTIVE && outranks(&info, &own);
	if (outranks(&own, &info))
		ask_for_handover(sm);
	return true;
}

static u16 take_order(struct rfv_sm *sm, u32 order, const struct rfv_sm_info *sender)
{
	if (order == RFV_SMI_ACKNOWLEDGE)
		return 0;
	if (order != RFV_SMI_HANDOVER || state_of(sender) != RFV_SM_MASTER)
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;

	sm->state = RFV_SM_MASTER;
	sm->handed_over = true;
	rfv_work_schedule(sm->sweeper, 0);
	return 0;
}

/* Carry out a Get or a Set of SMInfo, leave our own in its place, and return a MAD status. */
u16 rfv_sm_answer_info(struct rfv_sm *sm, struct ib_smp *smp)
{
	struct rfv_sm_info info;
	u16 status = 0;

	memcpy(&info, smp->data, sizeof(info));
	guard(mutex)(&sm->lock);
	if (smp->method == IB_MGMT_METHOD_SET)
		status = take_order(sm, be32_to_cpu(smp->attr_mod), &info);
	info = own_info(sm);
	memcpy_and_pad(smp->data, sizeof(smp->data), &info, sizeof(info), 0);
	return status;
}
