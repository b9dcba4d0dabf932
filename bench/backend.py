"""Calls from Python, the cache, and the share of PyTorch's ops that the backend gets right."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from bench.drivers import build_idle_driver, build_thin_runtime
from bench.kit.models import MODELS
from bench.measure import Figure
from scripts import tools


def _ask(module: str, *arguments: str, env: dict[str, str], status: int | None = 0) -> Any:
    env = env | {"PYTHONPATH": f"{tools.BUILD_DIR / 'python'}:{tools.ROOT}"}
    command = "-m", f"bench.pytorch.{module}", *arguments
    output = tools.run(tools.TORCH_PYTHON, *command, env=env, status=status, timeout=3600).stdout
    return json.loads(output.splitlines()[-1])


def _time_model(name: str, env: dict[str, str], runs: int) -> Iterator[Figure]:
    pairs = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            empty = {"HEDDLE_CACHE_DIR": folder}
            pairs.append([_ask("calls", name, env=env | empty) for _ in range(2)])
    call = median(one["call"] for pair in pairs for one in pair)
    yield Figure(f"{name}: microseconds of a warm call", call * 1e6, "idle driver", most=50)
    cold, warm = (median(pair[n]["start"] for pair in pairs) for n in range(2))
    detail = f"{warm:.2f} s / {cold:.2f} s"
    yield Figure(f"{name}: second process / first", warm / cold, detail, most=0.1)


def run(folder: Path, runs: int) -> Iterator[Figure]:
    env = build_idle_driver(folder) | build_thin_runtime(folder)
    times = _ask("calls", env=env)
    for key, peer in {"triton": "Triton's", "chosen": "that of a compiled Triton kernel"}.items():
        detail = f"{times['heddle'] * 1e6:.1f} us / {times[key] * 1e6:.1f} us"
        yield Figure(f"one kernel: a call / {peer}", times["heddle"] / times[key], detail, most=1)
    for name in MODELS:
        yield from _time_model(name, env, runs)
    report = _ask("opinfo", env={}, status=None)
    cases = report["cases"]
    share = 100 * cases["right"] / sum(cases.values())
    yield Figure("OpInfo: percent right", share, f"{report['ops']} ops: {cases}", least=85)
    yield Figure("OpInfo: wrong", cases.get("wrong", 0), "cases", most=0)
