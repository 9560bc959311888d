# SPDX-License-Identifier: GPL-2.0-only
"""Linux's InfiniBand software on a simulated subnet, under OpenSM and under our manager."""

import errno
import re
import signal

import pytest

from rfv_topology import netfile
from rfv_topology.generate import generate
from rig.build import TOP
from rig.machine import Frame
from rig.nvme import NQN, Target
from support.export import wait_tcp_listener
from support.infiniband import DELETE, GET_TABLE, NODE_RECORD, SET, Infiniband, fields
from support.subnet import pairs

pytestmark = [pytest.mark.kernel("stock-6.12"), pytest.mark.hardware(memory=2048)]

RING = generate("ring", "5")
torture = pytest.mark.torture


def managers(quick):
    """Both, of which "make test" has time for one at most."""
    return pytest.mark.parametrize("manager", [
        pytest.param(name, marks=[torture] * (name != quick)) for name in ("ours", "opensm")])


@pytest.fixture
def subnet(guest):
    subnet = Infiniband(guest)
    yield subnet
    subnet.clear()


def errors(opensm):
    return re.findall(r".*ERR \w+.*", opensm.stdout)


@pytest.mark.parametrize("engine, topology, cable", [
    pytest.param("minhop", generate("mesh", "2x2"), ("sw0", 2), marks=torture),
    pytest.param("ftree", generate("fattree", "3x2", hosts=2), ("sw0", 3), marks=torture),
    ("lash", RING, ("sw0", 2)),
], ids=["minhop", "ftree", "lash"])
def test_opensm_routes_and_reroutes_for_native_ulps(subnet, engine, topology, cable):
    subnet.build(topology, None)
    subnet.export("host0")
    # What a failure leaves of a fat tree is none, to that engine.
    opensm = subnet.opensm("host0", "-R", f"{engine},minhop,no_fallback")
    subnet.await_output(opensm, "SUBNET UP")
    assert f"{engine} tables configured on all switches" in opensm.stdout and not errors(opensm)
    subnet.start_traffic()
    subnet.await_progress(50)
    subnet.stop_traffic()
    assert subnet.status()["loops"] == 0

    subnet.rfv("fail", "%s:%d" % cable)
    subnet.await_output(opensm, "SUBNET UP", 2)
    subnet.start_traffic()
    subnet.await_progress()
    subnet.stop_traffic()


@torture
def test_opensm_needs_no_option(subnet):
    subnet.add(RING, "--no-manager")
    subnet.guest.run("rfv link export f.host0")
    subnet.await_output(subnet.start("opensm"), "Entering MASTER")
    subnet.guest.wait_until(lambda: subnet.run("iblinkinfo").count("Active/") == 20, "the links")
    assert "state managed by another" in subnet.rfv("show").stdout
    subnet.rfv("del")


def cables(topology):
    return {frozenset((port.node.guid, port.node.description, port.number) for port in cable)
            for cable in topology.cables()}


@managers(quick="ours")
def test_the_diagnostic_programs(subnet, manager):
    topology = generate("torus", "3x3", shuffle=True)
    subnet.bring_up(topology, manager, "host0", "host4")
    stations, lids, run = subnet.stations(), subnet.lids(), subnet.run

    status = run("ibstat f.host4")
    for line in ("State: Active", f"Base lid: {lids['host4']}\n", f"SM lid: {lids['host0']}\n",
                 f"Port GUID: {subnet.guid('host4'):#018x}", "Link layer: InfiniBand"):
        assert line in status
    assert cables(netfile.parse(run("ibnetdiscover -C f.host4"), "output")) == cables(topology)
    assert run("iblinkinfo").count("Active/  LinkUp") == 2 * len(cables(topology))

    table = subnet.guest.read("/sys/kernel/debug/refverbs/fabric/f/tables").split("\n")
    table = bytes.fromhex(table[stations["sw4"].index])
    routes = re.findall(r"(?m)^0x(\w{4}) (\d{3})", run(f"ibroute {lids['sw4']}"))
    assert {int(lid, 16): int(port) for lid, port in routes} == {
        lid: table[lid] for lid in lids.values()}
    trace = re.findall(r'"(\w+)"', run(f"ibtracert {lids['host0']} {lids['host4']}"))
    assert trace[:2] + trace[3:] == ["host0", "sw0", "sw4", "host4", "host4"]

    assert run(f"smpquery nodedesc {lids['sw8']}").endswith(".sw8\n")
    port, link = next(iter(stations["sw8"].links.items()))
    assert int(fields(run(f"smpquery -c nodeinfo {lids['sw8']} 0,{port}"))["Guid"],
               16) == list(stations.values())[link.node].guid
    assert re.search(rf"sm lid {lids['host0']} sm guid {subnet.guid('host0'):#x},.*SMINFO_MASTER",
                     run("sminfo -C f.host4"))

    sa = "saquery -C f.host4"
    assert set(re.findall(r"NodeDescription\.+(\w+)", run(sa))) == set(stations)
    assert run(f"{sa} LR").count("LinkRecord dump") == 2 * len(cables(topology))
    assert run(f"{sa} PIR").count("PortInfoRecord dump") == sum(
        station.nr_ports + station.is_switch for station in stations.values())
    assert run("saquery -p").count("PathRecord dump") == len(stations)**2
    assert re.findall(r"EndPortLid\.+(\d+)", run(f"{sa} -s")) == [str(lids["host0"])]
    assert fields(run(f"{sa} -g"))["MGID"] == "ff12:401b:ffff::ffff:ffff"

    subnet.start("ibping -S -C f.host4")
    subnet.guest.wait_until(
        lambda: " 0% packet loss" in run(f"ibping -c 1 {lids['host4']}", check=False), "a pong")

    # Only host4's agent knows its counters, and it sends the requester to host7 for them.
    subnet.control("redirect", stations["host4"].index, stations["host7"].index, "lid")
    before = subnet.counter("host7", "mad", "sent")
    sent = int(fields(run(f"perfquery -x {lids['host4']} 1"))["PortXmitPkts"])
    assert subnet.redirects_sent("host4") and subnet.counter("host7", "mad", "sent") > before
    assert 0 <= int(subnet.port("host4", "counters/port_xmit_packets")) - sent < 10


def send_over_tcp(subnet, client, server, address):
    job = subnet.start("nc -dl 5001 | md5sum", server)
    wait_tcp_listener(server, 5001)
    sent = client.run(f"head -c 2M /dev/urandom | tee /run/data >/dev/tcp/{address}/5001; "
                      "md5sum </run/data").stdout
    assert job.wait().stdout == sent


@managers(quick="ours")
def test_ipoib_carries_tcp_across_a_rerouting(subnet, manager):
    opensm = subnet.bring_up(RING, manager, "host1", "host3")
    one, other = subnet.ipoib("host1", "10.0.0.1"), subnet.ipoib("host3", "10.0.0.3")
    send_over_tcp(subnet, one, other, "10.0.0.3")
    assert subnet.counters("sw2:3")[0]["PortXmitData"] > 1000

    subnet.control("power", subnet.stations()["sw2"].index, 0)
    if opensm:
        subnet.await_output(opensm, "SUBNET UP", 2)
    else:
        subnet.manager("sweep")
    other.ip("neigh flush all")
    send_over_tcp(subnet, other, one, "10.0.0.1")
    assert subnet.status()["loops"] == 0


@managers(quick=None)
def test_perftest(subnet, manager):
    subnet.bring_up(RING, manager, "host1", "host3")
    subnet.guest.ip("link set lo up")
    for program in ("ib_write_bw", "ib_read_bw", "ib_send_lat", "ib_atomic_bw",
                    "ib_send_bw -c UD -s 2048"):
        before = subnet.counter("host3", "soft", "received")
        server = subnet.start(f"{program} -F -n 200 -d f.host3")
        wait_tcp_listener(subnet.guest, 18515)
        assert re.search(r"\n \d+ +200 ", subnet.run(f"{program} -F -n 200 -d f.host1 127.0.0.1"))
        server.wait()
        assert subnet.counter("host3", "soft", "received") >= before + 200


@managers(quick=None)
def test_linuxs_nvme_host(subnet, manager):
    """Both ends must be in the initial namespace, which is told to take its own packets."""
    guest = subnet.guest
    subnet.bring_up(RING, manager, "host1", "host3")
    for host, address in (("host1", "10.0.0.1"), ("host3", "10.0.0.3")):
        for name in ("accept_local", "arp_ignore"):
            guest.write(f"/proc/sys/net/ipv4/conf/{subnet.interface(host)}/{name}", "1")
        subnet.ipoib(host, address, isolated=False)
    guest.run("modprobe -a nvme_rdma; modprobe brd rd_nr=1 rd_size=8192")
    target = Target(guest, "10.0.0.3", "/dev/ram0")

    guest.run(f"nvme connect -t rdma -a 10.0.0.3 -w 10.0.0.1 -s 4420 -n {NQN} -Q 32")
    guest.wait_until(lambda: "nvme0n1" in guest.listdir("/dev"), "the disk")
    sums = subnet.run("head -c 2M /dev/urandom | tee /run/data | md5sum; "
                      "dd if=/run/data of=/dev/nvme0n1 bs=1M oflag=direct status=none; "
                      "for disk in ram0 nvme0n1; do "
                      "dd if=/dev/$disk bs=1M count=2 iflag=direct status=none | md5sum; done")
    assert len(set(sums.splitlines())) == 1
    for host in ("host1", "host3"):
        assert 4 * int(subnet.port(host, "counters/port_xmit_data")) > 2 << 20
    guest.run(f"nvme disconnect -n {NQN}")
    target.remove()


@torture
def test_the_native_stack_gets_a_table_from_opensm(subnet):
    subnet.bring_up(RING, "opensm")
    stations = subnet.stations()
    status, nodes = subnet.ask_sa(stations["host2"], stations["host0"], GET_TABLE, NODE_RECORD)
    assert (status, {node[44:].rstrip(bytes(1)).decode() for node in nodes}) == (0, set(stations))


def test_a_table_follows_a_redirect(subnet):
    subnet.build(RING)
    stations = subnet.stations()
    for stand_in, how in (("host3", "lid"), ("host4", "gid")):
        subnet.manager("redirect", f"f.{stand_in}", how)
        asker = stations["host1" if how == "lid" else "host2"]
        status, nodes = subnet.ask_sa(asker, stations["host0"], GET_TABLE, NODE_RECORD)
        assert (status, len(nodes), subnet.counter(stand_in, "mad", "rmpp_sent")) == (0, 10, 1)


def join_all(subnet):
    """Returns the group's lane, once the tables have been written."""
    stations = subnet.stations()
    answers = {subnet.membership(station, stations["host0"], SET)
               for station in stations.values() if not station.is_switch}
    subnet.manager("sweep")
    (status, lane), = answers
    assert status == 0
    return lane


def reached(subnet, sender):
    """Follow a packet to the group. Returns the hosts that get it, and its turns on the way."""
    stations, ports = list(subnet.stations().values()), subnet.group_ports()
    hosts, turns = [], []
    queue = [(subnet.stations()[sender], 1)]
    for station, out in queue:
        link = station.links[out]
        far = stations[link.node]
        hosts += [far.name[2:]] * (not far.is_switch)
        for port in ports.get(far.name[2:], set()) - {link.port}:
            queue.append((far, port))
            turns.append(((station.guid, out), (far.guid, port)))
        assert len(queue) <= len(stations), "the tree has a circle"
    return sorted(hosts), turns


@pytest.mark.parametrize("family, size, lanes", [
    ("torus", "4x4", 1),
    *(pytest.param(*row, marks=torture) for row in (
        ("ring", "7", 1), ("ring", "7", 2), ("mesh", "5x4", 1), ("torus", "6x6", 2),
        ("torus", "5x5", 8), ("fattree", "6x3", 1), ("fattree", "2x2x4x2", 1),
        ("dragonfly", "4x2", 1), ("dragonfly", "4x2", 2), ("random", "32", 1), ("random", "32", 2),
    ))])
def test_a_multicast_tree_adds_no_credit_loop(subnet, family, size, lanes):
    subnet.build(generate(family, size, hosts=1, shuffle=True), lanes=lanes)
    lane = join_all(subnet)
    hosts = sorted(name for name, station in subnet.stations().items() if not station.is_switch)
    dump = subnet.checked_dump()
    for sender in hosts:
        receivers, turns = reached(subnet, sender)
        assert receivers == [host for host in hosts if host != sender]
        for turn in turns:
            dump.turns[turn] |= 1 << lane
    assert not dump.loops


def test_a_group_reaches_only_its_receivers(subnet):
    subnet.build(generate("mesh", "5"))
    hosts = subnet.stations()
    sa, send_only = hosts["host0"], 8
    for name, state in (("host1", send_only), ("host2", 1), ("host3", 1)):
        assert subnet.membership(hosts[name], sa, SET, state) == (0, 7)
    subnet.manager("sweep")
    assert [reached(subnet, name)[0] for name in ("host1", "host2")] == [["host2", "host3"],
                                                                         ["host3"]]
    assert set(subnet.group_ports()) == {"sw1", "sw2", "sw3"}

    for name in ("host2", "host3"):
        assert subnet.membership(hosts[name], sa, DELETE)[0] == 0
    subnet.manager("sweep")
    assert not subnet.group_ports()


def await_master(subnet, host):
    """Until every port has been told of it."""
    lid = subnet.lids()[host]
    subnet.guest.wait_until(lambda: int(subnet.port("host1", "sm_lid"), 16) == lid, "a new master")
    subnet.guest.wait_until(lambda: "MASTER" in subnet.run("sminfo -C f.host1", check=False))


@pytest.mark.parametrize("first, winner", [
    ("ours", "opensm"), pytest.param("opensm", "ours", marks=torture),
    pytest.param("ours", "ours", marks=torture), pytest.param("opensm", "opensm", marks=torture)])
def test_two_managers_elect_a_master_and_the_standby_takes_over(subnet, first, winner):
    subnet.build(RING, None)
    subnet.export("host1", "host3")
    ours, theirs = (5, 3) if winner == "ours" else (3, 5)
    if first == "ours":
        subnet.manager("add", "lash", 8, 0, ours)
        subnet.manager("sweep")
        lids, opensm = subnet.lids(), subnet.opensm("host3", "-R", "lash", "-p", theirs)
    else:
        opensm = subnet.opensm("host3", "-R", "lash", "-p", theirs)
        subnet.await_output(opensm, "SUBNET UP")
        lids = subnet.lids()
        subnet.manager("add", "lash", 8, 0, ours)

    if winner == "ours":
        subnet.await_output(opensm, "STANDBY")
        await_master(subnet, "host0")
        subnet.manager("sweep")
        assert subnet.manager_status()["role"] == "master"
        subnet.manager("del")
        await_master(subnet, "host3")
        subnet.await_output(opensm, "SUBNET UP", 1 + (first == "opensm"))
    else:
        subnet.await_output(opensm, "SUBNET UP")
        subnet.guest.wait_until(lambda: subnet.manager_status()["leader"] != f"{0:#018x}")
        await_master(subnet, "host3")
        shown = pairs(subnet.rfv("show").stdout)
        assert (shown["role"], shown["other_managers"]) == ("standby", "f.host3")
        stations = subnet.stations()
        for member in ("host2", "host4"):
            assert subnet.membership(stations[member], stations["host3"], SET)[0] == 0
        subnet.guest.wait_until(subnet.group_ports, "OpenSM's multicast tree")
        opensm.stop(signal.SIGKILL)
        await_master(subnet, "host0")
        subnet.manager("sweep")
        assert not subnet.group_ports()

    assert subnet.lids() == lids
    subnet.start_traffic()
    subnet.await_progress()


@torture
def test_ipoib_joins_its_groups_again_after_a_takeover(subnet):
    opensm = subnet.bring_up(RING, "opensm", "host1", "host3")
    one, other = subnet.ipoib("host1", "10.0.0.1"), subnet.ipoib("host3", "10.0.0.3")
    send_over_tcp(subnet, one, other, "10.0.0.3")

    opensm.stop(signal.SIGKILL)
    subnet.guest.wait_until(lambda: "is_sm" not in subnet.status(), "OpenSM's port")
    subnet.manager("add", "lash", 8, 0)
    subnet.manager("sweep")
    for node in (one, other):
        node.ip("neigh flush all")
    one.wait_until(lambda: not one.run("ping -c 1 -W 1 10.0.0.3", check=False).returncode, "a pong")
    send_over_tcp(subnet, other, one, "10.0.0.1")
    assert set(subnet.group_ports()) >= {"sw1", "sw3"} and subnet.status()["loops"] == 0


def test_a_port_has_one_manager_and_only_the_first_is_exported(subnet):
    subnet.build(netfile.parse('Switch 4 "s"\n[1] "host0"[1]\n[2] "b"[2]\n\n'
                               'Ca 1 "host0"\n[1] "s"[1]\n\nCa 2 "b"\n[2] "s"[2]\n', "test"))
    assert "only port 1" in subnet.guest.run("rfv link export f.b", check=False).stderr
    subnet.export("host0")
    assert "busy" in subnet.guest.run(": </dev/infiniband/issm0", check=False).stderr

    subnet.manager("del")
    holder = subnet.start("exec sleep 1000 </dev/infiniband/issm0")
    subnet.guest.wait_until(lambda: "is_sm" in subnet.status(), "the file to be opened")
    with pytest.raises(OSError) as failure:
        subnet.manager("add", "lash", 8, 0)
    assert failure.value.errno == errno.EBUSY
    subnet.guest.run("rfv link unexport f.host0")
    assert "is_sm" not in subnet.status() and holder.returncode is None


def test_a_fabric_is_deleted_under_a_stopped_opensm(subnet):
    opensm = subnet.bring_up(RING, "opensm", "host1")
    subnet.ipoib("host1", "10.0.0.1")
    opensm.machine.send(Frame.SIGNAL, opensm.number, signal.SIGSTOP)
    subnet.rfv("del")
    subnet.guest.wait_until(lambda: not subnet.guest.listdir("/sys/class/infiniband"), "no device")


@torture
def test_the_manuals_walk(boot):
    """A ping or a query may have to wait for the subnet, as a reader's does by being typed."""
    guest = boot(memory=1024)
    guest.reusable = False
    page = (TOP / "Documentation/infiniband.rst").read_text()
    steps = re.findall(r"(?m)^    # (.*)\n(?:    ([^#].*)\n)?", page)
    assert len(steps) > 20
    for command, expected in steps:
        def as_shown():
            job = guest.run(command, check=not expected, cwd="/run")
            return expected in job.stdout + job.stderr

        if "1 received" in expected or command == "sminfo":
            guest.wait_until(as_shown, command)
        else:
            assert as_shown(), command
