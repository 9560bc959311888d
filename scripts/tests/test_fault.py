# SPDX-License-Identifier: GPL-2.0-only
"""rfv fault, on a kernel with no debugging, and with Linux's stack as the witness."""

import re

import pytest

from rig.network import tshark
from support.rping import counter, linux_pings, listing

pytestmark = pytest.mark.kernel("stock-6.12")


@pytest.fixture
def served(net):
    net.ours.run("rfv ping listen ::")
    yield net
    net.ours.run("rfv fault clear; rfv ping stop")


def hits(net):
    rules = net.ours.run("rfv fault show").stdout
    return [int(count) for count in re.findall(r"hits (\d+)", rules)]


def test_the_nth_rep_is_dropped(served):
    served.ours.run("rfv fault drop rfv0 REP --nth 2")
    linux_pings(served.linux, served.ours.ipv4)
    assert hits(served) == [0]
    linux_pings(served.linux, served.ours.ipv4)
    assert served.ours.run("rfv fault show").stdout == \
        "rfv0 drop packet REP nth 2 seed 1 seen 3 hits 1\n"
    served.ours.run("rfv fault clear rfv0")
    assert hits(served) == []


def test_duplicated_delayed_and_corrupt_packets_reach_the_wire(served):
    served.ours.run("rfv fault duplicate rfv0 READ_REQUEST; rfv fault delay rfv0 REP --ms 200; "
                    "rfv fault corrupt rfv0 WRITE --nth 1")
    with served.capture("faults") as capture:
        linux_pings(served.linux, served.ours.ipv4, count=1)
    assert hits(served) == [1, 1, 1]

    rows = tshark(capture, "infiniband", "frame.time_relative", "infiniband.bth.opcode",
                  "infiniband.mad.attributeid")
    opcodes = [int(opcode) for _, opcode, _ in rows]
    first = {int(attribute, 16): float(time) for time, _, attribute in reversed(rows) if attribute}
    assert first[0x13] - first[0x10] >= 0.2
    assert opcodes.count(0x0c) == 2
    # Linux refused the damaged WRITE, so it was sent again.
    assert opcodes.count(0x0a) == 2


def test_loss_by_rate(served):
    served.ours.run("rfv fault drop rfv0 WRITE_MIDDLE --rate 2.5% --seed 7")
    linux_pings(served.linux, served.ours.ipv6, size=65535)
    assert "rate 2.5000% seed 7" in served.ours.run("rfv fault show").stdout
    assert hits(served)[0] > 0


def test_the_nth_allocation_fails(served):
    before = counter(served.guest, "*", "core", "allocations_failed")
    served.ours.run("rfv fault alloc 2")
    assert served.ours.run("rfv fault show").stdout == "alloc nth 2 seen 0 hits 0\n"
    listen = served.ours.run("rfv ping listen :: -p 7", check=False)
    assert "cannot allocate memory" in listen.stderr
    assert counter(served.guest, "*", "core", "allocations_failed") == before + 1
    assert hits(served) == [1]
    served.ours.run("rfv ping listen :: -p 7")


def test_an_allocation_fault_is_aimed(served):
    served.ours.run("rfv fault alloc 1 --client other --dev rfv0")
    linux_pings(served.linux, served.ours.ipv4)
    assert served.ours.run("rfv fault show").stdout == \
        "alloc nth 1 client other device rfv0 seen 0 hits 0\n"
    served.ours.run("rfv fault alloc 1 --client ping-server")
    served.ours.run("rfv ping listen :: -p 8", check=False)
    assert hits(served) == [1]


@pytest.mark.parametrize("arguments, cause", [
    ("drop rfv9", "no software adapter rfv9"),
    ("drop rfv0 REPLY", "unknown kind of packet 'REPLY'"),
    ("drop rfv0 --rate 101", "percentage"),
    ("drop rfv0 --rate 1 --nth 1", "not both"),
    ("delay rfv0", "needs --ms"),
    ("alloc 0", "must be a number"),
    ("melt rfv0", "unknown command"),
])
def test_mistakes_are_named(net, arguments, cause):
    job = net.ours.run(f"rfv fault {arguments}", check=False)
    assert job.returncode and cause in job.stderr and job.stderr.count("\n") == 1


def test_removing_the_device_ends_its_faults(served):
    served.ours.run("rfv fault drop rfv0; rfv fault remove rfv0")
    assert not listing(served.guest, "devices")
    assert hits(served) == []
    served.add_rfv()
    linux_pings(served.linux, served.ours.ipv4)
