# SPDX-License-Identifier: GPL-2.0-only
"""Linux's own ULPs on our device. They, and rxe, want the initial namespace: hence two guests."""

import signal

import pytest

from rig.machine import Frame, Hardware
from rig.network import End
from support.export import add_link, delete_link, let_users_in, pingpong
from support.linux_ulps import STORE_MIB, Nfs, Nvme, Srp
from support.rping import counter

pytestmark = pytest.mark.kernel("stock-6.12", torture=["latest"])


@pytest.fixture(scope="module")
def hosts(pool, kernel, tmp_path_factory):
    hardware = Hardware(link=tmp_path_factory.mktemp("export") / "link", memory=512)
    with pool.borrow(kernel, hardware, "ours") as one, pool.borrow(kernel, hardware, "rxe") as two:
        ours, rxe = End(one, "", "eth0", "rfv0", 2), End(two, "", "eth0", "rxe0", 1)
        for end, kind in ((ours, "refverbs"), (rxe, "rxe")):
            end.bring_up(mtu=9000)
            end.run(f"modprobe brd rd_nr=1 rd_size={STORE_MIB * 1024}")
            add_link(end, kind)
        yield {"ours": ours, "rxe": rxe}


def digest(node, path, flags=""):
    return node.run(f"dd if={path} bs=1M count=2 {flags} status=none | md5sum").stdout


def write_and_verify(ulp, path):
    """In large and in small blocks, which go different ways; on both ends."""
    client = ulp.client
    client.run(f"head -c 2M /dev/urandom >/run/data; "
               f"dd if=/run/data of={path} bs=1M oflag=direct conv=notrunc,fsync; "
               f"head -c 16K /dev/urandom | dd of=/run/data conv=notrunc; "
               f"dd if=/run/data of={path} bs=1K count=16 oflag=direct conv=notrunc,fsync")
    written = digest(client, "/run/data")
    assert digest(ulp.server, ulp.store, "iflag=nocache" if ulp.store.startswith("/run") else
                  "iflag=direct") == written
    assert digest(client, path, "iflag=direct") == written
    return written


def sent(ours):
    return counter(ours.guest, "rfv0", "soft", "sent")


QUICK = [(Nvme, "ours", "rxe"), (Nvme, "rxe", "ours")]
EVERY = [(kind, *roles) for kind in (Nvme, Nfs, Srp)
         for roles in (("ours", "rxe"), ("rxe", "ours"), ("ours", "ours"))]


@pytest.mark.parametrize("kind, server, client", [
    pytest.param(*row, marks=[] if row in QUICK else pytest.mark.torture) for row in EVERY])
def test_data_survives_loss_and_the_deletion_of_the_link(hosts, kind, server, client):
    ours, ulp = hosts["ours"], kind(hosts[server], hosts[client])
    ulp.serve()
    path = ulp.attach()
    write_and_verify(ulp, path)

    ours.run("rfv fault drop rfv0 RC --rate 1 --seed 3")
    written = write_and_verify(ulp, path)
    assert "hits 0" not in ours.run("rfv fault show; rfv fault clear").stdout

    before = sent(ours)
    reader = ulp.client.start(f"while dd if={path} bs=64K iflag=direct status=none >/dev/null; "
                              "do :; done")
    ours.wait_until(lambda: sent(ours) > before + 100, "traffic")
    delete_link(ours)
    add_link(ours)
    reader.machine.send(Frame.SIGNAL, reader.number, signal.SIGKILL)
    ulp.detach()
    reader.wait(check=False)
    ulp.unserve()

    ulp.serve()
    assert digest(ulp.client, ulp.attach(), "iflag=direct") == written
    ulp.detach()
    ulp.unserve()


@pytest.mark.kernel("stock-6.1", "latest")
def test_a_ulp_and_a_program_run_on_other_kernels(guest):
    guest.reusable = False
    guest.modprobe("veth")
    guest.ip("link add veth0 type veth peer name veth1", "link set veth1 up")
    ours = End(guest, "", "veth0", "rfv0", 2)
    ours.bring_up()
    ours.run(f"modprobe brd rd_nr=1 rd_size={STORE_MIB * 1024}")
    add_link(ours)
    ulp = Nvme(ours, ours)
    ulp.serve()
    write_and_verify(ulp, ulp.attach())
    ulp.detach()
    ulp.unserve()

    let_users_in(guest)
    assert pingpong(ours, ours, "ibv_rc_pingpong", "-e -n 20 -c").count("20 iters in") == 2
    delete_link(ours)
