// SPDX-License-Identifier: GPL-2.0-only
/*
 * The invariant CRC: CRC-32 over eight bytes of ones, which stand for
 * InfiniBand's local header, and then the packet from its IP header on. Fields
 * that a switch or router may change count as all ones.
 *
 * It is computed in two steps, because a flow's packets of one length share
 * their IP and UDP headers, and so the first step.
 */
#include <linux/crc32.h>
#include <linux/crc32poly.h>
#include <linux/highmem.h>
#include <net/checksum.h>
#include <refverbs/compat/crc32.h>

#include "icrc.h"

/* The CRC's register after the eight bytes of ones. */
#define ICRC_PREFIX		0xdebb20e3
/* The byte of the BTH that holds the congestion bits. */
#define BTH_VARIANT_BYTE	4
/* Up to here, tables cost less than saving a program's vector registers does. */
#define SHORT_PACKET		128

/*
 * By the value of the BTH's variant byte: the change to the CRC's first state that has
 * the same effect as setting that byte to all ones. A packet is then read in one pass.
 */
static u32 variant_masks[U8_MAX + 1] __read_mostly;

/* For each byte of a word, what it adds to the CRC. */
static u32 word_masks[sizeof(u32)][U8_MAX + 1] __read_mostly;

u32 rfv_icrc_id_masks[2][U8_MAX + 1] __read_mostly;

/* What an IPv4 ID changes in a seed. A CRC is linear, so the other fields do not matter. */
static u32 id_mask(u16 id)
{
	union roce_headers headers = { .v4.ip.id = htons(id) };

	return crc32_le(0, (u8 *)&headers, ROCE_HEADERS_V4);
}

/* The state that @count bytes of zeroes would turn into @crc. */
static u32 crc_rewind(u32 crc, unsigned int count)
{
	for (count *= BITS_PER_BYTE; count; count--)
		crc = crc & BIT(31) ? (crc ^ CRC32_POLY_LE) << 1 | 1 : crc << 1;
	return crc;
}

static __always_inline u32 crc_words(u32 crc, const u8 *data, unsigned int length)
{
#pragma GCC unroll 3
	for (const u8 *end = data + length; data != end; data += sizeof(u32)) {
		crc ^= get_unaligned_le32(data);
		crc = word_masks[0][(u8)crc] ^ word_masks[1][(u8)(crc >> 8)] ^
		      word_masks[2][(u8)(crc >> 16)] ^ word_masks[3][crc >> 24];
	}
	return crc;
}

/* A packet's headers, or all of a short one. Most of a long message have only a BTH. */
static __always_inline u32 crc_head(u32 crc, const u8 *data, unsigned int length)
{
	if (length == RFV_BTH_SIZE)
		return crc_words(crc, data, RFV_BTH_SIZE);
	if (length <= SHORT_PACKET && IS_ALIGNED(length, sizeof(u32)))
		return crc_words(crc, data, length);
	return rfv_crc32(crc, data, length);
}

static __always_inline u32 crc_fragment(u32 crc, const skb_frag_t *frag, u32 start, u32 length)
{
	unsigned int offset, size, done;
	struct page *page;

	if (!IS_ENABLED(CONFIG_HIGHMEM))
		return rfv_crc32(crc, skb_frag_address(frag) + start, length);

	skb_frag_foreach_page(frag, skb_frag_off(frag) + start, length, page, offset, size, done) {
		void *data = kmap_local_page(page);

		crc = rfv_crc32(crc, data + offset, size);
		kunmap_local(data);
	}
	return crc;
}

/* The first step: what rfv_icrc() starts from, for a packet with these headers. */
u32 rfv_icrc_seed(const union roce_headers *headers)
{
	union roce_headers masked;

	if (headers->v4.ip.version == 4) {
		masked.v4 = headers->v4;
		masked.v4.ip.tos = 0xff;
		masked.v4.ip.ttl = 0xff;
		masked.v4.ip.check = CSUM_MANGLED_0;
		masked.v4.udp.check = CSUM_MANGLED_0;
		return crc32_le(ICRC_PREFIX, (u8 *)&masked, ROCE_HEADERS_V4);
	}
	masked.v6 = headers->v6;
	masked.v6.ip.priority = 0xf;
	memset(masked.v6.ip.flow_lbl, 0xff, sizeof(masked.v6.ip.flow_lbl));
	masked.v6.ip.hop_limit = 0xff;
	masked.v6.udp.check = CSUM_MANGLED_0;
	return crc32_le(ICRC_PREFIX, (u8 *)&masked, ROCE_HEADERS_V6);
}

/* Make headers those of a packet of @length bytes from its BTH on. Returns their seed. */
u32 rfv_icrc_set_length(union roce_headers *headers, unsigned int length)
{
	__be16 udp_length = htons(sizeof(struct udphdr) + length);

	if (headers->v4.ip.version == 4) {
		headers->v4.ip.tot_len = htons(ROCE_HEADERS_V4 + length);
		headers->v4.ip.check = 0;
		headers->v4.ip.check = ip_fast_csum(&headers->v4.ip, sizeof(struct iphdr) / 4);
		headers->v4.udp.len = udp_length;
	} else {
		headers->v6.ip.payload_len = udp_length;
		headers->v6.udp.len = udp_length;
	}
	return rfv_icrc_seed(headers);
}

/*
 * The ICRC of a packet that runs from its BTH, which is linear, to the end of
 * the ICRC's place. It may have fragments, but no list of further buffers.
 */
u32 rfv_icrc(u32 seed, const struct sk_buff *skb)
{
	unsigned int left = skb->len - RFV_ICRC_SIZE;
	unsigned int piece = min(left, skb_headlen(skb));
	const skb_frag_t *frag = skb_shinfo(skb)->frags;
	u32 crc = seed ^ variant_masks[skb->data[BTH_VARIANT_BYTE]];

	crc = crc_head(crc, skb->data, piece);
	for (left -= piece; left; left -= piece, frag++) {
		piece = min(left, skb_frag_size(frag));
		crc = crc_fragment(crc, frag, 0, piece);
	}
	return ~crc;
}

/* Likewise, for a packet of @size bytes that lies anywhere in a buffer's head and fragments. */
u32 rfv_icrc_at(u32 seed, const struct sk_buff *skb, u32 start, u32 size)
{
	const skb_frag_t *frag = skb_shinfo(skb)->frags;
	u32 left = size - RFV_ICRC_SIZE;
	const u8 *variant;
	u32 crc, piece;
	u8 copy;

	variant = rfv_packet_pointer(skb, start + BTH_VARIANT_BYTE, 1, &copy);
	crc = seed ^ variant_masks[variant ? *variant : 0];
	if (start < skb_headlen(skb)) {
		piece = min(left, skb_headlen(skb) - start);
		crc = rfv_crc32(crc, skb->data + start, piece);
		left -= piece;
		start += piece;
	}
	for (start -= skb_headlen(skb); left; frag++) {
		if (start >= skb_frag_size(frag)) {
			start -= skb_frag_size(frag);
			continue;
		}
		piece = min(left, skb_frag_size(frag) - start);
		crc = crc_fragment(crc, frag, start, piece);
		left -= piece;
		start = 0;
	}
	return ~crc;
}

int rfv_icrc_init(void)
{
	static const u8 zeroes[sizeof(u32)];

	for (unsigned int byte = 0; byte <= U8_MAX; byte++) {
		variant_masks[byte] = crc_rewind(byte ^ U8_MAX, BTH_VARIANT_BYTE);
		rfv_icrc_id_masks[0][byte] = id_mask(byte);
		rfv_icrc_id_masks[1][byte] = id_mask(byte << 8);
		for (int i = 0; i < sizeof(u32); i++)
			word_masks[i][byte] = crc32_le(byte << 8 * i, zeroes, sizeof(zeroes));
	}
	return rfv_crc32_init();
}

void rfv_icrc_exit(void)
{
	rfv_crc32_exit();
}
