# SPDX-License-Identifier: GPL-2.0-only
"""Lends guests to tests. Booting and leak scans are slow, so a clean guest is lent again."""

import itertools
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import health
from .build import BUILD, short_name
from .guest import Guest
from .machine import GuestError, Hardware

RESULTS = BUILD / "results"
# Linux's modules that hold no state once the links are gone, and are slow to load.
STATELESS = re.compile(r"ib_|iw_|rdma_|siw|kunit|.*udp_tunnel|sch_|.*crc|veth|ext4|jbd2|mbcache")


class Lease:
    """A guest, what it has been used for, and how it was when it booted."""

    _numbers = itertools.count(1)

    def __init__(self, flavour: str, hardware: Hardware) -> None:
        name = f"{short_name(flavour)}-{os.getpid()}-{next(self._numbers)}"
        self.guest = Guest(flavour, RESULTS / name, hardware)
        self.users: list[str] = []
        self.idle_since = time.monotonic()
        self._read_to = 0
        self._modules = self.guest.modules()
        self._links = self.guest.listdir("/sys/class/net")
        self._mounts = self._read_mounts()

    def _read_mounts(self) -> list[str]:
        mounts = self.guest.read("/proc/mounts").splitlines()
        return [line for line in mounts if not re.search(" /run/netns | tracefs ", line)]

    def take_reports(self) -> list[str]:
        """The kernel's reports since the last call."""
        machine = self.guest.machine
        end = self.guest.log_position() if machine.alive else len(machine.console)
        start, self._read_to = self._read_to, end
        reports = health.kernel_reports("".join(f"{line}\n" for line in machine.console[start:end]))
        # Lockdep and WARN_ONCE report only once a boot.
        self.guest.reusable &= not reports
        return [report for report in reports if not health.is_siw_lock_order(report)]

    def check_log(self) -> None:
        if reports := self.take_reports():
            raise GuestError(f"the kernel reported, in {self.guest.machine.console_path}:\n"
                             + "\n".join(reports[:3]))

    def clean(self) -> None:
        """Undo what a test file did, which fails if our modules do not go cleanly."""
        guest = self.guest
        guest.call("killall")
        health.unload_stack(guest)
        self._remove_networks()
        for name in guest.modules():
            if name not in self._modules and not STATELESS.match(name):
                with suppress(OSError):
                    guest.rmmod(name)
        left = [name for name in guest.modules() if name not in self._modules]
        if self._read_mounts() != self._mounts or {"nvmet", "brd"} & {*left}:
            guest.reusable = False
        self.idle_since = time.monotonic()
        self.check_log()

    def _remove_networks(self) -> None:
        guest = self.guest
        commands = [f"link del {name}" for name in guest.listdir("/sys/class/net")
                    if name not in self._links]
        with suppress(FileNotFoundError):
            commands += [f"netns del {name}" for name in guest.listdir("/run/netns")]
        if commands:
            # Deleting one end of a veth deletes the other, so some of these fail.
            guest.write("/run/ip-batch", "\n".join(commands) + "\n")
            guest.run("ip -force -batch /run/ip-batch", check=False)
        with suppress(FileNotFoundError):
            for name in guest.listdir("/sys/class/infiniband"):
                guest.run(["rdma", "link", "delete", name], check=False)

    def retire(self) -> None:
        """Scan for leaks, last of all, and stop the guest."""
        with self.guest:
            try:
                health.check_leaks(self.guest, self.idle_since)
                self.check_log()
            except GuestError as error:
                raise GuestError(f"{error}\nThis guest ran: {', '.join(self.users)}. "
                                 "Run each alone to find which.") from None


class Pool:
    """The guests of one test process."""

    def __init__(self) -> None:
        self.busy: list[Lease] = []
        self._idle: dict[str, Lease] = {}

    @contextmanager
    def borrow(self, flavour: str, hardware: Hardware, user: str) -> Iterator[Guest]:
        usual = hardware == Hardware()
        if usual and flavour in self._idle:
            lease = self._idle.pop(flavour)
        else:
            lease = Lease(flavour, hardware)
        lease.users.append(user)
        self.busy.append(lease)
        try:
            yield lease.guest
            # Whatever stopped a guest has failed its test already, or was the test.
            if lease.guest.machine.alive:
                lease.clean()
        except BaseException:
            lease.guest.close()
            raise
        finally:
            self.busy.remove(lease)
        if not lease.guest.machine.alive:
            lease.guest.close()
        elif usual and lease.guest.reusable and flavour not in self._idle:
            self._idle[flavour] = lease
        else:
            lease.retire()

    def abandon(self) -> None:
        """Keep the guests of a failed test from later files."""
        for lease in self.busy:
            lease.guest.reusable = False

    def close(self) -> None:
        for flavour in sorted(self._idle, key=lambda name: name == "debug"):
            self._idle.pop(flavour).retire()
