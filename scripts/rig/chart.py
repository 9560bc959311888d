# SPDX-License-Identifier: GPL-2.0-only
"""The manual's charts, as SVG."""

from pathlib import Path
from xml.etree import ElementTree

LEFT, PLOT, TOP, ROW = 290, 400, 50, 24
COLOURS = ("#4a86c5", "#777777", "#e0a040")


class Picture:
    def __init__(self, width: int, height: int) -> None:
        self._svg = ElementTree.Element("svg", {
            "xmlns": "http://www.w3.org/2000/svg", "width": str(width), "height": str(height),
            "font-family": "sans-serif", "font-size": "13"})
        self.add("rect", width="100%", height="100%", fill="white")

    def add(self, tag: str, text: str = "", **attributes: object) -> None:
        ElementTree.SubElement(self._svg, tag, {name.replace("_", "-"): str(value)
                                                for name, value in attributes.items()}).text = text

    def save(self, path: Path) -> None:
        ElementTree.indent(self._svg)
        path.write_text("<!-- SPDX-License-Identifier: GPL-2.0-only -->\n"
                        f"{ElementTree.tostring(self._svg, encoding='unicode')}\n")


def plot(path: Path, across: str, up: str, lines: dict[str, list[tuple[float, float]]]) -> None:
    """Up to three named lines, through points at the same places across."""
    places = [x for x, _ in next(iter(lines.values()))]
    most = 50 * (int(max(y for points in lines.values() for _, y in points)) // 50 + 1)
    picture = Picture(PLOT + 170, 300)
    add = picture.add

    def x_of(x: float) -> int:
        return 50 + round(PLOT * x / max(places))

    def y_of(y: float) -> int:
        return 250 - round(210 * y / most)

    add("text", up, x=10, y=22)
    add("text", across, x=50 + PLOT // 2, y=290, text_anchor="middle")
    for y in range(0, most + 1, 50):
        add("line", x1=50, x2=50 + PLOT, y1=y_of(y), y2=y_of(y), stroke="#ddd")
        add("text", str(y), x=42, y=y_of(y) + 4, text_anchor="end")
    for x in places:
        add("text", f"{x:g}", x=x_of(x), y=268, text_anchor="middle")
    for index, (colour, (name, points)) in enumerate(zip(COLOURS, lines.items())):
        add("polyline", points=" ".join(f"{x_of(x)},{y_of(y)}" for x, y in points), fill="none",
            stroke=colour, stroke_width=2)
        for across_value, up_value in points:
            add("circle", cx=x_of(across_value), cy=y_of(up_value), r=3, fill=colour)
        add("text", name, x=PLOT + 70, y=60 + 20 * index, fill=colour, font_weight="bold")
    picture.save(path)


def draw(path: Path, title: str, rows: list[tuple[str, float, float]]) -> None:
    """A bar for each row, which is a label, the ratio measured, and the target."""
    width, bottom = LEFT + PLOT + 60, TOP + ROW * len(rows)
    most = int(max(max(ratio, target) for _, ratio, target in rows)) + 1
    picture = Picture(width, bottom + 30)
    add = picture.add

    def x_of(ratio: float) -> int:
        return LEFT + round(PLOT * ratio / most)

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
    picture.save(path)
