// SPDX-License-Identifier: GPL-2.0-only
/*
 * The control files in /sys/kernel/config/rfv_ping. Each acts in the network
 * namespace of its writer. Documentation/ping.rst has the formats.
 */
#include <linux/configfs.h>
#include <linux/inet.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <net/net_namespace.h>

#include "ping.h"

/* The words that "listen" and "run" start with: ADDRESS PORT DEVICE. */
struct place {
	struct sockaddr_storage address;
	struct rfv_device *device;
};

struct server_entry {
	struct list_head node;
	u64 net_cookie;
	struct ping_server server;
};

/* A directory: one run of the client. */
struct run_item {
	struct config_item item;
	atomic_t started;
	struct completion finished;
	struct ping_run run;
	int err;
};

static LIST_HEAD(servers);
static DEFINE_MUTEX(servers_lock);

static int parse_address(const char *word, const char *port, struct sockaddr_storage *address)
{
	return inet_pton_with_scope(current->nsproxy->net_ns, AF_UNSPEC, word, port, address);
}

/* Moves @line past the place. The caller puts the device, even after an error. */
static int parse_place(const char **line, struct place *place)
{
	char address[64], port[8], device[RFV_NAME_MAX];
	int used;

	if (sscanf(*line, "%63s %7s %31s%n", address, port, device, &used) != 3)
		return -EINVAL;
	*line += used;
	if (strcmp(device, "-"))
		place->device = rfv_device_find(device);
	return PTR_ERR_OR_ZERO(place->device) ?: parse_address(address, port, &place->address);
}

static void server_destroy(struct server_entry *entry)
{
	rfv_client_unregister(entry->server.client);
	kfree(entry);
}

/*
 * Stops the servers of @net, if given. Those that ended by themselves go too,
 * since their namespace may no longer be there to ask for it.
 */
static void servers_stop(const struct net *net)
{
	struct server_entry *entry, *next;

	mutex_lock(&servers_lock);
	list_for_each_entry_safe(entry, next, &servers, node) {
		if (READ_ONCE(entry->server.ended) ||
		    (net && net->net_cookie == entry->net_cookie)) {
			list_del(&entry->node);
			server_destroy(entry);
		}
	}
	mutex_unlock(&servers_lock);
}

static int server_add(struct place *place, const char *line)
{
	struct sockaddr_storage redirect = {};
	struct net *net = current->nsproxy->net_ns;
	struct server_entry *entry;
	char word[64];
	int err;

	if (sscanf(skip_spaces(line), "%63s", word) == 1) {
		if (parse_address(word, NULL, &redirect) ||
		    redirect.ss_family != place->address.ss_family)
			return -EINVAL;
	}
	entry = kzalloc(sizeof(*entry), GFP_KERNEL);
	if (!entry)
		return -ENOMEM;
	entry->net_cookie = net->net_cookie;
	entry->server.redirect = redirect;
	entry->server.client = rfv_client_register("ping-server");
	err = PTR_ERR_OR_ZERO(entry->server.client);
	if (err) {
		kfree(entry);
		return err;
	}
	err = rfv_ping_listen(&entry->server, net, place->device,
			      (struct sockaddr *)&place->address);
	if (err) {
		server_destroy(entry);
		return err;
	}
	mutex_lock(&servers_lock);
	list_add_tail(&entry->node, &servers);
	mutex_unlock(&servers_lock);
	return 0;
}

static ssize_t ping_listen_store(struct config_item *item, const char *line, size_t length)
{
	struct place place = {};
	int err;

	servers_stop(NULL);
	err = parse_place(&line, &place) ?: server_add(&place, line);
	rfv_device_put(place.device);
	return err ?: length;
}

static ssize_t ping_stop_store(struct config_item *item, const char *line, size_t length)
{
	servers_stop(current->nsproxy->net_ns);
	return length;
}

static int run_client(struct ping_run *run, struct place *place, const char *line)
{
	struct rfv_destination to = {
		.net = current->nsproxy->net_ns,
		.device = place->device,
		.remote = (struct sockaddr *)&place->address,
		.follow_redirects = true,
	};

	if (sscanf(line, "%u %u %u", &run->count, &run->size, &run->timeout_ms) != 3 ||
	    run->size < PING_MIN_SIZE || run->size > PING_MAX_SIZE || !run->timeout_ms)
		return -EINVAL;
	return rfv_ping_run(run, &to);
}

static ssize_t ping_run_store(struct config_item *item, const char *line, size_t length)
{
	struct run_item *self = container_of(item, struct run_item, item);
	struct place place = {};

	if (atomic_xchg(&self->started, true))
		return -EALREADY;
	self->err = parse_place(&line, &place) ?: run_client(&self->run, &place, line);
	rfv_device_put(place.device);
	complete_all(&self->finished);
	return self->err ?: length;
}

static int describe(char *text, size_t size, int err, u16 reject_reason)
{
	static const struct {
		int err;
		const char *text;
	} outcomes[] = {
		{ 0, "ok" },
		{ -EADDRNOTAVAIL, "the local address is not available" },
		{ -EBADMSG, "the data came back wrong" },
		{ -ECONNRESET, "the peer disconnected" },
		{ -EHOSTUNREACH, "the host is unreachable" },
		{ -EINTR, "interrupted" },
		{ -EINVAL, "invalid address or argument" },
		{ -ELOOP, "redirected in a loop" },
		{ -EMLINK, "redirected too many times" },
		{ -ENETDOWN, "the link is down" },
		{ -ENETRESET, "the path changed" },
		{ -ENETUNREACH, "unreachable: no RDMA device has a route there" },
		{ -ENODEV, "no such device, or it was removed" },
		{ -ENOMEM, "out of memory" },
		{ -ENOSPC, "too many objects: see max_objects of rfv_core" },
		{ -EPROTO, "the peer broke the protocol" },
		{ -ETIMEDOUT, "timed out" },
	};
	size_t i;

	if (err == -ECONNREFUSED && reject_reason == RFV_REJECT_NO_LISTENER)
		return scnprintf(text, size, "rejected: nobody listens on that port\n");
	if (err == -ECONNREFUSED)
		return scnprintf(text, size, "rejected with reason %u\n", reject_reason);
	for (i = 0; i < ARRAY_SIZE(outcomes); i++)
		if (outcomes[i].err == err)
			return scnprintf(text, size, "%s\n", outcomes[i].text);
	return scnprintf(text, size, "the connection failed with %pe\n", ERR_PTR(err));
}

static ssize_t ping_result_show(struct config_item *item, char *page)
{
	struct run_item *self = container_of(item, struct run_item, item);
	const struct rfv_conn_info *info = &self->run.info;
	int used;

	if (!completion_done(&self->finished))
		return -ENODATA;
	used = scnprintf(page, PAGE_SIZE, "%llu %u ", self->run.verified, info->redirects);
	if (info->remote.ss_family == AF_UNSPEC)
		used += scnprintf(page + used, PAGE_SIZE - used, "- ");
	else
		used += scnprintf(page + used, PAGE_SIZE - used, "%pISc ", &info->remote);
	return used + describe(page + used, PAGE_SIZE - used, self->err, info->reject_reason);
}

CONFIGFS_ATTR_WO(ping_, listen);
CONFIGFS_ATTR_WO(ping_, stop);
CONFIGFS_ATTR_WO(ping_, run);
CONFIGFS_ATTR_RO(ping_, result);

static void run_item_release(struct config_item *item)
{
	kfree(container_of(item, struct run_item, item));
}

static struct configfs_attribute *run_attrs[] = { &ping_attr_run, &ping_attr_result, NULL };
static struct configfs_item_operations run_ops = { .release = run_item_release };

static const struct config_item_type run_type = {
	.ct_owner = THIS_MODULE,
	.ct_item_ops = &run_ops,
	.ct_attrs = run_attrs,
};

static struct config_item *run_item_make(struct config_group *group, const char *name)
{
	struct run_item *self = kzalloc(sizeof(*self), GFP_KERNEL);

	if (!self)
		return ERR_PTR(-ENOMEM);
	init_completion(&self->finished);
	config_item_init_type_name(&self->item, name, &run_type);
	return &self->item;
}

static struct configfs_attribute *root_attrs[] = { &ping_attr_listen, &ping_attr_stop, NULL };
static struct configfs_group_operations root_ops = { .make_item = run_item_make };

static const struct config_item_type root_type = {
	.ct_owner = THIS_MODULE,
	.ct_group_ops = &root_ops,
	.ct_attrs = root_attrs,
};

static struct configfs_subsystem subsystem = {
	.su_group.cg_item = { .ci_namebuf = KBUILD_MODNAME, .ci_type = &root_type },
	.su_mutex = __MUTEX_INITIALIZER(subsystem.su_mutex),
};

static int __init rfv_ping_init(void)
{
	config_group_init(&subsystem.su_group);
	return configfs_register_subsystem(&subsystem);
}

static void __exit rfv_ping_exit(void)
{
	struct server_entry *entry, *next;

	configfs_unregister_subsystem(&subsystem);
	list_for_each_entry_safe(entry, next, &servers, node)
		server_destroy(entry);
}

module_init(rfv_ping_init);
module_exit(rfv_ping_exit);
MODULE_DESCRIPTION("Refverbs ping: a client and a server for the protocol of rping");
MODULE_LICENSE("GPL");
