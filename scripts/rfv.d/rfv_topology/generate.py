# SPDX-License-Identifier: GPL-2.0-only
"""Topologies of the usual families."""

import itertools
import math
import random
import re
from collections.abc import Callable
from dataclasses import dataclass

from .model import (MAX_CABLES, MAX_LID, MAX_PORTS, MAX_SWITCHES, Node, Port, Topology,
                    TopologyError, check_limit, connect)

FIRST_ADAPTER_GUID = 0x0200000000100000
FIRST_SWITCH_GUID = 0x0200000000200000

Cables = list[tuple[int, int]]


@dataclass
class Graph:
    """Numbered switches. `hosts` has each one's count of adapters."""

    hosts: list[int]
    cables: Cables


def _switches(count: int, hosts: int = 1) -> list[int]:
    check_limit(count, MAX_SWITCHES, "switches")
    return [hosts] * count


def _grid(sides: list[int], wraps: bool) -> Graph:
    graph = Graph(_switches(math.prod(sides)), [])
    for switch in range(len(graph.hosts)):
        stride = 1
        for side in sides:
            if switch // stride % side < side - 1:
                graph.cables.append((switch, switch + stride))
            elif wraps and side > 2:
                graph.cables.append((switch, switch - (side - 1) * stride))
            stride *= side
    return graph


def _hypercube(dimensions: int) -> Graph:
    return _grid([2] * dimensions, False)


def _fat_tree(sizes: list[int]) -> Graph:
    """Each two sizes add a level: so many copies of the tree so far, and so many uplinks.

    The switches that have one place in each copy's top level share their new parents.
    """
    graph, top = Graph([sizes[1]], []), 1
    for copies, uplinks in zip(sizes[::2], sizes[1::2]):
        size = len(graph.hosts)
        _switches(copies * size + top * uplinks)
        check_limit(copies * (len(graph.cables) + top * uplinks), MAX_CABLES,
                    "cables between switches")
        cables = []
        for first in range(0, copies * size, size):
            cables += [(first + a, first + b) for a, b in graph.cables]
            cables += [(first + size - top + parent // uplinks, copies * size + parent)
                       for parent in range(top * uplinks)]
        top *= uplinks
        graph = Graph(graph.hosts * copies + [0] * top, cables)
    return graph


def _dragonfly(size: int, uplinks: int) -> Graph:
    """Groups of `size` switches, with one cable between any two groups."""
    groups = size * uplinks + 1
    graph = Graph(_switches(groups * size), [])
    for first in range(0, groups * size, size):
        graph.cables += itertools.combinations(range(first, first + size), 2)
    graph.cables += [(a * size + (b - 1) // uplinks, b * size + a // uplinks)
                     for a, b in itertools.combinations(range(groups), 2)]
    return graph


def _random(sizes: list[int], chance: random.Random) -> Graph:
    """A random tree, so that it is connected, and random cables besides."""
    count = sizes[0]
    hosts = _switches(count)
    wanted = min(sizes[1] if sizes[1:] else 2 * count, math.comb(count, 2))
    check_limit(wanted, MAX_CABLES, "cables between switches")
    cables = {(chance.randrange(switch), switch) for switch in range(1, count)}
    while len(cables) < wanted:
        a, b = sorted(chance.sample(range(count), 2))
        cables.add((a, b))
    return Graph(hosts, sorted(cables))


@dataclass
class Family:
    """`form` shows the size that `make` takes, which has one of `counts` numbers."""

    form: str
    counts: range
    make: Callable[[list[int], random.Random], Graph]


FAMILIES = {
    "ring": Family("SWITCHES", range(1, 2), lambda sizes, _: _grid(sizes, True)),
    "mesh": Family("SIDExSIDE...", range(1, 12), lambda sizes, _: _grid(sizes, False)),
    "torus": Family("SIDExSIDE...", range(1, 12), lambda sizes, _: _grid(sizes, True)),
    "hypercube": Family("DIMENSIONS", range(1, 2), lambda sizes, _: _hypercube(*sizes)),
    "fattree": Family("LEAVESxSPINES[xPODSxUPLINKS]...", range(2, 24, 2),
                      lambda sizes, _: _fat_tree(sizes)),
    "dragonfly": Family("GROUPxUPLINKS", range(2, 3), lambda sizes, _: _dragonfly(*sizes)),
    "random": Family("SWITCHES[xCABLES]", range(1, 3), _random),
}


def build(graph: Graph, shuffle: random.Random | None = None) -> Topology:
    """Cable a graph up. Shuffling changes the switches' GUIDs, ports and order."""
    check_limit(len(graph.hosts) + sum(graph.hosts), MAX_LID, "LIDs")
    counts = list(graph.hosts)
    for end in itertools.chain.from_iterable(graph.cables):
        counts[end] += 1
    check_limit(max(counts), MAX_PORTS, "ports on a switch")

    guids = [FIRST_SWITCH_GUID + index for index in range(len(counts))]
    numbers = [list(range(1, count + 1)) for count in counts]
    if shuffle:
        for items in (guids, *numbers):
            shuffle.shuffle(items)
    switches = [Node(True, f"S-{guid:016x}", f"sw{index}", guid, max(counts[index], 1))
                for index, guid in enumerate(guids)]

    def free_port(switch: int) -> Port:
        return Port(switches[switch], numbers[switch].pop(0))

    adapters: list[Node] = []
    for switch, hosts in enumerate(graph.hosts):
        for _ in range(hosts):
            guid = FIRST_ADAPTER_GUID + 2 * len(adapters)
            adapters.append(Node(False, f"H-{guid:016x}", f"host{len(adapters)}", guid, 1,
                                 port_guids={1: guid + 1}))
            connect(Port(adapters[-1], 1), free_port(switch))
    for a, b in graph.cables:
        connect(free_port(a), free_port(b))

    topology = Topology(adapters + sorted(switches, key=lambda node: node.guid))
    topology.check_size()
    return topology


def generate(family: str, size: str, *, hosts: int | None = None, missing: int = 0,
             shuffle: bool = False, seed: int = 0) -> Topology:
    """Make, say, the "torus" of size "6x6", less `missing` random cables."""
    kind = FAMILIES[family]
    parts = size.split("x")
    if len(parts) not in kind.counts or not all(re.fullmatch(r"[1-9][0-9]{0,4}", part)
                                                for part in parts):
        raise TopologyError(f"the size of a {family} is {kind.form}, not {size!r}")
    if family == "hypercube":
        check_limit(int(size), MAX_SWITCHES.bit_length() - 1, "dimensions")
    chance = random.Random(seed)
    graph = kind.make([int(part) for part in parts], chance)
    if hosts is not None:
        graph.hosts = [hosts if count else 0 for count in graph.hosts]
    if missing > len(graph.cables):
        raise TopologyError(f"cannot leave out {missing} of {len(graph.cables)} cables")
    for _ in range(missing):
        graph.cables.pop(chance.randrange(len(graph.cables)))
    return build(graph, chance if shuffle else None)
