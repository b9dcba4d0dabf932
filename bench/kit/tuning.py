"""Runs the tuner on the tensor-core programs, to show how far the defaults are from the best."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any

from bench.kit import tensor
from bench.kit.models import unpack_compiler
from bench.kit.workers import start_worker

# The most that a default may take, as a multiple of the best time.
TARGET = 1.1


def measure(kit: Path, manifest: dict[str, Any], deadline: float) -> dict[str, Any]:
    """The entry of the tuning file for each program, or a verdict."""
    names = [name for name in manifest["tensor"] if name.startswith("tensor-")]
    outcomes: dict[str, Any] = {}
    if manifest["device"] != "cuda" or not manifest["models"]:
        return outcomes
    with unpack_compiler(kit) as (heddle, scratch):
        for index, name in enumerate(names):
            file, share = (
                scratch / f"{name}.json",
                (deadline - time.monotonic()) / (len(names) - index),
            )
            flags = [f"--input={value}" for value in manifest["tensor"][name]["inputs"]]
            flags += [f"--budget={max(share, 1)}", "--runs=1" if manifest["small"] else "--runs=9"]
            source = kit / tensor.FOLDER / f"{name}.mlir"
            command = [*heddle, "tune", str(source), *flags, "-o", str(file)]
            verdict, output = start_worker(command, deadline)
            if file.exists():
                outcomes[name] = {**json.loads(file.read_text())["entries"][0], "log": output}
            else:
                outcomes[name] = verdict
                print(f"--- tuning {name}: {verdict}", *output.splitlines()[-5:], sep="\n")
    return outcomes


def tabulate(outcomes: dict[str, Any]) -> list[list[str]]:
    rows = [["Program", "default", "tuned", f"Default / tuned (target {TARGET})", "Configuration"]]
    for name, entry in outcomes.items():
        if isinstance(entry, str):
            rows.append([name, entry, "-", "-", "-"])
            continue
        default, best = entry["default_seconds"], entry["seconds"]
        times = [f"{seconds * 1e6:,.1f}" for seconds in (default, best)]
        rows.append([name, *times, f"{default / best:.2f}" if best else "-", entry["config"]])
    return rows
