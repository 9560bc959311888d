// SPDX-License-Identifier: GPL-2.0-only
/*
 * A device's MAD port: its life, its partitions, its way out, and the answer
 * that it gives for classes that nobody serves.
 */
#include <refverbs/compat.h>

#include "internal.h"
#include "port.h"

#define MAX_REFUSALS 64

static const char *const counter_names[] = {
	[RFV_MAD_SENT] = "sent",
	[RFV_MAD_SEND_ERRORS] = "send_errors",
	[RFV_MAD_RECEIVED] = "received",
	[RFV_MAD_RETRIES] = "retries",
	[RFV_MAD_TIMEOUTS] = "timeouts",
	[RFV_MAD_BUSY] = "busy",
	[RFV_MAD_PATH_QUERIES] = "path_queries",
	[RFV_MAD_REDIRECTS_SENT] = "redirects_sent",
	[RFV_MAD_REDIRECTS_RECEIVED] = "redirects_received",
	[RFV_MAD_REDIRECTS_RECALLED] = "redirects_recalled",
	[RFV_MAD_FALLBACKS] = "redirect_fallbacks",
	[RFV_MAD_RMPP_SENT] = "rmpp_sent",
	[RFV_MAD_RMPP_RECEIVED] = "rmpp_received",
	[RFV_MAD_RMPP_ABANDONED] = "rmpp_abandoned",
	[RFV_MAD_DROP_LENGTH] = "drop_length",
	[RFV_MAD_DROP_VERSION] = "drop_base_version",
	[RFV_MAD_DROP_QP] = "drop_wrong_qp",
	[RFV_MAD_DROP_QKEY] = "drop_qkey",
	[RFV_MAD_DROP_PKEY] = "drop_pkey",
	[RFV_MAD_DROP_UNSERVED] = "drop_unserved",
	[RFV_MAD_DROP_QUEUE_FULL] = "drop_queue_full",
	[RFV_MAD_DROP_NO_MEMORY] = "drop_no_memory",
	[RFV_MAD_DROP_UNMATCHED] = "drop_unmatched_response",
	[RFV_MAD_DROP_STRAY_REDIRECT] = "drop_unmatched_redirect",
	[RFV_MAD_DROP_SOURCE] = "drop_wrong_source",
	[RFV_MAD_DROP_RMPP_MALFORMED] = "drop_rmpp_malformed",
	[RFV_MAD_DROP_RMPP_LIMIT] = "drop_rmpp_limit",
	[RFV_MAD_DROP_RMPP_STRAY] = "drop_rmpp_stray",
};

static_assert(ARRAY_SIZE(counter_names) == RFV_MAD_NR_COUNTERS);

/* Call with the device or an agent entered, and no lock held. */
int rfv_mad_port_send(struct rfv_mad_port *port, u32 qpn, const struct rfv_endpoint *to,
		      const struct ib_mad *mad)
{
	int err;

	lockdep_assert_irqs_enabled();

	err = port->device->ops->send_mad(port->device, qpn, to, mad);
	rfv_count(&port->counters, err ? RFV_MAD_SEND_ERRORS : RFV_MAD_SENT);
	return err;
}

/* An @urgent one may use the kernel's reserves. Counts the drop if it fails. */
struct rfv_mad_request *rfv_mad_request_alloc(struct rfv_mad_port *port,
					      const struct rfv_endpoint *from,
					      const struct ib_mad *mad, bool urgent)
{
	gfp_t gfp = GFP_ATOMIC | __GFP_NOWARN | (urgent ? __GFP_MEMALLOC : __GFP_NOMEMALLOC);
	struct rfv_mad_request *request;

	request = rfv_allocation_fails() ? NULL : kmalloc(sizeof(*request), gfp);
	if (!request) {
		rfv_count_drop(&port->counters, RFV_MAD_DROP_NO_MEMORY, mad->mad_hdr.mgmt_class);
		return NULL;
	}
	request->from = *from;
	request->mad = *mad;
	return request;
}

/* Spare the sender its timeouts, if that is cheap: past the bound, it just has them. */
void rfv_mad_port_refuse(struct rfv_mad_port *port, const struct rfv_endpoint *from,
			 const struct ib_mad *mad)
{
	struct rfv_mad_request *request = NULL;
	unsigned long flags;

	spin_lock_irqsave(&port->lock, flags);
	if (port->nr_refusals < MAX_REFUSALS)
		request = rfv_mad_request_alloc(port, from, mad, false);
	if (request) {
		list_add_tail(&request->node, &port->refusals);
		port->nr_refusals++;
		queue_work(system_dfl_wq, &port->refuse_work);
	}
	spin_unlock_irqrestore(&port->lock, flags);
}

static void send_refusals(struct work_struct *work)
{
	struct rfv_mad_port *port = container_of(work, struct rfv_mad_port, refuse_work);
	struct rfv_mad_request *request, *next;
	LIST_HEAD(refusals);

	spin_lock_irq(&port->lock);
	list_splice_init(&port->refusals, &refusals);
	port->nr_refusals = 0;
	spin_unlock_irq(&port->lock);

	list_for_each_entry_safe(request, next, &refusals, node) {
		struct ib_mad_hdr *hdr = &request->mad.mad_hdr;

		/* This one status stands for an unknown class as well as its version. */
		rfv_mad_make_response(hdr, IB_MGMT_MAD_STATUS_BAD_VERSION);
		if (rfv_device_enter(port->device)) {
			rfv_mad_port_send(port, rfv_mad_class_qpn(hdr->mgmt_class), &request->from,
					  &request->mad);
			rfv_device_leave(port->device);
		}
		kfree(request);
	}
}

int rfv_mad_port_create(struct rfv_device *device)
{
	struct rfv_mad_port *port = rfv_zalloc(sizeof(*port), GFP_KERNEL);

	if (!port)
		return -ENOMEM;

	port->device = device;
	xa_init_flags(&port->agents, XA_FLAGS_ALLOC1);
	spin_lock_init(&port->lock);
	INIT_LIST_HEAD(&port->servers);
	__set_bit(RFV_SMI_QPN, port->qps);
	__set_bit(RFV_GSI_QPN, port->qps);
	INIT_LIST_HEAD(&port->refusals);
	INIT_WORK(&port->refuse_work, send_refusals);
	rfv_redirect_cache_init(&port->cache);
	device->mad = port;
	return 0;
}

void rfv_mad_port_destroy(struct rfv_device *device)
{
	struct rfv_mad_port *port = device->mad;

	WARN_ON_ONCE(!xa_empty(&port->agents));
	rfv_redirect_cache_destroy(&port->cache);
	kfree(port);
}

int rfv_mad_port_register(struct rfv_device *device)
{
	return rfv_counters_init(&device->mad->counters, device->attr.name, "mad", counter_names,
				 ARRAY_SIZE(counter_names));
}

void rfv_mad_port_unregister(struct rfv_device *device)
{
	/* Refusals are queued with the device entered, so this is the last run; it only frees. */
	cancel_work_sync(&device->mad->refuse_work);
	send_refusals(&device->mad->refuse_work);
	rfv_counters_destroy(&device->mad->counters);
}

void rfv_mad_port_paths_changed(struct rfv_device *device)
{
	atomic_inc(&device->mad->cache.epoch);
}
