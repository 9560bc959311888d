# SPDX-License-Identifier: GPL-2.0-only
"""A QEMU process, its console, and the jobs that init/agent.c runs in it."""

import enum
import itertools
import os
import re
import signal
import socket
import struct
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .build import Tree

# In seconds, and generous: a timeout is there to end a hang, not to measure.
TIMEOUT = 300.0
FIND_LEAKS = os.environ.get("LEAKS") != "no"
HEADER = struct.Struct("<4I")
KERNEL_ARGUMENTS = (
    "loglevel=5 printk.devkmsg=on panic=-1 oops=panic kasan_multi_shot nokaslr mitigations=off "
    # QEMU translates a program's code again wherever it is loaded at a new address.
    "norandmaps "
    # The host may stall an emulated CPU at any time.
    "no_timer_check tsc=reliable rcupdate.rcu_cpu_stall_timeout=120 nowatchdog"
)
# Interpreting ACPI's byte code is two thirds of the debug kernel's boot. The
# fixed tables, which give the CPUs and timers, are still read.
NO_ACPI_CODE = "initcall_blacklist=acpi_init pci=noacpi pnpacpi=off"
WITHOUT_ACPI_CODE = ("debug", "plain", "kcsan", "lockdep")


class Frame(enum.IntEnum):
    """As in init/agent.c."""

    STDOUT = 0
    STDERR = 1
    EXIT = 2
    START = 3
    SIGNAL = 4
    SETENV = 5


class GuestError(Exception):
    """A command failed, or the guest hung or crashed."""


@dataclass(frozen=True)
class Hardware:
    """What a guest is made of."""

    cpus: int = 2
    memory: int = 1024          # MiB
    icount: bool = False        # one CPU, on which a nanosecond is an instruction
    link: Path | None = None    # a socket behind eth0: the first guest makes it, the second joins
    tap: tuple[int, int] | None = None  # or else tapN, in a process's namespaces: its ID, and N
    disk: Path | None = None    # a raw image behind /dev/vda
    append: str = ""            # more kernel arguments
    terminal: bool = False      # our terminal behind /dev/hvc0

    def qemu_command(self, arm64: bool = False) -> list[str]:
        pc = ["qemu-system-x86_64", "-M", "q35,sata=off,smbus=off"]
        if arm64:
            argv = ["qemu-system-aarch64", "-M", "virt", "-accel", "tcg", "-cpu", "cortex-a72"]
        elif has_kvm() and not self.icount:
            argv = [*pc, "-accel", "kvm", "-cpu", "host"]
        else:
            # "rep movsb" would count as one instruction for each byte.
            argv = [*pc, "-accel", "tcg", "-cpu", "max,-erms,-fsrm,-la57"]
        argv += ["-m", str(self.memory), "-smp", "1" if self.icount else str(self.cpus),
                 "-nic", "none", "-device", "virtio-serial-pci"]
        if self.icount:
            argv += ["-icount", "shift=0,sleep=off"]
        if self.link:
            first = not self.link.exists()
            argv += ["-netdev", f"stream,id=link,addr.type=unix,addr.path={escape(self.link)},"
                     f"server={'on' if first else 'off'}",
                     "-device", "virtio-net-pci,netdev=link,romfile=,"
                     f"mac=02:00:00:00:00:0{1 if first else 2}"]
        if self.tap:
            process, number = self.tap
            argv = ["nsenter", "-t", str(process), "-U", "-n", "--preserve-credentials", *argv,
                    "-netdev", f"tap,id=tap,ifname=tap{number},script=no,downscript=no,"
                    f"queues={self.cpus}",
                    "-device", "virtio-net-pci,netdev=tap,romfile=,mq=on,"
                    f"vectors={2 * self.cpus + 2},mac=02:00:00:00:00:0{number}"]
        if self.disk:
            argv += ["-drive", f"if=virtio,format=raw,cache=unsafe,file={escape(self.disk)}"]
        if self.terminal:
            argv += ["-chardev", "stdio,id=terminal,signal=off",
                     "-device", "virtconsole,chardev=terminal"]
        return argv


def escape(path: Path) -> str:
    return str(path).replace(",", ",,")


def has_kvm() -> bool:
    """/dev/kvm can open on a CPU that cannot run a guest, which then hangs."""
    return (os.access("/dev/kvm", os.R_OK | os.W_OK)
            and bool(re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())))


class Job:
    """A command or call in a guest. Its output grows as it runs."""

    def __init__(self, machine: "Machine", number: int, name: str, echo: bool) -> None:
        self.machine = machine
        self.number = number
        self.name = name
        self.echo = echo
        self.streams = (bytearray(), bytearray())
        self.returncode: int | None = None

    @property
    def stdout(self) -> str:
        return self.streams[Frame.STDOUT].decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.streams[Frame.STDERR].decode(errors="replace")

    def __repr__(self) -> str:
        state = "running" if self.returncode is None else f"status {self.returncode}"
        return f"'{self.name}' ({state})\n{self.stdout[-3000:]}{self.stderr[-3000:]}"

    def wait(self, check: bool = True, timeout: float | None = TIMEOUT) -> "Job":
        """Wait for the end; with check, any status but 0 is an error."""
        self.machine.wait(lambda: self.returncode is not None, self, timeout)
        if check and self.returncode:
            raise GuestError(f"failed: {self}")
        return self

    def wait_output(self, pattern: str, timeout: float = TIMEOUT) -> None:
        """Wait until stdout or stderr matches a regular expression."""
        def seen() -> bool:
            return bool(re.search(pattern, self.stdout + self.stderr, re.MULTILINE))

        self.machine.wait(lambda: seen() or self.returncode is not None, self, timeout)
        if not seen():
            raise GuestError(f"ended without printing '{pattern}': {self}")

    def stop(self, how: int = signal.SIGTERM) -> "Job":
        """Signal the job's process group, and wait for the end, whatever its status."""
        self.machine.send(Frame.SIGNAL, self.number, how)
        return self.wait(check=False)


class Machine:
    """One boot. Two threads read from it; `changed` guards what they write."""

    def __init__(self, tree: Tree, hardware: Hardware, share: Path, console: Path) -> None:
        self.changed = threading.Condition()
        self.console: list[str] = []
        self.console_path = console
        self.alive = True
        self.boot = Job(self, 0, "boot", echo=False)
        self._jobs = {0: self.boot}
        self._numbers = itertools.count(1)
        self._sending = threading.Lock()
        self._port, port = socket.socketpair()
        self._serial, serial = socket.socketpair()
        arm64 = tree.flavour == "arm64"
        arguments = [f"console={'ttyAMA0' if arm64 else 'ttyS0'}", KERNEL_ARGUMENTS,
                     NO_ACPI_CODE if tree.flavour in WITHOUT_ACPI_CODE else "",
                     "" if FIND_LEAKS else "kmemleak=off", hardware.append]
        export = "local,security_model=none,multidevs=remap"
        programs = ["-virtfs", f"{export},mount_tag=programs,readonly=on,"
                    f"path={escape(tree.kernel / 'programs')}"] if arm64 else []
        with port, serial:
            self._qemu = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *hardware.qemu_command(arm64),
                 "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
                 "-kernel", str(tree.kernel / "vmlinuz"), "-initrd", str(tree.initramfs),
                 "-append", " ".join(arguments),
                 "-chardev", f"socket,id=serial,fd={serial.fileno()}", "-serial", "chardev:serial",
                 "-chardev", f"socket,id=port,fd={port.fileno()}",
                 "-device", "virtserialport,chardev=port,nr=1",
                 "-virtfs", f"{export},mount_tag=host,path=/,readonly=on",
                 "-virtfs", f"{export},mount_tag=share,path={escape(share)}", *programs],
                stdin=None if hardware.terminal else subprocess.DEVNULL,
                pass_fds=(port.fileno(), serial.fileno()))
        self._readers = [threading.Thread(target=read, daemon=True)
                         for read in (self._read_port, self._read_console)]
        for reader in self._readers:
            reader.start()

    def _read_port(self) -> None:
        with self._port.makefile("rb") as port, suppress(ConnectionError):
            while len(header := port.read(HEADER.size)) == HEADER.size:
                kind, number, value, length = HEADER.unpack(header)
                data = port.read(length)
                with self.changed:
                    job = self._jobs.get(number)
                    if job and kind == Frame.EXIT:
                        self._jobs.pop(number).returncode = value
                    elif job:
                        job.streams[kind].extend(data)
                        if job.echo:
                            echo(1 + kind, data)
                    self.changed.notify_all()

    def _read_console(self) -> None:
        with (self._serial.makefile(errors="replace") as serial,
              self.console_path.open("w", buffering=1) as file, suppress(ConnectionError)):
            for line in serial:
                file.write(line)
                with self.changed:
                    self.console.append(line.rstrip())
                    self.changed.notify_all()
        with self.changed:
            self.alive = False
            self.changed.notify_all()

    def send(self, kind: Frame, number: int = 0, value: int = 0, data: bytes = b"") -> None:
        # If the guest has gone, the wait that follows says so, with the console.
        with self._sending, suppress(OSError):
            self._port.sendall(HEADER.pack(kind, number, value, len(data)) + data)

    def start(self, words: Sequence[str], name: str, data: bytes = b"", echo: bool = False) -> Job:
        job = Job(self, next(self._numbers), name, echo)
        with self.changed:
            self._jobs[job.number] = job
        self.send(Frame.START, job.number, len(words),
                  b"".join(os.fsencode(word) + b"\0" for word in words) + data)
        return job

    def wait(self, done: Callable[[], object], what: object, timeout: float | None) -> None:
        """Wait for a condition. A guest that misses a deadline is not trusted again."""
        with self.changed:
            self.changed.wait_for(lambda: done() or not self.alive, timeout)
            if done():
                return
        problem = "the guest has stopped"
        if self.alive:
            problem = f"timed out after {timeout} s"
            self._show_blocked_tasks()
            self.close()
        raise GuestError(f"{problem}, waiting for {what}\nThe end of {self.console_path}:\n"
                         + "\n".join(self.console[-120:]))

    def _show_blocked_tasks(self) -> None:
        job = self.start(["/", "", "write", "/proc/sysrq-trigger"], "sysrq", b"w")
        with self.changed:
            self.changed.wait_for(lambda: job.returncode is not None, 20)

    def close(self) -> None:
        """Pull the plug."""
        self._qemu.kill()
        self._qemu.wait()
        for reader in self._readers:
            reader.join()
        self._port.close()
        self._serial.close()


def echo(fd: int, data: bytes) -> None:
    with suppress(BrokenPipeError):
        while data:
            data = data[os.write(fd, data):]
