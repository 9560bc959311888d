# SPDX-License-Identifier: GPL-2.0-only
"""The fixtures, and the rules that every test in a guest is held to."""

import os
import sys
from collections import Counter
from contextlib import ExitStack, suppress

import pytest
from _pytest.runner import runtestprotocol

from rig import kunit as ktap
from rig.health import is_stale_breakpoint
from rig.machine import GuestError, Hardware
from rig.network import Network
from rig.pool import Pool

POOL = Pool()
TOTALS = Counter()


def pytest_generate_tests(metafunc):
    if "kernel" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("kernel")
        usual, slow = (marker.args, marker.kwargs.get("torture", [])) if marker else (["debug"], [])
        if forced := os.environ.get("KERNEL", "").split():
            usual, slow = forced, []
        # pytest keeps a fixture for as long as its parameter is the same object.
        flavours = [*map(sys.intern, usual),
                    *(pytest.param(sys.intern(name), marks=pytest.mark.torture) for name in slow)]
        metafunc.parametrize("kernel", flavours, indirect=True, scope="module")


@pytest.fixture(scope="module")
def kernel(request):
    """The flavour that the test runs on."""
    return request.param


@pytest.fixture(scope="session")
def pool():
    yield POOL
    POOL.close()


@pytest.fixture(scope="module")
def guest(request, pool, kernel):
    """A guest for the whole file, with none of our modules loaded."""
    marker = request.node.get_closest_marker("hardware")
    hardware = Hardware(**marker.kwargs if marker else {})
    with pool.borrow(kernel, hardware, request.path.stem) as lent:
        yield lent


@pytest.fixture
def boot(request, pool, kernel):
    """boot(**hardware) gives a guest for this test alone."""
    with ExitStack() as stack:
        yield lambda flavour=kernel, **fields: stack.enter_context(
            pool.borrow(flavour, Hardware(**fields), request.node.name))


@pytest.fixture(scope="module")
def veth(guest):
    """The usual network, with no RDMA device yet."""
    return Network(guest)


@pytest.fixture(scope="module")
def net(veth):
    """The usual network, with rxe at net.linux and our device at net.ours."""
    veth.add_rxe()
    veth.add_rfv()
    return veth


@pytest.fixture
def kunit(record_property):
    """kunit(guest, module, **parameters) runs a KUnit module; each case counts as a test."""
    def run(guest, module, timeout=900, **parameters):
        words = [f"{name}={value}" for name, value in parameters.items()]
        cases = ktap.run(guest, module, words + os.environ.get("PARAMS", "").split(), timeout)
        record_property("cases", dict(Counter(case.outcome for case in cases)))
        assert cases, f"{module} ran no case"
        if failures := [case.log for case in cases if case.outcome == "failed"]:
            pytest.fail("\n\n".join(failures), pytrace=False)
        return cases

    return run


def pytest_runtest_protocol(item, nextitem):
    """If the emulator crashed a kernel, run the test once more, with new guests."""
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = runtestprotocol(item, log=False, nextitem=nextitem)
    if any(is_stale_breakpoint(report.longreprtext) for report in reports):
        print(f"\nrig: QEMU crashed the guest; running {item.name} again", file=sys.stderr)
        with suppress(Exception):
            item.session._setupstate.teardown_exact(item.session)
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    """A kernel report fails the test that was running."""
    report = (yield).get_result()
    if call.when == "call":
        for lease in POOL.busy:
            try:
                lease.check_log()
            except GuestError as error:
                report.longrepr = f"{report.longreprtext}\n{error}"
                report.outcome = "failed"
    if report.failed:
        POOL.abandon()
        for lease in POOL.busy:
            machine = lease.guest.machine
            report.sections.append((str(machine.console_path), "\n".join(
                [line for line in machine.console if "rig: mark" not in line][-25:])))


def pytest_runtest_logreport(report):
    cases = Counter()
    if report.when == "call":
        for name, counts in report.user_properties:
            if name == "cases":
                cases.update(counts)
    if (report.when == "call" and not cases) or (not report.passed and not cases["failed"]):
        cases[report.outcome] += 1
    TOTALS.update(cases)


def pytest_collectreport(report):
    TOTALS["failed"] += report.failed


def pytest_unconfigure(config):
    if not hasattr(config, "workerinput"):
        if TOTALS["skipped"]:
            print(f"{TOTALS['skipped']} skipped")
        print(f"{TOTALS['passed']} passed, {TOTALS['failed']} failed")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """The tests of a file share a guest, and so a process; KUnit suites and checks need not."""
    from xdist.scheduler import LoadFileScheduling

    class Scheduling(LoadFileScheduling):
        def _split_scope(self, nodeid):
            file = super()._split_scope(nodeid)
            return nodeid if file.endswith(("test_kunit.py", "test_static.py")) else file

    return Scheduling(config, log)
