// SPDX-License-Identifier: GPL-2.0-only
/*
 * PathRecords, which are made from the routing as they are asked for.
 */
#include "sa.h"

#define GRH_HOP_LIMIT	64

#define SOURCE		(IB_SA_PATH_REC_SGID | IB_SA_PATH_REC_SLID)
#define DESTINATION	(IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_DLID)
#define ANY_LID		UINT_MAX

/* The LID of one end. What is not given is NULL. If the two disagree, or name no port, it is 0. */
static unsigned int named_by(const struct rfv_sm_paths *paths, const struct in6_addr *gid,
			     const __be16 *lid)
{
	unsigned int found;

	if (!gid)
		return lid ? be16_to_cpu(*lid) : ANY_LID;
	found = rfv_sa_find_lid(paths, gid);
	return !lid || be16_to_cpu(*lid) == found ? found : 0;
}

/* The LIDs in use may lie far apart, so an end that is not named goes through the ports. */
static unsigned int nr_choices(const struct rfv_sm_paths *paths, unsigned int end)
{
	return end == ANY_LID ? paths->nr_endports : 1;
}

static unsigned int choice(const struct rfv_sm_paths *paths, unsigned int end, unsigned int index)
{
	return end == ANY_LID ? paths->endports[index].lid : end;
}

/* Fill in what all of a query's paths have alike. False if none can be as it wants. */
static bool begin_record(const struct rfv_sm_paths *paths, const struct rfv_sa_query *query,
			 struct rfv_path_record *record)
{
	const struct rfv_path_record *wanted = query->wanted;
	u32 flow_hops = paths->grh ? GRH_HOP_LIMIT : 0;
	ib_sa_comp_mask mask = query->mask;
	unsigned int mtu = rfv_sa_choose_mtu(paths->mtu, wanted->mtu, mask & IB_SA_PATH_REC_MTU,
					     mask & IB_SA_PATH_REC_MTU_SELECTOR);

	if (mask & IB_SA_PATH_REC_FLOW_LABEL)
		flow_hops |= be32_to_cpu(wanted->flow_hops) & RFV_PATH_RECORD_FLOW_LABEL;
	*record = (struct rfv_path_record) {
		.service_id = mask & IB_SA_PATH_REC_SERVICE_ID ? wanted->service_id : 0,
		.flow_hops = cpu_to_be32(flow_hops),
		.traffic_class = mask & IB_SA_PATH_REC_TRAFFIC_CLASS ? wanted->traffic_class : 0,
		.reversible_paths = RFV_PATH_RECORD_REVERSIBLE,
		.pkey = cpu_to_be16(IB_DEFAULT_PKEY_FULL),
		.mtu = rfv_sa_exactly(mtu),
		.rate = rfv_sa_exactly(IB_RATE_10_GBPS),
		.lifetime = rfv_sa_exactly(RFV_SA_PACKET_LIFETIME),
	};
	return mtu && (!(mask & IB_SA_PATH_REC_PKEY) ||
		       (be16_to_cpu(wanted->pkey) & IB_DEFAULT_PKEY_PARTIAL) ==
		       IB_DEFAULT_PKEY_PARTIAL);
}

/* Emit the path between two LIDs, if there is one that will do. Returns as rfv_sa_emit(). */
static bool emit_path(const struct rfv_sm_paths *paths, struct rfv_sa_query *query,
		      struct rfv_path_record *record, unsigned int slid, unsigned int dlid)
{
	const struct rfv_path_record *wanted = query->wanted;
	u8 lane = rfv_sm_lane(paths, slid, dlid);

	if (lane == RFV_ROUTE_NO_LANE ||
	    (query->mask & IB_SA_PATH_REC_SL &&
	     be16_get_bits(wanted->qos_sl, RFV_PATH_RECORD_SL) != lane))
		return true;
	record->slid = cpu_to_be16(slid);
	record->dlid = cpu_to_be16(dlid);
	record->qos_sl = cpu_to_be16(lane);
	rfv_sa_gid_of(&record->sgid, paths->guids[slid]);
	rfv_sa_gid_of(&record->dgid, paths->guids[dlid]);
	return rfv_sa_emit(query, record);
}

/* A table has all the ends that are not named. One path is from the requester, by default. */
u16 rfv_sa_get_paths(struct rfv_sm *sm, struct rfv_sa_query *query)
{
	const struct rfv_path_record *wanted = query->wanted;
	const struct rfv_sm_paths *paths = sm->paths;
	ib_sa_comp_mask mask = query->mask;
	struct rfv_path_record record;
	unsigned int from, to;

	if (!query->table && !(mask & DESTINATION))
		return RFV_SA_STATUS_INSUFFICIENT_COMPONENTS;
	if (!paths)
		return IB_MGMT_MAD_STATUS_BUSY;
	/* Not even a search of so many pairs is offered. */
	if (!(mask & (SOURCE | DESTINATION)) &&
	    paths->nr_endports * paths->nr_endports > query->limit)
		return RFV_SA_STATUS_NO_RESOURCES;
	if (!begin_record(paths, query, &record))
		return 0;

	from = named_by(paths, mask & IB_SA_PATH_REC_SGID ? &wanted->sgid : NULL,
			mask & IB_SA_PATH_REC_SLID ? &wanted->slid : NULL);
	to = named_by(paths, mask & IB_SA_PATH_REC_DGID ? &wanted->dgid : NULL,
		      mask & IB_SA_PATH_REC_DLID ? &wanted->dlid : NULL);
	if (!query->table && !(mask & SOURCE))
		from = query->requester;

	for (unsigned int i = 0; i < nr_choices(paths, from); i++) {
		for (unsigned int j = 0; j < nr_choices(paths, to); j++) {
			if (!emit_path(paths, query, &record, choice(paths, from, i),
				       choice(paths, to, j)))
				return 0;
		}
		cond_resched();
	}
	return 0;
}
