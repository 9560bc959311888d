// SPDX-License-Identifier: GPL-2.0-only
/*
 * The subnet administrator's agents: which requests they answer, how, and where.
 */
#include <net/ipv6.h>
#include <refverbs/diag.h>

#include "sa.h"

#define RESPONSE_TIME		18	/* 4.096 us times two to this power */
#define CAP_MULTICAST		BIT(9)
#define CAP_MASK_MATCH		BIT(13)
#define CAP2_SEND_ONLY_FULL	BIT(12)

typedef u16 handler_fn(struct rfv_sm *sm, struct rfv_sa_query *query);

static u16 get_class(struct rfv_sm *sm, struct rfv_sa_query *query)
{
	struct ib_class_port_info info = {
		.base_version = IB_MGMT_BASE_VERSION,
		.class_version = IB_SA_CLASS_VERSION,
		.capability_mask = cpu_to_be16(CAP_MULTICAST | CAP_MASK_MATCH),
		.cap_mask2_resp_time = cpu_to_be32(RESPONSE_TIME),
	};

	ib_set_cpi_capmask2(&info, CAP2_SEND_ONLY_FULL);
	rfv_sa_emit(query, &info);
	return 0;
}

static const struct kind {
	u16 id;
	u16 size;
	handler_fn *get;
	handler_fn *set;
	handler_fn *delete;
} kinds[] = {
	{ IB_SA_ATTR_CLASS_PORTINFO, sizeof(struct ib_class_port_info), get_class },
	{ IB_SA_ATTR_NODE_REC, sizeof(struct rfv_node_record), rfv_sa_get_nodes },
	{ IB_SA_ATTR_PORT_INFO_REC, sizeof(struct rfv_port_record), rfv_sa_get_ports },
	{ IB_SA_ATTR_LINK_REC, sizeof(struct rfv_link_record), rfv_sa_get_links },
	{ IB_SA_ATTR_PATH_REC, sizeof(struct rfv_path_record), rfv_sa_get_paths },
	{ IB_SA_ATTR_MC_MEMBER_REC, sizeof(struct rfv_member_record), rfv_sa_get_members,
	  rfv_sa_join, rfv_sa_leave },
};

/* Find what answers a request, and the size of its records; or return a status. */
static u16 find_handler(const struct ib_mad_hdr *hdr, handler_fn **handler, size_t *size)
{
	static const struct kind unknown;
	const struct kind *kind = &unknown;

	for (unsigned int i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (kinds[i].id == be16_to_cpu(hdr->attr_id))
			kind = &kinds[i];
	}
	if (hdr->method == IB_MGMT_METHOD_GET || hdr->method == IB_SA_METHOD_GET_TABLE)
		*handler = kind->get;
	else if (hdr->method == IB_MGMT_METHOD_SET)
		*handler = kind->set;
	else if (hdr->method == IB_SA_METHOD_DELETE)
		*handler = kind->delete;
	else
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD;
	*size = kind->size;
	return *handler ? 0 : IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
}

/* The records are counted first. The caller frees them. */
static u16 collect_table(struct rfv_sm *sm, handler_fn *handler, struct rfv_sa_query *query)
{
	u16 status;

	query->limit = RFV_MAD_MAX_DATA / query->size;
	status = handler(sm, query);
	if (status || query->count > query->limit)
		return status ?: RFV_SA_STATUS_NO_RESOURCES;
	query->records = rfv_alloc_array(query->count, query->size);
	if (!query->records)
		return RFV_SA_STATUS_NO_RESOURCES;
	query->limit = query->count;
	query->count = 0;
	return handler(sm, query);
}

static u16 collect_one(struct rfv_sm *sm, handler_fn *handler, struct rfv_sa_query *query,
		       void *record)
{
	u16 status;

	query->records = record;
	query->limit = 1;
	status = handler(sm, query);
	if (status || query->count == 1)
		return status;
	return query->count ? RFV_SA_STATUS_TOO_MANY_RECORDS : RFV_SA_STATUS_NO_RECORDS;
}

/*
 * Make the response to a request from the LID @requester. Unless that has a status, a
 * table is in @query. The caller frees a table's records in any case.
 */
static void answer(struct rfv_sm *sm, const union rfv_path_mad *request, u16 requester,
		   union rfv_path_mad *response, struct rfv_sa_query *query)
{
	handler_fn *handler;
	u16 status;

	lockdep_assert_held(&sm->lock);
	*query = (struct rfv_sa_query) {
		.mask = request->sa.comp_mask,
		.wanted = &request->record,
		.modifier = be32_to_cpu(request->hdr.attr_mod),
		.requester = requester,
		.table = request->hdr.method == IB_SA_METHOD_GET_TABLE,
		.trusted = be64_to_cpu(request->sa.sm_key) == RFV_SM_KEY,
	};
	memset(response, 0, sizeof(*response));
	response->hdr = request->hdr;
	response->sa.comp_mask = query->mask;

	status = find_handler(&request->hdr, &handler, &query->size);
	if (!status)
		status = query->table ? collect_table(sm, handler, query) :
			 collect_one(sm, handler, query, (void *)response + IB_MGMT_SA_HDR);
	response->sa.attr_offset = cpu_to_be16(query->size / 8);
	rfv_mad_make_response(&response->hdr, status);
}

static void serve(struct rfv_mad_agent *agent, const struct ib_mad *request,
		  const struct rfv_endpoint *from)
{
	struct rfv_sm *sm = rfv_context(agent);
	union rfv_path_mad response;
	struct rfv_sa_query query;
	int err;

	mutex_lock(&sm->lock);
	answer(sm, (const void *)request, from->path.dlid, &response, &query);
	if (!bitmap_empty(sm->changed_groups, RFV_SM_GROUPS))
		rfv_work_schedule(sm->grafter, 0);
	mutex_unlock(&sm->lock);

	if (query.table && !response.hdr.status) {
		err = rfv_mad_respond(agent, from, &response.mad, query.records,
				      query.count * query.size);
		if (err && err != -EALREADY)
			response.hdr.status = cpu_to_be16(RFV_SA_STATUS_NO_RESOURCES);
	}
	if (!query.table || response.hdr.status)
		rfv_mad_send(agent, from, &response.mad);
	if (query.table)
		kvfree(query.records);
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
	if (!sm->stand_in || !rfv_is_open(sm->stand_in) || !sm->paths || sm->status.error)
		return false;

	*target = sm->target;
	lid = rfv_sa_find_lid(sm->paths, &target->gid);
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
		.max_data = IB_MGMT_SA_DATA,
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
