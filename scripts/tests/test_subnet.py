# SPDX-License-Identifier: GPL-2.0-only
"""Simulated subnets as users drive them, through rfv fabric."""

import json
import random
import re
import struct
import zlib

import pytest

from rfv_topology import netfile
from rfv_topology.generate import generate
from rig.build import TOP
from rig.network import tshark
from support.subnet import Subnet, pairs

pytestmark = [pytest.mark.kernel("stock-6.12"), pytest.mark.hardware(memory=2048)]

RING = generate("ring", "5")
REDIRECT = "infiniband.mad.status == 2 && infiniband.mad.mgmtclass == "
REDIRECT_FIELDS = [f"infiniband.classportinfo.redirect{name}" for name in ("gid", "lid", "qp")]


@pytest.fixture
def subnet(guest):
    subnet = Subnet(guest)
    yield subnet
    subnet.clear()


def test_min_hop_deadlocks_a_ring_and_the_cycle_is_reported(subnet):
    subnet.add(RING, "--min-hop")
    job = subnet.rfv("traffic", "--messages", 0, check=False)
    assert job.returncode == 1 and job.stderr.startswith("rfv: f: deadlock ")

    stations = subnet.stations()
    cycle = re.findall(r"f\.(sw\d)\[(\d)>(\d)\]/VL0", job.stderr)
    assert len({name for name, _, _ in cycle}) == 5
    for (name, _, out), (following, entry, _) in zip(cycle, cycle[1:] + cycle):
        assert stations[name].links[int(out)][:2] == (stations[following].index, int(entry))
    assert subnet.checked_dump().loops


@pytest.mark.torture
def test_min_hop_deadlocks_a_ring_that_lash_had_routed(subnet):
    subnet.add(RING, "--lanes", 3, "--grh", "--manager", "host2")
    subnet.rfv("manage", "--min-hop")
    assert "deadlock" in subnet.rfv("traffic", "--messages", 0, check=False).stderr


@pytest.mark.torture
def test_a_ring_is_routed_in_one_lane(subnet):
    status = pairs(subnet.add(RING, "--lanes", 1).stdout)
    assert status == {"switches": 5, "hosts": 5, "lanes": 1, "longer": 2}
    assert pairs(subnet.rfv("traffic", "--messages", 100).stdout)["delivered"] == 2000
    shown, dump = pairs(subnet.rfv("show").stdout), subnet.checked_dump()
    assert (shown["loops"], shown["load"], shown["longer"]) == (0, dump.busiest, dump.longer)
    assert not dump.loops


@pytest.mark.torture
def test_a_failure_that_leaves_too_few_lanes_is_routed_round(subnet):
    """A mesh needs one lane, but without its middle it is a ring."""
    subnet.build(generate("mesh", "3x3"), lanes=1)
    assert pairs(subnet.rfv("fail", "sw4").stdout)["longer"] > 0
    assert "the SA knows no path" in subnet.rfv("path", "host1", "host4", check=False).stderr
    hosts = [f"host{number}" for number in range(9) if number != 4]
    assert pairs(subnet.rfv("traffic", *hosts, "--messages", 10).stdout)["delivered"] == 560
    assert not subnet.checked_dump().loops


def test_a_captures_lids_are_kept(subnet):
    file = subnet.scratch(".txt")
    file.write_text("SW 700 1 0x10 4x QDR - CA 9 1 0x21 ( 'sw0' - 'host0' )\n"
                    "SW 700 2 0x10 4x QDR - CA 0 1 0x31 ( 'sw0' - 'host1' )\n")
    subnet.rfv("add", file)
    lids = {name: station.lid for name, station in subnet.stations().items()}
    assert lids == {"sw0": 700, "host0": 9, "host1": 1}
    assert pairs(subnet.rfv("traffic", "--messages", 1).stdout)["delivered"] == 2


def test_the_manager_loads_a_fat_tree_evenly(subnet):
    subnet.build(generate("fattree", "3x3x6x3", shuffle=True))
    dump = subnet.checked_dump()
    assert (dump.lanes, dump.busiest, dump.longer, dump.loops) == (1, 54 - 3, 0, {})


def test_lash_delivers_everything_on_a_ring(subnet):
    assert pairs(subnet.add(RING).stdout) == {"switches": 5, "hosts": 5, "lanes": 2}
    result = pairs(subnet.rfv("traffic", "--messages", 300).stdout)
    assert (result["delivered"], result["connections"], result["corrupt"]) == (6000, 20, 0)
    shown = pairs(subnet.rfv("show").stdout)
    assert (shown["state"], shown["loops"], shown["expired"]) == ("up", 0, 0)
    assert not subnet.checked_dump().loops
    subnet.rfv("del")
    assert subnet.guest.run("rfv fabric show").stdout == ""


def test_a_torus_is_rerouted_under_traffic(subnet):
    subnet.build(generate("torus", "6x6"))
    stations = subnet.stations()
    lids = [station.lid for station in stations.values() if not station.is_switch]
    subnet.start_traffic()
    subnet.await_progress(2)
    old_lanes, before = subnet.lanes(), subnet.traffic()

    subnet.rfv("fail", "sw14:2", "--no-wait")
    subnet.guest.wait_until(lambda: subnet.manager_status()["routings"] == 2, "a rerouting")
    assert subnet.manager_status()["traps"] > 0
    new_lanes = subnet.lanes()
    moved = sum(old_lanes[a][b] != new_lanes[a][b] for a in lids for b in lids if a != b)
    assert moved

    subnet.guest.wait_until(
        lambda: subnet.traffic()["connections"] >= before["connections"] + moved,
        "each connection whose lane changed to be made again")
    subnet.await_progress(3)
    loops = subnet.status()["loops"]
    subnet.await_progress(3)
    after = subnet.traffic()
    subnet.stop_traffic()
    assert after["rerouted"] >= moved
    assert subnet.status()["loops"] == loops and "deadlock" not in subnet.status()

    dump = subnet.checked_dump()
    assert not dump.loops and (stations["sw14"].guid, 2) not in dump.cables


@pytest.mark.torture
def test_switches_fail_and_return(subnet):
    subnet.build(generate("torus", "4x4", shuffle=True))
    before = subnet.stations()
    status = pairs(subnet.rfv("fail", "sw5", "sw10").stdout)
    assert (status["switches"], status["hosts"], status["unreachable"]) == (14, 14, 4)
    dump = subnet.checked_dump()
    assert len(dump.switches) == 14 and not dump.loops
    assert "the SA knows no path" in subnet.rfv("path", "host1", "host5", check=False).stderr
    assert "name the hosts" in subnet.rfv("traffic", check=False).stderr
    assert pairs(subnet.rfv("repair", "sw5", "sw10").stdout)["hosts"] == 16
    assert subnet.stations() == before


@pytest.mark.parametrize("topology, words, cause", [
    (generate("mesh", "64"), [], "over 63 hops"),
    (generate("ring", "3", hosts=0), [], "no adapter is cabled"),
], ids=["hops", "no host"])
def test_what_cannot_come_up_is_refused(subnet, topology, words, cause):
    job = subnet.add(topology, *words, check=False)
    assert job.returncode == 1 and cause in job.stderr and job.stderr.count("\n") == 1
    assert subnet.guest.run("rfv fabric show").stdout == ""


@pytest.mark.torture
def test_both_ports_of_an_adapter_are_hosts(subnet):
    subnet.add(netfile.parse('Switch 4 "s"\n[1] "a"[1]\n[2] "a"[2]\n\n'
                             'Ca 2 "a"\n[1] "s"[1]\n[2] "s"[2]\n', "test"))
    assert list(subnet.stations()) == ["s", "a.1", "a.2"]
    assert pairs(subnet.rfv("traffic", "--messages", 10).stdout)["delivered"] == 20


@pytest.mark.torture
def test_awkwardly_named_adapters_back_to_back(subnet):
    subnet.add(netfile.parse('Ca 2 "a b/$(c)"\n[2] "peer"[1]\n\nCa 1 "peer"\n[1] "a b/$(c)"[2]\n',
                             "test"))
    assert re.fullmatch(r"[0-9a-f]{16} peer", " ".join(subnet.stations()))
    assert "description 'a b/$(c)'" in subnet.rfv("show", "--nodes").stdout
    assert pairs(subnet.rfv("traffic", "--messages", 10).stdout)["delivered"] == 20


def interrupted(subnet, command, *words):
    """What is left after Ctrl-C at each step of a command, which at last runs to its end."""
    job = subnet.guest.run(["env", f"PYTHONPATH={TOP}/scripts/rfv.d", "/usr/bin/python3",
                            TOP / "scripts/tests/programs/interrupt.py", command, "f", *words],
                           check=False)
    states = [json.loads(line) for line in job.stdout.splitlines()]
    left = [{name: value for name, value in state.items() if value} for state in states]
    assert job.returncode == 0 and left, (job, left)
    return left


def test_ctrl_c_during_add_leaves_nothing(subnet):
    file = subnet.scratch(".net")
    file.write_text(netfile.render(generate("mesh", "2")))
    assert interrupted(subnet, "add", file) == [{}] * 11
    assert "a fabric has that name" in subnet.rfv("add", file, check=False).stderr
    assert subnet.manager_status()["hosts"] == 2


@pytest.mark.parametrize("words, more", [
    (["manage"], {}),
    (["traffic", "--messages", 1], {}),
    (["fail", "sw1", "sw2"], {"failed": 2}),
    (["path", "host0", "host1"], {}),
], ids=["manage", "traffic", "fail", "path"])
def test_ctrl_c_leaves_no_command_half_done(subnet, words, more):
    subnet.build(generate("mesh", "3"))
    for left in interrupted(subnet, *words):
        assert left == {"fabric": True, "manager": True, **more}


@pytest.mark.torture
def test_counters_that_cannot_be_shown_are_not_cleared(subnet):
    subnet.build(generate("mesh", "2"))
    for state in (0, 1):
        subnet.control("link", subnet.stations()["host1"].index, 1, state)
    subnet.manager("sweep")
    assert subnet.guest.run("rfv fabric counters f host1 --reset >/dev/full",
                            check=False).returncode
    assert [port["LinkDownedCounter"]
            for port in subnet.counters("host1", "host1", "--reset")] == [1, 0]


def frames(capture):
    """The InfiniBand packets in a file of ERF records."""
    data, offset = capture.read_bytes(), 24
    while offset < len(data):
        length, = struct.unpack_from("<I", data, offset + 8)
        yield data[offset + 32:offset + 16 + length]
        offset += 16 + length


def invariant_crc(frame):
    masked = bytearray(frame[:-6])
    if frame[1] & 3 == 3:
        masked[:12] = b"\xff" * 8 + b"\x6f\xff\xff\xff"
        masked[15] = masked[52] = 0xff
    else:
        masked[0] |= 0xf0
        masked[12] = 0xff
    return struct.pack("<I", zlib.crc32(masked))


@pytest.mark.parametrize("grh", [False, pytest.param(True, marks=pytest.mark.torture)],
                         ids=["local", "grh"])
def test_a_redirected_ping_as_tshark_sees_it(subnet, grh):
    subnet.build(generate("torus", "5x5"), None)
    subnet.rfv("capture", "host1")
    subnet.manager("add", "lash", 8, int(grh))
    subnet.manager("sweep")
    stations = subnet.stations()
    client, first, second = (stations[f"host{number}"] for number in (1, 7, 19))
    subnet.listen(first, second.gid)
    subnet.listen(second)
    ping = subnet.ping(client, first, "-C", 3, "-S", 5000)
    assert f"redirected to {second.gid}: 3 pings" in ping.stdout
    subnet.guest.run("rfv ping stop")

    capture = subnet.scratch(".pcap")
    saved = pairs(subnet.rfv("capture", "--save", capture).stdout)
    assert not tshark(capture, "_ws.malformed || !infiniband")
    rows = tshark(capture, "infiniband", "infiniband.lrh.vl", "infiniband.lrh.slid",
                  "infiniband.lrh.dlid", "infiniband.bth.destqp", "infiniband.grh.dgid",
                  "infiniband.cm.rej.reason")
    assert len(rows) == saved["captured"]
    assert [int(row[5], 0) for row in rows if row[5]] == [24]
    assert {int(row[0], 0) for row in rows if int(row[3], 0) == 0} == {15}
    lane = int(subnet.lanes()[client.lid][second.lid], 16)
    assert {(int(row[0], 0), row[4]) for row in rows
            if int(row[3], 0) > 1 and int(row[1]) == client.lid} == {(lane, second.gid * grh)}
    assert all(frame[-6:-2] == invariant_crc(frame) for frame in frames(capture))


def test_perfmgt_and_sa_redirects_are_followed_and_decoded(subnet):
    subnet.build(generate("torus", "5x5"))
    stations, capture = subnet.stations(), subnet.scratch(".pcap")
    subnet.control("capture", stations["host1"].index, 1)
    subnet.control("link", stations["host7"].index, 1, 0)
    subnet.control("link", stations["host7"].index, 1, 1)
    subnet.manager("sweep")

    subnet.rfv("redirect", "sa", "host12")
    subnet.rfv("redirect", "host7", "host19")
    subnet.rfv("redirect", "host8", "host18", "--by-gid")
    subnet.control("redirect", stations["host9"].index, stations["host9"].index, "lid")
    counters = subnet.counters("host7", "host8", "host9", "host19", "--from", "host1")
    assert [port["LinkDownedCounter"] for port in counters] == [1, 0, 0, 0]

    # The old stand-in falls silent, and the requester starts again at the manager.
    subnet.manager("redirect", "f.host13", "gid")
    assert pairs(subnet.rfv("path", "host1", "sw3").stdout)["lid"] == stations["sw3"].lid
    subnet.rfv("capture", "--save", capture)

    def redirects(mgmt_class):
        rows = tshark(capture, f"{REDIRECT}{mgmt_class}", *REDIRECT_FIELDS)
        assert all(int(qp, 0) > 1 for _, _, qp in rows)
        return {(gid, int(lid, 0)) for gid, lid, _ in rows}

    def by_lid(name):
        return stations[name].gid, stations[name].lid

    assert redirects(4) == {by_lid("host19"), (stations["host18"].gid, 0), by_lid("host9")}
    assert redirects(3) == {by_lid("host12"), (stations["host13"].gid, 0)}
    lanes = subnet.lanes()[stations["host1"].lid]
    for lid, lane in tshark(capture, f"infiniband.lrh.slid == {stations['host1'].lid}",
                            "infiniband.lrh.dlid", "infiniband.lrh.vl"):
        assert int(lane, 0) == int(lanes[int(lid)], 16)


def test_256_switches_and_the_counters_on_a_path(subnet):
    status = pairs(subnet.add(generate("torus", "16x16"), timeout=900).stdout)
    assert (status["switches"], status["hosts"]) == (256, 256)
    stations, dump = subnet.stations(), subnet.checked_dump()
    assert not dump.loops
    names = {station.guid: name for name, station in stations.items()}
    hosts = [station for station in stations.values() if not station.is_switch]

    chosen = random.Random(5).sample(hosts, 16)
    result = pairs(subnet.rfv("traffic", *(host.name for host in chosen), "--messages", 1).stdout)
    assert result["delivered"] == 16 * 15

    source, target = stations["host17"], stations["host153"]
    on_path = [f"{names[guid]}:{port}" for guid, port in dump.path(source.lid, target.lid)]
    assert len(on_path) == 17
    switch = names[dump.path(source.lid, target.lid)[8][0]]
    used = set(on_path) | {f"{names[guid]}:{port}"
                           for guid, port in dump.path(target.lid, source.lid)}
    beside = [place for port in stations[switch].links if (place := f"{switch}:{port}") not in used]
    subnet.listen(target)
    before = subnet.counters(*on_path, *beside)
    subnet.ping(source, target, "-C", 20, "-S", 60000)
    after = subnet.counters(*on_path, *beside)
    grown = [4 * (new["PortXmitData"] - old["PortXmitData"]) >= 20 * 60000
             for old, new in zip(before, after)]
    assert grown == [True] * len(on_path) + [False] * len(beside)
    subnet.guest.run("rfv ping stop")
