/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A fixture for a ULP's own tests: two software adapters, cabled to each other
 * in memory. They are RoCE devices in the initial namespace, with addresses that
 * the CM accepts and the IP stack never hears of. It is the module rfv_pair.
 *
 * Pair N has the devices pairNa and pairNb, and the subnets 198.18.N.0/24 and
 * 2001:db8:ffff:N::/64. End 0 is host 1 there, and end 1 host 2. A connection to
 * one end's address starts from the other, unless it names its local address.
 * The subnets' other addresses are silent.
 */
#ifndef _REFVERBS_PAIR_H
#define _REFVERBS_PAIR_H

#include <linux/socket.h>
#include <refverbs/fault.h>

struct kunit;
struct rfv_pair;

/* Two ends, 0 and 1, have a device. This one has only an address, where nobody answers. */
#define RFV_PAIR_SILENT	2

/**
 * rfv_pair_create() - make two connected devices, with active ports
 * @mtu: a power of two from 256 to 4096
 *
 * Context: Process context; sleeps.
 * Return: The pair, for rfv_pair_destroy(); or ERR_PTR() of -EINVAL, -ENOMEM, or
 * -ENOSPC if 256 exist.
 */
struct rfv_pair *rfv_pair_create(unsigned int mtu);

/**
 * rfv_pair_destroy() - remove a pair's devices, and free it
 * @pair: no other call that names it is running
 *
 * Context: Process context; sleeps, but waits for no ULP.
 */
void rfv_pair_destroy(struct rfv_pair *pair);

/**
 * rfv_pair_remove() - remove one end's device, if it is there
 * @pair: the caller's
 * @index: the end, 0 or 1
 *
 * Context: Process context; sleeps, but waits for no ULP.
 */
void rfv_pair_remove(struct rfv_pair *pair, unsigned int index);

/**
 * rfv_pair_add() - give an end a new device, with the old one's name and addresses
 * @pair: the caller's
 * @index: the end, 0 or 1
 *
 * Context: Process context; sleeps.
 * Return: 0, -EEXIST if it has one, or -ENOMEM.
 */
int rfv_pair_add(struct rfv_pair *pair, unsigned int index);

/**
 * rfv_pair_set_cable() - pull the cable, or put it back
 * @pair: the caller's
 * @plugged: whether both ports are active, and packets cross
 *
 * Context: Process context; sleeps.
 */
void rfv_pair_set_cable(struct rfv_pair *pair, bool plugged);

/**
 * rfv_pair_device() - one end's present device
 * @pair: the caller's
 * @index: the end, 0 or 1
 *
 * Context: Process context; sleeps.
 * Return: The device, for rfv_device_put(), or ERR_PTR(-ENODEV).
 */
struct rfv_device *rfv_pair_device(struct rfv_pair *pair, unsigned int index);

/**
 * rfv_pair_address() - one end's address
 * @pair: the caller's
 * @index: the end: 0, 1 or %RFV_PAIR_SILENT
 * @family: AF_INET or AF_INET6
 * @port: in the CPU's byte order
 * @address: filled in
 *
 * Context: Any context.
 * Return: @address, as the CM takes it.
 */
struct sockaddr *rfv_pair_address(const struct rfv_pair *pair, unsigned int index, int family,
				  u16 port, struct sockaddr_storage *address);

/**
 * rfv_kunit_pair() - make a pair that lasts until a test case ends
 * @test: the case; it is aborted if the pair cannot be made
 * @mtu: as for rfv_pair_create()
 *
 * Context: The case's own thread.
 * Return: The pair, which the caller must not destroy.
 */
struct rfv_pair *rfv_kunit_pair(struct kunit *test, unsigned int mtu);

/**
 * rfv_kunit_pair_device() - one end's present device, held until a test case ends
 * @test: the case; it is aborted if the end has no device
 * @pair: the caller's
 * @index: the end, 0 or 1
 *
 * Context: The case's own thread.
 * Return: The device, which the caller must not put.
 */
struct rfv_device *rfv_kunit_pair_device(struct kunit *test, struct rfv_pair *pair,
					 unsigned int index);

#endif /* _REFVERBS_PAIR_H */
