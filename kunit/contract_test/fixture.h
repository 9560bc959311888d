/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The contract, seen by a ULP with real connections, on whatever provider.
 */
#ifndef _RFV_CONTRACT_FIXTURE_H
#define _RFV_CONTRACT_FIXTURE_H

#include <linux/sizes.h>
#include <refverbs/cm.h>

#include "../fixtures/mock.h"

#define MEMORY_SIZE	SZ_256K
#define MEMORY_PAGES	(MEMORY_SIZE / PAGE_SIZE + 1)
#define MAX_OPS		128
#define SLOT		64	/* message N lies at N * SLOT in both ends' memory */
#define REMOTE_ACCESS	(RFV_ACCESS_REMOTE_READ | RFV_ACCESS_REMOTE_WRITE)

struct end;

/* One request, and what became of it. */
struct op {
	struct rfv_cqe cqe;
	struct end *end;
	struct queue *queue;
	bool silent;
	atomic_t calls;
	struct rfv_wc wc;
};

/* A queue's requests, in posting order. */
struct queue {
	struct op ops[MAX_OPS];
	unsigned int count;
	struct op *latest;	/* to complete */
};

/* One end of a connection. Set @attr and the hooks before it is made. */
struct end {
	struct world *world;
	struct rfv_witness *witness;
	struct rfv_conn_attr attr;
	struct rfv_conn *conn;
	struct rfv_cq *polled;
	struct completion established;
	struct queue sends;
	struct queue receives;
	unsigned int first_receives;	/* posted by the prepare callback */
	u16 local_port;			/* when connecting; 0 for any */
	u8 *memory;
	struct rfv_mapping mapping;
	void (*on_established)(struct end *end);
	void (*on_done)(struct op *op);
	void (*on_closed)(struct end *end);
};

/* A client that listens on @device. Only its last request is kept. */
struct world {
	struct kunit *test;
	struct rfv_pair *pair;
	struct rfv_client *client;
	struct rfv_device *device;
	struct rfv_pd *pd;
	struct sockaddr_storage address;
	struct rfv_listener *listener;
	struct rfv_request *request;
	struct completion requested;
	wait_queue_head_t progress;
};

int world_init(struct kunit *test);
struct sockaddr *world_address(struct world *world, u16 port);
struct rfv_listener *world_listen(struct world *world, const struct rfv_owner *owner,
				  const struct sockaddr *local);
/* Wait for a request. It is put when the case ends, or by rfv_test_put(). */
struct rfv_request *world_next_request(struct world *world);
/* Returns when the removal has. */
void world_remove_device(struct world *world);
bool world_is_iwarp(const struct world *world);

struct end *end_create(struct world *world);
void end_use_cq(struct end *end, enum rfv_poll poll);
void end_connect(struct end *end);
void end_accept(struct end *end, struct rfv_request *request);
void ends_join(struct end *active, struct end *passive);
/* Waits for the closed callback, which checks that every request has completed once. */
int end_wait_closed(struct end *end);

struct op *end_op(struct end *end, struct queue *queue);
/* Fills in the request's CQE. */
struct op *end_post(struct end *end, struct rfv_send_wr *wr);
struct op *end_send(struct end *end, unsigned int slot, u32 length);
struct op *end_receive(struct end *end);
struct op *end_write(struct end *end, const struct rfv_region *region, u32 length, u32 flags);
struct rfv_mr *end_mr(struct end *end, const struct rfv_owner *owner);
struct op *end_register(struct end *end, struct rfv_mr *mr, const struct rfv_region *region);
/* Register all of the end's memory, and wait for that. */
struct rfv_region end_expose(struct end *end, struct rfv_mr *mr);
/* Returns the status. */
int op_wait(struct op *op);
void expect_message(struct end *from, struct end *to, unsigned int slot, u32 length);
/* Check that two connections can share an SRQ. */
void world_share_srq(struct world *world);

#endif /* _RFV_CONTRACT_FIXTURE_H */
