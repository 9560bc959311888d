/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Subnet administration on the wire, for those who ask and those who answer.
 * The kernel's headers give the rest: the MAD is a struct ib_sa_mad, and the
 * component mask is made of IB_SA_PATH_REC_* bits.
 *
 * A path query is a Get of one PathRecord. It names both GIDs, one reversible
 * path, and perhaps a P_Key.
 */
#ifndef _REFVERBS_SA_H
#define _REFVERBS_SA_H

#include <linux/bitfield.h>
#include <linux/in6.h>
#include <rdma/ib_sa.h>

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

#endif /* _REFVERBS_SA_H */
