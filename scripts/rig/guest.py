# SPDX-License-Identifier: GPL-2.0-only
"""What tests and scripts do with a guest."""

import itertools
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from .build import TOP, built
from .machine import TIMEOUT, Frame, GuestError, Hardware, Job, Machine

Command = str | Sequence[object]

# The scripts come last, so that "test" still means the system's.
PATH = f"/usr/sbin:/usr/bin:/sbin:/bin:{TOP}/scripts"
ENVIRONMENT = {"PATH": PATH, "HOME": "/root", "PYTHONDONTWRITEBYTECODE": "1"}
# Linux patches its code by way of a breakpoint. Rarely, another emulated CPU goes on
# running QEMU's translation of that breakpoint after it is gone.
STALE_BREAKPOINT = "Oops: int3"


def argv_of(command: Command) -> list[str]:
    """A string is a bash command line; bash is started only if the line needs it."""
    if not isinstance(command, str):
        return [str(word) for word in command]
    words = command.split()
    if re.fullmatch(r"[\w ./:=,@%+-]+", command) and shutil.which(words[0], path=PATH):
        return words
    return ["bash", "-e", "-o", "pipefail", "-c", command]


class Node:
    """A network namespace of a guest. Only run and start cost the time to start a program."""

    def __init__(self, machine: Machine, netns: str = "") -> None:
        self.machine = machine
        self.netns = netns

    def _start(self, words: Sequence[str], name: str, data: bytes = b"", echo: bool = False,
               cwd: Path = TOP) -> Job:
        netns = self.netns and f"/run/netns/{self.netns}"
        return self.machine.start([str(cwd), netns, *words], name, data, echo)

    def start(self, command: Command, *, echo: bool = False, cwd: Path = TOP) -> Job:
        """Start a command in the background; with echo, its output is also ours."""
        argv = argv_of(command)
        name = command if isinstance(command, str) else shlex.join(argv)
        return self._start(["exec", *argv], name, echo=echo, cwd=cwd)

    def run(self, command: Command, *, check: bool = True, timeout: float | None = TIMEOUT,
            echo: bool = False, cwd: Path = TOP) -> Job:
        """Run a command to its end; with check, any status but 0 is an error."""
        return self.start(command, echo=echo, cwd=cwd).wait(check, timeout)

    def call(self, name: str, *args: str | Path, data: bytes = b"",
             timeout: float = TIMEOUT) -> str:
        """Make one of the calls in init/agent.c; a failure raises OSError, with its errno."""
        words = [name, *map(str, args)]
        job = self._start(words, " ".join(words), data, cwd=Path("/")).wait(False, timeout)
        if job.returncode:
            raise OSError(job.returncode, job.stderr or os.strerror(job.returncode), job.name)
        return job.stdout

    def read(self, path: str | Path) -> str:
        return self.call("read", path)

    def write(self, path: str | Path, data: str | bytes, timeout: float = TIMEOUT) -> None:
        self.call("write", path, data=data.encode() if isinstance(data, str) else data,
                  timeout=timeout)

    def listdir(self, path: str | Path) -> list[str]:
        return sorted(set(self.call("list", path).splitlines()) - {".", ".."})

    def mkdir(self, path: str | Path) -> None:
        self.call("mkdir", path)

    def remove(self, path: str | Path) -> None:
        """Remove a file, a link or an empty directory."""
        self.call("remove", path)

    def symlink(self, target: str | Path, path: str | Path) -> None:
        self.call("symlink", target, path)

    def ip(self, *commands: str) -> None:
        """Run several ip(8) commands in one process."""
        self.write("/run/ip-batch", "\n".join(commands) + "\n")
        self.run("ip -batch /run/ip-batch")

    def wait_until(self, condition: Callable[[], object], what: str = "a condition",
                   timeout: float = TIMEOUT) -> None:
        """Poll for a state that the guest does not announce."""
        deadline = time.monotonic() + timeout
        while not condition():
            if time.monotonic() > deadline:
                raise GuestError(f"timed out after {timeout} s, waiting for {what}")
            time.sleep(0.1)

    def wait_rdma_listener(self, port: int) -> None:
        """Wait until something listens on a port of Linux's rdma_cm."""
        def listening() -> bool:
            ids = self.run("rdma resource show cm_id").stdout
            return bool(re.search(rf"state LISTEN .*src-addr \S*:{port}\b", ids))

        self.wait_until(listening, f"a listener on port {port}")


class Guest(Node):
    """A booted guest, in its initial namespace. It can write to `share`, as can the host."""

    def __init__(self, flavour: str, share: Path, hardware: Hardware = Hardware()) -> None:
        self.flavour = flavour
        self.tree = built(flavour)
        self.hardware = hardware
        self.share = share
        self.reusable = True    # cleared by a test that changes what the pool cannot undo
        self.load_addresses: set[tuple[str, int]] = set()    # of every module seen so far
        self._marks = itertools.count()
        share.mkdir(parents=True, exist_ok=True)
        super().__init__(self._boot())
        for name, value in {**ENVIRONMENT, "RFV_SHARE": str(share)}.items():
            self.machine.send(Frame.SETENV, data=os.fsencode(f"{name}={value}"))
        self.call("mount", "share", share, "9p",
                  "trans=virtio,version=9p2000.L,msize=512000,access=any")
        self._install()
        self.write("/proc/sys/kernel/printk", "7")

    def _boot(self) -> Machine:
        """Boot once more if the emulator crashed the kernel; no module of ours is loaded yet."""
        link = self.hardware.link
        own_link = link if link and not link.exists() else None
        machine = Machine(self.tree, self.hardware, self.share, self.share / "console.log")
        try:
            machine.boot.wait()
        except GuestError:
            machine.close()
            if not any(STALE_BREAKPOINT in line for line in machine.console):
                raise
            print(f"rig: '{STALE_BREAKPOINT}' during boot; booting again", file=sys.stderr)
            if own_link:
                own_link.unlink(missing_ok=True)
            machine = Machine(self.tree, self.hardware, self.share, self.share / "console.log")
            machine.boot.wait()
        return machine

    def _install(self) -> None:
        """Hide the host's modules, and their settings, behind ours."""
        if not Path("/lib/modules").exists():
            self.mkdir("/lib/modules")
        for path in ("/lib/modules", "/etc/modprobe.d"):
            self.call("mount", "tmpfs", path, "tmpfs", "")
        self.symlink(self.tree.modules_dir, f"/lib/modules/{self.tree.modules_dir.name}")

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Pull the plug."""
        self.machine.close()

    def node(self, netns: str) -> Node:
        """A namespace that "ip netns add" has made."""
        return Node(self.machine, netns)

    def modules(self) -> list[str]:
        """The loaded modules, each before those that it uses."""
        rows = [line.split() for line in self.read("/proc/modules").splitlines()]
        self.load_addresses.update((row[0], int(row[5], 16)) for row in rows)
        return [row[0] for row in rows]

    def modprobe(self, *names: str) -> None:
        if missing := [name for name in names if name not in self.modules()]:
            self.run(["modprobe", "-a", *missing])

    def rmmod(self, *names: str) -> None:
        for name in names:
            self.call("rmmod", name)

    def log_position(self) -> int:
        """The number of console lines, once all that the kernel has printed is here."""
        console = self.machine.console
        start, mark = len(console), f"rig: mark {next(self._marks)}"
        self.write("/dev/kmsg", f"<2>{mark}\n")
        self.machine.wait(lambda: any(line.endswith(mark) for line in console[start:]),
                          "the console", TIMEOUT)
        return len(console)

    def log(self, since: int = 0) -> str:
        """The kernel's messages since a log_position()."""
        lines = self.machine.console[since:self.log_position()]
        return "".join(f"{line}\n" for line in lines if "rig: mark" not in line)

    def wait_log(self, pattern: str, since: int = 0, timeout: float = TIMEOUT) -> None:
        """Wait for a kernel message, after a log_position(), to match a regular expression."""
        console = self.machine.console
        self.machine.wait(lambda: any(re.search(pattern, line) for line in console[since:]),
                          f"'{pattern}' in the kernel's log", timeout)

    def expect_report(self, text: str) -> None:
        """Excuse the next kernel warning whose first line contains the text."""
        self.write("/dev/kmsg", f"expect report: {text}\n")
