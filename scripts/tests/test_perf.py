# SPDX-License-Identifier: GPL-2.0-only
"""That "rfv perf" works, against itself and against Linux's verbs. Speed is not checked."""

import pytest

from rig.perf import CONFIGFS

pytestmark = pytest.mark.kernel("plain")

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
    ("write -p 9", "rejected"), ("write -D 3", "power of two"), ("read -D 32", "at most 1048576"),
    ("roundtrip -D 8", "16 or more"), ("send --dev none", "no such device"), ("fly", "unknown"),
])
def test_a_failure_names_its_cause(servers, arguments, cause):
    job = servers.ours.run(f"rfv perf {arguments} {servers.linux.ipv4}", check=False)
    assert job.returncode and cause in job.stderr


def test_a_stopped_server_rejects(servers):
    servers.ours.run("rfv perf stop")
    assert "rejected" in servers.ours.run(f"rfv perf send {servers.ours.ipv4}", check=False).stderr
