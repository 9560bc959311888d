# SPDX-License-Identifier: GPL-2.0-only
"""Connects that must fail: wrong arguments, targets that refuse, and targets that lie."""

import re

import pytest

from rig.nvme import NQN, NVMET, Disk, ram_target
from support import storage

pytestmark = pytest.mark.kernel("stock-6.12", torture=["debug"])


@pytest.fixture
def target(net):
    with ram_target(net.guest, net.linux.ipv4, 16) as made:
        yield made


def refusal(net, arguments):
    """The one line with which a connect fails, having left no disk."""
    job = net.ours.run(f"rfv nvme connect {arguments}", check=False)
    assert job.returncode and not job.stdout
    assert job.stderr.count("\n") == 1
    assert not [name for name in net.guest.listdir("/sys/block") if "nvme" in name]
    return job.stderr


def test_a_failed_connect_names_its_cause(net, target):
    guest, address, host = net.guest, target.address, "nqn.2020-01.org.example:host"
    assert f"no subsystem with the NQN {NQN}2" in refusal(net, f"{address} {NQN}2")
    assert "rejected" in refusal(net, f"{address} {NQN} -p 4499")
    assert "no such namespace" in refusal(net, f"{address} {NQN} --nsid 2")
    assert re.search("timed out|unreachable", refusal(net, f"192.0.2.9 {NQN} --keep-alive 1"))

    guest.write(target.subsystem / "attr_allow_any_host", "0")
    assert f"refused this host: {host}" in refusal(net, f"{address} {NQN} --hostnqn {host}")
    guest.mkdir(NVMET / "hosts" / host)
    guest.symlink(NVMET / "hosts" / host, target.subsystem / "allowed_hosts" / host)
    with Disk(net.ours, target, f"--hostnqn {host}") as disk:
        assert disk.state() == "live"
    guest.remove(target.subsystem / "allowed_hosts" / host)
    guest.remove(NVMET / "hosts" / host)


@pytest.mark.parametrize("arguments, message", [
    ("connect 192.0.2.1", "an address and an NQN"),
    (f"connect 192.0.2.999 {NQN}", "invalid argument"),
    (f"connect 192.0.2.1 {'n' * 224}", "1 to 223"),
    ("disconnect /dev/rfvnvme7", "no such disk"),
], ids=["no-nqn", "bad-address", "long-nqn", "no-disk"])
def test_bad_arguments(net, arguments, message):
    job = net.ours.run(f"rfv nvme {arguments}", check=False)
    assert job.returncode and message in job.stderr


@pytest.mark.parametrize("fault, message", [
    ("wild-id", "protocol error"),
    ("stale-id", "protocol error"),
    ("short", "protocol error"),
    ("twice", "protocol error"),
    ("overrun", "memory that it was not given"),
    ("write-to-source", "memory that it was not given"),
    ("authentication", "not supported"),
    ("no-depth", "not supported"),
    ("no-keys", "not supported"),
    ("never-quiet", "not supported"),
    ("no-namespace", "no such namespace"),
    ("tiny-blocks", "block format"),
    ("huge-blocks", "block format"),
    ("metadata", "block format"),
    ("zoned", "block format"),
    ("endless", "block format"),
    ("silence", "timed out"),
])
def test_a_wrong_target_is_refused(net, fault, message):
    patience = 1 if fault == "silence" else 60
    with storage.mock_target(net, fault):
        line = refusal(net, f"{net.linux.ipv4} {NQN} -p 4421 --keep-alive {patience}")
    assert message in line
