/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Faults in the packets that a software adapter sends, on any of its links.
 * See Documentation/faults.rst; rfv_fail_allocation() is in <refverbs/diag.h>.
 */
#ifndef _REFVERBS_FAULT_H
#define _REFVERBS_FAULT_H

#include <refverbs/device.h>

#define RFV_MAX_FAULTS		8	/* on one device */
#define RFV_FAULT_MAX_DELAY_MS	60000
#define RFV_FAULT_PERCENT	10000	/* as a rate */

/**
 * enum rfv_fault_action - what happens to a packet
 * @RFV_FAULT_DROP: it is lost
 * @RFV_FAULT_DELAY: it is held back, and later packets overtake it
 * @RFV_FAULT_DUPLICATE: it is sent twice
 * @RFV_FAULT_CORRUPT: one bit is flipped, and its ICRC is wrong
 * @RFV_FAULT_MANGLE: one bit is flipped, and its ICRC is right, so that the
 *	peer's parsers, or its ULP, get the damage
 */
enum rfv_fault_action {
	RFV_FAULT_DROP,
	RFV_FAULT_DELAY,
	RFV_FAULT_DUPLICATE,
	RFV_FAULT_CORRUPT,
	RFV_FAULT_MANGLE,
};

/**
 * struct rfv_fault - a rule for damaging packets
 * @action: what to do
 * @packet: to which: a CM message such as "REP", a transport opcode such as
 *	"SEND_LAST" or "0x11", or a family such as "WRITE"; NULL for any
 * @nth: hit only this one of those packets, counting from 1
 * @rate: or hit this many in a million. With neither, every one is hit.
 * @seed: the same seed hits the same packets of a sequence, and the same bits
 * @delay_ms: for %RFV_FAULT_DELAY, and for the copy of %RFV_FAULT_DUPLICATE
 */
struct rfv_fault {
	enum rfv_fault_action action;
	const char *packet;
	unsigned int nth;
	unsigned int rate;
	u64 seed;
	unsigned int delay_ms;
};

/**
 * rfv_fault_add() - damage some of the packets that a device sends from now on
 * @device: held or borrowed
 * @fault: copied
 *
 * Every rule counts every packet of its kind; of those that would hit one, the
 * oldest acts. The rules end with the device, or when a filter replaces them.
 *
 * Context: Process context; sleeps.
 * Return: 0; -ENOENT for an unknown kind of packet; -EINVAL; -ENOSPC past
 * %RFV_MAX_FAULTS; -ENOMEM; or -ENODEV if @device is gone or is no software adapter.
 */
int rfv_fault_add(struct rfv_device *device, const struct rfv_fault *fault);

/**
 * rfv_fault_hits() - how many packets a device's present rules have hit
 * @device: held or borrowed
 *
 * Context: Process or softirq context.
 * Return: The number.
 */
unsigned long rfv_fault_hits(const struct rfv_device *device);

/**
 * rfv_fault_clear() - remove a device's rules, and send what they hold back
 * @device: held or borrowed
 *
 * Context: Process context; sleeps.
 */
void rfv_fault_clear(struct rfv_device *device);

#endif /* _REFVERBS_FAULT_H */
