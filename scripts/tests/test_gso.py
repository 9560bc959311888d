# SPDX-License-Identifier: GPL-2.0-only
"""GSO trains: stock rxe takes them, and on a wire they are ordinary packets."""

import pytest

from rig.network import tshark
from rig.perf import CONFIGFS, GSO
from support.rping import counter, linux_pings, we_ping

pytestmark = pytest.mark.kernel("stock-6.12", torture=["debug", "stock-6.1"])
versions = pytest.mark.parametrize("version", [4, 6], ids=["ipv4", "ipv6"])

LARGEST = 65535
WRITE_MIDDLE, READ_MIDDLE = 7, 14


@pytest.fixture(scope="module", autouse=True)
def servers(net):
    net.ours.run("rfv ping listen ::")
    net.linux.start(f"rping -s -P -a :: -S {LARGEST}")
    net.linux.wait_rdma_listener(7174)


@pytest.fixture(autouse=True)
def gso(net):
    yield
    net.guest.write(GSO, "1")
    net.set_mtu(1500)


def count(net, group, name):
    return counter(net.guest, net.ours.device, group, name)


def losses(net):
    """Packets of ours that rxe asked for again: requests, and responses."""
    return count(net, "soft", "gaps"), count(net, "soft", "drop_duplicate")


def middle_packets(net, version):
    """Have rxe take WRITEs and READ responses; return those of ours that its interface saw."""
    before = losses(net)
    with net.capture("gso", trains=True) as capture:
        linux_pings(net.linux, net.ours.address(version), size=LARGEST, count=1)
        we_ping(net.ours, net.linux.address(version), size=LARGEST, count=1)
    # Packets that are sent again one by one would hide a train's wrong ICRCs.
    assert losses(net) == before
    rows = tshark(capture, f"infiniband.bth.opcode in {{{WRITE_MIDDLE}, {READ_MIDDLE}}} && "
                  f"(ip.src == {net.ours.ipv4} || ipv6.src == {net.ours.ipv6})",
                  "infiniband.bth.opcode", "udp.length")
    assert {int(opcode) for opcode, _ in rows} == {WRITE_MIDDLE, READ_MIDDLE}
    return [int(length) - 8 for _, length in rows]


@versions
@pytest.mark.parametrize("mtu, path_mtu", [(1500, 1024), (9000, 4096)])
def test_rxe_takes_trains_that_cross_whole(net, version, mtu, path_mtu):
    net.set_mtu(mtu)
    trains = count(net, "roce", "trains")
    lengths = middle_packets(net, version)
    assert max(lengths) >= 4 * (12 + path_mtu + 4)
    assert count(net, "roce", "trains") > trains


@versions
def test_an_interface_without_gso_sends_standard_packets(net, version):
    trains = count(net, "roce", "trains")
    net.ours.run(f"ethtool -K {net.ours.netdev} tx-udp-segmentation off")
    try:
        assert set(middle_packets(net, version)) == {12 + 1024 + 4}
    finally:
        net.ours.run(f"ethtool -K {net.ours.netdev} tx-udp-segmentation on")
    assert count(net, "roce", "trains") > trains


@pytest.mark.parametrize("why", ["off", "shaper"])
def test_no_trains(net, why):
    trains = count(net, "roce", "trains")
    if why == "off":
        net.guest.write(GSO, "0")
        lengths = middle_packets(net, 4)
    else:
        with net.netem("limit 1000"):
            lengths = middle_packets(net, 4)
    assert set(lengths) == {12 + 1024 + 4}
    assert count(net, "roce", "trains") == trains


@pytest.mark.kernel("stock-6.12")
@pytest.mark.parametrize("size", [17, 4096, 65536])
def test_trains_of_whole_messages_and_of_the_greatest_length(net, size):
    """Sixteen packets of 4096 bytes are too many for one train."""
    net.set_mtu(9000)
    net.guest.modprobe("rfv_baseline")
    net.linux.write(CONFIGFS / "rfv_baseline/listen", f"{net.linux.ipv4} 7175 -")
    trains = count(net, "roce", "trains")
    output = net.ours.run(f"rfv perf send {net.linux.ipv4} -S {size} -C 40").stdout
    net.linux.write(CONFIGFS / "rfv_baseline/stop", "1")
    assert output.startswith(f"40 sends of {size} bytes verified")
    assert count(net, "roce", "trains") > trains


@pytest.mark.kernel("stock-6.12")
def test_tshark_accepts_what_a_train_becomes_and_the_req(net):
    net.ours.run(f"ethtool -K {net.ours.netdev} tx-udp-segmentation off")
    with net.capture("split", trains=True) as capture:
        we_ping(net.ours, net.linux.ipv4, size=LARGEST, count=1)
    net.ours.run(f"ethtool -K {net.ours.netdev} tx-udp-segmentation on")
    assert tshark(capture, f"ip.src == {net.ours.ipv4} && udp.dstport == 4791 && ip.id > 1")
    assert not tshark(capture, "infiniband && (_ws.malformed || _ws.expert.severity >= warning)")
    rates = tshark(capture, "infiniband.cm.req", "infiniband.cm.req.prim_pktrate")
    assert {int(rate, 0) for rate, in rates} == {0}, "any other is a limit on the peer"
