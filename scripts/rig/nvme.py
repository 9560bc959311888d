# SPDX-License-Identifier: GPL-2.0-only
"""Linux's NVMe target, and our disks that are connected to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .guest import Guest, Node

NVMET = Path("/sys/kernel/config/nvmet")
NQN = "nqn.2020-01.org.example:disk"


class Target:
    """One subsystem with one namespace, on port 4420 of an address."""

    def __init__(self, guest: Guest, address: str, backing: str) -> None:
        self.guest = guest
        self.address = address
        self.backing = backing
        self.subsystem = NVMET / "subsystems" / NQN
        self.namespace = self.subsystem / "namespaces/1"
        self.port = NVMET / "ports/1"
        guest.modprobe("nvmet_rdma")
        for directory in (self.subsystem, self.namespace, self.port):
            guest.mkdir(directory)
        guest.write(self.subsystem / "attr_allow_any_host", "1")
        self.serve(backing)
        for name, value in (("trtype", "rdma"), ("adrfam", "ipv6" if ":" in address else "ipv4"),
                            ("traddr", address), ("trsvcid", "4420")):
            guest.write(self.port / f"addr_{name}", value)
        self.start()

    def serve(self, backing: str) -> None:
        """Put a block device or a file behind the namespace."""
        self.guest.write(self.namespace / "enable", "0")
        self.guest.write(self.namespace / "device_path", backing)
        self.guest.write(self.namespace / "buffered_io", str(int(not backing.startswith("/dev"))))
        self.guest.write(self.namespace / "enable", "1")

    def start(self) -> None:
        self.guest.symlink(self.subsystem, self.port / "subsystems" / NQN)

    def stop(self) -> None:
        """Stop listening, and end every association."""
        for name in self.guest.listdir(self.port / "subsystems"):
            self.guest.remove(self.port / "subsystems" / name)

    def remove(self) -> None:
        self.stop()
        self.guest.write(self.namespace / "enable", "0")
        for directory in (self.port, self.namespace, self.subsystem):
            self.guest.remove(directory)


@contextmanager
def ram_target(guest: Guest, address: str, megabytes: int) -> Iterator[Target]:
    """A target whose store is /dev/ram0, all zeroes."""
    guest.run(["modprobe", "brd", "rd_nr=1", f"rd_size={megabytes * 1024}"])
    target = Target(guest, address, "/dev/ram0")
    try:
        yield target
    finally:
        if guest.machine.alive:
            target.remove()
            guest.rmmod("brd")


class Disk:
    """A block device from "rfv nvme connect"."""

    def __init__(self, node: Node, target: Target | str, options: str = "") -> None:
        """The target may be a bare address."""
        address = target if isinstance(target, str) else target.address
        self.node = node
        self.path = node.run(f"rfv nvme connect {address} {NQN} {options}").stdout.strip()
        self.sysfs = self.queue_sysfs = Path("/sys/block") / Path(self.path).name

    def __enter__(self) -> "Disk":
        return self

    def __exit__(self, *exception: object) -> None:
        if self.node.machine.alive and self.sysfs.name in self.node.listdir("/sys/block"):
            self.node.run(f"rfv nvme disconnect {self.path}")

    def read(self, name: str) -> str:
        return self.node.read(self.sysfs / name).strip()

    def state(self) -> str:
        return self.read("connection/state")

    def reconnects(self) -> int:
        return int(self.read("connection/reconnects"))

    def in_flight(self) -> int:
        return sum(map(int, self.read("inflight").split()))

    def sectors_written(self) -> int:
        return int(self.read("stat").split()[6])

    def wait_state(self, state: str) -> None:
        self.node.wait_until(lambda: self.state() == state, f"{self.path} to be {state}")


class LinuxDisk(Disk):
    """The same from Linux's own host, which has no other controller."""

    CONTROLLER = Path("/sys/class/nvme/nvme0")

    def __init__(self, node: Node, target: Target, options: str = "reconnect_delay=1") -> None:
        self.node = node
        node.run("modprobe nvme_rdma")
        node.write("/dev/nvme-fabrics",
                   f"transport=rdma,traddr={target.address},trsvcid=4420,nqn={NQN},{options}")
        node.wait_until(lambda: "nvme0n1" in node.listdir("/dev"), "Linux's disk")
        self.path = "/dev/nvme0n1"
        self.sysfs = Path("/sys/block/nvme0n1")
        # With native multipath, the queues belong to a hidden disk for the path.
        self.queue_sysfs = self.CONTROLLER / next(
            name for name in node.listdir(self.CONTROLLER) if name.startswith("nvme"))

    def __exit__(self, *exception: object) -> None:
        if self.node.machine.alive:
            self.node.write(self.CONTROLLER / "delete_controller", "1")
            self.node.wait_until(lambda: not self.node.listdir("/sys/class/nvme-subsystem"),
                                 "Linux's subsystem to go")

    def state(self) -> str:
        return self.node.read(self.CONTROLLER / "state").strip()
