# SPDX-License-Identifier: GPL-2.0-only
"""Listings, traces and the cap on objects, on a kernel with no debugging."""

import json
import re

import pytest

from support.rping import linux_pings

pytestmark = pytest.mark.kernel("stock-6.12")
TRACING = "/sys/kernel/tracing"
MAX_OBJECTS = "/sys/module/rfv_core/parameters/max_objects"


@pytest.fixture
def server(net):
    net.ours.run(f"rfv ping listen {net.ours.ipv4}")
    yield
    net.ours.run("rfv ping stop")


def test_res_shows_a_forgotten_listener(net, server):
    line, = [line for line in net.ours.run("rfv res show").stdout.splitlines()
             if "kind listener" in line]
    assert "client ping-server state open count 1" in line
    listener, = [item for item in json.loads(net.ours.run("rfv res show --json").stdout)
                 if item["kind"] == "listener"]
    assert line.startswith(f"id {listener['id']} ")
    assert (listener["count"], listener["held"], listener["device"]) == (1, "cm:1", "rfv0")


def test_stat_counts_a_connection(net, server):
    def established():
        sets = json.loads(net.ours.run("rfv stat show --json").stdout)
        return next(item for item in sets if item["group"] == "cm")["established"]

    before = established()
    linux_pings(net.linux, net.ours.ipv4)
    assert established() == before + 1
    text = net.ours.run("rfv stat show").stdout
    assert f"    established {before + 1}\n" in text and " 0\n" not in text


def test_every_get_in_the_trace_has_its_put(net):
    guest = net.guest
    guest.modprobe("rfv_ping")
    guest.run(f"[ -e {TRACING}/trace ] || mount -t tracefs tracefs {TRACING}")
    guest.write(f"{TRACING}/trace", "\n")
    guest.write(f"{TRACING}/events/rfv/enable", "1")
    net.ours.run(f"rfv ping listen {net.ours.ipv4}")
    linux_pings(net.linux, net.ours.ipv4)
    net.ours.run("rfv ping stop")
    guest.write(f"{TRACING}/events/rfv/enable", "0")
    trace = guest.read(f"{TRACING}/trace")

    conn, = re.findall(r"kind=conn id=(\d+) count=1 step=open", trace)
    assert re.findall(rf"rfv_object_state: kind=conn id={conn} count=\d+ step=(\w+)", trace) == [
        "open", "closing", "stopped", "closed", "released"]
    gets, puts = (sorted(re.findall(rf"rfv_object_{what}: kind=conn id={conn} .* why=(.*)", trace))
                  for what in ("get", "put"))
    assert "cm" in gets and sorted([*gets, "creator"]) == puts


def test_a_client_at_its_cap_is_refused(net):
    usual = net.guest.read(MAX_OBJECTS)
    net.guest.write(MAX_OBJECTS, "2")
    ping = net.ours.run(f"rfv ping {net.linux.ipv4}", check=False)
    net.guest.write(MAX_OBJECTS, usual)
    assert ping.returncode == 1 and "too many objects" in ping.stderr, ping
    assert "objects_refused 1" in net.ours.run("rfv stat show").stdout
