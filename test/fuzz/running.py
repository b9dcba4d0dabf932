"""Judges a program by its results on a device."""

import re
import tempfile
from pathlib import Path

import numpy as np

from fuzz.generate import Program
from fuzz.judge import Failure, describe, judge
from scripts import tools

# Relative and absolute, by the name of the expected file. Attention rounds its weights to bf16.
TOLERANCES = {"near": (1e-4, 1e-30), "rough": (1e-2, 2e-2)}


def save_files(program: Program, folder: Path) -> list[str]:
    """The program's flags, with its arrays in `folder`."""
    for name, contents in program.files:
        (folder / name).write_bytes(contents)
    return [flag.replace("=arg", f"={folder}/arg") for flag in program.flags]


def _compare(actual: Path, expected: Path) -> Failure | None:
    got, wanted = np.load(actual), np.load(expected)
    relative, absolute = TOLERANCES.get(expected.stem.rstrip("0123456789"), (0, 0))
    if got.shape == wanted.shape and (
        np.allclose(got, wanted, relative, absolute, True)
        if relative
        else np.array_equal(got, wanted, True)
    ):
        return None
    return Failure(frozenset({"mismatch"}), f"{actual.stem} is not as expected")


def judge_on(program: Program, device: str) -> Failure | None:
    """A graph is held to NumPy and checked; a nest is checked, or held to its run in order."""
    if not program.files and device == "cpu":
        return judge(program.text, program.flags)
    with tempfile.TemporaryDirectory() as name:
        folder, out = Path(name), Path(name, "out")
        source, flags = folder / "program.mlir", save_files(program, folder)
        source.write_text(program.text)
        if program.files:
            flags.append(f"--candidate={program.candidate}")
        else:
            tools.heddle("run", source, *flags, "--in-order", "--output-dir", folder)
        if device == "cuda":
            # Only the one card runs sm_90a, and it picks that by itself.
            flags = [flag for flag in flags if flag != "--target=sm_90a"]
        result = tools.heddle(
            "run", source, *flags, f"--device={device}", "--output-dir", out, status=None
        )
        # A tile program may draw more buffers than a block can share.
        warns = re.search("warning: (?!.*do not fit its shared memory)", result.stderr)
        if result.returncode != 0 or (warns and program.files):
            return describe(result)
        for actual in sorted(out.iterdir()):
            number = actual.stem.removeprefix("result")
            (expected,) = folder.glob(f"[enr]*[trh]{number}.npy" if program.files else actual.name)
            if failure := _compare(actual, expected):
                return failure
        # Checking takes most of the time, so a quarter of the graphs get it, and all tiles.
        is_checked = device == "cpu" and len(program.text) % 4 == 0
        is_checked |= device == "cpu" and "tiles" in program.features
        return judge(program.text, flags) if is_checked else None
