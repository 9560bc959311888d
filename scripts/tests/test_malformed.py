# SPDX-License-Identifier: GPL-2.0-only
"""A malformed or unauthorised packet is dropped or NAKed, is counted, and touches no memory.

support/bad_peer.py has the packets, under the same names.
"""

import json
from pathlib import Path

import pytest

DROPPED, INVALID, DENIED = "none", "invalid request", "access error"

# The answer, and the bytes of the target's arena that change
GOOD = {
    "good write": ("ack", [1024, 1088]),
    "good write at the end": ("ack", [3008, 3072]),
    "good send": ("ack", [7168, 7232]),
    "good read": ("data", None),
}

# The answer, and the counter
BAD = {
    "wrong ICRC": (DROPPED, "roce.drop_icrc"),
    "damaged payload": (DROPPED, "roce.drop_icrc"),
    "damaged IP ID": (DROPPED, "roce.drop_icrc"),
    "IP options": (DROPPED, "roce.drop_headers"),
    "half a BTH": (DROPPED, "roce.drop_short"),
    "half a RETH": (DROPPED, "soft.drop_length"),
    "pad longer than the payload": (DROPPED, "soft.drop_length"),
    "transport version": (DROPPED, "soft.drop_opcode"),
    "wrong P_Key": (DROPPED, "soft.drop_pkey"),
    "wrong source": (DROPPED, "soft.drop_source"),
    "no such QP": (DROPPED, "soft.drop_no_qp"),
    "PSN from the future": (DROPPED, "soft.kept"),
    "CNP with a payload": (DROPPED, "soft.drop_length"),

    "longer than its RETH": (INVALID, "soft.drop_length"),
    "shorter than its RETH": (INVALID, "soft.drop_length"),
    "longer than the MTU": (INVALID, "soft.drop_length"),
    "short first packet": (INVALID, "soft.drop_length"),
    "middle with no first": (INVALID, "soft.drop_opcode"),
    "last with no first": (INVALID, "soft.drop_opcode"),
    "longer than the receive": (INVALID, "soft.drop_length"),

    "stale key": (DENIED, "soft.drop_key"),
    "key 0": (DENIED, "soft.drop_key"),
    "key of another PD": (DENIED, "soft.drop_pd"),
    "read in another PD": (DENIED, "soft.drop_pd"),
    "before the region": (DENIED, "soft.drop_bounds"),
    "past the region": (DENIED, "soft.drop_bounds"),
    "first packet of too much": (DENIED, "soft.drop_bounds"),
    "address that wraps": (DENIED, "soft.drop_bounds"),
    "read past the region": (DENIED, "soft.drop_bounds"),
    "write without the right": (DENIED, "soft.drop_rights"),
    "read without the right": (DENIED, "soft.drop_rights"),
    "atomic without the right": (DENIED, "soft.drop_rights"),

    "MAD with the wrong Q_Key": (DROPPED, "mad.drop_qkey"),
    "MAD of another version": (DROPPED, "mad.drop_base_version"),
    "half a MAD": (DROPPED, "soft.drop_length"),
}


@pytest.fixture(scope="module")
def results(veth):
    """The peer takes rxe's place. Python is slow to start, so it makes all attempts in one run."""
    if "rdma_rxe" in veth.guest.modules():
        veth.guest.rmmod("rdma_rxe")
    veth.add_rfv()
    veth.ours.run("modprobe rfv_target")
    peer = veth.linux.run(["python3", "-S", Path(__file__).parent / "support/bad_peer.py"])
    return json.loads(peer.stdout)


@pytest.mark.parametrize("name", GOOD)
def test_good_packet_is_carried_out(results, name):
    assert (results[name]["answer"], results[name]["changed"]) == GOOD[name]


@pytest.mark.parametrize("name", BAD)
def test_bad_packet_is_refused(results, name):
    answer, counter = BAD[name]
    assert results[name]["answer"] == answer
    assert counter in results[name]["counted"]
    assert results[name]["changed"] is None


def test_another_connection_is_unharmed(results):
    assert results["bystander"]["answer"] == "none", "only its good READ is answered"
    assert set(results) == {*GOOD, *BAD, "bystander"}
