// SPDX-License-Identifier: GPL-2.0-only
/*
 * InfiniBand transport packets: taking them apart, and putting them together.
 */
#include <linux/bitfield.h>
#include <linux/net.h>
#include <refverbs/diag.h>

#include "wire.h"

#define AETH_SYNDROME	GENMASK(31, 24)

#define CNP_RESERVED	16

/* Backward congestion notification, beside the QP number. */
#define BTH_BECN	BIT(30)

#define MAX_HEADERS	(RFV_BTH_SIZE + 28)

/* Above this, a copy goes beside the headers, so that no allocation exceeds a page. */
#define MAX_LINEAR	2048

#define GFP_RESERVES	(GFP_ATOMIC | __GFP_MEMALLOC | __GFP_NOWARN)

#define ONLY		(RFV_FIRST | RFV_LAST)
#define SEND_DATA	(RFV_SEND | RFV_PAYLOAD)
#define WRITE_DATA	(RFV_WRITE | RFV_PAYLOAD)
#define READ_DATA	(RFV_RESPONSE | RFV_READ | RFV_PAYLOAD)

/* An opcode that has none is not supported. */
static const u16 opcode_traits[U8_MAX + 1] = {
	[IB_OPCODE_RC_SEND_FIRST] = SEND_DATA | RFV_FIRST,
	[IB_OPCODE_RC_SEND_MIDDLE] = SEND_DATA,
	[IB_OPCODE_RC_SEND_LAST] = SEND_DATA | RFV_LAST,
	[IB_OPCODE_RC_SEND_LAST_WITH_IMMEDIATE] = SEND_DATA | RFV_LAST | RFV_IMMEDIATE,
	[IB_OPCODE_RC_SEND_LAST_WITH_INVALIDATE] = SEND_DATA | RFV_LAST | RFV_IETH,
	[IB_OPCODE_RC_SEND_ONLY] = SEND_DATA | ONLY,
	[IB_OPCODE_RC_SEND_ONLY_WITH_IMMEDIATE] = SEND_DATA | ONLY | RFV_IMMEDIATE,
	[IB_OPCODE_RC_SEND_ONLY_WITH_INVALIDATE] = SEND_DATA | ONLY | RFV_IETH,
	[IB_OPCODE_RC_RDMA_WRITE_FIRST] = WRITE_DATA | RFV_FIRST | RFV_RETH,
	[IB_OPCODE_RC_RDMA_WRITE_MIDDLE] = WRITE_DATA,
	[IB_OPCODE_RC_RDMA_WRITE_LAST] = WRITE_DATA | RFV_LAST,
	[IB_OPCODE_RC_RDMA_WRITE_LAST_WITH_IMMEDIATE] = WRITE_DATA | RFV_LAST | RFV_IMMEDIATE,
	[IB_OPCODE_RC_RDMA_WRITE_ONLY] = WRITE_DATA | ONLY | RFV_RETH,
	[IB_OPCODE_RC_RDMA_WRITE_ONLY_WITH_IMMEDIATE] =
		WRITE_DATA | ONLY | RFV_RETH | RFV_IMMEDIATE,
	[IB_OPCODE_RC_RDMA_READ_REQUEST] = RFV_READ | ONLY | RFV_RETH,
	[IB_OPCODE_RC_COMPARE_SWAP] = ONLY | RFV_ATOMIC_ETH,
	[IB_OPCODE_RC_FETCH_ADD] = ONLY | RFV_ATOMIC_ETH,
	[RFV_OPCODE_ATOMIC_WRITE] = ONLY | RFV_RETH | RFV_WORD_TO_WRITE,
	[IB_OPCODE_RC_RDMA_READ_RESPONSE_FIRST] = READ_DATA | RFV_FIRST | RFV_AETH,
	[IB_OPCODE_RC_RDMA_READ_RESPONSE_MIDDLE] = READ_DATA,
	[IB_OPCODE_RC_RDMA_READ_RESPONSE_LAST] = READ_DATA | RFV_LAST | RFV_AETH,
	[IB_OPCODE_RC_RDMA_READ_RESPONSE_ONLY] = READ_DATA | ONLY | RFV_AETH,
	[IB_OPCODE_RC_ACKNOWLEDGE] = RFV_RESPONSE | ONLY | RFV_AETH,
	[IB_OPCODE_RC_ATOMIC_ACKNOWLEDGE] = RFV_RESPONSE | ONLY | RFV_AETH | RFV_ATOMIC_ACK_ETH,
	[IB_OPCODE_UC_SEND_FIRST] = SEND_DATA | RFV_FIRST,
	[IB_OPCODE_UC_SEND_MIDDLE] = SEND_DATA,
	[IB_OPCODE_UC_SEND_LAST] = SEND_DATA | RFV_LAST,
	[IB_OPCODE_UC_SEND_LAST_WITH_IMMEDIATE] = SEND_DATA | RFV_LAST | RFV_IMMEDIATE,
	[IB_OPCODE_UC_SEND_ONLY] = SEND_DATA | ONLY,
	[IB_OPCODE_UC_SEND_ONLY_WITH_IMMEDIATE] = SEND_DATA | ONLY | RFV_IMMEDIATE,
	[IB_OPCODE_UC_RDMA_WRITE_FIRST] = WRITE_DATA | RFV_FIRST | RFV_RETH,
	[IB_OPCODE_UC_RDMA_WRITE_MIDDLE] = WRITE_DATA,
	[IB_OPCODE_UC_RDMA_WRITE_LAST] = WRITE_DATA | RFV_LAST,
	[IB_OPCODE_UC_RDMA_WRITE_LAST_WITH_IMMEDIATE] = WRITE_DATA | RFV_LAST | RFV_IMMEDIATE,
	[IB_OPCODE_UC_RDMA_WRITE_ONLY] = WRITE_DATA | ONLY | RFV_RETH,
	[IB_OPCODE_UC_RDMA_WRITE_ONLY_WITH_IMMEDIATE] =
		WRITE_DATA | ONLY | RFV_RETH | RFV_IMMEDIATE,
	[IB_OPCODE_UD_SEND_ONLY] = SEND_DATA | ONLY | RFV_DETH,
	[IB_OPCODE_UD_SEND_ONLY_WITH_IMMEDIATE] = SEND_DATA | ONLY | RFV_DETH | RFV_IMMEDIATE,
	[RFV_OPCODE_CNP] = RFV_RESPONSE | ONLY | RFV_CNP,
};

/* The size of all the headers of each opcode. */
static u8 header_sizes[U8_MAX + 1] __ro_after_init;

void __init rfv_packet_build_table(void)
{
	for (unsigned int opcode = 0; opcode <= U8_MAX; opcode++) {
		u32 traits = opcode_traits[opcode];

		header_sizes[opcode] = RFV_BTH_SIZE +
				       (traits & RFV_DETH ? sizeof(struct rfv_deth) : 0) +
				       (traits & RFV_RETH ? 16 : 0) +
				       (traits & RFV_ATOMIC_ETH ? 28 : 0) +
				       (traits & RFV_AETH ? 4 : 0) +
				       (traits & RFV_CNP ? CNP_RESERVED : 0) +
				       (traits & RFV_ATOMIC_ACK_ETH ? 8 : 0) +
				       (traits & (RFV_IMMEDIATE | RFV_IETH) ? 4 : 0);
	}
}

static u32 take32(const u8 **cursor)
{
	*cursor += sizeof(u32);
	return get_unaligned_be32(*cursor - sizeof(u32));
}

static u64 take64(const u8 **cursor)
{
	*cursor += sizeof(u64);
	return get_unaligned_be64(*cursor - sizeof(u64));
}

static void give32(u8 **cursor, u32 value)
{
	put_unaligned_be32(value, *cursor);
	*cursor += sizeof(u32);
}

static void give64(u8 **cursor, u64 value)
{
	put_unaligned_be64(value, *cursor);
	*cursor += sizeof(u64);
}

static void parse_extensions(struct rfv_packet *packet, const u8 *cursor)
{
	u32 traits = packet->traits;

	if (traits & RFV_DETH) {
		const struct rfv_deth *deth = (const struct rfv_deth *)cursor;

		packet->key = be32_to_cpu(deth->qkey);
		packet->source_qpn = be32_get_bits(deth->source_qpn, RFV_24_BITS);
		cursor += sizeof(*deth);
	}
	if (traits & (RFV_RETH | RFV_ATOMIC_ETH)) {
		packet->addr = take64(&cursor);
		packet->key = take32(&cursor);
	}
	if (traits & RFV_RETH)
		packet->total = take32(&cursor);
	if (traits & RFV_AETH)
		packet->syndrome = FIELD_GET(AETH_SYNDROME, take32(&cursor));
	if (traits & (RFV_ATOMIC_ETH | RFV_ATOMIC_ACK_ETH))
		packet->operand = take64(&cursor);
	if (traits & RFV_ATOMIC_ETH)
		packet->compare = take64(&cursor);
	if (traits & (RFV_IMMEDIATE | RFV_IETH))
		packet->value = take32(&cursor);
}

/*
 * Read the headers of an untrusted packet: the @size bytes of @skb from @start on. Returns
 * -EOPNOTSUPP for an unknown opcode or version, and -EMSGSIZE if the size does not suit it.
 */
int rfv_packet_parse(struct rfv_packet *packet, const struct sk_buff *skb, u32 start, u32 size)
{
	u8 copy[MAX_HEADERS] __uninitialized;
	const struct rfv_bth *bth;
	u32 word, headers, bare;
	const u8 *cursor;

	if (size < RFV_BTH_SIZE + RFV_ICRC_SIZE || !IS_ALIGNED(size, 4))
		return -EMSGSIZE;

	bth = skb_header_pointer(skb, start, sizeof(*bth), copy);
	if (!bth)
		return -EMSGSIZE;

	word = be32_to_cpu(bth->control);
	packet->opcode = FIELD_GET(RFV_BTH_OPCODE, word);
	packet->traits = opcode_traits[packet->opcode];
	headers = header_sizes[packet->opcode];
	if (!packet->traits || FIELD_GET(RFV_BTH_VERSION, word))
		return -EOPNOTSUPP;

	bare = headers + FIELD_GET(RFV_BTH_PAD, word) + RFV_ICRC_SIZE;
	if (size < bare || (size > bare && !(packet->traits & RFV_PAYLOAD)))
		return -EMSGSIZE;

	packet->skb = skb;
	packet->size = size;
	packet->offset = start + headers;
	packet->length = size - bare;
	packet->solicited = word & RFV_BTH_SOLICITED;
	packet->pkey = FIELD_GET(RFV_BTH_PKEY, word);
	packet->qpn = rfv_bth_qpn(bth);
	packet->wants_ack = be32_to_cpu(bth->psn) & RFV_BTH_WANTS_ACK;
	packet->psn = rfv_bth_psn(bth);
	packet->value = 0;
	if (headers == RFV_BTH_SIZE)
		return 0;

	cursor = skb_header_pointer(skb, start + RFV_BTH_SIZE, headers - RFV_BTH_SIZE, copy);
	if (!cursor)
		return -EMSGSIZE;
	parse_extensions(packet, cursor);
	return 0;
}

/* A parsed packet's bytes, in memory of their own and never from the reserves; or NULL. */
struct sk_buff *rfv_packet_copy(const struct rfv_packet *packet)
{
	u32 start = packet->offset - header_sizes[packet->opcode];
	struct sk_buff *skb;

	if (rfv_allocation_fails())
		return NULL;
	skb = alloc_skb(packet->size, GFP_ATOMIC | __GFP_NOMEMALLOC | __GFP_NOWARN);
	if (skb && skb_copy_bits(packet->skb, start, skb_put(skb, packet->size), packet->size)) {
		kfree_skb(skb);
		return NULL;
	}
	return skb;
}

static void write_headers(u8 *cursor, const struct rfv_packet *packet, u32 pad)
{
	u32 flags = RFV_BTH_MIGRATED | FIELD_PREP(RFV_BTH_PAD, pad) |
		    (packet->solicited ? RFV_BTH_SOLICITED : 0);
	u32 traits = opcode_traits[packet->opcode];

	*(struct rfv_bth *)cursor = rfv_bth_make(packet->opcode, flags, packet->pkey, packet->qpn,
						 packet->psn, packet->wants_ack);
	if (header_sizes[packet->opcode] == RFV_BTH_SIZE)
		return;

	if (unlikely(traits & RFV_CNP)) {
		((struct rfv_bth *)cursor)->qpn |= cpu_to_be32(BTH_BECN);
		memset(cursor + RFV_BTH_SIZE, 0, CNP_RESERVED);
	}
	cursor += RFV_BTH_SIZE;
	if (traits & RFV_DETH) {
		*(struct rfv_deth *)cursor = rfv_deth_make(packet->key, packet->source_qpn);
		cursor += sizeof(struct rfv_deth);
	}
	if (traits & (RFV_RETH | RFV_ATOMIC_ETH)) {
		give64(&cursor, packet->addr);
		give32(&cursor, packet->key);
	}
	if (traits & RFV_RETH)
		give32(&cursor, packet->total);
	if (traits & RFV_AETH)
		give32(&cursor, FIELD_PREP(AETH_SYNDROME, packet->syndrome) |
				(packet->msn & RFV_24_BITS));
	if (traits & (RFV_ATOMIC_ETH | RFV_ATOMIC_ACK_ETH))
		give64(&cursor, packet->operand);
	if (traits & RFV_ATOMIC_ETH)
		give64(&cursor, packet->compare);
	if (traits & (RFV_IMMEDIATE | RFV_IETH))
		give32(&cursor, packet->value);
}

static noinline void *alloc_reserved_page(void)
{
	return (void *)__get_free_page(GFP_RESERVES);
}

/* For at most a page. */
static __always_inline void *alloc_fragment(unsigned int size, u32 flags)
{
	void *memory;

	if (rfv_allocation_fails())
		return NULL;
	memory = napi_alloc_frag(size);
	return unlikely(!memory) && flags & RFV_BUILD_RESERVES ? alloc_reserved_page() : memory;
}

/*
 * Start a packet, with softirqs off. Append exactly @packet->length bytes, and finish
 * or abandon it. A payload that is lent must not change in flight.
 */
int rfv_packet_begin(struct rfv_builder *builder, const struct rfv_packet *packet,
		     unsigned int headroom, u32 flags)
{
	u32 headers = header_sizes[packet->opcode];
	bool linear = packet->length < (flags & RFV_BUILD_LEND ? RFV_MIN_LENT : MAX_LINEAR);
	u32 pad = -packet->length & 3;
	u32 trailer = pad + RFV_ICRC_SIZE;
	u32 used = headers + (linear ? packet->length + trailer : 0);
	u32 size = SKB_DATA_ALIGN(headroom + used) + SKB_DATA_ALIGN(sizeof(struct skb_shared_info));
	/* A separate trailer shares the allocation, but lies where no header can be pushed. */
	u32 before = linear ? 0 : SMP_CACHE_BYTES;
	struct sk_buff *skb;
	u8 *memory;

	memory = alloc_fragment(before + size, flags);
	if (!memory)
		return -ENOMEM;

	skb = napi_build_skb(memory + before, size);
	if (unlikely(!skb)) {
		/* Only this call can use the reserves. @memory is then left for the trailer. */
		skb = flags & RFV_BUILD_RESERVES ? alloc_skb(headroom + used, GFP_RESERVES) : NULL;
		if (!skb || linear)
			skb_free_frag(memory);
		if (!skb)
			return -ENOMEM;
	}
	skb_reserve(skb, headroom);
	write_headers(__skb_put(skb, used), packet, pad);

	*builder = (struct rfv_builder){
		.skb = skb,
		.room = linear ? skb->data + headers : NULL,
		.trailer = linear ? NULL : memory,
		.left = packet->length,
		.trailer_size = trailer,
		.flags = flags,
	};
	/* Both are a fixed size, which is cheap; the payload overwrites what is too much. */
	if (!linear)
		put_unaligned(0, (u64 *)memory);
	else if (pad)
		put_unaligned(0, (u64 *)(skb_tail_pointer(skb) - sizeof(u64)));
	else
		put_unaligned(0, (u32 *)(skb_tail_pointer(skb) - sizeof(u32)));
	return 0;
}

/* The packet takes over a reference to @page, the head page of @bytes. */
static __always_inline void add_fragment(struct sk_buff *skb, struct page *page, void *bytes,
					 u32 length)
{
	struct skb_shared_info *info = skb_shinfo(skb);

	__skb_fill_page_desc_noacc(info, info->nr_frags++, page, bytes - page_address(page),
				   length);
	skb_len_add(skb, length);
}

/* Refer to as much of @bytes as is possible; return how much that was. */
static __always_inline u32 lend_pages(struct sk_buff *skb, void *bytes, u32 length)
{
	u32 lent = 0;

	/* Two fragments stay free: for a copy of the rest, and for the trailer. */
	while (lent < length && skb_shinfo(skb)->nr_frags < MAX_SKB_FRAGS - 2) {
		u32 piece = min_t(u32, length - lent, PAGE_SIZE - offset_in_page(bytes + lent));
		struct folio *folio = virt_to_folio(bytes + lent);

		/* sendpage_ok(), with the head page found only once. */
		if (folio_test_slab(folio) || folio_ref_count(folio) < 1)
			break;
		folio_get(folio);
		add_fragment(skb, &folio->page, bytes + lent, piece);
		skb_shinfo(skb)->flags |= SKBFL_SHARED_FRAG;
		lent += piece;
	}
	return lent;
}

/* The rest of a payload that is not linear will be copied. */
static int make_room(struct rfv_builder *builder)
{
	builder->room = alloc_fragment(builder->left, builder->flags);
	if (!builder->room)
		return -ENOMEM;
	add_fragment(builder->skb, virt_to_head_page(builder->room), builder->room, builder->left);
	return 0;
}

static noinline int append_copy(struct rfv_builder *builder, void *bytes, u32 length)
{
	if (!builder->room && make_room(builder))
		return -ENOMEM;
	memcpy(builder->room, bytes, length);
	builder->room += length;
	return 0;
}

/* Add to the payload. This is an &rfv_visit_fn, whose data is a &struct rfv_builder. */
int rfv_packet_append(void *data, void *bytes, u32 length)
{
	struct rfv_builder *builder = data;
	u32 lent = 0;

	if (!builder->room && (builder->flags & RFV_BUILD_LEND)) {
		lent = lend_pages(builder->skb, bytes, length);
		builder->left -= lent;
	}
	return lent == length ? 0 : append_copy(builder, bytes + lent, length - lent);
}

struct sk_buff *rfv_packet_finish(struct rfv_builder *builder)
{
	if (builder->trailer) {
		struct folio *folio = virt_to_folio(builder->trailer);

		/* If the sk_buff was built in the same memory, it has the first reference. */
		if (likely(builder->skb->head_frag))
			folio_get(folio);
		add_fragment(builder->skb, &folio->page, builder->trailer, builder->trailer_size);
	}
	return builder->skb;
}

void rfv_packet_abandon(struct rfv_builder *builder)
{
	consume_skb(rfv_packet_finish(builder));
}
