# SPDX-License-Identifier: GPL-2.0-only
"""Route a topology with no kernel. route/main.c describes the exchange."""

import enum
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import program
from .dump import NONE, Tables
from .model import MAX_LANES, Node, Port, Topology, TopologyError

NO_SWITCH = 0xffff
# enum rfv_route_stage
STAGES = ["planning the paths", "trying to do with fewer than {} lanes",
          "balancing the load in {} lanes", "choosing each host's cables"]


class Method(enum.IntEnum):
    """enum rfv_route_method"""

    FIT = 0
    QUICK = 1
    FEWEST = 2
    MIN_HOP = 3


@dataclass
class Routing:
    """What struct rfv_route_report and struct rfv_route_lengths hold.

    `seconds` is the router's processor time, and `geometry` is empty but for a mesh.
    """

    tables: Tables
    seconds: float
    geometry: str
    lanes: int
    load: int
    pairs: int
    hops: int
    longest: int
    longer: int
    longer_between_switches: int


def _switch_port(port: Port) -> Port:
    """Return where an end port is attached: its peer, or port 0 of a switch."""
    return port if port.node.is_switch else port.peer


def _request(topology: Topology, lids: dict[Port, int], method: Method, lanes: int) -> bytes:
    numbers = {switch: number for number, switch in enumerate(topology.switches)}

    def encode(port: Port) -> str:
        return f"{numbers.get(port.node, NO_SWITCH)} {port.number}"

    cables = [f"{encode(a)} {encode(b)}" for a, b in topology.cables()
              if a.node.is_switch and b.node.is_switch]
    places = [f"{NO_SWITCH} 0"] * (max(lids.values(), default=0) + 1)
    for port, lid in lids.items():
        places[lid] = encode(_switch_port(port))
    return "\n".join([f"{method.value} {lanes} {len(numbers)} {len(cables)} {len(places)}",
                      *cables, *places]).encode()


def _tables(lids: dict[Port, int], data: bytes) -> Tables:
    size = max(lids.values(), default=0) + 1
    rows = (data[start:start + size] for start in range(0, len(data), size))
    forwarding: dict[Node, bytes] = {}
    lanes: dict[Node, bytes] = {}
    for port in sorted(lids, key=lids.__getitem__):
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


def _run(executable: Path, request: bytes,
         busy: Callable[[str], None]) -> tuple[list[bytes], bytes]:
    """Return the words of the report, and the tables."""
    with subprocess.Popen([executable], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.stdin and job.stdout
        try:
            job.stdin.write(request)
            job.stdin.close()
            while (words := job.stdout.readline().split())[:1] == [b"busy"]:
                busy(STAGES[int(words[1])].format(int(words[2])))
            data = job.stdout.read()
        except BaseException:
            job.kill()
            raise
    if job.returncode:
        raise TopologyError(f"the router ended with status {job.returncode}")
    return words[1:], data


def route(topology: Topology, method: Method = Method.FEWEST, lanes: int = MAX_LANES,
          executable: Path | None = None,
          busy: Callable[[str], None] = lambda stage: None) -> Routing:
    """Route in at most `lanes` lanes, and tell `busy` of each stage."""
    lids = topology.lids()
    busy("compiling the router")
    executable = executable or program.find()
    busy(STAGES[0])
    (error, seconds, *words), data = _run(executable, _request(topology, lids, method, lanes), busy)
    if int(error):
        raise TopologyError(f"cannot route: {os.strerror(int(error))}")
    numbers = [int(word) for word in words]
    return Routing(_tables(lids, data), float(seconds), _geometry(numbers[7:]), *numbers[:7])
