# SPDX-License-Identifier: GPL-2.0-only
"""How rfv fits a system: its version, manual page, completion, JSON, and /etc/refverbs.conf."""

import json
import re
import subprocess
import time

import pytest

from rig.build import TOP, call
from rig.nvme import NQN, Disk, ram_target

pytestmark = pytest.mark.kernel("stock-6.12")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = tmp_path_factory.mktemp("prefix")
    call("env", f"PREFIX={path}", "scripts/install", "tools")
    return path


def test_the_version_names_the_installation(prefix):
    assert re.fullmatch(r"rfv \d+\.\d+\.\d+\n", call("scripts/rfv", "--version"))
    assert re.fullmatch(r"rfv [\d.]+\+\d{8}\.\d{6}\n", call(prefix / "bin/rfv", "--version"))


def test_the_manual_page_has_all_of_the_help(prefix):
    page = call("env", "LC_ALL=C", "MANWIDTH=120", "man", "--warnings", "-M", prefix / "share/man",
                "rfv")
    assert page.startswith("RFV(8)") and "warning" not in page and "@" not in page
    for line in call("scripts/rfv", "--help").splitlines()[1:]:
        assert line.strip() in page


@pytest.mark.parametrize("line, expected", [
    ("f", "fabric fault"),
    ("--v", "--version"),
    ("nvme ", "connect disconnect serve served show unserve"),
    ("nvme serve 192.0.2.1 --a", "--allow"),
    ("link ", "add del export show unexport"),
    ("fabric re", "redirect repair"),
    ("fault d", "delay drop duplicate"),
    ("link add rfv0 ", "ibdev netdev"),
    ("link add rfv0 netdev lo", "lo"),
    ("nvme connect 192.0.2.1 --host", "--hostid --hostnqn"),
    ("nvme show -", "--help --json"),
    ("fabric repair lab --n", "--no-wait"),
    ("ping 192.0.2.1 -C", "-C"),
    ("route a.net out --m", "--min-hop"),
    ("nonsense ", ""),
])
def test_completion(prefix, line, expected):
    script = ('. "$1"; COMP_WORDS=("${@:2}"); COMP_CWORD=$(($# - 2)); _rfv "$2" "${@: -1}"; '
              'echo "${COMPREPLY[@]}"')
    offered = call("bash", "-c", script, "-", prefix / "share/bash-completion/completions/rfv",
                   prefix / "bin/rfv", *line.split(" "))
    assert sorted({*offered.split()}) == expected.split()


@pytest.mark.parametrize("content, complaint", [
    (b"link add a0 netdev eth0\r\n\r\nlink del a0\r\n", ":3: expected 'link add'"),
    (b"rfv link add a0 netdev eth0\n", "'nvme connect' or 'nvme serve', not 'rfv link'"),
    ("link add a0 netdev eth0\n".encode("utf-16"), "must be UTF-8"),
    (b"#\n" * 40000, "at most 64 KiB"),
    (b"nvme connect $(exit) nqn.a\n", ":1: '$(exit)' is not an IPv4 or IPv6 address"),
], ids=["command", "prefixed", "utf-16", "long", "shell"])
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, complaint):
    (tmp_path / "conf").write_bytes(content)
    failed = subprocess.run([TOP / "scripts/rfv", "config", "apply", tmp_path / "conf"],
                            capture_output=True, text=True)
    assert (failed.returncode, failed.stderr.count("\n")) == (2, 1) and complaint in failed.stderr


@pytest.fixture(scope="module")
def target(veth):
    veth.guest.reusable = False
    veth.add_rxe()
    with ram_target(veth.guest, veth.linux.ipv6, 16) as made:
        yield made


def listing(node, command):
    return json.loads(node.run(f"rfv {command} --json").stdout)


def test_applying_again_adds_only_what_is_missing(veth, target):
    ours = veth.ours
    ours.write("/run/conf", "\ufeff# Saved on Windows\r\nlink add 0 netdev late\r\n"
               f"\tlink  add rfv0 netdev {ours.netdev}  # storage\r\n\r\n"
               f"nvme connect 2001:DB8:0::1 {NQN}\r\nlink export rfv0")
    first = ours.run("rfv config apply /run/conf", check=False)
    assert (first.returncode, first.stdout) == (1, "/dev/rfvnvme0\n")
    assert first.stderr.startswith("rfv: /run/conf:2: cannot add 0: no interface late")

    ours.ip("link add late type veth")
    assert ours.run("rfv config apply /run/conf").stdout == "/dev/rfvnvme0\n"
    assert sorted(link["device"] for link in listing(ours, "link show")) == ["0", "rfv0"]
    assert "rfv0" in ours.listdir("/sys/class/infiniband")
    assert listing(ours, "nvme show") == [{
        "path": "/dev/rfvnvme0", "state": "live", "target": f"[{target.address}]:4420", "nqn": NQN,
        "nsid": 1, "reconnects": 0}]
    ours.run("rfv fault drop 0 ACK --rate 2.5")
    assert listing(ours, "fault show") == [{"device": "0", "action": "drop", "packet": "ACK",
                                            "rate": 2.5, "seed": 1, "seen": 0, "hits": 0}]
    ours.run("rfv nvme disconnect rfvnvme0; rfv link del 0; rfv link del rfv0")
    assert listing(ours, "nvme show") == []


def test_a_fabric_lists_itself_in_json(guest):
    (guest.share / "ring.net").write_text(call("scripts/rfv", "fabric", "generate", "ring", "3"))
    guest.run(["rfv", "fabric", "add", "7", guest.share / "ring.net"])
    assert listing(guest, "fabric show") == [{"name": "7"}]
    status = listing(guest, "fabric show 7")
    assert (status["state"], status["switches"], status["deadlock"]) == ("up", 3, [])
    first, second, _ = (node for node in listing(guest, "fabric show 7 --nodes")
                        if node["kind"] == "host")
    path = listing(guest, f"fabric path 7 {first['name']} {second['name']}")
    assert (path["lid"], path["ports"][-1]) == (second["lid"], second["ports"][0]["to"])
    counters, = listing(guest, f"fabric counters 7 {first['name']}")
    assert counters["lid"] == first["lid"] and counters["PortXmitPkts"] > 0
    guest.run("rfv fabric del 7")


@pytest.mark.torture
def test_systemd_mounts_the_disk_at_boot(veth, target):
    """systemd boots in namespaces of its own, and at first the target is not there."""
    guest, ours = veth.guest, veth.ours
    veth.add_rfv()
    with Disk(ours, target) as disk:
        guest.run(f"mkdir /run/files; echo kept >/run/files/file; "
                  f"mkfs.ext4 -q -L data -d /run/files {disk.path}")
    veth.remove_rfv()
    target.stop()

    guest.call("mount", "tmpfs", "/etc/systemd/system", "tmpfs", "")
    guest.run("scripts/install tools; systemctl enable refverbs remote-fs.target; "
              "systemctl mask getty.target systemd-logind systemd-tmpfiles-setup "
              "systemd-udev-trigger ldconfig systemd-journal-catalog-update")
    guest.write("/etc/refverbs.conf",
                f"link add rfv0 netdev {ours.netdev}\nnvme connect {target.address} {NQN}\n")
    guest.write("/etc/fstab", "LABEL=data /mnt ext4 _netdev,x-systemd.device-timeout=0 0 0\n")
    ours.start("unshare --pid --fork --mount-proc env container=test /lib/systemd/systemd "
               "--unit=multi-user.target")

    def inside(command):
        time.sleep(5)   # a quicker poll would take the CPU from the boot
        return guest.run(f"nsenter -a -t $(pgrep -ox systemd) {command}", check=False).stdout

    guest.wait_until(lambda: "conf:2: cannot connect" in inside("journalctl -u refverbs"),
                     "the first attempt to fail", timeout=900)
    target.start()
    guest.wait_until(lambda: inside("cat /mnt/file") == "kept\n", "the mount", timeout=900)
    assert inside("systemctl is-active refverbs") == "active\n"
    inside("umount /mnt")
    ours.run("rfv nvme disconnect rfvnvme0")
