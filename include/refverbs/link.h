/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The software adapter, as the links that carry its packets see it.
 *
 * A packet is an sk_buff, perhaps not linear, that runs from the base transport
 * header (BTH) to the end of the invariant CRC (ICRC), in both directions:
 *
 *	BTH | extended headers | payload | pad | ICRC
 *
 * The link adds and checks its own headers and the ICRC. A packet refers to no
 * object or module, and must stay so: it may outlive both. Its control buffer is
 * free for whoever holds it.
 *
 * In a packet from the adapter the transport headers are linear, and have the
 * link's headroom before them. Pages of the payload may be a ULP's: never write
 * to them. They may change once the call that takes the packet has returned, so copy
 * them or compute the ICRC before that. The ICRC's place is private, and is zero unless
 * the packet is meant to arrive damaged; see rfv_packet_seal().
 */
#ifndef _REFVERBS_LINK_H
#define _REFVERBS_LINK_H

#include <linux/skbuff.h>
#include <refverbs/compat.h>
#include <refverbs/device.h>
#include <refverbs/wire.h>

struct rfv_adapter;
struct seq_file;

#define RFV_BTH_SIZE		((int)sizeof(struct rfv_bth))
#define RFV_ICRC_SIZE		4
/* The most that a packet with a full payload adds to it: BTH, RETH, immediate, ICRC. */
#define RFV_PACKET_OVERHEAD	(RFV_BTH_SIZE + 16 + 4 + RFV_ICRC_SIZE)

/* Where the ICRC goes in a packet from the adapter, or in a linear copy of one. */
static inline void *rfv_packet_icrc(const struct sk_buff *skb)
{
	const struct skb_shared_info *info = skb_shinfo(skb);
	const skb_frag_t *last;

	if (!info->nr_frags)
		return skb_tail_pointer(skb) - RFV_ICRC_SIZE;
	last = &info->frags[info->nr_frags - 1];
	return skb_frag_address(last) + skb_frag_size(last) - RFV_ICRC_SIZE;
}

/*
 * Where @length bytes of any packet are, if they lie together; otherwise NULL, and
 * skb_copy_bits() must fetch them, at several times the cost.
 */
static __always_inline const void *rfv_packet_bytes(const struct sk_buff *skb, u32 offset,
						    u32 length)
{
	const struct skb_shared_info *info = skb_shinfo(skb);
	const skb_frag_t *frag = info->frags;

	if (offset < skb_headlen(skb))
		return length <= skb_headlen(skb) - offset ? skb->data + offset : NULL;
	if (IS_ENABLED(CONFIG_HIGHMEM))
		return NULL;
	for (offset -= skb_headlen(skb); frag < info->frags + info->nr_frags; frag++) {
		if (offset < skb_frag_size(frag))
			return length <= skb_frag_size(frag) - offset ?
			       skb_frag_address(frag) + offset : NULL;
		offset -= skb_frag_size(frag);
	}
	return NULL;
}

/* As skb_header_pointer(), but without a copy for bytes that lie together in a fragment. */
static __always_inline const void *rfv_packet_pointer(const struct sk_buff *skb, u32 offset,
						      u32 length, void *buffer)
{
	return rfv_packet_bytes(skb, offset, length) ?:
	       skb_copy_bits(skb, offset, buffer, length) ? NULL : buffer;
}

/*
 * Put the finished CRC in its place. It is combined with what is there, so that
 * damage can be injected before the link has computed it. A link that computes
 * none drops the packets in which that place is not zero.
 */
static inline void rfv_packet_seal(struct sk_buff *skb, u32 icrc)
{
	void *place = rfv_packet_icrc(skb);

	put_unaligned_le32(get_unaligned_le32(place) ^ icrc, place);
}

#define RFV_FLOW_PRIV_SIZE 112

/**
 * struct rfv_flow - the packets of one reliable QP, on their way to its peer
 * @path: the way there; constant
 * @qpn: the local QP
 * @peer_qpn: the remote one
 * @heeds_marks: the sender slows down when switches mark its packets, so they may do that
 *	instead of dropping them
 * @priv: the link's, zeroed: for a cached route and a header template, say. A link
 *	that needs more allocates it in &rfv_link_ops.flow_create.
 */
struct rfv_flow {
	struct rfv_path path;
	u32 qpn;
	u32 peer_qpn : 24;
	bool heeds_marks : 1;
	u8 priv[RFV_FLOW_PRIV_SIZE] __aligned(8);
};

/**
 * struct rfv_link_ops - a link's operations. Each gets &rfv_adapter_attr.link.
 * @has_address: as in &struct rfv_provider_ops
 * @route: likewise
 * @show: optional: likewise
 * @flow_create: optional: set a flow up; return 0 or a negative errno. Sleeps.
 * @flow_destroy: optional: undo that. No rfv_flow_ready() may be running for the
 *	flow on return. May sleep, but not for a peer, memory or a grace period.
 * @transmit: take packets from the front of a chunk, with __skb_dequeue(); one
 *	that cannot be delivered is taken and dropped. Return 0 if all are taken.
 *	Otherwise leave the rest untouched, and return -EBUSY to promise a call of
 *	rfv_flow_ready(), which may come before @transmit returns, or -EAGAIN to be
 *	tried again after a tick. One call at a time for each flow.
 * @send: take one packet from QP @qpn that belongs to no flow, and send it along
 *	@path or drop it. It is a datagram, unless a filter has held it back or it
 *	is among a closed QP's last. One for the local port must come back. Return
 *	0, or why it was dropped.
 * @has_room: optional: whether @send would now take a datagram for @path. A link that
 *	loses nothing says no, and is asked again after a tick. Called as @send is.
 * @ask_node: optional: as in &struct rfv_provider_ops
 * @set_capabilities: likewise
 * @join: optional: start to receive what is sent to a multicast group. Return a handle,
 *	or an ERR_PTR(). Each call counts, also for the same group. Sleeps.
 * @leave: with @join: undo it. Never sleeps.
 *
 * @transmit and @send are called with interrupts on, softirqs off, and no lock
 * held that rfv_flow_ready() takes. They must not call rfv_adapter_receive().
 */
struct rfv_link_ops {
	bool (*has_address)(void *link, const struct in6_addr *gid);
	int (*route)(void *link, const struct in6_addr *sgid, const struct in6_addr *dgid,
		     struct rfv_path *path);
	void (*show)(void *link, struct seq_file *seq);
	int (*flow_create)(void *link, struct rfv_flow *flow);
	void (*flow_destroy)(void *link, struct rfv_flow *flow);
	int (*transmit)(void *link, struct rfv_flow *flow, struct sk_buff_head *chunk);
	int (*send)(void *link, const struct rfv_path *path, u32 qpn, struct sk_buff *skb);
	bool (*has_room)(void *link, const struct rfv_path *path);
	int (*ask_node)(void *link, void *mad);
	int (*set_capabilities)(void *link, u32 mask, bool on);
	void *(*join)(void *link, const struct in6_addr *group);
	void (*leave)(void *handle);
};

/**
 * struct rfv_adapter_attr - what kind of adapter a link wants
 * @name: the device's
 * @transport: %RFV_TRANSPORT_ROCE, where the GIDs say who sent a packet, or
 *	%RFV_TRANSPORT_IB, where the LIDs do
 * @guid: the node's GUID
 * @net: as in &struct rfv_device
 * @ifindex: likewise
 * @port: the port's first state. With no P_Key in it, it gets the default one.
 * @headroom: bytes that the link needs before the BTH, at most 1024
 * @scramble: make mapped addresses opaque, whatever the module parameter says
 * @ops: valid until the adapter is destroyed
 * @link: for @ops
 */
struct rfv_adapter_attr {
	const char *name;
	enum rfv_transport transport;
	u64 guid;
	const struct net *net;
	int ifindex;
	struct rfv_port_attr port;
	unsigned int headroom;
	bool scramble;
	const struct rfv_link_ops *ops;
	void *link;
};

/**
 * rfv_adapter_create() - make an adapter, and register its device
 * @attr: copied. Its operations may be called before this returns.
 *
 * Context: Process context; sleeps.
 * Return: The adapter, the caller's until rfv_adapter_destroy(); or ERR_PTR() of
 * -EINVAL for a bad name or headroom, -EEXIST or -ENOMEM.
 */
struct rfv_adapter *rfv_adapter_create(const struct rfv_adapter_attr *attr);

/**
 * rfv_adapter_destroy() - remove an adapter's device, and free the adapter
 * @adapter: no other call that names it is running, or will be made
 *
 * The link's operations are called until this returns, and not afterwards.
 *
 * Context: Process context; sleeps, but waits for no ULP. Hold no lock that an
 * operation takes.
 */
void rfv_adapter_destroy(struct rfv_adapter *adapter);

/**
 * rfv_adapter_device() - an adapter's device
 * @adapter: the caller's
 *
 * Context: Any context.
 * Return: The device, borrowed for as long as @adapter exists.
 */
struct rfv_device *rfv_adapter_device(const struct rfv_adapter *adapter);

/**
 * rfv_adapter_set_port() - publish the port's state
 * @adapter: the caller's
 * @port: copied, as &rfv_adapter_attr.port is
 *
 * Context: Any context; one call at a time.
 */
void rfv_adapter_set_port(struct rfv_adapter *adapter, const struct rfv_port_attr *port);

/**
 * rfv_adapter_raise() - tell the device's monitors that addresses or paths have changed
 * @adapter: the caller's
 * @event: %RFV_DEVICE_ADDRESSES_CHANGED or %RFV_DEVICE_PATHS_CHANGED
 *
 * Context: Any context.
 */
void rfv_adapter_raise(struct rfv_adapter *adapter, enum rfv_device_event event);

/**
 * rfv_adapter_receive() - hand an adapter one packet
 * @adapter: the caller's
 * @skb: consumed, and only read. Its ICRC is good; nothing else is trusted.
 * @from: the way back: @from->dgid and @from->dlid are the sender's. The adapter
 *	ignores its P_Key and MTU, and for a reliable QP reads only its addresses and, on
 *	RoCE, whether the traffic class has the mark "congestion experienced". A packet
 *	for a group has that as @from->sgid, and must be for %RFV_MULTICAST_QPN.
 *
 * Context: Softirqs off, interrupts on; on several CPUs at once. May call the
 * link's operations, so hold no lock that they take. Makes no ULP callback.
 */
void rfv_adapter_receive(struct rfv_adapter *adapter, struct sk_buff *skb,
			 const struct rfv_path *from);

/**
 * struct rfv_arrival - a packet among others
 * @skb: where it lies
 * @start: of its BTH
 * @size: from there to the end of its ICRC, which is within @skb
 */
struct rfv_arrival {
	const struct sk_buff *skb;
	u32 start;
	u32 size;
};

/**
 * rfv_adapter_receive_many() - show an adapter packets that have come together
 * @adapter: the caller's
 * @arrivals: in order. They and their buffers stay the caller's, and are only read.
 * @count: how many; few, since a QP stays locked for all of them
 * @from: as for rfv_adapter_receive()
 *
 * Context: As rfv_adapter_receive().
 */
void rfv_adapter_receive_many(struct rfv_adapter *adapter, const struct rfv_arrival *arrivals,
			      unsigned int count, const struct rfv_path *from);

/**
 * rfv_flow_ready() - the link can take more of a flow's packets
 * @flow: not yet destroyed. A call that was not promised does no harm.
 *
 * Context: Any context, under any of the link's locks: the sending is deferred.
 */
void rfv_flow_ready(struct rfv_flow *flow);

/**
 * struct rfv_filter - sees every packet that an adapter sends, before the link does
 * @apply: is given each chunk, and each datagram, once. It may remove, add, reorder
 *	or change packets; skb_linearize() one before changing its payload. It may
 *	keep some, for rfv_adapter_send(). Softirqs are off; it runs on several
 *	CPUs at once, perhaps under a QP's lock.
 * @detach: the filter was replaced, or its adapter is being destroyed, and @apply
 *	is no longer running. On return it must have stopped using the adapter.
 *	May sleep.
 */
struct rfv_filter {
	void (*apply)(struct rfv_filter *filter, struct rfv_adapter *adapter,
		      const struct rfv_path *path, u32 qpn, struct sk_buff_head *packets);
	void (*detach)(struct rfv_filter *filter);
};

/**
 * rfv_adapter_set_filter() - replace the filter of a device's adapter
 * @device: held or borrowed
 * @filter: NULL for none; lent until its detach operation is called
 *
 * While no adapter has a filter, the hook costs nothing.
 *
 * Context: Process context; sleeps. Not from a filter's operation.
 * Return: 0, or -ENODEV if @device is gone or is not a software adapter.
 */
int rfv_adapter_set_filter(struct rfv_device *device, struct rfv_filter *filter);

/**
 * rfv_adapter_send() - send a packet that a filter has kept, past the filter
 * @adapter: the filter's
 * @path: as given to the filter
 * @qpn: likewise
 * @skb: consumed
 *
 * Context: Softirqs off, interrupts on.
 * Return: As &rfv_link_ops.send.
 */
int rfv_adapter_send(struct rfv_adapter *adapter, const struct rfv_path *path, u32 qpn,
		     struct sk_buff *skb);

#endif /* _REFVERBS_LINK_H */
