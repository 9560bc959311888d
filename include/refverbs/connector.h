/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the core offers a connection manager: choosing a device, and building
 * reliable QPs. Not for ULPs.
 */
#ifndef _REFVERBS_CONNECTOR_H
#define _REFVERBS_CONNECTOR_H

#include <refverbs/provider.h>

/**
 * rfv_device_select() - find the first registered device that suits
 * @suits: called for each in turn, oldest first, with no lock held; may sleep
 * @data: for @suits
 *
 * Context: Process context; sleeps.
 * Return: The device, for rfv_device_put(), or NULL.
 */
struct rfv_device *rfv_device_select(bool (*suits)(struct rfv_device *device, void *data),
				     void *data);

/**
 * rfv_device_try_route() - rfv_device_route(), for choosing among devices
 * @device: held or borrowed
 * @sgid: as for rfv_device_route()
 * @dgid: likewise
 * @path: likewise
 *
 * Context: Process context; may sleep, but never waits for the network.
 * Return: As rfv_device_route(); or %RFV_ROUTE_BY_NAME, with @path filled in, if the
 * host would choose another device.
 */
int rfv_device_try_route(struct rfv_device *device, const struct in6_addr *sgid,
			 const struct in6_addr *dgid, struct rfv_path *path);

/**
 * rfv_qp_alloc() - start building a reliable QP of the caller's own class
 * @class: its stop and free operations call rfv_qp_stop() and rfv_qp_free()
 * @size: of the structure whose first member is the &struct rfv_qp
 * @owner: its owner
 * @device: held or borrowed
 * @attr: copied
 * @first_packet: optional: see rfv_qp_first_packet(). It runs in any context,
 *	with the QP entered and under the provider's locks.
 *
 * The provider's half exists on return. Receive completions are held back until
 * rfv_qp_release_receives(), even after the stop.
 *
 * Context: Process context; sleeps.
 * Return: The QP, for rfv_object_publish() or rfv_qp_discard(), or an ERR_PTR().
 */
void *rfv_qp_alloc(const struct rfv_class *class, size_t size, const struct rfv_owner *owner,
		   struct rfv_device *device, const struct rfv_qp_attr *attr,
		   void (*first_packet)(struct rfv_qp *qp));

/**
 * rfv_qp_alloc_served() - rfv_qp_alloc(), for a QP whose messages become calls
 * @class: as for rfv_qp_alloc()
 * @size: likewise
 * @owner: likewise
 * @device: likewise
 * @attr: likewise
 * @first_packet: likewise
 * @service: held or borrowed
 *
 * Context: Process context; sleeps.
 * Return: As rfv_qp_alloc().
 */
void *rfv_qp_alloc_served(const struct rfv_class *class, size_t size, const struct rfv_owner *owner,
			  struct rfv_device *device, const struct rfv_qp_attr *attr,
			  void (*first_packet)(struct rfv_qp *qp), struct rfv_service *service);

/**
 * rfv_qp_start_serving() - post the receives of a QP from rfv_qp_alloc_served(), once
 * @qp: published and entered
 *
 * Context: Any context.
 * Return: As rfv_post_recv().
 */
int rfv_qp_start_serving(struct rfv_qp *qp);

/**
 * rfv_qp_show_queues() - add to a QP's line in listings how full its queues are
 * @qp: as in the class's show operation
 * @seq: likewise
 *
 * Context: Process context.
 */
void rfv_qp_show_queues(struct rfv_qp *qp, struct seq_file *seq);

/**
 * rfv_qp_discard() - undo rfv_qp_alloc()
 * @qp: never published; gone afterwards
 *
 * Context: Process context; sleeps.
 */
void rfv_qp_discard(struct rfv_qp *qp);

/**
 * rfv_qp_create_reliable() - make a bare reliable QP, for rfv_qp_connect()
 * @owner: its owner
 * @device: held or borrowed
 * @attr: copied
 *
 * For those who exchange QP numbers by other means than the CM, such as tests.
 *
 * Context: Process context; sleeps.
 * Return: The QP, with the caller's %RFV_CREATOR reference, or an ERR_PTR().
 */
struct rfv_qp *rfv_qp_create_reliable(const struct rfv_owner *owner, struct rfv_device *device,
				      const struct rfv_qp_attr *attr);

/**
 * rfv_qp_connect() - start a reliable QP
 * @qp: held, borrowed, pinned or entered; one caller at a time
 * @peer: copied
 *
 * A bare QP takes send requests from now on.
 *
 * Context: Process context; sleeps.
 * Return: 0, -EISCONN, -EOPNOTSUPP, -ESHUTDOWN, -ENODEV or the provider's error.
 */
int rfv_qp_connect(struct rfv_qp *qp, const struct rfv_qp_peer *peer);

/**
 * rfv_qp_allow_sends() - let a connection take send requests
 * @qp: from rfv_qp_alloc(), and connected by rfv_qp_connect() or by its provider;
 *	held, borrowed, pinned or entered
 *
 * Context: Any context.
 */
void rfv_qp_allow_sends(struct rfv_qp *qp);

/**
 * rfv_qp_release_receives() - let receive completions reach the ULP
 * @qp: from rfv_qp_alloc(); held, borrowed or stopping. Repeated calls do nothing.
 *
 * The QP's closed callback waits for its completions, and so for this.
 *
 * Context: Any context.
 */
void rfv_qp_release_receives(struct rfv_qp *qp);

/**
 * rfv_qp_stop() - destroy the provider's half, then flush what is outstanding
 * @qp: stopping
 *
 * Context: The class's stop operation.
 */
void rfv_qp_stop(struct rfv_qp *qp);

/**
 * rfv_qp_free() - free a QP's queues
 * @qp: released
 *
 * Context: The class's free operation.
 */
void rfv_qp_free(struct rfv_qp *qp);

#endif /* _REFVERBS_CONNECTOR_H */
