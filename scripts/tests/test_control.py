# SPDX-License-Identifier: GPL-2.0-only
"""Every control file refuses a word too many, a word too few, and a number out of range."""

import errno
import itertools
from pathlib import Path

import pytest

pytestmark = pytest.mark.kernel("stock-6.12")
CONFIGFS = Path("/sys/kernel/config")
MAD = "00" * 256
jobs = itertools.count()

# Each line is well formed, and fails only later. "#" marks a number, and "*" a job's directory.
LINES = [
    ("rfv_roce/add", "name none"),
    ("rfv_roce/del", "none"),
    ("rfv_bridge/add", "name none #1"),
    ("rfv_bridge/del", "none"),
    ("rfv_soft/fault_add", "none drop any #1 #0 #1 #0"),
    ("rfv_soft/fault_clear", "none"),
    ("rfv_ping/listen", "192.0.2.1 #7174 none"),
    ("rfv_ping/*/run", "192.0.2.1 #7174 none #1 #64 #1000"),
    ("rfv_perf/listen", "192.0.2.1 #7175 none"),
    ("rfv_perf/*/run", "192.0.2.1 #7175 none - write #64 #1 #1 #0 softirq"),
    ("rfv_nvme/connect", "#0 192.0.2.1 #4420 a b #0 #1 #1 #1 - #0 none -"),
    ("rfv_nvme/disconnect", "#0"),
    ("rfv_query/*/request", f"none fe80::1 {MAD}"),
    ("rfv_sm/control", "add none lash #8 0"),
    ("rfv_sm/control", "del none"),
    ("rfv_sm/control", "redirect none none lid"),
    ("rfv_fabric/control", "del none"),
    ("rfv_alltoall/start", "#1 #64 none none"),
]


def error_of(guest, file, words):
    path = CONFIGFS / file.replace("*", str(next(jobs)))
    if "*" in file:
        guest.mkdir(path.parent)
    try:
        with pytest.raises(OSError) as caught:
            guest.write(path, " ".join(word.lstrip("#") for word in words) + "\n")
    finally:
        if "*" in file:
            guest.remove(path.parent)
    return caught.value.errno


@pytest.mark.parametrize("file, line", LINES, ids=[f"{f} {w[:8]}" for f, w in LINES])
def test_only_a_whole_line_is_taken(guest, file, line):
    guest.modprobe(file.split("/")[0])
    words = line.split()
    bad = [words[:-1], [*words[:-1], words[-1] + "\0more"]]
    if "alltoall" not in file:  # which takes any number of devices
        bad.append([*words, "more"])
    for at, word in enumerate(words):
        if word.startswith("#"):
            # Each of these would wrap round to the good value.
            for wrong in (int(word[1:]) + (1 << 64), int(word[1:]) - (1 << 32), word[1:] + "x"):
                bad.append([*words[:at], str(wrong), *words[at + 1:]])

    assert error_of(guest, file, words) == errno.ENODEV
    assert [line for line in bad if error_of(guest, file, line) != errno.EINVAL] == []
