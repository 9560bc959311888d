/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * rxe or siw in disguise as hardware: with its limits and its reports, and with a
 * record of what the bridge asks of it.
 */
#ifndef _RFV_STRICT_DISGUISE_H
#define _RFV_STRICT_DISGUISE_H

#include <rdma/ib_verbs.h>
#include <refverbs/compat/kunit.h>

#include "../fixture.h"

#define MAX_POSTS	64

/* What is left 0 stays as the real adapter has it. */
struct disguise {
	enum rdma_driver_id driver;
	u64 page_sizes;
	u32 max_pages;
};

/* A send request that a reliable QP was given. */
struct post {
	enum ib_wr_opcode opcode;
	int flags;
	/* How many send completions had been polled by then, from all of the adapter's CQs. */
	unsigned int completions;
};

struct record {
	struct post posts[MAX_POSTS];
	atomic_t num_posts;
	atomic_t completions;
	/* RCU's state at the last deregistration, and when an INVALIDATE was last polled. */
	struct rcu_gp_seq deregistered;
	struct rcu_gp_seq invalidated;
	/* Set by a case: how many DREQs are yet to be lost, and that no send completes. */
	atomic_t dreqs_to_lose;
	bool stalled;
	struct completion withheld;
	/* Empty WRITEs and READs are kept out of @posts. @probers has a bit for each QP. */
	struct completion probed;
	enum ib_wr_opcode probe_opcode;
	unsigned long probers;
};

extern struct record record;

/* Disguise the adapter until the case ends. */
struct ib_device *disguise_adapter(struct kunit *test, const struct disguise *disguise);
/* The device is deleted when the case ends. Returns what the control file did. */
int bridge_port(struct kunit *test, const char *name, const struct ib_device *ib, u32 port);
/* Both of those, and then the contract's world on that device. */
struct world *disguised_world(struct kunit *test, const struct disguise *disguise);
/* Give a file of sysfs another value until the case ends. */
void override_file(struct kunit *test, const char *path, const char *value);
/* Skip the case unless the adapter really is of this driver. */
void needs_driver(struct kunit *test, enum rdma_driver_id driver);
/* The latest post of @opcode. */
const struct post *last_post(struct kunit *test, enum ib_wr_opcode opcode);

#endif /* _RFV_STRICT_DISGUISE_H */
