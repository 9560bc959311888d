# SPDX-License-Identifier: GPL-2.0-only
"""Hosts of both stacks on either side of a router, whose queues shape the path."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from .build import TOP
from .guest import Guest, Node
from .perf import CONFIGFS
from .topology import compile_program

PORT = 7175
# In bytes, on the wire: a full packet at a path MTU of 1024
PACKET = 1082


@dataclass(frozen=True)
class Path:
    """The same in each direction."""

    rate: int                   # Mbit/s
    round_trip: float           # ms
    loss: float = 0             # percent
    reorder: float = 0          # percent
    queue: int = 0              # packets; by default, a round trip's worth and at least 200
    marks: bool = False         # the queue marks with ECN, from a sixteenth of its length on

    def commands(self, netdev: str) -> list[str]:
        in_flight = round(self.rate * 125 * self.round_trip / PACKET)
        queue = self.queue or max(in_flight, 200) + in_flight // 2
        add = f"qdisc add dev {netdev}"
        netem = (f"{add} root handle 1: netem delay {self.round_trip * 500:.0f}us "
                 f"loss {self.loss}%" + (f" reorder {self.reorder}%" if self.reorder else ""))
        if not self.marks:
            return [f"{netem} rate {self.rate}mbit limit {queue}"]
        size = queue * PACKET
        return [netem,
                f"{add} parent 1: handle 2: tbf rate {self.rate}mbit burst 3100 limit {size}",
                f"{add} parent 2: handle 3: red limit {size} min {size // 16} max {size // 4} "
                f"avpkt {PACKET} burst {queue // 16 + 4} probability 0.2 "
                f"bandwidth {self.rate}mbit ecn"]


@dataclass(frozen=True)
class Host:
    """An interface with an RDMA device, and the module that has rfv_perf's files for it."""

    node: Node
    netdev: str
    subnet: int
    module: str

    @property
    def address(self) -> str:
        return f"192.0.2.{4 * self.subnet + 1}"

    @property
    def gateway(self) -> str:
        return f"192.0.2.{4 * self.subnet + 2}"

    @property
    def namespace(self) -> str:
        return f"/run/netns/{self.node.netns}" if self.node.netns else "/proc/1/ns/net"


@dataclass(frozen=True)
class Flow:
    """What flows.c takes, and the host that gets the data."""

    words: tuple[str, ...]
    receiver: Host


def tcp(sender: Host, receiver: Host) -> Flow:
    return Flow(("tcp", sender.namespace, receiver.namespace, receiver.address), receiver)


def rdma(test: str, sender: Host, receiver: Host, depth: int, count: int = 10 ** 9) -> Flow:
    """Messages of 64 KiB. For a READ, the receiver is the client."""
    client, server = (receiver, sender) if test == "read" else (sender, receiver)
    line = f"{server.address} {PORT} - {client.address} {test} 65536 {depth} {count} 0 softirq"
    return Flow(("rdma", client.namespace, str(CONFIGFS / client.module), line), receiver)


@dataclass(frozen=True)
class Outcome:
    """Goodputs are in Mbit/s."""

    goodput: float
    each: list[float]
    dropped: float              # percent of the packets for the first flow's receiver


class RoutedNetwork:
    """`ours` and `rxe` are a pair of hosts each. TCP runs between ours."""

    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        self.router = guest.node("router")
        self.ours = [Host(guest.node(f"ns-{end}"), f"rfv-{end}", subnet, "rfv_perf")
                     for subnet, end in enumerate("ab")]
        self.rxe = [Host(guest, f"rxe-{end}", subnet, "rfv_baseline")
                    for subnet, end in enumerate("ab", 2)]
        self._hosts = [*self.ours, *self.rxe]
        self._program = compile_program(guest, TOP / "scripts/tests/programs/flows.c")
        self._shaped = False
        guest.modprobe("veth", "sch_netem", "sch_tbf", "sch_red", "rdma_rxe", "rfv_baseline",
                       "rfv_roce", "rfv_perf")
        guest.ip("netns add router", "netns add ns-a", "netns add ns-b", "link set lo up", *(
            f"link add {host.netdev} netns {host.node.netns or 1} type veth "
            f"peer name to-{host.netdev} netns router" for host in self._hosts))
        guest.write("/proc/sys/net/ipv4/conf/all/accept_local", "1")
        self.router.write("/proc/sys/net/ipv4/ip_forward", "1")
        self.router.ip(*(f"address add {host.gateway}/30 dev to-{host.netdev}"
                         for host in self._hosts),
                       *(f"link set to-{host.netdev} up" for host in self._hosts))
        for host in self._hosts:
            self._bring_up(host)

    def _bring_up(self, host: Host) -> None:
        """Without GSO, the router drops single packets."""
        host.node.ip(f"address add {host.address}/30 dev {host.netdev}",
                     f"link set {host.netdev} gso_max_segs 1 up",
                     f"route add 192.0.2.0/24 via {host.gateway} metric {host.subnet}")
        if host in self.ours:
            host.node.write(CONFIGFS / "rfv_roce/add", f"{host.netdev} {host.netdev}")
            host.node.write("/proc/sys/net/ipv4/tcp_no_metrics_save", "1")
            host.node.write("/proc/sys/net/ipv4/tcp_ecn", "1")
            for name in ("tcp_rmem", "tcp_wmem"):
                host.node.write(f"/proc/sys/net/ipv4/{name}", f"4096 131072 {32 << 20}")
        else:
            host.node.run(f"rdma link add {host.netdev} type rxe netdev {host.netdev}")
        host.node.write(CONFIGFS / host.module / "listen", f"{host.address} {PORT} -")

    def shape(self, path: Path) -> None:
        """With new, empty queues."""
        ports = [f"to-{host.netdev}" for host in self._hosts]
        lines = [f"qdisc del dev {port} root" for port in ports if self._shaped]
        lines += [line for port in ports for line in path.commands(port)]
        self.router.write("/run/tc-batch", "\n".join(lines) + "\n")
        self.router.run("tc -batch /run/tc-batch")
        self._shaped = True

    def run(self, path: Path, flows: Sequence[Flow], seconds: float, stagger: int = 5) -> Outcome:
        """Each flow starts `stagger` ms after the last. One that fails raises GuestError."""
        self.shape(path)
        words = [word for flow in flows for word in flow.words]
        output = self.guest.run([self._program, round(1000 * seconds), stagger, *words],
                                timeout=1800).stdout
        sizes, began, ended = zip(*(map(int, line.split()) for line in output.splitlines()))
        queue = json.loads(self.router.run(
            f"tc -s -j qdisc show dev to-{flows[0].receiver.netdev}").stdout)[0]
        return Outcome(8000 * sum(sizes) / (max(ended) - min(began)),
                       [8000 * size / (end - start)
                        for size, start, end in zip(sizes, began, ended)],
                       100 * queue["drops"] / (queue["drops"] + queue["packets"]))
