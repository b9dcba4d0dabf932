"""Models in bf16 through `torch.compile`, with Heddle and with Inductor.

Each backend, model and batch gets a process of its own, and empty caches.
"""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from bench.kit.device import KIT
from bench.kit.models import unpack_compiler
from bench.kit.workers import print_rows, start_worker

PACKAGES = "packages"
BACKENDS = "heddle", "inductor"
LARGE_BATCHES = {"bert": 64, "gpt2": 16, "vit": 64, "resnet": 128}
# What each measure is, and the most that Heddle's may be of Inductor's.
MEASURES = {"call": 1, "replay": 1, "compile": 0.25}


def _ask(case: list[str], setup: list[str], deadline: float) -> Any:
    """The seconds of each measure, or a verdict."""
    with tempfile.TemporaryDirectory() as folder:
        caches = [f"{name}_CACHE_DIR={folder}" for name in ("HEDDLE", "TORCHINDUCTOR", "TRITON")]
        command = ["env", *setup, *caches, sys.executable, "-m", "bench.kit.networks", *case]
        verdict, output = start_worker(command, deadline, KIT)
    # A worker prints what it has after each measure, so a late failure loses no earlier one.
    lines = [line for line in output.splitlines() if line.startswith('{"')]
    if verdict != "ok":
        print(f"--- {' '.join(case)}: {verdict}", *output.splitlines()[-30:], sep="\n")
    return json.loads(lines[-1]) if lines and verdict != "wrong" else verdict


def _report(rows: dict[str, list[Any]]) -> None:
    table = [["Model", *(f"{name}, ms: heddle / inductor" for name in MEASURES)]]
    ratios: dict[str, list[float]] = {name: [] for name in MEASURES}
    for row, pair in rows.items():
        table.append([row])
        for name in MEASURES:
            cells: list[Any] = [one if isinstance(one, str) else one.get(name, "-") for one in pair]
            table[-1].append(
                " / ".join(c if isinstance(c, str) else f"{c * 1e3:,.3f}" for c in cells)
            )
            if not any(isinstance(cell, str) for cell in cells):
                ratios[name].append(cells[0] / cells[1])
    print_rows(table)
    for name, most in MEASURES.items():
        if ratios[name]:
            mean, count = geometric_mean(ratios[name]), f"{len(ratios[name])} of {len(rows)}"
            print(
                f"{name}: the geometric mean of {count} ratios is {mean:.2f}; the target is {most}"
            )


def measure(manifest: dict[str, Any], seconds: int, results: Path) -> int:
    deadline, is_small = time.monotonic() + seconds, manifest["small"]
    cases = [*((name, 1) for name in LARGE_BATCHES), *LARGE_BATCHES.items()]
    rows: dict[str, list[Any]] = {}
    with unpack_compiler(KIT) as (command, scratch):
        shutil.copytree(KIT / PACKAGES, scratch / PACKAGES)
        Path(command[-1]).rename(scratch / PACKAGES / "heddle" / "heddle")
        # Heddle alone reads CUDA_ROOT, so Inductor keeps the machine's toolkit.
        setup = [f"CUDA_ROOT={KIT}", f"PYTHONPATH={scratch / PACKAGES}"]
        for name, batch in cases[:1] if is_small else cases:
            case = [name, str(batch), manifest["device"], "small" if is_small else "full"]
            rows[f"{name} x {batch}"] = [_ask([one, *case], setup, deadline) for one in BACKENDS]
            results.write_text(json.dumps(rows, indent=1))
    _report(rows)
    if is_small:
        print("This was a rehearsal at small sizes, and tells nothing of speed.")
    return any(isinstance(one, str) and one != "no time" for pair in rows.values() for one in pair)
