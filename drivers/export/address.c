// SPDX-License-Identifier: GPL-2.0-only
/*
 * Addresses in both directions: from Linux's address vectors and handles to paths, and from
 * a datagram's sender to the header that goes before it in a receive.
 */
#include <linux/if_vlan.h>
#include <linux/udp.h>
#include <net/ip.h>
#include <net/ipv6.h>
#include <rdma/ib_cache.h>
#include <refverbs/smp.h>
#include <refverbs/wire.h>

#include "export.h"

/* In the service level of a datagram's completion. */
#define SL_IPV6	1
#define SL_IPV4	2

/* A datagram's transport headers and ICRC. */
#define DATAGRAM_OVERHEAD	(sizeof(struct rfv_bth) + sizeof(struct rfv_deth) + sizeof(u32))
#define GRH_NEXT_IS_BTH		0x1b

/* Linux also lists the addresses of VLANs and bonds above the interface. They are not ours. */
static bool is_own_gid(const struct rfv_device *device, const struct ib_gid_attr *gid)
{
	struct net_device *netdev;

	guard(rcu)();
	netdev = rdma_read_gid_attr_ndev_rcu(gid);
	return !IS_ERR(netdev) && netdev->ifindex == device->ifindex &&
	       dev_net(netdev) == device->net;
}

static void take_grh(const struct ib_global_route *grh, struct rfv_path *path)
{
	memcpy(&path->sgid, &grh->sgid_attr->gid, sizeof(path->sgid));
	memcpy(&path->dgid, &grh->dgid, sizeof(path->dgid));
	path->flow_label = grh->flow_label & IB_GRH_FLOWLABEL_MASK;
	path->traffic_class = grh->traffic_class;
	path->hop_limit = grh->hop_limit;
}

/* The port itself puts its LID in each packet. */
static int infiniband_path(const struct rdma_ah_attr *attr, struct rfv_path *path)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(attr);

	path->dlid = rdma_ah_get_dlid(attr);
	path->sl = rdma_ah_get_sl(attr);
	path->grh = rdma_ah_get_ah_flags(attr) & IB_AH_GRH;
	if (path->sl >= RFV_NR_SLS || (path->grh && !grh->sgid_attr))
		return -EINVAL;
	if (path->grh)
		take_grh(grh, path);
	return 0;
}

/* Any context. Linux has checked the port, and on RoCE that there is a GRH. */
int rfv_export_path(struct ib_device *ib, const struct rdma_ah_attr *attr, struct rfv_path *path)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(attr);

	*path = (struct rfv_path){ .pkey = RFV_DEFAULT_PKEY };
	if (export_is_infiniband(ib))
		return infiniband_path(attr, path);
	if (!grh->sgid_attr || !is_own_gid(to_export(ib)->device, grh->sgid_attr))
		return -EINVAL;
	take_grh(grh, path);
	return ipv6_addr_v4mapped(&path->sgid) == ipv6_addr_v4mapped(&path->dgid) ? 0 : -EINVAL;
}

static int destroy_ah(struct ib_ah *ib, u32 flags)
{
	if (to_ah(ib)->number) {
		xa_erase_irq(&to_pd(ib->pd)->ahs, to_ah(ib)->number);
		atomic_dec(&to_export(ib->device)->num_ahs);
	}
	return 0;
}

/* The kernel's are made in any context. */
static int create_ah(struct ib_ah *ib, struct rdma_ah_init_attr *attr, struct ib_udata *udata)
{
	atomic_t *count = &to_export(ib->device)->num_ahs;
	struct rxe_create_ah_resp response = {};
	struct export_ah *ah = to_ah(ib);
	int err = rfv_export_path(ib->device, attr->ah_attr, &ah->path);

	ah->attr = *attr->ah_attr;
	ah->attr.grh.sgid_attr = NULL;
	if (err || !udata)
		return err;

	if (!atomic_add_unless(count, 1, EXPORT_MAX_AHS))
		return -ENOMEM;
	err = xa_alloc_irq(&to_pd(ib->pd)->ahs, &ah->number, ah, xa_limit_31b, GFP_KERNEL);
	if (err) {
		atomic_dec(count);
		return err;
	}
	response.ah_num = ah->number;
	err = rfv_export_respond(udata, &response, sizeof(response));
	if (err)
		destroy_ah(ib, 0);
	return err;
}

static int query_ah(struct ib_ah *ib, struct rdma_ah_attr *attr)
{
	*attr = to_ah(ib)->attr;
	return 0;
}

/* Copy the path of the handle that a program's request names. Interrupts are off. */
bool rfv_export_ah_path(struct ib_pd *pd, u32 number, struct rfv_path *path)
{
	struct xarray *ahs = &to_pd(pd)->ahs;
	struct export_ah *ah;

	xa_lock(ahs);
	ah = xa_load(ahs, number);
	if (ah)
		*path = ah->path;
	xa_unlock(ahs);
	return ah;
}

/* A GRH has the layout of an IPv6 header. */
static void write_ipv6(struct ipv6hdr *ip6, const struct rfv_path *back, u16 length, u8 next,
		       u8 hop_limit)
{
	ip6_flow_hdr(ip6, back->traffic_class, htonl(back->flow_label));
	ip6->payload_len = htons(length);
	ip6->nexthdr = next;
	ip6->hop_limit = hop_limit;
	ip6->saddr = back->dgid;
	ip6->daddr = back->sgid;
}

/*
 * On RoCEv2 the packet's IP header stands for the GRH. An IPv4 one is at the end of the room.
 * On InfiniBand a packet need have none, and then the room is zeroed.
 */
void rfv_export_write_grh(struct ib_device *ib, const struct rfv_endpoint *sender, u32 length,
			  void *grh)
{
	const struct rfv_path *path = &sender->path;
	u16 transport_length = DATAGRAM_OVERHEAD + ALIGN(length, 4);
	u16 udp_length = sizeof(struct udphdr) + transport_length;
	union rdma_network_hdr header = {};
	struct iphdr *ip = &header.roce4grh;
	struct ipv6hdr *ip6 = (struct ipv6hdr *)&header.ibgrh;

	static_assert(sizeof(header) == RFV_GRH_SIZE);
	if (export_is_infiniband(ib)) {
		if (path->grh)
			write_ipv6(ip6, path, transport_length, GRH_NEXT_IS_BTH, path->hop_limit);
	} else if (ipv6_addr_v4mapped(&path->dgid)) {
		*ip = (struct iphdr){
			.version = 4,
			.ihl = sizeof(*ip) / 4,
			.tos = path->traffic_class,
			.tot_len = htons(sizeof(*ip) + udp_length),
			.frag_off = htons(IP_DF),
			.ttl = IPDEFTTL,
			.protocol = IPPROTO_UDP,
			.saddr = path->dgid.s6_addr32[3],
			.daddr = path->sgid.s6_addr32[3],
		};
		ip_send_check(ip);
	} else {
		write_ipv6(ip6, path, udp_length, IPPROTO_UDP, IPDEFTTL);
	}
	memcpy(grh, &header, sizeof(header));
}

/* Add to the completion of a datagram's receive, which has its QP. */
void rfv_export_describe_sender(struct ib_wc *wc, const struct rfv_endpoint *sender)
{
	wc->src_qp = sender->qpn;
	if (export_is_infiniband(wc->qp->device)) {
		wc->slid = sender->path.dlid;
		wc->sl = sender->path.sl;
		wc->wc_flags |= sender->path.grh ? IB_WC_GRH : 0;
		return;
	}
	wc->network_hdr_type = ipv6_addr_v4mapped(&sender->path.dgid) ? RDMA_NETWORK_IPV4 :
									RDMA_NETWORK_IPV6;
	/* A program cannot see that field. UCX looks for it here, where mlx5 has it. */
	if (wc->qp->uobject)
		wc->sl = wc->network_hdr_type == RDMA_NETWORK_IPV4 ? SL_IPV4 : SL_IPV6;
	wc->vlan_id = to_export(wc->qp->device)->vlan_id;
	wc->wc_flags |= IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE |
			(wc->vlan_id < VLAN_N_VID ? IB_WC_WITH_VLAN : 0);
}

const struct ib_device_ops rfv_export_address_ops = {
	.create_ah = create_ah,
	.create_user_ah = create_ah,
	.query_ah = query_ah,
	.destroy_ah = destroy_ah,
	INIT_RDMA_OBJ_SIZE(ib_ah, export_ah, ib),
};
