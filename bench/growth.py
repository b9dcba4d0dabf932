"""How compile time grows with the graph."""

from collections.abc import Iterator
from pathlib import Path

from bench.graphs import SHAPES
from bench.measure import LINEAR_AT_TEN_TIMES, Figure, measure, time_ratio
from scripts.tools import HEDDLE, Argument


def run(folder: Path, runs: int) -> Iterator[Figure]:
    for name, generate in SHAPES.items():
        sources = {ops: folder / f"{ops}.mlir" for ops in (1000, 10000)}
        for ops, source in sources.items():
            source.write_text(generate(ops))
        output = folder / "graph.ptx"
        commands: Iterator[list[Argument]] = (
            [HEDDLE, "compile", source, "-o", output] for source in sources.values()
        )
        small, large = measure(*commands, runs=runs)
        yield time_ratio(f"{name}: 10,000 ops / 1,000", large, small, most=LINEAR_AT_TEN_TIMES)
