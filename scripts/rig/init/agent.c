// SPDX-License-Identifier: GPL-2.0-only
/*
 * Serves the host's requests, which ../machine.py makes. Each runs as a job,
 * in a process of its own, so that one which blocks in the kernel stops no
 * other. The host is trusted.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/types.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init.h"

#define MAX_JOBS	256
#define MAX_WORDS	1024
#define CHUNK		16384

enum frame_type {
	/* To the host */
	FRAME_STDOUT,
	FRAME_STDERR,
	FRAME_EXIT,	/* value: the status */
	/* From the host */
	FRAME_START,	/* value: how many words precede the data; see run_job() */
	FRAME_SIGNAL,	/* value: the signal */
	FRAME_SETENV,	/* a NAME=VALUE for later jobs */
};

struct frame {
	__u32 type;
	__u32 job;
	__u32 value;
	__u32 length;	/* of the bytes that follow */
};

/* A slot is free once its process has gone and both of its pipes have closed. */
static struct job {
	__u32 id;
	pid_t pid;
	int pipes[2];	/* by frame type; 0 when closed */
} jobs[MAX_JOBS];

static int host;

static void write_all(int fd, const char *data, size_t length)
{
	for (size_t done = 0; done < length;)
		done += must(write(fd, data + done, length - done));
}

static void receive(void *data, size_t length)
{
	for (size_t done = 0; done < length;)
		done += must(read(host, (char *)data + done, length - done));
}

static int copy_out(const char *path)
{
	int fd = open(path, O_RDONLY);
	char data[CHUNK];
	ssize_t length;

	if (fd < 0)
		return -1;
	while ((length = read(fd, data, sizeof(data))) > 0)
		write_all(STDOUT_FILENO, data, length);
	return length;
}

/* A control file must get its text in one write, and a binary one may fail at close. */
static int copy_in(const char *path, const char *data, size_t length)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);

	if (fd < 0)
		return -1;
	do {
		ssize_t done = write(fd, data, length);

		if (done < 0)
			return -1;
		data += done;
		length -= done;
	} while (length);
	return close(fd);
}

static int list(const char *path)
{
	DIR *dir = opendir(path);
	struct dirent *entry;

	if (!dir)
		return -1;
	while ((entry = readdir(dir)))
		puts(entry->d_name);
	return fflush(stdout);
}

/* The calls that are made without starting a program. */
static int call(const char *name, char **args, const char *data, size_t length)
{
	if (!strcmp(name, "read"))
		return copy_out(args[0]);
	if (!strcmp(name, "write"))
		return copy_in(args[0], data, length);
	if (!strcmp(name, "list"))
		return list(args[0]);
	if (!strcmp(name, "mkdir"))
		return mkdir(args[0], 0755);
	if (!strcmp(name, "remove"))
		return remove(args[0]);
	if (!strcmp(name, "symlink"))
		return symlink(args[0], args[1]);
	if (!strcmp(name, "mount"))
		return mount(args[0], args[1], args[2], 0, args[3]);
	if (!strcmp(name, "rmmod"))
		return syscall(SYS_delete_module, args[0], O_NONBLOCK);
	if (!strcmp(name, "killall"))
		return kill(-1, SIGKILL) && errno != ESRCH ? -1 : 0;
	errno = EINVAL;
	return -1;
}

/*
 * The words are a directory, a network namespace's file or "", and then either
 * "exec" and a command, or one of the calls above, whose status is its errno.
 * Does not return.
 */
static void run_job(const struct frame *frame, char *data)
{
	char *words[MAX_WORDS + 1] = {}, *end = data + frame->length;
	sigset_t none;

	if (frame->value > MAX_WORDS)
		errx(126, "too many arguments");
	for (size_t i = 0; i < frame->value; i++) {
		words[i] = data;
		data += strlen(data) + 1;
	}
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setsid();
	if (chdir(words[0]))
		err(126, "%s", words[0]);
	if (*words[1] && setns(open(words[1], O_RDONLY | O_CLOEXEC), CLONE_NEWNET))
		err(126, "cannot enter %s", words[1]);
	if (strcmp(words[2], "exec"))
		_exit(call(words[2], &words[3], data, end - data) ? errno : 0);
	execvp(words[3], &words[3]);
	err(127, "%s", words[3]);
}

static void start_job(const struct frame *frame, char *data)
{
	struct job *job = jobs;
	int out[2], errors[2];

	while (job->pid || job->pipes[FRAME_STDOUT] || job->pipes[FRAME_STDERR])
		if (++job == jobs + MAX_JOBS)
			errx(1, "more than %d jobs", MAX_JOBS);
	must(pipe2(out, O_CLOEXEC));
	must(pipe2(errors, O_CLOEXEC));
	job->id = frame->job;
	job->pid = must(fork());
	if (!job->pid) {
		dup2(out[1], STDOUT_FILENO);
		dup2(errors[1], STDERR_FILENO);
		run_job(frame, data);
	}
	close(out[1]);
	close(errors[1]);
	fcntl(out[0], F_SETFL, O_NONBLOCK);
	fcntl(errors[0], F_SETFL, O_NONBLOCK);
	job->pipes[FRAME_STDOUT] = out[0];
	job->pipes[FRAME_STDERR] = errors[0];
}

static void take_request(void)
{
	struct frame frame;
	char *data;

	receive(&frame, sizeof(frame));
	data = calloc(1, frame.length + 1);
	if (!data)
		err(1, "a request of %u bytes", frame.length);
	receive(data, frame.length);

	if (frame.type == FRAME_SETENV) {
		putenv(data);
		return;
	}
	if (frame.type == FRAME_START)
		start_job(&frame, data);
	else
		/* A job that has only just started has no process group yet. */
		for (struct job *job = jobs; job < jobs + MAX_JOBS; job++)
			if (job->pid && job->id == frame.job && kill(-job->pid, frame.value))
				kill(job->pid, frame.value);
	free(data);
}

/* Returns whether there may be more to forward. */
static int forward(struct job *job, enum frame_type type)
{
	struct {
		struct frame frame;
		char data[CHUNK];
	} message;
	ssize_t length;

	if (!job->pipes[type])
		return 0;
	length = read(job->pipes[type], message.data, CHUNK);
	if (length > 0) {
		message.frame = (struct frame){ type, job->id, 0, length };
		write_all(host, (char *)&message, sizeof(message.frame) + length);
	} else if (!length) {
		close(job->pipes[type]);
		job->pipes[type] = 0;
	}
	return length == CHUNK;
}

/* A job's output goes before its status. Its pipes stay, for any daemon that it left. */
static void finish_job(struct job *job, int status)
{
	struct frame frame = { .type = FRAME_EXIT, .job = job->id };

	while (forward(job, FRAME_STDOUT) || forward(job, FRAME_STDERR))
		;
	frame.value = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	write_all(host, (char *)&frame, sizeof(frame));
	job->pid = 0;
}

static void reap(int signals)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	must(read(signals, &info, sizeof(info)));
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		for (struct job *job = jobs; job < jobs + MAX_JOBS; job++)
			if (job->pid == pid)
				finish_job(job, status);
}

void serve(int port)
{
	struct pollfd fds[2 + 2 * MAX_JOBS];
	struct frame ready = { .type = FRAME_EXIT };
	sigset_t children;

	host = port;
	must(dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO));
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	sigprocmask(SIG_BLOCK, &children, NULL);
	fds[0] = (struct pollfd){ host, POLLIN, 0 };
	fds[1] = (struct pollfd){ must(signalfd(-1, &children, SFD_CLOEXEC)), POLLIN, 0 };
	/* Job 0 is the boot. */
	write_all(host, (char *)&ready, sizeof(ready));

	for (;;) {
		for (int i = 0; i < 2 * MAX_JOBS; i++)
			fds[2 + i] = (struct pollfd){ jobs[i / 2].pipes[i % 2] ?: -1, POLLIN, 0 };
		must(poll(fds, 2 + 2 * MAX_JOBS, -1));
		for (int i = 0; i < 2 * MAX_JOBS; i++)
			if (fds[2 + i].revents)
				forward(&jobs[i / 2], i % 2);
		if (fds[1].revents)
			reap(fds[1].fd);
		if (fds[0].revents & POLLIN)
			take_request();
	}
}
