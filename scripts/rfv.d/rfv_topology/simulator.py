# SPDX-License-Identifier: GPL-2.0-only
"""A simulated subnet and its manager, through the files of their modules."""

import errno
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv6Address
from pathlib import Path
from typing import NamedTuple

from .dump import NONE, Tables
from .model import Node, Port, Topology, TopologyError

CONFIGFS = Path("/sys/kernel/config")
DEBUGFS = Path("/sys/kernel/debug/refverbs")
MAX_DEVICE_NAME = 31

# What a sweep can end in.
SWEEP_ERRORS = {
    errno.ENETDOWN: "the manager's own link is down",
    errno.ENOTUNIQ: "two nodes have the same GUID",
    errno.ETIMEDOUT: "a node does not answer",
    errno.EREMOTEIO: "a node refuses a setting",
    errno.EBUSY: "another master has yet to hand the subnet over",
    errno.EINPROGRESS: "the first sweep has not ended",
}


def write(file: Path, line: str, what: str, **causes: str) -> None:
    """Write one command; `causes` has words for errnos, by their names."""
    try:
        file.write_bytes(line.encode())
    except OSError as error:
        cause = causes.get(errno.errorcode[error.errno], os.strerror(error.errno).lower())
        raise TopologyError(f"{what}: {cause}") from None


def read_pairs(file: Path) -> dict[str, str]:
    """Read lines of a name and a value."""
    return dict(line.split(" ", 1) for line in file.read_text().splitlines())


class Link(NamedTuple):
    """A cable, seen from one end: the far node's index and port, and the near port's state."""

    node: int
    port: int
    state: str


@dataclass
class Station:
    """What has a LID: a switch, or one port of an adapter."""

    index: int
    is_switch: bool
    name: str
    guid: int
    gid: str
    nr_ports: int
    lid: int
    failed: bool
    description: str
    links: dict[int, Link]

    @classmethod
    def parse(cls, index: int, line: str) -> "Station":
        kind, name, guid, gid, ports, lid, power, text, *cables = line.split()
        links = {int(number): Link(int(node), int(port), state)
                 for number, node, port, state in (cable.split(":") for cable in cables)}
        return cls(index, kind == "switch", name, int(guid, 16), gid, int(ports), int(lid),
                   power == "failed", bytes.fromhex(text).rstrip(b"\0").decode(errors="replace"),
                   links)


def station_names(fabric: str, topology: Topology) -> dict[Port, str]:
    """Name each end port FABRIC.DESCRIPTION, or FABRIC.GUID if that would not do."""
    wishes = {}
    for port in topology.end_ports():
        node = port.node
        several = not node.is_switch and len(node.peers) > 1
        wishes[port] = node.description + (f".{port.number}" if several else "")
    counts = Counter(wishes.values())

    def usable(wish: str) -> bool:
        return bool(counts[wish] == 1 and len(f"{fabric}.{wish}") <= MAX_DEVICE_NAME
                    and re.fullmatch(r"(?![0-9a-f]{16}$|sa$)\w[\w.-]*", wish, re.ASCII))

    return {port: f"{fabric}.{wish}" if usable(wish) else f"{fabric}.{port.guid:016x}"
            for port, wish in wishes.items()}


def blueprint(fabric: str, topology: Topology) -> Iterator[tuple[str, str]]:
    """Yield the commands that build a topology, each with its arguments."""
    indexes: dict[Port, int] = {}
    for port, name in station_names(fabric, topology).items():
        node = port.node
        indexes[port] = len(indexes)
        common = f"{name} {node.guid:x} {node.nr_ports} {node.description.encode()[:64].hex()}"
        if node.is_switch:
            yield "switch", common
        else:
            yield "host", f"{common} {port.number} {port.guid:x}"
        if port.number in node.lids:
            yield "lid", f"{indexes[port]} {node.lids[port.number]}"
    for cable in topology.cables():
        yield "cable", " ".join(
            f"{indexes[port.end]} {port.number}"
            for port in cable)


class Fabric:
    """A fabric by its name. The stations are read once, when first needed."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.directory = DEBUGFS / "fabric" / name

    def command(self, verb: str, arguments: str, what: str, **causes: str) -> None:
        write(CONFIGFS / "rfv_fabric/control", f"{verb} {self.name} {arguments}", what, **causes)

    def create(self, topology: Topology, lanes: int, credits: int) -> None:
        """Claim the name; build() or delete() must follow."""
        self.command("add", f"{max(topology.lids().values())} {lanes} {credits}",
                     f"cannot add {self.name}", EEXIST="a fabric has that name",
                     ENOSPC="there are 16 fabrics already")

    def build(self, topology: Topology) -> None:
        what = f"cannot add {self.name}"
        for verb, arguments in blueprint(self.name, topology):
            self.command(verb, arguments, what, E2BIG="it would take over 512 MiB")
        self.command("start", "", what, EEXIST="a device has the name of one of its hosts")

    def delete(self) -> None:
        """It may be gone already: the kernel deletes a fabric that cannot start."""
        with suppress(TopologyError):
            self.stop_manager()
        with suppress(TopologyError):
            self.command("del", "", f"cannot delete {self.name}")

    def lines(self, file: str) -> list[str]:
        if not self.directory.exists():
            raise TopologyError(f"there is no fabric named {self.name}")
        return (self.directory / file).read_text().splitlines()

    @cached_property
    def stations(self) -> list[Station]:
        return [Station.parse(*item) for item in enumerate(self.lines("nodes"))]

    @property
    def hosts(self) -> list[Station]:
        return [station for station in self.stations if not station.is_switch]

    def value(self, name: str) -> int:
        return int(dict(line.split(" ", 1) for line in self.lines("status"))[name])

    def deadlocks(self) -> list[str]:
        return [line for line in self.lines("status") if line.startswith("deadlock ")]

    def managers(self) -> list[str]:
        """The hosts that say that they have a subnet manager, ours or not."""
        return [line.split()[1] for line in self.lines("status") if line.startswith("is_sm ")]

    def tables(self) -> list[bytes]:
        """Each station's forwarding table, as it is now."""
        return [bytes.fromhex(line) for line in self.lines("tables")]

    def station(self, name: str) -> Station:
        for wanted in (name, f"{self.name}.{name}"):
            for station in self.stations:
                if station.name == wanted:
                    return station
        raise TopologyError(f"{self.name} has no node {name!r}; "
                            f"'rfv fabric show {self.name} --nodes' lists them")

    def host(self, name: str | None) -> Station:
        """The host of that name; by default, the manager's or else the first."""
        if name is None:
            name = self.manager or self.hosts[0].name
        station = self.station(name)
        if station.is_switch:
            raise TopologyError(f"{station.name} is a switch, not a host")
        return station

    def place(self, text: str) -> tuple[Station, int | None]:
        """Parse NODE or NODE:PORT. A host's port goes without saying."""
        name, colon, number = text.partition(":")
        station = self.station(name)
        if not colon:
            return station, None if station.is_switch else next(iter(station.links))
        if number not in map(str, station.links):
            raise TopologyError(f"{station.name} has no cable in port {number!r}")
        return station, int(number)

    @property
    def manager(self) -> str | None:
        """The device on which the subnet manager runs."""
        for path in DEBUGFS.glob("sm/*"):
            if path.name.partition(".")[0] == self.name:
                return path.name
        return None

    def manager_command(self, verb: str, arguments: str, what: str, **causes: str) -> None:
        write(CONFIGFS / "rfv_sm/control", f"{verb} {self.need_manager()} {arguments}", what,
              **causes)

    def need_manager(self) -> str:
        if not (manager := self.manager):
            self.lines("status")
            raise TopologyError(f"{self.name} has no subnet manager; see 'rfv fabric manage'")
        return manager

    def start_manager(self, host: Station, method: str, lanes: int, grh: bool,
                      priority: int) -> None:
        write(CONFIGFS / "rfv_sm/control", f"add {host.name} {method} {lanes} {grh:d} {priority}",
              f"cannot start a subnet manager on {host.name}",
              EBUSY="another runs there; choose a host with --manager")

    def stop_manager(self) -> None:
        if self.manager:
            self.manager_command("del", "", "cannot stop the subnet manager")

    def manager_status(self) -> dict[str, str]:
        return read_pairs(DEBUGFS / "sm" / self.need_manager() / "status")

    def trouble(self) -> str | None:
        """Why the manager's last sweep did not bring all that it found up, if it did not."""
        status = self.manager_status()
        error = int(status["error"])
        cause = SWEEP_ERRORS.get(error, os.strerror(error).lower())
        if status["unfinished"] != "0":
            return f"{cause}; a routing is only partly installed"
        if error and status["routings"] != "0":
            return f"{cause}; the last routing stays"
        if error:
            return cause + "; nothing was installed" * (error != errno.EINPROGRESS)
        if status["out_of_reach"] != "0":
            return "some nodes are over 63 hops from the manager, too far for a directed route"
        return None

    def sweep(self) -> None:
        """Return when the manager has caught up with the fabric."""
        try:
            self.manager_command("sweep", "", f"{self.name} is not routed")
        except TopologyError:
            if not self.trouble():
                raise
        if trouble := self.trouble():
            raise TopologyError(f"{self.name} is not routed: {trouble}")

    def routed(self) -> tuple[Topology, Tables]:
        """The active links that the manager can reach, the switches' tables and the SA's lanes."""
        queue = [self.host(self.need_manager())]
        ends = {queue[0].index}
        for station in queue:
            for link in station.links.values():
                if link.state == "active" and link.node not in ends:
                    ends.add(link.node)
                    queue.append(self.stations[link.node])

        sharers = Counter(station.guid for station in self.stations)
        nodes, lids = {}, {}
        for station in queue:
            port_guid = int.from_bytes(IPv6Address(station.gid).packed[8:], "big")
            guid = station.guid if sharers[station.guid] == 1 else port_guid
            node = Node(station.is_switch, station.name, station.description, guid,
                        station.nr_ports, port_guids=dict.fromkeys(station.links, port_guid))
            nodes[station.index] = node
            lids[Port(node, 0 if node.is_switch else next(iter(station.links)))] = station.lid
        for station in queue:
            nodes[station.index].peers = {
                number: Port(nodes[link.node], link.port)
                for number, link in station.links.items() if link.state == "active"}

        tables = self.tables()
        levels = bytes.maketrans(b"0123456789abcdef", bytes([*range(15), NONE]))
        rows = (DEBUGFS / "sm" / self.need_manager() / "lanes").read_bytes().split()
        if not rows:
            raise TopologyError(f"{self.name} is not routed: "
                                f"{self.trouble() or 'our manager is not the master'}")
        return Topology(list(nodes.values())), Tables(
            lids, {node: tables[index] for index, node in nodes.items() if node.is_switch},
            {lid: row.translate(levels) for lid, row in enumerate(rows)})
