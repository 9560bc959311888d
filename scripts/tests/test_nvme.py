# SPDX-License-Identifier: GPL-2.0-only
"""The NVMe disk against Linux's target: short forms, with scrambled DMA addresses."""

import pytest

from rig.nvme import NQN, Disk, ram_target
from rig.topology import TOPOLOGIES
from support import storage

pytestmark = pytest.mark.kernel("stock-6.12", torture=["debug"])
TRACING = "/sys/kernel/tracing"


@pytest.fixture(scope="module", params=[name for name in TOPOLOGIES if name != "soft"])
def net(request, guest):
    guest.reusable = False
    with TOPOLOGIES[request.param](guest) as network:
        yield network


@pytest.fixture
def target(net):
    with ram_target(net.guest, net.linux.ipv4, 16) as made:
        yield made


def test_fio_verifies(net, target):
    with Disk(net.ours, target) as disk:
        storage.fio_verify(net, target, disk, [(512, 32, 64), (4096, 1, 8), (1 << 20, 1, 1)])


def test_flush_fua_and_discard_reach_the_target(net, target):
    guest = net.guest
    guest.run(f"[ -e {TRACING}/trace ] || mount -t tracefs tracefs {TRACING}")
    with Disk(net.ours, target) as disk:
        assert len(guest.listdir(disk.sysfs / "mq")) == guest.hardware.cpus
        guest.write(f"{TRACING}/trace", "\n")
        guest.write(f"{TRACING}/events/nvmet/nvmet_req_init/enable", "1")
        guest.run(f"dd if=/dev/zero of={disk.path} bs=4k seek=2 count=1 oflag=direct,dsync "
                  f"conv=fsync; blkdiscard -f -o 65536 -l 8192 {disk.path}")
        guest.write(f"{TRACING}/events/nvmet/nvmet_req_init/enable", "0")
    trace = guest.read(f"{TRACING}/trace")
    assert "nvme_cmd_write, slba=16, len=7, ctrl=0x4000" in trace
    assert "nvme_cmd_flush" in trace
    assert "nvme_cmd_dsm, nr=0, attributes=4" in trace


def test_device_removal_resumes(net, target):
    storage.remove_device_and_resume(net, target, rounds=1)


def test_unloading_disconnects(net, target):
    disks = [Disk(net.ours, target) for _ in range(2)]
    shown = net.ours.run("rfv nvme show").stdout
    assert shown == "".join(f"{disk.path} state live target {target.address}:4420 nqn {NQN} "
                            "nsid 1 reconnects 0\n" for disk in disks)
    net.guest.rmmod("rfv_nvme")
    assert not [name for name in net.guest.listdir("/sys/block") if "nvme" in name]
    net.guest.wait_until(lambda: "state CONNECT" not in net.linux.run(
        "rdma resource show cm_id").stdout, "the target to lose its connections")
