// SPDX-License-Identifier: GPL-2.0-only
/*
 * Following redirects, for a requester that need not know of them. All of it
 * runs under the agent's lock and inside its gate.
 *
 * A redirect by GID makes its transaction wait for a path query, its lookup. That
 * goes to the SA, which may be redirected by GID in its turn. The path to the new
 * SA is then asked of the SA that named it, and this last query may be redirected
 * only by LID. So lookups nest two deep at most.
 */
#include <net/ipv6.h>

#include "internal.h"

static bool is_for_sa(const struct rfv_mad_transaction *t)
{
	return t->mad.mad_hdr.mgmt_class == IB_MGMT_CLASS_SUBN_ADM;
}

/* Such a lookup is answered where others are redirected, so the cache is not for it. */
static bool looks_for_sa(const struct rfv_mad_transaction *t)
{
	return t->waiter && is_for_sa(t->waiter);
}

static struct rfv_redirect_key key_of(struct rfv_mad_agent *agent,
				      const struct rfv_mad_transaction *t)
{
	const struct ib_vendor_mad *mad = (const void *)&t->mad;
	const struct rfv_path *path = &t->to.path;
	struct rfv_redirect_key key = {
		.origin = rfv_mad_port_place(agent->port, &t->to),
		.sgid = path->sgid,
		.flow_label = path->flow_label,
		.slid = path->slid,
		.sl = path->sl,
		.traffic_class = path->traffic_class,
		.hop_limit = path->hop_limit,
		.mgmt_class = mad->mad_hdr.mgmt_class,
		.class_version = mad->mad_hdr.class_version,
	};

	lockdep_assert_held(&agent->lock);

	if (rfv_mad_data_offset(key.mgmt_class) == IB_MGMT_VENDOR_HDR)
		memcpy(key.oui, mad->oui, sizeof(key.oui));
	return key;
}

/* For a transaction that sets out: skips the redirects that are known to come. */
void rfv_redirect_recall(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t)
{
	struct rfv_redirect_key key = key_of(agent, t);
	struct rfv_mad_port *port = agent->port;

	t->hops = 0;
	t->epoch = atomic_read(&port->cache.epoch);
	t->remembered = !looks_for_sa(t) && rfv_redirect_cache_find(&port->cache, &key, &t->target);
	if (t->remembered)
		rfv_count(&port->counters, RFV_MAD_REDIRECTS_RECALLED);
}

/* For a transaction that has its answer: only a target that answers is worth keeping. */
void rfv_redirect_remember(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t)
{
	struct rfv_redirect_key key;
	struct rfv_mad_place end;

	if (!t->hops || looks_for_sa(t))
		return;

	key = key_of(agent, t);
	end = rfv_mad_port_place(agent->port, &t->target);
	if (memcmp(&end, &key.origin, sizeof(end)))
		rfv_redirect_cache_store(&agent->port->cache, &key, &t->target, t->epoch);
}

/* The target has failed or moved on. Returns whether it came from the cache. */
static bool forget(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t)
{
	struct rfv_redirect_key key = key_of(agent, t);

	if (!t->remembered)
		return false;

	t->remembered = false;
	rfv_redirect_cache_forget(&agent->port->cache, &key);
	return true;
}

/* Returns whether the transaction starts again from its original address; once at most. */
bool rfv_redirect_fall_back(struct rfv_mad_agent *agent, struct rfv_mad_transaction *t)
{
	if (!forget(agent, t))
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
		if (!memcmp(&place, &t->trail[i], sizeof(place)))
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

	if (looks_for_sa(t))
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
	err = rfv_path_query_prepare(agent->port, lookup, is_for_sa(t) ? &t->target : NULL);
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
	forget(agent, t);

	err = rfv_redirect_unpack(agent->object.device, (const void *)response + offset, &redirect);
	if (err)
		return err;
	if (t->hops == RFV_MAD_MAX_REDIRECTS)
		return -EMLINK;

	t->trail[t->hops++] = rfv_mad_port_place(agent->port, &t->target);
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
