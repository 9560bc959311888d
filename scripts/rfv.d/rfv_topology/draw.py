# SPDX-License-Identifier: GPL-2.0-only
"""A topology as a graph for Graphviz."""

import html

from .model import Topology


def _label(text: str) -> str:
    """Graphviz expands backslashes and HTML entities in a label."""
    shown = "".join(char if char.isprintable() else "?" for char in text)
    return '"' + html.escape(shown).replace("\\", "\\\\") + '"'


def draw(topology: Topology, adapters: bool = True) -> str:
    """Return DOT text: switches are boxes, and each end of a cable shows its port."""
    lines = ["graph fabric {", "\tlayout=neato; overlap=false;", "\tedge [fontsize=8];"]
    for node in topology.nodes if adapters else topology.switches:
        shape = "box" if node.is_switch else "ellipse"
        lines.append(f"\tn{node.guid:016x} [shape={shape}, label={_label(node.description)}];")
    for a, b in topology.cables():
        if adapters or (a.node.is_switch and b.node.is_switch):
            lines.append(f"\tn{a.node.guid:016x} -- n{b.node.guid:016x} "
                         f"[taillabel={a.number}, headlabel={b.number}];")
    return "\n".join(lines) + "\n}\n"
