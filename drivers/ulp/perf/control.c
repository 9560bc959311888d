// SPDX-License-Identifier: GPL-2.0-only
/*
 * The control files, in the configfs subsystem that has the module's name. Each
 * acts in the network namespace of its writer. Documentation/performance.rst has
 * the formats.
 */
#include <linux/configfs.h>
#include <linux/inet.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <net/net_namespace.h>

#include "perf.h"

struct server {
	struct list_head node;
	u64 net_cookie;
	struct perf_site *site;
};

/* A directory: one run of the client. */
struct run_item {
	struct config_item item;
	atomic_t started;
	struct completion succeeded;
	struct perf_run run;
};

static LIST_HEAD(servers);
static DEFINE_MUTEX(servers_lock);

/* ADDRESS PORT DEVICE. Moves @line past them. */
static int parse_place(const char **line, struct perf_place *place)
{
	char address[64], port[8];
	int used;

	if (sscanf(*line, "%63s %7s %31s%n", address, port, place->device, &used) != 3)
		return -EINVAL;
	*line += used;
	if (!strcmp(place->device, "-"))
		place->device[0] = '\0';
	place->net = current->nsproxy->net_ns;
	return inet_pton_with_scope(place->net, AF_UNSPEC, address, port, &place->address);
}

/* LOCAL TEST SIZE DEPTH COUNT IDLE CONTEXT */
static int parse_run(const char *line, struct perf_place *place, struct perf_run *run)
{
	static const char *const tests[] = { "write", "read", "send", "roundtrip", "connect" };
	static const char *const contexts[] = { "softirq", "workqueue" };
	char local[64], test[16], context[16];
	struct perf_job *job = &run->job;
	int test_index, context_index;

	if (sscanf(line, "%63s %15s %u %u %u %u %15s", local, test, &job->size, &job->depth,
		   &job->count, &run->idle, context) != 7)
		return -EINVAL;
	test_index = sysfs_match_string(tests, test);
	context_index = sysfs_match_string(contexts, context);
	job->test = test_index;
	job->workqueue = context_index;
	if (test_index < 0 || context_index < 0 || run->idle > PERF_MAX_IDLE ||
	    !rfv_perf_job_is_valid(job))
		return -EINVAL;
	if (!strcmp(local, "-"))
		return 0;
	return inet_pton_with_scope(place->net, AF_UNSPEC, local, NULL, &place->local);
}

static void server_destroy(struct server *server)
{
	if (!IS_ERR(server->site))
		rfv_perf_site_destroy(server->site);
	kfree(server);
}

/* Those of @net, or all. */
static void servers_stop(const struct net *net)
{
	struct server *server, *next;

	mutex_lock(&servers_lock);
	list_for_each_entry_safe(server, next, &servers, node) {
		if (!net || net->net_cookie == server->net_cookie) {
			list_del(&server->node);
			server_destroy(server);
		}
	}
	mutex_unlock(&servers_lock);
}

static ssize_t perf_listen_store(struct config_item *item, const char *line, size_t length)
{
	struct perf_place place = {};
	struct server *server;
	int err;

	err = parse_place(&line, &place);
	if (err)
		return err;
	server = kzalloc(sizeof(*server), GFP_KERNEL);
	if (!server)
		return -ENOMEM;
	server->net_cookie = place.net->net_cookie;
	server->site = rfv_perf_site_create();
	err = PTR_ERR_OR_ZERO(server->site) ?: rfv_perf_listen(server->site, &place);
	if (err) {
		server_destroy(server);
		return err;
	}
	mutex_lock(&servers_lock);
	list_add_tail(&server->node, &servers);
	mutex_unlock(&servers_lock);
	return length;
}

static ssize_t perf_stop_store(struct config_item *item, const char *line, size_t length)
{
	servers_stop(current->nsproxy->net_ns);
	return length;
}

static ssize_t perf_run_store(struct config_item *item, const char *line, size_t length)
{
	struct run_item *self = container_of(item, struct run_item, item);
	struct perf_place place = {};
	int err;

	if (atomic_xchg(&self->started, true))
		return -EALREADY;
	err = parse_place(&line, &place) ?: parse_run(line, &place, &self->run) ?:
	      rfv_perf_run(&self->run, &place);
	if (!err)
		complete_all(&self->succeeded);
	return err ?: length;
}

static ssize_t perf_result_show(struct config_item *item, char *page)
{
	struct run_item *self = container_of(item, struct run_item, item);

	if (!completion_done(&self->succeeded))
		return -ENODATA;
	return scnprintf(page, PAGE_SIZE, "%llu %llu %lld\n", self->run.elapsed_ns,
			 self->run.busy_ns, self->run.idle_bytes);
}

CONFIGFS_ATTR_WO(perf_, listen);
CONFIGFS_ATTR_WO(perf_, stop);
CONFIGFS_ATTR_WO(perf_, run);
CONFIGFS_ATTR_RO(perf_, result);

static void run_item_release(struct config_item *item)
{
	kfree(container_of(item, struct run_item, item));
}

static struct configfs_attribute *run_attrs[] = { &perf_attr_run, &perf_attr_result, NULL };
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
	init_completion(&self->succeeded);
	config_item_init_type_name(&self->item, name, &run_type);
	return &self->item;
}

static struct configfs_attribute *root_attrs[] = { &perf_attr_listen, &perf_attr_stop, NULL };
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

static int __init rfv_perf_init(void)
{
	config_group_init(&subsystem.su_group);
	return configfs_register_subsystem(&subsystem);
}

static void __exit rfv_perf_exit(void)
{
	configfs_unregister_subsystem(&subsystem);
	servers_stop(NULL);
}

module_init(rfv_perf_init);
module_exit(rfv_perf_exit);
MODULE_DESCRIPTION("Refverbs benchmark: bandwidth, message rate, round trip and connection rate");
MODULE_LICENSE("GPL");
