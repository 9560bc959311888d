# SPDX-License-Identifier: GPL-2.0-only
"""Route a topology with OpenSM's LASH, on a private ibsim."""

import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from dumpcheck import Dump

IBSIM_LANES = 8


@dataclass
class Result:
    """When ibsim's lanes do not suffice, `lanes` is one more, and the rest is None."""

    lanes: int
    seconds: float | None
    busiest: int | None


def _wait_for(simulator, socket):
    while f"@{socket}:ctl" not in Path("/proc/net/unix").read_text():
        assert simulator.poll() is None, "ibsim refused the topology"
        time.sleep(0.01)


def _processor_seconds(pid):
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def _time_of(line):
    _, _, clock, microseconds = line.split()[:4]
    hours, minutes, seconds = map(int, clock.split(":"))
    return (hours * 60 + minutes) * 60 + seconds + int(microseconds) / 1e6


def _watch(opensm):
    """Return the lanes and the seconds from LASH's first log line to its last.

    The log's clock also counts time spent waiting for a processor, and the
    processor time, being read a little late, also counts what OpenSM does next.
    The smaller of the two is the closer, and the kinder to OpenSM.
    """
    lanes = seconds = None
    for line in opensm.stdout:
        if "min operational vl(" in line:
            start, used = _time_of(line), _processor_seconds(opensm.pid)
        elif match := re.search(r"Lanes needed: (\d+)", line):
            lanes = int(match[1])
        elif lanes and "Lanes in layer" in line:
            seconds = (_time_of(line) - start) % 86400
            spent = _processor_seconds(opensm.pid) - used
            # A short run may be over before its first line is read.
            if seconds > 0.1 and spent > 0:
                seconds = min(seconds, spent)
        elif "ERR 4D02" in line:
            lanes = IBSIM_LANES + 1
    assert lanes, "OpenSM did not run LASH"
    return lanes, seconds


def route(topology_file, work, mesh_analysis):
    """`work` is an empty directory, which gets OpenSM's dumps."""
    socket = f"rfv{os.getpid()}"
    environment = {"PATH": os.environ["PATH"] + ":/usr/sbin", "IBSIM_SOCKNAME": socket,
                   "OSM_CACHE_DIR": str(work), "OSM_TMP_DIR": str(work)}
    common = dict(cwd=work, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    with subprocess.Popen(["ibsim", "-s", "-n", "-N8192", "-S1024", "-P65536", topology_file],
                          stdout=subprocess.DEVNULL, **common) as simulator:
        try:
            _wait_for(simulator, socket)
            with subprocess.Popen(
                    ["ibsim-run", "opensm", "--once", "-R", "lash", "-f", "stdout", "-d2",
                     "-D", "0x43", "--dump_files_dir", work,
                     *(["--do_mesh_analysis"] if mesh_analysis else [])],
                    stdout=subprocess.PIPE, text=True, **common) as opensm:
                lanes, seconds = _watch(opensm)
        finally:
            simulator.kill()
    if lanes > IBSIM_LANES:
        return Result(lanes, None, None)
    return Result(lanes, seconds, Dump(work, with_levels=False).busiest)
