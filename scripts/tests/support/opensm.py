# SPDX-License-Identifier: GPL-2.0-only
"""Route a topology with one of OpenSM's engines, on a private ibsim."""

import os
import re
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from dumpcheck import Dump

IBSIM_LANES = 8


@dataclass
class Result:
    """`hops` is the mean length of the paths between hosts."""

    lanes: int
    busiest: int
    hops: float
    seconds: float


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


def _watch(opensm, engine):
    """Return the lanes, and the seconds for which the engine ran; or None if it gave up.

    The log's clock also counts time spent waiting for a processor, and the
    processor time, being read a little late, also counts what OpenSM does next.
    The smaller of the two is the closer, and the kinder to OpenSM.
    """
    lanes, seconds, failed = 1, None, False
    for line in opensm.stdout:
        if "building routing with" in line or "min operational vl(" in line:
            start, used = _time_of(line), _processor_seconds(opensm.pid)
        elif match := re.search(r"(?:Lanes needed|Virtual Lanes needed): (\d+)", line):
            lanes = int(match[1])
        elif re.search("ERR 4D02|Not enough VLs|cannot build (lid matrices|fwd tables)", line):
            failed = True
            opensm.kill()
        elif not seconds and re.search(f"Lanes in layer|{engine} tables configured", line):
            seconds = (_time_of(line) - start) % 86400
            spent = _processor_seconds(opensm.pid) - used
            # A short run may be over before its first line is read.
            if seconds > 0.1 and spent > 0:
                seconds = min(seconds, spent)
    assert failed or seconds, f"OpenSM did not run {engine}"
    return None if failed else (lanes, seconds)


@contextmanager
def simulated(topology_file, work):
    """Run ibsim, and give a function that starts a program on its subnet, in `work`."""
    socket = f"rfv{os.getpid()}"
    environment = {"PATH": os.environ["PATH"] + ":/usr/sbin", "IBSIM_SOCKNAME": socket,
                   "OSM_CACHE_DIR": str(work), "OSM_TMP_DIR": str(work)}
    common = dict(cwd=work, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    with subprocess.Popen(["ibsim", "-s", "-n", "-N8192", "-S1024", "-P65536", topology_file],
                          stdout=subprocess.DEVNULL, **common) as simulator:
        try:
            _wait_for(simulator, socket)
            yield lambda *words: subprocess.Popen(["ibsim-run", *words], stdout=subprocess.PIPE,
                                                  text=True, **common)
        finally:
            simulator.kill()


def sweep(start, work, engine, *options):
    """Run OpenSM once on a simulated subnet, with no other engine to fall back on."""
    with start("opensm", "--once", "-R", f"{engine},no_fallback", "-f", "stdout", "-d2",
               "-D", "0x47", "--dump_files_dir", work, *options) as opensm:
        return _watch(opensm, engine)


def route(topology_file, work, engine, *options):
    """Return None if the engine gives up. The directory `work` gets OpenSM's dumps."""
    with simulated(topology_file, work) as start:
        if not (outcome := sweep(start, work, engine, *options)):
            return None
    lanes, seconds = outcome
    dump = Dump(work, with_levels=False)
    return Result(lanes, dump.busiest, dump.mean_hops, seconds)


def nue(topology_file, work, lanes):
    result = route(topology_file, work, "nue", "-Q", "--nue_max_num_vls", str(lanes))
    return result and replace(result, lanes=lanes)


def torus_2qos(topology_file, work, topology, sides):
    """For a generated torus of up to three dimensions, whose first switch is the origin.

    The engine changes lanes on the way, and takes two for each class of service.
    """
    guids = {switch.description: switch.guid for switch in topology.switches}
    lines, stride = ["torus " + " ".join(map(str, [*sides, 1, 1][:3]))], 1
    for axis, side in zip("xyz", sides):
        lines += [f"{axis}{way}_link {guids['sw0']:#x} {guids[f'sw{stride * step}']:#x}"
                  for way, step in (("p", 1), ("m", side - 1))]
        stride *= side
    (work / "torus.conf").write_text("\n".join(lines) + "\n")
    result = route(topology_file, work, "torus-2QoS", "-Q", "--torus_config", work / "torus.conf")
    return result and replace(result, lanes=2)
