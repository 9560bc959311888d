# SPDX-License-Identifier: GPL-2.0-only
"""Our NVMe target under load and failures, through Linux's host and ours, and on the bridge."""

from contextlib import ExitStack, contextmanager

import pytest

from rig.machine import Hardware
from rig.topology import bridged, software
from support import storage
from support.target import LinuxHost, OurTarget, add_host, host_disk

pytestmark = pytest.mark.kernel("stock-6.12", torture=["debug"])
JOBS = [(512, 32, 64), (4096, 32, 64), (65536 + 512, 32, 34), (1 << 20, 4, 4)]
hosts = pytest.mark.parametrize("kind", ["linux", "ours"])


@pytest.fixture(scope="class")
def net(pool, kernel):
    """The target's addresses are scrambled."""
    with pool.borrow(kernel, Hardware(), "nvmet") as guest, software(guest, True) as network:
        guest.reusable = False
        guest.run("modprobe brd rd_nr=1 rd_size=32768")
        network.host = add_host(network)
        yield network


@pytest.fixture
def target(net):
    with OurTarget(net.ours, "/dev/ram0", address="0.0.0.0") as made:
        yield made


@contextmanager
def netem(net, options):
    """On the links of both hosts."""
    with ExitStack() as stack:
        stack.enter_context(net.netem(options))
        for node, netdev in ((net.host, "veth-host"), (net.ours, "veth-target")):
            node.run(f"tc qdisc add dev {netdev} root netem {options}")
            stack.callback(node.run, f"tc qdisc del dev {netdev} root")
        yield


def interruptions(net, target, kind):
    """Pairs of functions that break an association and that let a new one be made."""
    device, netdev = ("rfv0", net.ours.netdev) if kind == "linux" else ("rfv-target", "veth-target")
    return [(target.stop, target.start),
            (lambda: net.ours.run(f"rfv link del {device}"),
             lambda: net.ours.run(f"rfv link add {device} netdev {netdev}"))]


def interrupt(net, disk, cut, mend):
    cut()
    net.guest.wait_until(lambda: disk.state() != "live", "the host to notice")
    mend()
    disk.wait_state("live")


class TestSoftwareAdapter:
    @hosts
    def test_fio_verifies(self, net, target, kind):
        with host_disk(kind, net, target, keep_alive=120) as disk:
            storage.fio_verify(net, target, disk, JOBS)

    @hosts
    @pytest.mark.torture
    def test_ext4_survives(self, net, target, kind):
        guest, image = net.guest, net.guest.share / "ext4.img"

        def wait_files():
            writer.wait_output(f"^{len(writer.stdout.split()) + 10}$", timeout=900)

        guest.modprobe("ext4")
        with host_disk(kind, net, target, keep_alive=5) as disk:
            guest.run(f"mkfs.ext4 -qF -b 4096 {disk.path}; mount {disk.path} /mnt")
            writer = guest.start(["python3", "-IS", "-c", storage.WRITER])
            with netem(net, "loss 2%"):
                wait_files()
            for cut, mend in interruptions(net, target, kind):
                interrupt(net, disk, cut, mend)
                wait_files()
            writer.stop()
            assert disk.reconnects() >= 2

            # With the target stopped before the unmount, its store is what a crash would leave.
            target.stop()
            guest.run(f"dd if={target.backing} of={image} bs=1M iflag=direct conv=sparse")
            target.start()
            guest.run(f"umount /mnt; e2fsck -f -n {disk.path}")
        storage.check_image(image, len(writer.stdout.split()))

    @hosts
    @pytest.mark.torture
    def test_unserve_and_rmmod_under_traffic(self, net, target, kind):
        with host_disk(kind, net, target) as disk:
            reader = storage.Reader(net.guest, target, disk)
            for cut in (target.stop, lambda: net.guest.rmmod("rfv_nvmet")):
                interrupt(net, disk, cut, target.start)
                reader.wait_progress()
            assert reader.failures() == 0

    @pytest.mark.torture
    def test_deleting_its_network_namespace_unserves(self, net):
        net.guest.run("unshare -n rfv nvme serve :: nqn.2020-01.org.example /dev/ram0 --allow any")
        net.guest.wait_until(lambda: not net.guest.run("rfv nvme served").stdout, "it to go")


@pytest.mark.torture
def test_over_the_bridge(boot):
    """A second controller has the first one probed."""
    guest = boot()
    guest.run("modprobe brd rd_nr=1 rd_size=32768")
    with bridged(guest, "rxe") as net, OurTarget(net.ours, "/dev/ram0") as target:
        options = f"keep_alive_tmo=120,host_traddr={net.linux.ipv4}"
        with LinuxHost(net.linux, target, options) as disk:
            guest.write("/dev/nvme-fabrics", f"transport=rdma,traddr={target.address},"
                        f"nqn={target.nqn},duplicate_connect,{options}")
            guest.write("/sys/class/nvme/nvme1/delete_controller", "1")
            storage.fio_verify(net, target, disk, JOBS)
