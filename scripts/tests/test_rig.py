# SPDX-License-Identifier: GPL-2.0-only
"""The rig itself: a test is worth nothing if its failure goes unseen."""

import errno
import itertools
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from rig import kunit
from rig.health import is_siw_lock_order, is_stale_breakpoint, kernel_reports
from rig.machine import GuestError, Machine
from rig.network import count_pings, tshark

pytestmark = pytest.mark.kernel("stock-6.12")

KTAP = """\
[    1.0] KTAP version 1
[    1.0]     # Subtest: first
[    1.0]     ok 1 passes
[    1.0]         not ok 1 a row
[    1.0]     not ok 2 fails
[    1.0]     ok 3 skips # SKIP no reason
[    1.0] not ok 1 first
[    1.0]     # second: failed to initialize (-12)
[    1.0] not ok 2 second
"""


def test_kunit_results_count_cases_and_broken_suites():
    assert [(case.name, case.outcome) for case in kunit.parse(KTAP)] == [
        ("passes", "passed"), ("fails", "failed"), ("skips", "skipped"), ("second", "failed")]


def test_an_expected_report_is_excused_once():
    warning = "[ 1.0] WARNING: CPU: 0 PID: 1 at a.c:1 rfv_put+0x1\n"
    assert not kernel_reports("expect report: rfv_put\n" + warning)
    assert kernel_reports("expect report: rfv_put\n" + warning * 2)
    assert kernel_reports("expect report: rfv_get\n" + warning)


def test_only_siw_is_excused_its_lock_order():
    report = ("[ 1.0] to a SOFTIRQ-irq-unsafe lock:\n"
              "[ 1.0]  (clock-AF_INET){++..}-{2:2}\n"
              "[ 1.0]   _raw_read_lock+0x3a/0x50\n"
              "[ 1.0]   siw_cm_llp_state_change+0x2c/0x2f0 [siw]\n")
    assert is_siw_lock_order(report)
    assert not is_siw_lock_order(report.replace("[siw]", "[rfv_bridge]"))
    assert not is_siw_lock_order(report.replace("clock-AF_INET", "&qp->lock"))


def test_only_a_breakpoint_that_is_gone_is_blamed_on_the_emulator():
    """Newer kernels fill the code of an unloaded module with real ones."""
    log = ("[ 1.0] Oops: int3: 0000 [#1] PREEMPT SMP NOPTI\n"
           "[ 1.0] Code: 24 08 31 c0 66 <90> 89 da\n"
           "[ 1.0] Code: 00 00 00 0f 05 <48> 3d 00\n")
    assert is_stale_breakpoint(log)
    assert not is_stale_breakpoint(log.replace("66 <90>", "cc <cc>"))
    assert not is_stale_breakpoint(log.replace("int3", "0002"))


def test_output_and_status_come_back_apart(guest):
    job = guest.run("seq 50000; echo oops >&2; exit 3", check=False)
    assert job.stdout.split() == [str(n) for n in range(1, 50001)]
    assert (job.stderr, job.returncode) == ("oops\n", 3)
    with pytest.raises(GuestError, match="status 1"):
        guest.run("false")


def test_a_background_job_can_be_awaited_and_stopped(guest):
    job = guest.start("echo ready; sleep 1000")
    job.wait_output("^ready$")
    assert job.stop().returncode == 128 + signal.SIGTERM


def test_only_the_share_reaches_the_host(guest):
    guest.write(guest.share / "kept", "text")
    guest.write("/etc/written-by-a-guest", "text")
    assert (guest.share / "kept").read_text() == guest.read("/etc/written-by-a-guest")
    assert not Path("/etc/written-by-a-guest").exists()
    with pytest.raises(OSError) as failure:
        guest.write("/proc/sys/kernel/panic", "words")
    assert failure.value.errno == errno.EINVAL


def test_linux_pings_itself_and_a_capture_sees_only_the_wire(veth):
    veth.add_rxe()
    linux = veth.linux
    server = linux.start(f"rping -s -a {linux.ipv4} -p 7174 -C 2")
    linux.wait_rdma_listener(7174)
    with veth.capture("ping") as capture:
        assert count_pings(linux.start(f"rping -c -a {linux.ipv4} -p 7174 -C 2 -v")) == 2
        veth.ours.run(f"printf hello >/dev/udp/{linux.ipv4}/4791")
    server.stop()
    assert tshark(capture, "udp.dstport == 4791", "ip.src") == [[veth.ours.ipv4]]


def test_a_capture_ends_with_a_test_that_fails(veth):
    with pytest.raises(KeyError), veth.capture("failed"):
        raise KeyError
    assert "tcpdump" not in veth.guest.run("cat /proc/[0-9]*/comm", check=False).stdout


def test_rping_is_excused_its_race_at_exit_and_nothing_else(guest):
    def rping(error):
        return guest.start(f"echo ping data; echo {error} >&2; exit 255")

    assert count_pings(rping("rdma_get_cm_event: Bad file descriptor")) == 1
    with pytest.raises(GuestError, match="data mismatch"):
        count_pings(rping("data mismatch!"))


def test_a_crash_fails_with_the_console(boot):
    with pytest.raises(GuestError, match="(?s)has stopped.*sysrq triggered crash"):
        (guest := boot()).expect_report("sysrq triggered crash")
        guest.write("/proc/sysrq-trigger", "c")


def spoil_every_other_boot(monkeypatch):
    spoilers = itertools.cycle(["rdinit=/absent", ""])
    monkeypatch.setattr("rig.guest.Machine", lambda tree, hardware, *paths: Machine(
        tree, replace(hardware, append=next(spoilers)), *paths))


@pytest.mark.torture
def test_a_crash_during_boot_is_a_failure(boot, monkeypatch):
    spoil_every_other_boot(monkeypatch)
    with pytest.raises(GuestError, match="(?s)has stopped.*Unable to mount root"):
        boot(memory=256)


@pytest.mark.torture
def test_guests_that_had_to_boot_again_share_a_link_and_a_hang_ends_one(boot, tmp_path,
                                                                        monkeypatch):
    spoil_every_other_boot(monkeypatch)
    monkeypatch.setattr("rig.guest.STALE_BREAKPOINT", "Unable to mount root")
    first, second = (boot(link=tmp_path / "link", memory=256) for _ in range(2))
    for number, guest in enumerate((first, second), 1):
        guest.ip(f"address add 192.0.2.{number}/24 dev eth0", "link set eth0 up")
    refused = first.run(": </dev/tcp/192.0.2.2/9", check=False)
    assert "Connection refused" in refused.stderr
    with pytest.raises(GuestError, match="timed out"):
        second.run("sleep 1000", timeout=0.1)
    assert not second.machine.alive
