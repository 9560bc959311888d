# SPDX-License-Identifier: GPL-2.0-only
"""The NVMe disk against Linux's target: short forms, on the debug kernel."""

import re

import pytest

import storage
from rig.nvme import NQN, NVMET, Disk, ram_target
from rig.topology import TOPOLOGIES, compile_program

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


def refusal(net, arguments):
    """The one line with which a connect fails, having left no disk."""
    job = net.ours.run(f"rfv nvme connect {arguments}", check=False)
    assert job.returncode and not job.stdout
    assert job.stderr.count("\n") == 1
    assert not [name for name in net.guest.listdir("/sys/block") if "nvme" in name]
    return job.stderr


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


def test_a_failed_connect_names_its_cause(net, target):
    guest, address, host = net.guest, target.address, "nqn.2020-01.org.example:host"
    assert f"no subsystem with the NQN {NQN}2" in refusal(net, f"{address} {NQN}2")
    assert "rejected" in refusal(net, f"{address} {NQN} -p 4499")
    assert "no such namespace" in refusal(net, f"{address} {NQN} --nsid 2")
    assert re.search("timed out|unreachable", refusal(net, f"192.0.2.9 {NQN} --keep-alive 1"))

    guest.write(target.subsystem / "attr_allow_any_host", "0")
    assert f"refused this host: {host}" in refusal(net, f"{address} {NQN} --hostnqn {host}")
    guest.mkdir(NVMET / "hosts" / host)
    guest.symlink(NVMET / "hosts" / host, target.subsystem / "allowed_hosts" / host)
    with Disk(net.ours, target, f"--hostnqn {host}") as disk:
        assert disk.state() == "live"
    guest.remove(target.subsystem / "allowed_hosts" / host)
    guest.remove(NVMET / "hosts" / host)


@pytest.mark.parametrize("arguments, message", [
    ("connect 192.0.2.1", "an address and an NQN"),
    (f"connect 192.0.2.999 {NQN}", "invalid argument"),
    (f"connect 192.0.2.1 {'n' * 224}", "1 to 223"),
    ("disconnect /dev/rfvnvme7", "no such disk"),
], ids=["no-nqn", "bad-address", "long-nqn", "no-disk"])
def test_bad_arguments(net, arguments, message):
    job = net.ours.run(f"rfv nvme {arguments}", check=False)
    assert job.returncode and message in job.stderr


@pytest.mark.parametrize("fault, message", [
    ("wild-id", "protocol error"),
    ("stale-id", "protocol error"),
    ("short", "protocol error"),
    ("twice", "protocol error"),
    ("overrun", "memory that it was not given"),
    ("write-to-source", "memory that it was not given"),
    ("authentication", "not supported"),
    ("no-depth", "not supported"),
    ("no-keys", "not supported"),
    ("no-namespace", "no such namespace"),
    ("tiny-blocks", "block format"),
    ("huge-blocks", "block format"),
    ("metadata", "block format"),
    ("endless", "block format"),
    ("silence", "timed out"),
])
def test_a_wrong_target_is_refused(net, fault, message):
    program = compile_program(net.guest, storage.PROGRAMS / "bad_target.c", "rdmacm", "ibverbs")
    mock = net.linux.start([program, net.linux.ipv4, fault])
    mock.wait_output("listening")
    patience = 1 if fault == "silence" else 60
    line = refusal(net, f"{net.linux.ipv4} {NQN} -p 4421 --keep-alive {patience}")
    mock.stop()
    assert message in line
