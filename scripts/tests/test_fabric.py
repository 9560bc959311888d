# SPDX-License-Identifier: GPL-2.0-only
"""Small simulated subnets, driven through the modules' own files."""

import errno

import pytest

from rfv_topology.generate import generate
from rfv_topology.simulator import CONFIGFS, DEBUGFS
from subnet import Subnet

RING = generate("ring", "5")

slow_on_debug = pytest.mark.kernel("stock-6.12", torture=["debug"])


@pytest.fixture
def subnet(guest):
    subnet = Subnet(guest)
    yield subnet
    subnet.clear()


def errno_of(call, *words):
    with pytest.raises(OSError) as failure:
        call(*words)
    return failure.value.errno


@slow_on_debug
def test_a_new_manager_frees_a_deadlocked_ring(subnet):
    subnet.build(RING, "min-hop")
    subnet.start_traffic()
    subnet.guest.wait_until(lambda: "deadlock" in subnet.status(), "a deadlock")
    lids = [station.lid for station in subnet.stations().values()]

    subnet.manager("del")
    subnet.manager("add", "lash", 8, 0)
    subnet.manager("sweep")
    subnet.guest.wait_until(lambda: subnet.traffic()["connections"] > 20, "a new connection")
    subnet.await_progress(20)
    assert subnet.status()["expired"] > 0
    assert [station.lid for station in subnet.stations().values()] == lids


@slow_on_debug
def test_a_switch_fails_and_returns_under_traffic(subnet):
    subnet.build(RING)
    before = subnet.stations()
    subnet.start_traffic()
    subnet.await_progress()

    subnet.control("power", before["sw2"].index, 0)
    subnet.manager("sweep")
    status = subnet.manager_status()
    assert (status["switches"], status["hosts"], status["lanes"]) == (4, 4, 1)
    assert subnet.stations()["sw2"].lid == 0

    subnet.control("power", before["sw2"].index, 1)
    subnet.manager("sweep")
    assert subnet.stations() == before
    subnet.await_progress(20)


@slow_on_debug
def test_the_sa_answers_while_its_stand_in_is_away(subnet):
    subnet.build(RING)
    hosts = subnet.stations()
    subnet.manager("redirect", "f.host3", "gid")
    subnet.control("link", hosts["host3"].index, 1, 0)
    subnet.manager("sweep")
    subnet.control("redirect", hosts["host2"].index, hosts["host4"].index, "gid")
    assert errno_of(subnet.control, "redirect", hosts["host2"].index, hosts["host3"].index,
                    "lid") == errno.ENETDOWN
    assert subnet.counters("host2", "--from", "host1")[0]["LinkDownedCounter"] == 0


@slow_on_debug
def test_the_managers_own_link_fails_and_returns(subnet):
    subnet.build(RING)
    before = subnet.stations()
    subnet.control("link", before["host0"].index, 1, 0)
    assert errno_of(subnet.manager, "sweep") == errno.ENETDOWN
    subnet.control("link", before["host0"].index, 1, 1)
    subnet.guest.wait_until(lambda: subnet.stations() == before, "the manager to notice")


@slow_on_debug
def test_a_link_that_needs_another_lane_is_not_used(subnet):
    subnet.build(RING, None, lanes=1)
    place = subnet.stations()["sw2"].index, 2
    subnet.control("link", *place, 0)
    subnet.manager("add", "lash", 1, 0)
    subnet.manager("sweep")
    tables = subnet.guest.read(DEBUGFS / "fabric/f/tables")

    subnet.control("link", *place, 1)
    assert errno_of(subnet.manager, "sweep") == errno.ENOSPC
    assert subnet.manager_status()["lanes"] == 2
    assert subnet.guest.read(DEBUGFS / "fabric/f/tables") == tables
    assert subnet.stations()["sw2"].links[2].state == "init"
    subnet.start_traffic()
    subnet.await_progress()


@slow_on_debug
def test_the_kernel_checks_what_it_is_given(subnet):
    for words in ((0, 8, 64), (49152, 8, 64), (3, 0, 64), (3, 16, 64), (3, 8, 33)):
        assert errno_of(subnet.control, "add", *words) == errno.ERANGE
    subnet.control("add", 3, 8, 64)
    subnet.control("switch", "f.sw", 1, 3, "00")
    subnet.control("host", "f.host0", 2, 1, "00", 1, 3)
    subnet.control("cable", 0, 1, 1, 1)
    for line in ("switch f.a 0 3 00", "switch f.a 4 255 00", "switch ../a 4 3 00",
                 "switch f.a 4 3 0", f"switch f.a 4 3 {'00' * 65}", "host f.a 4 1 00 2 5",
                 "cable 0 2 1 1", "cable 0 2 0 2", "cable 0 0 0 2", "cable 0 2 0 4",
                 "cable 0 2 2 1", "cable 0 2", "dance"):
        assert errno_of(subnet.control, *line.split()) == errno.EINVAL, line
    assert errno_of(subnet.control, "power", 0, 0) == errno.EBUSY

    subnet.control("host", "f.twin", 2, 1, "00", 1, 3)
    subnet.control("cable", 0, 2, 2, 1)
    assert errno_of(subnet.control, "switch", "f.a", 4, 3, "00") == errno.EINVAL
    subnet.control("start")
    assert errno_of(subnet.control, "cable", 0, 3, 0, 3) == errno.EBUSY
    subnet.manager("add", "lash", 8, 0)
    assert errno_of(subnet.manager, "sweep") == errno.ENOTUNIQ


@slow_on_debug
def test_traffic_maps_and_unmaps_its_memory(subnet):
    scramble = "/sys/module/rfv_soft/parameters/scramble"
    subnet.guest.write(scramble, "1")
    subnet.build(RING)
    subnet.guest.write(scramble, "0")
    subnet.start_traffic()
    subnet.await_progress(1)
    subnet.stop_traffic()


def busy_ring(subnet, method):
    subnet.build(RING, method)
    hosts = subnet.stations()
    subnet.control("capture", hosts["sw1"].index, 2)
    subnet.control("redirect", hosts["host1"].index, hosts["host2"].index, "lid")
    subnet.manager("redirect", "f.host3", "gid")
    subnet.start_traffic()


@slow_on_debug
def test_a_deadlocked_fabric_is_deleted(subnet):
    busy_ring(subnet, "min-hop")
    subnet.guest.wait_until(lambda: "deadlock" in subnet.status(), "a deadlock")
    subnet.control("del")
    assert "f.host" not in subnet.guest.read(DEBUGFS / "devices")


def test_the_modules_unload_under_traffic(subnet):
    busy_ring(subnet, "lash")
    subnet.await_progress()
    subnet.control("link", subnet.stations()["sw3"].index, 2, 0)
    subnet.guest.rmmod("rfv_sm", "rfv_fabric", "rfv_soft", "rfv_alltoall")
    assert "f.host" not in subnet.guest.read(DEBUGFS / "devices")
    assert "rfv_fabric" not in subnet.guest.listdir(CONFIGFS)
