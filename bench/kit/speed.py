"""Gathers the speed table from workers, and holds it against the targets for an H100."""

from __future__ import annotations

import importlib.util
import json
import math
import sys
from statistics import geometric_mean
from typing import Any, Dict, Iterator, Union

from bench.kit.clocks import CLOCKS
from bench.kit.device import KIT
from bench.kit.workers import print_rows, start_worker

# Seconds, or a verdict.
Outcome = Union[float, str]
Times = Dict[str, Dict[str, Outcome]]

ABSENT = "-"
MARK = "outcome: "
# PyTorch has a later worker, so that its compile times cannot starve the others.
NATIVE, PYTORCH = ["copy", "heddle", "CUDA", "cuBLAS"], ["torch", "torch.compile"]
# These read their last argument as well as write it.
ACCUMULATING = {"column_sum", "histogram", "matmul", "matvec", "row_sum", "saxpy"}


def _gather(times: Times, contenders: list[str], deadline: float) -> None:
    """Fills in some columns. A worker that dies is followed by one for the next program."""
    left = list(times)
    while left:
        command = [sys.executable, "-m", "bench.kit.timing", ",".join(contenders), *left]
        verdict, output = start_worker(command, deadline, KIT)
        for line in filter(None, output.splitlines()):
            if line.startswith(MARK):
                name, contender, outcome = json.loads(line[len(MARK) :])
                times[name][contender] = outcome
            else:
                print(f"--- speed: {line}", file=sys.stderr)
        left = [name for name in left if contenders[-1] not in times[name]]
        if left:
            row = times[left.pop(0)]
            first, *rest = [contender for contender in contenders if contender not in row]
            row.update({first: verdict, **dict.fromkeys(rest, "not run")})


def measure(manifest: dict[str, Any], deadline: float) -> Times:
    if importlib.util.find_spec("numpy") is None:
        return {}
    times: Times = {name: {} for name in manifest["speed"]}
    _gather(times, NATIVE, deadline)
    return times


def add_pytorch(times: Times, deadline: float) -> None:
    if importlib.util.find_spec("torch") is not None:
        _gather(times, PYTORCH, deadline)


def failures(times: Times) -> list[str]:
    """The programs that Heddle did not finish, or on which any contender was wrong or crashed."""
    return [
        name
        for name, row in times.items()
        if isinstance(row["heddle"], str) or {"wrong", "crashed"} & set(row.values())
    ]


def _array_bytes(inputs: list[str]) -> list[int]:
    types = [value.split("x") for value in inputs if "x" in value]
    return [int(element[-2:]) // 8 * math.prod(map(int, shape)) for *shape, element in types]


def _least_bytes(name: str, inputs: list[str]) -> int:
    """What any version of the program must move to and from memory."""
    sizes = _array_bytes(inputs)
    return sum(sizes) + (sizes[-1] if name.partition(".")[0] in ACCUMULATING else 0)


def _seconds(row: dict[str, Outcome], contender: str) -> float:
    """Not a number where there is no time, so that nothing derived from it meets a target."""
    outcome = row.get(contender, ABSENT)
    return math.nan if isinstance(outcome, str) else outcome


def bandwidths(name: str, inputs: list[str], row: dict[str, Outcome]) -> tuple[float, float]:
    """Heddle's and the copy's, in GB/s. The copy reads and writes the largest input."""
    ours = _least_bytes(name, inputs) / _seconds(row, "heddle")
    return ours / 1e9, 2 * max(_array_bytes(inputs)) / _seconds(row, "copy") / 1e9


def _target(label: str, ratio: float, least: float) -> list[str]:
    if math.isnan(ratio):
        return [label, ABSENT, f"at least {least:.0%}", "not measured"]
    return [label, f"{ratio:.1%}", f"at least {least:.0%}", "met" if ratio >= least else "MISSED"]


def targets(programs: dict[str, Any], times: Times) -> Iterator[list[str]]:
    memory_bound = {name: row for name, row in times.items() if not name.startswith("matmul")}
    for name, row in memory_bound.items():
        ours, copy = bandwidths(name, programs[name]["inputs"], row)
        least = 0.7 if name == "histogram" else 0.9
        yield _target(f"{name}: bandwidth / the copy's", ours / copy, least)
    if memory_bound:
        rows = memory_bound.values()
        mean = geometric_mean(_seconds(r, "torch.compile") / _seconds(r, "heddle") for r in rows)
        yield _target("memory-bound geometric mean: speed / torch.compile's", mean, 1)
    if "matmul" in times:
        ratio = _seconds(times["matmul"], "cuBLAS") / _seconds(times["matmul"], "heddle")
        yield _target("matmul: speed / cuBLAS's", ratio, 0.85)


def report(manifest: dict[str, Any], times: Times) -> None:
    if not times:
        if manifest["speed"]:
            print(f"\nspeed: not measured, since {sys.executable} has no NumPy")
        return
    clock, contenders = CLOCKS[manifest["device"]], [*NATIVE[1:], *PYTORCH]
    print(f"\nspeed: microseconds once verified, median of {clock.RUNS}\n")
    table = [["program", *contenders, "heddle GB/s", "copy GB/s"]]
    for name, row in times.items():
        outcomes = [row.get(contender, ABSENT) for contender in contenders]
        cells = [cell if isinstance(cell, str) else f"{cell * 1e6:.1f}" for cell in outcomes]
        rates = bandwidths(name, manifest["speed"][name]["inputs"], row)
        table += [[name, *cells, *(ABSENT if math.isnan(r) else f"{r:.1f}" for r in rates)]]
    print_rows(table)
    print("\ntargets, which are set for an H100 and do not decide the exit status\n")
    print_rows(list(targets(manifest["speed"], times)))
