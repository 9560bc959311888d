# SPDX-License-Identifier: GPL-2.0-only
"""Writeback under memory pressure. The target has its own guest: it is not safe under reclaim."""

import pytest

from rig.network import End
from rig.nvme import Disk, Target

MIB = 1 << 20
# With its newline this divides a page, so that yes(1) writes whole pages.
LINE = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ."


def outage(server, target):
    """Stop the target for ten of the client's attempts, in which it fills its memory."""
    tcpdump = server.start("tcpdump -l -n -i eth0 'udp dst port 4791 and udp[8] == 0x64 and "
                           "udp[44:2] == 0x10'")
    tcpdump.wait_output("listening on")
    target.stop()
    tcpdump.wait_output(r"(.* UDP.*\n){10}")
    tcpdump.stop()
    target.start()


def write_four_times_memory(boot, tmp_path, memory, restarts):
    image, size = tmp_path / "disk.img", 4 * memory * MIB
    with open(image, "wb") as file:
        file.truncate(size)
    server = boot("stock-6.12", link=tmp_path / "link", disk=image, cpus=1)
    client = boot(link=tmp_path / "link", memory=memory)
    linux, ours = End(server, "", "eth0", "rxe0", 1), End(client, "", "eth0", "rfv0", 2)
    for end in (linux, ours):
        end.bring_up(mtu=9000)
    server.modprobe("rdma_rxe")
    linux.run("rdma link add rxe0 type rxe netdev eth0")
    ours.run("rfv link add rfv0 netdev eth0")
    target = Target(server, linux.ipv4, "/dev/vda")

    # Dirty pages may fill all of memory, so that reclaim has to wait for the disk.
    client.write("/proc/sys/vm/dirty_ratio", "100")
    client.write("/proc/sys/vm/dirty_background_ratio", "99")

    def sectors_written():
        return int(server.read("/sys/block/vda/stat").split()[6])

    # The client may have no memory to answer in, so all is watched from the server.
    with Disk(ours, target, "--io-timeout 120") as disk:
        writer = ours.start(f"exec 3>{disk.path}; yes {LINE} >&3 || sync {disk.path}")
        for restart in range(1, restarts + 1):
            sectors = size // 512 * restart // (restarts + 1)
            server.wait_until(lambda: sectors_written() > sectors, "writeback", 3600)
            outage(server, target)
        assert "No space left" in writer.wait(timeout=3600).stderr
        assert disk.reconnects() >= restarts
    counters = dict(line.split() for line in client.read("/proc/vmstat").splitlines())
    assert int(counters["pgsteal_kswapd"]) + int(counters["pgsteal_direct"]) > size // 4096 // 2
    assert counters["oom_kill"] == "0"
    target.remove()

    chunk = f"{LINE}\n".encode() * (MIB // 64)
    with open(image, "rb") as file:
        wrong = [number for number in range(size // MIB) if file.read(MIB) != chunk]
    image.unlink()
    assert not wrong


@pytest.mark.kernel("stock-6.12")
def test_buffered_writes_finish(boot, tmp_path):
    write_four_times_memory(boot, tmp_path, memory=128, restarts=1)


@pytest.mark.torture
@pytest.mark.kernel("lockdep")
def test_lockdep_sees_no_recursion_into_reclaim(boot, tmp_path):
    write_four_times_memory(boot, tmp_path, memory=320, restarts=5)
