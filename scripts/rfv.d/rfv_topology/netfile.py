# SPDX-License-Identifier: GPL-2.0-only
"""The topology format that ibnetdiscover prints and ibsim reads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .model import (MAX_CABLES, MAX_LID, MAX_PORTS, MAX_SWITCHES, Node, Port,
                    Topology, TopologyError, check_limit)

MAX_CHARACTERS = 32 << 20
MAX_LINE = 1024

# Where GUIDs start for nodes that have none; these are locally administered.
FIRST_ADAPTER_GUID = 0x0200000001000000
FIRST_SWITCH_GUID = 0x0200000002000000


def _pattern(text: str) -> re.Pattern[str]:
    """Compile a pattern in which a space stands for any spacing, or none."""
    return re.compile(text.replace(" ", r"\s*"), re.IGNORECASE)


_GUID = r"(?:0x)?([0-9a-f]{1,16})"
_PORT = rf"\[ (\d+) \](?: \[ ext \d+ \])?(?: \( {_GUID} \))?"
_COMMENT = r"(?: #.*)?"
_NODE_LINE = _pattern(
    r'(switch|ca|hca|rt) (\d+) "([^"]+)"(?: #(?: "(.*)")?.*)?')
_LINK_LINE = _pattern(
    rf'{_PORT} "([^"]+)" {_PORT}(?: [a-z] = \d+)*{_COMMENT}')
_GUID_LINE = _pattern(
    rf"(?:switch|ca|hca|rt|router)guid = {_GUID}(?: \( \w+ \))?{_COMMENT}")
_IGNORED_LINE = _pattern(
    rf"|#.*|(?:vendid|devid|sysimgguid) = \w+{_COMMENT}"
    r"|non-chassis nodes|chassis \d.*|hostname:.*")


@dataclass
class _Link:
    """What one line says of one end of a cable."""

    line: int
    far_name: str
    far_number: int
    guid: int
    far_guid: int


class _Parser:
    """Reads a file. `line` is the line that an error is blamed on, or 0."""

    def __init__(self) -> None:
        self.line = 0
        self.nodes: dict[str, Node] = {}
        self.node_lines: dict[Node, int] = {}
        self.links: dict[Port, _Link] = {}
        self.owners: dict[int, Node] = {}
        self.node: Node | None = None
        self.next_guid = 0
        self.nr_switches = 0

    def parse(self, text: str) -> Topology:
        for self.line, line in enumerate(text.split("\n"), 1):
            check_limit(len(line), MAX_LINE, "characters in a line")
            self.read_line(line.strip())
        for port, link in self.links.items():
            self.line = link.line
            self.join(port, link)
        self.line = 0
        if not self.nodes:
            raise TopologyError("no Switch or Ca record")
        self.invent_guids()
        topology = Topology(list(self.nodes.values()))
        topology.check_size()
        return topology

    def read_line(self, line: str) -> None:
        if match := _LINK_LINE.fullmatch(line):
            self.add_link(*match.groups("0"))
        elif match := _NODE_LINE.fullmatch(line):
            self.add_node(*match.groups(""))
        elif match := _GUID_LINE.fullmatch(line):
            self.next_guid = int(match[1], 16)
        elif not _IGNORED_LINE.fullmatch(line):
            raise TopologyError(
                'expected a node (Switch 8 "name") or a link ([1] "name"[2]),'
                f" not {line[:60]!r}")

    def add_node(self, kind: str, ports: str, name: str, text: str) -> None:
        if name in self.nodes:
            raise TopologyError(f"{name!r} is already defined on line "
                                f"{self.node_lines[self.nodes[name]]}")
        if not 1 <= int(ports) <= MAX_PORTS:
            raise TopologyError(
                f"{name!r} has {ports} ports; a node has 1 to {MAX_PORTS}")
        node = Node(kind.lower() == "switch", name, text or name,
                    self.next_guid, int(ports))
        self.node = self.nodes[name] = node
        self.node_lines[node] = self.line
        self.next_guid = 0
        self.nr_switches += node.is_switch
        check_limit(self.nr_switches, MAX_SWITCHES, "switches")
        check_limit(len(self.nodes), MAX_LID, "nodes")
        if node.guid:
            self.claim(node.guid, node)

    def add_link(self, number: str, guid: str, far_name: str,
                 far_number: str, far_guid: str) -> None:
        if not self.node:
            raise TopologyError("a link comes before any Switch or Ca line")
        port = _port_of(self.node, int(number))
        if port in self.links:
            raise TopologyError(f"{_show(port)} is already cabled on line "
                                f"{self.links[port].line}")
        self.links[port] = _Link(self.line, far_name, int(far_number),
                                 int(guid, 16), int(far_guid, 16))
        check_limit(len(self.links), 2 * (MAX_CABLES + MAX_LID), "links")

    def join(self, port: Port, link: _Link) -> None:
        """Record one end of a cable, if the other end tells the same story."""
        if link.far_name not in self.nodes:
            raise TopologyError(f"dangling link: {_show(port)} leads to "
                                f"{link.far_name!r}, which is not defined")
        far = _port_of(self.nodes[link.far_name], link.far_number)
        claim = f"{_show(port)} leads to {_show(far)}"
        if far == port:
            raise TopologyError(f"{_show(port)} is cabled to itself")
        back = self.links.get(far)
        if not back:
            raise TopologyError(
                f"dangling link: {claim}, which the record on line "
                f"{self.node_lines[far.node]} does not list")
        if (back.far_name, back.far_number) != (port.node.name, port.number):
            raise TopologyError(
                f"contradictory link: {claim}, but on line {back.line} that "
                f"leads to {back.far_name!r}[{back.far_number}]")
        if link.guid and back.far_guid and link.guid != back.far_guid:
            raise TopologyError(f"contradictory link: {_show(port)} has "
                                f"another GUID on line {back.line}")
        port.node.peers[port.number] = far
        guid = link.guid or back.far_guid
        if guid and not port.node.is_switch:
            self.claim(guid, port.node)
            if guid in port.node.port_guids.values():
                raise TopologyError(f"two ports have the GUID {guid:#x}")
            port.node.port_guids[port.number] = guid

    def claim(self, guid: int, node: Node) -> None:
        owner = self.owners.setdefault(guid, node)
        if owner is not node:
            raise TopologyError(
                f"GUID {guid:#x} already belongs to {owner.name!r}, on line "
                f"{self.node_lines[owner]}")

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
        return (guid for guid in range(first, 1 << 64)
                if guid not in self.owners)


def _show(port: Port) -> str:
    return f"{port.node.name!r}[{port.number}]"


def _port_of(node: Node, number: int) -> Port:
    if not 1 <= number <= node.nr_ports:
        raise TopologyError(f"{node.name!r} has no port {number}; its ports "
                            f"are 1 to {node.nr_ports}")
    return Port(node, number)


def parse(text: str, origin: str) -> Topology:
    """Parse text, or raise TopologyError with `origin:line: cause`."""
    parser = _Parser()
    try:
        check_limit(len(text), MAX_CHARACTERS, "characters")
        return parser.parse(text)
    except TopologyError as error:
        where = f"{origin}:{parser.line}" if parser.line else origin
        raise TopologyError(f"{where}: {error}") from None


def load(path: Path) -> Topology:
    """Parse a file. Raises TopologyError or OSError."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return parse(file.read(MAX_CHARACTERS + 1), str(path))
    except UnicodeDecodeError:
        raise TopologyError(f"{path}: not UTF-8 text") from None


def render(topology: Topology) -> str:
    """Return the text of a file that describes the topology."""
    lines = []
    for node in topology.nodes:
        kind = "Switch" if node.is_switch else "Ca"
        lines.append(f"{kind.lower()}guid={node.guid:#x}")
        lines.append(f'{kind}\t{node.nr_ports} "{node.name}"'
                     f'\t# "{node.description}"')
        for port in node.cabled_ports():
            guid = "" if node.is_switch else f"({port.guid:x})"
            lines.append(f'[{port.number}]{guid}\t"{port.peer.node.name}"'
                         f"[{port.peer.number}]")
        lines.append("")
    return "\n".join(lines) + "\n"
