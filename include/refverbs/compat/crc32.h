/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The fastest CRC-32 that the kernel has. In older kernels crc32_le() uses tables on x86, and
 * only the crypto API reaches the vector code. One file of a module may include this.
 */
#ifndef _REFVERBS_COMPAT_CRC32_H
#define _REFVERBS_COMPAT_CRC32_H

#include <linux/crc32.h>
#include <linux/module.h>
#include <refverbs/compat.h>

#ifdef RFV_HAVE_CRC32_ARCH
#define rfv_crc32	crc32_le

static inline int rfv_crc32_init(void)
{
	return 0;
}

static inline void rfv_crc32_exit(void)
{
}
#else
#include <crypto/hash.h>

MODULE_SOFTDEP("pre: crc32");

/* Vector code needs an aligned block of 64 bytes, and falls back to tables below this. */
#define RFV_CRC32_VECTOR_MIN	80

static struct crypto_shash *rfv_crc32_tfm __read_mostly;

static inline int rfv_crc32_init(void)
{
	rfv_crc32_tfm = crypto_alloc_shash("crc32", 0, 0);
	if (IS_ERR(rfv_crc32_tfm))
		return PTR_ERR(rfv_crc32_tfm);
	if (crypto_shash_descsize(rfv_crc32_tfm) != sizeof(u32)) {
		crypto_free_shash(rfv_crc32_tfm);
		return -EOPNOTSUPP;
	}
	return 0;
}

static inline void rfv_crc32_exit(void)
{
	crypto_free_shash(rfv_crc32_tfm);
}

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
#endif

#endif /* _REFVERBS_COMPAT_CRC32_H */
