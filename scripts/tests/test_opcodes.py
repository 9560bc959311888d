# SPDX-License-Identifier: GPL-2.0-only
"""Every opcode against Linux, as requester and as responder: kunit/peers/opcodes/script.h."""

import pytest

from rig.build import TOP
from rig.topology import TOPOLOGIES, compile_program

pytestmark = pytest.mark.kernel("stock-6.12", torture=["debug"])

# In the script's order.
ACTIONS = ["send", "send-immediate", "send-invalidate", "write", "write-immediate", "read",
           "fenced-copy", "fetch-add", "swap-equal", "swap-unequal"]
ATOMICS = ACTIONS[-3:]
LENGTHS = [0, 1, 1023, 1024, 1025, 4096, 20011]


@pytest.fixture(scope="module", params=[name for name in TOPOLOGIES if name != "soft"])
def net(request, guest):
    with TOPOLOGIES[request.param](guest) as network:
        network.set_mtu(1500)
        yield network


def play(net, actions=ACTIONS, shared=False):
    mask = sum(1 << ACTIONS.index(action) for action in actions)
    source = TOP / "kunit/peers/opcodes/linux_end.c"
    program = compile_program(net.guest, source, "rdmacm", "ibverbs")
    linux = net.linux.start([program, net.linux.ipv4, mask, int(shared)])
    linux.wait_output("listening")
    ours = net.ours.run(["modprobe", "rfv_opcodes", f"address={net.linux.ipv4}",
                         f"device={net.ours.device}", f"actions={mask}", f"shared={int(shared)}"],
                        check=False)
    if ours.returncode:
        pytest.fail(f"{ours}\n{linux.stop()}")
    net.guest.rmmod("rfv_opcodes")
    assert linux.wait().stdout.splitlines() == [
        f"{role} {action} {length}: ok"
        for action in actions
        for length in ([8] if action in ATOMICS else LENGTHS)
        for role in ("requester", "responder")]


@pytest.mark.parametrize("shared", [False, True], ids=["own-queue", "srq"])
def test_every_opcode(net, shared):
    play(net, shared=shared)


def test_duplicated_packets_take_effect_once(net):
    with net.netem("duplicate 30%"):
        play(net)


@pytest.mark.torture
@pytest.mark.parametrize("shared", [False, True], ids=["own-queue", "srq"])
def test_every_opcode_under_loss(net, shared):
    with net.netem("loss 3% duplicate 3%"):
        play(net, shared=shared)
