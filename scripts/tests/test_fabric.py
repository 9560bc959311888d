# SPDX-License-Identifier: GPL-2.0-only
"""Small simulated subnets, driven through the modules' own files."""

import errno

import pytest

from rfv_topology.generate import generate
from rfv_topology.simulator import CONFIGFS, DEBUGFS
from support.subnet import Subnet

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
def test_a_stand_in_that_is_already_cut_off_is_not_named(subnet):
    subnet.build(generate("mesh", "3"))
    hosts = subnet.stations()
    subnet.control("link", hosts["sw1"].index, 3, 0)
    subnet.manager("sweep")
    subnet.manager("redirect", "f.host2", "gid")
    assert subnet.ask(hosts["host1"], hosts["host0"]) == hosts["host0"].lid

    subnet.control("link", hosts["sw1"].index, 3, 1)
    subnet.manager("sweep")
    before = subnet.redirects_sent("host0")
    subnet.ask(hosts["host1"], hosts["host0"])
    assert subnet.redirects_sent("host0") == before + 1


@slow_on_debug
@pytest.mark.parametrize("how", ["lid", "gid"])
def test_the_sa_answers_when_its_stand_in_and_a_switch_are_lost(subnet, how):
    subnet.build(generate("mesh", "3x3"), lanes=1)
    hosts = subnet.stations()
    subnet.manager("redirect", "f.host8", how)
    subnet.control("link", hosts["host8"].index, 1, 0)
    subnet.control("power", hosts["sw4"].index, 0)
    subnet.manager("sweep")
    assert subnet.ask(hosts["host1"], hosts["host0"]) == hosts["host0"].lid


@slow_on_debug
def test_a_host_answers_while_its_stand_in_is_away(subnet):
    subnet.build(RING)
    hosts = subnet.stations()
    subnet.control("redirect", hosts["host2"].index, hosts["host3"].index, "gid")
    subnet.control("link", hosts["host3"].index, 1, 0)
    subnet.manager("sweep")
    assert subnet.ask(hosts["host1"], hosts["host2"]) == hosts["host2"].lid


@slow_on_debug
def test_a_redirect_by_lid_follows_its_stand_in_to_a_new_lid(subnet):
    subnet.build(generate("mesh", "3"), None)
    hosts = subnet.stations()
    # Each side of a cut gets the same LIDs from a manager of its own.
    subnet.control("link", hosts["sw1"].index, 3, 0)
    for line in ("add f.host2 lash 8 0", "sweep f.host2", "del f.host2"):
        subnet.guest.write(CONFIGFS / "rfv_sm/control", line)
    subnet.manager("add", "lash", 8, 0)
    subnet.manager("sweep")
    subnet.manager("redirect", "f.host2", "lid")
    subnet.control("redirect", hosts["host0"].index, hosts["host2"].index, "lid")
    old_lid = subnet.stations()["host2"].lid

    subnet.control("link", hosts["sw1"].index, 3, 1)
    subnet.manager("sweep")
    hosts = subnet.stations()
    assert hosts["host2"].lid != old_lid
    assert subnet.ask(hosts["host1"], hosts["host0"]) == hosts["host0"].lid
    assert subnet.redirects_sent("host0") >= 2


def slow_rerouting(subnet):
    """Return the tables that a rerouting is to install, when it has written the first of them."""
    def tables():
        return subnet.guest.read(DEBUGFS / "fabric/f/tables")

    subnet.build(generate("mesh", "5x5"), lanes=1)
    place, old = (subnet.stations()["sw0"].index, 2), tables()
    subnet.control("link", *place, 0)
    subnet.manager("sweep")
    new = tables()
    subnet.control("link", *place, 1)
    subnet.manager("sweep")

    subnet.guest.run("rfv fault delay f.host0 --ms 400")
    subnet.control("link", *place, 0)
    subnet.guest.wait_until(lambda: tables() != old, "the first new table")
    return new


@pytest.mark.torture
@pytest.mark.kernel("stock-6.12")
def test_a_second_cable_fails_while_tables_are_written(subnet):
    slow_rerouting(subnet)
    subnet.control("link", subnet.stations()["sw6"].index, 4, 0)
    subnet.guest.run("rfv fault clear")
    subnet.manager("sweep")
    dump = subnet.checked_dump()
    assert not dump.loops and (subnet.stations()["sw6"].guid, 4) not in dump.cables


@pytest.mark.torture
@pytest.mark.kernel("stock-6.12")
@pytest.mark.parametrize("how", ["del", "rmmod"])
def test_a_manager_writes_all_its_tables_before_it_stops(subnet, how):
    new = slow_rerouting(subnet)
    if how == "del":
        subnet.manager("del")
    else:
        subnet.guest.rmmod("rfv_sm")
    assert subnet.guest.read(DEBUGFS / "fabric/f/tables").split() == new.split()


@slow_on_debug
def test_the_managers_own_link_fails_and_returns(subnet):
    subnet.build(RING)
    before = subnet.stations()
    subnet.control("link", before["host0"].index, 1, 0)
    assert errno_of(subnet.manager, "sweep") == errno.ENETDOWN
    subnet.control("link", before["host0"].index, 1, 1)
    subnet.guest.wait_until(lambda: subnet.stations() == before, "the manager to notice")


@slow_on_debug
def test_a_link_that_closes_a_ring_is_used_in_one_lane(subnet):
    subnet.build(RING, None, lanes=1)
    place = subnet.stations()["sw2"].index, 2
    subnet.control("link", *place, 0)
    subnet.manager("add", "lash", 1, 0)
    subnet.manager("sweep")

    subnet.control("link", *place, 1)
    subnet.manager("sweep")
    status = subnet.manager_status()
    assert (status["lanes"], status["routings"]) == (1, 2) and status["longer"]
    assert subnet.stations()["sw2"].links[2].state == "active"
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
