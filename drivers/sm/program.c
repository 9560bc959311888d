// SPDX-License-Identifier: GPL-2.0-only
/*
 * Installing a routing: tables first, then addresses, then port states.
 *
 * Each routing is free of credit loops, but a change from one to another is not:
 * tables change one switch at a time, and hosts keep their old lanes until they
 * have asked the SA again, through those same lanes. So before any table is
 * replaced, every switch is given a short lifetime for packets. A loop that the
 * mixture closes is then broken by discards, which the transport repairs. The
 * lifetime stays, because nobody can know when the last old path is out of use.
 */
#include <refverbs/diag.h>

#include "sm.h"

#define REROUTE_LIFETIME	12	/* 17 ms */

/* Whether packets may be about that were sent by an earlier routing, of any manager. */
static bool was_routed(struct rfv_sm_subnet *subnet)
{
	struct rfv_sm_node *node;

	list_for_each_entry(node, &subnet->nodes, entry) {
		if (node->switch_info.linear_top)
			return true;
	}
	return false;
}

static void set_switch_info(struct rfv_sm_window *window, struct rfv_sm_node *node,
			    unsigned int top_lid, bool rerouting)
{
	struct rfv_switch_info info = node->switch_info;

	info.linear_top = cpu_to_be16(top_lid);
	info.life_state = FIELD_PREP(RFV_SI_LIFETIME,
				     rerouting ? REROUTE_LIFETIME : RFV_LIFETIME_FOREVER);
	rfv_sm_set(window, node, IB_SMP_ATTR_SWITCH_INFO, 0, &info, NULL, sizeof(info));
}

/* An SL is its lane, on every link. One that is no lane is discarded. */
static void set_sl2vl(struct rfv_sm_window *window, struct rfv_sm_node *node, unsigned int lanes)
{
	u8 map[RFV_SL2VL_SIZE] = {};

	for (unsigned int sl = 0; sl < RFV_NR_SLS; sl++)
		map[sl / 2] |= (sl < lanes ? sl : RFV_VL15) << (sl & 1 ? 0 : 4);

	if (!node->is_switch || node->switch_info.life_state & RFV_SI_WILDCARD_MAPS) {
		rfv_sm_set(window, node, IB_SMP_ATTR_SL_TO_VL_TABLE,
			   node->is_switch ? RFV_SL2VL_ALL_IN | RFV_SL2VL_ALL_OUT : 0, map, NULL,
			   sizeof(map));
		return;
	}
	for (unsigned int in = 0; in < node->nr_ports; in++) {
		for (unsigned int out = 1; out < node->nr_ports; out++)
			rfv_sm_set(window, node, IB_SMP_ATTR_SL_TO_VL_TABLE,
				   FIELD_PREP(RFV_SL2VL_IN, in) | FIELD_PREP(RFV_SL2VL_OUT, out),
				   map, NULL, sizeof(map));
	}
}

static int set_tables(struct rfv_sm_window *window, struct rfv_sm_subnet *subnet,
		      const struct rfv_sm_paths *paths)
{
	unsigned int blocks = DIV_ROUND_UP(paths->nr_lids, RFV_LFT_BLOCK);
	u8 *table = rfv_alloc_array(blocks, RFV_LFT_BLOCK);
	struct rfv_sm_node *node;

	if (!table)
		return -ENOMEM;
	memset(table, RFV_LFT_NO_PORT, blocks * RFV_LFT_BLOCK);

	list_for_each_entry(node, &subnet->nodes, entry) {
		set_sl2vl(window, node, paths->lanes);
		if (!node->is_switch)
			continue;
		rfv_routes_table(paths->routes, node->index, table);
		for (unsigned int block = 0; block < blocks; block++)
			rfv_sm_set(window, node, IB_SMP_ATTR_LINEAR_FORWARD_TABLE, block,
				   table + block * RFV_LFT_BLOCK, NULL, RFV_LFT_BLOCK);
		cond_resched();
	}
	kvfree(table);
	return rfv_sm_wait(window);
}

/* Write a port's PortInfo as we hold it, with a new state or %IB_PORT_NOP. */
static void set_port(struct rfv_sm_window *window, struct rfv_sm_node *node,
		     struct rfv_sm_port *port, enum ib_port_state state, bool reregister)
{
	struct ib_port_info info = port->info;

	u8p_replace_bits(&info.linkspeed_portstate, state, RFV_PI_STATE);
	u8p_replace_bits(&info.clientrereg_resv_subnetto, reregister, RFV_PI_REREGISTER);
	info.portphysstate_linkdown = 0;
	rfv_sm_set(window, node, IB_SMP_ATTR_PORT_INFO, rfv_sm_port_number(node, port), &info,
		   &port->info, sizeof(info));
}

static void set_address(struct rfv_sm_window *window, struct rfv_sm_node *node, u16 sm_lid,
			const struct rfv_sm_paths *paths)
{
	struct ib_port_info *info = &node->ports[0].info;

	info->gid_prefix = cpu_to_be64(RFV_LINK_LOCAL_PREFIX);
	info->lid = cpu_to_be16(node->lid);
	info->sm_lid = cpu_to_be16(sm_lid);
	info->mkeyprot_resv_lmc &= ~RFV_PI_LMC;
	u8p_replace_bits(&info->neighbormtu_mastersmsl,
			 rfv_sm_lane(paths, node->lid, sm_lid) & RFV_PI_SM_SL, RFV_PI_SM_SL);
	set_port(window, node, node->ports, IB_PORT_NOP, false);
}

/* Install tables and addresses. Ports that are not active yet stay so. */
int rfv_sm_program(struct rfv_sm_window *window, struct rfv_sm_subnet *subnet,
		   const struct rfv_sm_paths *paths)
{
	bool rerouting = !paths->may_deadlock && was_routed(subnet);
	struct rfv_sm_node *node;
	int err;

	list_for_each_entry(node, &subnet->nodes, entry) {
		if (node->is_switch)
			set_switch_info(window, node, subnet->top_lid, rerouting);
	}
	err = rfv_sm_wait(window) ?: set_tables(window, subnet, paths);
	if (err)
		return err;

	list_for_each_entry(node, &subnet->nodes, entry)
		set_address(window, node, rfv_sm_local(subnet)->lid, paths);
	return rfv_sm_wait(window);
}

/* Move each linked port that is in the state before @state on to it. */
static int set_port_states(struct rfv_sm_window *window, struct rfv_sm_subnet *subnet,
			   const struct rfv_sm_paths *paths, enum ib_port_state state)
{
	struct rfv_sm_node *node;

	list_for_each_entry(node, &subnet->nodes, entry) {
		for (struct rfv_sm_port *port = node->ports; port < rfv_ports_end(node); port++) {
			if (!port->peer || rfv_sm_port_state(port) != state - 1)
				continue;
			u8p_replace_bits(&port->info.neighbormtu_mastersmsl, paths->mtu,
					 RFV_PI_NEIGHBOR_MTU);
			u8p_replace_bits(&port->info.operationalvl_pei_peo_fpi_fpo,
					 paths->vl_code, RFV_PI_OPERATIONAL_VLS);
			set_port(window, node, port, state, false);
		}
	}
	return rfv_sm_wait(window);
}

/* Activate the ports, and have each host ask for its paths again: the SA must have @paths. */
int rfv_sm_activate(struct rfv_sm_window *window, struct rfv_sm_subnet *subnet,
		    const struct rfv_sm_paths *paths)
{
	struct rfv_sm_node *node;
	int err;

	err = set_port_states(window, subnet, paths, IB_PORT_ARMED) ?:
	      set_port_states(window, subnet, paths, IB_PORT_ACTIVE);
	if (err)
		return err;

	list_for_each_entry(node, &subnet->nodes, entry) {
		if (rfv_sm_has_capability(node, IB_PORT_CLIENT_REG_SUP))
			set_port(window, node, node->ports, IB_PORT_NOP, true);
	}
	return rfv_sm_wait(window);
}
