"""Runs examples/softmax.mlir, verifies it against NumPy, and checks it for races."""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from scripts import tools

EXAMPLE = Path("examples/softmax.mlir")
# The rows do not divide evenly among the threads, so the last ones are guarded.
ROWS, COLUMNS = 512, 1000
TOLERANCE = 1e-5


def show_heddle(*arguments: tools.Argument) -> None:
    words = [str(argument) for argument in arguments]
    print(f"\n$ heddle {shlex.join(words)}", flush=True)
    if status := subprocess.run([tools.HEDDLE, *words], cwd=tools.ROOT).returncode:
        sys.exit(status)


def main() -> None:
    print(f"$ cat {EXAMPLE}\n{(tools.ROOT / EXAMPLE).read_text()}", end="")
    matrix = np.random.default_rng(0).standard_normal((ROWS, COLUMNS), dtype=np.float32)
    powers = np.exp(matrix.astype(np.float64))
    expected = powers / powers.sum(axis=1, keepdims=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "x.npy", matrix)
        show_heddle("run", EXAMPLE, "-i", folder / "x.npy", "--output-dir", folder)
        if not np.allclose(np.load(folder / "result0.npy"), expected, rtol=TOLERANCE, atol=0):
            sys.exit("The result differs from NumPy's softmax.")
        print(f"\nVerified: all {matrix.size:,} elements match NumPy's, to {TOLERANCE:g} relative.")
        show_heddle("check", EXAMPLE, "-i", folder / "x.npy")


if __name__ == "__main__":
    main()
