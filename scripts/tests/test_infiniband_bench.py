# SPDX-License-Identifier: GPL-2.0-only
"""The time to bring up 256 switches that are blank, for our manager and for OpenSM."""

import time

import pytest

from rfv_topology.generate import generate
from support.infiniband import Infiniband

pytestmark = [pytest.mark.bench, pytest.mark.kernel("stock-6.12"),
              pytest.mark.hardware(memory=2048)]


def ours(subnet):
    start = time.monotonic()
    subnet.manager("add", "lash", 8, 0)
    subnet.guest.wait_until(lambda: subnet.manager_status()["sweeps"], "a sweep", timeout=900)
    return time.monotonic() - start


def opensm(subnet, engine):
    """The time that the program takes to start is left out. Its LASH needs the mesh analysis."""
    subnet.export("host0")
    job = subnet.opensm("host0", "-R", f"{engine},no_fallback", "--do_mesh_analysis")
    job.wait_output("Entering DISCOVERING")
    start = time.monotonic()
    job.wait_output("SUBNET UP", timeout=1800)
    return time.monotonic() - start


def test_our_manager_brings_up_256_switches_sooner(guest):
    seconds = {}
    for name, bring_up in (("ours, LASH", ours),
                           ("OpenSM, minhop", lambda subnet: opensm(subnet, "minhop")),
                           ("OpenSM, lash", lambda subnet: opensm(subnet, "lash"))):
        subnet = Infiniband(guest)
        subnet.build(generate("torus", "16x16"), None)
        seconds[name] = bring_up(subnet)
        print(f"\ntorus 16x16, {name}: {seconds[name]:.1f} s")
        assert {link.state for station in subnet.stations().values()
                for link in station.links.values()} == {"active"}
        subnet.clear()
    assert min(seconds, key=seconds.get) == "ours, LASH"
