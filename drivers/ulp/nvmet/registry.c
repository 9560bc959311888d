// SPDX-License-Identifier: GPL-2.0-only
/*
 * What is served, and to whom; and the little else that all the files share.
 */
#include "nvmet.h"

struct rfv_client *rfv_nvmet_client;
struct rfv_counters rfv_nvmet_counters;

/*
 * Guards the subsystems, the ports, the table of controllers and the list of queues. I/O never
 * takes it, and nobody waits for a disk, a host or a callback under it.
 */
DEFINE_MUTEX(rfv_nvmet_lock);
LIST_HEAD(rfv_nvmet_subsystems);
/* The controllers' groups, by number, until they have closed. It changes only under the lock. */
DEFINE_XARRAY_ALLOC1(rfv_nvmet_controllers);
/* Counts the changes to what is served. */
u64 rfv_nvmet_generation;

/* It may be one that is being unserved. */
struct rt_subsystem *rfv_nvmet_subsystem_find(const char *nqn)
{
	struct rt_subsystem *subsystem;

	lockdep_assert_held(&rfv_nvmet_lock);
	list_for_each_entry(subsystem, &rfv_nvmet_subsystems, node)
		if (!strcmp(subsystem->nqn, nqn))
			return subsystem;
	return NULL;
}

bool rfv_nvmet_allows(const struct rt_subsystem *subsystem, const char *hostnqn)
{
	for (unsigned int i = 0; i < subsystem->nr_hosts; i++)
		if (!strcmp(subsystem->hosts[i], hostnqn))
			return true;
	return subsystem->any_host;
}
