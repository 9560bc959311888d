# SPDX-License-Identifier: GPL-2.0-only
"""The guide's block server, built as a user would, facing Linux's stack."""

import shutil
import subprocess

import pytest

from rig.build import NO_DEBUG_INFO, TOP, call
from rig.topology import compile_program
from support.rping import listing
from support.storage import PROGRAMS

pytestmark = pytest.mark.kernel("stock-6.12", torture=["debug"])


def make_line(guest):
    return ["make", f"KDIR={guest.tree.kernel}/build", f"REFVERBS={guest.tree.dir}", *NO_DEBUG_INFO]


def test_the_block_server_has_sessions_and_unloads_under_traffic(net):
    guest = net.guest
    sample = shutil.copytree(TOP / "samples/blocks", guest.share / "blocks")
    assert len((sample / "blocks.c").read_text().splitlines()) < 200
    call(*make_line(guest), "W=1", "KCFLAGS=-Werror", cwd=sample)
    guest.modprobe("rfv_cm")
    net.ours.run(["insmod", sample / "rfv_blocks.ko"])

    client = net.linux.start([compile_program(guest, PROGRAMS / "blocks_client.c", "rdmacm",
                                              "ibverbs"), net.ours.ipv4])
    client.wait_output("reading")
    assert len(listing(guest, "objects", kind="srq", client="blocks", depth="8")) == 1
    assert client.returncode is None
    guest.rmmod("rfv_blocks")
    assert not listing(guest, "objects", client="blocks")
    client.stop()


@pytest.mark.torture
def test_no_server_is_built_for_a_kernel_that_could_not_unload_it(guest, tmp_path):
    """The kernel is made to seem without Tasks RCU."""
    def make(directory):
        copy = shutil.copytree(TOP / directory, tmp_path / directory)
        return subprocess.run([*make_line(guest), "-f", TOP / "samples/blocks/Makefile",
                               "CONFIG_TASKS_RCU=", f"KCFLAGS=-include {tmp_path}/without.h"],
                              cwd=copy, capture_output=True, text=True)

    if not guest.tree.has("PREEMPTION"):
        pytest.skip("this kernel needs no Tasks RCU")
    (tmp_path / "without.h").write_text("#undef CONFIG_TASKS_RCU\n")
    sample, target = make("samples/blocks"), make("drivers/ulp/nvmet")
    assert sample.returncode and "a server needs CONFIG_TASKS_RCU" in sample.stderr
    assert not target.returncode and "rfv_nvmet is left out" in target.stderr
    assert not [*tmp_path.rglob("*.ko")]
