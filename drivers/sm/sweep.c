// SPDX-License-Identifier: GPL-2.0-only
/*
 * When to sweep, and the steps of a sweep.
 *
 * A sweep starts light: it only asks whether anything has changed. A trap merely
 * brings the next one forward, so a lost trap costs time, and a false one little.
 *
 * Two routings side by side can close credit loops, and hosts must hear of a new one.
 * So a routing that has been begun is either replaced by a newer one or completed.
 */
#include "sm.h"

#define SWEEP_INTERVAL_MS	10000
#define RETRY_MS		1000
#define TRAP_DELAY_MS		10	/* so that one failure's traps cause one sweep */

static int route(struct rfv_sm *sm, struct rfv_sm_status *status)
{
	struct rfv_sm_paths *paths = rfv_sm_route(sm, status);

	if (IS_ERR(paths))
		return PTR_ERR(paths);
	rfv_sm_paths_free(sm->next_paths);
	sm->next_paths = paths;
	return 0;
}

static void publish(struct rfv_sm *sm)
{
	mutex_lock(&sm->lock);
	swap(sm->paths, sm->next_paths);
	mutex_unlock(&sm->lock);
	rfv_sm_paths_free(sm->next_paths);
	sm->next_paths = NULL;
}

/* Install the latest routing from its start, however far an earlier try came. */
static int install(struct rfv_sm *sm, struct rfv_sm_subnet *subnet, struct rfv_sm_status *status)
{
	int err;

	mutex_lock(&sm->install_lock);
	err = rfv_sm_program(&sm->window, subnet, sm->next_paths ?: sm->paths);
	if (!err && sm->next_paths) {
		publish(sm);
		status->routings++;
	}
	err = err ?: rfv_sm_activate(&sm->window, subnet, sm->paths);
	mutex_unlock(&sm->install_lock);
	return err;
}

static void replace_subnet(struct rfv_sm_subnet **place, struct rfv_sm_subnet *subnet)
{
	rfv_sm_subnet_free(*place);
	*place = subnet;
}

/*
 * The manager keeps the subnet, for light sweeps, if it is up. A failure may
 * pass by itself, so after one it soon starts afresh.
 */
static int heavy_sweep(struct rfv_sm *sm, struct rfv_sm_status *status)
{
	struct rfv_sm_subnet *subnet;
	int err;

	replace_subnet(&sm->subnet, NULL);
	subnet = rfv_sm_discover(&sm->window);
	if (IS_ERR(subnet))
		return PTR_ERR(subnet);

	sm->subnet = subnet;
	status->nr_switches = subnet->nr_switches;
	status->nr_hosts = subnet->nr_hosts;
	status->out_of_reach = subnet->out_of_reach;
	err = rfv_sm_assign_lids(subnet, sm->lid_owners) ?: route(sm, status);
	if (!err) {
		err = install(sm, subnet, status);
		replace_subnet(&sm->unfinished, NULL);
		if (err)
			swap(sm->unfinished, sm->subnet);
	} else if (sm->unfinished) {
		rfv_sm_subnet_intersect(subnet, sm->unfinished);
		if (!install(sm, subnet, status))
			replace_subnet(&sm->unfinished, NULL);
		replace_subnet(&sm->subnet, NULL);
	} else {
		replace_subnet(&sm->subnet, NULL);
	}
	status->unfinished = sm->unfinished;
	return err;
}

static void sweep(struct rfv_work *work)
{
	struct rfv_sm *sm = rfv_context(work);
	struct rfv_sm_status status;

	mutex_lock(&sm->lock);
	sm->sweeps_begun++;
	status = sm->status;
	mutex_unlock(&sm->lock);

	if (!sm->subnet || rfv_sm_subnet_changed(&sm->window, sm->subnet))
		status.error = heavy_sweep(sm, &status);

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

/* Close a manager that the caller holds, but not while it writes a routing. Sleeps. */
void rfv_sm_stop(struct rfv_sm *sm)
{
	mutex_lock(&sm->install_lock);
	rfv_close(sm->group, 0);
	mutex_unlock(&sm->install_lock);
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

/* Free all that sweeps have left, once nothing else uses the manager. */
void rfv_sm_free_state(struct rfv_sm *sm)
{
	replace_subnet(&sm->subnet, NULL);
	replace_subnet(&sm->unfinished, NULL);
	rfv_sm_paths_free(sm->next_paths);
	rfv_sm_paths_free(sm->paths);
	sm->next_paths = NULL;
	sm->paths = NULL;
}
