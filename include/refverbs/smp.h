/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The wire layouts of subnet management that <rdma/ib_smi.h> lacks.
 */
#ifndef _REFVERBS_SMP_H
#define _REFVERBS_SMP_H

#include <linux/bitfield.h>
#include <rdma/ib_smi.h>

#define RFV_SMP_CLASS_VERSION	1
#define RFV_SMP_MAX_HOPS	(IB_SMP_MAX_PATH_HOPS - 1)	/* entry 0 of a path is unused */

#define RFV_MAX_UNICAST_LID	0xbfff
#define RFV_FIRST_MLID		0xc000	/* the multicast LIDs follow, up to the permissive LID */
#define RFV_LINK_LOCAL_PREFIX	0xfe80000000000000ULL

#define RFV_NR_SLS		16
#define RFV_VL15		15	/* carries SMPs; in an SL-to-VL map, discards */

/* Fields of &struct ib_port_info, each after the byte that holds it. */
#define RFV_PI_STATE		GENMASK(3, 0)	/* linkspeed_portstate */
#define RFV_PI_SPEED_SUPPORTED	GENMASK(7, 4)
#define RFV_PI_PHYS_STATE	GENMASK(7, 4)	/* portphysstate_linkdown */
#define RFV_PI_SPEED_ACTIVE	GENMASK(7, 4)	/* linkspeedactive_enabled */
#define RFV_PI_LMC		GENMASK(2, 0)	/* mkeyprot_resv_lmc */
#define RFV_PI_NEIGHBOR_MTU	GENMASK(7, 4)	/* neighbormtu_mastersmsl */
#define RFV_PI_SM_SL		GENMASK(3, 0)
#define RFV_PI_VL_CAP		GENMASK(7, 4)	/* vlcap_inittype */
#define RFV_PI_MTU_CAP		GENMASK(3, 0)	/* inittypereply_mtucap */
#define RFV_PI_HOQ_LIFE		GENMASK(4, 0)	/* vlstallcnt_hoqlife */
#define RFV_PI_OPERATIONAL_VLS	GENMASK(7, 4)	/* operationalvl_pei_peo_fpi_fpo */
#define RFV_PI_REREGISTER	BIT(7)		/* clientrereg_resv_subnetto */

/**
 * struct rfv_switch_info - the SwitchInfo attribute
 * @linear_cap: entries in the linear forwarding table
 * @random_cap: entries in the random one
 * @multicast_cap: entries in the multicast one
 * @linear_top: the highest LID that is forwarded
 * @default_ports: for LIDs that the random and multicast tables lack
 * @life_state: the three fields below
 * @rest: partition enforcement, and the multicast table's top
 */
struct rfv_switch_info {
	__be16 linear_cap;
	__be16 random_cap;
	__be16 multicast_cap;
	__be16 linear_top;
	u8 default_ports[3];
	u8 life_state;
	u8 rest[8];
};

#define RFV_SI_LIFETIME		GENMASK(7, 3)	/* of a packet: 4.096 us times 2 to this power */
#define RFV_SI_PORT_CHANGED	BIT(2)		/* writing 1 clears it */
#define RFV_SI_WILDCARD_MAPS	BIT(0)		/* the two wildcards below work */

#define RFV_LIFETIME_MAX	19		/* anything higher is for ever */
#define RFV_LIFETIME_FOREVER	31

/* The attribute modifier of an SL-to-VL map. The map has a nibble for each SL, high first. */
#define RFV_SL2VL_OUT		GENMASK(7, 0)
#define RFV_SL2VL_IN		GENMASK(15, 8)
#define RFV_SL2VL_ALL_OUT	BIT(16)
#define RFV_SL2VL_ALL_IN	BIT(17)
#define RFV_SL2VL_SIZE		(RFV_NR_SLS / 2)

#define RFV_LFT_BLOCK		IB_SMP_DATA_SIZE
#define RFV_LFT_NO_PORT		0xff

/*
 * A block of a multicast forwarding table has a mask of 16 ports for each of 32 LIDs. The
 * attribute modifier says which LIDs, and which ports.
 */
#define RFV_MFT_BLOCK		32
#define RFV_MFT_PORTS		16
#define RFV_MFT_NUMBER		GENMASK(8, 0)
#define RFV_MFT_POSITION	GENMASK(31, 28)

#define RFV_TRAP_LINK_CHANGED		128
#define RFV_TRAP_CAPABILITIES_CHANGED	144

/**
 * struct rfv_notice - the start of the Notice attribute, as those two traps fill it in
 * @type: such as %IB_NOTICE_TYPE_URGENT
 * @producer_high: with @producer, the kind of node
 * @producer: such as %IB_NOTICE_PROD_SWITCH
 * @trap: the trap's number
 * @issuer_lid: who sends it
 * @toggle_count: for notice queues
 * @lid: trap 128: the switch on which a link changed
 * @port_lid: trap 144: the port that changed
 * @local_changes: trap 144: whether anything else did
 * @capabilities: trap 144: its CapabilityMask
 */
struct rfv_notice {
	u8 type;
	u8 producer_high;
	__be16 producer;
	__be16 trap;
	__be16 issuer_lid;
	__be16 toggle_count;
	__be16 lid;
	__be16 port_lid;
	__be16 local_changes;
	__be32 capabilities;
};

/**
 * struct rfv_sm_info - the SMInfo attribute, which a subnet manager answers for itself
 * @guid: of its port
 * @key: OpenSM ignores a manager whose key is not its own
 * @activity: grows while it works
 * @priority_state: the two fields below
 */
struct rfv_sm_info {
	__be64 guid;
	__be64 key;
	__be32 activity;
	u8 priority_state;
} __packed;

#define RFV_SMI_PRIORITY	GENMASK(7, 4)
#define RFV_SMI_STATE		GENMASK(3, 0)

enum rfv_sm_state {
	RFV_SM_NOT_ACTIVE,
	RFV_SM_DISCOVERING,
	RFV_SM_STANDBY,
	RFV_SM_MASTER,
};

/* Attribute modifiers of a Set of SMInfo. */
#define RFV_SMI_HANDOVER	1
#define RFV_SMI_ACKNOWLEDGE	2

static inline bool rfv_lid_is_multicast(u16 lid)
{
	return lid >= RFV_FIRST_MLID && lid != be16_to_cpu(IB_LID_PERMISSIVE);
}

/* Fill in a trap. The upper half of its transaction ID is 0, which no agent's is. */
static inline void rfv_smp_make_trap(struct ib_smp *smp, const struct rfv_notice *notice, u32 id)
{
	*smp = (struct ib_smp) {
		.base_version = IB_MGMT_BASE_VERSION,
		.mgmt_class = IB_MGMT_CLASS_SUBN_LID_ROUTED,
		.class_version = RFV_SMP_CLASS_VERSION,
		.method = IB_MGMT_METHOD_TRAP,
		.tid = cpu_to_be64(id),
		.attr_id = IB_SMP_ATTR_NOTICE,
	};
	memcpy(smp->data, notice, sizeof(*notice));
}

/* The notice with which a host asks the master to look at its port again. */
static inline struct rfv_notice rfv_capabilities_notice(u16 lid, u32 capabilities)
{
	return (struct rfv_notice) {
		.type = IB_NOTICE_TYPE_INFO,
		.producer = IB_NOTICE_PROD_CA,
		.trap = cpu_to_be16(RFV_TRAP_CAPABILITIES_CHANGED),
		.issuer_lid = cpu_to_be16(lid),
		.port_lid = cpu_to_be16(lid),
		.capabilities = cpu_to_be32(capabilities),
	};
}

/* The data lanes that a VLCap or OperationalVLs code stands for; 0 if it is no code. */
static inline unsigned int rfv_lanes_of_code(unsigned int code)
{
	return code >= 1 && code <= 5 ? min_t(unsigned int, BIT(code - 1), RFV_VL15) : 0;
}

/* The lowest code that stands for at least so many lanes. */
static inline unsigned int rfv_code_of_lanes(unsigned int lanes)
{
	return order_base_2(lanes) + 1;
}

#endif /* _REFVERBS_SMP_H */
