"""python -m bench.chart: draws docs/compile-time.svg from the models' table in performance.md."""

import math
from html import escape
from itertools import dropwhile, takewhile

from scripts import tools

PAGE = tools.ROOT / "docs" / "performance.md"
CHART = PAGE.with_name("compile-time.svg")
COLUMN = "CPU seconds to compile"
TITLE = "CPU seconds to compile a model for sm_80 (shorter is better)"
COLOURS = {"Heddle": "#1f5fbf", "IREE": "#a3aab3"}
WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 640, 96, 48, 64, 14, 12


def read_seconds(page: str) -> dict[str, list[str]]:
    """Each model's figures as the table spells them, in the order of `COLOURS`."""
    lines = dropwhile(lambda line: f"| {COLUMN} |" not in line, page.splitlines())
    header, _, *rows = (
        [cell.strip(" `") for cell in line.strip("|").split("|")] for line in takewhile(bool, lines)
    )
    return {row[0]: row[header.index(COLUMN)].split(" / ") for row in rows}


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(words)}</text>'


def _bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.1f}" height="{BAR}" fill="{colour}"/>'


def generate() -> str:
    models = read_seconds(PAGE.read_text())
    longest = math.ceil(max(float(figure) for figures in models.values() for figure in figures))
    scale = (WIDTH - LEFT - RIGHT) / longest
    parts = [_text(16, 24, TITLE, ' font-size="14" font-weight="bold"')]
    for index, (name, colour) in enumerate(COLOURS.items()):
        x = LEFT + 90 * index
        parts += [_bar(x, 37, BAR, colour), _text(x + BAR + 6, 48, name)]
    y = TOP
    for model, figures in models.items():
        parts.append(_text(LEFT - 8, y + BAR + 4, model, ' text-anchor="end"'))
        for figure, colour in zip(figures, COLOURS.values(), strict=True):
            length = float(figure) * scale
            parts += [_bar(LEFT, y, length, colour), _text(LEFT + length + 6, y + 11, figure)]
            y += BAR + 1
        y += GAP
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
            'font-family="sans-serif" font-size="12" fill="#1f2328">',
            f"<title>{TITLE}</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    CHART.write_text(generate())
