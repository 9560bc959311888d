// SPDX-License-Identifier: GPL-2.0-only
/*
 * The control files in /sys/kernel/config/rfv_ping. Each acts in the network
 * namespace of its writer. Documentation/ping.rst has the formats.
 */
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <net/net_namespace.h>
#include <refverbs/control.h>

#include "ping.h"

struct server_entry {
	struct list_head node;
	u64 net_cookie;
	struct ping_server server;
};

static LIST_HEAD(servers);
static DEFINE_MUTEX(servers_lock);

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

static struct rfv_device *find_device(const struct rfv_place *place)
{
	return *place->device ? rfv_device_find(place->device) : NULL;
}

static int server_add(const struct rfv_place *place, struct rfv_device *device,
		      const struct sockaddr_storage *redirect)
{
	struct server_entry *entry;
	int err;

	entry = kzalloc(sizeof(*entry), GFP_KERNEL);
	if (!entry)
		return -ENOMEM;
	entry->net_cookie = place->net->net_cookie;
	entry->server.redirect = *redirect;
	entry->server.client = rfv_client_register("ping-server");
	err = PTR_ERR_OR_ZERO(entry->server.client);
	if (err) {
		kfree(entry);
		return err;
	}
	err = rfv_ping_listen(&entry->server, place->net, device,
			      (const struct sockaddr *)&place->address);
	if (err) {
		server_destroy(entry);
		return err;
	}
	mutex_lock(&servers_lock);
	list_add_tail(&entry->node, &servers);
	mutex_unlock(&servers_lock);
	return 0;
}

/* ADDRESS PORT DEVICE [REDIRECT] */
static int listen(struct rfv_words *words)
{
	struct sockaddr_storage redirect = {};
	struct rfv_device *device;
	struct rfv_place place;
	int err;

	rfv_word_place(words, &place);
	if (rfv_words_left(words)) {
		rfv_word_address(words, &redirect);
		rfv_words_require(words, redirect.ss_family == place.address.ss_family);
	}
	if (rfv_words_end(words))
		return -EINVAL;

	servers_stop(NULL);
	device = find_device(&place);
	err = PTR_ERR_OR_ZERO(device) ?: server_add(&place, device, &redirect);
	rfv_device_put(device);
	return err;
}

static int stop(struct rfv_words *words)
{
	servers_stop(current->nsproxy->net_ns);
	return 0;
}

/* ADDRESS PORT DEVICE COUNT SIZE TIMEOUT_MS */
static int run_client(void *state, struct rfv_words *words)
{
	struct rfv_destination to = { .follow_redirects = true };
	struct ping_run *run = state;
	struct rfv_place place;
	int err;

	rfv_word_place(words, &place);
	run->count = rfv_word_number(words, 0, U32_MAX);
	run->size = rfv_word_number(words, PING_MIN_SIZE, PING_MAX_SIZE);
	run->timeout_ms = rfv_word_number(words, 1, U32_MAX);
	if (rfv_words_end(words))
		return -EINVAL;

	to.net = place.net;
	to.remote = (struct sockaddr *)&place.address;
	to.device = find_device(&place);
	err = PTR_ERR_OR_ZERO(to.device) ?: rfv_ping_run(run, &to);
	rfv_device_put(to.device);
	return err;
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

static int show_result(const void *state, int err, char *page)
{
	const struct ping_run *run = state;
	const struct rfv_conn_info *info = &run->info;
	int used = scnprintf(page, PAGE_SIZE, "%llu %u ", run->verified, info->redirects);

	if (info->remote.ss_family == AF_UNSPEC)
		used += scnprintf(page + used, PAGE_SIZE - used, "- ");
	else
		used += scnprintf(page + used, PAGE_SIZE - used, "%pISc ", &info->remote);
	return used + describe(page + used, PAGE_SIZE - used, err, info->reject_reason);
}

static const struct rfv_job_type run_type = {
	.request = "run",
	.result = "result",
	.size = sizeof(struct ping_run),
	.once = true,
	.run = run_client,
	.show = show_result,
};

static struct rfv_control control = {
	.owner = THIS_MODULE,
	.files = {
		{ "listen", listen },
		{ "stop", stop },
	},
	.job = &run_type,
};

static int __init rfv_ping_init(void)
{
	return rfv_control_register(&control, KBUILD_MODNAME);
}

static void __exit rfv_ping_exit(void)
{
	struct server_entry *entry, *next;

	rfv_control_unregister(&control);
	list_for_each_entry_safe(entry, next, &servers, node)
		server_destroy(entry);
}

module_init(rfv_ping_init);
module_exit(rfv_ping_exit);
MODULE_DESCRIPTION("Refverbs ping: a client and a server for the protocol of rping");
MODULE_LICENSE("GPL");
