# SPDX-License-Identifier: GPL-2.0-only
"""Other kernels than the usual ones: the oldest, the newest, odd ones, and the user's own."""

import os
import subprocess

import pytest

from rig.build import TOP, call, kernel_dir
from rig.network import Network
from rig.nvme import Disk, ram_target
from support import storage


@pytest.mark.kernel("latest", torture=["stock-6.1"])
def test_the_disk_works_and_all_unloads(boot):
    guest = boot()
    guest.reusable = False
    net = Network(guest)
    net.add_rxe()
    net.add_rfv()
    with ram_target(guest, net.linux.ipv4, 16) as target, Disk(net.ours, target) as disk:
        storage.fio_verify(net, target, disk, [(4096, 8, 32), (1 << 20, 1, 1)])
    guest.rmmod(*(name for name in guest.modules() if name.startswith("rfv_")))


@pytest.mark.torture
@pytest.mark.kernel("rt", "arm64")
def test_the_contract_holds(boot, kunit):
    guest = boot()
    if guest.flavour == "rt":
        assert "PREEMPT_RT" in guest.read("/proc/version")
    if guest.flavour == "arm64":
        assert "KernelPageSize: 64 kB" in " ".join(guest.read("/proc/1/smaps").split())
    kunit(guest, "rfv_contract_test")


def vm(*words, **settings):
    return subprocess.run([TOP / "scripts/vm", *words], capture_output=True, text=True,
                          env={**os.environ, **settings})


def test_the_options_of_vm_reach_the_guest(tmp_path):
    (tmp_path / "disk").write_bytes(b"label".ljust(4096))
    booted = vm("--kernel", "stock-6.12", "--no-load", "--cpus", "1", "--disk", tmp_path / "disk",
                "--append", "a.word", "--share", tmp_path / "share",
                "nproc; head -c 6 /dev/vda; grep -o a.word /proc/cmdline")
    assert booted.stdout.split() == ["1", "label", "a.word"], booted.stderr


def test_what_a_tree_lacks_is_named(tmp_path):
    def complaint():
        failed = vm("--kernel", tmp_path, "true")
        assert failed.returncode == 125
        return failed.stderr

    assert "it has no .config" in complaint()
    config = (kernel_dir("stock-6.12") / "build/.config").read_text()
    (tmp_path / ".config").write_text(config.replace("CONFIG_9P_FS=m", "# CONFIG_9P_FS is not set")
                                      .replace("CONFIG_VETH=m", ""))
    assert "lacks: CONFIG_9P_FS CONFIG_VETH\n" in complaint()
    (tmp_path / ".config").write_text(config)
    text = complaint()
    assert "some tests need" in text and "CONFIG_KUNIT" in text and "make bzImage modules" in text


@pytest.mark.torture
def test_a_tree_that_the_user_has_built_boots():
    tree = kernel_dir("rt") / "build"
    booted = vm("--kernel", os.path.relpath(tree), "uname -r; rfv res show", ONLY="core")
    assert booted.returncode == 0, booted.stderr
    assert booted.stdout == (tree / "include/config/kernel.release").read_text()


def test_a_backport_is_found_whatever_the_version(tmp_path):
    def probe():
        call("include/refverbs/compat/probe.sh", tmp_path, tmp_path / "out.h")
        return (tmp_path / "out.h").read_text().split()

    (tmp_path / "linux").mkdir()
    header = tmp_path / "linux/blk-mq.h"
    header.write_text("int blk_rq_map_sg(struct request_queue *q, struct request *rq,\n")
    assert probe() == ["#define", "RFV_HAVE_MAP_SG_QUEUE"]
    header.write_text("int blk_rq_map_sg(struct request *rq,\n")
    assert probe() == []
