// SPDX-License-Identifier: GPL-2.0-only
/*
 * The subnet manager's LIDs and its SA, on a star of one switch and three hosts,
 * with a router that makes the lane plain to see.
 */
#include <kunit/test.h>
#include <linux/prandom.h>

#include "../drivers/sm/discover.c"
#include "../drivers/sm/lids.c"
#include "../drivers/sm/paths.c"
#include "../drivers/sm/sa/groups.c"
#include "../drivers/sm/sa/path.c"
#include "../drivers/sm/sa/query.c"
#include "../drivers/sm/sa/records.c"
#include "../drivers/sm/sa/server.c"
#include "../drivers/sm/smp.c"
#include "../drivers/sm/tree.c"

#include "fixtures/mock.h"

#define SWITCH_GUID	0x50
#define REQUESTER	2
#define GROUPS		3

/* The router's part, as a test may set it. */
static struct {
	unsigned int lanes_used;
	struct rfv_group *to_close;	/* when a lane is looked up */
	unsigned int lookups;
} router;

struct rfv_routes *rfv_route(const struct rfv_route_request *request,
			     struct rfv_route_report *report)
{
	report->lanes = router.lanes_used;
	return ZERO_SIZE_PTR;
}

u8 rfv_routes_lane(const struct rfv_routes *routes, unsigned int slid, unsigned int dlid)
{
	router.lookups++;
	rfv_close(router.to_close, 0);
	return slid + dlid;
}

u8 rfv_routes_port(const struct rfv_routes *routes, unsigned int sw, unsigned int lid)
{
	return RFV_ROUTE_NO_PORT;
}

void rfv_routes_free(struct rfv_routes *routes)
{
}

static void free_subnet(void *subnet)
{
	rfv_sm_subnet_free(subnet);
}

/* Hosts with these GUIDs, up to a 0, are found in this order after the switch. */
static struct rfv_sm_subnet *star(struct kunit *test, const u64 *guids)
{
	struct rfv_sm_subnet *subnet = kzalloc(sizeof(*subnet), GFP_KERNEL);
	struct ib_node_info info = {
		.node_type = RDMA_NODE_IB_SWITCH,
		.num_ports = 4,
		.port_guid = cpu_to_be64(SWITCH_GUID),
		.local_port_num = 1,
	};
	struct rfv_sm_node *hub, *node;

	KUNIT_ASSERT_NOT_NULL(test, subnet);
	INIT_LIST_HEAD(&subnet->nodes);
	INIT_LIST_HEAD(&subnet->tree);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, free_subnet, subnet), 0);
	hub = add_node(subnet, &info);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, hub);
	hub->switch_info.linear_cap = cpu_to_be16(6);
	hub->switch_info.multicast_cap = cpu_to_be16(GROUPS);

	info.node_type = RDMA_NODE_IB_CA;
	for (struct rfv_sm_port *port = &hub->ports[1]; *guids; guids++, port++) {
		info.port_guid = cpu_to_be64(*guids);
		port->probe = info;
		KUNIT_ASSERT_EQ(test, add_link(subnet, hub, port), 0);
	}
	list_for_each_entry(node, &subnet->nodes, entry) {
		for (struct rfv_sm_port *port = node->ports; port < rfv_ports_end(node); port++) {
			port->info.vlcap_inittype = 0x40;
			port->info.inittypereply_mtucap = IB_MTU_2048;
		}
	}
	return subnet;
}

#define STAR(test, ...) star(test, (const u64 []){ __VA_ARGS__, 0 })

static int sm_init(struct kunit *test)
{
	const struct rfv_owner owner = { .client = rfv_test_client(test) };
	static struct rfv_sm sm;

	memset(&router, 0, sizeof(router));
	memset(&sm, 0, sizeof(sm));
	sm.group = rfv_test_keep(test, rfv_group_create(&owner));
	mutex_init(&sm.lock);
	for (unsigned int i = 0; i < RFV_SM_GROUPS; i++)
		xa_init(&sm.groups[i].members);
	sm.options.max_lanes = RFV_ROUTE_MAX_LANES;
	test->priv = &sm;
	return 0;
}

static void sm_exit(struct kunit *test)
{
	struct rfv_sm *sm = test->priv;

	for (unsigned int i = 0; i < RFV_SM_GROUPS; i++)
		xa_destroy(&sm->groups[i].members);
	rfv_sm_paths_free(sm->paths);
	kvfree(sm->records);
}

static int assign(struct kunit *test, struct rfv_sm_subnet *subnet)
{
	return rfv_sm_assign_lids(subnet, ((struct rfv_sm *)test->priv)->lid_owners);
}

static void a_lid_waits_for_its_node(struct kunit *test)
{
	struct rfv_sm_subnet *subnet;

	KUNIT_ASSERT_EQ(test, assign(test, STAR(test, 0xa, 0xb, 0xc)), 0);
	subnet = STAR(test, 0xd, 0xc);
	KUNIT_ASSERT_EQ(test, assign(test, subnet), 0);
	KUNIT_EXPECT_EQ(test, rfv_sm_find(subnet, 0xc)->lid, 4);
	KUNIT_EXPECT_EQ(test, rfv_sm_find(subnet, 0xd)->lid, 5);

	subnet = STAR(test, 0xb);
	KUNIT_ASSERT_EQ(test, assign(test, subnet), 0);
	KUNIT_EXPECT_EQ(test, rfv_sm_find(subnet, 0xb)->lid, 3);
	KUNIT_EXPECT_EQ(test, assign(test, STAR(test, 0xe)), -ERANGE);
}

static void an_earlier_managers_lid_is_kept_if_sound(struct kunit *test)
{
	struct rfv_sm_subnet *subnet = STAR(test, 0xa, 0xb, 0xc);

	rfv_sm_find(subnet, 0xa)->ports[0].info.lid = cpu_to_be16(5);
	rfv_sm_find(subnet, 0xb)->ports[0].info.lid = cpu_to_be16(5);
	rfv_sm_find(subnet, 0xc)->ports[0].info.lid = cpu_to_be16(0xffff);
	KUNIT_ASSERT_EQ(test, assign(test, subnet), 0);
	KUNIT_EXPECT_EQ(test, rfv_sm_find(subnet, 0xa)->lid, 5);
	KUNIT_EXPECT_EQ(test, rfv_sm_find(subnet, 0xb)->lid, 2);
	KUNIT_EXPECT_EQ(test, rfv_sm_find(subnet, 0xc)->lid, 3);
}

static void a_node_that_lies_is_refused(struct kunit *test)
{
	struct rfv_sm_subnet *subnet = STAR(test, 0xa);
	struct rfv_sm_node *hub = rfv_sm_find(subnet, SWITCH_GUID);
	struct rfv_sm_port *port = &hub->ports[2];

	port->probe = hub->ports[1].probe;
	KUNIT_EXPECT_EQ(test, add_link(subnet, hub, port), -ENOTUNIQ);
	port->probe.port_guid = cpu_to_be64(SWITCH_GUID);
	port->probe.local_port_num = 5;
	KUNIT_EXPECT_EQ(test, add_link(subnet, hub, port), -ENOTUNIQ);
	port->probe.port_guid = cpu_to_be64(0xb);
	KUNIT_EXPECT_EQ(test, add_link(subnet, hub, port), -EPROTO);
}

/* With no lane free, the search begins with the paths to each node in turn. */
static void closing_the_manager_ends_the_search_for_a_tree(struct kunit *test)
{
	struct rfv_sm *sm = test->priv;
	struct rfv_sm_status status;

	sm->subnet = STAR(test, 0xa, 0xb, 0xc);
	KUNIT_ASSERT_EQ(test, assign(test, sm->subnet), 0);
	router.lanes_used = 8;
	router.to_close = sm->group;
	KUNIT_EXPECT_EQ(test, PTR_ERR(rfv_sm_route(sm, &status)), -ECANCELED);
	KUNIT_EXPECT_EQ(test, router.lookups, 1);
}

/* What a sweep leaves for the SA. */
static void bring_up(struct kunit *test, struct rfv_sm_subnet *subnet)
{
	struct rfv_sm *sm = test->priv;
	struct rfv_sm_status status;
	struct rfv_sm_paths *paths;

	sm->subnet = subnet;
	KUNIT_ASSERT_EQ(test, assign(test, subnet), 0);
	paths = rfv_sm_route(sm, &status);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, paths);
	KUNIT_EXPECT_EQ(test, status.lanes_available, 8);

	guard(mutex)(&sm->lock);
	rfv_sm_paths_free(sm->paths);
	sm->paths = paths;
	kvfree(sm->records);
	sm->records = rfv_sa_records_create(subnet);
	rfv_sa_fit_groups(sm);
}

/* Replaces a request with its response. Returns the count of records, or the status negated. */
static int ask(struct kunit *test, union rfv_path_mad *mad, u8 method, u16 attribute)
{
	union rfv_path_mad request = *mad;
	struct rfv_sm *sm = test->priv;
	struct rfv_sa_query query;

	request.hdr.method = method;
	request.hdr.attr_id = cpu_to_be16(attribute);
	scoped_guard(mutex, &sm->lock)
		answer(sm, &request, REQUESTER, mad, &query);
	if (query.table)
		kvfree(query.records);
	return mad->hdr.status ? -be16_to_cpu(mad->hdr.status) : query.count;
}

#define GIDS	(IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_SGID)
#define MTU	(IB_SA_PATH_REC_MTU | IB_SA_PATH_REC_MTU_SELECTOR)

/* GUIDs 0xc, 0xb and 0xa have LIDs 2, 3 and 4. The source GID is always 0xb's. */
static const struct query {
	const char *name;
	ib_sa_comp_mask mask;
	u8 destination;
	struct rfv_path_record record;
	u16 status, slid, dlid;
	u8 mtu;
} queries[] = {
	{ "by GIDs", GIDS, 0xa, {}, 0, 3, 4, 4 },
	{ "from the requester", IB_SA_PATH_REC_DGID, 0xa, {}, 0, REQUESTER, 4, 4 },
	{ "to a switch", GIDS, SWITCH_GUID, {}, 0, 3, 1, 4 },
	{ "by LIDs", IB_SA_PATH_REC_DLID | IB_SA_PATH_REC_SLID, 0,
	  { .dlid = cpu_to_be16(2), .slid = cpu_to_be16(4) }, 0, 4, 2, 4 },
	{ "junk outside the mask", GIDS, 0xa,
	  { .dlid = cpu_to_be16(9), .pkey = cpu_to_be16(1), .mtu = 0xff }, 0, 3, 4, 4 },
	{ "a smaller MTU", GIDS | MTU, 0xa, { .mtu = 0x43 }, 0, 3, 4, 2 },
	{ "a larger MTU", GIDS | MTU, 0xa, { .mtu = 0x85 }, 0x300 },
	{ "no destination", IB_SA_PATH_REC_SGID, 0xa, {}, 0x600 },
	{ "unknown GID", GIDS, 0xe, {}, 0x300 },
	{ "unknown LID", IB_SA_PATH_REC_DLID, 0, { .dlid = cpu_to_be16(0xffff) }, 0x300 },
	{ "GID and LID disagree", GIDS | IB_SA_PATH_REC_DLID, 0xa, { .dlid = cpu_to_be16(2) },
	  0x300 },
	{ "another partition", GIDS | IB_SA_PATH_REC_PKEY, 0xa, { .pkey = cpu_to_be16(0x8001) },
	  0x300 },
	{ "another lane", GIDS | IB_SA_PATH_REC_SL, 0xa, { .qos_sl = cpu_to_be16(1) }, 0x300 },
};

KUNIT_ARRAY_PARAM_DESC(query, queries, name);

static void the_sa_answers(struct kunit *test)
{
	const struct query *row = test->param_value;
	struct rfv_sm *sm = test->priv;
	union rfv_path_mad mad = {};

	bring_up(test, STAR(test, 0xc, 0xb, 0xa));
	mad.sa.comp_mask = row->mask;
	mad.record = row->record;
	rfv_sa_gid_of(&mad.record.sgid, 0xb);
	rfv_sa_gid_of(&mad.record.dgid, row->destination);
	KUNIT_ASSERT_EQ(test, ask(test, &mad, IB_MGMT_METHOD_GET, IB_SA_ATTR_PATH_REC),
			-row->status ?: 1);
	if (row->status)
		return;
	KUNIT_EXPECT_EQ(test, be16_to_cpu(mad.record.slid), row->slid);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(mad.record.dlid), row->dlid);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(mad.record.qos_sl), row->slid + row->dlid);
	KUNIT_EXPECT_EQ(test, mad.record.mtu, 0x80 | row->mtu);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(mad.record.pkey), 0xffff);
	KUNIT_EXPECT_EQ(test, mad.record.dgid.s6_addr[15], sm->lid_owners[row->dlid]);
}

static int count(struct kunit *test, u8 method, u16 attribute, ib_sa_comp_mask mask,
		 const void *record, size_t size)
{
	union rfv_path_mad mad = {};

	mad.sa.comp_mask = mask;
	memcpy((void *)&mad + IB_MGMT_SA_HDR, record, size);
	return ask(test, &mad, method, attribute);
}

#define COUNT(method, attribute, mask, record) \
	count(test, method, IB_SA_ATTR_##attribute, mask, &(record), sizeof(record))

#define GET	IB_MGMT_METHOD_GET
#define TABLE	IB_SA_METHOD_GET_TABLE

static void the_sa_refuses_what_it_cannot_answer(struct kunit *test)
{
	struct rfv_path_record path = {};

	KUNIT_EXPECT_EQ(test, COUNT(IB_SA_METHOD_GET_MULTI, PATH_REC, GIDS, path), -0x08);
	KUNIT_EXPECT_EQ(test, COUNT(GET, PATH_REC, GIDS, path), -IB_MGMT_MAD_STATUS_BUSY);
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, NODE_REC, 0, path), -IB_MGMT_MAD_STATUS_BUSY);
	KUNIT_EXPECT_EQ(test, COUNT(GET, SERVICE_REC, 0, path), -0x0c);
	KUNIT_EXPECT_EQ(test, COUNT(IB_MGMT_METHOD_SET, NODE_REC, 0, path), -0x0c);
}

static void tables_have_the_records_that_match(struct kunit *test)
{
	struct rfv_node_record node = { .info.node_type = RDMA_NODE_IB_CA };
	struct rfv_link_record link = { .to_lid = cpu_to_be16(1) };
	struct rfv_path_record path = { .slid = cpu_to_be16(3) };
	struct rfv_port_record port = { .port = 1 };

	bring_up(test, STAR(test, 0xc, 0xb, 0xa));
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, NODE_REC, 0, node), 4);
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, NODE_REC, IB_SA_COMP_MASK(4), node), 3);
	KUNIT_EXPECT_EQ(test, COUNT(GET, NODE_REC, IB_SA_COMP_MASK(4), node), -0x400);
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, NODE_REC, IB_SA_COMP_MASK(0), node), 0);
	KUNIT_EXPECT_EQ(test, COUNT(GET, NODE_REC, IB_SA_COMP_MASK(0), node), -0x300);
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, NODE_REC, IB_SA_COMP_MASK(40), node), 0);
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, LINK_REC, 0, link), 6);
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, LINK_REC, IB_SA_COMP_MASK(3), link), 3);
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, PORT_INFO_REC, 0, port), 8);
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, PORT_INFO_REC, IB_SA_COMP_MASK(1), port), 4);
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, PATH_REC, 0, path), 16);
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, PATH_REC, IB_SA_PATH_REC_SLID, path), 4);
}

/* A search through all LIDs would take a long time, and would find the bait. */
static void a_table_of_paths_skips_the_unused_lids(struct kunit *test)
{
	struct rfv_sm_subnet *subnet = STAR(test, 0xc, 0xb, 0xa);
	struct rfv_path_record path = { .slid = cpu_to_be16(2) };
	struct rfv_sm *sm = test->priv;

	rfv_sm_find(subnet, SWITCH_GUID)->switch_info.linear_cap = cpu_to_be16(RFV_FIRST_MLID);
	rfv_sm_find(subnet, 0xa)->ports[0].info.lid = cpu_to_be16(RFV_MAX_UNICAST_LID - 0x10);
	bring_up(test, subnet);
	sm->paths->guids[100] = 0xd;
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, PATH_REC, 0, path), 16);
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, PATH_REC, IB_SA_PATH_REC_SLID, path), 4);
}

#define JOIN		(IB_SA_MCMEMBER_REC_MGID | MEMBERSHIP)
#define SET		IB_MGMT_METHOD_SET
#define DELETE		IB_SA_METHOD_DELETE

static struct rfv_member_record member_of(u8 group, u8 guid)
{
	struct rfv_member_record record = {
		.mgid.s6_addr = { 0xff, 0x12, group },
		.scope_state = RFV_JOIN_FULL,
	};

	rfv_sa_gid_of(&record.port_gid, guid);
	return record;
}

static void a_group_comes_and_goes_with_its_members(struct kunit *test)
{
	struct rfv_member_record first = member_of(1, 0xc), second = member_of(2, 0xc);
	struct rfv_member_record third = member_of(3, 0xc), foreign = member_of(1, 0xb);

	bring_up(test, STAR(test, 0xc, 0xb, 0xa));
	KUNIT_EXPECT_EQ(test, COUNT(SET, MC_MEMBER_REC, JOIN, first), -0x600);
	KUNIT_EXPECT_EQ(test, COUNT(SET, MC_MEMBER_REC, JOIN | CREATION, first), -0x200);
	first.pkey = cpu_to_be16(0xffff);
	second.pkey = first.pkey;
	third.pkey = first.pkey;
	KUNIT_EXPECT_EQ(test, COUNT(SET, MC_MEMBER_REC, JOIN | CREATION, first), 1);
	KUNIT_EXPECT_EQ(test, COUNT(SET, MC_MEMBER_REC, JOIN, foreign), -0x200);
	KUNIT_EXPECT_EQ(test, COUNT(SET, MC_MEMBER_REC, JOIN | CREATION, second), 1);
	KUNIT_EXPECT_EQ(test, COUNT(SET, MC_MEMBER_REC, JOIN | CREATION, third), -0x100);
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, MC_MEMBER_REC, 0, first), GROUPS);

	first.qkey = cpu_to_be32(7);
	KUNIT_EXPECT_EQ(test, COUNT(SET, MC_MEMBER_REC, JOIN | CREATION, first), -0x200);
	KUNIT_EXPECT_EQ(test, COUNT(DELETE, MC_MEMBER_REC, JOIN, first), 1);
	KUNIT_EXPECT_EQ(test, COUNT(DELETE, MC_MEMBER_REC, JOIN, first), -0x200);
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, MC_MEMBER_REC, 0, first), GROUPS - 1);

	/* Its last member is no longer in the subnet. */
	bring_up(test, STAR(test, 0xb, 0xa));
	KUNIT_EXPECT_EQ(test, COUNT(TABLE, MC_MEMBER_REC, 0, first), 1);
}

/* The sanitizers judge, and no request may cost the broadcast group. */
static void mutated_requests_are_survived(struct kunit *test)
{
	static const u8 methods[] = { GET, SET, SET, TABLE, DELETE };
	struct rfv_member_record record = member_of(0, 0xc);
	struct rfv_sm *sm = test->priv;
	unsigned int answered = 0;
	struct rnd_state random;

	prandom_seed_state(&random, 1);
	bring_up(test, STAR(test, 0xc, 0xb, 0xa));
	record.pkey = cpu_to_be16(0xffff);
	for (unsigned int i = 0; i < 2000; i++) {
		u32 bits = prandom_u32_state(&random);
		union rfv_path_mad mad = {};

		mad.sa.comp_mask = bits & 1 ? JOIN | CREATION : 0;
		memcpy(&mad.record, &record, sizeof(record));
		for (unsigned int j = 0; j < 2; j++) {
			u32 damage = prandom_u32_state(&random);

			mad.mad.data[(damage >> 8) % 96] = damage;
		}
		answered += ask(test, &mad, methods[(bits >> 1) % ARRAY_SIZE(methods)],
				kinds[(bits >> 8) % ARRAY_SIZE(kinds)].id) > 0;
	}
	KUNIT_EXPECT_GT(test, answered, 100);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(sm->groups[BROADCAST].record.mlid), 0xc000);
}

static struct kunit_case sm_cases[] = {
	KUNIT_CASE(a_lid_waits_for_its_node),
	KUNIT_CASE(an_earlier_managers_lid_is_kept_if_sound),
	KUNIT_CASE(a_node_that_lies_is_refused),
	KUNIT_CASE(closing_the_manager_ends_the_search_for_a_tree),
	KUNIT_CASE_PARAM(the_sa_answers, query_gen_params),
	KUNIT_CASE(the_sa_refuses_what_it_cannot_answer),
	KUNIT_CASE(tables_have_the_records_that_match),
	KUNIT_CASE(a_table_of_paths_skips_the_unused_lids),
	KUNIT_CASE(a_group_comes_and_goes_with_its_members),
	KUNIT_CASE(mutated_requests_are_survived),
	{}
};

static struct kunit_suite sm_suite = {
	.name = "rfv_sm",
	.init = sm_init,
	.exit = sm_exit,
	.test_cases = sm_cases,
};

kunit_test_suite(sm_suite);

MODULE_DESCRIPTION("Tests of the subnet manager's LIDs and SA");
MODULE_LICENSE("GPL");
