// SPDX-License-Identifier: GPL-2.0-only
/*
 * random_io DISK read|write BYTES COUNT: make COUNT requests at depth 32, within the first
 * 16 MiB, and print the nanoseconds. A write gives each request's place to its first and last
 * word, and a read checks those. With COUNT 0, every place is written or read once, in order.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SPAN	(16 << 20)
#define DEPTH	32

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void aim(struct iocb *request, long place)
{
	long *words = (long *)request->aio_buf;
	long mark = request->aio_lio_opcode == IOCB_CMD_PWRITE ? ~place : 0;

	request->aio_offset = place * request->aio_nbytes;
	words[0] = mark;
	words[request->aio_nbytes / sizeof(long) - 1] = mark;
}

static struct iocb *check(const struct io_event *event)
{
	struct iocb *request = (struct iocb *)event->obj;
	long mark = ~(request->aio_offset / request->aio_nbytes);
	const long *words = (const long *)request->aio_buf;

	if (event->res != (long)request->aio_nbytes || words[0] != mark ||
	    words[request->aio_nbytes / sizeof(long) - 1] != mark)
		errx(1, "place %ld is wrong", ~mark);
	return request;
}

static void measure(struct iocb *requests, long count)
{
	long started = 0, ready = DEPTH, places = SPAN / requests->aio_nbytes;
	long total = count ?: places;
	struct io_event events[DEPTH];
	aio_context_t context = 0;
	struct iocb *idle[DEPTH];
	long long start;

	if (syscall(SYS_io_setup, DEPTH, &context))
		err(1, "io_setup");
	for (int i = 0; i < DEPTH; i++)
		idle[i] = &requests[i];
	start = now();
	for (long done = 0; done < total; done += ready) {
		if (ready > total - started)
			ready = total - started;
		for (int i = 0; i < ready; i++)
			aim(idle[i], count ? random() % places : started + i);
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
	struct iocb requests[DEPTH];
	char *buffers;
	long bytes;
	int disk;

	if (argc != 5)
		errx(2, "usage: random_io DISK read|write BYTES COUNT");
	bytes = atol(argv[3]);
	buffers = aligned_alloc(4096, DEPTH * bytes);
	disk = open(argv[1], O_RDWR | O_DIRECT);
	if (disk < 0 || !buffers)
		err(1, "%s", argv[1]);
	memset(buffers, 1, DEPTH * bytes);
	for (int i = 0; i < DEPTH; i++)
		requests[i] = (struct iocb){
			.aio_lio_opcode = *argv[2] == 'r' ? IOCB_CMD_PREAD : IOCB_CMD_PWRITE,
			.aio_fildes = disk,
			.aio_buf = (long)(buffers + i * bytes),
			.aio_nbytes = bytes,
		};
	measure(requests, atol(argv[4]));
	return 0;
}
