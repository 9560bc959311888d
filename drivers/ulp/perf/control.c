// SPDX-License-Identifier: GPL-2.0-only
/*
 * The control files, in the configfs subsystem that has the module's name. Each
 * acts in the network namespace of its writer. Documentation/performance.rst has
 * the formats.
 */
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <net/net_namespace.h>
#include <refverbs/control.h>

#include "perf.h"

struct server {
	struct list_head node;
	u64 net_cookie;
	struct perf_site *site;
};

static LIST_HEAD(servers);
static DEFINE_MUTEX(servers_lock);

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

static int listen(struct rfv_words *words)
{
	struct rfv_place place;
	struct server *server;
	int err;

	rfv_word_place(words, &place);
	if (rfv_words_end(words))
		return -EINVAL;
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
	return 0;
}

static int stop(struct rfv_words *words)
{
	servers_stop(current->nsproxy->net_ns);
	return 0;
}

/* ADDRESS PORT DEVICE LOCAL TEST SIZE DEPTH COUNT IDLE CONTEXT [MILLISECONDS] */
static int run_client(void *state, struct rfv_words *words)
{
	static const char *const tests[] = { "write", "read", "send", "roundtrip", "connect" };
	static const char *const contexts[] = { "softirq", "workqueue" };
	struct perf_run *run = state;
	struct perf_job *job = &run->job;

	rfv_word_place(words, &run->place);
	if (!rfv_word_is_default(words))
		rfv_word_address(words, &run->local);
	job->test = rfv_word_choice(words, tests, ARRAY_SIZE(tests));
	job->size = rfv_word_number(words, 0, U32_MAX);
	job->depth = rfv_word_number(words, 0, U32_MAX);
	job->count = rfv_word_number(words, 0, U32_MAX);
	run->idle = rfv_word_number(words, 0, PERF_MAX_IDLE);
	job->workqueue = rfv_word_choice(words, contexts, ARRAY_SIZE(contexts));
	if (rfv_words_left(words) && job->test < PERF_ROUND_TRIP)
		run->limit_ms = rfv_word_number(words, 1, PERF_MAX_LIMIT_MS);
	rfv_words_require(words, rfv_perf_job_is_valid(job));
	return rfv_words_end(words) ?: rfv_perf_run(run);
}

static int show_result(const void *state, int err, char *page)
{
	const struct perf_run *run = state;

	if (err)
		return -ENODATA;
	if (run->limit_ms)
		return scnprintf(page, PAGE_SIZE, "%llu %llu %lld %u\n", run->elapsed_ns,
				 run->busy_ns, run->idle_bytes, run->completed);
	return scnprintf(page, PAGE_SIZE, "%llu %llu %lld\n", run->elapsed_ns, run->busy_ns,
			 run->idle_bytes);
}

static const struct rfv_job_type run_type = {
	.request = "run",
	.result = "result",
	.size = sizeof(struct perf_run),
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

static int __init rfv_perf_init(void)
{
	return rfv_control_register(&control, KBUILD_MODNAME);
}

static void __exit rfv_perf_exit(void)
{
	rfv_control_unregister(&control);
	servers_stop(NULL);
}

module_init(rfv_perf_init);
module_exit(rfv_perf_exit);
MODULE_DESCRIPTION("Refverbs benchmark: bandwidth, message rate, round trip and connection rate");
MODULE_LICENSE("GPL");
