# SPDX-License-Identifier: GPL-2.0-only
"""A RoCE link follows its interface: addresses, MTU, carrier, name, namespace and removal.

Both ends are ours here, each in a namespace of its own; test_interop.py has Linux.
"""

import itertools

import pytest

from rig.network import End
from support.rping import cm_parameter, counter, linux_pings, listing, we_ping

CONFIGFS = "/sys/kernel/config"
NUMBERS = itertools.count()

stock = pytest.mark.kernel("stock-6.12")
slow_on_debug = pytest.mark.kernel("stock-6.12", torture=["debug"])


class Cable:
    """Two new namespaces and a veth. The devices are near0 and far0, and far serves pings."""

    def __init__(self, guest):
        number = next(NUMBERS)
        self.guest = guest
        self.near = End(guest, f"near{number}", "eth-near", "near0", 1)
        self.far = End(guest, f"far{number}", "eth-far", "far0", 2)
        guest.modprobe("veth", "rfv_roce", "rfv_ping")
        guest.ip(f"netns add {self.near.netns}", f"netns add {self.far.netns}",
                 f"link add eth-near netns {self.near.netns} type veth "
                 f"peer name eth-far netns {self.far.netns}")
        for end in (self.near, self.far):
            end.bring_up()
            end.write(f"{CONFIGFS}/rfv_roce/add", f"{end.device} {end.netdev}")
        self.far.write(f"{CONFIGFS}/rfv_ping/listen", ":: 7174 -")

    def device(self, name):
        return next(iter(listing(self.guest, "devices", device=name)), None)

    def wait_device(self, name, **wanted):
        self.guest.wait_until(lambda: listing(self.guest, "devices", device=name, **wanted),
                              f"{name} to have {wanted}")

    def start_traffic(self, timeout=60, address=None):
        """Returns once pings are flowing."""
        def packets():
            line = self.far.read("/proc/thread-self/net/dev").split("eth-far:")[1]
            return int(line.split()[1])

        before = packets()
        job = self.near.start(f"rfv ping {address or self.far.ipv4} -C 0 -S 20000 -W {timeout}")
        self.guest.wait_until(lambda: packets() > before + 100 or job.returncode is not None)
        assert job.returncode is None, job
        return job

    def close(self):
        if "rfv_roce" in self.guest.modules():
            for device in listing(self.guest, "devices"):
                self.guest.write(f"{CONFIGFS}/rfv_roce/del", device["device"])


@pytest.fixture
def cable(guest):
    made = Cable(guest)
    yield made
    if guest.machine.alive:
        made.close()


def failure(node, command):
    job = node.run(command, check=False)
    assert job.returncode and job.stderr.count("\n") == 1, job
    return job.stderr


@stock
def test_add_and_del_name_their_causes(cable):
    near = cable.near
    near.ip("link add spare type veth")
    assert "no interface eth-far in this" in failure(near, "rfv link add x netdev eth-far")
    assert "not an Ethernet" in failure(near, "rfv link add x netdev lo")
    assert "already has a device" in failure(near, "rfv link add x netdev eth-near")
    assert "name is taken" in failure(near, "rfv link add far0 netdev spare")
    assert "must be 1 to 31" in failure(near, ["rfv", "link", "add", "a b", "netdev", "spare"])
    assert "no such link" in failure(near, "rfv link del x")
    assert "no device x" in failure(near, "rfv link show x")
    for line in ("x", "x spare more", "x/y spare", "x" * 32 + " spare"):
        with pytest.raises(OSError, match="Invalid argument"):
            near.write(f"{CONFIGFS}/rfv_roce/add", line)

    # None of the failures kept the interface's port.
    near.run("rfv link add x netdev spare")
    assert "state down" in near.run("rfv link show x").stdout
    assert len(near.run("rfv link show").stdout.splitlines()) == 3


@stock
def test_works_under_ip_netns_exec(cable):
    """That command hides configfs and debugfs."""
    inside = f"ip netns exec {cable.near.netns} rfv"
    cable.guest.run(f"{inside} link del near0")
    cable.guest.run(f"{inside} link add near1 netdev eth-near")
    assert "netdev eth-near" in cable.guest.run(f"{inside} link show near1").stdout
    assert "10 pings" in cable.guest.run(f"{inside} ping {cable.far.ipv4}").stdout


@stock
def test_own_and_link_local_addresses(cable):
    cable.near.ip("address add fe80::1/64 dev eth-near nodad")
    cable.far.ip("address add fe80::2/64 dev eth-far nodad")
    we_ping(cable.near, "fe80::2%eth-near", size=5000)
    for address in (cable.far.ipv4, cable.far.ipv6, "fe80::2%eth-far"):
        we_ping(cable.far, address, size=5000)


@stock
def test_route_chooses_among_devices(cable):
    near, far = cable.near, cable.far
    near.ip(f"link add two-near type veth peer name two-far netns {far.netns}")
    for end, name, host in ((near, "two-near", 1), (far, "two-far", 2)):
        end.ip(f"address add 198.51.100.{host}/24 dev {name}", f"link set {name} up")
        end.run(f"rfv link add {name} netdev {name}")
    near.ip(f"route add default via {far.ipv4}")

    cable.guest.run("rfv fault drop near0")
    we_ping(near, "198.51.100.2")
    cable.guest.run("rfv fault clear; rfv fault drop two-near")
    we_ping(near, far.ipv4)
    assert "unreachable" in failure(near, "rfv ping 2001:db8:1::1")
    assert "unreachable" in failure(near, "rfv ping 192.0.2.255")


@stock
def test_a_named_device_is_used_though_the_route_prefers_another(cable):
    near, far = cable.near, cable.far
    near.ip(f"link add two-near type veth peer name two-far netns {far.netns}")
    for end, name, host in ((near, "two-near", 3), (far, "two-far", 4)):
        end.ip(f"address add 192.0.2.{host}/24 dev {name} metric 9",
               f"address add 2001:db8::{host}/64 dev {name} metric 900 nodad",
               f"link set {name} up")
        end.run(f"rfv link add {name} netdev {name}")

    cable.guest.run("rfv fault drop near0")
    for address in ("192.0.2.4", "2001:db8::4"):
        assert "1 ping" in near.run(f"rfv ping {address} -C 1 --dev two-near").stdout
    cable.guest.run("rfv fault clear; rfv fault drop two-near")
    we_ping(near, far.ipv4)


@slow_on_debug
@pytest.mark.parametrize("hook, version", [("output", 4), ("postrouting", 6)])
def test_the_firewall_applies_to_a_connection_that_is_up(cable, hook, version):
    near, address = cable.near, cable.far.address(version)

    def rule(action):
        near.run(["nft", f"flush ruleset; table inet t {{ chain c {{ type filter hook {hook} "
                  f"priority 0; udp dport 4791 counter {action}; }}; }}"])

    traffic = cable.start_traffic(address=address)
    rule("accept")
    wait_for_progress(cable, traffic)
    assert "packets 0 " not in near.run("nft list ruleset").stdout
    rule("drop")
    cable.guest.wait_until(lambda: counter(cable.guest, "near0", "roce", "drop_firewall"), "a drop")
    received = counter(cable.guest, "far0", "soft", "received")
    assert "timed out" in failure(near, f"rfv ping {address} -W 1")
    traffic.stop()
    assert counter(cable.guest, "far0", "soft", "received") == received
    near.run("nft flush ruleset")
    we_ping(near, address)


def connections(cable, device):
    return len(listing(cable.guest, "objects", kind="conn", device=device))


@stock
@pytest.mark.parametrize("count", [1000, pytest.param(10000, marks=pytest.mark.torture)])
def test_a_mass_close_leaves_the_peer_nothing(cable, count):
    """With room to remember two fifths of them, as by default for ten thousand."""
    with cm_parameter(cable.guest, "max_timewait", count * 2 // 5):
        cable.far.run(f"rfv perf listen {cable.far.ipv4}")
        cable.near.run("rfv fault drop near0 DREQ --rate 5")
        cable.near.run(f"rfv perf connect {cable.far.ipv4} -C 1 --idle {count}")
        cable.guest.wait_until(lambda: not connections(cable, "far0"), "the peer's ends", 50)
        cable.far.run("rfv perf stop")


@stock
def test_an_idle_connection_ends_when_its_peer_has_died(cable):
    with cm_parameter(cable.guest, "keep_alive_ms", 1000):
        traffic = cable.start_traffic()
    # The client's last words are lost, and the server has nothing to send.
    cable.far.run("rfv fault drop near0 DREQ")
    traffic.stop()
    cable.guest.wait_until(lambda: not connections(cable, "far0"), "the server's end", 50)
    assert counter(cable.guest, "far0", "soft", "keep_alives") >= 1


@stock
def test_flow_follows_a_new_gateway_and_a_new_mac(cable):
    near, far = cable.near, cable.far
    traffic = cable.start_traffic()
    far.ip("link set eth-far address 02:00:00:00:00:77")
    near.ip("neigh flush all")
    wait_for_progress(cable, traffic)

    near.ip(f"route add {far.ipv4} via 192.0.2.9",
            "neigh replace 192.0.2.9 lladdr 02:00:00:00:00:77 dev eth-near",
            f"neigh replace {far.ipv4} lladdr 02:00:00:00:00:66 dev eth-near")
    wait_for_progress(cable, traffic)
    traffic.stop()


@stock
def test_a_remembered_route_is_not_used_once_it_has_changed(cable):
    """On one CPU, so that each connection finds the route of the last one's datagrams."""
    near, far = cable.near, cable.far
    workers = "/sys/devices/virtual/workqueue/cpumask"
    usual = cable.guest.read(workers)
    cable.guest.write(workers, "1")

    def bad_paths():
        return int(listing(cable.guest, "counters", group="cm")[0]["drop_bad_path"])

    refused = bad_paths()
    ping = f"taskset 1 rfv ping {far.ipv4} -C 1"
    try:
        near.run(ping)
        mac = far.run("ip -brief link show eth-far").stdout.split()[2]
        near.ip(f"route add {far.ipv4} via 192.0.2.9",
                f"neigh replace 192.0.2.9 lladdr {mac} dev eth-near",
                f"neigh replace {far.ipv4} lladdr 02:00:00:00:00:66 dev eth-near")
        near.run(ping)
        # The server looks for its way back when the request comes.
        far.ip(f"route add {near.ipv4} dev eth-far mtu 600")
        near.run(ping)
        assert bad_paths() == refused + 1
    finally:
        cable.guest.write(workers, usual)


def wait_for_progress(cable, traffic):
    def received():
        return counter(cable.guest, "far0", "soft", "received")

    before = received()
    cable.guest.wait_until(lambda: received() > before + 1000 or traffic.returncode is not None)
    assert traffic.returncode is None, traffic


@stock
def test_listener_on_an_address_goes_with_it(cable):
    for address, prefix in (("192.0.2.7", "24"), ("2001:db8::7", "64 nodad")):
        assert "no RDMA device has" in failure(cable.far, f"rfv ping listen {address} -p 7")
        cable.far.ip(f"address add {address}/{prefix} dev eth-far")
        cable.far.run(f"rfv ping listen {address} -p 7")
        we_ping(cable.near, address, port=7)
        listeners = len(listing(cable.guest, "objects", kind="listener"))
        cable.far.ip(f"address del {address}/{prefix.split()[0]} dev eth-far")
        cable.guest.wait_until(
            lambda: len(listing(cable.guest, "objects", kind="listener")) == listeners - 1)


@stock
def test_port_follows_mtu_carrier_and_name(cable):
    for mtu, path_mtu in ((9000, 4096), (4180, 4096), (4179, 2048), (340, 256)):
        cable.near.ip(f"link set eth-near mtu {mtu}")
        cable.wait_device("near0", mtu=str(path_mtu), state="active")
    we_ping(cable.near, cable.far.ipv4, size=5000)
    cable.near.ip("link set eth-near mtu 339")
    cable.wait_device("near0", state="down")
    cable.near.ip("link set eth-near mtu 1500")
    cable.wait_device("near0", mtu="1024", state="active")

    cable.far.ip("link set eth-far down", "link set eth-far name renamed")
    cable.wait_device("near0", state="down")
    cable.far.ip("link set renamed up")
    cable.wait_device("near0", state="active")
    cable.wait_device("far0", state="active", netdev="renamed")
    we_ping(cable.near, cable.far.ipv4)


@stock
def test_connection_outlives_a_lost_carrier(cable):
    traffic = cable.start_traffic()
    cable.far.ip("link set eth-far down", "link set eth-far up")
    wait_for_progress(cable, traffic)
    traffic.stop()


@stock
def test_a_lowered_mtu_ends_a_connection_that_no_longer_fits(cable):
    traffic = cable.start_traffic()
    cable.near.ip("link set eth-near mtu 600")
    assert traffic.wait(check=False).returncode == 1 and "the path changed" in traffic.stderr
    we_ping(cable.near, cable.far.ipv4, size=20000)


@stock
def test_full_queue_loses_no_packet(cable):
    """Each message is 64 packets, and the queue holds 8."""
    cable.guest.modprobe("sch_tbf")
    for end in (cable.near, cable.far):
        end.run(f"tc qdisc add dev {end.netdev} root tbf rate 20mbit burst 3000 limit 9000")
    we_ping(cable.near, cable.far.ipv4, size=65535, count=10)
    for device in ("near0", "far0"):
        assert counter(cable.guest, device, "roce", "queue_waits") > 0
        assert counter(cable.guest, device, "soft", "drop_sequence") == 0


@stock
def test_vlan_to_linux(net):
    net.guest.modprobe("8021q")
    for end, host in ((net.linux, 1), (net.ours, 2)):
        end.ip(f"link add link {end.netdev} name vlan5 up type vlan id 5",
               f"address add 198.51.100.{host}/24 dev vlan5")
    # rxe refuses a VLAN interface: its device serves the VLANs of its own.
    net.ours.run("rfv link add rfv5 netdev vlan5")
    net.ours.run("rfv ping listen 198.51.100.2")
    linux_pings(net.linux, "198.51.100.2", size=5000)
    assert counter(net.guest, "rfv0", "soft", "received") == 0


@stock
def test_port_held_by_rxe(net):
    assert "4791 is held by Linux's rxe" in failure(net.linux,
                                                    "rfv link add x netdev veth-linux")


@slow_on_debug
@pytest.mark.parametrize("how", ["link del", "interface deleted", "interface moved"])
def test_removal_under_traffic(cable, how):
    traffic = cable.start_traffic()
    cable.near.run({"link del": "rfv link del near0",
                    "interface deleted": "ip link del eth-near",
                    "interface moved": f"ip link set eth-near netns {cable.far.netns}"}[how])
    assert not cable.device("near0")
    assert traffic.wait(check=False).returncode == 1


@slow_on_debug
def test_namespace_ends_under_traffic(cable):
    traffic = cable.start_traffic()
    cable.guest.ip(f"netns del {cable.far.netns}")
    cable.guest.wait_until(lambda: not cable.device("far0"), "the device to go")
    assert traffic.wait(check=False).returncode == 1


def test_unload_under_traffic(cable):
    traffic = cable.start_traffic()
    cable.guest.rmmod("rfv_roce", "rfv_soft")
    assert not listing(cable.guest, "devices")
    assert traffic.wait(check=False).returncode == 1

    for end in (cable.near, cable.far):
        end.run(f"rfv link add {end.device} netdev {end.netdev}")
    we_ping(cable.near, cable.far.ipv6)
