/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The torture test: ULPs that do anything that the contract allows, from anywhere.
 */
#ifndef _RFV_TORTURE_H
#define _RFV_TORTURE_H

#include <linux/rwsem.h>
#include <refverbs/cm.h>

#define TENANT_SLOTS	24
#define PORTS		4
#define FIRST_PORT	9100

enum kind { GROUP, WORK, LISTENER, REQUEST, CONN, MR, CQ };

struct slot {
	struct rfv_object *object;
	enum kind kind;
};

/* A client, and a table of references that anybody may use, replace or drop. */
struct tenant {
	struct rw_semaphore alive;	/* read to create from nothing; written to unregister */
	struct rfv_client *client;
	spinlock_t lock;		/* @slots, @leaving */
	struct slot slots[TENANT_SLOTS];
	bool leaving;
	atomic_t actors;
	atomic_t callbacks;
};

/* The context of an object. It is freed by release, so KASAN sees any later use. */
struct actor {
	struct tenant *tenant;
	struct actor *parent;
	atomic_t in_callback;
	bool closed;
	void (*on_closed)(struct actor *actor);
	void (*on_release)(struct actor *actor);
};

enum tally {
	LIFETIMES, ESTABLISHED, COMPLETIONS, REMOVALS, UNREGISTERS, LIVE_CONNS, BREACHES, TALLIES
};

/* main.c */
extern atomic_t tallies[TALLIES];
u32 roll(u32 sides);
bool is_driver_thread(void);
void lifetime_ended(void);
struct sockaddr *server_address(u16 port, bool listening, struct sockaddr_storage *address);
u8 any_traffic_class(void);
void check_contract(bool holds, const char *rule, const char *function);
#define CONTRACT(rule) check_contract(rule, #rule, __func__)

/* actor.c */
void *actor_create(struct tenant *tenant, size_t size, struct rfv_owner *owner);
bool actor_born(struct actor *actor, struct rfv_owner *owner, struct rfv_object *object);
void callback_begin(struct actor *actor);
void callback_end(struct actor *actor);
void slot_store(struct tenant *tenant, struct rfv_object *object, enum kind kind);
void slots_empty(struct tenant *tenant);
void meddle(struct tenant *tenant, bool may_sleep);
void meddle_with_self(struct actor *actor, struct rfv_object *object, enum kind kind);
void create_something(struct tenant *tenant);

/* conn.c */
void conn_listen(struct tenant *tenant);
void conn_connect(struct tenant *tenant);
void conn_answer(struct tenant *tenant, struct rfv_request *request);
void conn_post(struct rfv_conn *conn);

#endif /* _RFV_TORTURE_H */
