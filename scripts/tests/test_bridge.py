# SPDX-License-Identifier: GPL-2.0-only
"""The contract, the torture and short forms of the ULPs through the bridge, on the debug kernel."""

import pytest

from rig.nvme import Disk, ram_target
from rig.topology import bridged
from support import storage
from support.rping import linux_pings, listing, we_ping

siw_in_torture = pytest.mark.parametrize(
    "net", ["rxe", pytest.param("siw", marks=pytest.mark.torture)], indirect=True)


@pytest.fixture(scope="module", params=["rxe", "siw"])
def net(request, guest):
    with bridged(guest, request.param) as network:
        yield network


@siw_in_torture
def test_hardware_gets_what_it_needs(net, kunit):
    net.ours.run(f"rfv link del {net.ours.device}")
    try:
        kunit(net.guest, "rfv_strict", adapter=net.adapter, device="strict", address=net.ours.ipv4,
              port_addresses=f"{net.ours.ipv4},{net.linux.ipv4}")
    finally:
        if net.guest.machine.alive:
            net.add_rfv()


@pytest.fixture
def bouncing(net):
    """Memory that is not synchronised keeps its old contents, for the CPU or the adapter."""
    net.guest.run(["modprobe", "rfv_bounce", f"device={net.ours.device}"])
    yield
    if net.guest.machine.alive:
        syncs = int(net.guest.read("/sys/module/rfv_bounce/parameters/syncs"))
        net.ours.run("rfv perf stop; rfv ping stop")
        net.guest.rmmod("rfv_bounce")
        assert syncs


@siw_in_torture
def test_perf_synchronises_its_mappings(net, bouncing):
    """Every slot and receive is used more than once."""
    net.ours.run(f"rfv perf listen {net.ours.ipv4}")
    for test in ("write -S 5000 -D 8", "read -S 5000 -D 8", "send -S 17 -D 2", "roundtrip"):
        assert " verified" in net.ours.run(f"rfv perf {test} -C 37 {net.ours.ipv4}").stdout


@pytest.mark.torture
def test_ping_and_the_disk_synchronise_their_mappings(net, bouncing):
    net.ours.run(f"rfv ping listen {net.ours.ipv4}")
    we_ping(net.ours, net.ours.ipv4, size=4097)
    with ram_target(net.guest, net.linux.ipv4, 64) as target, Disk(net.ours, target) as disk:
        storage.fio_verify(net, target, disk, [(512, 32, 128), (65536 + 512, 4, 8)])


@siw_in_torture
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
