# SPDX-License-Identifier: GPL-2.0-only
"""A program's MADs on the debug kernel: long ones, to and from Linux's RMPP, and damaged ones."""

import pytest

from rfv_topology.generate import generate
from support.infiniband import GET_TABLE, NODE_RECORD, Infiniband
from support.subnet import pairs


@pytest.fixture
def subnet(guest):
    """Linux is at host1, and a native server that sends all back is at host2."""
    subnet = Infiniband(guest)
    subnet.bring_up(generate("ring", "3"), "ours", "host1")
    guest.run("modprobe rfv_mad_echo device=f.host2")
    yield subnet
    guest.rmmod("rfv_mad_echo")
    subnet.clear()


def test_long_messages_go_between_the_stacks(subnet):
    stations = subnet.stations()
    ask = subnet.umad("host1", "ask", stations["host2"].lid)
    lengths = ["1", "215", "216", "217", "432", "50000"]
    assert subnet.run(ask + lengths).split() == lengths
    # Linux does not tell a program that its message was refused.
    subnet.start(ask + [300000])
    subnet.guest.wait_until(lambda: subnet.counter("host2", "mad", "drop_rmpp_limit"), "a STOP")

    request = bytes([1, 0x30, 1, 2]) + bytes(35) + bytes([1]) + bytes(range(250)) * 7
    assert subnet.query(stations["host0"], stations["host1"], request)[4:6] == bytes([0, 0x0c])
    subnet.await_output(subnet.start(subnet.umad("host1", "serve")), "serving")
    assert subnet.query(stations["host0"], stations["host1"], request)[37:] == request[37:]


@pytest.mark.torture
def test_long_messages_survive_loss(subnet):
    subnet.guest.run("rfv fault drop f.host1 --rate 1 --seed 1; "
                     "rfv fault drop f.host2 --rate 1 --seed 2")
    assert subnet.run(subnet.umad("host1", "ask", subnet.lids()["host2"], 60000)) == "60000\n"
    assert "hits 0" not in subnet.run("rfv fault show; rfv fault clear")


@pytest.mark.parametrize("seed, rounds", [(1, 1500),
                                          pytest.param(2, 30000, marks=pytest.mark.torture)])
def test_damaged_mads_get_a_status_or_a_counted_drop(subnet, seed, rounds):
    def fuzz(mode):
        return pairs(subnet.run(subnet.umad("host1", "fuzz", seed, rounds, 6, mode), timeout=1800))

    stations = subnet.stations()
    result = fuzz("get")
    assert result["sent"] > rounds / 2 and result["answered"] > result["refused"] > rounds / 50
    for name in ("drop_rmpp_malformed", "drop_rmpp_stray"):
        assert subnet.counter("host2", "mad", name) > 0
    status, nodes = subnet.ask_sa(stations["host2"], stations["host0"], GET_TABLE, NODE_RECORD)
    assert (status, len(nodes)) == (0, 6)

    # Whoever may send SMPs may rewrite the subnet, so now only the kernel has to survive.
    assert fuzz("set")["answered"] > 0
