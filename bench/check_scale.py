"""How the time and memory of `heddle check` grow, up to 100 million elements."""

from collections.abc import Iterator
from pathlib import Path

from bench.check import PROGRAMS
from bench.measure import LINEAR_AT_TEN_TIMES, Figure, measure, time_ratio
from scripts.tools import HEDDLE, Argument, input_flags

ELEMENTS = 10**8


def _command(elements: int) -> list[Argument]:
    vector = f"{elements}xf32"
    return [HEDDLE, "check", PROGRAMS / "saxpy.mlir", *input_flags("2.0", vector, vector)]


def run(_folder: Path, runs: int) -> Iterator[Figure]:
    full, tenth = measure(_command(ELEMENTS), _command(ELEMENTS // 10), runs=runs)
    yield Figure("peak GiB", full.peak_mib / 1024, f"{ELEMENTS:,} elements", most=8)
    yield time_ratio("time, full size / a tenth", full, tenth, most=LINEAR_AT_TEN_TIMES)
    yield Figure(
        "peak memory, full size / a tenth",
        full.peak_mib / tenth.peak_mib,
        f"{full.peak_mib:.0f} MiB / {tenth.peak_mib:.0f} MiB",
        most=LINEAR_AT_TEN_TIMES,
    )
