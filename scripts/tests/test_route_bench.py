# SPDX-License-Identifier: GPL-2.0-only
"""The router beside OpenSM's engines: lanes, the busiest link's load, path length and seconds."""

import itertools
import json
import resource
import subprocess

import pytest

from dumpcheck import Dump
from rfv_topology import netfile, program
from rfv_topology.dump import write_dump
from rfv_topology.generate import generate
from rfv_topology.router import Method, route
from rig.build import TOP
from support import opensm

pytestmark = pytest.mark.bench

# Family, size, cables missing; and for some, the hosts on a switch
USUAL = [
    ("ring", "8", 0), ("mesh", "8x8", 0), ("fattree", "16x8", 0), ("dragonfly", "4x2", 0),
    ("torus", "6x6", 0), ("torus", "6x6", 2), ("torus", "8x8", 0), ("torus", "12x12", 0),
    ("torus", "16x16", 0), ("torus", "6x6x6", 0), ("random", "64", 0), ("random", "128", 0),
]
OTHERS = [
    ("ring", "14", 0), ("mesh", "6x9", 0), ("mesh", "7x7", 3), ("fattree", "12x6", 0),
    ("dragonfly", "5x2", 0), ("torus", "5x8", 0), ("torus", "7x10", 3), ("torus", "10x10", 0),
    ("torus", "11x14", 0), ("torus", "5x5x6", 0), ("random", "24", 0), ("random", "48", 0),
    ("random", "96", 0), ("random", "132", 0),
]
FAT_TREES = [
    ("fattree", "18x6", 0, 12), ("fattree", "16x8", 5, 8), ("fattree", "6x6x12x6", 0, 6),
    ("fattree", "6x6x12x6", 20, 6), ("fattree", "6x4x8x2", 0, 8), ("fattree", "6x4x8x2", 6, 8),
    ("fattree", "3x3x3x3x6x3", 0, 3), ("fattree", "3x3x3x3x6x3", 15, 3),
]
FEW_LANES = [
    ("torus", "8x8", 0, 4), ("torus", "12x12", 5, 1), ("torus", "6x6x6", 0, 1),
    ("dragonfly", "6x3", 0, 3), ("random", "64", 0, 4), ("random", "256", 0, 2),
]


class Contest:
    """One shuffled fabric. Each result is printed, and kept under its router's name."""

    def __init__(self, directory, seed, family, size, missing, hosts=None):
        self.name = f"{family} {size}" + (f" less {missing}" if missing else "")
        self.topology = generate(family, size, hosts=hosts, missing=missing, shuffle=True,
                                 seed=seed)
        self.sides = [int(side) for side in size.split("x")] if family == "torus" else None
        self.work = directory / self.name.replace(" ", "-")
        self.work.mkdir()
        self.file = self.work / "fabric.net"
        self.file.write_text(netfile.render(self.topology))
        self.theirs = {}
        print(f"\n{self.name:28}{'lanes':>6}{'load':>7}{'hops':>7}{'seconds':>9}")

    def show(self, name, result):
        print(f"    {name:24}" + (f"{result.lanes:6}{result.busiest:7}{result.hops:7.2f}"
                                  f"{result.seconds:9.4f}" if result else "gives up"), flush=True)
        return result

    def enter(self, name, run, *arguments):
        if result := self.show(name, run(self.file, self.work, *arguments)):
            self.theirs[name] = result
        return result

    def ours(self, method, lanes=None):
        routing = route(self.topology, method, lanes or 15)
        write_dump(self.work / "ours", self.topology, routing.tables)
        dump = Dump(self.work / "ours")
        assert not dump.loops and dump.lanes <= routing.lanes <= (lanes or 15)
        options = {Method.QUICK: " --quick", Method.FIT: " --fit"}.get(method, "")
        return self.show(f"rfv{options}" + (f" --lanes {lanes}" if lanes else ""),
                         opensm.Result(routing.lanes, dump.busiest, dump.mean_hops,
                                       routing.seconds))

    def lash(self):
        """OpenSM's, in the mode that needs fewer lanes, or else in the quicker one."""
        results = [self.enter("lash", opensm.route, "lash"),
                   self.enter("lash, mesh analysis", opensm.route, "lash", "--do_mesh_analysis")]
        return min(filter(None, results), key=lambda result: (result.lanes, result.seconds),
                   default=None)

    def lightest(self):
        """Run the other engines too, and return the least load of any."""
        for engine in ("ftree", "dfsssp"):
            self.enter(engine, opensm.route, engine)
        for lanes in (1, 8):
            self.enter(f"nue in {lanes}", opensm.nue, lanes)
        if self.sides:
            self.enter("torus-2QoS", opensm.torus_2qos, self.topology, self.sides)
        return min(result.busiest for result in self.theirs.values())


def compare(fabrics, seed, directory):
    """Return the sums of the lanes under OpenSM's LASH and under ours."""
    theirs = ours = 0
    for fabric in fabrics:
        contest = Contest(directory, seed, *fabric)
        lash, lightest = contest.lash(), contest.lightest()
        quick, fit, default = map(contest.ours, (Method.QUICK, Method.FIT, Method.FEWEST))
        lanes = lash.lanes if lash else opensm.IBSIM_LANES + 1
        assert default.lanes <= lanes
        assert max(fit.busiest, default.busiest) <= 1.1 * lightest
        if lash and len(contest.topology.switches) >= 128:
            assert quick.lanes <= lanes and 20 * quick.seconds <= lash.seconds
        theirs, ours = theirs + lanes, ours + default.lanes
    print(f"\nlanes in all: OpenSM's LASH {theirs}, rfv {ours}")
    return theirs, ours


@pytest.mark.parametrize("fabrics, seed", [(USUAL, 0), (OTHERS, 101), ([("torus", "8x8x8", 0)], 0)],
                         ids=["usual", "others", "largest"])
def test_a_fifth_fewer_lanes_at_the_best_load(tmp_path, fabrics, seed):
    theirs, ours = compare(fabrics, seed, tmp_path)
    assert ours <= 0.8 * theirs


@pytest.mark.parametrize("fabric", FAT_TREES, ids=str)
def test_fat_trees(tmp_path, fabric):
    contest = Contest(tmp_path, 0, *fabric)
    contest.lightest()
    rival = contest.theirs.get("ftree") or contest.theirs["dfsssp"]
    for result in map(contest.ours, (Method.FIT, Method.FEWEST)):
        assert result.lanes == 1 and result.busiest <= 1.05 * rival.busiest


@pytest.mark.parametrize("fabric", FEW_LANES, ids=str)
def test_few_lanes(tmp_path, fabric):
    contest = Contest(tmp_path, 0, *fabric)
    nue = {lanes: contest.enter(f"nue in {lanes}", opensm.nue, lanes) for lanes in (1, 2)}
    for lanes, method in itertools.product(nue, (Method.FIT, Method.FEWEST)):
        assert contest.ours(method, lanes).busiest <= nue[lanes].busiest


def test_a_fat_tree_of_605_switches(tmp_path):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    file = tmp_path / "fabric.net"
    file.write_text(netfile.render(generate("fattree", "11x11x22x11", hosts=22, shuffle=True)))
    program.find()
    before = spent()
    figures = json.loads(subprocess.check_output([TOP / "scripts/rfv", "route", file, "--json"]))
    seconds = spent() - before
    print(f"\n{figures}\nthe whole command: {seconds:.2f} seconds of processor time")
    assert seconds <= 2
