"""Draws a terminal's screen for the docs.

tmux capture-pane -p -e -N | python3 scripts/capture_to_svg.py >docs/images/top.svg
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from html import escape

CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 18, 12
PAPER, INK = "#14171c", "#d5dae2"
PALETTE = (PAPER, "#f2706d", "#79c07a", "#e6c06b", "#6ea8f0", "#c88ce0", "#5cc4cf", INK)


@dataclass(frozen=True)
class Style:
    ink: str = INK
    paper: str = PAPER
    attribute: str = ""

    def after(self, code: int) -> "Style":
        """The style that an SGR code turns this one into."""
        colour = PALETTE[code % 10] if code % 10 < len(PALETTE) else None
        if code // 10 == 3:
            return replace(self, ink=colour or INK)
        if code // 10 == 4:
            return replace(self, paper=colour or PAPER)
        attributes = {1: ' font-weight="bold"', 2: ' opacity=".6"'}
        return replace(self, attribute=attributes.get(code, "")) if code else Style()


def draw_run(text: str, style: Style, column: int, row: int) -> Iterator[str]:
    def extent(start: int, cells: int, width: str) -> str:
        x = MARGIN + (column + start) * CELL_WIDTH
        return f'x="{x:.1f}" {width}="{cells * CELL_WIDTH:.1f}"'

    y = MARGIN + row * CELL_HEIGHT
    if style.paper != PAPER:
        box = f'{extent(0, len(text), "width")} y="{y}" height="{CELL_HEIGHT}"'
        yield f'<rect {box} fill="{style.paper}" shape-rendering="crispEdges"/>'
    # Each stretch of words is pinned to its cells, so that the columns line up in any font.
    for words in re.finditer(r"\S+( \S+)*", text):
        place = f'{extent(words.start(), len(words[0]), "textLength")} y="{y + 13}"'
        yield f'<text {place} fill="{style.ink}"{style.attribute}>{escape(words[0])}</text>'


def draw(lines: list[str]) -> str:
    shapes: list[str] = []
    style, columns = Style(), 0
    for row, line in enumerate(lines):
        column = 0
        for codes, text in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", line):
            if text:
                shapes += draw_run(text, style, column, row)
                column += len(text)
                continue
            for code in codes.split(";"):
                style = style.after(int(code or 0))
        columns = max(columns, column)
    width, height = 2 * MARGIN + columns * CELL_WIDTH, 2 * MARGIN + len(lines) * CELL_HEIGHT
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}"',
            ' font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="14">',
            f'<rect width="100%" height="100%" rx="6" fill="{PAPER}"/>',
            *shapes,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    print(draw(sys.stdin.read().splitlines()))
