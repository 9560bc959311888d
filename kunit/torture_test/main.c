// SPDX-License-Identifier: GPL-2.0-only
/*
 * Drives the torture: threads, a timer and a hard interrupt meddle at random,
 * while the test's own thread removes devices and unregisters clients.
 *
 * The seed fixes the stream of choices. Who draws which depends on scheduling, so
 * a seed repeats a run's mixture but not its interleaving.
 */
#include <kunit/test.h>
#include <linux/hrtimer.h>
#include <linux/inet.h>
#include <linux/jhash.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <net/inet_ecn.h>
#include <refverbs/compat/kunit.h>
#include <refverbs/diag.h>
#include <refverbs/pair.h>

#include "torture.h"

#define TENANTS		3
#define DRIVERS		2
#define MAX_LIVE_CONNS	40
#define OVERTIME	2000	/* further lifetimes, while something is unreached */

static unsigned int seed = 1;
module_param(seed, uint, 0);
MODULE_PARM_DESC(seed, "Seeds every choice");

static unsigned int lifetimes = 400;
module_param(lifetimes, uint, 0);
MODULE_PARM_DESC(lifetimes, "Run until this many connections have been released");

static unsigned int removals = 8;
module_param(removals, uint, 0);
MODULE_PARM_DESC(removals, "How often to remove a device, and to unregister a client");

static char *address;
module_param(address, charp, 0);
MODULE_PARM_DESC(address, "Connect to this address of our own, and leave its device to the caller");

/* What a run on the pair must reach, and how often the removed devices counted that. */
static const char *const transport_events[] = { "kept", "gaps", "cnps_sent", "cnps_received" };
static long removed_counts[ARRAY_SIZE(transport_events)];

atomic_t tallies[TALLIES];

static struct tenant tenants[TENANTS];
static struct task_struct *drivers[DRIVERS];
static struct rfv_pair *pair;
static struct timer_list softirq_timer;
static struct hrtimer hardirq_timer;
static DECLARE_WAIT_QUEUE_HEAD(progress);
static atomic_t draws;

u32 roll(u32 sides)
{
	return jhash_1word(atomic_inc_return(&draws), seed) % sides;
}

void check_contract(bool holds, const char *rule, const char *function)
{
	if (!holds)
		WARN(atomic_inc_return(&tallies[BREACHES]) == 1, "seed %u: %s: breach of %s\n",
		     seed, function, rule);
}

bool is_driver_thread(void)
{
	int i;

	for (i = 0; i < DRIVERS; i++)
		if (READ_ONCE(drivers[i]) == current)
			return true;
	return false;
}

void lifetime_ended(void)
{
	atomic_inc(&tallies[LIFETIMES]);
	wake_up(&progress);
}

/* A port is always of the same family and end, so most connects find their listener. */
struct sockaddr *server_address(u16 port, bool listening, struct sockaddr_storage *storage)
{
	char service[8];

	if (pair) {
		rfv_pair_address(pair, listening || roll(64) ? port & 1 : RFV_PAIR_SILENT,
				 port & 2 ? AF_INET6 : AF_INET, port, storage);
		return (struct sockaddr *)storage;
	}
	snprintf(service, sizeof(service), "%u", port);
	memset(storage, 0, sizeof(*storage));
	inet_pton_with_scope(&init_net, AF_UNSPEC, address, service, storage);
	return (struct sockaddr *)storage;
}

/* The pair delivers the ECN field as it is, so some connections have all their packets marked. */
u8 any_traffic_class(void)
{
	return pair && !roll(4) ? INET_ECN_CE : 0;
}

static struct tenant *any_tenant(void)
{
	return &tenants[roll(TENANTS)];
}

static void softirq_meddle(struct timer_list *timer)
{
	meddle(any_tenant(), false);
	mod_timer(timer, jiffies + 2);
}

static enum hrtimer_restart hardirq_meddle(struct hrtimer *timer)
{
	meddle(any_tenant(), false);
	hrtimer_forward_now(timer, ms_to_ktime(11));
	return HRTIMER_RESTART;
}

static void drive_once(struct tenant *tenant)
{
	u32 choice = roll(8);

	if (choice < 2)
		meddle(tenant, true);
	else if (choice == 2)
		conn_listen(tenant);
	else if (choice == 3 && !roll(4))
		create_something(tenant);
	else if (choice > 5)
		conn_connect(tenant);
}

static bool crowded(void)
{
	return atomic_read(&tallies[LIVE_CONNS]) > MAX_LIVE_CONNS;
}

static int drive(void *unused)
{
	while (!kthread_should_stop()) {
		struct tenant *tenant = any_tenant();

		if (crowded()) {
			meddle(tenant, true);
			wait_event_idle_timeout(progress, !crowded(), 1);
		} else if (down_read_trylock(&tenant->alive)) {
			drive_once(tenant);
			up_read(&tenant->alive);
		}
		schedule();
	}
	return 0;
}

static void tenant_start(struct kunit *test, struct tenant *tenant)
{
	struct rfv_client *client = rfv_client_register("torture");

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, client);
	tenant->client = client;
	spin_lock_irq(&tenant->lock);
	tenant->leaving = false;
	spin_unlock_irq(&tenant->lock);
}

static void tenant_stop(struct tenant *tenant)
{
	slots_empty(tenant);
	rfv_client_unregister(tenant->client);
	CONTRACT(!atomic_read(&tenant->actors) && !atomic_read(&tenant->callbacks));
	atomic_inc(&tallies[UNREGISTERS]);
}

static void tenant_replace(struct kunit *test, struct tenant *tenant)
{
	down_write(&tenant->alive);
	tenant_stop(tenant);
	tenant_start(test, tenant);
	up_write(&tenant->alive);
}

static void add_faults(struct kunit *test, unsigned int end)
{
	static const char *const gap_openers[] = { "WRITE_FIRST", "READ_RESPONSE_FIRST" };
	struct rfv_device *device = rfv_pair_device(pair, end);
	struct rfv_fault fault = { .rate = RFV_FAULT_PERCENT / 2 };

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, device);
	for (fault.action = RFV_FAULT_DROP; fault.action <= RFV_FAULT_CORRUPT; fault.action++) {
		fault.seed = roll(U32_MAX);
		fault.delay_ms = fault.action == RFV_FAULT_DELAY ? 8 : 0;
		KUNIT_EXPECT_EQ(test, rfv_fault_add(device, &fault), 0);
	}
	/* Connections are short, so it takes more to have them close amid a repair. */
	for (int i = 0; i < ARRAY_SIZE(gap_openers); i++) {
		fault = (struct rfv_fault){ RFV_FAULT_DROP, gap_openers[i],
					    .rate = 25 * RFV_FAULT_PERCENT, .seed = roll(U32_MAX) };
		KUNIT_EXPECT_EQ(test, rfv_fault_add(device, &fault), 0);
	}
	rfv_device_put(device);
}

static long device_count(struct kunit *test, unsigned int end, const char *event)
{
	struct rfv_device *device = rfv_pair_device(pair, end);
	long count;

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, device);
	count = rfv_counter_read(rfv_device_attr_of(device)->name, "soft", event);
	rfv_device_put(device);
	return count;
}

static long transport_count(struct kunit *test, unsigned int nth)
{
	return removed_counts[nth] + device_count(test, 0, transport_events[nth]) +
	       device_count(test, 1, transport_events[nth]);
}

static void device_replace(struct kunit *test, unsigned int end)
{
	for (int i = 0; i < ARRAY_SIZE(transport_events); i++)
		removed_counts[i] += device_count(test, end, transport_events[i]);
	rfv_pair_remove(pair, end);
	atomic_inc(&tallies[REMOVALS]);
	KUNIT_ASSERT_EQ(test, rfv_pair_add(pair, end), 0);
	add_faults(test, end);
}

static void torture_stop(void *unused)
{
	int i;

	for (i = 0; i < DRIVERS; i++)
		if (drivers[i])
			kthread_stop(xchg(&drivers[i], NULL));
	for (i = 0; i < TENANTS; i++)
		if (!tenants[i].leaving)
			tenant_stop(&tenants[i]);
	hrtimer_cancel(&hardirq_timer);
	timer_shutdown_sync(&softirq_timer);
}

static void torture_start(struct kunit *test)
{
	int i;

	for (i = 0; i < TENANTS; i++) {
		init_rwsem(&tenants[i].alive);
		spin_lock_init(&tenants[i].lock);
		tenants[i].leaving = true;
	}
	timer_setup(&softirq_timer, softirq_meddle, 0);
	/* It runs in a hard interrupt, except with PREEMPT_RT, where none may take a spinlock. */
	hrtimer_setup(&hardirq_timer, hardirq_meddle, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	KUNIT_ASSERT_EQ(test, kunit_add_action(test, torture_stop, NULL), 0);

	for (i = 0; i < TENANTS; i++)
		tenant_start(test, &tenants[i]);
	mod_timer(&softirq_timer, jiffies);
	hrtimer_start(&hardirq_timer, 0, HRTIMER_MODE_REL);
	for (i = 0; i < DRIVERS; i++) {
		struct task_struct *driver = kthread_run(drive, NULL, "rfv_torture/%d", i);

		KUNIT_ASSERT_NOT_ERR_OR_NULL(test, driver);
		WRITE_ONCE(drivers[i], driver);
	}
}

static unsigned int tally(enum tally which)
{
	return atomic_read(&tallies[which]);
}

/* Idle connections that everybody has forgotten can use up the allowance: clear them. */
static void await_lifetimes(struct kunit *test, unsigned int goal)
{
	while (tally(LIFETIMES) < goal && !tally(BREACHES)) {
		unsigned int before = tally(LIFETIMES);

		wait_event_idle_timeout(progress, tally(LIFETIMES) >= goal, HZ);
		if (tally(LIFETIMES) < min(goal, before + 4))
			tenant_replace(test, any_tenant());
	}
}

/* Timing decides how much traffic a connection lives to see, so a short run may need more. */
static void await_transport_events(struct kunit *test)
{
	unsigned int limit = tally(LIFETIMES) + OVERTIME;

	for (int i = 0; i < ARRAY_SIZE(transport_events); i++) {
		while (!transport_count(test, i) && tally(LIFETIMES) < limit && !tally(BREACHES))
			await_lifetimes(test, tally(LIFETIMES) + MAX_LIVE_CONNS);
		kunit_info(test, "%s %ld\n", transport_events[i], transport_count(test, i));
		KUNIT_EXPECT_GT_MSG(test, transport_count(test, i), 0, "seed %u", seed);
	}
}

static void the_contract_holds_under_torture(struct kunit *test)
{
	unsigned int round, rounds = max(removals, 1U);

	kunit_info(test, "seed %u\n", seed);
	if (!address) {
		pair = rfv_kunit_pair(test, 256);
		add_faults(test, 0);
		add_faults(test, 1);
	}
	torture_start(test);
	for (round = 1; round <= 2 * rounds && !tally(BREACHES); round++) {
		await_lifetimes(test, div_u64((u64)lifetimes * round, 2 * rounds));
		if (round % 2)
			tenant_replace(test, any_tenant());
		else if (pair && removals)
			device_replace(test, roll(2));
	}
	if (pair)
		await_transport_events(test);
	kunit_release_action(test, torture_stop, NULL);

	kunit_info(test, "lifetimes %u established %u completions %u removals %u unregisters %u\n",
		   tally(LIFETIMES), tally(ESTABLISHED), tally(COMPLETIONS), tally(REMOVALS),
		   tally(UNREGISTERS));
	KUNIT_EXPECT_EQ_MSG(test, tally(BREACHES), 0, "seed %u", seed);
	KUNIT_EXPECT_EQ_MSG(test, tally(LIVE_CONNS), 0, "seed %u", seed);
	KUNIT_EXPECT_GT_MSG(test, tally(ESTABLISHED), lifetimes / 20, "seed %u", seed);
}

static struct kunit_case torture_cases[] = {
	KUNIT_CASE_SLOW(the_contract_holds_under_torture),
	{}
};

static struct kunit_suite torture_suite = {
	.name = "rfv_torture",
	.test_cases = torture_cases,
};

kunit_test_suite(torture_suite);

MODULE_DESCRIPTION("Refverbs: a seeded torture of the lifetime contract");
MODULE_LICENSE("GPL");
