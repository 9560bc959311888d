# SPDX-License-Identifier: GPL-2.0-only
"""The long forms of the torture module, and unloading under traffic. SEED repeats a run."""

import os
import random
import re
from collections import Counter

import pytest

from rig import health
from rig.build import call

SEED = int(os.environ.get("SEED") or random.SystemRandom().randrange(1 << 31))
# KUnit gives a case five minutes, so a long run is many loads, each with its own seed.
LIFETIMES_A_LOAD = 2000


def torture(guest, kunit, lifetimes, removals):
    totals = Counter()
    loads = lifetimes // LIFETIMES_A_LOAD
    for seed in range(SEED, SEED + loads):
        print(f"seed {seed}")
        case, = kunit(guest, "rfv_torture_test", seed=seed, lifetimes=LIFETIMES_A_LOAD,
                      removals=removals // loads)
        tallies = re.search(r": (lifetimes .*)", case.log)[1].split()
        totals.update(dict(zip(tallies[::2], map(int, tallies[1::2]))))
    print(dict(totals))
    assert totals["lifetimes"] >= lifetimes and totals["removals"] >= removals


def unload_under_traffic(veth, rounds, seed):
    """Linux pings our server without end while the modules go, in any order that can."""
    guest, ours = veth.guest, veth.ours
    chance = random.Random(seed)
    print(f"seed {seed}")
    modules = [ko.stem for ko in guest.tree.modules() if "drivers" in ko.parts]
    for _ in range(rounds):
        guest.modprobe(*modules)
        ours.write("/sys/kernel/config/rfv_roce/add", f"{ours.device} {ours.netdev}")
        ours.write("/sys/kernel/config/rfv_ping/listen", f"{ours.ipv4} 7174 -")
        ping = veth.linux.start(f"stdbuf -oL rping -c -a {ours.ipv4} -S 3000 -V -v")
        ping.wait_output("rdma-ping-1:")
        assert "kind conn" in guest.read(health.OBJECTS)
        while unused := re.findall(r"(?m)^(rfv_\w+) \d+ \d+ - ", guest.read("/proc/modules")):
            if unused == ["rfv_core"]:
                assert not guest.read(health.OBJECTS)
            guest.rmmod(chance.choice(sorted(unused)))
        assert not [name for name in guest.modules() if name.startswith("rfv_")]
        # Whatever RCU still holds runs now, with the modules gone.
        guest.write("/sys/module/rcutree/parameters/do_rcu_barrier", "1")
        ping.stop()
        assert "mismatch" not in ping.stderr


@pytest.fixture(scope="module")
def peer(veth):
    veth.add_rxe()
    return veth


def test_no_rcu_callback_can_outlive_its_module(guest):
    """kfree_rcu() runs none of our code; whoever queues a callback must wait for it."""
    imports = {ko.stem: call("nm", "-u", ko).split() for ko in guest.tree.modules()}
    assert "kvfree_call_rcu" in imports["rfv_core"]
    for module, symbols in imports.items():
        assert "call_rcu" not in symbols or "rcu_barrier" in symbols, module
        assert "call_srcu" not in symbols or "srcu_barrier" in symbols, module


@pytest.mark.torture
def test_modules_unload_under_traffic_200_times(peer):
    unload_under_traffic(peer, 200, SEED)


@pytest.mark.torture
def test_100000_connections_and_1000_removals(guest, kunit):
    torture(guest, kunit, 100_000, 1000)


@pytest.mark.torture
@pytest.mark.kernel("kcsan")
def test_no_data_race(boot, kunit):
    guest = boot()
    guest.write("/sys/kernel/debug/kcsan", "on")
    torture(guest, kunit, 4000, 40)
    guest.write("/sys/kernel/debug/kcsan", "off")
