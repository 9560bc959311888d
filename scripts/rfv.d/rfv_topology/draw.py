# SPDX-License-Identifier: GPL-2.0-only
"""A topology as a graph for Graphviz."""

import html
from collections import Counter

from .model import Port, Topology


def _label(text: str) -> str:
    """Graphviz expands backslashes and HTML entities in a label."""
    shown = "".join(char if char.isprintable() else "?" for char in text)
    return '"' + html.escape(shown).replace("\\", "\\\\") + '"'


def _heat(load: int, busiest: int) -> str:
    """From thin and blue, when idle, to thick and red."""
    share = load / max(busiest, 1)
    return (f', color="{2 / 3 * (1 - share):.3f} 1 0.85", penwidth={1 + 3 * share:.2f}, '
            f"label={load}")


def draw(topology: Topology, adapters: bool = True, loads: Counter[Port] | None = None) -> str:
    """Return DOT text: switches are boxes, and each end of a cable shows its port.

    With `loads`, a cable between switches shows that of its busier direction.
    """
    busiest = max((loads or {}).values(), default=0)
    lines = ["graph fabric {", "\tlayout=neato; overlap=false;", "\tedge [fontsize=8];"]
    for node in topology.nodes if adapters else topology.switches:
        shape = "box" if node.is_switch else "ellipse"
        lines.append(f"\tn{node.guid:016x} [shape={shape}, label={_label(node.description)}];")
    for a, b in topology.cables():
        trunk = a.node.is_switch and b.node.is_switch
        heat = _heat(max(loads[a], loads[b]), busiest) if trunk and loads is not None else ""
        if adapters or trunk:
            lines.append(f"\tn{a.node.guid:016x} -- n{b.node.guid:016x} "
                         f"[taillabel={a.number}, headlabel={b.number}{heat}];")
    return "\n".join(lines) + "\n}\n"
