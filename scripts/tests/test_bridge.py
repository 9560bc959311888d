# SPDX-License-Identifier: GPL-2.0-only
"""The contract, the torture and short forms of the ULPs through the bridge, on the debug kernel."""

import pytest

import storage
from rig.nvme import ram_target
from rig.topology import bridged
from rping import linux_pings, listing, we_ping


@pytest.fixture(scope="module", params=["rxe", pytest.param("siw", marks=pytest.mark.torture)])
def net(request, guest):
    with bridged(guest, request.param) as network:
        yield network


def test_the_contract_holds(net, kunit):
    """Its last case has Linux remove the adapter."""
    net.guest.write("/run/remover", f"PATH=/usr/sbin:/usr/bin rdma link delete {net.adapter}\n")
    try:
        kunit(net.guest, "rfv_contract_test", device=net.ours.device, address=net.ours.ipv4,
              remover="/run/remover")
    finally:
        if net.guest.machine.alive and not listing(net.guest, "devices"):
            net.add_rfv()


@pytest.mark.torture
def test_torture(net, kunit):
    kunit(net.guest, "rfv_torture_test", address=net.ours.ipv4, lifetimes=60, removals=2)


@pytest.mark.torture
def test_ulps(net):
    net.ours.run(f"rfv ping listen {net.ours.ipv4}")
    linux_pings(net.linux, net.ours.ipv4, size=65535)
    we_ping(net.ours, net.ours.ipv4, size=65535)
    net.ours.run("rfv ping stop")
    with ram_target(net.guest, net.linux.ipv4, 16) as target:
        storage.remove_device_and_resume(net, target, rounds=1)
