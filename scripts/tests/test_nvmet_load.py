# SPDX-License-Identifier: GPL-2.0-only
"""Our NVMe target under load and failures, through Linux's host and ours, and on the bridge."""

from contextlib import ExitStack

import pytest

from rig.machine import Hardware
from rig.network import BridgedNetwork
from rig.nvme import NQN
from rig.topology import bridged, software
from support import storage
from support.target import OurTarget, add_host, host_disk, loop

pytestmark = pytest.mark.kernel("stock-6.12", torture=["debug"])
JOBS = [(512, 32, 64), (4096, 32, 64), (65536 + 512, 32, 34), (1 << 20, 4, 4)]
# Side by side: writes whose data is in their capsules, and writes whose data the target fetches
TROUBLED_JOBS = [(4096, 16, 256), (8192 + 512, 16, 256)]
hosts = pytest.mark.parametrize("kind", ["linux", "ours"])


@pytest.fixture(scope="class")
def net(request, pool, kernel):
    """On the software adapter, the target's addresses are scrambled. Linux's siw needs one CPU."""
    driver = request.cls.driver
    with pool.borrow(kernel, Hardware(cpus=1 if driver == "siw" else 2), "nvmet") as guest, \
            bridged(guest, driver) if driver else software(guest, True) as network:
        guest.reusable = False
        guest.run("modprobe brd rd_nr=1 rd_size=32768")
        # Without multipath, Linux's host counts each reconnect against a request.
        guest.run("modprobe nvme_core max_retries=255")
        add_host(network)
        yield network


@pytest.fixture
def target(net):
    with OurTarget(net.ours, "/dev/ram0", address="0.0.0.0") as made:
        yield made


def interruptions(net, target, kind):
    """Pairs of functions that break an association and that let a new one be made."""
    if kind == "linux" or isinstance(net, BridgedNetwork):
        return [(target.stop, target.start), (net.remove_rfv, net.add_rfv)]
    return [(target.stop, target.start),
            (lambda: net.ours.run("rfv link del rfv-target"),
             lambda: net.ours.run("rfv link add rfv-target netdev veth-target"))]


def wait_lost(net, disk):
    net.guest.wait_until(lambda: disk.state() != "live", "the host to notice")


def interrupt(net, disk, cut, mend):
    cut()
    wait_lost(net, disk)
    mend()
    disk.wait_state("live")


class AnyAdapter:
    @hosts
    def test_fio_verifies(self, net, target, kind):
        with host_disk(kind, net, target, keep_alive=120) as disk:
            storage.fio_verify(net, target, disk, JOBS)

    @hosts
    @pytest.mark.torture
    def test_fio_verifies_through_failures(self, net, target, kind):
        """Each failure has its own region, so that no earlier write can stand for a lost one."""
        guest = net.guest
        offsets = iter(range(0, 32 << 20, 4 << 20))
        silence = (lambda: net.change_netem("loss 100%"), lambda: net.change_netem("loss 0%"))

        def written():
            return int(guest.read(disk.queue_sysfs / "stat").split()[6]) * 512

        def verify(netem, failure=None):
            offset, before, reconnects = next(offsets), written(), disk.reconnects()
            with net.netem(netem):
                fio = storage.Fio(guest, disk.path, TROUBLED_JOBS, "--verify_backlog=64",
                                  offset=offset)
                if failure:
                    cut, mend = failure
                    guest.wait_until(lambda: written() > before, "the first writes")
                    cut()
                    wait_lost(net, disk)
                    assert fio.job.returncode is None
                    mend()
                    net.change_netem("delay 0")
                fio.wait()
            assert not failure or disk.reconnects() > reconnects
            storage.Fio(guest, target.backing, TROUBLED_JOBS, "--verify_only", offset=offset).wait()

        guest.run(f"dd if=/dev/zero of={target.backing} bs=4M count=4 oflag=direct")
        with host_disk(kind, net, target, keep_alive=10) as disk:
            verify("loss 2%")
            # The delay keeps fio busy for long enough.
            for failure in (silence, *interruptions(net, target, kind)):
                verify("delay 200ms", failure)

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
            with net.netem("loss 2%"):
                wait_files()
            for cut, mend in interruptions(net, target, kind):
                interrupt(net, disk, cut, mend)
                wait_files()
            writer.stop()
            assert disk.reconnects() >= 2
            guest.run("fstrim /mnt")

            # With the target stopped before the unmount, its store is what a crash would leave.
            target.stop()
            guest.run(f"dd if={target.backing} of={image} bs=1M iflag=direct conv=sparse")
            target.start()
            guest.run(f"umount /mnt; e2fsck -f -n {disk.path}")
        storage.check_image(image, len(writer.stdout.split()))


class TestSoftwareAdapter(AnyAdapter):
    driver = None

    @pytest.mark.torture
    def test_two_hosts_share_a_namespace(self, net, target):
        """Both write at once, and then each verifies what the other wrote."""
        net.guest.run(f"dd if=/dev/zero of={target.backing} bs=4M count=2 oflag=direct")
        with host_disk("linux", net, target) as linux, host_disk("ours", net, target) as ours:
            for disks, options in (((linux, ours), []), ((ours, linux), ["--verify_only"])):
                runs = [storage.Fio(net.guest, disk.path, TROUBLED_JOBS, *options, offset=n << 22)
                        for n, disk in enumerate(disks)]
                for run in runs:
                    run.wait()

    @hosts
    @pytest.mark.torture
    def test_unserve_and_rmmod_under_traffic(self, net, target, kind):
        with host_disk(kind, net, target) as disk:
            reader = storage.Reader(net.guest, target, disk)
            for cut in (target.stop, lambda: net.guest.rmmod("rfv_nvmet")):
                interrupt(net, disk, cut, target.start)
                reader.wait_progress()
            assert reader.failures() == 0

    @hosts
    @pytest.mark.torture
    def test_a_host_follows_a_resize_and_takes_no_other_disk(self, net, kind):
        """The target comes back with another disk, while the host has a write for the first."""
        guest = net.guest
        with ExitStack() as stack:
            first, other = (
                OurTarget(net.ours, stack.enter_context(loop(guest, f"{kind}-{name}", 1)),
                          address="0.0.0.0") for name in ("first", "other"))
            stack.enter_context(first)
            disk = stack.enter_context(host_disk(kind, net, first))
            guest.run(f"truncate -s 2M /run/{kind}-first; losetup -c {first.backing}")
            guest.wait_until(lambda: disk.read("size") == "4096", "the new size")

            since = guest.log_position()
            first.stop()
            wait_lost(net, disk)
            writer = guest.start(f"printf %512s y | dd of={disk.path} conv=nocreat oflag=direct")
            other.start()
            if kind == "linux":
                assert writer.wait(check=False).returncode
            else:
                guest.wait_log("cannot reconnect: -(ENXIO|6)$", since)
            other.stop()
            assert not guest.read(f"/run/{kind}-other").strip("\0")
            if kind == "ours":
                first.start()
                writer.wait()
                assert guest.read(f"/run/{kind}-first")[511] == "y"

    @pytest.mark.torture
    def test_deleting_its_network_namespace_unserves(self, net):
        net.guest.run("unshare -n rfv nvme serve :: nqn.2020-01.org.example /dev/ram0 --allow any")
        net.guest.wait_until(lambda: not net.guest.run("rfv nvme served").stdout, "it to go")


class AnyBridge:
    def test_a_second_controller_has_the_first_one_probed(self, net, target):
        with host_disk("linux", net, target, keep_alive=120) as disk:
            net.guest.write("/dev/nvme-fabrics", f"transport=rdma,traddr={target.address},"
                            f"host_traddr={net.linux.ipv4},nqn={NQN},duplicate_connect")
            net.guest.write("/sys/class/nvme/nvme1/delete_controller", "1")
            storage.fio_verify(net, target, disk, JOBS)


@pytest.mark.torture
class TestBridgeOnRxe(AnyBridge, AnyAdapter):
    driver = "rxe"


@pytest.mark.torture
class TestBridgeOnSiw(AnyBridge):
    driver = "siw"
