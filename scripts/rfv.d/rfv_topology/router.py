# SPDX-License-Identifier: GPL-2.0-only
"""Route a topology with no kernel. route/main.c describes the exchange."""

import enum
import errno
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import program
from .dump import NONE, Tables
from .model import MAX_LANES, Node, Port, Topology, TopologyError

NO_SWITCH = 0xffff
MAX_COUNTED_LANES = 32


class Method(enum.IntEnum):
    """enum rfv_route_method"""

    FIT = 0
    QUICK = 1
    FEWEST = 2
    MIN_HOP = 3


@dataclass
class Routing:
    """`seconds` is the router's processor time, and `geometry` is empty but for a mesh."""

    lanes: int
    seconds: float
    geometry: str
    tables: Tables


def _switch_port(port: Port) -> Port:
    """Return where an end port is attached: its peer, or port 0 of a switch."""
    return port if port.node.is_switch else port.peer


def _request(topology: Topology, ends: list[Port], method: Method, lanes: int) -> bytes:
    numbers = {switch: number for number, switch in enumerate(topology.switches)}
    cables = [port for a, b in topology.cables() if a.node in numbers and b.node in numbers
              for port in (a, b)]

    def encode(ports: list[Port]) -> list[str]:
        return [f"{numbers.get(port.node, NO_SWITCH)} {port.number}" for port in ports]

    return "\n".join([f"{method.value} {lanes} {len(numbers)} {len(cables) // 2} {len(ends) + 1}",
                      *encode(cables), f"{NO_SWITCH} 0",
                      *encode([_switch_port(port) for port in ends])]).encode()


def _tables(ends: list[Port], data: bytes) -> Tables:
    lids = {port: lid for lid, port in enumerate(ends, 1)}
    size = len(ends) + 1
    rows = (data[start:start + size] for start in range(0, len(data), size))
    forwarding: dict[Node, bytes] = {}
    lanes: dict[Node, bytes] = {}
    for port in ends:
        if port.node.is_switch:
            forwarding[port.node], lanes[port.node] = next(rows), next(rows)

    def levels(port: Port) -> bytes:
        last = _switch_port(port)
        if last.node.is_switch:
            return lanes[last.node]
        # Two adapters, back to back.
        return bytes([NONE]) * lids[last] + bytes([0])

    return Tables(lids, forwarding, {lid: levels(port) for port, lid in lids.items()})


def _geometry(sides: list[int]) -> str:
    return " x ".join(f"ring {-side}" if side < 0 else f"line {side}" for side in sides)


def route(topology: Topology, method: Method = Method.FEWEST, lanes: int = MAX_LANES,
          executable: Path | None = None) -> Routing:
    """Assign LIDs in the order of the nodes, and route in at most `lanes` lanes."""
    ends = list(topology.end_ports())
    run = subprocess.run([executable or program.find()], stdout=subprocess.PIPE,
                         input=_request(topology, ends, method, lanes))
    if run.returncode:
        raise TopologyError(f"the router ended with status {run.returncode}")
    head, _, data = run.stdout.partition(b"\n")
    error, needed, seconds, *sides = head.split()
    if int(error) == errno.ENOSPC:
        count = f"over {MAX_COUNTED_LANES}" if int(needed) > MAX_COUNTED_LANES else int(needed)
        raise TopologyError(f"the subnet needs {count} lanes, but has only {lanes}")
    if int(error):
        raise TopologyError(f"cannot route: {os.strerror(int(error))}")
    return Routing(int(needed), float(seconds), _geometry([int(side) for side in sides]),
                   _tables(ends, data))
