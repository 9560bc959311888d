# SPDX-License-Identifier: GPL-2.0-only
"""The usual test network: Linux's stack and ours, on the two ends of a veth."""

import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .guest import Guest, Node
from .machine import Job


class End(Node):
    """A namespace with one interface, and the name of the RDMA device on it."""

    def __init__(self, guest: Guest, netns: str, netdev: str, device: str, host: int) -> None:
        super().__init__(guest.machine, netns)
        self.guest = guest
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

    def remove_rfv(self) -> None:
        self.ours.run(f"rfv link del {self.ours.device}", timeout=60)

    def queues(self) -> list[tuple[Node, str]]:
        """The interfaces by which the traffic between the two ends leaves."""
        return [(end, end.netdev) for end in (self.linux, self.ours)]

    def set_mtu(self, mtu: int) -> None:
        for end in (self.linux, self.ours):
            end.run(f"ip link set {end.netdev} mtu {mtu}")

    @contextmanager
    def netem(self, options: str) -> Iterator[None]:
        """Impair both directions, as in netem("loss 5% duplicate 1%").

        While a queue comes or goes, the interface refuses packets. That ends a QP of rxe's
        that sends just then; change_netem() refuses none.
        """
        self.guest.modprobe("sch_netem")
        for node, netdev in self.queues():
            node.run(f"tc qdisc add dev {netdev} root netem {options}")
        try:
            yield
        finally:
            for node, netdev in self.queues() if self.guest.machine.alive else ():
                node.run(f"tc qdisc del dev {netdev} root")

    def change_netem(self, options: str) -> None:
        """Within netem()."""
        for node, netdev in self.queues():
            node.run(f"tc qdisc change dev {netdev} root netem {options}")

    @contextmanager
    def capture(self, name: str, trains: bool = False) -> Iterator[Path]:
        """Record the RoCE packets in a file, which the host can read after the block."""
        path = self.guest.share / f"{name}.pcap"
        # On a veth, a GSO train would be seen as one packet.
        self.ours.run(f"ip link set {self.ours.netdev} gso_max_segs {65535 if trains else 1}")
        # Packets are written in order, so the marker, sent last, is seen last.
        tcpdump = self.linux.start(["tcpdump", "-Z", "root", "--immediate-mode", "-B", "32768",
                                    "-s", "9216", "-U", "-i", self.linux.netdev, "-w", path,
                                    "udp port 4791 or udp port 9"])
        tcpdump.wait_output("listening on")
        try:
            yield path
            self.ours.run(f"printf end-of-capture >/dev/udp/{self.linux.ipv4}/9")
            self.guest.wait_until(lambda: b"end-of-capture" in path.read_bytes(), "tcpdump")
        finally:
            if self.guest.machine.alive:
                tcpdump.stop(signal.SIGINT)
                self.ours.run(f"ip link set {self.ours.netdev} gso_max_segs 65535")


class BridgedNetwork(Network):
    """Both ends are in the initial namespace, with a device each of Linux's "rxe" or "siw".

    Our device is the bridge on `adapter`. IPv4 of rxe crosses the veth, since rxe names the
    interface; all else between two addresses of one host goes through lo.
    """

    def __init__(self, guest: Guest, driver: str) -> None:
        self.guest = guest
        self.driver = driver
        self.adapter = f"{driver}1"
        self.linux = End(guest, "", "veth-linux", f"{driver}0", 1)
        self.ours = End(guest, "", "veth-ours", "rfv0", 2)
        guest.modprobe("veth", "rdma_ucm", "rdma_rxe" if driver == "rxe" else driver)
        guest.ip("link add veth-linux type veth peer name veth-ours")
        # The first to come up gets the subnet's route.
        for end in (self.ours, self.linux):
            end.write(f"/proc/sys/net/ipv4/conf/{end.netdev}/accept_local", "1")
            end.bring_up(9000)
        guest.run(f"rdma link add {self.linux.device} type {driver} netdev {self.linux.netdev}")
        self.add_rfv()

    def add_rfv(self) -> None:
        if self.adapter not in self.guest.listdir("/sys/class/infiniband"):
            self.ours.run(f"rdma link add {self.adapter} type {self.driver} "
                          f"netdev {self.ours.netdev}")
        self.ours.run(f"rfv link add {self.ours.device} ibdev {self.adapter}")

    def remove_rfv(self) -> None:
        """Have Linux take the adapter away from under the bridge."""
        self.ours.run(f"rdma link delete {self.adapter}", timeout=60)

    def queues(self) -> list[tuple[Node, str]]:
        return [(self.guest, "lo")] if self.driver == "siw" else super().queues()


def count_pings(rping: Job) -> int:
    """Wait for a stock "rping -v" to end well, and count the pings that it printed.

    Its status is not enough: that is 0 even if its peer goes away. And on its way out it closes
    the channel that its other thread reads, which now and then fails the program.
    """
    stderr = rping.wait(check=False).stderr
    lost_its_own_race = stderr.endswith("rdma_get_cm_event: Bad file descriptor\n")
    return rping.wait(check=not lost_its_own_race).stdout.count("ping data")


def tshark(capture: Path, display_filter: str, *fields: str) -> list[list[str]]:
    """The fields of each packet that passes the filter, decoded on the host."""
    argv = ["tshark", "-n", "-r", str(capture), "-Y", display_filter, "-T", "fields"]
    argv += [f"-e{field}" for field in fields or ["frame.number"]]
    output = subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [line.split("\t") for line in output.splitlines()]
