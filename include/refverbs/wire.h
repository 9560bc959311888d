/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * InfiniBand's base and datagram transport headers, and the numbers that it reserves.
 */
#ifndef _REFVERBS_WIRE_H
#define _REFVERBS_WIRE_H

#include <linux/bitfield.h>
#include <linux/bits.h>
#include <linux/types.h>

/* QP numbers and sequence numbers have 24 bits on the wire. */
#define RFV_24_BITS		GENMASK(23, 0)

/* The QPs for subnet management, and for all other management. */
#define RFV_SMI_QPN		0
#define RFV_GSI_QPN		1

/* As a count of retries after "receiver not ready": no limit. */
#define RFV_RNR_FOR_EVER	7

#define RFV_BTH_OPCODE		GENMASK(31, 24)
#define RFV_BTH_SOLICITED	BIT(23)
#define RFV_BTH_MIGRATED	BIT(22)
#define RFV_BTH_PAD		GENMASK(21, 20)
#define RFV_BTH_VERSION		GENMASK(19, 16)
#define RFV_BTH_PKEY		GENMASK(15, 0)
#define RFV_BTH_WANTS_ACK	BIT(31)

/**
 * struct rfv_bth - the base transport header, with which every packet's transport starts
 * @control: from %RFV_BTH_OPCODE to %RFV_BTH_PKEY
 * @qpn: the destination, below a byte that switches may change
 * @psn: the sequence number, and %RFV_BTH_WANTS_ACK
 */
struct rfv_bth {
	__be32 control;
	__be32 qpn;
	__be32 psn;
} __packed;

/**
 * struct rfv_deth - the datagram extended transport header
 * @qkey: must be the destination's
 * @source_qpn: the sender
 */
struct rfv_deth {
	__be32 qkey;
	__be32 source_qpn;
} __packed;

/* @flags are further bits of &rfv_bth.control. */
static inline struct rfv_bth rfv_bth_make(u8 opcode, u32 flags, u16 pkey, u32 qpn, u32 psn,
					  bool wants_ack)
{
	return (struct rfv_bth){
		.control = cpu_to_be32(FIELD_PREP(RFV_BTH_OPCODE, opcode) | flags | pkey),
		.qpn = cpu_to_be32(qpn & RFV_24_BITS),
		.psn = cpu_to_be32((psn & RFV_24_BITS) | (wants_ack ? RFV_BTH_WANTS_ACK : 0)),
	};
}

static inline u8 rfv_bth_opcode(const struct rfv_bth *bth)
{
	return be32_get_bits(bth->control, RFV_BTH_OPCODE);
}

static inline u32 rfv_bth_qpn(const struct rfv_bth *bth)
{
	return be32_get_bits(bth->qpn, RFV_24_BITS);
}

static inline u32 rfv_bth_psn(const struct rfv_bth *bth)
{
	return be32_get_bits(bth->psn, RFV_24_BITS);
}

static inline struct rfv_deth rfv_deth_make(u32 qkey, u32 source_qpn)
{
	return (struct rfv_deth){ cpu_to_be32(qkey), cpu_to_be32(source_qpn) };
}

#endif /* _REFVERBS_WIRE_H */
