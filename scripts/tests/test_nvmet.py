# SPDX-License-Identifier: GPL-2.0-only
"""Our NVMe target: what it offers and what it refuses, to Linux's host and to a mock."""

import json
import os
import re
import signal
import struct
from contextlib import ExitStack, contextmanager, nullcontext

import pytest

from rig.nvme import NQN
from support.rping import counter, listing
from support.target import MOCK_HOST, LinuxHost, OurTarget, loop, mock_host, served

pytestmark = pytest.mark.kernel("stock-6.12", torture=["debug"])
ALICE, BOB = (f"nqn.2020-01.org.example:{name}" for name in ("alice", "bob"))
LIMIT = "/sys/module/rfv_nvmet/parameters/max_connections"
TRACING = "/sys/kernel/tracing"


@pytest.fixture(scope="module", autouse=True)
def disks(net):
    net.guest.modprobe("nvme_rdma", "rfv_nvmet")
    net.guest.run("modprobe brd rd_nr=2 rd_size=16384")


@pytest.fixture
def target(net):
    with OurTarget(net.ours, "/dev/ram0", f"--allow {MOCK_HOST}") as made:
        yield made


def nvme(net, words, host=ALICE, **options):
    """nvme-cli, as one of the hosts."""
    hostid = f"00000000-0000-4000-8000-{len(host):012}"
    return net.linux.run(f"nvme {words} -t rdma -s 4420 -q {host} -I {hostid}", **options)


def linux_disks(net):
    return [name for name in net.guest.listdir("/sys/block") if re.fullmatch(r"nvme\d+n\d+", name)]


def test_nvme_cli_discovers_connects_and_lists(net):
    guest, address = net.guest, net.ours.ipv4

    def discover(host, address=address):
        log = json.loads(nvme(net, f"discover -o json -a {address}", host).stdout)
        return [(item["subnqn"], item["traddr"], item["trsvcid"]) for item in log["records"]]

    with ExitStack() as stack:
        large = stack.enter_context(loop(guest, "large", 8, "-b 4096"))
        stack.enter_context(OurTarget(net.ours, f"/dev/ram0 {large}", f"--allow {ALICE}",
                                      address="::"))
        stack.enter_context(OurTarget(net.ours, "/dev/ram1", f"--allow {ALICE} {BOB}",
                                      f"{NQN}2", "::"))
        stack.callback(guest.run, "nvme disconnect-all")
        assert discover(ALICE) == [(NQN, address, "4420"), (f"{NQN}2", address, "4420")]
        assert discover(BOB, net.ours.ipv6) == [(f"{NQN}2", net.ours.ipv6, "4420")]
        assert nvme(net, f"discover -a {address}", MOCK_HOST, check=False).returncode
        assert nvme(net, f"connect -n {NQN} -a {address}", BOB, check=False).returncode
        assert counter(guest, "*", "nvmet", "drop_host") == 2

        nvme(net, f"connect-all -a {address}")
        guest.wait_until(lambda: len(linux_disks(net)) == 3, "three disks")
        devices = json.loads(guest.run("nvme list -o json").stdout)["Devices"]
        assert sorted((item["ModelNumber"], item["NameSpace"], item["SectorSize"],
                       item["PhysicalSize"] >> 20) for item in devices) == [
            ("Refverbs", 1, 512, 16), ("Refverbs", 1, 512, 16), ("Refverbs", 2, 4096, 8)]
        assert {guest.read(f"/sys/block/{name}/uuid").strip() for name in linux_disks(net)} == {
            item["uuid"] for item in served(net.ours)}
        guest.run("nvme smart-log /dev/nvme1 || nvme smart-log /dev/nvme0")
        assert listing(guest, "objects", kind="conn", label="queue:1", recv_posted="255")


def test_flush_fua_discard_zeroes_and_a_resize(net):
    guest = net.guest
    guest.run("head -c 1M /dev/zero | tr '\\0' x >/run/store")
    guest.run(f"[ -e {TRACING}/trace ] || mount -t tracefs tracefs {TRACING}")
    with loop(guest, "store", 1, "-b 4096") as store, OurTarget(net.ours, store) as target, \
            LinuxHost(net.linux, target) as disk:
        guest.write(f"{TRACING}/trace", "\n")
        guest.write(f"{TRACING}/events/block/block_bio_queue/enable", "1")
        guest.run(f"dd if=/dev/zero of={disk.path} bs=4k count=1 oflag=direct,dsync; "
                  f"nvme flush {disk.path}; nvme dsm {disk.path} -d -s 2,5 -b 2,1; "
                  f"blkdiscard -f -o 45056 -l 4096 {disk.path}; "
                  f"blkdiscard -f -z -o 32768 -l 8192 {disk.path}")
        guest.write(f"{TRACING}/events/block/block_bio_queue/enable", "0")
        bios = re.findall(r"bio_queue: 7,\d+ (\w+ \d+ \+ \d+)", guest.read(f"{TRACING}/trace"))
        assert {"WFS 0 + 8", "FWS 0 + 0", "D 16 + 16", "D 40 + 8", "D 88 + 8"} <= {*bios}
        assert guest.read("/run/store")[:13 * 4096:4096] == "\0x\0\0x\0xx\0\0x\0x"

        for megabytes in (3, 2):
            guest.run(f"truncate -s {megabytes}M /run/store; losetup -c {store}")
            guest.wait_until(lambda: int(disk.read("size")) == megabytes * 2048, "the new size")
        guest.run(f"blockdev --setro {store}")
        guest.wait_until(lambda: disk.read("ro") == "1", "write protection")
        guest.run(f"blockdev --setrw {store}")
        assert disk.reconnects() == 0


@pytest.mark.parametrize("before, words, cause", [
    ("", "/dev/ram0", "say who may connect"),
    ("", "/dev/null --allow any", "not a block device"),
    ("", "/dev/ram0 /dev/ram0 --allow any", "the same identity"),
    ("exec 3</dev/ram0", "/dev/ram0 --allow any", "is mounted or in use"),
    ("mkfs.ext4 -q /dev/ram1; mount /dev/ram1 /mnt; trap 'umount /mnt' EXIT",
     "/dev/ram0 /dev/ram1 --allow any", "is mounted or in use"),
    ("", "/dev/ram0 --allow any --dev absent", "no device named absent"),
], ids=["nobody", "file", "twice", "open", "mounted", "device"])
def test_serve_names_the_cause_of_a_refusal(net, before, words, cause):
    job = net.ours.run(f"{before}\nrfv nvme serve {net.ours.ipv4} {NQN} {words}", check=False)
    assert job.returncode and cause in job.stderr and job.stderr.count("\n") == 1, job
    assert not listing(net.guest, "served")


@pytest.mark.torture
def test_a_served_disk_and_its_name_are_taken(net, target):
    assert net.guest.run("mkfs.ext4 -q /dev/ram0", check=False).returncode
    assert "served already" in net.ours.run(target.line, check=False).stderr
    net.ours.write("/run/conf", target.line.removeprefix("rfv "))
    net.ours.run("rfv config apply /run/conf")
    net.ours.run(f"rfv nvme unserve {NQN}")
    assert "not served" in net.ours.run(f"rfv nvme unserve {NQN}", check=False).stderr
    net.ours.run("rfv config apply /run/conf")
    assert [item["nsid"] for item in listing(net.guest, "served")] == ["1"]


def test_a_disk_keeps_its_identity_and_number_and_no_other_gets_them(net):
    """The files come back on each other's loop devices, and then a third replaces the first."""
    def serve(*names):
        with ExitStack() as stack:
            paths = [stack.enter_context(loop(net.guest, name, 1)) for name in names]
            target = OurTarget(net.ours, " ".join(paths))
            target.start()
            items = {f"/dev/{item['disk']}": (item["nsid"], item["uuid"])
                     for item in listing(net.guest, "served")}
            target.stop()
            return [items[path] for path in paths]

    first, second = serve("first", "second")
    assert (first[0], second[0]) == ("1", "2")
    assert serve("second", "first") == [second, first]
    net.guest.remove("/run/first")
    third, = serve("first")
    assert third[0] == "3" and third[1] not in (first[1], second[1])
    with OurTarget(net.ours, f"/dev/ram0 --uuid {second[1].upper()}"):
        assert listing(net.guest, "served", nsid="2", uuid=second[1])


def test_long_zeroes_and_reads_that_the_disk_does_not_fill(net):
    guest = net.guest
    guest.run("head -c 2M /dev/zero | tr '\\0' x >/dev/ram0; "
              "modprobe null_blk nr_devices=1 gb=1 bs=4096")
    with ExitStack() as stack:
        stack.callback(guest.rmmod, "null_blk")
        with OurTarget(net.ours, "/dev/ram0") as target, LinuxHost(net.linux, target) as disk:
            guest.run(f"nvme write-zeroes {disk.path} -s 1 -c 1999")
        assert guest.run("head -c 2M /dev/ram0").stdout == (
            "x" * 512 + "\0" * 2000 * 512).ljust(2 << 20, "x")
        with OurTarget(net.ours, "/dev/nullb0") as target, LinuxHost(net.linux, target) as disk:
            guest.run(f"nvme write-zeroes {disk.path} -s 0 -c 8191")
            job = guest.run(f"nvme write-zeroes {disk.path} -s 0 -c 8192", check=False)
            assert "Invalid Field" in job.stdout + job.stderr
            for size, count in (("4k", 300), ("128k", 8)):
                guest.run(f"dd if=/dev/urandom of={disk.path} bs={size} count={count} oflag=direct")
                data = guest.run(f"dd if={disk.path} bs={size} count={count} iflag=direct | "
                                 "tr -d '\\0' | wc -c")
                assert data.stdout == "0\n"


def test_wrong_commands_get_their_status(net, target):
    mock_host(net, "errors").wait()


@pytest.mark.parametrize("count", [600, pytest.param(100000, marks=pytest.mark.torture)])
def test_mutated_commands_are_answered(net, target, count):
    seed = os.environ.get("SEED", "1")
    output = mock_host(net, "fuzz", seed, count).wait(timeout=3600).stdout
    print(f"seed {seed}\n{output}")
    assert {"0", "0x1", "0x2", "0xb", "0xc", "0xf", "0x11", "0x80", "0x109"} <= {
        line.split()[0] for line in output.splitlines()}


@pytest.fixture
def six_connections(net):
    guest = net.guest
    guest.wait_until(lambda: not listing(guest, "objects", kind="conn"), "earlier connections")
    usual = guest.read(LIMIT)
    guest.write(LIMIT, "6")
    yield
    guest.write(LIMIT, usual)


def test_connections_are_capped(net, target, six_connections):
    hog = mock_host(net, "hog")
    hog.wait_output("connections")
    assert hog.stdout == "3 connections, then status 6\n"
    hog.stop()


def test_strangers_do_not_lock_a_host_out(net, target, six_connections):
    guest = net.guest
    room = 2 * (1 + int(guest.run("nproc --all").stdout))
    full = counter(guest, "*", "nvmet", "drop_full")
    crowd = mock_host(net, "crowd", room)
    crowd.wait_output("associated")
    assert counter(guest, "*", "nvmet", "drop_full") == full + 1
    crowd.stop()


@pytest.mark.torture
def test_strangers_and_silent_hosts_are_dropped(net, target):
    guest = net.guest
    timeouts = counter(guest, "*", "nvmet", "timeouts")
    strangers = mock_host(net, "crowd", 3)
    mock_host(net, "silent").wait()
    strangers.wait_output("associated")
    guest.wait_until(lambda: counter(guest, "*", "nvmet", "timeouts") == timeouts + 4, "all four")
    strangers.stop()
    guest.wait_until(lambda: not listing(guest, "objects", kind="stock"), "their memory")


@contextmanager
def stalling_target(net, sectors):
    """Serves a disk whose first sectors stall until the ExitStack that is given is closed."""
    guest = net.guest
    guest.modprobe("dm_mod")
    guest.run(f"dmsetup create slow --noudevsync --table '0 {sectors} linear /dev/ram1 0'; "
              f"dmsetup mknodes; printf '0 {sectors} linear /dev/mapper/slow 0\\n"
              f"{sectors} 32 linear /dev/ram1 {sectors}\\n' | "
              "dmsetup create both --noudevsync; dmsetup mknodes")
    with ExitStack() as stack:
        stack.callback(guest.run, "dmsetup remove --noudevsync both slow; dmsetup mknodes")
        stack.enter_context(OurTarget(net.ours, "/dev/mapper/both"))
        stall = stack.enter_context(ExitStack())
        guest.run("dmsetup suspend --noudevsync slow")
        stall.callback(guest.run, "dmsetup resume --noudevsync slow")
        yield stall


@pytest.mark.torture
def test_a_queue_gets_only_so_much_memory(net):
    seed = os.environ.get("SEED", "1")
    with stalling_target(net, 2048) as stall:
        host = mock_host(net, "flood", seed)
        host.wait_output("fit")
        disk = listing(net.guest, "served")[0]["disk"]
        reads = net.guest.read(f"/sys/block/{disk}/inflight").split()[0]
        assert host.stdout == f"{reads} fit\n", f"seed {seed}"
        stall.close()
        host.wait()


@pytest.mark.parametrize("how", ["close", pytest.param("reset", marks=pytest.mark.torture),
                                 "shutdown"])
def test_a_host_waits_for_the_stalled_write_of_a_closed_queue(net, how):
    """So do its other controller's writes, its next Connect, and the reset or the shutdown."""
    with stalling_target(net, 32) as stall:
        host = mock_host(net, "stall", how)
        host.wait_output("waiting")
        stall.close()
        host.wait()


@pytest.mark.parametrize("lost", [pytest.param("disconnected", marks=pytest.mark.torture),
                                  "unheard"])
def test_no_write_of_a_lost_association_lands_after_its_successors(net, lost):
    """The disk has two paths to its store, and the first write takes one that has stalled."""
    guest = net.guest
    guest.modprobe("dm_switch")
    guest.run("create() { dmsetup create $1 --noudevsync --table \"0 64 $2\"; dmsetup mknodes; }; "
              "create slow 'linear /dev/ram1 0'; "
              "create both 'switch 2 64 0 /dev/mapper/slow 0 /dev/ram1 0'")
    both = max(name for name in guest.listdir("/sys/block") if name.startswith("dm-"))

    with ExitStack() as stack:
        stack.callback(guest.run, "dmsetup remove --noudevsync both slow; dmsetup mknodes")
        stack.enter_context(OurTarget(net.ours, "/dev/mapper/both"))
        with ExitStack() as stall:
            guest.run("dmsetup suspend --noudevsync slow")
            stall.callback(guest.run, "dmsetup resume --noudevsync slow")
            old = mock_host(net, "write", "a", "stay")
            old.wait_output("sent")
            guest.wait_until(lambda: guest.read(f"/sys/block/{both}/inflight").split()[1] == "1",
                             "the first write", 60)
            guest.run("dmsetup message both 0 set_region_mappings 0:1")
            with net.netem("loss 100%") if lost == "unheard" else nullcontext():
                old.stop(signal.SIGKILL)
            new = mock_host(net, "write", "b", "wait")
            guest.wait_until(lambda: listing(guest, "served", controllers="2"), "the successor",
                             60)
            guest.wait_until(lambda: listing(guest, "objects", label="queue:1", state="stopped"),
                             "the first association to be found lost", 50)
            assert new.returncode is None
        new.wait()
    assert guest.run("dd if=/dev/ram1 count=1 iflag=direct").stdout == "b" * 512


def test_a_host_may_have_several_controllers(net, target):
    first = mock_host(net, "write", "a", "stay")
    first.wait_output("sent")
    mock_host(net, "write", "b", "wait").wait()
    net.guest.wait_until(lambda: listing(net.guest, "served", controllers="1"), "one to stay")
    first.stop()


@pytest.mark.torture
def test_the_port_comes_back_with_its_device(net, target):
    net.remove_rfv()
    net.guest.wait_until(lambda: listing(net.guest, "served", state="waiting"), "the port to go")
    net.add_rfv()
    net.guest.wait_until(lambda: listing(net.guest, "served", state="listening"), "the port")
    mock_host(net, "write", "a", "wait").wait()


@pytest.mark.torture
@pytest.mark.kernel("stock-6.12", "debug", "stock-6.1")
def test_a_partitions_identity_and_when_it_or_its_disk_is_in_use(net):
    """Older kernels count those who open a partition differently."""
    guest = net.guest

    def partition(identifier):
        entries = b"".join(struct.pack("<4xB3xII", 0x83, start, 512) for start in (512, 1024))
        table = struct.pack("<440xI2x64sH", identifier, entries, 0xaa55)
        (guest.share / "table").write_bytes(table)
        guest.run(f"dd if={guest.share}/table of={whole} conv=fsync; partx -u {whole}")
        with OurTarget(net.ours, f"{whole}p1"):
            return listing(guest, "served")[0]["uuid"]

    with loop(guest, "parted", 1, "-P") as whole:
        assert partition(1) == partition(1) != partition(2)
        for opened, wanted in (("", "p1"), ("p1", "p1"), ("p2", "")):
            line = OurTarget(net.ours, whole + wanted).line
            assert "in use" in net.ours.run(f"exec 3<{whole}{opened}; {line}", check=False).stderr
        with OurTarget(net.ours, f"{whole}p2"):
            line = OurTarget(net.ours, whole, nqn=f"{NQN}2").line
            assert "in use" in net.ours.run(line, check=False).stderr
        target = OurTarget(net.ours, f"{whole}p1")
        target.line = f"exec 3<{whole}p2 4<{whole}p2; {target.line}"
        with target:
            assert listing(guest, "served")
