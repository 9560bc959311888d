# SPDX-License-Identifier: GPL-2.0-only
"""Refverbs beside TCP and rxe, across a router. Documentation/network.rst has the method."""

import json
import re
import subprocess
from dataclasses import dataclass
from functools import cache
from statistics import median

import pytest

from rig import chart
from rig.build import BUILD
from rig.machine import GuestError, Hardware
from rig.perf import CONFIGFS
from rig.routed import Path, RoutedNetwork, rdma, tcp
from support.rping import counter

pytestmark = [pytest.mark.bench, pytest.mark.kernel("plain")]
operations = pytest.mark.parametrize("test", ["write", "read", "send"])


@dataclass(frozen=True)
class Row:
    path: Path
    seconds: float
    depth: int = 16             # messages of 64 KiB in flight
    senders: int = 1


QUEUE = Path(100, 0.4, queue=64)
ROWS = {
    "20ms": Row(Path(200, 20), 3, depth=64),
    "100ms": Row(Path(200, 100), 8, depth=256),
    "loss": Row(Path(200, 2, loss=1), 6),
    "reorder": Row(Path(200, 2, reorder=2), 1),
    "8_senders": Row(QUEUE, 6, depth=4, senders=8),
    "32_senders": Row(QUEUE, 10, depth=4, senders=32),
    "ecn": Row(Path(100, 0.4, queue=256, marks=True), 3, depth=4, senders=8),
}
BESIDE_TCP = Row(QUEUE, 8)
# The test, the data's sender and its receiver. In the last three, rxe makes the requests.
WITH_RXE = [("write", "ours", "rxe"), ("read", "rxe", "ours"), ("send", "ours", "rxe"),
            ("write", "rxe", "ours"), ("read", "ours", "rxe"), ("send", "rxe", "ours")]
# The messages for each sender. Then, for each of those, the Mbit/s that our end reaches with
# a window of 128 packets and plain go-back-N, as in commit 5baaf7d.
GO_BACK_N = {
    "20ms": (200, 50, 52, 50, 46, 68, 46),
    "100ms": (66, 10, 10, 10, 10, 15, 10),
    "loss": (200, 77, 101, 66, 5, 32, 5),
    "reorder": (200, 76, 47, 75, 2, 36, 2),
    "8_senders": (40, 72, 41, 69, 11, 42, 12),
    "32_senders": (10, 51, 37, 62, 15, 24, 14),
    "ecn": (40, 15, 10, 15, 3, 5, 2),
}


@pytest.fixture(scope="module")
def routed(pool, kernel):
    with pool.borrow(kernel, Hardware(icount=True, memory=2048), "network") as guest:
        guest.reusable = False
        yield RoutedNetwork(guest)


@cache
def measure(routed, row, test, stack="ours"):
    hosts = getattr(routed, stack)
    # Linux's own server has no room for more, and its window no use.
    depth = row.depth if stack == "ours" else min(row.depth, 16)
    flow = tcp(*hosts) if test == "tcp" else rdma(test, *hosts, depth)
    outcome = routed.run(row.path, [flow] * row.senders, row.seconds)
    print(f"\n{row.path}, {row.senders} x {test}, {stack}: "
          f"{outcome.goodput:.0f} Mbit/s, {outcome.dropped:.2f}% dropped, "
          f"the slowest {min(outcome.each):.1f}")
    return outcome


@operations
@pytest.mark.parametrize("name", ["20ms", "100ms", "reorder"])
def test_one_sender(routed, name, test):
    assert (measure(routed, ROWS[name], test).goodput >=
            0.9 * measure(routed, ROWS[name], "tcp").goodput)


@operations
def test_loss(routed, test):
    row = ROWS["loss"]
    measure(routed, row, "tcp")
    assert measure(routed, row, test).goodput >= 0.75 * row.path.rate


@operations
@pytest.mark.parametrize("name", ["8_senders", "32_senders"])
def test_incast(routed, name, test):
    row = ROWS[name]
    ours = measure(routed, row, test)
    assert ours.goodput >= 0.9 * measure(routed, row, "tcp").goodput
    assert ours.dropped < 5
    assert min(ours.each) >= ours.goodput / row.senders / 2


@operations
def test_beside_tcp(routed, test):
    row = BESIDE_TCP
    theirs, ours = routed.run(row.path, [tcp(*routed.ours), rdma(test, *routed.ours, row.depth)],
                              row.seconds).each
    print(f"\n{test} beside TCP: {ours:.0f} Mbit/s, and TCP {theirs:.0f}")
    assert 0.5 <= ours / theirs <= 2


@operations
def test_ecn(routed, test):
    ours = measure(routed, ROWS["ecn"], test)
    assert ours.dropped < 0.1
    assert ours.goodput >= 0.9 * measure(routed, ROWS["ecn"], "tcp").goodput


@pytest.mark.parametrize("name", ROWS)
def test_rxe_alone(routed, name):
    """Its connections may fail, or finish no message."""
    ours = measure(routed, ROWS[name], "write")
    try:
        assert measure(routed, ROWS[name], "write", "rxe").goodput < ours.goodput
    except GuestError as error:
        assert "Connection timed out" in str(error) or "reset" in str(error)
        print(f"\n{name}: a connection of rxe's failed")


@pytest.mark.parametrize("test, sender, receiver", WITH_RXE)
@pytest.mark.parametrize("name", GO_BACK_N)
def test_rxe_at_one_end(routed, name, test, sender, receiver):
    """Medians of five differ by a tenth; by a third where rxe's requesters wait out timeouts."""
    row = ROWS[name]
    count, *before = GO_BACK_N[name]
    column = WITH_RXE.index((test, sender, receiver))
    least = before[column]
    flow = rdma(test, getattr(routed, sender)[0], getattr(routed, receiver)[1],
                min(row.depth, 16), count)
    rxe_times_out = column >= 3 and not name.endswith("ms")
    needed = (0.65 if rxe_times_out else 0.9) * least
    runs = (routed.run(row.path, [flow] * row.senders, 300).goodput for _ in range(5))
    if (goodput := next(runs)) < needed:
        goodput = median([goodput, *runs])
    print(f"\n{name}, {test}, {sender} to {receiver}: {goodput:.0f} Mbit/s; go-back-N {least}")
    assert goodput >= needed


def test_plots(routed):
    plots = {
        "delay": ("round trip, ms", {2: Row(Path(200, 2), 1), 20: ROWS["20ms"],
                                     50: Row(Path(200, 50), 4, depth=128), 100: ROWS["100ms"]}),
        "loss": ("loss each way, %", {0: Row(Path(200, 2), 1), 0.3: Row(Path(200, 2, loss=0.3), 2),
                                      1: ROWS["loss"], 2: Row(Path(200, 2, loss=2), 3),
                                      4: Row(Path(200, 2, loss=4), 3)}),
    }
    stacks = {"Refverbs": ("write",), "TCP": ("tcp",), "rxe": ("write", "rxe")}
    for name, (label, rows) in plots.items():
        lines = {stack: [(x, measure(routed, row, *how).goodput) for x, row in rows.items()]
                 for stack, how in stacks.items()}
        chart.plot(BUILD / f"goodput-{name}.svg", label, "goodput, Mbit/s", lines)
        assert all(ours >= rxe for (_, ours), (_, rxe) in zip(lines["Refverbs"][1:],
                                                              lines["rxe"][1:]))


@pytest.fixture
def switch():
    """The process that has a network namespace with two taps on a bridge, and nothing else."""
    commands = ["ip link add switch up type bridge"] + [
        f"ip tuntap add tap{n} mode tap multi_queue vnet_hdr; "
        f"ip link set tap{n} master switch txqueuelen 10000 up" for n in (1, 2)]
    with subprocess.Popen(["unshare", "-rn", "sh", "-ec", "; ".join([*commands, "echo", "cat"])],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline(), "cannot make the taps"
        yield process.pid


def perf_goodput(client, module):
    run = CONFIGFS / module / "bench"
    client.mkdir(run)
    client.write(run / "run", "192.0.2.2 7175 - 192.0.2.1 write 65536 16 200 0 softirq")
    elapsed = int(client.read(run / "result").split()[0])
    client.remove(run)
    return 200 * 65536 * 8000 / elapsed


def turn_of_ours(guests):
    for guest in guests:
        guest.write(CONFIGFS / "rfv_roce/add", "rfv0 eth0")
    guests[1].write(CONFIGFS / "rfv_perf/listen", "192.0.2.2 7175 -")
    goodput = perf_goodput(guests[0], "rfv_perf")
    assert counter(guests[1], "rfv0", "soft", "kept") == 0, "a packet came out of order"
    assert counter(guests[1], "rfv0", "roce", "drop_icrc") == 0
    assert counter(guests[0], "rfv0", "roce", "trains") > 0
    for guest in guests:
        guest.write(CONFIGFS / "rfv_roce/del", "rfv0")
    queues = json.loads(guests[0].run("tc -s -j qdisc show dev eth0").stdout)
    assert [queue["drops"] for queue in queues if queue["kind"] == "fq_codel"] == [0, 0]
    return goodput


def turn_of_rxe(guests):
    for guest in guests:
        guest.modprobe("rdma_rxe")
        guest.run("rdma link add rxe0 type rxe netdev eth0")
    guests[1].write(CONFIGFS / "rfv_baseline/listen", "192.0.2.2 7175 -")
    goodput = perf_goodput(guests[0], "rfv_baseline")
    guests[1].write(CONFIGFS / "rfv_baseline/stop", "1")
    for guest in guests:
        guest.run("rdma link delete rxe0")
        guest.rmmod("rdma_rxe")
    return goodput


def turn_of_tcp(guests):
    output = guests[0].run("iperf3 -c 192.0.2.2 -t 2 -f m").stdout
    return float(re.search(r"([\d.]+) Mbits/sec +receiver", output)[1])


def test_two_guests(switch, boot):
    """On the wall clock, with virtio-net that has a queue for each CPU."""
    guests = [boot(tap=(switch, n)) for n in (1, 2)]
    for n, guest in enumerate(guests, 1):
        guest.reusable = False
        guest.modprobe("sch_fq_codel", "rfv_roce", "rfv_perf", "rfv_baseline")
        guest.write("/proc/sys/net/core/default_qdisc", "fq_codel")
        guest.ip(f"address add 192.0.2.{n}/24 dev eth0", "link set eth0 up")
    guests[1].start("iperf3 -s --forceflush").wait_output("listening")
    ours, rxe, theirs = zip(*([turn(guests) for turn in (turn_of_ours, turn_of_rxe, turn_of_tcp)]
                              for _ in range(5)))
    ratios = [a / b for a, b in zip(ours, rxe)]
    print(f"\ntwo guests: ours {median(ours):.0f} Mbit/s, rxe {median(rxe):.0f}, "
          f"TCP {median(theirs):.0f}: {median(ratios):.2f}x rxe "
          f"({min(ratios):.2f} to {max(ratios):.2f})")
    assert median(ratios) >= 1.5
