# SPDX-License-Identifier: GPL-2.0-only
"""One Linux target changes under two hosts at once: Linux's, and ours."""

from contextlib import contextmanager

import pytest

from rig.nvme import NQN, Disk, LinuxDisk, Target

pytestmark = pytest.mark.kernel("stock-6.12")
TRACING = "/sys/kernel/tracing"
HINTS = ("logical_block_size", "physical_block_size", "minimum_io_size", "optimal_io_size",
         "discard_granularity", "write_cache", "fua", "rotational", "max_hw_sectors_kb",
         "write_zeroes_max_bytes")
MIB = 1 << 20


@pytest.fixture(scope="module")
def stores(net):
    """/dev/ram0 to 2 are for the tests to use."""
    net.guest.reusable = False
    net.guest.ip("link set lo up")
    net.guest.run("modprobe brd rd_nr=3 rd_size=65536")
    net.guest.modprobe("loop", "dm_delay", "dm_switch")


@pytest.fixture
def target(net, stores):
    net.guest.run("blkdiscard -fz -l 1M /dev/ram0; blkdiscard -fz -l 1M /dev/ram1")
    made = Target(net.guest, net.linux.ipv4, "/dev/ram0")
    yield made
    if net.guest.machine.alive:
        made.remove()


@contextmanager
def both(net, target, options=""):
    with LinuxDisk(net.linux, target) as theirs, Disk(net.ours, target, options) as ours:
        yield theirs, ours


@contextmanager
def restarted(target, theirs, ours):
    before = ours.reconnects()
    target.stop()
    for disk in (theirs, ours):
        disk.node.wait_until(lambda: disk.state() != "live", "the association to end")
    yield
    target.start()
    theirs.wait_state("live")
    ours.node.wait_until(lambda: ours.reconnects() > before, "a new association")


def write(disk, letter, block=0):
    """Start a durable write of 4 KiB."""
    return disk.node.start(f"head -c 4096 /dev/zero | tr '\\0' {letter} | dd of={disk.path} bs=4k "
                           f"seek={block} iflag=fullblock oflag=direct conv=nocreat,fsync")


def letter_in(guest, path, block=0):
    text = guest.run(f"dd if={path} bs=4k skip={block} count=1 iflag=direct").stdout
    assert len(text) == 4096 and len(set(text)) == 1
    return text[0]


def wait_for_both(disks, name, value):
    for disk in disks:
        disk.node.wait_until(lambda: disk.read(name) == str(value), f"{name} of {disk.path}", 60)


def resize(guest, loop, megabytes):
    guest.run(f"truncate -s {megabytes}M /run/store; losetup -c {loop}")


@pytest.fixture
def loop(net, target):
    device = net.guest.run("truncate -s 32M /run/store; losetup -f --show /run/store").stdout
    target.serve(device.strip())
    yield device.strip()
    target.serve("/dev/ram0")
    net.guest.run(f"losetup -d {device.strip()}; rm /run/store")


def test_size_is_followed_after_a_notice_and_after_a_reconnect(net, target, loop):
    with both(net, target) as disks:
        for megabytes in (64, 16):
            resize(net.guest, loop, megabytes)
            net.guest.write(target.namespace / "revalidate_size", "1")
            wait_for_both(disks, "size", megabytes * MIB // 512)
        assert disks[1].reconnects() == 0
        for megabytes in (48, 8):
            with restarted(target, *disks):
                resize(net.guest, loop, megabytes)
            wait_for_both(disks, "size", megabytes * MIB // 512)
        write(disks[1], "a", 8 * MIB // 4096 - 1).wait()


def test_hints_are_those_of_linux_and_are_followed(net, target):
    guest = net.guest
    guest.run("modprobe scsi_debug physblk_exp=3 opt_blks=256 lbpu=1 delay=0 dev_size_mb=64")
    guest.modprobe("sd_mod")
    guest.wait_until(lambda: "sda" in guest.listdir("/dev"), "the SCSI disk")

    def hints(disk):
        return {name: disk.read(f"queue/{name}") for name in HINTS}

    with both(net, target) as disks:
        assert hints(disks[1]) == hints(disks[0])
        with restarted(target, *disks):
            target.serve("/dev/sda")
        wait_for_both(disks, "queue/optimal_io_size", 131072)
        assert hints(disks[1]) == hints(disks[0])
    with Disk(net.ours, target) as disk:
        assert [hints(disk)[name] for name in HINTS[1:4]] == ["4096", "4096", "131072"]
    target.serve("/dev/ram0")


def test_a_new_block_size_is_followed_once_the_disk_is_closed(net, target, loop):
    with both(net, target) as (theirs, ours):
        holder = net.guest.start(f"exec 3<{ours.path}; echo open; sleep infinity")
        holder.wait_output("open")
        net.guest.run(f"losetup -b 4096 {loop}")
        target.serve(loop)
        ours.wait_state("missing")
        holder.stop()
        wait_for_both([ours], "queue/logical_block_size", 4096)
        write(ours, "a", 3).wait()
        assert letter_in(net.guest, loop, 3) == "a"


@pytest.mark.parametrize("pause", [True, False], ids=["deleted-first", "at-once"])
def test_no_write_reaches_a_namespace_that_took_the_place(net, target, pause):
    guest = net.guest
    with both(net, target) as (theirs, ours):
        write(ours, "a").wait()
        uuid = guest.read(target.namespace / "device_uuid")
        guest.remove(target.namespace)
        if pause:
            ours.wait_state("missing")
        guest.mkdir(target.namespace)
        target.serve("/dev/ram1")
        assert "Input/output error" in write(ours, "b").wait(check=False).stderr
        assert (ours.state(), letter_in(guest, "/dev/ram1")) == ("missing", "\0")

        # Linux's host has deleted its disk by now. Ours takes its own namespace back.
        guest.write(target.namespace / "enable", "0")
        guest.write(target.namespace / "device_uuid", uuid)
        target.serve("/dev/ram0")
        ours.wait_state("live")
        assert letter_in(guest, ours.path) == "a"


def test_a_write_waits_for_a_namespace_that_is_disabled(net, target):
    with Disk(net.ours, target) as disk:
        net.guest.write(target.namespace / "enable", "0")
        disk.wait_state("waiting")
        writer = write(disk, "a")
        net.guest.wait_until(disk.in_flight, "the write")
        net.guest.write(target.namespace / "enable", "1")
        writer.wait()
        assert letter_in(net.guest, "/dev/ram0") == "a"


@contextmanager
def traced(guest, event):
    """Gives a function that reads the target's trace."""
    guest.run(f"[ -e {TRACING}/trace ] || mount -t tracefs tracefs {TRACING}")
    guest.write(f"{TRACING}/trace", "\n")
    guest.write(f"{TRACING}/events/{event}/enable", "1")
    yield lambda: guest.read(f"{TRACING}/trace")
    guest.write(f"{TRACING}/events/{event}/enable", "0")


@pytest.mark.parametrize("state", ["change", "inaccessible"])
def test_writes_outlast_a_failover(net, target, state):
    group = target.port / "ana_groups/1/ana_state"
    with both(net, target) as disks, traced(net.guest, "nvmet/nvmet_req_init") as trace:
        net.guest.write(group, state)
        writers = [write(disk, "ab"[block], block) for block, disk in enumerate(disks)]
        disks[1].wait_state("waiting")
        net.guest.wait_until(lambda: trace().count("nvme_admin_keep_alive") > 3, "time to pass")
        assert [writer.returncode for writer in writers] == [None, None]
        net.guest.write(group, "optimized")
        for writer in writers:
            writer.wait()
        assert [letter_in(net.guest, "/dev/ram0", block) for block in (0, 1)] == ["a", "b"]


def test_a_failover_that_never_ends_fails_at_the_limit(net, target):
    with Disk(net.ours, target, "--reconnect-limit 1") as disk:
        net.guest.write(target.port / "ana_groups/1/ana_state", "persistent-loss")
        assert "Input/output error" in write(disk, "a").wait(check=False).stderr
        net.guest.write(target.port / "ana_groups/1/ana_state", "optimized")
        write(disk, "a").wait()


def test_a_standby_port_connects_at_once_and_shows_partitions_later(net, target):
    group = target.port / "ana_groups/1/ana_state"
    entry = bytes([0, 0, 0, 0, 0x83, 0, 0, 0, 8, 0, 0, 0, 8, 0, 0, 0])
    table = bytes(446) + entry + bytes(48) + b"\x55\xaa"
    net.guest.run(["python3", "-ISc", f"open('/dev/ram0', 'wb').write({table})"])
    net.guest.run("sync /dev/ram0")
    net.guest.write(group, "inaccessible")
    with Disk(net.ours, target) as disk:
        assert disk.state() == "waiting" and disk.read("stat").split()[0] == "0"
        net.guest.write(group, "optimized")
        net.guest.wait_until(lambda: f"{disk.sysfs.name}p1" in net.guest.listdir(disk.sysfs),
                             "the partition")


def test_fail_fast_requests_do_not_wait(net, target):
    """Read-ahead is such a request."""
    def read_ahead_ends():
        before = int(disk.read("stat").split()[0])
        net.guest.run(["python3", "-ISc", "import os; os.posix_fadvise("
                       f"os.open('{disk.path}', 0), 0, 4096, os.POSIX_FADV_WILLNEED)"], timeout=60)
        return int(disk.read("stat").split()[0]) > before

    with Disk(net.ours, target) as disk:
        net.guest.write(target.port / "ana_groups/1/ana_state", "inaccessible")
        assert read_ahead_ends()
        target.stop()
        disk.wait_state("reconnecting")
        assert read_ahead_ends()


def test_the_number_of_queues_is_followed(net, target):
    def queues(disk):
        return len(net.guest.listdir(disk.queue_sysfs / "mq"))

    with both(net, target) as disks:
        for count in (1, 2):
            with restarted(target, *disks):
                net.guest.write(target.subsystem / "attr_qid_max", str(count))
                # This one's CPU has a queue that the target may no longer offer.
                waiting = net.guest.start(f"taskset 2 dd if=/dev/zero of={disks[1].path} bs=4k "
                                          "count=1 oflag=direct")
                net.guest.wait_until(disks[1].in_flight, "the write")
            waiting.wait()
            net.guest.wait_until(lambda: [queues(disk) for disk in disks] == [count, count],
                                 f"{count} queues")


def test_disconnect_flushes_and_shuts_down(net, target):
    with traced(net.guest, "nvmet/nvmet_req_init") as trace:
        with Disk(net.ours, target) as disk:
            net.guest.run(f"dd if=/dev/zero of={disk.path} bs=4k count=1 oflag=direct")
        after = trace().split("nvme_cmd_write")[1].split("nvme_cmd_flush")
    assert len(after) == 2 and "ofst=0x14, value=0x464001" in after[1]


@pytest.mark.parametrize("cache", ["ours", "the-target's"])
@pytest.mark.parametrize("state", ["waiting", "reconnecting"])
def test_a_disconnect_that_loses_writes_fails(net, target, state, cache):
    disk = Disk(net.ours, target, "--io-timeout 1")
    holder = net.guest.start(f"exec 3>{disk.path}; dd if=/dev/zero of={disk.path} bs=4k count=1 "
                             f"{'' if cache == 'ours' else 'oflag=direct'}; echo cached; "
                             "sleep infinity")
    holder.wait_output("cached")
    if state == "waiting":
        net.guest.write(target.port / "ana_groups/1/ana_state", "inaccessible")
    else:
        target.stop()
    disk.wait_state(state)
    job = net.ours.run(f"rfv nvme disconnect {disk.path}", check=False)
    holder.stop()
    assert job.returncode == 1 and "did not confirm" in job.stderr


def test_the_last_flush_outlasts_a_failover(net, target):
    group = target.port / "ana_groups/1/ana_state"
    disk = Disk(net.ours, target)
    net.guest.run(f"dd if=/dev/zero of={disk.path} bs=4k count=1 oflag=direct")
    net.guest.write(group, "change")
    with traced(net.guest, "nvmet/nvmet_req_complete") as trace:
        job = net.ours.start(f"rfv nvme disconnect {disk.path}")
        net.guest.wait_until(lambda: "status=0x2303" in trace() or job.returncode is not None,
                             "a refusal")
    net.guest.write(group, "optimized")
    job.wait()


def test_a_stale_write_cannot_land_on_a_newer_one(net, target):
    """The target's disk holds the first copy for 8 s, and lets later writes pass."""
    guest = net.guest
    guest.run("dmsetup create slow --noudevsync --table '0 2048 delay /dev/ram0 0 0 /dev/ram0 0 "
              "8000'; dmsetup mknodes; dmsetup create fork --noudevsync --table '0 2048 switch 2 "
              "2048 0 /dev/ram0 0 /dev/mapper/slow 0'; dmsetup mknodes")
    target.serve("/dev/mapper/fork")

    def held():
        return guest.run("dmsetup status slow").stdout.split()[-2] != "0"

    with Disk(net.ours, target) as disk:
        guest.run("dmsetup message fork 0 set_region_mappings 0:1")
        first = write(disk, "a")
        guest.wait_until(held, "the write to be held")
        guest.run("dmsetup message fork 0 set_region_mappings 0:0")
        net.remove_rfv()
        # The new limit must not stop other requests until the held one has ended.
        guest.write(target.subsystem / "attr_qid_max", "1")
        net.add_rfv()
        guest.wait_until(disk.reconnects, "a new association")
        assert letter_in(guest, disk.path, 1) == "\0" and disk.in_flight() == 1
        first.wait()
        write(disk, "b").wait()
        guest.wait_until(lambda: not held(), "the first copy to land")
        assert (letter_in(guest, disk.path), disk.reconnects()) == ("b", 1)
    target.serve("/dev/ram0")
    guest.run("dmsetup remove --noudevsync --retry fork slow")


def test_deleting_the_namespace_disconnects_and_loses_nothing(net, target):
    guest = net.guest
    guest.ip("netns add brief", "link add veth-far type veth peer name veth-near netns brief",
             "address add 198.51.100.1/24 dev veth-far", "link set veth-far up")
    node = guest.node("brief")
    node.ip("address add 198.51.100.2/24 dev veth-near", "link set veth-near up")
    guest.run("rdma link add rxe1 type rxe netdev veth-far")
    node.run("rfv link add rfv1 netdev veth-near")
    target.stop()
    guest.write(target.port / "addr_traddr", "198.51.100.1")
    target.start()
    path = node.run(f"rfv nvme connect 198.51.100.1 {NQN}").stdout.strip()
    holder = guest.start(f"exec 3>{path}; head -c 4096 /dev/zero | tr '\\0' a >&3; echo cached; "
                         "sleep infinity")
    holder.wait_output("cached")

    guest.ip("netns del brief")
    guest.wait_until(lambda: "veth-far" not in guest.listdir("/sys/class/net"),
                     "the namespace to end", 60)
    holder.stop()
    assert (guest.run("rfv nvme show").stdout, letter_in(guest, "/dev/ram0")) == ("", "a")
