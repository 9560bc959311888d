// SPDX-License-Identifier: GPL-2.0-only
/*
 * Clients: their workers, their limit, and the one wait for a ULP.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/cpu.h>
#include <linux/module.h>
#include <refverbs/compat.h>

#include "core.h"

/* Between reports of a stuck unregister, after the first. */
#define RFV_STUCK_REPEAT	(30 * HZ)

static unsigned int stuck_ms = 5000;
module_param(stuck_ms, uint, 0644);
MODULE_PARM_DESC(stuck_ms, "How long an unregister waits before it names what is held");

/* Guards rfv_clients; nothing is allocated under it. */
DEFINE_MUTEX(rfv_clients_lock);
LIST_HEAD(rfv_clients);

/* Destroying a workqueue also waits for its last function to return. */
static void rfv_client_free(struct rfv_client *client)
{
	if (client->work_wq)
		destroy_workqueue(client->work_wq);
	if (client->completion_wq)
		destroy_workqueue(client->completion_wq);
	if (client->callback_wq)
		destroy_workqueue(client->callback_wq);
	xa_destroy(&client->labels);
	mutex_destroy(&client->adoption_lock);
	mutex_destroy(&client->objects_lock);
	kfree(client);
}

struct rfv_client *rfv_client_register(const char *name)
{
	struct rfv_client *client;

	if (!rfv_may_sleep(__func__))
		return ERR_PTR(-EDEADLK);
	client = rfv_zalloc(sizeof(*client), GFP_KERNEL);
	if (!client)
		return ERR_PTR(-ENOMEM);

	strscpy(client->name, name, sizeof(client->name));
	refcount_set(&client->live, 1);
	init_completion(&client->idle);
	rfv_close_set_init(&client->members);
	mutex_init(&client->objects_lock);
	mutex_init(&client->adoption_lock);
	INIT_LIST_HEAD(&client->objects);
	spin_lock_init(&client->shared_lock);
	hash_init(client->shared);
	xa_init(&client->labels);

	/*
	 * Storage depends on all three, so each has a rescuer. None is subject
	 * to concurrency management, where a busy callback would hold up others.
	 */
	client->callback_wq = alloc_workqueue("rfv/%.20s", WQ_MEM_RECLAIM | WQ_UNBOUND, 0, name);
	client->work_wq = alloc_workqueue("rfv_work/%.14s", WQ_MEM_RECLAIM | WQ_UNBOUND, 0, name);
	client->completion_wq = alloc_workqueue("rfv_cq/%.16s",
						WQ_MEM_RECLAIM | WQ_HIGHPRI | WQ_CPU_INTENSIVE |
						WQ_PERCPU, 0, name);
	if (!client->callback_wq || !client->work_wq || !client->completion_wq) {
		rfv_client_free(client);
		return ERR_PTR(-ENOMEM);
	}

	mutex_lock(&rfv_clients_lock);
	list_add_tail(&client->node, &rfv_clients);
	mutex_unlock(&rfv_clients_lock);
	return client;
}
EXPORT_SYMBOL_GPL(rfv_client_register);

static bool rfv_client_is_calling_back(struct rfv_client *client)
{
	struct rfv_object *object;
	bool found = false;

	mutex_lock(&client->objects_lock);
	list_for_each_entry(object, &client->objects, client_node)
		found |= READ_ONCE(object->runner) == current;
	mutex_unlock(&client->objects_lock);
	return found;
}

static void rfv_client_report_stuck(struct rfv_client *client)
{
	char holds[RFV_HOLDS_TEXT_MAX];
	struct rfv_object *object;

	mutex_lock(&client->objects_lock);
	list_for_each_entry(object, &client->objects, client_node) {
		const char *label = rfv_object_label(object) ?: "";

		rfv_object_describe_holds(object, holds, sizeof(holds));
		pr_warn("unregistering %s waits for %s %u%s%*pE, %s%s%s%s\n",
			client->name, object->class->name, object->id, *label ? " " : "",
			(int)strlen(label), label,
			rfv_state_name(READ_ONCE(object->state)),
			READ_ONCE(object->runner) ? ", in a callback" : "",
			*holds ? ", held by " : "", holds);
	}
	mutex_unlock(&client->objects_lock);
}

static long rfv_do_nothing(void *unused)
{
	return 0;
}

/* An RCU grace period does not imply this on a kernel with CONFIG_PREEMPT_COUNT. */
static void rfv_switch_tasks_on_each_cpu(void)
{
	unsigned int cpu;

	cpus_read_lock();
	for_each_online_cpu(cpu)
		work_on_cpu(cpu, rfv_do_nothing, NULL);
	cpus_read_unlock();
}

/*
 * Every call has ended, but a callback that resumed one may not have returned. It does not
 * sleep again, so it is gone once each task has slept, and each CPU has left its interrupts.
 * <refverbs/service.h> sees to it that a preemptible kernel with a service has Tasks RCU.
 */
static void rfv_client_await_backends(struct rfv_client *client)
{
	if (!client->serves)
		return;
	if (IS_ENABLED(CONFIG_PREEMPTION))
		synchronize_rcu_tasks();
	else
		rfv_switch_tasks_on_each_cpu();
	synchronize_rcu();
}

void rfv_client_unregister(struct rfv_client *client)
{
	unsigned long patience = msecs_to_jiffies(READ_ONCE(stuck_ms));
	unsigned int mappings;

	if (!rfv_may_sleep(__func__))
		return;
	if (rfv_client_is_calling_back(client)) {
		rfv_misuse(RFV_MISUSE_UNREGISTER,
			   "client %s is unregistered from its own callback, and stays",
			   client->name);
		return;
	}

	rfv_close_set_close(&client->members, -ESHUTDOWN);
	rfv_client_uncharge(client);
	while (!wait_for_completion_timeout(&client->idle, patience)) {
		rfv_client_report_stuck(client);
		patience = RFV_STUCK_REPEAT;
	}
	rfv_client_await_backends(client);

	mappings = rfv_mappings_revoke(NULL, client);
	if (mappings)
		rfv_misuse(RFV_MISUSE_MAPPING, "client %s left %u mappings", client->name,
			   mappings);

	mutex_lock(&rfv_clients_lock);
	list_del(&client->node);
	mutex_unlock(&rfv_clients_lock);
	rfv_client_free(client);
}
EXPORT_SYMBOL_GPL(rfv_client_unregister);
