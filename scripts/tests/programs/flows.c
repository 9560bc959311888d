// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs flows side by side for a time, and prints a line for each: its bytes, and the
 * nanoseconds at which it began and ended. Nothing is loaded meanwhile, so an idle guest
 * whose time is virtual skips none of it.
 *
 * usage: flows MILLISECONDS STAGGER_MILLISECONDS FLOW...
 *   FLOW: tcp FROM_NAMESPACE TO_NAMESPACE TO_ADDRESS
 *       | rdma NAMESPACE MODULE_DIRECTORY LINE	(as for rfv_perf's "run"; 64 KiB each)
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MESSAGE		65536
#define FLOW_WORDS	4

struct result {
	long long bytes, began, ended;
};

static char buffer[MESSAGE];

static int must(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void enter(const char *namespace)
{
	must(setns(must(open(namespace, O_RDONLY), namespace), CLONE_NEWNET), namespace);
}

static struct result run_tcp(char **words, int milliseconds)
{
	struct sockaddr_in to = { .sin_family = AF_INET, .sin_addr.s_addr = inet_addr(words[2]) };
	struct sockaddr *address = (struct sockaddr *)&to;
	socklen_t length = sizeof(to);
	struct result result = {};
	int listener, in, out;
	pid_t sender;

	enter(words[1]);
	listener = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
	must(bind(listener, address, length), "bind");
	must(listen(listener, 1), "listen");
	must(getsockname(listener, address, &length), "getsockname");
	enter(words[0]);
	out = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
	must(connect(out, address, length), "connect");
	sender = must(fork(), "fork");
	while (!sender)
		must(write(out, buffer, sizeof(buffer)), "write");

	in = must(accept(listener, NULL, NULL), "accept");
	result.began = now();
	do {
		result.bytes += must(recv(in, buffer, sizeof(buffer), MSG_TRUNC), "recv");
		result.ended = now();
	} while (result.ended - result.began < milliseconds * 1000000LL);
	kill(sender, SIGKILL);
	waitpid(sender, NULL, 0);
	return result;
}

static struct result run_rdma(char **words, int milliseconds)
{
	long long elapsed, ignored, completed;
	struct result result;
	char name[32];
	FILE *file;

	enter(words[0]);
	snprintf(name, sizeof(name), "flow-%d", getpid());
	must(chdir(words[1]), words[1]);
	must(mkdir(name, 0700), "mkdir");
	must(chdir(name), name);
	must(dprintf(must(open("run", O_WRONLY), "run"), "%s %d", words[2], milliseconds),
	     words[2]);
	result.ended = now();
	file = fopen("result", "r");
	if (!file || fscanf(file, "%lld %lld %lld %lld", &elapsed, &ignored, &ignored,
			    &completed) != 4)
		errx(1, "no result");
	must(chdir(".."), "chdir");
	must(rmdir(name), "rmdir");
	result.began = result.ended - elapsed;
	result.bytes = completed * MESSAGE;
	return result;
}

int main(int argc, char **argv)
{
	int count = (argc - 3) / FLOW_WORDS, status, failed = 0;
	struct result *results;

	if (count < 1 || (argc - 3) % FLOW_WORDS)
		errx(2, "usage: see the source");
	results = mmap(NULL, count * sizeof(*results), PROT_READ | PROT_WRITE,
		       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	must(results == MAP_FAILED ? -1 : mlockall(MCL_CURRENT), "memory");
	for (int i = 0; i < count; i++) {
		char **words = argv + 3 + i * FLOW_WORDS;

		if (!must(fork(), "fork")) {
			results[i] = (strcmp(words[0], "tcp") ? run_rdma : run_tcp)(words + 1,
										    atoi(argv[1]));
			return 0;
		}
		usleep(1000 * atoi(argv[2]));
	}
	while (wait(&status) > 0)
		failed |= status;
	for (int i = 0; i < count; i++)
		printf("%lld %lld %lld\n", results[i].bytes, results[i].began, results[i].ended);
	return !!failed;
}
