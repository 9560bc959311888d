// SPDX-License-Identifier: GPL-2.0-only
/*
 * What the bytes of a MAD mean, whoever sent it.
 */
#include <linux/bitfield.h>
#include <net/ipv6.h>
#include <rdma/ib_smi.h>

#include "internal.h"

#define STATUS_CODE		GENMASK(4, 2)
#define REDIRECT_TRAFFIC_CLASS	GENMASK(31, 24)
#define REDIRECT_SL		GENMASK(23, 20)
#define REDIRECT_FLOW_LABEL	GENMASK(19, 0)

bool rfv_mad_is_response(const struct ib_mad_hdr *hdr)
{
	if (hdr->method & IB_MGMT_METHOD_RESP || hdr->method == IB_MGMT_METHOD_TRAP_REPRESS)
		return true;

	/* Baseboard management answers a Send with a Send. */
	return hdr->mgmt_class == IB_MGMT_CLASS_BM && hdr->method == IB_MGMT_METHOD_SEND &&
	       hdr->attr_mod & IB_BM_ATTR_MOD_RESP;
}

/* Subnet management cannot be redirected: there the bit is the owner's to judge. */
bool rfv_mad_is_redirect(const struct ib_mad_hdr *hdr)
{
	return be16_to_cpu(hdr->status) & IB_MGMT_MAD_STATUS_REDIRECT_REQD &&
	       !rfv_mad_class_is_smp(hdr->mgmt_class);
}

/* Whether this is how a port without a server answers: ours the first way, Linux's the second. */
bool rfv_mad_is_refusal(const struct ib_mad_hdr *hdr)
{
	u16 code = be16_to_cpu(hdr->status) & STATUS_CODE;

	return code == IB_MGMT_MAD_STATUS_BAD_VERSION ||
	       code == IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
}

void rfv_mad_make_response(struct ib_mad_hdr *hdr, u16 status)
{
	if (hdr->method == IB_MGMT_METHOD_SET)
		hdr->method = IB_MGMT_METHOD_GET_RESP;
	else if (hdr->method == IB_MGMT_METHOD_TRAP)
		hdr->method = IB_MGMT_METHOD_TRAP_REPRESS;
	else
		hdr->method |= IB_MGMT_METHOD_RESP;

	hdr->status = cpu_to_be16(status);
	if (hdr->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		hdr->status |= IB_SMP_DIRECTION;
}
EXPORT_SYMBOL_GPL(rfv_mad_make_response);

unsigned int rfv_mad_data_offset(u8 mgmt_class)
{
	switch (mgmt_class) {
	case IB_MGMT_CLASS_SUBN_ADM:
		return IB_MGMT_SA_HDR;
	case IB_MGMT_CLASS_VENDOR_RANGE2_START ... IB_MGMT_CLASS_VENDOR_RANGE2_END:
		return IB_MGMT_VENDOR_HDR;
	case IB_MGMT_CLASS_SUBN_LID_ROUTED:
	case IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE:
	case IB_MGMT_CLASS_PERF_MGMT:
	case IB_MGMT_CLASS_BM:
	case IB_MGMT_CLASS_DEVICE_MGMT:
	case IB_MGMT_CLASS_SNMP:
	case IB_MGMT_CLASS_DEVICE_ADM:
	case IB_MGMT_CLASS_BOOT_MGMT:
	case IB_MGMT_CLASS_BIS:
	case IB_MGMT_CLASS_CONG_MGMT:
		return IB_MGMT_DEVICE_HDR;
	default:
		return IB_MGMT_MAD_HDR;
	}
}
EXPORT_SYMBOL_GPL(rfv_mad_data_offset);

void rfv_redirect_pack(struct ib_class_port_info *info, const struct rfv_redirect_target *target)
{
	memcpy(info->redirect_gid, &target->gid, sizeof(info->redirect_gid));
	info->redirect_tcslfl = be32_encode_bits(target->traffic_class, REDIRECT_TRAFFIC_CLASS) |
				be32_encode_bits(target->sl, REDIRECT_SL) |
				be32_encode_bits(target->flow_label, REDIRECT_FLOW_LABEL);
	info->redirect_lid = cpu_to_be16(target->lid);
	info->redirect_pkey = cpu_to_be16(target->pkey);
	info->redirect_qp = be32_encode_bits(target->qpn, RFV_24_BITS);
	info->redirect_qkey = cpu_to_be32(target->qkey);
}
EXPORT_SYMBOL_GPL(rfv_redirect_pack);

/* Whether rfv_redirect_pack() would keep all of it. */
bool rfv_redirect_fits(const struct rfv_redirect_target *target)
{
	return target->qpn <= FIELD_MAX(RFV_24_BITS) && target->sl <= FIELD_MAX(REDIRECT_SL) &&
	       target->flow_label <= FIELD_MAX(REDIRECT_FLOW_LABEL);
}

static bool names_one_port(const struct rfv_redirect_target *target)
{
	const struct in6_addr *gid = &target->gid;

	if (ipv6_addr_is_multicast(gid))
		return false;
	if (target->lid)
		return rfv_lid_is_unicast(target->lid);
	if (ipv6_addr_v4mapped(gid))
		return !ipv4_is_zeronet(gid->s6_addr32[3]) && !ipv4_is_lbcast(gid->s6_addr32[3]) &&
		       !ipv4_is_multicast(gid->s6_addr32[3]);
	return !ipv6_addr_any(gid);
}

int rfv_redirect_unpack(struct rfv_device *device, const struct ib_class_port_info *info,
			struct rfv_redirect_target *target)
{
	int pkey;

	if (!device->mad)
		return -EOPNOTSUPP;

	*target = (struct rfv_redirect_target){
		.qpn = be32_get_bits(info->redirect_qp, RFV_24_BITS),
		.qkey = IB_QP1_QKEY,
	};
	memcpy(&target->gid, info->redirect_gid, sizeof(target->gid));

	if (info->redirect_lid && rfv_mad_port_is_ib(device->mad)) {
		target->lid = be16_to_cpu(info->redirect_lid);
		target->qkey = be32_to_cpu(info->redirect_qkey);
		target->flow_label = be32_get_bits(info->redirect_tcslfl, REDIRECT_FLOW_LABEL);
		target->sl = be32_get_bits(info->redirect_tcslfl, REDIRECT_SL);
		target->traffic_class = be32_get_bits(info->redirect_tcslfl,
						      REDIRECT_TRAFFIC_CLASS);
	}

	if (target->qpn == RFV_SMI_QPN)
		return -EPROTO;
	if (!names_one_port(target))
		return -EDESTADDRREQ;

	pkey = rfv_mad_port_pkey(device->mad, be16_to_cpu(info->redirect_pkey));
	if (pkey < 0)
		return pkey;
	target->pkey = pkey;
	return 0;
}
EXPORT_SYMBOL_GPL(rfv_redirect_unpack);
