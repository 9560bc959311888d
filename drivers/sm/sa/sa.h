/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The subnet administrator. All that answers a query runs under the manager's lock.
 */
#ifndef RFV_SM_SA_H
#define RFV_SM_SA_H

#include <refverbs/compat.h>

#include "../sm.h"

#define RFV_SA_PACKET_LIFETIME	17	/* 4.096 us times two to this power */

/**
 * struct rfv_sa_query - a request, and the records that answer it
 * @mask: the components that it gives
 * @wanted: a record with their values
 * @modifier: its attribute modifier
 * @requester: the LID that it came from
 * @table: it takes any number of records, not just one
 * @trusted: it has the manager's key
 * @size: of a record
 * @limit: the most records that there may be
 * @records: room for those, or NULL just to count them
 * @count: so far; one more than @limit if there are too many
 */
struct rfv_sa_query {
	ib_sa_comp_mask mask;
	const void *wanted;
	u32 modifier;
	u16 requester;
	bool table;
	bool trusted;
	size_t size;
	unsigned int limit;
	void *records;
	unsigned int count;
};

static inline void rfv_sa_gid_of(struct in6_addr *gid, u64 guid)
{
	put_unaligned_be64(RFV_LINK_LOCAL_PREFIX, &gid->s6_addr[0]);
	put_unaligned_be64(guid, &gid->s6_addr[8]);
}

/* An MTU, a rate or a lifetime, as a response has it. */
static inline u8 rfv_sa_exactly(unsigned int value)
{
	return FIELD_PREP(RFV_PATH_RECORD_SELECTOR, RFV_PATH_RECORD_EXACTLY) | value;
}

/* query.c */
bool rfv_sa_emit(struct rfv_sa_query *query, const void *record);
bool rfv_sa_matches(const void *record, const void *wanted, ib_sa_comp_mask mask,
		    const u16 *widths);
unsigned int rfv_sa_find_lid(const struct rfv_sm_paths *paths, const struct in6_addr *gid);
unsigned int rfv_sa_choose_mtu(unsigned int best, u8 field, bool has_value, bool has_selector);

/* Each of the rest emits the records that answer a query, and returns a MAD status. */

/* records.c */
u16 rfv_sa_get_nodes(struct rfv_sm *sm, struct rfv_sa_query *query);
u16 rfv_sa_get_ports(struct rfv_sm *sm, struct rfv_sa_query *query);
u16 rfv_sa_get_links(struct rfv_sm *sm, struct rfv_sa_query *query);

/* path.c */
u16 rfv_sa_get_paths(struct rfv_sm *sm, struct rfv_sa_query *query);

/* groups.c */
u16 rfv_sa_get_members(struct rfv_sm *sm, struct rfv_sa_query *query);
u16 rfv_sa_join(struct rfv_sm *sm, struct rfv_sa_query *query);
u16 rfv_sa_leave(struct rfv_sm *sm, struct rfv_sa_query *query);

#endif /* RFV_SM_SA_H */
