// SPDX-License-Identifier: GPL-2.0-only
/*
 * Discovery, breadth first, so that each directed route is a shortest one. All the
 * nodes at one distance are asked at once. Nothing that a node says is trusted.
 */
#include <refverbs/diag.h>

#include "sm.h"

static struct rfv_sm_node *node_after(struct rfv_sm_subnet *subnet, struct rfv_sm_node *node)
{
	return list_is_last(&node->entry, &subnet->nodes) ? NULL : list_next_entry(node, entry);
}

static struct rfv_sm_node *next_in_level(struct rfv_sm_subnet *subnet, struct rfv_sm_node *node)
{
	struct rfv_sm_node *next = node_after(subnet, node);

	return next && next->hops == node->hops ? next : NULL;
}

static struct rfv_sm_node *next_level(struct rfv_sm_subnet *subnet, struct rfv_sm_node *node)
{
	while (next_in_level(subnet, node))
		node = node_after(subnet, node);
	return node_after(subnet, node);
}

struct rfv_sm_node *rfv_sm_find(struct rfv_sm_subnet *subnet, u64 guid)
{
	struct rfv_sm_node *node;

	hash_for_each_possible(subnet->by_guid, node, hash, guid) {
		if (node->guid == guid)
			return node;
	}
	return NULL;
}

/* A router's port is treated as a host. The caller fills in the route. */
static struct rfv_sm_node *add_node(struct rfv_sm_subnet *subnet, const struct ib_node_info *info)
{
	bool is_switch = info->node_type == RDMA_NODE_IB_SWITCH;
	unsigned int nr_ports = is_switch ? info->num_ports + 1 : 1;
	struct rfv_sm_node *node;

	if (!info->port_guid || info->num_ports > RFV_SM_MAX_PORTS || !info->local_port_num ||
	    info->local_port_num > info->num_ports)
		return ERR_PTR(-EPROTO);
	if (subnet->nr_switches + is_switch > RFV_ROUTE_MAX_SWITCHES ||
	    subnet->nr_switches + subnet->nr_hosts == RFV_MAX_UNICAST_LID)
		return ERR_PTR(-E2BIG);
	node = rfv_zalloc(struct_size(node, ports, nr_ports), GFP_KERNEL);
	if (!node)
		return ERR_PTR(-ENOMEM);

	node->guid = be64_to_cpu(info->port_guid);
	node->info = *info;
	node->is_switch = is_switch;
	node->index = is_switch ? subnet->nr_switches++ : RFV_ROUTE_NO_SWITCH;
	node->first_port = is_switch ? 0 : info->local_port_num;
	node->nr_ports = nr_ports;
	subnet->nr_hosts += !is_switch;
	list_add_tail(&node->entry, &subnet->nodes);
	hash_add(subnet->by_guid, &node->hash, node->guid);
	return node;
}

/* Record the link that a probe has crossed, and its far node if that is new. */
static int add_link(struct rfv_sm_subnet *subnet, struct rfv_sm_node *node,
		    struct rfv_sm_port *port)
{
	struct rfv_sm_node *peer = rfv_sm_find(subnet, be64_to_cpu(port->probe.port_guid));
	unsigned int number = port->probe.local_port_num;
	struct rfv_sm_port *far;

	if (!peer) {
		peer = add_node(subnet, &port->probe);
		if (IS_ERR(peer))
			return PTR_ERR(peer);
		peer->hops = node->hops + 1;
		memcpy(peer->route, node->route, sizeof(peer->route));
		peer->route[peer->hops] = rfv_sm_port_number(node, port);
	}

	/* If the answer contradicts what is known, two nodes share a GUID. */
	if (!number || number - peer->first_port >= peer->nr_ports)
		return -ENOTUNIQ;
	far = &peer->ports[number - peer->first_port];
	if (far == port || far->peer || peer->hops < node->hops)
		return -ENOTUNIQ;

	port->peer = peer;
	port->peer_port = number;
	far->peer = node;
	far->peer_port = rfv_sm_port_number(node, port);
	return 0;
}

static void get_switch_info(struct rfv_sm_window *window, struct rfv_sm_node *node)
{
	rfv_sm_get(window, node, IB_SMP_ATTR_SWITCH_INFO, 0, &node->switch_info,
		   sizeof(node->switch_info));
}

static void get_port_info(struct rfv_sm_window *window, struct rfv_sm_node *node,
			  struct rfv_sm_port *port)
{
	rfv_sm_get(window, node, IB_SMP_ATTR_PORT_INFO, rfv_sm_port_number(node, port),
		   &port->info, sizeof(port->info));
}

/*
 * A switch's PortStateChange is cleared before its ports are read, so that none is missed.
 * Only the master may do that: it would miss what another manager had cleared.
 */
static int read_level(struct rfv_sm_window *window, struct rfv_sm_subnet *subnet,
		      struct rfv_sm_node *first, bool master)
{
	int err;

	for (struct rfv_sm_node *node = first; node; node = next_in_level(subnet, node)) {
		rfv_sm_get(window, node, IB_SMP_ATTR_NODE_DESC, 0, node->description,
			   sizeof(node->description));
		if (node->is_switch)
			get_switch_info(window, node);
	}
	err = rfv_sm_wait(window);
	if (err)
		return err;

	for (struct rfv_sm_node *node = first; node; node = next_in_level(subnet, node)) {
		if (master && node->switch_info.life_state & RFV_SI_PORT_CHANGED)
			rfv_sm_set(window, node, IB_SMP_ATTR_SWITCH_INFO, 0, &node->switch_info,
				   NULL, sizeof(node->switch_info));
	}
	err = rfv_sm_wait(window);
	if (err)
		return err;

	for (struct rfv_sm_node *node = first; node; node = next_in_level(subnet, node)) {
		for (struct rfv_sm_port *port = node->ports; port < rfv_ports_end(node); port++)
			get_port_info(window, node, port);
	}
	return rfv_sm_wait(window);
}

/* Any host but our own was reached through its one port, which so has a peer. */
static bool is_unexplored(const struct rfv_sm_node *node, const struct rfv_sm_port *port)
{
	return rfv_sm_port_number(node, port) && !port->peer &&
	       rfv_sm_port_state(port) > IB_PORT_DOWN;
}

static int explore_level(struct rfv_sm_window *window, struct rfv_sm_subnet *subnet,
			 struct rfv_sm_node *first)
{
	bool at_limit = first->hops == RFV_SMP_MAX_HOPS;
	int err;

	for (struct rfv_sm_node *node = first; node; node = next_in_level(subnet, node)) {
		for (struct rfv_sm_port *port = node->ports; port < rfv_ports_end(node); port++) {
			if (!is_unexplored(node, port))
				continue;
			if (at_limit)
				subnet->out_of_reach++;
			else
				rfv_sm_probe(window, node, rfv_sm_port_number(node, port),
					     &port->probe);
		}
	}
	err = rfv_sm_wait(window);
	if (err || at_limit)
		return err;

	for (struct rfv_sm_node *node = first; node; node = next_in_level(subnet, node)) {
		for (struct rfv_sm_port *port = node->ports; port < rfv_ports_end(node); port++) {
			err = is_unexplored(node, port) ? add_link(subnet, node, port) : 0;
			if (err)
				return err;
		}
	}
	return 0;
}

static int explore(struct rfv_sm_window *window, struct rfv_sm_subnet *subnet, bool master)
{
	struct rfv_sm_node *first;
	struct ib_node_info local;
	int err;

	rfv_sm_probe(window, NULL, 0, &local);
	err = rfv_sm_wait(window) ?: PTR_ERR_OR_ZERO(add_node(subnet, &local));
	if (err)
		return err;

	for (first = rfv_sm_local(subnet); first; first = next_level(subnet, first)) {
		err = read_level(window, subnet, first, master) ?:
		      explore_level(window, subnet, first);
		if (err)
			return err;
	}
	return rfv_sm_local(subnet)->ports[0].peer ? 0 : -ENETDOWN;
}

/* Returns the subnet, for rfv_sm_subnet_free(), or an ERR_PTR(). Only a @master writes. */
struct rfv_sm_subnet *rfv_sm_discover(struct rfv_sm_window *window, bool master)
{
	struct rfv_sm_subnet *subnet = rfv_zalloc(sizeof(*subnet), GFP_KERNEL);
	int err;

	if (!subnet)
		return ERR_PTR(-ENOMEM);
	INIT_LIST_HEAD(&subnet->nodes);
	INIT_LIST_HEAD(&subnet->tree);
	hash_init(subnet->by_guid);

	err = explore(window, subnet, master);
	if (err) {
		rfv_sm_subnet_free(subnet);
		return ERR_PTR(err);
	}
	return subnet;
}

/* Whether a discovery that was not the master's has left a PortStateChange set. */
bool rfv_sm_has_unseen_changes(struct rfv_sm_subnet *subnet)
{
	struct rfv_sm_node *node;

	list_for_each_entry(node, &subnet->nodes, entry) {
		if (node->switch_info.life_state & RFV_SI_PORT_CHANGED)
			return true;
	}
	return false;
}

/* Read each host's PortInfo again. */
int rfv_sm_read_hosts(struct rfv_sm_window *window, struct rfv_sm_subnet *subnet)
{
	struct rfv_sm_node *node;

	list_for_each_entry(node, &subnet->nodes, entry) {
		if (!node->is_switch)
			get_port_info(window, node, node->ports);
	}
	return rfv_sm_wait(window);
}

/*
 * The light sweep: has our port, or a link of any switch, changed? It works
 * outwards, and so hears of a failure before it sends an SMP into it.
 */
bool rfv_sm_subnet_changed(struct rfv_sm_window *window, struct rfv_sm_subnet *subnet)
{
	struct rfv_sm_node *first = rfv_sm_local(subnet);
	enum ib_port_state before = rfv_sm_port_state(first->ports);
	__be16 master = first->ports[0].info.sm_lid;

	get_port_info(window, first, first->ports);
	if (rfv_sm_wait(window) || rfv_sm_port_state(first->ports) != before ||
	    first->ports[0].info.sm_lid != master)
		return true;

	for (; first; first = next_level(subnet, first)) {
		for (struct rfv_sm_node *node = first; node; node = next_in_level(subnet, node)) {
			if (node->is_switch)
				get_switch_info(window, node);
		}
		if (rfv_sm_wait(window))
			return true;
		for (struct rfv_sm_node *node = first; node; node = next_in_level(subnet, node)) {
			if (node->switch_info.life_state & RFV_SI_PORT_CHANGED)
				return true;
		}
	}
	return false;
}

/* The same node in another discovery, or NULL. */
static struct rfv_sm_node *counterpart(struct rfv_sm_subnet *other, const struct rfv_sm_node *node)
{
	struct rfv_sm_node *found = rfv_sm_find(other, node->guid);

	if (!found || found->is_switch != node->is_switch || found->nr_ports != node->nr_ports)
		return NULL;
	return found;
}

static bool same_link(struct rfv_sm_subnet *earlier, const struct rfv_sm_port *now,
		      const struct rfv_sm_port *then)
{
	return now->peer && then->peer && now->peer_port == then->peer_port &&
	       counterpart(earlier, now->peer) == then->peer;
}

/*
 * Reduce a subnet to the nodes and links that @earlier has too, numbered as they are
 * there, so that a routing of @earlier can be installed over today's directed routes.
 * The result is good for nothing else.
 */
void rfv_sm_subnet_intersect(struct rfv_sm_subnet *subnet, struct rfv_sm_subnet *earlier)
{
	struct rfv_sm_node *node, *next, *old;
	LIST_HEAD(removed);

	list_for_each_entry_safe(node, next, &subnet->nodes, entry) {
		old = counterpart(earlier, node);
		if (!old) {
			hash_del(&node->hash);
			list_move(&node->entry, &removed);
			continue;
		}
		node->lid = old->lid;
		node->index = old->index;
		for (unsigned int i = 0; i < node->nr_ports; i++) {
			if (!same_link(earlier, &node->ports[i], &old->ports[i]))
				node->ports[i].peer = NULL;
		}
	}
	subnet->top_lid = earlier->top_lid;
	list_for_each_entry_safe(node, next, &removed, entry)
		kfree(node);
}

void rfv_sm_subnet_free(struct rfv_sm_subnet *subnet)
{
	struct rfv_sm_node *node, *next;

	if (!subnet)
		return;
	list_for_each_entry_safe(node, next, &subnet->nodes, entry) {
		kfree(node->branch.table);
		kfree(node);
	}
	kfree(subnet);
}
