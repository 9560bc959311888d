# SPDX-License-Identifier: GPL-2.0-only
"""The router, judged from its dumps by dumpcheck and by ibdmchk. No guest is needed."""

import itertools
import json
import os
import random
import re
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
from support import opensm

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
    ("torus", "16x16", 0, 4, 4), ("torus", "8x8x8", 0, 7, 6),
]


def rfv(*words, **options):
    return subprocess.run([TOP / "scripts/rfv", *map(str, words)], capture_output=True, text=True,
                          **options)


def save(topology, path):
    path.write_text(netfile.render(topology))
    return path


def judge(topology, routing, directory):
    """Check all that holds for any LASH routing, and return the dump."""
    write_dump(directory, topology, routing.tables)
    dump = Dump(directory)
    assert not dump.loops
    assert dump.lanes <= routing.lanes
    assert (routing.load, routing.longer) == (dump.busiest, dump.longer)
    assert routing.pairs == dump.lengths.total()
    assert routing.hops == sum(hops * pairs for hops, pairs in dump.lengths.items())
    assert routing.longest == max(+dump.lengths, default=0)
    assert routing.longer_between_switches == sum(not dump.owners[lid][1]
                                                  for _, lid in dump.detours)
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
    assert not judge(topology, routing, directory).detours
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
    routing = route(generate("torus", "8x8x8", shuffle=True), Method.FIT, 6)
    assert (routing.lanes, routing.longer) == (6, 0)


# Family, size, hosts, lanes; and the load under OpenSM 3.3.23's Nue in as many
TOO_FEW_LANES = [
    ("torus", "8x8", 4, 1, 5916), ("random", "64", 4, 1, 2892), ("dragonfly", "6x3", 3, 1, 1374),
    ("dragonfly", "6x3", 3, 2, 1251), ("random", "128", 1, 2, 610),
]


@pytest.mark.parametrize("family, size, hosts, lanes, nue", TOO_FEW_LANES)
def test_too_few_lanes_cost_only_longer_paths(tmp_path, family, size, hosts, lanes, nue):
    topology = generate(family, size, hosts=hosts, shuffle=True)
    routing = route(topology, Method.FIT, lanes)
    assert routing.lanes <= lanes and routing.longer < routing.pairs / 2
    assert judge(topology, routing, tmp_path).busiest <= nue * 0.6
    assert ibdmchk(tmp_path)


def test_a_ring_in_one_lane_lengthens_only_the_paths_through_one_switch(tmp_path):
    topology = generate("ring", "5")
    assert judge(topology, route(topology, lanes=1), tmp_path).longer == 2


# Size, hosts on a leaf, cables missing; and the load under ftree, or dfsssp where that gives up
FAT_TREES = [
    ("16x8", 8, 0, 120), ("4x16", 16, 0, 48), ("18x6", 12, 0, 408), ("16x8", 8, 5, 216),
    ("6x6x12x6", 6, 0, 426), ("6x4x8x2", 8, 0, 2016), ("6x4x8x2", 8, 6, 2304),
    ("4x4x8x4", 4, 40, 272), ("3x3x3x3x6x3", 3, 0, 159), ("3x3x3x3x6x3", 3, 15, 309),
    ("4x2x4x2x4x2", 4, 0, 1536),
]


@pytest.mark.parametrize("size, hosts, missing, theirs", FAT_TREES)
def test_fat_trees_take_one_lane(tmp_path, size, hosts, missing, theirs):
    topology = generate("fattree", size, hosts=hosts, missing=missing, shuffle=True)
    routing = route(topology, Method.FIT, 8)
    assert routing.lanes == route(topology).lanes == 1
    assert judge(topology, routing, tmp_path).busiest <= theirs
    assert routing.longer <= (routing.pairs / 100 if missing > 20 else 0)
    assert ibdmchk(tmp_path)


def test_a_large_fat_tree_is_loaded_evenly():
    routing = route(generate("fattree", "11x11x22x11", hosts=22, shuffle=True), Method.FIT)
    assert (routing.lanes, routing.longer, routing.load) == (1, 0, 22 * (5324 - 22) // 11)


@pytest.mark.parametrize("upper_hosts", [[1] + [0] * 3, [1] * 4])
def test_hosts_on_the_spines_of_a_fat_tree(tmp_path, upper_hosts):
    topology = build(Graph([4] * 8 + upper_hosts, list(itertools.product(range(8), range(8, 12)))))
    dump = judge(topology, route(topology, Method.FIT), tmp_path)
    assert (dump.lanes, dump.longer) == (1, 0) and dump.busiest <= 36


def test_no_lane_is_bought_with_load():
    """Three lanes can hold the shortest paths of this torus, at twice the load."""
    routing = route(generate("torus", "16x16", shuffle=True))
    assert routing.lanes == 4 and routing.load <= 576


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
        method = (Method.FEWEST, Method.QUICK, Method.FIT)[seed % 3]
        lanes = (1, 15, 1, 2)[seed % 4]
        dump = judge(topology, route(topology, method, lanes, sanitized), tmp_path)
        assert dump.lanes <= lanes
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


def test_the_checker_sees_a_detour_and_a_circle(tmp_path):
    topology = generate("ring", "5")
    tables = route(topology).tables

    def misdirect(switch, host):
        table = bytearray(tables.forwarding[topology.switches[switch]])
        table[host + 1] = {2: 3, 3: 2}[table[host + 1]]
        tables.forwarding[topology.switches[switch]] = bytes(table)
        write_dump(tmp_path, topology, tables)
        return Dump(tmp_path)

    assert misdirect(0, 2).longer == 1
    with pytest.raises(AssertionError, match="in a circle"):
        misdirect(4, 2)


def test_parallel_cables_share_the_load(tmp_path):
    topology = build(Graph([8, 8], [(0, 1)] * 4))
    assert judge(topology, route(topology), tmp_path).busiest == 8 * 8 // 4


@pytest.mark.parametrize("method", Method)
def test_a_fat_tree_uses_all_its_spines(tmp_path, method):
    topology = generate("fattree", "16x8", shuffle=True)
    write_dump(tmp_path, topology, route(topology, method).tables)
    assert Dump(tmp_path).busiest == 15 * 8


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
    (tmp_path / "t.net").write_text(rfv("fabric", "generate", "torus", "6x6", "--shuffle").stdout)
    lines = rfv("route", tmp_path / "t.net", tmp_path / "new/dump").stdout.splitlines()
    assert float(lines.pop(1).removeprefix("seconds ")) > 0
    assert lines == ["lanes 2", "geometry ring 6 x ring 6", "switches 36", "hosts 36", "pieces 1",
                     "paths 1260", f"load {Dump(tmp_path / 'new/dump').busiest}", "mean_hops 3.086",
                     "max_hops 6", "longer 0", "longer_management 0"]
    assert ibdmchk(tmp_path / "new/dump")


def test_json_from_standard_input_leaves_no_file(tmp_path):
    result = rfv("route", "-", "--json", "--lanes", 1, cwd=tmp_path,
                 input=netfile.render(generate("ring", "5", hosts=2)))
    figures = json.loads(result.stdout)
    assert (figures["lanes"], figures["hosts"], figures["longer"]) == (1, 10, 8)
    assert not any(tmp_path.iterdir())


def test_a_subnet_in_pieces_is_reported(tmp_path):
    result = rfv("route", save(build(Graph([1, 2, 1], [(0, 1)])), tmp_path / "t.net"))
    assert result.returncode == 0 and "pieces 2\npaths 6\n" in result.stdout
    assert "in 2 pieces" in result.stderr
    assert re.search(r"'host3'.*: switches 1, hosts 1\n", result.stderr)


def test_a_long_run_says_what_it_is_doing():
    with subprocess.Popen([TOP / "scripts/rfv", "route", "-"], stdin=subprocess.PIPE, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        assert re.fullmatch(r"rfv: \d+ s: reading the topology\n", job.stderr.readline())
        assert job.communicate(netfile.render(generate("ring", "5")))[0].startswith("lanes 2\n")
    stages = []
    route(generate("torus", "6x6"), busy=stages.append)
    assert {"trying to do with fewer than 3 lanes", "balancing the load in 2 lanes"} <= {*stages}


@pytest.mark.parametrize("tool", [None, ["ibnetdiscover"], ["ibnetdiscover", "-p"], ["iblinkinfo"]],
                         ids=str)
def test_opensm_loads_the_tables(tmp_path, tool):
    """From a generated file, whose LIDs are not OpenSM's, and from captures, whose are."""
    file = save(generate("torus", "5x5", hosts=2, shuffle=True), tmp_path / "t.net")
    with opensm.simulated(file, tmp_path) as start:
        if tool:
            opensm.sweep(start, tmp_path, "minhop")
            (file := tmp_path / "capture").write_text(start(*tool).communicate()[0])
        result = rfv("route", file, tmp_path / "ours", "--lfts", tmp_path / "lfts", "--json")
        assert opensm.sweep(start, tmp_path, "file", "-U", tmp_path / "lfts")
    assert json.loads(result.stdout)["lanes"] == 1

    def tables(dump):
        names = {lid: dump.last_link(end) for lid, end in dump.owners.items()}
        return {switch: {names[lid]: port for lid, port in table.items()}
                for switch, table in dump.tables.items()}

    ours, theirs = Dump(tmp_path / "ours"), Dump(tmp_path, with_levels=False)
    assert tables(ours) == tables(theirs) and not ours.loops
    assert (ours.tables == theirs.tables) == bool(tool)


def test_tables_that_need_lanes_are_not_given_to_opensm(tmp_path):
    ring = save(generate("ring", "5"), tmp_path / "ring.net")
    result = rfv("route", ring, "--lfts", tmp_path / "lfts", "--lanes", 2)
    assert result.returncode == 1 and "can deadlock" in result.stderr
    result = rfv("route", ring, "--lfts", tmp_path / "lfts", "--min-hop")
    assert result.returncode == 2 and "can deadlock" in result.stderr
    assert not (tmp_path / "lfts").exists()


def test_links_are_drawn_in_the_colour_of_their_load(tmp_path):
    file = save(build(Graph([1, 1, 4], [(0, 1), (1, 2)])), tmp_path / "t.net")
    text = rfv("fabric", "draw", file, "--load").stdout
    assert re.findall(r'color="([\d.]+) .* label=(\d+)', text) == [("0.250", "5"), ("0.000", "8")]
    svg = subprocess.run(["dot", "-Tsvg"], input=text, text=True, capture_output=True)
    assert 'stroke="#d80000"' in svg.stdout and not svg.stderr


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
    assert route(topology, Method.FIT).lanes == route(topology, Method.QUICK).lanes == 3
    assert route(topology, Method.QUICK, 2).longer > route(topology, Method.FIT, 2).longer == 0


@pytest.mark.parametrize("words, cause", [
    (["route"], "FILE"),
    (["route", "/no/such.net", "out"], "/no/such.net: No such file"),
    (["route", "a", "b", "--lanes", "16"], "from 1 to 15"),
    (["route", "a", "b", "--quick", "--min-hop"], "not allowed with"),
    (["fabric", "draw", "a", "--lanes", "1"], "need --load"),
    (["fabric", "generate", "fattree", "4x2x4"], "LEAVESxSPINES"),
    (["fabric", "generate", "fattree", "99x99x99x99"], "limit of 2048 switches"),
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
