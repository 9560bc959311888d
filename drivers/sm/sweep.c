// SPDX-License-Identifier: GPL-2.0-only
/*
 * When to sweep, and the steps of a sweep.
 *
 * A sweep starts light: it only asks whether anything has changed. A trap merely
 * brings the next one forward, so a lost trap costs time, and a false one little.
 *
 * Two routings side by side can close credit loops, and hosts must hear of a new one.
 * So a routing that has been begun is either replaced by a newer one or completed.
 *
 * While another manager leads, a sweep only asks whether it still does.
 */
#include <refverbs/compat.h>

#include "sm.h"

#define SWEEP_INTERVAL_MS	10000
#define RETRY_MS		1000
#define POLL_MS			1000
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
	rfv_sa_fit_groups(sm);
	mutex_unlock(&sm->lock);
	rfv_sm_paths_free(sm->next_paths);
	sm->next_paths = NULL;
}

/* Install the latest routing from its start, however far an earlier try came. */
static int install(struct rfv_sm *sm, struct rfv_sm_subnet *subnet, struct rfv_sm_status *status)
{
	int err;

	mutex_lock(&sm->install_lock);
	err = rfv_sm_uproot(sm, subnet) ?:
	      rfv_sm_program(&sm->window, subnet, sm->next_paths ?: sm->paths);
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

static int publish_records(struct rfv_sm *sm)
{
	struct rfv_sa_records *records = rfv_sa_records_create(sm->subnet);

	if (!records)
		return -ENOMEM;
	scoped_guard(mutex, &sm->lock)
		swap(sm->records, records);
	kvfree(records);
	return 0;
}

/* The next master may change anything, so all is learnt afresh after it. */
static void forget_subnet(struct rfv_sm *sm)
{
	replace_subnet(&sm->subnet, NULL);
	replace_subnet(&sm->unfinished, NULL);
	replace_subnet(&sm->watched, NULL);
	sm->used_blocks = 0;
	memset(sm->lid_owners, 0, sizeof(sm->lid_owners));
	rfv_sm_paths_free(sm->next_paths);
	sm->next_paths = NULL;
	publish(sm);

	guard(mutex)(&sm->lock);
	kvfree(sm->records);
	sm->records = NULL;
}

/* Takes the subnet, in which @sm->leader is. */
static void stand_by(struct rfv_sm *sm, struct rfv_sm_subnet *subnet, struct rfv_sm_status *status)
{
	forget_subnet(sm);
	sm->watched = subnet;
	*status = (struct rfv_sm_status) {
		.leader = sm->leader->guid,
		.nr_switches = subnet->nr_switches,
		.nr_hosts = subnet->nr_hosts,
		.routings = status->routings,
	};
}

/* Returns the subnet once it is settled who leads it, or an ERR_PTR(). */
static struct rfv_sm_subnet *survey(struct rfv_sm *sm)
{
	struct rfv_sm_subnet *subnet;
	bool master;
	int err;

	do {
		scoped_guard(mutex, &sm->lock) {
			master = sm->state == RFV_SM_MASTER;
			if (!master)
				sm->state = RFV_SM_DISCOVERING;
		}
		subnet = rfv_sm_discover(&sm->window, master);
		if (IS_ERR(subnet))
			return subnet;
		err = rfv_sm_elect(sm, subnet);
		if (!err && (master || sm->leader || !rfv_sm_has_unseen_changes(subnet)))
			return subnet;
		rfv_sm_subnet_free(subnet);
	} while (!err);
	return ERR_PTR(err);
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
	replace_subnet(&sm->watched, NULL);
	sm->leader = NULL;
	status->leader = 0;
	subnet = survey(sm);
	if (IS_ERR(subnet))
		return PTR_ERR(subnet);
	if (sm->leader) {
		stand_by(sm, subnet, status);
		return 0;
	}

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
		else
			err = publish_records(sm) ?: rfv_sm_graft(sm);
	} else if (sm->unfinished) {
		rfv_sm_subnet_intersect(subnet, sm->unfinished);
		if (!install(sm, subnet, status))
			replace_subnet(&sm->unfinished, NULL);
	}
	if (err)
		replace_subnet(&sm->subnet, NULL);
	status->unfinished = sm->unfinished;
	return err;
}

/* Returns whether that was enough. */
static bool light_sweep(struct rfv_sm *sm, bool hosts_changed, struct rfv_sm_status *status)
{
	struct rfv_sm_subnet *subnet = sm->subnet;

	if (sm->leader)
		return rfv_sm_leader_lives(sm);
	if (!subnet || rfv_sm_subnet_changed(&sm->window, subnet))
		return false;
	if (hosts_changed && (rfv_sm_read_hosts(&sm->window, subnet) || publish_records(sm)))
		return false;
	if (rfv_sm_graft(sm) || rfv_sm_elect(sm, subnet))
		return false;
	if (sm->leader) {
		sm->subnet = NULL;
		stand_by(sm, subnet, status);
	}
	return true;
}

static void sweep(struct rfv_work *work)
{
	struct rfv_sm *sm = rfv_context(work);
	bool handed_over = false, hosts_changed = false;
	struct rfv_sm_status status;

	guard(mutex)(&sm->sweep_lock);
	/* A request may have scheduled this for a manager that then failed to start. */
	if (IS_ERR(sm->traps))
		return;
	mutex_lock(&sm->lock);
	sm->sweeps_begun++;
	status = sm->status;
	swap(sm->handed_over, handed_over);
	swap(sm->hosts_changed, hosts_changed);
	mutex_unlock(&sm->lock);

	if (handed_over || !light_sweep(sm, hosts_changed, &status))
		status.error = heavy_sweep(sm, &status);

	mutex_lock(&sm->lock);
	sm->status = status;
	WRITE_ONCE(sm->sweeps_ended, sm->sweeps_begun);
	mutex_unlock(&sm->lock);
	wake_up_all(&sm->swept);
	rfv_work_schedule(work, sm->subnet ? SWEEP_INTERVAL_MS : sm->leader ? POLL_MS : RETRY_MS);
}

/* With no subnet, the next sweep writes the tables. */
static void graft(struct rfv_work *work)
{
	struct rfv_sm *sm = rfv_context(work);

	guard(mutex)(&sm->sweep_lock);
	if (sm->subnet && rfv_sm_graft(sm)) {
		replace_subnet(&sm->subnet, NULL);
		rfv_work_schedule(sm->sweeper, RETRY_MS);
	}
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

static void take_trap(struct rfv_sm *sm, const struct ib_smp *smp)
{
	const struct rfv_notice *notice = (const void *)smp->data;

	guard(mutex)(&sm->lock);
	sm->nr_traps++;
	sm->hosts_changed |= notice->trap == cpu_to_be16(RFV_TRAP_CAPABILITIES_CHANGED);
	rfv_work_schedule(sm->sweeper, TRAP_DELAY_MS);
}

/* What the node's own agent leaves to a manager: traps, and requests for SMInfo. */
static void smp_received(struct rfv_mad_agent *agent, const struct ib_mad *mad,
			 const struct rfv_endpoint *from)
{
	struct rfv_sm *sm = rfv_context(agent);
	struct ib_mad response = *mad;
	struct ib_smp *smp = (void *)&response;
	u16 status = 0;

	if (smp->method == IB_MGMT_METHOD_TRAP)
		take_trap(sm, smp);
	else if (smp->method != IB_MGMT_METHOD_GET && smp->method != IB_MGMT_METHOD_SET)
		status = IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD;
	else if (smp->attr_id != IB_SMP_ATTR_SM_INFO)
		status = IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	else
		status = rfv_sm_answer_info(sm, smp);
	rfv_mad_make_response(&response.mad_hdr, status);
	rfv_mad_send(agent, from, &response);
}

/* An agent closes by itself when the device goes, and the manager follows it. */
static void agent_closed(struct rfv_object *agent, int reason)
{
	struct rfv_sm *sm = rfv_context(agent);

	rfv_close(sm->group, reason);
}

/* For a manager that is zeroed. Undo with rfv_sm_free_state(). */
void rfv_sm_init_state(struct rfv_sm *sm)
{
	mutex_init(&sm->sweep_lock);
	mutex_init(&sm->install_lock);
	mutex_init(&sm->lock);
	init_waitqueue_head(&sm->swept);
	sm->state = RFV_SM_DISCOVERING;
	sm->status.error = -EINPROGRESS;
	for (unsigned int i = 0; i < RFV_SM_GROUPS; i++)
		xa_init(&sm->groups[i].members);
}

/*
 * Give a manager that has its group the rest of its objects, and start sweeping.
 * Whatever the result, the group's closed callback calls rfv_sm_put_children().
 */
int rfv_sm_start(struct rfv_sm *sm)
{
	struct rfv_owner owner = { .parent = rfv_as_object(sm->group), .context = sm };
	struct rfv_port_attr port;
	struct rfv_mad_agent_attr attr = {
		.mgmt_class = IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE,
		.class_version = RFV_SMP_CLASS_VERSION,
		.queue_limit = 256,
		.receive = smp_received,
	};

	if (rfv_device_query_port(sm->device, &port))
		return -ENODEV;
	sm->guid = get_unaligned_be64(&port.gid.s6_addr[8]);

	/* A request may come as soon as there is an agent, and must not start a sweep yet. */
	guard(mutex)(&sm->sweep_lock);
	sm->sweeper = rfv_work_create(&owner, sweep);
	if (IS_ERR(sm->sweeper))
		return PTR_ERR(sm->sweeper);
	sm->grafter = rfv_work_create(&owner, graft);
	if (IS_ERR(sm->grafter))
		return PTR_ERR(sm->grafter);

	owner.closed = agent_closed;
	sm->window.agent = rfv_mad_agent_create(&owner, sm->device, &attr);
	if (IS_ERR(sm->window.agent))
		return PTR_ERR(sm->window.agent);

	attr.mgmt_class = IB_MGMT_CLASS_SUBN_LID_ROUTED;
	attr.capabilities = IB_PORT_SM;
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
	rfv_put(sm->grafter, RFV_CREATOR);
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
	forget_subnet(sm);
}
