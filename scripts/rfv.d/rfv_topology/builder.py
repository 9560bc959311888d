# SPDX-License-Identifier: GPL-2.0-only
"""Put a topology together from what the lines of a file say, whatever its format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .model import (MAX_CABLES, MAX_LID, MAX_PORTS, MAX_SWITCHES, Node, Port,
                    Topology, TopologyError, check_limit)

MAX_LINKS = 2 * (MAX_CABLES + MAX_LID)

# Where GUIDs start for nodes that have none; these are locally administered.
FIRST_ADAPTER_GUID = 0x0200000001000000
FIRST_SWITCH_GUID = 0x0200000002000000

GUID = r"(?:0x)?([0-9a-f]{1,16})"


def pattern(text: str) -> re.Pattern[str]:
    """Compile a pattern in which a space stands for any spacing, or none."""
    return re.compile(text.replace(" ", r"\s*"), re.IGNORECASE)


class Place(NamedTuple):
    """A line of a file, or with line 0 the whole file."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass
class Link:
    """What one line says of one end of a cable. A GUID that it does not give is 0."""

    place: Place
    far_name: str
    far_number: int
    guid: int = 0
    far_guid: int = 0


def show(port: Port) -> str:
    return f"{port.node.name!r}[{port.number}]"


def port_of(node: Node, number: int) -> Port:
    if not 1 <= number <= node.nr_ports:
        raise TopologyError(f"{node.name!r} has no port {number}; its ports "
                            f"are 1 to {node.nr_ports}")
    return Port(node, number)


class Builder:
    """Takes nodes and links, then join(), then finish(). An error is blamed on `place`."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.nodes: dict[str, Node] = {}
        self.node_places: dict[Node, Place] = {}
        self.links: dict[Port, Link] = {}
        self.owners: dict[int, Node] = {}
        self.lid_places: dict[Port, Place] = {}
        self.lmc_place: Place | None = None
        self.nr_switches = 0

    def cite(self, place: Place) -> str:
        return f"line {place.line}" + f" of {place.file}" * (place.file != self.place.file)

    def add_node(self, node: Node) -> Node:
        if node.name in self.nodes:
            raise TopologyError(f"{node.name!r} is already defined on "
                                f"{self.cite(self.node_places[self.nodes[node.name]])}")
        if not 1 <= node.nr_ports <= MAX_PORTS:
            raise TopologyError(
                f"{node.name!r} has {node.nr_ports} ports; a node has 1 to {MAX_PORTS}")
        self.nodes[node.name] = node
        self.node_places[node] = self.place
        self.nr_switches += node.is_switch
        check_limit(self.nr_switches, MAX_SWITCHES, "switches")
        check_limit(len(self.nodes), MAX_LID, "nodes")
        if node.guid:
            self.claim(node.guid, node)
        return node

    def add_link(self, port: Port, link: Link) -> None:
        if port in self.links:
            raise TopologyError(f"{show(port)} is already cabled on "
                                f"{self.cite(self.links[port].place)}")
        self.links[port] = link
        check_limit(len(self.links), MAX_LINKS, "links")

    def set_lid(self, port: Port, lid: int, lmc: int = 0) -> None:
        """A port that no manager has reached shows a number that is no unicast LID."""
        port.node.lids.pop(port.number, None)
        if 1 <= lid <= MAX_LID:
            port.node.lids[port.number] = lid
            self.lid_places[port] = self.place
            if lmc and not self.lmc_place:
                self.lmc_place = self.place

    def claim(self, guid: int, node: Node) -> None:
        owner = self.owners.setdefault(guid, node)
        if owner is not node:
            raise TopologyError(f"GUID {guid:#x} already belongs to {owner.name!r}, on "
                                f"{self.cite(self.node_places[owner])}")

    def set_port_guid(self, port: Port, guid: int) -> None:
        port.node.port_guids.pop(port.number, None)
        self.claim(guid, port.node)
        if guid in port.node.port_guids.values():
            raise TopologyError(f"two ports have the GUID {guid:#x}")
        port.node.port_guids[port.number] = guid

    def join(self) -> None:
        for port, link in self.links.items():
            self.place = link.place
            self.join_end(port, link)

    def join_end(self, port: Port, link: Link) -> None:
        """Record one end of a cable, if the other end tells the same story."""
        if link.far_name not in self.nodes:
            raise TopologyError(f"dangling link: {show(port)} leads to "
                                f"{link.far_name!r}, which is not defined")
        far = port_of(self.nodes[link.far_name], link.far_number)
        if far == port:
            raise TopologyError(f"{show(port)} is cabled to itself")
        back = self.links.get(far)
        if not back:
            raise TopologyError(
                f"dangling link: {show(port)} leads to {show(far)}, which the record on "
                f"{self.cite(self.node_places[far.node])} does not list")
        if (back.far_name, back.far_number) != (port.node.name, port.number):
            raise TopologyError(
                f"contradictory link: {show(port)} leads to {show(far)}, but on "
                f"{self.cite(back.place)} that leads to {back.far_name!r}[{back.far_number}]")
        if link.guid and back.far_guid and link.guid != back.far_guid:
            raise TopologyError(f"contradictory link: {show(port)} has "
                                f"another GUID on {self.cite(back.place)}")
        port.node.peers[port.number] = far
        guid = link.guid or back.far_guid
        if guid and not port.node.is_switch:
            self.set_port_guid(port, guid)

    def invent_guids(self) -> None:
        """Fill in missing GUIDs; as in ibsim, a port's follows its node's."""
        spare = {True: self.spare_guids(FIRST_SWITCH_GUID),
                 False: self.spare_guids(FIRST_ADAPTER_GUID)}
        for node in self.nodes.values():
            node.guid = node.guid or next(spare[node.is_switch])
            self.owners[node.guid] = node
            if node.is_switch:
                continue
            for number in sorted(node.peers.keys() - node.port_guids.keys()):
                guid = node.guid + number
                if guid in self.owners or guid >> 64:
                    guid = next(spare[False])
                node.port_guids[number] = guid
                self.owners[guid] = node

    def spare_guids(self, first: int) -> Iterator[int]:
        return (guid for guid in range(first, 1 << 64) if guid not in self.owners)

    def settle_lids(self, topology: Topology) -> None:
        """Subnets that were joined share LIDs until a manager has swept. The first keeps one."""
        holders: dict[int, Port] = {}
        losers = []
        for port in topology.end_ports():
            lid = port.node.lids.get(port.number)
            if lid and holders.setdefault(lid, port) != port:
                del port.node.lids[port.number]
                losers.append((port, lid))
        if losers:
            port, lid = losers[0]
            topology.notes.append(
                f"{self.lid_places[port]}: LID {lid} already belongs to {show(holders[lid])}; "
                f"ports that get another LID for that reason: {len(losers)}")
        if self.lmc_place:
            topology.has_lmc = True
            topology.notes.append(f"{self.lmc_place}: a port has an LMC, "
                                  "but only the first LID of each is routed")

    def finish(self) -> Topology:
        if not self.nodes:
            raise TopologyError("no Switch or Ca record")
        self.invent_guids()
        topology = Topology(list(self.nodes.values()))
        topology.check_size()
        self.settle_lids(topology)
        return topology
