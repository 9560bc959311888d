# SPDX-License-Identifier: GPL-2.0-only
"""Run "rfv fabric WORD..." again and again, with Ctrl-C held down from its Nth step on.

A step is a write to a control file, or a mkdir. After each run that is
interrupted, a line of JSON says what is left of the fabric "f".
"""

import itertools
import json
import os
import signal
import sys
from pathlib import Path

from rfv_topology.cli import run
from rfv_topology.fabric_cli import COMMANDS
from rfv_topology.simulator import CONFIGFS, DEBUGFS, Fabric


def run_until(nth):
    steps = itertools.count(1)

    def then_interrupt(function):
        def step(*arguments):
            result = function(*arguments)
            if next(steps) >= nth:
                os.kill(os.getpid(), signal.SIGINT)
            return result

        return step

    Path.write_bytes, os.mkdir = then_interrupt(Path.write_bytes), then_interrupt(os.mkdir)
    try:
        run(COMMANDS[sys.argv[1]], sys.argv[2:])
    except SystemExit as end:
        os._exit(end.code if isinstance(end.code, int) else 1)
    os._exit(0)


def exists():
    """A fabric that has not started has no directory, but refuses this in another way."""
    try:
        (CONFIGFS / "rfv_fabric/control").write_text("power f -1 1")
    except OSError as error:
        return "No such device" not in error.strerror


def leftovers():
    fabric = Fabric("f")
    stations = fabric.stations if fabric.directory.exists() else []
    return {
        "fabric": exists(),
        "manager": bool(fabric.manager),
        "failed": sum(station.failed for station in stations),
        "traffic": bool((DEBUGFS / "alltoall").read_text()),
        "queries": len(os.listdir(CONFIGFS / "rfv_query")),
    }


for nth in itertools.count(1):
    if not os.fork():
        os.dup2(2, 1)
        run_until(nth)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    if status != 128 + signal.SIGINT:
        sys.exit(status)
    print(json.dumps(leftovers()), flush=True)
