# SPDX-License-Identifier: GPL-2.0-only
"""The transport on a network's terms: marks, queues, GRO and VRFs. test_network.py has speed."""

import json
from pathlib import Path

import pytest

from rig.network import End, tshark
from rig.perf import CONFIGFS
from support.rping import counter, listing

pytestmark = pytest.mark.kernel("stock-6.12", torture=["debug"])
PEER = Path(__file__).parent / "support/marking_peer.py"
scripted = pytest.mark.kernel("debug")
versions = pytest.mark.parametrize("version", [4, 6], ids=["ipv4", "ipv6"])


@pytest.fixture(scope="module")
def target(veth):
    """A scripted peer takes rxe's place."""
    if "rdma_rxe" in veth.guest.modules():
        veth.guest.rmmod("rdma_rxe")
    veth.add_rfv()
    veth.ours.run("modprobe rfv_target")
    return veth


@scripted
def test_marks_draw_cnps_and_cnps_are_obeyed(target):
    with target.capture("cnp") as capture:
        seen = json.loads(target.linux.run(["python3", "-S", PEER, "marks"]).stdout)
    assert seen["unmarked"] == []
    assert [cnp[:-8] for cnp in seen["marked"]] == [f"8140ffff40{seen['qpn']:06x}" + "00" * 20]
    assert seen["windows"] == [10, 5]

    ours = f"ip.src == {target.ours.ipv4} && udp.dstport == 4791"
    rows = tshark(capture, ours, "infiniband.bth.opcode", "ip.dsfield.ecn")
    assert {ecn for opcode, ecn in rows if int(opcode) < 32} == {"2"}
    assert {ecn for opcode, ecn in rows if int(opcode) == 100} == {"0"}, "nothing slows a MAD"
    assert not tshark(capture, f"{ours} && (_ws.malformed || _ws.expert.severity >= warning)")


@scripted
def test_gro_may_join_packets_that_have_one_id(target):
    """The queue lets packets go in batches."""
    target.guest.modprobe("sch_netem")
    target.ours.run(f"ethtool -K {target.ours.netdev} gro on")
    target.linux.run(f"ethtool -K {target.linux.netdev} tso off")
    target.linux.run(f"tc qdisc add dev {target.linux.netdev} root netem slot 300ms")
    counted = json.loads(target.linux.run(["python3", "-S", PEER, "one-id"]).stdout)
    assert "roce.trains_received" in counted and "roce.drop_icrc" not in counted


@pytest.fixture(scope="module")
def ends(guest):
    guest.modprobe("veth", "vrf", "sch_tbf", "sch_fq_codel", "rfv_roce", "rfv_perf")
    guest.ip("netns add near", "netns add far")
    return End(guest, "near", "eth-near", "near0", 1), End(guest, "far", "eth-far", "far0", 2)


def connect(ends, vrf=False):
    near, far = ends
    near.ip("link add eth-near type veth peer name eth-far netns far")
    for end in ends:
        if vrf:
            end.ip("link add blue up type vrf table 10", f"link set {end.netdev} master blue")
        end.bring_up()
        end.write(CONFIGFS / "rfv_roce/add", f"{end.device} {end.netdev}")
    far.write(CONFIGFS / "rfv_perf/listen", ":: 7175 -")
    return ends


@pytest.fixture
def cable(request, ends):
    vrf = getattr(request, "param", False)
    yield connect(ends, vrf)
    ends[1].write(CONFIGFS / "rfv_perf/stop", "1")
    ends[0].ip("link del eth-near")
    for end in ends if vrf else ():
        end.ip("link del blue")


def count(end, group, name):
    return counter(end.guest, end.device, group, name)


def verified(near, arguments):
    return "verified" in near.run(f"rfv perf {arguments}").stdout


@versions
@pytest.mark.parametrize("way", ["whole", "gro"])
def test_trains_are_received_whole_and_in_order(cable, version, way):
    """With GRO, a veth drops what its ring of 256 packets cannot hold."""
    near, far = cable
    for end in cable if way == "gro" else ():
        end.run(f"ethtool -K {end.netdev} gro on tso off tx-udp-segmentation off")
    for test, receiver in (("write", far), ("read", near)):
        assert verified(near, f"{test} {far.address(version)} -C 16 -S 65000 -D 2")
        assert count(receiver, "roce", "trains_received") > 0
        assert count(receiver, "roce", "drop_icrc") == count(receiver, "soft", "kept") == 0


def test_a_train_may_arrive_twice(cable):
    """The copies share their packets. A VLAN hides the shaper, and conntrack's hook, which
    comes after ours, sends the train through UDP."""
    near, far = cable
    near.guest.modprobe("sch_netem", "8021q")
    near.run(f"tc qdisc add dev {near.netdev} root netem duplicate 50%")
    far.run(["nft", "table inet track { chain in { type filter hook input priority 0; "
             "ct state new accept; }; }"])
    for host, end in enumerate(cable, 1):
        end.ip(f"link add link {end.netdev} name vlan up type vlan id 5",
               f"address add 198.51.100.{host}/24 dev vlan")
        end.write(CONFIGFS / "rfv_roce/add", f"vlan{host} vlan")
    assert verified(near, "write 198.51.100.2 -C 16")
    far.run("nft delete table inet track")
    trains, bad = (counter(far.guest, "vlan2", "roce", name)
                   for name in ("trains_received", "drop_icrc"))
    assert trains and counter(far.guest, "vlan2", "soft", "drop_duplicate") and not bad


def test_a_connection_keeps_little_in_its_own_queue(cable):
    """A READ's responses are asked for far ahead, and 64 MiB may be in flight."""
    near, far = cable
    for end in cable:
        end.ip(f"link set {end.netdev} mtu 9000")
    far.run(f"tc qdisc add dev {far.netdev} root handle 1: tbf rate 20mbit burst 9500 limit 9500")
    far.run(f"tc qdisc add dev {far.netdev} parent 1: pfifo limit 10000")
    jobs = [near.start(f"rfv perf read {far.ipv4} -D {depth} -T 3") for depth in (1024, 16, 16)]
    backlogs = []
    while all(job.returncode is None for job in jobs):
        queue = json.loads(far.run(f"tc -s -j qdisc show dev {far.netdev}").stdout)[0]
        backlogs.append(queue["backlog"])
    assert all("completed" in job.wait().stdout for job in jobs)
    assert count(far, "roce", "queue_waits") > 0
    assert 0 < max(backlogs) < 3 * 600_000 and queue["drops"] == 0


def test_res_show_gives_round_trip_window_and_resends(cable):
    near, far = cable
    near.guest.modprobe("sch_netem")
    near.run(f"tc qdisc add dev {near.netdev} root netem delay 30ms")
    near.run(f"rfv fault drop {near.device} WRITE_MIDDLE --nth 40")
    job = near.start(f"rfv perf write {far.ipv4} -C 1000000")

    def repaired():
        return [conn for conn in listing(near.guest, "objects", kind="conn", device=near.device)
                if int(conn.get("resends", 0))]

    near.guest.wait_until(repaired, "a resend")
    conn, = repaired()
    job.stop()
    assert int(conn["rtt_us"]) >= 30000 and int(conn["min_rtt_us"]) >= 30000
    assert int(conn["window"]) > 0


@versions
@pytest.mark.parametrize("cable", [True], ids=["vrf"], indirect=True)
def test_a_vrf_is_reached_by_its_address_or_device(cable, version):
    near, far = cable
    address = far.address(version)
    assert verified(near, f"write {address} -C 4 --from {near.address(version)}")
    assert verified(near, f"read {address} -C 4 --dev {near.device}")
    assert verified(far, f"send {address} -C 4 --dev {far.device}"), "its own address"
    outside = near.run(f"rfv perf write {address}", check=False)
    assert "unreachable" in outside.stderr, "as for a socket that is not bound to the VRF"
