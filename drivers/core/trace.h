/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Events copy their strings: the module that they came from may be gone by the
 * time the trace is read.
 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rfv

#if !defined(_RFV_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _RFV_TRACE_H

#include <linux/tracepoint.h>
#include <refverbs/compat.h>

#include "core.h"

DECLARE_EVENT_CLASS(rfv_reference,
		    TP_PROTO(const struct rfv_object *object, const char *why),
		    TP_ARGS(object, why),
		    TP_STRUCT__entry(__field(u32, id)
				     __field(unsigned int, count)
				     __string(kind, object->class->name)
				     __string(why, why)),
		    TP_fast_assign(__entry->id = object->id;
				   __entry->count = object->holders;
				   rfv_assign_str(kind, object->class->name);
				   rfv_assign_str(why, why);),
		    TP_printk("kind=%s id=%u count=%u why=%s",
			      __get_str(kind), __entry->id, __entry->count, __get_str(why)));

DEFINE_EVENT(rfv_reference, rfv_object_get,
	     TP_PROTO(const struct rfv_object *object, const char *why),
	     TP_ARGS(object, why));

DEFINE_EVENT(rfv_reference, rfv_object_put,
	     TP_PROTO(const struct rfv_object *object, const char *why),
	     TP_ARGS(object, why));

DECLARE_EVENT_CLASS(rfv_step,
		    TP_PROTO(const struct rfv_object *object, const char *step),
		    TP_ARGS(object, step),
		    TP_STRUCT__entry(__field(u32, id)
				     __field(unsigned int, count)
				     __field(int, reason)
				     __string(kind, object->class->name)
				     __string(client, object->client->name)
				     __string(step, step)),
		    TP_fast_assign(__entry->id = object->id;
				   __entry->count = READ_ONCE(object->holders);
				   __entry->reason = object->reason;
				   rfv_assign_str(kind, object->class->name);
				   rfv_assign_str(client, object->client->name);
				   rfv_assign_str(step, step);),
		    TP_printk("kind=%s id=%u count=%u step=%s reason=%d client=%s",
			      __get_str(kind), __entry->id, __entry->count, __get_str(step),
			      __entry->reason, __get_str(client)));

/* The step is the state that the object has just entered. */
DEFINE_EVENT(rfv_step, rfv_object_state,
	     TP_PROTO(const struct rfv_object *object, const char *step),
	     TP_ARGS(object, step));

/* The step is the owner's callback that is about to run: closed or release. */
DEFINE_EVENT(rfv_step, rfv_object_callback,
	     TP_PROTO(const struct rfv_object *object, const char *step),
	     TP_ARGS(object, step));

TRACE_EVENT(rfv_device_step,
	    TP_PROTO(const struct rfv_device *device, const char *step),
	    TP_ARGS(device, step),
	    TP_STRUCT__entry(__string(name, device->attr.name)
			     __string(step, step)),
	    TP_fast_assign(rfv_assign_str(name, device->attr.name);
			   rfv_assign_str(step, step);),
	    TP_printk("device=%s step=%s", __get_str(name), __get_str(step)));

TRACE_EVENT(rfv_drop,
	    TP_PROTO(const char *device, const char *group, const char *why, u32 detail),
	    TP_ARGS(device, group, why, detail),
	    TP_STRUCT__entry(__field(u32, detail)
			     __string(device, device)
			     __string(group, group)
			     __string(why, why)),
	    TP_fast_assign(__entry->detail = detail;
			   rfv_assign_str(device, device);
			   rfv_assign_str(group, group);
			   rfv_assign_str(why, why);),
	    TP_printk("device=%s group=%s why=%s detail=%#x",
		      __get_str(device), __get_str(group), __get_str(why), __entry->detail));

#endif /* _RFV_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
