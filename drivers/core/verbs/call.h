/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The inside of a service. Its calls come in stocks: one for each connection, or one for
 * each device. A connection's memory is so freed only after all its completions:
 *
 *	service <- stock <- [SRQ <-] connection		each the parent of the next
 */
#ifndef _RFV_CALL_H
#define _RFV_CALL_H

#include <refverbs/service.h>

#include "verbs.h"

struct rfv_service {
	struct rfv_object object;
	struct rfv_service_attr attr;
};

/**
 * struct rfv_stock - calls, with their buffers mapped for one device
 * @object: its object
 * @attr: the service's
 * @srq: where the calls wait, or NULL if that is in one connection's receive queue
 * @pd_tie: holds the PD of the mappings
 * @count: how many calls
 * @calls: see there
 */
struct rfv_stock {
	struct rfv_object object;
	const struct rfv_service_attr *attr;
	struct rfv_srq *srq;
	struct rfv_parent_tie pd_tie;
	u32 count;
	struct rfv_call_state *calls[];
};

/**
 * struct rfv_call_state - a call, whether under way or waiting for a message
 * @call: the ULP's view
 * @stock: whose
 * @cqe: for its receive, its fetch and its reply, of which one at a time is outstanding
 * @next: the step that @cqe or @deferred leads to
 * @deferred: its place in the CQ, when it has been resumed
 * @header: maps that of @call, for as long as the stock exists
 * @body: likewise
 * @reply: likewise
 * @send: the reply's request
 * @send_sge: its buffer
 * @mover: moves its data, and holds its place in the line for the send queue
 * @context: the ULP's
 */
struct rfv_call_state {
	struct rfv_call call;
	struct rfv_stock *stock;
	struct rfv_cqe cqe;
	rfv_step_fn next;
	struct rfv_deferred deferred;
	struct rfv_mapping header;
	struct rfv_mapping body;
	struct rfv_mapping reply;
	struct rfv_send_wr send;
	struct rfv_sge send_sge;
	struct rfv_mover mover;
	u8 context[] __aligned(8);
};

/* call.c */
int rfv_call_post(struct rfv_call_state *state, struct rfv_qp *qp);

#endif /* _RFV_CALL_H */
