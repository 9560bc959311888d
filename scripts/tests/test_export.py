# SPDX-License-Identifier: GPL-2.0-only
"""Stock programs on our device, as a user who is not root, in a namespace, and facing rxe."""

import json
import re

import pytest

from rig.build import call
from rig.network import count_pings, tshark
from rig.topology import compile_program
from support.export import (NOBODY, PROGRAMS, add_link, delete_link, gid_index, let_users_in,
                            pingpong, rdma_core_tests, wait_tcp_listener)
from support.rping import counter, linux_pings, listing, start_linux_server, we_ping

pytestmark = pytest.mark.kernel("stock-6.12", torture=["latest"])

CASES = re.findall(r"\tCASE\((\w+)\)", (PROGRAMS / "verbs_cases.c").read_text())


@pytest.fixture(scope="module")
def both(veth):
    veth.add_rxe()
    gid_index(veth.linux)
    return veth


@pytest.fixture
def net(both):
    """Some tests take our device away."""
    if both.ours.device not in both.guest.listdir("/sys/class/infiniband"):
        add_link(both.ours)
        let_users_in(both.guest)
    return both


@pytest.fixture(params=["we-serve", "rxe-serves"])
def ends(request, net):
    """A server and a client."""
    return (net.ours, net.linux) if request.param == "we-serve" else (net.linux, net.ours)


def test_tools_show_the_device(net):
    info = net.ours.run(f"{NOBODY} ibv_devinfo -v -d rfv0").stdout
    assert "PORT_ACTIVE" in info and "::ffff:192.0.2.2, RoCE v2" in info
    assert "netdev veth-ours" in net.ours.run("rdma link show rfv0/1").stdout

    server = start_linux_server(net.ours, net.ours.ipv4)
    assert "comm rping" in net.ours.run("rdma resource show cm_id link rfv0/1").stdout
    linux_pings(net.linux, net.ours.ipv4)
    assert count_pings(server) == 3
    assert "type GSI" in net.ours.run("rdma resource show qp link rfv0/1").stdout
    statistics, = json.loads(net.ours.run("rdma -j statistic show link rfv0/1").stdout)
    assert 0 < statistics["received"] <= counter(net.guest, "rfv0", "soft", "received")


@pytest.mark.parametrize("case", CASES)
def test_verbs(net, case):
    program = compile_program(net.guest, PROGRAMS / "verbs_cases.c", "ibverbs")
    net.ours.run(["timeout", "30", program, "rfv0", case])


def test_rdma_cores_tests_pass_wherever_they_do_on_rxe(net):
    ours, log = rdma_core_tests(net.guest, net.ours)
    assert {*ours.values()} == {"ok", "skipped"}, log
    rxe, _ = rdma_core_tests(net.guest, net.linux)
    passed = {name for name in ours if ours[name] == "ok"}
    print(f"{len(passed)} of {len(ours)} pass; on rxe, {[*rxe.values()].count('ok')}")
    # The newest rxe has on-demand paging, which is not offered.
    wanted = {name for name in rxe if rxe[name] == "ok" and not name.startswith("test_odp.")}
    assert not wanted - passed, log
    assert passed > wanted


@pytest.mark.parametrize("kind, options", [
    ("rc", "-s 5000 -c"), ("rc", "-s 5000 -c -N"), ("uc", "-s 5000 -c"), ("ud", "-s 500 -c"),
    ("srq", "-s 5000 -c -q 4")])
def test_pingpong(ends, kind, options):
    output = pingpong(*ends, f"ibv_{kind}_pingpong", f"-e -n 50 {options}")
    assert output.count("50 iters in") == 2 and "invalid data" not in output


def test_tshark_objects_to_nothing_over_ipv6(net):
    with net.capture("export") as capture:
        for kind in ("uc", "ud"):
            pingpong(net.ours, net.linux, f"ibv_{kind}_pingpong", "-e -n 3 -s 1000 -m 256"
                     if kind == "uc" else "-e -n 3 -s 1000", version=6)
    ours = f"ipv6.src == {net.ours.ipv6} && infiniband"
    assert {opcode for opcode, in tshark(capture, ours, "infiniband.bth.opcode")} == {
        "32", "33", "34", "100"}
    # RoCEv2 leaves the UDP checksum out.
    assert tshark(capture, ours, "_ws.expert.message") == [["Illegal checksum value (0)"]] * 15


def test_rping(ends):
    server, client = ends
    for port, address in enumerate((server.ipv4, server.ipv6), 7300):
        job = server.start(f"{NOBODY} rping -s -a {address} -p {port} -S 5000 -v")
        server.wait_rdma_listener(port)
        assert count_pings(client.start(
            f"{NOBODY} rping -c -a {address} -p {port} -S 5000 -C 3 -V -v")) == 3
        assert count_pings(job) == 3


@pytest.mark.parametrize("program, port", [("ucmatose", 7471), ("udaddy", 7174)])
def test_rdma_cms_examples(ends, program, port):
    server, client = ends
    job = server.start(f"{NOBODY} {program} -c 2 -C 5")
    server.wait_rdma_listener(port)
    assert "return status 0" in client.run(f"{NOBODY} {program} -c 2 -C 5 -s {server.ipv4}").stdout
    assert "return status 0" in job.wait().stdout


def test_mckey(net):
    """The sender's host has a member too. rxe takes no packet of an IPv4 group."""
    mckey = f"{NOBODY} stdbuf -oL mckey -m 233.252.0.1 -b {net.ours.ipv4} -C 5"
    receiver = net.ours.start(mckey)
    receiver.wait_output("joined")
    with net.capture("mckey") as capture:
        assert "return status 0" in net.ours.run(f"{mckey} -s").stdout
    assert "return status 0" in receiver.wait().stdout
    assert len(tshark(capture, "ip.dst == 233.252.0.1 && infiniband.bth.destqp == 0xffffff")) == 5


@pytest.mark.parametrize("program, options", [
    ("ib_write_bw", "-s 65536"), ("ib_read_bw", "-s 65536"), ("ib_send_bw", "-s 64 -I 64 -e"),
    ("ib_atomic_bw", "-A FETCH_AND_ADD")])
@pytest.mark.parametrize("we_serve", [False, pytest.param(True, marks=pytest.mark.torture)])
def test_perftest(net, program, options, we_serve):
    ends = (net.ours, net.linux) if we_serve else (net.linux, net.ours)
    output = pingpong(*ends, program, f"-F -n 100 -t 16 {options}")
    assert re.search(r"\n *\d+ +100 +\d", output), output


@pytest.mark.torture
def test_open_mpi_over_ucx(net):
    program = net.guest.share / "allreduce"
    call("mpicc", "-o", program, PROGRAMS / "allreduce.c")
    before = counter(net.guest, "rfv0", "soft", "received")
    output = net.ours.run(
        f"ulimit -l unlimited; HOME=/tmp UCX_TLS=rc_verbs,ud_verbs,self UCX_NET_DEVICES=rfv0:1 "
        f"UCX_IB_GID_INDEX={gid_index(net.ours)} {NOBODY} mpirun -n 2 --oversubscribe "
        f"--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self {program}",
        cwd=net.guest.share, timeout=900).stdout
    assert output.count("of 2: 0 wrong") == 2
    assert counter(net.guest, "rfv0", "soft", "received") - before > 4 * 100000 // 1024


def test_both_stacks_serve_and_a_port_goes_to_the_first(net):
    ours = net.ours
    ours.run(f"rfv ping listen {ours.ipv4} -p 7400")
    server = start_linux_server(ours, ours.ipv4, 7401)
    assert "rdma_bind_addr" in ours.run("rping -s -a :: -p 7400", check=False).stderr
    assert "in use" in ours.run("rfv ping listen :: -p 7401", check=False).stderr

    linux_pings(net.linux, ours.ipv4, 7400)
    we_ping(ours, ours.ipv4, 7401)
    assert count_pings(server) == 3
    assert "REJECTED, error 8" in net.linux.run(f"rping -c -a {ours.ipv4} -p 7402",
                                                check=False).stderr
    ours.run("rfv ping stop")
    server = start_linux_server(ours, ours.ipv4, 7400)
    linux_pings(net.linux, ours.ipv4, 7400)
    assert count_pings(server) == 3


@pytest.mark.parametrize("fault", ["drop rfv0 SEND", "delay rfv0 SEND --ms 50"])
def test_rfv_fault_reaches_a_stock_program(net, fault):
    before = counter(net.guest, "rfv0", "soft", "resent")
    net.ours.run(f"rfv fault {fault} --rate 5 --seed 1")
    try:
        output = pingpong(net.linux, net.ours, "ibv_rc_pingpong", "-e -n 30 -s 20000 -c")
    finally:
        net.ours.run("rfv fault clear rfv0")
    assert output.count("30 iters in") == 2 and "invalid data" not in output
    assert counter(net.guest, "rfv0", "soft", "resent") > before


def test_port_events_are_passed_on(net):
    """A smaller MTU than any packet needs takes our port down, and leaves rxe alone."""
    watch = net.ours.start("stdbuf -oL ibv_asyncwatch -d rfv0")
    watch.wait_output("async event FD")
    net.ours.ip("link set veth-ours mtu 300")
    watch.wait_output("IBV_EVENT_PORT_ERR")
    net.ours.ip("link set veth-ours mtu 1500",
                f"address add {net.ours.ipv6}/64 dev veth-ours nodad")
    watch.wait_output("IBV_EVENT_PORT_ACTIVE")
    watch.stop()


@pytest.mark.parametrize("how", ["rdma link delete rfv0", "rfv link del rfv0",
                                 "rfv fault remove rfv0", "rmmod rfv_export"])
def test_removal_waits_for_no_process(net, how):
    """The program polls a queue that it has mapped, and goes on doing so."""
    options = "-F -s 8192 --run_infinitely -D 1"
    server = net.linux.start(f"ib_write_bw -d rxe0 -x {gid_index(net.linux)} {options}")
    wait_tcp_listener(net.linux, 18515)
    before = counter(net.guest, "rfv0", "soft", "sent")
    client = net.ours.start(f"ib_write_bw -d rfv0 -x {gid_index(net.ours)} {options} "
                            f"{net.linux.ipv4}")
    net.guest.wait_until(lambda: counter(net.guest, "rfv0", "soft", "sent") > before + 500)
    net.ours.run(how, timeout=120)
    net.guest.wait_until(lambda: net.guest.listdir("/sys/class/infiniband") == ["rxe0"])
    assert not listing(net.guest, "devices")
    net.guest.wait_until(lambda: not listing(net.guest, "objects", client="programs"))
    client.stop()
    server.stop()


def test_a_link_that_is_there_is_exported_and_withdrawn(net):
    ours = net.ours
    delete_link(ours)
    net.add_rfv()
    ours.run("rfv ping listen :: -p 7400")
    ours.run("rfv link export rfv0")
    assert "rdma_bind_addr" in ours.run("rping -s -p 7400", check=False).stderr
    for node, line, cause in (
            (ours, "rfv link export rfv0", "exported already"),
            (ours, "rfv link export absent", "no such link"),
            (ours, "rfv link unexport absent", "not exported"),
            (ours, "rdma link add other type refverbs netdev veth-ours", "busy"),
            (ours, "rdma link add other type refverbs netdev lo", "medium"),
            (net.guest, "rfv link add other ibdev rfv0", "a Refverbs device already")):
        job = node.run(line, check=False)
        assert job.returncode and cause in job.stderr, job

    for withdraw in ("rdma link delete rfv0", "rfv link export rfv0; rfv link unexport rfv0"):
        ours.run(withdraw)
        assert net.guest.listdir("/sys/class/infiniband") == ["rxe0"]
        linux_pings(net.linux, ours.ipv4, 7400)
    ours.run("rfv ping stop")
    net.remove_rfv()


def test_rxe_comes_and_goes_beside_us(net):
    """Last, since it takes the peer away. rxe looks at each interface that comes up."""
    net.guest.rmmod("rdma_rxe")
    net.guest.wait_until(lambda: net.guest.listdir("/sys/class/infiniband") == ["rfv0"])
    net.guest.modprobe("rdma_rxe")
    net.ours.ip("link set veth-ours mtu 2000", "link set veth-ours down", "link set veth-ours up")
    net.add_rxe()
    gid_index(net.ours)
    server = start_linux_server(net.ours, net.ours.ipv4)
    linux_pings(net.linux, net.ours.ipv4)
    assert count_pings(server) == 3
    delete_link(net.ours)
    assert not listing(net.guest, "devices")
