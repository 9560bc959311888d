# SPDX-License-Identifier: GPL-2.0-only
"""A simulated subnet whose hosts Linux has too, and the stock programs that run there."""

import re
import signal
import struct
from ipaddress import IPv6Address
from pathlib import Path

from rfv_topology.simulator import CONFIGFS, DEBUGFS
from rig.topology import compile_program
from support.export import PROGRAMS
from support.subnet import NUMBERS, Subnet

SA_HEADERS = struct.Struct(">BBBBH10xH26xH2xQ")
SET, GET_TABLE, DELETE = 0x02, 0x12, 0x15
NODE_RECORD, MEMBER_RECORD = 0x11, 0x38


def fields(text):
    """The lines "Name:.....value" that the diagnostic programs print."""
    return dict(re.findall(r"(?m)^\s*(\w[\w ]*?):?\.{2,}(.*)$", text))


class Infiniband(Subnet):
    """Programs run on the first host that is exported, unless they are told otherwise."""

    def __init__(self, guest):
        super().__init__(guest)
        guest.modprobe("rfv_export", "ib_umad")
        self.jobs, self.namespaces = [], []

    def clear(self):
        super().clear()
        for job in self.jobs:
            job.stop(signal.SIGKILL)
        self.guest.wait_until(lambda: not self.guest.listdir("/sys/class/infiniband"), "no device")
        if self.namespaces:
            self.guest.ip(*(f"netns del {name}" for name in self.namespaces))

    def export(self, *hosts):
        for host in hosts:
            self.guest.write(CONFIGFS / "rfv_export/add", f"f.{host}")

    def start(self, command, node=None):
        """A program that may run until the end of the test."""
        self.jobs.append((node or self.guest).start(command))
        return self.jobs[-1]

    def run(self, command, **options):
        return self.guest.run(command, **options).stdout

    def guid(self, name):
        return int.from_bytes(IPv6Address(self.stations()[name].gid).packed[8:], "big")

    def lids(self):
        return {name: station.lid for name, station in self.stations().items()}

    def port(self, host, file):
        return self.guest.read(f"/sys/class/infiniband/f.{host}/ports/1/{file}").strip()

    def opensm(self, host, *options):
        """Start it, with no memory of earlier runs. Its messages are in the job's output."""
        work = f"/run/opensm{next(NUMBERS)}"
        self.guest.mkdir(work)
        self.guest.write(f"{work}/conf", "sminfo_polling_timeout 500\ntransaction_timeout 2000\n")
        return self.start(["env", f"OSM_CACHE_DIR={work}", f"OSM_TMP_DIR={work}", "opensm",
                           "-F", f"{work}/conf", "-g", hex(self.guid(host)), "-f", "stdout", "-d2",
                           *options])

    def await_output(self, job, text, count=1):
        job.wait_output(f"(?s)(?:{text}.*?){{{count}}}")

    def bring_up(self, topology, manager, *hosts, engine="lash"):
        """Either manager runs on host0. Returns OpenSM's job."""
        self.build(topology, "lash" if manager == "ours" else None)
        self.export(*hosts)
        if manager == "ours":
            return None
        if "host0" not in hosts:
            self.export("host0")
        job = self.opensm("host0", "-R", f"{engine},no_fallback")
        self.await_output(job, "SUBNET UP")
        return job

    def interface(self, host):
        self.guest.modprobe("ib_ipoib")
        return self.guest.listdir(f"/sys/class/infiniband/f.{host}/device/net")[0]

    def ipoib(self, host, address, isolated=True):
        """Returns the namespace of the host's interface, once that has joined its group."""
        name, node = self.interface(host), self.guest
        if isolated:
            self.guest.ip(f"netns add {host}", f"link set {name} netns {host}")
            self.namespaces.append(host)
            node = self.guest.node(host)
        node.ip(f"address add {address}/24 dev {name}", f"link set {name} up")
        node.wait_until(lambda: "LOWER_UP" in node.run(f"ip link show {name}").stdout, "a carrier")
        return node

    def umad(self, host, *words):
        """The command for programs/umad.c."""
        ports = Path("/sys/class/infiniband_mad")
        name, = (name for name in self.guest.listdir(ports) if name.startswith("umad")
                 and self.guest.read(ports / name / "ibdev").strip() == f"f.{host}")
        return [compile_program(self.guest, PROGRAMS / "umad.c"), f"/dev/infiniband/{name}", *words]

    def query(self, source, target, mad):
        """Send a MAD from the native stack, and return the response."""
        directory = CONFIGFS / "rfv_query/test"
        self.guest.mkdir(directory)
        try:
            self.guest.write(directory / "request",
                             f"{source.name} {target.gid} {mad.ljust(256, bytes(1)).hex()}")
            return bytes.fromhex(self.guest.read(directory / "response").split()[2])
        finally:
            self.guest.remove(directory)

    def ask_sa(self, source, sa, method, attribute, mask=0, record=b""):
        """Returns the status, and the records."""
        response = self.query(source, sa, SA_HEADERS.pack(1, 3, 2, method, 0, attribute, 0, mask)
                              + record)
        status, _, words = SA_HEADERS.unpack_from(response)[4:7]
        data = response[SA_HEADERS.size:]
        return status, [data[at:at + 8 * words] for at in range(0, len(data), 8 * words or 256)]

    def membership(self, host, sa, method, state=1):
        """Join IPoIB's broadcast group, or leave it. Returns the status and the group's SL."""
        record = (IPv6Address("ff12:401b:ffff::ffff:ffff").packed + IPv6Address(host.gid).packed
                  + bytes(16) + bytes([state]))
        status, records = self.ask_sa(host, sa, method, MEMBER_RECORD, 0x10003, record)
        return status, records[0][44] >> 4

    def group_ports(self, mlid=0xc000):
        """By the name of each node that forwards the group, the ports that it sends it to."""
        lines = self.guest.read(DEBUGFS / "fabric/f/groups").split("\n")
        return {name: ports for name, line in zip(self.stations(), lines)
                if (ports := {int(port) for port in re.findall(rf" {mlid:x}:(\d+)", line)})}

    def counter(self, host, group, name):
        counters = self.guest.read(DEBUGFS / "counters")
        return int(re.search(rf"device f\.{host} group {group}\b.* {name} (\d+)", counters)[1])
