// SPDX-License-Identifier: GPL-2.0-only
/*
 * The subnet administrator: ClassPortInfo, and a Get of one PathRecord.
 */
#include <net/ipv6.h>
#include <refverbs/compat.h>

#include "sm.h"

#define RESPONSE_TIME		18	/* 4.096 us times two to this power */
#define PACKET_LIFETIME		17	/* likewise */
#define GRH_HOP_LIMIT		64

static void gid_of(struct in6_addr *gid, u64 guid)
{
	put_unaligned_be64(RFV_LINK_LOCAL_PREFIX, &gid->s6_addr[0]);
	put_unaligned_be64(guid, &gid->s6_addr[8]);
}

/* The LID of the port that a GID, a LID or both name, or 0. What is not given is NULL. */
static unsigned int find_lid(const struct rfv_sm_paths *paths, const struct in6_addr *gid,
			     const __be16 *lid)
{
	unsigned int found;

	if (!gid)
		return be16_to_cpu(*lid);
	if (get_unaligned_be64(&gid->s6_addr[0]) != RFV_LINK_LOCAL_PREFIX)
		return 0;
	found = rfv_sm_lid_of(paths, get_unaligned_be64(&gid->s6_addr[8]));
	return !lid || be16_to_cpu(*lid) == found ? found : 0;
}

/* Of the MTUs up to the subnet's, the largest that a request allows; or 0. */
static unsigned int choose_mtu(const struct rfv_sm_paths *paths, const union rfv_path_mad *mad)
{
	unsigned int asked = FIELD_GET(RFV_PATH_RECORD_VALUE, mad->record.mtu);
	unsigned int selector = IB_SA_EQ, best = paths->mtu;

	if (!(mad->sa.comp_mask & IB_SA_PATH_REC_MTU))
		return best;
	if (mad->sa.comp_mask & IB_SA_PATH_REC_MTU_SELECTOR)
		selector = FIELD_GET(RFV_PATH_RECORD_SELECTOR, mad->record.mtu);

	switch (selector) {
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

static u8 exactly(unsigned int value)
{
	return FIELD_PREP(RFV_PATH_RECORD_SELECTOR, RFV_PATH_RECORD_EXACTLY) | value;
}

static u16 get_path(const struct rfv_sm_paths *paths, union rfv_path_mad *mad, u16 requester)
{
	struct rfv_path_record *record = &mad->record;
	ib_sa_comp_mask mask = mad->sa.comp_mask;
	unsigned int slid = requester, dlid, lane, mtu;
	u32 flow_hops;

	if (!(mask & (IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_DLID)))
		return RFV_SA_STATUS_INSUFFICIENT_COMPONENTS;
	if (!paths)
		return IB_MGMT_MAD_STATUS_BUSY;

	dlid = find_lid(paths, mask & IB_SA_PATH_REC_DGID ? &record->dgid : NULL,
			mask & IB_SA_PATH_REC_DLID ? &record->dlid : NULL);
	if (mask & (IB_SA_PATH_REC_SGID | IB_SA_PATH_REC_SLID))
		slid = find_lid(paths, mask & IB_SA_PATH_REC_SGID ? &record->sgid : NULL,
				mask & IB_SA_PATH_REC_SLID ? &record->slid : NULL);
	lane = rfv_sm_lane(paths, slid, dlid);
	mtu = choose_mtu(paths, mad);
	if (lane == RFV_ROUTE_NO_LANE || !mtu)
		return RFV_SA_STATUS_NO_RECORDS;
	if (mask & IB_SA_PATH_REC_SL && be16_get_bits(record->qos_sl, RFV_PATH_RECORD_SL) != lane)
		return RFV_SA_STATUS_NO_RECORDS;
	if (mask & IB_SA_PATH_REC_PKEY && be16_to_cpu(record->pkey) != IB_DEFAULT_PKEY_FULL &&
	    be16_to_cpu(record->pkey) != IB_DEFAULT_PKEY_PARTIAL)
		return RFV_SA_STATUS_NO_RECORDS;

	flow_hops = paths->grh ? GRH_HOP_LIMIT : 0;
	if (mask & IB_SA_PATH_REC_FLOW_LABEL)
		flow_hops |= be32_to_cpu(record->flow_hops) & RFV_PATH_RECORD_FLOW_LABEL;
	*record = (struct rfv_path_record) {
		.service_id = mask & IB_SA_PATH_REC_SERVICE_ID ? record->service_id : 0,
		.dlid = cpu_to_be16(dlid),
		.slid = cpu_to_be16(slid),
		.flow_hops = cpu_to_be32(flow_hops),
		.traffic_class = mask & IB_SA_PATH_REC_TRAFFIC_CLASS ? record->traffic_class : 0,
		.reversible_paths = RFV_PATH_RECORD_REVERSIBLE,
		.pkey = cpu_to_be16(IB_DEFAULT_PKEY_FULL),
		.qos_sl = cpu_to_be16(lane),
		.mtu = exactly(mtu),
		.rate = exactly(IB_RATE_10_GBPS),
		.lifetime = exactly(PACKET_LIFETIME),
	};
	gid_of(&record->dgid, paths->guids[dlid]);
	gid_of(&record->sgid, paths->guids[slid]);
	mad->sa.attr_offset = cpu_to_be16(sizeof(*record) / 8);
	return 0;
}

/*
 * Put the answer to a request from the LID @requester in its place, and return the
 * status. @paths is NULL before the first routing.
 */
u16 rfv_sa_answer(const struct rfv_sm_paths *paths, union rfv_path_mad *mad, u16 requester)
{
	const struct ib_class_port_info info = {
		.base_version = IB_MGMT_BASE_VERSION,
		.class_version = IB_SA_CLASS_VERSION,
		.cap_mask2_resp_time = cpu_to_be32(RESPONSE_TIME),
	};

	memset(&mad->rmpp, 0, sizeof(mad->rmpp));
	mad->sa.sm_key = 0;
	if (mad->hdr.method != IB_MGMT_METHOD_GET)
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD;

	switch (be16_to_cpu(mad->hdr.attr_id)) {
	case IB_SA_ATTR_PATH_REC:
		return get_path(paths, mad, requester);
	case IB_SA_ATTR_CLASS_PORTINFO:
		memcpy(mad->mad.data + IB_MGMT_SA_HDR - IB_MGMT_MAD_HDR, &info, sizeof(info));
		return 0;
	default:
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	}
}

static void serve(struct rfv_mad_agent *agent, const struct ib_mad *request,
		  const struct rfv_endpoint *from)
{
	struct rfv_sm *sm = rfv_context(agent);
	union rfv_path_mad mad = { .mad = *request };
	u16 status;

	mutex_lock(&sm->lock);
	status = rfv_sa_answer(sm->paths, &mad, from->path.dlid);
	mutex_unlock(&sm->lock);
	rfv_mad_make_response(&mad.hdr, status);
	rfv_mad_send(agent, from, &mad.mad);
}

static bool asks_for(const union rfv_path_mad *mad, const struct in6_addr *gid)
{
	return mad->hdr.attr_id == cpu_to_be16(IB_SA_ATTR_PATH_REC) &&
	       mad->sa.comp_mask & IB_SA_PATH_REC_DGID && ipv6_addr_equal(&mad->record.dgid, gid);
}

/*
 * Whether a requester can be sent to the stand-in, and if so where. This is decided
 * for each request, from the routing, and only while that is known to fit the subnet.
 */
static bool find_stand_in(struct rfv_sm *sm, const union rfv_path_mad *mad, u16 requester,
			  struct rfv_redirect_target *target)
{
	unsigned int lid, lane;

	lockdep_assert_held(&sm->lock);
	if (!sm->stand_in || !rfv_is_open(sm->stand_in) || sm->status.error)
		return false;

	*target = sm->target;
	lid = find_lid(sm->paths, &target->gid, NULL);
	lane = rfv_sm_lane(sm->paths, requester, lid);
	if (lane == RFV_ROUTE_NO_LANE)
		return false;
	/* Nobody could follow by GID without the path to that GID. */
	if (sm->by_gid)
		return !asks_for(mad, &target->gid);

	target->lid = lid;
	target->sl = lane;
	return true;
}

static void serve_or_redirect(struct rfv_mad_agent *agent, const struct ib_mad *request,
			      const struct rfv_endpoint *from)
{
	struct rfv_sm *sm = rfv_context(agent);
	struct rfv_redirect_target target;
	bool found;

	mutex_lock(&sm->lock);
	found = find_stand_in(sm, (const void *)request, from->path.dlid, &target);
	mutex_unlock(&sm->lock);

	if (found)
		rfv_mad_redirect(agent, request, from, &target);
	else
		serve(agent, request, from);
}

/* Make an agent for the SA class. The context of @owner is the manager. */
struct rfv_mad_agent *rfv_sa_create(const struct rfv_owner *owner, struct rfv_device *device,
				    bool stand_in)
{
	const struct rfv_mad_agent_attr attr = {
		.mgmt_class = IB_MGMT_CLASS_SUBN_ADM,
		.class_version = IB_SA_CLASS_VERSION,
		.own_qp = stand_in,
		.receive = stand_in ? serve : serve_or_redirect,
	};

	return rfv_mad_agent_create(owner, device, &attr);
}

/*
 * Move the SA to a QP of its own on @device, or with NULL back to QP 1. The caller
 * keeps the manager's closed callback from running meanwhile.
 */
int rfv_sa_redirect(struct rfv_sm *sm, struct rfv_device *device, bool by_gid)
{
	const struct rfv_owner owner = { .parent = rfv_as_object(sm->group), .context = sm };
	struct rfv_mad_agent *agent = NULL;
	struct rfv_redirect_target target = {};
	struct rfv_port_attr port = {};
	int err;

	if (device) {
		err = rfv_device_query_port(device, &port);
		if (err || !port.active)
			return err ?: -ENETDOWN;
		agent = rfv_sa_create(&owner, device, true);
		if (IS_ERR(agent))
			return PTR_ERR(agent);
		target.gid = port.gid;
		target.qpn = rfv_mad_agent_qpn(agent);
	}

	mutex_lock(&sm->lock);
	sm->target = target;
	sm->by_gid = by_gid;
	swap(sm->stand_in, agent);
	mutex_unlock(&sm->lock);
	rfv_put(agent, RFV_CREATOR);
	return 0;
}
