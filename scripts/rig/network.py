# SPDX-License-Identifier: GPL-2.0-only
"""The usual test network: Linux's stack and ours, on the two ends of a veth."""

import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .guest import Guest, Node


class End(Node):
    """A namespace with one interface, and the name of the RDMA device on it."""

    def __init__(self, guest: Guest, netns: str, netdev: str, device: str, host: int) -> None:
        super().__init__(guest.machine, netns)
        self.netdev = netdev
        self.device = device
        self.ipv4 = f"192.0.2.{host}"
        self.ipv6 = f"2001:db8::{host}"

    def address(self, version: int) -> str:
        return self.ipv4 if version == 4 else self.ipv6

    def bring_up(self, mtu: int = 1500) -> None:
        self.write(f"/proc/sys/net/ipv6/conf/{self.netdev}/accept_dad", "0")
        self.ip(f"address add {self.ipv4}/24 dev {self.netdev}",
                f"address add {self.ipv6}/64 dev {self.netdev} nodad",
                f"link set {self.netdev} mtu {mtu} up", "link set lo up")


class Network:
    """`linux` is in the initial namespace, where rxe and nvmet must be; `ours` is in another."""

    def __init__(self, guest: Guest, mtu: int = 1500) -> None:
        self.guest = guest
        self.linux = End(guest, "", "veth-linux", "rxe0", 1)
        self.ours = End(guest, "ours", "veth-ours", "rfv0", 2)
        guest.modprobe("veth")
        guest.ip("netns add ours", "link add veth-linux type veth peer name veth-ours netns ours")
        self.linux.bring_up(mtu)
        self.ours.bring_up(mtu)

    def add_rxe(self) -> None:
        self.guest.modprobe("rdma_rxe", "rdma_ucm")
        self.linux.run(f"rdma link add {self.linux.device} type rxe netdev {self.linux.netdev}")

    def add_rfv(self) -> None:
        self.ours.run(f"rfv link add {self.ours.device} netdev {self.ours.netdev}")

    def set_mtu(self, mtu: int) -> None:
        for end in (self.linux, self.ours):
            end.run(f"ip link set {end.netdev} mtu {mtu}")

    @contextmanager
    def netem(self, options: str) -> Iterator[None]:
        """Impair both directions, as in netem("loss 5% duplicate 1%")."""
        self.guest.modprobe("sch_netem")
        for end in (self.linux, self.ours):
            end.run(f"tc qdisc add dev {end.netdev} root netem {options}")
        try:
            yield
        finally:
            for end in (self.linux, self.ours) if self.guest.machine.alive else ():
                end.run(f"tc qdisc del dev {end.netdev} root")

    @contextmanager
    def capture(self, name: str) -> Iterator[Path]:
        """Record the RoCE packets in a file, which the host can read after the block."""
        path = self.guest.share / f"{name}.pcap"
        # Packets are written in order, so the marker, sent last, is seen last.
        tcpdump = self.linux.start(["tcpdump", "-Z", "root", "--immediate-mode", "-B", "32768",
                                    "-s", "9216", "-U", "-i", self.linux.netdev, "-w", path,
                                    "udp port 4791 or udp port 9"])
        tcpdump.wait_output("listening on")
        yield path
        self.ours.run(f"printf end-of-capture >/dev/udp/{self.linux.ipv4}/9")
        self.guest.wait_until(lambda: b"end-of-capture" in path.read_bytes(), "tcpdump")
        tcpdump.stop(signal.SIGINT)


def tshark(capture: Path, display_filter: str, *fields: str) -> list[list[str]]:
    """The fields of each packet that passes the filter, decoded on the host."""
    argv = ["tshark", "-n", "-r", str(capture), "-Y", display_filter, "-T", "fields"]
    argv += [f"-e{field}" for field in fields or ["frame.number"]]
    output = subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [line.split("\t") for line in output.splitlines()]
