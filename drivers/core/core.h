/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the core's files share.
 *
 * Lock order, outermost first. Every spinlock may be taken in a hard interrupt,
 * except a scope's and the shared_lock.
 *
 *	rfv_clients_lock -> rfv_client.objects_lock		mutexes
 *	rfv_registry_lock					mutex
 *	the providers' locks
 *	rfv_wq.post_lock, rfv_srq.lock, rfv_mr_pool.lock, rfv_work.lock,
 *	rfv_client.shared_lock, rfv_scope.lock, the watch lock, a mapping list's
 *	rfv_cq.lock, rfv_object.lock, rfv_device.port_lock
 */
#ifndef _RFV_CORE_H
#define _RFV_CORE_H

#include <linux/hashtable.h>
#include <linux/mutex.h>
#include <linux/sched/mm.h>
#include <linux/xarray.h>
#include <refverbs/connector.h>

/**
 * struct rfv_client - one user of the stack
 * @name: for listings and traces
 * @node: in &rfv_clients
 * @live: one until it is unregistered, and one for each object not yet freed
 * @idle: completed when @live reaches zero
 * @scope: its objects that have not stopped
 * @objects_lock: guards @objects; nothing is allocated under it
 * @objects: its published objects, until they are released
 * @callback_wq: runs its callbacks, but for the next two kinds
 * @completion_wq: runs done callbacks
 * @work_wq: runs its work objects, which may wait for either of the others
 * @shared_lock: guards @shared
 * @shared: its default PDs and shared CQs, by device
 * @next_cpu: spreads its CQs
 */
struct rfv_client {
	char name[RFV_NAME_MAX];
	struct list_head node;
	refcount_t live;
	struct completion idle;
	struct rfv_scope scope;
	struct mutex objects_lock;	/* see above */
	struct list_head objects;
	struct workqueue_struct *callback_wq;
	struct workqueue_struct *completion_wq;
	struct workqueue_struct *work_wq;
	spinlock_t shared_lock;		/* see above */
	DECLARE_HASHTABLE(shared, 6);
	atomic_t next_cpu;
};

/* main.c. Neither runs ULP code, and stops do not queue behind timers that allocate. */
extern struct workqueue_struct *rfv_stop_wq;
extern struct workqueue_struct *rfv_timer_wq;

/* client.c */
extern struct mutex rfv_clients_lock;
extern struct list_head rfv_clients;
int rfv_client_charge(struct rfv_client *client);
void rfv_client_uncharge(struct rfv_client *client);

/* scope.c */
void rfv_scope_init(struct rfv_scope *scope);
bool rfv_scope_join(struct rfv_scope *scope, struct rfv_tie *tie, struct rfv_object *member);
void rfv_scope_leave(struct rfv_scope *scope, struct rfv_tie *tie);
void rfv_scope_close(struct rfv_scope *scope, int reason);

/* object.c */
void rfv_object_set_state(struct rfv_object *object, enum rfv_state state);
const char *rfv_state_name(enum rfv_state state);
void *rfv_object_open(struct rfv_object *object);
void rfv_object_untie(struct rfv_object *object);
void rfv_object_unblock_parents(struct rfv_object *object);
void rfv_object_free(struct rfv_object *object);

/* reference.c */
#define RFV_HOLDS_TEXT_MAX 160
void rfv_object_describe_holds(struct rfv_object *object, char *text, size_t size);
void rfv_object_free_holds(struct rfv_object *object);

/* teardown.c */
void rfv_object_init_teardown(struct rfv_object *object);
void rfv_object_unblock(struct rfv_object *object);

/* Hold back the closed callback of an object that has not stopped. */
static inline void rfv_object_block(struct rfv_object *object)
{
	refcount_inc(&object->busy);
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

/* timer.c */
void rfv_timers_init(void);
void rfv_timers_exit(void);
void rfv_timers_cancel(struct rfv_object *object);

/* device.c */
extern struct mutex rfv_registry_lock;
extern struct xarray rfv_devices;

/* monitor.c */
int rfv_monitors_add_device(struct rfv_device *device);
void rfv_monitors_remove_device(struct rfv_device *device);
void rfv_monitors_tell(struct rfv_device *device, enum rfv_device_event event);

/* shared.c */
#define RFV_SHARED_PD U32_MAX
struct rfv_object *rfv_shared_find(struct rfv_client *client, struct rfv_device *device, u32 key);
struct rfv_object *rfv_shared_adopt(struct rfv_object *object, u32 key);
void rfv_shared_forget(struct rfv_object *object);

/* pd.c */
struct rfv_pd *rfv_pd_pin_default(struct rfv_client *client, struct rfv_device *device);

/* mapping.c */
void rfv_mappings_init(void);
unsigned int rfv_mappings_revoke(struct rfv_device *device, struct rfv_client *client);

/* mr.c */
struct rfv_mr *rfv_mr_create_pooled(struct rfv_mr_pool *pool, struct rfv_pd *pd,
				    unsigned int max_pages);

/* counters.c */
void rfv_counters_show(struct seq_file *seq);

/* debugfs.c */
void rfv_debugfs_init(void);
void rfv_debugfs_exit(void);

/* diag.c */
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

extern struct rfv_counters rfv_core_counters;
int rfv_diag_init(void);
void rfv_diag_exit(void);
__printf(2, 3) void rfv_misuse(enum rfv_core_counter kind, const char *format, ...);
unsigned int rfv_allocations_until_failure(void);

#endif /* _RFV_CORE_H */
