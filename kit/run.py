#!/usr/bin/env python3
"""Runs every case in this kit on its device and compares it with the expected result.

Needs only Python 3.8 and, for a CUDA kit, NVIDIA's driver. Exits with 0 if all is well.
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
import subprocess
import sys
import tempfile
import time
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NoReturn

KIT = Path(__file__).resolve().parent
MANIFEST = "manifest.json"
RUNTIME = "libHeddleRuntime.so"
SYMBOL = "heddle_case"

DEVICES = {"cuda": 0, "cpu": 1}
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
WRONG, ERROR, FLAGGED = 3, 4, 5
VERDICTS = {0: "ok", WRONG: "wrong", ERROR: "error", FLAGGED: "flagged", -signal.SIGALRM: "hung"}
TOGETHER = "(all in one process)"


# A worker is the only kind of process that touches the device, so any case may bring it down.


def fail(status: int, message: str) -> NoReturn:
    print(message)
    sys.exit(status)


class Device:
    def __init__(self, kind: str) -> None:
        self.kind = DEVICES[kind]
        self.api = ctypes.CDLL(str(KIT / RUNTIME))
        self.api.heddleGetLastError.restype = c_char_p
        self.api.heddleGetDeviceName.restype = c_char_p
        name = self.api.heddleGetDeviceName(self.kind)
        self.check(name is None)
        self.name: str = name.decode()

    def check(self, status: int) -> None:
        if status:
            fail(ERROR, self.api.heddleGetLastError().decode(errors="replace"))

    def upload(self, data: bytes) -> c_void_p:
        pointer, size = c_void_p(), c_size_t(len(data))
        self.check(self.api.heddleAllocate(self.kind, size, byref(pointer)))
        self.check(self.api.heddleCopyToDevice(self.kind, pointer, data, size, None))
        return pointer

    def download(self, pointer: c_void_p, code: str, count: int) -> list[float]:
        data = ctypes.create_string_buffer(count * struct.calcsize(code))
        self.check(self.api.heddleCopyToHost(self.kind, data, pointer, c_size_t(len(data)), None))
        return unpack(data.raw, code)


def unpack(data: bytes, code: str) -> list[float]:
    return [value for (value,) in struct.iter_unpack(code, data)]


def new_result(rank: int) -> Any:
    """The struct that a compiled function fills for a buffer that it returns."""
    extents = [("sizes", c_int64 * rank), ("strides", c_int64 * rank)]
    fields = [("data", c_void_p), *extents, ("allocation", c_void_p)]
    return type("Result", (ctypes.Structure,), {"_fields_": fields})()


def read_result(device: Device, result: Any, code: str) -> list[float]:
    offsets = [
        sum(position * stride for position, stride in zip(index, result.strides))
        for index in itertools.product(*map(range, result.sizes))
    ]
    span = device.download(c_void_p(result.data), code, max(offsets, default=-1) + 1)
    return [span[offset] for offset in offsets]


def compare(label: str, actual: list[float], expected: list[float]) -> None:
    if len(actual) != len(expected):
        fail(WRONG, f"{label}: {len(actual)} elements, expected {len(expected)}")
    for index, (got, want) in enumerate(zip(actual, expected)):
        # Floats may differ in rounding, since kernels fuse multiply-adds.
        close = isinstance(want, float) and math.isclose(got, want, rel_tol=1e-5, abs_tol=1e-5)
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
    device.check(device.api.heddleSynchronize(device.kind, None))

    for key, array in case["expected"].items():
        code = array["format"]
        if key in arguments:
            actual = device.download(arguments[key], code, math.prod(array["shape"]))
        else:
            actual = read_result(device, results[key], code)
        compare(f"{name}: {key}", actual, unpack((folder / array["file"]).read_bytes(), code))

    owned = [argument for argument in arguments.values() if isinstance(argument, c_void_p)]
    for pointer in owned + [c_void_p(result.allocation) for result in results.values()]:
        if pointer:
            device.check(device.api.heddleFree(device.kind, pointer))


def work(manifest: dict[str, Any], names: list[str], case_seconds: int) -> None:
    device = Device(manifest["device"])
    print(f"device: {device.name}", flush=True)
    for name in names:
        # The alarm's default action ends the process even while it waits inside the driver.
        signal.alarm(case_seconds)
        run_case(device, name, manifest["cases"][name])
    signal.alarm(0)


# The supervisor starts workers and keeps the time.


def start_worker(command: list[str], deadline: float) -> tuple[str, str]:
    """Runs a worker until the deadline at the latest. Returns a verdict and its output."""
    if time.monotonic() >= deadline:
        return "no time", ""
    # A file, unlike a pipe, cannot keep us waiting for a process that will not die.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        worker = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        try:
            verdict = VERDICTS.get(worker.wait(deadline - time.monotonic()), "crashed")
        except subprocess.TimeoutExpired:
            verdict = "no time"
        finally:
            if worker.poll() is None:
                os.killpg(worker.pid, signal.SIGKILL)
        log.seek(0)
        return verdict, log.read()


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
    width = max(map(len, rows))
    table = [["case", *columns]]
    table += [[row, *(column.get(row, "-") for column in columns.values())] for row in rows]
    for label, *cells in table:
        print("  ".join([label.ljust(width), *(cell.ljust(9) for cell in cells)]).rstrip())


def supervise(names: list[str], sanitizer: str | None, seconds: int, case_seconds: int) -> int:
    deadline = time.monotonic() + seconds

    def worker(slowdown: int) -> list[str]:
        limit = f"--case-seconds={case_seconds * slowdown}"
        return [sys.executable, str(KIT / "run.py"), limit, "--worker"]

    verdict, device = start_worker(worker(1), deadline)
    if verdict != "ok":
        print(f"The device cannot be used ({verdict}): {device.strip()}", file=sys.stderr)
        return 2

    columns = {"result": run_column("result", worker(1), names, deadline)}
    passed = [name for name in names if columns["result"][name] == "ok"]
    if sanitizer and passed:
        for index, tool in enumerate(SANITIZER_TOOLS):
            # Equal shares of what is left, so that one slow tool cannot starve the others.
            share = (deadline - time.monotonic()) / (len(SANITIZER_TOOLS) - index)
            command = [sanitizer, "--tool", tool, "--error-exitcode", str(FLAGGED), *worker(3)]
            columns[tool] = run_column(tool, command, passed, time.monotonic() + share)

    print(device.strip())
    print(f"compute-sanitizer: {sanitizer or 'not run'}\n")
    print_table([*names, TOGETHER], columns)
    failed = {row for column in columns.values() for row in column if column[row] != "ok"}
    print(f"\n{'FAILED' if failed else 'PASSED'}: {len(set(names) - failed)} of {len(names)} ok")
    return 1 if failed else 0


def find_sanitizer() -> str | None:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
    return shutil.which("compute-sanitizer", path=f"{os.environ.get('PATH', '')}:{toolkit}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=465, help="time for the whole run")
    parser.add_argument("--case-seconds", type=int, default=15, help="time for one case")
    parser.add_argument("--sanitizer", help="path of compute-sanitizer (default: search for it)")
    parser.add_argument("--worker", nargs="*", help=argparse.SUPPRESS)
    options = parser.parse_args()
    manifest = json.loads((KIT / MANIFEST).read_text())
    if options.worker is not None:
        work(manifest, options.worker, options.case_seconds)
        return 0
    sanitizer = options.sanitizer or (find_sanitizer() if manifest["device"] == "cuda" else None)
    return supervise(list(manifest["cases"]), sanitizer, options.seconds, options.case_seconds)


if __name__ == "__main__":
    sys.exit(main())
