# SPDX-License-Identifier: GPL-2.0-only
"""What other controllers do and Linux's target cannot, against a mock."""

import re
import signal

import pytest

from rig.machine import Frame
from rig.network import tshark
from rig.nvme import NQN, Disk
from support.storage import mock_target

pytestmark = pytest.mark.kernel("stock-6.12", torture=["debug"])
HOSTID = "00112233-4455-6677-8899-aabbccddeeff"


def connect(net, options="--keep-alive 30"):
    return Disk(net.ours, net.linux.ipv4, f"-p 4421 {options}")


def raise_event(mock):
    mock.machine.send(Frame.SIGNAL, mock.number, signal.SIGUSR1)


def test_a_controller_gets_the_time_that_it_asks_for_and_discards_of_its_size(net):
    with mock_target(net, "slow") as mock, connect(net, "--keep-alive 4") as disk:
        net.guest.run(f"blkdiscard -f -l 1M {disk.path}")
        assert re.findall(r"discard (\d+)", mock.stdout) == ["64"] * 32


def test_the_host_id_is_fixed(net):
    def hostid(options=""):
        before = len(mock.stdout)
        with connect(net, f"--keep-alive 30 {options}"):
            return re.search(r"connect 0 (\w+)", mock.stdout[before:])[1]

    net.guest.run("mkdir -p /etc/nvme; rm -f /etc/nvme/hostid")
    with mock_target(net, "none") as mock:
        assert hostid(f"--hostnqn {NQN}") == hostid(f"--hostnqn {NQN}") != hostid("--hostnqn b")
        wanted = HOSTID.replace("-", "")
        assert hostid(f"--hostnqn nqn.2014-08.org.nvmexpress:uuid:{HOSTID}") == wanted
        net.guest.write("/etc/nvme/hostid", f"\ufeff{HOSTID.upper()}\r\n")
        assert hostid() == wanted
        assert hostid(f"--hostid f{HOSTID[1:]}") == f"f{wanted[1:]}"
    net.guest.write("/etc/nvme/hostid", "mine\n")
    assert "/etc/nvme/hostid must be a UUID" in net.ours.run(
        f"rfv nvme connect {net.linux.ipv4} {NQN}", check=False).stderr
    net.guest.remove("/etc/nvme/hostid")


def test_the_source_the_device_and_the_traffic_class_are_as_given(net):
    net.ours.ip(f"address add 192.0.2.77/24 dev {net.ours.netdev}")
    with mock_target(net, "none"), net.capture("class") as capture:
        with connect(net, f"--keep-alive 30 --dev {net.ours.device} --source 192.0.2.77 --tos 96"):
            pass
    assert {tuple(row) for row in tshark(capture, f"infiniband && ip.dst == {net.linux.ipv4}",
                                         "ip.src", "ip.dsfield.dscp")} == {("192.0.2.77", "24")}
    assert "no device named other" in net.ours.run(
        f"rfv nvme connect {net.linux.ipv4} {NQN} --dev other", check=False).stderr


def test_io_pauses_while_firmware_is_activated(net):
    with mock_target(net, "firmware") as mock, connect(net, "--keep-alive 10") as disk:
        raise_event(mock)
        disk.wait_state("waiting")
        reader = net.guest.start(f"dd if={disk.path} of=/dev/null bs=4k count=1 iflag=direct")
        net.guest.wait_until(disk.in_flight, "the read")
        raise_event(mock)
        reader.wait()
        assert "log 3" in mock.stdout and "while paused" not in mock.stdout
        assert disk.reconnects() == 0


def test_the_limits_of_a_new_controller_are_followed(net):
    """It has shorter queues and transfers than the requests that are waiting, and a cache."""
    guest = net.guest
    guest.run("head -c 4M /dev/urandom >/run/data")
    with mock_target(net, "changing") as mock, connect(net) as disk:
        assert disk.read("queue/write_cache") == "write through"
        net.remove_rfv()
        writer = guest.start(f"dd if=/run/data of={disk.path} bs=4M oflag=direct")
        guest.wait_until(lambda: disk.in_flight() >= 4, "the writes")
        net.add_rfv()
        writer.wait()
        writes = re.findall(r"write (\d+)(.*)", mock.stdout)
        assert max(int(size) for size, _ in writes) == 16384
        assert {flag for _, flag in writes} == {" FUA"}
        guest.wait_until(lambda: disk.read("queue/write_cache") == "write back", "the cache")
        assert disk.read("queue/max_hw_sectors_kb") == "16"
        guest.run(f"dd if={disk.path} bs=1M iflag=direct | cmp - /run/data")


def test_a_persistent_error_brings_a_new_controller(net):
    with mock_target(net, "none") as mock, connect(net) as disk:
        raise_event(mock)
        net.guest.wait_until(lambda: disk.reconnects() == 1, "a new controller", 60)
