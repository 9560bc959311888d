// SPDX-License-Identifier: GPL-2.0-only
/*
 * A block server. Each session has a small disk of its own, and any number of connections.
 * A timer stands for the disk's interrupt.
 */
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <linux/slab.h>
#include <refverbs/cm.h>

#define PORT		7200
#define BLOCK_BYTES	4096
#define BLOCKS		16
#define MAX_SESSIONS	64

/* A connection's private data is a __le32: the session to join, or 0. The answer names it. */
struct message {
	__le32 write;
	__le32 block;
	__le64 addr;	/* the client's buffer */
	__le32 key;
} __packed;

/* A call's context. Its reply is a __le32 errno. */
struct command {
	struct rfv_call *call;
	struct rfv_region buffer;
	struct scatterlist sg;
	struct timer_list interrupt;
};

struct session {
	u32 id;
	u8 (*disk)[BLOCK_BYTES];
};

static struct rfv_client *client;
static DEFINE_XARRAY_ALLOC1(sessions);

static void reply(struct rfv_call *call, int error, struct scatterlist *data)
{
	struct command *command = call->context;

	*(__le32 *)call->reply = cpu_to_le32(-error);
	rfv_call_reply(call, &(struct rfv_reply){ sizeof(__le32), data, command->buffer });
}

static void disk_done(struct rfv_call *call)
{
	const struct message *message = call->header;
	struct command *command = call->context;

	reply(call, 0, message->write ? NULL : &command->sg);
}

static void disk_interrupt(struct timer_list *timer)
{
	rfv_call_resume(container_of(timer, struct command, interrupt)->call, disk_done);
}

static void disk_start(struct rfv_call *call)
{
	struct command *command = call->context;

	command->call = call;
	timer_setup(&command->interrupt, disk_interrupt, 0);
	mod_timer(&command->interrupt, jiffies + msecs_to_jiffies(10));
}

static void received(struct rfv_call *call)
{
	const struct message *message = call->header;
	struct session *session = rfv_context(call->conn);
	struct command *command = call->context;
	u32 block = le32_to_cpu(message->block);

	if (call->length != sizeof(*message) || block >= BLOCKS) {
		reply(call, -EINVAL, NULL);
		return;
	}
	command->buffer = (struct rfv_region){ le64_to_cpu(message->addr), BLOCK_BYTES,
					       le32_to_cpu(message->key) };
	sg_init_one(&command->sg, session->disk[block], BLOCK_BYTES);
	if (message->write)
		rfv_call_fetch(call, &command->sg, &command->buffer, disk_start);
	else
		disk_start(call);
}

static void session_release(void *context)
{
	struct session *session = context;

	xa_erase(&sessions, session->id);
	kfree(session->disk);
	kfree(session);
}

/* Returns its group, which lasts for as long as it has connections; or NULL. */
static struct rfv_object *session_create(void)
{
	struct session *session = kzalloc(sizeof(*session), GFP_KERNEL);
	struct rfv_owner owner = { client, .context = session, .release = session_release };
	struct rfv_group *group = session ? rfv_group_create(&owner) : NULL;

	if (IS_ERR_OR_NULL(group)) {
		kfree(session);
		return NULL;
	}
	session->disk = kcalloc(BLOCKS, BLOCK_BYTES, GFP_KERNEL);
	if (session->disk &&
	    !xa_alloc(&sessions, &session->id, group, XA_LIMIT(1, MAX_SESSIONS), GFP_KERNEL))
		return rfv_as_object(group);
	rfv_put(group, RFV_CREATOR);
	return NULL;
}

static void connection_request(struct rfv_listener *listener, struct rfv_request *request)
{
	__le32 id = *(const __le32 *)rfv_request_info_of(request)->private_data;
	struct rfv_conn_attr attr = {
		.qp = { .send_depth = 15, .recv_depth = 15 },
		.private_data = &id,
		.private_data_len = sizeof(id),
		.service = rfv_context(listener),
	};
	struct rfv_owner owner = {};

	owner.parent = id ? rfv_lookup(&sessions, le32_to_cpu(id), RFV_CREATOR) : session_create();
	if (!owner.parent)
		return;
	owner.context = rfv_context(owner.parent);
	id = cpu_to_le32(((struct session *)owner.context)->id);
	rfv_put(rfv_accept(&owner, request, &attr), RFV_CREATOR);
	rfv_put(owner.parent, RFV_CREATOR);
}

static int listen_for(struct rfv_service *service)
{
	struct sockaddr_in6 any = { .sin6_family = AF_INET6, .sin6_port = htons(PORT) };
	struct rfv_owner owner = { .parent = rfv_as_object(service), .context = service };
	struct rfv_listener_attr attr = {
		.net = current->nsproxy->net_ns,
		.local = (struct sockaddr *)&any,
		.request = connection_request,
	};
	struct rfv_listener *listener = rfv_listener_create(&owner, &attr);
	int err = PTR_ERR_OR_ZERO(listener) ?: rfv_listener_start(listener);

	rfv_put(listener, RFV_CREATOR);
	return err;
}

static int __init blocks_init(void)
{
	static const struct rfv_service_attr calls = {
		.header_size = sizeof(struct message),
		.reply_size = sizeof(__le32),
		.context_size = sizeof(struct command),
		.shared_depth = 8,
		.received = received,
	};
	struct rfv_service *service;
	int err;

	client = rfv_client_register("blocks");
	if (IS_ERR(client))
		return PTR_ERR(client);
	service = rfv_service_create(&(struct rfv_owner){ .client = client }, &calls);
	err = PTR_ERR_OR_ZERO(service) ?: listen_for(service);
	rfv_put(service, RFV_CREATOR);
	if (err)
		rfv_client_unregister(client);
	return err;
}

static void __exit blocks_exit(void)
{
	rfv_client_unregister(client);
}

module_init(blocks_init);
module_exit(blocks_exit);
MODULE_DESCRIPTION("Refverbs sample: a block server");
MODULE_LICENSE("GPL");
