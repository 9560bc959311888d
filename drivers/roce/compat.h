/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The fastest CRC-32 that the kernel has. Its crc32_le() uses tables on x86, and only the
 * crypto API reaches the vector code.
 */
#ifndef _RFV_ROCE_COMPAT_H
#define _RFV_ROCE_COMPAT_H

#include <crypto/hash.h>
#include <linux/crc32.h>

/* Vector code needs an aligned block of 64 bytes, and falls back to tables below this. */
#define RFV_CRC32_VECTOR_MIN	80

extern struct crypto_shash *rfv_crc32_tfm;

int rfv_crc32_init(void);
void rfv_crc32_exit(void);

/* As crc32_le(). The transform's state is the bare register, which spares setting a key. */
static __always_inline u32 rfv_crc32(u32 crc, const void *data, unsigned int length)
{
	u8 space[sizeof(struct shash_desc) + sizeof(crc)] __aligned(__alignof__(struct shash_desc));
	struct shash_desc *desc = (struct shash_desc *)space;
	u32 *state = shash_desc_ctx(desc);

	if (length >= RFV_CRC32_VECTOR_MIN) {
		desc->tfm = rfv_crc32_tfm;
		*state = crc;
		if (likely(!crypto_shash_update(desc, data, length)))
			return *state;
	}
	return length ? crc32_le(crc, data, length) : crc;
}

#endif /* _RFV_ROCE_COMPAT_H */
