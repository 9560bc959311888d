# SPDX-License-Identifier: GPL-2.0-only
"""Stock programs and ULPs on our device, beside rxe. Documentation/export.rst has the method.

ROUNDS sets how often each stack has its turn on the wall clock.
"""

import itertools
import os
from contextlib import ExitStack
from statistics import median

import pytest

from rig.machine import Hardware
from rig.network import End
from rig.nvme import NQN, ram_target
from rig.topology import compile_program
from support.export import PROGRAMS, add_link, let_users_in, pingpong

pytestmark = pytest.mark.bench

ROUNDS = int(os.environ.get("ROUNDS", 5))
KERNELS = os.environ.get("KERNEL", "").split() or ["stock-6.12", "latest"]
STACKS = [*itertools.product(KERNELS, ("rxe", "refverbs"))]

# The program, its options, the messages, and the target. Where perftest can wait for events it
# does, so as to leave rxe's workers a CPU.
ROWS = {
    "64 KiB WRITE": ("ib_write_bw", "-s 65536 -t 16", 300, 1.5),
    "64 KiB READ": ("ib_read_bw", "-s 65536 -t 16 -e", 300, 1.5),
    "64 KiB SEND": ("ib_send_bw", "-s 65536 -t 16 -e", 300, 1.5),
    "64-byte WRITE": ("ib_write_bw", "-s 64", 3200, 2),
    "64-byte WRITE, in lists of 16": ("ib_write_bw", "-s 64 -l 16 -Q 16", 3200, 2),
    # With events, ib_send_lat overflows a CQ of rxe's, and hangs.
    "64-byte READ latency": ("ib_read_lat", "-s 64 -e", 500, 2),
}
NVME = "NVMe, 4 KiB random reads, depth 32"
TARGETS = {**{label: row[-1] for label, row in ROWS.items()}, NVME: 1.3}


class Pair:
    """Two devices of one kind, on the ends of a veth in the initial namespace."""

    def __init__(self, guest, kind):
        self.guest = guest
        guest.reusable = False
        guest.modprobe("veth", "rdma_ucm")
        guest.ip("link add veth1 type veth peer name veth2")
        self.server, self.client = (End(guest, "", f"veth{n}", f"dev{n}", n) for n in (1, 2))
        for end in (self.client, self.server):
            end.write(f"/proc/sys/net/ipv4/conf/{end.netdev}/accept_local", "1")
            end.bring_up(9000)
            add_link(end, kind)
        let_users_in(guest)

    def traffic(self):
        """The bytes that have crossed the veth, in both directions."""
        return sum(int(self.guest.read(f"/sys/class/net/veth1/statistics/{way}_bytes"))
                   for way in ("rx", "tx"))

    def perftest(self, program, options, prefix=""):
        """Nanoseconds for one message, as the client reports them."""
        before = self.traffic()
        output = pingpong(self.server, self.client, program, f"-F {options}", prefix=prefix)
        words = next(line for line in output.splitlines() if line.strip()[:1].isdigit()).split()
        assert self.traffic() - before >= int(words[0]) * int(words[1])
        # The typical latency in microseconds, or millions of messages a second.
        return 1000 * (float(words[4]) if program.endswith("lat") else 1 / float(words[4]))

    def nvme(self):
        """Nanoseconds for one random read."""
        guest, count = self.guest, 2000
        reader = compile_program(guest, PROGRAMS / "random_reads.c")
        guest.modprobe("nvme_rdma")
        with ram_target(guest, self.server.ipv4, 4) as target:
            guest.run([reader, target.backing, 0])
            guest.write("/dev/nvme-fabrics", f"transport=rdma,traddr={self.server.ipv4},"
                        f"trsvcid=4420,host_traddr={self.client.ipv4},nqn={NQN}")
            guest.wait_until(lambda: "nvme0n1" in guest.listdir("/dev"), "the disk")
            before = self.traffic()
            costs = [int(guest.run([reader, "/dev/nvme0n1", count]).stdout) / count
                     for _ in range(3)]
            assert self.traffic() - before >= len(costs) * count * 4096
            guest.write("/sys/class/nvme/nvme0/delete_controller", "1")
        return median(costs)


def report(label, unit, costs):
    """Ours on each kernel, against rxe on the better one. Returns the worse ratio."""
    best = min(costs[kernel, "rxe"] for kernel in KERNELS)
    for kernel in KERNELS:
        rxe, ours = costs[kernel, "rxe"], costs[kernel, "refverbs"]
        print(f"\n{label} on {kernel}: rxe {rxe:,.0f}, ours {ours:,.0f} {unit}: "
              f"{best / ours:.2f}x the better rxe", end="")
    return best / max(costs[kernel, "refverbs"] for kernel in KERNELS)


class TestInstructions:
    @pytest.fixture(scope="class")
    def counts(self, pool):
        """perftest gets the one CPU only when nothing else wants it, so its polling is free."""
        counts = {label: {} for label in TARGETS}
        for kernel, kind in STACKS:
            with pool.borrow(kernel, Hardware(icount=True), kind) as guest:
                pair = Pair(guest, kind)
                for label, (program, options, count, _) in ROWS.items():
                    counts[label][kernel, kind] = pair.perftest(program, f"{options} -n {count}",
                                                                "chrt --idle 0")
                counts[NVME][kernel, kind] = pair.nvme()
        return counts

    @pytest.mark.parametrize("label", TARGETS)
    def test_cost(self, counts, label):
        assert report(label, "instructions", counts[label]) >= TARGETS[label]


class TestWallClock:
    @pytest.fixture(scope="class")
    def pairs(self, pool):
        with ExitStack() as stack:
            yield {(kernel, kind): Pair(stack.enter_context(pool.borrow(kernel, Hardware(), kind)),
                                        kind) for kernel, kind in STACKS}

    @pytest.mark.parametrize("label", ROWS)
    def test_time(self, pairs, label):
        """A run must last a second or so, to outweigh the host's hiccups."""
        program, options, count, target = ROWS[label]
        times = {key: [] for key in pairs}
        for _, key in itertools.product(range(ROUNDS), pairs):
            times[key].append(pairs[key].perftest(program, f"{options} -n {4 * count}"))
        assert report(label, "ns", {key: median(times[key]) for key in times}) >= target
