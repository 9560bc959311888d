# SPDX-License-Identifier: GPL-2.0-only
"""The benchmark's guest: the same work on each stack, across a veth of its own."""

import re
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .build import TOP
from .guest import Guest, Node
from .network import Network
from .nvme import NQN, Disk, ram_target
from .topology import compile_program

CONFIGFS = Path("/sys/kernel/config")
FLOOR = Path("/sys/module/rfv_floor/parameters")
GSO = Path("/sys/module/rfv_roce/parameters/gso")
LINK_MTU = {1024: 1500, 4096: 9000}
# Instructions between two samples of a profile: a prime, so as to keep step with no loop.
SAMPLE_PERIOD = 20011


@dataclass(frozen=True)
class Work:
    """The arguments of "rfv perf", and the conditions."""

    test: str
    count: int
    size: int = 64
    depth: int = 16
    context: str = "softirq"
    idle: int = 0
    mtu: int = 4096
    inline: bool = False        # Linux's small SENDs
    gso: bool = True            # our trains
    ack_timeout: int = 17       # 4.096 us times two to this power


@dataclass(frozen=True)
class Cost:
    """Nanoseconds for one operation, and bytes for both ends of an idle connection."""

    elapsed: float
    busy: float
    memory: float = 0


@dataclass(frozen=True)
class Port:
    """One end of a veth."""

    node: Node
    netdev: str
    address: str

    def traffic(self) -> tuple[int, int]:
        """The packets and the bytes that have crossed, in both directions."""
        line = self.node.read("/proc/net/dev").split(f"{self.netdev}:")[1].split()
        return int(line[1]) + int(line[9]), int(line[0]) + int(line[8])

    def packets(self) -> int:
        return self.traffic()[0]


@dataclass(frozen=True)
class Stack:
    """A module that has rfv_perf's control files, with a server on a port."""

    module: str
    client: Port
    server: Port
    port: int

    def listen(self) -> None:
        self.server.node.write(CONFIGFS / self.module / "listen",
                               f"{self.server.address} {self.port} -")

    def line(self, work: Work) -> str:
        return (f"{self.server.address} {self.port} - {self.client.address} {work.test} "
                f"{work.size} {work.depth} {work.count} {work.idle} {work.context}")


class Bench:
    """`linux` is the baseline on two rxe devices, and `bridge` is rfv_perf on the same two."""

    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        self.profiling = False
        self._mtu = {"rfv-a": 0, "rxe-a": 0}
        self._bridged = False
        guest.modprobe("rdma_rxe", "rfv_baseline", "rfv_roce", "rfv_perf")
        rfv = [Port(guest.node(f"ns-{end}"), f"rfv-{end}", f"203.0.113.{host}")
               for host, end in enumerate("ab", 1)]
        rxe = [Port(guest, f"rxe-{end}", f"198.51.100.{host}") for host, end in enumerate("ab", 1)]
        guest.write("/proc/sys/net/ipv4/conf/all/accept_local", "1")
        guest.ip("netns add ns-a", "netns add ns-b", "link set lo up",
                 "link add rfv-a netns ns-a type veth peer name rfv-b netns ns-b",
                 "link add rxe-a type veth peer name rxe-b")
        for port in (*rfv, *rxe):
            port.node.ip(f"address add {port.address}/24 dev {port.netdev}",
                         f"link set {port.netdev} up")
        for port in rxe:
            guest.run(f"rdma link add {port.netdev} type rxe netdev {port.netdev}")
        for port in rfv:
            port.node.write(CONFIGFS / "rfv_roce/add", f"{port.netdev} {port.netdev}")
        self.ours = Stack("rfv_perf", rfv[0], rfv[1], 7175)
        self.linux = Stack("rfv_baseline", rxe[0], rxe[1], 7175)
        self._bridge = Stack("rfv_perf", rxe[0], rxe[1], 7176)
        self.ours.listen()
        self.linux.listen()

    @property
    def bridge(self) -> Stack:
        if not self._bridged:
            self.guest.modprobe("rfv_bridge")
            for port in (self._bridge.client, self._bridge.server):
                self.guest.write(CONFIGFS / "rfv_bridge/add", f"via-{port.netdev} {port.netdev} 1")
            self._bridge.listen()
            self._bridged = True
        return self._bridge

    def crc_driver(self) -> str:
        """The one that both stacks get."""
        found = re.findall(r"name +: crc32\ndriver +: (\S+)\n.*\npriority +: (\d+)",
                           self.guest.read("/proc/crypto"))
        return str(max(found, key=lambda driver: int(driver[1]))[0])

    def prepare(self, stack: Stack, work: Work) -> None:
        if self._mtu[stack.client.netdev] != work.mtu:
            self._mtu[stack.client.netdev] = work.mtu
            for port in (stack.client, stack.server):
                port.node.run(f"ip link set {port.netdev} mtu {LINK_MTU[work.mtu]}")
        for module, name, value in (("baseline", "max_inline", work.inline * work.size),
                                    ("baseline", "ack_timeout", work.ack_timeout),
                                    ("cm", "ack_timeout", work.ack_timeout)):
            self.guest.write(f"/sys/module/rfv_{module}/parameters/{name}", str(value))
        self.guest.write(GSO, str(int(work.gso)))

    def _profile(self, node: Node, command: str) -> str:
        """Run a command, and print where the kernel spent its time meanwhile."""
        output = node.run(["perf", "record", "-qaN", "-e", "cpu-clock:kI", "-c", SAMPLE_PERIOD,
                           "-B", "--synth=no", "--no-bpf-event", "-m", "1024", "-o", "/run/profile",
                           "sh", "-c", command]).stdout
        report = self.guest.run("perf report -qn --stdio --sort symbol -w 7,7,36 -i /run/profile "
                                "--percent-limit 0.3 --kallsyms /proc/kallsyms").stdout
        print("\n" + re.sub(r"[ -]*\n", "\n", report))
        return output

    def measure(self, stack: Stack, work: Work) -> Cost:
        """Run the work once, and check that its packets crossed the veth."""
        self.prepare(stack, work)
        run, node = CONFIGFS / stack.module / "bench", stack.client.node
        before = stack.client.traffic()
        node.mkdir(run)
        try:
            if self.profiling:
                self._profile(node, f"echo {stack.line(work)} >{run}/run")
            else:
                node.write(run / "run", stack.line(work), timeout=900)
            elapsed, busy, memory = map(int, node.read(run / "result").split())
        finally:
            node.remove(run)
        packets, size = (now - then for now, then in zip(stack.client.traffic(), before))
        assert size >= work.count * work.size
        # A veth counts a train as one packet.
        in_trains = packets < work.count * -(-work.size // work.mtu)
        assert not in_trains or (work.gso and stack is self.ours)
        return Cost(elapsed / work.count, busy / work.count, memory / max(work.idle, 1))

    def floor(self, work: Work) -> float:
        """Instructions for the work's packets alone."""
        ends = (self.ours.client, self.ours.server)
        if "rfv_floor" not in self.guest.modules():
            self.guest.modprobe("rfv_floor")
            for near, far in (ends, ends[::-1]):
                mac = far.node.run(f"ip -brief link show {far.netdev}").stdout.split()[2]
                near.node.write(FLOOR / "attach",
                                f"{near.netdev} {near.address} {far.address} {mac}")
        self.prepare(self.ours, work)
        self.guest.write(FLOOR / "run",
                         f"{work.size} {work.mtu} {work.count} {int(work.test == 'roundtrip')}")
        return int(self.guest.read(FLOOR / "run")) / work.count

    @contextmanager
    def loss(self, percent: int) -> Iterator[None]:
        """Lose packets in both directions, on both veths."""
        self.guest.modprobe("sch_netem")
        ports = [port for stack in (self.ours, self.linux) for port in (stack.client, stack.server)]
        for port in ports:
            port.node.run(f"tc qdisc add dev {port.netdev} root netem loss {percent}%")
        yield
        for port in ports:
            port.node.run(f"tc qdisc del dev {port.netdev} root")

    @contextmanager
    def firewall(self) -> Iterator[None]:
        """Give every namespace an output chain with one rule, which accepts the packets."""
        nodes = (self.guest, self.ours.client.node, self.ours.server.node)
        for node in nodes:
            node.run(["nft", "table inet bench { chain out { type filter hook output priority 0; "
                      "udp dport 4791 accept; }; }"])
        yield
        for node in nodes:
            node.run("nft delete table inet bench")

    @contextmanager
    def disks(self) -> Iterator[tuple[str, str]]:
        """Linux's NVMe disk and ours, each across a veth from one Linux target on rxe."""
        guest = self.guest
        guest.modprobe("nvme_rdma")
        self.prepare(self.linux, Work("read", 1))
        net = Network(guest, mtu=LINK_MTU[4096])
        net.add_rxe()
        net.add_rfv()
        with ExitStack() as stack:
            target = stack.enter_context(ram_target(guest, "0.0.0.0", 4))
            guest.run([self._reader(), target.backing, 0])
            target.address = net.linux.ipv4
            ours = stack.enter_context(Disk(net.ours, target))
            guest.write("/dev/nvme-fabrics",
                        f"transport=rdma,traddr={self.linux.server.address},trsvcid=4420,"
                        f"host_traddr={self.linux.client.address},nqn={NQN}")
            stack.callback(guest.write, "/sys/class/nvme/nvme0/delete_controller", "1")
            guest.wait_until(lambda: "nvme0n1" in guest.listdir("/dev"), "Linux's disk")
            yield "/dev/nvme0n1", ours.path

    def _reader(self) -> Path:
        return compile_program(self.guest, TOP / "scripts/tests/programs/random_reads.c")

    def read_disk(self, path: str, count: int) -> float:
        """Nanoseconds for one random read."""
        command = shlex.join(map(str, (self._reader(), path, count)))
        return int(self._profile(self.guest, command) if self.profiling else
                   self.guest.run(command).stdout) / count
