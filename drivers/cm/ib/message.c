// SPDX-License-Identifier: GPL-2.0-only
/*
 * The CM's messages on the wire. Nothing else knows their layout.
 */
#include <linux/log2.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_verbs.h>
#include <rdma/ibta_vol1_c12.h>

#include "protocol.h"

/* rdma_cm's reliable service: this, plus the port. */
#define SERVICE_ID_BASE		0x0000000001060000ULL
#define SERVICE_PORT_MASK	0xffffULL

#define TRANSPORT_RELIABLE	0
#define MAX_CM_RETRIES		15
#define TARGET_ACK_DELAY	15	/* 134 ms: acks come from software */
#define MAX_REJECT_INFO		72
#define IP_HOP_LIMIT		64

/* What rdma_cm puts at the start of a REQ's private data. */
struct ip_header {
	u8 version;
	u8 ip_version;		/* in the high four bits */
	__be16 source_port;
	struct in6_addr source;	/* an IPv4 address follows twelve zeroes */
	struct in6_addr destination;
};

static_assert(sizeof(struct ip_header) + RFV_CONNECT_DATA_MAX == IB_CM_REQ_PRIVATE_DATA_SIZE);
static_assert(RFV_ACCEPT_DATA_MAX == IB_CM_REP_PRIVATE_DATA_SIZE);
static_assert(RFV_REJECT_DATA_MAX == IB_CM_REJ_PRIVATE_DATA_SIZE);

/* Times are 4.096 us times two to a power. */
static u8 encode_time(unsigned int ms)
{
	return order_base_2(div_u64((u64)ms * NSEC_PER_MSEC, 4096));
}

static unsigned int decode_time(u8 exponent)
{
	return DIV_ROUND_UP_ULL(4096ULL << exponent, NSEC_PER_MSEC);
}

/* 0 for a code that means nothing. */
static u16 decode_mtu(u8 code)
{
	return max(ib_mtu_enum_to_int(code), 0);
}

/* The additional information of a REJ for the MTU: one that would do. */
u8 rfv_cm_mtu_info(u16 mtu)
{
	return ib_mtu_int_to_enum(mtu) << 4;
}

u16 rfv_cm_acceptable_mtu(const struct rfv_cm_message *rej)
{
	return rej->info_len ? decode_mtu(*(const u8 *)rej->info >> 4) : 0;
}

static void read_ip_address(struct in6_addr *gid, const struct in6_addr *field, u8 ip_version)
{
	if (ip_version == 4)
		ipv6_addr_set_v4mapped(field->s6_addr32[3], gid);
	else
		*gid = *field;
}

static void write_ip_address(struct in6_addr *field, const struct in6_addr *gid)
{
	*field = *gid;
	if (ipv6_addr_v4mapped(gid))
		field->s6_addr32[2] = 0;
}

static void parse_req_path(struct rfv_path *path, struct cm_req_msg *req)
{
	memcpy(&path->sgid, IBA_GET_MEM_PTR(CM_REQ_PRIMARY_REMOTE_PORT_GID, req),
	       sizeof(path->sgid));
	memcpy(&path->dgid, IBA_GET_MEM_PTR(CM_REQ_PRIMARY_LOCAL_PORT_GID, req),
	       sizeof(path->dgid));
	path->slid = IBA_GET(CM_REQ_PRIMARY_REMOTE_PORT_LID, req);
	path->dlid = IBA_GET(CM_REQ_PRIMARY_LOCAL_PORT_LID, req);
	path->flow_label = IBA_GET(CM_REQ_PRIMARY_FLOW_LABEL, req);
	path->pkey = IBA_GET(CM_REQ_PARTITION_KEY, req);
	path->mtu = decode_mtu(IBA_GET(CM_REQ_PATH_PACKET_PAYLOAD_MTU, req));
	path->sl = IBA_GET(CM_REQ_PRIMARY_SL, req);
	path->traffic_class = IBA_GET(CM_REQ_PRIMARY_TRAFFIC_CLASS, req);
	path->hop_limit = IBA_GET(CM_REQ_PRIMARY_HOP_LIMIT, req);
	path->grh = !IBA_GET(CM_REQ_PRIMARY_SUBNET_LOCAL, req);
}

static void parse_req(struct rfv_cm_message *message, struct cm_req_msg *req)
{
	const struct ip_header *ip = IBA_GET_MEM_PTR(CM_REQ_PRIVATE_DATA, req);
	u64 service = IBA_GET(CM_REQ_SERVICE_ID, req);
	u8 ip_version = ip->ip_version >> 4;

	message->event = RFV_CM_ON_REQ;
	message->sender_id = IBA_GET(CM_REQ_LOCAL_COMM_ID, req);
	message->guid = IBA_GET(CM_REQ_LOCAL_CA_GUID, req);
	message->qpn = IBA_GET(CM_REQ_LOCAL_QPN, req);
	message->psn = IBA_GET(CM_REQ_STARTING_PSN, req);
	message->reads_out = IBA_GET(CM_REQ_INITIATOR_DEPTH, req);
	message->reads_in = IBA_GET(CM_REQ_RESPONDER_RESOURCES, req);
	message->retries = IBA_GET(CM_REQ_RETRY_COUNT, req);
	message->rnr_retries = IBA_GET(CM_REQ_RNR_RETRY_COUNT, req);
	message->ack_timeout = IBA_GET(CM_REQ_PRIMARY_LOCAL_ACK_TIMEOUT, req);
	parse_req_path(&message->path, req);

	message->port = service & SERVICE_PORT_MASK;
	message->source_port = ntohs(ip->source_port);
	read_ip_address(&message->ip_source, &ip->source, ip_version);
	read_ip_address(&message->ip_destination, &ip->destination, ip_version);
	message->private_data = ip + 1;
	message->private_data_len = RFV_CONNECT_DATA_MAX;

	if ((service & ~SERVICE_PORT_MASK) != SERVICE_ID_BASE)
		message->reason = IB_CM_REJ_INVALID_SERVICE_ID;
	else if (IBA_GET(CM_REQ_TRANSPORT_SERVICE_TYPE, req) != TRANSPORT_RELIABLE)
		message->reason = IB_CM_REJ_INVALID_TRANSPORT_TYPE;
	else if (ip->version || (ip_version != 4 && ip_version != 6))
		message->reason = IB_CM_REJ_UNSUPPORTED;
}

static void parse_rep(struct rfv_cm_message *message, struct cm_rep_msg *rep)
{
	message->event = RFV_CM_ON_REP;
	message->sender_id = IBA_GET(CM_REP_LOCAL_COMM_ID, rep);
	message->receiver_id = IBA_GET(CM_REP_REMOTE_COMM_ID, rep);
	message->guid = IBA_GET(CM_REP_LOCAL_CA_GUID, rep);
	message->qpn = IBA_GET(CM_REP_LOCAL_QPN, rep);
	message->psn = IBA_GET(CM_REP_STARTING_PSN, rep);
	message->reads_out = IBA_GET(CM_REP_INITIATOR_DEPTH, rep);
	message->reads_in = IBA_GET(CM_REP_RESPONDER_RESOURCES, rep);
	message->rnr_retries = IBA_GET(CM_REP_RNR_RETRY_COUNT, rep);
	message->private_data = IBA_GET_MEM_PTR(CM_REP_PRIVATE_DATA, rep);
	message->private_data_len = RFV_ACCEPT_DATA_MAX;
}

static void parse_rej(struct rfv_cm_message *message, struct cm_rej_msg *rej)
{
	message->event = RFV_CM_ON_REJ;
	message->sender_id = IBA_GET(CM_REJ_LOCAL_COMM_ID, rej);
	message->receiver_id = IBA_GET(CM_REJ_REMOTE_COMM_ID, rej);
	message->reason = IBA_GET(CM_REJ_REASON, rej);
	message->info = IBA_GET_MEM_PTR(CM_REJ_ARI, rej);
	message->info_len = min_t(u8, IBA_GET(CM_REJ_REJECTED_INFO_LENGTH, rej), MAX_REJECT_INFO);
	message->private_data = IBA_GET_MEM_PTR(CM_REJ_PRIVATE_DATA, rej);
	message->private_data_len = RFV_REJECT_DATA_MAX;
}

static void parse_mra(struct rfv_cm_message *message, const struct cm_mra_msg *mra)
{
	message->event = RFV_CM_ON_MRA;
	message->sender_id = IBA_GET(CM_MRA_LOCAL_COMM_ID, mra);
	message->receiver_id = IBA_GET(CM_MRA_REMOTE_COMM_ID, mra);
	message->wait_ms = decode_time(IBA_GET(CM_MRA_SERVICE_TIMEOUT, mra));
}

static void parse_rtu(struct rfv_cm_message *message, const struct cm_rtu_msg *rtu)
{
	message->event = RFV_CM_ON_RTU;
	message->sender_id = IBA_GET(CM_RTU_LOCAL_COMM_ID, rtu);
	message->receiver_id = IBA_GET(CM_RTU_REMOTE_COMM_ID, rtu);
}

static void parse_dreq(struct rfv_cm_message *message, const struct cm_dreq_msg *dreq)
{
	message->event = RFV_CM_ON_DREQ;
	message->sender_id = IBA_GET(CM_DREQ_LOCAL_COMM_ID, dreq);
	message->receiver_id = IBA_GET(CM_DREQ_REMOTE_COMM_ID, dreq);
	message->qpn = IBA_GET(CM_DREQ_REMOTE_QPN_EECN, dreq);
}

static void parse_drep(struct rfv_cm_message *message, const struct cm_drep_msg *drep)
{
	message->event = RFV_CM_ON_DREP;
	message->sender_id = IBA_GET(CM_DREP_LOCAL_COMM_ID, drep);
	message->receiver_id = IBA_GET(CM_DREP_REMOTE_COMM_ID, drep);
}

/* Returns false for a message of a kind that we do not speak. */
bool rfv_cm_parse(struct rfv_cm_message *message, const struct ib_mad *mad)
{
	/* The accessors that return pointers take no const; nothing writes through them. */
	void *wire = (void *)mad;

	*message = (struct rfv_cm_message){ .tid = mad->mad_hdr.tid };
	if (mad->mad_hdr.method != IB_MGMT_METHOD_SEND)
		return false;

	switch (mad->mad_hdr.attr_id) {
	case CM_REQ_ATTR_ID:
		parse_req(message, wire);
		return true;
	case CM_MRA_ATTR_ID:
		parse_mra(message, wire);
		return true;
	case CM_REJ_ATTR_ID:
		parse_rej(message, wire);
		return true;
	case CM_REP_ATTR_ID:
		parse_rep(message, wire);
		return true;
	case CM_RTU_ATTR_ID:
		parse_rtu(message, wire);
		return true;
	case CM_DREQ_ATTR_ID:
		parse_dreq(message, wire);
		return true;
	case CM_DREP_ATTR_ID:
		parse_drep(message, wire);
		return true;
	default:
		return false;
	}
}

static void *start_message(struct ib_mad *mad, __be16 attribute, __be64 tid)
{
	*mad = (struct ib_mad){
		.mad_hdr = {
			.base_version = IB_MGMT_BASE_VERSION,
			.mgmt_class = IB_MGMT_CLASS_CM,
			.class_version = RFV_CM_CLASS_VERSION,
			.method = IB_MGMT_METHOD_SEND,
			.tid = tid,
			.attr_id = attribute,
		},
	};
	return mad;
}

/* The part of a REQ that is the same in every attempt. */
void rfv_cm_make_req(struct rfv_cm_record *record, const struct rfv_offload_params *params)
{
	struct cm_req_msg *req = start_message(&record->last, CM_REQ_ATTR_ID, 0);
	struct ip_header *ip = IBA_GET_MEM_PTR(CM_REQ_PRIVATE_DATA, req);
	u8 timeout = encode_time(READ_ONCE(rfv_cm_limits.retry_ms));
	struct rfv_conn *conn = rfv_cm_end_conn(record->end);

	IBA_SET(CM_REQ_SERVICE_ID, req,
		SERVICE_ID_BASE | rfv_cm_address_port(&conn->end.info.remote));
	IBA_SET(CM_REQ_LOCAL_CA_GUID, req, rfv_cm_device(record->port)->attr.guid);
	IBA_SET(CM_REQ_LOCAL_QPN, req, record->local_qpn);
	IBA_SET(CM_REQ_STARTING_PSN, req, record->qp.recv_psn);
	IBA_SET(CM_REQ_INITIATOR_DEPTH, req, params->max_reads_out);
	IBA_SET(CM_REQ_RESPONDER_RESOURCES, req, params->max_reads_in);
	IBA_SET(CM_REQ_RETRY_COUNT, req, params->retries);
	IBA_SET(CM_REQ_RNR_RETRY_COUNT, req, params->rnr_retries);
	IBA_SET(CM_REQ_SRQ, req, conn->qp.srq ? 1 : 0);
	IBA_SET(CM_REQ_REMOTE_CM_RESPONSE_TIMEOUT, req, timeout);
	IBA_SET(CM_REQ_LOCAL_CM_RESPONSE_TIMEOUT, req, timeout);
	IBA_SET(CM_REQ_MAX_CM_RETRIES, req, MAX_CM_RETRIES);
	/* The packet rate stays 0: any other value would be a limit on the peer's adapter. */
	IBA_SET(CM_REQ_PRIMARY_LOCAL_ACK_TIMEOUT, req, record->qp.ack_timeout);

	ip->source_port = htons(rfv_cm_address_port(&conn->end.info.local));
	if (params->private_data_len)
		memcpy(ip + 1, params->private_data, params->private_data_len);
}

/* The rest: this attempt's ID, and its path. Linux checks the IP header against that. */
void rfv_cm_address_req(struct rfv_cm_record *record)
{
	struct cm_req_msg *req = (struct cm_req_msg *)&record->last;
	struct ip_header *ip = IBA_GET_MEM_PTR(CM_REQ_PRIVATE_DATA, req);
	const struct rfv_path *path = &record->qp.path;
	u16 permissive = be16_to_cpu(IB_LID_PERMISSIVE);
	bool on_ib = rfv_cm_on_ib(record->port);

	req->hdr.tid = record->tid;
	IBA_SET(CM_REQ_LOCAL_COMM_ID, req, record->local_id);
	IBA_SET(CM_REQ_PARTITION_KEY, req, path->pkey);
	IBA_SET(CM_REQ_PATH_PACKET_PAYLOAD_MTU, req, ib_mtu_int_to_enum(path->mtu));
	IBA_SET(CM_REQ_PRIMARY_LOCAL_PORT_LID, req, on_ib ? path->slid : permissive);
	IBA_SET(CM_REQ_PRIMARY_REMOTE_PORT_LID, req, on_ib ? path->dlid : permissive);
	memcpy(IBA_GET_MEM_PTR(CM_REQ_PRIMARY_LOCAL_PORT_GID, req), &path->sgid,
	       sizeof(path->sgid));
	memcpy(IBA_GET_MEM_PTR(CM_REQ_PRIMARY_REMOTE_PORT_GID, req), &path->dgid,
	       sizeof(path->dgid));
	IBA_SET(CM_REQ_PRIMARY_FLOW_LABEL, req, path->flow_label);
	IBA_SET(CM_REQ_PRIMARY_TRAFFIC_CLASS, req, path->traffic_class);
	IBA_SET(CM_REQ_PRIMARY_HOP_LIMIT, req, path->hop_limit ?: on_ib ? 0 : IP_HOP_LIMIT);
	IBA_SET(CM_REQ_PRIMARY_SL, req, path->sl);
	IBA_SET(CM_REQ_PRIMARY_SUBNET_LOCAL, req, on_ib && !path->grh);

	ip->ip_version = (ipv6_addr_v4mapped(&path->dgid) ? 4 : 6) << 4;
	write_ip_address(&ip->source, &path->sgid);
	write_ip_address(&ip->destination, &path->dgid);
}

void rfv_cm_make_rep(struct rfv_cm_record *record, const struct rfv_offload_params *params)
{
	struct cm_rep_msg *rep = start_message(&record->last, CM_REP_ATTR_ID, record->tid);

	IBA_SET(CM_REP_LOCAL_COMM_ID, rep, record->local_id);
	IBA_SET(CM_REP_REMOTE_COMM_ID, rep, record->remote_id);
	IBA_SET(CM_REP_LOCAL_CA_GUID, rep, rfv_cm_device(record->port)->attr.guid);
	IBA_SET(CM_REP_LOCAL_QPN, rep, record->local_qpn);
	IBA_SET(CM_REP_STARTING_PSN, rep, record->qp.recv_psn);
	IBA_SET(CM_REP_INITIATOR_DEPTH, rep, params->max_reads_out);
	IBA_SET(CM_REP_RESPONDER_RESOURCES, rep, params->max_reads_in);
	IBA_SET(CM_REP_RNR_RETRY_COUNT, rep, params->rnr_retries);
	IBA_SET(CM_REP_TARGET_ACK_DELAY, rep, TARGET_ACK_DELAY);
	IBA_SET(CM_REP_SRQ, rep, rfv_cm_end_conn(record->end)->qp.srq ? 1 : 0);
	IBA_SET_MEM(CM_REP_PRIVATE_DATA, rep, params->private_data, params->private_data_len);
}

void rfv_cm_make_rej(struct ib_mad *mad, const struct rfv_cm_ids *ids,
		     const struct rfv_cm_refusal *refusal)
{
	struct cm_rej_msg *rej = start_message(mad, CM_REJ_ATTR_ID, ids->tid);

	IBA_SET(CM_REJ_LOCAL_COMM_ID, rej, ids->local);
	IBA_SET(CM_REJ_REMOTE_COMM_ID, rej, ids->remote);
	IBA_SET(CM_REJ_MESSAGE_REJECTED, rej, refusal->subject);
	IBA_SET(CM_REJ_REASON, rej, refusal->reason);
	IBA_SET(CM_REJ_REJECTED_INFO_LENGTH, rej, refusal->info_len);
	IBA_SET_MEM(CM_REJ_ARI, rej, refusal->info, refusal->info_len);
	IBA_SET_MEM(CM_REJ_PRIVATE_DATA, rej, refusal->private_data, refusal->private_data_len);
}

/*
 * Asks for a few retry times, not for all that the ULP may take: the next REQ gets
 * another MRA, and meanwhile a REJ that is lost is not lost for long.
 */
void rfv_cm_make_mra(struct ib_mad *mad, const struct rfv_cm_ids *ids,
		     enum rfv_cm_subject subject)
{
	struct cm_mra_msg *mra = start_message(mad, CM_MRA_ATTR_ID, ids->tid);
	u8 timeout = encode_time(READ_ONCE(rfv_cm_limits.retry_ms)) + 1;

	IBA_SET(CM_MRA_LOCAL_COMM_ID, mra, ids->local);
	IBA_SET(CM_MRA_REMOTE_COMM_ID, mra, ids->remote);
	IBA_SET(CM_MRA_MESSAGE_MRAED, mra, subject);
	IBA_SET(CM_MRA_SERVICE_TIMEOUT, mra, timeout);
}

void rfv_cm_make_rtu(struct ib_mad *mad, const struct rfv_cm_ids *ids)
{
	struct cm_rtu_msg *rtu = start_message(mad, CM_RTU_ATTR_ID, ids->tid);

	IBA_SET(CM_RTU_LOCAL_COMM_ID, rtu, ids->local);
	IBA_SET(CM_RTU_REMOTE_COMM_ID, rtu, ids->remote);
}

void rfv_cm_make_dreq(struct ib_mad *mad, const struct rfv_cm_ids *ids, u32 remote_qpn)
{
	struct cm_dreq_msg *dreq = start_message(mad, CM_DREQ_ATTR_ID, ids->tid);

	IBA_SET(CM_DREQ_LOCAL_COMM_ID, dreq, ids->local);
	IBA_SET(CM_DREQ_REMOTE_COMM_ID, dreq, ids->remote);
	IBA_SET(CM_DREQ_REMOTE_QPN_EECN, dreq, remote_qpn);
}

void rfv_cm_make_drep(struct ib_mad *mad, const struct rfv_cm_ids *ids)
{
	struct cm_drep_msg *drep = start_message(mad, CM_DREP_ATTR_ID, ids->tid);

	IBA_SET(CM_DREP_LOCAL_COMM_ID, drep, ids->local);
	IBA_SET(CM_DREP_REMOTE_COMM_ID, drep, ids->remote);
}
