"""Turns the kit's results.json into tables for the docs, which it prints, and a chart."""

from __future__ import annotations

import argparse
import json
import math
from html import escape
from pathlib import Path
from typing import Any

from bench.kit import speed, tensor, tuning

CONTENDERS = [*speed.NATIVE[1:], *speed.PYTORCH]
COLOURS = ["#1f5fbf", "#76b900", "#4b7a00", "#ee4c2c", "#a02c12"]


def _table(rows: list[list[str]]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(outcome: float | str, scale: float) -> str:
    return outcome if isinstance(outcome, str) else f"{outcome * scale:,.1f}"


def make_tables(results: dict[str, Any]) -> str:
    kernels = [["Program", *CONTENDERS, "Bandwidth / a copy's"]]
    for name, row in results.get("kernels", {}).items():
        ours, copy = speed.bandwidths(name, results["programs"][name]["inputs"], row)
        cells = [_cell(row.get(contender, speed.ABSENT), 1e6) for contender in CONTENDERS]
        kernels += [
            [name, *cells, speed.ABSENT if math.isnan(ours / copy) else f"{ours / copy:.0%}"]
        ]
    whole = [[name, _cell(outcome, 1e6)] for name, outcome in results.get("models", {}).items()]
    caveat = " This was a rehearsal at small sizes, and tells nothing of speed."
    heading = f"Microseconds on {results['card']}.{caveat if results['small'] else ''}"
    tables = [kernels, tensor.tabulate(results.get("tensor", {})), [["Model", "heddle"], *whole]]
    tables.append(tuning.tabulate(results.get("tuning", {})))
    return "\n\n".join([heading, *map(_table, tables)])


def make_chart(results: dict[str, Any]) -> str:
    """A bar for each contender, whose length is its speed over the fastest one's."""
    parts, left, width, top = [], 150, 500, 50
    for index, (contender, colour) in enumerate(zip(CONTENDERS, COLOURS)):
        parts += [f'<text x="{left + 100 * index}" y="38" fill="{colour}">{contender}</text>']
    for name, row in results.get("kernels", {}).items():
        times = {c: row[c] for c in CONTENDERS if isinstance(row.get(c), float)}
        parts += [f'<text x="4" y="{top + 11}">{escape(name)}</text>']
        for contender, seconds in times.items():
            length = width * min(times.values()) / seconds
            colour = COLOURS[CONTENDERS.index(contender)]
            parts += [
                f'<rect x="{left}" y="{top}" width="{length:.0f}" height="6" fill="{colour}"/>'
            ]
            top += 7
        top += 14
    title = f"Speed over the fastest, on {escape(results['card'])}"
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 10}" height="{top}" '
        f'font-family="sans-serif" font-size="12" style="background:white">'
        f'<text x="4" y="16" font-weight="bold">{title}</text>{"".join(parts)}</svg>\n'
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.kit.report", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path, help="the SVG file to write")
    options = parser.parse_args()
    results = json.loads(options.results.read_text())
    options.chart.write_text(make_chart(results))
    print(make_tables(results))


if __name__ == "__main__":
    main()
