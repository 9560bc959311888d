# SPDX-License-Identifier: GPL-2.0-only
"""Writeback under memory pressure. The target has its own guest: it is not safe under reclaim."""

import pytest

from rig.network import End
from rig.nvme import Disk, Target

MIB = 1 << 20
# With its newline this divides a page, so that yes(1) writes whole pages.
LINE = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ."


class Hosts:
    """A client with so many MiB of memory, and a target whose disk is four times that."""

    def __init__(self, boot, tmp_path, memory):
        self.image, self.size = tmp_path / "disk.img", 4 * memory * MIB
        with open(self.image, "wb") as file:
            file.truncate(self.size)
        self.server = boot("stock-6.12", link=tmp_path / "link", disk=self.image, cpus=1)
        self.client = boot(link=tmp_path / "link", memory=memory)
        linux = End(self.server, "", "eth0", "rxe0", 1)
        self.ours = End(self.client, "", "eth0", "rfv0", 2)
        for end in (linux, self.ours):
            end.bring_up(mtu=9000)
        self.server.modprobe("rdma_rxe")
        linux.run("rdma link add rxe0 type rxe netdev eth0")
        self.ours.run("rfv link add rfv0 netdev eth0")
        self.target = Target(self.server, linux.ipv4, "/dev/vda")

    def fill(self, disk):
        return self.ours.start(f"echo -1000 >/proc/self/oom_score_adj; exec 3>{disk.path}; "
                               f"yes {LINE} >&3 || sync {disk.path}")

    def wait_written(self, share):
        """The client may have no memory to answer in, so this asks the server."""
        self.server.wait_until(lambda: int(self.server.read("/sys/block/vda/stat").split()[6]) >
                               share * self.size / 512, "writeback", 3600)

    def check_image(self):
        self.target.remove()
        chunk = f"{LINE}\n".encode() * (MIB // 64)
        with open(self.image, "rb") as file:
            wrong = [number for number in range(self.size // MIB) if file.read(MIB) != chunk]
        self.image.unlink()
        assert not wrong


def write_four_times_memory(boot, tmp_path, memory, restarts):
    hosts = Hosts(boot, tmp_path, memory)
    client = hosts.client
    # Dirty pages may fill all of memory, so that reclaim has to wait for the disk.
    for name in ("dirty_ratio", "dirty_background_ratio"):
        client.write(f"/proc/sys/vm/{name}", "90")
    with Disk(hosts.ours, hosts.target, "--io-timeout 120") as disk:
        writer = hosts.fill(disk)
        for restart in range(1, restarts + 1):
            hosts.wait_written(restart / (restarts + 1))
            hosts.target.stop()
            disk.wait_state("reconnecting")
            hosts.target.start()
        assert "No space left" in writer.wait(timeout=3600).stderr
        assert disk.reconnects() >= restarts
    counters = dict(line.split() for line in client.read("/proc/vmstat").splitlines())
    reclaimed = int(counters["pgsteal_kswapd"]) + int(counters["pgsteal_direct"])
    assert reclaimed > hosts.size // 4096 // 2
    assert counters["oom_kill"] == "0"
    hosts.check_image()


@pytest.mark.torture
@pytest.mark.kernel("stock-6.12")
def test_a_disk_reconnects_when_all_memory_is_dirty(boot, tmp_path):
    """Nothing limits dirty pages, and the target stays away until the kernel is out of memory.

    Any disk that stalls brings that about. The kernel kills the writer, whose pages stay dirty,
    and has some idle processes to kill next. Another writer goes on after the reconnect.
    """
    hosts = Hosts(boot, tmp_path, memory=128)
    client = hosts.client
    client.write("/proc/sys/vm/dirty_bytes", str(hosts.size * 4))
    client.start("echo 500 >/proc/self/oom_score_adj; for _ in {1..24}; do sleep infinity & done; "
                 "echo ready; echo -1000 >/proc/self/oom_score_adj; wait").wait_output("ready")
    with Disk(hosts.ours, hosts.target, "--io-timeout 120") as disk:
        writer = client.start(f"echo -1000 >/proc/self/oom_score_adj; mkfifo /run/resume; "
                              f"exec 3>{disk.path} 4<>/run/resume; "
                              f"(echo 1000 >/proc/self/oom_score_adj; exec yes {LINE} >&3) || "
                              f"read -r <&4; yes {LINE} >&3 || sync {disk.path}")
        hosts.wait_written(1 / 2)
        hosts.target.stop()
        client.wait_log("connection lost")
        client.wait_log("Out of memory: Killed", len(client.machine.console))
        hosts.target.start()
        client.wait_log("reconnected")
        client.write("/run/resume", "\n")
        assert "No space left" in writer.wait(timeout=900).stderr
        assert disk.reconnects() >= 1
    hosts.check_image()


@pytest.mark.torture
@pytest.mark.kernel("stock-6.12")
def test_buffered_writes_finish(boot, tmp_path):
    write_four_times_memory(boot, tmp_path, memory=128, restarts=1)


@pytest.mark.torture
@pytest.mark.kernel("lockdep")
def test_lockdep_sees_no_recursion_into_reclaim(boot, tmp_path):
    write_four_times_memory(boot, tmp_path, memory=320, restarts=5)
