/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the files that implement an object's lifetime share. What the rest of the core
 * needs of them is in ../core.h.
 */
#ifndef _RFV_OBJECT_H
#define _RFV_OBJECT_H

#include "../core.h"

/* holds.c */
void rfv_hold_add(struct rfv_object *object, const char *why);
bool rfv_hold_remove(struct rfv_object *object, const char *why);
void rfv_object_free_holds(struct rfv_object *object);

/* state.c */
void rfv_object_set_state(struct rfv_object *object, enum rfv_state state);

/* close_set.c */
bool rfv_close_set_join(struct rfv_close_set *set, struct rfv_close_member *member,
			struct rfv_object *object);
void rfv_close_set_leave(struct rfv_close_set *set, struct rfv_close_member *member);

/* timer.c */
void rfv_timers_cancel(struct rfv_object *object);

/* parents.c */
int rfv_object_tie(struct rfv_object *object, struct rfv_device *device, struct rfv_object *parent);
void rfv_object_untie(struct rfv_object *object);
void rfv_object_unblock_parents(struct rfv_object *object);
void rfv_object_free(struct rfv_object *object);

/* teardown.c */
void rfv_object_init_teardown(struct rfv_object *object);

#endif /* _RFV_OBJECT_H */
