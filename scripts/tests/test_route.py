# SPDX-License-Identifier: GPL-2.0-only
"""The router, judged from its dumps by dumpcheck and by ibdmchk. No guest is needed."""

import itertools
import os
import random
import signal
import subprocess

import pytest

from dumpcheck import Dump, ibdmchk
from rfv_topology import netfile, program
from rfv_topology.dump import write_dump
from rfv_topology.generate import Graph, build, generate
from rfv_topology.model import Node, Port, Topology, TopologyError, connect
from rfv_topology.router import Method, route
from rig.build import TOP

# Family, size, cables missing; the most lanes allowed without the search, and with it
SMALL = [
    ("mesh", "4x4", 0, 1, 1), ("mesh", "8x8", 0, 1, 1), ("hypercube", "5", 0, 1, 1),
    ("torus", "4x4", 0, 1, 1), ("torus", "4x4x4", 0, 1, 1), ("fattree", "16x8", 0, 1, 1),
    ("ring", "5", 0, 2, 2), ("ring", "8", 0, 2, 2), ("dragonfly", "4x2", 0, 3, 2),
    ("torus", "5x5", 0, 3, 2), ("torus", "6x6", 0, 3, 2), ("torus", "6x6", 2, 4, 2),
    ("torus", "8x8", 0, 4, 3), ("mesh", "7x7", 3, 2, 2),
    ("random", "16", 0, 2, 2), ("random", "32", 0, 3, 2), ("random", "64", 0, 6, 3),
]
LARGE = [
    ("random", "128", 0, 8, 6), ("torus", "12x12", 0, 4, 3), ("torus", "6x6x6", 0, 6, 4),
    ("torus", "16x16", 0, 4, 3), ("torus", "8x8x8", 0, 7, 6),
]


def rfv(*words):
    return subprocess.run([TOP / "scripts/rfv", *map(str, words)], capture_output=True, text=True)


def save(topology, path):
    path.write_text(netfile.render(topology))
    return path


def judge(topology, routing, directory):
    """Check all that holds for any LASH routing, and return the dump."""
    write_dump(directory, topology, routing.tables)
    dump = Dump(directory)
    assert not dump.loops
    assert dump.lanes <= routing.lanes
    for a, b in itertools.combinations(dump.switches.values(), 2):
        assert dump.level(a, b) == dump.level(b, a)
    for switch, lid in dump.switches.items():
        assert all(lid in dump.levels[other] for other in dump.distances(switch))
    for a, b in topology.cables():
        if a.node.is_switch and b.node.is_switch:
            assert dump.cables[a.guid, a.number] == (b.guid, b.number)
    return dump


def messy_subnet(seed):
    """Parallel cables, loops, islands, bare switches, and adapters with two ports."""
    chance = random.Random(seed)
    count = chance.randint(1, 24)
    switches = [Node(True, f"s{i}", "switch", 0x1000 + i, 254) for i in range(count)]
    free = {node: chance.sample(range(1, 255), 254) for node in switches}

    def any_port():
        node = chance.choice(switches)
        return Port(node, free[node].pop())

    for _ in range(chance.randint(0, 3 * count)):
        connect(any_port(), any_port())
    adapters = []
    for guid in range(0x2000, 0x2000 + 4 * chance.randint(1, 2 * count), 4):
        ports = chance.choice([[1], [2], [1, 2]])
        adapters.append(Node(False, f"h{guid}", "host", guid, 2,
                             port_guids={port: guid + port for port in ports}))
        for port in ports:
            connect(Port(adapters[-1], port), any_port())
    return Topology(chance.sample(switches + adapters, count + len(adapters)))


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    path = tmp_path_factory.mktemp("router") / "sanitized"
    program.compile_to(path, ["-O1", "-Wall", "-Werror", "-fsanitize=address,undefined",
                              "-fno-sanitize-recover=all"])
    return path


def check_family(directory, topology, quick, fewest, method):
    routing = route(topology, Method.QUICK)
    assert routing.lanes <= quick
    if routing.lanes > fewest or method == Method.FEWEST:
        routing = route(topology, method, fewest)
    judge(topology, routing, directory)
    assert ibdmchk(directory)


# Fitting takes the same steps as the full search, but stops at the bound.
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("family, size, missing, quick, fewest", SMALL)
def test_small_families(tmp_path, family, size, missing, quick, fewest, shuffle):
    topology = generate(family, size, missing=missing, shuffle=shuffle)
    check_family(tmp_path, topology, quick, fewest, Method.FIT)


@pytest.mark.parametrize("family, size, missing, quick, fewest", LARGE[:-1])
def test_large_families(tmp_path, family, size, missing, quick, fewest):
    check_family(tmp_path, generate(family, size, shuffle=True), quick, fewest, Method.FIT)


def test_largest_torus():
    """Judging its million paths is left to the long form."""
    assert route(generate("torus", "8x8x8", shuffle=True), Method.FIT, 6).lanes == 6


@pytest.mark.torture
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("family, size, missing, quick, fewest", SMALL + LARGE)
def test_full_search(tmp_path, family, size, missing, quick, fewest, shuffle):
    topology = generate(family, size, missing=missing, shuffle=shuffle)
    check_family(tmp_path, topology, quick, fewest, Method.FEWEST)


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 1000),
                                                           marks=pytest.mark.torture)], ids=str)
def test_messy_subnets(tmp_path, sanitized, seeds):
    for seed in seeds:
        print("seed", seed)
        topology = messy_subnet(seed)
        method = Method.FEWEST if seed % 2 else Method.QUICK
        dump = judge(topology, route(topology, method, executable=sanitized), tmp_path)
        if len(dump.distances(next(iter(dump.switches)))) == len(topology.switches):
            assert ibdmchk(tmp_path)


@pytest.mark.parametrize("family, size, geometry", [
    ("ring", "9", "ring 9"),
    ("mesh", "5x7", "line 7 x line 5"),
    ("mesh", "5x2x6", "line 6 x line 5 x line 2"),
    ("torus", "6x9", "ring 9 x ring 6"),
    ("torus", "3x5x7", "ring 7 x ring 5 x ring 3"),
    ("torus", "4x6", "ring 6 x line 2 x line 2"),
    ("torus", "3x3x3x3", "ring 3 x ring 3 x ring 3 x ring 3"),
    ("dragonfly", "4x2", ""),
    ("fattree", "6x3", ""),
])
def test_geometry(sanitized, family, size, geometry):
    """Shuffled, and with up to three cables missing, which would make a ring a line."""
    for seed in range(8):
        missing = seed % 4 if family != "ring" else 0
        topology = generate(family, size, missing=missing, shuffle=True, seed=seed)
        assert route(topology, Method.MIN_HOP, executable=sanitized).geometry == geometry, seed


def test_geometry_without_a_switch():
    cables = [(row * 6 + a, row * 6 + (a + 1) % 6) for row in range(6) for a in range(6)]
    cables += [(a, (a + 6) % 36) for a in range(36)]
    graph = Graph([1] * 35, [cable for cable in cables if 35 not in cable])
    assert route(build(graph, random.Random(1)), Method.QUICK).geometry == "ring 6 x ring 6"


@pytest.mark.parametrize("line", itertools.permutations(range(3)), ids=str)
def test_renumbering(tmp_path, line):
    """Sorting three switches in a line takes a 3-cycle when the middle one is first or last."""
    topology = build(Graph([1, 2, 3], [line[:2], line[1:]]))
    judge(topology, route(topology), tmp_path)


def test_both_judges_see_min_hop_deadlock(tmp_path):
    ring = save(generate("ring", "5"), tmp_path / "ring.net")
    assert rfv("route", ring, tmp_path, "--min-hop").stdout.startswith("lanes 1\n")
    assert len(Dump(tmp_path).loops[0]) == 5
    assert not ibdmchk(tmp_path)


def test_the_checker_sees_a_detour(tmp_path):
    topology = generate("ring", "5")
    tables = route(topology).tables
    first = topology.switches[0]
    tables.forwarding[first] = tables.forwarding[first].replace(b"\2", b"\3")
    write_dump(tmp_path, topology, tables)
    with pytest.raises(AssertionError, match="off the shortest paths"):
        Dump(tmp_path)


def test_parallel_cables_share_the_load(tmp_path):
    topology = build(Graph([8, 8], [(0, 1)] * 4))
    assert judge(topology, route(topology), tmp_path).busiest == 8 * 8 // 4


@pytest.mark.parametrize("method", Method)
def test_a_fat_tree_uses_all_its_spines(tmp_path, method):
    topology = generate("fattree", "16x8", shuffle=True)
    write_dump(tmp_path, topology, route(topology, method).tables)
    assert Dump(tmp_path).busiest == 8 * 8 * 2


def test_lanes_are_balanced(tmp_path):
    topology = generate("torus", "6x6")
    dump = judge(topology, route(topology, Method.QUICK), tmp_path)
    levels = [level for row in dump.levels.values() for level in row.values()]
    counts = [levels.count(lane) for lane in range(dump.lanes)]
    assert max(counts) < 1.5 * min(counts)


def test_adapters_back_to_back(tmp_path):
    topology = netfile.parse('Ca 1 "a"\n[1] "b"[1]\nCa 1 "b"\n[1] "a"[1]\n', "pair")
    write_dump(tmp_path, topology, route(topology).tables)
    dump = Dump(tmp_path)
    assert dump.level(1, 2) == dump.level(2, 1) == 0


def test_the_search_is_repeatable(sanitized):
    topology = generate("random", "32")
    first, second = route(topology), route(topology, executable=sanitized)
    assert first.lanes < route(topology, Method.QUICK).lanes
    assert first.tables == second.tables


def test_command(tmp_path):
    (tmp_path / "t.net").write_text(rfv("fabric", "generate", "torus", "5x5", "--shuffle").stdout)
    result = rfv("route", tmp_path / "t.net", tmp_path / "new/dump")
    lanes, seconds, geometry = result.stdout.splitlines()
    assert (lanes, geometry) == ("lanes 2", "geometry ring 5 x ring 5")
    assert float(seconds.removeprefix("seconds ")) > 0
    assert ibdmchk(tmp_path / "new/dump")


def test_too_few_lanes_write_nothing(tmp_path):
    ring = save(generate("ring", "5"), tmp_path / "ring.net")
    result = rfv("route", ring, tmp_path / "dump", "--lanes", 1)
    assert result.returncode == 1
    assert result.stderr == "rfv: the subnet needs 2 lanes, but has only 1\n"
    assert not (tmp_path / "dump").exists()


def test_a_dump_that_fails_leaves_the_old_one_whole(tmp_path):
    def dump():
        return {path.name: path.read_bytes() for path in (tmp_path / "dump").iterdir()}

    rfv("route", save(generate("ring", "5"), tmp_path / "old.net"), tmp_path / "dump")
    old = dump()
    new = save(generate("torus", "9x9"), tmp_path / "new.net")
    failed = subprocess.run(["prlimit", "--fsize=200000", TOP / "scripts/rfv", "route", new,
                             tmp_path / "dump", "--quick"], capture_output=True, text=True)
    assert failed.returncode == 1 and "File too large" in failed.stderr
    assert dump() == old and len(old) == 4


def test_the_router_is_cached_for_its_compiler(monkeypatch):
    program.find()
    monkeypatch.setenv("CC", "false")
    with pytest.raises(TopologyError, match="cannot build the router"):
        program.find()


def test_a_hangup_under_nohup_is_ignored(tmp_path):
    os.mkfifo(tmp_path / "in.net")
    with subprocess.Popen(["nohup", TOP / "scripts/rfv", "route", "in.net", "out"], cwd=tmp_path,
                          stdout=subprocess.PIPE, text=True) as job:
        with open(tmp_path / "in.net", "w") as pipe:
            job.send_signal(signal.SIGHUP)
            pipe.write(netfile.render(generate("ring", "5")))
        assert job.stdout.readline() == "lanes 2\n"


def test_fitting_searches_only_when_it_must():
    topology = generate("torus", "6x6")
    assert route(topology, Method.FIT, 3).tables == route(topology, Method.QUICK).tables
    with pytest.raises(TopologyError, match="needs 3 lanes"):
        route(topology, Method.QUICK, 2)


@pytest.mark.parametrize("words, cause", [
    (["route"], "FILE, DIR"),
    (["route", "/no/such.net", "out"], "/no/such.net: No such file"),
    (["route", "a", "b", "--lanes", "16"], "from 1 to 15"),
    (["route", "a", "b", "--quick", "--min-hop"], "not allowed with"),
    (["fabric", "generate", "torus", "6by6"], "SIDExSIDE"),
    (["fabric", "generate", "torus", "9999x9999"], "limit of 2048 switches"),
    (["fabric", "generate", "fattree", "300x2"], "limit of 254 ports"),
])
def test_errors_take_one_line(words, cause):
    result = rfv(*words)
    assert result.returncode and not result.stdout
    assert cause in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.torture
@pytest.mark.parametrize("family, size, lanes",
                         [("torus", "32x64", 4), ("hypercube", "11", 1), ("ring", "2048", 2)])
def test_the_size_limit_routes(family, size, lanes):
    assert route(generate(family, size, shuffle=True), Method.QUICK).lanes <= lanes
