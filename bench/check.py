"""`heddle check` against `oclgrind --data-races`, on one tiled matmul.

Heddle's time also covers mapping the loops, and running them in order to compare the results.
"""

from collections.abc import Iterator
from pathlib import Path

from bench.measure import Figure, measure, time_ratio
from scripts.tools import HEDDLE

PROGRAMS = Path(__file__).with_name("programs")


def run(folder: Path, runs: int) -> Iterator[Figure]:
    simulation = folder / "matmul.sim"
    matrix = f"<size={128 * 128 * 4} float fill=0.5>"
    lines = [str(PROGRAMS / "matmul.cl"), "matmul", "128 128 1", "16 16 1", matrix, matrix, matrix]
    simulation.write_text("\n".join(lines) + "\n")
    peer, ours = measure(
        ["oclgrind-kernel", "--data-races", simulation],
        [HEDDLE, "check", PROGRAMS / "matmul.mlir"],
        runs=runs,
    )
    yield time_ratio("oclgrind / heddle check", peer, ours, least=20)
