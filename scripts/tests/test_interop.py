# SPDX-License-Identifier: GPL-2.0-only
"""Our stack against Linux's: stock rping, over rxe and rdma_cm, in both roles."""

import itertools
import re

import pytest

from rig.network import count_pings, tshark
from rig.nvme import Disk, ram_target
from support.rping import cm_parameter, counter, linux_pings, start_linux_server, we_ping

SMALLEST, LARGEST = 23, 65535
LOSSY = "loss 5% duplicate 5%"
PORTS = itertools.count(7200)

stock = pytest.mark.kernel("stock-6.12")
versions = pytest.mark.parametrize("version", [4, 6], ids=["ipv4", "ipv6"])


@pytest.fixture(scope="module", autouse=True)
def servers(net):
    """Each stack answers on rping's usual port, for both families."""
    net.ours.run("rfv ping listen ::")
    net.linux.start(f"rping -s -P -a :: -S {LARGEST}")
    net.linux.wait_rdma_listener(7174)


@pytest.fixture
def mtu(request, net):
    net.set_mtu(request.param)
    yield request.param
    net.set_mtu(1500)


def ping_both_ways(net, version, size):
    linux_pings(net.linux, net.ours.address(version), size=size, count=2)
    we_ping(net.ours, net.linux.address(version), size=size, count=2)


@stock
def test_linux_answers_our_keep_alive_probes(net):
    """A disk that talks every five minutes leaves its connections idle."""
    with (cm_parameter(net.guest, "keep_alive_ms", 1200),
          ram_target(net.guest, net.linux.ipv4, 1) as target,
          Disk(net.ours, target, "--keep-alive 900") as disk):
        # Unanswered, the three connections would give up after eight probes each.
        net.guest.wait_until(lambda: counter(net.guest, "rfv0", "soft", "keep_alives") > 24 or
                             disk.reconnects(), "probes")
        net.guest.run(f"dd if={disk.path} of=/dev/null bs=4k count=1 iflag=direct")
        assert disk.reconnects() == 0


def sent_by(end):
    return f"udp.dstport == 4791 && (ip.src == {end.ipv4} || ipv6.src == {end.ipv6})"


def complaints(capture, end):
    """What tshark objects to in the packets from one end."""
    return {tuple(row) for row in tshark(
        capture, f"{sent_by(end)} && (_ws.malformed || _ws.expert.severity >= warning)",
        "infiniband.bth.opcode", "_ws.expert.message")}


@stock
@versions
@pytest.mark.parametrize("mtu, path_mtu", [(1500, 1024), (9000, 4096)], indirect=["mtu"])
def test_both_roles_at_every_kind_of_size(net, version, mtu, path_mtu):
    with net.capture("sizes") as capture:
        for size in (SMALLEST, path_mtu, path_mtu + 1, LARGEST):
            ping_both_ways(net, version, size)

    rows = tshark(capture, sent_by(net.ours), "infiniband.bth.opcode", "udp.length")
    # Every packet of SEND, WRITE and READ that rping can cause, ACK, and the CM's datagram
    assert {int(opcode) for opcode, _ in rows} == {4, 6, 7, 8, 10, *range(12, 18), 100}
    assert {int(length) for opcode, length in rows if opcode == "7"} == {8 + 12 + path_mtu + 4}


@stock
def test_tshark_objects_to_nothing_of_ours_alone(net):
    with net.capture("tshark") as capture:
        for version in (4, 6):
            for size in (64, 5000):
                ping_both_ways(net, version, size)
            net.linux.run(f"rping -c -a {net.ours.address(version)} -p 9", check=False)
            net.ours.run(f"rfv ping {net.linux.address(version)} -p 9", check=False)

    messages = tshark(capture, f"infiniband.mad && {sent_by(net.ours)}",
                      "infiniband.mad.attributeid")
    assert {int(row[0], 16) for row in messages} >= {0x10, 0x12, 0x13, 0x14, 0x15, 0x16}
    assert complaints(capture, net.ours) <= complaints(capture, net.linux)


@stock
def test_each_qp_has_its_own_source_port(net):
    with net.capture("ports") as capture:
        for _ in range(4):
            linux_pings(net.linux, net.ours.ipv4)
    flows = {tuple(row) for row in tshark(
        capture, f"ip.src == {net.ours.ipv4} && infiniband.bth.opcode < 32",
        "infiniband.bth.destqp", "udp.srcport")}
    ports = {int(port) for _, port in flows}
    assert len(flows) == 4
    # A port is a hash, so two of them may collide.
    assert len(ports) >= 3 and min(ports) >= 0xc000


def ping_impaired(net, impairment, linux_size, our_size, count):
    """Linux takes seconds to repair a loss, so both roles and families share the waiting."""
    ports = {version: next(PORTS) for version in (4, 6)}
    servers = [start_linux_server(net.linux, net.linux.address(version), port, our_size)
               for version, port in ports.items()]

    with net.netem(impairment):
        theirs = [net.linux.start(f"rping -c -a {net.ours.address(version)} -C {count} "
                                  f"-S {linux_size} -V -v") for version in ports]
        ours = [net.ours.start(f"rfv ping {net.linux.address(version)} -p {port} -C {count} "
                               f"-S {our_size} -W 100") for version, port in ports.items()]
        for job in theirs:
            assert count_pings(job) == count
        for job in ours:
            assert f" {count} pings" in job.wait().stdout
        for end in (net.linux, net.ours):
            statistics = end.run(f"tc -s qdisc show dev {end.netdev}").stdout
            assert int(re.search(r"dropped (\d+)", statistics)[1]) > 0
    for server in servers:
        server.stop()


@stock
def test_loss_duplication_and_reordering(net):
    """rxe fails its QP if a late ack lands amid a READ's responses, so its READs get one each."""
    ping_impaired(net, f"{LOSSY} delay 2ms reorder 25%", linux_size=30000, our_size=1024, count=4)


@stock
def test_loss_and_duplication_in_long_reads_by_linux(net):
    ping_impaired(net, LOSSY, linux_size=30000, our_size=16000, count=2)


@stock
@versions
def test_no_listener_is_rejected_at_once(net, version):
    """At once means that no REQ had to be repeated."""
    with net.capture("rejected") as capture:
        theirs = net.linux.run(f"rping -c -a {net.ours.address(version)} -p 9", check=False)
        ours = net.ours.run(f"rfv ping {net.linux.address(version)} -p 9", check=False)
    assert theirs.returncode and "RDMA_CM_EVENT_REJECTED, error 8" in theirs.stderr
    assert ours.returncode == 1 and "rejected" in ours.stderr
    messages = tshark(capture, "infiniband.mad", "infiniband.mad.attributeid")
    assert [int(row[0], 16) for row in messages] == [0x10, 0x12, 0x10, 0x12]


@stock
@pytest.mark.parametrize("address", ["192.0.2.99", "2001:db8::99"])
def test_silent_address_times_out(net, address):
    ping = net.ours.run(f"rfv ping {address} -W 1", check=False)
    assert ping.returncode == 1 and "timed out" in ping.stderr


@stock
@versions
def test_redirect_to_linux(net, version):
    port, here, there = next(PORTS), net.ours.address(version), net.linux.address(version)
    server = start_linux_server(net.linux, there, port)
    net.ours.run(f"rfv ping listen {here} -p {port} --redirect {there}")
    assert f"redirected to {there}" in we_ping(net.ours, here, port)
    assert count_pings(server) == 3


@pytest.mark.torture
@pytest.mark.kernel("debug", "stock-6.1")
def test_both_roles_in_short(net):
    linux_pings(net.linux, net.ours.ipv4, size=LARGEST)
    we_ping(net.ours, net.linux.ipv6, size=LARGEST)
