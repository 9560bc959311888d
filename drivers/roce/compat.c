// SPDX-License-Identifier: GPL-2.0-only
/*
 * The transform behind rfv_crc32().
 */
#include "compat.h"

struct crypto_shash *rfv_crc32_tfm __read_mostly;

int rfv_crc32_init(void)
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

void rfv_crc32_exit(void)
{
	crypto_free_shash(rfv_crc32_tfm);
}
