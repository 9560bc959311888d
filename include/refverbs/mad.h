/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Management datagrams: agents, transactions, path queries and redirection.
 */
#ifndef _REFVERBS_MAD_H
#define _REFVERBS_MAD_H

#include <rdma/ib_mad.h>
#include <refverbs/device.h>

/**
 * struct rfv_mad_agent_attr - what an agent speaks
 * @mgmt_class: the management class. The two subnet management classes use QP 0.
 * @class_version: its version
 * @own_qp: use a QP of the agent's own, instead of QP 1: a target for redirects
 * @receive: optional: serve the class. It is lent each incoming MAD that is not a
 *	response, in process context. A class has one server on each QP.
 */
struct rfv_mad_agent_attr {
	u8 mgmt_class;
	u8 class_version;
	bool own_qp;
	void (*receive)(struct rfv_mad_agent *agent, const struct ib_mad *mad,
			const struct rfv_endpoint *from);
};

/**
 * struct rfv_mad_transaction - a request that expects a response
 * @to: where to send it
 * @mad: the request. The core fills in its transaction ID.
 * @timeout_ms: for each try
 * @retries: tries after the first
 * @done: comes exactly once, in process context, before the agent's closed
 *	callback. With status 0 it is lent the response; otherwise that is NULL,
 *	and the status is -ETIMEDOUT, -ECANCELED or a redirect's error.
 */
struct rfv_mad_transaction {
	struct rfv_endpoint to;
	struct ib_mad mad;
	unsigned int timeout_ms;
	unsigned int retries;
	void (*done)(struct rfv_mad_transaction *transaction, int status,
		     const struct ib_mad *response);
	/* private: */
};

/**
 * struct rfv_path_query - a request for the path to a GID
 * @path: the caller sets the destination GID, and optionally the source GID and
 *	the P_Key; on success all is filled in
 * @done: as for a transaction; the status may also be -EHOSTUNREACH
 */
struct rfv_path_query {
	struct rfv_path path;
	void (*done)(struct rfv_path_query *query, int status);
	/* private: */
};

struct rfv_mad_agent *rfv_mad_agent_create(const struct rfv_owner *owner,
					   struct rfv_device *device,
					   const struct rfv_mad_agent_attr *attr);
u32 rfv_mad_agent_qpn(const struct rfv_mad_agent *agent);

/* One way, as it stands: a response or a CM message. Process or softirq context. */
int rfv_mad_send(struct rfv_mad_agent *agent, const struct rfv_endpoint *to,
		 const struct ib_mad *mad);

/* The transaction is lent until its done callback. Process or softirq context. */
int rfv_mad_transact(struct rfv_mad_agent *agent, struct rfv_mad_transaction *transaction);
void rfv_mad_cancel(struct rfv_mad_agent *agent, struct rfv_mad_transaction *transaction);

/* Through any agent: asks the SA on InfiniBand, and the provider on RoCE. */
int rfv_path_query(struct rfv_mad_agent *agent, struct rfv_path_query *query);
void rfv_path_query_cancel(struct rfv_mad_agent *agent, struct rfv_path_query *query);

#endif /* _REFVERBS_MAD_H */
