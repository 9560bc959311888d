// SPDX-License-Identifier: GPL-2.0-only
/*
 * Between the ULP's socket addresses and the GIDs that devices use.
 */
#include <linux/in.h>
#include <linux/random.h>

#include "objects.h"

#define FIRST_DYNAMIC_PORT	49152
#define DYNAMIC_PORTS		16384

static bool is_link_local(const struct in6_addr *gid)
{
	return (gid->s6_addr16[0] & htons(0xffc0)) == htons(0xfe80);
}

int rfv_cm_address_parse(struct rfv_cm_address *address, const struct sockaddr *sockaddr)
{
	const struct sockaddr_in6 *in6 = (const struct sockaddr_in6 *)sockaddr;
	const struct sockaddr_in *in = (const struct sockaddr_in *)sockaddr;

	if (!sockaddr)
		return -EINVAL;

	switch (sockaddr->sa_family) {
	case AF_INET:
		ipv6_addr_set_v4mapped(in->sin_addr.s_addr, &address->gid);
		address->port = ntohs(in->sin_port);
		address->scope = 0;
		return 0;
	case AF_INET6:
		address->gid = in6->sin6_addr;
		address->port = ntohs(in6->sin6_port);
		address->scope = is_link_local(&address->gid) ? in6->sin6_scope_id : 0;
		return 0;
	default:
		return -EAFNOSUPPORT;
	}
}

/* @device scopes a link-local address, and may be NULL. */
void rfv_cm_address_store(struct sockaddr_storage *sockaddr, const struct in6_addr *gid, u16 port,
			  const struct rfv_device *device)
{
	struct sockaddr_in6 *in6 = (struct sockaddr_in6 *)sockaddr;
	struct sockaddr_in *in = (struct sockaddr_in *)sockaddr;

	memset(in6, 0, sizeof(*in6));
	if (ipv6_addr_v4mapped(gid)) {
		in->sin_family = AF_INET;
		in->sin_port = htons(port);
		in->sin_addr.s_addr = gid->s6_addr32[3];
		return;
	}
	in6->sin6_family = AF_INET6;
	in6->sin6_port = htons(port);
	in6->sin6_addr = *gid;
	if (device && is_link_local(gid))
		in6->sin6_scope_id = device->ifindex;
}

u16 rfv_cm_address_port(const struct sockaddr_storage *sockaddr)
{
	static_assert(offsetof(struct sockaddr_in, sin_port) ==
		      offsetof(struct sockaddr_in6, sin6_port));

	return ntohs(((const struct sockaddr_in *)sockaddr)->sin_port);
}

bool rfv_cm_address_is_unicast(const struct in6_addr *gid)
{
	if (rfv_gid_is_any(gid))
		return false;
	if (ipv6_addr_v4mapped(gid))
		return !ipv4_is_multicast(gid->s6_addr32[3]) && !ipv4_is_lbcast(gid->s6_addr32[3]);
	return !ipv6_addr_is_multicast(gid);
}

/* Whether a listener on @bound takes what is meant for @gid. */
bool rfv_cm_address_covers(const struct in6_addr *bound, const struct in6_addr *gid)
{
	if (ipv6_addr_any(bound))
		return true;
	if (rfv_gid_is_any(bound))
		return ipv6_addr_v4mapped(gid);
	return ipv6_addr_equal(bound, gid);
}

bool rfv_cm_address_in_scope(const struct rfv_cm_address *address, const struct rfv_device *device)
{
	return !address->scope || address->scope == device->ifindex;
}

u16 rfv_cm_random_port(void)
{
	return FIRST_DYNAMIC_PORT + get_random_u32() % DYNAMIC_PORTS;
}
