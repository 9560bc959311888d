# SPDX-License-Identifier: GPL-2.0-only
"""Our NVMe host with our target, beside Linux's pair on rxe and on TCP, in instructions.

Documentation/nvme-target.rst has the method. PROFILE=1 also prints a profile of ours.
"""

import os
from statistics import median

import pytest

from rig.guest import Node
from rig.nvme import NQN, NVMET, Disk, Target
from rig.perf import SAMPLE_PERIOD
from rig.topology import compile_program
from support.storage import PROGRAMS

pytestmark = [pytest.mark.bench, pytest.mark.kernel("plain"),
              pytest.mark.hardware(icount=True, memory=1536)]
# For each size: how many requests make a run, and the most of Linux's cost that ours may be
SIZES = {4096: (2000, 1 / 2), 128 << 10: (200, 2 / 3)}


def cable(guest, name, subnet, namespaces):
    """A veth with an MTU of 9000. Returns its two ends."""
    nodes = [Node(guest.machine, netns) for netns in namespaces]
    near, far = (f"netns {netns}" if netns else "" for netns in namespaces)
    guest.ip(*(f"netns add {netns}" for netns in namespaces if netns),
             f"link add {name}1 {near} type veth peer name {name}2 {far}")
    for number, node in enumerate(nodes, 1):
        node.ip(f"address add {subnet}.{number}/24 dev {name}{number}",
                f"link set {name}{number} mtu 9000 up")
    return nodes


def connect_linux(guest, number, options):
    guest.write("/dev/nvme-fabrics", f"{options},trsvcid=4420,keep_alive_tmo=3600")
    guest.wait_until(lambda: f"nvme{number}n1" in guest.listdir("/dev"), "Linux's disk")
    return f"/dev/nvme{number}n1"


def serve_tcp(guest, address):
    subsystem, port = NVMET / "subsystems" / f"{NQN}-tcp", NVMET / "ports/2"
    for directory in (subsystem, subsystem / "namespaces/1", port):
        guest.mkdir(directory)
    guest.write(subsystem / "attr_allow_any_host", "1")
    guest.write(subsystem / "namespaces/1/device_path", "/dev/ram2")
    guest.write(subsystem / "namespaces/1/enable", "1")
    for name, value in (("trtype", "tcp"), ("adrfam", "ipv4"), ("traddr", address),
                        ("trsvcid", "4420")):
        guest.write(port / f"addr_{name}", value)
    guest.symlink(subsystem, port / "subsystems" / subsystem.name)


@pytest.fixture(scope="module")
def pairs(guest):
    """For each pair of a host and a target: its disk, its store, and its host's interface."""
    guest.reusable = False
    guest.run("modprobe brd rd_nr=3 rd_size=16384")
    guest.modprobe("rdma_rxe", "nvme_rdma", "nvme_tcp", "nvmet_tcp")
    guest.write("/proc/sys/net/ipv4/conf/all/accept_local", "1")
    guest.ip("link set lo up")

    host, server = cable(guest, "rfv", "203.0.113", ("ns-host", "ns-target"))
    host.run("rfv link add rfv1 netdev rfv1")
    server.run(f"rfv link add rfv2 netdev rfv2; rfv nvme serve 203.0.113.2 {NQN} /dev/ram0 "
               "--allow any")
    ours = Disk(host, "203.0.113.2", "--keep-alive 3600")

    cable(guest, "rxe", "198.51.100", ("", ""))
    guest.run("rdma link add rxe1 type rxe netdev rxe1; rdma link add rxe2 type rxe netdev rxe2")
    on_rxe = Target(guest, "198.51.100.2", "/dev/ram1")
    rxe = connect_linux(guest, 0, "transport=rdma,traddr=198.51.100.2,host_traddr=198.51.100.1,"
                        f"nqn={NQN}")

    # Linux's target is only in the initial namespace, and its host there too. So rules keep their
    # packets out of the loopback.
    cable(guest, "tcp", "192.0.2", ("", ""))
    guest.ip("rule add pref 10 lookup local", "rule del pref 0",
             *(line for near, far in ((1, 2), (2, 1)) for line in (
                 f"route add 192.0.2.{far} dev tcp{near} table {near}",
                 f"rule add pref {near} iif lo to 192.0.2.{far} lookup {near}")))
    serve_tcp(guest, "192.0.2.2")
    tcp = connect_linux(guest, 1, "transport=tcp,traddr=192.0.2.2,host_traddr=192.0.2.1,"
                        f"nqn={NQN}-tcp")
    yield {"ours": (ours.path, "/dev/ram0", host, "rfv1"), "rxe": (rxe, "/dev/ram1", guest, "rxe1"),
           "tcp": (tcp, "/dev/ram2", guest, "tcp1")}
    for number in (0, 1):
        guest.write(f"/sys/class/nvme/nvme{number}/delete_controller", "1")
    on_rxe.remove()


def bytes_moved(node, netdev):
    fields = node.read("/proc/net/dev").split(f"{netdev}:")[1].split()
    return int(fields[0]) + int(fields[8])


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("way", ["read", "write"])
def test_instructions(guest, pairs, way, size):
    program = compile_program(guest, PROGRAMS / "random_io.c")
    count, most = SIZES[size]

    def cost(disk, store, node, netdev):
        before = bytes_moved(node, netdev)
        elapsed = int(guest.run([program, disk, way, size, count]).stdout)
        assert bytes_moved(node, netdev) - before >= size * count
        return elapsed / count

    for _, store, _, _ in pairs.values():
        guest.run([program, store, "write", size, 0])
    runs = [{name: cost(*pair) for name, pair in pairs.items()} for _ in range(3)]
    ours, rxe, tcp = (median(run[name] for run in runs) for name in pairs)
    print(f"\nNVMe, {size >> 10} KiB random {way}s, depth 32: Linux on rxe {rxe:,.0f}, "
          f"ours {ours:,.0f} instructions: {ours / rxe:.2f} of it; nvme-tcp {tcp:,.0f}")
    if os.environ.get("PROFILE"):
        guest.run(["perf", "record", "-qaN", "-e", "cpu-clock:kI", "-c", SAMPLE_PERIOD, "-B",
                   "--synth=no", "--no-bpf-event", "-m", "1024", "-o", "/run/profile",
                   program, pairs["ours"][0], way, size, 2 * count])
        print(guest.run("perf report -qn --stdio --sort symbol -w 7,7,36 -i /run/profile "
                        "--percent-limit 0.5 --kallsyms /proc/kallsyms").stdout)
    assert ours <= most * rxe
