"""Times whole processes side by side, and holds the figures against their targets."""

import math
import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from statistics import median

from scripts.tools import Argument, ToolError

# Ten times the work may cost this much more and still count as linear growth.
LINEAR_AT_TEN_TIMES = 12


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float
    cpu_seconds: float


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    detail: str
    least: float = 0
    most: float = math.inf

    @property
    def is_met(self) -> bool:
        return self.least <= self.value <= self.most

    def __str__(self) -> str:
        bounds = [f"at least {self.least:g}"] if self.least else []
        bounds += [f"at most {self.most:g}"] if self.most < math.inf else []
        verdict = "met" if self.is_met else "MISSED"
        return f"{self.name}: {self.value:.2f} ({self.detail}); {' and '.join(bounds)}: {verdict}"


def _run_once(command: Sequence[Argument]) -> Cost:
    words = [str(word) for word in command]
    start = time.perf_counter()
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        # Unlike wait(), this gives the peak memory of this one child.
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status != 0:
        raise ToolError(f"{' '.join(words)}\nfailed:\n{output[-4000:]}")
    return Cost(seconds, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)


def measure(*commands: Sequence[Argument], runs: int) -> list[Cost]:
    """The median cost of each command. They take turns, so that drift hits all alike."""
    rounds = [[_run_once(command) for command in commands] for _ in range(runs)]
    return [
        Cost(*map(median, zip(*map(astuple, costs), strict=True)))
        for costs in zip(*rounds, strict=True)
    ]


def time_ratio(name: str, a: Cost, b: Cost, least: float = 0, most: float = math.inf) -> Figure:
    detail = f"{a.seconds:.3f} s / {b.seconds:.3f} s"
    return Figure(name, a.seconds / b.seconds, detail, least, most)
