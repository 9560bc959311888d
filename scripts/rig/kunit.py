# SPDX-License-Identifier: GPL-2.0-only
"""Runs a KUnit module and reads its results from the console."""

import re
from dataclasses import dataclass

from .guest import Guest

PREFIX = re.compile(r"^\[[ \d.]+\] ")
# A suite's result is not indented, a case's is by four, and a parameter's by eight.
RESULT = re.compile(r"( {4})?(ok|not ok) \d+ (.*?)( # SKIP.*)?")


@dataclass(frozen=True)
class Case:
    name: str
    outcome: str    # passed, failed or skipped
    log: str


def parse(log: str) -> list[Case]:
    """The cases in KTAP text. A suite that fails with no failed case counts as one."""
    cases: list[Case] = []
    lines: list[str] = []
    explained = False
    for line in log.splitlines():
        lines.append(PREFIX.sub("", line))
        if not (result := RESULT.fullmatch(lines[-1])):
            continue
        is_case, verdict, name, skip = result.groups()
        failed = verdict != "ok"
        if is_case or (failed and not explained):
            outcome = "failed" if failed else "skipped" if skip else "passed"
            cases.append(Case(name, outcome, "\n".join(lines)))
        explained = bool(is_case) and (explained or failed)
        lines = []
    return cases


def run(guest: Guest, module: str, parameters: list[str], timeout: float) -> list[Case]:
    """The suites run while the module loads. It is unloaded, so that it can run again."""
    guest.modprobe("kunit")
    start = guest.log_position()
    guest.run(["modprobe", "--first-time", module, *parameters], timeout=timeout)
    cases = parse(guest.log(start))
    if all(case.outcome != "failed" for case in cases) and module in guest.modules():
        guest.rmmod(module)
    return cases
