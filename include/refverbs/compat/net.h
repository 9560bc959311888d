/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The network stack's differences between kernels.
 */
#ifndef _REFVERBS_COMPAT_NET_H
#define _REFVERBS_COMPAT_NET_H

#include <net/inet_dscp.h>
#include <net/ipv6.h>
#include <net/udp_tunnel.h>
#include <refverbs/compat.h>

#ifdef RFV_HAVE_IPV6_STUB
#include <net/ipv6_stubs.h>

/* IPv6 may be a module, on which ours must not depend. */
#define ip6_dst_lookup_flow	ipv6_stub->ipv6_dst_lookup_flow
#endif

static inline void rfv_flowi4_set_dscp(struct flowi4 *fl, u8 traffic_class)
{
#ifdef RFV_HAVE_FLOWI4_DSCP
	fl->flowi4_dscp = inet_dsfield_to_dscp(traffic_class);
#else
	fl->flowi4_tos = traffic_class & INET_DSCP_MASK;
#endif
}

/* What setup_udp_tunnel_sock() and udp_tunnel_sock_release() take for a struct socket */
#ifdef RFV_HAVE_TUNNEL_SOCKET
#define rfv_tunnel_sock(socket)	(socket)
#else
#define rfv_tunnel_sock(socket)	((socket)->sk)
#endif

#endif /* _REFVERBS_COMPAT_NET_H */
