# SPDX-License-Identifier: GPL-2.0-only
"""Our device as Linux's stack has it, and the stock programs that run there."""

import gzip
import re
import shutil
from contextlib import suppress
from pathlib import Path

PROGRAMS = Path(__file__).parents[1] / "programs"
RDMA_CORE_TESTS = Path("/usr/share/doc/rdma-core/tests")
NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"


def add_link(end, kind="refverbs"):
    end.run(f"rdma link add {end.device} type {kind} netdev {end.netdev}")
    gid_index(end)


def delete_link(end):
    end.run(f"rdma link delete {end.device}", timeout=120)


def gid_index(end, version=4):
    """Linux fills the table from a worker, so this waits for it."""
    wanted = f"ffff:c000:02{int(end.ipv4.split('.')[3]):02x}" if version == 4 else "2001:0db8:"

    def find():
        for index in range(8):
            with suppress(OSError):
                if wanted in end.read(f"/sys/class/infiniband/{end.device}/ports/1/gids/{index}"):
                    return [index]
        return None

    end.wait_until(find, f"a GID of {end.device}")
    return find()[0]


def let_users_in(guest):
    """As rdma-core's rules for udev do."""
    guest.run("chmod 666 /dev/infiniband/uverbs* /dev/infiniband/rdma_cm")


def wait_tcp_listener(node, port):
    node.wait_until(lambda: node.run(f"ss -Hltn sport = :{port}").stdout, f"TCP port {port}")


def pingpong(server, client, program, options="", version=4, prefix=""):
    """The programs that exchange addresses over TCP: ibv_*_pingpong and perftest."""
    gid = "-g" if program.startswith("ibv_") else "-x"

    def command(end):
        return (f"{prefix} {NOBODY} {program} -d {end.device} {gid} {gid_index(end, version)} "
                f"{options}")

    job = server.start(command(server))
    wait_tcp_listener(server, 18515)
    output = client.run(f"{command(client)} {server.ipv4}").stdout
    return output + job.wait().stdout


def rdma_core_tests(guest, end):
    """Run those of the installed package that are not for some vendor's hardware."""
    copy = guest.share / "rdma-core/tests"
    if not copy.exists():
        shutil.copytree(RDMA_CORE_TESTS, copy, ignore=shutil.ignore_patterns(
            "test_mlx5*", "test_efa*", "test_cuda*"))
        for packed in copy.glob("*.gz"):
            packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    job = end.run(f"python3 tests/run_tests.py -v --dev {end.device} --gid {gid_index(end)}",
                  cwd=copy.parent, check=False, timeout=1200)
    outcomes = dict(re.findall(
        r"(?ms)^\w+ \(tests\.([\w.]+)\).*? \.\.\. .*?(ok|skipped|FAIL|ERROR)", job.stderr))
    assert f"Ran {len(outcomes)} tests" in job.stderr, job.stderr
    return outcomes, job.stderr
