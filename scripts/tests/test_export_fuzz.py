# SPDX-License-Identifier: GPL-2.0-only
"""The export on the debug kernel, beside a hostile program."""

import pytest

from rig.topology import compile_program
from support.export import PROGRAMS, add_link, delete_link
from support.rping import listing


@pytest.mark.parametrize("seed, rounds", [(1, 4), pytest.param(2, 300, marks=pytest.mark.torture)])
def test_a_hostile_program_harms_only_itself(veth, seed, rounds):
    guest = veth.guest
    program = compile_program(guest, PROGRAMS / "verbs_fuzz.c", "ibverbs")
    add_link(veth.ours)
    words = veth.ours.run([program, "rfv0", seed, rounds], timeout=3600).stdout.split()
    succeeded, failed = int(words[0]), int(words[2])
    assert min(succeeded, failed) > 20 * rounds
    guest.wait_until(lambda: not listing(guest, "objects", client="programs"), "its objects to go")
    delete_link(veth.ours)
