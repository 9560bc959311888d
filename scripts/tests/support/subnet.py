# SPDX-License-Identifier: GPL-2.0-only
"""A simulated subnet in a guest, driven by rfv or, more quickly, by its files."""

import itertools
import re

from dumpcheck import Dump, ibdmchk
from rfv_topology import netfile, perf
from rfv_topology.simulator import CONFIGFS, DEBUGFS, Station, blueprint

NUMBERS = itertools.count()


def pairs(text):
    """Lines of a name and a value, with numbers as numbers."""
    words = (line.split(" ", 1) for line in text.splitlines())
    return {name: int(value) if value.isdigit() else value for name, value in words}


class Subnet:
    """The fabric "f", whose manager is on host0."""

    def __init__(self, guest):
        self.guest = guest
        guest.modprobe("rfv_fabric", "rfv_sm", "rfv_cm", "rfv_alltoall", "rfv_ping", "rfv_query")

    def rfv(self, command, *words, **options):
        return self.guest.run(["rfv", "fabric", command, "f", *words], **options)

    def scratch(self, suffix=""):
        return self.guest.share / f"fabric-{next(NUMBERS)}{suffix}"

    def add(self, topology, *words, **options):
        file = self.scratch(".net")
        file.write_text(netfile.render(topology))
        return self.rfv("add", file, *words, **options)

    def control(self, verb, *words):
        self.guest.write(CONFIGFS / "rfv_fabric/control", " ".join(map(str, [verb, "f", *words])))

    def manager(self, verb, *words):
        self.guest.write(CONFIGFS / "rfv_sm/control", " ".join(map(str, [verb, "f.host0", *words])))

    def build(self, topology, method="lash", lanes=8):
        """What add does, without the cost of starting a program."""
        self.control("add", len(list(topology.end_ports())), lanes, 64)
        for command in blueprint("f", topology):
            self.control(*command)
        self.control("start")
        if method:
            self.manager("add", method, lanes, 0)
            self.manager("sweep")

    def clear(self):
        modules = self.guest.modules()
        if "rfv_alltoall" in modules:
            self.stop_traffic()
        if "rfv_fabric" in modules and self.guest.listdir(DEBUGFS / "fabric"):
            self.control("del")
        if "rfv_sm" in modules:
            self.guest.wait_until(lambda: not self.guest.listdir(DEBUGFS / "sm"), "no manager")

    def stations(self):
        """By their names within the fabric."""
        lines = self.guest.read(DEBUGFS / "fabric/f/nodes").splitlines()
        return {station.name[2:]: station
                for station in itertools.starmap(Station.parse, enumerate(lines))}

    def status(self):
        return pairs(self.guest.read(DEBUGFS / "fabric/f/status"))

    def manager_status(self):
        return pairs(self.guest.read(DEBUGFS / "sm/f.host0/status"))

    def lanes(self):
        """The SA's answers, by source and destination LID."""
        return self.guest.read(DEBUGFS / "sm/f.host0/lanes").split()

    def start_traffic(self, messages=0):
        hosts = [station.name for station in self.stations().values() if not station.is_switch]
        self.guest.write(CONFIGFS / "rfv_alltoall/start", f"{messages} 4096 {' '.join(hosts)}")

    def stop_traffic(self):
        self.guest.write(CONFIGFS / "rfv_alltoall/stop", "1")

    def traffic(self):
        return pairs(self.guest.read(DEBUGFS / "alltoall"))

    def await_progress(self, messages=5):
        """Wait until even the slowest pair of hosts has delivered so many more."""
        goal = self.traffic()["slowest"] + messages
        self.guest.wait_until(lambda: self.traffic()["slowest"] >= goal, "every flow to move")
        assert self.traffic()["corrupt"] == 0

    def checked_dump(self):
        """The tables, after both checkers have agreed about them."""
        directory = self.scratch()
        self.rfv("dump", directory)
        dump = Dump(directory)
        assert ibdmchk(directory) == (not dump.loops)
        return dump

    def counters(self, *words):
        """A dictionary for each port, in order."""
        blocks = self.rfv("counters", *words).stdout.split("# Port counters")[1:]
        return [{line.partition(":")[0]: int(line.rpartition(".")[2])
                 for line in block.splitlines()[1:]} for block in blocks]

    def ask(self, source, target):
        """Get the ClassPortInfo of a performance agent, and return the LID that the SA gave."""
        directory = CONFIGFS / "rfv_query/test"
        mad = perf.MAD.pack(1, perf.PERF_MGMT, 1, perf.GET, 0, perf.CLASS_PORT_INFO, b"")
        self.guest.mkdir(directory)
        try:
            self.guest.write(directory / "request", f"{source.name} {target.gid} {mad.hex()}")
            lid, _, response = self.guest.read(directory / "response").split()
        finally:
            self.guest.remove(directory)
        assert perf.MAD.unpack(bytes.fromhex(response))[4] == 0
        return int(lid)

    def redirects_sent(self, host):
        counters = self.guest.read(DEBUGFS / "counters")
        return int(re.search(rf"device f\.{host} group mad .* redirects_sent (\d+)", counters)[1])

    def listen(self, station, *words):
        self.guest.write(CONFIGFS / "rfv_ping/listen",
                         " ".join([station.gid, "7174", station.name, *words]))

    def ping(self, source, target, *words, **options):
        return self.guest.run(["rfv", "ping", target.gid, "--dev", source.name, *words], **options)
