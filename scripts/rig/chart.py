# SPDX-License-Identifier: GPL-2.0-only
"""The manual's chart: a bar for each ratio, with its target marked."""

from pathlib import Path
from xml.etree import ElementTree

LEFT, PLOT, TOP, ROW = 290, 400, 50, 24


def draw(path: Path, title: str, rows: list[tuple[str, float, float]]) -> None:
    """Each row is a label, the ratio measured, and the target."""
    width, bottom = LEFT + PLOT + 60, TOP + ROW * len(rows)
    most = int(max(max(ratio, target) for _, ratio, target in rows)) + 1
    svg = ElementTree.Element("svg", {
        "xmlns": "http://www.w3.org/2000/svg", "width": str(width), "height": str(bottom + 30),
        "font-family": "sans-serif", "font-size": "13"})

    def add(tag: str, text: str = "", **attributes: object) -> None:
        ElementTree.SubElement(svg, tag, {name.replace("_", "-"): str(value)
                                          for name, value in attributes.items()}).text = text

    def x_of(ratio: float) -> int:
        return LEFT + round(PLOT * ratio / most)

    add("rect", width="100%", height="100%", fill="white")
    add("text", title, x=width // 2, y=24, text_anchor="middle", font_weight="bold")
    for tick in range(0, most + 1, most // 12 + 1):
        add("line", x1=x_of(tick), x2=x_of(tick), y1=TOP - 6, y2=bottom, stroke="#ddd")
        add("text", f"{tick}x", x=x_of(tick), y=bottom + 18, text_anchor="middle")
    for index, (label, ratio, target) in enumerate(rows):
        y = TOP + ROW * index
        add("text", label, x=LEFT - 8, y=y + 13, text_anchor="end")
        add("rect", x=LEFT, y=y, width=x_of(ratio) - LEFT, height=16,
            fill="#4a86c5" if ratio >= target else "#e0a040")
        add("line", x1=x_of(target), x2=x_of(target), y1=y - 3, y2=y + 19, stroke="black",
            stroke_width=2)
        add("text", f"{ratio:.2f}x", x=x_of(max(ratio, target)) + 6, y=y + 13)
    ElementTree.indent(svg)
    path.write_text("<!-- SPDX-License-Identifier: GPL-2.0-only -->\n"
                    f"{ElementTree.tostring(svg, encoding='unicode')}\n")
