// SPDX-License-Identifier: GPL-2.0-only
/*
 * A server that lets a test see what a peer's packets did to its memory.
 *
 * It listens in the namespace of whoever loads it. Each connection has a PD of
 * its own, in which the same parts of one arena are registered, and is sent the
 * regions in its first message. The arena is refverbs/target in debugfs.
 */
#include <linux/debugfs.h>
#include <linux/in.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <refverbs/cm.h>
#include <refverbs/diag.h>

#define TARGET_PORT	7000
#define ARENA_SIZE	8192
#define ARENA_FILL	0x5a

enum { WRITABLE, READABLE, REGIONS, INBOX = REGIONS, PARTS };

static const struct {
	u32 offset;
	u32 length;
	u32 access;
} parts[PARTS] = {
	[WRITABLE] = { 1024, 2048, RFV_ACCESS_LOCAL_WRITE | RFV_ACCESS_REMOTE_WRITE },
	[READABLE] = { 4096, 2048, RFV_ACCESS_REMOTE_READ },
	[INBOX] = { 7168, 256 },
};

struct session {
	struct rfv_mapping mappings[PARTS];
	struct rfv_mr *mrs[REGIONS];
	struct rfv_mapping advert_mapping;
	struct rfv_region advert[REGIONS];
};

static struct rfv_client *client;
static struct debugfs_blob_wrapper arena = { .size = ARENA_SIZE };
static struct dentry *arena_file;

static void ignore_completion(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
}

static struct rfv_cqe ignored = { .done = ignore_completion };

static int map_part(struct session *session, struct rfv_conn *conn, int part)
{
	return rfv_map(&session->mappings[part], rfv_pd_of(conn), arena.data + parts[part].offset,
		       parts[part].length, DMA_BIDIRECTIONAL);
}

static int expose(struct session *session, struct rfv_conn *conn, int part)
{
	struct rfv_send_wr wr = { .opcode = RFV_OP_REGISTER, .flags = RFV_WR_UNSIGNALED };
	struct rfv_mr *mr = rfv_mr_create(RFV_CHILD_OF(conn), rfv_pd_of(conn), 2);
	int err;

	session->mrs[part] = mr;
	err = PTR_ERR_OR_ZERO(mr) ?: map_part(session, conn, part) ?:
	      rfv_mr_prepare(mr, &session->mappings[part], &session->advert[part]);
	if (err)
		return err;
	wr.reg.mr = mr;
	wr.reg.key = session->advert[part].key;
	wr.reg.access = parts[part].access;
	return rfv_post_send(conn, &wr, NULL);
}

static int open_inbox(struct session *session, struct rfv_conn *conn)
{
	struct rfv_sge sge = rfv_sge_of(&session->mappings[INBOX], 0, parts[INBOX].length);
	struct rfv_recv_wr wr = { .cqe = &ignored, .sges = &sge, .num_sges = 1 };

	return rfv_post_recv(conn, &wr, NULL);
}

static int advertise(struct session *session, struct rfv_conn *conn)
{
	struct rfv_sge sge = rfv_sge_of(&session->advert_mapping, 0, sizeof(session->advert));
	struct rfv_send_wr wr = { .cqe = &ignored, .sges = &sge, .num_sges = 1 };

	wr.opcode = RFV_OP_SEND;
	return rfv_post_send(conn, &wr, NULL);
}

static void session_established(struct rfv_conn *conn)
{
	struct session *session = rfv_context(conn);
	int err;

	err = expose(session, conn, WRITABLE) ?: expose(session, conn, READABLE) ?:
	      map_part(session, conn, INBOX) ?: open_inbox(session, conn) ?:
	      rfv_map(&session->advert_mapping, rfv_pd_of(conn), session->advert,
		      sizeof(session->advert), DMA_TO_DEVICE) ?:
	      advertise(session, conn);
	if (err)
		rfv_close(conn, err);
}

static void session_closed(struct rfv_object *conn, int reason)
{
	struct session *session = rfv_context(conn);

	for (int i = 0; i < REGIONS; i++)
		rfv_put(session->mrs[i], RFV_CREATOR);
}

static void session_release(void *context)
{
	struct session *session = context;

	for (int i = 0; i < PARTS; i++)
		rfv_unmap(&session->mappings[i]);
	rfv_unmap(&session->advert_mapping);
	kfree(session);
}

static void target_request(struct rfv_listener *listener, struct rfv_request *request)
{
	struct rfv_conn_attr attr = {
		.qp = { .send_depth = 3, .recv_depth = 1 },
		.established = session_established,
	};
	struct rfv_owner owner = {
		.client = client,
		.closed = session_closed,
		.release = session_release,
	};
	struct rfv_conn *conn = NULL;
	struct session *session;

	attr.qp.pd = rfv_pd_create(&(struct rfv_owner){ .client = client }, rfv_device_of(request));
	if (IS_ERR(attr.qp.pd))
		return;
	memset(arena.data, ARENA_FILL, ARENA_SIZE);
	session = kzalloc(sizeof(*session), GFP_KERNEL);
	owner.context = session;
	if (session)
		conn = rfv_accept(&owner, request, &attr);
	if (IS_ERR(conn))
		kfree(session);
	rfv_put(conn, RFV_CREATOR);
	rfv_put(attr.qp.pd, RFV_CREATOR);
}

static int target_listen(void)
{
	struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(TARGET_PORT) };
	struct rfv_listener_attr attr = {
		.net = current->nsproxy->net_ns,
		.local = (struct sockaddr *)&any,
		.request = target_request,
	};
	struct rfv_listener *listener;
	int err;

	client = rfv_client_register("target");
	if (IS_ERR(client))
		return PTR_ERR(client);
	listener = rfv_listener_create(&(struct rfv_owner){ .client = client }, &attr);
	err = PTR_ERR_OR_ZERO(listener) ?: rfv_listener_start(listener);
	rfv_put(listener, RFV_CREATOR);
	if (err)
		rfv_client_unregister(client);
	return err;
}

static int __init target_init(void)
{
	int err;

	arena.data = kzalloc(ARENA_SIZE, GFP_KERNEL);
	if (!arena.data)
		return -ENOMEM;
	err = target_listen();
	if (err) {
		kfree(arena.data);
		return err;
	}
	arena_file = debugfs_create_blob("target", 0400, rfv_debugfs_root(), &arena);
	return 0;
}
module_init(target_init);

static void __exit target_exit(void)
{
	debugfs_remove(arena_file);
	rfv_client_unregister(client);
	kfree(arena.data);
}
module_exit(target_exit);

MODULE_DESCRIPTION("Refverbs: a server whose memory a test can watch");
MODULE_LICENSE("GPL");
