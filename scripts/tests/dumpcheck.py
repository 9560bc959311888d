# SPDX-License-Identifier: GPL-2.0-only
"""Judge a routed subnet from its dump alone. Shares no code with what wrote it."""

import graphlib
import itertools
import re
import resource
import subprocess
from collections import Counter, defaultdict
from functools import reduce
from operator import or_
from pathlib import Path

END = re.compile(r"\{ (SW|CA)\S* Ports:\w+ SystemGUID:\w+ NodeGUID:(\w+) .*? LID:(\w+) PN:(\w+) \}")


class Dump:
    """Reading a dump asserts that every path arrives.

    Nodes are GUIDs, and a link is the (GUID, port) that sends on it.
    `cables` maps a link to its far end, and `loads` to the number of ordered
    pairs of adapter ports that cross it. `levels[source GUID][LID]` is an SL.
    `lengths` counts those pairs by the links between switches on their path, and
    `longer` those that have a shorter way. `detours` has the (switch, LID) of every
    path that has one, to and from switches too. A dump without levels is another
    router's, and only its paths between adapters are followed.
    """

    def __init__(self, directory, with_levels=True):
        directory = Path(directory)
        self.cables, self.switches, self.owners = {}, {}, {}
        self.tables, self.levels = {}, defaultdict(dict)
        self.read_subnet((directory / "opensm-subnet.lst").read_text())
        self.read_tables((directory / "opensm.fdbs").read_text())
        if with_levels:
            for line in (directory / "path-sl.txt").read_text().splitlines():
                guid, lid, level = line.split()
                self.levels[int(guid, 16)][int(lid)] = int(level)

        self.neighbours = defaultdict(set)
        for (near, _), (far, _) in self.cables.items():
            if near in self.switches and far in self.switches:
                self.neighbours[near].add(far)
        self.residents = defaultdict(list)
        for lid, end in self.owners.items():
            self.residents[self.last_link(end)[0]].append(lid)
        self.loads, self.turns = Counter(), defaultdict(int)
        self.lengths, self.longer, self.detours = Counter(), 0, set()
        self.hosts = {switch: sum(self.owners[lid][1] > 0 for lid in self.residents[switch])
                      for switch in self.switches}
        for switch in self.switches:
            distance = self.distances(switch)
            for lid in self.residents[switch]:
                if with_levels or self.owners[lid][1]:
                    self.follow(lid, distance, with_levels)

    def read_subnet(self, text):
        for line in text.splitlines():
            ends = []
            for kind, guid, lid, port in END.findall(line):
                guid, lid, port = int(guid, 16), int(lid, 16), int(port, 16)
                ends.append((guid, port))
                owner = (guid, 0 if kind == "SW" else port)
                assert self.owners.setdefault(lid, owner) == owner, f"LID {lid} is given twice"
                if kind == "SW":
                    self.switches[guid] = lid
            near, far = ends
            self.cables[near], self.cables[far] = far, near

    def read_tables(self, text):
        for section in text.split("Switch 0x")[1:]:
            self.tables[int(section[:16], 16)] = {
                int(lid, 16): int(port) for lid, port in re.findall(r"\n0x(\w+) : (\d+)", section)}

    def last_link(self, end):
        return self.cables[end] if end[1] else end

    def distances(self, root):
        """Hops to each switch that the root reaches, nearest first."""
        distance, queue = {root: 0}, [root]
        for switch in queue:
            for neighbour in self.neighbours[switch]:
                if neighbour not in distance:
                    distance[neighbour] = distance[switch] + 1
                    queue.append(neighbour)
        return distance

    def hops(self, lid, sources):
        """The length of the path to a LID from each of these switches, and those on the way."""
        last = self.last_link(self.owners[lid])
        assert self.tables[last[0]].get(lid) == last[1], f"LID {lid} leaves by the wrong port"
        hops = {last[0]: 0}
        for switch in sources:
            trail = []
            while switch not in hops:
                assert switch not in trail, f"LID {lid} goes round in a circle"
                trail.append(switch)
                switch, _ = self.cables.get((switch, self.tables[switch].get(lid)), (None, None))
                assert switch in self.switches, f"switch {trail[-1]:#x} loses LID {lid}"
            hops.update(zip(reversed(trail), itertools.count(hops[switch] + 1)))
        return hops

    def follow(self, lid, distance, with_levels):
        """Carry all traffic for a LID inward, from the farthest switch."""
        target = self.owners[lid]
        lanes, flows = defaultdict(int), defaultdict(int)
        hops = self.hops(lid, [switch for switch in distance if with_levels or self.hosts[switch]])
        for switch in reversed(hops):
            pairs = self.hosts[switch] - (not hops[switch]) if target[1] else 0
            self.lengths[hops[switch]] += pairs
            if not hops[switch]:
                break
            if hops[switch] > distance[switch]:
                self.detours.add((switch, lid))
                self.longer += pairs
            link = (switch, self.tables[switch][lid])
            onward, _ = self.cables[link]
            for source in self.residents[switch]:
                guid, port = self.owners[source]
                if port and target[1]:
                    flows[switch] += 1
                    assert not with_levels or lid in self.levels[guid], \
                        f"no SL from LID {source} to LID {lid}"
                if lid in self.levels[guid]:
                    lanes[switch] |= 1 << self.levels[guid][lid]
            self.loads[link] += flows[switch]
            flows[onward] += flows[switch]
            lanes[onward] |= lanes[switch]
            self.turns[link, (onward, self.tables[onward].get(lid))] |= lanes[switch]

    @property
    def busiest(self):
        return max(self.loads.values(), default=0)

    @property
    def mean_hops(self):
        return sum(hops * pairs for hops, pairs in self.lengths.items()) / self.lengths.total()

    @property
    def host_lanes(self):
        """The lanes in which adapters reach each other."""
        ports = {lid: guid for lid, (guid, port) in self.owners.items() if port}
        return {level for guid in ports.values() for lid, level in self.levels[guid].items()
                if lid in ports}

    @property
    def lanes(self):
        return max(reduce(or_, self.turns.values(), 0).bit_length(), 1)

    @property
    def loops(self):
        """One credit loop, as a list of links, for each lane that has any."""
        loops = {}
        for lane in range(self.lanes):
            sorter = graphlib.TopologicalSorter()
            for (first, second), lanes in self.turns.items():
                if lanes >> lane & 1:
                    sorter.add(second, first)
            try:
                sorter.prepare()
            except graphlib.CycleError as error:
                loops[lane] = error.args[1][1:]
        return loops

    def level(self, slid, dlid):
        return self.levels[self.owners[slid][0]].get(dlid)

    def path(self, slid, dlid):
        """The link by which a packet leaves each switch on its way."""
        links = []
        switch, _ = self.last_link(self.owners[slid])
        while True:
            links.append((switch, self.tables[switch][dlid]))
            if links[-1] == self.last_link(self.owners[dlid]):
                return links
            switch, _ = self.cables[links[-1]]


def ibdmchk(directory):
    """Whether ibdmchk finds no credit loop. It crashes after its verdict, whichever that is."""
    output = subprocess.run(
        ["stdbuf", "-oL", "ibdmchk", "-s", "opensm-subnet.lst", "-f", "opensm.fdbs",
         "-m", "opensm.mcfdbs", "-c", "path-sl.txt"],
        cwd=directory, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0))).stdout
    if "credit loops in routing" in output:
        return False
    assert "no credit loops found" in output and "-E-" not in output, output[-2000:]
    return True
