# SPDX-License-Identifier: GPL-2.0-only
"""The commands of ibsim's console, which a topology file gives after the word "do"."""

from collections import defaultdict

from .builder import MAX_LINKS, Builder, Place, pattern, port_of, show
from .model import Node, Port, TopologyError, check_limit, connect

_WHERE = r'"([^"]+)"(?: \[ (\d+) \])?'
_COMMAND = pattern(rf"(link|unlink|relink|clear|guid|baselid) {_WHERE}"
                   rf"(?: {_WHERE}| (0x[0-9a-f]{{1,16}}|\d{{1,19}})(?:\s (\d+))?)?(?: #.*)?")
_HARMLESS = pattern(r"(?:start|dump|route|error|performanceset|verbose|wait|attached|help)\b.*")


class Console:
    """Runs the commands, in order, once all records are read and their cables joined."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.commands: list[tuple[Place, tuple[str, ...]]] = []
        self.unlinked: dict[Node, dict[int, Port]] = defaultdict(dict)

    def add(self, command: str) -> None:
        if match := _COMMAND.fullmatch(command):
            self.commands.append((self.builder.place, match.groups("")))
            check_limit(len(self.commands), MAX_LINKS, "commands")
        elif not _HARMLESS.fullmatch(command):
            raise TopologyError('expected Link, Unlink, ReLink, Clear, Guid or Baselid '
                                f'and a "name", not {command[:60]!r}')

    def run(self) -> None:
        for self.builder.place, words in self.commands:
            self.run_command(*words)

    def node(self, name: str) -> Node:
        if name not in self.builder.nodes:
            raise TopologyError(f"{name!r} is not defined")
        return self.builder.nodes[name]

    def run_command(self, verb: str, name: str, number: str, far_name: str, far_number: str,
                    value: str, lmc: str) -> None:
        node, amount = self.node(name), int(value or "0", 16 if "x" in value.lower() else 10)
        # A switch's LID and GUID are those of its port 0.
        port = port_of(node, int(number)) if int(number or "0") else None
        match verb.lower():
            case "link" if port and far_number:
                self.link(port, port_of(self.node(far_name), int(far_number)))
            case "unlink" | "clear":
                for each in [port] if port else node.cabled_ports():
                    self.unlink(each)
            case "relink":
                for near, far in list(self.unlinked[node].items()):
                    if near not in node.peers and port in (None, (node, near)):
                        self.link(Port(node, near), far)
            case "guid" if amount and port and not node.is_switch:
                self.builder.set_port_guid(port, amount)
            case "guid" if amount:
                self.builder.claim(amount, node)
                node.guid = amount
            case "baselid" if value:
                self.builder.set_lid((port or Port(node, 1)).end, amount, int(lmc or "0"))
            case _:
                raise TopologyError(f"{verb} lacks a port or a value")

    def link(self, a: Port, b: Port) -> None:
        if a == b:
            raise TopologyError(f"{show(a)} is cabled to itself")
        for port in (a, b):
            if port.number in port.node.peers:
                raise TopologyError(f"{show(port)} is already cabled")
        connect(a, b)

    def unlink(self, port: Port) -> None:
        if port.number in port.node.peers:
            for end in (port, port.peer):
                self.unlinked[end.node][end.number] = end.node.peers.pop(end.number)
