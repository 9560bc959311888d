# SPDX-License-Identifier: GPL-2.0-only
"""The guide's block server, built as a user would, facing Linux's stack."""

import shutil

import pytest

from rig.build import NO_DEBUG_INFO, TOP, call
from rig.topology import compile_program
from support.rping import listing
from support.storage import PROGRAMS

pytestmark = pytest.mark.kernel("stock-6.12", torture=["debug"])


def test_the_block_server_has_sessions_and_unloads_under_traffic(net):
    guest = net.guest
    sample = shutil.copytree(TOP / "samples/blocks", guest.share / "blocks")
    assert len((sample / "blocks.c").read_text().splitlines()) < 200
    call("make", f"KDIR={guest.tree.kernel}/build", f"REFVERBS={guest.tree.dir}", "W=1",
         "KCFLAGS=-Werror", *NO_DEBUG_INFO, cwd=sample)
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
