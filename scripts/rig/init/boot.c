// SPDX-License-Identifier: GPL-2.0-only
/*
 * A guest's first process. It mounts the host's root, read-only, under a
 * writable layer in memory, and then serves the host's requests. It is one
 * static program because each program started costs up to half a second on an
 * emulated debug kernel.
 */
#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "init.h"

#define NINEP "trans=virtio,version=9p2000.L,msize=512000,access=any"

static void mount_at(const char *dir, const char *type, const char *source, const char *options)
{
	mkdir(dir, 0755);
	if (mount(source, dir, type, 0, options))
		err(1, "mounting %s on %s", source, dir);
}

static void load_boot_modules(void)
{
	glob_t found;

	if (glob("/*.ko", 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		int fd = must(open(found.gl_pathv[i], O_RDONLY));

		must(syscall(SYS_finit_module, fd, "", 0));
		close(fd);
		unlink(found.gl_pathv[i]);
	}
	globfree(&found);
}

/* On another architecture than the host's, programs that run there cover the host's. */
#ifdef __x86_64__
#define LAYERS "/host"
#else
#define LAYERS "/programs:/host"
#endif

static void enter_host_root(void)
{
	if (strstr(LAYERS, "/programs"))
		mount_at("/programs", "9p", "programs", NINEP ",cache=loose,ro");
	mount_at("/host", "9p", "host", NINEP ",cache=loose,ro");
	mount_at("/memory", "tmpfs", "tmpfs", "size=90%");
	must(mkdir("/memory/upper", 0755));
	must(mkdir("/memory/work", 0755));
	mount_at("/new", "overlay", "overlay",
		 "lowerdir=" LAYERS ",upperdir=/memory/upper,workdir=/memory/work");
	must(chdir("/new"));
	must(mount(".", "/", NULL, MS_MOVE, NULL));
	must(chroot("."));

	mount_at("/dev", "devtmpfs", "devtmpfs", NULL);
	mount_at("/dev/pts", "devpts", "devpts", NULL);
	mount_at("/dev/shm", "tmpfs", "tmpfs", NULL);
	mount_at("/run", "tmpfs", "tmpfs", NULL);
	mount_at("/proc", "proc", "proc", NULL);
	mount_at("/sys", "sysfs", "sysfs", NULL);
	mount_at("/sys/kernel/config", "configfs", "configfs", NULL);
	mount_at("/sys/kernel/debug", "debugfs", "debugfs", NULL);
	mount_at("/sys/kernel/tracing", "tracefs", "tracefs", NULL);
	must(symlink("/proc/self/fd", "/dev/fd"));
	must(symlink("fd/0", "/dev/stdin"));
	must(symlink("fd/1", "/dev/stdout"));
	must(symlink("fd/2", "/dev/stderr"));
}

static void raise_loopback(void)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int fd = must(socket(AF_INET, SOCK_DGRAM, 0));

	must(ioctl(fd, SIOCSIFFLAGS, &request));
	close(fd);
}

/* The port appears some time after its driver, and its name has the device's number. */
static int open_port(void)
{
	glob_t found;

	while (glob("/dev/vport*p1", 0, NULL, &found))
		usleep(10000);
	return must(open(found.gl_pathv[0], O_RDWR | O_CLOEXEC));
}

int main(void)
{
	load_boot_modules();
	enter_host_root();
	raise_loopback();
	must(sethostname("guest", strlen("guest")));
	serve(open_port());
}
