# SPDX-License-Identifier: GPL-2.0-only
"""Workloads for the NVMe disk, each of which has a short and a long form."""

import json
import random
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

from rig.build import call
from rig.nvme import Disk
from rig.topology import compile_program

PROGRAMS = Path(__file__).parents[1] / "programs"
DEPTH = 32

# Prints each file's number once the file and its name are durable.
WRITER = """
import itertools, os, random
directory = os.open("/mnt", os.O_RDONLY)
for number in itertools.count():
    with open(f"/mnt/{number}", "wb", buffering=0) as file:
        file.write(random.Random(number).randbytes(1 + number * 7919 % 40000))
        os.fsync(file.fileno())
    os.fsync(directory)
    os.write(1, b"%d\\n" % number)
"""


@contextmanager
def mock_target(net, quirk):
    """programs/mock_target.c, on port 4421 of Linux's end."""
    program = compile_program(net.guest, PROGRAMS / "mock_target.c", "rdmacm", "ibverbs")
    mock = net.linux.start([program, net.linux.ipv4, quirk])
    mock.wait_output("listening")
    try:
        yield mock
    finally:
        if net.guest.machine.alive:
            mock.stop()


class Fio:
    """Writes and verifies a region for each (size, depth, count), from an offset on."""

    def __init__(self, guest, path, jobs, *options, offset=0):
        words = ["fio", "--output-format=json", "--ioengine=libaio", "--direct=1", "--rw=randwrite",
                 "--verify=crc32c", "--verify_fatal=1", "--verify_state_save=0", "--thread",
                 f"--filename={path}", *options]
        for size, depth, count in jobs:
            words += [f"--name={size}x{depth}", f"--bs={size}", f"--iodepth={depth}",
                      f"--offset={offset}", f"--size={size * count}"]
            offset += size * count
        self.jobs = jobs
        self.job = guest.start(words)

    def wait(self):
        results = json.loads(self.job.wait(timeout=1800).stdout)["jobs"]
        assert [(job["error"], job["read"]["io_bytes"]) for job in results] == [
            (0, size * count) for size, _, count in self.jobs]
        return results


def fio_verify(net, target, disk, jobs):
    """One job after the other, with no reconnect; verify the target's store too."""
    for (_, depth, _), job in zip(jobs, Fio(net.guest, disk.path, jobs, "--stonewall").wait()):
        assert job["iodepth_level"][str(depth)] > 0
    Fio(net.guest, target.backing, jobs, "--stonewall", "--verify_only").wait()
    assert disk.reconnects() == 0


class Reader:
    """programs/reader.c, with the disk open and its reads in flight."""

    def __init__(self, guest, target, disk):
        self.guest = guest
        program = compile_program(guest, PROGRAMS / "reader.c")
        guest.run([program, "fill", target.backing])
        self.job = guest.start([program, "watch", disk.path])
        self.wait_progress()

    def wait_progress(self):
        """Wait for more reads to succeed than were in flight."""
        lines = self.job.stdout.count("\n")
        self.job.wait_output(f"^read {(lines + 2) * DEPTH}$")

    def failures(self):
        """Stop; every read must have ended once, and no buffer have changed since."""
        assert self.job.stop().returncode == 0, self.job
        return int(re.search(r"(\d+) failed", self.job.stdout)[1])


def remove_device(net, disk, then="reconnecting"):
    """The delay keeps every read in flight, and has the target's data arrive after the fence."""
    with net.netem("delay 100ms"):
        net.guest.wait_until(lambda: disk.in_flight() == DEPTH, "the full depth")
        net.remove_rfv()
        disk.wait_state(then)


def remove_device_and_resume(net, target, rounds):
    with Disk(net.ours, target) as disk:
        reader = Reader(net.guest, target, disk)
        for _ in range(rounds):
            remove_device(net, disk)
            net.add_rfv()
            reader.wait_progress()
        assert reader.failures() == 0
        assert disk.reconnects() >= rounds


def check_image(image, files):
    """Replay the journal as after a crash; the file system must be clean and have the files."""
    call("e2fsck", "-p", "-E", "journal_only", image)
    call("e2fsck", "-f", "-n", image)
    root = image.with_suffix(".files")
    root.mkdir()
    call("debugfs", "-R", f"rdump / {root.name}", image, cwd=root.parent)
    assert files
    for number in range(files):
        written = random.Random(number).randbytes(1 + number * 7919 % 40000)
        assert (root / str(number)).read_bytes() == written
    shutil.rmtree(root)
    image.unlink()


def ext4_survives(net, target, rounds, files, flap=None):
    """Loss, a restart of the target and a link flap, each while so many files are written."""
    flap = flap or (lambda: net.ours.ip(f"link set {net.ours.netdev} down"),
                    lambda: net.ours.ip(f"link set {net.ours.netdev} up"))
    guest, image = net.guest, net.guest.share / "ext4.img"

    def wait_files():
        writer.wait_output(f"^{len(writer.stdout.split()) + files}$", timeout=900)

    guest.modprobe("ext4")
    net.ours.write(f"/proc/sys/net/ipv6/conf/{net.ours.netdev}/keep_addr_on_down", "1")
    with Disk(net.ours, target, "--keep-alive 3") as disk:
        guest.run(f"mkfs.ext4 -q -b 4096 {disk.path}; mount {disk.path} /mnt")
        writer = guest.start(["python3", "-IS", "-c", WRITER])
        for _ in range(rounds):
            with net.netem("loss 2%"):
                wait_files()
            for cut, mend in ((target.stop, target.start), flap):
                cut()
                disk.wait_state("reconnecting")
                mend()
                wait_files()
        writer.stop()
        assert disk.reconnects() >= 2 * rounds

        # With the target stopped before the unmount, its store is what a crash would leave.
        target.stop()
        guest.run(f"dd if={target.backing} of={image} bs=1M iflag=direct conv=sparse")
        target.start()
        guest.run(f"umount /mnt; e2fsck -f -n {disk.path}")
    check_image(image, len(writer.stdout.split()))
