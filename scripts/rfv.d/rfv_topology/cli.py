# SPDX-License-Identifier: GPL-2.0-only
"""The commands that need no kernel. Their help is in route.sh and fabric.sh."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from . import netfile, signals
from .draw import draw
from .dump import write_dump
from .generate import FAMILIES, generate
from .model import MAX_CABLES, MAX_LANES, MAX_PORTS, TopologyError
from .router import Method, route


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


def route_command(words: list[str]) -> None:
    parser = Parser("route", add_help=False)
    parser.add_argument("FILE", type=Path)
    parser.add_argument("DIR", type=Path)
    parser.add_argument("--lanes", type=between(1, MAX_LANES), default=MAX_LANES)
    methods = parser.add_mutually_exclusive_group()
    for option, method in (("--quick", Method.QUICK), ("--fit", Method.FIT),
                           ("--min-hop", Method.MIN_HOP)):
        methods.add_argument(option, dest="method", action="store_const", const=method,
                             default=Method.FEWEST)
    args = parser.parse_args(words)

    topology = netfile.load(args.FILE)
    routing = route(topology, args.method, args.lanes)
    write_dump(args.DIR, topology, routing.tables)
    print(f"lanes {routing.lanes}\nseconds {routing.seconds:.6f}")
    if routing.geometry:
        print(f"geometry {routing.geometry}")


def draw_command(words: list[str]) -> None:
    parser = Parser("fabric", add_help=False)
    parser.add_argument("FILE", type=Path)
    parser.add_argument("--no-hosts", action="store_true")
    args = parser.parse_args(words)
    sys.stdout.write(draw(netfile.load(args.FILE), adapters=not args.no_hosts))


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
