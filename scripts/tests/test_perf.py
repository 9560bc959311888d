# SPDX-License-Identifier: GPL-2.0-only
"""That "rfv perf" works, against itself and against Linux's verbs. Speed is not checked."""

import pytest

from rig.perf import CONFIGFS
from support.rping import listing

pytestmark = pytest.mark.kernel("stock-6.12")

TESTS = {
    "write -S 5000 -C 37": "37 writes of 5000 bytes verified",
    "read -S 5000 -C 37 --workqueue": "37 reads of 5000 bytes verified",
    "send -S 17 -D 2 -C 37": "37 sends of 17 bytes verified",
    "roundtrip -C 37": "37 round trips of 64 bytes verified",
    "connect -C 3 --idle 2": "3 connections",
}


@pytest.fixture(scope="module")
def servers(net):
    net.ours.run(f"rfv perf listen {net.ours.ipv4}")
    net.guest.modprobe("rfv_baseline")
    net.linux.write(CONFIGFS / "rfv_baseline/listen", f"{net.linux.ipv4} 7175 -")
    return net


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("server", ["ours", "linux"])
def test_work_is_verified(servers, server, test):
    address = getattr(servers, server).ipv4
    assert servers.ours.run(f"rfv perf {test} {address}").stdout.startswith(TESTS[test])


@pytest.mark.parametrize("arguments, cause", [
    ("write -p 9", "rejected"), ("write -D 3", "power of two"),
    ("read -D 128 -S 1048576", "at most 67108864"), ("connect -T 1", "-T is for"),
    ("roundtrip -D 8", "16 or more"), ("send --dev none", "no such device"), ("fly", "unknown"),
])
def test_a_failure_names_its_cause(servers, arguments, cause):
    job = servers.ours.run(f"rfv perf {arguments} {servers.linux.ipv4}", check=False)
    assert job.returncode and cause in job.stderr


def test_a_signal_ends_a_run(servers):
    guest = servers.guest
    job = servers.ours.start(f"echo $$; exec rfv perf write {servers.ours.ipv4} -C 1000000000")
    guest.wait_until(lambda: listing(guest, "objects", kind="mr"), "the run to start")
    guest.run(f"kill {int(job.stdout)}; true")
    job.wait(check=False, timeout=60)
    assert not listing(guest, "objects", kind="conn", remote=f"{servers.ours.ipv4}:7175")
    assert not [name for name in guest.listdir(CONFIGFS / "rfv_perf") if name[0].isdigit()]


def test_a_stopped_server_rejects(servers):
    servers.ours.run("rfv perf stop")
    assert "rejected" in servers.ours.run(f"rfv perf send {servers.ours.ipv4}", check=False).stderr
