/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a device's life means to the MAD layer. Only for devices with
 * RFV_FEATURE_MADS.
 */
#ifndef _RFV_MAD_PORT_H
#define _RFV_MAD_PORT_H

struct rfv_device;

/* Sets device->mad, and undoes that after the last reference. Both sleep. */
int rfv_mad_port_create(struct rfv_device *device);
void rfv_mad_port_destroy(struct rfv_device *device);

/*
 * Register before the device can be entered, and unregister once all have left:
 * being inside is what keeps the counters alive for their users. Both sleep.
 */
int rfv_mad_port_register(struct rfv_device *device);
void rfv_mad_port_unregister(struct rfv_device *device);

/* Paths or the port's attributes have changed. Any context; takes no lock. */
void rfv_mad_port_paths_changed(struct rfv_device *device);

#endif /* _RFV_MAD_PORT_H */
