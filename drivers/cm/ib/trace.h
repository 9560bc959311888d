/* SPDX-License-Identifier: GPL-2.0-only */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rfv_cm

#if !defined(_RFV_CM_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _RFV_CM_TRACE_H

#include <linux/tracepoint.h>
#include <refverbs/compat.h>

/* @object is the request or connection, as listings number it, or 0 if there is none. */
TRACE_EVENT(rfv_cm_transition,
	    TP_PROTO(u32 object, u32 comm_id, const char *from, const char *event, const char *to),
	    TP_ARGS(object, comm_id, from, event, to),
	    TP_STRUCT__entry(__field(u32, object)
			     __field(u32, comm_id)
			     __string(from, from)
			     __string(event, event)
			     __string(to, to)),
	    TP_fast_assign(__entry->object = object;
			   __entry->comm_id = comm_id;
			   rfv_assign_str(from, from);
			   rfv_assign_str(event, event);
			   rfv_assign_str(to, to);),
	    TP_printk("object=%u comm_id=%08x from=%s event=%s to=%s", __entry->object,
		      __entry->comm_id, __get_str(from), __get_str(event), __get_str(to)));

#endif /* _RFV_CM_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
