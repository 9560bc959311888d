// SPDX-License-Identifier: GPL-2.0-only
/*
 * A client's run: its idle connections, and then its job.
 */
#include <linux/mm.h>

#include "perf.h"

#define GREETING_PATIENCE (60 * HZ)

/* A job takes as long as it takes, but a server that is not ours may never greet. */
static int await_step(struct perf_run *run, const struct perf_job *job)
{
	long left = job->test >= PERF_CONNECT ? GREETING_PATIENCE : MAX_SCHEDULE_TIMEOUT;

	left = wait_for_completion_interruptible_timeout(&run->step, left);
	if (left <= 0)
		return left ? -EINTR : -ETIMEDOUT;
	return READ_ONCE(run->err);
}

static int connect_each(struct perf_site *site, const struct perf_job *job, struct perf_run *run,
			u32 count)
{
	int err = 0;

	while (count-- && !err)
		err = rfv_perf_connect(site, job, run) ?: await_step(run, job);
	return err;
}

static s64 free_bytes(void)
{
	struct sysinfo info;

	si_meminfo(&info);
	return (s64)info.freeram * info.mem_unit;
}

/* The first connection makes the PD and the CQ, and is not counted. */
static int open_idle(struct perf_site *site, struct perf_run *run)
{
	struct perf_job job = run->job;
	int err;

	job.test = PERF_CONNECT;
	err = connect_each(site, &job, run, 1);
	if (err || !run->idle)
		return err;
	job.test = PERF_IDLE;
	rcu_barrier();
	run->idle_bytes = free_bytes();
	err = connect_each(site, &job, run, run->idle);
	rcu_barrier();
	run->idle_bytes -= free_bytes();
	return err;
}

static int time_connections(struct perf_site *site, struct perf_run *run)
{
	int err;

	rfv_perf_start_clock(run);
	err = connect_each(site, &run->job, run, run->job.count);
	run->elapsed_ns = ktime_get_ns() - run->started_ns;
	/* What is freed after a grace period is work too, though nobody waits for it. */
	rcu_barrier();
	run->busy_ns = rfv_perf_busy_ns() - run->busy_ns;
	return err;
}

/* Returns 0 if the job has ended, or -ETIME if it has had its time. */
static int run_until_limit(struct perf_site *site, struct perf_run *run)
{
	s64 left = (s64)run->limit_ms * NSEC_PER_MSEC, limit = left;
	int err = rfv_perf_connect(site, &run->job, run);

	while (!err && left > 0) {
		long woken = wait_for_completion_interruptible_timeout(&run->step,
								       nsecs_to_jiffies(left) + 1);
		u64 started = READ_ONCE(run->started_ns);

		if (woken)
			return woken < 0 ? -EINTR : READ_ONCE(run->err);
		if (started)
			left = started + limit - ktime_get_ns();
	}
	return err ?: -ETIME;
}

/* Closing takes time, in which more completes. So the figures are taken before it. */
static int end_at_limit(struct perf_site *site, struct perf_run *run)
{
	u32 completed = READ_ONCE(run->completed);
	u64 elapsed_ns = ktime_get_ns() - run->started_ns;

	rfv_perf_site_destroy(site);
	run->completed = completed;
	run->elapsed_ns = elapsed_ns;
	run->busy_ns = 0;
	return 0;
}

int rfv_perf_run(struct perf_run *run)
{
	struct perf_site *site = rfv_perf_site_create();
	int err;

	if (IS_ERR(site))
		return PTR_ERR(site);
	init_completion(&run->step);
	err = open_idle(site, run);
	if (!err && run->job.test == PERF_CONNECT)
		err = time_connections(site, run);
	else if (!err)
		err = run->limit_ms ? run_until_limit(site, run) :
				      connect_each(site, &run->job, run, 1);
	if (err == -ETIME)
		return end_at_limit(site, run);
	rfv_perf_site_destroy(site);
	return err;
}
