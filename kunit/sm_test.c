// SPDX-License-Identifier: GPL-2.0-only
/*
 * The subnet manager's LIDs and its SA, on a star of one switch and three hosts,
 * with a router that makes the lane plain to see.
 */
#include <kunit/test.h>

#include "../drivers/sm/discover.c"
#include "../drivers/sm/lids.c"
#include "../drivers/sm/paths.c"
#include "../drivers/sm/sa.c"
#include "../drivers/sm/smp.c"

#define SWITCH_GUID	0x50
#define REQUESTER	2

struct rfv_routes *rfv_route(const struct rfv_route_request *request,
			     struct rfv_route_report *report)
{
	return ZERO_SIZE_PTR;
}

u8 rfv_routes_lane(const struct rfv_routes *routes, unsigned int slid, unsigned int dlid)
{
	return slid + dlid;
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
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, free_subnet, subnet), 0);
	hub = add_node(subnet, &info);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, hub);
	hub->switch_info.linear_cap = cpu_to_be16(6);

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
	static struct rfv_sm sm;

	memset(&sm, 0, sizeof(sm));
	sm.options.max_lanes = RFV_ROUTE_MAX_LANES;
	test->priv = &sm;
	return 0;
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
	struct rfv_sm_status status;
	struct rfv_sm_paths *paths;
	u16 result;

	sm->subnet = STAR(test, 0xc, 0xb, 0xa);
	KUNIT_ASSERT_EQ(test, assign(test, sm->subnet), 0);
	paths = rfv_sm_route(sm, &status);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, paths);

	mad.hdr.method = IB_MGMT_METHOD_GET;
	mad.hdr.attr_id = cpu_to_be16(IB_SA_ATTR_PATH_REC);
	mad.sa.comp_mask = row->mask;
	mad.record = row->record;
	gid_of(&mad.record.sgid, 0xb);
	gid_of(&mad.record.dgid, row->destination);
	result = rfv_sa_answer(paths, &mad, REQUESTER);
	rfv_sm_paths_free(paths);

	KUNIT_EXPECT_EQ(test, status.lanes_available, 8);
	KUNIT_ASSERT_EQ(test, result, row->status);
	if (result)
		return;
	KUNIT_EXPECT_EQ(test, be16_to_cpu(mad.record.slid), row->slid);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(mad.record.dlid), row->dlid);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(mad.record.qos_sl), row->slid + row->dlid);
	KUNIT_EXPECT_EQ(test, mad.record.mtu, 0x80 | row->mtu);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(mad.record.pkey), 0xffff);
	KUNIT_EXPECT_EQ(test, mad.record.dgid.s6_addr[15], sm->lid_owners[row->dlid]);
}

static void the_sa_refuses_what_it_cannot_answer(struct kunit *test)
{
	union rfv_path_mad mad = {};

	mad.sa.comp_mask = GIDS;
	mad.hdr.attr_id = cpu_to_be16(IB_SA_ATTR_PATH_REC);
	mad.hdr.method = IB_SA_METHOD_GET_TABLE;
	KUNIT_EXPECT_EQ(test, rfv_sa_answer(NULL, &mad, REQUESTER), 0x08);
	mad.hdr.method = IB_MGMT_METHOD_GET;
	KUNIT_EXPECT_EQ(test, rfv_sa_answer(NULL, &mad, REQUESTER), IB_MGMT_MAD_STATUS_BUSY);
	mad.hdr.attr_id = cpu_to_be16(IB_SA_ATTR_NODE_REC);
	KUNIT_EXPECT_EQ(test, rfv_sa_answer(NULL, &mad, REQUESTER), 0x0c);
}

static struct kunit_case sm_cases[] = {
	KUNIT_CASE(a_lid_waits_for_its_node),
	KUNIT_CASE(an_earlier_managers_lid_is_kept_if_sound),
	KUNIT_CASE(a_node_that_lies_is_refused),
	KUNIT_CASE_PARAM(the_sa_answers, query_gen_params),
	KUNIT_CASE(the_sa_refuses_what_it_cannot_answer),
	{}
};

static struct kunit_suite sm_suite = {
	.name = "rfv_sm",
	.init = sm_init,
	.test_cases = sm_cases,
};

kunit_test_suite(sm_suite);

MODULE_DESCRIPTION("Tests of the subnet manager's LIDs and SA");
MODULE_LICENSE("GPL");
