# SPDX-License-Identifier: GPL-2.0-only
"""Topology files. The main format is the one that ibnetdiscover prints and ibsim reads."""

from pathlib import Path

from .builder import GUID, Builder, Link, Place, pattern, port_of
from .console import Console
from .listing import Listing
from .model import Node, Port, Topology, TopologyError, check_limit

MAX_CHARACTERS = 32 << 20
MAX_LINE = 1024
MAX_DEPTH = 8
MAX_INCLUDES = 4096

_PORT = rf"\[ (\d+) \](?: \[ ext \d+ \])?(?: \( {GUID} \))?"
_COMMENT = r"(?: #.*)?"
_NODE_LINE = pattern(r'(switch|ca|hca|rt) (\d+) "([^"]+)"(?: #(?: "(.*)")?(.*))?')
_LINK_LINE = pattern(rf'{_PORT} "([^"]+)" {_PORT}(?: [a-z] = \d+)*(?: #(.*))?')
_LID = pattern(r" (?:(?:base|enhanced) port 0 )?lid (\d+)(?: lmc (\d+))?")
_GUID_LINE = pattern(rf"(?:switch|ca|hca|rt|router)guids? = {GUID}(?: \( \w+ \))?{_COMMENT}")
_INCLUDE_LINE = pattern(rf'include "([^"]+)"{_COMMENT}')
_DO_LINE = pattern(r"do\s (.*)")
_IGNORED_LINE = pattern(
    rf"|#.*|(?:vendid|devid|sysimgguid|width|speed|pdebug) = \w+{_COMMENT}"
    r"|non-chassis nodes|chassis \d.*|hostname:.*"
    # What the tools say on the side, while they explore.
    r"|ibwarn:.*|dr path\s.*|\S+\.c:\d+;.*|-[wi]-\s.*")


class _Parser:
    """Reads a file, and those that it includes."""

    def __init__(self, origin: str) -> None:
        self.builder = Builder(Place(origin, 0))
        self.listing = Listing(self.builder)
        self.console = Console(self.builder)
        self.node: Node | None = None
        self.next_guid = 0
        self.characters = self.includes = self.depth = 0

    def parse(self, text: str) -> Topology:
        whole = self.builder.place
        self.read_text(text, whole.file)
        self.listing.build()
        self.builder.join()
        self.console.run()
        self.builder.place = whole
        return self.builder.finish()

    def read_text(self, text: str, origin: str) -> None:
        self.builder.place = Place(origin, 0)
        self.characters += len(text)
        check_limit(self.characters, MAX_CHARACTERS, "characters")
        if "\0" in text[:16]:
            raise TopologyError("not UTF-8 text")
        for number, line in enumerate(text.split("\n"), 1):
            if line:
                self.builder.place = Place(origin, number)
                check_limit(len(line), MAX_LINE, "characters in a line")
                self.read_line(line.strip())

    def read_line(self, line: str) -> None:
        if match := _LINK_LINE.fullmatch(line):
            self.add_link(*match.groups("0"))
        elif match := _NODE_LINE.fullmatch(line):
            self.add_node(*match.groups(""))
        elif match := _GUID_LINE.fullmatch(line):
            self.next_guid = int(match[1], 16)
        elif match := _INCLUDE_LINE.fullmatch(line):
            self.include(match[1])
        elif match := _DO_LINE.fullmatch(line):
            self.console.add(match[1])
        elif not _IGNORED_LINE.fullmatch(line) and not self.listing.read_line(line):
            raise TopologyError('expected a node (Switch 8 "name"), a link ([1] "name"[2]) or a '
                                f"line of ibnetdiscover -p or iblinkinfo, not {line[:60]!r}")

    def add_node(self, kind: str, ports: str, name: str, text: str, comment: str) -> None:
        self.node = self.builder.add_node(Node(kind.lower() == "switch", name, text or name,
                                               self.next_guid, int(ports)))
        self.next_guid = 0
        if self.node.is_switch:
            self.read_lid(Port(self.node, 0), comment)

    def add_link(self, number: str, guid: str, far_name: str, far_number: str, far_guid: str,
                 comment: str) -> None:
        if not self.node:
            raise TopologyError("a link comes before any Switch or Ca line")
        port = port_of(self.node, int(number))
        self.builder.add_link(port, Link(self.builder.place, far_name, int(far_number),
                                         int(guid, 16), int(far_guid, 16)))
        if not self.node.is_switch:
            self.read_lid(port, comment)

    def read_lid(self, port: Port, comment: str) -> None:
        if match := _LID.match(comment):
            self.builder.set_lid(port, *map(int, match.groups("0")))

    def include(self, name: str) -> None:
        """Look beside the including file, and then, as ibsim does, in the current directory."""
        self.includes += 1
        self.depth += 1
        check_limit(self.includes, MAX_INCLUDES, "included files")
        check_limit(self.depth, MAX_DEPTH, "includes within each other")
        try:
            beside = Path(self.builder.place.file).parent / name
            path = beside if beside.exists() else Path(name)
            text = _read(path)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise TopologyError(f"cannot include {name!r}: {cause}") from None
        self.read_text(text, str(path))
        self.depth -= 1


def _read(file: Path | int) -> str:
    """A byte that is not UTF-8 can only be in a name or a comment, and is kept as an escape."""
    with open(file, encoding="utf-8-sig", errors="backslashreplace") as stream:
        return stream.read(MAX_CHARACTERS + 1)


def parse(text: str, origin: str) -> Topology:
    """Parse text, or raise TopologyError with `file:line: cause`."""
    parser = _Parser(origin)
    try:
        return parser.parse(text)
    except TopologyError as error:
        raise TopologyError(f"{parser.builder.place}: {error}") from None


def load(name: str | Path) -> Topology:
    """Parse a file, or standard input for "-". Raises TopologyError or OSError."""
    if name == "-":
        return parse(_read(0), "standard input")
    return parse(_read(Path(name)), str(name))


def render(topology: Topology) -> str:
    """Return the text of a file that describes the topology."""
    lines = []
    for node in topology.nodes:
        kind = "Switch" if node.is_switch else "Ca"
        lines.append(f"{kind.lower()}guid={node.guid:#x}")
        lines.append(f'{kind}\t{node.nr_ports} "{node.name}"'
                     f'\t# "{node.description}"')
        for port in node.cabled_ports():
            guid = "" if node.is_switch else f"({port.guid:x})"
            lines.append(f'[{port.number}]{guid}\t"{port.peer.node.name}"'
                         f"[{port.peer.number}]")
        lines.append("")
    return "\n".join(lines) + "\n"
