/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The subnet manager. It knows its subnet only through MADs.
 *
 * One work does the sweeping, as straight-line code that waits for batches of
 * SMPs; the subnet that it has found is its own. It shares with the SA the paths
 * and the records, which are constant once published, and the multicast groups.
 * When those change, a second work borrows the subnet, to write their tables.
 */
#ifndef RFV_SM_H
#define RFV_SM_H

#include <linux/hashtable.h>
#include <linux/mutex.h>
#include <linux/wait.h>
#include <linux/xarray.h>
#include <refverbs/mad.h>
#include <refverbs/sa.h>
#include <refverbs/smp.h>

#include "route/route.h"

#define RFV_SM_WINDOW		32	/* SMPs in flight */
#define RFV_SM_MAX_PORTS	254
#define RFV_SM_GROUPS		1024	/* at most; the switches may have room for fewer */
#define RFV_SM_KEY		1	/* OpenSM's default, so no secret */

static_assert(RFV_SM_GROUPS / RFV_MFT_BLOCK <= BITS_PER_LONG);

/**
 * struct rfv_sm_port - a port that discovery has seen
 * @info: its last PortInfo
 * @probe: the NodeInfo that came back through it
 * @peer: the node at the other end of its link, or NULL
 * @peer_port: the port there
 * @in_tree: its link is part of the multicast tree
 * @turns: for tree.c: the ports of @peer by which paths that leave here go on
 * @visit: likewise: the last walk that came here
 * @next_visit: likewise: in that walk's stack
 */
struct rfv_sm_port {
	struct ib_port_info info;
	struct ib_node_info probe;
	struct rfv_sm_node *peer;
	u8 peer_port;
	bool in_tree;
	DECLARE_BITMAP(turns, RFV_SM_MAX_PORTS + 1);
	u32 visit;
	struct rfv_sm_port *next_visit;
};

/**
 * struct rfv_sm_branch - a switch's part in multicast
 * @entry: in the subnet's tree
 * @up: its port towards the root, or NULL
 * @table: its multicast forwarding table as we have written it, block by block; or NULL
 * @unwritten: a bit for each position at which the block in hand is newer than that
 * @members: of the group in hand, here and beyond
 * @receivers: among those
 * @ports: the group's masks, by position
 */
struct rfv_sm_branch {
	struct list_head entry;
	struct rfv_sm_port *up;
	__be16 (*table)[RFV_MFT_BLOCK];
	unsigned long unwritten;
	unsigned int members;
	unsigned int receivers;
	u16 ports[RFV_SM_MAX_PORTS / RFV_MFT_PORTS + 1];
};

/**
 * struct rfv_sm_node - what has a LID: a switch, or one port of an adapter
 * @entry: in the subnet's list
 * @hash: in the subnet's table
 * @guid: the port GUID
 * @is_switch: or else a host
 * @index: a switch's number for the router
 * @lid: the LID that it is to have
 * @hops: the length of @route
 * @route: the shortest directed route to it
 * @info: its NodeInfo
 * @description: its NodeDescription
 * @switch_info: a switch's last SwitchInfo
 * @branch: a switch's
 * @first_port: the number of the first of @ports, which has the LID: 0 on a switch
 * @nr_ports: how many @ports there are: 1 on a host
 * @ports: the ports
 */
struct rfv_sm_node {
	struct list_head entry;
	struct hlist_node hash;
	u64 guid;
	bool is_switch;
	u16 index;
	u16 lid;
	u8 hops;
	u8 route[IB_SMP_MAX_PATH_HOPS];
	struct ib_node_info info;
	u8 description[IB_SMP_DATA_SIZE];
	struct rfv_switch_info switch_info;
	struct rfv_sm_branch branch;
	u8 first_port;
	u8 nr_ports;
	struct rfv_sm_port ports[];
};

/**
 * struct rfv_sm_subnet - the result of one discovery
 * @nodes: nearest first, starting with our own port
 * @by_guid: the same
 * @nr_switches: among them
 * @nr_hosts: the rest
 * @out_of_reach: links that lead further than a directed route can
 * @top_lid: the highest LID of a node
 * @tree: the switches, each after its parent in the tree that all groups are cut from; or empty
 * @known_blocks: a bit for each block of the multicast tables that we have written
 */
struct rfv_sm_subnet {
	struct list_head nodes;
	DECLARE_HASHTABLE(by_guid, 10);
	unsigned int nr_switches;
	unsigned int nr_hosts;
	unsigned int out_of_reach;
	unsigned int top_lid;
	struct list_head tree;
	unsigned long known_blocks;
};

/**
 * struct rfv_sm_endport - a port that has a LID: a host's, or port 0 of a switch
 * @guid: its port GUID
 * @lid: its LID
 */
struct rfv_sm_endport {
	u64 guid;
	u16 lid;
};

/**
 * struct rfv_sm_paths - a routing, in the form that the SA serves
 * @routes: the router's result, or NULL if there is no switch
 * @vl_code: the data lanes that every link has, in PortInfo's code
 * @lanes: how many of them may be used
 * @mtu: the smallest of any link
 * @grh: whether hosts are asked to send a GRH
 * @may_deadlock: it is min-hop, whose loops are there to be seen
 * @multicast_lane: the lane of every group
 * @nr_groups: how many there may be; 0 if any tree would close a credit loop
 * @nr_lids: the highest LID plus one
 * @guids: indexed by LID; 0 where a LID is not in use
 * @nr_endports: how many are
 * @endports: those, sorted by GUID
 */
struct rfv_sm_paths {
	struct rfv_routes *routes;
	unsigned int vl_code;
	unsigned int lanes;
	enum ib_mtu mtu;
	bool grh;
	bool may_deadlock;
	u8 multicast_lane;
	unsigned int nr_groups;
	unsigned int nr_lids;
	u64 *guids;
	unsigned int nr_endports;
	struct rfv_sm_endport endports[];
};

/**
 * struct rfv_sm_group - a multicast group, whose LID is given by its index
 * @record: what all members are told; it has no MLID if there is no such group
 * @members: by LID, their join states as values
 */
struct rfv_sm_group {
	struct rfv_member_record record;
	struct xarray members;
};

/**
 * struct rfv_sm_slot - room for one SMP in flight
 * @transaction: the SMP
 * @window: its window
 * @reply: where the response's attribute goes
 * @reply_size: how much of it; may be 0
 */
struct rfv_sm_slot {
	struct rfv_mad_transaction transaction;
	struct rfv_sm_window *window;
	void *reply;
	size_t reply_size;
};

/**
 * struct rfv_sm_window - SMPs in flight, of one sender
 * @agent: sends them
 * @wait: woken when a slot is freed
 * @lock: guards @busy and @error
 * @busy: a bit for each slot in use
 * @error: the first failure since rfv_sm_wait() last returned
 * @slots: the slots
 */
struct rfv_sm_window {
	struct rfv_mad_agent *agent;
	wait_queue_head_t wait;
	spinlock_t lock;	/* see above */
	u32 busy;
	int error;
	struct rfv_sm_slot slots[RFV_SM_WINDOW];
};

/**
 * struct rfv_sm_options - how a subnet is to be managed
 * @method: for the router
 * @max_lanes: use no more, even if every link has them
 * @grh: ask hosts to send a GRH
 * @priority: in an election, 0 to 15
 */
struct rfv_sm_options {
	enum rfv_route_method method;
	unsigned int max_lanes;
	bool grh;
	u8 priority;
};

/**
 * struct rfv_sm_status - the outcome of the last sweep that found a change
 * @error: 0 if the subnet is up, or is another manager's
 * @leader: the port GUID of that manager, or 0
 * @nr_switches: as in &struct rfv_sm_subnet
 * @nr_hosts: likewise
 * @out_of_reach: likewise
 * @lanes: used
 * @lanes_available: on every link
 * @load: as in &struct rfv_route_report
 * @longer: as in &struct rfv_route_lengths
 * @routings: how often tables have been installed
 * @unfinished: a routing has reached only part of the subnet
 */
struct rfv_sm_status {
	int error;
	u64 leader;
	unsigned int nr_switches;
	unsigned int nr_hosts;
	unsigned int out_of_reach;
	unsigned int lanes;
	unsigned int lanes_available;
	u32 load;
	u32 longer;
	unsigned long routings;
	bool unfinished;
};

/**
 * struct rfv_sm - a manager of one subnet
 * @device: its port; held
 * @guid: that port's
 * @options: constant
 * @group: the parent of its objects, which frees this
 * @sweeper: the work
 * @grafter: the work that writes the multicast tables between sweeps
 * @traps: the agent for SMPs by LID, which hears traps
 * @sa: the agent that serves the SA class on QP 1
 * @sweep_lock: held by either work; guards the fields from here to @lid_owners
 * @window: sends their SMPs
 * @subnet: as last found and installed, or NULL if it must be found again
 * @watched: as last found, while another manager leads
 * @leader: that manager, in @watched
 * @next_paths: a routing whose tables are not all written, or NULL
 * @unfinished: if the latest routing was only partly installed, the subnet that it
 *	was made for; otherwise NULL
 * @used_blocks: a bit for each block of the multicast tables that has had a group
 * @lid_owners: indexed by LID, the GUID that it was given to since we became master
 * @install_lock: held while a routing is written, so that a stop can wait for that
 * @lock: guards the fields from here to @nr_traps
 * @state: in the election
 * @handed_over: another manager has said that the subnet is ours
 * @hosts_changed: a host has said that its PortInfo is no longer as we hold it
 * @paths: as installed, or NULL; only the sweeper changes the pointer
 * @records: of nodes, ports and links, or NULL
 * @groups: the multicast groups
 * @changed_groups: those whose tables are yet to be written
 * @stand_in: the agent that the SA redirects to, or NULL
 * @target: its GID and QP
 * @by_gid: redirects leave its LID out
 * @status: see there
 * @sweeps_begun: a count
 * @sweeps_ended: likewise; also read without the lock
 * @nr_traps: likewise
 * @swept: woken when a sweep ends, and when the manager is closed
 * @debugfs: its directory
 * @entry: in the module's list
 */
struct rfv_sm {
	struct rfv_device *device;
	u64 guid;
	struct rfv_sm_options options;
	struct rfv_group *group;
	struct rfv_work *sweeper;
	struct rfv_work *grafter;
	struct rfv_mad_agent *traps;
	struct rfv_mad_agent *sa;
	struct mutex sweep_lock;	/* see above; taken first */
	struct rfv_sm_window window;
	struct rfv_sm_subnet *subnet;
	struct rfv_sm_subnet *watched;
	struct rfv_sm_node *leader;
	struct rfv_sm_paths *next_paths;
	struct rfv_sm_subnet *unfinished;
	unsigned long used_blocks;
	u64 lid_owners[RFV_MAX_UNICAST_LID + 1];
	struct mutex install_lock;	/* see above; taken before @lock */
	struct mutex lock;	/* see above */
	enum rfv_sm_state state;
	bool handed_over;
	bool hosts_changed;
	struct rfv_sm_paths *paths;
	struct rfv_sa_records *records;
	struct rfv_sm_group groups[RFV_SM_GROUPS];
	DECLARE_BITMAP(changed_groups, RFV_SM_GROUPS);
	struct rfv_mad_agent *stand_in;
	struct rfv_redirect_target target;
	bool by_gid;
	struct rfv_sm_status status;
	unsigned long sweeps_begun;
	unsigned long sweeps_ended;
	unsigned long nr_traps;
	wait_queue_head_t swept;
	struct dentry *debugfs;
	struct list_head entry;
};

static inline struct rfv_sm_port *rfv_ports_end(struct rfv_sm_node *node)
{
	return node->ports + node->nr_ports;
}

static inline u8 rfv_sm_port_number(const struct rfv_sm_node *node, const struct rfv_sm_port *port)
{
	return node->first_port + (port - node->ports);
}

static inline enum ib_port_state rfv_sm_port_state(const struct rfv_sm_port *port)
{
	return FIELD_GET(RFV_PI_STATE, port->info.linkspeed_portstate);
}

/* The other end of a port's link, which it must have. */
static inline struct rfv_sm_port *rfv_sm_far_end(const struct rfv_sm_port *port)
{
	return &port->peer->ports[port->peer_port - port->peer->first_port];
}

static inline bool rfv_sm_has_capability(const struct rfv_sm_node *node, u32 capability)
{
	return be32_to_cpu(node->ports[0].info.cap_mask) & capability;
}

static inline struct rfv_sm_node *rfv_sm_local(const struct rfv_sm_subnet *subnet)
{
	return list_first_entry(&subnet->nodes, struct rfv_sm_node, entry);
}

/* smp.c */
void rfv_sm_window_init(struct rfv_sm_window *window);
void rfv_sm_get(struct rfv_sm_window *window, const struct rfv_sm_node *node, __be16 attribute,
		u32 modifier, void *reply, size_t size);
void rfv_sm_set(struct rfv_sm_window *window, const struct rfv_sm_node *node, __be16 attribute,
		u32 modifier, const void *data, void *reply, size_t size);
void rfv_sm_probe(struct rfv_sm_window *window, const struct rfv_sm_node *node, u8 port,
		  struct ib_node_info *reply);
int rfv_sm_wait(struct rfv_sm_window *window);

/* discover.c */
struct rfv_sm_subnet *rfv_sm_discover(struct rfv_sm_window *window, bool master);
bool rfv_sm_has_unseen_changes(struct rfv_sm_subnet *subnet);
int rfv_sm_read_hosts(struct rfv_sm_window *window, struct rfv_sm_subnet *subnet);
bool rfv_sm_subnet_changed(struct rfv_sm_window *window, struct rfv_sm_subnet *subnet);
struct rfv_sm_node *rfv_sm_find(struct rfv_sm_subnet *subnet, u64 guid);
void rfv_sm_subnet_intersect(struct rfv_sm_subnet *subnet, struct rfv_sm_subnet *earlier);
void rfv_sm_subnet_free(struct rfv_sm_subnet *subnet);

/* lids.c */
int rfv_sm_assign_lids(struct rfv_sm_subnet *subnet, u64 *owners);

/* tree.c */
int rfv_sm_plan_tree(struct rfv_sm *sm, struct rfv_sm_paths *paths, unsigned int lanes_used);

/* paths.c */
struct rfv_sm_paths *rfv_sm_route(struct rfv_sm *sm, struct rfv_sm_status *status);
u8 rfv_sm_lane(const struct rfv_sm_paths *paths, unsigned int slid, unsigned int dlid);
unsigned int rfv_sm_lid_of(const struct rfv_sm_paths *paths, u64 guid);
void rfv_sm_paths_free(struct rfv_sm_paths *paths);

/* program.c */
int rfv_sm_program(struct rfv_sm_window *window, struct rfv_sm_subnet *subnet,
		   const struct rfv_sm_paths *paths);
int rfv_sm_activate(struct rfv_sm_window *window, struct rfv_sm_subnet *subnet,
		    const struct rfv_sm_paths *paths);

/* multicast.c */
int rfv_sm_graft(struct rfv_sm *sm);
int rfv_sm_uproot(struct rfv_sm *sm, struct rfv_sm_subnet *subnet);

/* election.c */
int rfv_sm_elect(struct rfv_sm *sm, struct rfv_sm_subnet *subnet);
bool rfv_sm_leader_lives(struct rfv_sm *sm);
u16 rfv_sm_answer_info(struct rfv_sm *sm, struct ib_smp *smp);

/* sa/records.c */
struct rfv_sa_records *rfv_sa_records_create(struct rfv_sm_subnet *subnet);

/* sa/groups.c */
void rfv_sa_fit_groups(struct rfv_sm *sm);

/* sa/server.c */
struct rfv_mad_agent *rfv_sa_create(const struct rfv_owner *owner, struct rfv_device *device,
				    bool stand_in);
int rfv_sa_redirect(struct rfv_sm *sm, struct rfv_device *device, bool by_gid);

/* sweep.c */
void rfv_sm_init_state(struct rfv_sm *sm);
int rfv_sm_start(struct rfv_sm *sm);
void rfv_sm_stop(struct rfv_sm *sm);
void rfv_sm_put_children(struct rfv_sm *sm);
void rfv_sm_free_state(struct rfv_sm *sm);
int rfv_sm_sweep_now(struct rfv_sm *sm);

#endif /* RFV_SM_H */
