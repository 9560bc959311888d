/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Subnet administration on the wire, for those who ask and those who answer.
 * The kernel's headers give the rest: the MAD is a struct ib_sa_mad, and the
 * component mask is made of IB_SA_PATH_REC_* or IB_SA_MCMEMBER_REC_* bits. For any record,
 * bit N of the mask stands for field N. In a table, each record is padded to 8 bytes.
 *
 * A path query is a Get of one PathRecord. It names both GIDs, one reversible
 * path, and perhaps a P_Key.
 */
#ifndef _REFVERBS_SA_H
#define _REFVERBS_SA_H

#include <linux/bitfield.h>
#include <linux/in6.h>
#include <rdma/ib_sa.h>
#include <rdma/ib_smi.h>

/* The SA's own values of a MAD's status. */
#define RFV_SA_STATUS_NO_RESOURCES		0x0100
#define RFV_SA_STATUS_INVALID_REQUEST		0x0200
#define RFV_SA_STATUS_NO_RECORDS		0x0300
#define RFV_SA_STATUS_TOO_MANY_RECORDS		0x0400
#define RFV_SA_STATUS_INVALID_GID		0x0500
#define RFV_SA_STATUS_INSUFFICIENT_COMPONENTS	0x0600

/* A PathRecord. The masks below are for FIELD_GET() and FIELD_PREP(), in CPU order. */
struct rfv_path_record {
	__be64 service_id;
	struct in6_addr dgid;
	struct in6_addr sgid;
	__be16 dlid;
	__be16 slid;
	__be32 flow_hops;
	u8 traffic_class;
	u8 reversible_paths;
	__be16 pkey;
	__be16 qos_sl;
	u8 mtu;			/* selector and enum ib_mtu */
	u8 rate;		/* selector and enum ib_rate */
	u8 lifetime;		/* selector; 4.096 us times two to the power of the value */
	u8 preference;
	u8 reserved[6];
};

static_assert(sizeof(struct rfv_path_record) == 64);

#define RFV_PATH_RECORD_FLOW_LABEL	GENMASK(27, 8)	/* flow_hops */
#define RFV_PATH_RECORD_HOP_LIMIT	GENMASK(7, 0)	/* unless 0, packets need a GRH */
#define RFV_PATH_RECORD_REVERSIBLE	BIT(7)		/* reversible_paths */
#define RFV_PATH_RECORD_PATHS		GENMASK(6, 0)
#define RFV_PATH_RECORD_SL		GENMASK(3, 0)	/* qos_sl */
#define RFV_PATH_RECORD_SELECTOR	GENMASK(7, 6)	/* mtu, rate, lifetime */
#define RFV_PATH_RECORD_VALUE		GENMASK(5, 0)
#define RFV_PATH_RECORD_EXACTLY		2		/* the selector in a response */

/* An SA MAD that holds one PathRecord. */
union rfv_path_mad {
	struct ib_mad mad;
	struct {
		struct ib_mad_hdr hdr;
		struct ib_rmpp_hdr rmpp;
		struct ib_sa_hdr sa;
		struct rfv_path_record record;
	};
};

static_assert(offsetof(union rfv_path_mad, record) == IB_MGMT_SA_HDR);

struct rfv_node_record {
	__be16 lid;
	__be16 reserved;
	struct ib_node_info info;
	u8 description[IB_SMP_DATA_SIZE];
	u8 padding[4];
};

struct rfv_port_record {
	__be16 lid;
	u8 port;
	u8 options;
	u8 info[IB_SMP_DATA_SIZE];	/* a struct ib_port_info, which is not aligned here */
	u8 padding[4];
};

struct rfv_link_record {
	__be16 from_lid;
	u8 from_port;
	u8 to_port;
	__be16 to_lid;
	__be16 reserved;
};

/* An MCMemberRecord: a multicast group, and one port's membership of it. */
struct rfv_member_record {
	struct in6_addr mgid;
	struct in6_addr port_gid;
	__be32 qkey;
	__be16 mlid;
	u8 mtu;			/* as in a PathRecord, like the rate and the lifetime */
	u8 traffic_class;
	__be16 pkey;
	u8 rate;
	u8 lifetime;
	__be32 sl_flow_hops;
	u8 scope_state;
	u8 proxy;
	u8 padding[6];
};

#define RFV_MEMBER_RECORD_SL		GENMASK(31, 28)	/* sl_flow_hops; the rest is as above */
#define RFV_MEMBER_RECORD_SCOPE		GENMASK(7, 4)	/* scope_state */
#define RFV_MEMBER_RECORD_STATE		GENMASK(3, 0)	/* of the four bits below */

#define RFV_JOIN_FULL			BIT(0)
#define RFV_JOIN_NON_MEMBER		BIT(1)
#define RFV_JOIN_SEND_ONLY_NON_MEMBER	BIT(2)
#define RFV_JOIN_SEND_ONLY_FULL		BIT(3)

#endif /* _REFVERBS_SA_H */
