// SPDX-License-Identifier: GPL-2.0-only
/*
 * reader fill DEVICE: write to each word its own offset.
 * reader watch DEVICE: keep direct reads in flight until SIGTERM, or until one
 * fails. A buffer is poisoned as soon as its read ends, and rests for many reads,
 * so a late write to it shows. Once none is in flight, wait for SIGTERM and
 * check them all a last time.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <signal.h>
#include <stdint.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DEPTH	32
#define BUFFERS	256
#define WORDS	2048
#define BYTES	(WORDS * sizeof(__u64))
#define BLOCKS	127	/* the part of the device that is used */
#define POISON	0x6b6b6b6b6b6b6b6bULL

static alignas(4096) __u64 buffers[BUFFERS][WORDS];
static struct iocb requests[BUFFERS];
static int busy[BUFFERS];
static long submitted, succeeded, failed;
static aio_context_t context;
static sigset_t term;

static void poison(int index)
{
	for (int i = 0; i < WORDS; i++)
		buffers[index][i] = POISON;
}

static void check_poison(int index)
{
	for (int i = 0; i < WORDS; i++)
		if (buffers[index][i] != POISON)
			errx(1, "a buffer was written after its read had ended");
}

static void submit(int fd)
{
	static int index;
	struct iocb *request;

	do
		index = (index + 1) % BUFFERS;
	while (busy[index]);
	check_poison(index);
	request = &requests[index];
	/* No two in flight are adjacent, so none is merged. */
	*request = (struct iocb){ .aio_data = index, .aio_fildes = fd, .aio_nbytes = BYTES,
				  .aio_buf = (uintptr_t)buffers[index],
				  .aio_offset = submitted++ * 2 % (BLOCKS - 1) * BYTES };
	busy[index] = 1;
	if (syscall(SYS_io_submit, context, 1, &request) != 1)
		err(1, "io_submit");
}

static void reap(void)
{
	struct io_event event;
	__u64 offset;

	if (syscall(SYS_io_getevents, context, 1, 1, &event, NULL) != 1)
		err(1, "io_getevents");
	if (!busy[event.data])
		errx(1, "a read ended twice");
	busy[event.data] = 0;
	offset = requests[event.data].aio_offset;
	for (int i = 0; event.res == BYTES && i < WORDS; i++)
		if (buffers[event.data][i] != offset + i * sizeof(__u64))
			errx(1, "a read succeeded with the wrong data");
	poison(event.data);
	if (event.res != BYTES)
		failed++;
	else if (++succeeded % DEPTH == 0)
		printf("read %ld\n", succeeded);
}

static int told_to_stop(void)
{
	sigset_t pending;

	return !sigpending(&pending) && sigismember(&pending, SIGTERM);
}

static void watch(int fd)
{
	sigaddset(&term, SIGTERM);
	sigprocmask(SIG_BLOCK, &term, NULL);
	setlinebuf(stdout);
	if (syscall(SYS_io_setup, DEPTH, &context))
		err(1, "io_setup");
	for (int i = 0; i < BUFFERS; i++)
		poison(i);
	do {
		while (!failed && submitted - succeeded - failed < DEPTH && !told_to_stop())
			submit(fd);
		if (submitted > succeeded + failed)
			reap();
	} while (submitted > succeeded + failed || (!failed && !told_to_stop()));
	printf("idle: %ld succeeded, %ld failed\n", succeeded, failed);
	sigwaitinfo(&term, NULL);
	for (int i = 0; i < BUFFERS; i++)
		check_poison(i);
}

static void fill(int fd)
{
	for (size_t i = 0; i < BLOCKS * WORDS; i++)
		buffers[i / WORDS][i % WORDS] = i * sizeof(__u64);
	if (write(fd, buffers, BLOCKS * BYTES) != BLOCKS * BYTES)
		err(1, "write");
}

int main(int argc, char **argv)
{
	int fd = argc == 3 ? open(argv[2], O_RDWR | O_DIRECT) : -1;

	if (fd < 0)
		err(2, "usage: reader fill|watch DEVICE");
	if (strcmp(argv[1], "fill"))
		watch(fd);
	else
		fill(fd);
	return 0;
}
