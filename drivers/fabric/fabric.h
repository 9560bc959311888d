/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A simulated InfiniBand subnet.
 *
 * A host is modelled as a switch with one cabled port. On either, port 0 is the
 * node itself: what the node sends waits in port 0's buffers, and what is
 * forwarded to port 0 has arrived. An adapter with two ports is two hosts.
 *
 * Locks, outermost first: the module's control_lock; a fabric's capture_lock;
 * the software adapter's locks; a fabric's lock. Under the last, nothing calls
 * the adapter but for rfv_flow_ready().
 */
#ifndef RFV_FABRIC_H
#define RFV_FABRIC_H

#include <linux/mutex.h>
#include <linux/spinlock.h>
#include <linux/workqueue.h>
#include <rdma/ib_pma.h>
#include <refverbs/compat.h>

#include "packet.h"

#define RFV_FABRIC_NAME_MAX	15	/* with its NUL; a device's name adds a dot and a GUID */
#define RFV_FABRIC_MAX_NODES	RFV_MAX_UNICAST_LID
#define RFV_FABRIC_MAX_PORTS	254
#define RFV_FABRIC_LIDS		(RFV_MAX_UNICAST_LID + 1)	/* in a switch's linear table */
#define RFV_FABRIC_MLIDS	1024	/* in its multicast table */
#define RFV_FABRIC_MAX_MEMORY	SZ_512M	/* for nodes and their tables */
#define RFV_FABRIC_MTU		IB_MTU_2048
#define RFV_FABRIC_MIN_CREDITS	34	/* the largest packet */
#define RFV_FABRIC_MAX_CREDITS	2048
#define RFV_FABRIC_SMP_CREDITS	640	/* room for 128 SMPs */
#define RFV_FABRIC_MAD_CREDITS	6144	/* a node's further room for 1024 MADs of its own */

#define RFV_PMA_CLASS_VERSION	1

struct rfv_capture;
struct rfv_service;

/**
 * struct rfv_buffer - the packets that entered a node through one port, in one lane
 * @packets: oldest first. Only the first can leave.
 * @port: that port
 * @used: the credits that @packets take up
 * @lane: that lane
 * @flows: port 0 of a host: the QPs that wait for room, oldest first
 * @entry: while there are packets: in the fabric's ready list, or in @awaited's @waiters
 * @awaited: the buffer whose credits the first packet lacks, or NULL
 * @waiters: the buffers that await this one, oldest first
 * @deadlocked: in the fabric's list of that name, while @awaited leads back here
 * @loop: then, the number of that credit loop
 * @deadlocked_at: and when it closed, in jiffies
 */
struct rfv_buffer {
	struct list_head packets;
	struct rfv_port *port;
	u16 used;
	u8 lane;
	struct list_head flows;
	struct list_head entry;
	struct rfv_buffer *awaited;
	struct list_head waiters;
	struct list_head deadlocked;
	unsigned long loop;
	unsigned long deadlocked_at;
};

enum rfv_port_counter {
	RFV_PORT_LINK_DOWNED,
	RFV_PORT_RCV_ERRORS,
	RFV_PORT_RELAY_ERRORS,
	RFV_PORT_XMIT_DISCARDS,
	RFV_PORT_VL15_DROPPED,
	RFV_PORT_XMIT_WORDS,
	RFV_PORT_RCV_WORDS,
	RFV_PORT_XMIT_PACKETS,
	RFV_PORT_RCV_PACKETS,
	RFV_PORT_XMIT_WAITS,
	RFV_PORT_COUNTERS
};

/**
 * struct rfv_port - a port
 * @node: its node
 * @peer: the other end of its cable, or NULL
 * @buffers: if cabled, or port 0: one for each data lane, then one for VL15
 * @number: as management sees it
 * @cut: the cable has failed; the same at both ends
 * @state: the logical state
 * @operational_vls: the lanes that it may send in, in PortInfo's code
 * @counters: since they were last reset
 */
struct rfv_port {
	struct rfv_node *node;
	struct rfv_port *peer;
	struct rfv_buffer *buffers;
	u8 number;
	bool cut;
	enum ib_port_state state;
	u8 operational_vls;
	u64 counters[RFV_PORT_COUNTERS];
};

/**
 * struct rfv_node_spec - what a node is made from
 * @is_switch: or else a host
 * @guid: the node's; the hosts of one adapter share it
 * @port_guid: that of port 0, or of the host's port
 * @nr_ports: of the switch, or the whole adapter
 * @host_port: the number of the host's port
 * @name: unique in the fabric. A host's is the name of its device.
 * @description: NodeDescription
 */
struct rfv_node_spec {
	bool is_switch;
	u64 guid;
	u64 port_guid;
	u8 nr_ports;
	u8 host_port;
	char name[RFV_NAME_MAX];
	u8 description[IB_SMP_DATA_SIZE];
};

/* What has changed, and a host's adapter has yet to learn. */
enum rfv_host_event {
	RFV_HOST_PORT_CHANGED	= BIT(0),
	RFV_HOST_PATHS_CHANGED	= BIT(1),
};

/**
 * struct rfv_node - a switch or a host
 * @fabric: its fabric
 * @spec: constant
 * @index: its place among the fabric's nodes
 * @adapter: a host's, while the fabric runs
 * @service: and its performance agents; guarded by the module's control_lock
 * @failed: it is switched off
 * @prefix: the top half of its GID
 * @lid: its LID, or 0
 * @sm_lid: where its traps go, or 0
 * @sm_sl: the SL for that
 * @capabilities: those that a host's software has added to its CapabilityMask
 * @sl2vl: an SL-to-VL map for each pair of input and output port
 * @lft: a switch's linear forwarding table
 * @lft_top: the highest LID that it forwards
 * @mft: its multicast forwarding table: for each LID, a mask for each 16 ports
 * @lifetime: of a packet in it, in SwitchInfo's code
 * @port_changed: one of its links has come or gone
 * @events: a mask of &enum rfv_host_event
 * @rx_queue: packets for the adapter
 * @pending: in the fabric's @pending_hosts, while there is an event or a packet
 * @last_port: the highest index in @ports: 1 for a host
 * @ports: port 0, and the rest
 */
struct rfv_node {
	struct rfv_fabric *fabric;
	struct rfv_node_spec spec;
	unsigned int index;
	struct rfv_adapter *adapter;
	struct rfv_service *service;
	bool failed;
	u64 prefix;
	u16 lid;
	u16 sm_lid;
	u8 sm_sl;
	u32 capabilities;
	u8 (*sl2vl)[RFV_SL2VL_SIZE];
	u8 *lft;
	u16 lft_top;
	u16 *mft;
	u8 lifetime;
	bool port_changed;
	unsigned int events;
	struct list_head rx_queue;
	struct list_head pending;
	unsigned int last_port;
	struct rfv_port ports[];
};

/**
 * struct rfv_fabric - a subnet. Its shape is constant once it has started.
 * @name: unique
 * @lanes: data lanes on each link
 * @credits: in the buffer of each of those
 * @max_nodes: the size of @nodes
 * @nr_nodes: how many have been added
 * @nodes: those
 * @memory: counted against %RFV_FABRIC_MAX_MEMORY
 * @lock: guards the fields from here to @capture, and all that changes in nodes,
 *	ports and buffers. Taken with bottom halves off.
 * @running: whether packets move
 * @ready: buffers whose first packet may be able to move
 * @pending_hosts: hosts with something for their adapters
 * @deadlocked: the buffers of each credit loop, in its order
 * @loops: how many credit loops have closed
 * @expired: packets that outlived a switch's lifetime in one
 * @capture: the capture, or NULL; to change it, take @capture_lock too
 * @capture_lock: keeps @capture, and the bytes already in it
 * @work: the scheduler, which moves the packets
 * @expiry: discards those that a credit loop has held for too long
 * @client: owns the hosts' agents
 * @debugfs: its directory
 * @entry: in the module's list
 */
struct rfv_fabric {
	char name[RFV_FABRIC_NAME_MAX];
	unsigned int lanes;
	unsigned int credits;
	unsigned int max_nodes;
	unsigned int nr_nodes;
	struct rfv_node **nodes;
	size_t memory;
	spinlock_t lock;	/* see above */
	bool running;
	struct list_head ready;
	struct list_head pending_hosts;
	struct list_head deadlocked;
	unsigned long loops;
	unsigned long expired;
	struct rfv_capture *capture;
	struct mutex capture_lock;	/* see above */
	struct work_struct work;
	struct delayed_work expiry;
	struct rfv_client *client;
	struct dentry *debugfs;
	struct list_head entry;
};

static inline struct rfv_port *rfv_ports_end(struct rfv_node *node)
{
	return &node->ports[node->last_port + 1];
}

static inline bool rfv_port_is_internal(const struct rfv_port *port)
{
	return port == port->node->ports;
}

/* The map for packets between two ports of one node. */
static inline u8 *rfv_port_sl2vl(const struct rfv_port *in, const struct rfv_port *out)
{
	const struct rfv_node *node = in->node;

	return node->sl2vl[(in - node->ports) * (node->last_port + 1) + (out - node->ports)];
}

static inline unsigned int rfv_sl2vl_lane(const u8 *map, unsigned int sl)
{
	return sl & 1 ? map[sl / 2] & 0xf : map[sl / 2] >> 4;
}

/* How many masks a switch has for each multicast LID. */
static inline unsigned int rfv_mft_positions(unsigned int last_port)
{
	return last_port / RFV_MFT_PORTS + 1;
}

/* The masks of a switch for a multicast LID, which counts from 0. */
static inline u16 *rfv_node_mft(const struct rfv_node *node, unsigned int index)
{
	return node->mft + index * rfv_mft_positions(node->last_port);
}

static inline bool rfv_mft_has_port(const u16 *masks, unsigned int port)
{
	return masks[port / RFV_MFT_PORTS] & BIT(port % RFV_MFT_PORTS);
}

static inline struct rfv_ib_packet *rfv_buffer_peek(struct rfv_buffer *buffer)
{
	return list_first_entry(&buffer->packets, struct rfv_ib_packet, node);
}

/* A flow's private part is its entry in &rfv_buffer.flows. */
static inline struct list_head *rfv_flow_entry(struct rfv_flow *flow)
{
	return (struct list_head *)flow->priv;
}

static inline void rfv_port_drop(struct rfv_ib_packet *packet, struct rfv_port *port,
				 enum rfv_port_counter counter)
{
	port->counters[counter]++;
	kfree(packet);
}

static inline void rfv_fabric_run_soon(struct rfv_fabric *fabric)
{
	lockdep_assert_held(&fabric->lock);
	if (fabric->running)
		queue_work(system_dfl_wq, &fabric->work);
}

/* node.c */
struct rfv_port *rfv_node_port(struct rfv_node *node, unsigned int number);
void rfv_node_port_attr(const struct rfv_node *node, struct rfv_port_attr *attr);
u32 rfv_node_capabilities(const struct rfv_node *node);
void rfv_node_set_pending(struct rfv_node *node);
void rfv_node_raise(struct rfv_node *node, unsigned int events);

/* capture.c */
int rfv_capture_start(struct rfv_port *port);
void rfv_capture_stop(struct rfv_fabric *fabric, bool discard);
void rfv_capture_packet(struct rfv_port *out, struct rfv_ib_packet *packet);
ssize_t rfv_capture_read(struct rfv_fabric *fabric, char __user *to, size_t count, loff_t *pos);
void rfv_capture_show(struct rfv_fabric *fabric, struct seq_file *seq);

/* forward.c */
struct rfv_port *rfv_forward_port(struct rfv_port *in, struct rfv_ib_packet *packet);
int rfv_forward_lane(struct rfv_port *in, struct rfv_port *out, struct rfv_ib_packet *packet);

/* credits.c: all but the first need the fabric's lock */
void rfv_credits_init(struct rfv_fabric *fabric);
bool rfv_credits_admit(struct rfv_node *node, struct rfv_flow *flow);
bool rfv_credits_has_room(struct rfv_node *node, unsigned int sl);
void rfv_credits_send(struct rfv_node *node, struct rfv_ib_packet *packet);
void rfv_credits_transmit(struct rfv_buffer *from, struct rfv_port *out, unsigned int lane);
struct rfv_ib_packet *rfv_buffer_dequeue(struct rfv_buffer *buffer);
struct rfv_ib_packet *rfv_buffer_take(struct rfv_buffer *buffer, struct rfv_port *out);
void rfv_credits_wake_node(struct rfv_node *node);
void rfv_credits_flush_port(struct rfv_port *port);

/* link_state.c: these need the fabric's lock */
void rfv_port_update_link(struct rfv_port *port);
void rfv_port_retrain(struct rfv_port *port);
int rfv_node_set_capabilities(struct rfv_node *node, u32 mask, bool on);

/* sma.c */
bool rfv_sma_answer(struct rfv_port *in, struct ib_smp *smp);
bool rfv_sma_receive(struct rfv_port *in, struct rfv_ib_packet *packet);

/* pma.c */
bool rfv_pma_answer(struct rfv_node *node, struct ib_pma_mad *mad);
bool rfv_pma_receive(struct rfv_node *node, struct rfv_ib_packet *packet);

/* host.c */
int rfv_host_attach(struct rfv_node *node);
void rfv_host_detach(struct rfv_node *node);
bool rfv_host_deliver(struct rfv_node *node, struct rfv_ib_packet *packet,
		      const struct rfv_port_attr *attr);
void rfv_host_raise(struct rfv_node *node, unsigned int events, const struct rfv_port_attr *attr);

/* scheduler.c */
void rfv_scheduler_init(struct rfv_fabric *fabric);

/* subnet.c */
struct rfv_fabric *rfv_fabric_alloc(const char *name, unsigned int nodes, unsigned int lanes,
				    unsigned int credits);
int rfv_fabric_add_node(struct rfv_fabric *fabric, const struct rfv_node_spec *spec);
int rfv_fabric_add_cable(struct rfv_port *a, struct rfv_port *b);
void rfv_fabric_start(struct rfv_fabric *fabric);
void rfv_fabric_stop(struct rfv_fabric *fabric);
void rfv_fabric_free(struct rfv_fabric *fabric);
void rfv_node_set_failed(struct rfv_node *node, bool failed);
void rfv_port_set_cut(struct rfv_port *port, bool cut);

/* agent.c */
int rfv_service_start(struct rfv_node *node, struct rfv_node *stand_in, bool by_gid);
void rfv_service_stop(struct rfv_node *node);

/* debugfs.c */
void rfv_fabric_debugfs_add(struct rfv_fabric *fabric, struct dentry *parent);

#endif /* RFV_FABRIC_H */
