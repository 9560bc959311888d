# SPDX-License-Identifier: GPL-2.0-only
"""Write a routed subnet for other programs: ibdmchk's four files, and OpenSM's tables."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from . import signals
from .model import Node, Port, Topology, TopologyError

# In a forwarding table, no port; among service levels, no path.
NONE = 0xff


@dataclass
class Tables:
    """How a subnet is routed, whether computed or read from its switches.

    `lids` has the LID of each end port that has one. `forwarding` has each
    switch's output ports, and `levels` each source LID's service levels, both
    indexed by destination LID. What is missing or NONE is left out of a dump.
    """

    lids: Mapping[Port, int]
    forwarding: Mapping[Node, bytes]
    levels: Mapping[int, bytes]

    def loads(self) -> Counter[Port]:
        """Count the ordered pairs of hosts whose path leaves by each port to another switch."""
        homes = {lid: port.peer.node for port, lid in self.lids.items()
                 if not port.node.is_switch and port.peer.node.is_switch}
        hosts = Counter(homes.values())
        loads: Counter[Port] = Counter()
        for lid, home in homes.items():
            for switch, count in hosts.items():
                while switch is not home and (number := self.forwarding[switch][lid]) != NONE:
                    loads[Port(switch, number)] += count
                    switch = switch.peers[number].node
        return loads


def _node_guid(port: Port) -> int:
    """Return the GUID of the node that ibdmchk is to see the port on.

    ibdmchk keeps service levels by source node, but an adapter's ports may be
    on different switches, and so in different lanes. If several are cabled,
    each is therefore shown as an adapter of its own, under the port's GUID.
    """
    node = port.node
    if node.is_switch or len(node.peers) == 1:
        return node.guid
    return port.guid


def _word(node: Node) -> str:
    """The description, without the braces, spaces and quotes that mean something to a reader."""
    return re.sub(r"[^\w.-]", "_", node.description, flags=re.ASCII)[:64]


def _describe(port: Port, tables: Tables) -> str:
    node = port.node
    guid = _node_guid(port)
    return (f"{{ {'SW' if node.is_switch else 'CA'} Ports:{node.nr_ports:02X} "
            f"SystemGUID:{guid:016x} NodeGUID:{guid:016x} "
            f"PortGUID:{port.guid:016x} VenID:000000 DevID:0000 Rev:00000000 "
            f"{{{_word(node)}}} LID:{tables.lids[port.end]:04X} "
            f"PN:{port.number:02X} }}")


def _subnet(topology: Topology, tables: Tables) -> Iterator[str]:
    for cable in topology.cables():
        if all(port.end in tables.lids for port in cable):
            a, b = (_describe(port, tables) for port in cable)
            yield f"{a} {b} PHY=4x LOG=ACT SPD=10\n"
            yield f"{b} {a} PHY=4x LOG=ACT SPD=10\n"


def _forwarding(tables: Tables) -> Iterator[str]:
    lids = [(lid, f"0x{lid:04X} : ") for lid in sorted(tables.lids.values())]
    ports = [f"{port:03}\n" for port in range(NONE)]
    for switch, table in tables.forwarding.items():
        if switch.peers:
            yield f"dump_ucast_routes: Switch 0x{switch.guid:016x}\n"
            yield "LID    : Port\n"
            yield "".join([text + ports[table[lid]] for lid, text in lids
                           if lid < len(table) and table[lid] != NONE])


def _levels(tables: Tables) -> Iterator[str]:
    lids = [(lid, f" {lid} ") for lid in sorted(tables.lids.values())]
    levels = [f"{level}\n" for level in range(NONE)]
    for port, source in tables.lids.items():
        if port.node.peers:
            row = tables.levels.get(source, b"")
            yield f"0x{_node_guid(port):016x}".join(
                [""] + [text + levels[row[lid]] for lid, text in lids
                        if lid < len(row) and row[lid] != NONE])


def _lfts(tables: Tables) -> Iterator[str]:
    """OpenSM goes by the port GUIDs, should its LIDs differ from ours."""
    rows = sorted((lid, f"0x{lid:04x} ",
                   f" # {'Switch' if port.node.is_switch else 'Channel Adapter'} "
                   f"portguid 0x{port.guid:016x}: '{_word(port.node)}'\n")
                  for port, lid in tables.lids.items())
    ports = [f"{port:03}" for port in range(NONE)]
    for switch, table in tables.forwarding.items():
        lines = [head + ports[table[lid]] + tail for lid, head, tail in rows if table[lid] != NONE]
        yield (f"Unicast lids [0-{rows[-1][0]}] of switch Lid {tables.lids[Port(switch, 0)]} "
               f"guid 0x{switch.guid:016x} ('{_word(switch)}'):\n"
               f"{''.join(lines)}{len(lines)} lids dumped\n")


def _write(directory: Path, files: Mapping[str, Iterator[str]]) -> None:
    """Write the files into a directory, which is made if it is missing: all of them, or none."""
    directory.mkdir(parents=True, exist_ok=True)
    with signals.held(), tempfile.TemporaryDirectory(dir=directory) as draft:
        with signals.allowed():
            for name, text in files.items():
                with Path(draft, name).open("w", encoding="ascii") as file:
                    file.writelines(text)
        for name in files:
            Path(draft, name).replace(directory / name)


def write_dump(directory: Path, topology: Topology, tables: Tables) -> None:
    _write(directory, {"opensm-subnet.lst": _subnet(topology, tables),
                       "opensm.fdbs": _forwarding(tables),
                       "opensm.mcfdbs": iter(()),
                       "path-sl.txt": _levels(tables)})


def write_lfts(path: Path, tables: Tables) -> None:
    """Write the linear forwarding tables that OpenSM's file engine loads."""
    if path.exists() and not path.is_file():
        raise TopologyError(f"{path} is not a regular file")
    path = path.resolve()
    _write(path.parent, {path.name: _lfts(tables)})
