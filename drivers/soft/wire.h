/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * InfiniBand transport packets: taking them apart, and putting them together.
 */
#ifndef _RFV_SOFT_WIRE_H
#define _RFV_SOFT_WIRE_H

#include <linux/bitops.h>
#include <rdma/ib_pack.h>
#include <refverbs/link.h>
#include <refverbs/wire.h>

/* What an opcode says about its packet. */
enum rfv_trait {
	/* Its place in a message; neither for a middle, both for an only packet. */
	RFV_FIRST		= BIT(0),
	RFV_LAST		= BIT(1),
	/* What it is part of. */
	RFV_SEND		= BIT(2),
	RFV_WRITE		= BIT(3),
	RFV_READ		= BIT(4),
	RFV_RESPONSE		= BIT(5),
	/* What follows its BTH, in this order. */
	RFV_DETH		= BIT(6),
	RFV_RETH		= BIT(7),
	RFV_ATOMIC_ETH		= BIT(8),
	RFV_AETH		= BIT(9),
	RFV_ATOMIC_ACK_ETH	= BIT(10),
	RFV_WORD_TO_WRITE	= RFV_ATOMIC_ACK_ETH,	/* in a request; laid out alike */
	RFV_IMMEDIATE		= BIT(11),
	RFV_IETH		= BIT(12),
	RFV_PAYLOAD		= BIT(13),
	RFV_CNP			= BIT(14),	/* 16 bytes that are reserved */
};

/* Older kernels have no name for it. Its answer is that of an empty READ. */
#define RFV_OPCODE_ATOMIC_WRITE	0x1d

/* RoCEv2's congestion notification packet. <rdma/ib_pack.h> has another number for it. */
#define RFV_OPCODE_CNP		0x81

/* The bits of an opcode that name its service: %IB_OPCODE_RC, and so on. */
#define RFV_SERVICE		GENMASK(7, 5)

/* An AETH's syndrome is a kind, and five bits whose meaning depends on that. */
#define RFV_SYNDROME_KIND	GENMASK(6, 5)
#define RFV_SYNDROME_VALUE	GENMASK(4, 0)

enum rfv_syndrome {
	RFV_KIND_ACK		= 0x00,
	RFV_KIND_RNR		= 0x20,
	RFV_KIND_NAK		= 0x60,
	RFV_ACK			= 0x1f,		/* with no count of credits */
	RFV_NAK_SEQUENCE	= 0x60,
	RFV_NAK_INVALID		= 0x61,
	RFV_NAK_ACCESS		= 0x62,
	RFV_NAK_OPERATION	= 0x63,
};

/**
 * struct rfv_packet - a packet's headers. Only those that its opcode has are valid.
 * @opcode: as on the wire
 * @solicited: the solicited-event bit
 * @wants_ack: the acknowledge-request bit
 * @syndrome: AETH
 * @pkey: the partition
 * @traits: parsed packets: a mask of &enum rfv_trait
 * @qpn: the destination
 * @psn: the sequence number
 * @length: of the payload, without the pad
 * @offset: parsed packets: where the payload starts in @skb
 * @size: parsed packets: from the BTH to the end of the ICRC
 * @addr: RETH and AtomicETH
 * @key: likewise; DETH: the Q_Key
 * @total: RETH: the length of the whole message
 * @source_qpn: DETH
 * @msn: AETH: how many messages the responder has finished
 * @value: the immediate data, or the key to invalidate
 * @operand: AtomicETH: to swap in or to add; AtomicAckETH: the old value; or the word to write
 * @compare: AtomicETH
 * @skb: parsed packets: the bytes
 */
struct rfv_packet {
	u8 opcode;
	bool solicited;
	bool wants_ack;
	u8 syndrome;
	u16 pkey;
	u16 traits;
	u32 qpn;
	u32 psn;
	u32 length;
	u32 offset;
	u64 addr;
	u32 key;
	union {
		u32 total;
		u32 source_qpn;
		u32 msn;
	};
	u32 value;
	u32 size;
	u64 operand;
	u64 compare;
	const struct sk_buff *skb;
};

/* Below this, copying a payload is cheaper than referring to it. */
#define RFV_MIN_LENT	512

/**
 * enum rfv_build_flags - how a packet is built
 * @RFV_BUILD_LEND: refer to the payload's pages where that is possible
 * @RFV_BUILD_RESERVES: use the kernel's reserves if there is no other memory
 */
enum rfv_build_flags {
	RFV_BUILD_LEND		= BIT(0),
	RFV_BUILD_RESERVES	= BIT(1),
};

/**
 * struct rfv_builder - a packet that is being filled
 * @skb: the packet
 * @room: where the rest of the payload is copied to; NULL while it may be lent
 * @trailer: the pad and the ICRC of a packet that is not linear
 * @left: bytes of payload still to come
 * @trailer_size: of @trailer
 * @flags: a mask of &enum rfv_build_flags
 */
struct rfv_builder {
	struct sk_buff *skb;
	u8 *room;
	u8 *trailer;
	u32 left;
	u8 trailer_size;
	u8 flags;
};

void rfv_packet_build_table(void);
int rfv_packet_parse(struct rfv_packet *packet, const struct sk_buff *skb, u32 start, u32 size);
struct sk_buff *rfv_packet_copy(const struct rfv_packet *packet);
int rfv_packet_begin(struct rfv_builder *builder, const struct rfv_packet *packet,
		     unsigned int headroom, u32 flags);
int rfv_packet_append(void *builder, void *bytes, u32 length);
struct sk_buff *rfv_packet_finish(struct rfv_builder *builder);
void rfv_packet_abandon(struct rfv_builder *builder);

/*
 * Sequence numbers are kept in 32 bits, and only cut to 24 for the wire. This gives
 * the full number, nearest to @near, that ends in the 24 bits of @psn.
 */
static inline u32 rfv_psn_expand(u32 psn, u32 near)
{
	return near + sign_extend32(psn - near, 23);
}

static inline bool rfv_psn_before(u32 psn, u32 other)
{
	return (s32)(psn - other) < 0;
}

/* These two work on a packet that has been built. */
static inline u32 rfv_packet_psn(const struct sk_buff *skb)
{
	return rfv_bth_psn((const struct rfv_bth *)skb->data);
}

static inline void rfv_packet_ask_for_ack(struct sk_buff *skb)
{
	((struct rfv_bth *)skb->data)->psn |= cpu_to_be32(RFV_BTH_WANTS_ACK);
}

/* Two P_Keys match if they name one partition, and one of them is a full member. */
static inline bool rfv_pkeys_match(u16 ours, u16 theirs)
{
	return (ours & 0x7fff) && !((ours ^ theirs) & 0x7fff) && ((ours | theirs) & 0x8000);
}

#endif /* _RFV_SOFT_WIRE_H */
