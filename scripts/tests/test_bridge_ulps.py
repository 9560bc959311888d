# SPDX-License-Identifier: GPL-2.0-only
"""rfv link, ping and the NVMe disk through the bridge, facing Linux's own ULPs."""

import signal

import pytest

from rig.machine import Frame, Hardware
from rig.network import End, count_pings
from rig.nvme import Disk, ram_target
from rig.topology import bridged
from support import storage
from support.rping import cm_parameter, counter, linux_pings, listing, start_linux_server, we_ping
from test_opcodes import ACTIONS, ATOMICS, play

TCP_RETRIES = "/proc/sys/net/ipv4/tcp_retries2"

pytestmark = pytest.mark.kernel("stock-6.12")
siw_in_torture = pytest.mark.parametrize(
    "net", ["rxe", pytest.param("siw", marks=pytest.mark.torture)], indirect=True)


@pytest.fixture(scope="module", params=["rxe", "siw"])
def net(request, pool, kernel):
    """With two CPUs siw races with itself. It misses a message that follows its reply to a
    connect at once, and it answers an empty READ wrongly while it is still sending.
    """
    hardware = Hardware(cpus=1 if request.param == "siw" else 2)
    with pool.borrow(kernel, hardware, request.param) as guest:
        with bridged(guest, request.param) as network:
            yield network


@pytest.fixture
def server(net):
    net.ours.run("rfv ping listen ::")
    yield
    net.ours.run("rfv ping stop")


def linux_objects(net):
    """What the bridge has made on its adapter."""
    return [line for kind in ("pd", "cq", "qp", "mr", "cm_id") for line in net.guest.run(
        f"rdma resource show {kind}").stdout.splitlines() if "rfv_bridge" in line]


def test_ping_in_both_roles(net, server):
    for port, size in enumerate((23, 4097, 65535), 7200):
        linux_pings(net.linux, net.ours.ipv4, size=size)
        theirs = start_linux_server(net.linux, net.linux.ipv4, port, size)
        we_ping(net.ours, net.linux.ipv4, port, size)
        assert count_pings(theirs) == 3
    linux_pings(net.linux, net.ours.ipv6)
    we_ping(net.ours, net.ours.ipv6)


@siw_in_torture
def test_a_failed_ping_names_its_cause(net, server):
    """The wildcard is that of the bridged device alone."""
    for target, cause in ((f"{net.linux.ipv4} -p 9", "nobody listens"),
                          (net.linux.ipv4, "rejected"),
                          ("192.0.2.99 -W 1", "timed out"),
                          ("198.51.100.1", "unreachable")):
        ping = net.ours.run(f"rfv ping {target} --dev {net.ours.device}", check=False)
        assert ping.returncode == 1 and cause in ping.stderr, ping


@siw_in_torture
def test_two_bridges_share_a_wildcard(net, server):
    net.ours.run(f"rfv link add second ibdev {net.linux.device} port 1")
    net.guest.wait_until(lambda: listing(net.guest, "objects", kind="binding", device="second"))
    we_ping(net.ours, net.linux.ipv4)
    net.ours.run("rfv link del second")
    linux_pings(net.linux, net.ours.ipv4)


@pytest.fixture
def far(guest):
    """Two cables in one subnet, to the software adapter. For IPv4, the second is preferred."""
    far = End(guest, "far", "far0", "far0", 0)
    guest.modprobe("veth", "rdma_rxe")
    guest.ip("netns add far")
    for n in (0, 1):
        guest.ip(f"link add near{n} type veth peer name far{n} netns far")
        for end, name, host in ((guest, f"near{n}", 1 + n), (far, f"far{n}", 3 + n)):
            end.write(f"/proc/sys/net/ipv4/conf/{name}/arp_ignore", "1")
            end.ip(f"address add 203.0.113.{host}/24 dev {name} metric {9 - n}",
                   f"address add 2001:db8:1::{host}/64 dev {name} nodad",
                   f"link set {name} up")
        guest.run(f"rdma link add rxe-near{n} type rxe netdev near{n}")
        guest.run(f"rfv link add near{n} ibdev rxe-near{n}")
        far.run(f"rfv link add far{n} netdev far{n}")
    yield far
    if guest.machine.alive:
        far.run("rfv ping stop; rfv link del far0; rfv link del far1")
        guest.run("rdma link delete rxe-near0; rdma link delete rxe-near1")
        guest.ip("link del near0", "link del near1", "netns del far")


def test_a_named_device_is_used_though_the_route_prefers_another(guest, far):
    """The last address lies behind a gateway. IPv6's routes are equal, so the first one wins."""
    far.run("rfv ping listen ::")
    we_ping(guest, "203.0.113.4")
    assert not counter(guest, "far0", "soft", "received")

    far.ip("address add 198.18.0.1/32 dev far0")
    guest.ip("route add 198.18.0.1 via 203.0.113.4 dev near1 metric 1",
             "route add 198.18.0.1 via 203.0.113.3 dev near0 metric 2")
    for address, n in (("203.0.113.3", 0), ("2001:db8:1::4", 1), ("198.18.0.1", 0)):
        before = counter(guest, f"far{n}", "soft", "received")
        assert "1 ping" in guest.run(f"rfv ping {address} -C 1 --dev near{n}").stdout
        assert counter(guest, f"far{n}", "soft", "received") > before


def test_an_idle_connection_ends_when_its_peer_falls_silent(net):
    """While the server is stopped, its kernel answers the probes. On iWARP, TCP gives up."""
    def packets():
        return sum(int(node.read(f"/sys/class/net/{netdev}/statistics/tx_packets"))
                   for node, netdev in net.queues())

    def is_open():
        return listing(net.guest, "objects", kind="conn", state="open")

    usual_retries = net.guest.read(TCP_RETRIES)
    theirs = start_linux_server(net.linux, net.linux.ipv4, 7210)
    with net.netem("loss 0%"):
        with cm_parameter(net.guest, "keep_alive_ms", 600):
            ping = net.ours.start(f"rfv ping {net.linux.ipv4} -p 7210 -C 0 -W 600")
            net.guest.wait_until(lambda: "ping data" in theirs.stdout, "pings")
        net.guest.machine.send(Frame.SIGNAL, theirs.number, signal.SIGSTOP)
        try:
            goal = packets() + 10
            net.guest.wait_until(lambda: packets() > goal or not is_open(), "probes", 30)
            assert is_open(), ping
            net.guest.write(TCP_RETRIES, "2")
            net.change_netem("loss 100%")
            net.guest.wait_until(lambda: not is_open(), "our end to close", 60)
            net.change_netem("loss 0%")
            assert ping.wait(check=False).returncode == 1
            assert net.driver == "siw" or "timed out" in ping.stderr
        finally:
            net.guest.write(TCP_RETRIES, usual_retries)
            theirs.stop(signal.SIGKILL)


@pytest.mark.parametrize("how", [
    pytest.param("rdma link delete {adapter}", id="adapter"),
    pytest.param("rfv link del {device}", id="link", marks=pytest.mark.torture),
    pytest.param("rmmod rfv_bridge", id="module", marks=pytest.mark.torture),
])
def test_removal_under_pings(net, server, how):
    """The wildcard server stays, and serves the next device."""
    ping = net.linux.start(f"stdbuf -oL rping -c -a {net.ours.ipv4} -S 3000 -V -v")
    ping.wait_output("rdma-ping-1:")
    assert linux_objects(net)
    net.ours.run(how.format(adapter=net.adapter, device=net.ours.device))
    assert not linux_objects(net) and not listing(net.guest, "devices")
    ping.stop()
    assert "mismatch" not in ping.stderr

    net.add_rfv()
    net.guest.wait_until(lambda: listing(net.guest, "objects", kind="binding"))
    linux_pings(net.linux, net.ours.ipv4)


@siw_in_torture
def test_link_names_the_cause_of_a_refusal(net):
    assert f" ibdev {net.adapter} ibport 1" in net.ours.run("rfv link show rfv0").stdout
    for line, cause in (("rfv link add other ibdev absent", "Linux has no RDMA device absent"),
                        (f"rfv link add other ibdev {net.adapter}", "already has a device"),
                        (f"rfv link add other ibdev {net.adapter} port 2", "has no port 2"),
                        (f"rfv link add other ibdev {net.adapter} port x", "not a port's number"),
                        (f"rfv link add rfv0 ibdev {net.linux.device}", "name is taken"),
                        (f"unshare -n rfv link add other ibdev {net.linux.device}", "initial"),
                        ("rfv link del other", "no such link")):
        job = net.ours.run(line, check=False)
        assert job.returncode and cause in job.stderr and job.stderr.count("\n") == 1


@pytest.mark.parametrize("options", [
    pytest.param("-S 8192 -D 16 -C 48", id="buffers-reused"),
    pytest.param("-S 64 -D 2 -C 99", id="receives-run-out"),
])
def test_perf_sends_over_a_slow_link(net, options):
    """On siw a SEND completes long before it arrives, and the server must not send first."""
    net.ours.run(f"rfv perf listen {net.ours.ipv4}")
    with net.netem("delay 20ms"):
        job = net.ours.run(f"rfv perf send {net.ours.ipv4} {options}", check=False)
    net.ours.run("rfv perf stop")
    assert " verified" in job.stdout, job.stderr


@pytest.mark.parametrize("shared", [False, True], ids=["own-queue", "srq"])
def test_every_opcode(net, shared):
    """siw has no immediate data or atomics, and no window for Linux's end to have invalidated."""
    if shared and net.driver == "rxe":
        pytest.skip("the bridge offers no SRQ on rxe")
    lacking = ["send-immediate", "send-invalidate", "write-immediate", *ATOMICS]
    play(net, [name for name in ACTIONS if net.driver == "rxe" or name not in lacking], shared)


def test_fio_verifies(net):
    with ram_target(net.guest, net.linux.ipv4, 64) as target, Disk(net.ours, target) as disk:
        storage.fio_verify(net, target, disk, [(512, 32, 128), (65536 + 512, 32, 34),
                                               (1 << 20, 1, 2)])


@pytest.mark.parametrize("rounds", [2, pytest.param(40, marks=pytest.mark.torture)])
def test_disk_resumes_after_rdma_link_delete(net, rounds):
    with ram_target(net.guest, net.linux.ipv4, 16) as target:
        storage.remove_device_and_resume(net, target, rounds)


@pytest.mark.torture
def test_ext4_survives(net):
    """rxe does not survive a flap of its own link, so the adapter goes and returns instead."""
    net.guest.reusable = False
    with ram_target(net.guest, net.linux.ipv4, 64) as target:
        storage.ext4_survives(net, target, rounds=1, files=4, flap=(net.remove_rfv, net.add_rfv))


def test_address_and_port_events_are_passed_on(net):
    """Last, because the flap gives the subnet's route to the other end, and may break rxe."""
    guest, ours = net.guest, net.ours
    ours.ip(f"address add 192.0.2.7/24 dev {ours.netdev}")
    guest.wait_until(lambda: not ours.run("rfv ping listen 192.0.2.7", check=False).returncode)
    assert listing(guest, "objects", kind="listener")
    ours.ip(f"address del 192.0.2.7/24 dev {ours.netdev}")
    guest.wait_until(lambda: not listing(guest, "objects", kind="listener", state="open"))
    ours.run("rfv ping stop", check=False)

    guest.write(f"/proc/sys/net/ipv6/conf/{ours.netdev}/keep_addr_on_down", "1")
    ours.ip(f"link set {ours.netdev} down")
    guest.wait_until(lambda: listing(guest, "devices", state="down"), "the port to go down")
    ours.ip(f"link set {ours.netdev} up")
    guest.wait_until(lambda: listing(guest, "devices", state="active"), "the port to come up")
