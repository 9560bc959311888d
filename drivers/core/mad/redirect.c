// SPDX-License-Identifier: GPL-2.0-only
/*
 * Following redirects, for a requester that need not know of them. All of it
 * runs under the agent's lock and with the agent entered.
 *
 * A redirect by GID makes its transaction wait for a path query, its lookup. That
 * goes to the SA, which may be redirected by GID in its turn. The path to the new
 * SA is then asked of the SA that named it, and this last query may be redirected
 * only by LID. So lookups nest two deep at most.
 */
#include <net/ipv6.h>

#include "internal.h"

/* Returns whether the transaction starts again from its original address; once at most. */
bool rfv_redirect_fall_back(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t)
{
	if (!rfv_redirect_forget(agent, t))
		return false;

	rfv_count(&agent->port->counters, RFV_MAD_FALLBACKS);
	t->epoch = atomic_read(&agent->port->cache.epoch);
	rfv_transaction_aim(agent, t, &t->to);
	return true;
}

static int move_to(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t,
		   const struct rfv_endpoint *target)
{
	struct rfv_mad_place place = rfv_mad_port_place(agent->port, target);

	for (unsigned int i = 0; i < t->hops; i++)
		if (!memcmp(&place, &t->visited[i], sizeof(place)))
			return -ELOOP;

	rfv_transaction_aim(agent, t, target);
	return 0;
}

static int follow_lid(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t,
		      const struct rfv_redirect_target *redirect)
{
	struct rfv_endpoint target = t->target;
	struct rfv_path *path = &target.path;
	struct rfv_port_attr attr;
	int err;

	err = rfv_device_query_port(agent->object.device, &attr);
	if (err)
		return err;

	if (ipv6_addr_any(&redirect->gid)) {
		/* A bare LID from behind a router names no port of this subnet. */
		if (path->grh && !ipv6_prefix_equal(&path->dgid, &attr.gid, RFV_SUBNET_PREFIX_BITS))
			return -EDESTADDRREQ;
		path->grh = false;
	} else if (!ipv6_prefix_equal(&redirect->gid, &attr.gid, RFV_SUBNET_PREFIX_BITS)) {
		/* A redirect does not say how many routers lie on the way. */
		path->grh = true;
		path->hop_limit = U8_MAX;
	}

	if (ipv6_addr_any(&path->sgid))
		path->sgid = attr.gid;
	path->dgid = redirect->gid;
	path->dlid = redirect->lid;
	path->pkey = redirect->pkey;
	path->sl = redirect->sl;
	path->traffic_class = redirect->traffic_class;
	path->flow_label = redirect->flow_label;
	target.qpn = redirect->qpn;
	target.qkey = redirect->qkey;
	return move_to(agent, t, &target);
}

static int follow_gid(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t,
		      const struct rfv_redirect_target *redirect)
{
	const struct in6_addr *sgid = &t->target.path.sgid;
	struct rfv_path_query *lookup;
	int err;

	if (rfv_transaction_looks_for_sa(t))
		return -EDEADLK;

	lookup = rfv_zalloc(sizeof(*lookup), GFP_ATOMIC | __GFP_NOWARN);
	if (!lookup)
		return -ENOMEM;

	/* The source stays, unless the target is of the other IP version. */
	if (ipv6_addr_v4mapped(sgid) == ipv6_addr_v4mapped(&redirect->gid))
		lookup->path.sgid = *sgid;
	lookup->path.dgid = redirect->gid;
	lookup->path.pkey = redirect->pkey;
	lookup->timeout_ms = t->timeout_ms;
	err = rfv_path_query_prepare(agent->port, lookup,
				     rfv_transaction_is_for_sa(t) ? &t->target : NULL);
	if (err) {
		kfree(lookup);
		return err;
	}

	lookup->transaction.retries = t->retries;
	lookup->transaction.waiter = t;
	t->lookup = lookup;
	t->next_qpn = redirect->qpn;
	rfv_transaction_set_state(agent, t, RFV_TRANSACTION_LOOKUP);
	rfv_transaction_begin(agent, &lookup->transaction);
	return 0;
}

/* Returns 0 if the transaction goes on, or else the error to end it with. */
int rfv_redirect_follow(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t,
			const struct ib_mad *response)
{
	unsigned int offset = rfv_mad_data_offset(response->mad_hdr.mgmt_class);
	struct rfv_redirect_target redirect;
	int err;

	rfv_count(&agent->port->counters, RFV_MAD_REDIRECTS_RECEIVED);
	rfv_redirect_forget(agent, t);

	err = rfv_redirect_unpack(agent->object.device, (const void *)response + offset, &redirect);
	if (err)
		return err;
	if (t->hops == RFV_MAD_MAX_REDIRECTS)
		return -EMLINK;

	t->visited[t->hops++] = rfv_mad_port_place(agent->port, &t->target);
	return redirect.lid ? follow_lid(agent, t, &redirect) : follow_gid(agent, t, &redirect);
}

/* The transaction's lookup has found @path. Returns as rfv_redirect_follow() does. */
int rfv_redirect_resolved(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t,
			  const struct rfv_path *path)
{
	struct rfv_endpoint target = { .path = *path, .qpn = t->next_qpn, .qkey = IB_QP1_QKEY };

	target.path.grh |= t->target.path.grh;
	return move_to(agent, t, &target);
}
