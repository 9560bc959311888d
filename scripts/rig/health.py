# SPDX-License-Identifier: GPL-2.0-only
"""What fails a run whatever the test says: a kernel report, a surviving object, a leak."""

import errno
import functools
import re
import time
from contextlib import suppress
from pathlib import Path

from .build import call
from .guest import STALE_BREAKPOINT, Guest
from .machine import FIND_LEAKS, GuestError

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


def is_siw_lock_order(report: str) -> bool:
    """Linux's siw takes sk_callback_lock with softirqs on, which lockdep sometimes notices."""
    return bool(re.search(r"(?s)to a SOFTIRQ-irq-unsafe lock:\n[^\n]*clock-AF_INET.*?"
                          r"_raw_read_lock\+\S+\n[^\n]*\[siw\]", report))


def is_stale_breakpoint(log: str) -> bool:
    """Whether a CPU stopped at a breakpoint that is not in memory, which is QEMU's fault."""
    trap = re.search(rf"(?s){STALE_BREAKPOINT}.*?Code: [^\n]*(\w\w) <", log)
    return bool(trap and trap[1] != "cc")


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


@functools.cache
def symbol_table(module: Path) -> str:
    return call("objdump", "-t", module)


def name_address(guest: Guest, address: int) -> str:
    """The kernel cannot name code that is unloaded, and several modules may have been there."""
    files = {ko.stem: ko for ko in guest.tree.modules()}
    names = set()
    for module, base in guest.load_addresses:
        if module not in files:
            continue
        for start, size, function in re.findall(r"(?m)^(\w+) .* F \.text\t(\w+) (\S+)",
                                                symbol_table(files[module])):
            if 0 <= address - base - int(start, 16) < int(size, 16):
                names.add(f"{function} [{module}]")
    return " or ".join(sorted(names)) or hex(address)


def check_leaks(guest: Guest, idle_since: float) -> None:
    """kmemleak reports an object only once two scans have found it unchanged."""
    if guest.flavour != "debug" or not FIND_LEAKS:
        return
    guest.write(KMEMLEAK, "scan")
    time.sleep(max(0, idle_since + LEAK_AGE - time.monotonic()))
    guest.write(KMEMLEAK, "scan")
    if guest.read(KMEMLEAK):
        # A pointer that was only in transit during a scan is found by the next.
        guest.write(KMEMLEAK, "scan")
        if leaks := guest.read(KMEMLEAK):
            raise GuestError("kmemleak found:\n" + re.sub(
                r"(?m)(?<=  )0xffffffff\w{8}$", lambda hit: name_address(guest, int(hit[0], 16)),
                leaks[:8000]))
