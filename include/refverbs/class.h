/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The inside of an object, for the modules that implement kinds of object or
 * act on their behalf: the core, the CM and the providers. Not for ULPs.
 *
 * Three counts take an object to its end. Each starts at one, and whoever takes
 * it to zero starts the next stage, so nobody ever waits:
 *
 *   active		open + calls inside + children not stopped		-> stop
 *   close_blockers	not stopped + callbacks due + children not closed	-> closed()
 *   kref		not closed + holders + children + pins			-> release()
 *
 * To "enter" an object is to take an active reference, as on a kernfs node. That
 * fails once the object is closed.
 */
#ifndef _REFVERBS_CLASS_H
#define _REFVERBS_CLASS_H

#include <linux/kref.h>
#include <linux/list.h>
#include <linux/llist.h>
#include <linux/refcount.h>
#include <linux/spinlock.h>
#include <linux/timer.h>
#include <linux/timerqueue.h>
#include <linux/workqueue.h>
#include <refverbs/object.h>

struct seq_file;

/**
 * enum rfv_state - the one way that an object goes
 * @RFV_NEW: being built; it makes no callback
 * @RFV_OPEN: in use
 * @RFV_CLOSING: refuses new work
 * @RFV_STOPPED: fenced; the provider's half is gone
 * @RFV_CLOSED: the closed callback has returned
 * @RFV_RELEASED: the release callback is running
 */
enum rfv_state {
	RFV_NEW,
	RFV_OPEN,
	RFV_CLOSING,
	RFV_STOPPED,
	RFV_CLOSED,
	RFV_RELEASED,
};

/**
 * struct rfv_class - a kind of object. All but @name is optional.
 * @name: one word, for listings and traces
 * @is_part: the object is made and held by its parent, so it is not one of that
 *	parent's holders: the parent's last put must still close both
 * @may_wait: @notify may wait for other callbacks, and gets workers of its own
 * @stop: make the fence. Called once for a published object, on the stack's
 *	worker, when it is closed, nobody has it entered, its children have stopped
 *	and its timers are cancelled. The device and the parents have not stopped.
 *	May sleep, but not for a ULP, a peer or memory.
 * @notify: make the ULP's callbacks, after rfv_object_notify(); on the client's
 *	worker, one call at a time, before closed. The object may have closed or
 *	stopped meanwhile: it is for @notify to decide what is still delivered.
 * @closed: called after the owner's closed callback; drop the stack's holds here
 * @free: free what the object points to, after the owner's release callback.
 *	The parents are still valid.
 * @show: add " name value" pairs to the object's line in listings; no spaces in
 *	either. Called in any state from open to released, with a mutex held that
 *	reclaim needs.
 */
struct rfv_class {
	const char *name;
	bool is_part;
	bool may_wait;
	void (*stop)(struct rfv_object *object);
	void (*notify)(struct rfv_object *object);
	void (*closed)(struct rfv_object *object);
	void (*free)(struct rfv_object *object);
	void (*show)(struct rfv_object *object, struct seq_file *seq);
};

/* What objects close with: a client, a device, or a parent. */
struct rfv_close_set {
	spinlock_t lock;		/* @members, @sealed */
	struct list_head members;
	bool sealed;
};

/* An object's place in one close set. */
struct rfv_close_member {
	struct list_head node;
	struct rfv_object *object;
};

/* An object's hold on one of its parents. */
struct rfv_parent_tie {
	struct rfv_close_member in_parent;
	struct rfv_object *parent;
	struct rfv_parent_tie *next;
};

#define RFV_HOLD_NAMES 6

/* The references of one name. */
struct rfv_hold {
	const char *why;
	unsigned int count;
};

/* Room for some names. The object has the first of a list. */
struct rfv_holds {
	struct rfv_hold names[RFV_HOLD_NAMES];
	struct rfv_holds *more;
};

/**
 * struct rfv_object - the first member of every object
 * @class: its kind
 * @client: its owner
 * @device: NULL if it has none
 * @context: the ULP's
 * @id: names it in listings and traces
 * @reason: why it closed; valid once rfv_is_open() is false
 */
struct rfv_object {
	const struct rfv_class *class;
	struct rfv_client *client;
	struct rfv_device *device;
	void *context;
	u32 id;
	int reason;
	/* private: */
	enum rfv_state state;
	refcount_t active;
	refcount_t close_blockers;
	struct kref kref;
	spinlock_t lock;		/* @state, @reason, the holds, the next two */
	bool closed_early;		/* closed while still new */
	bool notify_due;
	bool noio;
	bool labelled;
	unsigned int builder_scope;	/* while new: for memalloc_noio_restore() */
	unsigned int holders;
	struct rfv_holds holds;
	void (*closed)(struct rfv_object *object, int reason);
	void (*release)(void *context);
	struct task_struct *runner;	/* who is in one of its callbacks */
	struct rfv_close_set children;
	struct rfv_parent_tie *parents;
	struct rfv_parent_tie named_parent;
	struct rfv_close_member in_client;
	struct rfv_close_member in_device;
	struct list_head client_node;
	struct rfv_timer *timers;
	struct work_struct stop_work;
	struct work_struct notify_work;
	struct work_struct finish_work;
	struct rcu_head rcu;
};

/**
 * rfv_object_alloc() - start building an object
 * @class: its kind
 * @size: of the structure whose first member it is; zeroed, and freed by the
 *	core after an RCU grace period
 * @owner: its owner
 * @device: optional
 *
 * Until rfv_object_publish() succeeds or rfv_object_discard() is called, the
 * object's parents cannot stop and its device cannot go, so the provider may be
 * called. Wait for no ULP in between. The calling thread is in a NOIO scope for as
 * long, so that call must be its own.
 *
 * Context: Process context; sleeps.
 * Return: The new object, or ERR_PTR() of -ENOMEM, -ENOSPC at the client's limit,
 * -EINVAL, -ESHUTDOWN or -ENODEV.
 */
void *rfv_object_alloc(const struct rfv_class *class, size_t size,
		       const struct rfv_owner *owner, struct rfv_device *device);

/**
 * rfv_object_add_parent() - give a new object one more parent
 * @object: not yet published
 * @tie: a member of @object's structure
 * @parent: held or borrowed; of the same client and device
 *
 * Context: Process context.
 * Return: 0, -EINVAL, -ESHUTDOWN or -ENODEV.
 */
int rfv_object_add_parent(struct rfv_object *object, struct rfv_parent_tie *tie,
			  struct rfv_object *parent);

/**
 * rfv_object_publish() - open a new object
 * @object: fully built
 *
 * Context: Process context.
 * Return: 0, with the caller holding the %RFV_CREATOR reference; the object may
 * close, stop and make callbacks at any moment. Or an error, because a parent,
 * the client or the device has closed: undo what was built, and discard.
 */
int rfv_object_publish(struct rfv_object *object);

/**
 * rfv_object_discard() - free an object that was never published
 * @object: gone afterwards. None of its class's operations is called.
 *
 * Context: Process context.
 */
void rfv_object_discard(struct rfv_object *object);

/**
 * rfv_object_enter() - keep an open object from stopping, for a short while
 * @object: held, borrowed, pinned, or found in a table under RCU or its lock
 *
 * While it is entered the object's memory, its parents, the provider and its half of
 * the object all exist. Device removal waits for those inside, so never run or
 * wait for ULP code there, and allocate only in a NOIO scope.
 *
 * Context: Any context.
 * Return: False if the object is not open.
 */
static inline bool __must_check rfv_object_enter(struct rfv_object *object)
{
	/* Pairs with the release in rfv_object_set_state(): it is fully built. */
	return smp_load_acquire(&object->state) == RFV_OPEN &&
	       refcount_inc_not_zero(&object->active);
}

/**
 * rfv_object_serves_reclaim() - whether freeing memory may depend on an object
 * @object: held, borrowed, pinned or entered
 *
 * That is so if it was created in a NOIO scope. Its packets may use the kernel's reserves.
 *
 * Context: Any context.
 * Return: True if so.
 */
static inline bool rfv_object_serves_reclaim(const struct rfv_object *object)
{
	return READ_ONCE(object->noio);
}

void rfv_object_quiesced(struct rfv_object *object);

/**
 * rfv_object_leave() - undo rfv_object_enter()
 * @object: may be gone afterwards, unless it is held or pinned
 *
 * Context: Any context.
 */
static inline void rfv_object_leave(struct rfv_object *object)
{
	if (refcount_dec_and_test(&object->active))
		rfv_object_quiesced(object);
}

/**
 * rfv_object_error() - what a call on a closed object returns
 * @object: held, borrowed or pinned
 *
 * Context: Any context.
 * Return: -ENODEV if its device is gone, otherwise -ESHUTDOWN.
 */
int rfv_object_error(const struct rfv_object *object);

/**
 * rfv_object_pin() - keep an object's memory, but not keep it running
 * @object: published; held, borrowed, entered, or known not to have stopped
 *
 * A pin delays release, and so rfv_client_unregister(): keep none across a wait
 * for a peer, and put none in a packet.
 *
 * Context: Any context.
 */
static inline void rfv_object_pin(struct rfv_object *object)
{
	kref_get(&object->kref);
}

/**
 * rfv_object_unpin() - undo rfv_object_pin()
 * @object: may be gone afterwards
 *
 * Context: Any context.
 */
void rfv_object_unpin(struct rfv_object *object);

/**
 * rfv_object_notify() - have the class's notify operation called
 * @object: held, borrowed, pinned, or known not to have stopped
 *
 * Calls that come before the operation starts are merged.
 *
 * Context: Any context; also from the class's stop operation.
 * Return: False, and nothing happens, if the object is new or has stopped.
 */
bool rfv_object_notify(struct rfv_object *object);

/**
 * rfv_object_callback_begin() - make a callback from the caller's own thread
 * @object: held. The class sees to it that no other callback can be running.
 *
 * Holds closed back until rfv_object_callback_end().
 *
 * Context: Process context.
 * Return: False if the object is not open: make no callback then.
 */
bool rfv_object_callback_begin(struct rfv_object *object);

/**
 * rfv_object_callback_end() - undo rfv_object_callback_begin()
 * @object: held
 *
 * Context: Process context.
 */
void rfv_object_callback_end(struct rfv_object *object);

/**
 * rfv_object_show() - print an object's line of the listing
 * @object: held
 * @seq: where to
 *
 * Context: Process context.
 */
void rfv_object_show(struct rfv_object *object, struct seq_file *seq);

/**
 * rfv_object_wait_stopped() - wait for a closed object's stop, which needs no ULP
 * @object: held or pinned
 *
 * Context: Process context; sleeps. Not with an object entered, nor in a stop operation.
 */
void rfv_object_wait_stopped(struct rfv_object *object);

/**
 * struct rfv_timer - the one way to run stack code later on an object's behalf
 *
 * Its function runs with the object entered, so never after the object closes,
 * and the core cancels it before the stop. It may lie in the provider's half.
 */
struct rfv_timer {
	/* private: */
	struct rfv_object *object;
	struct rfv_timer *next;
	void (*expired)(struct rfv_timer *timer);
	bool sleeps;
	bool used;			/* there may be something to cancel */
	struct timer_list timer;
	union {
		struct work_struct work;
		struct {
			struct llist_node node;
			atomic_t queued;
		};
	};
};

/**
 * rfv_timer_init() - give a new object a timer
 * @timer: valid until the object's stop operation is called
 * @object: not yet published
 * @expired: runs no ULP code
 * @sleeps: run @expired on the stack's worker, in the object's NOIO scope and
 *	never beside itself. Otherwise it runs in a softirq, maybe on two CPUs at once.
 *
 * Context: Process context.
 */
void rfv_timer_init(struct rfv_timer *timer, struct rfv_object *object,
		    void (*expired)(struct rfv_timer *timer), bool sleeps);

/**
 * rfv_timer_arm() - make a timer expire no later than a given time
 * @timer: of an object that is held, borrowed, pinned or entered
 * @delay: in jiffies. With 0 the function is queued at once, for this CPU's worker
 *	or softirq, and does not wait for a tick.
 *
 * An earlier expiry stands, and there is no cancelling: keep a deadline, and let
 * the function compare it with the clock. That is cheap, and free of races.
 *
 * Context: Any context.
 * Return: False, and nothing is armed, if the object is not open.
 */
bool rfv_timer_arm(struct rfv_timer *timer, unsigned long delay);

/**
 * rfv_timer_has_delay() - whether a delay that a timer was armed with is still running
 * @timer: its function can tell by this why it was called
 *
 * Context: Any context.
 * Return: True if so.
 */
static inline bool rfv_timer_has_delay(const struct rfv_timer *timer)
{
	return timer_pending(&timer->timer);
}

/**
 * struct rfv_deadlines - many deadlines that share one timer, and so one worker
 * @timer: armed for the earliest
 * @queue: in jiffies. The user has a lock that guards it, and holds that for each call.
 */
struct rfv_deadlines {
	struct rfv_timer timer;
	struct timerqueue_head queue;
};

/**
 * rfv_deadlines_init() - give a new object a queue of deadlines
 * @deadlines: valid until the object's stop operation is called
 * @object: not yet published
 * @expired: may sleep. It calls rfv_deadlines_take_due() until that returns NULL, or
 *	else arms the timer again.
 *
 * Context: Process context.
 */
void rfv_deadlines_init(struct rfv_deadlines *deadlines, struct rfv_object *object,
			void (*expired)(struct rfv_timer *timer));

/**
 * rfv_deadline_set() - set a deadline, or move it
 * @deadlines: the queue
 * @deadline: from timerqueue_init(); lent until it is cleared or taken
 * @delay: in jiffies
 *
 * Context: Any context.
 */
void rfv_deadline_set(struct rfv_deadlines *deadlines, struct timerqueue_node *deadline,
		      unsigned long delay);

/**
 * rfv_deadline_clear() - take a deadline out of its queue, if it is in it
 * @deadlines: the queue
 * @deadline: the caller's again
 *
 * Context: Any context.
 */
static inline void rfv_deadline_clear(struct rfv_deadlines *deadlines,
				      struct timerqueue_node *deadline)
{
	if (timerqueue_node_queued(deadline))
		timerqueue_del(&deadlines->queue, deadline);
}

/**
 * rfv_deadlines_take_due() - take a deadline that has come, or arm the timer for the next
 * @deadlines: the queue
 *
 * Context: Any context.
 * Return: The deadline, which is the caller's again; or NULL.
 */
struct timerqueue_node *rfv_deadlines_take_due(struct rfv_deadlines *deadlines);

#endif /* _REFVERBS_CLASS_H */
