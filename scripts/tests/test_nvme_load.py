# SPDX-License-Identifier: GPL-2.0-only
"""The NVMe disk against Linux's target: load and failures, on a stock kernel."""

import re

import pytest

from rig.nvme import Disk, ram_target
from rig.topology import TOPOLOGIES
from support import storage

pytestmark = pytest.mark.kernel("stock-6.12")
SIZES = [512, 1536, 4096, 8192, 65536 + 512, 1 << 20]


@pytest.fixture(scope="module", params=[name for name in TOPOLOGIES if name != "scramble"])
def net(request, guest):
    guest.reusable = False
    with TOPOLOGIES[request.param](guest) as network:
        yield network


@pytest.fixture
def target(net):
    with ram_target(net.guest, net.linux.ipv4, 256) as made:
        yield made


def short_and_long(short, long):
    return pytest.mark.parametrize("scale", [
        pytest.param(short, id="short"), pytest.param(long, id="long", marks=pytest.mark.torture)])


@short_and_long(1, 5)
def test_fio_verifies(net, target, scale):
    with Disk(net.ours, target, "--io-timeout 120 --keep-alive 60") as disk:
        storage.fio_verify(net, target, disk, [
            (size, depth, scale * (depth + (2 if size > 8192 else 64)))
            for size in SIZES for depth in (1, storage.DEPTH)])


@short_and_long(1, 6)
def test_ext4_survives(net, target, scale):
    storage.ext4_survives(net, target, rounds=scale, files=10 * scale)


@short_and_long(2, 40)
def test_device_removal_resumes(net, target, scale):
    storage.remove_device_and_resume(net, target, rounds=scale)


def test_io_fails_at_the_reconnect_limit(net, target):
    with Disk(net.ours, target, "--reconnect-limit 2") as disk:
        reader = storage.Reader(net.guest, target, disk)
        storage.remove_device(net, disk, then="failed")
        reader.job.wait_output("^idle")
        net.add_rfv()
        assert reader.failures() == storage.DEPTH
        assert disk.state() == "failed"


def test_a_request_that_times_out_is_retried(net, target):
    """The packets are only late, so their data arrives when the pages have moved on."""
    since = net.guest.log_position()
    with Disk(net.ours, target, "--io-timeout 1 --keep-alive 600") as disk:
        reader = storage.Reader(net.guest, target, disk)
        with net.netem("delay 700ms limit 10000"):
            disk.wait_state("reconnecting")
        reader.wait_progress()
        assert reader.failures() == 0
    assert re.search("connection lost: -(ETIMEDOUT|110)", net.guest.log(since))


def test_keep_alive_notices_silence(net, target):
    with Disk(net.ours, target, "--keep-alive 3") as disk:
        with net.netem("loss 100%"):
            disk.wait_state("reconnecting")
        disk.wait_state("live")


def test_disconnect_waits_for_no_target(net, target):
    with Disk(net.ours, target) as disk:
        reader = storage.Reader(net.guest, target, disk)
        target.stop()
        disk.wait_state("reconnecting")
        net.ours.run(f"rfv nvme disconnect {disk.path}", timeout=60)
        reader.job.wait_output("^idle")
        assert reader.failures() > 0


def test_another_format_is_not_taken_for_a_disk_that_is_open(net, target):
    guest, since = net.guest, net.guest.log_position()
    guest.run("truncate -s 1M /run/other")
    with Disk(net.ours, target) as disk:
        holder = guest.start(f"exec 3<{disk.path}; echo open; sleep infinity")
        holder.wait_output("open")
        target.stop()
        target.serve("/run/other")
        target.start()
        guest.wait_log("cannot reconnect: -(EMEDIUMTYPE|124)", since)
        assert disk.state() == "reconnecting"
        target.stop()
        target.serve(target.backing)
        target.start()
        disk.wait_state("live")
        holder.stop()


def test_a_namespace_with_another_uuid_is_not_taken_for_the_disk(net, target):
    guest, since = net.guest, net.guest.log_position()
    with Disk(net.ours, target) as disk:
        target.stop()
        guest.write(target.namespace / "enable", "0")
        guest.write(target.namespace / "device_uuid", "12345678-1234-4234-8234-123456789abc")
        guest.write(target.namespace / "enable", "1")
        target.start()
        guest.wait_log("cannot reconnect: -(EMEDIUMTYPE|124)|reconnected", since)
        assert disk.state() == "reconnecting"
        # Nothing was written, so nothing is lost.
        assert not net.ours.run(f"rfv nvme disconnect {disk.path}").stderr


def test_discard_of_4k_blocks_over_ipv6(net):
    guest = net.guest
    guest.run("head -c 64K /dev/zero | tr '\\0' x >/run/store")
    with ram_target(guest, net.linux.ipv6, 1) as target:
        target.serve("/run/store")
        with Disk(net.ours, target) as disk:
            assert disk.read("queue/logical_block_size") == "4096"
            guest.run(f"blkdiscard -o 8192 -l 12288 {disk.path}; cmp {disk.path} /run/store")
    assert guest.read("/run/store") == "x" * 8192 + "\0" * 12288 + "x" * 45056
