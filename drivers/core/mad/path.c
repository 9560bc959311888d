// SPDX-License-Identifier: GPL-2.0-only
/*
 * Path queries: what the SA is asked, and what is made of its answer. The
 * asking itself is a transaction like any other, so the SA can be redirected.
 */
#include <net/ipv6.h>
#include <refverbs/sa.h>

#include "internal.h"

static void build_query(struct rfv_path_query *query, const struct rfv_port_attr *attr)
{
	union rfv_path_mad *request = (void *)&query->transaction.mad;
	const struct rfv_path *path = &query->path;

	*request = (union rfv_path_mad){};
	request->hdr.base_version = IB_MGMT_BASE_VERSION;
	request->hdr.mgmt_class = IB_MGMT_CLASS_SUBN_ADM;
	request->hdr.class_version = IB_SA_CLASS_VERSION;
	request->hdr.method = IB_MGMT_METHOD_GET;
	request->hdr.attr_id = cpu_to_be16(IB_SA_ATTR_PATH_REC);
	request->sa.comp_mask = IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_SGID |
				IB_SA_PATH_REC_REVERSIBLE | IB_SA_PATH_REC_NUMB_PATH;
	request->record.dgid = path->dgid;
	request->record.sgid = ipv6_addr_any(&path->sgid) ? attr->gid : path->sgid;
	request->record.reversible_paths = RFV_PATH_RECORD_REVERSIBLE |
					   FIELD_PREP(RFV_PATH_RECORD_PATHS, 1);
	if (path->pkey) {
		request->sa.comp_mask |= IB_SA_PATH_REC_PKEY;
		request->record.pkey = cpu_to_be16(path->pkey);
	}
}

/* The SA is where the subnet manager is, in the default partition if the port is. */
static struct rfv_endpoint default_sa(struct rfv_mad_port *port, const struct rfv_port_attr *attr)
{
	int pkey = rfv_mad_port_pkey(port, RFV_DEFAULT_PKEY);

	return (struct rfv_endpoint){
		.path.sgid = attr->gid,
		.path.slid = attr->lid,
		.path.dlid = attr->sm_lid,
		.path.sl = attr->sm_sl,
		.path.pkey = pkey < 0 ? attr->pkeys[0] : pkey,
		.path.mtu = RFV_MAD_SIZE,
		.qpn = RFV_GSI_QPN,
		.qkey = IB_QP1_QKEY,
	};
}

/* Makes an idle query's transaction ready to begin. @sa is NULL for the port's own. */
int rfv_path_query_prepare(struct rfv_mad_port *port, struct rfv_path_query *query,
			   const struct rfv_endpoint *sa)
{
	struct rfv_mad_transaction *t = &query->transaction;
	struct rfv_port_attr attr;
	int err;

	err = rfv_device_query_port(port->device, &attr);
	if (err)
		return err;

	if (rfv_mad_port_is_ib(port)) {
		if (!attr.sm_lid)
			return -ENETDOWN;
		t->to = sa ? *sa : default_sa(port, &attr);
		t->timeout_ms = query->timeout_ms ?: RFV_PATH_TIMEOUT_MS;
		t->retries = RFV_PATH_RETRIES;
		build_query(query, &attr);
	}
	t->is_query = true;
	rfv_count(&port->counters, RFV_MAD_PATH_QUERIES);
	return 0;
}

/* Turns the SA's response into the query's path, or returns why not. */
int rfv_path_query_parse(struct rfv_mad_port *port, struct rfv_path_query *query)
{
	const union rfv_path_mad *response = (const void *)&query->transaction.response;
	const struct rfv_path_record *record = &response->record;
	int mtu = ib_mtu_enum_to_int(FIELD_GET(RFV_PATH_RECORD_VALUE, record->mtu));
	u8 hop_limit = be32_get_bits(record->flow_hops, RFV_PATH_RECORD_HOP_LIMIT);
	u16 status = be16_to_cpu(response->hdr.status);
	int pkey;

	if (status == RFV_SA_STATUS_NO_RECORDS || status == RFV_SA_STATUS_INVALID_GID)
		return -EHOSTUNREACH;
	if (status)
		return -EREMOTEIO;
	if (response->hdr.attr_id != cpu_to_be16(IB_SA_ATTR_PATH_REC) || mtu < 0 ||
	    !ipv6_addr_equal(&record->dgid, &query->path.dgid) ||
	    !rfv_lid_is_unicast(be16_to_cpu(record->dlid)))
		return -EBADMSG;

	pkey = rfv_mad_port_pkey(port, query->path.pkey ?: be16_to_cpu(record->pkey));
	if (pkey < 0)
		return pkey;

	query->path = (struct rfv_path){
		.sgid = record->sgid,
		.dgid = record->dgid,
		.flow_label = be32_get_bits(record->flow_hops, RFV_PATH_RECORD_FLOW_LABEL),
		.slid = be16_to_cpu(record->slid),
		.dlid = be16_to_cpu(record->dlid),
		.pkey = pkey,
		.mtu = mtu,
		.sl = be16_get_bits(record->qos_sl, RFV_PATH_RECORD_SL),
		.traffic_class = record->traffic_class,
		.hop_limit = hop_limit,
		.grh = hop_limit > 0,
	};
	return 0;
}

/* Whether a request asks the SA for the path to @gid. */
bool rfv_path_query_is_for(const struct ib_mad *mad, const struct in6_addr *gid)
{
	const union rfv_path_mad *request = (const void *)mad;

	return request->hdr.mgmt_class == IB_MGMT_CLASS_SUBN_ADM &&
	       request->hdr.attr_id == cpu_to_be16(IB_SA_ATTR_PATH_REC) &&
	       request->sa.comp_mask & IB_SA_PATH_REC_DGID &&
	       ipv6_addr_equal(&request->record.dgid, gid);
}
