/* SPDX-License-Identifier: GPL-2.0-only */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rfv_soft

#if !defined(_RFV_SOFT_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _RFV_SOFT_TRACE_H

#include <linux/tracepoint.h>

#include "engine.h"
#include "wire.h"

#define RFV_FACTS(each, last)						\
	each(CHUNK_FREE) each(CHUNK_STAGED) each(SENDING) each(LINK_READY) each(ACK_OWED) \
	each(REPLY_OWED) each(WORK_PENDING) each(WINDOW_OPEN) each(WORK_TURN)	\
	each(RETRY_DUE) last(PAUSED)
#define RFV_EVENTS(each, last)						\
	each(IDLE) each(REWIND) each(SEND) each(ACK) each(REPLY) last(REQUEST)

#define RFV_FACT_VALUE(name)	TRACE_DEFINE_ENUM(RFV_##name);
#define RFV_FACT_LAST(name)	{ RFV_##name, #name }
#define RFV_FACT_NAME(name)	RFV_FACT_LAST(name),
#define RFV_EVENT_VALUE(name)	TRACE_DEFINE_ENUM(RFV_EVENT_##name);
#define RFV_EVENT_LAST(name)	{ RFV_EVENT_##name, #name }
#define RFV_EVENT_NAME(name)	RFV_EVENT_LAST(name),

RFV_FACTS(RFV_FACT_VALUE, RFV_FACT_VALUE)
RFV_EVENTS(RFV_EVENT_VALUE, RFV_EVENT_VALUE)

TRACE_EVENT(rfv_engine_event,
	    TP_PROTO(u32 qpn, u32 state, u32 event),
	    TP_ARGS(qpn, state, event),
	    TP_STRUCT__entry(__field(u32, qpn)
			     __field(u32, state)
			     __field(u32, event)),
	    TP_fast_assign(__entry->qpn = qpn;
			   __entry->state = state;
			   __entry->event = event;),
	    TP_printk("qpn=%u event=%s state=%s", __entry->qpn,
		      __print_symbolic(__entry->event, RFV_EVENTS(RFV_EVENT_NAME, RFV_EVENT_LAST)),
		      __print_flags(__entry->state, "|", RFV_FACTS(RFV_FACT_NAME, RFV_FACT_LAST)))
);

TRACE_EVENT(rfv_packet_received,
	    TP_PROTO(const struct rfv_packet *packet),
	    TP_ARGS(packet),
	    TP_STRUCT__entry(__field(u32, qpn)
			     __field(u32, psn)
			     __field(u32, length)
			     __field(u8, opcode)
			     __field(u8, syndrome)),
	    TP_fast_assign(__entry->qpn = packet->qpn;
			   __entry->psn = packet->psn;
			   __entry->length = packet->length;
			   __entry->opcode = packet->opcode;
			   __entry->syndrome = packet->traits & RFV_AETH ? packet->syndrome : 0;),
	    TP_printk("qpn=%u opcode=0x%02x psn=%u length=%u syndrome=0x%02x", __entry->qpn,
		      __entry->opcode, __entry->psn, __entry->length, __entry->syndrome)
);

#endif /* _RFV_SOFT_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
