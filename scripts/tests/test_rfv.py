# SPDX-License-Identifier: GPL-2.0-only
"""What every rfv command shares: help, errors, and finding modules and control files."""

import subprocess

import pytest

from rig.build import TOP

pytestmark = pytest.mark.kernel("stock-6.12")

OBJECTS = sorted(path.stem for path in TOP.glob("scripts/rfv.d/*.sh"))


def rfv(*words, cwd=None):
    return subprocess.run([TOP / "scripts/rfv", *words], cwd=cwd, capture_output=True, text=True)


def test_help_covers_every_object():
    whole = rfv("--help", cwd="/")
    assert (whole.returncode, whole.stderr) == (0, "")
    for name in OBJECTS:
        part = rfv(name, "--help").stdout
        assert f"rfv {name} " in part and part in whole.stdout


@pytest.mark.parametrize("words", [[], ["nonsense"], ["../rfv"], ["two\nlines"]], ids=repr)
def test_a_wrong_object_gets_one_line(words):
    failed = rfv(*words)
    assert (failed.returncode, failed.stdout, failed.stderr.count("\n")) == (2, "", 1)
    assert "see 'rfv --help'" in failed.stderr


@pytest.mark.parametrize("words", [["lab -h 2.net"], ["a --help b"], ["help"], ["--", "-h"]],
                         ids=repr)
def test_a_file_name_is_no_request_for_help(tmp_path, words):
    (tmp_path / words[-1]).write_text(rfv("fabric", "generate", "ring", "5").stdout)
    assert rfv("route", *words, "out", cwd=tmp_path).stdout.startswith("lanes 2\n")


@pytest.mark.parametrize("words", [["help"], ["-h"], ["a.net", "out", "--help"]], ids=repr)
def test_help_is_found_among_the_arguments(words):
    assert rfv("route", *words).stdout.startswith("rfv route FILE")


@pytest.mark.parametrize("command", [["ping"], ["perf", "write"]], ids=repr)
def test_two_options_in_one_word_are_refused(command):
    failed = rfv(*command, "-p -C", "1")
    assert failed.returncode == 2 and "unknown option '-p -C'" in failed.stderr


@pytest.mark.parametrize("enter", ["ip netns exec ours", "nsenter --net=/run/netns/ours"])
def test_works_however_a_namespace_is_entered(veth, enter):
    run = veth.guest.run
    run(f"{enter} rfv link add entered netdev {veth.ours.netdev}")
    assert "entered" in run(f"{enter} rfv link show").stdout
    run(f"{enter} rfv link del entered")
    assert "entered" not in run(f"{enter} rfv link show").stdout


def test_a_user_is_told_that_root_is_needed(guest):
    guest.run("cp -r scripts/rfv scripts/rfv.d /run/")
    failed = guest.run("setpriv --reuid=65534 /run/rfv link del any", check=False, cwd="/")
    assert (failed.returncode, failed.stderr) == (1, "rfv: this needs root\n")


def test_counters_that_cannot_be_read_are_a_failure(guest):
    guest.modprobe("rfv_core")
    failed = guest.run(["unshare", "--mount", "sh", "-c", "mount -t tmpfs tmpfs "
                        "/sys/kernel/debug/refverbs && rfv stat show"], check=False)
    assert (failed.returncode, failed.stdout) == (1, "") and "cannot read" in failed.stderr


@pytest.mark.torture
def test_modules_come_from_the_checkout_when_none_is_installed(boot):
    guest = boot()
    guest.reusable = False
    home = f"/lib/modules/{guest.tree.modules_dir.name}"
    guest.remove(home)
    guest.symlink(guest.tree.kernel_modules, home)
    guest.run("mkdir -p /run/tree/scripts; cp -r scripts/rfv scripts/rfv.d /run/tree/scripts")
    add = "/run/tree/scripts/rfv link add rfv0 netdev wire"
    guest.ip("link add wire up type veth")

    assert "neither installed nor built" in guest.run(add, check=False).stderr
    guest.symlink(guest.tree.dir / "drivers", "/run/tree/drivers")
    guest.run(add)
    assert {"rfv_core", "rfv_soft", "rfv_roce", "udp_tunnel"} <= {*guest.modules()}
