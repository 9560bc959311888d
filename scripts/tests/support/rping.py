# SPDX-License-Identifier: GPL-2.0-only
"""Pings that check their own outcome, and the core's listings, for tests of the RoCE link."""

from contextlib import contextmanager

from rig.network import count_pings

DEBUGFS = "/sys/kernel/debug/refverbs"


def linux_pings(node, address, port=7174, size=64, count=3):
    ping = node.start(f"rping -c -a {address} -p {port} -S {size} -C {count} -V -v".split())
    assert count_pings(ping) == count, ping


def start_linux_server(node, address, port=7174, size=64):
    """It serves one connection."""
    server = node.start(f"rping -s -a {address} -p {port} -S {size} -v".split())
    node.wait_rdma_listener(port)
    return server


def we_ping(node, address, port=7174, size=64, count=3):
    output = node.run(f"rfv ping {address} -p {port} -S {size} -C {count}".split()).stdout
    assert f" {count} pings of {size} bytes verified" in output
    return output


def listing(guest, name, **wanted):
    """The lines of "name value" pairs that have the wanted values."""
    lines = (line.split() for line in guest.read(f"{DEBUGFS}/{name}").splitlines())
    items = (dict(zip(words[::2], words[1::2])) for words in lines)
    return [item for item in items if wanted.items() <= item.items()]


def counter(guest, device, group, name):
    return int(listing(guest, "counters", device=device, group=group)[0][name])


@contextmanager
def cm_parameter(guest, name, value):
    guest.modprobe("rfv_cm")
    path = f"/sys/module/rfv_cm/parameters/{name}"
    usual = guest.read(path)
    guest.write(path, str(value))
    yield
    guest.write(path, usual)
