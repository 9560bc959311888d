/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the KUnit suites may see of the protocol. Other kernels have none of it.
 */
#ifndef _RFV_CM_INSPECT_H
#define _RFV_CM_INSPECT_H

#include <linux/types.h>

#include "limits.h"
#include "states.h"

struct rfv_device;

/* A record, as found by rfv_cm_inspect(). */
struct rfv_cm_view {
	enum rfv_cm_state state;
	u32 local_id;
	bool timer_set;
	unsigned int timer_ms;
};

int rfv_cm_visits(enum rfv_cm_state state, enum rfv_cm_event event);
void rfv_cm_note_visit(enum rfv_cm_state state, enum rfv_cm_event event);

struct rfv_cm_limits *rfv_cm_inspect_limits(void);
unsigned int rfv_cm_inspect(struct rfv_device *device, struct rfv_cm_view *views,
			    unsigned int room);
bool rfv_cm_inspect_fire(struct rfv_device *device, u32 local_id);
bool rfv_cm_inspect_raise(struct rfv_device *device, u32 local_id, enum rfv_cm_event event);
int rfv_cm_inspect_visits(enum rfv_cm_state state, enum rfv_cm_event event);
bool rfv_cm_inspect_await(enum rfv_cm_state state, enum rfv_cm_event event, int seen,
			  unsigned long timeout);

#endif /* _RFV_CM_INSPECT_H */
