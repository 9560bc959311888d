# SPDX-License-Identifier: GPL-2.0-only
"""Our NVMe target, and the hosts that face it."""

import json
from contextlib import contextmanager

from rig.network import BridgedNetwork, End
from rig.nvme import NQN, Disk, LinuxDisk
from rig.topology import compile_program

from .storage import PROGRAMS

MOCK_HOST = "nqn.2020-01.org.example:mock"
NUMBERS = "/var/lib/refverbs"


class OurTarget:
    """One subsystem, like rig.nvme's Target."""

    def __init__(self, end, disks, options="--allow any", nqn=NQN, address=None):
        self.end = end
        self.address = end.ipv4
        self.backing = disks.split()[0]
        self.nqn = nqn
        self.line = f"rfv nvme serve {address or end.ipv4} {nqn} {disks} {options}"
        self.serving = False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        if self.end.machine.alive:
            if self.serving:
                self.stop()
            self.end.run(["rm", "-rf", NUMBERS])

    def start(self):
        self.end.run(self.line)
        self.serving = True

    def stop(self):
        self.end.write("/sys/kernel/config/rfv_nvmet/unserve", self.nqn)
        self.serving = False


def served(node):
    return json.loads(node.run("rfv nvme served --json").stdout)


def mock_host(net, *words):
    """Start programs/nvme_host.c on Linux's end."""
    program = compile_program(net.guest, PROGRAMS / "nvme_host.c", "rdmacm", "ibverbs")
    return net.linux.start([program, net.ours.ipv4, NQN, *words])


def add_host(net):
    """Gives the network an end for our host, with the options that it needs and its target."""
    if isinstance(net, BridgedNetwork):
        net.linux.run(f"rfv link add rfv-host ibdev {net.linux.device}")
        net.host, net.host_target = net.linux, net.ours.ipv4
        net.host_options = f"--dev rfv-host --source {net.linux.ipv4}"
        return
    # It has a veth to the target, and a device at each end of that.
    net.host, net.host_target = End(net.guest, "host", "veth-host", "rfv-host", 0), "198.51.100.2"
    net.host_options = ""
    net.guest.ip("netns add host",
                 "link add veth-host netns host type veth peer name veth-target netns ours")
    for node, netdev, number in ((net.host, "veth-host", 1), (net.ours, "veth-target", 2)):
        node.ip(f"address add 198.51.100.{number}/24 dev {netdev}",
                f"link set {netdev} mtu 9000 up")
        node.run(f"rfv link add rfv-{netdev[5:]} netdev {netdev}")
    queues = [*net.queues(), (net.host, "veth-host"), (net.ours, "veth-target")]
    net.queues = lambda: queues


class LinuxHost(LinuxDisk):
    """Linux's disk, which counts its reconnects as ours does."""

    def __init__(self, node: End, target, options="keep_alive_tmo=30"):
        self.since = target.end.guest.log_position()
        self.guest = target.end.guest
        super().__init__(node, target, f"reconnect_delay=1,host_traddr={node.ipv4},{options}")

    def reconnects(self):
        return self.guest.log(self.since).count("Successfully reconnected")


def host_disk(kind, net, target, keep_alive=30):
    """A disk from "linux" or from "ours", for a target that listens on a wildcard."""
    if kind == "linux":
        return LinuxHost(net.linux, target, f"keep_alive_tmo={keep_alive}")
    return Disk(net.host, net.host_target, f"{net.host_options} --keep-alive {keep_alive}")


@contextmanager
def loop(guest, name, megabytes, options=""):
    """A loop device on a file in /run, which is made if it is missing."""
    guest.modprobe("loop")
    path = guest.run(f"truncate -s {megabytes}M /run/{name}; "
                     f"losetup -f --show {options} /run/{name}").stdout.strip()
    try:
        yield path
    finally:
        if guest.machine.alive:
            guest.run(f"losetup -d {path}")
