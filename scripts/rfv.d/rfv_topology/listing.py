# SPDX-License-Identifier: GPL-2.0-only
"""The formats that have a line for each port: ibnetdiscover -p, and iblinkinfo.

They give the GUID of an adapter's port, and not of the adapter. So each such
port becomes an adapter of its own.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

from .builder import GUID, MAX_LINKS, Builder, Link, Place, pattern, port_of
from .model import MAX_PORTS, Node, Port, TopologyError, check_limit

_END = rf"(sw|ca|rt) (\d+)\s (\d+)\s {GUID}\s"
_PORTS_LINE = pattern(rf"{_END}[^'(]*?(?:- {_END} \( '(.*?)' - '(.*)' \)|'(.*)')")

_PORT = r"(\d+)\s (\d+) \[[\s\d]*\]"
_HEADING = pattern(r"switch:? 0x([0-9a-f]{1,16})\b(.*):|(?:ca|rt|router):(.*):")
_INFO_LINE = pattern(rf'(?:0x([0-9a-f]{{1,16}})\s )?(?:"(.*?)" )?{_PORT} ==\(.*?\) ==> '
                     rf'(?:(?:0x([0-9a-f]{{1,16}})\s )?{_PORT} "(.*)"[^"]*|\[ \] "".*)')


@dataclass
class _End:
    """A port. A line may not say whether it is a switch's, nor its GUID, which is then 0."""

    is_switch: bool | None
    guid: int
    lid: int
    number: int
    description: str


class Listing:
    """Collects the lines, since the far end of a cable may be known only by a later one."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.rows: list[tuple[Place, _End, _End | None]] = []
        self.heading: _End | None = None

    def read_line(self, line: str) -> bool:
        """Return whether the line is in one of these formats."""
        if match := _PORTS_LINE.fullmatch(line):
            self.read_ports(*match.groups(""))
        elif match := _INFO_LINE.fullmatch(line):
            self.read_info(*match.groups())
        elif match := _HEADING.fullmatch(line):
            self.heading = _End(bool(match[1]), int(match[1] or "0", 16), 0, 0,
                                (match[2] or match[3] or "").strip())
        check_limit(len(self.rows), 4 * MAX_LINKS, "ports")
        return bool(match)

    def read_ports(self, *words: str) -> None:
        def end(first: int, text: str) -> _End:
            kind, lid, number, guid = words[first:first + 4]
            return _End(kind.lower() == "sw", int(guid, 16), int(lid), int(number), text)

        text, far_text, lone_text = words[8:]
        self.rows.append((self.builder.place, end(0, text or lone_text),
                          end(4, far_text) if words[4] else None))

    def read_info(self, guid: str | None, text: str | None, lid: str, number: str,
                  far_guid: str | None, far_lid: str | None, far_number: str,
                  far_text: str) -> None:
        near = _End(None, int(guid or "0", 16), int(lid), int(number), (text or "").strip())
        if text is None and self.heading:
            near.is_switch, near.description = self.heading.is_switch, self.heading.description
            near.guid = near.guid or self.heading.guid
        if not near.guid:
            raise TopologyError("a port has no GUID, and no Switch line comes before it")
        far = None if far_lid is None else _End(None, int(far_guid or "0", 16), int(far_lid),
                                                int(far_number), far_text.strip())
        self.rows.append((self.builder.place, near, far))

    def add_node(self, end: _End, is_switch: bool, name: str) -> Node:
        node = self.builder.add_node(Node(is_switch, name, end.description or name, end.guid,
                                          end.number))
        self.builder.set_lid(Port(node, end.number).end, end.lid)
        return node

    def add_nodes(self) -> dict[int, Node]:
        """Only a switch has one GUID for several ports."""
        nodes: dict[int, Node] = {}
        counts = Counter(near.guid for _, near, _ in self.rows)
        for self.builder.place, near, _ in self.rows:
            if near.guid not in nodes:
                is_switch = counts[near.guid] > 1 if near.is_switch is None else near.is_switch
                nodes[near.guid] = self.add_node(near, is_switch,
                                                 f"{'HS'[is_switch]}-{near.guid:016x}")
            node = nodes[near.guid]
            node.nr_ports = max(node.nr_ports, min(near.number, MAX_PORTS))
        return nodes

    def build(self) -> None:
        """Hand the nodes and links to the builder."""
        builder, nodes = self.builder, self.add_nodes()
        switches_only = all(node.is_switch for node in nodes.values())
        # Such a listing shows an adapter only as a far end, and once. A switch is seen more often.
        seen = Counter((far.guid, far.lid, far.description) for _, _, far in self.rows if far)
        # iblinkinfo names a far end by its LID and description, which need not be unique.
        guids: dict[tuple[int | str, ...], list[int]] = defaultdict(list)
        for _, near, far in self.rows:
            if far:
                guids[near.lid, near.number, near.description,
                      far.lid, far.number, far.description].append(near.guid)

        for builder.place, near, far in self.rows:
            if not far:
                continue
            port = port_of(nodes[near.guid], near.number)
            found = [far.guid] if far.guid else guids[far.lid, far.number, far.description,
                                                      near.lid, near.number, near.description]
            if len(found) > 1:
                raise TopologyError(f"several nodes are {far.description!r} with LID {far.lid}; "
                                    "'iblinkinfo --line' tells them apart")
            if found and found[0] in nodes:
                name = nodes[found[0]].name
            elif (switches_only and not far.is_switch
                  and seen[far.guid, far.lid, far.description] == 1):
                name = f"{port.node.name}-{port.number}"
                builder.add_link(Port(self.add_node(far, False, name), far.number),
                                 Link(builder.place, port.node.name, port.number, far.guid))
            else:
                raise TopologyError(f"dangling link: port {far.number} of {far.description!r} "
                                    "has no line that leads back")
            builder.add_link(port, Link(builder.place, name, far.number, near.guid))
