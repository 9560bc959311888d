// SPDX-License-Identifier: GPL-2.0-only
/*
 * Multicast groups, and their members.
 *
 * A group is made by its first full member, and goes with its last member of any kind. The
 * first group is IPoIB's broadcast group, which its members expect to find. Whatever SL a
 * member asks for, it is told the one in which the tree closes no credit loop.
 */
#include <linux/random.h>
#include <net/ipv6.h>

#include "sa.h"

#define BROADCAST	0
#define IPOIB_QKEY	0x0b1b
#define LINK_SCOPE	2

#define MEMBERSHIP	(IB_SA_MCMEMBER_REC_PORT_GID | IB_SA_MCMEMBER_REC_JOIN_STATE)
#define CREATION	(IB_SA_MCMEMBER_REC_QKEY | IB_SA_MCMEMBER_REC_PKEY | \
			 IB_SA_MCMEMBER_REC_SL | IB_SA_MCMEMBER_REC_FLOW_LABEL | \
			 IB_SA_MCMEMBER_REC_TRAFFIC_CLASS)
/* These are compared as they stand. */
#define IDENTITY	(IB_SA_MCMEMBER_REC_QKEY | IB_SA_MCMEMBER_REC_MLID | \
			 IB_SA_MCMEMBER_REC_TRAFFIC_CLASS | IB_SA_MCMEMBER_REC_FLOW_LABEL)
#define SELECTED	(IB_SA_MCMEMBER_REC_MTU_SELECTOR | IB_SA_MCMEMBER_REC_MTU | \
			 IB_SA_MCMEMBER_REC_RATE_SELECTOR | IB_SA_MCMEMBER_REC_RATE | \
			 IB_SA_MCMEMBER_REC_PACKET_LIFE_TIME_SELECTOR | \
			 IB_SA_MCMEMBER_REC_PACKET_LIFE_TIME)

static const u16 member_widths[] = {
	128, 128, 32, 16, 2, 6, 8, 16, 2, 6, 2, 6, 4, 20, 8, 4, 4, 1, 0
};

static struct rfv_sm_group *find_group(struct rfv_sm *sm, const struct in6_addr *mgid)
{
	for (unsigned int i = 0; i < sm->paths->nr_groups; i++) {
		if (sm->groups[i].record.mlid && ipv6_addr_equal(&sm->groups[i].record.mgid, mgid))
			return &sm->groups[i];
	}
	return NULL;
}

/* The caller has filled in the rest. */
static void open_group(struct rfv_sm *sm, struct rfv_sm_group *group, unsigned int mtu)
{
	struct rfv_member_record *record = &group->record;

	record->mlid = cpu_to_be16(RFV_FIRST_MLID + (group - sm->groups));
	record->mtu = rfv_sa_exactly(mtu);
	record->pkey = cpu_to_be16(IB_DEFAULT_PKEY_FULL);
	record->rate = rfv_sa_exactly(IB_RATE_10_GBPS);
	record->lifetime = rfv_sa_exactly(RFV_SA_PACKET_LIFETIME);
	record->scope_state = u8_encode_bits(IPV6_ADDR_MC_SCOPE(&record->mgid),
					     RFV_MEMBER_RECORD_SCOPE);
}

static void close_if_empty(struct rfv_sm *sm, struct rfv_sm_group *group)
{
	if (xa_empty(&group->members) && group != &sm->groups[BROADCAST])
		group->record = (struct rfv_member_record){};
}

/* Suit the groups to new paths, or to none. Those that remain are to have their tables written. */
void rfv_sa_fit_groups(struct rfv_sm *sm)
{
	const struct rfv_sm_paths *paths = sm->paths;
	unsigned int room = paths ? paths->nr_groups : 0;
	struct rfv_sm_group *broadcast = &sm->groups[BROADCAST];

	lockdep_assert_held(&sm->lock);
	for (unsigned int i = 0; i < RFV_SM_GROUPS; i++) {
		struct rfv_sm_group *group = &sm->groups[i];
		unsigned long lid;
		void *state;

		xa_for_each(&group->members, lid, state) {
			if (i >= room || lid >= paths->nr_lids || !paths->guids[lid])
				xa_erase(&group->members, lid);
		}
		close_if_empty(sm, group);
		__assign_bit(i, sm->changed_groups, !xa_empty(&group->members));
	}

	broadcast->record = (struct rfv_member_record){};
	if (!room)
		return;
	ipv6_addr_set(&broadcast->record.mgid, htonl(0xff12401b), htonl(0xffff0000), 0,
		      htonl(0xffffffff));
	broadcast->record.qkey = cpu_to_be32(IPOIB_QKEY);
	open_group(sm, broadcast, min(paths->mtu, IB_MTU_2048));
}

/* A group's record; for the member at @lid, unless that is 0. */
static struct rfv_member_record record_of(struct rfv_sm *sm, const struct rfv_sm_group *group,
					  unsigned int lid, u8 state)
{
	struct rfv_member_record record = group->record;

	record.sl_flow_hops |= be32_encode_bits(sm->paths->multicast_lane, RFV_MEMBER_RECORD_SL);
	record.scope_state |= state;
	if (lid)
		rfv_sa_gid_of(&record.port_gid, sm->paths->guids[lid]);
	return record;
}

static unsigned int choose_mtu(const struct rfv_sa_query *query, unsigned int best)
{
	const struct rfv_member_record *wanted = query->wanted;

	return rfv_sa_choose_mtu(best, wanted->mtu, query->mask & IB_SA_MCMEMBER_REC_MTU,
				 query->mask & IB_SA_MCMEMBER_REC_MTU_SELECTOR);
}

static bool mtu_suits(const struct rfv_sa_query *query, const struct rfv_sm_group *group)
{
	unsigned int mtu = FIELD_GET(RFV_PATH_RECORD_VALUE, group->record.mtu);

	return choose_mtu(query, mtu) == mtu;
}

static bool emit_if_wanted(struct rfv_sa_query *query, struct rfv_member_record record)
{
	return !rfv_sa_matches(&record, query->wanted, query->mask & ~SELECTED, member_widths) ||
	       rfv_sa_emit(query, &record);
}

/* Members are listed for whoever has the key, or asks about one. Others learn only of groups. */
u16 rfv_sa_get_members(struct rfv_sm *sm, struct rfv_sa_query *query)
{
	bool members = query->trusted || query->mask & IB_SA_MCMEMBER_REC_PORT_GID;

	if (!sm->paths)
		return IB_MGMT_MAD_STATUS_BUSY;
	for (unsigned int i = 0; i < sm->paths->nr_groups; i++) {
		struct rfv_sm_group *group = &sm->groups[i];
		unsigned long lid;
		void *state;

		if (!group->record.mlid || !mtu_suits(query, group))
			continue;
		if (!members || xa_empty(&group->members)) {
			if (!emit_if_wanted(query, record_of(sm, group, 0, 0)))
				return 0;
			continue;
		}
		xa_for_each(&group->members, lid, state) {
			if (!emit_if_wanted(query, record_of(sm, group, lid, xa_to_value(state))))
				return 0;
		}
		cond_resched();
	}
	return 0;
}

/* A port joins and leaves only for itself. */
static u16 check_membership(struct rfv_sm *sm, const struct rfv_sa_query *query)
{
	const struct rfv_member_record *wanted = query->wanted;
	unsigned int lid;

	if ((query->mask & MEMBERSHIP) != MEMBERSHIP)
		return RFV_SA_STATUS_INSUFFICIENT_COMPONENTS;
	if (!sm->paths)
		return IB_MGMT_MAD_STATUS_BUSY;
	lid = rfv_sa_find_lid(sm->paths, &wanted->port_gid);
	if (!lid || lid != query->requester || !(wanted->scope_state & RFV_MEMBER_RECORD_STATE))
		return RFV_SA_STATUS_INVALID_REQUEST;
	if (query->mask & IB_SA_MCMEMBER_REC_PKEY &&
	    (be16_to_cpu(wanted->pkey) & IB_DEFAULT_PKEY_PARTIAL) != IB_DEFAULT_PKEY_PARTIAL)
		return RFV_SA_STATUS_INVALID_REQUEST;
	return 0;
}

/* With no MGID given, the SA makes one up, in the range that is set aside for that. */
static u16 create_group(struct rfv_sm *sm, const struct rfv_sa_query *query,
			const struct in6_addr *mgid, struct rfv_sm_group **created)
{
	const struct rfv_member_record *wanted = query->wanted;
	unsigned int mtu = choose_mtu(query, sm->paths->mtu), i = BROADCAST + 1;
	u32 kept = RFV_PATH_RECORD_FLOW_LABEL;
	struct rfv_member_record *record;

	if (!sm->paths->nr_groups)
		return RFV_SA_STATUS_NO_RESOURCES;
	if (!(wanted->scope_state & (RFV_JOIN_FULL | RFV_JOIN_SEND_ONLY_FULL)) || !mtu ||
	    !(ipv6_addr_is_multicast(mgid) || ipv6_addr_any(mgid)))
		return RFV_SA_STATUS_INVALID_REQUEST;
	if ((query->mask & CREATION) != CREATION)
		return RFV_SA_STATUS_INSUFFICIENT_COMPONENTS;
	while (i < sm->paths->nr_groups && sm->groups[i].record.mlid)
		i++;
	if (i == sm->paths->nr_groups)
		return RFV_SA_STATUS_NO_RESOURCES;

	record = &sm->groups[i].record;
	record->mgid = *mgid;
	if (ipv6_addr_any(mgid))
		ipv6_addr_set(&record->mgid, htonl(0xff10a01b | LINK_SCOPE << 16),
			      htonl(0xffff0000), (__force __be32)get_random_u32(), htonl(i));
	if (query->mask & IB_SA_MCMEMBER_REC_HOP_LIMIT)
		kept |= RFV_PATH_RECORD_HOP_LIMIT;
	record->qkey = wanted->qkey;
	record->traffic_class = wanted->traffic_class;
	record->sl_flow_hops = wanted->sl_flow_hops & cpu_to_be32(kept);
	*created = &sm->groups[i];
	open_group(sm, *created, mtu);
	return 0;
}

static u8 state_in(struct rfv_sm_group *group, unsigned int lid)
{
	return xa_to_value(xa_load(&group->members, lid));
}

/* Give the requester a join state, which may be none, and answer with @told. */
static u16 change_state(struct rfv_sm *sm, struct rfv_sa_query *query, struct rfv_sm_group *group,
			u8 state, u8 told)
{
	struct rfv_member_record record = record_of(sm, group, query->requester, told);
	int err = xa_err(xa_store(&group->members, query->requester,
				  state ? xa_mk_value(state) : NULL, GFP_KERNEL));

	close_if_empty(sm, group);
	if (err)
		return RFV_SA_STATUS_NO_RESOURCES;
	__set_bit(group - sm->groups, sm->changed_groups);
	rfv_sa_emit(query, &record);
	return 0;
}

u16 rfv_sa_join(struct rfv_sm *sm, struct rfv_sa_query *query)
{
	const struct rfv_member_record *wanted = query->wanted;
	const struct in6_addr mgid = query->mask & IB_SA_MCMEMBER_REC_MGID ? wanted->mgid :
									    (struct in6_addr){};
	u16 status = check_membership(sm, query);
	struct rfv_sm_group *group;
	u8 state;

	if (status)
		return status;
	group = find_group(sm, &mgid);
	if (!group)
		status = create_group(sm, query, &mgid, &group);
	else if (!mtu_suits(query, group) ||
		 !rfv_sa_matches(&group->record, wanted, query->mask & IDENTITY, member_widths))
		status = RFV_SA_STATUS_INVALID_REQUEST;
	if (status)
		return status;

	state = state_in(group, query->requester) | (wanted->scope_state & RFV_MEMBER_RECORD_STATE);
	return change_state(sm, query, group, state, state);
}

u16 rfv_sa_leave(struct rfv_sm *sm, struct rfv_sa_query *query)
{
	const struct rfv_member_record *wanted = query->wanted;
	u16 status = check_membership(sm, query);
	struct rfv_sm_group *group;
	u8 state;

	if (status || !(query->mask & IB_SA_MCMEMBER_REC_MGID))
		return status ?: RFV_SA_STATUS_INSUFFICIENT_COMPONENTS;
	group = find_group(sm, &wanted->mgid);
	state = group ? state_in(group, query->requester) : 0;
	if (!(state & wanted->scope_state))
		return RFV_SA_STATUS_INVALID_REQUEST;
	return change_state(sm, query, group, state & ~wanted->scope_state,
			    state & wanted->scope_state);
}
