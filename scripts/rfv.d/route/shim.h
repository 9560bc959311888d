/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The little of the kernel that the router uses, for a user-space build. The
 * build puts this file before each source, and makes <linux/...> empty.
 */
#ifndef RFV_SHIM_H
#define RFV_SHIM_H

#include <asm/errno.h>
#include <asm/types.h>
#include <assert.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s16 s16;
typedef __s64 s64;

#define U8_MAX		UINT8_MAX
#define U16_MAX		UINT16_MAX
#define U32_MAX		UINT32_MAX
#define S64_MIN		INT64_MIN
#define U64_MAX		UINT64_MAX

#define ARRAY_SIZE(array)	(sizeof(array) / sizeof(*(array)))
#define BIT(nr)			(1UL << (nr))
#define GENMASK(high, low)	((2ULL << (high)) - BIT(low))
#define __ffs(word)		__builtin_ctzl(word)
#define BIT_ULL(nr)		(1ULL << (nr))
#define div_u64(n, d)		((n) / (d))
#define size_add(a, b)		((a) + (b))
#define size_mul(a, b)		((a) * (b))
#define min(a, b)		({ __auto_type _a = (a); __auto_type _b = (b); _a < _b ? _a : _b; })
#define max(a, b)		({ __auto_type _a = (a); __auto_type _b = (b); _a > _b ? _a : _b; })
#define min_t(type, a, b)	min((type)(a), (type)(b))
#define max_t(type, a, b)	max((type)(a), (type)(b))
#define DIV_ROUND_UP(n, d)	({ __auto_type _d = (d); ((n) + _d - 1) / _d; })
#define DIV_ROUND_UP_ULL	DIV_ROUND_UP
#define swap(a, b) \
	({ __auto_type _a = &(a); __auto_type _b = &(b); \
	   __auto_type _t = *_a; *_a = *_b; *_b = _t; })

#define ERR_PTR(err)		((void *)(long)(err))
#define PTR_ERR(pointer)	((long)(pointer))
#define IS_ERR(pointer)		((unsigned long)(pointer) >= -4095UL)

#define GFP_KERNEL		0
#define kvfree			free

static inline void *kvzalloc(size_t size, int flags)
{
	return calloc(1, size);
}

static inline void cond_resched(void)
{
}

static inline bool is_power_of_2(unsigned long n)
{
	return n && !(n & (n - 1));
}

static inline unsigned long gcd(unsigned long a, unsigned long b)
{
	while (b) {
		a %= b;
		swap(a, b);
	}
	return a;
}

static inline void sort(void *base, size_t count, size_t size,
			int (*compare)(const void *, const void *), void *unused)
{
	qsort(base, count, size, compare);
}

#endif
