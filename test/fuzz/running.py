"""Judges a program by its results on a device."""

import tempfile
from pathlib import Path

import numpy as np

from fuzz.generate import Program
from fuzz.judge import Failure, describe, judge
from scripts import tools


def save_files(program: Program, folder: Path) -> list[str]:
    """The program's flags, with its arrays in `folder`."""
    for name, contents in program.files:
        (folder / name).write_bytes(contents)
    return [flag.replace("=arg", f"={folder}/arg") for flag in program.flags]


def _compare(actual: Path, expected: Path) -> Failure | None:
    got, wanted = np.load(actual), np.load(expected)
    tolerance = 1e-4 if expected.name.startswith("near") else 0
    if got.shape == wanted.shape and (
        np.allclose(got, wanted, tolerance, 1e-30, True)
        if tolerance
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
        result = tools.heddle(
            "run", source, *flags, f"--device={device}", "--output-dir", out, status=None
        )
        if result.returncode != 0 or ("warning: " in result.stderr and program.files):
            return describe(result)
        for actual in sorted(out.iterdir()):
            number = actual.stem.removeprefix("result")
            (expected,) = folder.glob(f"[en]*[tr]{number}.npy" if program.files else actual.name)
            if failure := _compare(actual, expected):
                return failure
        # Checking takes most of the time, so a quarter of the graphs get it.
        is_checked = device == "cpu" and len(program.text) % 4 == 0
        return judge(program.text, flags) if is_checked else None
