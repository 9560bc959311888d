# SPDX-License-Identifier: GPL-2.0-only
"""What fails a run whatever the test says: a kernel report, a surviving object, a leak."""

import errno
import re
import time
from contextlib import suppress

from .guest import Guest
from .machine import GuestError

REPORT = re.compile(r"WARNING:|BUG:|kernel BUG|UBSAN:|Oops|general protection fault|Kernel panic"
                    r"|INFO: (task .* blocked|rcu_\w+ .*stall|trying to register)"
                    r"|unregister_netdevice: waiting|^\[.*\] BUG \S+ \(|kmemleak: (?!\d+ new)")
REPORT_LINES = 90
OBJECTS = "/sys/kernel/debug/refverbs/objects"
KMEMLEAK = "/sys/kernel/debug/kmemleak"
# kmemleak reports no object that is younger than this, in seconds.
LEAK_AGE = 5


def kernel_reports(log: str) -> list[str]:
    """The warnings and sanitizer reports in a log, but for those that a test announced."""
    lines = log.splitlines(keepends=True)
    expected: list[str] = []
    reports = []
    shown = 0
    for number, line in enumerate(lines):
        if announced := re.search(r"expect report: (.+)", line):
            expected.append(announced[1])
        elif REPORT.search(line):
            if excuse := next((text for text in expected if text in line), None):
                expected.remove(excuse)
            elif number >= shown:
                shown = number + REPORT_LINES
                reports.append("".join(lines[max(number - 2, 0):shown]))
    return reports


def unload(guest: Guest, name: str) -> None:
    """A killed process lets go of a module a moment after the signal."""
    def gone() -> bool:
        try:
            guest.rmmod(name)
        except OSError as error:
            return error.errno == errno.ENOENT
        return True

    guest.wait_until(gone, f"{name} to unload", timeout=30)


def unload_stack(guest: Guest) -> None:
    """Unload our modules; no object may outlive all that use the core."""
    for name in guest.modules():
        if name == "rfv_core":
            with suppress(FileNotFoundError):
                if objects := guest.read(OBJECTS):
                    raise GuestError(f"these objects outlived their modules:\n{objects}")
        if name.startswith("rfv_"):
            unload(guest, name)


def check_leaks(guest: Guest, idle_since: float) -> None:
    """kmemleak reports an object only once two scans have found it unchanged."""
    if guest.flavour != "debug":
        return
    guest.write(KMEMLEAK, "scan")
    time.sleep(max(0, idle_since + LEAK_AGE - time.monotonic()))
    guest.write(KMEMLEAK, "scan")
    if guest.read(KMEMLEAK):
        # A pointer that was only in transit during a scan is found by the next.
        guest.write(KMEMLEAK, "scan")
        if leaks := guest.read(KMEMLEAK):
            raise GuestError(f"kmemleak found:\n{leaks[:8000]}")
