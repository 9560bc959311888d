// SPDX-License-Identifier: GPL-2.0-only
/*
 * What the queries for all kinds of record have in common.
 */
#include "sa.h"

/* Add a record to the answer. Returns false once there are too many. */
bool rfv_sa_emit(struct rfv_sa_query *query, const void *record)
{
	if (query->records && query->count < query->limit)
		memcpy(query->records + query->count * query->size, record, query->size);
	return ++query->count <= query->limit;
}

/* Bits count from the top of the first byte. */
static bool same_bits(const u8 *a, const u8 *b, unsigned int start, unsigned int end)
{
	for (unsigned int bit = start; bit < end; bit++) {
		if ((a[bit / BITS_PER_BYTE] ^ b[bit / BITS_PER_BYTE]) & 0x80 >> bit % BITS_PER_BYTE)
			return false;
	}
	return true;
}

/*
 * Whether a record has what is wanted in each component of @mask. @widths has the bits of
 * each component in turn, and then 0. No record has a component beyond those.
 */
bool rfv_sa_matches(const void *record, const void *wanted, ib_sa_comp_mask mask,
		    const u16 *widths)
{
	u64 left = be64_to_cpu((__force __be64)mask);

	for (unsigned int start = 0; left && *widths; start += *widths++, left >>= 1) {
		if (left & 1 && !same_bits(record, wanted, start, start + *widths))
			return false;
	}
	return !left;
}

/* The LID of the port that has a GID, or 0. */
unsigned int rfv_sa_find_lid(const struct rfv_sm_paths *paths, const struct in6_addr *gid)
{
	if (get_unaligned_be64(&gid->s6_addr[0]) != RFV_LINK_LOCAL_PREFIX)
		return 0;
	return rfv_sm_lid_of(paths, get_unaligned_be64(&gid->s6_addr[8]));
}

/* Of the MTUs up to @best, the largest that a request's selector and value allow; or 0. */
unsigned int rfv_sa_choose_mtu(unsigned int best, u8 field, bool has_value, bool has_selector)
{
	unsigned int asked = FIELD_GET(RFV_PATH_RECORD_VALUE, field);

	if (!has_value)
		return best;

	switch (has_selector ? FIELD_GET(RFV_PATH_RECORD_SELECTOR, field) : IB_SA_EQ) {
	case IB_SA_GT:
		return best > asked ? best : 0;
	case IB_SA_LT:
		return asked ? min(best, asked - 1) : 0;
	case IB_SA_EQ:
		return asked <= best ? asked : 0;
	default:
		return best;
	}
}
