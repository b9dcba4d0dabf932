#!/usr/bin/env python3
"""Runs every case in this kit on its device, compares the results, and then measures speed.

Needs only Python 3.8 and, for a CUDA kit, NVIDIA's driver. The speed table also needs NumPy, and
includes cuBLAS and PyTorch if they are installed. It writes all results to
one JSON file. Exits with 0 if all results are right.
"""

from __future__ import annotations

import argparse
import ctypes
import itertools
import json
import math
import os
import shutil
import signal
import struct
import sys
import time
from ctypes import byref, c_void_p
from pathlib import Path
from typing import Any

from bench.kit import backend, models, speed, tensor, tuning
from bench.kit.device import KIT, MANIFEST, SYMBOL, TOOLKIT, Device, new_result
from bench.kit.workers import FLAGGED, WRONG, fail, print_rows, start_worker

SCALARS: dict[str, Any] = {
    "bool": ctypes.c_bool,
    "int8_t": ctypes.c_int8,
    "int16_t": ctypes.c_int16,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}
SANITIZER_TOOLS = ["memcheck", "racecheck", "synccheck"]
# What each part may take of the time that is left when it starts. PyTorch gets the rest.
KERNELS_SHARE, TENSOR_SHARE, TUNING_SHARE, MODELS_SHARE, SANITIZER_SHARE = 0.3, 0.4, 0.4, 0.35, 0.3
# The sanitizer is slow, and so takes about this many cases, from all folders.
SANITIZED_CASES = 24
TOGETHER = "(all in one process)"


def unpack(data: bytes, code: str) -> list[float]:
    return [value for (value,) in struct.iter_unpack(code, data)]


def download(device: Device, pointer: c_void_p, code: str, count: int) -> list[float]:
    return unpack(device.download(pointer, count * struct.calcsize(code)), code)


def read_result(device: Device, result: Any, code: str) -> list[float]:
    offsets = [
        sum(position * stride for position, stride in zip(index, result.strides))
        for index in itertools.product(*map(range, result.sizes))
    ]
    span = download(device, c_void_p(result.data), code, max(offsets, default=-1) + 1)
    return [span[offset] for offset in offsets]


def compare(label: str, actual: list[float], expected: list[float], tolerance: float) -> None:
    if len(actual) != len(expected):
        fail(WRONG, f"{label}: {len(actual)} elements, expected {len(expected)}")
    for index, (got, want) in enumerate(zip(actual, expected)):
        close = isinstance(want, float) and math.isclose(
            got, want, rel_tol=tolerance, abs_tol=tolerance
        )
        if got != want and not close:
            fail(WRONG, f"{label}: element {index} is {got}, expected {want}")


def run_case(device: Device, name: str, case: dict[str, Any]) -> None:
    folder = KIT / name
    arguments = {
        f"arg{index}": device.upload((folder / argument["file"]).read_bytes())
        if "file" in argument
        else SCALARS[argument["type"]](argument["value"])
        for index, argument in enumerate(case["arguments"])
    }
    results = {
        key: new_result(len(array["shape"]))
        for key, array in case["expected"].items()
        if key not in arguments
    }
    function = ctypes.CDLL(str(folder / "case.so"))[SYMBOL]
    device.check(function(*arguments.values(), *map(byref, results.values()), None))
    device.synchronize()

    for key, array in case["expected"].items():
        code = array["format"]
        if key in arguments:
            actual = download(device, arguments[key], code, math.prod(array["shape"]))
        else:
            actual = read_result(device, results[key], code)
        expected = unpack((folder / array["file"]).read_bytes(), code)
        compare(f"{name}: {key}", actual, expected, case["tolerance"])

    owned = [argument for argument in arguments.values() if isinstance(argument, c_void_p)]
    for pointer in owned + [c_void_p(result.allocation) for result in results.values()]:
        device.free(pointer)


def work(manifest: dict[str, Any], names: list[str], case_seconds: int) -> None:
    device = Device(manifest["device"])
    print(f"device: {device.name}", flush=True)
    for name in names:
        # The alarm's default action ends the process even while it waits inside the driver.
        signal.alarm(case_seconds)
        run_case(device, name, manifest["cases"][name])
    signal.alarm(0)


def run_column(title: str, command: list[str], names: list[str], deadline: float) -> dict[str, str]:
    """Tries all cases in one process, and gives each its own only if that fails."""

    def attempt(label: str, chosen: list[str]) -> str:
        verdict, output = start_worker(command + chosen, deadline)
        if verdict != "ok" and output:
            excerpt = output.splitlines()[:30]
            print(f"--- {label}, {title}: {verdict}", *excerpt, sep="\n", file=sys.stderr)
        return verdict

    together = attempt(TOGETHER, names)
    verdicts = {name: "ok" if together == "ok" else attempt(name, [name]) for name in names}
    return {**verdicts, TOGETHER: together}


def print_table(rows: list[str], columns: dict[str, dict[str, str]]) -> None:
    table = [["case", *columns]]
    table += [[row, *(column.get(row, "-") for column in columns.values())] for row in rows]
    print_rows(table)


def supervise(
    manifest: dict[str, Any], sanitizer: str | None, seconds: int, case_seconds: int, results: Path
) -> int:
    deadline, names = time.monotonic() + seconds, list(manifest["cases"])

    def worker(slowdown: int) -> list[str]:
        limit = f"--case-seconds={case_seconds * slowdown}"
        return [sys.executable, str(KIT / "run.py"), limit, "--worker"]

    verdict, device = start_worker(worker(1), deadline)
    if verdict != "ok":
        print(f"The device cannot be used ({verdict}): {device.strip()}", file=sys.stderr)
        return 2

    columns = {"result": run_column("result", worker(1), names, deadline)}
    passed = [name for name in names if columns["result"][name] == "ok"]
    record = {"card": device.strip()[len("device: ") :], "small": manifest["small"]}

    def save(**parts: Any) -> None:
        """After each part, so that no later failure can lose it."""
        record.update(parts)
        results.write_text(json.dumps(record, indent=1))

    def after(share: float) -> float:
        return time.monotonic() + (deadline - time.monotonic()) * share

    save(cases=columns, programs=manifest["speed"])
    times = speed.measure(manifest, after(KERNELS_SHARE))
    save(kernels=times)
    products = tensor.measure(manifest, after(TENSOR_SHARE))
    save(tensor=products)
    tuned = tuning.measure(KIT, manifest, after(TUNING_SHARE))
    save(tuning=tuned)
    whole = models.measure(KIT, manifest, after(MODELS_SHARE))
    save(models=whole)
    if sanitizer and passed:
        some, end = passed[:: max(1, len(passed) // SANITIZED_CASES)], after(SANITIZER_SHARE)
        for index, tool in enumerate(SANITIZER_TOOLS):
            # Equal shares of what is left, so that one slow tool cannot starve the others.
            share = (end - time.monotonic()) / (len(SANITIZER_TOOLS) - index)
            command = [sanitizer, "--tool", tool, "--error-exitcode", str(FLAGGED), *worker(3)]
            columns[tool] = run_column(tool, command, some, time.monotonic() + share)
    save()
    speed.add_pytorch(times, deadline)
    save()

    print(device.strip())
    print(f"compute-sanitizer: {sanitizer or 'not run'}\n")
    print_table([*names, TOGETHER], columns)
    failed = {row for column in columns.values() for row in column if column[row] != "ok"}
    speed.report(manifest, times)
    if products:
        print_rows(tensor.tabulate(products))
    if tuned:
        print_rows(tuning.tabulate(tuned))
    for name, outcome in whole.items():
        print(f"{name}: {outcome if isinstance(outcome, str) else f'{outcome * 1e3:.3f} ms'}")
    unsound = speed.failures(times) + [name for name in whole if isinstance(whole[name], str)]
    for part in (products, tuned):
        unsound += [name for name in part if part[name] in ("wrong", "crashed", "error")]
    summary = f"{len(set(names) - failed)} of {len(names)} ok"
    summary += f"; failed in the speed table: {', '.join(unsound)}" if unsound else ""
    print(f"\n{'FAILED' if failed or unsound else 'PASSED'}: {summary}")
    return 1 if failed or unsound else 0


def find_sanitizer() -> str | None:
    return shutil.which("compute-sanitizer", path=f"{os.environ.get('PATH', '')}:{TOOLKIT}/bin")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=465, help="time for the whole run")
    parser.add_argument("--case-seconds", type=int, default=15, help="time for one case")
    parser.add_argument("--sanitizer", help="path of compute-sanitizer (default: search for it)")
    parser.add_argument("--output", type=Path, default=KIT / "results.json", help="the JSON file")
    parser.add_argument("--backend", action="store_true", help="only time torch.compile's backends")
    parser.add_argument("--worker", nargs="*", help=argparse.SUPPRESS)
    options = parser.parse_args()
    manifest = json.loads((KIT / MANIFEST).read_text())
    if options.worker is not None:
        work(manifest, options.worker, options.case_seconds)
        return 0
    if options.backend:
        return backend.measure(manifest, options.seconds, options.output.with_name("backend.json"))
    sanitizer = options.sanitizer or (find_sanitizer() if manifest["device"] == "cuda" else None)
    return supervise(manifest, sanitizer, options.seconds, options.case_seconds, options.output)


if __name__ == "__main__":
    sys.exit(main())
