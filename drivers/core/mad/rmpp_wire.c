// SPDX-License-Identifier: GPL-2.0-only
/*
 * The packets of the reliable multi-packet protocol (RMPP), which carries long messages.
 *
 * Each segment repeats the class's headers, and then has its share of the data. A length on
 * the wire counts from the end of the RMPP header, and so includes those that follow it.
 */
#include "internal.h"

#define ACTIVE	IB_MGMT_RMPP_FLAG_ACTIVE
#define FIRST	IB_MGMT_RMPP_FLAG_FIRST
#define LAST	IB_MGMT_RMPP_FLAG_LAST

bool rfv_mad_class_has_rmpp(u8 mgmt_class)
{
	switch (mgmt_class) {
	case IB_MGMT_CLASS_SUBN_ADM:
	case IB_MGMT_CLASS_DEVICE_MGMT:
	case IB_MGMT_CLASS_DEVICE_ADM:
	case IB_MGMT_CLASS_BIS:
	case IB_MGMT_CLASS_VENDOR_RANGE2_START ... IB_MGMT_CLASS_VENDOR_RANGE2_END:
		return true;
	default:
		return false;
	}
}
EXPORT_SYMBOL_GPL(rfv_mad_class_has_rmpp);

/* The data that one packet of a MAD's class holds. */
static u32 room_in(const struct ib_mad *mad)
{
	return sizeof(*mad) - rfv_mad_data_offset(mad->mad_hdr.mgmt_class);
}

/* The part of its class's headers that counts as a packet's payload. */
static u32 overhead_of(const struct ib_mad *mad)
{
	return IB_MGMT_RMPP_DATA - room_in(mad);
}

/* An agent is lent no segment, only whole messages, in which the core has put the length. */
size_t rfv_mad_data_length(const struct rfv_mad_agent *agent, const struct ib_mad *mad)
{
	return rfv_rmpp_is_active(agent, mad) ? be32_to_cpu(rfv_rmpp_hdr(mad)->paylen_newwin) :
						room_in(mad);
}
EXPORT_SYMBOL_GPL(rfv_mad_data_length);

u32 rfv_rmpp_segments(const struct ib_mad *headers, u32 length)
{
	return max(DIV_ROUND_UP(length, room_in(headers)), 1U);
}

static void set_headers(struct ib_mad *mad, const struct ib_mad *headers, u8 type, u8 flags,
			u32 segment, u32 length_or_limit)
{
	memset(mad, 0, sizeof(*mad));
	memcpy(mad, headers, sizeof(*mad) - room_in(headers));
	*rfv_rmpp_hdr(mad) = (struct ib_rmpp_hdr){
		.rmpp_version = IB_MGMT_RMPP_VERSION,
		.rmpp_type = type,
		.rmpp_rtime_flags = IB_MGMT_RMPP_NO_RESPTIME << 3 | ACTIVE | flags,
		.seg_num = cpu_to_be32(segment),
		.paylen_newwin = cpu_to_be32(length_or_limit),
	};
}

/* Fill in a segment. The first tells the length of them all, and the last its own. */
void rfv_rmpp_build(struct ib_mad *segment, const struct ib_mad *headers, const void *data,
		    u32 length, u32 number)
{
	u32 segments = rfv_rmpp_segments(headers, length), room = room_in(headers);
	u32 offset = (number - 1) * room, carried = min(room, length - offset);
	u32 payload = number == 1 ? length + segments * overhead_of(headers) :
		      number == segments ? carried + overhead_of(headers) : 0;

	set_headers(segment, headers, IB_MGMT_RMPP_TYPE_DATA,
		    (number == 1 ? FIRST : 0) | (number == segments ? LAST : 0), number, payload);
	memcpy((void *)(segment + 1) - room, data + offset, carried);
}

static u8 check_segment(const struct ib_mad *mad)
{
	const struct ib_rmpp_hdr *hdr = rfv_rmpp_hdr(mad);
	u32 number = be32_to_cpu(hdr->seg_num), payload = be32_to_cpu(hdr->paylen_newwin);

	if (hdr->rmpp_rtime_flags & FIRST ? number != 1 : number <= 1)
		return IB_MGMT_RMPP_STATUS_BAD_SEG;
	if (hdr->rmpp_rtime_flags & LAST &&
	    (payload < overhead_of(mad) || payload > IB_MGMT_RMPP_DATA))
		return IB_MGMT_RMPP_STATUS_BAD_LEN;
	return 0;
}

/* Returns 0 if a packet is well formed, or else the status to abort its transfer with. */
u8 rfv_rmpp_check(const struct ib_mad *mad)
{
	const struct ib_rmpp_hdr *hdr = rfv_rmpp_hdr(mad);

	/* These end a transfer whatever else they say, and are never answered. */
	if (hdr->rmpp_type == IB_MGMT_RMPP_TYPE_STOP || hdr->rmpp_type == IB_MGMT_RMPP_TYPE_ABORT)
		return 0;
	if (hdr->rmpp_version != IB_MGMT_RMPP_VERSION)
		return IB_MGMT_RMPP_STATUS_UNV;
	if (hdr->rmpp_status)
		return IB_MGMT_RMPP_STATUS_BAD_STATUS;
	if (hdr->rmpp_type == IB_MGMT_RMPP_TYPE_DATA)
		return check_segment(mad);
	if (hdr->rmpp_type != IB_MGMT_RMPP_TYPE_ACK)
		return IB_MGMT_RMPP_STATUS_BADT;
	return be32_to_cpu(hdr->paylen_newwin) < be32_to_cpu(hdr->seg_num) ?
	       IB_MGMT_RMPP_STATUS_W2S : 0;
}

/* The data in a segment that is well formed. */
u32 rfv_rmpp_carried(const struct ib_mad *segment)
{
	const struct ib_rmpp_hdr *hdr = rfv_rmpp_hdr(segment);

	return hdr->rmpp_rtime_flags & LAST ?
	       be32_to_cpu(hdr->paylen_newwin) - overhead_of(segment) : room_in(segment);
}

/* After a timeout, all that is not acknowledged goes again; if the window is shut, its end does. */
void rfv_rmpp_rewind(struct rfv_rmpp_window *window)
{
	window->sent = min(window->acked, window->limit - 1);
}

/* Move a window on by an ACK that is well formed. Returns as rfv_rmpp_check() does. */
u8 rfv_rmpp_take_ack(struct rfv_rmpp_window *window, u32 segments, const struct ib_mad *ack)
{
	u32 limit = be32_to_cpu(rfv_rmpp_hdr(ack)->paylen_newwin);
	u32 acked = be32_to_cpu(rfv_rmpp_hdr(ack)->seg_num);

	/* The receiver may have the whole message from an earlier try. */
	if (acked > window->limit && acked != segments)
		return IB_MGMT_RMPP_STATUS_S2B;
	window->acked = max(window->acked, acked);
	window->sent = max(window->sent, acked);
	window->limit = clamp(limit, window->limit, segments);
	return 0;
}

/* A reply goes the other way, so its method has the other kind of response bit. */
static void reply(struct rfv_mad_agent *agent, const struct rfv_endpoint *to, struct ib_mad *mad)
{
	mad->mad_hdr.method ^= IB_MGMT_METHOD_RESP;
	rfv_mad_port_send(agent->port, agent->qpn, to, mad);
}

/* Answer @mad with an ACK. Call with the agent entered. */
void rfv_rmpp_ack(struct rfv_mad_agent *agent, const struct rfv_endpoint *to,
		  const struct ib_mad *mad, u32 segment, u32 limit)
{
	struct ib_mad ack;

	set_headers(&ack, mad, IB_MGMT_RMPP_TYPE_ACK, 0, segment, limit);
	reply(agent, to, &ack);
}

/* Answer @mad with a STOP or an ABORT, as suits @status. Call with the agent entered. */
void rfv_rmpp_refuse(struct rfv_mad_agent *agent, const struct rfv_endpoint *to,
		     const struct ib_mad *mad, u8 status)
{
	bool stop = status == IB_MGMT_RMPP_STATUS_RESX;
	u8 type = stop ? IB_MGMT_RMPP_TYPE_STOP : IB_MGMT_RMPP_TYPE_ABORT;
	struct ib_mad refusal;

	set_headers(&refusal, mad, type, 0, 0, 0);
	rfv_rmpp_hdr(&refusal)->rmpp_status = status;
	rfv_count_drop(&agent->port->counters,
		       stop ? RFV_MAD_DROP_RMPP_LIMIT : RFV_MAD_DROP_RMPP_MALFORMED, status);
	reply(agent, to, &refusal);
}
