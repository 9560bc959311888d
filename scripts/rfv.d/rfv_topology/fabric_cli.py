# SPDX-License-Identifier: GPL-2.0-only
"""The commands for simulated subnets. fabric.sh has their help, and loads the modules."""

import argparse
import json
import sys
import time
from pathlib import Path

from . import perf, signals
from .cli import Parser, between, load
from .dump import write_dump
from .model import MAX_LANES, TopologyError
from .simulator import CONFIGFS, DEBUGFS, Fabric, read_pairs, write

POLL_SECONDS = 0.2
DEADLOCK_SECONDS = 2    # far longer than the lifetime that ends a loop after a rerouting


def fabric_parser() -> Parser:
    parser = Parser("fabric", add_help=False)
    parser.add_argument("NAME", type=Fabric)
    return parser


def listing_parser() -> Parser:
    parser = fabric_parser()
    parser.add_argument("-j", "--json", action="store_true")
    return parser


def print_json(listing: object) -> None:
    print(json.dumps(listing, indent=2))


def manager_parser() -> Parser:
    parser = fabric_parser()
    parser.add_argument("--lanes", type=between(1, MAX_LANES))
    parser.add_argument("--min-hop", dest="method", action="store_const", const="min-hop",
                        default="lash")
    parser.add_argument("--grh", action="store_true")
    parser.add_argument("--manager")
    parser.add_argument("--priority", type=between(0, 15), default=0)
    return parser


def print_routing(fabric: Fabric) -> None:
    status = fabric.manager_status()
    if status["role"] != "master":
        print(f"role {status['role']}\nleader {status['leader']}")
        return
    print(f"switches {status['switches']}\nhosts {status['hosts']}\nlanes {status['lanes']}")
    if status["longer"] != "0":
        print("longer", status["longer"])
    if missing := len(fabric.stations) - int(status["switches"]) - int(status["hosts"]):
        print(f"unreachable {missing}")


def manage(fabric: Fabric, args: argparse.Namespace) -> None:
    host, lanes = fabric.host(args.manager), fabric.value("lanes")
    with signals.held():
        fabric.stop_manager()
        fabric.start_manager(host, args.method, min(lanes, args.lanes or lanes), args.grh,
                             args.priority)
    fabric.sweep()
    print_routing(fabric)


def add_command(words: list[str]) -> None:
    parser = manager_parser()
    parser.add_argument("FILE")
    parser.add_argument("--credits", type=between(34, 2048), default=64)
    parser.add_argument("--no-manager", action="store_true")
    args = parser.parse_args(words)

    topology = load(args.FILE)
    if not any(adapter.peers for adapter in topology.adapters):
        raise TopologyError(f"{args.FILE}: no adapter is cabled, and the subnet manager needs one")
    with signals.held():
        args.NAME.create(topology, args.lanes or 8, args.credits)
        try:
            with signals.allowed():
                args.NAME.build(topology)
                if not args.no_manager:
                    manage(args.NAME, args)
        except BaseException:
            args.NAME.delete()
            raise


def manage_command(words: list[str]) -> None:
    parser = manager_parser()
    parser.add_argument("--stop", action="store_true")
    args = parser.parse_args(words)
    if args.stop:
        args.NAME.need_manager()
        args.NAME.stop_manager()
    else:
        manage(args.NAME, args)


def show_nodes(fabric: Fabric) -> None:
    for station in fabric.stations:
        print("switch" if station.is_switch else "host", station.name, "lid", station.lid,
              "gid", station.gid, *["failed"] * station.failed)
        if station.name != f"{fabric.name}.{station.description}":
            print("    description", repr(station.description))
        for number, link in station.links.items():
            print(f"    port {number} {link.state} to {fabric.stations[link.node].name}:"
                  f"{link.port}")


def describe_nodes(fabric: Fabric) -> list[dict[str, object]]:
    return [{"kind": "switch" if station.is_switch else "host", "name": station.name,
             "lid": station.lid, "gid": station.gid, "failed": station.failed,
             "description": station.description,
             "ports": [{"port": number, "state": link.state,
                        "to": f"{fabric.stations[link.node].name}:{link.port}"}
                       for number, link in station.links.items()]}
            for station in fabric.stations]


def status_lines(fabric: Fabric) -> list[str]:
    lines = [line for line in fabric.lines("status") if not line.startswith("is_sm ")]
    if others := [name for name in fabric.managers() if name != fabric.manager]:
        lines.insert(0, " ".join(["other_managers", *others]))
    if not fabric.manager:
        return [f"state {'managed by another' if others else 'unmanaged'}", *lines]
    status = fabric.manager_status()
    state = fabric.trouble() or ("up" if status["role"] == "master" else "managed by another")
    return [f"state {state}", f"manager {fabric.manager}",
            *(f"{name} {status.get(name, 'none')}"
              for name in ("role", "priority", "method", "switches", "hosts", "load", "longer",
                           "multicast_lane", "groups", "sweeps", "routings", "traps")),
            f"lanes_used {status['lanes']}", *lines]


def describe_status(fabric: Fabric) -> dict[str, object]:
    pairs = [line.split(" ", 1) for line in status_lines(fabric)]
    return {**{name: int(text) if text.isdigit() else text for name, text in pairs},
            "deadlock": [text for name, text in pairs if name == "deadlock"]}


def show_command(words: list[str]) -> None:
    parser = listing_parser()
    parser.add_argument("--nodes", action="store_true")
    args = parser.parse_args(words)
    fabric = args.NAME
    if args.json:
        print_json(describe_nodes(fabric) if args.nodes else describe_status(fabric))
    elif args.nodes:
        show_nodes(fabric)
    else:
        print(*status_lines(fabric), sep="\n")


def change(words: list[str], working: bool) -> None:
    parser = fabric_parser()
    parser.add_argument("PLACE", nargs="+")
    parser.add_argument("--no-wait", action="store_true")
    args = parser.parse_args(words)
    fabric = args.NAME

    with signals.held():
        for station, port in [fabric.place(text) for text in args.PLACE]:
            what = f"cannot change {station.name}"
            if port is None:
                fabric.command("power", f"{station.index} {working:d}", what)
            else:
                fabric.command("link", f"{station.index} {port} {working:d}", what)
    if fabric.manager and not args.no_wait:
        fabric.sweep()
        print_routing(fabric)


def dump_command(words: list[str]) -> None:
    parser = fabric_parser()
    parser.add_argument("DIR", type=Path)
    args = parser.parse_args(words)
    write_dump(args.DIR, *args.NAME.routed())


def path_command(words: list[str]) -> None:
    parser = listing_parser()
    parser.add_argument("FROM")
    parser.add_argument("TO")
    args = parser.parse_args(words)
    fabric = args.NAME
    source, target = fabric.host(args.FROM), fabric.station(args.TO)

    reply = perf.query(source, target, perf.GET, perf.CLASS_PORT_INFO)
    tables = fabric.tables()
    hops: list[str] = []
    station, port = source, next(iter(source.links))
    while station is not target and port in station.links and len(hops) < len(tables):
        hops.append(f"{station.name}:{port}")
        station = fabric.stations[station.links[port].node]
        port = int.from_bytes(tables[station.index][reply.lid:reply.lid + 1], "big")
    if args.json:
        print_json({"gid": target.gid, "lid": reply.lid, "sl": reply.sl, "ports": hops})
    else:
        print(f"gid {target.gid}\nlid {reply.lid}\nsl {reply.sl}\nports", *hops)


def counters_command(words: list[str]) -> None:
    parser = listing_parser()
    parser.add_argument("PLACE", nargs="+")
    parser.add_argument("--from", dest="source")
    parser.add_argument("--reset", action="store_true")
    args = parser.parse_args(words)
    fabric = args.NAME
    source = fabric.host(args.source)

    places = [fabric.place(text) for text in args.PLACE]
    if args.json:
        print_json([{"name": station.name, "lid": station.lid, "port": port,
                     **perf.port_counters(source, station, port)} for station, port in places])
    for station, port in places:
        if not args.json:
            counters = perf.port_counters(source, station, port)
            print(f"# Port counters: {station.name} Lid {station.lid} port {port or 'all'}")
            for name, value in counters.items():
                print(f"{name + ':':.<33}{value}")
        if args.reset:
            sys.stdout.flush()      # what cannot be shown is not cleared
            perf.reset_counters(source, station, port)


def redirect_command(words: list[str]) -> None:
    parser = fabric_parser()
    parser.add_argument("AGENT")
    parser.add_argument("HOST", nargs="?")
    parser.add_argument("--by-gid", action="store_true")
    args = parser.parse_intermixed_args(words)
    fabric = args.NAME
    target = args.HOST and fabric.host(args.HOST)
    verb, how = "redirect" if target else "serve", "gid" if args.by_gid else "lid"
    what, causes = f"cannot redirect {args.AGENT}", {"ENETDOWN": f"{args.HOST} is not active"}

    if args.AGENT == "sa":
        fabric.manager_command(verb, f"{target.name} {how}" if target else "", what, **causes)
    else:
        where = f" {target.index} {how}" if target else ""
        fabric.command(verb, f"{fabric.host(args.AGENT).index}{where}", what, **causes)


def capture_command(words: list[str]) -> None:
    parser = fabric_parser()
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("PLACE", nargs="?")
    choice.add_argument("--save", type=Path)
    args = parser.parse_args(words)
    fabric = args.NAME

    if not args.save:
        station, port = fabric.place(args.PLACE)
        if port is None:
            raise TopologyError(f"name a port of the switch, as in {args.PLACE}:1")
        fabric.command("capture", f"{station.index} {port}", "cannot capture",
                       EBUSY="a capture is running; end it with --save")
        return

    if not any(line.startswith("captured ") for line in fabric.lines("status")):
        raise TopologyError(f"{fabric.name} has no capture")
    fabric.command("freeze", "", "cannot end the capture")
    args.save.write_bytes((fabric.directory / "capture").read_bytes())
    print(f"captured {fabric.value('captured')}\nnot_captured {fabric.value('not_captured')}")
    fabric.command("discard", "", "cannot end the capture")


def await_traffic(fabric: Fabric, messages: int, timeout: int) -> None:
    """Return when all is delivered; raise if that will not happen."""
    delivered, loops = 0, fabric.value("loops")
    last_delivery = last_loop = time.monotonic()
    while True:
        status, now = read_pairs(DEBUGFS / "alltoall"), time.monotonic()
        if not status:
            raise TopologyError("the traffic was stopped")
        if status["corrupt"] != "0":
            raise TopologyError("a message arrived damaged or out of order")
        if int(status["slowest"]) >= messages > 0:
            return
        if delivered != int(status["delivered"]):
            delivered, last_delivery = int(status["delivered"]), now
        deadlocks = fabric.deadlocks()
        if loops != fabric.value("loops") or not deadlocks:
            loops, last_loop = fabric.value("loops"), now
        if now - last_loop > DEADLOCK_SECONDS:
            raise TopologyError(f"{fabric.name}: {deadlocks[0]}")
        if now - last_delivery > timeout:
            raise TopologyError(f"nothing was delivered for {timeout} seconds")
        time.sleep(POLL_SECONDS)


def traffic_command(words: list[str]) -> None:
    parser = fabric_parser()
    parser.add_argument("HOST", nargs="*")
    parser.add_argument("--messages", type=between(0, 2**32 - 1), default=100)
    parser.add_argument("--size", type=between(1, 16384), default=4096)
    parser.add_argument("--timeout", type=between(1, 86400), default=60)
    args = parser.parse_intermixed_args(words)
    fabric = args.NAME
    hosts = [fabric.host(name) for name in args.HOST] or fabric.hosts
    if not 2 <= len(hosts) <= 64:
        raise TopologyError(f"traffic needs 2 to 64 hosts, not {len(hosts)}; name them")
    for host in hosts:
        if (state := next(iter(host.links.values())).state) != "active":
            raise TopologyError(f"the port of {host.name} is {state}; name the hosts to use")

    with signals.held():
        write(CONFIGFS / "rfv_alltoall/start",
              " ".join([str(args.messages), str(args.size), *(host.name for host in hosts)]),
              "cannot start the traffic", EBUSY="other traffic is running")
        try:
            with signals.allowed():
                await_traffic(fabric, args.messages, args.timeout)
        finally:
            totals = (DEBUGFS / "alltoall").read_text()
            write(CONFIGFS / "rfv_alltoall/stop", "1", "cannot stop the traffic")
            sys.stdout.write(totals)


COMMANDS = {
    "add": add_command,
    "capture": capture_command,
    "counters": counters_command,
    "dump": dump_command,
    "fail": lambda words: change(words, working=False),
    "manage": manage_command,
    "path": path_command,
    "redirect": redirect_command,
    "repair": lambda words: change(words, working=True),
    "show": show_command,
    "traffic": traffic_command,
}
