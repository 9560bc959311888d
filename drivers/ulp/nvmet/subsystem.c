// SPDX-License-Identifier: GPL-2.0-only
/*
 * Serving a subsystem, and ending that.
 */
#include "nvmet.h"

/* The block layer tells a disk's holder nothing of a new size. */
#define WATCH_MS	1000

static void watch_disks(struct rfv_work *work)
{
	struct rt_subsystem *subsystem = rfv_context(work);
	u64 changed = 0;

	for (unsigned int i = 0; i < subsystem->nr_namespaces; i++)
		if (rfv_nvmet_namespace_refresh(&subsystem->namespaces[i]))
			changed |= BIT_ULL(i);
	if (changed)
		rfv_nvmet_tell_change(subsystem, changed);
	rfv_work_schedule(work, WATCH_MS);
}

static void subsystem_released(void *context)
{
	struct rt_subsystem *subsystem = context;

	complete(&subsystem->released);
}

/* Ends its controllers and waits for their last bios, unless it never had a group. */
void rfv_nvmet_subsystem_free(struct rt_subsystem *subsystem)
{
	if (!IS_ERR_OR_NULL(subsystem->group)) {
		rfv_close(subsystem->group, -ESHUTDOWN);
		rfv_put(subsystem->watch, RFV_CREATOR);
		rfv_put(subsystem->group, RFV_CREATOR);
		wait_for_completion(&subsystem->released);
	}
	for (unsigned int i = 0; i < subsystem->nr_namespaces; i++)
		rfv_nvmet_namespace_close(&subsystem->namespaces[i]);

	mutex_lock(&rfv_nvmet_lock);
	list_del(&subsystem->node);
	mutex_unlock(&rfv_nvmet_lock);
	kfree(subsystem->hosts);
	kfree(subsystem);
}

/* The name is taken from here until the subsystem is freed. */
static int take_name(struct rt_subsystem *subsystem)
{
	struct list_head *other;
	unsigned int count = 0;
	int err = 0;

	mutex_lock(&rfv_nvmet_lock);
	list_for_each(other, &rfv_nvmet_subsystems)
		count++;
	if (rfv_nvmet_subsystem_find(subsystem->nqn))
		err = -EEXIST;
	else if (count == RT_MAX_SUBSYSTEMS)
		err = -ENOSPC;
	else
		list_add_tail(&subsystem->node, &rfv_nvmet_subsystems);
	mutex_unlock(&rfv_nvmet_lock);
	return err;
}

static int create_objects(struct rt_subsystem *subsystem)
{
	struct rfv_owner owner = { rfv_nvmet_client, .context = subsystem,
				   .release = subsystem_released };

	init_completion(&subsystem->released);
	subsystem->group = rfv_group_create(&owner);
	if (IS_ERR(subsystem->group))
		return PTR_ERR(subsystem->group);
	rfv_label(subsystem->group, "subsystem:%s", subsystem->nqn);
	owner.parent = rfv_as_object(subsystem->group);
	owner.release = NULL;
	subsystem->watch = rfv_work_create(&owner, watch_disks);
	if (IS_ERR(subsystem->watch))
		return PTR_ERR(subsystem->watch);
	rfv_work_schedule(subsystem->watch, WATCH_MS);
	return 0;
}

/* Hosts can connect once it has a port. After an error, the caller frees it. */
int rfv_nvmet_serve(struct rt_subsystem *subsystem, const struct rfv_place *place)
{
	int err = take_name(subsystem);
	struct rt_port *port;

	for (unsigned int i = 0; !err && i < subsystem->nr_namespaces; i++)
		err = rfv_nvmet_namespace_open(&subsystem->namespaces[i]);
	if (!err)
		err = create_objects(subsystem);
	if (err)
		return err;

	mutex_lock(&rfv_nvmet_lock);
	port = rfv_nvmet_port_join(place);
	if (!IS_ERR(port)) {
		subsystem->port = port;
		rfv_nvmet_generation++;
	}
	mutex_unlock(&rfv_nvmet_lock);
	return PTR_ERR_OR_ZERO(port);
}

/* Drops the lock, since the disks may take any time over what they have. */
static void withdraw_and_unlock(struct rt_subsystem *subsystem)
{
	rfv_nvmet_port_leave(subsystem->port);
	subsystem->port = NULL;
	rfv_nvmet_generation++;
	mutex_unlock(&rfv_nvmet_lock);
	rfv_nvmet_subsystem_free(subsystem);
}

int rfv_nvmet_unserve(const char *nqn)
{
	struct rt_subsystem *subsystem;

	mutex_lock(&rfv_nvmet_lock);
	subsystem = rfv_nvmet_subsystem_find(nqn);
	if (!subsystem || !subsystem->port) {
		mutex_unlock(&rfv_nvmet_lock);
		return subsystem ? -EALREADY : -ENOENT;
	}
	withdraw_and_unlock(subsystem);
	return 0;
}

/* A network namespace is ending, but still has its interfaces. Unloading calls this for each. */
void rfv_nvmet_unserve_all(struct net *net)
{
	struct rt_subsystem *subsystem;

again:
	mutex_lock(&rfv_nvmet_lock);
	list_for_each_entry(subsystem, &rfv_nvmet_subsystems, node) {
		if (subsystem->port && subsystem->port->place.net == net) {
			withdraw_and_unlock(subsystem);
			goto again;
		}
	}
	mutex_unlock(&rfv_nvmet_lock);
}
