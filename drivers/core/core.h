/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the core's files share.
 *
 * Lock order, outermost first. Every spinlock may be taken in a hard interrupt,
 * except a close set's and the shared_lock.
 *
 *	rfv_clients_lock -> rfv_client.objects_lock		mutexes
 *	rfv_registry_lock, rfv_client.adoption_lock		mutexes
 *	the providers' locks
 *	rfv_wq.post_lock, rfv_srq.lock, rfv_mr_pool.lock, rfv_work.lock,
 *	rfv_client.shared_lock, rfv_close_set.lock, the watch lock, a mapping list's
 *	rfv_cq.lock, rfv_object.lock, rfv_device.port_lock
 */
#ifndef _RFV_CORE_H
#define _RFV_CORE_H

#include <linux/hashtable.h>
#include <linux/mutex.h>
#include <linux/sched/mm.h>
#include <linux/seq_file.h>
#include <linux/xarray.h>
#include <refverbs/connector.h>

/**
 * struct rfv_client - one user of the stack
 * @name: for listings and traces
 * @node: in &rfv_clients
 * @live: one until it is unregistered, and one for each object not yet freed
 * @idle: completed when @live reaches zero
 * @members: its objects that have not stopped
 * @objects_lock: guards @objects; nothing is allocated under it
 * @objects: its published objects, until they are released
 * @adoption_lock: held to give one of @objects another parent
 * @callback_wq: runs its callbacks, but for the next two kinds
 * @completion_wq: runs done callbacks
 * @work_wq: runs its work objects, which may wait for either of the others
 * @shared_lock: guards @shared
 * @shared: its default PDs, shared CQs and services' SRQs, by device
 * @next_cpu: spreads its CQs
 * @labels: of its objects, by their IDs
 * @serves: it has had a service, so other subsystems may have called it back
 */
struct rfv_client {
	char name[RFV_NAME_MAX];
	struct list_head node;
	refcount_t live;
	struct completion idle;
	struct rfv_close_set members;
	struct mutex objects_lock;	/* see above */
	struct list_head objects;
	struct mutex adoption_lock;	/* see above */
	struct workqueue_struct *callback_wq;
	struct workqueue_struct *completion_wq;
	struct workqueue_struct *work_wq;
	spinlock_t shared_lock;		/* see above */
	DECLARE_HASHTABLE(shared, 6);
	atomic_t next_cpu;
	struct xarray labels;
	bool serves;
};

/* Count one object fewer among those that unregister waits for. */
static inline void rfv_client_uncharge(struct rfv_client *client)
{
	if (refcount_dec_and_test(&client->live))
		complete(&client->idle);
}

/* Hold back the closed callback of an object that has not stopped. */
static inline void rfv_object_block(struct rfv_object *object)
{
	refcount_inc(&object->close_blockers);
}

static inline bool rfv_in_noio_scope(void)
{
	return in_task() && (current->flags & PF_MEMALLOC_NOIO);
}

/* Enter the allocation scope of whoever asked for @object; see rfv_noio_end(). */
static inline unsigned int rfv_noio_begin(const struct rfv_object *object)
{
	/* Only this call makes a value that every kernel's restore understands. */
	unsigned int saved = memalloc_noio_save();

	if (!READ_ONCE(object->noio))
		memalloc_noio_restore(saved);
	return saved;
}

static inline void rfv_noio_end(unsigned int saved)
{
	memalloc_noio_restore(saved);
}

/* Add a pair to a line of a listing. */
static inline void rfv_show_text(struct seq_file *seq, const char *name, const char *text)
{
	seq_printf(seq, " %s ", name);
	seq_escape(seq, *text ? text : "-", " \t\n\\");
}

enum rfv_core_counter {
	RFV_MISUSE_PUT,
	RFV_MISUSE_GET,
	RFV_MISUSE_ATOMIC,
	RFV_MISUSE_UNREGISTER,
	RFV_MISUSE_MAPPING,
	RFV_OBJECTS_REFUSED,
	RFV_ALLOCATIONS_FAILED,
	RFV_CORE_COUNTERS
};

/* workers.c */
extern struct workqueue_struct *rfv_stop_wq;
extern struct workqueue_struct *rfv_timer_wq;
int rfv_workers_init(void);
void rfv_workers_exit(void);

/* misuse.c */
extern struct rfv_counters rfv_core_counters;
__printf(2, 3) void rfv_misuse(enum rfv_core_counter kind, const char *format, ...);
void rfv_report_limit(const struct rfv_client *client, const struct rfv_device *device,
		      const char *what, u32 asked, u32 limit);

/* Whether a client asks no more of a device than it has. If it does, the log says so. */
static inline bool rfv_within_limit(const struct rfv_client *client,
				    const struct rfv_device *device, const char *what, u32 asked,
				    u32 limit)
{
	if (unlikely(asked > limit))
		rfv_report_limit(client, device, what, asked, limit);
	return asked <= limit;
}

/* allocation.c */
bool rfv_allocation_countdown_for(const struct rfv_client *client, const struct rfv_device *device);
void rfv_allocation_watch(struct rfv_object *object);
void rfv_allocation_unwatch(struct rfv_object *object);
unsigned int rfv_allocations_until_failure(void);
void rfv_allocation_fault_show(struct seq_file *seq);

/* rfv_zalloc(), where it is known whom the memory is for. */
static inline void *rfv_zalloc_for(const struct rfv_client *client, const struct rfv_device *device,
				   size_t size, gfp_t gfp)
{
	if (static_branch_unlikely(&rfv_allocation_faults) &&
	    rfv_allocation_countdown_for(client, device))
		return NULL;
	return kzalloc(size, gfp);
}

/* counters.c */
void rfv_counters_show(struct seq_file *seq);

/* device.c */
extern struct mutex rfv_registry_lock;
extern struct xarray rfv_devices;

/* object/ */
#define RFV_HOLDS_TEXT_MAX 160
void rfv_object_describe_holds(struct rfv_object *object, char *text, size_t size);
const char *rfv_object_label(const struct rfv_object *object);
const char *rfv_state_name(enum rfv_state state);
void rfv_object_unblock(struct rfv_object *object);
void rfv_close_set_init(struct rfv_close_set *set);
void rfv_close_set_close(struct rfv_close_set *set, int reason);
void rfv_timers_init(void);
void rfv_timers_exit(void);
void *rfv_object_open(struct rfv_object *object);

/* verbs/ */
void rfv_mappings_init(void);
unsigned int rfv_mappings_revoke(struct rfv_device *device, struct rfv_client *client);

/* monitor.c */
int rfv_monitors_add_device(struct rfv_device *device);
void rfv_monitors_remove_device(struct rfv_device *device);
void rfv_monitors_tell(struct rfv_device *device, enum rfv_device_event event);

/* client.c */
extern struct mutex rfv_clients_lock;
extern struct list_head rfv_clients;

/* debugfs.c */
void rfv_debugfs_init(void);
void rfv_debugfs_exit(void);

#endif /* _RFV_CORE_H */
