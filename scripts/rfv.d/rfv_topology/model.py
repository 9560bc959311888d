# SPDX-License-Identifier: GPL-2.0-only
"""Nodes, and the cables between their ports."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

# The router's own limits, from drivers/sm/route/route.h.
MAX_SWITCHES = 2048
MAX_CABLES = 65536
MAX_LID = 0xbfff
MAX_LANES = 15
MAX_PORTS = 254


class TopologyError(Exception):
    """A fault in the user's input, told in one line."""


class Port(NamedTuple):
    """A port of a node. Port 0 of a switch is the switch itself."""

    node: "Node"
    number: int

    @property
    def guid(self) -> int:
        node = self.node
        return node.guid if node.is_switch else node.port_guids[self.number]

    @property
    def peer(self) -> "Port":
        return self.node.peers[self.number]

    @property
    def end(self) -> "Port":
        """The end port, which has the LID: a switch's port 0, or an adapter's port itself."""
        return Port(self.node, 0) if self.node.is_switch else self


@dataclass(eq=False)
class Node:
    """A switch or an adapter.

    `name` is unique in the topology; `description` is any text. `peers` has
    the far end of each cabled port, and `port_guids` the GUID of each cabled
    port of an adapter. `lids` has the LIDs that end ports had when they were
    captured, by port number.
    """

    is_switch: bool
    name: str
    description: str
    guid: int
    nr_ports: int
    peers: dict[int, Port] = field(default_factory=dict, repr=False)
    port_guids: dict[int, int] = field(default_factory=dict)
    lids: dict[int, int] = field(default_factory=dict)

    def cabled_ports(self) -> list[Port]:
        return [Port(self, number) for number in sorted(self.peers)]


@dataclass
class Topology:
    """Nodes, in the order of their file. Each cable is known at both ends.

    `notes` tells what the file said that does not hold here, and `has_lmc`
    whether it gave any port more than one LID.
    """

    nodes: list[Node]
    notes: list[str] = field(default_factory=list)
    has_lmc: bool = False

    @property
    def switches(self) -> list[Node]:
        return [node for node in self.nodes if node.is_switch]

    @property
    def adapters(self) -> list[Node]:
        return [node for node in self.nodes if not node.is_switch]

    def cables(self) -> Iterator[tuple[Port, Port]]:
        """Yield each cable once."""
        for node in self.nodes:
            for near in node.cabled_ports():
                far = near.peer
                if (node.guid, near.number) < (far.node.guid, far.number):
                    yield near, far

    def end_ports(self) -> Iterator[Port]:
        """Yield each port that needs a LID."""
        for node in self.nodes:
            if node.is_switch:
                yield Port(node, 0)
            else:
                yield from node.cabled_ports()

    def lids(self) -> dict[Port, int]:
        """Give each end port the LID that it had, or else the lowest that is free."""
        kept = {port: port.node.lids.get(port.number, 0) for port in self.end_ports()}
        free = itertools.filterfalse(set(kept.values()).__contains__, itertools.count(1))
        return {port: lid or next(free) for port, lid in kept.items()}

    def pieces(self) -> list[list[Port]]:
        """Group the end ports that can reach each other, the largest group first."""
        pieces: list[list[Port]] = []
        seen: set[Port] = set()
        for first in self.end_ports():
            if first in seen:
                continue
            seen.add(first)
            pieces.append(piece := [first])
            for port in piece:
                for far in port.node.peers.values() if port.node.is_switch else [port.peer]:
                    if far.end not in seen:
                        seen.add(far.end)
                        piece.append(far.end)
        return sorted(pieces, key=len, reverse=True)

    def check_size(self) -> None:
        """Raise TopologyError if the router would refuse this subnet."""
        trunks = sum(a.node.is_switch and b.node.is_switch
                     for a, b in self.cables())
        check_limit(len(self.switches), MAX_SWITCHES, "switches")
        check_limit(trunks, MAX_CABLES, "cables between switches")
        check_limit(sum(1 for _ in self.end_ports()), MAX_LID, "LIDs")


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TopologyError(f"more than the limit of {limit} {what}")


def connect(a: Port, b: Port) -> None:
    a.node.peers[a.number] = b
    b.node.peers[b.number] = a
