// SPDX-License-Identifier: GPL-2.0-only
/*
 * An iWARP adapter with two ports, as cxgb4 has. It can be bridged, and no more.
 */
#include <linux/inet.h>
#include <linux/inetdevice.h>
#include <linux/module.h>
#include <net/ipv6.h>

#include "disguise.h"

#define PORTS	2

static char *port_addresses[PORTS];
module_param_array(port_addresses, charp, NULL, 0);
MODULE_PARM_DESC(port_addresses, "IPv4 addresses of two different interfaces");

struct twin {
	struct ib_device ib;
	struct net_device *netdevs[PORTS];
};

static int query_device(struct ib_device *ib, struct ib_device_attr *attr, struct ib_udata *udata)
{
	*attr = (struct ib_device_attr){
		.device_cap_flags = IB_DEVICE_MEM_MGT_EXTENSIONS,
		.page_size_cap = PAGE_SIZE,
		.max_qp_wr = 64, .max_cqe = 128, .max_send_sge = 1, .max_recv_sge = 1,
		.max_fast_reg_page_list_len = 1, .max_qp_rd_atom = 1, .max_qp_init_rd_atom = 1,
	};
	return 0;
}

static int query_port(struct ib_device *ib, u32 port, struct ib_port_attr *attr)
{
	attr->gid_tbl_len = 1;
	attr->max_msg_sz = SZ_1G;
	return 0;
}

static int get_port_immutable(struct ib_device *ib, u32 port, struct ib_port_immutable *immutable)
{
	immutable->gid_tbl_len = 1;
	immutable->core_cap_flags = RDMA_CORE_PORT_IWARP;
	return 0;
}

static int query_gid(struct ib_device *ib, u32 port, int index, union ib_gid *gid)
{
	memset(gid, 0, sizeof(*gid));
	memcpy(gid, container_of(ib, struct twin, ib)->netdevs[port - 1]->dev_addr, ETH_ALEN);
	return 0;
}

KUNIT_DEFINE_ACTION_WRAPPER(dealloc_action, ib_dealloc_device, struct ib_device *);
KUNIT_DEFINE_ACTION_WRAPPER(unregister_action, ib_unregister_device, struct ib_device *);

/* Linux shows its clients no device that lacks a verb, so those of @model are borrowed. */
static struct ib_device *twin_create(struct kunit *test, const struct ib_device_ops *model)
{
	struct twin *twin = ib_alloc_device(twin, ib);
	struct ib_device *ib = &twin->ib;
	unsigned int i;

	KUNIT_ASSERT_NOT_NULL(test, twin);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, dealloc_action, ib), 0);
	ib->ops = (const struct ib_device_ops){
		.owner = THIS_MODULE, .driver_id = RDMA_DRIVER_CXGB4,
		.query_device = query_device, .query_port = query_port, .query_gid = query_gid,
		.get_port_immutable = get_port_immutable,
		.alloc_pd = model->alloc_pd, .dealloc_pd = model->dealloc_pd,
		.create_qp = model->create_qp, .modify_qp = model->modify_qp,
		.destroy_qp = model->destroy_qp, .post_send = model->post_send,
		.post_recv = model->post_recv, .create_cq = model->create_cq,
		.destroy_cq = model->destroy_cq, .poll_cq = model->poll_cq,
		.req_notify_cq = model->req_notify_cq, .get_dma_mr = model->get_dma_mr,
		.reg_user_mr = model->reg_user_mr, .dereg_mr = model->dereg_mr,
	};
	ib->node_type = RDMA_NODE_RNIC;
	ib->phys_port_cnt = PORTS;
	ib->num_comp_vectors = 1;
	for (i = 0; i < PORTS; i++) {
		twin->netdevs[i] = __ip_dev_find(&init_net, in_aton(port_addresses[i]), false);
		KUNIT_ASSERT_NOT_NULL(test, twin->netdevs[i]);
		KUNIT_ASSERT_EQ(test, ib_device_set_netdev(ib, twin->netdevs[i], i + 1), 0);
	}
	KUNIT_ASSERT_EQ(test, ib_register_device(ib, "twin", NULL), 0);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, unregister_action, ib), 0);
	return ib;
}

static void each_port_has_only_its_own_addresses(struct kunit *test)
{
	static const char *const names[PORTS] = { "first", "second" };
	struct rfv_device *device;
	unsigned int port, owner;
	struct ib_device *ib;
	struct in6_addr gid;

	needs_driver(test, RDMA_DRIVER_SIW);
	KUNIT_ASSERT_NOT_NULL(test, port_addresses[PORTS - 1]);
	ib = twin_create(test, &disguise_adapter(test, &(struct disguise){})->ops);
	for (port = 0; port < PORTS; port++) {
		KUNIT_ASSERT_EQ(test, bridge_port(test, names[port], ib, port + 1), 0);
		device = rfv_device_find(names[port]);
		KUNIT_ASSERT_NOT_ERR_OR_NULL(test, device);
		for (owner = 0; owner < PORTS; owner++) {
			ipv6_addr_set_v4mapped(in_aton(port_addresses[owner]), &gid);
			KUNIT_EXPECT_EQ(test, rfv_device_has_address(device, &gid), owner == port);
		}
		rfv_device_put(device);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(each_port_has_only_its_own_addresses),
	{}
};

static struct kunit_suite suite = {
	.name = "strict_ports",
	.test_cases = cases,
};

kunit_test_suite(suite);
