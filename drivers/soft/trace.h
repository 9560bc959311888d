/* SPDX-License-Identifier: GPL-2.0-only */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rfv_soft

#if !defined(_RFV_SOFT_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _RFV_SOFT_TRACE_H

#include <linux/tracepoint.h>

#include "rc/engine.h"
#include "wire.h"

TRACE_DEFINE_ENUM(RFV_EVENT_IDLE);
TRACE_DEFINE_ENUM(RFV_EVENT_REWIND);
TRACE_DEFINE_ENUM(RFV_EVENT_SEND);
TRACE_DEFINE_ENUM(RFV_EVENT_ACK);
TRACE_DEFINE_ENUM(RFV_EVENT_REPLY);
TRACE_DEFINE_ENUM(RFV_EVENT_REQUEST);

TRACE_DEFINE_ENUM(RFV_CHUNK_FREE);
TRACE_DEFINE_ENUM(RFV_CHUNK_STAGED);
TRACE_DEFINE_ENUM(RFV_SENDING);
TRACE_DEFINE_ENUM(RFV_LINK_READY);
TRACE_DEFINE_ENUM(RFV_ACK_OWED);
TRACE_DEFINE_ENUM(RFV_REPLY_OWED);
TRACE_DEFINE_ENUM(RFV_WORK_PENDING);
TRACE_DEFINE_ENUM(RFV_WINDOW_OPEN);
TRACE_DEFINE_ENUM(RFV_WORK_TURN);
TRACE_DEFINE_ENUM(RFV_RETRY_DUE);
TRACE_DEFINE_ENUM(RFV_PAUSED);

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
		      __print_symbolic(__entry->event,
				       { RFV_EVENT_IDLE, "IDLE" },
				       { RFV_EVENT_REWIND, "REWIND" },
				       { RFV_EVENT_SEND, "SEND" },
				       { RFV_EVENT_ACK, "ACK" },
				       { RFV_EVENT_REPLY, "REPLY" },
				       { RFV_EVENT_REQUEST, "REQUEST" }),
		      __print_flags(__entry->state, "|",
				    { RFV_CHUNK_FREE, "CHUNK_FREE" },
				    { RFV_CHUNK_STAGED, "CHUNK_STAGED" },
				    { RFV_SENDING, "SENDING" },
				    { RFV_LINK_READY, "LINK_READY" },
				    { RFV_ACK_OWED, "ACK_OWED" },
				    { RFV_REPLY_OWED, "REPLY_OWED" },
				    { RFV_WORK_PENDING, "WORK_PENDING" },
				    { RFV_WINDOW_OPEN, "WINDOW_OPEN" },
				    { RFV_WORK_TURN, "WORK_TURN" },
				    { RFV_RETRY_DUE, "RETRY_DUE" },
				    { RFV_PAUSED, "PAUSED" }))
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
