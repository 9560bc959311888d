# SPDX-License-Identifier: GPL-2.0-only
"""Refverbs beside ib_verbs, rdma_cm and rxe. Documentation/performance.rst has the method.

PROFILE=1 prints a profile of each row in instructions, and checks nothing. ROUNDS
sets how often each stack has its turn on the wall clock.
"""

import os
import re
import signal
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

import pytest

from rig import chart
from rig.build import BUILD
from rig.machine import Hardware
from rig.perf import Bench, Work

pytestmark = [pytest.mark.bench, pytest.mark.kernel("plain")]

ROUNDS = int(os.environ.get("ROUNDS", 5))
PROFILE = bool(os.environ.get("PROFILE"))


@dataclass(frozen=True)
class Row:
    """Linux tries each of the settings, and both stacks then use those that suited it best."""

    label: str
    target: float
    work: Work
    settings: tuple = ({},)


CONTEXTS = ({"context": "softirq"}, {"context": "workqueue"})
INLINE = ({"inline": False}, {"inline": True})
BULK = tuple({**context, "depth": depth} for context in CONTEXTS for depth in (4, 16))
ROWS = {
    **{f"{test}_{mtu}": Row(f"64 KiB {test.upper()}, path MTU {mtu}", target,
                            Work(test, 128, size=65536, mtu=mtu), BULK)
       for mtu, target in ((4096, 1.9), (1024, 2.8)) for test in ("write", "read", "send")},
    "rate": Row("64-byte SEND, 64 in flight", 4, Work("send", 4096, depth=64), INLINE),
    "roundtrip": Row("64-byte round trip", 2.5, Work("roundtrip", 1024, depth=64),
                     tuple({**a, **b} for a in CONTEXTS for b in INLINE)),
    "connect": Row("connect, one message, disconnect", 4, Work("connect", 200), CONTEXTS),
}
# As on an interface that gains nothing by trains
PLAIN = {f"{name}_no_gso": replace(ROWS[name], label=f"{ROWS[name].label}, no GSO", target=target,
                                   work=replace(ROWS[name].work, gso=False))
         for name, target in (("send_4096", 1.4), ("send_1024", 1.7), ("rate", 3))}
LOSS = Row("64 KiB WRITE under 1% loss, goodput", 1, Work("write", 128, size=65536),
           ({"ack_timeout": 17}, {"ack_timeout": 10}, {"ack_timeout": 10, "depth": 4}))
BRIDGED = ("write_4096", "read_4096", "send_4096", "rate", "roundtrip")
FILTERED = ("write_4096", "write_1024", "rate", "roundtrip")
NVME_READS = 2000
RATIOS = []


@pytest.fixture(scope="class")
def bench(request, pool, kernel):
    hardware = Hardware(icount=request.cls is TestInstructions, memory=1536)
    with pool.borrow(kernel, hardware, request.cls.__name__) as guest:
        guest.reusable = False
        bench = Bench(guest)
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
        print(f"\nhost: {model}, load {os.getloadavg()[0]:.1f}; "
              f"QEMU: {' '.join(hardware.qemu_command())}; CRC: {bench.crc_driver()}")
        yield bench


def linux_at_its_best(bench, row, clock):
    """Settings can be within 1% of each other, where one try or the order of tries would decide."""
    def cost(work):
        return getattr(bench.measure(bench.linux, work), clock)

    works = [replace(row.work, **settings) for settings in row.settings]
    totals = [sum(costs) for costs in alternate(5, *(partial(cost, work) for work in works))]
    return works[totals.index(min(totals))]


def describe(row, work):
    return " ".join(f"{name}={getattr(work, name)}"
                    for name in sorted({name for each in row.settings for name in each}))


def alternate(rounds, *runs):
    """The costs of each, from turns taken in rotation."""
    return list(zip(*([run() for run in runs] for _ in range(rounds))))


def report(label, unit, theirs, ours, note=""):
    ratios = [a / b for a, b in zip(theirs, ours)]
    print(f"\n{label}: Linux {median(theirs):,.0f}, ours {median(ours):,.0f} {unit}: "
          f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f}) {note}")
    return median(ratios)


def compare(bench, stack, work, clock, rounds):
    def cost(which):
        return getattr(bench.measure(which, work), clock)

    if PROFILE:
        profile(bench, partial(bench.measure, stack, replace(work, count=4 * work.count)))
    return alternate(rounds, partial(cost, bench.linux), partial(cost, stack))


def profile(bench, run):
    with ExitStack() as stack:
        bench.profiling = True
        stack.callback(setattr, bench, "profiling", False)
        run()
    pytest.skip("profiled")


def record(label, ratio, target):
    RATIOS.append((label, ratio, target))
    assert ratio >= target


class TestInstructions:
    """One CPU, on which a nanosecond is an instruction. Costs cover both ends."""

    @pytest.mark.parametrize("name", ROWS | PLAIN)
    def test_row(self, bench, name):
        row = (ROWS | PLAIN)[name]
        work = linux_at_its_best(bench, row, "busy")
        costs = compare(bench, bench.ours, work, "busy", 3)
        note = describe(row, work)
        if not work.gso or work.test == "roundtrip":
            note += f"; floor {bench.floor(work):,.0f}"
        record(row.label, report(row.label, "instructions", *costs, note), row.target)

    def test_connect_with_a_workqueue(self, bench):
        """For information: this is Linux's second best, and only just."""
        work = replace(ROWS["connect"].work, context="workqueue")
        costs = compare(bench, bench.ours, work, "busy", 3)
        assert report("connect, with a workqueue CQ", "instructions", *costs) > 1

    def test_memory(self, boot):
        """Free pages are counted. So each stack gets a new guest, in which nothing else is freed,
        and enough connections to dwarf the allocator's caches."""
        def cost(name):
            guest = boot(icount=True, memory=2560)
            guest.reusable = False
            fresh = Bench(guest)
            work = Work("connect", 1, depth=128, idle=8000)
            return [fresh.measure(getattr(fresh, name), work).memory / 2]

        label = "an idle connection's memory"
        record(label, report(label, "bytes an end", cost("linux"), cost("ours")), 4)

    def test_nvme(self, bench):
        label = "NVMe, 4 KiB random reads, depth 32"
        with bench.disks() as disks:
            runs = [partial(bench.read_disk, disk, NVME_READS) for disk in disks]
            if PROFILE:
                profile(bench, runs[1])
            costs = alternate(3, *runs)
        record(label, report(label, "instructions", *costs), 1.2)

    def test_loss(self, bench):
        with bench.loss(1):
            work = linux_at_its_best(bench, LOSS, "elapsed")
            costs = compare(bench, bench.ours, work, "elapsed", 3)
        ratio = report(LOSS.label, "ns, waits included", *costs, describe(LOSS, work))
        record(LOSS.label, ratio, LOSS.target)

    @pytest.mark.parametrize("name", FILTERED)
    def test_firewall(self, bench, name):
        """With a rule, our packets take the whole IP path, as Linux's always do."""
        row = ROWS[name]
        with bench.firewall():
            work = linux_at_its_best(bench, row, "busy")
            costs = compare(bench, bench.ours, work, "busy", 3)
        assert report(f"{row.label}, firewall", "instructions", *costs) > 1

    def test_address_event(self, boot, kunit):
        guest = boot(icount=True)
        few, many = (int(re.search(r"(\d+) ns", kunit(guest, "rfv_listeners_test",
                                                      listeners=count)[0].log)[1]) / count
                     for count in (200, 2000))
        print(f"\nan address event: {few:,.0f} instructions for each of 200 listeners; "
              f"{many:,.0f} for each of 2,000")
        assert many <= 1.5 * few

    def test_fairness(self, bench):
        """Beside WRITEs without end, another QP and the CM finish their work."""
        works = [Work("roundtrip", 64, depth=64), Work("connect", 16)]
        alone = [bench.measure(bench.ours, work).elapsed for work in works]
        client, server = bench.ours.client, bench.ours.server
        before = client.packets()
        busy = client.node.start(f"rfv perf write {server.address} -C 1000000000")
        bench.guest.wait_until(lambda: client.packets() > before + 1000, "the WRITEs")
        for work, quiet in zip(works, alone):
            print(f"\n{work.test}: {quiet:,.0f} ns alone, "
                  f"{bench.measure(bench.ours, work).elapsed:,.0f} beside a busy QP")
        assert busy.returncode is None
        busy.stop(signal.SIGINT)

    @pytest.mark.parametrize("name", BRIDGED)
    def test_bridge(self, bench, name):
        row = ROWS[name]
        costs = compare(bench, bench.bridge, row.work, "busy", 3)
        assert report(f"bridge, {row.label}", "instructions", *costs) >= 1 / 1.1

    def test_scale(self, bench):
        few, many = (bench.measure(bench.ours, Work("connect", 200, idle=idle)).busy
                     for idle in (1000, 10000))
        print(f"\na connection among 1,000: {few:,.0f} instructions; "
              f"among 10,000: {many:,.0f}: {many / few:.2f}x")
        assert many <= 1.3 * few

    def test_chart(self):
        chart.draw(BUILD / "performance.svg",
                   "Linux's cost over ours, in instructions or bytes; the mark is the target",
                   RATIOS)
        print(f"\nThe chart is in {BUILD / 'performance.svg'}")
        assert len(RATIOS) == len(ROWS | PLAIN) + 3, "the chart lacks rows"


class TestWallClock:
    """Two CPUs, on which contention and wake-ups count, as does the host's load."""

    @pytest.mark.parametrize("name", ROWS | PLAIN)
    def test_row(self, bench, name):
        row = (ROWS | PLAIN)[name]
        work = linux_at_its_best(bench, row, "elapsed")
        costs = compare(bench, bench.ours, work, "elapsed", ROUNDS)
        assert report(row.label, "ns", *costs, describe(row, work)) > 1

    def test_nvme(self, bench):
        """The margin is smaller than the noise of one turn, so this takes more turns."""
        with bench.disks() as disks:
            costs = alternate(10 * ROUNDS, *(partial(bench.read_disk, disk, NVME_READS)
                                             for disk in disks))
        assert report("NVMe, 4 KiB random reads, depth 32", "ns", *costs) > 1

    def test_loss(self, bench):
        # With the default timeout, Linux would spend minutes waiting.
        row = replace(LOSS, work=replace(LOSS.work, count=64), settings=LOSS.settings[1:])
        with bench.loss(1):
            work = linux_at_its_best(bench, row, "elapsed")
            costs = compare(bench, bench.ours, work, "elapsed", ROUNDS)
        assert report(row.label, "ns", *costs, describe(row, work)) > 1

    @pytest.mark.parametrize("name", BRIDGED)
    def test_bridge(self, bench, name):
        """For information: the host's noise is greater than the tenth that is allowed."""
        row = ROWS[name]
        costs = compare(bench, bench.bridge, row.work, "elapsed", ROUNDS)
        assert report(f"bridge, {row.label}", "ns", *costs) > 0.5
