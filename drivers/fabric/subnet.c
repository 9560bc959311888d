// SPDX-License-Identifier: GPL-2.0-only
/*
 * The hardware: nodes and cables, how they are put together, and how they fail.
 */
#include <refverbs/diag.h>

#include "fabric.h"

/* Returns a fabric with no node yet, for rfv_fabric_free(), or an ERR_PTR(). */
struct rfv_fabric *rfv_fabric_alloc(const char *name, unsigned int nodes, unsigned int lanes,
				    unsigned int credits)
{
	struct rfv_fabric *fabric;

	if (!nodes || nodes > RFV_FABRIC_MAX_NODES || !lanes || lanes > RFV_VL15 ||
	    credits < RFV_FABRIC_MIN_CREDITS || credits > RFV_FABRIC_MAX_CREDITS)
		return ERR_PTR(-ERANGE);

	fabric = rfv_zalloc(sizeof(*fabric), GFP_KERNEL);
	if (!fabric)
		return ERR_PTR(-ENOMEM);
	fabric->nodes = rfv_alloc_array(nodes, sizeof(*fabric->nodes));
	if (!fabric->nodes) {
		kfree(fabric);
		return ERR_PTR(-ENOMEM);
	}

	strscpy(fabric->name, name, sizeof(fabric->name));
	fabric->lanes = lanes;
	fabric->credits = credits;
	fabric->max_nodes = nodes;
	spin_lock_init(&fabric->lock);
	mutex_init(&fabric->capture_lock);
	rfv_credits_init(fabric);
	rfv_scheduler_init(fabric);
	return fabric;
}

/* Zeroed memory, within the fabric's limit, or an ERR_PTR(). */
static void *fabric_zalloc(struct rfv_fabric *fabric, size_t size)
{
	void *memory;

	if (size > RFV_FABRIC_MAX_MEMORY - fabric->memory)
		return ERR_PTR(-E2BIG);
	memory = rfv_alloc_array(1, size);
	if (!memory)
		return ERR_PTR(-ENOMEM);

	fabric->memory += size;
	return memset(memory, 0, size);
}

static int port_add_buffers(struct rfv_port *port)
{
	struct rfv_fabric *fabric = port->node->fabric;
	struct rfv_buffer *buffers;

	if (port->buffers)
		return 0;
	buffers = fabric_zalloc(fabric, (fabric->lanes + 1) * sizeof(*buffers));
	if (IS_ERR(buffers))
		return PTR_ERR(buffers);

	for (unsigned int i = 0; i <= fabric->lanes; i++) {
		buffers[i].port = port;
		buffers[i].lane = i < fabric->lanes ? i : RFV_VL15;
		INIT_LIST_HEAD(&buffers[i].packets);
		INIT_LIST_HEAD(&buffers[i].flows);
		INIT_LIST_HEAD(&buffers[i].entry);
		INIT_LIST_HEAD(&buffers[i].waiters);
		INIT_LIST_HEAD(&buffers[i].deadlocked);
	}
	port->buffers = buffers;
	return 0;
}

static size_t sl2vl_size(unsigned int last_port)
{
	return (last_port + 1) * (last_port + 1) * RFV_SL2VL_SIZE;
}

static size_t mft_size(unsigned int last_port)
{
	return RFV_FABRIC_MLIDS * rfv_mft_positions(last_port) * sizeof(u16);
}

/* Until a manager says otherwise, the SLs are dealt out to the lanes in turn. */
static void reset_sl2vl(struct rfv_node *node)
{
	u8 map[RFV_SL2VL_SIZE] = {};

	for (unsigned int sl = 0; sl < RFV_NR_SLS; sl++)
		map[sl / 2] |= (sl % node->fabric->lanes) << (sl & 1 ? 0 : 4);
	for (unsigned int i = 0; i < sl2vl_size(node->last_port) / sizeof(map); i++)
		memcpy(node->sl2vl[i], map, sizeof(map));
}

/* Forget all that a subnet manager has set. */
static void node_reset(struct rfv_node *node)
{
	node->prefix = RFV_LINK_LOCAL_PREFIX;
	node->lid = 0;
	node->sm_lid = 0;
	node->sm_sl = 0;
	node->lft_top = 0;
	node->lifetime = RFV_LIFETIME_FOREVER;
	reset_sl2vl(node);
	if (!node->spec.is_switch)
		return;
	memset(node->lft, RFV_LFT_NO_PORT, RFV_FABRIC_LIDS);
	memset(node->mft, 0, mft_size(node->last_port));
}

/* Add the next node to a fabric that has not started. */
int rfv_fabric_add_node(struct rfv_fabric *fabric, const struct rfv_node_spec *spec)
{
	unsigned int last_port = spec->is_switch ? spec->nr_ports : 1;
	size_t tables_size = spec->is_switch ? RFV_FABRIC_LIDS + mft_size(last_port) : 0;
	struct rfv_node *node;
	int err;

	if (fabric->nr_nodes == fabric->max_nodes || !spec->guid || !spec->port_guid ||
	    !spec->nr_ports || spec->nr_ports > RFV_FABRIC_MAX_PORTS ||
	    spec->host_port > spec->nr_ports || spec->is_switch != !spec->host_port)
		return -EINVAL;

	node = fabric_zalloc(fabric, struct_size(node, ports, last_port + 1) +
				     sl2vl_size(last_port) + tables_size);
	if (IS_ERR(node))
		return PTR_ERR(node);

	node->fabric = fabric;
	node->spec = *spec;
	node->index = fabric->nr_nodes;
	node->last_port = last_port;
	node->sl2vl = (void *)&node->ports[last_port + 1];
	if (spec->is_switch) {
		node->lft = (u8 *)node->sl2vl + sl2vl_size(last_port);
		node->mft = (u16 *)(node->lft + RFV_FABRIC_LIDS);
	}
	INIT_LIST_HEAD(&node->rx_queue);
	INIT_LIST_HEAD(&node->pending);
	node_reset(node);
	for (struct rfv_port *port = node->ports; port < rfv_ports_end(node); port++) {
		port->node = node;
		port->number = port - node->ports;
		port->state = port->number ? IB_PORT_DOWN : IB_PORT_ACTIVE;
		port->operational_vls = rfv_code_of_lanes(fabric->lanes);
	}
	if (!spec->is_switch)
		node->ports[1].number = spec->host_port;

	err = port_add_buffers(node->ports);
	if (err) {
		kvfree(node);
		return err;
	}
	fabric->nodes[fabric->nr_nodes++] = node;
	return 0;
}

/* Join two ports of a fabric that has not started. */
int rfv_fabric_add_cable(struct rfv_port *a, struct rfv_port *b)
{
	int err;

	if (a == b || a->peer || b->peer || rfv_port_is_internal(a) || rfv_port_is_internal(b))
		return -EINVAL;

	err = port_add_buffers(a) ?: port_add_buffers(b);
	if (err)
		return err;

	a->peer = b;
	b->peer = a;
	a->state = IB_PORT_INIT;
	b->state = IB_PORT_INIT;
	return 0;
}

/* Let packets move. */
void rfv_fabric_start(struct rfv_fabric *fabric)
{
	spin_lock_bh(&fabric->lock);
	fabric->running = true;
	spin_unlock_bh(&fabric->lock);
}

/* On return the fabric discards what is sent, and never calls an adapter again. */
void rfv_fabric_stop(struct rfv_fabric *fabric)
{
	spin_lock_bh(&fabric->lock);
	fabric->running = false;
	spin_unlock_bh(&fabric->lock);
	cancel_work_sync(&fabric->work);
	cancel_delayed_work_sync(&fabric->expiry);
}

/* Free a fabric that is not running and has no adapter, with the packets in it. */
void rfv_fabric_free(struct rfv_fabric *fabric)
{
	rfv_capture_stop(fabric, true);
	for (unsigned int i = 0; i < fabric->nr_nodes; i++) {
		struct rfv_node *node = fabric->nodes[i];

		for (struct rfv_port *port = node->ports; port < rfv_ports_end(node); port++) {
			for (unsigned int j = 0; port->buffers && j <= fabric->lanes; j++)
				rfv_ib_packet_free_list(&port->buffers[j].packets);
			kvfree(port->buffers);
		}
		rfv_ib_packet_free_list(&node->rx_queue);
		kvfree(node);
		cond_resched();
	}
	mutex_destroy(&fabric->capture_lock);
	kvfree(fabric->nodes);
	kfree(fabric);
}

/* Fail or repair the cable in a port. */
void rfv_port_set_cut(struct rfv_port *port, bool cut)
{
	struct rfv_fabric *fabric = port->node->fabric;

	spin_lock_bh(&fabric->lock);
	port->cut = cut;
	port->peer->cut = cut;
	rfv_port_update_link(port);
	spin_unlock_bh(&fabric->lock);
}

/* Switch a node off or on. A switch comes back blank. */
void rfv_node_set_failed(struct rfv_node *node, bool failed)
{
	spin_lock_bh(&node->fabric->lock);
	node->failed = failed;
	if (failed && node->spec.is_switch) {
		node_reset(node);
		rfv_credits_flush_port(node->ports);
	}
	for (struct rfv_port *port = node->ports; port < rfv_ports_end(node); port++)
		rfv_port_update_link(port);
	spin_unlock_bh(&node->fabric->lock);
}
