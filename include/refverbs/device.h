/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Devices as a ULP sees them. A device is one port: an adapter with two ports
 * is two devices.
 */
#ifndef _REFVERBS_DEVICE_H
#define _REFVERBS_DEVICE_H

#include <linux/bits.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <refverbs/object.h>

struct net;

#define RFV_NAME_MAX		32	/* of a device or client, with its NUL */
#define RFV_MAX_PKEYS		4
#define RFV_DEFAULT_PKEY	0xffff
#define RFV_MULTICAST_QPN	0xffffff

/* From a provider's or a link's route operation: the path is only for who names the device. */
#define RFV_ROUTE_BY_NAME	1

/**
 * enum rfv_transport - what a device speaks
 * @RFV_TRANSPORT_ROCE: RoCEv2
 * @RFV_TRANSPORT_IB: InfiniBand
 * @RFV_TRANSPORT_IWARP: iWARP
 */
enum rfv_transport {
	RFV_TRANSPORT_ROCE,
	RFV_TRANSPORT_IB,
	RFV_TRANSPORT_IWARP,
};

/**
 * enum rfv_feature - what only some devices offer. The others say -EOPNOTSUPP.
 * @RFV_FEATURE_ATOMICS: compare-and-swap and fetch-and-add
 * @RFV_FEATURE_IMMEDIATE: immediate data
 * @RFV_FEATURE_DATAGRAMS: datagram QPs and address handles
 * @RFV_FEATURE_MADS: MAD agents, path queries and redirection
 * @RFV_FEATURE_SRQ: shared receive queues
 * @RFV_FEATURE_INLINE: inline data
 * @RFV_FEATURE_MULTICAST: multicast groups
 */
enum rfv_feature {
	RFV_FEATURE_ATOMICS	= BIT(0),
	RFV_FEATURE_IMMEDIATE	= BIT(1),
	RFV_FEATURE_DATAGRAMS	= BIT(2),
	RFV_FEATURE_MADS	= BIT(3),
	RFV_FEATURE_SRQ		= BIT(4),
	RFV_FEATURE_INLINE	= BIT(5),
	RFV_FEATURE_MULTICAST	= BIT(6),
};

/**
 * struct rfv_device_attr - what never changes about a device
 * @name: unique among registered devices; letters, digits, '-', '_' and '.'
 * @transport: what it speaks
 * @features: a mask of &enum rfv_feature
 * @guid: the node's GUID
 * @max_depth: requests in one queue
 * @max_sges: buffers in one request
 * @max_message: bytes in one request
 * @max_mr_pages: pages in one MR
 * @max_reads: READs and atomics in flight on one QP, in each direction
 */
struct rfv_device_attr {
	char name[RFV_NAME_MAX];
	enum rfv_transport transport;
	u32 features;
	u64 guid;
	u32 max_depth;
	u32 max_sges;
	u32 max_message;
	u32 max_mr_pages;
	u32 max_reads;
};

/**
 * struct rfv_port_attr - what can change about a device
 * @active: whether it carries traffic
 * @mtu: the largest payload of a packet, in bytes: 256 to 4096
 * @gid: InfiniBand: the port's GID
 * @lid: InfiniBand: the port's LID, or 0 before it has one
 * @sm_lid: InfiniBand: where the subnet manager and administrator are
 * @sm_sl: InfiniBand: the service level for reaching them
 * @pkeys: the partitions that the port is in; unused entries are 0
 */
struct rfv_port_attr {
	bool active;
	u16 mtu;
	struct in6_addr gid;
	u16 lid;
	u16 sm_lid;
	u8 sm_sl;
	u16 pkeys[RFV_MAX_PKEYS];
};

/**
 * struct rfv_path - the way from a local port to a remote one
 * @sgid: the local GID. On IP networks a GID is an IPv6 or IPv4-mapped address.
 * @dgid: the remote GID
 * @flow_label: for the GRH or the IPv6 header
 * @slid: InfiniBand: the local LID
 * @dlid: InfiniBand: the remote LID
 * @pkey: the partition
 * @mtu: the largest payload of a packet, in bytes
 * @sl: InfiniBand: the service level, which selects the lane
 * @traffic_class: for the GRH or the IP header
 * @hop_limit: for the GRH or the IP header; 0 asks for the default
 * @grh: InfiniBand: whether packets carry a GRH
 */
struct rfv_path {
	struct in6_addr sgid;
	struct in6_addr dgid;
	u32 flow_label;
	u16 slid;
	u16 dlid;
	u16 pkey;
	u16 mtu;
	u8 sl;
	u8 traffic_class;
	u8 hop_limit;
	bool grh;
};

/**
 * struct rfv_endpoint - a datagram QP somewhere, as seen from a local port
 * @path: the way to it. This is so for a datagram's sender too: @path.dgid is
 *	the sender's, and the endpoint can be answered as it stands.
 * @qpn: its number
 * @qkey: the Q_Key that it demands
 */
struct rfv_endpoint {
	struct rfv_path path;
	u32 qpn;
	u32 qkey;
};

/**
 * rfv_gid_is_any() - whether a GID is the wildcard address of IPv6 or of IPv4
 * @gid: the GID
 *
 * Context: Any context.
 * Return: True if so.
 */
static inline bool rfv_gid_is_any(const struct in6_addr *gid)
{
	const __be32 *words = gid->s6_addr32;

	return !(words[0] | words[1] | words[3]) && (!words[2] || words[2] == htonl(0xffff));
}

/**
 * rfv_gid_is_multicast() - whether a GID names a group: of IPv6, of InfiniBand or of IPv4
 * @gid: the GID
 *
 * Context: Any context.
 * Return: True if so.
 */
static inline bool rfv_gid_is_multicast(const struct in6_addr *gid)
{
	const __be32 *words = gid->s6_addr32;

	return gid->s6_addr[0] == 0xff ||
	       (!(words[0] | words[1]) && words[2] == htonl(0xffff) && ipv4_is_multicast(words[3]));
}

/**
 * rfv_device_find() - look a device up by name
 * @name: its name
 *
 * Context: Process context; sleeps.
 * Return: The device, for rfv_device_put(), or ERR_PTR(-ENODEV).
 */
struct rfv_device *rfv_device_find(const char *name);

/**
 * rfv_device_get() - keep a device's handle valid
 * @device: held or borrowed
 *
 * A reference never delays the device's removal.
 *
 * Context: Any context.
 * Return: @device, for rfv_device_put().
 */
struct rfv_device *rfv_device_get(struct rfv_device *device);

/**
 * rfv_device_put() - drop a reference to a device
 * @device: NULL and ERR_PTR() values are ignored
 *
 * Context: Any context.
 */
void rfv_device_put(struct rfv_device *device);

/**
 * rfv_device_attr_of() - a device's name and limits
 * @device: held or borrowed
 *
 * Context: Any context.
 * Return: The attributes, valid for as long as @device is, even after removal.
 */
const struct rfv_device_attr *rfv_device_attr_of(const struct rfv_device *device);

/**
 * rfv_device_query_port() - a device's present state
 * @device: held or borrowed
 * @port: filled in
 *
 * Context: Any context.
 * Return: 0, or -ENODEV.
 */
int rfv_device_query_port(struct rfv_device *device, struct rfv_port_attr *port);

/**
 * rfv_device_has_address() - whether an address is one of a device's own
 * @device: held or borrowed
 * @gid: the address
 *
 * Context: Process context; may sleep.
 * Return: False also if the device is gone.
 */
bool rfv_device_has_address(struct rfv_device *device, const struct in6_addr *gid);

/**
 * rfv_device_route() - find a path with what the local host knows
 * @device: held or borrowed
 * @sgid: the source address; NULL or all zeroes to have one chosen
 * @dgid: the destination
 * @path: filled in. On InfiniBand this leaves the remote LID 0: rfv_path_query_start()
 *	completes the path.
 *
 * The path leaves by @device, even if the host's own choice would be another.
 *
 * Context: Process context; may sleep, but never waits for the network.
 * Return: 0, -ENETUNREACH, -EADDRNOTAVAIL or -ENODEV.
 */
int rfv_device_route(struct rfv_device *device, const struct in6_addr *sgid,
		     const struct in6_addr *dgid, struct rfv_path *path);

/**
 * enum rfv_device_event - what a monitor is told
 * @RFV_DEVICE_ADDED: always the first event for a device
 * @RFV_DEVICE_PORT_CHANGED: something in &struct rfv_port_attr changed
 * @RFV_DEVICE_ADDRESSES_CHANGED: the device gained or lost an address
 * @RFV_DEVICE_PATHS_CHANGED: the subnet was rerouted; paths may be out of date
 * @RFV_DEVICE_REMOVED: always the last. The device's objects close by themselves.
 *
 * Events of one kind are merged while they wait: look at the state, do not count.
 */
enum rfv_device_event {
	RFV_DEVICE_ADDED,
	RFV_DEVICE_PORT_CHANGED,
	RFV_DEVICE_ADDRESSES_CHANGED,
	RFV_DEVICE_PATHS_CHANGED,
	RFV_DEVICE_REMOVED,
};

/**
 * rfv_monitor_create() - hear of devices, present and future
 * @owner: its owner
 * @event: is lent the device. Runs in process context, one call at a time, and
 *	may sleep; neither registration nor removal waits for it. Events end when
 *	the monitor closes, with no %RFV_DEVICE_REMOVED for devices that remain.
 *
 * Context: Process context; sleeps.
 * Return: The monitor, with the caller's %RFV_CREATOR reference, or an ERR_PTR().
 */
struct rfv_monitor *rfv_monitor_create(const struct rfv_owner *owner,
				       void (*event)(struct rfv_monitor *monitor,
						     struct rfv_device *device,
						     enum rfv_device_event event));

#endif /* _REFVERBS_DEVICE_H */
