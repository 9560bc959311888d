// SPDX-License-Identifier: GPL-2.0-only
/*
 * "random_reads DISK 0" gives each block its number, at both ends. "random_reads
 * DISK COUNT" reads COUNT blocks at depth 32, checks them, and prints the
 * nanoseconds. It adds far less to the cost of a read than fio does.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define BLOCK	4096
#define WORDS	(BLOCK / sizeof(long))
#define BLOCKS	1024
#define DEPTH	32

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void fill(int disk, long *block)
{
	for (long number = 0; number < BLOCKS; number++) {
		block[0] = ~number;
		block[WORDS - 1] = ~number;
		if (write(disk, block, BLOCK) != BLOCK)
			err(1, "write");
	}
}

static struct iocb *check(const struct io_event *event)
{
	struct iocb *request = (struct iocb *)event->obj;
	const long *block = (const long *)request->aio_buf;
	long expected = ~(request->aio_offset / BLOCK);

	if (event->res != BLOCK || block[0] != expected || block[WORDS - 1] != expected)
		errx(1, "block %ld came back wrong", ~expected);
	return request;
}

static void measure(int disk, long *blocks, long count)
{
	struct iocb requests[DEPTH], *idle[DEPTH];
	long started = 0, done = 0, ready = DEPTH;
	struct io_event events[DEPTH];
	aio_context_t context = 0;
	long long start;

	if (syscall(SYS_io_setup, DEPTH, &context))
		err(1, "io_setup");
	for (int i = 0; i < DEPTH; i++) {
		requests[i] = (struct iocb){
			.aio_fildes = disk,
			.aio_buf = (long)(blocks + i * WORDS),
			.aio_nbytes = BLOCK,
		};
		idle[i] = &requests[i];
	}
	for (start = now(); done < count; done += ready) {
		if (ready > count - started)
			ready = count - started;
		for (int i = 0; i < ready; i++)
			idle[i]->aio_offset = random() % BLOCKS * BLOCK;
		if (syscall(SYS_io_submit, context, ready, idle) != ready)
			err(1, "io_submit");
		started += ready;
		ready = syscall(SYS_io_getevents, context, 1, DEPTH, events, NULL);
		if (ready < 0)
			err(1, "io_getevents");
		for (int i = 0; i < ready; i++)
			idle[i] = check(&events[i]);
	}
	printf("%lld\n", now() - start);
}

int main(int argc, char **argv)
{
	long *blocks = aligned_alloc(BLOCK, DEPTH * BLOCK);
	int disk;

	if (argc != 3)
		errx(2, "usage: random_reads DISK COUNT");
	disk = open(argv[1], O_RDWR | O_DIRECT);
	if (disk < 0 || !blocks)
		err(1, "%s", argv[1]);
	if (atol(argv[2]))
		measure(disk, blocks, atol(argv[2]));
	else
		fill(disk, blocks);
	return 0;
}
