# SPDX-License-Identifier: GPL-2.0-only
"""The router beside OpenSM: lanes, the busiest link's load, and seconds."""

import pytest

from dumpcheck import Dump
from rfv_topology import netfile
from rfv_topology.dump import write_dump
from rfv_topology.generate import generate
from rfv_topology.router import Method, route
from support import opensm

pytestmark = pytest.mark.bench

# Family, size and cables missing. The router was tuned on these sizes...
USUAL = [
    ("ring", "8", 0), ("mesh", "8x8", 0), ("fattree", "16x8", 0), ("dragonfly", "4x2", 0),
    ("torus", "6x6", 0), ("torus", "6x6", 2), ("torus", "8x8", 0), ("torus", "12x12", 0),
    ("torus", "16x16", 0), ("torus", "6x6x6", 0), ("random", "64", 0), ("random", "128", 0),
]
# ...and not on these.
FRESH = [
    ("ring", "14", 0), ("mesh", "6x9", 0), ("mesh", "7x7", 3), ("fattree", "12x6", 0),
    ("dragonfly", "5x2", 0), ("torus", "5x8", 0), ("torus", "7x10", 3), ("torus", "10x10", 0),
    ("torus", "11x14", 0), ("torus", "5x5x6", 0), ("random", "24", 0), ("random", "48", 0),
    ("random", "96", 0), ("random", "132", 0),
]


def ours(topology, method, directory):
    routing = route(topology, method)
    write_dump(directory, topology, routing.tables)
    dump = Dump(directory)
    assert not dump.loops
    return opensm.Result(routing.lanes, routing.seconds, dump.busiest)


def theirs(topology, directory):
    """OpenSM in the mode that needs fewer lanes, or else in the quicker one."""
    directory.mkdir()
    (directory / "fabric.net").write_text(netfile.render(topology))
    return min((opensm.route(directory / "fabric.net", directory, mesh) for mesh in (False, True)),
               key=lambda result: (result.lanes, result.seconds or 0))


def cells(result):
    if result.seconds is None:
        return f"{'>8':>6}{'-':>6}{'-':>9}"
    return f"{result.lanes:6}{result.busiest:6}{result.seconds:9.4f}"


def compare(fabrics, seed, directory):
    """Print a table. Return the ratio of all lanes, ours to OpenSM's, and the results."""
    print(f"\n{'':20}{'OpenSM':>21}{'--quick':>21}{'default':>21}")
    print(f"{'':20}" + f"{'lanes':>6}{'load':>6}{'seconds':>9}" * 3)
    rows = {}
    for family, size, missing in fabrics:
        name = f"{family} {size}" + (f" less {missing}" if missing else "")
        topology = generate(family, size, missing=missing, shuffle=True, seed=seed)
        row = (theirs(topology, directory / name.replace(" ", "-")),
               *(ours(topology, method, directory) for method in (Method.QUICK, Method.FEWEST)))
        print(f"{name:20}" + "".join(map(cells, row)), flush=True)
        rows[name] = (len(topology.switches), *row)

    totals = [sum(row[column].lanes for row in rows.values()) for column in (1, 2, 3)]
    print(f"{'lanes in all':20}" + "".join(f"{total:6}{'':15}" for total in totals))
    for name, (switches, other, quick, default) in rows.items():
        assert default.lanes <= other.lanes, name
        if switches >= 128:
            assert quick.lanes <= other.lanes, name
            assert other.seconds is None or 20 * quick.seconds <= other.seconds, name
    return totals[2] / totals[0], rows


def test_usual_sizes(tmp_path):
    compare(USUAL, 0, tmp_path)


def test_fresh_sizes_need_a_fifth_fewer_lanes(tmp_path):
    ratio, _ = compare(FRESH, 101, tmp_path)
    assert ratio <= 0.8


def test_the_search_beats_opensm_on_the_largest_torus(tmp_path):
    _, rows = compare([("torus", "8x8x8", 0)], 0, tmp_path)
    _, other, _, default = rows["torus 8x8x8"]
    assert default.seconds < other.seconds
