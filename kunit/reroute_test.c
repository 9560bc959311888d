// SPDX-License-Identifier: GPL-2.0-only
/*
 * Sweeps that a failure interrupts, at each SMP in turn, and sweeps that meet another manager.
 * The subnet is a ring of switches with a host on each, and answers at once. The router numbers
 * its routings, and fills a table with that number and the switch that it is for.
 */
#include <kunit/test.h>

#include "../drivers/sm/discover.c"
#include "../drivers/sm/election.c"
#include "../drivers/sm/lids.c"
#include "../drivers/sm/multicast.c"
#include "../drivers/sm/paths.c"
#include "../drivers/sm/program.c"
#include "../drivers/sm/sa/records.c"
#include "../drivers/sm/sa/query.c"
#include "../drivers/sm/sweep.c"

#include "fixtures/mock.h"

#define RING		4
#define NODES		(2 * RING)	/* the switches, then their hosts; the first host manages */
#define RIVAL		(RING + 2)	/* a host whose manager, if it has one, outranks ours */
#define MFT_BLOCKS	40		/* more than our manager uses */

enum { TO_HOST = 1, CLOCKWISE, ANTICLOCKWISE, PORTS };

struct rfv_routes {
	u8 number;
	u16 lids[RING];		/* of the switches, by the router's index */
};

struct model_node {
	u8 states[PORTS];
	bool changed;
	u16 lid;
	u16 sm_lid;
	u16 top_lid;
	u64 groups;		/* a bit for each block of the multicast table that is not empty */
	u8 table[2];		/* the routing's number, and the LID that it takes ours to be */
	u8 told;		/* the routing that the SA had at the last ClientReregister */
};

static struct {
	struct rfv_sm sm;
	struct model_node nodes[NODES];
	u8 routings;
	int router_error;
	unsigned int countdown;	/* SMPs until the failure; 0 for none */
	int error_after;	/* what the router says from then on */
	enum rfv_sm_state rival;
	int handover_error;	/* with which the rival turns the subnet down */
} model;

struct rfv_routes *rfv_route(const struct rfv_route_request *request,
			     struct rfv_route_report *report)
{
	struct rfv_routes *routes;

	if (model.router_error)
		return ERR_PTR(model.router_error);
	routes = kzalloc(sizeof(*routes), GFP_KERNEL);
	if (!routes)
		return ERR_PTR(-ENOMEM);

	routes->number = ++model.routings;
	for (unsigned int lid = 0; lid < request->nr_lids; lid++) {
		if (request->lids[lid].sw != RFV_ROUTE_NO_SWITCH && !request->lids[lid].port)
			routes->lids[request->lids[lid].sw] = lid;
	}
	return routes;
}

void rfv_routes_table(const struct rfv_routes *routes, unsigned int sw, u8 *table)
{
	table[0] = routes->number;
	table[1] = routes->lids[sw];
}

u8 rfv_routes_lane(const struct rfv_routes *routes, unsigned int slid, unsigned int dlid)
{
	return 0;
}

void rfv_routes_free(struct rfv_routes *routes)
{
	kfree(routes);
}

/* Our manager has no multicast groups, and nobody asks the SA. */
int rfv_sm_plan_tree(struct rfv_sm *sm, struct rfv_sm_paths *paths, unsigned int lanes_used)
{
	return 0;
}

void rfv_sa_fit_groups(struct rfv_sm *sm)
{
}

struct rfv_mad_agent *rfv_sa_create(const struct rfv_owner *owner, struct rfv_device *device,
				    bool stand_in)
{
	return ERR_PTR(-EOPNOTSUPP);
}

/* Moves @node and @port to the other end of their cable. */
static void cross(unsigned int *node, u8 *port)
{
	if (*port == TO_HOST) {
		*node = (*node + RING) % NODES;
	} else {
		*node = (*node + (*port == CLOCKWISE ? 1 : RING - 1)) % RING;
		*port = CLOCKWISE + ANTICLOCKWISE - *port;
	}
}

static void set_cable(unsigned int node, u8 port, enum ib_port_state state)
{
	for (unsigned int end = 0; end < 2; end++, cross(&node, &port)) {
		model.nodes[node].states[port] = state;
		model.nodes[node].changed = true;
	}
}

/* Takes an SMP to a node, and out of @then if that is not 0. False if it is lost. */
static bool travel(struct rfv_sm_window *window, const struct rfv_sm_node *to, u8 then,
		   unsigned int *node, u8 *port)
{
	unsigned int hops = to ? to->hops : 0;

	if (window->error)
		return false;
	if (model.countdown && !--model.countdown) {
		set_cable(0, CLOCKWISE, IB_PORT_DOWN);
		model.router_error = model.error_after;
	}

	*node = RING;
	*port = TO_HOST;
	for (unsigned int hop = 1; hop <= hops + !!then; hop++) {
		*port = hop <= hops ? to->route[hop] : then;
		if (model.nodes[*node].states[*port] == IB_PORT_DOWN) {
			window->error = -ETIMEDOUT;
			return false;
		}
		cross(node, port);
	}
	return true;
}

void rfv_sm_probe(struct rfv_sm_window *window, const struct rfv_sm_node *from, u8 port,
		  struct ib_node_info *reply)
{
	unsigned int node;

	if (travel(window, from, port, &node, &port))
		*reply = (struct ib_node_info) {
			.node_type = node < RING ? RDMA_NODE_IB_SWITCH : RDMA_NODE_IB_CA,
			.num_ports = node < RING ? PORTS - 1 : 1,
			.port_guid = cpu_to_be64(node + 1),
			.local_port_num = port,
		};
}

static struct ib_port_info port_info(unsigned int node, u8 port)
{
	u32 is_sm = node == RIVAL && model.rival ? IB_PORT_SM : 0;

	return (struct ib_port_info) {
		.lid = cpu_to_be16(model.nodes[node].lid),
		.sm_lid = cpu_to_be16(model.nodes[node].sm_lid),
		.linkspeed_portstate = model.nodes[node].states[port],
		.cap_mask = cpu_to_be32(node < RING ? 0 : IB_PORT_CLIENT_REG_SUP | is_sm),
	};
}

void rfv_sm_get(struct rfv_sm_window *window, const struct rfv_sm_node *to, __be16 attribute,
		u32 modifier, void *reply, size_t size)
{
	unsigned int node;
	u8 port;

	if (!travel(window, to, 0, &node, &port))
		return;
	if (attribute == IB_SMP_ATTR_PORT_INFO)
		*(struct ib_port_info *)reply = port_info(node, modifier);
	else if (attribute == IB_SMP_ATTR_SM_INFO)
		*(struct rfv_sm_info *)reply = (struct rfv_sm_info) {
			.guid = cpu_to_be64(node + 1),
			.priority_state = FIELD_PREP(RFV_SMI_PRIORITY, 1) | model.rival,
		};
	else if (attribute == IB_SMP_ATTR_SWITCH_INFO)
		*(struct rfv_switch_info *)reply = (struct rfv_switch_info) {
			.linear_cap = cpu_to_be16(RFV_LFT_BLOCK),
			.multicast_cap = cpu_to_be16(MFT_BLOCKS * RFV_MFT_BLOCK),
			.linear_top = cpu_to_be16(model.nodes[node].top_lid),
			.life_state = RFV_SI_WILDCARD_MAPS |
				      FIELD_PREP(RFV_SI_PORT_CHANGED, model.nodes[node].changed),
		};
}

static void take_port_info(unsigned int index, u8 port, const struct ib_port_info *info)
{
	struct model_node *node = &model.nodes[index];
	u8 state = FIELD_GET(RFV_PI_STATE, info->linkspeed_portstate);

	if (!port || index >= RING) {
		node->lid = be16_to_cpu(info->lid);
		node->sm_lid = be16_to_cpu(info->sm_lid);
	}
	if (state && state != node->states[port] + 1)
		model.sm.window.error = -EREMOTEIO;
	else if (state)
		node->states[port] = state;
	if (info->clientrereg_resv_subnetto & RFV_PI_REREGISTER)
		node->told = model.sm.paths->routes->number;
}

void rfv_sm_set(struct rfv_sm_window *window, const struct rfv_sm_node *to, __be16 attribute,
		u32 modifier, const void *data, void *reply, size_t size)
{
	const struct rfv_switch_info *switch_info = data;
	unsigned int node;
	u8 port;

	if (!travel(window, to, 0, &node, &port))
		return;
	if (attribute == IB_SMP_ATTR_LINEAR_FORWARD_TABLE)
		memcpy(model.nodes[node].table, data, sizeof(model.nodes[node].table));
	if (attribute == IB_SMP_ATTR_SWITCH_INFO && switch_info->life_state & RFV_SI_PORT_CHANGED)
		model.nodes[node].changed = false;
	if (attribute == IB_SMP_ATTR_SWITCH_INFO)
		model.nodes[node].top_lid = be16_to_cpu(switch_info->linear_top);
	if (attribute == IB_SMP_ATTR_MCAST_FORWARD_TABLE && !memchr_inv(data, 0, size))
		model.nodes[node].groups &= ~BIT_ULL(modifier);
	if (attribute == IB_SMP_ATTR_SM_INFO && model.handover_error)
		window->error = model.handover_error;
	else if (attribute == IB_SMP_ATTR_SM_INFO)
		model.rival = RFV_SM_MASTER;
	if (attribute == IB_SMP_ATTR_PORT_INFO) {
		take_port_info(node, modifier, data);
		*(struct ib_port_info *)reply = port_info(node, modifier);
	}
}

int rfv_sm_wait(struct rfv_sm_window *window)
{
	int err = window->error;

	window->error = 0;
	return err;
}

static void do_nothing(struct rfv_work *work)
{
}

static void forget_manager(void *unused)
{
	rfv_sm_free_state(&model.sm);
}

/* The work only leads sweep() to the manager: the test decides when to sweep. */
static int reroute_init(struct kunit *test)
{
	const struct rfv_mock_config config = {
		.transport = RFV_TRANSPORT_IB,
		.address = "fe80::1",
	};
	struct rfv_owner owner = { .context = &model.sm };

	memset(&model, 0, sizeof(model));
	rfv_sm_init_state(&model.sm);
	model.sm.guid = RING + 1;
	model.sm.options.max_lanes = 1;
	model.sm.device = rfv_mock_create(test, &config)->device;
	owner.client = rfv_test_client(test);
	model.sm.sweeper = rfv_test_keep(test, rfv_work_create(&owner, do_nothing));
	return kunit_add_action_or_reset(test, forget_manager, NULL);
}

/* A blank ring, and a manager that knows nothing of it. */
static void power_on(void)
{
	rfv_sm_free_state(&model.sm);
	memset(model.nodes, 0, sizeof(model.nodes));
	model.routings = 0;
	model.router_error = 0;
	for (unsigned int i = 0; i < RING; i++) {
		set_cable(i, TO_HOST, IB_PORT_INIT);
		set_cable(i, CLOCKWISE, IB_PORT_INIT);
	}
}

static int sweep_once(void)
{
	sweep(model.sm.sweeper);
	return model.sm.status.error;
}

/* A sweep in which a cable fails before the @nth SMP. False if there were fewer. */
static bool sweep_and_fail(unsigned int nth, int error_after)
{
	bool failed;

	model.countdown = nth;
	model.error_after = error_after;
	sweep_once();
	failed = !model.countdown;
	model.countdown = 0;
	return failed;
}

/* The switches, the SA and the hosts all have the latest routing, or all have none. */
static void assert_one_routing(struct kunit *test, unsigned int nth)
{
	const struct rfv_sm_paths *paths = model.sm.paths;

	for (unsigned int i = 0; i < RING; i++) {
		const struct model_node *sw = &model.nodes[i], *host = &model.nodes[RING + i];

		KUNIT_ASSERT_EQ_MSG(test, sw->table[0], model.nodes[0].table[0], "SMP %u", nth);
		KUNIT_ASSERT_EQ_MSG(test, sw->table[0], paths ? paths->routes->number : 0,
				    "SMP %u", nth);
		KUNIT_ASSERT_EQ_MSG(test, sw->table[1], sw->lid, "SMP %u", nth);
		KUNIT_ASSERT_EQ_MSG(test, host->told, sw->table[0], "SMP %u", nth);
		KUNIT_ASSERT_EQ_MSG(test, host->states[TO_HOST],
				    paths ? IB_PORT_ACTIVE : IB_PORT_INIT, "SMP %u", nth);
	}
	KUNIT_ASSERT_FALSE(test, model.sm.status.unfinished);
}

static const struct history {
	const char *name;
	bool routed_before;
	int error_after;
} histories[] = {
	{ "a rerouting, then another", true, 0 },
	{ "a rerouting, then no memory", true, -ENOMEM },
	{ "the first routing, then no memory", false, -ENOMEM },
};

KUNIT_ARRAY_PARAM_DESC(history, histories, name);

static void no_routing_stays_half_installed(struct kunit *test)
{
	const struct history *row = test->param_value;
	unsigned int nth, interrupted = 0;

	for (nth = 1; ; nth++) {
		power_on();
		if (row->routed_before) {
			KUNIT_ASSERT_EQ(test, sweep_once(), 0);
			set_cable(2, TO_HOST, IB_PORT_INIT);
		}
		if (!sweep_and_fail(nth, row->error_after))
			break;
		interrupted += model.sm.status.unfinished;
		KUNIT_ASSERT_EQ_MSG(test, sweep_once(), row->error_after, "SMP %u", nth);

		/* Unless a routing was made for it, the link that came back stays inactive. */
		if (row->routed_before && model.routings == 1) {
			KUNIT_ASSERT_EQ(test, model.nodes[RING + 2].states[TO_HOST], IB_PORT_INIT);
			set_cable(2, TO_HOST, IB_PORT_ACTIVE);
		}
		assert_one_routing(test, nth);
	}
	KUNIT_EXPECT_GT(test, interrupted, RING);
}

/* Leaves the first switch with a new table, and the next without. */
static void interrupt_first_routing(struct kunit *test, unsigned int absent, u8 port)
{
	unsigned int nth = 0;

	do {
		power_on();
		set_cable(absent, port, IB_PORT_DOWN);
		KUNIT_ASSERT_TRUE(test, sweep_and_fail(++nth, -ENOMEM));
	} while (!model.nodes[0].table[0]);
	KUNIT_ASSERT_EQ(test, model.nodes[1].table[0], 0);
}

static void a_link_that_the_routing_lacks_stays_inactive(struct kunit *test)
{
	interrupt_first_routing(test, 1, CLOCKWISE);
	set_cable(1, CLOCKWISE, IB_PORT_INIT);
	KUNIT_EXPECT_EQ(test, sweep_once(), -ENOMEM);
	assert_one_routing(test, 0);
	KUNIT_EXPECT_EQ(test, model.nodes[1].states[CLOCKWISE], IB_PORT_INIT);
	KUNIT_EXPECT_EQ(test, model.nodes[2].states[CLOCKWISE], IB_PORT_ACTIVE);
}

static void a_node_that_the_routing_lacks_is_left_alone(struct kunit *test)
{
	interrupt_first_routing(test, 3, TO_HOST);
	set_cable(3, TO_HOST, IB_PORT_INIT);
	KUNIT_EXPECT_EQ(test, sweep_once(), -ENOMEM);
	KUNIT_EXPECT_EQ(test, model.nodes[1].table[0], 1);
	KUNIT_EXPECT_EQ(test, model.nodes[RING + 3].lid, 0);
	KUNIT_EXPECT_EQ(test, model.nodes[RING + 3].states[TO_HOST], IB_PORT_INIT);
}

static void a_routing_is_unfinished_until_the_subnet_can_be_reached(struct kunit *test)
{
	interrupt_first_routing(test, 3, TO_HOST);
	set_cable(0, TO_HOST, IB_PORT_DOWN);
	KUNIT_EXPECT_EQ(test, sweep_once(), -ENETDOWN);
	KUNIT_EXPECT_TRUE(test, model.sm.status.unfinished);

	set_cable(0, TO_HOST, IB_PORT_INIT);
	KUNIT_EXPECT_EQ(test, sweep_once(), -ENOMEM);
	KUNIT_EXPECT_FALSE(test, model.sm.status.unfinished);
	KUNIT_EXPECT_EQ(test, model.nodes[1].table[0], 1);
}

/* Our manager is master, and then finds a rival that will not take the subnet. */
static void meet_unwilling_rival(struct kunit *test, enum rfv_sm_state state)
{
	power_on();
	KUNIT_ASSERT_EQ(test, sweep_once(), 0);
	model.rival = state;
	model.handover_error = -EREMOTEIO;
	set_cable(1, CLOCKWISE, IB_PORT_DOWN);
	KUNIT_ASSERT_EQ(test, sweep_once(), 0);
}

static void a_master_routes_until_its_handover_is_taken(struct kunit *test)
{
	meet_unwilling_rival(test, RFV_SM_STANDBY);
	KUNIT_EXPECT_EQ(test, model.sm.state, RFV_SM_MASTER);
	KUNIT_EXPECT_EQ(test, model.nodes[0].table[0], 2);
	assert_one_routing(test, 0);

	/* Each try costs only a light sweep. */
	KUNIT_EXPECT_EQ(test, sweep_once(), 0);
	model.handover_error = 0;
	KUNIT_EXPECT_EQ(test, sweep_once(), 0);
	KUNIT_EXPECT_EQ(test, model.sm.status.leader, RIVAL + 1);
	KUNIT_EXPECT_EQ(test, model.routings, 2);
}

static void a_master_gives_way_to_a_higher_one_that_refuses(struct kunit *test)
{
	meet_unwilling_rival(test, RFV_SM_MASTER);
	KUNIT_EXPECT_EQ(test, model.sm.state, RFV_SM_STANDBY);
	KUNIT_EXPECT_EQ(test, model.sm.status.leader, RIVAL + 1);
	KUNIT_EXPECT_EQ(test, model.routings, 1);
}

static void fill_multicast_tables(void)
{
	for (unsigned int i = 0; i < RING; i++)
		model.nodes[i].groups = GENMASK_ULL(MFT_BLOCKS - 1, 0);
}

static void only_another_masters_groups_are_emptied(struct kunit *test)
{
	power_on();
	KUNIT_ASSERT_EQ(test, sweep_once(), 0);

	/* One switch has been in another subnet. */
	fill_multicast_tables();
	model.nodes[2].sm_lid = 50;
	model.nodes[2].changed = true;
	KUNIT_ASSERT_EQ(test, sweep_once(), 0);
	for (unsigned int i = 0; i < RING; i++)
		KUNIT_EXPECT_EQ(test, !model.nodes[i].groups, i == 2);

	/* A takeover from an earlier manager on the same port. */
	rfv_sm_free_state(&model.sm);
	fill_multicast_tables();
	KUNIT_ASSERT_EQ(test, sweep_once(), 0);
	for (unsigned int i = 0; i < RING; i++)
		KUNIT_EXPECT_EQ(test, model.nodes[i].groups, 0);
}

static struct kunit_case reroute_cases[] = {
	KUNIT_CASE_PARAM(no_routing_stays_half_installed, history_gen_params),
	KUNIT_CASE(a_link_that_the_routing_lacks_stays_inactive),
	KUNIT_CASE(a_node_that_the_routing_lacks_is_left_alone),
	KUNIT_CASE(a_routing_is_unfinished_until_the_subnet_can_be_reached),
	KUNIT_CASE(a_master_routes_until_its_handover_is_taken),
	KUNIT_CASE(a_master_gives_way_to_a_higher_one_that_refuses),
	KUNIT_CASE(only_another_masters_groups_are_emptied),
	{}
};

static struct kunit_suite reroute_suite = {
	.name = "rfv_reroute",
	.init = reroute_init,
	.test_cases = reroute_cases,
};

kunit_test_suite(reroute_suite);

MODULE_DESCRIPTION("Tests of the subnet manager's sweeps");
MODULE_LICENSE("GPL");
