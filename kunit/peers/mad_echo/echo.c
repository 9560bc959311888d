// SPDX-License-Identifier: GPL-2.0-only
/*
 * A server of a vendor's class, which sends each request's data back in a long message.
 */
#include <linux/module.h>
#include <refverbs/mad.h>

static char *device;
module_param(device, charp, 0444);
MODULE_PARM_DESC(device, "Where to serve");

static struct rfv_client *client;
static struct rfv_mad_agent *server;

static void echo(struct rfv_mad_agent *agent, const struct ib_mad *request,
		 const struct rfv_endpoint *from)
{
	const void *data = (const void *)request + IB_MGMT_VENDOR_HDR;
	struct ib_mad response = *request;

	rfv_mad_make_response(&response.mad_hdr, 0);
	rfv_mad_respond(agent, from, &response, data, rfv_mad_data_length(agent, request));
}

static int __init mad_echo_init(void)
{
	const struct rfv_mad_agent_attr attr = {
		.mgmt_class = IB_MGMT_CLASS_VENDOR_RANGE2_START,
		.class_version = 1,
		.receive = echo,
		.max_data = SZ_256K,
	};
	struct rfv_device *found;

	client = rfv_client_register("mad_echo");
	if (IS_ERR(client))
		return PTR_ERR(client);
	found = rfv_device_find(device ?: "");
	server = IS_ERR(found) ? ERR_CAST(found) :
		 rfv_mad_agent_create(&(struct rfv_owner){ .client = client }, found, &attr);
	rfv_device_put(found);
	if (IS_ERR(server))
		rfv_client_unregister(client);
	return PTR_ERR_OR_ZERO(server);
}
module_init(mad_echo_init);

static void __exit mad_echo_exit(void)
{
	rfv_put(server, RFV_CREATOR);
	rfv_client_unregister(client);
}
module_exit(mad_echo_exit);

MODULE_DESCRIPTION("Refverbs: a server that sends long MADs back");
MODULE_LICENSE("GPL");
