// SPDX-License-Identifier: GPL-2.0-only
/*
 * When to sweep, and the steps of a sweep.
 *
 * A sweep starts light: it only asks whether anything has changed. A trap merely
 * brings the next one forward, so a lost trap costs time, and a false one little.
 */
#include "sm.h"

#define SWEEP_INTERVAL_MS	10000
#define RETRY_MS		1000
#define TRAP_DELAY_MS		10	/* so that one failure's traps cause one sweep */

static int install(struct rfv_sm *sm, struct rfv_sm_status *status)
{
	struct rfv_sm_paths *paths = rfv_sm_route(sm, status);
	int err;

	if (IS_ERR(paths))
		return PTR_ERR(paths);

	err = rfv_sm_program(&sm->window, sm->subnet, paths);
	if (!err) {
		mutex_lock(&sm->lock);
		swap(sm->paths, paths);
		rfv_sa_check_stand_in(sm);
		mutex_unlock(&sm->lock);
		status->routings++;
	}
	rfv_sm_paths_free(paths);
	return err ?: rfv_sm_activate(&sm->window, sm->subnet, sm->paths);
}

static int heavy_sweep(struct rfv_sm *sm, struct rfv_sm_status *status)
{
	struct rfv_sm_subnet *subnet = rfv_sm_discover(&sm->window);

	if (IS_ERR(subnet))
		return PTR_ERR(subnet);

	sm->subnet = subnet;
	status->nr_switches = subnet->nr_switches;
	status->nr_hosts = subnet->nr_hosts;
	status->out_of_reach = subnet->out_of_reach;
	return rfv_sm_assign_lids(subnet, sm->lid_owners) ?: install(sm, status);
}

static void forget_subnet(struct rfv_sm *sm)
{
	rfv_sm_subnet_free(sm->subnet);
	sm->subnet = NULL;
}

static void sweep(struct rfv_work *work)
{
	struct rfv_sm *sm = rfv_context(work);
	struct rfv_sm_status status;

	mutex_lock(&sm->lock);
	sm->sweeps_begun++;
	status = sm->status;
	mutex_unlock(&sm->lock);

	if (!sm->subnet || rfv_sm_subnet_changed(&sm->window, sm->subnet)) {
		forget_subnet(sm);
		status.error = heavy_sweep(sm, &status);

		/*
		 * With too few lanes this sweep installed nothing. Only a change
		 * in the subnet can help, whereas other failures may pass.
		 */
		if (status.error == -ENOSPC)
			pr_notice("rfv_sm: %s: %u lanes are needed, and there are %u\n",
				  rfv_device_attr_of(sm->device)->name, status.lanes,
				  status.lanes_available);
		else if (status.error)
			forget_subnet(sm);
	}

	mutex_lock(&sm->lock);
	sm->status = status;
	WRITE_ONCE(sm->sweeps_ended, sm->sweeps_begun);
	mutex_unlock(&sm->lock);
	wake_up_all(&sm->swept);
	rfv_work_schedule(work, sm->subnet ? SWEEP_INTERVAL_MS : RETRY_MS);
}

/*
 * Wait for a sweep that begins after this call, and return the state that it leaves
 * the subnet in. The caller holds the manager's group.
 */
int rfv_sm_sweep_now(struct rfv_sm *sm)
{
	unsigned long begun;
	int err;

	mutex_lock(&sm->lock);
	begun = sm->sweeps_begun;
	if (sm->sweeper)
		rfv_work_schedule(sm->sweeper, 0);
	mutex_unlock(&sm->lock);

	if (wait_event_interruptible(sm->swept, READ_ONCE(sm->sweeps_ended) > begun ||
				     !rfv_is_open(sm->group)))
		return -EINTR;

	mutex_lock(&sm->lock);
	err = rfv_is_open(sm->group) ? sm->status.error : -ENODEV;
	mutex_unlock(&sm->lock);
	return err;
}

static void trap_received(struct rfv_mad_agent *agent, const struct ib_mad *mad,
			  const struct rfv_endpoint *from)
{
	struct rfv_sm *sm = rfv_context(agent);
	struct ib_mad repress = *mad;

	if (mad->mad_hdr.method != IB_MGMT_METHOD_TRAP)
		return;

	repress.mad_hdr.method = IB_MGMT_METHOD_TRAP_REPRESS;
	rfv_mad_send(agent, from, &repress);
	mutex_lock(&sm->lock);
	sm->nr_traps++;
	rfv_work_schedule(sm->sweeper, TRAP_DELAY_MS);
	mutex_unlock(&sm->lock);
}

/* An agent closes by itself when the device goes, and the manager follows it. */
static void agent_closed(struct rfv_object *agent, int reason)
{
	struct rfv_sm *sm = rfv_context(agent);

	rfv_close(sm->group, reason);
}

/*
 * Give a manager that has its group the rest of its objects, and start sweeping.
 * Whatever the result, the group's closed callback calls rfv_sm_put_children().
 */
int rfv_sm_start(struct rfv_sm *sm)
{
	struct rfv_owner owner = { .parent = rfv_as_object(sm->group), .context = sm };
	struct rfv_mad_agent_attr attr = {
		.mgmt_class = IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE,
		.class_version = RFV_SMP_CLASS_VERSION,
	};

	sm->sweeper = rfv_work_create(&owner, sweep);
	if (IS_ERR(sm->sweeper))
		return PTR_ERR(sm->sweeper);

	owner.closed = agent_closed;
	sm->window.agent = rfv_mad_agent_create(&owner, sm->device, &attr);
	if (IS_ERR(sm->window.agent))
		return PTR_ERR(sm->window.agent);

	attr.mgmt_class = IB_MGMT_CLASS_SUBN_LID_ROUTED;
	attr.queue_limit = 256;
	attr.receive = trap_received;
	sm->traps = rfv_mad_agent_create(&owner, sm->device, &attr);
	if (IS_ERR(sm->traps))
		return PTR_ERR(sm->traps);

	sm->sa = rfv_sa_create(&owner, sm->device, false);
	if (IS_ERR(sm->sa))
		return PTR_ERR(sm->sa);

	rfv_work_schedule(sm->sweeper, 0);
	return 0;
}

/* Once the manager's objects are closed: put them, and end the waits for a sweep. */
void rfv_sm_put_children(struct rfv_sm *sm)
{
	mutex_lock(&sm->lock);
	rfv_put(sm->sweeper, RFV_CREATOR);
	rfv_put(sm->window.agent, RFV_CREATOR);
	rfv_put(sm->traps, RFV_CREATOR);
	rfv_put(sm->sa, RFV_CREATOR);
	rfv_put(sm->stand_in, RFV_CREATOR);
	sm->sweeper = NULL;
	mutex_unlock(&sm->lock);
	wake_up_all(&sm->swept);
}
