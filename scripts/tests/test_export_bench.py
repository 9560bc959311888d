# SPDX-License-Identifier: GPL-2.0-only
"""Stock programs and ULPs on our device, beside rxe. Documentation/performance.rst has the method.

ROUNDS sets how often each stack has its turn.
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

ROUNDS = int(os.environ.get("ROUNDS", 3))
KERNELS = os.environ.get("KERNEL", "stock-6.12 latest").split()

# The program, its options, and the target. Where both ends could poll, they wait for events,
# so as to leave rxe's workers a CPU.
ROWS = {
    "64 KiB WRITE": ("ib_write_bw", "-s 65536 -n 300 -t 16", 1.5),
    "64 KiB READ": ("ib_read_bw", "-s 65536 -n 300 -t 16", 1.5),
    "64 KiB SEND": ("ib_send_bw", "-s 65536 -n 300 -t 16 -e", 1.5),
    "64-byte rate": ("ib_write_bw", "-s 64 -n 5000", 2),
    "64-byte latency": ("ib_send_lat", "-s 64 -n 500 -e", 2),
}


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

    def packets(self):
        return int(self.guest.read("/sys/class/net/veth1/statistics/rx_packets"))

    def perftest(self, program, options):
        """Microseconds for one message, as the client reports them."""
        before = self.packets()
        output = pingpong(self.server, self.client, program, f"-F {options}")
        words = next(line for line in output.splitlines() if line.strip()[:1].isdigit()).split()
        assert self.packets() - before >= int(words[1])
        # The typical latency, or millions of messages a second.
        return float(words[4]) if program.endswith("lat") else 1 / float(words[4])

    def nvme(self):
        """Instructions for one random read."""
        guest, count = self.guest, 2000
        reader = compile_program(guest, PROGRAMS / "random_reads.c")
        guest.modprobe("nvme_rdma")
        with ram_target(guest, self.server.ipv4, 4) as target:
            guest.run([reader, target.backing, 0])
            guest.write("/dev/nvme-fabrics", f"transport=rdma,traddr={self.server.ipv4},"
                        f"trsvcid=4420,host_traddr={self.client.ipv4},nqn={NQN}")
            guest.wait_until(lambda: "nvme0n1" in guest.listdir("/dev"), "the disk")
            before = self.packets()
            costs = [int(guest.run([reader, "/dev/nvme0n1", count]).stdout) / count
                     for _ in range(ROUNDS)]
            assert self.packets() - before >= ROUNDS * count
            guest.write("/sys/class/nvme/nvme0/delete_controller", "1")
        return costs


def report(label, unit, costs):
    """Ours on each kernel, against rxe on the better one. Returns the worse ratio."""
    rxe = {kernel: median(costs[kernel, "rxe"]) for kernel in KERNELS}
    ours = {kernel: median(costs[kernel, "refverbs"]) for kernel in KERNELS}
    for kernel in KERNELS:
        print(f"\n{label} on {kernel}: rxe {rxe[kernel]:,.1f}, ours {ours[kernel]:,.1f} {unit}: "
              f"{min(rxe.values()) / ours[kernel]:.2f}x the better rxe", end="")
    return min(rxe.values()) / max(ours.values())


class TestWallClock:
    @pytest.fixture(scope="class")
    def pairs(self, pool):
        with ExitStack() as stack:
            yield {(kernel, kind): Pair(stack.enter_context(pool.borrow(kernel, Hardware(), kind)),
                                        kind)
                   for kernel, kind in itertools.product(KERNELS, ("rxe", "refverbs"))}

    @pytest.mark.parametrize("label", ROWS)
    def test_perftest(self, pairs, label):
        program, options, target = ROWS[label]
        costs = {key: [] for key in pairs}
        for _, key in itertools.product(range(ROUNDS), pairs):
            costs[key].append(pairs[key].perftest(program, options))
        assert report(label, "us", costs) >= target


def test_linuxs_nvme_host_and_target(pool):
    costs = {}
    for kernel, kind in itertools.product(KERNELS, ("rxe", "refverbs")):
        with pool.borrow(kernel, Hardware(icount=True), kind) as guest:
            costs[kernel, kind] = Pair(guest, kind).nvme()
    assert report("NVMe, 4 KiB random reads, depth 32", "instructions", costs) >= 1.3
