# SPDX-License-Identifier: GPL-2.0-only
"""The commands that need no kernel. Their help is in route.sh and fabric.sh."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from . import netfile, signals
from .draw import draw
from .dump import write_dump, write_lfts
from .generate import FAMILIES, generate
from .model import MAX_CABLES, MAX_LANES, MAX_PORTS, Port, Topology, TopologyError
from .progress import progress
from .router import Method, Routing, route

PIECES_SHOWN = 8


class Parser(argparse.ArgumentParser):
    """Fails in one line, as the rest of rfv does."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"rfv: {message}; see 'rfv {self.prog} --help'\n")


def between(low: int, high: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}, not {text}")
        return int(text)

    return number


def warn(text: str) -> None:
    print(f"rfv: {text}", file=sys.stderr)


def load(name: str) -> Topology:
    topology = netfile.load(name)
    for note in topology.notes:
        warn(note)
    return topology


def routing_parser(command: str) -> Parser:
    parser = Parser(command, add_help=False)
    parser.add_argument("FILE")
    parser.add_argument("--lanes", type=between(1, MAX_LANES))
    methods = parser.add_mutually_exclusive_group()
    for option, method in (("--quick", Method.QUICK), ("--fit", Method.FIT),
                           ("--min-hop", Method.MIN_HOP)):
        methods.add_argument(option, dest="method", action="store_const", const=method,
                             default=Method.FEWEST)
    return parser


def count_ends(ends: list[Port]) -> dict[str, int]:
    switches = sum(port.node.is_switch for port in ends)
    return {"switches": switches, "hosts": len(ends) - switches}


def report_pieces(pieces: list[list[Port]]) -> None:
    warn(f"the subnet is in {len(pieces)} pieces, with no path from one to another")
    for piece in pieces[:PIECES_SHOWN]:
        counts = ", ".join(f"{name} {count}" for name, count in count_ends(piece).items())
        warn(f"the piece of {piece[0].node.description!r} ({piece[0].guid:#018x}): {counts}")


def summary(routing: Routing, pieces: int) -> dict[str, object]:
    return {"lanes": routing.lanes, "seconds": routing.seconds,
            "geometry": routing.geometry or None, **count_ends(list(routing.tables.lids)),
            "pieces": pieces, "paths": routing.pairs, "load": routing.load,
            "mean_hops": round(routing.hops / max(routing.pairs, 1), 3),
            "max_hops": routing.longest, "longer": routing.longer,
            "longer_management": routing.longer_between_switches}


def route_command(words: list[str]) -> None:
    parser = routing_parser("route")
    parser.add_argument("DIR", type=Path, nargs="?")
    parser.add_argument("--lfts", type=Path)
    parser.add_argument("--json", action="store_true")
    # The one finds no DIR after an option, and the other does not honour "--".
    args = parser.parse_args(words) if "--" in words else parser.parse_intermixed_args(words)
    if args.lfts and args.method == Method.MIN_HOP:
        parser.error("the tables of --min-hop can deadlock, so --lfts does not write them")

    with progress() as busy:
        busy("reading the topology")
        topology = load(args.FILE)
        if args.lfts and topology.has_lmc:
            raise TopologyError("--lfts would route only the first LID of a port that has an LMC")
        if len(pieces := topology.pieces()) > 1:
            report_pieces(pieces)
        routing = route(topology, args.method, args.lanes or (1 if args.lfts else MAX_LANES),
                        busy=busy)
        if args.lfts and routing.lanes > 1:
            raise TopologyError(f"these tables can deadlock without their {routing.lanes} lanes, "
                                "which OpenSM cannot load; leave --lanes out")
        busy("writing the tables")
        if args.lfts:
            write_lfts(args.lfts, routing.tables)
        if args.DIR:
            write_dump(args.DIR, topology, routing.tables)

    figures = summary(routing, len(pieces))
    if args.json:
        print(json.dumps(figures))
    else:
        print(*(f"{name} {value:f}" if name == "seconds" else f"{name} {value}"
                for name, value in figures.items() if value is not None), sep="\n")


def draw_command(words: list[str]) -> None:
    parser = routing_parser("fabric")
    parser.add_argument("--no-hosts", action="store_true")
    parser.add_argument("--load", action="store_true")
    args = parser.parse_args(words)
    if not args.load and (args.lanes or args.method != Method.FEWEST):
        parser.error("the options for routing need --load")

    topology, loads = load(args.FILE), None
    if args.load:
        with progress() as busy:
            routing = route(topology, args.method, args.lanes or MAX_LANES, busy=busy)
            busy("counting the loads")
            loads = routing.tables.loads()
    sys.stdout.write(draw(topology, not args.no_hosts, loads))


def generate_command(words: list[str]) -> None:
    parser = Parser("fabric", add_help=False)
    parser.add_argument("FAMILY", choices=FAMILIES)
    parser.add_argument("SIZE")
    parser.add_argument("--hosts", type=between(0, MAX_PORTS))
    parser.add_argument("--missing", type=between(0, MAX_CABLES), default=0)
    parser.add_argument("--shuffle", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(words)
    sys.stdout.write(netfile.render(generate(args.FAMILY, args.SIZE, hosts=args.hosts,
                                             missing=args.missing, shuffle=args.shuffle,
                                             seed=args.seed)))


def run(command: Callable[[list[str]], None], words: list[str]) -> None:
    """Run a command as a filter should: quiet on a signal, and one line on an error."""
    signals.catch()
    try:
        command(words)
        sys.stdout.flush()
    except TopologyError as error:
        sys.exit(f"rfv: {error}")
    except OSError as error:
        sys.exit(f"rfv: {error.filename or 'cannot write'}: {error.strerror}")


COMMANDS = {"route": route_command, "draw": draw_command, "generate": generate_command}
