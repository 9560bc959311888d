// SPDX-License-Identifier: GPL-2.0-only
/*
 * The simulator without the software adapter: a ring of three switches, whose
 * tables send everything clockwise, and whose hosts are this file.
 */
#include <kunit/test.h>
#include <linux/prandom.h>

#include "../drivers/fabric/capture.c"
#include "../drivers/fabric/credits.c"
#include "../drivers/fabric/forward.c"
#include "../drivers/fabric/link_state.c"
#include "../drivers/fabric/node.c"
#include "../drivers/fabric/packet.c"
#include "../drivers/fabric/pma.c"
#include "../drivers/fabric/scheduler.c"
#include "../drivers/fabric/sma.c"
#include "../drivers/fabric/subnet.c"

#define RING		3
#define LANES		2
#define CREDITS		70	/* two full packets */
#define BURST		24
#define HOST_LID(i)	((i) + 1)
#define SWITCH_LID(i)	((i) + 1 + RING)

enum { TO_HOST = 1, CLOCKWISE, ANTICLOCKWISE };

static unsigned int seed = 1;
module_param(seed, uint, 0444);
MODULE_PARM_DESC(seed, "Seed of the random SMPs");

/* What the hosts have seen. Only the scheduler writes it; settle() comes before a read. */
static struct {
	struct rfv_fabric *fabric;
	unsigned int packets[RING];
	unsigned int out_of_order;
	unsigned int smps;
	struct ib_smp smp;
	struct ib_mad_hdr gmp;
	u8 hop_limit;
	unsigned int resumed;
	unsigned int events;
	struct completion arrival;
} seen;

static struct rfv_node *host(unsigned int i)
{
	return seen.fabric->nodes[2 * i];
}

static struct rfv_node *sw(unsigned int i)
{
	return seen.fabric->nodes[2 * i + 1];
}

bool rfv_host_deliver(struct rfv_node *node, struct rfv_ib_packet *packet,
		      const struct rfv_port_attr *attr)
{
	const struct rfv_bth *bth = rfv_ib_packet_transport(packet, NULL);

	if (rfv_ib_packet_is_smp(packet)) {
		seen.smps++;
		seen.smp = *(struct ib_smp *)rfv_ib_packet_mad(packet, 0);
	} else if (rfv_ib_packet_mad(packet, 1)) {
		seen.gmp = *(struct ib_mad_hdr *)rfv_ib_packet_mad(packet, 1);
		seen.hop_limit = grh_of(packet)->hop_limit;
	} else {
		seen.out_of_order += rfv_bth_psn(bth) != seen.packets[node->index / 2]++;
	}
	complete(&seen.arrival);
	return true;
}

void rfv_host_raise(struct rfv_node *node, unsigned int events, const struct rfv_port_attr *attr)
{
	seen.events |= events;
}

void rfv_flow_ready(struct rfv_flow *flow)
{
	seen.resumed++;
}

static void settle(void)
{
	while (flush_work(&seen.fabric->work))
		;
}

static void add_node(struct kunit *test, bool is_switch, u16 lid)
{
	const struct rfv_node_spec spec = {
		.is_switch = is_switch,
		.guid = lid,
		.port_guid = lid,
		.nr_ports = is_switch ? 3 : 1,
		.host_port = !is_switch,
	};
	struct rfv_node *node;

	KUNIT_ASSERT_EQ(test, rfv_fabric_add_node(seen.fabric, &spec), 0);
	node = seen.fabric->nodes[seen.fabric->nr_nodes - 1];
	node->lid = lid;
	for (struct rfv_port *in = node->ports; in < rfv_ports_end(node); in++) {
		for (struct rfv_port *out = node->ports; out < rfv_ports_end(node); out++)
			rfv_port_sl2vl(in, out)[0] = 0x01;
	}
}

static void add_cable(struct kunit *test, struct rfv_port *a, struct rfv_port *b)
{
	KUNIT_ASSERT_EQ(test, rfv_fabric_add_cable(a, b), 0);
	a->state = IB_PORT_ACTIVE;
	b->state = IB_PORT_ACTIVE;
}

static void ring_free(void *fabric)
{
	rfv_fabric_stop(fabric);
	rfv_fabric_free(fabric);
}

static int ring_init(struct kunit *test)
{
	memset(&seen, 0, sizeof(seen));
	init_completion(&seen.arrival);
	seen.fabric = rfv_fabric_alloc("ring", 2 * RING, LANES, CREDITS);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, seen.fabric);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, ring_free, seen.fabric), 0);

	for (unsigned int i = 0; i < RING; i++) {
		add_node(test, false, HOST_LID(i));
		add_node(test, true, SWITCH_LID(i));
	}
	for (unsigned int i = 0; i < RING; i++) {
		add_cable(test, &host(i)->ports[1], &sw(i)->ports[TO_HOST]);
		add_cable(test, &sw(i)->ports[CLOCKWISE],
			  &sw((i + 1) % RING)->ports[ANTICLOCKWISE]);
		sw(i)->lft_top = 2 * RING + 1;
		memset(sw(i)->lft + 1, CLOCKWISE, sw(i)->lft_top);
		sw(i)->lft[HOST_LID(i)] = TO_HOST;
	}
	rfv_fabric_start(seen.fabric);
	return 0;
}

/* The caller holds the fabric's lock. */
static void send_data(unsigned int from, u16 dlid, u8 sl, u32 psn)
{
	const struct rfv_path path = { .slid = HOST_LID(from), .dlid = dlid, .sl = sl };
	struct rfv_ib_packet *packet = rfv_ib_packet_alloc(&path, RFV_BTH_SIZE + 2048, false);

	if (!packet)
		return;
	*(struct rfv_bth *)rfv_ib_packet_transport(packet, NULL) =
		rfv_bth_make(0, 0, 0, 9, psn, false);
	rfv_credits_send(host(from), packet);
}

/* Each host sends two switches on, all at once. The first does so in @first_sl. */
static void burst(u8 first_sl)
{
	spin_lock_bh(&seen.fabric->lock);
	for (unsigned int psn = 0; psn < BURST; psn++) {
		for (unsigned int i = 0; i < RING; i++)
			send_data(i, HOST_LID((i + 2) % RING), i ? 0 : first_sl, psn);
	}
	spin_unlock_bh(&seen.fabric->lock);
	settle();
}

static unsigned int delivered(void)
{
	return seen.packets[0] + seen.packets[1] + seen.packets[2];
}

static unsigned int buffered(struct kunit *test)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < 2 * RING; i++) {
		struct rfv_node *node = seen.fabric->nodes[i];

		for (struct rfv_port *port = node->ports; port < rfv_ports_end(node); port++) {
			for (unsigned int lane = 0; lane < LANES; lane++) {
				count += list_count_nodes(&port->buffers[lane].packets);
				if (!rfv_port_is_internal(port))
					KUNIT_EXPECT_LE(test, port->buffers[lane].used, CREDITS);
			}
		}
	}
	return count;
}

static u64 total(enum rfv_port_counter counter)
{
	u64 sum = 0;

	for (unsigned int i = 0; i < 2 * RING; i++) {
		struct rfv_node *node = seen.fabric->nodes[i];

		for (struct rfv_port *port = node->ports; port < rfv_ports_end(node); port++)
			sum += port->counters[counter];
	}
	return sum;
}

/* An SMP from host 0 to its switch. */
static struct ib_smp smp_of(u8 method, __be16 attribute, u32 modifier)
{
	return (struct ib_smp) {
		.base_version = 1,
		.mgmt_class = IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE,
		.class_version = 1,
		.method = method,
		.hop_cnt = 1,
		.attr_id = attribute,
		.attr_mod = cpu_to_be32(modifier),
		.dr_slid = IB_LID_PERMISSIVE,
		.dr_dlid = IB_LID_PERMISSIVE,
		.initial_path = { 0, 1 },
	};
}

/* Returns the status of the response, or -1 if none came. */
static int exchange(struct ib_smp *smp)
{
	const struct rfv_endpoint to = { .path = { .slid = 0xffff, .dlid = 0xffff } };
	struct rfv_ib_packet *packet = rfv_ib_packet_of_mad(&to, 0, smp);
	unsigned int before = seen.smps;

	spin_lock_bh(&seen.fabric->lock);
	if (packet)
		rfv_credits_send(host(0), packet);
	spin_unlock_bh(&seen.fabric->lock);
	settle();
	return seen.smps == before ? -1 : be16_to_cpu(seen.smp.status & ~IB_SMP_DIRECTION);
}

static void one_lane_deadlocks_and_loses_nothing(struct kunit *test)
{
	struct rfv_buffer *buffer;

	burst(0);
	KUNIT_EXPECT_EQ(test, seen.fabric->loops, 1);
	KUNIT_EXPECT_EQ(test, list_count_nodes(&seen.fabric->deadlocked), RING);
	list_for_each_entry(buffer, &seen.fabric->deadlocked, deadlocked)
		KUNIT_EXPECT_EQ(test, buffer->port->number, ANTICLOCKWISE);
	KUNIT_EXPECT_LT(test, delivered(), RING * BURST);
	KUNIT_EXPECT_EQ(test, delivered() + buffered(test), RING * BURST);
}

static void a_second_lane_delivers_all_in_order(struct kunit *test)
{
	burst(1);
	KUNIT_EXPECT_EQ(test, seen.fabric->loops, 0);
	KUNIT_EXPECT_EQ(test, delivered(), RING * BURST);
	KUNIT_EXPECT_EQ(test, seen.out_of_order, 0);
	KUNIT_EXPECT_GT(test, total(RFV_PORT_XMIT_WAITS), 0);
	KUNIT_EXPECT_EQ(test, total(RFV_PORT_XMIT_PACKETS), 4 * RING * BURST);
}

static void smps_cross_a_deadlock(struct kunit *test)
{
	struct ib_smp smp = smp_of(IB_MGMT_METHOD_GET, IB_SMP_ATTR_NODE_INFO, 0);
	const struct ib_node_info *info = (void *)seen.smp.data;

	burst(0);
	smp.hop_cnt = RFV_SMP_MAX_HOPS;
	memset(smp.initial_path + 2, CLOCKWISE, RFV_SMP_MAX_HOPS - 1);
	KUNIT_ASSERT_EQ(test, exchange(&smp), 0);
	KUNIT_EXPECT_EQ(test, be64_to_cpu(info->node_guid), SWITCH_LID(62 % RING));
	KUNIT_EXPECT_EQ(test, info->local_port_num, ANTICLOCKWISE);
	KUNIT_EXPECT_EQ(test, seen.smp.hop_ptr, 0);
	KUNIT_EXPECT_FALSE(test, list_empty(&seen.fabric->deadlocked));
}

static bool drained(void)
{
	bool idle;

	spin_lock_bh(&seen.fabric->lock);
	idle = list_empty(&seen.fabric->deadlocked) && list_empty(&seen.fabric->ready);
	spin_unlock_bh(&seen.fabric->lock);
	return idle;
}

static void a_lifetime_ends_a_deadlock(struct kunit *test)
{
	struct ib_smp smp = smp_of(IB_MGMT_METHOD_SET, IB_SMP_ATTR_SWITCH_INFO, 0);
	struct rfv_switch_info *info = (void *)smp.data;
	unsigned long deadline = jiffies + 60 * HZ;

	burst(0);
	info->linear_top = cpu_to_be16(2 * RING);
	info->life_state = FIELD_PREP(RFV_SI_LIFETIME, 10);
	KUNIT_ASSERT_EQ(test, exchange(&smp), 0);
	while (!drained() && time_before(jiffies, deadline))
		wait_for_completion_timeout(&seen.arrival, HZ / 10);
	settle();
	KUNIT_EXPECT_GT(test, seen.fabric->expired, 0);
	KUNIT_EXPECT_EQ(test, delivered() + seen.fabric->expired, RING * BURST);
}

static void a_new_table_frees_waiting_packets(struct kunit *test)
{
	struct ib_smp smp = smp_of(IB_MGMT_METHOD_SET, IB_SMP_ATTR_LINEAR_FORWARD_TABLE, 0);

	burst(0);
	memset(smp.data, TO_HOST, sizeof(smp.data));
	KUNIT_ASSERT_EQ(test, exchange(&smp), 0);
	KUNIT_EXPECT_TRUE(test, list_empty(&seen.fabric->deadlocked));
	KUNIT_EXPECT_EQ(test, buffered(test), 0);
}

static void a_cut_link_discards_and_traps(struct kunit *test)
{
	burst(0);
	sw(0)->sm_lid = HOST_LID(0);
	rfv_port_set_cut(&sw(0)->ports[CLOCKWISE], true);
	settle();
	KUNIT_EXPECT_EQ(test, buffered(test), 0);
	KUNIT_EXPECT_EQ(test, delivered() + total(RFV_PORT_XMIT_DISCARDS) +
			total(RFV_PORT_RCV_ERRORS), RING * BURST);
	KUNIT_EXPECT_EQ(test, seen.smps, 1);
	KUNIT_EXPECT_EQ(test, seen.smp.method, IB_MGMT_METHOD_TRAP);

	rfv_port_set_cut(&sw(0)->ports[CLOCKWISE], false);
	KUNIT_EXPECT_EQ(test, sw(1)->ports[ANTICLOCKWISE].state, IB_PORT_INIT);
}

static void a_packet_that_circles_is_dropped(struct kunit *test)
{
	spin_lock_bh(&seen.fabric->lock);
	send_data(0, 2 * RING + 1, 0, 0);
	spin_unlock_bh(&seen.fabric->lock);
	settle();
	KUNIT_EXPECT_EQ(test, total(RFV_PORT_RELAY_ERRORS), 1);
}

static void senders_wait_for_room_in_their_lane(struct kunit *test)
{
	struct rfv_flow flows[3] = { [2].path.sl = 1 };
	bool first, second, other_lane;

	for (unsigned int i = 0; i < ARRAY_SIZE(flows); i++)
		INIT_LIST_HEAD(rfv_flow_entry(&flows[i]));
	spin_lock_bh(&seen.fabric->lock);
	for (unsigned int psn = 0; psn < 3; psn++)
		send_data(0, HOST_LID(1), 0, psn);
	first = rfv_credits_admit(host(0), &flows[0]);
	second = rfv_credits_admit(host(0), &flows[1]);
	other_lane = rfv_credits_admit(host(0), &flows[2]);
	spin_unlock_bh(&seen.fabric->lock);
	settle();

	KUNIT_EXPECT_FALSE(test, first || second);
	KUNIT_EXPECT_TRUE(test, other_lane);
	KUNIT_EXPECT_EQ(test, seen.resumed, 2);
}

#define AT(field)	offsetof(struct ib_smp, field)
#define IN_PORT(field)	(AT(data) + offsetof(struct ib_port_info, field))

/* Each row changes one byte of a Set for the switch. */
static const struct bad_smp {
	const char *name;
	__be16 attribute;
	u32 modifier;
	unsigned int offset;
	u8 value;
	int status;
} bad_smps[] = {
	{ "base version", IB_SMP_ATTR_SWITCH_INFO, 0, AT(base_version), 2, 0x04 },
	{ "class version", IB_SMP_ATTR_SWITCH_INFO, 0, AT(class_version), 2, 0x04 },
	{ "unknown attribute", IB_SMP_ATTR_LED_INFO, 0, AT(data), 0, 0x0c },
	{ "read-only attribute", IB_SMP_ATTR_NODE_INFO, 0, AT(data), 0, 0x0c },
	{ "top past the table", IB_SMP_ATTR_SWITCH_INFO, 0, AT(data) + 6, 0xc0, 0x1c },
	{ "block past the table", IB_SMP_ATTR_LINEAR_FORWARD_TABLE, 768, AT(data), 0, 0x1c },
	{ "block that wraps", IB_SMP_ATTR_LINEAR_FORWARD_TABLE, BIT(26), AT(data), 0, 0x1c },
	{ "groups past the table", IB_SMP_ATTR_MCAST_FORWARD_TABLE, 32, AT(data), 0, 0x1c },
	{ "groups of missing ports", IB_SMP_ATTR_MCAST_FORWARD_TABLE, BIT(28), AT(data), 0, 0x1c },
	{ "another partition", IB_SMP_ATTR_PKEY_TABLE, 0, AT(data), 0x81, 0x1c },
	{ "no manager", IB_SMP_ATTR_SM_INFO, 0, AT(data), 0, 0x0c },
	{ "missing port", IB_SMP_ATTR_PORT_INFO, 4, AT(data), 0, 0x1c },
	{ "LID 0", IB_SMP_ATTR_PORT_INFO, 0, AT(data), 0, 0x1c },
	{ "multicast LID", IB_SMP_ATTR_PORT_INFO, 0, IN_PORT(lid), 0xc0, 0x1c },
	{ "active to armed", IB_SMP_ATTR_PORT_INFO, 2, IN_PORT(linkspeed_portstate), 3, 0x1c },
	{ "too many lanes", IB_SMP_ATTR_PORT_INFO, 2, IN_PORT(operationalvl_pei_peo_fpi_fpo), 0x30,
	  0x1c },
	{ "map to a missing lane", IB_SMP_ATTR_SL_TO_VL_TABLE, 0x102, AT(data), 0x20, 0x1c },
	{ "map of a missing port", IB_SMP_ATTR_SL_TO_VL_TABLE, 0x402, AT(data), 0, 0x1c },
	{ "unknown method", IB_SMP_ATTR_SWITCH_INFO, 0, AT(method), 0x33, -1 },
	{ "64 hops", IB_SMP_ATTR_SWITCH_INFO, 0, AT(hop_cnt), 64, -1 },
	{ "pointer ahead", IB_SMP_ATTR_SWITCH_INFO, 0, AT(hop_ptr), 2, -1 },
	{ "route by a missing port", IB_SMP_ATTR_SWITCH_INFO, 0, AT(initial_path) + 1, 2, -1 },
	{ "route by port 0", IB_SMP_ATTR_SWITCH_INFO, 0, AT(hop_cnt), 2, -1 },
	{ "route that ends by LID", IB_SMP_ATTR_SWITCH_INFO, 0, AT(dr_dlid), 0, -1 },
	{ "false response", IB_SMP_ATTR_SWITCH_INFO, 0, AT(status), 0x80, -1 },
};

KUNIT_ARRAY_PARAM_DESC(bad_smp, bad_smps, name);

static void a_bad_smp_changes_nothing(struct kunit *test)
{
	const struct bad_smp *row = test->param_value;
	struct ib_smp smp = smp_of(IB_MGMT_METHOD_SET, row->attribute, row->modifier);

	((u8 *)&smp)[row->offset] = row->value;
	KUNIT_EXPECT_EQ(test, exchange(&smp), row->status);
	KUNIT_EXPECT_EQ(test, total(RFV_PORT_RELAY_ERRORS) + total(RFV_PORT_RCV_ERRORS),
			row->status < 0);
	KUNIT_EXPECT_EQ(test, sw(0)->lid, SWITCH_LID(0));
	burst(1);
	KUNIT_EXPECT_EQ(test, delivered(), RING * BURST);
	KUNIT_EXPECT_EQ(test, seen.fabric->loops, 0);
}

static void a_host_relays_no_smp(struct kunit *test)
{
	struct ib_smp smp = smp_of(IB_MGMT_METHOD_GET, IB_SMP_ATTR_NODE_INFO, 0);

	smp.initial_path[2] = TO_HOST;
	smp.initial_path[3] = 1;
	smp.hop_cnt = 2;
	KUNIT_EXPECT_EQ(test, exchange(&smp), 0);
	smp.hop_cnt = 3;
	KUNIT_EXPECT_EQ(test, exchange(&smp), -1);
}

static void a_route_may_begin_by_lid(struct kunit *test)
{
	const struct rfv_endpoint to = { .path = { .slid = HOST_LID(0), .dlid = SWITCH_LID(1) } };
	struct ib_smp smp = smp_of(IB_MGMT_METHOD_GET, IB_SMP_ATTR_NODE_INFO, 0);
	const struct ib_node_info *info = (void *)seen.smp.data;
	struct rfv_ib_packet *packet;

	/* The response comes back to switch 1 through the port by which it must leave. */
	smp.dr_slid = cpu_to_be16(HOST_LID(0));
	smp.initial_path[1] = CLOCKWISE;
	packet = rfv_ib_packet_of_mad(&to, 0, &smp);
	KUNIT_ASSERT_NOT_NULL(test, packet);
	spin_lock_bh(&seen.fabric->lock);
	rfv_credits_send(host(0), packet);
	spin_unlock_bh(&seen.fabric->lock);
	settle();
	KUNIT_ASSERT_EQ(test, seen.smps, 1);
	KUNIT_EXPECT_EQ(test, be64_to_cpu(info->node_guid), SWITCH_LID(2));
}

/* The tree is the ring without its last cable. All hosts send at once, and all get it all. */
static void a_group_gets_each_packet_once(struct kunit *test)
{
	*rfv_node_mft(sw(0), 1) = BIT(TO_HOST) | BIT(CLOCKWISE);
	*rfv_node_mft(sw(1), 1) = BIT(TO_HOST) | BIT(CLOCKWISE) | BIT(ANTICLOCKWISE);
	*rfv_node_mft(sw(2), 1) = BIT(TO_HOST) | BIT(ANTICLOCKWISE);
	spin_lock_bh(&seen.fabric->lock);
	for (unsigned int i = 0; i < RING * BURST; i++)
		send_data(i % RING, RFV_FIRST_MLID + 1, 0, 0);
	spin_unlock_bh(&seen.fabric->lock);
	settle();

	for (unsigned int i = 0; i < RING; i++)
		KUNIT_EXPECT_EQ(test, seen.packets[i], RING * BURST);
	KUNIT_EXPECT_GT(test, total(RFV_PORT_XMIT_WAITS), 0);
	KUNIT_EXPECT_EQ(test, total(RFV_PORT_RELAY_ERRORS) + buffered(test), 0);
}

static void a_new_capability_is_reported_and_has_one_owner(struct kunit *test)
{
	const struct rfv_notice *notice = (void *)seen.smp.data;
	int first, second;

	host(1)->sm_lid = HOST_LID(0);
	spin_lock_bh(&seen.fabric->lock);
	first = rfv_node_set_capabilities(host(1), IB_PORT_SM, true);
	second = rfv_node_set_capabilities(host(1), IB_PORT_SM, true);
	spin_unlock_bh(&seen.fabric->lock);
	settle();

	KUNIT_EXPECT_EQ(test, first, 0);
	KUNIT_EXPECT_EQ(test, second, -EBUSY);
	KUNIT_EXPECT_EQ(test, seen.smps, 1);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(notice->trap), 144);
	KUNIT_EXPECT_TRUE(test, be32_to_cpu(notice->capabilities) & IB_PORT_SM);
}

static void client_reregister_becomes_an_event(struct kunit *test)
{
	struct ib_smp smp = smp_of(IB_MGMT_METHOD_SET, IB_SMP_ATTR_PORT_INFO, 1);
	struct ib_port_info *info = (void *)smp.data;

	smp.hop_cnt = 0;
	info->lid = cpu_to_be16(HOST_LID(0));
	KUNIT_ASSERT_EQ(test, exchange(&smp), 0);
	KUNIT_EXPECT_EQ(test, seen.events, RFV_HOST_PORT_CHANGED);
	info->clientrereg_resv_subnetto = 0x80;
	KUNIT_ASSERT_EQ(test, exchange(&smp), 0);
	KUNIT_EXPECT_EQ(test, seen.events, RFV_HOST_PORT_CHANGED | RFV_HOST_PATHS_CHANGED);
}

/* Damaged SMPs amid a deadlock: the sanitizers judge, and the local agent still answers. */
static void mutated_smps_are_survived(struct kunit *test)
{
	unsigned int answered = 0;
	struct rnd_state random;
	struct ib_smp smp;

	prandom_seed_state(&random, seed);
	burst(0);
	for (unsigned int i = 0; i < 1000; i++) {
		u32 bits = prandom_u32_state(&random);

		smp = smp_of(1 + (bits & 1), attributes[(bits >> 1) % ARRAY_SIZE(attributes)].id,
			     bits >> 30);
		smp.hop_cnt = (bits >> 8) % 4;
		memset(smp.initial_path + 2, CLOCKWISE, 2);
		for (unsigned int j = 0; j < 4; j++) {
			bits = prandom_u32_state(&random);
			((u8 *)&smp)[(bits >> 8) % (AT(initial_path) + 4)] = bits;
		}
		answered += exchange(&smp) >= 0;
	}
	KUNIT_EXPECT_GT(test, answered, 100);
	smp = smp_of(IB_MGMT_METHOD_GET, IB_SMP_ATTR_NODE_INFO, 0);
	smp.hop_cnt = 0;
	KUNIT_EXPECT_EQ(test, exchange(&smp), 0);
}

static void counters_saturate_and_reset_singly(struct kunit *test)
{
	struct ib_pma_mad mad = { .mad_hdr = { 1, IB_MGMT_CLASS_PERF_MGMT, 1, IB_MGMT_METHOD_SET,
					       .attr_id = IB_PMA_PORT_COUNTERS } };
	struct ib_pma_portcounters *wire = (void *)mad.data;
	u64 *counters = sw(0)->ports[CLOCKWISE].counters;

	counters[RFV_PORT_XMIT_WORDS] = BIT_ULL(32);
	counters[RFV_PORT_XMIT_DISCARDS] = 5;
	counters[RFV_PORT_RCV_ERRORS] = 7;
	wire->port_select = CLOCKWISE;
	wire->counter_select = IB_PMA_SEL_PORT_XMIT_DISCARDS;
	spin_lock_bh(&seen.fabric->lock);
	rfv_pma_answer(sw(0), &mad);
	spin_unlock_bh(&seen.fabric->lock);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(mad.mad_hdr.status), 0);
	KUNIT_EXPECT_EQ(test, be32_to_cpu(wire->port_xmit_data), U32_MAX);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(wire->port_xmit_discards), 0);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(wire->port_rcv_errors), 7);
}

/* Sends a MAD with a GRH from QP 1 of host 0. The header of what a host then gets is seen. */
static void send_gmp(u16 dlid, u8 hop_limit, struct ib_mad_hdr hdr)
{
	const struct rfv_endpoint to = {
		.path = { .slid = HOST_LID(0), .dlid = dlid, .hop_limit = hop_limit, .grh = true },
		.qpn = 1,
		.qkey = IB_QP1_QKEY,
	};
	struct ib_mad mad = { hdr };
	struct rfv_ib_packet *packet = rfv_ib_packet_of_mad(&to, 1, &mad);

	memset(&seen.gmp, 0, sizeof(seen.gmp));
	spin_lock_bh(&seen.fabric->lock);
	if (packet)
		rfv_credits_send(host(0), packet);
	spin_unlock_bh(&seen.fabric->lock);
	settle();
}

static void a_switch_refuses_a_class_that_it_does_not_serve(struct kunit *test)
{
	static const struct {
		struct ib_mad_hdr hdr;
		bool answered;
	} rows[] = {
		{ { 1, IB_MGMT_CLASS_DEVICE_MGMT, 1, IB_MGMT_METHOD_GET }, true },
		{ { 1, IB_MGMT_CLASS_SUBN_ADM, 2, IB_MGMT_METHOD_SET }, true },
		{ { 1, IB_MGMT_CLASS_CM, 2, IB_MGMT_METHOD_SEND } },
		{ { 1, IB_MGMT_CLASS_DEVICE_MGMT, 1, IB_MGMT_METHOD_GET_RESP } },
		{ { 1, IB_MGMT_CLASS_SUBN_LID_ROUTED, 1, IB_MGMT_METHOD_GET } },
	};

	for (unsigned int i = 0; i < ARRAY_SIZE(rows); i++) {
		bool answered = rows[i].answered;

		send_gmp(SWITCH_LID(0), 1, rows[i].hdr);
		KUNIT_EXPECT_EQ_MSG(test, seen.gmp.method, answered ? 0x81 : 0, "row %u", i);
		KUNIT_EXPECT_EQ(test, be16_to_cpu(seen.gmp.status), answered ? 0x04 : 0);
	}
	KUNIT_EXPECT_EQ(test, total(RFV_PORT_RCV_ERRORS), 3);
}

static void a_hop_limit_of_zero_asks_for_the_default(struct kunit *test)
{
	send_gmp(HOST_LID(1), 7, (struct ib_mad_hdr){});
	KUNIT_EXPECT_EQ(test, seen.hop_limit, 7);
	send_gmp(HOST_LID(1), 0, (struct ib_mad_hdr){});
	KUNIT_EXPECT_EQ(test, seen.hop_limit, 255);
}

static struct kunit_case fabric_cases[] = {
	KUNIT_CASE(one_lane_deadlocks_and_loses_nothing),
	KUNIT_CASE(a_second_lane_delivers_all_in_order),
	KUNIT_CASE(smps_cross_a_deadlock),
	KUNIT_CASE(a_lifetime_ends_a_deadlock),
	KUNIT_CASE(a_new_table_frees_waiting_packets),
	KUNIT_CASE(a_cut_link_discards_and_traps),
	KUNIT_CASE(a_packet_that_circles_is_dropped),
	KUNIT_CASE(senders_wait_for_room_in_their_lane),
	KUNIT_CASE_PARAM(a_bad_smp_changes_nothing, bad_smp_gen_params),
	KUNIT_CASE(a_host_relays_no_smp),
	KUNIT_CASE(a_route_may_begin_by_lid),
	KUNIT_CASE(a_group_gets_each_packet_once),
	KUNIT_CASE(a_new_capability_is_reported_and_has_one_owner),
	KUNIT_CASE(client_reregister_becomes_an_event),
	KUNIT_CASE(mutated_smps_are_survived),
	KUNIT_CASE(counters_saturate_and_reset_singly),
	KUNIT_CASE(a_switch_refuses_a_class_that_it_does_not_serve),
	KUNIT_CASE(a_hop_limit_of_zero_asks_for_the_default),
	{}
};

static struct kunit_suite fabric_suite = {
	.name = "rfv_fabric",
	.init = ring_init,
	.test_cases = fabric_cases,
};

kunit_test_suite(fabric_suite);

MODULE_DESCRIPTION("Tests of the simulated subnet's credits and agents");
MODULE_LICENSE("GPL");
