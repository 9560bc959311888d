// SPDX-License-Identifier: GPL-2.0-only
/*
 * A host's port, as a link of the software adapter.
 */
#include <linux/seq_file.h>
#include <net/ipv6.h>
#include <refverbs/diag.h>

#include "fabric.h"

static void query_port(struct rfv_node *node, struct rfv_port_attr *attr)
{
	spin_lock_bh(&node->fabric->lock);
	rfv_node_port_attr(node, attr);
	spin_unlock_bh(&node->fabric->lock);
}

static bool host_has_address(void *link, const struct in6_addr *gid)
{
	struct rfv_port_attr attr;

	query_port(link, &attr);
	return ipv6_addr_equal(gid, &attr.gid);
}

static int host_route(void *link, const struct in6_addr *sgid, const struct in6_addr *dgid,
		      struct rfv_path *path)
{
	struct rfv_port_attr attr;

	query_port(link, &attr);
	if (!ipv6_addr_any(sgid) && !ipv6_addr_equal(sgid, &attr.gid))
		return -EADDRNOTAVAIL;
	if (!attr.active || !ipv6_prefix_equal(dgid, &attr.gid, 64))
		return -ENETUNREACH;

	path->sgid = attr.gid;
	path->dgid = *dgid;
	path->slid = attr.lid;
	return 0;
}

static void host_show(void *link, struct seq_file *seq)
{
	const struct rfv_node *node = link;

	seq_printf(seq, " fabric %s", node->fabric->name);
}

static int host_flow_create(void *link, struct rfv_flow *flow)
{
	INIT_LIST_HEAD(rfv_flow_entry(flow));
	return 0;
}

static void host_flow_destroy(void *link, struct rfv_flow *flow)
{
	struct rfv_node *node = link;

	spin_lock_bh(&node->fabric->lock);
	list_del_init(rfv_flow_entry(flow));
	spin_unlock_bh(&node->fabric->lock);
}

/* Copy a packet into the fabric. The port, not the sender, supplies the source LID. */
static int inject(struct rfv_node *node, const struct rfv_path *path, u32 qpn, struct sk_buff *skb)
{
	unsigned int length = skb->len - RFV_ICRC_SIZE;
	struct rfv_ib_packet *packet = NULL;
	int err = -EMSGSIZE;

	lockdep_assert_held(&node->fabric->lock);
	if (skb->len < RFV_BTH_SIZE + RFV_ICRC_SIZE || !IS_ALIGNED(length, 4) ||
	    skb->len > ib_mtu_enum_to_int(RFV_FABRIC_MTU) + RFV_PACKET_OVERHEAD)
		goto discard;

	/* Damaged on purpose: the far end would find a bad CRC. */
	err = 0;
	if (get_unaligned_le32(rfv_packet_icrc(skb)))
		goto discard;

	err = -ENOMEM;
	packet = rfv_ib_packet_alloc(path, length, !qpn);
	if (!packet || skb_copy_bits(skb, 0, rfv_ib_packet_transport(packet, NULL), length))
		goto discard;

	rfv_ib_packet_lrh(packet)->slid = path->dlid == be16_to_cpu(IB_LID_PERMISSIVE) ?
					  IB_LID_PERMISSIVE : cpu_to_be16(node->lid);
	rfv_credits_send(node, packet);
	consume_skb(skb);
	return 0;

discard:
	node->ports[1].counters[RFV_PORT_XMIT_DISCARDS]++;
	kfree(packet);
	kfree_skb(skb);
	return err;
}

static int host_transmit(void *link, struct rfv_flow *flow, struct sk_buff_head *chunk)
{
	struct rfv_node *node = link;

	spin_lock(&node->fabric->lock);
	while (!skb_queue_empty(chunk) && rfv_credits_admit(node, flow))
		inject(node, &flow->path, flow->qpn, __skb_dequeue(chunk));
	spin_unlock(&node->fabric->lock);
	return skb_queue_empty(chunk) ? 0 : -EBUSY;
}

static int host_send(void *link, const struct rfv_path *path, u32 qpn, struct sk_buff *skb)
{
	struct rfv_node *node = link;
	int err;

	spin_lock(&node->fabric->lock);
	err = inject(node, path, qpn, skb);
	spin_unlock(&node->fabric->lock);
	return err;
}

static bool host_has_room(void *link, const struct rfv_path *path)
{
	struct rfv_node *node = link;
	bool has_room;

	spin_lock(&node->fabric->lock);
	has_room = rfv_credits_has_room(node, path->sl);
	spin_unlock(&node->fabric->lock);
	return has_room;
}

static int host_ask_node(void *link, void *mad)
{
	const struct ib_mad_hdr *hdr = mad;
	struct rfv_node *node = link;
	bool answered;

	spin_lock_bh(&node->fabric->lock);
	answered = hdr->mgmt_class == IB_MGMT_CLASS_PERF_MGMT ? rfv_pma_answer(node, mad) :
								rfv_sma_answer(node->ports, mad);
	spin_unlock_bh(&node->fabric->lock);
	return answered ? 0 : -EOPNOTSUPP;
}

static int host_set_capabilities(void *link, u32 mask, bool on)
{
	struct rfv_node *node = link;
	int err;

	spin_lock_bh(&node->fabric->lock);
	err = rfv_node_set_capabilities(node, mask, on);
	spin_unlock_bh(&node->fabric->lock);
	return err;
}

/* A port takes all that its switch sends it. It is the SA that has the switch send a group. */
static void *host_join(void *link, const struct in6_addr *group)
{
	return ipv6_addr_is_multicast(group) ? link : ERR_PTR(-EINVAL);
}

static void host_leave(void *handle)
{
}

static const struct rfv_link_ops host_ops = {
	.has_address	= host_has_address,
	.route		= host_route,
	.show		= host_show,
	.flow_create	= host_flow_create,
	.flow_destroy	= host_flow_destroy,
	.transmit	= host_transmit,
	.send		= host_send,
	.has_room	= host_has_room,
	.ask_node	= host_ask_node,
	.set_capabilities = host_set_capabilities,
	.join		= host_join,
	.leave		= host_leave,
};

static bool is_well_addressed(struct rfv_ib_packet *packet, const struct rfv_path *from,
			      const struct rfv_port_attr *attr)
{
	u32 qpn = rfv_ib_packet_qpn(packet);

	if (rfv_ib_packet_is_multicast(packet))
		return qpn == RFV_MULTICAST_QPN && ipv6_addr_is_multicast(&from->sgid);
	return rfv_ib_packet_is_smp(packet) == !qpn &&
	       (!from->grh || ipv6_addr_equal(&from->sgid, &attr->gid));
}

/* Give the adapter a copy of a packet that has arrived. False if the port drops it. */
bool rfv_host_deliver(struct rfv_node *node, struct rfv_ib_packet *packet,
		      const struct rfv_port_attr *attr)
{
	unsigned int length;
	const void *transport = rfv_ib_packet_transport(packet, &length);
	struct rfv_path from;
	struct sk_buff *skb;

	rfv_ib_packet_source(packet, &from);
	if (!is_well_addressed(packet, &from, attr) || rfv_allocation_fails())
		return false;
	skb = alloc_skb(length + RFV_ICRC_SIZE, GFP_ATOMIC | __GFP_NOWARN);
	if (!skb)
		return false;

	skb_put_data(skb, transport, length);
	skb_put_zero(skb, RFV_ICRC_SIZE);
	if (!from.grh)
		from.sgid = attr->gid;
	rfv_adapter_receive(node->adapter, skb, &from);
	return true;
}

/* The port goes first, so that whoever hears of new paths asks the SA in its new SL. */
void rfv_host_raise(struct rfv_node *node, unsigned int events, const struct rfv_port_attr *attr)
{
	if (events & RFV_HOST_PORT_CHANGED)
		rfv_adapter_set_port(node->adapter, attr);
	if (events & RFV_HOST_PATHS_CHANGED)
		rfv_adapter_raise(node->adapter, RFV_DEVICE_PATHS_CHANGED);
}

/* Give a host of a fabric that is not running yet its adapter, and so its device. */
int rfv_host_attach(struct rfv_node *node)
{
	struct rfv_adapter_attr attr = {
		.name = node->spec.name,
		.transport = RFV_TRANSPORT_IB,
		.guid = node->spec.guid,
		.ops = &host_ops,
		.link = node,
	};
	struct rfv_adapter *adapter;

	query_port(node, &attr.port);
	adapter = rfv_adapter_create(&attr);
	if (IS_ERR(adapter))
		return PTR_ERR(adapter);
	node->adapter = adapter;
	return 0;
}

/* Remove a node's adapter, if it has one, from a fabric that is not running. */
void rfv_host_detach(struct rfv_node *node)
{
	if (node->adapter)
		rfv_adapter_destroy(node->adapter);
	node->adapter = NULL;
}
